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


class Opening(NamedTuple):
    """A repository as a conversation found it."""

    time: float
    tips: list[str]  # all that was committed by then lies behind these
    worktrees: list[str]


def cache_path(kind: str, *key: object) -> str:
    """A place in a folder that only the user can read."""
    cache = os.getenv("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    folder = os.path.join(cache, "tool-doctor", kind)
    os.makedirs(folder, 0o700, exist_ok=True)
    return os.path.join(folder, hashlib.sha256(ascii(key).encode()).hexdigest()[:20])


class Memory:
    """Of one conversation in one working tree."""

    def __init__(self, root: str, conversation: str) -> None:
        self.folder = cache_path("conversations", root, conversation)
        self.start = self.snapshot("start")
        self.checked = self.snapshot("checked")  # as the tree was when it was last verified
        self.sent_back = self.snapshot("sent-back")  # and when the agent heard of failing tests

    def snapshot(self, name: str) -> Snapshot:
        return Snapshot(os.path.join(self.folder, name))

    def touch(self) -> None:
        """Mark it as not idle."""
        os.makedirs(self.folder, 0o700, exist_ok=True)
        os.utime(self.folder)

    def forget(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)

    def forget_idle_conversations(self) -> None:
        for other in os.scandir(os.path.dirname(self.folder)):
            with suppress(OSError):
                if other.stat().st_mtime < time.time() - KEEP:
                    shutil.rmtree(other)

    def keep(self, name: str, value: object) -> None:
        write_text(os.path.join(self.folder, f"{name}.json"), json.dumps(value))

    def recall(self, name: str, default: Any = None) -> Any:
        with suppress(FileNotFoundError), open(os.path.join(self.folder, f"{name}.json")) as file:
            return json.load(file)
        return default

    def unseen(self, name: str, items: list[str]) -> list[str]:
        """Those that were never given under this name before."""
        seen = self.recall(name, [])
        self.keep(name, sorted({*seen, *items}))
        return [item for item in items if item not in seen]

    def opening(self) -> Opening | None:
        """None if the conversation did not start here. A snapshot alone tells part of it."""
        if fields := self.recall("opening"):
            return Opening(*fields)
        if not self.start.exists():
            return None
        start = self.start.baseline()
        return Opening(start.time, [start.commit] if start.commit else [], [])
