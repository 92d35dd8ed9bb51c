"""What people, agents and CI systems are shown."""

import contextlib
import json
import os
import pty
import subprocess
from xml.etree import ElementTree

import pytest
from helpers import DOCTOR, ENV, PYTHON

HOSTILE = "a\n::error::forged ##[error]forged \x1b[2J\u202e %0A <b>&"


def test_a_failure_shows_what_came_the_end_of_stderr_and_how_to_repeat_it(repo):
    repo.contract({"args": ["-c", "seq 12 >&2; exit 4"]}, cmd=["sh"])
    assert repo.doctor().stdout.splitlines() == [
        "FAIL t -c 'seq 12 >&2; exit 4': expected exit 0, got 4",
        "     stderr ends:",
        *(f"     | {n}" for n in range(3, 13)),
        "     repeat: sh -c 'seq 12 >&2; exit 4' </dev/null",
        "",
        "doctor: 0 passed, 1 failed",
    ]


@pytest.mark.parametrize("shell", ["sh", "bash"])
def test_the_repeat_line_runs_the_same_call(repo, shell):
    words = ["", "it's $HOME `x`", "-\\n%s", HOSTILE]
    case = {"args": [*words, "{tmp}/a b"], "stdin": f"-{HOSTILE}\0\n", "exit": 9}
    case |= {"cwd": "{tmp}", "copy": ["data/a b"], "env": {"A": "x y", "HOME": None}}
    script = """
        seen = [*sys.argv[1:-1], open(sys.argv[-1]).read(), *os.listdir(), sys.stdin.read()]
        print(json.dumps([*seen, os.getenv("A"), os.getenv("HOME")]))
    """
    repo.contract(case, script=script).write({"data/a b": "copied"})
    line = repo.doctor(cwd="data").stdout.split("repeat: ")[1].splitlines()[0]
    again = repo.run(shell, "-c", line, cwd="data", env={"TMPDIR": str(repo.path)})
    assert json.loads(again.stdout) == [*words, "copied", "a b", case["stdin"], "x y", None]


@pytest.mark.parametrize("flags", [[], ["--list"], ["--json"]])
def test_hostile_text_stays_text(repo, flags):
    script = "print(sys.argv[1]); sys.exit(sys.argv[1])"
    repo.contract({"args": [HOSTILE], "stdout": "x"}, script=script, name="::warning::x")
    done = repo.doctor(*flags, env={"GITHUB_ACTIONS": "true"})
    text = done.stdout + done.stderr
    commands = [line for line in text.splitlines() if line.lstrip().startswith("::")]
    assert [line[:13] for line in commands] == ([] if flags == ["--list"] else ["::error file="])
    assert not any(bad in text for bad in ("##[", "\x1b", "\u202e"))


def test_an_annotation_points_at_the_line_of_its_case(repo):
    text = """
        {"tools": [{"name": "a,b", "cmd": ["true"], "cases": [
          {"args": ["{["], "exit": 0},

          {"args": ["5%"],
           "exit": 1}]}]}
    """
    done = repo.write({"tools/contract.json": text}).doctor(env={"GITHUB_ACTIONS": "true"})
    assert (
        "::error file=tools/contract.json,line=4,title=a%2Cb 5%25::"
        "expected exit 1, got 0%0Arepeat: true 5%25 </dev/null\n"
    ) in done.stdout


def test_json_is_one_document(repo):
    repo.contract({}, {"args": [HOSTILE], "exit": 1}, cmd=["true"])
    done = repo.doctor("--json", env={"GITHUB_ACTIONS": "true"})
    report = json.loads(done.stdout)
    assert (done.returncode, report["ok"], report["passed"], report["failed"]) == (1, False, 1, 1)
    assert report["cases"][1]["args"] == [HOSTILE]
    assert report["cases"][1]["problems"] == ["expected exit 1, got 0"]


def test_junit_parses_whatever_a_tool_printed_and_keeps_twin_cases_apart(repo):
    script = "sys.stderr.buffer.write(b'\\0\\x1b\\xff]]><'); sys.exit(1)"
    repo.contract({"exit": 1}, {}, {"args": [HOSTILE]}, script=script).doctor(
        "--junit", "out/j.xml"
    )
    suite = ElementTree.parse(repo / "out/j.xml").find("testsuite")
    assert (suite.get("tests"), suite.get("failures")) == ("3", "2")
    assert [case.get("name") for case in suite][:2] == ["t", "t (2)"]
    assert suite[1].find("failure").get("message") == "expected exit 0, got 1"


@pytest.mark.parametrize("name", ["tools", "tools/contract.json", "tools/t.py/j.xml"])
def test_a_report_that_cannot_be_written_is_an_error(repo, name):
    assert repo.contract().doctor("--junit", name).returncode == 2
    assert repo.doctor().returncode == 0


def test_an_old_green_report_does_not_outlive_a_broken_contract(repo):
    repo.contract().doctor("--junit", "j.xml")
    repo.write({"tools/contract.json": "{"}).doctor("--junit", "j.xml")
    assert (repo / "j.xml").read_text() == ""


def test_closed_streams_do_not_change_the_verdict(repo):
    assert repo.contract().run("sh", "-c", '"$@" >&- 2>&-', "sh", PYTHON, DOCTOR).returncode == 0


def on_a_terminal(repo, **env):
    reader, terminal = pty.openpty()
    env = {**ENV, "TERM": "xterm", **env}
    with subprocess.Popen(
        [PYTHON, DOCTOR], cwd=repo.path, env=env, stdout=terminal, stderr=terminal
    ):
        os.close(terminal)
        screen = b""
        with contextlib.suppress(OSError):
            while chunk := os.read(reader, 4096):
                screen += chunk
    os.close(reader)
    return screen.decode()


def test_a_terminal_gets_colour_and_progress(repo):
    screen = on_a_terminal(repo.contract({"args": ["1"]}, cmd=["sleep"]))
    assert "[1/1] t 1\r\x1b[K\x1b[32mok\x1b[0m   t 1" in screen


def test_no_color_is_honoured(repo):
    assert "\x1b[32m" not in on_a_terminal(repo.contract(cmd=["true"]), NO_COLOR="1")


def test_a_closed_pipe_is_no_crash_and_no_success(repo):
    reader, writer = os.pipe()
    os.close(reader)
    repo.contract(cmd=["true"])
    done = subprocess.run([PYTHON, DOCTOR], cwd=repo.path, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")


def test_text_reaches_a_tool_as_utf8_in_an_ascii_locale(repo):
    repo.contract({"args": ["\u65e5\u672c"], "stdout": "\u65e5\u672c\n"}, cmd=["echo"])
    env = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    assert repo.doctor(env=env).returncode == 0
