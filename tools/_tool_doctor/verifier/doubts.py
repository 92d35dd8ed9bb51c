"""Weigh one job's result: its comparison, and all else that stands between it and `clean`."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from _tool_doctor.baseline.choice import BaselineChoice, BaselineRun
from _tool_doctor.baseline.installs import has_own_install, installed_copies, installs_of
from _tool_doctor.baseline.record import NONE, SAVED, Baseline
from _tool_doctor.discover.doctor_gate import CONTRACT_FILE, LOCK_FILE
from _tool_doctor.discover.gate_list import LIST_FILE
from _tool_doctor.discover.project import CONTRACT
from _tool_doctor.paths import is_code, is_output, is_test_file, is_test_module
from _tool_doctor.readers.doctor_output import is_break
from _tool_doctor.readers.failures import LOAD, Failure
from _tool_doctor.readers.result import Result, not_run, nothing_to_run
from _tool_doctor.run.changes import Change
from _tool_doctor.run.configuration import (
    DEPENDENCIES,
    ENTRY_POINTS,
    changed_configuration,
    config_names,
)
from _tool_doctor.run.execute import Executor
from _tool_doctor.run.git import git
from _tool_doctor.run.jobs import Inventory, Job
from _tool_doctor.verifier.compare import Comparison, compare, distrust_old_failures
from _tool_doctor.verifier.declarations import added_skips
from _tool_doctor.verifier.edits import Edits, edits_in

SWITCH = r"(?:(?<=\bit)|(?<=\btest)|(?<=\bdescribe))\.only\b|//go:build"  # it.only(
# "def test_a(", or "class TestA:" with such a method
BARE_TEST = r"(?m)^(?:async def|def|class) (test_\w+|Test\w*(?=:(?:\n .*|\n)*?\n +def test))"
NOT_FOUND = r"(?:No module named|Cannot find (?:module|package)) '([^']+)'"  # shop.cart, ./cart
FRAME = r"([\w/-]+)\.(?:py|[cm]?[jt]sx?)(?::\d|\", line)"  # in a traceback: shop/cart.py:3
UNCOUNTED = "the baseline's tests could not be counted"


class ChangeContext(NamedTuple):
    """All that is known of a change and its baseline, apart from what its gates say now."""

    executor: Executor
    choice: BaselineChoice
    before: BaselineRun
    inventory: Inventory
    change: Change

    @property
    def root(self) -> str:
        """The working tree's folder."""
        return self.executor.root

    @property
    def baseline(self) -> Baseline:
        """The baseline, with its results."""
        return self.before.baseline


def compare_job(job: Job, result: Result, context: ChangeContext) -> Comparison:
    """Compare a job's result with the baseline's and add every doubt that keeps it from `clean`."""
    edits = edits_in(context.root, job.project, context.change, context.choice)
    earlier = earlier_result(job, context)
    found = compare(earlier, result, edits)
    eased = [
        *changed_gate_doubts(job, context),
        *changed_configuration_doubts(job, result, context, edits),
        *edited_scripts(job, earlier, context.baseline, edits),
        *hidden_from_ruff(job, context),
    ]
    if job.runs_tests and context.baseline.commit:
        eased += [*added_switches(edits), *skipped_old_tests(earlier, edits)]
    is_red_by_exit_code = found.new and not result.failures  # then unread output is no doubt
    doubts = [] if is_red_by_exit_code else list(result.doubts)
    doubts += [*found.doubts, *eased, *untested_code_doubts(job, result, earlier, found, context)]
    is_unsaved = context.baseline.kind == SAVED and job.key not in context.baseline.results
    if result.exit and is_unsaved and not earlier.ran:
        doubts.append("the saved baseline lacks this gate; save it anew, or use --base")
    doubts += unseen_by_unittest(job, context, edits)
    leak = context.before.leaks.get(job.key) or changed_dependencies(job, context)
    if (job.runs_tests or job.is_doctor) and result.ran:
        if job.key in context.baseline.definitions:
            doubts += uncounted_test_doubts(earlier, result, context.before, leak)
        doubts += stale_install(job, result, context)
    fixed = (
        [] if eased else [each for each in found.fixed if is_mended(each, context.before, edits)]
    )
    return distrust_old_failures(found._replace(doubts=doubts, fixed=fixed), leak)


