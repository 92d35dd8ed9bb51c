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
from _tool_doctor.discover.gates import examined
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
    """The top of the git repository that holds `folder`, or else the folder itself."""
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
        return read_gate_list(self.tree)

    def at(self, folder: str) -> Project | None:
        """The project whose manifest is in this very folder, or for which gates are listed."""
        if folder not in self._by_folder:
            tree = self.tree.at(folder)
            project = read_project(tree, in_any_case=folder in self.gate_list.folders)
            self._by_folder[folder] = project and self.gate_list.applied_to(project, tree)
        return self._by_folder[folder]

    def above(self, folder: str) -> list[Project]:
        """The projects that hold a folder, nearest first. The root is always among them."""
        projects = (self.at(tree.folder) for tree in self.tree.at(folder).lineage())
        return list(filter(None, projects))

    def projects(self) -> list[Project]:
        """The root, then its workspace members and nested projects."""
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
        """Take these as all the projects, the root first."""
        self._all = projects
        self._by_folder.update({project.path: project for project in projects})

    def overlooked(self, folder: str) -> list[Project]:
        """The projects that hold a folder and have gates, but lie past a limit of the search."""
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
        """Each file that discovery read or found. Ask before anything else reads the tree."""
        self.projects()
        return dict(sorted(self.tree.sources.items()))

    def commands(self, folder: str) -> list[tuple[str, str]]:
        """Each gate's name, and what to type for it in `folder`. Nearest first."""
        nearest = self.above(folder)[0].path
        found = []
        for project in sorted(self.projects(), key=lambda project: project.path != nearest):
            way = posixpath.relpath(project.path, folder)
            prefix = "" if way == "." else f"cd {shlex.quote(way)} && "
            found += [(gate.name, prefix + gate.command) for gate in project.gates]
        return found


def nested_folders(tree: Tree, workspace: list[str]) -> Iterator[tuple[str, bool]]:
    """Folders that may be projects, each with whether the workspace at `tree` lists it."""
    for folder in member_folders(tree, workspace):
        yield folder, True
    if tree.folder == ".":
        for folder in usual_folders(tree):
            if not re.fullmatch(NOT_A_PROJECT, posixpath.basename(folder)):
                yield folder, False


def usual_folders(root: Tree) -> Iterator[str]:
    for name in root.folders():
        yield name
        if name in CONTAINERS:
            yield from (f"{name}/{child}" for child in root.at(name).folders())


def with_workspace_test(root: Project, others: list[Project], tree: Tree) -> Project:
    """A workspace's root with no tests of its own can run those of its members."""
    manager = MANAGERS.get(root.manager or "")
    if root.test_command or root.unreadable or not manager or not manager.test_members:
        return root
    for project in others:
        if project.is_member and project.test_command == f"{root.manager} test":
            source = f"{project.path}/package.json"
            test = make_gate("test", manager.test_members, source, root.scripts)
            if examined(test, tree).flaw:
                return root
            flawed = [gate for gate in root.flawed if gate.name != "test"]
            return root._replace(gates=in_order([*root.gates, test]), flawed=flawed)
    return root
