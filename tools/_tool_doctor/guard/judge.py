"""Set a command line against a repository, and say what was found. The caller picks a verdict."""

from __future__ import annotations

import os
import re
from fnmatch import fnmatchcase
from typing import NamedTuple

from _tool_doctor.discover.project import Project
from _tool_doctor.discover.toolchain import Toolchain
from _tool_doctor.guard.mistakes import Place, mistake
from _tool_doctor.shell.calls import Call, move, trace
from _tool_doctor.shell.catalog import (
    GOAL_TOOLS,
    HOLLOW_VARIABLES,
    KINDS,
    goals,
    hollow_flag,
    kind_of,
    rewrites,
    watches,
    watches_on_a_terminal,
)
from _tool_doctor.shell.meaning import MANAGERS, Meaning, Step, as_tool, meaning, steps
from _tool_doctor.shell.split import UNKNOWN

MAX_LINE = 100_000  # characters
MAX_CALLS = 200


class Finding(NamedTuple):
    """One call in the line. With neither a mistake nor an objection, it is a sound gate."""

    mistake: str  # positive evidence that it is wrong for this repository, and what is right
    objection: str  # why it is not a gate, or does not count as one


class Judgement(NamedTuple):
    findings: list[Finding]
    doubts: list[str]  # why the line's exit code may not be that of its calls


def selected(said: Meaning, home: Project, toolchain: Toolchain) -> list[Project]:
    """The projects that a command runs in, given its workspace filters."""
    if not said.filters:
        return [home]

    def matches(project: Project, selector: str) -> bool:
        selector = re.sub(r"^\.\.\.\^?|\^?\.\.\.$|^\./|[{}]|/$", "", selector)
        names = [project.name or "", (project.name or "").rpartition("/")[2], project.path]
        return any(fnmatchcase(name, selector) for name in names)

    wanted = [selector for selector in said.filters if selector != "*"] or ["*"]
    members = [p for p in toolchain.projects() if p.member or p is home or "." in wanted]
    return [p for p in members if any(matches(p, selector) for selector in wanted)]


def is_step(said: Meaning, step: Step) -> bool:
    """Whether a tool's run is this step of a gate, give or take ordinary arguments."""
    if said.tool != step.tool or not said.tool:
        return False
    if said.tool in GOAL_TOOLS:
        return goals(said.tool, said.args) == goals(step.tool, step.args)
    if said.tool in KINDS and said.tool not in ("tox", "nox"):
        emits = "--noEmit" in step.args and "--noEmit" not in said.args
        return kind_of(said.tool, said.args) == step.kind and not emits
    needed = [arg for arg in step.args if not arg.startswith("-") and UNKNOWN not in arg]
    return [arg for arg in said.args if not arg.startswith("-")][: len(needed)] == needed


def tool_in_gate(said: Meaning, project: Project) -> list[Step]:
    """The step of a gate that a tool's run repeats: one of its checks, or what it ends with."""
    for gate in project.gates:
        run = steps(gate.command, project.scripts)
        for step in run:
            if (step.kind or not step.via or step is run[-1]) and is_step(said, step):
                return [step]
    return []


def script_in_gate(kind: str, name: str, project: Project) -> list[Step]:
    """What a script runs, if it is a gate, or if a gate runs checks through it."""
    checks = []
    for gate in project.gates:
        run, said = steps(gate.command, project.scripts), meaning(gate.command.split())
        if (said.kind, said.scripts) == (kind, (name,)):
            return run
        checks += [step for step in run if step.kind and (kind, name) in step.via]
    return checks


def gate_steps(said: Meaning, project: Project) -> list[Step]:
    """What a command runs, if all of it belongs to the project's gates."""
    if not said.scripts:
        return tool_in_gate(said, project)
    recipes = project.scripts.get("just", {}) if said.kind == "just" else {}
    names = [*said.scripts, *(arg for arg in said.args if arg in recipes)]
    runs = [script_in_gate(said.kind, name, project) for name in names]
    return [step for run in runs for step in run] if all(runs) else []


def own_options(said: Meaning, call: Call) -> list[str]:
    """The options of the manager or task runner itself."""
    flags = [pair.partition("=")[2] for pair in call.env if pair.startswith("MAKEFLAGS=")]
    options = [*said.options, *("-" + flag.lstrip("-") for flag in flags)]
    return [option for option in options if not (option == "--if-present" and said.filters)]


def forwarded(said: Meaning, call: Call) -> list[str]:
    """What may reach the tool: also through PYTEST_ADDOPTS=-x, -o addopts=-x or make's ARGS=-x."""
    values = [word.partition("=")[2] for word in [*call.env, *said.args] if word[:1] != "-"]
    swallowed = [option for option in said.options if said.manager == "npm" and option[:2] == "--"]
    return [*said.args, *" ".join(values).split(), *swallowed]


