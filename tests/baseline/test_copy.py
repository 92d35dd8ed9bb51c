"""The baseline's copy: it has what its gates need, and the change never reaches it."""

import signal
import subprocess
import sys

import pytest
from helpers import (
    CALC,
    ENV,
    NODE_TEST,
    PATH,
    PYTHON,
    ROOT,
    RUST,
    alive,
    eventually,
    need,
    npm_scripts,
    shell_gate,
)

pytestmark = pytest.mark.slow

VERIFY = ROOT / "tools/verify.py"
SRC_LAYOUT = {
    "pyproject.toml": "[project]\nname = 'demo'\n",
    "src/calc.py": "ONE = 1\n",
    "tests/test_calc.py": """
        import unittest, calc
        class T(unittest.TestCase):
            def test_one(self): self.assertEqual(calc.ONE, 1)
        """,
}
FINDER = """
import importlib.util, sys
class Finder:
    def find_spec(self, name, path=None, target=None):
        if name == "calc":
            return importlib.util.spec_from_file_location(name, {!r})
sys.meta_path.append(Finder())
"""


def install(work, editable, files):
    """A virtual environment, holding what an installer would have written."""
    work.run(sys.executable, "-m", "venv", "--without-pip", ".venv")
    site = next(work.path.glob(".venv/lib/*/site-packages"))
    origin = {"url": work.path.as_uri(), "dir_info": {"editable": editable}}
    files = {"demo-0.dist-info/direct_url.json": origin, **files}
    work.write({site / name: text for name, text in files.items()})


@pytest.mark.parametrize("style", ["path", "hook"])
def test_an_editable_install_does_not_leak_the_change(work, style):
    files = {
        "path": {"demo.pth": str(work / "src")},
        "hook": {
            "demo.pth": "import finder",
            "finder.py": FINDER.format(str(work / "src/calc.py")),
        },
    }
    install(work.commit(SRC_LAYOUT), True, files[style])
    work.write({"src/calc.py": "ONE = 2\n"}).report("regressed")


def test_a_gate_that_resets_the_import_path_is_not_trusted(work):
    need("make")
    work.commit(
        {**SRC_LAYOUT, "Makefile": "test:\n\tPYTHONPATH=tests python -m unittest test_calc"}
    )
    install(work, True, {"demo.pth": str(work / "src")})
    assert "PYTHONPATH" in work.write({"src/calc.py": "ONE = 2\n"}).report("unverified")["claim"]


@pytest.mark.parametrize("installed", ["ONE = 1\n", "ONE = 2\n"])
def test_an_installed_copy_stands_for_neither_side(work, installed):
    install(work.commit(SRC_LAYOUT), False, {"calc.py": installed})
    assert (
        "installed copy" in work.write({"src/calc.py": "ONE = 2\n"}).report("unverified")["claim"]
    )


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"src/tool.py": "exit(1)"}, "installed copy"),
        ({"pyproject.toml": "[project]\nscripts.t = 'tool:absent'"}, "entry points"),
    ],
)
def test_a_tool_that_was_broken_and_installed_again_is_no_old_failure(work, change, words):
    work.contract({"args": ["-m", "tool"]}, {"args": ["-V"]}, cmd=[".venv/bin/python"])
    work.commit({"pyproject.toml": "[project]\nscripts.t = 'tool:main'", "src/tool.py": ""})
    install(work.write(change), False, {"tool.py": "exit(1)"})
    assert words in work.report("unverified")["claim"]


def test_a_baseline_that_reads_a_changed_file_is_not_trusted(work):
    test = f"def test_data():\n    assert open({str(work / 'data')!r}).read() == '1'"
    work.commit({**CALC, "tests/test_calc.py": test, "data": "1"}).write({"data": "2"})
    assert "read the changed data" in work.report("unverified")["claim"]


def test_a_gate_that_installs_where_it_likes_is_run_on_neither_side(work):
    need("make")
    work.commit(
        {"Makefile": "test:\n\t./pip install -e .\n\tpytest", "pip": "#!/bin/sh\ntouch ran"}
    )
    claim = work.write({"a.py": ""}).report("unverified")["claim"]
    assert "would alter your environment" in claim
    assert "1. test: `pytest`" in claim
    assert work.verify("--save-baseline").returncode == 3
    assert not (work / "ran").exists()


