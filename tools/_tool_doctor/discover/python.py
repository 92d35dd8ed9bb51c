"""Python projects: which runner they use, and behind which manager."""

from __future__ import annotations

import re
import shutil
from collections.abc import Iterator
from typing import Any

from _tool_doctor.discover.offer import Defaults, Offer
from _tool_doctor.discover.task_files import Entries
from _tool_doctor.discover.tree import Tree, dig, strings, table

MANIFESTS = """pyproject.toml setup.py setup.cfg manage.py tox.ini pytest.ini noxfile.py Pipfile
    requirements.txt requirements-dev.txt"""
ROOT_CONFIGS = ("conftest.py", "ruff.toml", ".ruff.toml", "mypy.ini")  # lower down, no project
LOCKFILES = {"uv": "uv.lock", "poetry": "poetry.lock", "pdm": "pdm.lock", "pipenv": "Pipfile.lock"}
# Each tool's own files. A [tool.NAME] table, or a section of setup.cfg or tox.ini, counts too.
CONFIGS = {
    "pytest": ("pytest.ini", ".pytest.ini", "pytest.toml", "conftest.py", "tests/conftest.py"),
    "mypy": ("mypy.ini", ".mypy.ini"),
    "pyright": ("pyrightconfig.json",),
    "ruff": ("ruff.toml", ".ruff.toml"),
    "flake8": (".flake8",),
    "tox": ("tox.toml",),
    "nox": ("noxfile.py",),
}
REQUIREMENT = r"(?m)(?:^|[\"'])[ \t]*([A-Za-z][\w.-]*)"  # pytest>=8, on a line or in quotes
LINTERS = {"ruff": "ruff check .", "flake8": "flake8"}
CHECKERS = {"pyright": "pyright", "basedpyright": "basedpyright", "ty": "ty check"}  # after mypy
SETUP_NAME = r"""\bname\s*=\s*["']?([\w.-]+)"""  # name="calc"
MYPY_KNOWS_ITS_FILES = r"(?m)^\[(tool\.)?mypy\].*\n(?:(?!\[).*\n)*?(files|packages|modules) *="
TEST_FILE = r"test.*\.py|.*_test\.py"
Found = tuple[str, str]  # a command, and the file that proves it


def names_in(value: Any) -> Iterator[str]:
    """The packages named in a list, table or nest of dependencies."""
    if isinstance(value, str):
        yield from re.findall(r"^[\w.-]+", value.lower())
    elif isinstance(value, (list, dict)):
        for item in [*value, *value.values()] if isinstance(value, dict) else value:
            yield from names_in(item)


def dependencies(tree: Tree, pyproject: dict[str, Any]) -> dict[str, str]:
    """Each package that the project depends on, with the file that says so."""
    found: dict[str, str] = {}
    files = [
        *tree.named(r".*requirements.*\.(txt|in)"),
        "setup.py",
        "setup.cfg",
        "tox.ini",
        "Pipfile",
    ]
    files += [f"requirements/{name}" for name in tree.at("requirements").named(r".*\.(txt|in)")]
    for name in files:
        found |= dict.fromkeys(re.findall(REQUIREMENT, tree.text(name).lower()), name)
    holders = [table(pyproject, "tool", name) for name in ("poetry", "uv", "pdm", "hatch")]
    for holder in [pyproject, table(pyproject, "project"), *holders]:
        lists = [v for key, v in holder.items() if "dependenc" in key or key in ("group", "envs")]
        found |= dict.fromkeys(names_in(lists), "pyproject.toml")
    plugins = [source for name, source in found.items() if name.startswith("pytest-")]
    return {"pytest": plugins[0], **found} if plugins else found


def configured(tree: Tree, pyproject: dict[str, Any]) -> dict[str, str]:
    """Each tool that has a configuration, with the file that holds it."""
    found = dict.fromkeys(table(pyproject, "tool"), "pyproject.toml")
    for name in ("setup.cfg", "tox.ini"):
        sections = re.findall(
            r"(?m)^\[(?:tool:)?(\w+)", tree.text(name).replace("[testenv", "[tox")
        )
        found = dict.fromkeys(sections, name) | found
    return {tool: file for tool, files in CONFIGS.items() if (file := tree.find(*files))} | found


def test_files(tree: Tree) -> tuple[str, list[str]]:
    """The folder that holds the tests, and the first of them."""
    for folder in ("tests", "test", "."):
        if files := tree.at(folder).named(TEST_FILE):
            return folder, [f"{folder}/{name}".removeprefix("./") for name in files[:3]]
    return ".", []


def test_command(tree: Tree, configs: dict[str, str], needs: dict[str, str]) -> Found | None:
    folder, files = test_files(tree)
    has_tests = files or any(map(tree.exists, ("tests", "test", "testing")))
    if source := configs.get("pytest") or (has_tests and needs.get("pytest")):
        return "pytest", source
    if tree.find("manage.py"):
        return "python manage.py test", "manage.py"
    if script := tree.find("runtests.py", "tests/runtests.py", "run_tests.py"):
        return f"python {script}", script
    # Read without counting as sources: editing a test must not make a receipt stale.
    samples = "".join(map(Tree(tree.root, tree.folder).text, files))
    if "tox" in configs and "unittest" not in tree.text(configs["tox"]):
        return "tox", configs["tox"]
    if session := re.search(r"(?m)^def (tests?)\(", tree.text("noxfile.py")):
        return f"nox -s {session[1]}", "noxfile.py"
    if re.search(r"(?m)^(import .*\b|from )pytest\b", samples):
        return "pytest", files[0]
    if re.search(r"(?m)^(import .*\b|from )unittest\b", samples) and "TestCase" in samples:
        importable = folder == "." or tree.exists(f"{folder}/__init__.py")
        return "python -m unittest" + ("" if importable else f" discover -s {folder}"), files[0]
    return ("tox", configs["tox"]) if "tox" in configs else None


