#!/usr/bin/env python3
"""Check that command-line tools still keep their contract.

A contract, tools/contract.json, lists calls and what each must do:

    {"tools": [{"name": "greet", "cmd": ["python3", "tools/greet.py"], "cases": [
      {"args": ["--help"], "exit": 0},
      {"args": ["--json", "Ada"], "exit": 0, "json_keys": ["greeting"]}]}]}

Each case runs as a subprocess, under a timeout. A tool that is missing, crashes
or hangs fails, whatever exit code its case expects.

--update records each tool's surface (its flags and subcommands, read from its
help, and the shape of its JSON) in tools/contract.lock.json. From then on, a
change that would break an old caller fails, even if no case covers it.

exit codes:
  0      every case passed
  1      a case failed, or a change breaks the lock
  2      called wrong, or the contract or the lock is malformed
  3      there is no contract
  128+N  stopped by signal N
"""

from __future__ import annotations

import codecs
import errno
import io
import json
import os
import re
import selectors
import shlex
import shutil
import signal
import subprocess
import sys
import threading
import time
import zlib
from argparse import ArgumentParser, Namespace, RawTextHelpFormatter
from collections import Counter, deque
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from itertools import chain, islice, takewhile
from queue import Empty, SimpleQueue
from typing import IO, Any, Generic, NamedTuple, NoReturn, TypeVar, Union

# Modules that few runs need are imported where they are used: start-up is paid on every run.

VERSION = "0.1.0"
CONTRACT = os.path.join("tools", "contract.json")
MAX_FILE = 16 << 20  # bytes in a contract
MAX_DEPTH = 64  # levels of nesting in it
MAX_OUTPUT = 16 << 20  # bytes of one stream that can be checked
MAX_PAGE = 1 << 20  # bytes of a help page that are read
MAX_TIMEOUT = 86_400  # seconds

# ---- Records -------------------------------------------------------------------------------------

Place = tuple[Any, ...]  # keys and indexes that lead into a JSON document
Trail = tuple[str, ...]  # subcommands, from the tool down
Json = dict[str, Any]  # an object, as it is read or printed
Rule = Callable[[Any, Place], Iterable[str]]  # yields what is wrong with the value at a place
T = TypeVar("T")
R = TypeVar("R")
UNSET: Any = object()  # stands for a key that is not given, where null has a meaning


class DoctorError(Exception):
    """An expected reason to stop: `main` prints the message and exits with `code`."""

    def __init__(self, message: str, code: int = 2) -> None:
        super().__init__(message)
        self.code = code


class Problem(NamedTuple):
    summary: str  # quotes nothing that the tool printed, so it can hold no secret
    detail: str = ""  # the rest of the headline, perhaps with lines under it
    key: str = ""  # the expectation that is not met; none if the run itself went wrong

    def __str__(self) -> str:
        return self.summary + self.detail


class CaseError(Exception):
    """A case cannot be run, or one of its checks cannot be made. So it fails."""

    def __init__(self, summary: str, cause: str = "") -> None:
        super().__init__(summary)
        self.problem = Problem(summary, cause and f": {cause}")


class Case(NamedTuple):
    tool: str
    cmd: list[str]
    place: Place
    # Its keys, over those that it inherits from its tool
    args: list[str]
    exit: int
    timeout: float
    env: Mapping[str, str | None]
    cwd: str = "."
    description: str = ""
    stdin: str = UNSET
    copy: Sequence[str] = ()
    json_keys: Sequence[str] = ()
    json: Any = UNSET
    jsonl: bool = False
    stdout: str | None = None
    stdout_contains: Sequence[str] = ()
    stderr_contains: Sequence[str] = ()
    files_after: Mapping[str, bool] | None = None
    id: str = ""  # its name in the lock


class Tool(NamedTuple):
    name: str
    cmd: list[str]
    place: Place
    description: str
    cases: list[Case]


class Contract(NamedTuple):
    path: str
    root: str  # where its tools run
    text: str
    tools: list[Tool]

    @property
    def lock_path(self) -> str:
        return self.path.removesuffix(".json") + ".lock.json"


class Output(NamedTuple):
    data: bytes
    cut: bool = False  # there was too much, and `data` is only the end


class Run(NamedTuple):
    code: int | None  # None after a timeout, and -N after death by signal N
    stdout: Output
    stderr: Output


class Parameter(NamedTuple):
    """A flag or a positional. What is not known is empty."""

    value: str = ""  # whether a flag takes one: "yes", "no" or "optional"
    arity: str = ""  # how many, where that is not one: "2", or "many"
    choices: Sequence[str] = ()
    required: bool = False  # a positional
    many: bool = False  # a positional
    # Its wording
    name: str = ""  # of its value: "DIR"
    help: str = ""


class Page(NamedTuple):
    """What a tool offers, or one of its subcommands."""

    read: bool = False  # if not, it is known only by its name
    flags: Mapping[str, Parameter] = {}  # by their spellings: "-o --out"
    required: Sequence[str] = ()  # one flag from each entry must be given: "--all --name"
    positionals: Sequence[Parameter] | None = None  # None if they cannot be told
    commands: Mapping[str, Page] = {}
    aliases: Sequence[str] = ()
    case: bool = False  # whether a case of the contract asks for it
    unguarded: str = ""  # why it was not read
    # Its wording
    about: str = ""
    usage: str = ""
    # How it was read
    text: str = ""
    library: str = ""
    walkable: bool = False  # whether it is safe to run SUB --help
    unsure: bool = False  # it may be a row of some other table, and no subcommand


class Shape(NamedTuple):
    """The keys and types in some JSON."""

    types: frozenset[str]
    optional: bool = False  # only some of the objects have this key
    keys: Mapping[str, Shape] = {}
    items: Shape | None = None  # of an array
    values: Shape | None = None  # under keys that are data, as in a map


class Answer(NamedTuple):
    """What the lock keeps of one case."""

    stream: str = ""  # that carried its answer or its error: "stdout", "stderr" or "either"
    shape: Shape | None = None


class Entry(NamedTuple):
    """What the lock keeps of one tool."""

    page: Page = Page()
    answers: Mapping[str, Answer] = {}  # by each case's id


Lock = dict[str, Entry]  # by tool


class Result(NamedTuple):
    """What became of one case."""

    case: Case
    problems: list[Problem]
    code: int | None = None
    seconds: float = 0.0
    stderr: str = ""  # its last lines, on failure
    repeat: str = ""  # a shell line that runs the case again, on failure
    help_text: str = ""  # what a help case printed
    answer: Answer = Answer()
    breaks: Sequence[str] = ()  # how that answer breaks the locked one

    @property
    def tool(self) -> str:
        return self.case.tool

    @property
    def place(self) -> Place:
        return self.case.place


class Objection(NamedTuple):
    """A failure of a whole tool, which belongs to none of its cases."""

    tool: str
    place: Place
    problems: list[Problem]


Verdict = Union[Result, Objection]  # one row of a report
V = TypeVar("V", bound=Verdict)


# ---- Words for messages --------------------------------------------------------------------------

# What a terminal, an XML parser or a CI log would act on: control and direction characters,
# broken Unicode, and the runner's commands, "::" at a line's start and "##[" anywhere.
UNSAFE = (
    r"[\0-\x08\n-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
    r"|(?<=##)\[|^\s*::"
)
BARE_WORD = r"[\w{}@%+=:,./-]+"  # --out={tmp}/a.txt, which needs no quotes


def plain(text: str) -> str:
    """Text from a contract or a tool, made safe to print as one line."""

    def escape(found: re.Match[str]) -> str:
        if found[0].endswith(("[", ":")):
            return "\\" + found[0].encode("unicode_escape").decode()
        return found[0].encode("unicode_escape").decode()

    return re.sub(UNSAFE, escape, text)


def where(place: Place) -> str:
    """A place as people write it: tools[0].cases[2].exit."""
    steps = (f"[{step}]" if isinstance(step, int) else f".{step}" for step in place)
    return "".join(steps).removeprefix(".") or "the top level"


def shorten(text: str, width: int) -> str:
    return text if len(text) <= width else text[: width - 3] + "..."


def brief(value: Any, width: int = 80) -> str:
    """A value as JSON, short enough for a message."""
    return shorten(json.dumps(value, ensure_ascii=False), width)


def typed(args: Iterable[str]) -> str:
    """Arguments as a reader would type them."""
    return " ".join(arg if re.fullmatch(BARE_WORD, arg) else shlex.quote(arg) for arg in args)


def label(verdict: Case | Verdict) -> str:
    if isinstance(verdict, Objection):
        return plain(shorten(f"{verdict.tool} (lock)", 200))
    case = verdict.case if isinstance(verdict, Result) else verdict
    return plain(shorten(f"{case.tool} {typed(case.args)}".rstrip(), 200))


def suggest(word: str, known: Iterable[str]) -> str:
    import difflib

    close = difflib.get_close_matches(word.lower(), list(known), 1, 0.55)
    return f"; did you mean {brief(close[0])}?" if close else ""


def as_word(text: str) -> str:
    """A pattern that finds `text` only where it stands whole."""
    return rf"(?<![\w-]){re.escape(text)}(?![\w-])"


def count(number: int, noun: str) -> str:
    return f"1 {noun}" if number == 1 else f"{number} {noun}s"


def known(**facts: Any) -> Json:
    """The facts that are not empty."""
    return {name: fact for name, fact in facts.items() if fact}


# ---- Read and write files ------------------------------------------------------------------------

# "a \" string", a bracket, or a bare word such as 1.5 or null
JSON_TOKEN = r'"[^"\\]*(?:\\.[^"\\]*)*"|[][{}]|[^][{}\s,:"]+'
TRAILING_COMMA = r",\s*[]}]"
SLIPS = {
    ("//", "/*", "#"): 'JSON has no comments; use a "$comment" key',
    ("'", "\u2018", "\u201c"): 'JSON needs straight double quotes (")',
    ("<<<<<<<", "======="): "an unresolved merge conflict",
    ("```",): "a Markdown fence is not JSON; remove it",
}


def read_text(path: str) -> str:
    """A file's text, in whichever Unicode encoding an editor saved it."""
    with open(path, "rb") as file:
        data = file.read(MAX_FILE + 1)
    if len(data) > MAX_FILE:
        raise DoctorError(f"{path}: larger than the limit of {MAX_FILE >> 20} MiB")
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise DoctorError(f"{path}:{line}: not UTF-8 or UTF-16; save it as UTF-8") from None


def is_device(path: str) -> bool:
    return path.startswith("/dev/std") or (os.path.exists(path) and not os.path.isfile(path))


def write_text(path: str, text: str) -> None:
    """Replace a file in one step, so that an interruption leaves the old one whole."""
    if is_device(path):
        with open(path, "ab") as file:
            file.write(text.encode())
        return
    path = os.path.realpath(path)
    draft = f"{path}.{os.getpid()}.tmp"
    os.makedirs(os.path.dirname(path), exist_ok=True)
    try:
        with open(draft, "wb") as file:
            file.write(text.encode())
        if os.path.exists(path):
            shutil.copymode(path, draft)
        os.replace(draft, path)
    finally:
        with suppress(FileNotFoundError):
            os.remove(draft)


def spans(text: str) -> Iterator[tuple[Place, int, int]]:
    """The place, start and end of every value in a valid JSON text."""
    place: list[Any] = []  # its last step is None while an object waits for a key
    starts: list[int] = []
    for token in re.finditer(JSON_TOKEN, text):
        word, start = token[0], token.start()
        if word in ("{", "["):
            place.append(None if word == "{" else 0)
            starts.append(start)
            continue
        if word in ("}", "]"):
            place.pop()
            start = starts.pop()
        elif place and place[-1] is None:
            place[-1] = json.loads(word)
            continue
        yield tuple(place), start, token.end()
        if place:
            place[-1] = place[-1] + 1 if isinstance(place[-1], int) else None


def parse_json(text: str, repeated: list[str]) -> Any:
    """Parse JSON without Python's extensions. Keys given twice are added to `repeated`."""

    def build(pairs: list[tuple[str, Any]]) -> Json:
        built = dict(pairs)
        if len(built) < len(pairs):
            repeated.extend(key for key, n in Counter(key for key, _ in pairs).items() if n > 1)
        return built

    def refuse(word: str) -> NoReturn:
        token = next(found for found in re.finditer(JSON_TOKEN, text) if found[0].startswith(word))
        raise json.JSONDecodeError(f"{word} is not a JSON number", text, token.start())

    return json.loads(text, object_pairs_hook=build, parse_constant=refuse)


def syntax_fault(error: json.JSONDecodeError) -> str:
    """The parser's complaint, or the usual slip behind it."""
    before, after = error.doc[: error.pos].rstrip(), error.doc[error.pos :]
    if not before and not after:
        return "the file is empty"
    if re.match(TRAILING_COMMA, before[-1:] + after) or re.match(TRAILING_COMMA, after):
        return "JSON allows no trailing comma"
    for starts, slip in SLIPS.items():
        if after.startswith(starts):
            return slip
    return f"{error.msg.removesuffix(' at')}, found {after[:20]!a}"


def too_deep(document: Any) -> bool:
    level = [document]
    for _ in range(MAX_DEPTH):
        objects = [value.values() for value in level if isinstance(value, dict)]
        arrays = [value for value in level if isinstance(value, list)]
        level = list(chain(*objects, *arrays))
    return bool(level)


def repeated_keys(text: str, names: list[str]) -> list[str]:
    places = Counter(place for place, _, _ in spans(text) if place and place[-1] in names)
    return [f"{where(place)}: duplicate key" for place, times in places.items() if times > 1]


def parse_document(path: str, text: str, check: Rule) -> Any:
    """The JSON document in a file's text, or an error that names every fault in it."""
    repeated: list[str] = []
    try:
        document = parse_json(text, repeated)
        if too_deep(document):
            raise RecursionError
    except RecursionError:
        raise DoctorError(f"{path}: nested deeper than the limit of {MAX_DEPTH} levels") from None
    except json.JSONDecodeError as error:
        raise DoctorError(f"{path}:{error.lineno}:{error.colno}: {syntax_fault(error)}") from None
    except ValueError:
        raise DoctorError(f"{path}: a number is too long to read") from None
    faults = list(check(document, ()))
    if repeated:
        faults += repeated_keys(text, repeated)
    if faults:
        raise DoctorError("\n".join(f"{path}: {plain(fault)}" for fault in faults))
    return document


# ---- Load a contract -----------------------------------------------------------------------------

IGNORED_KEYS = ("$schema", "$comment")
GIVEN_KEYS = ("stdin", "env", "cwd", "copy")  # what a case gives its tool, beside arguments


def rule(wanted: str, holds: Callable[[Any], object]) -> Rule:
    def check(value: Any, place: Place) -> Iterator[str]:
        if not holds(value):
            yield f"{where(place)}: expected {wanted}, got {brief(value)}"

    return check


def is_text(value: Any) -> bool:
    """Whether it is a string that UTF-8 can carry."""
    return type(value) is str and value.encode(errors="ignore").decode() == value


def text_rule(wanted: str, pattern: str) -> Rule:
    string = rule("a string", is_text)
    fits = rule(wanted, lambda value: re.fullmatch(pattern, value, re.DOTALL))
    return lambda value, place: list(string(value, place)) or fits(value, place)


def or_null(other: Rule) -> Rule:
    return lambda value, place: () if value is None else other(value, place)


def list_of(item: Rule, *, may_be_empty: bool = False) -> Rule:
    def check(value: Any, place: Place) -> Iterator[str]:
        if not isinstance(value, list):
            yield f"{where(place)}: expected a list, got {brief(value)}"
        elif not value and not may_be_empty:
            yield f"{where(place)}: must not be empty"
        else:
            for index, entry in enumerate(value):
                yield from item(entry, (*place, index))

    return check


def map_of(key: Rule, item: Rule) -> Rule:
    def check(value: Any, place: Place) -> Iterator[str]:
        if not isinstance(value, dict):
            yield f"{where(place)}: expected an object, got {brief(value)}"
            return
        for name, entry in value.items():
            yield from key(name, place)
            yield from item(entry, (*place, name))

    return check


def record(keys: dict[str, Rule], *required: str) -> Rule:
    def check(value: Any, place: Place) -> Iterator[str]:
        if not isinstance(value, dict):
            yield f"{where(place)}: expected an object, got {brief(value)}"
            return
        for name, entry in value.items():
            if name in keys:
                yield from keys[name](entry, (*place, name))
            elif name not in IGNORED_KEYS:
                yield f"{where((*place, name))}: unknown key{suggest(name, keys)}"
        yield from (f"{where((*place, name))}: missing" for name in required if name not in value)

    return check


