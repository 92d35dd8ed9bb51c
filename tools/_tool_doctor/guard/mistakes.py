"""Positive evidence that a command is wrong for a repository. A doubt is no evidence."""

from __future__ import annotations

import re
from typing import NamedTuple

from _tool_doctor.discover.project import Project
from _tool_doctor.discover.task_files import just_recipes, make_targets, task_tasks
from _tool_doctor.discover.toolchain import Toolchain
from _tool_doctor.discover.tree import UnreadableError
from _tool_doctor.shell.calls import Call
from _tool_doctor.shell.catalog import KINDS
from _tool_doctor.shell.meaning import MANAGERS, Meaning, meaning, steps
from _tool_doctor.shell.split import UNKNOWN

# Runners that a project either uses or does not
TEST_RUNNERS = {
    "jest",
    "vitest",
    "mocha",
    "ava",
    "jasmine",
    "bun test",
    "pytest",
    "unittest",
    "tox",
}
TEST_RUNNERS |= {"nox", "rspec", "phpunit", "go test", "cargo test"}
NATIVE: dict[str | None, str] = {"go": "go test", "cargo": "cargo test"}
ONLY_ASKS = {"--version", "-v", "-V", "--help", "-h", "-g", "--global", "--location=global"}
SCRIPT_LIKE = r".*:|test|lint|type|check|build|dev$|start$|format|fmt$|e2e|verify"  # not a program
REMOVES = {"remove", "rm", "uninstall", "un"}
TASK_FILES = {"make": make_targets, "just": just_recipes, "task": task_tasks}
PYTHON_RUNNERS = {"pytest", "unittest", "tox", "nox", "manage.py test", "django test"}
# Commands that cannot add a script, a target or a runner
INERT = r"""(?x) (echo|printf|cat|grep|rg|head|tail|ls|pwd|test|\[|wc|diff|jq|which|true
    |sleep|set|export|source|\.|mkdir|rm|exit|clear|date
    |git\ (status|diff|log|show|add|commit|fetch)) (\ |$)"""
# Nor can these, unless they edit such a file, or make the rest of the line depend on one
EDITORS = {"touch", "sed", "tee", "cp", "mv", "chmod", "test", "["}
DEFINES_COMMANDS = r"""(?ix) package\.json | (make|just|task|nox)file | \.(toml|ini|cfg|mk)$ | \0
    | (^|/)(scripts?|bin)/ | manage\.py | config | requirements | ^\.+/?$"""
NEW_MANAGER = r"\b(init|create|import|migrate)\b|[.-]lock\b|packageManager"  # rm yarn.lock
SIMPLE_OPTION = r"-(C|[jskBrRv]+\d*)$|--(directory|jobs|silent|no-print|keep|verbose)"  # of make


class Place(NamedTuple):
    """Where a command would run."""

    toolchain: Toolchain
    folder: str
    home: Project  # the nearest
    projects: list[Project]  # that one, or those that the command's filters select


def is_inert(call: Call) -> bool:
    """Whether a call surely adds no script, target or runner for the calls after it."""
    said = meaning(call.words)
    checks = said.tool in KINDS or said.kind == "package" or (said.installs and not said.args)
    line, editor = " ".join(call.words), call.words and call.words[0] in EDITORS
    edited = [*call.writes, *(call.words[1:] if editor else ())]
    harmless = checks or editor or not line or re.match(INERT, line)
    return bool(harmless) and not any(re.search(DEFINES_COMMANDS, name) for name in edited)


def advice(place: Place, hint: str) -> str:
    """The gate that `hint` sounds like, or else the first few."""
    commands = place.toolchain.commands(place.folder)
    lines = [line for gate, line in commands if gate[:4] in hint] or [line for _, line in commands]
    return " Use " + " or ".join(f"`{line}`" for line in lines[:4]) + "." if lines else ""


def install_line(said: Meaning, manager: str) -> str:
    """The same install through another manager. Options do not carry over, but for -D."""
    if not said.args:
        return f"{manager} {'sync' if manager == 'uv' else 'install'}"
    verb = "remove" if said.tool in REMOVES else "add"
    if set(said.options) - {"-D", "--save-dev"} or (MANAGERS[manager] == "python" and said.options):
        return f"{manager} {verb}"
    return " ".join([manager, verb, *(["-D"] if said.options else []), *said.args])


def wrong_manager(said: Meaning, place: Place) -> str:
    ecosystem, name = MANAGERS.get(said.manager, ""), "".join(said.scripts[:1])
    holders = place.toolchain.above(place.folder)
    home = next((p for p in holders if ecosystem in p.managers or "package" in p.scripts), None)
    if not home or said.manager in home.managers.get(ecosystem, [said.manager]):
        return ""
    if said.manager in home.tools & {"hatch"} or (
        said.manager == "bun" and re.search("[./]", name)
    ):
        return ""  # hatch lives beside other managers, and bun also runs files
    right = home.managers[ecosystem][0]
    fact = f"This project uses {right}, not {said.manager}."
    if said.installs:
        return f"{fact} Use `{install_line(said, right)}`."
    if name in home.scripts.get("package", ()):
        verb = "test" if name == "test" and right != "bun" else f"run {name}"
        return f"{fact} Use `{right} {verb}`."
    return fact + advice(place, name + said.tool)


