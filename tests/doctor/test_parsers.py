"""Asking a Python tool's parser, without the tool noticing."""

import json
import sys

import pytest
from helpers import PYTHON, dedent

pytestmark = pytest.mark.slow

PARSER = """import argparse, sys
p = argparse.ArgumentParser()
p.add_argument("--mode", choices=["a", "b"], metavar="M")
p.add_argument("--quiet", help=argparse.SUPPRESS)
p.add_subparsers().add_parser("go", aliases=["g"]).add_argument("--fast", type=int)
p.parse_args()
"""
HELP = {"args": ["--help"]}


def page_of(repo):
    done = repo.doctor("--update")
    assert done.returncode == 0, done.stdout
    return json.loads((repo / "tools/contract.lock.json").read_text())["tools"]["t"]["help"]


@pytest.mark.parametrize(
    ("cmd", "is_open"),
    [
        ([PYTHON, "tool.py"], False),
        ([PYTHON, "-m", "tool"], False),
        (["env", "PYTHONPATH=lib", PYTHON, "tool.py"], False),
        (["./console-script"], False),
        ([PYTHON, "./poetry", "run", "./console-script"], False),
        (["sh", "wrapper.sh"], True),
        ([PYTHON, "starter.py"], True),
    ],
    ids=lambda value: value[-1] if isinstance(value, list) else "",
)
def test_one_process_gives_the_whole_tree_however_it_is_started(repo, cmd, is_open):
    files = {
        "tool.py": "open('runs', 'a').write('x')\n" + PARSER,
        "console-script": f"#!{PYTHON}\nimport tool",
        "poetry": "import os, sys; os.execve(sys.argv[2], sys.argv[2:], os.environ.copy())",
        "wrapper.sh": f'PYTHONPATH="lib:$PYTHONPATH" exec {PYTHON} tool.py "$@"',
        "starter.py": "import subprocess, sys; subprocess.run([sys.executable, 'tool.py', *sys.argv[1:]])",
    }
    page = page_of(repo.write(files).contract(HELP, cmd=cmd))
    assert page["commands"]["go"]["flags"]["--fast"]["type"] == "integer"
    assert (page.get("open", False), (repo / "runs").read_text()) == (is_open, "x")


@pytest.mark.parametrize("env", [{"PYTHONPATH": "lib"}, {"PYTHONPATH": None}])
def test_the_tool_does_not_notice(repo, env):
    spy = """
        import os, sys
        own = getattr(sys.modules.get("sitecustomize"), "OWN", None)
        names = sorted(set(sys.modules) - {"sitecustomize"})
        print(os.getenv("PYTHONPATH"), sys.path, names, own, file=open("seen", "a"))
        import tool
    """
    repo.write({"spy.py": spy, "tool.py": PARSER, "lib/sitecustomize.py": "OWN = 1"})
    plain = repo.contract(HELP, cmd=[PYTHON, "spy.py"], env=env).doctor()
    assert (plain.returncode, page_of(repo)["source"]) == (0, "parser")
    unasked, asked = (repo / "seen").read_text().splitlines()
    assert unasked == asked


@pytest.mark.parametrize(
    ("old", "new", "is_open"),
    [
        ("p.parse_args()", "p.parse_args(sys.argv[1:])", False),
        ("p.parse_args()", "def main(argv): args = p.parse_args(argv)\nsys.exit(main(list(sys.argv[1:])))", False),
        ("p.parse_args()", "def main(args=None):\n  args = p.parse_args(args)\nmain()", False),
        ("p.parse_args()", "main = print\nmain(p.parse_args(sys.argv[1:]))", False),
        ("p.parse_args()", "args = vars(p.parse_args())\nif 'config' in args: pass", False),
        ("p.parse_args()", "argv = list(sys.argv[1:]); p.parse_args(argv)", False),
        ("p.parse_args()", "p.parse_args(\n  sorted(sys.argv[1:]))", True),
        ("p.parse_args()", "def cut(a): return 0, a[1:]\nown, rest = cut(sys.argv)\np.parse_args(rest)", True),
        ("p.parse_args()", "def main(a):\n  a = [w.lower() for w in a]\n  p.parse_args(args=a)\nmain(sys.argv[1:])", True),
        ("p.parse_args()", "def main(a): p.parse_args(a)\nmain(sorted(sys.argv[1:]))", True),
        ("p.parse_args()", "p.parse_known_args()", True),
        ("p.parse_args()", "argparse.ArgumentParser(add_help=False).parse_known_args(); p.parse_args()", True),
        ("p.parse_args()", "p.print_help()", True),
        ("p = ", "if sys.argv[1] == 'secret': sys.exit()\np = ", True),
        ("p = ", "TEMPLATE = 'puts(argv[1]);'  # not sys.argv[2]\np = ", False),
        ("p = ", "fast = '--turbo' in sys.argv\np = ", True),
        ("p.add_subparsers()", "p.add_argument('rest', nargs=argparse.REMAINDER) #", True),
        (PARSER, "import click\nclick.command()(print)()", False),
        (PARSER, "import click\nclick.command(context_settings={'ignore_unknown_options': True})(print)()", True),
        (PARSER, "import click\nclick.Command('t', {'allow_interspersed_args': False}, params=[click.Argument(['a'], nargs=-1)])()", True),
        (PARSER, "import click\nclass G(click.Group):\n  def get_command(s, c, n): pass\nG()()", True),
    ],
    ids=lambda value: value[-30:] if isinstance(value, str) else "",
)  # fmt: skip
def test_a_surface_that_may_take_more_than_it_declares_is_open(repo, old, new, is_open):
    repo.write({"tool.py": PARSER.replace(old, new)}).contract(
        HELP, cmd=[sys.executable, "tool.py"]
    )
    assert page_of(repo).get("open", False) == is_open


