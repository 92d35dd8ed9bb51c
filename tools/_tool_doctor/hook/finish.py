"""When the agent finishes: verify its change, and send it back if that fails."""

from __future__ import annotations

import sys
import time
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from _tool_doctor.cli import plain, stop_on_signals
from _tool_doctor.discover.doctor_gate import LOCK_FILE
from _tool_doctor.hook.clients import Client, Event, Reply
from _tool_doctor.hook.history import branches_left
from _tool_doctor.hook.memory import Memory
from _tool_doctor.hook.root import project_root
from _tool_doctor.hook.settings import finish_timeout
from _tool_doctor.hook.start import remember
from _tool_doctor.hook.transcript import only_read
from _tool_doctor.hook.workplaces import Workplace, has_changed, snapshot_before, workplaces
from _tool_doctor.readers.failures import CHECK
from _tool_doctor.run.execute import Site, open_site
from _tool_doctor.run.git import GitError, commit_of
from _tool_doctor.verifier.claim import claim
from _tool_doctor.verifier.report import details
from _tool_doctor.verifier.verdict import Concessions, Verification
from _tool_doctor.verifier.verification import still_failing, verify
from _tool_doctor.verifier.wording import some

SPARE = 0.9  # the part of the client's timeout that verifying may use
MAX_IN_A_ROW = 3  # send-backs
MAX_PAUSE = 600  # seconds, after which a task in the background is taken for a server
INSTRUCTIONS = {
    "regressed": "Your change has new failures. Fix them, or say in your report that you did not.",
    "unverified": "Your change could not be verified. Your report must say so, and why.",
}
LEFT = "What you committed to {} was not verified. Finish there, or say so in your report."
EVADED = "Tests that were failing have since been rewritten or removed: {}."
RESTORE = "Restore them and fix the code, or say in your report why they were wrong."
CONCEDED = "Your change altered what callers get. If that is meant, put this in your report:"


class News(NamedTuple):
    root: str
    head: str = ""  # for the agent, who is then sent back
    details: str = ""
    notice: str = ""  # for the user


def finish(event: Event, client: Client) -> Reply:
    """Why the agent must go back, if it must.

    The count is our own. A client's also counts other hooks, or the whole conversation.
    """
    stop_on_signals()
    places = workplaces(event)
    home = places[0]
    end = time.monotonic() + finish_timeout(home.root, client) * SPARE
    home.memory.touch()
    if is_pause(event, home.memory):
        return Reply("")
    in_a_row = home.memory.recall("in_a_row", 0)
    home.memory.keep("in_a_row", 0)
    news = [each for place in places for each in news_from(place, event, in_a_row, end)]
    answer = reply(news, project_root(event.cwd) if len(places) == 1 else "")
    if answer.text:
        home.memory.keep("in_a_row", in_a_row + 1)
    if answer.notice and not client.tells_user:
        print(answer.notice, file=sys.stderr)
    return answer


def is_pause(event: Event, memory: Memory) -> bool:
    if not event.tasks:
        return False
    first_seen = dict.fromkeys(event.tasks, time.time()) | memory.recall("tasks", {})
    memory.keep("tasks", first_seen)
    return any(time.time() < first_seen[task] + MAX_PAUSE for task in event.tasks)


def news_from(place: Workplace, event: Event, in_a_row: int, end: float) -> Iterator[News]:
    """A fault in one tree must not silence the others."""
    place.memory.touch()
    try:
        yield from news_of_change(place, event, in_a_row, end)
        if in_a_row < MAX_IN_A_ROW and (branches := unverified_branches(place)):
            yield News(place.root, LEFT.format(plain(", ".join(branches))))
    except (GitError, OSError) as error:
        print(plain(f"agent_hook: {place.root} was not verified: {error}"), file=sys.stderr)


