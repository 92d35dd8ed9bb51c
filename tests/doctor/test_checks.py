"""The keys of a case: each passes when it should, and goes red when it should."""

import json
import random
import shutil

import doctor
import pytest
from helpers import DOCTOR, PYTHON, dedent, need, run_of


def problems_of(printed, **keys):
    return list(map(str, doctor.judge(run_of(printed, **keys))))


@pytest.mark.parametrize(
    ("stdout", "case", "problem"),
    [
        ('{"a": null}', {"json_keys": ["a"]}, None),
        ('{"a": {"b": 1}}', {"json_keys": ["a.b"]}, None),
        ('{"a.b": 1, "a": 2}', {"json_keys": ["a.b"]}, None),
        ('{"a": {"b.c": [{"d": 1}]}}', {"json_keys": ["a.b.c[].d"]}, None),
        ("[[1], [2]]", {"json_keys": ["[][]"]}, None),
        ('{"a": 1, "b": 2}', {"json_keys": ["c"]}, "missing JSON key c: the top level has a, b"),
        ('[{"a": 1}, {}]', {"json_keys": ["[].a"]}, "missing JSON key [].a: [1] has no keys"),
        ('{"a": []}', {"json_keys": ["a[].b"]}, "a is an empty array"),
        ('["a"]', {"json_keys": ["a"]}, 'the top level is ["a"]'),
        ('"a"', {"json_keys": ["a"]}, 'the top level is "a"'),
        ('{"a": 1.0, "b": 2}', {"json": {"a": 1}}, None),
        ("null", {"json": None}, None),
        ("0", {"json": None}, "expected null, got 0"),
        ('{"a": 1}', {"json": {"a": True}}, "wrong JSON at a: expected true, got 1"),
        ("{}", {"json": {"a": None}}, "a: expected null, but it is missing"),
        ("[1, 2]", {"json": [1]}, "expected 1 item, got 2"),
        ('{"a": NaN}', {"json": {}}, "NaN is not a JSON number"),
        ('{"a": 1, "a": 1}', {"json": {}}, 'duplicate key "a"'),
        ("{} {}", {"json": {}}, "stdout is not JSON"),
        ("\ufeff{}", {"json": {}}, "byte order mark"),
        ("", {"json": {}}, "it is empty"),
        ('{"a": "\u2028"}\r\n{"a": 2}\r\n', {"jsonl": True, "json": [{}, {"a": 2}]}, None),
        ('{"a": 1}\n{"b": 2}\n', {"jsonl": True, "json_keys": ["a"]}, "[1] has b"),
        ('{\n"a": 1}', {"jsonl": True}, "line 1 of stdout is not JSON"),
        ("", {"jsonl": True, "json_keys": ["a"]}, "stdout is empty"),
        ("", {"jsonl": True, "json": []}, None),
        ("a\r\nb\r\n", {"stdout": "a\nb\n"}, None),
        ("a\nb\n", {"stdout": "a\nc\n"}, "\n a\n-c\n+b"),
        ("a", {"stdout": "a\n"}, "+a (no newline at the end)"),
        ("a \n", {"stdout": "a\n"}, "+a $"),
        ("x", {"stdout": ""}, "stdout differs"),
        ("abc", {"stdout_contains": ["b", "c"]}, None),
        ("abc", {"stdout_contains": ["b", "d"]}, 'stdout lacks "d"\ngot: "abc"'),
        ("abc", {"stderr_contains": ["b"]}, 'stderr lacks "b"'),
        ("", {"stderr": ""}, None),
        ("", {"stderr": "a"}, "stderr differs"),
        ("took 12 ms", {"mask": [r"\d+"], "stdout": "took {masked} ms"}, None),
        ("took 12 ms", {"mask": [r"\d*"], "stdout": "took 3 ms"}, None),
        ("took 12 s", {"mask": [r"\d+"], "stdout": "took {masked} ms"}, "+took {masked} s"),
        ("x\n1 ab\ny", {"mask": ["^1 a", "[a-f]+"], "stdout": "x\n{masked}\ny"}, None),
        ("id 7", {"mask": [r"\d"], "stdout_contains": ["id {masked}"]}, None),
        ("id 7", {"mask": [r"\d"], "stdout_contains": ["id 8"]}, "lacks"),
        ('{"a": "v1", "b": "v1"}', {"mask": ["1"], "json": {"a": "v{masked}", "b": "v1"}}, None),
        ('{"a": "v2"}', {"mask": [r"\d"], "json": {"a": "v1"}}, "wrong JSON at a"),
        ("", {"exit": 3}, "expected exit 3, got 0"),
    ],
)
def test_output_check(stdout, case, problem):
    problems = problems_of(stdout, **case)
    assert problem in problems[0] if problem else not problems


def test_a_diff_finds_a_change_deep_in_a_long_output():
    text = "".join(f"{n}\n" for n in range(50_000))
    [problem] = problems_of(text, stdout=text.replace("\n40000\n", "\nx\n"))
    assert problem.split("\n")[1:] == [" 39998", " 39999", "-x", "+40000", " 40001", " 40002"]


