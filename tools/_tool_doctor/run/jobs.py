"""Turn a tree's gates into jobs that are ready to run."""

from __future__ import annotations

import math
import posixpath
import re
import shlex
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import PurePosixPath
from typing import NamedTuple

from _tool_doctor.discover.gates import AUXILIARY, FILTERS, HOUSEKEEPING, IDLE, MAY_HIDE_FAILURE
from _tool_doctor.discover.project import CONTRACT, GATE_NAMES, Gate, Project
from _tool_doctor.discover.toolchain import Toolchain
from _tool_doctor.paths import holds
from _tool_doctor.readers.registry import DOCTOR_REPORT
from _tool_doctor.readers.result import RunSettings
from _tool_doctor.run.changes import digest, source_files
from _tool_doctor.run.configuration import (
    Configuration,
    config_names,
    configuration_for,
    digests,
    environment_folders,
    read_configuration,
)
from _tool_doctor.shell.catalog import DOCTOR, program_named
from _tool_doctor.shell.managers import MANAGERS, ecosystem_of
from _tool_doctor.shell.split import UNKNOWN
from _tool_doctor.shell.steps import Step

CHECKS_NOTHING = {*IDLE - {"exit", "false"}, "rm", "rimraf", "mkdir", "touch", "tee"}

# pnpm -r test
IN_EVERY_MEMBER = r"^(pnpm|npm|yarn|bun)\b.* (-r|--recursive|--workspaces|-ws|workspaces)\b"
CONFIGURED_TO_BAIL = r"""\b(bail|failFast)["']?\s*[:=]\s*(true|[1-9])|--bail"""  # "bail": true


class JobKey(NamedTuple):
    """What names a job, written as "web:test#2".

    A baseline has only this of a gate that is gone.
    """

    project: str
    title: str

    @classmethod
    def read(cls, text: str) -> JobKey:
        """Return the key that a text such as "web:test" stands for."""
        project, _, title = text.rpartition(":")
        return cls(project, title)

    @property
    def name(self) -> str:
        """The gate's name, without the number of a repeat."""
        return self.title.partition("#")[0]

    def __str__(self) -> str:
        return f"{self.project}:{self.title}"


class Job(NamedTuple):
    """One gate of one project, ready to run."""

    project: str
    gate: Gate
    command: str
    manager: str
    run_settings: RunSettings
    repeat: int  # how many gates of its name the project lists before it
    environment_folders: list[str]  # which its scripts might make, as paths from the root
    selected: Sequence[str] = ()  # the only test files that pytest is to run, from the root

    @property
    def name(self) -> str:
        """The gate's name, such as "test"."""
        return self.gate.name

    @property
    def title(self) -> str:
        """The gate's name, numbered as in "test#2" if an earlier one has that name."""
        return f"{self.name}#{self.repeat + 1}" if self.repeat else self.name

    @property
    def key(self) -> str:
        """Its project and its title, as in "web:test", by which its results are kept."""
        return str(JobKey(self.project, self.title))

    @property
    def steps(self) -> Sequence[Step]:
        """The program runs that it leads to, inside any session of tox or nox too."""
        return self.gate.final_steps

    @property
    def definition(self) -> str:
        """A digest of all that it runs, with the scripts' text: that holds their variables too.

        Baselines store this, so another form would make every gate in them look changed.
        """
        steps = self.gate.steps
        bodies = [script.body.split() for step in steps for script in step.via]
        return digest(repr([self.gate.command, [step.text for step in steps], bodies]))

    def is_needed_for(self, projects: set[str]) -> bool:
        """Return whether it must run when these projects are affected.

        The contract, and any gate that people list for the root, must always run.
        """
        is_for_all = self.name == CONTRACT or (self.gate.line and self.project == ".")
        return self.project in projects or bool(is_for_all)

    @property
    def programs(self) -> list[str]:
        """The name of each step's program."""
        return [step.program.name for step in self.steps]

    @property
    def is_doctor(self) -> bool:
        """Whether it is the doctor itself, which can be asked for a report."""
        return self.name == CONTRACT and self.programs == [DOCTOR.name] and not self.steps[0].via

    @property
    def output_sources(self) -> list[str]:
        """The programs whose output to expect, in order, by their reader's key or else by name."""
        if self.is_doctor:
            return [DOCTOR_REPORT]
        return output_sources_of(self.steps)

    @property
    def bare_checks(self) -> list[str]:
        """For each of its checks, a command that runs just that, to its end, with JUnit XML."""
        lines = []
        for step in (each for each in self.gate.steps if each.gate == self.name):
            is_local = ecosystem_of(self.manager) == "javascript" and step.via and not step.manager
            is_local = is_local and not step.text.startswith(("npx ", "node "))
            prefix = MANAGERS[self.manager].execute if is_local else ""
            flags = [word for word in step.program.junit.split() if word not in step.args]
            lines.append(" ".join([prefix, without_fail_fast(step), *flags]).strip())
        return [line for line in lines if UNKNOWN not in line]

    @property
    def own_files(self) -> set[str]:
        """The words of its unknown steps that may be files that it runs, as in `node check.js`."""
        unknown = (s for s in self.steps if not s.gate and s.program.name not in HOUSEKEEPING)
        return {word.removeprefix("./") for step in unknown for word in step.text.split()[:2]}

    @property
    def runs_tests(self) -> bool:
        """Whether it is the test gate, or any of its steps is a test runner."""
        return self.name == "test" or any(step.gate == "test" for step in self.steps)

    @property
    def is_opaque(self) -> bool:
        """Whether it is a wrapper that cannot be followed, and so may run any checker."""
        is_unfollowed = any(step.program.makes_environments for step in self.steps)
        return is_unfollowed or not any(step.gate for step in self.steps)

    @property
    def makes_environments(self) -> bool:
        """Whether it installs the project in environments of its own, as tox, nox and hatch do."""
        programs = (step.program for step in self.gate.steps)
        return self.manager == "hatch" or any(each.makes_environments for each in programs)

    @property
    def imports_project(self) -> bool:
        """Whether it may import the project through Python's path, as pytest and mypy may."""
        return self.name == CONTRACT or any(step.program.imports_project for step in self.steps)


