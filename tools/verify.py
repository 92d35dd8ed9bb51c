#!/usr/bin/env python3
"""Run this repository's gates, and prove which failures are new.

Each failure is compared with a baseline: the one saved before the change, or else
the same gates run on a separate copy of HEAD. The report ends with a claim that can
be pasted as it is. A "# Verification" section in AGENTS.md, as --prompt prints it,
sets the gates.

exit codes:
  0  clean: every gate ran to its end, and no failure is new
  1  regressed: a failure is new
  2  called wrong, or a malformed file
  3  no gates, or no such gate or commit
  4  unverified: it ran, but cannot vouch for the change
"""

from __future__ import annotations

import argparse
import math
import os
import shutil
import sys
from collections.abc import Sequence

try:
    from _tool_doctor.cli import json_text, printable, run_main, stop_on_signals
    from _tool_doctor.discover.project import GATE_NAMES
    from _tool_doctor.discover.toolchain import find_root
    from _tool_doctor.run.execute import TIMEOUT, make_executor
    from _tool_doctor.run.jobs import take_inventory
    from _tool_doctor.verifier.annotations import job_summary, workflow_commands
    from _tool_doctor.verifier.prompt import prompt_section
    from _tool_doctor.verifier.report import (
        baseline_fields,
        report_data,
        report_text,
        saved_text,
    )
    from _tool_doctor.verifier.verdict import Verification
    from _tool_doctor.verifier.verification import save_baseline, verify
except ModuleNotFoundError as error:
    print(f"verify: {error}; copy all of _tool_doctor/ beside it", file=sys.stderr)
    sys.exit(2)

EXITS = {"clean": 0, "regressed": 1, "limited": 3, "unverified": 4}


def seconds(text: str) -> float:
    """Return a text as a number of seconds. Raise ValueError unless it is above 0 and finite."""
    if not 0 < float(text) < math.inf:
        raise ValueError(text)
    return float(text)


def parse(argv: Sequence[str] | None) -> argparse.Namespace:
    """Return the options on a command line, or exit with a usage error."""
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter, allow_abbrev=False
    )
    add, mode = parser.add_argument, parser.add_mutually_exclusive_group().add_argument
    add("gates", nargs="*", metavar="GATE", help=f"run only these: {', '.join(GATE_NAMES)}")
    mode(
        "--save-baseline",
        action="store_true",
        help="run the gates before a change, and keep the result",
    )
    mode("--base", metavar="REF", help="compare with where this branch left REF")
    mode("--prompt", action="store_true", help="print a section for AGENTS.md, and run nothing")
    add(
        "--timeout",
        type=seconds,
        default=TIMEOUT,
        metavar="SECONDS",
        help="for each gate (default: %(default).0f)",
    )
    add("--json", action="store_true", help="print one JSON document")
    options = parser.parse_intermixed_args(argv)
    if unknown := [name for name in options.gates if name not in GATE_NAMES]:
        parser.error(f"no such gate: {unknown[0]!r}; choose from {', '.join(GATE_NAMES)}")
    if options.prompt and options.gates:
        parser.error("--prompt describes every gate, so it takes none")
    return options


def show_progress(text: str) -> None:
    """Replace the last line of the terminal with what is running. Do nothing if there is none."""
    if sys.stderr.isatty():
        line = printable(f"running: {text}") if text else ""
        width = shutil.get_terminal_size().columns - 1
        print(f"\r\x1b[K{line[:width]}", end="", file=sys.stderr, flush=True)


def own_path() -> str:
    """Return the full path of this script, or only the name of an installed command."""
    path = os.path.realpath(sys.argv[0])
    return path if path.endswith(".py") else os.path.basename(path)


def tell_github(verification: Verification, options: argparse.Namespace) -> None:
    """Print GitHub's annotations, and under --base append the claim to the job's summary."""
    show_progress("")
    for line in workflow_commands(verification):
        print(line, file=sys.stderr if options.json else sys.stdout)
    if options.base and (summary := os.getenv("GITHUB_STEP_SUMMARY")):
        with open(summary, "a", encoding="utf-8") as file:
            file.write(job_summary(verification))


def answer(root: str, options: argparse.Namespace) -> tuple[str, int]:
    """Verify, save a baseline or make the prompt, as the options ask.

    Return the text and the code.
    """
    if options.prompt:
        section = prompt_section(root, take_inventory(root), own_path())
        return json_text({"prompt": section}) if options.json else section, 0
    executor = make_executor(root, options.timeout, progress=show_progress)
    if options.save_baseline:
        baseline, outcomes, notices = save_baseline(executor, options.gates)
        for notice in notices:
            print(f"verify: {printable(notice)}", file=sys.stderr)
        if options.json:
            return json_text(baseline_fields(baseline, outcomes)), 0
        return saved_text(baseline, outcomes), 0
    verification = verify(executor, options.gates, options.base)
    if os.getenv("GITHUB_ACTIONS") == "true":
        tell_github(verification, options)
    code = EXITS[verification.verdict]
    if options.json:
        return json_text(report_data(verification)), code
    return report_text(verification), code


def main(argv: Sequence[str] | None = None) -> int:
    """Run the verifier with these arguments, or those of the process, and return its exit code."""

    def work() -> int:
        options = parse(argv)
        stop_on_signals()
        try:
            text, code = answer(os.path.realpath(find_root(".")), options)
        finally:
            show_progress("")
        print(text)
        return code

    return run_main("verify", work)


if __name__ == "__main__":
    sys.exit(main())
