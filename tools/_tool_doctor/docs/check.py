"""Set the calls that docs show against the repository, and speak only on positive evidence."""

from __future__ import annotations

import os
import re
from collections import Counter
from typing import NamedTuple

from _tool_doctor.discover.detection import MANIFESTS
from _tool_doctor.discover.locked_tools import LockedTool, LockedTools
from _tool_doctor.discover.markdown import SHELL_LANGUAGES
from _tool_doctor.discover.toolchain import Toolchain
from _tool_doctor.docs.doc import Doc, read_doc
from _tool_doctor.docs.examples import (
    NOT_AT_ALL,
    SCRIPT_ONLY,
    WHOLLY,
    Example,
    Finding,
    examples_in,
)
from _tool_doctor.docs.files import Files
from _tool_doctor.docs.scripts import ONLY_RUN, find_script
from _tool_doctor.docs.targets import Target
from _tool_doctor.shell.launch import SCRIPT_SUFFIX, Launch, find_launch
from _tool_doctor.shell.parse import parse_command
from _tool_doctor.shell.split import UNKNOWN

RUNNABLE = rf"{SCRIPT_SUFFIX}$|^(?!/)[^ ]+/[\w-]+$"  # a.py, scripts/setup
PLAIN_PATH = r"(?!\.\./)[\w.-]+(/[\w.-]+)+"  # ./a.sh, scripts/a.sh
GLOB = r"[*?][^/]*$"  # in the last part of a path: scripts/*.sh


class Problem(NamedTuple):
    """A wrong command in a doc."""

    file: str
    line: int
    command: str
    message: str


class Checker:
    """Checks docs, and gathers their `problems` and, in `extents`, how far each call was judged."""

    def __init__(self, toolchain: Toolchain, folder: str, is_quick: bool = False) -> None:
        """The contract is the one nearest to `folder`.

        A quick check asks git's history only about a call that already looks wrong.
        """
        self.is_quick = is_quick
        self.toolchain, self.tools = toolchain, LockedTools(folder)
        self.files = Files(toolchain.root, self.tools.lost_scripts)
        self.problems: list[Problem] = []
        self.extents: Counter[str] = Counter()

    def check(self, path: str) -> None:
        """Check each call in one doc, and add to `problems` and `extents`."""
        doc = read_doc(path, self.files)
        for example in examples_in(doc.text, self.tools.programs):
            if not example:
                self.extents[NOT_AT_ALL] += 1
            elif finding := self.finding(example, doc):
                if finding.messages and example.is_counterexample:
                    finding = Finding(NOT_AT_ALL)
                self.extents[finding.extent] += 1
                code = example.code
                self.problems += [Problem(path, code.line, code.text, m) for m in finding.messages]

    def finding(self, example: Example, doc: Doc) -> Finding | None:
        """Return how far one call could be checked and what is wrong with it.

        Return None for a call of something that is not the repository's, such as git.
        """
        launch = find_launch(with_interpreter(example.call.words))
        if launch and names_a_file(launch, example):
            return self.script_finding(launch, example, doc)
        parsed, found = parse_command(example.call.words), None
        if parsed.launcher in MANIFESTS:  # make may be under contract, and its targets still count
            found = Target(parsed, example, doc, self.files, self.toolchain).finding(self.is_quick)
        if launch and not (found and found.messages) and (tool := self.tools.called(launch, "")):
            return tool_finding(tool, launch, example)
        return found

    def script_finding(self, launch: Launch, example: Example, doc: Doc) -> Finding | None:
        """Check that the script which a call runs exists, can be run, and takes its arguments.

        Return None if the call may be of no script at all.
        """
        if re.search(GLOB, launch.target):
            return Finding(NOT_AT_ALL)
        file, problem = find_script(launch, example, doc, self.files)
        path = file and os.path.join(self.files.root, file)
        if path and is_run_directly(launch, example, doc) and not os.access(path, os.X_OK):
            problem = f"{file} is called directly, but it is not executable. Use `chmod +x`."
        if problem:
            return Finding(WHOLLY, (problem,))
        if tool := self.tools.called(launch, path):
            return tool_finding(tool, launch, example)
        if file:
            return Finding(SCRIPT_ONLY if launch.args else WHOLLY)
        is_surely_a_script = re.search(SCRIPT_SUFFIX, launch.target) or example.code.language
        return Finding(NOT_AT_ALL) if is_surely_a_script and not launch.is_module else None


def is_run_directly(launch: Launch, example: Example, doc: Doc) -> bool:
    """Return whether a doc has its reader run the repository's own file by its path alone.

    Outside a shell block, a path with arguments is often only shorthand for a call. A path from
    a variable, from ~ or from above may lead to an installed copy, which has a mode of its own.
    """
    is_direct = not launch.is_interpreted and re.fullmatch(PLAIN_PATH, launch.target)
    return bool(is_direct) and example.code.language in SHELL_LANGUAGES and "chmod" not in doc.text


def with_interpreter(words: list[str]) -> list[str]:
    """Return a call's words with "python" for a variable before a script, as in `$PYTHON a.py`."""
    is_unnamed = words[0] == UNKNOWN and re.search(SCRIPT_SUFFIX, "".join(words[1:2]))
    return ["python", *words[1:]] if is_unnamed else words


def names_a_file(launch: Launch, example: Example) -> bool:
    """Return whether a call runs a file or a module, and does not just mention a path."""
    target = launch.target
    if launch.is_module:
        return True
    if not re.search(RUNNABLE, target):
        return False
    is_in_shell = example.code.language in SHELL_LANGUAGES
    if launch.is_interpreted or target.startswith("./") or is_in_shell:
        return True
    has_flag = any(arg.startswith("-") for arg in launch.args)
    return has_flag or bool(launch.args and re.search(ONLY_RUN, target))


def tool_finding(tool: LockedTool, launch: Launch, example: Example) -> Finding:
    """Check a call's arguments against a locked tool, with code that is only now imported."""
    from _tool_doctor.docs.tool_calls import argument_finding  # which most receipts are spared

    return argument_finding(tool, launch, example)
