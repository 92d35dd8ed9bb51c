"""Set a command line against a repository.

The guard is strict, and refuses whatever is no sound run of a gate. The hook and the receipt are
lenient, and speak only of a mistake.
"""

from __future__ import annotations

import os
import re
from typing import NamedTuple

from _tool_doctor.discover.toolchain import Toolchain
from _tool_doctor.guard.attempt import locate
from _tool_doctor.guard.mistakes import mistake
from _tool_doctor.guard.objections import objection, shown
from _tool_doctor.shell.calls import Call, trace

MAX_LINE = 100_000  # characters
MAX_CALLS = 200

SAYS_ITS_FOLDER = r"[( ]*cd "  # (cd web && npm test)


class Judgement(NamedTuple):
    """With nothing in it, the line is a sound run of gates."""

    mistakes: list[str]  # positive evidence that a call is wrong here, and what is right
    doubts: list[str]  # why the line's exit code may not be that of its calls
    objections: list[str]  # why a call is no gate, or does not count as one


def judge(line: str, cwd: str, toolchain: Toolchain) -> Judgement:
    """Judge a line that would be run in `cwd`, an absolute path."""
    try:
        calls, doubts = calls_within_limits(line, cwd)
    except ValueError as error:
        return Judgement([], [f"it cannot be read as a shell line: {error}"], [])
    if not calls:
        return Judgement([], [*doubts, "there is no command in it"], [])
    mistakes, objections = [], []
    for index, call in enumerate(calls):
        attempt = locate(call, toolchain)
        if not attempt:
            objections.append(f"`{shown(call)}` would not run in a known folder of this repository")
        elif reason := objection(attempt):
            objections.append(reason)
            if wrong := mistake(attempt, calls[:index]):
                mistakes.append(wrong)
    return Judgement(mistakes, doubts, objections)


def calls_within_limits(line: str, cwd: str) -> tuple[list[Call], list[str]]:
    if len(line) > MAX_LINE:
        raise ValueError(f"it is longer than the limit of {MAX_LINE} characters")
    calls, doubts = trace(line, cwd.replace(os.sep, "/"))
    if len(calls) > MAX_CALLS:
        raise ValueError(f"it has more than the limit of {MAX_CALLS} commands")
    return calls, doubts


def refusal(line: str, folder: str, toolchain: Toolchain) -> str:
    """Why the guard blocks a line in a folder of the repository; empty if it allows it."""
    mistakes, doubts, objections = judge(line, os.path.join(toolchain.root, folder), toolchain)
    is_verbatim = any(line == command for _, command in toolchain.commands(folder))
    if is_verbatim and not doubts:
        return ""
    return next(iter(mistakes + doubts + objections), "")


def first_mistake(line: str, cwd: str, toolchain: Toolchain) -> str:
    return next(iter(judge(line, cwd, toolchain).mistakes), "")


def mistake_everywhere(line: str, toolchain: Toolchain) -> str:
    """For a line whose folder is not known: a mistake only if it is one in every project."""
    at_root = first_mistake(line, toolchain.root, toolchain)
    if not at_root or re.match(SAYS_ITS_FOLDER, line):
        return at_root
    folders = [project.path for project in toolchain.projects()[1:]]
    folders += [
        name for name in toolchain.tree.folders() if toolchain.tree.at(name).exists("Makefile")
    ]
    paths = (os.path.join(toolchain.root, folder) for folder in folders)
    return at_root if all(first_mistake(line, path, toolchain) for path in paths) else ""
