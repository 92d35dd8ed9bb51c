"""Read the output of the test runners of Python, Go and Rust."""

from __future__ import annotations

import re
from collections import defaultdict

from _tool_doctor.readers.checker_output import go_build, rustc
from _tool_doctor.readers.failures import Failure, Reading, before, failure, sections, total

# ---- pytest --------------------------------------------------------------------------------------

# "=== 1 failed, 2 passed in 0.05s ===", which has no rules under -q and is absent under -qq
PYTEST_END = r"(?m)^(?:=+ )?((?:\d+ [a-z ]+(?:, )?)+|no tests ran) in [\d.]+s(?: \(\S+\))?(?: =+)?$"
PYTEST_SUMMARY = r"^=+ short test summary info =+$"
# FAILED tests/test_a.py::test_b[x - y] - assert 1 == 2
PYTEST_RESULT = (
    r"^(?P<word>PASSED|FAILED|ERROR|SKIPPED|XFAIL|XPASS|SUB[A-Z]+)(?P<sub>[(\[].*?[)\]])? "
    r"(?:\[(?P<count>\d+)\] )?(?P<id>[^\[\n]+?(?:\[.*?\])?)(?: - |$)"
)
PYTEST_DETAIL = (
    r"^_+ (?:ERROR (?:collecting|at \w+ of) |\[doctest\] )?(\S.*?) _+$"  # ____ test_add ____
)
PYTEST_STOPPED = r"(?m)^!+ (.+?) !+$"  # !!! stopping after 1 failures !!!


def pytest(text: str) -> Reading:
    ends, failures, passes, skipped, runs = re.findall(PYTEST_END, text), [], [], 0, 0
    details = defaultdict(list)
    for head, body in sections(PYTEST_DETAIL, text, r"^(=+|-+) \w.* [=-]+$"):
        details[head[1]].append(body)
    for _, summary in sections(PYTEST_SUMMARY, text, rf"^[=!]{{3}}|{PYTEST_END[4:]}"):
        runs += 1
        for line, reason in sections(PYTEST_RESULT, summary, r"^(make|npm |\S+: \*\*\*)"):
            if line["word"] in ("PASSED", "XPASS"):
                passes.append(line["id"])
            elif line["word"] in ("SKIPPED", "XFAIL"):
                skipped += int(line["count"] or 1)
            elif re.search("FAIL$|FAILED|ERROR", line["word"]):
                failures.append(pytest_failure(line, reason, details))
    stops = re.findall(PYTEST_STOPPED, text) + re.findall(r"(?m)^INTERNALERROR", text)
    stopped = f"pytest did not finish ({stops[0]})" if stops else ""
    if not all(each.reason for each in failures):
        stopped = stopped or "pytest gave no reason for a failure"
    return Reading(
        len(ends) or runs,
        failures,
        total("failed|errors?", ends) if ends else None,
        total("passed|xpassed", ends) if ends else len(passes),
        total("skipped|xfailed|deselected|rerun", ends) if ends else skipped,
        passes,
        stopped,
    )


def pytest_failure(line: re.Match[str], reason: str, details: dict[str, list[str]]) -> Failure:
    file, _, name = line["id"].partition("::")
    name = f"{name} {line['sub']}" if line["sub"] else name
    namesakes = details.get(name.replace("::", ".") or file, [""])
    detail = next((body for body in namesakes if file in body), namesakes[0])
    if not reason.strip():  # as for a file that cannot be collected, or a doctest
        errors = "\n".join(re.findall(r"(?m)^E +(.*)", detail))
        reason = errors or re.sub(r"(?m)^\d{3,} ", "", detail)
    return failure("test" if name else "load", file, name, reason, detail)


# ---- unittest ------------------------------------------------------------------------------------

UNITTEST_END = r"(?m)^Ran (\d+) tests? in [\d.]+s\n\n((?:OK|FAILED|NO TESTS RAN).*)"
# FAIL: test_add (tests.test_calc.Calc.test_add) (i=1)
UNITTEST_HEAD = r"^={70}\n(?:FAIL|ERROR|UNEXPECTED SUCCESS): (\S+) \((\S+)\)(.*)"
LAST_EXCEPTION = r"(?s).*^  File [^\n]*\n(?: [^\n]*\n)*"  # a traceback, up to its final message


def unittest(text: str) -> Reading:
    ends, failures = re.findall(UNITTEST_END, text), []
    for head, body in sections(UNITTEST_HEAD, text, r"^-{70}\nRan \d"):
        name = head[2].removesuffix(f".{head[1]}") + f".{head[1]}{head[3]}"
        files = re.findall(r'(?m)^  File "([^/<].*?)"', body)
        frames = re.match(LAST_EXCEPTION, body, re.M)
        reason = before(r"^Std(out|err):$", body[frames.end() :] if frames else body)
        kind = "load" if re.search(r"_FailedTest|^setUp", f"{head[1]} {head[2]}") else "test"
        name = head[1] if "_FailedTest" in name else name
        failures.append(failure(kind, "".join(files[:1]), name, reason, body.strip("-\n")))

    def count(words: str) -> int:
        outcomes = "".join(outcome for _, outcome in ends)
        return sum(map(int, re.findall(rf"(?:\(|, )(?:{words})=(\d+)", outcomes)))

    skipped = count("skipped|expected failures")
    red = {each.name.split()[0] for each in failures if ".setUp" not in each.name}
    passed = max(0, sum(int(ran) for ran, _ in ends) - skipped - len(red))
    return Reading(
        len(ends), failures, count("failures|errors|unexpected successes"), passed, skipped
    )


