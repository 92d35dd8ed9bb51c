"""Discover a repository's projects and their gates, running none of its code."""

from __future__ import annotations

import os
import posixpath
import re
import shlex
from collections.abc import Callable, Iterator
from fnmatch import fnmatchcase
from typing import TypeVar

from _tool_doctor.discover.agent_docs import documented_gates
from _tool_doctor.discover.ecosystems import ECOSYSTEMS
from _tool_doctor.discover.gates import candidates
from _tool_doctor.discover.javascript import IN_EVERY_MEMBER
from _tool_doctor.discover.offer import Offer
from _tool_doctor.discover.project import GATE_NAMES, Gate, Project, Scripts
from _tool_doctor.discover.task_files import READERS, Entries
from _tool_doctor.discover.tree import Tree, UnreadableError
from _tool_doctor.shell.meaning import MANAGERS

MAX_PROJECTS = 300
# Without a workspace, projects are looked for one level down, and two in these folders.
CONTAINERS = {"apps", "packages", "services", "libs", "crates", "modules", "projects", "components"}
NOT_PROJECTS = r"""(?x) [._].* | node_modules | vendor | third.?party | v?env | dist | build
    | target | docs? | (test|example|sample|fixture|template|bench)\w*"""
ONE_TREE = {"cmake", "meson", "autotools"}  # their files in subfolders are parts of one project
BAZEL = ("MODULE.bazel", "WORKSPACE.bazel", "WORKSPACE")
T = TypeVar("T")


def find_root(folder: str) -> str:
    """The top of the git repository that holds `folder`, or else the folder itself."""
    top = folder = os.path.abspath(folder)
    while not os.path.exists(os.path.join(top, ".git")):
        if top == os.path.dirname(top):
            return folder
        top = os.path.dirname(top)
    return top


def gather(readers: list[Callable[[Tree], T | None]], tree: Tree, unreadable: list[str]) -> list[T]:
    found = []
    for reader in readers:
        try:
            if (answer := reader(tree)) is not None:
                found.append(answer)
        except UnreadableError as error:
            unreadable.append(f"cannot read {error}")
        except RecursionError:
            unreadable.append(f"cannot read a manifest in {tree.folder}: it nests too deeply")
    return found


def gates_of(tree: Tree, offer: Offer, shared: list[Entries], scripts: Scripts) -> list[Gate]:
    best = (next(candidates(name, offer, shared, scripts), None) for name in GATE_NAMES)
    return [gate._replace(source=tree.path(gate.source)) for gate in best if gate]


def in_order(gates: list[Gate]) -> list[Gate]:
    """The first gate of each name, in the order that they run."""
    first = {gate.name: gate for gate in reversed(gates)}
    return [first[name] for name in GATE_NAMES if name in first]


def main_offer(offers: list[Offer], tree: Tree, scripts: Scripts) -> Offer:
    """The first ecosystem that has tests; failing that, the one with the most gates."""
    if len(offers) < 2:
        return offers[0] if offers else Offer(None, "", {})
    found = [[gate.name for gate in gates_of(tree, offer, [], scripts)] for offer in offers]
    ranks = [len(GATE_NAMES) if "test" in names else len(names) for names in found]
    return offers[ranks.index(max(ranks))]


def expand(tree: Tree, parts: list[str]) -> Iterator[Tree]:
    """The folders that a workspace pattern names. "**" reaches two levels down."""
    if not parts:
        yield tree
    elif parts[0] == "**":
        for stars in ([], ["*"], ["*", "*"]):
            yield from expand(tree, stars + parts[1:])
    elif "*" in parts[0]:
        for name in tree.folders():
            if fnmatchcase(name, parts[0]) and name != "node_modules" and name[0] != ".":
                yield from expand(tree.at(name), parts[1:])
    elif parts[0] != "..":
        yield from expand(tree.at(parts[0]), parts[1:])


