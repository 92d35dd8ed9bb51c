"""Choose, among a project's entry points, the one that serves as each gate."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterator

from _tool_doctor.discover.offer import Offer
from _tool_doctor.discover.project import Gate, Scripts
from _tool_doctor.discover.task_files import Entries
from _tool_doctor.shell.catalog import rewrites, watches
from _tool_doctor.shell.meaning import MANAGERS, Step, steps

# Names that say which gate they are, best first, with "-", "_" and "/" read as ":"
NAMES = {
    "typecheck": """typecheck type:check typecheck:all check:types types:check check:type test:types
        test:typecheck lint:types type:tests test:type mypy pyright""",
    "lint": "lint lint:check lint:ci lint:all check:lint test:lint test:eslint",
    "test": "test tests test:all test:unit test:run test:ci unit:test unit:tests",
    "build": "build build:all",
}
# Names that may be a gate, depending on what they run
PLAUSIBLE = {
    "typecheck": r"type|tsc|^ts$|^check|mypy|pyright|phpstan|psalm|analy[sz]e|flow",
    "lint": r"lint|^check$|^test:|^vet$|clippy|ruff|flake8|rubocop|phpcs|^cs$",
    "test": r"^(check|unit|spec|jest|vitest|mocha|pytest|phpunit)$|^test:(?!e2e|integ|brows|bench)",
    "build": r"^(compile|all|)$",
}
NO_GATE = r"fix|watch|update|write|debug|staged|^pre|^post"  # in a name
SWALLOWED = r"[^\n]*(\|\||;) *(true|:|exit 0) *(\n|$)"  # the rest of: jest || true
IDLE = {"echo", "printf", "exit", "true", "false", ":", "set", "export"}
RISKY = {"docker", "docker-compose", "podman", "sudo", "curl", "wget", "goreleaser", "kubectl"}
PYTHON_TOOLS = {"pytest", "unittest", "mypy", "pyright", "ruff check", "flake8", "pylint"}


def flaw(gate: str, run: list[Step], scripts: Scripts) -> str:
    """Why these steps cannot serve as a gate; empty if they can."""
    for step in run:
        body = "".join(scripts[kind][name] for kind, name in step.via[-1:])
        if watches(step.tool, step.args):
            return "it watches"
        if step.tool in RISKY:
            return f"it calls {step.tool}"
        if gate != "build" and rewrites(step.tool, step.args):
            return "it rewrites files"
        if step.kind == gate and re.search(re.escape(step.text.split(" ")[0]) + SWALLOWED, body):
            return "it cannot fail"
    return "" if any(step.tool not in IDLE for step in run) else "it checks nothing"


def spoken(name: str) -> str:
    return re.sub(r"[-_/]", ":", re.sub(r"^scripts?/|\.sh$", "", name)).lower()


def sound_gates(
    gate: str, names: list[str], entries: Entries, scripts: Scripts, offer: Offer
) -> Iterator[tuple[Gate, list[Step]]]:
    for name in names:
        command = (entries.prefix + (name and shlex.quote(name))).strip()
        command = re.sub(r"^(npm|pnpm|yarn) run test$", r"\1 test", command)
        run = steps(command, scripts)
        # A recipe that calls pytest bare works only inside the manager's environment.
        outside = MANAGERS.get(offer.manager or "") == "python" and entries.kind != offer.manager
        bare = any(step.tool in PYTHON_TOOLS and not step.manager for step in run)
        fixes = any(step.tool in offer.rewriters and "--no-fix" not in step.args for step in run)
        if not (flaw(gate, run, scripts) or fixes or (outside and bare)):
            yield Gate(gate, command, entries.source or name), run


def named_gates(gate: str, entries: Entries, scripts: Scripts, offer: Offer) -> Iterator[Gate]:
    """Entry points whose name says that they are the gate, best first."""
    by_sound = {spoken(name): name for name in entries.bodies}
    names = [by_sound[name] for name in NAMES[gate].split() if name in by_sound]
    return (found for found, _ in sound_gates(gate, names, entries, scripts, offer))


def likely_gates(gate: str, entries: Entries, scripts: Scripts, offer: Offer) -> Iterator[Gate]:
    """Entry points that sound like a check, and whose every check belongs to the gate."""
    names = [n for n in sorted(entries.bodies, key=len) if re.search(PLAUSIBLE[gate], spoken(n))]
    names = [name for name in names if not re.search(NO_GATE, name)]
    for found, run in sound_gates(gate, names, entries, scripts, offer):
        if {step.kind for step in run} - {""} == {gate}:
            yield found


def candidates(gate: str, offer: Offer, shared: list[Entries], scripts: Scripts) -> Iterator[Gate]:
    """Everything that could be a gate, strongest evidence first. Sources are from the project."""
    if offer.entries:
        yield from named_gates(gate, offer.entries, scripts, offer)
        yield from likely_gates(gate, offer.entries, scripts, offer)
    for entries in shared:
        yield from named_gates(gate, entries, scripts, offer)
    if default := offer.defaults.get(gate):
        yield Gate(gate, *((default, offer.source) if isinstance(default, str) else default))
    for entries in shared:
        yield from likely_gates(gate, entries, scripts, offer)
