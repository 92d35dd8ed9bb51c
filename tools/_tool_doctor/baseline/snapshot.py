"""A baseline kept as files: HEAD, and copies of whatever was uncommitted. No gate is run."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterator
from itertools import accumulate
from typing import NamedTuple

from _tool_doctor.baseline.record import SNAPSHOT, Baseline, of_working_tree
from _tool_doctor.baseline.storage import load, store
from _tool_doctor.cli import ToolError
from _tool_doctor.run.changes import State, is_behind_link, source_files, state_of
from _tool_doctor.run.git import is_repository

MAX_SIZE = 256 << 20  # bytes


class Snapshot(NamedTuple):
    """A folder that holds a baseline's record and copies of its uncommitted files."""

    folder: str

    @property
    def record(self) -> str:
        """The path of the file that describes the baseline."""
        return os.path.join(self.folder, "snapshot.json")

    @property
    def files(self) -> str:
        """The path of the folder that holds the copies."""
        return os.path.join(self.folder, "files")

    def exists(self) -> bool:
        """Return whether the snapshot has been taken."""
        return os.path.exists(self.record)

    def take(self, root: str) -> list[str]:
        """Record a working tree, and copy its uncommitted files. Return those that were too large.

        Those will count as part of the change.
        """
        baseline = of_working_tree(root, SNAPSHOT)
        if not baseline.commit:
            self.keep(baseline, None)
            return []
        left_out = too_large(root, baseline.state)
        state = {path: mark for path, mark in baseline.state.items() if path not in left_out}
        self.keep(baseline._replace(state=state), root)
        return left_out

    def note(self, root: str) -> None:
        """Record a working tree without copying its files, so as to tell if it changes."""
        self.keep(of_working_tree(root, SNAPSHOT), None)

    def keep(self, baseline: Baseline, source: str | None) -> None:
        """Store a baseline, with its uncommitted files from the folder `source` if that is given.

        The record is written last, and all is deleted on an error, so no snapshot is ever partial.
        """
        try:
            if source:
                os.makedirs(self.files, exist_ok=True)
                overlay(source, self.files, baseline.state)
            store(self.record, baseline)
        except BaseException:
            self.discard()
            raise

    def discard(self) -> None:
        """Delete the snapshot."""
        shutil.rmtree(self.folder, ignore_errors=True)

    def baseline(self) -> Baseline:
        """Return the stored baseline. Raise ToolError if there is none."""
        baseline = load(self.record)
        if not baseline:
            raise ToolError(f"no snapshot in {self.folder}", 3)
        return baseline

    def differs_from(self, root: str) -> bool:
        """Return whether any file in a tree has changed since the snapshot.

        A commit changes none.
        """
        baseline = self.baseline()
        return state_of(root, baseline.commit) != baseline.state


def overlay(source: str, target: str, state: State) -> None:
    """Copy the files of a state from `source` to `target`, and delete there those that it lacks."""
    for path in state:
        file = os.path.join(target, path)
        if (os.path.islink(file) or os.path.isfile(file)) and not is_behind_link(target, path):
            os.remove(file)
    for path, mark in state.items():
        if mark.digest:
            copy_over(os.path.join(source, path), os.path.join(target, path))


def files_at(path: str) -> Iterator[str]:
    """Yield a path if it is a file or a link, or else each file below it.

    Within a repository, only those that its own git does not ignore are given.
    """
    if os.path.islink(path) or not os.path.isdir(path):
        yield path
        return
    names = source_files(path) if is_repository(path) else os.listdir(path)
    for inner in filter(os.path.lexists, (os.path.join(path, name) for name in names)):
        yield from files_at(inner)


def too_large(root: str, state: State) -> list[str]:
    """Return the largest files of a state, without which the others fit in MAX_SIZE."""

    def size(path: str) -> int:
        return sum(os.lstat(file).st_size for file in files_at(os.path.join(root, path)))

    sizes = {path: size(path) for path, mark in state.items() if mark.digest}
    paths = sorted(sizes, key=sizes.__getitem__)
    totals = accumulate(sizes[path] for path in paths)
    return [path for path, total in zip(paths, totals) if total > MAX_SIZE]


def copy_over(source: str, target: str) -> None:
    """Copy a file, or the files of a folder, to `target`, replacing any folder that is there."""
    if os.path.isdir(target):
        shutil.rmtree(target)
    for file in files_at(source):
        copy = target + file.removeprefix(source)
        os.makedirs(os.path.dirname(copy), exist_ok=True)
        shutil.copy2(file, copy, follow_symlinks=False)