def test_advice_to_install_is_no_install(work):
    need("make")
    work.commit({"Makefile": "test:\n\techo first, pip install a\n\tsh t", "t": ""})
    work.write({"a.py": ""}).report("clean")


def test_a_hidden_install_does_nothing_in_the_copy(work):
    need("make")
    uv = f"#!/bin/sh\npwd >>{work.path.parent / 'installs'}"
    work.commit(
        {"Makefile": "test:\n\tsh run.sh", "run.sh": "uv pip install -e .", "../bin/uv": uv}
    )
    work.write({"a.py": ""}).report("clean", env={"PATH": f"{work.path.parent / 'bin'}:{PATH}"})
    assert (work.path.parent / "installs").read_text() == f"{work.path}\n"


def test_the_environments_own_sitecustomize_still_runs(work):
    check = 'python -c "import builtins; builtins.MARK" && test ! -s flag'
    work.commit({**shell_gate(check), "flag": ""}).write(
        {"../site/sitecustomize.py": "import builtins; builtins.MARK = 1"}
    )
    work.write({"flag": "1"}).report(
        "regressed", env={"PYTHONPATH": str(work.path.parent / "site")}
    )


def test_ignored_files_come_along_but_build_output_is_made_anew(work):
    test = NODE_TEST.format("one", "require('./dist/a.js'), require('./a.local')")
    build = "mkdir -p dist && cp a.js dist"
    work.write({"a.local": "module.exports = 1", "a.js": "module.exports = 1", "a.test.js": test})
    work.commit(npm_scripts(test="node --test a.test.js", build=build))
    work.write({"a.js": "module.exports = 2", "dist/a.js": "module.exports = 2"})
    work.report("regressed")


def test_a_submodule_is_copied_as_it_was(work):
    work.write({"inner/n": "1"})
    for command in ("init -q", "add n", "commit -qm n"):
        work.git("-C", "inner", *command.split())
    work.git("init", "-q")
    work.git("submodule", "add", "./inner", "inner")
    work.commit(shell_gate("grep 1 inner/n")).write({"inner/n": "2"}).report("regressed")


def test_a_shared_target_folder_does_not_leak_and_a_version_bump_is_clean(work):
    need("cargo")
    env = {"CARGO_TARGET_DIR": str(work.path.parent / "shared")}
    work.write(RUST).run("cargo", "generate-lockfile", "--offline")
    work.commit().edit("Cargo.toml", "0.1.0", "0.2.0")
    work.run("cargo", "generate-lockfile", "--offline")
    work.report("clean", "test", env=env)
    work.edit("src/lib.rs", "a * b", "a + b")
    work.report("regressed", "test", env=env)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_killing_it_during_the_baseline_leaves_nothing_changed_or_behind(work, number):
    pid = work.path.parent / "pid"
    work.commit(shell_gate(f"sleep 60 & echo $! >{pid}; wait")).write({"check.sh": "", "new": ""})
    before = work.contents()
    with subprocess.Popen([PYTHON, VERIFY], cwd=work.path, env={**ENV, **work.env}) as process:
        assert eventually(lambda: pid.exists() and pid.read_text())
        process.send_signal(number)
    assert process.returncode == (-9 if number == signal.SIGKILL else 128 + number)
    assert eventually(lambda: not alive(int(pid.read_text())))
    assert eventually(lambda: not list(work.path.parent.glob("tmp/*copy*")))
    assert work.contents() == before


@pytest.mark.parametrize(
    ("change", "verdict"),
    [
        ({"setup.js": ""}, "clean"),
        ({"setup.js": "", "package-lock.json": {"a": 2}}, "unverified"),
        ({"a.js": "", "state.js": ""}, "unverified"),
    ],
)
def test_tests_that_may_not_have_started_for_a_fault_of_the_copy(work, change, verdict):
    work.write({"start.js": "require('./setup.js')", "setup.js": "require('./state.js')"})
    work.write({"a.test.js": NODE_TEST.format("a", "1, 1"), "package-lock.json": {"a": 1}})
    work.commit({**npm_scripts(test="node start.js && node --test"), ".gitignore": "state.js"})
    claim = work.write(change).report(verdict)["claim"]
    assert ("could not be counted" in claim) == (verdict == "unverified")
