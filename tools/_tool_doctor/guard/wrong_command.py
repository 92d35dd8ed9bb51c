"""Positive evidence that a call is wrong for a repository. A doubt is no evidence."""

from __future__ import annotations

import posixpath
import re

from _tool_doctor.discover.detection import MAY_BE_MORE
from _tool_doctor.discover.project import Project
from _tool_doctor.discover.task_files import TASK_FILES
from _tool_doctor.discover.tree import Tree, UnreadableError
from _tool_doctor.guard.known_calls import is_bun_file, is_understood, may_be_built_in, stems_in
from _tool_doctor.guard.located_call import LocatedCall
from _tool_doctor.guard.side_effects import may_add_commands, may_change_manager
from _tool_doctor.guard.wrong_manager import wrong_manager
from _tool_doctor.paths import holds, may_be_test
from _tool_doctor.shell.calls import Call
from _tool_doctor.shell.managers import MANAGERS
from _tool_doctor.shell.parse import TASK_RUNNERS, ParsedCommand
from _tool_doctor.shell.program import Program, before_dashes
from _tool_doctor.shell.split import UNKNOWN
from _tool_doctor.shell.steps import steps_of

MAX_LISTED = 30  # scripts named in one message
ONLY_ASKS = {"--version", "-v", "-V", "--help", "-h", "-g", "--global", "--location=global"}

# test:unit, lint: no program has such a name
SCRIPT_LIKE = r".*:|test|lint|type|check|build|dev$|start$|format|fmt$|e2e|verify"
# -j4, --silent: options that leave a task runner's targets as they are
SIMPLE_OPTION = r"-(C|[jskBrRv]+\d*)$|--(directory|jobs|silent|no-print|keep|verbose)"
FILE_OR_UNKNOWN = r"[./\0]"  # out/a.o, $TARGET


def wrong_command(located: LocatedCall, earlier: list[Call]) -> str:
    """Return why a call is certainly wrong here and what to use instead, or else "".

    The `earlier` calls of its line may make it right, as by creating a script.
    """
    if cannot_be_judged(located) or only_asks(located) or may_change_manager(earlier):
        return ""
    if found := wrong_manager(located):
        return found
    return "" if may_add_commands(earlier) else what_is_missing(located)


def cannot_be_judged(located: LocatedCall) -> bool:
    """Return whether a variable hides what a call names, or its manifest is unreadable."""
    parsed = located.parsed
    has_variable = any(
        UNKNOWN in word for word in (*parsed.scripts, *parsed.filters, parsed.program.name)
    )
    return has_variable or any(project.unreadable for project in located.projects_above)


def only_asks(located: LocatedCall) -> bool:
    """Return whether a call only asks for help or a version, or acts on global packages."""
    parsed = located.parsed
    flags = {*parsed.options, *before_dashes(parsed.args)}
    if parsed.scripts or located.resolved.program.exclusive_runner:
        flags.discard("-v")  # which is --verbose there
    return not flags.isdisjoint(ONLY_ASKS)


# ---- Something that is not there -----------------------------------------------------------------


def what_is_missing(located: LocatedCall) -> str:
    """Return a message if a call names a runner, script, target or file that is not here, or ""."""
    parsed = located.parsed
    if located.resolved.program.exclusive_runner:
        return unused_runner(located)
    if parsed.program.name in ("npm build", "npm lint"):
        return (
            f"`{parsed.program.name}` is not a command of npm.{located.advice(parsed.program.name)}"
        )
    if parsed.launcher in ("package", "deno"):
        return missing_script(located)
    if parsed.launcher in TASK_RUNNERS:
        return missing_target(located)
    return missing_file(located)


def unused_runner(located: LocatedCall) -> str:
    """Return a message if a call uses a test runner that the projects near it do not, or ""."""
    runner, nearby = located.resolved.program, projects_near(located)
    used = [program for project in nearby for program in runners_of(project)]
    if runner in used or any(has_runner(project, runner) for project in nearby):
        return ""
    if not is_displaced(located, used):
        return ""
    instead = located.advice("test")
    if not instead and runner.name == "unittest":
        return ""  # it is all that can be run here
    return f"This project does not use {runner.name}.{instead}"


def is_displaced(located: LocatedCall, used: list[Program]) -> bool:
    """Return whether the runners that are `used` leave no tests for the one that is called."""
    runner = located.resolved.program
    if is_in_node_modules(runner.name, located.tree) and not any(
        each.exclusive_runner for each in used
    ):
        return False  # it may be wrapped, as jest is by react-scripts
    if not runner.python_runner or any(each.python_runner for each in used):
        return bool(used)
    return bool(used) and not is_python(located.toolchain.tree) and not has_python_tests(located)


def has_python_tests(located: LocatedCall) -> bool:
    """Return whether a Python test is in a call's folder, one level down or among its arguments."""
    tree = located.tree
    named = [word for word in located.resolved.args if tree.exists(word)]
    folders = [".", *tree.folders(), *named]
    files = [*named, *(name for folder in folders for name in tree.at(folder).entries())]
    return any(file.endswith(".py") and may_be_test(posixpath.basename(file)) for file in files)


