"""No gate loses the user's work, and the tests run on the code that changed."""

import os
import re
import sqlite3
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
from helpers import ENV, IGNORED, PYTHON, ROOT, Work, dedent, eventually, ids, need, shell_gate

pytestmark = pytest.mark.slow

UNCOMMITTED = {
    "lib.py": "VALUE = 2\n",
    "notes/plan.txt": "mine",
    "env.local": "TOKEN=1",
    "data.local/rows.csv": "1,2",
    "keys/big.local": "k" * 9000,
}


def with_uncommitted_work(work, gate, recipe):
    need("make")
    files = {"Makefile": f"{gate}:\n\tsh check.sh\n", "check.sh": recipe}
    work.commit({**files, "lib.py": "VALUE = 1\n", "gone.txt": ""}).write(UNCOMMITTED)
    (work / "gone.txt").unlink()
    return files_of(work)


def files_of(work):
    return {path: data for path, data in work.contents().items() if ".git" not in path.parts}


def other_version(claim, path):
    home = Path(re.search(r"The other version of each is in a dated folder in `(.*?)`", claim)[1])
    return min(home.glob(f"*/{path}")).read_text()


def backups(work, pattern="*"):
    return list(work.path.parent.glob(f"tmp/*/backups/{pattern}"))


@contextmanager
def paused_gate(work, before="", runs=1):
    """Start the verifier on a gate that waits in each of its first runs, until told to go on."""
    marks = work.path.parent / "marks"
    marks.mkdir()
    wait = f"n=$(ls {marks} | wc -l | tr -d ' '); touch {marks}/$n; [ $n -lt {runs} ] || exit 0"
    wait += f"; until [ -e {marks}/../go$n ]; do sleep 0.05; done"
    with_uncommitted_work(work, "test", f"{before}\n{wait}")
    argv, env = [PYTHON, ROOT / "tools/verify.py"], {**ENV, **work.env}
    how = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(argv, cwd=work.path, env=env, **how) as process:
        try:
            assert eventually((marks / "0").exists)
            yield process
        finally:
            process.terminate()


def let_it_end(work, process):
    work.write({"../go0": "", "../go1": ""})
    return process.communicate(timeout=60)[0]


@pytest.mark.parametrize("recipe", ["git clean -fdxq", "git checkout -q .", "echo x >env.local"])
@pytest.mark.parametrize("argv", [[], ["--save-baseline"]], ids=["verify", "save"])
def test_a_build_runs_in_a_copy(work, recipe, argv):
    before = with_uncommitted_work(work, "build", recipe)
    done = work.verify(*argv)
    assert done.returncode == 0
    assert "Put back" not in done.stdout + done.stderr
    assert files_of(work) == before


def test_a_build_sees_the_change_and_what_git_ignores(work):
    with_uncommitted_work(work, "build", "grep TOKEN env.local && grep 1 lib.py")
    os.utime(work / "env.local", (0, 0))  # or it may have been generated from the change
    work.report("regressed")


def test_a_build_runs_in_a_copy_without_git(work):
    need("make")
    work.write({"Makefile": "build:\n\trm notes node_modules/a", "notes": "", "node_modules/a": ""})
    work.report("clean")
    assert (work / "notes").exists()
    assert (work / "node_modules/a").exists()


def test_a_build_finds_the_folder_beside_the_project_that_a_manifest_names(work):
    need("make")
    files = {"Makefile": "build:\n\tcat ../shared/a", "requirements.txt": "-e ../shared"}
    work.commit({**files, "../shared/a": ""}).write({"notes": ""}).report("clean")


@pytest.mark.parametrize(
    ("recipe", "verdict", "named"),
    [
        ("git clean -fdxq", "clean", "data.local, env.local, keys/big.local, notes/plan.txt"),
        ("echo x >env.local", "clean", "env.local"),
        ("git checkout -q .", "unverified", "gone.txt, lib.py"),
    ],
)
@pytest.mark.parametrize("gate", ["lint", "test"])
def test_what_another_gate_harms_is_put_back(work, gate, recipe, verdict, named):
    before = with_uncommitted_work(work, gate, recipe)
    claim = work.report(verdict)["claim"]
    assert f"Put back, as `make {gate}` changed or removed them: {named}." in claim
    assert files_of(work) == before


