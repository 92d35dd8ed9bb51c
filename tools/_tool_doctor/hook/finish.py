"""When the agent finishes: verify its change, and send it back if that fails."""

from __future__ import annotations

import os
import time

from _tool_doctor.cli import stop_on_signals
from _tool_doctor.discover.toolchain import find_root
from _tool_doctor.hook.clients import Client, Event
from _tool_doctor.hook.memory import Memory
from _tool_doctor.hook.root import client_project, project_root
from _tool_doctor.hook.settings import finish_timeout
from _tool_doctor.run.changes import state_of
from _tool_doctor.run.execute import open_site
from _tool_doctor.run.git import commit_of
from _tool_doctor.verifier.claim import claim
from _tool_doctor.verifier.report import details
from _tool_doctor.verifier.verdict import Verification
from _tool_doctor.verifier.verification import verify

SPARE = 0.9  # the part of the client's timeout that verifying may use
INSTRUCTIONS = {
    "regressed": "Your change has new failures. Fix them, or say in your report that you did not.",
    "unverified": "Your change could not be verified. Your report must say so, and why.",
}


def finish(event: Event, client: Client) -> str:
    """Why the agent must go back; empty if it may stop."""
    here = project_root(event.cwd)
    home = where_it_started(here, event)
    roots = [here, home] if here.startswith(home + os.sep) else [home]  # as in a worktree inside it
    stop_on_signals()
    end = time.monotonic() + finish_timeout(home, client) * SPARE
    for root in roots:
        if reason := send_back(root, event, end - time.monotonic()):
            return reason
    return ""


def where_it_started(here: str, event: Event) -> str:
    """The agent may have wandered into another repository since."""
    for root in (here, find_root(os.path.dirname(here)), find_root(client_project(here))):
        if Memory(root, event.conversation).start.exists():
            return os.path.realpath(root)
    return here


def send_back(root: str, event: Event, deadline: float) -> str:
    """Never twice in a row, nor twice for the same failures and doubts."""
    memory = Memory(root, event.conversation)
    we_sent_it_back = memory.take_send_back()
    was_sent_back = we_sent_it_back if event.sent_back is None else event.sent_back
    if was_sent_back or not has_changed(root, memory):
        return ""
    snapshot = memory.start if memory.start.exists() else None
    verification = verify(open_site(root, deadline=deadline), snapshot=snapshot)
    memory.checked.take(root, with_files=False)
    findings = findings_of(verification)
    is_news = memory.swap_findings(findings) != findings
    if not is_news or verification.verdict not in INSTRUCTIONS:
        return ""
    memory.note_send_back()
    # The details come last, as a size limit may cut them.
    parts = [INSTRUCTIONS[verification.verdict], claim(verification), details(verification)]
    return "\n\n".join(parts)


def has_changed(root: str, memory: Memory) -> bool:
    """Whether the tree differs from the conversation's start, and from its last verification."""
    if memory.checked.exists() and not memory.checked.differs_from(root):
        return False
    if memory.start.exists():
        return memory.start.differs_from(root)
    commit = commit_of(root)
    return bool(commit and state_of(root, commit))


def findings_of(verification: Verification) -> str:
    comparisons = [outcome.found for outcome in verification.outcomes]
    by_gate = [(sorted(each.id for each in found.new), found.doubts) for found in comparisons]
    return ascii([by_gate, verification.doubts])
