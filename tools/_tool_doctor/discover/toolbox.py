"""Run each of a Python project's gates where its program is: at hand, or inside tox or nox."""

from __future__ import annotations

from collections.abc import Collection
from typing import NamedTuple

from _tool_doctor.discover.gates import flaw, gates_among
from _tool_doctor.discover.installed import has_project, is_installed
from _tool_doctor.discover.offer import Default
from _tool_doctor.discover.sessions import CHOOSES, PLAIN, sessions_of
from _tool_doctor.discover.tree import Tree


class Toolbox(NamedTuple):
    tree: Tree
    name: str  # the project's
    declared: Collection[str]  # its dependencies, apart from those of tox's sessions
    configs: dict[str, str]  # by program, the file that configures it
    is_managed: bool  # a manager such as uv has its dependencies, wherever it keeps them

    def session_for(self, gate: str, default: Default) -> Default | None:
        """The session that runs a gate, if its program is of no use outside."""
        program = default.command.split()[0]
        launchers = [each for each in CHOOSES if each in self.configs]
        if not launchers or self.is_at_hand(program):
            return None
        for launcher in (each for each in launchers if is_installed(each, self.tree)):
            if session := best_session(launcher, gate, self.tree):
                return Default(f"{launcher} {CHOOSES[launcher]} {session}", self.configs[launcher])
        return None

    def is_at_hand(self, program: str) -> bool:
        if program in ("tox", "nox"):  # bare, tox would run every session
            return program == "nox"
        if program in self.declared:
            return self.is_managed or is_installed(program, self.tree)
        if program in ("pytest", "python") and self.tree.exists("src"):
            return self.can_import_project(program)
        return program == "python" or is_installed(program, self.tree)

    def can_import_project(self, program: str) -> bool:
        if "pythonpath" in self.tree.aside().text(self.configs.get(program, "")):
            return is_installed(program, self.tree)
        return has_project(program, self.name, self.tree)


def best_session(launcher: str, gate: str, tree: Tree) -> str | None:
    """Of those that check nothing else: tox's plain one, one named so, or the shortest."""
    sessions = sessions_of(launcher, tree.aside())
    fit = [
        name
        for name, steps in sessions.items()
        if gates_among(steps) == {gate} and not flaw(gate, steps)
    ]
    fit.sort(key=lambda name: (name != PLAIN, gate not in name, len(sessions[name])))
    return next(iter(fit), None)
