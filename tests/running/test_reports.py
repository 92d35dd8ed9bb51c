"""A runner's own report settles its gate: pytest's through a plugin, and any as JUnit XML."""

import os
import re
from pathlib import Path

import pytest
from helpers import CALC, GO, edited, ids, lacking, need, need_node_modules, npm_scripts, package

from _tool_doctor.readers.junit_report import read_junit

pytestmark = pytest.mark.slow


def behind_make(work, recipe, files=CALC):
    need("make")
    return work.commit({**files, "Makefile": f"test:\n\t{recipe}\n"})


@pytest.mark.parametrize(
    "recipe",
    [
        "pytest -rs --no-summary",
        "pytest >/dev/null",
        "pytest | tail -1",
        "-pytest",
        "PYTHONPATH=. python -m pytest >/dev/null",
        "pytest -p xdist -n 2 >/dev/null",
        "pytest -k mul >/dev/null && pytest -k add >/dev/null",
        "env -u PYTHONPATH python -E -m pytest",  # out of the plugin's reach, so its output is read
    ],
)
def test_no_recipe_hides_pytests_results(work, recipe):
    report = behind_make(work, recipe).write({"notes": ""}).report("clean")
    assert ids(report, "preexisting") == ["tests/test_calc.py::test_add"]
    work.edit("calc.py", "a * b", "a + b")
    assert ids(work.report("regressed"), "new") == ["tests/test_calc.py::test_mul"]


@pytest.mark.parametrize(
    ("recipe", "words"),
    [
        ("if test -d absent; then pytest; fi", "pytest never reported"),
        ("node --test >/dev/null", "node --test never reported"),
        ("flake8 | head -1", "it may hide a failure"),
    ],
)
def test_a_runner_that_gave_no_full_report_is_a_doubt(work, recipe, words):
    need("node")
    behind_make(work, recipe, {"a.py": "import os, re\n"})
    assert words in work.write({"notes": ""}).report("unverified")["claim"]


@pytest.mark.parametrize(("pipe", "verdict"), [("cat", "clean"), ("tail -3", "unverified")])
def test_a_report_with_no_total_must_come_through_whole(work, pipe, verdict):
    need("go")
    listed = f"# Verification\n1. test: `go test ./... | {pipe}`"
    work.commit({**edited(GO, "calc.go", "a - b", "a + b"), "AGENTS.md": listed}).report(verdict)


def test_a_checkers_count_settles_a_gate_that_hides_its_exit_code(work):
    listed = "# Verification\n1. lint: `ruff check --select F | cat`"
    work.commit({"AGENTS.md": listed, "a.py": ""}).write({"b.py": ""}).report("clean")
    work.write({"b.py": "import os"}).report("regressed")


@pytest.mark.parametrize("target", ["builtins.open", "json.dumps", "os.path.join"])
@pytest.mark.parametrize(("check", "verdict"), [("True", "clean"), ("False", "regressed")])
def test_a_test_that_mocks_what_the_plugin_might_use_is_reported(work, target, check, verdict):
    test = f"""
        from unittest.mock import MagicMock
        def test_mocked(monkeypatch):
            monkeypatch.setattr("{target}", MagicMock())
            assert {check}
        """
    report = work.commit(CALC).write({"tests/test_mock.py": test}).report(verdict)
    assert report["gates"][0]["summary"].startswith(f"{2 if verdict == 'clean' else 1} passed")


def test_a_pytest_that_dies_has_not_finished(work):
    work.commit(CALC).edit("calc.py", "return a * b", "import os; os._exit(0)")
    assert "pytest did not finish" in work.report("unverified")["claim"]


def test_tests_see_the_users_environment_and_their_own_pytest_is_not_the_gates(work):
    test = """
        import os, subprocess
        def test_environment():
            assert {"CI", "NO_COLOR", "CLAUDECODE", "PYTEST_PLUGINS"}.isdisjoint(os.environ)
            assert (os.environ["FORCE_COLOR"], os.environ["PYTHONPATH"]) == ("1", "mine")
        def test_inner(): assert subprocess.run(["pytest", "inner.py"]).returncode == 1
        """
    work.commit({"pytest.ini": "", "test_a.py": test, "inner.py": "def test_red(): 1 / 0"})
    env = {"CI": None, "CLAUDECODE": "1", "FORCE_COLOR": "1", "PYTHONPATH": "mine"}
    assert work.report("clean", env=env)["gates"][0]["summary"] == "2 passed"


def test_a_reason_is_whole_and_the_same_inside_and_outside_ci(work):
    test = "from calc import LAST\ndef test_a(): assert [0] * 99 + [LAST] == [1] * 100"
    work.commit(
        {**CALC, "calc.py": "LAST = 1", "tests/test_calc.py": test + "\ndef test_b(): pass"}
    )
    work.verify("--save-baseline", env={"CI": "true"})
    work.write({"notes": ""}).report("clean", env={"CI": None})
    claim = work.write({"calc.py": "LAST = 22"}).report("unverified", env={"CI": None})["claim"]
    assert "another reason" in claim


