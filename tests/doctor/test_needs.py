"""What real tools need: a set-up, an open stdin, requirements, and a place of their own."""

import json
from xml.etree import ElementTree

import pytest
from helpers import DOCTOR, PYTHON, need


def test_the_tools_setup_runs_first_with_the_cases_env_and_folder(repo):
    case = {"setup": [["sh", "-c", "echo case $WHO >>log"]], "copy": ["b"], "env": {"WHO": "me"}}
    case |= {"args": ["log", "../a", "../b"], "stdout": "tool me\ncase me\nab"}
    repo.write({"prepare.sh": "echo tool $WHO >log", "a": "a", "b": "b"})
    repo.contract(case, cmd=["cat"], cwd="{tmp}/work", copy=["a"], setup=[["sh", "prepare.sh"]])
    assert repo.doctor().returncode == 0
    assert "prepare.sh" not in repo.doctor("--list").stdout
    repo.edit("tools/contract.json", "nab", "nxy")
    line = repo.doctor().stdout.split("repeat: ")[1].splitlines()[0]
    assert repo.run("sh", "-c", line, env={"TMPDIR": str(repo.path)}).stdout == case["stdout"]


@pytest.mark.parametrize(
    ("step", "said"),
    [
        (["sh", "-c", "echo why >&2; exit 4"], "exit 4': exit 4\n     | why\n"),
        (["no-such-program"], "no-such-program: command not found"),
        (["sleep", "9"], "sleep 9: timed out"),
    ],
)
def test_a_failed_setup_fails_its_case_and_says_which(repo, step, said):
    case = {"args": ["ran"], "setup": [["true"], step], "timeout": 1}
    done = repo.contract(case, cmd=["touch"]).doctor()
    assert (done.returncode, (repo / "ran").exists()) == (1, False)
    assert done.stdout.startswith("FAIL t ran: setup failed: ")
    assert said in done.stdout


def test_a_tool_that_waits_for_an_open_stdin_times_out(repo):
    cases = [{}, {"stdin": None, "timeout": 0.3}, {"stdin": None, "args": ["/dev/null"]}]
    report = json.loads(repo.contract(*cases, cmd=["cat"]).doctor("--json").stdout)
    assert [case["ok"] for case in report["cases"]] == [True, False, True]


def test_files_are_held_to_their_text(repo):
    wants = ["in {tmp}\n", ["in ", "{tmp}"], "other\n", ["in", "out"]]
    cases = [{"files_after": {"f": want}} for want in wants] + [{"files_after": {"pipe": ""}}]
    repo.contract(*cases, cmd=["sh", "-c", "echo in $PWD >f; mkfifo pipe"], cwd="{tmp}")
    report = json.loads(repo.doctor("--json").stdout)
    assert [case["problems"] for case in report["cases"]] == [
        [],
        [],
        ["{tmp}/f differs (-expected +got)\n-other\n+in {tmp}"],
        ['{tmp}/f lacks "out"\ngot: "in {tmp}\\n"'],
        ["expected {tmp}/pipe to be a file, but it is not"],
    ]


def test_the_cases_folder_reads_as_tmp_in_json(repo):
    case = {"args": ["{tmp}/a"], "json": {"{tmp}/a": ["{tmp}/a"]}}
    repo.contract(case, script="print(json.dumps({sys.argv[1]: sys.argv[1:]}))")
    (repo / "caf\u00e9").mkdir()
    assert repo.doctor(env={"TMPDIR": str(repo / "caf\u00e9")}).returncode == 0


@pytest.fixture
def needy(repo):
    case = {"args": [], "exit": 0}
    tools = [
        {"name": "a", "cmd": ["true"], "cases": [case]},
        {"name": "b", "cmd": ["echo", "{}"], "cases": [case], "requires": [["test", "-e", "key"]]},
    ]
    repo.write({"tools/contract.json": {"tools": tools}, "key": ""}).doctor("--update")
    (repo / "key").unlink()
    return repo


def test_a_tool_that_lacks_what_it_requires_is_skipped_in_every_report(needy):
    done = needy.doctor("--locked", "--junit", "j.xml")
    assert done.returncode == 0
    assert (
        "skip b: requires test -e key: exit 1\n\ndoctor: 1 passed, 0 failed, 1 skipped"
        in done.stdout
    )
    assert ElementTree.parse(needy / "j.xml").find(".//testcase[@name='b']/skipped") is not None
    assert json.loads(needy.doctor("--json").stdout)["skipped"] == 1
    listed = needy.doctor("--list").stdout
    assert ("echo" in listed, "1 skipped" in listed) == (False, True)


def test_a_skipped_tool_keeps_its_lock_entry(needy):
    before = (needy / "tools/contract.lock.json").read_text()
    assert needy.doctor("--update").returncode == 0
    assert (needy / "tools/contract.lock.json").read_text() == before


@pytest.mark.parametrize("argv", [["--no-skip"], ["b"], ["b", "--list"]])
def test_a_skip_fails_under_no_skip_or_where_nothing_passed(needy, argv):
    assert needy.doctor(*argv).returncode == 1


def test_as_a_git_hook_it_keeps_cases_away_from_the_commit(repo):
    need("git")
    repo.contract(cmd=["sh", "-c", "git init -q && touch new && git add -A"], cwd="{tmp}")
    repo.run("sh", "-c", "git init && git add -A && git commit -m one")
    repo.write({".git/hooks/pre-commit": f"#!/bin/sh\nexec {PYTHON} {DOCTOR}", "tools/t.py": "2"})
    assert repo.run("git", "commit", "-am", "two").returncode == 0
    assert repo.run("git", "diff", "--name-only", "HEAD~").stdout == "tools/t.py\n"


def test_the_folders_of_a_case_leave_room_for_a_socket(repo):
    (repo / "t").mkdir()
    script = f"assert len(os.environ['TMPDIR']) <= {len(str(repo / 't')) + 15}"
    assert repo.contract(script=script).doctor(env={"TMPDIR": str(repo / "t")}).returncode == 0


def test_k_runs_the_matching_cases_and_finds_no_lock_behind(repo):
    repo.contract({"args": ['{"a": 1}']}, {"args": ["two"]}, cmd=["echo"]).doctor("--update")
    repo.contract({"args": ['{"a": 1}']}, {"args": ["three"]}, cmd=["echo"])
    done = repo.doctor("-k", "t thr", "--locked")
    assert (done.stdout, done.stderr) == ("ok   t three\n\ndoctor: 1 passed, 0 failed\n", "")
    assert repo.doctor("-k", "nothing").returncode == 2
    assert repo.doctor("-k", "thr", "--update").returncode == 0
    assert repo.doctor("--locked").returncode == 0
