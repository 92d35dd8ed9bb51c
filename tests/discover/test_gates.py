"""Which gates each kind of project gets."""

import pytest
from helpers import package

from _tool_doctor.guard.make_receipt import make_receipt

PYTEST = "[tool.pytest.ini_options]\n"
UNITTEST = "import unittest\nclass T(unittest.TestCase): ..."
JEST = package({"test": "jest"})
# files, and the gates as "typecheck; lint; test; build"
GATES = [
    ({"package.json": JEST}, ";;npm test;"),
    ({"package.json": JEST, "yarn.lock": ""}, ";;yarn test;"),
    ({"package.json": JEST, "bun.lockb": ""}, ";;bun run test;"),
    ({"package.json": {**JEST, "packageManager": "pnpm@9"}, "yarn.lock": ""}, ";;pnpm test;"),
    ({"package.json": {**JEST, "devEngines": {"packageManager": {"name": "yarn"}}}}, ";;yarn test;"),
    ({"package.json": package({"test": 'echo "Error: no test specified" && exit 1'})}, ";;;"),
    ({"package.json": package({"test": "jest --watch", "test:ci": "jest"})}, ";;npm run test:ci;"),
    ({"package.json": package({"type-check": "x", "build": "y"})}, "npm run type-check;;;npm run build"),
    ({"package.json": package({"check": "npm run ts", "ts": "tsc"})}, "npm run ts;;;"),
    ({"package.json": package({"lint": "run-s l:*", "l:js": "eslint --fix", "lint:check": "eslint"})}, ";npm run lint:check;;"),
    ({"package.json": package({}, "typescript", "vitest"), "pnpm-lock.yaml": "", "tsconfig.json": "{ // c\n}", "vitest.config.ts": ""}, "pnpm exec tsc --noEmit;;pnpm exec vitest run;"),
    ({"package.json": package({}, "typescript"), "tsconfig.json": {"files": []}}, ";;;"),
    ({"package.json": package(), "tsconfig.json": {}}, ";;;"),
    ({"deno.jsonc": '{"tasks": {"test": "deno test -A",} // c\n}'}, ";deno lint;deno task test;"),
    ({"pyproject.toml": "[project]\nname = 'a'"}, ";;;"),
    ({"pyproject.toml": PYTEST + "[tool.ruff]\n[tool.mypy]\nfiles = ['a']", "uv.lock": ""}, "uv run mypy;uv run ruff check .;uv run pytest;"),
    ({"pyproject.toml": PYTEST, "poetry.lock": "", "Makefile": "test:\n\tpytest"}, ";;poetry run pytest;"),
    ({"pyproject.toml": "[tool.pdm.scripts]\ntest = {cmd = 'pytest'}", "pdm.lock": ""}, ";;pdm run test;"),
    ({"pyproject.toml": "[tool.hatch.envs.default.scripts]\ntest = 'pytest {args}'"}, ";;hatch run test;"),
    ({"pyproject.toml": PYTEST + "[tool.hatch.build]", "package.json": JEST}, ";;pytest;"),
    ({"requirements-dev.txt": "pytest-cov>=4", "tests/test_a.py": ""}, ";;pytest;"),
    ({"setup.py": "", "tests/test_a.py": UNITTEST}, ";;python -m unittest discover -s tests;"),
    ({"test_a.py": UNITTEST}, ";;python -m unittest;"),
    ({"test_a.py": UNITTEST, "AGENTS.md": "Run the tests with `pytest`."}, ";;pytest;"),
    ({"test_a.py": UNITTEST, "AGENTS.md": "Run `python3 -m pytest -q`."}, ";;python -m pytest;"),
    ({"test_a.py": UNITTEST, "AGENTS.md": "Run `pytest e2e`."}, ";;python -m unittest;"),
    ({"tests.py": UNITTEST, "AGENTS.md": "Run `pytest`."}, ";;python -m unittest;"),
    ({"test_a.py": UNITTEST, "AGENTS.md": "Never run `pytest`."}, ";;python -m unittest;"),
    ({"test_a.py": UNITTEST, ".github/workflows/a.yml": "steps:\n  - run: pytest"}, ";;pytest;"),
    ({"manage.py": ""}, ";;python manage.py test;"),
    ({"tox.ini": "[testenv]\ncommands = x"}, ";;tox;"),
    ({"noxfile.py": "@nox.session\ndef tests(s): ..."}, ";;nox -s tests;"),
    ({"go.mod": ""}, ";go vet ./...;go test ./...;go build ./..."),
    ({"Cargo.toml": "[workspace]\nmembers = ['a']"}, ";cargo clippy --workspace;cargo test --workspace;cargo build --workspace"),
    ({"pom.xml": "", "mvnw": ""}, ";;./mvnw test;./mvnw package"),
    ({"build.gradle.kts": ""}, ";;gradle test;gradle build"),
    ({"Gemfile": "", ".rspec": "", ".rubocop.yml": ""}, ";bundle exec rubocop;bundle exec rspec;"),
    ({"Gemfile": "", "Rakefile": "Rake::TestTask.new"}, ";;bundle exec rake test;"),
    ({"Gemfile": "", "package.json": JEST}, ";;npm test;"),
    ({"composer.json": {"scripts": {"test": ["@php vendor/bin/phpunit"]}}}, ";;composer test;"),
    ({"A.sln": "A.Tests"}, ";;dotnet test;dotnet build"),
    ({"mix.exs": ""}, ";;mix test;mix compile"),
    ({"Package.swift": ".testTarget("}, ";;swift test;swift build"),
    ({"pubspec.yaml": "sdk: flutter", "test/a": ""}, ";flutter analyze;flutter test;"),
    ({"a.cabal": "test-suite a"}, ";;cabal test;cabal build"),
    ({"build.zig": "b.step("}, ";;;zig build"),
    ({"CMakeLists.txt": 'option(A_BUILD_TESTS "" OFF)\nenable_testing()'}, ";;cmake -B build -DA_BUILD_TESTS=ON && cmake --build build && ctest --test-dir build;cmake -B build && cmake --build build"),
    ({"meson.build": "test('a', a)"}, ";;meson setup build && meson test -C build;meson setup build && meson compile -C build"),
    ({"Makefile.am": "TESTS = a"}, ";;make check;make"),
    ({"MODULE.bazel": "", "go.mod": "", "site/package.json": JEST}, ";;;"),
    ({"package.json": package({"test": "jest || true"}), "Makefile": "test:\n\t-pytest"}, ";;;"),
    ({"ruff.toml": "fix = true", "Makefile": "lint:\n\truff check"}, ";ruff check --no-fix .;;"),
    ({"AGENTS.md": "When tests pass, `npm run release`.", "package.json": package({"release": "np"})}, ";;;"),
    ({"Makefile": "include t.mk\nF = gofmt -w\nlint:\n\t@$(F) .", "t.mk": "test: a\n\t./t"}, ";;make test;"),
    ({"Makefile": "check:\n\truff check ."}, ";make check;;"),
    ({"Makefile": "check:\n\tpytest"}, ";;make check;"),
    ({"justfile": "test *args:\n  cargo watch -x test\nlint f:\n  x\nbuild:\n  cc"}, ";;;just build"),
    ({"Taskfile.yml": "tasks:\n  lint:\n    deps: [f]\n  f:\n    cmd: black .\n  test:\n    cmds:\n      - go test"}, ";;task test;"),
    ({"scripts/test": "#!/bin/sh\nbats t", "scripts/build.sh": "#!/bin/sh\ndocker compose down"}, ";;scripts/test;"),
    ({"AGENTS.md": "Test with `./t.sh`. Lint: `make lint`.", "t.sh": ""}, ";;./t.sh;"),
    ({"CLAUDE.md": "## Tests\n```sh\nnpm run ok  # all\n```", "package.json": package({"ok": "x"})}, ";;npm run ok;"),
    ({"AGENTS.md": "Never test with `./t.sh`.", "t.sh": ""}, ";;;"),
]  # fmt: skip


@pytest.mark.parametrize(("files", "gates"), GATES, ids=[gates for _, gates in GATES])
def test_gates(repo, in_process, files, gates):
    receipt = make_receipt(str(repo.write(files).path))
    wanted = dict(zip(["typecheck", "lint", "test", "build"], gates.split(";")))
    found = [(gate["name"], gate["command"]) for gate in receipt["gates"]]
    assert found == [(name, command) for name, command in wanted.items() if command]
    assert all((repo / gate["source"]).exists() for gate in receipt["gates"])
    assert receipt["inferredTestCommand"] == (wanted["test"] or None)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_manifests_read_the_same_however_they_were_saved(repo, encoding):
    files = {
        "pyproject.toml": "[tool.ruff]\r\n",
        "Makefile": "test:\r\n\tpytest\r\n",
        "package.json": "{}",
    }
    repo.write({name: text.encode(encoding) for name, text in files.items()})
    found = make_receipt(str(repo.path))
    assert [gate["command"] for gate in found["gates"]] == ["ruff check .", "make test"]
