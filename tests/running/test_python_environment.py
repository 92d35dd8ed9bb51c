"""Each project runs where its tools are. No environment is left behind, and none is altered."""

import os
import shutil
import sys

import pytest
from helpers import PATH, ids, need, shell_gate

from _tool_doctor.discover.project import make_gate
from _tool_doctor.readers.result import RunSettings
from _tool_doctor.run.jobs import Job
from _tool_doctor.run.python_environment import Installs, installs_in

pytestmark = pytest.mark.slow

TESTS = """
import unittest, calc
class T(unittest.TestCase):
    def test_one(self): self.assertEqual(calc.ONE, 1)
    def test_old(self): self.fail("old")
"""
# A build backend that needs no download
BACKEND = """
import os, zipfile
def build_wheel(wheel_directory, *_, files=None, **__):
    name, info = "calc-1-py3-none-any.whl", "calc-1.dist-info/"
    with zipfile.ZipFile(os.path.join(wheel_directory, name), "w") as wheel:
        for path, text in (files or {"calc.py": open("src/calc.py").read()}).items():
            wheel.writestr(path, text)
        wheel.writestr(info + "METADATA", "Metadata-Version: 2.1\\nName: calc\\nVersion: 1\\n")
        wheel.writestr(info + "WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any\\n")
        wheel.writestr(info + "RECORD", "")
    return name
def build_editable(wheel_directory, *_, **__):
    return build_wheel(wheel_directory, files={"calc.pth": os.path.abspath("src")})
"""
PROJECT = {
    "pyproject.toml": """
        [project]
        name = "calc"
        version = "1"
        [build-system]
        requires = []
        build-backend = "backend"
        backend-path = ["."]
        """,
    "backend.py": BACKEND,
    "src/calc.py": "ONE = 1\n",
    "tests/test_calc.py": TESTS,
}
UNITTEST = "python -m unittest discover -s tests"
TOX = f"[testenv]\npackage = wheel\ncommands = {UNITTEST}\n"
NOX = f"""
import nox
@nox.session
def tests(session):
    session.install(".")
    session.run({str(UNITTEST.split())[1:-1]})
"""


def environments(work):
    return sorted(work.path.parent.rglob("pyvenv.cfg"))


def only(work, *programs):
    """An environment in which no other developer's tool is installed."""
    need(*programs)
    (work / "../bin").mkdir()
    for program in (*programs, "git"):
        (work / "../bin" / program).symlink_to(shutil.which(program, path=PATH))
    for name in ("python", "python3"):
        (work / "../bin" / name).symlink_to(os.path.realpath(sys.executable))
    return {
        "PATH": f"{work.path.parent}/bin:/usr/bin:/bin",
        "XDG_CACHE_HOME": f"{work.path.parent}/cache",
    }


def both_verdicts(work, env):
    before = environments(work)
    report = work.write({"src/calc.py": "ONE = 1  # still\n"}).report("clean", env=env)
    assert len(ids(report, "preexisting")) == 1
    assert (
        len(ids(work.write({"src/calc.py": "ONE = 2\n"}).report("regressed", env=env), "new")) == 1
    )
    assert environments(work) == before
    return report["gates"][0]["command"]


@pytest.mark.parametrize(
    ("files", "command"), [({"tox.ini": TOX}, "tox -e py"), ({"noxfile.py": NOX}, "nox -s tests")]
)
def test_through_tox_or_nox_if_only_they_install_the_project(work, files, command):
    work.commit({**PROJECT, **files})
    assert both_verdicts(work, only(work, command.split()[0])) == command


@pytest.mark.parametrize(
    "install", ["pip install -e .", "python -m pip install .", "uv pip install -e ."]
)
def test_behind_a_recipe_that_first_installs_the_project(work, install):
    env = only(work, "make", "pip", "uv") | {"PIP_NO_INDEX": "1"}
    work.commit({**PROJECT, "Makefile": f"test:\n\t{install}\n\t{UNITTEST}\n"})
    work.run(
        sys.executable, "-m", "venv", *([] if "-m pip" in install else ["--without-pip"]), ".venv"
    )
    installed = sorted((work / ".venv").rglob("*"))
    assert both_verdicts(work, env) == "make test"
    assert sorted((work / ".venv").rglob("*")) == installed


def test_in_the_environment_that_poetry_keeps_elsewhere(work):
    env = only(work, "poetry") | {"POETRY_KEYRING_ENABLED": "false", "VIRTUALENV_NO_SEED": "1"}
    work.commit({**PROJECT, "poetry.lock": ""}).write({"notes": ""})
    assert "PYTHONPATH=src poetry run" in work.report("clean", env=env)["claim"]
    assert environments(work) == []

    work.run("poetry", "run", "python", "-V", env=env)
    [site] = work.path.parent.glob("cache/**/site-packages")
    work.write({site / "calc.pth": str(work / "src")})
    assert both_verdicts(work, env) == f"poetry run {UNITTEST}"


