"""The record of one runner, checker or build program, and what it says of a run's arguments."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

# Flags that mean the same to any program. Here and in the records, spaces divide a list of flags.
NO_OP_FLAGS = """--help -h --version --passWithNoTests --pass-with-no-tests --collect-only --co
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
    """What is known of one runner, checker, build program or interpreter."""

    name: str  # with its subcommand, where that decides what it does
    gate: str = ""  # the gate that its runs belong to
    aliases: tuple[str, ...] = ()
    config: Config | None = None
    reader: str = ""  # the key in READERS that reads its output

    # Its flags
    no_op_flags: str = ""  # with these a run checks nothing, cannot fail, or rewrites its tests
    rewriting: str = ""
    watching: str = ""
    fail_fast: str = ""  # a pattern for the flags that stop it at a failure
    keep_going: str = ""  # the flags without which it does not show every failure
    emitting: tuple[str, ...] = ()  # how the flags begin that make a build of a check
    flags_with_values: str = ""  # needed only where its plain words must be told from values
    bundle_ends: str | None = None  # if it bundles short flags: the letters that take a value
    lists_tests: Mapping[str, str] = {}  # additions to variables that make it list every test
    junit: str = ""  # what to type after it so that it writes JUnit XML, if it has no reader
    selects: str = ""  # arguments that narrow a run to one test file; see `narrow_to_tests`
    skips_tests: str = ""  # the flags that keep its build from running the tests once more

    session_flag: str = ""  # names one of the sessions that a project has written for it
    environment_flag: str = ""  # says where it makes environments, if no variable can
    environment_folder: str = ""  # where it makes them otherwise, beside its configuration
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
    exclusive_runner: bool = False  # a test runner that a project either uses or does not
    comes_with: str = ""  # the package manager whose every project has it
    python_runner: bool = False  # runs Python's tests
    needs_environment: bool = False  # of use only inside the project's Python environment
    imports_project: bool = False  # finds the project's code through Python's import path

    def gate_with(self, args: list[str]) -> str:
        """Return the gate that a run with these arguments belongs to, or "" if none.

        A checker that is told to write output, as tsc can be, counts as "build".
        """
        emits = "--noEmit" not in args and any(arg.startswith(self.emitting) for arg in args)
        return "build" if emits else self.gate

    def no_op_flag(self, args: list[str]) -> str | None:
        """Return the first of the arguments with which a run proves nothing, or else None."""
        return self.first_flag(args, NO_OP_FLAGS, self.no_op_flags)

    def never_fails(self, args: list[str]) -> bool:
        """Return whether the arguments keep it from ever failing, as --exit-zero does."""
        return bool(self.first_flag(args, NEVER_FAILS))

    def rewrites(self, args: list[str]) -> bool:
        """Return whether a run with these arguments rewrites files, as --fix does."""
        if self.formatter:
            return not any(re.fullmatch(ONLY_CHECKS, arg) for arg in args)
        return bool(self.first_flag(args, REWRITING, self.rewriting))

    def watches(self, args: list[str]) -> bool:
        """Return whether a run with these arguments waits for changes, and so never ends."""
        return self.watcher or bool(self.first_flag(args, WATCHING, self.watching))

    def watches_on_a_terminal(self, args: list[str]) -> bool:
        """Return whether a run with these arguments waits for changes if it has a terminal."""
        return self.watcher_on_a_terminal and RUNS_ONCE.isdisjoint(args)

    def fails_fast(self, args: list[str]) -> bool:
        """Return whether the arguments make it stop at a failure."""
        return bool(self.fail_fast) and any(re.fullmatch(self.fail_fast, arg) for arg in args)

    def max_warnings(self, args: list[str]) -> float:
        """Return how many warnings a run with these arguments may give and still pass."""
        if self.first_flag(args, DENIES_WARNINGS):
            return 0
        limits = (re.fullmatch(LIMITS_WARNINGS, flag) for flag in self.flag_forms(args))
        return next((int(limit[1]) for limit in limits if limit), math.inf)

    def goals(self, args: list[str]) -> set[str]:
        """Return the goals among the arguments: {"test"} for `gradle clean :app:test --tests A`."""
        own = before_dashes(args)
        words = [
            word
            for previous, word in zip(["", *own], own)
            if previous not in self.flags_with_values.split() and not word.startswith("-")
        ]
        if self.name == "gradle":
            words = [word.rpartition(":")[2] for word in words]
        return {word for word in words if "=" not in word} - {"clean", "run"}

    def first_flag(self, args: list[str], *lists: str) -> str | None:
        """Return the first argument that is in any of the `lists` of flags, or else None."""
        wanted = " ".join(lists).split()
        return next((flag for flag in self.flag_forms(args) if flag in wanted), None)

    def flag_forms(self, args: list[str]) -> Iterator[str]:
        """Yield each argument in every way it reads: -qh as -q and -h, `-count 0` as -count=0."""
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
    """Return the arguments before "--". Those after it are passed on to another program."""
    return args[: args.index("--")] if "--" in args else args
