"""Turn a tree's gates into jobs that are ready to run."""

from __future__ import annotations

import re
from typing import NamedTuple

from _tool_doctor.discover.project import CONTRACT, GATE_NAMES, Gate, Project
from _tool_doctor.discover.toolchain import Toolchain
from _tool_doctor.readers.registry import DOCTOR_REPORT
from _tool_doctor.run.changes import digest, holds, source_files
from _tool_doctor.run.configuration import (
    Configuration,
    bearing_on,
    config_names,
    digests,
    read_configuration,
)
from _tool_doctor.shell.catalog import DOCTOR
from _tool_doctor.shell.steps import Step

CHECKS_NOTHING = {"echo", "printf", "true", ":", "set", "export", "rm", "rimraf", "mkdir", "touch"}

INSTALLS = (  # pip install -e .    uv sync
    r"\b(pip3?|uv|poetry|pdm|pipenv|conda) (\S+ )*?(install|sync)\b|\b(setup\.py|maturin) develop"
)
# pnpm -r test
IN_EVERY_MEMBER = r"^(pnpm|npm|yarn|bun)\b.* (-r|--recursive|--workspaces|-ws|workspaces)\b"
CONFIGURED_TO_BAIL = r"""\bbail["']?\s*[:=]\s*(true|[1-9])|--bail"""  # "bail": true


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

    def is_needed_for(self, projects: set[str]) -> bool:
        return self.project in projects or self.name == CONTRACT

    @property
    def programs(self) -> list[str]:
        return [step.program.name for step in self.steps]

    @property
    def is_doctor(self) -> bool:
        """Whether it is the doctor itself, which can be asked for a report."""
        return self.name == CONTRACT and self.programs == [DOCTOR.name] and not self.steps[0].via

    @property
    def speakers(self) -> list[str]:
        """Whose output to expect, in order."""
        if self.is_doctor:
            return [DOCTOR_REPORT]
        programs = (step.program for step in self.steps)
        return [each.reader or each.name for each in programs if each.name not in CHECKS_NOTHING]

    @property
    def own_files(self) -> set[str]:
        """What may be files that it runs, as check.js is in `node check.js`."""
        unknown = (step for step in self.steps if not step.gate)
        return {word.removeprefix("./") for step in unknown for word in step.text.split()[:2]}

    @property
    def runs_tests(self) -> bool:
        return self.name == "test" or any(step.gate == "test" for step in self.steps)

    @property
    def is_opaque(self) -> bool:
        """Whether it is a wrapper that cannot be followed, and so may run any checker."""
        return self.makes_environments or not any(step.gate for step in self.steps)

    @property
    def makes_environments(self) -> bool:
        return any(step.program.makes_environments for step in self.steps)

    @property
    def imports_project(self) -> bool:
        return any(step.program.imports_project for step in self.steps)

    @property
    def installs(self) -> bool:
        return any(re.search(INSTALLS, step.text) for step in self.steps)


class Survey(NamedTuple):
    """A tree's gates, and what configures them."""

    projects: list[Project]
    jobs: list[Job]
    configuration: Configuration  # as digests
    files: list[str]

    @property
    def unreadable(self) -> list[str]:
        return [fault for project in self.projects for fault in project.unreadable]


def survey(root: str) -> Survey:
    projects, files = Toolchain(root).projects(), source_files(root)
    configuration = read_configuration(root, files)
    jobs = [job_for(gate, each.path, configuration) for each in projects for gate in each.gates]
    jobs.sort(key=lambda job: GATE_NAMES.index(job.name))
    members = {project.path for project in projects if project.is_member}
    return Survey(projects, without_repeats(jobs, members), digests(configuration), files)


def job_for(gate: Gate, folder: str, configuration: Configuration) -> Job:
    names = config_names(step.program.name for step in gate.steps)
    configured = "\n".join(bearing_on(configuration, names, folder).values())
    told_to_stop = any(step.program.fails_fast(step.args) for step in gate.steps)
    fails_fast = told_to_stop or bool(re.search(CONFIGURED_TO_BAIL, configured))
    return Job(folder, gate.name, keep_going(gate), gate.steps, definition_of(gate), fails_fast)


def keep_going(gate: Gate) -> str:
    """A gate's command, told not to stop at a failure if it is only a runner that would."""
    if len(gate.steps) != 1 or gate.steps[0].via:
        return gate.command
    flag = gate.steps[0].program.keep_going
    return f"{gate.command} {flag}" if flag and flag not in gate.command else gate.command


def definition_of(gate: Gate) -> str:
    """A script's text holds what its steps do not: variables, and a trailing `|| true`.

    Baselines store this, so another form would make every gate in them look changed.
    """
    bodies = [script.body.split() for step in gate.steps for script in step.via]
    return digest(repr([gate.command, [step.text for step in gate.steps], bodies]))


def without_repeats(jobs: list[Job], members: set[str]) -> list[Job]:
    """A workspace's root may run its members' gates. Each should run once, and hide no other."""
    repeats = set()
    for outer in jobs:
        inner = members_jobs(outer, jobs, members)
        if is_cargo(outer) and " --workspace" in outer.command:
            repeats |= {job.key for job in inner if is_cargo(job)}
        if inner and only_fans_out(outer):
            repeats.add(outer.key)
    return [job for job in jobs if job.key not in repeats]


def members_jobs(outer: Job, jobs: list[Job], members: set[str]) -> list[Job]:
    """The same gate in each workspace member below a job's project."""
    namesakes = (job for job in jobs if job.name == outer.name and job.project in members)
    return [job for job in namesakes if holds(outer.project, job.project)]


def is_cargo(job: Job) -> bool:
    return job.command.startswith("cargo ")


def only_fans_out(job: Job) -> bool:
    return all(re.search(IN_EVERY_MEMBER, step.text) for step in job.steps)
