"""What a command means: which scripts or which tool it runs, and through which manager."""

from __future__ import annotations

import posixpath
import re
from fnmatch import fnmatchcase
from functools import cache
from typing import NamedTuple

from _tool_doctor.discover.project import Scripts
from _tool_doctor.shell.calls import SHELLS, Call, trace
from _tool_doctor.shell.catalog import COMMAND_SETS, KINDS, kind_of

MAX_STEPS = 200  # followed from one command

# Each package manager's ecosystem
MANAGERS = {
    **dict.fromkeys(["npm", "pnpm", "yarn", "bun"], "javascript"),
    **dict.fromkeys(["uv", "poetry", "pdm", "pipenv", "hatch"], "python"),
}
INSTALLS = (
    "install i ci it clean-install add remove rm uninstall un update up upgrade sync lock dedupe"
)
# A manager's own commands, which are never taken for a script's name
BUILT_IN = """access approve-builds audit bin cache cat-file cat-index config constraints create
    deploy doctor env explain fetch global help ignored-builds import info init licenses link list
    ln login logout ls node npm outdated owner pack patch patch-commit patch-remove pkg plugin pm
    prune publish rebuild root self-update server set setup store tag unlink unplug version view
    whoami why autoclean check-files generate-lock-entry repl export show build-info"""
FOLDER_OPTIONS = {"-C", "--dir", "--cwd", "--prefix", "--directory", "--project", "--working-dir"}
FILTER_OPTIONS = {"--filter", "-F", "--workspace", "--package"}
EVERY_MEMBER = {"-r", "--recursive", "--workspaces", "-ws"}
# Options that take a value, by program
VALUED = {
    "npm": "-w --loglevel --registry",
    "pnpm": "--reporter --loglevel --workspace-concurrency",
    "npx": "-p",
    "uv": "--with --group --extra --python -p --only-group --with-requirements --env-file --from",
    "python": "-W -X",
    "make": "-f --file -I -o -W",
    "just": "-f --justfile -d",
    "task": "-t --taskfile -d",
    "nox": "-s --session",
}
TASK_RUNNERS = {"make": "make", "gmake": "make", "just": "just", "task": "task"}
EXECUTORS = {"npx", "pnpx", "bunx", "uvx", "c8", "nyc"}  # run the rest of their line
RUN_WORDS = {"bundle": "exec", "pipx": "run", "coverage": "run", "composer": "exec"}
SYNONYMS = {"py.test": "pytest", "_mocha": "mocha", "mvnw": "mvn", "gradlew": "gradle"}
SYNONYMS |= {"cargo t": "cargo test", "cargo b": "cargo build", "django-admin test": "django test"}


class Meaning(NamedTuple):
    """Either `scripts` of some `kind`, or a `tool`, or an install."""

    args: list[str]
    tool: str = ""
    kind: str = ""  # a key of Scripts
    scripts: tuple[str, ...] = ()
    or_tool: bool = False  # where there is no such script, the manager looks for a program
    installs: bool = False
    manager: str = ""
    options: tuple[str, ...] = ()  # of the manager or task runner
    folder: str = "."
    filters: tuple[str, ...] = ()  # workspace members; "*" for all


class Step(NamedTuple):
    tool: str
    args: list[str]
    text: str
    kind: str  # the gate that it belongs to, if any
    manager: str
    via: tuple[tuple[str, str], ...]  # the scripts that led to it, each as (kind, name)


def split_options(program: str, words: list[str], anywhere: bool) -> tuple[Meaning, list[str]]:
    """A manager's options, which come first or `anywhere` before "--", and the other words."""
    valued = {*VALUED.get(program, "").split(), *FOLDER_OPTIONS, *FILTER_OPTIONS}
    options: list[str] = []
    rest: list[str] = []
    filters, folder, words = [], ".", list(words)
    while words and words[0] != "--" and (anywhere or words[0].startswith("-")):
        word = words.pop(0)
        name, _, value = word.partition("=")
        if name in valued and not value and words:
            value = words.pop(0)
        elif name in ("-j", "-l", "--jobs") and words and words[0].isdigit():
            del words[0]
        if name in FOLDER_OPTIONS or (name == "-d" and program in TASK_RUNNERS):
            folder = value
        elif name in FILTER_OPTIONS or name in EVERY_MEMBER or (program, name) == ("npm", "-w"):
            filters.append(value or "*")
        (options if word.startswith("-") else rest).append(word)
    if program == "pnpm" and {"-w", "--workspace-root"} & set(options):
        filters.append(".")
    return Meaning([], options=tuple(options), folder=folder, filters=tuple(filters)), rest + words


