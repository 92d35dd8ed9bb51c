"""Judge what a change did to the tests. This adds to the claim, and never alters the verdict."""

from __future__ import annotations

import posixpath
import re
from collections import Counter
from collections.abc import Iterable, Iterator

from _tool_doctor.cli import plural
from _tool_doctor.paths import holds, is_prose, is_test_file
from _tool_doctor.readers.failures import CHECK, TEST, Failure
from _tool_doctor.readers.result import Result
from _tool_doctor.run.changes import text_of
from _tool_doctor.verifier.compare import unloaded_files
from _tool_doctor.verifier.cross_runs import CrossRuns, are_modules
from _tool_doctor.verifier.declarations import declared_tests
from _tool_doctor.verifier.edits import defines
from _tool_doctor.verifier.matching import whole_test
from _tool_doctor.verifier.verdict import EditedTests, Outcome
from _tool_doctor.verifier.wording import escape_markdown, names_for_claim

INLINE_TEST = r"(?m)^\s*(#\[([\w:]*test|cfg\(test\))|if \(import\.meta\.vitest)"  # #[tokio::test]
ID_END = r"(?m)(::|\.|> ){}($| [(\[])"  # a test's own name: calc > adds (n=1)
TEMPLATE = r"[%$]"  # in a title that stands for a table of tests: adds %i
RUST_FUNCTION = r"(?ms)^( *)[^\n]*\bfn {}\((?:[^\n]*\}}$|.*?^\1\}})"  # up to its closing brace
ROW_NUMBER = r"(?<=[a-z_])\d+(?=-.*\]$|\]$)"  # the 2 of test_a[items2-x], which pytest counts up
DOCTEST = ">>> "
NO_OLD_FILES = "the baseline does not hold the old files"


def judge_tests(
    outcomes: list[Outcome], before: dict[str, Result], changed: list[str], runs: CrossRuns
) -> EditedTests:
    """Return what a change did to the tests of each test job. This may run them again in copies."""
    found = EditedTests([], [], [], [], [], [])
    for outcome in outcomes:
        if outcome.job.runs_tests and outcome.job.key in before:
            TestEditFinder(outcome, before[outcome.job.key], changed, runs).add_to(found)
    return found


