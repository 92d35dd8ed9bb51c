"""Each reader, on the output of its real runner: recorded, and once live so that it cannot drift."""

from typing import NamedTuple

import pytest
from helpers import CALC, GO, JS_RUNNERS, RUST, dedent, edited, js_project, package

from _tool_doctor.readers.registry import ALWAYS_TRIED, DOCTOR_REPORT, JUNIT, READERS
from _tool_doctor.shell.catalog import PROGRAMS
from _tool_doctor.verifier.claim import format_counts

pytestmark = pytest.mark.slow


class Sample(NamedTuple):
    """A project with old failures, and an edit that plants a new one."""

    files: dict
    edit: tuple  # a file, a text in it, and what replaces that
    old: list
    new: list
    gate: str = "test"


MORE_PYTEST = """
    import pytest, unittest
    @pytest.mark.parametrize("text", ["a - b"])
    def test_text(text, tmp_path): raise ValueError(object(), tmp_path, "one\\nFAILED")
    def test_fixture(absent): pass
    """
UNITTEST = """
    import unittest, calc
    class Calc(unittest.TestCase):
        def test_add(self):
            "Sums."
            for n in (1, 2):
                with self.subTest(n=n): self.assertEqual([calc.add(n, 1)], [n + 1])
        def test_mul(self): self.assertEqual(calc.mul(2, 3), 6)
    """
UNITTEST_PROJECT = {"calc.py": CALC["calc.py"], "tests/test_calc.py": UNITTEST}
VETTED = dedent("""
    package calc
    import "fmt"
    func F() { fmt.Printf("%d", "a")
    fmt.Printf("%s", "b") }
    """)
TYPED = dedent("""
    from typing import reveal_type
    n: int = ''
    reveal_type(1)
    """)
UNUSED = "import os\nprint(1)\n"
ESLINT = {
    "package.json": package({"lint": "eslint ."}),
    "eslint.config.mjs": "export default [{rules: {'no-undef': 2, 'no-debugger': 2, 'no-var': 1}}]",
}


def javascript(runner):
    old, new = ["calc.test.js::calc > adds"], ["calc.test.js::calc > more > multiplies"]
    return Sample(js_project(runner), ("calc.js", "a * b", "a + b"), old, new)


def ruff(style):
    config = f"output-format = '{style}'\n[lint]\nselect = ['F']"
    files = {
        "ruff.toml": config,
        "a.py": dedent("""
            import os
            import os
            print(x)
            print(1)
            """),
    }
    old = ["a.py::F401", "a.py::F811", "a.py::F821"]
    return Sample(files, ("a.py", "1", "x"), old, ["a.py::F821"], "lint")


def oxlint(style):
    script = f"oxlint -f {style} -D no-debugger -D no-eval a.js"
    files = {"package.json": package({"lint": script}), "a.js": "debugger;\nlet a = f('1');\n"}
    return Sample(files, ("a.js", "f(", "eval("), ["a.js::no-debugger"], ["a.js::no-eval"], "lint")


def tsc(command):
    files = {
        "package.json": package({"typecheck": command}),
        "tsconfig.json": {"compilerOptions": {"noEmit": True, "types": [], "lib": ["es5"]}},
        "a.ts": "let a: number = 'a';\nlet b = 1;\n",
    }
    return Sample(files, ("a.ts", "1", "c"), ["a.ts::TS2322"], ["a.ts::TS2304"], "typecheck")


