"""What a reader needs to weigh a claim, and no comparison can settle."""

from __future__ import annotations

from collections.abc import Iterator

from _tool_doctor.baseline.before import Choice
from _tool_doctor.baseline.record import GIT, NONE
from _tool_doctor.discover.gate_list import LIST_FILE
from _tool_doctor.discover.project import CHECKS, GATE_NAMES, USUAL_GATES
from _tool_doctor.run.changes import Change, is_test_file
from _tool_doctor.run.configuration import checker_names, config_names
from _tool_doctor.run.jobs import Job, Survey
from _tool_doctor.verifier.wording import (
    MAX_GATES,
    abridged,
    command_of,
    left_out_gates,
    prose,
    some,
)


def gate_notes(here: Survey, ran: list[Job], covered: set[str]) -> Iterator[str]:
    present = {job.name for job in here.jobs if job.is_needed_for(covered)}
    if skipped := present - {job.name for job in ran}:
        yield f"Not run: {in_running_order(skipped)}."
    left_out = {gate.name for project in here.projects for gate in project.left_out}
    if ran and (lacking := set(USUAL_GATES) - present - left_out):
        yield f"No gate for: {in_running_order(lacking)}."


def in_running_order(names: set[str]) -> str:
    return ", ".join(sorted(names, key=GATE_NAMES.index))


def unrun_notes(here: Survey, absent: list[Job], covered: set[str]) -> Iterator[str]:
    if commands := abridged(map(command_of, absent), MAX_GATES):
        yield f"Not run, being configured but not installed: {commands}."
    if left_out := left_out_gates(here):
        yield f"Not run, as {LIST_FILE} does not list them: {left_out}."
    if idle := idle_checkers(here, covered):
        yield f"Not run, being configured but in no gate: {', '.join(idle)}."
    gate_list = here.toolchain.gate_list
    if gate_list.faults and not gate_list.rows:
        yield f"No list of gates was used: {prose(gate_list.faults[0])}."
    if left := sorted({job.project for job in here.jobs if not job.is_needed_for(covered)}):
        names = ("the root project" if path == "." else prose(path) for path in left)
        yield f"Not run, as the change does not touch them: {', '.join(names)}."


def idle_checkers(here: Survey, covered: set[str]) -> list[str]:
    """The linters and type checkers that are configured, and that no gate runs."""
    if any(job.is_opaque for job in here.jobs if job.name in CHECKS):
        return []
    run = config_names(program for job in here.jobs for program in job.programs)
    projects = [each for each in here.projects if each.path in covered]
    run |= config_names(s.program.name for p in projects for g in p.left_out for s in g.steps)
    used = {name for project in projects for name in project.uses}
    return sorted(checker_names().intersection(used, here.configuration) - run)


def change_notes(choice: Choice, change: Change) -> Iterator[str]:
    if choice.set_aside:
        yield f"The saved baseline was not used: {prose(choice.set_aside)}."
    if choice.unforked:
        ref = prose(choice.unforked)
        yield f"The history does not show where this branch left {ref}, so {ref} itself was used."
    if choice.baseline.kind == NONE:
        yield "There was no baseline, so a removed test or a relaxed rule would not show."
        return
    if choice.baseline.kind == GIT and not change.files:
        commit = choice.baseline.short_commit
        yield f"No file differs from {commit}; to judge commits, use `--base`."
    if tests := list(filter(is_test_file, change.files)):
        yield f"Test files edited: {some(tests)}."
    if change.silenced:
        yield f"Suppressions added in: {some(change.silenced)}."


def rewrite_notes(files: list[str]) -> Iterator[str]:
    if files:
        yield f"Changed while the gates ran: {some(files)}."
