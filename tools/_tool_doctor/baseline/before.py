"""Choose a baseline, and find out what the gates said in it."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from _tool_doctor.baseline.checkout import CopyError, check_out
from _tool_doctor.baseline.furnish import furnish, is_build_output
from _tool_doctor.baseline.isolation import Isolation
from _tool_doctor.baseline.record import NONE, SAVED, Baseline, of_commit
from _tool_doctor.baseline.reuse import Known, recall, remember
from _tool_doctor.baseline.saved import load_saved, why_unfit
from _tool_doctor.baseline.snapshot import Snapshot, overlay
from _tool_doctor.cli import ToolError
from _tool_doctor.readers.result import Result, not_run
from _tool_doctor.run.changes import holds
from _tool_doctor.run.execute import Site
from _tool_doctor.run.git import GitError, commit_named, commit_of, git
from _tool_doctor.run.jobs import Job, Survey, survey
from _tool_doctor.run.process import scratch_folder
from _tool_doctor.run.python_environment import REFUSAL, is_refused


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
    known = recall(choice.snapshot) if choice.snapshot else None
    if known and not known.lacks(results):
        return Before(known.baseline, left_out=known.left_out)
    site.progress(f"copying {choice.baseline.short_commit}")
    keys = known.lacks(results) if known else set(results)
    try:
        with scratch_folder("copy") as scratch:
            before = run_in_copy(site, choice, changed, keys, scratch)
    except (CopyError, GitError, OSError) as error:
        return Before(choice.baseline, doubts=[f"the baseline could not be copied: {error}"])
    if known:
        together = known.baseline.results | before.baseline.results
        before = before._replace(baseline=before.baseline._replace(results=together))
    if choice.snapshot:
        remember(choice.snapshot, Known(before.baseline, before.left_out), before.leaks)
    return before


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
