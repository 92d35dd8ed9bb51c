"""Which paths a project gives a checker, in a script that does too much else to be a gate."""

from __future__ import annotations

import re
import shlex

from _tool_doctor.discover.offer import ScriptSet
from _tool_doctor.discover.project import Gate
from _tool_doctor.discover.tree import Tree
from _tool_doctor.shell.steps import steps_of

TAKES_PATHS = ("mypy", "ruff check")  # whose default commands end in a guessed one
CHECKING_SCRIPT = r"(scripts?/)?(check|lint)(\.sh)?"  # scripts/check
ASSIGNMENT = r"""(?m)^(?:export )?(\w+)=["']?([\w ./-]*)["']?$"""  # FILES="src tests"
REFERENCE = r"\$\{?(\w+)\}?"  # $FILES


def with_own_paths(default: Gate, script_sets: list[ScriptSet], tree: Tree) -> str:
    """A default's command, with those paths in place of the one that was guessed."""
    step = default.steps[-1]
    if step.program.name not in TAKES_PATHS or not step.args:
        return default.command
    paths = [
        path
        for script_set in script_sets
        for name, body in script_set.bodies.items()
        if re.fullmatch(CHECKING_SCRIPT, name)
        for path in paths_given(step.program.name, body, tree)
    ]
    start, _, guessed = default.command.rpartition(" ")
    return f"{start} {shlex.join(dict.fromkeys(paths or [guessed]))}"


def paths_given(program: str, script: str, tree: Tree) -> list[str]:
    """Empty, unless paths are all that it is given."""
    steps = steps_of(expanded(script), {})
    args = [arg for step in steps if step.program.name == program for arg in step.args]
    return args if all(map(tree.aside().exists, args)) else []


def expanded(script: str) -> str:
    values = dict(re.findall(ASSIGNMENT, script))
    return re.sub(REFERENCE, lambda found: values.get(found[1], found[0]), script)
