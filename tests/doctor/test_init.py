"""--init, and the key `scripts`."""

import json
import shutil
import textwrap

import doctor
import pytest
from helpers import DOCTOR, ROOT, contract_of, need

pytestmark = pytest.mark.slow

PARSER = "import argparse\nargparse.ArgumentParser().parse_args()\n"


@pytest.mark.parametrize(
    ("name", "source", "is_script"),
    [
        ("a.py", PARSER, True),
        ("a.py", "def main(): pass\nif __name__ == '__main__':\n    main()", True),
        ("a.py", "import sys\ndef main():\n    return sys.argv", False),
        ("test_a.py", "def test_a(): pass\nif __name__ == '__main__':\n    test_a()", False),
        ("test_plan.py", PARSER, True),
        ("a.sh", "rm -r build", True),
        ("a.sh", "#!/bin/sh\nset -e\nNAME=a\nlog() {\n  echo $1\n}", False),
        ("a.mjs", "if (import.meta.url === pathToFileURL(process.argv[1]).href) main()", True),
        ("a.js", "module.exports = {}", False),
        ("a.ts", "const words: string[] = process.argv.slice(2)", True),
        ("a.rb", "puts ARGV", True),
        ("a.pl", "print @ARGV", True),
        ("a.awk", "#!/usr/bin/awk -f", True),
        ("a", "#!/usr/bin/env fish", True),
        ("a.rs", "#![allow(unused)]", False),
        ("Makefile", "all:", False),
    ],
)
def test_an_entry_point_is_told_from_a_library(repo, name, source, is_script):
    assert doctor.is_entry_point(str(repo.write({name: source}).path), name) == is_script


@pytest.mark.parametrize(
    ("name", "source", "others", "runner"),
    [
        ("a.sh", "#!/bin/sh -e", {}, "sh -e"),
        ("a.sh", "ls", {}, "bash"),
        ("a.py", "#!/usr/bin/env python", {}, "python3"),
        ("a.ts", "#!/usr/bin/env -S npx tsx", {}, "npx tsx"),
        ("a.ts", "", {"bun.lock": ""}, "bun"),
        ("a.ts", "", {"package.json": {"devDependencies": {"tsx": "*"}}}, "npx tsx"),
        ("a.ts", "", {}, "node"),
        ("a.ts", "#!/usr/bin/env node", {"bun.lock": ""}, "node, bun"),
    ],
)
def test_the_runner_is_the_one_that_the_file_or_the_project_names(
    repo, name, source, others, runner
):
    root = str(repo.write({name: source, **others}).path)
    assert ", ".join(doctor.choose_runners(root, name, [])) == runner


@pytest.mark.parametrize(
    ("line", "args"),
    [
        ("python3 scripts/t.py a --json", ["a", "--json"]),
        ("$ uv run {baseDir}/t.py 'a b'  # a comment", ["a b"]),
        ("cd kit && ./t.py --all | jq .", ["--all"]),
        ("python3 t.py a > out.txt", ["a"]),
        ("python3 t.py --all    Lists every row", ["--all"]),
        ("python3 t.py", []),
        ("scripts/t.py", None),
        ("t.py is the main script", None),
        ("cat a | python3 t.py", None),
        ("python3 t.py <file>", None),
        ("python3 t.py [--all]", None),
        ("python3 t.py FILE", None),
        ("python3 t.py ~/notes", None),
        ("python3 t.py --in=/etc/hosts", None),
        ("python3 t.py 'open", None),
        ("python3 t.py --format lines)", None),
    ],
)
def test_a_call_in_a_doc_is_told_from_a_synopsis_or_a_name(line, args):
    assert doctor.example_arguments(line, "t.py") == args


