"""Read a Makefile's targets as shell text, without running make."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator

from _tool_doctor.discover.detection import DEFAULT_SCRIPT, MANIFESTS, MAY_BE_MORE, ScriptSet
from _tool_doctor.discover.tree import Tree
from _tool_doctor.shell.steps import ONE_SHELL, SETTINGS

MAX_VALUE, MAX_LINE = 1000, 2000  # characters, so that expanding cannot explode
MAX_DEPTH = 3  # variables within variables

INCLUDE = r"(?m)^ *[-s]?include +([^#\n]*)"  # -include a.mk b.mk
DEFINE = r"(?ms)^ *(export +|override +)?define .*?(^ *endef|\Z)"
VARIABLE = r"(?m)^(?:export +|override +)?([\w.-]+) *([:?+!]*)= *(.*)"  # GO ?= go
# The same, also when it is indented or is for one target: "test: FLAGS += -x"
ASSIGNMENT = r"(?P<scope> +|[^\t#=:][^#=:]*: *)??" + VARIABLE.removeprefix("(?m)^")
CONDITIONAL = r" *(if|endif)(n?(def|eq))?\b"  # ifdef CI
REFERENCE = r"\$\$|\$[({]([\w.-]+)[)}]"  # $(GO), or the escaped $$
UNSET_REFERENCE = r"\$\(([\w.-]+)\)"  # $(ARGS), which a shell would take for a command
RULE = (
    r" *((?:\\:|[^\s#=:])(?:\\:|[^#=:])*?) *(?<!\\)::?(?![:=])([^#;]*)(?:;(.*))?"  # a\:b: c; echo
)
# The lines that are no rule, and surely make none: ifdef CI, GO ?= go, test: CI = 1
NO_RULE = r"""(?x) \s*( $ | \# | \$[({](info|warning|error)\b
    | ([^#$]|\$[({]\w+[)}])*?[\w)}]\ *[:?+!]*=
    | (ifn?(def|eq)|else|endif|[-s]?include|(un)?export|override|undefine|vpath)\b )"""
THIS_FOLDER = r"\$[({](shell pwd|CURDIR|PWD)[)}]"
SUBSTITUTION = r"\$[({][\w.-]+:(?:[^(){}]|\$[({]\w+[)}])*[)}]"  # $(SRCS:%.c=$(OUT)/%.o)
IGNORES_ERRORS = r"[\t @+]*-"  # @-rm a
# .IGNORE:    MAKEFLAGS += -i
IGNORES_ALL = r"(?m)^(\.IGNORE *: *$|MAKEFLAGS *[:+]?=.*(?<![\w-])(-[a-z]*i|--ignore-errors))"
IGNORED_TARGETS = r"(?m)^\.IGNORE *:(.*)"  # .IGNORE: test
OPEN_TARGET = r"[^./]*%[^./]*$|[^/]*\$[^/]*$|\.DEFAULT$"  # test-%, $(NAMES); not $(BIN)/a
NOT_A_COMMAND = r"\.|.*%"  # .PHONY, %.o
# .SHELLFLAGS = -ec    set shell := ["bash", "-euc"]    and a Taskfile, whose shell always has -e
SHELL_STOPS = r"""(?m)^(\.?SHELL\w* *[:+?]*=|set shell).*[ "']-[a-z]*e|^tasks:"""
# SHELL = bash -o pipefail    set shell := ["bash", "-o", "pipefail"]    set: [pipefail]
SHELL_HEEDS_PIPES = r"""(?mx) ^(?!\t) [^\#\n]*
    ( SHELL\w*\ *[:+?]*=.* | \bset\ shell[^\]]* | \bset:(\s+-\ \w*)*.* ) pipefail"""


def make_targets(tree: Tree) -> ScriptSet | None:
    """Return the targets of a folder's Makefile as shell text, or None if there is no Makefile.

    If it may have targets that could not be read, MAY_BE_MORE is among the names.
    """
    name = tree.find(*MANIFESTS["make"])
    if not name:
        return None
    text = "\n".join(with_includes(tree, name, set()))
    variables, unapplied = variables_in(text)
    bodies: dict[str, str] = {}
    for written, recipe in recipes_in(text, variables):
        target = MAY_BE_MORE if re.match(OPEN_TARGET, written) else written
        if not re.match(NOT_A_COMMAND, target):
            lines = [bodies.get(target, ""), expand(recipe, variables)]
            bodies[target] = "\n".join(lines + comments_for(recipe, variables, unapplied)).strip()
    if "$(eval" in text or has_shifting_targets(text):
        bodies[MAY_BE_MORE] = ""
    default = variables.get(".DEFAULT_GOAL") or next(iter(bodies), "")
    bodies[DEFAULT_SCRIPT] = f"make {default}"
    return ScriptSet("make", bodies | shell_settings(text), name, "make ")


def has_shifting_targets(text: str) -> bool:
    """Return whether a rule takes its targets' names from a variable that is set more than once."""
    times = Counter(name for name, _, _ in re.findall(VARIABLE, text))
    rules = filter(None, (re.match(RULE, line) for line in text.split("\n") if line[:1] == "$"))
    return any(times[name] > 1 for rule in rules for name in re.findall(REFERENCE, rule[1]))


def with_includes(tree: Tree, name: str, seen: set[str]) -> Iterator[str]:
    """Yield the text of a Makefile and of each file that it includes, unless that is in `seen`.

    For an include that does not exist, yield "%:", a rule that may make any target.
    """
    seen.add(name)
    text = tree.text(name).replace("\\\n", " ")
    yield text
    for included in " ".join(re.findall(INCLUDE, text)).split():
        if not tree.exists(included):
            yield "%:"
        elif included not in seen:
            yield from with_includes(tree, included, seen)


def calls_function(text: str) -> bool:
    """Return whether a text calls a function of make, such as $(shell ...)."""
    return "$(" in re.sub(REFERENCE, "", text)


def variables_in(text: str) -> tuple[dict[str, str], dict[str, str]]:
    """Return each variable's value, and by variable the assignments that the value leaves out.

    Those are the ones that hold only under a condition or for one target, or that call a function.
    Of the assignments under a condition, one that sets a variable for the first time is applied.
    """
    values = {"MAKE": "make"}
    unapplied: dict[str, str] = {}
    depth = 0  # of conditionals
    for line in re.sub(THIS_FOLDER, ".", text).split("\n"):
        if conditional := re.match(CONDITIONAL, line):
            depth += 1 if conditional[1] == "if" else -1
        elif assignment := re.match(ASSIGNMENT, line[:MAX_LINE]):
            scope, name, how, value = assignment.groups("")
            is_conditional = scope or (depth and (name in values or how == "+"))
            if is_conditional or how == "!" or calls_function(value):
                unapplied[name] = f"{unapplied.get(name, '')} {line}"[-MAX_LINE:]
            elif how != "?" or name not in values:
                old, value = values.get(name, ""), value.partition("#")[0].strip()
                value = f"{old} {value}" if how == "+" else value.replace(f"$({name})", old)
                values[name] = value.strip()[:MAX_VALUE]
    return values, unapplied


def comments_for(recipe: str, variables: dict[str, str], unapplied: dict[str, str]) -> list[str]:
    """Return the unapplied assignments that bear on a recipe, as comments for its script.

    A gate's definition includes its scripts' text, so an edit to one of these changes the gate.
    """
    names = set(re.findall(REFERENCE, recipe)) if unapplied else set()
    for _ in range(MAX_DEPTH):
        names.update(re.findall(REFERENCE, " ".join(variables.get(name, "") for name in names)))
    return [f"#{unapplied[name]}" for name in sorted(names & unapplied.keys())]


def expand(line: str, variables: dict[str, str]) -> str:
    """Return a recipe's line with make's variables filled in. An unknown one becomes a shell's."""
    if "$" not in line:
        return line[:MAX_LINE]
    for _ in range(MAX_DEPTH):
        line = re.sub(REFERENCE, lambda found: variables.get(found[1], found[0]), line[:MAX_LINE])
    line = re.sub(UNSET_REFERENCE, r"${\1}", line)
    return line.replace("$$", "$")


def recipe_line(line: str, ignores_errors: bool = False) -> str:
    """Return a recipe's line without its leading @, + or -. Ignored errors become `|| true`."""
    command = line.lstrip("\t @+-")
    if command and (ignores_errors or re.match(IGNORES_ERRORS, line)):
        return f"{command} || true"
    return command


def shell_settings(task_file: str) -> dict[str, str]:
    """Return what a task file sets for the shell of every script, such as `set -e`, or else {}.

    It is in the form of one more script, named SETTINGS.
    """
    told = {
        "set -e": re.search(SHELL_STOPS, task_file),
        "set -o pipefail": re.search(SHELL_HEEDS_PIPES, task_file),
        ONE_SHELL: ".ONESHELL:" in task_file,
    }
    lines = [line for line, holds in told.items() if holds]
    return {SETTINGS: "\n".join(lines)} if lines else {}


def recipes_in(text: str, variables: dict[str, str]) -> Iterator[tuple[str, str]]:
    """Yield each target with each piece of its recipe. A prerequisite becomes a call of make.

    The target "%" stands for whatever a line that was not understood may define.
    """
    targets: list[str] = []
    without_macros = re.sub(DEFINE, "", text)
    ignores_all = re.search(IGNORES_ALL, text)
    ignored = " ".join(re.findall(IGNORED_TARGETS, text)).split()
    for line in without_macros.split("\n"):
        if line.startswith("\t"):
            recipe = recipe_line(line, bool(ignores_all or set(targets) & set(ignored)))
        elif (rule := re.match(RULE, re.sub(SUBSTITUTION, "$(_)", line))) and "=" not in rule[2]:
            names, needs, inline = rule.groups("")
            targets = expand(names, variables).replace("\\:", ":").split()
            if calls_function(names):
                yield "%", ""
            calls = [f"make {need}" for need in expand(needs, variables).split() if need != "|"]
            recipe = "\n".join([*calls, inline.lstrip(" @")])
        else:
            if not re.match(NO_RULE, line):
                yield "%", ""
            continue
        for target in targets:
            yield target, recipe
