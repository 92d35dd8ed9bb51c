"""The verifier's verdicts, its report and its command line."""

import pytest
from helpers import (
    CALC,
    GO,
    IGNORED,
    NODE_TEST,
    PYTHON,
    dedent,
    edited,
    ids,
    js_project,
    need,
    need_node_modules,
    npm_scripts,
    shell_gate,
)

pytestmark = pytest.mark.slow


def test_a_new_failure_comes_first_with_its_output_and_log(work):
    work.commit(CALC).edit("calc.py", "a * b", "a + b")
    done = work.verify()
    assert (done.returncode, done.stderr) == (1, "")
    new = done.stdout.index("new: tests/test_calc.py::test_mul: assert 5 == 6")
    assert "1 new (tests/test_calc.py::test_mul)" in done.stdout.split("\n")[-2]
    assert new < done.stdout.index("assert calc.mul(2, 3) == 6") < done.stdout.index("pre-existing")
    with open(done.stdout.split("log: ")[1].split("\n")[0]) as log:
        assert "2 failed" in log.read()


def test_the_claim_names_commands_counts_and_baseline(work):
    work.commit(CALC).verify("--save-baseline")
    work.edit("calc.py", "def add", "# Sums.\ndef add")
    assert work.verify().stdout.split("\n")[-2] == (
        "Ran `pytest`: 1 passed, 1 failed; the same 1 fails in tests/test_calc.py"
        f" at {work.git('rev-parse', 'HEAD')[:7]}. No new failures."
        " No gate for: typecheck, lint, build."
    )


@pytest.mark.parametrize(
    ("file", "old", "new", "verdict", "words"),
    [
        ("tests/test_calc.py", "test_add", "test_sum", "clean", "Test files edited"),
        ("calc.py", "a * b", "a * b  # noqa", "clean", "Suppressions added in: calc.py"),
        ("calc.py", "def add", "# flake8: noqa\ndef add", "clean", "Suppressions added in: calc.py"),
        ("calc.py", "a - b", "a * b", "unverified", "another reason"),
        ("pyproject.toml", "pythonpath", 'addopts = "-p no:warnings"\npythonpath', "unverified", "configuration changed"),
        ("pyproject.toml", "version", 'scripts.a = "a:b"\nversion', "unverified", "entry points changed"),
        ("pyproject.toml", "version", 'dependencies = ["x"]\nversion', "unverified", "dependencies changed"),
        ("pyproject.toml", "[project]", "[project", "unverified", "cannot read pyproject.toml"),
    ],
)  # fmt: skip
def test_an_edit_beside_an_old_failure(work, file, old, new, verdict, words):
    work.commit(CALC).edit(file, old, new)
    report = work.report(verdict)
    assert words in report["claim"]
    assert ids(report, "fixed") == []


@pytest.mark.parametrize(
    ("recipe", "verdict", "words"),
    [
        ("pytest -ra && echo done", "clean", "1 passed, 1 failed"),
        ("pytest -x", "unverified", "did not finish"),
        ("no-such-runner", "unverified", "a tool is missing"),
    ],
)
def test_an_old_failure_behind_make(work, recipe, verdict, words):
    need("make")
    work.commit({**CALC, "Makefile": f"test:\n\t{recipe}\n"}).write({"notes.txt": ""})
    assert words in work.report(verdict)["claim"]


def test_a_fix_is_named(work):
    work.commit(CALC).edit("calc.py", "a - b", "a + b")
    assert ids(work.report("clean"), "fixed") == ["tests/test_calc.py::test_add"]


def test_a_flaky_failure_is_not_called_new(work):
    flaky = (
        "import os\ndef test_once():\n    os.path.exists('x.local') or os.mkdir('x.local') or 1 / 0"
    )
    work.commit(CALC).write({"tests/test_once.py": flaky})
    assert "flaky" in work.report("unverified")["claim"]


