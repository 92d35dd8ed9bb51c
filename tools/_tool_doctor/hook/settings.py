"""Put the hook into a client's settings for a project, and take it out again."""

from __future__ import annotations

import copy
import difflib
import json
import os
import re
import shlex
import sys
from typing import Any

from _tool_doctor.cli import ToolError, write_text
from _tool_doctor.discover.tree import read_text
from _tool_doctor.hook.clients import COMMAND, FINISH, START, Client, Json

INSTALLED = "tool-doctor-hook"
# The lines that `hook_command` writes. One that somebody has reworked is theirs.
COPIED = r"""python3 "\$[^"]+"/(\S*|'[^']*)agent_hook\.py'?"""
OURS = rf'({COPIED}|(PATH="[^"]+"/\S+ )?{INSTALLED}) \w+ \|\| true'
TIMEOUTS = {START: 30, COMMAND: 10, FINISH: 600}  # seconds
ROOT = "$(git rev-parse --show-toplevel 2>/dev/null || pwd)"


def hook_command(root: str, name: str) -> str:
    """A line that is the same on every machine. An exit other than 0 would deny every command."""
    script = os.path.relpath(os.path.realpath(sys.argv[0]), root).replace(os.sep, "/")
    top = f"${{CLAUDE_PROJECT_DIR:-{ROOT}}}" if name == "claude" else ROOT
    if script.startswith("../"):
        program = INSTALLED
    elif script.endswith(".py"):
        program = f'python3 "{top}"/{shlex.quote(script)}'
    else:  # installed in an environment inside the project, which others may not have
        program = f'PATH="$PATH:{top}"/{shlex.quote(os.path.dirname(script))} {INSTALLED}'
    return f"{program} {name} || true"


def entry(client: Client, moment: str, command: str) -> Json:
    timeout = TIMEOUTS[moment] * client.ticks
    matcher = {"matcher": client.shell_tool} if moment == COMMAND else {}
    if client.flat:
        return {"type": "command", **matcher, client.flat[0]: command, client.flat[1]: timeout}
    return {**matcher, "hooks": [{"type": "command", "command": command, "timeout": timeout}]}


def is_ours(hook: Any) -> bool:
    lines = [hook.get("command"), hook.get("bash")] if isinstance(hook, dict) else []
    return any(isinstance(line, str) and re.fullmatch(OURS, line) for line in lines)


def group_of(item: Any) -> list[Any]:
    """The hooks nested in one item of an event's list."""
    return item["hooks"] if isinstance(item, dict) and isinstance(item.get("hooks"), list) else []


def our_hooks(settings: Json, event: str) -> list[Json]:
    items = settings.get("hooks", {}).get(event, [])
    return [hook for item in items for hook in [item, *group_of(item)] if is_ours(hook)]


def read_settings(path: str, client: Client) -> tuple[str, Json]:
    """A settings file's text and content. One that is not understood is never rewritten."""

    def without_twins(pairs: list[tuple[str, Any]]) -> Json:
        if len(dict(pairs)) < len(pairs):
            raise ValueError("a key is given twice")
        return dict(pairs)

    try:
        text = read_text(path, errors="strict") if os.path.exists(path) else ""
        settings = json.loads(text.strip() or "{}", object_pairs_hook=without_twins)
    except ValueError as error:
        raise ToolError(f"{path} is not plain JSON, so it was left alone: {error}") from None
    hooks = settings.get("hooks", {}) if isinstance(settings, dict) else None
    events = client.events.values()
    if not isinstance(hooks, dict) or any(type(hooks.get(name, [])) is not list for name in events):
        raise ToolError(f"{path} does not hold hooks in the expected form, so it was left alone")
    return text, settings


def add_hooks(settings: Json, client: Client, command: str) -> None:
    """A hook that is there already gets the new command, and keeps its timeout."""
    if client.flat:
        settings.setdefault("version", 1)
    for moment, event in client.events.items():
        present = our_hooks(settings, event)
        for hook in present:
            hook[client.flat[0] if client.flat else "command"] = command
        if not present:
            hooks = settings.setdefault("hooks", {})
            hooks.setdefault(event, []).append(entry(client, moment, command))


def remove_hooks(settings: Json) -> None:
    """What held nothing but our hooks goes with them."""
    hooks = settings.get("hooks", {})
    for event in [
        name for name in hooks if type(hooks[name]) is list and our_hooks(settings, name)
    ]:
        kept = []
        for item in hooks[event]:
            group = group_of(item)
            others = [hook for hook in group if not is_ours(hook)]
            if not is_ours(item) and (others or not group):
                kept.append({**item, "hooks": others} if group else item)
        hooks[event] = kept
        if not kept:
            del hooks[event]
        if not hooks:
            del settings["hooks"]


def change_settings(root: str, client: Client, command: str | None) -> list[str]:
    """Install `command`, or with None uninstall. Returns the change as a diff."""
    path = os.path.join(root, client.settings)
    text, old = read_settings(path, client)
    new = copy.deepcopy(old)
    if command:
        add_hooks(new, client, command)
    else:
        remove_hooks(new)
    if new == old:
        return []
    indent = re.search(r"\n([ \t]+)", text)
    rewritten = json.dumps(new, indent=indent[1] if indent else 2, ensure_ascii=False) + "\n"
    if new.keys() <= {"version"} and not os.path.islink(path):
        os.remove(path)
        rewritten = ""
    else:
        write_text(path, rewritten)
    names = client.settings, client.settings
    return list(
        difflib.unified_diff(text.splitlines(), rewritten.splitlines(), *names, lineterm="")
    )


def finish_timeout(root: str, client: Client) -> float:
    """The seconds that the client gives the hook when the agent finishes."""
    try:
        _, settings = read_settings(os.path.join(root, client.settings), client)
    except ToolError:
        return client.default_timeout
    hooks = our_hooks(settings, client.events[FINISH])
    given = hooks[0].get(client.flat[1] if client.flat else "timeout") if hooks else None
    return given / client.ticks if isinstance(given, (int, float)) else client.default_timeout
