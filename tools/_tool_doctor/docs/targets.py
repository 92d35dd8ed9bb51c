"""Whether a package script or a task runner's target that a doc names exists."""

from __future__ import annotations

import json
import os
import posixpath
import re
from collections.abc import Iterator

from _tool_doctor.discover.toolchain import Toolchain
from _tool_doctor.discover.tree import table
from _tool_doctor.docs.doc import Doc
from _tool_doctor.docs.examples import Example
from _tool_doctor.docs.files import Files
from _tool_doctor.guard.attempt import Attempt, locate
from _tool_doctor.guard.mistakes import SCRIPT_LIKE, cannot_be_judged, missing, only_asks
from _tool_doctor.guard.side_effects import may_add_commands
from _tool_doctor.shell.meaning import Meaning

MANIFESTS = {
    "package": ("package.json",),
    "deno": ("deno.json", "deno.jsonc"),
    "make": ("Makefile", "makefile", "GNUmakefile"),
    "just": ("justfile", "Justfile", ".justfile"),
    "task": ("Taskfile.yml", "Taskfile.yaml"),
}
WRITE_MAKEFILES = ("CMakeLists.txt", "configure", "configure.ac", "Makefile.PL", "config.m4")

# TARGET, my-task, and the English of "make sure"
STAND_IN = (
    r"[A-Z_]+$|(my|your|some)\b|(foo|bar|name|script|target|command|sure|the|it|an?)(.name)?$"
)
DECLARES = r'(^@?|"){}"? *:'  # for git: "lint": or lint:


def target_problem(
    said: Meaning, example: Example, doc: Doc, files: Files, toolchain: Toolchain
) -> str | None:
    """What is missing wherever the doc may mean: empty for nothing, and None if it is not known."""
    if example.call.cwd is None or any(re.match(STAND_IN, name) for name in said.scripts):
        return None
    misses = []
    for folder in folders_meant(said, example, doc, files):
        cwd = os.path.normpath(os.path.join(files.root, folder))
        if attempt := locate(example.call._replace(cwd=cwd), toolchain):
            if cannot_be_judged(attempt) or only_asks(attempt):
                return None
            if not (problem := missing(attempt)):
                return "" if is_declared(attempt) else None
            misses.append((attempt, problem))
    if not misses or may_add_commands(example.earlier):
        return None
    if not is_meant_for_here(said, example, doc, files):
        return None
    attempt, problem = misses[0]
    renamed = new_name(attempt, files)
    return f"There is no script `{said.scripts[0]}`. It is now `{renamed}`." if renamed else problem


def new_name(attempt: Attempt, files: Files) -> str | None:
    """The package script that now has the text which a missing one had."""
    name, home = attempt.said.scripts[0], attempt.home
    manifest = posixpath.normpath(f"{home.path}/package.json")
    try:
        old = table(json.loads(files.last_holding(manifest, DECLARES.format(name))), "scripts")
    except ValueError:
        return None
    added = {body: new for new, body in home.scripts.get("package", {}).items() if new not in old}
    return added.get(str(old.get(name)))


def folders_meant(said: Meaning, example: Example, doc: Doc, files: Files) -> Iterator[str]:
    """Prose may have sent the reader to any project below the doc."""
    cwd = example.call.cwd or "."
    yield from (f"{folder}/{cwd}" for folder in (doc.home, *doc.folders))
    if not example.moved_here and (cwd == "." or os.path.isdir(f"{files.root}/{doc.home}/{cwd}")):
        yield from doc.folders
        for manifest in manifests(said, files):
            if doc.home == "." or manifest.startswith(f"{doc.home}/"):
                yield posixpath.dirname(manifest)


def manifests(said: Meaning, files: Files) -> list[str]:
    return [path for name in MANIFESTS[said.launcher] for path in files.present_as(name)]


def is_declared(attempt: Attempt) -> bool:
    launcher, names = attempt.said.launcher, set(attempt.said.scripts)
    return any(names <= project.scripts.get(launcher, {}).keys() for project in attempt.projects)


def is_meant_for_here(said: Meaning, example: Example, doc: Doc, files: Files) -> bool:
    """Where a doc may speak of another project, only a name that was once here is missed."""
    way = posixpath.join(example.call.cwd or ".", said.folder)
    folders = {posixpath.normpath(posixpath.join(folder, way)) for folder in doc.folders}
    every = manifests(said, files)
    own = [path for path in every if (posixpath.dirname(path) or ".") in folders]
    if not doc.is_about_here or example.is_hedged:
        patterns = [DECLARES.format(name) for name in said.scripts]
        return any(files.last_holding(path, pattern) for path in own for pattern in patterns)
    if said.launcher == "make" and not every:
        is_generated = any(map(files.present_as, WRITE_MAKEFILES))
        return not is_generated and bool(re.match(SCRIPT_LIKE, said.scripts[0]))
    return bool(own)
