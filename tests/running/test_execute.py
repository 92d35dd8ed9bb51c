"""What a gate gets when it runs, and what it cannot do."""

import os

from helpers import CALC, alive, eventually, shell_gate


def test_a_gate_has_no_stdin_and_leaves_no_process(work):
    work.commit(shell_gate("read line && exit 1; sleep 60 & echo $! >pid.local"))
    work.report("clean", stdin="words\n")
    assert eventually(lambda: not alive(int((work / "pid.local").read_text())))


def test_a_gate_that_exits_0_when_its_time_is_up_has_not_passed(work):
    work.commit(shell_gate("trap 'exit 0' TERM; sleep 60 & wait"))
    assert work.report("unverified", "--timeout", "0.3")["gates"][0]["exit"] is None


def test_a_flood_of_output_is_bounded(work):
    work.commit(shell_gate("head -c 100000000 /dev/zero"))
    assert os.path.getsize(work.report("clean")["gates"][0]["log"]) < 17 << 20


def test_bytecode_from_before_a_quick_edit_is_not_trusted(work):
    work.commit(CALC).run("python", "-m", "compileall", "calc.py")
    written = (work / "calc.py").stat().st_mtime
    work.edit("calc.py", "a * b", "a + b")
    for path in [work / "calc.py", *work.path.glob("__pycache__/*")]:
        os.utime(path, (written, written))
    work.report("regressed")


def test_a_wrapped_reason_is_read_whole(work):
    code = "def f(a: int) -> None: ...\nf(None)\n"
    work.commit({"mypy.ini": "[mypy]\npretty = true", "services/customer_accounts.py": code})
    [failure] = work.write({"notes": ""}).report("clean")["gates"][0]["preexisting"]
    assert failure["reason"].endswith('has incompatible type "None"; expected "int"')
