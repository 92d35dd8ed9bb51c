"""Read TOML, in the same way on every Python. Numbers and dates stay as their text."""

from __future__ import annotations

import re
from typing import Any

BLANK = re.compile(r"(?:[ \t\r\n]+|#.*)*")  # spaces, line ends and comments
LINE_END = re.compile(r"[ \t]*(?:#.*)?(?:\r?\n|\Z)")  # after a value: "  # why"
KEY = re.compile(r"""[ \t]*(?:([\w-]+)|"((?:[^"\\\n]|\\.)*)"|'([^'\n]*)')[ \t]*""")  # a, "a", 'a'
# A long or short string with escapes, a long or short literal one, or true, 1.5, 2026-01-02
SCALAR = re.compile(
    r'''"""\n?((?:[^"\\]|\\[\s\S]|"(?!""(?!")))*)"""|"((?:[^"\\\n]|\\.)*)"'''
    r"""|'''\n?([\s\S]*?)'''(?!')|'([^'\n]*)'"""
    r"|(true|false|[-+]?(?:inf|nan|\d[\w:.+-]*(?: \d\d:[\w:.+-]+)?))"
)
HEX = "[0-9a-fA-F]"
# \xe9, \u00e9, \n, or a wrapped line
ESCAPE = rf"\\(?:(x{HEX}{{2}}|u{HEX}{{4}}|U00(?:0{HEX}|10){HEX}{{4}})|\s*\n\s*|(.))"
ESCAPES = dict(zip('ntrbfe"\\', '\n\t\r\b\f\x1b"\\'))


class Parser:
    """Reads TOML from the offset `at` on. Each method raises ValueError for bad syntax."""

    def __init__(self, text: str) -> None:
        self.text, self.at = text, 0

    def error(self, problem: str) -> ValueError:
        """Return a ValueError that names the current line."""
        line = self.text.count("\n", 0, self.at) + 1
        return ValueError(f"line {line}: {problem}")

    def match(self, pattern: re.Pattern[str], wanted: str = "") -> re.Match[str]:
        """Move past what a pattern matches here and return it, or raise "expected `wanted`"."""
        found = pattern.match(self.text, self.at)
        if not found:
            raise self.error(f"expected {wanted}")
        self.at = found.end()
        return found

    def take(self, literal: str) -> bool:
        """Move past a text if it comes next, and return whether it did."""
        if not self.text.startswith(literal, self.at):
            return False
        self.at += len(literal)
        return True

    def unescape(self, text: str) -> str:
        """Return a string's text with each backslash escape replaced."""

        def character(found: re.Match[str]) -> str:
            code, letter = found.groups("")
            if letter and letter not in ESCAPES:
                raise self.error(f"{found[0]} is no escape")
            return chr(int(code[1:], 16)) if code else ESCAPES.get(letter, "")

        return re.sub(ESCAPE, character, text) if "\\" in text else text

    def key(self, ending: str) -> list[str]:
        """Read a dotted key and the `ending` after it, such as "=", and return the key's parts."""
        parts: list[str] = []
        while not parts or self.take("."):
            bare, escaped, literal = self.match(KEY, "a key").groups("")
            parts.append(bare or literal or self.unescape(escaped))
        if not self.take(ending):
            raise self.error(f"expected {ending}")
        return parts

    def descend(self, table: dict[str, Any], parts: list[str]) -> dict[str, Any]:
        """Return the table under a dotted key, making it if need be.

        Of an array, it is the last.
        """
        for part in parts:
            inner = table.setdefault(part, {})
            table = inner[-1] if isinstance(inner, list) and inner else inner
            if not isinstance(table, dict):
                raise self.error(f"{part} is not a table")
        return table

    def pair(self, table: dict[str, Any]) -> None:
        """Read `key = value`, and store it in a table."""
        *parents, name = self.key("=")
        table = self.descend(table, parents)
        if name in table:
            raise self.error(f"{name} is given twice")
        table[name] = self.value()

    def more(self, closer: str, first: bool) -> bool:
        """Move past a comma or the closing bracket, and return whether another item follows."""
        self.match(BLANK)
        comma = first or self.take(",")
        self.match(BLANK)
        if self.take(closer):
            return False
        if not comma:
            raise self.error(f"expected , or {closer}")
        return True

    def value(self) -> Any:
        """Read and return an array, an inline table or a scalar."""
        while self.take(" ") or self.take("\t"):
            pass
        if self.take("["):
            items: list[Any] = []
            while self.more("]", not items):
                items.append(self.value())
            return items
        if self.take("{"):
            table: dict[str, Any] = {}
            while self.more("}", not table):
                self.pair(table)
            return table
        return self.scalar()

    def scalar(self) -> str | bool:
        """Read and return a string or a boolean. A number or a date is returned as its text."""
        long, short, long_literal, literal, bare = self.match(SCALAR, "a value").groups("")
        if bare in ("true", "false"):
            return bare == "true"
        return bare or long_literal or literal or self.unescape(long or short)


def loads(text: str) -> dict[str, Any]:
    """Return the document in a TOML text, or raise a ValueError that names the line."""
    parser = Parser(text.replace("\r\n", "\n"))
    document: dict[str, Any] = {}
    table = document
    while parser.match(BLANK).end() < len(parser.text):
        if parser.take("[["):
            *parents, name = parser.key("]]")
            tables = parser.descend(document, parents).setdefault(name, [])
            if not isinstance(tables, list):
                raise parser.error(f"{name} is not an array")
            table = {}
            tables.append(table)
        elif parser.take("["):
            table = parser.descend(document, parser.key("]"))
        else:
            parser.pair(table)
        parser.match(LINE_END, "the end of the line")
    return document