def through(outer: Meaning, inner: Meaning) -> Meaning:
    """What `inner` means when it is run by `outer`."""
    return inner._replace(
        manager=inner.manager or outer.manager,
        options=outer.options + inner.options,
        folder=posixpath.join(outer.folder, inner.folder),
        filters=outer.filters + inner.filters,
    )


def node_manager(program: str, words: list[str]) -> Meaning:
    outer, words = split_options(program, words, anywhere=program == "npm")
    outer, verb, rest = outer._replace(manager=program), "".join(words[:1]), words[1:]
    if verb == "workspace" and rest:
        return through(outer._replace(filters=(rest[0],)), node_manager(program, rest[1:]))
    if verb in ("workspaces", "recursive") and rest:
        rest = rest[1:] if rest[0] == "foreach" else rest
        return through(outer._replace(filters=("*",)), node_manager(program, rest))
    if verb in ("exec", "x", "dlx"):
        inner, rest = split_options("npx", rest, anywhere=False)
        outer = outer._replace(manager=program if verb == "exec" and program != "npm" else "")
        return through(outer, through(inner._replace(filters=()), meaning(rest)))
    if verb in INSTALLS.split() or (program == "yarn" and not words and "-v" not in outer.options):
        inner, names = split_options(program, rest, anywhere=True)
        return through(outer, inner._replace(tool=verb, args=names, installs=True))
    or_tool = program != "npm" and (program, verb) != ("pnpm", "run")
    if verb in ("run", "run-script"):
        inner, rest = split_options(program, rest, anywhere=False)
        outer, verb, rest = through(outer, inner), "".join(rest[:1]), rest[1:]
    elif program == "bun" and verb in ("test", "build"):
        return outer._replace(tool=f"bun {verb}", args=rest)
    elif verb in ("t", "tst") and program in ("npm", "pnpm"):
        verb = "test"
    elif verb in BUILT_IN.split() or (
        program == "npm" and verb not in ("test", "start", "build", "lint")
    ):
        return outer._replace(tool=f"{program} {verb}", args=rest, manager="")
    elif program == "npm" and verb in ("build", "lint"):
        return outer._replace(tool=f"npm {verb}", args=rest)
    if not verb or "-e" in outer.options:
        return outer._replace(tool=program, manager="")
    return outer._replace(kind="package", scripts=(verb,), args=rest, or_tool=or_tool)


def python_manager(program: str, words: list[str]) -> Meaning:
    outer, words = split_options(program, words, anywhere=False)
    verb, rest = "".join(words[:1]), words[1:]
    if verb in INSTALLS.split():
        inner, names = split_options(program, rest, anywhere=True)
        return through(outer, inner._replace(tool=verb, args=names, installs=True, manager=program))
    if verb != "run" and (program != "pdm" or verb in (*BUILT_IN.split(), "build", "")):
        return outer._replace(tool=f"{program} {verb}", args=rest)
    inner, rest = split_options(program, rest if verb == "run" else words, anywhere=False)
    outer = through(outer._replace(manager=program), inner)
    if program in ("pdm", "hatch", "pipenv") and rest and rest[0] != "--":
        script = rest[0].removeprefix("default:")
        return outer._replace(kind=program, scripts=(script,), args=rest[1:], or_tool=True)
    return through(outer, meaning(rest))


def task_runner(program: str, words: list[str]) -> Meaning:
    outer, rest = split_options(program, words, anywhere=program != "just")
    names = [word for word in rest[: rest.index("--") if "--" in rest else None] if "=" not in word]
    names = names[:1] if program == "just" else names  # the other words may be its parameters
    args = [word for word in rest if word not in names]
    return outer._replace(kind=program, scripts=tuple(names) or ("",), args=args)


