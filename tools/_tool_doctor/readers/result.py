"""Turn a gate's output into failures and counts, and say what it leaves unproved.

A gate's output sources are the programs that it runs, in order: each by the key of its reader, or
by its own name if it has none.
"""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from _tool_doctor.readers.failures import TEST, Failure, ParsedOutput, filled_lines
from _tool_doctor.readers.linter_output import AT_LIMIT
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

Outputs = dict[str, ParsedOutput]  # by reader
ReportOf = Callable[[str], ParsedOutput]  # gives what was reported in files, by a reader's key


class Result(NamedTuple):
    """One run of one gate. Baselines store these fields by name."""

    exit: int | None  # None if the time ran out
    failures: list[Failure]
    passed: int | None  # None where no tests were counted
    skipped: int
    passes: list[str]
    finished: list[str]  # the output sources that checked all that they were given
    doubts: list[str]  # why it may not have shown every failure
    ran: bool  # False if its exit code says nothing about the code
    tail: str  # the end of its output
    lines: Mapping[str, list[int]] = {}  # for each file with a diagnostic, its lines' checksums
    stale_modules: Sequence[str] = ()  # files for which Python imported a different copy
    prefix: str = ""  # what had to be typed before its command

    @property
    def whole(self) -> bool:
        """Whether it is known to have shown every failure."""
        return not self.doubts

    @property
    def is_red_unread(self) -> bool:
        """Whether it exited with an error, but its output named no failure that could be read."""
        return bool(self.exit) and not self.failures

    @property
    def lacks_tool(self) -> bool:
        """Whether it failed because a program that it needs is not installed."""
        return self.exit is not None and not self.ran and bool(missing_tool(self.exit, self.tail))

    @property
    def failed(self) -> int:
        """The number of failed tests, without other failures such as type errors."""
        return sum(each.category == TEST for each in self.failures)


def not_run(why: str) -> Result:
    """Return the Result of a gate that was not run, with the reason as its doubt."""
    return Result(None, [], None, 0, [], [], [why], False, "")


def nothing_to_run() -> Result:
    """Return the Result of a gate that passed with no tests, to stand for an absent one."""
    return Result(0, [], None, 0, [], [], [], True, "")


class RunSettings(NamedTuple):
    """How a gate's programs were told to behave, as far as that bears on reading their output."""

    fails_fast: bool = False
    max_warnings: float = math.inf
    runners: Sequence[str] = ()  # the output sources that are known to run tests
    hidden: Sequence[str] = ()  # the output sources whose exit code may not become the gate's
    is_filtered: bool = False  # its output goes through a pipe that may drop some
    scripts: Sequence[str] = ()  # the output sources that may do more than any report shows
    keeps_going: bool = False  # each program has the flags that make it show every failure


def read_result(
    code: int | None,
    text: str,
    output_sources: list[str],
    run_settings: RunSettings,
    *,
    cut: bool = False,
    report_of: ReportOf = lambda _: ParsedOutput(0, []),
) -> Result:
    """Return one run's Result, from its exit code, its tidied output and its runners' reports.

    `cut` says that some output was lost. `report_of` gives what pytest or JUnit XML reported in
    files, which is preferred to the output.
    """
    outputs = parse_output(text, output_sources)
    if (report := report_of("pytest")).runs:
        outputs["pytest"] = report
        cut = cut and output_sources != ["pytest"]
    if (writer := junit_writer(output_sources, run_settings, outputs)) and (
        report := report_of(JUNIT)
    ).runs:
        outputs[JUNIT] = report
    if JUNIT in outputs and writer not in run_settings.scripts:
        output_sources = [JUNIT if name == writer else name for name in output_sources]
        run_settings = run_settings._replace(
            runners=[name for name in run_settings.runners if name != writer],
            hidden=[JUNIT if name == writer else name for name in run_settings.hidden],
        )
    outputs = {
        name: apply_exit_code(name, each, code, run_settings) for name, each in outputs.items()
    }
    failures = failures_in(outputs)
    gaps = {name: why_incomplete(name, output, run_settings) for name, output in outputs.items()}
    no_evidence = why_no_evidence(code, text, outputs)
    first_doubt = (
        no_evidence
        or why_killed(code, outputs)
        or why_later_steps_unseen(code, output_sources, outputs)
    )
    doubts = [first_doubt, *gaps.values(), nothing_loaded(outputs, failures)]
    if not no_evidence:
        doubts.append(missing_report(code, output_sources, run_settings, outputs))
    result = Result(
        exit=code,
        failures=failures,
        passed=passed_in(outputs),
        skipped=sum(output.skipped for output in outputs.values()),
        passes=[test for output in outputs.values() for test in output.passes],
        finished=finished_programs(output_sources, outputs, gaps),
        doubts=list(filter(None, doubts)),
        ran=not no_evidence,
        tail="\n".join(filled_lines(text[-TAIL_CHARACTERS:])[-TAIL_LINES:]),
    )
    return with_lost_output(result) if cut else result


