"""What a verification did not run, though it should have: doubts that belong to no one job."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator, Sequence

from _tool_doctor.discover.gate_list import LIST_FILE
from _tool_doctor.discover.gates import CANNOT_FAIL
from _tool_doctor.run.affected import PROSE
from _tool_doctor.run.jobs import Job, Key
from _tool_doctor.run.python_environment import REFUSAL, is_refused
from _tool_doctor.verifier.compare import MAX_NAMED
from _tool_doctor.verifier.cures import other_row
from _tool_doctor.verifier.doubts import Sides
from _tool_doctor.verifier.prompt import how_to_list, list_row
from _tool_doctor.verifier.verdict import Doubt
from _tool_doctor.verifier.wording import abridged


def gaps(sides: Sides, ran: list[Job], covered: set[str], gates: Sequence[str]) -> Iterator[Doubt]:
    for project in (each for each in sides.here.projects if each.path in covered):
        yield from map(Doubt, project.unreadable)
    yield from map(Doubt, sides.before.doubts)
    for job in filter(is_refused, ran):
        yield Doubt(f"{gate_named(job.key)} was not run, as {REFUSAL}", other_row(job, sides))
    yield from map(Doubt, changed_gates(sides, ran, gates))
    if sides.here.toolchain.gate_list.rows:
        yield from map(Doubt, unusable_rows(sides))
    else:
        yield from overlooked_projects(sides)


def changed_gates(sides: Sides, ran: list[Job], gates: Sequence[str]) -> Iterator[str]:
    """Those that are gone, and listed ones that changed but were not run."""
    now = {job.key: job for job in sides.here.jobs}
    for key, definition in sorted(sides.baseline.definitions.items()):
        if gates and Key.read(key).name not in gates:
            continue
        if not (job := now.get(key)):
            yield f"{gate_named(key)} is gone"
        elif job.gate.line and job not in ran and job.definition != definition:
            yield f"{gate_named(key)} has changed"


def gate_named(key: str) -> str:
    project, title = Key.read(key)
    return f"the {title} gate" if project == "." else f"the {title} gate of {project}"


def unusable_rows(sides: Sides) -> Iterator[str]:
    yield from sides.here.toolchain.gate_list.faults
    for gate in (gate for project in sides.here.projects for gate in project.flawed):
        if gate.flaw != CANNOT_FAIL:
            yield f"{LIST_FILE}:{gate.line}: the {gate.name} gate was not run, as {gate.flaw}"


def overlooked_projects(sides: Sides) -> Iterator[Doubt]:
    files = (file for file in sides.change.files if not re.fullmatch(PROSE, file))
    folders = sorted({posixpath.dirname(file) or "." for file in files})
    found = {each.path: each for at in folders for each in sides.here.toolchain.overlooked(at)}
    for path, project in found.items():
        gate = project.gate("test") or project.gates[0]
        cure = how_to_list(list_row(1, gate.name, gate.command, path))
        yield Doubt(f"{path} changed, but lies past a limit of the search for projects", cure)


def rewritten_code(files: list[str]) -> Iterator[Doubt]:
    """What the gates passed is then not what the change wrote."""
    if files:
        yield Doubt(f"code changed while the gates ran: {abridged(files, MAX_NAMED)}")
