"""Choose a baseline, and find out what the gates said in it."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from itertools import filterfalse
from typing import NamedTuple

from _tool_doctor.baseline.copies import COPY_ERRORS, Layer, copy_of
from _tool_doctor.baseline.record import NONE, SAVED, Baseline, of_commit
from _tool_doctor.baseline.saved import load_saved, saved_files, why_unfit
from _tool_doctor.baseline.snapshot import Snapshot
from _tool_doctor.baseline.storage import load, store
from _tool_doctor.cli import ToolError, write_text
from _tool_doctor.paths import is_code, is_output
from _tool_doctor.readers.result import Result
from _tool_doctor.run.changes import state_of, text_of
from _tool_doctor.run.execute import Executor
from _tool_doctor.run.git import commit_named, commit_of, fork_point, git, git_paths
from _tool_doctor.run.jobs import Inventory, take_inventory

RESULTS, LEFT_OUT = "results.json", "left_out.json"  # in a snapshot's folder


class BaselineChoice(NamedTuple):
    """The baseline that was chosen, where its uncommitted files are, and why it was chosen."""

    baseline: Baseline
    files: str = ""  # the folder that holds its uncommitted files
    snapshot: Snapshot | None = None  # keeps its results from one finish to the next
    set_aside: str = ""  # why a saved baseline was not chosen
    unforked: str = ""  # the ref that is used itself, as history does not show where HEAD left it
    is_fork: bool = False  # it is where HEAD left the default branch, as no work is uncommitted

    @property
    def has_files(self) -> bool:
        """Whether a copy of it can be made: it has a commit and any uncommitted files were kept."""
        is_kept = not self.baseline.state or os.path.isdir(self.files)
        return bool(self.baseline.commit) and is_kept

    def text(self, root: str, file: str) -> str:
        """Return a file's text as it was; empty if it was not there, or is not known."""
        if file in self.baseline.state and self.has_files:
            return text_of(self.files, file)
        commit = self.baseline.commit
        return (commit and git(root, "cat-file", "blob", f"{commit}:{file}")) or ""


class BaselineRun(NamedTuple):
    """A baseline with the results of its gates, and the reasons why they may not be relied on."""

    baseline: Baseline  # with its results
    leaks: Mapping[str, str] = {}  # by job's key, why a match with it proves nothing
    left_out: Sequence[str] = ()  # ignored files that its copy lacked
    doubts: Sequence[str] = ()


def choose_baseline(root: str, base: str | None, snapshot: Snapshot | None) -> BaselineChoice:
    """Return the first baseline that applies: a snapshot, --base, a saved one, or a commit.

    That commit is HEAD, or with no uncommitted work, where the branch left the default branch.
    """
    if snapshot and (taken := snapshot.baseline()).commit:
        return BaselineChoice(taken, snapshot.files, snapshot)
    if base is not None:
        return baseline_at_fork(root, base)
    saved = load_saved(root)
    set_aside = why_unfit(root, saved) if saved else ""
    if saved and not set_aside:
        return BaselineChoice(saved, saved_files(root, saved))
    commit = commit_of(root)
    fork = (commit and not has_uncommitted_work(root, commit) and fork_point(root)) or commit
    return BaselineChoice(of_commit(root, fork), set_aside=set_aside, is_fork=fork != commit)


def has_uncommitted_work(root: str, commit: str) -> bool:
    """Return whether a tracked file or untracked code has changed.

    Any other untracked file may be a report that the last run left.
    """
    untracked = git_paths(root, "ls-files", "--others", "--exclude-standard")
    edited = state_of(root, commit).keys() - filterfalse(is_code, untracked)
    return not all(map(is_output, edited))


def head_since(root: str, saved: BaselineChoice) -> BaselineChoice | None:
    """Return HEAD as a baseline, if it has moved on from a saved one.

    It keeps the files that were uncommitted then, and that no commit has touched since.
    """
    old, head = saved.baseline, commit_of(root)
    if old.kind != SAVED or not old.commit or not head or head == old.commit:
        return None
    committed = git_paths(root, "diff-tree", "-r", "--name-only", old.commit, head, "--")
    carried = {path: old.state[path] for path in old.state.keys() - committed}
    return BaselineChoice(of_commit(root, head)._replace(state=carried), saved.files)