def test_what_the_gate_wrote_is_kept_too(work):
    with_uncommitted_work(work, "test", "echo theirs >notes/plan.txt")
    claim = work.report("clean")["claim"]
    assert other_version(claim, "notes/plan.txt") == "theirs\n"


@pytest.mark.parametrize("recipe", ["", "echo theirs >notes/plan.txt"], ids=["idle", "writes"])
def test_an_edit_that_the_user_saves_during_a_gate_is_not_undone(work, recipe):
    with paused_gate(work, recipe) as process:
        work.write({"notes/plan.txt": "mine, and more"})
        claim = let_it_end(work, process)
    assert (work / "notes/plan.txt").read_text() == "mine, and more"
    assert other_version(claim, "notes/plan.txt") == "mine"


def test_an_edit_that_the_user_saves_during_the_replay_is_not_undone(work):
    with paused_gate(work, "echo theirs >notes/plan.txt", runs=2) as process:
        work.write({"../go0": ""})
        assert eventually((work / "../marks/1").exists)
        work.write({"notes/plan.txt": "saved", "env.local": "saved"})
        let_it_end(work, process)
    assert (work / "notes/plan.txt").read_text() == (work / "env.local").read_text() == "saved"


def test_a_file_that_the_user_renames_does_not_come_back(work):
    with paused_gate(work) as process:
        (work / "notes/plan.txt").rename(work / "plan.txt")
        assert other_version(let_it_end(work, process), "notes/plan.txt") == "mine"
    assert not (work / "notes/plan.txt").exists()


@pytest.mark.parametrize("recipe", ["", "case $PWD in *-copy-*) rm -f rows.db-*; esac"])
def test_a_server_that_stops_during_a_gate_keeps_its_rows(work, recipe):
    work.commit().write({".git/info/exclude": "rows.db*"})
    server = sqlite3.connect(work / "rows.db", isolation_level=None)
    server.executescript("pragma journal_mode=wal; create table t(x); insert into t values (0)")
    with paused_gate(work, recipe) as process:
        server.executemany("insert into t values (?)", [["row" * 30]] * 500)
        server.close()
        assert "Put back" not in let_it_end(work, process)
    reader = sqlite3.connect(work / "rows.db")
    assert reader.execute("select count(*) from t").fetchone() == (501,)
    reader.close()


def test_a_stopped_verifier_puts_back_only_removed_files_that_git_sees(work):
    with paused_gate(work, "rm notes/plan.txt env.local") as process:
        work.write({"lib.py": "an hour's work"})
        process.terminate()
        said = process.communicate()[0]
    assert (work / "notes/plan.txt").read_text() == "mine"
    assert (work / "lib.py").read_text() == "an hour's work"
    assert not (work / "env.local").exists()
    assert other_version(said, "env.local") == "TOKEN=1"


def test_a_lockfile_that_changed_with_its_manifest_is_left(work):
    work.commit({"uv.lock": "old", "pyproject.toml": ""})
    with paused_gate(work) as process:
        work.write({"uv.lock": "new", "pyproject.toml": "# one more"})
        let_it_end(work, process)
    assert (work / "uv.lock").read_text() == "new"


def test_modes_links_and_a_nested_repository_come_back(work):
    with_uncommitted_work(work, "test", "git clean -ffdxq")
    Work(work / "inner").commit({"a": "", "b.local": "mine"})
    (work / "link.local").symlink_to("absent")
    modes = {"notes": 0o700, "data.local": 0o750, "env.local": 0o600}
    for path, mode in modes.items():
        (work / path).chmod(mode)
    work.report("clean")
    assert {path: (work / path).stat().st_mode & 0o777 for path in modes} == modes
    assert os.readlink(work / "link.local") == "absent"
    assert work.git("-C", "inner", "status", "--porcelain", "--ignored") == "!! b.local"


