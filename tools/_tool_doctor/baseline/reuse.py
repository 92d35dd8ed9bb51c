"""Keep what the gates said of a snapshot, so that they run on it once."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from _tool_doctor.baseline.record import Baseline
from _tool_doctor.baseline.snapshot import Snapshot
from _tool_doctor.baseline.storage import load, store
from _tool_doctor.cli import write_text


class Known(NamedTuple):
    baseline: Baseline  # with its results
    left_out: Sequence[str]

    def lacks(self, keys: Iterable[str]) -> set[str]:
        """The jobs that it defines, and for which it has no result."""
        return (set(keys) & self.baseline.definitions.keys()) - self.baseline.results.keys()


def recall(snapshot: Snapshot) -> Known | None:
    baseline = load(os.path.join(snapshot.folder, "results.json"))
    if not baseline:
        return None
    with open(os.path.join(snapshot.folder, "left_out.json")) as file:
        return Known(baseline, json.load(file))


def remember(snapshot: Snapshot, known: Known, leaks: Mapping[str, str]) -> None:
    """A run that the change reached, or that lacked time or a tool, may go better next time."""
    sound = {
        key: result
        for key, result in known.baseline.results.items()
        if result.exit is not None and not result.lacks_tool and not leaks.get(key)
    }
    write_text(os.path.join(snapshot.folder, "left_out.json"), json.dumps(known.left_out))
    store(os.path.join(snapshot.folder, "results.json"), known.baseline._replace(results=sound))
