"""The contract as a gate: in the receipt, the guard, the prompt and the verdict."""

import json
import shutil

import pytest
from helpers import DOCTOR, ids, shell_gate

from _tool_doctor.verifier.expectations import rewritten_in

pytestmark = pytest.mark.slow

TOOL = """
import argparse
parser = argparse.ArgumentParser()
parser.add_argument("--old")
parser.add_argument("word", nargs="?")
print(parser.parse_args().word)
"""
HELP = {"args": ["--help"]}
ECHO = {"args": ["a"], "stdout": "a\n"}
RED = {"args": ["b" * 5000], "stdout": "c\n"}  # its report has a line that is too long for a regex


def under_contract(work, *cases, files=None):
    work.commit(files).contract(HELP, script=TOOL).doctor("--update")
    return work.contract(HELP, *cases, script=TOOL).commit()


@pytest.mark.parametrize(
    ("copied", "command"), [(True, "python3 doctor.py"), (False, "tool-doctor")]
)
def test_it_is_a_gate_everywhere(work, copied, command):
    under_contract(work, files={**shell_gate(""), "doctor.py": "print('another doctor')"})
    if copied:
        shutil.copy(DOCTOR, work.path)
    receipt = work.tool("toolchain_receipt").stdout
    wanted = {"name": "contract", "command": command, "source": "tools/contract.json"}
    assert json.loads(receipt)["gates"][-1] == wanted
    work.write({"../receipt.json": receipt})
    codes = [
        work.tool("assert_command", "../receipt.json", f"{command} {flag}").returncode
        for flag in ("", "--locked", "--update", "--accept", "--list")
    ]
    assert codes == [0, 0, 1, 1, 1]
    assert f"2. contract: `{command}`" in work.verify("--prompt").stdout
    work.edit("tools/t.py", "--old", "--new")
    [gate] = work.report("regressed", "contract")["gates"]
    assert [each["reason"] for each in gate["new"]] == ["t: --old is no longer in --help"]


def test_an_old_failing_case_is_excused_and_hides_nothing(work):
    under_contract(work, ECHO, RED).edit("tools/t.py", "parser =", "parser  =")
    assert len(ids(work.report("clean"), "preexisting")) == 1
    work.edit("tools/t.py", "--old", "--new")
    assert ids(work.report("regressed"), "new") == ["t (lock)"]
    work.edit("tools/t.py", ".word)", ".word.replace('a', ''))")
    assert ids(work.report("regressed"), "new") == ["t (lock)", "t a"]


def test_the_claim_names_an_accepted_break_and_an_edited_contract(work):
    under_contract(work).contract(HELP, ECHO, script=TOOL.replace("--old", "--new"))
    work.doctor("--update")
    claim = work.report("clean")["claim"]
    assert "The contract was edited" in claim
    assert f"accepted into the lock since {work.git('rev-parse', 'HEAD')[:7]}: `t: --old" in claim


def test_a_saved_baseline_tells_what_an_uncommitted_lock_gave_up(work):
    work.commit().contract(HELP, script=TOOL).doctor("--update")
    work.verify("--save-baseline")
    work.edit("tools/t.py", "--old", "--new")
    work.doctor("--update")
    assert "--old is no longer" in work.report("clean")["claim"]
    shutil.rmtree(*work.path.glob(".git/tool-doctor/files-*"))  # as an earlier release saved it
    assert "could not be told" in work.report("clean")["claim"]


@pytest.mark.parametrize(
    ("old", "new", "rewritten"),
    [
        ({"stdout": "a"}, {"stdout": "b"}, ["t x: stdout"]),
        ({"stdout": ""}, {}, ["t x: stdout"]),
        ({"stdout": "a"}, {"stdout": "a", "env": {"A": "1"}, "stderr": ""}, []),
        ({"stdout": "a"}, {"args": ["y"]}, []),
        ({"json": {"a": [1]}}, {"json": {"a": [1], "b": 2}}, []),
        ({"json": {"a": [1]}}, {"json": {"a": [2]}}, ["t x: json"]),
        ({"json": [1, 2]}, {"json": [2, 1]}, ["t x: json"]),
        ({"json": [1]}, {"json": [1, 2]}, ["t x: json"]),
        ({"json": [{"a": 1}]}, {"json": [{"a": 1, "b": 2}]}, []),
        ({"exit": 0, "json_keys": ["a"]}, {"exit": 3, "json_keys": ["b", "a"]}, ["t x: exit"]),
        ({"stdout_contains": ["a", "b"]}, {"stdout_contains": ["b"]}, ["t x: stdout_contains"]),
        ({"files_after": {"a": "1"}}, {"files_after": {"b": "1"}}, ["t x: files_after"]),
    ],
)
def test_an_expectation_is_rewritten_unless_it_only_grew(old, new, rewritten):
    assert rewritten_between([old], [new]) == rewritten


