"""Choose, among a project's scripts and defaults, the one that serves as each gate."""

from __future__ import annotations

import posixpath
import re
import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from _tool_doctor.discover.detection import DEFAULT_SCRIPT, Default, Detection, ScriptSet
from _tool_doctor.discover.own_paths import with_own_paths
from _tool_doctor.discover.project import USUAL_GATES, Gate, make_gate
from _tool_doctor.discover.sessions import inner_steps
from _tool_doctor.discover.suites import lacks_tests
from _tool_doctor.discover.tree import Tree, UnreadableError, strings, table
from _tool_doctor.discover.workspace import with_steps_elsewhere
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


class GateChooser:
    """Chooses a project's gates from one ecosystem's commands, and the task files beside it."""

    def __init__(
        self, tree: Tree, detected: Detection, task_files: list[ScriptSet], scripts: Scripts
    ) -> None:
        self.tree = tree
        self.detected = detected
        self.task_files = task_files
        self.scripts = scripts  # all that the project has, which any of them may call

    def gates(self) -> list[Gate]:
        """Return the best gate for each of typecheck, lint, test and build that has one."""
        return list(filter(None, map(self.best, USUAL_GATES)))

    def second_checkers(self, gates: list[Gate]) -> Iterator[Gate]:
        """Yield one more gate for each configured checker that none of these gates runs.

        None is added beside a gate that shows no check of its own, since that may run any.
        """
        run = {checker for gate in gates for checker in checkers_in(gate)}
        opaque = {gate.name for gate in gates if gate.name not in gates_among(gate.final_steps)}
        for name, default in self.detected.checkers:
            gate = self.gate_for(name, default)
            if name not in opaque and not gate.problem and not checkers_in(gate) <= run:
                run |= checkers_in(gate)
                yield gate

    def best(self, name: str) -> Gate | None:
        """Return the first candidate for a gate that has no problem and would find tests, or None.

        Failing that, one that may hide a failure is returned, with that as its `problem`.
        """
        weak = None
        for gate in self.candidates(name):
            if not gate.problem and not lacks_tests(gate, self.tree):
                return gate
            if gate.problem == MAY_HIDE_FAILURE:
                weak = weak or gate
        return weak

    def candidates(self, name: str) -> Iterator[Gate]:
        """Yield every script and default that could be the gate of a name, the likeliest first."""
        if self.detected.scripts:
            yield from self.by_name(name, self.detected.scripts)
            yield from self.by_steps(name, self.detected.scripts)
        for script_set in self.task_files:
            yield from self.by_name(name, script_set)
        if default := self.detected.defaults.get(name):
            yield self.gate_for(name, default)
        for script_set in self.task_files:
            yield from self.by_steps(name, script_set)

    def gate_for(self, name: str, default: Default) -> Gate:
        """Return the Gate for a default command, with any paths the project's scripts give it."""
        source = default.source or self.detected.source
        gate = make_gate(name, default.command, source, self.scripts)
        if (command := with_own_paths(gate, self.task_files, self.tree)) != gate.command:
            gate = make_gate(name, command, source, self.scripts)
        if gate.parsed.program.makes_environments:  # and runs there what the project wrote
            gate = with_problem(gate, self.tree)
        return gate._replace(optional=default.optional)

    def by_name(self, name: str, script_set: ScriptSet) -> Iterator[Gate]:
        """Return a gate for each script that is named like the gate `name`, the best first."""
        by_sound = {normalize_name(script): script for script in script_set.bodies}
        named = [by_sound[sound] for sound in NAMES[name].split() if sound in by_sound]
        return self.script_gates(name, named, script_set)

    def by_steps(self, name: str, script_set: ScriptSet) -> Iterator[Gate]:
        """Yield a gate for each script that sounds like a check and runs only checks of `name`."""
        plausible = [
            script
            for script in sorted(script_set.bodies, key=len)
            if re.search(PLAUSIBLE[name], normalize_name(script)) and not re.search(NO_GATE, script)
        ]
        for gate in self.script_gates(name, plausible, script_set):
            if gates_among(gate.steps) == {name} and not gate.problem:
                yield gate

    def script_gates(self, name: str, chosen: list[str], script_set: ScriptSet) -> Iterator[Gate]:
        """Yield a gate, with any problem set, for each chosen script that can find its programs."""
        for script in chosen:
            command, source = command_for(script, script_set), script_set.source or script
            gate = make_gate(name, command, source, self.scripts)
            if not any(self.is_outside_its_manager(step, script_set) for step in gate.steps):
                yield with_problem(gate, self.tree)

    def is_outside_its_manager(self, step: Step, script_set: ScriptSet) -> bool:
        """Return whether a step calls a program such as pytest outside the manager that has it."""
        manager = self.detected.manager
        is_outside = ecosystem_of(manager) == "python" and script_set.launcher != manager
        return is_outside and step.program.needs_environment and not step.manager