def meaning(words: list[str]) -> Meaning:
    """What one simple command means. Its wrappers, such as `env`, must be off already."""
    words = words[1:] if words[:1] == ["--"] else words
    if not words:
        return Meaning([])
    program, rest = re.sub(r"(?<=.)@.*|\.(exe|cmd)$", "", posixpath.basename(words[0])), words[1:]
    if program in MANAGERS:
        manager = node_manager if MANAGERS[program] == "javascript" else python_manager
        return manager(program, rest)
    if program in TASK_RUNNERS:
        return task_runner(TASK_RUNNERS[program], rest)
    if program in EXECUTORS or rest[:1] == [RUN_WORDS.get(program)]:
        outer, rest = split_options(
            "npx", rest[1:] if program in RUN_WORDS else rest, anywhere=False
        )
        return through(Meaning([], options=outer.options), meaning(rest))
    if re.fullmatch(r"(python|pypy)[\d.]*|py|php", program) or program in SHELLS:
        outer, script = split_options("python", rest, anywhere=False)
        if script and {"-c", "-n", "-V", "--version", "-h"}.isdisjoint(outer.options):
            return meaning(script)
    if (program, *rest[:1]) in (("deno", "task"), ("node", "--run")) and rest[1:]:
        kind = "deno" if program == "deno" else "package"
        return Meaning(rest[2:], kind=kind, scripts=(rest[1],))
    if program == "composer" and (names := [w for w in rest if w not in ("run", "run-script")]):
        return Meaning(names[1:], kind="composer", scripts=(names[0],), or_tool=True)
    if re.fullmatch(r"(\./)?(scripts?|bin)/[\w.-]+", words[0]) and program not in COMMAND_SETS:
        return Meaning(rest, kind="file", scripts=(words[0].removeprefix("./"),), or_tool=True)
    if program in ("node", "tsx") and "--test" in rest:
        return Meaning([word for word in rest if word != "--test"], tool="node --test")
    if program in COMMAND_SETS and (verbs := [w for w in rest if not w.startswith(("-", "+"))]):
        program, rest = f"{program} {verbs[0]}", [word for word in rest if word is not verbs[0]]
    return Meaning(rest, tool=SYNONYMS.get(program, program))


def as_tool(found: Meaning) -> Meaning:
    """What a script's name means where there is no such script."""
    name = posixpath.basename(found.scripts[0]) if found.kind == "file" else found.scripts[0]
    return through(found, meaning([name, *found.args]))


@cache
def calls_in(body: str) -> list[Call]:
    try:
        return [call for call in trace(body, ".").calls if call.words]
    except ValueError:  # one line that is not shell must not hide the others
        lines = body.split("\n")
        return [call for line in lines for call in calls_in(line)] if len(lines) > 1 else []


def named_scripts(found: Meaning, scripts: Scripts) -> list[str]:
    """The package scripts that a command runs by name or pattern, as `run-s lint test:*` does."""
    names = scripts.get("package", {})
    if found.kind == "package" and re.fullmatch(r"/.+/", found.scripts[0]):  # pnpm run /^test:/
        patterns = [found.scripts[0].strip("/^$").replace(".*", "") + "*"]
    elif found.tool in ("run-s", "run-p", "npm-run-all", "npm-run-all2", "concurrently"):
        patterns = [re.sub(r"^(npm|pnpm|yarn|bun)(:| run | )", "", arg) for arg in found.args]
    else:
        return []
    return [name for pattern in patterns for name in names if fnmatchcase(name, pattern)]


def steps(command: str, scripts: Scripts) -> list[Step]:
    """The programs that a command runs in the end, once its scripts are followed."""
    found: list[Step] = []
    followed: set[tuple[str, str]] = set()

    def follow(kind: str, name: str, args: list[str], via: tuple[tuple[str, str], ...]) -> None:
        if (kind, name) in followed or len(followed) > MAX_STEPS:
            return
        followed.add((kind, name))
        if kind == "package" and "pre" + name in scripts[kind]:
            follow(kind, "pre" + name, [], via)
        calls = calls_in(scripts[kind][name])
        for call in calls:
            extra = [arg for arg in args if arg != "--"] if call is calls[-1] else []
            visit(call.words + extra, call.cwd == ".", (*via, (kind, name)))
        if kind == "package" and "post" + name in scripts[kind]:
            follow(kind, "post" + name, [], via)

    def visit(words: list[str], local: bool, via: tuple[tuple[str, str], ...]) -> None:
        said = meaning(words)
        local = local and not said.filters and posixpath.normpath(said.folder) == "."
        names = [("package", name) for name in named_scripts(said, scripts)]
        names += [(said.kind, name) for name in said.scripts if name in scripts.get(said.kind, ())]
        for kind, name in names if local else ():
            follow(kind, name, said.args if kind == said.kind != "make" else [], via)
        if not (local and names):
            if said.or_tool and (local or said.scripts[0] in KINDS):
                said = as_tool(said)
            kind = kind_of(said.tool, said.args)
            found.append(Step(said.tool, said.args, " ".join(words), kind, said.manager, via))

    for call in calls_in(command):
        visit(call.words, call.cwd == ".", ())
    return found
