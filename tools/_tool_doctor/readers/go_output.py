"""Read the output of `go vet`, `go build` and `go test`."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from _tool_doctor.readers.failures import (
    LOAD,
    TEST,
    Failure,
    ParsedOutput,
    diagnostic,
    make_failure,
)
from _tool_doctor.readers.scan import first_match, runs_seen, text_before

NOT_COMPILED = "a package does not compile"

# calc.go:3:22: undefined: x    With "vet: " before it, it is the compiler's.
DIAGNOSTIC = r"(?m)^(?P<fatal>vet: )?(?P<file>\S+\.go):(?P<line>\d+):\d+: (?P<text>.*)"
PACKAGE_END = r"(?m)^(ok  |FAIL|\?   )\t(\S+)(.*)"  # "FAIL\texample.com/calc\t0.003s"
RESULT = r"^ *--- (PASS|FAIL|SKIP): (\S+) \("  # --- FAIL: TestAdd/negative (0.00s)
# Before go's own words, where a test's output has left the line unfinished: "done...--- FAIL: T ("
MID_LINE = r"(?<=\S)(?= *--- (?:PASS|FAIL|SKIP): \S+ \([\d.]+s\)|=== (?:RUN|CONT|NAME) )"
BEGUN = r"(?m)^=== RUN +(\S+)"  # === RUN   TestAdd
# "=== RUN   TestAdd": whose output follows
SPEAKER = r"(?:=== (?:RUN|CONT|NAME)| *--- FAIL:) +(\S+)"
FRAMING = rf"{RESULT}|=== |(FAIL|PASS)$|exit status|coverage: |\[signal "  # go's lines, no test's
RAN_TO_END = r"(?m)^FAIL$"
PANIC = r"(?m)^(?:panic|fatal error): .*"  # panic: no
STACK = r"^goroutine \d+ \["  # goroutine 7 [running]:


def read_go_vet(text: str) -> ParsedOutput:
    """Return the errors in the output of `go vet`, and whether a package did not compile."""
    rows = list(re.finditer(DIAGNOSTIC, text))
    found = list(map(diagnostic, rows))
    blocked = any(row["fatal"] or row["text"] == "too many errors" for row in rows)
    return ParsedOutput(runs_seen([], found), found, stopped=NOT_COMPILED if blocked else "")


def read_go_build(text: str) -> ParsedOutput:
    """Return the errors in the output of `go build`. Any of them may hide others."""
    found = read_go_vet(text)
    return found._replace(stopped=NOT_COMPILED if found.failures else "")


class Package(NamedTuple):
    """One package's part of the output of `go test`."""

    status: str  # "ok", "FAIL" or "?"
    name: str
    remark: str  # "\t0.003s", " [build failed]"
    output: str

    def tests(self, wanted: str) -> list[str]:
        """Return the names of its tests whose result is `wanted`: "PASS", "FAIL" or "SKIP"."""
        results = re.findall(RESULT, self.output, re.MULTILINE)
        return [name for word, name in results if word == wanted]

    @property
    def ran_to_end(self) -> bool:
        """Whether every test that began has a result, so that no panic or build error hid any."""
        if self.status != "FAIL":
            return True
        ended = {name for _, name in re.findall(RESULT, self.output, re.MULTILINE)}
        adds_up = ended.issuperset(re.findall(BEGUN, self.output))
        return bool(adds_up and self.tests("FAIL") and re.search(RAN_TO_END, self.output))

    @property
    def passed_tests(self) -> bool:
        """Whether it passed, and has tests."""
        return self.status == "ok" and "[no tests" not in self.remark


def packages_in(text: str) -> Iterator[Package]:
    """Yield each package in the output of `go test` with the output that came before its result."""
    start = 0
    for end in re.finditer(PACKAGE_END, text):
        status, name, remark = end.groups()
        yield Package(status.strip(), name, remark, text[start : end.start()])
        start = end.end()


def read_go_test(text: str) -> ParsedOutput:
    """Return the compiler's errors, and the failed and passed tests, in the output of `go test`."""
    built, packages = read_go_build(text), list(packages_in(re.sub(MID_LINE, "\n", text)))
    failures, stopped = list(built.failures), built.stopped
    passes: list[str] = []
    skipped = 0
    for package in packages:
        passes += [f"{package.name}.{test}" for test in package.tests("PASS")]
        skipped += len(package.tests("SKIP"))
        if package.status == "FAIL":
            failures += failed_tests(package) or package_failure(package, bool(built.failures))
        if not package.ran_to_end:
            stopped = f"the tests of {package.name} did not run to their end"
    is_unlisted = not passes and any(package.passed_tests for package in packages)  # without -v
    passed = None if is_unlisted else len(passes)
    return ParsedOutput(runs_seen([], packages), failures, None, passed, skipped, passes, stopped)


def failed_tests(package: Package) -> list[Failure]:
    """Return a Failure for each failed test, but for one that fails only through its subtests."""
    names, said = package.tests("FAIL"), output_by_test(package.output)
    parents = {name.rpartition("/")[0] for name in names}
    found = []
    for name in names:
        if name not in parents or any(said[name]):
            output = "\n".join(said[name])
            found.append(make_failure(TEST, "", f"{package.name}.{name}", output, output))
    return found


def output_by_test(output: str) -> defaultdict[str, list[str]]:
    """Return the lines that each test printed, by its name, up to any stack trace."""
    said = defaultdict(list)
    speaker = ""
    for line in text_before(STACK, output).split("\n"):
        if found := re.match(SPEAKER, line):
            speaker = found[1]
        elif not re.match(FRAMING, line):
            said[speaker].append(line)
    return said


def package_failure(package: Package, has_compiler_errors: bool) -> list[Failure]:
    """Return, in a list, the failure of a package that failed though no test did, as by a panic.

    Return [] if it did not build, and the compiler's errors say so already.
    """
    if has_compiler_errors and "failed]" in package.remark:
        return []
    reason = first_match(PANIC, package.output) or package.remark.strip("\t0123456789.s")
    return [make_failure(LOAD, "", package.name, reason, package.output)]
