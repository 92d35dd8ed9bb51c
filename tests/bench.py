#!/usr/bin/env python3
"""Measure speed and memory beside peers. Exits 1 if a target is missed.

Every figure is a ratio of wall times: the median, over interleaved pairs, of a
command's time to its yardstick's. Run it with the development environment's
Python, since a version manager's shim would swamp the differences.
"""

import argparse
import json
import os
import shlex
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BIN = Path(sys.executable).parent
DOCTOR = [sys.executable, str(ROOT / "doctor.py")]
DOCS, RECEIPT, VERIFY, HOOK = (
    [sys.executable, str(ROOT / f"tools/{name}.py")]
    for name in ("check_docs", "toolchain_receipt", "verify", "agent_hook")
)
BARE = [sys.executable, "-c", "pass"]
LIT_CONFIG = (
    "import lit.formats\nconfig.test_format = lit.formats.ShTest()\nconfig.suffixes = ['.test']\n"
)
# A child's peak memory starts from its parent's, so a bare interpreter does the measuring.
PEAK = (
    "import os, sys; pid = os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ);"
    "print(os.wait4(pid, 0)[2].ru_maxrss, file=sys.stderr)"
)


def seconds(argv, folder, codes=(0,), stdin=b""):
    start = time.perf_counter()
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    done = subprocess.run(argv, cwd=folder, input=stdin, check=False, **quiet)
    assert done.returncode in codes, (argv, done.returncode)
    return time.perf_counter() - start


def ratio(argv, yardstick, folder, pairs, **how):
    seconds(argv, folder, **how)  # warms the caches
    return statistics.median(
        seconds(argv, folder, **how) / seconds(yardstick, folder) for _ in range(pairs)
    )


def megabytes(argv, folder):
    done = subprocess.run([sys.executable, "-c", PEAK, *argv], cwd=folder, capture_output=True)
    return int(done.stderr.split()[-1]) / (2**20 if sys.platform == "darwin" else 2**10)


def row(name, figure, target=None, note=""):
    missed = target is not None and figure > target
    goal = "" if target is None else f"{'MISSED' if missed else 'target'} {target}"
    print(f"{name:46}{figure:7.2f}  {goal:12}{note}".rstrip(), flush=True)
    return not missed


def write_contract(path, cmd, cases):
    path.write_text(json.dumps({"tools": [{"name": "t", "cmd": cmd, "cases": cases}]}))
    return [*DOCTOR, "--contract", str(path)]


def race(folder, pairs, title, target, jobs, cmd, words, prints):
    """One workload through the doctor, cram and lit, each against `xargs -P`."""
    folder = Path(tempfile.mkdtemp(dir=folder))
    checks = {"json_keys": ["n"]} if prints else {}
    cases = [{"args": [word], "exit": 0, **checks} for word in words]
    doctor = [*write_contract(folder / "contract.json", cmd, cases), f"-j{jobs}"]
    (folder / "words").write_text("\0".join(words))
    xargs = ["sh", "-c", f"xargs -0 -n1 -P{jobs} {shlex.join(cmd)} <words"]

    lines = [(shlex.join([*cmd, word]), f"  {word}\n" if prints else "") for word in words]
    for job in range(jobs):  # cram has no -j: it gets a file a job, run side by side
        script = "".join(f"  $ {line}\n{output}" for line, output in lines[job::jobs])
        (folder / f"{job}.t").write_text(script)
    (folder / "lit.cfg").write_text(LIT_CONFIG)
    for index, (line, _) in enumerate(lines):
        (folder / f"{index}.test").write_text(f"RUN: {line}\n")
    peers = {
        "cram": ["sh", "-c", f"ls *.t | xargs -n1 -P{jobs} {shlex.quote(str(BIN / 'cram'))}"],
        "lit": [str(BIN / "lit"), f"-j{jobs}", "."],
    }

    def peak(argv):
        return f"{megabytes(argv, folder):.0f} MB"

    held = row(f"{title}, -j{jobs}", ratio(doctor, xargs, folder, pairs), target, peak(doctor))
    cached = ["env", f"PYTHONPATH={ROOT}", sys.executable, "-m", "doctor", *doctor[2:]]
    row("  with its bytecode cached, as when installed", ratio(cached, xargs, folder, pairs))
    seconds([*doctor, "--update"], folder)
    row("  with a lock", ratio(doctor, xargs, folder, pairs), note=peak(doctor))
    for name, argv in peers.items():
        if shutil.which(name, path=BIN):
            row(f"  {name}", ratio(argv, xargs, folder, pairs), note=peak(argv))
        else:
            print(f"  {name} is not installed")
    return held


