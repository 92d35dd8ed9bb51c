"""The verifier's verdicts, its report and its command line."""

import json
import shutil

import pytest
from helpers import PATH, PYTHON, ROOT, Repo, need

VERIFY = ROOT / "tools/verify.py"
EXITS = {"clean": 0, "regressed": 1, "limited": 3, "unverified": 4}
IGNORED = "__pycache__/\n.*_cache/\nnode_modules\ntarget/\n.venv/\ndist/\n*.local\n"
PYPROJECT = (
    '[project]\nname = "demo"\nversion = "0.1.0"\n[tool.pytest.ini_options]\npythonpath = ["."]\n'
)
CALC = {
    "pyproject.toml": PYPROJECT,
    "calc.py": "def add(a, b):\n    return a - b\n\n\ndef mul(a, b):\n    return a * b\n",
    "tests/test_calc.py": """
        import calc
        import pytest

        def test_add():
            assert calc.add(2, 3) == 5

        def test_mul():
            assert calc.mul(2, 3) == 6
        """,
}
NODE_TEST = "require('node:test')('{}', () => require('assert').equal({}));\n"


class Work(Repo):
    """A git repository to verify."""

    def git(self, *argv):
        done = self.run("git", *argv)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def commit(self, files=None):
        self.write({".gitignore": IGNORED, **(files or {})})
        self.git("init", "-q", "-b", "main")
        self.git("add", "-A")
        self.git("commit", "-qm", "work")
        return self

    @property
    def env(self):
        return {"TMPDIR": str(self.path.parent / "tmp"), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}

    def verify(self, *argv, env=None, **how):
        done = self.run(PYTHON, VERIFY, *argv, env={**self.env, **(env or {})}, **how)
        assert "Traceback" not in done.stderr, done.stderr
        return done

    def report(self, verdict, *argv, **how):
        done = self.verify("--json", *argv, **how)
        report = json.loads(done.stdout)
        assert (report["verdict"], done.returncode) == (verdict, EXITS[verdict]), report["claim"]
        return report


def start_work(tmp_path):
    (tmp_path / "tmp").mkdir()
    (tmp_path / "repo").mkdir()
    return Work((tmp_path / "repo").resolve())


@pytest.fixture
def work(tmp_path):
    return start_work(tmp_path)


def ids(report, sort):
    return sorted(failure["id"] for gate in report["gates"] for failure in gate[sort])


def scripts(**bodies):
    need("npm")
    return {"package.json": {"name": "demo", "scripts": bodies}}


def test_a_new_failure_comes_first_with_its_output_and_log(work):
    work.commit(CALC).edit("calc.py", "a * b", "a + b")
    done = work.verify()
    assert (done.returncode, done.stderr) == (1, "")
    new = done.stdout.index("new: tests/test_calc.py::test_mul: assert 5 == 6")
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
        ("pyproject.toml", "0.1.0", "0.2.0", "clean", "No new failures"),
        ("pyproject.toml", "pythonpath", "# Why.\npythonpath", "clean", "No new failures"),
        ("pyproject.toml", "pythonpath", 'markers = ["slow: takes long"]\npythonpath', "clean", "No new failures"),
        ("calc.py", "a * b", "a * b  # noqa", "clean", "Suppressions added in: calc.py"),
        ("calc.py", "a - b", "a + c", "regressed", "1 new (tests/test_calc.py::test_add)"),
        ("calc.py", "a - b", "a * b", "unverified", "another reason"),
        ("calc.py", "return a * b", "import os; os._exit(0)", "unverified", "reports no tests"),
        ("tests/test_calc.py", "def test_add", "def add", "unverified", "no longer runs"),
        ("tests/test_calc.py", "def test_mul", "def mul", "unverified", "fewer tests"),
        ("tests/test_calc.py", "def test_add", "@pytest.mark.xfail\ndef test_add", "unverified", "skipped"),
        ("tests/test_calc.py", "def test_", "def ", "unverified", "ran no tests"),
        ("pyproject.toml", "pythonpath", 'addopts = "-p no:warnings"\npythonpath', "unverified", "configuration changed"),
        ("pyproject.toml", "version", 'dependencies = ["x"]\nversion', "unverified", "dependencies changed"),
        ("pyproject.toml", "[project]", "[project", "unverified", "cannot read pyproject.toml"),
    ],
)  # fmt: skip
def test_an_edit_beside_an_old_failure(work, file, old, new, verdict, words):
    work.commit(CALC).edit(file, old, new)
    report = work.report(verdict)
    assert words in report["claim"]
    assert ids(report, "fixed") == []


