"""Find a repository's projects and their gates, running none of its code."""

from __future__ import annotations

import os
import posixpath
import re
import shlex
from collections.abc import Callable, Iterator
from functools import cached_property

from _tool_doctor.discover.folder import read_project
from _tool_doctor.discover.gate_list import GateList, read_gate_list
from _tool_doctor.discover.gates import with_problem
from _tool_doctor.discover.project import Project, in_order, make_gate
from _tool_doctor.discover.tree import Tree
from _tool_doctor.discover.workspace import member_folders
from _tool_doctor.shell.managers import MANAGERS

MAX_PROJECTS = 300
# Without a workspace, projects are looked for one level down, and two in these folders.
CONTAINERS = {"apps", "packages", "services", "libs", "crates", "modules", "projects", "components"}
ONE_TREE = {"cmake", "meson", "autotools"}  # their files in subfolders are parts of one project
COVERS_SUBFOLDERS = {*ONE_TREE, "gradle", "dotnet", "sbt"}  # from above, with no list of members

# .github, third_party, examples
NOT_A_PROJECT = r"""(?x) [._].* | node_modules | vendor | third.?party | v?env | dist | build
    | target | docs? | (test|example|sample|fixture|template|bench)\w*"""


def find_root(folder: str) -> str:
    """Return the top of the git repository that holds `folder`, or else the folder itself."""
    top = folder = os.path.abspath(folder)
    while not os.path.exists(os.path.join(top, ".git")):
        if top == os.path.dirname(top):
            return folder
        top = os.path.dirname(top)
    return top


class Toolchain:
    """A repository's projects, each read when it is first asked for, and only once."""

    def __init__(self, root: str, can_run: Callable[[str], bool] = lambda program: True) -> None:
        self.root = root
        self.can_run = can_run  # whether a program is there, so that it may be advised
        self.tree = Tree(root)
        self._by_folder: dict[str, Project | None] = {}
        self._all: list[Project] = []

    @cached_property
    def gate_list(self) -> GateList:
        """The list of gates in the root's AGENTS.md."""
        return read_gate_list(self.tree)

    def at(self, folder: str) -> Project | None:
        """Return the project in a folder, or None if it has no manifest and no listed gate."""
        if folder not in self._by_folder:
            tree = self.tree.at(folder)
            project = read_project(tree, in_any_case=folder in self.gate_list.folders)
            self._by_folder[folder] = project and self.gate_list.applied_to(project, tree)
        return self._by_folder[folder]

    def above(self, folder: str) -> list[Project]:
        """Return the projects in a folder and above it, the nearest first and the root last."""
        projects = (self.at(tree.folder) for tree in self.tree.at(folder).self_and_parents())
        return list(filter(None, projects))

    def projects(self) -> list[Project]:
        """Return all the projects: the root, and then its members and nested projects by path."""
        if not self._all:
            root = self.above(".")[0]
            others = self._below(root)
            unseen = set(self.gate_list.folders) - {each.path for each in [root, *others]}
            others += filter(None, map(self.at, unseen))
            others.sort(key=lambda project: project.path)
            if not self.gate_list.rows:
                root = with_workspace_test(root, others, self.tree)
            self.set_projects([root, *others])
        return self._all

    def _below(self, root: Project) -> list[Project]:
        """Find the workspace members and nested projects under the root, up to MAX_PROJECTS."""
        found, seen = [root], {root.path}
        for parent in found:  # which grows, as a member may have members
            for folder, is_member in nested_folders(self.tree.at(parent.path), parent.workspace):
                if folder in seen or len(found) > MAX_PROJECTS:
                    continue
                project = self.at(folder)
                if project and not (project.manager in ONE_TREE and root.has_own_gates):
                    found.append(project._replace(is_member=is_member))
                    seen.add(folder)
        return found[1:]

    def set_projects(self, projects: list[Project]) -> None:
        """Use these as all the projects, the root first, in place of those that would be found."""
        self._all = projects
        self._by_folder.update({project.path: project for project in projects})

    def unlisted_projects(self, folder: str) -> list[Project]:
        """Return the projects at or above a folder that have gates but are not in `projects`."""
        known = {project.path for project in self.projects()}
        is_full = len(known) > MAX_PROJECTS
        return [
            project
            for project in self.above(folder)
            if project.path not in known
            and (project.test_command or (is_full and project.gates))
            and project.manager not in COVERS_SUBFOLDERS
            and not any(re.fullmatch(NOT_A_PROJECT, part) for part in project.path.split("/"))
        ]

    def sources(self) -> dict[str, str]:
        """Return the checksum of each file that finding the projects used, by its path.

        Call this before anything else reads the tree, or those files count too.
        """
        self.projects()
        return dict(sorted(self.tree.sources.items()))

    def commands(self, folder: str) -> list[tuple[str, str]]:
        """Return each gate's name with what to type for it in `folder`, nearest project first."""
        nearest = self.above(folder)[0].path
        found = []
        for project in sorted(self.projects(), key=lambda project: project.path != nearest):
            way = posixpath.relpath(project.path, folder)
            prefix = "" if way == "." else f"cd {shlex.quote(way)} && "
            found += [(gate.name, prefix + gate.command) for gate in project.gates]
        return found


def nested_folders(tree: Tree, workspace: list[str]) -> Iterator[tuple[str, bool]]:
    """Yield possible projects' folders, each with whether the workspace at `tree` lists it."""
    for folder in member_folders(tree, workspace):
        yield folder, True
    if tree.folder == ".":
        for folder in usual_folders(tree):
            if not re.fullmatch(NOT_A_PROJECT, posixpath.basename(folder)):
                yield folder, False


def usual_folders(root: Tree) -> Iterator[str]:
    """Yield each folder at the root, and each one inside folders such as apps and packages."""
    for name in root.folders():
        yield name
        if name in CONTAINERS:
            yield from (f"{name}/{child}" for child in root.at(name).folders())


def with_workspace_test(root: Project, others: list[Project], tree: Tree) -> Project:
    """Return the root with a test gate that runs its members' tests, if it has none of its own."""
    manager = MANAGERS.get(root.manager or "")
    if root.test_command or root.unreadable or not manager or not manager.test_members:
        return root
    for project in others:
        if project.is_member and project.test_command == f"{root.manager} test":
            source = f"{project.path}/package.json"
            test = make_gate("test", manager.test_members, source, root.scripts)
            if with_problem(test, tree).problem:
                return root
            unusable = [gate for gate in root.unusable if gate.name != "test"]
            return root._replace(gates=in_order([*root.gates, test]), unusable=unusable)
    return root
