"""Decide which failures of two runs are the same one."""

from __future__ import annotations

import re
from collections import defaultdict, deque
from collections.abc import Callable, Hashable
from difflib import SequenceMatcher
from posixpath import basename
from typing import NamedTuple

from _tool_doctor.readers.failures import CHECK, LOAD, Failure
from _tool_doctor.readers.registry import reader_of
from _tool_doctor.readers.result import Result

EXCEPTION = r"[\w.]*(?:Error|Exception)\b|panic\b"  # json.JSONDecodeError, at a reason's start
ASSERTION = r"assert\b|expect\("  # assert 1 == 2
SOURCE_FILE = r"\S+\.(go|rs)\b"  # src/lib.rs
UNION = " | "  # "red" | "amber", whose order tsc takes from the rest of the program
WORD = r"\w+"
SUBTEST = r"^([^\[]*?(?:\w\[.*?\])?) [(\[].*"  # test_a[x y] (n=1), whose test is test_a[x y]

Pair = tuple[Failure, Failure]  # as it was, and as it is
Relation = Callable[[Failure, Failure], bool]


class Matches(NamedTuple):
    """The failures of two runs, paired by how alike they are."""

    same: list[Pair]  # the same reason, under the same name or a new one
    rewritten: list[Pair]  # the same words, about a line that the change wrote
    altered: list[Pair]  # the same test, failing for another reason
    only_before: list[Failure]
    only_now: list[Failure]


def match(
    before: list[Failure], now: list[Failure], is_in_place: Relation, is_renamed: Relation
) -> Matches:
    """Pair the failures of two runs: by their words, then by name, and then by reason.

    `is_in_place` tells whether a diagnostic is on the same line, and `is_renamed` whether a test
    only has a new name.
    """
    same, before, now = pair_off(before, now, wording, is_in_place)
    rewritten, before, now = pair_off(before, now, wording)
    altered, before, now = pair_off(before, now, identity, lambda was, _: was.category != CHECK)
    renamed, before, now = pair_off(before, now, without_names, is_renamed)
    for pair in renamed:
        if is_in_place(*pair):
            same.append(pair)
        else:
            rewritten.append(pair)
    return Matches(same, rewritten, altered, before, now)


def pair_off(
    before: list[Failure],
    now: list[Failure],
    key: Callable[[Failure], Hashable],
    allowed: Relation = lambda was, now: True,
) -> tuple[list[Pair], list[Failure], list[Failure]]:
    """Pair failures one for one where `key` is equal and `allowed` is true.

    Return the pairs, and what is left of `before` and of `now`.
    """
    waiting: dict[Hashable, deque[Failure]] = defaultdict(deque)
    for was in before:
        waiting[key(was)].append(was)
    pairs, left = [], []
    for failure in now:
        alike = waiting.get(key(failure), deque())
        if partner := next((was for was in alike if allowed(was, failure)), None):
            alike.remove(partner)
            pairs.append((partner, failure))
        else:
            left.append(failure)
    return pairs, [was for alike in waiting.values() for was in alike], left


def wording(failure: Failure) -> Hashable:
    """Return a key that is equal for two failures with the same name and reason."""
    headline = failure.reason.partition("\n")[0]
    if failure.category == CHECK and UNION in headline:
        return identity(failure), tuple(sorted(re.findall(WORD, headline)))
    return identity(failure), failure.reason


def identity(failure: Failure) -> Hashable:
    """Return a key that is equal for two failures of the same test or rule."""
    return failure.name if reader_of(failure).guesses_file else failure.id


def without_names(failure: Failure) -> Hashable:
    """Return a key that two failures share if their reason is the same, in any test or file."""
    reason = failure.reason.replace(failure.file, "")
    if reader_of(failure).file_in_reason:
        reason = re.sub(SOURCE_FILE, "", reason)
    rule = failure.name if failure.category == CHECK else ""
    return failure.category, rule, reason


def whole_test(failure: Failure) -> str:
    """Return a failure's id without its subtest, such as " (n=1)" or " [why]"."""
    return re.sub(SUBTEST, r"\1", failure.id) if reader_of(failure).python_names else failure.id


def is_other_error(was: Failure, now: Failure) -> bool:
    """Return whether two failures both name an exception, and not the same one."""
    old, new = exception(was.reason), exception(now.reason)
    return bool(old and new) and old != new


def is_crash(failure: Failure) -> bool:
    """Return whether a failure is a file that did not load, or an exception but no assertion."""
    return failure.category == LOAD or exception(failure.reason) not in ("", "AssertionError")


def exception(reason: str) -> str:
    """Return the name of the exception that a reason starts with, or "" if it starts with none."""
    if re.match(ASSERTION, reason):
        return "AssertionError"
    found = re.match(EXCEPTION, reason)
    return found[0] if found else ""


# ---- A diagnostic's line -------------------------------------------------------------------------


class Lines:
    """Tells whether a diagnostic stands on the line where it stood, however far that has moved."""

    def __init__(self, before: Result, after: Result, changed: list[str]) -> None:
        self.changed_names = set(map(basename, changed))
        self.old, self.new = before.lines, after.lines
        self.moves: dict[tuple[str, str], dict[int, int]] = {}  # by the old file and the new

    def may_be_same_line(self, was: Failure, now: Failure) -> bool:
        """Return whether two diagnostics are on the same line of code, as far as is known."""
        if not was.line or not now.line:
            return True
        if not self.new.get(now.file):  # it was not found, so any namesake may be it
            return basename(now.file) not in self.changed_names
        return not self.old.get(was.file) or self.is_same_line(was, now)

    def is_same_line(self, was: Failure, now: Failure) -> bool:
        """Return whether a diagnostic's old line is its new one, though it may have moved."""
        old, new = self.old[was.file], self.new[now.file]
        if (was.file, now.file) not in self.moves:
            self.moves[was.file, now.file] = kept_lines(old, new)
        moved_to = self.moves[was.file, now.file].get(was.line)
        is_of_whole_file = moved_to and (was.line, now.line) == (1, 1)  # "no module docstring"
        is_in_moved_code = around(old, was.line) == around(new, now.line)
        return bool(moved_to == now.line or is_of_whole_file or is_in_moved_code)


def kept_lines(old: list[int], new: list[int]) -> dict[int, int]:
    """Return a map from the old to the new number of each line that an edit kept.

    Each version of the file is given as the checksums of its lines.
    """
    blocks = SequenceMatcher(None, old, new).get_matching_blocks()
    return {was + n: now + n for was, now, size in blocks for n in range(1, size + 1)}


def around(lines: list[int], number: int) -> list[int]:
    """Return the checksums of a line, the one above it and the one below."""
    return lines[max(0, number - 2) : number + 1]