def projects_near(located: LocatedCall) -> list[Project]:
    """Return the projects that a call selects, and those above and below its folder."""
    below = [each for each in located.toolchain.projects() if holds(located.folder, each.path)]
    return [*located.projects, *located.projects_above, *below]


def runners_of(project: Project) -> list[Program]:
    """Return the test runners that any gate or script of a project calls."""
    gates = [*project.gates, *project.left_out]
    steps = [step for gate in gates for step in [*gate.steps, *gate.inner]]
    for bodies in project.scripts.values():
        for body in bodies.values():
            steps += steps_of(body, {})
    return [step.program for step in steps if step.gate == "test"]


def has_runner(project: Project, runner: Program) -> bool:
    """Return whether a project depends on a runner or configures it, or its manager brings it."""
    return runner.name in project.uses or runner.comes_with in project.uses


def is_python(root: Tree) -> bool:
    """Return whether a folder has pyproject.toml, setup.py or requirements.txt."""
    return any(map(root.exists, ("pyproject.toml", "setup.py", "requirements.txt")))


def is_in_node_modules(program: str, tree: Tree) -> bool:
    """Return whether a program is in node_modules/.bin, in this folder or above."""
    return any(folder.exists(f"node_modules/.bin/{program}") for folder in tree.self_and_parents())


def missing_script(located: LocatedCall) -> str:
    """Return a message if a call names a package script or deno task that is absent, or else ""."""
    parsed, projects = located.parsed, located.projects
    name = parsed.scripts[0]
    if parsed.manager == "yarn" and ":" in name:  # yarn finds these in any workspace
        projects = located.toolchain.projects()
    launchers = {parsed.launcher, "package"}  # deno runs those too
    known = {script for each in projects for by in launchers for script in each.scripts.get(by, ())}
    if not projects or name in known or not is_understood(located) or runs_without_script(located):
        return ""
    listed = f" There are: {', '.join(sorted(known)[:MAX_LISTED])}." if known else ""
    return f"There is no script `{name}` here.{listed}{located.advice(name)}"


def runs_without_script(located: LocatedCall) -> bool:
    """Return whether a manager may do something useful with a name that no script has."""
    parsed, tree = located.parsed, located.tree
    name = parsed.scripts[0]
    supplied = MANAGERS[parsed.manager].supplies.split() if parsed.manager in MANAGERS else []
    if name in supplied or "--if-present" in (*parsed.options, *parsed.args):
        return True
    if may_be_built_in(parsed) or (parsed.manager == "bun" and is_bun_file(name, tree)):
        return True
    if parsed.or_program and may_be_program(name, located):
        return True
    if name == "start":
        return tree.exists("server.js")
    return "." in name and tree.exists(name)


def may_be_program(name: str, located: LocatedCall) -> bool:
    """Return whether a name is that of an installed package, or does not sound like a script's."""
    is_installed = name in located.home.uses or is_in_node_modules(name, located.tree)
    return is_installed or not re.match(SCRIPT_LIKE, name)


def missing_target(located: LocatedCall) -> str:
    """Return a message if make, just or task surely has no target that a call names, or ""."""
    parsed, tree = located.parsed, located.tree
    names = target_names(parsed, tree)
    if not names or not all(re.match(SIMPLE_OPTION, option) for option in parsed.options):
        return ""
    looks_upwards = parsed.launcher != "make"  # as just and Task do
    folders = tree.self_and_parents() if looks_upwards else [tree]
    try:
        task_file = next(filter(None, map(TASK_FILES[parsed.launcher], folders)), None)
    except UnreadableError:
        return ""
    if not task_file:
        return missing_task_file(located, names[0])
    absent = next((name for name in names if name not in task_file.bodies), None)
    if absent is None or MAY_BE_MORE in task_file.bodies:
        return ""
    return f"{task_file.source} has no target `{absent}`.{located.advice(absent)}"


def target_names(parsed: ParsedCommand, tree: Tree) -> list[str]:
    """Return the targets in a call that only a rule could make, and so not the names of files."""
    files = stems_in(tree) if parsed.launcher == "make" else set()
    return [
        name
        for name in parsed.scripts
        if name not in files and not re.search(FILE_OR_UNKNOWN, name)
    ]


def missing_task_file(located: LocatedCall, target: str) -> str:
    """Return a message that there is no Makefile or justfile. For `task`, return ""."""
    if located.parsed.launcher == "task":  # also the name of other programs
        return ""
    return f"There is no {located.parsed.launcher} file here.{located.advice(target)}"


def missing_file(located: LocatedCall) -> str:
    """Return a message if a call runs an absent file, such as scripts/test, or else ""."""
    parsed, words = located.parsed, located.call.words
    if parsed.launcher == "file":
        file = parsed.scripts[0]
    elif parsed.program.name.partition(" ")[0] == "manage.py":
        file = "manage.py"
    else:
        return ""
    is_looked_for_here = file in words or f"./{file}" in words
    if not is_looked_for_here or located.tree.exists(file):
        return ""
    return f"There is no {file} here.{located.advice(' '.join(words))}"
