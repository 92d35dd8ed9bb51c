"""Say which gates to use in place of a wrong call."""

from __future__ import annotations

from _tool_doctor.guard.attempt import Attempt

MAX_ADVISED = 4  # gates named in one message


def advice(attempt: Attempt, hint: str) -> str:
    """A sentence with the gate that `hint` sounds like, or else with the first few."""
    commands = attempt.toolchain.commands(attempt.folder)
    alike = [line for name, line in commands if name[:4] in hint] or [line for _, line in commands]
    lines = [f"`{line}`" for line in alike if attempt.toolchain.can_run(program_of(line))]
    return f" Use {' or '.join(lines[:MAX_ADVISED])}." if lines else ""


def program_of(line: str) -> str:
    words = line.rpartition("&& ")[2].split()
    return next((word for word in words if "=" not in word), "")
