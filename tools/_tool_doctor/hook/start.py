"""When a conversation starts: take a snapshot, and brief the agent."""

from __future__ import annotations

import os
import subprocess
import sys

from _tool_doctor.baseline.snapshot import MAX_SIZE
from _tool_doctor.cli import ToolError, plain
from _tool_doctor.discover.doctor_gate import has_contract, is_doctor
from _tool_doctor.discover.project import Project
from _tool_doctor.hook.clients import Event
from _tool_doctor.hook.history import opening_of
from _tool_doctor.hook.memory import Memory
from _tool_doctor.hook.root import project_root
from _tool_doctor.run.jobs import survey
from _tool_doctor.verifier.prompt import prompt_section

LIST_TIMEOUT = 20  # seconds


def start(event: Event, tools: str) -> str:
    """The briefing. `tools` is the folder of agent_hook.py. The end is what a size limit cuts."""
    root = project_root(event.cwd)
    for each in dict.fromkeys([root, *map(project_root, event.workspace)]):
        try:
            remember(each, event)
        except (OSError, ToolError) as error:  # the briefing is still worth giving
            print(f"agent_hook: no snapshot was taken: {plain(str(error))}", file=sys.stderr)
    here = survey(root)
    sections = [
        manager_section(here.projects),
        prompt_section(root, here, find_verifier(tools)),
        tool_section(root, os.path.join(os.path.dirname(tools), "doctor.py")),
    ]
    return "\n\n".join(filter(None, sections))


def remember(root: str, event: Event) -> None:
    """A resumed conversation keeps its first snapshot, or its own bugs would become old ones."""
    memory = Memory(root, event.conversation)
    memory.touch()
    memory.forget_idle_conversations()
    if memory.opening():
        return
    opening = opening_of(root)
    if event.midway:  # what is uncommitted may be the agent's own work
        memory.keep("opening", opening._replace(time=0.0))
    else:
        memory.keep("opening", opening)
        if left_out := memory.start.take(root):
            limit = f"the snapshot's limit of {MAX_SIZE >> 20} MiB"
            print(f"agent_hook: past {limit}: {plain(', '.join(left_out[:5]))}", file=sys.stderr)


def manager_section(projects: list[Project]) -> str:
    lines = []
    for project in projects:
        if project.managers and not project.is_member:
            place = "this repository" if project.path == "." else project.path
            lines.append(plain(f"Use {project.manager} in {place}."))
    return "\n".join(lines)


def find_verifier(tools: str) -> str:
    """It lies beside the hook, whether they are scripts or installed commands."""
    if sys.argv[0].endswith(".py"):
        return os.path.join(tools, "verify.py")
    return os.path.join(os.path.dirname(os.path.abspath(sys.argv[0])), "tool-doctor-verify")


def tool_section(root: str, doctor: str) -> str:
    """What the doctor says of the project's tools, if there are both a doctor and a contract."""
    if not is_doctor(doctor) or not has_contract(root):
        return ""
    argv = [sys.executable, doctor, "--list", "--no-run"]
    done = subprocess.run(argv, cwd=root, capture_output=True, timeout=LIST_TIMEOUT, check=False)
    sys.stderr.write(done.stderr.decode(errors="replace"))
    return f"# Tools\n\n{done.stdout.decode(errors='replace')}" if done.stdout else ""
