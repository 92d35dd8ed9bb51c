"""The commands that AGENTS.md and CLAUDE.md recommend."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from _tool_doctor.discover.gates import flaw
from _tool_doctor.discover.project import Gate, Scripts
from _tool_doctor.discover.tree import Tree, UnreadableError
from _tool_doctor.shell.meaning import meaning, steps

DOCS = ("AGENTS.md", "CLAUDE.md")
# How a command starts: pnpm test, cd web && make, ./run-tests.sh
COMMAND = r"""(?x) \./ | scripts?/ | (cd|bash|sh|make|just|task|go|cargo|composer|deno|node
    |p?npm|yarn|bunx?|npx|uv|poetry|pdm|hatch|python3?|pytest|tox|nox|mypy|ruff) (\ |$)"""
LINE_OR_SENTENCE = r"\n|(?<=[\w`)]\.) +(?=[A-Z])"
FORBIDS = r"(?i)\b(not|never|avoid|no longer|instead of|rather than|wrong|bad|deprecated)\b|n't|❌"
TEMPLATE = r"<\w[^<>]*>|\[\w[^][]*\]|\{\w+\}|\.\.\.(?<!/\.\.\.)|…|path/to|\*"  # <path>, [name]
SOUNDS_LIKE_A_CHECK = r"test|spec|check|lint|type|verif|valid|\b(ci|qa|ok|t)\b"
TOPICS = {"typecheck": r"type.?check", "lint": r"\blint", "test": r"(\b|_)tests?(ing)?\b"}


class Mention(NamedTuple):
    command: str
    context: str  # the words around it
    source: str


def mentions(tree: Tree) -> Iterator[Mention]:
    """Commands in fences and backticks, but not those named as templates or to be avoided."""
    texts: dict[str, str] = {}  # one file may be a link to the other
    for name in DOCS:
        with suppress(UnreadableError):  # prose is no manifest: it only ever fills a gap
            texts.setdefault(tree.text(name), name)
    for text, source in texts.items():
        fence, lead, moved = None, "", ""
        for line in re.split(LINE_OR_SENTENCE, text):
            if opening := re.match(r"\s*```+ *(\w*)", line):
                fence, moved = opening[1] if fence is None else None, ""
                continue
            if fence is None or line.lstrip().startswith("#"):
                lead = line if line.strip() else lead
                found, context = re.findall(r"`([^`]+)`", line), line
            else:
                shell = fence in ("", "sh", "bash", "shell", "console", "zsh")
                found, context = [re.sub(r"^\s*(\$ )?|\s+#.*", "", line)] * shell, f"{lead} {line}"
            for command in filter(re.compile(COMMAND).match, map(str.strip, found)):
                if fence is not None and re.fullmatch(r"cd \S+", command):
                    moved += f"{command} && "
                elif not re.search(FORBIDS, context) and not re.search(TEMPLATE, command):
                    yield Mention(moved + command, context, source)


def documented_gates(tree: Tree, scripts: Scripts, tools: set[str]) -> Iterator[Gate]:
    """Gates that the docs name, and that resolve: to a script, a file or a known tool."""
    for command, context, source in mentions(tree):
        said, run = meaning(command.split()), steps(command, scripts)
        if re.search(r"[;&|$]", command) or flaw("test", run, scripts):
            continue
        declared = bool(said.scripts) and all(n in scripts.get(said.kind, ()) for n in said.scripts)
        paths = [word for word in command.split()[:2] if re.search(r"\.(sh|py|js)$|^\./", word)]
        file = bool(paths) and tree.exists(paths[0].removeprefix("./"))
        kinds = {step.kind for step in run} - {""}
        if not kinds and (declared or file) and re.search(SOUNDS_LIKE_A_CHECK, command):
            kinds = {gate for gate, topic in TOPICS.items() if re.search(topic, context.lower())}
        narrowed = any(re.search(r"::|^-[kt]$|\.(py|[jt]sx?)$", arg) for arg in said.args)
        known = run[0].tool.partition(" ")[0] in tools
        if len(kinds) == 1 and not narrowed and (declared or file or known):
            yield Gate(kinds.pop(), command, tree.path(source))
