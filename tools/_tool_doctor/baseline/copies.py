"""Make a temporary copy of some version of the project, in which its gates can run."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import NamedTuple

from _tool_doctor.baseline.checkout import CopyError, check_out
from _tool_doctor.baseline.ignored_files import copy_ignored_files, is_build_output
from _tool_doctor.baseline.isolation import Isolation
from _tool_doctor.baseline.snapshot import overlay
from _tool_doctor.paths import holds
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

    def run(self, job: Job) -> Result:
        """Run a job in the copy, unless it would install into the user's environment."""
        return not_run(WOULD_INSTALL) if would_install_outside(job) else self.executor.run(job)

    def builds_needed(self, jobs: list[Job], keys: Collection[str]) -> list[Job]:
        """Return the builds that other gates may need: those named, or whose output is left out."""
        outputs = list(filter(is_build_output, self.left_out))
        return [
            job
            for job in jobs
            if job.name == "build"
            and (job.key in keys or any(holds(job.project, path) for path in outputs))
        ]


@contextmanager
def copy_of(
    executor: Executor,
    commit: str | None,
    layers: Sequence[Layer],
    is_left_out: Callable[[str], bool] | None = None,
    hidden: Sequence[str] = (),
) -> Iterator[Copy]:
    """Yield a copy of a commit, with each layer on top, and the working tree's ignored files.

    `is_left_out` is asked of each ignored file or folder. `hidden` names the working tree's files
    that the copy's gates must not read.
    """
    executor.progress("copying the project")
    with scratch_folder("copy") as scratch:
        root = os.path.join(scratch, "tree", os.path.basename(executor.root))
        os.makedirs(root)
        if commit:
            check_out(executor.root, commit, root, executor)
        for layer in layers:
            overlay(layer.folder, root, layer.state)
        left_out = copy_ignored_files(executor, root, is_left_out)
        for name in re.findall(SIBLING, manifest_text(executor.root, ".")):
            with suppress(FileExistsError):
                os.symlink(f"{executor.root}/../{name}", f"{root}/../{name}")
        isolation = Isolation(executor, root, hidden, os.path.join(scratch, "isolation"))
        yield Copy(
            executor._replace(root=root, env=isolation.set_up(), is_copy=True), isolation, left_out
        )
