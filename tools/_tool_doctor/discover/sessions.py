"""Read what tox and nox would run. Here an environment of tox is called a session too."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from _tool_doctor.discover.installed import is_installed
from _tool_doctor.discover.makefile import recipe_line
from _tool_doctor.discover.tree import Tree, UnreadableError, dig, strings, table
from _tool_doctor.shell.catalog import PROGRAMS
from _tool_doctor.shell.steps import Script, Step, steps_of_script

SESSION_FLAGS = {name: each.session_flag for name, each in PROGRAMS.items() if each.session_flag}
PLAIN = "py"  # tox's session for whichever Python runs it

CHOICE = r"\{([^{}]*)\}"  # py{310,311}
PYTHON_FACTOR = r"\bpy(3)\.?(\d+)"  # py311
CONDITION = r"([\w!{},.-]+): +(.*)"  # lint,docs: flake8
POSARGS = r"\{posargs:?([^{}]*)\}"  # {posargs:tests}, whose default is tests
TOX_PYTHON = r"\{env_?python\}"  # {envpython}
NOX_SESSION = r"(?m)^@(?:nox\.)?session\b((?:.*\n)*?)def (\w+)\(.*((?:\n(?:[ )].*)?$)*)"  # and body
NOX_NAME = r"""\bname=["']([\w.-]+)"""  # name="unit"
NOX_RUN = r"\.run\(((?:[^()]|\([^()]*\))*)\)"  # session.run("pytest", *session.posargs)
NOX_KEYWORD = r",\s*\w+="  # ", env=", where a command's words end
LITERAL = r"""["']([^"']*)["']"""  # "pytest"


def sessions_of(launcher: str, tree: Tree) -> dict[str, list[Step]]:
    """Return the steps of each session of "tox" or "nox", by name, or {} if they cannot be read."""
    with suppress(UnreadableError):
        bodies = tox_sessions(tree) if launcher == "tox" else dict(nox_sessions(tree))
        return {name: steps_of_script(Script(launcher, name, bodies[name]), {}) for name in bodies}
    return {}


def inner_steps(steps: list[Step], tree: Tree) -> list[Step]:
    """Return the steps with each session of tox or nox replaced by its own, or [] if none is."""
    found = [inner for step in steps for inner in steps_within(step, tree) or [step]]
    return found if found != steps else []


def steps_within(step: Step, tree: Tree) -> list[Step]:
    """Return the steps of the one session that a step such as `tox -e lint` names, or else []."""
    launcher, args = step.program.name, [arg for arg in step.args if arg not in ("run", "-q")]
    if launcher not in SESSION_FLAGS or len(args) != 2 or args[0] != SESSION_FLAGS[launcher]:
        return []
    inner = sessions_of(launcher, tree.unrecorded()).get(args[1], [])
    return [
        each._replace(failure_counts=each.failure_counts and step.failure_counts) for each in inner
    ]


# ---- tox -----------------------------------------------------------------------------------------


def tox_sessions(tree: Tree) -> dict[str, str]:
    """Return the shell text of each of tox's sessions, from tox.ini, tox.toml or pyproject.toml."""
    settings = tree.toml("tox.toml") or table(tree.toml("pyproject.toml"), "tool", "tox")
    if ini := tree.text("tox.ini") or "".join(strings(settings.get("legacy_tox_ini"))):
        return {name: text for name, text in ini_sessions(ini) if has_its_python(name, tree)}
    base = dig(settings, "env_run_base", "commands")
    named = {name: dig(each, "commands") or base for name, each in table(settings, "env").items()}
    return {name: toml_commands(commands) for name, commands in {PLAIN: base, **named}.items()}


def ini_sessions(ini: str) -> Iterator[tuple[str, str]]:
    """Yield the name and the shell text of each session in a tox.ini, the plain "py" first."""
    import configparser  # which only a project that goes through tox needs

    parser = configparser.ConfigParser(interpolation=None, strict=False)
    try:
        parser.read_string(ini)
    except configparser.Error:
        return
    base = parser.get("testenv", "commands", fallback="")
    yield PLAIN, ini_commands(base, PLAIN)
    for section in (each for each in parser.sections() if each.startswith("testenv:")):
        for name in expand_names(section.removeprefix("testenv:")):
            yield name, ini_commands(parser.get(section, "commands", fallback=base), name)


def expand_names(names: str) -> list[str]:
    """Return the names in a list of tox: ["py310", "py311"] for "py{310,311}"."""
    choice = re.search(CHOICE, names)
    if not choice:
        return [name.strip() for name in names.split(",")]
    start, end = names[: choice.start()], names[choice.end() :]
    return [
        name for each in choice[1].split(",") for name in expand_names(start + each.strip() + end)
    ]


def has_its_python(session: str, tree: Tree) -> bool:
    """Return whether the Python that a session's name asks for, as py311 does, is installed."""
    version = re.search(PYTHON_FACTOR, session)
    return not version or is_installed(f"python{version[1]}.{version[2]}", tree)


def ini_commands(commands: str, session: str) -> str:
    """Return a tox.ini's `commands` as shell text, with only the lines that apply to a session."""
    lines = []
    for line in commands.replace("\\\n", " ").split("\n"):
        conditional = re.fullmatch(CONDITION, line)
        if not conditional or applies(conditional[1], session):
            lines.append(as_shell(conditional[2] if conditional else line))
    return "\n".join(lines)


def applies(condition: str, session: str) -> bool:
    """Return whether a condition of tox, such as "lint,docs" or "!py39", holds for a session."""

    def holds(factor: str) -> bool:
        return (factor.lstrip("!") in session.split("-")) != factor.startswith("!")

    return any(all(map(holds, each.split("-"))) for each in expand_names(condition))


def toml_commands(commands: Any) -> str:
    """Return the `commands` of a tox session in TOML, which are lists of words, as shell text."""
    lists = commands if isinstance(commands, list) else []
    return "\n".join(as_shell(shlex.join(strings(words))) for words in lists)


def as_shell(command: str) -> str:
    """Return a command of tox as a shell line, with {posargs} and {envpython} filled in."""
    return recipe_line(re.sub(TOX_PYTHON, "python", re.sub(POSARGS, r"\1", command)))


# ---- nox -----------------------------------------------------------------------------------------


def nox_sessions(tree: Tree) -> Iterator[tuple[str, str]]:
    """Yield the name of each session in noxfile.py, and its `session.run` calls as shell text."""
    for decorators, function, body in re.findall(NOX_SESSION, tree.text("noxfile.py")):
        calls = (re.split(NOX_KEYWORD, arguments)[0] for arguments in re.findall(NOX_RUN, body))
        commands = [shlex.join(re.findall(LITERAL, call)) or "unknown" for call in calls]
        yield next(iter(re.findall(NOX_NAME, decorators)), function), "\n".join(commands)
