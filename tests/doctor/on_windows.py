"""The doctor on Python for Windows. Only `tests/windows` runs these."""

import json
import os
import subprocess

import pytest
from helpers import DOCTOR, ENV, contract_of

WINE = ["wine", os.environ["WINDOWS_PYTHON"], f"Z:{DOCTOR}"]
TOOL = ["python", "tools/t.py"]


def problems(repo):
    return [case["problems"] for case in json.loads(repo.run(*WINE, "--json").stdout)["cases"]]


def test_a_slow_run_with_stderr_discarded_still_reports(repo):
    repo.contract(cmd=TOOL, script="time.sleep(1)")
    done = subprocess.run(
        WINE, cwd=repo.path, env=ENV, input=b"", stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    )
    assert (done.returncode, done.stdout.split()[-4:]) == (0, b"1 passed, 0 failed".split())


def test_a_missing_module_fails_a_case_that_expects_its_exit_code(repo):
    assert problems(repo.contract({"exit": 1}, cmd=["python", "-m", "gone"])) == [
        ["command not found: python -m gone"]
    ]


@pytest.mark.parametrize(
    ("code", "cause"), [(-1, "up to 255"), (-1073741819, "crashed: status 0xC0000005")]
)
def test_add_records_no_exit_code_that_a_contract_cannot_hold(repo, code, cause):
    before = contract_of(repo.contract(cmd=TOOL, script=f"os._exit({code})"))
    done = repo.run(*WINE, "--add", "t", "--", *TOOL, "x")
    assert (done.returncode, cause in done.stderr, contract_of(repo)) == (1, True, before)


def test_a_batch_files_arguments_stay_text(repo):
    words = ["a&echo b>ran", "c d", "e|f", "--g=h"]
    repo.contract(
        {"args": words, "json": words},
        {"args": ["%PATH%"]},
        cmd=["t.cmd"],
        script="print(json.dumps(sys.argv[1:]))",
    )
    passed, [refused] = problems(repo.write({"t.cmd": b"@python tools\\t.py %*\r\n"}))
    assert (passed, "cmd.exe would alter" in refused, (repo / "ran").exists()) == ([], True, False)


def test_json_that_is_not_ascii_arrives_whole(repo):
    script = "print(json.dumps('caf\\u00e9', ensure_ascii=False))"
    assert problems(repo.contract({"json": "caf\u00e9"}, cmd=TOOL, script=script)) == [[]]


def test_a_case_is_set_up_timed_out_and_held_to_its_files(repo):
    script = "open('f', 'a').write(os.getcwd()); print(json.dumps(os.getcwd())); sys.stdin.read()"
    case = {"cwd": "{tmp}", "setup": [["python", "-c", "open('f', 'w').write('at ')"]]}
    case |= {"files_after": {"f": "at {tmp}"}, "json": "{tmp}"}
    passed, [hung] = problems(
        repo.contract(case, {**case, "stdin": None, "timeout": 3}, cmd=TOOL, script=script)
    )
    assert (passed, hung.startswith("timed out")) == ([], True)


def test_init_locks_a_script_and_a_lost_flag_is_red(repo):
    script = "import argparse\np = argparse.ArgumentParser()\np.add_argument('--x')\np.parse_args()"
    assert repo.write({"scripts/a.py": script}).run(*WINE, "--init", "scripts").returncode == 1
    assert repo.run(*WINE, "--init", "--no-sandbox", "scripts").returncode == 0
    assert "skip a: there is no sandbox" in repo.run(*WINE).stdout
    assert repo.run(*WINE, "--locked", "--no-sandbox").returncode == 0
    repo.edit("scripts/a.py", "--x", "--y")
    assert "--x is no longer in --help" in repo.run(*WINE, "--no-sandbox").stdout
