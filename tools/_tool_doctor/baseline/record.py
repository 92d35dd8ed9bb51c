"""A baseline: the files as they were before a change, and what the gates said of them."""

from __future__ import annotations

import time
from typing import NamedTuple

from _tool_doctor.readers.result import Result
from _tool_doctor.run.changes import State, state_of
from _tool_doctor.run.configuration import Configuration
from _tool_doctor.run.git import branch_of, commit_of, git
from _tool_doctor.run.jobs import Survey

# The kinds of baseline
SAVED = "saved"  # by --save-baseline, with its results
GIT = "git"  # a commit, whose gates have yet to be run
SNAPSHOT = "snapshot"  # the same, with copies of the files that were uncommitted
NONE = "none"


class Baseline(NamedTuple):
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
        return (self.commit or "")[:7]

    def completed(self, tree: Survey, results: dict[str, Result]) -> Baseline:
        definitions = {job.key: job.definition for job in tree.jobs}
        return self._replace(
            configuration=tree.configuration, definitions=definitions, results=results
        )


def of_working_tree(root: str, kind: str) -> Baseline:
    commit = commit_of(root)
    branch = branch_of(root) if commit else None
    return Baseline(kind, commit, branch, time.time(), state_of(root, commit), {}, {}, {})


def of_commit(root: str, commit: str | None) -> Baseline:
    if not commit:
        return Baseline(NONE, None, None, 0.0, {}, {}, {}, {})
    made = git(root, "show", "--no-patch", "--no-show-signature", "--format=%ct", commit)
    return Baseline(GIT, commit, None, float(made or 0), {}, {}, {}, {})
