"""Read the doctor's --json report."""

from __future__ import annotations

import json
import re
import shlex
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from _tool_doctor.readers.failures import CHECK, TEST, Failure, Reading, failure

REPORT = r'(?ms)^\{\n  "ok": .*?^\}$'  # only its own braces are at the margin
BREAK = " (lock)"  # after a tool's name, in the name of a failure that is a break

Json = dict[str, Any]


def read_doctor(text: str) -> Reading:
    with suppress(ValueError, LookupError, TypeError):
        report = json.loads(re.findall(REPORT, text)[0])
        rows = list(named(report["cases"]))
        failures = [each for name, row in rows for each in failures_in(name, row, report)]
        return Reading(
            1,
            [*failures, *map(break_of, report["breaks"])],
            announced=report["failed"],
            passed=report["passed"],
            skipped=report["skipped"],
            passes=[name for name, row in rows if row["ok"]],
        )
    return Reading(0, [])


def break_of(words: str) -> Failure:
    return failure(CHECK, "", words.partition(": ")[0] + BREAK, words)


def is_break(found: Failure) -> bool:
    return found.category == CHECK and found.name.endswith(BREAK)


def named(rows: list[Json]) -> Iterator[tuple[str, Json]]:
    """Cases may differ only in what the report does not show, such as their stdin."""
    seen: Counter[str] = Counter()
    for row in rows:
        name = shlex.join([row["tool"], *row["args"]])
        seen[name] += 1
        yield name if seen[name] == 1 else f"{name} #{seen[name]}", row


def failures_in(name: str, row: Json, report: Json) -> Iterator[Failure]:
    """A row that cannot be repeated is no case, but an objection such as a forgotten script."""
    if row["ok"] or f"{row['tool']}: {row['problems'][0]}" in report["breaks"]:
        return
    reason = "\n".join(row["problems"])
    output = "\n".join([reason, row["stderr"], row["repeat"]])
    if row["repeat"]:
        yield failure(TEST, "", name, reason, output)
    else:
        yield failure(CHECK, "", row["tool"], reason, output)