def is_timeout(value: Any) -> bool:
    return type(value) in (int, float) and 0 < value <= MAX_TIMEOUT


TEXT = text_rule("a string", r".*")
PHRASE = text_rule("a string that is not empty", r".+")
WORD = text_rule("a string without NUL", r"[^\0]*")
PATH = text_rule("a relative path", r"(?![/\\]|[A-Za-z]:)[^\0]+")
INNER_PATH = text_rule(
    "a plain relative path, without {tmp}, .. or *", r"(?![/\\{]|[A-Za-z]:|(.*/)?\.\.(/|$))[^\0*]+"
)
BOOLEAN = rule("true or false", lambda value: isinstance(value, bool))

SHARED_KEYS: dict[str, Rule] = {
    "description": text_rule("one line of text", r"[^\r\n]*"),
    "timeout": rule(f"seconds, above 0 and at most {MAX_TIMEOUT}", is_timeout),
    "env": map_of(text_rule("the name of a variable", r"[^\0=]+"), or_null(WORD)),
    "cwd": text_rule("a path", r"[^\0]+"),
}
CASE_KEYS: dict[str, Rule] = {
    **SHARED_KEYS,
    "args": list_of(WORD, may_be_empty=True),
    "exit": rule("a whole number from 0 to 255", lambda v: type(v) is int and 0 <= v <= 255),
    "stdin": TEXT,
    "json_keys": list_of(text_rule("a key or path of 1 to 400 characters", r".{1,400}")),
    "json": rule("any value", lambda _: True),
    "jsonl": BOOLEAN,
    "stdout": TEXT,
    "stdout_contains": list_of(PHRASE),
    "stderr_contains": list_of(PHRASE),
    "copy": list_of(PATH),
    "files_after": map_of(INNER_PATH, BOOLEAN),
}
TOOL_KEYS: dict[str, Rule] = {
    **SHARED_KEYS,
    "name": text_rule("a name on one line", r"[^\0- ][^\0-\x1f]*"),
    "cmd": list_of(text_rule("a word without NUL or {tmp}", r"(?!.*\{tmp\})[^\0]+")),
    "cases": list_of(record(CASE_KEYS, "args", "exit")),
}


def tools_rule(tools: Any, place: Place) -> Iterator[str]:
    yield from list_of(record(TOOL_KEYS, "name", "cmd", "cases"))(tools, place)
    first: dict[str, int] = {}
    for index, tool in enumerate(tools if isinstance(tools, list) else []):
        name = tool.get("name") if isinstance(tool, dict) else None
        if isinstance(name, str) and first.setdefault(name, index) != index:
            yield f"tools[{index}].name: duplicate name; tools[{first[name]}] is {brief(name)} too"


CONTRACT_RULE = record({"tools": tools_rule}, "tools")


def case_id(keys: Json) -> str:
    """A case is known by what it runs. Only a checksum shows what else it is given."""
    given = {key: keys[key] for key in GIVEN_KEYS if keys.get(key, ".") not in (".", {})}
    if not given:
        return typed(keys["args"])
    return f"{typed(keys['args'])} #{zlib.crc32(json.dumps(given, sort_keys=True).encode()):08x}"


def inherit(tool: Json, case: Json, timeout: float) -> Json:
    """A case's keys, over those of its tool."""
    keys = {"timeout": tool.get("timeout", timeout), "cwd": tool.get("cwd", ".")}
    keys |= {name: value for name, value in case.items() if name not in IGNORED_KEYS}
    keys["env"] = tool.get("env", {}) | case.get("env", {})
    return keys


def parse_tool(tool: Json, place: Place, timeout: float) -> Tool:
    cases = []
    seen: Counter[str] = Counter()  # the same call may come twice, round one that changes a state
    for index, case in enumerate(tool["cases"]):
        keys = inherit(tool, case, timeout)
        name = case_id(keys)
        seen[name] += 1
        if seen[name] > 1:
            name += f" ({seen[name]})"
        cases.append(Case(tool["name"], tool["cmd"], (*place, "cases", index), **keys, id=name))
    return Tool(tool["name"], tool["cmd"], place, tool.get("description", ""), cases)


def parse_contract(path: str, root: str, text: str, timeout: float) -> Contract:
    document = parse_document(path, text, CONTRACT_RULE)
    tools = [parse_tool(tool, ("tools", n), timeout) for n, tool in enumerate(document["tools"])]
    return Contract(path, root, text, tools)


def find_root() -> str:
    """The nearest folder that has a contract, from here up to the top of the repository."""
    folders = [os.getcwd()]
    while not os.path.exists(os.path.join(folders[-1], ".git")):
        parent = os.path.dirname(folders[-1])
        if parent == folders[-1]:
            return folders[0]  # outside a repository, a contract above could be anyone's
        folders.append(parent)
    return next((f for f in folders if os.path.lexists(os.path.join(f, CONTRACT))), folders[-1])


def select(tools: list[Tool], names: list[str]) -> list[Tool]:
    present = [tool.name for tool in tools]
    for name in names:
        if name not in present:
            hint = suggest(name, present) or f"; it has {shorten(', '.join(present), 400)}"
            raise DoctorError(plain(f"the contract has no tool named {brief(name)}{hint}"))
    return [tool for tool in tools if not names or tool.name in names]


# ---- Run a process -------------------------------------------------------------------------------

TICK = 0.05  # seconds between looks at the clock and at STOPPING
GRACE = 0.25  # seconds for a tool's children to finish its output, or for a tool to obey SIGTERM
TAIL = 64 << 10  # bytes kept from the end of a stream that was cut
STOPPING = threading.Event()  # once set, each worker ends its own process and cleans up


class Capture:
    """Gathers one stream, and past MAX_OUTPUT only its end."""

    def __init__(self) -> None:
        self.data = bytearray()
        self.cut = False

    def add(self, chunk: bytes) -> None:
        self.data += chunk
        if self.cut or len(self.data) > MAX_OUTPUT:
            self.data, self.cut = self.data[-TAIL:], True

    def output(self) -> Output:
        return Output(bytes(self.data), self.cut)


def in_time(deadline: float) -> bool:
    return time.monotonic() < deadline and not STOPPING.is_set()


def feed(pipe: IO[bytes], data: bytes) -> None:
    with suppress(BrokenPipeError), pipe:  # a tool need not read its input
        while data:
            data = data[pipe.write(data) :]


def drain(pipes: selectors.BaseSelector) -> None:
    """Read what is ready, waiting at most a TICK."""
    for pipe, _ in pipes.select(TICK):
        if chunk := os.read(pipe.fd, TAIL):
            pipe.data.add(chunk)
        else:
            pipes.unregister(pipe.fd)


def watch(process: subprocess.Popen[bytes], deadline: float) -> Run:
    """Read a process's output until it exits. Its pipes may stay open: a child can hold them."""
    assert process.stdout
    assert process.stderr
    stdout, stderr = Capture(), Capture()
    code, nap = None, 0.00002
    with selectors.PollSelector() as pipes:
        pipes.register(process.stdout.fileno(), selectors.EVENT_READ, stdout)
        pipes.register(process.stderr.fileno(), selectors.EVENT_READ, stderr)
        while in_time(deadline) and (pipes.get_map() or code is None):
            if pipes.get_map():
                drain(pipes)
            else:
                time.sleep(nap := min(nap * 1.5, TICK))  # pipes close just before an exit
            if code is None and (code := process.poll()) is not None:
                deadline = time.monotonic() + GRACE
    return Run(code, stdout.output(), stderr.output())


def end_group(process: subprocess.Popen[bytes]) -> None:
    # OSError: the group is gone already, or on macOS holds only zombies.
    with suppress(OSError, subprocess.TimeoutExpired):
        if process.returncode is None:
            os.killpg(process.pid, signal.SIGTERM)
            process.wait(GRACE)
    with suppress(OSError):
        os.killpg(process.pid, signal.SIGKILL)


def run_posix(argv: list[str], stdin: bytes, timeout: float, **options: Any) -> Run:
    """Run a process in a session of its own, and leave nothing of its group behind."""
    options.update(stdout=subprocess.PIPE, stderr=subprocess.PIPE, bufsize=0)
    source = subprocess.PIPE if stdin else subprocess.DEVNULL
    with subprocess.Popen(argv, stdin=source, start_new_session=True, **options) as process:
        try:
            if process.stdin:
                pipe, process.stdin = process.stdin, None
                threading.Thread(target=feed, args=(pipe, stdin), daemon=True).start()
            return watch(process, time.monotonic() + timeout)
        finally:
            end_group(process)


def file_output(file: IO[bytes]) -> Output:
    size = file.seek(0, os.SEEK_END)
    file.seek(size - TAIL if size > MAX_OUTPUT else 0)
    return Output(file.read(MAX_OUTPUT), size > MAX_OUTPUT)


def run_windows(argv: list[str], stdin: bytes, timeout: float, **options: Any) -> Run:
    """Run a process through temporary files: Windows cannot poll a pipe."""
    from tempfile import TemporaryFile

    program = shutil.which(argv[0], path=options["env"].get("PATH")) or argv[0]  # finds npm.cmd
    deadline = time.monotonic() + timeout
    with TemporaryFile() as source, TemporaryFile() as stdout, TemporaryFile() as stderr:
        source.write(stdin)
        source.seek(0)
        options.update(stdin=source, stdout=stdout, stderr=stderr)
        with subprocess.Popen([program, *argv[1:]], **options) as process:
            while process.poll() is None and in_time(deadline):
                with suppress(subprocess.TimeoutExpired):
                    process.wait(TICK)
            if (code := process.returncode) is None:
                with suppress(OSError):
                    kill_tree = ["taskkill", "/T", "/F", "/PID", str(process.pid)]
                    subprocess.run(kill_tree, capture_output=True, check=False)
                process.kill()
        return Run(code, file_output(stdout), file_output(stderr))


run_process = run_posix if hasattr(os, "killpg") else run_windows


class Pool(Generic[T, R]):
    """Threads that work through some items, and hand back the results in order."""

    def __init__(self, work: Callable[[T], R], items: Sequence[T]) -> None:
        self.work = work
        self.todo = deque(enumerate(items))
        self.done: dict[int, R | Exception] = {}
        self.retired: SimpleQueue[None] = SimpleQueue()

    def serve(self) -> None:
        with suppress(IndexError):
            while not STOPPING.is_set():
                index, item = self.todo.popleft()
                try:
                    self.done[index] = self.work(item)
                except Exception as error:  # `take` raises it again, in its turn
                    self.done[index] = error
        self.retired.put(None)

    def take(self, index: int, waiting: Callable[[int], None]) -> R:
        while index not in self.done:  # waking for every result would cost a tenth of a fast run
            with suppress(Empty):
                self.retired.get(timeout=TICK)
            waiting(index)
        outcome = self.done.pop(index)
        if isinstance(outcome, Exception):
            raise outcome
        return outcome


def in_parallel(
    work: Callable[[T], R],
    items: Sequence[T],
    jobs: int,
    waiting: Callable[[int], None] = lambda index: None,
    ready: Callable[[R], None] = lambda result: None,
) -> list[R]:
    """Map `work` over `items`. Tells of each TICK spent `waiting`, and of each result `ready`."""
    pool, results = Pool(work, items), []
    # Even one job gets a thread: a signal is raised in the main thread, and must not land
    # between starting a process and taking charge of it.
    workers = [threading.Thread(target=pool.serve) for _ in items[:jobs]]
    try:
        for thread in workers:
            thread.start()
        for index in range(len(items)):
            results.append(pool.take(index, waiting))
            ready(results[-1])
    except BaseException:
        STOPPING.set()
        raise
    finally:
        for thread in filter(threading.Thread.is_alive, workers):
            thread.join()
    return results


# ---- Launch a case -------------------------------------------------------------------------------

# FORCE_COLOR, CLICOLOR_FORCE, PY_COLORS, CARGO_TERM_COLOR, TERMINAL_WIDTH
DISPLAY_SETTING = r"(FORCE_|CLI|TERM_)COLOR|COLORTERM|_COLORS$|TERMINAL_WIDTH|^TTY_"
PLAIN_DISPLAY = {"NO_COLOR": "1", "TERM": "dumb", "COLUMNS": "80", "LINES": "24"}
HELP_DISPLAY = {"COLUMNS": "400", "PYTHONIOENCODING": "utf-8"}  # or typer redraws its boxes

# Programs that run a script or another program: python3.12, bash, uv, env
LAUNCHER = (
    r"(python|pypy|py|node|deno|bun|tsx|ts-node|npx|uvx?|pipx|poetry|pdm|env|timeout"
    r"|p?npm|yarn|bundle|go|(ba|da|z|k|pw|tcl)?sh|perl|ruby|php|lua|java|Rscript|awk)[\d.]*(\.exe)?"
)
LAUNCHER_OPTION = r"-.*|\w+=.*|run|exec|[\d.]+[smh]?"  # -u, TZ=UTC, run, 5s
TAKE_A_VALUE = {"-W", "-X", "-o", "-r", "-cp", "--require", "--import", "--with", "--project"}
PATH_LIKE = r"[^=]*[^./\\][./\\][^.=]+|\.+/[^=]+"  # a/b, a.py, ./a
VERB = r"[a-z][\w:-]*"  # build, db:migrate


class Site(NamedTuple):
    """What all the cases of a run share."""

    root: str
    jobs: int
    env: dict[str, str]
    scratch: str  # holds every temporary folder
    spare: deque[str]  # those that a case left untouched


class Call(NamedTuple):
    """A case as it is run. Its words and variables still hold {tmp}."""

    argv: list[str]
    script: int  # which word is the tool itself
    env: Mapping[str, str | None]
    cwd: str
    tmp: str

    def fill(self, text: str) -> str:
        return native(text).replace("{tmp}", self.tmp)


def native(text: str) -> str:
    """Text that reaches the system as UTF-8, whatever the locale."""
    return text if text.isascii() else os.fsdecode(text.encode(errors="surrogateescape"))


def is_path(word: str) -> bool:
    return re.fullmatch(PATH_LIKE, word) is not None


def script_index(argv: Sequence[str]) -> int:
    """Which word of a command line is the tool itself, past any launchers and their options."""
    for index, (before, word) in enumerate(zip(["", *argv], argv)):
        launches = re.fullmatch(LAUNCHER, os.path.basename(word))
        if not launches and not re.fullmatch(LAUNCHER_OPTION, word) and before not in TAKE_A_VALUE:
            return index
    return 0


def help_trail(case: Case) -> Trail | None:
    """The subcommands whose help a case asks for: () for the tool's own, None for no help."""
    *trail, last = case.args or [""]
    asks = last in ("--help", "-h") or case.args == ["help"]
    return tuple(trail) if asks and all(re.fullmatch(VERB, word) for word in trail) else None


def names_tmp(case: Case) -> bool:
    texts = [*case.args, case.cwd, *filter(None, case.env.values())]
    return any("{tmp}" in text for text in texts)


def from_root(word: str, root: str, is_script: bool) -> str:
    """A word's absolute path if it names a part of the tool under `root`, or else the word."""
    path = os.path.normpath(os.path.join(root, word))
    if is_script and os.path.isfile(native(path)):  # but not the test/ of `bun test`
        return path
    return path if is_path(word) and os.path.exists(native(path)) else word


def resolve(case: Case, root: str, tmp: str) -> Call:
    """Spell a case so that the tool is found from its `cwd` too. Data is never redirected."""
    argv, env = case.cmd + case.args, case.env
    script = script_index(argv)
    cwd = os.path.abspath(os.path.join(root, native(case.cwd).replace("{tmp}", tmp)))
    if cwd == root:
        return Call(argv, script, env, cwd, tmp)
    for index, word in enumerate(argv[: script + 1]):
        if index and argv[index - 1] == "-m":
            others = env.get("PYTHONPATH", os.getenv("PYTHONPATH"))
            env = {**env, "PYTHONPATH": root + os.pathsep + others if others else root}
        elif index < len(case.cmd) or not os.path.exists(os.path.join(cwd, native(word))):
            argv[index] = from_root(word, root, is_script=0 < index == script)
    return Call(argv, script, env, cwd, tmp)


def make_removable(path: str) -> None:
    with suppress(OSError):
        if not os.path.islink(path) and (os.path.isdir(path) or os.name == "nt"):
            os.chmod(path, 0o700)
            for name in os.listdir(path):
                make_removable(os.path.join(path, name))


