"""Every ecosystem, in the order in which they claim a folder. To add one, add a row."""

from __future__ import annotations

import re
import shlex
from collections.abc import Callable

from _tool_doctor.discover.javascript import deno, node
from _tool_doctor.discover.offer import Defaults, Offer
from _tool_doctor.discover.python import python
from _tool_doctor.discover.task_files import Entries
from _tool_doctor.discover.tree import Tree, dig, strings, table

Ecosystem = Callable[[Tree], "Offer | None"]
# Rake::TestTask.new, unless it is given another name; or task :test
RAKE_TEST = r"""TestTask\.(new|create)(?![ (]+[:"'](?!test\b))|task[ (]+:?["']?test\b"""
# option(APP_BUILD_TESTS "Build the tests" OFF)
TESTS_OFF = r'option\(((?:[A-Z\d]+_)?(?:BUILD_|ENABLE_)?TEST(?:S|ING)?)\s+"[^"]*"\s*(?:OFF)?\)'


def simple(manager: str, manifest: str, proof: str = "", **gates: str) -> Ecosystem:
    """An ecosystem with fixed commands. It has tests only if its manifest matches `proof`."""

    def offer(tree: Tree) -> Offer | None:
        if not tree.find(manifest):
            return None
        tested = not proof or re.search(proof, tree.text(manifest))
        return Offer(manager, manifest, {n: c for n, c in gates.items() if tested or n != "test"})

    return offer


def rust(tree: Tree) -> Offer | None:
    if not tree.find("Cargo.toml"):
        return None
    manifest = tree.toml("Cargo.toml")
    members = strings(dig(manifest, "workspace", "members"))
    scope = " --workspace" * ("workspace" in manifest and (bool(members) or "package" in manifest))
    gates = {"lint": "clippy", "test": "test", "build": "build"}
    name = "".join(strings(dig(manifest, "package", "name"))) or None
    commands = {gate: f"cargo {verb}{scope}" for gate, verb in gates.items()}
    return Offer("cargo", "Cargo.toml", {**commands}, name=name, members=members)


def go(tree: Tree) -> Offer | None:
    if not tree.find("go.mod"):
        return None
    config = tree.find(*(f".golangci.{suffix}" for suffix in ("yml", "yaml", "toml", "json")))
    lint = ("golangci-lint run", config) if config else "go vet ./..."
    return Offer("go", "go.mod", {"lint": lint, "test": "go test ./...", "build": "go build ./..."})


def maven(tree: Tree) -> Offer | None:
    if not tree.find("pom.xml"):
        return None
    mvn = "./mvnw" if tree.find("mvnw") else "mvn"
    members = re.findall(r"<module>([^<]+)</module>", tree.text("pom.xml"))
    gates = {"test": f"{mvn} test", "build": f"{mvn} package"}
    return Offer("maven", "pom.xml", {**gates}, members=members)


def gradle(tree: Tree) -> Offer | None:
    source = tree.find("build.gradle.kts", "build.gradle", "settings.gradle.kts", "settings.gradle")
    if not source:
        return None
    above = next((n for n, folder in enumerate(tree.lineage()) if folder.find("gradlew")), None)
    program = "gradle" if above is None else ("../" * above or "./") + "gradlew"
    return Offer("gradle", source, {"test": f"{program} test", "build": f"{program} build"})


def ruby(tree: Tree) -> Offer | None:
    if not tree.find("Gemfile"):
        return None
    defaults: Defaults = {}
    if source := tree.find(".rspec", "spec/spec_helper.rb"):
        defaults["test"] = "bundle exec rspec", source
    elif tree.find("bin/rails") and tree.exists("test"):
        defaults["test"] = "bin/rails test", "bin/rails"
    elif re.search(RAKE_TEST, tree.text("Rakefile")):
        defaults["test"] = "bundle exec rake test", "Rakefile"
    for config, linter in {".rubocop.yml": "rubocop", ".standard.yml": "standardrb"}.items():
        if tree.find(config):
            defaults["lint"] = f"bundle exec {linter}", config
    return Offer("bundler", "Gemfile", defaults)


