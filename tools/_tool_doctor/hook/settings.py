"""Put the hook into a client's settings for a project, and take it out again."""

from __future__ import annotations

import copy
import difflib
import json
import os
import re
import shlex
import shutil
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from _tool_doctor.cli import ToolError, printable, write_bytes, write_text
from _tool_doctor.discover.toolchain import find_root
from _tool_doctor.discover.tree import read_text
from _tool_doctor.hook.clients import CLIENTS, COMMAND, FINISH, START, Client, Json
from _tool_doctor.hook.store import cache_path
from _tool_doctor.run.git import git

INSTALLED = "tool-doctor-hook"
TIMEOUTS = {START: 30, COMMAND: 10, FINISH: 600}  # seconds
ROOT = "$(git rev-parse --show-toplevel 2>/dev/null || pwd)"
COMMAND_KEYS = {client.command_key for client in CLIENTS.values()}

# The lines that `hook_command` writes. One that somebody has reworked is theirs.
COPIED = r"""python3 "\$[^"]+"/(\S*|'[^']*)agent_hook\.py'?"""  # python3 "$(...)"/a/agent_hook.py
# tool-doctor-hook codex || true
OURS = rf'({COPIED}|(PATH="[^"]+"/\S+ )?{INSTALLED}) \w+ \|\| true'
FIRST_INDENT = r"\n([ \t]+)"


def configure(name: str, *, install: bool) -> int:
    """Install or uninstall the hook in a client's settings for this project, and print the diff."""
    root, client = os.path.realpath(find_root(".")), CLIENTS[name]
    command = hook_command(root, name) if install else None
    diff = change_settings(root, client, command)
    print(*map(printable, diff or [f"{client.settings}: nothing to change"]), sep="\n")
    if command and command.startswith(INSTALLED) and not shutil.which(INSTALLED):
        advice = "install tool-doctor, or copy tools/ into the project and run that copy"
        print(f"agent_hook: warning: {INSTALLED} is not on PATH; {advice}", file=sys.stderr)
    if command and git(root, "ls-files", "-oi", "--exclude-standard", "--", client.settings):
        advice = "others get no hook unless you add it with -f"
        print(f"agent_hook: warning: git ignores {client.settings}; {advice}", file=sys.stderr)
    return 0


def hook_command(root: str, name: str) -> str:
    """Return the shell line that runs the hook for a client, which is the same on every machine.

    It ends in `|| true`, since an exit other than 0 would deny every command.
    """
    script = os.path.relpath(os.path.realpath(sys.argv[0]), root).replace(os.sep, "/")
    top = f"${{CLAUDE_PROJECT_DIR:-{ROOT}}}" if name == "claude" else ROOT
    if script.startswith("../"):
        program = INSTALLED
    elif script.endswith(".py"):
        program = f'python3 "{top}"/{shlex.quote(script)}'
    else:  # installed in an environment inside the project, which others may not have
        program = f'PATH="$PATH:{top}"/{shlex.quote(os.path.dirname(script))} {INSTALLED}'
    return f"{program} {name} || true"


def finish_timeout(root: str, client: Client) -> float:
    """Return the seconds that a client's settings give the hook when the agent finishes."""
    try:
        _, settings = read_settings(os.path.join(root, client.settings), client)
    except ToolError:
        return client.default_timeout
    hooks = our_hooks(settings, client.events[FINISH])
    given = hooks[0].get(client.timeout_key) if hooks else None
    return given / client.ticks if isinstance(given, (int, float)) else client.default_timeout


# ---- The file ------------------------------------------------------------------------------------


def change_settings(root: str, client: Client, command: str | None) -> list[str]:
    """Write `command` into a client's settings, or with None take our hooks out. Return the diff.

    To uninstall restores the original bytes if they are known, and deletes a file that held only
    our hooks.
    """
    path = os.path.join(root, client.settings)
    old_text, old = read_settings(path, client)
    new = copy.deepcopy(old)
    if command:
        add_hooks(new, client, command)
    else:
        remove_hooks(new)
    if new == old:
        return []
    present = Path(path).read_bytes() if os.path.exists(path) else None
    data = saved_like(present or b"", new)
    if command:
        if not any(our_hooks(old, event) for event in client.events.values()):
            keep_original(path, data, present)
        write_bytes(path, data)
    else:
        is_empty = new.keys() <= {"version"} and not os.path.islink(path)
        put_back(path, original_of(path, present, default=None if is_empty else data))
    before, after = old_text.splitlines(), read_settings(path, client)[0].splitlines()
    return list(difflib.unified_diff(before, after, client.settings, client.settings, lineterm=""))


def saved_like(old: bytes, settings: Json) -> bytes:
    """Return settings as JSON with the encoding, indent and line ends of the bytes `old`."""
    encoding = json.detect_encoding(old)
    old_text = old.decode(encoding)
    indent = re.search(FIRST_INDENT, old_text)
    text = json.dumps(settings, indent=indent[1] if indent else 2, ensure_ascii=False) + "\n"
    newline = "\r\n" if "\r\n" in old_text else "\n"
    return text.replace("\n", newline).encode(encoding, "backslashreplace")


