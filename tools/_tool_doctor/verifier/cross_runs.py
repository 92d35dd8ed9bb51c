"""Run a change's old tests on its new source, and its new tests on its old source."""

from __future__ import annotations

from collections.abc import Collection
from typing import NamedTuple

from _tool_doctor.baseline.choice import BaselineChoice
from _tool_doctor.baseline.copies import COPY_ERRORS, Layer, copy_of
from _tool_doctor.paths import is_test_module
from _tool_doctor.readers.result import Result, not_run
from _tool_doctor.run.changes import State, text_of
from _tool_doctor.run.execute import Executor
from _tool_doctor.run.jobs import Job, narrow_to_tests
from _tool_doctor.verifier.declarations import declared_tests


class CrossRuns(NamedTuple):
    """Runs test jobs in copies that mix the old tests with the new source, or the reverse."""

    executor: Executor  # the working tree
    old: BaselineChoice
    new: State  # against the same commit
    jobs: list[Job]  # all that there are now
    builds: Collection[str]  # the keys of the builds that the tests needed

    def old_tests(self, job: Job, tests: list[str]) -> Result:
        """Run a job in a copy of the working tree in which these test files are as they were."""
        layers = [
            Layer(self.executor.root, without(self.new, tests)),
            Layer(self.old.files, only(self.old.baseline.state, tests)),
        ]
        texts = {file: self.old.text(self.executor.root, file) for file in tests}
        return self.run(job, texts, layers, [], "old-tests")

    def new_tests(self, job: Job, tests: list[str], source: list[str]) -> Result:
        """Run a job in a copy of the baseline in which these test files are as they are now.

        `source` has the other changed files, which that run must not see.
        """
        layers = [
            Layer(self.old.files, without(self.old.baseline.state, tests)),
            Layer(self.executor.root, only(self.new, tests)),
        ]
        texts = {file: text_of(self.executor.root, file) for file in tests}
        return self.run(job, texts, layers, source, "new-tests")

    def run(
        self, job: Job, texts: dict[str, str], layers: list[Layer], hidden: list[str], label: str
    ) -> Result:
        """Run a job in a copy with these layers, on only the edited tests if the runner allows.

        `texts` has each edited test file as it will be there. If the copy fails, or the job reads a
        `hidden` file, the result is one that was not run.
        """
        if are_modules(texts):
            present = [file for file, text in texts.items() if text]
            names = [name for text in texts.values() for name in declared_tests(text)]
            job = narrow_to_tests(job, present, names)
        executor, baseline = self.executor._replace(label=label), self.old.baseline
        try:
            with copy_of(executor, baseline.commit, layers, hidden, baseline.time) as copy:
                results, leaks = copy.run_after_builds([job], self.jobs, self.builds)
        except COPY_ERRORS as error:
            return not_run(f"the copy could not be made ({error})")
        return not_run(leaks[job.key]) if leaks[job.key] and hidden else results[job.key]


def are_modules(tests: Collection[str]) -> bool:
    """Return whether all the files are test modules and none is a fixture that any test may use."""
    return all(is_test_module(file) for file in tests)


def only(state: State, files: list[str]) -> State:
    """Return the part of a state that is about these files."""
    return {path: state[path] for path in state.keys() & files}


def without(state: State, files: list[str]) -> State:
    """Return a state without these files."""
    return {path: state[path] for path in state.keys() - files}
