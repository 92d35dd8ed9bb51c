"""Watch the user's files while gates run, and undo only what a gate is shown to have done.

The user, an editor or a server may write files meanwhile. So a file is put back only if the gate,
replayed in a copy, leaves it just as it now is. Any other is left, and its old version is kept.
"""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from _tool_doctor.baseline.backup import Backup, differs, prune_other_versions
from _tool_doctor.baseline.copies import COPY_ERRORS, Layer, copy_of
from _tool_doctor.baseline.ignored_files import ignored_paths
from _tool_doctor.cli import flush_and_report, printable
from _tool_doctor.paths import is_settings
from _tool_doctor.run.changes import State
from _tool_doctor.run.execute import Executor
from _tool_doctor.run.jobs import Job
from _tool_doctor.verifier.wording import markdown_code, names_for_claim


class FileGuard:
    """Keeps a backup of the working tree's files around each run, and says what became of them."""

    def __init__(self, executor: Executor, commit: str | None, state: State) -> None:
        """Note what git ignores, and delete the other versions that were kept long enough."""
        self.executor, self.commit, self.state = executor, commit, state
        self.ignored = ignored_paths(executor.root)
        self.home = os.path.join(executor.logs, "backups")
        self.touched: list[str] = []  # the files that changed while a job ran in the user's tree
        self.notices: list[str] = []  # sentences about the user's files
        self.executor_for_copies = executor._replace(guard=self.watching)
        prune_other_versions(self.home)

    @contextmanager
    def watching(self, job: Job | None = None) -> Iterator[None]:
        """Back up the user's files for a block, then put back what `job` harmed, and add notices.

        Give no job for gates that run in a copy. If the block is stopped, only removed files that
        git does not ignore are put back, and the notices go to stderr.
        """
        backup = Backup(self.executor.root, self.state, self.ignored, self.home)
        try:
            yield
            harmed = self.harmed_by(job, backup) if job else []
        except BaseException:  # there is no time for a replay, and there may be no report
            self.close(
                backup, job, [p for p in backup.uncommitted if job and not backup.signature(p)]
            )
            flush_and_report("".join(f"{printable(notice)}\n" for notice in self.notices))
            raise
        self.close(backup, job, harmed)

    def harmed_by(self, job: Job, backup: Backup) -> list[str]:
        """Return the touched paths that a job changes in the same way when replayed in a copy.

        A changed file that git ignores is taken for generated, unless it is named like settings.
        All the touched paths are added to `touched`.
        """
        root, touched = backup.root, backup.touched()
        self.touched += touched
        changed = filter(backup.signature, set(touched).intersection(self.ignored))
        generated = {path for path in changed if not is_settings(path)}
        # A database's db-wal is left with its db, which it would otherwise corrupt.
        suspects = [
            p for p in touched if backup.has(p) and not generated & {p, p.rpartition("-")[0]}
        ]
        if not suspects:
            return []
        layers = [Layer(backup.folder, backup.state(touched))]
        with suppress(*COPY_ERRORS), copy_of(self.executor, self.commit, layers) as copy:
            there = copy.executor.root
            suspects = [each for each in suspects if differs(f"{there}/{each}", f"{root}/{each}")]
            copy.run(job, label="replay")
            return [each for each in suspects if not differs(f"{there}/{each}", f"{root}/{each}")]
        return []

    def close(self, backup: Backup, job: Job | None, harmed: list[str]) -> None:
        """Put back the harmed paths, keep the old version of other touched ones, and add notices.

        The backup is then discarded.
        """
        restored = list(filter(backup.put_back, harmed))
        left = sorted(set(backup.touched()).difference(restored))
        lost = [p for p in left + restored if p in backup.entries and p not in backup.whole]
        for path in left:
            backup.set_aside(path)
        backup.discard()
        what = markdown_code(job.command) if job else "gates in a copy"
        sentences = {
            f"Put back, as {what} changed or removed them": restored,
            f"Changed or removed while {what} ran, and left so": left,
            "Not backed up, or only in part": lost,
        }
        self.notices += (
            f"{words}: {names_for_claim(paths)}." for words, paths in sentences.items() if paths
        )
        if os.path.isdir(backup.other_versions):
            home = markdown_code(self.home)  # the same each time, so that the hook tells it once
            self.notices.append(f"The other version of each is in a dated folder in {home}.")
