"""Tell the agent's commits and files from those that were there before it."""

from __future__ import annotations

import os
import re
import time

from _tool_doctor.hook.store import StartState
from _tool_doctor.run.changes import state_of
from _tool_doctor.run.git import commit_named, commit_of, git, git_output

MAX_TIPS = 5000  # they must fit on a command line
MAX_REBASED = 2000  # old commits among which a rebased one is looked for
# In the reflog: "commit (amend): a", "merge b: Merge made by", "pull --rebase (pick): a"
MADE = (
    r"(?m)^(commit|cherry-pick|revert|am)\b|^[^:]*(: Merge made|\((pick|continue|fixup|squash)\))"
)
PICKED = r"(?m)^[^:]*\(pick\):"


def describe_start(root: str) -> StartState:
    """Return the time now, and the repository's newest commits and its worktrees."""
    began = time.time()
    if not (head := commit_of(root)):
        return StartState(began, [], [])
    newest = git_output(root, "rev-list", "--all", "--no-walk").split()[:MAX_TIPS]
    return StartState(began, [head, *newest], worktrees(root))


def worktrees(root: str) -> list[str]:
    """Return the real path of each of a repository's worktrees that exists."""
    lines = (git(root, "worktree", "list", "--porcelain") or "").split("\n")
    paths = [line.removeprefix("worktree ") for line in lines if line.startswith("worktree ")]
    return [os.path.realpath(path) for path in paths if os.path.exists(os.path.join(path, ".git"))]


def reflog_by_commit(root: str) -> dict[str, str]:
    """Return each commit that HEAD has been at, with the reflog's lines on how it got there."""
    steps: dict[str, str] = {}
    for line in (git(root, "reflog", "show", "--format=%H %gs", "HEAD") or "").splitlines():
        commit, _, how = line.partition(" ")
        steps[commit] = steps.get(commit, "") + how + "\n"
    return steps


def log(root: str, *revisions: str) -> list[tuple[str, str]]:
    """Return each commit in these revisions, with its author's time and its subject.

    A rebase keeps those two, so they identify a commit after one.
    """
    options = ("--first-parent", "--ignore-missing", "--no-show-signature", "--format=%H %at %s")
    lines = git_output(root, "log", *options, *revisions, "--").splitlines()
    return [(commit, sign) for commit, _, sign in (line.partition(" ") for line in lines)]


def last_old_commit(root: str, start_state: StartState) -> str | None:
    """Return the commit under the agent's own commits, which is HEAD if it made none, or else None.

    Commits that it only fetched or rebased are not its own.
    """
    if not start_state.tips or not (head := commit_of(root)):
        return None
    since = ("HEAD", "--not", *start_state.tips)
    new = log(root, *since)
    if not new:
        return head
    steps, unpushed = reflog_by_commit(root), dict(log(root, *since, "--remotes"))
    old_signs = {sign for _, sign in log(root, f"--max-count={MAX_REBASED}", *start_state.tips)}

    def is_own(commit: str, sign: str) -> bool:
        ways = steps.get(commit, "")
        if sign in old_signs and re.search(PICKED, ways):
            return False
        return commit in unpushed or not steps or bool(re.search(MADE, ways))

    own = max((number for number, each in enumerate(new, 1) if is_own(*each)), default=0)
    return commit_named(root, f"HEAD~{own}")


def branches_left(root: str, start_state: StartState) -> dict[str, str]:
    """Return the tip of each branch that was committed to here, and then left unmerged.

    A branch that is still checked out somewhere does not count.
    """
    form = "--format=%(objectname) %(refname:short) %(worktreepath)"
    rows = (git(root, "for-each-ref", "--no-merged=HEAD", form, "refs/heads") or "").splitlines()
    idle = [fields for fields in map(str.split, rows) if len(fields) == 2]  # with no worktree
    moved = {name: tip for tip, name in idle if tip not in start_state.tips}
    steps = reflog_by_commit(root) if moved and start_state.tips else {}
    return {name: tip for name, tip in moved.items() if re.search(MADE, steps.get(tip, ""))}


def was_written_since(root: str, commit: str, moment: float) -> bool:
    """Return whether any file that differs from a commit was written or deleted since a moment."""
    return any(written_at(os.path.join(root, path)) >= moment for path in state_of(root, commit))


def written_at(path: str) -> float:
    """Return when a file last changed, or if it is gone, when the nearest folder above it did."""
    while not os.path.lexists(path):
        path = os.path.dirname(path)
    return os.lstat(path).st_ctime