def news_of_change(place: Workplace, event: Event, in_a_row: int, end: float) -> Iterator[News]:
    root, memory, _ = place
    before = snapshot_before(place)
    if not has_changed(place, before):
        if before and memory.checked.exists() and not before.differs_from(root):
            memory.keep("told", [])  # all is undone, so any failure is news again
            memory.checked.discard()
            memory.sent_back.discard()
        return
    if only_read(event.transcript):  # so the change is another's, and part of its baseline
        if memory.start.exists():
            memory.forget()
            remember(root, event)
        return
    site = open_site(root, deadline=end - time.monotonic())
    verification = verify(site, snapshot=before)
    if notices := memory.unseen("notices", verification.notices):
        yield News(root, notice=plain(" ".join(notices)))
    if evaded := memory.unseen("evaded", evaded_tests(site, verification, memory)):
        notice = plain(EVADED.format(some(evaded)))
        yield News(root, f"{notice} {RESTORE}" if in_a_row < MAX_IN_A_ROW else "", notice=notice)
    if in_a_row >= MAX_IN_A_ROW:
        return  # and the tree stays unchecked, for the next finish
    memory.checked.note(root)
    if is_untold(verification, memory, bool(in_a_row)):
        remember_failing_tests(root, verification, memory)
        head = f"{INSTRUCTIONS[verification.verdict]}\n\n{claim(verification)}"
        yield News(root, head, details(verification))
    if notice := "\n".join(memory.unseen("conceded", sentences(verification.concessions))):
        yield News(root, f"{CONCEDED}\n\n{notice}", notice=notice)


def failing_tests(verification: Verification) -> dict[str, list[str]]:
    """Return the ids of the failures of each red test gate, by its key. Some name none."""
    return {
        job.key: [each.id for each in result.failures]
        for job, result, *_ in verification.outcomes
        if job.runs_tests and (result.exit or result.failures)
    }


def remember_failing_tests(root: str, verification: Verification, memory: Memory) -> None:
    """Keep the tests that the agent is told of, and their files: they may be its own new ones."""
    memory.sent_back.discard()
    if failing := failing_tests(verification):
        memory.keep("failing", failing)
        memory.sent_back.take(root)


def evaded_tests(site: Site, verification: Verification, memory: Memory) -> list[str]:
    """Return the tests that the agent was told were failing, and that only an edit has quieted."""
    if not memory.sent_back.exists():
        return []
    told, now = memory.recall("failing", {}), failing_tests(verification)
    quieted = {key: ids for key, ids in told.items() if key not in now or set(ids) - set(now[key])}
    evaded = still_failing(site, verification, memory.sent_back, quieted)
    left = {key: sorted(set(told[key]) & set(now[key])) for key in told.keys() & now}
    memory.keep("failing", left)
    return evaded


def sentences(given_up: Concessions) -> list[str]:
    said = [f"A break was accepted into the lock: {plain(why)}." for why in given_up.breaks]
    said += (f"A case now expects something else: {plain(what)}." for what in given_up.rewritten)
    if given_up.is_deleted:
        said.append(f"{LOCK_FILE} was deleted, so the doctor now checks only the cases.")
    if given_up.is_unknown:
        said.append(f"{LOCK_FILE} was edited, and whether it accepted a break could not be told.")
    return said


def is_untold(verification: Verification, memory: Memory, was_sent_back: bool) -> bool:
    """Whether there is news in it. What was told is forgotten once it is mended and let go."""
    findings, told = Counter(findings_of(verification)), Counter(memory.recall("told", []))
    is_news = verification.verdict in INSTRUCTIONS and bool(findings - told)
    if is_news and was_sent_back:
        findings |= told
    memory.keep("told", sorted(findings.elements()))
    return is_news


def findings_of(verification: Verification) -> Iterator[str]:
    """A test is known by its name, and a diagnostic also by its words."""
    for job, _, found, *_ in verification.outcomes:
        for failure in found.new:
            yield f"{job.key}: {failure.id}: {failure.reason if failure.category == CHECK else ''}"
        yield from (f"{job.key}: {doubt}" for doubt in found.doubts)
    yield from (doubt.why for doubt in verification.doubts)


def unverified_branches(place: Workplace) -> list[str]:
    """Those that the agent committed to and left before it finished. Each is named once."""
    root, memory, opening = place
    left = branches_left(root, opening) if opening else {}
    unseen = memory.unseen("heads", [*left.values(), commit_of(root) or ""])
    return [name for name, tip in left.items() if tip in unseen]


def reply(news: list[News], obvious_root: str) -> Reply:
    """The details come last, as a size limit may cut them."""

    def placed(root: str, text: str) -> str:
        return text if root == obvious_root else f"In {plain(root)}:\n{text}"

    heads = [placed(each.root, each.head) for each in news if each.head]
    tails = [placed(each.root, each.details) for each in news if each.details]
    notices = [placed(each.root, each.notice) for each in news if each.notice]
    return Reply("\n\n".join(heads + tails), "\n\n".join(notices))
