"""Verify a change: choose a baseline, run the gates on both sides, and compare."""

from __future__ import annotations

import math
import os
import re
import time
from collections.abc import Callable, Iterator, Sequence

import _tool_doctor.baseline.record as _baseline
from _tool_doctor.baseline.before import Before, choose_baseline, completed, run_in_copy, same_tree
from _tool_doctor.baseline.record import Baseline
from _tool_doctor.cli import ToolError, plain
from _tool_doctor.discover.project import GATE_NAMES
from _tool_doctor.readers.result import Result
from _tool_doctor.run.changes import TEST_FILE, Change, State, change_between, commit_of, state_of
from _tool_doctor.run.execute import Limits, Site, drop_stale_bytecode, environment, log_folder
from _tool_doctor.run.jobs import Job, Survey, survey, touched
from _tool_doctor.verifier.claim import Outcome, Report, code, command_of, prose, some
from _tool_doctor.verifier.compare import Comparison, confirmed
from _tool_doctor.verifier.doubts import Sides, judge

TIMEOUT = 600.0  # seconds for each gate
WIND_DOWN = 0.1  # the part of a deadline that is kept for stopping a gate and removing the copy
CLAIM_RULE = """When you report on your work:
- Give the exact commands that you ran, and their results.
- Separate the failures that you caused from those that were already there.
- Never claim a check that you did not run.
- Never widen a partial check: one file's tests passing is not "tests pass"."""
Progress = Callable[[str], None]


def open_site(root: str, timeout: float, deadline: float, progress: Progress | None) -> Site:
    if os.name != "posix":
        raise ToolError("gates can be run only on Linux and macOS; on Windows, use WSL")
    limits = Limits(timeout, time.monotonic() + deadline * (1 - WIND_DOWN))
    return Site(root, environment(), log_folder(root), limits, progress or (lambda _: None))


def named(jobs: list[Job], gates: Sequence[str]) -> list[Job]:
    if absent := [name for name in gates if jobs and all(job.name != name for job in jobs)]:
        present = ", ".join(dict.fromkeys(job.name for job in jobs))
        raise ToolError(f"this repository has no {absent[0]} gate; it has: {present}", 3)
    return [job for job in jobs if not gates or job.name in gates]


def prompt_section(root: str, verify_command: str) -> str:
    """The `# Verification` section of a system prompt. Runs nothing."""
    projects, jobs, *_ = survey(root)
    lines = ["# Verification", ""]
    if jobs:
        lines += ["This project's gates, in order:", ""]
        lines += [f"{n}. {job.name}: {command_of(job)}" for n, job in enumerate(jobs, 1)]
        lines += [
            "",
            f"Before you say that work is done, run {code(verify_command)}. It runs the gates,"
            " proves which failures are new, and ends with a claim: paste that as it is.",
        ]
    else:
        lines.append(
            "No typecheck, lint, test or build command was found in this project, so verification"
            " is limited. Your claims must say so too."
        )
    lines += [f"Warning: {prose(text)}." for project in projects for text in project.unreadable]
    return "\n".join([*map(plain, lines), "", CLAIM_RULE])


def save_baseline(
    root: str,
    gates: Sequence[str] = (),
    *,
    timeout: float = TIMEOUT,
    progress: Progress | None = None,
) -> tuple[Baseline, list[Outcome]]:
    """Run every project's gates, since nobody knows yet what the change will touch."""
    root = os.path.realpath(root)
    site, here = (
        open_site(root, timeout, math.inf, progress)._replace(label="baseline"),
        survey(root),
    )
    if unreadable := [text for project in here.projects for text in project.unreadable]:
        raise ToolError(unreadable[0])
    if not here.jobs:
        raise ToolError("no gates were found, so verification is limited and nothing was saved", 3)
    started, outcomes = time.time(), []
    drop_stale_bytecode(root, list(state_of(root, commit_of(root))))
    for job in named(here.jobs, gates):
        result = site.run(job)
        found = Comparison([], result.failures, [], [], result.doubts)
        outcomes.append(Outcome(job, result, found, site.log(job)))
    results = {outcome.job.key: outcome.result for outcome in outcomes}
    baseline = _baseline.of_working_tree(root, "saved")
    saved = _baseline.load(_baseline.saved_path(root)) if gates else None
    if saved and (saved.commit, saved.state) == (baseline.commit, baseline.state):
        results = saved.results | results  # the other gates' results still hold
    baseline = completed(baseline, here, results)
    _baseline.store(_baseline.saved_path(root), baseline)
    if any("mypy" in outcome.job.tools for outcome in outcomes):
        # Its cache would miss an edit that kept a file's size, made in the second of the last.
        time.sleep(max(0, int(started) + 1 - time.time()))
    return baseline, outcomes


