"""What is known of test runners, linters, type checkers and build tools."""

from __future__ import annotations

import re
from collections.abc import Iterator

# A tool is a program, with its subcommand where that decides what it does.
TOOLS = {
    "test": """vitest, jest, mocha, ava, tap, tape, uvu, jasmine, karma, borp, node --test,
        bun test, deno test, playwright test, cypress run, react-scripts test, ng test, pytest,
        unittest, manage.py test, django test, tox, nox, hatch test, go test, gotestsum,
        cargo test, cargo nextest, rspec, rails test, phpunit, pest, artisan test, dotnet test,
        mix test, swift test, dart test, flutter test, cabal test, stack test, ctest, meson test,
        bats""",
    "typecheck": """tsc, tsgo, vue-tsc, svelte-check, flow, tsd, tstyche, astro check, deno check,
        mypy, pyright, basedpyright, ty check, pyrefly check, cargo check, phpstan, psalm""",
    "lint": """eslint, xo, oxlint, tslint, standard, next lint, biome check, biome lint, biome ci,
        deno lint, ruff check, flake8, pylint, go vet, golangci-lint, staticcheck, cargo clippy,
        rubocop, standardrb, phpcs, mix credo, dart analyze, flutter analyze, swiftlint""",
    "build": """vite build, next build, nuxt build, astro build, ng build, tsup, tsdown, unbuild,
        rollup, webpack, esbuild, go build, cargo build, dotnet build, swift build, mix compile""",
}
KINDS = {name.strip(): kind for kind, names in TOOLS.items() for name in names.split(",")}
# Programs whose first plain word is a subcommand
COMMAND_SETS = {tool.split()[0] for tool in KINDS if " " in tool} - {"node"} | {"zig"}

# Flags with which a run checks nothing, cannot fail, or rewrites what it expects
HOLLOW_ANYWHERE = """--help -h --version --passWithNoTests --pass-with-no-tests --collect-only --co
    --collectonly --listTests --list-tests --showConfig --print-config --dry-run --no-run --list
    --updateSnapshot --update-snapshot --update-snapshots --test-update-snapshots --snapshot-update
    --update --exit-zero --if-present --ignore-scripts --no-error-on-unmatched-pattern
    --issues-exit-code=0 --testFailureExitCode=0 --suppress-no-test-exit-code --cap-lints"""
HOLLOW = {
    "jest": "-u -v --clearCache --init",
    "vitest": "-u -v list init --dangerouslyIgnoreUnhandledErrors",
    "node --test": "--test-only",
    "bun test": "-u",
    "ava": "-u",
    "playwright test": "-u --ignore-snapshots",
    "mocha": "-V --pass-on-failing-test-suite --list-reporters --list-interfaces",
    "pytest": """-V --fixtures --fixtures-per-test --markers --setup-only --setup-plan --cache-show
        --force-regen --regen-all --inline-snapshot""",
    "tox": "-l -a --notest list config",
    "nox": "-l --list-sessions --install-only",
    "go test": "-c -n -list -update -count=0 -run=^$ -skip=. -exec",
    "go vet": "-n -json",
    "go build": "-n",
    "tsc": "-v --init --noCheck --listFilesOnly --clean --dry",
    "mypy": "-V",
    "eslint": "-v --init --env-info --suppress-all --suppress-rule",
    "ruff check": "-e --add-noqa --show-files --show-settings --fix-only --diff",
    "mvn": "-DskipTests -Dmaven.test.skip -Dmaven.test.failure.ignore -fn --fail-never",
    "gradle": "-m -x --exclude-task --test-dry-run",
    "turbo": "-u --dry --graph",
    "rake": "-n -T",
    "ctest": "-N --show-only",
    "make": "-f --file -i -n -q -t -v --ignore-errors --just-print --recon --question --touch",
    "just": "-n -l -s --show",
    "task": "-w -n -l --dry --summary --status",
    "": "-u",  # behind a script that could not be followed
}
HOLLOW_VARIABLES = r"(UPDATE_\w*SNAP\w*|INSTA_UPDATE|UPDATE_EXPECT|SNAPSHOT_UPDATE|TRYBUILD)="

