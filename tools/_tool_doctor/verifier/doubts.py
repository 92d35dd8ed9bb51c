"""Judge one gate: its comparison, and all else that stands between it and `clean`."""

from __future__ import annotations

import os
import posixpath
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from typing import NamedTuple

import _tool_doctor.baseline.isolation as _isolation
from _tool_doctor.baseline.before import Before
from _tool_doctor.baseline.record import Baseline
from _tool_doctor.discover.tree import read_text
from _tool_doctor.readers.result import READERS, Result, not_run
from _tool_doctor.run.changes import TEST_FILE, Change, git
from _tool_doctor.run.configuration import DEPENDENCIES, Settings, bearing_on
from _tool_doctor.run.jobs import Job, Survey
from _tool_doctor.verifier.compare import Comparison, Edits, compare, distrusted

# it.only(, describe.skip(, test.fails(, //go:build
SWITCH = r"(?:(?<=\bit)|(?<=\btest)|(?<=\bdescribe))\.(?:only|skip|failing|fails)\b|//go:build"


class Sides(NamedTuple):
    """All that is known of a change, apart from what its gates say now."""

    root: str
    before: Before
    here: Survey
    change: Change


def edits_in(root: str, folder: str, change: Change, commit: str | None) -> Edits:
    @cache
    def text(file: str) -> str:
        with suppress(OSError, ValueError):
            return read_text(os.path.join(root, folder, file))
        return ""

    @cache
    def old_text(file: str) -> str:
        path = posixpath.normpath(f"{folder}/{file}")
        return (commit and git(root, "cat-file", "blob", f"{commit}:{path}")) or ""

    files = [posixpath.relpath(file, folder) for file in change.files]
    deleted = {posixpath.relpath(file, folder) for file in change.deleted}
    return Edits(Change(files, deleted, []), text, old_text)


def reconfigured(tools: list[str], folder: str, old: Settings, new: Settings) -> list[str]:
    was, now = bearing_on(old, tools, folder), bearing_on(new, tools, folder)
    return sorted(path for path in {*was, *now} if was.get(path) != now.get(path))


def tools_behind(job: Job, result: Result, settings: Settings) -> list[str]:
    """A wrapper that cannot be followed may run any tool."""
    opaque = not any(step.kind for step in job.steps) or job.makes_environments
    if not opaque or job.name == "build":
        return job.tools + result.finished
    return [*job.tools, *result.finished, *READERS, *settings.keys() - {DEPENDENCIES}]


def earlier_result(job: Job, baseline: Baseline) -> Result:
    if job.key in baseline.results:
        return baseline.results[job.key]
    if job.name == "test" and baseline.gates and job.key not in baseline.gates:
        return Result(0, [], None, 0, [], [], [], True, "")  # a project's first tests
    return not_run("it has no result for this gate")


def changes_to(
    job: Job, result: Result, baseline: Baseline, here: Survey, edits: Edits
) -> Iterator[str]:
    """Why a gate may no longer ask what it asked at the baseline."""
    if job.key not in baseline.gates:
        return
    if baseline.gates[job.key] != job.definition:
        yield "what the gate runs has changed"
    tools = tools_behind(job, result, here.settings | baseline.settings)
    if files := reconfigured(tools, job.project, baseline.settings, here.settings):
        yield f"its configuration changed in {', '.join(files)}"
    # A script in another language may be the tests themselves, which ordinary work adds to.
    was_red = earlier_result(job, baseline).exit != 0
    for script in job.scripts & set(edits.change.files):
        if was_red or posixpath.splitext(script)[1] in ("", ".sh", ".bash"):
            yield f"the gate's own script changed: {script}"


def switched_off(root: str, job: Job, baseline: Baseline, edits: Edits) -> Iterator[str]:
    """Ways to stop a check that leave no trace in its output."""
    for file in edits.change.files if job.tests and baseline.commit else ():
        now = re.findall(SWITCH, edits.text(file)) if re.search(TEST_FILE, file) else []
        old = edits.old_text(file) if now else ""
        if len(now) > len(re.findall(SWITCH, old)) and (old or ".only" in now):
            yield f"{now[-1]} was added in {file}"
    if "ruff check" in job.tools and any(f.endswith(".gitignore") for f in edits.change.files):
        hidden = git(root, "ls-files", "--cached", "--ignored", "--exclude-standard") or ""
        if found := re.search(r"(?m)^.*\.py$", hidden):
            yield f"ruff does not check {found[0]}, which is tracked but ignored"


def blind_spots(
    root: str, job: Job, earlier: Result, baseline: Baseline, change: Change
) -> Iterator[str]:
    """Why passing tests may prove less than they seem to."""
    uncounted = earlier.exit is None or (not earlier.ran and earlier.passed is None)
    if uncounted and job.key in baseline.gates:
        yield f"the baseline's tests could not be counted: {'; '.join(earlier.doubts)}"
    if stale := stale_install(root, job, change):
        yield f"it may test an installed copy of {stale}, which lacks the change; reinstall with -e"


def upgrade(job: Job, baseline: Baseline, here: Survey) -> str:
    """A copy runs with today's dependencies. A lockfile that was merely generated is no change."""
    known = baseline.settings.get(DEPENDENCIES, {})
    files = reconfigured([DEPENDENCIES], job.project, baseline.settings, here.settings)
    files = [file for file in files if file in known or "lock" not in posixpath.basename(file)]
    if not files or baseline.kind == "saved":
        return ""
    return f"dependencies changed in {files[0]}; a saved baseline can tell"


def judge(job: Job, result: Result, sides: Sides) -> Comparison:
    root, before, here, change = sides
    baseline, edits = before.baseline, edits_in(root, job.project, change, before.baseline.commit)
    earlier = earlier_result(job, baseline)
    found = compare(earlier, result, edits)
    by_exit_code = found.new and not result.failures
    doubts = ([] if by_exit_code else result.doubts) + found.doubts
    eased = [
        *changes_to(job, result, baseline, here, edits),
        *switched_off(root, job, baseline, edits),
    ]
    doubts += eased
    doubts += blind_spots(root, job, earlier, baseline, change) if job.tests and result.ran else ()
    # What failed only for want of a file in the copy was never broken.
    lacked = [posixpath.basename(path) for path in before.left_out]
    fixed = [each for each in found.fixed if not any(name in each.reason for name in lacked)]
    silenced = {posixpath.relpath(file, job.project) for file in change.silenced}
    fixed = [each for each in fixed if not eased and each.file not in silenced]
    leak = before.leaks.get(job.key) or upgrade(job, baseline, here)
    return distrusted(found._replace(doubts=doubts, fixed=fixed), leak)


def stale_install(root: str, job: Job, change: Change) -> str | None:
    if not any(file.endswith(".py") for file in change.files) or job.makes_environments:
        return None
    copies = _isolation.installed_copies(
        root, _isolation.installs_of(root, job.project), change.files
    )
    return next((file for file, up_to_date in copies if not up_to_date), None)
