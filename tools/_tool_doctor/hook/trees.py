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
from _tool_doctor.hook.root import client_project, project_root
from _tool_doctor.hook.store import ConversationStore, StartState
from _tool_doctor.run.changes import digest, state_of
from _tool_doctor.run.git import branch_of, commit_of, is_ancestor

MAX_TRANSCRIPT = 32 << 20  # bytes that are read, from its end
# What stands before a folder that the agent acted in: cd ../b, "file_path":"/a/b/c.py"
ACTS_IN = r"""(\bcd |-C |(cwd|[Pp]ath|workdir)": ?)["']?[^"\s]*?"""


class AgentTree(NamedTuple):
    """A working tree in which the agent may have worked, and what is stored of it."""

    root: str
    store: ConversationStore
    start_state: StartState | None  # of its repository; None if the hook saw no start there


def load_tree(root: str, event: Event) -> AgentTree:
    """Return the AgentTree for a folder, with what this conversation has stored of it."""
    store = ConversationStore(root, event.conversation)
    return AgentTree(root, store, store.start_state())


def homes_near(here: str, event: Event) -> list[AgentTree]:
    """Return the trees in which this conversation started, among those in and around `here`."""
    around = [here, find_root(os.path.dirname(here)), find_root(client_project(here))]
    roots = map(os.path.realpath, [*map(project_root, event.workspace), *around, *worktrees(here)])
    places = (load_tree(root, event) for root in dict.fromkeys(roots))
    return [place for place in places if place.start_state]


def find_trees(event: Event) -> list[AgentTree]:
    """Return the working trees to verify at a finish. The conversation's first tree comes first.

    A repository elsewhere, into which the agent only wandered, is left out: its gates could be
    anyone's code.
    """
    here = project_root(event.cwd)
    homes = homes_near(here, event)
    others = list(map(project_root, event.workspace))
    if not homes or any(here.startswith(home.root + os.sep) for home in homes):
        others.append(here)
    beside = [each for home in homes for each in other_worktrees(home, here, event)]
    places: dict[str, AgentTree] = {}
    for place in [*homes, *beside, *(load_tree(root, event) for root in others)]:
        places.setdefault(place.root, place)
    return list(places.values())


def other_worktrees(home: AgentTree, here: str, event: Event) -> Iterator[AgentTree]:
    """Yield the repository's other worktrees that the agent is in, has entered, or had verified."""
    assert home.start_state
    others = [root for root in worktrees(home.root) if root != home.root]
    transcript = transcript_of(event, home.root) if others else None
    for root in others:
        store = ConversationStore(root, event.conversation)
        is_new = root not in home.start_state.worktrees
        if root == here or store.checked.exists() or was_entered(root, is_new, transcript):
            yield AgentTree(root, store, home.start_state)


def was_entered(root: str, is_new: bool, transcript: str | None) -> bool:
    """Return whether the agent entered a worktree. With no transcript, any new one counts.

    For a new one its name is enough. An old one may only have been listed, so the agent must act in
    it.
    """
    if transcript is None:
        return is_new
    name = rf"(?<![\w.-]){re.escape(os.path.basename(root))}(?![\w.-])"
    return bool(re.search(name if is_new else ACTS_IN + name, transcript))


def transcript_of(event: Event, home: str) -> str | None:
    """Return the end of a transcript as plain text, or None if there is no transcript.

    The path `home` is taken out of it.
    """
    try:
        with open(event.transcript, "rb") as file:
            file.seek(max(0, os.path.getsize(event.transcript) - MAX_TRANSCRIPT))
            text = file.read().decode(errors="replace")
    except OSError:
        return None
    return text.replace("\\n", "\n").replace('\\"', '"').replace(home + os.sep, "")


def snapshot_before(place: AgentTree) -> Snapshot | None:
    """Return the snapshot to compare a tree with, or None if the hook saw no start.

    It is the one from the start. After a checkout or a pull, which is no edit, a new one is made at
    that commit.
    """
    root, store, start_state = place
    commit = last_old_commit(root, start_state) if start_state else None
    start = store.start.baseline() if store.start.exists() else None
    if start and (not commit or is_same_line(root, commit, start)):
        return store.start
    if not start_state or not commit:
        return None
    uncommitted = start.state if start else {}
    carried = {path: uncommitted[path] for path in state_of(root, commit) if path in uncommitted}
    moved = store.snapshot(digest(repr((commit, carried))))
    if not moved.exists():
        baseline = Baseline(
            SNAPSHOT, commit, branch_of(root), start_state.time, carried, {}, {}, {}
        )
        moved.keep(baseline, store.start.files)
    return moved


def is_same_line(root: str, commit: str, start: Baseline) -> bool:
    """Return whether a commit is the start's, or an older one on its branch, as after an amend."""
    if commit == start.commit or not start.commit:
        return True
    return branch_of(root) == start.branch and is_ancestor(root, commit, start.commit)


def has_changed(place: AgentTree, before: Snapshot | None) -> bool:
    """Return whether a tree differs both from the snapshot and from when it was last verified."""
    root, store, start_state = place
    if store.checked.exists() and not store.checked.differs_from(root):
        return False
    if not before or not start_state:
        commit = commit_of(root)
        return bool(commit and state_of(root, commit))
    if store.start.exists():
        return before.differs_from(root)
    # With no copy of what was uncommitted then, only the files' times can tell.
    return was_written_since(root, str(before.baseline().commit), start_state.time)
