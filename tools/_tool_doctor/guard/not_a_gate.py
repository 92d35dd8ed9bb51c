"""Why a call does not count as a run of a gate: it is none, or it would prove nothing."""

from __future__ import annotations

import re

from _tool_doctor.discover.project import Project
from _tool_doctor.guard.located_call import LocatedCall
from _tool_doctor.shell.calls import Call
from _tool_doctor.shell.catalog import program_named
from _tool_doctor.shell.managers import ecosystem_of
from _tool_doctor.shell.parse import ParsedCommand
from _tool_doctor.shell.program import Program
from _tool_doctor.shell.split import UNKNOWN
from _tool_doctor.shell.steps import Step

# Whatever runs behind a script that could not be followed
UNFOLLOWED = Program("", no_op_flags="-u")
IN_ITS_OWN_ENVIRONMENT = r"(uvx|pipx run|uv tool run) "  # uvx pytest
OWN_COMMAND_OF_YARN_1 = r"yarn check( |$)"
# UPDATE_SNAPSHOTS=1
NO_OP_VARIABLE = r"(UPDATE_\w*SNAP\w*|INSTA_UPDATE|UPDATE_EXPECT|SNAPSHOT_UPDATE|TRYBUILD)="


def not_a_gate(located: LocatedCall) -> str:
    """Return why a call does not count as a run of a gate, or "" if it does."""
    for parsed in (located.parsed, located.resolved):
        if steps := gate_steps(parsed, located):
            wrong_way = other_manager(parsed, located) or other_meaning(parsed, located)
            return wrong_way or why_it_proves_nothing(parsed, located, steps)
    return f"`{format_call(located.call)}` is not one of the gates"


def format_call(call: Call) -> str:
    """Return a call's words as one line for a message, with "$..." for each expansion."""
    return " ".join(call.words).replace(UNKNOWN, "$...")


def other_manager(parsed: ParsedCommand, located: LocatedCall) -> str:
    """Return a message if a call goes through another manager than the project's gates do or ""."""
    ours = located.home.manager
    theirs = "bun" if located.call.words[0] == "bunx" else parsed.manager
    if theirs and theirs != ours and ecosystem_of(theirs) == ecosystem_of(ours):
        return f"the gates use {ours}, not {theirs}"
    return ""


def other_meaning(parsed: ParsedCommand, located: LocatedCall) -> str:
    """Return a message if a call reads like a gate but would run something else, or "".

    Examples are `uvx pytest`, which lacks the project's dependencies, and Yarn 1's `yarn check`.
    """
    line = format_call(located.call)
    if parsed.program.imports_project and re.match(IN_ITS_OWN_ENVIRONMENT, line):
        return f"`{line}` would run without the project's dependencies"
    is_yarn_1 = not any(folder.exists(".yarnrc.yml") for folder in located.tree.self_and_parents())
    if re.match(OWN_COMMAND_OF_YARN_1, line) and is_yarn_1:
        return f"`{line}` is Yarn 1's own command; the script needs `yarn run`"
    return ""


# ---- Is it a gate? -------------------------------------------------------------------------------


def gate_steps(parsed: ParsedCommand, located: LocatedCall) -> list[Step]:
    """Return the steps that a command runs if they all belong to its project's gates, or []."""
    if parsed.launcher in ("make", "file") and located.folder != located.home.path:
        return []  # these are not found from a subfolder
    find = steps_of_scripts if parsed.scripts else repeated_step
    return next(filter(None, (find(parsed, project) for project in located.projects)), [])


def repeated_step(parsed: ParsedCommand, project: Project) -> list[Step]:
    """Return the step of a gate that a program's call repeats, in a list that may be empty.

    Only a gate's checks and its last step count, and not what prepares for them.
    """
    for gate in project.gates:
        for step in gate.steps:
            counts = step.gate or not step.via or step is gate.steps[-1]
            if counts and repeats(parsed, step):
                return [step]
    return []


def repeats(parsed: ParsedCommand, step: Step) -> bool:
    """Return whether a program's call is the same as a step, give or take ordinary arguments."""
    program = parsed.program
    if not program.name or program.name != step.program.name:
        return False
    if program.runs_goals:
        return program.goals(parsed.args) == program.goals(step.args)
    if program.gate and not program.makes_environments:  # whose arguments choose what runs
        emits = "--noEmit" in step.args and "--noEmit" not in parsed.args
        return program.gate_with(parsed.args) == step.gate and not emits
    needed = [word for word in plain_words(step.args) if UNKNOWN not in word]
    return plain_words(parsed.args)[: len(needed)] == needed


