"""Ask git about a repository. Nothing here writes to it."""

from __future__ import annotations

import os
import subprocess

from _tool_doctor.cli import ToolError

# Set when git runs us as a hook. They would point a copy's commands at the original.
GIT_LOCATIONS = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_PREFIX")


def outside_git() -> dict[str, str]:
    """Our environment, as it would be had git not started us."""
    return {name: value for name, value in os.environ.items() if name not in GIT_LOCATIONS}


def git(root: str, *args: str) -> str | None:
    """What a git command prints, or None if it fails."""
    argv = ["git", "--no-optional-locks", "--literal-pathspecs", *args]
    try:
        done = subprocess.run(argv, cwd=root, env=outside_git(), input=b"", capture_output=True)
    except FileNotFoundError:
        return None
    return None if done.returncode else os.fsdecode(done.stdout).removesuffix("\n")


def git_paths(root: str, command: str, *args: str) -> list[str]:
    listed = git(root, command, "-z", *args)
    if listed is None:
        raise ToolError(f"git {command} failed in {root}; run it there to see why")
    return listed.split("\0")[:-1]


def is_repository(root: str) -> bool:
    return os.path.exists(os.path.join(root, ".git"))


def commit_of(root: str, ref: str = "HEAD") -> str | None:
    if not is_repository(root) or ref.startswith("-"):
        return None
    return git(root, "rev-parse", "--verify", "--quiet", f"{ref}^{{commit}}")


def branch_of(root: str) -> str | None:
    return git(root, "symbolic-ref", "--quiet", "--short", "HEAD")
