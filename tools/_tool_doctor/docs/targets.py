"""Whether a package script or a task runner's target that a doc names exists."""

from __future__ import annotations

import os
import posixpath
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from _tool_doctor.discover.markdown import code_in
from _tool_doctor.discover.offer import MANIFESTS
from _tool_doctor.discover.toolchain import Toolchain
from _tool_doctor.docs.doc import Doc
from _tool_doctor.docs.examples import NOT_AT_ALL, WHOLLY, Example, Finding
from _tool_doctor.docs.files import Files
from _tool_doctor.docs.lost_names import losses, successor
from _tool_doctor.guard.attempt import Attempt, locate
from _tool_doctor.guard.mistakes import SCRIPT_LIKE, cannot_be_judged, missing, only_asks
from _tool_doctor.guard.side_effects import may_add_commands
from _tool_doctor.shell.meaning import Meaning

WRITE_MAKEFILES = ("CMakeLists.txt", "configure", "configure.ac", "Makefile.PL", "config.m4")

# TARGET, my-task, and the English of "make sure"
STAND_IN = (
    r"[A-Z_]+$|(my|your|some)\b|(foo|bar|name|script|target|command|sure|the|it|an?)(.name)?$"
)


class Target(NamedTuple):
    """A doc's call of a package script, or of a task runner."""

    said: Meaning
    example: Example
    doc: Doc
    files: Files
    toolchain: Toolchain

    def finding(self, is_quick: bool) -> Finding:
        """It is wrong if it is missing wherever the doc may mean, or was renamed under the doc."""
        call, names = self.example.call, self.said.scripts
        if call.cwd is None or any(re.match(STAND_IN, name) for name in names):
            return Finding(NOT_AT_ALL)
        misses: list[Attempt] = []
        for attempt in self.attempts():
            if cannot_be_judged(attempt) or only_asks(attempt):
                return Finding(NOT_AT_ALL)
            if is_declared(attempt) or not missing(attempt):
                return self.where_it_may_run(attempt, misses, is_quick)
            misses.append(attempt)
        return self.where_it_is_missing(misses)

    def where_it_may_run(self, passing: Attempt, misses: list[Attempt], is_quick: bool) -> Finding:
        if not is_quick and (problem := self.left_behind(misses, passing)):
            return Finding(WHOLLY, (problem,))
        return Finding(WHOLLY if is_declared(passing) else NOT_AT_ALL)

    def where_it_is_missing(self, misses: list[Attempt]) -> Finding:
        if not misses or may_add_commands(self.example.earlier) or not self.is_meant_for_here():
            return Finding(NOT_AT_ALL)
        renames = (problem for _, problem in self.renames(misses))
        return Finding(WHOLLY, (next(renames, None) or missing(misses[0]),))

    def attempts(self) -> Iterator[Attempt]:
        seen = set()
        for folder in self.folders_meant():
            cwd = os.path.normpath(os.path.join(self.files.root, folder))
            if cwd not in seen:
                seen.add(cwd)
                if attempt := locate(self.example.call._replace(cwd=cwd), self.toolchain):
                    yield attempt

    def folders_meant(self) -> Iterator[str]:
        """Prose may have sent the reader to any project below the doc."""
        doc, cwd = self.doc, self.example.call.cwd or "."
        yield from (f"{folder}/{cwd}" for folder in (doc.home, *doc.folders))
        if not self.example.moved_here and os.path.isdir(f"{self.files.root}/{doc.home}/{cwd}"):
            yield from doc.folders
            yield from map(posixpath.dirname, doc.own(self.manifests()))

    def folders_reached(self) -> set[str]:
        """Where the call runs, if its reader starts from the doc's folder or one above."""
        way = posixpath.join(self.example.call.cwd or ".", self.said.folder)
        return {posixpath.normpath(posixpath.join(folder, way)) for folder in self.doc.folders}

    def manifests(self) -> list[str]:
        names = MANIFESTS[self.said.launcher]
        return [path for name in names for path in self.files.present_as(name)]

    def is_meant_for_here(self) -> bool:
        """Where a doc may speak of another project, only a name that was once here is missed."""
        said, files = self.said, self.files
        folders, every = self.folders_reached(), self.manifests()
        own = [path for path in every if (posixpath.dirname(path) or ".") in folders]
        if not self.doc.is_about_here or self.example.is_hedged:
            return any(name in losses(path, files) for path in own for name in said.scripts)
        if said.launcher == "make" and not every:
            is_generated = any(map(files.present_as, WRITE_MAKEFILES))
            return not is_generated and bool(re.match(SCRIPT_LIKE, said.scripts[0]))
        return bool(own)

    # ---- Renames ---------------------------------------------------------------------------------

    def left_behind(self, misses: list[Attempt], passing: Attempt) -> str:
        """A call that is older than a rename means the old name, though it might mean another.

        That may be a member's namesake, a program, or a target that a variable names.
        """
        if is_declared(passing):
            is_sent_there = posixpath.basename(passing.folder) in self.example.context
            suspects = [] if is_sent_there or passing.folder in self.doc.folders else misses
        else:
            is_program = any(each.uses & set(self.said.scripts) for each in passing.holders)
            suspects = [] if is_program or passing.resolved.program.gate else [*misses, passing]
        for commit, problem in self.renames(suspects):
            shown_then = code_in(self.files.text_before(self.doc.path, commit))
            if any(code.text == self.example.code.text for code in shown_then):
                return problem
        return ""

    def renames(self, attempts: Iterable[Attempt]) -> Iterator[tuple[str, str]]:
        """Each commit that renamed what is called, in a project near the doc, and what to say."""
        launcher = self.said.launcher
        noun = "script" if launcher == "package" else "target"
        folders = {*self.doc.folders, *self.folders_reached()}
        near = (attempt for attempt in attempts if attempt.folder in folders)
        for project in (project for attempt in near for project in attempt.projects):
            bodies, tree = project.scripts.get(launcher, {}), self.files.tree.at(project.path)
            manifest = tree.path(tree.find(*MANIFESTS[launcher]) or "")
            for name in self.said.scripts if bodies else ():
                if name not in bodies and (new := successor(name, bodies, manifest, self.files)):
                    commit = losses(manifest, self.files)[name].commit
                    yield commit, f"There is no {noun} `{name}`. It is now `{new}`."


def is_declared(attempt: Attempt) -> bool:
    launcher, names = attempt.said.launcher, set(attempt.said.scripts)
    return any(names <= project.scripts.get(launcher, {}).keys() for project in attempt.projects)
