"""The record of one runner, checker or build program, and what it says of a run's arguments."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

# Flags that mean the same to any program. Here and in the records, spaces divide a list of flags.
HOLLOW = """--help -h --version --passWithNoTests --pass-with-no-tests --collect-only --co
    --collectonly --listTests --list-tests --showConfig --print-config --dry-run --no-run --list
    --updateSnapshot --update-snapshot --update-snapshots --test-update-snapshots --snapshot-update
    --update --exit-zero --if-present --ignore-scripts --no-error-on-unmatched-pattern
    --issues-exit-code=0 --testFailureExitCode=0 --suppress-no-test-exit-code --cap-lints"""
# Those with which it never reports a failure
NEVER_FAILS = """--help --version --collect-only --co --listTests --no-run --exit-zero
    --issues-exit-code=0 --testFailureExitCode=0 --pass-on-failing-test-suite"""
REWRITING = """--fix --fix-only --write --apply --apply-unsafe --autocorrect --auto-correct
    --in-place --updateSnapshot --snapshot-update"""
WATCHING = "--watch --watchAll"
DENIES_WARNINGS = "--deny-warnings --warnings"
RUNS_ONCE = {"run", "--run", "--no-watch", "--watch=false", "--watchAll=false"}

LIMITS_WARNINGS = r"--max-warnings=(\d+)"
ONLY_CHECKS = r"--(check.*|diff|dry-run|test|verify-no-changes|list-different)|-c"  # --check-only
BUNDLE = r"-([^\W\d{}]+)"  # -qh, up to the first of some letters


class Config(NamedTuple):
    """Where a program is configured. It holds for every subcommand of that program."""

    name: str  # baselines store it
    files: str = ""  # a pattern for the names of its own files
    keys: Mapping[str, str] = {}  # by manifest, the dotted keys that are its own
    in_ini: bool = False  # setup.cfg and tox.ini may have a section of this name
    signs: tuple[str, ...] = ()  # files that show that a Python project uses it


class Program(NamedTuple):
    name: str  # with its subcommand, where that decides what it does
    gate: str = ""  # the gate that its runs belong to
    aliases: tuple[str, ...] = ()
    config: Config | None = None
    reader: str = ""  # the key in READERS that reads its output

    # Its flags
    hollow: str = ""  # with these a run checks nothing, cannot fail, or rewrites what it expects
    rewriting: str = ""
    watching: str = ""
    fail_fast: str = ""  # a pattern for the flags that stop it at a failure
    keep_going: str = ""  # the flags without which it does not show every failure
    emitting: tuple[str, ...] = ()  # how the flags begin that make a build of a check
    valued: str = ""  # those that take a value, where its plain words must be told from values
    bundle_ends: str | None = None  # if it bundles short flags: the letters that take a value
    lists_tests: Mapping[str, str] = {}  # additions to variables that make it list every test
    junit: str = ""  # what to type after it so that it writes JUnit XML, if it has no reader
    selects: str = ""  # the arguments that narrow a run to one test file; see `narrowed` in jobs.py
    skips_tests: str = ""  # the flags that keep its build from running the tests once more

    session_flag: str = ""  # names one of the sessions that a project has written for it
    environment_flag: str = ""  # says where it makes environments, if no variable can
    install_verbs: str = ""  # the words with which it installs Python packages

    # What it does unasked
    formatter: bool = False  # rewrites files, unless a flag says that it only checks
    watcher: bool = False
    watcher_on_a_terminal: bool = False
    watcher_outside_ci: bool = False
    builds_apart: bool = False  # its build writes only into a cache that its tests use too
    runs_goals: bool = False  # its plain words are goals, each of which is run
    makes_environments: bool = False  # installs the project for itself, away from the user's

    # Its place in a project
    interpreter: bool = False  # runs the script that it is given
    rival: bool = False  # a test runner that a project either uses or does not
    comes_with: str = ""  # the package manager whose every project has it
    python_runner: bool = False  # runs Python's tests
    needs_environment: bool = False  # of use only inside the project's Python environment
    imports_project: bool = False  # finds the project's code through Python's import path

    def gate_with(self, args: list[str]) -> str:
        """Which gate a run belongs to, if any."""
        emits = "--noEmit" not in args and any(arg.startswith(self.emitting) for arg in args)
        return "build" if emits else self.gate

    def hollow_flag(self, args: list[str]) -> str | None:
        return self.first_flag(args, HOLLOW, self.hollow)

    def never_fails(self, args: list[str]) -> bool:
        return bool(self.first_flag(args, NEVER_FAILS))

    def rewrites(self, args: list[str]) -> bool:
        if self.formatter:
            return not any(re.fullmatch(ONLY_CHECKS, arg) for arg in args)
        return bool(self.first_flag(args, REWRITING, self.rewriting))

    def watches(self, args: list[str]) -> bool:
        return self.watcher or bool(self.first_flag(args, WATCHING, self.watching))

    def watches_on_a_terminal(self, args: list[str]) -> bool:
        return self.watcher_on_a_terminal and RUNS_ONCE.isdisjoint(args)

    def fails_fast(self, args: list[str]) -> bool:
        return bool(self.fail_fast) and any(re.fullmatch(self.fail_fast, arg) for arg in args)

    def max_warnings(self, args: list[str]) -> float:
        """How many warnings a run may give, and still pass."""
        if self.first_flag(args, DENIES_WARNINGS):
            return 0
        limits = (re.fullmatch(LIMITS_WARNINGS, flag) for flag in self.spellings(args))
        return next((int(limit[1]) for limit in limits if limit), math.inf)

    def goals(self, args: list[str]) -> set[str]:
        """What it is asked to do: test, for `gradle clean :app:test --tests A`."""
        own = before_dashes(args)
        words = [
            word
            for previous, word in zip(["", *own], own)
            if previous not in self.valued.split() and not word.startswith("-")
        ]
        if self.name == "gradle":
            words = [word.rpartition(":")[2] for word in words]
        return {word for word in words if "=" not in word} - {"clean", "run"}

    def first_flag(self, args: list[str], *lists: str) -> str | None:
        wanted = " ".join(lists).split()
        return next((flag for flag in self.spellings(args) if flag in wanted), None)

    def spellings(self, args: list[str]) -> Iterator[str]:
        """Each argument in every way that it reads: -qh as -q and -h, `-count 0` as -count=0."""
        for arg, following in zip(args, [*args[1:], ""]):
            name, _, value = arg.partition("=")
            if value != "false":
                yield name
                yield f"{name}={value or following}"
            if self.bundle_ends is None:
                continue
            if bundle := re.match(BUNDLE.format(self.bundle_ends), arg):
                yield from (f"-{letter}" for letter in bundle[1])


def before_dashes(args: list[str]) -> list[str]:
    """A program's own arguments: those after "--" are passed on to another."""
    return args[: args.index("--")] if "--" in args else args
