"""Before a shell command: what is denied, and what is met with silence."""

import json
import re

import pytest

from _tool_doctor.hook.clients import CLIENTS, read_event
from _tool_doctor.hook.denial import why_denied
from _tool_doctor.shell.catalog import PROGRAMS
from _tool_doctor.shell.managers import MANAGERS
from _tool_doctor.shell.parse import TASK_RUNNERS
from agent_hook import OF_INTEREST

PNPM = {"package.json": {"scripts": {"test": "vitest run"}}, "pnpm-lock.yaml": ""}
WEB = {"web/package.json": {"scripts": {"test": "jest"}}, "web/package-lock.json": ""}


@pytest.fixture(autouse=True)
def installed(tmp_path, monkeypatch):
    """Programs that the hook may advise. It only looks for them."""
    (tmp_path / "bin").mkdir()
    for name in ("npm", "pnpm", "bun", "make", "python3"):
        (tmp_path / "bin" / name).touch()
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    return tmp_path / "bin"


def reason_to_deny(repo, command, client="claude"):
    """Called here and not as a command, since the hook answers its own faults with silence."""
    event = {
        "hook_event_name": "PreToolUse",
        "cwd": str(repo.path),
        "tool_input": {"command": command},
    }
    return why_denied(read_event(client, event), CLIENTS[client])


@pytest.mark.parametrize(
    ("files", "command", "advice"),
    [
        ({}, "npm test", "Use `pnpm test`"),
        ({"package.json": {**PNPM["package.json"], "packageManager": "bun@1"}}, "bun test", "Use `bun run test`"),
        ({}, "pnpm test | tail -5", None),
        ({}, "TZ=UTC pnpm test", None),
        (WEB, "cd web && npm test", None),
        (WEB, "cd web && pnpm test", "Use `npm test`"),
        (WEB, "(cd web; npm test); npm i zod", "Use `pnpm add zod`"),
        ({}, "git commit -m 'npm test' # npm test\ncat <<E\nnpm test\nE", None),
        ({}, "for a in b; do if timeout 9 bash -c 'yarn test'; then :; fi; done", "not yarn"),
        ({}, "case $a in yarn|bun) x=(npm i);; esac; [[ a && yarn ]]", None),
        ({}, "pnpm lint", "no script `lint`"),
        ({}, "./generate.sh && pnpm lint", None),
        ({}, "sed -i s/a/b/ a.js >out && pnpm lint", "no script `lint`"),
        ({}, "sed -i s/a/b/ package.json && pnpm lint", None),
        ({}, "npm i -D zod", "Use `pnpm add -D zod`"),
        ({}, "[ -f Makefile ] && make test", None),
        ({}, "if [ -f pnpm-lock.yaml ]; then pnpm test; else npm test; fi", None),
        ({}, "rm pnpm-lock.yaml && npm install", None),
        ({"Makefile": "%-docs:\n\tx"}, "make api-docs", None),
        ({"package.json": "{"}, "npm test", None),
    ],
)  # fmt: skip
def test_a_command_is_denied_only_on_positive_evidence(repo, files, command, advice):
    reason = reason_to_deny(repo.write({**PNPM, **files}), command)
    if advice:
        assert advice in reason
        assert re.search(OF_INTEREST, command)
    else:
        assert reason == ""


BUN = {"package.json": {"packageManager": "bun@1", "scripts": {"test": "vitest"}}, "make.ts": ""}
MEMBERS = {"pnpm-workspace.yaml": "packages: [a]", "a/package.json": {"name": "a"}}
ENGINES = {"devEngines": {"packageManager": [{"name": "npm"}, {"name": "pnpm"}]}, "scripts": {"test": "x"}}  # fmt: skip


