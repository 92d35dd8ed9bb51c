"""Read the output of `node --test`, from its TAP reporter or its spec reporter."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator

from _tool_doctor.readers.failures import CHECK, LOAD, TEST, Failure, ParsedOutput, make_failure
from _tool_doctor.readers.scan import (
    JS_FILE,
    JS_STACK,
    UNINDENTED,
    last_match,
    sections,
    text_before,
    total,
)

COUNT = r"(?m)^[#\u2139] (?:{}) (\d+)$"  # "# pass 2" in TAP; spec has an information sign
EMPTY_FILE = rf"(?m)^(?:ok \d+ -|✔) {JS_FILE}(?: \([\d.]+ms\))?$"  # "ok 1 - a.js" counts as a pass
# Error: Test "x" generated asynchronous activity after the test ended. This activity created ...
LATE_ERROR = r"(?m)^ *[#\u2139] \w+: .*asynchronous activity after .*?(the error .*)"
CRASH = r"(?m)^(?:# )?(\w*(?:Error|Exception)\b.*)"  # Error: Cannot find module 'absent'


def read_node(text: str) -> ParsedOutput:
    """Return the failures and the counts in the output of `node --test`, in either form."""
    runs = len(re.findall(COUNT.format("tests"), text))
    if not runs:
        return ParsedOutput(0, [])
    failures = [*tap_failures(text), *spec_failures(text)]
    late = [make_failure(CHECK, "", "late error", why) for why in re.findall(LATE_ERROR, text)]
    announced = total("fail|cancelled", [text], COUNT)
    return ParsedOutput(
        runs,
        failures + late,
        announced,
        implied=tap_parents(text) + spec_parents(text, announced),
        passed=total("pass", [text], COUNT) - len(re.findall(EMPTY_FILE, text)),
        skipped=total("skipped|todo", [text], COUNT),
    )


def crash_failure(file: str, output: str) -> Failure:
    """Return the Failure for a test file that died. Its reason is the last error printed."""
    return make_failure(LOAD, file, "", last_match(CRASH, output), output)


# ---- TAP -----------------------------------------------------------------------------------------

# "# Subtest: calc", "not ok 1 - calc"
TAP_LINE = r"^(?P<indent> *)(?:# Subtest: (?P<begun>.*)|(?P<failed>not )?ok \d+ - (?P<ended>.*))"
TAP_END_OF_FIELDS = r"^ *\.\.\.$"
# "  name: 'Error'", or "  error: |-" above an indented block
TAP_FIELD = r"(?m)^{indent}  {key}: (?:\|-\n((?:{indent}    .*\n|\s*\n)*)|['\"]?(.*?)['\"]?$)"
TAP_COMMENT = r"(?m)^# .*"  # holds what a file printed
TAP_INDENT = 4
POSITION = r":\d+:\d+$"  # calc.test.js:4:3


def tap_failures(text: str) -> Iterator[Failure]:
    """Yield a Failure for each failed test in TAP output, named with the suites around it."""
    path: list[str] = []  # the tests that have begun, outermost first
    previous = 0  # where the last top-level result began
    for line, fields in sections(TAP_LINE, text, TAP_END_OF_FIELDS):
        depth = len(line["indent"]) // TAP_INDENT
        if line["begun"] is not None:
            path[depth:] = [line["begun"]]
            continue
        if line["failed"] and " # TODO" not in line["ended"]:
            name = " > ".join([*path[:depth], line["ended"]])
            yield from tap_failure(name, line["indent"], fields, text[previous : line.start()])
        if not line["indent"]:
            previous = line.start()


def tap_parents(text: str) -> int:
    """Return how many tests in TAP output failed only through their subtests, but no suites."""
    results = (fields for _, fields in sections(TAP_LINE, text, TAP_END_OF_FIELDS))
    return sum("'subtestsFailed'" in each and "type: 'suite'" not in each for each in results)


def tap_failure(name: str, indent: str, fields: str, output: str) -> Iterator[Failure]:
    """Yield the Failure for one `not ok`, from its `fields`, unless only its subtests failed."""

    def field(key: str) -> str:
        found = re.search(TAP_FIELD.format(indent=indent, key=key), fields)
        return "".join(found.groups("")) if found else ""

    if field("failureType") == "subtestsFailed":
        return
    location = field("location")
    file = re.sub(POSITION, "", location)
    if field("exitCode"):
        yield crash_failure(file or name, "\n".join(re.findall(TAP_COMMENT, output)))
    else:
        reason = ": ".join(filter(None, (field("name"), field("error"))))
        yield make_failure(TEST, file, name, reason, f"{location}\n{reason}")


# ---- spec ----------------------------------------------------------------------------------------

SPEC_LINE = r"(?m)^(?P<indent> *)(?P<mark>[▶✖]) (?P<title>.*?)(?: \([\d.]+ms\))?$"  # ✖ adds (1.2ms)
# "test at calc.test.js:4:3", then "✖ adds (1.2ms)"
SPEC_FAILURE = (
    r"^test at (?P<file>.*):\d+:\d+\n[✖⚠] (?P<title>.*?)(?: \([\d.]+ms\)(?P<todo> # .*)?)?$"
)
SPEC_CLOSING_ROW = r"(?m)^✖ failing tests:$|^test at .*\n.*"  # those that repeat the tree's
SPEC_INDENT = 2


def spec_failures(text: str) -> Iterator[Failure]:
    """Yield a Failure for each failed test in the spec reporter's output, named with its suites."""
    in_tree = failures_in_tree(text)
    for head, body in sections(SPEC_FAILURE, text, UNINDENTED):
        namesakes = in_tree[head["title"]]
        name, printed = namesakes.pop(0) if namesakes else (head["title"], "")
        if body.strip() == "'test failed'":
            yield crash_failure(head["file"], printed)
        elif not head["todo"]:
            yield make_failure(TEST, head["file"], name, text_before(JS_STACK, body), body)


def spec_parents(text: str, announced: int) -> int:
    """Return how many of the `announced` failures only reflect the failure of a subtest."""
    lines = re.findall(SPEC_LINE, re.sub(SPEC_CLOSING_ROW, "", text))
    opened = {(indent, title) for indent, mark, title in lines if mark == "▶"}
    failed = [(indent, title) in opened for indent, mark, title in lines if mark == "✖"]
    parents, leaves = failed.count(True), failed.count(False)
    return max(0, min(parents, announced - leaves))


def failures_in_tree(text: str) -> defaultdict[str, list[tuple[str, str]]]:
    """Return, by title, each failed test's full name and what was printed just above it."""
    found = defaultdict(list)
    path: list[str] = []
    previous = 0
    for line in re.finditer(SPEC_LINE, text):
        path[len(line["indent"]) // SPEC_INDENT :] = [line["title"]]
        if line["mark"] == "✖":
            found[line["title"]].append((" > ".join(path), text[previous : line.start()]))
        previous = line.end()
    return found
