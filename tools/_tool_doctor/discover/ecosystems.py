"""Every ecosystem, in the order in which they claim a folder. To add one, add a row."""

from __future__ import annotations

import re
import shlex
from collections.abc import Callable

from _tool_doctor.discover.javascript import deno, node
from _tool_doctor.discover.offer import Default, Offer, ScriptSet, defaults
from _tool_doctor.discover.python import python
from _tool_doctor.discover.tree import Tree, dig, strings, table

Ecosystem = Callable[[Tree], "Offer | None"]

MAVEN_MODULE = r"<module>([^<]+)</module>"
# Rake::TestTask.new, unless it is given another name; or task :test
RAKE_TEST = r"""TestTask\.(new|create)(?![ (]+[:"'](?!test\b))|task[ (]+:?["']?test\b"""
COMPOSER_REFERENCE = r"(?m)^@"  # "@lint" runs the script lint
DOTNET_FILE = r".+\.(slnx?|csproj|fsproj|vbproj)"  # Shop.sln
FLUTTER_SDK = r"sdk: *flutter"
CABAL_FILE = r".+\.cabal"
CMAKE_TESTS = r"(?i)enable_testing|include\s*\(\s*CTest"  # include(CTest)
# option(APP_BUILD_TESTS "Build the tests" OFF)
CMAKE_TESTS_OFF = (
    r'option\(((?:[A-Z\d]+_)?(?:BUILD_|ENABLE_)?TEST(?:S|ING)?)\s+"[^"]*"\s*(?:OFF)?\)'
)
MESON_TESTS = r"\btest\(|subdir\('test"  # test('a', exe), subdir('tests')
ZIG_TESTS = r'step\(\s*"test"'  # b.step("test", "Run the tests")
SWIFT_TESTS = r"\.testTarget"
AUTOMAKE_TESTS = r"TESTS|check|\btests?\b"  # TESTS = a, SUBDIRS = src tests


def simple(manager: str, manifest: str, proof: str = "", *, test: str, build: str) -> Ecosystem:
    """An ecosystem with fixed commands. It has tests only if its manifest matches `proof`."""

    def offer(tree: Tree) -> Offer | None:
        if not tree.find(manifest):
            return None
        has_tests = not proof or re.search(proof, tree.text(manifest))
        return Offer(manager, manifest, defaults(test=test if has_tests else None, build=build))

    return offer


def checker(tree: Tree, command: str, config: str, manifest: str, declared: str) -> Default:
    """A gate that `config` proves. It is optional unless the manifest matches `declared`."""
    return Default(command, config, optional=not re.search(declared, tree.aside().text(manifest)))


def rust(tree: Tree) -> Offer | None:
    if not tree.find("Cargo.toml"):
        return None
    manifest = tree.toml("Cargo.toml")
    members = strings(dig(manifest, "workspace", "members"))
    is_workspace = "workspace" in manifest and (members or "package" in manifest)
    scope = " --workspace" if is_workspace else ""
    commands = defaults(test=f"cargo test{scope}", build=f"cargo build{scope}")
    commands["lint"] = Default(f"cargo clippy{scope}", optional=True)
    name = "".join(strings(dig(manifest, "package", "name"))) or None
    return Offer("cargo", "Cargo.toml", commands, name=name, workspace=members)


def go(tree: Tree) -> Offer | None:
    if not tree.find("go.mod"):
        return None
    commands = defaults(lint="go vet ./...", test="go test ./...", build="go build ./...")
    if config := tree.find(".golangci.yml", ".golangci.yaml", ".golangci.toml", ".golangci.json"):
        commands["lint"] = checker(tree, "golangci-lint run", config, "go.mod", "golangci-lint")
    return Offer("go", "go.mod", commands)


def maven(tree: Tree) -> Offer | None:
    if not tree.find("pom.xml"):
        return None
    mvn = "./mvnw" if tree.find("mvnw") else "mvn"
    commands = defaults(test=f"{mvn} test", build=f"{mvn} package")
    modules = re.findall(MAVEN_MODULE, tree.text("pom.xml"))
    return Offer("maven", "pom.xml", commands, workspace=modules)


def gradle(tree: Tree) -> Offer | None:
    source = tree.find("build.gradle.kts", "build.gradle", "settings.gradle.kts", "settings.gradle")
    if not source:
        return None
    program = gradle_wrapper(tree) or "gradle"
    return Offer("gradle", source, defaults(test=f"{program} test", build=f"{program} build"))


