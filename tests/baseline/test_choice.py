"""Which baseline a change is compared with."""

import pytest
from helpers import CALC, ids

pytestmark = pytest.mark.slow

MUL = "tests/test_calc.py::test_mul"


def break_mul(work):
    work.edit("calc.py", "a * b", "a + b")
    return work


@pytest.mark.parametrize("default", ["main", "master"])
def test_with_nothing_uncommitted_the_branch_is_judged(work, default):
    work.commit(CALC).git("branch", "-M", default)
    fork = work.git("rev-parse", "HEAD")
    work.git("switch", "-c", "topic")
    work.commit({"notes": ""}).report("clean")
    report = break_mul(work).commit().write({"test.log": ""}).report("regressed")
    assert (report["baseline"]["commit"], ids(report, "new")) == (fork, [MUL])


@pytest.mark.parametrize(
    ("file", "verdict"), [("report.xml", "regressed"), ("new.py", "clean"), ("notes", "clean")]
)
def test_only_a_tracked_file_or_code_counts_as_uncommitted_work(work, file, verdict):
    work.commit({**CALC, "notes": ""}).git("switch", "-c", "topic")
    break_mul(work).commit().write({file: "1"}).report(verdict)


def test_on_the_default_branch_what_was_not_pushed_is_judged(work):
    work.commit(CALC).git("branch", "-M", "release")
    work.git("update-ref", "refs/remotes/origin/release", "HEAD")
    work.git("symbolic-ref", "refs/remotes/origin/HEAD", "refs/remotes/origin/release")
    assert ids(break_mul(work).commit().report("regressed"), "new") == [MUL]


def test_a_red_run_is_not_compared_with_itself(work):
    assert "no file differs from the baseline" in work.commit(CALC).report("unverified")["claim"]


def test_a_saved_baseline_does_not_excuse_what_head_has_fixed(work):
    break_mul(work.write(CALC)).commit().write({"tests/test_draft.py": "def test_draft(): 1 / 0"})
    work.write({"tests/test_more.py": "def test_more(): pass"}).verify("--save-baseline")
    work.write(CALC).git("commit", "-am", "fix")
    work.report("clean")
    report = break_mul(work).report("regressed")
    assert (ids(report, "new"), len(ids(report, "preexisting"))) == ([MUL], 2)