@contextmanager
def scratch_folder(prefix: str, spare: deque[str] | None = None) -> Iterator[str]:
    """A private, empty folder. Renaming an untouched one from `spare` beats making another."""
    path = prefix + os.urandom(4).hex()  # short, since a socket's whole path must fit in 104 bytes
    try:
        os.rename((spare or deque()).pop(), path)
    except (IndexError, OSError):
        os.mkdir(path, 0o700)
    try:
        yield path
    finally:
        with suppress(OSError, RecursionError):
            if spare is not None and os.lstat(path).st_mode == 0o40700 and not os.listdir(path):
                spare.append(path)
            else:
                make_removable(path)
                shutil.rmtree(path, ignore_errors=True)


@contextmanager
def open_site(root: str, jobs: int) -> Iterator[Site]:
    env = {name: text for name, text in os.environ.items() if not re.search(DISPLAY_SETTING, name)}
    choices = (*map(env.get, ("TMPDIR", "TEMP", "TMP")), "/tmp")
    temp = next((path for path in choices if path and os.access(path, os.W_OK | os.X_OK)), root)
    with scratch_folder(os.path.join(os.path.realpath(temp), "doctor-")) as scratch:
        yield Site(root, jobs, env | PLAIN_DISPLAY, scratch + os.sep, deque())


def copy_in(names: Iterable[str], root: str, tmp: str) -> None:
    """Links are followed, so that no write to a copy can reach the original."""
    for name in names:
        source = os.path.abspath(os.path.join(root, native(name)))
        target = os.path.join(tmp, os.path.basename(source))
        if os.path.exists(target):
            raise CaseError(f"cannot copy {name}", "an earlier entry has the same name")
        copy = shutil.copytree if os.path.isdir(source) else shutil.copy2
        try:
            copy(source, target)
        except OSError as error:
            raise CaseError(f"cannot copy {name}", error.strerror or error.args[0][0][2]) from None


def environment(case: Case, call: Call, site: Site, private: str) -> dict[str, str]:
    env = {**site.env, "PWD": call.cwd, "TMPDIR": private, "TEMP": private, "TMP": private}
    if help_trail(case) is not None and case.stdout is None:
        env |= HELP_DISPLAY
    for name, value in call.env.items():
        env.pop(native(name), None)
        if value is not None:
            env[native(name)] = call.fill(value)
    return env


def why_not_started(path: str, error: OSError) -> str:
    """The system's own words mislead: it says "no such file" of a file that is there."""
    if os.path.isdir(path):
        return "it is a directory"
    if not os.access(path, os.X_OK):
        return "it is not executable (chmod +x)"
    if error.errno == errno.ENOEXEC:
        return "it has no #! line, or was built for another system"
    if error.errno == errno.ENOENT:
        with suppress(OSError), open(path, "rb") as file:
            crlf = file.readline(500).endswith(b"\r\n")
            return "its #! line ends in CRLF" if crlf else "its interpreter (#!) does not exist"
    return str(error.strerror)


def start_failure(case: Case, call: Call, env: dict[str, str], error: OSError) -> CaseError:
    if not os.path.isdir(call.cwd):
        return CaseError("cwd is not a folder", case.cwd)
    program = call.fill(call.argv[0])
    for folder in [""] if os.path.dirname(program) else os.get_exec_path(env):
        if os.path.exists(path := os.path.join(call.cwd, folder, program)):
            return CaseError(f"cannot start {case.cmd[0]}", why_not_started(path, error))
    lines = [shlex.join(case.cmd)]
    if " " in program:
        lines.append("`cmd` needs a string for each word")
    if "PATH" in case.env:
        lines.append("`env` sets PATH, and expands no $NAME")
    return CaseError("command not found", "\n".join(lines))


def launch(case: Case, call: Call, site: Site) -> Run:
    argv = [call.fill(word) for word in call.argv]
    stdin = b"" if case.stdin is UNSET else case.stdin.encode()
    with scratch_folder(site.scratch, site.spare) as private:
        env = environment(case, call, site, private)
        try:
            return run_process(argv, stdin, case.timeout, cwd=call.cwd, env=env)
        except OSError as error:
            if error.errno == errno.EMFILE:
                raise DoctorError("too many open files; use fewer --jobs") from None
            raise start_failure(case, call, env, error) from None


# ---- Spell a case for a shell --------------------------------------------------------------------

UNSAFE_IN_PRINTF = "^-|" + UNSAFE


def printf(text: str) -> str:
    def octal(found: re.Match[str]) -> str:
        return "".join(f"\\{byte:03o}" for byte in found[0].encode(errors="surrogateescape"))

    escaped = text.replace("\\", "\\\\").replace("%", "%%").replace("\n", "\\n")
    return "printf " + shlex.quote(re.sub(UNSAFE_IN_PRINTF, octal, escaped))


def quote(word: str) -> str:
    """One shell word that prints safely: what `plain` would alter is spelled through printf."""
    if plain(word) == word:
        return shlex.quote(word)
    body = word.rstrip("\n")  # $(...) would drop final newlines
    return f'"$({printf(body)})"' + "$'\\n'" * (len(word) - len(body))


def shell_word(text: str) -> str:
    return '"$tmp"'.join(quote(part) if part else "" for part in text.split("{tmp}")) or "''"


def shell_command(call: Call) -> str:
    unset = [f"-u {quote(name)}" for name, value in call.env.items() if value is None]
    given = [shell_word(f"{name}={value}") for name, value in call.env.items() if value is not None]
    env = ["env", *unset, *given] if call.env else []
    return " ".join([*env, *map(shell_word, call.argv)])


def repeat_line(case: Case, call: Call, root: str) -> str:
    """A line for a POSIX shell that runs the case again, from where the doctor was called."""
    steps = [] if root == os.getcwd() else [f"cd {quote(os.path.relpath(root))}"]
    if call.tmp:
        steps.append("tmp=$(mktemp -d)")
    for name in case.copy:
        steps.append(f'cp -RL {quote(os.path.join(".", os.path.normpath(name)))} "$tmp"')
    if case.cwd != ".":
        steps.append(f"cd {shell_word(case.cwd)}")
    if case.stdin in (UNSET, ""):
        line = f"{shell_command(call)} </dev/null"
    else:
        line = f"{printf(case.stdin)} | {shell_command(call)}"
    return f"({' && '.join([*steps, line])})" if steps else line


# ---- Judge a run: what always fails --------------------------------------------------------------

ESCAPE_CODE = r"\x1b\[[0-9;?]*[A-Za-z]"  # ESC [31m

# What a launcher says when it cannot find what it was given, which is the pattern's group.
LAUNCH_FAILURES = (
    r"^(?:\S*/)?py(?:thon|py)[\w.]*: can't (?:open file|find '__main__' module in) '(.+)'",
    r"^(?:\S*/)?py(?:thon|py)[\w.]*: (?:Error while finding .*)?No module named '?([\w.]+)",
    r"^Error: Cannot find module '(.+)'$(?=(?:\n.*){1,30}requireStack: \[\])",  # node
    r"^\S+: (?:0|\d+: \.): (?:cannot|Can't) open ([^:\n]+)",  # dash
    r"^(?:\S*/)?(?:ba|da)?sh: (?:line )?\d+: (?:exec: )?(.+): (?:command )?not found$",  # sh -c
    r"^g?make: \*\*\* No rule to make target [`']([^'\n]+)'\.",
    r'(?:Missing script:|error Command|error: Script not found) "?([^"\s]+)',  # npm and its kin
    r"^error: Failed to spawn: `(.+)`",  # uv
)
BETWEEN_NAMES = r"[\s/;|&'\"]"  # in: sh -c 'tools/a.py | cat'
NOT_FOUND = r"(?i)no such file|not found|(can.?t|not|unable to) (open|find|read|access)|not exist"
SHELL_REFUSAL = r": .*(not found|No such file|Permission denied|[Ii]s a directory)"  # exit 126, 127
SHELL_SYNTAX = r"\S+: (-c: )?(line )?\d+: [Ss]yntax error"  # x.sh: line 3: syntax error

# A Python traceback. A syntax error in the script has no header; typer draws its frames in a box.
TRACEBACK = r"""(?mx) (?P<thread>^Exception\ in\ thread\ .*\n)?
    (?:Traceback\ \(most\ recent\ call\ last\).*\n | ^(?=\ \ File\ ".*",\ line\ \d+\n))
    (?P<frames>(?:[ │╰|+].*\n)*) (?P<error>[\w.<>]+(?::.*)?$)?"""
FROM_THE_TOP = r"│|.*in (<module>|_run_module_as_main)\n"  # a first frame with no caller left
# How else a runtime ends a program that crashed, or that it could not compile
LAST_WORDS = r"""(?mx) ^Node\.js\ v\d+\.\d+\.\d+$ | \A\n?\S+:\d+\n.*\n\ *\^+\n\n\w*Error\b
    | ^Fatal\ Python\ error: | \ASyntaxError:\ (Non-UTF-8|encoding\ problem)
    | ^BEGIN\ failed--compilation\ aborted | aborted\ due\ to\ compilation\ errors\.$  # perl
    | ^(panic|fatal\ error):\ .*\n(?:.*\n){1,3}goroutine\ \d+  # go, which exits 2
    | ^thread\ 'main'.*\ panicked\ at  # rust"""
CAUSE = r"(?m)^(\w*Error\b|panic: |[Ff]atal |Can't locate |thread ').*"  # among those last words
TOTALS = r"\b\d+ (\w+ )?(passed|failed|passing|failing)\b|^(FAILED|OK)\b"  # 2 tests failed


def decode(data: bytes) -> str:
    return re.sub(ESCAPE_CODE, "", data.decode(errors="replace")).replace("\r\n", "\n")


def last_lines(data: bytes, number: int) -> list[str]:
    """Only the ends of a long line are kept, which bounds the cost of any search in them."""
    lines = data.rstrip().rsplit(b"\n", number)[-number:]
    ends = (line if len(line) < 300 else line[:200] + b"..." + line[-100:] for line in lines)
    return [decode(line).rstrip("\r") for line in ends]


def unfound(lines: list[str]) -> Iterator[str]:
    """What launchers say that they could not find."""
    for pattern in LAUNCH_FAILURES:
        if found := re.search(pattern, "\n".join(lines), re.MULTILINE):
            yield found[1]


def is_script_gone(call: Call, lines: list[str]) -> bool:
    """Whether the tool's file is absent, and a launcher of any kind has said so."""
    script = call.argv[call.script]
    if not call.script or not is_path(script) or call.argv[call.script - 1] in ("-m", "-c"):
        return False
    said = any(os.path.basename(script) in line and re.search(NOT_FOUND, line) for line in lines)
    return said and not os.path.exists(os.path.join(call.cwd, call.fill(script)))


def shell_refusal(call: Call, run: Run, lines: list[str]) -> Problem | None:
    name = os.path.basename(call.argv[call.script])
    refusals = [line for line in lines if name in line and re.match(SHELL_SYNTAX, line)]
    if not refusals and run.code in (126, 127):
        refusals = [line for line in lines[-5:] if re.search(SHELL_REFUSAL, line)]
    return Problem("cannot start", f": {refusals[-1]}") if refusals else None


def never_started(case: Case, call: Call, run: Run) -> Problem | None:
    """A launcher that cannot find its script exits like a tool that was called wrong."""
    argv, script = case.cmd + case.args, call.argv[call.script]
    command = argv[: max(call.script + 1, len(case.cmd))]
    missing = CaseError("command not found", shlex.join(command))
    lines = last_lines(run.stderr.data or run.stdout.data, 50)
    for path in unfound(lines):
        name = os.path.basename(path)
        if name == os.path.basename(script) or script.startswith(name + "."):
            raise missing
        if run.code or name in re.split(BETWEEN_NAMES, " ".join(argv)):
            return Problem("cannot start", f": {path} was not found")
    if not run.code:
        return None
    if is_script_gone(call, lines):
        raise missing
    return shell_refusal(call, run, lines)


def is_python(call: Call) -> bool:
    """Whether the exit code is Python's own, and not that of a wrapper round it."""
    if any(os.path.basename(word).startswith("python") for word in call.argv[: call.script]):
        return True
    program = native(call.argv[call.script])
    path = shutil.which(program) or os.path.join(call.cwd, program)
    with suppress(OSError), open(path, "rb") as file:
        return b"python" in file.readline(200)
    return False


def is_uncaught(traceback: re.Match[str], call: Call, run: Run) -> bool:
    if traceback["thread"]:
        return True
    is_last = not traceback.string[traceback.end() :].strip()
    if not is_last and not (run.code and re.match(FROM_THE_TOP, traceback["frames"])):
        return False
    # Python exits 1 on an uncaught exception, so any other code from it means a caught one.
    return run.code == 1 or not is_python(call)


def crash(call: Call, run: Run) -> str | None:
    """The exception or panic that ended a run."""
    lines = last_lines(run.stderr.data, 2000)
    said = "\n".join(lines) + "\n"
    traceback = [None, *re.finditer(TRACEBACK, said)][-1]
    ends_with_it = traceback and traceback["error"] == lines[-1]
    if not ends_with_it and re.search(TOTALS, lines[-1]):
        return None  # a test runner quotes a crash, lives on, and ends with its totals
    if re.search(LAST_WORDS, said):
        cause = re.search(CAUSE, said)
        return cause[0] if cause else "uncaught exception"
    if traceback and is_uncaught(traceback, call, run):
        return traceback["error"] or "uncaught exception"
    return None


def fatal(case: Case, call: Call, run: Run) -> Problem | None:
    """What fails a case whatever it expects."""
    if run.code is None:
        return Problem(f"timed out after {case.timeout:g} s")
    if run.code < 0:
        names = {member.value: member.name for member in signal.Signals}
        return Problem(f"killed by signal {names.get(-run.code, -run.code)}")
    if not run.code and not run.stderr.data:
        return None
    if problem := never_started(case, call, run):
        return problem
    cause = crash(call, run)
    return Problem("crashed", f": {cause}") if cause else None


# ---- Judge a run: what its case expects ----------------------------------------------------------

MAX_PROBLEMS = 20  # for one check of one case
JSON_TYPES = {dict: "object", list: "array", str: "string", bool: "boolean", type(None): "null"}
JSON_START = rb"\s*[\[{]"
EVERY_ITEM = r"\[\]($|\.|\[\])"  # how a path goes on into an array: [].id
TRAILING_BLANK = r"(?<=.[ \t])$"


def whole(output: Output, name: str) -> bytes:
    if output.cut:
        raise CaseError(f"{name} passed {MAX_OUTPUT >> 20} MiB and was cut", "cannot check it")
    return output.data.replace(b"\r\n", b"\n")


def strict_json(data: bytes, source: str) -> Any:
    repeated: list[str] = []
    try:
        if not data.strip():
            raise ValueError("it is empty")
        if data.startswith(codecs.BOM_UTF8):
            raise ValueError("it starts with a byte order mark (BOM)")
        value = parse_json(data.decode(), repeated)
        if repeated:
            raise ValueError(f"duplicate key {brief(repeated[0])}")
    except (ValueError, RecursionError) as error:
        reason = "it is nested too deeply" if isinstance(error, RecursionError) else error
        start = f"\ngot: {shorten(decode(data[:400]), 200)!r}" if data.strip() else ""
        raise CaseError(f"{source} is not JSON", f"{reason}{start}") from None
    return value


class Evidence:
    """What one run of a case left to be judged. Its JSON is parsed once, if it is asked for."""

    def __init__(self, case: Case, call: Call, run: Run) -> None:
        self.case, self.call, self.run = case, call, run
        self.parsed: dict[bool, list[Any]] = {}

    def documents(self, jsonl: bool) -> list[Any]:
        """The JSON on stdout: its one document, or one for each line."""
        if jsonl not in self.parsed:
            data = whole(self.run.stdout, "stdout")
            if jsonl:
                lines = enumerate(data.rstrip().split(b"\n") if data.strip() else [], 1)
                self.parsed[jsonl] = [strict_json(line, f"line {n} of stdout") for n, line in lines]
            else:
                self.parsed[jsonl] = [strict_json(data, "stdout")]
        return self.parsed[jsonl]

    def any_json(self) -> list[Any] | None:
        """The documents on stdout, in whichever form they came; None if it is not JSON."""
        if self.case.jsonl:
            return self.documents(jsonl=True)
        if self.case.json is not UNSET or re.match(JSON_START, self.run.stdout.data):
            for jsonl in (False, True):
                with suppress(CaseError):
                    return self.documents(jsonl)
        return None


def json_type(value: Any) -> str:
    return JSON_TYPES.get(type(value), "number")


def lacks(value: Any, path: str, place: Place = ()) -> str | None:
    """Why a `json_keys` path leads nowhere in `value`; None if it is there."""
    if isinstance(value, dict):
        return object_lacks(value, path, place)
    if not isinstance(value, list):
        return f"{where(place)} is {brief(value, 40)}"
    if not re.match(EVERY_ITEM, path):
        return f"{where(place)} is {brief(value, 40)}; a path says [] for every item"
    if not value:
        return f"{where(place)} is an empty array"
    rest = path[2:].removeprefix(".")
    return any_lacks(value, rest, place) if rest else None


