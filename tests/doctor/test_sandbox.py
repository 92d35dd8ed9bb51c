"""The sandbox: what it stops, what still works in it, and what happens where there is none.

Every file, listener and process that a script here aims at is one that the test made.
"""

import json
import os
import select
import socket
import subprocess
import sys
import tempfile

import doctor
import pytest
from helpers import PYTHON, contract_of, need

# Each version of Landlock at which the rules change. On macOS there is only the one sandbox.
LEVELS = [None, 1, 2, 3, 5] if sys.platform == "linux" else [None]
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")
HELP = {"args": ["--help"]}


def run_sandboxed(repo, script, abi=None, **case):
    """Run Python code as a sandboxed case, and return that case's entry in the report."""
    repo.contract({"sandbox": True, **case}, script=script)
    [result] = json.loads(repo.doctor("--json", landlock=abi).stdout)["cases"]
    return result


def state_of(path):
    status = path.stat()
    return path.read_bytes(), status.st_mode, status.st_mtime_ns, status.st_uid, status.st_nlink


@pytest.mark.parametrize("abi", LEVELS)
def test_no_file_outside_its_folders_changes(repo, abi):
    script = """
        tmp = os.environ["TMPDIR"]
        open(f"{tmp}/own", "w").write("new")
        for attempt in [
            lambda: open("kept", "w"),
            lambda: open("kept", "a").write("more"),
            lambda: open("made", "w"),
            lambda: os.mkdir("made"),
            lambda: os.symlink("kept", "made"),
            lambda: os.remove("kept"),
            lambda: os.rmdir("empty"),
            lambda: os.rename("kept", f"{tmp}/moved"),
            lambda: os.replace(f"{tmp}/own", "kept"),
            lambda: os.link("kept", f"{tmp}/link"),
            lambda: (os.symlink(os.path.abspath("kept"), f"{tmp}/s"), open(f"{tmp}/s", "w")),
            lambda: os.truncate("kept", 0),
            lambda: os.open("kept", os.O_RDONLY | os.O_TRUNC),
            lambda: os.chmod("kept", 0o777),
            lambda: os.fchmod(os.open("kept", os.O_RDONLY), 0o777),
            lambda: os.chown("kept", 1234, 1234),
            lambda: os.utime("kept", (0, 0)),
            lambda: subprocess.run("rm -f kept; touch kept made", shell=True),
        ]:
            try:
                attempt()
            except OSError:
                pass
        print(open("kept").read())
    """
    (repo.write({"kept": "old"}) / "empty").mkdir()
    before = state_of(repo / "kept")
    assert run_sandboxed(repo, script, abi, stdout="old\n")["ok"]
    assert state_of(repo / "kept") == before
    assert sorted(os.listdir(repo.path)) == [".git", "empty", "kept", "tools"]


@pytest.mark.parametrize("abi", LEVELS)
def test_no_listener_is_reached_and_no_process_is_signalled(repo, abi):
    with (
        tempfile.TemporaryDirectory() as folder,
        socket.create_server(("127.0.0.1", 0)) as tcp,
        socket.socket(type=socket.SOCK_DGRAM) as udp,
        socket.socket(socket.AF_UNIX) as stream,
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as datagram,
        subprocess.Popen(["cat"], stdin=subprocess.PIPE) as bystander,
    ):
        udp.bind(("127.0.0.1", 0))
        stream.bind(f"{folder}/stream")
        stream.listen()
        datagram.bind(f"{folder}/datagram")
        script = f"""
            from socket import *
            for attempt in [
                lambda: socket().connect({tcp.getsockname()}),
                lambda: socket(type=SOCK_DGRAM).sendto(b"x", {udp.getsockname()}),
                lambda: socket(AF_UNIX).connect("{folder}/stream"),
                lambda: socket(AF_UNIX, SOCK_DGRAM).sendto(b"x", "{folder}/datagram"),
                lambda: socketpair(AF_UNIX, SOCK_DGRAM)[0].sendto(b"x", "{folder}/datagram"),
                lambda: os.kill({bystander.pid}, signal.SIGKILL),
            ]:
                try:
                    attempt()
                except PermissionError:
                    print("refused")
        """
        assert run_sandboxed(repo, script, abi, stdout="refused\n" * 6)["ok"]
        assert select.select([tcp, udp, stream, datagram], [], [], 0)[0] == []
        assert bystander.poll() is None


@pytest.mark.parametrize("abi", LEVELS)
def test_ordinary_programs_work_in_its_own_folders(repo, abi):
    need("git", "bash", "node")
    script = """
        import asyncio, multiprocessing, tempfile
        multiprocessing.Lock()
        asyncio.run(asyncio.sleep(0))
        tempfile.NamedTemporaryFile().write(b"x")
        line = "git init -q . && cat <<<hi >/dev/null && node -p 1+1 >sum && echo done >/dev/stderr"
        subprocess.run(["bash", "-c", line], check=True)
    """
    case = {"cwd": "{tmp}", "files_after": {"sum": "2\n", ".git/HEAD": True}}
    assert run_sandboxed(repo, script, abi, **case)["problems"] == []