@pytest.mark.parametrize(
    ("glob", "named"),
    [
        ("a/*.py", {"a/b.py"}),
        ("a/**/*.py", {"a/b.py", "a/c/d.py"}),
        ("./a/c", {"a/c/d.py"}),
        ("**/*.{sh,js}", {"e.sh", "[x].sh"}),
        ("[!a-d].s?", {"e.sh"}),
        (doctor.escape_glob("[x].sh"), {"[x].sh"}),
    ],
)
def test_a_glob_names_files_as_a_shell_would(glob, named):
    assert doctor.match_globs([glob], ["a/b.py", "a/c/d.py", "e.sh", "[x].sh"]) == named


def test_names_are_short_and_unique():
    paths = ["pdf/scripts/pack.py", "docx/scripts/pack.py", "web/main.py", "a.py", "a.sh", "old.py"]
    names = ["pdf-pack", "docx-pack", "web-main", "a.py", "a.sh", "old.py"]
    assert list(doctor.choose_names(paths, {"old"}).values()) == names


@pytest.fixture
def scripts(repo):
    need("git")
    repo.run("git", "init")
    return repo.write(
        {
            ".gitignore": "generated.py\n__pycache__\n*.local",
            "scripts/count.py": "import common\n" + PARSER,
            "scripts/common.py": "print",
            "scripts/clean.sh": "#!/bin/sh\nrm -r scripts",
            "scripts/needy.py": "import not_installed\n" + PARSER,
            "scripts/needy_too.py": "import not_installed\n" + PARSER,
            "scripts/generated.py": PARSER,
            "scripts/tests/run.py": PARSER,
            "src/app.py": "X = 1",
        }
    )


def calls_of(repo, index=0):
    return [(" ".join(case["args"]), case["exit"]) for case in contract_of(repo)[index]["cases"]]


def test_init_takes_a_folder_to_a_green_locked_contract(scripts):
    done = scripts.doctor("--init", "scripts")
    said = done.stdout.replace(doctor.__file__, "doctor.py").splitlines()
    assert said.pop(3).startswith("left  scripts/clean.sh: it stops before it shows any usage: rm:")
    assert (
        said
        == textwrap.dedent("""\
        added count: python3 scripts/count.py
              --help exits 0
              --no-such-flag exits 2
              next: python3 doctor.py --add clean --set sandbox=true -- sh scripts/clean.sh ARGUMENTS
        left  2 scripts: it needs the package not_installed, which is not installed
              next: python3 doctor.py --init scripts/needy.py
              next: python3 doctor.py --init scripts/needy_too.py

        doctor: 1 tool added with 2 cases, 3 left, 0 findings
        commit tools/contract.json, tools/contract.lock.json
    """).splitlines()
    )
    assert (done.returncode, scripts.doctor("--locked").returncode) == (0, 0)
    assert "  scripts/clean.sh\n" in scripts.doctor("--coverage").stdout

    before = (scripts / "tools/contract.json").read_text()
    assert json.loads(before)["scripts"][:2] == ["scripts/**", "!scripts/clean.sh"]
    assert scripts.doctor("--init", "scripts").returncode == 0
    assert (scripts / "tools/contract.json").read_text() == before
    scripts.write({"scripts/not_installed.py": ""}).doctor("--init", "scripts/needy.py")
    assert [tool["name"] for tool in contract_of(scripts)] == ["count", "needy"]


def test_init_derives_the_four_cases_that_the_readme_teaches(work):
    work.commit(
        {"AGENTS.md": "```sh\npython3 scripts/count_lines.py --path scripts\n```", "scripts/a": ""}
    )
    shutil.copy(ROOT / "tools/count_lines.py", work / "scripts")
    work.doctor("--init", "scripts")
    assert calls_of(work) == [
        ("--help", 0),
        ("--no-such-flag", 2),
        ("--path does/not/exist", 3),
        ("--path scripts --json", 0),
        ("--path scripts", 0),
    ]
    cases = contract_of(work)[0]["cases"]
    assert all(case["sandbox"] and case["description"] for case in cases)
    assert cases[3]["json_keys"] == ["files", "lines"]


