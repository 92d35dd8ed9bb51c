"""Read pytest's results: from our plugin, or from its output where the plugin did not reach it."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from _tool_doctor.readers.failures import (
    LOAD,
    TEST,
    Failure,
    ParsedOutput,
    filled_lines,
    make_failure,
)
from _tool_doctor.readers.scan import cut_at, sections, total

# "=== 1 failed, 2 passed in 0.05s ===", which has no rules under -q and is absent under -qq
END = r"^(?:=+ )?((?:\d+ [a-z ]+(?:, )?)+|no tests ran) in [\d.]+s(?: \(\S+\))?(?: =+)?$"
SUMMARY = r"^=+ short test summary info =+$"
AFTER_SUMMARY = rf"^[=!]{{3}}|{END}"
SUBTEST = r"\[.*?\](?: \(.*?\))?|\(.*?\)"  # [why] (n=1)
# FAILED tests/test_a.py::test_b[x - y] - assert 1 == 2
ROW = (
    rf"^(?P<word>PASSED|FAILED|ERROR|SKIPPED|XFAIL|XPASS|SUB[A-Z]+)(?P<subtest>{SUBTEST})? "
    r"(?:\[(?P<count>\d+)\] )?(?P<id>[^\[\n]+?(?:\[.*?\])?)(?: - |$)"
)
NODE_ID = r"[^:]*::|.*\.py$"  # tests/test_a.py::test_b, or a file that cannot be collected
AFTER_ROWS = r"^(make|npm |\S+: \*\*\*)"  # make: *** [Makefile:2: test] Error 1
FAILING_WORD = r"FAIL$|FAILED|ERROR"  # FAILED, SUBFAIL
DETAIL = r"^_+ (?:ERROR (?:collecting|at \w+ of) |\[doctest\] )?(\S.*?) _+$"  # ___ test_add ___
AFTER_DETAIL = r"^(=+|-+) \w.* [=-]+$"  # --- Captured stdout call ---
ERROR_LINE = r"(?m)^E +(.*)"  # E   ModuleNotFoundError: No module named 'absent'
DOCTEST_LINE_NUMBER = r"(?m)^\d{3,} "  # 003     >>> one()
INTERRUPTED = r"(?m)^!+ (.+?) !+$"  # !!! stopping after 1 failures !!!
CRASHED = r"(?m)^INTERNALERROR"


def read_pytest_report(
    records: Iterable[dict[str, Any]], tidy: Callable[[str], str]
) -> ParsedOutput:
    """Return the failures and the passes in the records that run/pytest_plugin.py wrote."""
    events = defaultdict(list)
    for record in records:
        events[record["event"]].append(record)
    failures = []
    for record in events["failed"]:
        file, _, name = tidy(record["id"]).partition("::")
        detail = tidy(record["detail"])
        reason = tidy(record["reason"]) or reason_in(detail)
        failures.append(make_failure(TEST if name else LOAD, file, name, reason, detail))
    stops = [record["reason"] for record in events["stopped"]]
    if len(events["end"]) < len(events["start"]):
        stops.append("its process ended")
    passes = filled_lines(tidy("\n".join(record["id"] for record in events["passed"])))
    stopped = f"pytest did not finish ({stops[0]})" if stops else ""
    skipped = len(events["skipped"])
    return ParsedOutput(
        len(events["start"]), failures, len(failures), len(passes), skipped, passes, stopped
    )


def reason_in(detail: str) -> str:
    """Return the reason in a long report, such as that of a doctest or of a failed import."""
    return "\n".join(re.findall(ERROR_LINE, detail)) or re.sub(DOCTEST_LINE_NUMBER, "", detail)


def read_pytest(text: str) -> ParsedOutput:
    """Return the failures and the counts in pytest's printed output."""
    summaries = [body for _, body in sections(SUMMARY, text, AFTER_SUMMARY)]
    details = details_in(text)
    rows = [row for summary in summaries for row in rows_in(summary, details)]
    failures, passes, skipped = sort_rows(rows, details)
    listed = ParsedOutput(
        len(summaries),
        failures,
        passed=len(passes),
        skipped=skipped,
        passes=passes,
        stopped=why_stopped(text, failures),
    )
    ends = re.findall(END, text, re.MULTILINE)
    if not ends:
        return listed
    return listed._replace(
        runs=len(ends),
        announced=total("failed|errors?", ends),
        passed=total("passed|xpassed", ends),
        skipped=total("skipped|xfailed", ends),
    )


def details_in(text: str) -> dict[str, list[str]]:
    """Return pytest's long reports by their titles. Tests in different files may share a title."""
    details = defaultdict(list)
    for head, body in sections(DETAIL, text, AFTER_DETAIL):
        details[head[1]].append(body)
    return details


def rows_in(summary: str, details: dict[str, list[str]]) -> Iterator[tuple[re.Match[str], str]]:
    """Return each row of pytest's short summary that names a test, with the reason after it."""

    def is_row(row: re.Match[str]) -> bool:
        return bool(row["count"] or re.match(NODE_ID, row["id"]) or row["id"] in details)

    rows = list(filter(is_row, re.finditer(ROW, summary, re.MULTILINE)))
    return cut_at(rows, summary, AFTER_ROWS)


def sort_rows(
    rows: list[tuple[re.Match[str], str]], details: dict[str, list[str]]
) -> tuple[list[Failure], list[str], int]:
    """Return the failures, the ids that passed and the number skipped, from a summary's rows."""
    failures, passes, skipped = [], [], 0
    for row, reason in rows:
        if row["word"] in ("PASSED", "XPASS"):
            passes.append(row["id"])
        elif row["word"] in ("SKIPPED", "XFAIL"):
            skipped += int(row["count"] or 1)
        elif re.search(FAILING_WORD, row["word"]):
            failures.append(failure_in(row, reason, details))
    return failures, passes, skipped


def failure_in(row: re.Match[str], reason: str, details: dict[str, list[str]]) -> Failure:
    """Return the Failure for a row of the summary, with its long report from `details`."""
    file, _, name = row["id"].partition("::")
    if row["subtest"]:
        name = f"{name} {row['subtest']}"
    namesakes = details.get(name.replace("::", ".") or file, [""])
    detail = next((body for body in namesakes if file in body), namesakes[0])
    if not reason.strip() or re.search(ERROR_LINE, detail):  # outside CI, a row is cut short
        reason = reason_in(detail)
    return make_failure(TEST if name else LOAD, file, name, reason, detail)


def why_stopped(text: str, failures: list[Failure]) -> str:
    """Return why pytest's output cannot be relied on, as after an interruption, or else ""."""
    if stops := re.findall(INTERRUPTED, text) + re.findall(CRASHED, text):
        return f"pytest did not finish ({stops[0]})"
    if not all(each.reason for each in failures):
        return "pytest gave no reason for a failure"
    return ""
