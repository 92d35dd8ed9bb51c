"""Compare two runs of a gate: which failures are new, and what cannot be told."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from _tool_doctor.readers.failures import CHECK, LOAD, TEST, Failure
from _tool_doctor.readers.registry import reader_of
from _tool_doctor.readers.result import Result
from _tool_doctor.verifier.declarations import skips_of_new_tests
from _tool_doctor.verifier.edits import Edits, defines
from _tool_doctor.verifier.matching import (
    Lines,
    Matches,
    is_crash,
    is_other_error,
    match,
    whole_test,
)
from _tool_doctor.verifier.wording import names_for_doubt

SUITE_BAILS = r"\bthis\.bail\((true)?\)"  # in a suite of mocha
NOT_INSTALLED = r"No module named|: (command )?not found"  # from a program that a test ran


class Comparison(NamedTuple):
    """A gate's failures, sorted by how they compare with the baseline's, and any doubts."""

    new: list[Failure]
    preexisting: list[Failure]
    fixed: list[Failure]
    uncertain: list[Failure]  # failing now, and neither provably new nor provably old
    doubts: list[str]


def compare(before: Result, after: Result, edits: Edits) -> Comparison:
    """Return which failures of a gate are new, old, fixed or uncertain, and what is in doubt."""
    evidence = Evidence(before, after, edits)
    lines = Lines(before, after, edits.change.files)
    matches = match(before.failures, after.failures, lines.may_be_same_line, evidence.is_renamed)
    rewritten = [now for _, now in matches.rewritten]
    worse = [now for was, now in matches.altered if is_other_error(was, now)]
    differing = [now for was, now in matches.altered if not is_other_error(was, now)]
    unchecked = [now for now in matches.only_now if not evidence.was_checked(now)]
    absent = list(filter(evidence.is_checked, matches.only_before))
    lost = lost_tests(evidence)
    doubts = [
        *doubt_about("fails for another reason than before", differing),
        *doubt_about("worded like an old failure, but on a line that the change wrote", rewritten),
        *doubt_about("the baseline did not get as far as", unchecked),
        *doubt_about("failed before, and no longer runs", filter(evidence.is_dropped, absent)),
        *doubt_about(
            "edited, but an old error still hides what it holds",
            edited_but_unloaded(matches, edits),
        ),
        *doubt_about("its suite is set to stop at this failure", bailing_tests(matches, edits)),
        *evidence.silenced_tests(),
        *other_exit(matches, before, after),
        *no_passes(matches, before, after),
        *lost,
    ]
    return Comparison(
        new=[
            *worse,
            *filter(evidence.was_checked, matches.only_now),
            *unnamed_new_failure(before, after),
        ],
        preexisting=[now for _, now in matches.same],
        fixed=[was for was in absent if evidence.is_fixed(was, tests_were_lost=bool(lost))],
        uncertain=differing + rewritten + unchecked,
        doubts=doubts,
    )


def doubt_about(words: str, failures: Iterable[Failure]) -> list[str]:
    """Return a list of a doubt of these words and the failures' names, or [] if there are none."""
    names = names_for_doubt(each.id for each in failures)
    return [f"{words}: {names}"] if names else []


# ---- Single failures -----------------------------------------------------------------------------


