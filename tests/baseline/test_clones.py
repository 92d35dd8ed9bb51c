"""The baseline in repositories that git keeps in unusual ways, and for a whole branch."""

import os

import pytest
from helpers import CALC, Work, need

pytestmark = pytest.mark.slow

SUITE = {
    f"test_{name}.py": f"import unittest, lib\nclass T(unittest.TestCase):\n    def test_{name}(self): self.assertTrue(lib.OK)\n"
    for name in "ab"
} | {"lib.py": "OK = True\n"}


def branch(work, files):
    work.commit(SUITE).git("checkout", "-qb", "topic")
    return work.commit(files)


def clone(work, *options):
    work.git("config", "uploadpack.allowFilter", "true")
    work.git("clone", "-q", *options, work.path.as_uri(), "../clone")
    return Work(work.path.parent / "clone")


def test_base_is_where_the_branch_left(work):
    branch(work, {"notes": ""}).git("checkout", "-q", "main")
    work.commit({"test_c.py": SUITE["test_a.py"]}).git("checkout", "-q", "topic")
    report = work.report("clean", "--base", "main")
    assert report["baseline"]["commit"] == work.git("rev-parse", "HEAD~")


def test_in_a_shallow_clone_it_is_the_ref_itself(work):
    shallow = clone(branch(work, {"notes": ""}), "--depth=1", "--no-single-branch")
    assert (
        "origin/main itself was used" in shallow.report("clean", "--base", "origin/main")["claim"]
    )


def test_a_blobless_clone_is_copied_whole_or_not_at_all(work):
    work = branch(work, {"test_b.py": ""})
    blobless, env = clone(work, "--filter=blob:none"), {"GIT_NO_LAZY_FETCH": "0"}
    blobless.git("remote", "set-url", "origin", "../gone")
    report = blobless.report("unverified", "--base", "origin/main", env=env)
    assert "could not be copied" in report["claim"]
    blobless.git("remote", "set-url", "origin", work.path.as_uri())
    assert "fewer tests" in blobless.report("unverified", "--base", "origin/main", env=env)["claim"]


def test_a_sparse_checkout_is_sparse_on_both_sides(work):
    work.commit(SUITE).git("sparse-checkout", "set", "--no-cone", "/*", "!/test_b.py")
    work.write({"notes": ""}).report("clean")


def test_a_gate_can_ask_git_in_the_copy(work):
    need("make")
    work.commit({"Makefile": "test:\n\tgit describe --tags && git diff --quiet HEAD", "a": ""})
    work.git("tag", "v1")
    work.write({"a": "1"}).report("regressed")


@pytest.mark.parametrize("damage", [".git/HEAD", ".git/refs/heads/main", ".git/config"])
@pytest.mark.parametrize("text", ["[", "1" * 40 + "\n["])
def test_an_error_from_git_is_an_error(work, damage, text):
    work.commit(SUITE).write({"test_b.py": "", damage: text})
    done = work.verify()
    assert (done.returncode, done.stdout) == (2, "")
    assert done.stderr.startswith("verify: git cannot read ")


def test_an_ignored_folder_that_cannot_be_read_is_no_doubt(work):
    work.commit(SUITE).write({"db.local/base/x": ""})
    os.utime(work / "db.local/base/x", (0, 0))
    (work / "db.local/base").chmod(0)
    work.write({"notes": ""}).report("clean")
    (work / "db.local/base").chmod(0o700)


def test_a_changed_project_that_the_search_does_not_reach_is_a_doubt(work):
    work.commit({**SUITE, **{f"a/b/c/{name}": text for name, text in CALC.items()}})
    work.write({"notes": ""}).report("clean")
    claim = work.write({"a/b/c/calc.py": ""}).report("unverified")["claim"]
    assert "a/b/c changed, but lies past a limit" in claim
    assert "1. test: `pytest` in a/b/c" in claim
