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


class Loss(NamedTuple):
    commit: str
    in_its_place: list[str]  # the names that came where it went


@cache
def losses(manifest: str, files: Files) -> dict[str, Loss]:
    """The last change to the line of each name. It is a loss for a name that is not there now."""
    declares = KEY if ".json" in manifest else RULE
    found: dict[str, Loss] = {}
    for commit, hunk in files.hunks(manifest):
        removed, added = (re.findall(declares, side(sign, hunk)) for sign in "-+")
        for name in removed:
            found.setdefault(name, Loss(commit, [new for new in added if new not in removed]))
    return found


def side(sign: str, hunk: str) -> str:
    return "\n".join(line[1:] for line in hunk.split("\n") if line.startswith(sign))


def successor(name: str, bodies: dict[str, str], manifest: str, files: Files) -> str | None:
    """Which of today's `bodies` has the text that a script had, or the place that a target had."""
    loss = losses(manifest, files).get(name)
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
