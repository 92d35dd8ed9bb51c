"""Read a receipt back, as a Toolchain with the gates that it lists."""

from __future__ import annotations

import json
import os
from datetime import datetime
from itertools import accumulate
from typing import Any

from _tool_doctor.cli import ToolError
from _tool_doctor.discover.project import Project, make_gate
from _tool_doctor.discover.toolchain import Toolchain
from _tool_doctor.discover.tree import EXISTS, dig, read_text
from _tool_doctor.guard.make_receipt import VERSION

FIELD_TYPES: dict[str, type] = {
    "gates": list,
    "sources": dict,
    "root": str,
    "packageManager": str,
    "inferredTestCommand": str,
    "declaredTestScript": str,
}


def read_receipt(path: str) -> Toolchain:
    """Return the repository's Toolchain, with the root's gates as a receipt lists them.

    Raise ToolError if the receipt is absent, malformed or stale.
    """
    receipt = load(path)
    if receipt.get("sources") is None or not receipt.get("root"):
        return written_by_hand(receipt)
    toolchain = Toolchain(receipt["root"])
    if why := why_stale(receipt["sources"], made_at(receipt, path), toolchain):
        raise ToolError(f"{path} is stale: {why}; make a new receipt")
    root, *others = toolchain.projects()
    toolchain.set_projects([with_gates(root, listed_gates(receipt)), *others])
    return toolchain


def load(path: str) -> dict[str, Any]:
    """Return the JSON of a receipt. Raise ToolError if it is absent or cannot be used."""
    if not os.path.exists(path):
        raise ToolError(f"no receipt at {path}; make one with toolchain_receipt.py", 3)
    try:
        receipt = json.loads(read_text(path))
    except (ValueError, RecursionError) as error:
        raise ToolError(f"{path} is not JSON: {error}") from None
    if not isinstance(receipt, dict):
        raise ToolError(f"cannot use {path}: it is not a JSON object")
    if problem := receipt_problem(receipt):
        raise ToolError(f"cannot use {path}: {problem}")
    return receipt


def receipt_problem(receipt: dict[str, Any]) -> str:
    """Return why a JSON object cannot be used as a receipt, or "" if it can."""
    version = receipt.get("version", VERSION)
    if version != VERSION or version is True:
        return f"its version is {json.dumps(version)}, and this release reads version {VERSION}"
    for key, wanted in FIELD_TYPES.items():
        if not isinstance(receipt.get(key), (wanted, type(None))):
            return f"{key} has the wrong type"
    if not all(map(is_gate, receipt.get("gates") or ())):
        return "a gate lacks its name or command"
    test = receipt.get("inferredTestCommand") or ""
    return "" if test.strip() else "it has no test command"


def is_gate(listed: Any) -> bool:
    """Return whether an entry of a receipt's `gates` has a name and a command."""
    return isinstance(dig(listed, "name"), str) and isinstance(dig(listed, "command"), str)


def made_at(receipt: dict[str, Any], path: str) -> float:
    """Return the latest moment at which a receipt can have been made, or 0 if it does not say."""
    try:
        stamp = datetime.strptime(receipt["generatedAt"], "%Y-%m-%dT%H:%M:%S%z").timestamp()
    except (KeyError, TypeError, ValueError):
        return 0
    return min(stamp + 1, os.path.getmtime(path))


def arrived_at(name: str, root: str) -> float:
    """Return when a file came to its path: when it was made, or when a folder above it was moved.

    A move renews only a folder's ctime. A file that is added to it renews its mtime too.
    """
    paths = accumulate(name.split("/"), os.path.join, initial=root)
    _, *folders, file = map(os.lstat, paths)
    moves = [each.st_ctime for each in folders if each.st_ctime > each.st_mtime]
    return max([file.st_ctime, *moves])


def why_stale(then: dict[str, str], made: float, toolchain: Toolchain) -> str:
    """Return which file is gone, new or changed since a receipt was made, or "" if none is.

    `then` has the receipt's checksums, and `made` its time.
    """
    if not os.path.isdir(toolchain.root):
        return f"{toolchain.root} is gone"
    now, tree = toolchain.sources(), toolchain.tree.unrecorded()
    for name in sorted(then.keys() | now.keys()):
        if not tree.exists(name):
            return f"{name} is gone"
        if name not in then and arrived_at(name, toolchain.root) >= made:
            return f"{name} is new"
        if then.get(name, EXISTS) != EXISTS and then[name] != tree.checksum(name):
            return f"{name} changed"
    return ""


def listed_gates(receipt: dict[str, Any]) -> list[tuple[str, str]]:
    """Return the name and command of each of the root's gates, with the test command among them."""
    gates = [(gate["name"], gate["command"]) for gate in receipt.get("gates") or ()]
    test = receipt["inferredTestCommand"]
    is_of_nested_project = test.startswith("cd ") and receipt.get("sources") is not None
    if is_of_nested_project or any(command == test for _, command in gates):
        return gates
    return [*gates, ("test", test)]


def with_gates(project: Project, listed: list[tuple[str, str]]) -> Project:
    """Return a project whose gates are exactly the listed names and commands."""
    found = {(gate.name, gate.command): gate for gate in project.gates}
    gates = [
        found.get((name, command)) or make_gate(name, command, "", project.scripts)
        for name, command in listed
    ]
    return project._replace(gates=gates)


def written_by_hand(receipt: dict[str, Any]) -> Toolchain:
    """Return a Toolchain for the current folder from a receipt that has no sources."""
    body = receipt.get("declaredTestScript")
    scripts = {"package": {"test": body}} if body else {}
    test = make_gate("test", receipt["inferredTestCommand"], "", scripts)
    listed = listed_gates(receipt)
    if body and test.parsed.scripts != ("test",):
        listed.append(("test", body))
    project = Project(
        path=".",
        name=None,
        manager=receipt.get("packageManager") or test.parsed.manager or None,
        gates=[test],
        scripts=scripts,
        managers={},
        uses=set(),
        workspace=[],
        unreadable=[],
        warnings=[],
    )
    toolchain = Toolchain(os.getcwd())
    toolchain.set_projects([with_gates(project, listed)])
    return toolchain
