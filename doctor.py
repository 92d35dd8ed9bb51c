#!/usr/bin/env python3
"""Check that command-line tools still keep their contract.

A contract, tools/contract.json, lists calls and what each must do:

    {"tools": [{"name": "greet", "cmd": ["python3", "tools/greet.py"], "cases": [
      {"args": ["--help"], "exit": 0},
      {"args": ["--json", "Ada"], "exit": 0, "json_keys": ["greeting"]}]}]}

Each case runs as a subprocess, under a timeout. A tool that is missing, crashes
or hangs fails, whatever exit code its case expects.

--update records each tool's surface (its flags and subcommands, from its parser
or its help, and the shape of its JSON) in tools/contract.lock.json. From then
on, a change that would break an old caller fails, even if no case covers it.

--init PATH starts a contract from a folder of scripts.

exit codes:
  0      every case passed
  1      a case failed, a change breaks the lock, or nothing passed
  2      called wrong, or the contract or the lock is malformed
  3      there is no contract, or no such path or commit
  128+N  stopped by signal N
"""

from __future__ import annotations

import codecs
import errno
import functools
import gc
import io
import itertools
import json
import marshal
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
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from itertools import chain, dropwhile, groupby, islice, takewhile
from queue import Empty, SimpleQueue
from typing import IO, Any, NamedTuple, NoReturn, TypeVar, Union

# Modules that few runs need are imported where they are used: start-up is paid on every run.

VERSION = "0.2.0"
LOCK_VERSION = 2
CONTRACT = os.path.join("tools", "contract.json")
PYTHON_PROGRAM = "python" if os.name == "nt" else "python3"
MAX_FILE = 16 << 20  # bytes in a contract
MAX_DEPTH = 64  # levels of nesting in it
MAX_OUTPUT = 16 << 20  # bytes of one stream that can be checked
MAX_PAGE = 1 << 20  # bytes of a help page that are read
MAX_TIMEOUT = 86_400  # seconds

# ---- Records -------------------------------------------------------------------------------------

Place = tuple[Any, ...]  # keys and indexes that lead into a JSON document
Trail = tuple[str, ...]  # subcommands, from the tool down
Spellings = dict[str, str]  # each name of a flag, with all the names of that flag: "-o --out"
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
    stdin: str | None = UNSET  # None stays open, and silent
    copy: Sequence[str] = ()
    setup: Sequence[list[str]] = ()
    mask: Sequence[str] = ()
    json_keys: Sequence[str] = ()
    json: Any = UNSET
    jsonl: bool = False
    json_maps: Sequence[str] = ()
    stdout: str | None = None
    stderr: str | None = None
    stdout_contains: Sequence[str] = ()
    stderr_contains: Sequence[str] = ()
    files_after: Mapping[str, bool | str | list[str]] | None = None
    id: str = ""  # its name in the lock

    def running(self, cmd: list[str], args: list[str]) -> Case:
        """Another call in this case's surroundings, which is only expected to exit 0."""
        kept = {key: getattr(self, key) for key in ("timeout", "env", "cwd", "copy", "setup")}
        return Case(self.tool, cmd, self.place, args, 0, **kept)


class Tool(NamedTuple):
    name: str
    cmd: list[str]
    place: Place
    description: str
    cases: list[Case]
    requires: list[Case]  # unless each passes, the tool is skipped
    walk: bool  # whether SUB --help is safe, whatever made its help

    def succeeds(self) -> bool:
        return any(case.exit == 0 for case in self.cases)


class Contract(NamedTuple):
    path: str
    root: str  # where its tools run
    text: str
    timeout: float  # for the cases that name none
    tools: Sequence[Tool] = ()
    globs: Sequence[str] = ()  # of `scripts`
    exceptions: Sequence[str] = ()  # of `scripts`, without their "!"
    list_in: Sequence[str] = ()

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

    def said(self) -> bytes:
        """Where an error message is most likely to be."""
        return self.stderr.data or self.stdout.data


class Parameter(NamedTuple):
    """A flag or a positional. What is not known is empty."""

    value: str = ""  # whether a flag takes one: "yes", "no" or "optional"
    arity: str = ""  # how many, where that is not one: "2", or "many"
    choices: Sequence[str] = ()
    type: str = ""  # "integer", "number", or "converted" where a function has the last word
    required: bool = False  # a positional
    many: bool = False  # a positional
    # Its wording, which no caller relies on
    hidden: bool = False
    name: str = ""  # of its value: "DIR"
    help: str = ""


class Page(NamedTuple):
    """What a tool offers, or one of its subcommands."""

    read: bool = False  # if not, it is known only by its name
    source: str = ""  # its "parser", or only a "usage" line; otherwise the text of its help
    flags: Mapping[str, Parameter] = {}  # by their spellings: "-o --out"
    required: Sequence[str] = ()  # one flag from each entry must be given: "--all --name"
    exclusive: Sequence[str] = ()  # at most one from each entry may be
    positionals: Sequence[Parameter] | None = None  # None if they cannot be told
    commands: Mapping[str, Page] = {}
    needs_command: bool = False
    aliases: Sequence[str] = ()
    open: bool = False  # it may accept what its parser does not declare
    lenient: bool = False  # it surely does: its parser passes unknown words on
    prefixes: bool = False  # a long flag may be cut short
    case: bool = False  # whether a case of the contract asks for it
    unguarded: str = ""  # why it was not read
    # Its wording, which no caller relies on
    hidden: bool = False
    about: str = ""
    usage: Sequence[str] = ()  # each form of the call, without the program
    notes: str = ""  # all else that its help says
    unread: Sequence[str] = ()  # rows that were not understood, and limits that were reached
    # How it was read, which is not locked
    text: str = ""
    library: str = ""
    is_plain: bool = False  # that library surely made it, so it is safe to run SUB --help
    unsure: bool = False  # it may be a row of some other table, and no subcommand


class Shape(NamedTuple):
    """The keys and types in some JSON."""

    types: frozenset[str]
    optional: bool = False  # only some of the objects have this key
    keys: Mapping[str, Shape] = {}
    items: Shape | None = None  # of an array
    values: Shape | None = None  # under keys that are data, as in a map
    pinned: bool = False  # as a map, perhaps by hand, in a lock of version 1


class Answer(NamedTuple):
    """What the lock keeps of one case."""

    stream: str = ""  # that carried its answer or its error: "stdout", "stderr" or "either"
    shape: Shape | None = None
    exit: int | None = None  # which version 1 did not keep


class Entry(NamedTuple):
    """What the lock keeps of one tool."""

    page: Page = Page()
    answers: Mapping[str, Answer] = {}  # by each case's id
    version: int = LOCK_VERSION  # of the doctor's rules when it was recorded


Lock = dict[str, Entry]  # by tool


class Result(NamedTuple):
    """What became of one case."""

    case: Case
    problems: list[Problem]
    code: int | None = None
    seconds: float = 0.0
    stderr: str = ""  # its last lines, on failure
    repeat: str = ""  # a shell line that runs the case again, on failure
    help_text: str = ""  # what a help case printed, or a wrong call that shows the usage
    told: Page = Page()  # what the tool's parser said of itself
    answer: Answer = Answer()
    breaks: Sequence[str] = ()  # how that answer breaks the locked one
    facts: Mapping[str, Any] = {}  # what a study found, such as keys that say what the case did

    @property
    def tool(self) -> str:
        return self.case.tool

    @property
    def place(self) -> Place:
        return self.case.place


class Objection(NamedTuple):
    """A failure that belongs to no case."""

    tool: str  # or a script that should be one
    topic: str  # "lock", "skipped" or "scripts"
    place: Place
    problems: list[Problem]


class Skip(NamedTuple):
    tool: Tool
    reason: str


Verdict = Union[Result, Objection]  # one row of a report
V = TypeVar("V", bound=Verdict)


# ---- Words for messages --------------------------------------------------------------------------

# What a terminal, an XML parser or a CI log would act on: control and direction characters,
# broken Unicode, and the runner's commands, "::" at a line's start and "##[" anywhere.
UNSAFE = (
    r"[\0-\x08\n-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
    r"|(?<=##)\[|^\s*::"
)
PLAIN_WORD = r"\w+"
BACKTICKS = r"`+"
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


def title(case: Case) -> str:
    return f"{case.tool} {typed(case.args)}".rstrip()


def label(verdict: Case | Verdict) -> str:
    if isinstance(verdict, Objection):
        return plain(shorten(f"{verdict.tool} ({verdict.topic})", 200))
    return plain(shorten(title(verdict.case if isinstance(verdict, Result) else verdict), 200))


def some(names: Sequence[str], most: int = 20) -> str:
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def own_command() -> str:
    """How the user called the doctor."""
    program = sys.argv[0]
    return typed([PYTHON_PROGRAM, program]) if program.endswith(".py") else "tool-doctor"


def suggest(word: str, known: Iterable[str]) -> str:
    import difflib

    close = difflib.get_close_matches(word.lower(), list(known), 1, 0.55)
    return f"; did you mean {brief(close[0])}?" if close else ""


def as_word(text: str) -> str:
    """A pattern that finds `text` only where it stands whole."""
    return rf"(?<![\w-]){re.escape(text)}(?![\w-])"


def count(number: int, noun: str) -> str:
    return f"1 {noun}" if number == 1 else f"{number} {noun}s"


def indent_of(line: str) -> int:
    return len(line) - len(line.lstrip())


def code_span(text: str) -> str:
    """Text that stays text in Markdown."""
    fence = "`" * (1 + max(map(len, re.findall(BACKTICKS, text)), default=0))
    return f"{fence} {plain(text)} {fence}" if "`" in text else f"`{plain(text)}`"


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


def read_text(path: str, errors: str = "strict") -> str:
    """A file's text, in whichever Unicode encoding an editor saved it."""
    with open(path, "rb") as file:
        return file_text(path, file.read(MAX_FILE + 1), errors)


def file_text(path: str, data: bytes, errors: str = "strict") -> str:
    if len(data) > MAX_FILE:
        raise DoctorError(f"{path}: larger than the limit of {MAX_FILE >> 20} MiB")
    try:
        return data.decode(json.detect_encoding(data), errors)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise DoctorError(f"{path}:{line}: not UTF-8 or UTF-16; save it as UTF-8") from None


def is_device(path: str) -> bool:
    return path.startswith("/dev/std") or (os.path.exists(path) and not os.path.isfile(path))


def saved_like(path: str, text: str) -> bytes:
    """Text in the encoding, and with any byte order mark, of the file that it replaces."""
    start = b""
    with suppress(FileNotFoundError), open(path, "rb") as file:
        start = file.read(4)
    if start.startswith(codecs.BOM_UTF16_BE):
        return codecs.BOM_UTF16_BE + text.encode("utf-16-be")
    return text.encode(json.detect_encoding(start), "surrogateescape")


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
            file.write(saved_like(path, text))
        with suppress(OSError, AttributeError):  # it is new, or not ours to give, or on Windows
            shutil.copymode(path, draft)
            os.chown(draft, os.stat(path).st_uid, os.stat(path).st_gid)
        os.replace(draft, path)
    finally:
        with suppress(FileNotFoundError):
            os.remove(draft)


@contextmanager
def sole_writer(path: str) -> Iterator[None]:
    """Keep other doctors from writing in a file's folder. The system frees it when we die."""
    folder = os.path.dirname(os.path.realpath(path))
    os.makedirs(folder, exist_ok=True)
    if sys.platform == "win32":  # which cannot lock a folder
        import msvcrt
        from tempfile import gettempdir

        name = f"doctor-{zlib.crc32(os.fsencode(folder)):08x}.lock"
        held = os.open(os.path.join(gettempdir(), name), os.O_CREAT | os.O_RDWR)
        while True:
            with suppress(PermissionError):
                msvcrt.locking(held, msvcrt.LK_NBLCK, 1)
                break
            time.sleep(0.05)
    else:
        import fcntl

        held = os.open(folder, os.O_RDONLY)
        with suppress(OSError):  # a network drive may have no locks
            fcntl.flock(held, fcntl.LOCK_EX)
    try:
        yield
    finally:
        os.close(held)


def line_end(text: str) -> str:
    return "\r\n" if "\r\n" in text else "\n"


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


# ---- Edit JSON in place --------------------------------------------------------------------------


def one_line(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def append_item(text: str, place: Place, item: str) -> str:
    """Add a line to the end of the list at `place`, and change nothing else."""
    *_, (start, end) = ((start, end) for at, start, end in spans(text) if at[:-1] == place)
    line = text[text.rfind("\n", 0, start) + 1 : start]
    indent = line if line.isspace() else line[: len(line) - len(line.lstrip())] + "  "
    newline = line_end(text) + indent
    return text[:end] + "," + newline + item.replace("\n", newline) + text[end:]


def extend_top_list(text: str, key: str, items: list[str]) -> str:
    """Add strings to a list at the top level, which is made if it is not there."""
    lines = ",\n".join(map(one_line, items))
    if key in json.loads(text):
        return append_item(text, (key,), lines) if items else text
    end = max(end for place, _, end in spans(text) if len(place) == 1)
    added = f',\n"{key}": [\n  ' + lines.replace("\n", "\n  ") + "\n]"
    return text[:end] + added.replace("\n", line_end(text)) + text[end:] if items else text


def edits(old: Any, new: Any, place: Place) -> Iterator[tuple[Place, Any]]:
    """The smallest values to replace, to turn `old` into `new`."""
    if isinstance(old, dict) and isinstance(new, dict) and old.keys() == new.keys():
        for key in old:
            yield from edits(old[key], new[key], (*place, key))
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for index, item in enumerate(old):
            yield from edits(item, new[index], (*place, index))
    elif one_line(old) != one_line(new):  # to Python, true is 1
        yield place, new


def replace_values(text: str, values: Mapping[Place, Any]) -> str:
    for place, start, end in reversed([span for span in spans(text) if span[0] in values]):
        text = text[:start] + one_line(values[place]) + text[end:]
    return text


# ---- Load a contract -----------------------------------------------------------------------------

IGNORED_KEYS = ("$schema", "$comment")
GIVEN_KEYS = ("stdin", "env", "cwd", "copy", "setup")  # what a case gives, beside its arguments
JOINED_KEYS = ("copy", "setup", "mask", "json_maps")  # lists in which the tool's items come first
GLOB_PART = r"\*\*/?|\*|\?|\[.[^]]*\]|\{[^{}]*\}|."  # **/  *  ?  [a-z]  {py,sh}
WILDCARDS = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}
GLOB_SPECIAL = r"[*?[{]|^!"


def rule(wanted: str, holds: Callable[[Any], object]) -> Rule:
    def check(value: Any, place: Place) -> list[str]:
        return [] if holds(value) else [f"{where(place)}: expected {wanted}, got {brief(value)}"]

    return check


def is_text(value: Any) -> bool:
    """Whether it is a string that UTF-8 can carry."""
    return type(value) is str and value.encode(errors="ignore").decode() == value


def both(first: Rule, second: Rule) -> Rule:
    """The second rule is only given a value that the first has passed."""
    return lambda value, place: list(first(value, place)) or second(value, place)


def text_rule(wanted: str, pattern: str) -> Rule:
    return both(TEXT, rule(wanted, lambda value: re.fullmatch(pattern, value, re.DOTALL)))


def or_null(other: Rule) -> Rule:
    return lambda value, place: () if value is None else other(value, place)


def list_of(item: Rule, *, may_be_empty: bool = False) -> Rule:
    def check(value: list[Any], place: Place) -> Iterator[str]:
        if not value and not may_be_empty:
            yield f"{where(place)}: must not be empty"
        for index, entry in enumerate(value):
            yield from item(entry, (*place, index))

    return both(LIST, check)


def map_of(key: Rule, item: Rule) -> Rule:
    def check(value: Json, place: Place) -> Iterator[str]:
        for name, entry in value.items():
            yield from key(name, place)
            yield from item(entry, (*place, name))

    return both(OBJECT, check)


def record(keys: dict[str, Rule], *required: str) -> Rule:
    def check(value: Json, place: Place) -> Iterator[str]:
        for name, entry in value.items():
            if name in keys:
                yield from keys[name](entry, (*place, name))
            elif name not in IGNORED_KEYS:
                yield f"{where((*place, name))}: unknown key{suggest(name, keys)}"
        yield from (f"{where((*place, name))}: missing" for name in required if name not in value)

    return both(OBJECT, check)


def is_timeout(value: Any) -> bool:
    return type(value) in (int, float) and 0 < value <= MAX_TIMEOUT


def glob_part(part: re.Match[str]) -> str:
    if part[0] in WILDCARDS:
        return WILDCARDS[part[0]]
    if len(part[0]) == 1:
        return re.escape(part[0])
    inside = part[0][1:-1]
    if part[0].startswith("{"):
        return f"(?:{'|'.join(re.sub(GLOB_PART, glob_part, each) for each in inside.split(','))})"
    negation = "^" if inside.startswith("!") and inside != "!" else ""
    return f"[{negation}{'-'.join(map(re.escape, inside[len(negation) :].split('-')))}]"


def glob_pattern(glob: str) -> str:
    """A regex for the paths that a glob names. A folder's name stands for all that is in it."""
    glob = glob.removeprefix("./").removesuffix("/")
    below = "" if re.search(GLOB_SPECIAL, glob.rpartition("/")[2]) else "(?:/.*)?"
    return re.sub(GLOB_PART, glob_part, glob) + below


def compiles(wanted: str, as_regex: Callable[[str], str]) -> Rule:
    def check(value: str, place: Place) -> Iterator[str]:
        try:
            re.compile(as_regex(value))
        except (re.error, OverflowError, RecursionError) as error:
            yield f"{where(place)}: expected {wanted}, got {brief(value)}: {error}"

    return check


def file_rule(value: Any, place: Place) -> Iterable[str]:
    if isinstance(value, (list, str)):
        return (list_of(PHRASE) if isinstance(value, list) else TEXT)(value, place)
    wanted = "true, false, the file's text, or a list of strings that it must contain"
    return rule(wanted, lambda value: isinstance(value, bool))(value, place)


LIST = rule("a list", lambda value: isinstance(value, list))
OBJECT = rule("an object", lambda value: isinstance(value, dict))
TEXT = rule("a string", is_text)
PHRASE = text_rule("a string that is not empty", r".+")
WORD = text_rule("a string without NUL", r"[^\0]*")
PATH = text_rule("a relative path", r"(?![/\\]|[A-Za-z]:)[^\0]+")
INNER_PATH = text_rule(
    "a plain relative path, without {tmp}, .. or *", r"(?![/\\{]|[A-Za-z]:|(.*/)?\.\.(/|$))[^\0*]+"
)
BOOLEAN = rule("true or false", lambda value: isinstance(value, bool))
MARKDOWN_PATH = text_rule(
    "the path of a Markdown file within the root",
    r"(?![/\\]|[A-Za-z]:|(.*/)?\.\./)[^\0]*\.(?i:md|mdc|markdown)",
)
COMMANDS = list_of(list_of(WORD))
GLOB = text_rule("a glob within the root", r"(?!!?(/|\.\./|$))[^\0]+")

SHARED_KEYS: dict[str, Rule] = {
    "description": text_rule("one line of text", r"[^\r\n]*"),
    "timeout": rule(f"seconds, above 0 and at most {MAX_TIMEOUT}", is_timeout),
    "env": map_of(text_rule("the name of a variable", r"[^\0=]+"), or_null(WORD)),
    "cwd": text_rule("a path", r"[^\0]+"),
    "copy": list_of(PATH),
    "setup": COMMANDS,
    "mask": list_of(both(PHRASE, compiles("a regex", str))),
    "json_maps": list_of(PHRASE),
}
CASE_KEYS: dict[str, Rule] = {
    **SHARED_KEYS,
    "args": list_of(WORD, may_be_empty=True),
    "exit": rule("a whole number from 0 to 255", lambda v: type(v) is int and 0 <= v <= 255),
    "stdin": or_null(TEXT),
    "json_keys": list_of(text_rule("a key or path of 1 to 400 characters", r".{1,400}")),
    "json": rule("any value", lambda _: True),
    "jsonl": BOOLEAN,
    "stdout": TEXT,
    "stderr": TEXT,
    "stdout_contains": list_of(PHRASE),
    "stderr_contains": list_of(PHRASE),
    "files_after": map_of(INNER_PATH, file_rule),
}
TOOL_KEYS: dict[str, Rule] = {
    **SHARED_KEYS,
    "name": text_rule("a name on one line", r"[^\0- ][^\0-\x1f]*"),
    "cmd": list_of(text_rule("a word without NUL or {tmp}", r"(?!.*\{tmp\})[^\0]+")),
    "requires": COMMANDS,
    "walk": BOOLEAN,
    "cases": list_of(record(CASE_KEYS, "args", "exit")),
}


def tools_rule(tools: Any, place: Place) -> Iterator[str]:
    yield from list_of(record(TOOL_KEYS, "name", "cmd", "cases"))(tools, place)
    first: dict[str, int] = {}
    for index, tool in enumerate(tools if isinstance(tools, list) else []):
        name = tool.get("name") if isinstance(tool, dict) else None
        if isinstance(name, str) and first.setdefault(name, index) != index:
            yield f"tools[{index}].name: duplicate name; tools[{first[name]}] is {brief(name)} too"


CONTRACT_KEYS: dict[str, Rule] = {
    "tools": tools_rule,
    "scripts": list_of(both(GLOB, compiles("a glob", glob_pattern))),
    "list_in": list_of(MARKDOWN_PATH),
}


def case_id(keys: Json) -> str:
    """A case is known by what it runs. Only a checksum shows what else it is given."""
    idle: tuple[object, ...] = (".", {})  # a `cwd` and an `env` that change nothing
    given = {key: keys[key] for key in GIVEN_KEYS if key in keys and keys[key] not in idle}
    if not given:
        return typed(keys["args"])
    return f"{typed(keys['args'])} #{zlib.crc32(json.dumps(given, sort_keys=True).encode()):08x}"


def inherit(tool: Json, case: Json, timeout: float) -> Json:
    """A case's keys, over those of its tool."""
    keys = {"timeout": tool.get("timeout", timeout), "cwd": tool.get("cwd", ".")}
    keys |= {name: value for name, value in case.items() if name not in IGNORED_KEYS}
    keys["env"] = tool.get("env", {}) | case.get("env", {})
    for key in JOINED_KEYS:
        if key in tool:
            own = [item for item in case.get(key, ()) if key == "setup" or item not in tool[key]]
            keys[key] = tool[key] + own
    return keys


def requirement(tool: Json, words: list[str], place: Place, timeout: float) -> Case:
    """It runs where the tool does, unless that folder is only made for a case."""
    cwd, timeout = tool.get("cwd", "."), tool.get("timeout", timeout)
    case = Case(tool["name"], words[:1], place, words[1:], 0, timeout, tool.get("env", {}))
    return case if "{tmp}" in cwd else case._replace(cwd=cwd)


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
    requires = [requirement(tool, words, place, timeout) for words in tool.get("requires", ())]
    description, walk = tool.get("description", ""), tool.get("walk", False)
    return Tool(tool["name"], tool["cmd"], place, description, cases, requires, walk)


def parse_contract(path: str, root: str, text: str, timeout: float) -> Contract:
    document = parse_document(path, text, record(CONTRACT_KEYS, "tools"))
    tools = [parse_tool(tool, ("tools", n), timeout) for n, tool in enumerate(document["tools"])]
    globs = [glob for glob in document.get("scripts", ()) if glob[0] != "!"]
    exceptions = [glob[1:] for glob in document.get("scripts", ()) if glob[0] == "!"]
    list_in = document.get("list_in", ())
    return Contract(path, root, text, timeout, tools, globs, exceptions, list_in)


def with_text(contract: Contract, text: str) -> Contract:
    return parse_contract(contract.path, contract.root, text, contract.timeout)


def reread(contract: Contract) -> Contract:
    """The contract as it is now. Another doctor, or a person, may have written it meanwhile."""
    text = read_text(contract.path) if os.path.exists(contract.path) else contract.text
    return contract if text == contract.text else with_text(contract, text)


def rewrite(contract: Contract, edit: Callable[[Contract], str]) -> Contract:
    with sole_writer(contract.path):
        contract = reread(contract)
        if (text := edit(contract)) != contract.text:
            contract = with_text(contract, text)
            write_text(contract.path, text)
    return contract


def find_root() -> str:
    """The nearest folder that has a contract, from here up to the top of the repository."""
    folders = [os.getcwd()]
    while not os.path.exists(os.path.join(folders[-1], ".git")):
        parent = os.path.dirname(folders[-1])
        if parent == folders[-1]:
            return folders[0]  # outside a repository, a contract above could be anyone's
        folders.append(parent)
    return next((f for f in folders if os.path.lexists(os.path.join(f, CONTRACT))), folders[-1])


def select(tools: Sequence[Tool], names: list[str]) -> list[Tool]:
    present = [tool.name for tool in tools]
    for name in names:
        if name not in present:
            hint = suggest(name, present) or f"; it has {shorten(', '.join(present), 400)}"
            raise DoctorError(plain(f"the contract has no tool named {brief(name)}{hint}"))
    return [tool for tool in tools if not names or tool.name in names]


def matching(tools: list[Tool], text: str) -> list[Tool]:
    """The tools with only those cases whose label holds `text`."""
    narrowed = [t._replace(cases=[c for c in t.cases if text in title(c)]) for t in tools]
    if not any(tool.cases for tool in narrowed):
        raise DoctorError(plain(f"-k: no case's label holds {brief(text)}"))
    return [tool for tool in narrowed if tool.cases]


# ---- Run a process -------------------------------------------------------------------------------

TICK = 0.05  # seconds between looks at the clock and at STOPPING
GRACE = 0.25  # seconds for a tool's children to finish its output, or for a tool to obey SIGTERM
TAIL = 64 << 10  # bytes kept from the end of a stream that was cut
ACTIVE_IN_QUOTES = r'[%"\r\n]'  # for cmd.exe
BARE_FOR_CMD = r"[\w@+:./\\-]+"  # --dry-run, C:\tools\a.cmd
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


def run_posix(argv: list[str], stdin: bytes | None, timeout: float, **options: Any) -> Run:
    """Run a process in a session of its own, and leave nothing of its group behind."""
    options.update(stdout=subprocess.PIPE, stderr=subprocess.PIPE, bufsize=0)
    source = subprocess.DEVNULL if stdin == b"" else subprocess.PIPE
    with subprocess.Popen(argv, stdin=source, start_new_session=True, **options) as process:
        try:
            if stdin:
                pipe, process.stdin = process.stdin, None
                threading.Thread(target=feed, args=(pipe, stdin), daemon=True).start()
            return watch(process, time.monotonic() + timeout)
        finally:
            end_group(process)


def file_output(file: IO[bytes]) -> Output:
    size = file.seek(0, os.SEEK_END)
    file.seek(size - TAIL if size > MAX_OUTPUT else 0)
    return Output(file.read(MAX_OUTPUT), size > MAX_OUTPUT)


def windows_command(argv: list[str], env: Mapping[str, str]) -> list[str] | str:
    """A batch file's arguments pass through cmd.exe, which would run the b of a&b."""
    program = shutil.which(argv[0], path=env.get("PATH")) or argv[0]  # finds npm.cmd
    if not program.lower().endswith((".cmd", ".bat")):
        return [program, *argv[1:]]
    if any(re.search(ACTIVE_IN_QUOTES, word) for word in argv[1:]):
        raise CaseError(f"cannot start {argv[0]}", 'cmd.exe would alter a %, " or line end')
    words = [os.path.normpath(program), *argv[1:]]
    line = " ".join(word if re.fullmatch(BARE_FOR_CMD, word) else f'"{word}"' for word in words)
    return f'{os.getenv("COMSPEC", "cmd.exe")} /d /v:off /s /c "{line}"'


def run_windows(argv: list[str], stdin: bytes | None, timeout: float, **options: Any) -> Run:
    """Run a process through temporary files: Windows cannot poll a pipe."""
    from tempfile import TemporaryFile

    command = windows_command(argv, options["env"])
    deadline = time.monotonic() + timeout
    with TemporaryFile() as source, TemporaryFile() as stdout, TemporaryFile() as stderr:
        source.write(stdin or b"")
        source.seek(0)
        options.update(
            stdin=subprocess.PIPE if stdin is None else source, stdout=stdout, stderr=stderr
        )
        with subprocess.Popen(command, **options) as process:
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


def in_parallel(
    work: Callable[[T], R],
    items: Sequence[T],
    jobs: int,
    waiting: Callable[[int], None] = lambda index: None,
    ready: Callable[[R], None] = lambda result: None,
) -> list[R]:
    """Map `work` over `items`. Tells of each TICK spent `waiting`, and of each result `ready`."""
    todo = deque(enumerate(items))
    done: dict[int, R | Exception] = {}
    retired: SimpleQueue[None] = SimpleQueue()
    results = []

    def serve() -> None:
        with suppress(IndexError):
            while not STOPPING.is_set():
                index, item = todo.popleft()
                try:
                    done[index] = work(item)
                except Exception as error:  # it is raised again, in its turn
                    done[index] = error
        retired.put(None)

    def take(index: int) -> R:
        while index not in done:  # waking for every result would cost a tenth of a fast run
            with suppress(Empty):
                retired.get(timeout=TICK)
            waiting(index)
        outcome = done.pop(index)
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    # Even one job gets a thread: a signal is raised in the main thread, and must not land
    # between starting a process and taking charge of it.
    workers = [threading.Thread(target=serve) for _ in items[:jobs]]
    try:
        for thread in workers:
            thread.start()
        for index in range(len(items)):
            results.append(take(index))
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
# Set when git runs us as a hook. They would point a case's git at the user's own repository.
GIT_LOCATION = r"""(?x) ^GIT_( (COMMON_)?DIR | (IMPLICIT_)?WORK_TREE | (INDEX|GRAFT|SHALLOW)_FILE
    | (ALTERNATE_)?OBJECT_DIRECTOR(Y|IES) | (INTERNAL_SUPER_)?PREFIX | QUARANTINE_PATH | CONFIG
    | NO_REPLACE_OBJECTS | REPLACE_REF_BASE )$"""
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
NAME_IN_A_LINE = r"""[^\s;|&<>()'"]+"""  # tools/a.py, in: tools/a.py|cat
VERB = r"[a-z][\w:-]*"  # build, db:migrate


