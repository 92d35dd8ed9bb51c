"""Positive evidence that a call is wrong for a repository. A doubt is no evidence."""

from __future__ import annotations

import posixpath
import re

from _tool_doctor.discover.offer import MAY_BE_MORE
from _tool_doctor.discover.project import Project
from _tool_doctor.discover.task_files import TASK_FILES
from _tool_doctor.discover.tree import Tree, UnreadableError
from _tool_doctor.guard.attempt import Attempt
from _tool_doctor.guard.side_effects import may_add_commands, may_change_manager
from _tool_doctor.guard.understanding import is_bun_file, is_understood, may_be_built_in, stems_in
from _tool_doctor.guard.wrong_manager import wrong_manager
from _tool_doctor.paths import may_be_test
from _tool_doctor.shell.calls import Call
from _tool_doctor.shell.managers import MANAGERS
from _tool_doctor.shell.meaning import TASK_RUNNERS, Meaning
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


def mistake(attempt: Attempt, earlier: list[Call]) -> str:
    """What is wrong with a call and what to use instead; empty if nothing is known to be."""
    if cannot_be_judged(attempt) or only_asks(attempt) or may_change_manager(earlier):
        return ""
    if found := wrong_manager(attempt):
        return found
    return "" if may_add_commands(earlier) else missing(attempt)


def cannot_be_judged(attempt: Attempt) -> bool:
    said = attempt.said
    has_variable = any(
        UNKNOWN in word for word in (*said.scripts, *said.filters, said.program.name)
    )
    return has_variable or any(project.unreadable for project in attempt.holders)


def only_asks(attempt: Attempt) -> bool:
    """Whether a call asks for help or a version, or is global."""
    said = attempt.said
    flags = {*said.options, *before_dashes(said.args)}
    if said.scripts or attempt.resolved.program.rival:
        flags.discard("-v")  # which is --verbose there
    return not flags.isdisjoint(ONLY_ASKS)


# ---- Something that is not there -----------------------------------------------------------------


def missing(attempt: Attempt) -> str:
    said = attempt.said
    if attempt.resolved.program.rival:
        return unused_runner(attempt)
    if said.program.name in ("npm build", "npm lint"):
        return f"`{said.program.name}` is not a command of npm.{attempt.advice(said.program.name)}"
    if said.launcher in ("package", "deno"):
        return missing_script(attempt)
    if said.launcher in TASK_RUNNERS:
        return missing_target(attempt)
    return missing_file(attempt)


def unused_runner(attempt: Attempt) -> str:
    runner, nearby = attempt.resolved.program, projects_near(attempt)
    used = [program for project in nearby for program in runners_of(project)]
    if runner in used or any(has_runner(project, runner) for project in nearby):
        return ""
    if not is_displaced(attempt, used):
        return ""
    instead = attempt.advice("test")
    if not instead and runner.name == "unittest":
        return ""  # it is all that can be run here
    return f"This project does not use {runner.name}.{instead}"


def is_displaced(attempt: Attempt, used: list[Program]) -> bool:
    """Whether the runners in use leave no tests for the one that is called."""
    runner = attempt.resolved.program
    if is_in_node_modules(runner.name, attempt.tree) and not any(each.rival for each in used):
        return False  # it may be wrapped, as jest is by react-scripts
    if not runner.python_runner or any(each.python_runner for each in used):
        return bool(used)
    return bool(used) and not is_python(attempt.toolchain.tree) and not has_python_tests(attempt)


def has_python_tests(attempt: Attempt) -> bool:
    """They need no manifest, so a project that tests its JavaScript may have some too."""
    tree = attempt.tree
    named = [word for word in attempt.resolved.args if tree.exists(word)]
    folders = [".", *tree.folders(), *named]
    files = [*named, *(name for folder in folders for name in tree.at(folder).entries())]
    return any(file.endswith(".py") and may_be_test(posixpath.basename(file)) for file in files)


def projects_near(attempt: Attempt) -> list[Project]:
    prefix = f"{attempt.folder}/".removeprefix("./")
    below = [each for each in attempt.toolchain.projects() if each.path.startswith(prefix)]
    return [*attempt.projects, *attempt.holders, *below]


