"""One tool in each parser library, changed in breaking and harmless ways under a lock."""

import functools
import sys
import tempfile
import textwrap
from pathlib import Path

import doctor
import pytest
from helpers import PYTHON, break_messages, need_node_modules, relocked, tool_of

pytestmark = pytest.mark.slow

ARGPARSE = """
    import argparse
    p = argparse.ArgumentParser(prog="t", description="Manage things.")
    p.add_argument("-v", "--verbose", action="store_true", help="say more")
    sub = p.add_subparsers(dest="c", required=True)
    new = sub.add_parser("new", aliases=["n"], help="make one")
    new.add_argument("name")
    new.add_argument("-l", "--lang", choices=["py", "go"], help="language")
    new.add_argument("--out", help="where")
    new.add_argument("--force", action="store_true")
    source = new.add_mutually_exclusive_group()
    source.add_argument("--blank", action="store_true"); source.add_argument("--like")
    remote = sub.add_parser("remote", help="peers").add_subparsers()
    remote.add_parser("add").add_argument("mode", choices=["push", "pull"])
    p.parse_args()
"""
OPTPARSE = """
    import optparse
    p = optparse.OptionParser(usage="%prog [options] NAME")
    p.add_option("-o", "--out", help="where")
    p.add_option("--level")
    p.add_option("--force", action="store_true")
    p.parse_args()
"""
CLICK = """
    import click
    @click.group()
    def cli(): "Manage things."
    @cli.command("new")
    @click.argument("name")
    @click.option("-l", "--lang", type=click.Choice(["py", "go"]), help="Language.")
    @click.option("--out", help="Where.")
    @click.option("--color/--no-color")
    def new(**_): "Make one."
    @cli.command("paint")
    @click.argument("colour", type=click.Choice(["c" * 50, "D" * 50]))
    def paint(**_): "Paint it."
    cli()
"""
TYPER = """
    import enum, typer
    Lang = enum.Enum("Lang", {n: n for n in ["py", "go"]})
    app = typer.Typer(add_completion=False)
    @app.command("new")
    def new(name: str, lang: Lang = typer.Option("py", "-l", "--lang"), out: str = ".", force: bool = False,
            a_flag_with_a_name_far_too_long_for_any_box: bool = False): "Make one."
    @app.command("rm")
    def rm(): "Remove."
    app()
"""
COMMANDER = """
    const {program, Option} = require("commander")
    program.name("t").option("-v, --verbose", "say more")
    program.command("new <name>").alias("n").description("make one").option("--out <dir>", "where")
      .addOption(new Option("-l, --lang <lang>", "language").choices(["py", "go"])).option("--force")
    program.command("rm")
    program.parse()
"""
YARGS = """
    require("yargs")(process.argv.slice(2)).scriptName("t")
      .command(["new <name>", "n"], "make one", {
        lang: {alias: "l", choices: ["py", "go"]}, out: {type: "string", describe: "where"},
        "a-flag-with-a-name-far-too-long-for-its-column": {type: "boolean", describe: "long"}})
      .command("rm", "remove").parse()
"""
SHELL = """
    cat <<END
    t - manage things
    Usage: t [-hj] [-x GLOB] <command>

    Commands:
      build    Build it
      clean    Remove the build

    Options:
      -h           show this help
      -j, --json   emit JSON
      -x GLOB      exclude files
      --mode a|b   how
    END
"""
# clap and cobra need a compiler, so these are pages that they printed for such a tool.
CLAP = """
    if [ "$1" = --help ]; then cat <<END
    Usage: t [OPTIONS] [COMMAND]

    Commands:
      new   make one [aliases: n]
      help  Print this message or the help of the given subcommand(s)

    Options:
      -v, --verbose...  say more
      -h, --help        Print help information
    END
    else cat <<END
    Usage: t new [OPTIONS] --out <DIR> <name>

    Arguments:
      <name>
              its name

    Options:
      -l, --lang <LANG>
              language

              Possible values:
              - py: Python
              - go

          --out <DIR>
              where

          --force
              overwrite

      -h, --help
              Print help information
    END
    fi
"""
COBRA = """
    if [ "$1" = --help ]; then cat <<END
    Usage:
      t [command]

    Available Commands:
      help        Help about any command
      new         make one

    Flags:
      -h, --help      help for t

    Use "t [command] --help" for more information about a command.
    END
    else cat <<END
    Usage:
      t new NAME [flags]

    Examples:
      t new a --lang py
        --other x

    Flags:
          --color string[="always"]   when
          --force                     overwrite
      -h, --help                      help for new
      -l, --lang string               language (default "py")
    END
    fi
"""
TOOLS = {
    "argparse": (PYTHON, ARGPARSE),
    "optparse": (PYTHON, OPTPARSE),
    "click": (sys.executable, CLICK),
    "typer": (sys.executable, TYPER),
    "commander": ("node", COMMANDER),
    "yargs": ("node", YARGS),
    "shell": ("sh", SHELL),
    "clap": ("sh", CLAP),
    "cobra": ("sh", COBRA),
}
HARMLESS = None
# old text, new text, and the one problem that the doctor must name
CHANGES = {
    "argparse": [
        ('"--out"', '"--dest"', "new: --out is no longer in --help"),
        ('"-l", ', "", "new: -l is no longer in --help"),
        ('["py", "go"]', '["py"]', "new: --lang no longer accepts go"),
        ('"--out"', '"--out", choices=["a", "b"]', "new: --out now accepts only a, b"),
        ('"--out"', '"--out", required=True', "new: --out is now required"),
        ('"--force", action="store_true"', '"--force"', "new: --force now needs a value"),
        ('"--out"', '"--out", action="count"', "new: --out no longer takes a value"),
        ("_group()", "_group(required=True)", "new: --blank or --like is now required"),
        ('("name")', '("name"); new.add_argument("to")', "new: needed 1 argument, now 2: name to"),
        ('new.add_argument("name")', "", "new: now takes at most 0 arguments"),
        ('aliases=["n"], ', "", "subcommand n is no longer in --help"),
        ('"push", ', "", "remote: add: argument 1 no longer accepts push"),
        ('"-l", "--lang"', '"-l", "--log"); new.add_argument("--lang"', "new: -l meant --lang, now --log"),
        ('"--out"', '"-o", "--dest", "--out", metavar="dir"', HARMLESS),
        ('"-l", "--lang"', '"--lang", help="deprecated"); new.add_argument("-l", "--language"', HARMLESS),
        ('"--out"', '"--out", nargs=2', "new: --out took 1 values, now 2"),
        ('"--out"', '"--out", nargs="?"', HARMLESS),
        ('("name")', '("title", nargs="+")', HARMLESS),
        ('"new", aliases=["n"]', '"create", aliases=["n", "new"]', HARMLESS),
        ('dest="c"', 'dest="c", title="things to do", metavar="WHAT"', HARMLESS),
        ('dest="c"', 'dest="c", title="commands", metavar=""', HARMLESS),
        (', help="make one"', "", HARMLESS),
        ('new.add_argument("--out"', 'new.add_argument_group("output").add_argument("--out"', HARMLESS),
        ('choices=["py", "go"]', 'metavar="LANG", choices=["py", "go"]', HARMLESS),
    ],
    "optparse": [
        ('"-o", ', "", "-o is no longer in --help"),
        (', action="store_true"', "", "--force now needs a value"),
        ('help="where"', 'metavar="dir"', HARMLESS),
        ("NAME", "<name>", HARMLESS),
    ],
    "click": [
        ('["py", "go"]', '["py"]', "new: --lang no longer accepts go"),
        ('"--out"', '"--out", required=True', "new: --out is now required"),
        ('"--out"', '"--out", is_flag=True', "new: --out no longer takes a value"),
        ("/--no-color", '", is_flag=True, help="x', "new: --no-color is no longer in --help"),
        ('command("new")', 'command("make")', "subcommand new is no longer in --help"),
        ('"--out"', '"--out", type=click.Path(), default=".", show_default=True', HARMLESS),
        ('("name")', '("name", nargs=-1)', HARMLESS),
        ('"Make one."', '"--old was removed.\\n\\n--lang is required in v2."', HARMLESS),
    ],
    "typer": [
        ('["py", "go"]', '["py"]', "new: --lang no longer accepts go"),
        ('out: str = "."', "out: str = typer.Option(...)", "new: --out is now required"),
        ('out: str = "."', "out: bool = False", "new: --out no longer takes a value"),
        ("any_box: bool = False", "any_box: bool = typer.Option(False, '--a-flag-with-a-name-far-too-long-for-any-box')", "new: --no-a-flag-with-a-name-far-too-long-for-any-box is no longer in --help"),
        ('command("rm")', 'command("rm", rich_help_panel="Danger")', HARMLESS),
        ('out: str = "."', "out: str = typer.Option('.', rich_help_panel='Where')", HARMLESS),
        ('out: str = "."', "out: str = typer.Option('.', metavar='rows', help='Where')", HARMLESS),
        ('["py", "go"]', '["py", "go", *(f"language{n}" for n in range(60))]', HARMLESS),
        ("add_completion=False", "add_completion=False, rich_markup_mode=None", HARMLESS),
    ],
    "commander": [
        ('["py", "go"]', '["py"]', "new: --lang no longer accepts go"),
        ('"--force"', '"--force <why>"', "new: --force now needs a value"),
        ("<name>", "<name> <to>", "new: needed 1 argument, now 2: name to"),
        ('.alias("n")', "", "subcommand n is no longer in --help"),
        ("--out <dir>", "-o, --out [path]", HARMLESS),
        ('command("rm")', 'command("rm").helpGroup("Danger:")', HARMLESS),
        ('.name("t")', '.name("t").addHelpText("after", "\\nFormats:\\n  json  data")', HARMLESS),
    ],
    "yargs": [
        ('["py", "go"]', '["py"]', "new: --lang no longer accepts go"),
        ('type: "string"', 'type: "string", demandOption: true', "new: --out is now required"),
        ('type: "string"', 'type: "boolean"', "new: --out no longer takes a value"),
        ("its-column", "its-row", "new: --a-flag-with-a-name-far-too-long-for-its-column is no longer in --help"),
        ('"rm"', '"del"', "subcommand rm is no longer in --help"),
        ('"where"', '"where it all goes, much like --other does, ".repeat(4), group: "Output:"', HARMLESS),
        ('.scriptName("t")', '.scriptName("t").wrap(null)', HARMLESS),
        ('["py", "go"]', '["py", "go", ..."abcdefghijklmnopqrstuvwxyz"]', HARMLESS),
    ],
    "shell": [
        ("-j, --json", "-j        ", "--json is no longer in --help"),
        ("a|b", "a|c", "--mode no longer accepts b"),
        ("[-x GLOB]", "-x GLOB", "-x is now required"),
        ("  clean    Remove the build\n", "", "subcommand clean is no longer in --help"),
        ("[-hj] [-x GLOB]", "[options]", HARMLESS),
        ("-x GLOB      exclude", "-x <glob> exclude", HARMLESS),
        ("-j, --json   emit", "--json | -j: emit", HARMLESS),
        ("Commands:", "BUILDING", HARMLESS),
        ("-x GLOB      exclude", "-x    GLOB   exclude", HARMLESS),
        ("Options:\n", "Options:\n\t\n", HARMLESS),
        ("build    Build", "t build " + "--a=A_B " * 12 + " Build", HARMLESS),
    ],
    "clap": [
        ("          - go\n", "", "new: --lang no longer accepts go"),
        ("--force\n", "--force <WHY>\n", "new: --force now needs a value"),
        (" [aliases: n]", "", "subcommand n is no longer in --help"),
        ("--force\n          overwrite", "--yes\n          overwrite [aliases: force]", HARMLESS),
        ("          where", "          where, unlike\n          --force", HARMLESS),
        ("--out <DIR> <name>", "<name>", HARMLESS),
    ],
    "cobra": [
        ('string[="always"]', "string           ", "new: --color now needs a value"),
        ("-l, --lang", "    --lang", "new: -l is no longer in --help"),
        ("    --other x\n", "", HARMLESS),
        ("Available Commands:", "Making things", HARMLESS),
        ("--lang string ", "--lang name   ", HARMLESS),
    ],
}  # fmt: skip
ONLY_A_PARSER_KNOWS = [
    ("click", '["c" * 50, "D" * 50]', '["b", "D" * 50, "c" * 50], case_sensitive=False', HARMLESS),
    ("argparse", 'help="where"', 'metavar="FILE|URL", help="(choices: 1, 2) [required]"', HARMLESS),
    ("argparse", '"--out"', '"--out", nargs="+"', "new: --out now takes the word after it as a value"),
    ("argparse", '["py", "go"]', '["py"], metavar="L"', "new: --lang no longer accepts go"),
    ("argparse", '"--out"', '"--out", type=int', "new: --out must now be a whole number"),
    ("argparse", '("name")', '("name", type=float)', "new: argument 1 must now be a number"),
    ("argparse", 'new.add_argument("--out", help="where")\nnew.', 'g = new.add_mutually_exclusive_group(); g.add_argument("--out"); g.', "new: --force and --out can no longer be given together"),
    ("argparse", "add_subparsers()", "add_subparsers(required=True)", "remote: a subcommand is now required"),
    ("argparse", 'help="where"', "help=argparse.SUPPRESS", HARMLESS),
    ("argparse", '"--out"', '"--out", type=__import__("pathlib").Path', HARMLESS),
    ("argparse", '.add_argument("mode", choices=["push", "pull"])', '.add_subparsers(); [remote.choices["add"]._actions[-1].add_parser(n) for n in ("push", "pull")]', HARMLESS),
    ("click", '"--out"', '"--out", type=click.FloatRange(0)', "new: --out must now be a number"),
    ("click", '"--out"', '"--out", nargs=2', "new: --out took 1 values, now 2"),
    ("click", '"--out"', '"--out", hidden=True', HARMLESS),
    ("click", 'command("paint")', 'command("paint", hidden=True)', HARMLESS),
    ("typer", 'out: str = "."', "out: int = 1", "new: --out must now be a whole number"),
]  # fmt: skip


