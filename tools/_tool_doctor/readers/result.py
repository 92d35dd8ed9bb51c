"""Turn a gate's output into failures and counts, and say what it leaves unproved.

A gate's speakers are the programs that it runs, in order: each by the key of its reader, or by
its own name if it has none.
"""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from _tool_doctor.readers.failures import TEST, Failure, Reading, filled_lines
from _tool_doctor.readers.registry import (
    ALWAYS_TRIED,
    JUNIT,
    LINTER,
    MAY_ONLY_WARN,
    NO_READER,
    READERS,
    Reader,
)
from _tool_doctor.readers.scan import with_short_lines

NO_TESTS = "it ran no tests"
TAIL_LINES, TAIL_CHARACTERS = 20, 4000
CANNOT_EXECUTE = (126, 127)  # a shell's exit codes
KILLED = (134, 137, 139, 143)  # a shell's, after SIGABRT, SIGKILL, SIGSEGV and SIGTERM

# sh: 1: vitest: not found    make: pytest: No such file    python: No module named pytest
MISSING_TOOL = (
    r"(?m)^\S*sh: .*: (?:command )?not found$|^make.*: No such file or directory$"
    r"|^\S*python[\d.]*: No module named .*|^error: (?:Failed to spawn|no such command).*"
    r"|^error: '.*' is not installed for the toolchain.*|^.*Command \".*\" not found.*"
    r"|^npm (?:error|ERR!) (?:npx canceled|could not determine executable).*|^Command not found.*"
    r"|^Error: the command .* could not be found.*|^Command '.*' is not found.*"
)
# make: 'lint' is up to date.
MAKE_DID_NOTHING = r"make\S*: (Nothing to be done for )?[`'](?!build|all).*'( is up to date)?\.\n"

Readings = dict[str, Reading]  # by reader
ReportOf = Callable[[str], Reading]  # gives what was reported in files, by a reader's key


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
    lines: Mapping[str, list[int]] = {}  # for each file with a diagnostic, its lines' checksums
    stale_modules: Sequence[str] = ()  # files for which Python imported a different copy
    prefix: str = ""  # what had to be typed before its command

    @property
    def whole(self) -> bool:
        return not self.doubts

    @property
    def is_red_unread(self) -> bool:
        """Whether its exit code is all that says that it failed."""
        return bool(self.exit) and not self.failures

    @property
    def lacks_tool(self) -> bool:
        return self.exit is not None and not self.ran and bool(missing_tool(self.exit, self.tail))

    @property
    def failed(self) -> int:
        return sum(each.category == TEST for each in self.failures)


def not_run(why: str) -> Result:
    return Result(None, [], None, 0, [], [], [why], False, "")


def nothing_to_run() -> Result:
    return Result(0, [], None, 0, [], [], [], True, "")


class Manner(NamedTuple):
    """How a gate's programs were told to behave."""

    fails_fast: bool = False
    max_warnings: float = math.inf
    runners: Sequence[str] = ()  # the speakers that are known to run tests
    hidden: Sequence[str] = ()  # the speakers whose exit code may not become the gate's
    is_filtered: bool = False  # its output goes through a pipe that may drop some


def read_result(
    code: int | None,
    text: str,
    speakers: list[str],
    manner: Manner,
    *,
    cut: bool = False,
    report_of: ReportOf = lambda _: Reading(0, []),
) -> Result:
    """Return one run's result, from its exit code, its tidied output and its runners' reports.

    `cut` says that some output was lost.
    """
    readings = readings_of(text, speakers)
    if (report := report_of("pytest")).runs:
        readings["pytest"] = report
        cut = cut and speakers != ["pytest"]
    if (writer := junit_writer(speakers, manner, readings)) and (report := report_of(JUNIT)).runs:
        readings[JUNIT] = report
        speakers = [JUNIT if name == writer else name for name in speakers]
        manner = manner._replace(
            runners=[name for name in manner.runners if name != writer],
            hidden=[JUNIT if name == writer else name for name in manner.hidden],
        )
    readings = {name: as_judged(name, each, code, manner) for name, each in readings.items()}
    failures = failures_in(readings)
    gaps = {name: gap(name, reading, manner.fails_fast) for name, reading in readings.items()}
    no_evidence = why_no_evidence(code, text, readings)
    first_doubt = no_evidence or exit_gap(code, readings) or hidden_steps(code, speakers, readings)
    doubts = [first_doubt, *gaps.values(), nothing_loaded(readings, failures)]
    if not no_evidence:
        doubts.append(missing_report(code, speakers, manner, readings))
    result = Result(
        exit=code,
        failures=failures,
        passed=passed_in(readings),
        skipped=sum(reading.skipped for reading in readings.values()),
        passes=[test for reading in readings.values() for test in reading.passes],
        finished=finished(speakers, readings, gaps),
        doubts=list(filter(None, doubts)),
        ran=not no_evidence,
        tail="\n".join(filled_lines(text[-TAIL_CHARACTERS:])[-TAIL_LINES:]),
    )
    return with_lost_output(result) if cut else result


