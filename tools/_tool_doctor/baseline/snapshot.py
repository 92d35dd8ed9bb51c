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
from _tool_doctor.run.changes import State, source_files, state_of
from _tool_doctor.run.git import is_repository

MAX_SIZE = 256 << 20  # bytes


class Snapshot(NamedTuple):
    folder: str

    @property
    def record(self) -> str:
        return os.path.join(self.folder, "snapshot.json")

    @property
    def files(self) -> str:
        return os.path.join(self.folder, "files")

    def exists(self) -> bool:
        return os.path.exists(self.record)

    def take(self, root: str) -> list[str]:
        """Returns the files that were too large for it. They will count as part of the change."""
        baseline = of_working_tree(root, SNAPSHOT)
        if not baseline.commit:
            self.keep(baseline, None)
            return []
        left_out = too_large(root, baseline.state)
        state = {path: mark for path, mark in baseline.state.items() if path not in left_out}
        self.keep(baseline._replace(state=state), root)
        return left_out

    def note(self, root: str) -> None:
        """Keep no files, but enough to tell whether the tree has changed."""
        self.keep(of_working_tree(root, SNAPSHOT), None)

    def keep(self, baseline: Baseline, source: str | None) -> None:
        """The record is written last, so an interrupted snapshot is no snapshot."""
        try:
            if source:
                os.makedirs(self.files, exist_ok=True)
                overlay(source, self.files, baseline.state)
            store(self.record, baseline)
        except BaseException:
            self.discard()
            raise

    def discard(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)

    def baseline(self) -> Baseline:
        baseline = load(self.record)
        if not baseline:
            raise ToolError(f"no snapshot in {self.folder}", 3)
        return baseline

    def differs_from(self, root: str) -> bool:
        """Whether any file in a tree has changed since. Committing changes none."""
        baseline = self.baseline()
        return state_of(root, baseline.commit) != baseline.state


def overlay(source: str, target: str, state: State) -> None:
    """Make the files of a state the same under `target` as under `source`."""
    for path in state:
        file = os.path.join(target, path)
        if os.path.islink(file) or os.path.isfile(file):
            os.remove(file)
    for path, mark in state.items():
        if mark.digest:
            copy_over(os.path.join(source, path), os.path.join(target, path))


def files_at(path: str) -> Iterator[str]:
    """A file; or in a repository within this one, all that its own git does not ignore."""
    if os.path.islink(path) or not os.path.isdir(path):
        yield path
        return
    names = source_files(path) if is_repository(path) else os.listdir(path)
    for inner in filter(os.path.lexists, (os.path.join(path, name) for name in names)):
        yield from files_at(inner)


def too_large(root: str, state: State) -> list[str]:
    """The largest files, without which the others fit."""

    def size(path: str) -> int:
        return sum(os.lstat(file).st_size for file in files_at(os.path.join(root, path)))

    sizes = {path: size(path) for path, mark in state.items() if mark.digest}
    paths = sorted(sizes, key=sizes.__getitem__)
    totals = accumulate(sizes[path] for path in paths)
    return [path for path, total in zip(paths, totals) if total > MAX_SIZE]


def copy_over(source: str, target: str) -> None:
    if os.path.isdir(target):
        shutil.rmtree(target)
    for file in files_at(source):
        copy = target + file.removeprefix(source)
        os.makedirs(os.path.dirname(copy), exist_ok=True)
        shutil.copy2(file, copy, follow_symlinks=False)
