"""The docs check: what it reports, and the many things that only look stale."""

import json
import shutil

import pytest
from helpers import Work, dedent, need, package

from _tool_doctor.discover.toolchain import Toolchain
from _tool_doctor.docs.check import Checker

FILL = """
    #!/usr/bin/env python3
    import argparse
    parser = argparse.ArgumentParser(epilog="--old is now --format")
    parser.add_argument("--format", choices=["json", "text"])
    commands = parser.add_subparsers()
    commands.add_parser("run").add_argument("--fast", action="store_true")
    parser.parse_args()
    """
SKILL = "skills/pdf/SKILL.md"
FILES = {
    SKILL: "---\nname: forms\n---\n",
    "skills/pdf/scripts/fill.py": FILL,
    "skills/pdf/scripts/lost.py": "lost = 1\n",
    "skills/pdf/scripts/read_all.py": "",
    "skills/pdf/scripts/pack.ts": "",
    "skills/doc/SKILL.md": "",
    "scripts/here.sh": "",
    "scripts/old.sh": "echo moved\n",
    ".kit/kit_cli.py": "kit = 1\n",
    "main.py": "main = 1\n",
    "dist/made.js": "made\n",
    "package.json": json.dumps(package({"test": "jest", "e2e": "x", "fmt": "y"}), indent=1),
    "web/package.json": package({"serve": "x"}),
    "src/draw.ts": "",
    "Makefile": "lint:\n\truff check\n",
}


@pytest.fixture(scope="module")
def history(tmp_path_factory):
    """A repository in which some scripts were deleted, one was renamed, and fill.py is locked."""
    work = Work(tmp_path_factory.mktemp("history").resolve()).commit(FILES)
    work.git("add", "-f", "dist")
    work.commit().git(
        "rm", "skills/pdf/scripts/lost.py", "main.py", ".kit/kit_cli.py", "dist/made.js"
    )
    work.git("mv", "scripts/old.sh", "scripts/new.sh")
    work.commit({"package.json": package({"test": "jest", "tidy": "y"})})
    assert work.doctor("--init", "skills").returncode == 0
    return work


def messages(work, doc, text):
    checker = Checker(Toolchain(str(work.path)), str(work.write({doc: text}).path))
    checker.check(doc)
    return [f"{problem.line}: {problem.message}" for problem in checker.problems]


def block(lines):
    return f"```sh\n{lines}\n```"


@pytest.mark.parametrize(
    "call",
    [
        "python3 scripts/{}",
        "{}",
        "./skills/pdf/scripts/{}",
        "uv run --project . {{baseDir}}/scripts/{}",
        'python "${{CLAUDE_PLUGIN_ROOT}}"/skills/pdf/scripts/{}',
        "python ~/.claude/skills/forms/scripts/{}",
        "python $HOME/code/clone/skills/pdf/scripts/{}",
        "nohup $PYTHON <skill dir>/scripts/{}",
        "python /path/to/pdf/scripts/{}",
        "cd skills/pdf/scripts && python {}",
        "cd $SKILL; python scripts/{}",
    ],
)
def test_a_script_is_found_however_its_path_is_spelled(history, call):
    lines = [call.format(end) for end in ("fill.py run", "fill.py --old", "lost.py -v")]
    assert messages(history, SKILL, "---\nname: forms\n---\n" + "\n".join(map(block, lines))) == [
        "8: `fill` has no flag `--old`.",
        "11: skills/pdf/scripts/lost.py is gone.",
    ]


@pytest.mark.parametrize(
    ("args", "word"),
    [
        ("[--format json|text] run [--fast] [options] ...", None),
        ("--format <a format> {run,stop}", None),
        ("--format=FORMAT COMMAND --anything", None),
        ("run  # or --old", None),
        ("run → prints --old", None),
        ("--format json/text run", None),
        ("--format json/xml run", "json/xml"),
        ("run --old  # finds incorrect links", "--old"),
        ("run --old  # deprecated", None),
        ("run | jq --old", None),
        ("run -- --old", None),
        ("[--format json] [--old N]", "--old"),
        ("run [--fast | --slow]", "--slow"),
        ("run \\\n  --fast \\  # quick\n  --slow", "--slow"),
        ('run --fast "a\nb" --slow', "--slow"),
        ("run $ARGUMENTS <file> --slow > <log>", "--slow"),
        ("--format xml", "xml"),
        ("walk", "walk"),
    ],
)
def test_a_synopsis_is_read_as_a_person_would(history, args, word):
    found = messages(history, SKILL, block(f"python scripts/fill.py {args}"))
    assert [each.startswith("2: ") and f"`{word}`" in each for each in found] == [True] * bool(word)


