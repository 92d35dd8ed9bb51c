"""Each checker that a Python project configures and has is a gate, and is run once."""

import os

import pytest
from helpers import PATH, dedent, ids, need, need_node_modules

from _tool_doctor.guard.make_receipt import make_receipt

BOTH = {"mypy.ini": "[mypy]", "pyrightconfig.json": "{}"}
SESSIONS = dedent("""
    [testenv:a]
    commands = mypy
    [testenv:b]
    commands = pyright
    """)


@pytest.mark.parametrize(
    ("files", "installed", "commands"),
    [
        (BOTH, "mypy pyright", ["mypy .", "pyright"]),
        (BOTH, "pyright", ["mypy .", "pyright"]),
        (BOTH, "mypy", ["mypy ."]),
        ({"mypy.ini": "[mypy]"}, "mypy pyright", ["mypy ."]),
        ({**BOTH, "uv.lock": "", "requirements.txt": "pyright"}, "", ["uv run mypy .", "uv run pyright"]),
        ({"pyproject.toml": "[tool.pyrefly]", "ty.toml": ""}, "ty pyrefly", ["ty check", "pyrefly check"]),
        ({**BOTH, "Makefile": "typecheck:\n\tpyright src"}, "mypy pyright", ["make typecheck", "mypy ."]),
        ({**BOTH, "Makefile": "typecheck:\n\tmypy a\n\tpyright"}, "mypy pyright", ["make typecheck"]),
        ({**BOTH, "Makefile": "lint:\n\tpyright"}, "mypy pyright", ["mypy .", "make lint"]),
        ({**BOTH, "Makefile": "typecheck:\n\t./either"}, "mypy pyright", ["make typecheck"]),
        ({**BOTH, "Makefile": "typecheck:\n\tbasedpyright"}, "pyright", ["make typecheck"]),
        ({**BOTH, "tox.ini": SESSIONS}, "tox", ["tox -e a", "tox -e b"]),
        ({**BOTH, "tox.ini": "[testenv:a]\ncommands =\n mypy\n pyright"}, "tox", ["tox -e a"]),
        ({**BOTH, "AGENTS.md": "# Verification\n1. typecheck: `mypy a`"}, "pyright", ["mypy a"]),
        ({"ruff.toml": "", ".flake8": ""}, "ruff flake8", ["ruff check .", "flake8"]),
        ({"requirements.txt": "ruff", "Makefile": "lint:\n\tflake8"}, "ruff", ["make lint"]),
    ],
)  # fmt: skip
def test_the_checks(repo, in_process, files, installed, commands):
    os.environ["PATH"] = str(repo / "nowhere")
    repo.write({**files, **{f".venv/bin/{program}": "" for program in installed.split()}})
    gates = make_receipt(str(repo.path))["gates"]
    assert [gate["command"] for gate in gates if gate["name"] != "test"] == commands


def test_a_change_that_only_the_second_checker_rejects_is_a_regression(work):
    need("mypy")
    env = {"PATH": f"{PATH}{os.pathsep}{need_node_modules() / '.bin'}"}
    work.commit({**BOTH, "a.py": "def size(text):\n    return len(text)\n"})
    work.edit("a.py", "len(text)", "'a'.size")  # mypy passes over a function with no types
    report = work.report("regressed", env=env)
    assert [gate["exit"] for gate in report["gates"]] == [0, 1]
    assert len(ids(report, "new")) == 1
