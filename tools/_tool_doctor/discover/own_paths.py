"""Which paths a project gives a checker, in a script that does too much else to be a gate."""

from __future__ import annotations

import re
import shlex

from _tool_doctor.discover.detection import ScriptSet
from _tool_doctor.discover.project import Gate
from _tool_doctor.discover.tree import Tree
from _tool_doctor.shell.steps import steps_of

TAKES_PATHS = ("mypy", "ruff check")  # whose default commands end in a guessed one
CHECKING_SCRIPT = r"(scripts?/)?(check|lint)(\.sh)?"  # scripts/check
ASSIGNMENT = r"""(?m)^(?:export )?(\w+)=["']?([\w ./-]*)["']?$"""  # FILES="src tests"
REFERENCE = r"\$\{?(\w+)\}?"  # $FILES


def with_own_paths(default: Gate, script_sets: list[ScriptSet], tree: Tree) -> str:
    """Return a default mypy or ruff command, with the paths that the project's scripts give it.

    Any other command, or one for which the scripts give no paths, is returned as it is.
    """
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
    """Return the arguments that a script gives a program, if all are paths that exist, or []."""
    steps = steps_of(expand_variables(script), {})
    args = [arg for step in steps if step.program.name == program for arg in step.args]
    return args if all(map(tree.unrecorded().exists, args)) else []


def expand_variables(script: str) -> str:
    """Return a shell script with each variable that it sets to a plain value filled in."""
    values = dict(re.findall(ASSIGNMENT, script))
    return re.sub(REFERENCE, lambda found: values.get(found[1], found[0]), script)