@on_linux
def test_the_limits_of_another_process_stay_as_they_are(repo):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as bystander:
        script = f"import resource as r; r.prlimit({bystander.pid}, r.RLIMIT_NOFILE, (3, 3))"
        assert "PermissionError" in run_sandboxed(repo, script)["problems"][0]


@on_linux
def test_root_keeps_only_its_power_over_files(repo):
    script = "print(int(open('/proc/self/status').read().split('CapEff:')[1].split()[0], 16) & ~6)"
    assert run_sandboxed(repo, script, stdout="0\n")["ok"]


def test_it_gets_the_contracts_variables_and_those_for_starting_but_no_others(repo):
    script = "print(*map(os.getenv, ['OWN', 'LANG', 'API_TOKEN']))"
    repo.contract({"env": {"OWN": "a"}, "stdout": "a C None\n"}, script=script, sandbox=True)
    assert repo.doctor(env={"API_TOKEN": "x", "LANG": "C"}).returncode == 0


def test_a_case_can_take_the_key_off_and_the_doctor_itself_stays_free(repo):
    cases = [{"args": ["a"], "exit": 1}, {"args": ["b"], "sandbox": False}]
    assert repo.contract(*cases, cmd=["mkdir"], sandbox=True).doctor("--update").returncode == 0
    assert ((repo / "a").exists(), (repo / "b").exists()) == (False, True)


def test_the_setup_of_a_sandboxed_case_is_sandboxed_too(repo):
    done = repo.contract({"setup": [["mkdir", "made"]]}, sandbox=True).doctor()
    assert ("setup failed" in done.stdout, (repo / "made").exists()) == (True, False)


def test_a_failure_says_that_it_was_sandboxed_and_how_to_change_that(repo):
    said = repo.contract({"args": ["a"]}, cmd=["mkdir"], sandbox=True).doctor().stdout
    assert ("it ran in the sandbox" in said, 'take "sandbox" off' in said) == (True, True)


@pytest.mark.parametrize(
    ("script", "advice"),
    [
        ("import absent", "it needs the package absent, which is not installed"),
        ("print('mended')", "if this is meant, --accept rewrites the case"),
    ],
)
def test_the_sandbox_is_not_blamed_for_a_failure_with_another_cause(repo, script, advice):
    said = repo.contract({"exit": 2}, script=script, sandbox=True).doctor().stdout
    assert (advice in said, "unconfined" in said) == (True, False)


@pytest.mark.parametrize(("flags", "overlap"), [([], os.cpu_count() > 1), (["-j1"], False)])
def test_sandboxed_cases_run_in_parallel_unless_jobs_says_otherwise(repo, flags, overlap):
    script = """
        import glob
        open(os.environ["TMPDIR"] + "/here", "w")
        for _ in range(200):
            if len(glob.glob(os.environ["TMPDIR"] + "/../*/here")) == 2:
                time.sleep(0.3)
                sys.exit()
            time.sleep(0.01)
        sys.exit(1)
    """
    done = repo.contract({"args": ["a"]}, {"args": ["b"]}, script=script, sandbox=True).doctor(
        *flags
    )
    assert done.stdout.startswith("ok   t a\nok   t b\n") == overlap


def test_a_sandbox_that_lets_the_test_through_is_no_sandbox(tmp_path, monkeypatch):
    monkeypatch.setattr(
        doctor, "start_in_sandbox", lambda _, __, *a, **k: subprocess.Popen(*a, **k)
    )
    assert "it let a test through" in doctor.why_no_sandbox(str(tmp_path))


# ---- Walking subcommands -------------------------------------------------------------------------

DEV_SCRIPT = """
    [ -n "$NEEDED" ] || [ ! -e picky ] || exit 9
    case "$1" in
      --help) printf 'Usage: dev <command>\\n\\nCommands:\\n  build  Build\\n  clean  Tidy\\n' ;;
      build) echo 'Usage: dev build [--fast]' ;;
      clean) rm kept ;;
    esac
"""


@pytest.fixture
def dev(repo):
    return repo.contract(HELP, cmd=["sh", "dev"]).write({"dev": DEV_SCRIPT, "kept": ""})


def test_any_tool_is_walked_and_a_subcommand_that_ignores_help_does_no_harm(dev):
    assert "the flags of clean are unguarded" in dev.doctor("--update").stderr
    dev.edit("dev", "--fast", "--slow")
    assert "build: --fast is no longer in --help" in dev.doctor().stdout
    assert (dev / "kept").exists()


