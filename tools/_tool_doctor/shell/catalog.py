"""Every runner, checker and build program that is known. To add one, add a record."""

from __future__ import annotations

from _tool_doctor.shell.program import Config, Program

BAIL = r"-b|--bail(=(true|[1-9]\d*))?"  # --bail=2, but not --bail=0
FROM_TAP = "| npx --yes tap-xunit >junit.xml"

# ---- Python --------------------------------------------------------------------------------------

PYRIGHT = Config(
    "pyright",
    files=r"pyrightconfig\.json",
    keys={"pyproject.toml": "tool.pyright"},
    signs=("pyrightconfig.json",),
)
TY = Config("ty", files=r"ty\.toml", keys={"pyproject.toml": "tool.ty"}, signs=("ty.toml",))
PYREFLY = Config(
    "pyrefly",
    files=r"pyrefly\.toml",
    keys={"pyproject.toml": "tool.pyrefly"},
    signs=("pyrefly.toml",),
)
DJANGO = Program(
    "manage.py test",
    "test",
    reader="unittest",
    fail_fast="--failfast",
    python_runner=True,
    imports_project=True,
)
PYTHON = [
    Program(
        "pytest",
        "test",
        aliases=("py.test",),
        config=Config(
            "pytest",
            files=r"\.?pytest\.(ini|toml)|conftest\.py|\.coveragerc",
            keys={"pyproject.toml": "tool.pytest tool.coverage"},
            in_ini=True,
            signs=("pytest.ini", ".pytest.ini", "pytest.toml", "conftest.py", "tests/conftest.py"),
        ),
        reader="pytest",
        no_op_flags="""-V --fixtures --fixtures-per-test --markers --setup-only --setup-plan
            --cache-show --force-regen --regen-all --inline-snapshot""",
        watching="-f --looponfail",
        bundle_ends="kmprnocW",
        lists_tests={"PYTEST_ADDOPTS": "-rfEsxXp --continue-on-collection-errors"},
        exclusive_runner=True,
        python_runner=True,
        needs_environment=True,
        imports_project=True,
    ),
    Program(
        "unittest",
        "test",
        reader="unittest",
        fail_fast=r"-[vqbc]*f[vqbc]*|--failfast",  # -vf
        selects="-k {module}.",
        exclusive_runner=True,
        python_runner=True,
        needs_environment=True,
        imports_project=True,
    ),
    DJANGO,
    DJANGO._replace(name="django test", aliases=("django-admin test",)),
    Program(
        "tox",
        "test",
        config=Config(
            "tox",
            files=r"tox\.(ini|toml)",
            keys={"pyproject.toml": "tool.tox"},
            signs=("tox.toml",),
        ),
        no_op_flags="-l -a --notest list config",
        session_flag="-e",
        makes_environments=True,
        exclusive_runner=True,
        python_runner=True,
    ),
    Program(
        "nox",
        "test",
        config=Config("nox", files=r"noxfile\.py", signs=("noxfile.py",)),
        no_op_flags="-l --list-sessions --install-only",
        session_flag="-s",
        environment_flag="--envdir",
        environment_folder=".nox",
        makes_environments=True,
        exclusive_runner=True,
        python_runner=True,
    ),
    Program("hatch test", "test", makes_environments=True),
    Program(
        "mypy",
        "typecheck",
        config=Config(
            "mypy",
            files=r"\.?mypy\.ini",
            keys={"pyproject.toml": "tool.mypy"},
            in_ini=True,
            signs=("mypy.ini", ".mypy.ini"),
        ),
        reader="mypy",
        no_op_flags="-V",
        needs_environment=True,
        imports_project=True,
    ),
    Program("pyright", "typecheck", config=PYRIGHT, reader="linter", needs_environment=True),
    Program("basedpyright", "typecheck", config=PYRIGHT, reader="linter"),
    Program("ty check", "typecheck", config=TY, reader="ty check"),
    Program("pyrefly check", "typecheck", config=PYREFLY, reader="pyrefly check"),
    Program(
        "ruff check",
        "lint",
        config=Config(
            "ruff",
            files=r"\.?ruff\.toml|\.ignore",
            keys={"pyproject.toml": "tool.ruff"},
            signs=("ruff.toml", ".ruff.toml"),
        ),
        reader="ruff check",
        no_op_flags="-e --add-noqa --show-files --show-settings --fix-only --diff",
        watching="-w",
        needs_environment=True,
    ),
    Program(
        "flake8",
        "lint",
        config=Config(
            "flake8",
            files=r"\.flake8",
            keys={"pyproject.toml": "tool.flake8"},
            in_ini=True,
            signs=(".flake8",),
        ),
        reader="linter",
        needs_environment=True,
    ),
    Program(
        "pylint",
        "lint",
        config=Config(
            "pylint", files=r"\.?pylintrc", keys={"pyproject.toml": "tool.pylint"}, in_ini=True
        ),
        reader="linter",
        needs_environment=True,
    ),
    Program("black", formatter=True),
    Program("isort", formatter=True),
    Program("pyupgrade", formatter=True),
    Program("autopep8", rewriting="-i"),
    Program("yapf", rewriting="-i"),
    Program("ruff format", formatter=True),
    Program("hatch fmt", formatter=True),
    Program("ptw", watcher=True),
    Program("python", flags_with_values="-W -X", interpreter=True),
    Program("py", interpreter=True),
    Program("coverage", flags_with_values="--source --include --omit --rcfile --data-file"),
    Program("pip", install_verbs="install"),
    Program("uv pip", install_verbs="install sync"),
    Program("uv tool", install_verbs="install"),
    Program("conda", install_verbs="install"),
    Program("setup.py", install_verbs="develop"),
    Program("maturin", install_verbs="develop"),
]

