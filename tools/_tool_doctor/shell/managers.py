"""The package managers that run commands for a project."""

from __future__ import annotations

from typing import NamedTuple


class Manager(NamedTuple):
    ecosystem: str
    lockfiles: tuple[str, ...] = ()
    valued: str = ""  # its options that take a value
    execute: str = ""  # what is typed before a program that it installed
    test_members: str = ""  # the command that tests every member of its workspace
    has_scripts: bool = True  # whether `run` takes a script's name
    supplies: str = ""  # what it runs by itself, where no script has the name


# Where a folder has the lockfiles of several, the first is taken.
MANAGERS = {
    "pnpm": Manager(
        "javascript",
        ("pnpm-lock.yaml",),
        valued="--reporter --loglevel --workspace-concurrency",
        execute="pnpm exec",
        test_members="pnpm -r test",
        supplies="env restart",
    ),
    "yarn": Manager("javascript", ("yarn.lock",), execute="yarn", supplies="env check"),
    "bun": Manager("javascript", ("bun.lock", "bun.lockb"), execute="bunx", supplies="env"),
    "npm": Manager(
        "javascript",
        ("package-lock.json", "npm-shrinkwrap.json"),
        valued="-w --loglevel --registry",
        execute="npx",
        test_members="npm test --workspaces --if-present",
        supplies="env restart",
    ),
    "uv": Manager(
        "python",
        ("uv.lock",),
        valued="""--with -w --group --extra --python -p --only-group --with-requirements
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
    """Empty for a manager that has no rival in its ecosystem, such as cargo."""
    return MANAGERS[manager].ecosystem if manager in MANAGERS else ""


def managers_of(ecosystem: str) -> list[str]:
    return [name for name, manager in MANAGERS.items() if manager.ecosystem == ecosystem]
