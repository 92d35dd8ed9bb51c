"""The project as people get it: from a wheel, and from a git URL."""

import shutil
import sys
import zipfile

import pytest
from helpers import PYTHON, ROOT, Repo, Work, need, shell_gate

pytestmark = pytest.mark.slow


@pytest.fixture
def checkout(tmp_path):
    """The project's files, committed in a repository of their own."""
    need("git")
    copy = Repo(tmp_path / "checkout")
    shutil.copytree(ROOT / "tools", copy / "tools", ignore=shutil.ignore_patterns("__pycache__"))
    for path in [
        *ROOT.glob("*.py"),
        ROOT / "pyproject.toml",
        ROOT / "README.md",
        ROOT / ".pre-commit-hooks.yaml",
    ]:
        shutil.copy(path, copy.path)
    assert copy.run("sh", "-c", "git init && git add . && git commit -m all").returncode == 0
    return copy


def build_wheel(checkout):
    done = checkout.run(sys.executable, "-m", "pip", "wheel", "--no-deps", "-w", "dist", ".")
    assert done.returncode == 0, done.stderr
    [wheel] = (checkout / "dist").iterdir()
    shipped = {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name}
    sources = ["doctor.py", *(f"tools/{path.name}" for path in ROOT.glob("tools/*.py"))]
    shared = {str(path.relative_to(ROOT / "tools")) for path in ROOT.glob("tools/_*/**/*.py")}
    assert shipped == {f"tool_doctor/{name}" for name in sources} | shared
    return wheel


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_installed_it_does_the_same_job(repo, checkout, tmp_path, source):
    target = build_wheel(checkout) if source == "wheel" else f"git+{checkout.path.as_uri()}"
    scripts = tmp_path / "venv/bin"
    assert repo.run(PYTHON, "-m", "venv", "--without-pip", scripts.parent).returncode == 0
    done = repo.run(PYTHON, "-m", "pip", "--python", scripts / "python", "install", target)
    assert done.returncode == 0, done.stderr
    shutil.rmtree(checkout.path)

    installed = repo.contract({}, {"exit": 1}).run(scripts / "tool-doctor")
    assert (installed.returncode, installed.stdout) == (1, repo.doctor().stdout)

    repo.write({"go.mod": "module a", "AGENTS.md": "Run `python3 tools/gone.py`."})
    assert "There is no tools/gone.py." in repo.run(scripts / "tool-doctor-docs").stdout
    repo.write({"receipt.json": repo.run(scripts / "tool-doctor-receipt").stdout})
    guard = repo.run(scripts / "tool-doctor-assert", "receipt.json", "go test ./...")
    assert guard.stdout == "allowed: go test ./...\n"
    assert "`go test ./...`" in repo.run(scripts / "tool-doctor-verify", "--prompt").stdout
    event = '{"hook_event_name": "SessionStart"}'
    env = {"XDG_CACHE_HOME": str(tmp_path)}
    briefing = repo.run(scripts / "tool-doctor-hook", "claude", stdin=event, env=env).stdout
    assert "tool-doctor-verify`" in briefing
    assert "# Tools" in briefing

    # The baseline's copy needs a file of ours that nothing imports.
    work = Work(tmp_path / "work")
    work.commit(shell_gate("test ! -s flag")).write({"flag": "1"})
    assert (
        work.run(scripts / "tool-doctor-verify", "test", env={"TMPDIR": str(tmp_path)}).returncode
        == 1
    )


def test_the_pre_commit_hook_stops_a_broken_tool(repo, checkout, tmp_path):
    hook = [sys.executable, "-m", "pre_commit", "try-repo", checkout.path, "doctor", "--all-files"]
    env = {"PRE_COMMIT_HOME": str(tmp_path / "home")}
    repo.contract({}, {"args": ["x"], "exit": 1}, cmd=["true"]).run("git", "init")
    done = repo.run(*hook, env=env)
    assert done.returncode == 1
    assert "ok   t\nFAIL t x: expected exit 1, got 0" in done.stdout


def test_the_pre_commit_hook_stops_a_stale_doc(repo, checkout, tmp_path):
    hook = [sys.executable, "-m", "pre_commit", "try-repo", checkout.path, "docs", "--all-files"]
    repo.write({"AGENTS.md": "Run `make lint`.", "Makefile": "test:"}).run("git", "init")
    done = repo.run(*hook, env={"PRE_COMMIT_HOME": str(tmp_path / "home")})
    assert done.returncode == 1
    assert "AGENTS.md:1: Makefile has no target `lint`." in done.stdout
