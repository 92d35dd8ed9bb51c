"""Python projects: which runner they use, and behind which manager."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from typing import Any

from _tool_doctor.discover.agent_docs import mentions
from _tool_doctor.discover.gates import ruff_check_flags
from _tool_doctor.discover.installed import is_installed
from _tool_doctor.discover.makefile import recipe_line
from _tool_doctor.discover.offer import Default, Offer, ScriptSet
from _tool_doctor.discover.suites import is_named_for_pytest, pytest_finds_none
from _tool_doctor.discover.toolbox import Toolbox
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


def python(tree: Tree) -> Offer | None:
    source = find_manifest(tree)
    if not source:
        return None
    pyproject = tree.toml("pyproject.toml")
    configs, needs = configured(tree, pyproject), dependencies(tree, pyproject)
    name, vouched = project_name(tree, pyproject), vouched_managers(tree, pyproject)
    manager = vouched[0] if vouched else implied_manager(pyproject)
    declared = [package for package, file in needs.items() if file != "tox.ini"]
    toolbox = Toolbox(tree, name or "", declared, configs, manager)
    bare = {
        "typecheck": list(typecheck_commands(tree, name, configs)),
        "lint": list(lint_commands(tree, configs, needs)),
    }
    commands = {gate: toolbox.placed(gate, found[0]) for gate, found in bare.items() if found}
    if test := test_command(tree, configs, needs):
        commands["test"] = toolbox.placed("test", test)
    if not manager and (config := hatch_test_config(tree)):
        manager, commands["test"] = "hatch", Default("hatch test", config)
    if scripts := scripts_under(manager, tree, pyproject):
        manager = scripts.launcher
    return Offer(
        manager,
        source,
        commands,
        scripts,
        vouched,
        uses={*configs, *needs},
        name=name,
        workspace=strings(dig(pyproject, "tool", "uv", "workspace", "members")),
        warnings=lockfile_warnings(vouched),
        checkers=list(toolbox.checkers_among(bare)),
    )


def find_manifest(tree: Tree) -> str | None:
    """At the root, less is proof enough: a tool's configuration, or only tests."""
    if tree.folder != ".":
        return tree.find(*MANIFESTS.split())
    if manifest := tree.find(*MANIFESTS.split(), *ROOT_CONFIGS):
        return manifest
    _, tests = first_tests(tree)
    return "." if tests else None


def project_name(tree: Tree, pyproject: dict[str, Any]) -> str | None:
    declared = dig(pyproject, "project", "name") or dig(pyproject, "tool", "poetry", "name")
    in_setup = re.findall(SETUP_NAME, tree.text("setup.cfg") + tree.text("setup.py"))
    return next(iter(strings(declared) + in_setup), None)


# ---- What it uses --------------------------------------------------------------------------------


def configured(tree: Tree, pyproject: dict[str, Any]) -> Sources:
    """Each program that has a configuration. Where there are several, the last here counts."""
    found = {name: file for name, config in CONFIGS.items() if (file := tree.find(*config.signs))}
    in_setup, in_tox = ini_sections(tree, "setup.cfg"), ini_sections(tree, "tox.ini")
    return found | in_tox | in_setup | dict.fromkeys(table(pyproject, "tool"), "pyproject.toml")


def ini_sections(tree: Tree, file: str) -> Sources:
    text = tree.text(file).replace("[testenv", "[tox")
    return dict.fromkeys(re.findall(INI_SECTION, text), file)