def test_a_file_that_is_held_open_is_put_back_in_place(work):
    with_uncommitted_work(work, "test", "echo theirs >>notes/plan.txt")
    with open(work / "notes/plan.txt", "a") as held:
        work.report("clean")
        held.write(", and more")
    assert (work / "notes/plan.txt").read_text() == "mine, and more"


def test_what_is_past_the_backups_limits_is_named(work):
    work.commit(shell_gate("rm -rf many.local big.local small.local"))
    work.write({f"many.local/{n}": "" for n in range(2001)} | {"big.local": "", "small.local": ""})
    os.truncate(work / "big.local", 257 << 20)
    claim = work.report("clean")["claim"]
    assert "removed them: small.local." in claim
    assert "Not backed up, or only in part: big.local, many.local." in claim


def test_a_backup_that_fails_leaves_nothing_behind(work):
    work.commit(shell_gate("")).write({"env.local": "TOKEN=1", "big.local": "x" * 3_000_000})
    limited = ["sh", "-c", 'ulimit -f 1000; exec "$@"', "sh", PYTHON, ROOT / "tools/verify.py"]
    assert work.run(*limited, env=work.env).returncode == 2
    assert not list(work.path.parent.glob("tmp/**/env.local"))


def test_other_versions_are_pruned_when_they_are_old(work):
    with_uncommitted_work(work, "test", "echo x >env.local")
    work.report("clean")
    work.report("clean")
    old, recent = backups(work)
    os.utime(old, (0, 0))
    work.report("clean")
    assert (old.exists(), recent.exists()) == (False, True)


def test_a_regenerated_ignored_file_is_what_the_tests_see(work):
    need("make")
    makefile = dedent("""
        typecheck:
        \tcp schema gen.py
        test:
        \tgrep 1 gen.py
        """)
    work.commit({".gitignore": "gen.py", "Makefile": makefile, "schema": "1", "gen.py": "1"})
    claim = work.write({"schema": "2"}).report("regressed")["claim"]
    assert other_version(claim, "gen.py") == "1"


def test_an_ignored_report_causes_no_second_run(work):
    files = shell_gate(f"echo run >>{work / '../runs'}; echo $$ >report.xml")
    work.commit({**files, ".gitignore": "report.xml", "report.xml": ""}).report("clean")
    assert (work / "../runs").read_text() == "run\n"


def test_what_a_baseline_does_to_the_working_tree_can_be_undone(work):
    with_uncommitted_work(work, "test", f"[ -e notes ] || rm {work / 'env.local'}")
    assert other_version(work.report("clean")["claim"], "env.local") == "TOKEN=1"


@pytest.mark.parametrize("is_absolute", [False, True])
def test_an_ignored_link_to_a_folder_is_not_walked_into(work, is_absolute):
    work.commit({**shell_gate("grep 1 a"), "a": "1", "../shared/rows.csv": ""})
    (work / "data.local").symlink_to(work.path.parent / "shared" if is_absolute else "../shared")
    work.write({"a": "2"}).report("regressed")


def test_a_folder_may_be_replaced_by_a_link(work):
    work.commit({**shell_gate("cat conf/a"), "conf/a": "longer than the link " * 50})
    (work / "conf").rename(work / "settings")
    (work / "conf").symlink_to(work / "settings")
    work.report("clean")
    assert (work / "settings/a").exists()


@pytest.mark.parametrize("link", ["link", "link.local"])
def test_a_copy_does_not_write_through_a_link_into_the_tree(work, link):
    need("make")
    work.write({"data.local/notes": "mine"})
    (work / link).symlink_to(work / "data.local")
    work.commit({"Makefile": f"build:\n\trm -f {link}/*; touch {link}/index.html"})
    before = files_of(work.write({"a": ""}))
    work.report("clean")
    assert files_of(work) == before