def test_a_fix_is_named(work):
    work.commit(CALC).edit("calc.py", "a - b", "a + b")
    assert ids(work.report("clean"), "fixed") == ["tests/test_calc.py::test_add"]


def test_an_old_failure_follows_its_renamed_file(work):
    work.commit(CALC).git("mv", "tests/test_calc.py", "tests/test_sums.py")
    assert ids(work.report("clean"), "preexisting") == ["tests/test_sums.py::test_add"]


def test_a_failure_that_moves_to_another_test_is_no_rename(work):
    tests = "import calc\ndef test_a(): assert calc.A\ndef test_b(): assert calc.B\n"
    work.commit({**CALC, "calc.py": "A, B = 0, 1", "tests/test_calc.py": tests})
    work.write({"calc.py": "A, B = 1, 0"})
    assert ids(work.report("regressed"), "new") == ["tests/test_calc.py::test_b"]


def test_a_new_test_does_not_cover_for_a_deleted_failure(work):
    work.commit(CALC).edit(
        "tests/test_calc.py", "add():\n    assert calc.add(2, 3) == 5", "x(): pass"
    )
    assert "no longer runs" in work.report("unverified")["claim"]


def test_a_fixture_is_not_configuration_but_a_hook_is(work):
    work.commit(CALC).write(
        {"tests/conftest.py": "import pytest\n@pytest.fixture\ndef n(): return 1"}
    )
    work.report("clean")
    work.write({"tests/conftest.py": "collect_ignore = ['test_new.py']"})
    assert "tests/conftest.py" in work.report("unverified")["gates"][0]["doubts"][0]


def test_a_flaky_failure_is_not_called_new(work):
    flaky = (
        "import os\ndef test_once():\n    os.path.exists('x.local') or os.mkdir('x.local') or 1 / 0"
    )
    work.commit(CALC).write({"tests/test_once.py": flaky})
    assert "flaky" in work.report("unverified")["claim"]


def test_failures_that_a_mended_import_uncovers_are_not_called_new(work):
    work.commit({**CALC, "calc.py": "import absent"}).write(CALC)
    assert "did not get as far" in work.report("unverified")["claim"]


@pytest.mark.parametrize(
    ("recipe", "verdict", "words"),
    [
        ("pytest -qq --tb=no", "clean", "1 passed, 1 failed"),
        ("pytest -ra && echo done", "clean", "1 passed, 1 failed"),
        ("pytest -x", "unverified", "did not finish"),
        ("pytest -rN", "unverified", "could be read"),
        ("pytest && sh more.sh", "unverified", "kept it from running"),
        ("pytest tests && pytest more", "unverified", "kept a later"),
        ("no-such-runner", "unverified", "a tool is missing"),
        ("grep -q absent calc.py", "unverified", "no failure that can be read"),
    ],
)
def test_an_old_failure_behind_make(work, recipe, verdict, words):
    need("make")
    work.commit({**CALC, "Makefile": f"test:\n\t{recipe}\n"}).write({"notes.txt": ""})
    assert words in work.report(verdict)["claim"]


def test_an_unknown_tool_is_judged_by_its_exit_code_and_stops_nothing(work):
    work.commit({**scripts(build="sh b.sh", lint="sh a.sh"), "a.sh": "", "b.sh": ""})
    report = work.write({"a.sh": "exit 7"}).report("regressed")
    assert [(gate["name"], gate["exit"]) for gate in report["gates"]] == [("lint", 7), ("build", 0)]


@pytest.mark.parametrize(("lint", "words"), [("sh a.sh || true", "has changed"), ("", "is gone")])
def test_a_weakened_or_removed_gate(work, lint, words):
    work.commit({**scripts(lint="sh a.sh"), "a.sh": ""}).write(scripts(lint=lint))
    assert words in work.report("unverified")["claim"]


