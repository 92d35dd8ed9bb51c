"""Read a receipt back, as the toolchain that it vouches for."""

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
    """Discovery runs once: it shows that the receipt is fresh, and gives the gates' steps."""
    receipt = load(path)
    if receipt.get("sources") is None or not receipt.get("root"):
        return written_by_hand(receipt)
    toolchain = Toolchain(receipt["root"])
    if why := staleness(receipt["sources"], made_at(receipt, path), toolchain):
        raise ToolError(f"{path} is stale: {why}; make a new receipt")
    root, *others = toolchain.projects()
    toolchain.set_projects([with_gates(root, listed_gates(receipt)), *others])
    return toolchain


def load(path: str) -> dict[str, Any]:
    if not os.path.exists(path):
        raise ToolError(f"no receipt at {path}; make one with toolchain_receipt.py", 3)
    try:
        receipt = json.loads(read_text(path))
    except (ValueError, RecursionError) as error:
        raise ToolError(f"{path} is not JSON: {error}") from None
    if not isinstance(receipt, dict):
        raise ToolError(f"cannot use {path}: it is not a JSON object")
    if problem := fault(receipt):
        raise ToolError(f"cannot use {path}: {problem}")
    return receipt


def fault(receipt: dict[str, Any]) -> str:
    """Why a JSON object is no receipt that can be used."""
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
    return isinstance(dig(listed, "name"), str) and isinstance(dig(listed, "command"), str)


def made_at(receipt: dict[str, Any], path: str) -> float:
    """Its own stamp is cut to the second, and its file's time moves on when it is copied."""
    try:
        stamp = datetime.strptime(receipt["generatedAt"], "%Y-%m-%dT%H:%M:%S%z").timestamp()
    except (KeyError, TypeError, ValueError):
        return 0
    return min(stamp + 1, os.path.getmtime(path))


def arrived_at(name: str, root: str) -> float:
    """It may be a link to an old file, or have come with a folder that was moved.

    A move renews only a folder's ctime; a file that is added to it renews its mtime too.
    """
    paths = accumulate(name.split("/"), os.path.join, initial=root)
    _, *folders, file = map(os.lstat, paths)
    moves = [each.st_ctime for each in folders if each.st_ctime > each.st_mtime]
    return max([file.st_ctime, *moves])


def staleness(then: dict[str, str], made: float, toolchain: Toolchain) -> str:
    """Another release, or another PATH, reads other files. So the files themselves are asked."""
    if not os.path.isdir(toolchain.root):
        return f"{toolchain.root} is gone"
    now, tree = toolchain.sources(), toolchain.tree.aside()
    for name in sorted(then.keys() | now.keys()):
        if not tree.exists(name):
            return f"{name} is gone"
        if name not in then and arrived_at(name, toolchain.root) >= made:
            return f"{name} is new"
        if then.get(name, EXISTS) != EXISTS and then[name] != tree.checksum(name):
            return f"{name} changed"
    return ""


def listed_gates(receipt: dict[str, Any]) -> list[tuple[str, str]]:
    """The root's gates, each as its name and command. The test command is among them."""
    gates = [(gate["name"], gate["command"]) for gate in receipt.get("gates") or ()]
    test = receipt["inferredTestCommand"]
    is_of_nested_project = test.startswith("cd ") and receipt.get("sources") is not None
    if is_of_nested_project or any(command == test for _, command in gates):
        return gates
    return [*gates, ("test", test)]


def with_gates(project: Project, listed: list[tuple[str, str]]) -> Project:
    """The receipt has the last word. Only a gate that discovery did not find is parsed here."""
    found = {(gate.name, gate.command): gate for gate in project.gates}
    gates = [
        found.get((name, command)) or make_gate(name, command, "", project.scripts)
        for name, command in listed
    ]
    return project._replace(gates=gates)


def written_by_hand(receipt: dict[str, Any]) -> Toolchain:
    """A receipt with no sources is taken at its word, for the current folder."""
    body = receipt.get("declaredTestScript")
    scripts = {"package": {"test": body}} if body else {}
    test = make_gate("test", receipt["inferredTestCommand"], "", scripts)
    listed = listed_gates(receipt)
    if body and test.said.scripts != ("test",):
        listed.append(("test", body))
    project = Project(
        path=".",
        name=None,
        manager=receipt.get("packageManager") or test.said.manager or None,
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
