"""What a change gave up of the lock. The doctor is green after it, so the user must be told."""

from __future__ import annotations

import os
from pathlib import Path

from _tool_doctor.baseline.snapshot import Snapshot
from _tool_doctor.cli import write_bytes
from _tool_doctor.discover.doctor_gate import CONTRACT_FILE, LOCK_FILE
from _tool_doctor.readers.doctor_output import is_break
from _tool_doctor.readers.result import Result
from _tool_doctor.run.execute import Site
from _tool_doctor.run.git import git_output, run_git
from _tool_doctor.run.jobs import Job
from _tool_doctor.run.process import scratch_folder
from _tool_doctor.verifier.doubts import Sides
from _tool_doctor.verifier.verdict import Concessions, Outcome

NOBODY = ("-c", "user.name=tool-doctor", "-c", "user.email=")  # git may know no author here


def concessions(outcomes: list[Outcome], sides: Sides, snapshot: Snapshot | None) -> Concessions:
    """The breaks of the old lock that the new one no longer has. The others are failures."""
    site, commit = sides.site._replace(label="old-lock"), sides.baseline.commit
    if LOCK_FILE not in sides.change.files:
        return Concessions()
    if not lock_in(site.root):
        return Concessions(is_deleted=True)
    was_uncommitted = LOCK_FILE in sides.baseline.state
    if not commit or (was_uncommitted and not snapshot):
        return Concessions(is_unknown=True)
    held = snapshot if was_uncommitted else None
    old = lock_in(held.files) if held else lock_at(site.root, commit)
    if not old:
        return Concessions()
    doctor = next((each for each in outcomes if each.job.is_doctor), None)
    if not doctor:
        return Concessions(is_unknown=True)
    then = run_against(old, doctor.job, site) if held else site.run(doctor.job, "--base", commit)
    accepted = [why for why in breaks_in(then) if why not in breaks_in(doctor.result)]
    return Concessions(accepted, is_unknown=not then.finished)


def lock_at(root: str, commit: str) -> bytes:
    return run_git(root, "cat-file", "blob", f"{commit}:./{LOCK_FILE}").stdout


def lock_in(root: str) -> bytes:
    path = Path(root, LOCK_FILE)
    return path.read_bytes() if path.is_file() else b""


def breaks_in(result: Result) -> list[str]:
    return [each.reason for each in result.failures if is_break(each)]


def run_against(lock: bytes, doctor: Job, site: Site) -> Result:
    """Run today's contract against a lock that no commit holds, by giving it one elsewhere."""
    with scratch_folder("lock") as scratch:
        contract = os.path.join(scratch, CONTRACT_FILE)
        write_bytes(contract, Path(site.root, CONTRACT_FILE).read_bytes())
        write_bytes(os.path.join(scratch, LOCK_FILE), lock)
        git_output(scratch, "init", "--quiet", "--template=")
        git_output(scratch, "add", "--force", LOCK_FILE)
        tree = git_output(scratch, "write-tree")
        commit = git_output(scratch, *NOBODY, "commit-tree", "--no-gpg-sign", "-m", "lock", tree)
        return site.run(doctor, "--contract", contract, "--base", commit)