def test_each_subtest_is_a_failure_of_its_own(work):
    test = "def test_a(subtests):\n    for n in (1, 2):\n        with subtests.test('why', n=n): assert n < 2"
    report = work.commit({"pytest.ini": "", "test_a.py": "def test_a(): pass"}).write(
        {"test_a.py": test}
    )
    assert "test_a.py::test_a [why] (n=2)" in ids(report.report("regressed"), "new")


def test_a_runner_that_watches_outside_ci_is_told_so_in_the_open(work):
    need("npm")
    runner = '#!/bin/sh\ntest "$CI" && printf "Test Suites: 1 total\\nTests: 1 passed\\n"'
    work.commit(
        {**npm_scripts(test="react-scripts test"), "node_modules/.bin/react-scripts": runner}
    )
    assert work.report("clean", env={"CI": None})["claim"].startswith("Ran `CI=true npm test`")


# ---- JUnit XML -----------------------------------------------------------------------------------

REPORT = """<?xml version="1.0" encoding="{}"?>
<testsuites><testsuite name="Cart">
  <testcase classname="Cart" name="café"/>
  <testcase classname="Cart" name="later"><skipped/></testcase>
  <testcase classname="Cart" name="retried"><flakyFailure message="once"/></testcase>
  <testcase classname="Cart" name="adds"><failure message="5 is not 6">CartTest.php:12</failure></testcase>
  <testcase name="#4 throws"><error>Error: no
    at Cart.add(Cart.java:3)</error></testcase>
</testsuite></testsuites>
"""


def reading_of(tmp_path, data, output=""):
    (tmp_path / "r.xml").write_bytes(data)
    return read_junit([str(tmp_path / "r.xml")], output, str)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "iso-8859-1"])
def test_a_report_is_read(tmp_path, encoding):
    text = REPORT.format(encoding.removesuffix("-sig")).replace("\n", "\r\n")
    reading = reading_of(tmp_path, text.encode(encoding))
    assert (reading.passes, reading.skipped, reading.stopped) == (
        ["Cart.café", "Cart.retried"],
        1,
        "",
    )
    assert [(each.id, each.reason) for each in reading.failures] == [
        ("Cart.adds", "5 is not 6\nCartTest.php"),
        ("throws", "Error: no"),
    ]


@pytest.mark.parametrize(
    ("data", "output", "runs", "words"),
    [
        (b"<project/>", "", 0, ""),
        (b"not XML", "", 0, ""),
        (b"<testsuite><testcase", "", 1, "cannot be read"),
        (b"<testsuite/>", "[INFO] web .......... SKIPPED\n", 1, "some tests did not run"),
    ],
)
def test_other_xml_is_passed_over_and_a_partial_report_is_a_doubt(
    tmp_path, data, output, runs, words
):
    reading = reading_of(tmp_path, data, output)
    assert (reading.runs, bool(reading.stopped)) == (runs, bool(words))
    assert words in reading.stopped


def test_a_report_from_an_earlier_run_is_not_read(work):
    behind_make(work, "sh t", {"t": "exit 1", "junit.xml": REPORT.format("utf-8")})
    assert "names no failure" in work.write({"notes": ""}).report("unverified")["claim"]


OLD_FAILURE = '<testcase name="ok"/><testcase name="old"><failure message="no"/></testcase>'


@pytest.mark.parametrize(
    "error", ['<error message="set-up"/>', '<testsuite name="b"><error message="set-up"/></testsuite>']
)  # fmt: skip
def test_an_error_outside_any_test_case_is_a_failure(work, error):
    runner = "#!/bin/sh\ncp result junit.xml; exit 1"
    behind_make(work, "./bats t", {"bats": runner, "result": f"<testsuite>{OLD_FAILURE}</testsuite>"})  # fmt: skip
    work.write({"notes": ""}).report("clean")
    work.write({"result": f"<testsuite>{OLD_FAILURE}{error}</testsuite>"}).report("regressed")


def test_a_report_does_not_vouch_for_the_rest_of_a_red_script(work):
    files = {"t": "cp result junit.xml; sh later; exit 1", "later": "exit 0"}
    behind_make(work, "sh t", {**files, "result": f"<testsuite>{OLD_FAILURE}</testsuite>"})
    work.write({"later": "exit 1"}).report("unverified")
    work.edit("result", 'name="ok"/>', 'name="ok"><failure/></testcase>')
    assert ids(work.report("regressed"), "new") == ["ok"]


