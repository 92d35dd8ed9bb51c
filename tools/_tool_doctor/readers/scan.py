"""What every reader does with text: tidy it, cut it into sections, and add up its counts."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from zlib import crc32

MAX_LINE = 4000  # characters given to the readers, whose patterns would crawl on minified code

# A colour, a character set, a terminal's title or link, and the CR of CRLF
ESCAPES = r"\x1b\[[0-9;?]*[A-Za-z]|\x1b\([A-Z]|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)|\r(?=\n)"
FOLDER_PREFIX = r"(?:file://)?{}(?:/|(?![\w.-]))"  # file:///repo/, but not /repo-old
COUNT = r"(\d+) (?:{})\b"  # 2 failed
UNINDENTED = r"^\S"
END_OF_TEXT = r"\Z"
# A frame of JavaScript, or quoted source: "  at add (calc.js:1:2)", "  > 3 | add(2, 3)"
JS_STACK = r"^\s+(at .*(:\d+|\)|<anonymous>)( \{)?$|\u276f \S|>? *\d+ ?\|)"
JS_FILE = r"\S+\.[cm]?[jt]sx?"  # src/a.test.mjs


def tidy(output: str, folders: Sequence[str]) -> str:
    """Return output without colour codes, and with the paths inside `folders` made relative."""
    text = re.sub(ESCAPES, "", output)
    for folder in folders:
        text = re.sub(FOLDER_PREFIX.format(re.escape(folder)), "", text)
    return text


def with_short_lines(text: str) -> str:
    """Return a text with each line cut to about MAX_LINE characters."""
    return "\n".join(map(shorten_line, text.split("\n")))


def shorten_line(line: str) -> str:
    """Return a line cut to MAX_LINE characters, with a checksum of the whole, if it is longer."""
    if len(line) <= MAX_LINE:
        return line
    return f"{line[:MAX_LINE]}... ({crc32(line.encode()):08x})"  # unequal lines stay unequal


def sections(head: str, text: str, end: str = END_OF_TEXT) -> Iterator[tuple[re.Match[str], str]]:
    """Return each match of the regex `head` with the text up to the next or to a match of `end`."""
    return cut_at(list(re.finditer(head, text, re.MULTILINE)), text, end)


def cut_at(heads: list[re.Match[str]], text: str, end: str) -> Iterator[tuple[re.Match[str], str]]:
    """Yield each of these matches with the text up to the next or to a match of the regex `end`."""
    stops = [*(each.start() for each in heads[1:]), len(text)]
    for found, stop in zip(heads, stops):
        yield found, text_before(end, text[found.end() : stop])


def text_before(pattern: str, text: str) -> str:
    """Return the text up to the first match of a regex, or all of it if there is none."""
    found = re.search(pattern, text, re.MULTILINE)
    return text[: found.start()] if found else text


def first_match(pattern: str, text: str) -> str:
    """Return the first match of a regex, or of its one group, or "" if there is none."""
    return "".join(re.findall(pattern, text)[:1])


def last_match(pattern: str, text: str) -> str:
    """Return the last match of a regex, or of its one group, or "" if there is none."""
    return "".join(re.findall(pattern, text)[-1:])


def total(words: str, summaries: Sequence[str], form: str = COUNT) -> int:
    """Return the sum of the numbers that go with any of `words`, as in "2 failed, 1 error"."""
    return sum(map(int, re.findall(form.format(words), "\n".join(summaries))))


def runs_seen(endings: Sequence[object], otherwise_seen: object) -> int:
    """Return how often a program ran: once for each closing line, or once if `otherwise_seen`."""
    if endings:
        return len(endings)
    return 1 if otherwise_seen else 0
