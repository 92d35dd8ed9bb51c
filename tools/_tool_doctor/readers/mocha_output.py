"""Read mocha's output."""

from __future__ import annotations

import re

from _tool_doctor.readers.failures import LOAD, TEST, Failure, ParsedOutput, make_failure
from _tool_doctor.readers.scan import (
    JS_FILE,
    JS_STACK,
    last_match,
    runs_seen,
    sections,
    text_before,
    total,
)

END = r"^  \d+ passing \(.*\)\n(?:  \d+ pending\n)?(?:  \d+ failing\n)?"  # "  1 passing (5ms)"
HEAD = r"^  \d+\) ((?:.*\n {5,})*?.*):$"  # "  1) suite\n       title:"
NEXT_TITLE = r"\n +"
# "at Context.<anonymous> (calc.test.js:4:27)", which is inside the project
TEST_FRAME = rf"(?m)^ +at (?:async )?Context\.\S+ \((?!node|/)({JS_FILE}):\d"
HOOK = r'"(before|after) \w+" hook'  # "before each" hook


def read_mocha(text: str) -> ParsedOutput:
    """Return the failures and the counts in mocha's output."""
    ends, failures = [], []
    for end, output in sections(END, text):
        ends.append(end[0])
        if "failing" in end[0]:
            failures += [failure_in(head[1], body) for head, body in sections(HEAD, output)]
    hook_failed = any(each.category == LOAD for each in failures)
    return ParsedOutput(
        runs_seen(ends, "Error: No test files found" in text),
        failures,
        announced=total("failing", ends),
        passed=total("passing", ends),
        skipped=total("pending", ends),
        stopped="a failing hook kept mocha from running its tests" if hook_failed else "",
    )


def failure_in(titles: str, body: str) -> Failure:
    """Return the Failure for a mocha test, from its nested titles and its error.

    A hook's is LOAD.
    """
    name = re.sub(NEXT_TITLE, " > ", titles)
    category = LOAD if re.search(HOOK, name) else TEST
    return make_failure(
        category, last_match(TEST_FRAME, body), name, text_before(JS_STACK, body), body
    )