def any_lacks(items: list[Any], path: str, place: Place = ()) -> str | None:
    reasons = (lacks(item, path, (*place, index)) for index, item in enumerate(items))
    return next(filter(None, reasons), None)


def object_lacks(value: Json, path: str, place: Place) -> str | None:
    """A key may hold dots itself, so each one that starts the path is tried."""
    if path in value:
        return None
    keys = [key for key in value if path.startswith((key + ".", key + "[]"))]
    reasons = [lacks(value[key], path[len(key) :].removeprefix("."), (*place, key)) for key in keys]
    if reasons:
        return reasons[0] if all(reasons) else None
    return f"{where(place)} has {shorten(', '.join(value), 200) or 'no keys'}"


def differences(want: Any, got: Any, place: Place = ()) -> Iterator[tuple[Place, str]]:
    """Where `got` departs from `want`, and how: objects as subsets, arrays in full."""
    if isinstance(want, dict) and isinstance(got, dict):
        for key, value in want.items():
            if key in got:
                yield from differences(value, got[key], (*place, key))
            else:
                yield (*place, key), f"expected {brief(value)}, but it is missing"
    elif json_type(want) != json_type(got):
        yield place, f"expected {brief(want)}, got {brief(got)}"
    elif not isinstance(want, list):
        if want != got:
            yield place, f"expected {brief(want)}, got {brief(got)}"
    elif len(want) != len(got):
        yield place, f"expected {count(len(want), 'item')}, got {len(got)}"
    else:
        for index, item in enumerate(want):
            yield from differences(item, got[index], (*place, index))


def diff(want: bytes, got: bytes) -> list[str]:
    """The first differences only, so that the cost does not grow with the output."""
    import difflib

    pairs = zip(io.BytesIO(want), io.BytesIO(got))
    same = sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], pairs))
    start = max(0, same - 2)

    def lines(data: bytes) -> list[str]:
        *ended, last = data.decode(errors="backslashreplace").split("\n", start + 200)
        if last and len(ended) < start + 200:
            ended.append(last + " (no newline at the end)")
        return ended[start:]

    rows = list(difflib.unified_diff(lines(want), lines(got), n=2, lineterm=""))[3:]
    rows = ["..." if row.startswith("@@") else row for row in rows]
    rows = [re.sub(TRAILING_BLANK, "$", shorten(row, 1000)) for row in rows]  # as `cat -e` does
    return rows if len(rows) <= 30 else [*rows[:30], "..."]


def check_exit(case: Case, seen: Evidence) -> Iterator[Problem]:
    if seen.run.code != case.exit:
        yield Problem(f"expected exit {case.exit}, got {seen.run.code}", key="exit")


def check_json_lines(case: Case, seen: Evidence) -> Iterator[Problem]:
    if case.jsonl and not seen.documents(jsonl=True) and (case.json_keys or case.json is UNSET):
        yield Problem("expected JSON lines, but stdout is empty", key="jsonl")


def check_json_keys(case: Case, seen: Evidence) -> Iterator[Problem]:
    for path in case.json_keys:
        documents = seen.documents(case.jsonl)
        if reason := any_lacks(documents, path) if case.jsonl else lacks(documents[0], path):
            yield Problem(f"missing JSON key {path}", f": {reason}", "json_keys")


def check_json(case: Case, seen: Evidence) -> Iterator[Problem]:
    if case.json is not UNSET:
        documents = seen.documents(case.jsonl)
        for place, how in differences(case.json, documents if case.jsonl else documents[0]):
            yield Problem(f"wrong JSON at {where(place)}", f": {how}", "json")


def check_golden(case: Case, seen: Evidence) -> Iterator[Problem]:
    if case.stdout is not None:
        want, got = case.stdout.replace("\r\n", "\n").encode(), whole(seen.run.stdout, "stdout")
        if want != got:
            rows = "".join(f"\n{row}" for row in diff(want, got))
            yield Problem("stdout differs (-expected +got)", rows, "stdout")


def check_contains(case: Case, seen: Evidence) -> Iterator[Problem]:
    for name, phrases, output in (
        ("stdout", case.stdout_contains, seen.run.stdout),
        ("stderr", case.stderr_contains, seen.run.stderr),
    ):
        for phrase in phrases:
            data = whole(output, name)
            if phrase.replace("\r\n", "\n").encode() not in data:
                got = brief(data[:1000].decode(errors="replace"), 200)
                yield Problem(f"{name} lacks", f" {brief(phrase)}\ngot: {got}", f"{name}_contains")


def check_files(case: Case, seen: Evidence) -> Iterator[Problem]:
    if case.files_after is None:
        return
    if not case.copy and not names_tmp(case):
        yield Problem("files_after looks in {tmp}, which the case never gives to its tool")
    for name, wanted in case.files_after.items():
        path = os.path.join(seen.call.tmp, native(name))
        if wanted and not os.path.exists(path):
            yield Problem(f"expected {{tmp}}/{name} to exist, but it does not", key="files_after")
        elif not wanted and os.path.lexists(path):
            yield Problem(f"expected no {{tmp}}/{name}, but it exists", key="files_after")


CHECKS = (
    check_exit,
    check_json_lines,
    check_json_keys,
    check_json,
    check_golden,
    check_contains,
    check_files,
)


def judge(seen: Evidence) -> list[Problem]:
    if problem := fatal(seen.case, seen.call, seen.run):
        return [problem]
    problems: list[Problem] = []
    for check in CHECKS:
        try:
            problems += islice(check(seen.case, seen), MAX_PROBLEMS)
        except CaseError as error:
            problems.append(error.problem)
    return list(dict.fromkeys(problems))


# ---- Read a help page ----------------------------------------------------------------------------

NEVER = r"(?!)"
FLAG = r"--?(?:\[no-?\])?[\w?#@](?:[\w.-]*\w)?"  # -v, --dry-run, --[no-]color
GROUP = r"\[(?:[^][]|\[[^][]*\])*\]|<[^<>]*>|\{[^{}]*\}|\((?:[^()]|\([^()]*\))*\)"  # [x [x ...]]
ITEM = rf"(?:{GROUP}|\S)+"  # a word, where spaces inside brackets do not count
TAG = r"\[(?:required|\w[\w ]*:)"  # [required], [default: 3]
VALUE = rf"(?!{TAG})(?:{GROUP}|[A-Z][A-Z_]*\b|\.\.\.)"  # FILE, <n>, [a|b]
BEFORE_FLAG = rf"(?:[ ,|/]+| or )(?={FLAG})(?![^\[<{{(]*[]>}})])"  # the ", " in "-o, --out"
# -o DIR, --out=dir
FLAG_TERM = rf"{FLAG}(?:[ =]?{VALUE}|(?:=| (?=\w+, -))[a-z]\w*|{BEFORE_FLAG}{FLAG})*"
# Between a term and its description, but not between the columns of a term
GAP = rf"(?<![, ])  +(?! |{FLAG_TERM}(?:  |$)|{VALUE}  +[^\s\[])"
QUOTED_CHOICES = r'[\[(]choices:((?:"[^"]*",?|[\d.,-])+)'  # (choices: "a", "b"), once squeezed
REQUIRED_TAG = r"[\[;]required\](\[.*)?$"  # [default: 1; required], once squeezed


class Dialect(NamedTuple):
    """Where one kind of page departs from the rest. Descriptions are matched once squeezed."""

    library: str
    signs: tuple[str, ...]  # phrases that, together, tell such a page
    plainly: str  # any further phrase without which it is not safe to run SUB --help
    named_choices: str = NEVER  # in a value's name
    tagged_choices: str = NEVER  # in a description
    required: str = NEVER  # in a description


DIALECTS = (
    Dialect(
        "argparse",
        (r"^usage: ", r"^option(s|al arguments):", r"this help message|^positional arg"),
        r"\[-h\]",
        named_choices=r"^\[?\{([^{}]+)\}\]?$",
    ),
    Dialect(
        "click",  # and typer
        (r"Usage: .*\[OPTIONS\]", r"--help .* Show this message"),
        r"Show this message and exit\.",
        named_choices=r"^(?:\[?\w+:)?[\[{<]+([^][{}<>|]+(?:\|[^][{}<>|]+)+|(?<=\[)[a-z]\w*)[]}>]",
        required=REQUIRED_TAG,
    ),
    Dialect(
        "commander",
        (r"^Usage: ", r"display help for command|output usage info|^  help \[command\]"),
        r"display help for command|output usage information",
        tagged_choices=QUOTED_CHOICES,
    ),
    Dialect("yargs", (r"--help\b", r" \[boolean\]"), "", NEVER, QUOTED_CHOICES, REQUIRED_TAG),
    Dialect(
        "clap",
        (r"^(Usage: |USAGE:)", r"--help\s+Prints? help|help of the given sub|\[possible values: "),
        r"help of the given subcommand|\[possible values: |Print help \(see ",
        tagged_choices=r"\[possiblevalues:([^]]+)",
    ),
    Dialect(
        "cobra", (r"^Usage:", r"--help +help for |--help[\"'] for more information .* a com"), ""
    ),
    Dialect(
        "",  # written by hand: {a,b} or <a|b>, but not FILE|DIR
        (),
        NEVER,
        named_choices=r"^\[?[{<(]?([^][<>(){}|,A-Z]+(?:[|,][^][<>(){}|,]+)+)[]>)}]*$",
        required=REQUIRED_TAG,
    ),
)


def dialect_of(text: str) -> Dialect:
    return next(d for d in DIALECTS if all(re.search(sign, text, re.M) for sign in d.signs))


# -- Its lines and rows

BOX_EDGE = r"(?m)^╭─+ (.*?) ─*╮$|^╰─+╯$"  # ╭─ Options ──╮
STARRED_ROW = r"(?m)^│ \* (.*)│$"  # │ *  --name  TEXT │
CELL = rf"(?:{FLAG},?)+(?= )|{VALUE}(?: {VALUE})*(?=  | │)|(?!{TAG})[a-z<\[]\S*(?=  +[^\s│])"
BOXED_TERM = rf"(?m)^│( +\S+)((?: +(?:{CELL}))*)"  # │ --lang   -l   TEXT
USAGE_LABEL = r"(?i) *usage(:|$)"
FORM_LABEL = r"(?i)^ *(usage|or)(:|$)"
WRAPPED_FORM = r" {7}| +[\[(<{]"  # a line that goes on with the form above it
ROW_OR_HEADING = r"-.*  |.*:$"
OPEN_CHOICES = r"[\[{]\w[^]}\s]*$"  # [red|gre, where click has wrapped inside a word
USAGE_REMARK = r"  +(?=#|\(?[A-Z]?[a-z])| [-#] [A-Za-z]"  # where "x FILE - does this" turns prose
ONLY_ASKS = r"--(help|version)\)?$"  # a form such as: x (-h | --help)
REST_OF_A_NAME = r"(?!--|-\w(,|$))[\w, -]+"  # yargs wraps a long flag in the middle
EXAMPLES = r"(?i)examples?( usage)?:?$"  # a heading


class Row(NamedTuple):
    heading: str
    indent: int
    term: str  # "-o, --out DIR"
    text: list[str]  # its description, line by line


def unbox(text: str) -> list[str]:
    """A page's lines, with typer's boxes turned into headings and its columns into terms."""
    text = re.sub(BOX_EDGE, lambda edge: f"{edge[1]}:" if edge[1] else "", text)
    text = re.sub(STARRED_ROW, r"│   \1 [required]", text)
    text = re.sub(BOXED_TERM, lambda row: " ".join(["", row[1], *row[2].split(), ""]), text)
    return [line.strip("│").expandtabs()[:2000].rstrip() for line in text.split("\n")]


def usage_start(lines: list[str], dialect: Dialect) -> int:
    for number, line in enumerate(lines):
        if re.match(USAGE_LABEL, line):
            return number
    return 0 if dialect.library == "yargs" else len(lines)  # yargs prints no label


def add_form(forms: list[str], line: str) -> bool:
    """Take a line as another form of the call, or more of the last. False if it is neither."""
    text = re.sub(FORM_LABEL, "", line).strip()
    if not forms or (text != line and text.split()[:1] == forms[0].split()[:1]):
        if text:
            forms.append(text)
    elif re.match(WRAPPED_FORM, line) and not re.match(ROW_OR_HEADING, text):
        forms[-1] += text if re.search(OPEN_CHOICES, forms[-1]) else " " + text
    else:
        return False
    return True


def split_usage(lines: list[str], dialect: Dialect) -> tuple[list[str], list[str]]:
    """Each form of the call that the usage block gives, and the page's other lines."""
    start = end = usage_start(lines, dialect)
    forms: list[str] = []
    while end < len(lines) and add_form(forms, lines[end]):
        end += 1
    forms = [re.split(USAGE_REMARK, form)[0] for form in forms]
    working = [form for form in forms if not re.search(ONLY_ASKS, form)]
    return working or forms, lines[:start] + lines[end:]


class Table:
    """Gathers the two-column rows that every page is made of. Prose is a row with no text."""

    def __init__(self, dialect: Dialect) -> None:
        self.yargs = dialect.library == "yargs"
        self.rows = [Row("", 0, "", [])]
        self.heading = ""
        self.margin = 0  # a flag that is indented this far is only mentioned in a description

    def continues_name(self, row: Row) -> bool:
        if not self.yargs or not self.rows[-1].term.startswith("-"):
            return False
        return 0 < row.indent < self.margin and bool(re.fullmatch(REST_OF_A_NAME, row.term))

    def continues_text(self, row: Row) -> bool:
        if not self.margin:
            return False
        if self.yargs and row.term[0] in "[<":  # a command's arguments overflow its column
            return True
        inside = row.indent > self.rows[-1].indent
        return inside and (row.indent >= self.margin or not row.term.startswith("-"))

    def continues_sentence(self, row: Row, above: str) -> bool:
        """Whether prose happens to wrap just before a flag."""
        is_bare_flag = row.term.startswith("-") and not any(row.text)
        return is_bare_flag and not self.margin and above.strip() == self.rows[-1].term

    def add(self, above: str, line: str, below: str) -> None:
        term, text = [*re.split(GAP, line.strip(), maxsplit=1), ""][:2]
        row, last = Row(self.heading, len(line) - len(line.lstrip()), term, [text]), self.rows[-1]
        if above and self.continues_name(row):
            self.rows[-1] = last._replace(term=last.term + term, text=[*last.text, text])
        elif self.continues_text(row):
            last.text.append(line.strip())
        elif is_heading(row, line, below):
            self.heading, self.margin = term, 0
        elif not self.continues_sentence(row, above):
            self.rows.append(row)
            self.margin = len(line) - len(text) if text else bare_margin(row)


def is_heading(row: Row, line: str, below: str) -> bool:
    if row.term.startswith("-") or any(row.text):
        return False
    if row.term.endswith(":"):
        return True
    return not row.indent and (line.isupper() or (below[:1] == " " and line.count(" ") < 4))


def bare_margin(row: Row) -> int:
    """Where a description may start, under a flag that has none on its own line."""
    if not row.term.startswith("-"):
        return 0
    return row.indent + (1 if row.term.startswith("--") else len("-v, -"))


def read_rows(lines: list[str], dialect: Dialect) -> list[Row]:
    table = Table(dialect)
    for above, line, below in zip(["", *lines], lines, [*lines[1:], ""]):
        if line:
            table.add(above, line, below)
    return [row for row in table.rows[1:] if not re.search(EXAMPLES, row.heading)]


def squeeze(text: Iterable[str]) -> str:
    """A description without its spaces, so that no line break can hide a tag in it."""
    return "".join("".join(text).split())


# -- Its flags

ALIAS_TAG = r"[\[(]alias(?:es)?:([^])]+)"  # [aliases: ls, l], once squeezed
BETWEEN_CHOICES = r" *[,|] *"
LISTED_CHOICE = r"\n- ([^\s:]+)"  # under "Possible values:", in clap's long help
SENTENCE = r" (is|was|are|were|has|have|can|will|and|to)\b"  # --max was removed
PLAIN_WORD = r"\w+"
FLAG_AND_REST = rf"(?s)({FLAG})(.*)"
NEGATION = r"\[no-?\]"  # --[no-]color
BEFORE_VALUE = r"^[=:.]+| <bool>"
YARGS_TYPE = r"\[(boolean|count)\]|\[(string|number|array)\]|\[choices"
OPTIONAL_VALUE = r"\[[^|]*$|\S*\[="  # [WHEN], string[="always"]; but not [a|b]
BARE_FLAG = rf"\[({FLAG})\]"  # [-hj], in a usage line
USAGE_FLAG = rf"(?<![\w-])({FLAG})(\[?=| [A-Z<{{])?"  # --out=, -x G
BUNDLE = r"-\w.+"  # -hj


