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
    """With nothing in it, nothing is known."""

    file: str = ""  # the script, if it is there
    problem: str = ""


class Spelling(NamedTuple):
    tail: str  # the part of a path that is known; one in ~ or / stays whole
    is_loose: bool  # whether anything may come before that


def find_script(launch: Launch, example: Example, doc: Doc, files: Files) -> Found:
    spellings = list(spellings_of(launch, example))
    near = []  # filled as it goes, since the later places cost a call of git
    for path in (path for each in spellings for path in places(each.tail, doc, files)):
        if files.has(path):
            return Found(path)
        near.append(path)
    if not spellings or is_installed(launch) or any(map(files.exists, near)):
        return Found()
    below = [path for each in spellings for path in doc.own(files.present_as(each.tail))]
    if below and (doc.skill or spellings[0].is_loose):
        return Found(below[0] if len(below) == 1 else "")
    return not_found(spellings[0], near, launch, example, doc, files)


def not_found(
    spelling: Spelling, near: list[str], launch: Launch, example: Example, doc: Doc, files: Files
) -> Found:
    """What is known of a script that is at none of the places `near` the doc."""
    if lost := lost_file(spelling, near, doc, files):
        return loss(lost, spelling, doc, files)
    if elsewhere := files.present_as(spelling.tail):
        return Found(elsewhere[0] if is_one_of_a_kind(elsewhere[0], files) else "")
    if launch.is_module or may_be_an_import(launch, example):
        return Found()
    return absence(spelling, near, example, doc, files)


def is_one_of_a_kind(path: str, files: Files) -> bool:
    name = posixpath.basename(path)
    return bool(re.fullmatch(DISTINCTIVE, name)) and files.present_as(name) == [path]


def may_be_an_import(launch: Launch, example: Example) -> bool:
    is_alone = not (launch.is_interpreted or launch.args or example.code.block)
    return is_alone and not re.search(ONLY_RUN, launch.target)


def is_installed(launch: Launch) -> bool:
    """`python -m build` is an installed package, whatever build.py there once was."""
    if launch.is_module:
        return "." not in launch.target
    return bool(re.search(INSTALLED, launch.target))


def spellings_of(launch: Launch, example: Example) -> Iterator[Spelling]:
    """A block's later lines may be meant from its `cd`, or afresh."""
    cwd = example.call.cwd or UNKNOWN
    for folder in dict.fromkeys([cwd] if example.moved_here else [cwd, "."]):
        for path in launch.paths:
            full = path if path.startswith("~") else posixpath.join(folder, launch.folder, path)
            full = posixpath.normpath(full.replace(f"{UNKNOWN}/..", UNKNOWN))
            tail = re.sub(UNKNOWN_START, "", full)
            if UNKNOWN not in tail:
                yield Spelling(tail, is_loose=tail != full or "/" not in path)


def places(tail: str, doc: Doc, files: Files) -> Iterator[str]:
    """Where a path may lead, the likeliest first. It may be that of a skill once installed."""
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


def lost_file(spelling: Spelling, near: list[str], doc: Doc, files: Files) -> str | None:
    """A file that there once was, and that the doc meant: any project may have had a main.py."""
    name, alike = posixpath.basename(spelling.tail), files.gone_as(spelling.tail)
    is_unique = re.fullmatch(DISTINCTIVE, name) and not files.present_as(name)
    own = doc.own(alike) if doc.skill else []
    for path in filter(files.gone.__contains__, [*near, *own, *(alike if is_unique else ())]):
        is_its_own = doc.own([path]) if doc.skill else doc.is_about_here and not spelling.is_loose
        if is_its_own or is_unique or name in files.text_before(doc.path, files.gone[path]):
            return path
    return None


def loss(lost: str, spelling: Spelling, doc: Doc, files: Files) -> Found:
    if is_made(lost, doc, files) or was_uninstalled(lost, doc, files):
        return Found()
    moved = files.new_name(lost)
    if moved and spelling.is_loose and moved in files.present_as(spelling.tail):
        return Found(moved)
    if moved and spelling.tail.startswith(("~", "/")) and moved in files.present_as(lost):
        return Found()  # the folders that were put above it may be no part of an installed copy
    return Found(problem=f"{lost} is gone." + (f" It is now {moved}." if moved else ""))


def was_uninstalled(lost: str, doc: Doc, files: Files) -> bool:
    """Tools put a hidden folder in each project that uses them, as a skill's reader may."""
    top = lost.partition("/")[0]
    return not doc.is_about_here and top.startswith(".") and not files.exists(top)


def absence(spelling: Spelling, near: list[str], example: Example, doc: Doc, files: Files) -> Found:
    """A file that never was is a fault only where its folder shows what should be there."""
    is_definite = doc.is_about_here and not spelling.is_loose and not example.is_hedged
    for path in near:
        folder, name = posixpath.split(path)
        names = sorted(files.tree.at(folder).entries())
        beside = [each for each in names if re.search(SCRIPT_SUFFIX, each)]
        meant = next((each for each in beside if is_misspelling(name, each)), None)
        if meant:
            is_fault = is_slip(path, meant, example, doc)
        else:
            is_fault = is_definite and bool(beside) and not may_be_anothers(path, files)
        if is_fault and not is_made(path, doc, files):
            hint = f" Did you mean {meant}?" if meant else ""
            return Found(problem=f"There is no {path}.{hint}")
    return Found()


def is_misspelling(name: str, script: str) -> bool:
    """Whether it differs only in its suffix, or in having - for _."""
    stem, other = (re.sub(SCRIPT_SUFFIX, "", each).replace("-", "_") for each in (name, script))
    return stem == other


def is_slip(path: str, meant: str, example: Example, doc: Doc) -> bool:
    """For a missing script that has a near namesake: whether the doc must have meant that."""
    name, (stem, suffix) = posixpath.basename(path), posixpath.splitext(meant)
    is_its_source = re.fullmatch(JAVASCRIPT, suffix) and re.sub(JAVASCRIPT, "", name) == stem
    if is_its_source and re.search(ADDS_A_SUFFIX, " ".join(example.call.words)):
        return False
    is_own = doc.is_about_here or doc.skill == "." or path.startswith(f"{doc.skill}/")
    return name == stem or (is_own and not example.is_hedged)


def may_be_anothers(path: str, files: Files) -> bool:
    """Whether a path stands for any script, is a build's, or may be meant from another folder."""
    name = posixpath.basename(path)
    return bool(re.search(STAND_IN, name) or re.search(BUILT, path) or files.present_as(name))


def is_made(path: str, doc: Doc, files: Files) -> bool:
    return posixpath.basename(path) in written_names(doc.text) or files.is_ignored(path)


@cache
def written_names(text: str) -> set[str]:
    """Return the names of the files that a doc has its reader make."""
    paths = (found[found.lastindex or 0] for found in re.finditer(WRITES, text))
    return set(map(posixpath.basename, paths))