@pytest.mark.parametrize(
    ("doc", "text", "said"),
    [
        ("AGENTS.md", "Run `sh scripts/old.sh`.", "1: scripts/old.sh is gone. It is now scripts/new.sh."),
        ("AGENTS.md", "Run `./scripts/seed.sh`.", "1: There is no scripts/seed.sh."),
        ("AGENTS.md", "Run `npm run lint`.", "1: There is no script `lint` here."),
        ("AGENTS.md", "Run `cd web && npm run test`.", "1: There is no script `test` here."),
        ("AGENTS.md", "Run:\n\n    npm run lint", "3: There is no script `lint` here."),
        ("AGENTS.md", "> ~~~\n> $ make docs\n> make failed\n> ~~~", "2: Makefile has no target `docs`."),
        (SKILL, "Run `python scripts/fill`.", "1: There is no skills/pdf/scripts/fill. Did you mean fill.py?"),
        (SKILL, "Run `node scripts/fill.js`.", "1: There is no skills/pdf/scripts/fill.js. Did you mean fill.py?"),
        (SKILL, "Run `sh scripts/fill.sh`.", "1: There is no skills/pdf/scripts/fill.sh. Did you mean fill.py?"),
        (SKILL, "Run `python scripts/read-all.py`.", "1: There is no skills/pdf/scripts/read-all.py. Did you mean read_all.py?"),
        ("AGENTS.md", "Run `npm run fmt`.", "1: There is no script `fmt`. It is now `tidy`."),
        ("AGENTS.md", block("cd web && npm run serve\ncd web && npm run dev"), "3: There is no script `dev`"),
        ("AGENTS.md", block("cd web && npm run serve\nnpm run fmt"), "3: There is no script `fmt`. It is now `tidy`."),
        ("AGENTS.md", "Run `npm run\n  lint`.", "1: There is no script `lint`"),
        ("AGENTS.md", "Run `npm\ntest` and `make docs`.", "2: Makefile has no target"),
        ("AGENTS.md", "Run `make docs` to list deprecated APIs.", "1: Makefile has no target"),
        ("AGENTS.md", "Never run these:\n- `make a1`\n\nRun these:\n- `make b1`", "5: Makefile has no target"),
        ("AGENTS.md", "| Wrong | Right |\n|-|-|\n| `make a1` | `make b1` |", "3: Makefile has no target `b1`"),
        (SKILL, "Run `scripts/fill.py walk`.", "1: `fill` has no subcommand"),
        (SKILL, "Run `npm run e2e`.", "1: There is no script `e2e` here."),
        (SKILL, "If it does not open, run `python scripts/lost.py`.", "1: skills/pdf/scripts/lost.py is gone."),
        ("skills/doc/SKILL.md", "`python ~/.claude/skills/pdf/scripts/fill.py --old`", "1: `fill` has no flag"),
    ],
)  # fmt: skip
def test_what_is_reported(history, doc, text, said):
    [found] = messages(history, doc, text)
    assert found.startswith(said)


