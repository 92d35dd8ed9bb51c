"""What gates do to the user's files: undo what is routine, and see the rest."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from _tool_doctor.run.changes import State

REFRESHED_UNASKED = ("uv.lock", "Cargo.lock")  # by `uv run` and `cargo test`, when out of date
CODE = (  # calc.py; not a report, a badge or a log, which tests may well write
    r"\.(pyi?|[cm]?[jt]sx?|vue|svelte|go|rs|rb|php|java|kt|scala|cs|swift|dart|exs?|hs|zig|sh"
    r"|[ch](pp)?|cc|snap)$"
)


@contextmanager
def lockfiles_kept(folder: str, root: str) -> Iterator[None]:
    """The gate needs a lockfile that is up to date, but the user did not ask for one."""
    folders = [each for each in (Path(folder), *Path(folder).parents) if each.is_relative_to(root)]
    paths = (each / name for each in folders for name in REFRESHED_UNASKED)
    kept = {path: path.read_bytes() for path in paths if path.is_file()}
    try:
        yield
    finally:
        for path, content in kept.items():
            if path.is_file() and path.read_bytes() != content:
                path.write_bytes(content)


def rewritten(files: list[str], at_start: State, at_end: State) -> list[str]:
    return [file for file in files if at_end.get(file) != at_start.get(file)]


def is_code(file: str) -> bool:
    return bool(re.search(CODE, file))