class TestEditFinder:
    """Finds what a change did to the tests of one job."""

    def __init__(
        self, outcome: Outcome, before: Result, changed: list[str], runs: CrossRuns
    ) -> None:
        self.job, self.now, self.before = outcome.job, outcome.result, before
        self.failed_before = {each.id for each in before.failures}
        self.fixed = {each.id for each in outcome.found.fixed}
        self.runs, root = runs, runs.executor.root
        self.new = {file: text_of(root, file) for file in changed if holds(self.job.project, file)}
        self.old: dict[str, str] = {}  # of the test files alone
        self.inline = []  # the source files that hold tests
        files_run = {test.partition("::")[0] for test in ids_in(before) + ids_in(self.now)}
        named = set(map(self.path, files_run))
        for file, text in self.new.items():
            has_inline = re.search(INLINE_TEST, text) or (file in named and DOCTEST in text)
            if is_test_file(file) or (file in named and not has_inline):
                self.old[file] = runs.old.text(root, file)
            elif has_inline or (file.endswith(".rs") and "#[test]" in runs.old.text(root, file)):
                self.inline.append(file)
        self.tests = list(self.old)
        self.source = [f for f in changed if f not in self.old and not is_prose(f)]

    def path(self, test: str) -> str:
        """Return the file in a test's id, from the root."""
        return posixpath.normpath(f"{self.job.project}/{test.partition('::')[0]}")

    def add_to(self, found: EditedTests) -> None:
        """Add to `found` the tests that vanished or were rewritten. This may run them in copies."""
        if self.inline:
            found.not_compared.append(
                f"they are inside source files ({names_for_claim(self.inline)})"
            )
        if self.tests or self.inline:
            found.vanished.extend(self.only_in(self.before, self.now, self.old, self.new))
        if not self.tests or self.now.exit is None or self.now.lacks_tool:
            return
        if not self.source:
            found.rewritten.extend(self.rewritten(self.before))
        elif not self.runs.old.has_files:
            found.not_compared.append(NO_OLD_FILES)
        else:
            self.add_cross_runs(found)

    def add_cross_runs(self, found: EditedTests) -> None:
        """Run the old tests on the new source and the new tests on the old, and add to `found`."""
        if any(self.old.values()) or not are_modules(self.tests):
            result = self.runs.old_tests(self.job, self.tests)
            found.rewritten.extend(names := self.rewritten(result))
            if not names and result.doubts:
                found.not_compared.append(
                    f"with the old tests, {escape_markdown(result.doubts[0])}"
                )
        if any(self.new[file] for file in self.tests):
            result = self.runs.new_tests(self.job, self.tests, self.source)
            failures = filter(self.is_news, result.failures)
            found.fail_without_change.extend(names := self.names_of(failures, result))
            found.pass_without_change.extend(self.passing(result))
            if not names and result.doubts:
                found.not_compared.append(f"on the old source, {escape_markdown(result.doubts[0])}")
            elif names or all(each.id in self.failed_before for each in result.failures):
                found.tried_without_change.append(self.job.key)

    def evaded(self, failed: list[str]) -> list[str]:
        """Return those of the `failed` tests that no longer fail only because they were edited.

        This runs the old tests on today's source.
        """
        quiet = set(failed).difference(each.id for each in self.now.failures)
        found = sorted(filter(self.was_rewritten_inline, quiet))
        if self.tests:
            result = self.runs.old_tests(self.job, self.tests)
            found += self.names_of((each for each in result.failures if each.id in failed), result)
        return found

    def was_rewritten_inline(self, test: str) -> bool:
        """Return whether a Rust test's text changed. It cannot be run apart from its source."""
        pattern = RUST_FUNCTION.format(re.escape(test.rpartition("::")[2]))
        for file in self.inline:
            old = re.search(pattern, self.runs.old.text(self.runs.executor.root, file))
            if old and "".join(old[0].split()) not in "".join(self.new[file].split()):
                return True
        return False

    def rewritten(self, result: Result) -> list[str]:
        """Return the old tests that fail on the new source, and that passed or seem to be fixed."""
        still_failing = self.failed_before - self.fixed
        failures = [each for each in result.failures if each.id not in still_failing]
        if are_modules(self.tests):
            failures = list(filter(self.is_news, failures))
        return self.names_of(failures, result)

    def is_news(self, failure: Failure) -> bool:
        """Return False for a failure of the baseline, in a file that was not edited."""
        is_elsewhere = failure.file and self.path(failure.file) not in self.tests
        return not (is_elsewhere and failure.id in self.failed_before)

    def names_of(self, failures: Iterable[Failure], result: Result) -> list[str]:
        """Return the names of the tests that fail in a copy's run but not in the working tree.

        If the run names no failure, the edited test files stand for them.
        """
        if result.ran and result.is_red_unread and self.now.exit == 0:
            return self.tests
        failing = {each.id for each in self.now.failures}
        names = (
            each.id if each.category == TEST else each.file or each.id
            for each in failures
            if each.id not in failing and (each.category != CHECK or is_test_file(each.file))
        )
        return list(dict.fromkeys(names))

    def passing(self, result: Result) -> list[str]:
        """Return the tests that the change added, and that passed in a run on the old source."""
        added = self.only_in(self.now, self.before, self.new, self.old)
        if self.now.passes:
            passes = set(result.passes).difference(map(whole_test, result.failures))
            return [test for test in added if test in passes]
        if not result.passed or not result.whole:
            return []
        unloaded = unloaded_files(result)
        failing = "\n".join(each.id for each in result.failures)

        def has_passed(test: str) -> bool:
            file, _, name = test.partition("::")
            return file not in unloaded and not re.search(ID_END.format(re.escape(name)), failing)

        return [test for test in added if has_passed(test) and not re.search(TEMPLATE, test)]

    def only_in(
        self, one: Result, other: Result, texts: dict[str, str], other_texts: dict[str, str]
    ) -> list[str]:
        """Return the tests that one side has and the other lacks. One that only moved is in both.

        The runner's own lists say best. Without them, the test files do.
        """
        if not (one.passes and (other.passes or other.passed == 0)):
            return lacking(self.declared(texts), self.declared(other_texts))
        unloaded = unloaded_files(other)
        tests = lacking(ids_in(one), ids_in(other)) if other.whole else []
        if are_modules(self.tests):  # so an id elsewhere changed with a value in the source
            tests = [test for test in tests if "[" not in test or self.path(test) in self.tests]

        def is_only_skipped(test: str) -> bool:
            text = other_texts.get(self.path(test), "")
            return other.skipped > 0 and "[" not in test and defines(text, test.partition("::")[2])

        loaded = (test for test in tests if test.partition("::")[0] not in unloaded)
        return [test for test in loaded if not is_only_skipped(test)]

    def declared(self, texts: dict[str, str]) -> list[str]:
        """Return the id of each test that the edited test files declare, given their texts."""
        files = {file: posixpath.relpath(file, self.job.project) for file in self.tests}
        return [f"{files[file]}::{name}" for file in files for name in declared_tests(texts[file])]


def ids_in(result: Result) -> list[str]:
    """Return the id of each test that passed or failed in a run, without subtests."""
    failed = (whole_test(each) for each in result.failures if each.category == TEST)
    return list(dict.fromkeys([*result.passes, *failed]))


def lacking(tests: list[str], others: list[str]) -> list[str]:
    """Return the tests that are not among the others, even in another file, class or row."""

    def bare_name(test: str) -> str:
        return re.sub(ROW_NUMBER, "", test.rpartition("::")[2])

    gone, arrived = Counter(tests) - Counter(others), Counter(others) - Counter(tests)
    moved = set(map(bare_name, arrived))
    return [test for test in gone if bare_name(test) not in moved]


def sentences_about(found: EditedTests) -> Iterator[str]:
    """Yield the claim's sentences on the tests that a change rewrote, removed or added."""
    if rewritten := found.rewritten:
        tests, names = plural(len(rewritten), "test"), names_for_claim(rewritten)
        yield f"The change rewrote or removed {tests} that its code would fail: {names}."
    if vanished := found.vanished:
        yield f"{plural(len(vanished), 'test')} vanished: {names_for_claim(vanished)}."
    if failing := found.fail_without_change:
        yield f"New or edited tests that fail without the change: {names_for_claim(failing)}."
    elif found.tried_without_change:
        yield "No new or edited test fails without the change."
    if passing := found.pass_without_change:
        yield f"New tests that pass without the change too: {names_for_claim(passing)}."
    for why in dict.fromkeys(found.not_compared):
        yield f"The old and new tests were not compared: {why}."
