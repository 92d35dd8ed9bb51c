"""The code in a Markdown file: each command line of its blocks, and each span in its prose."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import takewhile
from typing import NamedTuple

SHELL_LANGUAGES = {"sh", "bash", "shell", "console", "zsh", "fish", "shell-session"}
PLAIN_LANGUAGES = {"", "text"}
EXEMPTION = "tool-doctor: ignore"
INDENTS = ("    ", "\t")
MAX_JOINED = 60  # lines in one command
MAX_CONTEXT = 300  # characters on either side of it

FENCE = r"([\s>]*(?:[-*+] +|\d+\. +)?)(`{3,}|~{3,}) *([\w-]*)[^`]*$"  # "1. ```sh"
# A list's prose is indented too, so such a block must start plainly: "    python3 a.py"
INDENTED_COMMAND = r"\s+(\$ |\./|(python3?|node|bash|sh|uv run|p?npm run) )"
CODE_SPAN = r"(?<!`)(`+)([^`]+)\1(?!`)"  # `make`
LIST_ITEM = r"\s*([-*+]|\d+[.)]) "  # "- "
STARTS_AFRESH = rf"{LIST_ITEM}|\s*([#|]|```|~~~|<!--)"  # a line that goes on from no other: "# A"
CELL_GAP = r"(?<!\\)\|"  # a bar that is not escaped
LINE_BREAK = r"\n[\s>]*"  # with the next line's margin: "\n> "
SENTENCE_GAP = r"(?<=[\w`)]\.) +(?=[A-Z])"  # in "Run `a`. Never `b`."
WRAPPED = r"\\\s*(#.*)?$"  # the end of "make \"
# A line in which a quote is left open: send --text "Dear
OPEN_QUOTE = r"""(?:[^"'\\#]|\\.|"(?:[^"\\]|\\.)*"|'[^']*')*(?:"[^"]*|(?<=[ =])'[^']*)$"""
HEREDOC = r"""(?<!<)<<-? *["']?([A-Za-z_]\w*)"""  # <<'EOF'


class Code(NamedTuple):
    """One command line of a code block, or one span of inline code, with the words around it."""

    text: str
    line: int  # its first
    block: int  # the line on which its block starts; 0 in prose
    language: str
    before: str  # the words that lead up to it: of its sentence, or the comment or prose above
    after: str  # the rest of its sentence
    is_exempt: bool
    heading: str = ""  # the words that bring in its list, or the head of its table's column


class Block(NamedTuple):
    """A fenced or indented block of code."""

    language: str
    start: int  # the index of its body's first line
    body: list[str]
    end: int  # the index of the line after it


def code_in(text: str) -> Iterator[Code]:
    """Yield each command of the shell and plain blocks of some Markdown, and each inline span.

    What is inside an HTML comment is left out.
    """
    lines = text.split("\n")
    lead = heading = ""  # the last words so far, and those above the list or table that is open
    at = 0  # how many lines have been read
    is_exempt = is_hidden = False
    while at < len(lines):
        if found := block_at(lines, at):
            language, start, body, end = found
            if language in SHELL_LANGUAGES | PLAIN_LANGUAGES and not is_hidden:
                block = Code("", start + 1, at + 1, language, lead, "", is_exempt)
                yield from code_in_block(body, block)
            at, lead, heading, is_exempt = end, "", "", False
            continue
        line, number = prose_at(lines, at), at + 1
        at = number + line.count("\n")
        if line.strip():
            is_comment = line.lstrip().startswith("<!--")
            is_hidden = is_hidden or is_comment
            if not is_hidden:
                yield from inline_code(line, number, is_exempt or EXEMPTION in line, heading)
                lead = re.split(SENTENCE_GAP, line[-MAX_CONTEXT:])[-1]
                heading = heading if is_under(heading, line) else line
            is_exempt = is_comment and EXEMPTION in line
            is_hidden = is_hidden and "-->" not in line


def prose_at(lines: list[str], at: int) -> str:
    """Return the line at an index, joined with the next if a span of code wraps into that."""
    line, following = lines[at], "".join(lines[at + 1 : at + 2])
    wraps = line.count("`") % 2 and following.count("`") % 2
    return f"{line}\n{following}" if wraps and not re.match(STARTS_AFRESH, following) else line


def is_under(heading: str, line: str) -> bool:
    """Return whether a line is a row of the table, or part of the list, that `heading` starts."""
    if line.startswith("|"):
        return heading.startswith("|")
    return line.startswith(" ") or bool(re.match(LIST_ITEM, line))


def heading_of(before: str, line: str, heading: str) -> str:
    """Return the words that bring in a line's list, or the head of its table's column, or "".

    `before` is the part of the line up to the place that is meant. `heading` is the last line
    above that was not itself a row or an item, or else the table's first row.
    """
    if not is_under(heading, line):
        return ""
    if not line.startswith("|"):
        return heading[-MAX_CONTEXT:]
    column = len(re.findall(CELL_GAP, before))
    return "".join(re.split(CELL_GAP, heading[:MAX_CONTEXT])[column : column + 1]).strip()


def block_at(lines: list[str], at: int) -> Block | None:
    """Return the fenced or indented block that starts at a line, or None if none does."""
    line = lines[at]
    if ("```" in line or "~~~" in line) and (fence := re.match(FENCE, line)):
        body = fenced_lines(lines, at + 1, fence)
        return Block(fence[3].lower(), at + 1, body, at + len(body) + 2)
    if line.startswith(INDENTS) and re.match(INDENTED_COMMAND, line):
        rest = (lines[index] for index in range(at, len(lines)))
        body = [each.lstrip() for each in takewhile(is_indented_code, rest)]
        return Block("", at, body, at + len(body)) if body else None
    return None


def is_indented_code(line: str) -> bool:
    """Return whether a line is indented as code is, and has no backtick."""
    return line.startswith(INDENTS) and "`" not in line


def fenced_lines(lines: list[str], start: int, fence: re.Match[str]) -> list[str]:
    """Return a block's lines from `start` to its closing fence, without their margins."""
    margin, mark = "> \t" if ">" in fence[1] else " \t", fence[2]
    body = []
    for index in range(start, len(lines)):
        line = lines[index].lstrip(margin)
        if line.startswith(mark) and not line.rstrip().strip(mark[0]):
            break
        body.append(line)
    return body


def inline_code(line: str, number: int, is_exempt: bool, heading: str) -> Iterator[Code]:
    """Yield each span of inline code in a line of prose, with the rest of its sentence."""
    wrap = line.find("\n") if "\n" in line else len(line)
    for span in re.finditer(CODE_SPAN, line):
        start, end = span.span()
        before = line[max(0, start - MAX_CONTEXT) : start]
        yield Code(
            text=re.sub(LINE_BREAK, " ", span[2].strip()),
            line=number if start < wrap else number + 1,
            block=0,
            language="",
            before=re.split(SENTENCE_GAP, before)[-1],
            after=re.split(SENTENCE_GAP, line[end - 1 : end + MAX_CONTEXT])[0][1:],
            is_exempt=is_exempt,
            heading=heading_of(before, line, heading),
        )


def code_in_block(lines: list[str], block: Code) -> Iterator[Code]:
    """Yield each command in a block's lines, with the comment above it. `block` gives the rest.

    If some lines have a "$ " prompt, the others are output, and are left out.
    """
    has_prompts = any(line.startswith("$ ") for line in lines)
    before, at = block.before, 0
    while at < len(lines):
        line, number = lines[at], block.line + at
        if line.startswith("#"):
            goes_on = at == 0 or lines[at - 1].startswith("#")
            before = (f"{before}\n{line}" if goes_on else line)[-MAX_CONTEXT:]
        if line.startswith("#") or not line or (has_prompts and not line.startswith("$ ")):
            at += 1
            continue
        text, end = command_at(lines, at)
        is_exempt = block.is_exempt or is_marked(lines, at, end)
        yield block._replace(text=text, line=number, before=before, is_exempt=is_exempt)
        at = end


def is_marked(lines: list[str], start: int, end: int) -> bool:
    """Return whether a command has the comment "tool-doctor: ignore", after it or above it."""
    is_above = start > 0 and lines[start - 1] == f"# {EXEMPTION}"
    return is_above or any(EXEMPTION in line for line in lines[start:end])


def command_at(lines: list[str], start: int) -> tuple[str, int]:
    """Return the command that starts at a line, joined if it wraps, and the index of the next.

    A here-document is passed over.
    """
    text, end = lines[start].removeprefix("$ "), start + 1
    while end < min(len(lines), start + MAX_JOINED):
        if "\\" in text and (wrap := re.search(WRAPPED, text)):
            text = f"{text[: wrap.start()].rstrip()} {lines[end]}"
        elif ('"' in text or "'" in text) and re.match(OPEN_QUOTE, text):
            text = f"{text} {lines[end]}"
        else:
            break
        end += 1
    if "<<" in text and (heredoc := re.search(HEREDOC, text)):
        ends = (at + 1 for at in range(end, len(lines)) if lines[at].rstrip() == heredoc[1])
        end = next(ends, len(lines))
    return text, end
