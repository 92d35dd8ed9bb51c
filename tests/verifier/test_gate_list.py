"""The gates that people set, in the `# Verification` section of AGENTS.md."""

import json

import pytest
from helpers import need, npm_scripts, shell_gate

from _tool_doctor.discover.gate_list import read_gate_list
from _tool_doctor.discover.tree import Tree

pytestmark = pytest.mark.slow


def section(*rows):
    lines = [f"{number}. {row}\n" for number, row in enumerate(rows, 1)]
    return {"AGENTS.md": "# Verification\n\n" + "".join(lines)}


@pytest.mark.parametrize(
    ("markdown", "rows"),
    [
        ("# Verification\n1. test: `a b`", [("test", "a b", ".")]),
        ("## Verification\n### More\n1) lint: `` a `b` `` in web.", [("lint", "a `b`", "web")]),
        ("# Verification\n1. Read the diff.\n2. test: `a` (slow)", [("test", "a", ".")]),
        ("# Verification\n```sh\n# all\n1. lint: `b`\n```\n1. test: `a`", [("test", "a", ".")]),
        ("## Verification\n## Other\n1. test: `a`", []),
        ("```\n# Verification\n1. test: `a`\n```", []),
        ("# Verification\n<!--\n1. test: `a`\n-->", []),
        ("# Verification\n<!-- tool-doctor: the start -->\n1. test: `a`\n<!-- tool-doctor: the end -->", []),
    ],
)  # fmt: skip
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_which_lines_are_gates(repo, markdown, rows, encoding):
    repo.write({"AGENTS.md": markdown.replace("\n", "\r\n").encode(encoding), "web/a": ""})
    found = read_gate_list(Tree(str(repo.path)))
    assert ([row[1:] for row in found.rows], found.problems) == (rows, [])


def test_the_list_outranks_all_that_is_inferred_and_runs_in_its_order(work):
    rows = "build: `true && cp a b.local`", "test: `grep 1 b.local`", "test: `test -e c` in web"
    work.commit(
        {**npm_scripts(test="false", lint="eslint"), **section(*rows), "a": "1", "web/c": ""}
    )
    report = work.write({"a": "11", "web/d": ""}).report("clean")
    assert [gate["name"] for gate in report["gates"]] == ["build", "test", "test"]
    assert "AGENTS.md does not list them: lint (`npm run lint`)." in report["claim"]
    work.write({"a": "2"}).report("regressed")

    receipt = work.tool("toolchain_receipt").stdout
    assert json.loads(receipt)["inferredTestCommand"] == "grep 1 b.local"
    work.write({"../receipt.json": receipt})
    lines = "grep 1 b.local", "npm test"
    assert [work.tool("assert_command", "../receipt.json", x).returncode for x in lines] == [0, 1]


def test_two_lines_of_one_name_are_two_gates(work):
    work.commit({**section("test: `grep 1 a`", "test: `grep 1 b`"), "a": "1", "b": "1"})
    report = work.write({"b": "2"}).report("regressed")
    assert [len(gate["new"]) for gate in report["gates"]] == [0, 1]


def test_pasting_the_prompt_changes_no_gate(work):
    work.commit({**shell_gate(""), "api/Makefile": "lint:\n\ttest -e setup.py", "api/setup.py": ""})
    prompt = work.verify("--prompt").stdout
    assert "1. lint: `make lint` in api\n2. test: `make test`" in prompt
    work.write({"AGENTS.md": prompt}).report("clean")
    assert work.verify("--prompt").stdout == prompt


@pytest.mark.parametrize(
    ("rows", "words"),
    [
        (["test: `test -e b`", "lint: `test -e a`"], "what the gate runs has changed"),
        (["test: `test -e a`"], "the lint gate is gone"),
        (["test: `test -e a`", "lint: `test -e a`", "build: `test -e a`"], "added to the list"),
    ],
)
def test_a_change_to_the_list_is_a_changed_gate(work, rows, words):
    work.commit({**section("test: `test -e a`", "lint: `test -e a`"), "a": "", "b": ""})
    assert words in work.write(section(*rows)).report("unverified")["claim"]


@pytest.mark.parametrize(
    ("row", "words"),
    [
        (
            "lint: `ruff check --fix`",
            "AGENTS.md:4: the lint gate was not run, as it rewrites files",
        ),
        ("lint: `ls | tee log.local`", "it may hide a failure of ls"),
        ("lint: `true`", "it checks nothing"),
        ("lint: `no-such-linter`", "a tool is missing"),
        ("e2e: `ls`", "AGENTS.md:4: e2e is not the name of a gate"),
        ("lint: ls", "AGENTS.md:4: a gate's line has its name, a colon, and one command"),
        ("lint: `ls` and `pwd`", "and one command"),
        ("lint: `ls` in ..", "is not a folder of this repository"),
    ],
)
def test_a_line_that_cannot_serve_is_a_doubt(work, row, words):
    work.commit({**section("test: `ls`", row), "a.py": "import os\n"}).write({"notes": ""})
    assert words in work.report("unverified")["claim"]
    assert (work / "a.py").read_text() == "import os\n"


def test_a_doubt_shows_the_line_that_cures_it(work):
    need("node")
    test = "require('node:test')('a', () => {})"
    work.commit({**npm_scripts(test="node --test | head -1", lint="ls"), "a.test.js": test})
    report = work.write({"notes": ""}).report("unverified")
    assert report["gates"][1]["doubts"][0].startswith("it may hide a failure")
    assert "1. test: `node --test`" in report["claim"]


@pytest.mark.parametrize(("recipe", "verdict"), [("-sh t", "unverified"), ("sh t", "clean")])
def test_a_listed_gate_is_followed_into_another_folder(work, recipe, verdict):
    listed = "# Verification\n1. test: `make -C sub test`\n"
    work.commit({"AGENTS.md": listed, "sub/Makefile": f"test:\n\t{recipe}", "sub/t": ""})
    work.report(verdict)


def test_a_listed_ruff_that_would_fix_is_not_run(work):
    listed = "# Verification\n1. lint: `ruff check .`\n"
    work.commit({"AGENTS.md": listed, "ruff.toml": "fix = true"}).write({"a.py": "import os\n"})
    assert "--no-fix" in work.report("unverified")["claim"]
    assert (work / "a.py").read_text() == "import os\n"
