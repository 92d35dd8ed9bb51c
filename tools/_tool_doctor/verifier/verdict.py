"""What a verification found, and the verdict that follows from it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from _tool_doctor.baseline.record import Baseline
from _tool_doctor.readers.result import Result
from _tool_doctor.run.jobs import Job
from _tool_doctor.verifier.compare import Comparison


class Doubt(NamedTuple):
    why: str
    cure: str = ""  # a sentence in Markdown, with the line of AGENTS.md that would settle it


class Outcome(NamedTuple):
    job: Job
    result: Result
    found: Comparison
    log: str
    cure: str = ""  # for its doubts


class Concessions(NamedTuple):
    """What a change gave up of the contract and its lock."""

    breaks: Sequence[str] = ()  # that it accepted
    is_deleted: bool = False
    is_unknown: bool = False  # it was edited, and could not be set against the old one
    rewritten: Sequence[str] = ()  # the values that cases expected, and no longer do


class Verification(NamedTuple):
    baseline: Baseline
    outcomes: list[Outcome]
    doubts: list[Doubt]  # about the whole, beside those about each gate
    notes: list[str]  # sentences that the claim must carry
    is_partial: bool = False
    concessions: Concessions = Concessions()

    @property
    def verdict(self) -> str:
        if any(outcome.found.new for outcome in self.outcomes):
            return "regressed"
        if self.doubts or any(outcome.found.doubts for outcome in self.outcomes):
            return "unverified"
        return "clean" if self.outcomes else "limited"
