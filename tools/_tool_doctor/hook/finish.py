"""When the agent finishes: verify its change, and send it back if that fails."""

from __future__ import annotations

import sys
import time
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from _tool_doctor.cli import printable, stop_on_signals
from _tool_doctor.discover.doctor_gate import LOCK_FILE
from _tool_doctor.hook.clients import NOT_VERIFIED, Client, Event, Reply
from _tool_doctor.hook.history import branches_left
from _tool_doctor.hook.root import project_root
from _tool_doctor.hook.settings import finish_timeout
from _tool_doctor.hook.start import record_start
from _tool_doctor.hook.store import ConversationStore
from _tool_doctor.hook.transcript import only_read
from _tool_doctor.hook.trees import AgentTree, find_trees, has_changed, snapshot_before
from _tool_doctor.readers.failures import CHECK
from _tool_doctor.run.execute import Executor, make_executor
from _tool_doctor.run.git import GitError, commit_of
from _tool_doctor.verifier.claim import claim
from _tool_doctor.verifier.report import details
from _tool_doctor.verifier.verdict import ContractChanges, Verification
from _tool_doctor.verifier.verification import still_failing, verify
from _tool_doctor.verifier.wording import names_for_claim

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
CONTRACT_CHANGED = (
    "Your change altered what callers get. If that is meant, put this in your report:"
)


class Message(NamedTuple):
    """What one working tree has to tell the agent or the user at a finish."""

    root: str
    head: str = ""  # for the agent, who is then sent back
    details: str = ""
    notice: str = ""  # for the user


def finish(event: Event, client: Client) -> Reply:
    """Verify each tree that the agent changed, and return the reply, which may send it back.

    It is sent back at most MAX_IN_A_ROW times. We count that ourselves, since a client also counts
    other hooks.
    """
    stop_on_signals()
    places = find_trees(event)
    home = places[0]
    end = time.monotonic() + finish_timeout(home.root, client) * SPARE
    home.store.touch()
    if is_pause(event, home.store):
        return Reply("")
    in_a_row = home.store.recall("in_a_row", 0)
    home.store.keep("in_a_row", 0)
    messages = [each for place in places for each in messages_for_tree(place, event, in_a_row, end)]
    answer = join_messages(messages, project_root(event.cwd) if len(places) == 1 else "")
    if answer.text:
        home.store.keep("in_a_row", in_a_row + 1)
    if answer.notice and not client.tells_user:
        print(answer.notice, file=sys.stderr)
    return answer


def is_pause(event: Event, store: ConversationStore) -> bool:
    """Return whether a task in the background began less than MAX_PAUSE ago, so the work goes on.

    When each was first seen is stored.
    """
    if not event.tasks:
        return False
    first_seen = dict.fromkeys(event.tasks, time.time()) | store.recall("tasks", {})
    store.keep("tasks", first_seen)
    return any(time.time() < first_seen[task] + MAX_PAUSE for task in event.tasks)


def messages_for_tree(
    place: AgentTree, event: Event, in_a_row: int, end: float
) -> Iterator[Message]:
    """Yield the messages for one working tree: about its change, and branches that were left.

    An error of git or the system becomes a notice, so that other trees are still verified.
    """
    place.store.touch()
    try:
        yield from messages_for_change(place, event, in_a_row, end)
        if in_a_row < MAX_IN_A_ROW and (branches := unverified_branches(place)):
            yield Message(place.root, LEFT.format(printable(", ".join(branches))))
    except (GitError, OSError) as error:
        yield Message(place.root, notice=printable(f"{NOT_VERIFIED}: {error}"))


def messages_for_change(
    place: AgentTree, event: Event, in_a_row: int, end: float
) -> Iterator[Message]:
    """Verify one working tree if the agent changed it, and yield what has not been told before.

    What was told, and the state that was verified, are stored for the next finish.
    """
    root, store, _ = place
    before = snapshot_before(place)
    if not has_changed(place, before):
        if before and store.checked.exists() and not before.differs_from(root):
            store.keep("told", [])  # all is undone, so any failure is news again
            store.checked.discard()
            store.sent_back.discard()
        return
    if only_read(event.transcript):  # so the change is another's, and part of its baseline
        if store.start.exists():
            store.forget()
            record_start(root, event)
        return
    executor = make_executor(root, deadline=end - time.monotonic())
    verification = verify(executor, snapshot=before)
    evaded = evaded_tests(executor, verification, store)  # which may add to the notices
    if notices := store.unseen("notices", verification.notices):
        yield Message(root, notice=printable(" ".join(notices)))
    if evaded := store.unseen("evaded", evaded):
        notice = printable(EVADED.format(names_for_claim(evaded)))
        yield Message(root, f"{notice} {RESTORE}" if in_a_row < MAX_IN_A_ROW else "", notice=notice)
    if in_a_row >= MAX_IN_A_ROW:
        return  # and the tree stays unchecked, for the next finish
    store.checked.note(root)
    if is_untold(verification, store, bool(in_a_row)):
        remember_failing_tests(root, verification, store)
        head = f"{INSTRUCTIONS[verification.verdict]}\n\n{claim(verification)}"
        yield Message(root, head, details(verification))
    if notice := "\n".join(
        store.unseen("conceded", contract_sentences(verification.contract_changes))
    ):
        yield Message(root, f"{CONTRACT_CHANGED}\n\n{notice}", notice=notice)


