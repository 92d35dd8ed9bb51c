"""What every test shares: a throwaway repository, and a way to run commands in it."""

import json
import os
import shutil
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
DOCTOR = ROOT / "doctor.py"
PYTHON = os.environ.get("TEST_PYTHON", sys.executable)  # runs the code under test
PATH = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
ENV = {
    **{k: v for k, v in os.environ.items() if not k.startswith(("GITHUB_", "GIT_", "PYTEST_"))},
    "PATH": PATH,
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_AUTHOR_NAME": "test",
    "GIT_AUTHOR_EMAIL": "test@example.invalid",
    "GIT_COMMITTER_NAME": "test",
    "GIT_COMMITTER_EMAIL": "test@example.invalid",
}
ENV.pop("NO_COLOR", None)


def lacking(what):
    """An outside tool that is absent is a named skip locally, and a failure in CI."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")


def need(*programs):
    for program in programs:
        if not shutil.which(program, path=PATH):
            lacking(program)


def need_node_modules():
    """The packages that `tests/run` installs from node-packages.txt."""
    need("node")
    path = ROOT / ".venv/node/node_modules"
    return path if path.is_dir() else lacking("the Node packages that tests/run installs")


def eventually(condition, seconds=10):
    deadline = time.monotonic() + seconds
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.02)
    return condition()


def alive(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True)
    return state.stdout.strip()[:1] not in ("", "Z")


class Repo:
    def __init__(self, path):
        self.path = path

    def __truediv__(self, name):
        return self.path / name

    def write(self, files):
        """Bytes are written as they are, text is dedented, and anything else becomes JSON."""
        for name, content in files.items():
            if not isinstance(content, (str, bytes)):
                content = json.dumps(content)
            if isinstance(content, str):
                content = textwrap.dedent(content).removeprefix("\n").encode()
            (self / name).parent.mkdir(parents=True, exist_ok=True)
            (self / name).write_bytes(content)
            if content.startswith(b"#!"):
                (self / name).chmod(0o755)
        return self

    def edit(self, name, old, new):
        text = (self / name).read_text()
        assert old in text
        (self / name).write_text(text.replace(old, new))

    def run(self, *argv, cwd=".", env=None, stdin=""):
        return subprocess.run(
            [str(word) for word in argv],
            cwd=self / cwd,
            env={**ENV, **(env or {})},
            input=stdin,
            capture_output=True,
            encoding="utf-8",
            timeout=300,
        )

    def doctor(self, *argv, **how):
        done = self.run(PYTHON, DOCTOR, *argv, **how)
        assert f'File "{DOCTOR}"' not in done.stderr
        return done

    def tool(self, name, *argv, **how):
        done = self.run(PYTHON, ROOT / f"tools/{name}.py", *argv, **how)
        assert f'File "{ROOT / "tools"}' not in done.stderr, done.stderr
        return done

    def contract(self, *cases, script="", cmd=(PYTHON, "tools/t.py"), **tool):
        """One tool, `t`. A case has no arguments and expects exit 0, unless it says otherwise."""
        cases = [{"args": [], "exit": 0, **case} for case in cases or [{}]]
        source = "import json, os, signal, subprocess, sys, time\n" + textwrap.dedent(script)
        tools = [{"name": "t", "cmd": list(cmd), "cases": cases, **tool}]
        return self.write({"tools/t.py": source, "tools/contract.json": {"tools": tools}})
