#!/usr/bin/env python3
"""Is this line one of the receipt's gates, run so that its exit code means something?

The line is judged as text, and never run. This guards against guessing; it is no sandbox.

exit codes:
  0  allowed
  1  blocked
  2  called wrong, or the receipt is malformed, stale or without a test command
  3  there is no receipt
"""

from __future__ import annotations

import argparse
import os
import re
import shlex
import sys
from collections.abc import Sequence

try:
    from _tool_doctor.cli import printable, run_main
    from _tool_doctor.guard.judge import why_blocked
    from _tool_doctor.guard.read_receipt import read_receipt
except ModuleNotFoundError as error:
    print(f"assert_command: {error}; copy all of _tool_doctor/ beside it", file=sys.stderr)
    sys.exit(2)

MAX_LEGAL = 12  # gates named in a refusal

ACTIVE = r"[;&`<>\n]|\$[({\w]|^\||\|$|\|\||\s\|"  # what a shell would act on; not the | in a|b
ASSIGNMENT = r"\w+="  # TZ=UTC


def requote(word: str) -> str:
    """Return a word quoted for a shell.

    A word that holds an operator is left as it is, because the guard must still see that.
    """
    if re.search(ACTIVE, word):
        return word
    if assignment := re.match(ASSIGNMENT, word):
        return assignment[0] + shlex.quote(word[assignment.end() :])
    return shlex.quote(word)


def line_of(words: list[str]) -> str:
    """Return the shell line that the arguments give: one word as it is, or several joined."""
    if len(words) == 1:
        return words[0]
    return " ".join(map(requote, words))


def current_folder(root: str) -> str:
    """Return the current folder as a path from the receipt's root, or "." if it is outside."""
    here = os.path.realpath(".")
    is_inside = (here + os.sep).startswith(os.path.join(root, ""))
    return os.path.relpath(here, root) if is_inside else "."


def check(receipt: str, line: str) -> int:
    """Judge a line by a receipt, print whether it is allowed or why not, and return 0 or 1."""
    toolchain = read_receipt(receipt)
    folder = current_folder(toolchain.root)
    reason = why_blocked(line, folder, toolchain)
    if not reason:
        print(f"allowed: {printable(line)}")
        return 0
    legal = " | ".join(command for _, command in toolchain.commands(folder)[:MAX_LEGAL])
    message = [f"blocked command: {line}", reason, f"legal: {legal}"]
    print(*map(printable, message), sep="\n", file=sys.stderr)
    return 1


def run(argv: Sequence[str] | None) -> int:
    """Parse the arguments, judge the command, and return the exit code."""
    parser = argparse.ArgumentParser(
        usage="%(prog)s [-h] RECEIPT COMMAND [COMMAND ...]",
        description=__doc__,
        formatter_class=argparse.RawTextHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("receipt", metavar="RECEIPT", help="what toolchain_receipt.py printed")
    parser.add_argument("words", nargs="+", metavar="COMMAND", help="one string, or several words")
    argv = list(sys.argv[1:] if argv is None else argv)
    if len(argv) < 2 or argv[0].startswith("-"):  # otherwise the command's flags are its own
        parser.parse_args(argv)
        parser.error("RECEIPT comes first")
    receipt, *words = argv
    line = line_of(words[1:] if words[0] == "--" and words[1:] else words)
    return check(receipt, line)


def main(argv: Sequence[str] | None = None) -> int:
    """Run the guard with these arguments, or those of the process, and return its exit code."""
    return run_main("assert_command", lambda: run(argv))


if __name__ == "__main__":
    sys.exit(main())