def test_a_failure_is_not_flaky_for_having_the_time_in_its_id(work):
    test = """
        import calc, pytest, time

        @pytest.mark.parametrize("now", [str(time.time())])
        def test_now(now):
            assert calc.mul(1, 1) == 1
        """
    work.commit({**CALC, "tests/test_now.py": test}).edit("calc.py", "a * b", "a * b + (a == 1)")
    assert "flaky" not in work.report("regressed")["claim"]
    work.commit().write({"notes.py": ""}).report("unverified")  # and an old one is not called new


def test_under_bail_a_failure_before_the_old_one_is_new(work):
    files = edited(js_project("mocha --bail calc.test.js"), "calc.js", "a - b", "a + b")
    work.commit(edited(files, "calc.js", "a * b", "a / b"))
    (work / "node_modules").symlink_to(need_node_modules())
    assert "`npx mocha calc.test.js`" in work.write({"notes.js": ""}).report("unverified")["claim"]
    work.edit("calc.js", "a + b", "a - b")
    assert ids(work.report("regressed"), "new") == ["calc.test.js::calc > adds"]


def test_a_suite_that_stops_itself_at_an_old_failure_is_not_clean(work):
    files = js_project("mocha calc.test.js")
    work.commit(
        edited(files, "calc.test.js", "'calc', () => {", "'calc', function () { this.bail(true);")
    )
    (work / "node_modules").symlink_to(need_node_modules())
    work.edit("calc.js", "a * b", "a + b")
    assert "set to stop" in work.report("unverified")["claim"]


def test_a_linters_cache_from_another_worktree_gives_no_new_failure(work, tmp_path):
    need("go", "golangci-lint")
    source = 'package a\nimport "os"\nfunc A() { os.Chdir("a") }\n'
    work.commit({"go.mod": GO["go.mod"], ".golangci.yml": "version: '2'", "a.go": source})
    shared = {"GOLANGCI_LINT_CACHE": str(tmp_path / "shared")}
    work.run("git", "worktree", "add", "../other")
    assert "errcheck" in work.run("golangci-lint", "run", cwd="../other", env=shared).stdout
    done = work.write({"b.txt": ""}).tool("verify", "lint", "--base", "HEAD", env=shared)
    assert "verdict: clean" in done.stdout


def test_an_unknown_tool_is_judged_by_its_exit_code_and_stops_nothing(work):
    work.commit({**npm_scripts(build="sh b.sh", lint="sh a.sh"), "a.sh": "", "b.sh": ""})
    report = work.write({"a.sh": "exit 7"}).report("regressed")
    assert [(gate["name"], gate["exit"]) for gate in report["gates"]] == [("lint", 7), ("build", 0)]


@pytest.mark.parametrize(("lint", "words"), [("sh a.sh || true", "has changed"), ("", "is gone")])
def test_a_weakened_or_removed_gate(work, lint, words):
    work.commit({**npm_scripts(lint="sh a.sh"), "a.sh": ""}).write(npm_scripts(lint=lint))
    assert words in work.report("unverified")["claim"]


def test_a_partial_run_claims_no_more_than_it_ran(work):
    work.commit({**npm_scripts(lint="sh a.sh", test="sh a.sh"), "a.sh": ""})
    assert (
        "No new failures in what was run. Not run: test." in work.report("clean", "lint")["claim"]
    )
    assert work.verify("build").returncode == 3


def test_only_touched_projects_are_covered(work):
    files = {f"{p}/{name}": text for p in ("api", "jobs") for name, text in CALC.items()}
    work.commit(files).edit("api/calc.py", "a * b", "a + b")
    report = work.write({"README.md": "Words."}).report("regressed")
    assert [gate["project"] for gate in report["gates"]] == ["api"]
    assert "does not touch them: jobs" in report["claim"]