def test_a_report_that_gradle_kept_is_read(work):
    need("make")
    files = {"t": "echo '> Task :test UP-TO-DATE'", ".gitignore": "build"}
    report = {"build/test-results/a.xml": '<testsuite><testcase name="a"/></testsuite>'}
    behind_make(work, "sh t", {**files, **report})
    os.utime(work / "build/test-results/a.xml", (0, 0))
    assert work.report("clean")["gates"][0]["summary"] == "1 passed"


def test_ava_is_read_through_the_line_that_its_doubt_shows(work):
    need("npx")
    (work / "node_modules").mkdir()
    for name in (".bin", "ava", "tap-xunit"):
        (work / "node_modules" / name).symlink_to(need_node_modules() / name)
    tests = """
        import test from 'ava'
        import {add, mul} from './calc.mjs'
        test('adds', t => t.is(add(2, 3), 5))
        test('multiplies', t => t.is(mul(2, 3), 6))
        """
    calc = "export const add = (a, b) => a - b, mul = (a, b) => a * b"
    work.commit({"package.json": package({"test": "ava"}), "calc.mjs": calc, "a.test.mjs": tests})
    claim = work.write({"notes": ""}).report("unverified")["claim"]
    line = re.search(r"1\. test: `.*?`", claim)[0]
    work.commit({"AGENTS.md": f"# Verification\n{line}\n"})
    work.edit("a.test.mjs", "test('adds'", "test('first', t => t.pass())\ntest('adds'")
    assert ids(work.report("clean"), "preexisting") == ["adds"]
    work.edit("calc.mjs", "a * b", "a + b")
    assert ids(work.report("regressed"), "new") == ["multiplies"]


# Debian's packages, which need no download
MAVEN_REPOSITORY = Path("/usr/share/maven-repo")
POM = """<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>demo</groupId><artifactId>calc</artifactId><version>1</version>
  <properties><maven.compiler.source>8</maven.compiler.source><maven.compiler.target>8</maven.compiler.target></properties>
  <dependencies><dependency><groupId>junit</groupId><artifactId>junit</artifactId><version>4.x</version></dependency></dependencies>
  <build><plugins>{}</plugins></build>
</project>"""
JAVA = "class Calc { static int add(int a, int b) { return a - b; } static int mul(int a, int b) { return a * b; } }"
JAVA_TESTS = """
    import static org.junit.Assert.assertEquals;
    public class CalcTest {
        @org.junit.Test public void adds() { assertEquals(5, Calc.add(2, 3)); }
        @org.junit.Test public void multiplies() { assertEquals(6, Calc.mul(2, 3)); }
    }
    """


def plugin(name):
    """The version that Debian has, whichever Maven asks for it."""
    jars = MAVEN_REPOSITORY.glob(f"org/apache/maven/plugins/maven-{name}-plugin/*/*.jar")
    versions = [jar.parent.name for jar in jars]
    version = versions[0] if versions else lacking(f"Debian's maven-{name}-plugin")
    return (
        f"<plugin><artifactId>maven-{name}-plugin</artifactId><version>{version}</version></plugin>"
    )


def test_maven_is_read_with_no_setting(work):
    need("mvn", "javac")
    pom = POM.format("".join(map(plugin, ("resources", "compiler", "surefire", "jar"))))
    source, tests = "src/main/java/Calc.java", "src/test/java/CalcTest.java"
    offline = f"--offline\n-DforkCount=0\n-Dmaven.repo.local={MAVEN_REPOSITORY}"
    work.write({".mvn/jvm.config": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"})  # starts sooner
    work.commit({"pom.xml": pom, ".mvn/maven.config": offline, source: JAVA, tests: JAVA_TESTS})
    work.edit(source, "a * b", "a + b")
    report = work.report("regressed")
    assert (ids(report, "preexisting"), ids(report, "new")) == (
        ["CalcTest.adds"],
        ["CalcTest.multiplies"],
    )
    work.edit(tests, "assertEquals(6", "\nassertEquals(5")
    assert work.report("clean")["tests"]["rewritten"] == ["CalcTest.multiplies"]


@pytest.mark.parametrize(
    "script",
    [
        "bash -e /dev/null; ./bats t; echo done",
        "./bats t || [ $? -eq 1 ]",
        "./bats t & sleep 0.1 & wait $!",
        'fail() { echo "FAIL $1"; }; ./bats t || fail unit',
        "./bats t; a=$?; sh /dev/null; b=$?; exit $b",
        'set -e; ./bats t | tee /dev/null; echo "status ${PIPESTATUS[0]}"',
        "./bats t | xargs echo",
        "./bats t; if [ $? -gt 1 ]; then exit 1; fi",
        "set -e; out=$(./bats t; echo end)",
    ],
)
def test_a_script_that_swallows_a_failure_is_not_believed(work, script):
    work.commit({"scripts/test": f"#!/bin/bash\n{script}\n", "bats": "#!/bin/sh\n"})
    claim = work.write({"bats": "#!/bin/sh\nexit 1"}).report("unverified")["claim"]
    assert "may hide a failure" in claim
