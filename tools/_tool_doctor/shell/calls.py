"""Find each call that a line would make, and where: through wrappers, and following `cd`."""

from __future__ import annotations

import posixpath
import re
from typing import NamedTuple

from _tool_doctor.shell.split import UNKNOWN, Command, split

MAX_SHELLS = 8  # bash -c within bash -c
KEYWORDS = {"if", "then", "elif", "else", "fi", "while", "until", "do", "done", "esac", "!"}
NO_COMMAND = {"for", "case", "select", "function", "[["}  # the words after these are data
SHELLS = {"sh", "bash", "zsh", "dash"}
SHELL_SETTINGS = {"pipefail", "errexit", "nounset"}  # values of -o
# Commands that run the rest of their line, each with its options that take a value
WRAPPERS = {
    "env": "-u --unset -C --chdir",
    "timeout": "-s -k --signal --kill-after",
    "time": "-f -o",
    "nice": "-n",
    "sudo": "-u -g",
    "stdbuf": "-i -o -e",
    "xargs": "-n -P -I -L -d",
    "dotenv": "-e -v",
    "command": "",
    "exec": "",
    "nohup": "",
    "corepack": "",
    "cross-env": "",
    "xvfb-run": "",
    "{": "",
    "}": "",
}
HIDES = {
    "||": "|| hides the exit code",
    "|": "a pipe hides the exit code; redirect to a file instead",
    "|&": "a pipe hides the exit code",
    "&": "& does not wait for the exit code",
    ";": "; hides the exit code of what comes before it; use &&",
    "\n": "a new line hides the exit code of the one before it; use &&",
}

ASSIGNMENT = r"[A-Za-z_]\w*\+?="  # TZ=UTC
LOOKS_UP = r"command -\w*[vV]"  # command -v pnpm, which runs nothing
RUNS_TEXT = r"-[^\Wn]*c[^\Wn]*"  # a shell's -c or -lc; with n, it would run nothing


class Call(NamedTuple):
    """One program that a shell line would start, without wrappers such as `env` or `timeout`."""

    words: list[str]
    cwd: str | None  # None where it cannot be known
    env: list[str]  # the variables set for it, as NAME=value
    writes: list[str]
    as_root: bool = False  # it is behind sudo


class LineCalls(NamedTuple):
    """The calls in a shell line, and the reasons why its exit code may not be theirs."""

    calls: list[Call]
    doubts: list[str]  # why the line's exit code may not be that of its calls


def find_calls(text: str, cwd: str | None, depth: int = 0) -> LineCalls:
    """Return the calls in a shell line that starts in `cwd`, looking inside `bash -c` and `eval`.

    Each `cd` is followed. Raise ValueError if the line cannot be read.
    """
    if depth > MAX_SHELLS:
        raise ValueError(f"it nests more than {MAX_SHELLS} shells")
    line = split(text)
    calls: list[Call] = []
    doubts = ["a substitution runs a command of its own"] if line.substitutes else []
    folders: dict[tuple[int, ...], str | None] = {(): cwd}  # where each subshell has moved to
    for index, command in enumerate(line.commands):
        here = folder_of(command.scope, folders)
        if is_hidden(command, line.commands[index + 1 :]):
            doubts.append(HIDES[command.then])
        call = unwrap(command, here, doubts)
        if call.words[:1] in (["cd"], ["pushd"], ["popd"]):
            folders[command.scope] = after_cd(here, call.words[1:])
        elif (inner_text := inner_line(call.words)) is not None:
            inner = find_calls(inner_text, call.cwd, depth + 1)
            calls += [inherit_from_shell(call, each) for each in inner.calls]
            doubts += inner.doubts
        elif call.words or call.writes:
            calls.append(call)
    return LineCalls(calls, doubts)


def inherit_from_shell(shell: Call, call: Call) -> Call:
    """Return a call with the variables and the `sudo` of the `bash -c` that makes it."""
    return call._replace(env=shell.env + call.env, as_root=shell.as_root or call.as_root)


def is_hidden(command: Command, later: list[Command]) -> bool:
    """Return whether the operator after a command keeps its exit code from being the line's."""
    if command.then == "&":
        return True
    return command.then in HIDES and any(each.words not in ([], ["}"]) for each in later)


def folder_of(scope: tuple[int, ...], folders: dict[tuple[int, ...], str | None]) -> str | None:
    """Return the folder that a subshell is in: where it has moved to, or where its parent is."""
    while scope not in folders:
        scope = scope[:-1]
    return folders[scope]


def after_cd(cwd: str | None, args: list[str]) -> str | None:
    """Return the folder that `cd` with these arguments leads to, or None if that is not known."""
    targets = [word for word in args if word not in ("-P", "-L", "--")]
    return resolve_cd(cwd, targets[0]) if targets else None


def resolve_cd(cwd: str | None, target: str) -> str | None:
    """Return the folder that `cd target` leads to from `cwd`, or None if that is not known."""
    if UNKNOWN in target or target == "-" or target.startswith("~") or "*" in target:
        return None
    if cwd is None and not target.startswith("/"):
        return None
    return posixpath.normpath(posixpath.join(cwd or "", target))


def unwrap(command: Command, cwd: str | None, doubts: list[str]) -> Call:
    """Return a command as a Call, without its shell keywords, variables and wrappers.

    A reason is added to `doubts` for each of those that can hide the exit code.
    """
    words, env, as_root = command.words, [], False
    while words:
        first, rest = words[0], words[1:]
        name = posixpath.basename(first)
        if re.match(ASSIGNMENT, first):
            env.append(first)
            words = rest
        elif first in KEYWORDS or first in NO_COMMAND:
            doubts.append(f"{first} can change or hide the exit code")
            words = [] if first in NO_COMMAND else rest
        elif name in WRAPPERS and not re.match(LOOKS_UP, " ".join(words[:2])):
            if name == "xargs":
                doubts.append("xargs may run nothing")
            as_root = as_root or name == "sudo"
            words, cwd = skip_wrapper(name, rest, cwd)
        else:
            break
    return Call(words, cwd, env, command.writes, as_root)


def skip_wrapper(wrapper: str, args: list[str], cwd: str | None) -> tuple[list[str], str | None]:
    """Return the command among a wrapper's arguments, and the folder that it is run in."""
    words = list(args)
    while words and words[0].startswith("-"):
        option = words.pop(0)
        value = option.partition("=")[2]
        if words and option in WRAPPERS[wrapper].split():
            value = words.pop(0)
        if option.startswith(("-C", "--chdir")):
            cwd = resolve_cd(cwd, value or UNKNOWN)
    if wrapper == "timeout":
        del words[:1]  # its duration
    return words, cwd


def inner_line(words: list[str]) -> str | None:
    """Return the text that `bash -c` or `eval` would run, or None for any other command."""
    if words[:1] == ["eval"]:
        return " ".join(words[1:])
    if not words or posixpath.basename(words[0]) not in SHELLS:
        return None
    for option, text in zip(words[1:], words[2:]):
        if re.fullmatch(RUNS_TEXT, option):
            return words[-1] if text == "--" else text
        if not option.startswith("-") and option not in SHELL_SETTINGS:
            break
    return None