def doctor_figures(folder, pairs):
    def records(number):
        return [json.dumps({"n": n}) for n in range(number)]

    def echoes(number):
        cases = [{"args": [word], "exit": 0, "json_keys": ["n"]} for word in records(number)]
        return [*write_contract(folder / f"{number}.json", ["/bin/echo"], cases), "-j2"]

    tool = folder / "tool.py"
    tool.write_text(
        "import argparse, json\nparser = argparse.ArgumentParser()\nparser.add_argument('text')\n"
        "print(json.dumps(json.loads(parser.parse_args().text)))\n"
    )
    python = [sys.executable, str(tool)]
    yield race(folder, pairs, "1,000 echo cases", 1.3, 2, ["/bin/echo"], records(1000), True)
    yield race(folder, pairs, "100 calls of a Python tool", 1.1, 2, python, records(100), True)
    yield race(folder, pairs, "64 sleeps of 0.1 s", 1.25, 16, ["sleep"], ["0.1"] * 64, False)
    yield row("10,000 cases against 1,000", ratio(echoes(10_000), echoes(1000), folder, 3), 11)
    flood = [{"args": ["-c", "300000000", "/dev/zero"], "exit": 0}]
    argv = write_contract(folder / "flood.json", ["head"], flood)
    yield row("peak MB under 300 MB of output", megabytes(argv, folder), 150)


def sandbox_figures(folder, pairs):
    """What the sandbox adds to a case, from 1,000 cases that run one at a time."""

    def run(sandbox):
        cases = [{"args": [str(n)], "exit": 0, "sandbox": sandbox} for n in range(1000)]
        return seconds([*write_contract(folder / "c.json", ["/bin/echo"], cases), "-j1"], folder)

    added = statistics.median(run(True) - run(False) for _ in range(pairs))
    yield row("milliseconds that the sandbox adds to a case", added, 2)


def lock_figures(folder, pairs):
    """What a lock of 40 subcommands costs, beyond the doctor's start, against one --help."""
    sources = {
        "argparse": "import argparse\np = argparse.ArgumentParser()\ns = p.add_subparsers()\n"
        "for n in range(40):\n  c = s.add_parser(f'c{n}', help='Do it.')\n"
        "  for f in 'abcde': c.add_argument(f'--flag-{f}', help='Set it.')\np.parse_args()",
        "click": "import click\ng = click.Group()\nfor n in range(40):\n"
        "  flags = [click.Option([f'--flag-{f}'], help='Set it.') for f in 'abcde']\n"
        "  g.add_command(click.Command(f'c{n}', params=flags, help='Do it.'))\ng()",
    }
    start = write_contract(folder / "start.json", ["true"], [{"args": [], "exit": 0}])
    for library, source in sources.items():
        (folder / "tool.py").write_text(source)
        tool = [sys.executable, "tool.py"]
        locked = write_contract(folder / f"{library}.json", tool, [{"args": ["--help"], "exit": 0}])
        seconds([*locked, "--update"], folder)
        figure = statistics.median(
            (seconds(locked, folder) - seconds(start, folder)) / seconds([*tool, "--help"], folder)
            for _ in range(pairs * 3)
        )
        yield row(f"the lock of 40 {library} subcommands", figure, 1.5)


def receipt_figures(folder, pairs, corpus):
    trees = sorted(path for path in corpus.iterdir() if path.is_dir()) if corpus else [ROOT]
    ratios = [ratio(RECEIPT, BARE, tree, pairs, codes=(0, 2)) for tree in trees]
    note = f"{len(trees)} repositories, the slowest {max(ratios):.1f}"
    yield row("receipt, in interpreter starts", statistics.median(ratios), 5, note)
    for name, files in (("small", 1), ("large", 20_000)):
        for inner in ("src", "node_modules"):
            (folder / name / inner).mkdir(parents=True)
            for n in range(files):
                (folder / name / inner / f"{n}.js").touch()
        (folder / name / "package.json").write_text('{"scripts": {"test": "jest"}}')
    growth = ratio([*RECEIPT, "large"], [*RECEIPT, "small"], folder, pairs)
    yield row("  40,000 files against 2", growth)


def hook_figures(folder, pairs):
    (folder / "package.json").write_text('{"packageManager": "pnpm@10", "scripts": {"test": "x"}}')
    for command, target in (("git status", 3), ("npm test", None)):
        event = json.dumps({"hook_event_name": "PreToolUse", "tool_input": {"command": command}})
        figure = ratio([*HOOK, "claude"], BARE, folder, pairs * 3, stdin=event.encode())
        yield row(f"hook on `{command}`, in interpreter starts", figure, target)


