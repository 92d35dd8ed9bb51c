"""Before a shell command: deny a call that the parser of a tool under contract would refuse."""

from __future__ import annotations

import posixpath

from _tool_doctor.cli import printable
from _tool_doctor.discover.doctor_gate import INSTALLED_DOCTOR, contract_gate
from _tool_doctor.discover.locked_tools import LockedTool, LockedTools, file_of
from _tool_doctor.discover.tree import UnreadableError
from _tool_doctor.docs.files import Files
from _tool_doctor.guard.arguments import ArgumentCheck
from _tool_doctor.guard.judge import calls_within_limits
from _tool_doctor.guard.side_effects import EDITORS, is_inert
from _tool_doctor.hook.clients import Client, Event
from _tool_doctor.shell.calls import Call
from _tool_doctor.shell.launch import Launch, find_launch

IF_IT_IS_NEW = "If the tool has changed since it was locked, run `{} --update`."


def why_tool_call_denied(event: Event, client: Client) -> str:
    """Return why a tool under contract would refuse a call in a shell command, or else ""."""
    try:
        calls, _ = calls_within_limits(event.command, event.cwd)
        tools = LockedTools(event.cwd)
    except (ValueError, UnreadableError):  # neither is evidence, and the other checks still apply
        return ""
    for call in calls:
        launch = find_launch(call.words)
        tool = launch and call.cwd and tools.called(launch, file_of(launch, [call.cwd]))
        if launch and tool and (client.knows_cwd or is_unmistakable(launch, tool)):
            if reason := first_bad_argument(tool, launch.args):
                return reason
        elif may_edit_a_tool(call):
            break
    return ""


def first_bad_argument(tool: LockedTool, args: list[str]) -> str:
    """Return a message, with the usage, for the first argument that a tool surely refuses or ""."""
    bad_arguments = ArgumentCheck(tool.page, args[len(tool.launch.args) :]).bad_arguments
    if not bad_arguments:
        return ""
    # A right call is spared these.
    from _tool_doctor.guard.bad_arguments import describe_bad_argument, usage
    from _tool_doctor.guard.lock_age import is_certain
    from _tool_doctor.run.tool_source import source_of

    for bad_argument in bad_arguments:
        if is_certain(bad_argument, tool, source_of(tool)):
            doctor = contract_gate(tool.root)
            advice = IF_IT_IS_NEW.format(doctor.command if doctor else INSTALLED_DOCTOR)
            lines = [
                describe_bad_argument(tool, bad_argument),
                f"usage: {usage(tool, bad_argument)}",
                advice,
            ]
            return "\n".join(map(printable, lines))
    return ""


def is_unmistakable(launch: Launch, tool: LockedTool) -> bool:
    """Return whether a script's path can only mean this tool, in whichever folder it is typed."""
    return len(Files(tool.root).present_as(posixpath.normpath(launch.target))) <= 1


def may_edit_a_tool(call: Call) -> bool:
    """Return whether a call may change a tool, so that the lock may not hold for later calls."""
    edited = call.words if call.words and call.words[0] in EDITORS else []
    return not is_inert(call) or any(path.endswith(".py") for path in [*call.writes, *edited])
