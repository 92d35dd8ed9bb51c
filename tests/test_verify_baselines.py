"""Baselines: saved, copied from git or taken as a snapshot, and never touched by the change."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile

import pytest
from helpers import ENV, PYTHON, alive, eventually, need
from test_verify import CALC, NODE_TEST, VERIFY, ids, scripts, start_work

from _tool_doctor.baseline.snapshot import Snapshot
from _tool_doctor.run.execute import open_site
from _tool_doctor.verifier.claim import claim
from _tool_doctor.verifier.report import report_data
from _tool_doctor.verifier.verification import verify

SAVED = ".git/tool-doctor/baseline.json"
SRC_LAYOUT = {
    "pyproject.toml": "[project]\nname = 'demo'\n",
    "src/calc.py": "ONE = 1\n",
    "tests/test_calc.py": "import unittest, calc\nclass T(unittest.TestCase):\n    def test_one(self): self.assertEqual(calc.ONE, 1)\n",
}
FINDER = """
import importlib.util, sys
class Finder:
    def find_spec(self, name, path=None, target=None):
        if name == "calc":
            return importlib.util.spec_from_file_location(name, {!r})
sys.meta_path.append(Finder())
"""


@pytest.fixture
def work(tmp_path):
    return start_work(tmp_path)


def shell_gate(body):
    need("make")
    return {"Makefile": "test:\n\tsh check.sh\n", "check.sh": body}


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def install(work, editable, files):
    """A virtual environment, holding what an installer would have written."""
    work.run(sys.executable, "-m", "venv", "--without-pip", ".venv")
    site = next(work.path.glob(".venv/lib/*/site-packages"))
    origin = {"url": work.path.as_uri(), "dir_info": {"editable": editable}}
    files = {"demo-0.dist-info/direct_url.json": origin, **files}
    work.write({site / name: text for name, text in files.items()})


def test_a_saved_baseline_is_unseen_by_git_and_outlives_commits(work):
    assert work.commit(CALC).verify("--save-baseline").returncode == 0
    assert work.git("status", "--porcelain", "--untracked-files=all") == ""
    work.edit("calc.py", "a * b", "a + b")
    report = work.commit().report("regressed")
    assert report["baseline"]["kind"] == "saved"
    assert "seconds ago" in report["baseline"]["description"].replace("second ", "seconds ")
    assert "No file differs" in work.report("clean", "--base", "HEAD")["claim"]
    work.report("regressed", "--base", "HEAD~")


def test_a_saved_baseline_works_without_git(work):
    assert "no result" not in work.write(CALC).report("unverified")["claim"]
    work.verify("--save-baseline")
    work.report("clean")
    work.edit("calc.py", "a * b", "a + b")
    assert ids(work.report("regressed"), "new") == ["tests/test_calc.py::test_mul"]


@pytest.mark.parametrize("move", ["checkout -qb other", "commit -q --amend -m other"])
def test_a_baseline_saved_for_other_work_is_set_aside(work, move):
    work.commit(shell_gate("")).verify("--save-baseline")
    work.git(*move.split())
    report = work.report("clean")
    assert report["baseline"]["kind"] == "git"
    assert "The saved baseline was not used" in report["claim"]


@pytest.mark.parametrize(
    ("stored", "words"),
    [('{"version": 2}', "has version 2"), ('{"version": 1}', "--save-baseline"), ("[", "--save-baseline")],
)  # fmt: skip
def test_a_baseline_that_cannot_be_read_is_refused(work, stored, words):
    done = work.commit(shell_gate("")).write({SAVED: stored}).verify()
    assert done.returncode == 2
    assert words in done.stderr


@pytest.mark.parametrize("style", ["path", "hook"])
def test_an_editable_install_does_not_leak_the_change(work, style):
    files = {
        "path": {"demo.pth": str(work / "src")},
        "hook": {
            "demo.pth": "import finder",
            "finder.py": FINDER.format(str(work / "src/calc.py")),
        },
    }
    install(work.commit(SRC_LAYOUT), True, files[style])
    work.write({"src/calc.py": "ONE = 2\n"}).report("regressed")


def test_a_gate_that_resets_the_import_path_is_not_trusted(work):
    need("make")
    work.commit(
        {**SRC_LAYOUT, "Makefile": "test:\n\tPYTHONPATH=tests python -m unittest test_calc"}
    )
    install(work, True, {"demo.pth": str(work / "src")})
    assert "PYTHONPATH" in work.write({"src/calc.py": "ONE = 2\n"}).report("unverified")["claim"]


@pytest.mark.parametrize("installed", ["ONE = 1\n", "ONE = 2\n"])
def test_an_installed_copy_stands_for_neither_side(work, installed):
    install(work.commit(SRC_LAYOUT), False, {"calc.py": installed})
    assert (
        "installed copy" in work.write({"src/calc.py": "ONE = 2\n"}).report("unverified")["claim"]
    )


def test_a_baseline_that_reads_a_changed_file_is_not_trusted(work):
    test = f"def test_data():\n    assert open({str(work / 'data')!r}).read() == '1'"
    work.commit({**CALC, "tests/test_calc.py": test, "data": "1"}).write({"data": "2"})
    assert "read the changed data" in work.report("unverified")["claim"]


def test_a_gate_that_installs_is_not_run_in_the_copy(work):
    need("make")
    work.commit({"Makefile": "test:\n\t./pip install -e .\n", "pip": "#!/bin/sh\n"})
    assert "--save-baseline" in work.write({"a.py": ""}).report("unverified")["claim"]


def test_ignored_files_come_along_but_build_output_is_made_anew(work):
    test = NODE_TEST.format("one", "require('./dist/a.js'), require('./a.local')")
    build = "mkdir -p dist && cp a.js dist"
    work.write({"a.local": "module.exports = 1", "a.js": "module.exports = 1", "a.test.js": test})
    work.commit(scripts(test="node --test a.test.js", build=build))
    work.write({"a.js": "module.exports = 2", "dist/a.js": "module.exports = 2"})
    work.report("regressed")


def test_a_submodule_is_copied_as_it_was(work):
    work.write({"inner/n": "1"})
    for command in ("init -q", "add n", "commit -qm n"):
        work.git("-C", "inner", *command.split())
    work.git("init", "-q")
    work.git("submodule", "add", "./inner", "inner")
    work.commit(shell_gate("grep 1 inner/n")).write({"inner/n": "2"}).report("regressed")


def test_bytecode_from_before_a_quick_edit_is_not_trusted(work):
    work.commit(CALC).run("python", "-m", "compileall", "calc.py")
    written = (work / "calc.py").stat().st_mtime
    work.edit("calc.py", "a * b", "a + b")
    for path in [work / "calc.py", *work.path.glob("__pycache__/*")]:
        os.utime(path, (written, written))
    work.report("regressed")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_killing_it_during_the_baseline_leaves_nothing_changed_or_behind(work, number):
    pid = work.path.parent / "pid"
    work.commit(shell_gate(f"sleep 60 & echo $! >{pid}; wait")).write({"check.sh": "", "new": ""})
    before = contents(work.path)
    with subprocess.Popen([PYTHON, VERIFY], cwd=work.path, env={**ENV, **work.env}) as process:
        assert eventually(lambda: pid.exists() and pid.read_text())
        process.send_signal(number)
    assert process.returncode == (-9 if number == signal.SIGKILL else 128 + number)
    assert eventually(lambda: not alive(int(pid.read_text())))
    assert eventually(lambda: not list(work.path.parent.glob("tmp/*copy*")))
    assert contents(work.path) == before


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


@pytest.fixture
def snapshot(work, monkeypatch):
    """The hook's baseline, which has no command line of its own."""
    monkeypatch.setattr(os, "environ", {**ENV, **work.env})
    monkeypatch.setattr(tempfile, "tempdir", work.env["TMPDIR"])
    return Snapshot(str(work.path.parent / "snapshot"))


