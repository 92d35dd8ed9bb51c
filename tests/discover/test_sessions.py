"""What tox and nox would run, read from their files."""

import pytest

from _tool_doctor.discover.sessions import sessions_of
from _tool_doctor.discover.tree import Tree

INI = """
[testenv]
commands =
    {envpython} -m pytest {posargs:tests}
    lint: flake8
[testenv:{lint,docs}]
[testenv:py30]
[testenv:types]
commands = mypy \\
    src
"""
TOML = """
[tool.tox.env_run_base]
commands = [["pytest", {replace = "posargs"}]]
[tool.tox.env.types]
commands = [["mypy"], ["pyright"]]
"""
NOX = """
@nox.session(name="unit", python=["3.12"])
def tests(
    session,
):
    session.install("pytest")

    session.run("pytest", "-q", *session.posargs, env={"A": "b"})

def helper(session):
    session.run("black", ".")
"""
PYTEST = "python -m pytest tests"


@pytest.mark.parametrize(
    ("launcher", "files", "wanted"),
    [
        ("tox", {"tox.ini": INI}, {"py": [PYTEST], "lint": [PYTEST, "flake8"], "docs": [PYTEST], "types": ["mypy src"]}),
        ("tox", {"pyproject.toml": TOML}, {"py": ["pytest"], "types": ["mypy", "pyright"]}),
        ("tox", {"tox.ini": "no section"}, {}),
        ("nox", {"noxfile.py": NOX}, {"unit": ["pytest -q"]}),
    ],
)  # fmt: skip
def test_sessions(repo, launcher, files, wanted):
    sessions = sessions_of(launcher, Tree(str(repo.write(files).path)))
    assert {name: [step.text for step in steps] for name, steps in sessions.items()} == wanted
