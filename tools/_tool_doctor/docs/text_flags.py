"""Find the flags in a doc that a shell or Node script cannot take.

Such a script has no parser to ask, and its help may be incomplete. So a flag is reported only
if the script spells out its flags, passes none on, and has this one nowhere.
"""

from __future__ import annotations

import json
import os
import re
from contextlib import suppress

from _tool_doctor.discover.locked_tools import LockedTool, flags_of, pages
from _tool_doctor.discover.tree import read_text
from _tool_doctor.guard.bad_arguments import nearest
from _tool_doctor.shell.program import before_dashes

SHELL_OR_NODE = r"\.(sh|bash|zsh|[cm]?[jt]s)$"
LONG_FLAG = r"--[a-z][a-z\d-]*(?==|$)"  # the "--out" of --out=a
# Where a script hands its arguments to other code, or takes flags that it does not name
PASSES_FLAGS_ON = r"""(?mx) ^(?!\s*(for\ |(main|\w*parse\w*)\ )).*\$\{?[@*]
    | \+=\ ?\(?"?\ ?\$\{?(1|arg)\b
    | \$\{\w+\#+-- | \.\.\.\w*([aA]rg[sv]|rest)\b | (slice|substring)\(2\)\ *\] | replace\(/\^-
    | \b(minimist|yargs|mri|allowUnknownOption)\b | strict:\ *false
    | --\w[\w-]*=?\*\)(?<!=\*\)) | startsWith\(["']--\w[\w-]*-["'] | \b(spawn|execFile|fork)\w*\(
    | \b(key|name|flag)\ =\ \w+\.(slice|substring)\(2"""
# `--${name}`, "--" + name, or Node's own parser; but not the var(--${name}) of CSS
BUILDS_FLAGS = r'(?<![\w(])--\$|"--" *\+|parseArgs\(\{'
# source "$DIR/lib.sh"     import x from "./lib.js"
INCLUDED_FILE = (
    r"""(?m)(?:^\s*(?:source|\.) .*?/|(?:from |require\()["'](?=\.))([\w./-]+)["');]*\s*$"""
)


def unknown_flag_messages(tool: LockedTool, args: list[str]) -> list[str]:
    """Return a message for each long flag in `args` that the script surely does not take."""
    known = [name for page in pages(tool.page) for name in flags_of(page) if name.startswith("--")]
    given = [found[0] for arg in before_dashes(args) if (found := re.match(LONG_FLAG, arg))]
    unlisted = [flag for flag in dict.fromkeys(given) if flag not in [*known, "--help"]]
    if not unlisted or not re.search(SHELL_OR_NODE, tool.file) or set(known) <= {"--help"}:
        return []
    source = source_with_includes(tool.file)
    if re.search(PASSES_FLAGS_ON, source) or not all(is_spelled(flag, source) for flag in known):
        return []
    has_flag = is_spelled_whole if compares_whole_flags(source, known) else is_spelled
    text, messages = source + json.dumps(tool.page), []
    for flag in unlisted:
        if not has_flag(flag, text):
            meant = nearest(flag, known)
            hint = f" Did you mean `{meant}`?" if meant else ""
            messages.append(f"`{tool.name}` has no flag `{flag}`, in its help or its source.{hint}")
    return messages


def compares_whole_flags(source: str, known: list[str]) -> bool:
    """Return whether a script has each known flag as a string, dashes and all, and builds none.

    In such a script, a variable that is named like a flag is no sign that it takes that flag.
    """
    text, flags = source.replace("'", '"'), set(known) - {"--help"}
    return all(f'"{flag}"' in text for flag in flags) and not re.search(BUILDS_FLAGS, text)


def is_spelled_whole(flag: str, text: str) -> bool:
    """Return whether a text has a flag with its dashes, and not just the start of a longer one."""
    return bool(re.search(rf"{re.escape(flag)}(?![\w-])", text))


def is_spelled(flag: str, text: str) -> bool:
    """Return whether a text has a flag: with its dashes, as a quoted name, or as a key."""
    name = "[-_]?".join(map(re.escape, flag.removeprefix("--no-").lstrip("-").split("-")))
    pattern = rf"""(--(no-)?|["'.]){name}(?![\w-])|\b{name}:"""
    return bool(re.search(pattern, text, re.IGNORECASE))


def source_with_includes(script: str) -> str:
    """Return the text of a script, and of the files beside it that it sources or imports."""
    texts = []
    with suppress(OSError, ValueError):
        texts.append(read_text(script))
    for name in re.findall(INCLUDED_FILE, "".join(texts)):
        for suffix in ("", ".js", ".ts"):
            with suppress(OSError, ValueError):
                texts.append(read_text(os.path.join(os.path.dirname(script), name + suffix)))
    return "\n".join(texts)
