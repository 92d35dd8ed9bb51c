"""See how a working tree differs from a commit."""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from typing import NamedTuple
from zlib import crc32

from _tool_doctor.discover.tree import read_text
from _tool_doctor.paths import IN_A_CACHE, NOT_SOURCE, is_environment, walk_source
from _tool_doctor.readers.failures import Failure
from _tool_doctor.run.git import GitError, commit_of, git, git_paths, is_repository

CHUNK = 1 << 20  # bytes read at once. Suppressions are counted only in the first.
MAX_SEARCHED = 1000  # files named on one command line

SUPPRESSION = (  # such as "// @ts-ignore"; git reads this pattern too
    r"# *([a-z0-9]+ *: *)?(noqa|NOQA|NoQA|nosec)|# *(type|mypy|pyright|pyrefly|ty) *: *ignore"
    r"|# *(pylint|mypy|rubocop|ruff) *: *(disable|skip|allow|no-|todo|ignore|file-ignore)"
    r"|# *pyright: *(basic|report)|pragma: *no cover|(istanbul|c8|v8) ignore"
    r"|(es|ox|t?s|style)lint[-:]disable|@ts-(ignore|nocheck|expect-error)|(biome|lint|stan)-ignore"
    r"|// *(nolint|lint:(file-)?ignore)|#!?\[(allow|expect)\(|@Suppress(Warnings)?\("
)
SUPPRESSED_LINE = rf"(?:{SUPPRESSION}).*"
GREP_COUNT = r"(?m)^\w+:(.*)\0(\d+)$"  # 1a2b3c4:calc.py, NUL, 2


class Mark(NamedTuple):
    """A digest of a file's content, and how many suppressions it has.

    Stored digests of submodules include this record's repr, so its names must not change.
    """

    digest: str  # empty for a file that is not there
    suppressions: int


State = dict[str, Mark]  # the files that differ from some commit; with no commit, all files
ABSENT = Mark("", 0)


class Change(NamedTuple):
    """The files that differ between a baseline and the working tree."""

    files: list[str]
    deleted: set[str]
    silenced: list[str]  # the files that gained a suppression


def digest(text: str) -> str:
    """Return the first 16 hex digits of a text's SHA-256."""
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]


def text_of(*path: str) -> str:
    """Return the text of the file at the joined path, or "" if it cannot be read."""
    with suppress(OSError, ValueError):
        return read_text(os.path.join(*path))
    return ""


def line_checksums(folder: str, failures: list[Failure]) -> dict[str, list[int]]:
    """Return a checksum of each line, ignoring spaces, of each file that has a diagnostic."""
    found = {}
    for file, path in find_named_files(
        folder, {each.file for each in failures if each.line}
    ).items():
        with suppress(OSError, ValueError):
            lines = read_text(os.path.join(folder, path)).split("\n")
            found[file] = [crc32("".join(line.split()).encode()) for line in lines]
    return found


def find_named_files(folder: str, files: set[str]) -> dict[str, str]:
    """Return the path under `folder` of each file that a checker named, if it can be found.

    A checker that was run further down names its files from there.
    """
    paths = {file: file for file in files if os.path.isfile(os.path.join(folder, file))}
    below = list(walk_source(folder)) if files - paths.keys() else []
    for file in files - paths.keys():
        alike = [path for path in below if path.endswith(f"/{file}")]
        if len(alike) == 1:
            paths[file] = alike[0]
    return paths


# ---- The state of a tree -------------------------------------------------------------------------


def state_of(root: str, commit: str | None) -> State:
    """Return a Mark for each file that differs from a commit, or for every file if absent."""
    paths = edited_paths(root, commit) if commit else source_files(root)
    return {
        path: ABSENT if is_behind_link(root, path) else mark_of(os.path.join(root, path))
        for path in sorted(paths)
    }


def is_behind_link(root: str, path: str) -> bool:
    """Return whether one of the folders in a path is a link, so that the file lies elsewhere."""
    folder = os.path.dirname(path)
    return bool(folder) and (os.path.islink(f"{root}/{folder}") or is_behind_link(root, folder))


