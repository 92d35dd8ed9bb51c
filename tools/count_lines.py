#!/usr/bin/env python3
"""Count the text files under a path, and their lines.

A line ends in LF, CRLF or CR, or at the end of the file. Binary files, and links
inside a folder, are left out. So is what cannot be read; stderr names it.

exit codes:
  0  counted
  1  counted, but something could not be read
  2  called wrong
  3  the path does not exist
"""

from __future__ import annotations

import argparse
import json
import os
import sys
from collections.abc import Callable, Iterator, Sequence

CHUNK = 1 << 16


def files_under(path: str, on_error: Callable[[OSError], None]) -> Iterator[str]:
    """Regular files only: links can loop, and a pipe would never end."""
    folders = [path]
    while folders:
        try:
            with os.scandir(folders.pop()) as entries:
                for entry in entries:
                    if entry.is_dir(follow_symlinks=False):
                        folders.append(entry.path)
                    elif entry.is_file(follow_symlinks=False):
                        yield entry.path
        except OSError as error:
            on_error(error)


def lines_in(path: str) -> int | None:
    """The lines of a text file; None for a binary one, which is one that holds NUL."""
    with open(path, "rb") as file:
        encoding = "utf-16" if file.read(2) in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig"
    lines, last = 0, "\n"
    with open(path, encoding=encoding, errors="replace") as text:
        while chunk := text.read(CHUNK):
            if "\0" in chunk:
                return None
            lines, last = lines + chunk.count("\n"), chunk[-1]
    return lines if last == "\n" else lines + 1


def count(argv: Sequence[str] | None) -> int:
    """Print the numbers of files and lines under --path, and return the exit code."""
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter, allow_abbrev=False
    )
    parser.add_argument("--path", required=True, help="a file, or a folder to search")
    parser.add_argument("--json", action="store_true", help="print files and lines as JSON")
    options = parser.parse_args(argv)
    if not os.path.exists(options.path):
        print(f"count_lines: no such path: {options.path!r}", file=sys.stderr)
        return 3

    files = lines = unread = 0

    def report(error: OSError) -> None:
        nonlocal unread
        unread += 1
        print(f"count_lines: cannot read {error.filename!r}: {error.strerror}", file=sys.stderr)

    single = os.path.isfile(options.path)
    for path in [options.path] if single else files_under(options.path, report):
        try:
            found = lines_in(path)
        except OSError as error:
            report(error)
            continue
        if found is not None:
            files, lines = files + 1, lines + found
    counts = {"files": files, "lines": lines}
    print(json.dumps(counts) if options.json else f"files: {files}\nlines: {lines}")
    return 1 if unread else 0


def main(argv: Sequence[str] | None = None) -> int:
    """Run `count`, and return its exit code. A closed pipe gives no traceback."""
    try:
        try:
            return count(argv)
        finally:
            print(end="", flush=True)
    except BrokenPipeError:  # the reader has gone, as after `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # for the flush at exit
        return 141


if __name__ == "__main__":
    sys.exit(main())