SAMPLES = {
    "pytest": Sample(
        {**CALC, "tests/test_more.py": MORE_PYTEST, "tests/test_bad.py": "import absent"},
        ("calc.py", "a * b", "a + b"),
        [
            "tests/test_bad.py",
            "tests/test_calc.py::test_add",
            "tests/test_more.py::test_fixture",
            "tests/test_more.py::test_text[a - b]",
        ],
        ["tests/test_calc.py::test_mul"],
    ),
    "unittest": Sample(
        UNITTEST_PROJECT,
        ("calc.py", "a * b", "a + b"),
        [f"tests/test_calc.py::test_calc.Calc.test_add (n={n})" for n in (1, 2)],
        ["tests/test_calc.py::test_calc.Calc.test_mul"],
    ),
    "mypy": Sample(
        {
            "mypy.ini": "[mypy]",
            "a.py": dedent("""
                def f(): ...
                def f(): ...
                n: int = 1
                """),
        },
        ("a.py", "1", "'1'"),
        ["a.py::no-redef"],
        ["a.py::assignment"],
        "typecheck",
    ),
    "ty": Sample(
        {"pyproject.toml": "[tool.ty]", "a.py": TYPED, "bad.py": "import\n"},
        ("a.py", "1", "x"),
        ["a.py::invalid-assignment", "bad.py::invalid-syntax"],
        ["a.py::unresolved-reference"],
        "typecheck",
    ),
    "pyrefly": Sample(
        {"pyproject.toml": "[tool.pyrefly]", "a.py": TYPED, "bad.py": "import\n"},
        ("a.py", "1", "x"),
        ["a.py::bad-assignment", "bad.py::parse-error"],
        ["a.py::unknown-name"],
        "typecheck",
    ),
    "ruff-full": ruff("full"),
    "ruff-concise": ruff("concise"),
    "tsc": tsc("tsc"),
    "tsc-pretty": tsc("tsc --pretty"),
    "eslint": Sample(
        {**ESLINT, "a.js": "debugger;\nvar a = 1"},
        ("a.js", "1", "b"),
        ["a.js::no-debugger"],
        ["a.js::no-undef"],
        "lint",
    ),
    **{name: javascript(runner) for name, runner in JS_RUNNERS.items()},
    "go-test": Sample(
        GO,
        ("calc.go", "a * b", "a + b"),
        ["example.com/calc.TestAdd/small"],
        ["example.com/calc.TestMul"],
    ),
    "flake8": Sample(
        {"tox.ini": "[flake8]\nselect = F,E9", "a.py": UNUSED, "bad.py": "def ("},
        ("a.py", "1", "x"),
        ["a.py::F401", "bad.py::E999"],
        ["a.py::F821"],
        "lint",
    ),
    "pylint": Sample(
        {"Makefile": "lint:\n\tpylint --persistent=n a.py\n", "a.py": UNUSED},
        ("a.py", "1", "x"),
        ["a.py::C0114", "a.py::W0611"],
        ["a.py::E0602"],
        "lint",
    ),
    "pyright": Sample(
        {"package.json": package({"typecheck": "pyright a.py"}), "a.py": "n: int = ''\nn == 1\n"},
        ("a.py", "1", "x"),
        ["a.py::reportAssignmentType"],
        ["a.py::reportUndefinedVariable"],
        "typecheck",
    ),
    "oxlint": oxlint("default"),
    "oxlint-unix": oxlint("unix"),
    "golangci-lint": Sample(
        {
            "go.mod": GO["go.mod"],
            ".golangci.yml": "version: '2'",
            "a.go": "package a\nfunc f() {}\nfunc G() {}\n",
        },
        ("a.go", "G", "g"),
        ["a.go::unused"],
        ["a.go::unused"],
        "lint",
    ),
    "go-vet": Sample(
        {"go.mod": GO["go.mod"], "a.go": VETTED}, ("a.go", '"b"', "1"), ["a.go"], ["a.go"], "lint"
    ),
    "cargo-test": Sample(
        RUST,
        ("src/lib.rs", "a * b", "a + b"),
        ["calc src/lib.rs::adds"],
        ["more tests/more.rs::multiplies"],
    ),
}


def moved_down(files):
    """Each line of a source file gets another number. One that cannot load is left alone."""
    sources = [name for name in files if name.endswith((".py", ".js", ".ts", ".go", ".rs"))]
    return files | {name: "\n\n" + files[name] for name in sources if "bad" not in name}


def ids_of(failures):
    return sorted(failure.id for failure in failures)


@pytest.mark.parametrize("live", [False, True], ids=["recorded", "live"])
@pytest.mark.parametrize("name", SAMPLES)
def test_old_failures_are_known_again_and_a_planted_one_is_new(recorder, name, live):
    files, edit, old, new, gate = SAMPLES[name]
    planted = moved_down(edited(files, *edit))
    found = recorder.compare((f"{name}/old", files), (f"{name}/planted", planted), gate, live)
    assert (ids_of(found.preexisting), ids_of(found.new), found.doubts) == (old, new, [])


