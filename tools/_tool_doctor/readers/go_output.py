"""Read the output of `go vet`, `go build` and `go test`."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from _tool_doctor.readers.failures import LOAD, TEST, Failure, Reading, diagnostic, failure
from _tool_doctor.readers.scan import before, first, runs_seen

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


def read_go_vet(text: str) -> Reading:
    rows = list(re.finditer(DIAGNOSTIC, text))
    found = list(map(diagnostic, rows))
    blocked = any(row["fatal"] or row["text"] == "too many errors" for row in rows)
    return Reading(runs_seen([], found), found, stopped=NOT_COMPILED if blocked else "")


def read_go_build(text: str) -> Reading:
    found = read_go_vet(text)
    return found._replace(stopped=NOT_COMPILED if found.failures else "")


class Package(NamedTuple):
    """One package's part of the output of `go test`."""

    status: str  # "ok", "FAIL" or "?"
    name: str
    remark: str  # "\t0.003s", " [build failed]"
    output: str

    def tests(self, wanted: str) -> list[str]:
        results = re.findall(RESULT, self.output, re.MULTILINE)
        return [name for word, name in results if word == wanted]

    @property
    def ran_to_end(self) -> bool:
        if self.status != "FAIL":
            return True
        ended = {name for _, name in re.findall(RESULT, self.output, re.MULTILINE)}
        adds_up = ended.issuperset(re.findall(BEGUN, self.output))
        return bool(adds_up and self.tests("FAIL") and re.search(RAN_TO_END, self.output))

    @property
    def passed_tests(self) -> bool:
        return self.status == "ok" and "[no tests" not in self.remark


def packages_in(text: str) -> Iterator[Package]:
    start = 0
    for end in re.finditer(PACKAGE_END, text):
        status, name, remark = end.groups()
        yield Package(status.strip(), name, remark, text[start : end.start()])
        start = end.end()


def read_go_test(text: str) -> Reading:
    built, packages = read_go_build(text), list(packages_in(re.sub(MID_LINE, "\n", text)))
    failures, stopped = list(built.failures), built.stopped
    passes: list[str] = []
    skipped = 0
    for package in packages:
        passes += [f"{package.name}.{test}" for test in package.tests("PASS")]
        skipped += len(package.tests("SKIP"))
        if package.status == "FAIL":
            failures += failed_tests(package) or death(package, bool(built.failures))
        if not package.ran_to_end:
            stopped = f"the tests of {package.name} did not run to their end"
    is_unlisted = not passes and any(package.passed_tests for package in packages)  # without -v
    passed = None if is_unlisted else len(passes)
    return Reading(runs_seen([], packages), failures, None, passed, skipped, passes, stopped)


def failed_tests(package: Package) -> list[Failure]:
    """A test that fails only through its subtests is left out."""
    names, said = package.tests("FAIL"), output_by_test(package.output)
    parents = {name.rpartition("/")[0] for name in names}
    found = []
    for name in names:
        if name not in parents or any(said[name]):
            output = "\n".join(said[name])
            found.append(failure(TEST, "", f"{package.name}.{name}", output, output))
    return found


def output_by_test(output: str) -> defaultdict[str, list[str]]:
    said = defaultdict(list)
    speaker = ""
    for line in before(STACK, output).split("\n"):
        if found := re.match(SPEAKER, line):
            speaker = found[1]
        elif not re.match(FRAMING, line):
            said[speaker].append(line)
    return said


def death(package: Package, has_compiler_errors: bool) -> list[Failure]:
    """The failure of a red package in which no test failed, unless the compiler has named it."""
    if has_compiler_errors and "failed]" in package.remark:
        return []
    reason = first(PANIC, package.output) or package.remark.strip("\t0123456789.s")
    return [failure(LOAD, "", package.name, reason, package.output)]