class Site(NamedTuple):
    """What all the cases of a run share."""

    root: str
    jobs: int
    env: dict[str, str]
    scratch: str  # holds every temporary folder
    spare: deque[str]  # those that a case left untouched
    numbers: Iterator[int]  # for their names
    wary: bool = False  # its tools are only being tried, so Python is stopped at its first effect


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
    texts = [*case.args, *chain(*case.setup), case.cwd, *filter(None, case.env.values())]
    return any("{tmp}" in text for text in texts)


def setup_steps(case: Case) -> list[Case]:
    return [case.running(words[:1], words[1:]) for words in case.setup]


def makes_cwd(case: Case) -> bool:
    """A set-up runs in its case's folder, so it cannot be what makes that folder."""
    return bool(case.setup) and case.cwd.startswith("{tmp}/")


def from_root(word: str, root: str, is_script: bool) -> str:
    """A word's absolute path if it names a part of the tool under `root`, or else the word."""
    path = os.path.normpath(os.path.join(root, word))
    if is_script and os.path.isfile(native(path)):  # but not the test/ of `bun test`
        return path
    return path if is_path(word) and os.path.exists(native(path)) else word


def module_folders(case: Case, root: str) -> list[str]:
    """Those of a case's own PYTHONPATH that are given from the root, such as src."""
    folders = (case.env.get("PYTHONPATH") or "").split(os.pathsep)
    paths = (os.path.join(root, name) for name in folders if name and not os.path.isabs(name))
    return list(filter(os.path.isdir, paths))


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
            folders = filter(None, [root, others, *module_folders(case, root)])
            env = {**env, "PYTHONPATH": os.pathsep.join(folders)}
        elif index < len(case.cmd) or not os.path.exists(os.path.join(cwd, native(word))):
            argv[index] = from_root(word, root, is_script=0 < index == script)
    return Call(argv, script, env, cwd, tmp)


def script_files(case: Case, root: str) -> list[str]:
    """The files that a case runs, as paths from the root: also a module's, or one in `sh -c`."""
    argv = case.cmd + case.args
    script = script_index(argv)
    names = [*case.cmd, argv[script]]
    if script and argv[script - 1] == "-m":
        module = argv[script].replace(".", "/")
        names += [f"{module}.py", f"{module}/__main__.py"]
    elif script and argv[script - 1] == "-c":
        names += re.findall(NAME_IN_A_LINE, argv[script])
    folders = (root, os.path.join(root, case.cwd), *module_folders(case, root))
    paths = (os.path.join(folder, native(name)) for name in names for folder in folders)
    return [from_top(path, root) for path in dict.fromkeys(paths) if os.path.isfile(path)]


def from_top(path: str, root: str) -> str:
    with suppress(ValueError):  # on another drive
        path = os.path.relpath(path, root)
    return path.replace(os.sep, "/")


def make_removable(path: str) -> None:
    with suppress(OSError):
        if not os.path.islink(path) and (os.path.isdir(path) or os.name == "nt"):
            os.chmod(path, 0o700)
            for name in os.listdir(path):
                make_removable(os.path.join(path, name))


@contextmanager
def scratch_folder(path: str, spare: deque[str] | None = None) -> Iterator[str]:
    """A private, empty folder. Renaming an untouched one from `spare` beats making another."""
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


def new_folder(site: Site, spare: deque[str] | None = None) -> AbstractContextManager[str]:
    """Names are all of one length, so that none starts another."""
    return scratch_folder(f"{site.scratch}{next(site.numbers):05x}", spare)


def own_environment() -> dict[str, str]:
    unwanted = re.compile(f"{GIT_LOCATION}|{DISPLAY_SETTING}")
    env = {name: value for name, value in os.environ.items() if not unwanted.search(name)}
    if os.name == "nt":  # or a Python tool writes cp1252 into a pipe
        env.setdefault("PYTHONIOENCODING", "utf-8")
    return env | PLAIN_DISPLAY


@contextmanager
def open_site(root: str, jobs: int) -> Iterator[Site]:
    env = own_environment()
    choices = (*map(env.get, ("TMPDIR", "TEMP", "TMP")), "/tmp")
    temp = next((path for path in choices if path and os.access(path, os.W_OK | os.X_OK)), root)
    # A socket's path must fit in 104 bytes. On macOS, that leaves our folders 15 of them.
    with scratch_folder(os.path.join(os.path.realpath(temp), os.urandom(4).hex())) as scratch:
        yield Site(root, jobs, env, scratch + os.sep, deque(), itertools.count())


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
            cause = error.args[0][0][2] if isinstance(error.args[0], list) else error  # in a tree
            raise CaseError(f"cannot copy {name}", error.strerror or str(cause)) from None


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
    text = "" if case.stdin is UNSET else case.stdin
    stdin = None if text is None else text.encode()
    with new_folder(site, site.spare) as private:
        env = environment(case, call, site, private)
        try:
            return run_process(argv, stdin, case.timeout, cwd=call.cwd, env=env)
        except OSError as error:
            if error.errno == errno.EMFILE:
                raise DoctorError("too many open files; use fewer --jobs") from None
            raise start_failure(case, call, env, error) from None


# ---- See a repository's files --------------------------------------------------------------------

MAX_SOURCE = 1 << 20  # bytes of a script that are read
MAX_STAMPS = 200_000  # files that are watched for writes
UNWATCHED = (".git", "__pycache__")
NO_SOURCES = (*UNWATCHED, "node_modules", ".venv", "venv")  # unless git tracks them
Stamps = dict[str, tuple[int, int, int]]  # by path: the inode, the size, and when it was written


def git(root: str, *args: str) -> bytes | None:
    """What a git command prints; None if it fails, or there is no git."""
    with suppress(OSError):
        env = own_environment()
        done = subprocess.run(["git", *args], cwd=root, env=env, input=b"", capture_output=True)
        return None if done.returncode else done.stdout
    return None


def files_under(root: str, skipped: Container[str]) -> Iterator[str]:
    for folder, inner, names in os.walk(root):
        inner[:] = [name for name in inner if name not in skipped]
        above = from_top(folder, root)
        yield from (name if above == "." else f"{above}/{name}" for name in names)


def source_text(path: str) -> str:
    with suppress(OSError), open(path, "rb") as file:
        return file.read(MAX_SOURCE).decode("utf-8-sig", "replace").replace("\r\n", "\n")
    return ""


def script_text(case: Case, root: str) -> str:
    return "".join(source_text(os.path.join(root, file)) for file in script_files(case, root))


def is_plain_file(path: str) -> bool:
    return os.path.isfile(path) and not os.path.islink(path)


def repository_files(root: str) -> list[str]:
    """The plain files that git does not ignore, but for installed packages."""
    unwanted = (f"--exclude={name}/" for name in NO_SOURCES)
    listed = git(root, "ls-files", "-z", "--cached", "--others", "--exclude-standard", *unwanted)
    paths = set(os.fsdecode(listed).split("\0") if listed else files_under(root, NO_SOURCES))
    return sorted(path for path in paths if is_plain_file(os.path.join(root, path)))


def stamps(root: str) -> Stamps:
    found = {}
    for path in islice(files_under(root, UNWATCHED), MAX_STAMPS):
        with suppress(OSError):
            status = os.lstat(os.path.join(root, path))
            found[path] = status.st_ino, status.st_size, status.st_mtime_ns
    return found


def touched(before: Stamps, after: Stamps) -> list[str]:
    return sorted(path for path in {*before, *after} if before.get(path) != after.get(path))


@contextmanager
def watching(contract: Contract, notes: list[str]) -> Iterator[None]:
    """Note the files of the repository that are written meanwhile, ignored ones too."""
    before = stamps(contract.root)
    yield
    after = stamps(contract.root)
    ours = tuple(from_top(path, contract.root) for path in (contract.path, contract.lock_path))
    logs = set()  # where our own output goes
    for descriptor in (1, 2):
        with suppress(OSError):
            logs.add(os.fstat(descriptor).st_ino)
    written = [path for path in touched(before, after) if not path.startswith(ours)]
    written = [path for path in written if path not in after or after[path][0] not in logs]
    if len(after) == MAX_STAMPS:
        notes.append(f"no watch was kept for writes: there are over {MAX_STAMPS} files")
    elif written:
        advice = "A fresh clone will differ, so let cases write under {tmp}"
        notes.append(f"cases wrote in the repository: {some(written)}. {advice}")


def named_by(globs: Iterable[str], paths: Iterable[str]) -> list[str]:
    pattern = re.compile("|".join(map(glob_pattern, globs)) or "(?!)", re.DOTALL)
    return list(filter(pattern.fullmatch, paths))


def not_named_by(globs: Iterable[str], paths: list[str]) -> list[str]:
    return sorted(set(paths).difference(named_by(globs, paths)))


def under_contract(contract: Contract) -> set[str]:
    cases = chain.from_iterable(tool.cases for tool in contract.tools)
    return {path for case in cases for path in script_files(case, contract.root)}


def outside_contract(contract: Contract, files: list[str]) -> tuple[list[str], list[str]]:
    """The files that `scripts` names and no tool runs: those forgotten, and those excepted."""
    idle = sorted(set(named_by(contract.globs, files)) - under_contract(contract))
    return not_named_by(contract.exceptions, idle), named_by(contract.exceptions, idle)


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


def preparation(case: Case, root: str, tmp: str) -> Iterator[str]:
    if root != os.getcwd():
        yield f"cd {quote(os.path.relpath(root))}"
    if tmp:
        yield "tmp=$(mktemp -d)"
    for name in case.copy:
        yield f'cp -RL {quote(os.path.join(".", os.path.normpath(name)))} "$tmp"'
    if makes_cwd(case):
        yield f"mkdir -p {shell_word(case.cwd)}"
    if case.cwd != ".":
        yield f"cd {shell_word(case.cwd)}"
    for step in setup_steps(case):
        yield shell_command(resolve(step, root, tmp))


def repeat_line(case: Case, call: Call, root: str) -> str:
    """A line for a POSIX shell that runs the case again, from where the doctor was called."""
    steps, line = list(preparation(case, root, call.tmp)), shell_command(call)
    if case.stdin in (UNSET, ""):
        line += " </dev/null"
    elif case.stdin is not None:
        line = f"{printf(case.stdin)} | {line}"
    return f"({' && '.join([*steps, line])})" if steps else line


# ---- Judge a run: what always fails --------------------------------------------------------------

ESCAPE_CODE = r"\x1b\[[0-9;?]*[A-Za-z]"  # ESC [31m

PYTHON_SAYS = r"^(?:(?:\w:)?[^:\n]*[/\\])?[Pp]y(?:thon|py)[\w.]*: "  # C:\My Tools\python.exe:
WINDOWS_CRASHES = range(0xC0000000, 0xD0000000)  # exit codes, such as an access violation's

# What a launcher says when it cannot find what it was given, which is the pattern's group.
LAUNCH_FAILURES = (
    PYTHON_SAYS + r"can't (?:open file|find '__main__' module in) '(.+)'",
    PYTHON_SAYS + r"(?:Error while finding .*)?No module named '?([\w.]+)",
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
FIRST_FRAME = r'  File "(?P<file>.*)", line (?P<line>\d+), in (?P<function>\S+)'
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
    lines = last_lines(run.said(), 50)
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


def is_handled(file: str, line: int, error: str) -> bool:
    """Whether a line at a script's top level lies in a `try` that keeps this error to itself."""
    import ast
    import builtins

    name = error.partition(":")[0].rpartition(".")[2]
    ancestor = getattr(builtins, name, Exception)
    kinds = {name, *(kind.__name__ for kind in getattr(ancestor, "__mro__", ()))}
    with suppress(OSError, SyntaxError, ValueError), open(file, "rb") as source:
        blocks = [node for node in ast.walk(ast.parse(source.read())) if isinstance(node, ast.Try)]
        for block in (b for b in blocks if b.lineno <= line <= (b.body[-1].end_lineno or 0)):
            for handler in block.handlers:
                caught = re.findall(PLAIN_WORD, ast.unparse(handler.type) if handler.type else name)
                if kinds.intersection(caught):
                    return not any(isinstance(node, ast.Raise) for node in ast.walk(handler))
    return False


def was_logged(traceback: re.Match[str], call: Call, run: Run) -> bool:
    """Whether the tool caught an exception, and answered. A traceback alone is no answer."""
    frame = re.match(FIRST_FRAME, traceback["frames"])
    said = traceback.string
    if not frame or not (run.stdout.data or traceback[0].strip() != said.strip()):
        return False
    if frame["function"] == "<module>":
        file = os.path.join(call.cwd, frame["file"])
        return is_handled(file, int(frame["line"]), traceback["error"] or "")
    return frame["function"] not in ("_run_module_as_main", "_bootstrap")  # which have no caller


def is_uncaught(traceback: re.Match[str], call: Call, run: Run) -> bool:
    if traceback["thread"]:
        return True
    is_last = not traceback.string[traceback.end() :].strip()
    if not is_last and not (run.code and re.match(FROM_THE_TOP, traceback["frames"])):
        return False
    # Python exits 1 on an uncaught exception, so any other code from it means a caught one.
    return (run.code == 1 or not is_python(call)) and not was_logged(traceback, call, run)


def is_own(traceback: re.Match[str] | None, call: Call) -> bool:
    """Whether a traceback unwound the tool's own process, and not that of a child."""
    frame = traceback and re.match(FIRST_FRAME, traceback["frames"])
    if not frame:
        return False
    if frame["function"] == "_run_module_as_main":
        return "-m" in call.argv[: call.script]
    script = "<string>" if "-c" in call.argv[: call.script] else call.argv[call.script]
    is_script = os.path.basename(frame["file"]) == os.path.basename(script)
    return is_script and frame["function"] == "<module>"


def crash(call: Call, run: Run) -> str | None:
    """The exception or panic that ended a run."""
    lines = last_lines(run.stderr.data, 2000)
    said = "\n".join(lines) + "\n"
    traceback = [None, *re.finditer(TRACEBACK, said)][-1]
    ends_with_it = traceback and traceback["error"] == lines[-1]
    if not ends_with_it and re.search(TOTALS, lines[-1]) and not is_own(traceback, call):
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
        hint = "; it may be waiting for stdin, which is open" if case.stdin is None else ""
        return Problem(f"timed out after {case.timeout:g} s", hint)
    if run.code in WINDOWS_CRASHES:
        return Problem("crashed", f": status 0x{run.code:X}")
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


def masked(text: str, masks: Sequence[str]) -> str:
    """All masks look at the same text, so that none can match what another has put there."""
    found = (match.span() for mask in masks for match in re.finditer(mask, text, re.MULTILINE))
    pieces, done = [], 0
    for start, end in sorted(span for span in found if span[0] < span[1]):
        if start >= done:
            pieces += [text[done:start], "{masked}"]
        done = max(done, end)
    return "".join(pieces) + text[done:]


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

    def __init__(self, case: Case, call: Call, run: Run, root: str) -> None:
        self.case, self.call, self.run, self.root = case, call, run, root
        self.before: Stamps = {}  # the files in its folder, once that was set up
        self.parsed: dict[bool, list[Any]] = {}

    def whole(self, output: Output, name: str) -> bytes:
        """With one kind of line end, and {tmp} for the case's folder, also as JSON spells it."""
        if output.cut:
            raise CaseError(f"{name} passed {MAX_OUTPUT >> 20} MiB and was cut", "cannot check it")
        data = output.data.replace(b"\r\n", b"\n")
        if tmp := self.call.tmp:
            escaped = json.dumps(tmp)[1:-1]
            for spelled_so in (tmp, tmp.replace(os.sep, "/"), escaped, escaped.replace("/", "\\/")):
                data = data.replace(os.fsencode(spelled_so), b"{tmp}")
        return data

    @functools.cached_property
    def source(self) -> str:
        """The tool's own, where that is a file of the repository."""
        up_to_script = self.case._replace(cmd=self.case.cmd[: self.call.script + 1])
        return script_text(up_to_script, self.root)

    def stream(self, name: str) -> str:
        return self.whole(getattr(self.run, name), name).decode(errors="surrogateescape")

    def path(self, name: str) -> str:
        return os.path.join(self.call.tmp, native(name))

    def file(self, name: str) -> str:
        title = f"{{tmp}}/{name}"
        if not os.path.isfile(self.path(name)):  # reading a pipe would never end
            raise CaseError(f"expected {title} to be a file, but it is not")
        try:
            with open(self.path(name), "rb") as file:
                return self.whole(file_output(file), title).decode(errors="surrogateescape")
        except OSError as error:
            raise CaseError(f"cannot read {title}", str(error.strerror)) from None

    def documents(self, jsonl: bool) -> list[Any]:
        """The JSON on stdout: its one document, or one for each line."""
        if jsonl not in self.parsed:
            data = self.whole(self.run.stdout, "stdout")
            if jsonl:
                lines = enumerate(data.rstrip().split(b"\n") if data.strip() else [], 1)
                self.parsed[jsonl] = [strict_json(line, f"line {n} of stdout") for n, line in lines]
            else:
                self.parsed[jsonl] = [strict_json(data, "stdout")]
        return self.parsed[jsonl]

    def value(self) -> Any:
        """What the key `json` is compared with."""
        documents = self.documents(self.case.jsonl)
        return documents if self.case.jsonl else documents[0]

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


def is_same(want: Any, got: Any, masks: Sequence[str]) -> bool:
    if isinstance(got, str) and want == masked(got, masks):
        return True
    return json_type(want) == json_type(got) and bool(want == got)


def differences(
    want: Any, got: Any, masks: Sequence[str], place: Place = ()
) -> Iterator[tuple[Place, str]]:
    """Where `got` departs from `want`, and how: objects as subsets, arrays in full."""
    if isinstance(want, dict) and isinstance(got, dict):
        for key, value in want.items():
            if key in got:
                yield from differences(value, got[key], masks, (*place, key))
            else:
                yield (*place, key), f"expected {brief(value)}, but it is missing"
    elif not isinstance(want, list) or not isinstance(got, list):
        if not is_same(want, got, masks):
            yield place, f"expected {brief(want)}, got {brief(got)}"
    elif len(want) != len(got):
        yield place, f"expected {count(len(want), 'item')}, got {len(got)}"
    else:
        for index, item in enumerate(want):
            yield from differences(item, got[index], masks, (*place, index))


def diff(want: str, got: str) -> list[str]:
    """The first differences only, so that the cost does not grow with the output."""
    import difflib

    pairs = zip(io.StringIO(want), io.StringIO(got))
    same = sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], pairs))
    start = max(0, same - 2)

    def lines(text: str) -> list[str]:
        data = text.encode(errors="surrogateescape")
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
        for place, how in differences(case.json, seen.value(), case.mask):
            yield Problem(f"wrong JSON at {where(place)}", f": {how}", "json")


def check_text(name: str, key: str, want: Any, got: str, masks: Sequence[str]) -> Iterator[Problem]:
    """Set a text against its golden text, or against a list of strings that it must contain."""
    shown = masked(got, masks)
    if isinstance(want, str):
        want = want.replace("\r\n", "\n")
        if shown not in (want, masked(want, masks)):
            rows = "".join(f"\n{row}" for row in diff(want, shown))
            yield Problem(f"{name} differs (-expected +got)", rows, key)
        return
    for phrase in (phrase.replace("\r\n", "\n") for phrase in want):
        if phrase not in shown and phrase not in got:
            start = shown[:1000].encode(errors="surrogateescape").decode(errors="replace")
            yield Problem(f"{name} lacks", f" {brief(phrase)}\ngot: {brief(start, 200)}", key)


def check_streams(case: Case, seen: Evidence) -> Iterator[Problem]:
    for key in ("stdout", "stderr", "stdout_contains", "stderr_contains"):
        if (want := getattr(case, key)) not in (None, ()):
            name = key.removesuffix("_contains")
            yield from check_text(name, key, want, seen.stream(name), case.mask)


def check_file(name: str, want: Any, seen: Evidence) -> Iterator[Problem]:
    title = f"{{tmp}}/{name}"
    if want is False:
        if os.path.lexists(seen.path(name)):
            yield Problem(f"expected no {title}, but it exists", key="files_after")
    elif not os.path.exists(seen.path(name)):
        yield Problem(f"expected {title} to exist, but it does not", key="files_after")
    elif want is not True:
        yield from check_text(title, "files_after", want, seen.file(name), seen.case.mask)


def gives_tmp(case: Case) -> bool:
    return bool(case.copy) or names_tmp(case)


def check_files(case: Case, seen: Evidence) -> Iterator[Problem]:
    if case.files_after is None:
        return
    if not gives_tmp(case):
        yield Problem("files_after looks in {tmp}, which the case never gives to its tool")
    for name, want in case.files_after.items():
        yield from check_file(name, want, seen)


CHECKS = (check_exit, check_json_lines, check_json_keys, check_json, check_streams, check_files)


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

# Each pattern here can match a text in one way only, and looks a bounded way ahead. That keeps
# the time in proportion to the page.

MAX_LINE = 2000  # characters
MAX_USAGE = 20_000
NEVER = r"(?!)"
FLAG = r"--?(?:\[no-?\])?[\w?#@](?:[\w.-]{0,200}\w)?(?!\w)"  # -v, --dry-run, --[no-]color
GROUP = r"\[(?:[^][]|\[[^][]*\])*\]|<[^<>]*>|\{[^{}]*\}|\((?:[^()]|\([^()]*\))*\)"  # [x [x ...]]
ITEM = rf"(?:{GROUP}|\S)+"  # a word, where spaces inside brackets do not count
TAG = r"\[(?:required|\w[\w ]*:)"  # [required], [default: 3]
VALUE = rf"(?!{TAG})(?:{GROUP}|[A-Z][A-Z_]*\b|\.\.\.)"  # FILE, <n>, [a|b]
# The ", " in "-o, --out"
BEFORE_FLAG = rf"(?:[ ,|/]{{1,60}}| or )(?={FLAG})(?![^\[<{{(]{{0,200}}[]>}})])"
# -o DIR, --out=dir
FLAG_TERM = rf"{FLAG}(?:[ =]?{VALUE}|(?:=| (?=\w+, -))[a-z]\w*\b|{BEFORE_FLAG}{FLAG}){{0,30}}"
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
        r"help of the given subcommand|\[possible values: |Print help \(see |-V, --version\s+Print",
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

LONG_LIST = r"\{[^{}]{200,}\}|\[[^][ ]{200,}\]"  # {a,b,c}, [a|b|c]
COMMENT_MARK = r"(?m)^#+ ?"
BOX_EDGE = r"(?m)^╭─+ (.*?) ─*╮$|^╰─+╯$"  # ╭─ Options ──╮
STARRED_ROW = r"(?m)^│ \* (.*)│$"  # │ *  --name  TEXT │
CELL = rf"(?:{FLAG},?)+(?= )|{VALUE}(?: {VALUE})*(?=  | │)|(?!{TAG})[a-z<\[]\S*(?=  +[^\s│])"
BOXED_TERM = rf"(?m)^│( +\S+)((?: +(?:{CELL}))*)"  # │ --lang   -l   TEXT
USAGE_LABEL = r"(?i) *usage(:|$)"
FORM_LABEL = r"(?i)^ *(usage|or)(:|$)"
WRAPPED_FORM = r" {7}| +[\[(<{]"  # a line that goes on with the form above it
ROW_OR_HEADING = r"-.*  |.*:$"
OPEN_CHOICES = r"[\[{]\w[^][{}\s]*$"  # [red|gre, where click has wrapped inside a word
USAGE_REMARK = r"  +(?=#|\(?[A-Z]?[a-z])| [-#] [A-Za-z]"  # where "x FILE - does this" turns prose
ONLY_ASKS = r"--(help|version)\)?$"  # a form such as: x (-h | --help)
REST_OF_A_NAME = r"(?!--|-\w(,|$))[\w, -]+"  # yargs wraps a long flag in the middle
EXAMPLES = r"(?i)examples?( usage)?:?$"  # a heading


class Row(NamedTuple):
    heading: str
    indent: int
    term: str  # "-o, --out DIR"
    text: list[str]  # its description, line by line
    column: int = 0  # where that starts, if it does on the term's line

    def description(self) -> str:
        return " ".join(" ".join(self.text).split())


def unbox(text: str) -> str:
    """A page with typer's boxes turned into headings, and its columns into terms."""
    text = re.sub(BOX_EDGE, lambda edge: f"{edge[1]}:" if edge[1] else "", text)
    text = re.sub(STARRED_ROW, r"│   \1 [required]", text)
    return re.sub(BOXED_TERM, lambda row: " ".join(["", row[1], *row[2].split(), ""]), text)


def lines_of(text: str) -> tuple[list[str], list[str]]:
    """A page's lines, and the limits that it reached. A long line loses its lists first."""
    limits = [f"all past {MAX_PAGE >> 20} MiB"] if len(text.encode()) >= MAX_PAGE else []
    if text.lstrip().startswith("#"):  # a script that prints its own opening comment
        text = re.sub(COMMENT_MARK, "", text)
    lines = text.expandtabs().split("\n")
    for number, line in enumerate(lines):
        if len(line) > MAX_LINE:
            lines[number] = re.sub(LONG_LIST, "{…}", line)[:MAX_LINE]
            limits.append(f"{shorten(line.strip(), 30)} (over {MAX_LINE} characters)")
    return [line.strip("│").rstrip() for line in unbox("\n".join(lines)).split("\n")], limits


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
        forms[-1] += text if re.search(OPEN_CHOICES, forms[-1][-MAX_LINE:]) else " " + text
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
        fits = len(self.rows[-1].term) < MAX_LINE and re.fullmatch(REST_OF_A_NAME, row.term)
        return 0 < row.indent < self.margin and bool(fits)

    def continues_text(self, row: Row) -> bool:
        if self.yargs and self.margin and row.term[0] in "[<":  # arguments overflow their column
            return True
        if not self.margin or row.column == self.margin:  # names may be aligned to the right
            return False
        inside = row.indent > self.rows[-1].indent
        return inside and (row.indent >= self.margin or not row.term.startswith("-"))

    def continues_sentence(self, row: Row, above: str) -> bool:
        """Whether prose happens to wrap just before a flag."""
        is_bare_flag = row.term.startswith("-") and not row.column
        return is_bare_flag and not self.margin and above.strip() == self.rows[-1].term

    def add(self, above: str, line: str, below: str) -> None:
        term, text = [*re.split(GAP, line.strip(), maxsplit=1), ""][:2]
        row = Row(self.heading, indent_of(line), term, [text], len(line) - len(text) if text else 0)
        last = self.rows[-1]
        if above and self.continues_name(row):
            self.rows[-1] = last._replace(term=last.term + term, text=[*last.text, text])
        elif self.continues_text(row):
            last.text.append(line.strip())
        elif is_heading(row, line, below):
            self.heading, self.margin = term, 0
        elif self.continues_sentence(row, above):
            self.rows[-1] = last._replace(term=shorten(f"{last.term} {term}", MAX_LINE))
        else:
            self.rows.append(row)
            self.margin = row.column or bare_margin(row)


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
    return table.rows[1:]


def squeeze(text: Iterable[str]) -> str:
    """A description without its spaces, so that no line break can hide a tag in it."""
    return "".join("".join(text).split())


# -- Its flags

ALIAS_TAG = r"[\[(]alias(?:es)?:([^])]+)"  # [aliases: ls, l], once squeezed
BETWEEN_CHOICES = r" *[,|] *"
LISTED_CHOICE = r"\n- ([^\s:]+)"  # under "Possible values:", in clap's long help
SENTENCE = r" (is|was|are|were|has|have|can|will|and|to)\b"  # --max was removed
FLAG_AND_REST = rf"(?s)({FLAG})(.*)"
NEGATION = r"\[no-?\]"  # --[no-]color
BEFORE_VALUE = r"^[=:.]+"
YARGS_TYPE = r"\[(boolean|count)\]|\[(string|number|array)\]|\[choices"
OPTIONAL_VALUE = r"\[[^|]*$|\S*\[="  # [WHEN], string[="always"]; but not [a|b]
BARE_FLAG = rf"\[({FLAG})\]"  # [-hj], in a usage line
USAGE_FLAG = rf"(?<![\w-])({FLAG})(\[?=| [A-Z<{{])?"  # --out=, -x G
BUNDLE = r"-\w.+"  # -hj


def spelling(names: Iterable[str]) -> str:
    return " ".join(sorted(set(names), key=lambda name: (len(name), name)))


def spelled(flags: Iterable[str]) -> Spellings:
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
    if dialect.library == "click" and words == ["<bool>"]:  # as typer marks a switch
        words = []
    value = "".join(words[:1])
    return spelling(names), Parameter(
        value="" if unclear and not value else takes_value(value, row, dialect),
        arity=arity(words, dialect),
        choices=read_choices(value, row.text, dialect),
        name=" ".join(words),
        help=row.description() or rest.strip(" :-"),
    )


def read_flags(rows: list[Row], dialect: Dialect) -> tuple[dict[str, Parameter], list[Row]]:
    """The flags that have rows, and the other rows."""
    flags: dict[str, Parameter] = {}
    names: set[str] = set()
    others = []
    for row in rows:
        found = None if re.search(EXAMPLES, row.heading) else read_flag(row, dialect)
        if not found:
            others.append(row)
        elif names.isdisjoint(found[0].split()):
            flags[found[0]] = found[1]
            names.update(found[0].split())
    return flags, others


def usage_flags(usage: str, listed: Container[str]) -> Iterator[tuple[str, Parameter]]:
    """The flags that a usage line shows, other than those that are `listed` in rows."""
    bare = set(re.findall(BARE_FLAG, usage))
    for word, value in re.findall(USAGE_FLAG, usage.replace("[no-]", "")):
        if value:
            flag = Parameter("optional" if value == "[=" else "yes")
        else:
            flag = Parameter("no" if word in bare else "")
        yield from ((name, flag) for name in unbundle(word, listed) if name not in listed)


def with_usage(flags: dict[str, Parameter], usage: str) -> dict[str, Parameter]:
    """A hand-written page may show more in its usage, and may just never name a value."""
    names, flags = spelled(flags), dict(flags)
    if not any(flag.name for flag in flags.values()):
        bare = {name for word in re.findall(BARE_FLAG, usage) for name in unbundle(word, names)}
        for spellings in flags:
            if bare.isdisjoint(spellings.split()):
                flags[spellings] = Parameter(help=flags[spellings].help)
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


def read_positional(item: str, rows: Mapping[str, Row], dialect: Dialect) -> Parameter:
    row = rows.get(item.strip("[]<>{}. "), Row("", 0, "", []))
    value = row.term.partition(" ")[2] or item
    if dialect.library == "click" and "|" not in value:  # [name] is optional, and no choice
        value = ""
    return Parameter(
        choices=read_choices(value, row.text, dialect),
        required=item[0] != "[",
        many=bool(re.search(REPEATED, item)),
        name=item.strip("[]<>{}. "),
        help=row.description(),
    )


