"""The lock: what it records of each case, and how it is kept."""

import json
import shutil

import pytest
from helpers import ROOT

LOCK = "tools/contract.lock.json"


def problems_after(repo, before, after):
    """All that the doctor objects to when the shell script `before` becomes `after`."""
    repo.contract(cmd=["sh", "tool"]).write({"tool": before})
    assert repo.doctor("--update").returncode == 0
    assert repo.doctor("--locked").returncode == 0
    done = repo.write({"tool": after}).doctor("--json")
    problems = [found for case in json.loads(done.stdout)["cases"] for found in case["problems"]]
    assert done.returncode == bool(problems)
    return [found for found in problems if found != "if this is meant, --update accepts it"]


@pytest.mark.parametrize(
    ("after", "problems"),
    [
        ("""echo '{"n": 2, "more": 1}'""", []),
        ("""echo '{"n": "2"}'""", ["n was a number, now a string (in: no arguments)"]),
        ("""echo '{"n": 1}' >&2""", ["its answer moved to stderr (in: no arguments)"]),
        ("exit 1", ["expected exit 0, got 1"]),
    ],
)
def test_a_case_is_held_to_the_answer_that_it_gave(repo, after, problems):
    assert problems_after(repo, """echo '{"n": 1}'""", after) == problems


def test_update_catches_up_when_a_record_turns_out_to_be_a_map(repo):
    assert problems_after(repo, """echo '{"README": 1}'""", """echo '{"a.py": 1}'""")
    assert (repo.doctor("--update").returncode, repo.doctor("--locked").returncode) == (0, 0)


def test_an_array_that_is_empty_for_a_while_keeps_its_shape(repo):
    assert problems_after(repo, """echo '[{"id": 1}]'""", "echo []") == []
    assert repo.doctor("--locked").returncode == 0
    repo.doctor("--update")
    assert "[].id is gone" in repo.write({"tool": "echo [{}]"}).doctor().stdout


def test_deleting_a_flag_from_count_lines_is_red_until_it_is_accepted(repo):
    shutil.copytree(ROOT / "tools", repo / "tools")
    repo.edit(
        "tools/count_lines.py",
        "    options = ",
        '    parser.add_argument("--deep")\n    options = ',
    )
    assert "+ count_lines > help > flags > --deep" in repo.doctor("--update", "count_lines").stdout
    repo.edit("tools/count_lines.py", '    parser.add_argument("--deep")\n', "")

    done = repo.doctor("count_lines", "--junit", "j.xml", env={"GITHUB_ACTIONS": "true"})
    problem = "--deep is no longer in --help"
    assert done.returncode == 1
    assert f"FAIL count_lines (lock): {problem}\n     if this is meant, --update" in done.stdout
    assert f"title=count_lines (lock)::{problem}" in done.stdout
    assert problem in (repo / "j.xml").read_text()
    assert problem in repo.doctor("count_lines", "--list").stdout
    assert repo.doctor("--update", "count_lines").returncode == 0
    assert (repo / LOCK).read_text() == (ROOT / LOCK).read_text()


def two_tools(repo, a="{}", b="{}", a_exit=0):
    tools = [
        {"name": name, "cmd": ["sh", name], "cases": [{"args": [], "exit": 0}]} for name in "ab"
    ]
    scripts = {"a": f"echo '{a}'; exit {a_exit}", "b": f"echo '{b}'"}
    return repo.write({"tools/contract.json": {"tools": tools}, **scripts})


def test_an_addition_is_a_note_and_under_locked_a_failure(repo):
    two_tools(repo).doctor("--update")
    done = two_tools(repo, a='{"new": 1}').doctor()
    assert done.returncode == 0
    assert (
        "the lock is behind: + a > cases > (no arguments) > json.new; run --update" in done.stderr
    )
    assert repo.doctor("--locked").returncode == 1


def test_locked_fails_where_there_is_no_lock(repo):
    assert two_tools(repo).doctor("--locked").returncode == 1


@pytest.mark.parametrize(("argv", "a_exit", "code"), [(["b"], 0, 0), ([], 1, 1)])
def test_update_keeps_the_entries_of_tools_that_failed_or_did_not_run(repo, argv, a_exit, code):
    two_tools(repo, a='{"old": 1}').doctor("--update")
    before = json.loads((repo / LOCK).read_text())["tools"]
    assert (
        two_tools(repo, b='{"new": 1}', a_exit=a_exit).doctor("--update", *argv).returncode == code
    )
    after = json.loads((repo / LOCK).read_text())["tools"]
    assert (after["a"] == before["a"], after["b"] == before["b"]) == (True, False)


def test_a_tool_that_leaves_the_contract_fails_until_update(repo):
    two_tools(repo).doctor("--update")
    done = repo.contract(cmd=["sh", "a"], name="a").doctor()
    assert "FAIL b (lock): it has left the contract" in done.stdout
    assert repo.doctor("a").returncode == 0
    assert "  - b\n" in repo.doctor("--update").stdout
    assert repo.doctor("--locked").returncode == 0


def test_a_case_is_known_by_what_it_runs_and_env_values_stay_out_of_the_lock(repo):
    cases = [{"stdin": '{"a": 1}'}, {"stdin": "[1]"}, {"stdin": "[1]", "env": {"K": "s3cret"}}]
    cases += [{"args": ["f"], "cwd": "{tmp}", "copy": [name]} for name in ("x/f", "y/f")]
    repo.write({"x/f": "[1]", "y/f": "{}"}).contract(*cases, cmd=["cat"]).doctor("--update")
    assert repo.contract(*cases[::-1], cmd=["cat"]).doctor("--locked").returncode == 0
    assert "s3cret" not in (repo / LOCK).read_text()
    repo.contract(*cases[1:], cmd=["cat"])
    assert (repo.doctor().returncode, repo.doctor("--locked").returncode) == (0, 1)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "the file is empty"),
        ("<<<<<<< HEAD", "merge conflict"),
        ("{}", "version: missing"),
        ('{"version": 2, "other": 1}', "version 2 needs a newer doctor"),
        ('{"version": 1, "tools": {"a": {"help": {"flags": []}, "cases": {}}}}', "a.help.flags"),
        ('{"version": 1, "tools": {"a": {"help": {}, "cases": {"": {"json": {}}}}}}', "json.type"),
    ],
)
@pytest.mark.parametrize("flags", [[], ["--update"]])
def test_a_damaged_lock_is_exit_2_and_is_left_alone(repo, text, cause, flags):
    done = two_tools(repo).write({LOCK: text}).doctor(*flags)
    assert (done.returncode, (repo / LOCK).read_text()) == (2, text)
    assert cause in done.stderr


def test_a_lock_survives_being_saved_on_windows(repo):
    two_tools(repo).doctor("--update")
    repo.write({LOCK: (repo / LOCK).read_text().replace("\n", "\r\n").encode("utf-16")})
    assert repo.doctor("--locked").returncode == 0
