"""What a locked tool refuses of a call in a doc, whose arguments may be a synopsis."""

from __future__ import annotations

import re

from _tool_doctor.discover.locked_tools import LockedTool, commands_of
from _tool_doctor.discover.markdown import SHELL_LANGUAGES
from _tool_doctor.docs.examples import SCRIPT_ONLY, WHOLLY, Example, Finding
from _tool_doctor.docs.text_flags import unknown_flag_messages
from _tool_doctor.guard.arguments import ANSWERED_FIRST, ArgumentCheck, BadArgument
from _tool_doctor.guard.bad_arguments import describe_bad_argument
from _tool_doctor.guard.lock_age import is_certain
from _tool_doctor.run.tool_source import source_of
from _tool_doctor.shell.launch import Launch
from _tool_doctor.shell.split import UNKNOWN

# Arguments that only stand for something: NAME, command, --option
STAND_IN = r"""(?x) [A-Z][A-Z\d_]* | (sub-?)?command | cmd | args? | action | value
    | --(flags?|options?|args?|param)\d? | [^\w\0-].*"""
BETWEEN_CHOICES = r"/|\.\.|(?<=\d)-"  # in json/text, 1..3, 0-2
BARE_FLAG = r"-[\w-]+"
ELISION = r"\.\.\.|…|\[|\\\s*$"  # more is to follow, or some is optional
# Where a flag's need depends on the machine: click's envvar="TOKEN", required=not token
MAY_BE_OPTIONAL = r"envvar|prompt=|\brequired=(?!True|False)"


def argument_finding(tool: LockedTool, launch: Launch, example: Example) -> Finding:
    """Return how far a doc's arguments for a locked tool could be checked, and what is wrong."""
    args = list(map(without_placeholder, launch.args[len(tool.launch.args) :]))
    reading = ArgumentCheck(tool.page, args)
    faults = [
        bad_argument
        for bad_argument in reading.bad_arguments
        if not is_shorthand(bad_argument, tool, args, example)
        and is_certain(bad_argument, tool, source_of(tool))
    ]
    messages = [describe_bad_argument(tool, each) for each in faults]
    if tool.page.get("source") != "parser":
        messages += unknown_flag_messages(tool, args)
    elif reading.is_whole and not reading.bad_arguments and is_complete(example, args):
        messages += missing_flag_messages(tool, reading.trail, args)
    if messages:
        return Finding(WHOLLY, tuple(dict.fromkeys(messages)))
    return Finding(WHOLLY if reading.is_whole and not reading.bad_arguments else SCRIPT_ONLY)


def is_complete(example: Example, args: list[str]) -> bool:
    """Return whether a call is meant to be run as it stands, but for the values of its flags."""
    pairs = zip(["", *args], args)
    has_gap = any(arg.startswith(UNKNOWN) and not before.startswith("-") for before, arg in pairs)
    is_cut = has_gap or re.search(ELISION, example.code.text) or ANSWERED_FIRST.intersection(args)
    has_values = not all(re.fullmatch(BARE_FLAG, arg) for arg in args)  # unlike -V or --list
    return has_values and example.code.language in SHELL_LANGUAGES and not is_cut


def missing_flag_messages(tool: LockedTool, trail: tuple[str, ...], args: list[str]) -> list[str]:
    """Return a message for each required flag that a call of the subcommands `trail` lacks."""
    page, groups = tool.page, list(tool.page.get("required", ()))
    for name in trail:
        page = commands_of(page)[name]
        groups += page.get("required", ())
    given = [arg.partition("=")[0] for arg in args if arg.startswith("-")]

    def is_given(name: str) -> bool:
        """A long flag may be cut short, and a short one bundled with others."""
        if name.startswith("--"):
            return any(word.startswith("--") and name.startswith(word) for word in given)
        return any(not word.startswith("--") and name[1:] in word for word in given)

    missing = [names for names in map(str.split, groups) if not any(map(is_given, names))]
    source = source_of(tool) if missing else None
    if not source or source.edits.strip() or re.search(MAY_BE_OPTIONAL, source.text):
        return []
    subject = " ".join([tool.name, *trail])
    longest = ([name for name in names if name.startswith("--")] or names for names in missing)
    return [f"`{subject}` needs `{'` or `'.join(names)}`." for names in longest]


def without_placeholder(arg: str) -> str:
    """Return an argument with UNKNOWN in place of a placeholder such as NAME."""
    name, joined, value = arg.partition("=")
    if re.fullmatch(STAND_IN, arg):
        return UNKNOWN
    return f"{name}={UNKNOWN}" if joined and re.fullmatch(STAND_IN, value) else arg


def is_shorthand(
    bad_argument: BadArgument, tool: LockedTool, args: list[str], example: Example
) -> bool:
    """Return whether a word that the tool would refuse is only a doc's shorthand.

    Examples are json/text for two choices, and a subcommand's flag that prose gives without that
    subcommand.
    """
    if set(re.split(BETWEEN_CHOICES, bad_argument.word)) <= set(bad_argument.offered):
        return True
    commands = commands_of(tool.page)
    lacks_subcommand = bool(commands) and commands.keys().isdisjoint(args)
    return lacks_subcommand and not example.code.block and tool.takes(bad_argument.word)
