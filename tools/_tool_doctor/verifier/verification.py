"""Verify a change: choose a baseline, run the gates on both sides, and compare."""

from __future__ import annotations

import time
from collections.abc import Sequence
from itertools import filterfalse

from _tool_doctor.baseline.before import Choice, choose_baseline, find_before, head_since
from _tool_doctor.baseline.record import SAVED, Baseline, of_working_tree
from _tool_doctor.baseline.saved import load_saved, store_saved
from _tool_doctor.baseline.snapshot import Snapshot
from _tool_doctor.cli import ToolError
from _tool_doctor.discover.gate_list import LIST_FILE
from _tool_doctor.discover.project import CONTRACT
from _tool_doctor.paths import is_code
from _tool_doctor.readers.result import Result
from _tool_doctor.run.affected import affected_projects
from _tool_doctor.run.changes import Change, State, change_between, state_of
from _tool_doctor.run.execute import Site, drop_stale_bytecode
from _tool_doctor.run.git import commit_of
from _tool_doctor.run.jobs import Job, Survey, survey
from _tool_doctor.run.python_environment import REFUSAL, is_refused
from _tool_doctor.verifier.compare import Comparison, confirmed, distrusted
from _tool_doctor.verifier.concessions import concessions
from _tool_doctor.verifier.cross_runs import CrossRuns
from _tool_doctor.verifier.doubts import Sides, weigh
from _tool_doctor.verifier.edited_tests import Judge, judge_tests, sentences_about
from _tool_doctor.verifier.gaps import gaps, other_row
from _tool_doctor.verifier.notes import (
    change_notes,
    contract_notes,
    gate_notes,
    hiding_notes,
    unrun_notes,
)
from _tool_doctor.verifier.verdict import Doubt, EditedTests, Outcome, Verification
from _tool_doctor.verifier.wording import few, some
from _tool_doctor.verifier.working_tree import WorkingTree


def verify(
    site: Site, gates: Sequence[str] = (), base: str | None = None, snapshot: Snapshot | None = None
) -> Verification:
    """Verify the working tree. `gates` names those to run; with none, all of them."""
    root, here = site.root, survey(site.root)
    choice = choose_baseline(root, base, snapshot)
    state, change = change_since(root, choice)
    chosen, covered = select(root, here, gates, change)
    jobs = list(filterfalse(is_refused, chosen))
    site = site.knowing_venvs(jobs)

    drop_stale_bytecode(root, change.files)
    with WorkingTree(site, here, choice.baseline.commit, state) as tree:
        results = tree.run_all(jobs)
        absent = [job for job in jobs if is_absent(job, results[job.key], choice.baseline)]
        ran = {job.key: results[job.key] for job in jobs if job not in absent}
        sides = sides_of(tree, choice, change, ran)
        outcomes = outcomes_of([job for job in jobs if job.key in ran], ran, sides, tree)
        given_up = concessions(outcomes, sides, tree)
    runs = CrossRuns(site, choice, state, here.jobs, tree.builds_needed)
    tests = judge_tests(outcomes, sides.baseline.results, change.files, runs)

    notes = [*gate_notes(here, chosen, covered), *unrun_notes(here, absent, covered)]
    notices = list(dict.fromkeys(tree.notices))
    if ran:
        notes += [*change_notes(choice, change), *contract_notes(outcomes, sides, given_up)]
        notices += [*sentences_about(tests), *hiding_notes(sides, tree.ignored)]
    if touched := some(filterfalse(is_code, tree.changed)):
        notes.append(f"Changed while the gates ran: {touched}.")
    doubts = list(gaps(sides, chosen, covered, gates))
    if spoiled := few(filter(is_code, tree.changed)):  # so the gates passed some other code
        doubts.append(Doubt(f"code changed while the gates ran: {spoiled}"))
    return Verification(
        sides.baseline,
        [without_false_fixes(outcome, tests) for outcome in outcomes],
        doubts,
        notes + notices,
        notices,
        is_partial=len(ran) < len(here.jobs) or any(each.left_out for each in here.projects),
        concessions=given_up,
        tests=tests,
        builds=tree.builds_needed,
    )


def change_since(root: str, old: Choice) -> tuple[State, Change]:
    """Return the working tree's state, and how it differs from a baseline."""
    state = state_of(root, old.baseline.commit)
    return state, change_between(root, old.baseline.commit, old.baseline.state, state)


def sides_of(tree: WorkingTree, old: Choice, change: Change, results: dict[str, Result]) -> Sides:
    before = find_before(tree.site, old, change.files, tree.here, results, tree.builds_needed)
    return Sides(tree.site, old, before, tree.here, change)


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


