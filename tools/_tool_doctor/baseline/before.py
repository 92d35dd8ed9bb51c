"""Find out what the gates said before the change."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import _tool_doctor.baseline.checkout as _checkout
import _tool_doctor.baseline.isolation as _isolation
import _tool_doctor.baseline.record as _baseline
from _tool_doctor.baseline.record import Baseline
from _tool_doctor.cli import ToolError
from _tool_doctor.readers.result import Result, not_run
from _tool_doctor.run.changes import commit_of
from _tool_doctor.run.configuration import holds
from _tool_doctor.run.execute import Site
from _tool_doctor.run.jobs import Job, Survey, survey

REFUSAL = "it installs packages, which would alter your environment; use --save-baseline"


class Before(NamedTuple):
    baseline: Baseline
    leaks: Mapping[str, str] = {}  # by gate, why a match with it proves nothing
    left_out: Sequence[str] = ()  # ignored files that its copy lacked
    doubts: Sequence[str] = ()


def choose_baseline(root: str, base: str | None, folder: str | None) -> tuple[Baseline, str | None]:
    """The baseline to use, and why a saved one is set aside, if it is."""
    if folder and (taken := _baseline.load_snapshot(folder)).commit:
        return taken, None
    if base is not None:
        if not (commit := commit_of(root, base)):
            raise ToolError(f"--base: no such commit in {root}: {base!r}", 3)
        return _baseline.of_commit(root, commit), None
    saved = _baseline.load(_baseline.saved_path(root))
    unfit = _baseline.for_other_work(root, saved) if saved else None
    return (saved if saved and not unfit else _baseline.of_commit(root, commit_of(root))), unfit


def completed(baseline: Baseline, tree: Survey, results: dict[str, Result]) -> Baseline:
    gates = {job.key: job.definition for job in tree.jobs}
    return baseline._replace(settings=tree.settings, gates=gates, results=results)


def same_tree(
    baseline: Baseline, here: Survey, results: dict[str, Result], trusted: bool
) -> Before:
    """Where no file differs, one run is both sides."""
    leaks = {} if trusted else dict.fromkeys(results, "that is this very tree")
    return Before(completed(baseline, here, results), leaks)


def run_in_copy(
    site: Site, baseline: Baseline, keys: set[str], changed: list[str], snapshot: str | None
) -> Before:
    """Run the gates named by `keys`, as the baseline defines them, on a copy of its files."""
    assert baseline.commit
    site.progress(f"copying {baseline.commit[:7]}")
    try:
        with _checkout.scratch_folder() as scratch:
            copy = os.path.join(scratch, "tree", os.path.basename(site.root))
            _checkout.check_out(site.root, baseline.commit, copy, site.limits)
            if snapshot:
                _baseline.restore_snapshot(snapshot, baseline, copy)
            there = survey(copy)
            left_out = _checkout.furnish(site.root, copy, changed, baseline.time, site.limits)
            jobs = in_order(there.jobs, keys, left_out)
            results, leaks = run_isolated(site, copy, f"{scratch}/guard", jobs, changed)
    except (_checkout.CopyError, OSError) as error:
        return Before(baseline, doubts=[f"the baseline could not be copied: {error}"])
    return Before(completed(baseline, there, results), leaks, left_out)


def in_order(jobs: list[Job], keys: set[str], left_out: list[str]) -> list[Job]:
    """Where build output was left out, the build goes first: other gates may need it."""
    outputs = [path for path in left_out if _checkout.BUILD_OUTPUT.search(path)]
    builds = [j for j in jobs if j.name == "build" and any(holds(j.project, p) for p in outputs)]
    return builds + [job for job in jobs if job.key in keys and job not in builds]


def run_isolated(
    site: Site, copy: str, guard: str, jobs: list[Job], changed: list[str]
) -> tuple[dict[str, Result], dict[str, str]]:
    env = _isolation.isolate(site.env, site.root, copy, guard, changed)
    if not any(job.makes_environments for job in jobs):
        env["PIP_DRY_RUN"] = "1"
    there = site._replace(root=copy, env=env, label="baseline")
    results, leaks = {}, {}
    for job in jobs:
        results[job.key] = not_run(REFUSAL) if job.installs else there.run(job)
        installs = _isolation.installs_of(site.root, job.project)
        leaks[job.key] = _isolation.leak(guard, site.root, job.tools, installs, changed)
    return results, leaks
