"""--init, and the key `scripts`."""

import json
import textwrap

import doctor
import pytest
from helpers import DOCTOR, contract_of, need

PARSER = "import argparse\nargparse.ArgumentParser().parse_args()\n"
GUARDED = (
    'import argparse, os\ndef main():\n    {}\n    {}\nif __name__ == "__main__":\n    main()\n'
)
PARSE = "argparse.ArgumentParser().parse_args()"
CASE = 'case "$1" in\n  build) make all ;;\n  -h|--help) {} ;;\nesac\n'
SAFE, NO_HELP = "", "no handling of --help"


def in_main(lines):
    return "main() {\n" + textwrap.indent(lines, "  ") + "}\n"


@pytest.mark.parametrize(
    ("name", "source", "reason"),
    [
        ("a.py", PARSER, SAFE),
        ("a.py", GUARDED.format(PARSE, "os.remove('x')"), SAFE),
        ("a.py", GUARDED.format("os.remove('x')", PARSE), "`os.remove`"),
        ("a.py", "import os, lib\n" + PARSER, "`makedirs`"),
        ("a.py", "import sys\ntext = sys.stdin.read()\n" + PARSER, "`stdin`"),
        ("a.py", "log = open('log', 'a')\n" + PARSER, "`open`"),
        ("a.py", '"""Use --help; argparse.parse_args() does it."""\nprint(1)', NO_HELP),
        ("a.py", f"import argparse\ndef unused():\n    {PARSE}\nprint(1)", NO_HELP),
        ("a.py", "import argparse\nargparse.ArgumentParser(add_help=False).parse_args()", NO_HELP),
        ("a.py", "import argparse\np = argparse.ArgumentParser()\ns.add_parser('x', add_help=False)\np.parse_args()", SAFE),
        ("a.py", "import argparse\nargparse.ArgumentParser().parse_args([])", NO_HELP),
        ("a.py", "import click\n@click.command()\ndef go():\n    os.system('x')\ngo()", SAFE),
        ("a.py", "import typer\napp = typer.Typer()\nos.mkdir('x')\napp()", "`mkdir`"),
        ("a.py", "if '--help' in sys.argv:\n    sys.exit(0)\nos.remove('x')", SAFE),
        ("a.py", "if '--help' in sys.argv:\n    print('hi')\nos.remove('x')", "`os.remove`"),
        ("a.sh", CASE.format("echo hi; exit") + "rm -r build", SAFE),
        ("a.sh", CASE.format("echo hi") + "rm -r build", "`rm`"),
        ("a.sh", "usage() {\n  cat <<END\nrm it\nEND\n  exit\n}\n" + CASE.format("usage") + "rm x", SAFE),
        ("a.sh", 'D="$(cd "$(dirname "$0")" && pwd)"\n' + CASE.format("exit"), SAFE),
        ("a.sh", 'D="$(terraform apply -y)"\n' + CASE.format("exit"), "`terraform`"),
        ("a.sh", 'source "$(dirname "$0")/lib.sh"\n' + CASE.format("exit"), "`sudo`"),
        ("a.sh", "echo started >log\n" + CASE.format("exit"), "`>log`"),
        ("a.sh", "# Usage: a.sh [--help]\ntar --help\nrm -r .venv", NO_HELP),
        ("a.sh", 'FILES=(\n  a.txt\n  b.txt\n)\n' + CASE.format("exit"), SAFE),
        ("a.sh", "usage() {\n  exit 2\n}\n[ $# = 0 ] && usage\n" + CASE.format("usage") + "rm x", SAFE),
        ("a.sh", "time rm x\n" + CASE.format("exit"), "`rm`"),
        ("a.sh", "command -v jq\n" + CASE.format("exit"), SAFE),
        ("a.sh", "sed -E -i s/a/b/ x\n" + CASE.format("exit"), "`sed -E -i`"),
        ("a.sh", "shift\n" + CASE.format("exit") + "rm x", "`shift`"),
        ("a.sh", "trap 'rm x' EXIT\n" + CASE.format("exit"), "`trap`"),
        ("a.sh", CASE.format("exit").replace("$1", "$2") + "rm x", NO_HELP),
        ("a.sh", CASE.format("exit").replace("make all", 'case "$2" in\n    a) rm x ;;\n  esac'), SAFE),
        ("a.sh", 'case "$1" in\n  a) ;;\n  b)\n' + textwrap.indent(CASE.format("exit"), "    ").replace("$1", "$2") + "esac\nmake", NO_HELP),
        ("a.sh", in_main(CASE.format("exit")) + 'main "$@"\nrm x', SAFE),
        ("a.sh", in_main(CASE.format("exit")) + "main\nrm x", NO_HELP),
        ("a.sh", in_main(CASE.format("return")) + 'main "$@"\nrm x', "`rm`"),
        ("a.sh", CASE.format("( echo hi; exit )") + "rm x", "`rm`"),
        ("a.sh", CASE.format("\n    if [ -t 1 ]; then\n      exit\n    fi\n   ") + "rm x", "`rm`"),
        ("a.sh", 'if [ "$1" = --help ]; then\n  exit\nfi\nrm x', SAFE),
        ("a.sh", 'if [ -t 1 ] && [ "$1" = --help ]; then\n  exit\nfi\nrm x', NO_HELP),
        ("a.sh", 'if [ -t 1 ]; then\n  [ "$1" = --help ] && exit\nfi\nrm x', NO_HELP),
        ("a.js", "const args = process.argv.slice(3)\nif (args.includes('--help')) process.exit(0)", NO_HELP),
        ("a.js", "function f() {\n  if (a.includes('--help')) return\n}\nf()\nfs.truncateSync('x')", "`truncateSync`"),
        ("a.js", "if (args.includes('--help')) {\n  process.exit(0)\n}\nfs.rmSync('x')", SAFE),
        ("a.js", "fs.rmSync('x')\nif (args.includes('--help')) process.exit(0)", "`rmSync`"),
        ("a.js", "const {program} = require('commander')\nprogram.action(() => {\n  fs.rmSync('x')\n})\nprogram.parse()", SAFE),
        ("a.rb", "OptionParser.new.parse!", "not of a kind"),
    ],
)  # fmt: skip
def test_help_is_tried_only_where_the_source_plainly_handles_it(repo, name, source, reason):
    files = {name: source, "lib.py": "import os\nos.makedirs('out')", "lib.sh": "sudo true"}
    sources = doctor.Sources(str(repo.write(files).path), list(files))
    found = doctor.why_unsafe(sources.read(name), sources)
    assert reason in found if reason else not found


