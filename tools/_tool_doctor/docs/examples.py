"""The calls that a doc shows. They are written for people: `tool <file> [--format a|b] ...`."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from _tool_doctor.discover.agent_docs import FORBIDS
from _tool_doctor.discover.markdown import SHELL_LANGUAGES, Code, code_in
from _tool_doctor.shell.calls import Call, find_calls
from _tool_doctor.shell.launch import SCRIPT_SUFFIX
from _tool_doctor.shell.split import UNKNOWN

MAX_COMMAND = 10_000  # characters
WHOLLY, SCRIPT_ONLY, NOT_AT_ALL = "wholly", "script only", "not at all"

# What may be a call at all: it has a path, a script or a launcher, and is no lone name
WORTH_READING = rf"""(?x) \./ | (^|\s)[\w.~$"{{<-]\S*/ | {SCRIPT_SUFFIX}
    | \b(cd|python[\d.]*|node|(ba)?sh|uv|p?npm|yarn|bun|deno|make|just|task)\ """
# <a file>, {name}, {{name}}, path/to, ...
PLACEHOLDER = r"""(?x) <[^\s<>(][^<>]{0,80}(?<!\s)> | \$?\{\{[^{}]*\}\} | (?<!\$)\{[^{}\s]*\}
    | /?\b(path|Path)/to\b | \.\.\.(?!/) | … | \bYOUR_\w+"""
STARTS_AFRESH = r"\(?cd (?!\.\.).*&&"  # cd web && make, whatever `cd` came before
HOME = r"\$(HOME\b|\{HOME\})"  # ${HOME}
QUOTED = r"""("(?:[^"\\]|\\.)*"|'[^']*')"""  # matched only so that it can be kept
DESCRIPTION = r"\s(?:[-\u2013—] +[A-Za-z]|[→←\u2013—#(]|-> |=> |// ).*|\s\s+[A-Z][a-z]+ .*"  # a → b
GROUP = r"(?<!\S)[\[({]+(?=-)|(?<=[\w\0])[\]]+(?=[\s\0]|$)"  # the brackets of [--out FILE]
OPTIONAL_WORDS = r"(?<!\S)\[[^\s\[\]-][^\[\]]*\]"  # [options]
OTHER_FLAG = r"\s*\|\s*(?=--?\w)|(?<=\w)/(?=--\w)"  # between --a|--b
ALTERNATIVES = r"(?<![^\s=])(?!-)[\w.:-]+(?:\|[\w.:-]+)+"  # json|yaml
SECOND_COLUMN = r"(?<=\S)\s\s+[a-z]+( [^\s-]\S*)+$"  # of "a.py   draws the graph", in a plain block

# How a call is shown as wrong or past: "Never run", "# Bad:", and after it "was removed"
WARNED_BEFORE = r"""(?ixm) [❌✗✘🚫]
    | ^\W*((wrong|bad|incorrect|old|legacy|deprecated|broken)(\ \w+)?|before)[\s*]*([-:(]|$)
    | (\b(not|never|avoid|instead\ of|rather\ than|formerly|previously|replaces|old|no
        |dropped|removed|deleted|retired)|n't)
        ([\s*]+(use|run|call|do|type|invoke|try|pass|write|using|running)(\ \w+){0,3})?[\s*:]*\Z"""
WARNED_AFTER = r"""(?ix) [❌✗✘🚫] | (not|n't)\ (exist|work|supported)\b
    | (^|[^\w\s]|\b(is|are|was|were|been|now))\s*(wrong|incorrect|deprecated)\b
    | \b(no\ longer | (is|are)\ gone | (was|were|been)\ (removed|renamed|deleted|replaced|dropped))
    | ^[\s*]*(will|would)\ (fail|error)"""
# "for example", "in the sibling repo"
HEDGED = r"""(?ix) \b(e\.g|examples?|such\ as|like|if|when\ available|would|planned|future|todo)\b
    | \b(not|never)\b | n't
    | \b((an)?other|sibling|separate|upstream|downstream|their)\ (\S+\ )?(repo|project|checkout)
    | `\.\./[\w-]+/?`"""


class Example(NamedTuple):
    """One call that a doc shows, with the text that it came from."""

    code: Code
    call: Call  # its `cwd` is from wherever the reader starts
    earlier: list[Call]  # in its line
    moved_here: bool  # whether its own line has the `cd`, and not an earlier one

    @property
    def is_counterexample(self) -> bool:
        """Whether the words around it show it as wrong or past, as "never run" does."""
        leads = (self.code.before, self.code.heading)
        is_warned = any(re.search(WARNED_BEFORE, lead) for lead in leads)
        return is_warned or bool(re.search(WARNED_AFTER, self.code.after + self.comment))

    @property
    def is_hedged(self) -> bool:
        """Whether the words around it, like "for example", suggest that it need not work here."""
        return bool(re.search(FORBIDS, self.code.before) or re.search(HEDGED, self.context))

    @property
    def context(self) -> str:
        """The words before it and after it, and its comment."""
        return f"{self.code.before} {self.code.after} {self.comment}"

    @property
    def comment(self) -> str:
        """The comment at the end of its line, if any."""
        return self.code.text.partition(" #")[2]


class Finding(NamedTuple):
    """How far one call could be checked, and a message for each thing that is wrong with it."""

    extent: str  # how far an example could be checked: WHOLLY, SCRIPT_ONLY or NOT_AT_ALL
    messages: tuple[str, ...] = ()


def examples_in(text: str, programs: list[str]) -> Iterator[Example | None]:
    """Yield each call in some Markdown, and None for each line with a script that cannot be read.

    `programs` are the names of tools under contract that are called with no path.
    """
    block, cwd = 0, "."
    for code in code_in(text):
        if code.is_exempt or not may_be_a_call(code, programs):
            continue
        goes_on = code.block and code.block == block and not re.match(STARTS_AFRESH, code.text)
        start = cwd if goes_on else "."
        try:
            calls, end = calls_in(first_column(code), start)
        except ValueError:
            if code.language and re.search(SCRIPT_SUFFIX, code.text):
                yield None
            continue
        block, cwd = code.block, end
        for index, call in enumerate(calls):
            if call.words:
                yield Example(code, call, calls[:index], moved_here=call.cwd != start)


def may_be_a_call(code: Code, programs: list[str]) -> bool:
    """Return whether a piece of code names a path, a script, a launcher or one of `programs`.

    In prose, a lone word is only a name.
    """
    text = code.text
    if not (code.block or " " in text or text.startswith("./")):
        return False
    return bool(re.search(WORTH_READING, text)) or any(name in text for name in programs)


def first_column(code: Code) -> str:
    """Return a piece of code without a description that stands beside it in a plain block."""
    if code.language in SHELL_LANGUAGES or "  " not in code.text or len(code.text) > MAX_COMMAND:
        return code.text
    return re.sub(SECOND_COLUMN, "", code.text)


@cache
def calls_in(text: str, cwd: str) -> tuple[list[Call], str]:
    """Return the calls in a line of a doc that starts in `cwd`, and the folder that it ends in.

    Raise ValueError if it is too long, or cannot be read as shell.
    """
    if len(text) > MAX_COMMAND:
        raise ValueError(f"it is longer than the limit of {MAX_COMMAND} characters")
    line = as_shell(text).partition("<<")[0]
    if "cd " not in line:
        return find_calls(line, cwd).calls, cwd
    *calls, last = find_calls(f"{line} \ntrue", cwd).calls
    return calls, last.cwd or UNKNOWN


def as_shell(text: str) -> str:
    """Return a synopsis as a shell line, with UNKNOWN for placeholders and without descriptions."""
    text = re.sub(PLACEHOLDER, UNKNOWN, re.sub(HOME, "~", text))
    for notation, meaning in (
        (DESCRIPTION, ""),
        (OPTIONAL_WORDS, UNKNOWN),
        (GROUP, ""),
        (OTHER_FLAG, " "),
        (ALTERNATIVES, UNKNOWN),
    ):
        text = outside_quotes(notation, meaning, text)
    return text


def outside_quotes(pattern: str, replacement: str, text: str) -> str:
    """Return the text with each match of a regex replaced, except within quotes."""
    return re.sub(f"{QUOTED}|{pattern}", lambda found: found[1] or replacement, text)
