"""Read jest's output."""

from __future__ import annotations

import re
from collections.abc import Iterator

from _tool_doctor.readers.failures import (
    LOAD,
    TEST,
    Failure,
    ParsedOutput,
    count_unloaded,
    make_failure,
)
from _tool_doctor.readers.scan import (
    JS_FILE,
    JS_STACK,
    UNINDENTED,
    runs_seen,
    sections,
    text_before,
    total,
)

# "Test Suites: 1 failed, 1 of 2 total", then "Tests:       1 failed, 1 total"
END = r"(?m)^Test Suites: (.*)\nTests: +(.*)"
AFTER_FILES = r"^Test Suites: "
FILE = rf"^ ?(?:FAIL|PASS) +(?:.*? )??({JS_FILE}|\S+$).*"  # FAIL src/a.test.js (5.1 s)
HEAD = r"^  ● (?!Console$)(.+)"  # "  ● adds"
REPEATED = r"(?ms)^Summary of all failing tests$.*?(?=^Test Suites: )"
SUITE_SEPARATOR = "\u203a"


def read_jest(text: str) -> ParsedOutput:
    """Return the failures and the counts in jest's output."""
    ends = re.findall(END, text)
    tests = [counts for _, counts in ends]
    failures = list(failures_in(text)) if ends else []
    return ParsedOutput(
        runs_seen(ends, "No tests found" in text),
        failures,
        announced=total("failed", tests) + count_unloaded(failures),
        passed=total("passed", tests),
        skipped=total("skipped|todo", tests),
        stopped=why_stopped([suites for suites, _ in ends], failures),
    )


def why_stopped(suites: list[str], failures: list[Failure]) -> str:
    """Return why jest's failures may not be all, or "" if they are.

    `suites` are its counts of files.
    """
    if any(" of " in counts and "skipped" not in counts for counts in suites):
        return "jest did not run every file"
    read = len({each.file for each in failures})
    if any(total("failed", [counts]) > read for counts in suites) and failures:
        return "jest counts more failing files than could be read"
    return ""


def failures_in(text: str) -> Iterator[Failure]:
    """Yield a Failure for each failed test in jest's output, and each file that did not load."""
    for file, output in sections(FILE, re.sub(REPEATED, "", text), AFTER_FILES):
        for head, body in sections(HEAD, output, UNINDENTED):
            reason = text_before(JS_STACK, body)
            if head[1] == "Test suite failed to run":
                yield make_failure(LOAD, file[1], "", reason, body)
            else:
                yield make_failure(
                    TEST, file[1], head[1].replace(SUITE_SEPARATOR, ">"), reason, body
                )