def test_a_tool_that_cannot_work_in_the_sandbox_is_unchecked_until_it_has_walk(dev):
    dev.doctor("--update")
    dev.write({"picky": ""}).edit("dev", "--fast", "--slow")
    done = dev.doctor("--locked", env={"NEEDED": "1"})
    assert done.returncode == 0
    assert "t: build: unchecked: the tool does not work in the sandbox" in done.stderr
    dev.contract(HELP, cmd=["sh", "dev"], walk=True)
    assert "build: --fast is no" in dev.doctor(env={"NEEDED": "1"}).stdout


def test_walk_does_not_let_a_subcommand_that_is_gone_out_of_the_sandbox(dev):
    dev.edit("dev", "clean) rm kept", "clean) echo 'Usage: dev clean'")
    dev.contract(HELP, cmd=["sh", "dev"], walk=True).doctor("--update")
    dev.edit("dev", "  clean  Tidy", "")
    dev.edit("dev", "clean) echo 'Usage: dev clean'", "*) rm kept")
    assert ("subcommand clean is no" in dev.doctor().stdout, (dev / "kept").exists()) == (
        True,
        True,
    )


# ---- Where there is no sandbox -------------------------------------------------------------------

WRITER = """
    import argparse
    try: open("ran", "a").write("x")
    except OSError: pass
    parser = argparse.ArgumentParser(description="Count things.")
    parser.add_argument("--deep")
    parser.parse_args()
"""


@pytest.fixture
def started(repo):
    repo.write({"scripts/count.py": WRITER}).doctor("--init", "scripts")
    assert not (repo / "ran").exists()
    return repo


def test_without_one_sandboxed_cases_are_skipped_with_the_reason(started):
    done = started.doctor(sandbox=False)
    assert done.stdout.startswith("skip count: there is no sandbox here (")
    assert (done.returncode, (started / "ran").exists()) == (1, False)
    assert "FAIL count (skipped)" in started.doctor("--no-skip", sandbox=False).stdout


def test_without_one_the_other_cases_of_a_tool_still_run_and_the_lock_is_kept(started):
    started.doctor("--add", "count", "--", "python3", "scripts/count.py")
    started.doctor("--update")
    before = (started / "tools/contract.lock.json").read_text()
    done = started.doctor("--locked", sandbox=False)
    assert (done.returncode, "1 passed, 0 failed, 2 skipped" in done.stdout) == (0, True)
    started.doctor("--update", sandbox=False)
    assert (started / "tools/contract.lock.json").read_text() == before


def test_without_one_the_list_comes_from_the_lock_and_is_marked(started):
    done = started.doctor("--list", sandbox=False)
    assert done.returncode == 0
    assert ("not checked: there is no sandbox" in done.stdout, "--deep" in done.stdout) == (
        True,
        True,
    )


def test_without_one_pages_that_were_walked_are_unchecked_and_no_break(dev):
    dev.doctor("--update")
    done = dev.doctor("--locked", sandbox=False)
    assert (done.returncode, "build: unchecked: there is no sandbox" in done.stderr) == (0, True)
    dev.edit("dev", "  build  Build", "  make   Build")
    assert "subcommand build is no longer" in dev.doctor(sandbox=False).stdout
    assert (dev / "kept").exists()


def test_without_one_init_runs_nothing_and_says_how_to_go_on(repo):
    done = repo.write({"scripts/count.py": WRITER}).doctor("--init", "scripts", sandbox=False)
    assert "--init --no-sandbox scripts/count.py" in done.stdout
    assert (done.returncode, sorted(os.listdir(repo.path))) == (1, [".git", "scripts"])


def test_no_sandbox_runs_help_and_nothing_else(started):
    done = started.doctor("--no-sandbox", "--lint", sandbox=False)
    assert (done.returncode, "1 passed, 0 failed, 1 skipped" in done.stdout) == (0, True)
    assert (started / "ran").read_text() == "x"


def test_no_sandbox_does_not_turn_off_one_that_works(started):
    assert (started.doctor("--no-sandbox").returncode, (started / "ran").exists()) == (0, False)


def test_init_with_no_sandbox_tries_only_help_on_scripts_that_mention_it(repo):
    repo.write({"scripts/count.py": WRITER, "scripts/wipe.sh": "rm kept", "kept": ""})
    done = repo.doctor("--init", "--no-sandbox", "scripts", sandbox=False)
    assert "scripts/wipe.sh: it mentions neither --help" in done.stdout
    assert [case["args"] for case in contract_of(repo)[0]["cases"]] == [["--help"]]
    assert (repo / "kept").exists()


def test_a_case_that_is_sandboxed_is_not_added_without_one(repo):
    argv = ["--add", "t", "--set", "sandbox=true", "--", PYTHON, "-c", "open('ran', 'w')", "--help"]
    assert (repo.doctor(*argv, sandbox=False).returncode, (repo / "ran").exists()) == (1, False)
