"""Read which tests a file declares and skips, for the runners that do not list their tests."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator

from _tool_doctor.paths import is_test_file
from _tool_doctor.verifier.edits import Edits

# def test_a, func TestA, it.skip("adds"
DECLARATION = r"""(?x) \b (?:def|class|fn|func) \ (?P<name>\w+)
    | \b x?(?:it|test|describe|suite|context) (?:\.\w+(?:\([^\n]*?\))??)* \(\s*
      (?P<quote>["'`]) (?P<title>.*?) (?P=quote)"""
SUITE = r"class|x?(describe|suite|context)"  # at the start of a declaration
TEST_NAME = r"^(?:[tT]est|Example|Fuzz)\w*"  # test_add, TestAdd; not a helper
FROM_A_TABLE = r"\.(each|for)\b|\$\{"  # it.skip.each(rows)("adds", it.skip(`adds ${n}`
SKIP_ABOVE = r"@[\w.]*(?:[sS]kip|xfail|expectedFailure)|#\[ignore"  # @unittest.skip("why")
# it.skip(, xit(, {skip: true}, self.skipTest(
SKIP_WITHIN = r"""(?x) \b(?:it|test|describe|suite|context|t|ctx|this|self|pytest)
    \.(?:[sS]kip|todo|fail(?:s|ing)\b)
    | \bx(?:it|test|describe)\( | \{\s*(?:skip|todo):\  | SkipTest"""


def declared_tests(source: str) -> list[str]:
    """Return the name or title of each test that a file declares and does not skip."""
    skips = tests_in(source)
    heads = (head for head in re.finditer(DECLARATION, source) if not re.match(SUITE, head[0]))
    names = (head["title"] or "".join(re.findall(TEST_NAME, head["name"] or "")) for head in heads)
    return [name for name in names if name and not skips[name]]


def tests_in(source: str) -> dict[str, int]:
    """Return each function, class and test title that a file declares, with its number of skips."""
    heads = list(re.finditer(DECLARATION, source))
    starts = [0, *(head.start() for head in heads), len(source)]
    found: dict[str, int] = {}
    for head, above, start, end in zip(heads, starts, starts[1:], starts[2:]):
        own_text = re.sub(SKIP_ABOVE, "", source[start:end])  # which are the next test's
        skips = re.findall(SKIP_ABOVE, source[above:start]) + re.findall(SKIP_WITHIN, own_text)
        name = head["name"] or head["title"]
        found[name] = found.get(name, 0) + len(skips)
    return found


def added_skips(edits: Edits) -> Iterator[tuple[str, str, bool]]:
    """Yield the file and the name of each test that gained a skip and whether it existed before."""
    for file in filter(is_test_file, edits.change.files):
        skipped = {name: skips for name, skips in tests_in(edits.text(file)).items() if skips}
        old = tests_in(edits.old_text(file)) if skipped else {}
        for name, skips in skipped.items():
            if skips > old.get(name, 0):
                yield file, name, name in old


def skips_of_new_tests(edits: Edits) -> float:
    """Return at most how many skips the new tests account for, or 0 if an old test gained one."""
    added = list(added_skips(edits))
    if any(was_there for _, _, was_there in added):
        return 0
    return sum(most_tests_in(name, file, edits) for file, name, _ in added)


def most_tests_in(name: str, file: str, edits: Edits) -> float:
    """Return at most how many tests a new declaration stands for: more than 1 for a suite."""
    source = edits.text(file)
    heads = re.finditer(DECLARATION, source)
    head = next(each[0] for each in heads if name in (each["name"], each["title"]))
    if re.search(FROM_A_TABLE, head):
        return math.inf
    if re.match(SUITE, head):
        return len(tests_in(source).keys() - tests_in(edits.old_text(file)).keys() - {name})
    return 1
