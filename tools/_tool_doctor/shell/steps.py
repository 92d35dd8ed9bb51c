"""Follow a command through a project's scripts, to the programs that it runs in the end."""

from __future__ import annotations

import posixpath
import re
from fnmatch import fnmatchcase
from functools import cache
from typing import NamedTuple

from _tool_doctor.shell.calls import Call, trace
from _tool_doctor.shell.catalog import program_named
from _tool_doctor.shell.meaning import Meaning, as_program, meaning
from _tool_doctor.shell.program import Program

MAX_SCRIPTS = 200  # followed from one command
RUN_MANY = {"run-s", "run-p", "npm-run-all", "npm-run-all2", "concurrently"}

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
    text: str
    gate: str  # the one that it belongs to, if any
    manager: str
    via: tuple[Script, ...]  # the scripts that led to it


def steps_of(command: str, scripts: Scripts) -> list[Step]:
    walk = Walk(scripts)
    for call in calls_in(command):
        walk.visit(call, [], ())
    return walk.steps


@cache
def calls_in(body: str) -> list[Call]:
    try:
        return [call for call in trace(body, ".").calls if call.words]
    except ValueError:  # one line that is not shell must not hide the others
        if "\n" not in body:
            return []
        return [call for line in body.split("\n") for call in calls_in(line)]


class Walk:
    """Each script is followed once, and only within its own project."""

    def __init__(self, scripts: Scripts) -> None:
        self.scripts = scripts
        self.steps: list[Step] = []
        self.followed: set[Script] = set()

    def visit(self, call: Call, passed_on: list[str], via: tuple[Script, ...]) -> None:
        words = call.words + passed_on
        said = meaning(words)
        is_local = call.cwd == "." and not said.filters and posixpath.normpath(said.folder) == "."
        if is_local and (scripts := self.scripts_run_by(said)):
            for script in scripts:
                self.follow(script, arguments_for(script, said), via)
            return
        if said.or_program and (is_local or program_named(said.scripts[0]).gate):
            said = as_program(said)
        gate = said.program.gate_with(said.args)
        self.steps.append(Step(said.program, said.args, " ".join(words), gate, said.manager, via))

    def follow(self, script: Script, args: list[str], via: tuple[Script, ...]) -> None:
        if script in self.followed or len(self.followed) > MAX_SCRIPTS:
            return
        self.followed.add(script)
        self.follow_hook("pre", script, via)
        calls = calls_in(script.body)
        for call in calls:
            self.visit(call, args if call is calls[-1] else [], (*via, script))
        self.follow_hook("post", script, via)

    def follow_hook(self, prefix: str, script: Script, via: tuple[Script, ...]) -> None:
        """npm runs `pretest` before `test`, and `posttest` after it."""
        if script.launcher == "package":
            for hook in self.existing("package", [prefix + script.name]):
                self.follow(hook, [], via)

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
