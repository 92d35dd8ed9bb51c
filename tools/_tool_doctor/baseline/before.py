"""Choose a baseline, and find out what the gates said in it."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from _tool_doctor.baseline.checkout import CopyError, check_out
from _tool_doctor.baseline.furnish import furnish, is_build_output
from _tool_doctor.baseline.isolation import Isolation
from _tool_doctor.baseline.record import NONE, SAVED, Baseline, of_commit
from _tool_doctor.baseline.saved import load_saved, why_unfit
from _tool_doctor.baseline.snapshot import Snapshot, overlay
from _tool_doctor.baseline.storage import load, store
from _tool_doctor.cli import ToolError, write_text
from _tool_doctor.readers.result import Result, not_run
from _tool_doctor.run.changes import holds
from _tool_doctor.run.execute import Site
from _tool_doctor.run.git import GitError, commit_named, commit_of, git
from _tool_doctor.run.jobs import Job, Survey, survey
from _tool_doctor.run.process import scratch_folder
from _tool_doctor.run.python_environment import REFUSAL, is_refused

RESULTS, LEFT_OUT = "results.json", "left_out.json"  # in a snapshot's folder


class Choice(NamedTuple):
    baseline: Baseline
    snapshot: Snapshot | None = None  # holds its uncommitted files
    set_aside: str = ""  # why a saved baseline was not chosen
    unforked: str = ""  # the ref that is used itself, as history does not show where HEAD left it


class Before(NamedTuple):
    baseline: Baseline  # with its results
    leaks: Mapping[str, str] = {}  # by job's key, why a match with it proves nothing
    left_out: Sequence[str] = ()  # ignored files that its copy lacked
    doubts: Sequence[str] = ()


def choose_baseline(root: str, base: str | None, snapshot: Snapshot | None) -> Choice:
    if snapshot and (taken := snapshot.baseline()).commit:
        return Choice(taken, snapshot)
    if base is not None:
        return where_it_left(root, base)
    saved = load_saved(root)
    set_aside = why_unfit(root, saved) if saved else ""
    if saved and not set_aside:
        return Choice(saved)
    return Choice(of_commit(root, commit_of(root)), set_aside=set_aside)


def where_it_left(root: str, ref: str) -> Choice:
    commit = commit_named(root, ref)
    if not commit:
        raise ToolError(f"--base: no such commit in {root}: {ref!r}; fetch it first", 3)
    fork = git(root, "merge-base", commit, "HEAD")
    return Choice(of_commit(root, fork or commit), unforked="" if fork else ref)


def find_before(
    site: Site, choice: Choice, changed: list[str], here: Survey, results: dict[str, Result]
) -> Before:
    """What the baseline says to the jobs that gave `results` in the working tree."""
    if choice.baseline.kind in (SAVED, NONE):
        return Before(choice.baseline)
    if not changed:  # so one run is both sides
        leaks = dict.fromkeys(results, "that is this very tree") if choice.set_aside else {}
        return Before(choice.baseline.completed(here, results), leaks)
    run = partial(from_a_copy, site, choice, changed)
    return only_once(run, set(results), choice.snapshot) if choice.snapshot else run(set(results))


def from_a_copy(site: Site, choice: Choice, changed: list[str], keys: set[str]) -> Before:
    site.progress(f"copying {choice.baseline.short_commit}")
    try:
        with scratch_folder("copy") as scratch:
            return run_in_copy(site, choice, changed, keys, scratch)
    except (CopyError, GitError, OSError) as error:
        return Before(choice.baseline, doubts=[f"the baseline could not be copied: {error}"])


def run_in_copy(
    site: Site, choice: Choice, changed: list[str], keys: set[str], scratch: str
) -> Before:
    """Run the jobs named by `keys`, as the baseline defines them, on a copy of its files."""
    baseline = choice.baseline
    assert baseline.commit
    copy = os.path.join(scratch, "tree", os.path.basename(site.root))
    check_out(site.root, baseline.commit, copy, site)
    if choice.snapshot:
        overlay(choice.snapshot.files, copy, baseline.state)
    left_out = furnish(site, copy, changed, baseline.time)
    there = survey(copy)  # which may look for programs in what was furnished
    jobs = builds_needed(there.jobs, left_out)
    jobs += [job for job in there.jobs if job.key in keys and job not in jobs]

    isolation = Isolation(site, copy, changed, os.path.join(scratch, "isolation"))
    in_copy = site._replace(root=copy, env=isolation.set_up(), label="baseline", is_copy=True)
    results, leaks = {}, {}
    for job in jobs:
        results[job.key] = not_run(REFUSAL) if is_refused(job) else in_copy.run(job)
        leaks[job.key] = isolation.leak(job)
    return Before(baseline.completed(there, results), leaks, left_out)


def builds_needed(jobs: list[Job], left_out: list[str]) -> list[Job]:
    """Where build output was left out, the build goes first: other gates may need it."""
    outputs = list(filter(is_build_output, left_out))
    builds = (job for job in jobs if job.name == "build")
    return [job for job in builds if any(holds(job.project, path) for path in outputs)]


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
