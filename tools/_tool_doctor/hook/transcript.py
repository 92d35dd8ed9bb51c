"""Tell from a conversation's transcript whether the agent only read."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import Any

from _tool_doctor.shell.calls import inner_line, unwrap
from _tool_doctor.shell.parse import parse_command
from _tool_doctor.shell.split import Command, split

# Each client's tools that write no file in the project
READING_TOOLS = """read grep glob ls webfetch websearch todowrite askuserquestion toolsearch
    taskcreate taskupdate tasklist taskget enterplanmode exitplanmode update_plan view_image
    read_file read_many_files list_directory search_file_content grep_search google_web_search
    web_fetch write_todos view"""
# ls -l, git log, sed -n 1,9p a.py; but not with an option that writes or runs something
READING_COMMAND = r"""(?x) (?!.*\ (-exec|-ok|-delete|-fprint|--output|--pre\b))
    (cd|cat|head|tail|ls|pwd|wc|grep|rg|find|echo|diff|jq|which|stat|file|nl|cut|true
    |sed\ -n\ [\d,$]+p(?!.*\ -)|git\ (status|diff|log|show|blame|grep|ls-files|rev-parse)) (\ |$)"""
SHELL_TOOL = r"(?i)^(bash|shell|exec_command|(run_)?shell_command)$"
CALL_TYPE = r".*(tool_use|_call)"  # tool_use, function_call
HARMLESS_TARGET = r"/dev/null|\d"  # >/dev/null, 2>&1


def only_read(path: str) -> bool:
    """Return whether a transcript shows that the agent wrote nothing.

    One that is missing, or in a form that is not known, shows no such thing.
    """
    is_understood = False
    try:
        with open(path, "rb") as file:
            is_one_document = path.endswith(".json")
            for line in filter(bytes.strip, [file.read()] if is_one_document else file):
                record = json.loads(line)
                is_understood |= record.get("type") == "assistant"
                for call in tool_calls(record):
                    if not is_reading(call):
                        return False
                    is_understood = True
    except (OSError, ValueError, AttributeError):
        return False
    return is_understood


def tool_calls(value: Any) -> Iterator[dict[str, Any]]:
    """Yield each object, however deep, that is a call of a tool in any client's form."""
    if isinstance(value, dict):
        has_arguments = "name" in value and not value.keys().isdisjoint(("arguments", "args"))
        if has_arguments or re.fullmatch(CALL_TYPE, str(value.get("type"))):
            yield value
            return
        value = list(value.values())
    for item in value if isinstance(value, list) else ():
        yield from tool_calls(item)


def is_reading(call: dict[str, Any]) -> bool:
    """Return whether one tool call in a transcript surely wrote no file in the project."""
    if str(call.get("name")).lower() in READING_TOOLS.split():
        return True
    given = call.get("input") or call.get("arguments") or call.get("args") or {}
    given = json.loads(given) if isinstance(given, str) else given
    if given.get("subagent_type") in ("Explore", "Plan"):
        return True
    line = given.get("command") or given.get("cmd")
    is_shell = re.search(SHELL_TOOL, str(call.get("name")))
    return bool(is_shell) and isinstance(line, str) and all(map(only_reads, split(line).commands))


def only_reads(command: Command) -> bool:
    """Return whether a shell command surely writes no file.

    A test runner or a checker whose output we can read counts, unless it fixes. Other programs,
    such as tox, may run any task.
    """
    words = unwrap(command, None, []).words or ["true"]
    if not all(re.fullmatch(HARMLESS_TARGET, target) for target in command.writes):
        return False
    if inner := inner_line(words):
        return all(map(only_reads, split(inner).commands))
    parsed = parse_command(words)
    program, args = parsed.program, parsed.args
    if program.reader and program.gate_with(args) in ("test", "lint", "typecheck"):
        return not program.rewrites(args) and not program.no_op_flag(args)
    return bool(re.match(READING_COMMAND, " ".join(words)))
