"""How every command meets its caller: errors, safe text, and files written in one step."""

from __future__ import annotations

import io
import json
import os
import re
import sys
from collections.abc import Callable
from contextlib import suppress

# What a terminal or a CI log would act on: control and direction characters, broken Unicode,
# and the runner's commands, "::" at a line's start and "##[" anywhere.
UNSAFE = (
    r"[\0-\x08\n-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
    r"|(?<=##)\[|^\s*::"
)
# What a workflow command must escape
IN_A_MESSAGE = str.maketrans({"%": "%25", "\n": "%0A"})
IN_A_PROPERTY = str.maketrans({"%": "%25", ":": "%3A", ",": "%2C"})


class ToolError(Exception):
    """An expected reason to stop: `run_main` prints the message and exits with `code`."""

    def __init__(self, message: str, code: int = 2) -> None:
        super().__init__(message)
        self.code = code


def printable(text: str) -> str:
    """Return a text as one line that is safe to print, with control characters escaped."""

    def escape(found: re.Match[str]) -> str:
        escaped = found[0].encode("unicode_escape").decode()
        is_command = found[0].endswith(("[", ":"))
        return "\\" + escaped if is_command else escaped

    return re.sub(UNSAFE, escape, text)


def plural(number: int, noun: str) -> str:
    """Return a number with its noun: "1 file" or "2 files"."""
    return f"1 {noun}" if number == 1 else f"{number} {noun}s"


def json_text(document: object) -> str:
    """Return a document as indented JSON in which GitHub's runner finds no "##[" command."""
    return json.dumps(document, indent=2).replace("##[", "##\\u005b")


def annotation(level: str, message: str, **properties: object) -> str:
    """Return a GitHub Actions command, such as ::error file=a.py::message, safely escaped."""
    given = {name: printable(str(value)) for name, value in properties.items() if value}
    head = ",".join(f"{name}={value.translate(IN_A_PROPERTY)}" for name, value in given.items())
    text = "\n".join(map(printable, message.split("\n")))
    return f"::{level} {head}::{text.translate(IN_A_MESSAGE)}"


def write_text(path: str, text: str) -> None:
    """Replace a file with a text as UTF-8, in one step, as `write_bytes` does."""
    write_bytes(path, text.encode(errors="backslashreplace"))


def write_bytes(path: str, data: bytes) -> None:
    """Replace a file in one step, so that an interruption leaves the old one whole.

    The file keeps its mode and its owner. Missing folders are made.
    """
    path = os.path.realpath(path)
    draft = f"{path}.{os.getpid()}.tmp"
    os.makedirs(os.path.dirname(path), exist_ok=True)
    try:
        with open(draft, "wb") as file:
            file.write(data)
        with suppress(OSError, AttributeError):  # it is new, or not ours to give, or on Windows
            old = os.stat(path)
            os.chmod(draft, old.st_mode)
            os.chown(draft, old.st_uid, old.st_gid)
        os.replace(draft, path)
    finally:
        with suppress(FileNotFoundError):
            os.remove(draft)


def stop_on_signals() -> None:
    """Make SIGTERM and SIGHUP unwind as Ctrl-C does, so that everything is cleaned up."""
    import signal  # the receipt and the guard have nothing to clean up

    def stop(number: int, _frame: object) -> None:
        raise ToolError(f"stopped by {signal.Signals(number).name}", 128 + number)

    for number in signal.Signals:
        if number.name in ("SIGTERM", "SIGHUP") and signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, stop)


def run_main(name: str, work: Callable[[], int]) -> int:
    """Call `work` and return its exit code. For an expected error, print it and return its code.

    `name` is the command's, and starts the error message.
    """
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    message = ""
    try:
        try:
            code = work()
        finally:  # also after --help, which leaves by SystemExit
            print(end="", flush=True)
    except SystemExit as stop:
        code = int(stop.code or 0)
    except ToolError as error:
        message, code = str(error), error.code
    except RecursionError:
        message, code = "the input nests too deeply", 2
    except KeyboardInterrupt:
        message, code = "stopped by SIGINT", 130
    except BrokenPipeError:
        code = 141
    except OSError as error:
        message = f"{error.filename}: {error.strerror}" if error.filename else str(error)
        code = 2
    flush_and_report(message and f"{name}: {printable(message)}\n")
    return code


def flush_and_report(message: str) -> None:
    """Flush stdout and write a message to stderr. What cannot be written is dropped.

    Otherwise Python would try again as it ends, and exit with 120.
    """
    for stream, text in ((sys.stdout, ""), (sys.stderr, message)):
        try:
            print(text, end="", file=stream, flush=True)
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
