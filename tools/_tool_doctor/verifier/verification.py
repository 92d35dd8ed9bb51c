"""Verify a change: choose a baseline, run the gates on both sides, and compare."""

from __future__ import annotations

import time
from collections.abc import Sequence
from itertools import filterfalse, groupby
from typing import NamedTuple

from _tool_doctor.baseline.before import choose_baseline, find_before
from _tool_doctor.baseline.record import SAVED, Baseline, of_working_tree
from _tool_doctor.baseline.saved import load_saved, store_saved
from _tool_doctor.baseline.snapshot import Snapshot
from _tool_doctor.cli import ToolError
from _tool_doctor.discover.gate_list import LIST_FILE
from _tool_doctor.discover.project import CONTRACT
from _tool_doctor.readers.result import Result
from _tool_doctor.run.affected import affected_projects
from _tool_doctor.run.changes import Change, State, change_between, is_code, state_of
from _tool_doctor.run.execute import Site, drop_stale_bytecode
from _tool_doctor.run.git import commit_of
from _tool_doctor.run.jobs import Job, Survey, survey
from _tool_doctor.run.python_environment import REFUSAL, is_refused
from _tool_doctor.verifier.compare import Comparison, confirmed
from _tool_doctor.verifier.concessions import concessions
from _tool_doctor.verifier.doubts import Sides, weigh
from _tool_doctor.verifier.gaps import gaps, other_row
from _tool_doctor.verifier.notes import change_notes, contract_notes, gate_notes, unrun_notes
from _tool_doctor.verifier.verdict import Doubt, Outcome, Verification
from _tool_doctor.verifier.wording import few, some


class Runs(NamedTuple):
    results: dict[str, Result]  # by job's key
    spoiled: list[str]  # code that changed while it was checked
    touched: list[str]  # other files that changed, and whatever a build wrote


def verify(
    site: Site, gates: Sequence[str] = (), base: str | None = None, snapshot: Snapshot | None = None
) -> Verification:
    """Verify the working tree. `gates` names those to run; with none, all of them."""
    root, here = site.root, survey(site.root)
    choice = choose_baseline(root, base, snapshot)
    commit = choice.baseline.commit
    state = state_of(root, commit)
    change = change_between(root, commit, choice.baseline.state, state)
    chosen, covered = select(root, here, gates, change)
    jobs = list(filterfalse(is_refused, chosen))
    site = site.knowing_venvs(jobs)

    drop_stale_bytecode(root, change.files)
    results, spoiled, touched = run_watched(site, jobs, here.files, commit, state)
    absent = [job for job in jobs if is_absent(job, results[job.key], choice.baseline)]
    ran = [job for job in jobs if job not in absent]
    results = {job.key: results[job.key] for job in ran}
    sides = Sides(site, find_before(site, choice, change.files, here, results), here, change)
    outcomes = [outcome_of(job, results[job.key], sides) for job in ran]

    given_up = concessions(outcomes, sides, choice.snapshot)
    notes = [*gate_notes(here, chosen, covered), *unrun_notes(here, absent, covered)]
    if ran:
        notes += [*change_notes(choice, change), *contract_notes(outcomes, sides, given_up)]
    if touched:
        notes.append(f"Changed while the gates ran: {some(touched)}.")
    doubts = list(gaps(sides, chosen, covered, gates))
    if spoiled:  # what the gates passed is then not what the change wrote
        doubts.append(Doubt(f"code changed while the gates ran: {few(spoiled)}"))
    is_partial = len(ran) < len(here.jobs) or any(each.left_out for each in here.projects)
    return Verification(sides.baseline, outcomes, doubts, notes, is_partial, given_up)


def run_watched(
    site: Site, jobs: list[Job], files: list[str], commit: str | None, state: State
) -> Runs:
    runs = Runs({}, [], [])
    for builds, stretch in groupby(jobs, key=lambda job: job.name == "build"):
        for job in stretch:
            runs.results[job.key] = site.run(job)
        earlier, state = state, state_of(site.root, commit)
        for file in (each for each in files if earlier.get(each) != state.get(each)):
            if is_code(file) and not builds:
                runs.spoiled.append(file)
            else:
                runs.touched.append(file)
    return runs


def is_absent(job: Job, result: Result, baseline: Baseline) -> bool:
    """A checker that nothing asks to be installed is not missed, unless it was there before."""
    earlier = baseline.results.get(job.key)
    return job.gate.optional and result.lacks_tool and not (earlier and earlier.ran)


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


def outcome_of(job: Job, result: Result, sides: Sides) -> Outcome:
    found = weigh(job, result, sides)
    if (job.runs_tests or job.is_doctor) and found.new:
        found = confirmed(found, sides.site._replace(label="again").run(job))
    cure = other_row(job, sides.here) if is_curable(job, result, found) else ""
    return Outcome(job, result, found, sides.site.log(job), cure)


def is_curable(job: Job, result: Result, found: Comparison) -> bool:
    """Whether the doubt is about how the gate runs, so that another command would settle it."""
    if found.new or not found.doubts:
        return False
    return bool(job.gate.flaw or (result.doubts and not job.is_doctor))


# ---- Before the change ---------------------------------------------------------------------------


def save_baseline(site: Site, gates: Sequence[str] = ()) -> tuple[Baseline, list[Outcome]]:
    """Run every project's gates, since nobody knows yet what the change will touch."""
    root, here = site.root, survey(site.root)
    jobs, started = jobs_to_save(here, gates), time.time()
    drop_stale_bytecode(root, list(state_of(root, commit_of(root))))
    site = site.knowing_venvs(jobs)._replace(label="baseline")
    outcomes = [first_outcome(job, site) for job in jobs]

    baseline = of_working_tree(root, SAVED)
    results = results_that_still_hold(root, baseline) if gates else {}
    results |= {outcome.job.key: outcome.result for outcome in outcomes}
    baseline = baseline.completed(here, results)
    store_saved(root, baseline)
    if any("mypy" in job.programs for job in jobs):
        # Its cache would miss an edit that kept a file's size, made in the second of the last.
        time.sleep(max(0, int(started) + 1 - time.time()))
    return baseline, [each for each in outcomes if not is_absent(each.job, each.result, baseline)]


def jobs_to_save(here: Survey, gates: Sequence[str]) -> list[Job]:
    if here.unreadable:
        raise ToolError(here.unreadable[0])
    if not here.jobs:
        raise ToolError("no gates were found, so verification is limited and nothing was saved", 3)
    jobs = list(filterfalse(is_refused, jobs_named(here.jobs, gates)))
    if not jobs:
        raise ToolError(f"the gate was not run, as {REFUSAL}; list another in {LIST_FILE}", 3)
    return jobs


def first_outcome(job: Job, site: Site) -> Outcome:
    """With nothing to compare with, every failure is an old one."""
    result = site.run(job)
    found = Comparison([], result.failures, [], [], result.doubts)
    return Outcome(job, result, found, site.log(job))


def results_that_still_hold(root: str, now: Baseline) -> dict[str, Result]:
    saved = load_saved(root)
    if saved and (saved.commit, saved.state) == (now.commit, now.state):
        return saved.results
    return {}
