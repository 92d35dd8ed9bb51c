"""Find what a contract's cases no longer expect. The lock holds no values, so it cannot tell."""

from __future__ import annotations

import json
import shlex
from typing import Any

from _tool_doctor.discover.tree import strings

VALUES = ("stdout", "stderr", "stdout_contains", "stderr_contains", "json", "files_after")
SHAPES = ("exit", "json_keys")  # of which a lock tells
GIVEN = ("stdin", "env", "cwd", "copy", "setup")

Case = dict[str, Any]


def rewritten_in(old: bytes, new: bytes, *, is_locked: bool) -> list[str]:
    """Each as "tool ARGUMENTS: key". A call that no case makes any more is a lost test instead."""
    before, after = cases_in(old), cases_in(new)
    return [
        f"{call}: {key}"
        for call in sorted(before.keys() & after.keys())
        for key in (VALUES if is_locked else SHAPES + VALUES)
        if not all(is_kept(key, case, after[call]) for case in before[call] if key in case)
    ]


def cases_in(contract: bytes) -> dict[str, list[Case]]:
    """By their calls. A contract that is malformed has none: the doctor says why."""
    cases: dict[str, list[Case]] = {}
    try:
        for tool in json.loads(contract)["tools"]:
            for case in tool["cases"]:
                call = shlex.join([tool["name"], *strings(case["args"])])
                cases.setdefault(call, []).append(case)
    except (ValueError, LookupError, TypeError, RecursionError):
        return {}
    return cases


def is_kept(key: str, old: Case, namesakes: list[Case]) -> bool:
    """Of the cases with its arguments, those that are given the same come in its place."""
    twins = [new for new in namesakes if all(new.get(each) == old.get(each) for each in GIVEN)]
    includes = includes_json if key == "json" else includes_text
    return any(key in new and includes(new[key], old[key]) for new in twins or namesakes)


def includes_json(new: Any, old: Any) -> bool:
    """Whether one expectation asks for all that another did. The doctor holds arrays in full."""
    if new == old:
        return True
    if isinstance(new, dict) and isinstance(old, dict):
        return all(key in new and includes_json(new[key], old[key]) for key in old)
    are_lists = isinstance(new, list) and isinstance(old, list)
    return are_lists and len(new) == len(old) and all(map(includes_json, new, old))


def includes_text(new: Any, old: Any) -> bool:
    """Here a list has strings, each of which must be found."""
    if isinstance(new, dict) and isinstance(old, dict):
        return all(key in new and includes_text(new[key], old[key]) for key in old)
    if isinstance(new, list) and isinstance(old, list):
        return set(strings(old)) <= set(strings(new))
    return bool(new == old)
