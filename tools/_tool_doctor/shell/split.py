"""Split a line as a POSIX shell would, without running any of it."""

from __future__ import annotations

import re
from functools import cache
from typing import NamedTuple

UNKNOWN = "\0"  # stands in a word for whatever an expansion would put there
MAX_NESTING = 40
JOINERS = ("&&", "||", "|", "|&")
CASE_DEPTH = {"case": 1, "esac": -1}

BLANK = r"(?:[ \t\r]|\\\n)*(?:#.*)?"  # spaces, wrapped lines and a comment
REDIRECTION = r"\d*(?:<<<|<<-?|<[&>]?|>[>&|]?)(?!\()|&>>?"  # 2>&, <<-, &>
OPERATOR = r"&&|\|[|&]?|;;&?|[;&\n()]"  # &&, |&, ;;
PLAIN = r"""[^ \t\r\n;&|<>()'"\\$`]+"""  # --out=a/b.txt
QUOTED_PLAIN = r'[^"\\$`]+'  # a; b
QUOTED_ESCAPE = r'[$`"\\\n]'  # what a backslash escapes between double quotes
ANY_CHARACTER = r"(?s)."
VARIABLE = r"\$(?:\w+|[@*#?$!-]|\{[^}]*\}|\(\((?:[^()]|\([^()]*\))*\)\))"  # $A, ${A:-b}, $((1))
HEREDOC_END = r"(?m)^\t*{}\r?$\n?|\Z"  # EOF, on a line of its own
# What is left of a construct, up to and with its closing mark
REST_OF_QUOTE = r"[^']*'"  # a b'
REST_OF_DOLLAR_QUOTE = r"(?s)(?:[^'\\]|\\.)*'"  # it\'s'
REST_OF_BACKTICKS = r"(?s)(?:[^`\\]|\\.)*`"  # ls`
REST_OF_LIST = r"[^)]*\)"  # a b)
REST_OF_TEST = r"(?s).*?\]\]"  # a && b ]]


class Command(NamedTuple):
    """The words between two shell operators, with quotes removed and UNKNOWN for expansions."""

    words: list[str]  # none for the end of a subshell, which only carries its operator
    then: str  # the operator after it; empty at the end
    scope: tuple[int, ...]  # the subshells that it is in
    writes: list[str]  # where its output is redirected


class Line(NamedTuple):
    """The commands of a shell line, and whether it has a command substitution."""

    commands: list[Command]  # in the order that they start, so a substitution's come first
    substitutes: bool


def split(text: str) -> Line:
    """Return the commands of a shell line. Raise ValueError if a shell would refuse it."""
    splitter = Splitter(text)
    splitter.sequence(())
    return Line(splitter.commands, splitter.substitutes)


@cache
def compiled(pattern: str) -> re.Pattern[str]:
    """Return a pattern compiled, on first use. To compile them all would slow every start."""
    return re.compile(pattern)