@pytest.mark.parametrize("recipe", ["", f"test:\n\tuv sync\n\tuv run --no-sync {UNITTEST}"])
def test_uv_is_given_a_place_for_the_environment_that_it_makes(work, recipe):
    env = only(work, "uv", "make") | {"UV_OFFLINE": "1", "UV_CACHE_DIR": str(work / "../uv")}
    work.write({**PROJECT, "Makefile": recipe}).run("uv", "lock", env=env)
    assert both_verdicts(work.commit(), env) == ("make test" if recipe else f"uv run {UNITTEST}")


@pytest.mark.parametrize("is_up_to_date", [True, False])
def test_uv_does_not_update_the_users_environment(work, is_up_to_date):
    env = only(work, "uv") | {"UV_OFFLINE": "1", "UV_CACHE_DIR": str(work / "../uv")}
    work.write(PROJECT).run(
        "uv", "sync", *([] if is_up_to_date else ["--no-install-project"]), env=env
    )
    installed = sorted((work / ".venv").rglob("*"))
    assert both_verdicts(work.commit(), env) == f"uv run {UNITTEST}"
    assert sorted((work / ".venv").rglob("*")) == installed


def test_a_session_that_runs_nothing_has_run_no_test(work):
    listed = "# Verification\n1. test: `tox -e py`"
    work.commit({"tox.ini": "[tox]\nno_package = true", "AGENTS.md": listed})
    env = only(work, "tox")
    assert "ran no tests" in work.report("unverified", env=env)["claim"]


@pytest.mark.parametrize(("needs", "verdict"), [("", "clean"), ("mypy", "unverified")])
def test_a_missing_checker_is_a_doubt_only_if_it_is_declared(work, needs, verdict):
    files = {
        "mypy.ini": "[mypy]",
        "requirements.txt": needs,
        "calc.py": "ONE = 1",
        "test_a.py": TESTS,
    }
    env = only(work)
    claim = work.commit(files).write({"notes": ""}).report(verdict, env=env)["claim"]
    assert ("configured but not installed: `mypy .`" in claim) == (not needs)
    assert ("1. typecheck" in work.verify("--prompt", env=env).stdout) == bool(needs)


def test_a_linter_that_walks_the_environment_does_so_on_both_sides(work):
    need("flake8")
    work.commit({"tox.ini": "[flake8]", "a.py": ""})
    work.run(sys.executable, "-m", "venv", "--without-pip", ".venv")
    work.write({".venv/bin/helper.py": "import os\n", "a.py": "A = 1\n"})
    assert ids(work.report("clean"), "preexisting") == [".venv/bin/helper.py::F401"]


@pytest.mark.parametrize("command", ["./nox", "env A=1 ./nox -s a", "python3 -m nox -s a"])
def test_nox_keeps_its_environments_out_of_the_project_however_it_is_called(work, command):
    nox = "import sys\nsys.exit(sys.argv[1:2] != ['--envdir'])"
    listed = f"# Verification\n1. test: `{command}`\n"
    files = {"AGENTS.md": listed, "nox.py": nox, "nox": f"#!/usr/bin/env python3\n{nox}"}
    work.commit(files).report("clean")


@pytest.mark.parametrize("folder", [".", "api"])
def test_a_nox_behind_a_script_leaves_no_folder_that_was_not_there(work, folder):
    need("nox")
    session = "import nox\n@nox.session\ndef a(session): open('ran.local', 'w')"
    work.write({**shell_gate(f"cd {folder} && nox"), f"{folder}/noxfile.py": session})
    env = {"VIRTUALENV_NO_SEED": "1"}
    work.commit({"AGENTS.md": "# Verification\n1. test: `make test`"}).report("clean", env=env)
    assert (work / folder / "ran.local").exists()
    assert not (work / folder / ".nox").exists()

    work.write({f"{folder}/.nox/mine": ""}).report("clean", env=env)
    assert (work / folder / ".nox/mine").exists()


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("pip install -e .", Installs.WITH_PIP),
        ("pip3.12 --cache-dir c install .", Installs.WITH_PIP),
        ("python3 -m pip install .", Installs.WITH_PIP),
        ("uv pip install -e .", Installs.WITH_PIP),
        ("python setup.py develop", Installs.WITH_PIP),
        ("poetry install --with dev", Installs.WITH_MANAGER),
        ("uv --quiet sync", Installs.WITH_MANAGER),
        ("pip install --user .", Installs.UNSTOPPABLY),
        (".venv/bin/pip install .", Installs.UNSTOPPABLY),
        ("poetry run pip install .", Installs.UNSTOPPABLY),
        ("conda install a", Installs.UNSTOPPABLY),
        ("uv tool install a", Installs.UNSTOPPABLY),
        ("retry pip install .", Installs.UNSTOPPABLY),
        (". .venv/bin/activate && pip install .", Installs.UNSTOPPABLY),
        ("pytest -k 'pip install'", Installs.NOT),
        ("uv run pytest tests/sync", Installs.NOT),
        ("uv run pytest -m install", Installs.NOT),
        ("grep -r 'pip install' docs", Installs.NOT),
        ("npm install", Installs.NOT),
    ],
)
def test_an_install_is_known_by_the_parsed_command(command, expected):
    job = Job(".", make_gate("test", command, "", {}), command, "", RunSettings(), 0, [])
    assert installs_in(job) is expected