@pytest.mark.parametrize(
    ("doc", "text"),
    [
        (SKILL, "In your project: `python main.py`, `sh scripts/seed.sh`, `npm run build`, `make all`."),
        (SKILL, "Run `python .kit/kit_cli.py`."),
        (SKILL, "In your project, for example `bash scripts/fill.sh`."),
        (SKILL, "In the package that you release, run `python scripts/here.py`."),
        (SKILL, "Compile it, then run `node scripts/pack.js`."),
        (SKILL, "`scripts/lost.py` did that."),
        (SKILL, "Never run `python scripts/lost.py`."),
        (SKILL, "`fill.py --old` was removed."),
        (SKILL, "It is quicker with `fill.py --fast`."),
        (SKILL, block("# Wrong:\npython scripts/fill.py --old")),
        (SKILL, block("cat > scripts/lost.py <<EOF\npython scripts/fill.py --old\nEOF\npython scripts/lost.py")),
        (SKILL, block("cd ~/other && python tools/fill.py --old")),
        (SKILL, "````markdown\n```sh\npython scripts/lost.py\n```\n````"),
        (SKILL, "<!--\n`python scripts/lost.py`\n-->"),
        (SKILL, "<!-- tool-doctor: ignore -->\n\n" + block("python scripts/lost.py")),
        (SKILL, "`python scripts/lost.py` <!-- tool-doctor: ignore -->"),
        (SKILL, block("python scripts/lost.py  # tool-doctor: ignore")),
        (SKILL, block("# tool-doctor: ignore\npython scripts/lost.py")),
        ("AGENTS.md", "Run `node dist/made.js`, `sh ~/scripts/old.sh` or `sh scripts/my_script.sh`."),
        ("AGENTS.md", "Run `python scripts/fill.py`, `npm run serve` and `pnpm jest`. It exports `./scripts.d`."),
        ("AGENTS.md", "Add a script, such as `npm run bench` or `./scripts/bench.sh`."),
        ("AGENTS.md", block("git clone $URL app\ncd app\nmake install")),
        ("AGENTS.md", "```\nmake sure that it works\n```"),
        ("AGENTS.md", "It has no scripts, so `npm run build` will fail. We dropped `make docs`."),
        ("AGENTS.md", "In the sibling repo `../api`, run `make migrate`."),
        ("AGENTS.md", "```\nsrc/draw   draws the graph\n```\nIt maps `src/a-b.ts src/aB.ts`."),
        (SKILL, "```text\nscripts/fill.py  form tool\n```"),
        ("templates/AGENTS.md", "Run `npm run build`."),
    ],
)  # fmt: skip
def test_what_only_looks_stale(history, doc, text):
    assert messages(history, doc, text) == []


def test_an_exemption_ends_with_its_block(history):
    stale = block("python scripts/lost.py")
    [found] = messages(history, SKILL, f"<!-- tool-doctor: ignore -->\n{stale}\n{stale}")
    assert found.startswith("6: ")


def test_a_rename_is_followed_before_it_is_staged(work):
    work.commit({"SKILL.md": "`sh a.sh`", "a.sh": "echo a"})
    shutil.move(work / "a.sh", work / "b.sh")
    assert work.tool("check_docs").stdout.startswith("SKILL.md:1: a.sh is gone. It is now b.sh.")


def test_a_rename_is_reported_though_the_old_name_might_mean_something_else(work):
    def manifests(build, pack, lint):
        return {
            "package.json": package({build: "tsc"}, workspaces=["web"]),
            "web/package.json": package({"build": "vite", pack: "node pack.js"}, name="web"),
            "Makefile": f"$(shell pwd):\n{lint}:\n\truff check\n",
        }

    text = dedent("""
        `pnpm build`
        `pnpm -F web bundle`
        `make lint`
        In web/, `pnpm run build`
        """)
    work.commit({"AGENTS.md": text, **manifests("build", "bundle", "lint")})
    work.commit(manifests("compile", "zip", "style"))
    assert messages(work, "AGENTS.md", f"{text}\nWritten later: `npm run build`") == [
        "1: There is no script `build`. It is now `compile`.",
        "2: There is no script `bundle`. It is now `zip`.",
        "3: There is no target `lint`. It is now `style`.",
    ]


@pytest.mark.parametrize(
    ("manifest", "text", "launcher"),
    [
        ("taskfile.yaml", "tasks:\n  lint:\n    cmd: ruff check\n", "task"),
        ("Taskfile.dist.yml", "tasks:\n  lint:\n    cmd: ruff check\n", "task"),
        ("JUSTFILE", "lint:\n  ruff check\n", "just"),
        ("deno.json", '{"tasks": {"lint": "ruff check"}}', "deno task"),
    ],
)
def test_a_rename_is_followed_in_each_kind_of_manifest(work, manifest, text, launcher):
    work.commit({manifest: text}).commit({manifest: text.replace("lint", "style")})
    found = messages(work, "AGENTS.md", f"`{launcher} lint`")
    assert found == ["1: There is no target `lint`. It is now `style`."]


def test_a_skill_meant_a_common_name_outside_it_only_if_it_named_that_at_the_time(work):
    text = "`python main.py`"
    work.commit({"old/SKILL.md": text, "main.py": "a = 1"}).git("rm", "main.py")
    assert messages(work.commit(), "old/SKILL.md", text) == ["1: main.py is gone."]
    assert messages(work, "new/SKILL.md", text) == []


