"""The `# Verification` section of an agent's instructions."""

from __future__ import annotations

import os
import shlex
from collections.abc import Iterator

from _tool_doctor.cli import plain
from _tool_doctor.discover.gate_list import LIST_FILE, LIST_HEADING
from _tool_doctor.discover.installed import is_installed
from _tool_doctor.run.jobs import Job, Survey
from _tool_doctor.verifier.wording import code, command_in, command_of, left_out_gates, prose

SOME_COMMAND = "COMMAND"
HOW_TO_VERIFY = (
    "Before you say that work is done, run {}. It runs the gates, proves which failures are new,"
    " and ends with a claim: paste that as it is."
)
NO_GATES = (
    "No typecheck, lint, test or build command was found in this project, so verification"
    " is limited. Your claims must say so too."
)
CLAIM_RULE = """When you report on your work:
- Give the exact commands that you ran, and their results.
- Separate the failures that you caused from those that were already there.
- Never claim a check that you did not run.
- Never widen a partial check: one file's tests passing is not "tests pass"."""


def prompt_section(root: str, here: Survey, verifier: str) -> str:
    """`verifier` is the path of verify.py, or of the installed command."""
    absent = [job for job in here.jobs if seems_absent(job, here)]
    jobs = [job for job in here.jobs if job not in absent and not job.gate.flaw]
    listing = gate_lines(jobs, typed_at(root, verifier)) if jobs else [NO_GATES]
    lines = [f"# {LIST_HEADING}", "", *listing, *remarks(here, absent)]
    return "\n".join([*map(plain, lines), "", CLAIM_RULE])


def gate_lines(jobs: list[Job], verifier: str) -> list[str]:
    rows = [list_row(n, job.name, job.gate.command, job.project) for n, job in enumerate(jobs, 1)]
    return ["This project's gates, in order:", "", *rows, "", HOW_TO_VERIFY.format(code(verifier))]


def remarks(here: Survey, absent: list[Job]) -> Iterator[str]:
    for job in absent:
        yield f"Configured, but not installed: {command_of(job)}."
    if left_out := left_out_gates(here):
        yield f"Found, but not listed: {left_out}."
    for fault in [*here.unreadable, *here.toolchain.gate_list.faults]:
        yield f"Warning: {prose(fault)}."
    for gate in here.flawed:
        yield f"Warning: {code(gate.command)} is no gate, as {gate.flaw}."


def seems_absent(job: Job, here: Survey) -> bool:
    """Once it is listed, a gate whose program is missing would put every change in doubt."""
    if not job.gate.optional:
        return False
    return not is_installed(job.programs[0].split()[0], here.toolchain.tree.at(job.project))


def list_row(number: int, name: str, command: str, folder: str) -> str:
    return f"{number}. {name}: {command_in(command, folder)}"


def how_to_list(name: str, command: str = SOME_COMMAND, folder: str = ".") -> str:
    row = list_row(1, name, command, folder)
    place = f"under `# {LIST_HEADING}` in {LIST_FILE}"
    return f"To set the gates, list them all {place}, with a line such as: {row}"


def typed_at(root: str, program: str) -> str:
    path = shlex.quote(program.removeprefix(root + os.sep))
    return f"python3 {path}" if program.endswith(".py") else path