def outcomes_of(
    jobs: list[Job], results: dict[str, Result], sides: Sides, tree: WorkingTree
) -> list[Outcome]:
    comparisons = {job.key: weigh(job, results[job.key], sides) for job in jobs}
    excused = {key: results[key] for key, found in comparisons.items() if found.preexisting}
    at_head = None
    if excused and (head := head_since(sides.root, sides.choice)):
        at_head = sides_of(tree, head, change_since(sides.root, head)[1], excused)
    outcomes = []
    for job in jobs:
        result, found = results[job.key], comparisons[job.key]
        if at_head and found.preexisting:
            found = unless_fixed_since(found, weigh(job, result, at_head), at_head, job)
        if (job.runs_tests or job.is_doctor) and found.new:
            found = confirmed(found, tree.run(job, label="again"))
        is_curable = found.doubts and not found.new and result.doubts and not job.is_doctor
        cure = other_row(job, sides.here) if is_curable else ""
        outcomes.append(Outcome(job, result, found, sides.site.log(job), cure))
    return outcomes


def unless_fixed_since(found: Comparison, at_head: Comparison, head: Sides, job: Job) -> Comparison:
    """Return a comparison with a saved baseline, in which what HEAD has fixed is new again."""
    earlier = head.baseline.results.get(job.key)
    if not earlier or not earlier.ran:
        return distrusted(found, "HEAD has moved on since it was saved, and could not be run")
    again = [each for each in found.preexisting if each in at_head.new]
    still_old = [each for each in found.preexisting if each not in again]
    return found._replace(new=found.new + again, preexisting=still_old)


def without_false_fixes(outcome: Outcome, tests: EditedTests) -> Outcome:
    """A test is not fixed if it would still fail as it was written."""
    fixed = [each for each in outcome.found.fixed if each.id not in tests.rewritten]
    return outcome._replace(found=outcome.found._replace(fixed=fixed))


def still_failing(
    site: Site, verification: Verification, then: Snapshot, failed: dict[str, list[str]]
) -> list[str]:
    """Return the tests that failed in a snapshot, and would fail now had they not been edited.

    `failed` has their ids by job's key, or none for a job whose output named none.
    """
    if not failed:
        return []
    old = Choice(then.baseline(), then.files)
    state, change = change_since(site.root, old)
    jobs = [outcome.job for outcome in verification.outcomes]
    runs = CrossRuns(site.knowing_venvs(jobs), old, state, jobs, verification.builds)
    return [
        name
        for outcome in verification.outcomes
        if outcome.job.key in failed and old.has_files
        for name in Judge(outcome, outcome.result, change.files, runs).evaded(
            failed[outcome.job.key]
        )
    ]


# ---- Before the change ---------------------------------------------------------------------------


def save_baseline(
    site: Site, gates: Sequence[str] = ()
) -> tuple[Baseline, list[Outcome], list[str]]:
    """Run every project's gates, since nobody knows yet what the change will touch.

    Returns the baseline, what each gate said, and any sentences about the user's files.
    """
    root, here = site.root, survey(site.root)
    jobs, started = jobs_to_save(here, gates), time.time()
    state = state_of(root, commit := commit_of(root))
    drop_stale_bytecode(root, list(state))
    with WorkingTree(site.knowing_venvs(jobs), here, commit, state) as tree:
        first = tree.run_all(jobs)
    outcomes = [first_outcome(job, first[job.key], site) for job in jobs]

    baseline = of_working_tree(root, SAVED)
    results = results_that_still_hold(root, baseline) if gates else {}
    results |= {outcome.job.key: outcome.result for outcome in outcomes}
    baseline = baseline.completed(here, results)
    store_saved(root, baseline)
    if any("mypy" in job.programs for job in jobs):
        # Its cache would miss an edit that kept a file's size, made in the second of the last.
        time.sleep(max(0, int(started) + 1 - time.time()))
    present = [each for each in outcomes if not is_absent(each.job, each.result, baseline)]
    return baseline, present, tree.notices


def jobs_to_save(here: Survey, gates: Sequence[str]) -> list[Job]:
    if here.unreadable:
        raise ToolError(here.unreadable[0])
    if not here.jobs:
        raise ToolError("no gates were found, so verification is limited and nothing was saved", 3)
    jobs = list(filterfalse(is_refused, jobs_named(here.jobs, gates)))
    if not jobs:
        raise ToolError(f"the gate was not run, as {REFUSAL}; list another in {LIST_FILE}", 3)
    return jobs


def first_outcome(job: Job, result: Result, site: Site) -> Outcome:
    """With nothing to compare with, every failure is an old one."""
    found = Comparison([], result.failures, [], [], result.doubts)
    return Outcome(job, result, found, site.log(job))


def results_that_still_hold(root: str, now: Baseline) -> dict[str, Result]:
    saved = load_saved(root)
    if saved and (saved.commit, saved.state) == (now.commit, now.state):
        return saved.results
    return {}