class Evidence:
    """What two runs and the edits between them show about one failure."""

    def __init__(self, before: Result, after: Result, edits: Edits) -> None:
        self.before, self.after, self.edits = before, after, edits
        self.passed_before, self.passes_now = set(before.passes), set(after.passes)
        self.unloaded_before, self.unloaded_now = unloaded_files(before), unloaded_files(after)
        ran = [*after.passes, *map(whole_test, after.failures)]
        self.functions_run = set(map(function_of, ran))

    def was_checked(self, now: Failure) -> bool:
        """Return whether the baseline's run would have shown this failure, had it been there.

        A run that stopped at a failure would have, if today's stopped at an earlier test.
        """
        shown = self.before.whole or self.before.exit == 0 or now.reader in self.before.finished
        loaded = now.category == LOAD or now.file not in self.unloaded_before
        passes_fewer = (self.after.passed or 0) < (self.before.passed or 0)
        got_further = reader_of(now).in_order and passes_fewer and self.after.failed == 1
        return now.id in self.passed_before or ((shown or got_further) and loaded)

    def is_checked(self, was: Failure) -> bool:
        """Return whether today's run would show an old failure, if it were still there."""
        shown = self.after.whole or was.reader in self.after.finished
        return shown and was.file not in self.unloaded_now

    def is_gone(self, was: Failure) -> bool:
        """Return whether an old failure, which does not fail now, has lost its test or its file."""
        lists_passes = self.passes_now or self.after.passed == 0
        if was.category == TEST and lists_passes:
            return self.passes_now.isdisjoint([was.id, whole_test(was)])
        return not self.edits.still_has(was)

    def is_dropped(self, was: Failure) -> bool:
        """Return whether an old failing test no longer runs.

        A deleted file's lint does not count.
        """
        return was.category != CHECK and self.is_gone(was)

    def is_fixed(self, was: Failure, tests_were_lost: bool) -> bool:
        """Return whether an old failure, which does not fail now, passes rather than being gone."""
        if was.id in self.passes_now:
            return True
        may_be_lost = tests_were_lost and was.category != CHECK
        return not may_be_lost and not self.is_gone(was)

    def is_renamed(self, was: Failure, now: Failure) -> bool:
        """Return whether `now` is the old failure `was` under a name that an edit gave it.

        The two are known to have the same reason.
        """
        if now.file and now.file not in self.edits.change.files:
            return False
        passed = now.id in self.passed_before
        if "[" in now.name and without_parameters(was.id) == without_parameters(now.id):
            # A case added to a parametrized test renumbers those after it.
            return not passed or len(self.passes_now) > len(self.passed_before)
        is_new = not passed and (now.category != TEST or self.edits.is_new_name(now))
        return is_new and self.is_gone(was)

    def silenced_tests(self) -> Iterator[str]:
        """Yield a doubt that names the tests which passed before, and exist but no longer run."""
        lists_no_passes = self.after.passed and not self.passes_now
        if not self.after.whole or lists_no_passes:
            return
        if silenced := names_for_doubt(filter(self.is_silenced, self.before.passes)):
            yield f"passed before, and no longer runs: {silenced}"

    def is_silenced(self, test: str) -> bool:
        """Return whether a test that passed before is in its edited file, but no longer runs."""
        file, _, name = test.partition("::")
        if test in self.passes_now or file not in self.edits.change.files or "[" in name:
            return False
        if function_of(test) in self.functions_run:  # with parameters, or in another class
            return False
        return defines(self.edits.text(file), name)

    def skips_only_new_tests(self) -> bool:
        """Return whether all the further skips are of tests that the change added."""
        if self.passed_before:
            failing = {each.id for each in self.after.failures}
            return self.passed_before <= self.passes_now | failing
        return self.after.skipped - self.before.skipped <= skips_of_new_tests(self.edits)


def unloaded_files(result: Result) -> set[str]:
    """Return the files that failed to load in a run."""
    return {each.file for each in result.failures if each.category == LOAD and each.file}


def without_parameters(test: str) -> str:
    """Return a test's id without its [parameters]."""
    return test.partition("[")[0]


def function_of(test: str) -> tuple[str, str]:
    """Return the file and the function in a test's id, without its class or its parameters."""
    parts = without_parameters(test).split("::")
    return parts[0], parts[-1]


def bailing_tests(matches: Matches, edits: Edits) -> list[Failure]:
    """Return the old failures whose own file tells the runner to skip the tests after them."""
    tests = (now for _, now in matches.same if now.file and reader_of(now).in_order)
    return [test for test in tests if re.search(SUITE_BAILS, edits.text(test.file))]


def edited_but_unloaded(matches: Matches, edits: Edits) -> list[Failure]:
    """Return the failures of files that were edited and still fail to load for their old reason."""
    edited = set(edits.change.files) - edits.change.deleted
    return [now for was, now in matches.same if now.category == LOAD and was.file in edited]