def snapshot(root: str, folder: str) -> None:
    """Record HEAD, and copy the uncommitted files into `folder`. Runs no gate."""
    _baseline.take_snapshot(os.path.realpath(root), folder)


def changed_since(root: str, folder: str) -> bool:
    """Whether any file differs from the snapshot. Committing changes none."""
    baseline = _baseline.load_snapshot(folder)
    return state_of(os.path.realpath(root), baseline.commit) != baseline.state


def removed_gates(baseline: Baseline, here: Survey, gates: Sequence[str]) -> Iterator[str]:
    for key in sorted(baseline.gates.keys() - {job.key for job in here.jobs}):
        project, _, name = key.rpartition(":")
        if not gates or name in gates:
            yield f"the {name} gate{f' of {project}' * (project != '.')} is gone"


def scope_notes(here: Survey, jobs: list[Job], covered: set[str]) -> Iterator[str]:
    present = {job.name for job in here.jobs if job.project in covered}
    if skipped := [n for n in GATE_NAMES if n in present and all(job.name != n for job in jobs)]:
        yield f"Not run: {', '.join(skipped)}."
    if jobs and (lacking := [name for name in GATE_NAMES if name not in present]):
        yield f"No gate for: {', '.join(lacking)}."
    if left := sorted({job.project for job in here.jobs} - covered):
        left = ["the root project" if path == "." else path for path in left]
        yield f"Not run, as the change does not touch them: {', '.join(map(prose, left))}."


def change_notes(baseline: Baseline, change: Change, unfit: str | None) -> Iterator[str]:
    """What a reader needs to weigh the claim, since no comparison can judge it."""
    if unfit:
        yield f"The saved baseline was not used: {prose(unfit)}."
    if baseline.kind == "none":
        yield "There was no baseline, so a removed test or a relaxed rule would not show."
        return
    if baseline.kind == "git" and not change.files:
        yield f"No file differs from {(baseline.commit or '')[:7]}; to judge commits, use `--base`."
    if tests := [file for file in change.files if re.search(TEST_FILE, file)]:
        yield f"Test files edited: {some(tests)}."
    if change.silenced:
        yield f"Suppressions added in: {some(change.silenced)}."


def select(
    root: str, here: Survey, gates: Sequence[str], change: Change
) -> tuple[list[Job], set[str]]:
    """The gates to run, and the projects covered. A gate asked for by name always runs."""
    wanted, covered = named(here.jobs, gates), touched(root, here.projects, change.files)
    if not any(job.project in covered for job in wanted):
        covered = {project.path for project in here.projects}
    return [job for job in wanted if job.project in covered], covered


def outcome_of(job: Job, result: Result, sides: Sides, site: Site) -> Outcome:
    found = judge(job, result, sides)
    if job.tests and found.new:
        found = confirmed(found, site._replace(label="again").run(job))
    return Outcome(job, result, found, site.log(job))


def rewritten(root: str, here: Survey, commit: str | None, state: State) -> Iterator[str]:
    after = state_of(root, commit)
    if files := [file for file in here.files if after.get(file) != state.get(file)]:
        yield f"Changed while the gates ran: {some(files)}."


def verify(
    root: str,
    gates: Sequence[str] = (),
    *,
    base: str | None = None,
    snapshot: str | None = None,
    timeout: float = TIMEOUT,
    deadline: float = math.inf,
    progress: Progress | None = None,
) -> Report:
    """Judge the working tree. `timeout` is in seconds for each gate, `deadline` for the whole."""
    root = os.path.realpath(root)
    site, here = open_site(root, timeout, deadline, progress), survey(root)
    baseline, unfit = choose_baseline(root, base, snapshot)
    state = state_of(root, baseline.commit)
    change = change_between(root, baseline.commit, baseline.state, state)
    jobs, covered = select(root, here, gates, change)

    drop_stale_bytecode(root, change.files)
    results = {job.key: site.run(job) for job in jobs}
    if baseline.kind in ("saved", "none"):
        before = Before(baseline)
    elif change.files:
        before = run_in_copy(site, baseline, set(results), change.files, snapshot)
    else:
        before = same_tree(baseline, here, results, trusted=not unfit)
    sides = Sides(root, before, here, change)
    outcomes = [outcome_of(job, results[job.key], sides, site) for job in jobs]

    doubts = [text for p in here.projects if p.path in covered for text in p.unreadable]
    doubts += [*before.doubts, *removed_gates(before.baseline, here, gates)]
    notes = list(scope_notes(here, jobs, covered))
    if jobs:
        notes += [
            *change_notes(baseline, change, unfit),
            *rewritten(root, here, baseline.commit, state),
        ]
    return Report(before.baseline, outcomes, doubts, notes, partial=len(jobs) < len(here.jobs))
