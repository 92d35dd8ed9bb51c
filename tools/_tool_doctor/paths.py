"""Tell what kind of file a path names: a test, source code, a gate's output, or none of ours."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator

# ---- Tests, code and output ----------------------------------------------------------------------

TEST_MODULE = (  # test_calc.py, calc.spec.ts, calc_test.go
    r"(^|/)(test_[^/]*|tests?)\.(py|[cm]?[jt]s)$|[._](test|spec)\.(py|[cm]?[jt]sx?|go|rb|exs)$"
)
TEST_FILE = (  # the same, and what tests use: tests/data.json, conftest.py, a.snap
    r"(^|/)(tests?|spec|testdata|test_data|fixtures?|snapshots|__(tests?|snapshots|mocks|fixtures)__)/"
    rf"|(^|/)conftest\.py$|[._](test|spec)\.\w+$|\.(snap|snapshot|golden)$|{TEST_MODULE}"
)
# The names that unittest or pytest collects by default. They include testing.py, which is no test.
COLLECTED_BY_PYTHON = r"test.*\.py|.*_test\.py"
CODE = (  # calc.py; not a report, a badge or a log, which tests may well write
    r"\.(pyi?|[cm]?[jt]sx?|vue|svelte|go|rs|rb|php|java|kt|scala|cs|swift|dart|exs?|hs|zig|sh"
    r"|[ch](pp)?|cc|snap)$"
)
# What gates write as a matter of course: test.log, junit.xml, coverage.out, main.o
OUTPUT = r"\.(log|pid|o|a|so|class)$|(^|/)(junit|coverage|cover|lcov|TEST-)[^/]*\.(xml|out|info)$"
SETTINGS = r"(^|[/.])env(rc)?(\.|$)|\.local\b"  # .env, prod.env, config.local.json
PROSE = r"(?i).*\.(md|rst|adoc)|(.*/)?LICEN[SC]E(-\w+)?(\.txt)?|\.github/.*"  # docs/a.md


def is_test_module(path: str) -> bool:
    """Return whether a path is named like a file that holds tests, such as test_calc.py."""
    return bool(re.search(TEST_MODULE, path))


def is_test_file(path: str) -> bool:
    """Return whether a path is a test module, or a fixture, snapshot or helper of tests."""
    return bool(re.search(TEST_FILE, path))


def may_be_test(path: str) -> bool:
    """Return whether a path has "test" or "spec" in it, for uses where to miss a test is worse."""
    return "test" in path.lower() or "spec" in path.lower()


def is_code(path: str) -> bool:
    """Return whether a path has the suffix of a programming language, or of a snapshot."""
    return bool(re.search(CODE, path))


def is_output(path: str) -> bool:
    """Return whether a path is named like a log, a report or an object file."""
    return bool(re.search(OUTPUT, path))


def is_settings(path: str) -> bool:
    """Return whether a path is named like settings that a person wrote, as .env is."""
    return bool(re.search(SETTINGS, path))


def is_prose(path: str) -> bool:
    """Return whether a path is documentation, a licence or under .github, and so runs no test."""
    return bool(re.fullmatch(PROSE, path))


def holds(folder: str, path: str) -> bool:
    """Return whether a path lies somewhere below a folder. Both are from the root, which is "."."""
    return folder == "." or path.startswith(f"{folder}/")


# ---- Folders that hold no source -----------------------------------------------------------------

# .mypy_cache, .tox
CACHES = (
    r"__pycache__|\.(\w+_cache|cache|tox|nox|turbo|hypothesis|eslintcache|coverage|tool-doctor)"
)
IN_A_CACHE = rf"(^|/)({CACHES})(/|$)"  # a/__pycache__/b.pyc
NOT_SOURCE = rf"(^|/)({CACHES}|node_modules|\.git)(/|$)"  # web/node_modules/a.js
# The same, for a path that need not exist, so that an environment is known only by its name
INSTALLED = rf"{NOT_SOURCE}|(^|/)(\.?venv|site-packages)(/|$)"
ENVIRONMENT_SIGNS = ("pyvenv.cfg", "conda-meta")


def is_environment(folder: str) -> bool:
    """Return whether a folder is a virtual environment or a conda environment."""
    return any(os.path.exists(os.path.join(folder, sign)) for sign in ENVIRONMENT_SIGNS)


def may_hold_source(parent: str, name: str) -> bool:
    """Return whether a subfolder is no cache, dependency, environment or output of cargo."""
    is_built = name == "target" and os.path.exists(f"{parent}/Cargo.toml")
    return not (is_built or re.search(NOT_SOURCE, name) or is_environment(f"{parent}/{name}"))


def walk_source(root: str) -> Iterator[str]:
    """Yield the relative path of each file under `root`, within folders that may hold source."""
    for folder, subfolders, files in os.walk(root):
        subfolders[:] = [name for name in subfolders if may_hold_source(folder, name)]
        above = os.path.relpath(folder, root).replace(os.sep, "/")
        yield from (f"{above}/{name}".removeprefix("./") for name in files)