# -- Its subcommands

COMMAND_SLOT = r"(?i)\b(sub-?)?(command|cmd)s?\b"  # <command>, Commands:
ALIASES = r"(?:(?:, ?| ?\| ?| \()[\w:.-]+\)?)*"  # ", ls", "|ls", " (ls)"
COMMAND_NAME = r"[\w:.-]+"
COMMAND_TERM = rf"(\d*[a-z][\w:.-]*)\*?({ALIASES})(?: ?{VALUE}| -\S+(?!\S))*"  # remove|rm <x>
NOT_COMMANDS = r"(?i)option|flag|argument|positional|environment|alias|topic|usage|exit|example"
TIGHT_ROW = r"(?P<name>[a-z][\w:.-]*?)(?:(?P<mark>:| [-\u2013\u2014:]))? (?P<text>[A-Za-z][a-z].*)"
# All but "add <name>" in "prog remote add <name>"; or everything, for a default command
BEFORE_COMMAND = r"^(\S+ )+?(?=[\w:.-]+( [<\[-].*)?$)|^.*"
OPTIONAL_PART = r"\[(?:[^][]|\[[^][]*\])*\]"  # [FILE [FILE ...]]
ARGPARSE_SLOT = r"(?<!\S)(\S*) \.\.\."  # {get,set} ...


def command_names(commands: Mapping[str, Page]) -> dict[str, str]:
    """Each name and alias, with the subcommand that it calls."""
    return {alias: name for name, page in commands.items() for alias in [*page.aliases, name]}


def is_command_heading(heading: str) -> bool:
    is_other = "ption" in heading or re.search(EXAMPLES, heading)
    return bool(re.search(COMMAND_SLOT, heading)) and not is_other


def command_tables(rows: list[Row], usage: str, dialect: Dialect) -> Iterator[list[Row]]:
    """The rows under each heading that may list subcommands. Tools group them as they like."""
    tables: dict[str, list[Row]] = {}
    for row in rows:
        tables.setdefault(row.heading, []).append(row)
    has_slot = re.search(COMMAND_SLOT, usage)
    for heading, table in tables.items():
        if is_command_heading(heading):
            yield untightened([row for row in table if row.indent])
        elif has_slot and not re.search(NOT_COMMANDS, heading):
            yield untightened([r for r in table if r.indent and (dialect.library or any(r.text))])


def untightened(table: list[Row]) -> list[Row]:
    """A name that fills its column has only one space after it. A dash or a colon parts it too."""
    column = min((row.column for row in table if row.column), default=MAX_LINE)
    for index, row in enumerate(table):
        may_be_tight = not row.column and row.indent < column
        tight = re.fullmatch(TIGHT_ROW, row.term) if may_be_tight else None
        if tight and (tight["mark"] or row.indent + len(tight["name"]) + 1 >= column):
            table[index] = row._replace(term=tight["name"], text=[tight["text"], *row.text])
    return table


def command_term(row: Row, program: str, dialect: Dialect) -> str:
    term = row.term.rstrip(":,").replace("`", "")
    if dialect.library == "yargs" or term.startswith(program + " "):
        return re.sub(BEFORE_COMMAND, "", term, count=1)
    return term


def is_aligned(row: Row, first: Row) -> bool:
    return row.indent == first.indent or 0 < row.column == first.column


def commands_in(
    table: list[Row], program: str, dialect: Dialect, sure: bool
) -> Iterator[tuple[Row, dict[str, Page]]]:
    """Each row that names subcommands, with those."""
    terms = (
        (row, re.fullmatch(COMMAND_TERM, command_term(row, program, dialect))) for row in table
    )
    named = [(row, term) for row, term in terms if term]
    for row, term in named:
        if not is_aligned(row, named[0][0]):
            continue
        name, others = term[1], re.findall(COMMAND_NAME, term[2]) + tagged_aliases(row.text)
        if ", " in term[0] and not any(row.text):  # a plain list of names, as npm prints
            yield row, dict.fromkeys([name, *others], Page())
        else:
            unsure = not sure and not is_command_heading(row.heading)
            yield row, {name: Page(aliases=sorted(others), about=row.description(), unsure=unsure)}


def read_commands(
    rows: list[Row], usage: str, dialect: Dialect, slot: str | None
) -> tuple[dict[str, Page], list[Row]]:
    """The subcommands that have rows or that argparse lists, and the other rows."""
    if slot is None:
        tables = list(command_tables(rows, usage, dialect))
    else:  # argparse indents them under their slot
        tables = [[row for row in rows if row.indent == 4 and not re.search(EXAMPLES, row.heading)]]
    commands: dict[str, Page] = {}
    taken = set()
    for table in tables:
        for row, found in commands_in(table, usage.partition(" ")[0], dialect, slot is not None):
            commands |= found
            taken.add((row.heading, row.term.split()[0].rstrip(":")))
    names = command_names(commands)
    listed = slot[1:-1].split(",") if slot and slot[0] == "{" and "…" not in slot else []
    commands |= {name: Page() for name in listed if name not in names}
    return commands, [r for r in rows if (r.heading, r.term.split()[0].rstrip(":")) not in taken]


def argparse_slot(usage: str, dialect: Dialect) -> str | None:
    """What argparse calls its subcommands. It marks where they go with a bare "..."."""
    slot = re.search(ARGPARSE_SLOT, re.sub(OPTIONAL_PART, "", usage))
    return slot[1] if slot and dialect.library == "argparse" else None


# -- The whole page

NAME_OR_NAMES = r"[a-z][\w:.|-]*"  # remove|rm
OPTIONS_ITEM = r"(?i)\[(-|opt|flag)"  # [-v], [OPTIONS]
VERBS = rf"{VERB}(\|{VERB})*|[{{(]{VERB}( ?[|,] ?{VERB})+[}})]"  # list, start|stop, {get,set}
PLACEHOLDER = r"[<\[]"
FLAG_HEADING = r"(?i)option|flag"
WIDE_GAP = r"\s\s+"
ODD_FLAG = r"[-+/@]+[\w\[<{]"  # +x, /help, -[0-9]


def after_program(form: str, words: list[str], dialect: Dialect) -> list[str]:
    """The items of a usage line after the program and its subcommands, which vary with its call."""
    items = re.findall(ITEM, form.removeprefix("$ "))
    if dialect.library == "argparse" and "[-h]" in items[1:]:
        return items[items.index("[-h]") :]
    items = items[script_index(items) + 1 :]
    if dialect.library == "yargs":  # its first line may be a sentence
        return [item for item in items if item[0] in "[<"]
    return list(dropwhile(lambda item: not set(item.split("|")).isdisjoint(words), items))


def without_verbs(items: list[str]) -> str:
    """A word that stands before the flags is no positional."""
    first, second, *_ = [*items, "", ""]
    has_verb = re.fullmatch(NAME_OR_NAMES, first) and re.match(OPTIONS_ITEM, second)
    return " ".join(items[1:] if has_verb else items)


def with_call(page: Page, forms: list[str], rows: list[Row], dialect: Dialect) -> Page:
    """Add what the usage tells, if it has one form. With more, each part is only a maybe."""
    if len(forms) != 1 or "|" in re.findall(ITEM, forms[0]):
        return page
    required, items = read_call(forms[0], page.flags)
    page = page._replace(required=sorted({*page.required, *required}))
    if page.commands:
        return page
    by_name = {row.term.split()[0].strip("[]<>."): row for row in reversed(rows)}
    return page._replace(positionals=[read_positional(item, by_name, dialect) for item in items])


def read_verbs(forms: list[list[str]], dialect: Dialect) -> dict[str, Page]:
    """The subcommands that start the lines of a usage, each with what its lines say."""
    verbs: dict[str, list[str]] = {}
    for first, *rest in filter(None, forms):
        is_alone = len(forms) == 1 and not re.match(OPTIONS_ITEM, "".join(rest[:1]))
        if re.fullmatch(VERBS, first) and not is_alone:
            for verb in re.findall(VERB, first):
                verbs.setdefault(verb, []).append(" ".join(rest))
    found = {}
    for verb, own in verbs.items():
        page = Page(True, "usage", dict(usage_flags(" ".join(own), ())), usage=own)
        found[verb] = with_call(page, own, [], dialect)
    return found if len(found) > 1 else {}


def with_verbs(commands: dict[str, Page], verbs: dict[str, Page]) -> dict[str, Page]:
    """Beside a sure list of subcommands, another table is most likely of something else."""
    sure = {name: page for name, page in commands.items() if not page.unsure or name in verbs}
    if verbs or sure:
        commands = sure
    names = command_names(commands)
    for verb, page in verbs.items():
        row = commands.get(names.get(verb, verb), Page())
        commands[names.get(verb, verb)] = page._replace(aliases=row.aliases, about=row.about)
    return commands


def is_misread(row: Row) -> bool:
    """Whether a row that was left over stands in a list of flags or of subcommands."""
    if is_command_heading(row.heading):
        return bool(row.column or (row.indent and not row.term.endswith(".")))
    if re.search(FLAG_HEADING, row.heading) and not re.search(EXAMPLES, row.heading):
        return bool(re.match(ODD_FLAG, row.term))
    return bool(row.column and re.match(FLAG, row.term))


def opening_words(rows: list[Row]) -> str:
    for row in rows:
        if row.heading or any(row.text) or row.term[0] == "-":
            break
        if " " in row.term and not re.search(PLACEHOLDER, row.term):
            return row.term
    return ""


def tidy(text: str) -> str:
    """Without indents or blank lines. A gap between two columns stays a gap."""
    lines = (re.sub(WIDE_GAP, "  ", line.strip()) for line in text.split("\n"))
    return "\n".join(filter(None, lines))


def with_leftovers(page: Page, rows: list[Row], about: str) -> Page:
    """The rows that were about no flag, subcommand or positional are notes, or were misread."""
    names = {each.name for each in page.positionals or () if each.help}
    rows = [row for row in rows if row.term != about and row.term.strip("[]<>.") not in names]
    lines = []
    for heading, table in groupby(rows, lambda row: row.heading):
        lines += [heading, *(f"{row.term}  {' '.join(row.text)}" for row in table)]
    unread = [*page.unread, *(shorten(row.term, 40) for row in rows if is_misread(row))]
    return page._replace(about=about, notes=tidy("\n".join(lines)), unread=unread)


def read_page(text: str, words: list[str]) -> Page:
    """Read the help of a command, which is called as `words`."""
    lines, limits = lines_of(text)
    dialect = dialect_of("\n".join(lines))
    shown, lines = split_usage(lines, dialect)
    usage = " ".join(shown)
    if len(usage) > MAX_USAGE:
        limits.append(f"its usage (over {MAX_USAGE} characters)")
        shown = []
    items = [after_program(form, words, dialect) for form in shown]
    forms, rows = list(map(without_verbs, items)), read_rows(lines, dialect)
    slot = argparse_slot(" ".join(forms), dialect)
    flags, others = read_flags(rows, dialect)
    commands, others = read_commands(others, usage, dialect, slot)
    by_hand = dialect.library == "argparse" and slot is None and commands  # listed in its epilog
    page = Page(
        read=True,
        flags=flags,
        required=sorted(f for f in flags if re.search(dialect.required, squeeze(flags[f].help))),
        commands=commands,
        unread=limits,
        text=text,
        library=dialect.library,
        is_plain=not by_hand and bool(re.search(dialect.plainly, text, re.M)),
    )
    if not dialect.library:
        page = page._replace(
            flags=with_usage(flags, " ".join(forms)),
            commands=with_verbs(commands, read_verbs(items, dialect)),
            usage=list(map(" ".join, items)),
        )
    page = with_leftovers(with_call(page, forms, rows, dialect), others, opening_words(rows))
    if page.flags or page.commands or page.positionals:
        return page
    return page._replace(unguarded="its help shows no flags that could be read")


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
TYPE_BREAKS = {
    ("", "number"): "must now be a number",
    ("", "integer"): "must now be a whole number",
    ("number", "integer"): "must now be a whole number",
}
WHOLE_NUMBER = r"-?\d+"


def lost_choices(old: Parameter, new: Parameter, page: Page) -> list[str]:
    accepted = set(new.choices or old.choices)
    lone = new.name.strip("<>[]")  # in text, the last choice that is left looks like a name
    if not new.choices and new.value and lone in old.choices and page.source != "parser":
        accepted = {lone}
    # Click shows in lower case the choices that ignore case.
    folds = new.type == "converted" if page.source == "parser" else page.library == "click"
    return [c for c in old.choices if c not in accepted and not (folds and c.lower() in accepted)]


def choice_break(old: Parameter, new: Parameter, page: Page) -> str | None:
    """Under argparse, a function converts a value before it is checked, and may map old ones."""
    is_click = page.library == "click"
    if lost := lost_choices(old, new, page):
        verb = "lists" if new.type == "converted" and not is_click else "accepts"
        return f"no longer {verb} {some(lost)}"
    if new.choices and not old.choices:  # by hand, they may only have been documented
        return f"now accepts only {some(new.choices)}" if page.library else None
    if is_click and new.choices and (old.type, new.type) == ("converted", ""):
        return "no longer ignores case"
    return None


def type_break(old: Parameter, new: Parameter) -> str | None:
    if old.choices and all(re.fullmatch(WHOLE_NUMBER, choice) for choice in old.choices):
        return None
    return TYPE_BREAKS.get((old.type, new.type))


def value_break(old: Parameter, new: Parameter, page: Page) -> str | None:
    if page.library == "yargs" and "[string]" in new.help:  # which may be given bare
        new = new._replace(value="optional")
    if (old.value, new.value) in VALUE_BREAKS:
        return VALUE_BREAKS[old.value, new.value]
    if old.value == "no":
        return None
    was, now = old.arity or "1", new.arity or "1"
    if now not in ("many", was):
        return f"took {was} values, now {now}"
    return choice_break(old, new, page) or type_break(old, new)


def has_strayed(name: str, names: list[str], homes: Spellings, new: Page) -> bool:
    """Whether one of a flag's `names` now belongs to another flag, as a short one may."""
    if len(set(homes.values())) == 1 or name == names[-1]:
        return False
    if set(homes[name].split()) <= set(names):
        return False
    parts = [new.flags[home] for home in homes.values()]  # a rename keeps the old name out of sight
    return not any(part.hidden or re.search(OLD_NAME, squeeze(part.help)) for part in parts)


def loss(names: list[str], flag: Parameter) -> str:
    fate = "is no longer accepted" if flag.hidden else "is no longer in --help"
    *others, longest = names
    return f"{longest} {fate}, nor is {some(others)}" if others else f"{longest} {fate}"


def flag_breaks(names: list[str], old: Parameter, new: Page, entries: Spellings) -> Iterator[str]:
    homes = {name: entries[name] for name in names if name in entries}
    if not homes:
        yield loss(names, old)
        return
    yield from (loss([name], old) for name in names if name not in homes)
    longest = {home: name for name, home in homes.items()}
    for home, name in longest.items():
        if has_strayed(name, names, homes, new):
            yield f"{name} meant {names[-1]}, now {home.split()[-1]}"
        elif why := value_break(old, new.flags[home], new):
            yield f"{name} {why}"


def required_groups(page: Page) -> list[str]:
    """Where each form of a usage requires some flag, one of those is required."""
    forms = [" ".join(read_call(form, page.flags)[0]) for form in page.usage]
    return [*page.required, " ".join(forms)] if all(forms) else list(page.required)


def required_breaks(old: Page, new: Page, entries: Spellings) -> Iterator[str]:
    given = [set(group.split()) & entries.keys() for group in required_groups(old)]
    for group in map(str.split, new.required):
        if not any(flags and flags <= set(group) for flags in given):
            names = sorted({entries[name].split()[-1] for name in group})
            yield f"{' or '.join(names)} is now required"


def exclusive_breaks(old: Page, new: Page, entries: Spellings) -> Iterator[str]:
    argument = ["ARGUMENT"] if old.positionals else []  # which stands for a positional
    before, entries = spelled([*old.flags, *argument]), entries | spelled(argument)
    apart = [set(group.split()) for group in old.exclusive]
    for group in new.exclusive:
        members = {entries[name]: name for name in group.split() if name in before}.values()
        for pair in itertools.combinations(members, 2):
            if before[pair[0]] != before[pair[1]] and not any(set(pair) <= was for was in apart):
                yield f"{pair[0]} and {pair[1]} can no longer be given together"


def greed_breaks(old: Page, new: Page, entries: Spellings) -> Iterator[str]:
    """A flag that may take more words than it did swallows the positional that follows it."""
    if new.source != "parser" or not (old.positionals or old.commands):
        return
    for spellings, was in old.flags.items():
        name = spellings.split()[-1]
        now = new.flags[entries[name]] if name in entries else was
        gains_one = (was.value, now.value) == ("no", "optional")
        if gains_one or (now.arity == "many" and was.arity != "many"):
            yield f"{name} now takes the word after it as a value"


def arguments_of(page: Page, other: Page) -> Sequence[Parameter] | None:
    """A page's positionals. Set against one that has no subcommands, its own count as one more."""
    if not page.commands or other.commands:
        return page.positionals
    if page.source != "parser" and not any(each.choices for each in other.positionals or ()):
        return None
    names = sorted(command_names(page.commands))
    slot = Parameter(choices=names, required=page.needs_command, many=True, name="COMMAND")
    return [*(page.positionals or ()), slot]


def needed(positionals: Sequence[Parameter] | None) -> int:
    return sum(each.required for each in positionals or ())


def most_arguments(positionals: Sequence[Parameter]) -> float:
    return float("inf") if any(each.many for each in positionals) else len(positionals)


def filled(positionals: Sequence[Parameter], words: int) -> Iterator[str]:
    """The positionals that so many words go to: the required ones, and the first of the rest."""
    spare = words - needed(positionals)
    for each in positionals:
        if each.required or spare > 0:
            yield each.name
        spare = 0 if each.many else spare - (not each.required)


def has_moved(was: Sequence[Parameter], now: Sequence[Parameter]) -> bool:
    """Whether a word of some old call would now miss its positional, which is still there."""
    before, after = [each.name for each in was], [each.name for each in now]
    kept = {name for name in before if before.count(name) == after.count(name)}
    longest = int(min(most_arguments(was), max(len(was), len(now))))
    calls = (zip(filled(was, n), filled(now, n)) for n in range(needed(was), longest + 1))
    return any(old != new and old in kept for old, new in chain.from_iterable(calls))


def lineup_break(was: Sequence[Parameter], now: Sequence[Parameter]) -> str | None:
    """How the number or the order of the positionals has changed."""
    required = [each.name for each in now if each.required]
    if len(required) > needed(was):
        return f"needed {count(needed(was), 'argument')}, now {len(required)}: {' '.join(required)}"
    if most_arguments(now) < most_arguments(was):
        return f"now takes at most {count(len(now), 'argument')}"
    if has_moved(was, now):
        before, after = (" ".join(each.name for each in lineup) for lineup in (was, now))
        return f"took {before}, now {after}"
    return None


def positional_breaks(old: Page, new: Page) -> Iterator[str]:
    was, now = old.positionals, arguments_of(new, old)
    if was is None or now is None or (old.commands and not new.commands):
        return
    if why := lineup_break(was, now):
        yield why
    for number, (before, after) in enumerate(zip(was, now), 1):
        if why := value_break(before, after, new):
            yield f"argument {number} {why}"


def is_still_named(name: str, page: Page) -> bool:
    """Whether a page has a word as a choice, or at the start of a usage line or of any row."""
    if any(name in each.choices for each in page.positionals or ()):
        return True
    if page.source == "parser":
        return False
    is_verb = any(form.split()[:1] == [name] for form in page.usage)
    return is_verb or bool(re.search(rf"(?m)^ +{re.escape(name)}  +\S", page.text))


def alias_breaks(name: str, was: Page, names: Mapping[str, str]) -> Iterator[str]:
    for alias in [name, *was.aliases]:
        if alias not in names:
            yield f"subcommand {alias} is no longer in --help"
        elif names[alias] not in (names.get(name), name, *was.aliases):
            yield f"subcommand {alias} meant {name}, now {names[alias]}"


def flag_set_breaks(old: Page, new: Page) -> Iterator[str]:
    entries = spelled(new.flags)
    for spellings, flag in old.flags.items():
        yield from flag_breaks(spellings.split(), flag, new, entries)


def command_breaks(old: Page, new: Page) -> Iterator[str]:
    names = command_names(new.commands)
    if old.commands and new.needs_command and not old.needs_command:
        yield "a subcommand is now required"
    for name, was in old.commands.items():
        if name in names:
            yield from (f"{name}: {why}" for why in page_breaks(was, new.commands[names[name]]))
        elif was.hidden and was.case:
            continue  # only a case named it, and the contract has dropped that
        elif is_still_named(name, new):
            if new.source == "parser":  # as a mere choice, it keeps only its parser's flags
                yield from (f"{name}: {why}" for why in flag_set_breaks(was, new))
            continue
        yield from alias_breaks(name, was, names)


def parameter_breaks(old: Page, new: Page) -> Iterator[str]:
    entries = spelled(new.flags)
    if old.lenient and not new.open:
        yield "it no longer takes words that it does not declare"
    yield from flag_set_breaks(old, new)
    yield from required_breaks(old, new, entries)
    yield from exclusive_breaks(old, new, entries)
    yield from greed_breaks(old, new, entries)
    yield from positional_breaks(old, new)


def can_be_compared(old: Page, new: Page) -> bool:
    """Not once the contract has dropped its help case; nor a usage line with a whole help."""
    is_dropped = old.case and not new.case and not new.read
    return not is_dropped and (old.source == "usage") == (new.source == "usage")


def page_breaks(old: Page, new: Page) -> Iterator[str]:
    """What in a new page, or under it, would break a caller of the old one."""
    if old.read:
        if not can_be_compared(old, new):
            return
        if not new.read or (old.flags and new.unguarded):
            yield f"--help can no longer be checked: {new.unguarded or 'it is not run'}"
            return
        if not old.unguarded or old.positionals is not None:  # a usage may show that it took none
            yield from parameter_breaks(old, new)
    yield from command_breaks(old, new)


def confirmed_flag(flag: Parameter, row: Parameter) -> Parameter:
    """Text does not show that a value is optional, nor how choices are converted."""
    if flag.value != "optional" and row.value:
        flag = flag._replace(value=row.value)
    if flag.choices and row.choices and flag.type != "converted":
        flag = flag._replace(choices=row.choices)
    return flag


def confirmed_flags(old: Page, new: Page) -> Iterator[tuple[str, Parameter]]:
    rows = {name: new.flags[spellings] for name, spellings in spelled(new.flags).items()}
    shown = {*re.findall(FLAG, new.text), *rows}
    for spellings, flag in old.flags.items():
        if names := [name for name in spellings.split() if flag.hidden or name in shown]:
            yield spelling(names), confirmed_flag(flag, rows.get(names[-1], flag))


def confirmed_commands(old: Page, new: Page) -> dict[str, Page]:
    """Where the text can be walked, their own pages are left to be read."""
    words, commands = set(re.findall(COMMAND_NAME, new.text)), {}
    for name, was in old.commands.items():
        if was.hidden or name in words:
            aliases = [alias for alias in was.aliases if was.hidden or alias in words]
            commands[name] = Page(aliases=aliases, hidden=was.hidden) if new.is_plain else was
    return commands


def confirmed_by(new: Page, old: Page) -> Page:
    """A page that once came from a parser, less what its text now denies. Text hides much."""
    flags = dict(confirmed_flags(old, new))
    names = {*spelled(flags), "ARGUMENT"}

    def whole(groups: Iterable[str]) -> list[str]:
        return sorted(group for group in groups if names >= set(group.split()))

    needs_more = new.is_plain and needed(new.positionals) > needed(old.positionals)
    return old._replace(
        flags=flags,
        required=whole({*old.required, *new.required}),
        exclusive=whole(old.exclusive),
        positionals=new.positionals if needs_more else old.positionals,
        commands=confirmed_commands(old, new),
        text=new.text,
        library=new.library,
        is_plain=new.is_plain,
    )


# ---- Learn what a case answers -------------------------------------------------------------------

MAX_STEPS = 20  # levels of JSON that a shape follows
# A path, a file, a host, an address, a date, a number, a version, a hash or a code such as E501
DATA_KEY = r"""(?x) [/\\] | \w@\w | ^v?\d+([^a-z\d]|$) | ^[.*] | ^$ | ^.{100} | ^[A-Z]+-?\d{3}
    | ^(?=.*\d)[0-9a-f]{6,}(-|$) | \.( py | [cm]?[jt]sx? | json | ya?ml | toml | md | txt | csv
    | html? | css | sh | go | rs | c | h | cpp | java | rb | png | jpe?g | svg | pdf | xml | log
    | lock | cfg | ini | com | org | net | io )$"""
DIGITS = r"\d+"
MAP_NAME = r"""(?x) \.( (by|per)[_A-Z]\w* | \w+(_by_|_per_|By[A-Z])\w* | (\w+_)?counts | env
    | \w*ependencies | deps | labels | headers | languages | files | packages | services )$"""
NO_SHAPE = Shape(frozenset())


def json_path(path: str) -> str:
    """The path of a value, as `json_maps` has it."""
    return path.removeprefix(".") or "."


def name_like(keys: set[str]) -> set[str]:
    return {key for key in keys if not re.search(DATA_KEY, key)}


def numbered(keys: set[str]) -> int:
    """How many keys differ from another only by a number, as u1 and u2 do."""
    return sum(n for n in Counter(re.sub(DIGITS, "0", key) for key in keys).values() if n > 1)


def common_keys(values: list[Any]) -> set[str]:
    """The keys that all the values have, if they are records that are alike."""
    forms = [set(value) if isinstance(value, dict) else set() for value in values]
    common = set.intersection(*forms)
    return common if 2 * len(common) > len(set.union(*forms)) else set()


def types_text(types: Iterable[str]) -> str:
    articles = {"null": "", "array": "an ", "object": "an "}
    return " or ".join(articles.get(name, "a ") + name for name in sorted(types))


class Learner:
    """Learns the shape of some JSON, and gathers the ways in which it breaks an old shape.

    `afresh`, it keeps of the old shape only what today's data cannot show.
    """

    def __init__(self, seen: Evidence, afresh: bool = False) -> None:
        self.seen, self.afresh = seen, afresh
        self.breaks: list[str] = []

    def learn(self, values: list[Any], old: Shape | None = None, path: str = "") -> Shape | None:
        """The shape of `values`, merged with whatever in `old` they do not contradict."""
        if not values or path.count(".") + path.count("[") > MAX_STEPS:
            return old
        types = frozenset(map(json_type, values))
        old = self.still_fitting(old or NO_SHAPE, types, path)
        items = chain.from_iterable(value for value in values if isinstance(value, list))
        inner = self.learn(list(items), old.items, path + "[]")
        kept = old.types & {"null"} if self.afresh and types != {"null"} else old.types
        shape = old._replace(types=kept | types, items=inner)
        objects = [value for value in values if isinstance(value, dict)]
        return self.with_objects(shape, objects, path) if objects else shape

    def still_fitting(self, old: Shape, types: frozenset[str], path: str) -> Shape:
        was = old.types - {"null"}  # a locked null says nothing of the type
        if not was or not old.types.isdisjoint(types if types == {"null"} else types - {"null"}):
            return old
        name = path.lstrip(".") or "the JSON"
        self.breaks.append(f"{name} was {types_text(was)}, now {types_text(types)}")
        return NO_SHAPE

    def are_written(self, keys: Iterable[str]) -> bool:
        """A record's keys stand in the tool's own script, and those of a map do not."""
        return all(re.search(as_word(key), self.seen.source) for key in keys)

    def seem_data(self, keys: set[str], objects: list[Json], path: str) -> bool:
        """Whether keys that look like names are data all the same."""
        values = [value for found in objects for value in found.values()]
        if len(set(map(json_type, values))) != 1:
            return False
        if len(keys) > 100 or re.search(MAP_NAME, path) or numbered(keys) == len(keys):
            return not self.are_written(keys)
        inner = common_keys(values) if len(keys) > 1 else set()
        return bool(inner) and self.are_written(inner) and not self.are_written(keys)

    def guess(self, keys: set[str], objects: list[Json], path: str) -> set[str]:
        names = name_like(keys)
        if 2 * len(names) <= len(keys):
            return names if self.are_written(names) else set()
        return set() if self.seem_data(keys, objects, path) else names

    def interface(self, old: Shape, objects: list[Json], path: str) -> set[str]:
        """Which keys callers can rely on. The others are data."""
        keys = set().union(*objects)
        if json_path(path) in self.seen.case.json_maps:
            return set()
        if not self.afresh and old.values:  # the lock has decided
            return set(old.keys)
        if not self.afresh and old.keys:
            return name_like(keys) | old.keys.keys()
        if old.pinned and 2 * numbered(keys) < len(keys) and not self.are_written(keys):
            return set()
        return self.guess(keys, objects, path)

    def learn_key(self, key: str, objects: list[Json], old: Shape, path: str) -> Shape | None:
        values = [found[key] for found in objects if key in found]
        shape = self.learn(values, old.keys.get(key), f"{path}.{key}")
        if shape and not values and not shape.optional:
            hint = f"if such keys are data, put {one_line(json_path(path))} in json_maps"
            self.breaks.append(f"{json_path(f'{path}.{key}')} is gone ({hint})")
            return None
        return shape and shape._replace(optional=shape.optional or len(values) < len(objects))

    def with_objects(self, old: Shape, objects: list[Json], path: str) -> Shape:
        names = self.interface(old, objects, path)
        keys = known(**{key: self.learn_key(key, objects, old, path) for key in sorted(names)})
        data = [found[key] for found in objects for key in found.keys() - names]
        if self.afresh and keys and not data:
            return old._replace(keys=keys, values=None, pinned=False)
        return old._replace(keys=keys, values=self.learn(data, old.values, path + ".*"))


def maps_in(shape: Shape | None, path: str = "") -> Iterator[str]:
    """The objects in which keys were taken for data, and so are not locked."""
    if not shape:
        return
    if shape.values:
        yield json_path(path)
    steps = {"[]": shape.items, ".*": shape.values} | {f".{k}": s for k, s in shape.keys.items()}
    for step, inner in steps.items():
        yield from maps_in(inner, path + step)


