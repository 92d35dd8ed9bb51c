"""Give the baseline's copy what git does not hold, so that both sides see the same things."""

from __future__ import annotations

import glob
import os
import re
import shutil
import sys
from collections.abc import Iterator
from contextlib import suppress

from _tool_doctor.baseline.checkout import CopyError, call
from _tool_doctor.run.changes import CACHES
from _tool_doctor.run.execute import Site
from _tool_doctor.run.git import git_paths

# Real copies, since a hard link would write through
COPY = ["cp", "-a", "--reflink=auto"] if sys.platform == "linux" else ["cp", "-a"]

NEVER_COPIED = rf"(^|/)({CACHES}|htmlcov|\.next|[^/]*\.(pyc|tsbuildinfo))(/|$)"  # web/.next
BUILD_OUTPUT = r"(^|/)(dist|build|out|lib|\.output)(/|$)"  # web/dist
WHOLE_FOLDER = r"(?<![\w./-]){}(?=[/:\s]|$)"  # /repo in "/repo/bin:/bin", but not in /repo-old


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
            mirror(source, target)
        elif os.path.basename(path) == "node_modules":
            copy_node_modules(site, copy, path)
        elif not is_ignored or os.path.isfile(os.path.join(source, "CACHEDIR.TAG")):
            continue
        elif is_newer(source, min(since, edited) if is_build_output(path) else edited):
            left_out.append(path)
        else:
            copy_what_can_be_read(source, target, site)
    return left_out


def mirror(source: str, target: str) -> None:
    """Real folders, and links to the files: a linter that walks the one must walk the other."""
    if os.path.islink(source):
        os.symlink(source, target)
        return
    os.mkdir(target)
    for entry in os.scandir(source):
        twin = os.path.join(target, entry.name)
        if entry.is_symlink():
            os.symlink(os.readlink(entry), twin)
        elif entry.is_dir() and entry.name != "__pycache__":
            mirror(entry.path, twin)
        else:
            os.symlink(entry.path, twin)


def copy_what_can_be_read(source: str, target: str, site: Site) -> None:
    """What the user cannot read, such as a database's volume, their gates cannot either."""
    try:
        call([*COPY, source, target], site.root, site)
    except CopyError:
        if all(os.access(path, os.R_OK) for path in paths_in(source) if not os.path.islink(path)):
            raise


def paths_in(path: str) -> Iterator[str]:
    yield path
    for folder, subfolders, files in os.walk(path):
        yield from (os.path.join(folder, name) for name in subfolders + files)


def first_edit(root: str, changed: list[str], default: float) -> float:
    paths = (os.path.join(root, file) for file in changed)
    times = (os.lstat(path).st_ctime for path in paths if os.path.lexists(path))
    return min(times, default=default)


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
    files = (each for each in paths_in(path) if os.path.lexists(each) and not os.path.isdir(each))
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
