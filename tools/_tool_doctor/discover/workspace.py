"""A workspace's members, and what a command runs in them or in another folder."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import partial

from _tool_doctor.discover.javascript import script_bodies, workspace_patterns
from _tool_doctor.discover.task_files import TASK_FILES
from _tool_doctor.discover.tree import Tree, UnreadableError
from _tool_doctor.shell.meaning import Meaning
from _tool_doctor.shell.steps import Script, Step, steps_of_script

MAX_HOPS = 2  # from one project's scripts into another's

FILTER_DECORATION = r"^\.\.\.\^?|\^?\.\.\.$|^\./|[{}]|/$"  # all but the name in ...^ui, {./ui/}


def member_folders(tree: Tree, workspace: list[str]) -> Iterator[str]:
    """A pattern that starts with "!" bars its folders, and all below them."""
    patterns = [posixpath.normpath(pattern) for pattern in workspace if pattern]
    barred = [tree.path(each[1:]).removesuffix("/**") for each in patterns if each.startswith("!")]
    for pattern in patterns:
        for member in expand(tree, pattern.split("/")):
            if not any(fnmatchcase(f"{member.folder}/", f"{each}/*") for each in barred):
                yield member.folder


def expand(tree: Tree, parts: list[str]) -> Iterator[Tree]:
    """The folders that a workspace pattern names. "**" reaches two levels down."""
    if not parts:
        yield tree
        return
    first, *rest = parts
    if first == "**":
        for stars in ([], ["*"], ["*", "*"]):
            yield from expand(tree, stars + rest)
    elif "*" in first:
        for name in tree.folders():
            if fnmatchcase(name, first) and name != "node_modules" and not name.startswith("."):
                yield from expand(tree.at(name), rest)
    elif first != "..":
        yield from expand(tree.at(first), rest)


def is_selected(name: str, path: str, workspace_filter: str) -> bool:
    pattern = re.sub(FILTER_DECORATION, "", workspace_filter)
    unscoped = name.rpartition("/")[2]
    return any(fnmatchcase(each, pattern) for each in (name, unscoped, path))


# ---- Following a command out of its project ------------------------------------------------------


def inlined(steps: Sequence[Step], tree: Tree, hops: int = MAX_HOPS) -> Iterator[Step]:
    """The steps, with what each runs elsewhere in its place."""
    for step in steps:
        reached: list[Step] = []
        if step.elsewhere and hops:
            for folder in folders_of(step.elsewhere, tree):
                reached += inlined(steps_in(folder, step.elsewhere), folder, hops - 1)
        for each in reached or [step]:
            yield each if step.heeded else each._replace(heeded=False)


def folders_of(said: Meaning, tree: Tree) -> Iterator[Tree]:
    home = tree.at(said.folder)
    if said.folder.startswith("/") or home.folder.startswith(".."):
        return
    if not said.filters:
        yield home.aside()
        return
    for name, member in named_members(home):
        if passes(said.filters, name, member.folder):
            yield member


def passes(filters: Sequence[str], name: str, path: str) -> bool:
    """Whether some filter selects a member, and none that starts with "!" does."""
    barred = [each[1:] for each in filters if each.startswith("!")]
    wanted = [each for each in filters if each != "*" and not each.startswith("!")] or ["*"]
    selects = partial(is_selected, name, path)
    return any(map(selects, wanted)) and not any(map(selects, barred))


def named_members(tree: Tree) -> Iterator[tuple[str, Tree]]:
    with suppress(UnreadableError):
        for folder in member_folders(tree, workspace_patterns(tree, tree.json("package.json"))):
            member = tree.at(posixpath.relpath(folder, tree.folder))
            with suppress(UnreadableError):  # which is reported when it is read as a project
                yield str(member.json("package.json").get("name", "")), member


def steps_in(tree: Tree, said: Meaning) -> list[Step]:
    with suppress(UnreadableError):
        scripts = {"package": script_bodies(tree, tree.json("package.json"))}
        if said.launcher in TASK_FILES and (task_file := TASK_FILES[said.launcher](tree)):
            scripts[said.launcher] = task_file.bodies
        bodies = scripts.get(said.launcher, {})
        run = [Script(said.launcher, name, bodies[name]) for name in said.scripts if name in bodies]
        return [step for script in run for step in steps_of_script(script, scripts)]
    return []
