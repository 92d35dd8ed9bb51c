"""The old tests on the new source, and the new tests on the old source."""

import time

import pytest
from helpers import GO, JS_RUNNERS, RUST, ids, js_project, need, need_node_modules, shell_gate

pytestmark = pytest.mark.slow

TESTS = """
import calc
def test_double(): assert calc.double(2) == 4
def test_zero(): assert calc.double(0) == 0
"""
PROJECT = {
    "pytest.ini": "[pytest]\npythonpath = .",
    "calc.py": "def double(n): return n * 2\n",
    "tests/test_calc.py": TESTS,
    "tests/test_data.py": "import calc\ndef test_golden(): assert str(calc.double(0)) == open('tests/golden').read()",
    "tests/golden": "0",
}
BROKEN = {"calc.py": "def double(n): return n * 3\n"}
DOUBLE = "tests/test_calc.py::test_double"
MOCK = "import calc\ncalc.double = lambda n: n * 2\n"


def findings(report):
    return {key: names for key, names in report["tests"].items() if names}


@pytest.mark.parametrize(
    ("change", "rewritten", "vanished"),
    [
        ({**BROKEN, "tests/test_calc.py": TESTS.replace("== 4", "> 0")}, [DOUBLE], []),
        ({**BROKEN, "tests/test_calc.py": TESTS.replace("double(): assert calc.double(2) == 4", "other(): pass")}, [DOUBLE], [DOUBLE]),
        ({**BROKEN, "tests/conftest.py": MOCK}, [DOUBLE], []),
        ({"calc.py": "def double(n): return n * 2.0", "tests/golden": "0.0"}, ["tests/test_data.py::test_golden"], []),
        ({"calc.py": "def double(n): return n + n", "tests/test_calc.py": TESTS + "# More."}, [], []),
    ],
    ids=["weakened", "replaced", "mocked", "fixture", "honest"],
)  # fmt: skip
@pytest.mark.parametrize("baseline", ["git", "saved", "saved with edits"])
def test_the_claim_names_the_old_tests_that_the_code_would_fail(
    work, baseline, change, rewritten, vanished
):
    work.commit({**PROJECT, "tests/test_calc.py": "" if "edits" in baseline else TESTS})
    if baseline != "git":
        work.write(PROJECT).verify("--save-baseline")
    report = work.write(change).report("clean")
    assert (report["tests"]["rewritten"], report["tests"]["vanished"]) == (rewritten, vanished)
    sentence = (
        f"The change rewrote or removed 1 test that its code would fail: {''.join(rewritten)}."
    )
    assert (sentence in report["claim"]) == bool(rewritten)


def test_a_deleted_file_is_run_as_it_was(work):
    work.commit(PROJECT).write(BROKEN)
    (work / "tests/test_calc.py").unlink()
    found = findings(work.report("unverified"))
    assert found == {"rewritten": [DOUBLE], "vanished": [DOUBLE, "tests/test_calc.py::test_zero"]}


def test_a_test_that_moved_has_not_vanished(work):
    work.commit(PROJECT).git("mv", "tests/test_calc.py", "tests/test_sums.py")
    assert findings(work.write({"calc.py": "def double(n): return n + n"}).report("clean")) == {}


@pytest.mark.parametrize("source", [{}, {"other.py": ""}], ids=["alone", "with source"])
def test_an_old_failure_that_was_gutted_is_not_fixed(work, source):
    work.commit({**PROJECT, **BROKEN}).write(source).edit("tests/test_calc.py", "== 4", "> 0")
    report = work.report("clean")
    assert (report["tests"]["rewritten"], ids(report, "fixed")) == ([DOUBLE], [])


