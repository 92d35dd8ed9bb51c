"""JavaScript and TypeScript projects: npm, pnpm, yarn, bun and deno."""

from __future__ import annotations

import re
from typing import Any

from _tool_doctor.discover.detection import MANIFESTS, Default, Detection, ScriptSet, defaults
from _tool_doctor.discover.tree import Tree, UnreadableError, dig, strings, table
from _tool_doctor.paths import is_test_module
from _tool_doctor.shell.managers import MANAGERS, managers_of

NODE_MANAGERS = managers_of("javascript")
TEST_COMMANDS = ("vitest run", "jest")  # given a configuration and no script, in this order
DEPENDENCIES = ("dependencies", "devDependencies", "peerDependencies", "optionalDependencies")

RUNNER_CONFIG = r"{}\.config\..*"  # vitest.config.ts
PNPM_MEMBERS = r"(?m)^packages:((?: *\[.*|\n(?: *[-#].*|$))*)"  # a list in pnpm-workspace.yaml
YAML_COMMENT = r"#.*"
MEMBER_PATTERN = r"!?[\w@.*][^\s'\",\]]*"  # packages/*, !**/test
COMMENT_LINE = r"(?m)^\s*//.*"
FILE_LIST = r'"(?:files|include)"\s*:\s*\[\s*(.)'  # "files": [], with its first character


def detect_node(tree: Tree) -> Detection | None:
    """Return the manager, scripts and default commands for a folder with a package.json or None."""
    if not tree.find("package.json"):
        return None
    manifest = tree.json("package.json")
    bodies = script_bodies(tree, manifest)
    named_managers, warnings = find_named_managers(tree)
    manager = named_managers[0] if named_managers else "npm"
    uses = dependencies(tree)
    execute = MANAGERS[manager].execute
    commands = {
        "typecheck": typescript_command(tree, execute) if "typescript" in uses else None,
        "test": test_command(tree, execute, uses),
    }
    return Detection(
        manager,
        "package.json",
        commands,
        ScriptSet("package", bodies, "package.json", f"{manager} run "),
        named_managers,
        uses,
        name="".join(strings(manifest.get("name"))) or None,
        workspace=workspace_patterns(tree, manifest),
        warnings=warnings,
    )


def script_bodies(tree: Tree, manifest: dict[str, Any]) -> dict[str, str]:
    """Return the text of each script in package.json.

    Raise UnreadableError if that is malformed.
    """
    scripts = manifest.get("scripts") or {}
    if not isinstance(scripts, dict):
        raise UnreadableError(f"{tree.path('package.json')}: scripts is not an object")
    return {name: body for name, body in scripts.items() if isinstance(body, str)}


def dependencies(tree: Tree) -> set[str]:
    """Return the packages that the package.json here, or in any folder above, depends on."""
    manifests = [folder.json("package.json") for folder in tree.self_and_parents()]
    return {name for manifest in manifests for key in DEPENDENCIES for name in table(manifest, key)}


def find_named_managers(tree: Tree) -> tuple[list[str], list[str]]:
    """Return the managers the nearest manifest or lockfile names and warnings of a conflict."""
    for folder in tree.self_and_parents():
        locks = lockfiles_in(folder)
        declared = declared_managers(folder.json("package.json"))
        managers = sorted(declared, key=lambda name: name not in locks) or list(locks)
        if not managers and folder.find("pnpm-workspace.yaml"):
            managers = ["pnpm"]
        if managers:
            return managers, lockfile_warnings(managers[0], locks) if folder is tree else []
    return [], []


def declared_managers(manifest: dict[str, Any]) -> list[str]:
    """Return the manager in a manifest's `packageManager`, or those that `devEngines` allows."""
    engines = dig(manifest, "devEngines", "packageManager")
    allowed = [dig(each, "name") for each in (engines if isinstance(engines, list) else [engines])]
    for declared in (manifest.get("packageManager"), allowed):
        names = (text.lstrip("^").partition("@")[0] for text in strings(declared))
        if known := [name for name in names if name in NODE_MANAGERS]:
            return known
    return []


def lockfiles_in(tree: Tree) -> dict[str, str]:
    """Return each JavaScript manager that has a lockfile in a folder, with that file's path."""
    found = {name: tree.find(*MANAGERS[name].lockfiles) for name in NODE_MANAGERS}
    return {name: tree.path(file) for name, file in found.items() if file}


def lockfile_warnings(manager: str, locks: dict[str, str]) -> list[str]:
    """Return a warning if there are two lockfiles, or the only one is not that of `manager`."""
    files = " and ".join(locks.values())
    if len(locks) > 1:
        return [f"two lockfiles, {files}; taking {manager}"]
    if locks and manager not in locks:
        return [f"{files} is not {manager}'s; taking {manager}"]
    return []


def workspace_patterns(tree: Tree, manifest: dict[str, Any]) -> list[str]:
    """Return the globs for a workspace's members, from pnpm-workspace.yaml or package.json."""
    listed = "".join(re.findall(PNPM_MEMBERS, tree.text("pnpm-workspace.yaml")))
    if patterns := re.findall(MEMBER_PATTERN, re.sub(YAML_COMMENT, "", listed)):
        return patterns
    workspaces = manifest.get("workspaces")
    return strings(dig(workspaces, "packages") or workspaces)


def typescript_command(tree: Tree, execute: str) -> Default | None:
    """Return the tsc command, or None if there is no tsconfig.json that has files of its own."""
    text = tree.text("tsconfig.json")  # not parsed: tsc forgives more than any JSON reader
    list_starts = re.findall(FILE_LIST, re.sub(COMMENT_LINE, "", text))
    if not text or set(list_starts) == {"]"}:
        return None
    return Default(f"{execute} tsc --noEmit", "tsconfig.json")


def test_command(tree: Tree, execute: str, uses: set[str]) -> Default | None:
    """Return the command for vitest or jest, if it is a dependency and has a configuration file."""
    found = []  # all are looked for, since a receipt lists each file that was found
    for command in TEST_COMMANDS:
        runner = command.split()[0]
        if runner in uses and (config := tree.find(*tree.named(RUNNER_CONFIG.format(runner)))):
            found.append(Default(f"{execute} {command}", config))
    return found[0] if found else None


def detect_deno(tree: Tree) -> Detection | None:
    """Return deno's commands and tasks if there is a deno.json and no Node lockfile, or None."""
    source = tree.find(*MANIFESTS["deno"])
    node_lockfiles = (file for name in NODE_MANAGERS for file in MANAGERS[name].lockfiles)
    if not source or any(map(tree.exists, node_lockfiles)):
        return None
    config = tree.jsonc(source)
    tasks = {
        name: "".join(strings(dig(task, "command") or task))
        for name, task in table(config, "tasks").items()
    }
    names = [*tree.entries(), *tree.at("src").entries()]
    has_tests = tree.exists("test") or tree.exists("tests") or any(map(is_test_module, names))
    return Detection(
        "deno",
        source,
        defaults(lint="deno lint", test="deno test" if has_tests else None),
        ScriptSet("deno", tasks, source, "deno task "),
        workspace=strings(config.get("workspace")),
    )
