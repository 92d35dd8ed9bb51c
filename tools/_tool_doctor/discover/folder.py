"""Read one folder as a project: ask each ecosystem and task file, and choose its gates."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TypeVar

from _tool_doctor.discover.agent_docs import documented_gates
from _tool_doctor.discover.doctor_gate import contract_gate
from _tool_doctor.discover.ecosystems import ECOSYSTEMS
from _tool_doctor.discover.gates import Chooser
from _tool_doctor.discover.offer import Offer, ScriptSet
from _tool_doctor.discover.project import USUAL_GATES, Gate, Project, in_order
from _tool_doctor.discover.task_files import TASK_FILES
from _tool_doctor.discover.tree import Tree, UnreadableError
from _tool_doctor.shell.managers import ecosystem_of
from _tool_doctor.shell.steps import Scripts

BAZEL = ("MODULE.bazel", "WORKSPACE.bazel", "WORKSPACE")
NO_OFFER = Offer(None, "", {})
Found = TypeVar("Found")


def read_project(tree: Tree, *, in_any_case: bool = False) -> Project | None:
    """None for a folder with no manifest. The root always counts as a project."""
    counts = in_any_case or tree.folder == "."
    offers, unreadable = ask_each(ECOSYSTEMS, tree)
    if not (offers or unreadable or counts):
        return None
    task_files: list[ScriptSet] = []
    if offers or counts:
        task_files, faults = ask_each(TASK_FILES.values(), tree)
        unreadable += faults
    return project_of(tree, offers, task_files, unreadable)


def project_of(
    tree: Tree, offers: list[Offer], task_files: list[ScriptSet], unreadable: list[str]
) -> Project:
    script_sets = task_files + [offer.scripts for offer in offers if offer.scripts]
    scripts = {each.launcher: each.bodies for each in script_sets}
    main = main_offer(offers, tree, scripts)
    uses = {package for offer in offers for package in offer.uses}
    project = Project(
        path=tree.folder,
        name=main.name,
        manager=main.manager,
        gates=[],
        scripts=scripts,
        managers=vouched_managers(offers),
        uses=uses | {offer.manager for offer in offers if offer.manager},
        workspace=[pattern for offer in offers for pattern in offer.workspace],
        unreadable=unreadable,
        warnings=[warning for offer in offers for warning in offer.warnings],
    )
    if unreadable:  # which might outrank all the rest
        return project
    return project.with_gates(gates_of(tree, Chooser(tree, main, task_files, scripts), uses))


def ask_each(
    finders: Iterable[Callable[[Tree], Found | None]], tree: Tree
) -> tuple[list[Found], list[str]]:
    """What the finders found in a folder, and what they could not read."""
    found, unreadable = [], []
    for finder in finders:
        try:
            if (answer := finder(tree)) is not None:
                found.append(answer)
        except UnreadableError as error:
            unreadable.append(f"cannot read {error}")
        except RecursionError:
            unreadable.append(f"cannot read a manifest in {tree.folder}: it nests too deeply")
    return found, unreadable


def vouched_managers(offers: list[Offer]) -> dict[str, list[str]]:
    return {ecosystem_of(offer.manager): list(offer.vouched) for offer in offers if offer.vouched}


def main_offer(offers: list[Offer], tree: Tree, scripts: Scripts) -> Offer:
    """The first ecosystem that has tests; failing that, the one with the most gates."""

    def rank(offer: Offer) -> int:
        names = [gate.name for gate in Chooser(tree, offer, [], scripts).gates() if not gate.flaw]
        return len(USUAL_GATES) if "test" in names else len(names)

    main = offers[0] if len(offers) == 1 else max(offers, key=rank, default=NO_OFFER)
    if tree.find(*BAZEL) and main.manager not in ("cmake", "cargo"):
        return main._replace(manager="bazel", defaults={})  # other manifests may only feed it
    return main


def gates_of(tree: Tree, chooser: Chooser, uses: set[str]) -> list[Gate]:
    """The docs only fill gaps, and only at the root."""
    found = chooser.gates()
    if tree.folder == ".":
        found += documented_gates(tree, chooser.scripts, uses)
        found += filter(None, [contract_gate(tree.root)])
    best: dict[str, Gate] = {}
    for gate in sorted(found, key=lambda gate: bool(gate.flaw)):
        best.setdefault(gate.name, gate)
    gates = list(best.values())
    gates += chooser.second_checkers(gates)
    return in_order([gate._replace(source=tree.path(gate.source)) for gate in gates])
