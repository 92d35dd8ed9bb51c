"""What a runner's output is read into, and how a reason is made comparable between runs."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

MAX_EXCERPT = 30  # lines of output kept with a failure
# What differs between two runs of the same failure. Anything more would hide real differences.
NOISE = [
    (r"\b0x[0-9a-f]{9,16}\b|(?<= at )0x[0-9a-f.]+|(?<=\.\.\.)[0-9a-fx]+(?=>)", "0x?"),  # addresses
    (r"(?<= id=')\d+", "?"),  # <Mock id='1403'>
    (r"(?<![\w.])(/private)?(/tmp|/var/tmp|/var/folders)/[^\s'\",)]*", "<tmp>"),
    (r"\b\d+\.\d+ ?(ms|µs|s|seconds)\b(?!['\"])|(?:(?<=took )|(?<=after ))\d+ ?ms\b", "<time>"),
    (r"(\.(?:py|[cm]?[jt]sx?|go|rs))(:\d+){1,2}", r"\1"),  # calc.py:12:5
    (r"(\.py\"?, |\bon )line \d+( column \d+)?", r"\1line ?"),  # already defined on line 3
    (r"(?<=\b(?:127\.0\.0\.1|localhost):)[3-6]\d{4}\b", "<port>"),
]


class Failure(NamedTuple):
    kind: str  # "test"; "load" for a file of which nothing could be checked; else "check"
    file: str  # empty where the runner does not say
    name: str  # a test's full name, or a rule's code
    reason: str
    excerpt: str = ""
    tool: str = ""

    @property
    def id(self) -> str:
        return "::".join(filter(None, (self.file, self.name)))


class Reading(NamedTuple):
    """What one tool's part of the output says."""

    runs: int  # how often it is seen to have reached its end
    failures: list[Failure]
    announced: int | None = None  # the failures that it counted itself
    passed: int | None = None  # None for a tool that runs no tests
    skipped: int = 0
    passes: Sequence[str] = ()  # ids, from the runners that list them
    stopped: str = ""  # why it did not check everything


def failure(kind: str, file: str, name: str, reason: str, excerpt: str = "") -> Failure:
    reason = "\n".join(filter(None, map(str.strip, reason.split("\n"))))
    for pattern, mask in NOISE:
        reason = re.sub(pattern, mask, reason)
    lines = [line for line in (excerpt or reason).split("\n") if line.strip()]
    if len(lines) > MAX_EXCERPT:
        lines[MAX_EXCERPT // 3 : -2 * MAX_EXCERPT // 3] = ["..."]
    return Failure(kind, file.removeprefix("./"), name, reason, "\n".join(lines))


def sections(head: str, text: str, end: str = r"\Z") -> Iterator[tuple[re.Match[str], str]]:
    """Each match of `head`, with the text from there to the next, or to a match of `end`."""
    heads = list(re.finditer(head, text, re.M))
    for found, stop in zip(heads, [*(each.start() for each in heads[1:]), len(text)]):
        yield found, before(end, text[found.end() : stop])


def before(pattern: str, text: str) -> str:
    found = re.search(pattern, text, re.M)
    return text[: found.start()] if found else text


def total(words: str, summaries: Sequence[str]) -> int:
    """The sum of the numbers that stand before any of `words`, as in "2 failed, 1 error"."""
    return sum(map(int, re.findall(rf"(\d+) (?:{words})\b", "\n".join(summaries))))
