"""The start and the finish of an agent's conversation, and what is kept between them."""

from __future__ import annotations

import hashlib
import os
import shlex
import shutil
import subprocess
import sys
import time
from contextlib import suppress

from _tool_doctor.baseline.record import has_snapshot, of_working_tree, record_in, store
from _tool_doctor.cli import ToolError, plain, stop_on_signals, write_text
from _tool_doctor.discover.toolchain import Toolchain, find_root
from _tool_doctor.discover.tree import read_text
from _tool_doctor.hook.clients import Client, Event
from _tool_doctor.hook.settings import finish_timeout
from _tool_doctor.run.changes import commit_of, state_of
from _tool_doctor.verifier.claim import Report
from _tool_doctor.verifier.verification import changed_since, prompt_section, snapshot, verify

HERE = os.path.dirname(
    os.path.realpath(
        sys.modules.get("tool_doctor.tools.agent_hook", sys.modules["__main__"]).__file__ or ""
    )
)
KEEP = 14 * 86_400  # seconds that an idle conversation's snapshot is kept
SPARE = 0.9  # the part of the client's timeout that verifying may use
INSTRUCTIONS = {
    "regressed": "Your change has new failures. Fix them, or say in your report that you did not.",
    "unverified": "Your change could not be verified. Your report must say so, and why.",
}


def memory_folder(root: str, conversation: str) -> str:
    """Where a conversation's snapshots are kept: outside the working tree, and private."""
    cache = os.getenv("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    name = hashlib.sha256(ascii((root, conversation)).encode()).hexdigest()[:20]
    folder = os.path.join(cache, "tool-doctor", "conversations", name)
    os.makedirs(folder, 0o700, exist_ok=True)
    os.utime(folder)
    return folder


def remember(root: str, event: Event) -> None:
    """A resumed conversation keeps its first snapshot, or its own bugs would become old ones."""
    folder = memory_folder(root, event.conversation)
    for other in os.scandir(os.path.dirname(folder)):
        with suppress(OSError):
            if other.stat().st_mtime < time.time() - KEEP:
                shutil.rmtree(other)
    if not has_snapshot(first := os.path.join(folder, "start")) and not event.midway:
        snapshot(root, first)


def verify_command(root: str) -> str:
    script = os.path.join(HERE, "verify.py")
    if not sys.argv[0].endswith(".py"):  # installed, so its sibling lies beside it
        script = os.path.join(os.path.dirname(os.path.abspath(sys.argv[0])), "tool-doctor-verify")
    path = shlex.quote(script.removeprefix(root + os.sep))
    return f"python3 {path}" if script.endswith(".py") else path


def tool_list(root: str) -> str:
    """What the doctor says of the project's tools, if there are both a doctor and a contract."""
    doctor = os.path.join(os.path.dirname(HERE), "doctor.py")
    present = os.path.isfile(doctor) and os.path.exists(os.path.join(root, "tools/contract.json"))
    if not present or "tool-doctor" not in read_text(doctor):
        return ""  # another doctor.py is not ours to run
    argv = [sys.executable, doctor, "--list", "--no-run"]
    done = subprocess.run(argv, cwd=root, capture_output=True, timeout=20, check=False)
    sys.stderr.write(done.stderr.decode(errors="replace"))
    return f"# Tools\n\n{done.stdout.decode(errors='replace')}" if done.stdout else ""


def briefing(root: str) -> str:
    """What an agent should know before it starts. The end is what a size limit cuts."""
    projects = Toolchain(root).projects()
    managers = {p.path: p.manager for p in projects if p.managers and not p.member}
    lines = [
        plain(f"Use {manager} {'in this repository' if path == '.' else f'in {path}'}.")
        for path, manager in managers.items()
    ]
    sections = ["\n".join(lines), prompt_section(root, verify_command(root)), tool_list(root)]
    return "\n\n".join(filter(None, sections))


def start(root: str, event: Event) -> str:
    try:
        remember(root, event)
    except (OSError, ToolError) as error:  # the briefing is still worth giving
        print(f"agent_hook: no snapshot was taken: {plain(str(error))}", file=sys.stderr)
    return briefing(root)


def has_changed(root: str, first: str, checked: str) -> bool:
    """Whether the tree differs from the conversation's start, and from its last verification."""
    if has_snapshot(checked) and not changed_since(root, checked):
        return False
    if has_snapshot(first):
        return changed_since(root, first)
    commit = commit_of(root)
    return bool(commit and state_of(root, commit))


def is_news(report: Report, path: str) -> bool:
    """Whether the agent has yet to hear of these failures and doubts. It is told of each once."""
    found = [(sorted(f.id for f in each.found.new), each.found.doubts) for each in report.outcomes]
    told = read_text(path) if os.path.exists(path) else ""
    write_text(path, text := ascii([found, report.doubts]))
    return text != told


def objection(root: str, event: Event, deadline: float) -> str:
    folder = memory_folder(root, event.conversation)
    first, checked, sent = (os.path.join(folder, name) for name in ("start", "checked", "sent"))
    sent_back = os.path.exists(sent) if event.sent_back is None else event.sent_back
    with suppress(FileNotFoundError):
        os.remove(sent)
    if sent_back or not has_changed(root, first, checked):
        return ""
    report = verify(root, snapshot=first if has_snapshot(first) else None, deadline=deadline)
    store(record_in(checked), of_working_tree(root, "snapshot"))  # no copies
    if not is_news(report, os.path.join(folder, "told")) or report.verdict not in INSTRUCTIONS:
        return ""
    write_text(sent, "")
    details = report.text().removesuffix(report.claim).rstrip()  # last, as a size limit may cut it
    return f"{INSTRUCTIONS[report.verdict]}\n\n{report.claim}\n\n{details}"


def finish(root: str, event: Event, client: Client) -> str:
    """Why the agent must go back; empty if it may stop. It may have wandered from its start."""
    others = (find_root(os.path.dirname(root)), find_root(os.getenv("CLAUDE_PROJECT_DIR") or root))
    starts = (
        (r, os.path.join(memory_folder(r, event.conversation), "start")) for r in (root, *others)
    )
    home = next((os.path.realpath(r) for r, first in starts if has_snapshot(first)), root)
    roots = [root, home] if root.startswith(home + os.sep) else [home]  # as in a worktree inside it
    stop_on_signals()
    end = time.monotonic() + finish_timeout(home, client) * SPARE
    return next(filter(None, (objection(r, event, end - time.monotonic()) for r in roots)), "")