@pytest.mark.parametrize("absolute", [False, True])
def test_a_workspace_member_that_uses_the_change_is_covered(work, absolute):
    need("npm")
    test = {"scripts": {"test": "node --test"}}
    work.commit(
        {
            "package.json": {"workspaces": ["packages/*"]},
            "packages/one/package.json": {"name": "one"},
            "packages/one/index.js": "module.exports = 1",
            "packages/app/package.json": {"name": "app", "dependencies": {"one": "*"}, **test},
            "packages/app/a.test.js": NODE_TEST.format("is one", "require('one'), 1"),
            "packages/other/package.json": {"name": "other", **test},
        }
    )
    (work / "node_modules").mkdir()
    (work / "node_modules/one").symlink_to(work / "packages/one" if absolute else "../packages/one")
    report = work.write({"packages/one/index.js": "module.exports = 2"}).report("regressed")
    assert ids(report, "new") == ["a.test.js::is one"]
    assert "does not touch them: packages/other" in report["claim"]


@pytest.mark.parametrize("setting", ["fix = true", "fix-only = true", "extend = 'a/base.toml'"])
def test_ruff_is_kept_from_fixing(work, setting):
    work.commit({"ruff.toml": f"{setting}\nlint.select = ['F']", "a/base.toml": "fix-only = true"})
    work.write({"a.py": "import os\n"}).report("regressed")
    assert (work / "a.py").read_text() == "import os\n"


@pytest.mark.parametrize(
    ("gate", "file", "verdict"),
    [("lint", "a.js", "unverified"), ("lint", "a.svg", "clean")],
)
def test_a_gate_that_rewrites_a_file_is_named(work, gate, file, verdict):
    work.commit({**npm_scripts(**{gate: "sh a.sh"}), "a.sh": f"echo >>{file}", file: ""})
    assert f"hanged while the gates ran: {file}." in work.report(verdict)["claim"]


def test_a_lockfile_that_a_gate_refreshes_is_put_back(work):
    work.commit({**shell_gate("echo new >uv.lock"), "uv.lock": "old"}).report("clean")
    assert (work / "uv.lock").read_text() == "old"


def test_a_rewritten_wrapper_is_a_changed_gate(work):
    work.commit({**npm_scripts(lint="sh a.sh"), "a.sh": "grep -q x a.sh"}).write({"a.sh": ""})
    assert "own script changed: a.sh" in work.report("unverified")["claim"]


def test_a_runners_words_stay_text(work):
    work.commit({**npm_scripts(test="node --test"), "a.test.js": NODE_TEST.format("fine", "1, 1")})
    work.write({"b.test.js": NODE_TEST.format("<img> `x` \\u202e ##[error]", "1, 2")})
    output = work.verify().stdout
    assert "\u202e" not in output
    assert "##[" not in output
    assert "`` b.test.js::<img> `x` " in output.split("\n")[-2]


def test_with_no_gates_verification_is_limited(work):
    assert "limited" in work.commit().report("limited")["claim"]
    assert work.verify("--save-baseline").returncode == 3
    assert "claims must say so" in work.verify("--prompt").stdout


def test_the_prompt_lists_the_gates_in_order_and_runs_none(work):
    work.commit(npm_scripts(test="touch ran", lint="touch ran"))
    section = work.copy_tools().run(PYTHON, "tools/verify.py", "--prompt").stdout
    assert section.startswith("# Verification\n")
    assert "1. lint: `npm run lint`\n2. test: `npm test`\n" in section
    assert "`python3 tools/verify.py`" in section
    assert not (work / "ran").exists()


@pytest.mark.parametrize(
    ("argv", "code"),
    [("tests", 2), ("--timeout 0", 2), ("--timeout nan", 2), ("--prompt --base x", 2), ("--base x", 3), ("--base=--all", 3)],
)  # fmt: skip
def test_a_wrong_call_is_refused(work, argv, code):
    done = work.commit(CALC).verify(*argv.split())
    assert (done.returncode, done.stdout) == (code, "")


