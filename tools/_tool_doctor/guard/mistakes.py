"""Positive evidence that a call is wrong for a repository. A doubt is no evidence."""

from __future__ import annotations

import re

from _tool_doctor.discover.offer import MAY_BE_MORE
from _tool_doctor.discover.project import Project
from _tool_doctor.discover.task_files import TASK_FILES
from _tool_doctor.discover.tree import Tree, UnreadableError
from _tool_doctor.guard.attempt import Attempt
from _tool_doctor.guard.side_effects import may_add_commands, may_change_manager
from _tool_doctor.shell.calls import Call
from _tool_doctor.shell.managers import ecosystem_of
from _tool_doctor.shell.meaning import TASK_RUNNERS, Meaning
from _tool_doctor.shell.program import Program, before_dashes
from _tool_doctor.shell.split import UNKNOWN
from _tool_doctor.shell.steps import steps_of

MAX_ADVISED, MAX_LISTED = 4, 30  # gates and scripts named in one message
ONLY_ASKS = {"--version", "-v", "-V", "--help", "-h", "-g", "--global", "--location=global"}
REMOVES = {"remove", "rm", "uninstall", "un"}

# test:unit, lint: no program has such a name
SCRIPT_LIKE = r".*:|test|lint|type|check|build|dev$|start$|format|fmt$|e2e|verify"
# -j4, --silent: options that leave a task runner's targets as they are
SIMPLE_OPTION = r"-(C|[jskBrRv]+\d*)$|--(directory|jobs|silent|no-print|keep|verbose)"
MAKE_SOURCE = r"\.(c|cc|cpp|s)$"  # from hello.c, make builds hello with no rule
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


def advice(attempt: Attempt, hint: str) -> str:
    """A sentence with the gate that `hint` sounds like, or else with the first few."""
    commands = attempt.toolchain.commands(attempt.folder)
    alike = [(name, line) for name, line in commands if name[:4] in hint]
    lines = [f"`{line}`" for _, line in alike or commands]
    return f" Use {' or '.join(lines[:MAX_ADVISED])}." if lines else ""


# ---- Another package manager ---------------------------------------------------------------------


def wrong_manager(attempt: Attempt) -> str:
    said = attempt.said
    ecosystem = ecosystem_of(said.manager)
    deciders = (p for p in attempt.holders if ecosystem in p.managers or "package" in p.scripts)
    home = next(deciders, None)
    if not home or ecosystem not in home.managers:
        return ""
    vouched = home.managers[ecosystem]
    if said.manager in vouched or lives_beside_others(said, home):
        return ""
    fact = f"This project uses {vouched[0]}, not {said.manager}."
    if line := same_through(vouched[0], said, home):
        return f"{fact} Use `{line}`."
    return fact + advice(attempt, "".join(said.scripts[:1]) + said.program.name)


def lives_beside_others(said: Meaning, home: Project) -> bool:
    """hatch may be used beside another manager, and bun also runs files."""
    if said.manager == "hatch":
        return "hatch" in home.uses
    name = "".join(said.scripts[:1])
    return said.manager == "bun" and ("." in name or "/" in name)


def same_through(manager: str, said: Meaning, home: Project) -> str:
    """The same install or script through another manager; empty for anything else."""
    if said.installs:
        return install_line(manager, said)
    name = "".join(said.scripts[:1])
    if name not in home.scripts.get("package", ()):
        return ""
    return f"{manager} test" if name == "test" and manager != "bun" else f"{manager} run {name}"


def install_line(manager: str, said: Meaning) -> str:
    """Options do not carry over, but for -D. With any other, the packages are left out too."""
    if not said.args:
        return "uv sync" if manager == "uv" else f"{manager} install"
    command = f"{manager} remove" if said.program.name in REMOVES else f"{manager} add"
    if not said.options:
        return " ".join([command, *said.args])
    if ecosystem_of(manager) == "javascript" and set(said.options) <= {"-D", "--save-dev"}:
        return " ".join([command, "-D", *said.args])
    return command


# ---- Something that is not there -----------------------------------------------------------------


def missing(attempt: Attempt) -> str:
    said = attempt.said
    if attempt.resolved.program.rival:
        return unused_runner(attempt)
    if said.program.name in ("npm build", "npm lint"):
        return f"`{said.program.name}` is not a command of npm.{advice(attempt, said.program.name)}"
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
    if is_installed(runner.name, attempt.tree) and not any(program.rival for program in used):
        return ""  # it may be wrapped, as jest is by react-scripts
    if runner.python_runner and is_python(attempt.toolchain.tree):
        used = [program for program in used if program.python_runner]
    return f"This project does not use {runner.name}.{advice(attempt, 'test')}" if used else ""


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
    return runner.name in project.uses or runner.comes_with == project.manager


def is_python(root: Tree) -> bool:
    return any(map(root.exists, ("pyproject.toml", "setup.py", "requirements.txt")))


def is_installed(program: str, tree: Tree) -> bool:
    return any(folder.exists(f"node_modules/.bin/{program}") for folder in tree.lineage())


def missing_script(attempt: Attempt) -> str:
    said, projects = attempt.said, attempt.projects
    name = said.scripts[0]
    if said.manager == "yarn" and ":" in name:  # yarn finds these in any workspace
        projects = attempt.toolchain.projects()
    known = {script for project in projects for script in project.scripts.get(said.launcher, ())}
    if not projects or name in known or runs_without_script(attempt):
        return ""
    listed = f" There are: {', '.join(sorted(known)[:MAX_LISTED])}." if known else ""
    return f"There is no script `{name}` here.{listed}{advice(attempt, name)}"


def runs_without_script(attempt: Attempt) -> bool:
    """Whether a manager may do something useful though no script has the name."""
    said, tree = attempt.said, attempt.tree
    name = said.scripts[0]
    if name.startswith("/") or "--if-present" in (*said.options, *said.args):  # pnpm run /^test/
        return True
    may_be_program = (
        not re.match(SCRIPT_LIKE, name) or is_installed(name, tree) or name in attempt.home.uses
    )
    if said.or_program and may_be_program:
        return True
    if name == "start":
        return tree.exists("server.js")
    return "." in name and tree.exists(name)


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
    return f"{task_file.source} has no target `{absent}`.{advice(attempt, absent)}"


def target_names(said: Meaning, tree: Tree) -> list[str]:
    """The targets that only a rule could make."""
    implicit = {name.partition(".")[0] for name in tree.entries() if re.search(MAKE_SOURCE, name)}
    names = (name for name in said.scripts if not re.search(FILE_OR_UNKNOWN, name))
    return [name for name in names if name not in implicit]


def missing_task_file(attempt: Attempt, target: str) -> str:
    if attempt.said.launcher == "task":  # also the name of other programs
        return ""
    return f"There is no {attempt.said.launcher} file here.{advice(attempt, target)}"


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
    return f"There is no {file} here.{advice(attempt, ' '.join(words))}"
