"""Edits to a configuration that change its digest, but nothing that a gate asks."""

from __future__ import annotations

import re

from _tool_doctor.run.jobs import Job

SCRIPT = r"\.[cm]?[jt]s$"  # vitest.config.mts
# A string in either quotes, a word, or one sign
TOKEN = r"""'(?:[^'\\\n]|\\.)*'|"(?:[^"\\\n]|\\.)*"|`[^`]*`|//.*|\w+|\S"""
CLOSERS = (")", "]", "}")
# In tox.ini, with the lines under it: env_list = py312, lint
FOR_BARE_TOX = r"(?m)^(requires|env_?list|min_?version) *=.*(\n[ \t].*)*\n?"


def is_harmless(job: Job, file: str, old: str, new: str) -> bool:
    if re.search(SCRIPT, file):
        return tokens(old) == tokens(new)
    if file.endswith("tox.ini") and job.gate.inner:  # so it names its own session
        return re.sub(FOR_BARE_TOX, "", old).strip() == re.sub(FOR_BARE_TOX, "", new).strip()
    return False


def tokens(source: str) -> list[str]:
    """JavaScript without what a formatter decides: layout, quotes, semicolons and last commas."""
    found = [token.replace("'", '"') for token in re.findall(TOKEN, source) if token != ";"]
    pairs = zip(found, [*found[1:], ""])
    return [token for token, following in pairs if token != "," or following not in CLOSERS]
