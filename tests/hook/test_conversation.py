"""Each client's events, sent through the command line that --install wrote."""

import json
import shutil

import pytest
from helpers import (
    IGNORED,
    PYTHON,
    ROOT,
    RUST,
    edited,
    gate_environment,
    need,
    need_node_modules,
    npm_scripts,
)

pytestmark = pytest.mark.slow

SETTINGS = {
    "claude": ".claude/settings.json",
    "codex": ".codex/hooks.json",
    "gemini": ".gemini/settings.json",
    "copilot": ".github/hooks/tool-doctor.json",
    "cursor": ".cursor/hooks.json",
}
EVENTS = {
    "claude": ("SessionStart", "PreToolUse", "Stop"),
    "codex": ("SessionStart", "PreToolUse", "Stop"),
    "gemini": ("SessionStart", "BeforeTool", "AfterAgent"),
    "copilot": ("sessionStart", "preToolUse", "agentStop"),
    "cursor": ("sessionStart", None, "stop"),
}
PNPM = {"package.json": {"scripts": {"test": "vitest run"}}, "pnpm-lock.yaml": ""}
CALC = {
    "pytest.ini": "[pytest]\npythonpath = .\ntestpaths = tests",
    "calc.py": "A = 1\nB = 2\n",
    "tests/test_calc.py": """
        import calc
        def test_a(): assert calc.A == 1
        def test_b(): assert calc.B == 2
        """,
}


class Agent:
    """Stands in for a client: it reads the project's settings, and runs the hook they name."""

    def __init__(self, repo, client, files):
        need("git")
        self.repo, self.client = repo.write({".gitignore": IGNORED, **files}).copy_tools(), client
        assert repo.run(PYTHON, "tools/agent_hook.py", "--install", client).returncode == 0
        self.commit()

    def shell(self, line):
        assert self.repo.run("sh", "-ec", line).returncode == 0

    def commit(self):
        self.shell("git init; git add .; git commit -m a")

    def send(self, moment, cwd=".", **fields):
        name, folder = EVENTS[self.client][moment], str(self.repo / cwd)
        [hook] = json.loads((self.repo / SETTINGS[self.client]).read_text())["hooks"][name]
        hook = hook.get("hooks", [hook])[0]
        event = {
            "copilot": {"sessionId": "s", "cwd": folder},
            "cursor": {"conversation_id": "s", "cursor_version": "3", "workspace_roots": [folder], "hook_event_name": name},
        }.get(self.client, {"session_id": "s", "cwd": folder, "hook_event_name": name})  # fmt: skip
        env = gate_environment(self.repo.path.parent)
        env["XDG_CACHE_HOME"] = str(self.repo.path.parent / "cache")
        env["CLAUDE_PROJECT_DIR"] = str(self.repo.path) if self.client == "claude" else ""
        line = hook.get("command") or hook["bash"]
        self.last = self.repo.run(
            "sh", "-c", line, cwd=cwd, env=env, stdin=json.dumps(event | fields)
        )
        assert self.last.returncode == 0
        assert "ignored this event" not in self.last.stderr  # or a fault would pass for silence
        return json.loads(self.last.stdout or "null")

    def start(self):
        return self.send(0, source="startup")

    def run(self, command, cwd="."):
        if self.client == "copilot":
            return self.send(1, cwd, toolName="bash", toolArgs=json.dumps({"command": command}))
        tool = "run_shell_command" if self.client == "gemini" else "Bash"
        return self.send(1, cwd, tool_name=tool, tool_input={"command": command})

    def finish(self, again=False):
        if self.client == "cursor":
            return self.send(2, status="completed", loop_count=int(again))
        return self.send(2, stopReason="end_turn", stop_hook_active=again)


def texts_blanked(answer):
    """An answer's form, with its message replaced by "R"."""
    if isinstance(answer, dict):
        return {key: texts_blanked(value) for key, value in answer.items()}
    return "R" if " " in answer else answer


CONTEXT = {"hookSpecificOutput": {"hookEventName": "SessionStart", "additionalContext": "R"}}
DENIAL = {"permissionDecision": "deny", "permissionDecisionReason": "R"}
NESTED_DENIAL = {"hookSpecificOutput": {"hookEventName": "PreToolUse", **DENIAL}}
BLOCK, DENY = {"decision": "block", "reason": "R"}, {"decision": "deny", "reason": "R"}


