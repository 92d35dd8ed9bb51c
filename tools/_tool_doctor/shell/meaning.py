"""What a command means: which scripts or which program it runs, and through which manager."""

from __future__ import annotations

import posixpath
import re
from typing import NamedTuple

from _tool_doctor.shell.calls import SHELLS
from _tool_doctor.shell.catalog import ALIASES, HAS_SUBCOMMANDS, program_named
from _tool_doctor.shell.managers import MANAGERS, ecosystem_of
from _tool_doctor.shell.options import FILTER_OPTIONS, FOLDER_OPTIONS, split_options
from _tool_doctor.shell.program import Program, before_dashes

INSTALLS = """install i ci it clean-install add remove rm uninstall un update up upgrade sync lock
    dedupe"""
# A manager's own commands, which are never taken for a script's name
BUILT_IN = """access approve-builds audit bin cache cat-file cat-index config constraints create
    deploy doctor env explain fetch global help ignored-builds import info init licenses link list
    ln login logout ls node npm outdated owner pack patch patch-commit patch-remove pkg plugin pm
    prune publish rebuild root self-update server set setup store tag unlink unplug version view
    whoami why autoclean check-files generate-lock-entry repl export show build-info"""
NOT_SCRIPTS = {"bun test", "bun build", "npm build", "npm lint"}  # though they look like some
EVERY_MEMBER = {"-r", "--recursive", "--workspaces", "-ws"}
TASK_RUNNERS = {"make", "just", "task"}
EXECUTORS = {"npx", "pnpx", "bunx", "uvx", "c8", "nyc"}  # run the rest of their line
EXECUTING_VERBS = {"bundle exec", "pipx run", "coverage run", "composer exec"}
RUNS_NO_FILE = {"-c", "-n", "-V", "--version", "-h"}  # options of an interpreter
LAUNCHING_VERBS = {"deno task": "deno", "node --run": "package"}

NAME_SUFFIX = r"(?<=.)@.*|\.(exe|cmd)$|(?<=^pip)[\d.]+$"  # of pnpm@9, npm.cmd and pip3.12
INTERPRETER = r"(python|pypy)[\d.]*|py|php"  # python3.12
SCRIPT_PATH = r"(\./)?(scripts?|bin)/[\w.-]+"  # ./scripts/test


class Meaning(NamedTuple):
    """Either `scripts` of some `launcher`, or a `program`, or an install.

    A launcher is whatever runs scripts by name: "package" for those of package.json, "file" for
    files such as scripts/test, and otherwise a command, such as "make" or "pdm".
    """

    args: list[str]
    program: Program = Program("")  # for an install, its name is the verb
    launcher: str = ""
    scripts: tuple[str, ...] = ()
    or_program: bool = False  # where there is no such script, the manager looks for a program
    is_short: bool = False  # `run` was left out, so the manager may have such a command itself
    installs: bool = False
    manager: str = ""
    options: tuple[str, ...] = ()  # of the manager or launcher
    folder: str = "."
    filters: tuple[str, ...] = ()  # workspace members; "*" for all


def meaning(words: list[str]) -> Meaning:
    """What one simple command means. Its wrappers, such as `env`, must be off already."""
    if words[:1] == ["--"]:
        words = words[1:]
    if not words:
        return Meaning([])
    name, args = re.sub(NAME_SUFFIX, "", posixpath.basename(words[0])), words[1:]
    name = ALIASES.get(name, name)
    if ecosystem_of(name) == "javascript":
        return node_manager(name, args)
    if ecosystem_of(name) == "python":
        return python_manager(name, args)
    if name in TASK_RUNNERS:
        return task_runner(name, args)
    return handed_on(name, args) or named_script(words[0], name, args) or direct(name, args)


def as_program(said: Meaning) -> Meaning:
    """What a script's name means where there is no such script."""
    name = posixpath.basename(said.scripts[0]) if said.launcher == "file" else said.scripts[0]
    return through(said, meaning([name, *said.args]))


