"""What an agent is told (--list, and the block in its docs), and --coverage."""

import json

import pytest
from helpers import DOCTOR, need

FLAGS = """
    import argparse, json, os, sys
    p = argparse.ArgumentParser(description="Read feature flags.", epilog="Owners: web, api")
    p.add_argument("-q", "--quiet", action="store_true")
    p.add_argument("--debug", help=argparse.SUPPRESS)
    sub = p.add_subparsers(dest="c", required=True)
    ls = sub.add_parser("list", aliases=["ls"], help="list them")
    ls.add_argument("-o", "--owner", help="whose"); ls.add_argument("--sort", choices=["key", "age"])
    sub.add_parser("get").add_argument("key", help="its name")
    sub.add_parser("sync")
    if p.parse_args().c == "get": sys.exit(3)
    print(json.dumps({"flags": [{"key": "a", "note": "x"}, {"key": "b"}], "next": None}))
"""
CASES = [
    {"args": ["--help"]},
    {"args": ["--bogus"], "exit": 2},
    {"args": ["get", "nope"], "exit": 3, "description": "no such flag"},
    {"args": ["ls", "-oqa"], "json_keys": ["flags"], "env": {"TOKEN": "s3cret"}},
    {"args": ["list"]},
]
LISTED = """\
t: Read feature flags.
  run: python3 tools/t.py
  takes: [-q|--quiet] <COMMAND>
    | Owners: web, api
  list|ls [FLAGS]  # list them
    -o|--owner OWNER  whose
    --sort age|key
  get <key>
    key  its name
  sync
  works: ls -oqa (with $TOKEN) -> JSON {flags: [{key: string, note?: string}], next: null}
  works: list
  exit 3: get nope # no such flag
  fails with exit 2
"""


@pytest.fixture
def flags(repo):
    return repo.contract(*CASES, script=FLAGS, cmd=["python3", "tools/t.py"])


def test_list_shows_the_surface_with_its_help_and_the_calls_that_teach(flags):
    assert flags.doctor("--list").stdout == LISTED


def test_list_says_what_is_required_what_is_exclusive_and_what_a_call_is_given(repo):
    script = """
        import argparse
        p = argparse.ArgumentParser()
        p.add_argument("--at", nargs=2, required=True); p.add_argument("--tag", nargs="+")
        for names, required in ((["--all", "--one"], True), (["--fast", "--safe"], False)):
            group = p.add_mutually_exclusive_group(required=required)
            for name in names: group.add_argument(name, action="store_true")
        p.parse_args()
    """
    call = {"args": ["--all", "--at", "1", "2"], "stdin": "hi"}
    repo.contract({"args": ["--help"]}, call, script=script, requires=[["true"]]).doctor("--update")
    assert repo.doctor("--list", "--no-run").stdout.splitlines()[2:6] == [
        "  requires: true",
        "  takes: (--all | --one) --at AT AT [--fast] [--safe] [--tag TAG...]",
        "    at most one of: --fast, --safe",
        '  works: --all --at 1 2 (with stdin "hi")',
    ]


def test_no_run_answers_from_the_lock_and_says_so(flags):
    flags.doctor("--update")
    (flags / "tools/t.py").unlink()
    *lines, _, last = flags.doctor("--list", "--no-run").stdout.splitlines()
    assert sorted(lines) == sorted(LISTED.splitlines())
    assert last == "Nothing was checked: this is what the contract and the lock say."
    assert flags.doctor("--no-run").returncode == 2


def test_list_names_a_broken_tool_and_does_not_offer_it(repo):
    case = {"json": {"token": "x"}, "env": {"TOKEN": "s3cret"}}
    repo.contract(case, script="print(json.dumps({'token': os.environ['TOKEN']}))")
    done, problem = repo.doctor("--list"), "t: wrong JSON at token"
    assert (done.returncode, done.stdout) == (1, f"BROKEN, do not use: {problem}\n")
    report = json.loads(repo.doctor("--list", "--json").stdout)
    assert (report["tools"], report["broken"]) == ([], [{"name": "t", "problem": problem}])


@pytest.mark.parametrize("mode", [["--list"], ["--list", "--json"]])
def test_a_secret_from_env_is_hidden_and_an_ordinary_word_is_not(repo, mode):
    script = FLAGS.replace('"age"', 'os.environ["K"]')
    repo.contract({"args": ["--help"]}, script=script, env={"K": "s3cret", "MODE": "feature"})
    said = repo.doctor(*mode).stdout
    assert ("key|$K" in said, "s3cret" in said, "feature flags" in said) == (True, False, True)


@pytest.mark.parametrize(
    ("cmd", "line"),
    [
        (["python3", "-m", "bin.a"], "cd kit && python3 -m bin.a"),
        (["python3", "kit/bin/a.py"], "cd kit && python3 bin/a.py"),
        (["python3", "-m", "kit.bin.a"], "cd kit && PYTHONPATH=.. python3 -m kit.bin.a"),
    ],
)
def test_the_line_to_run_works_from_the_root(repo, cmd, line):
    repo.contract(cmd=cmd, cwd="kit").write({"kit/bin/a.py": "print('ran')"})
    assert f"  run: {line}\n" in repo.doctor("--list").stdout
    assert repo.run("sh", "-c", line).stdout == "ran\n"


def test_a_tool_that_only_fails_shows_its_usage_and_is_not_offered_as_working(repo):
    repo.contract({"args": ["{tmp}"], "exit": 2, "description": "too few"}, cmd=["sh", "tool"])
    said = repo.write({"tool": "echo usage: t FROM TO >&2; exit 2"}).doctor("--list").stdout
    assert "  NOT KNOWN TO WORK: no case of it succeeds\n  takes: FROM TO\n" in said
    assert said.count("{tmp} stands for") == 1


