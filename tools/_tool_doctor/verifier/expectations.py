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
    """Return "TOOL ARGUMENTS: key" for each thing that a case expected in `old` and not in `new`.

    Both are contracts. If `is_locked`, exit codes and JSON keys are left to the lock. A call that
    is gone is left out.
    """
    before, after = cases_in(old), cases_in(new)
    return [
        f"{call}: {key}"
        for call in sorted(before.keys() & after.keys())
        for key in (VALUES if is_locked else SHAPES + VALUES)
        if not all(is_kept(key, case, after[call]) for case in before[call] if key in case)
    ]


def cases_in(contract: bytes) -> dict[str, list[Case]]:
    """Return a contract's cases, grouped by their tool and arguments, or {} if it is malformed."""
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
    """Return whether a new case with the same arguments expects what `old` did under a key.

    If some of them also have the same inputs, only those count.
    """
    twins = [new for new in namesakes if all(new.get(each) == old.get(each) for each in GIVEN)]
    heirs = (new for new in twins or namesakes if key in new)
    return any(includes(new[key], old[key], is_json=key == "json") for new in heirs)


def includes(new: Any, old: Any, is_json: bool) -> bool:
    """Whether one expectation asks for all that another did.

    The doctor holds a JSON array in full. Any other list has strings, each of which must be found.
    """
    if new == old:
        return True
    if isinstance(new, dict) and isinstance(old, dict):
        return all(key in new and includes(new[key], old[key], is_json) for key in old)
    if not isinstance(new, list) or not isinstance(old, list):
        return False
    if not is_json:
        return set(strings(old)) <= set(strings(new))
    return len(new) == len(old) and all(includes(now, was, is_json) for now, was in zip(new, old))