@pytest.mark.parametrize(
    ("glob", "named"),
    [
        ("a/*.py", ["a/b.py"]),
        ("a/**/*.py", ["a/b.py", "a/c/d.py"]),
        ("./a/c", ["a/c/d.py"]),
        ("**/*.{sh,js}", ["e.sh", "[x].sh"]),
        ("[!a-d].s?", ["e.sh"]),
        (doctor.literal_glob("[x].sh"), ["[x].sh"]),
    ],
)
def test_a_glob_names_files_as_a_shell_would(glob, named):
    assert doctor.named_by([glob], ["a/b.py", "a/c/d.py", "e.sh", "[x].sh"]) == named


def test_names_are_short_and_unique():
    paths = ["pdf/scripts/pack.py", "docx/scripts/pack.py", "web/main.py", "a.py", "a.sh", "old.py"]
    names = ["pdf-pack", "docx-pack", "web-main", "a.py", "a.sh", "old.py"]
    assert list(doctor.tool_names(paths, {"old"}).values()) == names


@pytest.fixture
def scripts(repo):
    need("git")
    repo.run("git", "init")
    return repo.write(
        {
            ".gitignore": "generated.py\n__pycache__",
            "scripts/count.py": "import common\n" + PARSER,
            "scripts/common.py": "print",
            "scripts/clean.sh": "#!/bin/sh\nrm -r scripts",
            "scripts/needy.py": "import not_installed\n" + PARSER,
            "scripts/generated.py": PARSER,
            "scripts/tests/run.py": PARSER,
            "src/app.py": "X = 1",
        }
    )


