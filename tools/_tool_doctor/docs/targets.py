"""Whether a package script or a task runner's target that a doc names exists."""

from __future__ import annotations

import os
import posixpath
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from _tool_doctor.discover.detection import MANIFESTS
from _tool_doctor.discover.markdown import code_in
from _tool_doctor.discover.toolchain import Toolchain
from _tool_doctor.docs.doc import Doc
from _tool_doctor.docs.examples import NOT_AT_ALL, WHOLLY, Example, Finding
from _tool_doctor.docs.files import Files
from _tool_doctor.docs.renamed_targets import new_target_name, removals
from _tool_doctor.guard.located_call import LocatedCall, locate
from _tool_doctor.guard.side_effects import may_add_commands
from _tool_doctor.guard.wrong_command import (
    SCRIPT_LIKE,
    cannot_be_judged,
    only_asks,
    what_is_missing,
)
from _tool_doctor.shell.parse import ParsedCommand
from _tool_doctor.shell.steps import is_declared

WRITE_MAKEFILES = ("CMakeLists.txt", "configure", "configure.ac", "Makefile.PL", "config.m4")

# TARGET, my-task, and the English of "make sure"
STAND_IN = (
    r"[A-Z_]+$|(my|your|some)\b|(foo|bar|name|script|target|command|sure|the|it|an?)(.name)?$"
)


class Target(NamedTuple):
    """A doc's call of a package script, or of a task runner."""

    parsed: ParsedCommand
    example: Example
    doc: Doc
    files: Files
    toolchain: Toolchain

    def finding(self, is_quick: bool) -> Finding:
        """Return whether the script or target exists.

        It is wrong if it is missing wherever the doc may mean.
        """
        call, names = self.example.call, self.parsed.scripts
        if call.cwd is None or any(re.match(STAND_IN, name) for name in names):
            return Finding(NOT_AT_ALL)
        misses: list[LocatedCall] = []
        for located in self.located_calls():
            if cannot_be_judged(located) or only_asks(located):
                return Finding(NOT_AT_ALL)
            if has_its_scripts(located) or not what_is_missing(located):
                return self.where_it_may_run(located, misses, is_quick)
            misses.append(located)
        return self.where_it_is_missing(misses)

    def where_it_may_run(
        self, passing: LocatedCall, misses: list[LocatedCall], is_quick: bool
    ) -> Finding:
        """Return the finding for a call that is not missing at `passing`, though it is at `misses`.

        It is still wrong if it is older than a rename, which `is_quick` does not look for.
        """
        if not is_quick and (problem := self.why_renamed_since(misses, passing)):
            return Finding(WHOLLY, (problem,))
        return Finding(WHOLLY if has_its_scripts(passing) else NOT_AT_ALL)

    def where_it_is_missing(self, misses: list[LocatedCall]) -> Finding:
        """Return the finding for a call missing everywhere: wrong, if it is meant for here."""
        if not misses or may_add_commands(self.example.earlier) or not self.is_meant_for_here():
            return Finding(NOT_AT_ALL)
        renames = (problem for _, problem in self.renames(misses))
        return Finding(WHOLLY, (next(renames, None) or what_is_missing(misses[0]),))

    def located_calls(self) -> Iterator[LocatedCall]:
        """Yield the call as located in each folder that the doc may mean."""
        seen = set()
        for folder in self.folders_meant():
            cwd = os.path.normpath(os.path.join(self.files.root, folder))
            if cwd not in seen:
                seen.add(cwd)
                if located := locate(self.example.call._replace(cwd=cwd), self.toolchain):
                    yield located

    def folders_meant(self) -> Iterator[str]:
        """Yield the folders that the call may run in: the doc's, any above, and projects below."""
        doc, cwd = self.doc, self.example.call.cwd or "."
        yield from (f"{folder}/{cwd}" for folder in (doc.home, *doc.folders))
        if not self.example.moved_here and os.path.isdir(f"{self.files.root}/{doc.home}/{cwd}"):
            yield from doc.folders
            yield from map(posixpath.dirname, doc.own(self.manifests()))

    def folders_reached(self) -> set[str]:
        """Return where the call runs if its reader starts from the doc's folder or one above."""
        way = posixpath.join(self.example.call.cwd or ".", self.parsed.folder)
        return {posixpath.normpath(posixpath.join(folder, way)) for folder in self.doc.folders}

    def manifests(self) -> list[str]:
        """Return the path of each file in the repository that may define the launcher's scripts."""
        names = MANIFESTS[self.parsed.launcher]
        return [path for name in names for path in self.files.present_as(name)]

    def is_meant_for_here(self) -> bool:
        """Return whether the doc speaks of this repository, so that a missing name is a fault.

        For a skill or a hedged sentence, that needs git to show that the name was once here.
        """
        parsed, files = self.parsed, self.files
        folders, every = self.folders_reached(), self.manifests()
        own = [path for path in every if (posixpath.dirname(path) or ".") in folders]
        if not self.doc.is_about_here or self.example.is_hedged:
            return any(name in removals(path, files) for path in own for name in parsed.scripts)
        if parsed.launcher == "make" and not every:
            is_generated = any(map(files.present_as, WRITE_MAKEFILES))
            return not is_generated and bool(re.match(SCRIPT_LIKE, parsed.scripts[0]))
        return bool(own)

    # ---- Renames ---------------------------------------------------------------------------------

    def why_renamed_since(self, misses: list[LocatedCall], passing: LocatedCall) -> str:
        """Return a message if the doc had this call before its script was renamed, or else "".

        Such a call means the old script, even if a member's script or a program has that name now.
        """
        if has_its_scripts(passing):
            is_sent_there = posixpath.basename(passing.folder) in self.example.context
            suspects = [] if is_sent_there or passing.folder in self.doc.folders else misses
        else:
            is_program = any(
                each.uses & set(self.parsed.scripts) for each in passing.projects_above
            )
            suspects = [] if is_program or passing.resolved.program.gate else [*misses, passing]
        for commit, problem in self.renames(suspects):
            shown_then = code_in(self.files.text_before(self.doc.path, commit))
            if any(code.text == self.example.code.text for code in shown_then):
                return problem
        return ""

    def renames(self, located_calls: Iterable[LocatedCall]) -> Iterator[tuple[str, str]]:
        """Yield the commit and a message for each rename of the target in a nearby project."""
        launcher = self.parsed.launcher
        noun = "script" if launcher == "package" else "target"
        folders = {*self.doc.folders, *self.folders_reached()}
        near = (located for located in located_calls if located.folder in folders)
        for project in (project for located in near for project in located.projects):
            bodies, tree = project.scripts.get(launcher, {}), self.files.tree.at(project.path)
            manifest = tree.path(tree.find(*MANIFESTS[launcher]) or "")
            for name in self.parsed.scripts if bodies else ():
                if name not in bodies and (
                    new := new_target_name(name, bodies, manifest, self.files)
                ):
                    commit = removals(manifest, self.files)[name].commit
                    yield commit, f"There is no {noun} `{name}`. It is now `{new}`."


def has_its_scripts(located: LocatedCall) -> bool:
    """Return whether one of a call's projects has all the scripts that it names."""
    return any(is_declared(located.parsed, project.scripts) for project in located.projects)
