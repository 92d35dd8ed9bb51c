"""Finding, reading and validating a contract."""

import copy
import json
import random

import doctor
import pytest
from helpers import PYTHON, ROOT, case_of, parse_contract

GOOD = '{"tools": [{"name": "t", "cmd": ["true"], "cases": [{"args": ["\u00e9"], "exit": 0}]}]}'
STARTER = """{"tools": [{"name": "count_lines", "cmd": ["python3", "tools/count_lines.py"], "cases": [
  {"args": ["--help"], "exit": 0},
  {"args": ["--json"], "exit": 2},
  {"args": ["--json", "--path", "does/not/exist"], "exit": 3},
  {"args": ["--json", "--path", "tools"], "exit": 0, "json_keys": ["files", "lines"]}]}]}"""
STARTER_CALLS = ["--help", "--json", "--json --path does/not/exist", "--json --path tools"]


def test_the_starter_contract_is_red_without_its_script_and_green_with_it(repo):
    red = repo.write({"tools/contract.json": STARTER}).doctor()
    missing = "command not found: python3 tools/count_lines.py"
    lines = "".join(f"FAIL count_lines {call}: {missing}\n" for call in STARTER_CALLS)
    assert (red.returncode, red.stdout) == (1, f"{lines}\ndoctor: 0 passed, 4 failed\n")

    repo.write({"tools/count_lines.py": (ROOT / "tools/count_lines.py").read_bytes()})
    green = repo.doctor()
    lines = "".join(f"ok   count_lines {call}\n" for call in STARTER_CALLS)
    assert (green.returncode, green.stdout) == (0, f"{lines}\ndoctor: 4 passed, 0 failed\n")
    assert green.stderr == ""


def test_from_a_subfolder_tools_run_at_the_root(repo):
    repo.contract({"stdout": f"{repo.path}\n"}, script="print(os.getcwd())").write({"a/b/c": ""})
    assert repo.doctor(cwd="a/b").returncode == 0


def test_a_named_contract_runs_from_the_current_folder(repo):
    repo.contract({"stdout": f"{repo / 'a'}\n"}, cmd=["pwd", "-P"]).write({"a/b": ""})
    assert repo.doctor("--contract", "../tools/contract.json", cwd="a").returncode == 0


def test_the_search_stays_within_the_repository(repo):
    repo.contract().write({"inner/.git": "gitdir: elsewhere"})
    done = repo.doctor(cwd="inner")
    assert done.returncode == 3
    assert "no contract at tools/contract.json" in done.stderr


def test_outside_a_repository_only_the_current_folder_is_searched(repo):
    (repo.contract() / ".git").rmdir()
    assert (repo.doctor().returncode, repo.doctor(cwd="tools").returncode) == (0, 3)


def test_selection_runs_only_the_named_tools_and_refuses_a_stranger(repo):
    tools = [{"name": n, "cmd": [n], "cases": [{"args": [], "exit": 0}]} for n in ("true", "false")]
    repo.write({"tools/contract.json": {"tools": tools}})
    assert repo.doctor("true").stdout == "ok   true\n\ndoctor: 1 passed, 0 failed\n"
    done = repo.doctor("true", "flase")
    assert (done.returncode, done.stdout) == (2, "")
    assert 'did you mean "false"?' in done.stderr


@pytest.mark.parametrize("argv", [["-j0"], ["--timeout", "nan"], ["--timeout=0"], ["--lis"]])
def test_a_wrong_call_exits_2(repo, argv):
    assert repo.contract().doctor(*argv).returncode == 2


def test_every_fault_is_named_with_its_place_before_anything_runs(repo):
    text = """{"$schema": "x", "tools": [
      {"name": "a", "cmd": ["touch", "ran"], "$comment": "fine", "cases": [
        {"args": [], "exit": 0}, {"args": [3], "exit": 0, "exit": true}, {"args": [], "exti": 0}]},
      {"name": "a", "cmd": "true", "cases": []}]}"""
    done = repo.write({"tools/contract.json": text}).doctor()
    assert done.returncode == 2
    assert done.stderr.replace("doctor: tools/contract.json: ", "").splitlines() == [
        "tools[0].cases[1].args[0]: expected a string, got 3",
        "tools[0].cases[1].exit: expected a whole number from 0 to 255, got true",
        'tools[0].cases[2].exti: unknown key; did you mean "exit"?',
        "tools[0].cases[2].exit: missing",
        'tools[1].cmd: expected a list, got "true"',
        "tools[1].cases: must not be empty",
        'tools[1].name: duplicate name; tools[0] is "a" too',
        "tools[0].cases[1].exit: duplicate key",
    ]
    assert not (repo / "ran").exists()


