"""The hook's baseline, which has no command line of its own."""

import shutil

import pytest
from helpers import CALC, ids, shell_gate

from _tool_doctor.baseline.snapshot import Snapshot
from _tool_doctor.run.execute import make_executor
from _tool_doctor.verifier.claim import claim
from _tool_doctor.verifier.report import report_data
from _tool_doctor.verifier.verification import verify


@pytest.fixture
def snapshot(work, in_process):
    return Snapshot(str(work.path.parent / "snapshot"))


def test_a_snapshot_keeps_earlier_work_apart_from_later_commits(work, snapshot):
    root = str(work.path)
    work.commit({**CALC, "gone.txt": ""}).write({"tests/test_draft.py": "def test_draft(): 1 / 0"})
    (work / "gone.txt").unlink()
    before = work.contents()
    snapshot.take(root)
    assert work.contents() == before
    work.commit()
    assert not snapshot.differs_from(root)
    work.edit("calc.py", "a * b", "a + b")
    work.commit()
    assert snapshot.differs_from(root)
    report = report_data(verify(make_executor(root), snapshot=snapshot))
    assert ids(report, "new") == ["tests/test_calc.py::test_mul"]
    assert "tests/test_draft.py::test_draft" in ids(report, "preexisting")


def test_a_deadline_holds_for_both_sides_together(work, snapshot):
    starts = work.path.parent / "starts"
    snapshot.take(str(work.commit(shell_gate(f"pwd >>{starts}; sleep 60")).path))
    site = make_executor(str(work.write({"new": ""}).path), deadline=1.5)
    assert verify(site, snapshot=snapshot).verdict == "unverified"
    assert starts.read_text() == f"{work.path}\n"  # no time was left to start it in the copy


def test_a_baseline_that_cannot_be_copied_is_unverified(work, snapshot):
    snapshot.take(str(work.commit(shell_gate("")).write({"draft": "1"}).path))
    shutil.rmtree(snapshot.files)
    verification = verify(make_executor(str(work.write({"draft": "2"}).path)), snapshot=snapshot)
    assert verification.verdict == "unverified"
    assert "could not be copied" in claim(verification)


def test_each_gate_runs_on_a_snapshot_once_whenever_it_is_first_needed(work, snapshot):
    starts, root = work.path.parent / "starts", str(work.path)
    rows = "# Verification\n1. lint: `sh a.sh lint`\n2. test: `sh a.sh test`"
    work.commit({"AGENTS.md": rows, "a.sh": f"test -e new || echo $1 >>{starts}"})
    snapshot.take(root)
    work.write({"new": ""})
    for gates in (["lint"], [], []):
        assert verify(make_executor(root), gates, snapshot=snapshot).verdict == "clean"
    assert starts.read_text() == "lint\ntest\n"
