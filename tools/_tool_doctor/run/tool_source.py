"""The source of a tool under contract, and what was edited since its lock. It is never run."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache

from _tool_doctor.discover.doctor_gate import LOCK_FILE
from _tool_doctor.discover.locked_tools import LockedTool, Source
from _tool_doctor.discover.tree import Tree, UnreadableError, read_text, table
from _tool_doctor.run.git import BARE_DIFF, git

MAX_SOURCES = 200  # files followed from one script

# from .a.b import (c, d); import a.b
IMPORT = r"(?m)^[ \t]*(?:from +(\.*)([\w.]*) +)?import +(\([^()]*\)|.*)"
DOTTED_NAME = r"\w[\w.]*"  # a.b
CHANGED_LINE = r"(?m)^[-+](?!--|\+\+)(.*)"  # in a diff: "+import os", but not "+++ b/a.py"


def source_of(tool: LockedTool) -> Source:
    """Return a tool's source, and the lines of it that may have changed since it was locked."""
    return source_from(entry_of(tool), tool.root)


@cache
def source_from(entry: str, root: str) -> Source:
    """Return the Source of the script `entry` and of what it imports. It is empty if that is ""."""
    texts = sources(entry, root)
    return Source(
        "\n".join(texts.values()), "\n".join(edits_since_lock(texts, root)) if texts else ""
    )


# ---- Since the lock ------------------------------------------------------------------------------


def edits_since_lock(texts: dict[str, str], root: str) -> list[str]:
    """Return the lines of these files that git shows as changed since the lock was committed.

    If git cannot tell, return the whole text of each file that is newer than the lock.
    """
    locked_at = os.path.getmtime(os.path.join(root, LOCK_FILE))
    newer = [file for file in texts if os.path.getmtime(file) > locked_at]
    commit, committed_at = commit_of_lock(root)
    diff = git(root, "diff", *BARE_DIFF, commit, "--", *texts) if commit else None
    if diff is None:
        return [texts[file] for file in newer]
    unseen = untracked(newer, root)
    if not diff:  # An edit may have been committed with the lock. A checkout comes later than that.
        unseen += [file for file in newer if int(os.path.getmtime(file)) <= committed_at]
    return re.findall(CHANGED_LINE, diff) + [texts[file] for file in unseen]


def commit_of_lock(root: str) -> tuple[str, int]:
    """Return the last commit that changed the lock and its time or ("", 0) if it is uncommitted."""
    last = git(root, "log", "-1", "--no-show-signature", "--format=%H %ct", "--", LOCK_FILE)
    if not last or git(root, "status", "--porcelain", "--", LOCK_FILE):
        return "", 0
    commit, time = last.split()
    return commit, int(time)


def untracked(files: list[str], root: str) -> list[str]:
    """Return those of the files that git does not track."""
    listed = git(root, "ls-files", "-z", "-o", "--", *files) if files else None
    paths = {os.path.normpath(os.path.join(root, path)) for path in (listed or "").split("\0")}
    return [file for file in files if file in paths]


# ---- Its files -----------------------------------------------------------------------------------


def entry_of(tool: LockedTool) -> str:
    """Return the path of a tool's script, or of the module of its entry point, or else ""."""
    if tool.file:
        return tool.file
    with suppress(UnreadableError):
        project = Tree(tool.root).toml("pyproject.toml")
        scripts = table(project, "tool", "poetry", "scripts") | table(project, "project", "scripts")
        module = str(scripts.get(tool.launch.target, "")).partition(":")[0]
        return next(module_files(module, [tool.root, os.path.join(tool.root, "src")]), "")
    return ""


def sources(entry: str, root: str) -> dict[str, str]:
    """Return the text of a script and of the repository's modules that it imports, by path."""
    texts: dict[str, str] = {}
    files = [entry] if entry else []
    for file in files:  # which grows
        if file not in texts and len(texts) < MAX_SOURCES:
            with suppress(OSError, ValueError):
                texts[file] = read_text(file)
                files += imported(texts[file], file, root)
    return texts


def imported(text: str, file: str, root: str) -> Iterator[str]:
    """Yield the repository's files that the imports in a Python file may mean.

    Scripts often add a folder above them to their path, so each of those is tried.
    """
    above = Tree(root).at(os.path.relpath(os.path.dirname(file), root))
    self_and_parents = [above] if above.folder.startswith("..") else above.self_and_parents()
    folders = [os.path.normpath(os.path.join(root, tree.folder)) for tree in self_and_parents]
    folders += [os.path.join(root, "src"), os.path.join(folders[0], "lib")]
    for dots, package, names in re.findall(IMPORT, text):
        bases = folders[len(dots) - 1 : len(dots)] if dots else folders
        yield from module_files(package, bases)
        for name in re.findall(DOTTED_NAME, names):
            yield from module_files(f"{package}.{name}".lstrip("."), bases)


def module_files(module: str, folders: list[str]) -> Iterator[str]:
    """Yield the file of a dotted module name under each of the folders that has one."""
    for folder in folders if module else ():
        stem = os.path.join(folder, *module.split("."))
        yield from filter(os.path.isfile, (f"{stem}.py", os.path.join(stem, "__init__.py")))
