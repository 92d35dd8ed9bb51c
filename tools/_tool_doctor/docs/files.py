"""The files that a repository has, and those that it once had. Each list is made when needed."""

from __future__ import annotations

import os
import posixpath
import re
from collections.abc import Iterable, Iterator
from functools import cache, cached_property
from itertools import islice

from _tool_doctor.discover.tree import Tree
from _tool_doctor.paths import INSTALLED, walk_source

MAX_HISTORY = 2000  # commits searched for a file that is gone
MAX_WALKED = 200_000  # files, where there is no git
UNCOMMITTED = "HEAD"


class Files:
    """The files that a repository has, and had in its history. Paths are from the root."""

    def __init__(self, root: str, lost: Iterable[str] = ()) -> None:
        """`lost` are the full paths of files that something other than git remembers."""
        self.lost = [os.path.relpath(path, root).replace(os.sep, "/") for path in lost]
        self.root, self.tree = root, Tree(root)
        self.git = cache(self.ask_git)  # many calls in a doc raise the same question

    def has(self, path: str) -> bool:
        """Return whether a path is a file on disk."""
        return os.path.isfile(os.path.join(self.root, path))

    def ask_git(self, *args: str) -> list[str] | None:
        """Return a git command's output, split at each NUL, or None if it fails or cannot run."""
        if not os.path.exists(os.path.join(self.root, ".git")):
            return None
        from _tool_doctor.run.git import git  # which docs with nothing amiss are spared

        printed = git(self.root, "-c", "protocol.allow=never", *args)  # a partial clone would fetch
        return None if printed is None else list(filter(None, printed.split("\0")))

    @cached_property
    def present(self) -> list[str]:
        """The sorted paths of the files that git does not ignore, but for installed packages."""
        rows = self.git("ls-files", "-z", "-t", "-cdo", "--exclude-standard")
        if rows is None:
            return sorted(islice(walk_source(self.root), MAX_WALKED))
        paths = {row[2:] for row in rows} - {row[2:] for row in rows if row[0] == "R"}
        return sorted(path for path in paths if not re.search(INSTALLED, path))

    @cached_property
    def gone(self) -> dict[str, str]:
        """Each file that was deleted or renamed with the last commit that did so or UNCOMMITTED."""
        deletions = ("-z", "--name-only", "--no-renames", "--diff-filter=D")
        found = dict.fromkeys(self.git("diff", *deletions, "HEAD", "--") or (), UNCOMMITTED)
        commit = ""
        for row in self.log(*deletions, "--format=/%H", "--"):
            if row.startswith("/"):
                commit = row[1:]
            else:
                found.setdefault(row.removeprefix("\n"), commit)
        found = dict.fromkeys(self.lost, UNCOMMITTED) | found
        return {path: found[path] for path in found if not self.exists(path)}

    def exists(self, path: str) -> bool:
        """Return whether a path is on disk, or is in git though a sparse checkout lacks it."""
        here = self.present_by_name.get(posixpath.basename(path), ())
        return path in here or os.path.exists(os.path.join(self.root, path))

    @cached_property
    def present_by_name(self) -> dict[str, list[str]]:
        """The paths in `present`, by their last name."""
        return by_name(self.present)

    @cached_property
    def gone_by_name(self) -> dict[str, list[str]]:
        """The paths in `gone`, by their last name."""
        return by_name(self.gone)

    def present_as(self, tail: str) -> list[str]:
        """Return the files whose paths end in `tail`, such as "fill.py" or "scripts/fill.py"."""
        return ending_in(tail, self.present_by_name)

    def gone_as(self, tail: str) -> list[str]:
        """Return the deleted files whose paths end in `tail`."""
        return ending_in(tail, self.gone_by_name)

    def is_ignored(self, path: str) -> bool:
        """Return whether git would ignore a path. A checkout rightly lacks such a file."""
        return bool(self.git("--no-literal-pathspecs", "check-ignore", "--no-index", "--", path))

    def new_name(self, path: str) -> str | None:
        """Return where a file is now, through any number of renames, or None if it was deleted."""
        seen = set()
        while path in self.gone and path not in seen:
            seen.add(path)
            path = self.renames(self.gone[path]).get(path) or self.untracked_copy(path) or path
        return path if self.has(path) else None

    def renames(self, commit: str) -> dict[str, str]:
        """Return the new path of each file that a commit renamed, by its old path."""
        between = [commit] if commit == UNCOMMITTED else [f"{commit}^", commit]
        rows = self.git("diff", "-z", "--name-status", "-M", "--diff-filter=R", *between, "--")
        return dict(zip(rows[1::3], rows[2::3])) if rows else {}

    def untracked_copy(self, path: str) -> str | None:
        """Return an untracked file with the content a path has in HEAD, as after a plain `mv`."""
        suffix = posixpath.splitext(path)[1]
        untracked = self.git("ls-files", "-z", "-o", "--exclude-standard") or ()
        alike = [each for each in untracked if each.endswith(suffix) and self.has(each)][:100]
        hashes = "".join(self.git("hash-object", "--", *alike) or ()).split()
        old = "".join(self.git("rev-parse", f"HEAD:{path}") or ())
        return dict(zip(hashes, alike)).get(old)

    def text_before(self, path: str, change: str) -> str:
        """Return a file's text as it was before the commit `change`, or "" if it was not there."""
        commit = change if change == UNCOMMITTED else f"{change}^"
        return "".join(self.git("cat-file", "blob", f"{commit}:{path}") or ())

    def hunks(self, path: str) -> Iterator[tuple[str, str]]:
        """Yield each commit that changed a file with each hunk of its diff, the newest first."""
        from _tool_doctor.run.git import BARE_DIFF  # as late as git itself

        uncommitted = "".join(self.git("diff", *BARE_DIFF, "HEAD", "--", path) or ())
        commits = self.log(*BARE_DIFF, "--format=%x00%H", "--", path)
        for row in (f"{UNCOMMITTED}\n{uncommitted}", *commits):
            commit, _, diff = row.partition("\n")
            yield from ((commit, hunk) for hunk in diff.split("\n@@")[1:])

    def log(self, *args: str) -> list[str]:
        """Return what `git log` prints with these arguments, for the last MAX_HISTORY commits."""
        log = ("log", "--no-show-signature", "--first-parent", "-m")
        recent = self.git(*log, f"HEAD~{MAX_HISTORY}..", *args)
        return (self.git(*log, *args) or []) if recent is None else recent


def by_name(paths: Iterable[str]) -> dict[str, list[str]]:
    """Return paths grouped by their last name."""
    found: dict[str, list[str]] = {}
    for path in paths:
        found.setdefault(path.rpartition("/")[2], []).append(path)
    return found


def ending_in(tail: str, names: dict[str, list[str]]) -> list[str]:
    """Return those of the paths, as `by_name` groups them, that end in the steps of `tail`."""
    alike = names.get(posixpath.basename(tail), ())
    return [path for path in alike if f"/{path}".endswith(f"/{tail}")]
