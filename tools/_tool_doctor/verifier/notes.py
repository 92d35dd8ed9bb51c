"""What a reader needs to weigh a claim, and no comparison can settle."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import PurePath

from _tool_doctor.baseline.backup import MAX_FILES
from _tool_doctor.baseline.before import Choice
from _tool_doctor.baseline.ignored_files import (
    BUILD_OUTPUT,
    is_cache,
    is_dependency,
    is_newer,
    paths_in,
)
from _tool_doctor.baseline.record import GIT, NONE
from _tool_doctor.discover.doctor_gate import CONTRACT_FILE, LOCK_FILE
from _tool_doctor.discover.gate_list import LIST_FILE
from _tool_doctor.discover.project import CHECKS, GATE_NAMES, USUAL_GATES
from _tool_doctor.paths import is_code, is_test_file
from _tool_doctor.run.changes import Change, text_of
from _tool_doctor.run.configuration import checker_names, config_names
from _tool_doctor.run.jobs import Job, Survey
from _tool_doctor.verifier.doubts import Sides
from _tool_doctor.verifier.verdict import Concessions, Outcome
from _tool_doctor.verifier.wording import (
    MAX_GATES,
    MAX_IN_A_CLAIM,
    abridged,
    code,
    command_of,
    left_out_gates,
    prose,
    some,
)

IMPORT = r"(?m)^.*\b(?:import|require|from|include|use|mod|source)\b.*"  # a line that may be one
WORD = r"[\w-]+"
# Ignored folders whose code no one wrote here: web/dist, coverage, .nuxt
GENERATED = rf"{BUILD_OUTPUT}|(^|/)(\.[^/]*|_?(build|site)|coverage|vendor|deps|obj|tmp)(/|$)"

# ---- What was not run ----------------------------------------------------------------------------


def gate_notes(here: Survey, chosen: list[Job], covered: set[str]) -> Iterator[str]:
    present = {job.name for job in here.jobs if job.is_needed_for(covered)}
    if skipped := present - {job.name for job in chosen}:
        yield f"Not run: {in_running_order(skipped)}."
    left_out = {gate.name for project in here.projects for gate in project.left_out}
    if chosen and (lacking := set(USUAL_GATES) - present - left_out):
        yield f"No gate for: {in_running_order(lacking)}."


def in_running_order(names: set[str]) -> str:
    return ", ".join(sorted(names, key=GATE_NAMES.index))


def unrun_notes(here: Survey, absent: list[Job], covered: set[str]) -> Iterator[str]:
    if commands := abridged(map(command_of, absent), MAX_GATES):
        yield f"Not run, being configured but not installed: {commands}."
    if left_out := left_out_gates(here):
        yield f"Not run, as {LIST_FILE} does not list them: {left_out}."
    if idle := idle_checkers(here, covered):
        yield f"Not run, being configured but in no gate: {', '.join(idle)}."
    gate_list = here.toolchain.gate_list
    if gate_list.faults and not gate_list.rows:
        yield f"No list of gates was used: {prose(gate_list.faults[0])}."
    if untouched := untouched_projects(here, covered):
        yield f"Not run, as the change does not touch them: {', '.join(untouched)}."


def untouched_projects(here: Survey, covered: set[str]) -> list[str]:
    paths = sorted({job.project for job in here.jobs if not job.is_needed_for(covered)})
    return ["the root project" if path == "." else prose(path) for path in paths]


def idle_checkers(here: Survey, covered: set[str]) -> list[str]:
    """The linters and type checkers that are configured, and that no gate runs."""
    if any(job.is_opaque for job in here.jobs if job.name in CHECKS):
        return []
    steps = [step for job in here.jobs for step in job.steps]
    used: set[str] = set()
    for project in here.projects:
        if project.path in covered:
            steps += [step for gate in project.left_out for step in gate.steps]
            used |= project.uses
    in_a_gate = config_names(step.program.name for step in steps)
    return sorted(checker_names().intersection(used, here.configuration) - in_a_gate)


# ---- What the baseline was, and what the change touched ------------------------------------------


def change_notes(choice: Choice, change: Change) -> Iterator[str]:
    if choice.set_aside:
        yield f"The saved baseline was not used: {prose(choice.set_aside)}."
    if choice.unforked:
        ref = prose(choice.unforked)
        yield f"The history does not show where this branch left {ref}, so {ref} itself was used."
    if choice.is_fork:
        commit = choice.baseline.short_commit
        yield f"Nothing is uncommitted, so the commits since {commit} were judged."
    if choice.baseline.kind == NONE:
        yield "There was no baseline, so a removed test or a relaxed rule would not show."
        return
    if choice.baseline.kind == GIT and not change.files:
        commit = choice.baseline.short_commit
        yield f"No file differs from {commit}; to judge commits, use `--base`."
    elif not change.files:
        yield "No file differs from the baseline."
    if tests := list(filter(is_test_file, change.files)):
        yield f"Test files edited: {some(tests)}."


def hiding_notes(sides: Sides, ignored: list[str]) -> Iterator[str]:
    """Yield what a change keeps from the checkers, or from a fresh clone."""
    if sides.change.silenced and sides.baseline.kind != NONE:
        yield f"Suppressions added in: {some(sides.change.silenced)}."
    if files := some(ignored_source(sides, ignored)):
        yield f"Source that git ignores, and a fresh clone would lack: {files}."


def ignored_source(sides: Sides, ignored: list[str]) -> Iterator[str]:
    """Yield the ignored code that the change imports, or that was written since the baseline."""
    root = sides.root
    code_changed = "\n".join(text_of(root, file) for file in sides.change.files if is_code(file))
    imported = set(re.findall(WORD, " ".join(re.findall(IMPORT, code_changed))))
    for path in ignored:
        if is_cache(root, path) or is_dependency(root, path):
            continue
        is_imported = PurePath(path).stem in imported
        if is_imported or not re.search(GENERATED, path):
            for file in filter(is_code, islice(paths_in(f"{root}/{path}"), MAX_FILES)):
                if is_imported or is_newer(file, sides.baseline.time or math.inf):
                    yield os.path.relpath(file, root)


# ---- What a change did to the contract, which a green doctor does not show -----------------------


def contract_notes(outcomes: list[Outcome], sides: Sides, given_up: Concessions) -> Iterator[str]:
    changed = sides.change.files
    if CONTRACT_FILE in changed:
        yield f"The contract was edited: {CONTRACT_FILE}."
    if listed := abridged(map(code, given_up.rewritten), MAX_IN_A_CLAIM):
        yield f"Cases that now expect something else: {listed}."
    for outcome in (each for each in outcomes if each.job.is_doctor):
        if doctors := [file for file in outcome.job.own_files if file in changed]:
            yield f"The doctor was edited: {some(doctors)}."
    if LOCK_FILE in changed:
        yield f"The lock was {'deleted' if given_up.is_deleted else 'edited'}: {LOCK_FILE}."
    if given_up.is_unknown:
        yield "Whether it accepted a break could not be told."
    if listed := abridged(map(code, given_up.breaks), MAX_IN_A_CLAIM):
        yield f"Breaks accepted into the lock since {sides.baseline.short_commit}: {listed}."
