"""Which folder may import which, and what a command does without its folder."""

import ast
import shutil

import pytest
from helpers import PYTHON, ROOT

SHARED = ROOT / "tools/_tool_doctor"
MAY_IMPORT = {
    "cli": set(),
    "paths": set(),
    "shell": set(),
    "readers": set(),
    "discover": {"shell"},
    "guard": {"cli", "shell", "discover"},
    "run": {"cli", "shell", "discover", "readers"},
    "docs": {"shell", "discover", "guard", "run"},
    "baseline": {"cli", "readers", "run"},
    "verifier": {"cli", "discover", "readers", "run", "baseline"},
    "hook": {"cli", "shell", "readers", "discover", "guard", "run", "docs", "baseline", "verifier"},
}
COMMANDS = ["check_docs", "toolchain_receipt", "assert_command", "verify", "agent_hook"]


def imports_of(path):
    """The dotted name of everything that a file imports, anywhere in it."""
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def top_names(paths):
    return {name.split(".")[0] for path in paths for name in imports_of(path)}


def test_each_folder_imports_only_what_it_may():
    seen = set()
    for path in SHARED.rglob("*.py"):
        own = path.relative_to(SHARED).parts[0].removesuffix(".py")
        used = {name.split(".")[1] for name in imports_of(path) if name.startswith("_tool_doctor.")}
        assert used <= MAY_IMPORT[own] | {own, "paths"}, path
        seen.add(own)
    assert seen == MAY_IMPORT.keys()


def test_nothing_imports_a_command_and_two_scripts_stand_alone():
    scripts = [ROOT / "doctor.py", *ROOT.glob("tools/*.py")]
    assert top_names([*scripts, *SHARED.rglob("*.py")]).isdisjoint(path.stem for path in scripts)
    assert "_tool_doctor" not in top_names([ROOT / "doctor.py", ROOT / "tools/count_lines.py"])
    assert not list(ROOT.glob("tools/**/__init__.py"))


def test_no_test_imports_another():
    assert not [name for name in top_names(ROOT.glob("tests/**/*.py")) if name.startswith("test_")]


@pytest.mark.parametrize("name", COMMANDS)
def test_a_command_that_was_copied_without_its_folder_says_so(repo, name):
    shutil.copy(ROOT / f"tools/{name}.py", repo.path)
    done = repo.run(PYTHON, f"{name}.py", "claude", "--install")
    assert (done.returncode, done.stdout) == (2, "")
    assert (
        done.stderr
        == f"{name}: No module named '_tool_doctor'; copy all of _tool_doctor/ beside it\n"
    )


def test_the_hook_then_blocks_nothing(repo):
    shutil.copy(ROOT / "tools/agent_hook.py", repo.path)
    done = repo.run(PYTHON, "agent_hook.py", "claude", stdin='{"hook_event_name": "Stop"}')
    assert (done.returncode, done.stdout) == (0, "")
    assert "copy all of _tool_doctor/" in done.stderr


def test_each_part_of_the_doctor_uses_only_those_above_it():
    text = (ROOT / "doctor.py").read_text()
    starts = [n for n, line in enumerate(text.split("\n"), 1) if line.startswith("# ==== ")]
    homes, uses = {}, []
    for node in ast.parse(text).body:
        section = sum(start < node.lineno for start in starts)
        names = [each for each in ast.walk(node) if isinstance(each, ast.Name)]
        bound = {each.id for each in names if isinstance(each.ctx, ast.Store)}
        bound |= {each.arg for each in ast.walk(node) if isinstance(each, ast.arg)}
        bound |= {each.name for each in ast.walk(node) if isinstance(each, ast.FunctionDef)}
        for defined in [node, *getattr(node, "targets", ()), getattr(node, "target", None)]:
            homes[getattr(defined, "name", None) or getattr(defined, "id", None)] = section
        uses += [(each.id, section) for each in names if each.id not in bound]
    assert [name for name, section in uses if homes.get(name, 0) > section] == []
