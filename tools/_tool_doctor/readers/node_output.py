"""Read the output of JavaScript's test runners."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator

from _tool_doctor.readers.failures import Failure, Reading, before, failure, sections, total

STACK = r"^\s+(at .*(:\d+|\)|<anonymous>)( \{)?$|❯ \S|>? *\d+ ?\|)"  # a frame, or quoted source  # noqa: RUF001
SCRIPT = r"\S+\.[cm]?[jt]sx?"

# ---- vitest --------------------------------------------------------------------------------------

VITEST_END = r"(?m)^ +Tests  (.*)\n(?:Type Errors .*\n)?(?: +Errors  (.*))?"
# " FAIL  a.test.js > suite > name", or "⎯⎯⎯ Unhandled Rejection ⎯⎯⎯"
VITEST_HEAD = r"^ FAIL  +(.+?)( \[ .* \])?$|^⎯+ (Unhandled (?!Errors).+?|Uncaught Exception) ⎯+$"


def vitest(text: str) -> Reading:
    ends, failures, body = re.findall(VITEST_END, text), [], ""
    for head, own in reversed(list(sections(VITEST_HEAD, text, r"^⎯{3}|^ Test Files "))):
        body = own if own.strip() else body  # tests that share an error are listed above it
        file, _, name = (head[1] or "").partition(" > ")
        kind = "check" if head[3] else "test" if name else "load"
        file = re.sub(r"^(\|.*\| |\S+  )", "", file)  # a project's label
        failures.append(failure(kind, file, head[3] or name, before(STACK, body), body))
    tests = [counts for counts, _ in ends]
    listed = sum(map(int, re.findall(r"\((\d+)\)", "".join(tests))))
    passed, skipped = total("passed", tests), total("skipped|todo|expected fail", tests)
    unfinished = passed + skipped + total("failed", tests) < listed
    return Reading(
        len(ends) or "No test files found" in text,
        failures[::-1],
        total("failed|errors?", [" ".join(end) for end in ends]),
        passed,
        skipped,
        stopped="vitest did not run every test" * unfinished,
    )


# ---- jest ----------------------------------------------------------------------------------------

JEST_END = r"(?m)^Test Suites: (.*)\nTests: +(.*)"
JEST_FILE = rf"^ ?(?:FAIL|PASS) +(?:.*? )??({SCRIPT}|\S+$).*"  # FAIL src/a.test.js (5.1 s)
JEST_REPEAT = r"(?ms)^Summary of all failing tests$.*?(?=^Test Suites: )"


def jest(text: str) -> Reading:
    ends, failures = re.findall(JEST_END, text), []
    for file, part in sections(JEST_FILE, re.sub(JEST_REPEAT, "", text), r"^Test Suites: "):
        for head, body in sections(r"^  ● (?!Console$)(.+)", part if ends else "", r"^\S"):
            loads = head[1] != "Test suite failed to run"
            kind, name = ("test", head[1].replace("\u203a", ">")) if loads else ("load", "")
            failures.append(failure(kind, file[1], name, before(STACK, body), body))
    tests = [counts for _, counts in ends]
    cut_short = any(" of " in suites and "skipped" not in suites for suites, _ in ends)
    return Reading(
        len(ends) or "No tests found" in text,
        failures,
        total("failed", tests),
        total("passed", tests),
        total("skipped|todo", tests),
        stopped="jest did not run every file" * cut_short,
    )


# ---- mocha ---------------------------------------------------------------------------------------

MOCHA_END = r"^  \d+ passing \(.*\)\n(?:  \d+ pending\n)?(?:  \d+ failing\n)?"
MOCHA_HEAD = r"^  \d+\) ((?:.*\n {5,})*?.*):$"  # "  1) suite\n       title:"


def mocha(text: str) -> Reading:
    ends, failures = [], []
    for end, part in sections(MOCHA_END, text):
        ends.append(end[0])
        for head, body in sections(MOCHA_HEAD, part if "failing" in end[0] else ""):
            name = re.sub(r"\n +", " > ", head[1])
            files = re.findall(
                rf"(?m)^ +at (?:async )?Context\.\S+ \((?!node|/)({SCRIPT}):\d", body
            )
            kind = "load" if re.search(r'"(before|after) \w+" hook', name) else "test"
            failures.append(failure(kind, "".join(files[-1:]), name, before(STACK, body), body))
    hooked = any(each.kind == "load" for each in failures)
    return Reading(
        len(ends) or "Error: No test files found" in text,
        failures,
        total("failing", ends),
        total("passing", ends),
        total("pending", ends),
        stopped="a failing hook kept mocha from running its tests" * hooked,
    )


# ---- node --test ---------------------------------------------------------------------------------

NODE_COUNT = r"(?m)^[#\u2139] ({}) (\d+)$"  # "# pass 2" in TAP; spec has an information sign
TAP_LINE = r"^( *)(?:# Subtest: (.*)|(not )?ok \d+ - (.*))"
TAP_FIELD = r"(?m)^{0}  {1}: (?:\|-\n((?:{0}    .*\n|\s*\n)*)|['\"]?(.*?)['\"]?$)"
SPEC_LINE = r"(?m)^( *)([▶✖]) (.*?)(?: \([\d.]+ms\))?$"
SPEC_FAILURE = r"^test at (.*):\d+:\d+\n[✖⚠] (.*?)(?: \([\d.]+ms\))?( # .*)?$"
EMPTY_FILE = rf"(?m)^(?:ok \d+ -|✔) {SCRIPT}(?: \([\d.]+ms\))?$"  # counts as a passing test
# Error: Test "x" generated asynchronous activity after the test ended. This activity created ...
LATE_ERROR = r"(?m)^ *[#\u2139] \w+: .*asynchronous activity after .*?(the error .*)"
CRASH = r"(?m)^(?:# )?(\w*(?:Error|Exception)\b.*)"


def node_test(text: str) -> Reading:
    def count(words: str) -> list[int]:
        return [int(number) for _, number in re.findall(NODE_COUNT.format(words), text)]

    if not count("tests"):
        return Reading(0, [])
    failures = [*tap_failures(text), *spec_failures(text)]
    failures += [failure("check", "", "late error", why) for why in re.findall(LATE_ERROR, text)]
    passed = sum(count("pass")) - len(re.findall(EMPTY_FILE, text))
    # Its own count of failures includes parents, which are left out here.
    announced = min(sum(count("fail|cancelled")), max(1, len(failures)))
    return Reading(len(count("tests")), failures, announced, passed, sum(count("skipped|todo")))


def crashed(file: str, output: str) -> Failure:
    """Node says only "test failed" of a file that dies. The reason is in what it printed."""
    return failure("load", file, "", "".join(re.findall(CRASH, output)[-1:]), output)


def tap_failures(text: str) -> Iterator[Failure]:
    path: list[str] = []
    previous = 0  # where the last top-level result began
    for line, body in sections(TAP_LINE, text, r"^ *\.\.\.$"):
        if line[2] is not None:
            path[len(line[1]) // 4 :] = [line[2]]
            continue
        field = {
            key: "".join(map("".join, re.findall(TAP_FIELD.format(line[1], key), body)[:1]))
            for key in ("location", "failureType", "name", "error", "exitCode")
            if line[3]
        }
        if field and field["failureType"] != "subtestsFailed" and " # TODO" not in line[4]:
            file = re.sub(r":\d+:\d+$", "", field["location"])
            name = " > ".join([*path[: len(line[1]) // 4], line[4]])
            reason = ": ".join(filter(None, (field["name"], field["error"])))
            if field["exitCode"]:
                yield crashed(
                    file or name, "\n".join(re.findall("(?m)^# .*", text[previous : line.start()]))
                )
            else:
                yield failure("test", file, name, reason, f"{field['location']}\n{reason}")
        previous = previous if line[1] else line.start()


def spec_failures(text: str) -> Iterator[Failure]:
    """The closing list has each test's file and reason; only the tree above it has its suites."""
    path: list[str] = []
    places, previous = defaultdict(list), 0
    for line in re.finditer(SPEC_LINE, text):
        path[len(line[1]) // 2 :] = [line[3]]
        if line[2] == "✖":
            places[line[3]].append((" > ".join(path), text[previous : line.start()]))
        previous = line.end()
    for head, body in sections(SPEC_FAILURE, text, r"^\S"):
        name, printed = places[head[2]].pop(0) if places[head[2]] else (head[2], "")
        if body.strip() == "'test failed'":
            yield crashed(head[1], printed)
        elif not head[3]:
            yield failure("test", head[1], name, before(STACK, body), body)
