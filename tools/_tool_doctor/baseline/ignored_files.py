"""Give a copy of the project what git does not hold, so that its gates see the same things."""

from __future__ import annotations

import glob
import os
import re
import shutil
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from _tool_doctor.baseline.checkout import CopyError, run_copy_command
from _tool_doctor.cli import write_bytes
from _tool_doctor.paths import CACHES, is_environment, is_settings
from _tool_doctor.run.changes import text_of
from _tool_doctor.run.execute import Executor
from _tool_doctor.run.git import git_paths, is_repository

# Real copies, since a hard link would write through
COPY = ["cp", "-a", "--reflink=auto"] if sys.platform == "linux" else ["cp", "-a"]

NEVER_COPIED = rf"(^|/)({CACHES}|htmlcov|\.next|[^/]*\.(pyc|tsbuildinfo))(/|$)"  # web/.next
REBUILT = r"(^|/)(dist|build|out|target|\.output)(/|$)"  # web/dist
BUILD_OUTPUT = rf"{REBUILT}|(^|/)lib(/|$)"  # an ignored lib may also hold what a build needs
# /repo in "/repo/bin:/bin" and in "-I/repo", but not in /repo-old or /old/repo
WHOLE_FOLDER = r"(?:(?<![\w./-])|(?<=-[A-Z])){}(?![\w.+@-])"
BUILD_SETTINGS = ("CMakeCache.txt", "meson-info")
CMAKE_HOME = r"CMAKE_CACHEFILE_DIR:INTERNAL=(.*)"  # CMAKE_CACHEFILE_DIR:INTERNAL=/repo/build
MAX_TEXT = 64 << 20  # bytes; a larger file in a build folder is taken for a binary


def ignored_paths(root: str) -> list[str]:
    """Return the files that git ignores. A folder stands for all that is in it."""
    listing = ("ls-files", "--others", "--directory", "--exclude-standard", "--ignored")
    return [path.rstrip("/") for path in git_paths(root, *listing)] if is_repository(root) else []


def copy_ignored_files(
    executor: Executor, copy: str, is_left_out: Callable[[str], bool] | None
) -> tuple[list[str], list[str]]:
    """Give a copy the working tree's ignored files and dependencies, but for caches.

    Return the paths left out, and those that `copy_for_build` can supply. The first are those that
    `is_left_out` is true of, and build folders tied to their path. The second are CMake's folders,
    and Python environments, whose files are only linked for now.
    """
    root, left_out, environments, movable = executor.root, [], [], []
    ignored = set(ignored_paths(root))
    for path in sorted(lacking(root, copy)):
        source, target = os.path.join(root, path), os.path.join(copy, path)
        if is_environment(source):
            environments.append(path)
        elif os.path.basename(path) == "node_modules":
            copy_node_modules(executor, copy, path)
        elif path not in ignored or is_cache(root, path):
            continue
        elif settings := build_settings_in(root, path):
            left_out.append(path)
            movable += [path] if all(map(can_move, settings)) else []
        elif is_left_out and is_left_out(path):
            left_out.append(path)
        else:
            copy_what_can_be_read(source, target, executor)
    repoint_links(root, copy)
    for path in environments:
        mirror(f"{root}/{path}", f"{copy}/{path}")
    return left_out, environments + movable


def repoint_links(root: str, copy: str) -> None:
    """Point each link in a copy that leads into the working tree at the same place in the copy."""
    for link in filter(os.path.islink, paths_in(copy)):
        real = os.path.realpath(link)
        if f"{real}/".startswith(f"{root}/") and not f"{real}/".startswith(f"{copy}/"):
            os.remove(link)
            os.symlink(copy + real.removeprefix(root), link)


def copy_for_build(executor: Executor, copy: str, path: str) -> None:
    """Give a copy a Python environment or a CMake folder of real files, or raise CopyError.

    The paths in the one's commands, and in all the other's text, are made to lead into the copy.
    Those files are dated to 1970, so that a build takes none of them for up to date.
    """
    source, target = os.path.realpath(f"{executor.root}/{path}"), f"{copy}/{path}"
    run_copy_command(["rm", "-rf", target], copy, executor)
    copy_what_can_be_read(source, target, executor)
    for file in map(Path, paths_in(f"{target}/bin" if is_environment(source) else target)):
        if file.is_file() and not file.is_symlink():
            text = os.fsdecode(file.read_bytes()) if file.stat().st_size < MAX_TEXT else "\0"
            if "\0" not in text:
                text = replace_folder(replace_folder(text, source, target), executor.root, copy)
                write_bytes(str(file), os.fsencode(text))
            os.utime(file, (1, 1))


