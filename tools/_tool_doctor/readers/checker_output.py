"""Read the output of type checkers and linters: mypy, ruff, tsc, eslint, and coverage limits."""

from __future__ import annotations

import re

from _tool_doctor.readers.failures import CHECK, LOAD, Failure, Reading, failure, masked
from _tool_doctor.readers.scan import UNINDENTED, runs_seen, sections, total

# ---- mypy ----------------------------------------------------------------------------------------

# calc.py:3: error: Name "x" is not defined  [name-defined]
MYPY = r"(?m)^(?P<file>\S[^:\n]*\.pyi?)(?::\d+)*: error: (?P<text>.*?)(?:  \[(?P<code>[\w-]+)\])?$"
# Found 2 errors in 1 file (checked 3 source files)
MYPY_END = r"(?m)^(?:Found \d+ errors? in \d+ files? \(.*|Success: no issues found.*)"


def read_mypy(text: str) -> Reading:
    ends = re.findall(MYPY_END, text)
    found = [diagnostic(row) for row in re.finditer(MYPY, text)]
    has_syntax_error = any(each.name == "syntax" for each in found)
    blocked = has_syntax_error or "errors prevented further checking" in text
    return Reading(
        runs_seen(ends, found),
        found,
        announced=total("errors?", ends) if ends else None,
        stopped="an error kept mypy from checking the rest" if blocked else "",
    )


def diagnostic(row: re.Match[str], category: str = CHECK) -> Failure:
    """The failure in a row with the groups `file`, `code` and `text`."""
    return failure(category, row["file"] or "", row["code"] or "", row["text"], row[0])


# ---- ruff ----------------------------------------------------------------------------------------

# F401 [*] `os` imported but unused
RUFF_CODE = r"(?P<code>[A-Z]+\d+|[a-z]+(?:-[a-z]+)+(?=:)|SyntaxError):? (?:\[\*\] )?(?P<text>.*)"
RUFF_CONCISE = rf"(?m)^(?P<file>\S[^:\n]*)(?::cell \d+)?:\d+:\d+: {RUFF_CODE}"  # calc.py:1:8: F401
RUFF_FULL = rf"(?m)^{RUFF_CODE}\n +--> (?P<file>[^:\n]+):.*"  # then " --> calc.py:1:8"
RUFF_END = r"(?m)^(?:Found \d+ errors?(?: \(\d+ fixed.*)?\.|All checks passed!)$"  # Found 1 error.
RUFF_LINE = r"from line \d+"  # Redefinition of unused `os` from line 1
RUFF_SYNTAX = "yntax"  # in the codes SyntaxError and invalid-syntax


def read_ruff(text: str) -> Reading:
    ends = re.findall(RUFF_END, text)
    found = []
    for row in [*re.finditer(RUFF_CONCISE, text), *re.finditer(RUFF_FULL, text)]:
        category = LOAD if RUFF_SYNTAX in row["code"] else CHECK
        found.append(masked(diagnostic(row, category), RUFF_LINE, "from line ?"))
    left = total("errors?", ends) - total("fixed", ends)
    return Reading(runs_seen(ends, found), found, announced=left if ends else None)


# ---- tsc -----------------------------------------------------------------------------------------

# a.ts(1,7): error TS2322: Type ...    With --pretty: a.ts:1:7 - error TS2322: Type ...
TSC = (
    r"(?m)^(?:(?P<file>\S.*?)(?:\(\d+,\d+\):|:\d+:\d+ -) )?"
    r"error (?P<code>TS\d+): (?P<text>.*(?:\n  +\S.*)*)"
)
# Errors of syntax, such as TS1005, and of set-up, such as TS5023
TSC_STOPS = r"TS(10\d\d|11[0-8]\d|1434|1435|1700[28]|5\d\d\d|6053|2688|18003)"


def read_tsc(text: str) -> Reading:
    found = [diagnostic(row) for row in re.finditer(TSC, text)]
    blocked = any(re.fullmatch(TSC_STOPS, each.name) or not each.file for each in found)
    why = "a syntax or configuration error kept tsc from checking types"
    return Reading(runs_seen([], found), found, stopped=why if blocked else "")


# ---- eslint --------------------------------------------------------------------------------------

# "  1:7  error  'b' is not defined  no-undef", under a line that names the file
ESLINT = r"(?m)^ +\d+:\d+ +(?P<level>error|warning) +(?P<text>.*?)(?:  +(?P<code>[@\w/-]+))? *$"
ESLINT_FILE = r"^(\S.*)\n(?= +\d+:\d+ +(?:error|warning) )"
ESLINT_END = r"(?m)^✖ \d+ problems? \(.*"  # ✖ 3 problems (2 errors, 1 warning)


def read_eslint(text: str) -> Reading:
    ends = re.findall(ESLINT_END, text)
    levels = ["error", "warning"] if "ESLint found too many warnings" in text else ["error"]
    found = []
    for head, body in sections(ESLINT_FILE, text, UNINDENTED):
        for row in re.finditer(ESLINT, body):
            if row["level"] in levels:
                category = LOAD if "Parsing error" in row["text"] else CHECK
                found.append(failure(category, head[1], row["code"] or "", row["text"], row[0]))
    return Reading(len(ends), found, announced=sum(total(f"{level}s?", ends) for level in levels))


# ---- Coverage ------------------------------------------------------------------------------------

# FAIL Required test coverage of 90% not reached    ERROR: Coverage for lines (80%) does not meet
COVERAGE = r"(?m)^(?:FAIL Required test coverage|ERROR: Coverage for|Jest: .*threshold).*"
PERCENTAGE = r"[\d.]+%"  # 87.5%


def read_coverage(text: str) -> Reading:
    """A missed threshold turns a run red, and old failing tests must not cover for that."""
    lines = re.findall(COVERAGE, text)
    found = [masked(failure(CHECK, "", "coverage", line), PERCENTAGE, "?%") for line in lines]
    return Reading(runs_seen([], found), found)
