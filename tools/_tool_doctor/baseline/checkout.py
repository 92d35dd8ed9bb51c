"""Make a separate copy of a commit, in which gates run as they did before the change."""

from __future__ import annotations

import glob
import os
import re
import shutil
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import _tool_doctor.run.process as _process
from _tool_doctor.run.changes import CACHES, commit_of, git_paths, outside_git
from _tool_doctor.run.execute import Limits

NEVER_COPIED = re.compile(rf"(^|/)({CACHES}|htmlcov|\.next|[^/]*\.(pyc|tsbuildinfo))(/|$)")
BUILD_OUTPUT = re.compile(r"(^|/)(dist|build|out|lib|\.output)(/|$)")
COPY = ["cp", "-a", *(["--reflink=auto"] if sys.platform == "linux" else [])]  # links write through


class CopyError(Exception):
    """The baseline could not be set up. The message says why."""


@contextmanager
def scratch_folder() -> Iterator[str]:
    path = os.path.realpath(tempfile.mkdtemp(prefix="tool-doctor-copy-"))
    with _process.afterwards('rm -rf "$1" || { sleep 1; chmod -R u+w "$1"; rm -rf "$1"; }', path):
        yield path


def call(argv: list[str], cwd: str, limits: Limits) -> None:
    """Copying is no gate, so only the limit for everything applies."""
    ended = _process.run(argv, cwd, outside_git(), limits.end - time.monotonic())
    if ended.exit != 0:
        raise CopyError(ended.output.strip().split("\n")[-1] or "the time ran out")


def check_out(root: str, commit: str, copy: str, limits: Limits) -> None:
    """`git worktree` would write into .git and run hooks; `git archive` would drop files."""
    git = ["git", "-c", f"core.hooksPath={os.devnull}"]
    call([*git, "clone", "--quiet", "--shared", "--no-checkout", "--", root, copy], root, limits)
    call([*git, "checkout", "--quiet", "--detach", commit, "--"], copy, limits)
    if os.path.exists(os.path.join(copy, ".gitmodules")):
        for entry in git_paths(copy, "ls-files", "--stage"):
            link = re.fullmatch(r"160000 (\w+) \d\t(.*)", entry)
            if link and commit_of(inner := os.path.join(root, link[2])):
                check_out(inner, link[1], os.path.join(copy, link[2]), limits)


def furnish(root: str, copy: str, changed: list[str], since: float, limits: Limits) -> list[str]:
    """Add what git does not hold, such as dependencies. Returns what had to be left out.

    An ignored file that is newer than the change may have been generated from it. So may
    build output that is newer than the baseline, which dates from `since`.
    """
    paths = [os.path.join(root, file) for file in changed]
    edited = min((os.lstat(p).st_ctime for p in paths if os.path.lexists(p)), default=since)
    listing = ("ls-files", "--others", "--directory", "--exclude-standard")
    ignored = {path.rstrip("/") for path in git_paths(root, *listing, "--ignored")}
    untracked = {path.rstrip("/") for path in git_paths(root, *listing)}
    left_out = []
    for path in sorted(ignored | untracked):
        source, target = os.path.join(root, path), os.path.join(copy, path)
        if (
            NEVER_COPIED.search(path)
            or os.path.lexists(target)
            or not os.path.isdir(os.path.dirname(target))
        ):
            continue
        if os.path.isfile(os.path.join(source, "pyvenv.cfg")):
            os.symlink(source, target)
        elif os.path.basename(path) == "node_modules":
            copy_node_modules(root, copy, path, limits)
        elif path not in ignored or os.path.isfile(os.path.join(source, "CACHEDIR.TAG")):
            continue
        elif newer(source, min(since, edited) if BUILD_OUTPUT.search(path) else edited):
            left_out.append(path)
        else:
            call([*COPY, source, target], root, limits)
    return left_out


def newer(path: str, moment: float) -> bool:
    inner = (os.path.join(folder, name) for folder, _, names in os.walk(path) for name in names)
    files = inner if os.path.isdir(path) else [path]
    return any(os.lstat(file).st_mtime >= moment for file in files if not file.endswith(".pyc"))


def copy_node_modules(root: str, copy: str, path: str, limits: Limits) -> None:
    """Links to a workspace's packages must lead into the copy, and other links where they did."""
    source, target = os.path.realpath(os.path.join(root, path)), os.path.join(copy, path)
    call([*COPY, source, target], root, limits)
    for cache in (".cache", ".vite"):
        shutil.rmtree(os.path.join(target, cache), ignore_errors=True)
    entries = (
        found for depth in ("*", "@*/*") for found in glob.glob(f"{glob.escape(target)}/{depth}")
    )
    for link in filter(os.path.islink, entries):
        real = os.path.realpath(source + link[len(target) :])
        with suppress(OSError):
            os.remove(link)
            os.symlink(moved(moved(real, source, target), root, copy), link)


def moved(text: str, old: str, new: str) -> str:
    """A path, or a list of paths, with one folder put for another."""
    return re.sub(rf"(?<![\w./-]){re.escape(old)}(?=[/:\s]|$)", lambda _: new, text)
