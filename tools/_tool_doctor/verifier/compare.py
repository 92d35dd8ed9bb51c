"""Compare two runs of a gate: which failures are new, and what cannot be told."""

from __future__ import annotations

import re
from collections import defaultdict, deque
from collections.abc import Callable, Hashable
from typing import NamedTuple

from _tool_doctor.readers.failures import Failure
from _tool_doctor.readers.result import Result
from _tool_doctor.run.changes import TEST_FILE, Change

EXCEPTION = r"[\w.]*(?:Error|Exception)\b|panic\b"  # at the start of a reason
ASSERTION = r"assert\b|expect\("


class Comparison(NamedTuple):
    new: list[Failure]
    preexisting: list[Failure]
    fixed: list[Failure]
    uncertain: list[Failure]  # failing now, and neither provably new nor provably old
    doubts: list[str]


class Edits(NamedTuple):
    """The change, as its project's runners would name its files."""

    change: Change
    text: Callable[[str], str]  # of a changed file, as it is now
    old_text: Callable[[str], str]  # and as the baseline's commit has it

    def homes(self, test: Failure) -> list[str]:
        """The changed files that may hold a test."""
        files = self.change.files
        return [f for f in files if (f == test.file if test.file else re.search(TEST_FILE, f))]

    def is_new_name(self, test: Failure) -> bool:
        return not any(declares(self.old_text(file), test) for file in self.homes(test))

    def still_has(self, old: Failure) -> bool:
        """Whether an old failure's test, or else its file, is still where it was."""
        if old.file in self.change.deleted:
            return False
        if old.kind != "test":
            return True
        edited = self.homes(old)
        return not edited or any(declares(self.text(file), old) for file in edited)


def declares(source: str, test: Failure) -> bool:
    """Whether a file's text holds a test's name, and that of each suite around it."""
    if test.tool in ("pytest", "unittest"):
        parts = re.split(r"::|\.", re.split(r"[\[ ]", test.name)[0])[-2:]
        return all(re.search(rf"(def|class) {re.escape(part)}\b", source) for part in parts)
    return all(
        re.search(f"[\"'`]{re.escape(part)}[\"'`]", source) for part in test.name.split(" > ")
    )


def pair(
    old: list[Failure],
    new: list[Failure],
    key: Callable[[Failure], Hashable],
    allowed: Callable[[Failure, Failure], bool] = lambda was, now: True,
) -> list[tuple[Failure, Failure]]:
    """Take from both lists, one for one, the failures that agree in `key`."""
    waiting: dict[Hashable, deque[Failure]] = defaultdict(deque)
    for was in old:
        waiting[key(was)].append(was)
    pairs, unmatched = [], []
    for now in new:
        if match := next((was for was in waiting.get(key(now), ()) if allowed(was, now)), None):
            waiting[key(now)].remove(match)
            pairs.append((match, now))
        else:
            unmatched.append(now)
    old[:], new[:] = [was for group in waiting.values() for was in group], unmatched
    return pairs


def exception(reason: str) -> str:
    if re.match(ASSERTION, reason):
        return "AssertionError"
    found = re.match(EXCEPTION, reason)
    return found[0] if found else ""


def identity(failure: Failure) -> Hashable:
    """These two runners do not name a test's file; ours is a guess from the traceback."""
    return failure.name if failure.tool in ("unittest", "mocha") else failure.id


def without_names(failure: Failure) -> Hashable:
    """A reason as it would read under any name. A rule's code is no name."""
    reason = failure.reason.replace(failure.file, "") if failure.file else failure.reason
    if failure.tool in ("go test", "cargo test"):
        reason = re.sub(r"\S+\.(go|rs)\b", "", reason)
    return failure.kind, failure.name * (failure.kind == "check"), reason


def names(failures: list[Failure]) -> str:
    ids = list(dict.fromkeys(each.id for each in failures))
    return ", ".join(ids[:3]) + f" and {len(ids) - 3} more" * (len(ids) > 3)


class Evidence:
    """What two runs and the edits between them show about one failure."""

    def __init__(self, before: Result, after: Result, edits: Edits) -> None:
        self.before, self.after, self.edits = before, after, edits
        self.passed_before, self.passes_now = set(before.passes), set(after.passes)
        self.unloaded_before, self.unloaded_now = (
            {each.file for each in result.failures if each.kind == "load" and each.file}
            for result in (before, after)
        )

    def was_checked(self, now: Failure) -> bool:
        """Whether the baseline would have shown this failure, had it been there."""
        shown = self.before.whole or self.before.exit == 0 or now.tool in self.before.finished
        loaded = now.kind == "load" or now.file not in self.unloaded_before
        return now.id in self.passed_before or (shown and loaded)

    def is_checked(self, was: Failure) -> bool:
        """Whether this run would show an old failure, were it still there."""
        shown = self.after.whole or was.tool in self.after.finished
        return shown and was.file not in self.unloaded_now

    def is_gone(self, was: Failure) -> bool:
        """For an old failure that does not fail now: whether it no longer runs."""
        if was.kind == "test" and (self.passes_now or self.after.passed == 0):
            return self.passes_now.isdisjoint([was.id, whole_test(was)])
        return not self.edits.still_has(was)

    def is_renamed(self, was: Failure, now: Failure) -> bool:
        edited = not now.file or now.file in self.edits.change.files
        if edited and "[" in now.name and was.id.partition("[")[0] == now.id.partition("[")[0]:
            # A case added to a parametrized test renumbers those after it.
            return now.id not in self.passed_before or len(self.passes_now) > len(
                self.passed_before
            )
        is_new = now.id not in self.passed_before and (
            now.kind != "test" or self.edits.is_new_name(now)
        )
        return edited and is_new and self.is_gone(was)

    def is_silenced(self, test: str) -> bool:
        """For a test that passed before: whether it is still written down, but no longer runs."""
        file, _, name = test.partition("::")
        if test in self.passes_now or file not in self.edits.change.files or "[" in name:
            return False
        runs = any(whole_test(each).partition("[")[0] == test for each in self.after.failures)
        runs = runs or any(each.startswith(f"{test}[") for each in self.passes_now)
        return not runs and declares(
            self.edits.text(file), Failure("test", file, name, "", "", "pytest")
        )


