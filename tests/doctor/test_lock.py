"""The lock: what it records of each case, and how it is kept."""

import json
import shutil

import pytest
from helpers import PYTHON, ROOT, need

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
    assert (
        f"! breaks callers of count_lines: {problem}"
        in repo.doctor("--update", "count_lines").stdout
    )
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
    assert "the lock is behind: + a > cases > (no arguments) > json.new; run --sync" in done.stderr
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
    assert "  - b\n" in repo.doctor("--update", "b").stdout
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
        ('{"version": 4, "other": 1}', "version 4 needs a newer doctor"),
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


def test_updates_that_overlap_lose_nothing(repo):
    two_tools(repo).write({"a": f"{PYTHON} {ROOT}/doctor.py --update b >/dev/null"})
    assert repo.doctor("--update", "a").returncode == 0
    assert list(json.loads((repo / LOCK).read_text())["tools"]) == ["a", "b"]


def test_the_lock_holds_nothing_of_the_machine(repo):
    script = """
        import argparse
        p = argparse.ArgumentParser(description=f"Reads {os.getcwd()}/data with {os.environ['KEY']}.")
        p.add_argument("--pid", default=os.getpid(), help="which (default: %(default)s)")
        p.parse_args()
    """
    repo.contract({"args": ["--help"]}, script=script, env={"KEY": "s3cret"}).doctor("--update")
    page = json.loads((repo / LOCK).read_text())["tools"]["t"]["help"]
    assert (page["about"], page["flags"]["--pid"]["help"]) == (
        "Reads $PWD/data with $KEY.",
        "which (default: ...)",
    )


VERSION_1 = {
    "version": 1,
    "tools": {
        "t": {
            "cases": {
                "--help": {"stream": "stdout"},
                "": {"stream": "stdout", "json": {"type": "object", ".ids": {"type": "object", ".*": {"type": "number"}}, ".net": {"type": "object", ".*": {"type": "string"}}}},
            },
            "help": {"case": True, "flags": {"--mode": {"value": "yes"}, "-h --help": {"value": "no"}, "-k": {"value": "yes"}}, "positionals": []},
        },
        "other": {"cases": {"": {}}, "help": {"unguarded": "it has no help case"}},
    },
}  # fmt: skip
OLD_TOOL = """
    import argparse
    p = argparse.ArgumentParser(formatter_class=argparse.RawTextHelpFormatter, epilog="passed on:\\n  -k EXPR   select")
    p.add_argument("--mode", choices=["a", "b"], metavar="M")
    p.add_argument("--secret", help=argparse.SUPPRESS)
    p.parse_args()
    print(json.dumps({"ids": {open("data").read(): 1}, "net": {"name": "", "ipv4": "", "ipv6": ""}, "a b": 1}))
"""


@pytest.fixture
def old_lock(repo):
    repo.contract({"args": ["--help"]}, {}, script=OLD_TOOL).write({LOCK: VERSION_1, "data": "ann"})
    repo.edit(
        "tools/contract.json",
        "]}]}",
        ']}, {"name": "other", "cmd": ["true"], "cases": [{"args": [], "exit": 0}]}]}',
    )
    return repo


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("", "", "3 passed, 0 failed"),
        ('"--mode"', '"--kind"', "--mode is no longer in --help"),
        ('"name": "", ', "", "3 passed, 0 failed"),  # what it took for a map stays one
        ('"ids"', '"keys"', "ids is gone"),
        ("-k EXPR", "-m EXPR", "-k is no longer in --help"),
    ],
)
def test_a_lock_of_version_1_guards_what_it_did(old_lock, old, new, said):
    old_lock.edit("tools/t.py", old, new)
    assert said in old_lock.doctor("--locked").stdout


def test_a_help_that_an_old_lock_could_not_read_is_neither_a_break_nor_a_lag(repo):
    page = {"case": True, "flags": {}, "unguarded": "its help shows no flags that could be read"}
    tools = {"t": {"cases": {"--help": {"stream": "stdout"}}, "help": page}}
    text = "# Usage: t [FLAGS]\n#   --to NAME  who gets it (required)"
    repo.contract({"args": ["--help"]}, script=f"print({text!r})")
    done = repo.write({LOCK: {"version": 1, "tools": tools}}).doctor("--locked")
    assert done.returncode == 0, done.stdout