@pytest.mark.parametrize("flags", [([], ["-I"]), (["-I"], [])], ids=["to text", "to the parser"])
def test_a_tool_that_moves_between_the_two_ways_raises_no_false_alarm(repo, flags):
    repo.write({"tool.py": PARSER})
    page_of(repo.contract(HELP, cmd=[PYTHON, *flags[0], "tool.py"]))
    assert (
        repo.contract(HELP, cmd=[PYTHON, *flags[1], "tool.py"]).doctor("--locked").returncode == 0
    )
    repo.edit("tool.py", "--fast", "--slow")
    assert "go: --fast is no longer in --help\n     if" in repo.doctor().stdout


def test_a_subcommand_that_is_built_only_when_it_is_called_is_walked(repo):
    lazy = (
        'go = p.add_subparsers().add_parser("go")\nif "go" in sys.argv: go.add_argument("--late") #'
    )
    repo.write({"tool.py": PARSER.replace("p.add_subparsers()", lazy)}).contract(
        HELP, cmd=[PYTHON, "tool.py"]
    )
    assert "--late" in page_of(repo)["commands"]["go"]["flags"]


@pytest.mark.parametrize(
    ("path", "env"),
    [
        ("tool.py", {}),
        ("tool.py", {"TMPDIR": None}),
        ("tool.py", {"TMPDIR": ""}),
        ("our-packages/tool.py", {}),
        ("../installed.py", {}),
    ],
)
def test_a_subcommand_that_acts_before_its_help_is_stopped(repo, path, env):
    acts = 'p.add_subparsers().add_parser("go")\nif "go" in sys.argv: open("made", "w") #'
    repo.write({path: PARSER.replace("p.add_subparsers()", acts)})
    done = repo.contract(HELP, cmd=[PYTHON, path], env=env).doctor("--update")
    assert ("go is partly unguarded" in done.stderr, (repo / "made").exists()) == (True, False)


def test_a_launcher_is_not_stopped_for_starting_the_tool(repo):
    files = {
        "poetry": "import os, sys; os.execv(sys.argv[2], sys.argv[2:])",
        "tool.py": """
            import argparse, sys
            p = argparse.ArgumentParser()
            go = p.add_subparsers().add_parser("go")
            if "go" in sys.argv: go.add_argument("--fast")
            p.parse_args()
        """,
    }
    page = page_of(repo.write(files).contract(HELP, cmd=[PYTHON, "./poetry", "run", PYTHON, "tool.py"]))  # fmt: skip
    assert "--fast" in page["commands"]["go"]["flags"]


def test_a_subcommand_that_cannot_be_loaded_is_said_to_be_unguarded(repo):
    script = """
        import click
        class Lazy(click.Group):
            def list_commands(self, context): return ["bad"]
            def get_command(self, context, name): print("noise"); import not_installed
        click.Group(commands={"plugins": Lazy()})()
    """
    done = repo.contract(HELP, script=script, cmd=[sys.executable, "tools/t.py"]).doctor("--update")
    assert "the flags of plugins bad are unguarded: its parser could not" in done.stderr


CLICK = """import click
@click.command()
@click.option("--unit", type=click.Choice(["kg", "lb"], case_sensitive=False))
def main(unit): pass
main()
"""
TWO_WORDS = dedent("""
    import argparse, sys
    p = argparse.ArgumentParser()
    p.add_argument('src'); p.add_argument('dest')
    """)
