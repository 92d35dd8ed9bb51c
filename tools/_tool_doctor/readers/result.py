"""Turn a gate's output into failures and counts, and say what it leaves unproved.

A gate's speakers are the programs that it runs, in order: each by the key of its reader, or by
its own name if it has none.
"""

from __future__ import annotations

import re
from typing import NamedTuple

from _tool_doctor.readers.failures import TEST, Failure, Reading, filled_lines
from _tool_doctor.readers.registry import COVERAGE, READERS
from _tool_doctor.readers.scan import with_short_lines

TAIL_LINES, TAIL_CHARACTERS = 20, 4000
CANNOT_EXECUTE = (126, 127)  # a shell's exit codes

# sh: 1: vitest: not found    make: pytest: No such file    python: No module named pytest
MISSING_TOOL = (
    r"(?m)^\S*sh: .*: (?:command )?not found$|^make.*: No such file or directory$"
    r"|^\S*python[\d.]*: No module named .*|^error: (?:Failed to spawn|no such command).*"
    r"|^error: '.*' is not installed for the toolchain.*|^.*Command \".*\" not found.*"
    r"|^npm (?:error|ERR!) (?:npx canceled|could not determine executable).*|^Command not found.*"
)
# make: 'lint' is up to date.
MAKE_DID_NOTHING = r"make\S*: (Nothing to be done for )?[`'](?!build|all).*'( is up to date)?\.\n"

Readings = dict[str, Reading]  # by reader


class Result(NamedTuple):
    """One run of one gate. Baselines store these fields by name."""

    exit: int | None  # None if the time ran out
    failures: list[Failure]
    passed: int | None  # None where no tests were counted
    skipped: int
    passes: list[str]
    finished: list[str]  # the speakers that checked all that they were given
    doubts: list[str]  # why it may not have shown every failure
    ran: bool  # False if its exit code says nothing about the code
    tail: str  # the end of its output

    @property
    def whole(self) -> bool:
        return not self.doubts

    @property
    def is_red_unread(self) -> bool:
        """Whether its exit code is all that says that it failed."""
        return bool(self.exit) and not self.failures

    @property
    def failed(self) -> int:
        return sum(each.category == TEST for each in self.failures)


def not_run(why: str) -> Result:
    return Result(None, [], None, 0, [], [], [why], False, "")


def nothing_to_run() -> Result:
    return Result(0, [], None, 0, [], [], [], True, "")


def read_result(
    code: int | None, text: str, speakers: list[str], *, fails_fast: bool = False, cut: bool = False
) -> Result:
    """One run, from its exit code and its tidied output. `cut` says that some output was lost."""
    readings = readings_of(text, speakers)
    failures = failures_in(readings)
    passed = passed_in(readings)
    gaps = {name: gap(name, reading, fails_fast) for name, reading in readings.items()}
    no_evidence = why_no_evidence(code, text, readings)
    doubts = [no_evidence or hidden_steps(code, speakers, readings), *gaps.values()]
    if cut and (code or failures):
        doubts.append("its output was too long to read")
    return Result(
        exit=code,
        failures=failures,
        passed=passed,
        skipped=sum(reading.skipped for reading in readings.values()),
        passes=[test for reading in readings.values() for test in reading.passes],
        finished=[] if cut else finished(speakers, readings, gaps),
        doubts=list(filter(None, doubts)),
        ran=not no_evidence,
        tail="\n".join(filled_lines(text[-TAIL_CHARACTERS:])[-TAIL_LINES:]),
    )


def readings_of(text: str, speakers: list[str]) -> Readings:
    """Behind a program that has no reader, any runner may be speaking."""
    names = [*speakers, COVERAGE] if READERS.keys() >= set(speakers) else list(READERS)
    short = with_short_lines(text)
    readers = {name: READERS[name] for name in names}
    tried = {name: each.read(text if each.whole_lines else short) for name, each in readers.items()}
    seen = [name for name, reading in tried.items() if reading.runs]
    included = {other for name in seen for other in READERS[name].includes}
    return {name: tried[name] for name in seen if name not in included}


def failures_in(readings: Readings) -> list[Failure]:
    return [
        found._replace(reader=name)
        for name, reading in readings.items()
        for found in reading.failures
    ]


def has_failures(readings: Readings) -> bool:
    return any(reading.failures for reading in readings.values())


def passed_in(readings: Readings) -> int | None:
    counts = [reading.passed for reading in readings.values() if reading.passed is not None]
    return sum(counts) if counts else None


def gap(name: str, reading: Reading, fails_fast: bool) -> str:
    """Why a program's failures may not be all that there are."""
    read = len(reading.failures)
    if reading.announced is not None and reading.announced > read:
        return f"only {read} of {name}'s {reading.announced} failures could be read"
    if fails_fast and reading.failures and reading.passed is not None:
        return f"{name} is set to stop at a failure, which hides the rest"
    return reading.stopped


def why_no_evidence(code: int | None, text: str, readings: Readings) -> str:
    """Why a run says nothing at all about the code."""
    if code is None:
        return "it ran out of time"
    if has_failures(readings):
        return ""
    if re.fullmatch(MAKE_DID_NOTHING, text[:TAIL_CHARACTERS]):
        return "make took its target for a file that is up to date, and ran nothing"
    if code and (missing := re.search(MISSING_TOOL, text[-2000:])):
        return f"a tool is missing ({missing[0].strip()})"
    if code in CANNOT_EXECUTE:
        return f"a tool is missing (exit {code})"
    return "it ran no tests" if passed_in(readings) == 0 else ""


def hidden_steps(code: int | None, speakers: list[str], readings: Readings) -> str:
    """A red gate has shown everything only if its last step is seen to be the one that failed."""
    if not code:
        return ""
    if not has_failures(readings):
        return "it failed, and its output names no failure that can be read"
    last = speakers[-1] if speakers else "the gate"
    if last not in READERS:
        return f"a failure may have stopped {last}, or kept it from running"
    if last not in readings or readings[last].runs < speakers.count(last):
        return f"a failure kept a later {last} from running"
    return "" if readings[last].failures else "it failed for a reason that cannot be read"


def finished(speakers: list[str], readings: Readings, gaps: dict[str, str]) -> list[str]:
    """A checker that passes may print nothing. It ran if a later step did."""
    reached = max((speakers.index(name) for name in readings if name in speakers), default=0)
    silent = [name for name in speakers[:reached] if name not in [*readings, *speakers[reached:]]]
    seen = [name for name, reading in readings.items() if reading.runs >= speakers.count(name)]
    return silent + [name for name in seen if not gaps[name]]