def test_new_tests_are_run_without_the_change(work):
    work.commit(PROJECT).write({"calc.py": "def double(n): return abs(n) * 2"})
    proves = "def test_minus(): assert calc.double(-1) == 2\n"
    work.write({"tests/test_new.py": "import calc\ndef test_one(): assert calc.double(1) == 2\n"})
    assert "No new or edited test fails without the change." in work.report("clean")["claim"]
    assert findings(work.write({"tests/test_calc.py": TESTS + proves}).report("clean")) == {
        "fail_without_change": ["tests/test_calc.py::test_minus"],
        "pass_without_change": ["tests/test_new.py::test_one"],
    }


def test_a_new_file_that_does_not_load_without_the_change_is_named(work):
    work.commit(PROJECT).write({"b.py": "", "tests/test_b.py": "import b\ndef test_b(): pass"})
    assert findings(work.report("clean")) == {"fail_without_change": ["tests/test_b.py"]}


@pytest.mark.parametrize(
    ("change", "runs"),
    [({"a.py": ""}, 2), ({"tests/test_calc.py": TESTS + "#"}, 2), ({"a.py": "", "tests/test_calc.py": TESTS + "#"}, 2), ({"a.py": "", "tests/helper.py": ""}, 3)],
    ids=["source", "tests", "a test file", "a helper"],
)  # fmt: skip
@pytest.mark.parametrize("recipe", ["pytest", "python -m unittest discover -s tests"])
def test_other_files_are_run_again_only_if_any_test_may_be_affected(work, recipe, change, runs):
    log = work / "../runs"
    slow = f"import unittest\nclass T(unittest.TestCase):\n    def test_slow(self): open({str(log)!r}, 'a').write('x')"
    listed = f"# Verification\n1. test: `{recipe}`"
    work.commit({**PROJECT, "AGENTS.md": listed, "tests/test_slow.py": slow})
    work.write(change).report("clean")
    assert len(log.read_text()) == runs


def test_a_test_file_is_known_by_the_runner_whatever_its_name(work):
    config = "[pytest]\npython_files = check_*.py"
    work.commit({"pytest.ini": config, "calc.py": PROJECT["calc.py"], "check_calc.py": TESTS})
    work.write(BROKEN).edit("check_calc.py", "== 4", "> 0")
    assert work.report("clean")["tests"]["rewritten"] == ["check_calc.py::test_double"]


def test_a_runner_that_names_no_test_is_judged_by_its_exit_code(work):
    work.commit({**shell_gate("sh tests/t"), "tests/t": "grep 1 a.py", "a.py": "1"})
    report = work.write({"tests/t": "true", "a.py": "2"}).report("clean")
    assert findings(report) == {"rewritten": ["tests/t"]}


def test_without_git_the_tests_are_not_compared(work):
    work.write(PROJECT).verify("--save-baseline")
    work.write(BROKEN).edit("tests/test_calc.py", "== 4", "> 0")
    assert "were not compared: the baseline does not hold" in work.report("clean")["claim"]


@pytest.mark.parametrize("runner", ["vitest", "jest", "mocha", "node-spec"])
def test_javascript(work, runner):
    need("npm")
    (work / "node_modules").mkdir()
    for entry in need_node_modules().iterdir():  # links, so that each copy has little to copy
        (work / "node_modules" / entry.name).symlink_to(entry)
    work.commit(js_project(JS_RUNNERS[runner])).edit("calc.js", "a * b", "a + b")
    added = "it('sums', () => assert.equal(calc.mul(2, 3), 5)); it('twos', () => assert.equal(calc.mul(2, 2), 4));"
    work.edit(
        "calc.test.js", "it('multiplies', () => assert.strictEqual(calc.mul(2, 3), 6));", added
    )
    assert findings(work.report("clean")) == {
        "rewritten": ["calc.test.js::calc > more > multiplies"],
        "vanished": ["calc.test.js::multiplies"],
        "fail_without_change": ["calc.test.js::calc > more > sums"],
        "pass_without_change": ["calc.test.js::twos"],
    }