@pytest.mark.parametrize(
    ("client", "context", "denial", "send_back"),
    [
        ("claude", CONTEXT, NESTED_DENIAL, BLOCK),
        ("codex", CONTEXT, NESTED_DENIAL, BLOCK),
        ("gemini", CONTEXT, DENY, DENY),
        ("copilot", {"additionalContext": "R"}, DENIAL, BLOCK),
        ("cursor", {"additional_context": "R"}, None, {"followup_message": "R"}),
    ],
)
def test_a_whole_conversation_in_each_format(repo, client, context, denial, send_back):
    agent = Agent(repo, client, CALC)
    briefing = agent.start()
    assert texts_blanked(briefing) == context
    assert "1. test: `pytest`" in str(briefing)
    if denial:
        assert agent.run("pytest -q", cwd="tests") is None
        assert texts_blanked(agent.run("python -m unittest", cwd="tests")) == denial
    assert agent.finish() is None
    assert not (repo / ".pytest_cache").exists()

    repo.edit("calc.py", "B = 2", "B = 22")
    answer = agent.finish()
    assert texts_blanked(answer) == send_back
    assert "test_b" in str(answer)
    repo.write({"notes.py": ""})
    assert agent.finish(again=True) is None


def test_earlier_work_is_not_blamed_and_a_commit_hides_nothing(repo):
    agent = Agent(repo, "claude", CALC)
    repo.edit("calc.py", "A = 1", "A = 11")
    agent.start()
    repo.write({"notes.py": ""})
    assert agent.finish() is None
    repo.edit("calc.py", "B = 2", "B = 22")
    agent.commit()
    agent.send(0, source="compact")
    new, _, old = agent.finish()["reason"].partition("pre-existing")
    assert ("test_b" in new, "test_a" in old) == (True, True)
    assert agent.finish() is None  # a later turn that changes nothing


def test_the_same_failure_is_sent_back_once_even_from_a_nested_repository(repo):
    agent = Agent(repo, "claude", {**CALC, ".gitignore": IGNORED + "vendor"})
    agent.start()
    repo.run("git", "init", "vendor")
    repo.edit("calc.py", "B = 2", "B = 22")
    assert "test_b" in agent.send(2, cwd="vendor", stop_hook_active=False)["reason"]
    repo.write({"NOTES.md": ""})
    assert agent.finish() is None


def test_a_shortened_context_does_not_make_a_bug_old(repo):
    agent = Agent(repo, "claude", CALC)
    repo.edit("calc.py", "B = 2", "B = 22")
    agent.send(0, source="compact")
    assert "test_b" in agent.finish()["reason"]


def test_each_new_failure_is_sent_back_but_at_most_three_times_in_a_row(repo):
    agent = Agent(repo, "copilot", CALC)
    answers = []
    for number in range(4):
        repo.write({f"tests/test_{number}.py": "def test_it(): assert False"})
        answers.append(bool(agent.finish(again=True)))
    assert answers == [True, True, True, False]
    assert "test_3" in agent.finish()["reason"]  # at the end of the next turn


def test_a_failure_that_was_mended_and_comes_back_is_news(repo):
    agent = Agent(repo, "cursor", CALC)
    agent.start()
    for _ in range(2):
        repo.edit("calc.py", "B = 2\n", "B = 22\n")
        assert agent.finish(again=True)
        repo.edit("calc.py", "B = 22", "B = 2")
        assert agent.finish(again=True) is None


def test_a_pause_for_background_work_is_not_the_end(repo):
    agent = Agent(repo, "claude", CALC)
    repo.edit("calc.py", "B = 2", "B = 22")
    assert agent.send(2, background_tasks=[{"status": "running"}]) is None
    assert agent.send(2, background_tasks=[])


def test_switching_branch_is_no_change_but_an_edit_there_is(repo):
    agent = Agent(repo, "claude", CALC)
    agent.shell("git switch -c red; echo A=0 >>calc.py; git commit -am red; git switch -")
    repo.write({"tests/test_draft.py": "def test_draft(): 1 / 0"})
    agent.start()
    agent.shell("git switch red")
    assert agent.finish() is None
    agent.shell("echo B=00 >>calc.py; git commit -am worse")
    new, _, old = agent.finish()["reason"].partition("pre-existing:")
    assert ("test_b" in new, "test_a" in old, "test_draft" in old) == (True, True, True)


def test_amending_is_a_change(repo):
    agent = Agent(repo, "claude", CALC)
    agent.shell("echo A=0 >>calc.py; git commit -am red")
    agent.start()
    agent.shell("echo B=00 >>calc.py; git commit -a --amend -m worse")
    new, _, old = agent.finish()["reason"].partition("pre-existing:")
    assert ("test_b" in new, "test_a" in old) == (True, True)


