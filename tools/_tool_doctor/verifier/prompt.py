"""The `# Verification` section of an agent's instructions."""

from __future__ import annotations

import os
import shlex

from _tool_doctor.cli import plain
from _tool_doctor.run.jobs import Survey
from _tool_doctor.verifier.wording import code, command_of, prose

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
    lines = ["# Verification", ""]
    if here.jobs:
        lines += ["This project's gates, in order:", ""]
        lines += [f"{n}. {job.name}: {command_of(job)}" for n, job in enumerate(here.jobs, 1)]
        lines += ["", HOW_TO_VERIFY.format(code(typed_at(root, verifier)))]
    else:
        lines.append(NO_GATES)
    lines += [f"Warning: {prose(fault)}." for fault in here.unreadable]
    return "\n".join([*map(plain, lines), "", CLAIM_RULE])


def typed_at(root: str, program: str) -> str:
    path = shlex.quote(program.removeprefix(root + os.sep))
    return f"python3 {path}" if program.endswith(".py") else path
