"""Read the output of type checkers and linters: mypy, ty, pyrefly, ruff, tsc and eslint."""

from __future__ import annotations

import re

from _tool_doctor.readers.failures import CHECK, LOAD, Failure, ParsedOutput, diagnostic, masked
from _tool_doctor.readers.scan import UNINDENTED, runs_seen, sections, total

# ---- mypy ----------------------------------------------------------------------------------------

# calc.py:3: error: Name "x" is not defined  [name-defined]
MYPY = (
    r"(?m)^(?P<file>\S[^:\n]*\.pyi?)(?::(?P<line>\d+)(?::\d+)*)?: "
    r"error: (?P<text>.*?)(?:  \[(?P<code>[\w-]+)\])?$"
)
# Found 2 errors in 1 file (checked 3 source files)
MYPY_END = r"(?m)^(?:Found \d+ errors? in \d+ files? \(.*|Success: no issues found.*)"


def read_mypy(text: str) -> ParsedOutput:
    """Return the errors in mypy's output, and whether one kept it from checking the rest."""
    ends = re.findall(MYPY_END, text)
    found = [diagnostic(row) for row in re.finditer(MYPY, text)]
    has_syntax_error = any(each.name == "syntax" for each in found)
    blocked = has_syntax_error or not ends or "errors prevented further checking" in text
    return ParsedOutput(
        runs_seen(ends, found),
        found,
        announced=total("errors?", ends) if ends else None,
        stopped="an error may have kept mypy from checking the rest" if blocked else "",
    )


# ---- ty and pyrefly ------------------------------------------------------------------------------

ARROW = r"\n +--> (?P<file>\S[^:\n]*):(?:cell \d+:\d+|(?P<line>\d+)):\d+"  # " --> calc.py:1:8"
# error[unresolved-reference]: Name `x` used when not defined. A warning makes it fail too.
TY = rf"(?m)^(?:error|warning)\[(?P<code>[a-z-]+)\]: (?P<text>.*){ARROW}"
TY_REMARK = r"(?m)^info\[[a-z-]+\]: "  # info[revealed-type]: which it counts with the rest
TY_END = r"(?m)^Found \d+ diagnostics?$"  # Found 2 diagnostics
# ERROR Could not find name `x` [unknown-name]
PYREFLY = rf"(?m)^ERROR (?P<text>.*) \[(?P<code>[a-z-]+)\]{ARROW}"
PYREFLY_END = r"(?m)^ INFO ([\d,]+) errors?\b"  # " INFO 1,200 errors (2 warnings)"
UNPARSED = ("invalid-syntax", "parse-error")


def typing_errors(row: str, text: str) -> list[Failure]:
    """Return a Failure for each match of the regex `row`.

    A syntax error is in the category LOAD.
    """
    rows = re.finditer(row, text)
    return [diagnostic(each, LOAD if each["code"] in UNPARSED else CHECK) for each in rows]


def read_ty(text: str) -> ParsedOutput:
    """Return the errors and warnings in ty's output, both as failures."""
    ends, found = re.findall(TY_END, text), typing_errors(TY, text)
    counted = total("diagnostics?", ends) - len(re.findall(TY_REMARK, text))
    return ParsedOutput(len(ends), found, announced=counted)


def read_pyrefly(text: str) -> ParsedOutput:
    """Return the errors in pyrefly's output."""
    ends, found = re.findall(PYREFLY_END, text), typing_errors(PYREFLY, text)
    return ParsedOutput(len(ends), found, announced=sum(int(end.replace(",", "")) for end in ends))


# ---- ruff ----------------------------------------------------------------------------------------

