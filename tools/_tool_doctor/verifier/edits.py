"""Look into the files that a change edited, as they are and as they were."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple

from _tool_doctor.baseline.choice import BaselineChoice
from _tool_doctor.paths import is_test_file
from _tool_doctor.readers.failures import TEST, Failure
from _tool_doctor.readers.registry import reader_of
from _tool_doctor.run.changes import Change, text_of
from _tool_doctor.run.jobs import Job

PARAMETERS = r"[\[ ]"  # where they begin, in test_add[1-2] and "test_add (n=1)"
SCOPE_SEPARATOR = r"::|\."  # Calc::test_add, test_calc.Calc.test_add
PYTHON_DEFINITION = r"\b(?:def|class) (\w+)"  # def test_add
STRING_LITERAL = r"[\"'`]{}[\"'`]"  # it('adds', ...)

SCRIPT = r"\.[cm]?[jt]s$"  # vitest.config.mts
# A string in either quotes, a word, or one sign
TOKEN = r"""'(?:[^'\\\n]|\\.)*'|"(?:[^"\\\n]|\\.)*"|`[^`]*`|//.*|\w+|\S"""
CLOSERS = (")", "]", "}")
# In tox.ini, with the lines under it: env_list = py312, lint
FOR_BARE_TOX = r"(?m)^(requires|env_?list|min_?version) *=.*(\n[ \t].*)*\n?"


class Edits(NamedTuple):
    """A change, with its files named as one project's runners would name them."""

    change: Change
    text: Callable[[str], str]  # of a changed file, as it is now
    old_text: Callable[[str], str]  # and as the baseline has it

    def homes(self, test: Failure) -> list[str]:
        """Return the changed files that may hold a test: the one it names, or any test file."""
        if test.file:
            return [test.file] if test.file in self.change.files else []
        return list(filter(is_test_file, self.change.files))

    def is_new_name(self, test: Failure) -> bool:
        """Return whether no changed file that may hold a test had that test before the change."""
        return not any(declares(self.old_text(file), test) for file in self.homes(test))

    def still_has(self, old: Failure) -> bool:
        """Return whether an old failure's test, or else its file, is still there."""
        if old.file in self.change.deleted:
            return False
        if old.category != TEST:
            return True
        edited = self.homes(old)
        return not edited or any(declares(self.text(file), old) for file in edited)

    def is_harmless(self, file: str, job: Job) -> bool:
        """Return whether an edit to a configuration only reformats it, or cannot affect a job."""
        old, new = self.old_text(file), self.text(file)
        if old and re.search(SCRIPT, file):
            return tokens(old) == tokens(new)
        if old and file.endswith("tox.ini") and job.gate.inner:  # so it names its own session
            return re.sub(FOR_BARE_TOX, "", old).strip() == re.sub(FOR_BARE_TOX, "", new).strip()
        return False


def edits_in(root: str, project: str, change: Change, old: BaselineChoice) -> Edits:
    """Return a change as Edits, with its paths made relative to one project."""

    @cache
    def old_text(file: str) -> str:
        return old.text(root, posixpath.normpath(f"{project}/{file}"))

    def relative(file: str) -> str:
        return posixpath.relpath(file, project)

    seen_from_project = Change(
        list(map(relative, change.files)),
        set(map(relative, change.deleted)),
        list(map(relative, change.silenced)),
    )
    return Edits(seen_from_project, cache(partial(text_of, root, project)), old_text)


def declares(source: str, test: Failure) -> bool:
    """Return whether a file's text has a test's name, and that of each suite around it."""
    if reader_of(test).python_names:
        return defines(source, test.name)
    titles = test.name.split(" > ")
    return all(re.search(STRING_LITERAL.format(re.escape(title)), source) for title in titles)


def defines(source: str, name: str) -> bool:
    """Return whether Python source defines a test's function, and the class around it."""
    parts = re.split(SCOPE_SEPARATOR, re.split(PARAMETERS, name)[0])[-2:]
    return set(parts) <= set(re.findall(PYTHON_DEFINITION, source))


def tokens(source: str) -> list[str]:
    """Return the tokens of JavaScript source, without any that a formatter may change.

    Those are the style of quotes, semicolons and trailing commas.
    """
    found = [token.replace("'", '"') for token in re.findall(TOKEN, source) if token != ";"]
    pairs = zip(found, [*found[1:], ""])
    return [token for token, following in pairs if token != "," or following not in CLOSERS]
