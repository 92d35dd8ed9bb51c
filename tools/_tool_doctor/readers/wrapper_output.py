"""Read what may surround any test runner's output: a limit on coverage, and tox or nox."""

from __future__ import annotations

import re

from _tool_doctor.readers.failures import CHECK, Reading, failure, masked
from _tool_doctor.readers.scan import runs_seen

# FAIL Required test coverage of 90% not reached    ERROR: Coverage for lines (80%) does not meet
COVERAGE = r"(?m)^(?:FAIL Required test coverage|ERROR: Coverage for|Jest: .*threshold).*"
PERCENTAGE = r"[\d.]+%"  # 87.5%
# "  congratulations :) (0.05 seconds)", "nox > Session tests-3.9 skipped: no interpreter."
CONTENT = r"(?m)^  congratulations :\)|^nox > Session \S+ skipped"
# "py: commands[0]> pytest", "nox > Session tests was successful."
AT_WORK = r"(?m)^\S+(: | run-test: )commands\[\d+\]|^nox > Session \S+ (was successful|failed)"


def read_coverage(text: str) -> Reading:
    """A missed threshold turns a run red, and old failing tests must not cover for that."""
    lines = re.findall(COVERAGE, text)
    found = [masked(failure(CHECK, "", "coverage", line), PERCENTAGE, "?%") for line in lines]
    return Reading(runs_seen([], found), found)


def read_idle_sessions(text: str) -> Reading:
    """Of tox and nox, all that matters is whether they ran anything at all."""
    is_idle = re.search(CONTENT, text) and not re.search(AT_WORK, text)
    return Reading(1, [], passed=0) if is_idle else Reading(0, [])
