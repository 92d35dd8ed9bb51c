"""Give a job the user's Python environment, so that it neither alters that nor leaves another."""

from __future__ import annotations

import os
import re
import shlex
import shutil
from enum import Enum
from typing import NamedTuple

from _tool_doctor.cli import write_text
from _tool_doctor.discover.gates import IDLE
from _tool_doctor.discover.installed import VENVS
from _tool_doctor.discover.tree import read_text
from _tool_doctor.run.jobs import Job
from _tool_doctor.run.process import run_process
from _tool_doctor.shell.managers import ecosystem_of
from _tool_doctor.shell.parse import parse_command

OVERLAY = os.path.join(os.path.dirname(os.path.abspath(__file__)), "overlay.py")
STARTUP = os.path.join(os.path.dirname(OVERLAY), "startup.py")
ASKING_TIME = 60  # seconds for a manager to name its environment, or for an overlay to be made
# These name an environment after the project's path, so a copy would get a new and empty one.
NAMES_ITS_VENV = {"poetry": "poetry env info --path", "pipenv": "pipenv --venv"}
INSTALLERS = ("uv", "poetry", "pdm", "pipenv")
# Stands before each of them on PATH
NO_INSTALLS = """#!/bin/sh
case " $1 $2 " in {verbs}) exit 0 ;; esac
exec {program} "$@"
"""
OWN_INSTALLS = '" install "* | " sync "* | " add "*'  # poetry install
ANY_INSTALLS = f'{OWN_INSTALLS} | *" install " | *" sync "'  # and uv pip install
# What tox must hand on for its tests to be read, under each name that it has for the setting
TOX_PASSES = ";".join(
    f"{base}.pass_env+={name}"
    for base in ("testenv", "env_run_base", "tool.tox.env_run_base")
    for name in ("PYTEST_ADDOPTS", "MYPY_FORCE_TERMINAL_WIDTH", "PYTHONPATH")
    if name != "PYTHONPATH" or name not in os.environ  # so it holds only what we put there
)
BUILD_FRONTENDS = {"build", "pyproject-build"}  # their pip installs into an environment of theirs

# With these, an installer does not use the environment that is active.
NAMES_ITS_PLACE = ("--user", "--system", "--python", "--prefix", "--target")
# --all-extras, --group test: what makes `uv run` install more
UV_WANTS = r"--all-(?:extras|groups|packages)|--(?:extra|group|package)[= ][\w.-]+"
# With these a recipe picks an environment itself, or notes in a file that it has installed.
KEEPS_ITS_OWN = {"source", ".", "touch", "venv", "virtualenv", "uv venv"}

WOULD_INSTALL = "it installs packages, which would alter your environment"

Variables = dict[str, str]


class Installs(Enum):
    """How a job installs Python packages, as far as its steps show."""

    NOT = "not"
    WITH_MANAGER = "with a manager"  # what the user has installed already, so it is skipped
    WITH_PIP = "with pip"  # into whichever environment is active, so it is given its own
    UNSTOPPABLY = "unstoppably"


def how_command_installs(words: list[str]) -> Installs:
    """Return how one command installs Python packages, if it does."""
    parsed = parse_command(words)
    is_by_manager = parsed.installs and ecosystem_of(parsed.manager) == "python"
    if is_by_manager:
        installs = parsed.program.name in ("install", "sync")
    else:
        installs = any(verb in parsed.args for verb in parsed.program.install_verbs.split())
    if not installs:
        return Installs.NOT
    if is_by_manager:
        return Installs.UNSTOPPABLY if "--system" in words else Installs.WITH_MANAGER
    is_aimed = "/" in words[0] or any(word.startswith(NAMES_ITS_PLACE) for word in words)
    picks_its_own = parsed.manager or parsed.program.name in ("conda", "uv tool")
    return Installs.UNSTOPPABLY if is_aimed or picks_its_own else Installs.WITH_PIP


def installs_in(job: Job) -> Installs:
    """Return how a job installs Python packages: the way that is hardest to contain, if several."""
    ways = set()
    for step in (each for each in job.gate.steps if each.program.name not in IDLE):
        ways.add(way := how_command_installs(step.words))
        if way is Installs.NOT and not step.gate:  # it may be a wrapper, as in `retry pip install`
            tails = (step.words[start:] for start in range(1, len(step.words)))
            if any(how_command_installs(tail) is not Installs.NOT for tail in tails):
                return Installs.UNSTOPPABLY
    if ways - {Installs.NOT} and KEEPS_ITS_OWN.intersection(job.programs):
        return Installs.UNSTOPPABLY
    return max(ways, key=list(Installs).index, default=Installs.NOT)


