"""Follow a command through a project's scripts, to the programs that it runs in the end."""

from __future__ import annotations

import posixpath
import re
from fnmatch import fnmatchcase
from functools import cache
from typing import NamedTuple

from _tool_doctor.shell.calls import Call, trace
from _tool_doctor.shell.catalog import program_named
from _tool_doctor.shell.exits import commands_with_ignored_exit, fed
from _tool_doctor.shell.meaning import Meaning, as_program, meaning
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
    launcher: str
    name: str
    body: str


class Step(NamedTuple):
    """One run of a program."""

    program: Program
    args: list[str]
    words: list[str]  # the whole command, with any launcher
    gate: str  # the one that it belongs to, if any
    manager: str
    via: tuple[Script, ...]  # the scripts that led to it
    heeded: bool = True  # whether its failure becomes the whole command's
    elsewhere: Meaning | None = None  # the scripts that it runs in other folders
    is_fed: bool = False  # it reads what another step prints
    as_root: bool = False

    @property
    def text(self) -> str:
        """The command as one line, without quotes."""
        return " ".join(self.words)


def steps_of_script(script: Script, scripts: Scripts) -> list[Step]:
    walk = Walk(scripts)
    walk.follow(script, [], (), heeded=True)
    return walk.steps


def steps_of(command: str, scripts: Scripts) -> list[Step]:
    walk = Walk(scripts)
    walk.run(Script("package", "", command), [], (), heeded=True)
    return walk.steps


@cache
def calls_in(body: str) -> list[Call]:
    try:
        return [call for call in trace(body, ".").calls if call.words]
    except ValueError:  # one line that is not shell must not hide the others
        if "\n" not in body:
            return []
        return [call for line in body.split("\n") for call in calls_in(line)]


def ignored_calls(body: str, settings: str = "") -> list[list[str]]:
    try:
        return list(commands_with_ignored_exit(body, settings))
    except ValueError:  # so nothing is known of it
        return [call.words for call in calls_in(body)]


class Walk:
    """Each script is followed once, and only within its own project."""

    def __init__(self, scripts: Scripts) -> None:
        self.scripts = scripts
        self.steps: list[Step] = []
        self.followed: set[Script] = set()

    def run(self, script: Script, args: list[str], via: tuple[Script, ...], heeded: bool) -> None:
        calls, lost = calls_in(script.body), self.ignored_in(script)
        readers = fed(script.body)
        for call in calls:
            count = len(self.steps)
            is_lost = call.words in lost or is_for_each_file(call.words)
            self.visit(call, args if call is calls[-1] else [], via, heeded and not is_lost)
            if call.words in readers:
                self.steps[count:] = [step._replace(is_fed=True) for step in self.steps[count:]]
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

    def visit(self, call: Call, args: list[str], via: tuple[Script, ...], heeded: bool) -> None:
        words = without_find(call.words) + args
        said = meaning(words)
        if said.launcher == "make" and IGNORES_ERRORS.intersection(said.options):
            heeded = False
        is_local = call.cwd == "." and not said.filters and posixpath.normpath(said.folder) == "."
        if is_local and (scripts := self.scripts_run_by(said)):
            for script in scripts:
                self.follow(script, arguments_for(script, said), via, heeded)
            return
        elsewhere = scripts_elsewhere(said, call, is_local)
        if said.or_program and (is_local or program_named(said.scripts[0]).gate):
            said = as_program(said)
            elsewhere = elsewhere or scripts_elsewhere(said, call, is_local)
        gate = said.program.gate_with(said.args)
        step = Step(said.program, said.args, words, gate, said.manager, via, heeded, elsewhere)
        self.steps.append(step)

    def follow(
        self, script: Script, args: list[str], via: tuple[Script, ...], heeded: bool
    ) -> None:
        if script in self.followed or len(self.followed) > MAX_SCRIPTS:
            return
        self.followed.add(script)
        self.follow_hook("pre", script, via, heeded)
        self.run(script, args, (*via, script), heeded)
        self.follow_hook("post", script, via, heeded)

    def follow_hook(
        self, prefix: str, script: Script, via: tuple[Script, ...], heeded: bool
    ) -> None:
        """npm runs `pretest` before `test`, and `posttest` after it."""
        if script.launcher == "package":
            for hook in self.existing("package", [prefix + script.name]):
                self.follow(hook, [], via, heeded)

    def scripts_run_by(self, said: Meaning) -> list[Script]:
        matching = [
            name
            for pattern in script_patterns(said)
            for name in self.scripts.get("package", ())
            if fnmatchcase(name, pattern)
        ]
        return self.existing("package", matching) + self.existing(said.launcher, [*said.scripts])

    def existing(self, launcher: str, names: list[str]) -> list[Script]:
        bodies = self.scripts.get(launcher, {})
        return [Script(launcher, name, bodies[name]) for name in names if name in bodies]


def is_for_each_file(words: list[str]) -> bool:
    """`find -exec t {} ;` succeeds whatever t does. With `+`, it does not."""
    return words[0] == "find" and words[-1] == ";"


def without_find(words: list[str]) -> list[str]:
    """What `find -exec` runs. Any other command is as it was."""
    actions = [n for n, word in enumerate(words[:-1]) if word in ("-exec", "-execdir")]
    return words[actions[0] + 1 :] if words[0] == "find" and actions else words


def scripts_elsewhere(said: Meaning, call: Call, is_local: bool) -> Meaning | None:
    """As in `pnpm -r lint`, `cd web && make lint` and `turbo run lint`."""
    if said.program.name in RUN_IN_MEMBERS:
        names = tuple(sorted(said.program.goals(said.args)))
        return Meaning([], launcher="package", scripts=names, filters=("*",))
    if is_local or not said.scripts or call.cwd is None:
        return None
    return said._replace(folder=posixpath.join(call.cwd, said.folder))


def script_patterns(said: Meaning) -> list[str]:
    """Globs for the package scripts that a command runs, as `run-s lint test:*` does."""
    if said.launcher == "package" and re.fullmatch(SCRIPTS_BY_REGEX, said.scripts[0]):
        return [said.scripts[0].strip("/^$").replace(".*", "") + "*"]
    if said.program.name in RUN_MANY:
        return [re.sub(MANAGER_PREFIX, "", arg) for arg in said.args]
    return []


def arguments_for(script: Script, said: Meaning) -> list[str]:
    """What a launcher appends to a script's last command."""
    if script.launcher != said.launcher or script.launcher == "make":
        return []
    return [arg for arg in said.args if arg != "--"]
