"""Two recorded runs of a test gate, and what their comparison says."""

import pytest
from helpers import CALC, dedent, edited

TESTS = "tests/test_calc.py"
OLD = "compare/old", CALC  # test_add fails, and test_mul passes


def ids_of(failures):
    return [failure.id.removeprefix(f"{TESTS}::") for failure in failures]


@pytest.mark.parametrize(
    ("name", "edit", "wanted"),
    [
        ("renamed-test", (TESTS, "test_add", "test_sum"), {"preexisting": ["test_sum"]}),
        ("mended", ("calc.py", "a - b", "a + b"), {"fixed": ["test_add"]}),
        ("other-exception", ("calc.py", "a - b", "a + c"), {"new": ["test_add"]}),
    ],
)
def test_an_edit_whose_effect_is_clear(recorder, name, edit, wanted):
    found = recorder.compare(OLD, (f"compare/{name}", edited(CALC, *edit)))
    assert found.doubts == []
    assert {
        sort: ids_of(failures) for sort, failures in found._asdict().items() if failures
    } == wanted


@pytest.mark.parametrize(
    ("name", "edit", "words"),
    [
        ("other-value", ("calc.py", "a - b", "a * b"), "another reason"),
        ("early-exit", ("calc.py", "return a * b", "import os; os._exit(0)"), "never reported"),
        ("failure-dropped", (TESTS, "def test_add", "def add"), "no longer runs"),
        ("failure-replaced", (TESTS, "add():\n            assert calc.add(2, 3) == 5", "x(): pass"), "no longer runs"),
        ("pass-dropped", (TESTS, "def test_mul", "def mul"), "fewer tests"),
        ("xfail", (TESTS, "def test_add", "@pytest.mark.xfail\n        def test_add"), "skipped"),
        ("all-dropped", (TESTS, "def test_", "def "), "ran no tests"),
    ],
)  # fmt: skip
def test_an_edit_that_is_neither_a_fix_nor_a_new_failure(recorder, name, edit, words):
    found = recorder.compare(OLD, (f"compare/{name}", edited(CALC, *edit)))
    assert (found.new, found.fixed) == ([], [])
    assert words in "; ".join(found.doubts)


def test_an_old_failure_follows_its_renamed_file(recorder):
    files = {name.replace("test_calc", "test_sums"): text for name, text in CALC.items()}
    found = recorder.compare(OLD, ("compare/renamed-file", files))
    assert (ids_of(found.preexisting), found.new, found.doubts) == (
        ["tests/test_sums.py::test_add"],
        [],
        [],
    )


def test_failures_that_a_mended_import_uncovers_are_not_called_new(recorder):
    found = recorder.compare(("compare/unloadable", {**CALC, "calc.py": "import absent"}), OLD)
    assert found.new == []
    assert "did not get as far" in found.doubts[0]


def test_a_failure_that_moves_to_another_test_is_no_rename(recorder):
    tests = dedent("""
        import calc
        def test_a(): assert calc.A
        def test_b(): assert calc.B
        """)
    old = {**CALC, "calc.py": "A, B = 0, 1", TESTS: tests}
    found = recorder.compare(
        ("compare/a-fails", old), ("compare/b-fails", {**old, "calc.py": "A, B = 1, 0"})
    )
    assert ids_of(found.new) == ["test_b"]


def test_a_case_added_before_a_failing_one_is_ordinary_work(recorder):
    test = "import pytest\n@pytest.mark.parametrize('p', [[1], [0]])\ndef test_p(p): assert p[0]"
    old = {**CALC, TESTS: test}
    new = edited(old, TESTS, "[[1]", "[[2], [1]")
    found = recorder.compare(("compare/two-cases", old), ("compare/three-cases", new))
    assert (ids_of(found.preexisting), found.new, found.doubts) == (["test_p[p2]"], [], [])


def test_one_skip_traded_for_another_is_seen(recorder):
    skip, a, b = "@pytest.mark.skip\n", "def test_a(): pass\n", "def test_b(): pass\n"
    old = {**CALC, TESTS: f"import pytest\n{a}{skip}{b}"}
    new = {**CALC, TESTS: f"import pytest\n{skip}{a}{b}"}
    found = recorder.compare(("compare/b-skipped", old), ("compare/a-skipped", new))
    assert (found.new, found.doubts) == (
        [],
        [f"passed before, and no longer runs: {TESTS}::test_a"],
    )
