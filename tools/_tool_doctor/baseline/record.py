"""A baseline: the files as they were before a change, and what the gates said of them."""

from __future__ import annotations

import time
from typing import NamedTuple

from _tool_doctor.readers.result import Result
from _tool_doctor.run.changes import State, state_of
from _tool_doctor.run.configuration import Configuration
from _tool_doctor.run.git import branch_of, commit_of, git
from _tool_doctor.run.jobs import Inventory

# The kinds of baseline
SAVED = "saved"  # by --save-baseline, with its results
GIT = "git"  # a commit, whose gates have yet to be run
SNAPSHOT = "snapshot"  # the same, with copies of the files that were uncommitted
NONE = "none"


class Baseline(NamedTuple):
    """The project before a change: its commit, uncommitted files, gates and results."""

    kind: str
    commit: str | None
    branch: str | None
    time: float
    state: State  # how its files differ from the commit
    configuration: Configuration  # as digests
    definitions: dict[str, str]  # by job's key
    results: dict[str, Result]  # by job's key

    @property
    def short_commit(self) -> str:
        """The first seven digits of its commit, or "" if it has none."""
        return (self.commit or "")[:7]

    def completed(self, tree: Inventory, results: dict[str, Result]) -> Baseline:
        """Return a copy with these results, and with the gates and the configuration of `tree`."""
        definitions = {job.key: job.definition for job in tree.jobs}
        return self._replace(
            configuration=tree.configuration, definitions=definitions, results=results
        )


def of_working_tree(root: str, kind: str) -> Baseline:
    """Return a baseline for the working tree as it is now, with no results yet."""
    commit = commit_of(root)
    branch = branch_of(root) if commit else None
    return Baseline(kind, commit, branch, time.time(), state_of(root, commit), {}, {}, {})


def of_commit(root: str, commit: str | None) -> Baseline:
    """Return a baseline for a commit, with no results yet, or one of kind NONE with no commit."""
    if not commit:
        return Baseline(NONE, None, None, 0.0, {}, {}, {}, {})
    made = git(root, "show", "--no-patch", "--no-show-signature", "--format=%ct", commit)
    return Baseline(GIT, commit, None, float(made or 0), {}, {}, {}, {})