REWRITING_FLAGS = {"--fix", "--fix-only", "--write", "--apply", "--apply-unsafe", "--autocorrect"}
REWRITING_FLAGS |= {"--auto-correct", "--in-place", "--updateSnapshot", "--snapshot-update"}
# Tools that rewrite files when given one of these flags
REWRITE_WITH = {
    **dict.fromkeys(["gofmt", "goimports", "gofumpt", "prettier", "shfmt"], "-w"),
    **dict.fromkeys(["rubocop", "standardrb"], "-a -A"),
    **dict.fromkeys(["jest", "vitest"], "-u --update"),
}
# Tools that rewrite files unless a flag says that they only check
FORMATTERS = """black, isort, ruff format, cargo fmt, go fmt, deno fmt, hatch fmt, mix format,
    oxfmt, dotnet format, php-cs-fixer, pint, phpcbf, pre-commit, prek, automd, pyupgrade"""
ONLY_CHECKS = r"--(check.*|diff|dry-run|test|verify-no-changes|list-different)|-c"
WATCHERS = {"nodemon", "watchexec", "entr", "cargo watch", "ptw", "watch"}
WATCH_WITH = {
    **dict.fromkeys(["tsc", "mocha", "ruff check", "webpack", "rollup"], "-w"),
    "vitest": "-w watch dev --ui",
    "pytest": "-f --looponfail",
    "gradle": "-t --continuous",
}
# Tools that bundle short flags, with the letters that take a value and so end a bundle
BUNDLING = {"pytest": "kmprnocW", "jest": "tcw", "make": "jCIlo", "prettier": "_", "rollup": "_"}
# Tools whose plain words are goals, each of which is run, with their options that take a value
GOAL_TOOLS = {
    "mvn": "-pl --projects -P -T -f -s -D",
    "gradle": "--tests -x -p -P",
    "turbo": "--filter -F --concurrency",
    "rake": "",
    "zig build": "",
    "cmake": "-j",
}


def kind_of(tool: str, args: list[str]) -> str:
    """Which gate a tool's run belongs to, if any."""
    if (
        tool == "tsc"
        and "--noEmit" not in args
        and any(a.startswith(("--out", "--decl")) for a in args)
    ):
        return "build"
    return KINDS.get(tool, "")


def spellings(tool: str, args: list[str]) -> Iterator[str]:
    """Each argument in every way that it can be read: -qh as -q and -h, `-count 0` as -count=0."""
    for arg, following in zip(args, [*args[1:], ""]):
        name, _, value = arg.partition("=")
        if value != "false":
            yield from (name, f"{name}={value or following}")
        if tool in BUNDLING and (bundle := re.match(rf"-([^\W\d{BUNDLING[tool]}]+)", arg)):
            yield from (f"-{letter}" for letter in bundle[1])


def has_flag(tool: str, args: list[str], flags: str) -> str | None:
    wanted = flags.split()
    return next((flag for flag in spellings(tool, args) if flag in wanted), None)


def hollow_flag(tool: str, args: list[str]) -> str | None:
    return has_flag(tool, args, f"{HOLLOW_ANYWHERE} {HOLLOW.get(tool, '')}")


def rewrites(tool: str, args: list[str]) -> bool:
    if tool in re.split(r",\s+", FORMATTERS):
        return not any(re.fullmatch(ONLY_CHECKS, arg) for arg in args)
    return bool(has_flag(tool, args, " ".join([*REWRITING_FLAGS, REWRITE_WITH.get(tool, "")])))


def watches(tool: str, args: list[str]) -> bool:
    return tool in WATCHERS or bool(
        has_flag(tool, args, f"--watch --watchAll {WATCH_WITH.get(tool, '')}")
    )


def watches_on_a_terminal(tool: str, args: list[str]) -> bool:
    once = {"run", "--run", "--no-watch", "--watch=false", "--watchAll=false"}
    return tool in ("vitest", "react-scripts test", "ng test") and once.isdisjoint(args)


def goals(tool: str, args: list[str]) -> set[str]:
    """What a goal tool is asked to do: test, for `gradle clean :app:test --tests A`."""
    own = args[: args.index("--")] if "--" in args else args
    valued = GOAL_TOOLS[tool].split()
    words = [w for before, w in zip(["", *own], own) if before not in valued and w[:1] != "-"]
    words = [word.rpartition(":")[2] if tool == "gradle" else word for word in words]
    return {word for word in words if "=" not in word} - {"clean", "run"}
