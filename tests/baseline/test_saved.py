"""The baseline that --save-baseline keeps, and its stored form."""

import json

import pytest
from helpers import CALC, ids, need, shell_gate

pytestmark = pytest.mark.slow

SAVED = ".git/tool-doctor/baseline.json"


def test_a_saved_baseline_is_unseen_by_git_and_outlives_commits(work):
    assert work.commit(CALC).verify("--save-baseline").returncode == 0
    assert work.git("status", "--porcelain", "--untracked-files=all") == ""
    work.edit("calc.py", "a * b", "a + b")
    report = work.commit().report("regressed")
    assert report["baseline"]["kind"] == "saved"
    assert "seconds ago" in report["baseline"]["description"].replace("second ", "seconds ")
    assert "No file differs" in work.report("unverified", "--base", "HEAD")["claim"]
    work.report("regressed", "--base", "HEAD~")


def test_a_saved_baseline_works_without_git(work):
    claim = work.write(CALC).report("unverified")["claim"]
    assert "There was no baseline" in claim
    assert "no result" not in claim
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


def test_saving_one_gate_keeps_the_others(work):
    work.commit({**CALC, "ruff.toml": "lint.select = ['E9']"}).verify("--save-baseline")
    work.verify("--save-baseline", "lint")
    report = work.report("clean")
    assert report["baseline"]["kind"] == "saved"
    assert ids(report, "preexisting") == ["tests/test_calc.py::test_add"]


LINTED = {
    "Makefile": "test:\n\truff check .\n",
    "ruff.toml": "lint.select = ['F']",
    "a.py": "import os\n",
}
# What the first release stored for those files, with its long texts cut
VERSION_1 = {
    "version": 1, "kind": "saved", "commit": None, "branch": None, "time": 1700000000.5,
    "state": {"Makefile": ["62fcc5907f664043", 0], "a.py": ["3727adff524e0616", 0], "ruff.toml": ["7735afc130c8b7f3", 0]},
    "settings": {"ruff": {"ruff.toml": "a9198b0750ae81b2"}},
    "gates": {".:lint": "4ab4e37b5aa3d5c2", ".:test": "36ce80c96877ee47"},
    "results": {".:test": {
        "exit": 2,
        "failures": [{"kind": "check", "file": "a.py", "name": "F401", "reason": "`os` imported but unused", "excerpt": "", "tool": "ruff check"}],
        "passed": None, "skipped": 0, "passes": [], "finished": ["ruff check"], "doubts": [], "ran": True, "tail": "",
    }},
}  # fmt: skip


def test_version_1_is_still_read_and_still_written(work):
    need("make")
    path = ".tool-doctor/baseline.json"
    report = work.write({**LINTED, path: VERSION_1}).report("clean", "test")
    assert ids(report, "preexisting") == ["a.py::F401"]

    work.verify("--save-baseline", "test")
    stored = json.loads((work / path).read_text())
    stored["time"] = VERSION_1["time"]
    stored["results"][".:test"]["tail"] = stored["results"][".:test"]["failures"][0]["excerpt"] = ""
    del stored["results"][".:test"]["lines"], stored["results"][".:test"]["failures"][0]["line"]
    assert stored["results"][".:test"].pop("prefix") == ""
    assert stored == VERSION_1


def test_a_configuration_that_an_earlier_release_did_not_watch_has_not_changed(work):
    need("make")
    work.write({**LINTED, ".tool-doctor/baseline.json": {**VERSION_1, "settings": {}}})
    work.report("clean", "test")


def test_a_baseline_that_lacks_a_red_gate_says_what_to_do(work):
    work.commit({**CALC, "ruff.toml": "lint.select = ['F']"}).verify("--save-baseline", "test")
    assert "save it anew" in work.report("unverified")["claim"]


def test_a_projects_first_tests_need_no_saved_result(work):
    work.commit({"pyproject.toml": "[tool.ruff]", "a.py": ""}).verify("--save-baseline")
    work.write({"tests/test_a.py": "import pytest\n\n\ndef test_a():\n    pytest.fail()\n"})
    assert "save it anew" not in work.report("regressed")["claim"]


@pytest.mark.parametrize("is_saved", [False, True])
def test_a_configuration_is_watched_through_a_link(work, is_saved):
    work.write({"pyproject.toml": "", "a.py": "", "rules.toml": "lint.select = ['F']"})
    (work / "ruff.toml").symlink_to("rules.toml")
    work.commit()
    if is_saved:
        work.verify("--save-baseline")
    work.write({"rules.toml": "lint.select = ['E9']", "a.py": "print(absent)"})
    assert "configuration changed in ruff.toml" in work.report("unverified")["claim"]
