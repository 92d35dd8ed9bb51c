"""Make a separate copy of a commit, in which gates run as they did before the change."""

from __future__ import annotations

import glob
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from _tool_doctor.run.changes import CACHES
from _tool_doctor.run.execute import Site
from _tool_doctor.run.git import commit_of, git_paths, outside_git
from _tool_doctor.run.process import afterwards, run_process

# Real copies, since a hard link would write through
COPY = ["cp", "-a", "--reflink=auto"] if sys.platform == "linux" else ["cp", "-a"]
REMOVE = 'rm -rf "$1" || { sleep 1; chmod -R u+w "$1"; rm -rf "$1"; }'

NEVER_COPIED = rf"(^|/)({CACHES}|htmlcov|\.next|[^/]*\.(pyc|tsbuildinfo))(/|$)"  # web/.next
BUILD_OUTPUT = r"(^|/)(dist|build|out|lib|\.output)(/|$)"  # web/dist
SUBMODULE = r"160000 (?P<commit>\w+) \d\t(?P<path>.*)"  # "160000 1a2b3c4 0\tinner", in the index
WHOLE_FOLDER = r"(?<![\w./-]){}(?=[/:\s]|$)"  # /repo in "/repo/bin:/bin", but not in /repo-old


class CopyError(Exception):
    """The baseline could not be set up. The message says why."""


@contextmanager
def scratch_folder() -> Iterator[str]:
    path = os.path.realpath(tempfile.mkdtemp(prefix="tool-doctor-copy-"))
    with afterwards(REMOVE, path):
        yield path


def call(argv: list[str], cwd: str, site: Site) -> None:
    """Copying is no gate, so only the limit for everything applies."""
    ended = run_process(argv, cwd, outside_git(), site.seconds_left())
    if ended.exit != 0:
        raise CopyError(ended.output.strip().split("\n")[-1] or "the time ran out")


def check_out(source: str, commit: str, copy: str, site: Site) -> None:
    """`git worktree` would write into .git and run hooks; `git archive` would drop files."""
    git = ["git", "-c", f"core.hooksPath={os.devnull}"]
    call([*git, "clone", "--quiet", "--shared", "--no-checkout", "--", source, copy], source, site)
    call([*git, "checkout", "--quiet", "--detach", commit, "--"], copy, site)
    if not os.path.exists(os.path.join(copy, ".gitmodules")):
        return
    for entry in git_paths(copy, "ls-files", "--stage"):
        if link := re.fullmatch(SUBMODULE, entry):
            inner = os.path.join(source, link["path"])
            if commit_of(inner):
                check_out(inner, link["commit"], os.path.join(copy, link["path"]), site)


def furnish(site: Site, copy: str, changed: list[str], since: float) -> list[str]:
    """Add what git does not hold, such as dependencies. Returns what had to be left out.

    An ignored file that is newer than the change may have been generated from it. So may
    build output that is newer than the baseline, which dates from `since`.
    """
    edited = first_edit(site.root, changed, since)
    left_out = []
    for path, is_ignored in lacking(site.root, copy):
        source, target = os.path.join(site.root, path), os.path.join(copy, path)
        if os.path.isfile(os.path.join(source, "pyvenv.cfg")):
            os.symlink(source, target)
        elif os.path.basename(path) == "node_modules":
            copy_node_modules(site, copy, path)
        elif not is_ignored or os.path.isfile(os.path.join(source, "CACHEDIR.TAG")):
            continue
        elif is_newer(source, min(since, edited) if is_build_output(path) else edited):
            left_out.append(path)
        else:
            call([*COPY, source, target], site.root, site)
    return left_out


def first_edit(root: str, changed: list[str], default: float) -> float:
    paths = (os.path.join(root, file) for file in changed)
    return min(
        (os.lstat(path).st_ctime for path in paths if os.path.lexists(path)), default=default
    )


def lacking(root: str, copy: str) -> Iterator[tuple[str, bool]]:
    """What is outside git and has a place in the copy, each with whether git ignores it."""
    listing = ("ls-files", "--others", "--directory", "--exclude-standard")
    ignored = {path.rstrip("/") for path in git_paths(root, *listing, "--ignored")}
    untracked = {path.rstrip("/") for path in git_paths(root, *listing)}
    for path in sorted(ignored | untracked):
        target = os.path.join(copy, path)
        has_place = os.path.isdir(os.path.dirname(target)) and not os.path.lexists(target)
        if has_place and not re.search(NEVER_COPIED, path):
            yield path, path in ignored


def is_build_output(path: str) -> bool:
    return bool(re.search(BUILD_OUTPUT, path))


def is_newer(path: str, moment: float) -> bool:
    inner = (os.path.join(folder, name) for folder, _, names in os.walk(path) for name in names)
    files = inner if os.path.isdir(path) else [path]
    return any(os.lstat(file).st_mtime >= moment for file in files if not file.endswith(".pyc"))


def copy_node_modules(site: Site, copy: str, path: str) -> None:
    """Links to a workspace's packages must lead into the copy, and other links where they did."""
    source, target = os.path.realpath(os.path.join(site.root, path)), os.path.join(copy, path)
    call([*COPY, source, target], site.root, site)
    for cache in (".cache", ".vite"):
        shutil.rmtree(os.path.join(target, cache), ignore_errors=True)
    packages = glob.glob(f"{glob.escape(target)}/*") + glob.glob(f"{glob.escape(target)}/@*/*")
    for link in filter(os.path.islink, packages):
        real = os.path.realpath(source + link.removeprefix(target))
        with suppress(OSError):
            os.remove(link)
            os.symlink(moved(moved(real, source, target), site.root, copy), link)


def moved(text: str, old: str, new: str) -> str:
    """A path, or a list of paths, with one folder put for another."""
    return re.sub(WHOLE_FOLDER.format(re.escape(old)), lambda _: new, text)