def gradle_wrapper(tree: Tree) -> str | None:
    for levels_up, folder in enumerate(tree.lineage()):
        if folder.find("gradlew"):
            return "../" * levels_up + "gradlew" if levels_up else "./gradlew"
    return None


def ruby(tree: Tree) -> Offer | None:
    if not tree.find("Gemfile"):
        return None
    commands = defaults()
    if config := tree.find(".rspec", "spec/spec_helper.rb"):
        commands["test"] = Default("bundle exec rspec", config)
    elif tree.find("bin/rails") and tree.exists("test"):
        commands["test"] = Default("bin/rails test", "bin/rails")
    elif re.search(RAKE_TEST, tree.text("Rakefile")):
        commands["test"] = Default("bundle exec rake test", "Rakefile")
    if config := tree.find(".rubocop.yml"):
        commands["lint"] = checker(
            tree, "bundle exec rubocop", config, "Gemfile", "rubocop|gemspec"
        )
    if config := tree.find(".standard.yml"):
        commands["lint"] = checker(
            tree, "bundle exec standardrb", config, "Gemfile", "standard|gemspec"
        )
    return Offer("bundler", "Gemfile", commands)


def php(tree: Tree) -> Offer | None:
    if not tree.find("composer.json"):
        return None
    manifest, commands = tree.json("composer.json"), defaults()
    if config := tree.find("phpstan.neon", "phpstan.neon.dist", "phpstan.dist.neon"):
        command = "vendor/bin/phpstan analyse"
        commands["typecheck"] = checker(tree, command, config, "composer.json", "phpstan|larastan")
    if config := tree.find("phpunit.xml", "phpunit.xml.dist", "phpunit.dist.xml"):
        runner = "pest" if "pestphp/pest" in table(manifest, "require-dev") else "phpunit"
        commands["test"] = Default(f"vendor/bin/{runner}", config)
    bodies = {}
    for name, lines in table(manifest, "scripts").items():
        body = "\n".join(strings(lines)).replace("@php ", "")
        bodies[name] = re.sub(COMPOSER_REFERENCE, "composer ", body)
    scripts = ScriptSet("composer", bodies, "composer.json", "composer ")
    return Offer("composer", "composer.json", commands, scripts)


def dotnet(tree: Tree) -> Offer | None:
    files = tree.named(DOTNET_FILE)
    if not files:
        return None
    solutions = [name for name in files if not name.endswith("proj")]
    source = min(solutions or files, key=len)
    target = f" {shlex.quote(source)}" if len(files) > 1 else ""  # dotnet will not choose
    test = f"dotnet test{target}" if "test" in tree.text(source).lower() else None
    return Offer("dotnet", source, defaults(test=test, build=f"dotnet build{target}"))


def dart(tree: Tree) -> Offer | None:
    if not tree.find("pubspec.yaml"):
        return None
    program = "flutter" if re.search(FLUTTER_SDK, tree.text("pubspec.yaml")) else "dart"
    test = f"{program} test" if tree.exists("test") else None
    return Offer("pub", "pubspec.yaml", defaults(lint=f"{program} analyze", test=test))


def cabal(tree: Tree) -> Offer | None:
    source = tree.find(*tree.named(CABAL_FILE), "cabal.project")
    if not source:
        return None
    if tree.exists("cabal.project"):
        return Offer("cabal", source, defaults(test="cabal test all", build="cabal build all"))
    test = "cabal test" if "test-suite" in tree.text(source).lower() else None
    return Offer("cabal", source, defaults(test=test, build="cabal build"))


def cmake(tree: Tree) -> Offer | None:
    text = tree.text("CMakeLists.txt")
    if not text:
        return None
    test = None
    if re.search(CMAKE_TESTS, text):
        option = re.search(CMAKE_TESTS_OFF, text)
        configure = f"cmake -B build -D{option[1]}=ON" if option else "cmake -B build"
        test = f"{configure} && cmake --build build && ctest --test-dir build"
    build = "cmake -B build && cmake --build build"
    return Offer("cmake", "CMakeLists.txt", defaults(test=test, build=build))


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
    simple("zig", "build.zig", ZIG_TESTS, test="zig build test", build="zig build"),
    simple("swift", "Package.swift", SWIFT_TESTS, test="swift test", build="swift build"),
    deno,
    node,
    cmake,
    simple(
        "meson",
        "meson.build",
        MESON_TESTS,
        test="meson setup build && meson test -C build",
        build="meson setup build && meson compile -C build",
    ),
    simple("autotools", "Makefile.am", AUTOMAKE_TESTS, test="make check", build="make"),
]