def docs_figures(folder, pairs):
    """Thirty skills, each with a locked script and twenty calls of it, and a call of no script."""
    script = (
        "import argparse\nparser = argparse.ArgumentParser()\nparser.add_argument('file')\n"
        "parser.add_argument('--format', choices=['json', 'text'])\nparser.parse_args()\n"
    )
    forms = [
        "```sh\npython3 scripts/run.py {}.txt --format json\n```",
        "```sh\nuv run {{baseDir}}/scripts/run.py <file{}> \\\n  [--format json|text]\n```",
        "Then run `python3 $SKILL/scripts/run.py {}.txt`, and read what `run.py` prints.",
    ]
    for skill in range(30):
        home = folder / f"skills/s{skill}"
        (home / "scripts").mkdir(parents=True)
        (home / "scripts/run.py").write_text(script)
        steps = (f"## Step {n}\n\n{forms[n % 3].format(skill * 20 + n)}" for n in range(20))
        (home / "SKILL.md").write_text("\n\n".join([*steps, "`python3 main.py`"]))
    commit(folder)
    seconds([*DOCTOR, "--init", "skills"], folder)
    found = json.loads(subprocess.check_output([*DOCS, "--json"], cwd=folder))
    assert (found["checked"], found["script_only"]) == (600, 0), found
    yield row("600 documented calls, in interpreter starts", ratio(DOCS, BARE, folder, pairs), 20)


def commit(folder):
    git = "git -c user.name=bench -c user.email=bench@example.invalid -c commit.gpgsign=false"
    seconds(["sh", "-c", f"git init -q && git add -A && {git} commit -qm start"], folder)


def verify_figures(folder, pairs):
    """A Python project whose gates take about four seconds by hand."""
    os.environ["PATH"] = f"{BIN}{os.pathsep}{os.environ['PATH']}"
    files = {
        ".gitignore": "__pycache__/\n",
        "pyproject.toml": "[tool.ruff.lint]\nselect = ['F']\n[tool.pytest.ini_options]\n",
        **{f"module_{n}.py": f"NUMBER = {n}\n" for n in range(200)},
        "test_all.py": (
            "import time\nimport pytest\n\n@pytest.mark.parametrize('n', range(200))\n"
            "def test_module(n):\n    time.sleep(0.015)\n"
            "    assert __import__(f'module_{n}').NUMBER\n"
        ),
    }
    for name, text in files.items():
        (folder / name).write_text(text)
    commit(folder)
    by_hand = ["sh", "-c", "ruff check .; pytest; true"]
    seconds(by_hand, folder)
    seconds([*VERIFY, "--save-baseline"], folder)
    (folder / "module_1.py").write_text("NUMBER = 1000\n")
    yield row("verify, with a saved baseline", ratio(VERIFY, by_hand, folder, pairs), 1.1)
    yield row("verify, from git", ratio([*VERIFY, "--base", "HEAD"], by_hand, folder, pairs), 2.3)

    def event(name):
        text = json.dumps({"hook_event_name": name, "session_id": "bench"})
        hook = f"XDG_CACHE_HOME=$PWD/.git/cache {shlex.join(HOOK)} claude"
        return ["sh", "-c", f"echo '#' >>module_2.py; echo {shlex.quote(text)} | {hook}"]

    seconds(event("SessionStart"), folder)
    yield row("the hook, on a second finish", ratio(event("Stop"), by_hand, folder, pairs), 1.15)


def main():
    suites = {
        "doctor": doctor_figures,
        "sandbox": sandbox_figures,
        "lock": lock_figures,
        "docs": docs_figures,
        "receipt": lambda folder, pairs: receipt_figures(folder, pairs, options.corpus),
        "hook": hook_figures,
        "verify": verify_figures,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=suites, help="run one suite")
    parser.add_argument("--pairs", type=int, default=9, help="pairs for each median")
    parser.add_argument("--corpus", type=Path, help="a folder of checkouts, for the receipt")
    options = parser.parse_args()
    print(f"Python {sys.version.split()[0]}, {os.cpu_count()} cores, {sys.platform}")
    held = []
    for name in [options.only] if options.only else suites:
        with tempfile.TemporaryDirectory() as folder:
            held += suites[name](Path(folder), options.pairs)
    return int(not all(held))


if __name__ == "__main__":
    sys.exit(main())