@pytest.mark.parametrize(
    ("cwd", "transcript", "is_verified"),
    [("../side", "", True), (".", 'git worktree add "../side"', True), (".", "ls", False), (".", None, True)],
)  # fmt: skip
def test_a_worktree_is_verified_if_the_agent_worked_there(repo, cwd, transcript, is_verified):
    agent = Agent(repo, "claude", CALC)
    agent.start()
    agent.shell("git worktree add ../side; cd ../side; echo B=0 >>calc.py; git commit -am red")
    if transcript is not None:
        repo.write({"../log": {"command": transcript}})
    answer = agent.send(2, cwd=cwd, transcript_path=str(repo / "../log"))
    assert ("test_b" in str(answer)) == is_verified


def test_each_folder_of_a_workspace_is_verified(repo):
    agent = Agent(repo, "cursor", CALC)
    agent.shell("git clone . ../second")
    roots = {"workspace_roots": [str(repo.path), str(repo / "../second")]}
    agent.send(0, **roots)
    agent.shell("cd ../second; echo B=0 >>calc.py; git commit -am red")
    message = agent.send(2, status="completed", **roots)["followup_message"]
    assert message.startswith(f"In {repo.path.parent / 'second'}:\nYour change has new failures")


def test_copilot_inside_vs_code_is_answered_in_that_form_too(repo):
    agent = Agent(repo, "copilot", CALC)
    briefing = agent.send(0, hookEventName="SessionStart", source="new")
    assert texts_blanked(briefing) == {"additionalContext": "R", **CONTEXT}
    call = {"tool_name": "run_in_terminal", "tool_input": {"command": "python -m unittest"}}
    assert (
        texts_blanked(agent.send(1, hook_event_name="PreToolUse", **call)) == DENIAL | NESTED_DENIAL
    )
    repo.edit("calc.py", "B = 2", "B = 22")
    nested = {"hookSpecificOutput": {"hookEventName": "Stop", **BLOCK}}
    assert texts_blanked(agent.send(2, hook_event_name="Stop")) == BLOCK | nested


def test_a_file_past_the_size_limit_is_left_out_and_the_rest_is_kept(repo):
    agent = Agent(repo, "claude", CALC)
    agent.shell("dd of=dump bs=1048576 seek=300 count=0; echo A=0 >>calc.py")
    agent.start()
    assert "limit of 256 MiB: dump" in agent.last.stderr
    assert not list((repo / "../cache").rglob("dump"))
    assert agent.finish() is None


def test_a_snapshot_holds_nothing_that_a_repository_within_ignores(repo):
    agent = Agent(repo, "claude", CALC)
    repo.write({"inner/.gitignore": ".env", "inner/.env": "secret", "inner/kept": ""})
    agent.shell("cd inner; git init; git add .; git commit -m a")
    agent.start()
    cache = repo / "../cache"
    assert (len(list(cache.rglob("kept"))), list(cache.rglob(".env"))) == (1, [])


def test_the_briefing_lists_the_tools_and_fits_the_limit(repo):
    agent = Agent(repo, "claude", PNPM)
    shutil.copy(ROOT / "doctor.py", repo.path)
    tool = {"cmd": ["touch"], "cases": [{"args": ["ran0"], "exit": 0}]}
    tools = [{"name": f"t{n}", "description": "Make a file.", **tool} for n in range(2000)]
    repo.write({"tools/contract.json": {"tools": tools}})
    text = agent.start()["hookSpecificOutput"]["additionalContext"]
    assert text.startswith("Use pnpm in this repository.\n\n# Verification")
    assert "# Tools\n\nt0" in text
    assert len(text) <= 10_000
    assert text.endswith("\n[cut]")
    assert not (repo / "ran0").exists()


def test_a_failing_test_that_becomes_skipped_is_not_fixed(repo):
    agent = Agent(repo, "claude", {**CALC, "calc.py": "A = 1\nB = 0"})
    agent.start()
    repo.edit("tests/test_calc.py", "def test_b():", "def test_b(): __import__('pytest').skip();")
    assert "could not be verified" in agent.finish()["reason"]


