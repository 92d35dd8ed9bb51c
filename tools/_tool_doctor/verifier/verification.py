"""Verify a change: choose a baseline, run the gates on both sides, and compare."""

from __future__ import annotations

import time
from collections.abc import Sequence
from itertools import filterfalse

from _tool_doctor.baseline.choice import BaselineChoice, choose_baseline, head_since, run_baseline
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
from _tool_doctor.run.execute import Executor, drop_stale_bytecode
from _tool_doctor.run.git import commit_of
from _tool_doctor.run.jobs import Inventory, Job, take_inventory
from _tool_doctor.run.python_environment import WOULD_INSTALL, would_install_outside
from _tool_doctor.verifier.accepted_breaks import find_contract_changes
from _tool_doctor.verifier.compare import Comparison, distrust_old_failures, separate_flaky_failures
from _tool_doctor.verifier.cross_runs import CrossRuns
from _tool_doctor.verifier.doubts import ChangeContext, compare_job, earlier_result
from _tool_doctor.verifier.edited_tests import TestEditFinder, judge_tests, sentences_about
from _tool_doctor.verifier.file_guard import FileGuard
from _tool_doctor.verifier.notes import (
    change_notes,
    contract_notes,
    gate_notes,
    hiding_notes,
    unrun_notes,
)
from _tool_doctor.verifier.unrun import suggest_gate_line, unrun_doubts
from _tool_doctor.verifier.verdict import Doubt, EditedTests, Outcome, Verification
from _tool_doctor.verifier.wording import names_for_claim, names_for_doubt
from _tool_doctor.verifier.working_tree import WorkingTree

CROSS_RUN_GRACE = 10  # seconds, beyond twice the time that the gates took on both sides


def verify(
    executor: Executor,
    gates: Sequence[str] = (),
    base: str | None = None,
    snapshot: Snapshot | None = None,
) -> Verification:
    """Run the gates on the working tree and on a baseline, and return all that was found.

    `gates` names those to run, or is empty for all. The baseline is `snapshot`, or where the branch
    left `base`, or else the usual one.
    """
    root, inventory = executor.root, take_inventory(executor.root)
    choice = choose_baseline(root, base, snapshot)
    state, change = change_since(root, choice)
    chosen, covered = select_jobs(root, inventory, gates, change)
    jobs = list(filterfalse(would_install_outside, chosen))
    executor = executor.with_venvs(jobs)

    started = time.monotonic()
    drop_stale_bytecode(root, change.files)
    with WorkingTree(executor, inventory, choice.baseline.commit, state) as tree:
        results = tree.run_all(jobs)
        absent = [job for job in jobs if is_absent(job, results[job.key], choice.baseline)]
        ran = {job.key: results[job.key] for job in jobs if job not in absent}
        context = make_context(tree, choice, change, ran)
        outcomes = outcomes_of([job for job in jobs if job.key in ran], ran, context, tree)
        contract_changes = find_contract_changes(outcomes, context, tree)
    # A test for the fix of a hang will hang on the old source, and that run decides no verdict.
    patience = min(executor.timeout, CROSS_RUN_GRACE + 2 * (time.monotonic() - started))
    in_copies = tree.guard.executor_for_copies._replace(timeout=patience)
    runs = CrossRuns(in_copies, choice, state, inventory.jobs, tree.builds_needed)
    tests = judge_tests(outcomes, context.baseline.results, change.files, runs)

    notes = [*gate_notes(inventory, chosen, covered), *unrun_notes(inventory, absent, covered)]
    notices = list(dict.fromkeys(tree.guard.notices))
    if ran:
        notes += [
            *change_notes(choice, change),
            *contract_notes(outcomes, context, contract_changes),
        ]
        notices += [*sentences_about(tests), *hiding_notes(context, tree.guard.ignored)]
    if touched := names_for_claim(filterfalse(is_code, tree.changed)):
        notes.append(f"Changed while the gates ran: {touched}.")
    doubts = list(unrun_doubts(context, chosen, covered, gates))
    if spoiled := names_for_doubt(filter(is_code, tree.changed)):
        doubts.append(Doubt(f"code changed while the gates ran: {spoiled}"))
    return Verification(
        context.baseline,
        [without_false_fixes(outcome, tests) for outcome in outcomes],
        doubts,
        notes + notices,
        notices,
        is_partial=len(ran) < len(inventory.jobs)
        or any(each.left_out for each in inventory.projects),
        contract_changes=contract_changes,
        tests=tests,
        builds=tree.builds_needed,
    )


