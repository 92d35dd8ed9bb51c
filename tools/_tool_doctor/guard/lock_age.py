"""Whether a lock still has the last word on a refusal, given the tool's source and its edits."""

from __future__ import annotations

import re

from _tool_doctor.discover.locked_tools import LockedTool, Source
from _tool_doctor.guard.arguments import FLAG, BadArgument

FROM_A_LIBRARY = {"-h", "--help", "--version", "--install-completion", "--show-completion"}

NUMBER = r"-?[\d.]+"  # a choice that range() may give
DECLARATION = r"\b(add_argument|add_parser|[Oo]ption|[Aa]rgument|command|Choice)\("  # click.option(
QUOTED = r"""["'/]-*{}["'/]"""  # "--out", "--loud/--quiet"
NAMED = r"\bdef {0}(_[a-z]+)?\(|\b{0} *[:=]"  # def say_it(, and typer's dry_run: bool
# What can make a parser take words that it does not declare: p.parse_known_args()
OPENS = r"""(?x) parse_known | argv | REMAINDER | prefix_chars | allow_[a-z] | ignore_unknown
    | context_settings | \bcls\ *="""


def is_certain(bad_argument: BadArgument, tool: LockedTool, source: Source) -> bool:
    """Return whether the tool as it is now must still refuse an argument that its lock refuses.

    It need not if its source computes such words, was edited to allow this one, or declares it.
    With no source, the lock is believed.
    """
    if not source.text:
        return True
    return not (
        is_computed(bad_argument, source.text)
        or may_be_new(bad_argument, source.edits)
        or was_overlooked(bad_argument.word, tool, source.text)
    )


def is_computed(bad_argument: BadArgument, text: str) -> bool:
    """Return whether the source lacks some word that the lock offers, so that it computes them."""
    own = (word for word in bad_argument.offered if word not in FROM_A_LIBRARY)
    return not all(re.fullmatch(NUMBER, word) or spells(word, text) for word in own)


def may_be_new(bad_argument: BadArgument, edits: str) -> bool:
    """Return whether the lines edited since the lock may have made a bad argument a good one."""
    if spells(bad_argument.word, edits) or re.search(OPENS, edits):
        return True
    if bad_argument.kind == FLAG:
        is_cut_short = any(quote + bad_argument.word in edits for quote in "\"'")
        return is_cut_short and bool(bad_argument.page.get("prefixes"))
    is_parser_edited = "choices" in edits or re.search(DECLARATION, edits)
    return bool(is_parser_edited) or any(spells(word, edits) for word in bad_argument.offered)


def was_overlooked(word: str, tool: LockedTool, text: str) -> bool:
    """Return whether the source declares a word that the lock has nowhere, as under an `if`."""
    declared = rf"""{DECLARATION}[^()]*["'/]{re.escape(word)}["'/]"""
    return bool(re.search(declared, text)) and not tool.takes(word)


def spells(word: str, text: str) -> bool:
    """Return whether code has a word as a string or as a name.

    A word in a sentence does not count.
    """
    if f'"{word}"' in text or f"'{word}'" in text:  # as most are, which spares a regex for each
        return True
    parts = word.removeprefix("--no-").lstrip("-").split("-")
    name = "(no[-_])?" + "[-_]".join(map(re.escape, parts))
    return bool(re.search(f"{QUOTED.format(name)}|{NAMED.format(name)}", text, re.IGNORECASE))
