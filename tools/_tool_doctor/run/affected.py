"""Find the projects that a change can affect."""

from __future__ import annotations

import os
import re

from _tool_doctor.discover.project import Project
from _tool_doctor.paths import holds, is_prose
from _tool_doctor.run.changes import text_of

MANIFESTS = ("package.json", "pyproject.toml", "Cargo.toml", "go.mod", "requirements.txt")

NAMED = r"(?<![\w/@-]){}(?![\w.-])"  # "ui": "*", but not "@other/ui" or "ui-kit"
LINKED = r"\./(\S*/)?{}(?![\w.-])"  # path = "../crates/ui"


def affected_projects(root: str, projects: list[Project], files: list[str]) -> set[str]:
    """Return the paths of the projects that changed files belong to, and of those that use them.

    If some file belongs to none, or only prose changed, return every project.
    """
    everything = {project.path for project in projects}
    changed: set[str] = set()
    for file in files:
        if is_prose(file):
            continue
        owners = owners_of(file, projects)
        if not owners:
            return everything
        changed |= owners
    if not changed or changed == everything:
        return everything
    return with_dependents(root, changed, projects)


def owners_of(file: str, projects: list[Project]) -> set[str]:
    """Return the paths of the nearest project that holds a file, and of its members.

    If it has no tests, the projects above it that do are included.
    """
    projects_above = [
        project for project in projects if holds(project.path, file) and can_own_files(project)
    ]
    if not projects_above:
        return set()
    nearest = max(projects_above, key=lambda project: len(project.path.lstrip(".")))
    members = {each.path for each in projects if each.is_member and holds(nearest.path, each.path)}
    tested = {project.path for project in projects_above if project.test_command}
    stand_ins = set() if nearest.test_command else tested
    return {nearest.path} | members | stand_ins


def can_own_files(project: Project) -> bool:
    """Return whether a project has gates, even unusable ones, is a member, or cannot be read."""
    return bool(
        project.has_own_gates or project.unusable or project.is_member or project.unreadable
    )


def with_dependents(root: str, changed: set[str], projects: list[Project]) -> set[str]:
    """Return the paths of the changed projects, and of all that depend on them at any remove."""
    manifests = {project.path: manifest_text(root, project.path) for project in projects}
    found = set(changed)
    queue = [project for project in projects if project.path in changed]
    for project in queue:  # which grows
        for other in projects:
            if other.path not in found and depends_on(other, manifests[other.path], project):
                found.add(other.path)
                queue.append(other)
    return found


def manifest_text(root: str, folder: str) -> str:
    """Return the text of all the manifests in a folder, one after another."""
    return "\n".join(text_of(root, folder, name) for name in MANIFESTS)


def depends_on(dependent: Project, manifest: str, project: Project) -> bool:
    """Return whether `dependent` is a workspace above `project`, or its manifest mentions it."""
    if project.is_member and holds(dependent.path, project.path):
        return True
    if project.name and project.name == dependent.name:
        return False  # the name in its manifest is its own
    if project.name and re.search(NAMED.format(re.escape(project.name)), manifest):
        return True
    return bool(re.search(LINKED.format(re.escape(os.path.basename(project.path))), manifest))
