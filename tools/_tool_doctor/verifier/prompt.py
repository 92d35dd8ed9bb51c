"""The `# Verification` section of an agent's instructions."""

from __future__ import annotations

import os
import shlex
from collections.abc import Iterator

from _tool_doctor.cli import printable
from _tool_doctor.discover.gate_list import LIST_FILE, LIST_HEADING
from _tool_doctor.discover.installed import is_installed
from _tool_doctor.run.jobs import Inventory, Job
from _tool_doctor.verifier.wording import (
    command_in,
    command_of,
    escape_markdown,
    left_out_gates,
    markdown_code,
)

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


def prompt_section(root: str, inventory: Inventory, verifier: str) -> str:
    """Return the Verification section for AGENTS.md: the gates, any warnings, and how to report.

    `verifier` is the path of verify.py, or of the installed command.
    """
    absent = [job for job in inventory.jobs if seems_absent(job, inventory)]
    jobs = [job for job in inventory.jobs if job not in absent and not job.gate.problem]
    listing = gate_lines(jobs, typed_at(root, verifier)) if jobs else [NO_GATES]
    lines = [f"# {LIST_HEADING}", "", *listing, *remarks(inventory, absent)]
    return "\n".join([*map(printable, lines), "", CLAIM_RULE])


def gate_lines(jobs: list[Job], verifier: str) -> list[str]:
    """Return the lines that number the gates, and that say how to run the verifier."""
    rows = [list_row(n, job.name, job.gate.command, job.project) for n, job in enumerate(jobs, 1)]
    return [
        "This project's gates, in order:",
        "",
        *rows,
        "",
        HOW_TO_VERIFY.format(markdown_code(verifier)),
    ]


def remarks(inventory: Inventory, absent: list[Job]) -> Iterator[str]:
    """Yield a line for each gate that is absent, unlisted or unusable, and each unreadable file."""
    for job in absent:
        yield f"Configured, but not installed: {command_of(job)}."
    if left_out := left_out_gates(inventory):
        yield f"Found, but not listed: {left_out}."
    for problem in [*inventory.unreadable, *inventory.toolchain.gate_list.problems]:
        yield f"Warning: {escape_markdown(problem)}."
    for gate in inventory.unusable:
        yield f"Warning: {markdown_code(gate.command)} is no gate, as {gate.problem}."


def seems_absent(job: Job, inventory: Inventory) -> bool:
    """Return whether a job is an optional checker that is not installed."""
    if not job.gate.optional:
        return False
    return not is_installed(job.programs[0].split()[0], inventory.toolchain.tree.at(job.project))


def list_row(number: int, name: str, command: str, folder: str) -> str:
    """Return one line of the list of gates, such as "1. test: `pnpm test` in web"."""
    return f"{number}. {name}: {command_in(command, folder)}"


def how_to_list(name: str, command: str = SOME_COMMAND, folder: str = ".") -> str:
    """Return a sentence on how to list the gates in AGENTS.md, with this one as its example."""
    row = list_row(1, name, command, folder)
    place = f"under `# {LIST_HEADING}` in {LIST_FILE}"
    return f"To set the gates, list them all {place}, with a line such as: {row}"


def typed_at(root: str, program: str) -> str:
    """Return what to type at the root to run a program, with python3 before a .py file."""
    path = shlex.quote(program.removeprefix(root + os.sep))
    return f"python3 {path}" if program.endswith(".py") else path
