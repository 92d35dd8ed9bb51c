"""The baseline's record, and the two ways to keep one: saved results, or a snapshot of files."""

from __future__ import annotations

import json
import os
import shutil
import time
from typing import Any, NamedTuple

from _tool_doctor.cli import ToolError, write_text
from _tool_doctor.readers.failures import Failure
from _tool_doctor.readers.result import Result
from _tool_doctor.run.changes import STATE_FOLDER, Mark, State, commit_of, git, state_of
from _tool_doctor.run.configuration import Settings

VERSION = 1
DETACHED = "a detached HEAD"


class Baseline(NamedTuple):
    kind: str  # "saved", "git", "snapshot" or "none"
    commit: str | None
    branch: str | None
    time: float
    state: State  # how its files differ from the commit
    settings: Settings  # fingerprints
    gates: dict[str, str]  # each gate's definition, by key
    results: dict[str, Result]


def branch_of(root: str) -> str | None:
    return git(root, "symbolic-ref", "--quiet", "--short", "HEAD")


def of_working_tree(root: str, kind: str) -> Baseline:
    commit = commit_of(root)
    branch = commit and branch_of(root)
    return Baseline(kind, commit, branch, time.time(), state_of(root, commit), {}, {}, {})


def of_commit(root: str, commit: str | None) -> Baseline:
    made = commit and git(root, "show", "--no-patch", "--no-show-signature", "--format=%ct", commit)
    return Baseline("git" if commit else "none", commit, None, float(made or 0), {}, {}, {}, {})


def saved_path(root: str) -> str:
    folder = os.path.exists(os.path.join(root, ".git")) and git(root, "rev-parse", "--git-dir")
    return os.path.join(root, f"{folder}/tool-doctor" if folder else STATE_FOLDER, "baseline.json")


def store(path: str, baseline: Baseline) -> None:
    if os.path.basename(folder := os.path.dirname(path)) == STATE_FOLDER:
        write_text(os.path.join(folder, ".gitignore"), "*\n")  # for the day of `git init`
    results = {
        key: {**result._asdict(), "failures": [each._asdict() for each in result.failures]}
        for key, result in baseline.results.items()
    }
    write_text(path, json.dumps({"version": VERSION, **baseline._asdict(), "results": results}))


def load(path: str) -> Baseline | None:
    advice = "delete it, or replace it with --save-baseline"
    try:
        with open(path, encoding="utf-8") as file:
            stored = json.load(file)
        if (version := stored.pop("version")) != VERSION:
            raise ToolError(
                f"{path} has version {version}, and this reads version {VERSION}; {advice}"
            )
        return revive(stored)
    except FileNotFoundError:
        return None
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
        raise ToolError(f"{path} is not a baseline that can be read; {advice}") from None


def revive(stored: dict[str, Any]) -> Baseline:
    def result(fields: dict[str, Any]) -> Result:
        failures = [Failure(**{k: str(v) for k, v in f.items()}) for f in fields["failures"]]
        lists = {key: list(map(str, fields[key])) for key in ("passes", "finished", "doubts")}
        numbers = {key: int(fields[key]) for key in ("exit", "passed") if fields[key] is not None}
        checked = {"failures": failures, "skipped": int(fields["skipped"]), **lists, **numbers}
        return Result(**{**fields, **checked})

    return Baseline(
        str(stored["kind"]),
        None if stored["commit"] is None else str(stored["commit"]),
        stored["branch"],
        float(int(stored["time"])),
        {path: Mark(str(text), int(count)) for path, (text, count) in stored["state"].items()},
        {
            tool: {p: str(text) for p, text in files.items()}
            for tool, files in stored["settings"].items()
        },
        dict(stored["gates"]),
        {key: result(fields) for key, fields in stored["results"].items()},
    )


def for_other_work(root: str, saved: Baseline) -> str | None:
    """Why a saved baseline does not describe the start of the work in hand."""
    if not saved.commit:
        return None
    if (branch := branch_of(root)) != saved.branch:
        return f"it is from {saved.branch or DETACHED}, and this is {branch or DETACHED}"
    if git(root, "merge-base", "--is-ancestor", "--end-of-options", saved.commit, "HEAD") is None:
        return f"its commit {saved.commit[:7]} is no longer in this branch's history"
    return None


def record_in(folder: str) -> str:
    return os.path.join(folder, "snapshot.json")


def has_snapshot(folder: str) -> bool:
    return os.path.exists(record_in(folder))


def take_snapshot(root: str, folder: str) -> None:
    """The record is written last, so an interrupted snapshot is no snapshot."""
    baseline = of_working_tree(root, "snapshot")
    record = record_in(folder)
    if os.path.exists(record):
        os.remove(record)
        shutil.rmtree(os.path.join(folder, "files"), ignore_errors=True)
    if baseline.commit:
        overlay(root, os.path.join(folder, "files"), baseline.state)
    store(record, baseline)


def load_snapshot(folder: str) -> Baseline:
    baseline = load(record_in(folder))
    if not baseline:
        raise ToolError(f"no snapshot in {folder}", 3)
    return baseline


def restore_snapshot(folder: str, baseline: Baseline, copy: str) -> None:
    overlay(os.path.join(folder, "files"), copy, baseline.state)


def overlay(source: str, target: str, state: State) -> None:
    """Make the files of a state the same under `target` as under `source`."""
    for path in state:
        if os.path.islink(file := os.path.join(target, path)) or os.path.isfile(file):
            os.remove(file)
    for path in (path for path, mark in state.items() if mark.digest):
        old, new = os.path.join(source, path), os.path.join(target, path)
        if os.path.isdir(new):
            shutil.rmtree(new)
        os.makedirs(os.path.dirname(new), exist_ok=True)
        if os.path.isdir(old) and not os.path.islink(old):
            shutil.copytree(old, new, symlinks=True, ignore=shutil.ignore_patterns(".git"))
        else:
            shutil.copy2(old, new, follow_symlinks=False)
