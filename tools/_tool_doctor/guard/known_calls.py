"""Whether a manager's call is understood well enough to be called wrong."""

from __future__ import annotations

import posixpath
import re

from _tool_doctor.discover.detection import MANIFESTS
from _tool_doctor.discover.tree import Tree
from _tool_doctor.guard.located_call import LocatedCall
from _tool_doctor.shell.parse import ParsedCommand

PLAIN_SCRIPT = r"[\w@][\w:.@+-]*"  # test:unit, but no pattern, path or option
PLAIN_FILTER = r"(?!.*\.\.\.)[\w@./*-]+"  # ./packages/*, but not a... or [main]
# A manager's options that are known not to change whose scripts run, or where packages go
KNOWN_OPTION = r"""(?x) -[CDEFOPSfmqrsw] | -ws | --( dir | cwd | prefix | directory | project
    | filter | workspaces? | workspace-root | recursive | parallel | stream | silent | quiet
    | verbose | loglevel | reporter | (no-)?(color|audit|fund|progress|dev|root|interaction|sync)
    | force | save(-\w+)? | exact | prod(uction)? | omit | include | (no-)?frozen(-lockfile)?
    | immutable | locked | legacy-peer-deps | ignore-scripts | (prefer-)?offline
    | (all-)?(extra|group)s? | with | if-present )"""


def has_known_options(parsed: ParsedCommand) -> bool:
    """Return whether each option of a manager is known to change neither scripts nor places."""
    return all(re.fullmatch(KNOWN_OPTION, option.partition("=")[0]) for option in parsed.options)


def is_understood(located: LocatedCall) -> bool:
    """Return whether a call's script name and filters are plain, and all its options are known.

    For deno, every deno.json that may hold the task must also have been read.
    """
    parsed = located.parsed
    if parsed.launcher == "deno" and has_unread_deno_tasks(located):
        return False
    has_plain_filters = all(re.fullmatch(PLAIN_FILTER, each) for each in parsed.filters)
    is_plain = has_plain_filters and re.fullmatch(PLAIN_SCRIPT, parsed.scripts[0])
    return bool(is_plain) and has_known_options(parsed)


def has_unread_deno_tasks(located: LocatedCall) -> bool:
    """Return whether a deno.json in or above a call's folder may hold tasks that were not read."""
    files = MANIFESTS["deno"]
    homes = [
        tree.folder for tree in located.tree.self_and_parents() if any(map(tree.exists, files))
    ]
    is_read = "deno" in located.home.scripts
    return homes != ([located.home.path] if is_read else [])


def may_be_built_in(parsed: ParsedCommand) -> bool:
    """Return whether a call such as `bun why` may be a command that a newer bun has of its own."""
    return parsed.manager == "bun" and parsed.is_short and ":" not in parsed.scripts[0]


def is_bun_file(name: str, tree: Tree) -> bool:
    """Return whether `bun NAME` may run a file, as it runs build.ts for "build"."""
    return "/" in name or name in stems_in(tree)


def stems_in(tree: Tree) -> set[str]:
    """Return the names in a folder, each also without its suffix."""
    return {stem for name in tree.entries() for stem in (name, posixpath.splitext(name)[0])}
