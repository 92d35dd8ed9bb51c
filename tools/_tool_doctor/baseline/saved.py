"""The baseline that --save-baseline keeps: where it is, and whether it still applies."""

from __future__ import annotations

import glob
import os
import shutil

from _tool_doctor.baseline.record import SAVED, Baseline
from _tool_doctor.baseline.snapshot import overlay, too_large
from _tool_doctor.baseline.storage import load, store
from _tool_doctor.cli import write_text
from _tool_doctor.run.changes import digest
from _tool_doctor.run.git import branch_of, git, is_ancestor, is_repository

OWN_FOLDER = ".tool-doctor"  # holds it where there is no .git to hold it
DETACHED = "a detached HEAD"


def saved_path(root: str) -> str:
    """Return the path of the saved baseline: in the git folder, or with no git in .tool-doctor."""
    git_folder = git(root, "rev-parse", "--git-dir") if is_repository(root) else None
    folder = f"{git_folder}/tool-doctor" if git_folder else OWN_FOLDER
    return os.path.join(root, folder, "baseline.json")


def saved_files(root: str, baseline: Baseline) -> str:
    """Return the folder for the files that were uncommitted when a baseline was saved."""
    return f"{os.path.dirname(saved_path(root))}/files-{digest(repr(baseline.state))}"


def load_saved(root: str) -> Baseline | None:
    """Return the saved baseline, or None if there is none. Raise ToolError if it is damaged."""
    saved = load(saved_path(root))
    return saved._replace(kind=SAVED) if saved else None


def store_saved(root: str, baseline: Baseline) -> None:
    """Save a baseline in place of the last, with copies of its uncommitted files if they fit."""
    path = saved_path(root)
    folder = os.path.dirname(path)
    if os.path.basename(folder) == OWN_FOLDER:
        write_text(os.path.join(folder, ".gitignore"), "*\n")  # for the day of `git init`
    for earlier in glob.glob(f"{glob.escape(folder)}/files-*"):
        shutil.rmtree(earlier)
    if baseline.commit and baseline.state and not too_large(root, baseline.state):
        os.makedirs(files := saved_files(root, baseline))
        overlay(root, files, baseline.state)
    store(path, baseline)


def why_unfit(root: str, saved: Baseline) -> str:
    """Return why a saved baseline does not apply, as on another branch, or "" if it does."""
    if not saved.commit:
        return ""
    branch = branch_of(root)
    if branch != saved.branch:
        return f"it is from {saved.branch or DETACHED}, and this is {branch or DETACHED}"
    if not is_ancestor(root, saved.commit, "HEAD"):
        return f"its commit {saved.short_commit} is no longer in this branch's history"
    return ""