def runners_of(project: Project) -> list[Program]:
    """The test runners that a gate or any script calls."""
    gates = [*project.gates, *project.left_out]
    steps = [step for gate in gates for step in [*gate.steps, *gate.inner]]
    for bodies in project.scripts.values():
        for body in bodies.values():
            steps += steps_of(body, {})
    return [step.program for step in steps if step.gate == "test"]


def has_runner(project: Project, runner: Program) -> bool:
    return runner.name in project.uses or runner.comes_with in project.uses


def is_python(root: Tree) -> bool:
    return any(map(root.exists, ("pyproject.toml", "setup.py", "requirements.txt")))


def is_in_node_modules(program: str, tree: Tree) -> bool:
    return any(folder.exists(f"node_modules/.bin/{program}") for folder in tree.lineage())


def missing_script(attempt: Attempt) -> str:
    said, projects = attempt.said, attempt.projects
    name = said.scripts[0]
    if said.manager == "yarn" and ":" in name:  # yarn finds these in any workspace
        projects = attempt.toolchain.projects()
    launchers = {said.launcher, "package"}  # deno runs those too
    known = {script for each in projects for by in launchers for script in each.scripts.get(by, ())}
    if not projects or name in known or not is_understood(attempt) or runs_without_script(attempt):
        return ""
    listed = f" There are: {', '.join(sorted(known)[:MAX_LISTED])}." if known else ""
    return f"There is no script `{name}` here.{listed}{attempt.advice(name)}"


def runs_without_script(attempt: Attempt) -> bool:
    """Whether a manager may do something useful though no script has the name."""
    said, tree = attempt.said, attempt.tree
    name = said.scripts[0]
    supplied = MANAGERS[said.manager].supplies.split() if said.manager in MANAGERS else []
    if name in supplied or "--if-present" in (*said.options, *said.args):
        return True
    if may_be_built_in(said) or (said.manager == "bun" and is_bun_file(name, tree)):
        return True
    if said.or_program and may_be_program(name, attempt):
        return True
    if name == "start":
        return tree.exists("server.js")
    return "." in name and tree.exists(name)


def may_be_program(name: str, attempt: Attempt) -> bool:
    is_installed = name in attempt.home.uses or is_in_node_modules(name, attempt.tree)
    return is_installed or not re.match(SCRIPT_LIKE, name)


def missing_target(attempt: Attempt) -> str:
    said, tree = attempt.said, attempt.tree
    names = target_names(said, tree)
    if not names or not all(re.match(SIMPLE_OPTION, option) for option in said.options):
        return ""
    folders = [tree] if said.launcher == "make" else tree.lineage()  # just and Task look upwards
    try:
        task_file = next(filter(None, map(TASK_FILES[said.launcher], folders)), None)
    except UnreadableError:
        return ""
    if not task_file:
        return missing_task_file(attempt, names[0])
    absent = next((name for name in names if name not in task_file.bodies), None)
    if absent is None or MAY_BE_MORE in task_file.bodies:
        return ""
    return f"{task_file.source} has no target `{absent}`.{attempt.advice(absent)}"


def target_names(said: Meaning, tree: Tree) -> list[str]:
    """The targets that only a rule could make. With none, make takes a file, or builds it."""
    files = stems_in(tree) if said.launcher == "make" else set()
    return [
        name for name in said.scripts if name not in files and not re.search(FILE_OR_UNKNOWN, name)
    ]


def missing_task_file(attempt: Attempt, target: str) -> str:
    if attempt.said.launcher == "task":  # also the name of other programs
        return ""
    return f"There is no {attempt.said.launcher} file here.{attempt.advice(target)}"


def missing_file(attempt: Attempt) -> str:
    said, words = attempt.said, attempt.call.words
    if said.launcher == "file":
        file = said.scripts[0]
    elif said.program.name.partition(" ")[0] == "manage.py":
        file = "manage.py"
    else:
        return ""
    is_looked_for_here = file in words or f"./{file}" in words
    if not is_looked_for_here or attempt.tree.exists(file):
        return ""
    return f"There is no {file} here.{attempt.advice(' '.join(words))}"
