"""Tell that a call goes through another package manager than its project's."""

from __future__ import annotations

import posixpath

from _tool_doctor.discover.project import Project
from _tool_doctor.guard.attempt import Attempt
from _tool_doctor.guard.understanding import has_known_options, is_bun_file, may_be_built_in
from _tool_doctor.shell.managers import ecosystem_of
from _tool_doctor.shell.meaning import Meaning

REMOVES = {"remove", "rm", "uninstall", "un"}


def wrong_manager(attempt: Attempt) -> str:
    said = attempt.said
    ecosystem = ecosystem_of(said.manager)
    deciders = (p for p in attempt.holders if ecosystem in p.managers or "package" in p.scripts)
    home = next(deciders, None)
    if not home or ecosystem not in home.managers:
        return ""
    vouched = home.managers[ecosystem]
    if said.manager in vouched or lives_beside_others(attempt, home) or may_act_elsewhere(attempt):
        return ""
    fact = f"This project uses {vouched[0]}, not {said.manager}."
    line = same_through(vouched[0], said, home)
    if not attempt.toolchain.can_run(vouched[0]):
        needs = f"`{line}` needs it" if line else "it is needed"
        return f"{fact} But {vouched[0]} is not on PATH, and {needs}: install it, or tell the user."
    if line:
        return f"{fact} Use `{line}`."
    return fact + attempt.advice("".join(said.scripts[:1]) + said.program.name)


def lives_beside_others(attempt: Attempt, home: Project) -> bool:
    """hatch may be used beside another manager, and bun also runs files."""
    said = attempt.said
    if said.manager == "hatch":
        return "hatch" in home.uses
    name = "".join(said.scripts[:1])
    if said.manager != "bun" or not name or name in home.scripts.get("package", ()):
        return False
    return "." in name or is_bun_file(name, attempt.tree) or may_be_built_in(said)


def may_act_elsewhere(attempt: Attempt) -> bool:
    """An option may point it at some other place: a global one, or a folder that is no project."""
    said = attempt.said
    is_aimed = posixpath.normpath(said.folder) != "." and not attempt.toolchain.at(attempt.folder)
    return not has_known_options(said) or (said.installs and is_aimed)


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
