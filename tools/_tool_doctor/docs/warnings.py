"""What the receipt says of the root's AGENTS.md and CLAUDE.md."""

from __future__ import annotations

import os
from collections.abc import Iterator

from _tool_doctor.discover.agent_docs import DOCS
from _tool_doctor.discover.toolchain import Toolchain
from _tool_doctor.discover.tree import UnreadableError


def doc_warnings(toolchain: Toolchain) -> Iterator[str]:
    """Yield a warning for each wrong command in the root's AGENTS.md and CLAUDE.md."""
    paths = {os.path.realpath(os.path.join(toolchain.root, name)): name for name in DOCS[::-1]}
    docs = sorted(name for path, name in paths.items() if os.path.isfile(path))
    if not docs:
        return
    from _tool_doctor.docs.check import Checker  # which a repository with no docs is spared

    try:
        checker = Checker(toolchain, toolchain.root, is_quick=True)
        for doc in docs:
            checker.check(doc)
    except UnreadableError as error:
        yield f"the commands in the docs were not checked: {error}"
        return
    yield from dict.fromkeys(
        f"{problem.file} names `{problem.command}`, which does not resolve. {problem.message}"
        for problem in checker.problems
    )