def test_a_build_writes_into_its_own_python_environment_and_the_tests_use_that(work):
    need("make")
    work.run(sys.executable, "-m", "venv", "--without-pip", ".venv")
    module = next(work.path.glob(".venv/lib/*/site-packages")).relative_to(work.path) / "ext.py"
    runner = f"#!{work / '.venv/bin/python'}\nimport ext; assert ext.A == 1"
    makefile = f"test:\n\t.venv/bin/check\nbuild:\n\tcp source {module}"
    work.commit({"Makefile": makefile, "source": "A = 1", module: "A = 1 # mine"})
    work.write({".venv/bin/check": runner, "source": "A = 22"}).report("regressed")
    assert (work / module).read_text() == "A = 1 # mine"


@pytest.mark.parametrize("folder", ["build", "out/build/debug"])
def test_a_configured_cmake_folder_is_built_in_the_copy(work, folder):
    need("make", "cmake", "cc")
    files = {
        ".gitignore": "build\nout",
        "AGENTS.md": f"# Verification\n1. build: `cmake --build {folder}`\n2. test: `{folder}/a`",
        "CMakeLists.txt": """
            cmake_minimum_required(VERSION 3.10)
            project(a C)
            add_executable(a a.c)
            include_directories(inc)
            """,
        "a.c": '#include "a.h"\nint main() { return CODE; }',
        "inc/a.h": "#define CODE 0",
    }
    work.commit(files).run("cmake", "-B", folder)
    work.write({"inc/a.h": "#define CODE (1 - 1)"}).report("clean")
    work.write({"inc/a.h": "#define CODE 1"}).run("cmake", "--build", folder)
    before = files_of(work)
    work.report("regressed")
    assert files_of(work) == before


def test_removed_dependencies_are_named_and_reports_are_the_gates_own(work):
    work.commit(shell_gate("rm -r node_modules dist; date +%N >test.log"))
    work.write({"node_modules/a": "", "dist/a": "", "test.log": ""})
    claim = work.report("clean")["claim"]
    assert "Not backed up, or only in part: node_modules." in claim
    assert "Put back" not in claim


def built_project(work, output, prepare=""):
    need("make")
    makefile = (
        f"test:\n\tsh {output}/t.sh\nbuild:\n\t{prepare}mkdir -p {output} && cp t.sh {output}"
    )
    return work.commit({".gitignore": IGNORED + output, "Makefile": makefile, "t.sh": "exit 0"})


@pytest.mark.parametrize(
    ("output", "is_built", "gates"),
    [
        ("dist", True, []),
        ("generated", True, []),
        ("generated", False, []),
        ("dist", True, ["test"]),
    ],
)
def test_tests_run_on_fresh_build_output(work, output, is_built, gates):
    built_project(work, output)
    if is_built:
        work.run("make", "build")
    work.write({"t.sh": "exit 0 # still"}).report("clean", *gates)
    before = files_of(work.write({"t.sh": "exit 1"}))
    work.report("regressed", *gates)
    assert files_of(work) == before


@pytest.mark.parametrize("output", ["dist", "generated"])
@pytest.mark.parametrize("change", ["rm src/a", "echo false >src/b", "echo false >src/a"])
def test_no_kind_of_change_is_tested_on_old_output(work, output, change):
    need("make")
    makefile = f"test:\n\tsh t.sh\nbuild:\n\trm -rf {output}; cp -a src {output}"
    files = {"Makefile": makefile, "t.sh": f"cat {output}/a {output}/* >../all && sh -e ../all"}
    work.commit({**files, ".gitignore": output, "src/a": "", "src/z": ""}).run("make", "build")
    work.run("sh", "-c", f"{change}; touch -t 200001010000 src/*")
    work.report("regressed")


def test_tests_stay_in_the_users_tree_if_the_build_makes_nothing(work):
    need("make")
    work.commit({"Makefile": "test:\n\tsh t.sh\nbuild:\n\tsh -n t.sh", "t.sh": "touch ran.local"})
    work.report("clean")
    assert (work / "ran.local").exists()


def test_tests_alone_do_not_pass_on_the_output_that_a_failed_build_left(work):
    built_project(work, "dist", "test ! -e broken && ").run("make", "build")
    assert "needs make build" in work.write({"broken": ""}).report("unverified", "test")["claim"]


