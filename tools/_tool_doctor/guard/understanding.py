"""Whether a manager's call is understood well enough to be called wrong."""

from __future__ import annotations

import posixpath
import re

from _tool_doctor.discover.offer import MANIFESTS
from _tool_doctor.discover.tree import Tree
from _tool_doctor.guard.attempt import Attempt
from _tool_doctor.shell.meaning import Meaning

PLAIN_SCRIPT = r"[\w@][\w:.@+-]*"  # test:unit, but no pattern, path or option
PLAIN_FILTER = r"(?!.*\.\.\.)[\w@./*-]+"  # ./packages/*, but not a... or [main]
# A manager's options that are known not to change whose scripts run, or where packages go
KNOWN_OPTION = r"""(?x) -[CDEFOPSfmqrsw] | -ws | --( dir | cwd | prefix | directory | project
    | filter | workspaces? | workspace-root | recursive | parallel | stream | silent | quiet
    | verbose | loglevel | reporter | (no-)?(color|audit|fund|progress|dev|root|interaction|sync)
    | force | save(-\w+)? | exact | prod(uction)? | omit | include | (no-)?frozen(-lockfile)?
    | immutable | locked | legacy-peer-deps | ignore-scripts | (prefer-)?offline
    | (all-)?(extra|group)s? | with | if-present )"""


def has_known_options(said: Meaning) -> bool:
    return all(re.fullmatch(KNOWN_OPTION, option.partition("=")[0]) for option in said.options)


def is_understood(attempt: Attempt) -> bool:
    """Whether we know just which script a call names, and have read each file that may hold it."""
    said = attempt.said
    if said.launcher == "deno" and has_unread_deno_tasks(attempt):
        return False
    has_plain_filters = all(re.fullmatch(PLAIN_FILTER, each) for each in said.filters)
    is_plain = has_plain_filters and re.fullmatch(PLAIN_SCRIPT, said.scripts[0])
    return bool(is_plain) and has_known_options(said)


def has_unread_deno_tasks(attempt: Attempt) -> bool:
    """They may lie beside another ecosystem's manifest, or in a folder above."""
    files = MANIFESTS["deno"]
    homes = [tree.folder for tree in attempt.tree.lineage() if any(map(tree.exists, files))]
    is_read = "deno" in attempt.home.scripts
    return homes != ([attempt.home.path] if is_read else [])


def may_be_built_in(said: Meaning) -> bool:
    """Bun gains commands of its own from release to release, and none has a colon."""
    return said.manager == "bun" and said.is_short and ":" not in said.scripts[0]


def is_bun_file(name: str, tree: Tree) -> bool:
    """It runs build.ts for `build`, and build/index.ts too."""
    return "/" in name or name in stems_in(tree)


def stems_in(tree: Tree) -> set[str]:
    return {stem for name in tree.entries() for stem in (name, posixpath.splitext(name)[0])}