def spelling(names: Iterable[str]) -> str:
    return " ".join(sorted(set(names), key=lambda name: (len(name), name)))


def spelled(flags: Iterable[str]) -> dict[str, str]:
    """Each name of a flag, with all the spellings that it belongs to."""
    return {name: spellings for spellings in flags for name in spellings.split()}


def unbundle(word: str, flags: Container[str]) -> list[str]:
    """-hj is -h and -j, unless it is a flag itself."""
    if word in flags or not re.fullmatch(BUNDLE, word):
        return [word]
    return [f"-{letter}" for letter in word[1:]]


def tagged_aliases(text: list[str]) -> list[str]:
    tag = re.search(ALIAS_TAG, squeeze(text))
    return list(filter(None, tag[1].split(","))) if tag else []


def read_choices(value: str, text: list[str], dialect: Dialect) -> list[str]:
    if "…" in value:  # typer has cut them short
        return []
    named = re.search(dialect.named_choices, value)
    found = named or re.search(dialect.tagged_choices, squeeze(text))
    choices = re.split(BETWEEN_CHOICES, found[1].replace('"', "")) if found else []
    if dialect.library == "clap":
        choices += re.findall(LISTED_CHOICE, "\n".join(text).partition("Possible values:")[2])
    return sorted(set(choices) - {""})


def split_term(term: str) -> tuple[set[str], list[str]]:
    """The names in "-o DIR, --out DIR", and the words for their values."""
    names: set[str] = set()
    words: list[str] = []
    for part in re.split(BEFORE_FLAG, term):
        name, after = re.findall(FLAG_AND_REST, part)[0]
        names |= {re.sub(NEGATION, "", name), name.replace("[", "").replace("]", "")}
        words = re.findall(ITEM, re.sub(BEFORE_VALUE, "", after)) or words
    return names, words


def takes_value(value: str, row: Row, dialect: Dialect) -> str:
    if dialect.library == "yargs":
        tag = re.search(YARGS_TYPE, squeeze(row.text))
        if not tag:
            return ""
        return "no" if tag[1] else "yes"
    if re.match(OPTIONAL_VALUE, value) and dialect.library != "click":
        return "optional"
    return "yes" if value else "no"


def arity(words: list[str], dialect: Dialect) -> str:
    if not words or dialect.library not in ("argparse", "commander"):
        return ""
    if "..." in "".join(words):
        return "many"
    return str(words.count(words[0])) if words.count(words[0]) > 1 else ""


def is_prose(rest: str, dialect: Dialect) -> bool:
    """Whether what follows a flag's names shows that its line is no flag's row."""
    if re.match(SENTENCE, rest):
        return True
    return bool(dialect.library) and len(set(re.findall(PLAIN_WORD, rest))) > 1


def read_flag(row: Row, dialect: Dialect) -> tuple[str, Parameter] | None:
    """A flag's spellings and what is known of it; None if the row is about no flag."""
    head = re.match(FLAG_TERM, row.term)
    if not head or row.term[head.end() :].startswith(("…", "-…")):  # typer has cut its name short
        return None
    rest = "" if squeeze(row.text) else row.term[head.end() :]
    if is_prose(rest, dialect):
        return None
    unclear = rest and not dialect.library  # it may be a value's name, or a description
    names, words = split_term(head[0] if unclear else row.term)
    if dialect.library == "clap":
        names.update(f"--{name.lstrip('-')}" for name in tagged_aliases(row.text))
    value = "".join(words[:1])
    return spelling(names), Parameter(
        value="" if unclear and not value else takes_value(value, row, dialect),
        arity=arity(words, dialect),
        choices=read_choices(value, row.text, dialect),
        name=" ".join(words),
        help=" ".join(row.text).strip(),
    )


def read_flags(rows: list[Row], dialect: Dialect) -> dict[str, Parameter]:
    flags: dict[str, Parameter] = {}
    names: set[str] = set()
    for spellings, flag in filter(None, (read_flag(row, dialect) for row in rows)):
        if names.isdisjoint(spellings.split()):
            flags[spellings] = flag
            names.update(spellings.split())
    return flags


def usage_flags(usage: str, listed: Container[str]) -> Iterator[tuple[str, Parameter]]:
    """The flags that a usage line shows, other than those that are `listed` in rows."""
    for word, value in re.findall(USAGE_FLAG, usage.replace("[no-]", "")):
        if value:
            flag = Parameter("optional" if value == "[=" else "yes")
        else:
            flag = Parameter("no" if f"[{word}]" in usage else "")
        yield from ((name, flag) for name in unbundle(word, listed) if name not in listed)


def with_usage(flags: dict[str, Parameter], usage: str) -> dict[str, Parameter]:
    """A hand-written page may show more in its usage, and may just never name a value."""
    names, flags = spelled(flags), dict(flags)
    if not any(flag.name for flag in flags.values()):
        bare = {name for word in re.findall(BARE_FLAG, usage) for name in unbundle(word, names)}
        for spellings in flags:
            if bare.isdisjoint(spellings.split()):
                flags[spellings] = Parameter()
    return flags | dict(usage_flags(usage, names))


# -- Its positionals

FLAG_IN_ITEM = rf"(?:^|[\[(<|] ?)({FLAG})"  # both in: (--all | --name X)
WORD_IN_GROUP = r"(^[(<]|\|) ?[^\s-]"  # the name in: (--all | name)
RIVAL_OF_A_FLAG = r"[\[(]-.* \| ([^\s-]+)[])]"  # [--all | name]
NOT_POSITIONAL = r"(^|[\[(<| ])-|OPTION|FLAG|[\[<].*(?i:\b(options?|flags?|opts)\b)"  # [options]
REPEATED = r"\.\.|[*+]\]?$"  # FILE..., [file+]


def without_values(form: str, flags: Mapping[str, Parameter]) -> Iterator[str]:
    """The items of one form of the usage, without the names of its flags' values."""
    names, items = spelled(flags), deque(re.findall(ITEM, form))
    while items:
        yield (item := items.popleft())
        if item in names and (flag := flags[names[item]]).value in ("yes", "optional"):
            for _ in range(min(len(items), len(re.findall(ITEM, flag.name)) or 1)):
                items.popleft()


def required_group(item: str, names: Mapping[str, str]) -> str:
    """The flags of which an item of the usage demands one."""
    if item[0] == "[" or re.search(WORD_IN_GROUP, item):
        return ""
    found = {names[name] for name in re.findall(FLAG_IN_ITEM, item) if name in names}
    return " ".join(sorted(found))


def read_call(form: str, flags: Mapping[str, Parameter]) -> tuple[list[str], list[str]]:
    """From one form of the usage: the flags that it requires, and its positionals."""
    required: list[str] = []
    positionals: list[str] = []
    names = spelled(flags)
    for item in without_values(form, flags):
        if group := required_group(item, names):
            required.append(group)
        elif item == "..." and positionals:
            positionals[-1] += item
        elif rival := re.fullmatch(RIVAL_OF_A_FLAG, item):
            positionals.append(f"[{rival[1]}]")
        elif not re.search(NOT_POSITIONAL, item):
            positionals.append(item)
    return required, positionals


def read_positional(item: str, rows: list[Row], dialect: Dialect) -> Parameter:
    name = item.strip("[]<>{}. ")
    row = next((r for r in rows if r.term.split()[0].strip("[]<>.") == name), Row("", 0, "", []))
    value = row.term.partition(" ")[2] or item
    if dialect.library == "click" and "|" not in value:  # [name] is optional, and no choice
        value = ""
    return Parameter(
        choices=read_choices(value, row.text, dialect),
        required=item[0] != "[",
        many=bool(re.search(REPEATED, item)),
        name=item,
        help=" ".join(row.text).strip(),
    )


# -- Its subcommands

COMMAND_SLOT = r"(?i)\b(sub-?)?(command|cmd)s?\b"  # <command>, Commands:
ALIASES = r"(?:(?:, ?| ?\| ?| \()[\w:.-]+\)?)*"  # ", ls", "|ls", " (ls)"
COMMAND_NAME = r"[\w:.-]+"
COMMAND_TERM = rf"(\d*[a-z][\w:.-]*)\*?({ALIASES})(?: ?{VALUE}| -\S+(?!\S))*"  # remove|rm <x>
NOT_COMMANDS = r"(?i)option|flag|argument|positional|environment|alias|topic|usage|exit"  # headings
# All but "add <name>" in "prog remote add <name>"; or everything, for a default command
BEFORE_COMMAND = r"^(\S+ )+?(?=[\w:.-]+( [<\[-].*)?$)|^.*"
OPTIONAL_PART = r"\[[^]]*\]"
ARGPARSE_SLOT = r"(\S*) \.\.\."  # {get,set} ...


def command_names(commands: Mapping[str, Page]) -> dict[str, str]:
    """Each name and alias, with the subcommand that it calls."""
    return {alias: name for name, page in commands.items() for alias in [*page.aliases, name]}


def is_command_heading(heading: str) -> bool:
    return bool(re.search(COMMAND_SLOT, heading)) and "ption" not in heading


def may_be_command(row: Row, usage: str, dialect: Dialect) -> bool:
    """Tools group their subcommands under headings of their own."""
    if not row.indent:
        return False
    if is_command_heading(row.heading):
        return True
    grouped = re.search(COMMAND_SLOT, usage) and not re.search(NOT_COMMANDS, row.heading)
    return bool(grouped and (dialect.library or any(row.text)))


def command_term(row: Row, usage: str, dialect: Dialect) -> str:
    term = row.term.rstrip(":,")
    if dialect.library == "yargs" or term.startswith(usage.partition(" ")[0] + " "):
        return re.sub(BEFORE_COMMAND, "", term, count=1)
    return term


def commands_in(rows: list[Row], usage: str, dialect: Dialect, sure: bool) -> dict[str, Page]:
    commands: dict[str, Page] = {}
    indents: dict[str, int] = {}  # under each heading, that of its first row
    for row in rows:
        term = command_term(row, usage, dialect)
        found = re.fullmatch(COMMAND_TERM, term)
        if not found or indents.setdefault(row.heading, row.indent) != row.indent:
            continue
        others = re.findall(COMMAND_NAME, found[2]) + tagged_aliases(row.text)
        if ", " in term and not any(row.text):  # a plain list of names, as npm prints
            commands |= dict.fromkeys([found[1], *others], Page())
        else:
            unsure = not sure and not is_command_heading(row.heading)
            commands[found[1]] = Page(aliases=sorted(others), unsure=unsure)
    return commands


def read_commands(
    rows: list[Row], usage: str, dialect: Dialect, slot: str | None
) -> dict[str, Page]:
    if slot is None:
        rows = [row for row in rows if may_be_command(row, usage, dialect)]
        return commands_in(rows, usage, dialect, sure=False)
    rows = [row for row in rows if row.indent == 4]  # argparse indents them under their slot
    commands = commands_in(rows, usage, dialect, sure=True)
    listed = slot[1:-1].split(",") if slot.startswith("{") else []
    names = command_names(commands)
    return commands | {name: Page() for name in listed if name not in names}


def argparse_slot(usage: str, dialect: Dialect) -> str | None:
    """What argparse calls its subcommands. It marks where they go with a bare "..."."""
    slot = re.search(ARGPARSE_SLOT, re.sub(OPTIONAL_PART, "", usage))
    return slot[1] if slot and dialect.library == "argparse" else None


# -- The whole page

NAME_OR_NAMES = r"[a-z][\w:.|-]*"  # remove|rm
OPTIONS_ITEM = r"(?i)\[(-|opt|flag)"  # [-v], [OPTIONS]
SOME_WORDS = r"[^<\[]+ [^<\[]+"


def without_program(form: str, words: list[str], dialect: Dialect) -> str:
    """A usage line without the program's name and subcommands, which vary with how it is run."""
    items = re.findall(ITEM, form)
    if dialect.library == "argparse" and "[-h]" in items[1:]:
        items = items[items.index("[-h]") :]
    else:
        items = items[script_index(items) + 1 :]
    if dialect.library == "yargs":  # its first line may be a sentence
        items = [item for item in items if item[0] in "[<"]
    while items and re.fullmatch(NAME_OR_NAMES, items[0]):
        before_flags = re.match(OPTIONS_ITEM, "".join(items[1:2]))
        if set(items[0].split("|")).isdisjoint(words) and not before_flags:
            break
        del items[0]
    return " ".join(items)


def opening_words(rows: list[Row]) -> str:
    for row in rows:
        if row.heading or any(row.text) or row.term[0] == "-":
            break
        if re.fullmatch(SOME_WORDS, row.term):
            return row.term
    return ""


def with_call(page: Page, form: str, rows: list[Row], dialect: Dialect) -> Page:
    """Add what a page's one form of the call tells."""
    required, items = read_call(form, page.flags)
    page = page._replace(required=sorted({*page.required, *required}))
    if page.commands:
        return page
    return page._replace(positionals=[read_positional(item, rows, dialect) for item in items])


def read_page(text: str, words: list[str]) -> Page:
    """Read the help of a command, which is called as `words`."""
    dialect = dialect_of(text)
    shown, lines = split_usage(unbox(text), dialect)
    usage = " ".join(without_program(form, words, dialect) for form in shown)
    rows, slot = read_rows(lines, dialect), argparse_slot(usage, dialect)
    flags = read_flags(rows, dialect)
    if not dialect.library:
        flags = with_usage(flags, usage)
    has_slot = slot is not None or dialect.library != "argparse"
    page = Page(
        read=True,
        flags=flags,
        required=sorted(f for f in flags if re.search(dialect.required, squeeze(flags[f].help))),
        commands=read_commands(rows, " ".join(shown), dialect, slot),
        unguarded="" if flags else "its help shows no flags that could be read",
        about=opening_words(rows),
        usage=" ".join("; ".join(shown).split()),
        text=text,
        library=dialect.library,
        walkable=has_slot and bool(re.search(dialect.plainly, text, re.M)),
    )
    if len(shown) == 1 and "|" not in re.findall(ITEM, usage):  # else each part is a maybe
        return with_call(page, usage, rows, dialect)
    return page


def pages(page: Page, trail: Trail = ()) -> Iterator[tuple[Trail, Page]]:
    yield trail, page
    for name, below in page.commands.items():
        yield from pages(below, (*trail, name))


# ---- Compare two pages ---------------------------------------------------------------------------

OLD_NAME = r"(?i)deprecated|alias|sameas|renamed|instead"  # in a flag's help, once squeezed
VALUE_BREAKS = {
    ("no", "yes"): "now needs a value",
    ("optional", "yes"): "now needs a value",
    ("yes", "no"): "no longer takes a value",
    ("optional", "no"): "no longer takes a value",
}


def lost_choices(old: Parameter, new: Parameter, library: str) -> list[str]:
    accepted = new.choices or old.choices
    lone = new.name.strip("<>[]")  # the last choice that is left looks like a name
    if not new.choices and new.value and lone in old.choices:
        accepted = [lone]
    fold = str.lower if library == "click" else str  # how it shows choices that ignore case
    return [choice for choice in old.choices if {choice, fold(choice)}.isdisjoint(accepted)]


def value_break(old: Parameter, new: Parameter, library: str) -> str | None:
    if (old.value, new.value) in VALUE_BREAKS:
        return VALUE_BREAKS[old.value, new.value]
    if old.value == "no":
        return None
    was, now = old.arity or "1", new.arity or "1"
    if now not in ("many", was):
        return f"took {was} values, now {now}"
    if lost := lost_choices(old, new, library):
        return f"no longer accepts {', '.join(lost)}"
    if new.choices and not old.choices and library:  # by hand, they may only be documented
        return f"now accepts only {', '.join(new.choices)}"
    return None


def has_strayed(name: str, names: list[str], homes: dict[str, str], new: Page) -> bool:
    """Whether one of a flag's `names` now belongs to another flag, as a short one may."""
    if len(set(homes.values())) == 1 or name == names[-1]:
        return False
    if set(homes[name].split()) <= set(names):
        return False
    return not any(re.search(OLD_NAME, squeeze(new.flags[home].help)) for home in homes.values())


def flag_breaks(spellings: str, old: Parameter, new: Page) -> Iterator[str]:
    names, entries = spellings.split(), spelled(new.flags)
    homes = {name: entries[name] for name in names if name in entries}
    gone = [name for name in names if name not in homes] if homes else names[-1:]
    yield from (f"{name} is no longer in --help" for name in gone)
    longest = {home: name for name, home in homes.items()}
    for home, name in longest.items():
        if has_strayed(name, names, homes, new):
            yield f"{name} meant {names[-1]}, now {home.split()[-1]}"
        elif why := value_break(old, new.flags[home], new.library):
            yield f"{name} {why}"


