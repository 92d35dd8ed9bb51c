import os
import signal
import subprocess
import tempfile

import pytest

pytest.register_assert_rewrite("helpers")

from helpers import ENV, PYTHON, ROOT, Recorder, Repo, Work, gate_environment  # noqa: E402

# A shell starts a background job with SIGINT ignored, and our commands would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_configure(config):
    """Compile the commands' code once, or PYTHONDONTWRITEBYTECODE makes every test pay for it."""
    if not hasattr(config, "workerinput"):
        code = [ROOT / "doctor.py", ROOT / "tools/_tool_doctor"]
        subprocess.run([PYTHON, "-m", "compileall", "-q", *code], check=True)


def pytest_make_parametrize_id(val):
    """Name a row by the start of its values, and not "files3" or by a whole script."""
    if isinstance(val, (dict, list, tuple)):
        return " ".join(filter(None, map(pytest_make_parametrize_id, val)))[:40] or "none"
    if isinstance(val, str):
        return ascii(" ".join(val[:200].split())[:40])[1:-1]
    return None


@pytest.fixture
def repo(tmp_path):
    (tmp_path / "repo/.git").mkdir(parents=True)
    return Repo((tmp_path / "repo").resolve())


@pytest.fixture
def work(tmp_path):
    (tmp_path / "tmp").mkdir()
    (tmp_path / "repo").mkdir()
    return Work((tmp_path / "repo").resolve())


@pytest.fixture
def in_process(tmp_path, monkeypatch):
    """Code that is called in this process sees the environment that a command would."""
    monkeypatch.setattr(os, "environ", {**ENV, **gate_environment(tmp_path)})
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))


@pytest.fixture
def recorder(tmp_path, in_process):
    return Recorder(tmp_path.resolve())
