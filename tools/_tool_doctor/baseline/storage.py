"""A baseline as a file. Users keep these, so the names here are fixed whatever the code's are."""

from __future__ import annotations

import json
from typing import Any

from _tool_doctor.baseline.record import SAVED, SNAPSHOT, Baseline
from _tool_doctor.cli import ToolError, write_text
from _tool_doctor.readers.failures import Failure
from _tool_doctor.readers.result import Result
from _tool_doctor.run.changes import Mark

VERSION = 1
FAILURE_KEYS = ("kind", "file", "name", "reason", "excerpt", "tool")  # as Failure's fields stand
Json = dict[str, Any]


def store(path: str, baseline: Baseline) -> None:
    """Write a baseline to a file as JSON, in one step."""
    document = {
        "version": VERSION,
        "kind": baseline.kind,
        "commit": baseline.commit,
        "branch": baseline.branch,
        "time": baseline.time,
        "state": baseline.state,
        "settings": baseline.configuration,
        "gates": baseline.definitions,
        "results": {key: stored_result(result) for key, result in baseline.results.items()},
    }
    write_text(path, json.dumps(document))


def stored_result(result: Result) -> Json:
    """Return a Result in the form that the file has."""
    failures = [dict(zip(FAILURE_KEYS, each), line=each.line) for each in result.failures]
    fields = {**result._asdict(), "failures": failures}
    del fields["stale_modules"]  # which matter only beside a change
    return fields


def load(path: str) -> Baseline | None:
    """Return the baseline in a file, or None if there is none.

    Raise ToolError if it is unreadable.
    """
    advice = "delete it, or replace it with --save-baseline"
    try:
        with open(path, encoding="utf-8") as file:
            document = json.load(file)
        version = document["version"]
        if version != VERSION:
            problem = f"has version {version!r}, and this reads version {VERSION}"
            raise ToolError(f"{path} {problem}; {advice}")
        return loaded_baseline(document)
    except FileNotFoundError:
        return None
    except (ValueError, TypeError, KeyError, AttributeError, OverflowError, RecursionError):
        raise ToolError(f"{path} is not a baseline that can be read; {advice}") from None


# Each value is converted to its type, so that a damaged file fails here and not in mid-run.


def loaded_baseline(document: Json) -> Baseline:
    """Return the Baseline for a file's JSON. A value of the wrong type raises an exception."""
    commit, state = document["commit"], document["state"]
    if document["kind"] not in (SAVED, SNAPSHOT):
        raise ValueError(document["kind"])
    return Baseline(
        kind=document["kind"],
        commit=None if commit is None else str(commit),
        branch=document["branch"],
        time=float(int(document["time"])),
        state={path: Mark(str(digest), int(count)) for path, (digest, count) in state.items()},
        configuration={name: string_values(files) for name, files in document["settings"].items()},
        definitions=string_values(document["gates"]),
        results={key: loaded_result(fields) for key, fields in document["results"].items()},
    )


def loaded_result(fields: Json) -> Result:
    """Return the Result for a stored one."""
    return Result(
        exit=optional_int(fields["exit"]),
        failures=list(map(loaded_failure, fields["failures"])),
        passed=optional_int(fields["passed"]),
        skipped=int(fields["skipped"]),
        passes=list(map(str, fields["passes"])),
        finished=list(map(str, fields["finished"])),
        doubts=list(map(str, fields["doubts"])),
        ran=bool(fields["ran"]),
        tail=str(fields["tail"]),
        lines={file: list(map(int, sums)) for file, sums in fields.get("lines", {}).items()},
        prefix=str(fields.get("prefix", "")),
    )


def loaded_failure(fields: Json) -> Failure:
    """Return the Failure for a stored one. If that has no line number, its line is 0."""
    return Failure._make([*(str(fields[key]) for key in FAILURE_KEYS), int(fields.get("line", 0))])


def optional_int(value: Any) -> int | None:
    """Return a stored value as an int, or None if it is null."""
    return None if value is None else int(value)


def string_values(table: Json) -> dict[str, str]:
    """Return a stored object with each value as a string."""
    return {key: str(value) for key, value in table.items()}