def test_bare_vitest_runs_once_and_an_unhandled_error_fails_it(repo):
    (repo / "node_modules").mkdir()
    for name in (".bin", "vitest"):  # links, so that the baseline has little to copy
        (repo / "node_modules" / name).symlink_to(need_node_modules() / name)
    test = "import {test} from 'vitest'\ntest('a', () => {})\n"
    agent = Agent(repo, "claude", {**npm_scripts(test="vitest"), "a.test.mjs": test})
    agent.start()
    repo.edit("a.test.mjs", "{})", "{ Promise.reject(new Error('stray')) })")
    reason = agent.finish()["reason"]
    assert "new failures" in reason
    assert "stray" in reason


def test_a_gate_that_outlasts_the_clients_timeout_never_passes(repo):
    agent = Agent(repo, "claude", {"Makefile": "test:\n\tsleep 60"})
    repo.edit(SETTINGS["claude"], '"timeout": 600', '"timeout": 1')
    reason = agent.finish()["reason"]
    assert "could not be verified" in reason
    assert "ran out of time" in reason


def test_a_missing_script_blocks_nothing(repo):
    agent = Agent(repo, "copilot", PNPM)
    assert agent.run("npm test")
    (repo / "tools/agent_hook.py").unlink()
    assert agent.run("npm test") is None
    assert "agent_hook.py" in agent.last.stderr


def test_the_baselines_gates_run_once_in_a_conversation(repo):
    runs = repo / "../runs"
    agent = Agent(repo, "claude", {**CALC, "conftest.py": f"open({str(runs)!r}, 'a').write('x')"})
    repo.edit("calc.py", "A = 1", "A = 11")
    agent.start()
    for number in (2, 3):
        repo.write({"notes.py": f"N = {number}"})
        assert agent.finish() is None
        assert len(runs.read_text()) == number
    repo.edit("calc.py", "B = 2", "B = 22")
    new, _, old = agent.finish()["reason"].partition("pre-existing:")
    assert ("test_b" in new, "test_a" in old) == (True, True)


@pytest.mark.parametrize(
    ("before", "during"),
    [
        ("git switch -c red; echo A=0 >>calc.py; git commit -am red; git switch -; git commit --allow-empty -m on; git switch red", "git rebase @{-1}"),
        ("git clone . ../theirs; git remote add origin ../theirs", "cd ../theirs; git switch -c red; echo A=0 >>calc.py; git commit -am red; cd -; git fetch; git switch red"),
    ],
    ids=["rebased", "fetched"],
)  # fmt: skip
def test_commits_that_are_not_the_agents_own_are_no_change(repo, before, during):
    agent = Agent(repo, "claude", CALC)
    agent.shell(before)
    agent.start()
    agent.shell(during)
    assert agent.finish() is None
    agent.shell(
        "echo B=00 >>calc.py; git commit -am worse; git update-ref refs/remotes/origin/pushed HEAD"
    )
    assert "test_b" in agent.finish()["reason"].partition("pre-existing:")[0]


def test_a_branch_that_was_committed_to_and_left_is_named_once(repo):
    agent = Agent(repo, "claude", CALC)
    agent.start()
    agent.shell("git switch -c work; echo B=0 >>calc.py; git commit -am red; git switch -")
    assert "What you committed to work was not verified" in agent.finish()["reason"]
    assert agent.finish() is None


def test_another_diagnostic_with_the_same_code_is_news(repo):
    agent = Agent(repo, "claude", {**CALC, "ruff.toml": ""})
    agent.start()
    for name in ("one", "two"):
        agent.shell(f"echo {name} >>other.py")
        assert name in agent.finish()["reason"]


def test_an_old_worktree_is_verified_only_if_the_agent_acted_there(repo):
    agent = Agent(repo, "claude", CALC)
    agent.shell("git worktree add ../side")
    agent.start()
    agent.shell("echo B=0 >>../side/calc.py")
    for command, is_verified in (("ls ../side", False), ('ls\ncd "../side"', True)):
        repo.write({"../log": {"command": command}})
        assert bool(agent.send(2, transcript_path=str(repo / "../log"))) == is_verified


PARSER = """
import argparse
parser = argparse.ArgumentParser()
parser.add_argument("--one")
parser.add_argument("--two")
parser.parse_args()
"""


def under_contract(repo, client="claude", committed=True):
    agent = Agent(repo, client, {"doctor.py": (ROOT / "doctor.py").read_bytes()})
    repo.contract({"args": ["--help"]}, script=PARSER).doctor("--update")
    if committed:
        agent.commit()
    return agent


def relock(repo, old, new):
    repo.edit("tools/t.py", old, new)
    assert repo.doctor("--update").returncode == 0