def guessed_maps(tool: Tool, entry: Entry) -> set[str]:
    shapes = [(case, entry.answers.get(case.id, Answer()).shape) for case in tool.cases]
    return {path for case, shape in shapes for path in maps_in(shape) if path not in case.json_maps}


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


def observe(seen: Evidence, old: Answer, afresh: bool = False) -> tuple[Answer, list[str]]:
    """A passing case's answer, and how it breaks the old one."""
    learner, documents = Learner(seen, afresh), seen.any_json()
    shape = None if documents is None else learner.learn(documents, old.shape)
    stream = stream_of(seen.run, documents, old.stream)
    if old.exit not in (None, seen.case.exit):
        learner.breaks.append(f"it exited {old.exit}, now {seen.case.exit}")
    elif old.stream and old.stream != stream:
        learner.breaks.append(stream_break(seen.run, stream))
    elif old.shape and documents is None:
        learner.breaks.append("stdout is no longer JSON")
    return Answer(stream, shape, seen.case.exit), learner.breaks


# ---- Keep secrets and machines out of the wording ------------------------------------------------

MAX_WORDING = 2000  # characters of one text that are locked
# (default: 8), [default: /home/me], "Defaults to 3." A default may differ on the next machine.
DEFAULT = r"""(?x) \ ?\([Dd]efaults?\b (?:(?![,;]\ \w+[:=])[^()])* \)
    | \ ?\[[Dd]efaults?\b (?:(?![,;]\ \w+[:=])[^][])* \] | (?<=[\[(])[Dd]efaults?\b[^][(),;]*[,;][ ]
    | [,;]?\ ?\b[Dd]efault(s\ to|\ is|:|=)\ ?[\d/~][^\s)\]]*"""
SECRET_NAME = r"(?i)secret|token|key|pass|_pwd|auth(?!or)|cred|private|session|cookie|dsn"
SHORT_NAME = r"[A-Za-z]{1,12}([-_.][A-Za-z]{1,12})?"  # json, dry-run
ORDINARY = rf"(\.+/|\{{tmp\}}/)?{SHORT_NAME}(/{SHORT_NAME})*|.{{1,5}}"  # also ./src/lib, 8080
LONG_SECRET = 12  # characters that are no part of another word by chance


def secrets_of(cases: Iterable[Case]) -> dict[str, str]:
    """The values in `env` that are never shown, with their names. An ordinary word is no secret."""
    found = {}
    for name, value in chain.from_iterable(case.env.items() for case in cases):
        ordinary = re.fullmatch(ORDINARY, value or "") and not re.search(SECRET_NAME, name)
        if value and len(value) > 4 and not ordinary:
            found[value] = f"${name}"
    return found


def own_secrets() -> dict[str, str]:
    """Those of our own environment, which a tool's help may show as a default."""
    named = {name: value for name, value in os.environ.items() if re.search(SECRET_NAME, name)}
    return {value: f"${name}" for name, value in named.items() if len(value) >= LONG_SECRET}


def without(text: str, stand_ins: Mapping[str, str]) -> str:
    for value in sorted(filter(text.__contains__, stand_ins), key=len, reverse=True):
        pattern = re.escape(value)
        if len(value) < LONG_SECRET:
            pattern = rf"(?<!\w){pattern}" + (r"\b" if value[-1].isalnum() else "")
        text = stand_ins[value].join(re.split(pattern, text))
    return text


def portable(tool: Tool, root: str) -> Callable[[str], str]:
    """Makes a tool's wording the same on every machine, and fit to commit."""
    folders = {root + os.sep: "", root: ".", os.path.expanduser("~") + os.sep: "~/"}
    stand_ins = {path: text for path, text in folders.items() if len(path) > 2}
    stand_ins |= own_secrets() | secrets_of(tool.cases)

    def change(text: str) -> str:
        text = without(re.sub(DEFAULT, "", shorten(text, MAX_WORDING)), stand_ins)
        return tidy(text.encode(errors="replace").decode())

    return change


# ---- Keep the lock -------------------------------------------------------------------------------
#
#   {"version": 2, "tools": {NAME: {"help": PAGE, "cases": {ID: ANSWER}}}}
#
# An ANSWER has its "stream", its "exit" unless that is 0, and under "json" a SHAPE.
# A PAGE has the fields of a Page. A SHAPE has its types, and a SHAPE for each step into it: "[]"
# for an array's items, ".id" for a key, and ".*" for keys that are data. An entry that version 1
# recorded says so, until --update records it anew.

PLAIN_STEP = r"type|\[\]|\.(?!\d)[\w$@-]+"  # into a shape
WORDING = {"hidden", "name", "help", "about", "usage", "notes", "unread"}
FIELDS = {"count": "arity"}  # the key in the lock, and the field: a tuple has a count of its own
KEYS = {field: key for key, field in FIELDS.items()}

WORDS = list_of(TEXT)
PARAMETER_KEYS: dict[str, Rule] = {
    **dict.fromkeys(["value", "count", "type", "name", "help"], TEXT),
    **dict.fromkeys(["required", "many", "hidden"], BOOLEAN),
    "choices": WORDS,
}
PAGE_KEYS: dict[str, Rule] = {
    **dict.fromkeys(["source", "unguarded", "about", "notes"], TEXT),
    **dict.fromkeys(["needs_command", "open", "lenient", "prefixes", "case", "hidden"], BOOLEAN),
    **dict.fromkeys(["required", "exclusive", "aliases", "usage", "unread"], WORDS),
    "flags": map_of(text_rule("a flag's spellings", r"\S.*"), record(PARAMETER_KEYS)),
    "positionals": list_of(record(PARAMETER_KEYS), may_be_empty=True),
    "commands": map_of(TEXT, lambda value, place: record(PAGE_KEYS)(value, place)),
}
TYPES = text_rule("JSON types", r"((absent|array|boolean|map|null|number|object|string)\b\|?)+")


def shape_rule(shape: Any, place: Place) -> Iterable[str]:
    steps = [step for step in shape if step.startswith((".", "[]"))] if type(shape) is dict else []
    return record({"type": TYPES, **dict.fromkeys(steps, shape_rule)}, "type")(shape, place)


def lock_rule(lock: Any, place: Place) -> Iterable[str]:
    version = lock.get("version") if isinstance(lock, dict) else None
    if type(version) is int and version > LOCK_VERSION:
        return [f"version {version} needs a newer doctor; this one reads version {LOCK_VERSION}"]
    ours = rule("1 or 2", lambda value: type(value) is int and 1 <= value <= LOCK_VERSION)
    stream = text_rule("a stream", "stdout|stderr|either")
    answer = record({"stream": stream, "json": shape_rule, "exit": CASE_KEYS["exit"]})
    keys = {"help": record(PAGE_KEYS), "cases": map_of(TEXT, answer), "version": ours}
    tools = map_of(TEXT, record(keys, "help", "cases"))
    return record({"version": ours, "tools": tools}, "version", "tools")(lock, place)


def load_parameter(stored: Json) -> Parameter:
    keys = [key for key in PARAMETER_KEYS if stored.get(key)]
    return Parameter(**{FIELDS.get(key, key): stored[key] for key in keys})


def each_value(change: Callable[[T], R], items: Mapping[str, T]) -> dict[str, R]:
    return {name: change(item) for name, item in items.items()}


def load_page(stored: Json) -> Page:
    fields = {key: stored[key] for key in stored.keys() & PAGE_KEYS}
    fields["flags"] = each_value(load_parameter, stored.get("flags", {}))
    fields["commands"] = each_value(load_page, stored.get("commands", {}))
    if "positionals" in stored:
        fields["positionals"] = list(map(load_parameter, stored["positionals"]))
    return Page(read="flags" in stored, **fields)


def dump_fields(item: Page | Parameter, worded: bool) -> Json:
    keys = PAGE_KEYS if isinstance(item, Page) else PARAMETER_KEYS
    facts = ((KEYS.get(field, field), fact) for field, fact in zip(item._fields, item) if fact)
    return {key: fact for key, fact in facts if key in keys and (worded or key not in WORDING)}


def dump_page(page: Page, worded: bool) -> Json:
    stored = dump_fields(page, worded)
    if page.read:
        stored["flags"] = each_value(lambda flag: dump_fields(flag, worded), page.flags)
    if page.positionals is not None:
        stored["positionals"] = [dump_fields(each, worded) for each in page.positionals]
    if page.commands:
        stored["commands"] = each_value(lambda below: dump_page(below, worded), page.commands)
    return stored


def reworded(page: Page, change: Callable[[str], str]) -> Page:
    def parameter(each: Parameter) -> Parameter:
        return each._replace(name=change(each.name), help=change(each.help))

    return page._replace(
        flags=each_value(parameter, page.flags),
        positionals=page.positionals and list(map(parameter, page.positionals)),
        commands={name: reworded(below, change) for name, below in page.commands.items()},
        about=change(page.about),
        usage=list(map(change, page.usage)),
        notes=change(page.notes),
        unread=list(map(change, page.unread)),
    )


def load_shape(stored: Json, version: int) -> Shape:
    steps = [step for step in stored if step.startswith((".", "[]"))]
    inner = {step: load_shape(stored[step], version) for step in steps}
    items, values = inner.pop("[]", None), inner.pop(".*", None)
    types = frozenset(stored["type"].split("|"))
    keys = {step[1:]: shape for step, shape in inner.items()}
    pinned = "map" in types or (version == 1 and values is not None)
    return Shape(types - {"absent", "map"}, "absent" in types, keys, items, values, pinned)


def dump_shape(shape: Shape) -> Json:
    steps = {f".{key}": inner for key, inner in shape.keys.items()}
    steps |= known(**{"[]": shape.items, ".*": shape.values})
    types = shape.types | known(absent=shape.optional, map=shape.pinned).keys()
    return {"type": "|".join(sorted(types))} | {step: dump_shape(steps[step]) for step in steps}


def load_entry(stored: Json, version: int = LOCK_VERSION) -> Entry:
    answers, version = {}, stored.get("version", version)
    for name, answer in stored["cases"].items():
        shape = load_shape(answer["json"], version) if "json" in answer else None
        code = answer.get("exit", 0) if version > 1 else None
        answers[name] = Answer(answer.get("stream", ""), shape, code)
    return Entry(load_page(stored["help"]), answers, version)


def dump_answer(answer: Answer) -> Json:
    shape = answer.shape and dump_shape(answer.shape)
    return known(stream=answer.stream, json=shape, exit=answer.exit)


def dump_entry(entry: Entry, worded: bool = True) -> Json:
    cases = each_value(dump_answer, entry.answers)
    stored: Json = {"help": dump_page(entry.page, worded), "cases": cases}
    if worded and entry.version < LOCK_VERSION:
        stored["version"] = entry.version
    return stored


def parse_lock(path: str, text: str) -> Lock:
    document = parse_document(path, text, lock_rule)
    return {name: load_entry(tool, document["version"]) for name, tool in document["tools"].items()}


def read_lock(path: str) -> Lock | None:
    try:
        return parse_lock(path, read_text(path)) if os.path.lexists(path) else None
    except DoctorError as error:
        raise DoctorError(f"{error}\nrestore the lock, or delete it and run --update") from None


def base_lock(contract: Contract, ref: str, notes: list[str]) -> Lock:
    """The lock as it was where this branch left `ref`."""
    folder, name = os.path.split(os.path.abspath(contract.lock_path))
    if git(folder, "rev-parse") is None:
        raise DoctorError(plain(f"--base: git finds no repository at {folder}"), 3)
    found = git(folder, "rev-parse", "--verify", "--quiet", "--end-of-options", ref + "^{commit}")
    if not found:
        branch = ref.removeprefix("origin/")
        fetch = typed(["git", "fetch", "origin", f"{branch}:refs/remotes/origin/{branch}"])
        advice = f"get it with `{fetch}`, and call it origin/{branch}"
        raise DoctorError(plain(f"--base: git knows no commit {brief(ref)} here; {advice}"), 3)
    fork = git(folder, "merge-base", found.decode().strip(), "HEAD")
    if not fork:
        notes.append(f"history does not show where this branch left {ref}, so {ref} itself is used")
    commit = (fork or found).decode().strip()
    if git(folder, "ls-tree", commit, "--", name) == b"":
        notes.append(f"there was no lock at {commit[:7]}, so nothing can break it")
        return {}
    path = f"{commit[:7]}:{contract.lock_path}"
    data = git(folder, "cat-file", "blob", f"{commit}:./{name}")
    if data is None:
        raise DoctorError(plain(f"--base: git cannot read {path}"))
    return parse_lock(path, file_text(path, data))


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


def was_seen_by_version_1(change: Change, old: Page, library: str) -> bool:
    """Whether the rules of version 1 would have found this change too. They saw less."""
    _, part, *steps = change.place
    if part == "cases":
        return steps[1:] != ["exit"] and all(re.fullmatch(PLAIN_STEP, step) for step in steps[2:])
    if old.read and old.unguarded:
        return False
    if steps[-2:-1] == ["commands"] and change.old is None:
        return library not in ("", "cobra") and "case" not in change.new
    return "flags" in steps[-3:-1]


def lag(name: str, old: Entry, new: Entry) -> list[Change]:
    """How the lock's entry differs from what a tool shows today, apart from its wording."""
    found = changes(dump_entry(old, worded=False), dump_entry(new, worded=False), (name,))
    if old.version == 1:
        return [each for each in found if was_seen_by_version_1(each, old.page, new.page.library)]
    return list(found)


def lock_changes(old: Lock, new: Lock) -> Iterator[Change]:
    """A migration is one change, however much more the new version records."""
    for name in sorted(old.keys() | new.keys()):
        if name in old and name in new:
            yield from changes(old[name].version, new[name].version, (name, "version"))
            yield from lag(name, old[name], new[name])
        else:
            yield Change((name,), old.get(name), new.get(name))


def update_lock(contract: Contract, entries: Lock, names: Container[str] | None) -> list[Change]:
    """Write `entries` into the lock, and say what changed.

    Tools that have left the contract leave the lock too: all of them, or those in `names`.
    """
    with sole_writer(contract.path):
        lock = read_lock(contract.lock_path) or {}
        gone = lock.keys() - {tool.name for tool in reread(contract).tools}
        dropped = {name for name in gone if names is None or name in names}
        new = {name: lock[name] for name in lock.keys() - dropped}
        for tool in (tool for tool in contract.tools if tool.name in entries):
            page = reworded(entries[tool.name].page, portable(tool, contract.root))
            new[tool.name] = entries[tool.name]._replace(page=page)
        if (stored := each_value(dump_entry, new)) != each_value(dump_entry, lock):
            newline = line_end(read_text(contract.lock_path)) if lock else "\n"
            text = lock_text({"version": LOCK_VERSION, "tools": stored}) + "\n"
            write_text(contract.lock_path, text.replace("\n", newline))
    return list(lock_changes(lock, new))


# ---- Inside a Python tool: its parser describes itself -------------------------------------------
#
# This section is written out as a sitecustomize.py, and runs in the help case's own process. So
# it uses only `os` and `sys`, keeps to Python 3.7, and leaves the tool as it found it. Its answer
# is a page as the lock has them.

MOST_TOLD = 2000  # subcommands
MOST_CHOICES = 1000
NUMBER_TYPES = {"int": "integer", "integer": "integer", "float": "number", "Decimal": "number"}
ANY_TEXT = ("str", "text", "Path", "path", "file", "directory", "filename", "FileType", "choice")
CLICK_LIBRARIES = ("click", "typer")
# Audit events that act on the world
EFFECTS = """os.chmod os.chown os.exec os.kill os.link os.mkdir os.posix_spawn os.remove
    os.rename os.rmdir os.spawn os.startfile os.symlink os.system os.truncate os.utime shutil.
    socket.connect socket.send sqlite3.connect subprocess. webbrowser."""


def told_type(name: str) -> str:
    name = name.split(" range")[0]
    return "" if not name or name in ANY_TEXT else NUMBER_TYPES.get(name, "converted")


def told_choices(choices: Any) -> list[str] | None:
    """An enum's member is named by its value, unless it spells itself in some other way."""
    if not hasattr(choices, "__iter__"):
        return []
    if len(choices) > MOST_CHOICES:
        return None
    bare = (c.value if str(c).startswith(type(c).__name__ + ".") else c for c in choices)
    return sorted({f"{choice!s}" for choice in bare}, key=lambda c: (c.isdigit() and len(c), c))


def told_spellings(names: Iterable[str]) -> str:
    return " ".join(sorted(set(names), key=lambda name: (len(name), name)))


def told_argparse_values(action: Any, nargs: Any) -> Json:
    name = action.metavar if isinstance(action.metavar, str) else " ".join(action.metavar or ())
    is_optional, is_many = nargs in ("?", "*", "..."), nargs in ("*", "+", "...")
    if not action.option_strings:
        return {"required": not is_optional, "many": is_many, "name": name or action.dest}
    if nargs == 0:
        return {"value": "no"}
    facts = {"value": "optional" if is_optional else "yes", "name": name or action.dest.upper()}
    if nargs not in (None, "?", 1):
        facts["count"] = str(nargs) if isinstance(nargs, int) else "many"
    return facts


def told_argparse_action(action: Any, parser: Any) -> Json:
    nargs = action.save_nargs if action.nargs == "==SUPPRESS==" else action.nargs
    converter = action.type or str
    hidden = action.help == "==SUPPRESS=="
    text = "" if hidden else str(action.help or "")
    return {
        **told_argparse_values(action, nargs),
        "choices": told_choices(action.choices),
        "type": told_type(getattr(converter, "__name__", type(converter).__name__)),
        "hidden": hidden,
        "help": parser._get_formatter()._expand_help(action) if "%" in text else text,
    }


def told_argparse_commands(action: Any, budget: Iterator[int], depth: int) -> Json:
    names: dict[Any, list[str]] = {}
    for name, parser in action.choices.items():
        names.setdefault(parser, []).append(name)
    rows = {row.dest: row.help for row in action._choices_actions}
    commands = {}
    for parser, (name, *aliases) in names.items():
        is_unlisted = bool(rows) and name not in rows and name not in (action.metavar or name)
        commands[name] = {
            **told_below(told_argparse, parser, budget, depth),
            "aliases": sorted(aliases),
            "hidden": is_unlisted or rows.get(name) == "==SUPPRESS==",
            "about": (rows.get(name) or "").replace("==SUPPRESS==", "").replace("%%", "%"),
        }
    return commands


def told_argparse_groups(parser: Any) -> Json:
    required = [told_spellings(a.option_strings) for a in parser._actions if a.required]
    exclusive = []
    for group in parser._mutually_exclusive_groups:
        members = sorted(told_spellings(action.option_strings) for action in group._group_actions)
        exclusive.append(" ".join(member or "ARGUMENT" for member in members))
        if group.required and all(members):  # else a positional will do as well
            required.append(exclusive[-1])
    return {
        "required": sorted(filter(None, required)),
        "exclusive": sorted(filter(None, exclusive)),
    }


def told_argparse(parser: Any, budget: Iterator[int], depth: int) -> Json:
    prose = [parser.description, *(g.description for g in parser._action_groups), parser.epilog]
    notes = "\n\n".join(map(str, filter(None, prose)))
    page = {
        **told_argparse_groups(parser),
        "flags": {},
        "positionals": [],
        "open": bool(parser.fromfile_prefix_chars) or parser.prefix_chars != "-",
        "lenient": any(action.nargs == "..." for action in parser._actions),
        "prefixes": parser.allow_abbrev,
        "notes": notes.replace("%(prog)s", os.path.basename(sys.argv[0])),
    }
    for action in parser._actions:
        if action.nargs == "A..." and hasattr(action, "_choices_actions"):
            page["commands"] = told_argparse_commands(action, budget, depth + 1)
            page["needs_command"] = bool(action.required)
        elif action.option_strings:
            flag = told_argparse_action(action, parser)
            page["flags"][told_spellings(action.option_strings)] = flag
        else:
            times = action.nargs if isinstance(action.nargs, int) else 1
            page["positionals"] += [told_argparse_action(action, parser)] * times
    return page


def told_click_value(param: Any) -> Json:
    kind = getattr(param, "type_descriptor", None) or param.type  # as typer and click have it
    held = getattr(kind, "annotation", None)
    name = getattr(getattr(held, "__args__", [held])[0], "__name__", getattr(kind, "name", ""))
    choices = getattr(kind, "choices", None) or ()
    if hasattr(kind, "normalize_choice"):
        choices = [kind.normalize_choice(choice, None) for choice in choices]
    choices = told_choices([getattr(choice, "value", choice) for choice in choices])
    if choices and not kind.case_sensitive:
        return {"choices": sorted(map(str.lower, choices)), "type": "converted"}
    return {"choices": choices, "type": "" if choices else told_type(name)}


def told_click_param(param: Any) -> Json:
    facts: Json = {
        "hidden": getattr(param, "hidden", False),
        "help": getattr(param, "help", None) or "",
    }
    if getattr(param, "is_flag", False) or getattr(param, "count", False):
        return {**facts, "value": "no"}
    if getattr(param, "show_default", False) and isinstance(param.default, (str, int, float)):
        facts["help"] += f" (default: {getattr(param.default, 'value', param.default)})"
    facts.update(told_click_value(param), name=param.metavar or param.name.upper())
    if param.param_type_name == "argument":
        return {**facts, "required": param.required, "many": param.nargs < 0}
    facts["value"] = "optional" if getattr(param, "_flag_needs_value", False) else "yes"
    return {**facts, "count": str(param.nargs) if param.nargs > 1 else ""}


def told_click_openness(context: Any) -> Json:
    """A class that finds its own subcommands or parses for itself may take anything."""
    command = context.command
    names = ("get_command", "resolve_command", "parse_args")
    methods = [getattr(command, name) for name in names if hasattr(command, name)]
    is_custom = any(method.__module__.split(".")[0] not in CLICK_LIBRARIES for method in methods)
    takes_extra = context.allow_extra_args and not hasattr(command, "list_commands")
    is_chain = getattr(command, "chain", False)
    takes_many = any(param.nargs < 0 for param in command.params)
    takes_extra = takes_extra or (takes_many and not context.allow_interspersed_args)
    return {
        "open": is_custom or bool(context.token_normalize_func),
        "lenient": bool(context.ignore_unknown_options or takes_extra or is_chain),
    }


def told_click_commands(context: Any, budget: Iterator[int], depth: int) -> Json:
    def told_child(name: str, budget: Iterator[int], depth: int) -> Json:
        command = context.command.get_command(context, name)
        child = type(context)(command, parent=context, info_name=name, **command.context_settings)
        facts = {
            "hidden": command.hidden,
            "aliases": sorted(getattr(command, "aliases", None) or ()),
        }
        return {**told_click(child, budget, depth), **facts, "about": command.short_help or ""}

    names = {*context.command.list_commands(context), *getattr(context.command, "commands", ())}
    return {name: told_below(told_child, name, budget, depth + 1) for name in sorted(names)}


def told_click(context: Any, budget: Iterator[int], depth: int) -> Json:
    command = context.command
    prose = [(command.help or "").partition("\f")[0], command.epilog or ""]
    page: Json = {"flags": {}, "positionals": [], "required": [], **told_click_openness(context)}
    page["notes"] = "\n\n".join(prose).replace("\b", "")
    for param in command.get_params(context):
        if param.param_type_name == "argument":
            page["positionals"] += [told_click_param(param)] * max(1, param.nargs)
            continue
        spellings = told_spellings([*param.opts, *param.secondary_opts])
        page["flags"][spellings] = told_click_param(param)
        has_default = type(param.default).__name__ not in ("NoneType", "Sentinel")
        if param.required and not has_default:
            page["required"] = sorted([*page["required"], spellings])
    if hasattr(command, "list_commands"):
        page["commands"] = told_click_commands(context, budget, depth)
        page["needs_command"] = not command.invoke_without_command
    return page


def told_limits(page: Json) -> Iterator[str]:
    for name, facts in [*page["flags"].items(), *((p["name"], p) for p in page["positionals"])]:
        if facts.get("choices", []) is None:
            yield f"the choices of {name} (over {MOST_CHOICES})"


def told_below(tell: Callable[..., Json], parser: Any, budget: Iterator[int], depth: int) -> Json:
    if next(budget, None) is None or depth > 10:
        return {"unguarded": "the parser's tree was cut short"}
    try:
        page = tell(parser, budget, depth)
        return {"source": "parser", "unread": list(told_limits(page)), **page}
    except (Exception, SystemExit) as error:  # as from a plug-in that does not load
        return {"unguarded": f"its parser could not describe it: {type(error).__name__}"}


class Informant:
    """Stands in sys.meta_path, to tap each parser library as the tool imports it."""

    def __init__(self, folder: str) -> None:
        self.folder, self.argv = folder, list(sys.argv)
        self.parsers: list[Any] = []  # of argparse, that have been given arguments
        self.done = False
        self.taps: dict[str, Callable[[Any], None]] = {
            "argparse": self.tap_argparse,
            "optparse": lambda m: self.tap(m.OptionParser, "print_help", "optparse", None),
            "click.core": lambda m: self.tap(m.Context, "get_help", "click", told_click),
            "typer._click.core": lambda m: self.tap(m.Context, "get_help", "click", told_click),
        }

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name not in self.taps:
            return None
        tap = self.taps.pop(name)
        finders = (finder for finder in sys.meta_path if hasattr(finder, "find_spec"))
        spec: Any = next(filter(None, (f.find_spec(name, path, target) for f in finders)), None)
        if spec is None:
            return None
        load = spec.loader.exec_module

        def exec_module(module: Any) -> None:
            load(module)
            if module.__name__ == name:  # an archive has one loader for all its modules
                tap(module)

        spec.loader.exec_module = exec_module
        return spec

    def tap_argparse(self, module: Any) -> None:
        parse = module.ArgumentParser.parse_known_args

        def parse_known_args(parser: Any, *args: Any, **options: Any) -> Any:
            self.parsers.append(parser)
            return parse(parser, *args, **options)

        module.ArgumentParser.parse_known_args = parse_known_args
        self.tap(module.ArgumentParser, "print_help", "argparse", told_argparse)
        self.tap(module._HelpAction, "__call__", "argparse", told_argparse, subject=1)

    def tap(self, owner: Any, name: str, library: str, tell: Any, subject: int = 0) -> None:
        """Once the first help is made, describe the argument number `subject` of that method."""
        method = getattr(owner, name)

        def tapped(*args: Any, **options: Any) -> Any:
            is_first, self.done = not self.done, True
            try:
                return method(*args, **options)
            finally:
                if is_first:
                    self.answer(library, tell, args[subject])

        setattr(owner, name, tapped)

    def callers(self) -> tuple[list[str], list[Any]]:
        """The files that led to the help, and the frames of argparse among them."""
        files, frames = [], []
        frame: Any = sys._getframe()
        while frame:
            package = frame.f_globals.get("__name__", "").split(".")[0]
            if package == "argparse":
                frames.append(frame)
            elif package not in CLICK_LIBRARIES and frame.f_globals is not globals():
                files.append(os.path.abspath(frame.f_code.co_filename))
            frame = frame.f_back
        return files, frames

    def add_circumstances(self, page: Json, frames: list[Any]) -> None:
        """How argparse was called, and the flags of any parser that had the arguments before."""
        method = frames[-1].f_code.co_name if frames else ""
        given = frames[-1].f_locals.get("args") if frames else None
        running = [frame.f_locals.get("self") for frame in frames]
        others = [parser for parser in self.parsers if parser not in running]
        has_all = method.startswith("parse_") and (given is None or list(given) == self.argv[1:])
        page["lenient"] |= method.startswith("parse_known")
        page["open"] |= bool(others) or not has_all
        taken = " ".join(page["flags"]).split()
        for parser in others:
            for spellings, flag in told_argparse(parser, iter(()), 0)["flags"].items():
                if set(spellings.split()).isdisjoint(taken):
                    page["flags"][spellings] = flag

    def describe(self, library: str, tell: Any, parser: Any) -> list[Any]:
        files, frames = self.callers()
        page = told_below(tell, parser, iter(range(MOST_TOLD)), 0) if tell else {}
        if page.get("notes") == "":  # the script's docstring says what it is for
            page["about"] = (sys.modules["__main__"].__doc__ or "").strip().split("\n")[0]
        if library == "argparse" and "flags" in page:
            self.add_circumstances(page, frames)
        return [library, self.argv, files, sys.argv[1:] != self.argv[1:], page]

    def answer(self, library: str, tell: Any, parser: Any) -> None:
        """The file is made first, so that the doctor can tell if it was the asking that hung."""
        import marshal  # which every Python has loaded already

        streams = sys.stdout, sys.stderr
        try:
            with open(os.path.join(self.folder, "answer"), "wb") as file:
                with open(os.devnull, "w") as sys.stdout, open(os.devnull, "w") as sys.stderr:
                    answer = self.describe(library, tell, parser)
                marshal.dump(answer, file, 2)
        except Exception:  # the help will be read as text
            pass
        finally:
            sys.stdout, sys.stderr = streams


def forbid_effects(folder: str, root: str) -> None:
    """Stop a script that is only being tried before it changes anything, and say what it tried."""
    effects = tuple(EFFECTS.split())
    free = (os.path.dirname(folder), os.devnull)  # the run's temporary folders lie side by side

    def is_package_loading() -> bool:
        frame: Any = sys._getframe()
        while frame and frame.f_code.co_name != "<module>":
            frame = frame.f_back
        if not frame or frame.f_globals.get("__name__") == "__main__":
            return False
        file = os.path.abspath(frame.f_code.co_filename)
        return "site-packages" in file.split(os.sep) or not file.startswith(root)

    def audit(event: str, args: tuple[Any, ...]) -> None:
        writes = event == "open" and args[2] & (os.O_WRONLY | os.O_RDWR)
        if not writes and not event.startswith(effects):
            return
        target = str(args[0])
        is_free = (
            target.startswith(free) or "__pycache__" in target or (writes and target.isdigit())
        )
        if not is_free and not is_package_loading():
            with open(os.path.join(folder, "effect"), "w") as file:
                file.write(event)
            os._exit(1)

    sys.addaudithook(audit)


