"""What a change gave up of the lock. The doctor is green after it, so the user must be told."""

from __future__ import annotations

import os
from pathlib import Path

from _tool_doctor.baseline.snapshot import Snapshot
from _tool_doctor.cli import plain, write_bytes
from _tool_doctor.discover.doctor_gate import CONTRACT_FILE, LOCK_FILE
from _tool_doctor.readers.doctor_output import is_break
from _tool_doctor.readers.result import Result
from _tool_doctor.run.changes import state_of
from _tool_doctor.run.execute import Site
from _tool_doctor.run.git import run_git
from _tool_doctor.run.jobs import Job
from _tool_doctor.run.process import scratch_folder
from _tool_doctor.verifier.verdict import Verification

DELETED = f"{LOCK_FILE} was deleted, so the doctor now checks only the cases."
ACCEPTED = "A break was accepted into the lock: {}."
UNKNOWN = f"{LOCK_FILE} was edited, and whether it accepted a break could not be told."


def concessions(verification: Verification, site: Site, before: Snapshot | None) -> list[str]:
    """A sentence for each. Without git there is no old lock to judge by."""
    commit, state = verification.baseline.commit, verification.baseline.state
    if not commit or state_of(site.root, commit).get(LOCK_FILE) == state.get(LOCK_FILE):
        return []
    committed = run_git(site.root, "cat-file", "blob", f"{commit}:{LOCK_FILE}").stdout
    old = lock_in(before.files) if before and LOCK_FILE in state else committed
    if not old:
        return []
    if not lock_in(site.root):
        return [DELETED]
    doctor = next((each for each in verification.outcomes if each.job.is_doctor), None)
    if not doctor:
        return [UNKNOWN]
    site = site.knowing_venvs([doctor.job])._replace(label="old-lock")
    if old == committed:
        then = site.run(doctor.job, "--base", commit)
    else:
        then = run_against(old, doctor.job, site)
    return accepted(then, doctor.result)


def accepted(then: Result, now: Result) -> list[str]:
    """A break that the new lock still has is a failure, and is told as one."""
    if not then.finished:
        return [UNKNOWN]
    failing = {each.reason for each in now.failures}
    breaks = (each.reason for each in then.failures if is_break(each))
    return [ACCEPTED.format(plain(why)) for why in breaks if why not in failing]


def lock_in(root: str) -> bytes:
    path = Path(root, LOCK_FILE)
    return path.read_bytes() if path.is_file() else b""


def run_against(lock: bytes, doctor: Job, site: Site) -> Result:
    """Run today's contract against a lock that no commit holds."""
    with scratch_folder("lock") as scratch:
        contract = os.path.join(scratch, CONTRACT_FILE)
        write_bytes(contract, Path(site.root, CONTRACT_FILE).read_bytes())
        write_bytes(os.path.join(scratch, LOCK_FILE), lock)
        return site.run(doctor, "--contract", contract)
