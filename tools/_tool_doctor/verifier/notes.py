"""What a reader needs to weigh a claim, and no comparison can settle."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import PurePath

from _tool_doctor.baseline.backup import MAX_FILES
from _tool_doctor.baseline.choice import BaselineChoice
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
from _tool_doctor.run.jobs import Inventory, Job
from _tool_doctor.verifier.doubts import ChangeContext
from _tool_doctor.verifier.verdict import ContractChanges, Outcome
from _tool_doctor.verifier.wording import (
    MAX_GATES,
    MAX_IN_A_CLAIM,
    command_of,
    escape_markdown,
    join_first_names,
    left_out_gates,
    markdown_code,
    names_for_claim,
)

IMPORT = r"(?m)^.*\b(?:import|require|from|include|use|mod|source)\b.*"  # a line that may be one
WORD = r"[\w-]+"
# Ignored folders whose code no one wrote here: web/dist, coverage, .nuxt
GENERATED = rf"{BUILD_OUTPUT}|(^|/)(\.[^/]*|_?(build|site)|coverage|vendor|deps|obj|tmp)(/|$)"

# ---- What was not run ----------------------------------------------------------------------------


def gate_notes(inventory: Inventory, chosen: list[Job], covered: set[str]) -> Iterator[str]:
    """Yield sentences that name the gates which were not asked for, and those that do not exist."""
    present = {job.name for job in inventory.jobs if job.is_needed_for(covered)}
    if skipped := present - {job.name for job in chosen}:
        yield f"Not run: {in_running_order(skipped)}."
    left_out = {gate.name for project in inventory.projects for gate in project.left_out}
    if chosen and (lacking := set(USUAL_GATES) - present - left_out):
        yield f"No gate for: {in_running_order(lacking)}."


def in_running_order(names: set[str]) -> str:
    """Return gates' names with commas between them, in the order that they run."""
    return ", ".join(sorted(names, key=GATE_NAMES.index))


def unrun_notes(inventory: Inventory, absent: list[Job], covered: set[str]) -> Iterator[str]:
    """Yield sentences on what was not run: absent checkers, unlisted gates, other projects."""
    if commands := join_first_names(map(command_of, absent), MAX_GATES):
        yield f"Not run, being configured but not installed: {commands}."
    if left_out := left_out_gates(inventory):
        yield f"Not run, as {LIST_FILE} does not list them: {left_out}."
    if idle := idle_checkers(inventory, covered):
        yield f"Not run, being configured but in no gate: {', '.join(idle)}."
    gate_list = inventory.toolchain.gate_list
    if gate_list.problems and not gate_list.rows:
        yield f"No list of gates was used: {escape_markdown(gate_list.problems[0])}."
    if untouched := untouched_projects(inventory, covered):
        yield f"Not run, as the change does not touch them: {', '.join(untouched)}."


def untouched_projects(inventory: Inventory, covered: set[str]) -> list[str]:
    """Return the names of the projects whose jobs were not needed for the `covered` ones."""
    paths = sorted({job.project for job in inventory.jobs if not job.is_needed_for(covered)})
    return ["the root project" if path == "." else escape_markdown(path) for path in paths]


def idle_checkers(inventory: Inventory, covered: set[str]) -> list[str]:
    """Return the linters and type checkers that are configured, and that no gate runs."""
    if any(job.is_opaque for job in inventory.jobs if job.name in CHECKS):
        return []
    steps = [step for job in inventory.jobs for step in job.steps]
    used: set[str] = set()
    for project in inventory.projects:
        if project.path in covered:
            steps += [step for gate in project.left_out for step in gate.steps]
            used |= project.uses
    in_a_gate = config_names(step.program.name for step in steps)
    return sorted(checker_names().intersection(used, inventory.configuration) - in_a_gate)


# ---- What the baseline was, and what the change touched ------------------------------------------


def change_notes(choice: BaselineChoice, change: Change) -> Iterator[str]:
    """Yield sentences on which baseline was used, whether any file differs, and edited tests."""
    if choice.set_aside:
        yield f"The saved baseline was not used: {escape_markdown(choice.set_aside)}."
    if choice.unforked:
        ref = escape_markdown(choice.unforked)
        yield f"The history does not show where this branch left {ref}, so {ref} itself was used."
    if choice.is_fork:
        commit = choice.baseline.short_commit
        yield f"No code is uncommitted, so the commits since {commit} were judged."
    if choice.baseline.kind == NONE:
        yield "There was no baseline, so a removed test or a relaxed rule would not show."
        return
    if choice.baseline.kind == GIT and not change.files:
        commit = choice.baseline.short_commit
        yield f"No file differs from {commit}; to judge commits, use `--base`."
    elif not change.files:
        yield "No file differs from the baseline."
    if tests := list(filter(is_test_file, change.files)):
        yield f"Test files edited: {names_for_claim(tests)}."


def hiding_notes(context: ChangeContext, ignored: list[str]) -> Iterator[str]:
    """Yield sentences on added suppressions, and on source that git ignores."""
    if context.change.silenced and context.baseline.kind != NONE:
        yield f"Suppressions added in: {names_for_claim(context.change.silenced)}."
    if files := names_for_claim(ignored_source(context, ignored)):
        yield f"Source that git ignores, and a fresh clone would lack: {files}."


def ignored_source(context: ChangeContext, ignored: list[str]) -> Iterator[str]:
    """Yield the ignored code that the change imports, or that was written since the baseline."""
    root = context.root
    code_changed = "\n".join(text_of(root, file) for file in context.change.files if is_code(file))
    imported = set(re.findall(WORD, " ".join(re.findall(IMPORT, code_changed))))
    for path in ignored:
        if is_cache(root, path) or is_dependency(root, path):
            continue
        is_imported = PurePath(path).stem in imported
        if is_imported or not re.search(GENERATED, path):
            for file in filter(is_code, islice(paths_in(f"{root}/{path}"), MAX_FILES)):
                if is_imported or is_newer(file, context.baseline.time or math.inf):
                    yield os.path.relpath(file, root)


# ---- What a change did to the contract, which a green doctor does not show -----------------------


def contract_notes(
    outcomes: list[Outcome], context: ChangeContext, contract_changes: ContractChanges
) -> Iterator[str]:
    """Yield sentences on edits to the contract, the lock or the doctor, and what those accepted."""
    changed = context.change.files
    if CONTRACT_FILE in changed:
        yield f"The contract was edited: {CONTRACT_FILE}."
    if listed := join_first_names(map(markdown_code, contract_changes.rewritten), MAX_IN_A_CLAIM):
        yield f"Cases that now expect something else: {listed}."
    for outcome in (each for each in outcomes if each.job.is_doctor):
        if doctors := [file for file in outcome.job.own_files if file in changed]:
            yield f"The doctor was edited: {names_for_claim(doctors)}."
    if LOCK_FILE in changed:
        yield f"The lock was {'deleted' if contract_changes.is_deleted else 'edited'}: {LOCK_FILE}."
    if contract_changes.is_unknown:
        yield "Whether it accepted a break could not be told."
    if listed := join_first_names(map(markdown_code, contract_changes.breaks), MAX_IN_A_CLAIM):
        yield f"Breaks accepted into the lock since {context.baseline.short_commit}: {listed}."
