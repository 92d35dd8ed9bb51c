"""The verifier's report, as text and as JSON."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from _tool_doctor.baseline.record import GIT, NONE, SAVED, Baseline
from _tool_doctor.cli import printable
from _tool_doctor.readers.failures import Failure
from _tool_doctor.verifier.claim import age, age_in_seconds, claim, format_counts
from _tool_doctor.verifier.verdict import Outcome, Verification

MAX_LISTED = 20  # failures of one sort
MAX_EXCERPTS = 5
MAX_WIDTH = 200
TEST_KEYS = ("rewritten", "vanished", "fail_without_change", "pass_without_change", "not_compared")

# ---- Text ----------------------------------------------------------------------------------------


def report_text(verification: Verification) -> str:
    """Return the whole text report: the details, and then the claim."""
    return f"{details(verification)}\n\n{claim(verification)}"


def details(verification: Verification) -> str:
    """Return the baseline, each gate's outcome and the verdict.

    Gates with new failures come first.
    """
    lines = []
    if verification.outcomes:
        lines += [f"baseline: {describe(verification.baseline)}", ""]
    for outcome in sorted(verification.outcomes, key=lambda outcome: not outcome.found.new):
        lines += [*outcome_lines(outcome), ""]
    return "\n".join(map(printable, [*lines, f"verdict: {verification.verdict}"]))


def saved_text(baseline: Baseline, outcomes: list[Outcome]) -> str:
    """Return the text report of --save-baseline: each gate's outcome, and then the baseline."""
    lines = [line for outcome in outcomes for line in outcome_lines(outcome)]
    return "\n".join(map(printable, [*lines, "", f"baseline: {describe(baseline)}"]))


def describe(baseline: Baseline) -> str:
    """Return a baseline in words, such as "saved 2 hours ago at 1a2b3c4"."""
    if baseline.kind == NONE:
        return "none (no commit, and none saved)"
    if baseline.kind == GIT:
        return f"commit {baseline.short_commit}, made {age(baseline)}, run in today's environment"
    words = ["saved" if baseline.kind == SAVED else "snapshot taken", age(baseline)]
    if baseline.commit:
        words.append(f"at {baseline.short_commit}")
    if baseline.commit and baseline.state:
        words.append("with uncommitted changes")
    return " ".join(words)


def outcome_lines(outcome: Outcome) -> Iterator[str]:
    """Yield one gate's lines: its heading, its failures of each kind, its doubts and its log."""
    _, result, found, log, advice = outcome
    yield heading(outcome)
    yield from failure_lines("new", found.new, excerpts=MAX_EXCERPTS)
    yield from failure_lines("uncertain", found.uncertain)
    yield from failure_lines("pre-existing", found.preexisting)
    yield from failure_lines("fixed", found.fixed)
    yield from (f"  unverified: {doubt}" for doubt in found.doubts)
    if advice:
        yield f"  {advice}"
    if result.exit != 0 and not result.failures and not found.new:
        yield from quoted(result.tail)
    if result.exit != 0 or result.failures or found.doubts:
        yield f"  log: {log}"


def heading(outcome: Outcome) -> str:
    """Return a gate's first line, such as "test: pytest  (exit 1; 3 passed, 1 failed)"."""
    job, result = outcome.job, outcome.result
    name = job.name if job.project == "." else f"{job.name} in {job.project}"
    status = format_counts(result)
    if result.exit is not None and not result.is_red_unread:  # else the counts give the exit code
        status = f"exit {result.exit}; {status}"
    return f"{name}: {outcome.command}  ({status})"


def failure_lines(label: str, failures: list[Failure], excerpts: int = 0) -> Iterator[str]:
    """Yield a line for each of the first failures, with output under the first `excerpts`."""
    for index, failure in enumerate(failures[:MAX_LISTED]):
        headline = failure.reason.partition("\n")[0] or "failed"
        line = f"  {label}: {failure.id}: {headline}"[:MAX_WIDTH]
        yield line
        if index < excerpts and failure.excerpt not in line:
            yield from quoted(failure.excerpt)
    if len(failures) > MAX_LISTED:
        yield f"  {label}: {len(failures) - MAX_LISTED} more; --json lists them all"


def quoted(output: str) -> list[str]:
    """Return the lines of some output, each cut to MAX_WIDTH and marked with a bar."""
    return [f"    | {line[:MAX_WIDTH]}" for line in output.split("\n") if line]


# ---- JSON ----------------------------------------------------------------------------------------


def report_data(verification: Verification) -> dict[str, Any]:
    """Return the document that --json prints."""
    return {
        "verdict": verification.verdict,
        "claim": claim(verification),
        **baseline_fields(verification.baseline, verification.outcomes),
        "doubts": [with_advice(why, advice) for why, advice in verification.doubts],
        "notes": verification.notes,
        "tests": {key: getattr(verification.tests, key) for key in TEST_KEYS},
    }


def baseline_fields(baseline: Baseline, outcomes: list[Outcome]) -> dict[str, Any]:
    """Return the fields of --json that describe the baseline and the gates.

    The report of --save-baseline has only these.
    """
    return {"baseline": baseline_data(baseline), "gates": list(map(outcome_data, outcomes))}


def baseline_data(baseline: Baseline) -> dict[str, Any]:
    """Return the `baseline` field of --json."""
    return {
        "kind": baseline.kind,
        "commit": baseline.commit,
        "age_seconds": age_in_seconds(baseline) if baseline.time else None,
        "description": describe(baseline),
    }


def outcome_data(outcome: Outcome) -> dict[str, Any]:
    """Return one entry of `gates` for --json."""
    job, result, found, log, advice = outcome
    return {
        "name": job.name,
        "project": job.project,
        "command": outcome.command,
        "exit": result.exit,
        "summary": format_counts(result),
        "new": failure_data(found.new),
        "preexisting": failure_data(found.preexisting),
        "fixed": failure_data(found.fixed),
        "uncertain": failure_data(found.uncertain),
        "doubts": found.doubts[:-1] + [with_advice(why, advice) for why in found.doubts[-1:]],
        "log": log,
    }


def with_advice(doubt: str, advice: str) -> str:
    """Return a doubt followed by its advice, if it has any."""
    return f"{doubt}. {advice}" if advice else doubt


def failure_data(failures: list[Failure]) -> list[dict[str, str]]:
    """Return the id and the reason of each failure, for --json."""
    return [{"id": each.id, "reason": each.reason} for each in failures]
