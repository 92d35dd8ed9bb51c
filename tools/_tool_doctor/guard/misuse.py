"""Judge a call of a tool under contract, for the hook and the docs check alike."""

from __future__ import annotations

import shlex
from typing import NamedTuple

from _tool_doctor.discover.locked_tools import LockedTool, Page, commands_of, flags_of
from _tool_doctor.guard.arguments import CHOICE, FLAG, Reading, Refusal

MAX_OFFERED = 20  # names in one message


class Misuse(NamedTuple):
    refusals: list[Refusal]
    is_whole: bool  # whether every argument could be judged


def misuse(tool: LockedTool, args: list[str]) -> Misuse:
    """What a tool's parser refuses of `args`, which are all the words after its script."""
    reading = Reading(tool.page, args[len(tool.launch.args) :])
    if not reading.refusals:
        return Misuse([], reading.is_whole)
    from _tool_doctor.guard.lock_age import may_be_new  # which a right call is spared

    certain = [refusal for refusal in reading.refusals if not may_be_new(tool, refusal)]
    return Misuse(certain, reading.is_whole and certain == reading.refusals)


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
    if meant := nearest(word, refusal.offered):
        return f"Did you mean `{meant}`?"
    return "" if refusal.kind == FLAG else f"It takes: {listed(refusal.offered, ', ')}."


def nearest(word: str, names: list[str]) -> str | None:
    from difflib import get_close_matches

    bare = {name.lstrip("-"): name for name in names}  # or the dashes would make all flags alike
    close = get_close_matches(word.lstrip("-"), bare, n=1)
    longer = [name for name in bare if word.lstrip("-") in name.split("-")]
    return next((bare[name] for name in close + longer), None)


def usage(tool: LockedTool, refusal: Refusal) -> str:
    """The form of the call in which a word was refused."""
    page = refusal.page
    needed = page.get("required", ())
    parts = [shlex.join([*tool.cmd, *refusal.trail])]
    for names, flag in page.get("flags", {}).items():
        if not flag.get("hidden") and names != "-h --help":
            name = names.split()[-1]
            shown = name if flag.get("value") == "no" else f"{name} {value_of(flag)}"
            parts.append(shown if names in needed else f"[{shown}]")
    for each in page.get("positionals", ()):
        shown = f"{value_of(each)} ..." if each.get("many") else value_of(each)
        parts.append(shown if each.get("required") else f"[{shown}]")
    commands = [name for name, below in page.get("commands", {}).items() if not below.get("hidden")]
    if commands:
        parts.append(f"{{{listed(commands, ',')}}} ...")
    return " ".join(parts)


def value_of(parameter: Page) -> str:
    if choices := parameter.get("choices"):
        return f"{{{listed(choices, ',')}}}"
    return str(parameter.get("name", "VALUE"))


def listed(names: list[str], between: str) -> str:
    return between.join(names if len(names) <= MAX_OFFERED else [*names[:MAX_OFFERED], "..."])
