"""The receipt's format: making one, and reading one back."""

from __future__ import annotations

import json
import os
import shlex
import time
from collections.abc import Iterator
from typing import Any

from _tool_doctor.cli import ToolError
from _tool_doctor.discover.agent_docs import mentions
from _tool_doctor.discover.gates import flaw
from _tool_doctor.discover.javascript import LOCKFILES as JAVASCRIPT_LOCKFILES
from _tool_doctor.discover.project import Gate, Project
from _tool_doctor.discover.python import LOCKFILES as PYTHON_LOCKFILES
from _tool_doctor.discover.toolchain import MAX_PROJECTS, Toolchain
from _tool_doctor.discover.tree import dig, read_text, strings
from _tool_doctor.guard.judge import mistake_everywhere
from _tool_doctor.shell.catalog import watches_on_a_terminal
from _tool_doctor.shell.meaning import meaning, steps

VERSION = 1
LOCKFILES = {**JAVASCRIPT_LOCKFILES, **{name: (file,) for name, file in PYTHON_LOCKFILES.items()}}
FIELD_TYPES: dict[str, type] = {"gates": list, "sources": dict, "root": str, "packageManager": str}
FIELD_TYPES |= {"inferredTestCommand": str, "declaredTestScript": str}
MAX_MENTIONS = 60  # commands checked in the docs


def project_warnings(project: Project) -> Iterator[str]:
    yield from project.unreadable
    yield from project.warnings
    managers = project.managers.get("javascript", [])
    others = JAVASCRIPT_LOCKFILES.keys() - managers if managers else set()
    for name, body in project.scripts.get("package", {}).items():
        run = steps(body, {}) if others.intersection(body.split()) else []
        for other in sorted(others & {step.manager for step in run if "." not in step.tool}):
            yield f"the script {name} calls {other}, but the project uses {managers[0]}"
    test = project.command("test") or ""
    if not test and project.scripts.get("package", {}).get("test"):
        reason = flaw("test", steps("npm test", project.scripts), project.scripts)
        yield f"the script test is no gate: {reason}"
    if any(watches_on_a_terminal(step.tool, step.args) for step in steps(test, project.scripts)):
        yield f"`{test}` watches when it has a terminal; set CI=true"


def stale_mentions(toolchain: Toolchain) -> Iterator[str]:
    """Commands in the docs that are wrong in every project: the docs may mean any of them."""
    found = {mention.command: mention.source for mention in mentions(toolchain.tree)}
    for command, source in list(found.items())[:MAX_MENTIONS]:
        if " " in command and (reason := mistake_everywhere(command, toolchain)):
            yield f"{source} names `{command}`, which does not resolve. {reason}"


def test_command(projects: list[Project]) -> str | None:
    """The root's, or that of the only project that has one."""
    root, *others = projects
    tested = [project for project in others if project.command("test")]
    if (
        root.command("test")
        or root.unreadable
        or len(tested) != 1
        or root.gates
        or root.manager == "bazel"
    ):
        return root.command("test")
    return f"cd {shlex.quote(tested[0].path)} && {tested[0].command('test')}"


def facts(project: Project, toolchain: Toolchain) -> dict[str, Any]:
    tree = toolchain.tree.at(project.path)
    return {
        "packageManager": project.manager,
        "declaredTestScript": project.scripts.get("package", {}).get("test"),
        "inferredTestCommand": project.command("test"),
        "lockfiles": {name: bool(tree.find(*files)) for name, files in LOCKFILES.items()},
        "gates": [gate._asdict() for gate in project.gates],
    }


def evidence(toolchain: Toolchain) -> dict[str, str]:
    """Each file that discovery read or found. Ask before anything else adds to them."""
    toolchain.projects()
    return dict(sorted(toolchain.tree.sources.items()))


