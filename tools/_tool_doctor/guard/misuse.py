"""What is said of a word that a tool refuses, by the hook and the docs check alike."""

from __future__ import annotations

import shlex
from difflib import get_close_matches

from _tool_doctor.discover.locked_tools import LockedTool, Page, commands_of, flags_of
from _tool_doctor.guard.arguments import CHOICE, FLAG, Refusal

MAX_OFFERED = 20  # names in one message
TYPO = 0.9  # how alike two names are, if a slip of the hand made one of the other


def complaint(tool: LockedTool, refusal: Refusal) -> str:
    """What is refused, and what was probably meant."""
    subject = " ".join([tool.name, *refusal.trail])
    if refusal.kind == CHOICE:
        fact = f"`{subject}` does not take `{refusal.word}` for {refusal.parameter}."
    else:
        fact = f"`{subject}` has no {refusal.kind} `{refusal.word}`."
    return f"{fact} {hint(tool, refusal)}".rstrip()


def hint(tool: LockedTool, refusal: Refusal) -> str:
    word = refusal.word
    if refusal.trail and word in flags_of(tool.page):
        return f"It belongs before `{refusal.trail[0]}`."
    owners = [name for name, below in commands_of(refusal.page).items() if word in flags_of(below)]
    if owners:
        return f"It belongs after `{owners[0]}`."
    if refusal.kind == FLAG and word.lstrip("-") in commands_of(refusal.page):
        return f"Did you mean the subcommand `{word.lstrip('-')}`?"
    if meant := nearest(word, refusal.offered):
        return f"Did you mean `{meant}`?"
    return "" if refusal.kind == FLAG else f"It takes: {listed(refusal.offered, ', ')}."


def nearest(word: str, names: list[str]) -> str | None:
    """A slip first, then a name with a part more or less, and then any that is alike."""
    bare = {name.lstrip("-"): name for name in names}  # or the dashes would make all flags alike
    word = word.lstrip("-")
    related = [name for name in bare if word in name.split("-") or name in word.split("-")]
    found = (
        get_close_matches(word, bare, cutoff=TYPO)
        or get_close_matches(word, related, cutoff=0)
        or get_close_matches(word, bare)
    )
    return bare[found[0]] if found else None


def usage(tool: LockedTool, refusal: Refusal) -> str:
    """The form of the call in which a word was refused."""
    page = refusal.page
    needed = page.get("required", ())
    parts = [shlex.join([*tool.cmd, *refusal.trail])]
    for names, flag in page.get("flags", {}).items():
        if not flag.get("hidden") and "--help" not in names.split():
            shown = form_of(names.split(), flag)
            parts.append(shown if names in needed else f"[{shown}]")
    for each in page.get("positionals", ()):
        shown = f"{value_of(each)} ..." if each.get("many") else value_of(each)
        parts.append(shown if each.get("required") else f"[{shown}]")
    commands = [name for name, below in page.get("commands", {}).items() if not below.get("hidden")]
    if commands:
        parts.append(f"{{{listed(commands, ',')}}} ...")
    return " ".join(parts)


def form_of(names: list[str], flag: Page) -> str:
    """`--color | --no-color`, `--point X X`, `--tags TAG ...`"""
    if flag.get("value") == "no":
        return " | ".join(name for name in names if name.startswith("--")) or names[-1]
    value, count = value_of(flag), str(flag.get("count", 1))
    if not count.isdigit():
        values = f"{value} ..."
    else:
        values = value if " " in value else " ".join([value] * int(count))
    return f"{names[-1]} [{values}]" if flag.get("value") == "optional" else f"{names[-1]} {values}"


def value_of(parameter: Page) -> str:
    if choices := parameter.get("choices"):
        return f"{{{listed(choices, ',')}}}"
    return str(parameter.get("name", "VALUE"))


def listed(names: list[str], between: str) -> str:
    return between.join(names if len(names) <= MAX_OFFERED else [*names[:MAX_OFFERED], "..."])