@functools.cache
def surface(program, source, asks):
    env = {"NODE_PATH": str(need_node_modules())} if program == "node" else {}
    tool = tool_of([program, *["-I"] * (not asks), "tool"], args=["--help"], env=env)
    [case] = tool.cases
    with tempfile.TemporaryDirectory() as root, doctor.open_workspace(root, 2) as workspace:
        Path(root, "tool").write_text(source)
        trial = doctor.try_case(case, workspace)
        assert not trial.problems
        reader = doctor.InterfaceReader(tool, [(case, trial.page)], workspace, retry=True)
        return reader.read(doctor.Page())


def breaks(library, old, new, asks):
    program, source = TOOLS[library][0], textwrap.dedent(TOOLS[library][1])
    assert old in source
    was = relocked(doctor.LockEntry(surface(program, source, asks))).page
    return break_messages(was, surface(program, source.replace(old, new), asks))


def locked(repo, library):
    program, source = TOOLS[library]
    env = {"NODE_PATH": str(need_node_modules())} if program == "node" else {}
    repo.contract({"args": ["--help"]}, cmd=[program, "tool"], env=env).write({"tool": source})
    done = repo.doctor("--update")
    assert done.returncode == 0, done.stdout
    return done


@pytest.mark.parametrize(
    ("library", "old", "new", "problem"),
    [(library, *change) for library, changes in CHANGES.items() for change in changes],
)
def test_a_change_is_named_if_it_breaks_a_caller_and_only_then(library, old, new, problem):
    """By its parser where that can be asked; and by its text alone, except in slow typer."""
    for asks in {"argparse": [True, False], "click": [True, False]}.get(library, [True]):
        assert breaks(library, old, new, asks) == ([problem] if problem else [])