@pytest.mark.parametrize(
    ("files", "wrong", "not_understood"),
    [
        ({}, "npm install a", ["npm install -gf a", "npm install --location global a", "npm i --dry-run"]),
        ({"scratch/x": ""}, "npm install --prefix . a", ["npm install --prefix scratch a"]),
        ({}, "pnpm run lint", ["pnpm run --strange lint", "pnpm run 'lint:*'", "pnpm run restart"]),
        (MEMBERS, "pnpm -F a run lint", ["pnpm -F a... run lint", "pnpm -F '[main]' run lint"]),
        ({"package.json": ENGINES}, "yarn install", ["npm install", "pnpm install"]),
        ({**BUN, "build.ts": ""}, "bun run lint", ["bun lint", "bun run build", "bun test/run"]),
        ({}, "deno task serve", ["deno task test", "deno task -r x"]),
        ({"deno.json": {"tasks": {"serve": "x"}}}, "npm test", ["deno task serve"]),
        ({"Cargo.toml": "[package]"}, "go test", ["cargo test"]),
        ({"helpers/test_a.py": ""}, "jest", ["python3 -m unittest discover -s helpers", "pytest"]),
        ({"Makefile": "a\\:b:\nifdef X\n  c:\nendif", "LICENSE": "", "d.sh": ""}, "make e", ["make a:b", "make c", "make LICENSE", "make d"]),
        ({"Makefile": "BIN ?= $(shell pwd)/bin\nTOOL = $(BIN)/a\n$(BIN) $(TOOL):\ntest: X = 1\n$(info hi)"}, "make e", []),
        ({"Makefile": "a:\n$(foreach n,b c,$(call rule,$(n)))"}, "npm test", ["make b"]),
        ({"Makefile": "app: $(SRCS:%.c=$(OUT)/%.o)\n\tcc"}, "make b", ["make app"]),
        ({"Makefile": "T = a\nT += b\n$(T):"}, "npm test", ["make b"]),
        ({"Makefile": "$(patsubst %/,%,$(wildcard */)):"}, "npm test", ["make b"]),
        ({"justfile": 'x := "1"\n[private]\nserve a="x:=y":\n  true'}, "just b", ["just serve"]),
        ({"justfile": "a:\nb c=('d' + ':' + `e:`):"}, "npm test", ["just b"]),
        ({"Taskfile.yml": "tasks:\n  a+b:\n    cmd: x"}, "task c", ["task a+b"]),
        ({"Taskfile.yml": "tasks:\n  a: x\n  <<: *more"}, "npm test", ["task b"]),
        ({"Taskfile.yml": "tasks: {b: x}"}, "npm test", ["task b"]),
    ],
)  # fmt: skip
def test_what_is_not_fully_understood_is_met_with_silence(repo, files, wrong, not_understood):
    repo.write({**PNPM, **files})
    assert reason_to_deny(repo, wrong)
    assert [command for command in not_understood if reason_to_deny(repo, command)] == []


def test_what_is_not_installed_is_not_advised(repo, installed):
    (installed / "pnpm").unlink()
    repo.write(PNPM)
    assert "pnpm is not on PATH" in reason_to_deny(repo, "npm test")
    assert reason_to_deny(repo, "npx jest") == "This project does not use jest."


def test_codex_does_not_say_where_a_command_runs_so_any_project_will_do(repo):
    repo.write({**PNPM, **WEB})
    assert reason_to_deny(repo, "npm test", "claude")
    assert reason_to_deny(repo, "npm test", "codex") == ""
    assert reason_to_deny(repo, "yarn test", "codex")


def test_the_first_quick_look_passes_over_nothing_that_could_be_denied():
    rivals = [name for name, program in PROGRAMS.items() if program.exclusive_runner]
    for command in [*MANAGERS, *TASK_RUNNERS, *rivals]:
        assert re.search(OF_INTEREST, command), f"add {command} to OF_INTEREST"
    assert not re.search(OF_INTEREST, "git status")


@pytest.mark.parametrize("stdin", ["", "[]", "{", '{"toolName": "bash", "toolArgs": 7}'])
def test_a_strange_event_is_reported_and_blocks_nothing(repo, stdin):
    done = repo.tool("agent_hook", "copilot", stdin=stdin)
    assert (done.returncode, done.stdout) == (0, "")
    assert done.stderr.startswith("agent_hook: ignored this event")


def test_the_doctor_is_not_advised_for_a_target_that_is_missing(repo):
    repo.write({"Makefile": "docs:\n\tx", "doctor.py": "tool-doctor"}).contract()
    assert "doctor" not in reason_to_deny(repo, "make deploy")


def test_an_event_from_cursor_is_answered_only_in_its_own_format(repo):
    event = {
        "cursor_version": "3",
        "hook_event_name": "beforeShellExecution",
        "command": "npm test",
    }
    stdin = "\ufeff" + json.dumps({**event, "cwd": str(repo.write(PNPM).path)})
    done = repo.tool("agent_hook", "claude", stdin=stdin)
    assert (done.stdout, done.stderr) == ("", "")
    assert json.loads(repo.tool("agent_hook", "cursor", stdin=stdin).stdout)["permission"] == "deny"
