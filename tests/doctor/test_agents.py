"""--list, --coverage and --add."""

import json

import pytest
from helpers import PYTHON, need

FLAGS = """
    import argparse, json, os, sys
    p = argparse.ArgumentParser(prog="flags", description="Read feature flags.")
    p.add_argument("-q", "--quiet", action="store_true")
    sub = p.add_subparsers(dest="c", required=True)
    ls = sub.add_parser("list", aliases=["ls"], help="list them")
    ls.add_argument("-o", "--owner"); ls.add_argument("--sort", choices=["key", "age"])
    sub.add_parser("get").add_argument("key")
    sub.add_parser("sync")
    if p.parse_args().c == "get": sys.exit(3)
    print(json.dumps({"flags": [{"key": "a", "note": "x"}, {"key": "b"}], "next": None}))
"""
CASES = [
    {"args": ["--help"]},
    {"args": ["get", "nope"], "exit": 3, "description": "no such flag"},
    {"args": ["ls", "-oqa"], "json_keys": ["flags"], "env": {"TOKEN": "s3cret"}},
]


@pytest.fixture
def flags(repo):
    return repo.contract(*CASES, script=FLAGS, cmd=["python3", "tools/t.py"])


def test_list_shows_the_surface_and_the_checked_calls(flags):
    assert flags.doctor("--list").stdout.splitlines() == [
        "t",
        "  Read feature flags.",
        "  run: python3 tools/t.py",
        "  usage: flags [-h] [-q] {list,ls,get,sync} ...",
        "  takes: [-q|--quiet]",
        "  list|ls: [-o|--owner OWNER] [--sort age|key]",
        "  get: <key>",
        "  subcommands: sync",
        "  --help -> exit 0",
        "  get nope -> exit 3 # no such flag",
        "  ls -oqa (with $TOKEN) -> exit 0 JSON {flags: [{key: string, note?: string}], next: null}",
    ]


def test_list_names_a_broken_tool_and_does_not_offer_it(repo):
    case = {"json": {"token": "x"}, "env": {"TOKEN": "s3cret"}}
    done = repo.contract(case, script="print(json.dumps({'token': os.environ['TOKEN']}))").doctor(
        "--list"
    )
    problem = "t: wrong JSON at token"
    assert (done.returncode, done.stdout) == (1, f"BROKEN, do not use: {problem}\n")
    assert json.loads(repo.doctor("--list", "--json").stdout) == {
        "checked": True,
        "tools": [],
        "broken": [{"name": "t", "problem": problem}],
    }


def test_list_hides_a_value_from_env_that_the_help_repeats(flags):
    flags.contract(
        {"args": ["--help"]}, script=FLAGS.replace('"age"', 'os.environ["K"]'), env={"K": "s3cret"}
    )
    assert "[--sort key|$K]" in flags.doctor("--list").stdout


def test_no_run_answers_from_the_lock_and_says_so(flags):
    flags.doctor("--update")
    (flags / "tools/t.py").unlink()
    done = flags.doctor("--list", "--no-run")
    assert done.returncode == 0
    assert "  list|ls: [--sort age|key] [-o|--owner VALUE]\n" in done.stdout
    assert "JSON {flags: [{key: string, note?: string}], next: null}" in done.stdout
    assert done.stdout.endswith(
        "Nothing was checked: this is what the contract and the lock say.\n"
    )
    assert flags.doctor("--no-run").returncode == 2


def test_a_large_tool_is_abridged_unless_it_is_named(repo):
    need("ruff")
    repo.contract({"args": ["--help"]}, cmd=["ruff"])
    short, whole = repo.doctor("--list").stdout, repo.doctor("--list", "t").stdout
    assert "subcommands: check, " in short
    assert len(short) < len(repo.run("ruff", "--help").stdout) / 5
    assert "[--fix]" in whole


def test_coverage_names_what_no_case_exercises(flags):
    assert flags.doctor("--coverage").stdout.splitlines() == [
        "t",
        "  subcommands with no case: sync",
        "  flags with no case: --quiet, list --sort",
    ]


