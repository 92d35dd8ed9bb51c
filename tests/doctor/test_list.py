"""--list and --coverage."""

import json

import pytest
from helpers import need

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
        "skipped": 0,
        "skipped_tools": [],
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
