"""Set the calls that docs show against the repository, and speak only on positive evidence."""

from __future__ import annotations

import os
import re
from collections import Counter
from typing import NamedTuple

from _tool_doctor.discover.locked_tools import LockedTool, LockedTools, commands_of
from _tool_doctor.discover.toolchain import Toolchain
from _tool_doctor.docs.doc import Doc, read_doc
from _tool_doctor.docs.examples import Example, examples_in, meant
from _tool_doctor.docs.files import Files
from _tool_doctor.docs.scripts import find_script
from _tool_doctor.docs.targets import MANIFESTS, target_problem
from _tool_doctor.guard.misuse import complaint, misuse
from _tool_doctor.shell.launch import SCRIPT_SUFFIX, Launch, launched
from _tool_doctor.shell.meaning import meaning
from _tool_doctor.shell.split import UNKNOWN

# How far a call could be checked
WHOLLY, SCRIPT_ONLY, NOT_AT_ALL = "wholly", "script only", "not at all"

PROGRAM_PATH = r"(?!/)[^ ]+/[\w-]+"  # scripts/setup


class Problem(NamedTuple):
    file: str
    line: int
    command: str
    message: str


class Finding(NamedTuple):
    extent: str
    messages: tuple[str, ...] = ()


class Checker:
    """Gathers `problems` and `extents` over the docs that it is given."""

    def __init__(self, toolchain: Toolchain, folder: str) -> None:
        """The contract is the one nearest to `folder`."""
        self.toolchain, self.tools = toolchain, LockedTools(folder)
        self.files = Files(toolchain.root, self.tools.lost_scripts)
        self.problems: list[Problem] = []
        self.extents: Counter[str] = Counter()

    def check(self, path: str) -> None:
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
        """None for a call of something that is not the repository's, such as git."""
        launch = launched(with_interpreter(example.call.words))
        if launch and names_a_file(launch, example):
            return self.script_finding(launch, example, doc)
        if launch and (tool := self.tools.called(launch, "")):
            return argument_finding(tool, launch, example)
        said = meaning(example.call.words)
        if said.launcher not in MANIFESTS:
            return None
        problem = target_problem(said, example, doc, self.files, self.toolchain)
        if problem is None:
            return Finding(NOT_AT_ALL)
        return Finding(WHOLLY, (problem,) if problem else ())

    def script_finding(self, launch: Launch, example: Example, doc: Doc) -> Finding | None:
        file, problem = find_script(launch, example, doc, self.files)
        if problem:
            return Finding(WHOLLY, (problem,))
        if tool := self.tools.called(launch, file and os.path.join(self.files.root, file)):
            return argument_finding(tool, launch, example)
        if file:
            return Finding(SCRIPT_ONLY if launch.args else WHOLLY)
        is_surely_a_script = re.search(SCRIPT_SUFFIX, launch.target) or example.code.language
        return Finding(NOT_AT_ALL) if is_surely_a_script and not launch.is_module else None


def with_interpreter(words: list[str]) -> list[str]:
    """`$PYTHON a.py` runs a.py."""
    is_unnamed = words[0] == UNKNOWN and re.search(SCRIPT_SUFFIX, "".join(words[1:2]))
    return ["python", *words[1:]] if is_unnamed else words


def names_a_file(launch: Launch, example: Example) -> bool:
    """Outside a shell's block, a path with nothing before or after it is only being named."""
    target = launch.target
    is_script = re.search(f"{SCRIPT_SUFFIX}$", target) or re.fullmatch(PROGRAM_PATH, target)
    is_run = launch.is_interpreted or target.startswith("./") or example.code.language
    return launch.is_module or bool(is_script and (is_run or launch.args))


def argument_finding(tool: LockedTool, launch: Launch, example: Example) -> Finding:
    own = len(tool.launch.args)
    args = launch.args[:own] + meant(launch.args[own:])
    refusals, is_whole = misuse(tool, args)
    commands = commands_of(tool.page)
    if not example.code.block and commands and commands.keys().isdisjoint(args):
        # Prose may name a subcommand's flag by itself.
        refusals = [refusal for refusal in refusals if not tool.times_locked(refusal.word)]
    messages = tuple(dict.fromkeys(complaint(tool, refusal) for refusal in refusals))
    return Finding(WHOLLY if is_whole or messages else SCRIPT_ONLY, messages)