def php(tree: Tree) -> Offer | None:
    if not tree.find("composer.json"):
        return None
    manifest, defaults = tree.json("composer.json"), Defaults()
    bodies = {  # "@php x" runs x, and "@x" another script
        name: re.sub(r"(?m)^@", "composer ", "\n".join(strings(body)).replace("@php ", ""))
        for name, body in table(manifest, "scripts").items()
    }
    if config := tree.find("phpstan.neon", "phpstan.neon.dist", "phpstan.dist.neon"):
        defaults["typecheck"] = "vendor/bin/phpstan analyse", config
    if config := tree.find("phpunit.xml", "phpunit.xml.dist", "phpunit.dist.xml"):
        runner = "pest" if "pestphp/pest" in table(manifest, "require-dev") else "phpunit"
        defaults["test"] = f"vendor/bin/{runner}", config
    entries = Entries("composer", bodies, "composer.json", "composer ")
    return Offer("composer", "composer.json", defaults, entries)


def dotnet(tree: Tree) -> Offer | None:
    files = tree.named(r".+\.(slnx?|csproj|fsproj|vbproj)")
    solutions = [name for name in files if not name.endswith("proj")] or files
    if not files:
        return None
    source = min(solutions, key=len)
    target = f" {shlex.quote(source)}" * (len(files) > 1)  # with several, dotnet will not choose
    test = f"dotnet test{target}" if "test" in tree.text(source).lower() else None
    return Offer("dotnet", source, {"test": test, "build": f"dotnet build{target}"})


def dart(tree: Tree) -> Offer | None:
    if not tree.find("pubspec.yaml"):
        return None
    program = "flutter" if re.search(r"sdk: *flutter", tree.text("pubspec.yaml")) else "dart"
    test = f"{program} test" if tree.exists("test") else None
    return Offer("pub", "pubspec.yaml", {"lint": f"{program} analyze", "test": test})


def cabal(tree: Tree) -> Offer | None:
    source = tree.find(*tree.named(r".+\.cabal"), "cabal.project")
    if not source:
        return None
    scope = " all" * tree.exists("cabal.project")
    tested = scope or "test-suite" in tree.text(source).lower()
    test = f"cabal test{scope}" if tested else None
    return Offer("cabal", source, {"test": test, "build": f"cabal build{scope}"})


def cmake(tree: Tree) -> Offer | None:
    text = tree.text("CMakeLists.txt")
    if not text:
        return None
    build = "cmake -B build{} && cmake --build build"
    options = "".join(f" -D{name}=ON" for name in re.findall(TESTS_OFF, text)[:1])
    tested = re.search(r"(?i)enable_testing|include\s*\(\s*CTest", text)
    test = f"{build.format(options)} && ctest --test-dir build" if tested else None
    return Offer("cmake", "CMakeLists.txt", {"test": test, "build": build.format("")})


def meson(tree: Tree) -> Offer | None:
    text = tree.text("meson.build")
    if not text:
        return None
    run = "meson setup build && meson {} -C build"
    test = run.format("test") if re.search(r"\btest\(|subdir\('test", text) else None
    return Offer("meson", "meson.build", {"test": test, "build": run.format("compile")})


ECOSYSTEMS: list[Ecosystem] = [
    python,
    rust,
    go,
    maven,
    gradle,
    simple("sbt", "build.sbt", test="sbt test", build="sbt compile"),
    php,
    ruby,
    dotnet,
    simple("mix", "mix.exs", test="mix test", build="mix compile"),
    dart,
    simple("stack", "stack.yaml", test="stack test", build="stack build"),
    cabal,
    simple("zig", "build.zig", r'step\(\s*"test"', test="zig build test", build="zig build"),
    simple("swift", "Package.swift", r"\.testTarget", test="swift test", build="swift build"),
    deno,
    node,
    cmake,
    meson,
    simple("autotools", "Makefile.am", r"TESTS|check|\btests?\b", test="make check", build="make"),
]
