"""Verify a change: choose a baseline, run the gates on both sides, and compare."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence

from _tool_doctor.baseline.before import choose_baseline, find_before
from _tool_doctor.baseline.record import SAVED, Baseline, of_working_tree
from _tool_doctor.baseline.saved import load_saved, store_saved
from _tool_doctor.baseline.snapshot import Snapshot
from _tool_doctor.cli import ToolError
from _tool_doctor.discover.project import CONTRACT
from _tool_doctor.readers.result import Result
from _tool_doctor.run.affected import affected_projects
from _tool_doctor.run.changes import Change, change_between, state_of
from _tool_doctor.run.execute import Site, drop_stale_bytecode
from _tool_doctor.run.git import commit_of
from _tool_doctor.run.jobs import Job, Survey, survey
from _tool_doctor.verifier.accepted import contract_notes
from _tool_doctor.verifier.compare import Comparison, confirmed
from _tool_doctor.verifier.doubts import Sides, weigh
from _tool_doctor.verifier.notes import change_notes, gate_notes, project_notes, rewrite_notes
from _tool_doctor.verifier.verdict import Outcome, Verification


def verify(
    site: Site, gates: Sequence[str] = (), base: str | None = None, snapshot: Snapshot | None = None
) -> Verification:
    """Verify the working tree. `gates` names those to run; with none, all of them."""
    root, here = site.root, survey(site.root)
    choice = choose_baseline(root, base, snapshot)
    commit = choice.baseline.commit
    state = state_of(root, commit)
    change = change_between(root, commit, choice.baseline.state, state)
    jobs, covered = select(root, here, gates, change)

    drop_stale_bytecode(root, change.files)
    results = {job.key: site.run(job) for job in jobs}
    before = find_before(site, choice, change.files, here, results)
    sides = Sides(root, before, here, change)
    outcomes = [outcome_of(job, results[job.key], sides, site) for job in jobs]

    doubts = [fault for each in here.projects if each.path in covered for fault in each.unreadable]
    doubts += [*before.doubts, *removed_gates(before.baseline, here, gates)]
    notes = [*gate_notes(here, jobs, covered), *project_notes(here, covered)]
    if jobs:
        notes += [*change_notes(choice, change), *contract_notes(outcomes, sides, site)]
        notes += rewrite_notes(here, state, state_of(root, commit))
    return Verification(before.baseline, outcomes, doubts, notes, len(jobs) < len(here.jobs))


def select(
    root: str, here: Survey, gates: Sequence[str], change: Change
) -> tuple[list[Job], set[str]]:
    """The jobs to run, and the projects covered. A gate asked for by name always runs."""
    wanted = jobs_named(here.jobs, gates)
    covered = affected_projects(root, here.projects, change.files)
    if not any(job.project in covered for job in wanted if job.name != CONTRACT):
        covered = {project.path for project in here.projects}
    return [job for job in wanted if job.is_needed_for(covered)], covered


def jobs_named(jobs: list[Job], gates: Sequence[str]) -> list[Job]:
    if not gates or not jobs:
        return jobs
    present = dict.fromkeys(job.name for job in jobs)
    for name in gates:
        if name not in present:
            raise ToolError(f"this repository has no {name} gate; it has: {', '.join(present)}", 3)
    return [job for job in jobs if job.name in gates]


def outcome_of(job: Job, result: Result, sides: Sides, site: Site) -> Outcome:
    found = weigh(job, result, sides)
    if (job.runs_tests or job.is_doctor) and found.new:
        found = confirmed(found, site._replace(label="again").run(job))
    return Outcome(job, result, found, site.log(job))


def removed_gates(baseline: Baseline, here: Survey, gates: Sequence[str]) -> Iterator[str]:
    for key in sorted(baseline.definitions.keys() - {job.key for job in here.jobs}):
        project, _, name = key.rpartition(":")
        if not gates or name in gates:
            gate = f"{name} gate" if project == "." else f"{name} gate of {project}"
            yield f"the {gate} is gone"


# ---- Before the change ---------------------------------------------------------------------------


def save_baseline(site: Site, gates: Sequence[str] = ()) -> tuple[Baseline, list[Outcome]]:
    """Run every project's gates, since nobody knows yet what the change will touch."""
    root, here = site.root, survey(site.root)
    if here.unreadable:
        raise ToolError(here.unreadable[0])
    if not here.jobs:
        raise ToolError("no gates were found, so verification is limited and nothing was saved", 3)
    started, jobs = time.time(), jobs_named(here.jobs, gates)
    drop_stale_bytecode(root, list(state_of(root, commit_of(root))))
    outcomes = [first_outcome(job, site._replace(label="baseline")) for job in jobs]

    baseline = of_working_tree(root, SAVED)
    results = results_that_still_hold(root, baseline) if gates else {}
    results |= {outcome.job.key: outcome.result for outcome in outcomes}
    baseline = baseline.completed(here, results)
    store_saved(root, baseline)
    if any("mypy" in job.programs for job in jobs):
        # Its cache would miss an edit that kept a file's size, made in the second of the last.
        time.sleep(max(0, int(started) + 1 - time.time()))
    return baseline, outcomes


def first_outcome(job: Job, site: Site) -> Outcome:
    """With nothing to compare with, every failure is an old one."""
    result = site.run(job)
    return Outcome(
        job, result, Comparison([], result.failures, [], [], result.doubts), site.log(job)
    )


def results_that_still_hold(root: str, now: Baseline) -> dict[str, Result]:
    saved = load_saved(root)
    if saved and (saved.commit, saved.state) == (now.commit, now.state):
        return saved.results
    return {}
