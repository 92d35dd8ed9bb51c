"""JavaScript and TypeScript projects: npm, pnpm, yarn, bun and deno."""

from __future__ import annotations

import re
from typing import Any

from _tool_doctor.discover.offer import Defaults, Offer
from _tool_doctor.discover.task_files import Entries
from _tool_doctor.discover.tree import Tree, UnreadableError, dig, strings, table

LOCKFILES = {
    "pnpm": ("pnpm-lock.yaml",),
    "yarn": ("yarn.lock",),
    "bun": ("bun.lock", "bun.lockb"),
    "npm": ("package-lock.json", "npm-shrinkwrap.json"),
}
RUN = {"npm": "npm run ", "pnpm": "pnpm run ", "yarn": "yarn run ", "bun": "bun run "}
EXEC = {"npm": "npx ", "pnpm": "pnpm exec ", "yarn": "yarn ", "bun": "bunx "}
RUNNERS = {"vitest": "vitest run", "jest": "jest"}  # the test gate, given a config and no script
IN_EVERY_MEMBER = {"pnpm": "pnpm -r test", "npm": "npm test --workspaces --if-present"}
DEPENDENCIES = ("dependencies", "devDependencies", "peerDependencies", "optionalDependencies")
PNPM_MEMBERS = r"(?m)^packages:((?: *\[.*|\n(?: *[-#].*|$))*)"  # a list in pnpm-workspace.yaml


def declared_manager(manifest: dict[str, Any]) -> str | None:
    engine = dig(manifest, "devEngines", "packageManager")
    engine = engine[0] if isinstance(engine, list) and engine else engine
    names = strings(manifest.get("packageManager")) + strings(dig(engine, "name"))
    named = (name.lstrip("^").partition("@")[0] for name in names)
    return next((name for name in named if name in RUN), None)


def find_managers(tree: Tree) -> tuple[list[str], list[str]]:
    """The managers vouched for here or in the nearest folder above, and any warning."""
    for folder in tree.lineage():
        declared = declared_manager(folder.json("package.json"))
        locks = {name: lock for name, files in LOCKFILES.items() if (lock := folder.find(*files))}
        managers = [declared] if declared else list(locks)
        if not managers and folder.find("pnpm-workspace.yaml"):
            managers = ["pnpm"]
        if managers:
            at_odds = folder is tree and len({*managers, *locks}) > 1
            files = " and ".join(map(folder.path, locks.values()))
            what = f"two lockfiles, {files}" if len(locks) > 1 else f"{files} is not {declared}'s"
            return managers, [f"{what}; taking {managers[0]}"] if at_odds else []
    return [], []


def member_patterns(tree: Tree, manifest: dict[str, Any]) -> list[str]:
    listed = "".join(re.findall(PNPM_MEMBERS, tree.text("pnpm-workspace.yaml")))
    patterns = re.findall(r"!?[\w@.*][^\s'\",\]]*", re.sub(r"#.*", "", listed))
    workspaces = manifest.get("workspaces")
    return patterns or strings(dig(workspaces, "packages") or workspaces)


def typescript_gate(tree: Tree, execute: str) -> tuple[str, str] | None:
    """A tsconfig.json with no files of its own checks nothing, so it makes no gate."""
    text = tree.text("tsconfig.json")  # not parsed: tsc forgives more than any JSON reader
    lists = re.findall(r'"(?:files|include)"\s*:\s*\[\s*(.)', re.sub(r"(?m)^\s*//.*", "", text))
    empty = not text or set(lists) == {"]"}
    return None if empty else (f"{execute}tsc --noEmit", "tsconfig.json")


def node(tree: Tree) -> Offer | None:
    if not tree.find("package.json"):
        return None
    manifest = tree.json("package.json")
    if not isinstance(manifest.get("scripts") or {}, dict):
        raise UnreadableError(f"{tree.path('package.json')}: scripts is not an object")
    scripts = {name: body for name, body in table(manifest, "scripts").items() if type(body) is str}
    vouched, warnings = find_managers(tree)
    manager = vouched[0] if vouched else "npm"
    manifests = [folder.json("package.json") for folder in tree.lineage()]
    tools = {name for found in manifests for key in DEPENDENCIES for name in table(found, key)}
    members = member_patterns(tree, manifest)

    defaults: Defaults = {}
    if "typescript" in tools:
        defaults["typecheck"] = typescript_gate(tree, EXEC[manager])
    for runner, command in RUNNERS.items():
        if runner in tools and (config := tree.find(*tree.named(rf"{runner}\.config\..*"))):
            defaults.setdefault("test", (EXEC[manager] + command, config))
    entries = Entries("package", scripts, "package.json", RUN[manager])
    name = "".join(strings(manifest.get("name"))) or None
    return Offer(
        manager, entries.source, defaults, entries, vouched, tools, name, members, warnings
    )


def deno(tree: Tree) -> Offer | None:
    source = tree.find("deno.json", "deno.jsonc")
    if not source or any(tree.exists(name) for names in LOCKFILES.values() for name in names):
        return None
    config = tree.jsonc(source)
    tasks = {n: "".join(strings(dig(t, "command") or t)) for n, t in table(config, "tasks").items()}
    has_tests = tree.named(r"tests?|.*[._]test\.[jt]sx?") or tree.at("src").named(r".*[._]test\.ts")
    return Offer(
        "deno",
        source,
        {"lint": "deno lint", "test": "deno test" if has_tests else None},
        Entries("deno", tasks, source, "deno task "),
        members=strings(config.get("workspace")),
    )
