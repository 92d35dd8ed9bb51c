"""Read the output of type checkers, linters and compilers."""

from __future__ import annotations

import re

from _tool_doctor.readers.failures import Reading, failure, sections, total

# calc.py:3: error: Name "x" is not defined  [name-defined]
MYPY = r"(?m)^(\S[^:\n]*\.pyi?)(?::\d+)*: error: (.*?)(?:  \[([\w-]+)\])?$"
MYPY_END = r"(?m)^(?:Found \d+ errors? in \d+ files? \(.*|Success: no issues found.*)"
# calc.py:1:8: F401 [*] `os` imported but unused
RUFF_CODE = r"(?P<code>[A-Z]+\d+|[a-z]+(?:-[a-z]+)+(?=:)|SyntaxError):? (?:\[\*\] )?(?P<text>.*)"
RUFF_CONCISE = rf"(?m)^(?P<file>\S[^:\n]*)(?::cell \d+)?:\d+:\d+: {RUFF_CODE}"
RUFF_FULL = rf"(?m)^{RUFF_CODE}\n +--> (?P<file>[^:\n]+):.*"  # the place is on the next line
RUFF_END = r"(?m)^(?:Found \d+ errors?(?: \(\d+ fixed.*)?\.|All checks passed!)$"
# a.ts(1,7): error TS2322: Type ...    With --pretty: a.ts:1:7 - error TS2322: Type ...
TSC = r"(?m)^(?:(\S.*?)(?:\(\d+,\d+\):|:\d+:\d+ -) )?error (TS\d+): (.*(?:\n  +\S.*)*)"
TSC_STOPS = r"TS(10\d\d|11[0-8]\d|1434|1435|1700[28]|5\d\d\d|6053|2688|18003)"  # syntax, set-up
# "  1:7  error  'b' is not defined  no-undef", under a line that names the file
ESLINT_FILE = r"^(\S.*)\n(?= +\d+:\d+ +(?:error|warning) )"
ESLINT = r"(?m)^ +\d+:\d+ +(error|warning) +(.*?)(?:  +([@\w/-]+))? *$"
ESLINT_END = r"(?m)^✖ \d+ problems? \(.*"
GO = r"(?m)^(vet: )?(\S+\.go):\d+:\d+: (.*)"  # calc.go:3:22: undefined: x
RUSTC = r"(?m)^error(?:\[(E\d+)\])?: (.*)\n +--> ([^:\n]+):.*(?:\n.+)*"  # error[E0425]: ...
# FAIL Required test coverage of 90% not reached    ERROR: Coverage for lines (80%) does not meet
COVERAGE = r"(?m)^(?:FAIL Required test coverage|ERROR: Coverage for|Jest: .*threshold).*"


def mypy(text: str) -> Reading:
    ends = re.findall(MYPY_END, text)
    found = [failure("check", m[1], m[3] or "", m[2], m[0]) for m in re.finditer(MYPY, text)]
    blocked = "errors prevented further checking" in text or any(f.name == "syntax" for f in found)
    return Reading(
        len(ends) or bool(found),
        found,
        total("errors?", ends) if ends else None,
        stopped="an error kept mypy from checking the rest" * blocked,
    )


def ruff(text: str) -> Reading:
    ends = re.findall(RUFF_END, text)
    found = [
        failure("load" if "yntax" in m["code"] else "check", m["file"], m["code"], m["text"], m[0])
        for pattern in (RUFF_CONCISE, RUFF_FULL)
        for m in re.finditer(pattern, text)
    ]
    found = [f._replace(reason=re.sub(r"from line \d+", "from line ?", f.reason)) for f in found]
    left = total("errors?", ends) - total("fixed", ends)
    return Reading(len(ends) or bool(found), found, left if ends else None)


def tsc(text: str) -> Reading:
    found = [failure("check", m[1] or "", m[2], m[3], m[0]) for m in re.finditer(TSC, text)]
    blocked = any(re.fullmatch(TSC_STOPS, each.name) or not each.file for each in found)
    why = "a syntax or configuration error kept tsc from checking types"
    return Reading(bool(found), found, stopped=why * blocked)


def eslint(text: str) -> Reading:
    ends = re.findall(ESLINT_END, text)
    levels = ("error", "warning") if "ESLint found too many warnings" in text else ("error",)
    found = [
        failure("load" if "Parsing error" in m[2] else "check", file[1], m[3] or "", m[2], m[0])
        for file, body in sections(ESLINT_FILE, text, r"^\S")
        for m in re.finditer(ESLINT, body)
        if m[1] in levels
    ]
    return Reading(len(ends), found, sum(total(f"{level}s?", ends) for level in levels))


def go_vet(text: str) -> Reading:
    lines = list(re.finditer(GO, text))
    found = [failure("check", m[2], "", m[3], m[0]) for m in lines]
    blocked = any(m[1] or m[3] == "too many errors" for m in lines)
    return Reading(bool(found), found, stopped="a package does not compile" * blocked)


def go_build(text: str) -> Reading:
    found = go_vet(text)
    return found._replace(stopped="a package does not compile" * found.runs)


def rustc(text: str) -> Reading:
    found = [failure("check", m[3], m[1] or "", m[2], m[0]) for m in re.finditer(RUSTC, text)]
    return Reading(bool(found), found, stopped="a crate does not compile" * bool(found))


def coverage(text: str) -> Reading:
    """A missed threshold turns a run red, and old failing tests must not cover for that."""
    found = [failure("check", "", "coverage", line) for line in re.findall(COVERAGE, text)]
    found = [each._replace(reason=re.sub(r"[\d.]+%", "?%", each.reason)) for each in found]
    return Reading(bool(found), found)