def keep_original(path: str, installed: bytes, original: bytes | None) -> None:
    """Cache a settings file's original bytes, or None for no file, for --uninstall to give back."""
    with suppress(OSError):  # without it, --uninstall still takes the hooks out
        stored = None if original is None else original.hex()
        write_text(cache_path("settings", path, installed), json.dumps(stored))


def original_of(path: str, installed: bytes | None, default: bytes | None) -> bytes | None:
    """Return the bytes from which --install made this content, or `default` if unknown."""
    with suppress(OSError, ValueError), open(cache_path("settings", path, installed)) as file:
        stored = json.load(file)
        return None if stored is None else bytes.fromhex(stored)
    return default


def put_back(path: str, data: bytes | None) -> None:
    """Write bytes to a file, or delete it if they are None."""
    if data is None:
        os.remove(os.path.realpath(path))
    else:
        write_bytes(path, data)


def read_settings(path: str, client: Client) -> tuple[str, Json]:
    """Return a settings file's text and content. Raise ToolError if it is not understood."""
    try:
        text = read_text(path, errors="strict") if os.path.exists(path) else ""
        settings = json.loads(text.strip() or "{}", object_pairs_hook=refuse_duplicate_keys)
    except ValueError as error:
        raise ToolError(f"{path} is not plain JSON, so it was left alone: {error}") from None
    if not has_expected_form(settings, client):
        raise ToolError(f"{path} does not hold hooks in the expected form, so it was left alone")
    return text, settings


def refuse_duplicate_keys(pairs: list[tuple[str, Any]]) -> Json:
    """Return the pairs of a JSON object as a dict. Raise ValueError if a key is given twice."""
    if len(dict(pairs)) < len(pairs):
        raise ValueError("a key is given twice")
    return dict(pairs)


def has_expected_form(settings: Any, client: Client) -> bool:
    """Return whether settings are an object whose hooks, if any, are in a list for each event."""
    hooks = settings.get("hooks", {}) if isinstance(settings, dict) else None
    if not isinstance(hooks, dict):
        return False
    return all(isinstance(hooks.get(event, []), list) for event in client.events.values())


# ---- The hooks in it -----------------------------------------------------------------------------


def is_ours(hook: Any) -> bool:
    """Return whether an entry is a hook just as --install writes it."""
    lines = [hook.get(key) for key in COMMAND_KEYS] if isinstance(hook, dict) else []
    return any(isinstance(line, str) and re.fullmatch(OURS, line) for line in lines)


def group_of(item: Any) -> list[Any]:
    """Return the hooks that are nested in one item of an event's list, or [] if there are none."""
    hooks = item.get("hooks") if isinstance(item, dict) else None
    return hooks if isinstance(hooks, list) else []


def our_hooks(settings: Json, event: str) -> list[Json]:
    """Return our own hooks for an event, as objects inside `settings`."""
    items = settings.get("hooks", {}).get(event, [])
    return [hook for item in items for hook in [item, *group_of(item)] if is_ours(hook)]


def add_hooks(settings: Json, client: Client, command: str) -> None:
    """Add our hooks to `settings`.

    One that is there gets the new command, and keeps its timeout.
    """
    if not client.nests_hooks:
        settings.setdefault("version", 1)
    for moment, event in client.events.items():
        if not our_hooks(settings, event):
            hooks = settings.setdefault("hooks", {})
            hooks.setdefault(event, []).append(new_item(client, moment, command))
        for hook in our_hooks(settings, event):
            hook[client.command_key] = command
            if moment == FINISH:
                hook |= {key: hook.get(key, value) for key, value in client.finish_keys.items()}


def new_item(client: Client, moment: str, command: str) -> Json:
    """Return the entry that a client's settings need for our hook at one moment."""
    hook = {client.command_key: command, client.timeout_key: TIMEOUTS[moment] * client.ticks}
    matcher = {"matcher": client.shell_tools[0]} if moment == COMMAND else {}
    if client.nests_hooks:
        return {**matcher, "hooks": [{"type": "command", **hook}]}
    return {"type": "command", **matcher, **hook}


def remove_hooks(settings: Json) -> None:
    """Take our hooks out of `settings`, with any list or object that held nothing else."""
    hooks = settings.get("hooks", {})
    for event, items in list(hooks.items()):
        if not isinstance(items, list) or not our_hooks(settings, event):
            continue
        hooks[event] = without_ours(items)
        if not hooks[event]:
            del hooks[event]
        if not hooks:
            del settings["hooks"]


def without_ours(items: list[Any]) -> list[Any]:
    """Return an event's list without our hooks, and without any group that held only those."""
    kept = []
    for item in items:
        if is_ours(item):
            continue
        if not group_of(item):
            kept.append(item)
        elif others := [hook for hook in group_of(item) if not is_ours(hook)]:
            kept.append({**item, "hooks": others})
    return kept
