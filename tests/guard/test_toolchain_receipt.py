"""The receipt: its fields, its projects, its warnings and its exit code."""

import json

import pytest
from helpers import dedent, package

from _tool_doctor.docs.warnings import doc_warnings
from _tool_doctor.guard.make_receipt import make_receipt

JEST = package({"test": "jest"})


def receipt(repo, files):
    return make_receipt(str(repo.write(files).path), doc_warnings)


def test_the_fields(repo):
    done = repo.write({"package.json": JEST, "pnpm-lock.yaml": ""}).tool("toolchain_receipt")
    found = json.loads(done.stdout)
    assert (done.returncode, done.stderr) == (0, "")
    assert found["gates"] == [{"name": "test", "command": "pnpm test", "source": "package.json"}]
    assert (found["version"], found["root"]) == (1, str(repo.path))
    assert (found["packageManager"], found["declaredTestScript"]) == ("pnpm", "jest")
    assert [name for name, there in found["lockfiles"].items() if there] == ["pnpm"]
    assert (found["projects"], found["warnings"]) == ([], [])


def test_with_no_test_command_it_is_printed_all_the_same_and_exits_2(repo):
    done = repo.write({"app/ruff.toml": ""}).tool("toolchain_receipt", "app")
    assert (done.returncode, done.stderr) == (2, "toolchain_receipt: warning: no test command\n")
    assert [gate["command"] for gate in json.loads(done.stdout)["gates"]] == ["ruff check ."]


def test_members_and_nested_projects_are_listed_but_not_dependencies_or_fixtures(repo):
    folders = ["libs/deep/older", "libs/deep/old", "node_modules/x", "tests/fixture", "examples"]
    files = {f"{folder}/package.json": JEST for folder in folders}
    workspace = dedent("""
        packages:
          - 'libs/**'  # all
          - '!libs/deep/old'
        catalog:
          - no
        """)
    found = receipt(
        repo, {**files, "package.json": {}, "pnpm-workspace.yaml": workspace, "api/go.mod": ""}
    )
    projects = {project["path"]: project["inferredTestCommand"] for project in found["projects"]}
    assert projects == {"api": "go test ./...", "libs/deep/older": "pnpm test"}
    assert found["inferredTestCommand"] == "pnpm -r test"


def test_a_root_with_nothing_of_its_own_answers_only_for_a_lone_project(repo):
    assert receipt(repo, {"api/go.mod": ""})["inferredTestCommand"] == "cd api && go test ./..."
    assert receipt(repo, {"web/package.json": JEST})["inferredTestCommand"] is None


@pytest.mark.parametrize(
    ("files", "warning"),
    [
        ({"package-lock.json": ""}, "two lockfiles, pnpm-lock.yaml and package-lock.json"),
        ({"package.json": package({"test": "npm run a"})}, "the script test calls npm"),
        ({"package.json": package({"test": "vitest"})}, "watches when it has a terminal"),
        ({"AGENTS.md": "Run `pnpm test:e2e`."}, "AGENTS.md names `pnpm test:e2e`"),
        ({"AGENTS.md": "Run `make lint`."}, "AGENTS.md names `make lint`"),
        ({"AGENTS.md": "`pnpm jest`, `pnpm run <name>`, and not `npm test`."}, None),
        (
            {"AGENTS.md": "```\ncd web\npnpm e2e\n```", "web/package.json": package({"e2e": "x"})},
            None,
        ),
        ({"AGENTS.md": "`make test-zsh`", "Makefile": "$(addprefix test-,$(SHELLS)):"}, None),
    ],
)
def test_warnings(repo, files, warning):
    warnings = receipt(repo, {"package.json": JEST, "pnpm-lock.yaml": "", **files})["warnings"]
    assert [warning in found for found in warnings] == ([True] if warning else [])


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("package.json", "{"),
        ("package.json", ""),
        ("package.json", "[]"),
        ("package.json", '{"scripts": ["a"]}'),
        ("package.json", "[" * 100_000),
        ("package.json", " " * 5_000_000),
        ("pyproject.toml", "[tool"),
        ("Cargo.toml", "a = 1\na = 2"),
    ],
    ids=lambda value: value[:20],
)
def test_a_manifest_that_cannot_be_read_is_named_and_nothing_is_guessed(repo, name, content):
    done = repo.write({name: content, "Makefile": "test:\n\tx"}).tool("toolchain_receipt")
    assert done.returncode == 2
    assert json.loads(done.stdout)["warnings"][0].startswith(f"cannot read {name}: ")
