"""Run jobs in one tree, in the environment that the user's own terminal would give them."""

from __future__ import annotations

import glob
import math
import os
import re
import shlex
import shutil
import stat
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import partial
from typing import NamedTuple

from _tool_doctor.cli import ToolError, write_text
from _tool_doctor.discover.doctor_gate import INSTALLED_DOCTOR, is_doctor
from _tool_doctor.readers.result import Result, read_result
from _tool_doctor.readers.scan import tidy
from _tool_doctor.run.changes import digest, line_checksums
from _tool_doctor.run.git import outside_git
from _tool_doctor.run.jobs import Job
from _tool_doctor.run.leftovers import without_leftovers
from _tool_doctor.run.process import run_process, scratch_folder
from _tool_doctor.run.python_environment import (
    NAMES_ITS_VENV,
    PythonSetup,
    first_on_path,
    has_uv_venv,
    managers_venv,
    own_venv,
    with_environment_flag,
    would_sync,
)
from _tool_doctor.run.reports import Reports
from _tool_doctor.shell.catalog import PROGRAMS

TIMEOUT = 600.0  # seconds for each gate
WIND_DOWN = 0.1  # the part of a deadline that is kept for stopping a gate and removing the copy
ALWAYS = {
    "PYTHONDONTWRITEBYTECODE": "1",
    "MYPY_FORCE_TERMINAL_WIDTH": "10000",  # or `pretty` wraps half a reason out of sight
    "npm_config_yes": "false",  # or npx would download a missing tool
}
SEEDS = {"PYTHONHASHSEED": "0", "TOX_HASH_SEED": "1"}  # so that a set prints alike on both sides

# Where the doctor of this release lies, from this folder: as a script, and once installed
OWN_DOCTOR = ("../../../doctor.py", "../../tool_doctor/doctor.py")

# A user's terminal has none of these. By the first, a tool knows that it runs inside an agent, and
# words its output otherwise. The last two come from a runner or a make that started us.
NOT_THE_USERS = r"""(?x) AI_AGENT | AGENT | CLAUDECODE | CLAUDE_CODE | CURSOR_AGENT | GEMINI_CLI
    | CODEX_(SANDBOX|THREAD_ID|CI) | COPILOT_CLI | OPENCODE(_CLIENT)? | AUGMENT_AGENT | REPL_ID
    | GOOSE_PROVIDER | JUNIE_(DATA|SHIM_PATH) | NODE_TEST_CONTEXT | MAKEFLAGS"""
MISSING_MODULE = r"No module named '([\w.]+)'"

Progress = Callable[[str], None]


class Executor(NamedTuple):
    """Runs jobs in one tree, which is the working tree or a copy, within the time limits."""

    root: str
    env: dict[str, str]
    logs: str
    timeout: float  # seconds for each job
    end: float  # on the monotonic clock, for everything
    progress: Progress
    label: str = ""  # "baseline" or "again"
    is_copy: bool = False
    venvs: Mapping[str, str | None] = {}  # by project, where its manager keeps its environment
    outdated: Sequence[str] = ()  # the keys of the jobs for which uv would first update it
    guard: Callable[[], AbstractContextManager[object]] = nullcontext  # entered around each copy

    def seconds_left(self) -> float:
        """Return the time that is left for everything."""
        return self.end - time.monotonic()

    def log(self, job: Job) -> str:
        """Return the path of a job's log file."""
        folder = "" if job.project == "." else job.project.replace("/", "_")
        name = "-".join(filter(None, (folder, job.title, self.label)))
        return os.path.join(self.logs, f"{name}.log")

    def folder_of(self, job: Job) -> str:
        """Return the full path of a job's project in this tree."""
        return os.path.normpath(os.path.join(self.root, job.project))

    def with_venvs(self, jobs: list[Job]) -> Executor:
        """Return a copy that knows where each job's Python environment is, and if it is stale.

        It learns that by asking the job's package manager.
        """
        managed = {job.project: job for job in jobs if job.manager in NAMES_ITS_VENV}
        venvs = {
            path: managers_venv(job.manager, self.env_in(job)) for path, job in managed.items()
        }
        outdated = [job.key for job in jobs if would_sync(job, self.env_in(job), self.root)]
        return self._replace(venvs=venvs, outdated=outdated)

    def env_in(self, job: Job) -> dict[str, str]:
        """Return the variables for a job, with PWD set to its folder."""
        return {**self.env, "PWD": self.folder_of(job)}

    def venv_of(self, job: Job) -> str | None:
        """Return a job's virtual environment: the active one, its manager's, or its own.

        Or None.
        """
        chosen = self.env.get("VIRTUAL_ENV") or self.venvs.get(job.project)
        return chosen or own_venv(self.folder_of(job), self.root)

    def run(self, job: Job, *doctor_flags: str) -> Result:
        """Run a job and return its Result. `doctor_flags` are added if the job is the doctor.

        An inferred runner that cannot import the project is run again with PYTHONPATH set.
        """
        result = self.run_once(job, doctor_flags)
        is_guessed = not job.gate.line and not job.gate.steps[0].via and job.imports_project
        if is_guessed and (path := import_path(self.folder_of(job), result)):
            prefix = f"PYTHONPATH={path}${{PYTHONPATH:+:$PYTHONPATH}}"
            again = self.run_once(job._replace(command=f"{prefix} {job.command}"), doctor_flags)
            return again._replace(prefix=f"PYTHONPATH={path}")
        return result

    def run_once(self, job: Job, doctor_flags: Sequence[str]) -> Result:
        """Run a job's command in a shell, write its log, and return its Result."""
        self.progress(f"{job.command} ({self.label})" if self.label else job.command)
        folder = self.folder_of(job)
        with scratch_folder("run") as scratch, without_leftovers(job, self.root):
            line = (
                doctor_line(job, doctor_flags)
                if job.is_doctor
                else with_environment_flag(job, scratch)
            )
            reports = Reports(job, self.root, scratch)
            env = reports.with_plugin(self.environment_for(job, scratch))
            seconds = min(self.timeout, self.seconds_left())
            ended = run_process(["/bin/sh", "-c", line], folder, env, seconds)
            write_text(self.log(job), ended.output)

            def tidied(text: str) -> str:
                text = tidy(text, [folder, self.root, scratch])
                temporary = env.get("TMPDIR", "").rstrip("/") or "/tmp"
                return text.replace(f"{temporary}/", "/tmp/")  # which the readers mask

            text = tidied(ended.output)
            report_of = partial(reports.parsed_report, output=text, tidy=tidied)
            result = read_result(
                ended.exit,
                text,
                job.output_sources,
                job.run_settings,
                cut=ended.cut,
                report_of=report_of,
            )
            lines = line_checksums(folder, result.failures)
            return result._replace(lines=lines, stale_modules=reports.stale_modules())

    def environment_for(self, job: Job, scratch: str) -> dict[str, str]:
        """Return a job's variables: its Python environment, and flags that list every test.

        This may write helper scripts, or make a temporary environment, in `scratch`.
        """
        env = self.env_in(job)
        if job.runs_tests:
            for program in PROGRAMS.values():  # any of them may be behind a wrapper
                for name, flags in program.lists_tests.items():
                    env[name] = f"{env.get(name, '')} {flags}"
        else:
            env.pop("GITHUB_ACTIONS", None)  # or a checker prints annotations in place of its rows
        # A cache that was used in any other folder would report that folder's paths.
        cache = f"golangci-{digest(job.project)[:8]}"
        env["GOLANGCI_LINT_CACHE"] = os.path.join(scratch if self.is_copy else self.logs, cache)
        venv = self.venv_of(job)
        if venv and "VIRTUAL_ENV" not in env:
            env |= first_on_path(os.path.join(venv, "bin"), env)
        if venv and self.venvs.get(job.project):
            env["VIRTUAL_ENV"] = venv  # which its manager then uses, wherever the project lies
        setting = PythonSetup(
            job,
            venv,
            has_uv_venv=has_uv_venv(env, self.root),
            would_sync=job.key in self.outdated,
            scratch=scratch,
            is_copy=self.is_copy,
        )
        return setting.applied_to(env)


