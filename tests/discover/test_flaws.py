"""A gate can fail, rewrites nothing wherever it reaches, and has tests to run."""

import pytest
from helpers import package

from _tool_doctor.discover.toolchain import Toolchain


def gates(repo, files):
    root = Toolchain(str(repo.write(files).path)).projects()[0]
    return {gate.name: gate.command for gate in root.gates}


@pytest.mark.parametrize(
    ("body", "can_fail"),
    [
        ("jest | tee log", False),
        ("jest 2>&1 | tail -5 | cat", False),
        ("node t.js | tee log", False),
        ("jest || echo failed", False),
        ("jest && echo ok || exit 0", False),
        ("jest; echo done", False),
        ("node test/a.js; node test/b.js", False),
        ("jest &", False),
        ("(cd . && jest) | tee log", False),
        ("{ jest; } || true", False),
        ("sh -c 'jest | tee log'", False),
        ("sh -c jest || true", False),
        ("npm run unit | tee log", False),
        ("jest --listTests", False),
        ("for f in a b; do jest $f; done", False),
        ("jest | awk 1", False),
        ("./t | ./pretty", False),
        ("yes | ./t", True),
        ("find . -exec jest {} ';'", False),
        ("find . -exec jest {} +", True),
        ("jest >log || cat log", False),
        ("jest || (echo failed; cat log)", False),
        ("jest || true; ./other || exit 1", False),
        ("if jest; then echo ok; else echo failed; fi", False),
        ("if [ -d a ]; then jest; else echo no; fi; echo done", False),
        ("set -e; jest && echo ok; echo done", False),
        ("set -e; set +e; jest; echo done", False),
        ("set +e; rm a; set -e; jest; echo done", True),
        ("set -e; tidy() { set +e; rm a; }; trap tidy EXIT; jest; echo done", True),
        ("set -e; function tidy { set +e; rm a; }; jest; echo done", True),
        ("set -e; tidy() { set +e; rm a; }; tidy; jest; echo done", False),
        ("set -e; function tidy { set +e; rm a; }; tidy; jest; echo done", False),
        ("set -e; tidy() { set +e; rm a; set -e; }; tidy; jest; echo done", True),
        ("set -e; die() { set +e; rm a; exit 1; }; ls a || die; jest; echo done", True),
        ("set -e; run() { set +e; jest; echo done; }; run", False),
        ("set -e; { set +e; rm a; }; jest; echo done", False),
        ("set -e; (set +e; rm a); jest; echo done", True),
        ("set -e; set +e; jest; code=$?; set -e; exit $code", True),
        ("for f in a b; do jest $f || exit 1; done", True),
        ("set -e; for f in a b; do jest $f; done", True),
        ("for f in a b; do jest $f || bad=1; done; exit $bad", True),
        ("if jest; then echo ok; else exit 1; fi", True),
        ("if command -v jest; then jest; else echo no; fi", True),
        ("case $A in a) jest;; *) ava;; esac", True),
        ("jest; if [ $? != 0 ]; then exit 1; fi", True),
        ("jest || jest --onlyFailures", True),
        ("jest || [ $? = 5 ]", True),
        ("test -d a || mkdir a; ./t", True),
        ("find tests | sort | xargs ./t", True),
        ("bash -o pipefail -c 'jest | tee log'", True),
        ("set -e; jest; echo done", True),
        ("jest; code=$?; rm -f a; exit $code", True),
        ("jest || (echo failed; exit 1)", True),
        ("jest || { echo failed; exit 1; }", True),
        ("rm -f a; node t.js", True),
        ("pkill a || true && jest", True),
        ("tape t.js | tap-spec", True),
        ("jest --version && jest > log 2>&1", True),
        ("set -e; run() { jest; }; run || echo failed", False),
        ("set -e; run() { jest; echo done; }; run || exit 1", False),
        ("set -e; run() { jest; echo done; }; run", True),
        ("set -e; run() (\n jest\n)\nrun || true", False),
        ("function run {\n jest || return 1\n echo ok\n}\nrun", True),
        ("run() { jest || return 1; }; run; echo done", False),
        ("run() { jest || exit 1; }; run | tee log", False),
        ("run() { jest; run; }; run", False),
        ("run() { jest; }; retry run || true", False),
        ("set -e; (jest; echo done) || exit 1", False),
        ("set -e; { jest; echo done; } | tee log", False),
        ("set -e; if ./t; then echo ok; fi", False),
        ("set -e; for f in a; do jest; done || true", False),
        ("set -e; case $A in\n a|b) jest;;\nesac || true", False),
        ("set -e; if [ $(ls) ]; then case $A in a|b) jest;; esac; fi; echo done", True),
        ("set -e; while read f; do jest; done < <(ls)", True),
        ("set -e; [ -d a ] && set +e; jest; echo done", False),
        ("ls | while read f; do jest || exit 1; done; echo done", False),
        ("(jest || exit 1); echo done", False),
        ("(cd . && jest) && (ava) || exit 1; echo done", True),
        ("jest; set -e; echo done", False),
        ("jest | tee log; set -o pipefail", False),
        ("set -o pipefail; set +o pipefail; jest | tee log", False),
        ("trap 'exit 0' EXIT; jest", False),
        ("end() { rm a; exit 0; }; trap end EXIT; jest", False),
        ("trap 'rm a' EXIT; jest", True),
        ("exit 0; jest", False),
        ("! jest", False),
        ("echo $(jest)", False),
        ("export A=`jest`", False),
        ("out=$(jest)", True),
        ("run() { out=$(jest); }; run || true", False),
        ("if out=$(jest); then echo ok; fi", False),
        ("jest; [ $? = 0 ] || echo failed; ls || exit 1", False),
        ("jest; code=$?; ls || exit 1", False),
        ("jest; code=$?; rm a; if [ $code != 0 ]; then exit 1; fi", True),
        ("./t $(./list) $(nproc)", True),
        ("jest; echo done; exit $?", False),
        ("jest; exit $?", True),
        ("jest; test -f log", False),
        ("jest; code=$?; ava; code=$?; exit $code", False),
        ("jest; code=$?; echo $code", False),
        ("jest & wait", False),
        ("jest & wait $!", True),
        ("if ! jest; then echo failed; exit 1; fi; echo ok", True),
        ("if jest; then exit 1; fi", False),
        ("jest | tap-xunit", False),
        ("./one || true; ./two", False),
        ("pkill a; ./t", True),
        ("if true; then jest", False),
        ("jest & a=$!; ./other & b=$!; wait $a && wait $b", True),
        ("jest & a=$!; ./other & b=$!; wait $b", False),
        ("jest; a=$?; ./other; b=$?; exit $((a + b))", True),
        ("jest; a=$?; if [ $a != 0 ]; then bad=1; fi; exit ${bad:-0}", True),
        ("jest; a=$?; if [ $a -gt 1 ]; then exit 1; fi", False),
        ("jest; if [[ $? -ne 0 ]]; then exit 1; fi", True),
        ("jest; if [[ $? -gt 1 ]]; then exit 1; fi", False),
        ("jest; if [ $? = 0 ]; then exit 1; fi", False),
        ("jest; if [ $? = 0 ]; then echo ok; else exit 1; fi", True),
        ("if ! jest; then bad=1; fi; exit $bad", True),
        ("if ! jest; then bad=1; fi; [ $(ls) ] || exit 1", False),
        ("jest | tee log; exit ${PIPESTATUS[0]}", True),
        ("jest | tee log; if [[ ${PIPESTATUS[0]} -ne 0 ]]; then exit 1; fi", True),
        ("jest | tee log; code=${PIPESTATUS[0]}; rm log; exit $code", True),
        ("stop() { echo $1; exit ${2:-1}; }; jest || stop no; echo ok", True),
        ("fail() { bad=1; }; jest || fail; exit $bad", True),
        ("fail() { return 1; }; jest || fail; echo ok", False),
        ("fail() { fail; }; jest || fail", False),
        ("set -e; run() { jest; echo ok; }; run $(nproc)", True),
        ("sh -c 'jest $A; echo $?'", False),
    ],
)
def test_a_script_that_hides_its_failure(repo, body, can_fail):
    found = gates(repo, {"package.json": package({"test": body, "unit": "ava"})})
    assert (found.get("test") == "npm test") == can_fail