def test_a_snapshot_keeps_earlier_work_apart_from_later_commits(work, snapshot):
    root = str(work.path)
    work.commit({**CALC, "gone.txt": ""}).write({"tests/test_draft.py": "def test_draft(): 1 / 0"})
    (work / "gone.txt").unlink()
    before = contents(work.path)
    snapshot.take(root)
    assert contents(work.path) == before
    work.commit()
    assert not snapshot.differs_from(root)
    work.edit("calc.py", "a * b", "a + b")
    work.commit()
    assert snapshot.differs_from(root)
    report = report_data(verify(open_site(root), snapshot=snapshot))
    assert ids(report, "new") == ["tests/test_calc.py::test_mul"]
    assert "tests/test_draft.py::test_draft" in ids(report, "preexisting")


def test_a_deadline_holds_for_both_sides_together(work, snapshot):
    starts = work.path.parent / "starts"
    snapshot.take(str(work.commit(shell_gate(f"pwd >>{starts}; sleep 60")).path))
    site = open_site(str(work.write({"new": ""}).path), deadline=1.5)
    assert verify(site, snapshot=snapshot).verdict == "unverified"
    assert starts.read_text() == f"{work.path}\n"  # no time was left to start it in the copy


def test_a_baseline_that_cannot_be_copied_is_unverified(work, snapshot):
    snapshot.take(str(work.commit(shell_gate("")).write({"draft": "1"}).path))
    shutil.rmtree(snapshot.files)
    verification = verify(open_site(str(work.write({"draft": "2"}).path)), snapshot=snapshot)
    assert verification.verdict == "unverified"
    assert "could not be copied" in claim(verification)
