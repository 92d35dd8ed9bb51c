"""Each reader, on the output of its real runner."""

import pytest
from helpers import need, need_node_modules
from test_verify import CALC, ids, scripts, start_work

JS_CALC = "exports.add = (a, b) => a - b;\nexports.mul = (a, b) => a * b;\n"
JS_TESTS = """
const assert = require('node:assert'), calc = require('./calc.js');
describe('calc', () => {
  it('adds', () => assert.deepStrictEqual({sum: calc.add(2, 3)}, {sum: 5}));
  describe('more', () => { it('multiplies', () => assert.strictEqual(calc.mul(2, 3), 6)); });
  it.skip('divides', () => {});
});
"""
NODE_TESTS = "const {describe, it} = require('node:test');" + JS_TESTS
JS_RUNNERS = [
    "vitest run --globals",
    "jest",
    "mocha calc.test.js",
    "node --test --test-reporter=tap",
    "node --test --test-reporter=spec",
]
GO = {
    "go.mod": "module example.com/calc\ngo 1.20\n",
    "calc.go": "package calc\nfunc Add(a, b int) int { return a - b }\nfunc Mul(a, b int) int { return a * b }\n",
    "calc_test.go": """
        package calc
        import "testing"
        func TestAdd(t *testing.T) { t.Run("small", func(t *testing.T) { if n := Add(2, 3); n != 5 { t.Errorf("got %d", n) } }) }
        func TestMul(t *testing.T) { if n := Mul(2, 3); n != 6 { t.Errorf("got %d", n) } }
        """,
}
RUST = {
    "Cargo.toml": '[package]\nname = "calc"\nversion = "0.1.0"\nedition = "2021"\n',
    "src/lib.rs": """
        pub fn add(a: i32, b: i32) -> i32 { a - b }
        pub fn mul(a: i32, b: i32) -> i32 { a * b }
        #[test] fn adds() { assert_eq!(add(2, 3), 5) }
        """,
    "tests/more.rs": "#[test] fn multiplies() { assert_eq!(calc::mul(2, 3), 6) }",
}


@pytest.fixture
def work(tmp_path):
    return start_work(tmp_path)


def node_project(work, files, **bodies):
    (work / "node_modules").symlink_to(need_node_modules())
    return work.commit({**scripts(**bodies), **files})


def js_tests(work, runner, tests=None):
    tests = tests or (NODE_TESTS if runner.startswith("node") else JS_TESTS)
    return node_project(work, {"calc.js": JS_CALC, "calc.test.js": tests}, test=runner)


def shift(work, *files):
    for file in files:
        (work / file).write_text("\n\n" + (work / file).read_text())


def old_and_new(work, gate, source, *others, old="a * b", new="a + b"):
    """Save a baseline, move every line, and plant one more failure."""
    work.verify(gate, "--save-baseline")
    shift(work, source, *others)
    work.edit(source, old, new)
    report = work.report("regressed", gate)
    assert report["gates"][0]["doubts"] == []
    return ids(report, "preexisting"), ids(report, "new")


def test_pytest(work):
    more = """
        import pytest, unittest
        @pytest.mark.parametrize("text", ["a - b"])
        def test_text(text, tmp_path): raise ValueError(object(), tmp_path, "one\\nFAILED")
        def test_fixture(absent): pass
        """
    work.commit({**CALC, "tests/test_more.py": more, "tests/test_bad.py": "import absent"})
    old, new = old_and_new(work, "test", "calc.py", "tests/test_calc.py")
    assert new == ["tests/test_calc.py::test_mul"]
    assert [name.rpartition("::")[2] for name in old] == [
        "tests/test_bad.py", "test_add", "test_fixture", "test_text[a - b]"
    ]  # fmt: skip


def test_a_doctest_has_a_reason_too(work):
    source = 'def one():\n    """\n    >>> one()\n    1\n    """\n    return 2\n'
    work.commit({"pytest.ini": "[pytest]\naddopts = --doctest-modules", "a.py": source})
    work.write({"a.py": "# Moved.\n" + source}).report("clean")
    work.write({"a.py": source.replace("2", "3")}).report("unverified")


def test_unittest(work):
    tests = """
        import unittest, calc
        class Calc(unittest.TestCase):
            def test_add(self):
                "Sums."
                for n in (1, 2):
                    with self.subTest(n=n): self.assertEqual([calc.add(n, 1)], [n + 1])
            def test_mul(self): self.assertEqual(calc.mul(2, 3), 6)
        """
    work.commit({"calc.py": CALC["calc.py"], "tests/test_calc.py": tests})
    assert old_and_new(work, "test", "calc.py", "tests/test_calc.py") == (
        [f"tests/test_calc.py::test_calc.Calc.test_add (n={n})" for n in (1, 2)],
        ["tests/test_calc.py::test_calc.Calc.test_mul"],
    )
    work.write({"calc.py": CALC["calc.py"].replace("a - b", "a + b")})
    assert len(ids(work.report("clean"), "fixed")) == 2


def test_mypy(work):
    work.commit({"mypy.ini": "[mypy]", "a.py": "def f(): ...\ndef f(): ...\nn: int = 1\n"})
    found = old_and_new(work, "typecheck", "a.py", old="1", new="'1'")
    assert found == (["a.py::no-redef"], ["a.py::assignment"])
    work.commit({"b.py": "def ("})
    assert "kept mypy" in work.report("unverified", "--base", "HEAD")["claim"]


