"""What a locked tool refuses of a call in a doc, whose arguments may be a synopsis."""

from __future__ import annotations

import re

from _tool_doctor.discover.locked_tools import LockedTool, commands_of
from _tool_doctor.docs.examples import SCRIPT_ONLY, WHOLLY, Example, Finding
from _tool_doctor.guard.arguments import Reading, Refusal
from _tool_doctor.guard.lock_age import is_certain
from _tool_doctor.guard.misuse import complaint
from _tool_doctor.run.tool_source import source_of
from _tool_doctor.shell.launch import Launch
from _tool_doctor.shell.split import UNKNOWN

# Arguments that only stand for something: NAME, command, --option
STAND_IN = r"""(?x) [A-Z][A-Z\d_]* | (sub-?)?command | cmd | args? | action | value
    | --(flags?|options?|args?|param)\d? | [^\w\0-].*"""
BETWEEN_CHOICES = r"/|\.\.|(?<=\d)-"  # in json/text, 1..3, 0-2


def argument_finding(tool: LockedTool, launch: Launch, example: Example) -> Finding:
    args = list(map(meant, launch.args[len(tool.launch.args) :]))
    reading = Reading(tool.page, args)
    faults = [
        refusal
        for refusal in reading.refusals
        if not is_shorthand(refusal, tool, args, example)
        and is_certain(refusal, tool, source_of(tool))
    ]
    if faults:
        return Finding(WHOLLY, tuple(dict.fromkeys(complaint(tool, each) for each in faults)))
    return Finding(WHOLLY if reading.is_whole and not reading.refusals else SCRIPT_ONLY)


def meant(arg: str) -> str:
    """An argument, or its value, is unknown if it only stands for something."""
    name, joined, value = arg.partition("=")
    if re.fullmatch(STAND_IN, arg):
        return UNKNOWN
    return f"{name}={UNKNOWN}" if joined and re.fullmatch(STAND_IN, value) else arg


def is_shorthand(refusal: Refusal, tool: LockedTool, args: list[str], example: Example) -> bool:
    """A doc may give several choices as one word, and prose a subcommand's flag by itself."""
    if set(re.split(BETWEEN_CHOICES, refusal.word)) <= set(refusal.offered):
        return True
    commands = commands_of(tool.page)
    lacks_subcommand = bool(commands) and commands.keys().isdisjoint(args)
    return lacks_subcommand and not example.code.block and tool.takes(refusal.word)
