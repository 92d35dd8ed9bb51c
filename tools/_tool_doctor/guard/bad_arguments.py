"""What is said of a word that a tool refuses, by the hook and the docs check alike."""

from __future__ import annotations

import shlex
from difflib import get_close_matches

from _tool_doctor.discover.locked_tools import LockedTool, Page, commands_of, flags_of
from _tool_doctor.guard.arguments import CHOICE, FLAG, BadArgument

MAX_OFFERED = 20  # names in one message
TYPO = 0.9  # how alike two names are, if a slip of the hand made one of the other


def describe_bad_argument(tool: LockedTool, bad_argument: BadArgument) -> str:
    """Return a message that says which argument a tool refuses, and what was probably meant."""
    subject = " ".join([tool.name, *bad_argument.trail])
    if bad_argument.kind == CHOICE:
        fact = f"`{subject}` does not take `{bad_argument.word}` for {bad_argument.parameter}."
    else:
        fact = f"`{subject}` has no {bad_argument.kind} `{bad_argument.word}`."
    return f"{fact} {hint(tool, bad_argument)}".rstrip()


def hint(tool: LockedTool, bad_argument: BadArgument) -> str:
    """Return a sentence on where a bad argument belongs or what is near it, or "" if none helps."""
    word = bad_argument.word
    if bad_argument.trail and word in flags_of(tool.page):
        return f"It belongs before `{bad_argument.trail[0]}`."
    owners = [
        name for name, below in commands_of(bad_argument.page).items() if word in flags_of(below)
    ]
    if owners:
        return f"It belongs after `{owners[0]}`."
    if bad_argument.kind == FLAG and word.lstrip("-") in commands_of(bad_argument.page):
        return f"Did you mean the subcommand `{word.lstrip('-')}`?"
    if meant := nearest(word, bad_argument.offered):
        return f"Did you mean `{meant}`?"
    return "" if bad_argument.kind == FLAG else f"It takes: {listed(bad_argument.offered, ', ')}."


def nearest(word: str, names: list[str]) -> str | None:
    """Return the name that a word was most likely meant to be, or None if none is like it."""
    bare = {name.lstrip("-"): name for name in names}  # or the dashes would make all flags alike
    word = word.lstrip("-")
    related = [name for name in bare if word in name.split("-") or name in word.split("-")]
    found = (
        get_close_matches(word, bare, cutoff=TYPO)
        or get_close_matches(word, related, cutoff=0)
        or get_close_matches(word, bare)
    )
    return bare[found[0]] if found else None


def usage(tool: LockedTool, bad_argument: BadArgument) -> str:
    """Return the usage line of the tool or subcommand that refused an argument."""
    page = bad_argument.page
    needed = page.get("required", ())
    parts = [shlex.join([*tool.cmd, *bad_argument.trail])]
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
    """Return a flag as a usage shows it: `--color | --no-color` or `--tags TAG ...`."""
    if flag.get("value") == "no":
        return " | ".join(name for name in names if name.startswith("--")) or names[-1]
    value, count = value_of(flag), str(flag.get("count", 1))
    if not count.isdigit():
        values = f"{value} ..."
    else:
        values = value if " " in value else " ".join([value] * int(count))
    return f"{names[-1]} [{values}]" if flag.get("value") == "optional" else f"{names[-1]} {values}"


def value_of(parameter: Page) -> str:
    """Return how a usage shows a parameter's value: as its choices in braces, or as its name."""
    if choices := parameter.get("choices"):
        return f"{{{listed(choices, ',')}}}"
    return str(parameter.get("name", "VALUE"))


def listed(names: list[str], between: str) -> str:
    """Return the first MAX_OFFERED names joined by `between`, with "..." if there are more."""
    return between.join(names if len(names) <= MAX_OFFERED else [*names[:MAX_OFFERED], "..."])