def import_path(folder: str, result: Result) -> str:
    """Return "src" or "." if that folder has a package that the tests could not import, or ""."""
    reasons = "\n".join(each.reason for each in result.failures)
    missing = [name for name in re.findall(MISSING_MODULE, reasons) if "." not in name]
    for path in ("src", "."):
        places = (os.path.join(folder, path, name) for name in missing)
        if any(
            glob.glob(f"{glob.escape(each)}{end}") for each in places for end in (".py", "/*.py")
        ):
            return path
    return ""


def doctor_line(job: Job, flags: Sequence[str]) -> str:
    """Return the doctor's command with --json and `flags`.

    Our own stands in if none is installed.
    """
    program, space, arguments = job.command.partition(" ")
    if program == INSTALLED_DOCTOR and not shutil.which(program):
        here = os.path.dirname(os.path.realpath(__file__))
        if own := next(filter(is_doctor, (os.path.join(here, path) for path in OWN_DOCTOR)), None):
            program = shlex.join([sys.executable, own])
    return f"{program}{space}{arguments} {shlex.join(['--json', *flags])}"


def make_executor(
    root: str,
    timeout: float = TIMEOUT,
    deadline: float = math.inf,
    progress: Progress = lambda _: None,
) -> Executor:
    """Return an Executor for the working tree. Raise ToolError on Windows.

    `timeout` is in seconds for each job, and `deadline` for them all.
    """
    if os.name != "posix":
        raise ToolError("gates can be run only on Linux and macOS; on Windows, use WSL")
    root = os.path.realpath(root)
    end = time.monotonic() + deadline * (1 - WIND_DOWN)
    return Executor(root, environment(), log_folder(root), timeout, end, progress)


def environment() -> dict[str, str]:
    """Return our environment for gates: with fixed hash seeds, without an agent's or git's."""
    kept = {
        name: value
        for name, value in outside_git().items()
        if not re.fullmatch(NOT_THE_USERS, name)
    }
    return SEEDS | kept | ALWAYS


def log_folder(root: str) -> str:
    """Return a private temporary folder for a repository's logs, making it if need be."""
    path = os.path.join(tempfile.gettempdir(), f"tool-doctor-logs-{digest(root)[:8]}")
    with suppress(FileExistsError):
        os.mkdir(path, 0o700)
    found = os.lstat(path)
    is_shared = found.st_mode & (stat.S_IRWXG | stat.S_IRWXO)
    if found.st_uid == os.getuid() and stat.S_ISDIR(found.st_mode) and not is_shared:
        return path
    return tempfile.mkdtemp(prefix="tool-doctor-logs-")


def drop_stale_bytecode(root: str, files: list[str]) -> None:
    """Delete the .pyc of each file that was edited in the second in which that was written.

    Python would trust it, if the edit kept the file's size.
    """
    for path in (os.path.join(root, file) for file in files if file.endswith(".py")):
        folder, module = map(glob.escape, os.path.split(path.removesuffix(".py")))
        for cached in glob.glob(f"{folder}/__pycache__/{module}.*.pyc"):
            with suppress(OSError):
                if 0 <= os.path.getmtime(path) - os.path.getmtime(cached) < 1:
                    os.remove(cached)
