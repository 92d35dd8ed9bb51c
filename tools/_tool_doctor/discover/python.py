"""Python projects: which runner they use, and behind which manager."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from typing import Any

from _tool_doctor.discover.agent_docs import mentions
from _tool_doctor.discover.detection import Default, Detection, ScriptSet
from _tool_doctor.discover.gates import ruff_check_flags
from _tool_doctor.discover.installed import is_installed
from _tool_doctor.discover.makefile import recipe_line
from _tool_doctor.discover.python_programs import PythonPrograms
from _tool_doctor.discover.suites import is_named_for_pytest, pytest_finds_none
from _tool_doctor.discover.tree import Tree, dig, strings, table
from _tool_doctor.paths import COLLECTED_BY_PYTHON
from _tool_doctor.shell.catalog import CONFIGS, PYTHON
from _tool_doctor.shell.managers import MANAGERS, managers_of

MANIFESTS = """pyproject.toml setup.py setup.cfg manage.py tox.ini pytest.ini noxfile.py Pipfile
    requirements.txt requirements-dev.txt"""
ROOT_CONFIGS = ("conftest.py", "ruff.toml", ".ruff.toml", "mypy.ini")  # lower down, no project
TYPE_CHECKERS = [program.name for program in PYTHON if program.gate == "typecheck"]
WORKFLOWS = ".github/workflows"
SAMPLED_TESTS = 3  # files read to see which runner they import

REQUIREMENTS_FILE = r".*requirements.*\.(txt|in)"  # requirements-dev.txt
LIST_FILE = r".*\.(txt|in)"  # dev.in, in a folder named requirements
REQUIREMENT = r"(?m)(?:^|[\"'])[ \t]*([A-Za-z][\w.-]*)"  # pytest>=8, on a line or in quotes
PACKAGE_NAME = r"^[\w.-]+"  # pytest-cov>=4
INI_SECTION = r"(?m)^\[(?:tool:)?(\w+)"  # [tool:pytest]
SETUP_OPTIONS = r"(?ms)^\[options(?:\.extras_require)?\].*?(?=^\[|\Z)"  # up to the next section
LISTED_INLINE = r"[=;,][ \t]*([a-z][\w.-]*)"  # dev = mypy; flake8
SETUP_NAME = r"""\bname\s*=\s*["']?([\w.-]+)"""  # name="calc"
# [tool.mypy], with "files = ..." under it
MYPY_FILES = r"(?m)^\[(tool\.)?mypy\].*\n(?:(?!\[).*\n)*?(files|packages|modules) *="
IMPORTS = r"(?m)^(import .*\b|from ){}\b"  # import os, pytest
YAML_FILE = r".*\.ya?ml"  # test.yml
# On all the tests: "- run: pytest -q"
RUNS_PYTEST = r"(?m)^[ -]*(run: +)?(?P<module>python3? -m )?pytest( +-\S+)* *$"
NOX_TESTS = r"(?m)^def (tests?)\("  # def tests(session):
HATCH_ARGUMENTS = r"\{args:?([^}]*)\}"  # {args:tests}, whose default is tests

Sources = dict[str, str]  # for each package, the file that names it


def detect_python(tree: Tree) -> Detection | None:
    """Return the manager, scripts and default commands of a Python project in a folder, or None."""
    source = find_manifest(tree)
    if not source:
        return None
    pyproject = tree.toml("pyproject.toml")
    configs, needs = configured(tree, pyproject), dependencies(tree, pyproject)
    name, named_managers = project_name(tree, pyproject), find_named_managers(tree, pyproject)
    manager = named_managers[0] if named_managers else implied_manager(pyproject)
    declared = [package for package, file in needs.items() if file != "tox.ini"]
    programs = PythonPrograms(tree, name or "", declared, configs, manager)
    bare = {
        "typecheck": list(typecheck_commands(tree, name, configs)),
        "lint": list(lint_commands(tree, configs, needs)),
    }
    commands = {gate: programs.command_for(gate, found[0]) for gate, found in bare.items() if found}
    if test := test_command(tree, configs, needs):
        commands["test"] = programs.command_for("test", test)
    if not manager and (config := hatch_test_config(tree)):
        manager, commands["test"] = "hatch", Default("hatch test", config)
    if scripts := manager_scripts(manager, tree, pyproject):
        manager = scripts.launcher
    return Detection(
        manager,
        source,
        commands,
        scripts,
        named_managers,
        uses={*configs, *needs},
        name=name,
        workspace=strings(dig(pyproject, "tool", "uv", "workspace", "members")),
        warnings=lockfile_warnings(named_managers),
        checkers=list(programs.checkers_among(bare)),
    )


def find_manifest(tree: Tree) -> str | None:
    """Return the file that shows a folder to be a Python project, or None if none does.

    At the root, a tool's configuration is enough. So are tests alone, and then "." is returned.
    """
    if tree.folder != ".":
        return tree.find(*MANIFESTS.split())
    if manifest := tree.find(*MANIFESTS.split(), *ROOT_CONFIGS):
        return manifest
    _, tests = first_tests(tree)
    return "." if tests else None


def project_name(tree: Tree, pyproject: dict[str, Any]) -> str | None:
    """Return the name in pyproject.toml, setup.cfg or setup.py, or None if they give none."""
    declared = dig(pyproject, "project", "name") or dig(pyproject, "tool", "poetry", "name")
    in_setup = re.findall(SETUP_NAME, tree.text("setup.cfg") + tree.text("setup.py"))
    return next(iter(strings(declared) + in_setup), None)


# ---- What it uses --------------------------------------------------------------------------------


def configured(tree: Tree, pyproject: dict[str, Any]) -> Sources:
    """Return each program that the project configures, with the file that does so."""
    found = {name: file for name, config in CONFIGS.items() if (file := tree.find(*config.signs))}
    in_setup, in_tox = ini_sections(tree, "setup.cfg"), ini_sections(tree, "tox.ini")
    return found | in_tox | in_setup | dict.fromkeys(table(pyproject, "tool"), "pyproject.toml")


def ini_sections(tree: Tree, file: str) -> Sources:
    """Return the program of each section in an INI file, like "pytest", with that file's name."""
    text = tree.text(file).replace("[testenv", "[tox")
    return dict.fromkeys(re.findall(INI_SECTION, text), file)


def dependencies(tree: Tree, pyproject: dict[str, Any]) -> Sources:
    """Return each package that the project depends on, with a file that names it.

    A plugin of pytest implies pytest. The file is tox.ini only if no other names the package.
    """
    files = ["tox.ini", *tree.named(REQUIREMENTS_FILE), "setup.py", "setup.cfg", "Pipfile"]
    files += [f"requirements/{name}" for name in tree.at("requirements").named(LIST_FILE)]
    found: Sources = {}
    for file in files:
        found |= dict.fromkeys(re.findall(REQUIREMENT, tree.text(file).lower()), file)
    options = "".join(re.findall(SETUP_OPTIONS, tree.text("setup.cfg").lower()))
    found |= dict.fromkeys(re.findall(LISTED_INLINE, options), "setup.cfg")
    found |= dict.fromkeys(packages_in_pyproject(pyproject), "pyproject.toml")
    for package, source in list(found.items()):
        if package.startswith("pytest-") and found.get("pytest", "tox.ini") == "tox.ini":
            found["pytest"] = source
    return found


def packages_in_pyproject(pyproject: dict[str, Any]) -> Iterator[str]:
    """Yield the packages in every list of dependencies of a pyproject.toml, for any tool."""
    managers = [table(pyproject, "tool", name) for name in ("poetry", "uv", "pdm", "hatch")]
    for holder in [pyproject, table(pyproject, "project"), *managers]:
        for key, value in holder.items():
            if "dependenc" in key or key in ("group", "envs"):
                yield from packages_in(value)


def packages_in(value: Any) -> Iterator[str]:
    """Yield the name at the start of each string in a nest of lists and tables, keys included."""
    if isinstance(value, str):
        yield from re.findall(PACKAGE_NAME, value.lower())
    elif isinstance(value, dict):
        yield from packages_in([*value, *value.values()])
    elif isinstance(value, list):
        for item in value:
            yield from packages_in(item)


# ---- Its manager ---------------------------------------------------------------------------------


def find_named_managers(tree: Tree, pyproject: dict[str, Any]) -> list[str]:
    """Return the Python managers that have a lockfile here, or uv if a workspace above is uv's."""
    locked = [name for name in managers_of("python") if tree.find(*MANAGERS[name].lockfiles)]
    if locked or not pyproject:
        return locked
    above = (folder.toml("pyproject.toml") for folder in tree.self_and_parents())
    return ["uv"] if any(dig(each, "tool", "uv", "workspace") for each in above) else []


def implied_manager(pyproject: dict[str, Any]) -> str | None:
    """Return "poetry" if pyproject.toml lists dependencies for it, or else None."""
    poetry = table(pyproject, "tool", "poetry")
    return "poetry" if "dependencies" in poetry or "group" in poetry else None


def lockfile_warnings(named_managers: list[str]) -> list[str]:
    """Return a warning if more than one of these managers has a lockfile."""
    if len(named_managers) < 2:
        return []
    lockfiles = " and ".join(MANAGERS[name].lockfiles[0] for name in named_managers)
    return [f"two lockfiles, {lockfiles}; taking {named_managers[0]}"]


def hatch_test_config(tree: Tree) -> str | None:
    """Return the file that configures the environment of `hatch test`, or None if none does."""
    files = [
        file for file in ("pyproject.toml", "hatch.toml") if "envs.hatch-test" in tree.text(file)
    ]
    return files[-1] if files else None


def manager_scripts(manager: str | None, tree: Tree, pyproject: dict[str, Any]) -> ScriptSet | None:
    """Return the scripts of pdm or hatch, or None if there are none or `manager` is another."""
    scripts = pdm_scripts(pyproject) or hatch_scripts(tree, pyproject)
    return scripts if scripts and manager in (None, scripts.launcher) else None


def pdm_scripts(pyproject: dict[str, Any]) -> ScriptSet | None:
    """Return the scripts under [tool.pdm.scripts] as shell text, or None if there are none."""
    bodies = {}
    for name, script in table(pyproject, "tool", "pdm", "scripts").items():
        parts = [f"pdm run {part}" for part in strings(dig(script, "composite"))]
        words = dig(script, "cmd") or dig(script, "shell") or dig(script, "call") or script
        bodies[name] = "\n".join(parts) or " ".join(strings(words))
    return ScriptSet("pdm", bodies, "pyproject.toml", "pdm run ") if bodies else None


def hatch_scripts(tree: Tree, pyproject: dict[str, Any]) -> ScriptSet | None:
    """Return the scripts of hatch's environments as shell text, or None if there are none."""
    source, environments = "hatch.toml", table(tree.toml("hatch.toml"), "envs")
    if not environments:
        source, environments = "pyproject.toml", table(pyproject, "tool", "hatch", "envs")
    bodies = {}
    for environment, settings in environments.items():
        if environment == "hatch-test":  # its scripts are for `hatch test` alone
            continue
        prefix = "" if environment == "default" else f"{environment}:"
        scripts = table(settings, "scripts")
        for name, lines in scripts.items():
            others = scripts.keys() - {name}
            body = "\n".join(hatch_line(line, prefix, others) for line in strings(lines))
            bodies[prefix + name] = body
    return ScriptSet("hatch", bodies, source, "hatch run ") if bodies else None


def hatch_line(line: str, prefix: str, scripts: set[str]) -> str:
    """Return a line of a hatch script as shell text. One that names another script calls hatch."""
    command = recipe_line(re.sub(HATCH_ARGUMENTS, r"\1", line))
    return f"hatch run {prefix}{command}" if command.partition(" ")[0] in scripts else command


# ---- Its gates -----------------------------------------------------------------------------------


def typecheck_commands(tree: Tree, name: str | None, configs: Sources) -> Iterator[Default]:
    """Yield a command for each type checker that the project configures."""
    for command in TYPE_CHECKERS:
        if source := configs.get(command.split()[0]):
            needs_path = command == "mypy" and not re.search(MYPY_FILES, tree.text(source))
            yield Default(f"mypy {code_folder(tree, name)}" if needs_path else command, source)


def code_folder(tree: Tree, name: str | None) -> str:
    """Return the folder to check: "src", or that of the package `name`, or else "."."""
    if tree.exists("src"):
        return "src"
    package = (name or "").lower().replace("-", "_")
    return package if package.isidentifier() and tree.exists(package) else "."


def lint_commands(tree: Tree, configs: Sources, needs: Sources) -> Iterator[Default]:
    """Yield the commands for ruff, if it is configured or a dependency, and a configured flake8."""
    if source := configs.get("ruff") or needs.get("ruff"):
        yield Default(" ".join(["ruff check", *ruff_check_flags(tree), "."]), source)
    if source := configs.get("flake8"):
        yield Default("flake8", source)


def test_command(tree: Tree, configs: Sources, needs: Sources) -> Default | None:
    """Return the project's test command, or None if it shows none.

    A runner that it configures comes first, then tox or nox, and then what its tests import.
    """
    tox = Default("tox", configs["tox"]) if "tox" in configs else None
    if own := own_runner(tree, configs, needs):
        return own
    imported = imported_runner(tree)
    if tox and "unittest" not in tree.text(tox.source):
        return tox
    if session := re.search(NOX_TESTS, tree.text("noxfile.py")):
        return Default(f"nox -s {session[1]}", "noxfile.py")
    return imported or tox


def own_runner(tree: Tree, configs: Sources, needs: Sources) -> Default | None:
    """Return pytest if the project configures or needs it, or else its manage.py or runtests.py.

    Return None if it has none of those.
    """
    source = configs.get("pytest") or (needs.get("pytest") if has_tests(tree) else None)
    if source and not pytest_finds_none(tree.unrecorded()):
        return Default("pytest", source)
    if tree.find("manage.py"):
        return Default("python manage.py test", "manage.py")
    if script := tree.find("runtests.py", "tests/runtests.py", "run_tests.py"):
        return Default(f"python {script}", script)
    return None


def imported_runner(tree: Tree) -> Default | None:
    """Return the pytest or unittest command that the first test files' imports suggest, or None."""
    folder, files = first_tests(tree)
    # Read apart from the sources: editing a test must not make a receipt stale.
    text = "".join(map(tree.unrecorded().text, files))
    if re.search(IMPORTS.format("pytest"), text):
        return Default("pytest", files[0])
    if "TestCase" not in text or not re.search(IMPORTS.format("unittest"), text):
        return None
    if pytest := next(runs_of_pytest(tree, files), None):
        return pytest
    if not any(os.path.basename(file).startswith("test") for file in files):
        return Default(f"python -m unittest discover -s {folder} -p '*_test.py'", files[0])
    if folder == "." or tree.exists(f"{folder}/__init__.py"):
        return Default("python -m unittest", files[0])
    return Default(f"python -m unittest discover -s {folder}", files[0])


def runs_of_pytest(tree: Tree, tests: list[str]) -> Iterator[Default]:
    """Yield a pytest command for each doc or workflow that runs it on all the tests.

    It must be installed, and collect the files `tests`. A project may run unittest's tests with it,
    and neither import nor declare it.
    """
    if not is_installed("pytest", tree) or not all(map(is_named_for_pytest, tests)):
        return
    texts = [(each.command, each.source) for each in mentions(tree)]
    workflows = tree.unrecorded().at(WORKFLOWS)  # editing one must not make a receipt stale
    texts += [(workflows.text(name), f"{WORKFLOWS}/{name}") for name in workflows.named(YAML_FILE)]
    for text, source in texts:
        if run := re.search(RUNS_PYTEST, text):
            yield Default("python -m pytest" if run["module"] else "pytest", source)


def has_tests(tree: Tree) -> bool:
    """Return whether a folder has a subfolder of tests, or a file that is named like a test."""
    return any(map(tree.exists, ("tests", "test", "testing"))) or bool(
        tree.named(COLLECTED_BY_PYTHON)
    )


def first_tests(tree: Tree) -> tuple[str, list[str]]:
    """Return the folder that holds a project's Python tests, and the paths of the first three."""
    for folder in ("tests", "test", "."):
        if files := tree.at(folder).named(COLLECTED_BY_PYTHON):
            return folder, [f"{folder}/{name}".removeprefix("./") for name in files[:SAMPLED_TESTS]]
    return ".", []