def required_breaks(old: Page, new: Page) -> Iterator[str]:
    entries = spelled(new.flags)
    given = [set(group.split()) & entries.keys() for group in old.required]
    for group in map(str.split, new.required):
        if not any(flags and flags <= set(group) for flags in given):
            names = sorted({entries[name].split()[-1] for name in group})
            yield f"{' or '.join(names)} is now required"


def most_arguments(positionals: Sequence[Parameter]) -> float:
    return float("inf") if any(each.many for each in positionals) else len(positionals)


def positional_breaks(old: Page, new: Page) -> Iterator[str]:
    was, now = old.positionals, new.positionals
    if was is None or now is None:
        return
    needed, required = sum(each.required for each in was), [e.name for e in now if e.required]
    if len(required) > needed:
        yield f"needed {count(needed, 'argument')}, now {len(required)}: {' '.join(required)}"
    elif most_arguments(now) < most_arguments(was):
        yield f"now takes at most {count(len(now), 'argument')}"
    for number, (before, after) in enumerate(zip(was, now), 1):
        if why := value_break(before, after, new.library):
            yield f"argument {number} {why}"


def command_breaks(old: Page, new: Page) -> Iterator[str]:
    names = command_names(new.commands)
    for name, was in old.commands.items():
        gone = [alias for alias in [name, *was.aliases] if alias not in names]
        yield from (f"subcommand {alias} is no longer in --help" for alias in gone)
        if name in names:
            yield from (f"{name}: {why}" for why in page_breaks(was, new.commands[names[name]]))


def page_breaks(old: Page, new: Page) -> Iterator[str]:
    """What in a new page, or under it, would break a caller of the old one."""
    dropped = old.case and not new.case and not new.read  # by the contract, with its help case
    if not old.read or dropped:
        return
    if not new.read or (old.flags and not new.flags):
        yield f"--help can no longer be checked: {new.unguarded or 'it is not run'}"
        return
    for spellings, flag in old.flags.items():
        yield from flag_breaks(spellings, flag, new)
    yield from required_breaks(old, new)
    yield from positional_breaks(old, new)
    yield from command_breaks(old, new)


# ---- Learn what a case answers -------------------------------------------------------------------

MAX_STEPS = 20  # levels of JSON that a shape follows
NAME_KEY = r"(?:[^\W\d]|[$@])[\w$@-]{0,99}"  # a key that could be part of an interface
ID_KEY = r"\d.*[a-z].*\d|[_-]\d|^[A-Z]+\d{3}"  # a3f9c2, user_17, E501; but not sha256
DIGITS = r"\d+"
MAP_NAME = r"""(?x) \.( (by|per)[_A-Z]\w* | \w+(_by_|_per_|By[A-Z])\w* | (\w+_)?counts | env
    | \w*ependencies | deps | labels | headers | languages | files | packages | services )$"""
PAIRS = {"start", "end", "from", "to", "before", "after", "old", "new", "source", "target"}
NO_SHAPE = Shape(frozenset())


def data_keys(keys: set[str]) -> int:
    """How many keys look like data: file names, dates or ids."""
    stems = Counter(re.sub(DIGITS, "0", key) for key in keys)  # u1, u2
    numbered = sum(n for n in stems.values() if n > 1)
    odd = [key for key in keys if not re.fullmatch(NAME_KEY, key) or re.search(ID_KEY, key)]
    return numbered + len(odd)


def are_like_records(values: list[Any]) -> bool:
    forms = [set(value) if isinstance(value, dict) else set() for value in values]
    return 2 * len(set.intersection(*forms)) > len(set.union(*forms))


def is_map(objects: list[Json], path: str) -> bool:
    """Whether keys are data, and no part of an interface."""
    keys = set().union(*objects)
    values = [value for found in objects for value in found.values()]
    if len(keys) > 100 or 2 * data_keys(keys) >= len(keys):
        return True
    if len(set(map(json_type, values))) == 1 and re.search(MAP_NAME, path):
        return True
    return len(keys - PAIRS) > 1 and are_like_records(values)


def types_text(types: Iterable[str]) -> str:
    articles = {"null": "", "array": "an ", "object": "an "}
    return " or ".join(articles.get(name, "a ") + name for name in sorted(types))


class Learner:
    """Learns the shape of some JSON, and gathers the ways in which it breaks an old shape."""

    def __init__(self) -> None:
        self.breaks: list[str] = []

    def learn(self, values: list[Any], old: Shape | None, path: str = "") -> Shape | None:
        """The shape of `values`, merged with whatever in `old` they do not contradict."""
        if not values or path.count(".") + path.count("[") > MAX_STEPS:
            return old
        types = frozenset(map(json_type, values))
        old = self.still_fitting(old or NO_SHAPE, types, path)
        items = chain.from_iterable(value for value in values if isinstance(value, list))
        inner = self.learn(list(items), old.items, path + "[]")
        shape = old._replace(types=old.types | types, items=inner)
        objects = [value for value in values if isinstance(value, dict)]
        return self.with_objects(shape, objects, path) if objects else shape

    def still_fitting(self, old: Shape, types: frozenset[str], path: str) -> Shape:
        was = old.types - {"null"}  # a locked null says nothing of the type
        if not was or not old.types.isdisjoint(types if types == {"null"} else types - {"null"}):
            return old
        name = path.lstrip(".") or "the JSON"
        self.breaks.append(f"{name} was {types_text(was)}, now {types_text(types)}")
        return NO_SHAPE

    def with_objects(self, old: Shape, objects: list[Json], path: str) -> Shape:
        """What the lock took for a map, or for none, stays so."""
        if old.values or (not old.keys and is_map(objects, path)):
            values = [value for found in objects for value in found.values()]
            return old._replace(values=self.learn(values, old.values, path + ".*"))
        keys = self.learn_keys(objects, old.keys, path)
        if old.keys and not keys:  # every key has gone, so it may be a map now
            return Learner().with_objects(old._replace(keys={}), objects, path)
        return old._replace(keys=keys)

    def learn_keys(
        self, objects: list[Json], old: Mapping[str, Shape], path: str
    ) -> dict[str, Shape]:
        names = {key for key in set().union(*objects) if re.fullmatch(NAME_KEY, key)}
        keys = {}
        for key in sorted(names | old.keys()):
            values = [found[key] for found in objects if key in found]
            shape = self.learn(values, old.get(key), f"{path}.{key}")
            if shape and (values or shape.optional):
                keys[key] = shape._replace(optional=shape.optional or len(values) < len(objects))
            elif shape:
                self.breaks.append(f"{path}.{key} is gone".lstrip("."))
        return keys


def stream_of(run: Run, documents: list[Any] | None, was: str) -> str:
    """Which stream carries the answer or the error. One that still does is kept."""
    stdout = bool(run.stdout.data.strip()) or documents is not None
    stderr = bool(run.stderr.data.strip())
    if {"stdout": stdout, "stderr": stderr, "either": stdout or stderr}.get(was):
        return was
    is_error = stderr and run.code and not documents  # beside an answer, stderr is only chatter
    if stdout:
        return "either" if is_error else "stdout"
    return "stderr" if is_error else ""


def stream_break(run: Run, stream: str) -> str:
    what = "error message" if run.code else "answer"
    if stream in ("stdout", "either"):
        return f"its {what} moved to stdout"
    return f"its {what} moved to stderr" if run.stderr.data.strip() else f"its {what} is gone"


def observe(seen: Evidence, old: Answer) -> tuple[Answer, list[str]]:
    """A passing case's answer, and how it breaks the old one."""
    learner, documents = Learner(), seen.any_json()
    shape = None if documents is None else learner.learn(documents, old.shape)
    stream = stream_of(seen.run, documents, old.stream)
    if old.stream and old.stream != stream:
        learner.breaks.append(stream_break(seen.run, stream))
    elif old.shape and documents is None:
        learner.breaks.append("stdout is no longer JSON")
    return Answer(stream, shape), learner.breaks


# ---- Keep the lock -------------------------------------------------------------------------------
#
#   {"version": 1, "tools": {NAME: {"help": PAGE, "cases": {ID: {"stream": ..., "json": SHAPE}}}}}
#
# A PAGE has the fields of a Page. A SHAPE has its types, and a SHAPE for each step into it: "[]"
# for an array's items, ".id" for a key, and ".*" for keys that are data.

LOCK_VERSION = 1

WORDS = list_of(PHRASE)
PARAMETER_KEYS = {
    "value": TEXT,
    "count": TEXT,
    "choices": WORDS,
    "required": BOOLEAN,
    "many": BOOLEAN,
}
FIELDS = {"count": "arity"}  # a tuple has a method of that name
PAGE_KEYS: dict[str, Rule] = {
    "flags": map_of(text_rule("a flag's spellings", "-.*"), record(PARAMETER_KEYS)),
    "required": WORDS,
    "positionals": list_of(record(PARAMETER_KEYS), may_be_empty=True),
    "commands": map_of(TEXT, lambda value, place: record(PAGE_KEYS)(value, place)),
    "aliases": WORDS,
    "case": BOOLEAN,
    "unguarded": TEXT,
}
TYPES = text_rule("JSON types", r"((absent|array|boolean|null|number|object|string)\b\|?)+")


def shape_rule(shape: Any, place: Place) -> Iterable[str]:
    steps = [step for step in shape if step.startswith((".", "[]"))] if type(shape) is dict else []
    return record({"type": TYPES, **dict.fromkeys(steps, shape_rule)}, "type")(shape, place)


def lock_rule(lock: Any, place: Place) -> Iterable[str]:
    version = lock.get("version") if isinstance(lock, dict) else None
    if type(version) is int and version > LOCK_VERSION:
        return [f"version {version} needs a newer doctor; this one reads version {LOCK_VERSION}"]
    ours = rule(str(LOCK_VERSION), lambda value: type(value) is int and value == LOCK_VERSION)
    answer = record({"stream": text_rule("a stream", "stdout|stderr|either"), "json": shape_rule})
    entry = record({"help": record(PAGE_KEYS), "cases": map_of(TEXT, answer)}, "help", "cases")
    return record({"version": ours, "tools": map_of(TEXT, entry)}, "version", "tools")(lock, place)


def load_parameter(stored: Json) -> Parameter:
    return Parameter(
        **{FIELDS.get(key, key): stored[key] for key in stored.keys() & PARAMETER_KEYS}
    )


def dump_parameter(parameter: Parameter) -> Json:
    return known(**{key: getattr(parameter, FIELDS.get(key, key)) for key in PARAMETER_KEYS})


def load_page(stored: Json) -> Page:
    fields = {key: stored[key] for key in stored.keys() & PAGE_KEYS}
    fields["flags"] = {name: load_parameter(flag) for name, flag in stored.get("flags", {}).items()}
    fields["commands"] = {
        name: load_page(page) for name, page in stored.get("commands", {}).items()
    }
    if "positionals" in stored:
        fields["positionals"] = list(map(load_parameter, stored["positionals"]))
    return Page(read="flags" in stored, **fields)


def dump_page(page: Page) -> Json:
    stored = known(**{key: getattr(page, key) for key in PAGE_KEYS})
    if page.read:
        stored["flags"] = {name: dump_parameter(flag) for name, flag in page.flags.items()}
    if page.positionals is not None:
        stored["positionals"] = list(map(dump_parameter, page.positionals))
    if page.commands:
        stored["commands"] = {name: dump_page(below) for name, below in page.commands.items()}
    return stored


def load_shape(stored: Json) -> Shape:
    steps = {step: load_shape(stored[step]) for step in stored if step.startswith((".", "[]"))}
    items, values = steps.pop("[]", None), steps.pop(".*", None)
    types = frozenset(stored["type"].split("|"))
    keys = {step[1:]: shape for step, shape in steps.items()}
    return Shape(types - {"absent"}, "absent" in types, keys, items, values)


def dump_shape(shape: Shape) -> Json:
    steps = {f".{key}": inner for key, inner in shape.keys.items()}
    steps |= known(**{"[]": shape.items, ".*": shape.values})
    types = shape.types | {"absent"} if shape.optional else shape.types
    return {"type": "|".join(sorted(types))} | {step: dump_shape(steps[step]) for step in steps}


def load_entry(stored: Json) -> Entry:
    answers = {}
    for name, answer in stored["cases"].items():
        shape = load_shape(answer["json"]) if "json" in answer else None
        answers[name] = Answer(answer.get("stream", ""), shape)
    return Entry(load_page(stored["help"]), answers)


def dump_entry(entry: Entry) -> Json:
    cases = {
        name: known(stream=answer.stream, json=answer.shape and dump_shape(answer.shape))
        for name, answer in entry.answers.items()
    }
    return {"help": dump_page(entry.page), "cases": cases}


def dump_lock(lock: Lock) -> Json:
    return {name: dump_entry(entry) for name, entry in lock.items()}


def read_lock(path: str) -> Lock | None:
    if not os.path.lexists(path):
        return None
    try:
        document = parse_document(path, read_text(path), lock_rule)
    except DoctorError as error:
        raise DoctorError(f"{error}\nrestore the lock, or delete it and run --update") from None
    return {name: load_entry(entry) for name, entry in document["tools"].items()}


def lock_text(value: Any, indent: str = "") -> str:
    """Sorted JSON with a line for each flag, case or key, so that a diff reads well."""
    if not isinstance(value, dict) or not any(isinstance(item, dict) for item in value.values()):
        return json.dumps(value, sort_keys=True)
    inner = indent + "  "
    lines = [f"{inner}{json.dumps(key)}: {lock_text(value[key], inner)}" for key in sorted(value)]
    return "{\n" + ",\n".join(lines) + f"\n{indent}}}"


class Change(NamedTuple):
    """One way in which two locks differ. None stands for what is not there."""

    place: tuple[str, ...]
    old: Any
    new: Any

    def __str__(self) -> str:
        name, *steps = self.place
        for step in steps:
            name += step if step.startswith((".", "[]")) else f" > {step or '(no arguments)'}"
        if self.old is None:
            return f"+ {name}"
        if self.new is None:
            return f"- {name}"
        return f"~ {name}: {brief(self.old)} -> {brief(self.new)}"


def changes(old: Any, new: Any, place: tuple[str, ...] = ()) -> Iterator[Change]:
    if old == new:
        return
    if isinstance(old, dict) and isinstance(new, dict):
        for key in sorted(old.keys() | new.keys()):
            yield from changes(old.get(key), new.get(key), (*place, key))
    else:
        yield Change(place, old, new)


def update_lock(contract: Contract, lock: Lock, entries: Lock, prune: bool) -> list[Change]:
    """Write `entries` into the lock, and say what changed."""
    names = {tool.name for tool in contract.tools}
    kept = {name: entry for name, entry in lock.items() if name in names or not prune}
    old, new = dump_lock(lock), dump_lock(kept | entries)
    if new != old:
        write_text(contract.lock_path, lock_text({"version": LOCK_VERSION, "tools": new}) + "\n")
    return list(changes(old, new))


# ---- Examine a tool ------------------------------------------------------------------------------

MAX_PAGES = 300  # help pages walked for one tool
MAX_LEVELS = 10  # subcommands within subcommands


@contextmanager
def performed(case: Case, site: Site) -> Iterator[Evidence]:
    """Run a case. Its folder lasts as long as the block."""
    needs_tmp = case.copy or case.files_after is not None or names_tmp(case)
    with scratch_folder(site.scratch) if needs_tmp else nullcontext("") as tmp:
        copy_in(case.copy, site.root, tmp)
        call = resolve(case, site.root, tmp)
        yield Evidence(case, call, launch(case, call, site))


def examine(case: Case, site: Site) -> tuple[Result, Evidence | None]:
    """Run one case and judge it."""
    started = time.monotonic()
    try:
        with performed(case, site) as seen:
            problems = judge(seen)
    except CaseError as error:  # the tool never ran, so there is nothing more to show
        return Result(case, [error.problem]), None
    result = Result(case, problems, seen.run.code, time.monotonic() - started)
    if problems:
        stderr = "\n".join(last_lines(seen.run.stderr.data, 10))
        result = result._replace(stderr=stderr, repeat=repeat_line(case, seen.call, site.root))
    elif help_trail(case) is not None:
        page = max(seen.run.stdout.data, seen.run.stderr.data, key=len)
        result = result._replace(help_text=decode(page[:MAX_PAGE]))
    return result, seen