@pytest.mark.parametrize(
    "case",
    [
        {"json_keys": []},
        {"stdout_contains": [""]},
        {"stderr_contains": "text"},
        {"timeout": 1e9},
        {"exit": 256},
        {"args": ["\ud800"]},
        {"env": {"A=B": "c"}},
        {"env": {"A": 1}},
        {"copy": ["/etc"]},
        {"files_after": {"a/../../b": False}},
        {"files_after": {"{tmp}/a": False}},
        {"files_after": {"*.bak": False}},
        {"files_after": {"a": []}},
        {"mask": ["("]},
        {"setup": ["git init"]},
        {"description": "two\nlines"},
    ],
    ids=ascii,
)
def test_a_value_that_could_not_mean_what_it_says_is_a_fault(case):
    with pytest.raises(doctor.DoctorError, match=rf"tools\[0\].cases\[0\].{next(iter(case))}"):
        case_of(**case)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
def test_a_contract_reads_the_same_however_it_was_saved(repo, encoding):
    repo.write({"tools/contract.json": GOOD.replace(", ", ",\r\n").encode(encoding)})
    assert repo.doctor().stdout.startswith("ok   t \u00e9\n")


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b" \n", "the file is empty"),
        (b'{"tools": [1,\n]}', "no trailing comma"),
        (b'{\n// why\n"tools": []}', "2:1: JSON has no comments"),
        (b"{'tools': []}", "straight double quotes"),
        (b'{"tools":\n NaN}', "2:2: NaN is not a JSON number"),
        (b"{\n<<<<<<< HEAD\n", "merge conflict"),
        ("{\u00a0}".encode(), r"found '\xa0}'"),
        (GOOD.encode("latin-1"), "save it as UTF-8"),
        (b"[" * 65 + b"]" * 65, "limit of 64 levels"),
        (b"[" * 200_000, "limit of 64 levels"),
        (b" " * (16 * 2**20 + 1), "limit of 16 MiB"),
        (b"[]", "the top level: expected an object"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_cannot_be_read_says_why(repo, data, cause):
    done = repo.write({"tools/contract.json": data}).doctor()
    assert done.returncode == 2
    assert cause in done.stderr


FULL_CASE = {
    "args": ["a"],
    "exit": 0,
    "description": "d",
    "timeout": 5,
    "env": {"A": "b"},
    "cwd": ".",
    "stdin": "",
    "json_keys": ["k"],
    "jsonl": False,
    "stdout": "",
    "stdout_contains": ["k"],
    "stderr_contains": ["k"],
    "copy": ["tools"],
    "files_after": {},
    "setup": [["true"]],
    "mask": ["m"],
    "stderr": "",
}


def slots(value, place):
    """Every (container, key, place) under a value."""
    for key in range(len(value)) if isinstance(value, list) else value:
        inner = f"{place}[{key}]" if isinstance(value, list) else f"{place}.{key}"
        yield value, key, inner
        if isinstance(value[key], (list, dict)):
            yield from slots(value[key], inner)


def test_property_a_value_of_the_wrong_type_is_reported_exactly_where_it_is(repo):
    chance, tools, planted = random.Random(1), [], []
    for index in range(400):
        tool = {"name": f"t{index}", "cmd": [PYTHON], "cases": [copy.deepcopy(FULL_CASE)]}
        tools.append(tool)
        if chance.random() < 0.8:
            holder, key, place = chance.choice(list(slots(tool, f"tools[{index}]")))
            others = [
                v for v in ("s", 7, True, ["s"], {"s": 1}) if type(v) is not type(holder[key])
            ]
            holder[key] = chance.choice(others)
            planted.append(place)
    done = repo.write({"tools/contract.json": {"tools": tools}}).doctor()
    assert [line.split(": ")[2] for line in done.stderr.splitlines()] == planted


def test_property_damaged_bytes_never_crash_the_loader(tmp_path):
    chance, path, refused = random.Random(2), str(tmp_path / "c.json"), 0
    for _ in range(500):
        data = bytearray(GOOD.encode())
        at = chance.randrange(len(data))
        data[at : at + chance.randrange(3)] = bytes([chance.choice(b'\0\xff"\\{}[],:-e')])
        (tmp_path / "c.json").write_bytes(data)
        try:
            [tool] = parse_contract(doctor.read_text(path), path).tools
        except doctor.DoctorError as error:
            refused += error.lines[0].startswith(path)
        else:
            assert tool.cases[0].args == json.loads(data)["tools"][0]["cases"][0]["args"]
    assert 400 < refused < 500