def test_cases_with_the_same_arguments_are_told_apart_by_what_they_are_given():
    old = [{"stdin": "y", "stdout": "True"}, {"stdin": "n", "stdout": "False"}]
    new = [{"stdin": "y", "stdout": "False"}, {"stdin": "n", "stdout": "True"}]
    assert (rewritten_between(old, old[::-1]), rewritten_between(old, new)) == ([], ["t x: stdout"])


def rewritten_between(*context):
    tools = ({"name": "t", "cases": [{"args": ["x"], **keys} for keys in side]} for side in context)
    return rewritten_in(*(json.dumps({"tools": [t]}).encode() for t in tools), is_locked=False)


def test_the_claim_names_a_rewritten_expectation(work):
    under_contract(work, ECHO).edit("tools/t.py", ".word)", ".word * 2)")
    work.doctor("--accept")
    assert "Cases that now expect something else: `t a: stdout`" in work.report("clean")["claim"]


def test_the_claim_names_a_deleted_lock(work):
    (under_contract(work) / "tools/contract.lock.json").unlink()
    assert "The lock was deleted" in work.report("clean")["claim"]


def test_an_addition_to_the_lock_is_no_break(work):
    under_contract(work).edit("tools/t.py", "print(", "parser.add_argument('--more')\nprint(")
    work.doctor("--update")
    claim = work.report("clean")["claim"]
    assert "The lock was edited" in claim
    assert "accepted" not in claim


def test_a_failing_case_cannot_be_deleted_nor_the_contract_damaged(work):
    under_contract(work, RED).contract(HELP, script=TOOL)
    assert "no longer runs" in work.report("unverified")["claim"]
    work.commit().write({"tools/contract.json": "{"}).report("regressed")


def test_it_runs_whichever_project_changed(work):
    projects = {f"{p}/{name}": text for p in "ab" for name, text in shell_gate("").items()}
    under_contract(work, files={**projects, "a/setup.py": "", "b/setup.py": ""})
    gates = work.write({"a/more": ""}).report("clean")["gates"]
    assert [(gate["project"], gate["name"]) for gate in gates] == [("a", "test"), (".", "contract")]


def test_neither_the_doctors_block_nor_another_contract_json_makes_a_gate(repo):
    line = "- `./t.sh`: Run the tests.\n"
    block = f"<!-- tool-doctor: the start of it -->\n{line}<!-- tool-doctor: the end of it -->\n"
    repo.write({"t.sh": "", "tools/contract.json": {"abi": []}})
    for text, commands in [(line, ["./t.sh"]), (block, [])]:
        receipt = json.loads(repo.write({"AGENTS.md": text}).tool("toolchain_receipt").stdout)
        assert [gate["command"] for gate in receipt["gates"]] == commands


def test_an_old_failing_case_hides_no_lost_key(work):
    script = TOOL.replace(
        "parser.parse_args().word", 'parser.parse_args().word or \'{"a": 1, "b": 2}\''
    )
    keys = {"json_keys": ["a"]}
    work.commit().contract(HELP, keys, script=script).doctor("--update")
    work.contract(HELP, keys, RED, script=script).commit().edit("tools/t.py", ', "b": 2', "")
    assert ids(work.report("regressed"), "new") == ["t (lock)"]


def test_a_break_is_printed_once(work):
    under_contract(work).edit("tools/t.py", "--old", "--new")
    assert work.verify().stdout.count("--old is no longer in --help") == 1


def test_no_other_command_is_offered_for_a_lock_that_cannot_be_read(work):
    under_contract(work).commit({"tools/contract.lock.json": "{"})
    assert "To set the gates" not in work.report("unverified")["claim"]


def test_a_tool_that_is_named_after_its_file_is_no_python_test(work):
    tool = {"name": "tools/t.py", "script": f"{TOOL}def main(): ...\n"}
    work.commit().contract({}, HELP, **tool).doctor("--update")
    work.commit().contract(ECHO, HELP, **tool).edit("tools/t.py", "...", "pass")
    work.report("clean")