def edited_paths(root: str, commit: str) -> Iterator[str]:
    """Yield the paths that may differ from a commit: edited, untracked or committed since.

    `git diff` would be shorter, but it rewrites the index.
    """
    options = ("--porcelain", "--no-renames", "--untracked-files=all", "--ignore-submodules=none")
    lines = git_paths(root, "status", *options)
    yield from only_source(root, [line[3:].rstrip("/") for line in lines if line[0] == "?"])
    tracked = (line[3:] for line in lines if line[0] != "?")
    yield from (path for path in tracked if not re.search(IN_A_CACHE, path))
    yield from git_paths(root, "diff-tree", "-r", "--name-only", commit, "HEAD", "--")
    for line in git_paths(root, "ls-files", "-v"):
        tag, path = line[0], line[2:]
        is_unwatched = tag.islower() or tag == "S"  # assume-unchanged, skip-worktree
        if is_unwatched and os.path.lexists(os.path.join(root, path)):
            yield path


def source_files(root: str) -> list[str]:
    """Return the files that git does not ignore, leaving out caches and dependencies."""
    listed = None
    if is_repository(root):
        listed = git(root, "ls-files", "-z", "--cached", "--others", "--exclude-standard")
    return only_source(root, list(walk_source(root)) if listed is None else listed.split("\0")[:-1])


def only_source(root: str, paths: list[str]) -> list[str]:
    """Return the paths that lie in no cache, node_modules or Python environment."""

    @cache
    def is_in_environment(folder: str) -> bool:
        if not folder:
            return False
        return is_in_environment(os.path.dirname(folder)) or is_environment(f"{root}/{folder}")

    not_source = re.compile(NOT_SOURCE)
    candidates = (path for path in paths if not not_source.search(path))
    return [path for path in candidates if not is_in_environment(os.path.dirname(path))]


def mark_of(path: str) -> Mark:
    """Return the Mark of a file, a link or a submodule, or ABSENT if it cannot be read."""
    if os.path.islink(path):
        return Mark(f"link to {os.readlink(path)}", 0)
    if os.path.isdir(path):  # a submodule, or a repository inside this one
        with suppress(GitError):  # such as a worktree whose repository is gone
            if head := commit_of(path):
                return Mark(digest(repr((head, state_of(path, head)))), 0)
        return ABSENT
    if not os.path.isfile(path) or not os.access(path, os.R_OK):
        return ABSENT
    with open(path, "rb") as file:
        start = file.read(CHUNK)
        checksum = hashlib.sha256(start)
        while chunk := file.read(CHUNK):
            checksum.update(chunk)
    mode = "x" if os.access(path, os.X_OK) else ""
    suppressed = re.findall(SUPPRESSED_LINE, start.decode("latin-1"))
    return Mark(checksum.hexdigest()[:16] + mode, len(suppressed))


# ---- The change between two states ---------------------------------------------------------------


def change_between(root: str, commit: str | None, old: State, new: State) -> Change:
    """Return the Change between two states that were taken against the same commit."""
    files = sorted(path for path in {*old, *new} if old.get(path) != new.get(path))
    now = {path: new.get(path) or mark_of(os.path.join(root, path)) for path in files}
    deleted = {path for path in files if not now[path].digest}
    return Change(files, deleted, silenced_files(now, suppressions_before(root, commit, old, now)))


def suppressions_before(root: str, commit: str | None, old: State, now: State) -> dict[str, int]:
    """Return how many suppressions, such as `# noqa`, the files in `now` had before the change.

    They are counted in the state `old`, or else in the commit.
    """
    counts = {}
    if commit and any(each.suppressions for each in now.values()):
        found = git(root, "grep", "-cIzE", SUPPRESSION, commit, "--", *list(now)[:MAX_SEARCHED])
        counts = {path: int(count) for path, count in re.findall(GREP_COUNT, found or "")}
    return counts | {path: each.suppressions for path, each in old.items()}


def silenced_files(now: State, before: dict[str, int]) -> list[str]:
    """Return the files that gained suppressions, unless those only moved out of deleted files."""
    growth = {path: each.suppressions - before.get(path, 0) for path, each in now.items()}
    gained = [path for path, count in growth.items() if count > 0]
    moved = sum(before.get(path, 0) for path, each in now.items() if not each.digest)
    return gained if sum(growth[path] for path in gained) > moved else []
