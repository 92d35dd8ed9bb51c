"""The scripts and targets that git shows a manifest to have lost, and what they became."""

from __future__ import annotations

import json
import re
from functools import cache
from typing import NamedTuple

from _tool_doctor.discover.tree import table
from _tool_doctor.docs.files import Files

KEY = r'"([^"\s]+)" *:'  # "lint":
RULE = r"(?m)^(?:@|  )?([\w:.-]+?) *::?(?!\S)"  # lint:


class Removal(NamedTuple):
    """The commit that last removed a script's line, and the names that it added in that place."""

    commit: str
    in_its_place: list[str]  # the names that came where it went


@cache
def removals(manifest: str, files: Files) -> dict[str, Removal]:
    """Return the last removal of each script's or target's line in a manifest's history, by name.

    A name that still exists may be among them, if its line was only edited.
    """
    declares = KEY if ".json" in manifest else RULE
    found: dict[str, Removal] = {}
    for commit, hunk in files.hunks(manifest):
        removed, added = (re.findall(declares, changed_lines(sign, hunk)) for sign in "-+")
        for name in removed:
            found.setdefault(name, Removal(commit, [new for new in added if new not in removed]))
    return found


def changed_lines(sign: str, hunk: str) -> str:
    """Return the lines of a diff's hunk that start with "+" or "-", as `sign` says, without it."""
    return "\n".join(line[1:] for line in hunk.split("\n") if line.startswith(sign))


def new_target_name(name: str, bodies: dict[str, str], manifest: str, files: Files) -> str | None:
    """Return the new name of a script or target that was renamed, or None if that is not clear.

    `bodies` are today's. A package script must have the same text, and a target the same place.
    """
    loss = removals(manifest, files).get(name)
    if not loss:
        return None
    heirs = [new for new in loss.in_its_place if new in bodies]
    if manifest.endswith("package.json"):
        try:
            old = table(json.loads(files.text_before(manifest, loss.commit)), "scripts")
        except ValueError:
            return None
        heirs = [new for new, body in bodies.items() if new not in old and body == old.get(name)]
    return heirs[0] if len(heirs) == 1 else None
