"""Read vitest's output."""

from __future__ import annotations

import re

from _tool_doctor.readers.failures import (
    CHECK,
    LOAD,
    TEST,
    Failure,
    ParsedOutput,
    count_unloaded,
    make_failure,
)
from _tool_doctor.readers.scan import JS_STACK, runs_seen, sections, text_before, total

# "      Tests  1 failed | 2 passed (3)", and perhaps "     Errors  1 error"
END = r"(?m)^ +Tests  (.*)\n(?:Type Errors .*\n)?(?: +Errors  (.*))?"
ALL_TESTS = r"\((\d+)\)"  # the (3) there
# " FAIL  a.test.js > suite > name", or "⎯⎯⎯ Unhandled Rejection ⎯⎯⎯"
HEAD = (
    r"^ FAIL  +(?P<test>.+?)( \[ .* \])?$"
    r"|^⎯+ (?P<stray>Unhandled (?!Errors).+?|Uncaught Exception) ⎯+$"
)
AFTER_FAILURE = r"^⎯{3}|^ Test Files "
PROJECT_LABEL = r"^(\|.*\| |\S+  )"  # "|web| a.test.js"


def read_vitest(text: str) -> ParsedOutput:
    """Return the failures and the counts in vitest's output."""
    ends = re.findall(END, text)
    tests = [counts for counts, _ in ends]
    passed, skipped = total("passed", tests), total("skipped|todo|expected fail", tests)
    listed = sum(map(int, re.findall(ALL_TESTS, "".join(tests))))
    is_unfinished = passed + skipped + total("failed", tests) < listed
    failures = failures_in(text)
    counted = total("failed|errors?", [" ".join(end) for end in ends])
    return ParsedOutput(
        runs_seen(ends, "No test files found" in text),
        failures,
        announced=counted + count_unloaded(failures),
        passed=passed,
        skipped=skipped,
        stopped="vitest did not run every test" if is_unfinished else "",
    )


def failures_in(text: str) -> list[Failure]:
    """Return vitest's failures.

    Tests that are listed together above one error each get that error.
    """
    failures, error = [], ""
    for head, body in reversed(list(sections(HEAD, text, AFTER_FAILURE))):
        if body.strip():
            error = body
        failures.append(failure_in(head, error))
    return failures[::-1]


def failure_in(head: re.Match[str], error: str) -> Failure:
    """Return the Failure that one of vitest's headings announces.

    It may be of a test, a file that did not load, or an error outside any test.
    """
    reason = text_before(JS_STACK, error)
    if head["stray"]:
        return make_failure(CHECK, "", head["stray"], reason, error)
    file, _, name = head["test"].partition(" > ")
    return make_failure(
        TEST if name else LOAD, re.sub(PROJECT_LABEL, "", file), name, reason, error
    )