class Splitter:
    """Reads shell text from the offset `at` on, and gathers its `commands`.

    Its methods raise ValueError for text that a shell would refuse.
    """

    def __init__(self, text: str) -> None:
        self.text = text
        self.at = 0
        self.commands: list[Command] = []
        self.substitutes = False
        self.heredocs: list[str] = []  # end markers, whose bodies start at the next line

    # ---- Moving through the text -----------------------------------------------------------------

    def match(self, pattern: str) -> str:
        """Move past what a pattern matches here and return it or return "" if it does not match."""
        found = compiled(pattern).match(self.text, self.at)
        if not found:
            return ""
        self.at = found.end()
        return found[0]

    def take(self, literal: str) -> bool:
        """Move past a text if it comes next, and return whether it did."""
        if not self.text.startswith(literal, self.at):
            return False
        self.at += len(literal)
        return True

    def enclosed(self, rest: str, what: str) -> str:
        """Move past a closing mark, and return the text before it. `rest` matches both.

        Raise ValueError, which calls the construct `what`, if it is not closed.
        """
        body = self.match(rest)
        if not body:
            raise ValueError(f"a {what} is not closed")
        return body[:-1]

    # ---- Commands --------------------------------------------------------------------------------

    def sequence(self, scope: tuple[int, ...]) -> None:
        """Read commands into `commands`, up to the end of the text or of the subshell `scope`."""
        if len(scope) > MAX_NESTING:
            raise ValueError(f"it nests deeper than {MAX_NESTING} levels")
        open_cases = 0  # in a `case` statement, ")" ends a pattern
        operator = ""
        while True:
            previous = operator
            words, writes = self.simple_command(scope)
            operator = self.match(OPERATOR)
            first = next((word for word in words if word not in ("then", "else", "do", "{")), "")
            open_cases += CASE_DEPTH.get(first, 0)
            if first == "case":  # its first pattern may be among these words
                self.commands.append(Command(words, ";", scope, []))
                operator = ";"
            elif operator == ")" and open_cases > 0:
                self.drop_case_pattern()
            elif operator in ("", ")"):
                self.add(Command(words, "", scope, writes), previous)
                break
            else:
                operator = self.add(Command(words, operator, scope, writes), previous)
        in_subshell = bool(scope)
        if in_subshell != (operator == ")"):
            raise ValueError("its parentheses do not match")

    def add(self, command: Command, previous: str) -> str:
        """Add a command, or read the subshell that it opens. Return the operator now in force.

        `previous` is the operator before it. Raise ValueError if an operator lacks its command.
        """
        operator = command.then
        if operator == "(":
            self.parenthesis(command.words, command.scope)
        elif command.words or command.writes or previous == "(":
            self.commands.append(command)
        elif previous in JOINERS and operator == "\n":
            operator = previous  # the list goes on in the next line
        elif previous in JOINERS or operator not in ("", "\n", ";;"):
            raise ValueError("an operator lacks its command")
        if self.text.endswith("\n", 0, self.at):
            self.skip_heredocs()
        return operator

    def parenthesis(self, words_before: list[str], scope: tuple[int, ...]) -> None:
        """Read what follows a "(": a subshell, or the items of an array, which are skipped."""
        if "".join(words_before).endswith("="):
            self.enclosed(REST_OF_LIST, "list")  # names=(a b) holds data
            return
        if words_before:  # a keyword, or a function's name
            self.commands.append(Command(words_before, "", scope, []))
        self.sequence((*scope, self.at))

    def drop_case_pattern(self) -> None:
        """Remove the start of a `case` pattern such as `a|b)`, which was read as a pipeline."""
        while self.commands and self.commands[-1].then == "|":
            self.commands.pop()

    def simple_command(self, scope: tuple[int, ...]) -> tuple[list[str], list[str]]:
        """Read up to the next operator. Return the words, and the files that output is sent to."""
        words: list[str] = []
        writes: list[str] = []
        while True:
            self.match(BLANK)
            if redirection := self.match(REDIRECTION):
                writes += self.redirect(redirection, scope)
            elif (word := self.word(scope)) is not None:
                words.append(word)
                if word == "[[":
                    self.match(REST_OF_TEST)  # its && and || join tests, not commands
            else:
                return words, writes

    def redirect(self, redirection: str, scope: tuple[int, ...]) -> list[str]:
        """Read a redirection's target, and return it in a list if it is written to, or else [].

        The end marker of a here-document is added to `heredocs`.
        """
        self.match(BLANK)
        target = self.word(scope)
        if target is None:
            raise ValueError("a redirection lacks its target")
        if redirection.endswith(("<<", "<<-")) and "<<<" not in redirection:
            self.heredocs.append(target)
        return [target] if ">" in redirection else []

    def skip_heredocs(self) -> None:
        """Move past the body of each pending here-document, noting any substitution in it."""
        while self.heredocs:
            marker = re.escape(self.heredocs.pop(0))
            end = re.compile(HEREDOC_END.format(marker)).search(self.text, self.at)
            body = self.text[self.at : end.end() if end else None]
            self.at += len(body)
            self.note_substitutions(body)

    def note_substitutions(self, unparsed: str) -> None:
        """Set `substitutes` if a text that is not parsed holds $( or a backtick."""
        if "$(" in unparsed or "`" in unparsed:
            self.substitutes = True

    # ---- Words -----------------------------------------------------------------------------------

    def word(self, scope: tuple[int, ...]) -> str | None:
        """Read one word and return it without its quotes, or return None if no word comes next."""
        parts = []
        while (part := self.word_part(scope)) is not None:
            parts.append(part)
        return "".join(parts) if parts else None

    def word_part(self, scope: tuple[int, ...]) -> str | None:
        """Read one plain, quoted or expanded piece of a word, or return None at the word's end."""
        if plain := self.match(PLAIN):
            return plain
        if self.take("'"):
            return self.enclosed(REST_OF_QUOTE, "quote")
        if self.take("$'"):
            body = self.enclosed(REST_OF_DOLLAR_QUOTE, "quote")
            return UNKNOWN if "\\" in body else body
        if self.take('"'):
            return self.double_quoted(scope)
        if self.take("\\"):
            return self.match(ANY_CHARACTER).replace("\n", "")
        if self.take("<(") or self.take(">("):
            return self.substitution(scope)
        if self.text.startswith(("$", "`"), self.at):
            return self.expansion(scope)
        return None

    def double_quoted(self, scope: tuple[int, ...]) -> str:
        """Read up to a closing double quote and return the text with UNKNOWN for each expansion."""
        text = ""
        while not self.take('"'):
            if self.at == len(self.text):
                raise ValueError("a quote is not closed")
            if self.take("\\"):
                escaped = self.match(QUOTED_ESCAPE)
                text += escaped.replace("\n", "") if escaped else "\\"
            else:
                text += self.match(QUOTED_PLAIN) or self.expansion(scope)
        return text

    def expansion(self, scope: tuple[int, ...]) -> str:
        """Read a variable or a substitution and return UNKNOWN, or "$" for a lone dollar sign.

        A substitution's commands are added to `commands`.
        """
        if variable := self.match(VARIABLE):
            self.note_substitutions(variable[1:])
            return UNKNOWN
        if self.take("$("):
            return self.substitution(scope)
        if self.take("`"):
            inner = Splitter(self.enclosed(REST_OF_BACKTICKS, "backtick") + ")")
            inner.sequence((*scope, self.at))
            self.commands += inner.commands
            self.substitutes = True
            return UNKNOWN
        self.at += 1
        return "$"

    def substitution(self, scope: tuple[int, ...]) -> str:
        """Read the commands of a substitution, up to its ")", and return UNKNOWN for its value."""
        self.substitutes = True
        self.sequence((*scope, self.at))
        return UNKNOWN
