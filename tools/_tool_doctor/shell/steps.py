"""Follow a command through a project's scripts, to the programs that it runs in the end."""

from __future__ import annotations

import posixpath
import re
from fnmatch import fnmatchcase
from functools import cache
from typing import NamedTuple

from _tool_doctor.shell.calls import Call, find_calls
from _tool_doctor.shell.catalog import program_named
from _tool_doctor.shell.exits import commands_reading_a_pipe, commands_with_ignored_exit
from _tool_doctor.shell.parse import ParsedCommand, as_program, parse_command
from _tool_doctor.shell.program import Program

MAX_SCRIPTS = 200  # followed from one command
RUN_MANY = {"run-s", "run-p", "npm-run-all", "npm-run-all2", "concurrently"}
RUN_IN_MEMBERS = {"turbo", "lerna", "nx"}
IGNORES_ERRORS = {"-i", "--ignore-errors"}  # options of make
SETTINGS = "(settings)"  # among a launcher's scripts: what its shell is told before each
ONE_SHELL = "#!"  # in a script or in those settings: its lines do not each get a shell

SCRIPTS_BY_REGEX = r"/.+/"  # pnpm run /^test:/
MANAGER_PREFIX = r"^(npm|pnpm|yarn|bun)(:| run | )"  # concurrently npm:lint "npm run test"

# For each launcher ("package", "make", "just", ...): its scripts' names, and the text of each
Scripts = dict[str, dict[str, str]]


class Script(NamedTuple):
    """A named piece of shell text, such as a script of package.json or a target of make."""

    launcher: str
    name: str
    body: str


class Step(NamedTuple):
    """One run of a program that a command leads to."""

    program: Program
    args: list[str]
    words: list[str]  # the whole command, with any launcher
    gate: str  # the one that it belongs to, if any
    manager: str
    via: tuple[Script, ...]  # the scripts that led to it
    failure_counts: bool = True  # whether its failure becomes the whole command's
    elsewhere: ParsedCommand | None = None  # the scripts that it runs in other folders
    reads_a_pipe: bool = False  # it reads what another step prints
    as_root: bool = False

    @property
    def text(self) -> str:
        """The command as one line, without quotes."""
        return " ".join(self.words)


def steps_of_script(script: Script, scripts: Scripts) -> list[Step]:
    """Return the program runs that a script leads to, through any of `scripts` that it calls."""
    walk = StepFinder(scripts)
    walk.follow(script, [], (), failure_counts=True)
    return walk.steps


def steps_of(command: str, scripts: Scripts) -> list[Step]:
    """Return the program runs a shell line leads to, through any of `scripts` that it calls."""
    walk = StepFinder(scripts)
    walk.run(Script("package", "", command), [], (), failure_counts=True)
    return walk.steps


def is_declared(parsed: ParsedCommand, scripts: Scripts) -> bool:
    """Return whether a command names scripts, and the project has them all."""
    return bool(parsed.scripts) and scripts.get(parsed.launcher, {}).keys() >= set(parsed.scripts)


@cache
def calls_in(body: str) -> list[Call]:
    """Return the calls in a script's text. Lines that cannot be read as shell are left out."""
    try:
        return [call for call in find_calls(body, ".").calls if call.words]
    except ValueError:  # one line that is not shell must not hide the others
        if "\n" not in body:
            return []
        return [call for line in body.split("\n") for call in calls_in(line)]


def ignored_calls(body: str, settings: str = "") -> list[list[str]]:
    """Return the words of the calls whose failure may not fail a script: all, if unreadable."""
    try:
        return list(commands_with_ignored_exit(body, settings))
    except ValueError:  # so nothing is known of it
        return [call.words for call in calls_in(body)]