def many_tools(repo, number):
    page = "Usage: t [options]\n\nOptions:\n" + "".join(
        f"  --flag{n}  Does thing {n}\n" for n in range(20)
    )
    case = {"args": ["--help"], "exit": 0}
    tools = [
        {
            "name": f"tool{n}",
            "cmd": ["sh", "t"],
            "description": "Does a job well. " * 6,
            "cases": [case],
        }
        for n in range(number)
    ]
    return repo.write(
        {
            "tools/contract.json": {"tools": tools, "list_in": ["AGENTS.md"]},
            "t": "cat page",
            "page": page,
        }
    )


@pytest.mark.parametrize(("number", "runs", "helps"), [(3, 3, 3), (30, 30, 2), (200, 0, 0)])
def test_the_list_gives_as_much_as_fits(repo, number, runs, helps):
    said = many_tools(repo, number).doctor("--list", "-j2").stdout
    assert len(said) <= 12_000
    assert all(f"tool{n}: Does a job" in said for n in range(number))
    assert (said.count("run: sh t") >= runs, said.count("Does thing 19") >= helps) == (True, True)
    assert ("--list TOOL` shows all" in said) == (number > 3)


def test_a_large_tool_is_abridged_unless_it_is_named(repo):
    need("pytest")
    repo.contract({"args": ["--help"]}, cmd=["pytest"])
    short, whole = repo.doctor("--list").stdout, repo.doctor("--list", "t").stdout
    assert len(short) <= 12_000 < len(whole)
    assert ("-x|--exitfirst" in short, "    -x|--exitfirst  Exit" in whole) == (True, True)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "latin-1"])
def test_the_block_follows_the_tools_and_the_rest_of_its_file_stays(flags, encoding):
    flags.edit("tools/contract.json", '{"tools"', '{"list_in": ["AGENTS.md"], "tools"')
    flags.write({"AGENTS.md": "# Caf\u00e9\r\n".encode(encoding), "doctor.py": DOCTOR.read_bytes()})
    flags.doctor("--update")
    flags.write(
        {
            "AGENTS.md": ((flags / "AGENTS.md").read_bytes().decode(encoding) + "more\nend").encode(
                encoding
            )
        }
    )
    assert flags.doctor("--locked").returncode == 0
    flags.edit("tools/t.py", "Read feature", "Read <b>feature")
    assert "the lock is behind: the list of tools in AGENTS.md" in flags.doctor("--locked").stdout
    flags.doctor("--update")
    lines = (flags / "AGENTS.md").read_bytes().decode(encoding).split("\r\n")
    assert [line for line in lines if not line.startswith("<!--")] == [
        "# Caf\u00e9",
        "",
        "This repository's tools. Before you call one, check `python3 doctor.py --list --no-run`.",
        "",
        r"- `python3 tools/t.py`: Read \<b\>feature flags.",
        "more\nend",
    ]


def test_the_block_stays_short_and_damaged_markers_are_exit_2(repo):
    many_tools(repo, 250).doctor("--update", "tool0")
    text = (repo / "AGENTS.md").read_text()
    assert (len(text) < 2000, " more\n" in text) == (True, True)
    done = repo.write({"AGENTS.md": text + text}).doctor("--update")
    assert (done.returncode, (repo / "AGENTS.md").read_text()) == (2, text + text)
    assert "AGENTS.md:1: the markers of the block are damaged" in done.stderr


def test_init_sets_list_in_where_there_is_an_agents_md(repo):
    done = repo.write({"AGENTS.md": "", "bin/flags.py": FLAGS}).doctor("--init", "bin")
    assert ("list_in now names" in done.stderr, repo.doctor("--locked").returncode) == (True, 0)
    assert "- `python3 bin/flags.py`: Read feature flags.\n" in (repo / "AGENTS.md").read_text()


def test_coverage_names_what_no_case_exercises(flags):
    assert flags.doctor("--coverage").stdout.splitlines() == [
        "t",
        "  subcommands with no case: sync",
        "  flags with no case: --debug, --quiet, list --sort",
    ]


def test_coverage_says_when_nothing_is_left(repo):
    cases = [{"args": ["--help"]}, {"args": ["a"], "stdout": ""}, {"exit": 2}]
    script = "import argparse; p = argparse.ArgumentParser(); p.add_argument('a'); p.parse_args()"
    said = repo.contract(*cases, script=script).doctor("--coverage").stdout
    assert "its cases use all that is locked" in said


def test_coverage_names_a_guessed_map_and_a_tool_with_no_failing_case_or_output_check(repo):
    repo.contract(cmd=["echo", '{"sizes": {"a.py": 1}}'])
    [tool] = json.loads(repo.doctor("--coverage", "--json").stdout)["tools"]
    assert (tool["no_failing_case"], tool["no_output_check"], tool["guessed_maps"]) == (
        True,
        True,
        ["sizes"],
    )


def test_the_run_line_has_the_search_path_that_the_tool_needs(repo):
    repo.write({"scripts/lib/release.py": ""})
    env = {"PYTHONPATH": "scripts/lib", "GIT_AUTHOR_NAME": "release"}
    said = repo.contract(cmd=["python3", "-m", "release"], env=env).doctor("--list").stdout
    assert "run: PYTHONPATH=scripts/lib python3 -m release\n" in said


@pytest.mark.parametrize("line_end", ["\r", "  \n\n"])
def test_a_block_that_was_only_spaced_anew_is_not_stale(flags, line_end):
    flags.edit("tools/contract.json", '{"tools"', '{"list_in": ["AGENTS.md"], "tools"')
    flags.doctor("--update")
    flags.edit("AGENTS.md", "\n", line_end)
    assert flags.doctor("--locked").returncode == 0
