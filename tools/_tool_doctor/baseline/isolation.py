"""Keep the baseline on its own code, though a Python environment points at the working tree."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import NamedTuple

from _tool_doctor.baseline.ignored_files import replace_folder
from _tool_doctor.baseline.installs import has_own_install, installed_copies, installs_of
from _tool_doctor.readers.result import Result
from _tool_doctor.run.execute import Executor
from _tool_doctor.run.jobs import Job
from _tool_doctor.run.python_environment import write_sitecustomize

SITECUSTOMIZE = os.path.join(os.path.dirname(os.path.abspath(__file__)), "sitecustomize.py")


class Isolation(NamedTuple):
    """Points the Pythons of a copy's gates at that copy, and tells if they saw the change."""

    executor: Executor  # the working tree
    copy: str
    changed: Sequence[str]
    folder: str  # holds our sitecustomize.py, and what it reports

    @property
    def root(self) -> str:
        """The working tree's folder."""
        return self.executor.root

    def set_up(self) -> dict[str, str]:
        """Write our sitecustomize.py, and return the environment for jobs in the copy."""
        changed = (os.path.join(self.root, file) for file in self.changed)
        write_sitecustomize(self.folder, SITECUSTOMIZE, [self.root, self.copy, *changed])
        env = {
            name: value if name == "HOME" else replace_folder(value, self.root, self.copy)
            for name, value in self.executor.env.items()
        }
        env["PYTHONPATH"] = os.pathsep.join(filter(None, (self.folder, env.get("PYTHONPATH"))))
        env["MYPY_CACHE_DIR"] = os.path.join(self.folder, "mypy")
        env["CARGO_TARGET_DIR"] = os.path.join(self.copy, "target")  # not one that is shared
        env["pnpm_config_verify_deps_before_run"] = "false"
        return env

    def leak(self, job: Job, result: Result) -> str:
        """Return why the job that just ran in the copy may have seen the change, or else ""."""
        opened = self.take_notes()
        if opened:
            return f"the baseline read the changed {os.path.relpath(opened[0], self.root)}"
        if stale := next((file for file in result.stale_modules if file in self.changed), None):
            return f"the baseline imported an installed copy of {stale}"
        if not job.imports_project or has_own_install(job):
            return ""
        installs = installs_of(self.executor, job)
        if opened is None and any(install.editable for install in installs):
            return "the gate resets PYTHONPATH, so the baseline may have imported the changed code"
        if any(is_current for _, is_current in installed_copies(self.root, installs, self.changed)):
            return "the baseline may have imported an installed copy of the changed code"
        return ""

    def take_notes(self) -> list[str] | None:
        """Return the changed files that Python opened, and clear that record for the next job.

        Return None if our sitecustomize.py never ran.
        """
        path = os.path.join(self.folder, "report")
        if not os.path.exists(path):
            return None
        with open(path, errors="replace") as file:
            notes = file.read()
        os.remove(path)
        return notes.strip().splitlines()