def test_the_catalog_and_the_registry_name_the_same_readers():
    named = {program.reader for program in PROGRAMS.values() if program.reader}
    assert named == READERS.keys() - ALWAYS_TRIED - {DOCTOR_REPORT, JUNIT}


# ---- More of each runner's ways ------------------------------------------------------------------


def after(recorder, name, variant, files):
    """A sample's project, compared with other files."""
    sample = SAMPLES[name]
    return recorder.compare(
        (f"{name}/old", sample.files), (f"{name}/{variant}", files), sample.gate
    )


def test_a_doctest_has_a_reason_too(recorder):
    source = 'def one():\n    """\n    >>> one()\n    1\n    """\n    return 2\n'
    files = {"pytest.ini": "[pytest]\naddopts = --doctest-modules", "a.py": source}
    old = "pytest/doctest", files
    found = recorder.compare(old, ("pytest/doctest-moved", moved_down(files)))
    assert (ids_of(found.preexisting), found.new, found.doubts) == (["a.py::a.one"], [], [])
    found = recorder.compare(old, ("pytest/doctest-other", edited(files, "a.py", "2", "3")))
    assert (found.new, found.doubts) == ([], ["fails for another reason than before: a.py::a.one"])


def test_each_mended_subtest_is_fixed(recorder):
    found = after(
        recorder, "unittest", "mended", edited(UNITTEST_PROJECT, "calc.py", "a - b", "a + b")
    )
    assert (ids_of(found.fixed), found.new, found.doubts) == (SAMPLES["unittest"].old, [], [])


def test_lint_follows_its_renamed_file(recorder):
    found = after(recorder, "eslint", "renamed", {**ESLINT, "b.js": "debugger;\nvar a = 1"})
    assert (ids_of(found.preexisting), found.new, found.doubts) == (["b.js::no-debugger"], [], [])


@pytest.mark.parametrize("name", JS_RUNNERS)
def test_a_renamed_javascript_test_keeps_its_failure_and_all_are_counted(recorder, name):
    files = edited(SAMPLES[name].files, "calc.test.js", "'adds'", "'sums'")
    found = after(recorder, name, "renamed", files)
    assert (ids_of(found.preexisting), found.new, found.doubts) == (
        ["calc.test.js::calc > sums"],
        [],
        [],
    )
    assert (
        format_counts(recorder.result(f"{name}/renamed", files)) == "1 passed, 1 failed, 1 skipped"
    )


@pytest.mark.parametrize("name", JS_RUNNERS)
def test_a_javascript_file_that_no_longer_loads_fixes_nothing(recorder, name):
    found = after(
        recorder, name, "unloadable", {**SAMPLES[name].files, "calc.js": "require('absent')"}
    )
    assert found.preexisting == found.fixed == []
    if name == "mocha":  # which dies before it reports
        assert (found.new, bool(found.doubts)) == ([], True)
    else:
        assert ids_of(found.new) == ["calc.test.js"]


@pytest.mark.parametrize("name", ["vitest", "node-tap", "node-spec"])
def test_an_unhandled_error_beside_old_failures_is_new(recorder, name):
    late = "(setTimeout(() => { throw new Error('late') }), a * b)"
    found = after(recorder, name, "late", edited(SAMPLES[name].files, "calc.js", "a * b", late))
    assert "late" in found.new[0].reason


def test_a_union_that_tsc_prints_in_another_order_is_the_same_error(recorder):
    source = 'export const f = (e: {n: "red" | "green"}) => e.owner'
    old = {**SAMPLES["tsc"].files, "a.ts": "", "b.ts": source}
    new = {**old, "a.ts": 'export const z: "green" = "green"'}
    found = recorder.compare(("tsc/union", old), ("tsc/union-turned", new), "typecheck")
    assert (ids_of(found.preexisting), found.new, found.doubts) == (["b.ts::TS2339"], [], [])
    assert '"green" | "red"' in found.preexisting[0].reason