# F401 [*] `os` imported but unused    Under preview, the rule has a name: "print: `print` found"
RUFF_CODE = (
    r"(?P<code>[A-Z]+\d+|(?!error:|warning:|note:)[a-z][a-z\d-]*(?=:)|SyntaxError)"
    r":? (?:\[\*\] )?(?P<text>.*)"
)
RUFF_PLACE = r"(?P<file>\S[^:\n]*):(?:cell \d+:\d+|(?P<line>\d+)):\d+"  # calc.py:1:8
RUFF_CONCISE = rf"(?m)^{RUFF_PLACE}: {RUFF_CODE}"  # calc.py:1:8: F401
RUFF_FULL = rf"(?m)^{RUFF_CODE}\n +--> {RUFF_PLACE}"  # then " --> calc.py:1:8"
RUFF_END = r"(?m)^(?:Found \d+ errors?(?: \(\d+ fixed.*)?\.|All checks passed!)$"  # Found 1 error.
RUFF_LINE = r"from line \d+"  # Redefinition of unused `os` from line 1
RUFF_SYNTAX = "yntax"  # in the codes SyntaxError and invalid-syntax


def read_ruff(text: str) -> ParsedOutput:
    """Return the errors in ruff's output, in its full or its concise form."""
    ends = re.findall(RUFF_END, text)
    found = []
    for row in [*re.finditer(RUFF_CONCISE, text), *re.finditer(RUFF_FULL, text)]:
        category = LOAD if RUFF_SYNTAX in row["code"] else CHECK
        found.append(masked(diagnostic(row, category), RUFF_LINE, "from line ?"))
    left = total("errors?", ends) - total("fixed", ends)
    if ends and not left:
        return ParsedOutput(len(ends), [], announced=0)  # the rows are another linter's
    return ParsedOutput(runs_seen(ends, found), found, announced=left if ends else None)


# ---- tsc -----------------------------------------------------------------------------------------

# a.ts(1,7): error TS2322: Type ...    With --pretty: a.ts:1:7 - error TS2322: Type ...
TSC = (
    r"(?m)^(?:(?P<file>\S.*?)[(:](?P<line>\d+)(?:,\d+\):|:\d+ -) )?"
    r"error (?P<code>TS\d+): (?P<text>.*(?:\n  +\S.*)*)"
)
# TS2322: an error that only the type checker gives. After any other, tsc may not have started it.
TSC_CHECKED_TYPES = r"""(?x) TS (?! 2318 | 2427 | 2457 | 2468 | 2657 | 2688 | 2754 | 2809 | 2819 )
    ( [247]\d\d\d | 613[38] | 619[2689] | 180(4[6-9]|50)
    | 1117 | 1192 | 1205 | 1259 | 1294 | 1308 | 1343 | 136[012] | 1378 | 1479 | 1484 | 17004 )"""


def read_tsc(text: str) -> ParsedOutput:
    """Return the errors in tsc's output, and whether one may have kept it from checking types."""
    found = [diagnostic(row) for row in re.finditer(TSC, text)]
    checked = all(each.file and re.fullmatch(TSC_CHECKED_TYPES, each.name) for each in found)
    why = "a syntax or configuration error may have kept tsc from checking types"
    return ParsedOutput(runs_seen([], found), found, stopped="" if checked else why)


# ---- eslint --------------------------------------------------------------------------------------

# "  1:7  error  'b' is not defined  no-undef", under a line that names the file
ESLINT = (
    r"(?m)^ +(?P<line>\d+):\d+ +(?P<level>error|warning) +"
    r"(?P<text>.*?)(?:  +(?P<code>[@\w/-]+))? *$"
)
ESLINT_FILE = r"^(\S.*)\n(?= +\d+:\d+ +(?:error|warning) )"
ESLINT_END = r"(?m)^✖ \d+ problems? \(.*"  # ✖ 3 problems (2 errors, 1 warning)


def read_eslint(text: str) -> ParsedOutput:
    """Return eslint's errors and warnings. Warnings are failures if it says there are too many."""
    ends = re.findall(ESLINT_END, text)
    levels = ["error", "warning"] if "ESLint found too many warnings" in text else ["error"]
    found, warnings = [], []
    for head, body in sections(ESLINT_FILE, text, UNINDENTED):
        for row in re.finditer(ESLINT, body):
            each = diagnostic(row, LOAD if "Parsing error" in row["text"] else CHECK, head[1])
            if row["level"] in levels:
                found.append(each)
            else:
                warnings.append(each)
    announced = sum(total(f"{level}s?", ends) for level in levels)
    return ParsedOutput(len(ends), found, announced, warnings=warnings)