class Inventory(NamedTuple):
    """A tree's projects, their jobs, their configuration and their source files."""

    toolchain: Toolchain
    jobs: list[Job]
    configuration: Configuration  # as digests
    files: list[str]

    @property
    def projects(self) -> list[Project]:
        """All the projects, the root first."""
        return self.toolchain.projects()

    @property
    def unreadable(self) -> list[str]:
        """A message for each manifest that could not be read."""
        return [problem for project in self.projects for problem in project.unreadable]

    @property
    def unusable(self) -> list[Gate]:
        """The gates of all projects that have a problem."""
        return [gate for project in self.projects for gate in project.unusable]


def output_sources_of(steps: Iterable[Step]) -> list[str]:
    """Return each step's reader, or else its name. One that only rewords another's is left out."""
    output_sources, is_after_a_check = [], False
    for step in steps:
        program = step.program
        is_filter = is_after_a_check or program.name in FILTERS
        rewords = step.reads_a_pipe and is_filter and not program.reader
        if not rewords and program.name not in CHECKS_NOTHING:
            output_sources.append(program.reader or program.name)
        is_after_a_check = rewords or program.name not in (*HOUSEKEEPING, *AUXILIARY.split())
    return output_sources


def take_inventory(root: str) -> Inventory:
    """Read a tree, running none of its code, and return its Inventory with the jobs in order."""
    toolchain, files = Toolchain(root), source_files(root)
    projects, configuration = toolchain.projects(), read_configuration(root, files)
    jobs = [job for project in projects for job in jobs_of(project, configuration)]
    jobs.sort(key=lambda job: (job.gate.line, GATE_NAMES.index(job.name)))
    if not toolchain.gate_list.rows:
        jobs = without_repeats(jobs, {project.path for project in projects if project.is_member})
    return Inventory(toolchain, jobs, digests(configuration), files)


def jobs_of(project: Project, configuration: Configuration) -> Iterator[Job]:
    """Yield a project's jobs.

    A gate that may hide a failure is included, for its runner's report.
    """
    gates = [
        *project.gates,
        *(gate for gate in project.unusable if gate.problem == MAY_HIDE_FAILURE),
    ]
    folders = environment_folders(configuration, project.path)
    seen: Counter[str] = Counter()
    for gate in sorted(gates, key=lambda gate: gate.line):
        manager = next((step.manager for step in gate.steps if step.manager), project.manager or "")
        command = command_to_run(gate)
        run_settings = run_settings_of(gate, command, project.path, configuration)
        yield Job(
            project.path,
            gate,
            command,
            manager,
            run_settings,
            seen[gate.name],
            folders,
        )
        seen[gate.name] += 1


