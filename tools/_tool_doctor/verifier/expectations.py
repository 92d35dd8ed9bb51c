"""Find what a contract's cases no longer expect. The lock holds no values, so it cannot tell."""

from __future__ import annotations

import json
import shlex
from typing import Any

from _tool_doctor.discover.tree import strings

VALUES = ("stdout", "stderr", "stdout_contains", "stderr_contains", "json", "files_after")


def rewritten_in(old: bytes, new: bytes) -> list[str]:
    """Each as "tool ARGUMENTS: key". A call that no case makes any more is a lost test instead."""
    before, after = cases_in(old), cases_in(new)
    return [
        f"{call}: {key}"
        for call in sorted(before.keys() & after.keys())
        for key in VALUES
        if not includes(expected(after[call], key), expected(before[call], key))
    ]


def cases_in(contract: bytes) -> dict[str, list[Any]]:
    """By their calls. A contract that is malformed has none: the doctor says why."""
    cases: dict[str, list[Any]] = {}
    try:
        for tool in json.loads(contract)["tools"]:
            for case in tool["cases"]:
                call = shlex.join([tool["name"], *strings(case["args"])])
                cases.setdefault(call, []).append(case)
    except (ValueError, LookupError, TypeError, RecursionError):
        return {}
    return cases


def expected(cases: list[Any], key: str) -> list[Any]:
    return [case[key] for case in cases if key in case]


def includes(new: Any, old: Any) -> bool:
    """Whether one expectation asks for all that another did."""
    if isinstance(new, dict) and isinstance(old, dict):
        return all(key in new and includes(new[key], old[key]) for key in old)
    if isinstance(new, list) and isinstance(old, list):
        return all(any(includes(now, was) for now in new) for was in old)
    return bool(new == old)