# ---- JavaScript ----------------------------------------------------------------------------------

JEST = Config("jest", files=r"jest\.config\..*", keys={"package.json": "jest"})
TSC = Config("tsc", files=r"[tj]sconfig.*\.json")
JAVASCRIPT = [
    Program(
        "vitest",
        "test",
        config=Config("vitest", files=r"vite(st)?\.(config|workspace)\..*"),
        reader="vitest",
        no_op_flags="-u -v list init --dangerouslyIgnoreUnhandledErrors",
        rewriting="-u --update",
        watching="-w watch dev --ui",
        selects="{path}",
        fail_fast=BAIL,
        watcher_on_a_terminal=True,
        exclusive_runner=True,
    ),
    Program(
        "jest",
        "test",
        config=JEST,
        reader="jest",
        no_op_flags="-u -v --clearCache --init",
        rewriting="-u --update",
        fail_fast=BAIL,
        bundle_ends="tcw",
        selects="{path}",
        exclusive_runner=True,
    ),
    Program(
        "mocha",
        "test",
        aliases=("_mocha",),
        config=Config("mocha", files=r"\.mocharc.*|mocha\.opts", keys={"package.json": "mocha"}),
        reader="mocha",
        no_op_flags="-V --pass-on-failing-test-suite --list-reporters --list-interfaces",
        watching="-w",
        fail_fast=BAIL,
        exclusive_runner=True,
    ),
    Program("node --test", "test", reader="node --test", no_op_flags="--test-only"),
    Program(
        "ava",
        "test",
        config=Config("ava", files=r"ava\.config\..*", keys={"package.json": "ava"}),
        fail_fast="--fail-fast",
        no_op_flags="-u",
        junit=f"--tap {FROM_TAP}",
        exclusive_runner=True,
    ),
    Program("jasmine", "test", exclusive_runner=True),
    Program(
        "bun test",
        "test",
        no_op_flags="-u",
        junit="--reporter=junit --reporter-outfile=junit.xml",
        exclusive_runner=True,
    ),
    Program(
        "playwright test",
        "test",
        no_op_flags="-u --ignore-snapshots",
        junit="--reporter=junit >junit.xml",
    ),
    Program(
        "react-scripts test",
        "test",
        config=JEST,
        reader="jest",
        watcher_on_a_terminal=True,
        watcher_outside_ci=True,
    ),
    Program("ng test", "test", watcher_on_a_terminal=True),
    Program("borp", "test"),
    Program("cypress run", "test"),
    Program("deno test", "test", junit="--junit-path=junit.xml"),
    Program("karma", "test"),
    Program("tap", "test", junit="--reporter=junit >junit.xml"),
    Program("tape", "test", junit=FROM_TAP),
    Program("uvu", "test"),
    Program(
        "tsc",
        "typecheck",
        config=TSC,
        reader="tsc",
        no_op_flags="-v --init --noCheck --listFilesOnly --clean --dry",
        watching="-w",
        emitting=("--out", "--decl"),
    ),
    Program("tsgo", "typecheck", config=TSC, reader="tsc"),
    Program("vue-tsc", "typecheck", config=TSC, reader="tsc"),
    Program("astro check", "typecheck"),
    Program("deno check", "typecheck"),
    Program("flow", "typecheck"),
    Program("svelte-check", "typecheck"),
    Program("tsd", "typecheck"),
    Program("tstyche", "typecheck"),
    Program(
        "eslint",
        "lint",
        config=Config(
            "eslint",
            files=r"eslint\.config\..*|\.eslintrc.*|\.eslintignore|eslint-suppressions\.json",
            keys={"package.json": "eslintConfig eslintIgnore"},
        ),
        reader="eslint",
        no_op_flags="-v --init --env-info --suppress-all --suppress-rule",
    ),
    Program("biome check", "lint", config=Config("biome", files=r"biome\.jsonc?")),
    Program("biome ci", "lint"),
    Program("biome lint", "lint"),
    Program("oxlint", "lint", config=Config("oxlint", files=r"\.oxlintrc.*"), reader="linter"),
    Program("xo", "lint", config=Config("xo", keys={"package.json": "xo"})),
    Program("deno lint", "lint"),
    Program("next lint", "lint"),
    Program("standard", "lint"),
    Program("tslint", "lint"),
    Program("rollup", "build", watching="-w", bundle_ends=""),
    Program("webpack", "build", watching="-w"),
    Program("astro build", "build"),
    Program("esbuild", "build"),
    Program("next build", "build"),
    Program("ng build", "build"),
    Program("nuxt build", "build"),
    Program("tsdown", "build"),
    Program("tsup", "build"),
    Program("unbuild", "build"),
    Program("vite build", "build"),
    Program(
        "prettier",
        config=Config(
            "prettier",
            files=r"\.prettier(rc.*|ignore)|prettier\.config\..*",
            keys={"package.json": "prettier"},
        ),
        rewriting="-w",
        bundle_ends="",
    ),
    Program("automd", formatter=True),
    Program("deno fmt", formatter=True),
    Program("oxfmt", formatter=True),
    Program("nodemon", watcher=True),
    Program(
        "turbo",
        no_op_flags="-u --dry --graph",
        flags_with_values="--filter -F --concurrency",
        runs_goals=True,
    ),
    Program("npx", flags_with_values="-p"),
    Program(
        "node", flags_with_values="-r --require --import --loader --env-file", interpreter=True
    ),
    Program("tsx", flags_with_values="--tsconfig", interpreter=True),
    Program(
        "c8",
        flags_with_values="""-r --reporter -x --exclude -n --include -e --extension -o --reports-dir
            --report-dir --temp-directory --src --config --require --lines --functions --branches
            --statements""",
    ),
    Program("ts-node", interpreter=True),
    Program("deno", flags_with_values="--config"),
]

