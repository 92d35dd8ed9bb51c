"""Run each of a Python project's gates where its program is: at hand, or inside tox or nox."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from typing import NamedTuple

from _tool_doctor.discover.detection import Default
from _tool_doctor.discover.gates import gate_problem, gates_among
from _tool_doctor.discover.installed import has_project, is_installed
from _tool_doctor.discover.sessions import PLAIN, SESSION_FLAGS, sessions_of
from _tool_doctor.discover.tree import Tree
from _tool_doctor.shell.managers import MANAGERS


class PythonPrograms(NamedTuple):
    """Knows where a Python project's programs can be run: directly, or only inside tox or nox."""

    tree: Tree
    name: str  # the project's
    declared: Collection[str]  # its dependencies, apart from those of tox's sessions
    configs: dict[str, str]  # by program, the file that configures it
    manager: str | None  # which has those dependencies, wherever it keeps them

    def command_for(self, gate: str, bare: Default) -> Default:
        """Return the command to use for a gate: through a session if it must be, or else directly.

        A checker that is no declared dependency is marked as optional.
        """
        has_sessions = any(launcher in self.configs for launcher in SESSION_FLAGS)
        is_missing = has_sessions and not self.runs_without_session(bare.program)
        if is_missing and (session := self.session_for(gate)):
            return session
        optional = gate != "test" and bare.program not in self.declared
        return self.direct_command(bare._replace(optional=optional))

    def checkers_among(self, bare: dict[str, list[Default]]) -> Iterator[tuple[str, Default]]:
        """Yield each configured checker that can be run, directly or in a session with its gate."""
        for gate, checkers in bare.items():
            for each in (each for each in checkers if each.program in self.configs):
                if self.runs_without_session(each.program):
                    yield gate, self.direct_command(each._replace(optional=True))
                elif session := self.session_for(gate, each.program):
                    yield gate, session

    def direct_command(self, bare: Default) -> Default:
        """Return a command behind the project's manager, as in `uv run pytest`, if it has one.

        Otherwise "python" becomes "python3" where only that is on PATH.
        """
        if self.manager:
            return bare._replace(command=f"{MANAGERS[self.manager].execute} {bare.command}")
        if bare.program == "python" and not is_on_path("python"):  # as on a Mac
            return bare._replace(command=bare.command.replace("python", "python3", 1))
        return bare

    def session_for(self, gate: str, program: str = "") -> Default | None:
        """Return a command such as `tox -e lint` that runs only this gate, or None if none does.

        If `program` is given, the session must run it.
        """
        for launcher, flag in SESSION_FLAGS.items():
            is_usable = launcher in self.configs and is_installed(launcher, self.tree)
            if is_usable and (session := best_session(launcher, gate, self.tree, program)):
                return Default(f"{launcher} {flag} {session}", self.configs[launcher])
        return None

    def runs_without_session(self, program: str) -> bool:
        """Return whether a program can do its work without a session of tox or nox."""
        if program in ("tox", "nox"):  # bare, tox would run every session
            return program == "nox"
        if program in self.declared:
            return bool(self.manager) or is_installed(program, self.tree)
        if program in ("pytest", "python") and self.tree.exists("src"):
            return self.can_import_project(program)
        return program == "python" or is_installed(program, self.tree)

    def can_import_project(self, program: str) -> bool:
        """Return whether a program could import a project that keeps its code under src."""
        if "pythonpath" in self.tree.unrecorded().text(self.configs.get(program, "")):
            return is_installed(program, self.tree)
        return has_project(program, self.name, self.tree)


def is_on_path(program: str) -> bool:
    """Return whether a program is on PATH."""
    import shutil  # slow to import, and few projects need it

    return bool(shutil.which(program))


def best_session(launcher: str, gate: str, tree: Tree, program: str = "") -> str | None:
    """Return the name of a session of tox or nox that runs only one gate's checks, or None.

    Tox's plain "py" comes first, then one with the gate in its name, and then the shortest.
    """
    sessions = sessions_of(launcher, tree.unrecorded())
    fit = [
        name
        for name, steps in sessions.items()
        if gates_among(steps) == {gate}
        and not gate_problem(gate, steps)
        and any(step.program.name.startswith(program) for step in steps)
    ]
    fit.sort(key=lambda name: (name != PLAIN, gate not in name, len(sessions[name])))
    return next(iter(fit), None)