@pytest.mark.parametrize(
    ("file", "text", "can_fail"),
    [
        ("Makefile", "test:\n\t./t\n\techo done", True),
        ("Makefile", "test:\n\t-rm a\n\t./t", True),
        ("Makefile", "test:\n\t-./t", False),
        ("Makefile", "test:\n\tbats $(if $(A),,-j) $(shell ls)", True),
        ("Makefile", "test:\n\t$(foreach a,b c,./t $(a);)", False),
        ("Makefile", ".IGNORE:\ntest:\n\t./t", False),
        ("Makefile", ".IGNORE: test\ntest:\n\t./t", False),
        ("Makefile", ".IGNORE: clean\ntest:\n\t./t", True),
        ("Makefile", "MAKEFLAGS += -i\ntest:\n\t./t", False),
        ("Makefile", "MAKEFLAGS += --no-builtin-rules --silent\ntest:\n\t./t", True),
        ("Makefile", "test:\n\t$(MAKE) -i unit\nunit:\n\t./t", False),
        ("Makefile", ".ONESHELL:\ntest:\n\t./t\n\techo done", False),
        ("Makefile", ".ONESHELL:\n.SHELLFLAGS = -ec\ntest:\n\t./t\n\techo done", True),
        ("Makefile", "SHELL = bash -o pipefail\ntest:\n\t./t | tee log", True),
        ("Makefile", "test:\n\t./t | tee log\nb:\n\tset -o pipefail; ./b", False),
        (
            "Taskfile.yml",
            "set:\n  - pipefail\ntasks:\n  test:\n    cmds:\n      - ./t | tee log",
            True,
        ),
        ("justfile", "test:\n  -./t", False),
        ("Makefile", "T = ./t\nT += || true\ntest:\n\t$(T)", False),
        ("Makefile", "T = ./t\nT := $(T) || true\ntest:\n\t$(T)", False),
        ("Makefile", "T = ./t\nT ?= ./t || true\nb: T += || true\ntest:\n\t$(T)", True),
        ("scripts/test", "#!/bin/sh\n# set -e\nbats t\necho done", False),
        ("scripts/test", "#!/usr/bin/env -S bash -e\nbats t\necho done", True),
        ("pyproject.toml", "[tool.hatch.envs.default.scripts]\ntest = ['- ./t']", False),
        ("justfile", "test:\n  #!/bin/sh\n  ./t\n  echo done", False),
        ("Taskfile.yml", "tasks:\n  test:\n    ignore_error: true\n    cmds:\n      - ./t", False),
        ("Taskfile.yml", "tasks:\n  test:\n    cmds:\n      - ./t; echo done", True),
        ("scripts/test", "#!/bin/sh\nbats t\necho done", False),
        ("scripts/test", "#!/bin/sh -e\nbats t\necho done", True),
        ("scripts/test", "#!/bin/bash\nset -euo pipefail\nbats t | tee log\necho done", True),
    ],
)
def test_a_recipe_that_ignores_errors(repo, file, text, can_fail):
    assert ("test" in gates(repo, {file: text})) == can_fail


