"""Every reader. To add one, add a record, and name it in its program's record in the catalog."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from _tool_doctor.readers.cargo_output import read_cargo_test, read_rustc
from _tool_doctor.readers.checker_output import (
    read_eslint,
    read_mypy,
    read_pyrefly,
    read_ruff,
    read_tsc,
    read_ty,
)
from _tool_doctor.readers.doctor_output import read_doctor
from _tool_doctor.readers.failures import Failure, ParsedOutput
from _tool_doctor.readers.go_output import read_go_build, read_go_test, read_go_vet
from _tool_doctor.readers.jest_output import read_jest
from _tool_doctor.readers.linter_output import read_linter
from _tool_doctor.readers.mocha_output import read_mocha
from _tool_doctor.readers.node_output import read_node
from _tool_doctor.readers.pytest_output import read_pytest
from _tool_doctor.readers.unittest_output import read_unittest
from _tool_doctor.readers.vitest_output import read_vitest
from _tool_doctor.readers.wrapper_output import read_coverage, read_idle_sessions


class Reader(NamedTuple):
    """A function that reads one program's output and what is known of the failures it gives."""

    read: Callable[[str], ParsedOutput]
    includes: tuple[str, ...] = ()  # readers whose failures it reports too
    python_names: bool = False  # its tests are named by their `def` and `class`, not by strings
    guesses_file: bool = False  # the runner does not name a test's file; a traceback suggests it
    file_in_reason: bool = False  # a failure has no file, but its reason names one
    in_parts: bool = False  # it reports on each package or target, and gives no total
    in_order: bool = False  # it runs its tests one at a time, always in the same order
    whole_lines: bool = False  # it parses a document, which cutting a long line would damage


COVERAGE = "coverage threshold"  # any test runner may report one
IDLE_SESSIONS = "idle sessions"
ALWAYS_TRIED = {COVERAGE, IDLE_SESSIONS}
LINTER = "linter"  # its rows are so plain that it reads only where a linter is known to run
MAY_ONLY_WARN = (LINTER, "ty check")  # only the exit code says whether their rows are failures
JUNIT = "the JUnit report"  # it is read from files, and stands for a runner that has no reader
DOCTOR_REPORT = "the doctor"
# Baselines store these keys.
READERS = {
    "pytest": Reader(read_pytest, python_names=True),
    "unittest": Reader(read_unittest, python_names=True, guesses_file=True),
    "go test": Reader(
        read_go_test, includes=("go vet", "go build"), file_in_reason=True, in_parts=True
    ),
    "cargo test": Reader(read_cargo_test, includes=("rustc",), file_in_reason=True, in_parts=True),
    "vitest": Reader(read_vitest),
    "jest": Reader(read_jest),
    "mocha": Reader(read_mocha, guesses_file=True, in_order=True),
    "node --test": Reader(read_node),
    "mypy": Reader(read_mypy),
    "ty check": Reader(read_ty),
    "pyrefly check": Reader(read_pyrefly),
    "ruff check": Reader(read_ruff),
    "tsc": Reader(read_tsc),
    "eslint": Reader(read_eslint),
    "go vet": Reader(read_go_vet, includes=("go build",)),
    "go build": Reader(read_go_build),
    "rustc": Reader(read_rustc),
    LINTER: Reader(read_linter),
    COVERAGE: Reader(read_coverage),
    IDLE_SESSIONS: Reader(read_idle_sessions),
    JUNIT: Reader(lambda _: ParsedOutput(0, [])),
    DOCTOR_REPORT: Reader(read_doctor, whole_lines=True),
}
NO_READER = Reader(lambda _: ParsedOutput(0, []))


def reader_of(found: Failure) -> Reader:
    """Return the Reader that found a failure, or one with only defaults if that is not known."""
    return READERS.get(found.reader, NO_READER)
