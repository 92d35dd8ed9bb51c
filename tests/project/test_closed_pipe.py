"""What each command does when the reader of its output has gone."""

import os
import subprocess

import pytest
from helpers import ENV, PYTHON, ROOT

DENIED = b'{"hook_event_name": "PreToolUse", "tool_input": {"command": "npm test"}}'


def unheard(repo, script, *argv, streams=("stdout",)):
    reader, writer = os.pipe()
    os.close(reader)
    env = {name: value for name, value in ENV.items() if name != "PYTHONUNBUFFERED"}
    pipes = {"stderr": subprocess.PIPE, **dict.fromkeys(streams, writer)}
    argv = [PYTHON, ROOT / "tools" / script, *argv]
    with open(writer):
        return subprocess.run(argv, cwd=repo.path, env=env, input=DENIED, timeout=60, **pipes)


@pytest.mark.parametrize(
    "argv",
    [
        *([path.name, "--help"] for path in sorted(ROOT.glob("tools/*.py"))),
        ["count_lines.py", "--path", "."],
        ["check_docs.py"],
    ],
    ids=" ".join,
)
def test_a_command_stops_quietly_as_if_by_sigpipe(repo, argv):
    done = unheard(repo.write({"AGENTS.md": ""}), *argv)
    assert (done.returncode, done.stderr) == (141, b"")


@pytest.mark.parametrize("streams", [("stdout",), ("stdout", "stderr")])
def test_the_hook_still_exits_0(repo, streams):
    repo.write({"package.json": {"scripts": {"test": "jest"}}, "pnpm-lock.yaml": ""})
    assert repo.tool("agent_hook", "claude", stdin=DENIED.decode()).stdout
    assert unheard(repo, "agent_hook.py", "claude", streams=streams).returncode == 0
