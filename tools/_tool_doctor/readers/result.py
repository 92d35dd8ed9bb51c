"""Turn a gate's output into failures and counts, and say what it leaves unproved."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple
from zlib import crc32

import _tool_doctor.readers.checker_output as _read_checks
import _tool_doctor.readers.node_output as _read_node
import _tool_doctor.readers.pytest_output as _read_tests
from _tool_doctor.readers.failures import Failure, Reading
from _tool_doctor.run.process import Ended

READERS: dict[str, Callable[[str], Reading]] = {
    "pytest": _read_tests.pytest,
    "unittest": _read_tests.unittest,
    "go test": _read_tests.go_test,
    "cargo test": _read_tests.cargo_test,
    "vitest": _read_node.vitest,
    "jest": _read_node.jest,
    "mocha": _read_node.mocha,
    "node --test": _read_node.node_test,
    "mypy": _read_checks.mypy,
    "ruff check": _read_checks.ruff,
    "tsc": _read_checks.tsc,
    "eslint": _read_checks.eslint,
    "go vet": _read_checks.go_vet,
    "go build": _read_checks.go_build,
    "rustc": _read_checks.rustc,
    "coverage threshold": _read_checks.coverage,
}
# Tools whose output is another's
SPEAKS_AS = {
    **dict.fromkeys(["manage.py test", "django test"], "unittest"),
    **dict.fromkeys(["cargo build", "cargo check", "cargo clippy"], "rustc"),
    **dict.fromkeys(["vue-tsc", "tsgo"], "tsc"),
    "react-scripts test": "jest",
}
# Readers that report the errors of others too
INCLUDES = {"go test": ["go vet", "go build"], "go vet": ["go build"], "cargo test": ["rustc"]}
CHECKS_NOTHING = {"echo", "printf", "true", ":", "set", "export", "rm", "rimraf", "mkdir", "touch"}
ESCAPES = r"\x1b\[[0-9;?]*[A-Za-z]|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)|\r(?=\n)"
MAX_LINE = 4000  # characters given to the readers, whose patterns would crawl on minified code
# sh: 1: vitest: not found    make: pytest: No such file    python: No module named pytest
MISSING_TOOL = (
    r"(?m)^\S*sh: .*: (?:command )?not found$|^make.*: No such file or directory$"
    r"|^\S*python[\d.]*: No module named .*|^error: (?:Failed to spawn|no such command).*"
    r"|^error: '.*' is not installed for the toolchain.*|^.*Command \".*\" not found.*"
    r"|^npm (?:error|ERR!) (?:npx canceled|could not determine executable).*|^Command not found.*"
)
MAKE_DID_NOTHING = r"make\S*: (Nothing to be done for )?[`'](?!build|all).*'( is up to date)?\.\n"


class Result(NamedTuple):
    """One run of one gate."""

    exit: int | None  # None if the time ran out
    failures: list[Failure]
    passed: int | None  # None where no tests were counted
    skipped: int
    passes: list[str]
    finished: list[str]  # the tools that checked all that they were given
    doubts: list[str]  # why it may not have shown every failure
    ran: bool  # False if its exit code says nothing about the code
    tail: str  # the end of its output

    @property
    def whole(self) -> bool:
        return not self.doubts

    @property
    def failed(self) -> int:
        return sum(each.kind == "test" for each in self.failures)


def not_run(why: str) -> Result:
    return Result(None, [], None, 0, [], [], [why], False, "")


def tidy(output: str, folders: Sequence[str]) -> str:
    """Output without colour, and with the paths inside `folders` made relative."""
    text = re.sub(ESCAPES, "", output)
    for folder in folders:
        text = re.sub(rf"(?:file://)?{re.escape(folder)}(?:/|(?![\w.-]))", "", text)
    return "\n".join(line if len(line) <= MAX_LINE else shorten(line) for line in text.split("\n"))


def shorten(line: str) -> str:
    return f"{line[:MAX_LINE]}... ({crc32(line.encode()):08x})"  # unequal lines stay unequal


def readings_of(text: str, tools: list[str]) -> dict[str, Reading]:
    """Behind a tool that has no reader, any runner may be speaking."""
    known = READERS.keys() >= set(tools)
    names = [*tools, "coverage threshold"] if known else list(READERS)
    found = {name: READERS[name](text) for name in dict.fromkeys(names)}
    found = {name: reading for name, reading in found.items() if reading.runs}
    for runner, compilers in INCLUDES.items():
        for name in compilers if runner in found else ():
            found.pop(name, None)
    return found


def gap(reading: Reading, tool: str, fails_fast: bool) -> str:
    """Why a tool's failures may not be all that there are."""
    if reading.announced is not None and reading.announced > len(reading.failures):
        return (
            f"only {len(reading.failures)} of {tool}'s {reading.announced} failures could be read"
        )
    if fails_fast and reading.failures and reading.passed is not None:
        return f"{tool} is set to stop at a failure, which hides the rest"
    return reading.stopped