def run_settings_of(
    gate: Gate, command: str, folder: str, configuration: Configuration
) -> RunSettings:
    """Return how a gate's flags and configuration make its programs behave, like failing fast.

    `command` is the gate's command as it will be run.
    """
    steps = gate.final_steps
    names = config_names(step.program.name for step in steps)
    configured = "\n".join(configuration_for(configuration, names, folder).values())
    told_to_stop = any(step.program.fails_fast(step.args) for step in steps)
    fails_fast = told_to_stop or bool(re.search(CONFIGURED_TO_BAIL, configured))
    limits = [step.program.max_warnings(step.args) for step in steps]
    runners = (s for s in steps if s.gate == "test" and not s.program.never_fails(s.args))
    hidden = [step.program.reader or step.program.name for step in gate.hidden]
    is_filtered = any(
        step.reads_a_pipe and step.program.name not in ("tee", "cat") for step in steps
    )
    limit = min(limits, default=math.inf)
    scripts = output_sources_of(filter(is_opaque_script, steps))
    keeps_going = all(
        set(step.program.keep_going.split()) <= {*step.args, *command.split()} for step in steps
    )
    return RunSettings(
        fails_fast, limit, output_sources_of(runners), hidden, is_filtered, scripts, keeps_going
    )


def passes_arguments_on(gate: Gate) -> bool:
    """Return whether arguments that are added to a gate's command would reach its last step."""
    step = gate.steps[-1]
    is_direct = gate.command == step.text
    in_own_script = [script.name for script in step.via] == list(gate.parsed.scripts)
    is_at_the_end = all(script.body.rstrip().endswith(step.text) for script in step.via)
    is_passed_on = gate.parsed.launcher == "package" and in_own_script and is_at_the_end
    return (is_direct or is_passed_on) and step.failure_counts


def without_fail_fast(step: Step) -> str:
    """Return a step's text without any flag, such as `--bail 1`, that stops it at a failure."""
    flags = step.program.fail_fast
    return re.sub(rf" ({flags})( \d+)?(?!\S)", "", step.text) if flags else step.text


def is_opaque_script(step: Step) -> bool:
    """Return whether a step runs a file that we cannot follow, as `./check` and `sh t` do."""
    is_interpreted = any(program_named(word).interpreter for word in step.words)
    return not step.gate and (is_interpreted or "/" in step.words[0])


def command_to_run(gate: Gate) -> str:
    """Return a gate's command, with what makes it end, show every failure and test only once."""
    if any(step.program.watcher_outside_ci for step in gate.steps):
        return f"CI=true {gate.command}"
    if len(gate.steps) != 1 or gate.command != gate.steps[0].text or "--" in gate.steps[0].args:
        return gate.command
    program = gate.steps[0].program
    flags = program.skips_tests if gate.name == "build" and not gate.line else program.keep_going
    if flags and flags.partition("=")[0] not in gate.command:
        return f"{gate.command} {flags}"
    return gate.command


def narrow_to_tests(job: Job, files: list[str], names: list[str]) -> Job:
    """Return a test job that runs only these files, or the tests of these names, if it can.

    Arguments are added only where they reach the runner, and where it has no path already.
    """
    job, step = job._replace(selected=files), job.gate.steps[-1]
    has_paths = any(not arg.startswith("-") and arg != "run" for arg in step.args)
    template = step.program.selects
    has_filter = not set(template.split()).isdisjoint(arg.partition("=")[0] for arg in step.args)
    if not passes_arguments_on(job.gate) or has_filter or (has_paths and template == "{path}"):
        return job
    args: dict[tuple[str, ...], None] = {}
    for file in files:
        path = posixpath.relpath(file, job.project)
        values = {"path": path, "module": PurePosixPath(path).stem, "names": "|".join(names)}
        args[tuple(word.format(**values) for word in template.split())] = None
    dashes = ["--"] if template and job.command.startswith("npm ") else []
    added = shlex.join([*dashes, *(word for words in args for word in words)])
    return job._replace(command=f"{job.command} {added}".strip())


def without_repeats(jobs: list[Job], members: set[str]) -> list[Job]:
    """Return the jobs, without those that would run a workspace member's gate a second time."""
    repeats = set()
    for outer in jobs:
        inner = members_jobs(outer, jobs, members)
        if is_cargo(outer) and " --workspace" in outer.command:
            repeats |= {job.key for job in inner if is_cargo(job)}
        if inner and only_fans_out(outer):
            repeats.add(outer.key)
    return [job for job in jobs if job.key not in repeats]


def members_jobs(outer: Job, jobs: list[Job], members: set[str]) -> list[Job]:
    """Return the jobs of the same name as `outer` in the workspace members below its project."""
    namesakes = (job for job in jobs if job.name == outer.name and job.project in members)
    return [job for job in namesakes if holds(outer.project, job.project)]


def is_cargo(job: Job) -> bool:
    """Return whether a job's command is one of cargo."""
    return job.command.startswith("cargo ")


def only_fans_out(job: Job) -> bool:
    """Return whether a job only runs a script in every workspace member, like `pnpm -r test`."""
    return all(re.search(IN_EVERY_MEMBER, step.text) for step in job.steps)