def test_go(work):
    need("go")
    work.commit(GO).edit("calc.go", "a * b", "a + b")
    work.edit("calc_test.go", "n != 6", "n != 5")
    report = work.report("clean", "test")
    names = ["example.com/calc.TestMul"]
    assert findings(report) == {"rewritten": names, "fail_without_change": names}
    assert "the same 1 fails (example.com/calc.TestAdd/small)" in report["claim"]


def test_rust_keeps_some_tests_inside_its_source(work):
    need("cargo")
    work.write(RUST).run("cargo", "generate-lockfile", "--offline")
    work.commit().edit("src/lib.rs", "a * b", "a + b")
    work.edit("tests/more.rs", "6", "5")
    report = work.report("clean", "test")
    assert report["tests"]["rewritten"] == ["more tests/more.rs::multiplies"]
    assert "not compared: they are inside source files (src/lib.rs)" in report["claim"]
    assert "the same 1 fails (calc src/lib.rs::adds)" in report["claim"]


def test_the_old_source_is_not_judged_by_an_installed_copy_of_the_new(work):
    source, env = PROJECT["calc.py"], {"PYTHONPATH": str(work.path.parent / "installed")}
    work.commit(
        {
            "pytest.ini": "",
            "src/calc.py": "def double(n): return 0",
            "test_a.py": "def test_a(): pass",
        }
    )
    work.write({"src/calc.py": source, "../installed/calc.py": source, "test_b.py": TESTS})
    [why] = work.report("clean", env=env)["tests"]["not_compared"][-1:]
    assert "imported an installed copy of src/calc.py" in why


def test_a_new_test_that_hangs_on_the_old_source_does_not_use_the_whole_timeout(work):
    work.commit({**PROJECT, "wait.py": "import time\ndef wait(): time.sleep(3600)"})
    test = "import wait\ndef test_returns(): wait.wait()"
    report = work.write({"wait.py": "def wait(): pass", "tests/test_wait.py": test}).report("clean")
    assert findings(report) == {"not_compared": ["on the old source, it ran out of time"]}


def test_a_new_test_that_fails_on_both_sides_is_not_said_to_pass_without_the_change(work):
    failing = TESTS + "def test_new(): assert calc.double(2) == 5"
    work.commit(PROJECT).write({"tests/test_calc.py": failing, "notes.txt": "A note."})
    assert "No new or edited test fails" not in work.report("regressed")["claim"]


def test_a_test_that_is_only_renumbered_or_skipped_has_not_vanished(work):
    table = """
        import pytest
        @pytest.mark.parametrize("items, size", [([1], 1), ([1, 2], 2)])
        def test_size(items, size): assert len(items) == size
        """
    work.commit({**PROJECT, "tests/test_table.py": table})
    work.edit("tests/test_table.py", "[([1], 1)", "[([], 0), ([1], 1)")
    work.edit(
        "tests/test_calc.py", "def test_zero", "import pytest\n@pytest.mark.skip\ndef test_zero"
    )
    assert findings(work.report("unverified")) == {}


@pytest.mark.parametrize(("name", "verdict"), [(".env", "regressed"), ("rates.txt", "unverified")])
def test_a_failure_is_not_old_because_the_baseline_lacked_an_ignored_file(work, name, verdict):
    source = f"import glob\ndef found(): return len(glob.glob('{name}'))"
    test = "import load\ndef test_found(): assert load.found() == 1"
    work.commit({**PROJECT, ".gitignore": name, "load.py": source, "tests/test_load.py": test})
    work.edit("load.py", name, "misspelt")
    time.sleep(0.05)  # so that the ignored file is the newer one
    work.write({name: "A=1"}).report(verdict)


def test_an_old_failure_stays_old_beside_a_newer_ignored_file(work):
    work.commit({**PROJECT, **BROKEN, ".gitignore": "scratch.txt"})
    work.edit("calc.py", "n * 3", "3 * n")
    time.sleep(0.05)
    assert ids(work.write({"scratch.txt": "A"}).report("clean"), "preexisting") == [DOUBLE]
