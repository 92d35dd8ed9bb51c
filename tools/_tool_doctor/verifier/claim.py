"""The claim: one paragraph to paste, which says no more than was proved."""

from __future__ import annotations

import time
from collections.abc import Iterator

from _tool_doctor.baseline.record import SAVED, Baseline
from _tool_doctor.cli import plain, plural
from _tool_doctor.readers.result import Result
from _tool_doctor.verifier.prompt import how_to_list
from _tool_doctor.verifier.verdict import Outcome, Verification
from _tool_doctor.verifier.wording import command_in, command_of, prose, some

NO_GATES = "Verification is limited: no typecheck, lint, test or build command was found to run."
CLEAN, CLEAN_IN_PART = "No new failures.", "No new failures in what was run."
SECONDS_IN = {"day": 86400, "hour": 3600, "minute": 60}


def claim(verification: Verification) -> str:
    ran = [ran_sentence(outcome, verification.baseline) for outcome in verification.outcomes]
    return plain(" ".join([*ran, *conclusions(verification), *verification.notes]))


def ran_sentence(outcome: Outcome, baseline: Baseline) -> str:
    parts = [counts(outcome.result)]
    if new := outcome.found.new:
        parts.append(f"{len(new)} new ({some(each.id for each in new)})")
    if outcome.found.preexisting:
        parts.append(f"{old_failures(outcome)} {where(baseline)}")
    return f"Ran {command_in(outcome.command, outcome.job.project)}: {'; '.join(parts)}."


def counts(result: Result) -> str:
    if result.exit is None:
        return "timed out"
    parts = []
    if result.passed is not None:
        parts.append(f"{result.passed} passed")
    if result.failed:
        parts.append(f"{result.failed} failed")
    if result.skipped:
        parts.append(f"{result.skipped} skipped")
    if errors := len(result.failures) - result.failed:
        parts.append(plural(errors, "error"))
    if result.is_red_unread:
        parts.append(f"failed with exit {result.exit}")
    return ", ".join(parts) or "passed"


def old_failures(outcome: Outcome) -> str:
    """As in "the same 2 fail in a.py", or "1 also fails"."""
    old = outcome.found.preexisting
    verb = "fails" if len(old) == 1 else "fail"
    if len(old) == len(outcome.result.failures):
        words = f"the same {len(old)} {verb}"
    else:
        words = f"{len(old)} also {verb}"
    if all(each.file for each in old):
        return f"{words} in {some(each.file for each in old)}"
    return f"{words} ({some(each.id for each in old)})"  # as Go and Rust name no file


def where(baseline: Baseline) -> str:
    is_saved = baseline.kind == SAVED
    if not baseline.commit or baseline.state:
        return f"in the baseline {'saved' if is_saved else 'taken'} {age(baseline)}"
    if is_saved:
        return f"at {baseline.short_commit}"
    return f"at {baseline.short_commit} (in today's environment)"


def age_in_seconds(baseline: Baseline) -> int:
    return max(0, int(time.time() - baseline.time))


def age(baseline: Baseline) -> str:
    seconds = age_in_seconds(baseline)
    for unit, size in SECONDS_IN.items():
        if seconds >= size:
            return f"{plural(seconds // size, unit)} ago"
    return f"{plural(seconds, 'second')} ago"


def conclusions(verification: Verification) -> list[str]:
    if verification.verdict == "limited":
        return [NO_GATES, f"{how_to_list('test')}."]
    if verification.verdict == "clean":
        return [CLEAN_IN_PART if verification.is_partial else CLEAN]
    new = sum(len(outcome.found.new) for outcome in verification.outcomes)
    sentences = [f"{plural(new, 'new failure')}."] if new else []
    for why, cure in verification.doubts:
        sentences += not_verified(prose(why), cure)
    for job, _, found, _, cure in verification.outcomes:
        if found.doubts:
            sentences += not_verified(f"{command_of(job)}: {prose('; '.join(found.doubts))}", cure)
    return sentences


def not_verified(why: str, cure: str) -> Iterator[str]:
    yield f"Not verified: {why}."
    if cure:
        yield f"{cure}."
