"""What a verification should have run and did not, and the line of AGENTS.md that would mend it."""

from __future__ import annotations

import posixpath
from collections.abc import Iterator, Sequence

from _tool_doctor.discover.gate_list import LIST_FILE
from _tool_doctor.discover.gates import MAY_HIDE_FAILURE
from _tool_doctor.discover.python_programs import best_session
from _tool_doctor.discover.sessions import SESSION_FLAGS
from _tool_doctor.paths import is_prose
from _tool_doctor.run.jobs import Inventory, Job, JobKey
from _tool_doctor.run.python_environment import WOULD_INSTALL, would_install_outside
from _tool_doctor.verifier.doubts import ChangeContext
from _tool_doctor.verifier.prompt import SOME_COMMAND, how_to_list
from _tool_doctor.verifier.verdict import Doubt

USE_JUNIT = "Any runner's results are read if it writes JUnit XML inside the project"


def unrun_doubts(
    context: ChangeContext, chosen: list[Job], covered: set[str], gates: Sequence[str]
) -> Iterator[Doubt]:
    """Yield the doubts that belong to no job that ran, like a gate that is gone or was refused."""
    inventory = context.inventory
    for project in (each for each in inventory.projects if each.path in covered):
        yield from map(Doubt, project.unreadable)
    yield from map(Doubt, context.before.doubts)
    for job in filter(would_install_outside, chosen):
        yield Doubt(
            f"{gate_named(job.key)} was not run, as {WOULD_INSTALL}",
            suggest_gate_line(job, inventory),
        )
    yield from map(Doubt, changed_gates(context, chosen, gates))
    if inventory.toolchain.gate_list.rows:
        yield from map(Doubt, unusable_rows(inventory))
    else:
        yield from overlooked_projects(context)


def changed_gates(context: ChangeContext, chosen: list[Job], gates: Sequence[str]) -> Iterator[str]:
    """Yield a doubt for each gate that is gone and each listed one that changed but was not run."""
    now = {job.key: job for job in context.inventory.jobs}
    for key, definition in sorted(context.baseline.definitions.items()):
        if gates and JobKey.read(key).name not in gates:
            continue
        if not (job := now.get(key)):
            yield f"{gate_named(key)} is gone"
        elif job.gate.line and job not in chosen and job.definition != definition:
            yield f"{gate_named(key)} has changed"


def gate_named(key: str) -> str:
    """Return words for a job's key, such as "the test gate of web"."""
    project, title = JobKey.read(key)
    return f"the {title} gate" if project == "." else f"the {title} gate of {project}"


def unusable_rows(inventory: Inventory) -> Iterator[str]:
    """Yield a doubt for each line in the list of gates that is malformed or could not be run."""
    yield from inventory.toolchain.gate_list.problems
    for gate in inventory.unusable:
        if gate.problem != MAY_HIDE_FAILURE:
            yield f"{LIST_FILE}:{gate.line}: the {gate.name} gate was not run, as {gate.problem}"


def overlooked_projects(context: ChangeContext) -> Iterator[Doubt]:
    """Yield a doubt, with advice, for each changed project that the search for projects missed."""
    files = (file for file in context.change.files if not is_prose(file))
    folders = sorted({posixpath.dirname(file) or "." for file in files})
    found = {
        each.path: each
        for at in folders
        for each in context.inventory.toolchain.unlisted_projects(at)
    }
    for path, project in found.items():
        gate = project.gate("test") or project.gates[0]
        advice = how_to_list(gate.name, gate.command, path)
        yield Doubt(f"{path} changed, but lies past a limit of the search for projects", advice)


def suggest_gate_line(job: Job, inventory: Inventory) -> str:
    """Return advice with a line for AGENTS.md that would run a job's check so it can be read."""
    tree = inventory.toolchain.tree.at(job.project)
    sessions = ((launcher, best_session(launcher, job.name, tree)) for launcher in SESSION_FLAGS)
    commands = [
        f"{launcher} {SESSION_FLAGS[launcher]} {name}" for launcher, name in sessions if name
    ]
    others = (each for each in commands + job.bare_checks if each != job.gate.command)
    command = next(others, SOME_COMMAND)
    row = how_to_list(job.name, command, job.project)
    is_unread = job.runs_tests and not any(step.program.reader for step in job.steps)
    return f"{USE_JUNIT}. {row}" if is_unread else row