# ---- go test -------------------------------------------------------------------------------------

GO_PACKAGE = r"(?m)^(ok  |FAIL|\?   )\t(\S+)(.*)"  # "FAIL\texample.com/calc\t0.003s"
GO_RESULT = r" *--- (PASS|FAIL|SKIP): (\S+) \("  # --- FAIL: TestAdd/negative (0.00s)
GO_SPEAKER = r"(?:=== (?:RUN|CONT|NAME)| *--- FAIL:) +(\S+)"  # whose output follows
GO_PANIC = r"(?m)^(?:panic|fatal error): .*"


def go_test(text: str) -> Reading:
    built, start = go_build(text), 0
    failures, passes, skipped, stopped = built.failures, [], 0, built.stopped
    packages = list(re.finditer(GO_PACKAGE, text))
    for end in packages:
        body, start = text[start : end.start()], end.end()
        results = re.findall(f"(?m)^{GO_RESULT}", body)
        passes += [f"{end[2]}.{name}" for word, name in results if word == "PASS"]
        skipped += sum(word == "SKIP" for word, _ in results)
        if end[1] == "FAIL":
            found = go_failures(end[2], body, [name for word, name in results if word == "FAIL"])
            if not re.search(r"(?m)^FAIL$", body) or not found:
                stopped = f"the tests of {end[2]} did not run to their end"
            if not found and not (built.failures and "failed]" in end[3]):
                reason = "".join(re.findall(GO_PANIC, body)[:1]) or end[3].strip("\t0123456789.s")
                found = [failure("load", "", end[2], reason, body)]
            failures = failures + found
    silent = not passes and any(end[1] == "ok  " and "[no tests" not in end[3] for end in packages)
    passed = None if silent else len(passes)  # without -v, passing tests are not listed
    return Reading(bool(packages), failures, None, passed, skipped, passes, stopped)


def go_failures(package: str, body: str, names: list[str]) -> list[Failure]:
    said, speaker = defaultdict(list), ""
    for line in before(r"^goroutine \d+ \[", body).split("\n"):
        if found := re.match(GO_SPEAKER, line):
            speaker = found[1]
        elif not re.match(rf"{GO_RESULT}|=== |(FAIL|PASS)$|exit status|coverage: |\[signal ", line):
            said[speaker].append(line)
    parents = {name.rpartition("/")[0] for name in names}
    return [
        failure("test", "", f"{package}.{name}", "\n".join(said[name]), "\n".join(said[name]))
        for name in names
        if name not in parents or any(said[name])
    ]


# ---- cargo test ----------------------------------------------------------------------------------

# "Running unittests src/lib.rs (target/debug/deps/calc-d4fd4905)", or "Doc-tests calc"
CARGO_TARGET = r"^ +(?:Running (?:unittests )?(\S+) \(.*?([\w-]+)-[0-9a-f]+\)|Doc-tests (\S+))$"
CARGO_END = r"(?m)^test result: .*"
CARGO_PASS = r"(?m)^test (.+?)(?: - should panic| - compile(?: fail)?)? \.\.\. ok$"
CARGO_NOISE = r"(?m)^thread '.*panicked at |^note: run with `RUST_BACKTRACE.*"
CARGO_RED = r"(?m)^error: (?:doc)?test failed, to rerun"
CARGO_FINISHED = r"(?m)^error: (\d+ targets? failed|doctest failed)"


def cargo_test(text: str) -> Reading:
    ends, built = re.findall(CARGO_END, text), rustc(before(r"^running \d+ tests?$", text))
    failures, passes, stopped = built.failures, [], built.stopped
    targets = [
        (f"{head[2]} {head[1]}" if head[1] else f"{head[3]} doc", body)
        for head, body in sections(CARGO_TARGET, text)
    ]
    for target, body in targets or [("", text)]:  # -q names no target
        body = re.sub(r" \(line \d+\)", "", body)
        passes += [f"{target}::{name}".lstrip(":") for name in re.findall(CARGO_PASS, body)]
        for test, said in sections(r"^---- (.+) stdout ----$", body, r"^failures:$"):
            said = before(r"^stack backtrace:", said)
            name = f"{target}::{test[1]}".lstrip(":")
            failures.append(failure("test", "", name, re.sub(CARGO_NOISE, "", said), said))
    if len(re.findall(CARGO_RED, text)) > sum("FAILED" in end for end in ends):
        stopped = "a test target died before its end"
    if total("failed", ends) and not re.search(CARGO_FINISHED, text):
        stopped = "cargo stops at the first failing target without --no-fail-fast"
    counts = total("passed", ends), total("ignored|filtered out", ends)
    announced = total("failed", ends) if ends else None
    return Reading(bool(ends or failures), failures, announced, *counts, passes, stopped)