def test_a_broken_test_is_not_taken_for_a_renamed_one(work):
    tests = "import m, unittest\nclass T(unittest.TestCase):\n"
    tests += "".join(f"    def test_{n}(self): self.assertTrue(m.{n})\n" for n in "ab")
    work.commit({"m.py": "a, b = False, True", "test_m.py": tests})
    work.write({"m.py": "a, b = True, False"}).edit("test_m.py", "test_a", "test_alpha")
    work.report("regressed")


def test_a_suite_that_is_switched_off_is_seen_though_new_tests_keep_the_count(work):
    old = "const {describe, it} = require('node:test')\ndescribe('old', () => it('a', () => {}))\n"
    work.commit({**npm_scripts(test="node --test"), "a.test.js": old})
    work.write({"a.test.js": old.replace("describe('", "describe.skip('") + "it('b', () => {})"})
    assert "a skip was added to old in a.test.js" in work.report("unverified")["claim"]


@pytest.mark.parametrize("file", ["pkg/m.py", "app/venv/m.py", "hidden.py"])
def test_no_edit_to_a_tracked_file_goes_unseen(work, file):
    work.commit({**shell_gate(f"test ! -s {file}"), file: "", "hidden.py": "", "pkg/ruff.toml": ""})
    work.git("update-index", "--assume-unchanged", "hidden.py")
    work.write({file: "A = 1"}).report("regressed")


def test_a_make_target_that_ran_nothing_has_not_passed(work):
    need("make")
    work.commit({"Makefile": "lint:\n\t./check"}).write({"lint/notes": ""})
    assert "ran nothing" in work.report("unverified")["claim"]


def test_a_tracked_file_cannot_be_hidden_from_ruff(work):
    work.commit({"ruff.toml": "", "a.py": "", "b.py": ""})
    work.write({"b.py": "print(nope)\n", ".gitignore": IGNORED + "b.py"})
    assert "tracked but ignored" in work.report("unverified")["claim"]


def test_github_gets_annotations_and_a_summary_and_no_forged_command(work):
    work.commit(
        {"ruff.toml": "", "a.py": "", "test_a.py": "import pytest\n\n\ndef test_a(): ...\n"}
    )
    work.write({"a.py": "A = 1\nprint(x)\n"}).edit(
        "test_a.py", "...", "pytest.fail('5%\\n##[error]')"
    )
    env = {"GITHUB_ACTIONS": "true", "GITHUB_STEP_SUMMARY": str(work / "../summary")}
    done = work.verify("--json", "--base", "main", env=env)
    assert "::error file=a.py,line=2,title=New lint failure%3A a.py%3A%3AF821::Undef" in done.stderr
    assert "::Failed: 5%25%0A" in done.stderr
    assert "##[" not in done.stdout + done.stderr
    assert (work / "../summary").read_text().startswith("### Verification: regressed\n\nRan ")


def test_a_suite_in_which_nothing_loads_has_run_no_test(work):
    work.commit({**CALC, "calc.py": "import absent"}).write({"notes": ""})
    assert "ran no tests" in work.report("unverified")["claim"]


@pytest.mark.parametrize("body", ["import absent", "assert not os.system('python -m absent')"])
def test_a_suite_in_which_nothing_passes_vouches_for_nothing(work, body):
    work.commit({**CALC, "tests/test_calc.py": f"import os\ndef test_add(): {body}"})
    assert "no test passes" in work.write({"calc.py": "1 / 0"}).report("unverified")["claim"]


UNIT = dedent("""
    import unittest
    class T(unittest.TestCase):
        def test_a(self): pass
    """)
SKIP, MORE = "    @unittest.skip('later')\n", "    def test_b(self): pass\n"
IF_ON = UNIT.replace("    def", "    @unittest.skipUnless(ON, 'off')\n    def")
NODE = "const {it} = require('node:test')\nit('a', () => {})\n"


