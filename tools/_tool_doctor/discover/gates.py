"""Choose, among a project's scripts and defaults, the one that serves as each gate."""

from __future__ import annotations

import posixpath
import re
import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from _tool_doctor.discover.offer import DEFAULT_SCRIPT, Default, Offer, ScriptSet
from _tool_doctor.discover.own_paths import with_own_paths
from _tool_doctor.discover.project import USUAL_GATES, Gate, make_gate
from _tool_doctor.discover.sessions import inner_steps
from _tool_doctor.discover.suites import lacks_tests
from _tool_doctor.discover.tree import Tree, UnreadableError, strings, table
from _tool_doctor.discover.workspace import inlined
from _tool_doctor.shell.managers import ecosystem_of
from _tool_doctor.shell.steps import Scripts, Step

# Names that say which gate they are, best first, with "-", "_" and "/" read as ":"
NAMES = {
    "typecheck": """typecheck type:check typecheck:all check:types types:check check:type test:types
        test:typecheck lint:types type:tests test:type mypy pyright""",
    "lint": "lint lint:check lint:ci lint:all check:lint test:lint test:eslint",
    "test": "test tests test:all test:unit test:run test:ci unit:test unit:tests",
    "build": "build build:all",
}
# Patterns for names that may be a gate, depending on what they run: check:ts, test:node
PLAUSIBLE = {
    "typecheck": r"type|tsc|^ts$|^check|mypy|pyright|phpstan|psalm|analy[sz]e|flow",
    "lint": r"lint|^check$|^test:|^vet$|clippy|ruff|flake8|rubocop|phpcs|^cs$",
    "test": r"^(check|unit|spec|jest|vitest|mocha|pytest|phpunit)$|^test:(?!e2e|integ|brows|bench)",
    "build": r"^(compile|all|)$",
}
IDLE = {"echo", "printf", "exit", "true", "false", ":", "set", "export"}
FILTERS = {"tee", "cat", "tail", "head", "sed", "grep", "sort", "uniq", "cut", "tr", "wc", "ts"}
HOUSEKEEPING = {*IDLE, *FILTERS, "rm", "rimraf", "mkdir", "touch", "cp", "mv", "source", "."}
# These look around, prepare or tidy up, so their failure is not the check's.
AUXILIARY = """test [ command which type hash ls find git yes awk dirname basename pwd realpath
    readlink date uname mktemp chmod ln sleep kill pkill killall wait trap local shift read return
    unset shopt ulimit umask clear tput open"""
RISKY = {"docker", "docker-compose", "podman", "curl", "wget", "goreleaser", "kubectl"}
SHORT_FORMS = {f"{manager} run test": f"{manager} test" for manager in ("npm", "pnpm", "yarn")}

NO_GATE = r"fix|watch|update|write|debug|staged|^pre|^post"  # lint:fix, pretest
FILE_AFFIXES = r"^scripts?/|\.sh$"  # of scripts/test.sh
SEPARATOR = r"[-_/]"

MAY_HIDE_FAILURE = "it may hide a failure"


class Chooser:
    """Chooses from one ecosystem's offer, and from the task files beside it."""

    def __init__(
        self, tree: Tree, offer: Offer, task_files: list[ScriptSet], scripts: Scripts
    ) -> None:
        self.tree = tree
        self.offer = offer
        self.task_files = task_files
        self.scripts = scripts  # all that the project has, which any of them may call

    def gates(self) -> list[Gate]:
        """The best for each name. Their sources are from the project's folder."""
        return list(filter(None, map(self.best, USUAL_GATES)))

    def second_checkers(self, gates: list[Gate]) -> Iterator[Gate]:
        """One more gate for each checker that none of these runs, nor may run unseen."""
        run = {checker for gate in gates for checker in checkers_in(gate)}
        opaque = {gate.name for gate in gates if gate.name not in gates_among(gate.final_steps)}
        for name, default in self.offer.checkers:
            gate = self.gate_for(name, default)
            if name not in opaque and not gate.flaw and not checkers_in(gate) <= run:
                run |= checkers_in(gate)
                yield gate

    def best(self, name: str) -> Gate | None:
        """One that cannot fail comes last, and keeps that flaw."""
        weak = None
        for gate in self.candidates(name):
            if not gate.flaw and not lacks_tests(gate, self.tree):
                return gate
            if gate.flaw == MAY_HIDE_FAILURE:
                weak = weak or gate
        return weak

    def candidates(self, name: str) -> Iterator[Gate]:
        """Everything that could be a gate, strongest evidence first."""
        if self.offer.scripts:
            yield from self.by_name(name, self.offer.scripts)
            yield from self.by_steps(name, self.offer.scripts)
        for script_set in self.task_files:
            yield from self.by_name(name, script_set)
        if default := self.offer.defaults.get(name):
            yield self.gate_for(name, default)
        for script_set in self.task_files:
            yield from self.by_steps(name, script_set)

    def gate_for(self, name: str, default: Default) -> Gate:
        source = default.source or self.offer.source
        gate = make_gate(name, default.command, source, self.scripts)
        if (command := with_own_paths(gate, self.task_files, self.tree)) != gate.command:
            gate = make_gate(name, command, source, self.scripts)
        if gate.said.program.makes_environments:  # and runs there what the project wrote
            gate = examined(gate, self.tree)
        return gate._replace(optional=default.optional)

    def by_name(self, name: str, script_set: ScriptSet) -> Iterator[Gate]:
        """Scripts whose name says that they are the gate, best first."""
        by_sound = {spoken(script): script for script in script_set.bodies}
        named = [by_sound[sound] for sound in NAMES[name].split() if sound in by_sound]
        return self.sound_gates(name, named, script_set)

    def by_steps(self, name: str, script_set: ScriptSet) -> Iterator[Gate]:
        """Scripts that sound like a check, and whose every check belongs to the gate."""
        plausible = [
            script
            for script in sorted(script_set.bodies, key=len)
            if re.search(PLAUSIBLE[name], spoken(script)) and not re.search(NO_GATE, script)
        ]
        for gate in self.sound_gates(name, plausible, script_set):
            if gates_among(gate.steps) == {name} and not gate.flaw:
                yield gate

    def sound_gates(self, name: str, chosen: list[str], script_set: ScriptSet) -> Iterator[Gate]:
        for script in chosen:
            command, source = command_for(script, script_set), script_set.source or script
            gate = make_gate(name, command, source, self.scripts)
            if not any(self.strays(step, script_set) for step in gate.steps):
                yield examined(gate, self.tree)

    def strays(self, step: Step, script_set: ScriptSet) -> bool:
        """A recipe that calls pytest bare works only inside the manager's environment."""
        manager = self.offer.manager
        is_outside = ecosystem_of(manager) == "python" and script_set.launcher != manager
        return is_outside and step.program.needs_environment and not step.manager