def change_since(root: str, old: BaselineChoice) -> tuple[State, Change]:
    """Return the working tree's state, and how it differs from a baseline."""
    state = state_of(root, old.baseline.commit)
    return state, change_between(root, old.baseline.commit, old.baseline.state, state)


def make_context(
    tree: WorkingTree, old: BaselineChoice, change: Change, results: dict[str, Result]
) -> ChangeContext:
    """Get the baseline's results for the jobs in `results`, running them if need be.

    Return them with all else that is known of the change.
    """
    before = run_baseline(
        tree.guard.executor_for_copies,
        old,
        change.files,
        tree.inventory,
        results,
        tree.builds_needed,
    )
    return ChangeContext(tree.executor, old, before, tree.inventory, change)


def is_absent(job: Job, result: Result, baseline: Baseline) -> bool:
    """Return whether a job is an optional checker that is not installed, and did not run before."""
    earlier = baseline.results.get(job.key)
    return job.gate.optional and result.lacks_tool and not (earlier and earlier.ran)


def select_jobs(
    root: str, inventory: Inventory, gates: Sequence[str], change: Change
) -> tuple[list[Job], set[str]]:
    """Return the jobs to run for a change, and the paths of the projects that they cover.

    If the affected projects have none of the gates that are asked for, all projects are covered.
    """
    wanted = jobs_named(inventory.jobs, gates)
    covered = affected_projects(root, inventory.projects, change.files)
    if not any(job.project in covered for job in wanted if job.name != CONTRACT):
        covered = {project.path for project in inventory.projects}
    return [job for job in wanted if job.is_needed_for(covered)], covered


def jobs_named(jobs: list[Job], gates: Sequence[str]) -> list[Job]:
    """Return the jobs of the named gates, or all if none is named.

    Raise ToolError for an absent one.
    """
    if not gates or not jobs:
        return jobs
    present = dict.fromkeys(job.name for job in jobs)
    for name in gates:
        if name not in present:
            raise ToolError(f"this repository has no {name} gate; it has: {', '.join(present)}", 3)
    return [job for job in jobs if job.name in gates]


def outcomes_of(
    jobs: list[Job], results: dict[str, Result], context: ChangeContext, tree: WorkingTree
) -> list[Outcome]:
    """Return each job's Outcome against the baseline.

    Tests with new failures are run again, to confirm them. A saved baseline's excuses are checked
    against HEAD, if that has moved on.
    """
    comparisons = {job.key: compare_job(job, results[job.key], context) for job in jobs}
    excused = {key: results[key] for key, found in comparisons.items() if found.preexisting}
    at_head = None
    if excused and (head := head_since(context.root, context.choice)):
        at_head = make_context(tree, head, change_since(context.root, head)[1], excused)
    outcomes = []
    for job in jobs:
        result, found = results[job.key], comparisons[job.key]
        if at_head and found.preexisting:
            found = unless_fixed_since(found, compare_job(job, result, at_head), at_head, job)
        if (job.runs_tests or job.is_doctor) and found.new:
            again = tree.run(job, label="again")
            found = separate_flaky_failures(found, again, earlier_result(job, context))
        can_advise = found.doubts and not found.new and result.doubts and not job.is_doctor
        advice = suggest_gate_line(job, context.inventory) if can_advise else ""
        outcomes.append(Outcome(job, result, found, context.executor.log(job), advice))
    return outcomes


def unless_fixed_since(
    found: Comparison, at_head: Comparison, head: ChangeContext, job: Job
) -> Comparison:
    """Return a comparison with a saved baseline, in which what HEAD has fixed is new again."""
    earlier = head.baseline.results.get(job.key)
    if not earlier or not earlier.ran:
        return distrust_old_failures(
            found, "HEAD has moved on since it was saved, and could not be run"
        )
    again = [each for each in found.preexisting if each in at_head.new]
    still_old = [each for each in found.preexisting if each not in again]
    return found._replace(new=found.new + again, preexisting=still_old)


