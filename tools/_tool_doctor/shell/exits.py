"""Find the commands in a script whose failure would not become the script's own."""

from __future__ import annotations

import re
from collections.abc import Iterator

from _tool_doctor.shell.calls import KEYWORDS, NO_COMMAND, inner_line
from _tool_doctor.shell.split import Command, split

PIPES = ("|", "|&")
# These pass text on, and know nothing of whether the program that wrote it failed.
FILTERS = {"tee", "cat", "tail", "head", "sed", "grep", "sort", "uniq", "cut", "tr", "wc", "ts"}
SUCCEEDS = {"true", ":", "echo", "printf"}

MAY_HIDE = r"[|;\n]|(?<![&>])&(?![&>])"  # a; b, but not a && b
STOPS_ON_ERROR = r"(?m)(\bset|^#!\S+|^\S*sh) (\S+ )*?(-[a-z]*e[a-z]*|errexit)\b"  # set -eu


def unheeded(script: str, settings: str = "") -> Iterator[list[str]]:
    """The words of each. `settings` is what its shell was told beforehand, such as `set -e`."""
    if not re.search(MAY_HIDE, script):
        return
    try:
        commands = split(script).commands
    except ValueError:
        return
    settings = f"{settings}\n{script}"
    for index, command in enumerate(commands):
        is_lost = not is_heeded(commands[index:], settings)
        if (inner := inner_line(command.words)) is not None:
            yield from unheeded(f"({inner}) || true" if is_lost else inner, " ".join(command.words))
        elif is_lost:
            yield command.words


def is_heeded(commands: list[Command], settings: str) -> bool:
    """Whether the first of these makes them all fail. What is not understood is trusted."""
    end = next((n for n, each in enumerate(commands) if each.then not in PIPES), 0)
    is_filtered = end and all(first_word(each) in FILTERS for each in commands[1 : end + 1])
    if is_filtered and "pipefail" not in settings and "PIPESTATUS" not in settings:
        return False
    end = next((n for n, each in enumerate(commands) if each.then not in ("&&", *PIPES)), 0)
    last, later = commands[end], commands[end + 1 :]
    if not later:
        return last.then != "&"
    if later[0].words in ([], ["}"]):  # the end of a group, which then speaks for it
        return is_heeded(later, settings)
    if last.then == "||":
        return later[0].scope != last.scope or not swallows(later[0])
    return bool(re.search(STOPS_ON_ERROR, settings)) or any(map(may_pass_it_on, later))


def first_word(command: Command) -> str:
    return "".join(command.words[:1])


def swallows(handler: Command) -> bool:
    """As in `|| true`, `|| exit 0` and `|| echo failed`."""
    succeeds = first_word(handler) in SUCCEEDS or handler.words == ["exit", "0"]
    return succeeds and handler.then != "&&"


def may_pass_it_on(command: Command) -> bool:
    """As in `exit $status`, `wait` or any `if`."""
    words = {"exit", "return", "wait", "test", "[", *KEYWORDS, *NO_COMMAND}
    return first_word(command) in words and command.words != ["exit", "0"]
