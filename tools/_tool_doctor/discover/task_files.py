"""Read the entry points that belong to no ecosystem: make, just, Task, and scripts/test."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from _tool_doctor.discover.tree import Tree

MAKE_VARIABLE = r"(?m)^(?:export +|override +)?([\w.-]+) *([:?+!]*)= *(.*)"  # GO ?= go
MAKE_REFERENCE = r"\$\$|\$[({]([\w.-]+)[)}]"  # $(GO)
MAKE_RULE = r"([^\s#=:][^#=:]*?) *::?(?![:=])([^#;]*)(?:;(.*))?"  # test: build; echo
JUST_RECIPE = r"@?([A-Za-z_][\w-]*)((?: +[^:\s]+)*) *:(?!=)([^#]*)"  # test *args: build
JUST_NEEDS_ARGUMENT = r"(^| )\+?\$?\w+( |$)"  # a parameter with no default
SCRIPT_FILE = r"(test|tests|lint|check|typecheck|build)(\.sh)?"


class Entries(NamedTuple):
    """Named entry points of one kind."""

    kind: str  # a key of Scripts
    bodies: dict[str, str]
    source: str
    prefix: str  # what is typed before a name


def with_includes(tree: Tree, name: str, seen: set[str]) -> Iterator[str]:
    """The text of a Makefile and of what it includes. "%:" stands for one that cannot be found."""
    seen.add(name)
    yield (text := tree.text(name).replace("\\\n", " "))
    for line in re.findall(r"(?m)^ *[-s]?include +([^#\n]*)", text):
        for included in line.split():
            if not tree.exists(included):
                yield "%:"
            elif included not in seen:
                yield from with_includes(tree, included, seen)


def make_targets(tree: Tree) -> Entries | None:
    name = tree.find("GNUmakefile", "makefile", "Makefile")
    if not name:
        return None
    text = "\n".join(with_includes(tree, name, set()))
    variables = {"MAKE": "make"}
    for variable, how, value in re.findall(MAKE_VARIABLE, text):
        if how not in ("+", "!") and "$(" not in re.sub(MAKE_REFERENCE, "", value):
            variables.setdefault(variable, value.partition("#")[0].strip()[:200])

    def expand(line: str) -> str:
        for _ in range(3):
            line = re.sub(MAKE_REFERENCE, lambda m: variables.get(m[1], m[0]), line[:2000])
        return re.sub(r"\$\(([\w.-]+)\)", r"${\1}", line).replace("$$", "$")

    bodies: dict[str, str] = {}
    targets: list[str] = []
    for line in re.sub(r"(?ms)^define .*?(^endef|\Z)", "", text).split("\n"):
        if line.startswith("\t"):
            ignored = re.match(r"[\t @+]*-", line)
            recipe = line.lstrip("\t @+-") + (" || true" if ignored else "")
        elif (rule := re.match(MAKE_RULE, line)) and "=" not in rule[2]:
            targets = expand(rule[1]).split()
            needs = [f"make {need}" for need in expand(rule[2]).split() if need != "|"]
            recipe = "\n".join([*needs, (rule[3] or "").lstrip(" @")])
        else:
            continue
        for target in targets:
            target = "*" if re.match(r"[^./]*%[^./]*$|.*\$|\.DEFAULT$", target) else target
            bodies[target] = f"{bodies.get(target, '')}\n{expand(recipe)}".strip()
    bodies = {target: body for target, body in bodies.items() if not re.match(r"\.|.*%", target)}
    if "$(eval" in text:
        bodies["*"] = ""
    default = variables.get(".DEFAULT_GOAL") or next(iter(bodies), "")
    return Entries("make", {**bodies, "": f"make {default}"}, name, "make ")


def just_recipes(tree: Tree) -> Entries | None:
    name = tree.find("justfile", "Justfile", ".justfile", "JUSTFILE")
    if not name:
        return None
    bodies: dict[str, str] = {}
    current = ""
    for line in tree.text(name).replace("\\\n", " ").split("\n"):
        if alias := re.match(r"alias +([\w-]+) *:= *([\w-]+)", line):
            bodies[alias[1]] = f"just {alias[2]}"
        elif re.match(r"(import|mod)\b\??\s|set fallback", line):
            bodies["*"] = ""
        elif recipe := re.match(JUST_RECIPE, line):
            current = recipe[1]
            needs = re.findall(r"(?:^|\s|\()([\w-]+)", re.sub(r"(\(\S+)[^)]*\)", r"\1", recipe[3]))
            bodies[current] = "\n".join(f"just {need}" for need in needs)
            if re.search(JUST_NEEDS_ARGUMENT, recipe[2]):
                bodies[current], current = "", ""
        elif line[:1].isspace() and current:
            bodies[current] += "\n" + re.sub(r"\{\{.*?\}\}", "${_}", line.strip().lstrip("@-"))
        elif line.strip():
            current = ""
    return Entries("just", {**bodies, "": ""}, name, "just ")


def task_body(block: str) -> str:
    """The commands in one task's YAML: only its lists, its `cmd`s and its `deps` are read."""
    lines, key = [], ""
    for line in block.split("\n"):
        item = re.match(r"\s*(- +)?(?:(\w+):(?: +|$))?(.*)", line)
        assert item
        key = item[2] if item[2] and not item[1] and item[2] not in ("cmd", "task") else key
        text = re.sub(r"\{\{.*?\}\}", "${_}", re.sub(r"^(['\"])(.*)\1$", r"\2", item[3]))
        if key == "deps" or item[2] == "task":
            lines += [f"task {need}" for need in re.findall(r"[\w:-]+", text)]
        elif key in ("", "cmds") or item[2] == "cmd":
            lines += text.strip("[]").split(",") if text.startswith("[") else [text.lstrip("|>-")]
    return "\n".join(lines).strip()


def task_tasks(tree: Tree) -> Entries | None:
    stems = ("Taskfile", "taskfile", "Taskfile.dist")
    name = tree.find(*(f"{stem}.{suffix}" for stem in stems for suffix in ("yml", "yaml")))
    if not name:
        return None
    text = re.sub(r"(?m)^[ \t]*#.*\n", "", tree.text(name))
    bodies = {"": "", **({"*": ""} if re.search(r"(?m)^includes:", text) else {})}
    for block, indent in re.findall(r"(?m)^tasks:.*\n+(( +).*(?:\n(?: .*)?$)*)", text):
        _, *parts = re.split(rf"(?m)^{indent}['\"]?([\w:.*-]+)['\"]?:(?= |$)", block)
        for task, body in zip(parts[::2], parts[1::2]):
            bodies["*" if "*" in task else task] = task_body(body)
            for aliases in re.findall(r"aliases:((?: *\[.*|\s+- .*)+)", body):
                bodies |= dict.fromkeys(re.findall(r"\w[\w:-]*", aliases), f"task {task}")
    return Entries("task", bodies, name, "task ")


def script_files(tree: Tree) -> Entries | None:
    folders = filter(tree.exists, ("scripts", "script"))
    names = [
        f"{folder}/{name}" for folder in folders for name in tree.at(folder).named(SCRIPT_FILE)
    ]
    bodies = {name: text for name in names if (text := tree.text(name))}
    return Entries("file", bodies, "", "") if bodies else None


READERS: list[Callable[[Tree], Entries | None]] = [
    just_recipes,
    task_tasks,
    make_targets,
    script_files,
]
