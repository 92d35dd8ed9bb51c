"""Read the output of Rust's compiler, and of `cargo test`."""

from __future__ import annotations

import re

from _tool_doctor.readers.failures import TEST, Failure, ParsedOutput, diagnostic, make_failure
from _tool_doctor.readers.scan import runs_seen, sections, text_before, total

# "error[E0425]: cannot find value `x`", then " --> src/lib.rs:1:2"
DIAGNOSTIC = (
    r"(?m)^error(?:\[(?P<code>E\d+)\])?: (?P<text>.*)\n"
    r" +--> (?P<file>[^:\n]+):(?P<line>\d+).*(?:\n.+)*"
)
FIRST_TEST = r"^running \d+ tests?$"
# "Running unittests src/lib.rs (target/debug/deps/calc-d4fd4905)", or "Doc-tests calc"
TARGET = (
    r"^ +(?:Running (?:unittests )?(?P<file>\S+) \(.*?(?P<binary>[\w-]+)-[0-9a-f]+\)"
    r"|Doc-tests (?P<crate>\S+))$"
)
END = r"(?m)^test result: .*"  # test result: ok. 2 passed; 0 failed; 0 ignored
PASS = r"(?m)^test (.+?)(?: - should panic| - compile(?: fail)?)? \.\.\. ok$"  # test adds ... ok
DOCTEST_LINE = r" \(line \d+\)"  # src/lib.rs - add (line 3)
FAILURE = r"^---- (.+) stdout ----$"  # ---- adds stdout ----
AFTER_FAILURES = r"^failures:$"
BACKTRACE = r"^stack backtrace:"
NOISE = r"(?m)^thread '.*panicked at |^note: run with `RUST_BACKTRACE.*"  # thread 'a' (71) panicked
RED_TARGET = r"(?m)^error: (?:doc)?test failed, to rerun"
RAN_ALL_TARGETS = r"(?m)^error: (\d+ targets? failed|doctest failed)"  # error: 2 targets failed


def read_rustc(text: str) -> ParsedOutput:
    """Return the errors in the output of Rust's compiler or of clippy."""
    found = list(map(diagnostic, re.finditer(DIAGNOSTIC, text)))
    return ParsedOutput(
        runs_seen([], found), found, stopped="a crate does not compile" if found else ""
    )


def read_cargo_test(text: str) -> ParsedOutput:
    """Return the compiler's errors, and the results of the tests, from `cargo test`."""
    built, ends = read_rustc(text_before(FIRST_TEST, text)), re.findall(END, text)
    failures = list(built.failures)
    passes: list[str] = []
    for target, output in targets_in(text):
        output = re.sub(DOCTEST_LINE, "", output)
        passes += [full_name(target, name) for name in re.findall(PASS, output)]
        failures += failed_tests(target, output)
    return ParsedOutput(
        runs_seen([], ends or failures),
        failures,
        announced=total("failed", ends) if ends else None,
        passed=total("passed", ends),
        skipped=total("ignored", ends),
        passes=passes,
        stopped=why_stopped(text, ends) or built.stopped,
    )


def targets_in(text: str) -> list[tuple[str, str]]:
    """Return the name and the output of each test target. Under -q there is one, with no name."""
    targets = []
    for head, output in sections(TARGET, text):
        name = f"{head['binary']} {head['file']}" if head["file"] else f"{head['crate']} doc"
        targets.append((name, output))
    return targets or [("", text)]  # -q names no target


def full_name(target: str, test: str) -> str:
    """Return a test's name with that of its target before it, if the target has one."""
    return f"{target}::{test}".lstrip(":")


def failed_tests(target: str, output: str) -> list[Failure]:
    """Return a Failure for each failed test in one target's output."""
    found = []
    for head, body in sections(FAILURE, output, AFTER_FAILURES):
        said = text_before(BACKTRACE, body)
        found.append(
            make_failure(TEST, "", full_name(target, head[1]), re.sub(NOISE, "", said), said)
        )
    return found


def why_stopped(text: str, ends: list[str]) -> str:
    """Return why `cargo test` did not run every test, or "" if it did. `ends` are its totals."""
    if total("failed", ends) and not re.search(RAN_ALL_TARGETS, text):
        return "cargo stops at the first failing target without --no-fail-fast"
    if len(re.findall(RED_TARGET, text)) > sum("FAILED" in end for end in ends):
        return "a test target died before its end"
    return ""
