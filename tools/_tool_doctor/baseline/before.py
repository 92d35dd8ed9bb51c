"""Choose a baseline, and find out what the gates said in it."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from _tool_doctor.baseline.copies import COPY_ERRORS, Layer, copy_of
from _tool_doctor.baseline.ignored_files import may_hold_change
from _tool_doctor.baseline.record import NONE, SAVED, Baseline, of_commit
from _tool_doctor.baseline.saved import load_saved, saved_files, why_unfit
from _tool_doctor.baseline.snapshot import Snapshot
from _tool_doctor.baseline.storage import load, store
from _tool_doctor.cli import ToolError, write_text
from _tool_doctor.paths import is_output
from _tool_doctor.readers.result import Result
from _tool_doctor.run.changes import state_of, text_of
from _tool_doctor.run.execute import Site
from _tool_doctor.run.git import commit_named, commit_of, fork_point, git, git_paths
from _tool_doctor.run.jobs import Survey, survey

RESULTS, LEFT_OUT = "results.json", "left_out.json"  # in a snapshot's folder


class Choice(NamedTuple):
    baseline: Baseline
    files: str = ""  # the folder that holds its uncommitted files
    snapshot: Snapshot | None = None  # keeps its results from one finish to the next
    set_aside: str = ""  # why a saved baseline was not chosen
    unforked: str = ""  # the ref that is used itself, as history does not show where HEAD left it
    is_fork: bool = False  # it is where HEAD left the default branch, as nothing is uncommitted

    @property
    def has_files(self) -> bool:
        """Whether a copy of it can be made."""
        is_kept = not self.baseline.state or os.path.isdir(self.files)
        return bool(self.baseline.commit) and is_kept

    def text(self, root: str, file: str) -> str:
        """Return a file's text as it was; empty if it was not there, or is not known."""
        if file in self.baseline.state and self.has_files:
            return text_of(self.files, file)
        commit = self.baseline.commit
        return (commit and git(root, "cat-file", "blob", f"{commit}:{file}")) or ""


class Before(NamedTuple):
    baseline: Baseline  # with its results
    leaks: Mapping[str, str] = {}  # by job's key, why a match with it proves nothing
    left_out: Sequence[str] = ()  # ignored files that its copy lacked
    doubts: Sequence[str] = ()


def choose_baseline(root: str, base: str | None, snapshot: Snapshot | None) -> Choice:
    if snapshot and (taken := snapshot.baseline()).commit:
        return Choice(taken, snapshot.files, snapshot)
    if base is not None:
        return where_it_left(root, base)
    saved = load_saved(root)
    set_aside = why_unfit(root, saved) if saved else ""
    if saved and not set_aside:
        return Choice(saved, saved_files(root, saved))
    commit = commit_of(root)
    is_all_committed = commit and all(map(is_output, state_of(root, commit)))
    fork = (is_all_committed and fork_point(root)) or commit
    return Choice(of_commit(root, fork), set_aside=set_aside, is_fork=fork != commit)


def head_since(root: str, saved: Choice) -> Choice | None:
    """Return HEAD as a baseline, if it has moved on from a saved one.

    It keeps the files that were uncommitted then, and that no commit has touched since.
    """
    old, head = saved.baseline, commit_of(root)
    if old.kind != SAVED or not old.commit or not head or head == old.commit:
        return None
    committed = git_paths(root, "diff-tree", "-r", "--name-only", old.commit, head, "--")
    carried = {path: old.state[path] for path in old.state.keys() - committed}
    return Choice(of_commit(root, head)._replace(state=carried), saved.files)


def where_it_left(root: str, ref: str) -> Choice:
    commit = commit_named(root, ref)
    if not commit:
        raise ToolError(f"--base: no such commit in {root}: {ref!r}; fetch it first", 3)
    fork = git(root, "merge-base", commit, "HEAD")
    return Choice(of_commit(root, fork or commit), unforked="" if fork else ref)


def find_before(
    site: Site,
    choice: Choice,
    changed: list[str],
    here: Survey,
    results: dict[str, Result],
    builds: Collection[str],
) -> Before:
    """Return what the baseline says to the jobs that gave `results` in the working tree.

    `builds` has the keys of the builds that other gates needed there.
    """
    if choice.baseline.kind in (SAVED, NONE):
        return Before(choice.baseline)
    if not changed:  # so one run is both sides
        return Before(choice.baseline.completed(here, results))
    run = partial(run_in_copy, site._replace(label="baseline"), choice, changed, builds)
    return only_once(run, set(results), choice.snapshot) if choice.snapshot else run(set(results))


def run_in_copy(
    site: Site, choice: Choice, changed: list[str], builds: Collection[str], keys: set[str]
) -> Before:
    """Run the jobs named by `keys`, as the baseline defines them, on a copy of its files."""
    baseline, layers = choice.baseline, [Layer(choice.files, choice.baseline.state)]
    is_left_out = may_hold_change(site.root, changed, baseline.time)
    results, leaks = {}, {}
    try:
        with copy_of(site, baseline.commit, layers, is_left_out, changed) as copy:
            there = survey(copy.site.root)
            jobs = copy.builds_needed(there.jobs, builds)
            for job in jobs + [job for job in there.jobs if job.key in keys and job not in jobs]:
                results[job.key] = result = copy.run(job)
                leaks[job.key] = copy.isolation.leak(job, result)
    except COPY_ERRORS as error:
        return Before(baseline, doubts=[f"the baseline could not be copied: {error}"])
    return Before(baseline.completed(there, results), leaks, copy.left_out)


# ---- What the gates have already said of a snapshot ----------------------------------------------


def only_once(run: Callable[[set[str]], Before], keys: set[str], snapshot: Snapshot) -> Before:
    """Run only the jobs that the snapshot defines, and for which it has no result yet."""
    known = recall(snapshot)
    results = known.baseline.results if known else {}
    if known:
        keys = keys.intersection(known.baseline.definitions).difference(results)
        if not keys:
            return known
    before = run(keys)
    if not before.doubts:
        together = before.baseline._replace(results=results | before.baseline.results)
        before = before._replace(baseline=together)
        remember(snapshot, before)
    return before


def recall(snapshot: Snapshot) -> Before | None:
    baseline = load(os.path.join(snapshot.folder, RESULTS))
    if not baseline:
        return None
    with open(os.path.join(snapshot.folder, LEFT_OUT)) as file:
        return Before(baseline, left_out=json.load(file))


def remember(snapshot: Snapshot, before: Before) -> None:
    """A run that the change reached, or that lacked time or a tool, may go better next time."""
    sound = {
        key: result
        for key, result in before.baseline.results.items()
        if result.exit is not None and not result.lacks_tool and not before.leaks.get(key)
    }
    write_text(os.path.join(snapshot.folder, LEFT_OUT), json.dumps(before.left_out))
    store(os.path.join(snapshot.folder, RESULTS), before.baseline._replace(results=sound))
