"""When a conversation starts: take a snapshot, and brief the agent."""

from __future__ import annotations

import os
import subprocess
import sys

from _tool_doctor.baseline.snapshot import MAX_SIZE
from _tool_doctor.cli import ToolError, printable
from _tool_doctor.discover.doctor_gate import has_contract, is_doctor
from _tool_doctor.discover.project import Project
from _tool_doctor.hook.clients import Event
from _tool_doctor.hook.history import describe_start
from _tool_doctor.hook.root import project_root
from _tool_doctor.hook.store import ConversationStore
from _tool_doctor.run.jobs import take_inventory
from _tool_doctor.verifier.prompt import prompt_section

LIST_TIMEOUT = 20  # seconds


def start(event: Event, tools: str) -> str:
    """Take a snapshot of each project, and return text that tells the agent its commands.

    `tools` is the folder of agent_hook.py.
    """
    root = project_root(event.cwd)
    for each in dict.fromkeys([root, *map(project_root, event.workspace)]):
        try:
            record_start(each, event)
        except (OSError, ToolError) as error:  # the briefing is still worth giving
            print(f"agent_hook: no snapshot was taken: {printable(str(error))}", file=sys.stderr)
    inventory = take_inventory(root)
    sections = [
        manager_section(inventory.projects),
        prompt_section(root, inventory, find_verifier(tools)),
        tool_section(root, os.path.join(os.path.dirname(tools), "doctor.py")),
    ]
    return "\n\n".join(filter(None, sections))


def record_start(root: str, event: Event) -> None:
    """Store a tree's state at the start of a conversation, unless that was stored before.

    A resumed conversation keeps its first snapshot, or its own bugs would become old ones. Idle
    conversations are deleted.
    """
    store = ConversationStore(root, event.conversation)
    store.touch()
    store.forget_idle_conversations()
    if store.start_state():
        return
    start_state = describe_start(root)
    if event.midway:  # what is uncommitted may be the agent's own work
        store.keep("opening", start_state._replace(time=0.0))
    else:
        store.keep("opening", start_state)
        if left_out := store.start.take(root):
            limit = f"the snapshot's limit of {MAX_SIZE >> 20} MiB"
            print(
                f"agent_hook: past {limit}: {printable(', '.join(left_out[:5]))}", file=sys.stderr
            )


def manager_section(projects: list[Project]) -> str:
    """Return a line like "Use pnpm in this repository." for each project that names a manager."""
    lines = []
    for project in projects:
        if project.managers and not project.is_member:
            place = "this repository" if project.path == "." else project.path
            lines.append(printable(f"Use {project.manager} in {place}."))
    return "\n".join(lines)


def find_verifier(tools: str) -> str:
    """Return the path of the verifier, which lies beside the hook as a script or as a command."""
    if sys.argv[0].endswith(".py"):
        return os.path.join(tools, "verify.py")
    return os.path.join(os.path.dirname(os.path.abspath(sys.argv[0])), "tool-doctor-verify")


def tool_section(root: str, doctor: str) -> str:
    """Return what `doctor.py --list --no-run` prints, under a heading, or ""."""
    if not is_doctor(doctor) or not has_contract(root):
        return ""
    argv = [sys.executable, doctor, "--list", "--no-run"]
    done = subprocess.run(argv, cwd=root, capture_output=True, timeout=LIST_TIMEOUT, check=False)
    sys.stderr.write(done.stderr.decode(errors="replace"))
    return f"# Tools\n\n{done.stdout.decode(errors='replace')}" if done.stdout else ""
