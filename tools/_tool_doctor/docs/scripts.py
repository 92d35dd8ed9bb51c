"""Find the script that a doc means. Docs spell its path from many places, or from none."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from _tool_doctor.docs.doc import SKILL, Doc
from _tool_doctor.docs.examples import Example
from _tool_doctor.docs.files import Files
from _tool_doctor.paths import INSTALLED
from _tool_doctor.shell.launch import SCRIPT_SUFFIX, Launch
from _tool_doctor.shell.split import UNKNOWN

MIN_SHARED = 3  # names that a path from elsewhere must share with one here: pdf/scripts/fill.py

UNKNOWN_START = r"^.*[\0*][^/]*/|^(\.\./)+"  # $SKILL/, ../
DISTINCTIVE = r".*[-_][^/]*"  # fetch_logs.py, which two projects are unlikely to share
# my_script.py, foo.sh
STAND_IN = r"(?i)(^|[/_-])(my|your|foo|bar|example|some|new|name|script|file|x+|test_\w+)[_.-]"
BUILT = r"(^|/)(dist|build|out|target|bin|tmp)/"  # dist/cli.js
ONLY_RUN = r"\.(sh|bash|py)$|\b(scripts?|bin)/"  # ./build.sh, unlike JavaScript's ./api
ADDS_A_SUFFIX = r"\b(node|bun|tsx|ts-node) "  # `node build` finds build.js, which build.ts makes
JAVASCRIPT = r"\.[cm]?[jt]s$"  # the suffix of build.mjs or build.ts
# Where a doc has its reader make a file: cat > NAME, cp a NAME, Save this as `NAME`
WRITES = r"""(?imx) (?:\s>|\btee|\btouch|\s-o) \ *"?([^\s"`;]+)
    | ^\s*(?:cp|mv|ln|curl|wget)(?:\ .*)?\ "?([^\s"]+)"?$
    | \b(?:create|write|save) (?:\ (?:an?|the|new|file|script|it|this|called|named|as|to|at))*
        \ `([^\s`]+)`"""


class Found(NamedTuple):
    """The script that a doc means, or what is wrong with its path.

    If both are "", nothing is known.
    """

    file: str = ""  # the script, if it is there
    problem: str = ""


class PathInDoc(NamedTuple):
    """A script's path as a doc gives it, without any start that is unknown."""

    tail: str  # the part of a path that is known; one in ~ or / stays whole
    is_loose: bool  # whether anything may come before that


def find_script(launch: Launch, example: Example, doc: Doc, files: Files) -> Found:
    """Return the file a call in a doc means or a message if that is surely gone or misspelt."""
    named_paths = list(paths_meant(launch, example))
    near = []  # filled as it goes, since the later places cost a call of git
    for path in (path for each in named_paths for path in places(each.tail, doc, files)):
        if files.has(path):
            return Found(path)
        near.append(path)
    if not named_paths or is_installed(launch) or any(map(files.exists, near)):
        return Found()
    below = [path for each in named_paths for path in doc.own(files.present_as(each.tail))]
    if below and (doc.skill or named_paths[0].is_loose):
        return Found(below[0] if len(below) == 1 else "")
    return explain_missing(named_paths[0], near, launch, example, doc, files)


def explain_missing(
    named: PathInDoc, near: list[str], launch: Launch, example: Example, doc: Doc, files: Files
) -> Found:
    """Return what is known of a script that is at none of the places `near` the doc.

    It may have been deleted or renamed, lie somewhere else, or never have been there.
    """
    if lost := lost_file(named, near, doc, files):
        return explain_deleted(lost, named, doc, files)
    if elsewhere := files.present_as(named.tail):
        return Found(elsewhere[0] if is_one_of_a_kind(elsewhere[0], files) else "")
    if launch.is_module or may_be_an_import(launch, example):
        return Found()
    return explain_absent(named, near, example, doc, files)


def is_one_of_a_kind(path: str, files: Files) -> bool:
    """Return whether a file has a distinctive name, with a - or _, that no other file has."""
    name = posixpath.basename(path)
    return bool(re.fullmatch(DISTINCTIVE, name)) and files.present_as(name) == [path]


def may_be_an_import(launch: Launch, example: Example) -> bool:
    """Return whether a path stands alone in prose, and so may name a JavaScript module."""
    is_alone = not (launch.is_interpreted or launch.args or example.code.block)
    return is_alone and not re.search(ONLY_RUN, launch.target)


def is_installed(launch: Launch) -> bool:
    """Return whether a launch runs an installed package, as `python -m build` does."""
    if launch.is_module:
        return "." not in launch.target
    return bool(re.search(INSTALLED, launch.target))


def paths_meant(launch: Launch, example: Example) -> Iterator[PathInDoc]:
    """Yield the paths that a call may mean: from its block's last `cd`, and from the start."""
    cwd = example.call.cwd or UNKNOWN
    for folder in dict.fromkeys([cwd] if example.moved_here else [cwd, "."]):
        for path in launch.paths:
            full = path if path.startswith("~") else posixpath.join(folder, launch.folder, path)
            full = posixpath.normpath(full.replace(f"{UNKNOWN}/..", UNKNOWN))
            tail = re.sub(UNKNOWN_START, "", full)
            if UNKNOWN not in tail:
                yield PathInDoc(tail, is_loose=tail != full or "/" not in path)


def places(tail: str, doc: Doc, files: Files) -> Iterator[str]:
    """Yield the paths in the repository that a doc's path may lead to, the likeliest first.

    It may start from the doc, its skill or a folder above, or be that of a skill once installed.
    """
    parts = tail.split("/")
    is_relative = parts[0] not in ("", "~")
    if is_relative:
        folders = dict.fromkeys([doc.home, *doc.folders])
        yield from (posixpath.normpath(f"{folder}/{tail}") for folder in folders)
    for index, name in enumerate(parts[:-1]):
        rest = "/".join(parts[index + 1 :])
        if name in doc.skill_names:
            yield posixpath.normpath(f"{doc.skill}/{rest}")
        elif index and parts[index - 1] == "skills":
            others = files.present_as(f"{name}/{SKILL}")
            yield from (path.removesuffix(SKILL) + rest for path in others)
    if not is_relative:  # as in the writer's own clone
        yield from ("/".join(parts[start:]) for start in range(2, len(parts) - MIN_SHARED + 1))


def lost_file(named: PathInDoc, near: list[str], doc: Doc, files: Files) -> str | None:
    """Return a deleted file that a doc's path meant, or None. A common name alone is not enough."""
    name, alike = posixpath.basename(named.tail), files.gone_as(named.tail)
    is_unique = re.fullmatch(DISTINCTIVE, name) and not files.present_as(name)
    own = doc.own(alike) if doc.skill else []
    for path in filter(files.gone.__contains__, [*near, *own, *(alike if is_unique else ())]):
        is_its_own = doc.own([path]) if doc.skill else doc.is_about_here and not named.is_loose
        if is_its_own or is_unique or name in files.text_before(doc.path, files.gone[path]):
            return path
    return None


def explain_deleted(lost: str, named: PathInDoc, doc: Doc, files: Files) -> Found:
    """Return a message that a script is gone, with its new name, unless the doc is still right."""
    if is_made(lost, doc, files) or was_uninstalled(lost, doc, files):
        return Found()
    moved = files.new_name(lost)
    if moved and named.is_loose and moved in files.present_as(named.tail):
        return Found(moved)
    if moved and named.tail.startswith(("~", "/")) and moved in files.present_as(lost):
        return Found()  # the folders that were put above it may be no part of an installed copy
    return Found(problem=f"{lost} is gone." + (f" It is now {moved}." if moved else ""))


def was_uninstalled(lost: str, doc: Doc, files: Files) -> bool:
    """Return whether a lost file was in a hidden folder that a skill's reader may still have."""
    top = lost.partition("/")[0]
    return not doc.is_about_here and top.startswith(".") and not files.exists(top)


def explain_absent(
    named: PathInDoc, near: list[str], example: Example, doc: Doc, files: Files
) -> Found:
    """Return a message for a script that never existed if its folder shows that to be a mistake."""
    is_definite = doc.is_about_here and not named.is_loose and not example.is_hedged
    for path in near:
        folder, name = posixpath.split(path)
        names = sorted(files.tree.at(folder).entries())
        beside = [each for each in names if re.search(SCRIPT_SUFFIX, each)]
        meant = next((each for each in beside if is_misspelling(name, each)), None)
        if meant:
            is_fault = must_have_meant(path, meant, example, doc)
        else:
            is_fault = is_definite and bool(beside) and not may_be_anothers(path, files)
        if is_fault and not is_made(path, doc, files):
            hint = f" Did you mean {meant}?" if meant else ""
            return Found(problem=f"There is no {path}.{hint}")
    return Found()


def is_misspelling(name: str, script: str) -> bool:
    """Return whether a name differs from a script's only in its suffix, or in having - for _."""
    stem, other = (re.sub(SCRIPT_SUFFIX, "", each).replace("-", "_") for each in (name, script))
    return stem == other


def must_have_meant(path: str, meant: str, example: Example, doc: Doc) -> bool:
    """Return whether a doc that names the missing `path` must have meant the script `meant`."""
    name, (stem, suffix) = posixpath.basename(path), posixpath.splitext(meant)
    is_its_source = re.fullmatch(JAVASCRIPT, suffix) and re.sub(JAVASCRIPT, "", name) == stem
    if is_its_source and re.search(ADDS_A_SUFFIX, " ".join(example.call.words)):
        return False
    is_own = doc.is_about_here or doc.skill == "." or path.startswith(f"{doc.skill}/")
    return name == stem or (is_own and not example.is_hedged)


def may_be_anothers(path: str, files: Files) -> bool:
    """Return whether a missing path may be a placeholder, a build's output or in another folder."""
    name = posixpath.basename(path)
    return bool(re.search(STAND_IN, name) or re.search(BUILT, path) or files.present_as(name))


def is_made(path: str, doc: Doc, files: Files) -> bool:
    """Return whether a file is one that the doc has its reader write, or that git ignores."""
    return posixpath.basename(path) in written_names(doc.text) or files.is_ignored(path)


@cache
def written_names(text: str) -> set[str]:
    """Return the names of the files that a doc has its reader make."""
    paths = (found[found.lastindex or 0] for found in re.finditer(WRITES, text))
    return set(map(posixpath.basename, paths))