def project_name(tree: Tree, pyproject: dict[str, Any]) -> str | None:
    declared = dig(pyproject, "project", "name") or dig(pyproject, "tool", "poetry", "name")
    in_setup = re.findall(SETUP_NAME, tree.text("setup.cfg") + tree.text("setup.py"))
    return next(iter(strings(declared) + in_setup), None)


def typecheck_command(tree: Tree, name: str | None, configs: dict[str, str]) -> Found | None:
    source = configs.get("mypy")
    if not source:
        return next(((CHECKERS[tool], configs[tool]) for tool in CHECKERS if tool in configs), None)
    if re.search(MYPY_KNOWS_ITS_FILES, tree.text(source)):
        return "mypy", source
    package = (name or "").lower().replace("-", "_")
    target = package if package.isidentifier() and tree.exists(package) else "."
    return f"mypy {'src' if tree.exists('src') else target}", source


def manager_scripts(tree: Tree, pyproject: dict[str, Any]) -> Entries | None:
    """pdm's scripts, or those of hatch's environments."""
    bodies = {}
    for name, script in table(pyproject, "tool", "pdm", "scripts").items():
        parts = [f"pdm run {part}" for part in strings(dig(script, "composite"))]
        body = dig(script, "cmd") or dig(script, "shell") or dig(script, "call") or script
        bodies[name] = "\n".join(parts) or " ".join(strings(body))
    if bodies:
        return Entries("pdm", bodies, "pyproject.toml", "pdm run ")
    own = table(tree.toml("hatch.toml"), "envs")
    for env, settings in (own or table(pyproject, "tool", "hatch", "envs")).items():
        for name, script in table(settings, "scripts").items() if env != "hatch-test" else ():
            body = re.sub(r"\{args:?([^}]*)\}", r"\1", "\n".join(strings(script)))
            bodies[name if env == "default" else f"{env}:{name}"] = body
    return (
        Entries("hatch", bodies, "hatch.toml" if own else "pyproject.toml", "hatch run ")
        if bodies
        else None
    )


def find_managers(tree: Tree, pyproject: dict[str, Any]) -> list[str]:
    """The managers that a lockfile, or a uv workspace above, vouches for."""
    locked = [name for name, lockfile in LOCKFILES.items() if tree.find(lockfile)]
    above = (folder.toml("pyproject.toml") for folder in tree.lineage() if pyproject)
    return locked or ["uv"] * any(dig(found, "tool", "uv", "workspace") for found in above)


def python(tree: Tree) -> Offer | None:
    source = tree.find(*MANIFESTS.split(), *(ROOT_CONFIGS if tree.folder == "." else ()))
    if not source and not (tree.folder == "." and test_files(tree)[1]):
        return None
    pyproject = tree.toml("pyproject.toml")
    configs, needs = configured(tree, pyproject), dependencies(tree, pyproject)
    name, vouched = project_name(tree, pyproject), find_managers(tree, pyproject)
    uses_poetry = table(pyproject, "tool", "poetry").keys() & {"dependencies", "group"}
    manager = vouched[0] if vouched else "poetry" if uses_poetry else None
    linters = {tool: needs[tool] for tool in needs.keys() & {"ruff"}} | configs
    found = {
        "typecheck": typecheck_command(tree, name, configs),
        "lint": next(((LINTERS[tool], linters[tool]) for tool in LINTERS if tool in linters), None),
        "test": test_command(tree, configs, needs),
    }
    ruff = configs.get("ruff")
    fixes = bool(ruff and re.search(r"(?m)^fix *= *true", tree.text(ruff)))
    if ruff and fixes:
        found["lint"] = "ruff check --no-fix .", ruff
    if not manager and (test := found["test"]) and not shutil.which("python"):  # as on a Mac
        found["test"] = re.sub(r"^python ", "python3 ", test[0]), test[1]
    run = f"{manager} run " if manager else ""
    defaults: Defaults = {gate: pair and (run + pair[0], pair[1]) for gate, pair in found.items()}
    for config in () if manager else ("pyproject.toml", "hatch.toml"):
        if "envs.hatch-test" in tree.text(config):
            manager, defaults["test"] = "hatch", ("hatch test", config)
    entries = manager_scripts(tree, pyproject)
    manager = manager or (entries.kind if entries else None)
    lockfiles = " and ".join(LOCKFILES[name] for name in vouched)
    return Offer(
        manager,
        source or ".",
        defaults,
        entries if entries and entries.kind == manager else None,
        vouched,
        tools={*configs, *needs},
        rewriters=["ruff check"] if fixes else [],
        name=name,
        members=strings(dig(pyproject, "tool", "uv", "workspace", "members")),
        warnings=[f"two lockfiles, {lockfiles}; taking {manager}"] if vouched[1:] else [],
    )