def junit_writer(speakers: list[str], manner: Manner, readings: Readings) -> str:
    """Return the speaker that any JUnit XML is from: a runner of which nothing else was read."""
    unread = [name for name in manner.runners if name not in readings]
    if not unread and passed_in(readings) is None:
        unread = [name for name in speakers if name not in READERS]
    return unread[0] if unread else ""


def with_lost_output(result: Result) -> Result:
    """What was lost matters only if something failed."""
    lost = ["its output was too long to read"] if result.exit or result.failures else []
    return result._replace(passes=[], finished=[], doubts=result.doubts + lost)


def readings_of(text: str, speakers: list[str]) -> Readings:
    short = with_short_lines(text)
    readers = readers_for(speakers).items()
    tried = {name: each.read(text if each.whole_lines else short) for name, each in readers}
    if LINTER in tried:
        tried = without_shared_rows(tried, speakers)
    seen = [name for name, reading in tried.items() if reading.runs]
    included = {other for name in seen for other in READERS[name].includes}
    return {name: tried[name] for name in seen if name not in included}


def readers_for(speakers: list[str]) -> dict[str, Reader]:
    """Behind a program that has no reader, any runner may be speaking."""
    others = ALWAYS_TRIED if READERS.keys() >= set(speakers) else READERS.keys() - {LINTER}
    return {name: each for name, each in READERS.items() if name in speakers or name in others}


def without_shared_rows(readings: Readings, speakers: list[str]) -> Readings:
    """Rows that two readers take are the linter's, unless the other ran too and it has no count."""
    linter = readings[LINTER]
    rows = {found.excerpt for found in linter.failures}
    rivals = [
        name
        for name, reading in readings.items()
        if name != LINTER and any(found.excerpt in rows for found in reading.failures)
    ]
    is_theirs = not linter.announced and set(rivals) & set(speakers)
    losers = [LINTER] if is_theirs else rivals
    return {name: reading for name, reading in readings.items() if name not in losers}


def as_judged(name: str, reading: Reading, code: int | None, manner: Manner) -> Reading:
    """Not all that a linter prints makes it fail, and a warning may."""
    if code == 0 and name not in manner.hidden:
        return Reading(reading.runs, []) if name in MAY_ONLY_WARN else reading
    if len(reading.warnings) > manner.max_warnings:
        counted = (reading.announced or 0) + len(reading.warnings)
        return reading._replace(failures=[*reading.failures, *reading.warnings], announced=counted)
    return reading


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


# ---- What a run leaves unproved ------------------------------------------------------------------


def gap(name: str, reading: Reading, fails_fast: bool) -> str:
    """Why a program's failures may not be all that there are."""
    read = len(reading.failures) + reading.implied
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
    if missing := missing_tool(code, text):
        return f"a tool is missing ({missing})"
    is_unread = any(reading.announced for reading in readings.values())
    return NO_TESTS if passed_in(readings) == 0 and not is_unread else ""


def nothing_loaded(readings: Readings, failures: list[Failure]) -> str:
    has_only_errors = failures and all(each.category != TEST for each in failures)
    return NO_TESTS if has_only_errors and passed_in(readings) == 0 else ""


def missing_tool(code: int, text: str) -> str:
    """The sign that there is one."""
    if code and (missing := re.search(MISSING_TOOL, text[-2000:])):
        return missing[0].strip()
    return f"exit {code}" if code in CANNOT_EXECUTE else ""


def exit_gap(code: int | None, readings: Readings) -> str:
    """Why the exit code is not what the failures that were read would give."""
    if code and (code < 0 or code in KILLED) and has_failures(readings):
        return f"it was killed before its end (exit {code})"
    return ""


def missing_report(
    code: int | None, speakers: list[str], manner: Manner, readings: Readings
) -> str:
    """Return why neither the exit code nor a report vouches for one of the gate's checks."""
    for name in manner.hidden:
        reading = readings.get(name, Reading(0, []))
        is_counted = reading.passed is not None or reading.announced == len(reading.failures)
        may_lack_parts = manner.is_filtered and READERS.get(name, NO_READER).in_parts
        if not is_counted or may_lack_parts or reading.runs < speakers.count(name):
            return f"it may hide a failure of {name}, which gave no full report"
    silent = (name for name in manner.runners if name in READERS and name not in readings)
    if code == 0 and (name := next(silent, "")):
        return f"{name} never reported, so it may have run no test"
    return ""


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
