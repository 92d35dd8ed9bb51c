"""Find the working trees in which the agent worked, and what each held before it."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from typing import NamedTuple

from _tool_doctor.baseline.record import SNAPSHOT, Baseline
from _tool_doctor.baseline.snapshot import Snapshot
from _tool_doctor.discover.toolchain import find_root
from _tool_doctor.hook.clients import Event
from _tool_doctor.hook.history import last_old_commit, was_written_since, worktrees
from _tool_doctor.hook.memory import Memory, Opening
from _tool_doctor.hook.root import client_project, project_root
from _tool_doctor.run.changes import digest, state_of
from _tool_doctor.run.git import branch_of, commit_of, is_ancestor

MAX_TRANSCRIPT = 32 << 20  # bytes that are read, from its end
# What stands before a folder that the agent acted in: cd ../b, "file_path":"/a/b/c.py"
ACTS_IN = r"""(\bcd |-C |(cwd|[Pp]ath|workdir)": ?)["']?[^"\s]*?"""


class Workplace(NamedTuple):
    root: str
    memory: Memory
    opening: Opening | None  # of its repository; None if the hook saw no start there


def workplace(root: str, event: Event) -> Workplace:
    memory = Memory(root, event.conversation)
    return Workplace(root, memory, memory.opening())


def homes_near(here: str, event: Event) -> list[Workplace]:
    """Where the conversation started. The agent may have moved since."""
    around = [here, find_root(os.path.dirname(here)), find_root(client_project(here))]
    roots = map(os.path.realpath, [*map(project_root, event.workspace), *around, *worktrees(here)])
    places = (workplace(root, event) for root in dict.fromkeys(roots))
    return [place for place in places if place.opening]


def workplaces(event: Event) -> list[Workplace]:
    """Where the conversation started comes first.

    A repository elsewhere, into which the agent only wandered, is left out: its gates could be
    anyone's code.
    """
    here = project_root(event.cwd)
    homes = homes_near(here, event)
    others = list(map(project_root, event.workspace))
    if not homes or any(here.startswith(home.root + os.sep) for home in homes):
        others.append(here)
    beside = [each for home in homes for each in siblings(home, here, event)]
    places: dict[str, Workplace] = {}
    for place in [*homes, *beside, *(workplace(root, event) for root in others)]:
        places.setdefault(place.root, place)
    return list(places.values())


def siblings(home: Workplace, here: str, event: Event) -> Iterator[Workplace]:
    """The repository's other worktrees, but for those in which someone else may be working."""
    assert home.opening
    others = [root for root in worktrees(home.root) if root != home.root]
    transcript = transcript_of(event, home.root) if others else None
    for root in others:
        memory = Memory(root, event.conversation)
        is_new = root not in home.opening.worktrees
        if root == here or memory.checked.exists() or was_entered(root, is_new, transcript):
            yield Workplace(root, memory, home.opening)


def was_entered(root: str, is_new: bool, transcript: str | None) -> bool:
    """An old worktree may only have been listed, so more is asked than its name."""
    if transcript is None:
        return is_new
    name = rf"(?<![\w.-]){re.escape(os.path.basename(root))}(?![\w.-])"
    return bool(re.search(name if is_new else ACTS_IN + name, transcript))


def transcript_of(event: Event, home: str) -> str | None:
    """Without JSON's escapes, and without the home's path, which may run through a worktree."""
    try:
        with open(event.transcript, "rb") as file:
            file.seek(max(0, os.path.getsize(event.transcript) - MAX_TRANSCRIPT))
            text = file.read().decode(errors="replace")
    except OSError:
        return None
    return text.replace("\\n", "\n").replace('\\"', '"').replace(home + os.sep, "")


def snapshot_before(place: Workplace) -> Snapshot | None:
    """What to set the tree against. A checkout or a pull moves that, for it is no edit."""
    root, memory, opening = place
    commit = last_old_commit(root, opening) if opening else None
    start = memory.start.baseline() if memory.start.exists() else None
    if start and (not commit or is_same_line(root, commit, start)):
        return memory.start
    if not opening or not commit:
        return None
    uncommitted = start.state if start else {}
    carried = {path: uncommitted[path] for path in state_of(root, commit) if path in uncommitted}
    moved = memory.snapshot(digest(repr((commit, carried))))
    if not moved.exists():
        baseline = Baseline(SNAPSHOT, commit, branch_of(root), opening.time, carried, {}, {}, {})
        moved.keep(baseline, memory.start.files)
    return moved


def is_same_line(root: str, commit: str, start: Baseline) -> bool:
    """Amending, or resetting the branch, leaves an older commit behind HEAD. That is an edit."""
    if commit == start.commit or not start.commit:
        return True
    return branch_of(root) == start.branch and is_ancestor(root, commit, start.commit)


def has_changed(place: Workplace, before: Snapshot | None) -> bool:
    """Whether the tree differs from what it was before the agent, and when it was last verified."""
    root, memory, opening = place
    if memory.checked.exists() and not memory.checked.differs_from(root):
        return False
    if not before or not opening:
        commit = commit_of(root)
        return bool(commit and state_of(root, commit))
    if memory.start.exists():
        return before.differs_from(root)
    # With no copy of what was uncommitted then, only the files' times can tell.
    return was_written_since(root, str(before.baseline().commit), opening.time)