@pytest.mark.parametrize(("library", "old", "new", "problem"), ONLY_A_PARSER_KNOWS)
def test_a_parser_shows_what_its_help_does_not(library, old, new, problem):
    assert breaks(library, old, new, asks=True) == ([problem] if problem else [])


def test_typers_boxes_are_read_where_its_parser_is_not_reached():
    assert breaks("typer", *CHANGES["typer"][0][:2], asks=False) == [CHANGES["typer"][0][2]]


@pytest.mark.parametrize("library", TOOLS)
def test_a_fresh_lock_is_not_behind_and_a_break_is_red(repo, library):
    locked(repo, library)
    assert repo.doctor("--locked").returncode == 0
    old, new, problem = CHANGES[library][0]
    repo.edit("tool", old, new)
    done = repo.doctor()
    assert (done.returncode, f"FAIL t (lock): {problem}\n" in done.stdout) == (1, True)


def test_the_lock_is_the_same_on_every_python(repo):
    locked(repo, "argparse")
    repo.contract({"args": ["--help"]}, cmd=[sys.executable, "tool"])
    assert repo.doctor("--locked").returncode == 0


def test_a_row_under_another_heading_is_a_subcommand_only_if_it_has_help(repo):
    own = '[ "$1" = purge ] && { echo "Usage: t purge [--all]"; exit; }'
    page = textwrap.dedent(SHELL).replace(
        "Options:", "Other:\n  purge   Wipe\n  legacy  Old\nOptions:"
    )
    said = (
        repo.contract({"args": ["--help"]}, cmd=["sh", "tool"])
        .write({"tool": own + page})
        .doctor("--list")
    )
    assert ("purge [--all]" in said.stdout, "legacy" in said.stdout) == (True, False)


