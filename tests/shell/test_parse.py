"""What a command means, what it runs in the end, and what the catalog says of its flags."""

import pytest

from _tool_doctor.shell.calls import find_calls
from _tool_doctor.shell.catalog import CONFIG_OF, PROGRAMS, program_named
from _tool_doctor.shell.parse import ParsedCommand, parse_command
from _tool_doctor.shell.steps import steps_of


@pytest.mark.parametrize(
    ("line", "calls"),
    [
        ("A=1 timeout -k 1 5 env -u B jest -t x", [("jest -t x", "/r")]),
        ("cd web && a; (cd ..; b); c", [("a", "/r/web"), ("b", "/r"), ("c", "/r/web")]),
        ("env -C api bash -euo pipefail -c 'cd src && a'", [("a", "/r/api/src")]),
        ("cd $WHERE && a", [("a", None)]),
        ("command -v pnpm", [("command -v pnpm", "/r")]),
        ("for a in b; do c; done", [("c", "/r")]),
    ],
)
def test_each_call_is_found_with_its_folder(line, calls):
    assert [(" ".join(call.words), call.cwd) for call in find_calls(line, "/r").calls] == calls


@pytest.mark.parametrize(
    ("line", "name"),
    [
        ("c8 --exclude build -r text mocha", "mocha"),
        ("nyc --reporter lcov mocha", "mocha"),
        ("coverage run --source calc -m pytest", "pytest"),
        ("uvx --from ruff==1 ruff check", "ruff check"),
        ("uv run --with-editable . pytest", "pytest"),
    ],
)
def test_the_value_of_a_launchers_option_is_not_taken_for_the_program(line, name):
    assert parse_command(line.split()).program.name == name


def script(launcher, *names, **more):
    return {"launcher": launcher, "scripts": names, **more}


def program(name, *args, **more):
    return {"program": program_named(name), "args": list(args), **more}


@pytest.mark.parametrize(
    ("command", "fields"),
    [
        ("npm t", script("package", "test", manager="npm")),
        ("npm run lint -w ui", script("package", "lint", manager="npm", options=("-w",), filters=("ui",))),
        ("pnpm@9 lint", script("package", "lint", manager="pnpm", or_program=True)),
        ("yarn workspace ui run test", script("package", "test", manager="yarn", or_program=True, filters=("ui",))),
        ("node --run test", script("package", "test")),
        ("deno task test", script("deno", "test")),
        ("pdm test", script("pdm", "test", manager="pdm", or_program=True)),
        ("gmake -j 4 lint test A=b", script("make", "lint", "test", args=["A=b"], options=("-j",))),
        ("make", script("make", "")),
        ("just test fast", script("just", "test", args=["fast"])),
        ("sh ./scripts/test.sh", script("file", "scripts/test.sh", or_program=True)),
        ("bun test", program("bun test", manager="bun")),
        ("npm view jest", program("npm view", "jest")),
        ("pnpm exec vitest run", program("vitest", "run", manager="pnpm")),
        ("pnpm dlx jest", program("jest")),
        ("yarn", program("", manager="yarn", installs=True)),
        ("uv add -D ruff", program("add", "ruff", manager="uv", installs=True, options=("-D",))),
        ("uv run --with x python3.12 -W error -m pytest -q", program("pytest", "-q", manager="uv", options=("--with",))),
        ("bundle exec rspec", program("rspec")),
        ("python manage.py test shop", program("manage.py test", "shop")),
        ("cargo +nightly t --all", program("cargo test", "+nightly", "--all")),
        ("./mvnw test", program("mvn", "test")),
        ("tsx --test a.ts", program("node --test", "a.ts")),
    ],
)  # fmt: skip
def test_meaning(command, fields):
    assert parse_command(command.split())._replace(folder=".", is_short=False) == ParsedCommand(
        **{"args": [], **fields}
    )


SCRIPTS = {
    "package": {
        "pretest": "tsc --noEmit",
        "test": "make vet && jest",
        "all": "run-s l:*",
        "l:a": "eslint .",
        "l:b": "npm run l:b",
        "types": "tsc --declaration",
    },
    "make": {"vet": "go vet ./..."},
}


@pytest.mark.parametrize(
    ("command", "steps"),
    [
        ("npm test -- -u", ["typecheck: tsc --noEmit", "lint: go vet ./...", "test: jest -u"]),
        ("npm run all", ["lint: eslint ."]),
        ("pnpm run /^l:a/", ["lint: eslint ."]),
        ("npm run types", ["build: tsc --declaration"]),
        ("yarn mocha", ["test: yarn mocha"]),
        ("cd web && npm test", [": npm test"]),
        ("pnpm -C web test", [": pnpm -C web test"]),
        ("this is not shell )\njest", ["test: jest"]),
    ],
)
def test_scripts_are_followed_once_and_only_in_their_own_project(command, steps):
    assert [f"{step.gate}: {step.text}" for step in steps_of(command, SCRIPTS)] == steps


@pytest.mark.parametrize(
    ("question", "yes", "no"),
    [
        ("no_op_flag", "pytest -qh", "pytest -kh"),
        ("no_op_flag", "go test -count 0", "go test -count 1"),
        ("no_op_flag", "jest -v", "pytest -v"),
        ("rewrites", "black .", "black --check ."),
        ("rewrites", "prettier -lw .", "prettier -l ."),
        ("rewrites", "anything --fix", "anything --fix=false"),
        ("watches", "tsc -w", "gofmt -w"),
        ("watches_on_a_terminal", "vitest", "vitest run"),
        ("fails_fast", "jest --bail=2", "jest --bail=0"),
        ("fails_fast", "python -m unittest -vf", "python -m unittest -v"),
    ],
)
def test_what_a_record_says_of_flags(question, yes, no):
    def answer(command):
        said = parse_command(command.split())
        return bool(getattr(said.program, question)(said.args))

    assert (answer(yes), answer(no)) == (True, False)


def test_each_record_is_found_by_typing_its_name_and_keeps_its_configuration():
    for name, record in PROGRAMS.items():
        if record.gate:
            assert parse_command(name.split()).program is record
        if record.config:
            assert CONFIG_OF[name.split()[0]] is record.config
