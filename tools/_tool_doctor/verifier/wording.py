"""Small pieces of sentences, in which other people's text stays text."""

from __future__ import annotations

import re
from collections.abc import Iterable

from _tool_doctor.run.jobs import Inventory, Job

# How many are named in one sentence
MAX_IN_A_DOUBT, MAX_IN_A_CLAIM, MAX_GATES = 3, 5, 10

MARKUP = r"[`*<>\[\]~&@\\]|\b_|_\b|://"  # <img>, __init__.py, @someone; not test_calc.py
BACKTICKS = r"`+"


def markdown_code(text: str) -> str:
    """Return a text as inline code for Markdown, whatever backticks it holds."""
    if "`" not in text:
        return f"`{text}`"
    fence = max(re.findall(BACKTICKS, text), key=len) + "`"
    return f"{fence} {text} {fence}"


def quoted_if_markup(text: str) -> str:
    """Return a text as inline code if Markdown would act on it, or else as it is."""
    return markdown_code(text) if re.search(MARKUP, text) else text


def escape_markdown(text: str) -> str:
    """Return a sentence with each word that Markdown would act on made into inline code."""
    return " ".join(map(quoted_if_markup, text.split(" ")))


def join_first_names(names: Iterable[str], most: int) -> str:
    """Return the first `most` different names, and how many more there are: "a, b and 3 more"."""
    names = list(dict.fromkeys(names))
    shown = ", ".join(names[:most])
    return f"{shown} and {len(names) - most} more" if len(names) > most else shown


def names_for_doubt(names: Iterable[str]) -> str:
    """Return the first three names, and how many more.

    They are not escaped, as the whole doubt is.
    """
    return join_first_names(names, MAX_IN_A_DOUBT)


def names_for_claim(names: Iterable[str]) -> str:
    """Return the first five names, each escaped for Markdown, and how many more there are."""
    return join_first_names(map(quoted_if_markup, names), MAX_IN_A_CLAIM)


def command_of(job: Job) -> str:
    """Return a job's command as Markdown, with "in FOLDER" if it does not run at the root."""
    return command_in(job.command, job.project)


def command_in(command: str, folder: str) -> str:
    """Return a command as Markdown, with "in FOLDER" if it does not run at the root."""
    return (
        markdown_code(command)
        if folder == "."
        else f"{markdown_code(command)} in {escape_markdown(folder)}"
    )


def left_out_gates(inventory: Inventory) -> str:
    """Return, as Markdown, the gates that were inferred but that the list in AGENTS.md lacks."""
    gates = ((gate, project.path) for project in inventory.projects for gate in project.left_out)
    return join_first_names(
        (f"{g.name} ({command_in(g.command, path)})" for g, path in gates), MAX_GATES
    )
