"""What a runner's output is read into, and how a reason is made comparable between runs."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

# The categories of failure
TEST = "test"
LOAD = "load"  # of a file in which nothing could be checked
CHECK = "check"  # anything else, such as a type error

EXCERPT_HEAD, EXCERPT_TAIL = 10, 20  # lines of output kept with a failure

# 0x7f3a2c1d9e50, also where pytest has cut it short
ADDRESS = r"\b0x[0-9a-f]{9,16}\b|(?<= at )0x[0-9a-f.]+|(?<=\.\.\.)[0-9a-fx]+(?=>)"
MOCK_ID = r"(?<= id=')\d+"  # <Mock id='1403'>
TEMPORARY_PATH = r"(?<![\w.])(/private)?(/tmp|/var/tmp|/var/folders)/[^\s'\",)]*"  # /tmp/a1/b
# 0.25s, took 12 ms
DURATION = r"\b\d+\.\d+ ?(ms|µs|s|seconds)\b(?!['\"])|(?:(?<=took )|(?<=after ))\d+ ?ms\b"
POSITION = r"(\.(?:py|[cm]?[jt]sx?|go|rs))(:\d+){1,2}"  # calc.py:12:5
LINE_NUMBER = r"(\.py\"?, |\bon )line \d+( column \d+)?"  # already defined on line 3
PORT = r"(?<=\b(?:127\.0\.0\.1|localhost):)[3-6]\d{4}\b"  # localhost:41873
# What differs between two runs of the same failure. Anything more would hide real differences.
MASKS = {
    ADDRESS: "0x?",
    MOCK_ID: "?",
    TEMPORARY_PATH: "<tmp>",
    DURATION: "<time>",
    POSITION: r"\1",
    LINE_NUMBER: r"\1line ?",
    PORT: "<port>",
}


class Failure(NamedTuple):
    """One failed test, error or file that did not load."""

    category: str
    file: str  # empty where the runner does not say
    name: str  # a test's full name, or a rule's code
    reason: str
    excerpt: str = ""
    reader: str = ""  # the key in READERS that found it
    line: int = 0  # of a diagnostic, in its file

    @property
    def id(self) -> str:
        """Its file and its name, as in "tests/test_a.py::test_b"."""
        return "::".join(filter(None, (self.file, self.name)))


class ParsedOutput(NamedTuple):
    """What one program's part of a gate's output says."""

    runs: int  # how often it is seen to have reached its end
    failures: list[Failure]
    announced: int | None = None  # the failures that it counted itself
    passed: int | None = None  # None for a program that runs no tests
    skipped: int = 0
    passes: Sequence[str] = ()  # ids, from the runners that list them
    stopped: str = ""  # why it did not check everything
    implied: int = 0  # of those announced, the ones that failed only through their subtests
    warnings: Sequence[Failure] = ()  # failures too, if the program is told to allow no more


def make_failure(category: str, file: str, name: str, reason: str, output: str = "") -> Failure:
    """Return a Failure with an excerpt of `output`, and with what varies masked in its reason.

    That is addresses, times, line numbers, ports and temporary paths.
    """
    reason = "\n".join(line.strip() for line in filled_lines(reason))
    for pattern, mask in MASKS.items():
        reason = re.sub(pattern, mask, reason)
    lines = filled_lines(output or reason)
    if len(lines) > EXCERPT_HEAD + EXCERPT_TAIL:
        lines[EXCERPT_HEAD:-EXCERPT_TAIL] = ["..."]
    return Failure(category, file.removeprefix("./"), name, reason, "\n".join(lines))


def diagnostic(row: re.Match[str], category: str = CHECK, file: str = "") -> Failure:
    """Return the Failure for a match of a checker's message.

    The match must have the group `text`, and may have `file`, `line` and `code`.
    """
    part = {"file": file, "line": "", "code": "", **row.groupdict("")}
    found = make_failure(category, part["file"], part["code"], part["text"], row[0])
    return found._replace(line=int(part["line"] or 0))


def masked(found: Failure, pattern: str, mask: str) -> Failure:
    """Return a failure with each match of a regex in its reason replaced by `mask`."""
    return found._replace(reason=re.sub(pattern, mask, found.reason))


def count_unloaded(failures: list[Failure]) -> int:
    """Return how many of the failures are files that did not load."""
    return sum(each.category == LOAD for each in failures)


def filled_lines(text: str) -> list[str]:
    """Return the lines of a text that are not blank."""
    return [line for line in text.split("\n") if line.strip()]