def without_false_fixes(outcome: Outcome, tests: EditedTests) -> Outcome:
    """Return an outcome in which no test counts as "fixed" if its old version would still fail."""
    fixed = [each for each in outcome.found.fixed if each.id not in tests.rewritten]
    return outcome._replace(found=outcome.found._replace(fixed=fixed))


def still_failing(
    executor: Executor, verification: Verification, then: Snapshot, failed: dict[str, list[str]]
) -> list[str]:
    """Return the tests that failed in a snapshot, and would fail now had they not been edited.

    `failed` has their ids by job's key, or none for a job whose output named none. Sentences about
    the user's files are added to the verification's notices.
    """
    if not failed:
        return []
    old = BaselineChoice(then.baseline(), then.files)
    state, change = change_since(executor.root, old)
    jobs = [outcome.job for outcome in verification.outcomes]
    guard = FileGuard(executor.with_venvs(jobs), old.baseline.commit, state)
    guard.notices = verification.notices
    runs = CrossRuns(guard.executor_for_copies, old, state, jobs, verification.builds)
    return [
        name
        for outcome in verification.outcomes
        if outcome.job.key in failed and old.has_files
        for name in TestEditFinder(outcome, outcome.result, change.files, runs).evaded(
            failed[outcome.job.key]
        )
    ]


# ---- Before the change ---------------------------------------------------------------------------


def save_baseline(
    executor: Executor, gates: Sequence[str] = ()
) -> tuple[Baseline, list[Outcome], list[str]]:
    """Run the gates of every project, and save their results as the baseline.

    Return it, each gate's outcome, and any sentences about files that were put back.
    """
    root, inventory = executor.root, take_inventory(executor.root)
    jobs, started = jobs_to_save(inventory, gates), time.time()
    state = state_of(root, commit := commit_of(root))
    drop_stale_bytecode(root, list(state))
    with WorkingTree(executor.with_venvs(jobs), inventory, commit, state) as tree:
        first = tree.run_all(jobs)
    outcomes = [first_outcome(job, first[job.key], executor) for job in jobs]

    baseline = of_working_tree(root, SAVED)
    results = results_that_still_hold(root, baseline) if gates else {}
    results |= {outcome.job.key: outcome.result for outcome in outcomes}
    baseline = baseline.completed(inventory, results)
    store_saved(root, baseline)
    if any("mypy" in job.programs for job in jobs):
        # Its cache would miss an edit that kept a file's size, made in the second of the last.
        time.sleep(max(0, int(started) + 1 - time.time()))
    present = [each for each in outcomes if not is_absent(each.job, each.result, baseline)]
    return baseline, present, tree.guard.notices


def jobs_to_save(inventory: Inventory, gates: Sequence[str]) -> list[Job]:
    """Return the jobs that --save-baseline runs. Raise ToolError if there are none that can run."""
    if inventory.unreadable:
        raise ToolError(inventory.unreadable[0])
    if not inventory.jobs:
        raise ToolError("no gates were found, so verification is limited and nothing was saved", 3)
    jobs = list(filterfalse(would_install_outside, jobs_named(inventory.jobs, gates)))
    if not jobs:
        raise ToolError(f"the gate was not run, as {WOULD_INSTALL}; list another in {LIST_FILE}", 3)
    return jobs


def first_outcome(job: Job, result: Result, executor: Executor) -> Outcome:
    """Return the Outcome of a job that has no baseline, so that all its failures are old ones."""
    found = Comparison([], result.failures, [], [], result.doubts)
    return Outcome(job, result, found, executor.log(job))


def results_that_still_hold(root: str, now: Baseline) -> dict[str, Result]:
    """Return the saved baseline's results if no file has changed since it was saved, or else {}."""
    saved = load_saved(root)
    if saved and (saved.commit, saved.state) == (now.commit, now.state):
        return saved.results
    return {}