def junit_writer(output_sources: list[str], run_settings: RunSettings, outputs: Outputs) -> str:
    """Return the name of the runner that must have written any JUnit XML, or else "".

    That is a runner whose own output was not read.
    """
    unread = [name for name in run_settings.runners if name not in outputs]
    if not unread and passed_in(outputs) is None:
        unread = [name for name in output_sources if name not in READERS]
    return unread[0] if unread else ""


def with_lost_output(result: Result) -> Result:
    """Return a result whose output was cut: with no passes, and a doubt if anything failed."""
    lost = ["its output was too long to read"] if result.exit or result.failures else []
    return result._replace(passes=[], finished=[], doubts=result.doubts + lost)


def parse_output(text: str, output_sources: list[str]) -> Outputs:
    """Return what each reader that recognises some of a gate's output makes of it, by its key."""
    short = with_short_lines(text)
    readers = readers_for(output_sources).items()
    tried = {name: each.read(text if each.whole_lines else short) for name, each in readers}
    if LINTER in tried:
        tried = without_shared_rows(tried, output_sources)
    seen = [name for name, output in tried.items() if output.runs]
    included = {other for name in seen for other in READERS[name].includes}
    return {name: tried[name] for name in seen if name not in included}


def readers_for(output_sources: list[str]) -> dict[str, Reader]:
    """Return the readers to try: the gate's own, or nearly all if one has no reader."""
    others = ALWAYS_TRIED if READERS.keys() >= set(output_sources) else READERS.keys() - {LINTER}
    return {
        name: each for name, each in READERS.items() if name in output_sources or name in others
    }


def without_shared_rows(outputs: Outputs, output_sources: list[str]) -> Outputs:
    """Return the parsed outputs without those that only repeat rows of another reader.

    Such rows are the linter's, unless the other program ran too and the linter gave no count.
    """
    linter = outputs[LINTER]
    rows = {found.excerpt for found in linter.failures}
    rivals = [
        name
        for name, output in outputs.items()
        if name != LINTER and any(found.excerpt in rows for found in output.failures)
    ]
    is_theirs = not linter.announced and set(rivals) & set(output_sources)
    losers = [LINTER] if is_theirs else rivals
    return {name: output for name, output in outputs.items() if name not in losers}


def apply_exit_code(
    name: str, output: ParsedOutput, code: int | None, run_settings: RunSettings
) -> ParsedOutput:
    """Return a program's output as its exit code and its limit on warnings judge it.

    A linter that exits 0 has no failures. Warnings past the limit are failures.
    """
    if code == 0 and name not in run_settings.hidden:
        return ParsedOutput(output.runs, []) if name in MAY_ONLY_WARN else output
    if len(output.warnings) > run_settings.max_warnings:
        counted = (output.announced or 0) + len(output.warnings)
        return output._replace(failures=[*output.failures, *output.warnings], announced=counted)
    return output


def failures_in(outputs: Outputs) -> list[Failure]:
    """Return the failures of all the parsed outputs, each marked with the reader that found it."""
    return [
        found._replace(reader=name) for name, output in outputs.items() for found in output.failures
    ]


def has_failures(outputs: Outputs) -> bool:
    """Return whether any parsed output has a failure."""
    return any(output.failures for output in outputs.values())


def passed_in(outputs: Outputs) -> int | None:
    """Return the total number of passed tests, or None if no program counted any."""
    counts = [output.passed for output in outputs.values() if output.passed is not None]
    return sum(counts) if counts else None


