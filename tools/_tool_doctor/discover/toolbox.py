"""Run each of a Python project's gates where its program is: at hand, or inside tox or nox."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from typing import NamedTuple

from _tool_doctor.discover.gates import flaw, gates_among
from _tool_doctor.discover.installed import has_project, is_installed
from _tool_doctor.discover.offer import Default
from _tool_doctor.discover.sessions import PLAIN, SESSION_FLAGS, sessions_of
from _tool_doctor.discover.tree import Tree
from _tool_doctor.shell.managers import MANAGERS


class Toolbox(NamedTuple):
    tree: Tree
    name: str  # the project's
    declared: Collection[str]  # its dependencies, apart from those of tox's sessions
    configs: dict[str, str]  # by program, the file that configures it
    manager: str | None  # which has those dependencies, wherever it keeps them

    def placed(self, gate: str, bare: Default) -> Default:
        """A gate's command, through a session if its program is of no use outside one."""
        has_sessions = any(launcher in self.configs for launcher in SESSION_FLAGS)
        is_missing = has_sessions and not self.is_at_hand(bare.program)
        if is_missing and (session := self.session_for(gate)):
            return session
        optional = gate != "test" and bare.program not in self.declared
        return self.direct(bare._replace(optional=optional))

    def checkers_among(self, bare: dict[str, list[Default]]) -> Iterator[tuple[str, Default]]:
        """Those that are configured and within reach. Nothing says that each must be run."""
        for gate, checkers in bare.items():
            for each in (each for each in checkers if each.program in self.configs):
                if self.is_at_hand(each.program):
                    yield gate, self.direct(each._replace(optional=True))
                elif session := self.session_for(gate, each.program):
                    yield gate, session

    def direct(self, bare: Default) -> Default:
        if self.manager:
            return bare._replace(command=f"{MANAGERS[self.manager].execute} {bare.command}")
        if bare.program == "python" and not is_on_path("python"):  # as on a Mac
            return bare._replace(command=bare.command.replace("python", "python3", 1))
        return bare

    def session_for(self, gate: str, program: str = "") -> Default | None:
        for launcher, flag in SESSION_FLAGS.items():
            is_usable = launcher in self.configs and is_installed(launcher, self.tree)
            if is_usable and (session := best_session(launcher, gate, self.tree, program)):
                return Default(f"{launcher} {flag} {session}", self.configs[launcher])
        return None

    def is_at_hand(self, program: str) -> bool:
        if program in ("tox", "nox"):  # bare, tox would run every session
            return program == "nox"
        if program in self.declared:
            return bool(self.manager) or is_installed(program, self.tree)
        if program in ("pytest", "python") and self.tree.exists("src"):
            return self.can_import_project(program)
        return program == "python" or is_installed(program, self.tree)

    def can_import_project(self, program: str) -> bool:
        if "pythonpath" in self.tree.aside().text(self.configs.get(program, "")):
            return is_installed(program, self.tree)
        return has_project(program, self.name, self.tree)


def is_on_path(program: str) -> bool:
    import shutil  # slow to import, and few projects need it

    return bool(shutil.which(program))


def best_session(launcher: str, gate: str, tree: Tree, program: str = "") -> str | None:
    """Of those that check nothing else: tox's plain one, one named so, or the shortest."""
    sessions = sessions_of(launcher, tree.aside())
    fit = [
        name
        for name, steps in sessions.items()
        if gates_among(steps) == {gate}
        and not flaw(gate, steps)
        and any(step.program.name.startswith(program) for step in steps)
    ]
    fit.sort(key=lambda name: (name != PLAIN, gate not in name, len(sessions[name])))
    return next(iter(fit), None)
