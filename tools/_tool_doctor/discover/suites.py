"""Tell whether a runner, as it is configured, would find no test. When in doubt, it finds one."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase

from _tool_doctor.discover.project import Gate
from _tool_doctor.discover.tree import Tree, UnreadableError
from _tool_doctor.paths import may_be_test, may_hold_source

MAX_FILES = 400  # looked at
TEST_FOLDERS = ("test", "tests", "__tests__")
PYTEST_FILES = ("test_*.py", "*_test.py")

SETTING = r"(?m)^{} *=(.*(?:\n[ \t\]].*)*)"  # python_files = ["check_*.py"], in TOML or INI
SETTING_WORD = r"""[^\s"',\[\]]+"""  # check_*.py
COLLECTS_MORE = r"--(doctest|pyargs|nb|mypy|cov-doc)|pytest_collect_file"  # --doctest-modules
PYTHON_SOURCE, GO_SOURCE, RUST_SOURCE = r".*\.py", r".*\.go", r".*\.rs"
JS_SOURCE = r"(?!.*\.config\.).*\.([cm]?[jt]sx?|vue|svelte)"  # src/a.tsx
JS_CONFIG = r"(package\.json|(jest|vite|vitest)\.(config|workspace)\..*)"  # vitest.config.ts
NAMES_ITS_TESTS = r"include(Source)?\b|testMatch|testRegex|projects|roots|mergeConfig"
RUST_TEST = r"#\[[\w:]*test|```|include_str!"  # #[tokio::test], or an example in the docs


def lacks_tests(gate: Gate, tree: Tree) -> bool:
    """Return whether a test gate would surely find no test in a project that has code.

    Only a gate that is one runner with no paths is judged. So is a member's package script, but no
    other script.
    """
    if gate.name != "test" or len(gate.steps) != 1:
        return False
    [step] = gate.steps
    is_declared = step.via and (tree.folder == "." or step.via[0].launcher != "package")
    is_bare = all(arg.startswith("-") or arg in ("run", "./...") for arg in step.args)
    if is_declared or not is_bare or step.program.name not in SEARCHES:
        return False
    with suppress(UnreadableError):
        return SEARCHES[step.program.name](tree.unrecorded())
    return False


def has_only_other_code(tree: Tree, source: str, is_test: Callable[[str], object]) -> bool:
    """Return whether some file matches the regex `source`, and `is_test` is true of none of those.

    Return False for a project that is too large to look through.
    """
    has_code = False
    for count, path in enumerate(files_in(tree)):
        is_code = bool(re.fullmatch(source, path))
        if count == MAX_FILES or (is_code and is_test(path)):
            return False
        has_code |= is_code
    return has_code


def files_in(tree: Tree, prefix: str = "") -> Iterator[str]:
    """Yield the paths of a folder's files, outside hidden folders and dependencies, tests first."""
    entries = tree.entries()
    for name in sorted(entries, key=lambda name: ("test" not in name, name)):
        if not entries[name] and name not in TEST_FOLDERS:  # which may be links
            yield prefix + name
        elif not name.startswith(".") and may_hold_source(f"{tree.root}/{tree.folder}", name):
            yield from files_in(tree.at(name), f"{prefix}{name}/")


def pytest_finds_none(tree: Tree) -> bool:
    """Return whether a project has Python code, but no file that its pytest settings collect."""
    files = "pytest.ini .pytest.ini pytest.toml pyproject.toml tox.ini setup.cfg conftest.py"
    config = "\n".join(map(tree.text, files.split()))
    if re.search(COLLECTS_MORE, config):
        return False
    patterns = setting("python_files", config) or PYTEST_FILES
    searched = test_paths(tree, config)

    def is_test(path: str) -> bool:
        is_searched = not searched or any(path.startswith(f"{each}/") for each in searched)
        return path in searched or (is_searched and is_named_for_pytest(path, patterns))

    return has_only_other_code(tree, PYTHON_SOURCE, is_test)


def is_named_for_pytest(path: str, patterns: Sequence[str] = PYTEST_FILES) -> bool:
    """Return whether a path matches one of pytest's patterns for test files, such as test_*.py."""
    return any(fnmatchcase(f"/{path}", f"*/{pattern}") for pattern in patterns)


def test_paths(tree: Tree, config: str) -> list[str]:
    """Return pytest's `testpaths`, or [] if any is a glob or is gone."""
    paths = [path.strip("/").removeprefix("./") for path in setting("testpaths", config)]
    return paths if all(path != "." and tree.exists(path) for path in paths) else []


def setting(name: str, config: str) -> list[str]:
    """Return the words of a setting in the text of some TOML or INI files."""
    return re.findall(SETTING_WORD, " ".join(re.findall(SETTING.format(name), config)))


def javascript_finds_none(tree: Tree) -> bool:
    """Return whether a project has JavaScript, but no test file, and no setting that names some."""
    if any(re.search(NAMES_ITS_TESTS, tree.text(name)) for name in tree.named(JS_CONFIG)):
        return False
    return has_only_other_code(tree, JS_SOURCE, may_be_test)


def go_finds_none(tree: Tree) -> bool:
    """Return whether a project has Go code, but no file that ends in _test.go."""
    return has_only_other_code(tree, GO_SOURCE, lambda path: path.endswith("_test.go"))


def cargo_finds_none(tree: Tree) -> bool:
    """Return whether a project has Rust code, but no test and no example in its docs."""

    def is_test(path: str) -> object:
        return "tests/" in path or re.search(RUST_TEST, tree.text(path))

    return has_only_other_code(tree, RUST_SOURCE, is_test)


SEARCHES = {
    "pytest": pytest_finds_none,
    "jest": javascript_finds_none,
    "vitest": javascript_finds_none,
    "go test": go_finds_none,
    "cargo test": cargo_finds_none,
}
