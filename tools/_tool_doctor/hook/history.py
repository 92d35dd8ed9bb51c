"""Tell the agent's commits and files from those that were there before it."""

from __future__ import annotations

import os
import time

from _tool_doctor.hook.memory import Opening
from _tool_doctor.run.changes import state_of
from _tool_doctor.run.git import commit_named, commit_of, git, git_output

MAX_TIPS = 5000  # they must fit on a command line


def opening_of(root: str) -> Opening:
    began = time.time()
    if not (head := commit_of(root)):
        return Opening(began, [], [])
    newest = git_output(root, "rev-list", "--all", "--no-walk").split()[:MAX_TIPS]
    return Opening(began, [head, *newest], worktrees(root))


def worktrees(root: str) -> list[str]:
    lines = (git(root, "worktree", "list", "--porcelain") or "").split("\n")
    paths = [line.removeprefix("worktree ") for line in lines if line.startswith("worktree ")]
    return [os.path.realpath(path) for path in paths if os.path.exists(os.path.join(path, ".git"))]


def last_old_commit(root: str, opening: Opening) -> str | None:
    """Where HEAD's line leaves what was there at the opening, or was pushed by then."""
    if not opening.tips or not commit_of(root):
        return None
    since = ("rev-list", "--first-parent", "--timestamp", "--ignore-missing", "HEAD", "--not")
    unpushed = set(git_output(root, *since, *opening.tips, "--remotes").splitlines())
    own = 0
    for line in git_output(root, *since, *opening.tips).splitlines():  # "1767225600 1a2b3c4"
        if line not in unpushed and int(line.split()[0]) < int(opening.time):
            break
        own += 1
    return commit_named(root, f"HEAD~{own}")


def is_ancestor(root: str, commit: str, of: str) -> bool:
    return git(root, "merge-base", "--is-ancestor", commit, of) is not None


def was_written_since(root: str, commit: str, moment: float) -> bool:
    """Whether any file that differs from a commit has been written, or deleted, since a moment."""
    return any(written_at(os.path.join(root, path)) >= moment for path in state_of(root, commit))


def written_at(path: str) -> float:
    while not os.path.lexists(path):
        path = os.path.dirname(path)
    return os.lstat(path).st_ctime
