"""Read rows of `path:line:column: message`: flake8, pylint, pyright, golangci-lint and oxlint."""

from __future__ import annotations

import re
from collections import Counter

from _tool_doctor.readers.failures import CHECK, LOAD, Failure, ParsedOutput, diagnostic
from _tool_doctor.readers.scan import first_match, runs_seen, total

PLACE = r"(?P<file>[^\s:][^:\n]*\.\w+|[A-Za-z_./][^\s:]*):(?P<line>\d+)"  # a b.py:3, bin/tool:3
ROWS = (
    rf"(?m)^{PLACE}:\d+: (?P<text>.*)",  # calc.py:3:7: F821 undefined name 'y'
    r"(?m)^(?P<file>\S+\.go):(?P<line>\d+): (?P<text>.*)",  # calc.go:3: line is too long (lll)
    # "  calc.py:3:7 - error: ...", and the indented lines under it
    rf"(?m)^  {PLACE}:\d+ - (?P<text>.*(?:\n[ \xa0]{{3,}}\S.*)*)",
    # "  x eslint(no-debugger): ...", and then "   ,-[calc.js:1:1]"
    rf"(?m)^  (?P<text>[x\xd7!⚠] .*)\n +(?:,-|╭─)\[{PLACE}:\d+\]",
)
# F401 or C0114 at the start, eslint(no-debugger) anywhere, or (errcheck) at the end
RULE = r"^[A-Z]+\d+\b|(?<=\w\()[\w/-]+(?=\)[:\]])|(?<=\s\()[\w-]+(?=\)$)"
WARNING = r"^(?:warning\b|[!⚠] )|\[Warning/.*\]$"  # warning: Expression value is unused
REMARK = r"(?:information|note):|I\d{4}:"  # note: See the manual
PLAIN_MARKS = str.maketrans("\xd7⚠", "x!")  # oxlint draws the first two where it has colour
UNPARSED = r"E999|E902|E0001|F\d{4}"  # the rules for a file that could not be checked
# "6 errors, 1 warning, 0 informations", "Found 4 warnings and 1 error.", "2 issues:"
END = (
    r"(?m)^(?:\d+ errors?, \d+ warnings?, \d+ \w+ ?|Found \d+ warnings? and \d+ errors?\."
    r"|\d+ issues?[:.]|Your code has been rated .*)$"
)
# A Python linter's crash; golangci-lint's own error, or a package that does not compile
GAVE_UP = r"(?m)^Traceback \(most recent call|^level=error|\(typecheck\)$"
SAME_TEXT_LIMIT, SAME_RULE_LIMIT = 3, 50  # golangci-lint prints no more, unless it is told to
AT_LIMIT = "golangci-lint may have left out issues that repeat"


def read_linter(text: str) -> ParsedOutput:
    """Return the errors and the warnings in a linter's rows of `path:line:column: message`."""
    ends = re.findall(END, text)
    rows = [row for form in ROWS for row in re.finditer(form, text)]
    found, warnings = [], []
    for row in rows:
        if re.search(WARNING, row["text"]):
            warnings.append(failure_in(row))
        elif not re.match(REMARK, row["text"]):
            found.append(failure_in(row))
    return ParsedOutput(
        runs_seen(ends, rows),
        found,
        announced=total("errors?|issues?", ends),
        stopped=why_stopped(text, found) if found else "",
        warnings=warnings,
    )


def failure_in(row: re.Match[str]) -> Failure:
    """Return the Failure for a linter's row, named by the code of its rule."""
    rule = first_match(RULE, row["text"])
    found = diagnostic(row, LOAD if re.fullmatch(UNPARSED, rule) else CHECK)._replace(name=rule)
    return found._replace(reason=found.reason.translate(PLAIN_MARKS))


def why_stopped(text: str, found: list[Failure]) -> str:
    """Return why a linter's failures may not be all, as after a crash or at a limit, or else ""."""
    if re.search(GAVE_UP, text):
        return "an error may have kept the linter from checking the rest"
    in_go = [each for each in found if each.file.endswith(".go")]
    texts, rules = [each.reason for each in in_go], [each.name for each in in_go]
    if is_at_limit(texts, SAME_TEXT_LIMIT) or is_at_limit(rules, SAME_RULE_LIMIT):
        return AT_LIMIT
    return ""


def is_at_limit(kinds: list[str], limit: int) -> bool:
    """Return whether the most frequent of some values comes exactly `limit` times."""
    return max(Counter(kinds).values(), default=0) == limit