def compare(before: Result, after: Result, edits: Edits) -> Comparison:
    evidence, old, new = Evidence(before, after, edits), list(before.failures), list(after.failures)
    same = pair(old, new, lambda each: (identity(each), each.reason))
    altered = pair(old, new, identity, lambda was, now: was.kind != "check")
    same += pair(old, new, without_names, evidence.is_renamed)
    differing = [now for was, now in altered if not is_other_error(was, now)]
    unchecked = [now for now in new if not evidence.was_checked(now)]
    absent, lost = list(filter(evidence.is_checked, old)), lost_tests(before, after)
    edited = set(edits.change.files) - edits.change.deleted
    unclear = {
        "fails for another reason than before": differing,
        "the baseline did not get as far as": unchecked,
        "failed before, and no longer runs": [
            w for w in absent if w.kind != "check" and evidence.is_gone(w)
        ],
        "edited, but an old error still hides what it holds": [
            now for was, now in same if now.kind == "load" and was.file in edited
        ],
    }
    doubts = [f"{words}: {names(failures)}" for words, failures in unclear.items() if failures]
    if (
        after.whole
        and after.skipped
        and (idle := list(filter(evidence.is_silenced, before.passes)))
    ):
        doubts.append(f"passed before, and no longer runs: {', '.join(idle[:3])}")
    if same and not (old or new or altered) and after.exit not in (before.exit, None):
        doubts.append(f"the same failures, but exit {after.exit} where it was {before.exit}")
    worse = [now for was, now in altered if is_other_error(was, now)]
    return Comparison(
        new=[*worse, *filter(evidence.was_checked, new), *turned_red(before, after)],
        preexisting=[now for _, now in same],
        fixed=[
            was
            for was in absent
            if was.id in evidence.passes_now
            or not (evidence.is_gone(was) or (lost and was.kind != "check"))
        ],
        uncertain=differing + unchecked,
        doubts=doubts + lost,
    )


def turned_red(before: Result, after: Result) -> list[Failure]:
    """Where the output names no failure, the exit code is all that there is to go by."""
    if before.exit != 0 or not after.exit or not after.ran or after.failures:
        return []
    return [Failure("check", "", "exit code", f"exits {after.exit}, and passed before", after.tail)]


def whole_test(failure: Failure) -> str:
    """A failure's id without its subtest, which Python's runners add as " (n=1)" or " [why]"."""
    if failure.tool not in ("pytest", "unittest"):
        return failure.id
    return re.sub(r"^([^\[]*?(?:\w\[.*?\])?) [(\[].*", r"\1", failure.id)


def is_other_error(was: Failure, now: Failure) -> bool:
    kinds = {exception(was.reason), exception(now.reason)}
    return len(kinds) == 2 and "" not in kinds


def tests_run(result: Result) -> int:
    """A test counts once, however many of its subtests fail."""
    failed = [each for each in result.failures if each.kind == "test"]
    parents = {whole_test(each) for each in failed if whole_test(each) != each.id}
    plain = [each.id for each in failed if whole_test(each) == each.id]
    passes = set(result.passes)
    return (result.passed or 0) + sum(
        test not in passes for test in [*plain, *parents - set(plain)]
    )


def lost_tests(before: Result, after: Result) -> list[str]:
    if before.passed is None or not after.whole:
        return []
    if after.passed is None:
        return [f"it reports no tests, where it ran {tests_run(before)} before"]
    if after.skipped > before.skipped and before.whole:
        return [f"more tests are skipped: {after.skipped}, from {before.skipped}"]
    if tests_run(after) < tests_run(before):
        return [f"fewer tests ran: {tests_run(after)}, from {tests_run(before)}"]
    return []


def confirmed(found: Comparison, again: Result) -> Comparison:
    """Keep as new only what fails a second time. A rerun that was cut short refutes nothing."""
    recurring, passes = {each.id for each in again.failures}, set(again.passes)

    def is_flaky(failure: Failure) -> bool:
        refuted = again.exit == 0 or failure.id in passes or failure.tool in again.finished
        return refuted and failure.id not in recurring

    flaky = list(filter(is_flaky, found.new))
    return found._replace(
        new=[each for each in found.new if not is_flaky(each)],
        uncertain=found.uncertain + flaky,
        doubts=found.doubts + [f"flaky (failed, then passed): {names(flaky)}"] * bool(flaky),
    )


def distrusted(found: Comparison, why: str) -> Comparison:
    """A match proves nothing if the baseline may not show the code as it was."""
    if not why or not found.preexisting:
        return found
    return found._replace(
        preexisting=[],
        uncertain=found.uncertain + found.preexisting,
        doubts=[*found.doubts, f"failures match the baseline, but {why}"],
    )