def is_installed(program: str, place: Place) -> bool:
    folders = place.toolchain.tree.at(place.folder).lineage()
    return any(folder.exists(f"node_modules/.bin/{program}") for folder in folders)


def missing_script(said: Meaning, place: Place) -> str:
    name, tree = said.scripts[0], place.toolchain.tree.at(place.folder)
    shared = said.manager == "yarn" and ":" in name  # yarn finds these in any workspace
    projects = place.toolchain.projects() if shared else place.projects
    known = {script for project in projects for script in project.scripts.get(said.kind, ())}
    if (
        name in known
        or name[0] == "/"
        or not projects
        or "--if-present" in (*said.options, *said.args)
    ):
        return ""
    if said.or_tool and (
        not re.match(SCRIPT_LIKE, name) or is_installed(name, place) or name in place.home.tools
    ):
        return ""
    if tree.exists("server.js" if name == "start" else name) and (name == "start" or "." in name):
        return ""
    listed = f" There are: {', '.join(sorted(known)[:30])}." if known else ""
    return f"There is no script `{name}` here.{listed}{advice(place, name)}"


def missing_target(said: Meaning, place: Place) -> str:
    tree = place.toolchain.tree.at(place.folder)
    if not all(re.match(SIMPLE_OPTION, option) for option in said.options):
        return ""
    folders = [tree] if said.kind == "make" else tree.lineage()  # just and Task look upwards
    entries = next(filter(None, map(TASK_FILES[said.kind], folders)), None)
    stems = {
        name.partition(".")[0] for name in tree.entries() if re.search(r"\.(c|cc|cpp|s)$", name)
    }
    names = [n for n in said.scripts if not re.search(r"[./\0]", n) and n not in stems]
    if not entries:
        absent = names and said.kind != "task"  # `task` is also the name of other programs
        return f"There is no {said.kind} file here.{advice(place, names[0])}" if absent else ""
    for name in names if "*" not in entries.bodies else ():
        if name not in entries.bodies:
            return f"{entries.source} has no target `{name}`.{advice(place, name)}"
    return ""


def runners_of(project: Project) -> set[str]:
    bodies = [body for kind in project.scripts.values() for body in kind.values()]
    lines = [*(gate.command for gate in project.gates), *bodies]
    return {step.tool for line in lines for step in steps(line, {}) if step.kind == "test"}


def unused_runner(said: Meaning, place: Place) -> str:
    under = f"{place.folder}/".removeprefix("./")
    below = [p for p in place.toolchain.projects() if p.path.startswith(under)]
    nearby = [*place.projects, *place.toolchain.above(place.folder), *below]
    used = set().union(*map(runners_of, nearby))
    have = used.union(*(p.tools for p in nearby), (NATIVE.get(p.manager, "") for p in nearby))
    wrapped = is_installed(said.tool, place) and not used & TEST_RUNNERS  # as by react-scripts
    is_python = place.toolchain.tree.find("pyproject.toml", "setup.py", "requirements.txt")
    evidence = used & PYTHON_RUNNERS if said.tool in PYTHON_RUNNERS and is_python else used
    if said.tool in have or not evidence or wrapped:
        return ""
    return f"This project does not use {said.tool}.{advice(place, 'test')}"


def only_asks(said: Meaning, resolved: Meaning) -> bool:
    """Whether a command asks for help or a version, or is global."""
    own = said.args[: said.args.index("--")] if "--" in said.args else said.args
    verbose = said.scripts or resolved.tool in TEST_RUNNERS  # where -v is not --version
    return not (ONLY_ASKS - {"-v"} if verbose else ONLY_ASKS).isdisjoint([*said.options, *own])


def mistake(call: Call, said: Meaning, resolved: Meaning, place: Place, earlier: list[Call]) -> str:
    """What is wrong with a call and what to use instead; empty if nothing is known to be.

    `resolved` is `said`, or the program that it names where there is no such script.
    """
    unknown = any(UNKNOWN in word for word in (*said.scripts, *said.filters, said.tool))
    unreadable = any(project.unreadable for project in place.toolchain.above(place.folder))
    notable = (each for each in earlier if not is_inert(each) or {"rm", "["} & {*each.words[:1]})
    changes = [" ".join(each.words) for each in notable]
    if (
        unknown
        or unreadable
        or only_asks(said, resolved)
        or re.search(NEW_MANAGER, " ".join(changes))
    ):
        return ""
    if (found := wrong_manager(said, place)) or not all(map(is_inert, earlier)):
        return found
    tree = place.toolchain.tree.at(place.folder)
    if resolved.tool in TEST_RUNNERS:
        return unused_runner(resolved, place)
    if said.tool in ("npm build", "npm lint"):
        return f"`{said.tool}` is not a command of npm.{advice(place, said.tool)}"
    if said.kind in ("package", "deno"):
        return missing_script(said, place)
    try:
        if said.kind in TASK_FILES:
            return missing_target(said, place)
    except UnreadableError:
        return ""
    file = said.scripts[0] if said.kind == "file" else said.tool.partition(" ")[0]
    named = file in (word.removeprefix("./") for word in call.words)
    if named and (file == "manage.py" or said.kind == "file") and not tree.exists(file):
        return f"There is no {file} here.{advice(place, ' '.join(call.words))}"
    return ""
