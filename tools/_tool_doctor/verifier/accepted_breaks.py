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
from _tool_doctor.verifier.doubts import ChangeContext
from _tool_doctor.verifier.expectations import rewritten_in
from _tool_doctor.verifier.verdict import ContractChanges, Outcome
from _tool_doctor.verifier.working_tree import WorkingTree

NOBODY = ("-c", "user.name=tool-doctor", "-c", "user.email=")  # git may know no author here


def find_contract_changes(
    outcomes: list[Outcome], context: ChangeContext, tree: WorkingTree
) -> ContractChanges:
    """Return the breaks that a change took into the lock, and the expected values that it rewrote.

    If the lock changed, this runs the doctor once more.
    """
    contract_changes = find_accepted_breaks(outcomes, context, tree)
    if CONTRACT_FILE not in context.change.files:
        return contract_changes
    old, new = old_content(CONTRACT_FILE, context), content(context.root, CONTRACT_FILE)
    is_locked = bool(old_content(LOCK_FILE, context))
    return contract_changes._replace(rewritten=rewritten_in(old or b"", new, is_locked=is_locked))


def find_accepted_breaks(
    outcomes: list[Outcome], context: ChangeContext, tree: WorkingTree
) -> ContractChanges:
    """Return the breaks that the old lock shows and the new one does not, by running the doctor.

    The result may instead say that the lock was deleted, or that this could not be told.
    """
    if LOCK_FILE not in context.change.files:
        return ContractChanges()
    if not content(context.root, LOCK_FILE):
        return ContractChanges(is_deleted=True)
    old = old_content(LOCK_FILE, context)
    if not old:
        return ContractChanges(is_unknown=old is None)
    doctor = next((each for each in outcomes if each.job.is_doctor), None)
    if not doctor:
        return ContractChanges(is_unknown=True)
    if LOCK_FILE in context.baseline.state:
        then = run_against(old, doctor.job, tree)
    else:
        then = tree.run(doctor.job, "--base", str(context.baseline.commit), label="old-lock")
    remaining = breaks_in(doctor.result)
    accepted = [why for why in breaks_in(then) if why not in remaining]
    return ContractChanges(accepted, is_unknown=not then.finished)


def old_content(file: str, context: ChangeContext) -> bytes | None:
    """Return a file's bytes in the baseline: b"" if it was absent, or None if they are unknown."""
    commit = context.baseline.commit
    if commit and file not in context.baseline.state:
        return run_git(context.root, "cat-file", "blob", f"{commit}:./{file}").stdout
    return content(context.choice.files, file) if context.choice.has_files else None


def content(root: str, file: str) -> bytes:
    """Return the bytes of a file under `root`, or b"" if there is none."""
    path = Path(root, file)
    return path.read_bytes() if path.is_file() else b""


def breaks_in(result: Result) -> list[str]:
    """Return the message of each break of the lock in the doctor's result."""
    return [each.reason for each in result.failures if is_break(each)]


def run_against(lock: bytes, doctor: Job, tree: WorkingTree) -> Result:
    """Run the doctor on today's contract against an old lock that no commit holds.

    The lock is committed in a temporary repository, so that --base can name it.
    """
    with scratch_folder("lock") as scratch:
        contract = os.path.join(scratch, CONTRACT_FILE)
        write_bytes(contract, Path(tree.executor.root, CONTRACT_FILE).read_bytes())
        write_bytes(os.path.join(scratch, LOCK_FILE), lock)
        git_output(scratch, "init", "--quiet", "--template=")
        git_output(scratch, "add", "--force", LOCK_FILE)
        files = git_output(scratch, "write-tree")
        commit = git_output(scratch, *NOBODY, "commit-tree", "--no-gpg-sign", "-m", "lock", files)
        return tree.run(doctor, "--contract", contract, "--base", commit, label="old-lock")
