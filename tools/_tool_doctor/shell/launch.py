"""Which file or program a command starts, behind any interpreters and `uv run`."""

from __future__ import annotations

import posixpath
import re
from typing import NamedTuple

# What is typed before a script, with the options of each that take a value
LAUNCHERS = {
    "uv run": """--with -w --with-requirements --with-editable --python -p --project --directory
        --package --group --only-group --extra --env-file --index --index-url""",
    "poetry run": "",
    "pdm run": "",
    "pipenv run": "",
    "hatch run": "",
    "pnpm exec": "",
    "bundle exec": "",
    "deno run": "--config",
    "bun run": "",
    "npx": "--package",
    "bunx": "",
    "python": "-W -X",
    "py": "",
    "node": "-r --require --import --loader --env-file",
    "bun": "",
    "tsx": "--tsconfig",
    "ts-node": "--project",
    "sh": "-o",
    "bash": "-o",
    "zsh": "-o",
    "source": "",
    "ruby": "-I -r",
    "perl": "-I",
    "php": "-d",
    "pwsh": "",
    "swift": "",
    "Rscript": "",
}
RUNS_NO_SCRIPT = {"-", "-c", "-e", "-p", "--eval", "--print", "--run", "--test", "--filter"}

VERSION = r"[\d.]*(\.exe)?$"  # of python3.12
SCRIPT_SUFFIX = r"\.(py|sh|bash|zsh|[cm]?[jt]s|rb|pl|php|ps1|swift|R)\b"  # of build.py


class Launch(NamedTuple):
    target: str  # a path, a program's name, or a module's
    args: list[str]
    is_module: bool = False
    is_interpreted: bool = False  # something is typed before it
    folder: str = "."  # where a launcher moves to first

    @property
    def paths(self) -> list[str]:
        """The files that it may be, from the folder in which it runs."""
        if not self.is_module:
            return [self.target]
        stem = self.target.replace(".", "/")
        return [f"{top}{stem}{end}" for top in ("", "src/") for end in (".py", "/__main__.py")]


def launched(words: list[str]) -> Launch | None:
    """None where no file is run, as by `python -c`. Wrappers such as `env` must be off already."""
    rest, folder = list(words), "."
    while launcher := take_launcher(rest):
        options = take_options(rest, LAUNCHERS[launcher].split())
        folder = options.pop("--directory", folder)
        if rest and ("-m" in options or "--module" in options):
            return Launch(rest[0], rest[1:], True, True, folder)
        if options.keys() & RUNS_NO_SCRIPT - set(LAUNCHERS[launcher].split()):
            return None
    return Launch(rest[0], rest[1:], False, rest != words, folder) if rest else None


def take_launcher(words: list[str]) -> str:
    name = re.sub(VERSION, "", posixpath.basename(words[0])) if words else ""
    for launcher in (" ".join([name, *words[1:2]]), name):
        if launcher in LAUNCHERS:
            del words[: len(launcher.split())]
            return launcher
    return ""


def take_options(words: list[str], valued: list[str]) -> dict[str, str]:
    options = {}
    while words and words[0].startswith("-"):
        name, joined, value = words.pop(0).partition("=")
        options[name] = words.pop(0) if words and name in valued and not joined else value
    return options
