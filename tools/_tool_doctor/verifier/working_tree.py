"""Run the gates on the changed code, and lose none of the user's work.

A build runs in a copy. Other gates run in the user's tree, beside a backup of its uncommitted
files, unless they need what the build made: then they run in its copy too.
"""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import ExitStack, suppress

from _tool_doctor.baseline.backup import Backup, differs
from _tool_doctor.baseline.copies import COPY_ERRORS, Copy, Layer, copy_of
from _tool_doctor.baseline.ignored_files import ignored_paths, is_build_output, is_rebuilt
from _tool_doctor.baseline.snapshot import overlay
from _tool_doctor.cli import flush_and_report, printable
from _tool_doctor.discover.project import CHECKS
from _tool_doctor.paths import holds, is_code, walk_source
from _tool_doctor.readers.failures import LOAD
from _tool_doctor.readers.result import Result, not_run
from _tool_doctor.run.changes import State, state_of
from _tool_doctor.run.execute import Executor
from _tool_doctor.run.jobs import Inventory, Job
from _tool_doctor.verifier.wording import markdown_code, names_for_claim


class WorkingTree(ExitStack):
    """Runs jobs on the changed code, and guards the user's files meanwhile.

    Use it as a context manager: the copy that builds run in lasts until the block ends.
    """

    def __init__(
        self, executor: Executor, inventory: Inventory, commit: str | None, state: State
    ) -> None:
        super().__init__()
        self.executor, self.inventory, self.commit, self.state = executor, inventory, commit, state
        self.ignored = ignored_paths(executor.root)
        self.copy: Copy | None = None
        self.built: list[str] = []  # the files that builds wrote there, and that this tree lacks
        self.is_stale = False  # whether this tree has another version of one of them
        self.in_copy: set[str] = set()  # the keys of the jobs that run there
        self.builds_needed: list[str] = []  # the keys of the builds that other gates needed
        self.changed: list[str] = []  # the files that changed while gates other than builds ran
        self.notices: list[str] = []  # sentences about the user's files

    def run_all(self, jobs: list[Job]) -> dict[str, Result]:
        """Run the jobs and return each result by its key. Any builds run before the first test.

        Files that changed meanwhile are added to `changed`.
        """
        possible = filter(is_built_in_a_copy, self.inventory.jobs)
        builds = [build for build in possible if self.is_wanted(build, jobs)]
        results: dict[str, Result] = {}
        follows_build = False
        for job in jobs:
            follows_build |= job in builds
            if follows_build or job.name not in CHECKS:
                pending = [build for build in builds if build.key not in results]
                results |= {build.key: self.build(build) for build in pending}
            if job not in builds:
                results[job.key] = self.run_beside(builds, job, follows_build)
        now = state_of(self.executor.root, self.commit)
        known = {*self.inventory.files, *(path for path in now if path.endswith(".snap"))}
        self.changed += sorted(path for path in known if now.get(path) != self.state.get(path))
        return results

    def run_beside(self, builds: list[Job], job: Job, follows_build: bool) -> Result:
        """Run a job in the user's tree, or in the builds' copy if it needs what they made."""
        needs_copy = follows_build or (self.is_stale and job.name not in CHECKS)
        if not (self.copy and needs_copy):
            result = self.run(job)
            if not (self.built and may_lack_output(job, result)):
                return result
        self.in_copy.add(job.key)
        if job.runs_tests or job.gate.line:
            self.builds_needed = [build.key for build in builds]
        return self.run(job)

    def is_wanted(self, build: Job, jobs: list[Job]) -> bool:
        """Return whether a build was asked for, or tests might run on its old output."""
        outputs = filter(is_build_output, self.ignored)
        has_output = any(holds(build.project, path) for path in outputs)
        is_tested = any(job.runs_tests and job.project == build.project for job in jobs)
        return build in jobs or (has_output and is_tested)

    def run(self, job: Job, *doctor_flags: str, label: str = "") -> Result:
        """Run a job in the user's tree or in the builds' copy, and put back any file that it
        harmed.

        What was put back is told in `notices`.
        """
        executor = self.copy.executor if self.copy and job.key in self.in_copy else self.executor
        backup = Backup(self.executor.root, self.state, self.ignored, self.executor.logs)
        started = os.path.getmtime(backup.folder)  # by the clock that stamps files
        try:
            result = executor._replace(label=label).run(job, *doctor_flags)
            by_others = self.edited_by_others(job, backup)
        except BaseException:  # there will be no report to say what was put back
            self.restore(job, backup, [])
            flush_and_report("".join(f"{printable(notice)}\n" for notice in self.notices))
            raise
        self.restore(job, backup, by_others)
        if executor.is_copy:
            self.note_writes(job, executor.root, started)
        return result

    # ---- The build's copy ------------------------------------------------------------------------

    def build(self, job: Job) -> Result:
        """Run a build in a copy of the working tree, making that copy first if need be."""
        if not self.copy:
            layers = [Layer(self.executor.root, self.state)]
            try:
                self.copy = self.enter_context(copy_of(self.executor, self.commit, layers))
            except COPY_ERRORS as error:
                return not_run(f"the working tree could not be copied: {error}")
        self.in_copy.add(job.key)
        return self.run(job)

    def note_writes(self, job: Job, copy: str, since: float) -> None:
        """Record the files that a job wrote in the copy.

        After a build, restore the user's edits there.
        """
        root = self.executor.root
        written = list(written_in(copy, root, since))
        if not is_built_in_a_copy(job):
            self.changed += [file for file in written if file in self.inventory.files]
            return
        edits = {path: mark for path, mark in self.state.items() if not is_rebuilt(path)}
        undone = [path for path in edits if not os.path.isdir(f"{root}/{path}")]
        undone = [path for path in undone if differs(f"{root}/{path}", f"{copy}/{path}")]
        overlay(root, copy, {path: edits[path] for path in undone})
        self.built += [file for file in written if file not in edits and not file.endswith(".log")]
        self.is_stale = any(os.path.lexists(f"{root}/{file}") for file in self.built)
        if rewritten := names_for_claim(
            sorted({*undone, *set(written).intersection(self.inventory.files)})
        ):
            self.notices.append(
                f"{markdown_code(job.command)} ran in a copy, where it changed: {rewritten}."
            )

    # ---- The user's files ------------------------------------------------------------------------

    def edited_by_others(self, job: Job, backup: Backup) -> list[str]:
        """Return the overwritten files that someone else must have saved while a job ran.

        If any file was overwritten, the job is run again in a copy to see which it leaves alone.
        """
        if not (suspects := backup.overwritten()):
            return []
        layers = [Layer(backup.folder, backup.state)]
        with suppress(*COPY_ERRORS), copy_of(self.executor, self.commit, layers) as copy:
            copy.executor._replace(label="replay").run(job)
            if copy.executor.seconds_left() > 0:
                after, before = copy.executor.root, backup.folder
                return [p for p in suspects if not differs(f"{after}/{p}", f"{before}/{p}")]
        return []

    def restore(self, job: Job, backup: Backup, by_others: list[str]) -> None:
        """Put back the files that a job removed or overwrote, but for those edited `by_others`.

        The backup is then discarded, and sentences about it all are added to `notices`.
        """
        overwritten = backup.overwritten()
        harmed = [path for path in backup.removed() + overwritten if path not in by_others]
        kept = list(filter(backup.has, harmed))
        for path in kept:
            backup.put_back(path)
        for path in by_others:
            backup.set_aside(path)
        backup.discard()
        self.changed += (path for path in harmed if path in self.state and is_code(path))
        command = markdown_code(job.command)
        if kept:
            self.notices.append(
                f"Put back, as {command} changed or removed them: {names_for_claim(kept)}."
            )
        if lost := names_for_claim(path for path in harmed if path not in kept):
            self.notices.append(f"Changed or removed by {command}, and not put back: {lost}.")
        if by_others:
            self.notices.append(
                f"Edited while {command} ran, and left so: {names_for_claim(by_others)}."
            )
        if os.path.isdir(backup.other_versions):
            self.notices.append(
                f"The other version of each is in {markdown_code(backup.other_versions)}."
            )


def is_built_in_a_copy(job: Job) -> bool:
    """Return whether a job is a build that runs in a copy. A bare `cargo build` does not."""
    is_harmless = all(step.program.builds_apart and not step.via for step in job.steps)
    return job.name == "build" and not is_harmless


def may_lack_output(job: Job, result: Result) -> bool:
    """Return whether tests failed as they would in a project that was never built."""
    did_not_load = result.is_red_unread or any(each.category == LOAD for each in result.failures)
    return job.runs_tests and did_not_load


def written_in(copy: str, root: str, since: float) -> Iterator[str]:
    """Yield the files that were written in a copy, and are not the same in the working tree."""
    for file in walk_source(copy):
        is_written = os.lstat(f"{copy}/{file}").st_mtime >= since
        if is_written and differs(f"{copy}/{file}", f"{root}/{file}"):
            yield file