@pytest.mark.parametrize(
    ("lint", "is_gate"),
    [
        ("pnpm -r run lint", False),
        ("turbo run lint", False),
        ("pnpm --filter fixer lint", False),
        ("cd packages/a && pnpm lint", False),
        ("make -C packages/a tidy", False),
        ("find . -exec ruff format {} + && eslint", False),
        ("pnpm --filter checker lint", True),
        ("pnpm -r --filter '!fixer' lint", True),
    ],
)
def test_a_gate_that_reaches_a_member_which_rewrites_files(repo, lint, is_gate):
    files = {
        "pnpm-workspace.yaml": "packages:\n  - packages/*\n",
        "package.json": package({"lint": lint}),
        "packages/a/package.json": package({"lint": "pnpm js", "js": "eslint --fix"}, name="fixer"),
        "packages/a/Makefile": "tidy:\n\tgofmt -w .",
        "packages/b/package.json": package({"lint": "eslint"}, name="checker"),
    }
    assert ("lint" in gates(repo, files)) == is_gate


@pytest.mark.parametrize(
    "body", ["sudo jest", "env A=1 sudo -u a ./t", "sudo sh -c jest", "sudo npm run unit"]
)
def test_a_script_that_calls_sudo_is_no_gate(repo, body):
    found = gates(repo, {"package.json": package({"test": body, "unit": "ava"})})
    assert found.get("test") != "npm test"


