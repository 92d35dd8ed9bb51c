"""Each agent client's hook format: where it is configured, what it sends, and what it expects."""

from __future__ import annotations

import json
import os
from collections.abc import Callable
from typing import Any, NamedTuple

Json = dict[str, Any]
START, COMMAND, FINISH = "start", "command", "finish"  # the three moments


class Client(NamedTuple):
    settings: str  # the project's file
    events: dict[str, str]  # by moment, those that --install hooks into
    shell_tool: str  # its name in events and matchers
    answers: dict[str, Callable[[str], Json]]  # by moment
    default_timeout: int  # seconds
    ticks: int = 1  # units of its timeouts in a second
    flat: tuple[str, str] | None = None  # the keys for command and timeout, if hooks are not nested
    limit: int = 10_000  # characters in an answer
    knows_cwd: bool = True  # whether an event says where its command will run


class Event(NamedTuple):
    moment: str
    conversation: str
    cwd: str
    command: str
    sent_back: bool | None  # whether the agent already was; None where the client does not say
    midway: bool  # whether a start is only that of a shortened context


def context(text: str) -> Json:
    return {"hookSpecificOutput": {"hookEventName": "SessionStart", "additionalContext": text}}


def permission_denied(reason: str) -> Json:
    return {"permissionDecision": "deny", "permissionDecisionReason": reason}


def block(reason: str) -> Json:
    return {"decision": "block", "reason": reason}


def deny(reason: str) -> Json:
    return {"decision": "deny", "reason": reason}


CLAUDE = Client(
    ".claude/settings.json",
    {START: "SessionStart", COMMAND: "PreToolUse", FINISH: "Stop"},
    "Bash",
    {
        START: context,
        COMMAND: lambda why: {
            "hookSpecificOutput": {"hookEventName": "PreToolUse", **permission_denied(why)}
        },
        FINISH: block,
    },
    default_timeout=600,
)
CLIENTS = {
    "claude": CLAUDE,
    "codex": CLAUDE._replace(settings=".codex/hooks.json", limit=8000, knows_cwd=False),
    "gemini": Client(
        ".gemini/settings.json",
        {START: "SessionStart", COMMAND: "BeforeTool", FINISH: "AfterAgent"},
        "run_shell_command",
        {START: context, COMMAND: deny, FINISH: deny},
        default_timeout=60,
        ticks=1000,
    ),
    "copilot": Client(
        ".github/hooks/tool-doctor.json",
        {START: "sessionStart", COMMAND: "preToolUse", FINISH: "agentStop"},
        "bash",
        {
            START: lambda text: {"additionalContext": text},
            COMMAND: permission_denied,
            FINISH: block,
        },
        default_timeout=30,
        flat=("bash", "timeoutSec"),
    ),
    "cursor": Client(
        ".cursor/hooks.json",
        {START: "sessionStart", FINISH: "stop"},  # it documents no neutral answer to a command
        "Shell",
        {
            START: lambda text: {"additional_context": text},
            COMMAND: lambda why: {"permission": "deny", "user_message": why, "agent_message": why},
            FINISH: lambda why: {"followup_message": why},
        },
        default_timeout=30,
        flat=("command", "timeout"),
    ),
}
MOMENTS = {
    "sessionstart": START,
    **dict.fromkeys(["pretooluse", "beforetool", "beforeshellexecution"], COMMAND),
    **dict.fromkeys(["stop", "afteragent", "agentstop"], FINISH),
}
# Copilot's events carry no name, so each is known by a field of its own.
TELLING_FIELDS = {"toolName": COMMAND, "stopReason": FINISH, "source": START}


def first_text(holder: Json, *keys: str) -> str:
    return next((holder[key] for key in keys if isinstance(holder.get(key), str)), "")


def read_event(name: str, data: Any) -> Event | None:
    """What a client's event means; None for one that is no business of the hook's."""
    if not isinstance(data, dict):
        raise ValueError("the event is not a JSON object")
    if ("cursor_version" in data and name != "cursor") or data.get("status") in (
        "aborted",
        "error",
    ):
        return None  # Cursor loads Claude Code's settings too, and reads their answers differently
    told = next((moment for field, moment in TELLING_FIELDS.items() if field in data), None)
    label = first_text(data, "hook_event_name").lower()
    moment = MOMENTS.get(label) if label else told
    tool = first_text(data, "tool_name", "toolName").lower()
    if not moment or tool not in ("", CLIENTS[name].shell_tool.lower()):
        return None
    given = data.get("tool_input") or data.get("toolArgs") or data
    given = json.loads(given) if isinstance(given, str) else given
    cwd = first_text(data, "cwd") or "".join(data.get("workspace_roots", [])[:1])
    folder = first_text(given, "dir_path", "working_directory", "workdir")
    flag = data.get("stop_hook_active", data.get("loop_count"))
    return Event(
        moment,
        first_text(data, "conversation_id", "session_id", "sessionId"),
        os.path.realpath(os.path.join(cwd, folder)),
        first_text(given, "command"),
        None if flag is None else bool(flag),
        data.get("source") == "compact",
    )
