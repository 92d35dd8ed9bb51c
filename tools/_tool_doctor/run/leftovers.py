"""Undo what a gate's tools do to the user's tree unasked."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from _tool_doctor.run.changes import text_of
from _tool_doctor.run.jobs import Job
from _tool_doctor.run.process import REMOVE, afterwards

# What `uv run` and `cargo test` refresh when it is out of date, and what they make it from
REFRESHED = {"uv.lock": "pyproject.toml", "Cargo.lock": "Cargo.toml"}


@contextmanager
def without_leftovers(job: Job, root: str) -> Iterator[None]:
    """When the block ends, restore uv.lock and Cargo.lock, and remove new environment folders."""
    with ExitStack() as undo:
        for path in lockfiles(job.project, root):
            undo.callback(put_back, path, path.read_bytes(), manifest_of(path))
        for home in (os.path.join(root, folder) for folder in job.environment_folders):
            if not os.path.lexists(home):
                undo.enter_context(afterwards(REMOVE, home))
        yield


def lockfiles(project: str, root: str) -> Iterator[Path]:
    """Yield each uv.lock and Cargo.lock in a project's folder and above it."""
    for folder in {Path(project), *Path(project).parents}:
        yield from filter(Path.is_file, (Path(root, folder, name) for name in REFRESHED))


def manifest_of(lockfile: Path) -> str:
    """Return the text of the manifest beside a lockfile, or "" if there is none."""
    return text_of(str(lockfile.with_name(REFRESHED[lockfile.name])))


def put_back(path: Path, content: bytes, manifest: str) -> None:
    """Write the old content into a lockfile that has changed, unless its manifest has too.

    Then someone added a dependency meanwhile, and the new lockfile is theirs.
    """
    if path.is_file() and path.read_bytes() != content and manifest_of(path) == manifest:
        path.write_bytes(content)