def spoken(script: str) -> str:
    return re.sub(SEPARATOR, ":", re.sub(FILE_AFFIXES, "", script)).lower()


def command_for(script: str, script_set: ScriptSet) -> str:
    if script == DEFAULT_SCRIPT:
        return script_set.prefix.strip()
    command = script_set.prefix + shlex.quote(script)
    return SHORT_FORMS.get(command, command)


def gates_among(steps: Sequence[Step]) -> set[str]:
    return {step.gate for step in steps if step.gate}


def checkers_in(gate: Gate) -> set[str]:
    """By their configurations, since two that share one are the same check."""
    return {step.program.config.name for step in gate.final_steps if step.program.config}


def examined(gate: Gate, tree: Tree, *, trusted: bool = False) -> Gate:
    """A gate with its flaw, in its own project or in any that it reaches.

    Unless people listed it, the members of a workspace answer for themselves whether they can fail.
    """
    inner = inner_steps(gate.steps, tree)
    steps = inner or gate.steps
    reached = list(inlined(steps, tree))
    found = harm(gate.name, reached) or unasked_fixes(steps, tree)
    found = found or flaw(gate.name, steps, trusted=trusted)
    fans_out = any(step.elsewhere and step.elsewhere.filters for step in steps)
    hidden = hidden_checks(gate.name, steps)
    if not hidden and (trusted or not fans_out):
        hidden = hidden_checks(gate.name, reached)
    found = found or (MAY_HIDE_FAILURE if hidden else "")
    return gate._replace(inner=inner, flaw=found, hidden=hidden)


def unasked_fixes(steps: Sequence[Step], tree: Tree) -> str:
    """Return why a run of ruff among the steps would rewrite files, if its settings say so."""
    for step in steps:
        needed = ruff_check_flags(tree) if step.program.name == "ruff check" else []
        if lacking := [flag for flag in needed if flag not in step.args]:
            return f"ruff rewrites files, unless given {' '.join(lacking)}"
    return ""


def ruff_check_flags(tree: Tree) -> list[str]:
    """Return the flags that keep ruff from fixing. It obeys the nearest file that configures it."""
    for folder in tree.aside().lineage():
        with suppress(UnreadableError, RecursionError):  # ruff refuses such settings too
            own = folder.find(".ruff.toml", "ruff.toml")
            settings = ruff_settings(folder, own or "pyproject.toml")
            if own or settings:
                return [f"--no-{key}" for key in ("fix", "fix-only") if settings.get(key) is True]
    return []


def ruff_settings(folder: Tree, file: str) -> dict[str, Any]:
    """Return ruff's settings in a file, with those of the file that it extends."""
    settings = folder.toml(file)
    if file.endswith("pyproject.toml"):
        settings = table(settings, "tool", "ruff")
    for parent in strings(settings.get("extend")):
        settings = ruff_settings(folder, posixpath.join(posixpath.dirname(file), parent)) | settings
    return settings


def flaw(name: str, steps: Sequence[Step], *, trusted: bool = False) -> str:
    """Why these steps cannot serve as the gate of this name; empty if they can.

    Those that people chose are `trusted` to call the likes of docker.
    """
    if harmful := harm(name, steps):
        return harmful
    if not trusted and (risky := risky_program(steps)):
        return f"it calls {risky}"
    if all(step.program.name in IDLE for step in steps):
        return "it checks nothing"
    return MAY_HIDE_FAILURE if hidden_checks(name, steps) else ""


def risky_program(steps: Sequence[Step]) -> str:
    if any(step.as_root for step in steps):
        return "sudo"
    return next((step.program.name for step in steps if step.program.name in RISKY), "")


def harm(name: str, steps: Sequence[Step]) -> str:
    for step in steps:
        if step.program.watches(step.args):
            return "it watches"
        if name != "build" and step.program.rewrites(step.args):
            return "it rewrites files"
    return ""


def hidden_checks(name: str, steps: Sequence[Step]) -> list[Step]:
    """Return the steps that may be the gate's check, and whose failure may not fail the gate.

    Where no step is known to be the check, any may be.
    """
    if own := [step for step in steps if step.gate == name]:
        in_earnest = [step for step in own if not step.program.never_fails(step.args)]
        return [step for step in in_earnest if not step.heeded] if in_earnest else own
    work = [step for step in steps if step.program.name not in HOUSEKEEPING]
    suspects = [step for step in work if step.program.name not in AUXILIARY.split()]
    if not suspects and any(step.heeded for step in work):
        return []
    return [step for step in suspects or work if not step.heeded]
