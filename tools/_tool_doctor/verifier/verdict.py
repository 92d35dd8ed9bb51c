"""What a verification found, and the verdict that follows from it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from _tool_doctor.baseline.record import Baseline
from _tool_doctor.readers.result import Result
from _tool_doctor.run.jobs import Job
from _tool_doctor.verifier.compare import Comparison


class Doubt(NamedTuple):
    """A reason why a change cannot be called clean, and perhaps advice on what to do."""

    why: str
    advice: str = ""  # a sentence in Markdown, with the line of AGENTS.md that would settle it


class Outcome(NamedTuple):
    """One job's result, and how it compares with the baseline's."""

    job: Job
    result: Result
    found: Comparison
    log: str
    advice: str = ""  # for its doubts

    @property
    def command(self) -> str:
        """The command as it was run."""
        return f"{self.result.prefix} {self.job.command}".strip()


class ContractChanges(NamedTuple):
    """What a change took out of the contract and its lock."""

    breaks: Sequence[str] = ()  # that it accepted
    is_deleted: bool = False
    is_unknown: bool = False  # it was edited, and could not be set against the old one
    rewritten: Sequence[str] = ()  # the values that cases expected, and no longer do


class EditedTests(NamedTuple):
    """What a change did to the tests. A test is named by its id, or else by its file."""

    rewritten: list[str]  # old ones that the new source fails
    vanished: list[str]
    fail_without_change: list[str]
    pass_without_change: list[str]  # of those that it added
    not_compared: list[str]  # the reasons
    tried_without_change: list[str]  # the keys of the jobs whose new tests ran on the old source


class Verification(NamedTuple):
    """All that one verification found."""

    baseline: Baseline
    outcomes: list[Outcome]
    doubts: list[Doubt]  # about the whole, beside those about each gate
    notes: list[str]  # sentences that the claim must carry
    notices: list[str]  # those of them that the user must see, whatever the verdict
    is_partial: bool
    contract_changes: ContractChanges
    tests: EditedTests
    builds: Sequence[str]  # the keys of the builds that the tests needed

    @property
    def verdict(self) -> str:
        """One of "regressed", "unverified", "clean", or with no gates "limited"."""
        if any(outcome.found.new for outcome in self.outcomes):
            return "regressed"
        if self.doubts or any(outcome.found.doubts for outcome in self.outcomes):
            return "unverified"
        return "clean" if self.outcomes else "limited"
