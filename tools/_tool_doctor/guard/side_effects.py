"""What the earlier calls in a line may do to the repository, before a later one runs."""

from __future__ import annotations

import re

from _tool_doctor.shell.calls import Call
from _tool_doctor.shell.parse import parse_command

# Commands that cannot add a script, a target or a runner: ls -l, git status
INERT = r"""(?x) (echo|printf|cat|grep|rg|head|tail|ls|pwd|test|\[|wc|diff|jq|which|true
    |sleep|set|export|source|\.|mkdir|rm|exit|clear|date
    |git\ (status|diff|log|show|add|commit|fetch)) (\ |$)"""
# Nor can these, unless they edit such a file, or make the rest of the line depend on one
EDITORS = {"touch", "sed", "tee", "cp", "mv", "chmod", "test", "["}
# package.json, scripts/test, and a path that is not known
DEFINES_COMMANDS = r"""(?ix) package\.json | (make|just|task|nox)file | \.(toml|ini|cfg|mk)$ | \0
    | (^|/)(scripts?|bin)/ | manage\.py | config | requirements | ^\.+/?$"""
NEW_MANAGER = r"\b(init|create|import|migrate)\b|[.-]lock\b|packageManager"  # rm yarn.lock


def may_add_commands(calls: list[Call]) -> bool:
    """Return whether any of these calls may create a script, a target or a runner."""
    return not all(map(is_inert, calls))


def may_change_manager(calls: list[Call]) -> bool:
    """Return whether any of these calls may set up another manager or remove or test a lockfile."""
    suspects = (call for call in calls if call.words[:1] in (["rm"], ["["]) or not is_inert(call))
    return any(re.search(NEW_MANAGER, " ".join(call.words)) for call in suspects)


def is_inert(call: Call) -> bool:
    """Return whether a call surely adds no script, target or runner for the calls after it."""
    if any(map(defines_commands, call.writes)):
        return False
    if not call.words:
        return True
    if call.words[0] in EDITORS:
        return not any(map(defines_commands, call.words[1:]))
    parsed = parse_command(call.words)
    if parsed.program.gate or parsed.launcher == "package" or (parsed.installs and not parsed.args):
        return True
    return bool(re.match(INERT, " ".join(call.words)))


def defines_commands(path: str) -> bool:
    """Return whether a path may be that of a manifest, a task file, a script or a configuration."""
    return bool(re.search(DEFINES_COMMANDS, path))
