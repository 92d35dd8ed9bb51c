"""Find this repository's own projects in the Python environment that its gates use."""

from __future__ import annotations

import filecmp
import glob
import json
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from _tool_doctor.run.execute import Executor
from _tool_doctor.run.jobs import Job
from _tool_doctor.run.python_environment import Installs, installs_in


class Install(NamedTuple):
    """One installation of a project of this repository in a Python environment."""

    site_packages: str
    editable: bool


def has_own_install(job: Job) -> bool:
    """Return whether a job installs the tree that it runs in, so the user's install is not used."""
    return job.makes_environments or installs_in(job) is Installs.WITH_PIP


def installs_of(executor: Executor, job: Job) -> list[Install]:
    """Return the installs of this repository's projects in the environment that a job uses."""
    root, prefix = executor.root, glob.escape(executor.venv_of(job) or prefix_of_python())
    found = []
    for path in glob.glob(f"{prefix}/lib/python*/site-packages/*.dist-info/direct_url.json"):
        with suppress(OSError, ValueError, KeyError, TypeError, AttributeError):
            source, editable = origin_in(path)
            if f"{source}/".startswith(f"{root}/"):
                found.append(Install(os.path.dirname(os.path.dirname(path)), editable))
    return found


def prefix_of_python() -> str:
    """Return the folder above the bin folder of the Python on PATH."""
    python = shutil.which("python") or shutil.which("python3") or ""
    return os.path.dirname(os.path.dirname(python))


def origin_in(path: str) -> tuple[str, bool]:
    """Return the folder that a direct_url.json names, and whether it was installed as editable."""
    from urllib.parse import unquote  # slow to import, and few environments have such a file

    with open(path, "rb") as file:
        origin = json.load(file)
    folder = unquote(origin["url"]).removeprefix("file://")
    return os.path.realpath(folder), bool(origin["dir_info"].get("editable"))


def installed_copies(
    root: str, installs: list[Install], changed: Iterable[str]
) -> Iterator[tuple[str, bool]]:
    """Yield each changed module that was installed by copying, and whether the copy is current."""
    for folder in {install.site_packages for install in installs if not install.editable}:
        for file in changed:
            source = os.path.join(root, file)
            if file.endswith(".py") and os.path.isfile(source) and (copy := copy_in(folder, file)):
                yield file, filecmp.cmp(source, copy, shallow=False)


def copy_in(site_packages: str, file: str) -> str | None:
    """Return the installed copy of a source file, as calc/add.py is of src/calc/add.py, or None."""
    parts = file.split("/")
    paths = (os.path.join(site_packages, *parts[start:]) for start in range(len(parts)))
    return next(filter(os.path.isfile, paths), None)
