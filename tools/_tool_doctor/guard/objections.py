"""Why a call does not count as a run of a gate: it is none, or it would prove nothing."""

from __future__ import annotations

import re

from _tool_doctor.discover.project import Project
from _tool_doctor.guard.attempt import Attempt
from _tool_doctor.shell.calls import Call
from _tool_doctor.shell.catalog import program_named
from _tool_doctor.shell.managers import ecosystem_of
from _tool_doctor.shell.meaning import Meaning
from _tool_doctor.shell.program import Program
from _tool_doctor.shell.split import UNKNOWN
from _tool_doctor.shell.steps import Step

UNFOLLOWED = Program("", hollow="-u")  # whatever runs behind a script that could not be followed

IN_ITS_OWN_ENVIRONMENT = r"(uvx|pipx run|uv tool run) "  # uvx pytest
OWN_COMMAND_OF_YARN_1 = r"yarn check( |$)"
# UPDATE_SNAPSHOTS=1
HOLLOW_VARIABLE = r"(UPDATE_\w*SNAP\w*|INSTA_UPDATE|UPDATE_EXPECT|SNAPSHOT_UPDATE|TRYBUILD)="


def objection(attempt: Attempt) -> str:
    """Empty if the call counts as a gate."""
    for said in (attempt.said, attempt.resolved):
        if steps := gate_steps(said, attempt):
            wrong_way = other_manager(said, attempt) or other_meaning(said, attempt)
            return wrong_way or hollowness(said, attempt, steps)
    return f"`{shown(attempt.call)}` is not one of the gates"


def shown(call: Call) -> str:
    return " ".join(call.words).replace(UNKNOWN, "$...")


def other_manager(said: Meaning, attempt: Attempt) -> str:
    ours = attempt.home.manager
    theirs = "bun" if attempt.call.words[0] == "bunx" else said.manager
    if theirs and theirs != ours and ecosystem_of(theirs) == ecosystem_of(ours):
        return f"the gates use {ours}, not {theirs}"
    return ""


def other_meaning(said: Meaning, attempt: Attempt) -> str:
    """For a call that reads like a gate, but would run something else."""
    line = shown(attempt.call)
    if said.program.imports_project and re.match(IN_ITS_OWN_ENVIRONMENT, line):
        return f"`{line}` would run without the project's dependencies"
    is_yarn_1 = not any(folder.exists(".yarnrc.yml") for folder in attempt.tree.lineage())
    if re.match(OWN_COMMAND_OF_YARN_1, line) and is_yarn_1:
        return f"`{line}` is Yarn 1's own command; the script needs `yarn run`"
    return ""


# ---- Is it a gate? -------------------------------------------------------------------------------


def gate_steps(said: Meaning, attempt: Attempt) -> list[Step]:
    """What a command runs, if all of it belongs to the gates of a project that it runs in."""
    if said.launcher in ("make", "file") and attempt.folder != attempt.home.path:
        return []  # these are not found from a subfolder
    find = steps_of_scripts if said.scripts else repeated_step
    return next(filter(None, (find(said, project) for project in attempt.projects)), [])


def repeated_step(said: Meaning, project: Project) -> list[Step]:
    """The step of a gate that a program's run repeats: one of its checks, or what it ends with."""
    for gate in project.gates:
        for step in gate.steps:
            counts = step.gate or not step.via or step is gate.steps[-1]
            if counts and repeats(said, step):
                return [step]
    return []


def repeats(said: Meaning, step: Step) -> bool:
    """Whether a program's run is this step, give or take ordinary arguments."""
    program = said.program
    if not program.name or program.name != step.program.name:
        return False
    if program.runs_goals:
        return program.goals(said.args) == program.goals(step.args)
    if program.gate and not program.makes_environments:  # whose arguments choose what runs
        emits = "--noEmit" in step.args and "--noEmit" not in said.args
        return program.gate_with(said.args) == step.gate and not emits
    needed = [word for word in plain_words(step.args) if UNKNOWN not in word]
    return plain_words(said.args)[: len(needed)] == needed