def test_a_script_with_no_help_is_locked_by_the_usage_of_a_wrong_call(repo):
    repo.write({"pack.sh": "[ $# = 2 ] || { echo 'Usage: pack.sh <box> <shelf>' >&2; exit 2; }"})
    repo.doctor("--init", ".")
    repo.edit("pack.sh", "<shelf>", "<shelf> <row>")
    assert "needed 2 arguments, now 3" in repo.doctor().stdout


@pytest.mark.parametrize(
    "answer",
    [
        "open('data.local').read()",
        "open(os.path.expanduser('~/token')).read()",
        "json.dumps({os.path.basename(os.getcwd()): 1})",
        "json.dumps({'k' + ''.join(random.choices('ghijklmn', k=9)): 1})",
        "os.environ['OWN']",
        "time.sleep(30)",
    ],
    ids=["ignored file", "home", "folder", "varying keys", "variable", "slow"],
)
def test_a_call_that_would_not_pass_in_a_fresh_clone_is_left_out(work, answer):
    script = f"import json, os, random, time\n{PARSER}print({answer})"
    work.commit(
        {"t.py": script, "README.md": "`python3 t.py`", "data.local": "a", "../home/token": "a"}
    )
    work.doctor("--init", ".", "--timeout=3", env={"HOME": str(work / "../home"), "OWN": "a"})
    assert calls_of(work) == [("--help", 0), ("--no-such-flag", 2)]


def test_packages_that_are_installed_in_an_ignored_folder_count_as_there(work):
    need("node")
    work.commit({"t.js": "process.argv; console.log(require('help'))"})
    work.write({"node_modules/help/index.js": "module.exports = 'Usage: t [-v]'"})
    assert work.doctor("--init", ".").returncode == 0


def test_init_again_adds_cases_to_a_tool_that_has_only_help_and_changes_none(repo):
    repo.contract({"args": ["--help"]}, script=PARSER).doctor("--update")
    repo.doctor("--init", "tools")
    assert contract_of(repo)[0]["cases"][0] == {"args": ["--help"], "exit": 0}
    assert calls_of(repo) == [("--help", 0), ("--no-such-flag", 2)]
    assert repo.doctor("--locked").returncode == 0


def test_init_again_locks_what_an_interrupted_run_did_not(scripts):
    scripts.doctor("--init", "scripts")
    (scripts / "tools/contract.lock.json").unlink()
    assert "there is no lock" in scripts.doctor().stderr
    scripts.doctor("--init", "scripts")
    assert scripts.doctor("--locked").returncode == 0


def test_init_keeps_what_the_contract_has_and_accepts_no_break(scripts):
    scripts.contract(cmd=["cat", "data"]).write({"data": {"a": 1}}).doctor("--update")
    before = (scripts / "tools/contract.json").read_text()
    scripts.write({"data": {"b": 1}}).doctor("--init", "scripts")
    assert (scripts / "tools/contract.json").read_text().startswith(before[:-2])
    assert "a is gone" in scripts.doctor().stdout


def test_a_new_script_is_a_note_and_a_new_library_is_nothing(scripts):
    scripts.doctor("--init", "scripts")
    done = scripts.write({"scripts/lib/new.py": "Y = 2"}).doctor("--locked")
    assert (done.returncode, done.stderr) == (0, "")
    done = scripts.write({"scripts/more/new.py": PARSER}).doctor()
    assert (done.returncode, "--init scripts/more/new.py`" in done.stderr) == (0, True)
    assert "FAIL scripts/more/new.py (scripts)" in scripts.doctor("--locked").stdout
    assert scripts.doctor("count", "--locked").returncode == 0
    scripts.doctor("--init", "scripts/more/new.py")
    assert scripts.doctor("--locked").returncode == 0


def test_with_no_path_it_only_names_the_folders(scripts):
    done = scripts.doctor("--init")
    assert (done.returncode, done.stdout.split("\n")[0]) == (0, "scripts: 4 scripts")
    assert not (scripts / "tools").exists()