def inform(folder: str, launchers: list[str], protected: str) -> None:
    """Cover our tracks, tap the libraries, and hand over to the tool's own sitecustomize.

    `protected` is the repository's root, if the tool is only being tried.
    """
    sys.path[:] = [path for path in sys.path if path != folder]
    sys.modules.pop("__future__", None)
    ours = os.environ.get("PYTHONPATH", "")
    is_tool = os.path.basename(sys.argv[0]) not in launchers  # such as poetry, which hands it on
    if is_tool:
        rest = [path for path in ours.split(os.pathsep) if path != folder]
        os.environ["PYTHONPATH"] = os.pathsep.join(rest)
        if not rest:
            del os.environ["PYTHONPATH"]
        os.putenv("PYTHONPATH", ours)  # unseen, for a script that only starts another
        informant = Informant(folder)
        sys.meta_path.insert(0, informant)
        for name in [name for name in informant.taps if name in sys.modules]:
            informant.taps.pop(name)(sys.modules[name])
    this = sys.modules.pop("sitecustomize")
    try:
        __import__("sitecustomize")
    except ImportError as error:
        sys.modules["sitecustomize"] = this
        if error.name != "sitecustomize":
            raise
    finally:
        if is_tool and protected:
            forbid_effects(folder, protected)


# ---- Ask a parser --------------------------------------------------------------------------------

BLANK_LINE = r"\n[ \t]*\n"
SECTION_START = "\n# ---- "
QUOTED = r"""'(?:[^'\\\n]|\\.)*'|"(?:[^"\\\n]|\\.)*\""""
PYTHON_NOISE = rf"""(?s)'{{3}}.*?'{{3}}|"{{3}}.*?"{{3}}|{QUOTED}|#[^\n]*"""  # strings, comments
# Where a script looks at its arguments before its parser does, or after, or rewrites them
PEEKS = r"""(?x) (?<![\w.])(argv\[\d+\]|args\[0\]) | sys\.argv\[(?!0\]|1:\]) | parse_known_
    | \bin\ (sys\.)?argv\b | ["'](-[\w-]*)?["']\ (not\ )?in\ args\b(?!\.)
    | \bargv\.(?!copy)\w+\(
    | \b(?!argv\b)\w+\ =\ (list\()?sys\.argv(?!\[0\]) | sys\.argv(\[1:\])?\ \+?=[ ]
    | \bparse_args\(\s*(\w+=)?(?!list\()[\w.]+\(
    | \bmain\((?!list\(|[\w.]*parse)[\w.]+\((sys\.)?argv """
GIVEN_NAME = r"\.parse_args\(\s*(?:args=)?(\w+)"  # the "rest" in parse_args(rest)
# Where that name is made: own, rest = cut(sys.argv)    rest = [w for w in words]
COMPUTED = r"(?m)^\s*(\w+, )*{}(, \w+)* = ((?!list\(|[\w.]*parse_args)[\w.]+\(|\[.* for )"


@functools.cache
def informant_source() -> str:
    """Empty if the doctor cannot read itself, as when it came through a pipe."""
    with suppress(OSError, NameError), open(__file__, encoding="utf-8") as file:
        for section in file.read().split(SECTION_START):
            if section.startswith("Inside a Python tool"):
                return f"from __future__ import annotations\nimport os, sys\n# {section}\n"
    return ""


def with_informant(call: Call, folder: str, site: Site) -> Call:
    """The same call, in which Python first runs the informant from `folder`."""
    launchers = [os.path.basename(word) for word in call.argv[: call.script] if word[:1] != "-"]
    protected = os.path.realpath(site.root) if site.wary else ""
    with open(os.path.join(folder, "sitecustomize.py"), "w", encoding="utf-8") as file:
        file.write(f"{informant_source()}inform({folder!a}, {launchers!a}, {protected!a})\n")
    own = call.env.get("PYTHONPATH", site.env.get("PYTHONPATH"))
    env = {**call.env, "PYTHONPATH": folder + os.pathsep + own if own else folder}
    argv = list(call.argv)
    for index, word in enumerate(argv[: call.script]):
        if word.startswith("PYTHONPATH="):  # env PYTHONPATH=src python3 tool.py
            argv[index] = word.replace("=", f"={folder}{os.pathsep}", 1)
    return call._replace(argv=argv, env=env)


def retold(page: Page, library: str, is_open: bool) -> Page:
    """What a parser said, made ready for use. All that lies under an open page is open too."""
    notes = page.notes.strip()
    opening, _, rest = re.sub(BLANK_LINE, "\n\n", notes).partition("\n\n")
    opening = " ".join(opening.split())
    if page.about or len(opening) > 300 or re.match(USAGE_LABEL, opening):
        opening, rest = page.about or notes.partition("\n")[0], notes
    is_open = is_open or page.open or page.lenient
    return page._replace(
        library=library,
        is_plain=True,
        open=is_open and page.read,
        about=" ".join(opening.split()),
        notes="" if tidy(rest) == opening else tidy(rest),
        commands={name: retold(below, library, is_open) for name, below in page.commands.items()},
    )


def with_flags_of_its_own(page: Page, shown: Page, is_real: Callable[[str], bool]) -> Page:
    """Add the flags that only the text shows, which a script or a wrapper takes for itself."""
    declared = spelled(page.flags).keys()
    extra = [f for f in shown.flags if declared.isdisjoint(f.split()) and is_real(f.split()[-1])]
    return page._replace(flags={**page.flags, **{f: shown.flags[f] for f in extra}})


def looks_at_arguments(code: str) -> bool:
    """Whether a script reads its arguments itself, or gives its parser others than it was given."""
    patterns = [PEEKS, *map(COMPUTED.format, set(re.findall(GIVEN_NAME, code)))]
    return any(re.search(pattern, code) for pattern in patterns)


def told_page(folder: str, case: Case, call: Call, text: str) -> Page:
    """What the informant in `folder` found out, if it was in the process that gave the help."""
    try:
        with open(os.path.join(folder, "answer"), "rb") as file:
            library, argv, files, has_changed_argv, stored = marshal.load(file)
    except (OSError, EOFError, ValueError):
        return Page()
    if argv[-1:] != case.args[-1:]:
        return Page()
    page, code = load_page(stored), "\n".join(map(source_text, set(files)))
    script, *args = map(call.fill, call.argv[call.script :])
    is_direct = argv[0] in ("-m", "-c") or os.path.basename(argv[0]) == os.path.basename(script)
    is_wrapped = not is_direct or argv[1:] != args
    peeks = looks_at_arguments(code) and looks_at_arguments(re.sub(PYTHON_NOISE, "''", code))
    is_open = is_wrapped or has_changed_argv or peeks

    def is_real(name: str) -> bool:
        is_quoted = f'"{name}"' in code or f"'{name}'" in code
        return is_quoted or (is_wrapped and name not in page.notes)

    if is_open:
        page = with_flags_of_its_own(page, read_page(text, case.cmd), is_real)
    return retold(page, library, is_open)._replace(text=text)


# ---- Examine a case ------------------------------------------------------------------------------

FROM_THE_USAGE = r"(?ims)\busage:.*"
START_OF_HELP = r"(?im)^ {0,9}(usage\b|--?\w)"  # of a line, which a warning lacks
ID_ENDING = r"( #[0-9a-f]{8})?( \(\d+\))?$"  # all of a case's id but its arguments
Study = Callable[[Evidence, Result], Result]


def why_not(step: Case, site: Site, tmp: str) -> list[str]:
    """Run a command that only has to exit 0. If it does not, say why, and what it said."""
    call = resolve(step, site.root, tmp)
    try:
        run = launch(step, call, site)
        problem = fatal(step, call, run) if run.code != 0 else None
    except CaseError as error:
        return [f"{typed(step.cmd + step.args)}: {error.problem}"]
    if run.code == 0:
        return []
    said = filter(None, last_lines(run.said(), 10))
    return [f"{typed(step.cmd + step.args)}: {problem or f'exit {run.code}'}", *said]


def set_up(case: Case, site: Site, tmp: str) -> None:
    copy_in(case.copy, site.root, tmp)
    if makes_cwd(case):
        with suppress(OSError):  # the first step will say that it is no folder
            os.makedirs(resolve(case, site.root, tmp).cwd)
    for step in setup_steps(case):
        if lines := why_not(step, site, tmp):
            raise CaseError("setup failed", "\n| ".join(lines))


def unmet(tool: Tool, site: Site) -> Skip | None:
    """The first of a tool's `requires` that does not hold. A wrong `cwd` is left for its cases."""
    for step in tool.requires:
        with new_folder(site) as tmp:
            has_folder = os.path.isdir(resolve(step, site.root, tmp).cwd)
            if has_folder and (lines := why_not(step, site, tmp)):
                return Skip(tool, "requires " + lines[0].split("\n")[0])
    return None


def shown_help(seen: Evidence) -> str:
    """What a help case printed; or the usage, and all after it, that a wrong call did."""
    if help_trail(seen.case) is None and not seen.run.code and seen.case.args:
        return ""
    streams = [decode(output.data[:MAX_PAGE]) for output in (seen.run.stdout, seen.run.stderr)]
    if help_trail(seen.case) is None:
        usages = (re.search(FROM_THE_USAGE, text) for text in streams)
        streams = [usage[0] if usage else "" for usage in usages]
    text = max(streams, key=lambda text: (bool(re.search(START_OF_HELP, text)), len(text)))
    return text.replace(seen.call.tmp, "{tmp}") if seen.call.tmp else text


def result_of(seen: Evidence, seconds: float) -> Result:
    result = Result(seen.case, judge(seen), seen.run.code, seconds)
    if not result.problems:
        return result._replace(help_text=shown_help(seen))
    stderr = "\n".join(last_lines(seen.run.stderr.data, 10))
    return result._replace(stderr=stderr, repeat=repeat_line(seen.case, seen.call, seen.root))


def examine(case: Case, site: Site, study: Study | None = None, informant: str = "") -> Result:
    """Run one case and judge it. `study` can add to the result, while its folder is still there."""
    started = time.monotonic()
    needs_tmp = case.files_after is not None or gives_tmp(case)
    try:
        with new_folder(site) if needs_tmp else nullcontext("") as tmp:
            set_up(case, site, tmp)
            before = stamps(tmp) if tmp and study else {}
            call = resolve(case, site.root, tmp)
            run = launch(case, with_informant(call, informant, site) if informant else call, site)
            seen = Evidence(case, call, run, site.root)
            seen.before = before
            result = result_of(seen, time.monotonic() - started)
            if informant:
                result = result._replace(told=told_page(informant, case, call, result.help_text))
            return study(seen, result) if study else result
    except CaseError as error:  # the tool never ran, so there is nothing more to show
        return Result(case, [error.problem])


def examine_asking(case: Case, site: Site, study: Study | None = None) -> Result:
    """A help case also asks the tool's parser. It never fails for having been asked."""
    if help_trail(case) is not None and informant_source():
        with new_folder(site) as folder:
            result = examine(case, site, study, folder)
            was_asked = os.path.exists(os.path.join(folder, "answer"))
        if not result.problems or site.wary or (result.code is None and not was_asked):
            return result
    return examine(case, site, study)


def is_same_call(case: Case, name: str, answer: Answer) -> bool:
    return re.sub(ID_ENDING, "", name) == typed(case.args) and answer.exit in (None, case.exit)


def with_heirs(lock: Lock, tools: Iterable[Tool]) -> Lock:
    """A case that is given other things, but the same arguments, inherits the old one's answer."""
    lock = dict(lock)
    for tool in (tool for tool in tools if tool.name in lock):
        answers = dict(lock[tool.name].answers)
        orphans = answers.keys() - {case.id for case in tool.cases}
        for case in (case for case in tool.cases if case.id not in answers):
            alike = [name for name in orphans if is_same_call(case, name, answers[name])]
            if len(alike) == 1:
                answers[case.id] = answers.pop(alike[0])
                orphans.remove(alike[0])
        lock[tool.name] = lock[tool.name]._replace(answers=answers)
    return lock


def against(lock: Lock, base: Lock, afresh: bool) -> Study:
    """Gives each passing case its answer for the `lock`, and the ways in which it breaks `base`."""

    def study(seen: Evidence, result: Result) -> Result:
        def locked(entries: Lock) -> Answer:
            return entries.get(result.tool, Entry()).answers.get(result.case.id, Answer())

        if result.problems:
            return result
        answer, breaks = observe(seen, locked(base))
        if afresh or base is not lock:
            answer, _ = observe(seen, locked(lock), afresh)
        return result._replace(answer=answer, breaks=breaks)

    return study


# ---- Walk a tool's help --------------------------------------------------------------------------

MAX_PAGES = 300  # help pages walked for one tool
MAX_LEVELS = 10  # subcommands within subcommands
ASKABLE = ("argparse", "click")  # their text is read only if their parser was not reached
REFUSES_FIRST = ("click", "optparse", "clap", "cobra")  # a flag that it lacks, even before --help
NONSENSE = "--no-such-flag-xq"
NEEDS_A_CASE = 'each needs a case ["SUBCOMMAND", "--help"], or the tool "walk": true'
NOT_ITS_OWN = "its help fails, hangs or is not its own"


def noting_refusal(seen: Evidence, result: Result) -> Result:
    """Whether it refused the flag that no tool has. It may say so on either stream."""
    is_named = NONSENSE.encode() in seen.run.stdout.data + seen.run.stderr.data
    return result._replace(facts={"refused": bool(seen.run.code) and is_named})


class Helps:
    """A tool's answers to --help: those of its cases, and others that are run once each."""

    def __init__(self, tool: Tool, results: list[Result], site: Site) -> None:
        self.tool, self.results, self.site = tool, results, site
        self.given: dict[Trail, Result] = {}
        for result in sorted(results, key=lambda result: result.case.args):  # --help wins over -h
            if (trail := help_trail(result.case)) is not None:
                self.given.setdefault(trail, result)
        self.tried: dict[Trail, Result] = {}

    def run(self, args: Trail, wary: bool = False) -> Result:
        if args not in self.tried:
            model = self.given[min(self.given)].case
            case = model.running(model.cmd, list(args))
            self.tried[args] = examine_asking(case, self.site._replace(wary=wary), noting_refusal)
        return self.tried[args]

    def is_by_hand(self, page: Page) -> bool:
        """A page may only look like a library's. Then its row for --help stands in the script."""
        source = script_text(self.tool.cases[0], self.site.root)
        return any(line.strip() in source for line in page.text.split("\n") if "--help  " in line)

    def usage(self) -> Page:
        """The page that a wrong call prints, unless that is the usage of a subcommand."""
        for result in sorted(self.results, key=lambda result: len(result.case.args)):
            if result.help_text and help_trail(result.case) is None:
                page = read_page(result.help_text, self.tool.cmd)
                verbs = {form.partition(" ")[0] for form in page.usage}
                if not page.unguarded and (page.commands or verbs.isdisjoint(result.case.args)):
                    bare = page._replace(about="", notes="")  # the rest is an error message
                    return bare._replace(source="usage", is_plain=False, case=True)
        return Page(unguarded="it has no help case")

    def accepted(self, trail: Trail, flags: Mapping[str, Parameter]) -> list[str]:
        """Which of these flags a parser takes, if it is seen to refuse one that it cannot know."""

        def call(name: str, flag: Parameter) -> Trail:
            times = int(flag.arity) if flag.arity.isdigit() else int(flag.value == "yes")
            # Should the flag swallow one --help, there is another.
            return (*trail, name, *[[*flag.choices, "0"][0]] * times, "--help", "--help")

        if not self.run(call(NONSENSE, Parameter())).facts.get("refused"):
            return []
        calls = [call(name, flag) for name, flag in flags.items()]
        results = in_parallel(self.run, calls, self.site.jobs)
        return [name for name, result in zip(flags, results) if not result.problems]


def dispatched(page: Page) -> Sequence[str]:
    """The subcommands of a parser that takes a choice, and hands the rest of the words on."""
    first, *rest = page.positionals or [Parameter()]
    return first.choices if page.lenient and any(each.many for each in rest) else ()


class Walk:
    """Puts a tool's page together, level by level.

    To be set against a locked page, it is read `alike`: each part as the lock's was, from the
    parser or from the text. And what the lock gave up on is not tried again.
    """

    def __init__(self, helps: Helps, locked: Page, alike: bool) -> None:
        self.helps, self.alike = helps, alike
        self.locked = dict(pages(locked))
        self.found: dict[Trail, Page] = {}
        self.flag = "--help"
        walked = sum(page.read and page.source != "parser" for page in self.locked.values())
        self.budget = MAX_PAGES + 1 - max(1, walked)  # a locked page is never pushed out

    def old(self, trail: Trail) -> Page:
        return self.locked.get(trail, Page())

    def page(self, trail: Trail, result: Result, aliases: Sequence[str]) -> Page:
        old, told = self.old(trail), result.told
        if told.read and not (self.alike and old.read and old.source != "parser"):
            return told
        page = read_page(result.help_text, [*self.helps.tool.cmd, *trail, *aliases])
        if result.code and page.unguarded:  # that was an error message
            page = page._replace(about="", notes="")
        was_walked = any(each.read for each in old.commands.values())
        if page.library in ASKABLE and not was_walked and self.helps.is_by_hand(page):
            page = page._replace(is_plain=False)
        if old.source == "parser" and self.alike:
            return confirmed_by(page, old)
        return self.with_hidden_flags(trail, page, told)

    def with_hidden_flags(self, trail: Trail, page: Page, told: Page) -> Page:
        """Keep the locked flags that have left the text, and that the tool still takes."""
        old, shown = self.old(trail), spelled(page.flags)
        lost = {name: old.flags[f] for name, f in spelled(old.flags).items() if name not in shown}
        library = told.library or (page.library if self.found.get((), page).is_plain else "")
        kept = set(spelled(told.flags))
        if lost and not told.read and library in REFUSES_FIRST:
            kept = set(self.helps.accepted(trail, lost))
        flags = dict(page.flags)
        for spellings, flag in old.flags.items():
            if names := kept.intersection(spellings.split(), lost):
                flags[spelling(names)] = flag._replace(hidden=True)
        return page._replace(flags=flags)

    def is_safe(self, trail: Trail) -> bool:
        """Whether SUB --help can be run. A page that itself tells of that call vouches for it."""
        parent = self.found[trail[:-1]]
        is_plain = parent.is_plain and parent.source != "usage" and not dispatched(parent)
        if self.helps.tool.walk or is_plain:
            return bool(self.helps.given)
        return parent.source == "" and f" {trail[-1]} --help" in parent.text

    def is_stub(self, row: Page) -> bool:
        """A script that looks at its arguments first may build only the parser that it needs."""
        is_bare = not row.commands and not row.positionals and len(row.flags) < 2
        return is_bare and row.open and row.library == "argparse"  # click is asked for each one

    def obstacle(self, trail: Trail) -> str:
        old = self.old(trail)
        if self.alike and old.unguarded == NOT_ITS_OWN:
            return old.unguarded
        if not self.is_safe(trail):
            return NEEDS_A_CASE
        if not old.read or old.source == "parser":
            self.budget -= 1
        is_cut = len(trail) > MAX_LEVELS or (self.budget < 0 and not old.read)
        return "the walk was cut short" if is_cut else ""

    def rows(self, above: Trail) -> dict[str, Page]:
        """A page's subcommands, and others that it may have: from a case, or from the lock."""
        parent, depth = self.found[above], len(above)
        others = {t[depth] for t in self.helps.given if t[:depth] == above and len(t) > depth}
        if parent.read and parent.source != "parser":
            others.update(name for name in self.old(above).commands if self.is_safe((*above, name)))
        commands = {**dict.fromkeys(dispatched(parent), Page()), **parent.commands}
        others -= command_names(commands).keys()
        return commands | dict.fromkeys(sorted(others), Page(hidden=True, unsure=True))

    def needs_visit(self, trail: Trail, row: Page) -> bool:
        """Whether to run a subcommand's help. If not, it is entered with the reason."""
        self.found[trail] = row
        if row.source == "parser" and not (self.is_stub(row) and row.flags):
            return False
        if trail[-1] == "help" or (row.unguarded and not row.read):
            return False
        obstacle = self.obstacle(trail)
        if obstacle and not row.read:
            self.found[trail] = row._replace(unguarded=obstacle)
        return not obstacle

    def visit(self, trail: Trail) -> Result:
        """A script that looks at its arguments itself may do the work, whatever follows them."""
        is_doubtful = self.found[trail].source == "parser" and not self.helps.tool.walk
        return self.helps.run((*trail, self.flag), wary=is_doubtful)

    def own_page(self, trail: Trail, result: Result) -> Page | None:
        """None if a subcommand gave no help, or only its parent's, or is no subcommand at all."""
        row, parent = self.found[trail], self.found[trail[:-1]]
        if not result.help_text or (parent.text and parent.text.strip() in result.help_text):
            return None
        page = self.page(trail, result, row.aliases)
        if row.hidden and row.unsure and page.unguarded:
            return None
        return page._replace(aliases=row.aliases, hidden=row.hidden, about=row.about or page.about)

    def take(self, trail: Trail, result: Result) -> None:
        row, is_given = self.found[trail], trail in self.helps.given
        if page := self.own_page(trail, result):
            self.found[trail] = page._replace(case=is_given)
        elif row.unsure and not (is_given and self.old(trail).read):
            del self.found[trail]
        elif not row.read:
            self.found[trail] = row._replace(case=is_given, unguarded=NOT_ITS_OWN)
        elif row.source == "parser" and not is_given:
            self.found[trail] = row._replace(unread=[f"{self.flag}, which fails or acts"])

    def descend(self, above: Trail) -> list[Trail]:
        """Read the subcommands of one page, and return where to go on."""
        rows = {(*above, name): row for name, row in self.rows(above).items()}
        results, visits = {}, []
        for trail, row in rows.items():
            calls = [(*above, name) for name in [trail[-1], *row.aliases]]
            if given := next(filter(None, map(self.helps.given.get, calls)), None):
                self.found[trail], results[trail] = row, given
            elif self.needs_visit(trail, row):
                visits.append(trail)
        results.update(zip(visits, in_parallel(self.visit, visits, self.helps.site.jobs)))
        for trail, result in results.items():
            self.take(trail, result)
        commands = {trail[-1]: self.found[trail] for trail in rows if trail in self.found}
        self.found[above] = self.found[above]._replace(commands=commands)
        return [trail for trail in rows if trail in self.found]

    def tree(self, trail: Trail = ()) -> Page:
        page = self.found[trail]
        return page._replace(commands={name: self.tree((*trail, name)) for name in page.commands})

    def surface(self) -> Page:
        given = self.helps.given.get(())
        root = self.page((), given, ())._replace(case=True) if given else self.helps.usage()
        self.found[()] = root
        if spelled(root.flags).keys() & {"-h", "--help"} == {"-h"}:
            self.flag = "-h"
        queue: list[Trail] = [()]
        for trail in queue:
            queue += self.descend(trail)
        return self.tree()


def answer_breaks(results: list[Result]) -> list[str]:
    calls: dict[str, list[str]] = {}  # one change to the JSON often shows in several cases
    for result in results:
        for why in result.breaks:
            calls.setdefault(why, []).append(typed(result.case.args) or "no arguments")
    return [f"{why} (in: {shorten('; '.join(seen), 100)})" for why, seen in calls.items()]


def as_version_1_read(page: Page, old: Page) -> Page:
    """It took `--loud <bool>` for a switch, whatever made the page."""
    flags, commands = dict(page.flags), dict(page.commands)
    for names in flags.keys() & old.flags.keys():
        if flags[names].name == "<bool>":
            flags[names] = flags[names]._replace(value=old.flags[names].value)
    for name in commands.keys() & old.commands.keys():
        commands[name] = as_version_1_read(commands[name], old.commands[name])
    return page._replace(flags=flags, commands=commands)


def page_of(helps: Helps, old: Entry, alike: bool) -> Page:
    page = Walk(helps, old.page, alike).surface()
    has_its_cases = old.answers.keys() <= {case.id for case in helps.tool.cases}
    if alike and old.page.source == "usage" and not page.read and has_its_cases:
        return Page(source="usage", case=True, unguarded="no case prints the usage now")
    return as_version_1_read(page, old.page) if alike and old.version == 1 else page


def entry_of(helps: Helps, old: Entry, alike: bool) -> Entry:
    """A passing tool's entry for the lock. What -k left out is kept as it was."""
    answers = {result.case.id: result.answer for result in helps.results}
    idle = [case for case in helps.tool.cases if case.id not in answers]
    answers |= {case.id: old.answers[case.id] for case in idle if case.id in old.answers}
    if any(help_trail(case) is not None or old.page.source == "usage" for case in idle):
        return old._replace(answers=answers)
    return Entry(page_of(helps, old, alike), answers, old.version if idle else LOCK_VERSION)


def unguarded(page: Page) -> Iterator[str]:
    """Notes on what the lock cannot guard: pages, one note for each reason; and parts of pages."""
    names: dict[str, list[str]] = {}
    for trail, below in pages(page):
        name = " ".join(trail) or "the tool"
        if below.unguarded:
            names.setdefault(below.unguarded, []).append(name)
        if below.unread:
            yield f"{name} is partly unguarded: its help was not understood at {some(below.unread)}"
    for reason, those in names.items():
        yield f"the flags of {some(those)} are unguarded: {reason}"


def newly_hidden(old: Page, new: Page) -> Iterator[str]:
    locked = dict(pages(old))
    for trail, page in pages(new):
        was = locked.get(trail, Page(hidden=True))
        shown = spelled(spellings for spellings, flag in was.flags.items() if not flag.hidden)
        names = [name for f, flag in page.flags.items() if flag.hidden for name in f.split()]
        yield from (" ".join([*trail, name]) for name in names if name in shown)
        if page.hidden and not was.hidden:
            yield " ".join(trail)


# ---- Keep a block in the agent's docs ------------------------------------------------------------

MAX_BLOCK = 1950  # characters, since it is read in every conversation
BLOCK_START = "<!-- tool-doctor: the start of a block that --update writes -->"
BLOCK_END = "<!-- tool-doctor: the end of that block -->"
MARKER = r"(?<![^\r\n])[ \t]*<!-- *tool-doctor: the (start|end)\b[^\r\n]*"
MARKUP = r"[\\`*<>\[\]&~@]|\b_|_\b"  # what Markdown, or an agent's client, would act on
DOCTOR_PATHS = ("doctor.py", "tools/doctor.py", "scripts/doctor.py")


def contract_option(contract: Contract) -> str:
    path = from_top(os.path.abspath(contract.path), contract.root)
    return "" if path == "tools/contract.json" else " " + typed(["--contract", path])


def shared_command(root: str) -> str:
    """How anyone calls the doctor from the root: as the repository's copy, or as installed."""
    for path in DOCTOR_PATHS:
        if "tool-doctor" in source_text(os.path.join(root, path)):
            return f"python3 {path}"
    return "tool-doctor"


def home_of(tool: Tool) -> str:
    """The folder from which most of a tool's cases run."""
    return Counter(case.cwd for case in tool.cases).most_common(1)[0][0]


def search_paths(tool: Tool) -> list[str]:
    """PYTHONPATH=src, if every case is given that: without it the tool does not start."""
    shared = set.intersection(*(set(case.env.items()) for case in tool.cases))
    paths = [f"{name}={value}" for name, value in shared if value and name.endswith("PATH")]
    return sorted(path for path in paths if "{tmp}" not in path and not path.startswith("PATH="))


def run_line(tool: Tool, root: str, cwd: str) -> str:
    """A shell line that starts the tool in `cwd`, typed at the root."""
    if cwd == "." or "{tmp}" in cwd:
        return typed([*search_paths(tool), *tool.cmd])
    call = resolve(tool.cases[0]._replace(args=[], cwd=cwd, env={}), root, "")
    pairs = zip(tool.cmd, call.argv)
    words = [given if given == word else from_top(word, call.cwd) for given, word in pairs]
    if words[0] != tool.cmd[0] and "/" not in words[0]:
        words[0] = "./" + words[0]
    package = os.path.join(call.cwd, call.argv[call.script].partition(".")[0])
    paths = search_paths(tool)
    if call.env and not os.path.exists(package) and not os.path.exists(package + ".py"):
        paths = paths or [f"PYTHONPATH={from_top(root, call.cwd)}"]
    return f"cd {typed([cwd])} && {typed([*paths, *words])}"


def block_lines(contract: Contract, entries: Lock, width: int) -> Iterator[str]:
    for tool in contract.tools:
        about = portable(tool, contract.root)(entries.get(tool.name, Entry()).page.about)
        purpose = plain(shorten(tool.description or about, width)) if width else ""
        command = without(run_line(tool, contract.root, home_of(tool)), secrets_of(tool.cases))
        yield f"- {code_span(command)}" + (purpose and ": " + re.sub(MARKUP, r"\\\g<0>", purpose))


def block_text(contract: Contract, entries: Lock) -> str:
    """A line for each tool. To fit, purposes are cut short, and then tools are left out."""
    command = code_span(f"{shared_command(contract.root)}{contract_option(contract)} --list")
    head = f"This repository's tools. Before you call one, run {command} to see how."

    def block(lines: list[str]) -> str:
        return "\n".join([BLOCK_START, head, "", *lines, BLOCK_END])

    for width in (200, 100, 60, 40, 25, 0):
        if len(block(lines := list(block_lines(contract, entries, width)))) <= MAX_BLOCK:
            return block(lines)
    for kept in reversed(range(len(lines[:100]) + 1)):
        if len(text := block([*lines[:kept], f"- and {len(lines) - kept} more"])) <= MAX_BLOCK:
            break
    return text


def with_block(name: str, text: str, block: str) -> str:
    markers = list(re.finditer(MARKER, text))
    newline = line_end(text)
    block = block.replace("\n", newline)
    if [marker[1] for marker in markers] == ["start", "end"]:
        return text[: markers[0].start()] + block + text[markers[1].end() :]
    if markers:
        line = text.count("\n", 0, markers[0].start()) + 1
        advice = "it needs one start and then one end; delete the block, and run --update"
        raise DoctorError(plain(f"{name}:{line}: the markers of the block are damaged: {advice}"))
    gap = "" if not text else newline if text.endswith("\n") else newline * 2
    return text + gap + block + newline


def stale_docs(contract: Contract, entries: Lock) -> dict[str, str]:
    """Each file of `list_in` whose block is stale, with the text that it should have."""
    stale = {}
    block = block_text(contract, entries) if contract.list_in else ""
    for name in contract.list_in:
        path = os.path.join(contract.root, name)
        text = read_text(path, "surrogateescape") if os.path.exists(path) else ""
        fresh = with_block(name, text, block)
        if fresh.split() != text.split():  # a formatter may space it as it likes
            stale[name] = fresh
    return stale


def update_docs(contract: Contract) -> list[str]:
    """Write the blocks from the lock, and return a note for each file that changed."""
    with sole_writer(contract.path):
        stale = stale_docs(reread(contract), read_lock(contract.lock_path) or {})
        for name, text in stale.items():
            write_text(os.path.join(contract.root, name), text)
    return [f"wrote the list of tools in {name}" for name in stale]


