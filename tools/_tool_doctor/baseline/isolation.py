"""Keep each side on its own code, though a Python environment points at the working tree."""

from __future__ import annotations

import filecmp
import glob
import json
import os
import shlex
import shutil
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from _tool_doctor.baseline.checkout import moved
from _tool_doctor.cli import write_text
from _tool_doctor.run.execute import own_venv

# Every Python that a baseline's gate starts runs this first, so it keeps to old syntax.
SITECUSTOMIZE = """
import importlib.machinery, importlib.util, json, os, sys

HERE = os.path.dirname(__file__)
with open(os.path.join(HERE, "facts.json")) as file:
    ROOT, COPY, CHANGED = json.load(file)
CHANGED = set(CHANGED)


def note(line):
    with open(os.path.join(HERE, "notes"), "a", errors="replace") as file:
        file.write(line + "\\n")


def moved(path):
    real = os.path.realpath(path) + "/"
    ours = real.startswith(ROOT + "/") and not real.startswith(os.path.realpath(sys.prefix) + "/")
    return COPY + real[len(ROOT) : -1] if ours else path


class Redirect:  # for editable installs that use an import hook, not a path
    @staticmethod
    def find_spec(name, path=None, target=None):
        for finder in sys.meta_path[sys.meta_path.index(Redirect) + 1 :]:
            spec = finder.find_spec(name, path, target) if hasattr(finder, "find_spec") else None
            if spec and spec.has_location and moved(spec.origin) != spec.origin:
                return importlib.util.spec_from_file_location(name, moved(spec.origin))


def audit(event, args):
    if event == "open" and isinstance(args[0], str):
        folder, cached, name = args[0].rpartition("/__pycache__/")
        source = folder + "/" + name.split(".")[0] + ".py" if cached else args[0]
        if source in CHANGED:
            note(source)


sys.path[:] = [moved(path) for path in sys.path if path != HERE]
sys.meta_path.insert(sys.meta_path.index(importlib.machinery.PathFinder) + 1, Redirect)
getattr(sys, "addaudithook", id)(audit)
note("")
shadowed = importlib.machinery.PathFinder.find_spec("sitecustomize")
if shadowed:
    shadowed.loader.exec_module(importlib.util.module_from_spec(shadowed))
"""
# Stands before a package manager, so that no gate in the copy installs into the user's environment
NO_INSTALLS = """#!/bin/sh
case " $1 $2 " in *" install "* | *" sync "* | *" add "*) exit 0 ;; esac
exec {} "$@"
"""
HANDS_OFF = {
    "UV_NO_SYNC": "1",  # or `uv run` points the user's environment at the copy
    "pnpm_config_verify_deps_before_run": "false",
}
PYTHON_TOOLS = {"pytest", "unittest", "mypy", "manage.py test", "django test"}


class Install(NamedTuple):
    """A project of this repository, installed in a Python environment."""

    site: str  # the site-packages folder
    editable: bool


def isolate(
    env: dict[str, str], root: str, copy: str, guard: str, changed: list[str]
) -> dict[str, str]:
    """The environment for gates in `copy`. The folder `guard` gets what Python needs for it."""
    facts = [root, copy, [os.path.join(root, file) for file in changed]]
    write_text(os.path.join(guard, "facts.json"), json.dumps(facts))
    write_text(os.path.join(guard, "sitecustomize.py"), SITECUSTOMIZE)
    env = {
        name: value if name == "HOME" else moved(value, root, copy) for name, value in env.items()
    }
    env["PYTHONPATH"] = os.pathsep.join(filter(None, (guard, env.get("PYTHONPATH"))))
    env["MYPY_CACHE_DIR"] = os.path.join(guard, "mypy")
    env["CARGO_TARGET_DIR"] = os.path.join(copy, "target")  # a configuration may name a shared one
    for manager in ("uv", "poetry", "pdm", "pipenv"):
        if real := shutil.which(manager):
            write_text(
                shim := os.path.join(guard, "bin", manager), NO_INSTALLS.format(shlex.quote(real))
            )
            os.chmod(shim, 0o755)
    env["PATH"] = os.pathsep.join([os.path.join(guard, "bin"), *os.get_exec_path(env)])
    return env | HANDS_OFF


def leak(
    guard: str, root: str, tools: list[str], installs: list[Install], changed: list[str]
) -> str:
    """Why the gate that just ran in the copy may have seen the change."""
    path, notes = os.path.join(guard, "notes"), None
    with suppress(FileNotFoundError):
        with open(path, errors="replace") as file:
            notes = file.read().strip()
        os.remove(path)
    if notes:
        return f"the baseline read the changed {os.path.relpath(notes.splitlines()[0], root)}"
    if PYTHON_TOOLS.isdisjoint(tools):
        return ""
    if notes is None and any(install.editable for install in installs):
        return "the gate resets PYTHONPATH, so the baseline may have imported the changed code"
    if any(same for _, same in installed_copies(root, installs, changed)):
        return "the baseline may have imported an installed copy of the changed code"
    return ""


def installs_of(root: str, folder: str) -> list[Install]:
    python = shutil.which("python") or shutil.which("python3") or ""
    prefix = os.getenv("VIRTUAL_ENV") or own_venv(os.path.join(root, folder), root)
    prefix = glob.escape(prefix or os.path.dirname(os.path.dirname(python)))
    found = []
    for path in glob.glob(f"{prefix}/lib/python*/site-packages/*.dist-info/direct_url.json"):
        from urllib.parse import unquote

        with (
            suppress(OSError, ValueError, KeyError, TypeError, AttributeError),
            open(path, "rb") as file,
        ):
            origin = json.load(file)
            if f"{os.path.realpath(unquote(origin['url']).removeprefix('file://'))}/".startswith(
                f"{root}/"
            ):
                site = os.path.dirname(os.path.dirname(path))
                found.append(Install(site, bool(origin["dir_info"].get("editable"))))
    return found


def installed_copies(
    root: str, installs: list[Install], changed: list[str]
) -> Iterator[tuple[str, bool]]:
    """Each changed module that was installed by copying, with whether the copy is up to date."""
    for site in {install.site for install in installs if not install.editable}:
        for file in changed:
            source, parts = os.path.join(root, file), file.split("/")
            copies = (os.path.join(site, *parts[n:]) for n in range(len(parts)))
            copy = next(filter(os.path.isfile, copies), None)
            if copy and file.endswith(".py") and os.path.isfile(source):
                yield file, filecmp.cmp(source, copy, shallow=False)