def make_receipt(root: str) -> dict[str, Any]:
    toolchain = Toolchain(root)
    sources, projects = evidence(toolchain), toolchain.projects()
    test = test_command(projects)
    warnings = [
        warning if project.path == "." else f"{project.path}: {warning}"
        for project in projects
        for warning in project_warnings(project)
    ]
    warnings += () if projects[0].unreadable else stale_mentions(toolchain)
    if len(projects) > MAX_PROJECTS:
        warnings.append(f"only the first {MAX_PROJECTS} projects are listed")
    if not test and not projects[0].unreadable:
        elsewhere = any(project.command("test") for project in projects)
        warnings.append("no test command" + (" at the root; see projects" if elsewhere else ""))
    return {
        "version": VERSION,
        "generatedAt": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()),
        "root": root,
        **facts(projects[0], toolchain),
        "inferredTestCommand": test,
        "projects": [{"path": p.path, "name": p.name, **facts(p, toolchain)} for p in projects[1:]],
        "warnings": warnings,
        "sources": sources,
    }


def fault(receipt: Any) -> str | None:
    """Why a document is no receipt."""
    if not isinstance(receipt, dict):
        return "it is not a JSON object"
    version = receipt.get("version", VERSION)
    if version != VERSION or version is True:
        return f"its version is {json.dumps(version)}, and this release reads version {VERSION}"
    for key, wanted in FIELD_TYPES.items():
        if not isinstance(receipt.get(key), (wanted, type(None))):
            return f"{key} has the wrong type"
    for gate in receipt.get("gates") or ():
        if not strings(dig(gate, "name")) or type(dig(gate, "command")) is not str:
            return "a gate lacks its name or command"
    return None if (receipt.get("inferredTestCommand") or "").strip() else "it has no test command"


def read_receipt(path: str) -> Toolchain:
    """The toolchain that a receipt vouches for, once it is known to be whole and fresh."""
    if not os.path.exists(path):
        raise ToolError(f"no receipt at {path}; make one with toolchain_receipt.py", 3)
    try:
        receipt = json.loads(read_text(path))
    except (ValueError, RecursionError) as error:
        raise ToolError(f"{path} is not JSON: {error}") from None
    if problem := fault(receipt):
        raise ToolError(f"cannot use {path}: {problem}")
    if receipt.get("sources") is None or not receipt.get("root"):
        return written_by_hand(receipt)
    if not os.path.isdir(receipt["root"]):
        raise ToolError(f"{path} is stale: {receipt['root']} is gone; make a new receipt")
    toolchain = Toolchain(receipt["root"])
    then, now = receipt["sources"], evidence(toolchain)
    for name in sorted(then.keys() | now.keys()):
        if then.get(name) != now.get(name):
            what = "changed" if toolchain.tree.exists(name) else "is gone"
            what = what if name in then else "is new"
            raise ToolError(f"{path} is stale: {name} {what}; make a new receipt")
    root, *others = toolchain.projects()
    toolchain.settle([root._replace(gates=gates_in(receipt)), *others])
    return toolchain


def gates_in(receipt: dict[str, Any]) -> list[Gate]:
    gates = [Gate(gate["name"], gate["command"], "") for gate in receipt.get("gates") or ()]
    test = receipt["inferredTestCommand"]
    nested = test.startswith("cd ") and receipt.get("sources") is not None
    known = nested or any(gate.command == test for gate in gates)
    return gates if known else [*gates, Gate("test", test, "")]


def written_by_hand(receipt: dict[str, Any]) -> Toolchain:
    """A receipt with no sources is taken at its word, for the current folder."""
    body, gates = receipt.get("declaredTestScript"), gates_in(receipt)
    said = meaning(receipt["inferredTestCommand"].split())
    manager = receipt.get("packageManager") or said.manager or None
    scripts = {"package": {"test": body}} if body else {}
    if body and said.scripts != ("test",):
        gates.append(Gate("test", body, ""))
    toolchain = Toolchain(os.getcwd())
    toolchain.settle([Project(".", None, manager, gates, scripts, {}, set(), False, [], [])])
    return toolchain
