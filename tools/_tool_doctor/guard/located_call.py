"""Place one call in a repository: which folder and projects it would run in, and what it names."""

from __future__ import annotations

import os
from typing import NamedTuple

from _tool_doctor.discover.project import CONTRACT, Project
from _tool_doctor.discover.toolchain import Toolchain
from _tool_doctor.discover.tree import Tree
from _tool_doctor.discover.workspace import matches_filters
from _tool_doctor.shell.calls import Call, resolve_cd
from _tool_doctor.shell.parse import ParsedCommand, as_program, parse_command

MAX_ADVISED = 4  # gates named in one message


class LocatedCall(NamedTuple):
    """A call, with the folder and the projects in which it would run."""

    call: Call
    parsed: ParsedCommand  # as it is typed
    resolved: ParsedCommand  # the same, or the program that it names where there is no such script
    toolchain: Toolchain
    folder: str  # from the root
    home: Project  # the nearest
    projects: list[Project]  # that one, or those that the call's filters select

    @property
    def tree(self) -> Tree:
        """The folder in which it would run."""
        return self.toolchain.tree.at(self.folder)

    @property
    def projects_above(self) -> list[Project]:
        """The projects in its folder and above it, the nearest first."""
        return self.toolchain.above(self.folder)

    def advice(self, hint: str) -> str:
        """Return " Use `...`." with the gate that `hint` sounds like or else the first few, or "".

        Only gates whose program is installed are named.
        """
        commands = self.toolchain.commands(self.folder)
        alike = [line for name, line in commands if name[:4] in hint]
        lines = alike or [line for name, line in commands if name != CONTRACT]
        usable = [f"`{line}`" for line in lines if self.toolchain.can_run(program_of(line))]
        return f" Use {' or '.join(usable[:MAX_ADVISED])}." if usable else ""


def program_of(line: str) -> str:
    """Return the program that the last command of a line starts, past any variables."""
    words = line.rpartition("&& ")[2].split()
    return next((word for word in words if "=" not in word), "")


def locate(call: Call, toolchain: Toolchain) -> LocatedCall | None:
    """Return where a call would run, or None if its folder is unknown, absent or outside."""
    parsed = parse_command(call.words)
    folder = from_root(resolve_cd(call.cwd, parsed.folder), toolchain.root)
    if not folder:
        return None
    home = home_of(parsed, toolchain.above(folder))
    projects = selected(parsed.filters, home, toolchain) if parsed.filters else [home]
    return LocatedCall(call, parsed, resolve(parsed, projects), toolchain, folder, home, projects)


def from_root(cwd: str | None, root: str) -> str | None:
    """Return a folder as a path from the root, or None if it does not exist or is outside."""
    if not cwd or not os.path.isdir(cwd):
        return None
    parts = os.path.relpath(os.path.realpath(cwd), root).split(os.sep)
    return None if parts[0] == ".." else "/".join(parts)


def home_of(parsed: ParsedCommand, projects_above: list[Project]) -> Project:
    """Return the nearest project, or for a package script the nearest with a package.json."""
    if parsed.launcher == "package":
        return next(
            (project for project in projects_above if "package" in project.scripts),
            projects_above[0],
        )
    return projects_above[0]


def selected(filters: tuple[str, ...], home: Project, toolchain: Toolchain) -> list[Project]:
    """Return the projects that a command's workspace filters select."""
    return [
        project
        for project in toolchain.projects()
        if (project.is_member or project is home or "." in filters)
        and matches_filters(filters, project.name or "", project.path)
    ]


def resolve(parsed: ParsedCommand, projects: list[Project]) -> ParsedCommand:
    """Return a command as it is or as a program's call if it names a script that no project has."""
    if not parsed.or_program:
        return parsed
    is_script = any(parsed.scripts[0] in each.scripts.get(parsed.launcher, ()) for each in projects)
    return parsed if is_script else as_program(parsed)
