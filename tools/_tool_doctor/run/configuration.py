"""Read what configures each program: a changed rule must show, and a version bump must not."""

from __future__ import annotations

import json
import os
import posixpath
import re
from collections.abc import Collection, Iterable, Iterator
from typing import Any

from _tool_doctor.discover.project import CHECKS
from _tool_doctor.discover.tree import Tree, UnreadableError, dig
from _tool_doctor.paths import holds
from _tool_doctor.run.changes import digest, mark_of
from _tool_doctor.shell.catalog import CONFIG_OF, CONFIGS, PROGRAMS
from _tool_doctor.shell.program import Config

# What an install acts on is watched as if it configured a program.
DEPENDENCIES = Config(
    "dependencies",
    files=r".*\.lock|.*-lock\.(json|yaml)|go\.(mod|sum)|.*requirements.*\.txt",  # uv.lock
    keys={
        "pyproject.toml": """project.dependencies project.optional-dependencies dependency-groups
            tool.poetry.dependencies tool.poetry.group""",
        "package.json": "dependencies devDependencies overrides resolutions",
        "Cargo.toml": "dependencies dev-dependencies",
    },
)
ENTRY_POINTS = Config(
    "entry points", keys={"pyproject.toml": "project.scripts tool.poetry.scripts"}
)
WATCHED = [*CONFIGS.values(), DEPENDENCIES, ENTRY_POINTS]
INI_FILES = ("setup.cfg", "tox.ini")
SHARED_FILES = {*INI_FILES, *(name for config in WATCHED for name in config.keys)}

OWN_FILE = "|".join(config.files for config in WATCHED if config.files)  # mypy.ini
SAMPLE = r"(^|/)(_*fixtures?_*|testdata)/"  # tests/fixtures/ruff.toml, which configures no gate
INI_SECTION = r"(?m)^\[(?:tool:)?{}\b.*(?:\n(?!\[).*)*"  # [tool:pytest], and all under it
BLANK_OR_COMMENT = r"\s*(#|//|$)"
# Fixtures in a conftest.py are test code. These decide what runs and what counts as a pass.
PYTEST_HOOK = (  # collect_ignore = [...], def pytest_runtest_call(item):
    r"(?m)^(?:collect_ignore|def pytest_(?:collection_modify|ignore_collect|runtest_|pyfunc_call"
    r"|sessionfinish|report_teststatus)).*(?:\n[ \t\])].*|\n$)*"
)
# "markers": ["slow"], as JSON. Naming a marker deselects nothing.
PYTEST_MARKERS = r'"markers": \[("(?:[^"\\]|\\.)*",? ?)*\],? ?'
# A project's own version in a lockfile: npm's has a name beside it, cargo's has no source.
OWN_VERSION = (  # version = "0.2.0"
    r'("name": ".*",\s+)"version": ".*"|version = ".*"\n(?!source)|version = ".*"\n'
    r"(?=source = \{ (?:editable|virtual))"
)

# By the name of a Config, then by file: a text, or the digest of one
Configuration = dict[str, dict[str, str]]


def read_configuration(root: str, files: list[str]) -> Configuration:
    """Return what these files say to each program, by the name of its Config and then by path."""
    found: Configuration = {}
    for path in configuration_files(files):
        folder, name = posixpath.split(path)
        tree = Tree(root, folder or ".")
        for config in WATCHED:
            if text := text_for(config, tree, name):
                found.setdefault(config.name, {})[path] = text
    return found


def configuration_files(files: list[str]) -> Iterator[str]:
    """Yield those of the files that may configure a program, leaving out test fixtures."""
    own_file = re.compile(OWN_FILE)
    for path in files:
        name = posixpath.basename(path)
        if (name in SHARED_FILES or own_file.fullmatch(name)) and not re.search(SAMPLE, path):
            yield path