def test_a_subcommand_stays_guarded_by_the_walk_once_its_case_is_dropped(repo):
    page = '[ "$1" = build ] && { echo "Usage: t build [--fast] [-q]"; exit; }'
    repo.contract({"args": ["-h"]}, {"args": ["build", "-h"]}, cmd=["sh", "tool"])
    repo.write({"tool": page + textwrap.dedent(SHELL)}).doctor("--update")
    repo.edit("tool", "[--fast] ", "")
    assert "build: --fast is no longer in --help" in repo.doctor().stdout
    assert repo.contract({"args": ["-h"]}, cmd=["sh", "tool"]).doctor().returncode == 1


def test_without_a_help_case_or_a_lock_no_help_is_run(repo):
    script = "print(*sys.argv[1:], file=open('calls', 'a'))" + textwrap.dedent(ARGPARSE)
    repo.contract({"args": ["--help"]}, script=script).doctor()
    done = repo.contract({"args": ["new", "x"]}, script=script).doctor("--update")
    assert "unguarded: it has no help case" in done.stderr
    assert (repo / "calls").read_text() == "--help\nnew x\n"


def test_a_page_with_no_flags_is_said_to_be_unguarded(repo):
    done = repo.contract({"args": ["--help"]}, script="print('Read the manual.')").doctor(
        "--update"
    )
    assert done.returncode == 0
    assert "t: the flags of the tool are unguarded" in done.stderr


