"""Tell that a call goes through another package manager than its project's."""

from __future__ import annotations

import posixpath

from _tool_doctor.discover.project import Project
from _tool_doctor.guard.known_calls import has_known_options, is_bun_file, may_be_built_in
from _tool_doctor.guard.located_call import LocatedCall
from _tool_doctor.shell.managers import ecosystem_of
from _tool_doctor.shell.parse import ParsedCommand

REMOVES = {"remove", "rm", "uninstall", "un"}


def wrong_manager(located: LocatedCall) -> str:
    """Return a message, with the right command, if a call uses the wrong package manager, or ""."""
    parsed = located.parsed
    ecosystem = ecosystem_of(parsed.manager)
    deciders = (
        p for p in located.projects_above if ecosystem in p.managers or "package" in p.scripts
    )
    home = next(deciders, None)
    if not home or ecosystem not in home.managers:
        return ""
    named_managers = home.managers[ecosystem]
    if (
        parsed.manager in named_managers
        or lives_beside_others(located, home)
        or may_act_elsewhere(located)
    ):
        return ""
    right = named_managers[0]
    fact = f"This project uses {right}, not {parsed.manager}."
    line = same_through(right, parsed, home)
    if not located.toolchain.can_run(right):
        needs = f"`{line}` needs it" if line else "it is needed"
        return f"{fact} But {right} is not on PATH, and {needs}: install it, or tell the user."
    if line:
        return f"{fact} Use `{line}`."
    return fact + located.advice("".join(parsed.scripts[:1]) + parsed.program.name)


def lives_beside_others(located: LocatedCall, home: Project) -> bool:
    """Return whether a call is right in any project: one of hatch where that is set up, or of bun.

    Bun counts when it runs a file or a command of its own, and no script.
    """
    parsed = located.parsed
    if parsed.manager == "hatch":
        return "hatch" in home.uses
    name = "".join(parsed.scripts[:1])
    if parsed.manager != "bun" or not name or name in home.scripts.get("package", ()):
        return False
    return "." in name or is_bun_file(name, located.tree) or may_be_built_in(parsed)


def may_act_elsewhere(located: LocatedCall) -> bool:
    """Return whether an option may point a manager at a place that is not this project."""
    parsed = located.parsed
    is_aimed = posixpath.normpath(parsed.folder) != "." and not located.toolchain.at(located.folder)
    return not has_known_options(parsed) or (parsed.installs and is_aimed)


def same_through(manager: str, parsed: ParsedCommand, home: Project) -> str:
    """Return the same install or script as a line for another manager, or else ""."""
    if parsed.installs:
        return install_line(manager, parsed)
    name = "".join(parsed.scripts[:1])
    if name not in home.scripts.get("package", ()):
        return ""
    return f"{manager} test" if name == "test" and manager != "bun" else f"{manager} run {name}"


def install_line(manager: str, parsed: ParsedCommand) -> str:
    """Return the line with which a manager installs, adds or removes the same packages.

    Only -D carries over. With any other option, the packages are left out too.
    """
    if not parsed.args:
        return "uv sync" if manager == "uv" else f"{manager} install"
    command = f"{manager} remove" if parsed.program.name in REMOVES else f"{manager} add"
    if not parsed.options:
        return " ".join([command, *parsed.args])
    if ecosystem_of(manager) == "javascript" and set(parsed.options) <= {"-D", "--save-dev"}:
        return " ".join([command, "-D", *parsed.args])
    return command