class Toolchain:
    """A repository's projects, each read when it is first asked for."""

    def __init__(self, root: str) -> None:
        self.root = root
        self.tree = Tree(root)
        self._known: dict[str, Project | None] = {}
        self._members: dict[str, list[str]] = {}  # each project's workspace patterns
        self._all: list[Project] = []

    def _read(self, tree: Tree) -> Project | None:
        unreadable: list[str] = []
        offers = gather(ECOSYSTEMS, tree, unreadable)
        shared = gather(READERS, tree, unreadable) if offers or tree.folder == "." else []
        if not offers and not unreadable and tree.folder != ".":
            return None
        sets = [*shared, *filter(None, (offer.entries for offer in offers))]
        scripts = {entries.kind: entries.bodies for entries in sets}
        main = main_offer(offers, tree, scripts)
        if tree.find(*BAZEL) and main.manager not in ("cmake", "cargo"):
            main = main._replace(manager="bazel", defaults={})  # other manifests may only feed it
        self._members[tree.folder] = [pattern for offer in offers for pattern in offer.members]
        ecosystems = ((MANAGERS.get(o.manager or "", ""), o.vouched) for o in offers)
        tools = {tool for offer in offers for tool in offer.tools}
        gates = gates_of(tree, main, shared, scripts)
        if tree.folder == ".":  # the docs only fill gaps
            gates = in_order([*gates, *documented_gates(tree, scripts, tools)])
        return Project(
            path=tree.folder,
            name=main.name,
            manager=main.manager,
            # What an unreadable manifest says could outrank all the rest.
            gates=[] if unreadable else gates,
            scripts=scripts,
            managers={name: list(vouched) for name, vouched in ecosystems if vouched},
            tools=tools,
            member=False,
            unreadable=unreadable,
            warnings=[warning for offer in offers for warning in offer.warnings],
        )

    def at(self, folder: str) -> Project | None:
        """The project whose manifest is in this very folder. The root always counts as one."""
        if folder not in self._known:
            self._known[folder] = self._read(self.tree.at(folder))
        return self._known[folder]

    def above(self, folder: str) -> list[Project]:
        """The projects that hold a folder, nearest first."""
        return list(filter(None, (self.at(tree.folder) for tree in self.tree.at(folder).lineage())))

    def _nested(self, tree: Tree) -> Iterator[tuple[str, bool]]:
        """Folders that may be projects, each with whether the workspace at `tree` lists it."""
        patterns = [posixpath.normpath(p) for p in self._members.get(tree.folder, ()) if p]
        barred = [tree.path(p[1:]).removesuffix("/**") for p in patterns if p[0] == "!"]
        for member in (found for p in patterns for found in expand(tree, p.split("/"))):
            if not any(fnmatchcase(member.folder + "/", pattern + "/*") for pattern in barred):
                yield member.folder, True
        for name in tree.folders() if tree.folder == "." else ():
            inner = tree.at(name).folders() if name in CONTAINERS else []
            for folder in [name, *(f"{name}/{child}" for child in inner)]:
                if not re.fullmatch(NOT_PROJECTS, posixpath.basename(folder)):
                    yield folder, False

    def projects(self) -> list[Project]:
        """The root, then its workspace members and nested projects."""
        if self._all:
            return self._all
        root = self.above(".")[0]
        found, queue = {".": root}, ["."]
        for parent in queue:
            for folder, member in self._nested(self.tree.at(parent)):
                project = folder not in found and len(found) <= MAX_PROJECTS and self.at(folder)
                if project and not (project.manager in ONE_TREE and root.gates):
                    found[folder] = project._replace(member=member)
                    queue.append(folder)
        others = [found[path] for path in sorted(queue[1:])]
        self.settle([with_workspace_test(root, others), *others])
        return self._all

    def settle(self, projects: list[Project]) -> None:
        """Take these as all the projects."""
        self._all = projects
        self._known.update({project.path: project for project in projects})

    def commands(self, folder: str) -> list[tuple[str, str]]:
        """Each gate's name, and what to type for it in `folder`. Nearest first."""
        nearest = self.above(folder)[0].path
        found = []
        for project in sorted(self.projects(), key=lambda project: project.path != nearest):
            way = posixpath.relpath(project.path, folder)
            prefix = "" if way == "." else f"cd {shlex.quote(way)} && "
            found += [(gate.name, prefix + gate.command) for gate in project.gates]
        return found


def with_workspace_test(root: Project, others: list[Project]) -> Project:
    """A workspace's root with no tests of its own can run those of its members."""
    tested = [p for p in others if p.member and p.command("test") == f"{root.manager} test"]
    command = IN_EVERY_MEMBER.get(root.manager or "")
    if root.command("test") or root.unreadable or not tested or not command:
        return root
    test = Gate("test", command, f"{tested[0].path}/package.json")
    return root._replace(gates=in_order([*root.gates, test]))