def examine_locked(case: Case, site: Site, lock: Lock | None) -> Result:
    """Run and judge a case, and set its answer against the lock, if there is one."""
    result, seen = examine(case, site)
    if lock is None or seen is None or result.problems:
        return result
    answer, breaks = observe(seen, lock.get(case.tool, Entry()).answers.get(case.id, Answer()))
    return result._replace(answer=answer, breaks=breaks)


class Walk:
    """Reads a tool's help cases, and then the help of its subcommands, level by level."""

    def __init__(self, results: list[Result], site: Site) -> None:
        ordered = sorted(results, key=lambda result: result.case.args, reverse=True)  # --help wins
        self.given = {help_trail(result.case): result for result in ordered}
        self.site = site
        self.budget = MAX_PAGES
        self.flag = "--help"
        self.found: dict[Trail, Page] = {}

    def help_text(self, trail: Trail) -> str:
        if trail in self.given:
            return self.given[trail].help_text
        root = self.given[()].case
        args = [*trail, self.flag]
        case = Case(
            root.tool, root.cmd, (), args, 0, root.timeout, root.env, root.cwd, copy=root.copy
        )
        return examine(case, self.site)[0].help_text

    def obstacle(self, trail: Trail, locked: Page) -> str:
        """Why a subcommand's help is not to be run. What the lock gave up on is not tried again."""
        if trail in self.given:
            return ""
        if locked.unguarded and not locked.read:
            return locked.unguarded
        if not self.found[trail[:-1]].walkable:
            return 'each needs a case of its own: ["SUBCOMMAND", "--help"]'
        self.budget -= 1
        return "the walk was cut short" if self.budget < 0 or len(trail) > MAX_LEVELS else ""

    def take(self, trail: Trail, text: str) -> None:
        row = self.found[trail]
        if text not in ("", self.found[trail[:-1]].text):
            page = read_page(text, [*self.given[()].case.cmd, *trail, *row.aliases])
            self.found[trail] = page._replace(aliases=row.aliases, case=row.case)
        elif row.unsure:
            del self.found[trail]
        else:
            self.found[trail] = row._replace(unguarded="its help fails, hangs or is not its own")

    def descend(self, above: Trail, locked: Mapping[Trail, Page]) -> list[Trail]:
        """Read the subcommands of one page, and return where to go on."""
        trails = []
        for name, row in self.found[above].commands.items():
            trail = (*above, name)
            self.found[trail] = row
            if name != "help":
                obstacle = self.obstacle(trail, locked.get(trail, Page()))
                self.found[trail] = row._replace(case=trail in self.given, unguarded=obstacle)
                trails += [] if obstacle else [trail]
        for trail, text in zip(trails, in_parallel(self.help_text, trails, self.site.jobs)):
            self.take(trail, text)
        return [trail for trail in trails if trail in self.found]

    def tree(self, trail: Trail = ()) -> Page:
        page = self.found[trail]
        names = [name for name in page.commands if (*trail, name) in self.found]
        return page._replace(commands={name: self.tree((*trail, name)) for name in names})

    def surface(self, locked: Page) -> Page:
        if () not in self.given:
            return Page(unguarded="it has no help case")
        root = read_page(self.help_text(()), self.given[()].case.cmd)
        self.found[()] = root._replace(case=True)
        if spelled(root.flags).keys() & {"-h", "--help"} == {"-h"}:
            self.flag = "-h"
        queue: list[Trail] = [()]
        old = dict(pages(locked))
        for trail in queue:
            queue += self.descend(trail, old)
        return self.tree()


def answer_breaks(results: list[Result]) -> list[str]:
    calls: dict[str, list[str]] = {}  # one change to the JSON often shows in several cases
    for result in results:
        for why in result.breaks:
            calls.setdefault(why, []).append(typed(result.case.args) or "no arguments")
    return [f"{why} (in: {shorten('; '.join(seen), 100)})" for why, seen in calls.items()]


def survey(results: list[Result], site: Site, old: Entry, retry: bool) -> tuple[Entry, list[str]]:
    """A passing tool's new entry, and how it breaks the old one."""
    page = Walk(results, site).surface(Page() if retry else old.page)
    answers = {result.case.id: result.answer for result in results}
    return Entry(page, answers), [*page_breaks(old.page, page), *answer_breaks(results)]


def unguarded(page: Page) -> Iterator[str]:
    """Notes on the pages that the lock cannot guard, one for each reason."""
    names: dict[str, list[str]] = {}
    for trail, below in pages(page):
        if below.unguarded:
            names.setdefault(below.unguarded, []).append(" ".join(trail) or "the tool")
    for reason, those in names.items():
        yield f"the flags of {shorten(', '.join(those), 200)} are unguarded: {reason}"


# ---- Report a run --------------------------------------------------------------------------------

GREEN, RED = 32, 31
SPECIAL_IN_MESSAGE = r"[%\r\n]"  # of a GitHub Actions command
SPECIAL_IN_PROPERTY = r"[%\r\n:,]"


class Checkup(NamedTuple):
    """All that a run found."""

    tools: list[Tool]
    results: list[Result]
    objections: list[Objection]
    entries: Lock  # of the tools whose cases passed
    notes: list[str]

    @property
    def verdicts(self) -> list[Verdict]:
        return [*self.results, *self.objections]

    @property
    def failures(self) -> list[Verdict]:
        return [verdict for verdict in self.verdicts if verdict.problems]

    @property
    def passed(self) -> int:
        return sum(not result.problems for result in self.results)


def is_terminal(stream: IO[str]) -> bool:
    return stream.isatty() and os.getenv("TERM") != "dumb"


def paint(text: str, colour: int) -> str:
    wanted = is_terminal(sys.stdout) and not os.getenv("NO_COLOR")
    return f"\x1b[{colour}m{text}\x1b[0m" if wanted else text


def show_progress(line: str) -> None:
    """Replace the terminal's last line."""
    width = os.get_terminal_size(sys.stderr.fileno()).columns or 80
    print(f"\r\x1b[K{shorten(line, width - 1)}", end="", file=sys.stderr, flush=True)


def explain(verdict: Verdict) -> list[str]:
    """A failure in full, a line an item. The first is its headline."""
    lines = "\n".join(map(str, verdict.problems)).split("\n")
    if isinstance(verdict, Result) and verdict.stderr:
        lines += ["stderr ends:", *(f"| {line}" for line in verdict.stderr.split("\n"))]
    if isinstance(verdict, Result) and verdict.repeat:
        lines.append(f"repeat: {verdict.repeat}")
    return [plain(line) for line in lines]


def verdict_text(verdict: Verdict) -> str:
    if not verdict.problems:
        return f"{paint('ok', GREEN)}   {label(verdict)}"
    return f"{paint('FAIL', RED)} {label(verdict)}: " + "\n     ".join(explain(verdict))


def summary_text(checkup: Checkup) -> str:
    failed = len(checkup.failures)
    return paint(f"doctor: {checkup.passed} passed, {failed} failed", RED if failed else GREEN)


def by_tool(verdicts: Iterable[V]) -> dict[str, list[V]]:
    groups: dict[str, list[V]] = {}
    for verdict in verdicts:
        groups.setdefault(verdict.tool, []).append(verdict)
    return groups


def seconds(verdicts: Iterable[Verdict]) -> float:
    return round(sum((each.seconds for each in verdicts if isinstance(each, Result)), 0.0), 3)


def verdict_document(verdict: Verdict) -> Json:
    ran = verdict if isinstance(verdict, Result) else None
    return {
        "tool": verdict.tool,
        "args": ran.case.args if ran else [],
        "lock": not ran,
        "ok": not verdict.problems,
        "exit": ran.code if ran else None,
        "seconds": seconds([verdict]),
        "problems": list(map(str, verdict.problems)),
        "stderr": ran.stderr if ran else "",
        "repeat": ran.repeat if ran else "",
    }


def checkup_document(checkup: Checkup, updated: list[Change]) -> Json:
    return {
        "ok": not checkup.failures,
        "passed": checkup.passed,
        "failed": len(checkup.failures),
        "cases": list(map(verdict_document, checkup.verdicts)),
        "notes": checkup.notes,
        "updated": list(map(str, updated)),
    }


def json_text(document: Any) -> str:
    return json.dumps(document, indent=2).replace("##[", "##\\u005b")  # see UNSAFE


def junit_counts(verdicts: Sequence[Verdict]) -> dict[str, str]:
    return {
        "tests": str(len(verdicts)),
        "failures": str(sum(bool(verdict.problems) for verdict in verdicts)),
        "time": f"{seconds(verdicts):.3f}",
    }


def junit_text(verdicts: list[Verdict]) -> str:
    from xml.etree.ElementTree import Element, SubElement, indent, tostring

    root = Element("testsuites", {"name": "doctor"} | junit_counts(verdicts))
    for tool, members in by_tool(verdicts).items():
        suite = SubElement(root, "testsuite", {"name": plain(tool)} | junit_counts(members))
        seen: Counter[str] = Counter()  # GitLab drops a case whose name it has seen
        for verdict in members:
            name = label(verdict)
            seen[name] += 1
            if seen[name] > 1:
                name += f" ({seen[name]})"
            taken = f"{seconds([verdict]):.3f}"
            case = SubElement(suite, "testcase", classname=plain(tool), name=name, time=taken)
            if verdict.problems:
                lines = explain(verdict)
                SubElement(case, "failure", message=lines[0]).text = "\n".join(lines)
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, encoding="unicode")}\n'


def github_errors(failures: list[Verdict], contract: Contract) -> Iterator[str]:
    """GitHub Actions commands that pin each failure to its line in the contract."""

    def escape(special: str, text: str) -> str:
        return re.sub(special, lambda found: f"%{ord(found[0]):02X}", text)

    starts = {place: start for place, start, _ in spans(contract.text)}
    file = os.path.relpath(contract.path, os.getenv("GITHUB_WORKSPACE") or contract.root)
    file = escape(SPECIAL_IN_PROPERTY, plain(file.replace(os.sep, "/")))
    for failure in failures:
        line = contract.text.count("\n", 0, starts[failure.place]) + 1
        title = escape(SPECIAL_IN_PROPERTY, label(failure))
        message = escape(SPECIAL_IN_MESSAGE, shorten("\n".join(explain(failure)), 4000))
        yield f"::error file={file},line={line},title={title}::{message}"


# ---- List the tools for an agent -----------------------------------------------------------------

LIST_WIDTH = 500  # characters of flags, or of a shape, past which --list abridges a tool
VALUE_NAMES = {"yes": "VALUE", "optional": "[VALUE]"}
BETWEEN_STEPS = r"[.\]]"  # of a path in json_keys


def flag_text(spellings: str, flag: Parameter) -> str:
    value = "|".join(flag.choices) or flag.name or VALUE_NAMES.get(flag.value, "")
    return f"{spellings.replace(' ', '|')} {value}".strip()


def positional_text(positional: Parameter) -> str:
    name = "|".join(positional.choices) or (positional.name or "ARG").strip("[]<>{}. ")
    word = f"<{name}>" if positional.required else f"[{name}]"
    return f"{word}..." if positional.many else word


def synopsis(page: Page, inherited: Container[str]) -> str:
    """A page's own flags and its positionals: -o|--out DIR [--lang go|py] <name>"""
    words = []
    for spellings, flag in page.flags.items():
        if spellings not in inherited and "--help" not in spellings.split():
            word = flag_text(spellings, flag)
            words.append(word if spellings in page.required else f"[{word}]")
    return " ".join([*words, *map(positional_text, page.positionals or ())])


def synopses(page: Page, path: str, inherited: list[str]) -> Iterator[tuple[str, str]]:
    yield path, synopsis(page, inherited)
    for name, below in page.commands.items():
        if name != "help":
            names = "|".join([name, *below.aliases])
            yield from synopses(below, f"{path} {names}".strip(), [*inherited, *page.flags])


def shape_text(shape: Shape | None) -> str:
    """{rows: [{id?: number}], total: null|number}"""
    if not shape:
        return ""
    keys = {f"{key}?" if inner.optional else key: inner for key, inner in shape.keys.items()}
    keys |= known(**{"*": shape.values})
    fields = ", ".join(f"{key}: {shape_text(inner)}" for key, inner in keys.items())
    forms = {"object": f"{{{fields}}}", "array": f"[{shape_text(shape.items)}]"}
    return "|".join(forms.get(name, name) for name in sorted(shape.types))


def hide_env(cases: list[Case], text: str) -> str:
    """A tool's words, without any value from `env` that it repeated."""
    values = {value: name for case in cases for name, value in case.env.items() if value}
    for value in sorted(values, key=len, reverse=True):
        if len(value) > 3:
            text = f"${values[value]}".join(re.split(as_word(value), text))
    return text


def call_document(case: Case, answer: Answer) -> Json:
    given = [f"no ${name}" if value is None else f"${name}" for name, value in case.env.items()]
    given += known(stdin=case.stdin is not UNSET, cwd=case.cwd != ".")
    return {
        "args": case.args,
        "with": given,
        "exit": case.exit,
        "description": case.description,
        "json_keys": case.json_keys,
        "jsonl": case.jsonl,
        "shape": hide_env([case], shape_text(answer.shape)),
    }


def tool_document(tool: Tool, entry: Entry | None) -> Json:
    """What an agent is told of one tool."""
    page, answers = entry or Entry()
    return {
        "name": tool.name,
        "description": tool.description or hide_env(tool.cases, page.about),
        "cmd": tool.cmd,
        "usage": hide_env(tool.cases, page.usage),
        "commands": {path: hide_env(tool.cases, text) for path, text in synopses(page, "", [])},
        "calls": [call_document(case, answers.get(case.id, Answer())) for case in tool.cases],
    }


def call_text(call: Json, width: int) -> str:
    shape = shorten(call["shape"], width)
    keys = [key for key in call["json_keys"] if re.split(BETWEEN_STEPS, key)[-1] not in shape]
    parts = [
        typed(call["args"]) or "(no arguments)",
        f"(with {', '.join(call['with'])})" if call["with"] else "",
        f"-> exit {call['exit']}",
        f"{'JSON lines' if call['jsonl'] else 'JSON'} {shape}" if shape else "",
        f"with keys {', '.join(keys)}" if keys else "",
        f"# {call['description']}" if call["description"] else "",
    ]
    return " ".join(filter(None, parts))


def command_lines(name: str, commands: dict[str, str], width: int) -> Iterator[str]:
    """Past `width`, a tool shows only the names of its subcommands."""
    if sum(map(len, commands.values())) > width:
        yield f"flags: see --list {typed([name])}"
        bare = [path for path in commands if " " not in path]
    else:
        yield from (f"{path or 'takes'}: {text}" for path, text in commands.items() if text)
        bare = [path for path, text in commands.items() if not text]
    if any(bare):
        yield f"subcommands: {', '.join(filter(None, bare))}"


