"""Each agent client's hook format: where it is configured, what it sends, and what it expects.

To add a client, add a record to CLIENTS. This is loaded before every shell command, so it
imports nothing else of ours.
"""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

Json = dict[str, Any]
Answer = Callable[[str], Json]
START, COMMAND, FINISH = "start", "command", "finish"  # the three moments
NOT_VERIFIED = "tool-doctor could not verify the change"  # for the user, before the reason


class Client(NamedTuple):
    """One agent client's hook format: its settings file, its events and its answers."""

    settings: str  # the project's file
    events: dict[str, str]  # by moment, those that --install hooks into
    shell_tools: tuple[str, ...]  # its names in events; the first is that in matchers
    answers: dict[str, Answer]  # by moment
    default_timeout: int  # seconds
    ticks: int = 1  # units of its timeouts in a second
    nests_hooks: bool = True  # whether an event lists groups of hooks, and not the hooks themselves
    command_key: str = "command"
    timeout_key: str = "timeout"
    finish_keys: Mapping[str, Any] = {}  # what else its settings need for the finish hook
    limit: int = 10_000  # characters in an answer
    knows_cwd: bool = True  # whether an event says where its command will run
    tells_user: bool = False  # whether it shows an answer's `systemMessage`
    in_editor: Mapping[str, Answer] = {}  # what else to answer to an event that carries its name


class Event(NamedTuple):
    """A client's hook event, in the one form that the hook uses."""

    moment: str
    conversation: str
    cwd: str
    command: str
    workspace: list[str]  # its folders, where the client has several
    transcript: str  # the path of the conversation's record, if there is one
    midway: bool  # whether a start is only that of a shortened context, or of a fork
    tasks: list[str]  # that run in the background, and for which a finish may only be waiting
    is_named: bool


class Reply(NamedTuple):
    """What the hook has to say to the agent and to the user."""

    text: str  # for the agent; empty to stay silent
    notice: str = ""  # for the user


def session_context(text: str) -> Json:
    """Return the answer that gives an agent some text at the start of a conversation."""
    return {"hookSpecificOutput": {"hookEventName": "SessionStart", "additionalContext": text}}


def permission_denied(reason: str) -> Json:
    """Return the fields that deny a command, as Copilot reads them."""
    return {"permissionDecision": "deny", "permissionDecisionReason": reason}


def tool_use_denied(reason: str) -> Json:
    """Return the answer that denies a command, as Claude Code reads it."""
    return {"hookSpecificOutput": {"hookEventName": "PreToolUse", **permission_denied(reason)}}


def block(reason: str) -> Json:
    """Return the answer that sends an agent back at a finish, as Claude Code reads it."""
    return {"decision": "block", "reason": reason}


def stop_blocked(reason: str) -> Json:
    """Return the answer that sends an agent back at a finish, as VS Code reads it."""
    return {"hookSpecificOutput": {"hookEventName": "Stop", **block(reason)}}


def deny(reason: str) -> Json:
    """Return the answer that denies a command or a finish, as Gemini reads it."""
    return {"decision": "deny", "reason": reason}


CLAUDE = Client(
    ".claude/settings.json",
    {START: "SessionStart", COMMAND: "PreToolUse", FINISH: "Stop"},
    ("Bash",),
    {START: session_context, COMMAND: tool_use_denied, FINISH: block},
    default_timeout=600,
    tells_user=True,
)
CLIENTS = {
    "claude": CLAUDE,
    "codex": CLAUDE._replace(settings=".codex/hooks.json", limit=8000, knows_cwd=False),
    "gemini": Client(
        ".gemini/settings.json",
        {START: "SessionStart", COMMAND: "BeforeTool", FINISH: "AfterAgent"},
        ("run_shell_command",),
        {START: session_context, COMMAND: deny, FINISH: deny},
        default_timeout=60,
        ticks=1000,
        tells_user=True,
    ),
    "copilot": Client(
        ".github/hooks/tool-doctor.json",
        {START: "sessionStart", COMMAND: "preToolUse", FINISH: "agentStop"},
        ("bash", "run_in_terminal", "runTerminalCommand"),  # the others are VS Code's
        {
            START: lambda text: {"additionalContext": text},
            COMMAND: permission_denied,
            FINISH: block,
        },
        default_timeout=30,
        nests_hooks=False,
        command_key="bash",
        timeout_key="timeoutSec",
        in_editor={START: session_context, COMMAND: tool_use_denied, FINISH: stop_blocked},
    ),
    "cursor": Client(
        ".cursor/hooks.json",
        {START: "sessionStart", FINISH: "stop"},  # it documents no neutral answer to a command
        ("Shell",),
        {
            START: lambda text: {"additional_context": text},
            COMMAND: lambda why: {"permission": "deny", "user_message": why, "agent_message": why},
            FINISH: lambda why: {"followup_message": why},
        },
        default_timeout=30,
        nests_hooks=False,
        finish_keys={"loop_limit": None},  # or it ignores the hook after five send-backs in all
    ),
}
# By an event's name in lower case. Cursor's command event is answered if a user hooks it.
MOMENTS = {"beforeshellexecution": COMMAND} | {
    name.lower(): moment for client in CLIENTS.values() for moment, name in client.events.items()
}
# Copilot's events carry no name, so each is known by a field of its own.
TELLING_FIELDS = {"toolName": COMMAND, "stopReason": FINISH, "source": START}
NAME_FIELDS = ("hook_event_name", "hookEventName")
ENDED = ("completed", "failed", "killed", "stopped", "cancelled")  # a task in the background
MAY_NEVER_END = ("shell", "monitor")  # the types of such a task that a dev server may have


