"""Set a command line against a repository.

The guard is strict, and refuses whatever is no sound run of a gate. The hook and the receipt are
lenient, and speak only of a wrong command.
"""

from __future__ import annotations

import os
import re
from typing import NamedTuple

from _tool_doctor.discover.toolchain import Toolchain
from _tool_doctor.guard.located_call import locate
from _tool_doctor.guard.not_a_gate import format_call, not_a_gate
from _tool_doctor.guard.wrong_command import wrong_command
from _tool_doctor.shell.calls import Call, find_calls

MAX_LINE = 100_000  # characters
MAX_CALLS = 200

SAYS_ITS_FOLDER = r"[( ]*cd "  # (cd web && npm test)


class Judgement(NamedTuple):
    """What is wrong with a shell line. If all its lists are empty, it is a proper run of gates."""

    wrong_commands: list[str]  # positive evidence that a call is wrong here, and what is right
    doubts: list[str]  # why the line's exit code may not be that of its calls
    not_gates: list[str]  # why a call is no gate, or does not count as one


def judge(line: str, cwd: str, toolchain: Toolchain) -> Judgement:
    """Return what is wrong with a shell line that would be run in `cwd`, an absolute path."""
    try:
        calls, doubts = calls_within_limits(line, cwd)
    except ValueError as error:
        return Judgement([], [f"it cannot be read as a shell line: {error}"], [])
    if not calls:
        return Judgement([], [*doubts, "there is no command in it"], [])
    wrong_commands, not_gates = [], []
    for index, call in enumerate(calls):
        located = locate(call, toolchain)
        if not located:
            not_gates.append(
                f"`{format_call(call)}` would not run in a known folder of this repository"
            )
        elif reason := not_a_gate(located):
            not_gates.append(reason)
            if wrong := wrong_command(located, calls[:index]):
                wrong_commands.append(wrong)
    return Judgement(wrong_commands, doubts, not_gates)


def calls_within_limits(line: str, cwd: str) -> tuple[list[Call], list[str]]:
    """Return a line's calls, and why its exit code may not be theirs.

    Raise ValueError if it cannot be read, is too long, or has too many calls.
    """
    if len(line) > MAX_LINE:
        raise ValueError(f"it is longer than the limit of {MAX_LINE} characters")
    calls, doubts = find_calls(line, cwd.replace(os.sep, "/"))
    if len(calls) > MAX_CALLS:
        raise ValueError(f"it has more than the limit of {MAX_CALLS} commands")
    return calls, doubts


def why_blocked(line: str, folder: str, toolchain: Toolchain) -> str:
    """Return why the guard blocks a line in a folder of the repository, or "" if it allows it."""
    wrong_commands, doubts, not_gates = judge(line, os.path.join(toolchain.root, folder), toolchain)
    is_verbatim = any(line == command for _, command in toolchain.commands(folder))
    if is_verbatim and not doubts:
        return ""
    return next(iter(wrong_commands + doubts + not_gates), "")


def why_wrong(line: str, cwd: str, toolchain: Toolchain) -> str:
    """Return why a line is certainly wrong in `cwd`, and what to use instead, or else ""."""
    return next(iter(judge(line, cwd, toolchain).wrong_commands), "")


def why_wrong_everywhere(line: str, toolchain: Toolchain) -> str:
    """Return why a line is wrong at the root, if it is wrong in every project too, or else "".

    This is for a client that does not say in which folder a command runs.
    """
    at_root = why_wrong(line, toolchain.root, toolchain)
    if not at_root or re.match(SAYS_ITS_FOLDER, line):
        return at_root
    folders = [project.path for project in toolchain.projects()[1:]]
    folders += [
        name for name in toolchain.tree.folders() if toolchain.tree.at(name).exists("Makefile")
    ]
    paths = (os.path.join(toolchain.root, folder) for folder in folders)
    return at_root if all(why_wrong(line, path, toolchain) for path in paths) else ""
