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
from _tool_doctor.shell.parse import ParsedCommand
from _tool_doctor.shell.steps import Script, Step, steps_of_script

MAX_HOPS = 2  # from one project's scripts into another's

FILTER_DECORATION = r"^\.\.\.\^?|\^?\.\.\.$|^\./|[{}]|/$"  # all but the name in ...^ui, {./ui/}


def member_folders(tree: Tree, workspace: list[str]) -> Iterator[str]:
    """Yield the folders that a workspace's globs name, but none that a glob with "!" excludes."""
    patterns = [posixpath.normpath(pattern) for pattern in workspace if pattern]
    barred = [tree.path(each[1:]).removesuffix("/**") for each in patterns if each.startswith("!")]
    for pattern in patterns:
        for member in expand_glob(tree, pattern.split("/")):
            if not any(fnmatchcase(f"{member.folder}/", f"{each}/*") for each in barred):
                yield member.folder


def expand_glob(tree: Tree, parts: list[str]) -> Iterator[Tree]:
    """Yield the folders that a glob names, given its parts. "**" reaches two levels down."""
    if not parts:
        yield tree
        return
    first, *rest = parts
    if first == "**":
        for stars in ([], ["*"], ["*", "*"]):
            yield from expand_glob(tree, stars + rest)
    elif "*" in first:
        for name in tree.folders():
            if fnmatchcase(name, first) and name != "node_modules" and not name.startswith("."):
                yield from expand_glob(tree.at(name), rest)
    elif first != "..":
        yield from expand_glob(tree.at(first), rest)


def is_selected(name: str, path: str, workspace_filter: str) -> bool:
    """Return whether one workspace filter selects the member with this name and path."""
    pattern = re.sub(FILTER_DECORATION, "", workspace_filter)
    unscoped = name.rpartition("/")[2]
    return any(fnmatchcase(each, pattern) for each in (name, unscoped, path))


# ---- Following a command out of its project ------------------------------------------------------


def with_steps_elsewhere(steps: Sequence[Step], tree: Tree, hops: int = MAX_HOPS) -> Iterator[Step]:
    """Yield the steps, expanding each that runs scripts in other folders into their steps."""
    for step in steps:
        reached: list[Step] = []
        if step.elsewhere and hops:
            for folder in folders_of(step.elsewhere, tree):
                reached += with_steps_elsewhere(steps_in(folder, step.elsewhere), folder, hops - 1)
        for each in reached or [step]:
            yield each if step.failure_counts else each._replace(failure_counts=False)


def folders_of(parsed: ParsedCommand, tree: Tree) -> Iterator[Tree]:
    """Yield the folders in which a command runs its scripts: its own, or the members it selects."""
    home = tree.at(parsed.folder)
    if parsed.folder.startswith("/") or home.folder.startswith(".."):
        return
    if not parsed.filters:
        yield home.unrecorded()
        return
    for name, member in named_members(home):
        if matches_filters(parsed.filters, name, member.folder):
            yield member


def matches_filters(filters: Sequence[str], name: str, path: str) -> bool:
    """Return whether some workspace filter selects a member, and none that starts with "!" does."""
    barred = [each[1:] for each in filters if each.startswith("!")]
    wanted = [each for each in filters if each != "*" and not each.startswith("!")] or ["*"]
    selects = partial(is_selected, name, path)
    return any(map(selects, wanted)) and not any(map(selects, barred))


def named_members(tree: Tree) -> Iterator[tuple[str, Tree]]:
    """Yield the package name and the folder of each member of a JavaScript workspace."""
    with suppress(UnreadableError):
        for folder in member_folders(tree, workspace_patterns(tree, tree.json("package.json"))):
            member = tree.at(posixpath.relpath(folder, tree.folder))
            with suppress(UnreadableError):  # which is reported when it is read as a project
                yield str(member.json("package.json").get("name", "")), member


def steps_in(tree: Tree, parsed: ParsedCommand) -> list[Step]:
    """Return the steps of the scripts that a command names, as one folder's manifest has them."""
    with suppress(UnreadableError):
        scripts = {"package": script_bodies(tree, tree.json("package.json"))}
        if parsed.launcher in TASK_FILES and (task_file := TASK_FILES[parsed.launcher](tree)):
            scripts[parsed.launcher] = task_file.bodies
        bodies = scripts.get(parsed.launcher, {})
        run = [
            Script(parsed.launcher, name, bodies[name]) for name in parsed.scripts if name in bodies
        ]
        return [step for script in run for step in steps_of_script(script, scripts)]
    return []
