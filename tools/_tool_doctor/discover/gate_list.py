"""The gates that people set: the numbered lines of AGENTS.md's `# Verification` section."""

from __future__ import annotations

import os
import posixpath
import re
from collections.abc import Iterator
from typing import NamedTuple

from _tool_doctor.discover.doctor_gate import without_block
from _tool_doctor.discover.gates import with_problem
from _tool_doctor.discover.project import GATE_NAMES, Project, make_gate
from _tool_doctor.discover.tree import Tree, UnreadableError

LIST_FILE, LIST_HEADING = "AGENTS.md", "Verification"

HEADING = r" {0,3}(#+) +(.*?)[ #]*"  # ## Verification
NOT_PROSE = r"(?ms)^ *(```+|~~~+)[^`\n]*$.*?(^ *\1|\Z)|^ *<!--.*?-->"  # a fence, or a comment
# 1. test: `tox -e py` in services/api    or with a remark that holds no other command
ROW = r"""(?x) \ *\d+[.)]\ + (?P<name>[\w-]+):\ +
    (?P<ticks>`+) (?P<command>(?:(?!(?P=ticks)).)+) (?P=ticks)
    (?:\ in\ (?P<folder>.+?) (?:(?<!\.)\.)? | [^`]* | \ \(.*\)\.?) \s*"""
MEANT_AS_ROW = rf" *\d+[.)] +\W*({'|'.join(GATE_NAMES)})\W*:"  # 1. **test**: pytest


class Row(NamedTuple):
    """One numbered line of the list of gates."""

    line: int
    name: str
    command: str
    folder: str


class GateList(NamedTuple):
    """The list of gates in AGENTS.md. If it has no rows, the gates are inferred."""

    rows: list[Row]
    problems: list[str]  # lines that look like rows, but cannot be used

    @property
    def folders(self) -> list[str]:
        """The folder of each row."""
        return [row.folder for row in self.rows]

    def applied_to(self, project: Project, tree: Tree) -> Project:
        """Return a project with the listed gates in place of its inferred ones, if there is a list.

        Inferred gates whose name the list lacks go into `left_out`.
        """
        if not self.rows:
            return project
        gates = []
        for row in (row for row in self.rows if row.folder == project.path):
            gate = make_gate(row.name, row.command, LIST_FILE, project.scripts)
            gates.append(with_problem(gate._replace(line=row.line), tree, trusted=True))
        names = {gate.name for gate in gates}
        left_out = [gate for gate in project.gates if gate.name not in names]
        return project.with_gates(gates)._replace(left_out=left_out)


def read_gate_list(root: Tree) -> GateList:
    """Return the list of gates in the root's AGENTS.md, with a message for each unusable line."""
    try:
        markdown = root.text(LIST_FILE)
    except UnreadableError as error:
        return GateList([], [f"cannot read {error}"])
    found = GateList([], [])
    for number, line in section_lines(markdown) if LIST_HEADING in markdown else ():
        try:
            found.rows.extend(rows_in(line, number, root))
        except ValueError as error:
            found.problems.append(f"{LIST_FILE}:{number}: {error}")
    return found


def section_lines(markdown: str) -> Iterator[tuple[int, str]]:
    """Yield the numbered lines of the Verification section, without fenced code or comments."""
    prose = re.sub(NOT_PROSE, lambda found: "\n" * found[0].count("\n"), without_block(markdown))
    rank = 0
    for number, line in enumerate(prose.split("\n"), 1):
        heading = re.fullmatch(HEADING, line)
        if heading and (not rank or len(heading[1]) <= rank):
            rank = len(heading[1]) if heading[2] == LIST_HEADING else 0
        elif rank:
            yield number, line


def rows_in(line: str, number: int, root: Tree) -> Iterator[Row]:
    """Yield the Row that a line gives, or nothing if it is prose.

    Raise ValueError if it is meant as a row but is malformed, or names no gate or no folder.
    """
    written = re.fullmatch(ROW, line)
    if not written:
        if re.match(MEANT_AS_ROW, line):
            raise ValueError("a gate's line has its name, a colon, and one command in backticks")
        return
    name, folder = written["name"], posixpath.normpath((written["folder"] or ".").replace("`", ""))
    if name not in GATE_NAMES:
        raise ValueError(f"{name} is not the name of a gate ({', '.join(GATE_NAMES)})")
    is_outside = folder.split("/")[0] in ("", "..")
    if is_outside or not os.path.isdir(os.path.join(root.root, folder)):
        raise ValueError(f"{folder} is not a folder of this repository")
    yield Row(number, name, written["command"].strip(), folder)
