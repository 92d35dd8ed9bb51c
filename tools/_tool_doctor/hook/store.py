"""What the hook keeps between the events of a conversation, in the user's cache."""

from __future__ import annotations

import hashlib
import json
import os
import shutil
import time
from contextlib import suppress
from typing import Any, NamedTuple

from _tool_doctor.baseline.snapshot import Snapshot
from _tool_doctor.cli import write_text

KEEP = 14 * 86_400  # seconds that an idle conversation is kept


class StartState(NamedTuple):
    """A repository as it was when a conversation started."""

    time: float
    tips: list[str]  # all that was committed by then lies behind these
    worktrees: list[str]


def cache_path(kind: str, *key: object) -> str:
    """Return a path for a key in the user's cache, making its private folder if need be."""
    cache = os.getenv("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    folder = os.path.join(cache, "tool-doctor", kind)
    os.makedirs(folder, 0o700, exist_ok=True)
    return os.path.join(folder, hashlib.sha256(ascii(key).encode()).hexdigest()[:20])


class ConversationStore:
    """What the hook stores for one conversation in one working tree."""

    def __init__(self, root: str, conversation: str) -> None:
        self.folder = cache_path("conversations", root, conversation)
        self.start = self.snapshot("start")
        self.checked = self.snapshot("checked")  # as the tree was when it was last verified
        self.sent_back = self.snapshot("sent-back")  # and when the agent heard of failing tests

    def snapshot(self, name: str) -> Snapshot:
        """Return the Snapshot of a name in this store, whether or not it has been taken."""
        return Snapshot(os.path.join(self.folder, name))

    def touch(self) -> None:
        """Make the store's folder if need be, and mark the conversation as active now."""
        os.makedirs(self.folder, 0o700, exist_ok=True)
        os.utime(self.folder)

    def forget(self) -> None:
        """Delete all that is stored."""
        shutil.rmtree(self.folder, ignore_errors=True)

    def forget_idle_conversations(self) -> None:
        """Delete the stores of all conversations that have been idle for longer than KEEP."""
        for other in os.scandir(os.path.dirname(self.folder)):
            with suppress(OSError):
                if other.stat().st_mtime < time.time() - KEEP:
                    shutil.rmtree(other)

    def keep(self, name: str, value: object) -> None:
        """Store a value as JSON under a name."""
        write_text(os.path.join(self.folder, f"{name}.json"), json.dumps(value))

    def recall(self, name: str, default: Any = None) -> Any:
        """Return the value that is stored under a name, or `default` if there is none."""
        with suppress(FileNotFoundError), open(os.path.join(self.folder, f"{name}.json")) as file:
            return json.load(file)
        return default

    def unseen(self, name: str, items: list[str]) -> list[str]:
        """Return the items that were never given under this name before, and store them as seen."""
        seen = self.recall(name, [])
        self.keep(name, sorted({*seen, *items}))
        return [item for item in items if item not in seen]

    def start_state(self) -> StartState | None:
        """Return the repository as it was when the conversation started, or None if unknown."""
        if fields := self.recall("opening"):
            return StartState(*fields)
        if not self.start.exists():
            return None
        start = self.start.baseline()
        return StartState(start.time, [start.commit] if start.commit else [], [])
