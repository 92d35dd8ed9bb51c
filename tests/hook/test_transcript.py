"""Whether a transcript shows that the agent only read."""

import json

import pytest

from _tool_doctor.hook.transcript import only_read


def claude(name, **given):
    call = {"type": "tool_use", "name": name, "input": given}
    return {"type": "assistant", "message": {"content": [call]}}


def codex(name, **given):
    return {"payload": {"type": "function_call", "name": name, "arguments": json.dumps(given)}}


@pytest.mark.parametrize(
    ("record", "is_reading"),
    [
        ({"type": "assistant", "message": {"content": "Hello."}}, True),
        (claude("Grep"), True),
        (claude("Write"), False),
        (claude("Agent", subagent_type="Explore"), True),
        (claude("Agent", subagent_type="general-purpose"), False),
        (claude("mcp__files__save", command="ls"), False),
        (claude("Bash", command="cd a && git log | head -3 2>&1; pytest -q"), True),
        (claude("Bash", command="cat a >b"), False),
        (claude("Bash", command="echo $(rm a)"), False),
        (claude("Bash", command="find . -delete"), False),
        (claude("Bash", command="sed -n 1p -i a"), False),
        (claude("Bash", command="ruff check --fix"), False),
        (claude("Bash", command="echo 'open"), False),
        (claude("Bash", command="mvn spotless:apply"), False),
        (claude("Bash", command="tsc --outDir lib"), False),
        (claude("Bash", command="sh -c 'sh -c ls >a'"), False),
        (claude("Bash", command="(cd a; A=1; sh -c ls)"), True),
        (codex("exec_command", cmd="sed -n '1,9p' a.py"), True),
        ({"payload": {"type": "custom_tool_call", "name": "apply_patch", "input": "*** Begin"}}, False),
        ({"toolCalls": [{"name": "read_file", "args": {}}]}, True),
        ({"toolCalls": [{"name": "replace", "args": {}}]}, False),
        ({"some": "other form"}, False),
        ([], False),
    ],
)  # fmt: skip
def test_only_known_reading_counts(tmp_path, record, is_reading):
    (tmp_path / "log.jsonl").write_text(json.dumps(record) + "\n")
    assert only_read(str(tmp_path / "log.jsonl")) == is_reading
