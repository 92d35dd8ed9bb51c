"""Read what tox and nox say of themselves: only whether they ran anything at all."""

from __future__ import annotations

import re

from _tool_doctor.readers.failures import Reading

# "  congratulations :) (0.05 seconds)", "nox > Session tests-3.9 skipped: no interpreter."
CONTENT = r"(?m)^  congratulations :\)|^nox > Session \S+ skipped"
# "py: commands[0]> pytest", "nox > Session tests was successful."
AT_WORK = r"(?m)^\S+(: | run-test: )commands\[\d+\]|^nox > Session \S+ (was successful|failed)"


def read_idle_sessions(text: str) -> Reading:
    is_idle = re.search(CONTENT, text) and not re.search(AT_WORK, text)
    return Reading(1, [], passed=0) if is_idle else Reading(0, [])