@pytest.mark.parametrize("style", ["full", "concise"])
def test_ruff(work, style):
    config = f"output-format = '{style}'\n[lint]\nselect = ['F']"
    work.commit({"ruff.toml": config, "a.py": "import os\nimport os\nprint(x, 1)\n"})
    old, new = old_and_new(work, "lint", "a.py", old="1", new="x")
    assert ("a.py::F821" in old, new) == (True, ["a.py::F821"])


@pytest.mark.parametrize("command", ["tsc", "tsc --pretty"])
def test_tsc(work, command):
    config = {"compilerOptions": {"noEmit": True, "types": [], "lib": ["es5"]}}
    files = {"tsconfig.json": config, "a.ts": "let a: number = 'a';\nlet b = 1;\n"}
    found = old_and_new(
        node_project(work, files, typecheck=command), "typecheck", "a.ts", old="1", new="c"
    )
    assert found == (["a.ts::TS2322"], ["a.ts::TS2304"])


def test_eslint(work):
    config = "export default [{rules: {'no-undef': 2, 'no-debugger': 2, 'no-var': 1}}]"
    node_project(
        work, {"eslint.config.mjs": config, "a.js": "debugger; var a = 1"}, lint="eslint ."
    )
    found = old_and_new(work, "lint", "a.js", old="1", new="b")
    assert found == (["a.js::no-debugger"], ["a.js::no-undef"])
    work.git("checkout", "a.js")
    work.git("mv", "a.js", "b.js")
    assert ids(work.report("clean"), "preexisting") == ["b.js::no-debugger"]


@pytest.mark.parametrize("runner", JS_RUNNERS)
def test_javascript_runners(work, runner):
    found = old_and_new(js_tests(work, runner), "test", "calc.js", "calc.test.js")
    assert found == (["calc.test.js::calc > adds"], ["calc.test.js::calc > more > multiplies"])
    work.git("checkout", "calc.js")
    work.edit("calc.test.js", "'adds'", "'sums'")
    assert "1 passed, 1 failed, 1 skipped" in work.report("clean")["claim"]
    work.write({"calc.js": "require('absent')"})
    report = work.report("unverified" if runner.startswith("mocha") else "regressed")
    assert ids(report, "preexisting") == ids(report, "fixed") == []


@pytest.mark.parametrize("runner", ["mocha --bail calc.test.js", "jest --bail"])
def test_a_runner_that_bails_proves_nothing_about_the_rest(work, runner):
    assert "set to stop" in js_tests(work, runner).report("unverified")["claim"]


@pytest.mark.parametrize("runner", ["vitest run --globals", *JS_RUNNERS[-2:]])
def test_an_unhandled_error_beside_old_failures_is_new(work, runner):
    js_tests(work, runner).verify("--save-baseline")
    work.edit("calc.js", "a * b", "(setTimeout(() => { throw new Error('late') }), a * b)")
    assert "late" in work.report("regressed")["gates"][0]["new"][0]["reason"]


@pytest.mark.parametrize("style", ["tap", "spec"])
def test_node_counts_no_empty_file_as_a_test(work, style):
    js_tests(work, f"node --test --test-reporter={style}", "// Nothing.")
    assert "ran no tests" in work.report("unverified")["claim"]


def test_go_test(work):
    need("go")
    found = old_and_new(work.commit(GO), "test", "calc.go", "calc_test.go")
    assert found == (["example.com/calc.TestAdd/small"], ["example.com/calc.TestMul"])
    work.edit("calc.go", "return a - b", 'panic("no")')
    assert (
        "did not run to their end"
        in work.commit().report("unverified", "test", "--base", "HEAD")["claim"]
    )


def test_go_vet(work):
    need("go")
    source = (
        'package calc\nimport "fmt"\nfunc F() { fmt.Printf("%d", "a"); fmt.Printf("%s", "b") }\n'
    )
    work.commit({"go.mod": GO["go.mod"], "a.go": source})
    assert old_and_new(work, "lint", "a.go", old='"b"', new="1") == (["a.go"], ["a.go"])


def test_cargo_test(work):
    need("cargo")
    found = old_and_new(work.commit(RUST), "test", "src/lib.rs")
    assert found == (["calc src/lib.rs::adds"], ["more tests/more.rs::multiplies"])
    work.commit({"Makefile": "test:\n\tcargo test\n"})
    assert "--no-fail-fast" in work.report("unverified", "test", "--base", "HEAD")["claim"]


def test_a_shared_target_folder_does_not_leak_and_a_version_bump_is_clean(work):
    need("cargo")
    env = {"CARGO_TARGET_DIR": str(work.path.parent / "shared")}
    work.write(RUST).run("cargo", "generate-lockfile", "--offline")
    work.commit().edit("Cargo.toml", "0.1.0", "0.2.0")
    work.run("cargo", "generate-lockfile", "--offline")
    work.report("clean", "test", env=env)
    work.edit("src/lib.rs", "a * b", "a + b")
    work.report("regressed", "test", env=env)
