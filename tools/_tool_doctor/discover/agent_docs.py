"""The commands that AGENTS.md and CLAUDE.md recommend."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from _tool_doctor.discover.doctor_gate import without_block
from _tool_doctor.discover.gates import gate_problem, gates_among
from _tool_doctor.discover.markdown import code_in
from _tool_doctor.discover.project import Gate, make_gate
from _tool_doctor.discover.tree import Tree, UnreadableError
from _tool_doctor.shell.parse import ParsedCommand
from _tool_doctor.shell.steps import Scripts, is_declared

DOCS = ("AGENTS.md", "CLAUDE.md")

COMMENT = r"\s+#.*"  # in "make test  # all"
# How a command starts: pnpm test, cd web && make, ./run-tests.sh
COMMAND = r"""(?x) \./ | scripts?/ | (cd|bash|sh|make|just|task|go|cargo|composer|deno|node
    |p?npm|yarn|bunx?|npx|uv|poetry|pdm|hatch|python3?|pytest|tox|nox|mypy|ruff) (\ |$)"""
ONLY_MOVES = r"cd \S+"  # cd web
# "Never run", "don't use"
FORBIDS = r"(?i)\b(not|never|avoid|no longer|instead of|rather than|wrong|bad|deprecated)\b|n't|❌"
TEMPLATE = r"<\w[^<>]*>|\[\w[^][]*\]|\{\w+\}|\.\.\.(?<!/\.\.\.)|…|path/to|\*"  # <path>, [name]
COMPOUND = r"[;&|$]"  # a && b, a $X
FILE_WORD = r"\.(sh|py|js)$|^\./"  # run_tests.py, ./check
NARROWS = r"::|^-[kt]$|\.(py|[jt]sx?)$"  # a.py::test_b, -k
SOUNDS_LIKE_A_CHECK = r"test|spec|check|lint|type|verif|valid|\b(ci|qa|ok|t)\b"  # ./verify.sh
# Patterns for the words around a command that say which gate it is: "## Testing"
TOPICS = {"typecheck": r"type.?check", "lint": r"\blint", "test": r"(\b|_)tests?(ing)?\b"}


class Mention(NamedTuple):
    """A command that AGENTS.md or CLAUDE.md shows."""

    command: str
    context: str  # the words around it
    source: str


def mentions(tree: Tree) -> Iterator[Mention]:
    """Yield the commands in AGENTS.md and CLAUDE.md, but not templates or those to be avoided."""
    texts: dict[str, str] = {}  # one file may be a link to the other
    for name in DOCS:
        with suppress(UnreadableError):  # prose is no manifest: it only ever fills a gap
            texts.setdefault(tree.text(name), name)
    for text, source in texts.items():
        if text:
            yield from mentions_in(without_block(text), source)


def mentions_in(text: str, source: str) -> Iterator[Mention]:
    """Yield the commands that one doc recommends, each after any `cd` above it in its block."""
    moves: dict[int, str] = {}  # by block, the `cd`s so far
    for code in code_in(text):
        command = re.sub(COMMENT, "", code.text).strip()
        if not re.match(COMMAND, command):
            continue
        context = f"{code.before} {code.text} {code.after}"
        moved = moves.get(code.block, "")
        if code.block and re.fullmatch(ONLY_MOVES, command):
            moves[code.block] = f"{moved}{command} && "
        elif not re.search(FORBIDS, context) and not re.search(TEMPLATE, command):
            yield Mention(moved + command, context, source)


def documented_gates(tree: Tree, scripts: Scripts, uses: set[str]) -> Iterator[Gate]:
    """Yield a gate for each documented command that runs one kind of check on the whole project.

    It must run a script or a file that exists, or a program that is in `uses`.
    """
    for command, context, source in mentions(tree):
        if re.search(COMPOUND, command):
            continue
        gate = make_gate("", command, source, scripts)
        if gate_problem("test", gate.steps) or is_narrowed(gate.parsed):
            continue
        is_own = is_declared(gate.parsed, scripts) or runs_file(command, tree)
        names = gates_among(gate.steps)
        if is_own:
            names = names or topics_of(command, context)
        is_used = gate.steps[0].program.name.partition(" ")[0] in uses
        if len(names) == 1 and (is_own or is_used):
            yield gate._replace(name=names.pop())


def is_narrowed(parsed: ParsedCommand) -> bool:
    """Return whether a command picks only some tests, as by a file's name or -k."""
    return any(re.search(NARROWS, arg) for arg in parsed.args)


def runs_file(command: str, tree: Tree) -> bool:
    """Return whether one of a command's first two words is a script file that exists."""
    paths = [word for word in command.split()[:2] if re.search(FILE_WORD, word)]
    return bool(paths) and tree.exists(paths[0])


def topics_of(command: str, context: str) -> set[str]:
    """Return the gates that the words around a command speak of, if it sounds like a check."""
    if not re.search(SOUNDS_LIKE_A_CHECK, command):
        return set()
    return {name for name, topic in TOPICS.items() if re.search(topic, context.lower())}
