"""Each client's events, sent through the command line that --install wrote."""

import json
import shutil

import pytest
from helpers import IGNORED, PYTHON, ROOT, gate_environment, need, need_node_modules, npm_scripts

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
    "tests/test_calc.py": "import calc\ndef test_a(): assert calc.A == 1\ndef test_b(): assert calc.B == 2\n",
}


class Agent:
    """Stands in for a client: it reads the project's settings, and runs the hook they name."""

    def __init__(self, repo, client, files):
        need("git")
        self.repo, self.client = repo.write({".gitignore": IGNORED, **files}).copy_tools(), client
        assert repo.run(PYTHON, "tools/agent_hook.py", "--install", client).returncode == 0
        self.commit()

    def commit(self):
        assert self.repo.run("sh", "-c", "git init && git add . && git commit -m a").returncode == 0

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
    repo.edit("calc.py", "A = 1", "A = 11")  # news, which is not told twice in a row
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


def test_without_a_start_or_a_loop_flag_it_still_sends_back_once(repo):
    agent = Agent(repo, "copilot", CALC)
    answers = []
    for source in ("A = 1\nB = 22", "A = 11\nB = 2"):
        repo.write({"calc.py": source})
        answers.append(bool(agent.send(2, stopReason="end_turn")))
    assert answers == [True, False]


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
