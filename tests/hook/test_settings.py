"""Installing the hook in a client's settings, and taking it out."""

import json

import pytest
from helpers import ENV, ROOT

from _tool_doctor.hook.clients import CLIENTS, FINISH


@pytest.mark.parametrize("client", CLIENTS)
def test_install_keeps_the_rest_is_safe_to_repeat_and_can_be_undone(repo, client):
    settings, finish = CLIENTS[client].settings, CLIENTS[client].events[FINISH]
    theirs = {"hooks": [{"type": "command", "command": "python3 mine/agent_hook.py claude"}]}
    before = {"version": 1, "model": "\u00e9", "hooks": {finish: [theirs], "Other": []}}
    path = repo.write({settings: before}) / settings
    assert "+++ " + settings in repo.tool("agent_hook", "--install", client).stdout
    installed = path.read_text()
    assert "nothing to change" in repo.tool("agent_hook", "--install", client).stdout
    assert path.read_text() == installed
    assert not any(str(place) in installed for place in (ROOT, repo.path, ENV["HOME"]))
    assert json.loads(installed)["hooks"][finish][0] == theirs
    repo.tool("agent_hook", "--uninstall", client)
    assert json.loads(path.read_text()) == before


def test_uninstall_removes_a_file_that_held_nothing_else(repo):
    repo.tool("agent_hook", "--install", "cursor")
    assert "beforeShellExecution" not in (repo / ".cursor/hooks.json").read_text()
    repo.tool("agent_hook", "--uninstall", "cursor")
    assert not (repo / ".cursor/hooks.json").exists()


@pytest.mark.parametrize(
    "data", [b"{", b"// c\n{}", b'{"hooks": []}', b'{"a": 1, "a": 2}', b'{"\xe9": 1}']
)
def test_install_refuses_settings_that_it_cannot_parse(repo, data):
    done = repo.write({".claude/settings.json": data}).tool("agent_hook", "--install", "claude")
    assert (done.returncode, (repo / ".claude/settings.json").read_bytes()) == (2, data)
    assert "left alone" in done.stderr


@pytest.mark.parametrize(
    "data",
    [
        b"",
        b'{"version": 1}',
        b'{"hooks":{"stop":[]},"a":[1.50]}',
        b'\xef\xbb\xbf{\r\n\t"a": "\\u00e9"\r\n}',
        '{"a": 1}\n'.encode("utf-16"),
    ],
)
def test_uninstall_gives_back_the_same_bytes(repo, data):
    path = repo.write({".cursor/hooks.json": data}) / ".cursor/hooks.json"
    repo.tool("agent_hook", "--install", "cursor")
    assert "stop" in json.loads(path.read_bytes())["hooks"]
    assert (b"\r\n" in path.read_bytes()) == (b"\r\n" in data)
    repo.tool("agent_hook", "--uninstall", "cursor")
    assert path.read_bytes() == data


def test_uninstall_keeps_what_was_edited_since(repo):
    repo.tool("agent_hook", "--install", "claude")
    repo.edit(".claude/settings.json", '"hooks": {', '"model": "x", "hooks": {')
    repo.tool("agent_hook", "--uninstall", "claude")
    assert json.loads((repo / ".claude/settings.json").read_text()) == {"model": "x"}


def test_uninstall_after_an_upgrade_leaves_no_older_line(repo):
    old = {"type": "command", "command": 'python3 "$X"/old/agent_hook.py cursor || true'}
    repo.write({".cursor/hooks.json": {"version": 1, "model": "x", "hooks": {"stop": [old]}}})
    for flag in ("--install", "--uninstall"):
        repo.tool("agent_hook", flag, "cursor")
    assert json.loads((repo / ".cursor/hooks.json").read_text()) == {"version": 1, "model": "x"}


def test_install_says_when_git_ignores_the_settings(work):
    work.commit({".gitignore": ".claude/"})
    assert "git ignores" in work.tool("agent_hook", "--install", "claude").stderr


@pytest.mark.parametrize(("own", "wanted"), [({}, None), ({"loop_limit": 9}, 9)])
def test_cursor_is_given_no_limit_on_send_backs_unless_the_user_set_one(repo, own, wanted):
    earlier = {"command": "tool-doctor-hook cursor || true", **own}
    repo.write({".cursor/hooks.json": {"version": 1, "hooks": {"stop": [earlier]}}})
    repo.tool("agent_hook", "--install", "cursor")
    [hook] = json.loads((repo / ".cursor/hooks.json").read_text())["hooks"]["stop"]
    assert hook["loop_limit"] == wanted