def normalize_name(script: str) -> str:
    """Return a script's name as NAMES has it: "scripts/type-check.sh" as "type:check"."""
    return re.sub(SEPARATOR, ":", re.sub(FILE_AFFIXES, "", script)).lower()


def command_for(script: str, script_set: ScriptSet) -> str:
    """Return what to type to run a script, such as "make lint" or "npm test"."""
    if script == DEFAULT_SCRIPT:
        return script_set.prefix.strip()
    command = script_set.prefix + shlex.quote(script)
    return SHORT_FORMS.get(command, command)


def gates_among(steps: Sequence[Step]) -> set[str]:
    """Return the names of the gates that these steps belong to."""
    return {step.gate for step in steps if step.gate}


def checkers_in(gate: Gate) -> set[str]:
    """Return the names of the configurations of a gate's programs. Two checkers may share one."""
    return {step.program.config.name for step in gate.final_steps if step.program.config}


def with_problem(gate: Gate, tree: Tree, *, trusted: bool = False) -> Gate:
    """Return a gate with `problem`, `inner` and `hidden` filled in from all that it runs.

    That includes sessions of tox and nox, and scripts in other folders. A gate that people listed
    is `trusted`: it may call docker. For any other, a member of a workspace that hides a failure is
    that member's problem.
    """
    inner = inner_steps(gate.steps, tree)
    steps = inner or gate.steps
    reached = list(with_steps_elsewhere(steps, tree))
    found = why_unsafe(gate.name, reached) or unasked_fixes(steps, tree)
    found = found or gate_problem(gate.name, steps, trusted=trusted)
    fans_out = any(step.elsewhere and step.elsewhere.filters for step in steps)
    hidden = hidden_checks(gate.name, steps)
    if not hidden and (trusted or not fans_out):
        hidden = hidden_checks(gate.name, reached)
    found = found or (MAY_HIDE_FAILURE if hidden else "")
    return gate._replace(inner=inner, problem=found, hidden=hidden)


def unasked_fixes(steps: Sequence[Step], tree: Tree) -> str:
    """Return why a run of ruff would rewrite files because of its settings, or ""."""
    for step in steps:
        needed = ruff_check_flags(tree) if step.program.name == "ruff check" else []
        if lacking := [flag for flag in needed if flag not in step.args]:
            return f"ruff rewrites files, unless given {' '.join(lacking)}"
    return ""


def ruff_check_flags(tree: Tree) -> list[str]:
    """Return the flags that keep ruff from fixing files, if its nearest settings tell it to."""
    for folder in tree.unrecorded().self_and_parents():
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


def gate_problem(name: str, steps: Sequence[Step], *, trusted: bool = False) -> str:
    """Return why these steps cannot serve as the gate of this name, or "" if they can.

    Steps that people chose are `trusted` to call programs such as docker and sudo.
    """
    if harmful := why_unsafe(name, steps):
        return harmful
    if not trusted and (risky := risky_program(steps)):
        return f"it calls {risky}"
    if all(step.program.name in IDLE for step in steps):
        return "it checks nothing"
    return MAY_HIDE_FAILURE if hidden_checks(name, steps) else ""


def risky_program(steps: Sequence[Step]) -> str:
    """Return the name of a program among the steps that reaches outside, such as docker, or ""."""
    if any(step.as_root for step in steps):
        return "sudo"
    return next((step.program.name for step in steps if step.program.name in RISKY), "")


def why_unsafe(name: str, steps: Sequence[Step]) -> str:
    """Return why the steps must not be run as a gate: they watch, or rewrite files. Or return "".

    A build may rewrite files.
    """
    for step in steps:
        if step.program.watches(step.args):
            return "it watches"
        if name != "build" and step.program.rewrites(step.args):
            return "it rewrites files"
    return ""


def hidden_checks(name: str, steps: Sequence[Step]) -> list[Step]:
    """Return the steps that may be the gate's check, and whose failure may not fail the gate.

    If no step is known to be the check, any step that is more than housekeeping may be.
    """
    if own := [step for step in steps if step.gate == name]:
        in_earnest = [step for step in own if not step.program.never_fails(step.args)]
        return [step for step in in_earnest if not step.failure_counts] if in_earnest else own
    work = [step for step in steps if step.program.name not in HOUSEKEEPING]
    suspects = [step for step in work if step.program.name not in AUXILIARY.split()]
    if not suspects and any(step.failure_counts for step in work):
        return []
    return [step for step in suspects or work if not step.failure_counts]