def plain_words(args: list[str]) -> list[str]:
    """Return the arguments that are no flags."""
    return [arg for arg in args if not arg.startswith("-")]


def steps_of_scripts(parsed: ParsedCommand, project: Project) -> list[Step]:
    """Return the gates' steps that the scripts in a command run, or [] if any script runs none."""
    names = list(parsed.scripts)
    if parsed.launcher == "just":  # its further words are parameters, unless they are recipes
        names += [arg for arg in parsed.args if arg in project.scripts.get("just", ())]
    runs = [checks_of_script(parsed.launcher, name, project) for name in names]
    return [step for steps in runs for step in steps] if all(runs) else []


def checks_of_script(launcher: str, name: str, project: Project) -> list[Step]:
    """Return a script's steps if it is a gate, or else the checks that gates run through it."""
    checks = []
    for gate in project.gates:
        if gate.parsed.launcher == launcher and gate.parsed.scripts == (name,):
            return gate.steps
        for step in gate.steps:
            passes_through = any(
                (each.launcher, each.name) == (launcher, name) for each in step.via
            )
            if step.gate and passes_through:
                checks.append(step)
    return checks


# ---- Would it prove anything? --------------------------------------------------------------------


def why_it_proves_nothing(parsed: ParsedCommand, located: LocatedCall, steps: list[Step]) -> str:
    """Return why this run of a gate would prove nothing, rewrite files or never end, or else ""."""
    call = located.call
    if parsed.filters and is_in_a_member(parsed, located):  # others may well lack the script
        options = tuple(each for each in parsed.options if each != "--if-present")
        parsed = parsed._replace(options=options)
    if any(UNKNOWN in word for word in call.words):
        return "a variable hides what it would run"
    args, is_direct = forwarded_arguments(parsed, call), not parsed.scripts
    if any(would_rewrite(step, args, is_direct) for step in steps):
        return "it would rewrite files"
    culprits = [
        program_named(parsed.launcher).no_op_flag(own_options(parsed, call)),
        *filter(re.compile(NO_OP_VARIABLE).match, call.env),
        *(added_no_op_flag(step, args, is_direct) for step in steps),
    ]
    if culprit := next(filter(None, culprits), None):
        return f"with {culprit}, a pass would prove nothing"
    watches = any(would_watch(step, args, is_direct) for step in steps)
    return "it would watch, and never give an exit code" if watches else ""


def is_in_a_member(parsed: ParsedCommand, located: LocatedCall) -> bool:
    """Return whether a command's scripts are gates of some member of a workspace it selects."""
    return any(steps_of_scripts(parsed, each) for each in located.projects if each.is_member)


def forwarded_arguments(parsed: ParsedCommand, call: Call) -> list[str]:
    """Return the arguments that may reach a gate's program, even by a variable such as ARGS=-x."""
    args = list(parsed.args)
    for word in plain_words([*call.env, *parsed.args]):
        args += word.partition("=")[2].split()
    if parsed.manager == "npm":  # which takes flags that were meant for the script as its own
        args += [option for option in parsed.options if option.startswith("--")]
    return args


def own_options(parsed: ParsedCommand, call: Call) -> list[str]:
    """Return the options that a call gives the manager or launcher itself, MAKEFLAGS included."""
    options = list(parsed.options)
    for variable in call.env:
        name, _, value = variable.partition("=")
        if name == "MAKEFLAGS":
            options.append("-" + value.lstrip("-"))
    return options


def would_watch(step: Step, args: list[str], is_direct: bool) -> bool:
    """Return whether a step would wait for changes, given these further arguments.

    `is_direct` says that the program is typed itself, and not reached through a script.
    """
    return step.program.watches(args) or (is_direct and step.program.watches_on_a_terminal(args))


def would_rewrite(step: Step, args: list[str], is_direct: bool) -> bool:
    """Return whether a step would rewrite files because of these further arguments.

    `is_direct` says that the program is typed itself, so that they are all its arguments.
    """
    if is_direct:
        return step.program.rewrites(args)
    is_by_design = step.program.rewrites(step.args)  # as a build may
    return not is_by_design and step.program.rewrites(step.args + args)


def added_no_op_flag(step: Step, args: list[str], is_direct: bool) -> str | None:
    """Return a flag among `args` that makes a step prove nothing, such as --collect-only.

    A flag that the gate itself gives does not count.
    """
    added = [arg for arg in args if arg not in step.args or not arg.startswith("-")]
    program = step.program if step.gate or is_direct else UNFOLLOWED
    return program.no_op_flag(added)
