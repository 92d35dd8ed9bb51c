"""Nest a script's commands in their blocks, subshells and functions."""

from __future__ import annotations

from collections import deque
from itertools import takewhile
from typing import NamedTuple

from _tool_doctor.shell.split import Command

OPENERS = {"if", "while", "until", "{"}  # a command follows each
HEADERS = {"for", "select", "case"}  # data follows each
CLOSERS = {"fi", "done", "esac", "}"}
PREFIXES = {"then", "elif", "else", "do", "!"}


class Statement(NamedTuple):
    """A simple command, or a block with the command that closes it, such as `fi`.

    The body of any other is a subshell: "( ... )", or the substitutions among its words.
    """

    command: Command
    prefixes: list[str]  # such as "then"
    body: list[Statement]
    defines: str = ""  # the function whose body it is

    @property
    def text(self) -> str:
        """The words of its command, joined by spaces."""
        return " ".join(self.command.words)

    @property
    def then(self) -> str:
        """The operator after it, such as "&&" or ";", or "" if there is none."""
        return self.command.then

    def all_statements(self) -> list[Statement]:
        """Return every statement inside this one, in the order that they run, and then this one."""
        return [inner for each in self.body for inner in each.all_statements()] + [self]


def statements_of(commands: list[Command]) -> list[Statement]:
    """Return a script's outermost statements. Raise ValueError if its blocks do not match."""
    pending = deque(commands)
    try:
        statements = read_list(pending, 0)
    except (IndexError, RecursionError):
        raise ValueError("a block is not closed") from None
    if pending:
        raise ValueError("a block was not opened")
    return statements


def read_list(pending: deque[Command], depth: int) -> list[Statement]:
    """Take commands off `pending` up to the end of a block or a subshell, and return statements.

    `depth` is the number of subshells that they are in.
    """
    statements = []
    while pending and len(pending[0].scope) >= depth and CLOSERS.isdisjoint(pending[0].words[:1]):
        statements.append(read_statement(pending, depth))
    return statements


def read_statement(pending: deque[Command], depth: int) -> Statement:
    """Take the commands of one statement off `pending`, with its substitutions, and return it."""
    subshell = read_list(pending, depth + 1)
    return finish_statement(pending.popleft(), subshell, pending, depth)


def finish_statement(
    command: Command, subshell: list[Statement], pending: deque[Command], depth: int
) -> Statement:
    """Return the statement that starts with a command, taking the rest of it off `pending`.

    `subshell` has the statements of that command's substitutions.
    """
    prefixes = list(takewhile(PREFIXES.__contains__, command.words))
    words = command.words[len(prefixes) :]
    first = "".join(words[:1])
    if first in CLOSERS:  # after a substitution, as in `done < <(ls)`
        pending.appendleft(command)
        return subshell[-1]
    if first in OPENERS or first in HEADERS:
        body = []
        if first in OPENERS and words[1:]:
            body.append(
                finish_statement(command._replace(words=words[1:]), subshell, pending, depth)
            )
        body += read_list(pending, depth)
        if depth and len(pending[0].scope) < depth:  # make's $(if a,b) is no block
            return Statement(command, prefixes, body)
        return Statement(pending.popleft(), prefixes, body)
    if first == "function":
        body_start = command._replace(words=words[2:])
        return finish_statement(body_start, subshell, pending, depth)._replace(defines=words[1])
    # `name()` is split into a name with no operator, and then the body.
    is_function = not command.then and pending and pending[0].scope[:depth] == command.scope
    if subshell or command.writes or (words and not is_function):
        return Statement(command._replace(words=words), prefixes, subshell)
    following = read_statement(pending, depth)
    name = first or following.defines
    return following._replace(prefixes=prefixes + following.prefixes, defines=name)