@pytest.mark.parametrize("check", [{"stdout_contains": ["1"]}, {"json": 1}, {"stdout": "1"}])
def test_no_check_passes_on_output_that_was_cut(repo, check):
    done = repo.contract({}, check, script="print(' ' * 17_000_000 + '1', end='')").doctor()
    assert done.stdout.startswith("ok   t\nFAIL t: stdout passed 16 MiB and was cut")


def test_the_case_env_lies_over_the_tool_env(repo):
    case = {"env": {"B": "case", "C": None, "D": None}, "stdout": "tool case None None\n"}
    script = "print(*map(os.getenv, 'ABCD'))"
    repo.contract(case, script=script, env={"A": "tool", "B": "tool", "C": "tool"})
    assert repo.doctor(env={"D": "caller"}).returncode == 0


def test_display_settings_of_the_caller_do_not_reach_a_case(repo):
    script = "print(*map(os.getenv, ['FORCE_COLOR', 'COLUMNS', 'NO_COLOR', 'BRAND_COLOR']))"
    repo.contract({"stdout": "None 80 1 red\n"}, script=script)
    caller = {"FORCE_COLOR": "1", "COLUMNS": "31", "BRAND_COLOR": "red"}
    assert repo.doctor(env=caller).returncode == 0


def test_each_case_has_fresh_folders_that_are_removed(repo):
    script = """
        tmp, private = sys.argv[1], os.environ["TMPDIR"]
        assert os.environ["T"] == tmp == os.getcwd() and sys.argv[2] == "{other}"
        assert os.listdir(tmp) == os.listdir(private) == []
        print(tmp, private, file=open(os.environ["LOG"], "a"))
        for folder in sys.argv[3:] and (tmp, private):
            os.makedirs(folder + "/a/b")
            os.chmod(folder + "/a", 0)
    """
    clean, messy = {"args": ["{tmp}", "{other}"]}, {"args": ["{tmp}", "{other}", "litter"]}
    env = {"T": "{tmp}", "LOG": str(repo / "log")}
    repo.contract(clean, messy, clean, clean, script=script, cwd="{tmp}", env=env)
    (repo / "scratch").mkdir()
    assert repo.doctor(env={"TMPDIR": str(repo / "scratch")}).returncode == 0
    assert len(set((repo / "log").read_text().split())) == 8
    assert not list((repo / "scratch").iterdir())


@pytest.mark.parametrize(
    "cmd",
    [
        ["tools/x.sh"],
        ["sh", "tools/x.sh"],
        ["env", "A=1", PYTHON, "-W", "error", "tools/t.py"],
        [PYTHON, "-m", "tools.t"],
        [PYTHON, "bare"],
    ],
)
def test_a_tool_is_found_from_another_cwd(repo, cmd):
    script = "print(*os.listdir())"
    repo.write({"tools/x.sh": "#!/bin/sh\nls", "bare": f"import os; {script}", "sub/only": ""})
    repo.contract({"cwd": "sub", "stdout": "only\n"}, script=script, cmd=cmd)
    assert repo.doctor().stdout.startswith("ok")


def test_data_named_in_cmd_is_the_copy_and_pwd_is_the_cwd(repo):
    script = "os.remove(sys.argv[1]); open(os.environ['PWD'] + '/new', 'w')"
    case = {"cwd": "{tmp}", "copy": ["a.txt"], "files_after": {"a.txt": False, "new": True}}
    repo.contract(case, script=script, cmd=[PYTHON, "tools/t.py", "a.txt"]).write({"a.txt": ""})
    assert repo.doctor().returncode == 0
    assert (repo / "a.txt").exists()


def test_copies_take_the_writes_and_files_after_sees_them(repo):
    repo.write({"data/a.txt": "old", "data/dir/b.txt": "old"})
    (repo / "data/dir/link").symlink_to(repo / "data/a.txt")
    case = {"cwd": "{tmp}", "copy": ["data/a.txt", "data/dir/"]}
    right = {"files_after": {"a.txt": False, "dir/b.txt": True}}
    wrong = {"files_after": {"a.txt": True, "dir": False}}
    script = "os.remove('a.txt'); open('dir/link', 'w').write('new')"
    done = repo.contract({**case, **right}, {**case, **wrong}, script=script).doctor()
    assert done.stdout.startswith(
        dedent("""
            ok   t
            FAIL t: expected {tmp}/a.txt to exist, but it does not
                 expected no {tmp}/dir, but it exists
            """)
    )
    assert (repo / "data/a.txt").read_text() == "old"


