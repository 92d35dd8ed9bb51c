"""What a change did to the contract itself, which a green doctor does not show."""

from __future__ import annotations

from collections.abc import Iterator

from _tool_doctor.discover.doctor_gate import CONTRACT_FILE, LOCK_FILE
from _tool_doctor.readers.doctor_output import is_break
from _tool_doctor.readers.result import Result
from _tool_doctor.verifier.doubts import Sides
from _tool_doctor.verifier.verdict import Outcome
from _tool_doctor.verifier.wording import abridged, code, some

MAX_BREAKS = 5  # named in the claim


def contract_notes(outcomes: list[Outcome], sides: Sides) -> Iterator[str]:
    changed = sides.change.files
    if CONTRACT_FILE in changed:
        yield f"The contract was edited: {CONTRACT_FILE}."
    if LOCK_FILE in changed:
        yield f"The lock was edited: {LOCK_FILE}."
    for outcome in (each for each in outcomes if each.job.is_doctor):
        if doctors := [file for file in outcome.job.own_files if file in changed]:
            yield f"The doctor was edited: {some(doctors)}."
        if LOCK_FILE in changed:
            yield from accepted_breaks(outcome, sides)


def accepted_breaks(outcome: Outcome, sides: Sides) -> Iterator[str]:
    """They are the breaks of the old lock that the new one no longer has."""
    commit, site = sides.baseline.commit, sides.site._replace(label="old-lock")
    then = site.run(outcome.job, "--base", commit) if commit else None
    if not then or not then.finished:
        yield "Whether it accepted a break could not be told."
    elif accepted := [why for why in breaks_in(then) if why not in breaks_in(outcome.result)]:
        listed = abridged(map(code, accepted), MAX_BREAKS)
        yield f"Breaks accepted into the lock since {sides.baseline.short_commit}: {listed}."


def breaks_in(result: Result) -> list[str]:
    return [each.reason for each in result.failures if is_break(each)]
