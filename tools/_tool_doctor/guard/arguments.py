"""Read a call's arguments as a locked parser would, and find the words that it refuses."""

from __future__ import annotations

import re
from collections import deque
from typing import NamedTuple

from _tool_doctor.discover.locked_tools import Page, commands_of, flags_of
from _tool_doctor.shell.program import before_dashes

FLAG, SUBCOMMAND, CHOICE = "flag", "subcommand", "choice"
ANSWERED_FIRST = {"-h", "--help", "--version"}  # before the rest of the line is refused

LOOKS_LIKE_A_FLAG = r"-(?![\d.])[^\s=]+(=|$)"  # --out=a b, but not -1 or "-a b"
LITERAL = r"[^\0*?[{~]*"  # a word that the shell leaves as it is


class BadArgument(NamedTuple):
    """A flag, a subcommand or a choice that a tool's parser would refuse."""

    kind: str
    word: str
    offered: list[str]  # what would be taken in its place
    trail: tuple[str, ...]  # the subcommands before it
    page: Page
    parameter: str = ""  # whose choice it is


class ArgumentCheck:
    """Goes through a call's arguments as a locked parser would, and gathers `bad_arguments`.

    Each of those is certain. `is_whole` is false if some words could not be judged.
    """

    def __init__(self, page: Page, args: list[str]) -> None:
        self.bad_arguments: list[BadArgument] = []
        self.is_whole = True
        self.words = deque(before_dashes(args))
        self.trail: tuple[str, ...] = ()
        self.enter(page)
        if ANSWERED_FIRST.intersection(self.words) & self.flags.keys():
            return
        while self.words:
            word = self.words.popleft()
            if self.page.get("source") != "parser" or self.page.get("open"):
                self.give_up()
            elif self.is_flag(word):
                self.flag(word)
            else:
                self.positional(word)

    def enter(self, page: Page) -> None:
        """Start to judge words by the page of the tool or of a subcommand."""
        self.page, self.flags = page, flags_of(page)
        # The positionals to come; None once it is not known which of them a word would be
        self.awaited: list[Page] | None = list(page.get("positionals", ()))

    def give_up(self) -> None:
        """Drop the remaining words, and note that they were not judged."""
        self.words.clear()
        self.is_whole = False

    def lose_place(self) -> None:
        """Stop judging positionals. Flags are still judged, unless the page has subcommands."""
        self.awaited = None
        if self.page.get("commands"):
            self.give_up()

    def refuse(self, kind: str, word: str, offered: list[str], parameter: str = "") -> None:
        """Add a word to `bad_arguments`, with the words that would be taken in its place."""
        self.bad_arguments.append(
            BadArgument(kind, word, offered, self.trail, self.page, parameter)
        )

    # ---- Flags -----------------------------------------------------------------------------------

    def is_flag(self, word: str) -> bool:
        """Return whether the parser would take a word for a flag, known or not."""
        return word[:2] in self.flags or bool(re.match(LOOKS_LIKE_A_FLAG, word))

    def flag(self, word: str) -> None:
        """Judge a word that is a flag, and take its values off the remaining words."""
        name, joined, value = word.partition("=")
        if not re.fullmatch(LITERAL, name):
            self.lose_place()
        elif flag := self.flag_named(name):
            self.take_values(name, flag, [value] if joined else [])
        elif name[:2] in self.flags:
            self.bundle(word)
        elif " " in word and self.awaited != []:
            self.lose_place()  # argparse takes "--title=a b" for a positional
        else:
            self.refuse(FLAG, name, list(self.flags))
            self.lose_place()

    def flag_named(self, name: str) -> Page | None:
        """Return the flag a name stands for, whole or cut short as the parser allows or None."""
        if name in self.flags:
            return self.flags[name]
        is_long = name.startswith("--")
        if is_long and not self.page.get("prefixes"):
            return None
        fitting = {id(flag): flag for each, flag in self.flags.items() if each.startswith(name)}
        return fitting.popitem()[1] if len(fitting) == 1 else None

    def bundle(self, word: str) -> None:
        """Judge short flags that are run together, as in -vq or -n5."""
        for index, letter in enumerate(word[1:], 2):
            name, rest = f"-{letter}", word[index:]
            if name not in self.flags:
                if letter.isalpha():
                    self.refuse(FLAG, name, list(self.flags))
                self.lose_place()
                return
            if self.flags[name].get("value") != "no":
                self.take_values(name, self.flags[name], [rest] if rest else [])
                return

    def take_values(self, name: str, flag: Page, joined: list[str]) -> None:
        """Take a flag's values off the remaining words, and judge each against its choices.

        `joined` has the value that was part of the flag's own word, if any.
        """
        count = str(flag.get("count", 1))
        most = int(count) if count.isdigit() else len(self.words)
        least = int(flag.get("value") == "yes") if count == "many" else most
        if flag.get("value") == "optional":
            least = 0
        values = list(joined)
        while flag.get("value") != "no" and self.words and len(values) < most:
            if len(values) >= least and (joined or self.is_flag(self.words[0])):
                break
            values.append(self.words.popleft())
        for value in values:
            self.choose(value, flag, name)

    # ---- Other words -----------------------------------------------------------------------------

    def positional(self, word: str) -> None:
        """Judge a word that is no flag, as the next positional or as a subcommand."""
        if self.awaited is None:
            return
        if not re.fullmatch(LITERAL, word):  # it may stand for any number of words
            self.lose_place()
        elif self.awaited:
            self.fill(word, self.awaited)
        elif commands := commands_of(self.page):
            self.subcommand(word, commands)

    def fill(self, word: str, awaited: list[Page]) -> None:
        """Judge a word as the first `awaited` positional, unless it could belong to another."""
        first = awaited[0]
        is_fixed = first.get("required") and not first.get("many")
        is_last = len(awaited) == 1 and not self.page.get("commands")
        if not is_fixed and not is_last:
            self.lose_place()
            return
        self.choose(word, first, str(first.get("name", "")))
        if not first.get("many"):
            del awaited[0]

    def subcommand(self, word: str, commands: dict[str, Page]) -> None:
        """Enter the subcommand that a word names. If there is none, refuse the word and stop."""
        if word in commands:
            self.trail += (word,)
            self.enter(commands[word])
        else:
            self.refuse(SUBCOMMAND, word, list(commands))
            self.give_up()

    def choose(self, word: str, parameter: Page, name: str) -> None:
        """Refuse a word if a parameter has fixed choices, and it is surely none of them."""
        choices, kind = parameter.get("choices"), parameter.get("type")
        if not choices or kind == "converted" or not re.fullmatch(LITERAL, word):
            return
        is_taken = as_number(word) in map(as_number, choices) if kind else word in choices
        if not is_taken:
            self.refuse(CHOICE, word, choices, name)


def as_number(word: str) -> float | str:
    """Return a word as a number if it is one, as a parser that converts 01 would, or as it is."""
    try:
        return float(word)
    except ValueError:
        return word