# ---- Write down what a case did ------------------------------------------------------------------

MAX_GOLDEN = 20_000  # characters of a written file that are recorded
SHELL_FAULT = r"(?m)^(\S+): (?:line )?\d+: "  # x.sh: line 3: X: unbound variable
LAST_STEP = r"(\.?[^.\]]+|\[\])$"  # the ".id" of rows[].id


class Revision(NamedTuple):
    case: Case
    key: str
    old: Any
    new: Any


def can_be_exit(code: int | None) -> bool:
    return code in range(256)  # Windows has larger ones


def golden(text: str, masks: Sequence[str]) -> str | None:
    return masked(text, masks) if is_text(text) else None


def golden_file(name: str, seen: Evidence) -> str | None:
    with suppress(CaseError):
        return golden(seen.file(name), seen.case.mask)
    return None


def written_files(seen: Evidence) -> Json:
    """The files that the tool wrote or removed, as `files_after` has them."""
    files: Json = {}
    for name in touched(seen.before, stamps(seen.call.tmp)) if seen.call.tmp else ():
        if not list(INNER_PATH(name, ())):
            text = golden_file(name, seen)
            is_short = text is not None and len(text) <= MAX_GOLDEN and "\0" not in text
            files[name] = text if is_short else os.path.exists(seen.path(name))
    return files


def key_paths(shape: Shape | None, above: str = "") -> Iterator[tuple[str, str]]:
    """Each path that `json_keys` could name, with the path of its object."""
    if shape:
        yield from key_paths(shape.items, above + "[]")
        for key, inner in shape.keys.items():
            path = f"{above}.{key}".removeprefix(".")
            yield path, above
            yield from key_paths(inner, path)


def present_keys(seen: Evidence, objects: Container[str]) -> list[str]:
    documents = seen.any_json() or []
    paths = key_paths(Learner(seen).learn(documents))
    return [path for path, above in paths if above in objects and not any_lacks(documents, path)]


def successors(lost: str, seen: Evidence) -> list[str]:
    """The keys of the nearest object that is left on a path. An empty array tells of none."""
    while lost:
        lost = re.sub(LAST_STEP, "", lost) if re.search(LAST_STEP, lost) else ""
        if found := present_keys(seen, (lost, lost + "[]")):
            return found
        if lost.endswith("[]") and not any_lacks(seen.any_json() or [], lost[:-2]):
            break
    return []


def revised_keys(seen: Evidence) -> list[str] | None:
    documents, paths = seen.documents(seen.case.jsonl), []
    for path in seen.case.json_keys:
        found = successors(path, seen) if any_lacks(documents, path) else [path]
        if not found:
            return None
        paths += found
    return list(dict.fromkeys(paths))


def revised_object(want: Json, got: Json, masks: Sequence[str]) -> Json:
    """A lost key gives way to one that holds its value, or failing that to all the others."""
    revised = {}
    others = [key for key in got if key not in want]
    for key, value in want.items():
        if key in got:
            revised[key] = revised_json(value, got[key], masks)
        elif heirs := [name for name in others if not any(differences(value, got[name], masks))]:
            revised[heirs[0]] = value
        else:
            revised |= {name: revised_json(UNSET, got[name], masks) for name in others}
    if want and not revised:
        raise CaseError("an empty object would match any other")
    return revised


def revised_json(want: Any, got: Any, masks: Sequence[str]) -> Any:
    """What `got` holds where `want` looks. Where `want` is of another type, all of it."""
    if isinstance(got, dict) and isinstance(want, dict):
        return revised_object(want, got, masks)
    if got == {} and want is not UNSET:
        raise CaseError("an empty object would match any other")
    if isinstance(got, dict):
        return {key: revised_json(UNSET, value, masks) for key, value in got.items()}
    if isinstance(got, list):
        models = want if isinstance(want, list) and want else [UNSET]
        pairs = zip(chain(models, itertools.repeat(models[-1])), got)
        return [revised_json(model, item, masks) for model, item in pairs]
    if is_same(want, got, masks):
        return want
    return masked(got, masks) if isinstance(got, str) else got


def revised_files(seen: Evidence) -> Json:
    """A lost file gives way to the others that were written."""
    wanted, files = seen.case.files_after or {}, {}
    others = {name: now for name, now in written_files(seen).items() if name not in wanted}
    present = {name: now is not False for name, now in others.items()}
    for name, want in wanted.items():
        exists = os.path.lexists(seen.path(name))
        if not any(check_file(name, want, seen)):
            files[name] = want
        elif isinstance(want, list):
            raise CaseError("its strings are never guessed")
        elif not exists and any(present.values()):
            files |= present if want is True else others
        elif isinstance(want, bool):
            files[name] = exists
        elif (text := golden_file(name, seen)) is not None:
            files[name] = text
        else:
            raise CaseError("it has no text to expect")
    return files


# For each expectation that can be derived from a run: how. None says that this run cannot tell.
REVISERS: dict[str, Callable[[Evidence], Any]] = {
    "exit": lambda seen: seen.run.code if can_be_exit(seen.run.code) else None,
    "stdout": lambda seen: golden(seen.stream("stdout"), seen.case.mask),
    "stderr": lambda seen: golden(seen.stream("stderr"), seen.case.mask),
    "json_keys": revised_keys,
    "json": lambda seen: revised_json(seen.case.json, seen.value(), seen.case.mask),
    "files_after": revised_files,
}


def may_have_crashed(seen: Evidence) -> bool:
    """A case may expect what a shell does on a fault, or for a killed child. It must say so."""
    said = "\n".join(last_lines(seen.run.stderr.data, 10))
    is_killed = seen.run.code != seen.case.exit and 128 < (seen.run.code or 0) < 160
    shells = ("sh", os.path.basename(seen.call.argv[seen.call.script]))
    return is_killed or any(name.endswith(shells) for name in re.findall(SHELL_FAULT, said))


def revise(seen: Evidence, result: Result) -> Result:
    """Derive new values for the expectations that a case did not meet: for all, or for none."""
    if may_have_crashed(seen) or not all(problem.key for problem in result.problems):
        return result
    facts = {}
    for key in REVISERS.keys() & {problem.key for problem in result.problems}:
        with suppress(CaseError, RecursionError):
            value = REVISERS[key](seen)
            is_new = any(edits(getattr(result.case, key), value, ()))
            if is_new and (value is not None or key == "json") and is_text(one_line(value)):
                facts[key] = value
    stuck = [problem for problem in result.problems if problem.key not in facts]
    return result._replace(problems=stuck) if stuck else result._replace(facts=facts)


def refusal(result: Result) -> str:
    """Why a case is red, though `revise` has been through it."""
    key = min(problem.key or "" for problem in result.problems)
    if not key:
        return "it crashed, or left nothing to check, and that is never accepted"
    return f"its {key} cannot be derived, or the run looks faulty; edit it"


def revisions(results: list[Result]) -> Iterator[Revision]:
    for result in results:
        for key, new in sorted(result.facts.items()):
            yield Revision(result.case, key, getattr(result.case, key), new)


def with_revisions(contract: Contract, accepted: list[Revision]) -> str:
    cases = {(case.tool, case.id): case for tool in contract.tools for case in tool.cases}
    values: dict[Place, Any] = {}
    for revision in accepted:
        case = cases.get((revision.case.tool, revision.case.id))
        if case and getattr(case, revision.key) == revision.old:  # or it was edited meanwhile
            values.update(edits(revision.old, revision.new, (*case.place, revision.key)))
    return replace_values(contract.text, values)


# ---- Report a run --------------------------------------------------------------------------------

GREEN, RED, YELLOW = 32, 31, 33
# What a GitHub Actions command must escape, in text that is `plain` line by line
IN_A_MESSAGE = str.maketrans({"%": "%25", "\n": "%0A"})
IN_A_PROPERTY = str.maketrans({"%": "%25", ":": "%3A", ",": "%2C"})


class Checkup:
    """All that a run found."""

    def __init__(self, contract: Contract, tools: list[Tool]) -> None:
        self.contract = contract
        self.tools = tools  # those that were chosen, and not skipped
        self.skips: list[Skip] = []
        self.results: list[Result] = []
        self.objections: list[Objection] = []
        self.entries: Lock = {}  # of the tools whose cases passed
        self.accepted: list[Revision] = []
        self.updated: list[Change] = []
        self.breaks: list[str] = []
        self.additions: list[Change] = []  # since --base
        self.uncompared: list[str] = []
        self.notes: list[str] = []

    def verdicts(self) -> list[Verdict]:
        return [*self.results, *self.objections]

    def failures(self) -> list[Verdict]:
        return [verdict for verdict in self.verdicts() if verdict.problems]

    def passed(self) -> int:
        return sum(not result.problems for result in self.results)

    def skipped(self) -> int:
        return sum(len(skip.tool.cases) for skip in self.skips)

    def is_green(self) -> bool:
        """A run that skipped everything has shown nothing."""
        return not self.failures() and not (self.skips and not self.results)


def is_terminal(stream: IO[str]) -> bool:
    """Windows takes NUL for a terminal too, until it is asked for its size."""
    with suppress(OSError, ValueError):
        os.get_terminal_size(stream.fileno())
        return os.getenv("TERM") != "dumb"
    return False


def paint(text: str, colour: int) -> str:
    wanted = is_terminal(sys.stdout) and not os.getenv("NO_COLOR")
    return f"\x1b[{colour}m{text}\x1b[0m" if wanted else text


def show_progress(line: str) -> None:
    """Replace the terminal's last line."""
    width = os.get_terminal_size(sys.stderr.fileno()).columns or 80
    print(f"\r\x1b[K{shorten(line, width - 1)}", end="", file=sys.stderr, flush=True)


def with_progress(
    work: Callable[[T], R],
    items: Sequence[T],
    jobs: int,
    name: Callable[[T], str],
    ready: Callable[[R], None] = lambda result: None,
) -> list[R]:
    """Work in parallel. After half a second, a terminal is shown what is being waited for."""
    shown_from = time.monotonic() + (0.5 if is_terminal(sys.stderr) else float("inf"))

    def waiting(index: int) -> None:
        if time.monotonic() > shown_from:
            show_progress(f"[{index + 1}/{len(items)}] {name(items[index])}")

    def done(result: R) -> None:
        if time.monotonic() > shown_from:
            show_progress("")
        ready(result)

    return in_parallel(work, items, jobs, waiting, done)


def show_notes(notes: Iterable[str]) -> None:
    for note in notes:
        print(f"doctor: note: {plain(note)}", file=sys.stderr)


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
    text = f"doctor: {checkup.passed()} passed, {len(checkup.failures())} failed"
    if checkup.skips:
        text += f", {checkup.skipped()} skipped"
    return paint(text, GREEN if checkup.is_green() else RED)


def revision_lines(revision: Revision) -> list[str]:
    case, key, old, new = revision
    parts = [(key, old, new)]
    if key == "files_after":
        names = [name for name in {**old, **new} if old.get(name) != new.get(name)]
        parts = [(f"{{tmp}}/{name}", old.get(name), new.get(name)) for name in names]
    lines = []
    for name, was, now in parts:
        head = f"accepted {label(case)}: {name}"
        if isinstance(was, str) and isinstance(now, str):
            lines += [f"{head} (-was +now)", *(f"     {line}" for line in diff(was, now))]
        else:
            lines.append(f"{head}: {brief(was, 300)} -> {brief(now, 300)}")
    return lines


def checkup_text(checkup: Checkup, updating: bool) -> str:
    """What follows the lines of the cases, which are printed as they end."""
    lines = list(map(verdict_text, checkup.objections))
    for skip in checkup.skips:
        lines.append(f"{paint('skip', YELLOW)} {plain(f'{skip.tool.name}: {skip.reason}')}")
    if checkup.accepted:
        lines += ["", *map(plain, chain.from_iterable(map(revision_lines, checkup.accepted)))]
    if updating:
        head = f"{checkup.contract.lock_path}: {count(len(checkup.updated), 'change')}"
        lines += ["", plain(head), *(plain(f"  {change}") for change in checkup.updated)]
        lines += (paint(plain(f"  ! breaks callers of {why}"), RED) for why in checkup.breaks)
    return "\n".join([*lines, "", summary_text(checkup)])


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
        "lock": isinstance(verdict, Objection) and verdict.topic == "lock",
        "ok": not verdict.problems,
        "exit": ran.code if ran else None,
        "seconds": seconds([verdict]),
        "problems": list(map(str, verdict.problems)),
        "stderr": ran.stderr if ran else "",
        "repeat": ran.repeat if ran else "",
    }


def skip_fields(checkup: Checkup) -> Json:
    tools = [{"name": skip.tool.name, "reason": skip.reason} for skip in checkup.skips]
    return {"skipped": checkup.skipped(), "skipped_tools": tools}


def checkup_document(checkup: Checkup) -> Json:
    return {
        "ok": checkup.is_green(),
        "passed": checkup.passed(),
        "failed": len(checkup.failures()),
        **skip_fields(checkup),
        "cases": list(map(verdict_document, checkup.verdicts())),
        "notes": checkup.notes,
        "updated": list(map(str, checkup.updated)),
        "breaks": checkup.breaks,
        "accepted": [
            {"tool": case.tool, "args": case.args, "key": key, "old": old, "new": new}
            for case, key, old, new in checkup.accepted
        ],
    }


def json_text(document: Any) -> str:
    return json.dumps(document, indent=2).replace("##[", "##\\u005b")  # see UNSAFE


def junit_counts(verdicts: Sequence[Verdict], skipped: Container[str]) -> dict[str, str]:
    return {
        "tests": str(len(verdicts)),
        "failures": str(sum(bool(verdict.problems) for verdict in verdicts)),
        "errors": "0",
        "skipped": str(sum(verdict.tool in skipped for verdict in verdicts)),
        "time": f"{seconds(verdicts):.3f}",
    }


def junit_text(checkup: Checkup) -> str:
    from xml.etree.ElementTree import Element, SubElement, indent, tostring

    reasons = {skip.tool.name: skip.reason for skip in checkup.skips}
    verdicts = checkup.verdicts()
    verdicts += [Result(case, []) for skip in checkup.skips for case in skip.tool.cases]
    root = Element("testsuites", {"name": "doctor"} | junit_counts(verdicts, reasons))
    for tool, members in by_tool(verdicts).items():
        counts = junit_counts(members, reasons)
        suite = SubElement(root, "testsuite", {"name": plain(tool)} | counts)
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
            elif tool in reasons:
                SubElement(case, "skipped", message=plain(reasons[tool]))
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, encoding="unicode")}\n'


def github_errors(failures: list[Verdict], contract: Contract) -> Iterator[str]:
    """GitHub Actions commands that pin each failure to its line in the contract."""
    starts = {place: start for place, start, _ in spans(contract.text)}
    file = os.path.relpath(contract.path, os.getenv("GITHUB_WORKSPACE") or contract.root)
    file = plain(file.replace(os.sep, "/")).translate(IN_A_PROPERTY)
    for failure in failures:
        line = contract.text.count("\n", 0, starts[failure.place]) + 1
        title = label(failure).translate(IN_A_PROPERTY)
        message = shorten("\n".join(explain(failure)), 4000).translate(IN_A_MESSAGE)
        yield f"::error file={file},line={line},title={title}::{message}"


def annotate(failures: list[Verdict], contract: Contract, stream: IO[str]) -> None:
    if failures and os.getenv("GITHUB_ACTIONS") == "true":
        print(*github_errors(failures, contract), sep="\n", file=stream)


def job_summary(checkup: Checkup, ref: str) -> str:
    """For the reviewer of a pull request."""
    added = [str(change).removeprefix("+ ") for change in checkup.additions]
    lines = [f"### Tools, against {code_span(ref)}"]
    unknown = list(by_tool(result for result in checkup.results if result.problems))
    unknown += (skip.tool.name for skip in checkup.skips)
    unknown += checkup.uncompared
    sections = {"Breaks": checkup.breaks, "Additions": added, "Not compared": unknown}
    for heading, items in sections.items():
        lines += ["", f"**{heading}: {len(items)}**", ""]
        lines += (f"- {code_span(shorten(item, 300))}" for item in items[:200])
    return "\n".join(lines) + "\n"


# ---- Check a contract ----------------------------------------------------------------------------

ADVICE = Problem("if this is meant, --update accepts it")
BASE_ADVICE = Problem("callers that were written before this branch would break")


class Policy(NamedTuple):
    """What a run is for."""

    update: bool = False
    accept: bool = False
    locked: bool = False
    no_skip: bool = False
    describe: bool = False  # it needs the tools' surfaces, even with no lock
    every_tool: bool = False
    every_case: bool = True
    echo: bool = False  # each case's line is printed as it ends


def additions(name: str, lock: Lock, entry: Entry) -> list[Change]:
    """New tools, subcommands, flags, cases and JSON keys."""
    if name not in lock:
        return [Change((name,), None, entry)]
    new = (change for change in lag(name, lock[name], entry) if change.old is None)
    return [
        c for c in new if c.place[-2] in ("commands", "flags", "cases") or c.place[-1][:1] == "."
    ]


def uncompared(old: Entry, new: Entry) -> Iterator[str]:
    """What the lock guarded only through a case that has left the contract."""
    now = dict(pages(new.page))
    for trail, page in pages(old.page):
        if page.read and page.case and not now.get(trail, Page()).read:
            yield f"the flags of {' '.join(trail) or 'the tool'}"
    calls = {re.sub(ID_ENDING, "", name) for name in new.answers.keys() - old.answers.keys()}
    for name in sorted(old.answers.keys() - new.answers.keys()):
        call = re.sub(ID_ENDING, "", name)
        if old.answers[name].shape:
            yield f"the JSON of {call or '(no arguments)'}"
        elif call in calls:  # which is now given other things, and exits otherwise
            yield f"the exit code of {call or '(no arguments)'}"


def blind_spots(tool: Tool, entry: Entry, old: Entry) -> Iterator[str]:
    yield from unguarded(entry.page)
    if entry.page.library in ASKABLE and entry.page.is_plain and not entry.page.source:
        yield "its parser was not reached, so only the text of its help is guarded"
    if maps := sorted(guessed_maps(tool, entry) - guessed_maps(tool, old)):
        yield f"guessed to be maps, whose keys are not locked: {some(maps)}"
    declared = {path for case in tool.cases for path in case.json_maps}
    found = {path for answer in entry.answers.values() for path in maps_in(answer.shape)}
    if idle := sorted(declared - found):
        yield f"json_maps: no case prints an object with keys at {some(idle)}"


class Examiner:
    """Fills in a checkup."""

    def __init__(self, checkup: Checkup, site: Site, policy: Policy) -> None:
        self.checkup, self.site, self.policy = checkup, site, policy
        self.lock: Lock = {}
        self.base: Lock = {}  # against which breaks are judged
        self.is_earlier = False  # whether that is the lock of an earlier commit

    def run(self, lock: Lock | None, base: Lock | None = None) -> None:
        """`base` is an earlier lock, against which breaks are then judged."""
        checkup, policy = self.checkup, self.policy
        self.skip_unready()
        refusals = self.accept() if policy.accept else {}
        needs_surfaces = policy.describe or policy.update or policy.locked
        if lock is None and base is None and not needs_surfaces:
            checkup.results = self.run_cases(examine, None, policy.echo)
        else:
            self.lock = lock or {}
            self.base, self.is_earlier = (self.lock, False) if base is None else (base, True)
            if self.is_review():
                self.base = with_heirs(self.base, checkup.contract.tools)
            study = against(self.lock, self.base, afresh=policy.update)
            checkup.results = self.run_cases(examine_asking, study, policy.echo)
            self.check_lock()
        if policy.accept:
            self.note_refusals(refusals)
        if policy.every_tool and checkup.contract.globs:
            self.check_scripts()

    def is_review(self) -> bool:
        """Whether the contract too may have changed, and someone is to judge what that hides."""
        return self.is_earlier or self.policy.update

    def object(self, tool: str, topic: str, place: Place, *problems: Problem) -> None:
        self.checkup.objections.append(Objection(tool, topic, place, list(problems)))

    def skip_unready(self) -> None:
        tools = [tool for tool in self.checkup.tools if tool.requires]
        skips = in_parallel(lambda tool: unmet(tool, self.site), tools, self.site.jobs)
        for skip in filter(None, skips):
            self.checkup.tools.remove(skip.tool)
            if self.policy.no_skip:
                self.object(skip.tool.name, "skipped", skip.tool.place, Problem(skip.reason))
            else:
                self.checkup.skips.append(skip)

    def run_cases(
        self, how: Callable[..., Result], study: Study | None, echo: bool
    ) -> list[Result]:
        def ready(result: Result) -> None:
            if echo:
                print(verdict_text(result), flush=True)

        def work(case: Case) -> Result:
            return how(case, self.site, study)

        cases = [case for tool in self.checkup.tools for case in tool.cases]
        return with_progress(work, cases, self.site.jobs, label, ready)

    def accept(self) -> dict[tuple[str, str], str]:
        """Rewrite the failing cases, and say why any cannot be. The next run shows if they hold."""
        checkup, results = self.checkup, self.run_cases(examine, revise, echo=False)
        checkup.accepted = list(revisions(results))
        checkup.contract = rewrite(checkup.contract, lambda c: with_revisions(c, checkup.accepted))
        chosen = {(case.tool, case.id) for tool in checkup.tools for case in tool.cases}
        tools = [
            tool._replace(cases=[case for case in tool.cases if (tool.name, case.id) in chosen])
            for tool in checkup.contract.tools
        ]
        checkup.tools = [tool for tool in tools if tool.cases]
        refused = (result for result in results if result.problems and not result.facts)
        return {(result.tool, result.case.id): refusal(result) for result in refused}

    def note_refusals(self, refusals: Mapping[tuple[str, str], str]) -> None:
        varies = "it answered otherwise the second time; `mask` what varies from run to run"
        for result in (result for result in self.checkup.results if result.problems):
            why = refusals.get((result.tool, result.case.id), varies)
            self.checkup.notes.append(f"{label(result)} stays red: {why}")

    def check_lock(self) -> None:
        checkup = self.checkup
        results, failing = by_tool(checkup.results), by_tool(checkup.failures())
        tools = {tool.name: tool for tool in checkup.contract.tools}
        for name in results:
            passed = [result for result in results[name] if not result.problems]
            if name not in failing:
                self.check_entry(Helps(tools[name], passed, self.site))
            elif name in self.base and not self.policy.update:  # a red case must hide no break
                self.check_breaks(Helps(tools[name], passed, self.site))
        for name in sorted(self.base.keys() - tools.keys()) if self.policy.every_tool else ():
            self.charge(name, ("tools",), ["it has left the contract"])
        if self.policy.every_tool and not self.policy.update:
            for name in stale_docs(checkup.contract, self.lock | checkup.entries):
                self.behind(name, ("list_in",), f"the list of tools in {name} is stale")

    def charge(self, name: str, place: Place, breaks: list[str]) -> None:
        self.checkup.breaks += (f"{name}: {why}" for why in breaks)
        if breaks and not self.policy.update:
            advice = BASE_ADVICE if self.is_earlier else ADVICE
            self.object(name, "lock", place, *map(Problem, breaks), advice)

    def check_breaks(self, helps: Helps) -> tuple[Entry, list[str]]:
        """What a tool's passing cases show, read as the base was; and how that breaks the base."""
        base = self.base.get(helps.tool.name, Entry())
        alike = entry_of(helps, base, alike=True)
        breaks = [*page_breaks(base.page, alike.page), *answer_breaks(helps.results)]
        self.charge(helps.tool.name, helps.tool.place, breaks)
        return alike, breaks

    def check_entry(self, helps: Helps) -> None:
        checkup, tool = self.checkup, helps.tool
        old, base = self.lock.get(tool.name, Entry()), self.base.get(tool.name, Entry())
        alike, breaks = self.check_breaks(helps)
        if hidden := list(newly_hidden(base.page, alike.page)):
            note = "no longer in --help, but still accepted (and perhaps ignored)"
            checkup.notes.append(f"{tool.name}: {some(hidden)}: {note}")
        if self.is_review() and (lost := list(uncompared(base, alike))):
            checkup.uncompared += (f"{tool.name}: {what}" for what in lost)
            checkup.notes.append(
                f"{tool.name}: not compared, for no case shows it now: {some(lost)}"
            )
        if self.is_earlier:
            checkup.additions += additions(tool.name, self.base, alike)
            alike = entry_of(helps, old, alike=True)
        if self.policy.update or self.policy.describe or checkup.contract.list_in:
            checkup.entries[tool.name] = entry_of(helps, old, alike=False)
        if self.policy.update:
            lines = blind_spots(tool, checkup.entries[tool.name], old)
            checkup.notes += (f"{tool.name}: {line}" for line in lines)
        elif self.policy.every_case and not breaks:
            self.check_lag(helps, old, alike)

    def check_lag(self, helps: Helps, old: Entry, new: Entry) -> None:
        tool, given = helps.tool, helps.given.get(())
        if old.page.source == "parser" and given and not given.told.read:
            note = "its parser was not reached, so less is guarded"
            self.checkup.notes.append(f"{tool.name}: {note}")
        if tool.name in self.lock:
            self.behind(tool.name, tool.place, ", ".join(map(str, lag(tool.name, old, new))))
        else:
            self.behind(tool.name, tool.place, f"{tool.name} is not in it")

    def behind(self, name: str, place: Place, how: str) -> None:
        message = f"the lock is behind: {shorten(how, 300)}"
        if how and self.policy.locked:
            self.object(name, "lock", place, Problem(message), ADVICE)
        elif how and self.lock:
            self.checkup.notes.append(f"{message}; run --update")

    def check_scripts(self) -> None:
        contract = self.checkup.contract
        files = repository_files(contract.root)
        for path in outside_contract(contract, files)[0]:
            exception = brief("!" + path, 400)
            advice = f"add it with --init {typed([path])}, or except it with {exception}"
            self.object(path, "scripts", ("scripts",), Problem("no tool runs it"), Problem(advice))
        for glob in contract.globs:
            if not named_by([glob], files):
                self.checkup.notes.append(f"scripts: {glob} names no file")


# ---- List the tools for an agent -----------------------------------------------------------------

MAX_LIST = 12_000  # characters: clients cut longer output
SPARE_ROOM = 500  # for the lines that say what was left out
# What an agent is told, most useful first
INDEX, HOW_TO_RUN, SYNOPSIS, CALLS, HINTS, FLAGS, NOTES, EVERYTHING = range(8)
HELP_FLAGS = ("--help", "-h --help")
VALUE_NAMES = {"yes": "VALUE", "optional": "[VALUE]"}
EXAMPLE_HEADING = r"(?i)(\w+ )?(examples?|usage)\b.*:$|examples?$"
NOTHING_CHECKED = "Nothing was checked: this is what the contract and the lock say."
TMP_EXPLAINED = "{tmp} stands for a scratch folder; give a path of your own."


class Part(NamedTuple):
    """A part of the list: its lines at each rank of detail. It is shown only with its parent."""

    tool: str
    versions: dict[int, list[str]]
    parent: int | None = None


def value_text(each: Parameter) -> str:
    name = "|".join(each.choices) or each.name or VALUE_NAMES.get(each.value, "")
    if each.arity.isdigit() and " " not in name:
        name = " ".join([name] * int(each.arity))
    if each.arity == "many" and "..." not in name:
        name += "..."
    return f"[{name}]" if each.value == "optional" and name[:1] != "[" else name


def flag_text(spellings: str, flag: Parameter) -> str:
    return f"{spellings.replace(' ', '|')} {value_text(flag)}".strip()


def positional_text(positional: Parameter) -> str:
    name = "|".join(positional.choices) or positional.name or "ARG"
    word = f"<{name}>" if positional.required else f"[{name}]"
    return f"{word}..." if positional.many else word


def offered(
    page: Page, trail: Trail = (), above: Container[str] = ()
) -> Iterator[tuple[Trail, Page]]:
    """Each page that is not hidden, with only the flags that are worth telling of."""
    repeated = () if page.source == "parser" else above  # as global flags are, in text
    flags = {f: flag for f, flag in page.flags.items() if not flag.hidden and f not in repeated}
    yield trail, page._replace(flags={f: flags[f] for f in flags if f not in HELP_FLAGS})
    for name, below in page.commands.items():
        if name != "help" and (below.case or not below.hidden):
            yield from offered(below, (*trail, name), page.flags)


def synopsis(page: Page, every_flag: bool = True) -> str:
    """-o|--out DIR [--lang go|py] <name>"""
    words, entries = [], spelled(page.flags)
    for group in page.required:
        members = dict.fromkeys(entries[name] for name in group.split() if name in entries)
        texts = [flag_text(member, page.flags[member]) for member in members]
        words += [f"({' | '.join(texts)})"] if texts[1:] else texts
    required = spelled(page.required)
    optional = [f for f in page.flags if f.split()[0] not in required]
    if every_flag:
        words += (f"[{flag_text(f, page.flags[f])}]" for f in optional)
    elif optional:
        words.append("[FLAGS]")
    return " ".join([*words, *map(positional_text, page.positionals or ())])


def parameter_lines(page: Page, with_flags: bool, width: int) -> Iterator[str]:
    for positional in filter(lambda each: each.help, page.positionals or ()):
        yield f"{positional.name}  {shorten(positional.help, width)}"
    for spellings, flag in page.flags.items() if with_flags else ():
        yield f"{flag_text(spellings, flag)}  {shorten(flag.help, width)}".rstrip()
    entries = spelled(page.flags)
    for group in sorted(set(page.exclusive).difference(page.required)):
        names = {entries[name].split()[-1] for name in group.split() if name in entries}
        if len(names) > 1:
            yield f"at most one of: {', '.join(sorted(names))}"


def without_examples(notes: list[str], program: str) -> Iterator[str]:
    is_example = False
    for line in notes:
        if line.endswith(":") or re.match(EXAMPLE_HEADING, line):
            is_example = bool(re.match(EXAMPLE_HEADING, line))
        if not is_example and program not in line:
            yield line


def unsaid_flags(page: Page) -> dict[str, Parameter]:
    """Those that a usage which was written by hand leaves out."""
    said = set(re.findall(FLAG, " ".join(page.usage)))
    return {f: page.flags[f] for f in page.flags if page.usage and said.isdisjoint(f.split())}