def dependencies(tree: Tree, pyproject: dict[str, Any]) -> Sources:
    """Each package that the project depends on. A plugin of pytest implies pytest.

    Its source is tox.ini only if no other file names it.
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
    managers = [table(pyproject, "tool", name) for name in ("poetry", "uv", "pdm", "hatch")]
    for holder in [pyproject, table(pyproject, "project"), *managers]:
        for key, value in holder.items():
            if "dependenc" in key or key in ("group", "envs"):
                yield from packages_in(value)


def packages_in(value: Any) -> Iterator[str]:
    """The packages named in a list, table or nest of dependencies."""
    if isinstance(value, str):
        yield from re.findall(PACKAGE_NAME, value.lower())
    elif isinstance(value, dict):
        yield from packages_in([*value, *value.values()])
    elif isinstance(value, list):
        for item in value:
            yield from packages_in(item)


# ---- Its manager ---------------------------------------------------------------------------------


def vouched_managers(tree: Tree, pyproject: dict[str, Any]) -> list[str]:
    """The managers that a lockfile, or a uv workspace above, vouches for."""
    locked = [name for name in managers_of("python") if tree.find(*MANAGERS[name].lockfiles)]
    if locked or not pyproject:
        return locked
    above = (folder.toml("pyproject.toml") for folder in tree.lineage())
    return ["uv"] if any(dig(each, "tool", "uv", "workspace") for each in above) else []


def implied_manager(pyproject: dict[str, Any]) -> str | None:
    poetry = table(pyproject, "tool", "poetry")
    return "poetry" if "dependencies" in poetry or "group" in poetry else None


def lockfile_warnings(vouched: list[str]) -> list[str]:
    if len(vouched) < 2:
        return []
    lockfiles = " and ".join(MANAGERS[name].lockfiles[0] for name in vouched)
    return [f"two lockfiles, {lockfiles}; taking {vouched[0]}"]


def hatch_test_config(tree: Tree) -> str | None:
    files = [
        file for file in ("pyproject.toml", "hatch.toml") if "envs.hatch-test" in tree.text(file)
    ]
    return files[-1] if files else None


def scripts_under(manager: str | None, tree: Tree, pyproject: dict[str, Any]) -> ScriptSet | None:
    """Those of pdm or hatch, unless the project has another manager."""
    scripts = pdm_scripts(pyproject) or hatch_scripts(tree, pyproject)
    return scripts if scripts and manager in (None, scripts.launcher) else None


def pdm_scripts(pyproject: dict[str, Any]) -> ScriptSet | None:
    bodies = {}
    for name, script in table(pyproject, "tool", "pdm", "scripts").items():
        parts = [f"pdm run {part}" for part in strings(dig(script, "composite"))]
        words = dig(script, "cmd") or dig(script, "shell") or dig(script, "call") or script
        bodies[name] = "\n".join(parts) or " ".join(strings(words))
    return ScriptSet("pdm", bodies, "pyproject.toml", "pdm run ") if bodies else None


def hatch_scripts(tree: Tree, pyproject: dict[str, Any]) -> ScriptSet | None:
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
    """As in a recipe, a dash before it ignores its failure. It may start with a script's name."""
    command = recipe_line(re.sub(HATCH_ARGUMENTS, r"\1", line))
    return f"hatch run {prefix}{command}" if command.partition(" ")[0] in scripts else command


# ---- Its gates -----------------------------------------------------------------------------------


def typecheck_commands(tree: Tree, name: str | None, configs: Sources) -> Iterator[Default]:
    for command in TYPE_CHECKERS:
        if source := configs.get(command.split()[0]):
            needs_path = command == "mypy" and not re.search(MYPY_FILES, tree.text(source))
            yield Default(f"mypy {code_folder(tree, name)}" if needs_path else command, source)


def code_folder(tree: Tree, name: str | None) -> str:
    if tree.exists("src"):
        return "src"
    package = (name or "").lower().replace("-", "_")
    return package if package.isidentifier() and tree.exists(package) else "."


def lint_commands(tree: Tree, configs: Sources, needs: Sources) -> Iterator[Default]:
    if source := configs.get("ruff") or needs.get("ruff"):
        yield Default(" ".join(["ruff check", *ruff_check_flags(tree), "."]), source)
    if source := configs.get("flake8"):
        yield Default("flake8", source)


def test_command(tree: Tree, configs: Sources, needs: Sources) -> Default | None:
    """The strongest evidence first: its own runner, then tox or nox, then the tests' imports."""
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
    source = configs.get("pytest") or (needs.get("pytest") if has_tests(tree) else None)
    if source and not pytest_finds_none(tree.aside()):
        return Default("pytest", source)
    if tree.find("manage.py"):
        return Default("python manage.py test", "manage.py")
    if script := tree.find("runtests.py", "tests/runtests.py", "run_tests.py"):
        return Default(f"python {script}", script)
    return None


def imported_runner(tree: Tree) -> Default | None:
    folder, files = first_tests(tree)
    # Read apart from the sources: editing a test must not make a receipt stale.
    text = "".join(map(tree.aside().text, files))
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
    """It runs unittest's tests too, so a project may use it and neither import nor declare it."""
    if not is_installed("pytest", tree) or not all(map(is_named_for_pytest, tests)):
        return
    texts = [(each.command, each.source) for each in mentions(tree)]
    workflows = tree.aside().at(WORKFLOWS)  # editing one must not make a receipt stale
    texts += [(workflows.text(name), f"{WORKFLOWS}/{name}") for name in workflows.named(YAML_FILE)]
    for text, source in texts:
        if run := re.search(RUNS_PYTEST, text):
            yield Default("python -m pytest" if run["module"] else "pytest", source)


def has_tests(tree: Tree) -> bool:
    return any(map(tree.exists, ("tests", "test", "testing"))) or bool(
        tree.named(COLLECTED_BY_PYTHON)
    )


def first_tests(tree: Tree) -> tuple[str, list[str]]:
    """The folder that holds the tests, and the first of them."""
    for folder in ("tests", "test", "."):
        if files := tree.at(folder).named(COLLECTED_BY_PYTHON):
            return folder, [f"{folder}/{name}".removeprefix("./") for name in files[:SAMPLED_TESTS]]
    return ".", []