def failing_tests(verification: Verification) -> dict[str, list[str]]:
    """Return the ids of the failures of each red test gate, by its key. Some name none."""
    return {
        job.key: [each.id for each in result.failures]
        for job, result, *_ in verification.outcomes
        if job.runs_tests and (result.exit or result.failures)
    }


def remember_failing_tests(root: str, verification: Verification, store: ConversationStore) -> None:
    """Store which tests fail, with a snapshot of the tree, so that a later edit of them shows."""
    store.sent_back.discard()
    if failing := failing_tests(verification):
        store.keep("failing", failing)
        store.sent_back.take(root)


def evaded_tests(
    executor: Executor, verification: Verification, store: ConversationStore
) -> list[str]:
    """Return the tests that the agent was told were failing, and that pass only because of an edit.

    This may run the old tests in a copy. Tests that no longer fail are then forgotten.
    """
    if not store.sent_back.exists():
        return []
    told, now = store.recall("failing", {}), failing_tests(verification)
    quieted = {key: ids for key, ids in told.items() if key not in now or set(ids) - set(now[key])}
    evaded = still_failing(executor, verification, store.sent_back, quieted)
    left = {key: sorted(set(told[key]) & set(now[key])) for key in told.keys() & now}
    store.keep("failing", left)
    return evaded


def contract_sentences(contract_changes: ContractChanges) -> list[str]:
    """Return a sentence for each accepted break, each rewritten case, and a deleted lock."""
    said = [
        f"A break was accepted into the lock: {printable(why)}." for why in contract_changes.breaks
    ]
    said += (
        f"A case now expects something else: {printable(what)}."
        for what in contract_changes.rewritten
    )
    if contract_changes.is_deleted:
        said.append(f"{LOCK_FILE} was deleted, so the doctor now checks only the cases.")
    if contract_changes.is_unknown:
        said.append(f"{LOCK_FILE} was edited, and whether it accepted a break could not be told.")
    return said


def is_untold(verification: Verification, store: ConversationStore, was_sent_back: bool) -> bool:
    """Return whether a verification has a failure or a doubt that the agent has not been told of.

    All of them are stored as told. One that is mended is forgotten, unless the agent is being sent
    back again.
    """
    findings, told = Counter(findings_of(verification)), Counter(store.recall("told", []))
    is_news = verification.verdict in INSTRUCTIONS and bool(findings - told)
    if is_news and was_sent_back:
        findings |= told
    store.keep("told", sorted(findings.elements()))
    return is_news


def findings_of(verification: Verification) -> Iterator[str]:
    """Yield a key for each new failure and each doubt, to tell if it was reported before."""
    for job, _, found, *_ in verification.outcomes:
        for failure in found.new:
            yield f"{job.key}: {failure.id}: {failure.reason if failure.category == CHECK else ''}"
        yield from (f"{job.key}: {doubt}" for doubt in found.doubts)
    yield from (doubt.why for doubt in verification.doubts)


def unverified_branches(place: AgentTree) -> list[str]:
    """Return the branches that the agent committed to and then left, each only the first time."""
    root, store, start_state = place
    left = branches_left(root, start_state) if start_state else {}
    unseen = store.unseen("heads", [*left.values(), commit_of(root) or ""])
    return [name for name, tip in left.items() if tip in unseen]


def join_messages(messages: list[Message], obvious_root: str) -> Reply:
    """Return the messages as one Reply, with the details last, since a size limit may cut them.

    Those from another tree than `obvious_root` start with that tree's path.
    """

    def with_tree_name(root: str, text: str) -> str:
        return text if root == obvious_root else f"In {printable(root)}:\n{text}"

    heads = [with_tree_name(each.root, each.head) for each in messages if each.head]
    tails = [with_tree_name(each.root, each.details) for each in messages if each.details]
    notices = [with_tree_name(each.root, each.notice) for each in messages if each.notice]
    return Reply("\n\n".join(heads + tails), "\n\n".join(notices))
