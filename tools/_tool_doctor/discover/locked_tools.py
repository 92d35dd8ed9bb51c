"""The tools under contract, each with the page that the doctor locked for it."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

from _tool_doctor.discover.doctor_gate import CONTRACT_FILE, LOCK_FILE
from _tool_doctor.discover.tree import Tree, UnreadableError, strings, table
from _tool_doctor.shell.calls import unwrap
from _tool_doctor.shell.launch import SCRIPT_SUFFIX, Launch, find_launch
from _tool_doctor.shell.split import Command

LOCK_VERSION = 3

Page = dict[str, Any]  # as the lock has it


class LockedTool(NamedTuple):
    """A tool under contract, with what the lock says that it accepts."""

    name: str
    cmd: list[str]
    launch: Launch  # what `cmd` starts, and the arguments that it always gives
    file: str  # its script's real path; empty for an installed program
    page: Page  # empty if it is not locked
    root: str  # of its contract

    def takes(self, word: str) -> bool:
        """Return whether any page of the tool has a word as a flag, a subcommand or a choice."""
        return any(word in words_of(page) for page in pages(self.page))


class Source(NamedTuple):
    """The source of a tool, and what may have changed in it since it was locked."""

    text: str  # of a tool's script, and of the repository's modules that it imports
    edits: str  # the lines that may have been added or removed since the lock was written


class LockedTools:
    """The tools of the nearest contract, at or above a folder and within its git repository."""

    def __init__(self, folder: str) -> None:
        self.by_start: dict[str, list[LockedTool]] = {}
        root = contract_root(folder)
        for tool in read_tools(root) if root else ():
            self.by_start.setdefault(tool.file or tool.launch.target, []).append(tool)

    @cached_property
    def programs(self) -> list[str]:
        """The names of the tools that are installed programs, and no script of the repository."""
        return [start for start, tools in self.by_start.items() if not tools[0].file]

    @property
    def lost_scripts(self) -> list[str]:
        """The full paths of the scripts that are in the lock, and no longer exist."""
        tools = (self.by_start[name][0] for name in self.programs if re.search(SCRIPT_SUFFIX, name))
        return [os.path.join(tool.root, tool.launch.target) for tool in tools if tool.page]

    def called(self, launch: Launch, file: str) -> LockedTool | None:
        """Return the tool that a launch calls, or None. `file` is what it runs, if that is a file.

        If several tools share a script, it is the one whose fixed arguments match the most.
        """
        start = os.path.realpath(file) if file else launch.target
        fitting = [
            tool
            for tool in self.by_start.get(start, ())
            if launch.args[: len(tool.launch.args)] == tool.launch.args
        ]
        return max(fitting, key=lambda tool: len(tool.launch.args), default=None)


def contract_root(folder: str) -> str | None:
    """Return the nearest folder that has a contract, up to the top of the repository, or None."""
    while not os.path.isfile(os.path.join(folder, CONTRACT_FILE)):
        if os.path.exists(os.path.join(folder, ".git")) or folder == os.path.dirname(folder):
            return None
        folder = os.path.dirname(folder)
    return folder


def read_tools(root: str) -> Iterator[LockedTool]:
    """Yield each tool of a contract with its locked page.

    Raise UnreadableError for a damaged file.
    """
    tree = Tree(root)
    listed, lock = tree.json(CONTRACT_FILE).get("tools"), tree.json(LOCK_FILE)
    if lock and lock.get("version") not in range(1, LOCK_VERSION + 1):
        raise UnreadableError(
            f"{LOCK_FILE}: version {lock.get('version')} needs a newer tool-doctor"
        )
    if not isinstance(listed, list):
        raise UnreadableError(f"{CONTRACT_FILE}: expected a list of tools")
    entries = lock.get("tools", {})
    if not isinstance(entries, dict):
        raise UnreadableError(f"{LOCK_FILE}: expected an object of tools")
    for tool in map(table, listed):
        name, cmd = str(tool.get("name")), strings(tool.get("cmd"))
        entry = entries.get(name, {})
        page = table(entry, "help")
        if not isinstance(entry, dict) or not is_page(page):
            raise UnreadableError(f"{LOCK_FILE}: the entry of {name} is malformed")
        if launch := find_launch(unwrap(Command(cmd, "", (), []), None, []).words):
            folders = [root, *(os.path.join(root, cwd) for cwd in strings(tool.get("cwd")))]
            yield LockedTool(name, cmd, launch, file_of(launch, folders), page, root)


def file_of(launch: Launch, folders: list[str]) -> str:
    """Return the real path of the file that a launch runs, or "" if none of the folders has it."""
    if not launch.is_interpreted and "/" not in launch.target:
        return ""  # it is looked for on PATH
    paths = (os.path.join(top, launch.folder, path) for top in folders for path in launch.paths)
    return next((os.path.realpath(path) for path in paths if os.path.isfile(path)), "")


def is_page(page: Any) -> bool:
    """Return whether a page from the lock has the types that the code which judges a call needs."""
    try:
        choices = (parameter.get("choices", []) for parameter in parameters_of(page))
        lists = [page.get("aliases", []), *choices]
        below = page.get("commands", {}).values()
    except (AttributeError, TypeError):
        return False
    return all(words == strings(words) for words in lists) and all(map(is_page, below))


def pages(page: Page) -> Iterator[Page]:
    """Yield a page and the pages of all its subcommands, at every depth."""
    yield page
    for below in page.get("commands", {}).values():
        yield from pages(below)


def flags_of(page: Page) -> dict[str, Page]:
    """Return a page's flags, each under every one of its names."""
    return {name: flag for names, flag in page.get("flags", {}).items() for name in names.split()}


def commands_of(page: Page) -> dict[str, Page]:
    """Return the pages of a page's subcommands, each under its name and its aliases."""
    return {
        alias: below
        for name, below in page.get("commands", {}).items()
        for alias in (name, *below.get("aliases", ()))
    }


def parameters_of(page: Page) -> list[Page]:
    """Return a page's flags and its positionals."""
    return [*page.get("flags", {}).values(), *page.get("positionals", [])]


def words_of(page: Page) -> set[str]:
    """Return every flag, subcommand and choice that one page names."""
    choices = (word for parameter in parameters_of(page) for word in parameter.get("choices", ()))
    return {*flags_of(page), *commands_of(page), *choices}