def text_for(config: Config, tree: Tree, name: str) -> str:
    """Return what a file says to one program, without comments or layout, or "" if nothing."""
    is_own = re.fullmatch(config.files, name)
    try:
        parts = shared_parts(config, tree, name)
        if is_own:
            parts.append(own_text(config, tree, name))
    except UnreadableError:  # malformed or huge, so any edit counts
        return mark_of(os.path.join(tree.root, tree.path(name))).digest if is_own else ""
    if config.name == "pytest":
        parts = [re.sub(PYTEST_MARKERS, "", part) for part in parts]
    return "".join(part for part in parts if part != "{}")


def shared_parts(config: Config, tree: Tree, name: str) -> list[str]:
    """Return a program's own parts of a shared file, such as pyproject.toml or setup.cfg."""
    if name in config.keys:
        keys = config.keys[name].split()
        values = {key: dig(document(tree, name), *key.split(".")) for key in keys}
        return [canonical(values)] if any(values.values()) else []
    if config.in_ini and name in INI_FILES:
        return list(
            map(without_comments, re.findall(INI_SECTION.format(config.name), tree.text(name)))
        )
    return []


def own_text(config: Config, tree: Tree, name: str) -> str:
    """Return the part that matters of one program's own file, without comments or layout."""
    if name == "conftest.py":
        return without_comments("\n".join(re.findall(PYTEST_HOOK, tree.text(name))))
    if config is DEPENDENCIES:
        return re.sub(OWN_VERSION, "", tree.text(name))
    if name.endswith((".json", ".toml")):
        return canonical(document(tree, name))
    return without_comments(tree.text(name))


def document(tree: Tree, name: str) -> dict[str, Any]:
    """Return the parsed content of a TOML or JSON file."""
    return tree.toml(name) if name.endswith(".toml") else tree.jsonc(name)


def canonical(values: dict[str, Any]) -> str:
    """Return values as JSON with sorted keys, so that equal values give equal text."""
    return json.dumps(values, sort_keys=True, default=str)


def without_comments(text: str) -> str:
    """Return a text without its indents, blank lines and comment lines."""
    lines = text.split("\n")
    return "\n".join(line.strip() for line in lines if not re.match(BLANK_OR_COMMENT, line))


def digests(configuration: Configuration) -> Configuration:
    """Return a configuration with each text replaced by its digest."""
    return {
        name: {path: digest(text) for path, text in texts.items()}
        for name, texts in configuration.items()
    }


def config_names(programs: Iterable[str]) -> set[str]:
    """Return the names of the Configs of these programs."""
    first_words = (program.partition(" ")[0] for program in programs)
    return {CONFIG_OF[word].name for word in first_words if word in CONFIG_OF}


def checker_names() -> set[str]:
    """Return the names of the Configs of all known linters and type checkers."""
    return config_names(name for name, program in PROGRAMS.items() if program.gate in CHECKS)


def configuration_for(
    configuration: Configuration, names: Collection[str], folder: str
) -> dict[str, str]:
    """Return, by file, what the named Configs say in a project's folder, above it and below it."""
    found: dict[str, str] = {}
    for name in sorted(names):
        for path, text in configuration.get(name, {}).items():
            if holds(folder, path) or holds(posixpath.dirname(path) or ".", f"{folder}/"):
                found[path] = found.get(path, "") + text
    return found


def environment_folders(configuration: Configuration, folder: str) -> list[str]:
    """Return the folders, such as .nox, in which a project's runners would make environments."""
    return [
        posixpath.join(posixpath.dirname(file), program.environment_folder)
        for program in PROGRAMS.values()
        if program.environment_folder
        for file in configuration_for(configuration, config_names([program.name]), folder)
    ]


def changed_configuration(
    old: Configuration, new: Configuration, names: Collection[str], folder: str
) -> list[str]:
    """Return the files in which the named Configs of a project differ between `old` and `new`."""
    was, now = configuration_for(old, names, folder), configuration_for(new, names, folder)
    return sorted(path for path in {*was, *now} if was.get(path) != now.get(path))
