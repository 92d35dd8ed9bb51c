"""Calls of tools under contract: the hook denies what the real parser refuses, and no more."""

import json
import os
import shlex

import pytest
from helpers import DOCTOR, PYTHON, Repo, dedent

from _tool_doctor.guard.bad_arguments import form_of
from _tool_doctor.hook.clients import CLIENTS, read_event
from _tool_doctor.hook.tool_calls import why_tool_call_denied
from agent_hook import may_call_a_tool

ARGPARSE = """
    import argparse
    parser = argparse.ArgumentParser()
    parser.add_argument("-v", "--verbose", action="count")
    parser.add_argument("--verify", action="store_true")
    parser.add_argument("--secret", help=argparse.SUPPRESS)
    parser.add_argument("-n", type=int, choices=[-1, 1, 2])
    parser.add_argument("--case", type=str.lower, choices=["upper"])
    commands = parser.add_subparsers()
    show = commands.add_parser("show", aliases=["s"])
    show.add_argument("what", choices=["keys", "rows"])
    show.add_argument("--format", choices=["json", "text"])
    show.add_argument("--tags", nargs="+", choices=["red", "blue"])
    show.add_argument("--color", nargs="?", choices=["always"])
    commands.add_parser("exec").add_argument("rest", nargs=argparse.REMAINDER)
    commands.add_parser("put").add_argument("files", nargs="*")
    parser.parse_args()
    """
CLICK = """
    import click
    @click.group()
    def main(): pass
    @main.command()
    @click.option("--loud/--quiet")
    @click.option("--name")
    @click.option("--unit", type=click.Choice(["kg"], case_sensitive=False))
    @click.option("--at", nargs=2)
    def say_it(loud, name, unit, at): pass
    main()
    """
SIMPLE = dedent("""
    import argparse
    p = argparse.ArgumentParser()
    p.add_argument('--path')
    p.parse_args()
    """)


def lock(repo, script, files=None, cmd=("python3", "t.py")):
    tool = {"name": "t", "cmd": cmd, "cases": [{"args": ["--help"], "exit": 0}]}
    repo.write({"t.py": script, "tools/contract.json": {"tools": [tool]}, **(files or {})})
    assert repo.doctor("--update").returncode == 0
    return repo


def reason(repo, command, client="claude", cwd="."):
    data = {"hook_event_name": "PreToolUse", "cwd": str(repo / cwd), "command": command}
    event = read_event(client, data)
    return why_tool_call_denied(event, CLIENTS[client]) if may_call_a_tool(event) else ""


@pytest.fixture(scope="module")
def locked(tmp_path_factory):
    scripts = {"argparse": ARGPARSE, "click": CLICK}
    return {name: lock(Repo(tmp_path_factory.mktemp(name)), scripts[name]) for name in scripts}


@pytest.mark.parametrize(
    ("library", "args", "said"),
    [
        ("argparse", "--verb --secret=x -vvn1 s keys --format=json", ""),
        ("argparse", "-n -1 --case UPPER", ""),
        ("argparse", "-n 01 show --tags red blue --color --format text rows", ""),
        ("argparse", "put -- --odd", ""),
        ("argparse", "put '--a b' -5", ""),
        ("argparse", "put '--title=a b'", ""),
        ("argparse", "'--title=a b'", "no flag `--title`"),
        ("argparse", "--put", "Did you mean the subcommand `put`?"),
        ("argparse", "show keys --for-tags", "Did you mean `--tags`?"),
        ("argparse", "exec ls --all", ""),
        ("argparse", "--invented --help", ""),
        ("argparse", "--verbos3", "`t` has no flag `--verbos3`. Did you mean `--verbose`?"),
        ("argparse", "--ver", "no flag `--ver`"),
        ("argparse", "-vx", "no flag `-x`"),
        ("argparse", "-n3", "does not take `3` for -n"),
        ("argparse", "shwo keys", "no subcommand `shwo`. Did you mean `show`?"),
        ("argparse", "show cols", "`t show` does not take `cols` for what"),
        ("argparse", "show keys --format=xml", "It takes: json, text."),
        ("argparse", "show keys --tags red green", "`green` for --tags"),
        ("argparse", "show keys --color never", "`never` for --color"),
        ("argparse", "show keys --verify", "It belongs before `show`."),
        ("argparse", "--format json show keys", "It belongs after `show`."),
        ("click", "say-it --quiet --name --odd --unit KG", ""),
        ("click", "say-it --lou", "Did you mean `--loud`?"),
        ("click", "shout", "no subcommand `shout`"),
    ],
)
def test_it_agrees_with_the_real_parser(locked, library, args, said):
    repo = locked[library]
    assert repo.run("python3", "t.py", *shlex.split(args)).returncode == (2 if said else 0)
    given = reason(repo, f"python3 t.py {args}")
    assert said in given if said else not given


