"""Whether a lock still has the last word on a refusal, given the tool's source and its edits."""

from __future__ import annotations

import re

from _tool_doctor.discover.locked_tools import LockedTool, Source
from _tool_doctor.guard.arguments import FLAG, Refusal

FROM_A_LIBRARY = {"-h", "--help", "--version", "--install-completion", "--show-completion"}

NUMBER = r"-?[\d.]+"  # a choice that range() may give
DECLARATION = r"\b(add_argument|add_parser|[Oo]ption|[Aa]rgument|command|Choice)\("  # click.option(
QUOTED = r"""["'/]-*{}["'/]"""  # "--out", "--loud/--quiet"
NAMED = r"\bdef {0}(_[a-z]+)?\(|\b{0} *[:=]"  # def say_it(, and typer's dry_run: bool
# What can make a parser take words that it does not declare: p.parse_known_args()
OPENS = r"""(?x) parse_known | argv | REMAINDER | prefix_chars | allow_[a-z] | ignore_unknown
    | context_settings | \bcls\ *="""


def is_certain(refusal: Refusal, tool: LockedTool, source: Source) -> bool:
    """An installed program has no source here, and then the lock is all that there is."""
    if not source.text:
        return True
    return not (
        is_computed(refusal, source.text)
        or may_be_new(refusal, source.edits)
        or was_overlooked(refusal.word, tool, source.text)
    )


def is_computed(refusal: Refusal, text: str) -> bool:
    """Words that the source does not spell out may differ from run to run."""
    own = (word for word in refusal.offered if word not in FROM_A_LIBRARY)
    return not all(re.fullmatch(NUMBER, word) or spells(word, text) for word in own)


def may_be_new(refusal: Refusal, edits: str) -> bool:
    """A new flag must be spelled. Any edit of the parser may change what other words mean."""
    if spells(refusal.word, edits) or re.search(OPENS, edits):
        return True
    if refusal.kind == FLAG:
        is_cut_short = any(quote + refusal.word in edits for quote in "\"'")
        return is_cut_short and bool(refusal.page.get("prefixes"))
    is_parser_edited = "choices" in edits or re.search(DECLARATION, edits)
    return bool(is_parser_edited) or any(spells(word, edits) for word in refusal.offered)


def was_overlooked(word: str, tool: LockedTool, text: str) -> bool:
    """A word may be declared under an `if`, or the lock have been renewed for another tool."""
    declared = rf"""{DECLARATION}[^()]*["'/]{re.escape(word)}["'/]"""
    return bool(re.search(declared, text)) and not tool.takes(word)


def spells(word: str, text: str) -> bool:
    """Whether code has a word as a string or a name. In a sentence, it declares nothing."""
    if f'"{word}"' in text or f"'{word}'" in text:  # as most are, which spares a regex for each
        return True
    parts = word.removeprefix("--no-").lstrip("-").split("-")
    name = "(no[-_])?" + "[-_]".join(map(re.escape, parts))
    return bool(re.search(f"{QUOTED.format(name)}|{NAMED.format(name)}", text, re.IGNORECASE))
