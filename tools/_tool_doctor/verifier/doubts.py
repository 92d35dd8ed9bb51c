"""Weigh one job's result: its comparison, and all else that stands between it and `clean`."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from _tool_doctor.baseline.before import Before, Choice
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
from _tool_doctor.run.configuration import DEPENDENCIES, ENTRY_POINTS, config_names, reconfigured
from _tool_doctor.run.execute import Site
from _tool_doctor.run.git import git
from _tool_doctor.run.jobs import Job, Survey
from _tool_doctor.verifier.compare import Comparison, compare, distrusted
from _tool_doctor.verifier.declarations import added_skips
from _tool_doctor.verifier.edits import Edits, edits_in

SWITCH = r"(?:(?<=\bit)|(?<=\btest)|(?<=\bdescribe))\.only\b|//go:build"  # it.only(
# "def test_a(", or "class TestA:" with such a method
BARE_TEST = r"(?m)^(?:async def|def|class) (test_\w+|Test\w*(?=:(?:\n .*|\n)*?\n +def test))"
NOT_FOUND = r"(?:No module named|Cannot find (?:module|package)) '([^']+)'"  # shop.cart, ./cart
FRAME = r"([\w/-]+)\.(?:py|[cm]?[jt]sx?)(?::\d|\", line)"  # in a traceback: shop/cart.py:3
UNCOUNTED = "the baseline's tests could not be counted"


class Sides(NamedTuple):
    """All that is known of a change, apart from what its gates say now."""

    site: Site
    choice: Choice
    before: Before
    here: Survey
    change: Change

    @property
    def root(self) -> str:
        return self.site.root

    @property
    def baseline(self) -> Baseline:
        return self.before.baseline


def weigh(job: Job, result: Result, sides: Sides) -> Comparison:
    edits = edits_in(sides.root, job.project, sides.change, sides.choice)
    earlier = earlier_result(job, sides)
    found = compare(earlier, result, edits)
    eased = [
        *redefinitions(job, sides),
        *reconfigurations(job, result, sides, edits),
        *edited_scripts(job, earlier, sides.baseline, edits),
        *hidden_from_ruff(job, sides),
    ]
    if job.runs_tests and sides.baseline.commit:
        eased += [*added_switches(edits), *skipped_old_tests(earlier, edits)]
    is_red_by_exit_code = found.new and not result.failures  # then unread output is no doubt
    doubts = [] if is_red_by_exit_code else list(result.doubts)
    doubts += [*found.doubts, *eased, *untested(job, result, earlier, found, sides)]
    is_unsaved = sides.baseline.kind == SAVED and job.key not in sides.baseline.results
    if result.exit and is_unsaved and not earlier.ran:
        doubts.append("the saved baseline lacks this gate; save it anew, or use --base")
    doubts += unseen_by_unittest(job, sides, edits)
    leak = sides.before.leaks.get(job.key) or changed_dependencies(job, sides)
    if (job.runs_tests or job.is_doctor) and result.ran:
        if job.key in sides.baseline.definitions:
            doubts += uncounted(earlier, result, sides.before, leak)
        doubts += stale_install(job, result, sides)
    fixed = [] if eased else [each for each in found.fixed if is_mended(each, sides.before, edits)]
    return distrusted(found._replace(doubts=doubts, fixed=fixed), leak)


def earlier_result(job: Job, sides: Sides) -> Result:
    baseline = sides.baseline
    if job.key in baseline.results:
        return baseline.results[job.key]
    is_new_gate = baseline.definitions and job.key not in baseline.definitions
    is_new_contract = job.name == CONTRACT and CONTRACT_FILE in sides.change.files
    if is_new_gate and (job.name == "test" or is_new_contract):
        return nothing_to_run()  # a project's first tests, or its first cases
    return not_run("it has no result for this gate")


def is_mended(old: Failure, before: Before, edits: Edits) -> bool:
    """What failed only for want of a file in the copy was never broken. Nor is silencing a fix."""
    wanted_a_file = any(posixpath.basename(path) in old.reason for path in before.left_out)
    was_accepted = is_break(old) and LOCK_FILE in edits.change.files
    return not wanted_a_file and not was_accepted and old.file not in edits.change.silenced


# ---- Why a gate may no longer ask what it asked --------------------------------------------------


def redefinitions(job: Job, sides: Sides) -> Iterator[str]:
    definitions = sides.baseline.definitions
    if job.key in definitions:
        if definitions[job.key] != job.definition:
            yield "what the gate runs has changed"
    elif job.gate.line and LIST_FILE in sides.change.files and sides.baseline.kind != NONE:
        yield f"it was added to the list of gates in {LIST_FILE}"


def reconfigurations(job: Job, result: Result, sides: Sides, edits: Edits) -> Iterator[str]:
    def matters(path: str) -> bool:
        """Only a commit has a file's old text. Of any other, a baseline has a digest."""
        is_as_it_was = path not in sides.change.files and not Path(sides.root, path).is_symlink()
        if is_as_it_was and sides.baseline.kind == SAVED:  # by a release that read it otherwise
            return False
        file = posixpath.relpath(path, job.project)
        return path in sides.baseline.state or not edits.is_harmless(file, job)

    if job.key not in sides.baseline.definitions:
        return
    old, new = sides.baseline.configuration, sides.here.configuration
    if job.is_opaque and job.name not in ("build", CONTRACT):
        names = {*old, *new} - {DEPENDENCIES.name, ENTRY_POINTS.name}
    else:
        launchers = [step.program.name for step in job.gate.steps]
        names = config_names([*job.programs, *launchers, *result.finished])
    if files := ", ".join(filter(matters, reconfigured(old, new, names, job.project))):
        yield f"its configuration changed in {files}"


