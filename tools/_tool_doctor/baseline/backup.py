"""Keep the files that no commit holds while a gate runs, so that they can be put back."""

from __future__ import annotations

import filecmp
import glob
import os
import shutil
import tempfile
import time
from contextlib import suppress
from itertools import islice
from stat import S_ISREG

from _tool_doctor.baseline.ignored_files import (
    ignored_paths,
    is_cache,
    is_dependency,
    is_rebuilt,
    paths_in,
)
from _tool_doctor.baseline.snapshot import MAX_SIZE, files_at
from _tool_doctor.paths import is_output
from _tool_doctor.run.changes import ABSENT, Mark, State, is_behind_link
from _tool_doctor.run.git import GitError, is_repository

MAX_FILES = 2000  # in one ignored folder
KEEP, MAX_KEPT = 14 * 86_400, 1 << 30  # seconds, and bytes in all, for which other versions last


class Backup:
    """Copies of the uncommitted files, and of the ignored ones that cannot be made again.

    An ignored folder counts as touched only if it is gone: what a gate does inside one is its
    business. The folder `other_versions` takes whatever is displaced, and outlasts the backup.
    """

    def __init__(self, root: str, state: State, ignored: list[str], home: str) -> None:
        """Make the backup in a new, dated folder in `home`. On an error, leave nothing there."""
        self.root, self.room = root, MAX_SIZE
        self.uncommitted: list[str] = []
        hidden = list(ignored)
        self.absent = [path for path in state if not self.signature(path)]
        for path in state.keys() - self.absent:
            self.uncommitted += (each[len(root) + 1 :] for each in files_at(f"{root}/{path}"))
            if is_repository(f"{root}/{path}"):
                with suppress(GitError):
                    hidden.append(f"{path}/.git")
                    hidden += (f"{path}/{each}" for each in ignored_paths(f"{root}/{path}"))
        parents = set(map(os.path.dirname, ignored))  # git lists one that holds only ignored files
        hidden = [path for path in hidden if path not in parents and not is_disposable(root, path)]
        # Each file or folder that may not be removed, with its `signature`
        self.entries = {p: sign for p in self.uncommitted + hidden if (sign := self.signature(p))}
        self.watched = set(filter(self.may_not_change, self.entries))
        os.makedirs(home, exist_ok=True)
        self.folder = tempfile.mkdtemp(prefix=time.strftime("%Y-%m-%d-%H%M%S-"), dir=home)
        self.other_versions = f"{self.folder}-other"
        try:
            by_size = sorted(self.entries, key=lambda path: self.entries[path].st_size)
            self.whole = set(filter(self.keep, by_size))  # those whose copy lacks nothing
        except BaseException:
            self.discard()
            raise

    def signature(self, path: str) -> os.stat_result | None:
        """Return what `lstat` says of a path in the tree, or None if it is not there."""
        with suppress(OSError):
            return None if is_behind_link(self.root, path) else os.lstat(f"{self.root}/{path}")
        return None

    def may_not_change(self, path: str) -> bool:
        """Return whether a path's content is watched: it is no folder, log, report or .git."""
        is_folder = os.path.isdir(f"{self.root}/{path}")
        return not (is_folder or is_output(path) or path.endswith("/.git"))

    def keep(self, path: str) -> bool:
        """Copy a file, or a folder of at most MAX_FILES, and return whether all of it was copied.

        One that is not watched gets hard links, which take no room, but outlast only a removal.
        """
        inner = list(islice(paths_in(f"{self.root}/{path}"), MAX_FILES + 1))
        if len(inner) > MAX_FILES or is_dependency(self.root, path):
            return False
        is_whole = True
        for file in inner:
            copy = self.folder + file.removeprefix(self.root)
            try:
                make_folder(os.path.dirname(file), os.path.dirname(copy))
                if os.path.islink(file) or os.path.isfile(file):
                    is_whole &= self.keep_file(file, copy, may_link=path not in self.watched)
                elif os.path.isdir(file):
                    make_folder(file, copy)
            except (FileNotFoundError, PermissionError):  # but a full disk stops the gate
                is_whole = False
        return is_whole

    def keep_file(self, file: str, copy: str, may_link: bool) -> bool:
        """Link or copy one file into the backup, and return whether there was room for it."""
        with suppress(OSError):  # the temporary folder is on another file system
            if may_link:
                os.link(file, copy, follow_symlinks=False)
                return True
        found = os.lstat(file)
        if found.st_size > self.room:
            return False
        self.room -= found.st_size
        shutil.copy2(file, copy, follow_symlinks=False)
        give_owner(copy, found)
        return True

    def has(self, path: str) -> bool:
        """Return whether there is a copy of a path or of part of it, or the path did not exist."""
        return path in self.absent or os.path.lexists(f"{self.folder}/{path}")

    def state(self, touched: list[str]) -> State:
        """Return the watched and the touched files, in the form that a copy is made from."""
        kept = filter(self.has, self.watched.union(touched))
        return dict.fromkeys(kept, Mark("kept", 0)) | dict.fromkeys(self.absent, ABSENT)

    def touched(self) -> list[str]:
        """Return, sorted, what is gone, what now holds something else, and what is back."""
        found = list(filter(self.signature, self.absent))
        for path, then in self.entries.items():
            now = self.signature(path)
            is_written = now and path in self.watched and now.st_ctime_ns != then.st_ctime_ns
            if not now or (is_written and differs(f"{self.root}/{path}", f"{self.folder}/{path}")):
                found.append(path)
        return sorted(found)

    def put_back(self, path: str) -> bool:
        """Restore a path, and return whether that worked. What is there goes to `other_versions`.

        A file that was only written to is restored in place, as a process may hold it open.
        """
        current, copy = f"{self.root}/{path}", f"{self.folder}/{path}"
        other = f"{self.other_versions}/{path}"
        now, then = self.signature(path), self.entries.get(path)
        if not self.has(path) or is_behind_link(self.root, path):
            return False
        with suppress(OSError):
            if now and then and now[:2] == then[:2] and S_ISREG(now.st_mode):  # mode and inode
                make_folder(os.path.dirname(copy), os.path.dirname(other))
                shutil.copy2(current, other)
                shutil.copyfile(copy, current)
                return True
            if now:
                move(current, other)
            if then:
                move(copy, current)
            return True
        return False

    def set_aside(self, path: str) -> None:
        """Leave a path as it is now, and move any copy of it to `other_versions`."""
        if os.path.lexists(f"{self.folder}/{path}"):
            move(f"{self.folder}/{path}", f"{self.other_versions}/{path}")

    def discard(self) -> None:
        """Delete the backup, but not `other_versions`."""
        shutil.rmtree(self.folder, ignore_errors=True)


