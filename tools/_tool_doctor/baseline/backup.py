"""Keep the files that no commit holds while a gate runs, so that they can be put back."""

from __future__ import annotations

import filecmp
import os
import shutil
import tempfile
from contextlib import suppress
from itertools import islice

from _tool_doctor.baseline.ignored_files import is_cache, is_dependency, is_rebuilt, paths_in
from _tool_doctor.baseline.snapshot import MAX_SIZE, files_at
from _tool_doctor.paths import is_output
from _tool_doctor.run.changes import ABSENT, Mark, State

MAX_FILES = 2000  # in one ignored folder


class Backup:
    """Copies of the uncommitted files, and of the ignored ones that cannot be made again.

    An ignored folder is put back only if it is gone: what a gate does inside one is its business.
    The folder `other_versions` takes whatever is displaced, and outlasts the backup.
    """

    def __init__(self, root: str, state: State, ignored: list[str], home: str) -> None:
        self.root = root
        self.folder = tempfile.mkdtemp(prefix="backup-", dir=home)
        self.other_versions = f"{self.folder}-other"
        self.room = MAX_SIZE
        self.absent = [path for path in state if not os.path.lexists(f"{root}/{path}")]
        files = (file for path in state for file in files_at(f"{root}/{path}"))
        paths = [file.removeprefix(f"{root}/") for file in files]
        parents = set(map(os.path.dirname, ignored))  # git lists one that holds only ignored files
        paths += (path for path in ignored if path not in parents and not is_disposable(root, path))
        # Each file or folder that may not be removed, with its `signature`
        self.entries = {path: sign for path in paths if (sign := signature(f"{root}/{path}"))}
        self.watched = []  # those that may not be changed either
        for path in sorted(self.entries, key=lambda path: self.entries[path][1]):
            is_watched = not os.path.isdir(f"{root}/{path}") and not is_output(path)
            if is_watched:
                self.watched.append(path)
            if not is_dependency(root, path):
                self.keep(f"{root}/{path}", may_link=not is_watched)

    def keep(self, path: str, may_link: bool) -> None:
        """Copy a file, or a folder of at most MAX_FILES, into the backup, as far as there is room.

        With `may_link`, a hard link is made instead. That takes no room, but outlasts only a
        removal.
        """
        inner = list(islice(paths_in(path), MAX_FILES + 1))
        if len(inner) > MAX_FILES:
            return
        for file in (each for each in inner if os.path.isfile(each) or os.path.islink(each)):
            copy = self.folder + file.removeprefix(self.root)
            os.makedirs(os.path.dirname(copy), exist_ok=True)
            with suppress(OSError):  # the temporary folder is on another file system
                if may_link:
                    os.link(file, copy, follow_symlinks=False)
                    continue
            with suppress(FileNotFoundError, PermissionError):  # but a full disk stops the gate
                found = os.lstat(file)
                self.room -= found.st_size
                if self.room >= 0:
                    shutil.copy2(file, copy, follow_symlinks=False)
                    os.lchown(copy, found.st_uid, found.st_gid)

    @property
    def state(self) -> State:
        """The files that it holds, in the form that a copy of the project is made from."""
        return dict.fromkeys(self.absent, ABSENT) | dict.fromkeys(self.watched, Mark("kept", 0))

    def has(self, path: str) -> bool:
        """Return whether a path can be put back as it was: it has a copy, or it did not exist."""
        return path in self.absent or os.path.lexists(f"{self.folder}/{path}")

    def removed(self) -> list[str]:
        """Return the files and folders that existed when the backup was made, and do not now."""
        return [path for path in self.entries if not os.path.lexists(f"{self.root}/{path}")]

    def overwritten(self) -> list[str]:
        """Return the files that now hold something else, and deleted ones that are back."""
        found = []
        for path in self.watched + self.absent:
            now = signature(current := f"{self.root}/{path}")
            if now and now != self.entries.get(path) and differs(current, f"{self.folder}/{path}"):
                found.append(path)
        return found

    def put_back(self, path: str) -> None:
        """Restore a path from its copy. Whatever is there now is moved to `other_versions`."""
        current, copy = f"{self.root}/{path}", f"{self.folder}/{path}"
        if os.path.lexists(current):
            move(current, f"{self.other_versions}/{path}")
        if os.path.lexists(copy):
            move(copy, current)

    def set_aside(self, path: str) -> None:
        """Leave a file as it is now, and move its copy to `other_versions`, which outlasts the
        backup.
        """
        if os.path.lexists(f"{self.folder}/{path}"):
            move(f"{self.folder}/{path}", f"{self.other_versions}/{path}")

    def discard(self) -> None:
        """Delete the backup, but not `other_versions`."""
        shutil.rmtree(self.folder, ignore_errors=True)


def is_disposable(root: str, path: str) -> bool:
    """Return whether an ignored path is a cache, or the output of a build or a test."""
    return is_rebuilt(path) or is_output(path) or is_cache(root, path)


def signature(path: str) -> tuple[int, int] | None:
    """Return when a file was last changed, and its size; None if it is not there."""
    with suppress(OSError):
        found = os.lstat(path)
        return found.st_ctime_ns, found.st_size
    return None


def differs(one: str, other: str) -> bool:
    """Return whether two files or links differ in content. Two that do not exist are the same."""
    with suppress(OSError):
        if os.path.islink(one) or os.path.islink(other):
            return os.readlink(one) != os.readlink(other)
        filecmp.clear_cache()  # which trusts a file's time and size
        return not filecmp.cmp(one, other, shallow=False)
    return os.path.lexists(one) or os.path.lexists(other)


def move(source: str, target: str) -> None:
    """Move a file or a folder, making the folders above its target, and keeping its owner."""
    os.makedirs(os.path.dirname(target), exist_ok=True)
    owner = os.lstat(source)
    shutil.move(source, target)
    with suppress(PermissionError):  # a move to another file system makes a new file
        os.lchown(target, owner.st_uid, owner.st_gid)