def baseline_at_fork(root: str, ref: str) -> BaselineChoice:
    """Return as a baseline the commit where HEAD left `ref`, or `ref` itself if that is not known.

    Raise ToolError if there is no such ref.
    """
    commit = commit_named(root, ref)
    if not commit:
        raise ToolError(f"--base: no such commit in {root}: {ref!r}; fetch it first", 3)
    fork = git(root, "merge-base", commit, "HEAD")
    return BaselineChoice(of_commit(root, fork or commit), unforked="" if fork else ref)


def run_baseline(
    executor: Executor,
    choice: BaselineChoice,
    changed: list[str],
    inventory: Inventory,
    results: dict[str, Result],
    builds: Collection[str],
) -> BaselineRun:
    """Return the baseline's results for the jobs that gave `results` in the working tree.

    They are run in a copy, unless they were saved, a snapshot has them, or no file changed.
    `builds` has the keys of the builds that other gates needed.
    """
    if choice.baseline.kind in (SAVED, NONE):
        return BaselineRun(choice.baseline)
    if not changed:  # so one run is both sides
        return BaselineRun(choice.baseline.completed(inventory, results))
    run = partial(run_in_copy, executor._replace(label="baseline"), choice, changed, builds)
    return (
        run_unless_cached(run, set(results), choice.snapshot)
        if choice.snapshot
        else run(set(results))
    )


def run_in_copy(
    executor: Executor,
    choice: BaselineChoice,
    changed: list[str],
    builds: Collection[str],
    keys: set[str],
) -> BaselineRun:
    """Run the jobs named by `keys`, as the baseline defines them, on a copy of its files."""
    baseline, layers = choice.baseline, [Layer(choice.files, choice.baseline.state)]
    try:
        with copy_of(executor, baseline.commit, layers, changed, baseline.time) as copy:
            there = take_inventory(copy.executor.root)
            jobs = [job for job in there.jobs if job.key in keys]
            results, leaks = copy.run_after_builds(jobs, there.jobs, builds)
            leaks |= copy.failures_for_lack_of_files(jobs, results)
    except COPY_ERRORS as error:
        return BaselineRun(baseline, doubts=[f"the baseline could not be copied: {error}"])
    return BaselineRun(baseline.completed(there, results), leaks, copy.left_out)


# ---- What the gates have already said of a snapshot ----------------------------------------------


def run_unless_cached(
    run: Callable[[set[str]], BaselineRun], keys: set[str], snapshot: Snapshot
) -> BaselineRun:
    """Return a snapshot's results for these jobs, calling `run` for those that it lacks.

    The new results are stored with the snapshot.
    """
    known = load_cached(snapshot)
    results = known.baseline.results if known else {}
    if known:
        keys = keys.intersection(known.baseline.definitions).difference(results)
        if not keys:
            return known
    before = run(keys)
    if not before.doubts:
        together = before.baseline._replace(results=results | before.baseline.results)
        before = before._replace(baseline=together)
        store_cached(snapshot, before)
    return before


def load_cached(snapshot: Snapshot) -> BaselineRun | None:
    """Return the results that are stored with a snapshot, or None if there are none."""
    baseline = load(os.path.join(snapshot.folder, RESULTS))
    if not baseline:
        return None
    with open(os.path.join(snapshot.folder, LEFT_OUT)) as file:
        return BaselineRun(baseline, left_out=json.load(file))


def store_cached(snapshot: Snapshot, before: BaselineRun) -> None:
    """Store results with a snapshot, but not those that lacked time or a tool or saw the change."""
    sound = {
        key: result
        for key, result in before.baseline.results.items()
        if result.exit is not None and not result.lacks_tool and not before.leaks.get(key)
    }
    write_text(os.path.join(snapshot.folder, LEFT_OUT), json.dumps(before.left_out))
    store(os.path.join(snapshot.folder, RESULTS), before.baseline._replace(results=sound))
