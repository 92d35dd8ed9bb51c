"""What a verification should have run and did not, and the line of AGENTS.md that would cure it."""

from __future__ import annotations

import posixpath
from collections.abc import Iterator, Sequence

from _tool_doctor.discover.gate_list import LIST_FILE
from _tool_doctor.discover.gates import MAY_HIDE_FAILURE
from _tool_doctor.discover.sessions import SESSION_FLAGS
from _tool_doctor.discover.toolbox import best_session
from _tool_doctor.paths import is_prose
from _tool_doctor.run.jobs import Job, Key, Survey
from _tool_doctor.run.python_environment import REFUSAL, is_refused
from _tool_doctor.verifier.doubts import Sides
from _tool_doctor.verifier.prompt import SOME_COMMAND, how_to_list
from _tool_doctor.verifier.verdict import Doubt

USE_JUNIT = "Any runner's results are read if it writes JUnit XML inside the project"


def gaps(
    sides: Sides, chosen: list[Job], covered: set[str], gates: Sequence[str]
) -> Iterator[Doubt]:
    """The doubts that belong to no job that ran."""
    here = sides.here
    for project in (each for each in here.projects if each.path in covered):
        yield from map(Doubt, project.unreadable)
    yield from map(Doubt, sides.before.doubts)
    for job in filter(is_refused, chosen):
        yield Doubt(f"{gate_named(job.key)} was not run, as {REFUSAL}", other_row(job, here))
    yield from map(Doubt, changed_gates(sides, chosen, gates))
    if here.toolchain.gate_list.rows:
        yield from map(Doubt, unusable_rows(here))
    else:
        yield from overlooked_projects(sides)


def changed_gates(sides: Sides, chosen: list[Job], gates: Sequence[str]) -> Iterator[str]:
    """Those that are gone, and listed ones that changed but were not run."""
    now = {job.key: job for job in sides.here.jobs}
    for key, definition in sorted(sides.baseline.definitions.items()):
        if gates and Key.read(key).name not in gates:
            continue
        if not (job := now.get(key)):
            yield f"{gate_named(key)} is gone"
        elif job.gate.line and job not in chosen and job.definition != definition:
            yield f"{gate_named(key)} has changed"


def gate_named(key: str) -> str:
    project, title = Key.read(key)
    return f"the {title} gate" if project == "." else f"the {title} gate of {project}"


def unusable_rows(here: Survey) -> Iterator[str]:
    yield from here.toolchain.gate_list.faults
    for gate in here.flawed:
        if gate.flaw != MAY_HIDE_FAILURE:
            yield f"{LIST_FILE}:{gate.line}: the {gate.name} gate was not run, as {gate.flaw}"


def overlooked_projects(sides: Sides) -> Iterator[Doubt]:
    files = (file for file in sides.change.files if not is_prose(file))
    folders = sorted({posixpath.dirname(file) or "." for file in files})
    found = {each.path: each for at in folders for each in sides.here.toolchain.overlooked(at)}
    for path, project in found.items():
        gate = project.gate("test") or project.gates[0]
        cure = how_to_list(gate.name, gate.command, path)
        yield Doubt(f"{path} changed, but lies past a limit of the search for projects", cure)


def other_row(job: Job, here: Survey) -> str:
    """Offer a session that runs the gate, or else its own check without what surrounds it."""
    tree = here.toolchain.tree.at(job.project)
    sessions = ((launcher, best_session(launcher, job.name, tree)) for launcher in SESSION_FLAGS)
    commands = [
        f"{launcher} {SESSION_FLAGS[launcher]} {name}" for launcher, name in sessions if name
    ]
    others = (each for each in commands + job.bare_checks if each != job.gate.command)
    command = next(others, SOME_COMMAND)
    row = how_to_list(job.name, command, job.project)
    is_unread = job.runs_tests and not any(step.program.reader for step in job.steps)
    return f"{USE_JUNIT}. {row}" if is_unread else row