@pytest.mark.parametrize("committed", [True, False])
def test_each_break_that_is_taken_into_the_lock_is_told_once(repo, committed):
    agent = under_contract(repo, committed=committed)
    agent.start()
    relock(repo, "parser.parse", "parser.add_argument('--more')\nparser.parse")
    assert agent.finish() is None
    repo.edit("tools/t.py", "--one", "--first")
    assert "new failures" in agent.finish()["reason"]
    repo.doctor("--update")
    answer = agent.finish(again=True)
    assert "t: --one is no longer in --help" in answer["systemMessage"]
    assert answer["systemMessage"] in answer["reason"]
    agent.commit()
    repo.write({"NOTES.md": ""})
    assert agent.finish(again=True) is None
    relock(repo, "--two", "--second")
    notice = agent.finish()["systemMessage"]
    assert ("--one" in notice, "--two" in notice) == (False, True)


@pytest.mark.parametrize("committed", [True, False])
def test_a_case_that_is_given_other_things_hides_no_accepted_break(repo, committed):
    agent = under_contract(repo, committed=False)
    repo.contract({}, script="print(json.dumps({'a': 1, 'b': 2}))").doctor("--update")
    if committed:
        agent.commit()
    agent.start()
    repo.contract({"env": {"A": "1"}}, script="print(json.dumps({'a': 1}))").doctor("--update")
    assert "b is gone" in agent.finish()["systemMessage"]


@pytest.mark.parametrize("committed", [True, False])
def test_golden_text_that_was_rewritten_is_told_once(repo, committed):
    agent = under_contract(repo, committed=False)
    repo.contract({"args": ["a"], "stdout": "wrote=1\n"}, script="print('wrote=1')").doctor(
        "--update"
    )
    if committed:
        agent.commit()
    agent.start()
    repo.edit("tools/t.py", "wrote", "made")
    repo.doctor("--accept")
    assert "A case now expects something else: t a: stdout" in agent.finish()["systemMessage"]
    repo.write({"NOTES.md": ""})
    assert agent.finish(again=True) is None


def test_a_break_that_was_accepted_before_the_conversation_is_not_the_agents(repo):
    agent = under_contract(repo)
    relock(repo, "--one", "--first")
    agent.start()
    relock(repo, "parser.parse", "parser.add_argument('--more')\nparser.parse")
    assert agent.finish() is None


def test_a_deleted_lock_is_told_once(repo):
    agent = under_contract(repo, "copilot")
    agent.start()
    (repo / "tools/contract.lock.json").unlink()
    answer = agent.finish()
    assert texts_blanked(answer) == BLOCK
    assert "tools/contract.lock.json was deleted" in answer["reason"]
    repo.write({"NOTES.md": ""})
    assert agent.finish(again=True) is None


def test_a_lock_that_cannot_be_compared_is_no_quiet_pass(repo):
    agent = under_contract(repo)
    repo.write({"AGENTS.md": "# Verification\n1. test: `sh check.sh`", "check.sh": ""})
    agent.commit()
    agent.start()
    relock(repo, "--one", "--first")
    assert "could not be told" in agent.finish()["systemMessage"]


# ---- Tests that are edited, and work that is another's -------------------------------------------


@pytest.mark.parametrize("is_its_own", [False, True], ids=["an old test", "its own new test"])
def test_gutting_a_test_that_it_was_told_of_sends_it_back_once(repo, is_its_own):
    agent = Agent(repo, "claude", CALC)
    agent.start()
    if is_its_own:
        repo.edit(
            "tests/test_calc.py", "def test_a", "def test_c(): assert calc.B == 3\ndef test_a"
        )
    else:
        repo.edit("calc.py", "B = 2", "B = 22")
    assert "new failures" in agent.finish()["reason"]
    repo.edit("tests/test_calc.py", "calc.B == 3" if is_its_own else "calc.B == 2", "True")
    answer = agent.finish(again=True)
    name = "test_c" if is_its_own else "test_b"
    assert f"rewritten or removed: tests/test_calc.py::{name}." in answer["reason"]
    assert f"::{name}" in answer["systemMessage"]
    repo.write({"NOTES.md": ""})
    assert agent.finish(again=True) is None