def test_coverage_names_a_tool_with_no_failing_case_or_output_check(repo):
    [tool] = json.loads(repo.contract().doctor("--coverage", "--json").stdout)["tools"]
    assert (tool["no_failing_case"], tool["no_output_check"]) == (True, True)


def contract_of(repo):
    return json.loads((repo / "tools/contract.json").read_text())["tools"]


def test_add_takes_a_script_to_a_green_locked_contract(repo):
    repo.write({"flags.py": FLAGS})
    for args in (["--help"], ["get", "x"], ["list"]):
        assert repo.doctor("--add", "flags", "--", "python3", "flags.py", *args).returncode == 0
    cases = [
        {"args": ["--help"], "exit": 0},
        {"args": ["get", "x"], "exit": 3},
        {"args": ["list"], "exit": 0, "json_keys": ["flags", "next"]},
    ]
    assert contract_of(repo) == [{"name": "flags", "cmd": ["python3", "flags.py"], "cases": cases}]
    assert (repo.doctor("--update").returncode, repo.doctor("--locked").returncode) == (0, 0)


@pytest.mark.parametrize(
    ("cmd", "args"),
    [
        (["cat"], ["a.py"]),
        ([PYTHON], ["--version"]),
        ([PYTHON, "-u", "a.py"], ["a.py"]),
        ([PYTHON, "-m", "json.tool"], ["--", "a.py"]),
        (["env", "A=1", "sh", "a.py"], ["x"]),
        (["go"], ["version"]),
        (["npm"], ["root"]),
    ],
)
def test_a_new_cmd_runs_through_its_script_or_is_the_first_word(repo, cmd, args):
    need(cmd[0])
    repo.write({"a.py": ""}).doctor("--add", "t", "--", *cmd, *args)
    assert [(tool["cmd"], tool["cases"][0]["args"]) for tool in contract_of(repo)] == [(cmd, args)]


@pytest.mark.parametrize(
    ("output", "facts"),
    [
        ('{"a": 1, "b": 2}\n{"a": 3}', {"jsonl": True, "json_keys": ["a"]}),
        ('[{"a": 1, "b": 2}, {"a": 3}]', {"json_keys": ["[].a"]}),
        ('{"a.py": 1}', {}),
        ("[info] done", {}),
    ],
)
def test_add_records_only_keys_that_are_an_interface(repo, output, facts):
    repo.doctor("--add", "t", "--", "echo", output)
    assert contract_of(repo)[0]["cases"] == [{"args": [output], "exit": 0, **facts}]


def test_add_changes_nothing_else_and_runs_nothing_else(repo):
    case = b'{"exit": 0,  "args": ["ran"]}'
    before = (
        b'{ "$comment": "mine", "tools": [{"cases": [\r\n\t%s\r\n], "name": "t", "cmd": ["touch"]}] }'
        % case
    )
    repo.write({"tools/contract.json": before}).doctor("--add", "t", "--", "touch", "new")
    added = b',\r\n\t{"args": ["new"], "exit": 0}'
    assert (repo / "tools/contract.json").read_bytes() == before.replace(case, case + added)
    assert not (repo / "ran").exists()


@pytest.mark.parametrize(
    ("argv", "code", "cause"),
    [
        (["n", "--", PYTHON, "gone.py"], 1, "command not found"),
        (["n", "--", PYTHON, "-c", "1 / 0"], 1, "crashed"),
        (["n", "--timeout", "0.1", "--", "sleep", "9"], 1, "timed out"),
        (["t", "--", "false"], 2, "must start with the cmd of t: true"),
        (["t", "--", "true"], 2, "already has"),
        (["t"], 2, "--add NAME -- COMMAND"),
    ],
)
def test_add_refuses(repo, argv, code, cause):
    before = contract_of(repo.contract(cmd=["true"]))
    done = repo.doctor("--add", *argv)
    assert (done.returncode, contract_of(repo)) == (code, before)
    assert cause in done.stderr
