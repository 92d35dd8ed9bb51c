"""Get a test runner's own report of one run: from our plugin for pytest, or as JUnit XML."""

from __future__ import annotations

import os
import shlex
from ast import literal_eval
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from _tool_doctor.paths import walk_source
from _tool_doctor.readers.failures import ParsedOutput
from _tool_doctor.readers.junit_report import read_junit
from _tool_doctor.readers.pytest_output import read_pytest_report
from _tool_doctor.readers.registry import JUNIT, READERS
from _tool_doctor.readers.scan import with_short_lines
from _tool_doctor.run.changes import text_of
from _tool_doctor.run.jobs import Job
from _tool_doctor.run.python_environment import (
    Variables,
    first_on_path,
    write_sitecustomize,
    write_stand_in,
)

PLUGIN = os.path.join(os.path.dirname(os.path.abspath(__file__)), "pytest_plugin.py")
# Stands before pytest, or what launches it, on PATH: a recipe may set PYTHONPATH itself.
KEEPS_PLUGIN = """#!/bin/sh
case ":$PYTHONPATH:" in *:{folder}:*) ;; *) PYTHONPATH={folder}${{PYTHONPATH:+:$PYTHONPATH}} ;; esac
export PYTHONPATH
exec {{program}} "$@"
"""
KEPT_BY_GRADLE = ":test UP-TO-DATE"  # which then leaves the reports of its last run in place


class Reports:
    """Gathers what runners report in files during one run. Make it just before that run.

    `scratch` is a folder that is removed after it.
    """

    def __init__(self, job: Job, root: str, scratch: str) -> None:
        self.job, self.root = job, root
        self.project = os.path.normpath(os.path.join(root, job.project))
        self.folder = os.path.join(scratch, "plugin")
        os.mkdir(self.folder)
        self.started = os.stat(self.folder).st_mtime  # by the clock that stamps files
        self.may_run_pytest = "pytest" in job.output_sources or not READERS.keys() >= set(
            job.output_sources
        )

    def with_plugin(self, env: Variables) -> Variables:
        """Write our pytest plugin, and return the variables that make a test gate load it.

        For any other gate, return `env` as it is.
        """
        job = self.job
        if not job.runs_tests or not (self.may_run_pytest or "unittest" in job.output_sources):
            return env
        selected = [os.path.join(self.root, file) for file in job.selected]
        write_sitecustomize(self.folder, PLUGIN, [self.root, self.project, *selected])
        path = os.pathsep.join(filter(None, (self.folder, env.get("PYTHONPATH"))))
        stand_ins = os.path.join(self.folder, "bin")
        script = KEEPS_PLUGIN.format(folder=shlex.quote(self.folder))
        for step in job.steps:
            if step.program.reader == "pytest" and (step.via or "PYTHONPATH" in job.command):
                write_stand_in(stand_ins, step.text.split()[0], script, env)
        has_stand_ins = os.path.isdir(stand_ins)
        return env | {"PYTHONPATH": path} | (first_on_path(stand_ins, env) if has_stand_ins else {})

    def records(self) -> Iterator[dict[str, Any]]:
        """Yield what the plugin wrote. A process that was killed may have left half a line."""
        with suppress(FileNotFoundError), open(os.path.join(self.folder, "report")) as file:
            for line in file:
                with suppress(ValueError, SyntaxError):
                    yield literal_eval(line)

    def parsed_report(self, reader: str, output: str, tidy: Callable[[str], str]) -> ParsedOutput:
        """Return what JUnit XML, or for any other key our plugin, reported.

        It has no runs if none did.
        """
        if reader == JUNIT:
            return read_junit(self.xml_files(output) if self.job.runs_tests else (), output, tidy)
        records = self.records() if self.may_run_pytest else ()
        return read_pytest_report(records, lambda text: with_short_lines(tidy(text)))

    def xml_files(self, output: str) -> Iterator[str]:
        """Yield the XML files written in the project during the run, or that Gradle kept."""
        for file in sorted(each for each in walk_source(self.project) if each.endswith(".xml")):
            path = os.path.join(self.project, file)
            is_kept = "/test-results/" in path and KEPT_BY_GRADLE in output
            if os.path.isfile(path) and (is_kept or os.path.getmtime(path) >= self.started):
                yield path

    def stale_modules(self) -> list[str]:
        """Return the files for which Python imported a different copy, each from the root."""
        pairs = {(each["id"], each["reason"]) for each in self.records() if each["event"] == "copy"}
        stale = (own for own, used in pairs if text_of(used) not in (text_of(own), ""))
        return sorted(os.path.relpath(path, self.root) for path in stale)