def test_a_build_that_undoes_an_edit_does_not_hide_it_from_the_tests(work):
    need("make")
    makefile = dedent("""
        test:
        \tgrep 1 a.py
        build:
        \tgit checkout .; mkdir -p dist; date +%N >dist/a
        """)
    work.commit({"Makefile": makefile, "a.py": "1", "dist/a": ""}).write({"a.py": "2"})
    assert "ran in a copy, where it changed: a.py" in work.report("regressed")["claim"]


SHOP = {
    "pytest.ini": "[pytest]",
    "test/test_shop.py": "import shop\ndef test_value(): assert shop.VALUE == 1\n",
    "test/test_other.py": "def test_python(): pass\n",
}


@pytest.mark.parametrize("folder", [".", "src"])
def test_a_guessed_runner_is_given_the_path_to_the_package(work, folder):
    work.commit({**SHOP, f"{folder}/shop/__init__.py": "VALUE = 1"})
    report = work.write({f"{folder}/shop/__init__.py": "VALUE = 22"}).report("regressed")
    assert ids(report, "new") == ["test/test_shop.py::test_value"]
    assert report["claim"].startswith(f"Ran `PYTHONPATH={folder} pytest`")


def test_a_change_that_makes_that_path_necessary_is_a_doubt(work):
    work.commit({**SHOP, "shop.py": "VALUE = 1", "conftest.py": ""})
    (work / "conftest.py").unlink()
    assert "only with PYTHONPATH=." in work.report("unverified")["claim"]


@pytest.mark.parametrize(
    ("recipe", "source", "changed", "verdict"),
    [
        ("pytest", "", "shop/cart.py", "unverified"),
        ("python -m pytest", "import absent", "shop/cart.py", "unverified"),
        ("python -m pytest", "import absent", "other.py", "clean"),
    ],
)
def test_tests_that_could_not_import_the_changed_package(work, recipe, source, changed, verdict):
    need("make")
    work.commit(
        {**SHOP, "Makefile": f".PHONY: test\ntest:\n\t{recipe}", "shop/__init__.py": source}
    )
    claim = work.write({changed: "A = 1"}).report(verdict)["claim"]
    assert ("could not import the changed shop/cart.py" in claim) == (verdict == "unverified")


def test_tests_that_import_another_checkout_prove_nothing(work):
    work.commit({**SHOP, "src/shop.py": "VALUE = 1", "../other/shop.py": "VALUE = 1"})
    env = {"PYTHONPATH": str(work.path.parent / "other")}
    claim = work.write({"src/shop.py": "VALUE = 22"}).report("unverified", env=env)["claim"]
    assert "imported an installed copy of src/shop.py" in claim


@pytest.mark.parametrize(
    ("path", "source", "is_named"),
    [
        ("logs/sink.py", "", True),
        ("lib/sink.py", "from lib.sink import A", True),
        ("lib/sink.py", "", False),
        ("logs/today.txt", "", False),
    ],
)
def test_source_that_git_ignores_is_named(work, path, source, is_named):
    work.commit({**shell_gate(""), ".gitignore": "logs\nlib"}).write({path: "", "a.py": source})
    assert (f"a fresh clone would lack: {path}." in work.report("clean")["claim"]) == is_named


@pytest.mark.parametrize(
    ("folder", "sign", "verdict"),
    [("pkg/venv", "__init__.py", "regressed"), ("py311", "pyvenv.cfg", "clean")],
)
def test_a_folder_is_an_environment_by_what_it_holds(work, folder, sign, verdict):
    work.commit({**shell_gate("test ! -e pkg/venv/a.py"), "pkg/b.py": ""})
    claim = work.write({f"{folder}/{sign}": "", f"{folder}/a.py": ""}).report(verdict)["claim"]
    assert ("No file differs" in claim) == (verdict == "clean")


def test_a_build_finds_the_output_of_a_member_that_is_not_built_again(work):
    need("make")
    app = {"app/setup.py": "", "app/Makefile": "build:\n\tcat ../core/dist/a"}
    core = {"core/setup.py": "", "core/Makefile": "build:\n\tmkdir -p dist; touch dist/a"}
    work.commit({**app, **core, "core/dist/a": ""}).write({"app/a.py": ""}).report("clean")