def plain_words(args: list[str]) -> list[str]:
    return [arg for arg in args if not arg.startswith("-")]


def steps_of_scripts(said: Meaning, project: Project) -> list[Step]:
    names = list(said.scripts)
    if said.launcher == "just":  # its further words are parameters, unless they are recipes
        names += [arg for arg in said.args if arg in project.scripts.get("just", ())]
    runs = [checks_of_script(said.launcher, name, project) for name in names]
    return [step for steps in runs for step in steps] if all(runs) else []


def checks_of_script(launcher: str, name: str, project: Project) -> list[Step]:
    """What a script runs, if it is a gate, or if a gate runs checks through it."""
    checks = []
    for gate in project.gates:
        if gate.said.launcher == launcher and gate.said.scripts == (name,):
            return gate.steps
        for step in gate.steps:
            passes_through = any(
                (each.launcher, each.name) == (launcher, name) for each in step.via
            )
            if step.gate and passes_through:
                checks.append(step)
    return checks


# ---- Would it prove anything? --------------------------------------------------------------------


def hollowness(said: Meaning, attempt: Attempt, steps: list[Step]) -> str:
    """Why this run of a gate would prove nothing."""
    call = attempt.call
    if said.filters and is_in_a_member(said, attempt):  # it is usual that others lack the script
        said = said._replace(options=tuple(each for each in said.options if each != "--if-present"))
    if any(UNKNOWN in word for word in call.words):
        return "a variable hides what it would run"
    args, is_direct = forwarded(said, call), not said.scripts
    if any(would_rewrite(step, args, is_direct) for step in steps):
        return "it would rewrite files"
    culprits = [
        program_named(said.launcher).hollow_flag(own_options(said, call)),
        *filter(re.compile(HOLLOW_VARIABLE).match, call.env),
        *(added_hollow_flag(step, args, is_direct) for step in steps),
    ]
    if culprit := next(filter(None, culprits), None):
        return f"with {culprit}, a pass would prove nothing"
    watches = any(would_watch(step, args, is_direct) for step in steps)
    return "it would watch, and never give an exit code" if watches else ""


def is_in_a_member(said: Meaning, attempt: Attempt) -> bool:
    return any(steps_of_scripts(said, each) for each in attempt.projects if each.is_member)


def forwarded(said: Meaning, call: Call) -> list[str]:
    """What may reach the program: also by PYTEST_ADDOPTS=-x, -o addopts=-x or make's ARGS=-x."""
    args = list(said.args)
    for word in plain_words([*call.env, *said.args]):
        args += word.partition("=")[2].split()
    if said.manager == "npm":  # which takes flags that were meant for the script as its own
        args += [option for option in said.options if option.startswith("--")]
    return args


def own_options(said: Meaning, call: Call) -> list[str]:
    """The options of the manager or launcher itself."""
    options = list(said.options)
    for variable in call.env:
        name, _, value = variable.partition("=")
        if name == "MAKEFLAGS":
            options.append("-" + value.lstrip("-"))
    return options


def would_watch(step: Step, args: list[str], is_direct: bool) -> bool:
    return step.program.watches(args) or (is_direct and step.program.watches_on_a_terminal(args))


def would_rewrite(step: Step, args: list[str], is_direct: bool) -> bool:
    if is_direct:
        return step.program.rewrites(args)
    is_by_design = step.program.rewrites(step.args)  # as a build may
    return not is_by_design and step.program.rewrites(step.args + args)


def added_hollow_flag(step: Step, args: list[str], is_direct: bool) -> str | None:
    """A flag that the gate itself gives is the project's own choice."""
    added = [arg for arg in args if arg not in step.args or not arg.startswith("-")]
    program = step.program if step.gate or is_direct else UNFOLLOWED
    return program.hollow_flag(added)
