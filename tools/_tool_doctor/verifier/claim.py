"""The verifier's report: as a claim to paste, as text and as JSON."""

from __future__ import annotations

import re
import time
from collections.abc import Iterator
from typing import Any, NamedTuple

from _tool_doctor.baseline.record import Baseline
from _tool_doctor.cli import plain
from _tool_doctor.readers.failures import Failure
from _tool_doctor.readers.result import Result
from _tool_doctor.run.jobs import Job
from _tool_doctor.verifier.compare import Comparison

MAX_LISTED = 20  # failures of one sort, in the text
MAX_EXCERPTS = 5
MAX_WIDTH = 200
MARKUP = r"[`*<>\[\]~&@\\]|\b_|_\b|://"  # <img>, __init__.py, @someone; not test_calc.py
NO_GATES = "Verification is limited: no typecheck, lint, test or build command was found to run."


class Outcome(NamedTuple):
    job: Job
    result: Result
    found: Comparison
    log: str


class Report(NamedTuple):
    baseline: Baseline
    outcomes: list[Outcome]
    doubts: list[str]  # about the whole, beside those about each gate
    notes: list[str]  # sentences that the claim must carry
    partial: bool = False

    @property
    def verdict(self) -> str:
        if any(outcome.found.new for outcome in self.outcomes):
            return "regressed"
        if self.doubts or any(outcome.found.doubts for outcome in self.outcomes):
            return "unverified"
        return "clean" if self.outcomes else "limited"

    @property
    def claim(self) -> str:
        ran = [ran_sentence(outcome, self.baseline) for outcome in self.outcomes]
        return plain(" ".join([*ran, conclusion(self), *self.notes]))

    def text(self) -> str:
        ordered = sorted(self.outcomes, key=lambda outcome: not outcome.found.new)
        lines = [f"baseline: {describe(self.baseline)}"] * bool(ordered)
        lines += [line for outcome in ordered for line in ("", *gate_lines(outcome))]
        lines += [""] * bool(lines) + [f"verdict: {self.verdict}", ""]
        return "\n".join([*map(plain, lines), self.claim])

    def data(self) -> dict[str, Any]:
        return {
            "verdict": self.verdict,
            "claim": self.claim,
            "baseline": baseline_data(self.baseline),
            "gates": list(map(gate_data, self.outcomes)),
            "doubts": self.doubts,
            "notes": self.notes,
        }


