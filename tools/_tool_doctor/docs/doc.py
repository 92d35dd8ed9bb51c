"""Which Markdown files an agent reads, and whose commands each of them shows."""

from __future__ import annotations

import os
import posixpath
import re
from typing import NamedTuple

from _tool_doctor.discover.agent_docs import DOCS
from _tool_doctor.discover.tree import UnreadableError, read_text
from _tool_doctor.docs.files import Files
from _tool_doctor.paths import holds

SKILL = "SKILL.md"

# What other clients read, beside AGENTS.md and CLAUDE.md
CLIENT_DOC = r"""(?x) (^|/)( GEMINI\.md | \.claude/(commands|agents)/.*\.md | \.cursorrules
    | \.cursor/rules/.*\.mdc? | \.github/(copilot-instructions|instructions/.*)\.md )$"""
DIARY = r"(?i)(change(log|s)|history|news|release.?notes)\.md"  # its commands are rightly old
SKILL_NAME = r"""(?m)^name: *["']?([\w.-]+)"""  # in its front matter
# Folders of files that are about some other project: templates/, fixtures/
ABOUT_ANOTHER = r"(?i)(^|/)_*(template|example|sample|fixture|testdata|asset|vendor|third.?party)"


class Doc(NamedTuple):
    """A Markdown file that an agent reads, and where in the repository it belongs."""

    path: str
    text: str
    folders: list[str]  # its own, then each above it
    skill: str | None  # the folder of the skill that it is part of
    skill_names: set[str]  # under which that may be installed

    @property
    def home(self) -> str:
        """The folder of its skill, or else its own folder."""
        return self.skill or self.folders[0]

    @property
    def is_about_here(self) -> bool:
        """Whether its commands are meant for this repository.

        Those of a skill or a template may not be.
        """
        is_roots_own = self.path in DOCS
        return is_roots_own or not (self.skill or re.search(ABOUT_ANOTHER, self.folders[0]))

    def own(self, paths: list[str]) -> list[str]:
        """Return those of the paths that lie in or below its home folder."""
        return [path for path in paths if holds(self.home, path)]


def agent_docs(files: Files) -> list[str]:
    """Return the docs that agents' clients read, and each skill's Markdown. A link counts once."""
    skills = tuple(path.removesuffix(SKILL) for path in files.present_as(SKILL))
    found: dict[str, str] = {}
    for path in files.present:
        name = posixpath.basename(path)
        in_skill = name.endswith(".md") and path.startswith(skills)
        is_for_a_client = name in DOCS or re.search(CLIENT_DOC, path)
        if (is_for_a_client or (in_skill and not re.fullmatch(DIARY, name))) and files.has(path):
            full = os.path.join(files.root, path)
            if not os.path.islink(full) or os.path.realpath(full) not in found:
                found[os.path.realpath(full)] = path
    return sorted(found.values())


def read_doc(path: str, files: Files) -> Doc:
    """Return the Doc at a path, with the skill that it is part of.

    Raise UnreadableError if need be.
    """
    # A file under .claude/ or .github/ speaks of the project that holds that folder.
    own = posixpath.dirname(re.sub(CLIENT_DOC, r"\1", path))
    folders = [tree.folder for tree in files.tree.at(own).self_and_parents()]
    skill = next((folder for folder in folders if files.has(f"{folder}/{SKILL}")), None)
    names = set()
    if skill:
        declared = re.findall(SKILL_NAME, text_of(f"{skill}/{SKILL}", files)[:2000])
        names = {os.path.basename(os.path.abspath(f"{files.root}/{skill}")), *declared[:1]}
    return Doc(path, text_of(path, files), folders, skill, names)


def text_of(path: str, files: Files) -> str:
    """Return the text of a file in the repository, or raise UnreadableError."""
    try:
        return read_text(os.path.join(files.root, path))
    except (OSError, ValueError) as error:
        raise UnreadableError(f"{path}: {getattr(error, 'strerror', error)}") from None