def would_install_outside(job: Job) -> bool:
    """Return whether a job must not be run, since it would install into the user's environment."""
    return installs_in(job) is Installs.UNSTOPPABLY


# ---- Where it is ---------------------------------------------------------------------------------


def own_venv(*folders: str, names: tuple[str, ...] = VENVS) -> str | None:
    """Return the first virtual environment of one of these names in the folders, or None."""
    paths = (os.path.join(folder, name) for folder in folders for name in names)
    return next(filter(is_venv, paths), None)


def is_venv(path: str) -> bool:
    """Return whether a folder has a pyvenv.cfg."""
    return os.path.isfile(os.path.join(path, "pyvenv.cfg"))


def has_uv_venv(env: Variables, root: str) -> bool:
    """Return whether uv has an environment for the project: a .venv or one a variable names."""
    return "UV_PROJECT_ENVIRONMENT" in env or bool(own_venv(env["PWD"], root, names=(".venv",)))


def managers_venv(manager: str, env: Variables) -> str | None:
    """Ask poetry or pipenv for the environment that it keeps outside the project, and return it.

    Return None if it has none, or if an active one or a .venv would be used instead.
    """
    folder = env["PWD"]
    if "VIRTUAL_ENV" in env or own_venv(folder, names=(".venv",)):
        return None
    done = run_process(["/bin/sh", "-c", NAMES_ITS_VENV[manager]], folder, env, ASKING_TIME)
    return next(filter(is_venv, done.output.splitlines()), None)


def would_sync(job: Job, env: Variables, root: str) -> bool:
    """Ask uv whether `uv run` would change the user's environment for a job, and return that."""
    if job.manager != "uv" or not has_uv_venv(env, root):
        return False
    wanted = re.findall(UV_WANTS, " ".join(step.text for step in job.gate.steps))
    line = " ".join(["uv sync --check --inexact", *wanted])
    return run_process(["/bin/sh", "-c", line], env["PWD"], env, ASKING_TIME).exit != 0


# ---- The variables of one run --------------------------------------------------------------------


def with_environment_flag(job: Job, scratch: str) -> str:
    """Return a job's command, with the flag that makes nox put its environments in `scratch`."""
    line = job.command
    for step in job.gate.steps:
        if (flag := step.program.environment_flag) and not step.via:
            call = step.text.removesuffix(" ".join(step.args)).strip()  # uv run nox
            line = line.replace(call, f"{call} {flag} {shlex.quote(scratch)}/envs", 1)
    return line


def first_on_path(folder: str, env: Variables) -> Variables:
    """Return a PATH variable that has a folder before those of `env`."""
    return {"PATH": os.pathsep.join([folder, *os.get_exec_path(env)])}


