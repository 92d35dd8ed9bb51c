"""The claim: one paragraph to paste, which says no more than was proved."""

from __future__ import annotations

import time
from collections.abc import Iterator

from _tool_doctor.baseline.record import SAVED, Baseline
from _tool_doctor.cli import plural, printable
from _tool_doctor.readers.result import Result
from _tool_doctor.verifier.prompt import how_to_list
from _tool_doctor.verifier.verdict import Outcome, Verification
from _tool_doctor.verifier.wording import command_in, command_of, escape_markdown, names_for_claim

NO_GATES = "Verification is limited: no typecheck, lint, test or build command was found to run."
CLEAN, CLEAN_IN_PART = "No new failures.", "No new failures in what was run."
SECONDS_IN = {"day": 86400, "hour": 3600, "minute": 60}


def claim(verification: Verification) -> str:
    """Return the paragraph to paste: what each gate gave, the conclusion, and the notes."""
    ran = [ran_sentence(outcome, verification.baseline) for outcome in verification.outcomes]
    return printable(" ".join([*ran, *conclusions(verification), *verification.notes]))


def ran_sentence(outcome: Outcome, baseline: Baseline) -> str:
    """Return the sentence that says which command ran, its counts, and its new and old failures."""
    parts = [format_counts(outcome.result)]
    if new := outcome.found.new:
        parts.append(f"{len(new)} new ({names_for_claim(each.id for each in new)})")
    if outcome.found.preexisting:
        parts.append(f"{old_failures(outcome)} {where_they_failed(baseline)}")
    return f"Ran {command_in(outcome.command, outcome.job.project)}: {'; '.join(parts)}."


def format_counts(result: Result) -> str:
    """Return a result in words, such as "3 passed, 1 failed", "timed out" or "passed"."""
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
    """Return words for a gate's old failures, such as "the same 2 fail in a.py"."""
    old = outcome.found.preexisting
    verb = "fails" if len(old) == 1 else "fail"
    if len(old) == len(outcome.result.failures):
        words = f"the same {len(old)} {verb}"
    else:
        words = f"{len(old)} also {verb}"
    if all(each.file for each in old):
        return f"{words} in {names_for_claim(each.file for each in old)}"
    return f"{words} ({names_for_claim(each.id for each in old)})"  # as Go and Rust name no file


def where_they_failed(baseline: Baseline) -> str:
    """Return words for a baseline, such as "at 1a2b3c4" or "in the baseline saved 2 hours ago"."""
    is_saved = baseline.kind == SAVED
    if not baseline.commit or baseline.state:
        return f"in the baseline {'saved' if is_saved else 'taken'} {age(baseline)}"
    if is_saved:
        return f"at {baseline.short_commit}"
    return f"at {baseline.short_commit} (in today's environment)"


def age_in_seconds(baseline: Baseline) -> int:
    """Return how long ago a baseline was saved, taken or committed."""
    return max(0, int(time.time() - baseline.time))


def age(baseline: Baseline) -> str:
    """Return a baseline's age in words, such as "2 hours ago"."""
    seconds = age_in_seconds(baseline)
    for unit, size in SECONDS_IN.items():
        if seconds >= size:
            return f"{plural(seconds // size, unit)} ago"
    return f"{plural(seconds, 'second')} ago"


def conclusions(verification: Verification) -> list[str]:
    """Return the sentences that state the verdict: no new failures, how many, or each doubt."""
    if verification.verdict == "limited":
        return [NO_GATES, f"{how_to_list('test')}."]
    if verification.verdict == "clean":
        return [CLEAN_IN_PART if verification.is_partial else CLEAN]
    new = sum(len(outcome.found.new) for outcome in verification.outcomes)
    sentences = [f"{plural(new, 'new failure')}."] if new else []
    for why, advice in verification.doubts:
        sentences += not_verified(escape_markdown(why), advice)
    for job, _, found, _, advice in verification.outcomes:
        if found.doubts:
            sentences += not_verified(
                f"{command_of(job)}: {escape_markdown('; '.join(found.doubts))}", advice
            )
    return sentences


def not_verified(why: str, advice: str) -> Iterator[str]:
    """Yield the sentence for one doubt, and then that of its advice, if it has any."""
    yield f"Not verified: {why}."
    if advice:
        yield f"{advice}."
