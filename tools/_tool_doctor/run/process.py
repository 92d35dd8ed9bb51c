"""Run a program with no stdin, a time limit and bounded output, and leave nothing behind."""

from __future__ import annotations

import os
import select
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import NamedTuple

MAX_OUTPUT = 16 << 20  # bytes kept: the first half of these, and the last
TICK = 0.05  # seconds between looks at the clock
GRACE = 0.25  # seconds for a program's children to finish its output, or for it to obey SIGTERM
REMOVE = 'rm -rf "$1" || { sleep 1; chmod -R u+rwX "$1"; rm -rf "$1"; }'


class ProcessResult(NamedTuple):
    """How a process ended, what it printed, and whether some of that was cut."""

    exit: int | None  # None if the time ran out
    output: str  # both streams, in the order written
    cut: bool


@contextmanager
def afterwards(script: str, argument: str) -> Iterator[None]:
    """Run a shell script when the block ends, even if SIGKILL is what ends it."""
    with subprocess.Popen(
        ["/bin/sh", "-c", f"read _; {script}", "sh", argument],
        stdin=subprocess.PIPE,  # closes when this process dies, however it dies
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    ):
        yield


@contextmanager
def scratch_folder(purpose: str) -> Iterator[str]:
    """Make a temporary folder and remove it when the block ends, even if this process is killed."""
    path = os.path.realpath(tempfile.mkdtemp(prefix=f"tool-doctor-{purpose}-"))
    with afterwards(REMOVE, path):
        yield path


def run_process(argv: list[str], cwd: str, env: Mapping[str, str], timeout: float) -> ProcessResult:
    """Run a program with no stdin until it exits or times out, and then kill its process group."""
    if timeout <= 0:
        return ProcessResult(None, "", False)
    process = subprocess.Popen(
        argv,
        cwd=cwd,
        env=env,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        start_new_session=True,
    )
    with process, afterwards('kill -s KILL -- "-$1"', str(process.pid)):
        try:
            return collect_output(process, time.monotonic() + timeout)
        finally:
            # OSError: the group is gone already, or on macOS holds only zombies.
            with suppress(OSError, subprocess.TimeoutExpired):
                os.killpg(process.pid, signal.SIGTERM)
                process.wait(GRACE)


def collect_output(process: subprocess.Popen[bytes], deadline: float) -> ProcessResult:
    """Read a process's output until it exits or the deadline passes, and return how it ended.

    The exit ends the wait, and not the closing of the pipe, which a child may hold open.
    """
    assert process.stdout
    pipe, is_open = process.stdout.fileno(), True
    kept, cut = bytearray(), False
    code, nap = None, 0.0001
    while time.monotonic() < deadline and (is_open or code is None):
        if not is_open:  # a pipe closes just before the exit
            nap = min(nap * 1.5, TICK)
            time.sleep(nap)
        elif select.select([pipe], [], [], TICK)[0]:
            chunk = os.read(pipe, 1 << 16)
            is_open = bool(chunk)
            kept += chunk
            cut |= cut_middle(kept)
        if code is None and (code := process.poll()) is not None:
            deadline = time.monotonic() + GRACE
    return ProcessResult(code, kept.decode(errors="replace"), cut)


def cut_middle(output: bytearray) -> bool:
    """Remove the middle of the output if it is over MAX_OUTPUT, and return whether that was so."""
    if len(output) <= MAX_OUTPUT:
        return False
    output[MAX_OUTPUT // 2 : -MAX_OUTPUT // 4] = b"\n[output cut]\n"
    return True
