"""Which file or program a command starts, behind any interpreters and `uv run`."""

from __future__ import annotations

import posixpath
import re
from typing import NamedTuple

from _tool_doctor.shell.catalog import PROGRAMS
from _tool_doctor.shell.managers import MANAGERS
from _tool_doctor.shell.options import options_with_values, split_options

# What is typed before a script. The options of each are in its record, as a manager or a program.
LAUNCHERS = {
    *(manager.execute for manager in MANAGERS.values() if manager.execute != "yarn"),
    *("bundle exec", "deno run", "bun run", "bun", "source"),
    *(name for name, program in PROGRAMS.items() if program.interpreter),
}
RUNS_NO_SCRIPT = {"-", "-c", "-e", "-p", "--eval", "--print", "--run", "--test", "--filter"}

VERSION = r"[\d.]*(\.exe)?$"  # of python3.12
SCRIPT_SUFFIX = r"\.(py|sh|bash|zsh|[cm]?[jt]s|rb|pl|php|ps1|swift|R)\b"  # of build.py


class Launch(NamedTuple):
    """The script, module or program that a command starts, and the arguments that it gets."""

    target: str  # a path, a program's name, or a module's
    args: list[str]
    is_module: bool = False
    is_interpreted: bool = False  # something is typed before it
    folder: str = "."  # where a launcher moves to first

    @property
    def paths(self) -> list[str]:
        """The files that the target may be, from the folder in which it runs.

        A module has several.
        """
        if not self.is_module:
            return [self.target]
        stem = self.target.replace(".", "/")
        return [f"{top}{stem}{end}" for top in ("", "src/") for end in (".py", "/__main__.py")]


def find_launch(words: list[str]) -> Launch | None:
    """Return what a command starts, behind launchers such as `uv run python`.

    Return None if it starts no file, as `python -c` does not. Wrappers such as `env` must have been
    taken off.
    """
    rest, folder = list(words), "."
    while launcher := take_launcher(rest):
        program = launcher.split()[0]
        given, rest = split_options(program, rest)
        rest = rest[1:] if rest[:1] == ["--"] else rest
        options = {option.partition("=")[0]: value for option, value in given}
        folder = options.pop("--directory", folder)
        if rest and ("-m" in options or "--module" in options):
            return Launch(rest[0], rest[1:], True, True, folder)
        if options.keys() & RUNS_NO_SCRIPT - set(options_with_values(program)):
            return None
    return Launch(rest[0], rest[1:], False, rest != words, folder) if rest else None


def take_launcher(words: list[str]) -> str:
    """Take a launcher such as "uv run" off the front of `words` and return it, or return ""."""
    name = re.sub(VERSION, "", posixpath.basename(words[0])) if words else ""
    for launcher in (" ".join([name, *words[1:2]]), name):
        if launcher in LAUNCHERS:
            del words[: len(launcher.split())]
            return launcher
    return ""
