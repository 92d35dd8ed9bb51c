"""See how a working tree differs from a commit. Nothing here writes to the repository."""

from __future__ import annotations

import hashlib
import os
import re
import subprocess
from collections.abc import Iterator
from typing import NamedTuple

from _tool_doctor.cli import ToolError

STATE_FOLDER = ".tool-doctor"  # holds the baseline where there is no .git to hold it
CACHES = (
    r"__pycache__|\.(\w+_cache|cache|tox|nox|turbo|hypothesis|eslintcache|coverage|tool-doctor)"
)
NOT_SOURCE = re.compile(rf"(^|/)({CACHES}|node_modules|\.?venv|\.git)(/|$)")
TEST_FILE = (  # tests/data.json, test_calc.py, calc.spec.ts, calc_test.go
    r"(^|/)(tests?|__tests__|__snapshots__|spec|testdata)/"
    r"|(^|/)(test_[^/]*|tests?|conftest)\.(py|[cm]?[jt]s)$|[._](test|spec)\.\w+$"
)
SUPPRESSION = (
    r"# *(noqa|type: *ignore|ruff: *noqa|mypy: *ignore|pyright: *ignore|pylint: *disable)"
    r"|eslint-disable|@ts-(ignore|nocheck|expect-error)|biome-ignore|// *nolint|#!?\[allow\("
)
# Set when git runs us as a hook. They would point a copy's commands at the original.
GIT_LOCATIONS = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_PREFIX")


class Mark(NamedTuple):
    digest: str  # empty for a file that is not there
    suppressions: int


State = dict[str, Mark]  # the files that differ from some commit; with no commit, all files
ABSENT = Mark("", 0)


class Change(NamedTuple):
    files: list[str]
    deleted: set[str]
    silenced: list[str]  # the files that gained a suppression


def outside_git() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name not in GIT_LOCATIONS}


def git(root: str, *args: str) -> str | None:
    """What a git command prints, or None if it fails."""
    argv = ["git", "--no-optional-locks", "--literal-pathspecs", *args]
    try:
        done = subprocess.run(argv, cwd=root, env=outside_git(), input=b"", capture_output=True)
    except FileNotFoundError:
        return None
    return None if done.returncode else os.fsdecode(done.stdout).removesuffix("\n")


def git_paths(root: str, command: str, *args: str) -> list[str]:
    listed = git(root, command, "-z", *args)
    if listed is None:
        raise ToolError(f"git {command} failed in {root}; run it there to see why")
    return listed.split("\0")[:-1]


def commit_of(root: str, ref: str = "HEAD") -> str | None:
    if not os.path.exists(os.path.join(root, ".git")) or ref.startswith("-"):
        return None
    return git(root, "rev-parse", "--verify", "--quiet", f"{ref}^{{commit}}")


def walk(root: str) -> Iterator[str]:
    for folder, inner, names in os.walk(root):
        built = {"target"} if "Cargo.toml" in names else set()
        inner[:] = [
            n
            for n in inner
            if not NOT_SOURCE.search(n) and n not in built and "pyvenv.cfg" not in names
        ]
        yield from (os.path.relpath(os.path.join(folder, name), root) for name in names)


def source_files(root: str) -> list[str]:
    listed = None
    if os.path.exists(os.path.join(root, ".git")):
        listed = git(root, "ls-files", "-z", "--cached", "--others", "--exclude-standard")
    paths = walk(root) if listed is None else listed.split("\0")[:-1]
    return [path for path in paths if not NOT_SOURCE.search(path)]


def mark(path: str) -> Mark:
    if os.path.islink(path):
        return Mark(f"link to {os.readlink(path)}", 0)
    if os.path.isdir(path):  # a submodule, or a repository inside this one
        head = commit_of(path)
        return Mark(digest(repr((head, state_of(path, head)))), 0) if head else ABSENT
    if not os.path.isfile(path) or not os.access(path, os.R_OK):
        return ABSENT
    with open(path, "rb") as file:
        start = file.read(1 << 20)
        checksum = hashlib.sha256(start)
        while chunk := file.read(1 << 20):
            checksum.update(chunk)
    lines = re.findall(f"(?:{SUPPRESSION}).*", start.decode("latin-1"))
    return Mark(checksum.hexdigest()[:16] + "x" * os.access(path, os.X_OK), len(lines))


def digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]


def edited_paths(root: str, commit: str) -> Iterator[str]:
    """`git diff` would be shorter, but it rewrites the index."""
    options = ("--porcelain", "--no-renames", "--untracked-files=all", "--ignore-submodules=none")
    for line in git_paths(root, "status", *options):
        if not re.search(NOT_SOURCE if line[0] == "?" else rf"(^|/)({CACHES})(/|$)", line[3:]):
            yield line[3:].rstrip("/")
    yield from git_paths(root, "diff-tree", "-r", "--name-only", commit, "HEAD", "--")
    for line in git_paths(root, "ls-files", "-v"):  # those that git was told not to look at
        if (line[0].islower() or line[0] == "S") and os.path.lexists(os.path.join(root, line[2:])):
            yield line[2:]


def state_of(root: str, commit: str | None) -> State:
    paths = edited_paths(root, commit) if commit else source_files(root)
    return {path: mark(os.path.join(root, path)) for path in sorted(paths)}


def change_between(root: str, commit: str | None, old: State, new: State) -> Change:
    """The difference of two states that were taken against the same commit."""
    files = sorted(path for path in {*old, *new} if old.get(path) != new.get(path))
    now = {path: new.get(path) or mark(os.path.join(root, path)) for path in files}
    was = {path: old[path].suppressions for path in files if path in old}
    if commit and any(each.suppressions for each in now.values()):
        counts = git(root, "grep", "-cIzE", SUPPRESSION, commit, "--", *files[:1000]) or ""
        was = {path: int(n) for path, n in re.findall(r"(?m)^\w+:(.*)\0(\d+)$", counts)} | was
    deleted = {path for path in files if not now[path].digest}
    gained = [path for path in files if now[path].suppressions > was.get(path, 0)]
    moved = sum(was.get(path, 0) for path in deleted)
    added = sum(now[path].suppressions - was.get(path, 0) for path in gained)
    return Change(files, deleted, gained if added > moved else [])