EARLY = "q = argparse.ArgumentParser(add_help=False); q.add_argument('--config'); q.parse_known_args()\n"
BY_HAND = "p.epilog = 'also:\\n  --debug  say more'; p.formatter_class = argparse.RawTextHelpFormatter\n'--debug' in sys.argv\n"


@pytest.mark.parametrize(
    ("source", "old", "new", "said"),
    [
        (TWO_WORDS + "p.parse_known_args()", "_known", "", "no longer takes words"),
        (TWO_WORDS + "p.add_argument('rest', nargs='...'); p.parse_args()", "...", "*", "no longer takes words"),
        (TWO_WORDS + "p.parse_args()", "'src'); p.add_argument('dest'", "'dest'); p.add_argument('src'", "took src dest, now dest src"),
        (TWO_WORDS + EARLY + "p.parse_args()", "--config", "--file", "--config is no longer"),
        (TWO_WORDS + BY_HAND + "p.parse_args()", "--debug", "--loud", "--debug is no longer"),
        (CLICK, ", case_sensitive=False", "", "--unit no longer ignores case"),
    ],
    ids=["known", "remainder", "order", "early parser", "by hand", "case"],
)  # fmt: skip
def test_breaks_beside_the_parsers_own_flags(repo, source, old, new, said):
    page_of(repo.write({"tool.py": source}).contract(HELP, cmd=[sys.executable, "tool.py"]))
    repo.edit("tool.py", old, new)
    assert said in repo.doctor().stdout


def test_subcommands_that_are_dispatched_by_hand_are_walked(repo):
    source = """
        import argparse
        p = argparse.ArgumentParser()
        p.add_argument("command", choices=["check"]); p.add_argument("rest", nargs="...")
        rest = p.parse_args().rest
        q = argparse.ArgumentParser(); q.add_argument("--strict"); q.parse_args(rest)
    """
    repo.write({"tool.py": source}).contract(HELP, cmd=[PYTHON, "tool.py"])
    page = page_of(repo)
    assert "--strict" in page["commands"]["check"]["flags"]


def test_a_case_does_not_time_out_for_having_been_asked(repo):
    slow = "p._actions[1].choices = type('Slow', (list,), {'__len__': lambda _: __import__('time').sleep(60)})()\n"
    repo.write({"tool.py": PARSER.replace("p.parse_args", slow + "p.parse_args")})
    assert page_of(repo.contract(HELP, cmd=[PYTHON, "tool.py"], timeout=2))["source"] == "help"


VERBS = dedent("""
    import argparse
    p = argparse.ArgumentParser()
    s = p.add_subparsers(required=1)
    """)
RUN = "s.add_parser('run', aliases=['r']).add_argument('--fast', type=float); s.add_parser('rm', aliases=[])"
RIVALS = dedent("""
    import argparse
    p = argparse.ArgumentParser()
    g = p
    g.add_argument('--all'); g.add_argument('x', nargs='?')
    """)


@pytest.mark.parametrize(
    ("source", "edits", "said"),
    [
        (VERBS + RUN, {"['r']": "()", "[]": "['r']"}, "subcommand r meant run, now rm"),
        (VERBS + RUN, {"s = ": "#", RUN: "p.add_argument('verb', choices=['run', 'r', 'rm'])"}, "run: --fast is no longer"),
        (VERBS + RUN, {"float": "int"}, "run: --fast must now be a whole number"),
        (RIVALS, {"g = p": "g = p.add_mutually_exclusive_group()"}, "ARGUMENT and --all can no longer be given together"),
    ],
    ids=["alias", "flattened", "whole", "exclusive"],
)  # fmt: skip
def test_breaks_in_the_shape_of_a_call(repo, source, edits, said):
    repo.write({"tool.py": source + "\np.parse_args()"})
    page_of(repo.contract(HELP, cmd=[PYTHON, "tool.py"]))
    for old, new in edits.items():
        repo.edit("tool.py", old, new)
    assert said in repo.doctor().stdout


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("-q:0 file", "-q:? file", "-q now takes the word after it as a value"),
        ("--n file", "--n:+ file", "--n now takes the word after it as a value"),
        ("-q:0 --n", "-q:? --n:+ file:?", ""),
        ("out:?", "mode:? out:?", "took out, now mode out"),
        ("src dest", "dest source", "took src dest, now dest source"),
        ("src out:?", "src mode:? out:?", "took src out, now src mode out"),
        ("files:+", "mode:? files:+", "took files, now mode files"),
        ("files:+", "files:+ mode:?", ""),
        ("src", "mode:? src", ""),
        ("src dest", "source dest more:?", ""),
    ],
)
def test_a_word_of_an_old_call_must_go_where_it_went(repo, old, new, said):
    source = """
        import argparse
        p = argparse.ArgumentParser()
        for name, _, nargs in (word.partition(":") for word in open("words").read().split()):
            p.add_argument(name, **{"action": "count"} if nargs == "0" else {"nargs": nargs or None})
        p.parse_args()
    """
    page_of(repo.write({"tool.py": source, "words": old}).contract(HELP, cmd=[PYTHON, "tool.py"]))
    done = repo.write({"words": new}).doctor()
    assert (done.returncode, said in done.stdout) == (1 if said else 0, True)


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("p.add_argument('--n', choices=range(5000), metavar='N')", "the choices of --n (over 1000)"),
        ("for _ in range(12): p = p.add_subparsers().add_parser('x')", "tree was cut short"),
    ],
)  # fmt: skip
def test_a_limit_that_a_parser_reaches_is_said(repo, line, said):
    repo.write(
        {
            "tool.py": f"import argparse\ntop = p = argparse.ArgumentParser()\n{line}\ntop.parse_args()"
        }
    )
    assert said in repo.contract(HELP, cmd=[PYTHON, "tool.py"]).doctor("--update").stderr