def test_where_git_refuses_the_repository_init_says_so_and_a_run_goes_on(scripts):
    refused = {"GIT_TEST_ASSUME_DIFFERENT_OWNER": "1"}
    done = scripts.doctor("--init", "scripts", env=refused)
    assert (done.returncode, "safe.directory" in done.stderr) == (2, True)
    scripts.doctor("--init", "scripts")
    done = scripts.doctor("--locked", env=refused)
    assert (done.returncode, "new scripts were not looked for" in done.stderr) == (0, True)


def test_a_script_that_imports_its_own_package_is_run_as_a_module(repo):
    repo.write(
        {"kit/scripts/util.py": "", "kit/scripts/go.py": "from scripts import util\n" + PARSER}
    )
    assert json.loads(repo.doctor("--init", "kit", "--json").stdout)["left"] == []
    [tool] = contract_of(repo)
    assert (tool["cmd"], tool["cwd"]) == (["python3", "-m", "scripts.go"], "kit")
    assert repo.doctor("--locked").returncode == 0


def test_a_package_in_src_is_called_from_the_root_and_found_from_anywhere(repo):
    repo.write({"src/kit/__init__.py": "", "AGENTS.md": ""})
    repo.write({"src/kit/__main__.py": "import kit\n" + PARSER})
    assert json.loads(repo.doctor("--init", "src", "--json").stdout)["left"] == []
    assert "`PYTHONPATH=src python3 -m kit`" in (repo / "AGENTS.md").read_text()
    assert repo.doctor("--locked").returncode == 0
    call = ["--set", 'cwd="{tmp}"', "--", "python3", "-m", "kit", "-h"]
    assert '"exit": 0' in repo.doctor("--add", "kit", *call).stdout


def test_an_environment_that_nobody_ignored_is_no_part_of_the_repository(work):
    work.commit({"go.py": PARSER}).write({"venv/lib/other.py": PARSER})
    done = json.loads(work.doctor("--init", ".", "--json").stdout)
    assert ([tool["name"] for tool in done["added"]], done["left"]) == (["go"], [])


@pytest.mark.parametrize(
    ("path", "code"), [("gone", 3), ("src", 3), ("..", 2), ("scripts/clean.sh", 1)]
)
def test_init_writes_nothing_where_there_is_nothing_to_add(scripts, path, code):
    assert scripts.doctor("--init", path).returncode == code
    assert not (scripts / "tools/contract.json").exists()


@pytest.mark.parametrize(
    ("name", "source", "said"),
    [
        ("a.sh", "echo done", "it shows no usage, and no doc shows a call of it that works"),
        ("a.sh", "echo uv is needed >&2; exit 2", "it shows no usage, but says: uv is needed"),
        ("a.sh", "sleep 30", "--help fails: timed out"),
        ("a.py", "# /// script\n# ///\nimport not_installed\n" + PARSER, "--add a -- uv run a.py --help"),
        ("a.ts", "#!/usr/bin/env no-such-runner", "it needs no-such-runner, which is not installed"),
        ("Makefile", "all:", "nothing says how to run it"),
    ],
    ids=["no usage", "says why", "hangs", "inline dependencies", "runner", "no script"],
)  # fmt: skip
def test_a_script_that_is_left_gets_its_true_reason(repo, name, source, said):
    assert said in repo.write({name: source}).doctor("--init", name, "--timeout=1").stdout


def test_a_copy_of_the_doctor_is_no_script_of_the_repository(repo):
    repo.write({"bin/a.py": PARSER, "bin/doctor.py": DOCTOR.read_bytes()})
    assert "1 tool added with 2 cases, 0 left" in repo.doctor("--init", "bin").stdout


def test_a_glob_that_names_no_file_gets_a_note(scripts):
    scripts.doctor("--init", "scripts")
    scripts.edit("tools/contract.json", "scripts/**", "script/**")
    assert "names no file" in scripts.doctor().stderr


