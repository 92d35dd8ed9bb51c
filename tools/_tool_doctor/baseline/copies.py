"""Make a temporary copy of some version of the project, in which its gates can run."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import NamedTuple

from _tool_doctor.baseline.checkout import CopyError, check_out
from _tool_doctor.baseline.ignored_files import (
    copy_for_build,
    copy_ignored_files,
    copy_what_can_be_read,
    is_build_output,
    may_hold_change,
)
from _tool_doctor.baseline.isolation import Isolation
from _tool_doctor.baseline.snapshot import overlay
from _tool_doctor.paths import holds, is_output
from _tool_doctor.readers.result import Result, not_run
from _tool_doctor.run.affected import manifest_text
from _tool_doctor.run.changes import State
from _tool_doctor.run.execute import Executor
from _tool_doctor.run.git import GitError
from _tool_doctor.run.jobs import Job
from _tool_doctor.run.process import scratch_folder
from _tool_doctor.run.python_environment import WOULD_INSTALL, would_install_outside

COPY_ERRORS = (CopyError, GitError, OSError)
SIBLING = r"\.\./(\w[\w.-]*)"  # in a manifest: replace example.com/a => ../a


class Layer(NamedTuple):
    """Files that differ from the commit, and the folder that holds them."""

    folder: str
    state: State


class Copy(NamedTuple):
    """A temporary copy of some version of the project, with an Executor for it."""

    executor: Executor
    isolation: Isolation
    left_out: list[str]  # ignored files and folders that it lacks
    deferred: list[str]  # Python environments and CMake folders, to be copied before a build

    def run(self, job: Job, *doctor_flags: str, label: str = "") -> Result:
        """Run a job in the copy and return its Result, unless it would install outside the copy.

        A build may write into the `deferred` folders, so it is first given a real copy of each.
        """
        if would_install_outside(job):
            return not_run(WOULD_INSTALL)
        try:
            while job.name == "build" and self.deferred:
                copy_for_build(self.isolation.executor, self.executor.root, self.deferred[-1])
                self.deferred.pop()
        except COPY_ERRORS as error:
            return not_run(f"what it needs could not be copied: {error}")
        return self.executor._replace(label=label or self.executor.label).run(job, *doctor_flags)

    def run_after_builds(
        self, jobs: list[Job], known: list[Job], builds: Collection[str]
    ) -> tuple[dict[str, Result], dict[str, str]]:
        """Run jobs, and return by key each one's Result, and why it may have seen the change.

        The builds among `known` run first, if `builds` names them or their output was left out.
        """
        outputs = list(filter(is_build_output, self.left_out))
        needed = [
            job
            for job in known
            if job.name == "build"
            and (job.key in builds or any(holds(job.project, path) for path in outputs))
        ]
        results, leaks = {}, {}
        for job in needed + [job for job in jobs if job not in needed]:
            results[job.key] = result = self.run(job)
            leaks[job.key] = self.isolation.leak(job, result)
        return results, leaks

    def failures_for_lack_of_files(
        self, jobs: list[Job], results: dict[str, Result]
    ) -> dict[str, str]:
        """Return, by key, a reason for each job that may fail only for lack of an ignored file.

        If any job failed, the files that were left out are added to the copy, and it is run again.
        Build output, and what the gates write themselves, are not added.
        """
        source, root = self.isolation.executor, self.executor.root
        made = (is_build_output, is_output, lambda path: os.path.lexists(f"{root}/{path}"))
        lacking = [path for path in self.left_out if not any(test(path) for test in made)]
        failed = [job for job in jobs if lacking and results[job.key].failures]
        for path in lacking if failed else ():
            copy_what_can_be_read(f"{source.root}/{path}", f"{root}/{path}", source)
        reasons = {}
        for job in failed:
            again = {each.id for each in self.run(job, label="baseline-again").failures}
            if any(each.id not in again for each in results[job.key].failures):
                reasons[job.key] = f"it lacked {lacking[0]}, which is newer than the change"
        return reasons


@contextmanager
def copy_of(
    executor: Executor,
    commit: str | None,
    layers: Sequence[Layer],
    hidden: Sequence[str] = (),
    since: float = 0,
) -> Iterator[Copy]:
    """Yield a copy of a commit, with each layer on top, and the working tree's ignored files.

    `hidden` names the working tree's files that the copy's gates must not read. Ignored files that
    may have been made from those are left out; `since` is the baseline's time.
    """
    executor.progress("copying the project")
    with executor.guard(), scratch_folder("copy") as scratch:
        root = os.path.join(scratch, "tree", os.path.basename(executor.root))
        os.makedirs(root)
        if commit:
            check_out(executor.root, commit, root, executor)
        for layer in layers:
            overlay(layer.folder, root, layer.state)
        is_left_out = may_hold_change(executor.root, hidden, since) if hidden else None
        left_out, deferred = copy_ignored_files(executor, root, is_left_out)
        for name in re.findall(SIBLING, manifest_text(executor.root, ".")):
            with suppress(FileExistsError):
                os.symlink(f"{executor.root}/../{name}", f"{root}/../{name}")
        isolation = Isolation(executor, root, hidden, os.path.join(scratch, "isolation"))
        inside = executor._replace(root=root, env=isolation.set_up(), is_copy=True)
        yield Copy(inside, isolation, left_out, deferred)
