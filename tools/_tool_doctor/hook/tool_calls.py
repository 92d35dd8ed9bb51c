"""Before a shell command: deny a call that the parser of a tool under contract would refuse."""

from __future__ import annotations

import posixpath

from _tool_doctor.cli import plain
from _tool_doctor.discover.doctor_gate import INSTALLED_DOCTOR, contract_gate
from _tool_doctor.discover.locked_tools import LockedTool, LockedTools, file_of
from _tool_doctor.discover.tree import UnreadableError
from _tool_doctor.docs.files import Files
from _tool_doctor.guard.arguments import Reading
from _tool_doctor.guard.judge import calls_within_limits
from _tool_doctor.guard.side_effects import EDITORS, is_inert
from _tool_doctor.hook.clients import Client, Event
from _tool_doctor.shell.calls import Call
from _tool_doctor.shell.launch import Launch, launched

IF_IT_IS_NEW = "If the tool has changed since it was locked, run `{} --update`."


def tool_denial(event: Event, client: Client) -> str:
    """The reason to give; empty to stay silent."""
    try:
        calls, _ = calls_within_limits(event.command, event.cwd)
        tools = LockedTools(event.cwd)
    except (ValueError, UnreadableError):  # neither is evidence, and the other checks still apply
        return ""
    for call in calls:
        launch = launched(call.words)
        tool = launch and call.cwd and tools.called(launch, file_of(launch, [call.cwd]))
        if launch and tool and (client.knows_cwd or is_unmistakable(launch, tool)):
            if reason := first_refusal(tool, launch.args):
                return reason
        elif may_edit_a_tool(call):
            break
    return ""


def first_refusal(tool: LockedTool, args: list[str]) -> str:
    refusals = Reading(tool.page, args[len(tool.launch.args) :]).refusals
    if not refusals:
        return ""
    # A right call is spared these.
    from _tool_doctor.guard.lock_age import is_certain
    from _tool_doctor.guard.misuse import complaint, usage
    from _tool_doctor.run.tool_source import source_of

    for refusal in refusals:
        if is_certain(refusal, tool, source_of(tool)):
            doctor = contract_gate(tool.root)
            advice = IF_IT_IS_NEW.format(doctor.command if doctor else INSTALLED_DOCTOR)
            lines = [complaint(tool, refusal), f"usage: {usage(tool, refusal)}", advice]
            return "\n".join(map(plain, lines))
    return ""


def is_unmistakable(launch: Launch, tool: LockedTool) -> bool:
    """Whether a path means this tool in whichever folder it is typed."""
    return len(Files(tool.root).present_as(posixpath.normpath(launch.target))) <= 1


def may_edit_a_tool(call: Call) -> bool:
    edited = call.words if call.words and call.words[0] in EDITORS else []
    return not is_inert(call) or any(path.endswith(".py") for path in [*call.writes, *edited])