@pytest.mark.parametrize(
    ("config", "file", "old", "new", "verdict"),
    [
        ({}, "test_a.py", UNIT, UNIT + SKIP + MORE, "clean"),
        ({}, "test_a.py", UNIT, f"{UNIT}{SKIP.strip()}\nclass U(T):\n{MORE}{MORE.replace('_b', '_c')}".replace("(T)", "(unittest.TestCase)"), "clean"),
        ({}, "test_a.py", f"ON = 1\n{IF_ON}", f"ON = 0\n{IF_ON}{SKIP}{MORE}{MORE.replace('_b', '_c')}", "unverified"),
        ({}, "test_a.py", UNIT, UNIT.replace("    def", MORE + SKIP + "    def"), "unverified"),
        ({"pytest.ini": ""}, "test_a.py", UNIT, UNIT + SKIP + MORE, "clean"),
        ({"pytest.ini": "[pytest]\naddopts = -k 'not _b'"}, "test_a.py", UNIT, UNIT + MORE, "clean"),
        ({"package.json": {"scripts": {"test": "node --test"}}}, "a.test.js", NODE, NODE + "it.skip('b', () => {})", "clean"),
        ({"package.json": {"scripts": {"test": "node --test"}}}, "a.test.js", NODE, NODE.replace("()", "{skip: true}, ()") + "it('b', () => {})", "unverified"),
    ],
)  # fmt: skip
def test_a_new_test_that_does_not_run_is_no_lost_test(work, config, file, old, new, verdict):
    need("npm")
    work.commit({**config, file: old}).write({file: new}).report(verdict)


WRONG = dedent("""
    def f():
        return x


    def g():
        return 1
    """)


@pytest.mark.parametrize("saved", [False, True])
@pytest.mark.parametrize(
    ("source", "verdict"),
    [
        ("def g():\n    return 1\n\n\n# Moved.\ndef f():\n    return x\n", "clean"),
        ("def f():\n    return 1\n\n\ndef g():\n    return x\n", "unverified"),
    ],
)
def test_a_diagnostic_is_old_only_on_the_line_where_it_was(work, saved, source, verdict):
    work.commit({"ruff.toml": "", "a.py": "" if saved else WRONG}).write({"a.py": WRONG})
    if saved:
        work.verify("--save-baseline")
    work.write({"a.py": source}).report(verdict)


def test_a_project_whose_only_gate_cannot_fail_is_not_passed_over(work):
    work.commit({**shell_gate(""), "api/setup.py": "", "api/Makefile": "test:\n\t-./t"})
    assert "it may hide a failure" in work.write({"api/a.py": ""}).report("unverified")["claim"]


@pytest.mark.parametrize(
    ("twin", "source", "verdict"),
    [
        ("b.py", f"# Moved.\n{WRONG}", "clean"),
        ("b.py", "def f():\n    return 1\n\n\ndef g():\n    return x\n", "unverified"),
        ("lib/a.py", "def f():\n    return 1\n\n\ndef g():\n    return x\n", "unverified"),
    ],
)
def test_a_diagnostic_that_is_named_from_a_subfolder(work, twin, source, verdict):
    need("make")
    work.commit(
        {"Makefile": "lint:\n\tcd src && ruff check --select F", "src/a.py": WRONG, twin: ""}
    )
    work.write({"src/a.py": source}).report(verdict)


def test_a_diagnostic_in_a_file_with_no_suffix(work):
    need("make", "flake8")
    work.commit({"Makefile": "lint:\n\tflake8 a.py bin/t", "a.py": "import os\n", "bin/t": ""})
    assert ids(work.write({"bin/t": "print(x)\n"}).report("regressed"), "new") == ["bin/t::F821"]


def test_a_second_checker_is_named_as_not_run(work):
    work.commit({"ruff.toml": "", "setup.cfg": "[pylint]\njobs = 1", "a.py": ""})
    assert "configured but in no gate: pylint." in work.report("clean")["claim"]