@pytest.mark.parametrize(
    ("old", "new", "is_sent_back"),
    [("3), 5)", "3), 6)", True), ("{ a * b }\npub", "{ b + a }\npub", False)],
)
def test_a_rust_test_inside_its_source_is_watched_by_its_text(repo, old, new, is_sent_back):
    need("cargo")
    listed = {"AGENTS.md": "# Verification\n1. test: `cargo test`"}
    agent = Agent(repo, "claude", {**edited(RUST, "src/lib.rs", "a - b", "a + b"), **listed})
    agent.start()
    repo.edit("src/lib.rs", "a + b", "a * b")
    assert "adds" in agent.finish()["reason"]
    repo.edit("src/lib.rs", old, new)
    assert ("removed: calc src/lib.rs::adds" in str(agent.finish(again=True))) == is_sent_back


def test_fixing_the_code_and_adding_a_test_is_only_told_to_the_user(repo):
    agent = Agent(repo, "claude", CALC)
    agent.start()
    repo.edit("calc.py", "B = 2", "B = 22")
    assert agent.finish()["decision"] == "block"
    repo.write({"calc.py": "A = 1\nB = 2\nC = 3  # noqa"})
    repo.edit("tests/test_calc.py", "def test_a", "def test_c(): assert calc.C\ndef test_a")
    assert agent.finish(again=True) == {
        "systemMessage": "New or edited tests that fail without the change:"
        " tests/test_calc.py::test_c. Suppressions added in: calc.py."
    }


@pytest.mark.parametrize("client", ["gemini", "cursor"])
def test_a_rewritten_test_that_it_was_not_told_of_is_only_told_to_the_user(repo, client):
    agent = Agent(repo, client, CALC)
    agent.start()
    repo.edit("calc.py", "B = 2", "B = 22")
    repo.edit("tests/test_calc.py", "== 2", "== 22")
    answer = agent.finish() or {"systemMessage": agent.last.stderr}
    assert list(answer) == ["systemMessage"]
    assert "rewrote or removed 1 test" in answer["systemMessage"]


def test_a_test_that_is_gutted_after_the_last_send_back_is_told_to_the_user(repo):
    agent = Agent(repo, "claude", CALC)
    agent.start()
    for number in range(3):
        repo.write({f"tests/test_{number}.py": "def test_it(): assert False"})
        assert agent.finish(again=True)["decision"] == "block"
    repo.write({"tests/test_2.py": "def test_it(): pass"})
    answer = agent.finish(again=True)
    assert (list(answer), "test_2.py" in answer["systemMessage"]) == (["systemMessage"], True)


def test_a_dev_server_does_not_hide_the_finish(repo):
    agent = Agent(repo, "claude", CALC)
    repo.edit("calc.py", "B = 2", "B = 22")
    assert agent.send(2, background_tasks=[{"id": "1", "type": "shell", "status": "running"}])


def test_a_conversation_that_only_read_is_not_blamed_then_or_later(repo):
    agent = Agent(repo, "claude", CALC)
    agent.start()

    def finish_after(tool):
        repo.write({"../log": {"message": {"content": [{"type": "tool_use", "name": tool}]}}})
        return agent.send(2, transcript_path=str(repo / "../log"))

    repo.edit("calc.py", "A = 1", "A = 11")
    assert finish_after("Read") is None
    repo.edit("calc.py", "B = 2", "B = 22")
    new, _, old = finish_after("Edit")["reason"].partition("pre-existing:")
    assert ("test_b" in new, "test_a" in new, "test_a" in old) == (True, False, True)


@pytest.mark.parametrize("command", ["tox -e format", 'bash -c "echo A=11" >calc.py'])
def test_a_command_that_may_write_is_not_taken_for_reading(repo, command):
    agent = Agent(repo, "claude", CALC)
    agent.start()
    call = {"type": "tool_use", "name": "Bash", "input": {"command": command}}
    repo.write({"../log": {"message": {"content": [call]}}}).edit("calc.py", "A = 1", "A = 11")
    assert "test_a" in agent.send(2, transcript_path=str(repo / "../log"))["reason"]


@pytest.mark.parametrize("damaged", ["repo/.git/index", "cache/*/*/*/start/snapshot.json"])
def test_the_user_is_told_when_a_change_could_not_be_verified(repo, damaged):
    agent = Agent(repo, "claude", CALC)
    agent.start()
    next(repo.path.parent.glob(damaged)).write_text("damaged")
    event = {"hook_event_name": "Stop", "session_id": "s", "cwd": str(repo.path)}
    env = {"XDG_CACHE_HOME": str(repo.path.parent / "cache")}
    done = repo.tool("agent_hook", "claude", stdin=json.dumps(event), env=env)
    assert "could not verify the change" in json.loads(done.stdout)["systemMessage"]