@pytest.mark.parametrize(("row", "value"), [("--loud <bool>", "no"), ("--loud=<bool>", "yes")])
def test_a_bool_that_an_old_lock_took_for_a_switch_is_corrected_without_a_break(repo, row, value):
    page = {"case": True, "flags": {"--loud": {"value": value}}, "positionals": []}
    tools = {"t": {"cases": {"--help": {"stream": "stdout"}}, "help": page}}
    text = f"Usage: t [options]\n\nOptions:\n  {row}  Talk"
    repo.contract({"args": ["--help"]}, script=f"print({text!r})")
    assert repo.write({LOCK: {"version": 1, "tools": tools}}).doctor("--locked").returncode == 0
    assert "breaks" not in repo.doctor("--update").stdout
    assert '"value": "yes"' in (repo / LOCK).read_text()


def test_update_migrates_a_lock_tool_by_tool_and_keeps_a_map_made_by_hand(old_lock):
    assert "breaks" not in old_lock.doctor("--update", "other").stdout
    assert old_lock.doctor("--locked").returncode == 0
    said = old_lock.doctor("--update").stdout
    assert '~ t > version: "older" -> 3' in said
    assert ("breaks" in said, "source" in said) == (False, False)
    assert '"unknown"' not in (old_lock / LOCK).read_text()
    assert old_lock.write({"data": "bo"}).doctor("--locked").returncode == 0
    old_lock.edit("tools/t.py", '"name": "", ', "")
    old_lock.edit("tools/t.py", ', "b"', "")
    said = old_lock.doctor().stdout
    assert ("is gone" in said, "--mode no longer accepts b" in said) == (False, True)


@pytest.fixture
def branch(repo):
    """A branch that has accepted a break, while main has moved on."""
    need("git")
    two_tools(repo, a='{"old": 1}').doctor("--update")
    repo.run("sh", "-c", "git init -b main && git add -A && git commit -m one && git branch work")
    two_tools(repo, a='{"old": 1}', b='{"later": 1}').doctor("--update")
    repo.run("sh", "-c", "git commit -am two && git checkout work")
    two_tools(repo, a='{"<new>": 1}').doctor("--update")
    repo.run("git", "commit", "-am", "three")
    return repo


def test_base_shows_a_break_that_the_branch_has_accepted(branch):
    assert branch.doctor("--locked").returncode == 0
    done = branch.doctor("--locked", "--base", "main", env={"GITHUB_STEP_SUMMARY": "summary"})
    assert (done.returncode, "old is gone" in done.stdout, "later" in done.stdout) == (
        1,
        True,
        False,
    )
    summary = (branch / "summary").read_text()
    assert "**Breaks: 1**\n\n- `a: old is gone" in summary
    assert "**Additions: 1**\n\n- `a > cases > (no arguments) > json.<new>`" in summary


def test_in_a_shallow_clone_base_is_the_ref_itself(branch):
    branch.run("git", "clone", "--depth=1", "--no-single-branch", branch.path.as_uri(), "clone")
    done = branch.doctor("--base", "origin/main", cwd="clone")
    assert ("later is gone" in done.stdout, "origin/main itself is used" in done.stderr) == (
        True,
        True,
    )


def test_a_base_that_is_not_there_is_exit_3(branch):
    done = branch.doctor("--base", "origin/gone")
    assert (done.returncode, "git fetch origin gone" in done.stderr) == (3, True)


def test_a_branch_that_starts_the_lock_breaks_nothing(repo):
    need("git")
    repo.run("sh", "-c", "git init -b main && git commit --allow-empty -m one")
    repo.contract().doctor("--update")
    done = repo.doctor("--base", "main", env={"GITHUB_STEP_SUMMARY": "summary"})
    assert (done.returncode, "there was no lock at" in done.stderr) == (0, True)
    assert "**Additions: 1**\n\n- `t`" in (repo / "summary").read_text()


def test_base_needs_a_repository(repo):
    done = repo.contract().doctor("--base", "main")
    assert (done.returncode, "git finds no repository" in done.stderr) == (3, True)


def test_a_case_that_is_given_other_things_is_still_compared(repo):
    repo.write({"data": {"a": 1, "b": 2}}).contract(cmd=["cat", "data"]).doctor("--update")
    repo.write({"data": {"a": 1}}).contract(cmd=["cat", "data"], env={"TZ": "UTC"})
    assert "! breaks callers of t: b is gone" in repo.doctor("--update").stdout


def test_what_only_a_dropped_case_guarded_is_named(repo):
    repo.write({"data": {"a": 1}}).contract({"args": ["data"]}, cmd=["cat"]).doctor("--update")
    done = repo.contract({"args": ["./data"]}, cmd=["cat"]).doctor("--update")
    assert "t: not compared, for no case shows it now: the JSON of data" in done.stderr


