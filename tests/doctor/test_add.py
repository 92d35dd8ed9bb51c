"""--add: one command becomes a case."""

import subprocess

import pytest
from helpers import DOCTOR, ENV, PYTHON, contract_of, need

SCRIPT = """
    import argparse, json, sys
    p = argparse.ArgumentParser()
    p.add_argument("words", nargs="*")
    if p.parse_args().words[0] == "get": sys.exit(3)
    print(json.dumps({"flags": [{"key": "a"}], "next": None}))
"""


def test_add_takes_a_script_to_a_green_locked_contract(repo):
    repo.write({"flags.py": SCRIPT})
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
        (["t", "--set", "exit=3", "--", "true", "x"], 1, "expected exit 3, got 0"),
        (["t", "--set", 'stdout="a"', "--", "true", "x"], 1, "stdout differs"),
        (["t", "--set", "cwd={tmp}", "--", "true"], 2, """given as 'cwd="{tmp}"'"""),
        (["t", "--set", "stdn=null", "--", "true"], 2, 'did you mean "stdin"?'),
        (["t", "--record", "files", "--", "true", "x"], 1, "it wrote nothing in {tmp}"),
        (["n", "--record", "stdout", "--", "printf", "\\377"], 1, "it is not UTF-8"),
        (["t", "--record", "stdout", "--set", 'stdout=""', "--", "true"], 2, "does not go with"),
        (["n", "--", "./tools"], 1, "it is a directory"),
        (["n", "--", "echo hi"], 1, "`cmd` needs a string for each word"),
    ],
)
def test_add_refuses(repo, argv, code, cause):
    before = contract_of(repo.contract(cmd=["true"]))
    done = repo.doctor("--add", *argv)
    assert (done.returncode, contract_of(repo)) == (code, before)
    assert cause in done.stderr


def test_add_keeps_a_contract_big_endian(repo):
    path = repo.contract(cmd=["true"]) / "tools/contract.json"
    path.write_bytes(("\ufeff" + path.read_text()).encode("utf-16-be"))
    repo.doctor("--add", "t", "--", "true", "more")
    assert '"more"'.encode("utf-16-be") in path.read_bytes()
    assert path.read_bytes().startswith(b"\xfe\xff\0{")


def test_add_takes_keys_and_records_golden_text_and_files(repo):
    script = 'cat seed; echo "pid $$ in $PWD" | tee new; rm old; printf "\\\\0" >blob'
    keys = ['cwd="{tmp}"', 'copy=["old"]', 'setup=[["sh","-c","echo s >seed"]]', 'mask=["[0-9]+"]']
    flags = [f"--set={key}" for key in keys] + [
        f"--record={x}" for x in ("stdout", "stderr", "files")
    ]
    repo.write({"t.sh": script, "old": ""}).doctor("--add", "t", *flags, "--", "sh", "t.sh")
    [case] = contract_of(repo)[0]["cases"]
    assert (case["stdout"], case["stderr"]) == ("s\npid {masked} in {tmp}\n", "")
    assert case["files_after"] == {"blob": True, "new": "pid {masked} in {tmp}\n", "old": False}
    assert repo.doctor().returncode == 0


def test_add_shows_what_a_failing_call_said(repo):
    done = repo.doctor("--add", "t", "--", "sh", "-c", "echo no such shelf >&2; exit 3")
    assert "it exits 3, and says:\ndoctor: note: | no such shelf" in done.stderr


@pytest.mark.parametrize(("text", "warned"), [('log\n{"a": 1}', True), ("[1] done\nok", False)])
def test_add_warns_of_json_behind_a_log_line(repo, text, warned):
    assert (
        "JSON among other text" in repo.doctor("--add", "t", "--", "echo", text).stderr
    ) == warned


def test_add_copies_the_folder_that_the_tool_runs_in(repo):
    repo.contract({"copy": ["fx"]}, cmd=["ls"], cwd="{tmp}/fx").write({"fx/a": ""})
    assert repo.doctor("--add", "t", "--", "ls", "a").returncode == 0
    assert contract_of(repo)[0]["cases"][1] == {"args": ["a"], "exit": 0, "copy": ["fx"]}


@pytest.mark.parametrize(
    "mode", [["--update"], ["--accept"], ["--add", "t", "--", "touch", "out/a", "b"]]
)
def test_a_file_that_a_case_wrote_in_the_repository_is_named(repo, mode):
    repo.contract({"args": ["out/a"]}, cmd=["touch"]).write({".gitignore": "out", "out/b": ""})
    said = repo.doctor(*mode).stderr
    assert ("cases wrote in the repository: " in said, "out/a" in said, "out/b" in said) == (
        True,
        True,
        False,
    )


def test_doctors_that_write_at_once_lose_nothing(repo):
    repo.contract(*({"args": [str(n)]} for n in range(300)), cmd=["true"])
    argvs = [["--add", "t", "--", "true", f"new{n}"] for n in range(4)]
    doctors = [subprocess.Popen([PYTHON, DOCTOR, *argv], cwd=repo.path, env=ENV) for argv in argvs]
    assert [doctor.wait() for doctor in doctors] == [0] * 4
    assert len(contract_of(repo)[0]["cases"]) == 304


def test_a_tool_that_lacks_what_it_requires_gets_no_case(repo):
    done = repo.contract(cmd=["echo"], requires=[["false"]]).doctor("--add", "t", "--", "echo", "a")
    assert (done.returncode, "not added: t requires false" in done.stderr) == (1, True)


def test_a_key_that_is_set_twice_is_refused(repo):
    done = repo.doctor("--add", "t", "--set", 'env={"A": "1"}', "--set", "env={}", "--", "true")
    assert (done.returncode, "given twice" in done.stderr) == (2, True)


def test_a_failure_that_the_sandbox_caused_is_recorded_only_if_it_is_asked_for(repo):
    add = ["--add", "t", "--set", "sandbox=true"]
    done = repo.doctor(*add, "--", "mkdir", "a")
    assert (done.returncode, "that the sandbox denies" in done.stderr) == (1, True)
    assert not (repo / "tools/contract.json").exists()
    assert repo.doctor(*add, "--set", "exit=1", "--", "mkdir", "a").returncode == 0
