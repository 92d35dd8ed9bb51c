"""The records that discovery hands to everything else."""

from __future__ import annotations

from typing import NamedTuple

GATE_NAMES = ("typecheck", "lint", "test", "build")  # in the order that they run

# For each kind of entry point ("package", "make", "just", ...): its names, and the shell text
# that each runs. The name "*" says that there may be more than could be read.
Scripts = dict[str, dict[str, str]]


class Gate(NamedTuple):
    name: str
    command: str  # a shell line, run from its project's folder
    source: str  # the file that proves it, from the root


class Project(NamedTuple):
    path: str  # from the root, which is "."
    name: str | None  # what a workspace filter calls it
    manager: str | None
    gates: list[Gate]
    scripts: Scripts
    managers: dict[str, list[str]]  # by ecosystem, those that a lockfile or manifest vouches for
    tools: set[str]  # what it depends on or configures
    member: bool  # of a workspace that is declared above it
    unreadable: list[str]
    warnings: list[str]

    def command(self, gate: str) -> str | None:
        return next((found.command for found in self.gates if found.name == gate), None)