def test_init_takes_a_folder_to_a_green_locked_contract(scripts):
    done = scripts.doctor("--init", "scripts")
    assert done.stdout.replace(doctor.__file__, "doctor.py") == textwrap.dedent("""\
        added count: python3 scripts/count.py
        left  scripts/clean.sh: its source shows no handling of --help
              next: python3 doctor.py --add clean -- sh scripts/clean.sh ARGUMENTS
        left  scripts/needy.py: --help fails: crashed: ModuleNotFoundError: No module named 'not_installed'
              next: python3 doctor.py --init scripts/needy.py

        doctor: 1 tool added, 2 left
    """)
    assert (done.returncode, scripts.doctor("--locked").returncode) == (0, 0)
    assert "  scripts/clean.sh\n" in scripts.doctor("--coverage").stdout

    before = (scripts / "tools/contract.json").read_text()
    assert scripts.doctor("--init", "scripts").returncode == 0
    assert (scripts / "tools/contract.json").read_text() == before
    scripts.write({"scripts/not_installed.py": ""}).doctor("--init", "scripts/needy.py")
    assert [tool["name"] for tool in contract_of(scripts)] == ["count", "needy"]


def test_a_new_script_cannot_be_forgotten(scripts):
    scripts.doctor("--init", ".")
    scripts.write({"scripts/more/new.py": PARSER, "src/other.py": "Y = 2"})
    done = scripts.doctor()
    assert done.returncode == 1
    assert "FAIL scripts/more/new.py (scripts): no tool runs it\n" in done.stdout
    assert "1 passed, 1 failed" in done.stdout
    assert scripts.doctor("count").returncode == 0
    scripts.doctor("--init", "scripts/more/new.py")
    assert scripts.doctor("--locked").returncode == 0


def test_with_no_path_it_only_names_the_folders(scripts):
    done = scripts.write({"scripts/common.py": "open('ran', 'x')"}).doctor("--init")
    assert (done.returncode, done.stdout.split("\n")[0]) == (0, "scripts: 3 scripts")
    assert not (scripts / "ran").exists()
    assert not (scripts / "tools").exists()


def test_init_keeps_what_the_contract_has_and_accepts_no_break(scripts):
    scripts.contract(cmd=["cat", "data"]).write({"data": {"a": 1}}).doctor("--update")
    before = (scripts / "tools/contract.json").read_text()
    scripts.write({"data": {"b": 1}}).doctor("--init", "scripts")
    assert (scripts / "tools/contract.json").read_text().startswith(before[:-2])
    assert "a is gone" in scripts.doctor().stdout


def test_a_script_that_imports_its_own_package_is_run_as_a_module(repo):
    repo.write(
        {"kit/scripts/util.py": "", "kit/scripts/go.py": "from scripts import util\n" + PARSER}
    )
    assert json.loads(repo.doctor("--init", "kit", "--json").stdout)["left"] == []
    assert (contract_of(repo)[0]["cmd"], contract_of(repo)[0]["cwd"]) == (
        ["python3", "-m", "scripts.go"],
        "kit",
    )
    assert repo.doctor("--locked").returncode == 0


@pytest.mark.parametrize(("folder", "code"), [("kit", 0), ("src/kit", 0), ("scripts/db", 1)])
def test_a_new_file_in_a_package_is_no_forgotten_script(repo, folder, code):
    repo.write({f"{folder}/__init__.py": "", f"{folder}/cli.py": "#!/usr/bin/python3\n" + PARSER})
    assert repo.doctor("--init", ".").returncode == 0
    assert repo.write({f"{folder}/new.py": "X = 1"}).doctor().returncode == code


def test_an_environment_that_nobody_ignored_is_no_part_of_the_repository(work):
    work.commit({"go.py": PARSER}).write({"venv/lib/other.py": PARSER})
    done = json.loads(work.doctor("--init", ".", "--json").stdout)
    assert ([tool["name"] for tool in done["added"]], done["left"]) == (["go"], [])


