"""What an ecosystem or a task file offers for a folder, before any gate is chosen."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

# By launcher, the files that may hold its scripts, in the order that it looks for them
MANIFESTS = {
    "package": ("package.json",),
    "deno": ("deno.json", "deno.jsonc"),
    "make": ("GNUmakefile", "makefile", "Makefile"),
    "just": ("justfile", "Justfile", ".justfile", "JUSTFILE"),
    "task": tuple(
        f"{stem}.{suffix}"
        for stem in ("Taskfile", "taskfile", "Taskfile.dist")
        for suffix in ("yml", "yaml")
    ),
}

# Two names with a meaning of their own among a file's scripts
DEFAULT_SCRIPT = ""  # what runs when no name is given
MAY_BE_MORE = "*"  # the file may define scripts that could not be read


class ScriptSet(NamedTuple):
    """The scripts of one launcher."""

    launcher: str
    bodies: dict[str, str]  # shell text, by name
    source: str  # the file that holds them; empty if each is a file
    prefix: str  # what is typed before a name


class Default(NamedTuple):
    """The command for a gate where no script serves."""

    command: str
    source: str = ""  # the file that proves it, if that is not the manifest
    optional: bool = False  # it is configured, but nothing says that it must be installed

    @property
    def program(self) -> str:
        """The first word of the command."""
        return self.command.split()[0]


class Detection(NamedTuple):
    """What one ecosystem has found in a folder: its manager, scripts and default commands."""

    manager: str | None
    source: str  # its manifest
    defaults: Mapping[str, Default | None]  # by gate
    scripts: ScriptSet | None = None
    named_managers: Sequence[str] = ()  # managers that a lockfile or a manifest names
    uses: Collection[str] = ()
    name: str | None = None
    workspace: Sequence[str] = ()
    warnings: Sequence[str] = ()
    checkers: Sequence[tuple[str, Default]] = ()  # all that it configures and has, with their gates


def defaults(**commands: str | None) -> dict[str, Default]:
    """Return a Default for each gate's command that is given, leaving out those that are None."""
    return {gate: Default(command) for gate, command in commands.items() if command}