def read_event(name: str, data: Any) -> Event | None:
    """Return the Event for a client's JSON, or None if it is none that the hook answers."""
    if not isinstance(data, dict):
        raise ValueError("the event is not a JSON object")
    moment = moment_of(data)
    if not moment or not is_ours_to_answer(name, data):
        return None
    tool_input = tool_input_of(data)
    workspace = data.get("workspace_roots") or []
    cwd = first_text(data, "cwd") or "".join(workspace[:1])
    folder = first_text(tool_input, "dir_path", "working_directory", "workdir")
    return Event(
        moment,
        conversation=first_text(data, "conversation_id", "session_id", "sessionId"),
        cwd=os.path.realpath(os.path.join(cwd, folder)),
        command=first_text(tool_input, "command"),
        workspace=list(map(os.path.realpath, workspace)),
        transcript=first_text(data, "transcript_path", "transcriptPath"),
        midway=data.get("source") in ("compact", "fork"),
        tasks=running_tasks(data.get("background_tasks") or []),
        is_named=bool(first_text(data, *NAME_FIELDS)),
    )


def running_tasks(tasks: list[Any]) -> list[str]:
    """Return the ids of the background tasks that may still be working on the change."""
    records = (task if isinstance(task, dict) else {"id": task} for task in tasks)
    running = (task for task in records if task.get("status") not in ENDED)
    return [str(task.get("id")) for task in running if task.get("type") not in MAY_NEVER_END]


def answer(client: Client, event: Event, reply: Reply) -> Json:
    """Return a reply as the JSON that a client expects, cut to its limit, or {} to stay silent.

    Copilot reads one form, and inside VS Code another, so an event that may be either's gets both.
    """
    text = cut_to(client.limit, reply.text)
    fields = client.answers[event.moment](text) if text else {}
    if text and event.is_named and event.moment in client.in_editor:
        fields |= client.in_editor[event.moment](text)
    if reply.notice and client.tells_user:
        fields["systemMessage"] = cut_to(client.limit, reply.notice)
    return fields


def cut_to(limit: int, text: str) -> str:
    """Return a text cut at a line's end to at most `limit` characters, and marked if it was cut."""
    return text if len(text) <= limit else text[: limit - 10].rpartition("\n")[0] + "\n[cut]"


def moment_of(data: Json) -> str | None:
    """Return whether an event is a START, a COMMAND or a FINISH, or None if it is none of them."""
    if label := first_text(data, *NAME_FIELDS):
        return MOMENTS.get(label.lower())
    return next((moment for field, moment in TELLING_FIELDS.items() if field in data), None)


def is_ours_to_answer(name: str, data: Json) -> bool:
    """Return False for an event of another client, an aborted turn, or a tool that is no shell."""
    if "cursor_version" in data and name != "cursor":
        return False  # Cursor loads Claude Code's settings too, and reads their answers differently
    if data.get("status") in ("aborted", "error"):
        return False
    tool = first_text(data, "tool_name", "toolName")
    return not tool or tool.lower() in map(str.lower, CLIENTS[name].shell_tools)


def tool_input_of(data: Json) -> Any:
    """Return the arguments of an event's tool call, or the event itself if it holds them."""
    given = data.get("tool_input") or data.get("toolArgs") or data
    return json.loads(given) if isinstance(given, str) else given


def first_text(holder: Json, *keys: str) -> str:
    """Return the value of the first of the keys that holds a string, or "" if none does."""
    return next((holder[key] for key in keys if isinstance(holder.get(key), str)), "")
