"""Which edits count as a change to a program's configuration, or to dependencies."""

import pytest
from helpers import PYPROJECT, edited

from _tool_doctor.run.configuration import read_configuration

FILES = {
    "pyproject.toml": PYPROJECT,
    "setup.cfg": """
        [flake8]
        select = E
        [metadata]
        version = 1
        """,
    "tests/conftest.py": "import pytest\n",
    "tests/fixtures/ruff.toml": "fix = true",
    "web/package.json": '{"version": "1", "jest": {"bail": 0}}',
    "web/tsconfig.json": '{"strict": true}',
    "Cargo.lock": """
        name = "calc"
        version = "0.1.0"

        name = "b"
        version = "2.0.0"
        source = "x"
        """,
}


@pytest.mark.parametrize(
    ("edit", "changed"),
    [
        (("pyproject.toml", "0.1.0", "0.2.0"), []),
        (("pyproject.toml", "pythonpath", "# Why.\npythonpath"), []),
        (("pyproject.toml", "pythonpath", 'markers = ["slow: takes long"]\npythonpath'), []),
        (("pyproject.toml", "pythonpath", 'addopts = "-p no:warnings"\npythonpath'), ["pytest"]),
        (("pyproject.toml", "version", 'dependencies = ["x"]\nversion'), ["dependencies"]),
        (("setup.cfg", "version = 1", "version = 2"), []),
        (("setup.cfg", "select = E", "select = W"), ["flake8"]),
        (("tests/conftest.py", "\n", "\n@pytest.fixture\ndef n(): return 1"), []),
        (("tests/conftest.py", "\n", "\ncollect_ignore = ['test_new.py']"), ["pytest"]),
        (("tests/fixtures/ruff.toml", "true", "false"), []),
        (("web/package.json", '"1"', '"2"'), []),
        (("web/package.json", "0", "1"), ["jest"]),
        (("web/tsconfig.json", "true", "true, // Why.\n"), []),
        (("web/tsconfig.json", "true", "tru"), ["tsc"]),
        (("Cargo.lock", "0.1.0", "0.2.0"), []),
        (("Cargo.lock", "2.0.0", "3.0.0"), ["dependencies"]),
    ],
)
def test_a_changed_rule_shows_and_nothing_else_does(repo, edit, changed):
    old = read_configuration(str(repo.write(FILES).path), list(FILES))
    new = read_configuration(str(repo.write(edited(FILES, *edit)).path), list(FILES))
    assert [name for name in {*old, *new} if old.get(name) != new.get(name)] == changed