def page_opening(trail: Trail, page: Page, every_flag: bool, width: int) -> list[str]:
    """A usage that was written by hand says more than is read from it, unless it omits flags."""
    takes = synopsis(page, every_flag)
    if page.commands:
        takes = f"{takes} {'<COMMAND>' if page.needs_command else '[COMMAND]'}".lstrip()
    forms = list(page.usage) or [takes]
    if every_flag and (unsaid := unsaid_flags(page)):
        forms.append(synopsis(Page(flags=unsaid)))
    if not trail:
        return [f"  takes: {form}" for form in forms if form]
    name = " ".join([*trail[:-1], "|".join([trail[-1], *page.aliases])])
    about = page.about and f"  # {shorten(page.about, width)}"
    if page.source == "usage":  # which its parent has shown
        return [f"  {name}{about}"] if about else []
    return [f"  {name} {'; '.join(forms)}".rstrip() + about]


def page_versions(trail: Trail, page: Page, program: str) -> dict[int, list[str]]:
    has_rows = bool(unsaid_flags(page)) or any(flag.help for flag in page.flags.values())
    opening = page_opening(trail, page, not has_rows, MAX_PAGE)

    def rows(width: int) -> list[str]:
        return [*opening, *(f"    {line}" for line in parameter_lines(page, has_rows, width))]

    lines, notes = rows(MAX_PAGE), page.notes.splitlines()
    return {
        SYNOPSIS: page_opening(trail, page, False, 60),
        CALLS: page_opening(trail, page, True, 60),
        HINTS: rows(50),
        FLAGS: lines,
        NOTES: [*lines, *(f"    | {line}" for line in without_examples(notes, program))],
        EVERYTHING: [*lines, *(f"    | {line}" for line in notes)],
    }


def shape_text(shape: Shape | None) -> str:
    """{rows: [{id?: number}], total: null|number}"""
    if not shape:
        return ""
    keys = {f"{key}?" if inner.optional else key: inner for key, inner in shape.keys.items()}
    keys |= known(**{"*": shape.values})
    fields = ", ".join(f"{key}: {shape_text(inner)}" for key, inner in keys.items())
    forms = {"object": f"{{{fields}}}", "array": f"[{shape_text(shape.items)}]"}
    return "|".join(forms.get(name, name) for name in sorted(shape.types))


def given_to(case: Case, home: str) -> list[str]:
    given = [f"no ${name}" if value is None else f"${name}" for name, value in case.env.items()]
    if case.stdin not in (UNSET, None):
        given.append("stdin")
    return [*given, "cwd"] if case.cwd != home else given


def call_text(case: Case, home: str, shape: str) -> str:
    details = {"cwd": f"cwd {case.cwd}"}
    if isinstance(case.stdin, str):
        details["stdin"] = f"stdin {brief(case.stdin, 120)}"
    case = case._replace(env=known(**case.env))  # what it unsets is of no use to a caller
    given = ", ".join(details.get(name, name) for name in given_to(case, home))
    parts = [
        f"  exit {case.exit}:" if case.exit else "  works:",
        typed(case.args) or "(no arguments)",
        given and f"(with {given})",
        shape and f"-> {'JSON lines' if case.jsonl else 'JSON'} {shape}",
        (lesson := lesson_of(case)) and f"# {lesson}",
    ]
    return " ".join(filter(None, parts))


def lesson_of(case: Case) -> str:
    said = " ".join(case.stderr_contains or (case.stderr or "").split()) if case.exit else ""
    return case.description or shorten(said, 120)


def shapes_to_tell(cases: list[Case], entry: Entry) -> Iterator[str]:
    """The shape of each case's JSON; nothing where an earlier case has shown the same keys."""
    told: set[object] = set()
    for case in cases:
        shape = entry.answers.get(case.id, Answer()).shape
        text = shape_text(shape) or ", ".join(case.json_keys)
        sign = tuple(shape.keys) if shape and shape.keys else text
        yield "" if sign in told else text
        told.add(sign)


def call_versions(tool: Tool, entry: Entry) -> dict[int, list[str]]:
    """One call that works, and each other that teaches something: a shape, or an exit code."""
    cases = [case for case in tool.cases if help_trail(case) is None]
    cases.sort(key=lambda case: (case.exit, bool(case.setup)))
    untold = {case.exit for case in cases}
    first: list[str] = []
    others: list[str] = []
    for case, shape in zip(cases, shapes_to_tell(cases, entry)):
        if case.exit == 0 or shape or lesson_of(case):
            lines = first if shape or case.exit in untold else others
            lines.append(call_text(case, home_of(tool), shape))
            untold.discard(case.exit)
    if untold:
        others.append(f"  fails with exit {' or '.join(map(str, sorted(untold)))}")
    short = [shorten(line, 600) for line in first]
    return {CALLS: short, EVERYTHING: [*first, *dict.fromkeys(others)]}


def cautions(tool: Tool, page: Page, checked: bool) -> Iterator[str]:
    if not tool.succeeds():
        yield "NOT KNOWN TO WORK: no case of it succeeds"
    if "{tmp}" in home_of(tool):
        yield "run it in the folder that it is to work on; its path is given from the root"
    if not checked and tool.requires:
        yield f"requires: {'; '.join(typed(step.cmd + step.args) for step in tool.requires)}"
    if any(unguarded(page)):
        yield "partly unguarded: it may take more than is shown, and that may change unnoticed"


def tool_parts(
    tool: Tool, entry: Entry, checkup: Checkup, start: int, width: int
) -> Iterator[Part]:
    """A tool's parts, which are numbered from `start`. Its line in an index has `width`."""
    purpose = tool.description or entry.page.about
    title = f"{tool.name}: {purpose}" if purpose else tool.name
    works = "" if tool.succeeds() else " (not known to work)"
    lines = [f"run: {run_line(tool, checkup.contract.root, home_of(tool))}"]
    lines += cautions(tool, entry.page, bool(checkup.results))
    head = ["", shorten(title, 300), *(f"  {line}" for line in lines)]
    index = shorten(title, width) if width > len(tool.name) + 15 else tool.name
    versions = {INDEX: [index + works], HOW_TO_RUN: head, EVERYTHING: ["", title, *head[2:]]}
    yield Part(tool.name, versions)
    numbers = {}
    for number, (trail, page) in enumerate(offered(entry.page), start + 1):
        numbers[trail] = number
        parent = numbers[trail[:-1]] if trail else start
        yield Part(tool.name, page_versions(trail, page, os.path.basename(tool.cmd[-1])), parent)
    yield Part(tool.name, call_versions(tool, entry), start)


def size(lines: Iterable[str]) -> int:
    return sum(len(line) + 1 for line in lines)


def fit(parts: list[Part], room: float) -> dict[int, list[str]]:
    """The lines for each part that is shown. Rank by rank, the cheapest gains come first."""
    shown: dict[int, list[str]] = {}
    ranks: dict[int | None, int] = {None: EVERYTHING}
    for rank in range(EVERYTHING + 1):
        offers = {n: part.versions[rank] for n, part in enumerate(parts) if rank in part.versions}
        gains = {n: size(lines) - size(shown.get(n, ())) for n, lines in offers.items()}
        for number in gains if rank <= SYNOPSIS else sorted(gains, key=gains.__getitem__):
            if gains[number] <= room and ranks.get(parts[number].parent, INDEX) > INDEX:
                shown[number], ranks[number] = offers[number], rank
                room -= gains[number]
    return shown


def broken_document(failure: Verdict) -> Json:
    line = f"{label(failure)}: {explain(failure)[0]}"
    if isinstance(failure, Result) and failure.case.env:  # the details might quote a value
        whole = f"{title(failure.case)}: {failure.problems[0].summary}"
        line = plain(shorten(without(whole, secrets_of([failure.case])), 400))
    return {"name": failure.tool, "problem": line}


def unavailable_lines(checkup: Checkup) -> Iterator[str]:
    for first, *_ in by_tool(checkup.failures()).values():
        if isinstance(first, Objection) and first.topic == "scripts":
            yield f"Not under contract: {first.tool}"
        else:
            yield f"BROKEN, do not use: {broken_document(first)['problem']}"
    for skip in checkup.skips:
        yield f"Not available here: {skip.tool.name}: {skip.reason}"


def closing_lines(checkup: Checkup, room: float) -> list[str]:
    lines = [plain(shorten(line, 300)) for line in unavailable_lines(checkup)]
    kept = sum(total <= room for total in itertools.accumulate(len(line) + 1 for line in lines))
    if kept < len(lines):
        lines[kept:] = [f"And {len(lines) - kept} more that are broken or not available."]
    if checkup.skips:
        lines.append(f"Cases: {checkup.skipped()} skipped.")
    return lines if checkup.results or lines else [NOTHING_CHECKED]


def working_tools(checkup: Checkup) -> list[Tool]:
    failing = by_tool(checkup.failures())
    return [tool for tool in checkup.tools if tool.name not in failing]


def printable(part: Part, secrets: Mapping[str, str]) -> Part:
    def clean(lines: list[str]) -> list[str]:
        return [plain(without(line, secrets)) for line in lines]

    return part._replace(versions={rank: clean(lines) for rank, lines in part.versions.items()})


def omission_line(cut: list[str], contract: Contract) -> str:
    names = shorten(some(list(dict.fromkeys(cut)), 5), 200)
    command = shorten(own_command() + contract_option(contract), 150)
    return plain(f"Details were left out for {names}. `{command} --list TOOL` shows all.")


def list_text(checkup: Checkup, room: float) -> str:
    tools, closing = working_tools(checkup), closing_lines(checkup, room / 4)
    room -= size(closing) + SPARE_ROOM
    parts: list[Part] = []
    for tool in tools:
        entry, secrets = checkup.entries.get(tool.name, Entry()), secrets_of(tool.cases)
        width = int(min(room / len(tools) - 1, 120))
        own = tool_parts(tool, entry, checkup, len(parts), width)
        parts += [printable(part, secrets) for part in own]
    shown = fit(parts, room)
    lines = [line for number in sorted(shown) for line in shown[number]]
    if any("{tmp}" in line for line in lines):
        closing.insert(0, TMP_EXPLAINED)
    if cut := [p.tool for n, p in enumerate(parts) if shown.get(n, []) != p.versions[EVERYTHING]]:
        closing.append(omission_line(cut, checkup.contract))
    return "\n".join([*lines, "", *closing]).strip("\n")


def call_document(case: Case, answer: Answer) -> Json:
    return {
        "args": case.args,
        "with": given_to(case, "."),
        "cwd": case.cwd,
        "exit": case.exit,
        "description": case.description,
        "json_keys": case.json_keys,
        "jsonl": case.jsonl,
        "shape": shape_text(answer.shape),
    }


def tool_document(tool: Tool, entry: Entry | None, root: str) -> Json:
    page, answers, _ = entry or Entry()
    shown = dict(offered(page))
    names = {trail: "|".join([*trail[-1:], *below.aliases]) for trail, below in shown.items()}
    paths = {trail: " ".join(names[trail[: n + 1]] for n in range(len(trail))) for trail in shown}
    forms = page.usage or ([synopsis(shown[()])] if page.read else [])
    document = {
        "name": tool.name,
        "description": tool.description or page.about,
        "cmd": tool.cmd,
        "cwd": home_of(tool),
        "run": run_line(tool, root, home_of(tool)),
        "usage": "; ".join(f"{typed(tool.cmd)} {form}".strip() for form in forms),
        "commands": {paths[trail]: synopsis(below) for trail, below in shown.items()},
        "calls": [call_document(case, answers.get(case.id, Answer())) for case in tool.cases],
        "succeeds": tool.succeeds(),
        "unguarded": list(unguarded(page)),
        "help": dump_page(page, worded=True),
    }
    secrets = {one_line(value)[1:-1]: name for value, name in secrets_of(tool.cases).items()}

    def hide(token: re.Match[str]) -> str:
        return without(token[0], secrets) if token[0][0] == '"' else token[0]

    return dict(json.loads(re.sub(JSON_TOKEN, hide, one_line(document))))


def overview(checkup: Checkup, describe: Callable[[Tool, Entry | None], Json]) -> Json:
    """The document behind --list and --coverage: working tools described, broken ones named."""
    tools = [describe(tool, checkup.entries.get(tool.name)) for tool in working_tools(checkup)]
    return {
        "checked": bool(checkup.results or checkup.skips or checkup.objections),
        "tools": tools,
        "broken": [broken_document(first) for first, *_ in by_tool(checkup.failures()).values()],
        **skip_fields(checkup),
    }


# ---- Find what no case covers --------------------------------------------------------------------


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
        for flag in set(page.flags).difference(["-h"], HELP_FLAGS, *inherited):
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
    entry = entry or Entry(Page(unguarded="it is not in the lock"))
    page = entry.page
    cases = [case for case in tool.cases if help_trail(case) is None]
    used = {(), *(found for case in cases for found in exercised(case.cmd[1:] + case.args, page))}
    entered = {trail: below for trail, below in pages(page) if trail in used}
    return {
        "name": tool.name,
        "subcommands": list(idle_commands(entered)),
        "flags": sorted(idle_flags(entered, used)),
        "no_failing_case": not any(case.exit for case in tool.cases),
        "no_succeeding_case": not tool.succeeds(),
        "no_output_check": not any(map(checks_output, cases)),
        "unguarded": list(unguarded(page)),
        "guessed_maps": sorted(guessed_maps(tool, entry)),
        "open": page.open,
    }


def excepted_scripts(contract: Contract) -> list[str]:
    if not contract.exceptions:
        return []
    return outside_contract(contract, repository_files(contract.root))[1]


def hole_lines(tool: Json) -> list[str]:
    lines = [f"{k} with no case: {', '.join(tool[k])}" for k in ("subcommands", "flags") if tool[k]]
    if tool["no_failing_case"]:
        lines.append("no failing case: every case expects exit 0")
    if tool["no_succeeding_case"]:
        lines.append("no case succeeds, so it is not known to work")
    if tool["no_output_check"]:
        lines.append("no case checks its output")
    if tool["guessed_maps"]:
        lines.append(f"guessed to be maps, whose keys are not locked: {some(tool['guessed_maps'])}")
    if tool["open"]:
        lines.append("its surface is open: it may accept words that its parser does not declare")
    return lines + tool["unguarded"] or ["its cases use all that is locked"]


def coverage_text(document: Json, checkup: Checkup) -> str:
    lines = []
    for tool in document["tools"]:
        lines += [tool["name"], *(f"  {line}" for line in hole_lines(tool)), ""]
    if document["excepted"]:
        lines += ["Scripts that are excepted:", *(f"  {path}" for path in document["excepted"]), ""]
    return "\n".join([*map(plain, lines), *closing_lines(checkup, MAX_FILE)]).rstrip()


# ---- Add a case ----------------------------------------------------------------------------------

MANY_COMMANDS = r"uv|pipx|poetry|pdm|deno|bun|bundle|go|p?npm|yarn"  # `go vet` runs no script
JSON_LINE = rb"(?m)^[\[{]"
RECORDABLE = {"stdout": "stdout", "stderr": "stderr", "files": "files_after"}  # and their keys


def cmd_of(argv: list[str]) -> list[str]:
    """A new tool's cmd runs through its script, or is the first word."""
    script = script_index(argv)
    if script == 1 and re.fullmatch(MANY_COMMANDS, argv[0]) and not is_path(argv[1]):
        return argv[:1]
    return argv[: script + 1]


def tool_text(head: Json, case: Json) -> str:
    return f'{one_line(head).removesuffix("}")}, "cases": [\n  {one_line(case)}\n]}}'


def with_tools(contract: Contract, texts: list[str]) -> str:
    items = ",\n".join(texts)
    if contract.tools:
        return append_item(contract.text, ("tools",), items) if texts else contract.text
    return '{"tools": [\n  ' + items.replace("\n", "\n  ") + "\n]}\n"


def with_case(contract: Contract, name: str, argv: list[str], keys: Json) -> str:
    """The contract's text with one more case, in a new tool if need be."""
    tool = next((tool for tool in contract.tools if tool.name == name), None)
    cmd = tool.cmd if tool else cmd_of(argv)
    if list(map(os.path.normpath, argv[: len(cmd)])) != list(map(os.path.normpath, cmd)):
        raise DoctorError(plain(f"the command must start with the cmd of {name}: {typed(cmd)}"))
    case = {"args": argv[len(cmd) :], **keys}
    if tool:
        return append_item(contract.text, (*tool.place, "cases"), one_line(case))
    return with_tools(contract, [tool_text({"name": name, "cmd": cmd}, case)])


def drafted(contract: Contract, name: str, argv: list[str], keys: Json) -> Tool:
    """A tool with a new case, which comes last. One that it has already is refused."""
    draft = with_text(contract, with_case(contract, name, argv, {"exit": 0} | keys))
    [tool] = select(draft.tools, [name])
    *others, new = ([getattr(case, key) for key in ("args", *GIVEN_KEYS)] for case in tool.cases)
    if new in others:
        raise DoctorError(f"the contract already has the case {label(tool.cases[-1])}")
    return tool


def borrowed_copy(cases: list[Case]) -> list[str]:
    """What the other cases copy to make the folder in which the new one is to run."""
    *others, case = cases
    folder = case.cwd.removeprefix("{tmp}/").split("/")[0] if case.cwd.startswith("{tmp}/") else ""
    for name in chain(case.copy, *(other.copy for other in others)):
        if os.path.basename(os.path.normpath(name)) == folder:
            return [] if name in case.copy else [name]
    return []


def parse_settings(settings: list[str], recorded_too: list[str]) -> Json:
    """The case's keys that are given as KEY=JSON."""
    keys: Json = {}
    allowed = record({key: check for key, check in CASE_KEYS.items() if key != "args"})
    for key, _, text in (setting.partition("=") for setting in settings):
        try:
            value = parse_json(text, [])
        except (ValueError, RecursionError):
            hint = f"a string is given as {typed([f'{key}={one_line(text)}'])}"
            raise DoctorError(plain(f"--set {key}: not JSON; {hint}")) from None
        if keys.setdefault(key, value) is not value:
            raise DoctorError(plain(f"--set {key}: given twice; put it all in one value"))
    if faults := list(allowed(keys, ())):
        raise DoctorError("\n".join(plain(f"--set {fault}") for fault in faults))
    for what in recorded_too:
        if RECORDABLE[what] in keys:
            raise DoctorError(f"--record {what} does not go with --set {RECORDABLE[what]}")
    return keys


def is_polluted(seen: Evidence) -> bool:
    """Whether stdout is JSON but for a log line before or after it."""
    data = seen.run.stdout.data
    for start in islice(re.finditer(JSON_LINE, data), 20):
        with suppress(ValueError, RecursionError):
            value, _ = json.JSONDecoder().raw_decode(decode(data[start.start() :]))
            if value and (isinstance(value, dict) or isinstance(value[0], (dict, str))):
                return True
    return False


def recorded(seen: Evidence, what: str) -> Json:
    if what == "files":
        if files := written_files(seen):
            return {"files_after": files}
        hint = (
            "" if gives_tmp(seen.case) else "; name that in an argument, or --set 'cwd=\"{tmp}\"'"
        )
        raise CaseError("--record files", "it wrote nothing in {tmp}" + hint)
    if (text := REVISERS[what](seen)) is None:
        raise CaseError(f"--record {what}", "it is not UTF-8")
    return {what: text}


def facts_of(seen: Evidence, record: Iterable[str]) -> Json:
    """What a run showed, as a case's keys: its exit code, the outer keys of its JSON, and more."""
    if not can_be_exit(seen.run.code):
        raise CaseError(f"it exits {seen.run.code}", "a contract holds exit codes up to 255")
    documents = seen.any_json() or []
    keys = present_keys(seen, ("", "[]"))
    facts = {"exit": seen.run.code, **known(jsonl=len(documents) > 1, json_keys=keys)}
    for what in record:
        facts |= recorded(seen, what)
    return facts


def remarks_on(seen: Evidence, facts: Json, site: Site) -> Iterator[str]:
    if seen.run.code:
        yield f"it exits {seen.run.code}, and says:"
        yield from (f"| {line}" for line in last_lines(seen.run.said(), 10))
    if seen.any_json() is None and is_polluted(seen):
        yield "stdout holds JSON among other text, so no caller can parse it as JSON"
    if any(one_line(path)[1:-1] in one_line(facts) for path in (site.root, site.scratch)):
        yield "what was recorded holds a path of this machine; `mask` it"


def try_case(tool: Tool, site: Site, given: Json, record: list[str], notes: list[str]) -> Result:
    """Run a tool's last case. Its result has facts if it can be added."""

    def study(seen: Evidence, result: Result) -> Result:
        if any(problem.key != "exit" or "exit" in given for problem in result.problems):
            return result
        facts = facts_of(seen, record)
        notes.extend(remarks_on(seen, facts, site))
        return result._replace(facts=facts | given)

    if skip := unmet(tool, site):
        raise DoctorError(plain(f"not added: {tool.name} {skip.reason}"), 1)
    return examine(tool.cases[-1], site, study)


def add_case(
    contract: Contract, name: str, argv: list[str], given: Json, record: list[str], notes: list[str]
) -> Json:
    """Run one command as a case of the tool `name`, and write what it did into the contract."""
    if borrowed := borrowed_copy(drafted(contract, name, argv, given).cases):
        given = given | {"copy": [*borrowed, *given.get("copy", ())]}
    tool = drafted(contract, name, argv, given)
    with watching(contract, notes), open_site(contract.root, 1) as site:
        [result] = in_parallel(lambda each: try_case(each, site, given, record, notes), [tool], 1)
    if not result.facts:
        raise DoctorError("\n".join([f"not added: {label(result)}", *explain(result)]), 1)

    def edit(current: Contract) -> str:
        drafted(current, name, argv, given)  # another doctor may have added it meanwhile
        return with_case(current, name, argv, dict(result.facts))

    rewrite(contract, edit)
    return {"tool": name, "args": result.case.args, **result.facts}


# ---- Tell whether a script handles --help --------------------------------------------------------
#
# Real scripts ignore their arguments and delete things. So a script's lines are followed, into
# its functions and its neighbours, until one answers --help or one does something else.

SUBSTITUTION = r"\$\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)"  # $(cd "$(dirname "$0")")
IN_A_CASE = r"(?!\bcase |\besac\b)(?s:.)"  # one character
INNER_CASE = rf"\bcase (?:{IN_A_CASE})*esac"
# In a shell's `case`, the branches before that of --help
OTHER_BRANCHES = rf"(?<= in\n)(?:{INNER_CASE}|{IN_A_CASE})*?;;(?=\s*[^\n()]*--help[^\n()]*\))"
FILE_NAME = r'/[\w.-]+(?="$)'  # at the end of a string
OUR_OWN = r"_tool_doctor|tool-doctor \{VERSION\}"  # in the source of this project's commands
# A line at the top level that neither imports, defines nor assigns
STATEMENT = r"""(?mx) ^(?! (import|from|def|class|async|function|set|export|readonly|declare)\b
    | [\w.:-]+\ *([:=]\ ?\S|\(\)\ *\{) | [])}@'"] )\S"""
SHEBANG = r"#! *(?:\S*/env +(?:-\S+ +)*)?(?:\S*/)?(\S+)"  # its group is the interpreter
CLOSER = r"\s*([])}]|\{$)"  # ends or opens a definition, at the definition's own indent
# Lines under which an exit may not be reached, or ends only a subshell
DETOUR = r"\s*(\} )?(if|elif|else|case|switch|for|while)\b|.*(\$\(|(^|[;)]) +\(|[^|]\| +\w+ *($|;))"
HARMLESS_COMMANDS = """if then elif else fi for while until do done case esac in function time set
    shopt local declare typeset readonly export unset return exit break continue true
    false test cd pwd echo printf cat dirname basename realpath readlink command type which uname
    date tput tr cut head tail grep wc awk sed getopts getopt source id whoami hostname"""


class Language(NamedTuple):
    suffixes: tuple[str, ...]
    interpreters: str  # as a #! line names them
    program: str  # to run it, where no #! line says better
    noise: str  # comments, and strings
    definition: str  # a line that starts a block which runs only if it is called, by this name
    call: str
    imports: str
    guard: str  # marks a script, even if others import it
    acts: str  # marks a script, in a file that has no #! line and that nothing imports
    library: str  # the file that imports a parser library
    parses: str  # where that library answers --help, and exits
    asks: str  # where the script looks for --help itself
    reaches: str  # a line under which that test is still made, on the script's first argument
    exits: str
    effect: str  # what asking for help must not set off
    inert: str = NEVER  # parts of a line that may look like an effect, and are none
    skips: str = NEVER  # goes past the first argument, so a later test may not see it


PYTHON = Language(
    suffixes=(".py",),
    interpreters=r"python[\d.]*|uv",
    program=PYTHON_PROGRAM,
    noise=PYTHON_NOISE,
    definition=r"\s*(?:async +)?(?:def|class) +(?!__)(\w+)",
    call=r"(\w+)\(",
    imports=r"^\s*(?:from +\.*([\w.]*) +)?import +\(?([\w., ]*)",
    guard=r"""(?m)^if +\(?__name__ *== *["']__main__(?!.*\n\s+raise \w*Error)""",
    acts=r"(?m)^([\w.]+\(|for |with |while |\S.*(sys\.argv|\.parse_args\())",
    library=r"(?m)^\s*(import .*\b|from )(argparse|optparse|docopt|(rich_)?click|typer)\b",
    parses=r"\.parse_(known_)?(intermixed_)?args\((?!\[)|\bdocopt\(|\btyper\.run\(",
    asks=r"""^\s*(el)?if .*(["']--help["']|\.help\b)""",
    reaches=r"",  # a wrong guess does no harm, for Python is stopped at its first effect
    exits=r"\b(exit|quit|return|SystemExit)\b",
    effect=r"""(?x) \b( mkdir | makedirs | rmtree | rmdir | unlink | rename | touch | chmod | input
        | write_text | write_bytes | urlopen | urlretrieve | connect | symlink_to | \w*FileHandler
        | os\.(remove\w*|replace|system|popen|symlink|kill|exec\w+|spawn\w+) | save\w* | to_csv
        | subprocess\.\w+ | shutil\.(?!which|get_)\w+ | (requests|httpx)\.[a-z]+ | exec | Popen
        | check_call | check_output )(?=\() | \bopen(?=\(.*["'][wax][bt+]*["'])
        | \bstdin(?=\.read|\)|:) | \bbasicConfig(?=\(.*filename)""",
)
SHELL = Language(
    suffixes=(".sh", ".bash"),
    interpreters=r"(ba|da|z|k)?sh",
    program="bash",
    noise=rf"""(?sx) (?<!<)<<-?\ *["']?(\w+)["']?.*?\n\s*\1\b  # a here-document
        | (?<==)\([^()`]*\)  # an array
        | (?<![^\s;])\#[^\n]* | '[^']*' | "(?:[^"\\$]|\\.|{SUBSTITUTION}|\$(?!\())*" """,
    definition=r"\s*(?:function +([\w:-]+)|([\w:-]+) *\(\))",
    call=r"[\w:-]+",
    imports=r"""(?:^|[;&|{]|then)\s*(?:source|\.) .*?([\w.-]+)["']?\s*(?:$|[;&|])""",
    guard=r"BASH_SOURCE.*=.*\$\{?0|\$\{?0.*=.*BASH_SOURCE",
    acts=STATEMENT,
    library=NEVER,
    parses=NEVER,
    asks=r"""^(?!\s*if .*(&&| -a )).*(--help["']? *[|)\]]|= *["']?--help)""",
    reaches=r"""\s*((while|for|case|do)\b|\{$)|[^()]*"\$@"|\s*if .*BASH_SOURCE""",
    exits=r"\bexit\b",
    effect=rf"""(?x) (?:^|[;&|`{{!]|\$\(|\b(?:if|elif|then|else|while|do|time|command)\ )
        \s* (?:\w+=[^\s(]*\ +)* (?!(?:{"|".join(HARMLESS_COMMANDS.split())}|\.)(?![\w./-]))
        (?P<name>[A-Za-z_./$][^\s;&|)=(]*)(?![^\s;&|)])  # any other command
        | >>?\ *(?!/dev/|&|>)\S+ | \bsed\ (-\S+\ +)*(-\w*i|--in-place) | \bcat\ *(?=$|\))""",
    skips=r"\$\{?[2-9]|\bset --",
    # A test, a sum, a variable's braces, a pattern of `case`, and two harmless uses
    inert=r"""\[\[.*?\]\]|\(\(.*?\)\)|(?<=\$)\{[^}]*\}|^[^()]*\)|git rev-parse|cat ''|["]""",
)
JAVASCRIPT = Language(
    suffixes=(".js", ".mjs", ".cjs"),
    interpreters=r"node",
    program="node",
    noise=rf"(?s)`(?:[^`\\]|\\.)*`|{QUOTED}|/\*.*?\*/|(?<!\S)//[^\n]*",
    definition=r"""(?x) \s*(?:export\ )?(?:async\ )?(?:function|class)\ +(\w+)
        | \s*(?:export\ )?const\ (\w+)\ =\ (?:async\ )?(?:function|\(.*\)\ =>) | .*\.(action)\(""",
    call=r"(\w+)\(",
    imports=r"""(?:from |require\()["']\.[./]*([\w./-]+)""",
    guard=r"require\.main|import\.meta\.main",
    acts=r"process\.argv",
    library=r"""["'](commander|yargs)[/"']""",
    parses=r"\.parse(Async|Sync)?\((process\.argv)?\)|(?<!process)\.argv\b",
    asks=r"""^(?!.*&&).*((\b(if|case)\b|===).*["']--help["']|\bif\b.*\.help\b)""",
    reaches=r"\s*(while|for|switch)\b|\s*if .*(require|meta)\.main|(?!\s*(\}|if|case|try)).*\(",
    exits=r"\bprocess\.exit\(",
    effect=r"""(?x) \b( (?!read|exists|l?stat|realpath|access)\w+Sync | createWriteStream | fetch
        | rm | rmdir | unlink | mkdir | rename | cp | (copy|write|append|exec)File | symlink | chmod
        | truncate | exec | spawn | fork | launch | connect | listen | request | createInterface
        | process\.(on|once|kill) )(?=\() | \bstdin\b | readFileSync\(0""",
    skips=r"argv\.slice\([3-9]|argv\[[3-9]|\.\.\.\w+\] = .*argv",
)
LANGUAGES = (PYTHON, SHELL, JAVASCRIPT)
OTHER_SUFFIXES = (".ts", ".mts", ".rb", ".pl", ".php", ".ps1")  # found, but not followed
# A click command or a typer app, which parses when it is called: its name
PARSING_NAME = r"@\w*click\.(?:command|group)\b[\s\S]*?def (\w+)|(\w+) *= *(?:typer\.)?Typer\("

