"""Give a copy of the project what git does not hold, so that its gates see the same things."""

from __future__ import annotations

import glob
import os
import re
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress

from _tool_doctor.baseline.checkout import CopyError, call
from _tool_doctor.paths import CACHES, is_environment
from _tool_doctor.run.execute import Site
from _tool_doctor.run.git import git_paths, is_repository

# Real copies, since a hard link would write through
COPY = ["cp", "-a", "--reflink=auto"] if sys.platform == "linux" else ["cp", "-a"]

NEVER_COPIED = rf"(^|/)({CACHES}|htmlcov|\.next|[^/]*\.(pyc|tsbuildinfo))(/|$)"  # web/.next
REBUILT = r"(^|/)(dist|build|out|target|\.output)(/|$)"  # web/dist
BUILD_OUTPUT = rf"{REBUILT}|(^|/)lib(/|$)"  # an ignored lib may also hold what a build needs
WHOLE_FOLDER = r"(?<![\w./-]){}(?=[/:\s]|$)"  # /repo in "/repo/bin:/bin", but not in /repo-old


def ignored_paths(root: str) -> list[str]:
    """Return the files that git ignores. A folder stands for all that is in it."""
    listing = ("ls-files", "--others", "--directory", "--exclude-standard", "--ignored")
    return [path.rstrip("/") for path in git_paths(root, *listing)] if is_repository(root) else []


def copy_ignored_files(
    site: Site, copy: str, is_left_out: Callable[[str], bool] | None
) -> list[str]:
    """Add what git does not hold, such as dependencies. Return the paths that were left out."""
    ignored, left_out = set(ignored_paths(site.root)), []
    for path in sorted(lacking(site.root, copy)):
        source, target = os.path.join(site.root, path), os.path.join(copy, path)
        if is_environment(source):
            mirror(source, target)
        elif os.path.basename(path) == "node_modules":
            copy_node_modules(site, copy, path)
        elif path not in ignored or is_cache(site.root, path):
            continue
        elif knows_its_path(source) or (is_left_out and is_left_out(path)):
            left_out.append(path)
        else:
            copy_what_can_be_read(source, target, site)
    return left_out


def may_hold_change(root: str, changed: list[str], since: float) -> Callable[[str], bool]:
    """Return a test of whether an ignored path may have been generated from a change.

    So may any that is newer than the change, and build output that is newer than the baseline,
    which dates from `since`.
    """
    edited = first_edit(root, changed, since)

    def is_too_new(path: str) -> bool:
        return is_newer(f"{root}/{path}", min(since, edited) if is_build_output(path) else edited)

    return is_too_new


def knows_its_path(folder: str) -> bool:
    """Return whether it is a build folder that, from a copy, would write into the original."""
    return any(os.path.exists(f"{folder}/{sign}") for sign in ("CMakeCache.txt", "meson-info"))


def is_cache(root: str, path: str) -> bool:
    return bool(re.search(NEVER_COPIED, path)) or os.path.isfile(f"{root}/{path}/CACHEDIR.TAG")


def is_dependency(root: str, path: str) -> bool:
    return os.path.basename(path) == "node_modules" or is_environment(f"{root}/{path}")


def is_rebuilt(path: str) -> bool:
    return bool(re.search(REBUILT, path))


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


def lacking(root: str, copy: str) -> Iterator[str]:
    """Yield what the working tree has in each of the copy's folders, and the copy has not."""
    for folder, subfolders, files in os.walk(copy):
        inner = os.path.relpath(folder, copy)
        with suppress(OSError):  # the working tree has no such folder
            for name in set(os.listdir(f"{root}/{inner}")) - {*subfolders, *files, ".git"}:
                yield os.path.normpath(f"{inner}/{name}")
        subfolders[:] = set(subfolders) - {".git"}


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
