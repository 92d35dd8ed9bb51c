"""The records that discovery hands to everything else."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from _tool_doctor.shell.meaning import Meaning, meaning
from _tool_doctor.shell.steps import Scripts, Step, steps_of

USUAL_GATES = ("typecheck", "lint", "test", "build")  # those that any project may have
CHECKS = ("typecheck", "lint")  # those that only read the code
CONTRACT = "contract"  # the root's, though it checks the tools of every project
GATE_NAMES = (*USUAL_GATES, CONTRACT)  # in the order that they run


class Gate(NamedTuple):
    name: str
    command: str  # a shell line, run from its project's folder
    source: str  # the file that proves it, from the root
    said: Meaning  # of the command as it is typed
    steps: list[Step]  # what it runs in the end
    inner: Sequence[Step] = ()  # the same, with the commands of tox and nox in their place
    optional: bool = False  # its program is configured, but nothing says that it must be installed
    flaw: str = ""  # why it cannot serve
    hidden: Sequence[Step] = ()  # its checks whose failure may not become its own
    line: int = 0  # of AGENTS.md, if people listed it there

    @property
    def final_steps(self) -> Sequence[Step]:
        return self.inner or self.steps


class Project(NamedTuple):
    path: str  # from the root, which is "."
    name: str | None  # what a workspace filter calls it
    manager: str | None
    gates: list[Gate]
    scripts: Scripts
    managers: dict[str, list[str]]  # by ecosystem, those that a lockfile or manifest vouches for
    uses: set[str]  # the packages that it depends on or configures, and its managers
    workspace: list[str]  # patterns for the folders of its members
    unreadable: list[str]
    warnings: list[str]
    is_member: bool = False  # of a workspace that is declared above it
    flawed: Sequence[Gate] = ()  # listed ones that cannot serve, or inferred ones that cannot fail
    left_out: Sequence[Gate] = ()  # inferred, but the list in AGENTS.md has none of their name

    def gate(self, name: str) -> Gate | None:
        return next((gate for gate in self.gates if gate.name == name), None)

    def with_gates(self, gates: list[Gate]) -> Project:
        sound = [gate for gate in gates if not gate.flaw]
        return self._replace(gates=sound, flawed=[gate for gate in gates if gate.flaw])

    @property
    def has_own_gates(self) -> bool:
        return any(gate.name != CONTRACT for gate in self.gates)

    @property
    def test_command(self) -> str | None:
        gate = self.gate("test")
        return gate.command if gate else None


def make_gate(name: str, command: str, source: str, scripts: Scripts) -> Gate:
    """The one place where a gate's command is parsed."""
    return Gate(name, command, source, meaning(command.split()), steps_of(command, scripts))


def in_order(gates: list[Gate]) -> list[Gate]:
    return sorted(gates, key=lambda gate: GATE_NAMES.index(gate.name))