@pytest.mark.parametrize(
    ("line", "is_denied"),
    [
        ("./t.py --odd", True),
        ("TZ=UTC timeout 5 uv run --with rich python3.12 -u t.py --odd | head", True),
        ("cd tools && python ../t.py --odd", True),
        ("python -m t --odd", True),
        ("python t.py put; python t.py put $FILE --odd", True),
        ("python t.py $VERB --format json", False),
        ("python t.py show keys --format $FORMAT", False),
        ("python t.py show k*", False),
        ("cd tools && python t.py --odd", False),
        ("cd $THERE && python t.py --odd", False),
        ("grep t.py --odd; echo python t.py --odd", False),
        ("python -c pass t.py --odd", False),
        ("sed -i s/verify/odd/ t.py && python t.py --odd", False),
        ("git checkout next && python t.py --odd", False),
    ],
)
def test_a_call_is_found_however_it_is_typed(locked, line, is_denied):
    assert bool(reason(locked["argparse"], line)) == is_denied


def test_the_answer_has_the_usage_and_the_nearest_name(locked):
    event = {"hook_event_name": "BeforeTool", "command": "python t.py show keys --fromat json"}
    done = locked["argparse"].tool("agent_hook", "gemini", stdin=json.dumps(event))
    assert json.loads(done.stdout)["reason"].splitlines() == [
        "`t show` has no flag `--fromat`. Did you mean `--format`?",
        "usage: python3 t.py show [--color [{always}]] [--format {json,text}] [--tags {blue,red} ...] {keys,rows}",
        "If the tool has changed since it was locked, run `tool-doctor --update`.",
    ]


def test_the_answer_names_the_repositorys_own_doctor(repo):
    lock(repo, SIMPLE, {"scripts/doctor.py": DOCTOR.read_bytes()})
    assert reason(repo, "python3 t.py --odd").endswith("`python3 scripts/doctor.py --update`.")


def test_the_usage_names_each_of_several_values_once():
    assert form_of(["--at"], {"value": "yes", "count": "2", "name": "X Y"}) == "--at X Y"


def test_the_usage_has_both_halves_of_a_switch_and_each_value(locked):
    given = reason(locked["click"], "python t.py say-it --odd")
    assert "[--at AT AT] [--loud | --quiet]" in given


@pytest.mark.parametrize(
    "script", [SIMPLE.replace("parse_args", "parse_known_args"), "print('usage: t [--path PATH]')"]
)
def test_an_open_surface_and_a_page_of_text_deny_nothing(repo, script):
    assert not reason(lock(repo, script), "python3 t.py --odd")


@pytest.mark.parametrize(
    ("script", "old", "new", "args"),
    [
        (SIMPLE, "p.parse", "p.add_argument('--depth'); p.parse", "--dep 1"),
        (SIMPLE, "'--path'", "'--path', action=argparse.BooleanOptionalAction", "--no-path"),
        (ARGPARSE, '"text"]', '"text", "xml"]', "show keys --format xml"),
        (ARGPARSE, "parser.parse", "commands.add_parser('get'); parser.parse", "get"),
        (ARGPARSE, "parser.parse", "show.add_argument('--verify'); parser.parse", "s keys --verify 1"),
        (ARGPARSE, 'choices=["json", "text"]', 'help="json, text or any"', "show keys --format xml"),
        (ARGPARSE, '"--verify", action="store_true"', '"--verify"', "--verify all"),
        (CLICK, "\nmain()", "\n@main.command()\ndef try_it(): pass\nmain()", "try-it"),
        ("import typer\ndef main(a: int = 1): pass\ntyper.run(main)", "= 1", "= 1, dry_run: bool = False", "--dry-run"),
    ],
)  # fmt: skip
def test_a_word_that_was_added_since_the_lock_passes(work, script, old, new, args):
    assert reason(lock(work, script).commit(), f"python3 t.py {args}")
    work.edit("t.py", old, new)
    assert work.run("python3", "t.py", *args.split()).returncode == 0
    assert not fresh_reason(work, f"python3 t.py {args}")
    assert fresh_reason(work, "python3 t.py --odd")


