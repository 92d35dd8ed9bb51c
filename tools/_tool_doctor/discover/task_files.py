"""Read the scripts that belong to no ecosystem: those of just and Task, and scripts/test."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator

from _tool_doctor.discover.detection import DEFAULT_SCRIPT, MANIFESTS, MAY_BE_MORE, ScriptSet
from _tool_doctor.discover.makefile import make_targets, recipe_line, shell_settings
from _tool_doctor.discover.tree import Tree

TEMPLATE = r"\{\{.*?\}\}"  # {{args}}, in both just and Task
SOME_VALUE = "${_}"  # stands in for one

# ---- just ----------------------------------------------------------------------------------------

JUST_ALIAS = r"alias +([\w-]+) *:= *([\w-]+)"  # alias t := test
JUST_IMPORT = r"(import|mod)\b\??\s|set fallback"  # import? 'more.just'
# test *args port="a:1": build
JUST_RECIPE = r"""@?([A-Za-z_][\w-]*)((?: +(?:"[^"]*"|'[^']*'|[^:\s"'])+)*) *:(?!=)([^#]*)"""
JUST_NO_RECIPE = r"[#\[\s]|(set|unexport) |(export +)?[\w-]+ *:="  # [private], port := "1"
JUST_NEEDS_ARGUMENT = r"(^| )\+?\$?\w+( |$)"  # "file", a parameter with no default
JUST_CALL = r"(\(\S+)[^)]*\)"  # (build "release"), among a recipe's dependencies
JUST_DEPENDENCY = r"(?:^|\s|\()([\w-]+)"  # build, (build


def just_recipes(tree: Tree) -> ScriptSet | None:
    """Return the recipes of a folder's justfile as shell text, or None if there is no justfile."""
    name = tree.find(*MANIFESTS["just"])
    if not name:
        return None
    bodies: dict[str, str] = {}
    current = ""  # the recipe whose lines follow
    for line in tree.text(name).replace("\\\n", " ").split("\n"):
        if alias := re.match(JUST_ALIAS, line):
            bodies[alias[1]] = f"just {alias[2]}"
        elif re.match(JUST_IMPORT, line):
            bodies[MAY_BE_MORE] = ""
        elif head := re.match(JUST_RECIPE, line):
            current = begin_recipe(head, bodies)
        elif line[:1].isspace() and current:
            bodies[current] += "\n" + re.sub(TEMPLATE, SOME_VALUE, recipe_line(line.strip()))
        elif line.strip():
            current = ""
            if not re.match(JUST_NO_RECIPE, line):
                bodies[MAY_BE_MORE] = ""
    bodies[DEFAULT_SCRIPT] = ""
    return ScriptSet("just", bodies | shell_settings(tree.text(name)), name, "just ")


def begin_recipe(head: re.Match[str], bodies: dict[str, str]) -> str:
    """Add a recipe to `bodies`, with calls of those it depends on, and return its name.

    One that needs an argument can be no gate, so it is left empty, and "" is returned.
    """
    name, parameters, dependencies = head.groups()
    if re.search(JUST_NEEDS_ARGUMENT, parameters):
        bodies[name] = ""
        return ""
    needs = re.findall(JUST_DEPENDENCY, re.sub(JUST_CALL, r"\1", dependencies))
    bodies[name] = "\n".join(f"just {need}" for need in needs)
    return name


# ---- Task ----------------------------------------------------------------------------------------

YAML_COMMENT = r"(?m)^[ \t]*#.*\n"
YAML_LINE = r"\s*(- +)?(?:(\w+):(?: +|$))?(.*)"  # "  - task: lint", where each part is optional
YAML_QUOTED = r"^(['\"])(.*)\1$"  # 'go test'
TASK_INCLUDES = r"(?m)^includes:"
TASKS = r"(?m)^tasks:.*\n+(( +).*(?:\n(?: .*)?$)*)"  # all that is indented under "tasks:"
TASK_HEAD = r"(?m)^{indent}['\"]?([^\s'\"]+?)['\"]?:(?= |$)"  # "  test:unit:"
TASK_ALIASES = r"aliases:((?: *\[.*|\s+- .*)+)"  # aliases: [t, check]
TASK_ALIAS = r"\w[^\s,'\"\]]*"  # test:unit, but not a list's dash
TASK_DEPENDENCY = r"[\w:-]+"  # :test:unit


def task_tasks(tree: Tree) -> ScriptSet | None:
    """Return the tasks of a folder's Taskfile as shell text, or None if there is no Taskfile."""
    name = tree.find(*MANIFESTS["task"])
    if not name:
        return None
    text = re.sub(YAML_COMMENT, "", tree.text(name))
    bodies = {DEFAULT_SCRIPT: ""}
    if re.search(TASK_INCLUDES, text) or not has_only_plain_tasks(text):
        bodies[MAY_BE_MORE] = ""
    for task, yaml in tasks_in(text):
        body = "\n".join(task_commands(yaml)).strip()
        if "ignore_error: true" in yaml:
            body = "\n".join(recipe_line(line, ignores_errors=True) for line in body.split("\n"))
        bodies[MAY_BE_MORE if "*" in task else task] = body
        for aliases in re.findall(TASK_ALIASES, yaml):
            bodies |= dict.fromkeys(re.findall(TASK_ALIAS, aliases), f"task {task}")
    return ScriptSet("task", bodies | shell_settings(text), name, "task ")


def has_only_plain_tasks(text: str) -> bool:
    """Return whether each line at the indent of a Taskfile's tasks was read as the start of one."""
    blocks = re.findall(TASKS, text)
    starts = sum(len(re.findall(rf"(?m)^{indent}\S", block)) for block, indent in blocks)
    names = [name for name, _ in tasks_in(text) if name != "<<"]
    return bool(blocks) and len(names) == starts


def tasks_in(text: str) -> Iterator[tuple[str, str]]:
    """Yield the name and the YAML text of each task in a Taskfile."""
    for block, indent in re.findall(TASKS, text):
        _, *parts = re.split(TASK_HEAD.format(indent=indent), block)
        yield from zip(parts[::2], parts[1::2])


def task_commands(yaml: str) -> Iterator[str]:
    """Yield the shell commands in one task's YAML. A task that it needs becomes a call of task."""
    section = ""  # the task's own key that the line is under
    for line in yaml.split("\n"):
        dash, key, value = re.findall(YAML_LINE, line)[0]
        if not dash and key not in ("", "cmd", "task"):
            section = key
        text = re.sub(TEMPLATE, SOME_VALUE, re.sub(YAML_QUOTED, r"\2", value))
        if section == "deps" or key == "task":
            yield from (f"task {need}" for need in re.findall(TASK_DEPENDENCY, text))
        elif section in ("", "cmds") or key == "cmd":
            yield from text.strip("[]").split(",") if text.startswith("[") else [text.lstrip("|>-")]


# ---- Files in scripts/ ---------------------------------------------------------------------------

SCRIPT_FILE = r"(test|tests|lint|check|typecheck|build)(\.sh)?"


def script_files(tree: Tree) -> ScriptSet | None:
    """Return files such as scripts/test or script/lint.sh as scripts, or None if none exist."""
    bodies = {}
    for folder in filter(tree.exists, ("scripts", "script")):
        for name in tree.at(folder).named(SCRIPT_FILE):
            if text := tree.text(f"{folder}/{name}"):
                bodies[f"{folder}/{name}"] = text
    return ScriptSet("file", bodies, "", "") if bodies else None


# By launcher, in the order in which they are preferred
TASK_FILES: dict[str, Callable[[Tree], ScriptSet | None]] = {
    "just": just_recipes,
    "task": task_tasks,
    "make": make_targets,
    "file": script_files,
}
