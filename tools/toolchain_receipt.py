#!/usr/bin/env python3
"""Print a repository's real commands, as one JSON receipt. None of its code is run.

exit codes:
  0  the receipt has a test command
  2  it has none (it is still printed), or called wrong
  3  there is no such folder
"""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence

try:
    from _tool_doctor.cli import ToolError, json_text, printable, run_main
    from _tool_doctor.docs.warnings import doc_warnings
    from _tool_doctor.guard.make_receipt import make_receipt
except ModuleNotFoundError as error:
    print(f"toolchain_receipt: {error}; copy all of _tool_doctor/ beside it", file=sys.stderr)
    sys.exit(2)


def print_receipt(folder: str) -> int:
    """Print a folder's receipt, and its warnings on stderr. Return 2 if it has no test command.

    Raise ToolError if there is no such folder.
    """
    if not os.path.isdir(folder):
        raise ToolError(f"no such folder: {folder}", 3)
    receipt = make_receipt(os.path.realpath(folder), doc_warnings)
    print(json_text(receipt))
    for warning in receipt["warnings"]:
        print(f"toolchain_receipt: warning: {printable(warning)}", file=sys.stderr)
    return 0 if receipt["inferredTestCommand"] else 2


def parse_folder(argv: Sequence[str]) -> str:
    """Parse the command line and return its folder, or "." if it names none.

    This prints and exits on `--help` or a wrong argument.
    """
    if not argv:
        return "."
    import argparse  # a tenth of the whole time, which the usual call is spared

    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter, allow_abbrev=False
    )
    parser.add_argument("folder", nargs="?", default=".", metavar="DIR", help="default: this one")
    return str(parser.parse_args(argv).folder)


def main(argv: Sequence[str] | None = None) -> int:
    """Print the receipt for these arguments, or those of the process, and return the exit code."""
    argv = sys.argv[1:] if argv is None else argv
    return run_main("toolchain_receipt", lambda: print_receipt(parse_folder(argv)))


if __name__ == "__main__":
    sys.exit(main())
