"""Run gates in one tree, in an environment that keeps their output readable."""

from __future__ import annotations

import glob
import os
import re
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import _tool_doctor.run.process as _process
from _tool_doctor.cli import write_text
from _tool_doctor.readers.result import Result, read, tidy
from _tool_doctor.run.changes import digest, outside_git
from _tool_doctor.run.jobs import Job

# FORCE_COLOR, CLICOLOR_FORCE, PY_COLORS; and what makes a runner report to a CI or to a parent
DISTURBING = r"(FORCE_|CLI|TERM_)COLOR|_COLORS$|^(GITHUB_ACTIONS|NODE_TEST_CONTEXT|MAKEFLAGS)$"
ALWAYS = {
    "NO_COLOR": "1",
    "PYTHONDONTWRITEBYTECODE": "1",
    "MYPY_FORCE_TERMINAL_WIDTH": "10000",  # or `pretty` wraps half a reason out of sight
    "npm_config_yes": "false",  # or npx would download a missing tool
}
FOR_TESTS = {"CI": "true"}  # whole reasons from pytest; no watching, and no snapshots written
APPENDED = {"PYTEST_ADDOPTS": "-rfEsxXp --continue-on-collection-errors", "GOFLAGS": "-v"}


class Limits(NamedTuple):
    timeout: float  # seconds for each gate
    end: float  # on the monotonic clock, for everything

    def seconds(self) -> float:
        return min(self.timeout, self.end - time.monotonic())


class Site(NamedTuple):
    """Where gates run: the working tree, or a copy of the baseline."""

    root: str
    env: dict[str, str]
    logs: str
    limits: Limits
    progress: Callable[[str], None]
    label: str = ""  # "baseline" or "again"

    def log(self, job: Job) -> str:
        folder = "" if job.project == "." else job.project.replace("/", "_")
        return os.path.join(
            self.logs, "-".join(filter(None, (folder, job.name, self.label))) + ".log"
        )

    def run(self, job: Job) -> Result:
        folder = os.path.normpath(os.path.join(self.root, job.project))
        self.progress(" ".join(filter(None, (job.command, self.label and f"({self.label})"))))
        env = job_environment(job, folder, self)
        ended = _process.run(["/bin/sh", "-c", job.command], folder, env, self.limits.seconds())
        write_text(self.log(job), ended.output)
        text = tidy(ended.output, [folder, self.root])
        if (temp := env.get("TMPDIR", "").rstrip("/")) not in ("", "/tmp"):
            text = text.replace(f"{temp}/", "/tmp/")
        return read(ended, text, job.tools, job.fails_fast)


def environment() -> dict[str, str]:
    kept = {name: value for name, value in outside_git().items() if not re.search(DISTURBING, name)}
    return {"PYTHONHASHSEED": "0"} | kept | ALWAYS  # so that a set prints alike on both sides


def job_environment(job: Job, folder: str, site: Site) -> dict[str, str]:
    env = {**site.env, "PWD": folder}
    if job.tests:
        env |= FOR_TESTS | {
            name: f"{env.get(name, '')} {more}".strip() for name, more in APPENDED.items()
        }
    if "VIRTUAL_ENV" not in env and (venv := own_venv(folder, site.root)):
        env["PATH"] = os.pathsep.join([os.path.join(venv, "bin"), *os.get_exec_path(env)])
    return env


def own_venv(*folders: str) -> str | None:
    paths = (os.path.join(folder, name) for folder in folders for name in (".venv", "venv"))
    return next((path for path in paths if os.path.isfile(f"{path}/pyvenv.cfg")), None)


def log_folder(root: str) -> str:
    """A private folder for this repository's logs, which each run replaces."""
    path = os.path.join(tempfile.gettempdir(), f"tool-doctor-logs-{digest(root)[:8]}")
    with suppress(FileExistsError):
        os.mkdir(path, 0o700)
    found = os.lstat(path)
    ours = found.st_uid == os.getuid() and found.st_mode & 0o170077 == 0o40000
    return path if ours else tempfile.mkdtemp(prefix="tool-doctor-logs-")


def drop_stale_bytecode(root: str, files: list[str]) -> None:
    """Python trusts bytecode after an edit that kept the size, within the same second."""
    for path in (os.path.join(root, file) for file in files if file.endswith(".py")):
        folder, name = map(glob.escape, os.path.split(path))
        for cached in glob.glob(f"{folder}/__pycache__/{name[:-3]}.*.pyc"):
            with suppress(OSError):
                if 0 <= os.path.getmtime(path) - os.path.getmtime(cached) < 1:
                    os.remove(cached)
