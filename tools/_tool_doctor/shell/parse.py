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
SAME_OPTIONS = {"pnpx": "npx", "bunx": "npx", "uvx": "uv", "nyc": "c8"}
EXECUTING_VERBS = {"bundle exec", "pipx run", "coverage run", "composer exec"}
RUNS_NO_FILE = {"-c", "-n", "-V", "--version", "-h"}  # options of an interpreter
LAUNCHING_VERBS = {"deno task": "deno", "node --run": "package"}

NAME_SUFFIX = r"(?<=.)@.*|\.(exe|cmd)$|(?<=^pip)[\d.]+$"  # of pnpm@9, npm.cmd and pip3.12
INTERPRETER = r"(python|pypy)[\d.]*|py|php"  # python3.12
SCRIPT_PATH = r"(\./)?(scripts?|bin)/[\w.-]+"  # ./scripts/test


class ParsedCommand(NamedTuple):
    """What a command runs: either `scripts` of some `launcher`, or a `program`, or an install.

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


def parse_command(words: list[str]) -> ParsedCommand:
    """Return what one simple command runs. Wrappers such as `env` must have been taken off."""
    if words[:1] == ["--"]:
        words = words[1:]
    if not words:
        return ParsedCommand([])
    name, args = re.sub(NAME_SUFFIX, "", posixpath.basename(words[0])), words[1:]
    name = ALIASES.get(name, name)
    if ecosystem_of(name) == "javascript":
        return parse_node_manager(name, args)
    if ecosystem_of(name) == "python":
        return parse_python_manager(name, args)
    if name in TASK_RUNNERS:
        return parse_task_runner(name, args)
    return (
        parse_launched_command(name, args)
        or parse_named_script(words[0], name, args)
        or parse_program(name, args)
    )


def as_program(parsed: ParsedCommand) -> ParsedCommand:
    """Return a command that names a script, parsed as a call of a program with that name.

    That is what `pnpm jest` does where there is no script called jest.
    """
    name = posixpath.basename(parsed.scripts[0]) if parsed.launcher == "file" else parsed.scripts[0]
    return combine(parsed, parse_command([name, *parsed.args]))


def combine(outer: ParsedCommand, inner: ParsedCommand) -> ParsedCommand:
    """Return the command `inner` with the manager, options, folder and filters of `outer` added."""
    return inner._replace(
        manager=inner.manager or outer.manager,
        options=outer.options + inner.options,
        folder=posixpath.join(outer.folder, inner.folder),
        filters=outer.filters + inner.filters,
    )


def first_and_rest(words: list[str]) -> tuple[str, list[str]]:
    """Return the first word, or "" if there is none, and the other words."""
    return (words[0], words[1:]) if words else ("", [])


# ---- Options -------------------------------------------------------------------------------------


def parse_options(
    owner: str, words: list[str], anywhere: bool = False
) -> tuple[ParsedCommand, list[str]]:
    """Return a ParsedCommand with what the options of `owner` say, and the other words.

    The options come first, or with `anywhere` at any place before "--".
    """
    parsed = ParsedCommand([])
    options, others = split_options(owner, words, anywhere)
    for option, value in options:
        parsed = with_option(parsed, owner, option, value)
    if owner == "pnpm" and {"-w", "--workspace-root"} & set(parsed.options):
        parsed = parsed._replace(filters=(*parsed.filters, "."))
    return parsed, others


def with_option(parsed: ParsedCommand, owner: str, option: str, value: str) -> ParsedCommand:
    """Return a command with one more option, which may also set its folder or add a filter."""
    name = option.partition("=")[0]
    parsed = parsed._replace(options=(*parsed.options, option))
    if name in FOLDER_OPTIONS or (name == "-d" and owner in TASK_RUNNERS):
        return parsed._replace(folder=value)
    if name in FILTER_OPTIONS or name in EVERY_MEMBER or (name == "-w" and owner == "npm"):
        return parsed._replace(filters=(*parsed.filters, value or "*"))
    return parsed


# ---- Package managers ----------------------------------------------------------------------------


def parse_node_manager(manager: str, args: list[str]) -> ParsedCommand:
    """Parse the arguments of npm, pnpm, yarn or bun."""
    outer, words = parse_options(manager, args, anywhere=manager == "npm")
    outer = outer._replace(manager=manager)
    verb, rest = first_and_rest(words)
    if verb in ("workspace", "workspaces", "recursive") and rest:
        return parse_workspace_command(outer, verb, rest)
    if verb in ("exec", "x", "dlx"):
        return parse_node_exec(outer, verb, rest)
    is_bare_yarn = manager == "yarn" and not words and "-v" not in outer.options
    if verb in INSTALLS.split() or is_bare_yarn:
        return parse_install(outer, verb, rest)
    if verb in ("run", "run-script"):
        return parse_node_run(outer, verb, rest)
    return parse_node_shorthand(outer, verb, rest)


def parse_workspace_command(outer: ParsedCommand, verb: str, words: list[str]) -> ParsedCommand:
    """Parse `yarn workspace ui test`, `yarn workspaces foreach test` or `pnpm recursive test`."""
    member = "*"
    if verb == "workspace":
        member, words = first_and_rest(words)
    elif words[0] == "foreach":
        words = words[1:]
    return combine(outer._replace(filters=(member,)), parse_node_manager(outer.manager, words))


def parse_node_exec(outer: ParsedCommand, verb: str, words: list[str]) -> ParsedCommand:
    """Parse what follows `exec`, `x` or `dlx`, as in `pnpm exec jest`.

    The forms that may download the program are used in any project, so they get no `manager`.
    """
    inner, command = parse_options("npx", words)
    if verb != "exec" or outer.manager == "npm":
        outer = outer._replace(manager="")
    return combine(outer, combine(inner._replace(filters=()), parse_command(command)))


def parse_node_run(outer: ParsedCommand, verb: str, words: list[str]) -> ParsedCommand:
    """Parse what follows `run` in a command such as `npm run lint`."""
    inner, command = parse_options(outer.manager, words)
    only_scripts = outer.manager == "npm" or (outer.manager, verb) == ("pnpm", "run")
    name, args = first_and_rest(command)
    return package_script(combine(outer, inner), name, args, or_program=not only_scripts)


def parse_node_shorthand(outer: ParsedCommand, verb: str, args: list[str]) -> ParsedCommand:
    """Parse a script's name with no `run`, as in `pnpm lint` or a command of the manager itself."""
    manager = outer.manager
    if verb in ("t", "tst") and manager in ("npm", "pnpm"):
        verb = "test"
    own = outer._replace(program=program_named(f"{manager} {verb}"), args=args)
    if own.program.name in NOT_SCRIPTS:
        return own
    if verb in BUILT_IN.split() or (manager == "npm" and verb not in ("test", "start")):
        return own._replace(manager="")
    return package_script(outer, verb, args, or_program=manager != "npm")._replace(is_short=True)


