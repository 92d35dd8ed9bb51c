"""Read the doctor's --json report."""

from __future__ import annotations

import json
import re
import shlex
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from _tool_doctor.readers.failures import CHECK, TEST, Failure, ParsedOutput, make_failure

REPORT = r'(?ms)^\{\n  "ok": .*?^\}$'  # only its own braces are at the margin
BREAK = " (lock)"  # after a tool's name, in the name of a failure that is a break

Json = dict[str, Any]


def read_doctor(text: str) -> ParsedOutput:
    """Return the failed cases and the breaks in the doctor's JSON, or no run if there is none."""
    with suppress(ValueError, LookupError, TypeError):
        report = json.loads(re.findall(REPORT, text)[0])
        rows = list(with_names(report["cases"]))
        failures = [each for name, row in rows for each in failures_in(name, row, report)]
        return ParsedOutput(
            1,
            [*failures, *map(break_of, report["breaks"])],
            announced=report["failed"],
            passed=report["passed"],
            skipped=report["skipped"],
            passes=[name for name, row in rows if row["ok"]],
        )
    return ParsedOutput(0, [])


def break_of(words: str) -> Failure:
    """Return the Failure for one break of the lock, from its message "TOOL: what broke"."""
    return make_failure(CHECK, "", words.partition(": ")[0] + BREAK, words)


def is_break(found: Failure) -> bool:
    """Return whether a failure is a break of the doctor's lock."""
    return found.category == CHECK and found.name.endswith(BREAK)


def with_names(rows: list[Json]) -> Iterator[tuple[str, Json]]:
    """Yield each case of a report with a name: its call, numbered if another has the same."""
    seen: Counter[str] = Counter()
    for row in rows:
        name = shlex.join([row["tool"], *row["args"]])
        seen[name] += 1
        yield name if seen[name] == 1 else f"{name} #{seen[name]}", row


def failures_in(name: str, row: Json, report: Json) -> Iterator[Failure]:
    """Yield the Failure for one row of the doctor's report, unless it passed or is a break.

    A row with no command to repeat is no case, but a problem such as a script without a tool.
    """
    if row["ok"] or f"{row['tool']}: {row['problems'][0]}" in report["breaks"]:
        return
    reason = "\n".join(row["problems"])
    output = "\n".join([reason, row["stderr"], row["repeat"]])
    if row["repeat"]:
        yield make_failure(TEST, "", name, reason, output)
    else:
        yield make_failure(CHECK, "", row["tool"], reason, output)