@pytest.mark.parametrize("steps", ["edit", "commit edit", "edit commit", "commit edit commit age"])
def test_an_edit_is_seen_whether_or_not_it_is_committed(work, steps):
    lock(work, SIMPLE)
    for step in steps.split():
        if step == "edit":
            work.edit("t.py", "parse_args", "parse_known_args")
        elif step == "age":
            os.utime(work / "t.py", (0, 0))
        else:
            work.commit()
    assert not fresh_reason(work, "python3 t.py --odd")


def test_a_module_that_git_does_not_know_is_an_edit(work):
    lock(work, "from app import *\n" + SIMPLE, {"app.py": "", ".gitignore": "app.py"}).commit()
    work.write({"app.py": "import sys; del sys.argv[1:]"})
    os.utime(work / "app.py", (2**31, 2**31))
    assert not fresh_reason(work, "python3 t.py --odd")


@pytest.mark.parametrize("args", ["--json", "show keys --format xml", "drop"])
def test_words_in_the_source_excuse_nothing_unless_an_edit_bears_on_them(work, args):
    lock(work, ARGPARSE + 'words = ["--json", "xml", "drop"]\n').commit()
    os.utime(work / "t.py", (2**31, 2**31))  # as after a checkout
    assert fresh_reason(work, f"python3 t.py {args}")
    work.edit("t.py", "import argparse", "import argparse, os  # no --json, xml or drop yet")
    assert fresh_reason(work, f"python3 t.py {args}")


def fresh_reason(repo, command):
    """From a new process, which has not read the source before."""
    event = json.dumps({"hook_event_name": "PreToolUse", "command": command})
    done = repo.tool("agent_hook", "claude", stdin=event)
    assert not done.stderr
    return done.stdout


def test_a_flag_may_be_added_in_a_module_that_the_script_imports(repo):
    lock(repo, "from app import cli", {"app/cli.py": SIMPLE})
    repo.edit("app/cli.py", "'--path'", "'--path', '--dir'")
    os.utime(repo / "app/cli.py", (0, 0))
    assert not fresh_reason(repo, "python3 t.py --dir x")
    assert fresh_reason(repo, "python3 t.py --odd x")


def test_choices_that_are_computed_are_not_judged(repo):
    script = "import os\n" + SIMPLE.replace("'--path'", "'--path', choices=os.listdir('themes')")
    lock(repo, script, {"themes/dark": ""}).write({"themes/light": ""})
    assert not reason(repo, "python3 t.py --path light")


def test_flags_that_are_computed_are_not_judged(repo):
    loop = "for n in os.listdir('themes'): p.add_argument('--with-' + n)\np.parse"
    lock(repo, "import os\n" + SIMPLE.replace("p.parse", loop), {"themes/dark": ""})
    assert not reason(repo.write({"themes/light": ""}), "python3 t.py --with-light 1")


def test_a_tool_may_be_one_subcommand_of_its_script(repo):
    lock(repo, ARGPARSE, cmd=[PYTHON, "t.py", "show"])
    assert reason(repo, "python3 t.py show keys --odd")
    assert not reason(repo, "python3 t.py show keys --format json")
    assert not reason(repo, "python3 t.py put show")


def test_codex_may_be_in_the_folder_of_a_namesake(work):
    assert reason(lock(work, SIMPLE), "python3 t.py --odd", "codex")
    assert not reason(work.write({"web/t.py": ""}), "python3 t.py --odd", "codex")


def test_a_broken_lock_denies_nothing(repo):
    assert not reason(lock(repo, SIMPLE).write({"tools/contract.lock.json": "{"}), "./t.py --odd")
