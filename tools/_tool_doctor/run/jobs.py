"""Decide what to run: each project's gates, and which projects a change touches."""

from __future__ import annotations

import os
import re
from contextlib import suppress
from typing import NamedTuple

from _tool_doctor.discover.project import GATE_NAMES, Gate, Project
from _tool_doctor.discover.toolchain import Toolchain
from _tool_doctor.discover.tree import read_text
from _tool_doctor.run.changes import digest, source_files
from _tool_doctor.run.configuration import (
    BAILS,
    Settings,
    bearing_on,
    fingerprints,
    holds,
    read_settings,
)
from _tool_doctor.shell.meaning import Step, steps

FAIL_FAST = {
    "unittest": r"-[vqbc]*f[vqbc]*|--failfast",
    "go test": r"--?failfast(=true)?",
    **dict.fromkeys(["manage.py test", "django test"], r"--failfast"),
    **dict.fromkeys(["mocha", "jest", "vitest"], r"-b|--bail(=(true|[1-9]\d*))?"),
}
# pip install -e .    uv sync
INSTALLS = (
    r"\b(pip3?|uv|poetry|pdm|pipenv|conda) (\S+ )*?(install|sync)\b|\b(setup\.py|maturin) develop"
)
IN_EVERY_MEMBER = r"^(pnpm|npm|yarn|bun)\b.* (-r|--recursive|--workspaces|-ws|workspaces)\b"
PROSE = r"(?i).*\.(md|rst|adoc)|(.*/)?LICEN[SC]E(-\w+)?(\.txt)?|\.github/.*"
MANIFESTS = ("package.json", "pyproject.toml", "Cargo.toml", "go.mod", "requirements.txt")


class Job(NamedTuple):
    """One gate of one project, ready to run."""

    project: str
    name: str
    command: str
    steps: list[Step]
    definition: str  # a digest of all that it runs
    fails_fast: bool

    @property
    def key(self) -> str:
        return f"{self.project}:{self.name}"

    @property
    def tools(self) -> list[str]:
        return [step.tool for step in self.steps]

    @property
    def tests(self) -> bool:
        return self.name == "test" or any(step.kind == "test" for step in self.steps)

    @property
    def scripts(self) -> set[str]:
        """What may be files that it runs, as check.js is in `node check.js`."""
        unknown = (step.text.split()[:2] for step in self.steps if not step.kind)
        return {word.removeprefix("./") for words in unknown for word in words}

    @property
    def makes_environments(self) -> bool:
        """Whether it installs the project for itself, away from the user's environment."""
        return "tox" in self.tools or "nox" in self.tools

    @property
    def installs(self) -> bool:
        return any(re.search(INSTALLS, step.text) for step in self.steps)


class Survey(NamedTuple):
    """A tree's gates, and what configures them."""

    projects: list[Project]
    jobs: list[Job]
    settings: Settings  # fingerprints
    files: list[str]


def survey(root: str) -> Survey:
    projects, files = Toolchain(root).projects(), source_files(root)
    settings = read_settings(root, files)
    jobs = [job_for(project, gate, settings) for project in projects for gate in project.gates]
    jobs.sort(key=lambda job: GATE_NAMES.index(job.name))
    return Survey(projects, without_repeats(jobs, projects), fingerprints(settings), files)


def job_for(project: Project, gate: Gate, settings: Settings) -> Job:
    run, command = steps(gate.command, project.scripts), gate.command
    tools = [step.tool for step in run]
    configured = "\n".join(bearing_on(settings, tools, project.path).values())
    if tools == ["cargo test"] and not run[0].via and "--no-fail-fast" not in command:
        command += " --no-fail-fast"
    flags = (re.fullmatch(FAIL_FAST[s.tool], a) for s in run if s.tool in FAIL_FAST for a in s.args)
    # A script's text holds what its steps do not: variables, and a trailing `|| true`.
    bodies = [project.scripts[kind][name].split() for step in run for kind, name in step.via]
    definition = digest(repr([gate.command, [step.text for step in run], bodies]))
    fails_fast = any(flags) or bool(re.search(BAILS, configured))
    return Job(project.path, gate.name, command, run, definition, fails_fast)


def without_repeats(jobs: list[Job], projects: list[Project]) -> list[Job]:
    """A workspace's root may run its members' gates. Each should run once, and hide no other."""
    members = {project.path for project in projects if project.member}

    def nested(outer: Job, inner: Job) -> bool:
        inside = inner.project in members and holds(outer.project, inner.project)
        return inside and inner.name == outer.name

    whole = [job for job in jobs if re.match(r"cargo .* --workspace", job.command)]
    fans = [job for job in jobs if all(re.search(IN_EVERY_MEMBER, s.text) for s in job.steps)]
    return [
        job
        for job in jobs
        if not any(nested(outer, job) and job.command.startswith("cargo") for outer in whole)
        and not (job in fans and any(nested(job, inner) for inner in jobs))
    ]


def touched(root: str, projects: list[Project], files: list[str]) -> set[str]:
    """The projects that a change can affect. Where that is not clear, all of them."""
    by_path = {project.path: project for project in projects}
    found: set[str] = set()
    for file in (file for file in files if not re.fullmatch(PROSE, file)):
        holders = [
            p for p in projects if holds(p.path, file) and (p.gates or p.member or p.unreadable)
        ]
        if not holders:
            return set(by_path)
        owner = max(holders, key=lambda project: len(project.path.lstrip("."))).path
        if not by_path[owner].command("test"):  # so the tests that cover it are further up
            found |= {project.path for project in holders if project.command("test")}
        found |= {owner, *(p.path for p in projects if p.member and holds(owner, p.path))}
    if not found or len(projects) == 1:
        return set(by_path)
    manifests = {path: manifest_text(root, path) for path in by_path}
    queue = sorted(found)
    for project in map(by_path.__getitem__, queue):
        for path in by_path.keys() - found:
            namesake = project.name and by_path[path].name == project.name
            if (project.member and holds(path, project.path)) or (
                not namesake and mentions(manifests[path], project)
            ):
                found.add(path)
                queue.append(path)
    return found


def manifest_text(root: str, folder: str) -> str:
    texts = []
    for name in MANIFESTS:
        with suppress(OSError, ValueError):
            texts.append(read_text(os.path.join(root, folder, name)))
    return "\n".join(texts)


def mentions(manifest: str, project: Project) -> bool:
    """Whether a manifest mentions a project, by its name or by a relative path."""
    names = [rf"(?<![\w/@-]){re.escape(project.name)}"] if project.name else []
    names.append(rf"\./(\S*/)?{re.escape(os.path.basename(project.path))}")
    return bool(re.search(rf"({'|'.join(names)})(?![\w.-])", manifest))
