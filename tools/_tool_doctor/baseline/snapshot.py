"""A baseline kept as files: HEAD, and copies of whatever was uncommitted. No gate is run."""

from __future__ import annotations

import os
import shutil
from typing import NamedTuple

from _tool_doctor.baseline.record import SNAPSHOT, Baseline, of_working_tree
from _tool_doctor.baseline.storage import load, store
from _tool_doctor.cli import ToolError
from _tool_doctor.run.changes import State, state_of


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

    def take(self, root: str, *, with_files: bool = True) -> None:
        """Without its files, it can only tell whether the tree has changed.

        The record is written last, so an interrupted snapshot is no snapshot.
        """
        baseline = of_working_tree(root, SNAPSHOT)
        if with_files and baseline.commit:
            overlay(root, self.files, baseline.state)
        store(self.record, baseline)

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


def copy_over(source: str, target: str) -> None:
    if os.path.isdir(target):
        shutil.rmtree(target)
    os.makedirs(os.path.dirname(target), exist_ok=True)
    if os.path.isdir(source) and not os.path.islink(source):
        shutil.copytree(source, target, symlinks=True, ignore=shutil.ignore_patterns(".git"))
    else:
        shutil.copy2(source, target, follow_symlinks=False)
