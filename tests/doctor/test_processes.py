"""Tools that are missing, crash, hang or leave children; and the doctor under signals."""

import json
import signal
import subprocess
import sys

import pytest
from helpers import DOCTOR, ENV, PYTHON, alive, eventually, need

pytestmark = pytest.mark.slow

CHILD = "open('child', 'w').write(str(subprocess.Popen(['sleep', '30']).pid))\n"


def problems_at_its_own_exit_code(repo, cmd, args=(), script=""):
    """The verdict on a case that expects whatever exit code the command really gives."""
    need(cmd[0])
    repo.contract(script=script)
    case = {"args": list(args), "exit": repo.run(*cmd, *args).returncode}
    done = repo.contract(case, cmd=cmd, script=script).doctor("--json", "--timeout=60")
    return json.loads(done.stdout)["cases"][0]["problems"]


@pytest.mark.parametrize(
    "argv",
    [
        [PYTHON, "tools/gone.py"],
        [PYTHON, "-W", "error", "gone"],
        [PYTHON, "-m", "gone"],
        [PYTHON, "-m", "gone.cli"],
        [PYTHON, "-m", "json.gone"],
        ["env", "A=1", PYTHON, "tools/gone.py"],
        ["env", "gone"],
        ["node", "tools/gone.js"],
        ["sh", "tools/gone.sh"],
        ["bash", "gone"],
        ["perl", "tools/gone.pl"],
        ["awk", "-f", "tools/gone.awk"],
        ["make", "gone"],
        ["npm", "run", "gone"],
        ["sh", "-c", "gone --flag"],
        ["bash", "-c", "gone --flag"],
        ["bash", "-c", "gone | cat"],
        ["sh", "-c", f"{PYTHON} tools/gone.py | cat"],
        ["sh", "-c", f"{PYTHON} tools/gone.py 2>&1"],
        ["sh", "wrapper.sh"],
        ["sh", "sourcer.sh"],
        ["go", "run", "tools/gone.go"],
    ],
    ids=lambda argv: " ".join(argv).replace(PYTHON, "python"),
)
@pytest.mark.parametrize("split", [1, 9], ids=["in args", "in cmd"])
def test_a_missing_script_fails_wherever_it_is_named(repo, argv, split):
    repo.write({"wrapper.sh": f"{PYTHON} gone.py", "Makefile": "all:", "package.json": {}})
    repo.write({"sourcer.sh": ". ./gone.sh"})
    [problem] = problems_at_its_own_exit_code(repo, argv[:split], argv[split:])
    assert problem.startswith(("command not found: ", "cannot start: "))
    assert "gone" in problem


def test_a_missing_module_is_named_when_a_variable_holds_the_interpreters_path(repo):
    repo.contract({"args": [], "exit": 1}, cmd=[PYTHON, "-m", "gone"])
    done = repo.doctor(env={"UV_PYTHON": PYTHON})
    assert f"command not found: {PYTHON} -m gone" in done.stdout


def test_a_missing_module_fails_under_an_interpreter_whose_path_has_a_space(repo):
    (repo / "my python").mkdir()
    (repo / "my python/python3").symlink_to(PYTHON)
    [problem] = problems_at_its_own_exit_code(repo, [str(repo / "my python/python3"), "-m", "gone"])
    assert problem.startswith("command not found: ")