# ---- What a run leaves unproved ------------------------------------------------------------------


def why_incomplete(name: str, output: ParsedOutput, run_settings: RunSettings) -> str:
    """Return why one program's failures may not be all that there are, or "" if they are."""
    read = len(output.failures) + output.implied
    if output.announced is not None and output.announced > read:
        return f"only {read} of {name}'s {output.announced} failures could be read"
    if run_settings.fails_fast and output.failures and output.passed is not None:
        return f"{name} is set to stop at a failure, which hides the rest"
    return "" if run_settings.keeps_going and output.stopped == AT_LIMIT else output.stopped


def why_no_evidence(code: int | None, text: str, outputs: Outputs) -> str:
    """Return why a run says nothing of the code, as after a timeout or with no tests, or ""."""
    if code is None:
        return "it ran out of time"
    if has_failures(outputs):
        return ""
    if re.fullmatch(MAKE_DID_NOTHING, text[:TAIL_CHARACTERS]):
        return "make took its target for a file that is up to date, and ran nothing"
    if missing := missing_tool(code, text):
        return f"a tool is missing ({missing})"
    is_unread = any(output.announced for output in outputs.values())
    return NO_TESTS if passed_in(outputs) == 0 and not is_unread else ""


def nothing_loaded(outputs: Outputs, failures: list[Failure]) -> str:
    """Return NO_TESTS if there are errors but no test passed or failed, or else ""."""
    has_only_errors = failures and all(each.category != TEST for each in failures)
    return NO_TESTS if has_only_errors and passed_in(outputs) == 0 else ""


def missing_tool(code: int, text: str) -> str:
    """Return the line or the exit code that shows a program to be missing, or "" if none does."""
    if code and (missing := re.search(MISSING_TOOL, text[-2000:])):
        return missing[0].strip()
    return f"exit {code}" if code in CANNOT_EXECUTE else ""


def why_killed(code: int | None, outputs: Outputs) -> str:
    """Return a doubt if a run that has failures was killed by a signal before its end, or ""."""
    if code and (code < 0 or code in KILLED) and has_failures(outputs):
        return f"it was killed before its end (exit {code})"
    return ""


def missing_report(
    code: int | None, output_sources: list[str], run_settings: RunSettings, outputs: Outputs
) -> str:
    """Return a doubt if neither the exit code nor a full report vouches for some check, or ""."""
    for name in run_settings.hidden:
        output = outputs.get(name, ParsedOutput(0, []))
        is_counted = output.passed is not None or output.announced == len(output.failures)
        may_lack_parts = run_settings.is_filtered and READERS.get(name, NO_READER).in_parts
        if not is_counted or may_lack_parts or output.runs < output_sources.count(name):
            return f"it may hide a failure of {name}, which gave no full report"
    silent = (name for name in run_settings.runners if name in READERS and name not in outputs)
    if code == 0 and (name := next(silent, "")):
        return f"{name} never reported, so it may have run no test"
    return ""


def why_later_steps_unseen(code: int | None, output_sources: list[str], outputs: Outputs) -> str:
    """Return a doubt if a gate failed and its last program is not seen to be what failed, or ""."""
    if not code:
        return ""
    if not has_failures(outputs):
        return "it failed, and its output names no failure that can be read"
    last = output_sources[-1] if output_sources else "the gate"
    if last not in READERS:
        return f"a failure may have stopped {last}, or kept it from running"
    if last not in outputs or outputs[last].runs < output_sources.count(last):
        return f"a failure kept a later {last} from running"
    return "" if outputs[last].failures else "it failed for a reason that cannot be read"


def finished_programs(
    output_sources: list[str], outputs: Outputs, gaps: dict[str, str]
) -> list[str]:
    """Return the programs that checked all they were given.

    A silent one did, if a later one ran.
    """
    reached = max(
        (output_sources.index(name) for name in outputs if name in output_sources), default=0
    )
    silent = [
        name
        for name in output_sources[:reached]
        if name not in [*outputs, *output_sources[reached:]]
    ]
    seen = [name for name, output in outputs.items() if output.runs >= output_sources.count(name)]
    return silent + [name for name in seen if not gaps[name]]