# ---- Go and Rust ---------------------------------------------------------------------------------

GO = [
    Program(
        "go test",
        "test",
        reader="go test",
        no_op_flags="-c -n -list -update -count=0 -run=^$ -skip=. -exec",
        fail_fast=r"--?failfast(=true)?",
        lists_tests={"GOFLAGS": "-v"},
        selects="-run ^({names})$",
        exclusive_runner=True,
        comes_with="go",
    ),
    Program("gotestsum", "test"),
    Program("go vet", "lint", reader="go vet", no_op_flags="-n -json"),
    Program(
        "golangci-lint",
        "lint",
        config=Config("golangci-lint", files=r"\.golangci\..*"),
        reader="linter",
        keep_going="--max-same-issues=0 --max-issues-per-linter=0",
    ),
    Program("staticcheck", "lint"),
    Program("go build", "build", reader="go build", no_op_flags="-n"),
    Program("go fmt", formatter=True),
    Program("gofmt", rewriting="-w"),
    Program("gofumpt", rewriting="-w"),
    Program("goimports", rewriting="-w"),
]
RUST = [
    Program(
        "cargo test",
        "test",
        aliases=("cargo t",),
        reader="cargo test",
        keep_going="--no-fail-fast",
        exclusive_runner=True,
        comes_with="cargo",
    ),
    Program("cargo nextest", "test"),
    Program("cargo check", "typecheck", reader="rustc"),
    Program(
        "cargo clippy",
        "lint",
        config=Config(
            "cargo", files=r"\.?clippy\.toml", keys={"Cargo.toml": "lints workspace.lints"}
        ),
        reader="rustc",
    ),
    Program("cargo build", "build", aliases=("cargo b",), reader="rustc", builds_apart=True),
    Program("rustc", reader="rustc"),
    Program("cargo fmt", formatter=True),
    Program("cargo watch", watcher=True),
]

# ---- Other languages -----------------------------------------------------------------------------

