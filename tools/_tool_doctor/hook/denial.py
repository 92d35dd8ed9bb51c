"""Before a shell command: deny it if it is certainly wrong for this repository."""

from __future__ import annotations

import sys
from functools import partial

from _tool_doctor.cli import plain
from _tool_doctor.discover.installed import is_installed
from _tool_doctor.discover.toolchain import Toolchain
from _tool_doctor.discover.tree import Tree
from _tool_doctor.guard.judge import first_mistake, mistake_everywhere
from _tool_doctor.hook.clients import Client, Event
from _tool_doctor.hook.root import project_root


def denial(event: Event, client: Client) -> str:
    """The reason to give; empty to stay silent."""
    root = project_root(event.cwd)
    toolchain = Toolchain(root, partial(can_run, root))
    reason = first_mistake(event.command, event.cwd, toolchain)
    for fault in toolchain.above(".")[0].unreadable:
        print(f"agent_hook: {plain(fault)}", file=sys.stderr)
    if not reason or not any(project.gates or project.scripts for project in toolchain.projects()):
        return ""
    if not client.knows_cwd and not mistake_everywhere(event.command, toolchain):
        return ""
    return plain(reason)


def can_run(root: str, program: str) -> bool:
    """A path is the repository's own file."""
    return "/" in program or is_installed(program, Tree(root))