def test_a_script_elsewhere_is_meant_only_if_its_name_is_one_of_a_kind(work):
    work.write({"lib/fill_form.py": FILL, "lib/fill.py": FILL}).doctor("--init", "lib")
    text = "`python fill_form.py --old`\n`python fill.py --old`"
    assert messages(work, SKILL, text) == ["1: `fill_form` has no flag `--old`."]


def test_without_git_the_lock_remembers_a_script(work):
    work.write({"SKILL.md": "`python fill.py`", "fill.py": FILL}).doctor("--init", ".")
    (work / "fill.py").unlink()
    assert work.tool("check_docs").stdout.startswith("SKILL.md:1: fill.py is gone.")


def test_it_reads_each_agent_doc_once_and_runs_nothing(work):
    stale = "`make gone`"
    docs = ["AGENTS.md", "a/b/CLAUDE.md", "s/SKILL.md", "s/more/notes.md"]
    others = ["README.md", "s/CHANGELOG.md", "dist/AGENTS.md"]
    work.commit({**dict.fromkeys(docs + others, stale), "Makefile": "gone:\n\ttouch ran"})
    (work / "CLAUDE.md").symlink_to("AGENTS.md")
    before = work.contents()
    assert work.tool("check_docs", cwd="a").returncode == 0
    assert work.contents() == before
    found = json.loads(work.write({"Makefile": "all:"}).tool("check_docs", "--json").stdout)
    assert [problem["file"] for problem in found["problems"]] == docs


def test_its_reports(repo):
    text = "`make lint`\r\n`sh a.sh -v`, `make all`, `python $THEIRS/b.py`, `git status`"
    repo.write({"a,b.md": text.encode("utf-16"), "a.sh": "", "Makefile": "all:"})
    done = repo.tool("check_docs", "a,b.md", env={"GITHUB_ACTIONS": "true"})
    assert done.returncode == 1
    message = json.loads(repo.tool("check_docs", "a,b.md", "--json").stdout)["problems"][0][
        "message"
    ]
    assert message.startswith("Makefile has no target `lint`.")
    assert done.stdout.splitlines() == [
        f"a,b.md:1: {message}",
        f"::error file=a%2Cb.md,line=1::{message}",
        "1 problem in 1 file: checked 3 commands (1 without their arguments), could not judge 1",
    ]


@pytest.mark.parametrize(
    ("files", "argv", "code", "said"),
    [
        ({}, [], 3, "no AGENTS.md, CLAUDE.md or SKILL.md"),
        ({}, ["a.md"], 3, "no such file: a.md"),
        ({}, ["."], 2, "is not a file"),
        ({"../a.md": ""}, ["../a.md"], 2, "is outside"),
        ({"AGENTS.md": "a" * (5 << 20)}, [], 2, "AGENTS.md: larger than the limit"),
        ({"tools/contract.json": "{"}, [], 2, "tools/contract.json: "),
        ({"tools/contract.json": {"tools": []}, "tools/contract.lock.json": {"version": 4}}, [], 2, "version 4"),
        ({"tools/contract.json": {"tools": [{"name": "t"}]}, "tools/contract.lock.json": {"version": 2, "tools": {"t": {"help": {"flags": [1]}}}}}, [], 2, "entry of t is malformed"),
        ({"tools/contract.json": {"tools": [{"name": "t"}]}, "tools/contract.lock.json": {"version": 2, "tools": {"t": None}}}, [], 2, "entry of t is malformed"),
    ],
)  # fmt: skip
def test_bad_input(repo, files, argv, code, said):
    done = repo.write(files).tool("check_docs", *argv)
    assert (done.returncode, done.stdout) == (code, "")
    assert said in done.stderr


def test_the_receipt_warns_of_the_same(history):
    history.write({"AGENTS.md": "Run `python skills/pdf/scripts/fill.py --old`, and `yarn test`."})
    warnings = json.loads(history.tool("toolchain_receipt").stdout)["warnings"]
    assert [each for each in warnings if "AGENTS.md" in each] == [
        "AGENTS.md names `python skills/pdf/scripts/fill.py --old`, which does not resolve. `fill` has no flag `--old`."
    ]


@pytest.mark.parametrize(
    "doc",
    ["GEMINI.md", ".claude/commands/a.md", ".claude/agents/a.md", ".cursor/rules/a.mdc", ".cursorrules",
     ".github/copilot-instructions.md", ".github/instructions/a.instructions.md"],
)  # fmt: skip
def test_the_docs_of_other_clients_are_read_by_default(work, doc):
    work.commit({doc: "Run `make tidy`.", "Makefile": "lint:\n", "docs/a.md": "Run `make gone`."})
    assert work.tool("check_docs").stdout.startswith(f"{doc}:1: Makefile has no target `tidy`.")