def edited_scripts(job: Job, earlier: Result, baseline: Baseline, edits: Edits) -> Iterator[str]:
    """A script in another language may be the tests themselves, which ordinary work adds to."""
    if job.key not in baseline.definitions:
        return
    for file in sorted(job.own_files.intersection(edits.change.files)):
        is_shell = posixpath.splitext(file)[1] in ("", ".sh", ".bash")
        if is_shell or earlier.exit != 0:
            yield f"the gate's own script changed: {file}"


def added_switches(edits: Edits) -> Iterator[str]:
    """These may leave no trace in the output. A new file may skip its own tests, but no others."""
    for file in filter(is_test_file, edits.change.files):
        if switches := re.findall(SWITCH, edits.text(file)):
            old = edits.old_text(file)
            if len(switches) > len(re.findall(SWITCH, old)) and (old or ".only" in switches):
                yield f"{switches[-1]} was added in {file}"


def skipped_old_tests(earlier: Result, edits: Edits) -> Iterator[str]:
    if not earlier.passes:  # or the runner itself has said which tests it ran
        for file, name, was_there in added_skips(edits):
            if was_there:
                yield f"a skip was added to {name} in {file}"


def hidden_from_ruff(job: Job, sides: Sides) -> Iterator[str]:
    ignores_changed = any(file.endswith(".gitignore") for file in sides.change.files)
    if "ruff check" not in job.programs or not ignores_changed:
        return
    ignored = git(sides.root, "ls-files", "--cached", "--ignored", "--exclude-standard") or ""
    if modules := [file for file in ignored.split("\n") if file.endswith(".py")]:
        yield f"ruff does not check {modules[0]}, which is tracked but ignored"


# ---- Why a run may prove less than it seems to ---------------------------------------------------


def uncounted(earlier: Result, result: Result, before: Before, leak: str) -> Iterator[str]:
    """A runner that died at its start was mended by the change, unless the copy had a flaw."""
    if earlier.exit is not None and earlier.passed is not None:
        return
    flaws = [leak] if leak else [f"the copy lacked {path}" for path in before.left_out]
    if not earlier.ran:
        yield f"{UNCOUNTED}: {'; '.join(earlier.doubts)}"
    elif earlier.is_red_unread and result.passed and flaws:
        yield f"{UNCOUNTED}: they did not start, and {flaws[0]}"


def unseen_by_unittest(job: Job, sides: Sides, edits: Edits) -> Iterator[str]:
    """It passes over a test in pytest's style, and says nothing."""
    programs = (program for each in sides.here.jobs for program in each.programs)
    if "unittest" not in job.programs or "pytest" in programs:
        return
    files = [file for file in edits.change.files if file.endswith(".py") and is_test_module(file)]
    old, new = ("\n".join(map(text, files)) for text in (edits.old_text, edits.text))
    for name in sorted(set(re.findall(BARE_TEST, new)) - set(re.findall(BARE_TEST, old))):
        if len(re.findall(rf"\b{name}\b", new)) == 1:  # a helper or a mixin is used somewhere
            yield f"unittest does not run {name}, which is in no TestCase"
            return


def untested(
    job: Job, result: Result, earlier: Result, found: Comparison, sides: Sides
) -> Iterator[str]:
    """Yield why old failures do not show that the changed code is as good as it was."""
    changed = sides.change.files
    if found.preexisting and all(map(is_output, changed)) and sides.baseline.kind != SAVED:
        yield "no file differs from the baseline, so nothing shows that its failures are old"
    if result.prefix and earlier.whole and not earlier.prefix and not earlier.failures:
        yield f"its tests now import the project only with {result.prefix}"
    source = [file for file in changed if is_code(file) and not is_test_file(file)]
    for failure in found.preexisting if job.runs_tests else ():
        if file := unimported(failure, source):
            yield f"{failure.id} could not import the changed {file}"
            return


def unimported(failure: Failure, files: list[str]) -> str:
    """Return a file that was not found, or that lies in a module whose import failed."""
    modules = [name.replace(".", "/") for name in re.findall(NOT_FOUND, failure.reason)]
    if failure.category == LOAD:
        modules += re.findall(FRAME, failure.excerpt)
    for file in files:
        path = f"/{posixpath.splitext(file)[0]}/"
        if any(f"/{module.removesuffix('/__init__').strip('/')}/" in path for module in modules):
            return file
    return ""


def stale_install(job: Job, result: Result, sides: Sides) -> Iterator[str]:
    if other := next((file for file in result.stale_modules if file in sides.change.files), None):
        yield f"it imported an installed copy of {other}, which lacks the change; reinstall with -e"
    if other or has_own_install(job):
        return
    copies = installed_copies(sides.root, installs_of(sides.site, job), sides.change.files)
    if stale := next((file for file, is_current in copies if not is_current), None):
        yield f"it may test an installed copy of {stale}, which lacks the change; reinstall with -e"


def changed_dependencies(job: Job, sides: Sides) -> str:
    """A copy runs with today's dependencies, unless it installs its own.

    A lockfile that was merely generated is no change.
    """
    if sides.baseline.kind == SAVED or job.makes_environments:
        return ""
    old, new = sides.baseline.configuration, sides.here.configuration
    for file in reconfigured(old, new, [DEPENDENCIES.name], job.project):
        if file in old.get(DEPENDENCIES.name, ()) or "lock" not in posixpath.basename(file):
            return f"dependencies changed in {file}; a saved baseline can tell"
    files = reconfigured(old, new, [ENTRY_POINTS.name], job.project)
    if files and (job.runs_tests or job.is_doctor):
        return f"entry points changed in {files[0]}; a saved baseline can tell"
    return ""
