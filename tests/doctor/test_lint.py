"""--lint: what would mislead an agent, and what only looks as if it would."""

import json
import textwrap

import pytest
from helpers import contract_of

pytestmark = pytest.mark.slow

TOOL = """\
import argparse, json, os, socket, subprocess, sys
p = argparse.ArgumentParser(epilog={epilog!r})
p.add_argument("file")
p.add_argument("--json", action="store_true")
a = p.parse_args()
if not os.path.exists(a.file):
    {on_missing}
{work}
"""
REPORTS_MISSING = "print('no such file:', a.file, file=sys.stderr); sys.exit(3)"
ANSWERS = "print(json.dumps({'rows': 2}) if a.json else '2 rows')"
SHELL = """\
#!/bin/sh
for word; do
  case "$word" in
    --help) echo 'Usage: t.sh [--all]'; exit ;;
    {other}
  esac
done
echo 2 rows
"""


def python(work=ANSWERS, on_missing=REPORTS_MISSING, epilog=""):
    code = TOOL.format(work=textwrap.dedent(work), on_missing=on_missing, epilog=epilog)
    return {
        "scripts/t.py": code,
        "AGENTS.md": "Run `python3 scripts/t.py rows.txt`.",
        "rows.txt": "",
    }


def codes_after_init(repo, files):
    assert repo.write(files).doctor("--init", "scripts").returncode == 0
    assert repo.doctor("--locked").returncode == 0  # findings never fail a plain run
    done = repo.doctor("--lint", "--json")
    codes = [finding["code"] for finding in json.loads(done.stdout)["findings"]]
    assert done.returncode == bool(codes)
    return codes


FAULTY = {
    "crash": python(on_missing="open(a.file)"),
    "same-exit": python(on_missing="p.error('no such file: ' + a.file)"),
    "error-exits-zero": python("print(json.dumps({'ok': False}))"),
    "not-json": python("print('Reading...')\n" + ANSWERS),
    "unknown-flag-ignored": {"scripts/t.sh": SHELL.format(other="")},
    "no-help": {"scripts/t.sh": '[ $# = 0 ] && echo "Usage: t.sh BOX"; exit 1'},
    "prompt": python("input('Go on? [y/N] ')"),
    "large-output": python("print(json.dumps(['x' * 40_000]))"),
    "bad-example": python(epilog="Example: python3 scripts/t.py rows.txt --format csv"),
}
SOUND = {
    "plain": python(),
    "strict shell": {"scripts/t.sh": SHELL.format(other='*) echo "bad $word" >&2; exit 2 ;;')},
    "counts errors": python(
        "print(json.dumps({'errors': 0}) if a.json else 'Errors: 0\\nERROR: 0')"
    ),
    "filter": python("print(json.dumps(len(sys.stdin.read())))"),
    "ends in a colon": python("print('[]' if a.json else 'Rows:', end='')"),
    "writes": python("open('report', 'w')"),
    "lacks a program": python("subprocess.run(['no-such-program'])"),
    "synopsis": python(epilog="Example: python3 scripts/t.py FILE [--format csv]"),
    "prose": python(epilog="t.py reads a file and counts"),
}


@pytest.mark.parametrize("code", FAULTY)
def test_a_fault_gets_its_code_and_no_other(repo, code):
    assert codes_after_init(repo, FAULTY[code]) == [code]


@pytest.mark.parametrize("name", SOUND)
def test_a_sound_tool_gets_no_finding(repo, name):
    assert codes_after_init(repo, SOUND[name]) == []


@pytest.mark.skipif("sys.platform != 'linux'")
def test_a_tool_that_hides_its_lack_of_a_network_is_neither_blamed_nor_recorded(repo):
    work = """
        try: socket.socket()
        except OSError: print("Error: no such station")
    """
    assert codes_after_init(repo, python(work)) == []
    assert ["rows.txt"] not in [case["args"] for case in contract_of(repo)[0]["cases"]]


def test_a_finding_says_why_it_matters_and_its_command_shows_it(repo):
    started = repo.write(FAULTY["crash"]).doctor("--init", "scripts")
    done = repo.doctor("--lint", env={"GITHUB_ACTIONS": "true"})
    lines = [
        "lint  t (crash): `does/not/exist` ends in a traceback."
        " A traceback does not tell an agent how to mend its call.",
        "      repeat: python3 scripts/t.py does/not/exist </dev/null",
    ]
    assert ("\n".join(lines) in done.stdout, "\n".join(lines) in started.stdout) == (True, True)
    assert "::error file=tools/contract.json,line=2,title=t (crash)::" in done.stdout
    assert "Traceback" in repo.run("sh", "-c", lines[1].split("repeat: ")[1]).stderr


def test_allow_passes_over_a_code(repo):
    repo.write(FAULTY["crash"]).doctor("--init", "scripts")
    repo.edit("tools/contract.json", '"name": "t"', '"name": "t", "allow": ["crash"]')
    assert repo.doctor("--lint").returncode == 0


def test_lint_fails_on_a_red_case_too(repo):
    done = repo.contract(cmd=["false"]).doctor("--lint")
    assert (done.returncode, done.stdout.startswith("FAIL t: expected exit 0")) == (1, True)


def test_add_prints_a_finding_and_the_list_does_not_offer_that_call(repo):
    done = repo.doctor("--add", "t", "--", "echo", "Error: no pie")
    assert (done.returncode, "t (error-exits-zero)" in done.stdout) == (0, True)
    repo.doctor("--update")
    for flags in ([], ["--no-run"]):
        said = repo.doctor("--list", *flags).stdout
        assert ("AVOID: 'Error: no pie'" in said, "works:" in said) == (True, False)


def test_add_refuses_a_help_case_that_prints_no_help(repo):
    done = repo.write({"t.sh": "echo made a key"}).doctor(
        "--add", "t", "--", "sh", "t.sh", "--help"
    )
    assert (done.returncode, "it prints no help" in done.stderr) == (1, True)


def test_add_expects_a_true_ok_to_stay_true(repo):
    repo.write({"answer": {"ok": True}}).doctor("--add", "t", "--", "cat", "answer")
    assert "wrong JSON at ok" in repo.write({"answer": {"ok": False}}).doctor().stdout


def test_sync_forgets_a_finding_that_was_mended(repo):
    repo.write({"answer": "Error: no"}).contract(cmd=["cat", "answer"]).doctor("--update")
    repo.write({"answer": "yes"}).doctor("--sync")
    assert "works:" in repo.doctor("--list", "--no-run").stdout
