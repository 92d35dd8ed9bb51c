"""What a change gave up of the contract. The doctor is green after it, so the user must be told."""

from __future__ import annotations

import os
from pathlib import Path

from _tool_doctor.cli import write_bytes
from _tool_doctor.discover.doctor_gate import CONTRACT_FILE, LOCK_FILE
from _tool_doctor.readers.doctor_output import is_break
from _tool_doctor.readers.result import Result
from _tool_doctor.run.git import git_output, run_git
from _tool_doctor.run.jobs import Job
from _tool_doctor.run.process import scratch_folder
from _tool_doctor.verifier.doubts import Sides
from _tool_doctor.verifier.expectations import rewritten_in
from _tool_doctor.verifier.verdict import Concessions, Outcome
from _tool_doctor.verifier.working_tree import WorkingTree

NOBODY = ("-c", "user.name=tool-doctor", "-c", "user.email=")  # git may know no author here


def concessions(outcomes: list[Outcome], sides: Sides, tree: WorkingTree) -> Concessions:
    given_up = of_the_lock(outcomes, sides, tree)
    if CONTRACT_FILE not in sides.change.files:
        return given_up
    old, new = earlier(CONTRACT_FILE, sides), content(sides.root, CONTRACT_FILE)
    is_locked = bool(earlier(LOCK_FILE, sides))
    return given_up._replace(rewritten=rewritten_in(old or b"", new, is_locked=is_locked))


def of_the_lock(outcomes: list[Outcome], sides: Sides, tree: WorkingTree) -> Concessions:
    """The breaks of the old lock that the new one no longer has. The others are failures."""
    if LOCK_FILE not in sides.change.files:
        return Concessions()
    if not content(sides.root, LOCK_FILE):
        return Concessions(is_deleted=True)
    old = earlier(LOCK_FILE, sides)
    if not old:
        return Concessions(is_unknown=old is None)
    doctor = next((each for each in outcomes if each.job.is_doctor), None)
    if not doctor:
        return Concessions(is_unknown=True)
    if LOCK_FILE in sides.baseline.state:
        then = run_against(old, doctor.job, tree)
    else:
        then = tree.run(doctor.job, "--base", str(sides.baseline.commit), label="old-lock")
    accepted = [why for why in breaks_in(then) if why not in breaks_in(doctor.result)]
    return Concessions(accepted, is_unknown=not then.finished)


def earlier(file: str, sides: Sides) -> bytes | None:
    """A file as it was before the change: empty if it was not there, and None if that is lost."""
    commit = sides.baseline.commit
    if commit and file not in sides.baseline.state:
        return run_git(sides.root, "cat-file", "blob", f"{commit}:./{file}").stdout
    return content(sides.choice.files, file) if sides.choice.has_files else None


def content(root: str, file: str) -> bytes:
    path = Path(root, file)
    return path.read_bytes() if path.is_file() else b""


def breaks_in(result: Result) -> list[str]:
    return [each.reason for each in result.failures if is_break(each)]


def run_against(lock: bytes, doctor: Job, tree: WorkingTree) -> Result:
    """Run today's contract against a lock that no commit holds, by giving it one elsewhere."""
    with scratch_folder("lock") as scratch:
        contract = os.path.join(scratch, CONTRACT_FILE)
        write_bytes(contract, Path(tree.site.root, CONTRACT_FILE).read_bytes())
        write_bytes(os.path.join(scratch, LOCK_FILE), lock)
        git_output(scratch, "init", "--quiet", "--template=")
        git_output(scratch, "add", "--force", LOCK_FILE)
        files = git_output(scratch, "write-tree")
        commit = git_output(scratch, *NOBODY, "commit-tree", "--no-gpg-sign", "-m", "lock", files)
        return tree.run(doctor, "--contract", contract, "--base", commit, label="old-lock")