SHELF_SCRIPT = """#!/bin/sh
. "$(dirname "$0")/lib.sh"
case "$1" in
  --help) echo 'Usage: shelf.sh [--soups]'; exit ;;
  --soups|--secret) ;;
esac
"""
FIND_SCRIPT = """
    const args = process.argv.slice(2);
    const query = {country: args.includes("--abroad") ? "any" : "here"};
    const style = `color: var(--${query.country})`;
    console.log("Usage: find.js [--abroad]");
    """
BY_KEY_SCRIPT = """
    const options = {abroad: {type: "boolean"}, country: {type: "string"}};
    if (process.argv.includes("--help")) console.log("Usage: keys.js [--abroad]");
    else require("util").parseArgs({options});
    """
SEND_SCRIPT = """
    import argparse
    parser = argparse.ArgumentParser()
    parser.add_argument("-c", "--config", required=True)
    parser.add_argument("--layer")
    parser.add_argument("-V", action="version", version="1")
    parser.parse_args()
    """


@pytest.fixture(scope="module")
def shelf(tmp_path_factory):
    need("make", "node")
    work = Work(tmp_path_factory.mktemp("shelf").resolve())
    wrapper = SHELF_SCRIPT + 'exec echo "$@"'
    files = {
        "shelf.sh": SHELF_SCRIPT,
        "wrap.sh": wrapper,
        "with.sh": SHELF_SCRIPT.replace("--secret", "--with-*"),
        "lib.sh": "# --shared",
        "send.py": SEND_SCRIPT,
        "find.js": FIND_SCRIPT,
        "keys.js": BY_KEY_SCRIPT,
        "built.js": FIND_SCRIPT + "args.includes(`--${Object.keys(query)[0]}`);",
    }
    work.commit({f"scripts/{name}": text for name, text in files.items()} | {"Makefile": "lint:\n"})
    work.doctor("--init", "scripts")
    work.doctor("--add", "make", "--", "make", "-n", "lint")
    assert work.doctor("--update").returncode == 0
    return work.commit()


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (block("sh scripts/shelf.sh --soup"), "`shelf` has no flag `--soup`, in its help or its source. Did you mean `--soups`?"),
        (block("sh scripts/shelf.sh --soups --secret --shared"), None),
        (block("sh scripts/wrap.sh --anything"), None),
        (block("node scripts/find.js --country DE"), "`find` has no flag `--country`, in its help or its source."),
        (block("node scripts/find.js --abr"), "`find` has no flag `--abr`, in its help or its source. Did you mean `--abroad`?"),
        (block("node scripts/keys.js --country DE"), None),
        (block("node scripts/built.js --country DE"), None),
        (block("python3 scripts/send.py --layer all"), "`send` needs `--config`."),
        (block("python3 scripts/send.py --layer <name>"), "`send` needs `--config`."),
        (block("python3 scripts/send.py --layer all ..."), None),
        (block("python3 scripts/send.py $ARGS"), None),
        (block("python3 scripts/send.py --conf=a"), None),
        (block("python3 scripts/send.py -ca"), None),
        (block("python3 scripts/send.py --help"), None),
        (block("python3 scripts/send.py -V"), None),
        (block("sh scripts/with.sh --with-ssl"), None),
        ("Use `python3 scripts/send.py --layer all`.", None),
        (block("./scripts/send.py -c a"), "scripts/send.py is called directly, but it is not executable. Use `chmod +x`."),
        (block("chmod +x scripts/*.py\n./scripts/send.py -c a"), None),
        (block("./scripts/shelf.sh"), None),
        (block("make tidy"), "Makefile has no target `tidy`."),
        (block("bash scripts/*.sh"), None),
    ],
)  # fmt: skip
def test_other_faults_are_reported_only_on_positive_evidence(shelf, text, said):
    assert messages(shelf, "AGENTS.md", text) == ([f"2: {said}"] if said else [])


def test_a_merge_conflict_in_the_lock_is_named(work):
    work.commit({"AGENTS.md": "`make`"}).contract().write(
        {"tools/contract.lock.json": "{\n<<<<<<< HEAD\n"}
    )
    done = work.tool("check_docs")
    assert (done.returncode, "merge conflict" in done.stderr) == (2, True)
