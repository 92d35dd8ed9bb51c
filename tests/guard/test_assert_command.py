"""The guard: its judgement as tables, and the command around it."""

import json
import time

import pytest
from helpers import eventually

from _tool_doctor.discover.toolchain import Toolchain
from _tool_doctor.guard.judge import why_blocked
from _tool_doctor.guard.make_receipt import make_receipt
from _tool_doctor.guard.read_receipt import read_receipt

SCRIPTS = {
    "test": "pnpm run unit && node check.js",
    "unit": "vitest run",
    "typecheck": "tsc --noEmit",
    "e2e": "playwright test",
}
FILES = {
    "package.json": {"packageManager": "pnpm@10", "scripts": SCRIPTS, "workspaces": ["packages/*"]},
    "packages/ui/package.json": {"name": "@a/ui", "scripts": {"test": "jest"}},
    "api/pyproject.toml": "[tool.pytest.ini_options]\n[tool.ruff]",
    "api/uv.lock": "",
    "svc/go.mod": "",
    "svc/Makefile": "test:\n\tgo test ./...\nclean:\n\trm a",
    "svc/cmd/main.go": "",
    "x-jvm/pom.xml": "",
    "x-jvm/Makefile": "lint:\n\tblack --check .",
}


@pytest.fixture
def receipt(repo):
    repo.write({"receipt.json": make_receipt(str(repo.write(FILES).path))})
    return str(repo / "receipt.json")


@pytest.fixture
def guard(repo, receipt):
    return lambda *words, **how: repo.tool("assert_command", receipt, *words, **how)


@pytest.mark.parametrize(
    "line",
    [
        "pnpm t",
        "pnpm run test -- --reporter=dot",
        "TZ=UTC timeout 60 pnpm typecheck && pnpm test 2>&1",
        "pnpm unit",
        "pnpm exec vitest run 'a b.test.ts' -t 'x; y'",
        "pnpm --filter ui test",
        "pnpm --filter '!nobody' test",
        "(cd packages/ui && pnpm jest) && pnpm test;",
        "cd api && uv run --frozen python -m pytest -x && uv run ruff check",
        "make -C svc -j 4 test",
        "cd x-jvm && mvn -q -pl core clean test -Dtest=A",
        "cd svc && go test -run TestA ./cmd",
    ],
)
def test_allowed(receipt, line):
    assert why_blocked(line, ".", read_receipt(receipt)) == ""


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ("npm test", "uses pnpm, not npm. Use `pnpm test`"),
        ("cd api && poetry run pytest", "uses uv, not poetry"),
        ("cd api && uvx pytest", "without the project's dependencies"),
        ("npx mocha", "does not use mocha"),
        ("pnpm type-check", "no script `type-check`"),
        ("pnpm e2e", "not one of the gates"),
        ("pnpm exec tsc", "not one of the gates"),
        ("pnpm --filter nobody test", "not one of the gates"),
        ("make -C svc test clean", "not one of the gates"),
        ("cd svc/cmd && make test", "no make file here"),
        ("cd / && pnpm test", "known folder"),
        ("pnpm test || true", "|| hides"),
        ("pnpm test | tail -5", "a pipe hides"),
        ("pnpm test; true", "; hides"),
        ("pnpm test &", "does not wait"),
        ("! pnpm test", "! can change"),
        ("! (pnpm test)", "! can change"),
        ("(pnpm test) || pnpm typecheck", "|| hides"),
        ("bash -c 'pnpm test; pnpm typecheck'", "; hides"),
        ("pnpm test `ls`", "substitution"),
        ("pnpm test $ARGS", "a variable hides"),
        ("pnpm unit -u", "would rewrite"),
        ("pnpm test --passWithNoTests", "with --passWithNoTests"),
        ("pnpm exec vitest", "would watch"),
        ("pnpm exec vitest list", "with list"),
        ("cd api && PYTEST_ADDOPTS='-q --co' uv run pytest", "with --co"),
        ("cd api && uv run ruff check --fix", "would rewrite"),
        ("make -C svc -kn test", "with -n"),
        ("MAKEFLAGS=i make -C svc test", "with -i"),
        ("cd svc && go test -run '^$' ./...", "with -run=^$"),
        ("cd api && uv run pytest -qh", "with -h"),
        ("cd x-jvm && mvn test deploy", "not one of the gates"),
        ("cd x-jvm && black .", "would rewrite"),
        ("uv run npm test", "not npm"),
        ("bunx vitest run", "not bun"),
        ("f() { pnpm test; }", "not one of the gates"),
        ("pnpm test '", "a quote is not closed"),
        ("pnpm test &&", "lacks its command"),
        ("cd api", "no command"),
    ],
)
def test_blocked(receipt, line, reason):
    assert reason in why_blocked(line, ".", read_receipt(receipt))


@pytest.mark.parametrize(
    "form", ["npm run {} --workspaces --if-present", "pnpm -r --if-present {}"]
)
def test_across_a_workspace_some_member_must_have_the_script(repo, form):
    manager = form.split()[0]
    root = {"packageManager": manager, "workspaces": ["a"], "scripts": {"lint": "eslint"}}
    repo.write({"package.json": root, "a/package.json": {"scripts": {"build": "tsup"}}})
    toolchain = Toolchain(str(repo.path))
    assert why_blocked(form.format("build"), ".", toolchain) == ""
    assert "with --if-present" in why_blocked(form.format("lint"), ".", toolchain)


