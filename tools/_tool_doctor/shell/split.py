"""Split a line as a POSIX shell would, without running any of it."""

from __future__ import annotations

import re
from typing import NamedTuple

UNKNOWN = "\0"  # stands in a word for whatever an expansion would put there
MAX_NESTING = 40
JOINERS = ("&&", "||", "|", "|&")

BLANK = re.compile(r"(?:[ \t\r]|\\\n)*(?:#.*)?")
REDIRECTION = re.compile(r"\d*(?:<<<|<<-?|<[&>]?|>[>&|]?)(?!\()|&>>?")  # 2>&, <<-, &>
OPERATOR = re.compile(r"&&|\|[|&]?|;;&?|[;&\n()]")
PLAIN = re.compile(r"""[^ \t\r\n;&|<>()'"\\$`]+""")
QUOTED_PLAIN = re.compile(r'[^"\\$`]+')
VARIABLE = r"\$(?:\w+|[@*#?$!-]|\{[^}]*\}|\(\((?:[^()]|\([^()]*\))*\)\))"  # $A, ${A:-b}, $((1))


class Command(NamedTuple):
    words: list[str]  # none for the end of a subshell, which only carries its operator
    then: str  # the operator after it; empty at the end
    scope: tuple[int, ...]  # the subshells that it is in
    writes: list[str]  # where its output is redirected


class Line(NamedTuple):
    commands: list[Command]  # in the order that they start, so a substitution's come first
    substitutes: bool


class Splitter:
    def __init__(self, text: str) -> None:
        self.text, self.at = text, 0
        self.commands: list[Command] = []
        self.substitutes = False
        self.heredocs: list[str] = []  # end markers, whose bodies start at the next line

    def match(self, pattern: re.Pattern[str]) -> str:
        found = pattern.match(self.text, self.at)
        self.at = found.end() if found else self.at
        return found[0] if found else ""

    def take(self, literal: str) -> bool:
        found = self.text.startswith(literal, self.at)
        self.at += len(literal) * found
        return found

    def until(self, pattern: str, what: str) -> str:
        """The text up to a closing quote, which is passed over."""
        body = self.match(re.compile(pattern, re.DOTALL))
        if not body:
            raise ValueError(f"a {what} is not closed")
        return body[:-1]

    def sequence(self, scope: tuple[int, ...]) -> None:
        """Read commands up to the end, or up to the ")" that closes `scope`."""
        if len(scope) > MAX_NESTING:
            raise ValueError(f"it nests deeper than {MAX_NESTING} levels")
        cases = 0  # open `case` statements, in which ")" ends a pattern
        operator = ""
        while True:
            before, (words, writes) = operator, self.simple_command(scope)
            operator = self.match(OPERATOR)
            cases += (words[:1] == ["case"]) - (words[:1] == ["esac"])
            closing = operator == "" or (operator == ")" and cases <= 0)
            if operator == "(" and "".join(words).endswith("="):
                self.until(r"[^)]*\)", "list")  # names=(a b) holds data
            elif operator == "(":
                if words:  # a keyword, or a function's name
                    self.commands.append(Command(words, "", scope, []))
                self.sequence((*scope, self.at))
            elif operator == ")" and not closing:
                while self.commands and self.commands[-1].then == "|":  # the pattern was a|b)
                    self.commands.pop()
                continue
            elif words or writes or before == "(":
                self.commands.append(Command(words, "" if closing else operator, scope, writes))
            elif before in JOINERS and operator == "\n":
                operator = before  # the list goes on in the next line
            elif before in JOINERS or not (closing or operator in ("\n", ";;")):
                raise ValueError("an operator lacks its command")
            if self.text[self.at - 1 : self.at] == "\n":
                self.skip_heredocs()
            if closing and (operator == ")") != bool(scope):
                raise ValueError("its parentheses do not match")
            if closing:
                return

    def simple_command(self, scope: tuple[int, ...]) -> tuple[list[str], list[str]]:
        words, writes = [], []
        while True:
            self.match(BLANK)
            if redirection := self.match(REDIRECTION):
                self.match(BLANK)
                if (target := self.word(scope)) is None:
                    raise ValueError("a redirection lacks its target")
                if redirection.endswith(("<<", "<<-")) and "<<<" not in redirection:
                    self.heredocs.append(target)
                elif ">" in redirection:
                    writes.append(target)
            elif (word := self.word(scope)) is not None:
                words.append(word)
                if word == "[[":
                    self.match(re.compile(r"(?s).*?\]\]"))  # its && and || join tests, not commands
            else:
                return words, writes

    def skip_heredocs(self) -> None:
        while self.heredocs:
            marker = re.compile(rf"^\t*{re.escape(self.heredocs.pop(0))}\r?$\n?|\Z", re.MULTILINE)
            end = marker.search(self.text, self.at)
            body = self.text[self.at : end.end() if end else None]
            self.at += len(body)
            self.substitutes |= "$(" in body or "`" in body

    def word(self, scope: tuple[int, ...]) -> str | None:
        start, word = self.at, ""
        while True:
            if plain := self.match(PLAIN):
                word += plain
            elif self.take("'"):
                word += self.until(r"[^']*'", "quote")
            elif self.take("$'"):
                body = self.until(r"(?:[^'\\]|\\.)*'", "quote")
                word += UNKNOWN if "\\" in body else body
            elif self.take('"'):
                word += self.quoted(scope)
            elif self.take("\\"):
                word += self.match(re.compile(r"(?s).")).replace("\n", "")
            elif self.take("<(") or self.take(">("):
                word += self.substitution(scope)
            elif self.text.startswith(("$", "`"), self.at):
                word += self.expansion(scope)
            else:
                return word if self.at > start else None

    def quoted(self, scope: tuple[int, ...]) -> str:
        text = ""
        while not self.take('"'):
            if self.at == len(self.text):
                raise ValueError("a quote is not closed")
            if self.take("\\"):
                escaped = self.match(re.compile(r'[$`"\\\n]'))
                text += escaped.replace("\n", "") if escaped else "\\"
            else:
                text += self.match(QUOTED_PLAIN) or self.expansion(scope)
        return text

    def expansion(self, scope: tuple[int, ...]) -> str:
        if variable := self.match(re.compile(VARIABLE)):
            self.substitutes |= "$(" in variable[1:] or "`" in variable
            return UNKNOWN
        if self.take("$("):
            return self.substitution(scope)
        if self.take("`"):
            inner = Splitter(self.until(r"(?:[^`\\]|\\.)*`", "backtick") + ")")
            inner.sequence((*scope, self.at))
            self.commands += inner.commands
            self.substitutes = True
            return UNKNOWN
        self.at += 1
        return "$"

    def substitution(self, scope: tuple[int, ...]) -> str:
        self.substitutes = True
        self.sequence((*scope, self.at))
        return UNKNOWN


def split(text: str) -> Line:
    """The commands of a line. A ValueError says why a shell would refuse it."""
    splitter = Splitter(text)
    splitter.sequence(())
    return Line(splitter.commands, splitter.substitutes)