def test_a_case_that_fails_only_when_asked_passes(repo):
    picky = "import sys\nif 'ParserHook' in str(sys.meta_path): sys.exit(9)\n"
    repo.write({"tool.py": picky + PARSER}).contract(HELP, cmd=[PYTHON, "tool.py"])
    assert page_of(repo)["source"] == "help"


def test_another_programs_parser_is_not_taken_for_the_tools(repo):
    repo.write(
        {"tool.py": PARSER, "t.sh": f"{PYTHON} tool.py -h >/dev/null; echo 'usage: t [--own]'"}
    )
    assert list(page_of(repo.contract(HELP, cmd=["sh", "t.sh"]))["flags"]) == ["--own"]


@pytest.mark.parametrize(
    ("name", "source"),
    [
        ("t.py", "import os, sys\nif sys.argv[1] == 'clean': os.remove('kept')\n" + VERBS + "s.add_parser('clean'); p.parse_args()"),
        ("t.sh", "[ $1 = clean ] && rm kept\necho 'Usage: t [OPTIONS] COMMAND\n\nOptions:\n  --help  Show this message and exit.\n\nCommands:\n  clean  Tidy up.'"),
    ],
    ids=["dispatched before its parser", "only looks like click"],
)  # fmt: skip
def test_a_subcommand_that_may_ignore_help_does_no_harm(repo, name, source):
    repo.write({name: source, "kept": ""})
    done = repo.contract(HELP, cmd=[PYTHON if name == "t.py" else "sh", name]).doctor("--update")
    assert ((repo / "kept").exists(), "unguarded" in done.stderr) == (True, True)


def test_a_parser_that_is_no_longer_reached_is_said_so(repo):
    page_of(repo.write({"tool.py": PARSER}).contract(HELP, cmd=[PYTHON, "tool.py"]))
    done = repo.contract(HELP, cmd=[PYTHON, "-I", "tool.py"]).doctor()
    assert (done.returncode, "its parser was not reached" in done.stderr) == (0, True)


def test_the_hook_leaves_no_file_name_for_a_tracer_such_as_coverage(repo):
    tracer = """import atexit, os, sys
files = set()
sys.setprofile(lambda frame, *_: files.add(frame.f_code.co_filename))
atexit.register(lambda: print(*files, file=open("traced", "w")))
"""
    page_of(repo.write({"tool.py": tracer + PARSER}).contract(HELP, cmd=[PYTHON, "tool.py"]))
    assert ("argparse" in (traced := (repo / "traced").read_text()), "sitecustomize" in traced) == (
        True,
        False,
    )


def test_an_open_click_group_is_still_run_only_once(repo):
    source = """
        import click
        open('runs', 'a').write('x')
        class Own(click.Group):
            def parse_args(self, *args): return super().parse_args(*args)
        Own(commands=[click.Command('go')])()
    """
    page = page_of(repo.write({"tool.py": source}).contract(HELP, cmd=[sys.executable, "tool.py"]))
    assert (page["open"], (repo / "runs").read_text()) == (True, "x")
    assert "unread" not in page["commands"]["go"]  # as it would be, had a second run been stopped