class StepFinder:
    """Follows scripts and gathers `steps`. Each is followed once, and only within its project."""

    def __init__(self, scripts: Scripts) -> None:
        self.scripts = scripts
        self.steps: list[Step] = []
        self.followed: set[Script] = set()

    def run(
        self, script: Script, args: list[str], via: tuple[Script, ...], failure_counts: bool
    ) -> None:
        """Add the steps of each call in a script. `args` are appended to its last call.

        `via` has the scripts that led here, and `failure_counts` says whether this one's failure
        fails them.
        """
        calls, lost = calls_in(script.body), self.ignored_in(script)
        readers = commands_reading_a_pipe(script.body)
        for call in calls:
            count = len(self.steps)
            is_lost = call.words in lost or is_for_each_file(call.words)
            self.visit(call, args if call is calls[-1] else [], via, failure_counts and not is_lost)
            if call.words in readers:
                self.steps[count:] = [
                    step._replace(reads_a_pipe=True) for step in self.steps[count:]
                ]
            if call.as_root:
                self.steps[count:] = [step._replace(as_root=True) for step in self.steps[count:]]

    def ignored_in(self, script: Script) -> list[list[str]]:
        """Return the calls whose failure may not fail a script.

        A task runner stops at a failing line, and at a failing prerequisite in any case.
        """
        settings = self.scripts.get(script.launcher, {}).get(SETTINGS, "")
        if script.launcher in ("package", "file"):
            return ignored_calls(script.body)
        if ONE_SHELL in settings + script.body:
            calls = ignored_calls(script.body, settings)
            return [each for each in calls if each[:1] != [script.launcher]]
        return [each for line in script.body.split("\n") for each in ignored_calls(line, settings)]

    def visit(
        self, call: Call, args: list[str], via: tuple[Script, ...], failure_counts: bool
    ) -> None:
        """Add one call as a step or if it runs scripts of this project, add their steps instead."""
        words = without_find(call.words) + args
        parsed = parse_command(words)
        if parsed.launcher == "make" and IGNORES_ERRORS.intersection(parsed.options):
            failure_counts = False
        is_local = (
            call.cwd == "." and not parsed.filters and posixpath.normpath(parsed.folder) == "."
        )
        if is_local and (scripts := self.scripts_run_by(parsed)):
            for script in scripts:
                self.follow(script, arguments_for(script, parsed), via, failure_counts)
            return
        elsewhere = scripts_elsewhere(parsed, call, is_local)
        if parsed.or_program and (is_local or program_named(parsed.scripts[0]).gate):
            parsed = as_program(parsed)
            elsewhere = elsewhere or scripts_elsewhere(parsed, call, is_local)
        gate = parsed.program.gate_with(parsed.args)
        step = Step(
            parsed.program, parsed.args, words, gate, parsed.manager, via, failure_counts, elsewhere
        )
        self.steps.append(step)

    def follow(
        self, script: Script, args: list[str], via: tuple[Script, ...], failure_counts: bool
    ) -> None:
        """Add the steps of a script and its pre and post scripts, unless it was followed before."""
        if script in self.followed or len(self.followed) > MAX_SCRIPTS:
            return
        self.followed.add(script)
        self.follow_hook("pre", script, via, failure_counts)
        self.run(script, args, (*via, script), failure_counts)
        self.follow_hook("post", script, via, failure_counts)

    def follow_hook(
        self, prefix: str, script: Script, via: tuple[Script, ...], failure_counts: bool
    ) -> None:
        """Add the steps of a package script's hook, like `pretest` for `test`, if there is one."""
        if script.launcher == "package":
            for hook in self.existing("package", [prefix + script.name]):
                self.follow(hook, [], via, failure_counts)

    def scripts_run_by(self, parsed: ParsedCommand) -> list[Script]:
        """Return the project's scripts that a command runs, by name or by a pattern like test:*."""
        matching = [
            name
            for pattern in script_patterns(parsed)
            for name in self.scripts.get("package", ())
            if fnmatchcase(name, pattern)
        ]
        return self.existing("package", matching) + self.existing(
            parsed.launcher, [*parsed.scripts]
        )

    def existing(self, launcher: str, names: list[str]) -> list[Script]:
        """Return those of a launcher's scripts with these names that the project has."""
        bodies = self.scripts.get(launcher, {})
        return [Script(launcher, name, bodies[name]) for name in names if name in bodies]


def is_for_each_file(words: list[str]) -> bool:
    """Return whether a command is `find -exec t {} ;`, which succeeds whatever t does."""
    return words[0] == "find" and words[-1] == ";"


def without_find(words: list[str]) -> list[str]:
    """Return the command that `find -exec` runs, or any other command as it is."""
    actions = [n for n, word in enumerate(words[:-1]) if word in ("-exec", "-execdir")]
    return words[actions[0] + 1 :] if words[0] == "find" and actions else words


def scripts_elsewhere(parsed: ParsedCommand, call: Call, is_local: bool) -> ParsedCommand | None:
    """Return the scripts that a call runs in other folders, or None if it runs none there.

    Examples are `pnpm -r lint`, `cd web && make lint` and `turbo run lint`.
    """
    if parsed.program.name in RUN_IN_MEMBERS:
        names = tuple(sorted(parsed.program.goals(parsed.args)))
        return ParsedCommand([], launcher="package", scripts=names, filters=("*",))
    if is_local or not parsed.scripts or call.cwd is None:
        return None
    return parsed._replace(folder=posixpath.join(call.cwd, parsed.folder))


def script_patterns(parsed: ParsedCommand) -> list[str]:
    """Return globs for the package scripts that a command runs, as `run-s lint test:*` does."""
    if parsed.launcher == "package" and re.fullmatch(SCRIPTS_BY_REGEX, parsed.scripts[0]):
        return [parsed.scripts[0].strip("/^$").replace(".*", "") + "*"]
    if parsed.program.name in RUN_MANY:
        return [re.sub(MANAGER_PREFIX, "", arg) for arg in parsed.args]
    return []


def arguments_for(script: Script, parsed: ParsedCommand) -> list[str]:
    """Return the arguments that a launcher appends to the last command of a script that it runs."""
    if script.launcher != parsed.launcher or script.launcher == "make":
        return []
    return [arg for arg in parsed.args if arg != "--"]