def earlier_result(job: Job, context: ChangeContext) -> Result:
    """Return the baseline's result for a job, or a stand-in if it has none.

    That is an empty pass for a project's first tests or first contract, and otherwise a run that
    did not happen.
    """
    baseline = context.baseline
    if job.key in baseline.results:
        return baseline.results[job.key]
    is_new_gate = baseline.definitions and job.key not in baseline.definitions
    is_new_contract = job.name == CONTRACT and CONTRACT_FILE in context.change.files
    if is_new_gate and (job.name == "test" or is_new_contract):
        return nothing_to_run()  # a project's first tests, or its first cases
    return not_run("it has no result for this gate")


def is_mended(old: Failure, before: BaselineRun, edits: Edits) -> bool:
    """Return whether an old failure was really fixed.

    It was not if the copy only lacked a file, or if the change suppressed it or took it into the
    lock.
    """
    wanted_a_file = any(posixpath.basename(path) in old.reason for path in before.left_out)
    was_accepted = is_break(old) and LOCK_FILE in edits.change.files
    return not wanted_a_file and not was_accepted and old.file not in edits.change.silenced


# ---- Why a gate may no longer ask what it asked --------------------------------------------------


def changed_gate_doubts(job: Job, context: ChangeContext) -> Iterator[str]:
    """Yield a doubt if what a gate runs has changed or the change added it to the list of gates."""
    definitions = context.baseline.definitions
    if job.key in definitions:
        if definitions[job.key] != job.definition:
            yield "what the gate runs has changed"
    elif job.gate.line and LIST_FILE in context.change.files and context.baseline.kind != NONE:
        yield f"it was added to the list of gates in {LIST_FILE}"


def changed_configuration_doubts(
    job: Job, result: Result, context: ChangeContext, edits: Edits
) -> Iterator[str]:
    """Yield a doubt if the configuration of a gate's programs has changed in a way that matters."""

    def matters(path: str) -> bool:
        """Only a commit has a file's old text. Of any other, a baseline has a digest."""
        is_as_it_was = (
            path not in context.change.files and not Path(context.root, path).is_symlink()
        )
        if is_as_it_was and context.baseline.kind == SAVED:  # by a release that read it otherwise
            return False
        file = posixpath.relpath(path, job.project)
        return path in context.baseline.state or not edits.is_harmless(file, job)

    if job.key not in context.baseline.definitions:
        return
    old, new = context.baseline.configuration, context.inventory.configuration
    if job.is_opaque and job.name not in ("build", CONTRACT):
        names = {*old, *new} - {DEPENDENCIES.name, ENTRY_POINTS.name}
    else:
        launchers = [step.program.name for step in job.gate.steps]
        names = config_names([*job.programs, *launchers, *result.finished])
    if files := ", ".join(filter(matters, changed_configuration(old, new, names, job.project))):
        yield f"its configuration changed in {files}"


def edited_scripts(job: Job, earlier: Result, baseline: Baseline, edits: Edits) -> Iterator[str]:
    """Yield a doubt for each edited file that a gate runs as a script.

    One that is not shell may be the tests themselves, so it counts only if the gate failed before.
    """
    if job.key not in baseline.definitions:
        return
    for file in sorted(job.own_files.intersection(edits.change.files)):
        is_shell = posixpath.splitext(file)[1] in ("", ".sh", ".bash")
        if is_shell or earlier.exit != 0:
            yield f"the gate's own script changed: {file}"


def added_switches(edits: Edits) -> Iterator[str]:
    """Yield a doubt for each test file that gained `.only`, or old one that gained a build tag."""
    for file in filter(is_test_file, edits.change.files):
        if switches := re.findall(SWITCH, edits.text(file)):
            old = edits.old_text(file)
            if len(switches) > len(re.findall(SWITCH, old)) and (old or ".only" in switches):
                yield f"{switches[-1]} was added in {file}"


def skipped_old_tests(earlier: Result, edits: Edits) -> Iterator[str]:
    """Yield a doubt for each old test that gained a skip if the runner does not list its passes."""
    if not earlier.passes:  # or the runner itself has said which tests it ran
        for file, name, was_there in added_skips(edits):
            if was_there:
                yield f"a skip was added to {name} in {file}"


def hidden_from_ruff(job: Job, context: ChangeContext) -> Iterator[str]:
    """Yield a doubt if a .gitignore changed and a tracked Python file is now hidden from ruff."""
    ignores_changed = any(file.endswith(".gitignore") for file in context.change.files)
    if "ruff check" not in job.programs or not ignores_changed:
        return
    ignored = git(context.root, "ls-files", "--cached", "--ignored", "--exclude-standard") or ""
    if modules := [file for file in ignored.split("\n") if file.endswith(".py")]:
        yield f"ruff does not check {modules[0]}, which is tracked but ignored"


