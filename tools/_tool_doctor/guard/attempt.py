"""Place one call in a repository: which folder and projects it would run in, and what it names."""

from __future__ import annotations

import os
from typing import NamedTuple

from _tool_doctor.discover.project import CONTRACT, Project
from _tool_doctor.discover.toolchain import Toolchain
from _tool_doctor.discover.tree import Tree
from _tool_doctor.discover.workspace import passes
from _tool_doctor.shell.calls import Call, move
from _tool_doctor.shell.meaning import Meaning, as_program, meaning

MAX_ADVISED = 4  # gates named in one message


class Attempt(NamedTuple):
    """A call, and where it would run."""

    call: Call
    said: Meaning  # as it is typed
    resolved: Meaning  # the same, or the program that it names where there is no such script
    toolchain: Toolchain
    folder: str  # from the root
    home: Project  # the nearest
    projects: list[Project]  # that one, or those that the call's filters select

    @property
    def tree(self) -> Tree:
        return self.toolchain.tree.at(self.folder)

    @property
    def holders(self) -> list[Project]:
        return self.toolchain.above(self.folder)

    def advice(self, hint: str) -> str:
        """A sentence with the gate that `hint` sounds like, or else with the first few."""
        commands = self.toolchain.commands(self.folder)
        alike = [line for name, line in commands if name[:4] in hint]
        lines = alike or [line for name, line in commands if name != CONTRACT]
        usable = [f"`{line}`" for line in lines if self.toolchain.can_run(program_of(line))]
        return f" Use {' or '.join(usable[:MAX_ADVISED])}." if usable else ""


def program_of(line: str) -> str:
    words = line.rpartition("&& ")[2].split()
    return next((word for word in words if "=" not in word), "")


def locate(call: Call, toolchain: Toolchain) -> Attempt | None:
    """None for a folder that is unknown, not there yet, or outside the repository."""
    said = meaning(call.words)
    folder = from_root(move(call.cwd, said.folder), toolchain.root)
    if not folder:
        return None
    home = home_of(said, toolchain.above(folder))
    projects = selected(said.filters, home, toolchain) if said.filters else [home]
    return Attempt(call, said, resolve(said, projects), toolchain, folder, home, projects)


def from_root(cwd: str | None, root: str) -> str | None:
    if not cwd or not os.path.isdir(cwd):
        return None
    parts = os.path.relpath(os.path.realpath(cwd), root).split(os.sep)
    return None if parts[0] == ".." else "/".join(parts)


def home_of(said: Meaning, holders: list[Project]) -> Project:
    """A package's scripts are found from its subfolders too, even from another project there."""
    if said.launcher == "package":
        return next((project for project in holders if "package" in project.scripts), holders[0])
    return holders[0]


def selected(filters: tuple[str, ...], home: Project, toolchain: Toolchain) -> list[Project]:
    return [
        project
        for project in toolchain.projects()
        if (project.is_member or project is home or "." in filters)
        and passes(filters, project.name or "", project.path)
    ]


def resolve(said: Meaning, projects: list[Project]) -> Meaning:
    if not said.or_program:
        return said
    is_script = any(said.scripts[0] in each.scripts.get(said.launcher, ()) for each in projects)
    return said if is_script else as_program(said)