def through(outer: Meaning, inner: Meaning) -> Meaning:
    """What `inner` means when it is run by `outer`."""
    return inner._replace(
        manager=inner.manager or outer.manager,
        options=outer.options + inner.options,
        folder=posixpath.join(outer.folder, inner.folder),
        filters=outer.filters + inner.filters,
    )


def first_and_rest(words: list[str]) -> tuple[str, list[str]]:
    return (words[0], words[1:]) if words else ("", [])


# ---- Options -------------------------------------------------------------------------------------


def take_options(owner: str, words: list[str], anywhere: bool = False) -> tuple[Meaning, list[str]]:
    """What `owner`'s options say, and the other words. They come first, or `anywhere` before --."""
    said = Meaning([])
    options, others = split_options(owner, words, anywhere)
    for option, value in options:
        said = with_option(said, owner, option, value)
    if owner == "pnpm" and {"-w", "--workspace-root"} & set(said.options):
        said = said._replace(filters=(*said.filters, "."))
    return said, others


def with_option(said: Meaning, owner: str, option: str, value: str) -> Meaning:
    name = option.partition("=")[0]
    said = said._replace(options=(*said.options, option))
    if name in FOLDER_OPTIONS or (name == "-d" and owner in TASK_RUNNERS):
        return said._replace(folder=value)
    if name in FILTER_OPTIONS or name in EVERY_MEMBER or (name == "-w" and owner == "npm"):
        return said._replace(filters=(*said.filters, value or "*"))
    return said


# ---- Package managers ----------------------------------------------------------------------------


def node_manager(manager: str, args: list[str]) -> Meaning:
    outer, words = take_options(manager, args, anywhere=manager == "npm")
    outer = outer._replace(manager=manager)
    verb, rest = first_and_rest(words)
    if verb in ("workspace", "workspaces", "recursive") and rest:
        return in_members(outer, verb, rest)
    if verb in ("exec", "x", "dlx"):
        return node_exec(outer, verb, rest)
    is_bare_yarn = manager == "yarn" and not words and "-v" not in outer.options
    if verb in INSTALLS.split() or is_bare_yarn:
        return install(outer, verb, rest)
    if verb in ("run", "run-script"):
        return node_run(outer, verb, rest)
    return node_shorthand(outer, verb, rest)


def in_members(outer: Meaning, verb: str, words: list[str]) -> Meaning:
    """`yarn workspace ui test`, `yarn workspaces foreach test`, `pnpm recursive test`."""
    member = "*"
    if verb == "workspace":
        member, words = first_and_rest(words)
    elif words[0] == "foreach":
        words = words[1:]
    return through(outer._replace(filters=(member,)), node_manager(outer.manager, words))


def node_exec(outer: Meaning, verb: str, words: list[str]) -> Meaning:
    """`pnpm exec jest`. Those that may download the program say nothing of the manager in use."""
    inner, command = take_options("npx", words)
    if verb != "exec" or outer.manager == "npm":
        outer = outer._replace(manager="")
    return through(outer, through(inner._replace(filters=()), meaning(command)))


def node_run(outer: Meaning, verb: str, words: list[str]) -> Meaning:
    """`npm run lint`."""
    inner, command = take_options(outer.manager, words)
    only_scripts = outer.manager == "npm" or (outer.manager, verb) == ("pnpm", "run")
    name, args = first_and_rest(command)
    return package_script(through(outer, inner), name, args, or_program=not only_scripts)


def node_shorthand(outer: Meaning, verb: str, args: list[str]) -> Meaning:
    """`pnpm lint`, or a command of the manager itself."""
    manager = outer.manager
    if verb in ("t", "tst") and manager in ("npm", "pnpm"):
        verb = "test"
    own = outer._replace(program=program_named(f"{manager} {verb}"), args=args)
    if own.program.name in NOT_SCRIPTS:
        return own
    if verb in BUILT_IN.split() or (manager == "npm" and verb not in ("test", "start")):
        return own._replace(manager="")
    return package_script(outer, verb, args, or_program=manager != "npm")._replace(is_short=True)