def tool_lines(tool: Json, abridge: bool) -> Iterator[str]:
    width, commands = LIST_WIDTH if abridge else MAX_PAGE, tool["commands"]
    usage = shorten(tool["usage"], width // 4)
    if usage and set(re.findall(FLAG, commands[""])) <= set(re.findall(FLAG, usage)):
        commands = {**commands, "": ""}  # the usage has said it all
    yield shorten(tool["description"], width)
    yield f"run: {typed(tool['cmd'])}"
    yield usage and f"usage: {usage}"
    yield from command_lines(tool["name"], commands, width)
    yield from dict.fromkeys(call_text(call, width) for call in tool["calls"])


def broken_document(failure: Verdict) -> Json:
    problem = explain(failure)[0]
    if isinstance(failure, Result) and failure.case.env:  # the details might quote a value
        problem = plain(failure.problems[0].summary)
    return {"name": failure.tool, "problem": f"{label(failure)}: {problem}"}


def overview(checkup: Checkup, describe: Callable[[Tool, Entry | None], Json]) -> Json:
    """The document behind --list and --coverage: working tools described, broken ones named."""
    failures = by_tool(checkup.failures)
    working = [tool for tool in checkup.tools if tool.name not in failures]
    return {
        "checked": bool(checkup.results),
        "tools": [describe(tool, checkup.entries.get(tool.name)) for tool in working],
        "broken": [broken_document(first) for first, *_ in failures.values()],
    }


def overview_text(document: Json, describe: Callable[[Json], Iterable[str]]) -> str:
    lines = []
    for tool in document["tools"]:
        lines += [tool["name"], *(f"  {line}" for line in describe(tool) if line), ""]
    lines += [f"BROKEN, do not use: {tool['problem']}" for tool in document["broken"]]
    if not document["checked"]:
        lines.append("Nothing was checked: this is what the contract and the lock say.")
    return "\n".join(map(plain, lines)).rstrip()


# ---- Find what no case covers --------------------------------------------------------------------

HELP_FLAGS = ("-h", "--help", "-h --help")


def flags_in(word: str, page: Page) -> Iterator[str]:
    """The flags of a page that one word gives."""
    names = spelled(page.flags)
    for name in takewhile(names.__contains__, unbundle(word.split("=")[0], names)):
        yield names[name]
        if page.flags[names[name]].value == "yes":
            break  # the rest of -ofile is its value


def exercised(args: list[str], page: Page) -> Iterator[Trail]:
    """The subcommands that a call enters, as trails, and its flags, as (*trail, spellings)."""
    entered: list[tuple[Trail, Page]] = [((), page)]
    for before, word in zip(["", *args], takewhile(lambda word: word != "--", args)):
        trail, current = entered[-1]
        if current.flags.get(spelled(current.flags).get(before, ""), Parameter()).value == "yes":
            continue
        if name := command_names(current.commands).get(word):
            entered.append(((*trail, name), current.commands[name]))
            yield (*trail, name)
        for trail, current in entered:
            yield from ((*trail, flag) for flag in flags_in(word, current))


def idle_flags(entered: Mapping[Trail, Page], used: set[Trail]) -> Iterator[str]:
    for trail, page in entered.items():
        inherited = [entered[trail[:n]].flags for n in range(len(trail))]
        for flag in set(page.flags).difference(HELP_FLAGS, *inherited):
            if (*trail, flag) not in used:
                yield " ".join([*trail, flag.split()[-1]])


def idle_commands(entered: Mapping[Trail, Page]) -> Iterator[str]:
    for trail, page in entered.items():
        for name in page.commands:
            if name != "help" and (*trail, name) not in entered:
                yield " ".join([*trail, name])


def checks_output(case: Case) -> bool:
    given = (case.json_keys, case.jsonl, case.stdout_contains, case.files_after)
    return any(given) or case.json is not UNSET or case.stdout is not None


def holes(tool: Tool, entry: Entry | None) -> Json:
    """What no case of a tool exercises. Asking for help exercises nothing."""
    page = entry.page if entry else Page(unguarded="it is not in the lock")
    cases = [case for case in tool.cases if help_trail(case) is None]
    used = {(), *(found for case in cases for found in exercised(case.cmd[1:] + case.args, page))}
    entered = {trail: below for trail, below in pages(page) if trail in used}
    return {
        "name": tool.name,
        "subcommands": list(idle_commands(entered)),
        "flags": sorted(idle_flags(entered, used)),
        "no_failing_case": not any(case.exit for case in tool.cases),
        "no_output_check": not any(map(checks_output, cases)),
        "unguarded": list(unguarded(page)),
    }


def hole_lines(tool: Json) -> list[str]:
    lines = [f"{k} with no case: {', '.join(tool[k])}" for k in ("subcommands", "flags") if tool[k]]
    if tool["no_failing_case"]:
        lines.append("no failing case: every case expects exit 0")
    if tool["no_output_check"]:
        lines.append("no case checks its output")
    return lines + tool["unguarded"] or ["no holes"]


# ---- Add a case ----------------------------------------------------------------------------------

MANY_COMMANDS = r"uv|pipx|poetry|pdm|deno|bun|bundle|go|p?npm|yarn"  # `go vet` runs no script


def append_item(text: str, place: Place, item: str) -> str:
    """Add a line to the end of the list at `place` in a JSON text, and change nothing else."""
    *_, (start, end) = ((start, end) for at, start, end in spans(text) if at[:-1] == place)
    line = text[text.rfind("\n", 0, start) + 1 : start]
    indent = line if line.isspace() else line[: len(line) - len(line.lstrip())] + "  "
    newline = ("\r\n" if "\r\n" in text else "\n") + indent
    return text[:end] + "," + newline + item.replace("\n", newline) + text[end:]


def cmd_of(argv: list[str]) -> list[str]:
    """A new tool's cmd runs through its script, or is the first word."""
    script = script_index(argv)
    if script == 1 and re.fullmatch(MANY_COMMANDS, argv[0]) and not is_path(argv[1]):
        return argv[:1]
    return argv[: script + 1]


def with_case(contract: Contract, name: str, argv: list[str], facts: Json) -> str:
    """The contract's text with one more case, in a new tool if need be."""
    tool = next((tool for tool in contract.tools if tool.name == name), None)
    cmd = tool.cmd if tool else cmd_of(argv)
    if list(map(os.path.normpath, argv[: len(cmd)])) != list(map(os.path.normpath, cmd)):
        raise DoctorError(plain(f"the command must start with the cmd of {name}: {typed(cmd)}"))
    case = json.dumps({"args": argv[len(cmd) :], **facts}, ensure_ascii=False)
    if tool:
        return append_item(contract.text, (*tool.place, "cases"), case)
    head = json.dumps({"name": name, "cmd": cmd}, ensure_ascii=False).removesuffix("}")
    item = f'{head}, "cases": [\n  {case}\n]}}'
    if contract.tools:
        return append_item(contract.text, ("tools",), item)
    return '{"tools": [\n  ' + item.replace("\n", "\n  ") + "\n]}\n"


def facts_of(seen: Evidence) -> Json:
    """What a run showed, as a case's keys: its exit code and the outer keys of its JSON."""
    documents = seen.any_json() or []
    shape = Learner().learn(documents, None) or NO_SHAPE
    paths = [*shape.keys, *(f"[].{key}" for key in (shape.items or NO_SHAPE).keys)]
    keys = [path for path in paths if not any_lacks(documents, path)]
    return {"exit": seen.run.code, **known(jsonl=len(documents) > 1, json_keys=keys)}


def is_same_call(one: Case, other: Case) -> bool:
    return all(getattr(one, key) == getattr(other, key) for key in ("args", *GIVEN_KEYS))


def add_case(contract: Contract, name: str, argv: list[str], timeout: float) -> Json:
    """Run one command as a case of the tool `name`, and write what it did into the contract."""
    draft = with_case(contract, name, argv, {"exit": 0})
    [tool] = select(parse_contract(contract.path, contract.root, draft, timeout).tools, [name])
    *others, case = tool.cases
    if any(is_same_call(case, other) for other in others):
        raise DoctorError(f"the contract already has the case {label(case)}")
    with open_site(contract.root, 1) as site:
        [(result, seen)] = in_parallel(lambda case: examine(case, site), [case], 1)
    if seen is None or any(problem.key != "exit" for problem in result.problems):
        raise DoctorError("\n".join([f"not added: {label(case)}", *explain(result)]), 1)
    facts = facts_of(seen)
    if os.path.exists(contract.path):  # it may have been edited during the run
        contract = parse_contract(contract.path, contract.root, read_text(contract.path), timeout)
    write_text(contract.path, with_case(contract, name, argv, facts))
    return {"tool": name, "args": case.args, **facts}


# ---- Main ----------------------------------------------------------------------------------------

ADVICE = Problem("if this is meant, --update accepts it")


def make_parser() -> ArgumentParser:
    parser = ArgumentParser(
        description=__doc__, formatter_class=RawTextHelpFormatter, allow_abbrev=False
    )
    add, mode = parser.add_argument, parser.add_mutually_exclusive_group().add_argument
    add("tools", nargs="*", metavar="TOOL", help="only these tools")
    mode("--list", action="store_true", help="print the working tools, for an agent")
    mode("--coverage", action="store_true", help="print what no case exercises")
    mode("--update", action="store_true", help="record what passing tools show in the lock")
    mode("--add", metavar="NAME", help="run the command that follows --, and add it as a case")
    add("--locked", action="store_true", help="fail if the lock is behind")
    add("--no-run", action="store_true", help="with --list or --coverage: answer from the lock")
    add("--contract", metavar="PATH", help="use this contract, and run its tools from here")
    add("--json", action="store_true", help="print one JSON document")
    add("--junit", metavar="FILE", help="also write the results as JUnit XML")
    add("-j", "--jobs", type=int, default=1, metavar="N", help="run N cases at once (default: 1)")
    add("--timeout", type=float, default=10, metavar="SECONDS", help="for each case (default: 10)")
    add("--version", action="version", version=f"tool-doctor {VERSION}")
    return parser


def wrong_mixes(options: Namespace) -> Iterator[str]:
    checks = options.locked or options.junit
    if options.add is not None and (options.tools or checks or not options.command):
        yield "add a case with: --add NAME -- COMMAND ..."
    if options.no_run and (checks or not options.describe):
        yield "--no-run goes with --list or --coverage, and checks nothing"
    if options.locked and options.update:
        yield "--locked forbids what --update does"


def wrong_values(options: Namespace) -> Iterator[str]:
    if not 1 <= options.jobs <= 256:
        yield "--jobs must be from 1 to 256"
    if not is_timeout(options.timeout):
        yield f"--timeout must be above 0 and at most {MAX_TIMEOUT}"
    if options.junit and (options.junit.endswith(".json") or os.path.isdir(options.junit)):
        yield "--junit needs the name of an XML file"


def parse_arguments(argv: list[str]) -> Namespace:
    parser = make_parser()
    end = argv.index("--") if "--" in argv else len(argv)
    options = parser.parse_intermixed_args(argv[:end])
    options.command = argv[end + 1 :]
    if options.add is None:
        options.tools += options.command
    options.describe = options.list or options.coverage
    for fault in chain(wrong_mixes(options), wrong_values(options)):
        parser.error(fault)
    return options


def load_contract(options: Namespace) -> Contract:
    if options.contract is None:
        root = find_root()
        path = os.path.relpath(os.path.join(root, CONTRACT))
    else:
        root, path = os.getcwd(), options.contract
    if os.path.exists(path):
        return parse_contract(path, root, read_text(path), options.timeout)
    if options.add is None:
        raise DoctorError(f"no contract at {plain(path)}; start one with --add NAME -- COMMAND", 3)
    return Contract(path, root, "", [])


def run_cases(cases: list[Case], lock: Lock | None, site: Site, echo: bool) -> list[Result]:
    progress_from = time.monotonic() + (0.5 if is_terminal(sys.stderr) else float("inf"))

    def waiting(index: int) -> None:
        if time.monotonic() > progress_from:
            show_progress(f"[{index + 1}/{len(cases)}] {label(cases[index])}")

    def ready(result: Result) -> None:
        if time.monotonic() > progress_from:
            show_progress("")
        if echo:
            print(verdict_text(result), flush=True)

    return in_parallel(lambda c: examine_locked(c, site, lock), cases, site.jobs, waiting, ready)


def lag(name: str, lock: Lock, entry: Entry) -> str:
    """How the lock is behind a tool, if it is."""
    if name not in lock:
        return f"the lock is behind: {name} is not in it"
    found = ", ".join(map(str, changes(dump_entry(lock[name]), dump_entry(entry), (name,))))
    return found and f"the lock is behind: {shorten(found, 300)}"


def check_tool(
    tool: Tool, results: list[Result], lock: Lock | None, site: Site, options: Namespace
) -> tuple[Entry, list[str], list[str]]:
    """A passing tool's entry, why it fails the lock, and notes."""
    locked = lock or {}
    entry, breaks = survey(results, site, locked.get(tool.name, Entry()), retry=options.update)
    if options.update:
        return entry, [], [f"{tool.name}: {line}" for line in unguarded(entry.page)]
    behind = lag(tool.name, locked, entry)
    if breaks or (behind and options.locked):
        return entry, breaks or [behind], []
    return entry, [], [f"{behind}; run --update"] if behind and lock is not None else []


def departed(lock: Lock, tools: list[Tool]) -> Iterator[Objection]:
    for name in sorted(lock.keys() - {tool.name for tool in tools}):
        yield Objection(name, ("tools",), [Problem("it has left the contract"), ADVICE])


def check_locks(checkup: Checkup, lock: Lock | None, site: Site, options: Namespace) -> None:
    results, failing = by_tool(checkup.results), by_tool(checkup.failures)
    for tool in checkup.tools:
        if tool.name not in failing:
            entry, reasons, notes = check_tool(tool, results[tool.name], lock, site, options)
            checkup.entries[tool.name] = entry
            checkup.notes.extend(notes)
            if reasons:
                problems = [*map(Problem, reasons), ADVICE]
                checkup.objections.append(Objection(tool.name, tool.place, problems))
    if lock and not options.tools and not options.update:
        checkup.objections.extend(departed(lock, checkup.tools))


def check_up(tools: list[Tool], lock: Lock | None, site: Site, options: Namespace) -> Checkup:
    """Run the cases. If there is a use for surfaces, set each passing tool against the lock."""
    surveys = lock is not None or options.describe or options.update or options.locked
    cases = [case for tool in tools for case in tool.cases]
    echo = not (options.json or options.describe)
    results = run_cases(cases, (lock or {}) if surveys else None, site, echo)
    checkup = Checkup(tools, results, [], {}, [])
    if surveys:
        check_locks(checkup, lock, site, options)
    return checkup


def report(contract: Contract, checkup: Checkup, updated: list[Change], options: Namespace) -> None:
    if options.list:
        document = overview(checkup, tool_document)
        text = overview_text(document, lambda tool: tool_lines(tool, abridge=not options.tools))
    elif options.coverage:
        document = overview(checkup, holes)
        text = overview_text(document, hole_lines)
    else:
        document = checkup_document(checkup, updated) if options.json else {}
        lines = list(map(verdict_text, checkup.objections))
        if options.update:
            lines += ["", plain(f"{contract.lock_path}: {count(len(updated), 'change')}")]
            lines += (plain(f"  {change}") for change in updated)
        text = "\n".join([*lines, "", summary_text(checkup)])
        annotate(checkup.failures, contract, sys.stderr if options.json else sys.stdout)
    print(json_text(document) if options.json else text, flush=True)
    for note in checkup.notes:
        print(f"doctor: note: {plain(note)}", file=sys.stderr)
    if options.junit is not None:
        write_text(options.junit, junit_text(checkup.verdicts))


def annotate(failures: list[Verdict], contract: Contract, stream: IO[str]) -> None:
    if failures and os.getenv("GITHUB_ACTIONS") == "true":
        print(*github_errors(failures, contract), sep="\n", file=stream)


def run_add(contract: Contract, options: Namespace) -> int:
    if contract.root != os.getcwd():
        print(plain(f"doctor: note: cases run from {contract.root}"), file=sys.stderr)
    added = add_case(contract, options.add, options.command, options.timeout)
    text = plain(f"added to {contract.path}: {brief(added, 400)}")
    print(json_text(added) if options.json else text)
    return 0


def run_checks(contract: Contract, options: Namespace) -> int:
    tools, lock = select(contract.tools, options.tools), read_lock(contract.lock_path)
    checkup, updated = Checkup(tools, [], [], lock or {}, []), []
    if not options.no_run:
        with open_site(contract.root, options.jobs) as site:
            checkup = check_up(tools, lock, site, options)
    if options.update:
        updated = update_lock(contract, lock or {}, checkup.entries, prune=not options.tools)
    report(contract, checkup, updated, options)
    return 1 if checkup.failures else 0


def run_doctor(options: Namespace) -> int:
    if options.junit and os.path.exists(options.junit) and not is_device(options.junit):
        os.truncate(options.junit, 0)  # an old green report must not outlive a run that stops early
    contract = load_contract(options)
    return run_checks(contract, options) if options.add is None else run_add(contract, options)


def prepare_streams() -> None:
    for name in ("stdout", "stderr"):
        stream = getattr(sys, name) or io.StringIO()  # None if the caller closed it
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
        setattr(sys, name, stream)


def stop(number: int, _frame: object) -> None:
    if not STOPPING.is_set():  # a second Ctrl-C must not cut the clean-up short
        STOPPING.set()
        raise DoctorError(f"stopped by {signal.Signals(number).name}", 128 + number)


def prepare_signals() -> None:
    for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT"):
        number = getattr(signal, name, None)
        if number and signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, stop)
    if hasattr(signal, "SIGCHLD"):  # inherited as ignored, it makes every exit code read as 0
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    STOPPING.clear()


def main(argv: Sequence[str] | None = None) -> int:
    prepare_streams()
    options = parse_arguments(list(sys.argv[1:] if argv is None else argv))
    prepare_signals()
    try:
        return run_doctor(options)
    except DoctorError as error:
        message, code = str(error), error.code
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # for the flush at exit
        return 141
    except OSError as error:
        message, code = plain(": ".join(filter(None, [error.filename, error.strerror]))), 2
    with suppress(OSError):  # after SIGHUP there may be no terminal
        if is_terminal(sys.stderr):
            show_progress("")
        print(*(f"doctor: {line}" for line in message.split("\n")), sep="\n", file=sys.stderr)
    return code


if __name__ == "__main__":
    sys.exit(main())