def test_help_that_hangs_is_unguarded_at_first_and_a_break_later(repo):
    hangs = "if sys.argv[1] == {!r}: time.sleep(30)" + textwrap.dedent(ARGPARSE)
    case = {"args": ["--help"], "timeout": 1.5}
    done = repo.contract(
        case, script=hangs.format("remote"), cmd=[PYTHON, "-I", "tools/t.py"]
    ).doctor("--update")
    assert done.returncode == 0
    assert "the flags of remote are unguarded" in done.stderr
    repo.edit("tools/t.py", "== 'remote'", "== 'new'")
    assert "remote" not in repo.doctor().stderr  # which would be behind, had it been tried again
    assert "new: --help can no longer be checked" in repo.doctor().stdout


def test_an_endless_tree_of_subcommands_is_cut_short(repo):
    page = 'printf "Usage:\\n  t $* [command]\\n\\nCommands:\\n  a  x\\n  b  y\\n\\nFlags:\\n  -h, --help   help for t\\n"'
    done = (
        repo.contract({"args": ["--help"]}, cmd=["sh", "tool"])
        .write({"tool": page})
        .doctor("--update")
    )
    assert "the walk was cut short" in done.stderr
    assert repo.doctor("--locked").returncode == 0


def test_a_case_guards_a_subcommand_that_no_page_names(repo):
    page = '[ $# = 2 ] && { echo "Usage: t $1 [--$1-fast] [-q]"; exit; }'
    cases = [{"args": ["-h"]}, {"args": ["secret", "-h"]}]
    repo.contract(*cases, cmd=["sh", "tool"], walk=True)
    repo.write({"tool": page + textwrap.dedent(SHELL)}).doctor("--update")
    assert repo.contract(cases[0], cmd=["sh", "tool"], walk=True).doctor().returncode == 0
    repo.contract(*cases, cmd=["sh", "tool"], walk=True).edit("tool", "-fast", "-slow")
    said = repo.doctor().stdout
    assert all(f"{name}: --{name}-fast is no" in said for name in ("build", "clean", "secret"))