def test_the_step_that_is_offered_for_a_script_that_writes_does_no_harm(repo):
    done = repo.write({"wipe.sh": "rm kept", "kept": ""}).doctor("--init", "wipe.sh", "--json")
    said = repo.run("sh", "-c", json.loads(done.stdout)["left"][0]["next"]).stderr
    assert ("that the sandbox denies" in said, (repo / "kept").exists()) == (True, True)


def test_a_program_that_is_missing_is_not_recorded_as_a_missing_input(repo):
    script = """
        import argparse, subprocess, sys
        parser = argparse.ArgumentParser()
        parser.add_argument("file")
        file = parser.parse_args().file
        try: subprocess.run(["no-such-program", file])
        except OSError as error: sys.exit(f"cannot check {file}: {error}")
    """
    repo.write({"t.py": script}).doctor("--init", ".")
    assert calls_of(repo) == [("--help", 0), ("--no-such-flag", 2)]


def test_the_refusal_of_help_is_no_purpose_and_a_git_command_is_no_argument(repo):
    script = (
        'echo "Illegal option --"; echo "usage: git sha [<object>]\n\nShows it.  Quickly."; exit 2'
    )
    repo.write({"git-sha": f"#!/bin/sh\n{script}"}).doctor("--init", ".")
    said = repo.doctor("--list").stdout
    assert (said.startswith("git-sha: Shows it. Quickly.\n"), "takes: [<object>]" in said) == (
        True,
        True,
    )


def test_init_does_not_run_a_case_of_the_users_own(repo):
    repo.contract({"args": ["--help"]}, script="os.system('rm kept 2>/dev/null')\n" + PARSER).write(
        {"kept": ""}
    )
    repo.doctor("--init", "tools")
    assert (len(calls_of(repo)), (repo / "kept").exists()) == (2, True)


def test_one_odd_file_does_not_stop_the_rest(work):
    work.commit(
        {"a.py": PARSER, "blob": b"#!/bin/sh\0\1", "node_modules/x/i.js": "", "{tmp}.py": PARSER}
    )
    work.git("add", "-f", "node_modules")
    (work / "gone").symlink_to("nowhere")
    assert (work.doctor("--init", ".").returncode, work.doctor("--locked").returncode) == (0, 0)


def test_front_matter_is_code_unless_it_marks_its_own():
    text = "---\nrun: t.py a\nabout: Use `t.py b` here\n---\nt.py c"
    lines = [code for _, code in doctor.code_lines("a.md", text) if "t.py" in code]
    assert lines == ["run: t.py a", "t.py b"]


def test_a_runner_from_npm_is_called_in_the_package_that_has_it(repo):
    files = {"web/package.json": {"devDependencies": {"tsx": "*"}}, "web/src/a.ts": ""}
    root, model = str(repo.write(files).path), doctor.Case("a", [], (), [], 0, 10)
    [way] = doctor.ways_to_call(model, "web/src/a.ts", root, [])
    assert (way.cwd, way.cmd) == ("web", ["npx", "tsx", "src/a.ts"])
    repo.write({"node_modules/.bin/tsx": ""})
    [way] = doctor.ways_to_call(model, "web/src/a.ts", root, [])
    assert (way.cwd, way.cmd) == (".", ["npx", "tsx", "web/src/a.ts"])


def test_a_script_is_no_exception_once_it_is_a_tool(repo):
    scripts = {"bin/a.py": PARSER, "bin/b.py": "import absent\n" + PARSER, "bin/c.sh": "ls"}
    repo.write(scripts).doctor("--init", "bin")
    assert "name it to try again" in repo.doctor("--init", "bin").stdout
    repo.write({"bin/absent.py": ""}).doctor("--init", "bin/b.py")
    contract = json.loads((repo / "tools/contract.json").read_text())
    assert contract["scripts"] == ["bin/**", "!bin/c.sh"]
