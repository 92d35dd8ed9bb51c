"""When a run has not shown every failure, its result says so."""

import pytest
from helpers import CALC, GO, JS_RUNNERS, RUST, edited, js_project


def behind_make(files, recipe):
    return {**files, "Makefile": f"test:\n\t{recipe}\n"}


def without_tests(runner):
    return {**js_project(runner), "calc.test.js": "// Nothing."}


@pytest.mark.parametrize(
    ("name", "recipe"), [("quiet", "pytest -qq --tb=no"), ("then-echo", "pytest -ra && echo done")]
)
def test_a_run_behind_make_can_be_whole(recorder, name, recipe):
    result = recorder.result(f"make/{name}", behind_make(CALC, recipe))
    assert (result.passed, result.failed, result.doubts) == (1, 1, [])


@pytest.mark.parametrize(
    ("name", "files", "words"),
    [
        ("make/stop-at-first", behind_make(CALC, "pytest -x"), "did not finish"),
        ("make/no-summary", behind_make(CALC, "pytest -rN"), "could be read"),
        ("make/then-script", behind_make(CALC, "pytest && sh more.sh"), "kept it from running"),
        ("make/twice", behind_make(CALC, "pytest tests && pytest more"), "kept a later"),
        ("make/missing", behind_make(CALC, "no-such-runner"), "a tool is missing"),
        ("make/unknown", behind_make(CALC, "grep -q absent calc.py"), "no failure that can be read"),
        ("mocha/bail", js_project("mocha --bail calc.test.js"), "set to stop"),
        ("jest/bail", js_project("jest --bail"), "set to stop"),
        ("node-tap/empty", without_tests(JS_RUNNERS["node-tap"]), "ran no tests"),
        ("node-spec/empty", without_tests(JS_RUNNERS["node-spec"]), "ran no tests"),
        ("go-test/panic", edited(GO, "calc.go", "return a - b", 'panic("no")'), "did not run to their end"),
        ("cargo-test/behind-make", behind_make(RUST, "cargo test"), "--no-fail-fast"),
    ],
    ids=lambda value: value if isinstance(value, str) and "/" in value else "",
)  # fmt: skip
def test_a_run_that_may_hide_failures(recorder, name, files, words):
    assert words in "; ".join(recorder.result(name, files).doubts)


def test_a_syntax_error_hides_the_rest_from_mypy(recorder):
    files = {"mypy.ini": "[mypy]", "a.py": "n: int = ''", "b.py": "def ("}
    assert "kept mypy" in "; ".join(recorder.result("mypy/syntax", files, "typecheck").doubts)
