"""What one ecosystem finds in a folder. Each ecosystem is a function from a Tree to this."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import NamedTuple, Union

from _tool_doctor.discover.task_files import Entries

# For each gate: a command, or a command and the file that proves it
Defaults = dict[str, Union[str, tuple[str, str], None]]


class Offer(NamedTuple):
    manager: str | None
    source: str  # its manifest
    defaults: Defaults
    entries: Entries | None = None
    vouched: Sequence[str] = ()  # managers that a lockfile or a manifest names
    tools: Collection[str] = ()
    name: str | None = None
    members: Sequence[str] = ()  # patterns for the folders of its workspace
    warnings: Sequence[str] = ()
    rewriters: Collection[str] = ()  # tools configured to rewrite files, unless given --no-fix
