"""Before a shell command: deny it if it is certainly wrong for this repository."""

from __future__ import annotations

import sys
from functools import partial

from _tool_doctor.cli import printable
from _tool_doctor.discover.installed import is_installed
from _tool_doctor.discover.toolchain import Toolchain
from _tool_doctor.discover.tree import Tree
from _tool_doctor.guard.judge import why_wrong, why_wrong_everywhere
from _tool_doctor.hook.clients import Client, Event
from _tool_doctor.hook.root import project_root


def why_denied(event: Event, client: Client) -> str:
    """Return why a shell command is certainly wrong for this repository, or "" to stay silent.

    A manifest at the root that cannot be read is reported on stderr.
    """
    root = project_root(event.cwd)
    toolchain = Toolchain(root, partial(can_run, root))
    reason = why_wrong(event.command, event.cwd, toolchain)
    for problem in toolchain.above(".")[0].unreadable:
        print(f"agent_hook: {printable(problem)}", file=sys.stderr)
    if not reason or not any(project.gates or project.scripts for project in toolchain.projects()):
        return ""
    if not client.knows_cwd and not why_wrong_everywhere(event.command, toolchain):
        return ""
    return printable(reason)


def can_run(root: str, program: str) -> bool:
    """Return whether a program is installed. One that is given as a path is taken to be."""
    return "/" in program or is_installed(program, Tree(root))
