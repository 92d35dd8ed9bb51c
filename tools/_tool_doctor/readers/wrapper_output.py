"""Read what may surround any test runner's output: a limit on coverage, and tox or nox."""

from __future__ import annotations

import re

from _tool_doctor.readers.failures import CHECK, ParsedOutput, make_failure, masked
from _tool_doctor.readers.scan import runs_seen

# FAIL Required test coverage of 90% not reached    ERROR: Coverage for lines (80%) does not meet
COVERAGE = r"(?m)^(?:FAIL Required test coverage|ERROR: Coverage for|Jest: .*threshold).*"
PERCENTAGE = r"[\d.]+%"  # 87.5%
# "  congratulations :) (0.05 seconds)", "nox > Session tests-3.9 skipped: no interpreter."
CONTENT = r"(?m)^  congratulations :\)|^nox > Session \S+ skipped"
# "py: commands[0]> pytest", "nox > Session tests was successful."
AT_WORK = r"(?m)^\S+(: | run-test: )commands\[\d+\]|^nox > Session \S+ (was successful|failed)"


def read_coverage(text: str) -> ParsedOutput:
    """Return a failure for each coverage threshold that was missed, with its percentages masked."""
    lines = re.findall(COVERAGE, text)
    found = [masked(make_failure(CHECK, "", "coverage", line), PERCENTAGE, "?%") for line in lines]
    return ParsedOutput(runs_seen([], found), found)


def read_idle_sessions(text: str) -> ParsedOutput:
    """Return a run with no passed tests if tox or nox succeeded and ran nothing, or else no run."""
    is_idle = re.search(CONTENT, text) and not re.search(AT_WORK, text)
    return ParsedOutput(1, [], passed=0) if is_idle else ParsedOutput(0, [])
