"""--accept: failing cases are rewritten from what they did."""

import json

import doctor
import pytest
from helpers import PYTHON, contract_of, run_of

RED = "it stays red"


@pytest.mark.parametrize(
    ("key", "old", "printed", "new"),
    [
        ("json_keys", ["a", "b"], {"a": 1, "c": 2}, ["a", "c"]),
        ("json_keys", ["r[].id"], {"r": [{"key": 1, "x": 1}, {"key": 2}], "n": 1}, ["r[].key"]),
        ("json_keys", ["a.b"], {"c": {"b": 1}}, ["c"]),
        ("json_keys", ["a"], [{"a": 1}], ["[].a"]),
        ("json_keys", ["a"], {}, RED),
        ("json_keys", ["r[].id"], {"r": [], "n": 0}, RED),
        ("json", {"a": 1}, {"a": 2, "time": 5}, {"a": 2}),
        ("json", {"a": 1}, {"a": True}, {"a": True}),
        ("json", {"a": 1}, {"time": 5, "b": 1}, {"b": 1}),
        ("json", {"a": 1}, {"b": 2, "c": 3}, {"b": 2, "c": 3}),
        ("json", [{"a": 1}], [{"a": 1, "x": 0}, {"a": 2, "x": 0}], [{"a": 1}, {"a": 2}]),
        ("json", {"id": "{masked}", "a": 1}, {"id": "#7", "a": "at #8"}, {"id": "{masked}", "a": "at {masked}"}),
        ("json", {"a": 1}, None, None),
        ("json", {"a": 1}, {}, RED),
        ("json", {"a": {"b": 1}}, {"a": {}}, RED),
        ("json", {"a": 1}, {"a": {}}, RED),
        ("stdout", "old {masked}", "#12", '"{masked}"'),
        ("stdout_contains", ["old"], "new", RED),
    ],
)  # fmt: skip
def test_an_expectation_is_derived_but_never_emptied(key, old, printed, new):
    revisions = doctor.revise_case(run_of(json.dumps(printed), mask=[r"#\d+"], **{key: old}))
    assert (RED if isinstance(revisions, str) else revisions[0].new) == new


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_only_the_values_change_in_the_text(repo, encoding):
    before = """{ "$comment": "exit 0", "tools": [{"name": "t", "cmd": ["sh", "t.sh"], "cases": [\r
        {"exit":   1, "args": [], "json": { "a": 1.50,  "b": "old" }, "stderr": ""}]}] }"""
    script = """echo '{"a": 1.5, "b": "new"}'; echo hm >&2; exit 3"""
    done = repo.write({"tools/contract.json": before.encode(encoding), "t.sh": script}).doctor(
        "--accept"
    )
    after = before.replace("   1", "   3").replace("old", "new").replace('""', r'"hm\n"')
    assert (done.returncode, (repo / "tools/contract.json").read_bytes()) == (
        0,
        after.encode(encoding),
    )
    assert "accepted t: exit: 1 -> 3\n" in done.stdout
    assert "accepted t: stderr (-was +now)\n     +hm\n" in done.stdout
    assert repo.doctor("--locked").returncode == 0


@pytest.mark.parametrize(
    ("old", "script", "new"),
    [
        ({"a": "1\n", "b": False}, "echo 2 >a; touch b", {"a": "2\n", "b": True}),
        ({"a": "1\n"}, "echo 1 >renamed", {"renamed": "1\n"}),
        ({"a": True}, "true", {"a": False}),
        ({"a": "1\n"}, "true", RED),
        ({"a": ["1"]}, "echo 2 >a", RED),
    ],
)
def test_files_are_accepted(repo, old, script, new):
    done = repo.contract({"files_after": old}, cmd=["sh", "-c", script], cwd="{tmp}").doctor(
        "--accept"
    )
    expected = (1, old) if new is RED else (0, new)
    assert (done.returncode, contract_of(repo)[0]["cases"][0]["files_after"]) == expected


@pytest.mark.parametrize(
    "case",
    [
        {"args": [PYTHON, "-c", "1 / 0"]},
        {"args": ["sleep", "9"], "timeout": 0.1},
        {"args": [PYTHON, "gone.py"]},
        {"args": ["false"], "setup": [["false"]]},
    ],
)
def test_a_run_that_went_wrong_is_never_accepted(repo, case):
    before = contract_of(repo.contract({"stdout": "x", **case}, cmd=["env"]))
    done = repo.doctor("--accept")
    assert (done.returncode, contract_of(repo)) == (1, before)
    assert "never accepted" in done.stderr


def test_text_that_varies_stays_red_with_the_cure(repo):
    done = repo.contract({"stdout": ""}, cmd=["sh", "-c", "echo $$"]).doctor("--accept")
    assert (done.returncode, "`mask` what varies" in done.stderr) == (1, True)


@pytest.mark.parametrize(
    "script", ["set -u; echo $UNSET_NAME", ". ./gone.sh", "gone; exit 4", "exit 139"]
)
def test_a_fault_in_a_shell_script_is_not_accepted(repo, script):
    before = contract_of(repo.write({"t.sh": script}).contract(cmd=["sh", "t.sh"]))
    assert (repo.doctor("--accept").returncode, contract_of(repo)) == (1, before)


def test_a_new_exit_code_is_marked_as_a_break(repo):
    repo.write({"t.sh": "exit 2"}).contract({"exit": 2}, cmd=["sh", "t.sh"]).doctor("--update")
    done = repo.write({"t.sh": "exit 3"}).doctor("--accept")
    assert "! breaks callers of t: it exited 2, now 3" in done.stdout


def test_each_accepted_file_shows_its_diff(repo):
    repo.contract({"files_after": {"a": "1\n"}}, cmd=["sh", "-c", "echo 2 >a"], cwd="{tmp}")
    assert "accepted t: {tmp}/a (-was +now)\n     -1\n     +2\n" in repo.doctor("--accept").stdout


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("json_keys", ["a"]),
        ("stdout_contains", ["up"]),
        ("files_after", {"a": "1\n"}),
        ("files_after", {"a": True, "b": ["hello"]}),
    ],
)
def test_a_case_that_is_refused_is_not_half_rewritten(repo, key, value):
    repo.contract({key: value}, cmd=["sh", "-c", "echo {}; exit 1"], cwd="{tmp}")
    before, done = contract_of(repo), repo.doctor("--accept")
    assert (done.returncode, contract_of(repo)) == (1, before)
    assert f"its {key} cannot be derived" in done.stderr


def test_a_value_that_was_edited_meanwhile_is_left(repo):
    script = "sed -i.bak s/old/mine/ tools/contract.json; echo new"
    repo.write({"t.sh": script}).contract({"stdout": "old"}, cmd=["sh", "t.sh"]).doctor("--accept")
    assert contract_of(repo)[0]["cases"][0]["stdout"] == "mine"
