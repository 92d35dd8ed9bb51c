"""When a run has not shown every failure, its result says so."""

import pytest
from helpers import CALC, GO, JS_RUNNERS, RECORDED, RUST, edited, js_project, package

from _tool_doctor.readers.result import RunSettings, read_result
from _tool_doctor.readers.scan import tidy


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


def lint(script, files):
    return {
        "package.json": package(),
        "Makefile": f"lint:\n\tPATH=node_modules/.bin:$$PATH {script}\n",
        **files,
    }


TSCONFIG = {"compilerOptions": {"noEmit": True, "types": [], "lib": ["es5"], "jsx": "preserve"}}
THREE_ALIKE = 'package a\nimport "os"\nfunc A() {\n' + 'os.Chdir("a")\n' * 3 + "}"
REPEATS = 'package a\nimport "os"\nfunc F() {\n' + 'os.Clearenv(); os.Remove("a")\n' * 4 + "}\n"


@pytest.mark.parametrize(
    ("name", "files", "words"),
    [
        ("tsc/jsx-syntax", lint("tsc", {"tsconfig.json": TSCONFIG, "a.tsx": "let a = <p>></p>"}), "kept tsc"),
        ("mypy/no-count", lint("mypy --no-error-summary a.py", {"a.py": "n: int = ''"}), "kept mypy"),
        ("golangci-lint/repeats", lint("golangci-lint run", {"go.mod": GO["go.mod"], "a.go": REPEATS}), "left out"),
        ("golangci-lint/typecheck", lint("golangci-lint run", {"go.mod": GO["go.mod"], "a.go": "package a\nvar A = b"}), "kept the linter"),
    ],
    ids=lambda value: value if isinstance(value, str) and "/" in value else "",
)  # fmt: skip
def test_a_checker_that_may_have_stopped_early(recorder, name, files, words):
    assert words in "; ".join(recorder.result(name, files, "lint").doubts)


def test_golangci_lint_is_told_to_show_issues_that_repeat(recorder):
    files = {"go.mod": GO["go.mod"], ".golangci.yml": "version: '2'", "a.go": THREE_ALIKE}
    result = recorder.result("golangci-lint/three-alike", files, "lint")
    assert (len(result.failures), result.doubts) == (3, [])


@pytest.mark.parametrize(("limit", "names"), [(0, ["no-debugger", "no-var"]), (1, ["no-debugger"])])
def test_warnings_past_their_limit_are_failures(recorder, limit, names):
    config = "export default [{rules: {'no-debugger': 2, 'no-var': 1}}]"
    files = lint(
        f"eslint --max-warnings {limit}", {"eslint.config.mjs": config, "a.js": "debugger; var a"}
    )
    result = recorder.result(f"eslint/limit-{limit}", files, "lint")
    assert ([each.name for each in result.failures], result.doubts) == (names, [])


@pytest.mark.parametrize(("fails", "names"), [("true", ["unresolved-reference"]), ("false", [])])
def test_a_warning_of_ty_counts_where_it_fails(recorder, fails, names):
    config = f"rules.unresolved-reference = 'warn'\nterminal.error-on-warning = {fails}"
    files = lint("ty check", {"ty.toml": config, "a.py": "x"})
    result = recorder.result(f"ty/warning-{fails}", files, "lint")
    assert ([each.name for each in result.failures], result.doubts) == (names, [])


NESTED = """
const {test} = require('node:test')
test('a # b', () => { throw Error('no') })
test('parent', t => t.test('child', () => { throw Error('no') }))
"""
UNFINISHED_LINE = (
    'package a\nimport "testing"\nfunc TestA(t *testing.T) { t.Error("no"); print("...") }'
)
SUBTEST = """
import unittest
class T(unittest.TestCase):
    def test_a(self):
        with self.subTest("why", n=1): raise ValueError("one\\nERROR two - x")
"""


@pytest.mark.parametrize(
    ("name", "files", "names"),
    [
        ("node-spec/nested", {**js_project(JS_RUNNERS["node-spec"]), "calc.test.js": NESTED}, ["a # b", "parent > child"]),
        ("node-tap/nested", {**js_project(JS_RUNNERS["node-tap"]), "calc.test.js": NESTED}, ["a \\# b", "parent > child"]),
        ("go-test/mid-line", {"go.mod": GO["go.mod"], "a_test.go": UNFINISHED_LINE}, ["example.com/calc.TestA"]),
        ("pytest/subtest", {"pytest.ini": "", "test_a.py": SUBTEST}, ["T::test_a [why] (n=1)"]),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)  # fmt: skip
def test_awkward_output_is_read_in_full(recorder, name, files, names):
    result = recorder.result(name, files)
    assert ([each.name for each in result.failures], result.doubts) == (names, [])


@pytest.mark.parametrize(
    ("name", "speaker", "row"),
    [
        ("node-spec/nested", "node --test", "test at calc.test.js:2"),
        ("node-tap/nested", "node --test", "not ok 1 - a"),
        ("jest/planted", "jest", "  ● calc \u203a adds"),
        ("vitest/planted", "vitest", " FAIL  calc.test.js > calc > adds"),
        ("pyright/planted", "linter", "a.py:3:6"),
        ("go-test/planted", "go test", "--- FAIL: TestMul"),
    ],
)
def test_a_failure_that_cannot_be_read_is_missed_from_the_count(name, speaker, row):
    text = tidy((RECORDED / f"{name}.txt").read_text(), ["/project"])
    assert read_result(1, text, [speaker], RunSettings()).doubts == []
    assert read_result(1, text.replace(row, "?"), [speaker], RunSettings()).doubts


@pytest.mark.parametrize(("code", "words"), [(-9, "killed"), (139, "killed")])
def test_the_exit_code_must_fit_the_failures(code, words):
    text = (RECORDED / "pytest/old.txt").read_text()
    assert words in read_result(code, text, ["pytest"], RunSettings()).doubts[0]


@pytest.mark.parametrize(
    ("name", "output_sources", "reader"),
    [
        ("flake8", ["black", "linter"], "linter"),
        ("golangci-lint", ["go vet", "linter"], "linter"),
        ("go-vet", ["go vet", "linter"], "go vet"),
        ("ruff-concise", ["ruff check", "linter"], "ruff check"),
    ],
)
def test_a_row_is_read_once_and_by_the_program_that_wrote_it(name, output_sources, reader):
    result = read_result(
        1, (RECORDED / f"{name}/old.txt").read_text(), output_sources, RunSettings()
    )
    assert {each.reader for each in result.failures} == {reader}
    assert result.whole == (reader == "linter")