def test_what_it_prints_of_an_allowed_line(guard):
    done = guard("pnpm t")
    assert (done.returncode, done.stdout, done.stderr) == (0, "allowed: pnpm t\n", "")


def test_what_it_prints_of_a_blocked_line(guard):
    done = guard("npm test")
    first, why, legal = done.stderr.splitlines()
    assert (done.returncode, done.stdout, first) == (1, "", "blocked command: npm test")
    assert why == "This project uses pnpm, not npm. Use `pnpm test`."
    assert legal.startswith("legal: pnpm run typecheck | pnpm test | cd api && uv run ruff check .")


def test_several_words_are_one_line(guard):
    assert guard("A=b c", "pnpm", "test", "-t", "it's a|b").returncode == 0
    assert guard("pnpm", "test", "--help").returncode == 1
    assert guard("pnpm", "test", "||", "true").returncode == 1
    assert guard("pnpm", "test", "x;true").returncode == 1


def test_the_line_is_judged_from_the_current_folder_and_never_run(guard, repo):
    assert guard("make test", cwd="svc").returncode == 0
    assert guard("pnpm test >ran\n::error::x").stderr.count("\n") == 3
    assert not (repo / "ran").exists()


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"svc/Makefile": "other:"}, "svc/Makefile changed"),
        ({"yarn.lock": ""}, "yarn.lock is new"),
        ({"receipt.json": "{"}, "is not JSON"),
        ({"receipt.json": []}, "not a JSON object"),
        ({"receipt.json": {"inferredTestCommand": None}}, "no test command"),
        ({"receipt.json": {"inferredTestCommand": "a", "gates": [1]}}, "a gate lacks"),
        ({"receipt.json": {"inferredTestCommand": "a", "gates": [{"name": ["a"], "command": "a"}]}}, "a gate lacks"),
        ({"receipt.json": {"version": 2}}, "its version is 2"),
    ],
)  # fmt: skip
def test_a_stale_or_malformed_receipt_is_exit_2(guard, repo, files, cause):
    repo.write(files)
    done = guard("pnpm test")
    assert done.returncode == 2
    assert cause in done.stderr


def test_ordinary_edits_leave_a_receipt_fresh(guard, repo):
    repo.write({"svc/cmd/main.go": "package main", "api/tests/test_a.py": "", "api/uv.lock": "new"})
    assert guard("pnpm test").returncode == 0


def test_a_receipt_from_a_release_that_read_other_files_is_fresh(guard, repo):
    fields = json.loads((repo / "receipt.json").read_text())
    del fields["sources"]["api/uv.lock"]
    fields["sources"] |= {"svc/Makefile": "exists", "svc/cmd/main.go": "00000000"}
    assert eventually(lambda: time.time() > (repo / "x-jvm/Makefile").stat().st_ctime + 0.02)
    repo.write({"receipt.json": fields}).write({"api/notes.txt": ""})
    assert guard("pnpm test").returncode == 0
    repo.write({"svc/cmd/main.go": "package main"})
    assert "svc/cmd/main.go changed" in guard("pnpm test").stderr


@pytest.mark.parametrize("move", ["ln -s .old/pnpm-lock.yaml .", "mv .old scripts"])
def test_an_old_file_in_a_new_place_makes_a_receipt_stale(repo, move):
    files = {".old/pnpm-lock.yaml": "", ".old/lint.sh": "eslint ."}
    repo.write({**files, "package.json": {"scripts": {"test": "jest"}}})
    assert eventually(lambda: time.time() > (repo / "package.json").stat().st_ctime + 0.02)
    repo.write({"receipt.json": repo.tool("toolchain_receipt").stdout}).run("sh", "-c", move)
    assert "is new" in repo.tool("assert_command", "receipt.json", "npm test").stderr


def test_a_gate_that_was_added_to_a_receipt_counts(repo, receipt):
    fields = json.loads((repo / "receipt.json").read_text())
    fields["gates"].append({"name": "test", "command": "pnpm e2e"})
    repo.write({"receipt.json": fields})
    assert why_blocked("pnpm exec playwright test", ".", read_receipt(receipt)) == ""


@pytest.mark.parametrize(("line", "code"), [("pnpm test", 0), ("vitest run a", 0), ("npm test", 1)])
def test_a_receipt_of_two_fields_works(repo, line, code):
    fields = {"inferredTestCommand": "pnpm test", "declaredTestScript": "vitest run"}
    repo.write({"r.json": json.dumps(fields).encode("utf-16")})
    assert repo.tool("assert_command", "r.json", line).returncode == code


@pytest.mark.parametrize(("files", "is_allowed"), [({}, False), ({".yarnrc.yml": ""}, True)])
def test_yarn_1_has_a_check_of_its_own(repo, files, is_allowed):
    repo.write({"package.json": {"scripts": {"check": "tsc"}}, "yarn.lock": "", **files})
    toolchain = Toolchain(str(repo.path))
    assert why_blocked("yarn run check", ".", toolchain) == ""
    assert (why_blocked("yarn check", ".", toolchain) == "") == is_allowed