def may_hold_change(root: str, changed: Sequence[str], since: float) -> Callable[[str], bool]:
    """Return a test of whether an ignored path may have been generated from a change.

    So may any that is newer than the change, and build output that is newer than the baseline,
    which dates from `since`. Settings such as .env are never taken for generated.
    """
    edited = first_edit(root, changed, since)

    def is_too_new(path: str) -> bool:
        if is_settings(path):
            return False
        return is_newer(f"{root}/{path}", min(since, edited) if is_build_output(path) else edited)

    return is_too_new


def build_settings_in(root: str, path: str) -> list[str]:
    """Return the files by which CMake or Meson ties a build folder, or one in it, to its path.

    From a copy, such a build would write into the original.
    """
    folder = glob.escape(f"{root}/{path}")
    places = ("", "/*", "/*/*") if is_rebuilt(path) else ("",)  # out/build/debug
    patterns = (f"{folder}{place}/{name}" for place in places for name in BUILD_SETTINGS)
    return [file for pattern in patterns for file in glob.glob(pattern)]


def can_move(settings: str) -> bool:
    """Return whether a build keeps its path only as text, spelled as we spell it, as CMake does."""
    homes = set(re.findall(CMAKE_HOME, text_of(settings)))
    is_real = os.path.realpath(settings) == settings
    return is_real and os.path.isfile(settings) and homes <= {os.path.dirname(settings)}


def is_cache(root: str, path: str) -> bool:
    """Return whether a path is in a cache, by its name or by a CACHEDIR.TAG file."""
    return bool(re.search(NEVER_COPIED, path)) or os.path.isfile(f"{root}/{path}/CACHEDIR.TAG")


def is_dependency(root: str, path: str) -> bool:
    """Return whether a path is a node_modules folder or a Python environment."""
    return os.path.basename(path) == "node_modules" or is_environment(f"{root}/{path}")


def is_rebuilt(path: str) -> bool:
    """Return whether a path is in a folder that a build makes anew, such as dist or target."""
    return bool(re.search(REBUILT, path))


def mirror(source: str, target: str) -> None:
    """Make a tree of real folders at `target`, with a link to each file of `source`.

    One link to the folder would not do: a linter that walks the one must walk the other.
    """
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


def copy_what_can_be_read(source: str, target: str, executor: Executor) -> None:
    """Copy a file or a folder, passing over what the user cannot read.

    Otherwise raise CopyError.
    """
    try:
        run_copy_command([*COPY, source, target], executor.root, executor)
    except CopyError:
        if all(os.access(path, os.R_OK) for path in paths_in(source) if not os.path.islink(path)):
            raise


def paths_in(path: str) -> Iterator[str]:
    """Yield a path, and if it is a folder, every file and folder below it. No link is followed."""
    yield path
    for folder, subfolders, files in () if os.path.islink(path) else os.walk(path):
        yield from (os.path.join(folder, name) for name in subfolders + files)


def first_edit(root: str, changed: Sequence[str], default: float) -> float:
    """Return the earliest time at which any of the changed files was written, or else `default`."""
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
    """Return whether a path is in a folder that a build may write, such as dist or lib."""
    return bool(re.search(BUILD_OUTPUT, path))


def is_newer(path: str, moment: float) -> bool:
    """Return whether a file, or any file below a folder but a .pyc, was written since a moment."""
    files = (each for each in paths_in(path) if os.path.lexists(each) and not os.path.isdir(each))
    return any(os.lstat(file).st_mtime >= moment for file in files if not file.endswith(".pyc"))


def copy_node_modules(executor: Executor, copy: str, path: str) -> None:
    """Copy node_modules without its caches, and point its links to members into the copy."""
    source, target = os.path.realpath(os.path.join(executor.root, path)), os.path.join(copy, path)
    run_copy_command([*COPY, source, target], executor.root, executor)
    for cache in (".cache", ".vite"):
        shutil.rmtree(os.path.join(target, cache), ignore_errors=True)
    packages = glob.glob(f"{glob.escape(target)}/*") + glob.glob(f"{glob.escape(target)}/@*/*")
    for link in filter(os.path.islink, packages):
        real = os.path.realpath(source + link.removeprefix(target))
        with suppress(OSError):
            os.remove(link)
            os.symlink(
                replace_folder(replace_folder(real, source, target), executor.root, copy), link
            )


def replace_folder(text: str, old: str, new: str) -> str:
    """Return a path, or a list of paths, with the folder `new` in place of the folder `old`."""
    return re.sub(WHOLE_FOLDER.format(re.escape(old)), lambda _: new, text)