JEST_CONFIG = "module.exports = {roots: ['a b', 'c']}"
ONE_PASSES = "echo 'Test Suites: 1 total'; echo 'Tests: 1 passed'; echo '1 passed in 0.1s'"
TOX_INI = dedent("""
    [tox]
    env_list =
      py
    [testenv]
    commands = pytest
    """)


@pytest.mark.parametrize(
    ("command", "file", "old", "new", "verdict"),
    [
        ("./jest", "jest.config.js", JEST_CONFIG, 'module.exports = {\n  roots: ["a b", "c",],\n};', "clean"),
        ("./jest", "jest.config.js", JEST_CONFIG, JEST_CONFIG.replace("a b", "ab"), "unverified"),
        ("./tox -e py", "tox.ini", TOX_INI, TOX_INI.replace("  py\n", "  py\n  docs\n"), "clean"),
        ("./tox -e py", "tox.ini", TOX_INI, TOX_INI.replace("pytest", "pytest -k a"), "unverified"),
        ("./tox", "tox.ini", TOX_INI, TOX_INI.replace("  py\n", "  docs\n"), "unverified"),
    ],
)  # fmt: skip
def test_a_configuration_that_asks_the_same_is_no_doubt(work, command, file, old, new, verdict):
    listed = f"# Verification\n1. test: `{command}`\n"
    work.commit({"AGENTS.md": listed, command.split()[0]: f"#!/bin/sh\n{ONE_PASSES}", file: old})
    work.write({file: new}).report(verdict)


def test_a_list_of_passes_that_was_cut_shows_no_lost_test(work):
    tests = "def test_a(): pass\nglobals()['test_' + 'x' * 17_000_000] = lambda: None\n"
    work.commit({"pytest.ini": "", "test_a.py": tests})
    work.write({"test_a.py": f"def test_new(): pass\n{tests}"}).report("clean")


@pytest.mark.parametrize(
    ("added", "verdict"),
    [
        ("def test_b(): assert False", "unverified"),
        ("class TestB:\n    def test_b(self): assert False", "unverified"),
        ("class TestB(T): pass", "clean"),
        ("class TestB:\n    def test_b(self): pass\nclass C(TestB, T): pass", "clean"),
        ("class TestSettings:\n    DEBUG = True", "clean"),
    ],
)
def test_a_new_test_that_unittest_passes_over_is_a_doubt(work, added, verdict):
    work.commit({"test_a.py": UNIT}).write({"test_a.py": UNIT + added}).report(verdict)


def test_an_entry_point_casts_no_doubt_on_old_lint(work):
    work.commit({"pyproject.toml": "[tool.ruff]\n[project]\nname = 'a'", "a.py": "import os"})
    work.edit("pyproject.toml", "name", "scripts.a = 'a:b'\nname")
    work.report("clean")


@pytest.mark.parametrize(
    ("added", "verdict"),
    [
        ("FLAGS += --ignore=F821", "unverified"),
        ("FLAGS := --ignore=F821", "unverified"),
        ("lint: FLAGS += --ignore=F821", "unverified"),
        ("ifndef ABSENT\n  FLAGS += --ignore=F821\nendif", "unverified"),
        ("OTHER += --ignore=F821", "regressed"),
    ],
)
def test_any_assignment_to_a_variable_of_its_recipe_changes_a_gate(work, added, verdict):
    need("make")
    makefile = dedent("""
        FLAGS = --isolated
        lint:
        \tflake8 $(FLAGS) a.py
        """)
    work.commit({"Makefile": makefile, "a.py": ""})
    claim = work.write({"Makefile": makefile + added, "a.py": "x\n"}).report(verdict)["claim"]
    assert ("what the gate runs has changed" in claim) == (verdict == "unverified")


def test_a_rule_of_ruff_that_is_named_by_one_word_is_read(work):
    work.commit({"ruff.toml": "preview = true\nlint.select = ['T20']", "a.py": "print(1)"})
    assert ids(work.write({"b.py": ""}).report("clean"), "preexisting") == ["a.py::print"]