@pytest.mark.parametrize(
    "files",
    [
        {"pyproject.toml": "[tool.hatch.envs.default.scripts]\ntidy = 'black .'\nlint = ['tidy']"},
        {"ruff.toml": "fix = true", "tox.ini": "[testenv:lint]\ncommands = ruff check"},
        {"noxfile.py": "@nox.session\ndef tests(s):\n    s.run('pytest', '--snapshot-update')\n"},
    ],
)
def test_a_python_script_or_session_that_rewrites_files_is_no_gate(repo, monkeypatch, files):
    monkeypatch.setenv("PATH", str(repo / "nowhere"))
    assert gates(repo, {**files, ".venv/bin/tox": ""}) in ({}, {"test": "tox"})


UNITTEST = "import unittest\nclass T(unittest.TestCase): ..."
VITEST = {"package.json": package({}, "vitest"), "vitest.config.ts": "", "a.ts": ""}


@pytest.mark.parametrize(
    ("files", "command"),
    [
        ({"pytest.ini": "[pytest]", "a.py": ""}, None),
        ({"pytest.ini": "[pytest]", "a.py": "", "a/b/c_test.py": ""}, "pytest"),
        ({"pytest.ini": "[pytest]\naddopts = --doctest-modules", "a.py": ""}, "pytest"),
        ({"pytest.ini": "[pytest]\npython_files =\n  check_*.py", "check_a.py": ""}, "pytest"),
        ({"pytest.ini": "[pytest]\npython_files = check_*.py", "test_a.py": ""}, None),
        ({"pytest.ini": "[pytest]\ntestpaths = t", "t/a.py": "", "demo/test_a.py": ""}, None),
        ({"requirements.txt": "pytest", "tests/tests.py": UNITTEST}, "python -m unittest discover -s tests"),
        ({"a_test.py": UNITTEST}, "python -m unittest discover -s . -p '*_test.py'"),
        (VITEST, None),
        ({**VITEST, "src/a.spec.ts": ""}, "npx vitest run"),
        ({"go.mod": "", "a.go": ""}, None),
        ({"go.mod": "", "a.go": "", "b/b_test.go": ""}, "go test ./..."),
        ({"Cargo.toml": "", "src/main.rs": "fn main() {}"}, None),
        ({"Cargo.toml": "", "src/main.rs": "#[test] fn a() {}"}, "cargo test"),
    ],
)  # fmt: skip
def test_a_test_gate_needs_tests_that_its_runner_would_find(repo, in_process, files, command):
    assert gates(repo, files).get("test") == command


@pytest.mark.parametrize(
    ("config", "optional"),
    [
        ("[options.extras_require]\ndev = mypy", False),
        ("[options.extras_require]\ndev = black>=1; mypy", False),
        ("[options]\nzip_safe = no\n[metadata]\nkeywords = mypy", True),
    ],
)
def test_a_checker_that_is_declared_on_its_keys_line(repo, config, optional):
    repo.write({"mypy.ini": "[mypy]", "setup.cfg": config})
    assert Toolchain(str(repo.path)).projects()[0].gate("typecheck").optional == optional


@pytest.mark.parametrize(
    ("call", "command"),
    [("mypy $FILES", "mypy src tests"), ("mypy $OTHER", "mypy src"), ("mypy -p a", "mypy src")],
)
def test_a_checker_gets_the_paths_that_the_projects_script_gives_it(repo, call, command):
    script = f'#!/bin/sh -e\nFILES="src tests"\nruff check\n{call}\nuv lock'
    files = {"mypy.ini": "[mypy]", "src/a.py": "", "tests/a.py": "", "scripts/check": script}
    assert gates(repo, files)["typecheck"] == command
