"""Run the gates on the changed code, and lose none of the user's work.

A build runs in a copy. Other gates run in the user's tree, beside a backup of its uncommitted
files. But where the project has build output, its tests run in the build's copy too.
"""

from __future__ import annotations

import os
import time
from contextlib import ExitStack

from _tool_doctor.baseline.backup import differs
from _tool_doctor.baseline.copies import COPY_ERRORS, Copy, Layer, copy_of
from _tool_doctor.baseline.ignored_files import is_build_output, is_cache, is_newer, is_rebuilt
from _tool_doctor.baseline.snapshot import overlay
from _tool_doctor.discover.project import CHECKS
from _tool_doctor.paths import holds, is_code, walk_source
from _tool_doctor.readers.result import Result, not_run
from _tool_doctor.run.changes import State, state_of
from _tool_doctor.run.execute import Executor
from _tool_doctor.run.jobs import Inventory, Job
from _tool_doctor.verifier.file_guard import FileGuard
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
        self.guard = FileGuard(executor, commit, state)
        outputs = filter(is_build_output, self.guard.ignored)
        # The build output that git ignores here, and then whatever builds write in the copy
        self.outputs = [path for path in outputs if not is_cache(executor.root, path)]
        self.copy: Copy | None = None
        self.in_copy: set[str] = set()  # the keys of the jobs that run there
        self.builds_needed: list[str] = []  # the keys of the builds that other gates needed
        self.changed: list[str] = []  # the files that changed while gates other than builds ran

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
            if job in builds:
                continue
            if self.copy and (follows_build or (self.outputs and job.name not in CHECKS)):
                self.in_copy.add(job.key)
                if job.runs_tests or job.gate.line:
                    self.builds_needed = [build.key for build in builds]
            results[job.key] = self.run(job)
            for build in builds if job.name == "test" else ():
                if build not in jobs and results[build.key].exit != 0:  # which nothing else shows
                    results[job.key].doubts.append(f"it needs {build.command}, which failed")
        now = state_of(self.executor.root, self.commit)
        known = {*self.inventory.files, *(path for path in now if path.endswith(".snap"))}
        self.changed += sorted(path for path in known if now.get(path) != self.state.get(path))
        self.changed += filter(is_code, self.state.keys() & self.guard.touched)
        return results

    def is_wanted(self, build: Job, jobs: list[Job]) -> bool:
        """Return whether a build was asked for, or tests might run on its old output."""
        has_output = any(holds(build.project, path) for path in self.outputs)
        is_tested = any(job.runs_tests and job.project == build.project for job in jobs)
        return build in jobs or (has_output and is_tested)

    def run(self, job: Job, *doctor_flags: str, label: str = "") -> Result:
        """Run a job in the user's tree or in the builds' copy, and return its Result.

        Any file that it harmed is put back, which the guard's notices then tell.
        """
        if not self.copy or job.key not in self.in_copy:
            with self.guard.watching(job):
                return self.executor._replace(label=label).run(job, *doctor_flags)
        copy = self.copy.executor.root
        before = change_times(copy)
        with self.guard.watching():
            result = self.copy.run(job, *doctor_flags, label=label)
        self.note_writes(job, copy, [file for file, _ in change_times(copy) - before])
        return result

    def build(self, job: Job) -> Result:
        """Run a build in a copy of the working tree, made first if need be. Return its Result."""
        if not self.copy:
            layers = [Layer(self.executor.root, self.state)]
            try:
                self.copy = self.enter_context(copy_of(self.executor, self.commit, layers))
            except COPY_ERRORS as error:
                return not_run(f"the working tree could not be copied: {error}")
        self.in_copy.add(job.key)
        copy, deferred, started = self.copy.executor.root, [*self.copy.deferred], time.time()
        result = self.run(job)
        self.outputs += (path for path in deferred if is_newer(f"{copy}/{path}", started))
        return result

    def note_writes(self, job: Job, copy: str, written: list[str]) -> None:
        """Record the files that a job wrote in the copy. After a build, restore the edits there."""
        root = self.executor.root
        source = set(written).intersection(self.inventory.files)
        rewritten = {file for file in source if differs(f"{root}/{file}", f"{copy}/{file}")}
        if not is_built_in_a_copy(job):
            self.changed += sorted(rewritten)
            return
        removed = (path for path in self.state if not os.path.lexists(f"{copy}/{path}"))
        undone = {
            path: self.state[path]
            for path in self.state.keys() & {*written, *removed}
            if not is_rebuilt(path) and differs(f"{root}/{path}", f"{copy}/{path}")
        }
        overlay(root, copy, undone)
        self.outputs += (
            file for file in written if file not in undone and not file.endswith(".log")
        )
        if names := names_for_claim(sorted(rewritten.union(undone))):
            self.guard.notices.append(
                f"{markdown_code(job.command)} ran in a copy, where it changed: {names}."
            )


def is_built_in_a_copy(job: Job) -> bool:
    """Return whether a job is a build that runs in a copy. A bare `cargo build` does not."""
    is_harmless = all(step.program.builds_apart and not step.via for step in job.steps)
    return job.name == "build" and not is_harmless


def change_times(root: str) -> set[tuple[str, int]]:
    """Return each file in a tree that may be source or build output, with when it last changed."""
    return {(file, os.lstat(f"{root}/{file}").st_ctime_ns) for file in walk_source(root)}