def code(text: str) -> str:
    """Text as a Markdown code span, whatever it holds."""
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {text} {fence}" if "`" in text else f"`{text}`"


def prose(text: str) -> str:
    """Someone else's words in a sentence: only those that Markdown would act on are quoted."""
    return " ".join(code(word) if re.search(MARKUP, word) else word for word in text.split(" "))


def some(names: list[str]) -> str:
    names = list(dict.fromkeys(names))
    shown = [code(name) if re.search(MARKUP, name) else name for name in names[:5]]
    return ", ".join(shown) + f" and {len(names) - 5} more" * (len(names) > 5)


def plural(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"


def age(baseline: Baseline) -> str:
    seconds = max(0, int(time.time() - baseline.time))
    units = {"day": 86400, "hour": 3600, "minute": 60}
    unit = next((unit for unit, size in units.items() if seconds >= size), "second")
    return f"{plural(seconds // units.get(unit, 1), unit)} ago"


def describe(baseline: Baseline) -> str:
    commit = (baseline.commit or "")[:7]
    if baseline.kind == "none":
        return "none (no commit, and none saved)"
    if baseline.kind == "git":
        return f"commit {commit}, made {age(baseline)}, run in today's environment"
    place = f" at {commit}" + " with uncommitted changes" * bool(baseline.state) if commit else ""
    return f"{'saved' if baseline.kind == 'saved' else 'snapshot taken'} {age(baseline)}{place}"


def where(baseline: Baseline) -> str:
    if baseline.commit and not baseline.state:
        return f"at {baseline.commit[:7]}" + " (in today's environment)" * (
            baseline.kind != "saved"
        )
    return f"in the baseline {'saved' if baseline.kind == 'saved' else 'taken'} {age(baseline)}"


def counts(result: Result) -> str:
    if result.exit is None:
        return "timed out"
    errors = len(result.failures) - result.failed
    parts = [f"{result.passed} passed"] * (result.passed is not None)
    parts += [f"{result.failed} failed"] * bool(result.failed)
    parts += [f"{result.skipped} skipped"] * bool(result.skipped)
    parts += [plural(errors, "error")] * bool(errors)
    parts += [f"failed with exit {result.exit}"] * bool(result.exit and not result.failures)
    return ", ".join(parts) or "passed"


def command_of(job: Job) -> str:
    return code(job.command) + f" in {prose(job.project)}" * (job.project != ".")


def ran_sentence(outcome: Outcome, baseline: Baseline) -> str:
    parts, new, old = [counts(outcome.result)], outcome.found.new, outcome.found.preexisting
    if new:
        parts.append(f"{len(new)} new ({some([each.id for each in new])})")
    if old:
        same = "the same " * (len(old) == len(outcome.result.failures))
        files = some([each.file for each in old if each.file])
        verb = "also " * (not same) + ("fails" if len(old) == 1 else "fail")
        parts.append(f"{same}{len(old)} {verb} {f'in {files} ' * bool(files)}{where(baseline)}")
    return f"Ran {command_of(outcome.job)}: {'; '.join(parts)}."


def conclusion(report: Report) -> str:
    doubts = [prose(doubt) for doubt in report.doubts]
    for outcome in report.outcomes:
        if outcome.found.doubts:
            doubts.append(f"{command_of(outcome.job)}: {prose('; '.join(outcome.found.doubts))}")
    new = sum(len(outcome.found.new) for outcome in report.outcomes)
    sentences = [f"{plural(new, 'new failure')}."] * bool(new)
    sentences += [f"Not verified: {doubt}." for doubt in doubts]
    clean = "No new failures" + " in what was run" * report.partial + "."
    return " ".join(sentences) or (clean if report.outcomes else NO_GATES)


def gate_lines(outcome: Outcome) -> Iterator[str]:
    job, result, found, log = outcome
    place = f" in {job.project}" * (job.project != ".")
    status = counts(result)
    if result.exit is not None and "exit" not in status:
        status = f"exit {result.exit}; {status}"
    yield f"{job.name}{place}: {job.command}  ({status})"
    groups = {
        "new": found.new,
        "uncertain": found.uncertain,
        "pre-existing": found.preexisting,
        "fixed": found.fixed,
    }
    for label, failures in groups.items():
        for index, each in enumerate(failures[:MAX_LISTED]):
            yield f"  {label}: {each.id}: {headline(each)}"[:MAX_WIDTH]
            if label == "new" and index < MAX_EXCERPTS:
                yield from quoted(each.excerpt)
        if len(failures) > MAX_LISTED:
            yield f"  {label}: {len(failures) - MAX_LISTED} more; --json lists them all"
    yield from (f"  unverified: {doubt}" for doubt in found.doubts)
    if result.exit != 0 and not result.failures and not found.new:
        yield from quoted(result.tail)
    if result.exit != 0 or result.failures or found.doubts:
        yield f"  log: {log}"


def headline(failure: Failure) -> str:
    return failure.reason.partition("\n")[0] or "failed"


def quoted(output: str) -> list[str]:
    return [f"    | {line[:MAX_WIDTH]}" for line in output.split("\n") if line]


def baseline_data(baseline: Baseline) -> dict[str, Any]:
    return {
        "kind": baseline.kind,
        "commit": baseline.commit,
        "age_seconds": max(0, int(time.time() - baseline.time)) if baseline.time else None,
        "description": describe(baseline),
    }


def gate_data(outcome: Outcome) -> dict[str, Any]:
    def entries(failures: list[Failure]) -> list[dict[str, str]]:
        return [{"id": each.id, "reason": each.reason} for each in failures]

    job, result, found, log = outcome
    return {
        "name": job.name,
        "project": job.project,
        "command": job.command,
        "exit": result.exit,
        "summary": counts(result),
        "new": entries(found.new),
        "preexisting": entries(found.preexisting),
        "fixed": entries(found.fixed),
        "uncertain": entries(found.uncertain),
        "doubts": found.doubts,
        "log": log,
    }
