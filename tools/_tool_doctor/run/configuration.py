"""Fingerprint what configures each tool: a changed rule must show, and a version bump must not."""

from __future__ import annotations

import json
import os
import posixpath
import re
from collections.abc import Iterator
from typing import Any

from _tool_doctor.discover.tree import Tree, UnreadableError, dig
from _tool_doctor.run.changes import digest, mark

DEPENDENCIES = "dependencies"  # stands where a tool's name would
# The names of each tool's own files
FILES = {
    "pytest": r"\.?pytest\.(ini|toml)|conftest\.py|\.coveragerc",
    "mypy": r"\.?mypy\.ini",
    "pyright": r"pyrightconfig\.json",
    "ruff": r"\.?ruff\.toml|\.ignore",
    "flake8": r"\.flake8",
    "pylint": r"\.?pylintrc",
    "tox": r"tox\.(ini|toml)",
    "nox": r"noxfile\.py",
    "tsc": r"[tj]sconfig.*\.json",
    "eslint": r"eslint\.config\..*|\.eslintrc.*|\.eslintignore|eslint-suppressions\.json",
    "biome": r"biome\.jsonc?",
    "oxlint": r"\.oxlintrc.*",
    "prettier": r"\.prettier(rc.*|ignore)|prettier\.config\..*",
    "vitest": r"vite(st)?\.(config|workspace)\..*",
    "jest": r"jest\.config\..*",
    "mocha": r"\.mocharc.*|mocha\.opts",
    "golangci-lint": r"\.golangci\..*",
    "cargo": r"\.?clippy\.toml",
    "rubocop": r"\.rubocop.*\.yml",
    "rspec": r"\.rspec",
    "phpunit": r"phpunit\.xml.*",
    "phpstan": r"phpstan.*\.neon.*",
    DEPENDENCIES: r".*\.lock|.*-lock\.(json|yaml)|go\.(mod|sum)|.*requirements.*\.txt",
}
# The parts of shared files that are a tool's
PARTS = {
    "pyproject.toml": {
        **{tool: f"tool.{tool}" for tool in ("mypy", "pyright", "ruff", "pylint", "tox", "ty")},
        "pytest": "tool.pytest tool.coverage",
        DEPENDENCIES: """project.dependencies project.optional-dependencies dependency-groups
            tool.poetry.dependencies tool.poetry.group""",
    },
    "package.json": {
        **{tool: tool for tool in ("jest", "mocha", "prettier", "ava", "xo")},
        "eslint": "eslintConfig eslintIgnore",
        DEPENDENCIES: "dependencies devDependencies overrides resolutions",
    },
    "Cargo.toml": {"cargo": "lints workspace.lints", DEPENDENCIES: "dependencies dev-dependencies"},
}
INI_FILES = ("setup.cfg", "tox.ini")
INI_SECTION = r"(?m)^\[(?:tool:)?(pytest|mypy|flake8|pylint)\b.*(?:\n(?!\[).*)*"
ANY_FILE = re.compile("|".join([*FILES.values(), *map(re.escape, [*PARTS, *INI_FILES])]))
RELATIVES = {"vue-tsc": "tsc", "tsgo": "tsc", "basedpyright": "pyright", "react-scripts": "jest"}
# Fixtures in a conftest.py are test code. These decide what runs and what counts as a pass.
PYTEST_HOOK = (
    r"(?m)^(?:collect_ignore|def pytest_(?:collection_modify|ignore_collect|runtest_|pyfunc_call"
    r"|sessionfinish|report_teststatus)).*(?:\n[ \t\])].*|\n$)*"
)
# A project's own version in a lockfile: npm's has a name beside it, cargo's has no source.
OWN_VERSION = (
    r'("name": ".*",\s+)"version": ".*"|version = ".*"\n(?!source)|version = ".*"\n'
    r"(?=source = \{ (?:editable|virtual))"
)
MARKERS = r'"markers": \[("(?:[^"\\]|\\.)*",? ?)*\],? ?'  # naming one deselects nothing
SAMPLES = r"(^|/)(_*fixtures?_*|testdata)/"  # data for tests, which configures no gate
BAILS = r"""\bbail["']?\s*[:=]\s*(true|[1-9])|--bail"""

Settings = dict[str, dict[str, str]]  # by tool, then by file


def parts_of(tree: Tree, name: str) -> Iterator[tuple[str, str]]:
    """What a file says to each tool, without its comments and layout."""
    for tool, keys in PARTS.get(name, {}).items():
        values = {key: dig(document(tree, name), *key.split(".")) for key in keys.split()}
        if any(values.values()):
            yield tool, json.dumps(values, sort_keys=True, default=str)
    if name in INI_FILES:
        yield from (
            (found[1], bare(found[0])) for found in re.finditer(INI_SECTION, tree.text(name))
        )
    for tool in (tool for tool, names in FILES.items() if re.fullmatch(names, name)):
        if name == "conftest.py":
            yield tool, bare("\n".join(re.findall(PYTEST_HOOK, tree.text(name))))
        elif tool == DEPENDENCIES:
            yield tool, re.sub(OWN_VERSION, "", tree.text(name))
        elif name.endswith((".json", ".toml")):
            yield tool, json.dumps(document(tree, name), sort_keys=True, default=str)
        else:
            yield tool, bare(tree.text(name))


def document(tree: Tree, name: str) -> dict[str, Any]:
    return tree.toml(name) if name.endswith(".toml") else tree.jsonc(name)


def bare(text: str) -> str:
    return "\n".join(
        line.strip() for line in text.split("\n") if not re.match(r"\s*(#|//|$)", line)
    )


def read_settings(root: str, files: list[str]) -> Settings:
    found: Settings = {}
    for path in files:
        folder, name = posixpath.split(path)
        if ANY_FILE.fullmatch(name) and not re.search(SAMPLES, path):
            try:
                parts = list(parts_of(Tree(root, folder or "."), name))
            except UnreadableError:  # malformed or huge, so any edit counts
                whole = mark(os.path.join(root, path)).digest
                parts = [
                    (tool, whole) for tool, names in FILES.items() if re.fullmatch(names, name)
                ]
            for tool, text in parts:
                text = re.sub(MARKERS, "", text) if tool == "pytest" else text
                if text not in ("", "{}"):
                    texts = found.setdefault(tool, {})
                    texts[path] = texts.get(path, "") + text
    return found


def fingerprints(settings: Settings) -> Settings:
    return {
        tool: {p: digest(text) for p, text in files.items()} for tool, files in settings.items()
    }


def bearing_on(settings: Settings, tools: list[str], folder: str) -> dict[str, str]:
    """The settings of these tools in a project's folder, above it and below it."""
    names = sorted({RELATIVES.get(name := tool.partition(" ")[0], name) for tool in tools})
    found: dict[str, str] = {}
    for path, text in (item for name in names for item in settings.get(name, {}).items()):
        if holds(folder, path) or holds(posixpath.dirname(path) or ".", f"{folder}/"):
            found[path] = found.get(path, "") + text
    return found


def holds(folder: str, path: str) -> bool:
    return folder == "." or path.startswith(f"{folder}/")