def test_with_no_help_case_the_usage_of_a_wrong_call_is_locked(repo):
    repo.contract({"exit": 2}, cmd=["sh", "tool"])
    repo.write({"tool": "echo 'error: too few\nusage: t IN OUT' >&2; exit 2"}).doctor("--update")
    repo.edit("tool", "IN OUT", "SOURCE TARGET")
    assert repo.doctor("--locked").returncode == 0
    repo.edit("tool", "TARGET", "PAGE TARGET")
    assert "needed 2 arguments, now 3" in repo.doctor().stdout


@pytest.mark.parametrize(
    ("library", "old", "new", "note"),
    [
        ("optparse", 'help="where"', "help=optparse.SUPPRESS_HELP", "-o, --out"),
        ("click", 'help="Where."', "hidden=True", "new --out"),
        ("click", 'command("paint")', 'command("paint", hidden=True)', "paint"),
    ],
)
def test_what_is_only_hidden_gets_a_note_and_stays_locked(repo, library, old, new, note):
    program, source = TOOLS[library]
    repo.contract({"args": ["--help"]}, cmd=[program, *["-I"] * (library == "click"), "tool"])
    repo.write({"tool": source}).doctor("--update")
    repo.edit("tool", old, new)
    done = repo.doctor("--locked")
    assert (done.returncode, f"t: {note}: no longer in --help, but still" in done.stderr) == (
        0,
        True,
    )
    repo.doctor("--update")
    repo.edit("tool", '"paint"' if note == "paint" else '"--out"', '"--other"')
    assert repo.doctor().returncode == 1


def test_a_lost_flag_is_tried_only_in_the_sandbox_and_counts_as_gone_if_any_flag_passes(repo):
    repo.contract({"args": ["--help"]}, cmd=["sh", "tool"], walk=True)
    repo.write({"tool": 'echo "$@" >>calls' + textwrap.dedent(SHELL)}).doctor("--update")
    repo.edit("tool", "--json", "--yaml")
    assert (repo.doctor().returncode, "--json" in (repo / "calls").read_text()) == (1, False)
