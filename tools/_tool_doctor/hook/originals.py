"""Remember a settings file as it was, so that --uninstall can give back the same bytes."""

from __future__ import annotations

import json
from contextlib import suppress

from _tool_doctor.cli import write_text
from _tool_doctor.hook.memory import cache_path

# Here a file's content is None if there is no such file.


def keep_original(path: str, installed: bytes, original: bytes | None) -> None:
    with suppress(OSError):  # without it, --uninstall still takes the hooks out
        stored = None if original is None else original.hex()
        write_text(cache_path("settings", path, installed), json.dumps(stored))


def original_of(path: str, installed: bytes | None, default: bytes | None) -> bytes | None:
    """What --install made this content from; `default` if it did not, or not on this machine."""
    with suppress(OSError, ValueError), open(cache_path("settings", path, installed)) as file:
        stored = json.load(file)
        return None if stored is None else bytes.fromhex(stored)
    return default