def hidden_steps(tools: list[str], readings: dict[str, Reading]) -> str:
    """A red gate has shown everything only if its last step is seen to be the one that failed."""
    last = tools[-1] if tools else "the gate"
    if not any(reading.failures for reading in readings.values()):
        return "it failed, and its output names no failure that can be read"
    if last not in readings and last not in READERS:
        return f"a failure may have stopped {last}, or kept it from running"
    if last not in readings or readings[last].runs < tools.count(last):
        return f"a failure kept a later {last} from running"
    return "" if readings[last].failures else "it failed for a reason that cannot be read"


def said_nothing(code: int | None, text: str, has_failures: bool, passed: list[int]) -> str:
    """Why a run is no evidence at all about the code."""
    if code is None:
        return "it ran out of time"
    if has_failures:
        return ""
    if re.fullmatch(MAKE_DID_NOTHING, text):
        return "make took its target for a file that is up to date, and ran nothing"
    missing = re.search(MISSING_TOOL, text[-2000:]) if code else None
    if missing or code in (126, 127):
        return f"a tool is missing ({missing[0].strip() if missing else f'exit {code}'})"
    return "it ran no tests" if passed and not any(passed) else ""


def finished(tools: list[str], readings: dict[str, Reading], gaps: dict[str, str]) -> list[str]:
    """A checker that passes may print nothing. It ran if a later step did."""
    reached = max((tools.index(tool) for tool in readings if tool in tools), default=0)
    silent = [tool for tool in tools[:reached] if tool not in [*readings, *tools[reached:]]]
    seen = [tool for tool, each in readings.items() if each.runs >= tools.count(tool)]
    return silent + [tool for tool in seen if not gaps[tool]]


def read(ended: Ended, text: str, steps: list[str], fails_fast: bool = False) -> Result:
    """Judge one run, given its tidied output and the tools that its gate runs, in order."""
    tools = [SPEAKS_AS.get(tool, tool) for tool in steps if tool not in CHECKS_NOTHING]
    readings = readings_of(text, tools)
    failures = [f._replace(tool=tool) for tool, each in readings.items() for f in each.failures]
    gaps = {tool: gap(reading, tool, fails_fast) for tool, reading in readings.items()}
    counts = [each.passed for each in readings.values() if each.passed is not None]
    blank = said_nothing(ended.exit, text, bool(failures), counts)
    doubts = [blank or (hidden_steps(tools, readings) if ended.exit else ""), *gaps.values()]
    if ended.cut and (ended.exit or failures):
        doubts.append("its output was too long to read")
    return Result(
        exit=ended.exit,
        failures=failures,
        passed=sum(counts) if counts else None,
        skipped=sum(each.skipped for each in readings.values()),
        passes=[test for each in readings.values() for test in each.passes],
        finished=[] if ended.cut else finished(tools, readings, gaps),
        doubts=list(filter(None, doubts)),
        ran=not blank,
        tail="\n".join([line for line in text[-4000:].split("\n") if line.strip()][-20:]),
    )
