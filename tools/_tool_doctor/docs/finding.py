"""What is found of one call."""

from __future__ import annotations

from typing import NamedTuple

# How far it could be checked
WHOLLY, SCRIPT_ONLY, NOT_AT_ALL = "wholly", "script only", "not at all"


class Finding(NamedTuple):
    extent: str
    messages: tuple[str, ...] = ()