@pytest.mark.parametrize(
    ("content", "mode", "reason"),
    [
        (b"#!/bin/sh\n", 0o644, "not executable"),
        (b"#!/no/such\n", 0o755, "its interpreter (#!) does not exist"),
        (b"#!/bin/sh\r\n", 0o755, "CRLF"),
        (b"echo\n", 0o755, "no #! line"),
        (b"#!/usr/bin/env no-such-language\n", 0o755, "no-such-language"),
        (b"#!/bin/sh\nif then\n", 0o755, "yntax error"),
    ],
)
def test_a_program_that_cannot_start_says_why(repo, content, mode, reason):
    (repo.write({"x": content}) / "x").chmod(mode)
    done = repo.contract({"exit": 2}, {"exit": 127}, cmd=["./x"]).doctor()
    headlines = [
        line for line in done.stdout.splitlines() if line.startswith("FAIL t: cannot start")
    ]
    assert [reason in line for line in headlines] == [True, True]


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("{}['k']", "KeyError: 'k'"),
        ("import gone", "ModuleNotFoundError"),
        ("if x", "SyntaxError"),
        ("raise ValueError('one\\n\\ntwo')", "ValueError: one"),
        ("try: 1 / 0\nexcept Exception as e: raise KeyError(1) from e", "KeyError: 1"),
        ("import atexit; atexit.register(print, 'bye', file=sys.stderr); 1 / 0", "ZeroDivision"),
        ("import threading; threading.Thread(target=lambda: 1 / 0).start()", "ZeroDivision"),
        ("sys.stderr.write('x' * 17_000_000); 1 / 0", "ZeroDivision"),
        ("raise ValueError('x' * 70_000)", "ValueError"),
        ("raise ValueError('1 test failed')", "ValueError"),
        ("raise ValueError('bad:\\nline 3 field password')", "ValueError"),
        ("raise ValueError('bad:\\n2 checks failed')", "ValueError"),
        ("try: 1 / 0\nexcept KeyError: print('handled')", "ZeroDivision"),
        ("try: 1 / 0\nexcept Exception: print('oops'); raise", "ZeroDivision"),
        (
            "import traceback\ntry: 1 / 0\nexcept Exception: traceback.print_exc(); sys.exit(1)",
            "ZeroDivision",
        ),
        ("raise ExceptionGroup('many', [KeyError()])", ""),
    ],
)
def test_an_uncaught_python_exception_fails(repo, script, cause):
    [problem] = problems_at_its_own_exit_code(repo, [PYTHON, "tools/t.py"], script=script)
    assert problem.startswith(f"crashed: {cause}")


@pytest.mark.parametrize(
    "cmd",
    [
        ["node", "-e", "null.x"],
        ["node", "-e", "Promise.reject(new Error('no'))"],
        ["node", "-e", "throw 'text'"],
        ["node", "-e", "throw Error('x'.repeat(70000))"],
        [sys.executable, "-c", "import typer; typer.run(lambda: open('long/' * 30))"],
        [PYTHON, "coding.py"],
        ["go", "run", "deadlock.go"],
        ["perl", "-e", "use No::Such;"],
        ["sh", "-c", f"{PYTHON} -c 1/0; exit 0"],
        ["make"],
    ],
)
def test_a_crash_fails_in_other_runtimes_and_behind_wrappers(repo, cmd):
    repo.write({"Makefile": f"all:\n\t{PYTHON} -c 1/0", "coding.py": "# coding: nope"})
    repo.write({"deadlock.go": "package main\nfunc main() { select {} }"})
    [problem] = problems_at_its_own_exit_code(repo, cmd)
    assert problem.startswith("crashed: ")


@pytest.mark.parametrize(
    ("cmd", "script"),
    [
        (["cat", "gone.py"], ""),
        ([PYTHON, "tools/t.py", "gone.py"], "sys.exit('t.py: gone.py: No such file or directory')"),
        ([PYTHON, "-m", "tools.t"], "sys.exit('tools.t: input not found')"),
        (["sh", "-c", "cat gone.txt"], ""),
        (["sh", "-c", 'wc -l <"$1" || exit 3', "x.sh", "gone.txt"], ""),
        ([PYTHON, "tools/t.py"], "sys.exit(\"t.py: can't open file 'in.csv'\")"),
        ([PYTHON, "tools/t.py", "--target"], "os.system('rg_ 1>&2')"),
        (["env", "./logs"], ""),
        (
            [PYTHON, "tools/t.py"],
            "import logging\ntry: 1 / 0\nexcept ArithmeticError: logging.exception('bad input'); sys.exit(1)",
        ),
        (
            [PYTHON, "tools/t.py"],
            "import traceback\ndef f():\n  try: 1 / 0\n  except Exception: traceback.print_exc(); print('{}')\nf(); sys.exit(1)",
        ),
        (
            [PYTHON, "tools/t.py"],
            "import traceback\ntry: 1 / 0\nexcept Exception: traceback.print_exc(); sys.exit(3)",
        ),
        (
            [PYTHON, "tools/t.py"],
            "import unittest\nclass T(unittest.TestCase):\n  def test(self): 1 / 0\nunittest.main()",
        ),
        (
            [PYTHON, "tools/t.py"],
            "subprocess.run([sys.executable, '-c', '1 / 0']); sys.exit('2 passed, 1 failed')",
        ),
    ],
)
def test_a_tool_that_reports_trouble_in_good_order_passes(repo, cmd, script):
    logs = "import logging\ntry: 1 / 0\nexcept Exception: logging.exception('skipped')"
    repo.write({"logs": f"#!/usr/bin/env python3\n{logs}"})
    assert problems_at_its_own_exit_code(repo, cmd, script=script) == []


def test_death_by_signal_fails(repo):
    done = repo.contract({"exit": 137}, script="os.kill(os.getpid(), 9)").doctor()
    assert "FAIL t: killed by signal SIGKILL" in done.stdout


