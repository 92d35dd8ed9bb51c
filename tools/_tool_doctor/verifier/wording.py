"""Small pieces of sentences, in which other people's text stays text."""

from __future__ import annotations

import re
from collections.abc import Iterable

from _tool_doctor.run.jobs import Job, Survey

# How many are named in one sentence
MAX_IN_A_DOUBT, MAX_IN_A_CLAIM, MAX_GATES = 3, 5, 10

MARKUP = r"[`*<>\[\]~&@\\]|\b_|_\b|://"  # <img>, __init__.py, @someone; not test_calc.py
BACKTICKS = r"`+"


def code(text: str) -> str:
    """Text as a Markdown code span, whatever it holds."""
    if "`" not in text:
        return f"`{text}`"
    fence = max(re.findall(BACKTICKS, text), key=len) + "`"
    return f"{fence} {text} {fence}"


def quoted_if_markup(text: str) -> str:
    return code(text) if re.search(MARKUP, text) else text


def prose(text: str) -> str:
    """Someone else's words in a sentence: only those that Markdown would act on are quoted."""
    return " ".join(map(quoted_if_markup, text.split(" ")))


def abridged(names: Iterable[str], most: int) -> str:
    """The first few, each once: "a, b and 3 more"."""
    names = list(dict.fromkeys(names))
    shown = ", ".join(names[:most])
    return f"{shown} and {len(names) - most} more" if len(names) > most else shown


def few(names: Iterable[str]) -> str:
    """Names for a doubt, which is quoted as a whole when it enters a claim."""
    return abridged(names, MAX_IN_A_DOUBT)


def some(names: Iterable[str]) -> str:
    """Names for a claim."""
    return abridged(map(quoted_if_markup, names), MAX_IN_A_CLAIM)


def command_of(job: Job) -> str:
    return command_in(job.command, job.project)


def command_in(command: str, folder: str) -> str:
    return code(command) if folder == "." else f"{code(command)} in {prose(folder)}"


def left_out_gates(here: Survey) -> str:
    """Those that were inferred, and that the list of gates lacks."""
    gates = ((gate, project.path) for project in here.projects for gate in project.left_out)
    return abridged((f"{g.name} ({command_in(g.command, path)})" for g, path in gates), MAX_GATES)