HELPLESS_COMMAND = r"add_parser\([^()]*add_help=False"  # which leaves the tool's own help


class Source(NamedTuple):
    path: str
    interpreter: str  # from its #! line
    language: Language | None
    code: str  # without comments or prose


class Step(NamedTuple):
    depth: int  # of calls
    line: str

    def is_inside(self, other: Step) -> bool:
        return (self.depth, indent_of(self.line)) > (other.depth, indent_of(other.line))


def without_prose(found: re.Match[str]) -> str:
    """A string of one word may be a flag, a mode or a file's name. A shell's may run commands."""
    if found[0][0] not in "'\"`<":
        return ""
    if len(found[0].split()) == 1:
        return found[0]
    if found[0][0] == '"' and "$(" in found[0]:
        return "".join(re.findall(SUBSTITUTION, found[0]) + re.findall(FILE_NAME, found[0]))
    return "''"


def read_source(root: str, path: str) -> Source:
    text = source_text(os.path.join(root, path))
    if re.search(OUR_OWN, text) and path.endswith(".py"):
        return Source(path, "", None, "")
    shebang = re.match(SHEBANG, text)
    interpreter = shebang[1] if shebang else ""
    for language in LANGUAGES:
        if path.endswith(language.suffixes) or re.fullmatch(language.interpreters, interpreter):
            code = re.sub(OTHER_BRANCHES, "", re.sub(language.noise, without_prose, text))
            return Source(path, interpreter, language, code)
    return Source(path, interpreter, None, "")


def outline(lines: deque[str], pattern: str, bodies: dict[str, list[str]], above: int) -> list[str]:
    """Take the lines of one block. Those of the definitions inside it go to `bodies`."""
    own = []
    while lines and (indent_of(lines[0]) > above or re.match(CLOSER, lines[0])):
        line = lines.popleft()
        if found := re.match(pattern, line):
            body = [line[found.end() :], *outline(lines, pattern, bodies, indent_of(line))]
            bodies.setdefault(found[found.lastindex or 0], []).extend(body)
        else:
            own.append(line)
    return own


def python_files(statement: re.Match[str]) -> Iterator[str]:
    """How the paths of the files that an import may load would end: a/__init__.py, a/b.py."""
    for name in statement[2].split(","):
        parts = f"{statement[1] or ''}.{name.partition(' as ')[0].strip()}".strip(".").split(".")
        for depth in range(1, len(parts) + 1):
            yield from ("/".join(parts[:depth]) + end for end in ("/__init__.py", ".py"))


class Sources:
    """The files of a repository that may be scripts, or be imported by one."""

    def __init__(self, root: str, files: list[str]) -> None:
        self.read = functools.cache(functools.partial(read_source, root))
        self.by_name: dict[str, list[str]] = {}
        for path in files:
            self.by_name.setdefault(os.path.basename(path), []).append(path)

    def nearest(self, tail: str, to: str) -> list[str]:
        paths = self.by_name.get(os.path.basename(tail), [])
        paths = [path for path in paths if f"/{path}".endswith(f"/{tail}") and path != to]
        return sorted(paths, key=lambda path: -len(os.path.commonpath([path, to])))[:1]

    def imported(self, line: str, by: Source) -> Iterator[str]:
        """The files of the repository that a line imports."""
        found = by.language and re.search(by.language.imports, line)
        if not found:
            return
        tails = python_files(found) if by.language is PYTHON else [found[1], f"{found[1]}.js"]
        for tail in tails:
            yield from self.nearest(tail, by.path)

    def imported_by(self, sources: list[Source]) -> set[str]:
        lines = ((line[:MAX_LINE], each) for each in sources for line in each.code.split("\n"))
        return {path for line, source in lines for path in self.imported(line, source)}


class Flow:
    """A script's lines, in about the order in which they would run."""

    def __init__(self, script: Source, language: Language, sources: Sources) -> None:
        self.script, self.language, self.sources = script, language, sources
        self.bodies: dict[str, list[str]] = {}
        self.entered: set[str] = {script.path}
        self.code = ""  # of all the files so far
        self.has_asked = False

    def of_file(self, source: Source, depth: int = 0) -> Iterator[Step]:
        code = source.code
        if source is not self.script and self.language is PYTHON:
            code = re.split(PYTHON.guard, code)[0]
        self.code += code
        lines = deque(line for line in code.split("\n") if line.strip())
        top = outline(lines, self.language.definition, self.bodies, -1)
        for names in re.findall(PARSING_NAME, code):
            self.bodies["".join(names)] = ["typer.run()"]
        return self.of_lines(top, source, depth)

    def of_lines(self, lines: list[str], source: Source, depth: int) -> Iterator[Step]:
        for line in lines:
            yield Step(depth, line)
            if not self.has_asked and re.search(self.language.asks, line):
                self.has_asked = True
                self.entered -= self.bodies.keys()  # usage() may have been called for another cause
            for path in self.sources.imported(line, source):
                if self.enters(path):
                    yield from self.of_file(self.sources.read(path), depth + 1)
            for name in re.findall(self.language.call, line):
                if name in self.bodies and line.lstrip()[:1] != "@" and self.enters(name):
                    yield from self.of_lines(self.bodies[name], source, depth + 1)

    def enters(self, name: str) -> bool:
        is_new = name not in self.entered
        self.entered.add(name)
        return is_new

    def effect(self, line: str) -> str | None:
        for found in re.finditer(self.language.effect, re.sub(self.language.inert, "", line)):
            name = found.groupdict().get("name") or found[0]
            if name not in self.bodies:
                return name.strip()
        return None

    def parses(self, line: str) -> bool:
        """A parser that was told to add no help answers none."""
        if not re.search(self.language.parses, line):
            return False
        helpless = self.code.count("add_help=False") - len(re.findall(HELPLESS_COMMAND, self.code))
        if helpless and ("known" in line or helpless >= self.code.count("ArgumentParser(")):
            return False
        return bool(re.search(self.language.library, self.code))


def handling(nest: list[Step], language: Language) -> list[str]:
    """The lines from a test for --help down to the last step, if that test is sure to be made."""
    lines = [step.line for step in nest]
    for number, line in enumerate(lines):
        if re.search(language.asks, line):
            return lines[number:]
        if not re.match(language.reaches, line):
            break
    return []


def ends_script(lines: list[str], language: Language) -> bool:
    """Whether the lines that handle --help lead straight to an exit."""
    first, *others = lines
    after_test = re.split(language.asks, first)[-1]
    is_straight = not any(re.match(DETOUR, line) for line in [after_test, *others])
    return is_straight and bool(re.search(language.exits, lines[-1]))


def first_effect(flow: Flow) -> tuple[str | None, bool]:
    """The first effect on the way to answering --help, and whether the script seems to answer."""
    language, effect, asked, skipped = flow.language, None, False, False
    nest: list[Step] = []  # a step, after those that it lies inside
    for step in flow.of_file(flow.script):
        if len(step.line) > MAX_LINE:
            return shorten(step.line.strip(), 30), True  # which is too long to read
        nest = [*filter(step.is_inside, nest), step]
        skipped = skipped or bool(re.search(language.skips, step.line))
        lines = [] if skipped else handling(nest, language)
        asked = asked or bool(lines)
        effect = effect or flow.effect(step.line)
        if flow.parses(step.line) or (lines and ends_script(lines, language)):
            return effect, True
    return effect, asked


def why_unsafe(script: Source, sources: Sources) -> str:
    """Why --help is not to be tried on a script; empty if its source plainly handles it."""
    if not script.language:
        return "its source is not of a kind that --init reads"
    try:
        effect, answers = first_effect(Flow(script, script.language, sources))
    except RecursionError:
        return "its source nests too deeply to follow"
    if not answers:
        return "its source shows no handling of --help"
    return f"even with --help it may run `{effect}`" if effect else ""


# ---- Start a contract ----------------------------------------------------------------------------

INIT_JOBS = 4
NOT_SCRIPTS = """**/{test,tests,__tests__,spec,fixture,fixtures,__fixtures__,testdata}/**
    **/{vendor,third_party,node_modules,_tool_doctor}/**
    **/{test_*,*_test.*,*.test.*,*.spec.*,*.config.*} **/{__init__,conftest,setup,noxfile}.py"""
SCRIPT_FOLDERS = {"scripts", "script", "bin", "tools"}
PLAIN_FOLDERS = {*SCRIPT_FOLDERS, "src", "skills", "lib", "bash", "python"}
PLAIN_STEMS = {"main", "run", "cli", "index", "app", "__main__"}  # they need their folder's name
IMPORTED_ROOT = r"(?m)^[ \t]*(?:from|import) (\w*)"  # the a of: from a.b import c
NOT_IN_A_NAME = r"^[._-]+|[^\w.-]"
SHOWS_USAGE = r"(?im)\busage(:|$)"
SIGN_OF_HELP = r"(?i)usage|options|commands|--\w|<\w+>"
INLINE_DEPENDENCIES = "# /// script"
USUAL_SUFFIXES = ("py", "sh", "js", "mjs")
MAX_STRAYS = 20  # other source files in a folder that is still taken for a home of scripts


class Find(NamedTuple):
    """A script, and either the way to call it or the reason why it was left."""

    source: Source
    name: str
    left: str = ""
    case: Case | None = None
    may_retry: bool = False  # its source handles --help

    @property
    def cmd(self) -> list[str]:
        path, interpreter, language, _ = self.source
        program = language.program if language else interpreter
        if language is SHELL and interpreter:
            program = interpreter
        if not program:
            return [f"./{path}"]
        return [program, f"./{path}" if path[0] == "-" else path]


def within(folder: str, paths: Iterable[str]) -> list[str]:
    return [path for path in paths if folder in (".", path) or path.startswith(folder + "/")]


def glob_in(folder: str, glob: str) -> str:
    return glob if folder == "." else f"{literal_glob(folder)}/{glob}"


def literal_glob(path: str) -> str:
    return re.sub(GLOB_SPECIAL, lambda found: f"[{found[0]}]", path)


def candidates(folder: str, files: list[str]) -> list[str]:
    """The files under a folder that could be scripts, going by their paths."""
    suffixes = tuple(chain(OTHER_SUFFIXES, *(language.suffixes for language in LANGUAGES)))
    paths = [p for p in within(folder, files) if p.endswith(suffixes) or not os.path.splitext(p)[1]]
    return not_named_by((glob_in(folder, glob) for glob in NOT_SCRIPTS.split()), paths)


def is_script(source: Source, imported: Container[str], files: Container[str]) -> bool:
    language = source.language
    if not language:
        return bool(source.interpreter)
    if re.search(language.guard, source.code):
        return True
    in_package = os.path.join(os.path.dirname(source.path), "__init__.py") in files
    if source.path in imported or (in_package and not source.interpreter):
        return False
    return bool(re.search(STATEMENT if source.interpreter else language.acts, source.code))


def find_scripts(root: str, folders: list[str], files: list[str], sources: Sources) -> list[Source]:
    """The entry points under some folders. A file that is named itself is taken for one."""
    named = [path for path in folders if os.path.isfile(os.path.join(root, path))]
    paths = set(chain.from_iterable(candidates(folder, files) for folder in folders))
    read = list(map(sources.read, sorted(paths - set(named))))
    imported, present = sources.imported_by(read), set(files)
    return [*map(sources.read, named), *(s for s in read if is_script(s, imported, present))]


def possible_names(path: str) -> list[str]:
    """From the shortest to the surest: unpack, docx-unpack, docx-unpack.py."""
    *folders, file = path.split("/")
    stem = os.path.splitext(file)[0]
    if stem == "__main__" and folders:
        stem = folders.pop()
    telling = [folder for folder in folders if folder not in PLAIN_FOLDERS]
    names = [[stem]] if stem not in PLAIN_STEMS or not telling else []
    names += [[folder, stem] for folder in reversed(telling)]
    names += [[*telling, stem], [*telling[-1:], file], [*folders, file]]
    return [re.sub(NOT_IN_A_NAME, "", "-".join(words)) or "script" for words in names]


def tool_names(paths: list[str], taken: set[str]) -> dict[str, str]:
    options = {path: possible_names(path) for path in paths}
    claims = Counter(name for names in options.values() for name in set(names))
    chosen = {}
    for path, names in options.items():
        numbered = (f"{names[0]}-{n}" for n in itertools.count(2))
        unique = (name for name in chain(names, numbered) if claims[name] < 2 and name not in taken)
        chosen[path] = next(unique)
        taken.add(chosen[path])
    return chosen


def ways_to_call(find: Find, timeout: float) -> Iterator[Case]:
    """As a script; and if it imports the package that it lies in, as a module of that."""
    yield (case := Case(find.name, find.cmd, (), ["--help"], 0, timeout, {}))
    *folders, stem = find.source.path.removesuffix(".py").split("/")
    roots = re.findall(IMPORTED_ROOT, find.source.code) if find.source.language is PYTHON else []
    for index, folder in enumerate(folders):
        if folder in roots or ("" in roots and index == len(folders) - 1):
            cmd = [case.cmd[0], "-m", ".".join([*folders[index:], stem]).removesuffix(".__main__")]
            home = "/".join(folders[:index]) or "."
            place: Json = {"env": {"PYTHONPATH": home}} if home == "src" else {"cwd": home}
            yield case._replace(cmd=cmd, **place)
            return


def surroundings(case: Case) -> Json:
    """The keys without which a way to call a script would not find it."""
    return known(cwd=case.cwd != "." and case.cwd, env=case.env)


def as_help(seen: Evidence, result: Result) -> Result:
    """Some scripts answer with an exit code other than 0. If they show a usage, that will do."""
    said = decode(seen.run.stdout.data + seen.run.stderr.data).strip()
    if not result.problems:
        is_help = re.search(SIGN_OF_HELP, said)
        return result if is_help else result._replace(problems=[Problem("it prints no help")])
    first = result.problems[0]
    if first.key and re.search(SHOWS_USAGE, said) and can_be_exit(seen.run.code):
        return result._replace(problems=[])
    last = f" ({shorten(said.splitlines()[-1], 120)})" if said and first.key else ""
    return result._replace(problems=[Problem(f"{first}{last}")])


def try_help(find: Find, site: Site, timeout: float) -> Find:
    for case in ways_to_call(find, timeout):
        with new_folder(site) as folder:
            result = examine(case, site._replace(wary=True), as_help, folder)
            if effect := source_text(os.path.join(folder, "effect")):
                reason = f"even with --help it tried `{effect}`, and was stopped"
                return find._replace(left=reason, may_retry=False)
        if not result.problems:
            return find._replace(case=case._replace(exit=result.code or 0))
    return find._replace(left=f"--help fails: {explain(result)[0]}")


def in_libraries(paths: list[str], files: list[str]) -> list[str]:
    """Those in a Python package, whose next file will be a module and no script."""
    packages = {os.path.dirname(path) for path in named_by(["**/__init__.py"], files)}
    libraries = {folder for folder in packages if SCRIPT_FOLDERS.isdisjoint(folder.split("/"))}
    return [path for path in paths if os.path.dirname(path) in libraries]


def covering_globs(folder: str, scripts: list[str], strays: list[str], allowed: int) -> list[str]:
    """Globs that name a folder's scripts, and new ones too where it holds little else."""
    scripts, strays = within(folder, scripts), within(folder, strays)
    suffixes = {*USUAL_SUFFIXES, *(os.path.splitext(path)[1][1:] for path in scripts)} - {""}
    pattern = f"*.{{{','.join(sorted(suffixes))}}}"

    def fits(glob: str) -> bool:
        named = named_by([glob], scripts)
        return bool(named) and len(named_by([glob], strays)) <= max(len(named), allowed)

    homes = [glob_in(folder, f"**/{pattern}")] if folder != "." else []
    globs = list(filter(fits, [*homes, glob_in(folder, f"**/scripts/**/{pattern}")]))[:1]
    rest = not_named_by(globs, scripts)
    depth = 0 if folder == "." else folder.count("/") + 1
    for inner in sorted(
        {"/".join(p.split("/")[: depth + 1]) for p in rest if p.count("/") > depth}
    ):
        globs += covering_globs(inner, rest, strays, 0)
    return globs + list(map(literal_glob, not_named_by(globs, scripts)))


def whole_folders(scripts: list[str], files: list[str]) -> list[str]:
    """Globs for folders such as bin, which hold only scripts, some with no suffix to go by."""
    homes = {os.path.dirname(path) for path in scripts if not os.path.splitext(path)[1]} - {""}
    globs = [glob_in(home, "*") for home in sorted(homes)]
    return [glob for glob in globs if set(named_by([glob], files)) <= set(scripts)]


def with_scripts(contract: Contract, folders: list[str], found: list[str], files: list[str]) -> str:
    """The contract's text with globs for the scripts, and exceptions for what no tool runs."""
    unnamed = not_named_by(contract.globs, found)
    globs = list(map(literal_glob, in_libraries(unnamed, files)))
    unnamed = not_named_by(globs, unnamed)
    for folder in folders:
        strays = sorted({*candidates(folder, files)} - {*found})
        if folder in unnamed:
            globs.append(literal_glob(folder))
        elif within(folder, unnamed):
            globs += whole_folders(within(folder, unnamed), files)
            globs += covering_globs(folder, not_named_by(globs, unnamed), strays, MAX_STRAYS)
    forgotten, _ = outside_contract(contract._replace(globs=[*contract.globs, *globs]), files)
    forgotten = [path for folder in folders for path in within(folder, forgotten)]
    kinds = [glob_in(folder, glob) for folder in folders for glob in NOT_SCRIPTS.split()]
    exceptions = [glob for glob in kinds if named_by([glob], forgotten)]
    exceptions += map(literal_glob, not_named_by(exceptions, forgotten))
    added = [*globs, *(f"!{glob}" for glob in exceptions)]
    return extend_top_list(contract.text, "scripts", list(dict.fromkeys(added)))


def sift(
    contract: Contract, scripts: list[Source], named: list[str], sources: Sources
) -> list[Find]:
    """Name the scripts that no tool runs yet, and say which are not to be tried."""
    running = under_contract(contract)
    fresh = {script.path: script for script in scripts if script.path not in running}
    excepted = named_by(contract.exceptions, fresh)
    finds = []
    for path, name in tool_names(list(fresh), {tool.name for tool in contract.tools}).items():
        left = why_unsafe(fresh[path], sources)
        find = Find(fresh[path], name, left, may_retry=not left)
        if not left and path in excepted and path not in named:
            find = find._replace(left="`scripts` excepts it")
        finds.append(find)
    return finds


def with_finds(contract: Contract, cases: list[Case]) -> str:
    running, taken, texts = under_contract(contract), {tool.name for tool in contract.tools}, []
    for case in cases:
        if case.tool not in taken and running.isdisjoint(script_files(case, contract.root)):
            head = {"name": case.tool, "cmd": case.cmd, **surroundings(case)}
            texts.append(tool_text(head, {"args": case.args, "exit": case.exit}))
    return with_tools(contract, texts)


def init_folders(contract: Contract, paths: list[str]) -> list[str]:
    folders = [from_top(os.path.realpath(path), os.path.realpath(contract.root)) for path in paths]
    for path, folder in zip(paths, folders):
        if not os.path.exists(path):
            raise DoctorError(plain(f"--init: no such path: {path}"), 3)
        if folder.split("/")[0] == "..":
            raise DoctorError(plain(f"--init: {path} is outside {contract.root}"))
    return folders


def adopt(
    contract: Contract, finds: list[Find], jobs: int, notes: list[str]
) -> tuple[Contract, list[Find]]:
    """Try --help where that is safe, and put the scripts that answer under contract and lock."""
    with watching(contract, notes), open_site(contract.root, jobs) as site:

        def probe(find: Find) -> Find:
            return find if find.left else try_help(find, site, contract.timeout)

        finds = with_progress(probe, finds, jobs, lambda find: plain(find.source.path))
        if cases := [find.case for find in finds if find.case]:
            contract = rewrite(contract, lambda current: with_finds(current, cases))
            names = {case.tool for case in cases}
            checkup = Checkup(contract, [tool for tool in contract.tools if tool.name in names])
            Examiner(checkup, site, Policy(update=True)).run({})
            update_lock(contract, checkup.entries, ())
            notes += checkup.notes
            notes += (f"{label(each)} failed a second run" for each in checkup.failures())
    return contract, finds


def start_docs(contract: Contract) -> Iterator[str]:
    """Write the list of tools for the agent, and tell of each step."""
    if "AGENTS.md" in os.listdir(contract.root) and not contract.list_in:
        rewrite(contract, lambda current: extend_top_list(current.text, "list_in", ["AGENTS.md"]))
        yield "list_in now names AGENTS.md, so --update keeps a list of the tools there"
    yield from update_docs(contract)


def left_document(find: Find, root: str) -> Json:
    path = find.source.path
    if not find.may_retry:
        *_, case = ways_to_call(find, MAX_TIMEOUT)
        sets = (("--set", f"{key}={one_line(value)}") for key, value in surroundings(case).items())
        words = ["--add", find.name, *chain(*sets), "--", *case.cmd, "ARGUMENTS"]
    elif INLINE_DEPENDENCIES in source_text(os.path.join(root, path)):
        words = ["--add", find.name, "--", "uv", "run", *find.cmd[1:], "--help"]
    else:
        words = ["--init", path]
    return {"path": path, "reason": find.left, "next": f"{own_command()} {typed(words)}"}


def init_lines(document: Json) -> Iterator[str]:
    for tool in document["added"]:
        yield f"added {tool['name']}: {typed(tool['cmd'])}"
    for script in document["left"]:
        yield f"left  {script['path']}: {script['reason']}"
        yield f"      next: {script['next']}"
    yield ""
    yield f"doctor: {count(len(document['added']), 'tool')} added, {len(document['left'])} left"


# ---- Main ----------------------------------------------------------------------------------------


CHECKING = ("--locked", "--base", "--no-skip", "--junit", "-k")
EXCLUDES = {
    "--init": CHECKING,
    "--add": CHECKING,
    "--no-run": CHECKING,
    "--update": ("--locked", "--base"),
    "--accept": ("--locked", "--base"),
    "--list": ("-k",),
    "--coverage": ("-k",),
}
NEEDS = {"--set": ("--add",), "--record": ("--add",), "--no-run": ("--list", "--coverage")}


def make_parser() -> ArgumentParser:
    parser = ArgumentParser(
        description=__doc__, formatter_class=RawTextHelpFormatter, allow_abbrev=False
    )
    add, mode = parser.add_argument, parser.add_mutually_exclusive_group().add_argument
    add("tools", nargs="*", metavar="TOOL", help="only these tools; for --init, paths")
    mode("--init", action="store_true", help="put the scripts under some paths under contract")
    mode("--add", metavar="NAME", help="run the command that follows --, and add it as a case")
    mode("--accept", action="store_true", help="rewrite failing cases from what they did")
    mode("--update", action="store_true", help="record what passing tools show in the lock")
    mode("--list", action="store_true", help="print the working tools, for an agent")
    mode("--coverage", action="store_true", help="print what no case exercises")
    add("--set", action="append", default=[], metavar="KEY=JSON", help="with --add: a case's key")
    add("--record", action="append", default=[], choices=RECORDABLE, help="with --add: check it")
    add("-k", metavar="TEXT", help="only the cases whose label holds TEXT")
    add("--locked", action="store_true", help="fail if the lock is behind")
    add("--base", metavar="REF", help="find breaks since this branch left REF, even accepted ones")
    add("--no-skip", action="store_true", help="fail if a tool lacks what it requires")
    add("--no-run", action="store_true", help="with --list or --coverage: answer from the lock")
    add("--contract", metavar="PATH", help="use this contract, and run its tools from here")
    add("--json", action="store_true", help="print one JSON document")
    add("--junit", metavar="FILE", help="also write the results as JUnit XML")
    add("-j", "--jobs", type=int, metavar="N", help="run N cases at once (default: 1)")
    add("--timeout", type=float, default=10, metavar="SECONDS", help="for each case (default: 10)")
    add("--version", action="version", version=f"tool-doctor {VERSION}")
    return parser


def wrong_mixes(options: Namespace) -> Iterator[str]:
    def given(flag: str) -> bool:
        return getattr(options, flag.lstrip("-").replace("-", "_")) not in (None, False, [])

    if given("--add") and (options.tools or not options.command):
        yield "add a case with: --add NAME -- COMMAND ..."
    for flag in filter(given, NEEDS):
        if not any(map(given, NEEDS[flag])):
            yield f"{flag} goes with {' or '.join(NEEDS[flag])}"
    for flag in filter(given, EXCLUDES):
        yield from (f"{flag} does not go with {other}" for other in filter(given, EXCLUDES[flag]))


def wrong_values(options: Namespace) -> Iterator[str]:
    if options.jobs is not None and not 1 <= options.jobs <= 256:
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
    options.update |= options.accept
    return options


def load_contract(options: Namespace) -> Contract:
    if options.contract is None:
        root = find_root()
        path = os.path.relpath(os.path.join(root, CONTRACT))
    else:
        root, path = os.getcwd(), options.contract
    if os.path.exists(path):
        return parse_contract(path, root, read_text(path), options.timeout)
    if options.add is None and not options.init:
        raise DoctorError(f"no contract at {plain(path)}; start one with --init PATH", 3)
    return Contract(path, root, "", options.timeout)


def print_document(document: Json, lines: Iterable[str], options: Namespace) -> None:
    print(json_text(document) if options.json else "\n".join(map(plain, lines)), flush=True)


def run_add(contract: Contract, options: Namespace) -> int:
    notes = [] if contract.root == os.getcwd() else [f"cases run from {contract.root}"]
    given = parse_settings(options.set, options.record)
    try:
        added = add_case(contract, options.add, options.command, given, options.record, notes)
        print_document(added, [f"added to {contract.path}: {brief(added, 400)}"], options)
    finally:
        show_notes(notes)
    return 0


def show_script_folders(scripts: list[Source], root: str, options: Namespace) -> int:
    folders = Counter(os.path.relpath(os.path.join(root, s.path, "..")) for s in scripts)
    lines = [f"{folder}: {count(number, 'script')}" for folder, number in sorted(folders.items())]
    lines += ["", f"Nothing was run. Choose from these: {own_command()} --init PATH ..."]
    rows = [{"path": folder, "scripts": number} for folder, number in folders.items()]
    print_document({"folders": rows}, lines, options)
    return 0


def run_init(contract: Contract, options: Namespace) -> int:
    folders, files = init_folders(contract, options.tools), repository_files(contract.root)
    sources = Sources(contract.root, files)
    scripts = find_scripts(contract.root, folders or ["."], files, sources)
    if not scripts:
        raise DoctorError(plain(f"--init: no scripts in {', '.join(options.tools) or '.'}"), 3)
    if not folders:
        return show_script_folders(scripts, contract.root, options)
    notes: list[str] = []
    finds = sift(contract, scripts, folders, sources)
    contract, finds = adopt(contract, finds, options.jobs or INIT_JOBS, notes)
    if contract.tools:
        paths = [script.path for script in scripts]
        contract = rewrite(contract, lambda current: with_scripts(current, folders, paths, files))
        notes += start_docs(contract)
    else:
        notes.append("no contract was written, since it would have no tool")
    document = {
        "added": [{"name": find.name, "cmd": find.case.cmd} for find in finds if find.case],
        "left": [left_document(find, contract.root) for find in finds if find.left],
        "notes": notes,
    }
    print_document(document, init_lines(document), options)
    show_notes(notes)
    return 0 if contract.tools else 1


def report(checkup: Checkup, options: Namespace) -> None:
    contract = checkup.contract
    if options.list and options.json:
        text = json_text(overview(checkup, functools.partial(tool_document, root=contract.root)))
    elif options.list:
        text = list_text(checkup, float("inf") if options.tools else MAX_LIST)
    elif options.coverage:
        document = overview(checkup, holes) | {"excepted": excepted_scripts(contract)}
        text = json_text(document) if options.json else coverage_text(document, checkup)
    elif options.json:
        text = json_text(checkup_document(checkup))
        annotate(checkup.failures(), contract, sys.stderr)
    else:
        text = checkup_text(checkup, options.update)
        annotate(checkup.failures(), contract, sys.stdout)
    print(text, flush=True)
    show_notes(checkup.notes)
    if options.junit is not None:
        write_text(options.junit, junit_text(checkup))
    if options.base is not None and (summary := os.getenv("GITHUB_STEP_SUMMARY")):
        with open(summary, "a", encoding="utf-8") as file:
            file.write(job_summary(checkup, options.base))


def chosen_tools(contract: Contract, lock: Lock | None, options: Namespace) -> list[Tool]:
    """--update can also be given the name of a tool that has left the contract."""
    gone = (lock or {}).keys() - {tool.name for tool in contract.tools} if options.update else ()
    names = [name for name in options.tools if name not in gone]
    tools = select(contract.tools, names) if names or not options.tools else []
    return tools if options.k is None else matching(tools, options.k)


def run_checks(contract: Contract, options: Namespace) -> int:
    lock = read_lock(contract.lock_path)
    checkup = Checkup(contract, chosen_tools(contract, lock, options))
    if options.no_run:
        checkup.entries = lock or {}
        report(checkup, options)
        return 0
    if lock is None and contract.globs and not options.update:  # --init made one
        checkup.notes.append("there is no lock, so only the cases are checked; run --update")
    stale_docs(contract, {})  # damaged markers stop the run before it starts
    policy = Policy(
        **{name: getattr(options, name) for name in ("update", "accept", "locked", "no_skip")},
        describe=options.describe,
        every_tool=not options.tools and options.k is None,
        every_case=options.k is None,
        echo=not (options.json or options.describe),
    )
    base = None if options.base is None else base_lock(contract, options.base, checkup.notes)
    watch = watching(contract, checkup.notes) if options.update else nullcontext()
    with watch, open_site(contract.root, options.jobs or 1) as site:
        Examiner(checkup, site, policy).run(lock, base)
    if options.update:
        names = None if policy.every_tool else options.tools
        checkup.updated = update_lock(checkup.contract, checkup.entries, names)
        checkup.notes += update_docs(contract)
    report(checkup, options)
    return 0 if checkup.is_green() else 1


def run_doctor(options: Namespace) -> int:
    if options.junit and os.path.exists(options.junit) and not is_device(options.junit):
        os.truncate(options.junit, 0)  # an old green report must not outlive a run that stops early
    contract = load_contract(options)
    if options.init:
        return run_init(contract, options)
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
    gc.freeze()  # or the collector goes through all that was imported, and again at the exit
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
