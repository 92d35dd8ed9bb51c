"""Whether a tool may have learnt a word since it was locked. Its source is read, and never run."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache

from _tool_doctor.discover.locked_tools import LOCK, LockedTool
from _tool_doctor.discover.tree import Tree, UnreadableError, read_text, table
from _tool_doctor.guard.arguments import FLAG, Refusal, number

MAX_SOURCES = 200  # files followed from one script

# from .a.b import (c, d); import a.b
IMPORT = r"(?m)^[ \t]*(?:from +(\.*)([\w.]*) +)?import +(\([^()]*\)|.*)"
DOTTED_NAME = r"\w[\w.]*"  # a.b
QUOTED = r"""["'/]{}["'/]"""  # "--out", "--loud/--quiet"
FUNCTION = r"\bdef {}(_(command|cmd|group|grp))?\("  # click names a subcommand after it
BARE = r"(?i)(?<![a-z\d]){}(?![a-z\d])"  # dry_run, which typer makes --dry-run


def may_be_new(tool: LockedTool, refusal: Refusal) -> bool:
    """Whether the source declares the word, in the way that it declares those beside it."""
    source = source_of(tool)
    if not source:
        return False
    beside = [word for word in refusal.offered if word not in ("-h", "--help")]
    beside = [word for word in beside if isinstance(number(word), str)]
    if "typer" not in source and all(times_quoted(word, source) for word in beside):
        return times_declared(refusal, source) > tool.times_locked(refusal.word)
    is_computed = refusal.kind != FLAG and not all(is_named(word, source) for word in beside)
    return is_computed or is_named(refusal.word, source)


def may_have_spread(tool: LockedTool, refusal: Refusal) -> bool:
    """Whether an edit since the lock may have given one subcommand a word of another."""
    locked_at = os.path.getmtime(os.path.join(tool.root, LOCK))
    files = sources(entry_of(tool), tool.root)
    is_edited = any(os.path.getmtime(file) > locked_at for file in files)
    return is_edited and bool(times_quoted(refusal.word, source_of(tool)))


def times_declared(refusal: Refusal, source: str) -> int:
    word = refusal.word
    if refusal.kind != FLAG:
        function = FUNCTION.format(re.escape(word.replace("-", "_")))
        return times_quoted(word, source) + len(re.findall(function, source))
    rest = r"[\w-]*" if refusal.page.get("prefixes") else ""
    found = re.findall(QUOTED.format(f"({re.escape(word)}{rest})"), source)
    if "BooleanOptionalAction" in source:
        found += re.findall(QUOTED.format(re.escape(word.replace("--no-", "--", 1))), source)
    return sum(name == word or name not in refusal.offered for name in found)


def times_quoted(word: str, source: str) -> int:
    return source.count(f'"{word}"') + source.count(f"'{word}'")


def is_named(word: str, source: str) -> bool:
    parts = word.removeprefix("--no-").lstrip("-").split("-")
    return bool(re.search(BARE.format("[-_]".join(map(re.escape, parts))), source))


# ---- A tool's source -----------------------------------------------------------------------------


def source_of(tool: LockedTool) -> str:
    return "\n".join(sources(entry_of(tool), tool.root).values())


def entry_of(tool: LockedTool) -> str:
    """Its script, or the module of the project's own entry point; else nothing."""
    if tool.file:
        return tool.file
    with suppress(UnreadableError):
        project = Tree(tool.root).toml("pyproject.toml")
        scripts = table(project, "tool", "poetry", "scripts") | table(project, "project", "scripts")
        module = str(scripts.get(tool.launch.target, "")).partition(":")[0]
        return next(module_files(module, [tool.root, os.path.join(tool.root, "src")]), "")
    return ""


@cache
def sources(entry: str, root: str) -> dict[str, str]:
    """The text of a script, and of the repository's modules that it imports."""
    texts: dict[str, str] = {}
    files = [entry] if entry else []
    for file in files:  # which grows
        if file not in texts and len(texts) < MAX_SOURCES:
            with suppress(OSError, ValueError):
                texts[file] = read_text(file)
                files += imported(texts[file], file, root)
    return texts


def imported(text: str, file: str, root: str) -> Iterator[str]:
    """Scripts often add a folder above them to their path, so each of those is tried."""
    above = Tree(root).at(os.path.relpath(os.path.dirname(file), root))
    lineage = [above] if above.folder.startswith("..") else above.lineage()
    folders = [os.path.normpath(os.path.join(root, tree.folder)) for tree in lineage]
    folders += [os.path.join(root, "src"), os.path.join(folders[0], "lib")]
    for dots, package, names in re.findall(IMPORT, text):
        bases = folders[len(dots) - 1 : len(dots)] if dots else folders
        yield from module_files(package, bases)
        for name in re.findall(DOTTED_NAME, names):
            yield from module_files(f"{package}.{name}".lstrip("."), bases)


def module_files(module: str, folders: list[str]) -> Iterator[str]:
    for folder in folders if module else ():
        stem = os.path.join(folder, *module.split("."))
        yield from filter(os.path.isfile, (f"{stem}.py", os.path.join(stem, "__init__.py")))
