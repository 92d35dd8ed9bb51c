"""Find the commands in a script whose failure would not become the script's own."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import dropwhile, takewhile
from typing import NamedTuple

from _tool_doctor.shell.calls import inner_line, unwrap
from _tool_doctor.shell.split import Command, split

PIPES = ("|", "|&")
# These pass text on, and know nothing of whether the program that wrote it failed.
FILTERS = {"tee", "cat", "tail", "head", "sed", "grep", "sort", "uniq", "cut", "tr", "wc", "ts"}
NOTES_NOTHING = {*FILTERS, "true", ":", "echo", "printf", "exit"}
GROUP_ENDS: list[list[str]] = [[], ["}"]]
BLOCK_DEPTH = {"if": 1, "case": 1, "fi": -1, "esac": -1}
BLOCK_STARTS = ("then", "else", "do", "{")

MAY_HIDE = r"[|;\n]|(?<![&>])&(?![&>])"  # a; b, but not a && b
STOPS_ON_ERROR = r"(?m)(\bset|^#!\S+|^\S*sh) (\S+ )*?(-[a-z]*e[a-z]*|errexit)\b"  # set -eu
SWITCHES_STOPPING = r"set (?:\S+ )*?([-+])([a-z]*e|o errexit)"  # set +e
HEEDS_PIPES = r"(?m)^(#!)?[^#\n]*(-\w*o +pipefail|PIPESTATUS)"  # set -euo pipefail
# What takes its verdict from the text that it is piped: tap-spec, diff
JUDGE = r"(\S+/|npx )?(tap[\w-]*|faucet|tparse|gotestfmt|diff|cmp|xargs)\b|.* -set-exit-code"
# What a script fails with on purpose: exit $status, die "no"
RAISES = r"(exit|return)(?! 0$)( |$)|(false|wait|test|\[\[?|die|fail\w*|fatal|abort|error)( |$)"


class Shell(NamedTuple):
    stops: bool  # at a command that fails
    heeds_pipes: bool


def unheeded(script: str, settings: str = "") -> Iterator[list[str]]:
    """The words of each. `settings` is what its shell was told beforehand, such as `set -e`."""
    if not re.search(MAY_HIDE, script):
        return
    try:
        commands = split(script).commands
    except ValueError:
        return
    told = f"{settings}\n{script}"
    first = Shell(bool(re.search(STOPS_ON_ERROR, told)), bool(re.search(HEEDS_PIPES, told)))
    for index, shell in enumerate(shells(commands, first)):
        words = call_in(commands[index])
        is_lost = not is_heeded(commands[index:], shell)
        if (inner := inner_line(words)) is not None:
            yield from unheeded(f"({inner}) || true" if is_lost else inner, " ".join(words))
        elif is_lost:
            yield words


def shells(commands: list[Command], shell: Shell) -> Iterator[Shell]:
    """The shell that each runs in. What a function switches outlasts a call, not its definition."""
    braces: list[tuple[str, Shell]] = []  # that are open: whose function, and the shell outside
    left_by: dict[str, Shell] = {}
    for index, command in enumerate(commands):
        if "{" in command.words:
            braces.append((function_opened(commands[:index], command), shell))
            command = command._replace(words=command.words[command.words.index("{") :])
        elif command.words[:1] == ["}"] and braces:
            function, outside = braces.pop()
            if function and shell != outside:
                never_returns = call_in(commands[index - 1])[:1] in (["exit"], ["exec"])
                left_by[function] = outside if never_returns else shell
                shell = outside
        if not command.scope:
            shell = switched(shell, " ".join(call_in(command)), left_by)
        yield shell


def switched(shell: Shell, call: str, left_by: dict[str, Shell]) -> Shell:
    if switch := re.match(SWITCHES_STOPPING, call):
        return shell._replace(stops=switch[1] == "-")
    return left_by.get(call.partition(" ")[0], shell)


def function_opened(earlier: list[Command], brace: Command) -> str:
    """Its name, if any. `name()` is split into a name with no operator, and an empty subshell."""
    head = next((each for each in reversed(earlier) if each.words), brace)
    for words in (brace.words, head.words):
        if words[0] == "function":
            return "".join(words[1:2])
    return "" if head.then else head.words[0]


def fed(script: str) -> list[list[str]]:
    """The words of each command that reads from a pipe."""
    try:
        commands = split(script).commands if "|" in script else []
    except ValueError:
        return []
    return [call_in(each) for before, each in zip(commands, commands[1:]) if before.then in PIPES]


def is_heeded(commands: list[Command], shell: Shell) -> bool:
    """Whether the first of these makes them all fail. That takes something that passes it on."""
    pipeline = joined(commands, *PIPES)
    is_judged = all(re.match(JUDGE, text_of(each)) for each in pipeline[1:])
    if not is_judged and not shell.heeds_pipes:
        return False
    chain = joined(commands, "&&", *PIPES)
    last, later = chain[-1], commands[len(chain) :]
    if not later:
        return last.then != "&"
    if last.then == "||":
        return is_handled(commands[0], later)
    if ending := end_of_block(last, later):
        return is_heeded(ending, shell)
    is_tested = chain != pipeline or later[0].words[:1] in (["then"], ["do"])
    return (shell.stops and not is_tested) or any(map(raises, later))


def joined(commands: list[Command], *operators: str) -> list[Command]:
    """The first, and those that these operators join to it."""
    end = next((n for n, each in enumerate(commands) if each.then not in operators), 0)
    return commands[: end + 1]


def end_of_block(last: Command, later: list[Command]) -> list[Command]:
    """Where `last` ends a group or a branch: what is left, from the word that speaks for it."""
    if later[0].words in GROUP_ENDS:
        return later
    if last.then == ";;" or later[0].words[:1] in (["else"], ["elif"], ["fi"], ["esac"]):
        depth = 1
        for index, command in enumerate(later):
            depth += BLOCK_DEPTH.get(text_of(command).partition(" ")[0], 0)
            if not depth:
                return later[index:]
    return []


def is_handled(failed: Command, later: list[Command]) -> bool:
    """Whether what follows `||` fails in its turn, tries again, or notes it for a later exit."""
    handler = joined(later, "&&")
    if later[0].words[:1] == ["{"] or len(later[0].scope) > len(failed.scope):
        handler = list(takewhile(lambda each: each.words not in GROUP_ENDS, later))
    call = call_in(failed)
    tries_again = bool(call) and call_in(later[0])[: len(call)] == call
    notes_it = any(text_of(each).partition(" ")[0] not in NOTES_NOTHING for each in handler)
    return tries_again or any(map(raises, later if notes_it else handler))


def raises(command: Command) -> bool:
    return bool(re.match(RAISES, text_of(command)))


def text_of(command: Command) -> str:
    return " ".join(dropwhile(BLOCK_STARTS.__contains__, command.words))


def call_in(command: Command) -> list[str]:
    return unwrap(command, None, []).words
