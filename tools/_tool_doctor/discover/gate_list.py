"""The gates that people set: the numbered lines of AGENTS.md's `# Verification` section."""

from __future__ import annotations

import os
import posixpath
import re
from collections.abc import Iterator
from typing import NamedTuple

from _tool_doctor.discover.doctor_gate import without_block
from _tool_doctor.discover.gates import examined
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
    line: int
    name: str
    command: str
    folder: str


class GateList(NamedTuple):
    """With no rows it is no list, and the gates are inferred."""

    rows: list[Row]
    faults: list[str]  # lines that look like rows, but cannot be used

    @property
    def folders(self) -> list[str]:
        return [row.folder for row in self.rows]

    def applied_to(self, project: Project, tree: Tree) -> Project:
        if not self.rows:
            return project
        gates = []
        for row in (row for row in self.rows if row.folder == project.path):
            gate = make_gate(row.name, row.command, LIST_FILE, project.scripts)
            gates.append(examined(gate._replace(line=row.line), tree, trusted=True))
        names = {gate.name for gate in gates}
        left_out = [gate for gate in project.gates if gate.name not in names]
        return project.with_gates(gates)._replace(left_out=left_out)


def read_gate_list(root: Tree) -> GateList:
    try:
        markdown = root.text(LIST_FILE)
    except UnreadableError as error:
        return GateList([], [f"cannot read {error}"])
    found = GateList([], [])
    for number, line in section_lines(markdown) if LIST_HEADING in markdown else ():
        try:
            found.rows.extend(rows_in(line, number, root))
        except ValueError as error:
            found.faults.append(f"{LIST_FILE}:{number}: {error}")
    return found


def section_lines(markdown: str) -> Iterator[tuple[int, str]]:
    """The section's lines of prose, with their numbers. It ends at a heading of its own rank."""
    prose = re.sub(NOT_PROSE, lambda found: "\n" * found[0].count("\n"), without_block(markdown))
    rank = 0
    for number, line in enumerate(prose.split("\n"), 1):
        heading = re.fullmatch(HEADING, line)
        if heading and (not rank or len(heading[1]) <= rank):
            rank = len(heading[1]) if heading[2] == LIST_HEADING else 0
        elif rank:
            yield number, line


def rows_in(line: str, number: int, root: Tree) -> Iterator[Row]:
    """The line's row, if it is not mere prose. A ValueError says why it is neither."""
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