def package_script(outer: Meaning, name: str, args: list[str], or_program: bool) -> Meaning:
    if not name or "-e" in outer.options:  # bun -e runs code
        return outer._replace(program=program_named(outer.manager), manager="")
    return outer._replace(launcher="package", scripts=(name,), args=args, or_program=or_program)


def python_manager(manager: str, args: list[str]) -> Meaning:
    outer, words = take_options(manager, args)
    verb, rest = first_and_rest(words)
    if verb in INSTALLS.split():
        return install(outer._replace(manager=manager), verb, rest)
    if verb == "run":
        return python_run(outer._replace(manager=manager), rest)
    if manager == "pdm" and verb not in (*BUILT_IN.split(), "build", ""):  # `run` may be left out
        return python_run(outer._replace(manager=manager), words)
    return outer._replace(program=program_named(f"{manager} {verb}"), args=rest)


def python_run(outer: Meaning, words: list[str]) -> Meaning:
    """`uv run pytest`, `pdm run test`."""
    manager = outer.manager
    inner, command = take_options(manager, words)
    outer = through(outer, inner)
    if not MANAGERS[manager].has_scripts or command[:1] in ([], ["--"]):
        return through(outer, meaning(command))
    script = command[0].removeprefix("default:")  # hatch's default environment
    return outer._replace(launcher=manager, scripts=(script,), args=command[1:], or_program=True)


def install(outer: Meaning, verb: str, words: list[str]) -> Meaning:
    inner, packages = take_options(outer.manager, words, anywhere=True)
    return through(outer, inner._replace(program=program_named(verb), args=packages, installs=True))


# ---- Everything else -----------------------------------------------------------------------------


def task_runner(launcher: str, words: list[str]) -> Meaning:
    """`make lint test`. With no name, the script is the default one, whose name is empty."""
    outer, rest = take_options(launcher, words, anywhere=launcher != "just")
    names = [word for word in before_dashes(rest) if "=" not in word]
    if launcher == "just":
        names = names[:1]  # the other words may be its parameters
    args = [word for word in rest if word not in names]
    return outer._replace(launcher=launcher, scripts=tuple(names) or ("",), args=args)


def handed_on(name: str, args: list[str]) -> Meaning | None:
    """`npx jest`, `bundle exec rspec`, `python -m pytest`."""
    verb, rest = first_and_rest(args)
    has_verb = f"{name} {verb}" in EXECUTING_VERBS
    if has_verb or name in EXECUTORS:
        outer, command = take_options("npx", rest if has_verb else args)
        return through(Meaning([], options=outer.options), meaning(command))
    if name in SHELLS or re.fullmatch(INTERPRETER, name):
        outer, command = take_options(name if name in (*SHELLS, "php") else "python", args)
        if command and RUNS_NO_FILE.isdisjoint(outer.options):
            return meaning(command)
    return None


def named_script(path: str, name: str, args: list[str]) -> Meaning | None:
    """`deno task test`, `composer test`, `scripts/test`."""
    verb, rest = first_and_rest(args)
    if rest and (launcher := LAUNCHING_VERBS.get(f"{name} {verb}")):
        return Meaning(rest[1:], launcher=launcher, scripts=(rest[0],))
    if name == "composer" and (words := [w for w in args if w not in ("run", "run-script")]):
        return Meaning(words[1:], launcher="composer", scripts=(words[0],), or_program=True)
    if name not in HAS_SUBCOMMANDS and re.fullmatch(SCRIPT_PATH, path):
        return Meaning(args, launcher="file", scripts=(path.removeprefix("./"),), or_program=True)
    return None


def direct(name: str, args: list[str]) -> Meaning:
    """`jest`, `go test`, `node --test`."""
    if name in ("node", "tsx") and "--test" in args:
        return Meaning([arg for arg in args if arg != "--test"], program_named("node --test"))
    plain = [index for index, arg in enumerate(args) if not arg.startswith(("-", "+"))]
    if name in HAS_SUBCOMMANDS and plain:
        args = list(args)
        name = f"{name} {args.pop(plain[0])}"
    return Meaning(args, program_named(ALIASES.get(name, name)))
