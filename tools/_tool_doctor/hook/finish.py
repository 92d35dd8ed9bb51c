"""When the agent finishes: verify its change, and send it back if that fails."""

from __future__ import annotations

import time
from collections.abc import Iterator

from _tool_doctor.cli import plain, stop_on_signals
from _tool_doctor.hook.clients import Client, Event
from _tool_doctor.hook.root import project_root
from _tool_doctor.hook.settings import finish_timeout
from _tool_doctor.hook.workplaces import Workplace, has_changed, snapshot_before, workplaces
from _tool_doctor.run.execute import open_site
from _tool_doctor.verifier.claim import claim
from _tool_doctor.verifier.report import details
from _tool_doctor.verifier.verdict import Verification
from _tool_doctor.verifier.verification import verify

SPARE = 0.9  # the part of the client's timeout that verifying may use
MAX_IN_A_ROW = 3  # send-backs
INSTRUCTIONS = {
    "regressed": "Your change has new failures. Fix them, or say in your report that you did not.",
    "unverified": "Your change could not be verified. Your report must say so, and why.",
}


def finish(event: Event, client: Client) -> str:
    """Why the agent must go back; empty if it may stop.

    The count is our own. A client's also counts other hooks, or the whole conversation.
    """
    if event.is_pause:
        return ""
    stop_on_signals()
    places = workplaces(event)
    home = places[0]
    end = time.monotonic() + finish_timeout(home.root, client) * SPARE
    home.memory.touch()
    in_a_row = home.memory.recall("in_a_row", 0)
    home.memory.keep("in_a_row", 0)
    if in_a_row >= MAX_IN_A_ROW:
        return ""  # and the tree stays unchecked, for the next finish
    found = {place.root: news_from(place, bool(in_a_row), end) for place in places}
    news = {root: verification for root, verification in found.items() if verification}
    if news:
        home.memory.keep("in_a_row", in_a_row + 1)
    return message(news, project_root(event.cwd) if len(places) == 1 else "")


def news_from(place: Workplace, was_sent_back: bool, end: float) -> Verification | None:
    """A verification that holds a failure or a doubt of which the agent has not been told."""
    root, memory, _ = place
    before = snapshot_before(place)
    memory.touch()
    if not has_changed(place, before):
        if before and not before.differs_from(root):  # all is undone, so any failure is news again
            memory.keep("told", [])
            memory.checked.discard()
        return None
    verification = verify(open_site(root, deadline=end - time.monotonic()), snapshot=before)
    memory.checked.take(root, with_files=False)
    findings, told = set(findings_of(verification)), set(memory.recall("told", ()))
    is_news = verification.verdict in INSTRUCTIONS and bool(findings - told)
    memory.keep("told", sorted(findings | told if is_news and was_sent_back else findings))
    return verification if is_news else None


def findings_of(verification: Verification) -> Iterator[str]:
    for outcome in verification.outcomes:
        yield from (f"{outcome.job.key}: {failure.id}" for failure in outcome.found.new)
        yield from (f"{outcome.job.key}: {doubt}" for doubt in outcome.found.doubts)
    yield from map(str, verification.doubts)


def message(news: dict[str, Verification], obvious_root: str) -> str:
    """The details come last, as a size limit may cut them."""
    heads, tails = [], []
    for root, verification in news.items():
        place = "" if root == obvious_root else plain(f"In {root}:") + "\n"
        heads += [place + INSTRUCTIONS[verification.verdict], claim(verification)]
        tails.append(place + details(verification))
    return "\n\n".join(heads + tails)