def prune_other_versions(home: str) -> None:
    """Delete the other versions that are older than KEEP, and the oldest ones past MAX_KEPT."""
    total = 0
    for folder in sorted(glob.glob(f"{glob.escape(home)}/*-other"), reverse=True):
        with suppress(OSError):
            if total > MAX_KEPT or os.path.getmtime(folder) < time.time() - KEEP:
                shutil.rmtree(folder)
            total += sum(os.lstat(file).st_size for file in paths_in(folder))


def is_disposable(root: str, path: str) -> bool:
    """Return whether an ignored path is a cache, or the output of a build or a test."""
    return is_rebuilt(path) or is_output(path) or is_cache(root, path)


def differs(one: str, other: str) -> bool:
    """Return whether two files or links differ in content. Two that do not exist are the same."""
    with suppress(OSError):
        if os.path.islink(one) or os.path.islink(other):
            return os.readlink(one) != os.readlink(other)
        filecmp.clear_cache()  # which trusts a file's time and size
        return not filecmp.cmp(one, other, shallow=False)
    return os.path.lexists(one) or os.path.lexists(other)


def make_folder(model: str, folder: str) -> None:
    """Make a folder and any that are missing above it, with the modes and owners of the model's.

    The owner may always write to them.
    """
    if not os.path.lexists(folder):
        make_folder(os.path.dirname(model), os.path.dirname(folder))
        found = os.stat(model)
        os.mkdir(folder)
        os.chmod(folder, found.st_mode | 0o700)
        give_owner(folder, found)


def move(source: str, target: str) -> None:
    """Move a file or a folder, making the folders above its target, and keeping its owner."""
    make_folder(os.path.dirname(source), os.path.dirname(target))
    found = os.lstat(source)
    shutil.move(source, target)
    give_owner(target, found)  # a move to another file system makes a new file


def give_owner(path: str, model: os.stat_result) -> None:
    """Give a path the owner and the group of another, if we may."""
    with suppress(PermissionError):
        os.lchown(path, model.st_uid, model.st_gid)
