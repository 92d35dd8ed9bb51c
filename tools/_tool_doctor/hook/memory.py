"""What is kept of a conversation between its events: outside the working tree, and private."""

from __future__ import annotations

import hashlib
import os
import shutil
import time
from contextlib import suppress

from _tool_doctor.baseline.snapshot import Snapshot
from _tool_doctor.cli import write_text
from _tool_doctor.discover.tree import read_text

KEEP = 14 * 86_400  # seconds that an idle conversation is kept


class Memory:
    """Of one conversation in one repository. To open it is to mark it as not idle."""

    def __init__(self, root: str, conversation: str) -> None:
        cache = os.getenv("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
        name = hashlib.sha256(ascii((root, conversation)).encode()).hexdigest()[:20]
        self.folder = os.path.join(cache, "tool-doctor", "conversations", name)
        os.makedirs(self.folder, 0o700, exist_ok=True)
        os.utime(self.folder)
        self.start = Snapshot(os.path.join(self.folder, "start"))
        self.checked = Snapshot(os.path.join(self.folder, "checked"))  # when it was last verified

    def forget_idle_conversations(self) -> None:
        for other in os.scandir(os.path.dirname(self.folder)):
            with suppress(OSError):
                if other.stat().st_mtime < time.time() - KEEP:
                    shutil.rmtree(other)

    def note_send_back(self) -> None:
        write_text(os.path.join(self.folder, "sent"), "")

    def take_send_back(self) -> bool:
        """Whether the last finish sent the agent back."""
        try:
            os.remove(os.path.join(self.folder, "sent"))
        except FileNotFoundError:
            return False
        return True

    def swap_findings(self, findings: str) -> str:
        """Keep what a verification found, and return what the one before it found."""
        path = os.path.join(self.folder, "told")
        previous = read_text(path) if os.path.exists(path) else ""
        write_text(path, findings)
        return previous