# ---- The runs as wholes --------------------------------------------------------------------------


def unnamed_new_failure(before: Result, after: Result) -> list[Failure]:
    """Return one failure for a gate that passed before and now fails without naming any, or []."""
    if before.exit != 0 or not after.ran or not after.is_red_unread:
        return []
    return [Failure(CHECK, "", "exit code", f"exits {after.exit}, and passed before", after.tail)]


def other_exit(matches: Matches, before: Result, after: Result) -> Iterator[str]:
    """Yield a doubt if the failures are the same as before, but the exit code is not."""
    differences = matches.altered or matches.only_before or matches.only_now
    if matches.same and not differences and after.exit not in (before.exit, None):
        yield f"the same failures, but exit {after.exit} where it was {before.exit}"


def no_passes(matches: Matches, before: Result, after: Result) -> Iterator[str]:
    """Yield a doubt if no test passes on either side and some crash, so that they prove nothing."""
    if not (before.passed == after.passed == 0 and after.failed and matches.same):
        return
    if any(is_crash(now) for _, now in matches.same) or re.search(NOT_INSTALLED, after.tail):
        yield "no test passes and some crash, so a new fault might not show"


def lost_tests(evidence: Evidence) -> list[str]:
    """Return, in a list, a doubt if fewer tests ran or more old ones are skipped, or else []."""
    before, after = evidence.before, evidence.after
    if before.passed is None or not after.whole:
        return []
    if after.passed is None:
        return [f"it reports no tests, where it ran {tests_run(before)} before"]
    ran_fewer = tests_run(after) < tests_run(before)
    skips_more = after.skipped > before.skipped and before.whole
    if skips_more and (ran_fewer or not evidence.skips_only_new_tests()):
        return [f"more tests are skipped: {after.skipped}, from {before.skipped}"]
    if ran_fewer:
        return [f"fewer tests ran: {tests_run(after)}, from {tests_run(before)}"]
    return []


def tests_run(result: Result) -> int:
    """Return how many tests passed or failed. Each counts once, however many subtests fail."""
    tests = [each for each in result.failures if each.category == TEST]
    failed = [each.id for each in tests if whole_test(each) == each.id]  # namesakes count each
    failed += set(map(whole_test, tests)).difference(failed)
    passes = set(result.passes)  # pytest counts a test as passed though its subtests fail
    return (result.passed or 0) + sum(test not in passes for test in failed)


# ---- Second thoughts -----------------------------------------------------------------------------


def separate_flaky_failures(found: Comparison, again: Result, before: Result) -> Comparison:
    """Return a comparison in which new failures that did not recur in the run `again` are flaky.

    Those become uncertain, with a doubt. A second run that was cut short refutes nothing. A
    test's parameters may hold the time, so a test that did not fail `before` also counts as
    recurring if it fails again with other parameters.
    """
    recurring, passes = {each.id for each in again.failures}, set(again.passes)
    failed_before = {without_parameters(each.id) for each in before.failures}
    with_parameters = (each.id for each in again.failures if reader_of(each).python_names)
    newly_failing = set(map(without_parameters, with_parameters)) - failed_before

    def is_flaky(failure: Failure) -> bool:
        if failure.id not in passes and without_parameters(failure.id) in newly_failing:
            return False
        refuted = again.exit == 0 or failure.id in passes or failure.reader in again.finished
        return refuted and failure.id not in recurring

    flaky = list(filter(is_flaky, found.new))
    return found._replace(
        new=[each for each in found.new if not is_flaky(each)],
        uncertain=found.uncertain + flaky,
        doubts=found.doubts + doubt_about("flaky (failed, then passed)", flaky),
    )


def distrust_old_failures(found: Comparison, why: str) -> Comparison:
    """Return a comparison whose old failures are uncertain, with a doubt, if `why` is not empty."""
    if not why or not found.preexisting:
        return found
    return found._replace(
        preexisting=[],
        uncertain=found.uncertain + found.preexisting,
        doubts=[*found.doubts, f"failures match the baseline, but {why}"],
    )
