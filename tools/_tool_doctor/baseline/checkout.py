"""Make a separate copy of a commit, as the repository itself would check it out."""

from __future__ import annotations

import os
import re
import shutil
from contextlib import suppress

from _tool_doctor.cli import write_text
from _tool_doctor.run.execute import Executor
from _tool_doctor.run.git import git_output, git_paths, is_repository, outside_git
from _tool_doctor.run.process import run_process

# The copy's index must stand alone, and no hook of the user's may take it for theirs.
PLAIN_GIT = f"""core.hooksPath={os.devnull} core.splitIndex=false core.fsmonitor=false
    core.untrackedCache=false index.sparse=false submodule.recurse=false
    init.defaultRefFormat=files"""

SUBMODULE = r"160000 (?P<commit>\w+) \d\t(?P<path>.*)"  # "160000 1a2b3c4 0\tinner", in the index


class CopyError(Exception):
    """The baseline could not be set up. The message says why."""


def run_copy_command(argv: list[str], cwd: str, executor: Executor, **variables: str) -> str:
    """Run a command that helps to make a copy, and return its output. Raise CopyError if it fails.

    It has no timeout of its own, only the deadline for everything.
    """
    ended = run_process(argv, cwd, outside_git() | variables, executor.seconds_left())
    if ended.exit != 0:
        raise CopyError(ended.output.strip().split("\n")[-1] or "the time ran out")
    return ended.output


def check_out(source: str, commit: str, copy: str, executor: Executor) -> None:
    """Make `copy` a repository with the files of a commit and its submodules, or raise CopyError.

    The source's own git writes the files, with its sparse patterns, filters and remotes. `git
    clone` would lose those, `git worktree` would write into .git and run hooks, and `git archive`
    would drop files.
    """
    git = ["git", *(word for setting in PLAIN_GIT.split() for word in ("-c", setting))]
    hashes = git_output(source, "rev-parse", "--show-object-format")
    run_copy_command(
        [*git, "init", "--quiet", "--template=", f"--object-format={hashes}", copy], "/", executor
    )
    lend_history(source, commit, os.path.join(copy, ".git"))

    in_copy = {"GIT_WORK_TREE": copy, "GIT_INDEX_FILE": os.path.join(copy, ".git/index")}
    run_copy_command([*git, "read-tree", "--reset", "-u", commit], source, executor, **in_copy)
    compare = ["diff-index", "--name-only", "--diff-filter=ADT", commit, "--"]
    if absent := run_copy_command([*git, *compare], source, executor, **in_copy):
        raise CopyError(f"it lacks {absent.splitlines()[0]}")
    for inner_commit, path in submodules(copy):
        if is_repository(inner := os.path.join(source, path)):
            check_out(inner, inner_commit, os.path.join(copy, path), executor)


def lend_history(source: str, commit: str, git_folder: str) -> None:
    """Give a new .git folder the source's refs, its excludes and a link to its objects.

    HEAD is set to `commit`. Gates may ask git for a version from its tags, or for what it ignores.
    """

    def path_of(name: str) -> str:
        return os.path.join(source, git_output(source, "rev-parse", "--git-path", name))

    refs = git_output(source, "for-each-ref", "--format=%(objectname) %(refname)")
    files = {"HEAD": commit, "packed-refs": refs, "objects/info/alternates": path_of("objects")}
    for name, text in files.items():
        if text:
            write_text(os.path.join(git_folder, name), f"{text}\n")
    os.makedirs(os.path.join(git_folder, "info"), exist_ok=True)
    for name in ("shallow", "info/exclude"):
        with suppress(FileNotFoundError):
            shutil.copy(path_of(name), os.path.join(git_folder, name))


def submodules(copy: str) -> list[tuple[str, str]]:
    """Return the commit and the path of each submodule in a repository's index."""
    if not os.path.exists(os.path.join(copy, ".gitmodules")):
        return []
    links = (re.fullmatch(SUBMODULE, entry) for entry in git_paths(copy, "ls-files", "--stage"))
    return [(link["commit"], link["path"]) for link in links if link]