RUBY = [
    Program(
        "rspec",
        "test",
        config=Config("rspec", files=r"\.rspec"),
        fail_fast="--fail-fast.*",
        junit="--format RspecJunitFormatter --out junit.xml",
        exclusive_runner=True,
    ),
    Program("rails test", "test"),
    Program(
        "rubocop", "lint", config=Config("rubocop", files=r"\.rubocop.*\.yml"), rewriting="-a -A"
    ),
    Program("standardrb", "lint", rewriting="-a -A"),
    Program("ruby", flags_with_values="-I -r", interpreter=True),
    Program("rake", no_op_flags="-n -T", runs_goals=True),
]
PHP = [
    Program(
        "phpunit",
        "test",
        config=Config("phpunit", files=r"phpunit\.xml.*"),
        fail_fast="--stop-on-.*",
        junit="--log-junit junit.xml",
        exclusive_runner=True,
    ),
    Program("artisan test", "test"),
    Program("pest", "test", fail_fast="--bail|--stop-on-.*", junit="--log-junit junit.xml"),
    Program("phpstan", "typecheck", config=Config("phpstan", files=r"phpstan.*\.neon.*")),
    Program("psalm", "typecheck"),
    Program("phpcs", "lint"),
    Program("php-cs-fixer", formatter=True),
    Program("phpcbf", formatter=True),
    Program("pint", formatter=True),
    Program("php", flags_with_values="-d", interpreter=True),
]
OTHERS = [
    Program(
        "mvn",
        aliases=("mvnw",),
        no_op_flags="-DskipTests -Dmaven.test.skip -Dmaven.test.failure.ignore -fn --fail-never",
        flags_with_values="-pl --projects -P -T -f -s -D",
        fail_fast=r"-Dsurefire\.skipAfterFailureCount=.*",
        skips_tests="-DskipTests",
        runs_goals=True,
    ),
    Program(
        "gradle",
        aliases=("gradlew",),
        no_op_flags="-m -x --exclude-task --test-dry-run",
        watching="-t --continuous",
        flags_with_values="--tests -x -p -P",
        fail_fast="--fail-fast",
        keep_going="--continue",
        skips_tests="-x test",
        runs_goals=True,
    ),
    Program("dotnet test", "test"),
    Program("dotnet build", "build"),
    Program("dotnet format", formatter=True),
    Program("mix test", "test"),
    Program("mix credo", "lint"),
    Program("mix compile", "build"),
    Program("mix format", formatter=True),
    Program("swift test", "test", junit="--parallel --xunit-output junit.xml"),
    Program("swiftlint", "lint"),
    Program("swift build", "build"),
    Program("dart test", "test"),
    Program("dart analyze", "lint"),
    Program("flutter test", "test"),
    Program("flutter analyze", "lint"),
    Program("cabal test", "test"),
    Program("stack test", "test"),
    Program("zig build", runs_goals=True),
    Program("cmake", flags_with_values="-j", runs_goals=True),
    Program("ctest", "test", no_op_flags="-N --show-only", junit="--output-junit junit.xml"),
    Program("meson test", "test"),
    Program("bats", "test", junit="--report-formatter junit"),
    Program("shfmt", rewriting="-w"),
    *(
        Program(name, flags_with_values="-o", interpreter=True)
        for name in ("sh", "bash", "zsh", "dash")
    ),
    *(Program(name, interpreter=True) for name in ("pwsh", "swift", "Rscript")),
    Program("perl", flags_with_values="-I", interpreter=True),
]

# ---- Any language --------------------------------------------------------------------------------

DOCTOR = Program(
    "tool-doctor",
    aliases=("doctor.py",),
    no_op_flags="--accept --add --init --coverage --no-run --contract",
)
GENERAL = [
    DOCTOR,
    Program(
        "make",
        aliases=("gmake",),
        no_op_flags="""-f --file -i -n -q -t -v --ignore-errors --just-print --recon --question
            --touch""",
        flags_with_values="-f --file -I -o -W",
        bundle_ends="jCIlo",
    ),
    Program("just", no_op_flags="-n -l -s --show", flags_with_values="-f --justfile -d"),
    Program(
        "task",
        no_op_flags="-w -n -l --dry --summary --status",
        flags_with_values="-t --taskfile -d",
    ),
    Program("pre-commit", formatter=True),
    Program("prek", formatter=True),
    Program("entr", watcher=True),
    Program("watch", watcher=True),
    Program("watchexec", watcher=True),
]

# ---- Looking one up ------------------------------------------------------------------------------

PROGRAMS = {
    program.name: program
    for program in (*PYTHON, *JAVASCRIPT, *GO, *RUST, *RUBY, *PHP, *OTHERS, *GENERAL)
}
ALIASES = {alias: name for name, program in PROGRAMS.items() for alias in program.aliases}
HAS_SUBCOMMANDS = {name.split()[0] for name in PROGRAMS if " " in name and " -" not in name}
# By the first word of a program's name
CONFIG_OF = {name.split()[0]: each.config for name, each in PROGRAMS.items() if each.config}
CONFIGS = {config.name: config for config in CONFIG_OF.values()}


def program_named(name: str) -> Program:
    """Return a program's record. For one that is not known, return a record with only its name."""
    return PROGRAMS.get(name) or Program(name)