def package_script(
    outer: ParsedCommand, name: str, args: list[str], or_program: bool
) -> ParsedCommand:
    """Return a command that runs the script `name` of package.json.

    With no name, or for `bun -e`, return one that runs the manager itself as a program.
    """
    if not name or "-e" in outer.options:  # bun -e runs code
        return outer._replace(program=program_named(outer.manager), manager="")
    return outer._replace(launcher="package", scripts=(name,), args=args, or_program=or_program)


def parse_python_manager(manager: str, args: list[str]) -> ParsedCommand:
    """Parse the arguments of uv, poetry, pdm, pipenv or hatch."""
    outer, words = parse_options(manager, args)
    verb, rest = first_and_rest(words)
    if verb in INSTALLS.split():
        return parse_install(outer._replace(manager=manager), verb, rest)
    if verb == "run":
        return parse_python_run(outer._replace(manager=manager), rest)
    if manager == "pdm" and verb not in (*BUILT_IN.split(), "build", ""):  # `run` may be left out
        return parse_python_run(outer._replace(manager=manager), words)
    return outer._replace(program=program_named(f"{manager} {verb}"), args=rest)


def parse_python_run(outer: ParsedCommand, words: list[str]) -> ParsedCommand:
    """Parse what follows `run` in `uv run pytest` or `pdm run test`: a program, or a script."""
    manager = outer.manager
    inner, command = parse_options(manager, words)
    outer = combine(outer, inner)
    if not MANAGERS[manager].has_scripts or command[:1] in ([], ["--"]):
        return combine(outer, parse_command(command))
    script = command[0].removeprefix("default:")  # hatch's default environment
    return outer._replace(launcher=manager, scripts=(script,), args=command[1:], or_program=True)


