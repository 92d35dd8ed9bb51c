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
from _tool_doctor.run.execute import Site
from _tool_doctor.run.git import GitError
from _tool_doctor.run.jobs import Job
from _tool_doctor.run.process import scratch_folder
from _tool_doctor.run.python_environment import REFUSAL, is_refused

COPY_ERRORS = (CopyError, GitError, OSError)
SIBLING = r"\.\./(\w[\w.-]*)"  # in a manifest: replace example.com/a => ../a


class Layer(NamedTuple):
    """Files that differ from the commit, and the folder that holds them."""

    folder: str
    state: State


class Copy(NamedTuple):
    site: Site
    isolation: Isolation
    left_out: list[str]  # ignored files and folders that it lacks

    def run(self, job: Job) -> Result:
        return not_run(REFUSAL) if is_refused(job) else self.site.run(job)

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
    site: Site,
    commit: str | None,
    layers: Sequence[Layer],
    is_left_out: Callable[[str], bool] | None = None,
    hidden: Sequence[str] = (),
) -> Iterator[Copy]:
    """Yield a copy of a commit, with each layer on top, and the working tree's ignored files.

    `is_left_out` is asked of each ignored file or folder. `hidden` names the working tree's files
    that the copy's gates must not read.
    """
    site.progress("copying the project")
    with scratch_folder("copy") as scratch:
        root = os.path.join(scratch, "tree", os.path.basename(site.root))
        os.makedirs(root)
        if commit:
            check_out(site.root, commit, root, site)
        for layer in layers:
            overlay(layer.folder, root, layer.state)
        left_out = copy_ignored_files(site, root, is_left_out)
        for name in re.findall(SIBLING, manifest_text(site.root, ".")):
            with suppress(FileExistsError):
                os.symlink(f"{site.root}/../{name}", f"{root}/../{name}")
        isolation = Isolation(site, root, hidden, os.path.join(scratch, "isolation"))
        yield Copy(
            site._replace(root=root, env=isolation.set_up(), is_copy=True), isolation, left_out
        )
