"""Make a receipt: what discovery found, and what a reader should be warned of."""

from __future__ import annotations

import shlex
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from _tool_doctor.discover.gates import gate_problem
from _tool_doctor.discover.project import Project
from _tool_doctor.discover.toolchain import MAX_PROJECTS, Toolchain
from _tool_doctor.shell.managers import MANAGERS, managers_of
from _tool_doctor.shell.steps import steps_of

VERSION = 1

DocWarnings = Callable[[Toolchain], Iterable[str]]


def make_receipt(root: str, doc_warnings: DocWarnings = lambda _: ()) -> dict[str, Any]:
    """Return the receipt of a repository, as JSON. `doc_warnings` adds those about its docs."""
    toolchain = Toolchain(root)
    sources = toolchain.sources()
    top, *others = toolchain.projects()
    test = top.test_command or lone_test_command(top, others)
    return {
        "version": VERSION,
        "generatedAt": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()),
        "root": root,
        **project_fields(top, toolchain),
        "inferredTestCommand": test,
        "projects": [
            {"path": project.path, "name": project.name, **project_fields(project, toolchain)}
            for project in others
        ],
        "warnings": list(warnings(toolchain, doc_warnings, has_test=bool(test))),
        "sources": sources,
    }


def lone_test_command(top: Project, others: list[Project]) -> str | None:
    """Return `cd FOLDER && TEST` if the root has no gates and one project has tests, or None."""
    if top.has_own_gates or top.unreadable or top.manager == "bazel":
        return None
    tested = [project for project in others if project.test_command]
    if len(tested) != 1:
        return None
    return f"cd {shlex.quote(tested[0].path)} && {tested[0].test_command}"


def project_fields(project: Project, toolchain: Toolchain) -> dict[str, Any]:
    """Return a receipt's fields for one project: its manager, lockfiles and gates."""
    tree = toolchain.tree.at(project.path)
    return {
        "packageManager": project.manager,
        "declaredTestScript": project.scripts.get("package", {}).get("test"),
        "inferredTestCommand": project.test_command,
        "lockfiles": {
            name: any(map(tree.exists, manager.lockfiles))
            for name, manager in MANAGERS.items()
            if manager.lockfiles
        },
        "gates": [
            {"name": gate.name, "command": gate.command, "source": gate.source}
            for gate in project.gates
        ],
    }


def warnings(toolchain: Toolchain, doc_warnings: DocWarnings, has_test: bool) -> Iterator[str]:
    """Yield a receipt's warnings, of the list of gates, each project, the docs and no tests."""
    top, *others = toolchain.projects()
    yield from toolchain.gate_list.problems
    yield from project_warnings(top)
    for project in others:
        yield from (f"{project.path}: {warning}" for warning in project_warnings(project))
    if not top.unreadable:
        yield from doc_warnings(toolchain)
    if len(others) >= MAX_PROJECTS:
        yield f"only the first {MAX_PROJECTS} projects are listed"
    if not has_test and not top.unreadable:
        elsewhere = any(project.test_command for project in others)
        yield "no test command at the root; see projects" if elsewhere else "no test command"


def project_warnings(project: Project) -> Iterator[str]:
    """Yield the warnings about one project's manifests, scripts and gates."""
    yield from project.unreadable
    yield from project.warnings
    yield from calls_of_other_managers(project)
    for gate in project.unusable:
        yield f"`{gate.command}` is no {gate.name} gate: {gate.problem}"
    if test := project.gate("test"):
        if any(step.program.watches_on_a_terminal(step.args) for step in test.steps):
            yield f"`{test.command}` watches when it has a terminal; set CI=true"
    elif project.scripts.get("package", {}).get("test") and not project.unusable:
        why = gate_problem("test", steps_of("npm test", project.scripts))
        yield f"the script test is no gate: {why}" if why else "the script test is no gate"


def calls_of_other_managers(project: Project) -> Iterator[str]:
    """Yield a warning for each package script that calls another manager than the project's."""
    named_managers = project.managers.get("javascript")
    if not named_managers:
        return
    others = set(managers_of("javascript")) - set(named_managers)
    for name, body in project.scripts.get("package", {}).items():
        if others.isdisjoint(body.split()):
            continue
        # bun also runs files, such as build.ts
        called = {step.manager for step in steps_of(body, {}) if "." not in step.program.name}
        for other in sorted(others & called):
            yield f"the script {name} calls {other}, but the project uses {named_managers[0]}"