def parse_install(outer: ParsedCommand, verb: str, words: list[str]) -> ParsedCommand:
    """Parse what follows a verb such as `add` or `install`. The packages become its `args`."""
    inner, packages = parse_options(outer.manager, words, anywhere=True)
    return combine(outer, inner._replace(program=program_named(verb), args=packages, installs=True))


# ---- Everything else -----------------------------------------------------------------------------


def parse_task_runner(launcher: str, words: list[str]) -> ParsedCommand:
    """Parse the arguments of make, just or task. The default target has the name ""."""
    outer, rest = parse_options(launcher, words, anywhere=launcher != "just")
    names = [word for word in before_dashes(rest) if "=" not in word]
    if launcher == "just":
        names = names[:1]  # the other words may be its parameters
    args = [word for word in rest if word not in names]
    return outer._replace(launcher=launcher, scripts=tuple(names) or ("",), args=args)


def parse_launched_command(name: str, args: list[str]) -> ParsedCommand | None:
    """Parse the command inside `npx jest`, `bundle exec rspec` or `python -m pytest`.

    Return None if `name` is no such launcher.
    """
    verb, rest = first_and_rest(args)
    has_verb = f"{name} {verb}" in EXECUTING_VERBS
    if has_verb or name in EXECUTORS:
        outer, command = parse_options(SAME_OPTIONS.get(name, name), rest if has_verb else args)
        return combine(ParsedCommand([], options=outer.options), parse_command(command))
    if name in SHELLS or re.fullmatch(INTERPRETER, name):
        outer, command = parse_options(name if name in (*SHELLS, "php") else "python", args)
        if command and RUNS_NO_FILE.isdisjoint(outer.options):
            return parse_command(command)
    return None


def parse_named_script(path: str, name: str, args: list[str]) -> ParsedCommand | None:
    """Parse `deno task test`, `composer test` or `scripts/test`. Return None for anything else."""
    verb, rest = first_and_rest(args)
    if rest and (launcher := LAUNCHING_VERBS.get(f"{name} {verb}")):
        return ParsedCommand(rest[1:], launcher=launcher, scripts=(rest[0],))
    if name == "composer" and (words := [w for w in args if w not in ("run", "run-script")]):
        return ParsedCommand(words[1:], launcher="composer", scripts=(words[0],), or_program=True)
    if name not in HAS_SUBCOMMANDS and re.fullmatch(SCRIPT_PATH, path):
        return ParsedCommand(
            args, launcher="file", scripts=(path.removeprefix("./"),), or_program=True
        )
    return None


def parse_program(name: str, args: list[str]) -> ParsedCommand:
    """Parse a call of a program itself, such as `jest`, `go test` or `node --test`."""
    if name in ("node", "tsx") and "--test" in args:
        return ParsedCommand([arg for arg in args if arg != "--test"], program_named("node --test"))
    plain = [index for index, arg in enumerate(args) if not arg.startswith(("-", "+"))]
    if name in HAS_SUBCOMMANDS and plain:
        args = list(args)
        name = f"{name} {args.pop(plain[0])}"
    return ParsedCommand(args, program_named(ALIASES.get(name, name)))