# ---- Why a run may prove less than it seems to ---------------------------------------------------


def uncounted_test_doubts(
    earlier: Result, result: Result, before: BaselineRun, leak: str
) -> Iterator[str]:
    """Yield a doubt if the baseline's tests did not run, so that lost tests would not show.

    A runner that only crashed at its start is no doubt, unless the copy may be the cause.
    """
    if earlier.exit is not None and earlier.passed is not None:
        return
    problems = [leak] if leak else [f"the copy lacked {path}" for path in before.left_out]
    if not earlier.ran:
        yield f"{UNCOUNTED}: {'; '.join(earlier.doubts)}"
    elif earlier.is_red_unread and result.passed and problems:
        yield f"{UNCOUNTED}: they did not start, and {problems[0]}"


def unseen_by_unittest(job: Job, context: ChangeContext, edits: Edits) -> Iterator[str]:
    """Yield a doubt if the change adds a test in pytest's style, which unittest would not run."""
    programs = (program for each in context.inventory.jobs for program in each.programs)
    if "unittest" not in job.programs or "pytest" in programs:
        return
    files = [file for file in edits.change.files if file.endswith(".py") and is_test_module(file)]
    old, new = ("\n".join(map(text, files)) for text in (edits.old_text, edits.text))
    for name in sorted(set(re.findall(BARE_TEST, new)) - set(re.findall(BARE_TEST, old))):
        if len(re.findall(rf"\b{name}\b", new)) == 1:  # a helper or a mixin is used somewhere
            yield f"unittest does not run {name}, which is in no TestCase"
            return


def untested_code_doubts(
    job: Job, result: Result, earlier: Result, found: Comparison, context: ChangeContext
) -> Iterator[str]:
    """Yield doubts where old failures do not show the changed code to be as good as it was.

    That is so if no file differs from the baseline, or if the tests cannot import the change.
    """
    changed = context.change.files
    if found.preexisting and all(map(is_output, changed)) and context.baseline.kind != SAVED:
        yield "no file differs from the baseline, so nothing shows that its failures are old"
    if result.prefix and earlier.whole and not earlier.prefix and not earlier.failures:
        yield f"its tests now import the project only with {result.prefix}"
    source = [file for file in changed if is_code(file) and not is_test_file(file)]
    for failure in found.preexisting if job.runs_tests else ():
        if file := file_that_failed_to_import(failure, source):
            yield f"{failure.id} could not import the changed {file}"
            return


def file_that_failed_to_import(failure: Failure, files: list[str]) -> str:
    """Return one of the changed `files` that a failure shows could not be imported, or else ""."""
    modules = [name.replace(".", "/") for name in re.findall(NOT_FOUND, failure.reason)]
    if failure.category == LOAD:
        modules += re.findall(FRAME, failure.excerpt)
    for file in files:
        path = f"/{posixpath.splitext(file)[0]}/"
        if any(f"/{module.removesuffix('/__init__').strip('/')}/" in path for module in modules):
            return file
    return ""


def stale_install(job: Job, result: Result, context: ChangeContext) -> Iterator[str]:
    """Yield a doubt if a job may have tested an installed copy that lacks the change."""
    if other := next((file for file in result.stale_modules if file in context.change.files), None):
        yield f"it imported an installed copy of {other}, which lacks the change; reinstall with -e"
    if other or has_own_install(job):
        return
    copies = installed_copies(
        context.root, installs_of(context.executor, job), context.change.files
    )
    if stale := next((file for file, is_current in copies if not is_current), None):
        yield f"it may test an installed copy of {stale}, which lacks the change; reinstall with -e"


def changed_dependencies(job: Job, context: ChangeContext) -> str:
    """Return a reason if dependencies or entry points changed, so that a copy of HEAD misleads.

    Such a copy runs with today's packages. A lockfile that is only new does not count. Otherwise
    return "".
    """
    if context.baseline.kind == SAVED or job.makes_environments:
        return ""
    old, new = context.baseline.configuration, context.inventory.configuration
    for file in changed_configuration(old, new, [DEPENDENCIES.name], job.project):
        if file in old.get(DEPENDENCIES.name, ()) or "lock" not in posixpath.basename(file):
            return f"dependencies changed in {file}; a saved baseline can tell"
    files = changed_configuration(old, new, [ENTRY_POINTS.name], job.project)
    if files and (job.runs_tests or job.is_doctor):
        return f"entry points changed in {files[0]}; a saved baseline can tell"
    return ""
