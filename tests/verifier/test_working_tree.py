"""No gate loses the user's work, and the tests run on the code that changed."""

import os
import re
import signal
import subprocess
from pathlib import Path

import pytest
from helpers import ENV, IGNORED, PYTHON, ROOT, eventually, ids, need, shell_gate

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


def other_versions(claim):
    return Path(re.search(r"The other version of each is in `(.*?)`", claim)[1])


@pytest.mark.parametrize("recipe", ["git clean -fdxq", "git checkout -q .", "echo x >env.local"])
@pytest.mark.parametrize("argv", [[], ["--save-baseline"]], ids=["verify", "save"])
def test_a_build_runs_in_a_copy(work, recipe, argv):
    before = with_uncommitted_work(work, "build", recipe)
    assert work.verify(*argv).returncode == 0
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
        ("git clean -fdxq", "clean", "notes/plan.txt, data.local, env.local, keys/big.local"),
        ("echo x >env.local", "clean", "env.local"),
        ("git checkout -q .", "unverified", "lib.py, gone.txt"),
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
    assert (other_versions(claim) / "notes/plan.txt").read_text() == "theirs\n"


def test_an_edit_that_the_user_saves_during_a_gate_is_not_undone(work):
    started, saved = work / "../started", work / "../saved"
    with_uncommitted_work(
        work, "test", f"touch {started}; until [ -e {saved} ]; do sleep 0.1; done"
    )
    argv, env = [PYTHON, ROOT / "tools/verify.py"], {**ENV, **work.env}
    with subprocess.Popen(argv, cwd=work.path, env=env, stdout=subprocess.PIPE) as process:
        assert eventually(started.exists)
        work.write({"notes/plan.txt": "mine, and more", saved: ""})
        claim = process.communicate()[0].decode()
    assert (work / "notes/plan.txt").read_text() == "mine, and more"
    assert (other_versions(claim) / "notes/plan.txt").read_text() == "mine"


def test_files_are_put_back_when_the_verifier_is_stopped(work):
    done = work / "../done"
    before = with_uncommitted_work(work, "test", f"git stash -uq; touch {done}; sleep 60")
    argv, env = [PYTHON, ROOT / "tools/verify.py"], {**ENV, **work.env}
    with subprocess.Popen(argv, cwd=work.path, env=env, stderr=subprocess.PIPE) as process:
        assert eventually(done.exists)
        process.send_signal(signal.SIGTERM)
        assert b"Put back" in process.communicate()[1]
    assert files_of(work) == before


def test_removed_dependencies_are_named_and_reports_are_the_gates_own(work):
    work.commit(shell_gate("rm -r node_modules dist; date +%N >test.log"))
    work.write({"node_modules/a": "", "dist/a": "", "test.log": ""})
    claim = work.report("clean")["claim"]
    assert "and not put back: node_modules." in claim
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


def test_tests_stay_in_the_users_tree_while_its_build_output_is_fresh(work):
    built_project(work, "dist").write({"t.sh": "touch ran.local"}).run("make", "build")
    work.report("clean")
    assert (work / "ran.local").exists()


def test_a_build_that_undoes_an_edit_does_not_hide_it_from_the_tests(work):
    need("make")
    makefile = "test:\n\tgrep 1 a.py\nbuild:\n\tgit checkout .; mkdir -p dist; date +%N >dist/a"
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
