"""Keep the baseline on its own code, though a Python environment points at the working tree."""

from __future__ import annotations

import json
import os
import shlex
import shutil
from typing import NamedTuple

from _tool_doctor.baseline.checkout import moved
from _tool_doctor.baseline.installs import installed_copies, installs_of
from _tool_doctor.cli import write_text
from _tool_doctor.run.jobs import Job

SITECUSTOMIZE = os.path.join(os.path.dirname(os.path.abspath(__file__)), "sitecustomize.py")
INSTALLERS = ("uv", "poetry", "pdm", "pipenv")
# Stands before each of them, so that no gate in the copy installs into the user's environment
NO_INSTALLS = """#!/bin/sh
case " $1 $2 " in *" install "* | *" sync "* | *" add "*) exit 0 ;; esac
exec {} "$@"
"""
HANDS_OFF = {
    "UV_NO_SYNC": "1",  # or `uv run` points the user's environment at the copy
    "pnpm_config_verify_deps_before_run": "false",
}


class Isolation(NamedTuple):
    root: str
    copy: str
    changed: list[str]
    folder: str  # holds our sitecustomize.py with its facts and notes, and the stand-ins

    def set_up(self, env: dict[str, str], jobs: list[Job]) -> dict[str, str]:
        """Fill the folder, and return the environment for jobs in the copy."""
        self.write_sitecustomize()
        stand_ins = self.write_stand_ins()
        env = {
            name: value if name == "HOME" else moved(value, self.root, self.copy)
            for name, value in env.items()
        }
        env["PATH"] = os.pathsep.join([stand_ins, *os.get_exec_path(env)])
        env["PYTHONPATH"] = os.pathsep.join(filter(None, (self.folder, env.get("PYTHONPATH"))))
        env["MYPY_CACHE_DIR"] = os.path.join(self.folder, "mypy")
        env["CARGO_TARGET_DIR"] = os.path.join(self.copy, "target")  # not one that is shared
        if not any(job.makes_environments for job in jobs):
            env["PIP_DRY_RUN"] = "1"
        return env | HANDS_OFF

    def write_sitecustomize(self) -> None:
        changed = [os.path.join(self.root, file) for file in self.changed]
        facts = {"root": self.root, "copy": self.copy, "changed": changed}
        write_text(os.path.join(self.folder, "facts.json"), json.dumps(facts))
        shutil.copy(SITECUSTOMIZE, self.folder)

    def write_stand_ins(self) -> str:
        folder = os.path.join(self.folder, "bin")
        for name in INSTALLERS:
            if real := shutil.which(name):
                write_text(os.path.join(folder, name), NO_INSTALLS.format(shlex.quote(real)))
                os.chmod(os.path.join(folder, name), 0o755)
        return folder

    def leak(self, job: Job) -> str:
        """Why the job that just ran in the copy may have seen the change."""
        opened = self.take_notes()
        if opened:
            return f"the baseline read the changed {os.path.relpath(opened[0], self.root)}"
        if not job.imports_project:
            return ""
        installs = installs_of(self.root, job.project)
        if opened is None and any(install.editable for install in installs):
            return "the gate resets PYTHONPATH, so the baseline may have imported the changed code"
        if any(is_current for _, is_current in installed_copies(self.root, installs, self.changed)):
            return "the baseline may have imported an installed copy of the changed code"
        return ""

    def take_notes(self) -> list[str] | None:
        """The changed files that Python opened; None if our sitecustomize.py never ran."""
        path = os.path.join(self.folder, "notes")
        if not os.path.exists(path):
            return None
        with open(path, errors="replace") as file:
            notes = file.read()
        os.remove(path)
        return notes.strip().splitlines()
