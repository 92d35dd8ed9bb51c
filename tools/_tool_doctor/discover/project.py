"""The records that discovery hands to everything else."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from _tool_doctor.shell.parse import ParsedCommand, parse_command
from _tool_doctor.shell.steps import Scripts, Step, steps_of

USUAL_GATES = ("typecheck", "lint", "test", "build")  # those that any project may have
CHECKS = ("typecheck", "lint")  # those that only read the code
CONTRACT = "contract"  # the root's, though it checks the tools of every project
GATE_NAMES = (*USUAL_GATES, CONTRACT)  # in the order that they run


class Gate(NamedTuple):
    """A check that a project runs, such as its tests, with all that is known of its command."""

    name: str
    command: str  # a shell line, run from its project's folder
    source: str  # the file that proves it, from the root
    parsed: ParsedCommand  # of the command as it is typed
    steps: list[Step]  # what it runs in the end
    inner: Sequence[Step] = ()  # the same, with the commands of tox and nox in their place
    optional: bool = False  # its program is configured, but nothing says that it must be installed
    problem: str = ""  # why it cannot serve
    hidden: Sequence[Step] = ()  # its checks whose failure may not become its own
    line: int = 0  # of AGENTS.md, if people listed it there

    @property
    def final_steps(self) -> Sequence[Step]:
        """Its steps, with the commands of any session of tox or nox in that session's place."""
        return self.inner or self.steps


class Project(NamedTuple):
    """A folder with a manifest, or the root, with its gates and its scripts."""

    path: str  # from the root, which is "."
    name: str | None  # what a workspace filter calls it
    manager: str | None
    gates: list[Gate]
    scripts: Scripts
    managers: dict[str, list[str]]  # by ecosystem, those that a lockfile or manifest names
    uses: set[str]  # the packages that it depends on or configures, and its managers
    workspace: list[str]  # patterns for the folders of its members
    unreadable: list[str]
    warnings: list[str]
    is_member: bool = False  # of a workspace that is declared above it
    unusable: Sequence[Gate] = ()  # listed but unable to serve, or inferred but unable to fail
    left_out: Sequence[Gate] = ()  # inferred, but the list in AGENTS.md has none of their name

    def gate(self, name: str) -> Gate | None:
        """Return the first gate of a name, or None if there is none."""
        return next((gate for gate in self.gates if gate.name == name), None)

    def with_gates(self, gates: list[Gate]) -> Project:
        """Return a copy with these gates. Those that have a problem go into `unusable` instead."""
        sound = [gate for gate in gates if not gate.problem]
        return self._replace(gates=sound, unusable=[gate for gate in gates if gate.problem])

    @property
    def has_own_gates(self) -> bool:
        """Whether it has any gate other than the contract."""
        return any(gate.name != CONTRACT for gate in self.gates)

    @property
    def test_command(self) -> str | None:
        """The command of its test gate, or None if it has none."""
        gate = self.gate("test")
        return gate.command if gate else None


def make_gate(name: str, command: str, source: str, scripts: Scripts) -> Gate:
    """Return a Gate whose command has been parsed, and followed through `scripts` to its steps."""
    return Gate(name, command, source, parse_command(command.split()), steps_of(command, scripts))


def in_order(gates: list[Gate]) -> list[Gate]:
    """Return gates in the order that they run: typecheck, lint, test, build, contract."""
    return sorted(gates, key=lambda gate: GATE_NAMES.index(gate.name))
