#!/usr/bin/env python3
"""Check the commands that a repository's agent docs show. None of them is run.

It reports a script that is gone or cannot be run, a package script or target that does not
exist, and a flag, subcommand or choice that a locked tool does not take or cannot do without.
The comment "tool-doctor: ignore" exempts its line, or the block or line below it.

exit codes:
  0  no problem was found
  1  a command is wrong
  2  called wrong, or a doc, the contract or the lock cannot be read
  3  there are no docs, or no such file
"""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Iterator, Sequence

try:
    from _tool_doctor.cli import ToolError, annotation, json_text, plural, printable, run_main
    from _tool_doctor.discover.toolchain import Toolchain, find_root
    from _tool_doctor.discover.tree import UnreadableError
    from _tool_doctor.docs.check import Checker
    from _tool_doctor.docs.doc import agent_docs
    from _tool_doctor.docs.examples import NOT_AT_ALL, SCRIPT_ONLY, WHOLLY
except ModuleNotFoundError as error:
    print(f"check_docs: {error}; copy all of _tool_doctor/ beside it", file=sys.stderr)
    sys.exit(2)


def named_docs(names: list[str], root: str) -> Iterator[str]:
    """Yield each named file as a path from the root. Raise ToolError for one that is not in it."""
    for name in names:
        if not os.path.exists(name):
            raise ToolError(f"no such file: {name}", 3)
        if not os.path.isfile(name):
            raise ToolError(f"{name} is not a file; name Markdown files, or none to check all")
        folder, file = os.path.split(name)
        parts = os.path.relpath(os.path.join(os.path.realpath(folder), file), root).split(os.sep)
        if parts[0] == "..":
            raise ToolError(f"{name} is outside {root}; run this in its own repository")
        yield "/".join(parts)


def report(checker: Checker, docs: int, as_json: bool) -> Iterator[str]:
    """Yield the lines to print: one JSON document, or each problem and then the totals."""
    problems, extents = checker.problems, checker.extents
    checked = extents[WHOLLY] + extents[SCRIPT_ONLY]
    if as_json:
        data = {
            "ok": not problems,
            "problems": [problem._asdict() for problem in problems],
            "files": docs,
            "checked": checked,
            "script_only": extents[SCRIPT_ONLY],
            "unjudged": extents[NOT_AT_ALL],
        }
        yield json_text(data)
        return
    for problem in problems:
        yield printable(f"{problem.file}:{problem.line}: {problem.message}")
        if os.getenv("GITHUB_ACTIONS") == "true":
            yield annotation("error", problem.message, file=problem.file, line=problem.line)
    partly = f" ({extents[SCRIPT_ONLY]} without their arguments)" if extents[SCRIPT_ONLY] else ""
    yield (
        f"{plural(len(problems), 'problem')} in {plural(docs, 'file')}: "
        f"checked {plural(checked, 'command')}{partly}, could not judge {extents[NOT_AT_ALL]}"
    )


def check(names: list[str], as_json: bool) -> int:
    """Check the named docs, or else all agent docs, print the report, and return 0 or 1.

    Raise ToolError if there are none, or one cannot be read.
    """
    here = os.path.realpath(".")
    root = find_root(here)
    try:
        checker = Checker(Toolchain(root), here)
        docs = list(dict.fromkeys(named_docs(names, root))) or agent_docs(checker.files)
        for doc in docs:
            checker.check(doc)
    except UnreadableError as error:
        raise ToolError(str(error)) from None
    if not docs:
        raise ToolError(f"no AGENTS.md, CLAUDE.md or SKILL.md in {root}; name the files", 3)
    print(*report(checker, len(docs), as_json), sep="\n")
    return 1 if checker.problems else 0


def run(argv: Sequence[str] | None) -> int:
    """Parse the arguments, check the docs, and return the exit code."""
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter, allow_abbrev=False
    )
    parser.add_argument(
        "files",
        nargs="*",
        metavar="FILE",
        help="default: AGENTS.md, CLAUDE.md and other clients' instructions, and each skill's",
    )
    parser.add_argument("--json", action="store_true", help="print the problems as JSON")
    options = parser.parse_args(argv)
    return check(options.files, options.json)


def main(argv: Sequence[str] | None = None) -> int:
    """Run the docs check with these arguments, or those of the process and return its exit code."""
    return run_main("check_docs", lambda: run(argv))


if __name__ == "__main__":
    sys.exit(main())
