"""Ask git about a repository. Nothing here changes its files, index or refs."""

from __future__ import annotations

import os
import subprocess

from _tool_doctor.cli import ToolError

# Set when git runs us as a hook. They would point a copy's commands at the original.
GIT_LOCATIONS = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_PREFIX")
USUAL_DEFAULTS = ("main", "master", "trunk", "develop")  # where no remote names its default branch
BARE_DIFF = ("-U0", "--no-color", "--no-ext-diff", "--no-textconv", "--no-renames")


def outside_git() -> dict[str, str]:
    """Return our environment without the variables that git sets for a hook, such as GIT_DIR."""
    return {name: value for name, value in os.environ.items() if name not in GIT_LOCATIONS}


class GitError(ToolError):
    """Git could not answer. The message gives its reason."""


def run_git(root: str, *args: str) -> subprocess.CompletedProcess[bytes]:
    """Run git in `root` and return the finished process. If git is absent, its exit code is 127."""
    argv = ["git", "--no-optional-locks", "--literal-pathspecs", *args]
    try:
        return subprocess.run(argv, cwd=root, env=outside_git(), input=b"", capture_output=True)
    except FileNotFoundError:
        return subprocess.CompletedProcess(argv, 127, b"", b"it is not installed")


def git(root: str, *args: str) -> str | None:
    """Return what a git command prints, without its last newline, or None if it fails."""
    try:
        return git_output(root, *args)
    except GitError:
        return None


def git_output(root: str, *args: str) -> str:
    """Return what a git command prints, without its last newline. Raise GitError if it fails."""
    done = run_git(root, *args)
    if done.returncode:
        raise failure_of(done, root)
    return os.fsdecode(done.stdout).removesuffix("\n")


def failure_of(done: subprocess.CompletedProcess[bytes], root: str) -> GitError:
    """Return the GitError for a git command that failed, with the first line of its message."""
    said = os.fsdecode(done.stderr).strip().partition("\n")[0] or f"exit {done.returncode}"
    return GitError(f"git cannot read {root}: {said}")


def git_paths(root: str, command: str, *args: str) -> list[str]:
    """Run a git command with -z and return the entries that it prints.

    Raise GitError if it fails.
    """
    return git_output(root, command, "-z", *args).split("\0")[:-1]


def is_repository(root: str) -> bool:
    """Return whether a folder has a .git that is a file, or a folder that is not empty."""
    path = os.path.join(root, ".git")
    return bool(os.listdir(path)) if os.path.isdir(path) else os.path.exists(path)


def commit_of(root: str) -> str | None:
    """Return HEAD's commit, or None with no repository or no commit. Raise GitError if damaged."""
    if not is_repository(root):
        return None
    if commit := commit_named(root, "HEAD"):
        return commit
    branch = git_output(root, "symbolic-ref", "HEAD")
    if git(root, "rev-parse", "--verify", "--quiet", branch):
        raise GitError(f"git cannot read {root}: the commit of {branch} is missing or damaged")
    return None


def commit_named(root: str, ref: str) -> str | None:
    """Return the commit that a ref names, or None if there is none. Raise GitError if git fails."""
    if not is_repository(root) or ref.startswith("-"):
        return None
    done = run_git(root, "rev-parse", "--verify", "--quiet", f"{ref}^{{commit}}")
    if done.returncode not in (0, 1):
        raise failure_of(done, root)
    return done.stdout.decode().strip() or None


def branch_of(root: str) -> str | None:
    """Return the name of the current branch, or None if HEAD is detached."""
    return git(root, "symbolic-ref", "--quiet", "--short", "HEAD")


def is_ancestor(root: str, commit: str, of: str) -> bool:
    """Return whether `commit` is in the history of `of`, or is the same."""
    return git(root, "merge-base", "--is-ancestor", "--end-of-options", commit, of) is not None


def fork_point(root: str) -> str | None:
    """Return the commit where HEAD left the default branch, or None if there is no such branch.

    On the default branch itself, it is where HEAD left origin's copy of it.
    """
    named = git(root, "symbolic-ref", "--quiet", "--short", "refs/remotes/origin/HEAD")
    for name in [named.removeprefix("origin/")] if named else USUAL_DEFAULTS:
        refs = [f"refs/remotes/origin/{name}"]
        refs += [f"refs/heads/{name}"] if name != branch_of(root) else []
        if tips := (git(root, "for-each-ref", "--format=%(objectname)", *refs) or "").split():
            return git(root, "merge-base", "HEAD", *tips)
        if name == branch_of(root):
            break
    return None