@pytest.mark.parametrize(
    ("case", "problem"),
    [
        ({"copy": ["gone"]}, "cannot copy gone: No such file"),
        ({"copy": ["tools", "tools/"]}, "an earlier entry has the same name"),
        ({"files_after": {"a": False}}, "never gives to its tool"),
        ({"cwd": "gone"}, "cwd is not a folder: gone"),
    ],
)
def test_a_case_that_cannot_be_set_up_fails(repo, case, problem):
    done = repo.contract(case).doctor()
    assert done.returncode == 1
    assert problem in done.stdout


def random_value(chance, depth=3):
    shape = chance.randrange(3) if depth else 0
    if shape == 0:
        return chance.choice([None, True, False, 0, 1, 2.5, "", "1", "true", "\u00e9"])
    items = [random_value(chance, depth - 1) for _ in range(chance.randrange(4))]
    return items if shape == 1 else dict(zip(chance.sample("abcde", 3), items))


def subset(chance, value):
    if isinstance(value, dict):
        return {k: subset(chance, v) for k, v in value.items() if chance.random() < 0.7}
    return [subset(chance, item) for item in value] if isinstance(value, list) else value


def spoil(chance, value):
    """The value with one change that no match may overlook."""
    if not isinstance(value, (list, dict)):
        return chance.choice(
            [v for v in (None, True, False, 0, 1, "1", []) if repr(v) != repr(value)]
        )
    if not value or chance.random() < 0.3:
        return [*value, None] if isinstance(value, list) else {**value, "z": None}
    key = chance.choice(range(len(value)) if isinstance(value, list) else list(value))
    spoiled = value.copy()
    spoiled[key] = spoil(chance, value[key])
    return spoiled


def test_property_a_subset_matches_and_any_change_to_it_does_not():
    chance = random.Random(3)
    for _ in range(300):
        value = random_value(chance)
        part = subset(chance, value)
        assert not problems_of(json.dumps(value), json=part)
        assert problems_of(json.dumps(value), json=spoil(chance, part))


def test_property_a_path_is_found_exactly_where_a_plain_walk_finds_it():
    def walk(value, steps):
        if not steps:
            return True
        if steps[0] == "[]":
            return (
                isinstance(value, list) and bool(value) and all(walk(v, steps[1:]) for v in value)
            )
        return isinstance(value, dict) and steps[0] in value and walk(value[steps[0]], steps[1:])

    chance, found = random.Random(4), 0
    for _ in range(800):
        value, steps = (
            random_value(chance),
            chance.choices(["a", "b", "[]"], k=chance.randint(1, 3)),
        )
        path = ".".join(steps).replace(".[", "[")
        assert (not problems_of(json.dumps(value), json_keys=[path])) == walk(value, steps)
        found += walk(value, steps)
    assert found > 40


NODE_LINES = "for (const n of [1, 2]) console.log(JSON.stringify({n, who: process.env.WHO}))"
# tool, a passing case, and for each key a value that must turn it red
REAL_CASES = [
    (
        "git",
        {"args": ["init", "-q", "{tmp}/r"], "files_after": {"r/.git/HEAD": True}},
        {"files_after": {"r/.git": False}, "exit": 1, "args": ["init", "-q", "{tmp}/other"]},
    ),
    (
        "git",
        {"args": ["stripspace"], "stdin": "a  \n\n\n", "stdout": "a\n", "description": "tidies"},
        {"stdin": "b", "stdout": "a"},
    ),
    (
        "git",
        {"args": ["nope"], "exit": 1, "env": {"LC_ALL": "C"}, "stderr_contains": ["not a git"]},
        {"stderr_contains": ["not a hg"]},
    ),
    (
        "ruff",
        {
            "args": ["check", "--select=F", "--output-format=json", "a.py"],
            "exit": 1,
            "copy": ["a.py"],
            "cwd": "{tmp}",
            "json_keys": ["[].location.row"],
            "json": [{"code": "F401"}],
        },
        {"copy": ["tools"], "cwd": "tools", "json_keys": ["[].row"], "json": [{"code": "E1"}]},
    ),
    (
        "node",
        {
            "args": ["-e", f"setTimeout(() => {{ {NODE_LINES} }}, 100)"],
            "timeout": 30,
            "env": {"WHO": "me"},
            "jsonl": True,
            "json_keys": ["who"],
            "stdout_contains": ['"n":2'],
        },
        {"timeout": 0.05, "env": {"WHO": None}, "jsonl": False, "stdout_contains": ['"n":3']},
    ),
]


@pytest.mark.parametrize(("program", "case", "spoilers"), REAL_CASES)
def test_copied_alone_it_checks_real_tools_and_each_key_goes_red(repo, program, case, spoilers):
    need(program)
    (repo / ".git").rmdir()
    shutil.copy(DOCTOR, repo.path)
    repo.write({"a.py": "import os\n"})
    repo.contract(case, *({**case, key: value} for key, value in spoilers.items()), cmd=[program])
    results = json.loads(repo.run(PYTHON, "-I", "doctor.py", "--json").stdout)["cases"]
    assert [result["ok"] for result in results] == [True] + [False] * len(spoilers)