def test_a_partial_run_claims_no_more_than_it_ran(work):
    work.commit({**scripts(lint="sh a.sh", test="sh a.sh"), "a.sh": ""})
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


def test_ruff_is_kept_from_fixing(work):
    work.commit({"ruff.toml": "fix = true\n[lint]\nselect = ['F']", "a.py": ""})
    work.write({"a.py": "import os\n"}).report("regressed")
    assert (work / "a.py").read_text() == "import os\n"


def test_a_gate_that_rewrites_the_source_is_named(work):
    work.commit({**scripts(lint="sh a.sh"), "a.sh": "echo >>a.js", "a.js": ""})
    assert "Changed while the gates ran: a.js." in work.report("clean")["claim"]


def test_a_rewritten_wrapper_is_a_changed_gate(work):
    work.commit({**scripts(lint="sh a.sh"), "a.sh": "grep -q x a.sh"}).write({"a.sh": ""})
    assert "own script changed: a.sh" in work.report("unverified")["claim"]


def test_a_runners_words_stay_text(work):
    work.commit({**scripts(test="node --test"), "a.test.js": NODE_TEST.format("fine", "1, 1")})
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
    work.commit(scripts(test="touch ran", lint="touch ran"))
    shutil.copytree(ROOT / "tools", work / "tools")
    section = work.run(PYTHON, "tools/verify.py", "--prompt").stdout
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


def test_a_case_added_before_a_failing_one_is_ordinary_work(work):
    test = "import pytest\n@pytest.mark.parametrize('p', [[1], [0]])\ndef test_p(p): assert p[0]"
    work.commit({**CALC, "tests/test_calc.py": test}).edit(
        "tests/test_calc.py", "[[1]", "[[2], [1]"
    )
    work.report("clean")


def test_one_skip_traded_for_another_is_seen(work):
    skip, a, b = "@pytest.mark.skip\n", "def test_a(): pass\n", "def test_b(): pass\n"
    work.commit({**CALC, "tests/test_calc.py": f"import pytest\n{a}{skip}{b}"})
    work.write({"tests/test_calc.py": f"import pytest\n{skip}{a}{b}"})
    assert "no longer runs: tests/test_calc.py::test_a" in work.report("unverified")["claim"]


def test_a_suite_that_is_switched_off_is_seen_though_new_tests_keep_the_count(work):
    old = "const {describe, it} = require('node:test')\ndescribe('old', () => it('a', () => {}))\n"
    work.commit({**scripts(test="node --test"), "a.test.js": old})
    work.write({"a.test.js": old.replace("describe('", "describe.skip('") + "it('b', () => {})"})
    assert ".skip was added in a.test.js" in work.report("unverified")["claim"]


@pytest.mark.parametrize("file", ["pkg/m.py", "app/venv/m.py", "hidden.py"])
def test_no_edit_to_a_tracked_file_goes_unseen(work, file):
    test = f"def test_m(): assert open({file!r}).read() == ''"
    work.commit(
        {**CALC, "tests/test_calc.py": test, file: "", "hidden.py": "", "pkg/ruff.toml": ""}
    )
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


def test_a_wrapped_reason_is_read_whole(work):
    code = "def f(a: int) -> None: ...\nf('x')\n"
    work.commit({"mypy.ini": "[mypy]\npretty = true", "services/customer_accounts.py": code})
    work.edit("services/customer_accounts.py", "'x'", "None")
    work.report("regressed")


def test_saving_one_gate_keeps_the_others(work):
    work.commit({**CALC, "ruff.toml": "lint.select = ['E9']"}).verify("--save-baseline")
    work.verify("--save-baseline", "lint")
    work.report("clean")


def test_a_hidden_install_does_nothing_in_the_copy(work):
    need("make")
    uv = f"#!/bin/sh\npwd >>{work.path.parent / 'installs'}"
    work.commit(
        {"Makefile": "test:\n\tsh run.sh", "run.sh": "uv pip install -e .", "../bin/uv": uv}
    )
    work.write({"a.py": ""}).verify(env={"PATH": f"{work.path.parent / 'bin'}:{PATH}"})
    assert (work.path.parent / "installs").read_text() == f"{work.path}\n"
