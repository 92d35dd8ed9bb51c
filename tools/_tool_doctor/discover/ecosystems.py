"""Every ecosystem, in the order in which they claim a folder. To add one, add a row."""

from __future__ import annotations

import re
import shlex
from collections.abc import Callable

from _tool_doctor.discover.detection import Default, Detection, ScriptSet, defaults
from _tool_doctor.discover.javascript import detect_deno, detect_node
from _tool_doctor.discover.python import detect_python
from _tool_doctor.discover.tree import Tree, dig, strings, table

Ecosystem = Callable[[Tree], "Detection | None"]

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


def fixed_ecosystem(
    manager: str, manifest: str, proof: str = "", *, test: str, build: str
) -> Ecosystem:
    """Return a detector for an ecosystem that is known by one manifest and has fixed commands.

    If a regex is given as `proof`, the test command counts only when the manifest matches it.
    """

    def detected(tree: Tree) -> Detection | None:
        if not tree.find(manifest):
            return None
        has_tests = not proof or re.search(proof, tree.text(manifest))
        return Detection(manager, manifest, defaults(test=test if has_tests else None, build=build))

    return detected


def checker(tree: Tree, command: str, config: str, manifest: str, declared: str) -> Default:
    """Return the default command of a checker that the file `config` sets up.

    It is optional, unless the manifest matches the regex `declared`.
    """
    return Default(
        command, config, optional=not re.search(declared, tree.unrecorded().text(manifest))
    )


def detect_rust(tree: Tree) -> Detection | None:
    """Return cargo's commands and members for a folder with a Cargo.toml, or else None."""
    if not tree.find("Cargo.toml"):
        return None
    manifest = tree.toml("Cargo.toml")
    members = strings(dig(manifest, "workspace", "members"))
    is_workspace = "workspace" in manifest and (members or "package" in manifest)
    scope = " --workspace" if is_workspace else ""
    commands = defaults(test=f"cargo test{scope}", build=f"cargo build{scope}")
    commands["lint"] = Default(f"cargo clippy{scope}", optional=True)
    name = "".join(strings(dig(manifest, "package", "name"))) or None
    return Detection("cargo", "Cargo.toml", commands, name=name, workspace=members)


def detect_go(tree: Tree) -> Detection | None:
    """Return Go's commands for a folder with a go.mod, or else None."""
    if not tree.find("go.mod"):
        return None
    commands = defaults(lint="go vet ./...", test="go test ./...", build="go build ./...")
    if config := tree.find(".golangci.yml", ".golangci.yaml", ".golangci.toml", ".golangci.json"):
        commands["lint"] = checker(tree, "golangci-lint run", config, "go.mod", "golangci-lint")
    return Detection("go", "go.mod", commands)


def detect_maven(tree: Tree) -> Detection | None:
    """Return Maven's commands and modules for a folder with a pom.xml, or else None."""
    if not tree.find("pom.xml"):
        return None
    mvn = "./mvnw" if tree.find("mvnw") else "mvn"
    commands = defaults(test=f"{mvn} test", build=f"{mvn} package")
    modules = re.findall(MAVEN_MODULE, tree.text("pom.xml"))
    return Detection("maven", "pom.xml", commands, workspace=modules)


def detect_gradle(tree: Tree) -> Detection | None:
    """Return Gradle's commands for a folder with a build or settings file, or else None."""
    source = tree.find("build.gradle.kts", "build.gradle", "settings.gradle.kts", "settings.gradle")
    if not source:
        return None
    program = gradle_wrapper(tree) or "gradle"
    return Detection("gradle", source, defaults(test=f"{program} test", build=f"{program} build"))


def gradle_wrapper(tree: Tree) -> str | None:
    """Return the relative path of the nearest gradlew, here or above, or None if there is none."""
    for levels_up, folder in enumerate(tree.self_and_parents()):
        if folder.find("gradlew"):
            return "../" * levels_up + "gradlew" if levels_up else "./gradlew"
    return None


def detect_ruby(tree: Tree) -> Detection | None:
    """Return the test and lint commands for a folder with a Gemfile, or else None."""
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
    return Detection("bundler", "Gemfile", commands)


def detect_php(tree: Tree) -> Detection | None:
    """Return the commands and composer scripts for a folder with a composer.json, or else None."""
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
    return Detection("composer", "composer.json", commands, scripts)


def detect_dotnet(tree: Tree) -> Detection | None:
    """Return .NET's commands for a folder with a solution or project file, or else None."""
    files = tree.named(DOTNET_FILE)
    if not files:
        return None
    solutions = [name for name in files if not name.endswith("proj")]
    source = min(solutions or files, key=len)
    target = f" {shlex.quote(source)}" if len(files) > 1 else ""  # dotnet will not choose
    test = f"dotnet test{target}" if "test" in tree.text(source).lower() else None
    return Detection("dotnet", source, defaults(test=test, build=f"dotnet build{target}"))


def detect_dart(tree: Tree) -> Detection | None:
    """Return Dart's or Flutter's commands for a folder with a pubspec.yaml, or else None."""
    if not tree.find("pubspec.yaml"):
        return None
    program = "flutter" if re.search(FLUTTER_SDK, tree.text("pubspec.yaml")) else "dart"
    test = f"{program} test" if tree.exists("test") else None
    return Detection("pub", "pubspec.yaml", defaults(lint=f"{program} analyze", test=test))


def detect_cabal(tree: Tree) -> Detection | None:
    """Return cabal's commands for a folder with a .cabal file or cabal.project, or else None."""
    source = tree.find(*tree.named(CABAL_FILE), "cabal.project")
    if not source:
        return None
    if tree.exists("cabal.project"):
        return Detection("cabal", source, defaults(test="cabal test all", build="cabal build all"))
    test = "cabal test" if "test-suite" in tree.text(source).lower() else None
    return Detection("cabal", source, defaults(test=test, build="cabal build"))


def detect_cmake(tree: Tree) -> Detection | None:
    """Return CMake's commands for a folder with a CMakeLists.txt, or else None."""
    text = tree.text("CMakeLists.txt")
    if not text:
        return None
    test = None
    if re.search(CMAKE_TESTS, text):
        option = re.search(CMAKE_TESTS_OFF, text)
        configure = f"cmake -B build -D{option[1]}=ON" if option else "cmake -B build"
        test = f"{configure} && cmake --build build && ctest --test-dir build"
    build = "cmake -B build && cmake --build build"
    return Detection("cmake", "CMakeLists.txt", defaults(test=test, build=build))


ECOSYSTEMS: list[Ecosystem] = [
    detect_python,
    detect_rust,
    detect_go,
    detect_maven,
    detect_gradle,
    fixed_ecosystem("sbt", "build.sbt", test="sbt test", build="sbt compile"),
    detect_php,
    detect_ruby,
    detect_dotnet,
    fixed_ecosystem("mix", "mix.exs", test="mix test", build="mix compile"),
    detect_dart,
    fixed_ecosystem("stack", "stack.yaml", test="stack test", build="stack build"),
    detect_cabal,
    fixed_ecosystem("zig", "build.zig", ZIG_TESTS, test="zig build test", build="zig build"),
    fixed_ecosystem("swift", "Package.swift", SWIFT_TESTS, test="swift test", build="swift build"),
    detect_deno,
    detect_node,
    detect_cmake,
    fixed_ecosystem(
        "meson",
        "meson.build",
        MESON_TESTS,
        test="meson setup build && meson test -C build",
        build="meson setup build && meson compile -C build",
    ),
    fixed_ecosystem("autotools", "Makefile.am", AUTOMAKE_TESTS, test="make check", build="make"),
]
