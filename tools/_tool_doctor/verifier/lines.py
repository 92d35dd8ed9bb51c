"""Tell whether a diagnostic stands on the line where it stood, however far that has moved."""

from __future__ import annotations

from difflib import SequenceMatcher
from posixpath import basename

from _tool_doctor.readers.failures import Failure
from _tool_doctor.readers.result import Result


class Lines:
    def __init__(self, before: Result, after: Result, changed: list[str]) -> None:
        self.changed_names = set(map(basename, changed))
        self.old, self.new = before.lines, after.lines
        self.moves: dict[tuple[str, str], dict[int, int]] = {}  # by the old file and the new

    def stayed(self, was: Failure, now: Failure) -> bool:
        """Where either has no line, there is nothing to say against it."""
        old, new = self.old.get(was.file), self.new.get(now.file)
        if was.line and now.line and not new:  # its file was not found, so any namesake may be it
            return basename(now.file) not in self.changed_names
        if not (old and new and was.line and now.line):
            return True
        if (was.file, now.file) not in self.moves:
            self.moves[was.file, now.file] = kept_lines(old, new)
        moved_to = self.moves[was.file, now.file].get(was.line)
        is_of_whole_file = moved_to and (was.line, now.line) == (1, 1)  # "no module docstring"
        is_in_moved_code = around(old, was.line) == around(new, now.line)
        return bool(moved_to == now.line or is_of_whole_file or is_in_moved_code)


def kept_lines(old: list[int], new: list[int]) -> dict[int, int]:
    """The new number of each line that was kept."""
    blocks = SequenceMatcher(None, old, new).get_matching_blocks()
    return {was + n: now + n for was, now, size in blocks for n in range(1, size + 1)}


def around(lines: list[int], number: int) -> list[int]:
    """A line, with the one above and the one below."""
    return lines[max(0, number - 2) : number + 1]
