"""Read one folder as a project: ask each ecosystem and task file, and choose its gates."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TypeVar

from _tool_doctor.discover.agent_docs import documented_gates
from _tool_doctor.discover.detection import Detection, ScriptSet
from _tool_doctor.discover.doctor_gate import contract_gate
from _tool_doctor.discover.ecosystems import ECOSYSTEMS
from _tool_doctor.discover.gates import GateChooser
from _tool_doctor.discover.project import USUAL_GATES, Gate, Project, in_order
from _tool_doctor.discover.task_files import TASK_FILES
from _tool_doctor.discover.tree import Tree, UnreadableError
from _tool_doctor.shell.managers import ecosystem_of
from _tool_doctor.shell.steps import Scripts

BAZEL = ("MODULE.bazel", "WORKSPACE.bazel", "WORKSPACE")
NOTHING_DETECTED = Detection(None, "", {})
Found = TypeVar("Found")


def read_project(tree: Tree, *, in_any_case: bool = False) -> Project | None:
    """Return the project in a folder, with its gates, or None if the folder has no manifest.

    The root is always a project, and so is any folder if `in_any_case` is true.
    """
    counts = in_any_case or tree.folder == "."
    detections, unreadable = run_finders(ECOSYSTEMS, tree)
    if not (detections or unreadable or counts):
        return None
    task_files: list[ScriptSet] = []
    if detections or counts:
        task_files, problems = run_finders(TASK_FILES.values(), tree)
        unreadable += problems
    return project_of(tree, detections, task_files, unreadable)


def project_of(
    tree: Tree, detections: list[Detection], task_files: list[ScriptSet], unreadable: list[str]
) -> Project:
    """Return the Project for what was found in a folder.

    If a file was unreadable, it has no gates.
    """
    script_sets = task_files + [detected.scripts for detected in detections if detected.scripts]
    scripts = {each.launcher: each.bodies for each in script_sets}
    main = main_ecosystem(detections, tree, scripts)
    uses = {package for detected in detections for package in detected.uses}
    project = Project(
        path=tree.folder,
        name=main.name,
        manager=main.manager,
        gates=[],
        scripts=scripts,
        managers=find_named_managers(detections),
        uses=uses | {detected.manager for detected in detections if detected.manager},
        workspace=[pattern for detected in detections for pattern in detected.workspace],
        unreadable=unreadable,
        warnings=[warning for detected in detections for warning in detected.warnings],
    )
    if unreadable:  # which might outrank all the rest
        return project
    return project.with_gates(gates_of(tree, GateChooser(tree, main, task_files, scripts), uses))


def run_finders(
    finders: Iterable[Callable[[Tree], Found | None]], tree: Tree
) -> tuple[list[Found], list[str]]:
    """Call each finder on a folder.

    Return what they found, and a message for each unreadable file.
    """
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


def find_named_managers(detections: list[Detection]) -> dict[str, list[str]]:
    """Return, by ecosystem, the package managers that a lockfile or a manifest names."""
    return {
        ecosystem_of(detected.manager): list(detected.named_managers)
        for detected in detections
        if detected.named_managers
    }


def main_ecosystem(detections: list[Detection], tree: Tree, scripts: Scripts) -> Detection:
    """Return the first ecosystem that has tests, or failing that the one with the most gates.

    In a Bazel workspace, it loses its default commands.
    """

    def rank(detected: Detection) -> int:
        names = [
            gate.name
            for gate in GateChooser(tree, detected, [], scripts).gates()
            if not gate.problem
        ]
        return len(USUAL_GATES) if "test" in names else len(names)

    main = (
        detections[0]
        if len(detections) == 1
        else max(detections, key=rank, default=NOTHING_DETECTED)
    )
    if tree.find(*BAZEL) and main.manager not in ("cmake", "cargo"):
        return main._replace(manager="bazel", defaults={})  # other manifests may only feed it
    return main


def gates_of(tree: Tree, chooser: GateChooser, uses: set[str]) -> list[Gate]:
    """Return a project's gates in order: the best for each name, and any further checkers.

    At the root, the agent docs fill any gaps, and the contract is a gate too.
    """
    found = chooser.gates()
    if tree.folder == ".":
        found += documented_gates(tree, chooser.scripts, uses)
        found += filter(None, [contract_gate(tree.root)])
    best: dict[str, Gate] = {}
    for gate in sorted(found, key=lambda gate: bool(gate.problem)):
        best.setdefault(gate.name, gate)
    gates = list(best.values())
    gates += chooser.second_checkers(gates)
    return in_order([gate._replace(source=tree.path(gate.source)) for gate in gates])