@pytest.mark.parametrize("on_sigterm", ["signal.SIG_IGN", "lambda *_: sys.exit(0)"])
def test_a_timeout_fails_and_ends_the_whole_group(repo, on_sigterm):
    script = f"signal.signal(signal.SIGTERM, {on_sigterm})\n{CHILD}time.sleep(30)"
    assert "FAIL t: timed out after 1 s" in repo.contract(script=script, timeout=1).doctor().stdout
    assert eventually(lambda: not alive((repo / "child").read_text()))


def test_the_nearest_timeout_wins(repo):
    repo.contract({"args": ["0.3"]}, {"args": ["0.3"], "timeout": 20}, cmd=["sleep"])
    assert "1 passed, 1 failed" in repo.doctor("--timeout", "0.05").stdout


def test_a_child_that_holds_the_pipes_neither_stalls_nor_outlives_the_case(repo):
    assert repo.contract(script=CHILD).doctor().returncode == 0
    assert eventually(lambda: not alive((repo / "child").read_text()))


def test_output_that_a_child_relays_just_after_the_exit_is_kept(repo):
    repo.contract({"stdout": "hi\n"}, cmd=["bash", "-c", "exec > >(sleep 0.02; cat); echo hi"])
    assert repo.doctor().returncode == 0


def test_stdin_is_empty_unless_given_and_need_not_be_read(repo):
    big = "x" * 1_000_000
    cases = [{"stdout": ""}, {"stdin": big, "stdout": big}, {"stdin": big, "args": ["/dev/null"]}]
    assert repo.contract(*cases, cmd=["cat"]).doctor(stdin="the caller's").returncode == 0


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_ends_every_case_and_removes_its_folders(repo, number):
    script = CHILD.replace("'child'", "sys.argv[1]") + "time.sleep(30)"
    repo.contract(*({"args": [name, "{tmp}"]} for name in "abc"), script=script)
    (repo / "scratch").mkdir()
    doctor = subprocess.Popen(
        [PYTHON, DOCTOR, "-j2"],
        cwd=repo.path,
        env={**ENV, "TMPDIR": str(repo / "scratch")},
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(number, signal.SIG_DFL),
    )
    assert eventually(lambda: all((repo / n).exists() and (repo / n).read_text() for n in "ab"))
    doctor.send_signal(number)
    assert doctor.communicate(timeout=20)[1].decode() == f"doctor: stopped by {number.name}\n"
    assert doctor.returncode == 128 + number
    assert eventually(lambda: not any(alive((repo / name).read_text()) for name in "ab"))
    assert not (repo / "c").exists()
    assert not list((repo / "scratch").iterdir())


def test_exit_codes_are_real_when_the_caller_ignores_sigchld(repo):
    launch = "import os, signal, sys; signal.signal(signal.SIGCHLD, signal.SIG_IGN);"
    launch += "os.execv(sys.executable, [sys.executable, sys.argv[1]])"
    done = repo.contract(cmd=["false"]).run(PYTHON, "-c", launch, DOCTOR)
    assert "expected exit 0, got 1" in done.stdout


def test_cases_run_one_at_a_time_by_default(repo):
    script = "os.mkdir('busy'); time.sleep(0.05); os.rmdir('busy')"
    assert repo.contract({}, {}, {}, script=script).doctor().returncode == 0


def test_jobs_overlap_and_keep_their_order(repo):
    waits = {"args": ["-c", "until [ -e go ]; do sleep 0.01; done"]}
    done = repo.contract(waits, {"args": ["-c", ">go"]}, cmd=["sh"]).doctor("-j2")
    assert [line[:13] for line in done.stdout.splitlines()[:2]] == [
        "ok   t -c 'un",
        "ok   t -c '>g",
    ]


def test_it_runs_without_the_calls_that_windows_lacks(repo):
    launch = (
        "import os, runpy, select, signal, subprocess, sys;"
        "del os.killpg, os.setsid, signal.SIGHUP, signal.SIGQUIT, signal.SIGCHLD;"
        "sys.argv.pop(0); runpy.run_path(sys.argv[0], run_name='__main__')"
    )
    cases = [
        {"args": ["cat"], "stdin": "a", "stdout": "a"},
        {"args": ["sleep", "9"], "timeout": 0.1},
    ]
    done = repo.contract(*cases, cmd=["env"]).run(PYTHON, "-c", launch, DOCTOR)
    assert done.stdout.startswith("ok   t cat\nFAIL t sleep 9: timed out")
