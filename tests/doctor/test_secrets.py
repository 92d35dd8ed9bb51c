"""Values from the user's environment stay out of everything that the doctor writes."""

import json

import doctor
import pytest
from helpers import contract_of

URL = "postgres://app:FAKE-pw-99@one.invalid,two.invalid/app"


@pytest.mark.parametrize(
    ("name", "value", "script", "text", "shown"),
    [
        ("X", URL, "", f"Default: {URL}.", "Default: $X."),
        ("X", "k9Zq81", "", "at /botk9Zq81/send", "at /bot$X/send"),
        ("X", "abcd-1234-efgh-5678", "", "is abcd-1234-\n    efgh-5678", "is $X"),
        ("X", 'a"b\\c1', "", '{"k": "a\\"b\\\\c1"}', '{"k": "$X"}'),
        ("X", "line-one-1\nline-two-2", "", "a line-two-2 b", "a $X b"),
        ("X", "Zx9  k2", "", "is Zx9 k2", "is $X"),
        ("X", "Zx9\u00e9\\'k2", "", "is \"Zx9\u00e9\\\\'k2\"", 'is "$X"'),
        ("X", "swordfish", "os.environ['X']", "is swordfish", "is $X"),
        ("DB_PASSWORD", "swordfish", "", "is swordfish", "is $DB_PASSWORD"),
        ("HOME", "/home/ann", "", "in /home/ann/.config", "in $HOME/.config"),
        ("PWD", "/app", "", "src/app/a from /app/b", "src/app/a from $PWD/b"),
        ("USER", "root", "", "the root folder", "the root folder"),
        ("SHELL", "/bin/bash", "", "runs /bin/bash", "runs /bin/bash"),
        ("MODE", "json", "getenv('MODE', 'json')", "json or text", "json or text"),
        ("DEBUG", "true", "getenv('DEBUG')", '{"ok": true}', '{"ok": true}'),
    ],
    ids=["url", "within a word", "wrapped", "escaped", "one of its lines", "respaced", "repr",
         "named by the script", "private name", "home",
         "root", "ordinary word", "ordinary path", "spelled by the script", "boolean"],
)  # fmt: skip
def test_a_value_is_hidden_unless_it_is_ordinary(name, value, script, text, shown):
    assert doctor.redact(text, {name: value}, script) == shown


@pytest.mark.parametrize(
    "script",
    [
        """
        import argparse
        url = os.environ["ANYTHING"]
        p = argparse.ArgumentParser(description=f"Syncs {url} daily.", epilog=url)
        p.add_argument("--db", default=url, choices=[url, "b"], help="Defaults to %(default)r")
        p.parse_args()
        print(json.dumps({"url": url, url: 1, "n": 1}))
        """,
        """
        url = os.environ["ANYTHING"]
        print(f"Syncs {url} daily.\\n\\nUsage: t [--db {url}]\\n  --db={url}  now {url}\\n  +{url}  odd")
        """,
    ],
    ids=["parser", "text"],
)
def test_no_value_reaches_the_lock_the_block_or_the_list(repo, script):
    repo.contract({"args": ["--help"]}, {}, script=script).write({"AGENTS.md": ""})
    repo.edit("tools/contract.json", '{"tools"', '{"list_in": ["AGENTS.md"], "tools"')
    modes = (["--update"], ["--list"], ["--list", "--json"], ["--coverage"])
    said = [repo.doctor(*mode, env={"ANYTHING": URL}) for mode in modes]
    written = [(repo / name).read_text() for name in ("tools/contract.lock.json", "AGENTS.md")]
    assert "FAKE" not in str([said, written])
    assert "Syncs $ANYTHING daily." in written[1]
    assert repo.doctor("--locked", env={"ANYTHING": "mysql://other:pw-1@x"}).returncode == 0


@pytest.mark.parametrize(
    ("case", "script"),
    [
        ({"stdout": "x"}, "print(secret)"),
        ({"stdout_contains": ["x y"]}, "print('a' * 170 + secret)"),
        ({"json": {"a": 1}}, "print(json.dumps({'a': 'a' * 60 + secret}))"),
        ({"json_keys": ["a"]}, "print(json.dumps({secret: 1}))"),
        ({"json": {}}, "print(secret)"),
        ({}, "raise ValueError('a' * 170 + secret + 'b' * 200)"),
        ({"setup": [["sh", "-c", "echo $ANYTHING; exit 1"]]}, ""),
    ],
    ids=["diff", "cut text", "cut value", "key", "not json", "cut crash", "setup"],
)
def test_no_part_of_a_value_reaches_a_report_of_a_failure(repo, case, script):
    repo.contract(case, script=f"secret = os.environ['ANYTHING']\n{script}")
    done = repo.doctor("--junit", "j.xml", env={"ANYTHING": URL})
    assert done.returncode == 1
    assert "postgres" not in done.stdout + (repo / "j.xml").read_text()


def test_recorded_text_names_the_variable_and_so_holds_for_another_user(repo):
    repo.write({"t.sh": 'echo "$TOKEN in $PWD"'})
    repo.doctor("--add", "t", "--record", "stdout", "--", "sh", "t.sh", env={"TOKEN": "FAKE-1"})
    assert contract_of(repo)[0]["cases"][0]["stdout"] == "{$TOKEN} in {$PWD}\n"
    assert repo.doctor(env={"TOKEN": "FAKE-2"}).returncode == 0
    assert repo.doctor(env={"TOKEN": "in"}).returncode == 0
    assert (
        repo.write({"t.sh": 'echo "none in $PWD"'}).doctor(env={"TOKEN": "FAKE-2"}).returncode == 1
    )


def test_accept_hides_values_and_never_rewrites_a_field_name(repo):
    repo.contract(
        {"json": {"secret": 1}},
        script="print(json.dumps({sys.argv[0][:0] + 'sec' + 'ret': os.environ['PASS']}))",
    )
    assert repo.doctor("--accept", env={"PASS": "secret"}).returncode == 0
    assert contract_of(repo)[0]["cases"][0]["json"] == {"secret": "{$PASS}"}


def test_a_variable_that_should_have_stayed_unexpanded_is_still_a_failure(repo):
    assert (
        repo.contract({"stdout": "$HOME\n"}, cmd=["sh", "-c", "echo $HOME"]).doctor().returncode
        == 1
    )


def test_add_refuses_a_command_into_which_the_shell_put_a_value(repo):
    done = repo.doctor("--add", "t", "--", "echo", f"--db={URL}", env={"DATABASE": URL})
    assert (done.returncode, "the value of $DATABASE" in done.stderr) == (2, True)
    assert "FAKE" not in done.stderr
    assert not (repo / "tools").exists()


def test_the_field_names_of_the_list_are_never_rewritten(repo):
    repo.contract(cmd=["true"], env={"PASS": "description"})
    assert "description" in json.loads(repo.doctor("--list", "--json").stdout)["tools"][0]


@pytest.mark.parametrize("answer", ["int(secret)", "{secret: 1}"], ids=["number", "key"])
def test_accept_refuses_a_value_that_no_name_can_stand_for(repo, answer):
    script = f"secret = os.environ['ACCOUNT']\nprint(json.dumps([{answer}]))"
    done = repo.contract({"json": [1]}, script=script).doctor(
        "--accept", env={"ACCOUNT": "918273645091"}
    )
    assert done.returncode == 1
    assert "918273" not in done.stdout + (repo / "tools/contract.json").read_text()
