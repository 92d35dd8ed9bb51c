"""What this machine has for a project, as far as its files show."""

from __future__ import annotations

import os

from _tool_doctor.discover.tree import Tree

VENVS = (".venv", "venv", "env")


def is_installed(program: str, tree: Tree) -> bool:
    """Return whether a program is in the project's virtual environment, or on PATH."""
    return bool(find_program(program, tree))


def find_program(program: str, tree: Tree) -> str | None:
    """Return the path of a program in the project's virtual environment or on PATH, or None."""
    own = [
        f"{tree.root}/{up.folder}/{venv}/bin" for up in tree.self_and_parents() for venv in VENVS
    ]
    paths = (os.path.join(folder, program) for folder in [*own, *os.get_exec_path()])
    return next((path for path in paths if os.path.isfile(path)), None)


def has_project(program: str, name: str, tree: Tree) -> bool:
    """Return whether the package `name` is installed in the environment that a program is in."""
    import glob  # slow to import, and few projects need it

    prefix = os.path.dirname(os.path.dirname(find_program(program, tree) or ""))
    found = glob.glob(f"{glob.escape(prefix)}/lib/*/*-packages/*.dist-info")
    wanted = name.lower().replace("-", "_").replace(".", "_")
    return any(os.path.basename(path).lower().startswith(f"{wanted}-") for path in found)