class PythonSetup(NamedTuple):
    """Decides the variables that keep a job from changing the user's Python environment."""

    job: Job
    venv: str | None  # the user's
    has_uv_venv: bool  # uv has its own idea of where that is
    would_sync: bool
    scratch: str  # a folder that is removed after the run
    is_copy: bool

    @property
    def has_no_environment_yet(self) -> bool:
        """Whether the job's manager has no environment yet, and so would make one."""
        if self.job.manager == "uv":
            return not self.has_uv_venv
        return self.job.manager in NAMES_ITS_VENV and not self.venv

    def applied_to(self, env: Variables) -> Variables:
        """Return the variables with those that send new environments and installs to `scratch`.

        This may write helper scripts, or make a temporary environment, there.
        """
        overrides = ";".join(filter(None, (env.get("TOX_OVERRIDE"), TOX_PASSES)))
        env = env | self.scratch_variables() | {"TOX_OVERRIDE": overrides}
        return env | self.install_variables(env)

    def scratch_variables(self) -> Variables:
        """Return the variables that make tools put any new environment in `scratch`.

        They are read by tox, hatch, poetry, pipenv and uv.
        """
        scratch = self.scratch
        homes = {"TOX_WORK_DIR": f"{scratch}/tox", "HATCH_DATA_DIR": f"{scratch}/hatch"}
        if self.has_no_environment_yet or self.is_copy:
            homes |= {"POETRY_VIRTUALENVS_PATH": f"{scratch}/poetry", "WORKON_HOME": scratch}
        if self.has_no_environment_yet:
            homes |= {"POETRY_VIRTUALENVS_IN_PROJECT": "false", "PIPENV_VENV_IN_PROJECT": "0"}
        if not self.has_uv_venv:
            homes["UV_PROJECT_ENVIRONMENT"] = f"{scratch}/uv"
        elif not self.would_sync and (self.is_copy or self.job.manager == "uv"):
            homes["UV_NO_SYNC"] = "1"  # or `uv run` points the user's environment at the copy
        return homes

    def install_variables(self, env: Variables) -> Variables:
        """Return the variables that send a job's installs to a temporary layer, or skip them."""
        installs = installs_in(self.job)
        if self.would_sync or installs is Installs.WITH_PIP:
            return self.in_a_layer(env)
        return self.without_a_layer(env, with_manager=installs is Installs.WITH_MANAGER)

    def in_a_layer(self, env: Variables) -> Variables:
        """Make a temporary environment over the user's, and return the variables that use it."""
        layer = make_layer(env, self.scratch)
        if self.would_sync:
            return layer | {"UV_PROJECT_ENVIRONMENT": layer["VIRTUAL_ENV"]}
        return layer | without_installs(env | layer, self.scratch, OWN_INSTALLS)

    def without_a_layer(self, env: Variables, *, with_manager: bool) -> Variables:
        """Return variables that make installs do nothing, in a copy or where a manager installs.

        A manager that has no environment yet may install, into a temporary one.
        """
        if with_manager and self.has_no_environment_yet and "CONDA_PREFIX" not in env:
            return {"POETRY_VIRTUALENVS_CREATE": "true"}  # an environment of its own takes it
        has_its_own = self.job.makes_environments or BUILD_FRONTENDS.intersection(self.job.programs)
        if self.is_copy and not has_its_own:
            return without_installs(env, self.scratch, ANY_INSTALLS) | {"PIP_DRY_RUN": "1"}
        return without_installs(env, self.scratch, ANY_INSTALLS) if with_manager else {}


def make_layer(env: Variables, scratch: str) -> Variables:
    """Make an environment in `scratch` that also has the user's packages. Return its variables.

    If it cannot be made, installs fail, and so still leave the user's alone.
    """
    layer = os.path.join(scratch, "venv")
    run_process(["/usr/bin/env", "python3", OVERLAY, layer], env["PWD"], env, ASKING_TIME)
    python = os.path.join(layer, "bin", "python")
    return {"VIRTUAL_ENV": layer, "PIP_PYTHON": python, **first_on_path(f"{layer}/bin", env)}


def without_installs(env: Variables, scratch: str, verbs: str) -> Variables:
    """Write stand-ins for uv, poetry, pdm and pipenv, and return a PATH that finds them first.

    Each exits 0 for the `verbs`, which are patterns for a shell's `case`, and otherwise runs the
    real one.
    """
    folder = os.path.join(scratch, "bin")
    for name in INSTALLERS:
        write_stand_in(folder, name, NO_INSTALLS.replace("{verbs}", verbs), env)
    return first_on_path(folder, env)


def write_sitecustomize(folder: str, script: str, facts: list[str]) -> None:
    """Write a file by which each Python that has the folder on its path runs a script first.

    `script` is a path. Its code can use the names of startup.py, and `facts` as FACTS. It runs
    under no file's name, or coverage would count it among the project's code.
    """
    source = f"{read_text(STARTUP)}FACTS = {facts!a}\n{read_text(script)}run_shadowed()"
    code = f"exec(compile({source!a}, '<tool-doctor>', 'exec'))"
    write_text(os.path.join(folder, "sitecustomize.py"), code)


def write_stand_in(folder: str, name: str, script: str, env: Variables) -> None:
    """Write a script that is to be found before a program on PATH, if there is such a program."""
    if "/" not in name and (real := shutil.which(name, path=env.get("PATH"))):
        stand_in = os.path.join(folder, name)
        write_text(stand_in, script.replace("{program}", shlex.quote(real)))
        os.chmod(stand_in, 0o755)