def test_a_package_in_src_is_called_from_the_root_and_found_from_anywhere(repo):
    repo.write({"src/kit/__init__.py": "", "AGENTS.md": ""})
    repo.write({"src/kit/__main__.py": "#!/usr/bin/python3\nimport kit\n" + PARSER})
    assert json.loads(repo.doctor("--init", "src", "--json").stdout)["left"] == []
    assert "`PYTHONPATH=src python3 -m kit`" in (repo / "AGENTS.md").read_text()
    assert repo.doctor("--locked").returncode == 0
    call = ["--set", 'cwd="{tmp}"', "--", "python3", "-m", "kit", "-h"]
    assert '"exit": 0' in repo.doctor("--add", "kit", *call).stdout


@pytest.mark.parametrize(
    ("path", "code"), [("gone", 3), ("src", 3), ("..", 2), ("scripts/clean.sh", 1)]
)
def test_init_writes_nothing_where_there_is_nothing_to_add(scripts, path, code):
    assert scripts.doctor("--init", path).returncode == code
    assert not (scripts / "tools/contract.json").exists()


@pytest.mark.parametrize(
    ("source", "event"),
    [
        ("from os import remove as drop\ndrop('kept')\n" + PARSER, "os.remove"),
        ("import zipfile\nzipfile.ZipFile('kept', 'w')\n" + PARSER, "open"),
        ("import atexit, os\natexit.register(os.system, 'rm kept')\n" + PARSER, "os.system"),
        (f"import argparse, os\ntry:\n    {PARSE}\nfinally:\n    os.remove('kept')", "os.remove"),
    ],
)
def test_python_is_stopped_at_an_effect_that_reading_missed(repo, source, event):
    done = repo.write({"a.py": source, "kept": "x"}).doctor("--init", "a.py")
    assert f"it tried `{event}`, and was stopped" in done.stdout
    assert (done.returncode, (repo / "kept").read_text()) == (1, "x")


def test_an_answer_that_is_no_help_makes_no_tool(repo):
    repo.write({"a.py": "import sys\nif '--help' in sys.argv:\n    print('done'); sys.exit()"})
    assert "it prints no help" in repo.doctor("--init", "a.py").stdout


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("skills/a/scripts/x.py", "skills/b/scripts/y.js"),
        ("a/scripts/x.py", "b/scripts/y.sh"),
        ("bin/x", "bin/y"),
    ],
)
def test_the_globs_name_the_next_script_too(repo, old, new):
    repo.write({old: "#!/usr/bin/env python3\n" + PARSER}).doctor("--init", ".")
    assert repo.doctor().stderr == ""
    assert f"FAIL {new} (scripts)" in repo.write({new: "#!/bin/sh\nls"}).doctor().stdout


def test_a_packages_main_that_is_left_is_offered_as_a_module(repo):
    repo.write({"kit/__main__.py": "from .cli import go\nif __name__ == '__main__':\n    go()"})
    assert "--add kit -- python3 -m kit ARGUMENTS" in repo.doctor("--init", ".").stdout


def test_scripts_deep_among_other_source_get_a_glob_for_their_own_folder(repo):
    repo.write({"dev/kit/a.py": PARSER, **{f"dev/app/m{n}.py": "X = 1" for n in range(30)}})
    repo.doctor("--init", ".")
    scripts = json.loads((repo / "tools/contract.json").read_text())["scripts"]
    assert scripts == ["dev/kit/**/*.{js,mjs,py,sh}"]


def test_a_script_with_inline_dependencies_is_offered_through_uv(repo):
    repo.write({"a.py": "# /// script\n# ///\nimport not_installed\n" + PARSER})
    assert "--add a -- uv run a.py --help" in repo.doctor("--init", "a.py").stdout


def test_a_copy_of_the_doctor_is_no_script_of_the_repository(repo):
    repo.write({"bin/a.py": PARSER, "bin/doctor.py": DOCTOR.read_bytes()})
    assert repo.doctor("--init", "bin").stdout.endswith("1 tool added, 0 left\n")


def test_a_glob_that_names_no_file_gets_a_note(scripts):
    scripts.doctor("--init", "scripts")
    scripts.edit("tools/contract.json", "scripts/**", "script/**")
    assert "names no file" in scripts.doctor().stderr


def test_a_lock_that_has_gone_gets_a_note(scripts):
    scripts.doctor("--init", "scripts")
    (scripts / "tools/contract.lock.json").unlink()
    assert "there is no lock" in scripts.doctor().stderr