def hollowness(said: Meaning, call: Call, behind: list[Step]) -> str:
    """Why this run of a gate would prove nothing."""
    if any(UNKNOWN in word for word in call.words):
        return "a variable hides what it would run"
    args, direct = forwarded(said, call), not said.scripts
    flags = [hollow_flag(said.kind or "npx", own_options(said, call))]
    flags += [pair for pair in call.env if re.match(HOLLOW_VARIABLES, pair)]
    for step in behind:
        added = [arg for arg in args if arg not in step.args or arg[:1] != "-"]
        flags.append(hollow_flag(step.tool if step.kind or direct else "", added))
        if watches(step.tool, args) or (direct and watches_on_a_terminal(step.tool, args)):
            return "it would watch, and never give an exit code"
        by_design = not direct and rewrites(step.tool, step.args)  # as a build may
        if rewrites(step.tool, args if direct else step.args + args) and not by_design:
            return "it would rewrite files"
    return next((f"with {flag}, a pass would prove nothing" for flag in flags if flag), "")


def locate(said: Meaning, call: Call, toolchain: Toolchain) -> Place | None:
    """None for a folder that is unknown, not there yet, or outside the repository."""
    cwd = move(call.cwd, said.folder)
    folder = cwd and os.path.isdir(cwd) and os.path.relpath(os.path.realpath(cwd), toolchain.root)
    if not folder or folder.split(os.sep)[0] == "..":
        return None
    folder = folder.replace(os.sep, "/")
    holders = toolchain.above(folder)  # a package's scripts are found from its subfolders too
    home = next((p for p in holders if said.kind == "package" in p.scripts), holders[0])
    return Place(toolchain, folder, home, selected(said, home, toolchain))


def objection(said: Meaning, call: Call, place: Place) -> str | None:
    """Why a call does not count as a gate: empty if it does, None if it is no gate at all."""
    behind = next(filter(None, (gate_steps(said, project) for project in place.projects)), None)
    if not behind or (said.kind in ("make", "file") and place.folder != place.home.path):
        return None
    ours = place.home.manager or ""
    theirs = "bun" if call.words[0] == "bunx" else said.manager or ours
    if theirs != ours and MANAGERS[theirs] == MANAGERS.get(ours):
        return f"the gates use {ours}, not {theirs}"
    return hollowness(said, call, behind)


def examine(call: Call, earlier: list[Call], toolchain: Toolchain) -> Finding:
    typed, text = meaning(call.words), " ".join(call.words).replace(UNKNOWN, "$...")
    place = locate(typed, call, toolchain)
    if not place:
        return Finding("", f"`{text}` would not run in a known folder of this repository")
    declared = (project.scripts.get(typed.kind, {}) for project in place.projects)
    is_program = typed.or_tool and not any(typed.scripts[0] in scripts for scripts in declared)
    resolved = as_tool(typed) if is_program else typed
    reason = objection(typed, call, place)
    reason = objection(resolved, call, place) if reason is None and is_program else reason
    if reason == "":
        return Finding("", "")
    wrong = mistake(call, typed, resolved, place, earlier)
    return Finding(wrong, reason or f"`{text}` is not one of the gates")


def judge(line: str, cwd: str, toolchain: Toolchain) -> Judgement:
    """Judge a line that would be run in `cwd`, an absolute path."""
    try:
        if len(line) > MAX_LINE:
            raise ValueError(f"it is longer than the limit of {MAX_LINE} characters")
        calls, doubts = trace(line, cwd.replace(os.sep, "/"))
        if len(calls) > MAX_CALLS:
            raise ValueError(f"it has more than the limit of {MAX_CALLS} commands")
    except ValueError as error:
        return Judgement([], [f"it cannot be read as a shell line: {error}"])
    findings = [examine(call, calls[:n], toolchain) for n, call in enumerate(calls)]
    return Judgement(findings, doubts if calls else [*doubts, "there is no command in it"])


def first_mistake(line: str, cwd: str, toolchain: Toolchain) -> str:
    return next((f.mistake for f in judge(line, cwd, toolchain).findings if f.mistake), "")


def mistake_everywhere(line: str, toolchain: Toolchain) -> str:
    """For a line whose folder is not known: a mistake only if it is one in every project."""
    at_root = first_mistake(line, toolchain.root, toolchain)
    if not at_root or re.match(r"[( ]*cd ", line):  # which says where it runs, from the root
        return at_root
    made = [name for name in toolchain.tree.folders() if toolchain.tree.at(name).exists("Makefile")]
    folders = [*(project.path for project in toolchain.projects()[1:]), *made]
    paths = (os.path.join(toolchain.root, folder) for folder in folders)
    return at_root if all(first_mistake(line, path, toolchain) for path in paths) else ""
