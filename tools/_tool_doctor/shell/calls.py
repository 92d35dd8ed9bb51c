"""Find each program that a line would run, and where: through wrappers, and following `cd`."""

from __future__ import annotations

import posixpath
import re
from typing import NamedTuple

from _tool_doctor.shell.split import UNKNOWN, split

MAX_SHELLS = 8  # bash -c within bash -c
KEYWORDS = {"if", "then", "elif", "else", "fi", "while", "until", "do", "done", "esac", "!"}
NO_COMMAND = {"for", "case", "select", "function", "[["}  # the words after these are data
SHELLS = {"sh", "bash", "zsh", "dash"}
ASSIGNMENT = re.compile(r"[A-Za-z_]\w*\+?=")  # TZ=UTC
# Programs that run the rest of their line, each with its options that take a value
WRAPPERS = {
    "env": "-u --unset -C --chdir",
    "timeout": "-s -k --signal --kill-after",
    "time": "-f -o",
    "nice": "-n",
    "sudo": "-u -g",
    "stdbuf": "-i -o -e",
    "xargs": "-n -P -I -L -d",
    "dotenv": "-e -v",
    **dict.fromkeys(
        ["command", "exec", "nohup", "corepack", "cross-env", "xvfb-run", "{", "}"], ""
    ),
}
HIDES = {
    "||": "|| hides the exit code",
    "|": "a pipe hides the exit code; redirect to a file instead",
    "|&": "a pipe hides the exit code",
    "&": "& does not wait for the exit code",
    ";": "; hides the exit code of what comes before it; use &&",
    "\n": "a new line hides the exit code of the one before it; use &&",
}


class Call(NamedTuple):
    words: list[str]
    cwd: str | None  # None where it cannot be known
    env: list[str]  # the variables set for it, as NAME=value
    writes: list[str]


class Trace(NamedTuple):
    calls: list[Call]
    doubts: list[str]  # why the line's exit code may not be that of its calls


def move(cwd: str | None, target: str) -> str | None:
    """Where `cd target` leads."""
    if UNKNOWN in target or target == "-" or target.startswith("~") or "*" in target:
        return None
    if cwd is None and not target.startswith("/"):
        return None
    return posixpath.normpath(posixpath.join(cwd or "", target))


def unwrap(words: list[str], cwd: str | None, doubts: list[str]) -> Call:
    """A command without its keywords, variables and wrappers."""
    words, env = list(words), []
    while words:
        name = posixpath.basename(words[0])
        if ASSIGNMENT.match(words[0]):
            env.append(words.pop(0))
        elif words[0] in KEYWORDS | NO_COMMAND:
            doubts.append(f"{words[0]} can change or hide the exit code")
            words = [] if words[0] in NO_COMMAND else words[1:]
        elif name in WRAPPERS and not re.match(r"command -\w*[vV]", " ".join(words[:2])):
            if name == "xargs":
                doubts.append("xargs may run nothing")
            del words[0]
            while words and words[0].startswith("-"):
                option = words.pop(0)
                value = words.pop(0) if words and option in WRAPPERS[name].split() else ""
                if option.startswith(("-C", "--chdir")):
                    cwd = move(cwd, value or option.partition("=")[2] or UNKNOWN)
            if name == "timeout":
                del words[:1]  # its duration
        else:
            break
    return Call(words, cwd, env, [])


def inner_line(words: list[str]) -> str | None:
    """The text that `bash -c` or `eval` would run."""
    if words[0] == "eval":
        return " ".join(words[1:])
    if posixpath.basename(words[0]) in SHELLS:
        for option, text in zip(words[1:], words[2:]):
            if re.fullmatch(r"-[^\Wn]*c[^\Wn]*", option):  # -n would run nothing
                return words[-1] if text == "--" else text
            if not option.startswith("-") and option not in ("pipefail", "errexit", "nounset"):
                break
    return None


def trace(text: str, cwd: str | None, depth: int = 0) -> Trace:
    """The calls in a line that starts in `cwd`. A ValueError says why it cannot be read."""
    if depth > MAX_SHELLS:
        raise ValueError(f"it nests more than {MAX_SHELLS} shells")
    line = split(text)
    found = Trace([], ["a substitution runs a command of its own"] * line.substitutes)
    folders: dict[tuple[int, ...], str | None] = {(): cwd}
    for index, (words, then, scope, writes) in enumerate(line.commands):
        here = next(folders[scope[:n]] for n in range(len(scope), -1, -1) if scope[:n] in folders)
        rest = line.commands[index + 1 :]
        if then in HIDES and (then == "&" or any(c.words not in ([], ["}"]) for c in rest)):
            found.doubts.append(HIDES[then])
        call = unwrap(words, here, found.doubts)._replace(writes=writes)
        if call.words[:1] in (["cd"], ["pushd"], ["popd"]):
            targets = [word for word in call.words[1:] if word not in ("-P", "-L", "--")]
            folders[scope] = move(here, targets[0]) if targets else None
        elif call.words and (inner := inner_line(call.words)) is not None:
            calls, doubts = trace(inner, call.cwd, depth + 1)
            found.calls.extend(each._replace(env=call.env + each.env) for each in calls)
            found.doubts.extend(doubts)
        elif call.words or writes:
            found.calls.append(call)
    return found
