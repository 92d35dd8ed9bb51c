"""A read-only view of one folder of a repository, which remembers what was read."""

from __future__ import annotations

import json
import os
import posixpath
import re
import zlib
from collections.abc import Callable
from contextlib import suppress
from itertools import islice
from typing import Any

MAX_FILE = 4 << 20  # bytes in a manifest
MAX_ENTRIES = 500  # listed in a subfolder, so that time does not grow with the source tree
EXISTS = "exists"  # in place of a checksum, for a file that was found but not read

# What JSON with comments has beyond JSON. A string is matched too, so that it can be kept.
STRING = r'("(?:[^"\\]|\\.)*")'  # "http://a"
STRING_OR_COMMENT = STRING + r"|//.*|/\*[\s\S]*?\*/"  # // a, /* a */
STRING_OR_LAST_COMMA = STRING + r"|,(?=\s*[]}])"  # [1, 2,]


class UnreadableError(Exception):
    """A file exists but cannot be understood. The message names it."""


def read_text(path: str, errors: str = "replace") -> str:
    """Return a file's text with LF line ends, in whichever Unicode encoding an editor saved it.

    Raise ValueError if it is larger than MAX_FILE.
    """
    with open(path, "rb") as file:
        data = file.read(MAX_FILE + 1)
    if len(data) > MAX_FILE:
        raise ValueError(f"larger than the limit of {MAX_FILE >> 20} MiB")
    text = data.decode(json.detect_encoding(data), errors)
    return text.replace("\r\n", "\n").replace("\r", "\n")


def dig(value: Any, *keys: str) -> Any:
    """Return the value under nested keys of some JSON or TOML, or None if there is none."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def table(value: Any, *keys: str) -> dict[str, Any]:
    """Return the object under nested keys, or {} if there is none or it is no object."""
    found = dig(value, *keys)
    return found if isinstance(found, dict) else {}


def strings(value: Any) -> list[str]:
    """Return a string as a list of one, or the strings in a list, or [] for anything else."""
    items = value if isinstance(value, list) else [value]
    return [item for item in items if isinstance(item, str)]


def parse_jsonc(text: str) -> Any:
    """Return the value in JSON that may have comments and trailing commas."""
    for extra in (STRING_OR_COMMENT, STRING_OR_LAST_COMMA):
        text = re.sub(extra, r"\1", text)
    return json.loads(text)


class Tree:
    """Reads the files of one folder, with a cache, and records in `sources` those that it used.

    Names are relative to `folder`, which is relative to `root`.
    """

    def __init__(self, root: str, folder: str = ".", parent: Tree | None = None) -> None:
        self.root, self.folder = root, folder
        # For each file that served as evidence: a checksum of its text, or EXISTS
        self.sources: dict[str, str] = parent.sources if parent else {}
        self._cache: dict[tuple[str, str], Any] = parent._cache if parent else {}

    def at(self, name: str) -> Tree:
        """Return the Tree of another folder, which shares this one's cache and `sources`."""
        return Tree(self.root, self.path(name), self)

    def unrecorded(self) -> Tree:
        """Return a Tree of the same folder that does not record which files it reads.

        A receipt does not go stale when a file that was read this way changes.
        """
        return Tree(self.root, self.folder)

    def path(self, name: str) -> str:
        """Return a name in this folder as a path from the root."""
        return posixpath.normpath(f"{self.folder}/{name}")

    def self_and_parents(self) -> list[Tree]:
        """Return this folder and each above it, up to the root."""
        return [self] if self.folder == "." else [self, *self.at("..").self_and_parents()]

    def entries(self) -> dict[str, bool]:
        """Return the names in the folder, each with whether it is a folder and no link.

        Below the root, only the first MAX_ENTRIES are listed.
        """
        key = ("entries", self.folder)
        if key not in self._cache:
            try:
                with os.scandir(os.path.join(self.root, self.folder)) as listing:
                    first = islice(listing, None if self.folder == "." else MAX_ENTRIES)
                    self._cache[key] = {e.name: e.is_dir(follow_symlinks=False) for e in first}
            except (OSError, ValueError):
                self._cache[key] = {}
        entries: dict[str, bool] = self._cache[key]
        return entries

    def folders(self) -> list[str]:
        """Return the sorted names of the subfolders."""
        return sorted(name for name, is_folder in self.entries().items() if is_folder)

    def named(self, pattern: str) -> list[str]:
        """Return the sorted names in this folder that a regex matches in full."""
        return sorted(filter(re.compile(pattern).fullmatch, self.entries()))

    def exists(self, name: str) -> bool:
        """Return whether a file or a folder exists, without recording it in `sources`."""
        entries, name = self.entries(), name.removeprefix("./")
        is_all_listed = len(entries) < MAX_ENTRIES and not name.startswith("..")
        if is_all_listed and name.partition("/")[0] not in entries:
            return False
        return os.path.exists(os.path.join(self.root, self.folder, name))

    def find(self, *names: str) -> str | None:
        """Return the first of the names that exists, or None.

        That file is recorded in `sources`.
        """
        found = next(filter(self.exists, names), None)
        if found:
            self.sources.setdefault(self.path(found), EXISTS)
        return found

    def text(self, name: str) -> str:
        """Return a file's text, or "" if there is none, and record its checksum in `sources`.

        Raise UnreadableError if it cannot be read.
        """
        path = self.path(name)
        if ("text", path) not in self._cache:
            full = os.path.join(self.root, path)
            if not self.exists(name) or not os.path.isfile(full):
                return ""
            try:
                text = read_text(full)
            except (OSError, ValueError) as error:
                raise UnreadableError(f"{path}: {getattr(error, 'strerror', error)}") from None
            self._cache["text", path] = text
            self.sources[path] = f"{zlib.crc32(text.encode(errors='replace')):08x}"
        return str(self._cache["text", path])

    def checksum(self, name: str) -> str | None:
        """Read a file and return its checksum as `sources` has it, or None if it cannot be read."""
        with suppress(UnreadableError):
            self.text(name)
        return self.sources.get(self.path(name))

    def _document(self, name: str, parse: Callable[[str], Any]) -> dict[str, Any]:
        """Return the object that `parse` makes of a file, or {} if there is no such file.

        Raise UnreadableError if it is malformed or is no object.
        """
        path = self.path(name)
        key = ("document", path)
        if key not in self._cache:
            try:
                self._cache[key] = parse(self.text(name)) if self.exists(name) else {}
            except (ValueError, RecursionError) as error:
                is_conflict = "\n<<<<<<< " in "\n" + self.text(name)
                cause = "an unresolved merge conflict" if is_conflict else error
                raise UnreadableError(f"{path}: {cause}") from None
        document = self._cache[key]
        if not isinstance(document, dict):
            raise UnreadableError(f"{path}: expected an object")
        return document

    def json(self, name: str) -> dict[str, Any]:
        """Return the object in a JSON file, or {} if there is no file, or raise UnreadableError."""
        return self._document(name, json.loads)

    def jsonc(self, name: str) -> dict[str, Any]:
        """Return the object in a JSON file as `json` does, allowing comments and last commas."""
        return self._document(name, parse_jsonc)

    def toml(self, name: str) -> dict[str, Any]:
        """Return the table in a TOML file, or {} if there is no file, or raise UnreadableError."""
        if not self.exists(name):
            return {}
        from _tool_doctor.discover.toml_parser import loads  # which few JavaScript projects need

        return self._document(name, loads)
