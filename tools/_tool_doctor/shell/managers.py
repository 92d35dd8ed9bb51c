"""The package managers that run commands for a project."""

from __future__ import annotations

from typing import NamedTuple


class Manager(NamedTuple):
    """What is known of one package manager, such as pnpm or uv."""

    ecosystem: str
    lockfiles: tuple[str, ...] = ()
    flags_with_values: str = ""  # its options that take a value
    execute: str = ""  # what is typed before a program that it installed
    test_members: str = ""  # the command that tests every member of its workspace
    has_scripts: bool = True  # whether `run` takes a script's name
    supplies: str = ""  # what it runs by itself, where no script has the name


# Where a folder has the lockfiles of several, the first is taken.
MANAGERS = {
    "pnpm": Manager(
        "javascript",
        ("pnpm-lock.yaml",),
        flags_with_values="--reporter --loglevel --workspace-concurrency",
        execute="pnpm exec",
        test_members="pnpm -r test",
        supplies="env restart",
    ),
    "yarn": Manager("javascript", ("yarn.lock",), execute="yarn", supplies="env check"),
    "bun": Manager("javascript", ("bun.lock", "bun.lockb"), execute="bunx", supplies="env"),
    "npm": Manager(
        "javascript",
        ("package-lock.json", "npm-shrinkwrap.json"),
        flags_with_values="-w --loglevel --registry",
        execute="npx",
        test_members="npm test --workspaces --if-present",
        supplies="env restart",
    ),
    "uv": Manager(
        "python",
        ("uv.lock",),
        flags_with_values="""--with -w --group --extra --python -p --only-group --with-requirements
            --with-editable --env-file --from --index --index-url""",
        execute="uv run",
        has_scripts=False,
    ),
    "poetry": Manager("python", ("poetry.lock",), execute="poetry run", has_scripts=False),
    "pdm": Manager("python", ("pdm.lock",), execute="pdm run"),
    "pipenv": Manager("python", ("Pipfile.lock",), execute="pipenv run"),
    "hatch": Manager("python", execute="hatch run"),
}


def ecosystem_of(manager: str | None) -> str:
    """Return "javascript" or "python" for a manager, or "" for any other, such as cargo."""
    return MANAGERS[manager].ecosystem if manager in MANAGERS else ""


def managers_of(ecosystem: str) -> list[str]:
    """Return the names of an ecosystem's package managers, the preferred one first."""
    return [name for name, manager in MANAGERS.items() if manager.ecosystem == ecosystem]
