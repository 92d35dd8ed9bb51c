"""Tell the agent's commits and files from those that were there before it."""

from __future__ import annotations

import os
import re
import time

from _tool_doctor.hook.memory import Opening
from _tool_doctor.run.changes import state_of
from _tool_doctor.run.git import commit_named, commit_of, git, git_output

MAX_TIPS = 5000  # they must fit on a command line
MAX_REBASED = 2000  # old commits among which a rebased one is looked for
# In the reflog: "commit (amend): a", "merge b: Merge made by", "pull --rebase (pick): a"
MADE = (
    r"(?m)^(commit|cherry-pick|revert|am)\b|^[^:]*(: Merge made|\((pick|continue|fixup|squash)\))"
)
PICKED = r"(?m)^[^:]*\(pick\):"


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


def steps_of_head(root: str) -> dict[str, str]:
    """Each commit that HEAD has stood at, with a line for each way in which it got there."""
    steps: dict[str, str] = {}
    for line in (git(root, "reflog", "show", "--format=%H %gs", "HEAD") or "").splitlines():
        commit, _, how = line.partition(" ")
        steps[commit] = steps.get(commit, "") + how + "\n"
    return steps


def log(root: str, *revisions: str) -> list[tuple[str, str]]:
    """Each commit, with what a rebase keeps of it."""
    options = ("--first-parent", "--ignore-missing", "--no-show-signature", "--format=%H %at %s")
    lines = git_output(root, "log", *options, *revisions, "--").splitlines()
    return [(commit, sign) for commit, _, sign in (line.partition(" ") for line in lines)]


def last_old_commit(root: str, opening: Opening) -> str | None:
    """The commit under the agent's own. Those that it only fetched or rebased are not its own."""
    if not opening.tips or not (head := commit_of(root)):
        return None
    since = ("HEAD", "--not", *opening.tips)
    new = log(root, *since)
    if not new:
        return head
    steps, unpushed = steps_of_head(root), dict(log(root, *since, "--remotes"))
    old_signs = {sign for _, sign in log(root, f"--max-count={MAX_REBASED}", *opening.tips)}

    def is_own(commit: str, sign: str) -> bool:
        ways = steps.get(commit, "")
        if sign in old_signs and re.search(PICKED, ways):
            return False
        return commit in unpushed or not steps or bool(re.search(MADE, ways))

    own = max((number for number, each in enumerate(new, 1) if is_own(*each)), default=0)
    return commit_named(root, f"HEAD~{own}")


def branches_left(root: str, opening: Opening) -> dict[str, str]:
    """The branches that were committed to here and are checked out nowhere, with their tips."""
    form = "--format=%(objectname) %(refname:short) %(worktreepath)"
    rows = (git(root, "for-each-ref", "--no-merged=HEAD", form, "refs/heads") or "").splitlines()
    idle = [fields for fields in map(str.split, rows) if len(fields) == 2]  # with no worktree
    moved = {name: tip for tip, name in idle if tip not in opening.tips}
    steps = steps_of_head(root) if moved and opening.tips else {}
    return {name: tip for name, tip in moved.items() if re.search(MADE, steps.get(tip, ""))}


def was_written_since(root: str, commit: str, moment: float) -> bool:
    """Whether any file that differs from a commit has been written, or deleted, since a moment."""
    return any(written_at(os.path.join(root, path)) >= moment for path in state_of(root, commit))


def written_at(path: str) -> float:
    while not os.path.lexists(path):
        path = os.path.dirname(path)
    return os.lstat(path).st_ctime