def test_a_call_that_is_given_other_things_and_exits_otherwise_is_named(repo):
    repo.contract({"args": ["go"]}).doctor("--update")
    repo.contract({"args": ["go"], "exit": 1, "env": {"TZ": "UTC"}}, script="sys.exit(1)")
    assert "no case shows it now: the exit code of go" in repo.doctor("--update").stderr


def test_flags_that_only_a_dropped_help_case_guarded_are_named(repo):
    script = "print('usage: t [--fast]')"
    repo.contract({"args": ["--help"]}, script=script).doctor("--update")
    done = repo.contract({"args": ["x"]}, script=script).doctor("--update")
    assert "not compared, for no case shows it now: the flags of the tool" in done.stderr


def test_an_update_of_some_cases_keeps_the_flags_that_it_did_not_see(repo):
    repo.contract({"args": ["--help"]}, {"args": ["go"]}, script="print('usage: t [--fast]')")
    repo.doctor("--update")
    repo.edit("tools/t.py", "--fast", "--slow")
    assert "0 changes" in repo.doctor("--update", "-k", "go").stdout
    assert "--fast is no longer in --help" in repo.doctor().stdout


def test_the_records_of_json_lines_are_locked(repo):
    repo.contract({"jsonl": True}, cmd=["cat", "data"]).write({"data": '{"a": 1}\n{"a": 2}'})
    repo.doctor("--update")
    assert "a is gone" in repo.write({"data": '{"b": 1}'}).doctor().stdout


def test_update_names_a_new_guess_and_a_map_that_is_not_there(repo):
    repo.write({"data": {"x": {"a.py": 1}}}).contract(cmd=["cat", "data"], json_maps=["y"])
    said = repo.doctor("--update").stderr
    assert ("not locked: x\n" in said, "with keys at y\n" in said) == (True, True)


def test_a_tool_that_stops_printing_its_usage_is_red(repo):
    repo.write({"t.sh": "echo 'usage: t [--deep] FILE' >&2; exit 2"})
    repo.contract({"exit": 2}, cmd=["sh", "t.sh"]).doctor("--update")
    assert "no case prints its usage" in repo.write({"t.sh": "echo no >&2; exit 2"}).doctor().stdout


def test_a_long_warning_is_not_taken_for_a_short_help(repo):
    repo.write({"t.sh": "echo 'usage: t [-v]'"}).contract({"args": ["--help"]}, cmd=["sh", "t.sh"])
    repo.doctor("--update")
    repo.edit("t.sh", "echo", "echo 'warning: setlocale: cannot change the locale' >&2; echo")
    assert repo.doctor("--locked").returncode == 0


VERSION_2 = {
    "version": 2,
    "tools": {
        "t": {
            "cases": {"--help": {"stream": "stdout"}},
            "help": {
                "case": True,
                "flags": {"-w --wide": {"value": "no"}, "--sort": {"value": "yes", "choices": ["age", "name"]}},
                "commands": {
                    "list": {"source": "usage", "flags": {"--all": {"value": "no"}}, "positionals": []},
                    "put": {"unguarded": 'each needs a case ["SUBCOMMAND", "--help"], or the tool "walk": true'},
                },
            },
        }
    },
}  # fmt: skip
SHELF = """
    Usage:
      t list [--all]
      t put <name>

    Options:
      -w, --wide          unlike list and put, --sort by age
      --sort {name,age}   the order
"""


@pytest.mark.parametrize("sandbox", [True, False])
@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("", "", "1 passed, 0 failed"),
        ("  --sort {", "  --order {", "--sort is no longer in --help"),
        ("name,age", "name,size", "--sort no longer accepts age"),
        ("t put", "t place", "subcommand put is no longer in --help"),
        (" [--all]", "", "list: --all is no longer in --help"),
    ],
    ids=["unchanged", "flag", "choice", "subcommand", "flag of a subcommand"],
)
def test_text_that_version_2_locked_is_held_to_its_names(repo, old, new, said, sandbox):
    repo.contract({"args": ["--help"]}, cmd=["sh", "-c", "cat help", "t"])
    repo.write({LOCK: VERSION_2, "help": SHELF.replace(old, new)})
    done = repo.doctor("--locked", sandbox=sandbox)
    assert (said in done.stdout, "run --update to guard the rest" in done.stderr) == (True, True)


def test_a_red_case_hides_no_break_in_the_others(repo):
    repo.write({"a": {"x": 1, "y": 2}, "b": ""}).contract(
        {"args": ["a"]}, {"args": ["b"]}, cmd=["cat"]
    )
    repo.doctor("--update")
    (repo / "b").unlink()
    assert "y is gone" in repo.write({"a": {"x": 1}}).doctor().stdout
