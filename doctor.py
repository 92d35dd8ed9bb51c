#!/usr/bin/env python3
"""tool-doctor: check that a repository's command-line tools still keep their contract.

A contract, tools/contract.json, lists calls and what each must do:

    {"tools": [{"name": "greet", "cmd": ["python3", "tools/greet.py"], "cases": [
      {"args": ["--help"], "exit": 0},
      {"args": ["--json", "Ada"], "exit": 0, "json_keys": ["greeting"]}]}]}

Run `python3 doctor.py --help` to see how it is used. The rest of this text is for those who
read the code.

Contents
--------
Each part uses only the parts above it. Search for "==== 4" to jump to part 4.

    1. Basics      errors, safe text, reading and writing files, editing JSON in place
    2. Contract    the records for tools and cases; loading and validating them
    3. Runner      processes and timeouts, the sandbox, a case's folder and environment
    4. Checks      what always fails, what a case expects, and lint findings
    5. Interface   a tool's flags and subcommands, from its parser or its help; JSON shapes
    6. Lock        comparing interfaces, storing them, and the block in the agent's docs
    7. Commands    check, --update, --sync, --accept, --add, --lint and --init
    8. Reports     text, JSON, JUnit, GitHub annotations, --list and --coverage
    9. CLI         arguments and exit codes

How one run flows
-----------------
`main` loads the Contract and the lock, and hands them to a Checker. The Checker gives each Case
to `execute`, which runs it as a subprocess and returns a CaseRun, and `judge` lists that run's
Problems. For a tool whose cases pass, an InterfaceReader builds the tool's Page from its help,
and the Checker compares that page, and the shape of each case's JSON, with the tool's LockEntry.
All that was found goes into one Report, which part 8 prints in the form that was asked for.

Glossary
--------
    tool        a command under contract, such as `python3 tools/greet.py`
    case        one call of a tool, and what that call must do
    page        what a tool or one subcommand accepts: flags, positionals and subcommands
    shape       the keys and types of some JSON, without its values
    lock        the pages and shapes that were last accepted, in tools/contract.lock.json
    break       a change since the lock that would make an existing caller fail
    behind      said of a lock that lacks a harmless change, such as a new flag
    unguarded   said of a page that could not be read, so that the lock cannot protect it
    probe       a call that the doctor made up itself, and so runs only in the sandbox
    finding     something a tool does that would mislead an agent; it fails only --lint
    root        the folder that tools run from, which is usually the top of the repository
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
from argparse import ArgumentParser, Namespace, RawDescriptionHelpFormatter
from collections import Counter, deque
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from itertools import chain, dropwhile, groupby, islice, takewhile
from queue import Empty, SimpleQueue
from typing import IO, Any, NamedTuple, NoReturn, TypeVar

# Start-up time is paid on every run. So modules that few runs need are imported where they are
# used, and regexes are kept as strings, which are compiled only when they are first used.

VERSION = "0.3.0"


# ==== 1. Basics ===================================================================================

Json = dict[str, Any]  # a JSON object
Place = tuple[Any, ...]  # the keys and indexes that lead to a value in a JSON document
T = TypeVar("T")
R = TypeVar("R")


class DoctorError(Exception):
    """An expected reason to stop. `main` prints its lines and exits with `code`."""

    def __init__(self, *lines: str, code: int = 2) -> None:
        super().__init__(*lines)
        self.lines, self.code = lines, code


def non_empty(**fields: Any) -> Json:
    """Return the keyword arguments as a dict, without those that are empty, false or None."""
    return {name: value for name, value in fields.items() if value}


def map_values(change: Callable[[T], R], items: Mapping[str, T]) -> dict[str, R]:
    """Return a dict with the same keys as `items`, and `change` applied to each value."""
    return {name: change(item) for name, item in items.items()}


def map_strings(change: Callable[[str], str], value: Any) -> Any:
    """Return a JSON value with `change` applied to each string in it. Keys are left alone."""
    if isinstance(value, dict):
        return {key: map_strings(change, item) for key, item in value.items()}
    if isinstance(value, list):
        return [map_strings(change, item) for item in value]
    return change(value) if isinstance(value, str) else value


def group_by(key: Callable[[T], str], items: Iterable[T]) -> dict[str, list[T]]:
    """Return the items in lists, one for each value of `key`, in the order in which they came."""
    groups: dict[str, list[T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


def number_repeats(names: Iterable[str]) -> Iterator[str]:
    """Yield the names, with a number after each one that came before: "a", "a (2)", "a (3)"."""
    seen: Counter[str] = Counter()
    for name in names:
        seen[name] += 1
        yield f"{name} ({seen[name]})" if seen[name] > 1 else name


# ---- Text for messages ---------------------------------------------------------------------------

# What a terminal, an XML parser or a CI log would act on: control and direction characters,
# broken Unicode, and GitHub's commands, which are "::" at a line's start and "##[" anywhere.
UNSAFE_TEXT = (
    r"[\0-\x08\n-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
    r"|(?<=##)\[|^\s*::"
)
BACKTICKS = r"`+"
NEEDS_NO_QUOTES = r"[\w{}@%+=:,./-]+"  # --out={tmp}/a.txt
PYTHON_PROGRAM = "python" if os.name == "nt" else "python3"


def printable(text: str) -> str:
    """Return a text as one line that is safe to print, with control characters escaped."""

    def escape(found: re.Match[str]) -> str:
        backslash = "\\" if found[0].endswith(("[", ":")) else ""
        return backslash + found[0].encode("unicode_escape").decode()

    return re.sub(UNSAFE_TEXT, escape, text)


def format_place(place: Place) -> str:
    """Return a place in a JSON document as people write it, such as tools[0].cases[2].exit."""
    steps = (f"[{step}]" if isinstance(step, int) else f".{step}" for step in place)
    return "".join(steps).removeprefix(".") or "the top level"


def shorten(text: str, width: int) -> str:
    """Return the text, cut and ended with "..." if it has more than `width` characters."""
    return text if len(text) <= width else text[: width - 3] + "..."


def json_line(value: Any) -> str:
    """Return a value as JSON on one line."""
    return json.dumps(value, ensure_ascii=False)


def short_json(value: Any, width: int = 80) -> str:
    """Return a value as JSON on one line, cut to `width` characters for use in a message."""
    return shorten(json_line(value), width)


def join_words(words: Iterable[str]) -> str:
    """Return the words of a command as a person would type them, quoted only where needed."""
    return " ".join(w if re.fullmatch(NEEDS_NO_QUOTES, w) else shlex.quote(w) for w in words)


def join_names(names: Sequence[str], most: int = 20) -> str:
    """Return the first `most` names with commas between them, and say how many more there are."""
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def plural(number: int, noun: str) -> str:
    """Return a number with its noun: "1 tool" or "2 tools"."""
    return f"1 {noun}" if number == 1 else f"{number} {noun}s"


def doctor_command() -> str:
    """Return the command with which the user started the doctor, for use in advice."""
    program = sys.argv[0]
    return join_words([PYTHON_PROGRAM, program]) if program.endswith(".py") else "tool-doctor"


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """Return the end of a message that offers the known word nearest to `word`, or "" if none."""
    import difflib

    close = difflib.get_close_matches(word.lower(), list(known), 1, 0.55)
    return f"; did you mean {json_line(close[0])}?" if close else ""


def has_word(text: str, word: str) -> bool:
    """Return whether `word` stands in the text whole: "--out" is not in "--output"."""
    return word in text and bool(re.search(rf"(?<![\w-]){re.escape(word)}(?![\w-])", text))


def remove_spaces(text: str) -> str:
    """Return the text with no white space, so that a search in it ignores where lines wrapped."""
    return "".join(text.split())


def indent_of(line: str) -> int:
    """Return the number of blanks at the start of a line."""
    return len(line) - len(line.lstrip())


def markdown_code(text: str) -> str:
    """Return the text as inline code for Markdown, whatever backticks it holds."""
    fence = "`" * (1 + max(map(len, re.findall(BACKTICKS, text)), default=0))
    return f"{fence} {printable(text)} {fence}" if "`" in text else f"`{printable(text)}`"


def is_terminal(stream: IO[str]) -> bool:
    """Return whether a stream is a terminal that takes colours, so TERM is not "dumb".

    `isatty` will not do: on Windows, NUL passes it.
    """
    with suppress(OSError, ValueError):
        os.get_terminal_size(stream.fileno())
        return os.getenv("TERM") != "dumb"
    return False


def show_progress(line: str) -> None:
    """Replace the last line of the terminal with `line`. Do nothing if there is no terminal."""
    if is_terminal(sys.stderr):
        width = os.get_terminal_size(sys.stderr.fileno()).columns or 80
        print(f"\r\x1b[K{shorten(line, width - 1)}", end="", file=sys.stderr, flush=True)


# ---- Reading and writing files -------------------------------------------------------------------

MAX_FILE = 16 << 20  # bytes in a contract or a lock


def read_text(path: str, errors: str = "strict") -> str:
    """Return a file's text, in whichever Unicode encoding an editor saved it.

    Raise DoctorError if it is larger than MAX_FILE, or is not Unicode.
    """
    with open(path, "rb") as file:
        return decode_file(path, file.read(MAX_FILE + 1), errors)


def decode_file(path: str, data: bytes, errors: str = "strict") -> str:
    """Return a file's bytes as text. Raise DoctorError if they are too many, or not Unicode."""
    if len(data) > MAX_FILE:
        raise DoctorError(f"{path}: larger than the limit of {MAX_FILE >> 20} MiB")
    try:
        return data.decode(json.detect_encoding(data), errors)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise DoctorError(f"{path}:{line}: not UTF-8 or UTF-16; save it as UTF-8") from None


def is_device(path: str) -> bool:
    """Return whether a path is something that cannot be replaced, such as /dev/stdout or a pipe."""
    return path.startswith("/dev/std") or (os.path.exists(path) and not os.path.isfile(path))


def encode_like(path: str, text: str) -> bytes:
    """Return the text in the encoding, and with any byte order mark, of the file at `path`."""
    start = b""
    with suppress(FileNotFoundError), open(path, "rb") as file:
        start = file.read(4)
    if start.startswith(codecs.BOM_UTF16_BE):
        return codecs.BOM_UTF16_BE + text.encode("utf-16-be")
    return text.encode(json.detect_encoding(start), "surrogateescape")


def write_text(path: str, text: str) -> None:
    """Replace a file in one step, so that an interruption leaves the old one whole.

    The file keeps its encoding, its mode and its owner. Missing folders are made. A device or a
    pipe is appended to instead.
    """
    if is_device(path):
        with open(path, "ab") as file:
            file.write(text.encode())
        return
    path = os.path.realpath(path)
    draft = f"{path}.{os.getpid()}.tmp"
    os.makedirs(os.path.dirname(path), exist_ok=True)
    try:
        with open(draft, "wb") as file:
            file.write(encode_like(path, text))
        with suppress(OSError, AttributeError):  # it is new, or not ours to give, or on Windows
            shutil.copymode(path, draft)
            os.chown(draft, os.stat(path).st_uid, os.stat(path).st_gid)
        os.replace(draft, path)
    finally:
        with suppress(FileNotFoundError):
            os.remove(draft)


@contextmanager
def exclusive_write_access(path: str) -> Iterator[None]:
    """Make other doctors wait before they write in the folder of `path`, until the block ends."""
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


def match_line_ends(new: str, old: str) -> str:
    """Return the text `new` with CRLF line ends if the text `old` has them."""
    return new.replace("\n", "\r\n") if "\r\n" in old else new


# ---- Reading JSON, and editing it in place -------------------------------------------------------

MAX_DEPTH = 64  # levels of nesting in a contract or a lock
# A string, a bracket, or a bare word such as 1.5 or null
JSON_TOKEN = r'"[^"\\]*(?:\\.[^"\\]*)*"|[][{}]|[^][{}\s,:"]+'
TRAILING_COMMA = r",\s*[]}]"
COMMON_MISTAKES = {
    ("//", "/*", "#"): 'JSON has no comments; use a "$comment" key',
    ("'", "\u2018", "\u201c"): 'JSON needs straight double quotes (")',
    ("<<<<<<<", "======="): "an unresolved merge conflict",
    ("```",): "a Markdown fence is not JSON; remove it",
}

Validator = Callable[[Any, Place], Iterable[str]]  # yields what is wrong with a value at a place


def json_spans(text: str) -> Iterator[tuple[Place, int, int]]:
    """Yield the place, the start offset and the end offset of every value in a valid JSON text."""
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


def parse_json(text: str) -> tuple[Any, list[str]]:
    """Return the value in a JSON text, and the keys that some object in it has twice.

    Raise ValueError if it is not JSON. Unlike `json.loads`, that includes NaN and Infinity.
    """
    repeated: list[str] = []

    def build(pairs: list[tuple[str, Any]]) -> Json:
        built = dict(pairs)
        if len(built) < len(pairs):
            repeated.extend(key for key, n in Counter(key for key, _ in pairs).items() if n > 1)
        return built

    def refuse(word: str) -> NoReturn:
        token = next(found for found in re.finditer(JSON_TOKEN, text) if found[0].startswith(word))
        raise json.JSONDecodeError(f"{word} is not a JSON number", text, token.start())

    return json.loads(text, object_pairs_hook=build, parse_constant=refuse), repeated


def explain_syntax_error(error: json.JSONDecodeError) -> str:
    """Return the common mistake behind a JSON syntax error, or else the parser's own message."""
    before, after = error.doc[: error.pos].rstrip(), error.doc[error.pos :]
    if not before and not after:
        return "the file is empty"
    if re.match(TRAILING_COMMA, before[-1:] + after) or re.match(TRAILING_COMMA, after):
        return "JSON allows no trailing comma"
    for starts, mistake in COMMON_MISTAKES.items():
        if after.startswith(starts):
            return mistake
    return f"{error.msg.removesuffix(' at')}, found {after[:20]!a}"


def is_too_deep(document: Any) -> bool:
    """Return whether a JSON document is nested more than MAX_DEPTH levels deep."""
    level = [document]
    for _ in range(MAX_DEPTH):
        objects = [value.values() for value in level if isinstance(value, dict)]
        arrays = [value for value in level if isinstance(value, list)]
        level = list(chain(*objects, *arrays))
    return bool(level)


def parse_document(path: str, text: str, validate: Validator) -> Any:
    """Return the JSON document in a file's text, once `validate` has found no error in it.

    Otherwise raise DoctorError, with a line for each error that starts with `path`.
    """
    try:
        document, repeated = parse_json(text)
        if is_too_deep(document):
            raise RecursionError
    except RecursionError:
        raise DoctorError(f"{path}: nested deeper than the limit of {MAX_DEPTH} levels") from None
    except json.JSONDecodeError as error:
        position = f"{path}:{error.lineno}:{error.colno}"
        raise DoctorError(f"{position}: {explain_syntax_error(error)}") from None
    except ValueError:
        raise DoctorError(f"{path}: a number is too long to read") from None
    errors = list(validate(document, ()))
    if repeated:
        places = Counter(at for at, _, _ in json_spans(text) if at and at[-1] in repeated)
        errors += (f"{format_place(at)}: duplicate key" for at in places if places[at] > 1)
    if errors:
        raise DoctorError(*(f"{path}: {error}" for error in errors))
    return document


def append_items(text: str, place: Place, items: Sequence[str]) -> str:
    """Return a JSON text with `items`, which are JSON too, added to the list at `place`.

    Each starts a new line. The list must not be empty, and nothing else in the text changes.
    """
    *_, (start, end) = ((start, end) for at, start, end in json_spans(text) if at[:-1] == place)
    line = text[text.rfind("\n", 0, start) + 1 : start]
    indent = line if line.isspace() else line[: indent_of(line)] + "  "
    added = "".join(f",\n{item}" for item in items).replace("\n", "\n" + indent)
    return text[:end] + match_line_ends(added, text) + text[end:]


def extend_top_list(text: str, key: str, strings: list[str]) -> str:
    """Return a JSON text with `strings` added to the top-level list `key`, made if need be."""
    items = list(map(json_line, strings))
    if key in json.loads(text):
        return append_items(text, (key,), items)
    end = max(end for place, _, end in json_spans(text) if len(place) == 1)
    added = f',\n"{key}": [\n  ' + ",\n  ".join(items) + "\n]"
    return text[:end] + match_line_ends(added, text) + text[end:] if items else text


def remove_from_top_list(text: str, key: str, strings: set[str]) -> str:
    """Return a JSON text without these strings in the top-level list `key`, unless one is first."""
    spans = [(start, end) for place, start, end in json_spans(text) if place[:-1] == (key,)]
    for (_, previous_end), (start, end) in reversed(list(zip(spans, spans[1:]))):
        if json.loads(text[start:end]) in strings:
            text = text[:previous_end] + text[end:]
    return text


def json_edits(old: Any, new: Any, place: Place = ()) -> Iterator[tuple[Place, Any]]:
    """Yield the smallest replacements, each a place and a value, that turn `old` into `new`."""
    if isinstance(old, dict) and isinstance(new, dict) and old.keys() == new.keys():
        for key in old:
            yield from json_edits(old[key], new[key], (*place, key))
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for index, item in enumerate(old):
            yield from json_edits(item, new[index], (*place, index))
    elif json_line(old) != json_line(new):  # to Python, true equals 1
        yield place, new


def replace_values(text: str, values: Mapping[Place, Any]) -> str:
    """Return a JSON text with the value at each given place replaced, and its layout kept."""
    for place, start, end in reversed(list(json_spans(text))):
        if place in values:
            text = text[:start] + json_line(values[place]) + text[end:]
    return text


# ==== 2. Contract =================================================================================

CONTRACT_PATH = "tools/contract.json"
MAX_TIMEOUT = 86_400  # seconds
UNSET: Any = object()  # stands for a key that is not given, where null has a meaning of its own
SUBCOMMAND = r"[a-z][\w:-]*"  # build, db:migrate

CommandPath = tuple[str, ...]  # subcommands from the tool down: ("remote", "add")


class Case(NamedTuple):
    """One call of a tool, and what it must do. The fields from `args` on are contract keys."""

    tool: str
    cmd: list[str]
    place: Place  # in the contract
    args: list[str]
    exit: int
    timeout: float
    env: Mapping[str, str | None] = {}
    cwd: str = "."
    sandbox: bool = False
    description: str = ""
    stdin: str | None = UNSET  # None stays open and silent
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

    @property
    def title(self) -> str:
        """The tool's name and the arguments, which is how a report names the case."""
        return f"{self.tool} {join_words(self.args)}".rstrip()

    @property
    def help_path(self) -> CommandPath | None:
        """The subcommand whose help the case asks for: () for the tool's, or None for no help."""
        *path, last = self.args or [""]
        asks = last in ("--help", "-h") or self.args == ["help"]
        return tuple(path) if asks and all(re.fullmatch(SUBCOMMAND, w) for w in path) else None

    @property
    def uses_tmp(self) -> bool:
        """Whether the case gives its tool the temporary folder {tmp}."""
        texts = [*self.args, *chain(*self.setup), self.cwd, *filter(None, self.env.values())]
        return bool(self.copy) or any("{tmp}" in text for text in texts)

    def derive(self, cmd: list[str], args: Iterable[str], sandbox: bool) -> Case:
        """Return a case for another call, which only expects exit 0.

        It keeps this case's timeout, env, cwd, copy and setup, but not its stdin.
        """
        kept = {key: getattr(self, key) for key in ("timeout", "env", "cwd", "copy", "setup")}
        return Case(self.tool, cmd, self.place, list(args), 0, sandbox=sandbox, **kept)

    def probe(self, *args: str) -> Case:
        """Return a sandboxed case that calls the same tool with other arguments, to exit 0."""
        return self.derive(self.cmd, args, sandbox=True)

    def setup_steps(self) -> list[Case]:
        """Return a case for each command in `setup`."""
        return [self.derive(words[:1], words[1:], self.sandbox) for words in self.setup]


class Tool(NamedTuple):
    """A command under contract, with its cases."""

    name: str
    cmd: list[str]
    place: Place  # in the contract
    description: str
    cases: list[Case]
    requires: list[Case]  # unless each passes, the tool is skipped
    walk: bool  # whether SUBCOMMAND --help runs outside the sandbox
    allow: Sequence[str]  # the codes of the findings to pass over

    @property
    def succeeds(self) -> bool:
        """Whether any of its cases expects exit 0."""
        return any(case.exit == 0 for case in self.cases)

    @property
    def usual_cwd(self) -> str:
        """The folder from which most of its cases run."""
        return Counter(case.cwd for case in self.cases).most_common(1)[0][0]


class Contract(NamedTuple):
    """A contract file, and what it says. One that does not exist yet has no text and no tools."""

    path: str
    root: str
    text: str
    timeout: float  # for the cases that name none
    tools: Sequence[Tool] = ()
    globs: Sequence[str] = ()  # from `scripts`
    exceptions: Sequence[str] = ()  # from `scripts`, without their "!"
    list_in: Sequence[str] = ()

    @property
    def lock_path(self) -> str:
        """The path of this contract's lock."""
        return self.path.removesuffix(".json") + ".lock.json"

    def tools_by_name(self) -> dict[str, Tool]:
        """Return each tool under its name."""
        return {tool.name: tool for tool in self.tools}


# ---- Globs ---------------------------------------------------------------------------------------

GLOB_PART = r"\*\*/?|\*|\?|\[.[^]]*\]|\{[^{}]*\}|."  # **/  *  ?  [a-z]  {py,sh}
GLOB_SPECIAL = r"[*?[{]|^!"
WILDCARDS = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}


def glob_part_regex(part: re.Match[str]) -> str:
    """Return the regex for one part of a glob: a wildcard, a [set], a {list} or a character."""
    if len(part[0]) == 1 or part[0] in WILDCARDS:
        return WILDCARDS.get(part[0], re.escape(part[0]))
    inside = part[0][1:-1]
    if part[0].startswith("{"):
        options = (re.sub(GLOB_PART, glob_part_regex, each) for each in inside.split(","))
        return f"(?:{'|'.join(options)})"
    negation = "^" if inside.startswith("!") and inside != "!" else ""
    return f"[{negation}{'-'.join(map(re.escape, inside[len(negation) :].split('-')))}]"


def glob_regex(glob: str) -> str:
    """Return a regex for the paths that a glob matches. A folder's name matches all within it."""
    glob = glob.removeprefix("./").removesuffix("/")
    below = "" if re.search(GLOB_SPECIAL, glob.rpartition("/")[2]) else "(?:/.*)?"
    return re.sub(GLOB_PART, glob_part_regex, glob) + below


def match_globs(globs: Iterable[str], paths: Iterable[str]) -> set[str]:
    """Return the paths that match any of the globs."""
    pattern = re.compile("|".join(map(glob_regex, globs)) or "(?!)", re.DOTALL)
    return set(filter(pattern.fullmatch, paths))


def escape_glob(path: str) -> str:
    """Return a glob that matches this path, even if the path holds characters such as * or [."""
    return re.sub(GLOB_SPECIAL, r"[\g<0>]", path)


# ---- Validation ----------------------------------------------------------------------------------

IGNORED_KEYS = ("$schema", "$comment")
FINDINGS = {  # each code of --lint, and why it matters
    "crash": "A traceback does not tell an agent how to mend its call.",
    "same-exit": "An agent cannot tell whether to mend its call or to look for the input.",
    "error-exits-zero": "An agent that trusts the exit code takes the failure for a success.",
    "not-json": "A caller that parses the output will fail.",
    "unknown-flag-ignored": "An agent that invents a flag will believe that it took effect.",
    "no-help": "An agent has to guess how to call the tool.",
    "prompt": "An agent cannot answer, so the call hangs.",
    "large-output": "A client cuts the output, so an agent sees only a part.",
    "bad-example": "An agent that copies the example gets an error.",
}


def expect(wanted: str, holds: Callable[[Any], object]) -> Validator:
    """Return a validator that passes a value if `holds` is true of it. `wanted` describes one."""

    def validate(value: Any, place: Place) -> Iterator[str]:
        if not holds(value):
            yield f"{format_place(place)}: expected {wanted}, got {short_json(value)}"

    return validate


def is_valid_text(value: Any) -> bool:
    """Return whether a value is a string that can be encoded as UTF-8."""
    return type(value) is str and value.encode(errors="ignore").decode() == value


def is_valid_timeout(value: Any) -> bool:
    """Return whether a value is a number of seconds above 0 and at most MAX_TIMEOUT."""
    return type(value) in (int, float) and 0 < value <= MAX_TIMEOUT


def both(first: Validator, second: Validator) -> Validator:
    """Return a validator that applies `first`, and then `second` if `first` found no error."""
    return lambda value, place: list(first(value, place)) or second(value, place)


def text_like(wanted: str, pattern: str) -> Validator:
    """Return a validator for strings that match a regex. `wanted` describes such a string."""
    return both(TEXT, expect(wanted, lambda value: re.fullmatch(pattern, value, re.DOTALL)))


def or_null(other: Validator) -> Validator:
    """Return a validator that passes null, and gives any other value to `other`."""
    return lambda value, place: () if value is None else other(value, place)


def list_of(item: Validator, *, may_be_empty: bool = False) -> Validator:
    """Return a validator for lists whose entries each pass `item`."""

    def validate(value: list[Any], place: Place) -> Iterator[str]:
        if not value and not may_be_empty:
            yield f"{format_place(place)}: must not be empty"
        for index, entry in enumerate(value):
            yield from item(entry, (*place, index))

    return both(LIST, validate)


def map_of(key: Validator, item: Validator) -> Validator:
    """Return a validator for objects whose keys each pass `key` and whose values pass `item`."""

    def validate(value: Json, place: Place) -> Iterator[str]:
        for name, entry in value.items():
            yield from key(name, place)
            yield from item(entry, (*place, name))

    return both(OBJECT, validate)


def object_with(keys: dict[str, Validator], *required: str) -> Validator:
    """Return a validator for objects that have the `required` keys and no key outside `keys`."""

    def validate(value: Json, place: Place) -> Iterator[str]:
        for name, entry in value.items():
            if name in keys:
                yield from keys[name](entry, (*place, name))
            elif name not in IGNORED_KEYS:
                yield f"{format_place((*place, name))}: unknown key{did_you_mean(name, keys)}"
        yield from (f"{format_place((*place, n))}: missing" for n in required if n not in value)

    return both(OBJECT, validate)


def compiles(wanted: str, to_regex: Callable[[str], str]) -> Validator:
    """Return a validator that yields an error unless `to_regex(value)` compiles as a regex.

    The value must be known to be a string. `wanted` says in the error what was expected.
    """

    def validate(value: str, place: Place) -> Iterator[str]:
        try:
            re.compile(to_regex(value))
        except (re.error, OverflowError, RecursionError) as error:
            yield f"{format_place(place)}: expected {wanted}, got {short_json(value)}: {error}"

    return validate


def validate_expected_file(value: Any, place: Place) -> Iterable[str]:
    """Return the errors in one value of `files_after`."""
    if isinstance(value, list):
        return list_of(PHRASE)(value, place)
    wanted = "true, false, the file's text, or a list of strings that it must contain"
    return expect(wanted, lambda v: isinstance(v, bool) or is_valid_text(v))(value, place)


def validate_tools(tools: Any, place: Place) -> Iterator[str]:
    """Yield the errors in a contract's list of tools, including any name that is used twice."""
    yield from list_of(object_with(TOOL_KEYS, "name", "cmd", "cases"))(tools, place)
    first: dict[str, int] = {}
    for index, tool in enumerate(tools if isinstance(tools, list) else []):
        name = tool.get("name") if isinstance(tool, dict) else None
        if isinstance(name, str) and first.setdefault(name, index) != index:
            other = f"tools[{first[name]}] is {short_json(name)} too"
            yield f"tools[{index}].name: duplicate name; {other}"


LIST = expect("a list", lambda value: isinstance(value, list))
OBJECT = expect("an object", lambda value: isinstance(value, dict))
BOOLEAN = expect("true or false", lambda value: isinstance(value, bool))
TEXT = expect("a string", is_valid_text)
PHRASE = text_like("a string that is not empty", r".+")
WORD = text_like("a string without NUL", r"[^\0]*")
COMMANDS = list_of(list_of(WORD))
PATH_IN_TMP = text_like(
    "a plain relative path, without {tmp}, .. or *", r"(?![/\\{]|[A-Za-z]:|(.*/)?\.\.(/|$))[^\0*]+"
)
MARKDOWN_PATH = text_like(
    "the path of a Markdown file within the root",
    r"(?![/\\]|[A-Za-z]:|(.*/)?\.\./)[^\0]*\.(?i:md|mdc|markdown)",
)
GLOB = text_like("a glob within the root", r"(?!!?(/|\.\./|$))[^\0]+")

SHARED_KEYS: dict[str, Validator] = {  # which a tool and a case may both have
    "description": text_like("one line of text", r"[^\r\n]*"),
    "timeout": expect(f"seconds, above 0 and at most {MAX_TIMEOUT}", is_valid_timeout),
    "env": map_of(text_like("the name of a variable", r"[^\0=]+"), or_null(WORD)),
    "cwd": text_like("a path", r"[^\0]+"),
    "sandbox": BOOLEAN,
    "copy": list_of(text_like("a relative path", r"(?![/\\]|[A-Za-z]:)[^\0]+")),
    "setup": COMMANDS,
    "mask": list_of(both(PHRASE, compiles("a regex", str))),
    "json_maps": list_of(PHRASE),
}
CASE_KEYS: dict[str, Validator] = {
    **SHARED_KEYS,
    "args": list_of(WORD, may_be_empty=True),
    "exit": expect("a whole number from 0 to 255", lambda v: type(v) is int and 0 <= v <= 255),
    "stdin": or_null(TEXT),
    "json_keys": list_of(text_like("a key or path of 1 to 400 characters", r".{1,400}")),
    "json": expect("any value", lambda _: True),
    "jsonl": BOOLEAN,
    "stdout": TEXT,
    "stderr": TEXT,
    "stdout_contains": list_of(PHRASE),
    "stderr_contains": list_of(PHRASE),
    "files_after": map_of(PATH_IN_TMP, validate_expected_file),
}
TOOL_KEYS: dict[str, Validator] = {
    **SHARED_KEYS,
    "name": text_like("a name on one line", r"[^\0- ][^\0-\x1f]*"),
    "cmd": list_of(text_like("a word without NUL or {tmp}", r"(?!.*\{tmp\})[^\0]+")),
    "requires": COMMANDS,
    "walk": BOOLEAN,
    "allow": list_of(text_like(f"one of {', '.join(FINDINGS)}", "|".join(FINDINGS))),
    "cases": list_of(object_with(CASE_KEYS, "args", "exit")),
}
CONTRACT_KEYS: dict[str, Validator] = {
    "tools": validate_tools,
    "scripts": list_of(both(GLOB, compiles("a glob", glob_regex))),
    "list_in": list_of(MARKDOWN_PATH),
}


# ---- Loading -------------------------------------------------------------------------------------

INPUT_KEYS = ("stdin", "env", "cwd", "copy", "setup")  # what a case gives, beside its arguments
JOINED_KEYS = ("copy", "setup", "mask", "json_maps")  # lists in which the tool's items come first


def case_id(keys: Json) -> str:
    """Return a case's name in the lock: its arguments, and a checksum if it has other inputs."""
    defaults: tuple[object, ...] = (".", {})  # a `cwd` and an `env` that change nothing
    inputs = {key: keys[key] for key in INPUT_KEYS if key in keys and keys[key] not in defaults}
    if not inputs:
        return join_words(keys["args"])
    checksum = zlib.crc32(json.dumps(inputs, sort_keys=True).encode())
    return f"{join_words(keys['args'])} #{checksum:08x}"


def inherit_keys(tool: Json, case: Json) -> Json:
    """Return a case's keys, together with those that it inherits from its tool."""
    keys: Json = {name: tool[name] for name in ("timeout", "cwd", "sandbox") if name in tool}
    keys |= {name: value for name, value in case.items() if name not in IGNORED_KEYS}
    keys["env"] = tool["env"] | case.get("env", {})
    for key in tool.keys() & JOINED_KEYS:
        own = [item for item in case.get(key, ()) if key == "setup" or item not in tool[key]]
        keys[key] = tool[key] + own
    return keys


def parse_tool(tool: Json, place: Place, timeout: float) -> Tool:
    """Return the Tool for one validated entry of a contract's `tools`."""
    tool = {"timeout": timeout, "env": {}, "cwd": ".", **tool}
    name, cmd = tool["name"], tool["cmd"]
    all_keys = [inherit_keys(tool, case) for case in tool["cases"]]
    ids = number_repeats(map(case_id, all_keys))  # a call may be repeated round a change of state
    cases = [
        Case(name, cmd, (*place, "cases", index), **keys, id=next(ids))
        for index, keys in enumerate(all_keys)
    ]
    cwd = "." if "{tmp}" in tool["cwd"] else tool["cwd"]  # {tmp} is filled only for a case
    requires = [
        Case(name, words[:1], place, words[1:], 0, tool["timeout"], tool["env"], cwd)
        for words in tool.get("requires", ())
    ]
    description, walk = tool.get("description", ""), tool.get("walk", False)
    return Tool(name, cmd, place, description, cases, requires, walk, tool.get("allow", ()))


def parse_contract(contract: Contract, text: str) -> Contract:
    """Return the contract as it would be if its file held `text`, which is validated first."""
    document = parse_document(contract.path, text, object_with(CONTRACT_KEYS, "tools"))
    tools, scripts = enumerate(document["tools"]), document.get("scripts", ())
    return contract._replace(
        text=text,
        tools=[parse_tool(tool, ("tools", index), contract.timeout) for index, tool in tools],
        globs=[glob for glob in scripts if glob[0] != "!"],
        exceptions=[glob[1:] for glob in scripts if glob[0] == "!"],
        list_in=document.get("list_in", ()),
    )


def reload_contract(contract: Contract) -> Contract:
    """Return the contract as its file is now. A person or another doctor may have edited it."""
    text = read_text(contract.path) if os.path.exists(contract.path) else contract.text
    return contract if text == contract.text else parse_contract(contract, text)


def edit_contract(contract: Contract, edit: Callable[[Contract], str]) -> Contract:
    """Read the contract again, write the text that `edit` makes of it, and return the result.

    Other doctors wait meanwhile. Raise DoctorError, and write nothing, if the text is invalid.
    """
    with exclusive_write_access(contract.path):
        contract = reload_contract(contract)
        if (text := edit(contract)) != contract.text:
            contract = parse_contract(contract, text)
            write_text(contract.path, text)
    return contract


def find_root() -> str:
    """Return the nearest folder that has a contract, from here up to the top of the repository.

    If none has one, return that top. Outside a repository, return the current folder.
    """
    folders = [os.getcwd()]
    while not os.path.exists(os.path.join(folders[-1], ".git")):
        parent = os.path.dirname(folders[-1])
        if parent == folders[-1]:
            return folders[0]  # outside a repository, a contract above could be anyone's
        folders.append(parent)
    with_contract = (f for f in folders if os.path.lexists(os.path.join(f, CONTRACT_PATH)))
    return next(with_contract, folders[-1])


def select_tools(contract: Contract, names: list[str]) -> list[Tool]:
    """Return the named tools in the contract's order. Raise DoctorError for an unknown name."""
    known = contract.tools_by_name()
    for name in names:
        if name not in known:
            hint = did_you_mean(name, known) or f"; it has {join_names(list(known))}"
            raise DoctorError(f"the contract has no tool named {short_json(name)}{hint}")
    return [tool for tool in contract.tools if tool.name in names]


def filter_cases(tools: Iterable[Tool], keep: Callable[[Case], bool]) -> list[Tool]:
    """Return the tools with only the cases that `keep` is true of. A tool with none is dropped."""
    narrowed = (tool._replace(cases=list(filter(keep, tool.cases))) for tool in tools)
    return [tool for tool in narrowed if tool.cases]


# ==== 3. Runner ===================================================================================

NO_COMMAND, CRASHED = "command not found", "crashed"  # the summaries of two kinds of Problem


class Problem(NamedTuple):
    """One reason why a case or a tool fails."""

    summary: str  # quotes nothing that the tool printed
    detail: str = ""  # the rest of the first line, perhaps with more lines under it
    key: str = ""  # the case's key that was not met; empty if the run itself went wrong

    def __str__(self) -> str:
        return self.summary + self.detail


class CaseError(Exception):
    """Raised when a case cannot be run, or one of its checks cannot be made. The case fails."""

    def __init__(self, summary: str, cause: str = "") -> None:
        self.problem = Problem(summary, cause and f": {cause}")


# ---- Processes -----------------------------------------------------------------------------------

MAX_OUTPUT = 16 << 20  # bytes of one stream that can be checked
TAIL = 64 << 10  # bytes kept from the end of a stream that is longer than that
TICK = 0.05  # seconds between looks at the clock and at STOPPING
GRACE = 0.25  # seconds for a tool's children to finish its output, or for a tool to obey SIGTERM
ALTERED_BY_CMD = r'[%"\r\n]'  # even between quotes
BARE_FOR_CMD = r"[\w@+:./\\-]+"  # --dry-run, C:\tools\a.cmd
STOPPING = threading.Event()  # once it is set, each worker ends its own process and cleans up


class Output:
    """The bytes of one stream or file. Past MAX_OUTPUT it keeps only the end, and is `cut`."""

    def __init__(self, data: bytes = b"") -> None:
        self.data, self.cut = bytearray(data), False

    def add(self, chunk: bytes) -> None:
        """Append a chunk, and drop all but the last TAIL bytes if there are now too many."""
        self.data += chunk
        if self.cut or len(self.data) > MAX_OUTPUT:
            self.data, self.cut = self.data[-TAIL:], True


class ProcessResult(NamedTuple):
    """How a process ended, and what it printed."""

    code: int | None  # None after a timeout, and -N after death by signal N
    stdout: Output
    stderr: Output
    tried_network: bool = False  # which only the sandbox of Linux can tell


def has_time(deadline: float) -> bool:
    """Return whether the deadline is still ahead, and the doctor has not been told to stop."""
    return time.monotonic() < deadline and not STOPPING.is_set()


def write_stdin(pipe: IO[bytes], data: bytes) -> None:
    """Write `data` to a process's stdin and close it. The process need not read it all."""
    with suppress(BrokenPipeError), pipe:
        while data:
            data = data[pipe.write(data) :]


def collect_output(process: Any, deadline: float) -> ProcessResult:
    """Read a process's stdout and stderr until it exits or the deadline passes.

    The exit ends the wait, and not the closing of the pipes, which a child may hold open. If time
    runs out, the result's code is None, and the process is left running.
    """
    stdout, stderr = Output(), Output()
    code, nap = None, 0.00002
    with selectors.PollSelector() as pipes:
        pipes.register(process.stdout.fileno(), selectors.EVENT_READ, stdout)
        pipes.register(process.stderr.fileno(), selectors.EVENT_READ, stderr)
        while has_time(deadline) and (pipes.get_map() or code is None):
            if pipes.get_map():
                for pipe, _ in pipes.select(TICK):
                    if chunk := os.read(pipe.fd, TAIL):
                        pipe.data.add(chunk)
                    else:
                        pipes.unregister(pipe.fd)
            else:
                time.sleep(nap := min(nap * 1.5, TICK))  # the pipes close just before an exit
            if code is None and (code := process.poll()) is not None:
                deadline = time.monotonic() + GRACE
    return ProcessResult(code, stdout, stderr)


def kill_process_group(process: subprocess.Popen[bytes]) -> None:
    """End a process and all in its group: with SIGTERM if it still runs, and then SIGKILL."""
    # OSError means that the group is gone already, or on macOS that it holds only zombies.
    with suppress(OSError, subprocess.TimeoutExpired):
        if process.returncode is None:
            os.killpg(process.pid, signal.SIGTERM)
            process.wait(GRACE)
    with suppress(OSError):
        os.killpg(process.pid, signal.SIGKILL)


def run_on_posix(
    argv: list[str], stdin: bytes | None, timeout: float, start: Any, **options: Any
) -> ProcessResult:
    """Run a process in a session of its own, and leave nothing of its group behind.

    `start` is subprocess.Popen, or a function like it. A `stdin` of None stays open and silent.
    """
    options.update(stdout=subprocess.PIPE, stderr=subprocess.PIPE, bufsize=0)
    source = subprocess.DEVNULL if stdin == b"" else subprocess.PIPE
    with start(argv, stdin=source, start_new_session=True, **options) as process:
        try:
            if stdin:
                pipe, process.stdin = process.stdin, None
                threading.Thread(target=write_stdin, args=(pipe, stdin), daemon=True).start()
            return collect_output(process, time.monotonic() + timeout)
        finally:
            kill_process_group(process)


def read_output(file: IO[bytes]) -> Output:
    """Return the contents of an open file, or only their end if there are too many bytes."""
    output = Output()
    file.seek(max(0, file.seek(0, os.SEEK_END) - MAX_OUTPUT - 1))
    output.add(file.read(MAX_OUTPUT + 1))
    return output


def windows_command(argv: list[str], env: Mapping[str, str]) -> list[str] | str:
    """Return what to give Popen on Windows, so that the program gets these arguments unchanged.

    A batch file's arguments pass through cmd.exe, which would run the b of a&b unless quoted. Raise
    CaseError for an argument that no quoting can protect.
    """
    program = shutil.which(argv[0], path=env.get("PATH")) or argv[0]  # this finds npm.cmd
    if not program.lower().endswith((".cmd", ".bat")):
        return [program, *argv[1:]]
    if any(re.search(ALTERED_BY_CMD, word) for word in argv[1:]):
        raise CaseError(f"cannot start {argv[0]}", 'cmd.exe would alter a %, " or line end')
    words = [os.path.normpath(program), *argv[1:]]
    line = " ".join(word if re.fullmatch(BARE_FOR_CMD, word) else f'"{word}"' for word in words)
    return f'{os.getenv("COMSPEC", "cmd.exe")} /d /v:off /s /c "{line}"'


def run_on_windows(
    argv: list[str], stdin: bytes | None, timeout: float, start: Any, **options: Any
) -> ProcessResult:
    """Run a process as `run_on_posix` does, but through files, since Windows cannot poll a pipe."""
    from tempfile import TemporaryFile

    command = windows_command(argv, options["env"])
    deadline = time.monotonic() + timeout
    with TemporaryFile() as source, TemporaryFile() as stdout, TemporaryFile() as stderr:
        source.write(stdin or b"")
        source.seek(0)
        options["stdin"] = subprocess.PIPE if stdin is None else source
        with start(command, stdout=stdout, stderr=stderr, **options) as process:
            while process.poll() is None and has_time(deadline):
                with suppress(subprocess.TimeoutExpired):
                    process.wait(TICK)
            if (code := process.returncode) is None:
                with suppress(OSError):
                    kill_tree = ["taskkill", "/T", "/F", "/PID", str(process.pid)]
                    subprocess.run(kill_tree, capture_output=True)
                process.kill()
        return ProcessResult(code, read_output(stdout), read_output(stderr))


run_process = run_on_posix if hasattr(os, "killpg") else run_on_windows


def parallel_map(
    work: Callable[[T], R],
    items: Sequence[T],
    jobs: int,
    label: Callable[[T], str] | None = None,
    on_result: Callable[[R], None] | None = None,
) -> list[R]:
    """Return `work` applied to each item, in order, using up to `jobs` threads.

    After half a second, a terminal is shown the `label` of the item that is being waited for.
    `on_result` is called with each result, in order, as soon as it is ready. An exception in `work`
    is raised here, and sets STOPPING, which ends all other work.
    """
    if not items:
        return []
    todo = deque(enumerate(items))
    done: dict[int, R | Exception] = {}
    finished: SimpleQueue[None] = SimpleQueue()
    results: list[R] = []
    show_from = time.monotonic() + 0.5

    def serve() -> None:
        with suppress(IndexError):
            while not STOPPING.is_set():
                index, item = todo.popleft()
                try:
                    done[index] = work(item)
                except Exception as error:  # it is raised again, in its turn
                    done[index] = error
        finished.put(None)

    # Even one job gets a thread: a signal is raised in the main thread, and must not land
    # between starting a process and taking charge of it.
    workers = [threading.Thread(target=serve) for _ in items[:jobs]]
    try:
        for thread in workers:
            thread.start()
        for index, item in enumerate(items):
            is_shown = False
            while index not in done:  # to wake for every result would cost a tenth of a fast run
                if STOPPING.is_set():
                    raise DoctorError("stopped")
                with suppress(Empty):
                    finished.get(timeout=TICK)
                if label and time.monotonic() > show_from:
                    show_progress(printable(f"[{index + 1}/{len(items)}] {label(item)}"))
                    is_shown = True
            if is_shown:
                show_progress("")
            result = done.pop(index)
            if isinstance(result, Exception):
                raise result
            results.append(result)
            if on_result:
                on_result(result)
    except BaseException:
        STOPPING.set()
        raise
    finally:
        for thread in filter(threading.Thread.is_alive, workers):
            thread.join()
    return results


# ---- The sandbox ---------------------------------------------------------------------------------
#
# A sandboxed process can read what the user can, and can write only in the folders that it is
# given. It has no network, and cannot signal other processes. This guards against accidents, and
# not against hostile code. macOS has a program for the job. On Linux, Landlock limits the writes,
# and a seccomp filter covers what Landlock does not.

MACOS_PROFILE = """(version 1) (deny default)
    (allow file-read* process-exec process-fork sysctl-read user-preference-read)
    (allow ipc-posix-sem ipc-posix-shm)
    (allow signal (target same-sandbox)) (allow process-info* (target same-sandbox))
    (allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo"))
    (allow file-write-data file-ioctl (literal "/dev/null") (subpath "/dev/fd"))"""

# Each machine, with its column in SYSCALLS and the number by which seccomp knows it
MACHINES = {"x86_64": (0, 0xC000003E), "aarch64": (1, 0xC00000B7)}
# Landlock does not stop these calls, which change a file's mode, owner, times or attributes.
# They report success and do nothing, since programs such as git give up if they fail.
METADATA_SYSCALLS = {
    "chmod": (90, None), "fchmod": (91, 52), "fchmodat": (268, 53), "fchmodat2": (452, 452),
    "chown": (92, None), "fchown": (93, 55), "lchown": (94, None), "fchownat": (260, 54),
    "utime": (132, None), "utimes": (235, None), "futimesat": (261, None), "utimensat": (280, 88),
    "setxattr": (188, 5), "lsetxattr": (189, 6), "fsetxattr": (190, 7), "setxattrat": (463, 463),
    "removexattr": (197, 14), "lremovexattr": (198, 15), "fremovexattr": (199, 16),
    "removexattrat": (466, 466),
}  # fmt: skip
SYSCALLS = METADATA_SYSCALLS | {
    "shmctl": (31, 195), "semctl": (66, 191), "msgctl": (71, 187), "prlimit64": (302, 261),
    "ioctl": (16, 29), "socketpair": (53, 199),
    "socket": (41, 198), "connect": (42, 203), "io_uring_setup": (425, 425),
    "open": (2, None), "openat": (257, 56), "openat2": (437, 437), "truncate": (76, 45),
    "kill": (62, 129), "rt_sigqueueinfo": (129, 138), "pidfd_send_signal": (424, 424),
    "prctl": (157, 167), "seccomp": (317, 277), "capget": (125, 90), "capset": (126, 91),
    "landlock_create_ruleset": (444, 444), "landlock_add_rule": (445, 445),
    "landlock_restrict_self": (446, 446),
}  # fmt: skip

# What a seccomp filter can answer. All but the first skip the call, and set errno.
ALLOW, PRETEND_SUCCESS = 0x7FFF0000, 0x50000
REFUSE, PRETEND_ABSENT = 0x50000 | errno.EACCES, 0x50000 | errno.ENOSYS
ASK_DOCTOR = 0x7FC00000  # the call waits for `refuse_network`, or fails if that is not listening
ALL_BITS = 0xFFFFFFFF

# Python code that prints "refused" for a write and for a network socket, if each is refused
SANDBOX_TEST = """import _socket, errno, sys
for act in (lambda: open(sys.argv[1], "w"), lambda: _socket.socket().bind(("127.0.0.1", 0))):
    try: act()
    except OSError as error:
        if error.errno in (errno.EPERM, errno.EACCES, errno.ENOSYS): print("refused")"""


class SeccompRule(NamedTuple):
    """The answer to a system call, given if `argument` of that call, under `mask`, is `value`."""

    syscall: str
    answer: int
    argument: int = 0
    mask: int = 0  # the default makes the rule hold for every call
    value: int = 0


def seccomp_rules(abi: int) -> Iterator[SeccompRule]:
    """Yield rules for what this version of Landlock does not stop. The first that holds wins."""
    yield from (SeccompRule(name, PRETEND_SUCCESS) for name in METADATA_SYSCALLS)
    yield SeccompRule("ioctl", REFUSE, 1, ALL_BITS, 0x40086602)  # FS_IOC_SETFLAGS, for chattr
    yield SeccompRule("socket", ASK_DOCTOR, 0, ALL_BITS, 2)  # AF_INET
    yield SeccompRule("socket", REFUSE, 1, 0xF, 2)  # SOCK_DGRAM can send without connecting
    yield SeccompRule("socketpair", REFUSE, 1, 0xF, 2)
    yield SeccompRule("socket", ALLOW, 0, ALL_BITS, 1)  # AF_UNIX, on which some runtimes listen
    yield SeccompRule("prlimit64", ALLOW, 0, ALL_BITS, 0)  # for the process itself
    yield SeccompRule("io_uring_setup", PRETEND_ABSENT)  # io_uring would go round these rules
    refused = ["socket", "connect", "prlimit64", "shmctl", "semctl", "msgctl"]
    if abi < 6:  # Landlock does not limit signals yet
        yield SeccompRule("kill", ALLOW, 0, ALL_BITS, 0)  # to the process's own group
        refused += ["kill", "rt_sigqueueinfo", "pidfd_send_signal"]
    if abi < 3:  # nor truncation, which even a file that is opened for reading can undergo
        yield SeccompRule("open", REFUSE, 1, os.O_TRUNC | os.O_ACCMODE, os.O_TRUNC)
        yield SeccompRule("openat", REFUSE, 2, os.O_TRUNC | os.O_ACCMODE, os.O_TRUNC)
        yield SeccompRule("openat2", PRETEND_ABSENT)
        refused.append("truncate")
    yield from (SeccompRule(name, REFUSE) for name in refused)


@functools.cache
def seccomp_program(abi: int, machine: str) -> bytes:
    """Return `seccomp_rules` compiled into the BPF instructions that the kernel takes."""
    import struct

    load, keep_bits, jump_if, answer = 0x20, 0x54, 0x15, 0x06
    column, architecture = MACHINES[machine]
    # An instruction is an operation, how far to jump if true, how far if false, and an operand.
    # The kernel puts the call's number at offset 0, the architecture at 4, and arguments from 16.
    program = [(load, 0, 0, 4), (jump_if, 1, 0, architecture), (answer, 0, 0, PRETEND_ABSENT)]
    for rule in seccomp_rules(abi):
        if (number := SYSCALLS[rule.syscall][column]) is not None:
            program += [
                (load, 0, 0, 0),
                (jump_if, 0, 4, number),
                (load, 0, 0, 16 + 8 * rule.argument),
                (keep_bits, 0, 0, rule.mask),
                (jump_if, 0, 1, rule.value),
                (answer, 0, 0, rule.answer),
            ]
    return b"".join(struct.pack("HBBI", *step) for step in [*program, (answer, 0, 0, ALLOW)])


@functools.cache
def load_libc() -> Any:
    """Return the C library, as ctypes gives it."""
    import ctypes

    return ctypes.CDLL(None, use_errno=True)


def syscall(name: str, *args: Any) -> int:
    """Make a Linux system call and return its result. Raise OSError if it fails."""
    import ctypes

    number = SYSCALLS[name][MACHINES[os.uname().machine][0]]
    words = (ctypes.c_long(each) if isinstance(each, int) else each for each in (number, *args))
    result: int = load_libc().syscall(*words)
    if result < 0:
        raise OSError(ctypes.get_errno(), f"{name}: {os.strerror(ctypes.get_errno())}")
    return result


def landlock_abi() -> int:
    """Return the version of Landlock that the kernel has. Raise OSError if it has none."""
    return syscall("landlock_create_ruleset", None, 0, 1)


def enter_landlock(writable: list[str], abi: int) -> None:
    """Use Landlock to let the calling thread, and what it starts, write only at these paths.

    From version 6 of Landlock, which `abi` gives, its signals and abstract sockets also reach only
    its own processes. None of this can be undone.
    """
    import struct

    file_rights = 0x2 | (0x4000 if abi >= 3 else 0)  # write, and truncate
    folder_rights = file_rights | 0x1FF0 | (0x2000 if abi >= 2 else 0)  # remove, make, and move
    scopes = 0x3 if abi >= 6 else 0  # abstract sockets and signals stay within the sandbox
    ruleset = syscall(
        "landlock_create_ruleset", struct.pack("QQQ", folder_rights, 0, scopes), 24, 0
    )
    try:
        for path in writable:
            rights = folder_rights if os.path.isdir(path) else file_rights
            opened = os.open(path, os.O_RDONLY)
            try:
                syscall("landlock_add_rule", ruleset, 1, struct.pack("=Qi", rights, opened), 0)
            finally:
                os.close(opened)
        syscall("landlock_restrict_self", ruleset, 0)
    finally:
        os.close(ruleset)


def confine_thread(writable: list[str]) -> int:
    """Put the calling thread, and every process that it starts, in the Linux sandbox for good.

    Return a file descriptor for `refuse_network` to listen on, or 0 if there can be none.
    """
    import ctypes
    import struct

    abi = landlock_abi()
    syscall("prctl", 38, 1, 0, 0, 0)  # PR_SET_NO_NEW_PRIVS, which Landlock and seccomp require
    enter_landlock([*writable, os.devnull], abi)

    # Root keeps only its power to open any file, and so cannot reboot or set the clock.
    header, powers = struct.pack("Ii", 0x20080522, 0), (ctypes.c_uint32 * 6)()
    syscall("capget", header, powers)
    syscall("capset", header, struct.pack("6I", *(bits & 0x6 for bits in powers[:3]), 0, 0, 0))

    program = ctypes.create_string_buffer(seccomp_program(abi, os.uname().machine))
    pointer = struct.pack("HP", len(program) // 8, ctypes.addressof(program))
    with suppress(OSError):  # a container may have the one listener that a process can have
        return syscall("seccomp", 1, 8, pointer)  # SET_MODE_FILTER, with NEW_LISTENER
    return syscall("seccomp", 1, 0, pointer)


def refuse_network(listener: int, tried: threading.Event) -> None:
    """Refuse each network socket that a sandbox asks for, and set `tried`, until the sandbox ends.

    Then close `listener`. A script may hide that it was refused; `tried` tells us not to blame it
    for what follows.
    """
    import fcntl
    import select
    import struct

    requests = select.poll()
    requests.register(listener, select.POLLIN)
    while requests.poll()[0][1] & select.POLLIN:
        tried.set()
        with suppress(OSError):  # the process has died meanwhile
            request_id = fcntl.ioctl(listener, 0xC0502100, bytes(80))[:8]  # NOTIF_RECV
            answer = request_id + struct.pack("qiI", 0, -errno.EACCES, 0)
            fcntl.ioctl(listener, 0xC0182101, answer)  # NOTIF_SEND
    os.close(listener)


def start_in_sandbox(
    writable: list[str], tried_network: threading.Event, argv: list[str], **options: Any
) -> Any:
    """Start a process as subprocess.Popen does, in a sandbox that can write only in `writable`.

    On Linux, `tried_network` is set if the process or a child of it asks for the network.
    """
    from concurrent.futures import ThreadPoolExecutor

    if sys.platform == "darwin":
        rules = (f"(allow file-write* (subpath {json_line(path)}))" for path in writable)
        profile = MACOS_PROFILE + "".join(rules)
        return subprocess.Popen(["/usr/bin/sandbox-exec", "-p", profile, *argv], **options)
    with ThreadPoolExecutor(1) as thread:  # it is used for one process, so that we stay unconfined
        if listener := thread.submit(confine_thread, writable).result():
            threading.Thread(
                target=refuse_network, args=(listener, tried_network), daemon=True
            ).start()
        return thread.submit(lambda: subprocess.Popen(argv, **options)).result()


@functools.cache
def why_no_sandbox(scratch: str) -> str:
    """Return why there is no sandbox on this machine, or "" if a test shows that it works.

    The test tries to make a file in the folder `scratch`, and to open a network socket.
    """
    is_linux = sys.platform == "linux" and os.uname().machine in MACHINES and sys.maxsize > 2**32
    if not is_linux and sys.platform != "darwin":
        return "there is no sandbox on this kind of system"
    argv = [sys.executable, "-I", "-S", "-c", SANDBOX_TEST, os.path.join(scratch, "outside")]
    start = functools.partial(start_in_sandbox, [], threading.Event())
    try:
        test = run_process(argv, b"", 60, start, env=os.environ)
    except (OSError, ImportError) as error:  # Python can be built without ctypes
        return f"there is no sandbox here ({error})"
    if test.stdout.data.count(b"refused") == 2:
        return ""
    cause = test.stderr.data.decode(errors="replace").strip() or "it let a test through"
    return f"there is no sandbox here ({shorten(cause, 100)})"


# ---- A case's command line -----------------------------------------------------------------------

# Programs that run a script or another program: python3.12, bash, uv, env
LAUNCHER = (
    r"(python|pypy|py|node|deno|bun|tsx|ts-node|npx|uvx?|pipx|poetry|pdm|env|timeout"
    r"|p?npm|yarn|bundle|go|(ba|da|z|k|pw|tcl)?sh|perl|ruby|php|lua|java|Rscript|awk)[\d.]*(\.exe)?"
)
LAUNCHER_OPTION = r"-.*|\w+=.*|run|exec|[\d.]+[smh]?"  # -u, TZ=UTC, run, 5s
VALUE_OPTIONS = ("-W", "-X", "-o", "-r", "-cp", "--require", "--import", "--with", "--project")
PATH_LIKE = r"[^=]*[^./\\][./\\][^.=]+|\.+/[^=]+"  # a/b, a.py, ./a
WORD_IN_SHELL = r"""[^\s;|&<>()'"]+"""  # tools/a.py, in: tools/a.py|cat
MAX_SOURCE = 1 << 20  # bytes of a script or a doc that are read


class Invocation(NamedTuple):
    """A case's command as it is started. Its words and variables may still hold "{tmp}"."""

    argv: list[str]
    script_index: int  # which word is the tool itself
    env: Mapping[str, str | None]
    cwd: str
    tmp: str  # the path of {tmp}, if the case has one

    @property
    def script(self) -> str:
        """The word that names the tool itself: its script, its module or its program."""
        return self.argv[self.script_index]

    @property
    def launchers(self) -> list[str]:
        """The words before the tool itself, such as ["python3", "-u"]."""
        return self.argv[: self.script_index]

    def expand(self, text: str) -> str:
        """Return a word as the process gets it, with the folder's path in place of {tmp}."""
        return system_text(text).replace("{tmp}", self.tmp)


def system_text(text: str) -> str:
    """Return a string that reaches the operating system as UTF-8, whatever the locale is."""
    return text if text.isascii() else os.fsdecode(text.encode(errors="surrogateescape"))


def relative_path(path: str, root: str) -> str:
    """Return a path as seen from `root`, with forward slashes."""
    with suppress(ValueError):  # it is on another drive
        path = os.path.relpath(path, root)
    return path.replace(os.sep, "/")


def find_script_index(argv: Sequence[str]) -> int:
    """Return the index of the tool itself in a command line, past launchers and their options.

    It is 2 in `python3 -u tool.py list`, and 0 if there are only launchers.
    """
    for index, (before, word) in enumerate(zip(["", *argv], argv)):
        is_option = re.fullmatch(LAUNCHER_OPTION, word) or before in VALUE_OPTIONS
        if not is_option and not re.fullmatch(LAUNCHER, os.path.basename(word)):
            return index
    return 0


def python_path_folders(case: Case, root: str) -> list[str]:
    """Return the full paths of the relative folders in a case's PYTHONPATH, such as src."""
    folders = (case.env.get("PYTHONPATH") or "").split(os.pathsep)
    paths = (os.path.join(root, name) for name in folders if name and not os.path.isabs(name))
    return list(filter(os.path.isdir, paths))


def build_invocation(case: Case, root: str, tmp: str = "") -> Invocation:
    """Return how to start a case, such that its script is found even from another `cwd`.

    Only the words up to the script are made absolute. Paths of data are left as they are. For
    `python -m`, the root is put on PYTHONPATH instead.
    """
    argv, env = case.cmd + case.args, case.env
    script = find_script_index(argv)
    cwd = os.path.abspath(os.path.join(root, system_text(case.cwd).replace("{tmp}", tmp)))
    for index, word in enumerate(argv[: script + 1] if cwd != root else ()):
        path = os.path.normpath(os.path.join(root, word))
        if index and argv[index - 1] == "-m":
            others = env.get("PYTHONPATH", os.getenv("PYTHONPATH"))
            folders = filter(None, [root, others, *python_path_folders(case, root)])
            env = {**env, "PYTHONPATH": os.pathsep.join(folders)}
        elif index < len(case.cmd) or not os.path.exists(os.path.join(cwd, system_text(word))):
            is_script = 0 < index == script and os.path.isfile(system_text(path))
            if is_script or (re.fullmatch(PATH_LIKE, word) and os.path.exists(system_text(path))):
                argv[index] = path
    return Invocation(argv, script, env, cwd, tmp)


def script_files(case: Case, root: str) -> list[str]:
    """Return the files that a case runs, as paths from the root, with the tool's script first.

    They include the file of a module that `-m` runs, and any that `sh -c` names.
    """
    argv = case.cmd + case.args
    script = find_script_index(argv)
    names = [argv[script]]
    if script and argv[script - 1] == "-m":
        module = argv[script].replace(".", "/")
        names += [f"{module}.py", f"{module}/__main__.py"]
    elif script and argv[script - 1] == "-c":
        names += re.findall(WORD_IN_SHELL, argv[script])
    folders = (root, os.path.join(root, case.cwd), *python_path_folders(case, root))
    paths = (os.path.join(top, system_text(name)) for name in names + case.cmd for top in folders)
    return list(dict.fromkeys(relative_path(path, root) for path in paths if os.path.isfile(path)))


def read_source(*path: str, limit: int = MAX_SOURCE) -> str:
    """Return up to `limit` bytes of the file at the joined path as text, or else ""."""
    with suppress(OSError), open(os.path.join(*path), "rb") as file:
        data = file.read(limit)
        return data.decode(json.detect_encoding(data), "replace").replace("\r\n", "\n")
    return ""


def printf_command(text: str) -> str:
    """Return a shell command that prints exactly `text`, and is itself safe to print."""

    def octal(found: re.Match[str]) -> str:
        return "".join(f"\\{byte:03o}" for byte in found[0].encode(errors="surrogateescape"))

    escaped = text.replace("\\", "\\\\").replace("%", "%%").replace("\n", "\\n")
    return "printf " + shlex.quote(re.sub(f"^-|{UNSAFE_TEXT}", octal, escaped))


def shell_word(text: str) -> str:
    """Return a text as one word for a POSIX shell that is safe to print, with "$tmp" for {tmp}."""

    def quote(part: str) -> str:
        if printable(part) == part:
            return part and shlex.quote(part)
        body = part.rstrip("\n")  # $(...) would drop the final newlines
        return f'"$({printf_command(body)})"' + "$'\\n'" * (len(part) - len(body))

    return '"$tmp"'.join(map(quote, text.split("{tmp}"))) or "''"


def shell_command(call: Invocation) -> str:
    """Return an invocation, with its variables, as a command for a POSIX shell."""
    unset = [f"-u {shell_word(name)}" for name, value in call.env.items() if value is None]
    given = [shell_word(f"{name}={value}") for name, value in call.env.items() if value is not None]
    env = ["env", *unset, *given] if call.env else []
    return " ".join([*env, *map(shell_word, call.argv)])


def repeat_command(case: Case, call: Invocation, root: str) -> str:
    """Return a line for a POSIX shell that sets a case up and runs it, from the user's folder."""
    steps = [] if root == os.getcwd() else [f"cd {shell_word(os.path.relpath(root))}"]
    if call.tmp:
        steps.append("tmp=$(mktemp -d)")
    for name in case.copy:
        steps.append(f'cp -RL {shell_word(os.path.join(".", os.path.normpath(name)))} "$tmp"')
    if case.setup and case.cwd.startswith("{tmp}/"):
        steps.append(f"mkdir -p {shell_word(case.cwd)}")
    if case.cwd != ".":
        steps.append(f"cd {shell_word(case.cwd)}")
    steps += (shell_command(build_invocation(step, root, call.tmp)) for step in case.setup_steps())
    line = shell_command(call)
    if case.stdin in (UNSET, ""):
        line += " </dev/null"
    elif case.stdin is not None:
        line = f"{printf_command(case.stdin)} | {line}"
    return f"({' && '.join([*steps, line])})" if steps else line


# ---- A case's folders and environment ------------------------------------------------------------

# FORCE_COLOR, CLICOLOR_FORCE, PY_COLORS, CARGO_TERM_COLOR, TERMINAL_WIDTH
DISPLAY_VARIABLE = r"(FORCE_|CLI|TERM_)COLOR|COLORTERM|_COLORS$|TERMINAL_WIDTH|^TTY_"
# Git sets these when it runs us as a hook. They would point a case's git at the user's commit.
GIT_VARIABLE = r"""(?x) ^GIT_( (COMMON_)?DIR | (IMPLICIT_)?WORK_TREE | (INDEX|GRAFT|SHALLOW)_FILE
    | (ALTERNATE_)?OBJECT_DIRECTOR(Y|IES) | (INTERNAL_SUPER_)?PREFIX | QUARANTINE_PATH | CONFIG
    | NO_REPLACE_OBJECTS | REPLACE_REF_BASE )$"""
# What programs and their version managers need in order to start. A sandboxed case gets no more.
STARTUP_VARIABLE = r"""(?x) HOME | USER | LOGNAME | SHELL | LANG | LC_[A-Z]+ | TZ | LOCALE_ARCHIVE
    | (PYTHON|NODE_|GEM_|GO|CLASS|(DY)?LD_LIBRARY_)?PATH | (PERL5|RUBY)LIB | VIRTUAL_ENV
    | PYTHON(HOME|USERBASE|UTF8|IOENCODING|DONTWRITEBYTECODE) | CONDA_PREFIX | RUSTUP_TOOLCHAIN
    | (JAVA|CARGO|RUSTUP|GEM|VOLTA|PNPM|XDG_DATA|XDG_CONFIG)_HOME | (GO|DOTNET_)ROOT
    | (PY|RB|NOD)ENV_(ROOT|VERSION) | (ASDF|MISE|NVM)_(DATA_)?DIR | ASDF_\w+_VERSION | DEVELOPER_DIR
    | SYSTEMROOT | COMSPEC | PATHEXT | USERPROFILE | (LOCAL)?APPDATA"""
PLAIN_DISPLAY = {"NO_COLOR": "1", "TERM": "dumb", "COLUMNS": "80", "LINES": "24"}
HELP_DISPLAY = {"COLUMNS": "400", "PYTHONIOENCODING": "utf-8"}  # or typer redraws its boxes
# Without these, launchers wait for the network.
OFFLINE = {"npm_config_offline": "true", "npm_config_update_notifier": "false", "UV_OFFLINE": "1"}
SHARED_MEMORY = "/dev/shm"  # Python's multiprocessing cannot work without writing here


class Workspace(NamedTuple):
    """What all the cases of a run share."""

    root: str
    jobs: int | None  # as given with -j
    env: dict[str, str]
    scratch: str  # the folder that holds every temporary folder
    shared: list[str]  # other folders in which a sandboxed case may write
    unused: deque[str]  # temporary folders that a case left empty, for the next to use
    numbers: Iterator[int]  # for the names of temporary folders

    @property
    def no_sandbox(self) -> str:
        """Why there is no sandbox, or "" if there is one."""
        return why_no_sandbox(self.scratch)

    def jobs_for(self, sandboxed: bool) -> int:
        """Return how many calls to run at once: -j, or else one a core if sandboxed, or else 1."""
        return self.jobs or (min(os.cpu_count() or 1, 8) if sandboxed else 1)

    def new_folder(self, unused: deque[str] | None = None) -> AbstractContextManager[str]:
        """Return a `temporary_folder` within `scratch`, for use in a `with` statement.

        All names have one length, so that none is the start of another.
        """
        return temporary_folder(os.path.join(self.scratch, f"{next(self.numbers):05x}"), unused)


def make_removable(path: str) -> None:
    """Give ourselves the permissions to delete a folder and all in it. Links are not followed."""
    with suppress(OSError):
        if not os.path.islink(path) and (os.path.isdir(path) or os.name == "nt"):
            os.chmod(path, 0o700)
            for name in os.listdir(path):
                make_removable(os.path.join(path, name))


@contextmanager
def temporary_folder(path: str, unused: deque[str] | None = None) -> Iterator[str]:
    """Make a private, empty folder at `path`, and remove it when the block ends.

    If it stays empty, it goes into `unused` instead. To rename one of those is quicker than to
    make another.
    """
    try:
        os.rename((unused or deque()).pop(), path)
    except (IndexError, OSError):
        os.mkdir(path, 0o700)
    try:
        yield path
    finally:
        with suppress(OSError, RecursionError):
            if unused is not None and os.lstat(path).st_mode == 0o40700 and not os.listdir(path):
                unused.append(path)
            else:
                make_removable(path)
                shutil.rmtree(path, ignore_errors=True)


def base_environment() -> dict[str, str]:
    """Return the user's environment, without display settings or the variables of a git hook."""
    unwanted = re.compile(f"{GIT_VARIABLE}|{DISPLAY_VARIABLE}")
    env = {name: value for name, value in os.environ.items() if not unwanted.search(name)}
    if os.name == "nt":  # or a Python tool writes cp1252 into a pipe
        env.setdefault("PYTHONIOENCODING", "utf-8")
    return env


@contextmanager
def open_workspace(root: str, jobs: int | None = None) -> Iterator[Workspace]:
    """Make the Workspace for a run, and remove its temporary folders when the block ends."""
    choices = (*map(os.getenv, ("TMPDIR", "TEMP", "TMP")), "/tmp")
    temp = next((path for path in choices if path and os.access(path, os.W_OK | os.X_OK)), root)
    temp = os.path.realpath(temp)
    holds_our_files = any(path.startswith(SHARED_MEMORY) for path in (root, temp))
    shared = [SHARED_MEMORY] if os.path.isdir(SHARED_MEMORY) and not holds_our_files else []
    # A socket's path must fit in 104 bytes. On macOS, that leaves our folders 15 of them.
    with temporary_folder(os.path.join(temp, os.urandom(4).hex())) as scratch:
        yield Workspace(root, jobs, base_environment(), scratch, shared, deque(), itertools.count())


def copy_inputs(names: Iterable[str], root: str, tmp: str) -> None:
    """Copy files and folders into `tmp`, each under its last name, or else raise CaseError.

    Links are followed, so that no write can reach an original.
    """
    for name in names:
        source = os.path.abspath(os.path.join(root, system_text(name)))
        target = os.path.join(tmp, os.path.basename(source))
        if os.path.exists(target):
            raise CaseError(f"cannot copy {name}", "an earlier entry has the same name")
        copy = shutil.copytree if os.path.isdir(source) else shutil.copy2
        try:
            copy(source, target)
        except OSError as error:
            cause = error.args[0][0][2] if isinstance(error.args[0], list) else error  # in a tree
            raise CaseError(f"cannot copy {name}", error.strerror or str(cause)) from None


def case_environment(
    case: Case, call: Invocation, base: dict[str, str], tmpdir: str
) -> dict[str, str]:
    """Return the variables for a case's process: `base`, then our own, then those of `call`.

    Ours turn colours off, fix the terminal's width, and make `tmpdir` the temporary folder. A
    sandboxed case keeps of `base` only what programs need to start, and is told to stay offline.
    """
    if case.sandbox:
        base = {name: base[name] for name in base if re.fullmatch(STARTUP_VARIABLE, name)}
        base |= {**OFFLINE, "XDG_CACHE_HOME": os.path.join(tmpdir, "cache")}
    env = {
        **base,
        **PLAIN_DISPLAY,
        "PWD": call.cwd,
        "TMPDIR": tmpdir,
        "TEMP": tmpdir,
        "TMP": tmpdir,
    }
    if case.help_path is not None and case.stdout is None:
        env |= HELP_DISPLAY
    for name, value in call.env.items():
        env.pop(system_text(name), None)
        if value is not None:
            env[system_text(name)] = call.expand(value)
    return env


def why_not_executable(path: str, error: OSError) -> str:
    """Return why a file that exists could not be run. The system may just say "no such file"."""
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


def start_error(case: Case, call: Invocation, env: dict[str, str], error: OSError) -> CaseError:
    """Return the CaseError that explains why the system would not start a case's process."""
    if not os.path.isdir(call.cwd):
        return CaseError("cwd is not a folder", case.cwd)
    program = call.expand(call.argv[0])
    for folder in [""] if os.path.dirname(program) else os.get_exec_path(env):
        if os.path.exists(path := os.path.join(call.cwd, folder, program)):
            return CaseError(f"cannot start {case.cmd[0]}", why_not_executable(path, error))
    lines = [shlex.join(case.cmd)]
    if " " in program:
        lines.append("`cmd` needs a string for each word")
    if "PATH" in case.env:
        lines.append("`env` sets PATH, and expands no $NAME")
    return CaseError(NO_COMMAND, "\n".join(lines))


def can_run(case: Case, workspace: Workspace) -> bool:
    """Return whether a case can be run here: it needs no sandbox, or there is one."""
    return not (case.sandbox and workspace.no_sandbox)


def launch(
    case: Case, call: Invocation, workspace: Workspace, tmpdir: str, hook_folder: str
) -> ProcessResult:
    """Run a case's process to its end or its timeout, in the sandbox if the case asks for that.

    `hook_folder`, unless it is empty, goes first on PYTHONPATH, and the process may write in it.
    Raise CaseError if the process cannot be started. Where there is no sandbox, a sandboxed --help
    case runs unconfined, so callers must first check `can_run` or --no-sandbox.
    """
    argv = list(map(call.expand, call.argv))
    env = case_environment(case, call, workspace.env, tmpdir)
    if hook_folder:
        env["PYTHONPATH"] = os.pathsep.join(filter(None, [hook_folder, env.get("PYTHONPATH")]))
        for index, word in enumerate(call.launchers):
            if word.startswith("PYTHONPATH="):  # as in: env PYTHONPATH=src python3 tool.py
                argv[index] = word.replace("=", f"={hook_folder}{os.pathsep}", 1)
    start: Any = subprocess.Popen
    tried_network = threading.Event()
    # The one call that may leave the sandbox is a tool's --help, which only --no-sandbox brings
    # here when there is none. Any other call is confined, or else fails to start.
    if case.sandbox and not (case.help_path == () and workspace.no_sandbox):
        writable = filter(None, [tmpdir, call.tmp, hook_folder, *workspace.shared])
        start = functools.partial(start_in_sandbox, list(writable), tried_network)
    text = "" if case.stdin is UNSET else case.stdin
    stdin = None if text is None else text.encode()
    try:
        result = run_process(argv, stdin, case.timeout, start, cwd=call.cwd, env=env)
        return result._replace(tried_network=tried_network.is_set())
    except OSError as error:
        if error.errno == errno.EMFILE:
            raise DoctorError("too many open files; use fewer --jobs") from None
        raise start_error(case, call, env, error) from None


# ---- The repository's files ----------------------------------------------------------------------

MAX_WATCHED = 200_000  # files that are watched for writes
UNWATCHED_FOLDERS = (".git", "__pycache__")
PACKAGE_FOLDERS = ("node_modules", ".venv", "venv")
Snapshot = dict[str, tuple[int, int, int]]  # by path: the inode, the size, and when it was written


def run_git(root: str, *args: str) -> subprocess.CompletedProcess[bytes]:
    """Run git in `root` and return the finished process. If git is absent, its exit code is 127."""
    env = base_environment() | {"LC_ALL": "C"}
    with suppress(OSError):
        return subprocess.run(["git", *args], cwd=root, env=env, input=b"", capture_output=True)
    return subprocess.CompletedProcess(args, 127, b"", b"")


def git_output(root: str, *args: str) -> str:
    """Return what a git command prints, without its last newline, or "" if it fails."""
    done = run_git(root, *args)
    return "" if done.returncode else os.fsdecode(done.stdout).removesuffix("\n")


def walk_files(root: str, skipped: Container[str]) -> Iterator[str]:
    """Yield the relative path of each file under `root`, outside folders with a `skipped` name."""
    for folder, inner, names in os.walk(root):
        inner[:] = [name for name in inner if name not in skipped]
        above = relative_path(folder, root)
        yield from (name if above == "." else f"{above}/{name}" for name in names)


def repository_paths(root: str) -> list[str]:
    """Return the files, links and submodules under `root` that git does not ignore.

    Installed packages are left out. Outside a repository, return all other files. Raise DoctorError
    if git refuses to read the repository.
    """
    skipped = (*UNWATCHED_FOLDERS, *PACKAGE_FOLDERS)
    excluded = (f"--exclude={name}/" for name in skipped)
    done = run_git(root, "ls-files", "-z", "--cached", "--others", "--exclude-standard", *excluded)
    if done.returncode == 128 and b"not a git repository" not in done.stderr:
        said = os.fsdecode(done.stderr).strip().split("\n")
        raise DoctorError("git will not say which files are ignored here:", *filter(None, said))
    listed = os.fsdecode(done.stdout).split("\0")[:-1]
    return sorted(set(listed or walk_files(root, skipped)))


def take_snapshot(root: str) -> Snapshot:
    """Return the inode, size and time of each file under a folder, outside .git and caches.

    It stops after MAX_WATCHED files.
    """
    found = {}
    for path in islice(walk_files(root, UNWATCHED_FOLDERS), MAX_WATCHED):
        with suppress(OSError):
            status = os.lstat(os.path.join(root, path))
            found[path] = status.st_ino, status.st_size, status.st_mtime_ns
    return found


def changed_files(before: Snapshot, after: Snapshot) -> list[str]:
    """Return the files that were made, written or removed between two snapshots."""
    return sorted(path for path in {*before, *after} if before.get(path) != after.get(path))


@contextmanager
def watch_for_writes(contract: Contract, notes: list[str]) -> Iterator[None]:
    """Add a note that names the repository's files, even ignored ones, that the block writes."""
    before = take_snapshot(contract.root)
    yield
    after = take_snapshot(contract.root)
    ours = tuple(relative_path(path, contract.root) for path in (contract.path, contract.lock_path))
    logs = set()  # the files that our own output goes to
    for descriptor in (1, 2):
        with suppress(OSError):
            logs.add(os.fstat(descriptor).st_ino)
    written = [path for path in changed_files(before, after) if not path.startswith(ours)]
    written = [path for path in written if path not in after or after[path][0] not in logs]
    if len(after) == MAX_WATCHED:
        notes.append(f"no watch was kept for writes: there are over {MAX_WATCHED} files")
    elif written:
        advice = "A fresh clone will differ, so let cases write under {tmp}"
        notes.append(f"cases wrote in the repository: {join_names(written)}. {advice}")


# ---- Secrets -------------------------------------------------------------------------------------

NEVER_SECRET = r"(?is).{0,3}|\s*|true|false|null|none"
# A word, a number or a path that any text may hold by chance: json, dry-run, 8080, /bin/sh
ORDINARY_VALUE = r"(\.*/|\{tmp\}/)?([A-Za-z]{1,12}([-_./]|$)){1,3}|[\d.]{1,6}"
PRIVATE_NAME = r"(?i)pass|secret|token|pwd|^home$"
LONG_VALUE = 10  # characters, which no text has by chance


def is_secret(name: str, value: str, script: str) -> bool:
    """Return whether a variable's value is to be hidden when the tool with this script prints it.

    Every value is, unless it is very short, is like "true", or is spelled out in the script. An
    ordinary word may be in the output by chance, so it is hidden only if the script names the
    variable, or that name sounds private.
    """
    if re.fullmatch(NEVER_SECRET, value) or has_word(script, value):
        return False
    if re.fullmatch(ORDINARY_VALUE, value):
        return bool(re.search(PRIVATE_NAME, name)) or has_word(script, name)
    return True


def find_secrets(
    env: Mapping[str, str | None], script: str = "", form: str = "${}"
) -> dict[str, str]:
    """Return the texts that would give away a secret in `env`, each with the name to show instead.

    They are its value, that value escaped as JSON or Python would, and each longer line of it.
    `script` is the source of the tool whose output is meant, and `form` is how to write a name.
    """
    secrets: dict[str, str] = {}
    for name, value in non_empty(**env).items():
        if is_secret(name, value, script):
            escaped = (
                quoted[1:-1] for quoted in (json.dumps(value), json_line(value), repr(value))
            )
            lines = (line for line in value.splitlines() if len(line) >= LONG_VALUE)
            secrets = dict.fromkeys([value, *escaped, *lines], form.format(name)) | secrets
    return secrets


def hide_secrets(text: str, secrets: Mapping[str, str]) -> str:
    """Return the text with each secret replaced, even one that is wrapped over two lines.

    `secrets` maps each secret value to the name that is shown in its place.
    """
    unwrapped = remove_spaces(text)
    found = (value for value in secrets if remove_spaces(value) in unwrapped) if unwrapped else ()
    for value in sorted(found, key=len, reverse=True):
        pattern = r"\s*".join(map(re.escape, remove_spaces(value)))
        if re.fullmatch(ORDINARY_VALUE, value):  # which may be part of a longer word by chance
            pattern = rf"(?<!\w){pattern}(?!\w)"
        text = secrets[value].join(re.split(pattern, text))
    return text


def redact(text: str, env: Mapping[str, str | None], script: str = "") -> str:
    """Return the text with the secret values of `env` replaced by their names, as in "$TOKEN"."""
    return hide_secrets(text, find_secrets(env, script))


# ==== 4. Checks ===================================================================================

ESCAPE_CODE = r"\x1b\[[0-9;?]*[A-Za-z]"  # ESC [31m
JSON_START = rb"\s*[\[{]"
NO_PROCESS = ProcessResult(None, Output(), Output())


class CaseRun:
    """One run of a case, with the methods that checks use to read what it printed and wrote.

    A run that `is_redacted` gives the same output with the user's secrets replaced by names such
    as {$TOKEN}. Whatever goes into a report or the contract is read from such a run.
    """

    def __init__(self, case: Case, call: Invocation, root: str) -> None:
        self.case, self.call, self.root = case, call, root
        self.process = NO_PROCESS
        self.start_problem: Problem | None = None  # why the process never ran
        self.seconds = 0.0
        self.tmpdir = ""  # what it was given as TMPDIR
        self.files_before: Snapshot = {}  # in {tmp}, once that was set up
        self.is_redacted = False
        self.parsed: dict[bool, list[Any]] = {}  # what `documents` has returned

    def redacted(self) -> CaseRun:
        """Return a copy of this run whose output reads with the user's secrets hidden."""
        import copy

        twin = copy.copy(self)
        twin.is_redacted, twin.parsed = True, {}
        return twin

    @functools.cached_property
    def script(self) -> str:
        """The source of the tool, as far as it is made of files that its command names."""
        command = self.case._replace(cmd=self.case.cmd[: self.call.script_index + 1])
        return "".join(read_source(self.root, file) for file in script_files(command, self.root))

    @functools.cached_property
    def user_variables(self) -> dict[str, str | None]:
        """The variables whose values differ from user to user, with $PWD for the root."""
        env = {"PWD": self.root, "TMPDIR": self.tmpdir, "HOME": os.getenv("HOME")}
        others = sorted(os.environ.keys() - {"_", "OLDPWD", *env, *self.case.env})
        return env | {name: os.environ[name] for name in others}

    @functools.cached_property
    def secrets(self) -> dict[str, str]:
        """The user's secrets, each with its name in the form that a contract has: "{$TOKEN}"."""
        return find_secrets(self.user_variables, self.script, "{{${}}}")

    def hide(self, text: str) -> str:
        """Return the text with the user's secrets hidden if this run is redacted, or else as is."""
        return hide_secrets(text, self.secrets) if self.is_redacted else text

    def decode(self, output: Output) -> str:
        """Return output as text, with LF line ends and "{tmp}" for the path of that folder."""
        text = output.data.decode(errors="surrogateescape").replace("\r\n", "\n")
        if tmp := self.call.tmp:
            escaped = json.dumps(tmp)[1:-1]
            for written in (tmp, tmp.replace(os.sep, "/"), escaped, escaped.replace("/", "\\/")):
                text = text.replace(written, "{tmp}")
        return text

    def whole_text(self, output: Output, name: str) -> str:
        """Return output as `decode` does. Raise CaseError, calling it `name`, if it was cut."""
        if output.cut:
            raise CaseError(f"{name} passed {MAX_OUTPUT >> 20} MiB and was cut", "cannot check it")
        return self.decode(output)

    def stream(self, name: str) -> str:
        """Return all of "stdout" or "stderr" as `decode` gives it, for a check to compare.

        Secrets are hidden if this run is redacted. Raise CaseError if the stream was too long.
        """
        return self.hide(self.whole_text(getattr(self.process, name), name))

    def message(self, name: str) -> str:
        """Return "stdout" or "stderr" without colour codes or bad bytes, to be searched or shown.

        Secrets are hidden if this run is redacted. Of a stream that was too long, this is the end.
        """
        text = self.decode(getattr(self.process, name)).encode(errors="surrogateescape")
        return self.hide(re.sub(ESCAPE_CODE, "", text.decode(errors="replace")))

    def error_message(self) -> str:
        """Return stderr, or stdout if stderr is empty, which is where an error would be told."""
        return self.message("stderr") or self.message("stdout")

    def all_messages(self) -> str:
        """Return stdout followed by stderr."""
        return f"{self.message('stdout')}\n{self.message('stderr')}"

    def path(self, name: str) -> str:
        """Return the full path of a file in {tmp}."""
        return os.path.join(self.call.tmp, system_text(name))

    def file(self, name: str) -> str:
        """Return the text of a file in {tmp}, with secrets hidden if this run is redacted.

        Raise CaseError if it cannot be read whole.
        """
        title = f"{{tmp}}/{name}"
        if not os.path.isfile(self.path(name)):  # to read a pipe would never end
            raise CaseError(f"expected {title} to be a file, but it is not")
        try:
            with open(self.path(name), "rb") as file:
                return self.hide(self.whole_text(read_output(file), title))
        except OSError as error:
            raise CaseError(f"cannot read {title}", str(error.strerror)) from None

    def parse(self, text: str, name: str) -> Any:
        """Return the value in a text that is strict JSON, or raise CaseError about `name`.

        Secrets in its strings are hidden if this run is redacted.
        """
        try:
            if not text.strip():
                raise ValueError("it is empty")
            if text.startswith("\ufeff"):
                raise ValueError("it starts with a byte order mark (BOM)")
            value, repeated = parse_json(text.encode(errors="surrogateescape").decode())
            if repeated:
                raise ValueError(f"duplicate key {short_json(repeated[0])}")
            return value if self.hide(text) == text else map_strings(self.hide, value)
        except (ValueError, RecursionError) as error:
            reason = "it is nested too deeply" if isinstance(error, RecursionError) else error
            start = f"\ngot: {shorten(self.hide(text[:10_000]), 200)!r}" if text.strip() else ""
            raise CaseError(f"{name} is not JSON", f"{reason}{start}") from None

    def documents(self, jsonl: bool) -> list[Any]:
        """Return the JSON on stdout, as a list: its one document, or with `jsonl` one a line.

        Raise CaseError if stdout is not such JSON.
        """
        if jsonl not in self.parsed:
            text = self.whole_text(self.process.stdout, "stdout")
            if jsonl:
                lines = enumerate(text.rstrip().split("\n") if text.strip() else [], 1)
                self.parsed[jsonl] = [self.parse(line, f"line {n} of stdout") for n, line in lines]
            else:
                self.parsed[jsonl] = [self.parse(text, "stdout")]
        return self.parsed[jsonl]

    def json_value(self) -> Any:
        """Return stdout's one JSON document, or for a `jsonl` case the list of them all."""
        documents = self.documents(self.case.jsonl)
        return documents if self.case.jsonl else documents[0]

    def any_json(self) -> list[Any] | None:
        """Return the documents on stdout, as JSON or as JSON lines, or None if it is neither.

        A bare number or string counts only if the case expects JSON.
        """
        if self.case.jsonl:
            return self.documents(jsonl=True)
        if self.case.json is not UNSET or re.match(JSON_START, self.process.stdout.data):
            for jsonl in (False, True):
                with suppress(CaseError):
                    return self.documents(jsonl)
        return None

    def repeat(self) -> str:
        """Return a line for a POSIX shell that runs the case again."""
        return repeat_command(self.case, self.call, self.root)


# ---- What always fails ---------------------------------------------------------------------------

WINDOWS_CRASHES = range(0xC0000000, 0xD0000000)  # exit codes, such as an access violation's
# How Python begins an error of its own: "C:\My Tools\python.exe: ", or once redacted "{$PYTHON}: "
PYTHON_PREFIX = r"^(?:(?:\w:)?[^:\n]*[/\\])?(?:[Pp]y(?:thon|py)[\w.]*|\{\$\w+\}): "

# What a launcher says when it cannot find what it was given, which is the pattern's group
LAUNCH_FAILURES = (
    PYTHON_PREFIX + r"can't (?:open file|find '__main__' module in) '(.+)'",
    PYTHON_PREFIX + r"(?:Error while finding .*)?No module named '?([\w.]+)",
    r"^Error: Cannot find module '(.+)'$(?=(?:\n.*){1,30}requireStack: \[\])",  # node
    r"^\S+: (?:0|\d+: \.): (?:cannot|Can't) open ([^:\n]+)",  # dash
    r"^(?:\S*/)?(?:ba|da)?sh: (?:line )?\d+: (?:exec: )?(.+): (?:command )?not found$",  # sh -c
    r"^g?make: \*\*\* No rule to make target [`']([^'\n]+)'\.",
    r'(?:Missing script:|error Command(?= ")|error: Script not found) "?([^"\s]+)',  # npm
    r"^error: Failed to spawn: `(.+)`",  # uv
    r"^sandbox-exec: execvp\(\) of '(.+)' failed",
)
BETWEEN_NAMES = r"[\s/;|&'\"]"  # in: sh -c 'tools/a.py | cat'
NOT_FOUND = r"""(?ix) no\ such\ (?!option|command|flag) | not\ found | (not|n't)\ exist | ENOENT
    | (can.?t|not|unable\ to)\ (open|find|read|access) | not\ a\ (valid\ )?(file|dir|folder)"""
SHELL_CANNOT_RUN = r": .*(not found|No such file|Permission denied|[Ii]s a directory)"
SHELL_SYNTAX_ERROR = r"\S+: (-c: )?(line )?\d+: [Ss]yntax error"  # x.sh: line 3: syntax error

# A Python traceback. A syntax error in the script has no header; typer draws its frames in a box.
TRACEBACK = r"""(?mx) (?P<thread>^Exception\ in\ thread\ .*\n)?
    (?:Traceback\ \(most\ recent\ call\ last\).*\n | ^(?=\ \ File\ ".*",\ line\ \d+\n))
    (?P<frames>(?:\ \ File\ "(?P<file>.*)",\ line\ (?P<line>\d+),\ in\ (?P<function>\S+)\n)?
               (?:[ │╰|+].*\n)*)
    (?P<error>[\w.<>]+(?::.*)?$)?"""
OUTERMOST_FUNCTIONS = ("<module>", "_run_module_as_main", "_bootstrap")  # which have no caller
IDENTIFIER = r"\w+"
# How else a runtime ends a program that crashed, or that it could not compile
RUNTIME_CRASH = r"""(?mx) ^Node\.js\ v\d+\.\d+\.\d+$ | \A\n?\S+:\d+\n.*\n\ *\^+\n\n\w*Error\b
    | ^Bun\ v\d+\.\d+\.\d+\ \( | ^error:\ Uncaught\  | ^\S+:\d+:in\ .*\(\w*Error\)$  # deno, ruby
    | ^Fatal\ Python\ error: | \ASyntaxError:\ (Non-UTF-8|encoding\ problem)
    | ^BEGIN\ failed--compilation\ aborted | aborted\ due\ to\ compilation\ errors\.$  # perl
    | ^(panic|fatal\ error):\ .*\n(?:.*\n){1,3}goroutine\ \d+  # go, which exits 2
    | ^thread\ 'main'.*\ panicked\ at  # rust"""
CRASH_CAUSE = r"(?m)^(\w*[Ee]rror\b|panic: |[Ff]atal |Can't locate |thread '|\S+:\d+:in ).*"
TEST_TOTALS = r"\b\d+ (\w+ )?(passed|failed|passing|failing)\b|^(FAILED|OK)\b"  # 2 tests failed


def last_lines(text: str, number: int) -> list[str]:
    """Return the last lines of a text. A long line loses its middle, to keep searches quick."""
    lines = text.rstrip().rsplit("\n", number)[-number:]
    return [line if len(line) < 300 else f"{line[:200]}...{line[-100:]}" for line in lines]


def find_launch_problem(run: CaseRun) -> Problem | None:
    """Return a problem if a launcher, such as python or sh, could not find or start the tool.

    This is read from its error message, which may also tell of a shell's syntax error. The exit
    code cannot show it: Python exits 2 for a missing script, as for a wrong call.
    """
    case, call, code = run.case, run.call, run.process.code
    argv, name = case.cmd + case.args, os.path.basename(call.script)
    command = shlex.join(argv[: max(call.script_index + 1, len(case.cmd))])
    not_found = Problem(NO_COMMAND, f": {command}")
    lines = last_lines(run.error_message(), 50)
    for pattern in LAUNCH_FAILURES:
        if found := re.search(pattern, "\n".join(lines), re.MULTILINE):
            missing = os.path.basename(found[1])
            if missing == name or call.script.startswith(missing + "."):
                return not_found
            if code or missing in re.split(BETWEEN_NAMES, " ".join(argv)):
                return Problem("cannot start", f": {found[1]} was not found")
    about_script = [line for line in lines if code and name in line]
    is_launched = call.launchers[-1:] not in ([], ["-m"], ["-c"])
    is_file = is_launched and re.fullmatch(PATH_LIKE, call.script)
    is_gone = is_file and not os.path.exists(os.path.join(call.cwd, call.expand(call.script)))
    if is_gone and re.search(NOT_FOUND, "\n".join(about_script)):
        return not_found
    errors = [line for line in about_script if re.match(SHELL_SYNTAX_ERROR, line)]
    if code in (126, 127):
        errors += (line for line in lines[-5:] if re.search(SHELL_CANNOT_RUN, line))
    return Problem("cannot start", f": {errors[-1]}") if errors else None


def is_python(call: Invocation) -> bool:
    """Return whether Python itself runs the tool, rather than a wrapper such as a shell script."""
    if any(os.path.basename(word).startswith("python") for word in call.launchers):
        return True
    program = shutil.which(system_text(call.script)) or system_text(call.script)
    return "python" in read_source(call.cwd, program)[:200].partition("\n")[0]


def is_caught_at(source: str, line: int, error: str) -> bool:
    """Return whether a line of Python is in a `try` that catches this error and does not raise."""
    import ast
    import builtins

    name = error.partition(":")[0].rpartition(".")[2]
    classes = {
        name,
        *(each.__name__ for each in getattr(getattr(builtins, name, Exception), "__mro__", ())),
    }
    with suppress(SyntaxError, ValueError):
        blocks = (node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Try))
        for block in blocks:
            for handler in block.handlers if block.lineno <= line else ():
                caught = re.findall(IDENTIFIER, ast.unparse(handler.type) if handler.type else name)
                if line < block.handlers[0].lineno and classes.intersection(caught):
                    return not any(isinstance(node, ast.Raise) for node in ast.walk(handler))
    return False


def is_uncaught(traceback: re.Match[str], run: CaseRun) -> bool:
    """Return whether a Python traceback on stderr ended the tool, and was not just logged."""
    code, stderr, function = run.process.code, traceback.string, traceback["function"]
    if traceback["thread"]:
        return True
    is_from_the_top = function in OUTERMOST_FUNCTIONS or traceback["frames"].startswith("│")
    if stderr[traceback.end() :].strip() and not (code and is_from_the_top):
        return False
    if code != 1 and is_python(run.call):  # Python exits 1 on an uncaught exception
        return False
    if not function or not (run.process.stdout.data or traceback[0].strip() != stderr.strip()):
        return True  # a traceback with nothing beside it is no answer, even if it was caught
    if function == "<module>":
        source = read_source(run.call.cwd, traceback["file"].replace("{$PWD}", run.root))
        return not is_caught_at(source, int(traceback["line"]), traceback["error"] or "")
    return is_from_the_top


def is_own_traceback(traceback: re.Match[str], call: Invocation) -> bool:
    """Return whether a traceback unwound the tool's own process, rather than a child's."""
    if traceback["function"] == "<module>":
        script = "<string>" if "-c" in call.launchers else call.script
        return os.path.basename(traceback["file"]) == os.path.basename(script)
    return traceback["function"] == "_run_module_as_main" and "-m" in call.launchers


def find_crash(run: CaseRun) -> str | None:
    """Return the message of the uncaught exception or the panic that ended a run, if one did."""
    lines = last_lines(run.message("stderr"), 2000)
    stderr = "\n".join(lines) + "\n"
    traceback = [None, *re.finditer(TRACEBACK, stderr)][-1]
    is_own = traceback and (
        traceback["error"] == lines[-1] or is_own_traceback(traceback, run.call)
    )
    if re.search(TEST_TOTALS, lines[-1]) and not is_own:
        return None  # a test runner quotes a crash, lives on, and ends with its totals
    if re.search(RUNTIME_CRASH, stderr):
        cause = re.search(CRASH_CAUSE, stderr)
        return cause[0] if cause else "uncaught exception"
    if traceback and is_uncaught(traceback, run):
        return traceback["error"] or "uncaught exception"
    return None


def find_fatal_problem(run: CaseRun) -> Problem | None:
    """Return what fails a run whatever its case expects: no start, a timeout, or a crash."""
    code = run.process.code
    if code is None:
        hint = '; if it needs longer, give it a "timeout"'
        if run.case.stdin is None:
            hint = "; it may be waiting for stdin, which is open"
        return run.start_problem or Problem(f"timed out after {run.case.timeout:g} s", hint)
    if code in WINDOWS_CRASHES:
        return Problem(CRASHED, f": status 0x{code:X}")
    if code < 0:
        names = {member.value: member.name for member in signal.Signals}
        return Problem(f"killed by signal {names.get(-code, -code)}")
    if not code and not run.process.stderr.data:
        return None
    if problem := find_launch_problem(run):
        return problem
    cause = find_crash(run)
    return Problem(CRASHED, f": {cause}") if cause else None


# ---- What a case expects -------------------------------------------------------------------------

MAX_PROBLEMS = 20  # for one check of one case
JSON_TYPES = {dict: "object", list: "array", str: "string", bool: "boolean", type(None): "null"}
EVERY_ITEM = r"\[\]($|\.|\[\])"  # how a path in `json_keys` goes into an array: [].id
VARIABLE = r"\{\$(\w+)\}"  # {$TOKEN}
TRAILING_BLANK = r"(?<=.[ \t])$"


def apply_masks(text: str, masks: Sequence[str]) -> str:
    """Return the text with "{masked}" in place of whatever any of the regexes matches.

    All of them look at the original text, so that none can match what another has put there.
    """
    found = (match.span() for mask in masks for match in re.finditer(mask, text, re.MULTILINE))
    pieces, done = [], 0
    for start, end in sorted(span for span in found if span[0] < span[1]):
        if start >= done:
            pieces += [text[done:start], "{masked}"]
        done = max(done, end)
    return "".join(pieces) + text[done:]


def json_type(value: Any) -> str:
    """Return JSON's name for the type of a value, such as "object" or "number"."""
    return JSON_TYPES.get(type(value), "number")


def why_key_is_missing(value: Any, path: str, place: Place = ()) -> str | None:
    """Return why a path from `json_keys` leads nowhere in a JSON value, or None if it is there."""
    where = format_place(place)
    if isinstance(value, dict):
        if path in value:
            return None
        keys = [key for key in value if path.startswith((key + ".", key + "[]"))]  # may hold dots
        reasons = [
            why_key_is_missing(value[key], path[len(key) :].removeprefix("."), (*place, key))
            for key in keys
        ] or [f"{where} has {join_names(list(value)) or 'no keys'}"]
        return reasons[0] if all(reasons) else None
    if not isinstance(value, list):
        return f"{where} is {short_json(value, 40)}"
    if not re.match(EVERY_ITEM, path):
        return f"{where} is {short_json(value, 40)}; a path says [] for every item"
    if not value:
        return f"{where} is an empty array"
    rest = path[2:].removeprefix(".")
    return why_any_lacks_key(value, rest, place) if rest else None


def why_any_lacks_key(items: list[Any], path: str, place: Place = ()) -> str | None:
    """Return why the first item that lacks a path from `json_keys` does, or None if all have it."""
    reasons = (why_key_is_missing(item, path, (*place, n)) for n, item in enumerate(items))
    return next(filter(None, reasons), None)


def json_mismatches(
    want: Any, got: Any, masks: Sequence[str], place: Place = ()
) -> Iterator[tuple[Place, str]]:
    """Yield each place where `got` is not as `want` says, with a message.

    An object may have more keys than are wanted. An array must have the same number of items. A
    string also matches if it does so once `masks` are applied.
    """
    if isinstance(want, dict) and isinstance(got, dict):
        for key, value in want.items():
            if key in got:
                yield from json_mismatches(value, got[key], masks, (*place, key))
            else:
                yield (*place, key), f"expected {short_json(value)}, but it is missing"
    elif not isinstance(want, list) or not isinstance(got, list):
        is_equal = want == got and json_type(want) == json_type(got)
        if not is_equal and not (isinstance(got, str) and want == apply_masks(got, masks)):
            yield place, f"expected {short_json(want)}, got {short_json(got)}"
    elif len(want) != len(got):
        yield place, f"expected {plural(len(want), 'item')}, got {len(got)}"
    else:
        for index, item in enumerate(want):
            yield from json_mismatches(item, got[index], masks, (*place, index))


def diff_lines(want: str, got: str) -> list[str]:
    """Return a unified diff of the first lines that differ. The rest costs nothing."""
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


def check_exit(case: Case, run: CaseRun) -> Iterator[Problem]:
    """Yield a problem if the exit code is not the expected one."""
    if run.process.code != case.exit:
        yield Problem(f"expected exit {case.exit}, got {run.process.code}", key="exit")


def check_json(case: Case, run: CaseRun) -> Iterator[Problem]:
    """Yield a problem for each way in which stdout does not meet `jsonl`, `json_keys` or `json`."""
    if case.jsonl and not run.documents(jsonl=True) and (case.json_keys or case.json is UNSET):
        yield Problem("expected JSON lines, but stdout is empty", key="jsonl")
    why_missing = why_any_lacks_key if case.jsonl else why_key_is_missing
    for path in case.json_keys:
        if reason := why_missing(run.json_value(), path):
            yield Problem(f"missing JSON key {path}", f": {run.hide(reason)}", "json_keys")
    if case.json is not UNSET:
        for place, how in json_mismatches(case.json, run.json_value(), case.mask):
            yield Problem(f"wrong JSON at {format_place(place)}", f": {run.hide(how)}", "json")


def check_text(name: str, key: str, want: Any, got: str, masks: Sequence[str]) -> Iterator[Problem]:
    """Yield problems if a text is not the string `want`, or lacks a string of the list `want`.

    `masks` are applied first. `name` is what a message calls the text, and `key` is the contract's
    key that `want` came from.
    """
    shown = apply_masks(got, masks)
    if isinstance(want, str):
        want = want.replace("\r\n", "\n")
        if shown not in (want, apply_masks(want, masks)):
            rows = "".join(f"\n{row}" for row in diff_lines(want, shown))
            yield Problem(f"{name} differs (-expected +got)", rows, key)
        return
    for phrase in (phrase.replace("\r\n", "\n") for phrase in want):
        if phrase not in shown and phrase not in got:
            start = shown[:1000].encode(errors="surrogateescape").decode(errors="replace")
            detail = f" {short_json(phrase)}\ngot: {short_json(start, 200)}"
            yield Problem(f"{name} lacks", detail, key)


def check_streams(case: Case, run: CaseRun) -> Iterator[Problem]:
    """Yield a problem for each expectation about the text of stdout or stderr that is not met."""
    for key in ("stdout", "stderr", "stdout_contains", "stderr_contains"):
        if (want := getattr(case, key)) not in (None, ()):
            name = key.removesuffix("_contains")
            yield from check_text(name, key, want, run.stream(name), case.mask)


def check_file(name: str, want: Any, run: CaseRun) -> Iterator[Problem]:
    """Yield problems if a file in {tmp} is not as its entry in `files_after` says."""
    title = f"{{tmp}}/{name}"
    if want is False:
        if os.path.lexists(run.path(name)):
            yield Problem(f"expected no {title}, but it exists", key="files_after")
    elif not os.path.exists(run.path(name)):
        yield Problem(f"expected {title} to exist, but it does not", key="files_after")
    elif want is not True:
        yield from check_text(title, "files_after", want, run.file(name), run.case.mask)


def check_files(case: Case, run: CaseRun) -> Iterator[Problem]:
    """Yield a problem for each entry of `files_after` that is not met."""
    if case.files_after is not None and not case.uses_tmp:
        yield Problem("files_after looks in {tmp}, which the case never gives to its tool")
    for name, want in (case.files_after or {}).items():
        yield from check_file(name, want, run)


def find_unmet_expectations(case: Case, run: CaseRun) -> list[Problem]:
    """Return a problem for each expectation of a case that a run does not meet."""
    problems: list[Problem] = []
    for check in (check_exit, check_json, check_streams, check_files):
        try:
            problems += islice(check(case, run), MAX_PROBLEMS)
        except CaseError as error:
            problems.append(error.problem)
    return list(dict.fromkeys(problems))


def fill_in_variables(case: Case, env: Mapping[str, str | None]) -> Case:
    """Return a case with each {$NAME} in what it expects replaced by that variable's value."""

    def fill(text: str) -> str:
        return re.sub(VARIABLE, lambda found: env.get(found[1]) or found[0], text)

    keys = ("stdout", "stderr", "stdout_contains", "stderr_contains", "json", "files_after")
    return case._replace(**{key: map_strings(fill, getattr(case, key)) for key in keys})


def judge(run: CaseRun) -> list[Problem]:
    """Return why a run fails its case, or [] if it passes, in words that hold no secret.

    A crash or a timeout is the only problem given. A {$NAME} that the case expects matches that
    variable's value.
    """
    if problem := find_fatal_problem(run):
        return [find_fatal_problem(run.redacted()) or Problem(problem.summary)]
    return (
        find_unmet_expectations(run.case, run)
        and find_unmet_expectations(fill_in_variables(run.case, run.user_variables), run)
        and find_unmet_expectations(run.case, run.redacted())
    )


# ---- Running a case ------------------------------------------------------------------------------


def run_command(case: Case, workspace: Workspace, tmp: str, hook_folder: str = "") -> CaseRun:
    """Run a case's command alone, without its `copy` or `setup`. `tmp` is the path of {tmp}.

    If it cannot start, the run that is returned has a `start_problem`.
    """
    run = CaseRun(case, build_invocation(case, workspace.root, tmp), workspace.root)
    started = time.monotonic()
    with workspace.new_folder(workspace.unused) as run.tmpdir:
        try:
            run.process = launch(case, run.call, workspace, run.tmpdir, hook_folder)
        except CaseError as error:
            run.start_problem = error.problem
    run.seconds = time.monotonic() - started
    return run


def why_step_fails(step: Case, workspace: Workspace, tmp: str) -> list[str]:
    """Run a command that only has to exit 0. Return lines that say why it failed, if it did."""
    run = run_command(step, workspace, tmp).redacted()
    if run.process.code == 0:
        return []
    reason = find_fatal_problem(run) or f"exit {run.process.code}"
    said = filter(None, last_lines(run.error_message(), 10))
    return [f"{join_words(step.cmd + step.args)}: {reason}", *said]


def set_up(case: Case, workspace: Workspace, tmp: str) -> None:
    """Copy a case's inputs into `tmp` and run its `setup`. Raise CaseError if either fails."""
    copy_inputs(case.copy, workspace.root, tmp)
    if case.setup and case.cwd.startswith("{tmp}/"):  # `setup` runs there, so it cannot make it
        with suppress(OSError):  # the first step will then say that it is no folder
            os.makedirs(build_invocation(case, workspace.root, tmp).cwd)
    for step in case.setup_steps():
        if lines := why_step_fails(step, workspace, tmp):
            raise CaseError("setup failed", "\n| ".join(lines))


@contextmanager
def execute(
    case: Case, workspace: Workspace, hook_folder: str = "", watch_files: bool = False
) -> Iterator[CaseRun]:
    """Set a case up, run it, and give the run to the block. Its {tmp} lasts until the block ends.

    If it cannot be set up or started, the run has a `start_problem`. With `watch_files`, the run
    also knows which files were in {tmp} before the tool started. `hook_folder` is for `launch`.
    """
    needs_tmp = case.uses_tmp or case.files_after is not None
    with workspace.new_folder() if needs_tmp else nullcontext("") as tmp:
        try:
            set_up(case, workspace, tmp)
        except CaseError as error:
            run = CaseRun(case, build_invocation(case, workspace.root, tmp), workspace.root)
            run.start_problem = error.problem
        else:
            before = take_snapshot(tmp) if tmp and watch_files else {}
            run = run_command(case, workspace, tmp, hook_folder)
            run.files_before = before
        yield run


def find_unmet_requirement(tool: Tool, workspace: Workspace) -> str:
    """Run a tool's `requires`. Return why the first that fails does, or "" if all pass."""
    for step in tool.requires:
        with workspace.new_folder() as tmp:
            # A `cwd` that is wrong must fail the tool's cases, and not skip them.
            has_folder = os.path.isdir(build_invocation(step, workspace.root, tmp).cwd)
            if has_folder and (lines := why_step_fails(step, workspace, tmp)):
                return "requires " + lines[0].split("\n")[0]
    return ""


# ---- Lint findings -------------------------------------------------------------------------------

MAX_SHOWN = 30_000  # characters of output that an agent's client shows
USAGE_WORD = r"(?m)^USAGE |(?i:\busage( ?:|$)|^synopsis$)"
# What help that has no usage line still has: a heading, a row for a flag, or a placeholder
SIGN_OF_HELP = (
    r"(?im)^\W{0,9}(options|flags|commands|arguments|examples?)\b|(^|[ \[])--?(?!help)\w|<\w+>"
)
# What a tool says when this machine or the sandbox is at fault, and not the tool
MACHINE_ERROR = r"""(?ix) permission\ denied | not\ permitted | read-?only | \bE(ACCES|PERM|ROFS)\b
    | \bE(AI_AGAIN|NOTFOUND|NOTCACHED) | name\ resolution | resolve\ host | urlopen | fetch\ failed
    | network\ (is|error|conn) | connection\ ?(refused|error|failed) | (not|to)\ connect
    | command\ not\ found | \d:\ \S+\ not\ found | no\ module\ named | find\ (module|package)
    | directory:\ '\w[\w-]*' | spawn\w*\ \S+\ ENOENT
    | not\ installed | (pip3?|npm|brew|apt(-get)?)\ install
    | (?-i:[A-Z]+_[A-Z_]+)\b.*\b(set|required)"""
# What a script lacks, which is the last group that matches
MISSING_PACKAGE = r"""(?x) No\ module\ named\ '(\w+) | Can't\ locate\ (\S+)
    | Cannot\ find\ (?:module|package)\ '([@\w][^']*)
    | ^command\ not\ found:\ (?P<program>\S+) | /([\w-]+)\ failed:\ cache\ mode
    | (?P<command>[\w.-]+)'?:\ (?:command\ )?not\ found$"""
# Error: no such shelf     t.py: error: ...     [ERROR] ...     but not "Errors: 0" or "ERROR: 0"
ERROR_LINE = r"(?im)^(\W{0,4}|\S+: )(error|fatal)(\]|!| ?:| \w+ing\b)(?! *\d+ *$).*"
ASKS_FOR_JSON = r"(?<!\S)(--json(?!\S)|(-[of]|--(output|(output-)?format))[ =]json(?!\S))"
WRITES_A_FILE = r"(?<!\S)(-o|--out\w*)[ =](?!json\b)|--json \S+\.json"
# Output that stops in the middle of a line to ask: "Go on? [y/N] ", "Name: "
QUESTION = r"(?i)(\[y/n\]|\(y(es)?/no?\))[:?]?\s*\Z|[?:>] ?\Z|^EOFError"


class Finding(NamedTuple):
    """Something a tool does that would mislead an agent."""

    tool: str
    code: str  # a key of FINDINGS
    message: str
    repeat: str  # a shell line that shows it


def make_finding(run: CaseRun, code: str, what: str) -> Finding:
    """Return a finding about a run. `what` is what the call did, such as "prints no usage"."""
    call = f"`{join_words(run.case.args)}`" if run.case.args else "A call with no arguments"
    return Finding(run.case.tool, code, f"{call} {what}. {FINDINGS[code]}", run.repeat())


def shows_usage(run: CaseRun) -> bool:
    """Return whether a run printed a usage line, on either stream."""
    return bool(re.search(USAGE_WORD, run.all_messages()))


def is_machine_at_fault(run: CaseRun) -> bool:
    """Return whether a run tells of trouble with the sandbox or this machine, such as no network.

    What follows a usage line is not searched, since help may well mention such things.
    """
    if run.process.tried_network and not shows_usage(run):
        return True
    streams = (re.split(USAGE_WORD, run.message(name))[0] for name in ("stdout", "stderr"))
    return any(re.search(MACHINE_ERROR, "\n".join(last_lines(text, 200))) for text in streams)


def reported_error(run: CaseRun) -> str:
    """Return the error that a run reports, as an "Error:" line or as "ok": false, or else ""."""
    documents = run.any_json()
    for document in documents or ():
        for key in ("ok", "success"):
            if isinstance(document, dict) and document.get(key) is False:
                return f'"{key}": false'
    # An error comes first or last. In the middle of an answer, the word is most likely data.
    lines = (run.message("stdout") if documents is None else "").strip().split("\n")
    found = re.search(ERROR_LINE, "\n".join([lines[0], *lines[-3:], run.message("stderr")]))
    return shorten(found[0].strip(), 80) if found else ""


def waits_for_answer(run: CaseRun, workspace: Workspace) -> bool:
    """Return whether a call asks a question and waits for the answer.

    If its output looks like a question, it is run again in the sandbox with stdin left open.
    """

    def asks(each: CaseRun) -> bool:
        streams = (each.message(name)[-300:] for name in ("stdout", "stderr"))
        return any(re.search(QUESTION, text, re.MULTILINE) for text in streams)

    if run.case.stdin is not UNSET or not asks(run) or workspace.no_sandbox:
        return False
    waiting = run.case.probe(*run.case.args)._replace(stdin=None, timeout=1 + 3 * run.seconds)
    with execute(waiting, workspace) as again:
        return again.process.code is None and asks(again)


def lint_run(run: CaseRun, workspace: Workspace) -> Iterator[Finding]:
    """Yield the findings that one run shows by itself, such as an error that exits 0.

    A run that timed out, or that this machine made fail, has none. One that seems to ask a question
    is run again in the sandbox.
    """
    run = run.redacted()
    code, line, stdout = run.process.code, " ".join(run.case.args), run.process.stdout
    if code is None or is_machine_at_fault(run):
        return
    if stdout.cut or len(run.all_messages()) > MAX_SHOWN:
        yield make_finding(run, "large-output", f"prints more than {MAX_SHOWN:,} characters")
    if run.case.help_path is not None:
        if not shows_usage(run) and (code or not re.search(SIGN_OF_HELP, run.all_messages())):
            yield make_finding(run, "no-help", "prints no usage")
        return
    if waits_for_answer(run, workspace):
        yield make_finding(run, "prompt", "asks a question, and waits on stdin for the answer")
        return
    if code == 0 and not stdout.cut and (error := reported_error(run)):
        yield make_finding(run, "error-exits-zero", f"reports an error ({error}), but exits 0")
    wants_json = re.search(ASKS_FOR_JSON, line) and not re.search(WRITES_A_FILE, line)
    if wants_json and stdout.data.strip() and not stdout.cut and not shows_usage(run):
        with suppress(ValueError):
            float(stdout.data)  # a bare number is JSON too
            return
        if run.any_json() is None:
            yield make_finding(run, "not-json", "asks for JSON, but stdout holds something else")


# ==== 5. Interface ================================================================================

# The sources of a page. One that was not read has none.
FROM_PARSER = "parser"  # the tool's argparse, click or typer parser described itself
FROM_HELP = "help"  # the text of its --help
FROM_USAGE = "usage"  # only a usage line, from a wrong call or from the help of its parent
NAMES_ONLY = "names"  # some other reading, of which only the names can be relied on


class Parameter(NamedTuple):
    """A flag or a positional argument. A field is empty if it is not known."""

    value: str = ""  # whether a flag takes one: "yes", "no" or "optional"
    arity: str = ""  # how many values, if that is not one: "2", or "many"
    choices: Sequence[str] = ()
    type: str = ""  # "integer", "number", or "converted" if a function has the last word
    default: str = ""  # only if the tool's source spells it out
    required: bool = False  # for a positional
    many: bool = False  # for a positional
    # No caller relies on the rest.
    hidden: bool = False
    name: str = ""  # of its value: "DIR"
    help: str = ""


class Syntax(NamedTuple):
    """What a command accepts, which is what its callers rely on."""

    flags: Mapping[str, Parameter] = {}  # by `flag_key`: "-o --out"
    positionals: Sequence[Parameter] | None = None  # None if they are not known
    required: Sequence[str] = ()  # one flag from each entry must be given: "--all --name"
    exclusive: Sequence[str] = ()  # at most one flag from each entry may be given
    needs_command: bool = False
    aliases: Sequence[str] = ()  # other names of this subcommand
    open: bool = False  # it may accept words that its parser does not declare
    lenient: bool = False  # it surely does, since its parser passes unknown words on
    prefixes: bool = False  # a long flag may be cut short
    allows: Sequence[str] = ()  # what its parser is set to take, though most parsers do not
    refuses: Sequence[str] = ()  # what it does not take, though most parsers do


class Wording(NamedTuple):
    """How a command's help describes it. A change here breaks no caller."""

    about: str = ""  # its purpose
    usage: Sequence[str] = ()  # each form of the call, without the program
    notes: str = ""  # all else that its help says
    hidden: bool = False  # its parent's help does not list it


class Origin(NamedTuple):
    """Where a page came from, and what could not be read."""

    source: str = ""  # FROM_PARSER, FROM_HELP, FROM_USAGE or NAMES_ONLY
    library: str = ""  # "argparse" or "click", or "unknown" for text that some library made
    case: bool = False  # a case of the contract asks for this help
    unguarded: str = ""  # why the page was not read
    unread: Sequence[str] = ()  # rows that were not understood, and limits that were reached
    # The rest is not stored.
    unsure: bool = False  # it was listed under a heading that may not be of subcommands
    text: str = ""  # the help as it was printed


class Page(NamedTuple):
    """The interface of a tool or of one subcommand, with the pages of its own subcommands."""

    syntax: Syntax = Syntax()
    wording: Wording = Wording()
    origin: Origin = Origin()
    commands: Mapping[str, Page] = {}

    def changed(self, **fields: Any) -> Page:
        """Return a copy with other `commands`, or other fields of its syntax, wording or origin."""
        parts: Any = self[:3]
        parts = [part._make(map(fields.get, part._fields, part)) for part in parts]
        return Page._make([*parts, fields.get("commands", self.commands)])

    def walk(self, path: CommandPath = ()) -> Iterator[tuple[CommandPath, Page]]:
        """Yield this page and every page below it, each with the subcommands that lead to it."""
        yield path, self
        for name, below in self.commands.items():
            yield from below.walk((*path, name))

    def command_names(self) -> dict[str, str]:
        """Return each name and alias of a subcommand, with the main name that it stands for."""
        pages = self.commands.items()
        return {alias: name for name, page in pages for alias in [*page.syntax.aliases, name]}

    def map_parameters(self, change: Callable[[Parameter], Parameter]) -> Page:
        """Return a copy with `change` applied to each flag and positional, at every depth."""
        flags, positionals, *_ = self.syntax
        return self.changed(
            flags=map_values(change, flags),
            positionals=positionals and list(map(change, positionals)),
            commands=map_values(lambda below: below.map_parameters(change), self.commands),
        )

    def map_wording(self, change: Callable[[str], str]) -> Page:
        """Return a copy with `change` applied to all text that only describes, at every depth."""

        def reword(page: Page) -> Page:
            texts = page.wording._asdict() | {"unread": page.origin.unread}
            return page.changed(
                **map_strings(change, texts), commands=map_values(reword, page.commands)
            )

        return reword(self).map_parameters(
            lambda each: each._replace(name=change(each.name), help=change(each.help))
        )


def load_parameter(stored: Json) -> Parameter:
    """Return the Parameter for a flag or a positional in the form that the lock has."""
    fields = {name: stored[name] for name in stored.keys() & Parameter._fields if stored[name]}
    return Parameter(**fields, arity=stored.get("count", ""))


def load_page(stored: Json) -> Page:
    """Return the Page for the flat object that the lock, or a tool's parser, gives."""
    positionals = stored.get("positionals")
    loaded = {
        "flags": map_values(load_parameter, stored.get("flags", {})),
        "positionals": positionals and list(map(load_parameter, positionals)),
        "commands": map_values(load_page, stored.get("commands", {})),
    }
    return Page().changed(**non_empty(**stored) | loaded)


def flag_keys_by_name(keys: Iterable[str]) -> dict[str, str]:
    """Return each name of some flags with its flag's key: {"-o": "-o --out", "--out": ...}."""
    return {name: key for key in keys for name in key.split()}


def describe_unguarded(page: Page) -> Iterator[str]:
    """Yield sentences that name the pages, at any depth, that were read in part or not at all."""
    pages = {" ".join(path) or "the tool": below.origin for path, below in page.walk()}

    def unread_rows(name: str) -> str:
        return join_names([shorten(row, 60) for row in pages[name].unread])

    for rows, names in group_by(unread_rows, pages).items():
        if rows:
            subject = f"{join_names(names)} {'are' if names[1:] else 'is'}"
            yield f"{subject} partly unguarded: the help was not understood at {rows}"
    for reason, names in group_by(lambda name: pages[name].unguarded, pages).items():
        if reason:
            yield f"the flags of {join_names(names)} are unguarded: {reason}"


# ---- Reading help text: lines and rows -----------------------------------------------------------
#
# One set of rules reads the help of every tool. A page is a usage block and some two-column rows.
# A row that starts with a flag declares it, and rows under a heading such as "Commands:" declare
# subcommands. Whatever looks like part of the interface but is not understood goes into `unread`.
#
# Each regex here can match a text in only one way, and looks a bounded way ahead. That keeps the
# time in proportion to the page.

MAX_PAGE = 1 << 20  # characters of a help page that are read
MAX_LINE = 2000
MAX_USAGE = 20_000

# -v, --dry-run, --[no-]color
FLAG = r"--?(?:\[no-?\])?[\w?#@](?:(?:[\w-]|\.(?!\.)){0,200}\w)?(?!\w)"
BRACKETS = r"\[(?:[^][]|\[[^][]*\])*\]|<[^<>]*>|\{[^{}]*\}|\((?:[^()]|\([^()]*\))*\)"  # [x [x ...]]
USAGE_ITEM = rf"""(?:{BRACKETS}|"[^"]{{0,80}}"|\S)+"""  # a word; spaces within brackets don't count
TAG = r"\[(?:required|\w[\w ]*:)"  # [required], [default: 3]
VALUE_NAME = rf"(?!{TAG})(?:{BRACKETS}|[A-Z][A-Z_]*\b|\.\.\.)"  # FILE, <n>, [a|b]
# The ", " in "-o, --out"
BETWEEN_FLAGS = rf"(?:[ ,|/]{{1,60}}| or )(?={FLAG})(?![^\[<{{(]{{0,200}}[]>}})])"
# -o DIR, --out=dir
FLAG_TERM = (
    rf"{FLAG}(?:[ =]?{VALUE_NAME}|(?:=| (?=\w+, -))[a-z]\w*\b|{BETWEEN_FLAGS}{FLAG}){{0,30}}"
)
# The spaces between a term and its description, but not those between the columns of a term
COLUMN_GAP = rf"(?<![, ])(?<![a-z)]\.)  +(?! |{FLAG_TERM}(?:  |$)|{VALUE_NAME}  +[^\s\[])"

# How the common parser libraries describe --help. Such a page names every value that a flag takes.
LIBRARY_HELP = r"""(?x) [Ss]how\ this\ (help\ )?message\ and\ exit | display\ help\ for\ command
    | --help\s+(Prints?\ help|help\ for\ |output\ usage\ info)"""
TYPE_TAGS = "[boolean]"  # shows a page that gives types as tags, and wraps inside names, as yargs's
LONG_LIST = r"\{[^{}]{200,}\}|\[[^][ ]{200,}\]"  # {a,b,c}, [a|b|c]
COMMENT_MARK = r"(?m)^#+ ?"
BOX_EDGE = r"(?m)^╭─+ (.*?) ─*╮$|^╰─+╯$"  # ╭─ Options ──╮
STARRED_ROW = r"(?m)^│ \* (.*)│$"  # │ *  --name  TEXT │
BOX_CELL = (
    rf"(?:{FLAG},?)+(?= )|{VALUE_NAME}(?: {VALUE_NAME})*(?=  | │)"
    rf"|(?!{TAG})[a-z<\[]\S*(?=  +[^\s│])"
)
BOXED_TERM = rf"(?m)^│( +\S+)((?: +(?:{BOX_CELL}))*)"  # │ --lang   -l   TEXT
USAGE_LABEL = r"^ *(USAGE |(?i:usage( ?:|$)|synopsis$|or:))"
UNLABELLED_USAGE = r"[\w./@-]+( [a-z][\w:-]*){0,4}( [<\[]\S+)+$"  # t new <name> [options]
WRAPPED_USAGE = r" {7}| +[\[(<{]"  # a line that goes on with the form above it
ROW_OR_HEADING = r"-.*  |.*:$"
OPEN_CHOICES = r"[\[{]\w[^][{}\s]*$"  # [red|gre, where a line was wrapped inside a word
# Where a form of the usage turns into prose, or into a redirection: "t FILE - does this"
USAGE_REMARK = r"  +(?=#|\(?[A-Z]?[a-z])| [-#\u2013\u2014] [A-Za-z]| [<>] "
ONLY_ASKS = r"--(help|version)\)?$"  # a form such as: t (-h | --help)
REST_OF_A_NAME = r"(?!--|-\w(,|$))[\w, -]+"
EXAMPLES_HEADING = r"(?i)examples?( usage)?:?$"
WIDE_GAP = r"\s\s+"
# The first paragraph's lines, up to the one that ends a sentence
OPENING_SENTENCE = r"\s*((?:.*[^\s.!?:] *\n(?= *[a-z(`]|(?<=.{60}\n) *\w))*.*)"
NOT_A_PURPOSE = r"(?i)(usage|examples?) ?(:|$)"


class Row(NamedTuple):
    """One entry of a help page: a term, and its description. A line of prose is only a term."""

    heading: str = ""
    indent: int = 0
    term: str = ""  # "-o, --out DIR"
    description: str = ""  # with its line breaks
    column: int = 0  # where the description starts, if it does on the term's line
    follows_gap: bool = False  # a blank line is above it


def clean_lines(text: str) -> tuple[list[str], list[str]]:
    """Return a page's lines without boxes or comment marks, and what was cut for its size."""
    limits = ["all past 1 MiB"] if len(text) > MAX_PAGE else []
    if text.lstrip().startswith("#"):  # a script that prints its own opening comment
        text = re.sub(COMMENT_MARK, "", text)
    lines = text[:MAX_PAGE].expandtabs().split("\n")
    for number, line in enumerate(lines):
        if len(line) > MAX_LINE:
            lines[number] = re.sub(LONG_LIST, "{…}", line)[:MAX_LINE]
            limits.append(f"line {number + 1} (over {MAX_LINE} characters)")
    text = re.sub(BOX_EDGE, lambda edge: f"{edge[1]}:" if edge[1] else "", "\n".join(lines))
    text = re.sub(STARRED_ROW, r"│   \1 [required]", text)
    text = re.sub(BOXED_TERM, lambda row: " ".join(["", row[1], *row[2].split(), ""]), text)
    return [line.strip("│").rstrip() for line in text.split("\n")], limits


def split_usage(lines: list[str]) -> tuple[list[str], list[str]]:
    """Return each form of the call that a page's usage block gives, and the page's other lines."""
    labelled = (n for n, line in enumerate(lines) if re.match(USAGE_LABEL, line))
    unlabelled = (n for n, line in enumerate(lines[:8]) if re.match(UNLABELLED_USAGE, line))
    start = end = next(chain(labelled, unlabelled), len(lines))
    forms: list[str] = []
    for number, line in enumerate(lines[start:], start + 1):
        text = re.sub(USAGE_LABEL, "", line).strip()
        if not text or text.startswith("#"):  # the block may go on after a comment or a gap
            continue
        is_wrapped = number == end + 1 and re.match(WRAPPED_USAGE, line)
        is_another = forms and text != line and text.split()[0] == forms[0].split()[0]
        if is_another or not (forms or re.match(ROW_OR_HEADING, text)):
            forms.append(text)
        elif is_wrapped and not re.match(ROW_OR_HEADING, text):
            forms[-1] += text if re.search(OPEN_CHOICES, forms[-1][-MAX_LINE:]) else " " + text
        else:
            break
        end = number
    forms = [re.split(USAGE_REMARK, form)[0] for form in forms]
    working = [form for form in forms if not re.search(ONLY_ASKS, form)]
    return working or forms, lines[:start] + lines[end:]


def is_heading(row: Row, next_line: str) -> bool:
    """Return whether a line is a heading, such as "Options:" or "COMMANDS", and not a row."""
    if row.term.startswith("-") or row.description:
        return False
    is_title = row.term.isupper() or (next_line.startswith(" ") and row.term.count(" ") < 4)
    return row.term.endswith(":") or (is_title and not row.indent)


def read_rows(lines: list[str], wraps_names: bool) -> list[Row]:
    """Return the rows in a page's lines. A description that takes several lines is put together.

    `wraps_names` says that a flag too long for its column goes on in the next line.
    """
    rows, heading = [Row()], ""
    margin = 0  # a flag that is indented this far is only mentioned in the last row's description
    for above, line, below in zip(["", *lines], lines, [*lines[1:], ""]):
        if not line:
            continue
        term, text = [*re.split(COLUMN_GAP, line.strip(), maxsplit=1), ""][:2]
        row = Row(
            heading, indent_of(line), term, text, len(line) - len(text) if text else 0, not above
        )
        last, is_flag = rows[-1], term.startswith("-")
        may_be_name = wraps_names and above and last.term[:1] == "-" and 0 < row.indent < margin
        is_under_last = row.indent > last.indent and (row.indent >= margin or not is_flag)
        if may_be_name and re.fullmatch(REST_OF_A_NAME, term) and len(last.term) < MAX_LINE:
            rows[-1] = last._replace(
                term=last.term + term, description=f"{last.description} {text}"
            )
        elif margin and row.column != margin and is_under_last:  # names may align to the right
            rows[-1] = last._replace(description=f"{last.description}\n{line.strip()}"[:MAX_USAGE])
        elif is_heading(row, below):
            heading, margin = term, 0
        elif is_flag and not text and not margin and above.strip() == last.term != "":
            rows[-1] = last._replace(term=f"{last.term} {term}")  # prose that wraps before a flag
        else:
            rows.append(row)
            margin = row.column
            if is_flag and not margin:  # a long flag may stand under a short one's partner
                margin = row.indent + (1 if term.startswith("--") else len("-v, -"))
    return rows[1:]


def tidy(text: str) -> str:
    """Return the text without indents or blank lines, and with two spaces for any wider gap."""
    lines = (re.sub(WIDE_GAP, "  ", line.strip()) for line in text.split("\n"))
    return "\n".join(filter(None, lines))


def split_purpose(prose: str) -> tuple[str, str]:
    """Return the whole sentence with which some prose opens, as one line, and the rest of it."""
    opening = re.match(OPENING_SENTENCE, prose)
    if not opening or re.match(NOT_A_PURPOSE, opening[1]):
        return "", tidy(prose)
    return " ".join(opening[1].split()), tidy(prose[opening.end() :])


# ---- Reading help text: flags --------------------------------------------------------------------

# A description is searched for these after its spaces are removed, since a line may wrap anywhere.
REQUIRED_TAG = r"[\[;]required\](\[.*)?$"  # [default: 1; required]
ALIAS_TAG = r"[\[(]alias(?:es)?:([^])]+)"  # [aliases: ls, l]
# (choices: "a", "b") or [possible values: a, b]
CHOICES_TAG = r'[\[(]choices:((?:"[^"]*",?|[\d.,-])+)|\[possiblevalues:([^]]+)'
VALUE_TAGS = {"[boolean]": "no", "[count]": "no", "[string]": "optional", "[number]": "yes",
              "[array]": "yes", "[choices": "yes"}  # fmt: skip

LISTED_CHOICE = r"\n- ([^\s:]+)"  # in a list under "Possible values:"
# {a,b}, <a|b> or a|b as the name of a value, but not FILE|DIR
NAMED_CHOICES = r"(?:\[?\w+:)?[\[{<(]*((?![A-Z_|=]+[]>)}]*$)[^][<>(){}|,]+(?:[|,][^][<>(){}|,]+)+)"
CHOICE = r'[^,|"\s]+'
SENTENCE = r" (is|was|are|were|has|have|can|will|and|to)\b"  # as in "--max was removed"
FLAG_AND_REST = rf"(?s)({FLAG})[=:.]*(.*)"
NEGATION = r"\[no-?\]"  # --[no-]color
OPTIONAL_VALUE = r"\[[^|]*$|\S*\[="  # [WHEN] or string[="always"], but not [a|b]
FLAG_IN_USAGE = rf"""(?<![\w-])({FLAG})(\]|\[?=| [A-Z<{{"])?"""  # [-v], --out=, -x GLOB
BUNDLE = r"-\w.+"  # -hj


def split_bundle(word: str, flags: Container[str]) -> list[str]:
    """Return ["-h", "-j"] for "-hj", unless that word is itself one of the known flags."""
    if word in flags or not re.fullmatch(BUNDLE, word):
        return [word]
    return [f"-{letter}" for letter in word[1:]]


def read_aliases(description: str) -> list[str]:
    """Return the names in a description's tag such as [aliases: ls, l]."""
    tag = re.search(ALIAS_TAG, remove_spaces(description))
    return re.findall(CHOICE, tag[1]) if tag else []


def read_choices(value_name: str, description: str) -> list[str]:
    """Return the choices in a value's name, as in {a,b}, or in a tag or list in its description."""
    if "…" in value_name or ",..." in value_name:  # they were cut short, or are only examples
        return []
    tagged = re.search(CHOICES_TAG, remove_spaces(description))
    found = re.match(NAMED_CHOICES, value_name) or tagged
    choices = re.findall(CHOICE, found[found.lastindex or 0]) if found else []
    listed = re.findall(LISTED_CHOICE, description.partition("Possible values:")[2])
    return sorted({*choices, *listed} - {"..."})


def split_flag_term(term: str) -> tuple[set[str], list[str]]:
    """Return the names in a term such as "-o DIR, --out DIR", and the words for their values."""
    names: set[str] = set()
    values: list[str] = []
    for part in re.split(BETWEEN_FLAGS, term):
        name, value = re.findall(FLAG_AND_REST, part)[0]
        names |= {re.sub(NEGATION, "", name), name.replace("[", "").replace("]", "")}
        values = re.findall(USAGE_ITEM, value) or values
    return names, values


def read_flag_values(values: list[str], description: str, from_library: bool) -> Parameter:
    """Return a Parameter that says whether a flag takes values, how many, and which choices.

    That is read from the words for its `values`, or else from tags in its description.
    `from_library` says that a parser library made the page, so no words means no value.
    """
    flag = Parameter(name=" ".join(values), choices=read_choices("".join(values[:1]), description))
    if not values:
        tagged = (VALUE_TAGS[tag] for tag in VALUE_TAGS if tag in remove_spaces(description))
        return flag._replace(value=next(tagged, "no" if from_library else ""))
    repeats = values.count(values[0])
    if from_library and ("..." in flag.name or repeats > 1):
        flag = flag._replace(arity="many" if "..." in flag.name else str(repeats))
    return flag._replace(value="optional" if re.match(OPTIONAL_VALUE, values[0]) else "yes")


def read_flag(row: Row, from_library: bool) -> tuple[str, Parameter] | None:
    """Return the key of the flag that a row declares and what is known of it, or else None.

    `from_library` says that a parser library made the page, so its layout can be trusted.
    """
    head = re.match(FLAG_TERM, row.term)
    if not head or re.search(EXAMPLES_HEADING, row.heading):
        return None
    after = row.term[head.end() :]
    rest = "" if row.description else after  # which may be a value's name, or a description
    is_prose = re.match(SENTENCE, rest) or (from_library and len(rest.split()) > 1)
    if is_prose or after.startswith(("…", "-…")):  # the latter is a name that was cut short
        return None
    names, values = split_flag_term(head[0] if rest and not from_library else row.term)
    names.update(f"--{name.lstrip('-')}" for name in read_aliases(row.description))
    flag = read_flag_values(values, row.description, from_library)
    return flag_key(names), flag._replace(
        help=" ".join((row.description or rest.strip(" :-")).split())
    )


def read_flags(rows: list[Row], from_library: bool) -> tuple[dict[str, Parameter], list[Row]]:
    """Return the flags that a page's rows declare, by their keys, and the rows that declare none.

    If two rows declare one name, the first counts. `from_library` is for `read_flag`.
    """
    flags: dict[str, Parameter] = {}
    names: set[str] = set()
    bare, others = [], []
    for row in rows:
        if not (found := read_flag(row, from_library)):
            others.append(row)
        elif names.isdisjoint(found[0].split()):
            key, flag = found
            flags[key] = flag
            names.update(key.split())
            if row.description and not flag.value:
                bare.append(key)
    if any(flag.name for flag in flags.values()):  # the page does name values, so these take none
        flags |= {key: flags[key]._replace(value="no") for key in bare}
    return flags, others


def add_usage_flags(flags: Mapping[str, Parameter], usage: str) -> dict[str, Parameter]:
    """Return the flags with what a usage line adds: other flags, and whether each takes a value."""
    keys, flags = flag_keys_by_name(flags), dict(flags)
    for word, mark in re.findall(FLAG_IN_USAGE, usage.replace("[no-]", "")):
        value = {"": "", "]": "no", "[=": "optional"}.get(mark, "yes")
        for name in split_bundle(word, keys):
            flag = flags.get(keys.get(name, name), Parameter())
            flags[keys.get(name, name)] = flag._replace(value=flag.value or value)
    return flags


# ---- Reading help text: usage lines and subcommands ----------------------------------------------

FLAG_IN_GROUP = rf"(?:^|[\[(<|] ?)({FLAG})"  # both flags in: (--all | --name X)
WORD_IN_GROUP = r"(^[(<]|\|) ?[^\s-]"  # the name in: (--all | name)
FLAG_OR_WORD = r"[\[(]-.* \| ([^\s-]+)[])]"  # [--all | name]
NOT_POSITIONAL = r"(^|[\[(<| ])-|OPTION|FLAG|[\[<].*(?i:\b(options?|flags?|opts)\b)"  # [options]
POSITIONAL = (
    r"""[\[<{].*[]>}](\S*)|\(\S+( \| \S+)*\)|["'].*["']|[\w./~$][^\s()]*(?<![,:;])(?<!\w\.)"""
)
NESTED_OPTIONAL = r" (?=\[)"  # splits [a [b]]
REPEATED = r"\.\.|…|[*+]\]?$"  # FILE..., [file+]
PROSE = r"( [a-z]+){5}"  # too many bare words to be the names of arguments
OPTIONS_ITEM = r"(?i)\[(-|[^]]{0,20}(option|opts|flag))"  # [-v], [OPTIONS]
# list, start|stop, {get,set}
VERBS = rf"{SUBCOMMAND}(\|{SUBCOMMAND})*|[{{(]{SUBCOMMAND}( ?[|,] ?{SUBCOMMAND})*[}})]"

ARGPARSE_COMMANDS = r"\} \.\.\.$"  # {get} ...
COMMAND_WORD = r"(?i)\b(sub-?)?(command|cmd)s?\b"  # <command>, Commands:
OTHER_HEADING = r"(?i)option|flag|argument|positional|environment|alias|topic|usage|exit|example"
COMMAND_NAME = r"[\w:.-]+"
# remove|rm <x>     remove, rm     remove (rm)     db up <n>, of which "up <n>" is not understood
COMMAND_TERM = rf"""(?x) (?P<name>\d*[a-z][\w:.-]*?) [*:]?
    (?P<aliases>(?:(?:,\ ?|\ ?\|\ ?|\ \()[\w:.-]+\)?)*) ,?
    (?P<arguments>(?:\ ?{VALUE_NAME}|\ -\S+(?!\S))*) (?P<more>\ [a-z].*)?"""
# A row with only one space, a dash or a colon between its name and its description
TIGHT_ROW = r"(?P<name>[a-z][\w:.-]*?)(?P<mark>:| [-\u2013\u2014:])? (?P<text>[A-Za-z][a-z].*)"
FLAGS_HEADING = r"(?i)option|flag"
ODD_FLAG = r"[-+/@]+[\w\[<{]"  # +x, /help, -[0-9]
NO_FLAGS = "its help shows no flags that could be read"
SENTENCE_START = r"\S+ [^<\[]"  # more than a title of one word, and no synopsis
PURPOSE_HEADING = r"(?i)(name|description|about|summary)?:?"


def read_form(
    items: list[str], flags: Mapping[str, Parameter]
) -> tuple[set[str], list[str]] | None:
    """Return the flags that one form of a usage requires, and the items that are its positionals.

    Each required entry holds names of which a call must give one, as in "-a --all --name". Return
    None if some item cannot be accounted for, since the rest would then be a guess.
    """
    required: set[str] = set()
    positionals: list[str] = []
    keys, todo = flag_keys_by_name(flags), deque(items)
    while todo:
        item = todo.popleft()
        group = {keys[name] for name in re.findall(FLAG_IN_GROUP, item) if name in keys}
        if group and item[0] != "[" and not re.search(WORD_IN_GROUP, item):
            required.add(" ".join(sorted(group)))
            flag = flags[keys[item]] if item in keys else Parameter("no")
            if not flag.value and todo and todo[0][0].isalnum():
                return None  # the next word may be this flag's value, or a positional
            if flag.value in ("yes", "optional"):
                todo = deque(islice(todo, len(re.findall(USAGE_ITEM, flag.name)) or 1, None))
        elif item == "..." and positionals:
            positionals[-1] += item
        elif alternative := re.fullmatch(FLAG_OR_WORD, item):
            positionals.append(f"[{alternative[1]}]")
        elif re.search(NOT_POSITIONAL, item) and item[0] != "(":
            continue
        elif re.fullmatch(POSITIONAL, item):
            positionals += re.split(NESTED_OPTIONAL, item)
        else:
            return None
    return None if re.search(PROSE, " ".join(["", *positionals])) else (required, positionals)


def read_positional(item: str, rows: Mapping[str, Row]) -> Parameter:
    """Return the positional that an item of a usage stands for. `rows` may describe it by name."""
    name = item.strip("[]<>{}.\"' ")
    row = rows.get(name, Row())
    return Parameter(
        choices=read_choices(row.term.partition(" ")[2] or item, row.description),
        required=item[0] != "[",
        many=bool(re.search(REPEATED, item)),
        name=name,
        help=" ".join(row.description.split()),
    )


def read_arguments(page: Page, forms: list[list[str]], rows: Mapping[str, Row]) -> Page:
    """Return the page with the required flags and the positionals on which its usage forms agree.

    If they cannot be told, the forms are named in the page's `unread`. A page with subcommands gets
    no positionals. `rows` may describe each positional by its name.
    """
    read = list(filter(None, (read_form(items, page.syntax.flags) for items in forms)))
    if len(read) == len(forms) > 0:
        groups = [required for required, _ in read]
        common = set.intersection(*groups)
        if all(groups) and not common:  # each form needs some flag, so one of those is needed
            common = {" ".join(sorted(set.union(*groups)))}
        page = page.changed(required=sorted(common.union(page.syntax.required)))
        options = [[read_positional(item, rows) for item in items] for _, items in read]
        outlines = {tuple((p.required, p.many, *p.choices) for p in each) for each in options}
        if len(outlines) == 1 and not page.commands:
            return page.changed(positionals=options[0])
    unread = [f"usage: {' '.join(items)}" for items in forms] or ["its usage, which is missing"]
    return page if page.commands else page.changed(unread=[*page.origin.unread, *unread])


def read_verbs(forms: list[list[str]], depth: int = 0) -> dict[str, Page]:
    """Return a page for each subcommand that starts a usage form, as in "t list", "t put <id>".

    Return {} if there is only one such word, since that may be the name of an argument.
    """
    by_verb: dict[str, list[list[str]]] = {}
    for items in forms:
        first, *rest = list(dropwhile(lambda item: re.match(OPTIONS_ITEM, item), items)) or [""]
        goes_on = rest[:1] == ["..."] or re.match(OPTIONS_ITEM, "".join(rest[:1]))
        if re.fullmatch(VERBS, first) and (len(forms) > 1 or goes_on or depth):
            for verb in re.findall(SUBCOMMAND, first):
                by_verb.setdefault(verb, []).append(rest)
    # One word alone could be the name of an argument, unless the next name is in <brackets>.
    is_literal = depth and all("".join(items[1:2]).startswith("<") for items in forms)
    is_literal = is_literal or any(re.search(ARGPARSE_COMMANDS, " ".join(each)) for each in forms)
    if (len(by_verb) < 2 and not is_literal) or depth > 2:
        return {}
    pages = {}
    for verb, own in by_verb.items():
        usage = list(map(" ".join, own))
        syntax = Syntax(add_usage_flags({}, " ".join(usage)))
        page = Page(syntax, Wording(usage=usage), Origin(FROM_USAGE), read_verbs(own, depth + 1))
        pages[verb] = Page() if usage == ["..."] else read_arguments(page, own, {})
    return pages


def is_commands_heading(heading: str) -> bool:
    """Return whether a heading surely stands over subcommands, as "Available commands:" does."""
    is_other = "ption" in heading or re.search(EXAMPLES_HEADING, heading)
    return bool(re.search(COMMAND_WORD, heading)) and not is_other


def read_command_row(row: Row, table: list[Row], program: list[str]) -> dict[str, Page]:
    """Return the page of the subcommand that a row of a table declares, by name, or {} if none.

    Its aliases go into that page. Only a bare list such as "add, ls, rm" gives several entries.
    `program` holds the words that call the page's own command, with which a row may start.
    """
    first = next((each for each in table if each.column), table[0])
    words = row.term.replace("`", "").split(" ")
    term, about = " ".join(dropwhile(program.__contains__, words)) or words[-1], row.description
    tight = not row.column and re.fullmatch(TIGHT_ROW, term)
    if tight and (tight["mark"] or row.indent + len(tight["name"]) + 1 >= first.column > 0):
        term, about = tight["name"], f"{tight['text']} {about}"
    found = re.fullmatch(COMMAND_TERM, term)
    is_aligned = row.indent == first.indent or 0 < row.column == first.column
    if not found or not is_aligned or (found["more"] and not about) or term == program[0]:
        return {}
    aliases = re.findall(COMMAND_NAME, found["aliases"]) + read_aliases(about)
    if ", " in term and not about:  # a plain list of names, as npm prints
        return dict.fromkeys([found["name"], *aliases], Page())
    page = Page(Syntax(aliases=sorted(aliases)), Wording(" ".join(about.split())))
    return {found["name"]: page.changed(unread=[term] if found["more"] else [])}


def read_commands(
    rows: list[Row], usage: str, program: list[str]
) -> tuple[dict[str, Page], list[Row]]:
    """Return the subcommands that a page's rows declare, and the rows that declare none.

    If the usage has a place for a command, rows under other headings count too. Beside a sure
    list they are marked `unsure`, so that they will be tried before they are believed.
    """
    tables = group_by(lambda row: row.heading, (row for row in rows if row.indent))
    has_sure_list = any(map(is_commands_heading, tables))
    commands: dict[str, Page] = {}
    taken = set()
    for heading, table in tables.items():
        is_sure = is_commands_heading(heading)
        if usage.endswith(" ...") and heading.startswith("positional") and len(table) > 1:
            table = [row for row in table if row.indent > table[0].indent]  # as argparse has them
        elif not is_sure:
            may_count = re.search(COMMAND_WORD, usage) and not re.search(OTHER_HEADING, heading)
            table = [row for row in table if may_count and (row.description or has_sure_list)]
        for row in table:
            for name, page in read_command_row(row, table, program).items():
                commands[name] = page.changed(unsure=has_sure_list and not is_sure)
                taken.add(row)
    return commands, [row for row in rows if row not in taken]


def looks_like_interface(row: Row) -> bool:
    """Return whether a row that declared nothing stands where a flag or a subcommand would."""
    if is_commands_heading(row.heading):
        return bool(row.column or (row.indent and not row.term.endswith(".")))
    if re.search(FLAGS_HEADING, row.heading) and not re.search(EXAMPLES_HEADING, row.heading):
        return bool(re.match(ODD_FLAG, row.term))
    return bool(row.column and re.match(FLAG, row.term))


def shows_other_flag(row: Row, page: Page, program: list[str]) -> bool:
    """Return whether a row, outside the examples, calls the `program` with a flag not in `page`."""
    first, *args = row.term.split()
    is_call = (
        first in program and not page.commands and not re.search(EXAMPLES_HEADING, row.heading)
    )
    flags = {arg.partition("=")[0] for arg in args if arg.startswith("--")}
    return bool(is_call and row.column and flags - flag_keys_by_name(page.syntax.flags).keys())


def read_prose(rows: list[Row]) -> tuple[str, str]:
    """Return a page's purpose and its other notes, from the rows that declared nothing."""
    prose: list[str] = []
    others = []
    for heading, table in groupby(rows, lambda row: row.heading):
        is_prose = re.fullmatch(PURPOSE_HEADING, heading)
        others += [] if is_prose else [heading]
        for row in table:
            if is_prose and not row.description and (prose or re.match(SENTENCE_START, row.term)):
                prose.append("\n" * row.follows_gap + row.term)
            else:
                others.append(f"{row.term}  {' '.join(row.description.split())}")
    about, rest = split_purpose("\n".join(prose))
    return about, tidy("\n".join([rest, *others]))


def arguments_in_form(form: str, command: list[str]) -> list[str]:
    """Return the items of a usage form that come after the program and the words of `command`."""
    items = re.findall(USAGE_ITEM, form.removeprefix("$ "))
    if "-".join(items[:2]) in map(os.path.basename, command):  # "git sha", for git-sha
        return items[2:]
    items = items[find_script_index(items) + 1 :]
    return list(dropwhile(lambda item: not set(item.split("|")).isdisjoint(command), items))


def read_help(text: str, command: list[str]) -> Page:
    """Return the page that a help text describes. `command` is the words that call its command.

    Nothing is run, so each subcommand has only what this text says of it.
    """
    lines, unread = clean_lines(text)
    shown, lines = split_usage(lines)
    if len(" ".join(shown)) > MAX_USAGE:
        shown, unread = [], [*unread, f"its usage (over {MAX_USAGE} characters)"]
    forms = [arguments_in_form(form, command) for form in shown]
    usage = list(map(" ".join, forms))
    from_library, has_tags = bool(re.search(LIBRARY_HELP, text)), TYPE_TAGS in text

    flags, rows = read_flags(read_rows(lines, has_tags), from_library)
    required = [key for key in flags if re.search(REQUIRED_TAG, remove_spaces(flags[key].help))]
    program = [*" ".join(shown).split()[:1], *map(os.path.basename, command)]
    commands, rows = read_commands(rows, " ".join(["", *usage]), program)
    names = Page(commands=commands).command_names()
    for verb, page in read_verbs(forms).items():
        row = commands.get(names.get(verb, verb), Page())
        commands[names.get(verb, verb)] = page.changed(
            aliases=row.syntax.aliases, about=row.wording.about
        )
    if not (shown or flags or commands or unread):
        about, notes = read_prose(rows)
        return Page().changed(about=about, notes=notes, unguarded=NO_FLAGS)

    by_name = {row.term.split()[0].strip("[]<>."): row for row in reversed(rows) if row.description}
    syntax = Syntax(add_usage_flags(flags, " ".join(usage)), required=sorted(required))
    origin = Origin(FROM_HELP, "unknown" if from_library or has_tags else "", unread=unread)
    page = read_arguments(Page(syntax, Wording(), origin, commands), forms, by_name)
    described = {by_name.get(each.name) for each in page.syntax.positionals or ()}
    rows = [row for row in rows if row not in described]
    about, notes = read_prose(rows)
    missed = (r for r in rows if looks_like_interface(r) or shows_other_flag(r, page, program))
    unread = [*page.origin.unread, *(row.term for row in missed)]
    return page.changed(
        about=about, notes=notes, unread=unread, usage=[] if origin.library else usage
    )


# ---- The parser hook -----------------------------------------------------------------------------
#
# This section is written out as a sitecustomize.py, so that it runs inside a Python tool while the
# tool prints its help. It waits for the tool's parser, and describes it as the lock would. It can
# use only `os` and `sys`, must run on Python 3.7, and must leave the tool as it found it.

MAX_SUBCOMMANDS = 2000
MAX_CHOICES = 1000
NUMBER_TYPES = {"int": "integer", "integer": "integer", "float": "number", "Decimal": "number"}
TEXT_TYPES = ("str", "text", "Path", "path", "file", "directory", "filename", "FileType", "choice")
CLICK_PACKAGES = ("click", "typer")
SUPPRESS = "==SUPPRESS=="  # argparse.SUPPRESS
DEFAULT_MARK = "%(default)s"  # stays in a flag's help until the doctor knows if it may be shown


def flag_key(names: Iterable[str]) -> str:
    """Return the names of one flag as the one string by which it is known: "-o --out"."""
    return " ".join(sorted(set(names), key=lambda name: (len(name), name)))


def describe_type(name: str) -> str:
    """Return `Parameter.type` for a value that is converted by the class or function `name`."""
    name = name.split(" range")[0]
    return "" if not name or name in TEXT_TYPES else NUMBER_TYPES.get(name, "converted")


def describe_choices(choices: Any) -> list[str] | None:
    """Return a parser's choices as sorted strings, or None if there are too many to lock."""
    if not hasattr(choices, "__iter__"):
        return []
    if len(choices) > MAX_CHOICES:
        return None
    # A member of an enum is typed as its value, unless it prints itself in some other way.
    bare = (c.value if str(c).startswith(type(c).__name__ + ".") else c for c in choices)
    return sorted({f"{choice!s}" for choice in bare}, key=lambda c: (c.isdigit() and len(c), c))


def describe_default(value: Any) -> str:
    """Return a default as text if it is a string, a number, a list or a path, or else ""."""
    is_plain = isinstance(value, (str, int, float, list, os.PathLike)) and value != SUPPRESS
    return str(value) if is_plain else ""


def describe_argparse_help(action: Any, choices: Any) -> str:
    """Return the help of an argparse argument with each %(...)s but the default filled in."""
    text = "" if action.help == SUPPRESS else str(action.help or "")
    fields = {**vars(action), "prog": os.path.basename(sys.argv[0]), "choices": ", ".join(choices)}
    fields["type"] = getattr(action.type, "__name__", "")
    return text.replace(DEFAULT_MARK, "%" + DEFAULT_MARK) % fields if "%" in text else text


def describe_argparse_argument(action: Any) -> Json:
    """Return one flag or positional of an argparse parser, in the form that the lock has."""
    nargs = action.save_nargs if action.nargs == SUPPRESS else action.nargs
    is_optional, is_many = nargs in ("?", "*", "..."), nargs in ("*", "+", "...")
    name = action.metavar if isinstance(action.metavar, str) else " ".join(action.metavar or ())
    converter, choices = action.type or str, describe_choices(action.choices)
    facts = {
        "choices": choices,
        "type": describe_type(getattr(converter, "__name__", type(converter).__name__)),
        "default": describe_default(action.default),
        "hidden": action.help == SUPPRESS,
        "help": describe_argparse_help(action, choices or ()),
    }
    if not action.option_strings:
        return {**facts, "required": not is_optional, "many": is_many, "name": name or action.dest}
    if nargs == 0:
        return {**facts, "value": "no"}
    if nargs not in (None, "?", 1):
        facts["count"] = str(nargs) if isinstance(nargs, int) else "many"
    value = "optional" if is_optional else "yes"
    return {**facts, "value": value, "name": name or action.dest.upper()}


def describe_argparse_commands(action: Any, budget: Iterator[int], depth: int) -> Json:
    """Return the page of each subcommand in argparse's action for subparsers."""
    names: dict[Any, list[str]] = {}
    for name, parser in action.choices.items():
        names.setdefault(parser, []).append(name)
    rows = {row.dest: row.help for row in action._choices_actions}
    commands = {}
    for parser, (name, *aliases) in names.items():
        is_unlisted = bool(rows) and name not in rows and name not in (action.metavar or name)
        commands[name] = {
            **describe_safely(describe_argparse, parser, budget, depth),
            "aliases": sorted(aliases),
            "hidden": is_unlisted or rows.get(name) == SUPPRESS,
            "about": (rows.get(name) or "").replace(SUPPRESS, "").replace("%%", "%"),
        }
    return commands


def describe_argparse_groups(parser: Any) -> Json:
    """Return which flags of an argparse parser are required, and which exclude one another."""
    required = [flag_key(a.option_strings) for a in parser._actions if a.required]
    exclusive = []
    for group in parser._mutually_exclusive_groups:
        members = sorted(flag_key(a.option_strings) for a in group._group_actions)
        exclusive.append(" ".join(member or "ARGUMENT" for member in members))
        if group.required and all(members):  # or else a positional will do as well
            required.append(exclusive[-1])
    return {
        "required": sorted(filter(None, required)),
        "exclusive": sorted(filter(None, exclusive)),
    }


def describe_outside_checks(action: Any, page: Json) -> None:
    """Add to a page's `allows` and `refuses` what only a flag's help shows: {a,b} or (required).

    A library on top of argparse, such as pydantic-settings, checks those itself.
    """
    name, metavar = action.option_strings[-1], str(action.metavar)
    if metavar.startswith("{") and not action.choices:
        page["allows"] += [f"{name} {choice}" for choice in sorted(metavar[1:-1].split(","))]
    if str(action.help).endswith("(required)") and not action.required:
        page["refuses"].append(f"a call without {name}")


def describe_argparse(parser: Any, budget: Iterator[int], depth: int) -> Json:
    """Return the page of an argparse parser. Each page below it uses up one number of `budget`."""
    prose = [parser.description, *(g.description for g in parser._action_groups), parser.epilog]
    notes = "\n\n".join(map(str, filter(None, prose)))
    page = {
        **describe_argparse_groups(parser),
        "flags": {},
        "positionals": [],
        "open": bool(parser.fromfile_prefix_chars) or parser.prefix_chars != "-",
        "lenient": any(action.nargs == "..." for action in parser._actions),
        "prefixes": parser.allow_abbrev,
        "allows": [f"arguments from {mark}FILE" for mark in parser.fromfile_prefix_chars or ""],
        "refuses": [],
        "notes": notes.replace("%(prog)s", os.path.basename(sys.argv[0])),
    }
    for action in parser._actions:
        if action.nargs == "A..." and hasattr(action, "_choices_actions"):
            page["commands"] = describe_argparse_commands(action, budget, depth + 1)
            page["needs_command"] = bool(action.required)
            notes += "".join(row.help or "" for row in action._choices_actions)
        elif action.option_strings:
            key = flag_key(action.option_strings)
            page["flags"][key] = describe_argparse_argument(action)
        else:
            times = action.nargs if isinstance(action.nargs, int) else 1
            page["positionals"] += [describe_argparse_argument(action)] * times
    for action in parser._actions:
        if action.default == SUPPRESS and action.option_strings and action.nargs != 0:
            describe_outside_checks(action, page)
    if "%" in f"{parser.usage}{notes}":  # making the help is slow, and only a % can make it crash
        try:
            parser.format_help()
        except (ValueError, TypeError, KeyError):
            page["refuses"].append("--help, which crashes")
    return page


def describe_click_value(param: Any) -> Json:
    """Return the choices and the type of a click or typer parameter."""
    kind = getattr(param, "type_descriptor", None) or param.type  # as typer and click have it
    held = getattr(kind, "annotation", None)
    name = getattr(getattr(held, "__args__", [held])[0], "__name__", getattr(kind, "name", ""))
    choices = getattr(kind, "choices", None) or ()
    if hasattr(kind, "normalize_choice"):
        choices = [kind.normalize_choice(choice, None) for choice in choices]
    choices = describe_choices([getattr(choice, "value", choice) for choice in choices])
    if choices and not kind.case_sensitive:
        return {"choices": sorted(map(str.lower, choices)), "type": "converted"}
    return {"choices": choices, "type": "" if choices else describe_type(name)}


def describe_click_parameter(param: Any) -> Json:
    """Return one option or argument of a click command, in the form that the lock has."""
    facts: Json = {
        "hidden": getattr(param, "hidden", False),
        "help": getattr(param, "help", None) or "",
        "default": describe_default(getattr(param.default, "value", param.default)),
    }
    if getattr(param, "is_flag", False) or getattr(param, "count", False):
        return {**facts, "value": "no"}
    facts.update(describe_click_value(param), name=param.metavar or param.name.upper())
    if param.param_type_name == "argument":
        return {**facts, "required": param.required, "many": param.nargs < 0}
    facts["value"] = "optional" if getattr(param, "_flag_needs_value", False) else "yes"
    return {**facts, "count": str(param.nargs) if param.nargs > 1 else ""}


def describe_click_settings(context: Any) -> Json:
    """Return what the settings and the class of a click command make it accept or refuse."""
    command = context.command
    names = ("get_command", "resolve_command", "parse_args")  # a subclass may parse for itself
    methods = [getattr(command, name) for name in names if hasattr(command, name)]
    is_custom = any(method.__module__.split(".")[0] not in CLICK_PACKAGES for method in methods)
    is_group = hasattr(command, "list_commands")
    flags_first = not context.allow_interspersed_args
    takes_rest = flags_first and any(param.nargs < 0 for param in command.params)
    takes_extra = takes_rest or (context.allow_extra_args and not is_group)
    return {
        "open": is_custom or bool(context.token_normalize_func),
        "lenient": bool(
            context.ignore_unknown_options or takes_extra or getattr(command, "chain", 0)
        ),
        "allows": ["other spellings of its names"] if context.token_normalize_func else [],
        "refuses": ["flags after an argument"] if flags_first and not is_group else [],
    }


def describe_click(context: Any, budget: Iterator[int], depth: int) -> Json:
    """Return the page of a click command. Each page below it uses up one number of `budget`."""

    def describe_child(name: str, budget: Iterator[int], depth: int) -> Json:
        child = command.get_command(context, name)
        inner = type(context)(child, parent=context, info_name=name, **child.context_settings)
        aliases = sorted(getattr(child, "aliases", None) or ())
        facts = {"hidden": child.hidden, "aliases": aliases, "about": child.short_help or ""}
        return {**describe_click(inner, budget, depth), **facts}

    command = context.command
    prose = [(command.help or "").partition("\f")[0], command.epilog or ""]
    page: Json = {
        "flags": {},
        "positionals": [],
        "required": [],
        **describe_click_settings(context),
    }
    page["notes"] = "\n\n".join(prose).replace("\b", "")
    for param in command.get_params(context):
        if param.param_type_name == "argument":
            page["positionals"] += [describe_click_parameter(param)] * max(1, param.nargs)
            continue
        key = flag_key([*param.opts, *param.secondary_opts])
        page["flags"][key] = describe_click_parameter(param)
        if param.required and type(param.default).__name__ in ("NoneType", "Sentinel"):
            page["required"] = sorted([*page["required"], key])
    if hasattr(command, "list_commands"):
        names = sorted({*command.list_commands(context), *getattr(command, "commands", ())})
        page["commands"] = {n: describe_safely(describe_child, n, budget, depth + 1) for n in names}
        page["needs_command"] = not command.invoke_without_command
    return page


def describe_safely(describe: Any, parser: Any, budget: Iterator[int], depth: int) -> Json:
    """Return the page that `describe` makes of a parser, marked as coming from a parser.

    Return {"unguarded": why} instead if it raises an exception, if `budget` is used up, or if
    `depth` is too great. Choices that are too many to lock are named in the page's `unread`.
    """
    if next(budget, None) is None or depth > 10:
        return {"unguarded": "the parser's tree was cut short"}
    try:
        page = describe(parser, budget, depth)
    except (Exception, SystemExit) as error:  # as from a plug-in that does not load
        return {"unguarded": f"its parser could not describe it: {type(error).__name__}"}
    named = [*page["flags"].items(), *((each["name"], each) for each in page["positionals"])]
    too_many = (name for name, facts in named if facts.get("choices", []) is None)
    unread = [f"the choices of {name} (over {MAX_CHOICES})" for name in too_many]
    return {**page, "source": "parser", "unread": unread}


class ParserHook:
    """An import hook that patches argparse and click, so that printing help also describes it.

    The description is written to a file named "answer" in `folder`.
    """

    def __init__(self, folder: str) -> None:
        self.folder, self.argv = folder, list(sys.argv)
        self.parsers: list[Any] = []  # those of argparse that have been given arguments
        self.has_answered = False
        self.waiting_for = ["argparse", "click.core", "typer._click.core"]

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        """Let the other finders find a parser library, and have it patched once it is loaded."""
        if name not in self.waiting_for:
            return None
        self.waiting_for.remove(name)
        finders = (finder for finder in sys.meta_path if hasattr(finder, "find_spec"))
        spec: Any = next(filter(None, (f.find_spec(name, path, target) for f in finders)), None)
        if spec is None:
            return None
        load = spec.loader.exec_module

        def exec_module(module: Any) -> None:
            load(module)
            if module.__name__ == name:  # an archive has one loader for all its modules
                self.patch(module)

        spec.loader.exec_module = exec_module
        return spec

    def patch(self, module: Any) -> None:
        """Patch a loaded argparse or click, so that the first help it makes is also described."""
        if module.__name__ != "argparse":
            self.describe_after_help(module.Context, "get_help", "click", 0)
            return
        parse = module.ArgumentParser.parse_known_args

        def parse_known_args(parser: Any, *args: Any, **options: Any) -> Any:
            self.parsers.append(parser)
            return parse(parser, *args, **options)

        module.ArgumentParser.parse_known_args = parse_known_args
        self.describe_after_help(module.ArgumentParser, "print_help", "argparse", 0)
        self.describe_after_help(module._HelpAction, "__call__", "argparse", 1)

    def describe_after_help(self, owner: Any, name: str, library: str, parser_index: int) -> None:
        """Patch a method that makes help, so that it then calls `write_answer` for its parser.

        Only the first call of any such method does that, and it does so even if it raises.
        `parser_index` says which of the method's arguments is that parser.
        """
        method = getattr(owner, name)

        def patched(*args: Any, **options: Any) -> Any:
            is_first, self.has_answered = not self.has_answered, True
            try:
                return method(*args, **options)
            finally:
                if is_first:
                    self.write_answer(library, args[parser_index])

        setattr(owner, name, patched)

    def read_stack(self) -> tuple[list[str], list[Any]]:
        """Return the tool's own files on the call stack, and the frames that are in argparse."""
        files, frames = [], []
        frame: Any = sys._getframe()
        while frame:
            package = frame.f_globals.get("__name__", "").split(".")[0]
            if package == "argparse":
                frames.append(frame)
            elif package not in CLICK_PACKAGES and frame.f_globals is not globals():
                files.append(os.path.abspath(frame.f_code.co_filename))
            frame = frame.f_back
        return files, frames

    def add_argparse_context(self, page: Json, frames: list[Any]) -> None:
        """Add to a page the flags of any parser that ran before it, and whether it is open.

        It is if an earlier parser ran, or if `frames` show that this one was not given all the
        arguments. It is lenient if it was called through parse_known_args.
        """
        method = frames[-1].f_code.co_name if frames else ""
        given = frames[-1].f_locals.get("args") if frames else None
        running = [frame.f_locals.get("self") for frame in frames]
        earlier = [parser for parser in self.parsers if parser not in running]
        got_all = method.startswith("parse_") and (given is None or list(given) == self.argv[1:])
        page["lenient"] |= method.startswith("parse_known")
        page["open"] |= bool(earlier) or not got_all
        taken = " ".join(page["flags"]).split()
        for parser in earlier:
            for key, flag in describe_argparse(parser, iter(()), 0)["flags"].items():
                if set(key.split()).isdisjoint(taken):
                    page["flags"][key] = flag

    def describe(self, library: str, parser: Any) -> list[Any]:
        """Return [library, the tool's argv, its files on the call stack, the parser's page]."""
        files, frames = self.read_stack()
        describe = describe_argparse if library == "argparse" else describe_click
        page = describe_safely(describe, parser, iter(range(MAX_SUBCOMMANDS)), 0)
        if page.get("notes") == "":  # then the script's docstring says what it is for
            page["docstring"] = str(sys.modules["__main__"].__doc__ or "")
        if library == "argparse" and "flags" in page:
            self.add_argparse_context(page, frames)
        page["open"] = page.get("open") or sys.argv[1:] != self.argv[1:]
        return [library, self.argv, files, page]

    def write_answer(self, library: str, parser: Any) -> None:
        """Describe a parser in the answer file, without letting the tool print or fail."""
        import marshal  # which every Python has loaded already

        streams = sys.stdout, sys.stderr
        try:  # the file is made first, so that the doctor can tell if it was the hook that hung
            with open(os.path.join(self.folder, "answer"), "wb") as file:
                with open(os.devnull, "w") as sys.stdout, open(os.devnull, "w") as sys.stderr:
                    answer = self.describe(library, parser)
                marshal.dump(answer, file, 2)
        except Exception:  # the help will be read as text
            pass
        finally:
            sys.stdout, sys.stderr = streams


def install_parser_hook(folder: str, launchers: list[str]) -> None:
    """Install a ParserHook in this process, and then run the tool's own sitecustomize, if any.

    `folder` is taken off the tool's path, so that it sees no difference. A launcher that is written
    in Python, such as poetry, gets no hook, and only passes it on.
    """
    sys.path[:] = [path for path in sys.path if path != folder]
    sys.modules.pop("__future__", None)
    if os.path.basename(sys.argv[0]) not in launchers:
        ours = os.environ.pop("PYTHONPATH", "")
        rest = [path for path in ours.split(os.pathsep) if path != folder]
        if rest:
            os.environ["PYTHONPATH"] = os.pathsep.join(rest)
        os.putenv("PYTHONPATH", ours)  # unseen, for a script that only starts another
        hook = ParserHook(folder)
        sys.meta_path.insert(0, hook)
        for name in sys.modules.keys() & hook.waiting_for:
            hook.patch(sys.modules[name])
    this = sys.modules.pop("sitecustomize")
    try:
        __import__("sitecustomize")  # the tool's own, if it has one
    except ImportError as error:
        sys.modules["sitecustomize"] = this
        if error.name != "sitecustomize":
            raise


# ---- Reading a page from a run -------------------------------------------------------------------

QUOTED = r"""'(?:[^'\\\n]|\\.)*'|"(?:[^"\\\n]|\\.)*\""""
STRING_OR_COMMENT = rf"""(?s)'{{3}}.*?'{{3}}|"{{3}}.*?"{{3}}|{QUOTED}|#[^\n]*"""  # in Python
# Where a script looks at its arguments before or after its parser does, or rewrites them
READS_ARGV = r"""(?x) (?<![\w.])(argv\[\d+\]|args\[0\]) | sys\.argv\[(?!0\]|1:\]) | parse_known_
    | \bin\ (sys\.)?argv\b | ["'](-[\w-]*)?["']\ (not\ )?in\ args\b(?!\.)
    | \bargv\.(?!copy)\w+\(
    | \b(?!argv\b)\w+\ =\ (list\()?sys\.argv(?!\[0\]) | sys\.argv(\[1:\])?\ \+?=[ ]
    | \bparse_args\(\s*(\w+=)?(?!list\()[\w.]+\(
    | \bmain\((?!list\(|[\w.]*parse)[\w.]+\((sys\.)?argv """
PARSED_VARIABLE = r"\.parse_args\(\s*(?:args=)?(\w+)"  # the "rest" in parse_args(rest)
# Where that variable is computed: own, rest = cut(sys.argv)    rest = [w for w in words]
COMPUTED_VARIABLE = (
    r"(?m)^[ \t]*(\w+, )*{}(, \w+)* = ((?!list\(|[\w.]*parse_args)[\w.]+\(|\[.* for )"
)
FROM_THE_USAGE = r"(?ims)\busage:.*"
# What a script that has no --help says before its usage: "Unknown option: --help"
HELP_IS_REFUSED = r"(?i)\A.*\b(unknown|illegal|invalid|unrecogni[sz]ed) (option|arg|flag|command).*"
START_OF_HELP = r"(?im)^ {0,9}(usage\b|--?\w)"  # which a warning lacks


@functools.cache
def parser_hook_source() -> str:
    """Return the code of the parser hook, or "" if the doctor cannot read its own file."""
    with suppress(NameError):
        for section in read_source(__file__).split("\n# ---- "):
            if section.startswith("The parser hook"):
                return f"from __future__ import annotations\nimport os, sys\n# {section}\n"
    return ""


def write_parser_hook(folder: str, case: Case) -> None:
    """Write the sitecustomize.py that makes a case's Python describe its parser in `folder`."""
    argv = case.cmd + case.args
    launchers = [os.path.basename(w) for w in argv[: find_script_index(argv)] if w[:1] != "-"]
    code = f"{parser_hook_source()}install_parser_hook({folder!a}, {launchers!a})\n"
    with open(os.path.join(folder, "sitecustomize.py"), "w", encoding="ascii") as file:
        # Code that has no file name stays out of coverage.py's data, which outlives the folder.
        file.write(f"exec(compile({code!a}, '<tool-doctor>', 'exec'))\n")


def reads_own_arguments(code: str) -> bool:
    """Return whether Python code looks at its arguments itself, or alters them for its parser."""
    variables = set(re.findall(PARSED_VARIABLE, code))
    patterns = [READS_ARGV, *map(COMPUTED_VARIABLE.format, variables)]
    return any(re.search(pattern, code) for pattern in patterns)


def bare_name(name: object) -> str:
    """Return a flag, a parameter or a value's name in one form: "--dry-run" gives "dry_run"."""
    return str(name).lstrip("-").replace("-", "_").lower()


def find_literal_defaults(sources: Iterable[str]) -> set[tuple[str, str]]:
    """Return the defaults that Python sources spell out, each as a `bare_name` and a value.

    These are the `default=` of a call that names an argument, and the defaults of a function's
    parameters, as typer uses them. A constant at the top of the file counts too.
    """
    import ast

    def literal(node: Any) -> Any:
        if isinstance(node, ast.Call) and ast.unparse(node.func).endswith(("Path", "Option")):
            node = node.args[0] if node.args else None
        with suppress(ValueError, TypeError):
            return ast.literal_eval(constants.get(getattr(node, "id", ""), node))
        return None

    found = set()
    for source in sources:
        with suppress(SyntaxError, ValueError, RecursionError):
            tree = ast.parse(source)
            assignments = (node for node in tree.body if isinstance(node, ast.Assign))
            constants = {ast.unparse(node.targets[0]): node.value for node in assignments}
            for node in ast.walk(tree):
                pairs: Iterable[Any] = ()
                if isinstance(node, ast.Call):
                    defaults = [each.value for each in node.keywords if each.arg == "default"]
                    pairs = ((literal(name), value) for value in defaults for name in node.args)
                elif isinstance(node, ast.arguments):
                    pairs = zip((each.arg for each in reversed(node.args)), reversed(node.defaults))
                found |= {(bare_name(name), str(literal(value))) for name, value in pairs}
    return found


def finish_parser_page(page: Page, library: str, is_open: bool, defaults: Container[Any]) -> Page:
    """Return a page from the parser hook with its purpose split from its notes, at every depth.

    Only the `defaults` that the source spells out are kept, since others vary by machine. All that
    lies under an open page is open too.
    """

    def finish(parameter: Parameter, key: str = "") -> Parameter:
        names = map(bare_name, [parameter.name, *key.split()])
        is_literal = any((name, parameter.default) in defaults for name in names)
        default = parameter.default if is_literal else ""
        return parameter._replace(
            default=default, help=parameter.help.replace(DEFAULT_MARK, default or "...")
        )

    syntax, wording, origin, commands = page
    about, notes = split_purpose(wording.notes)
    if wording.about not in ("", about):
        about, notes = " ".join(wording.about.split()), tidy(wording.notes)
    is_open = is_open or syntax.open or syntax.lenient
    return page.changed(
        flags={key: finish(flag, key) for key, flag in syntax.flags.items()},
        positionals=syntax.positionals and list(map(finish, syntax.positionals)),
        open=is_open and bool(origin.source),
        library=library,
        about=about,
        notes=notes,
        commands=map_values(lambda p: finish_parser_page(p, library, is_open, defaults), commands),
    )


def add_flags_from_text(page: Page, shown: Page, code: str, is_wrapped: bool) -> Page:
    """Return a parser's page with the flags that only its printed help, `shown`, has.

    Such a flag is real if the script's `code` quotes it, or if a wrapper printed it.
    """
    flags, declared = dict(page.syntax.flags), flag_keys_by_name(page.syntax.flags).keys()
    for key, flag in shown.syntax.flags.items():
        name = key.split()[-1]
        is_quoted = f'"{name}"' in code or f"'{name}'" in code
        is_from_wrapper = is_wrapped and name not in page.wording.notes
        if declared.isdisjoint(key.split()) and (is_quoted or is_from_wrapper):
            flags[key] = flag
    return page.changed(flags=flags)


def read_parser_page(
    hook_folder: str, run: CaseRun, text: str, hide: Callable[[str], str]
) -> Page | None:
    """Return the page that the parser hook left in its folder, or None if it left none.

    If the script may take more than its parser declares, the page is marked as open, and gets the
    flags that only `text`, the printed help, shows. `hide` takes secrets out of a string.
    """
    try:
        with open(hook_folder and os.path.join(hook_folder, "answer"), "rb") as file:
            library, argv, files, stored = marshal.load(file)
    except (OSError, EOFError, ValueError):
        return None
    if argv[-1:] != run.case.args[-1:] or "source" not in stored:  # it may be another program's
        return None
    page = load_page({"about": split_purpose(stored.get("docstring", ""))[0], **stored})
    page = page.map_parameters(lambda each: each._replace(choices=map_strings(hide, each.choices)))
    sources = [read_source(file, limit=MAX_FILE) for file in set(files)]  # a part would not parse
    code = "\n".join(sources)
    script, *args = map(run.call.expand, run.call.argv[run.call.script_index :])
    is_direct = argv[0] in ("-m", "-c") or os.path.basename(argv[0]) == os.path.basename(script)
    is_wrapped = not is_direct or argv[1:] != args
    peeks = reads_own_arguments(code) and reads_own_arguments(re.sub(STRING_OR_COMMENT, "''", code))
    if is_wrapped or peeks or page.syntax.open:
        page = add_flags_from_text(page, read_help(text, run.case.cmd), code, is_wrapped)
    has_defaults = "default=" in code or library == "click"
    defaults = find_literal_defaults(sources if has_defaults else ())
    return finish_parser_page(page, library, is_wrapped or peeks, defaults)


def page_secrets(run: CaseRun) -> tuple[dict[str, str], dict[str, str]]:
    """Return the secrets to hide in a run's help: all, and those to hide even in its choices.

    Callers rely on choices, so a short value stays there unless the script names its variable.
    """
    secrets = find_secrets({**run.user_variables, **run.case.env}, run.script)
    return secrets, {
        value: name
        for value, name in secrets.items()
        if len(value) >= LONG_VALUE or has_word(run.script, name[1:])
    }


def read_page(run: CaseRun, hook_folder: str) -> Page:
    """Return the page that a run shows: the help that it asked for, or a wrong call's usage.

    For any other run, return an empty page. The page holds no secret of the environment.
    """
    case, path = run.case, run.case.help_path
    is_wrong_call = (run.process.code or not case.args) and shows_usage(run)
    if path is None and not is_wrong_call:
        return Page()
    secrets, sure_secrets = page_secrets(run)
    hide = functools.partial(hide_secrets, secrets=sure_secrets)
    streams = [hide(run.message("stdout")), hide(run.message("stderr"))]
    if path is None:
        usage = re.search(FROM_THE_USAGE, streams[0]) or re.search(FROM_THE_USAGE, streams[1])
        page = read_help(usage[0] if usage else "", case.cmd)
        page = page.changed(source=page.origin.source and FROM_USAGE, about="", notes="")
    else:
        text = max(streams, key=lambda text: (bool(re.search(START_OF_HELP, text)), len(text)))
        text = re.sub(HELP_IS_REFUSED, "", text)
        page = read_parser_page(hook_folder, run, text, hide) or read_help(text, [*case.cmd, *path])
        page = page.changed(text=text.strip())
        if run.process.code and not page.origin.source:  # so the text is an error message
            page = page.changed(about="", notes="")
    return page.map_wording(functools.cache(lambda text: hide_secrets(text, secrets)))


class Trial(NamedTuple):
    """A run of a case, what is wrong with it, and the page that it shows."""

    run: CaseRun
    problems: list[Problem]
    page: Page

    @property
    def fatal(self) -> Problem | None:
        """The problem that would fail it whatever was expected, such as a crash."""
        return next((problem for problem in self.problems if not problem.key), None)

    @property
    def shows_help(self) -> bool:
        """Whether it printed help: a usage line, or with exit 0 a list of flags or subcommands."""
        has_lists = self.page.commands or self.page.syntax.flags.keys() - {"--help"}
        is_help = shows_usage(self.run) or (has_lists and not self.run.process.code)
        return bool(self.page.origin.source and is_help)


def try_case(case: Case, workspace: Workspace, ask_parser: bool = True) -> Trial:
    """Run a case, and return the run with its problems and the page that it shows.

    For a help case, the parser hook is put into the tool, unless `ask_parser` is false. If a case
    of the contract then fails, it is run again without the hook.
    """
    asks = ask_parser and case.help_path is not None and parser_hook_source()
    with workspace.new_folder() if asks else nullcontext("") as folder:
        if folder:
            write_parser_hook(folder, case)
        with execute(case, workspace, folder) as run:
            trial = Trial(run, judge(run), Page())
        hung_by_itself = run.process.code is None and not os.path.exists(f"{folder}/answer")
        if folder and case.id and trial.problems and not hung_by_itself:
            return try_case(case, workspace, ask_parser=False)
        return trial if trial.fatal else trial._replace(page=read_page(run, folder))


# ---- The shape of JSON, and a case's answer ------------------------------------------------------

MAX_SHAPE_DEPTH = 20
MAX_RECORD_KEYS = 100  # an object with more keys than this is a map
# A key that is a path, a file, a host, an address, a date, a number, a hash or a code such as E501
DATA_KEY = r"""(?x) [/\\] | \w@\w | ^v?\d+([^a-z\d]|$) | ^[.*] | ^$ | ^.{100} | ^[A-Z]+-?\d{3}
    | ^(?=.*\d)[0-9a-f]{6,}(-|$) | \.( py | [cm]?[jt]sx? | json | ya?ml | toml | md | txt | csv
    | html? | css | sh | go | rs | c | h | cpp | java | rb | png | jpe?g | svg | pdf | xml | log
    | lock | cfg | ini | com | org | net | io )$"""


class Shape(NamedTuple):
    """The keys and types of some JSON.

    An object's keys are either names that callers rely on, or data, as the keys of a map are.
    """

    types: frozenset[str] = frozenset()
    optional: bool = False  # only some of the objects have this key
    keys: Mapping[str, Shape] = {}  # for each key that is a name
    items: Shape | None = None  # for the items of an array
    values: Shape | None = None  # for the values under keys that are data

    def steps(self) -> dict[str, Shape]:
        """Return the shapes inside this one: ".id" for a key, "[]" for items, ".*" for a map."""
        named = {f".{key}": inner for key, inner in self.keys.items()}
        return named | non_empty(**{"[]": self.items, ".*": self.values})


class Answer(NamedTuple):
    """What the lock keeps of one case."""

    stream: str = ""  # which carried its answer or its error: "stdout", "stderr" or "either"
    shape: Shape | None = None
    exit: int | None = None  # None if it is not known
    findings: Sequence[str] = ()  # the codes of what --lint has against this call


def json_path(steps: str) -> str:
    """Return steps into some JSON as `json_maps` writes them: ".a[].b" as "a[].b", "" as "."."""
    return steps.removeprefix(".") or "."


def format_types(types: Iterable[str]) -> str:
    """Return some JSON types in words, such as "null or a string"."""
    articles = {"null": "", "array": "an ", "object": "an "}
    return " or ".join(articles.get(name, "a ") + name for name in sorted(types))


class ShapeLearner:
    """Learns the shape of a run's JSON, and gathers in `breaks` how it departs from a locked shape.

    With `afresh`, it keeps of the locked shape only what today's data cannot show, such as the
    items of an array that is now empty.
    """

    def __init__(self, run: CaseRun, afresh: bool = False) -> None:
        self.run, self.afresh = run, afresh
        self.breaks: list[str] = []

    def learn(self, values: list[Any], old: Shape | None = None, path: str = "") -> Shape | None:
        """Return the shape of the values at `path`, merged with what in `old` still fits them.

        A changed type or a lost key, at any depth, is added to `breaks`.
        """
        if not values or path.count(".") + path.count("[") > MAX_SHAPE_DEPTH:
            return old
        old, types = old or Shape(), frozenset(map(json_type, values))
        was = old.types - {"null"}  # a locked null says nothing of the type
        if was and old.types.isdisjoint(types - {"null"} or types):
            name = path.lstrip(".") or "the JSON"
            self.breaks.append(f"{name} was {format_types(was)}, now {format_types(types)}")
            old = Shape()
        items = chain.from_iterable(value for value in values if isinstance(value, list))
        kept = old.types & {"null"} if self.afresh and types != {"null"} else old.types
        shape = old._replace(types=kept | types, items=self.learn([*items], old.items, path + "[]"))
        objects = [value for value in values if isinstance(value, dict)]
        return self.learn_objects(objects, shape, path) if objects else shape

    def named_keys(self, objects: list[Json], old: Shape, path: str) -> set[str]:
        """Return the keys of these objects that callers can rely on. The others are data.

        A key that holds a secret is data, so that it stays out of the lock.
        """
        if json_path(path) in self.run.case.json_maps:
            return set()
        if old.values and not (self.afresh and old.keys):  # what is locked as a map stays one
            return set(old.keys)
        keys = set().union(*objects)
        new = (key for key in keys - old.keys.keys() if not re.search(DATA_KEY, key))
        names = {key for key in new if hide_secrets(key, self.run.secrets) == key}
        names |= keys & old.keys.keys()
        if old.keys:
            return names if self.afresh else names | old.keys.keys()
        is_map = len(names) <= len(keys) / 2 or len(names) > MAX_RECORD_KEYS
        return set() if is_map else names

    def learn_objects(self, objects: list[Json], old: Shape, path: str) -> Shape:
        """Return `old` with these objects' keys merged in. A lost key is added to `breaks`."""
        names, keys = self.named_keys(objects, old, path), {}
        for key in sorted(names):
            values = [each[key] for each in objects if key in each]
            shape = self.learn(values, old.keys.get(key), f"{path}.{key}")
            if shape and not values and not shape.optional:
                hint = f"if such keys are data, put {json_line(json_path(path))} in json_maps"
                self.breaks.append(f"{json_path(f'{path}.{key}')} is gone ({hint})")
            elif shape:
                keys[key] = shape._replace(optional=shape.optional or len(values) < len(objects))
        data = [each[key] for each in objects for key in each.keys() - names]
        if self.afresh and keys and not data:
            return old._replace(keys=keys, values=None)
        return old._replace(keys=keys, values=self.learn(data, old.values, path + ".*"))


def find_maps(shape: Shape | None, path: str = "") -> Iterator[str]:
    """Yield the path of each object in a shape that has keys which are data, and so not locked."""
    for step, inner in shape.steps().items() if shape else ():
        if step == ".*":
            yield json_path(path)
        yield from find_maps(inner, path + step)


def answer_stream(process: ProcessResult, is_json: bool, locked: str) -> str:
    """Return which stream carries a run's answer or error: "stdout", "stderr", "either" or "".

    It is the `locked` one, if that still has text. "either" is for an error with text on both.
    """
    stdout, stderr = bool(process.stdout.data.strip()) or is_json, bool(process.stderr.data.strip())
    if {"stdout": stdout, "stderr": stderr, "either": stdout or stderr}.get(locked):
        return locked
    is_error = stderr and process.code and not is_json  # beside an answer, stderr is only a log
    if stdout:
        return "either" if is_error else "stdout"
    return "stderr" if is_error else ""


def read_answer(run: CaseRun, old: Answer, afresh: bool = False) -> tuple[Answer, list[str]]:
    """Return the Answer of a passing run, and a message for each way that it breaks `old`."""
    learner, documents, process = ShapeLearner(run, afresh), run.any_json(), run.process
    shape = None if documents is None else learner.learn(documents, old.shape)
    stream = answer_stream(process, documents is not None, old.stream)
    if old.exit not in (None, run.case.exit):
        learner.breaks.append(f"it exited {old.exit}, now {run.case.exit}")
    elif old.stream and old.stream != stream:
        fate = "moved to stderr" if process.stderr.data.strip() else "is gone"
        fate = "moved to stdout" if stream in ("stdout", "either") else fate
        learner.breaks.append(f"its {'error message' if process.code else 'answer'} {fate}")
    elif old.shape and documents is None:
        learner.breaks.append("stdout is no longer JSON")
    return Answer(stream, shape, run.case.exit), learner.breaks


# ---- Walking a tool's subcommands ----------------------------------------------------------------

MAX_PAGES = 300  # help pages that are probed for one tool
MAX_LEVELS = 10  # of subcommands within subcommands
INVENTED_WORD = "no-such-flag"
INVENTED_FLAG = "--" + INVENTED_WORD
NO_HELP = "its help fails, hangs or is not its own"


def dispatched_commands(syntax: Syntax) -> Sequence[str]:
    """Return the subcommands of a parser that takes one as a choice, and passes the rest on."""
    first, *rest = syntax.positionals or [Parameter()]
    return first.choices if syntax.lenient and any(each.many for each in rest) else ()


def is_stub(page: Page) -> bool:
    """Return whether argparse's page for a subcommand may lack what the subcommand really takes.

    A script that looks at its arguments first may have built only the parser that it needed.
    """
    syntax = page.syntax
    is_bare = not page.commands and not syntax.positionals and len(syntax.flags) == 1
    return is_bare and syntax.open and page.origin.library == "argparse"


class InterfaceReader:
    """Builds a tool's whole page from its help cases, and from probes of SUBCOMMAND --help.

    A page tells a little of each of its subcommands, which is called that subcommand's row. To
    the row is added the subcommand's own page, from a case or from a probe. A row that is `unsure`
    is dropped unless such a page is found.

    `pages` has the page that each passing case showed. Unless `retry` is true, a subcommand whose
    help could not be read when it was locked is not probed again.
    """

    def __init__(
        self, tool: Tool, pages: list[tuple[Case, Page]], workspace: Workspace, retry: bool
    ) -> None:
        self.tool, self.workspace, self.retry = tool, workspace, retry
        self.pages = sorted(pages, key=lambda pair: (len(pair[0].args), pair[0].args))
        helps = [pair for pair in reversed(self.pages) if pair[0].help_path is not None]
        self.given = {case.help_path: page.changed(case=True) for case, page in helps}
        self.model = helps[-1][0] if helps else None  # whose surroundings the probes share
        self.probe = functools.cache(self.run_probe)
        self.unchecked: dict[str, str] = {}  # locked subcommands that were not probed, and why
        self.help_flag, self.budget = "--help", 0

    def read(self, locked: Page) -> Page:
        """Return the tool's page. What `locked` has and the help no longer lists is probed too."""
        page = self.given.get(()) or self.usage_page()
        if flag_keys_by_name(page.syntax.flags).keys() & {"-h", "--help"} == {"-h"}:
            self.help_flag = "-h"
        walked = sum(each.origin.source == FROM_HELP for path, each in locked.walk() if path)
        self.budget = MAX_PAGES - walked  # so that a new page never pushes a locked one out
        return self.complete((), [page], locked)

    def usage_page(self) -> Page:
        """Return the tool's page as a wrong call printed it, or an unguarded one if none did."""
        for case, page in self.pages:
            verbs = {form.partition(" ")[0] for form in page.wording.usage}
            if page.origin.source == FROM_USAGE and (page.commands or verbs.isdisjoint(case.args)):
                return page
        return Page().changed(unguarded="it has no help case, and no case prints its usage")

    def run_probe(self, *args: str, sandbox: bool = True) -> Trial:
        """Try the tool with these arguments, in the surroundings of its help case."""
        assert self.model
        return try_case(self.model.derive(self.tool.cmd, args, sandbox), self.workspace)

    def may_leave_sandbox(self, row: Page) -> bool:
        """Return whether `walk` lets a subcommand's help run unconfined. It must be listed."""
        return self.tool.walk and not (row.wording.hidden and row.origin.unsure)

    def probe_help(self, path: CommandPath, row: Page) -> Trial:
        """Try the help of the subcommand at `path`, of which its parent tells `row`."""
        return self.probe(*path, self.help_flag, sandbox=not self.may_leave_sandbox(row))

    @functools.cached_property
    def obstacle(self) -> str:
        """Why the help of subcommands cannot be probed in the sandbox, or "" if it can."""
        if not self.model:
            return "the tool has no help case"
        advice = 'if SUBCOMMAND --help is safe to run, give the tool "walk": true'
        if self.workspace.no_sandbox:
            return f"{self.workspace.no_sandbox}; {advice}"
        if not self.model.sandbox:
            trial = self.probe(*self.model.args)
            if trial.fatal or trial.run.process.code != self.model.exit:
                return f"the tool does not work in the sandbox; {advice}"
        return ""

    def complete(self, path: CommandPath, lineage: list[Page], locked: Page) -> Page:
        """Return a page with its hidden flags added and its subcommands read, at every depth.

        `lineage` has the pages from the tool's own down to this one, which `path` leads to.
        `locked` is the lock's page at that path. What the page does not show is found by probing.
        """
        rows = self.list_subcommands(path, lineage[-1], locked)
        old = {here: locked.commands.get(here[-1]) for here in rows}
        wanted = [here for here in rows if self.needs_probe(here, rows[here], old[here])]
        probed = [here for here in wanted if self.can_probe(here, rows[here], old[here])]
        jobs = self.workspace.jobs_for(not self.tool.walk)
        parallel_map(lambda here: self.probe_help(here, rows[here]), probed, jobs)  # to be cached
        commands = {}
        for here, row in rows.items():
            was = old[here] or Page()
            if here in probed:
                below = merge_row(row, self.probed_page(here, row, lineage))
            elif here in wanted:
                below = self.unprobed_page(here, row, was)
            else:
                below = merge_row(row, self.given_page(here, row) or Page(origin=was.origin))
            if not below.origin.unsure:
                commands[here[-1]] = self.complete(here, [*lineage, below], was)
        return self.add_hidden_flags(path, lineage[-1], locked).changed(commands=commands)

    def list_subcommands(
        self, path: CommandPath, page: Page, locked: Page
    ) -> dict[CommandPath, Page]:
        """Return a page's subcommands by path, with those that only a case or the lock names.

        The latter are marked as hidden and `unsure`, so they are kept only if their help works.
        """
        rows = {**dict.fromkeys(dispatched_commands(page.syntax), Page()), **page.commands}
        others = {each[-1] for each in self.given if each and each[:-1] == path}
        if page.origin.source == FROM_HELP:
            others.update(locked.commands)
        for name in sorted(others.difference(rows, page.command_names())):
            rows[name] = Page().changed(hidden=True, unsure=True)
        return {(*path, name): row for name, row in rows.items()}

    def given_page(self, path: CommandPath, row: Page) -> Page | None:
        """Return the page that a case gave for a subcommand or its alias, if any case did."""
        paths = ((*path[:-1], name) for name in [path[-1], *row.syntax.aliases])
        return next(filter(None, map(self.given.get, paths)), None)

    def needs_probe(self, path: CommandPath, row: Page, locked: Page | None) -> bool:
        """Return whether a subcommand's own help must be run. `row` is what its parent tells.

        It does not if its parser or a case has described it, or if it failed when it was `locked`
        and `retry` is off.
        """
        is_described = row.origin.library and not is_stub(row)  # by its parser
        if is_described or path[-1] == "help" or self.given_page(path, row):
            return False
        if not locked or self.retry or row.origin.unsure:
            return True
        return locked.origin.source not in ("", FROM_USAGE)

    def can_probe(self, path: CommandPath, row: Page, locked: Page | None) -> bool:
        """Return whether a subcommand's help can be run here, within the limits of the walk.

        If the subcommand has no `locked` page, this takes one from `budget`.
        """
        if not (self.model and self.may_leave_sandbox(row)) and self.obstacle:
            return False
        if locked and locked.origin.source in (FROM_HELP, NAMES_ONLY):
            return True
        self.budget -= 1
        return self.budget >= 0 and len(path) <= MAX_LEVELS

    def probed_page(self, path: CommandPath, row: Page, lineage: list[Page]) -> Page:
        """Return the page that a subcommand's help gives, or an unguarded one if it has none.

        `row` is what the parent's help says of it. Help that repeats a page of its `lineage` is
        not its own. If the subcommand may not exist, nor is help that an invented one gets too.
        """

        def is_own(trial: Trial) -> bool:
            is_refused = row.origin.unsure and trial.problems
            above = filter(None, (page.origin.text for page in lineage))
            is_repeat = any(text in trial.page.origin.text for text in above)
            return trial.shows_help and not is_repeat and not is_refused

        trial = self.probe_help(path, row)
        needs_control = is_own(trial) and row.origin.unsure and not self.workspace.no_sandbox
        is_generic = needs_control and is_own(self.probe(*path[:-1], INVENTED_WORD, self.help_flag))
        return trial.page if is_own(trial) and not is_generic else Page().changed(unguarded=NO_HELP)

    def unprobed_page(self, path: CommandPath, row: Page, locked: Page) -> Page:
        """Return the page for a subcommand that cannot be probed here.

        That is the `locked` page, and the subcommand is added to `unchecked`. With none, or if it
        has left its parent's list, it is the `row`, marked as unguarded.
        """
        reason = (not self.may_leave_sandbox(row) and self.obstacle) or "the walk was cut short"
        is_in_usage = row.origin.source == FROM_USAGE and locked.origin.source != FROM_HELP
        has_left_the_list = row.wording.hidden and not locked.wording.hidden
        if not locked.origin.source or is_in_usage or has_left_the_list:
            return merge_row(row, Page().changed(unguarded=reason))
        self.unchecked[" ".join(path)] = reason
        return locked.changed(aliases=row.syntax.aliases)

    def add_hidden_flags(self, path: CommandPath, page: Page, locked: Page) -> Page:
        """Return a page with the locked flags that have left its text, but that the tool accepts.

        Each is probed before --help. That proves something only if an invented flag is refused.
        """
        keys, shown = flag_keys_by_name(locked.syntax.flags), flag_keys_by_name(page.syntax.flags)
        lost = {name: locked.syntax.flags[keys[name]] for name in keys if name not in shown}
        if not lost or page.origin.source != FROM_HELP or locked.origin.source == FROM_PARSER:
            return page

        def is_accepted(name: str) -> bool:
            flag = lost[name]
            times = int(flag.arity) if flag.arity.isdigit() else int(flag.value == "yes")
            values = [[*flag.choices, "0"][0]] * times
            # If the flag swallows one --help as its value, there is another.
            return not self.probe(*path, name, *values, "--help", "--help").problems

        if self.workspace.no_sandbox:
            kept = [name for name in lost if lost[name].hidden]
        else:
            control = self.probe(*path, INVENTED_FLAG, "--help", "--help").run
            is_strict = control.process.code and INVENTED_WORD in control.all_messages()
            kept = list(filter(is_accepted, lost)) if is_strict else []
        groups = group_by(keys.__getitem__, kept).values()
        hidden = {flag_key(names): lost[names[0]]._replace(hidden=True) for names in groups}
        return page.changed(flags={**page.syntax.flags, **hidden})


def merge_row(row: Page, own: Page) -> Page:
    """Return a subcommand's page, from what its parent tells of it and what its `own` help does.

    The parent's `row` gives its aliases and its purpose. If its own help was not read, the result
    is the row, with the reason why.
    """
    if own.syntax.flags or own.commands or own.syntax.positionals is not None:
        return own.changed(
            flags=add_usage_flags(own.syntax.flags, " ".join(row.wording.usage)),
            aliases=row.syntax.aliases,
            hidden=row.wording.hidden,
            about=row.wording.about or own.wording.about,
        )
    if is_stub(row) and own.origin.unguarded:
        return row.changed(unread=[f"--help: {own.origin.unguarded}"])
    if row.origin.source or row.origin.unguarded:
        return row
    return row.changed(unguarded=own.origin.unguarded)


# ==== 6. Lock =====================================================================================


class Break(NamedTuple):
    """One way in which a change would make an existing caller fail."""

    message: str
    # How to recognise such a caller: its line has at least one word from each of these groups.
    words: Sequence[Sequence[str]] = ()
    advice: str = ""  # what to do about it, where that is not the usual --update


# ---- Comparing flags -----------------------------------------------------------------------------

KEEPS_OLD_NAME = r"(?i)deprecated|alias|same as|renamed|instead"  # in a flag's help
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
NUMBER = r"-?\d+(\.\d+)?(e[-+]\d+)?"


def lost_choices(old: Parameter, new: Parameter) -> list[str]:
    """Return the choices that a parameter had, and that its new version does not take."""
    last = new.name.strip("<>[]{}")  # in text, the one choice that is left looks like a name
    accepted = new.choices or ([last] if last in old.choices else old.choices)
    ignores_case = new.type == "converted"
    return [
        c for c in old.choices if c not in accepted and not (ignores_case and c.lower() in accepted)
    ]


def value_breaks(old: Parameter, new: Parameter, library: str) -> Iterator[str]:
    """Yield how the values that a flag or a positional takes have narrowed, the worst first.

    `library` made the new page. If none did, choices that appear may only have been documented.
    """
    if (old.value, new.value) in VALUE_BREAKS:
        yield VALUE_BREAKS[old.value, new.value]
    if old.value != "no":
        if new.arity not in ("many", old.arity):
            yield f"took {old.arity or 1} values, now {new.arity or 1}"
        if lost := lost_choices(old, new):
            may_map_them = new.type == "converted" and library == "argparse"
            yield f"no longer {'lists' if may_map_them else 'accepts'} {join_names(lost)}"
        if new.choices and not old.choices and library:
            yield f"now accepts only {join_names(new.choices)}"
        if new.choices and library == "click" and (old.type, new.type) == ("converted", ""):
            yield "no longer ignores case"
        were_numbers = old.choices and all(re.fullmatch(WHOLE_NUMBER, c) for c in old.choices)
        if (old.type, new.type) in TYPE_BREAKS and not were_numbers:
            yield TYPE_BREAKS[old.type, new.type]


def parameter_breaks(title: str, old: Parameter, new: Parameter, library: str) -> Iterator[Break]:
    """Yield the worst break in a parameter's values, or else a changed default. `title` names it.

    A default that goes from one number to another has only been tuned, and is no break.
    """
    words = lost_choices(old, new) or re.findall(FLAG, title)
    is_tuned = re.fullmatch(NUMBER, old.default) and re.fullmatch(NUMBER, new.default)
    if why := next(value_breaks(old, new, library), ""):
        yield Break(f"{title} {why}", [words] if words else [])
    elif old.default and new.default not in ("", old.default) and not is_tuned:
        yield Break(f"the default of {title} was {old.default}, now {new.default}")


def lost_flag(names: list[str], flag: Parameter) -> Break:
    """Return the break for the loss of some names of a flag, of which the longest comes last."""
    fate = "is no longer accepted" if flag.hidden else "is no longer in --help"
    *others, longest = names
    nor = f", nor is {join_names(others)}" if others else ""
    return Break(f"{longest} {fate}{nor}", [names])


def flag_breaks(old: Syntax, new: Syntax, library: str) -> Iterator[Break]:
    """Yield a break for each old flag that is gone, means another flag, or takes other values."""
    new_keys = flag_keys_by_name(new.flags)
    for old_key, flag in old.flags.items():
        names = old_key.split()
        if lost := [name for name in names if name not in new_keys]:
            yield lost_flag(lost, flag)
        kept = {new_keys[name]: name for name in names if name in new_keys}
        # A flag that is renamed may keep its old name as a second flag, out of sight.
        parts = [new.flags[key] for key in kept]
        is_split = len(kept) > 1 and not any(
            p.hidden or re.search(KEEPS_OLD_NAME, p.help) for p in parts
        )
        for key, name in kept.items():
            if is_split and name != names[-1] and not set(key.split()) <= set(names):
                yield Break(f"{name} meant {names[-1]}, now {key.split()[-1]}", [[name]])
            else:
                yield from parameter_breaks(name, flag, new.flags[key], library)


def group_breaks(old: Syntax, new: Syntax) -> Iterator[Break]:
    """Yield a break for flags that are now required, or can no longer be given together."""
    new_keys = flag_keys_by_name(new.flags)
    always_given = [set(group.split()) & new_keys.keys() for group in old.required]
    for group in map(str.split, new.required):
        if not any(flags and flags <= set(group) for flags in always_given):
            names = sorted({new_keys[name].split()[-1] for name in group})
            yield Break(f"{' or '.join(names)} is now required")
    old_keys = flag_keys_by_name([*old.flags, "ARGUMENT" if old.positionals else ""])
    were_apart = [set(group.split()) for group in old.exclusive]
    for group in map(str.split, new.exclusive):
        members = {new_keys.get(name): name for name in group if name in old_keys}.values()
        for a, b in itertools.combinations(members, 2):
            if old_keys[a] != old_keys[b] and not any({a, b} <= apart for apart in were_apart):
                yield Break(f"{a} and {b} can no longer be given together", [[b]])


def greedy_flag_breaks(old: Syntax, new: Syntax) -> Iterator[Break]:
    """Yield a break for each flag that may take more words than before, and so a positional."""
    new_keys = flag_keys_by_name(new.flags)
    for key, was in old.flags.items():
        name = key.split()[-1]
        now = new.flags.get(new_keys.get(name, ""), was)
        if (was.value, now.value) == ("no", "optional") or now.arity == "many" != was.arity:
            yield Break(f"{name} now takes the word after it as a value", [key.split()])


def setting_breaks(old: Syntax, new: Syntax) -> Iterator[Break]:
    """Yield a break for each setting by which a parser now refuses calls that it took."""
    lost = [*set(old.allows).difference(new.allows), *set(new.refuses).difference(old.refuses)]
    if old.lenient and not new.open:
        lost.append("words that it does not declare")
    if old.prefixes and not new.prefixes:
        lost.append("a flag that is cut short")
    yield from (Break(f"it no longer takes {what}") for what in sorted(lost))


# ---- Comparing positionals and subcommands -------------------------------------------------------


def fewest_words(positionals: Sequence[Parameter]) -> int:
    """Return how many words these positionals need."""
    return sum(each.required for each in positionals)


def most_words(positionals: Sequence[Parameter]) -> int:
    """Return how many words these positionals can take, or sys.maxsize if there is no limit."""
    return sys.maxsize if any(each.many for each in positionals) else len(positionals)


def filled_names(positionals: Sequence[Parameter], words: int) -> Iterator[str]:
    """Yield the names of the positionals that get a word, if a call gives this many words."""
    spare = words - fewest_words(positionals)
    for each in positionals:
        if each.required or spare > 0:
            yield each.name
        spare = 0 if each.many else spare - (not each.required)


def has_new_order(old: Sequence[Parameter], new: Sequence[Parameter]) -> bool:
    """Return whether some old call's word would now go to another positional than before.

    A positional that was only renamed does not count.
    """
    before, after = [each.name for each in old], [each.name for each in new]
    kept = {name for name in before if before.count(name) == after.count(name)}
    sizes = range(fewest_words(old), min(most_words(old), max(len(old), len(new))) + 1)
    pairs = (pair for n in sizes for pair in zip(filled_names(old, n), filled_names(new, n)))
    return any(was != now and was in kept for was, now in pairs)


def positional_breaks(old_page: Page, new_page: Page) -> Iterator[Break]:
    """Yield the breaks in the number, the order and the values of a page's positionals.

    If the page has gained subcommands, they count as the choices of one more positional.
    """
    old, new = old_page.syntax.positionals, new_page.syntax.positionals
    if old and new_page.commands and not old_page.commands and old[-1].choices:
        new = new or ()
    if old is None or new is None or (old_page.commands and not new_page.commands):
        return
    if new_page.commands and not old_page.commands:
        names, required = sorted(new_page.command_names()), new_page.syntax.needs_command
        new = [*new, Parameter(choices=names, required=required, many=True, name="COMMAND")]
    if fewest_words(new) > fewest_words(old):
        needed = " ".join(each.name for each in new if each.required)
        yield Break(
            f"needed {plural(fewest_words(old), 'argument')}, now {fewest_words(new)}: {needed}"
        )
    elif most_words(new) < most_words(old):
        yield Break(f"now takes at most {plural(len(new), 'argument')}")
    elif has_new_order(old, new):
        before, after = (" ".join(each.name for each in side) for side in (old, new))
        yield Break(f"took {before}, now {after}")
    for number, (was, now) in enumerate(zip(old, new), 1):
        yield from parameter_breaks(f"argument {number}", was, now, new_page.origin.library)


def is_still_listed(name: str, page: Page) -> bool:
    """Return whether a flag's or a subcommand's name starts a line of help that was not read.

    Such a name may still work though the page lacks it. A form of the usage counts as such a line.
    """
    rows = (line for line in page.wording.notes.split("\n") if "  " in line or line[:1] == "-")
    terms = [*page.wording.usage, *page.origin.unread, *(row.partition("  ")[0] for row in rows)]
    if name.startswith("-"):
        return any(term.startswith("-") and has_word(term, name) for term in terms)
    heads = (re.sub(r"(?<!,) (?!\().*", "", term) for term in terms)  # "new (n, add) NAME"
    return any(name in re.findall(COMMAND_NAME, head) for head in heads)


def name_breaks(old: Page, new: Page) -> Iterator[Break]:
    """Yield a break for each flag or choice of `old` that `new` no longer shows.

    This is all that can be compared between pages that were read in different ways.
    """
    new_keys = flag_keys_by_name(new.syntax.flags)
    positionals = zip(old.syntax.positionals or (), new.syntax.positionals or ())
    pairs = {f"argument {number}": pair for number, pair in enumerate(positionals, 1)}
    for key, flag in old.syntax.flags.items():
        lost = [
            name for name in key.split() if name not in new_keys and not is_still_listed(name, new)
        ]
        if lost and (new.origin.source == FROM_PARSER or not flag.hidden):
            yield lost_flag(lost, flag)
        elif (name := key.split()[-1]) in new_keys:
            pairs[name] = flag, new.syntax.flags[new_keys[name]]
    for title, (was, now) in pairs.items():
        shown = " ".join([now.name, *now.choices]).lower()
        if lost := [c for c in lost_choices(was, now) if not has_word(shown, c.lower())]:
            yield Break(f"{title} no longer accepts {join_names(lost)}", [lost])


def alias_breaks(names: list[str], new: Page) -> Iterator[Break]:
    """Yield a break for each of one old subcommand's `names` that `new` has lost or reassigned."""
    meanings = new.command_names()
    choices = [choice for each in new.syntax.positionals or () for choice in each.choices]
    for alias in names:
        is_listed = new.origin.source != FROM_PARSER and is_still_listed(alias, new)
        if alias not in meanings:
            if alias not in choices and not is_listed:
                yield Break(f"subcommand {alias} is no longer in --help", [[alias]])
        elif meanings[alias] not in (meanings.get(names[0]), *names):
            yield Break(f"subcommand {alias} meant {names[0]}, now {meanings[alias]}", [[alias]])


def subcommand_breaks(old: Page, new: Page) -> Iterator[Break]:
    """Yield a break for each subcommand or alias that is gone, and the breaks in the rest."""
    meanings = new.command_names()
    for name, was in old.commands.items():
        names = [name, *was.syntax.aliases]
        lost = list(alias_breaks(names, new))
        inner: Iterable[Break] = ()
        if name in meanings:
            inner = page_breaks(was, new.commands[meanings[name]])
        elif was.wording.hidden and (was.origin.case or old.origin.source != new.origin.source):
            continue  # only a case that is gone, or only the parser, could show it
        elif not lost and old.origin.source == new.origin.source == FROM_PARSER:
            # It has become a choice of a positional, and so has only its parent's flags.
            inner = flag_breaks(was.syntax, new.syntax, new.origin.library)
        yield from (Break(f"{name}: {why}", [names, *words]) for why, words, _ in inner)
        yield from lost


def syntax_breaks(old: Page, new: Page) -> Iterator[Break]:
    """Yield the breaks in the flags and positionals of two pages that were read in the same way."""
    yield from setting_breaks(old.syntax, new.syntax)
    yield from flag_breaks(old.syntax, new.syntax, new.origin.library)
    yield from group_breaks(old.syntax, new.syntax)
    if new.origin.source == FROM_PARSER and (old.syntax.positionals or old.commands):
        yield from greedy_flag_breaks(old.syntax, new.syntax)
    yield from positional_breaks(old, new)
    if old.commands and new.syntax.needs_command and not old.syntax.needs_command:
        yield Break("a subcommand is now required")


def page_breaks(old: Page, new: Page) -> Iterator[Break]:
    """Yield all that would break a caller of the page `old`, or of a subcommand of it, in `new`.

    Pages from different sources are compared only by their names. It is a break if the help can no
    longer be read, unless the contract has dropped the case that showed it.
    """
    if old == new:
        return
    was, now = old.origin.source, new.origin.source
    if now in ("", FROM_USAGE) and old.origin.case and not new.origin.case:
        return  # the contract has dropped the case that showed it
    if now in ("", FROM_USAGE) and was not in ("", now, NAMES_ONLY):
        yield Break(f"--help can no longer be checked: {new.origin.unguarded or NO_HELP}")
        return
    if was == FROM_HELP and now == FROM_PARSER and new.origin.text:
        yield from syntax_breaks(old, read_help(new.origin.text, []))
    elif was:
        yield from syntax_breaks(old, new) if was == now else name_breaks(old, new)
    yield from subcommand_breaks(old, new)


def has_new_source(old: Page, new: Page) -> bool:
    """Return whether some page now comes from another source than when it was locked."""
    old_sources = {path: page.origin.source for path, page in old.walk()}
    pairs = ((old_sources.get(path), page.origin.source) for path, page in new.walk())
    return any(was in (FROM_PARSER, FROM_HELP) and now != was for was, now in pairs if now)


def newly_hidden(old: Page, new: Page) -> Iterator[str]:
    """Yield the flags and subcommands that the help showed in `old`, and that `new` has hidden."""
    old_pages = dict(old.walk())
    for path, page in new.walk():
        if was := old_pages.get(path):
            shown = flag_keys_by_name(k for k, flag in was.syntax.flags.items() if not flag.hidden)
            hidden = flag_keys_by_name(k for k, flag in page.syntax.flags.items() if flag.hidden)
            yield from (" ".join([*path, name]) for name in hidden if name in shown)
            if page.wording.hidden and not was.wording.hidden:
                yield " ".join(path)


# ---- Storing the lock ----------------------------------------------------------------------------
#
#   {"version": 3, "tools": {NAME: {"help": PAGE, "cases": {ID: ANSWER}, "script": PATH, ...}}}
#
# A PAGE is one flat object, with the fields of a Syntax, a Wording and an Origin, and "commands".
# An ANSWER has the fields of an Answer, with a SHAPE under "json". A SHAPE has its "type", and a
# SHAPE for each of its `steps`. Fields that are empty are left out.

LOCK_VERSION = 3
MAX_WORDING = 2000  # characters of one text that are locked
# Fields that only describe. A change in one neither breaks a caller nor puts the lock behind.
DESCRIPTIVE_FIELDS = {*Wording._fields, "name", "help", "unread", "library", "findings"}
STORED_NAMES = {"arity": "count", "shape": "json"}  # fields that the lock calls otherwise


class LockEntry(NamedTuple):
    """What the lock keeps of one tool."""

    page: Page = Page()
    answers: Mapping[str, Answer] = {}  # by each case's id
    script: str = ""  # the tool's own file, if that is in the repository
    executable: bool = False  # whether that file is
    unknown: Sequence[str] = ()  # fields that were not recorded, and so cannot be compared


Lock = dict[str, LockEntry]  # by the tool's name

STRINGS = list_of(TEXT)
PARAMETER_KEYS: dict[str, Validator] = {
    **dict.fromkeys(["value", "count", "type", "default", "name", "help"], TEXT),
    **dict.fromkeys(["required", "many", "hidden"], BOOLEAN),
    "choices": STRINGS,
}
PAGE_KEYS: dict[str, Validator] = {
    **dict.fromkeys(["source", "library", "unguarded", "about", "notes"], TEXT),
    **dict.fromkeys(["needs_command", "open", "lenient", "prefixes", "case", "hidden"], BOOLEAN),
    **dict.fromkeys(["required", "exclusive", "aliases", "allows", "refuses"], STRINGS),
    **dict.fromkeys(["usage", "unread"], STRINGS),
    "flags": map_of(text_like("a flag's spellings", r"\S.*"), object_with(PARAMETER_KEYS)),
    "positionals": list_of(object_with(PARAMETER_KEYS), may_be_empty=True),
    "commands": map_of(TEXT, lambda value, place: object_with(PAGE_KEYS)(value, place)),
}
TYPE_NAMES = text_like(
    "JSON types", r"((absent|array|boolean|map|null|number|object|string)\b\|?)+"
)


def validate_shape(shape: Any, place: Place) -> Iterable[str]:
    """Return the errors in a stored shape."""
    steps = [step for step in shape if step.startswith((".", "[]"))] if type(shape) is dict else []
    keys = {"type": TYPE_NAMES, **dict.fromkeys(steps, validate_shape)}
    return object_with(keys, "type")(shape, place)


def validate_lock(lock: Any, place: Place) -> Iterable[str]:
    """Return the errors in a stored lock of any version up to ours."""
    stored = lock.get("version") if isinstance(lock, dict) else None
    if type(stored) is int and stored > LOCK_VERSION:
        return [f"version {stored} needs a newer doctor; this one reads version {LOCK_VERSION}"]
    version = expect("1, 2 or 3", lambda value: type(value) is int and 1 <= value <= LOCK_VERSION)
    stream = text_like("a stream", "stdout|stderr|either")
    answer = {
        "stream": stream,
        "json": validate_shape,
        "exit": CASE_KEYS["exit"],
        "findings": STRINGS,
    }
    entry = {"help": object_with(PAGE_KEYS), "cases": map_of(TEXT, object_with(answer))}
    entry |= {"script": TEXT, "executable": BOOLEAN, "unknown": STRINGS, "version": version}
    tools = map_of(TEXT, object_with(entry, "help", "cases"))
    return object_with({"version": version, "tools": tools}, "version", "tools")(lock, place)


def upgrade_entry(entry: Json, version: int) -> Json:
    """Return a stored entry from a lock of any version, in the form that the current one has.

    Versions 1 and 2 read help text by other rules, so only the names in such a page are relied
    on. The fields that they did not record are listed as unknown.
    """

    def upgrade_page(page: Json) -> Json:
        page = page | {"commands": map_values(upgrade_page, page.get("commands", {}))}
        if "flags" not in page or page.get("source") == FROM_PARSER:
            return page
        is_from_help_case = page.get("case") and page.get("source") != FROM_USAGE
        return page | {"source": NAMES_ONLY, "case": is_from_help_case}

    version = entry.get("version", version)  # version 2 could hold entries of version 1
    if version == LOCK_VERSION:
        return entry
    unknown = ["allows", "default", "executable", "refuses", "script"]
    return {
        "help": upgrade_page(entry["help"]),
        "cases": map_strings(lambda types: types.replace("map|", ""), entry["cases"]),
        "unknown": unknown + ["exit", "shape"] * (version == 1),
    }


def load_shape(stored: Json) -> Shape:
    """Return the Shape for a stored one."""
    steps = {step: load_shape(stored[step]) for step in stored if step.startswith((".", "[]"))}
    items, values = steps.pop("[]", None), steps.pop(".*", None)
    types = frozenset(stored["type"].split("|"))
    keys = {step[1:]: shape for step, shape in steps.items()}
    return Shape(types - {"absent"}, "absent" in types, keys, items, values)


def load_entry(stored: Json) -> LockEntry:
    """Return the LockEntry for a stored one of the current version."""
    unknown = stored.get("unknown", ())

    def load_answer(answer: Json) -> Answer:
        shape = load_shape(answer["json"]) if "json" in answer else None
        code = None if "exit" in unknown else answer.get("exit", 0)
        return Answer(answer.get("stream", ""), shape, code, answer.get("findings", ()))

    page, answers = load_page(stored["help"]), map_values(load_answer, stored["cases"])
    return LockEntry(page, answers, stored.get("script", ""), "executable" in stored, unknown)


def dump_fields(record: Any, omit: Container[str]) -> Json:
    """Return the fields of a NamedTuple as the lock stores them, but for empty and omitted ones."""
    fields = non_empty(**record._asdict()).items()
    return {STORED_NAMES.get(name, name): value for name, value in fields if name not in omit}


def dump_page(page: Page, omit: Container[str] = ()) -> Json:
    """Return a page as the lock stores it, without the fields that are named in `omit`."""
    syntax, wording, origin, commands = page.changed(unsure=False, text="")
    stored = dump_fields(syntax, omit) | dump_fields(wording, omit) | dump_fields(origin, omit)
    if origin.source:
        stored["flags"] = map_values(lambda flag: dump_fields(flag, omit), syntax.flags)
    if syntax.positionals is not None:
        stored["positionals"] = [dump_fields(each, omit) for each in syntax.positionals]
    return stored | non_empty(commands=map_values(lambda below: dump_page(below, omit), commands))


def dump_shape(shape: Shape) -> Json:
    """Return a shape as the lock stores it."""
    types = sorted([*shape.types, *non_empty(absent=shape.optional)])
    return {"type": "|".join(types)} | map_values(dump_shape, shape.steps())


def dump_entry(entry: LockEntry, omit: Container[str] = ()) -> Json:
    """Return an entry as the lock stores it, without the fields that are named in `omit`."""

    def dump_answer(answer: Any) -> Json:
        return dump_fields(answer._replace(shape=answer.shape and dump_shape(answer.shape)), omit)

    stored = dump_fields(entry._replace(answers={}), omit)
    cases = map_values(dump_answer, entry.answers)
    return {"help": dump_page(stored.pop("page"), omit), "cases": cases, **stored}


def parse_lock(path: str, text: str) -> Lock:
    """Return the lock in a file's text, which may be of any version up to ours."""
    document = parse_document(path, text, validate_lock)
    version = document["version"]
    return map_values(lambda entry: load_entry(upgrade_entry(entry, version)), document["tools"])


def read_lock(path: str) -> Lock | None:
    """Return the lock at a path, or None if there is none. Raise DoctorError if it is damaged."""
    try:
        return parse_lock(path, read_text(path)) if os.path.lexists(path) else None
    except DoctorError as error:
        raise DoctorError(*error.lines, "restore the lock, or delete it and run --update") from None


def read_base_lock(contract: Contract, ref: str, notes: list[str]) -> Lock:
    """Return the lock as it was where this branch left the commit `ref`, or {} if it had none.

    If history does not show that place, `ref` itself is used. Both are told in `notes`. Raise
    DoctorError if git does not know `ref`.
    """
    folder, name = os.path.split(os.path.realpath(contract.lock_path))
    if run_git(folder, "rev-parse").returncode:
        raise DoctorError(f"--base: git finds no repository at {folder}", code=3)
    tip = git_output(folder, "rev-parse", "--verify", "-q", "--end-of-options", ref + "^{commit}")
    if not tip:
        branch = ref.removeprefix("origin/")
        fetch = join_words(["git", "fetch", "origin", f"{branch}:refs/remotes/origin/{branch}"])
        advice = f"get it with `{fetch}`, and call it origin/{branch}"
        raise DoctorError(f"--base: git knows no commit {short_json(ref)} here; {advice}", code=3)
    if not (commit := git_output(folder, "merge-base", tip, "HEAD")):
        notes.append(f"history does not show where this branch left {ref}, so {ref} itself is used")
        commit = tip
    listed = run_git(folder, "ls-tree", commit, "--", name)
    if not listed.returncode and not listed.stdout:
        notes.append(f"there was no lock at {commit[:7]}, so nothing can break it")
        return {}
    path = f"{commit[:7]}:{contract.lock_path}"
    blob = run_git(folder, "cat-file", "blob", f"{commit}:./{name}")
    if blob.returncode:
        raise DoctorError(f"--base: git cannot read {path}")
    return parse_lock(path, decode_file(path, blob.stdout))


def format_lock(value: Any, indent: str = "") -> str:
    """Return sorted JSON with a line for each flag, case or key, so that its diff reads well."""
    if not isinstance(value, dict) or not any(isinstance(item, dict) for item in value.values()):
        return json.dumps(value, sort_keys=True)
    inner = indent + "  "
    lines = [f"{inner}{json.dumps(key)}: {format_lock(value[key], inner)}" for key in sorted(value)]
    return "{\n" + ",\n".join(lines) + f"\n{indent}}}"


# ---- How the lock has changed --------------------------------------------------------------------

ID_SUFFIX = r"( #[0-9a-f]{8})?( \(\d+\))?$"  # all of a case's id but its arguments


class Change(NamedTuple):
    """One difference between two locks. None stands for what is not there."""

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
        return f"~ {name}: {short_json(self.old)} -> {short_json(self.new)}"


def find_changes(old: Any, new: Any, place: tuple[str, ...]) -> Iterator[Change]:
    """Yield the differences between two JSON values, going down into the objects that both have."""
    if isinstance(old, dict) and isinstance(new, dict):
        for key in sorted(old.keys() | new.keys()) if old != new else ():
            yield from find_changes(old.get(key), new.get(key), (*place, key))
    elif old != new:
        yield Change(place, old, new)


def keep_incomparable(old: Page, new: Page) -> Page:
    """Return `new`, with the old page in place of each page that now has another source."""
    if old.origin.source != new.origin.source:
        return old
    shared = old.commands.keys() & new.commands.keys()
    below = {name: keep_incomparable(old.commands[name], new.commands[name]) for name in shared}
    if not new.origin.source:  # why it was not read may depend on the machine
        new = new._replace(origin=old.origin)
    return new.changed(commands={**new.commands, **below})


def entry_changes(name: str, old: LockEntry | None, new: LockEntry | None) -> list[Change]:
    """Return how a tool's entry has changed, or one change if the tool was added or removed.

    Wording does not count, nor do fields that `old` did not record.
    """
    if not old or not new:
        return [Change((name,), old, new)]
    if old == new._replace(page=new.page.changed(text="")):
        return []
    omit = {*DESCRIPTIVE_FIELDS, *old.unknown, "unknown"}
    new = new._replace(page=keep_incomparable(old.page, new.page))
    return list(find_changes(dump_entry(old, omit), dump_entry(new, omit), (name,)))


def entry_breaks(old: LockEntry, new: LockEntry, root: str) -> Iterator[Break]:
    """Yield the breaks in a tool's script and pages. Those in its answers are found as they run."""
    if not os.path.exists(os.path.join(root, old.script)):
        if new.script in ("", old.script):
            advice = "--accept follows a move; if it is deleted, take it out of the contract"
            yield Break(f"{old.script} is gone", advice=advice)
        else:
            yield Break(f"{old.script} has moved to {new.script}")
    elif old.executable and old.script == new.script and not new.executable:
        yield Break(f"{old.script} is no longer executable")
    page = load_page(dump_page(new.page, old.unknown)) if old.unknown else new.page
    if page.origin.source or old.answers.keys() <= new.answers.keys():  # or its case was dropped
        yield from page_breaks(old.page, page)


def carry_over_answers(entry: LockEntry, tool: Tool) -> LockEntry:
    """Return a tool's entry with each edited case's old answer filed under the case's new id.

    A case's id includes its stdin, env and cwd, so editing one of those makes it look new.
    Matching it by its arguments and its exit code keeps it guarded across the edit.
    """
    answers = dict(entry.answers)
    orphans = answers.keys() - {case.id for case in tool.cases}
    for case in tool.cases:
        alike = [
            old_id
            for old_id in orphans
            if re.sub(ID_SUFFIX, "", old_id) == join_words(case.args)
            and answers[old_id].exit in (None, case.exit)
        ]
        if len(alike) == 1 and case.id not in answers:
            answers[case.id] = answers.pop(alike[0])
            orphans.remove(alike[0])
    return entry._replace(answers=answers)


def no_longer_guarded(old: LockEntry, new: LockEntry) -> Iterator[str]:
    """Yield phrases for what `old` guarded only through a case that has left the contract.

    Examples are "the flags of add" and "the JSON of list --json".
    """
    new_pages = dict(new.page.walk())
    for path, page in old.page.walk():
        is_from_a_case = page.origin.source and (page.origin.case or not path)
        if is_from_a_case and not new_pages.get(path, Page()).origin.source:
            yield f"the flags of {' '.join(path) or 'the tool'}"
    added = {re.sub(ID_SUFFIX, "", case) for case in new.answers.keys() - old.answers.keys()}
    for case in sorted(old.answers.keys() - new.answers.keys()):
        args = re.sub(ID_SUFFIX, "", case)
        if old.answers[case].shape or args in added:  # which has other inputs, and another exit
            what = "JSON" if old.answers[case].shape else "exit code"
            yield f"the {what} of {args or '(no arguments)'}"


def write_lock(contract: Contract, entries: Lock, removed: Iterable[str] = ()) -> list[Change]:
    """Put `entries` into the lock, take out the `removed` tools, and return what that changed.

    The lock is read again first, so that what another doctor wrote meanwhile is kept. A tool that
    the contract still has is never taken out.
    """
    with exclusive_write_access(contract.path):
        old = read_lock(contract.lock_path) or {}
        gone = set(removed) - reload_contract(contract).tools_by_name().keys()
        new = {name: old[name] for name in old.keys() - gone}
        for name, entry in entries.items():
            page = entry.page.map_wording(lambda text: shorten(text, MAX_WORDING))
            new[name] = entry._replace(page=page)
        stored = map_strings(
            lambda text: text.encode(errors="replace").decode(), map_values(dump_entry, new)
        )
        if stored != map_values(dump_entry, old):
            text = format_lock({"version": LOCK_VERSION, "tools": stored}) + "\n"
            write_text(
                contract.lock_path,
                match_line_ends(text, read_text(contract.lock_path) if old else ""),
            )
    names = sorted(old.keys() | new.keys())
    changes = (entry_changes(name, old.get(name), new.get(name)) for name in names)
    migrated = (n for n in entries if n in old and old[n].unknown and not new[n].unknown)
    return [*(Change((n, "version"), "older", LOCK_VERSION) for n in migrated), *chain(*changes)]


# ---- The block in the agent's docs ---------------------------------------------------------------

MAX_BLOCK = 1950  # characters, since an agent reads it in every conversation
BLOCK_START = "<!-- tool-doctor: the start of a block that --update writes -->"
BLOCK_END = "<!-- tool-doctor: the end of that block -->"
BLOCK_MARKER = r"(?<![^\r\n])[ \t]*<!-- *tool-doctor: the (start|end)\b[^\r\n]*"
BLOCK_INTRODUCTION = r"(?s)(tool-doctor: the start\b.*?-->).*?(?=\s[-*] |<!--)"
WHOLE_BLOCK = r"(?s)tool-doctor: the start\b.*?tool-doctor: the end\b"
MARKUP = r"[\\`*<>\[\]&~@]|\b_|_\b"  # what Markdown, or an agent's client, would act on
DOCTOR_PATHS = ("doctor.py", "tools/doctor.py", "scripts/doctor.py")


def contract_option(contract: Contract) -> str:
    """Return " --contract PATH" for a contract that is not at the usual path, or else ""."""
    path = relative_path(os.path.abspath(contract.path), contract.root)
    return "" if path == CONTRACT_PATH else " " + join_words(["--contract", path])


def redact_contract_env(text: str, tool: Tool) -> str:
    """Return the text with each secret value in the `env` of a tool's cases hidden."""
    for env in {json_line(case.env): case.env for case in tool.cases}.values():
        text = redact(text, {name: env[name] for name in env if not name.endswith("PATH")})
    return text


def run_line(tool: Tool, root: str) -> str:
    """Return the shell line that starts a tool as its cases do, to be typed at the root.

    It has a `cd` and variables such as PYTHONPATH if they need those, but no other variables.
    """
    shared = set.intersection(*(set(case.env.items()) for case in tool.cases))
    paths = sorted(
        f"{name}={value}" for name, value in shared if value and name[1:].endswith("PATH")
    )
    paths = [path for path in paths if "{tmp}" not in path]  # such as PYTHONPATH=src
    cwd = tool.usual_cwd
    if cwd == "." or "{tmp}" in cwd:
        return join_words([*paths, *tool.cmd])
    call = build_invocation(tool.cases[0]._replace(args=[], cwd=cwd, env={}), root)
    pairs = zip(tool.cmd, call.argv)
    words = [given if given == word else relative_path(word, call.cwd) for given, word in pairs]
    if words[0] != tool.cmd[0] and "/" not in words[0]:
        words[0] = "./" + words[0]
    package = os.path.join(call.cwd, call.script.partition(".")[0])
    if call.env and not os.path.exists(package) and not os.path.exists(package + ".py"):
        paths = paths or [f"PYTHONPATH={relative_path(root, call.cwd)}"]  # for `python -m`
    return f"cd {join_words([cwd])} && {join_words([*paths, *words])}"


def format_block(contract: Contract, lock: Lock) -> str:
    """Return the Markdown that lists the tools in AGENTS.md, between its two markers.

    Each tool has a line. To fit in MAX_BLOCK, purposes are cut, and then tools are left out.
    """
    copies = (path for path in DOCTOR_PATHS if "tool-doctor" in read_source(contract.root, path))
    doctor = next((f"python3 {path}" for path in copies), "tool-doctor")
    command = markdown_code(f"{doctor}{contract_option(contract)} --list --no-run")
    introduction = f"This repository's tools. Before you call one, check {command}."
    rows = [
        (
            markdown_code(redact_contract_env(run_line(tool, contract.root), tool)),
            tool.description or lock.get(tool.name, LockEntry()).page.wording.about,
        )
        for tool in contract.tools
    ]

    def block(width: int, kept: int) -> str:
        lines = []
        for run, purpose in rows[:kept]:
            purpose = printable(shorten(purpose, width)) if width else ""
            lines.append(f"- {run}" + (purpose and ": " + re.sub(MARKUP, r"\\\g<0>", purpose)))
        more = [f"- and {len(rows) - kept} more"] if kept < len(rows) else []
        return "\n".join([BLOCK_START, introduction, "", *lines, *more, BLOCK_END])

    sizes = [(width, len(rows)) for width in (200, 100, 60, 40, 25, 0)]
    sizes += ((0, kept) for kept in range(min(len(rows), 100), 0, -1))
    return next((text for size in sizes if len(text := block(*size)) <= MAX_BLOCK), block(0, 0))


def replace_block(name: str, text: str, block: str) -> str:
    """Return the text of the doc `name` with `block` in place of its old one, or at its end.

    Raise DoctorError if the old one's markers are damaged.
    """
    markers = list(re.finditer(BLOCK_MARKER, text))
    if [marker[1] for marker in markers] == ["start", "end"]:
        return text[: markers[0].start()] + match_line_ends(block, text) + text[markers[1].end() :]
    if markers:
        line = text.count("\n", 0, markers[0].start()) + 1
        advice = "it needs one start and then one end; delete the block, and run --update"
        raise DoctorError(f"{name}:{line}: the markers of the block are damaged: {advice}")
    gap = "" if not text else "\n" if text.endswith("\n") else "\n\n"
    return text + match_line_ends(f"{gap}{block}\n", text)


def find_stale_docs(contract: Contract, lock: Lock, exact: bool = False) -> dict[str, str]:
    """Return each file of `list_in` whose block is stale, with the text that it should have.

    Spacing never counts, since a formatter may change it. The block's opening sentence counts
    only if `exact` is true.
    """

    def words(text: str) -> list[str]:
        return (text if exact else re.sub(BLOCK_INTRODUCTION, r"\1", text)).split()

    stale = {}
    for name in contract.list_in:
        path = os.path.join(contract.root, name)
        text = read_text(path, "surrogateescape") if os.path.exists(path) else ""
        fresh = replace_block(name, text, format_block(contract, lock))
        if words(fresh) != words(text):
            stale[name] = fresh
    return stale


def write_docs(contract: Contract, exact: bool = True) -> list[str]:
    """Rewrite each stale list of tools in the files of `list_in`. Return a note for each."""
    with exclusive_write_access(contract.path):
        stale = find_stale_docs(
            reload_contract(contract), read_lock(contract.lock_path) or {}, exact
        )
        for name, text in stale.items():
            write_text(os.path.join(contract.root, name), text)
    return [f"wrote the list of tools in {name}" for name in stale]


# ==== 7. Commands =================================================================================


class Result(NamedTuple):
    """What became of one case. A failure of a whole tool is a Result too, with a `topic`."""

    case: Case
    problems: list[Problem]
    topic: str = ""  # "lock", "skipped" or "scripts"
    code: int | None = None
    seconds: float = 0.0
    stderr: str = ""  # its last lines, if it failed
    repeat: str = ""  # a shell line that runs the case again, if it failed
    advice: str = ""  # what to do about the failure of a sandboxed case
    # For a case that passed, if the lock is in use:
    page: Page = Page()
    answer: Answer = Answer()
    breaks: Sequence[str] = ()  # how that answer breaks the locked one
    findings: Sequence[Finding] = ()

    @property
    def label(self) -> str:
        """How a report names it."""
        return shorten(self.case.title + (self.topic and f" ({self.topic})"), 200)

    def explain(self) -> list[str]:
        """Return a failure in full, as lines that are safe to print. The first is its headline."""
        lines = "\n".join(map(str, self.problems)).split("\n")
        if self.stderr:
            lines += ["stderr ends:", *(f"| {line}" for line in self.stderr.split("\n"))]
        if self.repeat:
            lines.append(f"repeat: {self.repeat}")
        lines += self.advice.splitlines()
        return list(map(printable, lines))


def case_result(run: CaseRun, problems: list[Problem]) -> Result:
    """Return the Result of a run. For a failure it has the end of stderr, and how to repeat it."""
    result = Result(run.case, problems, "", run.process.code, run.seconds)
    if not problems or run.start_problem or problems[0].summary == NO_COMMAND:
        return result
    stderr = "\n".join(last_lines(run.redacted().message("stderr"), 10))
    advice = sandbox_advice(run, problems) if run.case.sandbox else ""
    return result._replace(stderr=stderr, repeat=run.repeat(), advice=advice)


def missing_package_message(said: str) -> str:
    """Return a sentence that names the package or program which a tool says it lacks, or ""."""
    missing = re.search(MISSING_PACKAGE, said, re.MULTILINE)
    if not missing:
        return ""
    kind = "" if missing["program"] or missing["command"] else "the package "
    return f"it needs {kind}{missing[missing.lastindex or 0]}, which is not installed"


def sandbox_advice(run: CaseRun, problems: list[Problem]) -> str:
    """Return what to do about a sandboxed case that failed, which depends on the likely cause."""
    if not problems[0].key and (missing := missing_package_message(str(problems[0]))):
        return missing
    is_mended = [problem.key for problem in problems] == ["exit"] and run.process.code == 0
    if is_mended and not is_machine_at_fault(run):
        return "it succeeds in the sandbox now; if this is meant, --accept rewrites the case"
    return (
        "it ran in the sandbox, with no network, no writes and few variables;\n"
        'to run it unconfined, as `repeat` does, take "sandbox" off in the contract'
    )


def tool_result(name: str, topic: str, place: Place, *messages: str) -> Result:
    """Return the Result for a failure that belongs to no one case, such as a break of the lock."""
    return Result(Case(name, [], place, [], 0, 0), list(map(Problem, messages)), topic)


class Skip(NamedTuple):
    """A tool with those of its cases that cannot be run here, and why."""

    tool: Tool
    reason: str


class Revision(NamedTuple):
    """A value in the contract that --accept replaces."""

    case: Case
    key: str
    old: Any
    new: Any


class Report:
    """All that a run found."""

    def __init__(self, contract: Contract, tools: list[Tool]) -> None:
        self.contract = contract
        self.tools = tools  # those that were chosen, but for any that lack what they require
        self.results: list[Result] = []  # of the cases, and then of whole tools
        self.skips: list[Skip] = []
        self.entries: Lock = {}  # what each tool that passed shows today
        self.breaks: dict[str, list[str]] = {}  # each break, with the FILE:LINE of its callers
        self.warnings: list[Result] = []  # what would fail under --locked
        self.findings: list[Finding] = []
        self.accepted: list[Revision] = []
        self.updated: list[Change] = []
        self.additions: list[Change] = []  # since --base
        self.uncompared: list[str] = []
        self.notes: list[str] = []

    def failures(self) -> list[Result]:
        """Return the results that have problems."""
        return [result for result in self.results if result.problems]

    def passed(self) -> int:
        """Return how many cases passed."""
        return len(self.results) - len(self.failures())

    def skipped(self) -> int:
        """Return how many cases were skipped."""
        return sum(len(skip.tool.cases) for skip in self.skips)

    def is_green(self) -> bool:
        """Return whether the run has no failure or lint finding, and did not skip everything."""
        return not (self.failures() or self.findings or (self.skips and not self.results))


# ---- Finding scripts, and the places that call them ----------------------------------------------

# A #! line. Its group is the program, with its options.
SHEBANG = r"#! *(?:/\S*/env +(?:-S *)?|/\S*/)(\w[ -~\t]*)(\n|$)"
# For each suffix: the usual runner, and what marks an entry point among files with no #! line
LANGUAGES = {
    ".py": (
        PYTHON_PROGRAM,
        r"(?m)^if +\(?__name__ *==|^[^\s#].*(sys\.argv|\.parse_args\()|^print\(",
    ),
    # A line at the top level that does more than define a function or a variable
    ".sh": (
        "bash",
        r"(?m)^(?!(function|set|export|readonly|declare|source)\b|[\w:-]+ *(=|\(\)))[\w\[]",
    ),
    ".js": (
        "node",
        r"(process|Bun)\.argv|Deno\.args|(require|meta)\.main|(?m:^program\b.*\.parse)",
    ),
    ".rb": ("ruby", r"\bARGV\b|\$0|\$PROGRAM_NAME|OptionParser"),
    ".pl": ("perl", r"ARGV|Getopt"),
    ".php": ("php", r"\$argv\b|getopt\("),
    ".ps1": ("pwsh", r"(?im)^param *\("),
}
SAME_LANGUAGE = {".bash": ".sh", ".mjs": ".js", ".cjs": ".js", ".ts": ".js", ".mts": ".js"}
NOT_SCRIPTS = """**/{test,tests,__tests__,spec,fixture,fixtures,__fixtures__,testdata}/**
    **/{vendor,third_party,node_modules,_tool_doctor}/**
    **/{*.test.*,*.spec.*,*.config.*,*.bats} **/{__init__,conftest,setup,noxfile}.py"""
TEST_NAME = r"(^|/)test_[^/]*$|_test\.\w+$"
HOLDS_TESTS = r"def test_|unittest|pytest"
OUR_OWN_SOURCE = r"_tool_doctor|tool-doctor \{VERSION\}"
FENCE = r"\s*(```|~~~)"
FRONT_MATTER = r"(?ms)\A---\n.*?\n---$"  # the YAML at the top of a Markdown file
PLAIN_LINE = r"(?m)^[^`\n]+$"  # a line with no inline code
CONTINUED_LINE = r"(?:.*\\\n)*.*\n?"  # a line, with those that a final backslash joins to it
PATH_IN_TEXT = r"[\w./-]*\w"
ASSIGNED_NAME = r"(\w+)=[\"']?\S*$"  # the T of T="scripts/, before a script's name
SHELL_VARIABLE = r'"?\$\{?(\w+)\}?"?'  # "${T}"
# What comes before a script that is only spoken of: a comment's start, or another command
ONLY_MENTIONS = rf"""(?x) (\#|//|/?\*\ |[│├└]).*
    | (.*\ )? (?!({LAUNCHER}|run|exec|if|then|do|else|sudo|time|[\d.]+[smh]?)\ )
      [a-z][\w-]*\ (\+x\ )?\S*"""
HOLDS_NO_CALLS = r"(?i)(?<!package)\.jsonl?$|\.lock$|ignore$|(change(log|s)|history|news)\.md$"
AGENT_DOC = r"(^|/)(AGENTS|CLAUDE|SKILL|README)\.md$|^\.(claude|cursor|github)/"
MAX_CALLERS = 5


def language_of(path: str) -> tuple[str, str]:
    """Return the row of LANGUAGES for a file, or one that matches nothing if it has none."""
    suffix = os.path.splitext(path)[1]
    return LANGUAGES.get(SAME_LANGUAGE.get(suffix, suffix), ("", "(?!)"))


def is_entry_point(root: str, path: str) -> bool:
    """Return whether a file is a script to be run, and not a library, a test or one of ours."""
    full = os.path.join(root, path)
    if not os.path.isfile(full) or os.path.islink(full):
        return False
    runner, marker = language_of(path)
    with suppress(OSError), open(full, "rb") as file:
        if not runner and file.read(2) != b"#!":
            return False
    text = read_source(full)
    is_test = re.search(TEST_NAME, path) and re.search(HOLDS_TESTS, text)
    if is_test or re.search(OUR_OWN_SOURCE, text):
        return False
    has_shebang = re.match(SHEBANG, text) and runner != "bash"  # shell libraries have one too
    return bool(has_shebang or re.search(marker, text) or path.endswith("__main__.py"))


def paths_within(folder: str, paths: Iterable[str]) -> list[str]:
    """Return the paths that lie in a folder, or that are the folder itself."""
    return [path for path in paths if folder in (".", path) or path.startswith(folder + "/")]


def find_entry_points(root: str, folder: str, paths: Iterable[str]) -> list[str]:
    """Return the scripts among the `paths` in `folder`, outside its tests and fixtures."""
    paths = paths_within(folder, paths)
    prefix = "" if folder == "." else escape_glob(folder) + "/"
    excluded = match_globs((prefix + glob for glob in NOT_SCRIPTS.split()), paths)
    return sorted(path for path in paths if path not in excluded and is_entry_point(root, path))


def scripts_under_contract(contract: Contract) -> set[str]:
    """Return the files that some case of the contract runs."""
    cases = chain.from_iterable(tool.cases for tool in contract.tools)
    return {path for case in cases for path in script_files(case, contract.root)}


def scripts_without_tool(contract: Contract, paths: list[str]) -> tuple[list[str], list[str]]:
    """Return the scripts that `scripts` matches and no tool runs: the new, and the excepted."""
    idle = match_globs(contract.globs, paths) - scripts_under_contract(contract)
    scripts = find_entry_points(contract.root, ".", idle)
    excepted = match_globs(contract.exceptions, scripts)
    return sorted(filter(is_valid_text, set(scripts) - excepted)), sorted(excepted)


def own_script(case: Case, root: str) -> str:
    """Return the path of the repository's file that a case's `cmd` runs, or "" if it runs none."""
    files = script_files(case._replace(args=[]), root)
    is_installed = not files or not {"..", *PACKAGE_FOLDERS}.isdisjoint(files[0].split("/"))
    return "" if is_installed or os.path.isabs(files[0]) else files[0]


class Mention(NamedTuple):
    """A place where a file names a tool."""

    place: str  # FILE:LINE
    code: str  # the line, or in Markdown the piece of code, that holds the name
    name: str  # the last part of the word, such as "sync.py"


def code_lines(file: str, text: str) -> Iterator[tuple[int, str]]:
    """Yield a file's lines with their numbers, joining those that a backslash continues.

    Of Markdown, yield only fenced lines, each piece of inline code, and lines of front matter.
    """
    number, is_fenced, is_markdown = 1, False, file.endswith((".md", ".mdc"))
    if is_markdown:
        text = re.sub(FRONT_MATTER, lambda found: re.sub(PLAIN_LINE, r"`\g<0>`", found[0]), text)
    for line in re.findall(CONTINUED_LINE, text):
        joined = line.replace("\\\n", " ").strip()
        if not is_markdown:
            yield number, joined
        elif re.match(FENCE, line):
            is_fenced = not is_fenced
        else:
            yield from (
                (number, code) for code in ([joined] if is_fenced else joined.split("`")[1::2])
            )
        number += line.count("\n")


def find_mentions(
    root: str, files: Iterable[str], targets: Iterable[str]
) -> dict[str, list[Mention]]:
    """Return, for each of the scripts or programs `targets`, the places where `files` name it.

    Where several have one name, a mention goes to the one whose path it spells most of, or
    failing that to the one that is nearest to the file. A shell variable that the file has set
    to a target counts as that target.
    """
    by_name = group_by(os.path.basename, targets)
    found: dict[str, list[Mention]] = {}
    for file in files:
        text = re.sub(WHOLE_BLOCK, lambda b: "\n" * b[0].count("\n"), read_source(root, file))
        variables: dict[str, str] = {}  # those that the file has set to a target
        for number, line in code_lines(file, text):
            code = fill_in_shell_variables(line, variables) if variables else line
            for word in dict.fromkeys(re.findall(PATH_IN_TEXT, code[:MAX_LINE])):
                name = word.rpartition("/")[2]
                fits = (
                    (shared_steps(word[::-1], path[::-1]), shared_steps(file, path), path)
                    for path in by_name.get(name, ())
                )
                if best := max(fits, default=None):
                    found.setdefault(best[2], []).append(Mention(f"{file}:{number}", code, name))
                    if assigned := re.search(ASSIGNED_NAME, code[:MAX_LINE].partition(name)[0]):
                        variables[assigned[1]] = best[2]
    return found


def fill_in_shell_variables(line: str, variables: Mapping[str, str]) -> str:
    """Return a line of shell with each of these variables replaced by its value."""
    return re.sub(SHELL_VARIABLE, lambda found: variables.get(found[1], found[0]), line)


def shared_steps(first: str, second: str) -> int:
    """Return how many folders two paths have in common at their start."""
    pairs = zip(first.split("/"), second.split("/"))
    return len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))


def find_callers(contract: Contract, target: str, breaks: list[Break]) -> list[list[str]]:
    """Return, for each break, up to MAX_CALLERS places as FILE:LINE that it would hit.

    They are the lines in the repository that call the script or program `target` with the break's
    words. Code and agents' docs come first, since other docs may be old plans and notes.
    """
    root, name = contract.root, os.path.basename(target)
    found = git_output(root, "grep", "-lIzF", "--untracked", "-e", name).split("\0")
    files = [file for file in found if file not in ("", target, *DOCTOR_PATHS)]
    files = [file for file in files if not re.search(HOLDS_NO_CALLS, file)]
    files.sort(key=lambda file: file.endswith(".md") and not re.search(AGENT_DOC, file))
    namesakes = git_output(root, "ls-files", "-z", "--", name, f"*/{name}").split("\0")
    targets = {target, *filter(None, namesakes)} if "." in name else {target}
    mentions = find_mentions(root, files, targets).get(target, [])

    def is_broken(code: str, words: Sequence[Sequence[str]]) -> bool:
        before, _, args = code[:MAX_LINE].partition(name)
        has_words = all(any(has_word(args, word) for word in group) for group in words)
        return has_words and not re.fullmatch(ONLY_MENTIONS, before)

    places = ({m.place: 1 for m in mentions if is_broken(m.code, b.words)} for b in breaks)
    return [list(each)[:MAX_CALLERS] for each in places]


def find_moved_script(root: str, path: str) -> str:
    """Return where git shows that a missing file has moved to, or "" if it shows no such thing."""
    in_head = git_output(root, "ls-tree", "HEAD", "--", path)
    before = "HEAD" if in_head else git_output(root, "log", "-1", "--format=%H^", "--", path)
    renames = ("diff", "-z", "--name-status", "--relative", "-M", "--diff-filter=R", before, "--")
    fields = git_output(root, *renames).split("\0") if before else []
    return dict(zip(fields[1::3], fields[2::3])).get(path, "")


# ---- Deriving expectations from a run ------------------------------------------------------------

MAX_RECORDED = 20_000  # characters of a written file that are recorded
SHELL_ERROR = r"(?m)^(\S+): (?:line )?\d+: "  # x.sh: line 3: X: unbound variable
LAST_STEP = r"(\.?[^.\]]+|\[\])$"  # the ".id" of rows[].id
SUCCESS_KEYS = ("ok", "success")


def expected_text(text: str, masks: Sequence[str]) -> str:
    """Return output as a case would expect it, with masks applied. Raise CaseError if not UTF-8."""
    if not is_valid_text(text):
        raise CaseError("it is not UTF-8")
    return apply_masks(text, masks)


def expected_exit(run: CaseRun) -> int | None:
    """Return a run's exit code. Raise CaseError if it is too large, as it can be on Windows."""
    if run.process.code not in range(256):
        raise CaseError(f"it exits {run.process.code}", "a contract holds exit codes up to 255")
    return run.process.code


def written_files(run: CaseRun) -> Json:
    """Return the files that a tool wrote or removed in {tmp}, as `files_after` would have them.

    Each has its text, or True if it is large or binary, or False if it was removed.
    """
    files: Json = {}
    after = take_snapshot(run.call.tmp) if run.call.tmp else {}
    for name in changed_files(run.files_before, after):
        if not list(PATH_IN_TMP(name, ())):
            files[name] = os.path.exists(run.path(name))
            with suppress(CaseError):
                text = expected_text(run.file(name), run.case.mask)
                if len(text) <= MAX_RECORDED and "\0" not in text:
                    files[name] = text
    return files


def key_paths(shape: Shape | None, above: str = "") -> Iterator[tuple[str, str]]:
    """Yield each path in a shape that `json_keys` could name, with the path of its object."""
    if shape:
        yield from key_paths(shape.items, above + "[]")
        for key, inner in shape.keys.items():
            path = f"{above}.{key}".removeprefix(".")
            yield path, above
            yield from key_paths(inner, path)


def keys_of_object(run: CaseRun, path: str = "") -> list[str]:
    """Return the paths of the keys that the object, or every item, at `path` has."""
    documents = run.any_json() or []
    paths = key_paths(ShapeLearner(run).learn(documents))
    wanted = (key for key, above in paths if above in (path, path + "[]"))
    return [key for key in wanted if not why_any_lacks_key(documents, key)]


def basic_expectations(run: CaseRun) -> Json:
    """Return the keys of a case for what a run did: its exit code and the outer keys of its JSON.

    If the JSON says "ok": true or "success": true, that is expected too.
    """
    documents = run.any_json() or []
    answer = documents[0] if len(documents) == 1 and isinstance(documents[0], dict) else {}
    success = {key: True for key in SUCCESS_KEYS if answer.get(key) is True and not run.case.jsonl}
    keys = non_empty(jsonl=len(documents) > 1, json_keys=keys_of_object(run), json=success)
    return {"exit": expected_exit(run), **keys}


def revised_keys(run: CaseRun) -> list[str]:
    """Return `json_keys` with each lost path replaced by the keys of the nearest object on it.

    Raise CaseError if no such object is left.
    """
    documents, paths = run.documents(run.case.jsonl), []
    for path in run.case.json_keys:
        found = [] if why_any_lacks_key(documents, path) else [path]
        while not found:
            is_empty_array = path.endswith("[]") and not why_any_lacks_key(documents, path[:-2])
            if is_empty_array or not re.search(LAST_STEP, path):
                raise CaseError("no key is left to expect")
            path = re.sub(LAST_STEP, "", path)
            found = keys_of_object(run, path)
        paths += found
    return list(dict.fromkeys(paths))


def revised_json(want: Any, got: Any, masks: Sequence[str]) -> Any:
    """Return a new value for a case's `json`: what `got` holds in the places where `want` looks.

    If `want` is UNSET, that is all of it. A lost key is replaced by one that holds its value, or
    failing that by all the other keys. Raise CaseError if nothing would be left to expect.
    """
    if want is not UNSET and not any(json_mismatches(want, got, masks)):
        return want
    if isinstance(got, list):
        models = want if isinstance(want, list) and want else [UNSET]
        pairs = zip(chain(models, itertools.repeat(models[-1])), got)
        return [revised_json(model, item, masks) for model, item in pairs]
    if not isinstance(got, dict):
        return apply_masks(got, masks) if isinstance(got, str) else got
    wanted = want if isinstance(want, dict) else dict.fromkeys(got, UNSET)
    revised, others = {}, [key for key in got if key not in wanted]
    for key, value in wanted.items():
        renamed = [name for name in others if not any(json_mismatches(value, got[name], masks))]
        if key in got:
            revised[key] = revised_json(value, got[key], masks)
        elif renamed:
            revised[renamed[0]] = value
        else:
            revised |= {name: revised_json(UNSET, got[name], masks) for name in others}
    if not revised and want is not UNSET:
        raise CaseError("an empty object would match any other")
    return revised


def revised_files(run: CaseRun) -> Json:
    """Return `files_after` as the run left the files. A lost file is replaced by any new ones.

    Raise CaseError if a file lacks a string that it must contain, since that is never guessed.
    """
    wanted, files = run.case.files_after or {}, {}
    others = {name: now for name, now in written_files(run).items() if name not in wanted}
    present = {name: now is not False for name, now in others.items()}
    for name, want in wanted.items():
        exists = os.path.lexists(run.path(name))
        if not any(check_file(name, want, run)):
            files[name] = want
        elif isinstance(want, list):
            raise CaseError("its strings are never guessed")
        elif not exists and any(present.values()):
            files |= present if want is True else others
        elif isinstance(want, bool):
            files[name] = exists
        else:
            files[name] = expected_text(run.file(name), run.case.mask)
    return files


# For each key that can be derived from a run: how. Each raises CaseError if this run cannot tell.
DERIVE_KEY: dict[str, Callable[[CaseRun], Any]] = {
    "exit": expected_exit,
    "stdout": lambda run: expected_text(run.stream("stdout"), run.case.mask),
    "stderr": lambda run: expected_text(run.stream("stderr"), run.case.mask),
    "json_keys": revised_keys,
    "json": lambda run: revised_json(run.case.json, run.json_value(), run.case.mask),
    "files_after": revised_files,
}


def looks_faulty(run: CaseRun) -> bool:
    """Return whether a run ends as a shell script does on an error, or when a child is killed."""
    code, stderr = run.process.code or 0, "\n".join(last_lines(run.message("stderr"), 10))
    shells = ("sh", os.path.basename(run.call.script))
    is_killed = code != run.case.exit and 128 < code < 160
    return is_killed or any(name.endswith(shells) for name in re.findall(SHELL_ERROR, stderr))


def revise_case(run: CaseRun) -> list[Revision] | str:
    """Return new values for the expectations that a run does not meet, or a sentence on why not."""
    keys, revisions = sorted({problem.key for problem in judge(run)}), []
    if "" in keys:
        return "it crashed, timed out or did not start, and that is never accepted"
    for key in keys:
        old = new = getattr(run.case, key)
        with suppress(CaseError, RecursionError):
            if key in DERIVE_KEY and not looks_faulty(run):
                new = DERIVE_KEY[key](run.redacted())
        if not any(json_edits(old, new)) or not is_valid_text(json_line(new)):
            return f"its {key} cannot be derived, or the run looks faulty; edit it"
        if any(len(value) >= LONG_VALUE and value in json_line(new) for value in run.secrets):
            return f"its {key} would hold the value of one of your variables; edit it"
        revisions.append(Revision(run.case, key, old, new))
    return revisions


def apply_revisions(contract: Contract, revisions: list[Revision]) -> str:
    """Return the contract's text with these revisions. A value edited meanwhile is left alone."""
    cases = {(case.tool, case.id): case for tool in contract.tools for case in tool.cases}
    values: dict[Place, Any] = {}
    for revised, key, old, new in revisions:
        case = cases.get((revised.tool, revised.id))
        if case and getattr(case, key) == old:
            owner = case.place[:2] if key == "cmd" else case.place
            values.update(json_edits(old, new, (*owner, key)))
    return replace_values(contract.text, values)


# ---- Probing a tool ------------------------------------------------------------------------------

Arguments = tuple[str, ...]

MISSING_PATH = "does/not/exist"
MAX_EXAMPLES = 8  # documented calls that are tried for one tool
MAX_WORKING = 3  # working calls that are recorded for one tool
EXAMPLE_PREFIX = r"(?i)^(.*\b(examples?|e\.g\.):|[$>%*-] )"  # before the command
EXAMPLE_REMARK = r"\s\s+[A-Za-z]+ [a-z].*|\s(#|[-\u2013\u2014] |→).*"  # after it
# What makes a call a synopsis, or ties it to one machine: <file>, [x], FILE, $HOME, ~/a, /abs, *.py
NOT_LITERAL = r"[][<>{}$~*…`]|\.\.\.|path/to|^[^(]*\)|(?<![^\s=])([A-Z][A-Z_\d]+(?!\S)|/)|\w\|\w"
SHELL_OPERATOR = r"\s(?:&&|\|\|?|\d?>>?\S*|&(?=\s|$))|;"
REFUSED_ARGUMENTS = r"""(?ix) unrecognized\ (argument|option) | no\ such\ (option|command)
    | unknown\ (option|flag|arg|command) | invalid\ (choice|option) | unexpected\ (extra\ )?arg
    | expected\ (one|at\ least\ one|\d+)\ arg
    | arguments\ are\ required | missing\ (option|argument)"""
LACKS_ARGUMENT = r"IndexError: list index|not enough values|ERR_INVALID_ARG_TYPE"
# A call that may only happen to write nothing today, and so would later fail in the sandbox
MAY_WRITE = r"""(?x) (?!.*--(dry|check)) (.*\ )? (--)? (init|setup|install|fix|write|apply|update
    |sync|migrate|create|add|set|remove|delete|clean|prune|reset|start|stop|finish) (\ .*)?"""
ONLY_WARNS = r"(?i)warn|skip"


def example_arguments(code: str, name: str, must_look_run: bool = True) -> list[str] | None:
    """Return the arguments with which a line of a doc calls the script `name`, or else None.

    A synopsis, with placeholders to fill in, is no call. With `must_look_run`, nor is a line that
    only names the script: it needs a launcher, a "./" or a flag.
    """
    code = re.sub(EXAMPLE_REMARK, "", re.sub(EXAMPLE_PREFIX, "", code).strip())
    for command in re.split(SHELL_OPERATOR, code.partition(" | ")[0]):
        with suppress(ValueError):  # an unclosed quote
            words = shlex.split(command) or [""]
            index = find_script_index(words)
            script, *args = words[index:]
            looks_run = index or script.startswith("./") or "".join(args)[:1] == "-"
            is_call = os.path.basename(script) == name and (looks_run or not must_look_run)
            if is_call and not re.search(NOT_LITERAL, " ".join(args)):
                return args
    return None


def help_examples(page: Page, name: str) -> Iterator[list[str]]:
    """Yield the arguments of each call of the script `name` that its help gives as an example."""
    for _, below in page.walk():
        is_under_heading = False
        for _, line in code_lines("", below.wording.notes):
            is_under_heading = is_under_heading or bool(re.match(EXAMPLES_HEADING, line))
            if (args := example_arguments(line, name, not is_under_heading)) is not None:
                yield args


def json_arguments(page: Page, args: Sequence[str]) -> list[str]:
    """Return the words, such as --json, to add to a call so that it answers in JSON, or else []."""
    for word in args:
        page = page.commands.get(word, page)
    for key, flag in page.syntax.flags.items():
        names = key.split()
        if set(names).isdisjoint(arg.partition("=")[0] for arg in args):
            if "--json" in names and flag.value != "yes":
                return ["--json"]
            if "json" in flag.choices and re.search(ASKS_FOR_JSON, f"{names[-1]} json"):
                return [names[-1], "json"]
    return []


def required_arguments(syntax: Syntax) -> list[str]:
    """Return the least arguments that a page accepts, with MISSING_PATH for any free text."""

    def sample(each: Parameter) -> str:
        return [*each.choices, "1" if each.type in ("integer", "number") else MISSING_PATH][0]

    args, keys = [], flag_keys_by_name(syntax.flags)
    for group in syntax.required:
        key = keys[group.split()[0]]
        flag = syntax.flags[key]
        args += [key.split()[-1], *[sample(flag)] * (flag.value != "no")]
    return args + [sample(each) for each in syntax.positionals or () if each.required]


def missing_input_calls(page: Page) -> Iterator[list[str]]:
    """Yield calls that give a tool, or a subcommand of it, a path that does not exist."""
    for path, below in page.walk():
        args = required_arguments(below.syntax)
        if MISSING_PATH in args and not below.commands:
            yield [*path, *args]
    if page.syntax.positionals is None and not page.commands:  # it is not known what it takes
        yield [MISSING_PATH]


class Prober:
    """Tries a tool in the sandbox, to find the cases that it should have and its lint findings.

    `model` is a case of the tool, whose surroundings the probes share.
    """

    def __init__(self, model: Case, workspace: Workspace) -> None:
        self.model, self.workspace = model, workspace
        self.name = os.path.basename(model.cmd[find_script_index(model.cmd)])
        self.trials: dict[Arguments, Trial] = {}
        self.findings: list[Finding] = []
        self.misleading: set[Arguments] = set()  # the calls that have a finding
        self.cases: dict[Arguments, str] = {}  # the calls to record, with their descriptions
        self.page = Page()

    def try_call(self, *args: str) -> Trial:
        """Run the tool with these arguments in the sandbox, once, and add any findings it shows."""
        if args not in self.trials:
            trial = self.trials[args] = try_case(self.model.probe(*args), self.workspace)
            crash = str(trial.fatal or "")
            if not crash or "EOFError" in crash or "--help" in crash:  # or it may never start
                for finding in lint_run(trial.run, self.workspace):
                    self.findings.append(finding)
                    if not trial.shows_help:
                        self.misleading.add(args)
        return self.trials[args]

    def report(self, trial: Trial, code: str, what: str) -> None:
        """Add a finding about a trial, unless this machine or the sandbox may have caused it."""
        if not is_machine_at_fault(trial.run):
            self.findings.append(make_finding(trial.run, code, what))

    def is_recordable(self, trial: Trial) -> bool:
        """Return whether a trial may be recorded as a case.

        It must be quick, and have no crash, no lint finding, and no error that this machine caused.
        """
        run = trial.run
        is_quick = run.seconds < run.case.timeout / 2 and run.process.code in range(256)
        is_misleading = tuple(run.case.args) in self.misleading
        return is_quick and not (trial.fatal or is_misleading or is_machine_at_fault(run))

    def keep(self, trial: Trial, description: str) -> None:
        """Add a trial's call to `cases`, which are those to be written into the contract."""
        self.cases[tuple(trial.run.case.args)] = description

    def probe_all(self, documented: Iterable[Mention]) -> None:
        """Fill `cases` and `findings`, by trying help, wrong calls, a missing input and examples.

        The examples are those in the help and at the `documented` places.
        """
        if self.probe_help():
            refusal = self.probe_wrong_calls()
            self.probe_missing_input(refusal)
            self.probe_working_calls(self.probe_examples(documented))

    def probe_help(self) -> bool:
        """Try --help and then -h. Keep the first that prints help as a case, and set `page`.

        Return False if the tool hangs or cannot start at all, so that nothing more need be tried.
        """
        for flag in ("--help", "-h"):
            trial = self.try_call(flag)
            if trial.shows_help and self.is_recordable(trial):
                self.keep(trial, "prints its help")
                self.page = trial.page
                break
            if trial.fatal and (trial.fatal.summary != CRASHED or is_machine_at_fault(trial.run)):
                return False
        return True

    def probe_wrong_calls(self) -> int | None:
        """Try an invented flag, and if need be no arguments. Return the exit code of a refusal.

        A clear refusal is kept as a case. A crash, or a flag that is ignored, is added to
        `findings`. Return None if there is no clear refusal.
        """
        invented = self.try_call(INVENTED_FLAG)
        self.check_flag_is_refused(invented)
        is_enough = invented.run.process.code and shows_usage(invented.run)
        trials = [invented] if is_enough else [invented, self.try_call()]
        for trial in trials:
            if re.search(f"{INVENTED_FLAG}|{LACKS_ARGUMENT}", str(trial.fatal)):
                self.report(trial, "crash", "ends in a traceback")
        refusals = [t for t in trials if t.run.process.code and self.is_recordable(t)]
        with_usage = [trial for trial in refusals if shows_usage(trial.run)]
        said = invented.run.all_messages()
        names_flag = INVENTED_WORD in said and not re.search(NOT_FOUND, said)
        if not with_usage and not (names_flag and invented in refusals):
            return None
        trial = [*with_usage, invented][0]
        self.keep(trial, "called wrong")
        self.page = self.page if self.page.origin.source else trial.page
        return trial.run.process.code

    def check_flag_is_refused(self, trial: Trial) -> None:
        """Add a finding if a call with the invented flag succeeds and says nothing of it."""
        is_noticed = INVENTED_WORD in trial.run.all_messages() or shows_usage(trial.run)
        if not trial.problems and self.is_recordable(trial) and not is_noticed:
            self.report(trial, "unknown-flag-ignored", "exits 0, though there is no such flag")

    def probe_missing_input(self, refusal: int | None) -> None:
        """Give the tool a path that does not exist, and keep the call as a case if it is refused.

        Add a finding if the tool crashes, exits 0, or exits with `refusal`, its code for a wrong
        call.
        """
        for args in islice(missing_input_calls(self.page), 3):
            trial = self.try_call(*args)
            code, lines = trial.run.process.code, trial.run.all_messages().split("\n")
            said = "\n".join(line for line in lines if MISSING_PATH in line)
            if not re.search(NOT_FOUND, said):
                blames_input = said and not re.search(REFUSED_ARGUMENTS, said)
                if code and blames_input and self.is_recordable(trial):
                    return self.keep(trial, "an input is refused")
            elif trial.fatal:
                self.report(trial, "crash", "ends in a traceback")
            elif not code and not re.search(ONLY_WARNS, said):
                self.report(
                    trial, "error-exits-zero", "says that its input is missing, but exits 0"
                )
            elif code and self.is_recordable(trial):
                self.try_call(*args, *json_arguments(self.page, args))
                if code == refusal:
                    self.report(trial, "same-exit", f"exits {code}, just as a wrong call does")
                return self.keep(trial, "an input does not exist")
        return None

    def probe_examples(self, documented: Iterable[Mention]) -> dict[Arguments, str]:
        """Return the calls that the help and the `documented` places show, with descriptions.

        Those in the help are also tried, and reported if the tool refuses them.
        """
        in_help = list(islice(help_examples(self.page, self.name), MAX_EXAMPLES))
        for trial in itertools.starmap(self.try_call, in_help):
            is_refused = re.search(REFUSED_ARGUMENTS, trial.run.all_messages())
            if is_refused and trial.run.process.code and not trial.fatal:
                self.report(
                    trial, "bad-example", "is an example in its own help, yet it is refused"
                )
        calls = dict.fromkeys(map(tuple, in_help), "shown in its help")
        for place, code, name in documented:
            if (args := example_arguments(code, name)) is not None:
                calls.setdefault(tuple(args), f"shown in {place.rpartition(':')[0]}")
        calls = dict(islice(calls.items(), 2 * MAX_EXAMPLES))
        if (flag := json_arguments(self.page, [])) and not required_arguments(self.page.syntax):
            calls.setdefault(tuple(flag), "answers in JSON")
        return calls

    def probe_working_calls(self, calls: Mapping[Arguments, str]) -> None:
        """Try these described calls, each also with its JSON flag, and keep up to three that work.

        Those that answer in JSON come first. The best is tried once more with an invented flag.
        """
        working = {}
        for call, description in calls.items():
            if self.try_call(*call).run.process.code is None:
                break  # one timeout is enough to wait for
            variants = [call, (*call, *json_arguments(self.page, call))]
            for args in takewhile(lambda args: self.is_working(self.try_call(*args)), variants):
                working[args] = description
        best = sorted(working, key=lambda args: self.trials[args].run.any_json() is None)
        self.cases |= {args: working[args] for args in best[:MAX_WORKING]}
        if working:
            self.check_flag_is_refused(self.try_call(*best[0], INVENTED_FLAG))

    def is_working(self, trial: Trial) -> bool:
        """Return whether a call works: it exits 0 with an answer, and tells of no trouble.

        It must also be likely to go on working, so it is quick and does not sound as if it writes.
        """
        run = trial.run
        has_answer = run.process.stdout.data.strip() and run.case.help_path is None
        has_trouble = shows_usage(run) or re.search(NOT_FOUND, run.all_messages()[:1000])
        if run.seconds > run.case.timeout / 4 or re.fullmatch(MAY_WRITE, " ".join(run.case.args)):
            return False
        return bool(
            has_answer and not trial.problems and self.is_recordable(trial) and not has_trouble
        )


def probe_tools(
    models: Sequence[Case], workspace: Workspace, work: Callable[[Case, list[Mention]], R]
) -> list[R]:
    """Return `work` applied, in parallel, to each case and the Markdown that names its tool."""
    root, paths = workspace.root, repository_paths(workspace.root)
    keys = {case.tool: own_script(case, root) or case.cmd[-1] for case in models}
    names = set(map(os.path.basename, keys.values()))
    targets = {*keys.values(), *(p for p in paths if "." in p and os.path.basename(p) in names)}
    mentions = find_mentions(root, (path for path in paths if path.endswith(".md")), targets)

    def probe(case: Case) -> R:
        return work(case, mentions.get(keys[case.tool], []))

    return parallel_map(probe, models, workspace.jobs or 4, lambda case: case.tool)


def model_case(tool: Tool) -> Case:
    """Return the case in whose surroundings a tool is probed: its help case, or else its first."""
    return next((case for case in tool.cases if case.help_path == ()), tool.cases[0])


def first_findings(findings: Iterable[Finding], contract: Contract) -> list[Finding]:
    """Return the first finding of each code for each tool, but for codes that the tool allows."""
    tools = contract.tools_by_name()
    wanted = (
        each for each in findings if each.tool in tools and each.code not in tools[each.tool].allow
    )
    groups = group_by(lambda each: f"{each.tool} {each.code}", wanted).values()
    return sorted((group[0] for group in groups), key=lambda each: tools[each.tool].place)


# ---- Checking a contract -------------------------------------------------------------------------

BEHIND = "the lock is behind"


class Mode(NamedTuple):
    """What a run is to do. The first fields are the flags of the same names."""

    update: bool = False
    accept: bool = False
    sync: bool = False
    lint: bool = False
    locked: bool = False
    no_skip: bool = False
    no_sandbox: bool = False
    describe: bool = False  # the tools are to be listed, so their pages are needed
    every_tool: bool = False
    every_case: bool = True


class Checker:
    """Runs the chosen tools of a report, compares them with the lock, and fills that report in.

    `base` is an earlier lock against which breaks are judged instead, as --base asks.
    """

    def __init__(
        self, report: Report, workspace: Workspace, mode: Mode, lock: Lock, base: Lock | None = None
    ) -> None:
        self.report, self.workspace, self.mode = report, workspace, mode
        self.lock, self.has_base = lock, base is not None
        self.base = dict(lock if base is None else base)
        self.is_recording = mode.update or mode.sync
        self.needs_pages = bool(
            lock or self.has_base or self.is_recording or mode.describe or mode.locked
        )

    def run(self, on_result: Callable[[Result], None] | None = None) -> None:
        """Do all that the mode asks, but for writing the lock. `on_result` hears of each case."""
        report, mode = self.report, self.mode
        tools = self.skip_what_cannot_run()
        refusals: dict[Place, str] = {}
        if mode.accept:
            tools = self.follow_moved_scripts(tools)
            tools, refusals = self.accept(tools)
        if self.has_base or self.is_recording:  # the contract too may have been edited
            for tool in (tool for tool in report.contract.tools if tool.name in self.base):
                self.base[tool.name] = carry_over_answers(self.base[tool.name], tool)
        results = self.map_cases(self.check_case, tools, on_result)
        report.results[:0] = results
        for result in (result for result in results if mode.accept and result.problems):
            varies = "it answered otherwise the second time; `mask` what varies from run to run"
            why = refusals.get(result.case.place, varies)
            report.notes.append(f"{result.label} stays red: {why}")
        if self.needs_pages:
            self.check_lock(results)
        if mode.every_tool and report.contract.globs:
            self.check_scripts()
        if mode.lint:
            self.lint(results)

    def skip(self, tool: Tool, reason: str) -> None:
        """Report that a tool's cases cannot be run. Under --no-skip, that is a failure."""
        if self.mode.no_skip:
            self.report.results.append(tool_result(tool.name, "skipped", tool.place, reason))
        else:
            self.report.skips.append(Skip(tool, reason))

    def skip_what_cannot_run(self) -> list[Tool]:
        """Run each tool's `requires`, and return the tools and cases that can be run here.

        The others are reported as skipped: tools that lack a requirement, and sandboxed cases where
        there is no sandbox.
        """
        workspace, tools = self.workspace, self.report.tools
        needy = [tool for tool in tools if tool.requires]
        check = functools.partial(find_unmet_requirement, workspace=workspace)
        for tool, reason in zip(needy, parallel_map(check, needy, workspace.jobs_for(False))):
            if reason:
                tools.remove(tool)
                self.skip(tool, reason)

        def is_runnable(case: Case) -> bool:
            is_only_help = case.help_path == () and not case.setup
            return can_run(case, workspace) or (self.mode.no_sandbox and is_only_help)

        for tool in filter_cases(tools, lambda case: not is_runnable(case)):
            self.skip(tool, workspace.no_sandbox)
        return filter_cases(tools, is_runnable)

    def map_cases(
        self, work: Callable[[Case], R], tools: list[Tool], on_result: Any = None
    ) -> list[R]:
        """Return `work` applied to each case of the tools. Sandboxed neighbours run in parallel."""

        def jobs(case: Case) -> int:
            return self.workspace.jobs_for(case.sandbox and can_run(case, self.workspace))

        results = []
        for count, cases in groupby((case for tool in tools for case in tool.cases), jobs):
            results += parallel_map(work, list(cases), count, lambda case: case.title, on_result)
        return results

    def check_case(self, case: Case) -> Result:
        """Run one case and return its Result.

        If it passes and the mode needs them, that also has its page, its answer, how that answer
        breaks the lock, and its lint findings.
        """
        run, problems, page = try_case(case, self.workspace, self.needs_pages)
        result = case_result(run, problems)
        if problems or not (self.needs_pages or self.mode.lint):
            return result

        def locked(lock: Lock) -> Answer:
            return lock[case.tool].answers.get(case.id, Answer()) if case.tool in lock else Answer()

        answer, breaks = read_answer(run, locked(self.base))
        if self.mode.update or self.has_base:
            answer, _ = read_answer(run, locked(self.lock), afresh=self.mode.update)
        wants_findings = self.is_recording or self.mode.describe or self.mode.lint
        findings = list(lint_run(run, self.workspace)) if wants_findings else []
        answer = answer._replace(findings=[finding.code for finding in findings] or ())
        return result._replace(page=page, answer=answer, breaks=breaks, findings=findings)

    def revise_contract(self, revisions: list[Revision], tools: list[Tool]) -> list[Tool]:
        """Write revisions into the contract, and return the `tools` as they now are."""
        report = self.report
        report.accepted += revisions
        report.contract = edit_contract(report.contract, lambda c: apply_revisions(c, revisions))
        chosen = {(case.tool, case.id) for tool in tools for case in tool.cases}
        return filter_cases(report.contract.tools, lambda case: (case.tool, case.id) in chosen)

    def follow_moved_scripts(self, tools: list[Tool]) -> list[Tool]:
        """Rewrite the `cmd` of each tool whose script git shows to have moved. Return the tools."""
        root, revisions = self.workspace.root, []
        for tool in tools:
            word = tool.cmd[find_script_index(tool.cmd)]
            old = word.removeprefix("./")
            is_gone = re.fullmatch(PATH_LIKE, word) and not script_files(tool.cases[0], root)
            if new := is_gone and find_moved_script(root, old):
                new = f"./{new}" if word != old or tool.cmd[0] == word else new
                cmd = [new if each == word else each for each in tool.cmd]
                revisions.append(Revision(tool.cases[0], "cmd", tool.cmd, cmd))
                self.base[tool.name] = self.base.get(tool.name, LockEntry())._replace(script=old)
        return self.revise_contract(revisions, tools)

    def accept(self, tools: list[Tool]) -> tuple[list[Tool], dict[Place, str]]:
        """Run the cases, and rewrite in the contract what the failing ones expect.

        Return the tools as they now are, and by its place why each case that was left alone stays
        red.
        """

        def revise(case: Case) -> tuple[Place, list[Revision] | str]:
            with execute(case, self.workspace, watch_files=True) as run:
                return case.place, revise_case(run)

        outcomes = dict(self.map_cases(revise, tools))

        def turns_to_failure(case: Case) -> bool:
            outcome = outcomes.get(case.place, [])
            return isinstance(outcome, list) and any(each.key == "exit" for each in outcome)

        for tool in self.report.contract.tools:
            working = [case for case in tool.cases if case.exit == 0 and case.help_path is None]
            if working and all(map(turns_to_failure, working)):
                outcomes[working[0].place] = (
                    "it is the tool's only succeeding call, so no case would show that the tool"
                    " works; mend its arguments, or --add a call that works"
                )
        revisions = [r for each in outcomes.values() if isinstance(each, list) for r in each]
        refusals = {place: each for place, each in outcomes.items() if isinstance(each, str)}
        return self.revise_contract(revisions, tools), refusals

    def check_lock(self, results: list[Result]) -> None:
        """Report each tool's breaks, tools that have left the contract, and stale lists in docs."""
        report, tools = self.report, self.report.contract.tools_by_name()
        for name, own in group_by(lambda result: result.case.tool, results).items():
            self.check_tool(tools[name], own)
        if self.mode.every_tool:
            for name in sorted(self.base.keys() - tools.keys()):
                self.report_breaks(name, ("tools",), [Break("it has left the contract")], name)
        if self.is_recording:
            return
        partial = {name: entry for name, entry in self.lock.items() if entry.unknown}
        if names := [name for name in partial if partial[name].page.origin.source == NAMES_ONLY]:
            what = "only the names of flags, choices and subcommands are compared"
            report.notes.append(f"{join_names(names)}: {what}; run --update to guard the rest")
        if self.mode.every_tool:
            for doc in find_stale_docs(report.contract, self.lock | report.entries | partial):
                self.warn(
                    doc, "lock", ("list_in",), f"{BEHIND}: the list of tools in {doc} is stale"
                )

    def make_entry(
        self, reader: InterfaceReader, passed: list[Result], old: LockEntry
    ) -> LockEntry:
        """Return a tool's lock entry for today, from its `passed` cases and from probing its help.

        A case that did not run or pass keeps its `old` answer. If that was a help case, the old
        page is kept too.
        """
        tool, root = reader.tool, self.workspace.root
        answers = {result.case.id: result.answer for result in passed}
        absent = [case for case in tool.cases if case.id not in answers]
        answers |= {case.id: old.answers[case.id] for case in absent if case.id in old.answers}
        if any(case.help_path is not None or not reader.model for case in absent):
            return old._replace(answers=answers)
        script = "" if "-m" in tool.cmd else own_script(tool.cases[0], root)  # callers use no path
        executable = bool(script and os.stat(os.path.join(root, script)).st_mode & 0o100)
        executable = old.executable if os.name == "nt" else executable  # Windows has no such bit
        return LockEntry(
            reader.read(old.page), answers, script, executable, old.unknown if absent else ()
        )

    def check_tool(self, tool: Tool, results: list[Result]) -> None:
        """Report one tool's breaks. If its cases all passed, also report notes on it.

        Its entry for today then goes into `report.entries`, unless it has a break that --update is
        not accepting. If that entry differs from the lock, a warning says so.
        """
        report, name = self.report, tool.name
        passed = [result for result in results if not result.problems]
        is_red = len(passed) < len(results)
        if is_red and (self.mode.update or name not in self.base):
            return  # otherwise go on, since a red case must not hide a break
        pages = [(result.case, result.page) for result in passed]
        reader = InterfaceReader(
            tool, pages, self.workspace, self.mode.update or self.mode.describe
        )
        base = self.base.get(name, LockEntry())
        entry = self.make_entry(reader, passed, base)
        breaks = [
            *entry_breaks(base, entry, self.workspace.root),
            *answer_breaks(passed, entry.page),
        ]
        self.report_breaks(name, tool.place, breaks, entry.script or tool.cmd[-1])
        if is_red:
            return
        report.notes += (f"{name}: {note}" for note in self.tool_notes(reader, base, entry))
        if self.has_base:
            changes = entry_changes(name, self.base.get(name), entry)
            report.additions += (change for change in changes if change.old is None)
            entry = self.make_entry(reader, passed, self.lock.get(name, LockEntry()))
        if self.mode.update or not breaks:
            report.entries[name] = entry
            self.check_if_behind(tool, entry)

    def check_if_behind(self, tool: Tool, entry: LockEntry) -> None:
        """Warn if a tool's `entry` for today differs from a lock that is not being written."""
        has_lock = self.lock or self.mode.locked
        if has_lock and self.mode.every_case and not self.is_recording:
            changes = ", ".join(map(str, entry_changes(tool.name, self.lock.get(tool.name), entry)))
            how = shorten(changes, 300) if tool.name in self.lock else f"{tool.name} is not in it"
            if how:
                self.warn(tool.name, "lock", tool.place, f"{BEHIND}: {how}")

    def tool_notes(self, reader: InterfaceReader, old: LockEntry, new: LockEntry) -> Iterator[str]:
        """Yield a note for each part of a tool that is now hidden, or that is not guarded."""
        if hidden := list(newly_hidden(old.page, new.page)):
            fate = "no longer in --help, but still accepted (and perhaps ignored)"
            yield f"{join_names(hidden)}: {fate}"
        for why, names in group_by(reader.unchecked.__getitem__, reader.unchecked).items():
            yield f"{join_names(names)}: unchecked: {why}"
        if has_new_source(old.page, new.page):
            is_lost = old.page.origin.source == FROM_PARSER
            how = "its parser was not reached" if is_lost else "its help now comes from a parser"
            yield f"{how}, so less was compared than is locked, until --update"
        if (self.has_base or self.is_recording) and (lost := list(no_longer_guarded(old, new))):
            self.report.uncompared += (f"{reader.tool.name}: {what}" for what in lost)
            yield f"not compared, for no case shows it now: {join_names(lost)}"
        if self.mode.update:
            yield from describe_unguarded(new.page)
            if maps := sorted(guessed_maps(reader.tool, new) - guessed_maps(reader.tool, old)):
                yield f"guessed to be maps, whose keys are not locked: {join_names(maps)}"
            declared = {path for case in reader.tool.cases for path in case.json_maps}
            if unused := declared.difference(*(find_maps(a.shape) for a in new.answers.values())):
                paths = join_names(sorted(unused))
                yield f"json_maps: no case prints an object with keys at {paths}"

    def report_breaks(self, name: str, place: Place, breaks: list[Break], target: str) -> None:
        """Report a tool's breaks, with the callers of its script or program, `target`.

        They are a failure, unless --update is accepting them.
        """
        if not breaks:
            return
        target = self.base.get(name, LockEntry()).script or target
        lines = []
        for (why, *_), callers in zip(breaks, find_callers(self.report.contract, target, breaks)):
            self.report.breaks[f"{name}: {why}"] = callers
            lines += [why, *(f"  called at {caller}" for caller in callers)]
        if breaks[0].advice:
            lines.append(breaks[0].advice)
        elif self.has_base:
            lines.append("callers that were written before this branch would break")
        else:
            lines.append("if this is meant, --update accepts it")
        if not self.mode.update:
            self.report.results.append(tool_result(name, "lock", place, *lines))

    def warn(
        self, name: str, topic: str, place: Place, message: str, advice: str = "run --sync"
    ) -> None:
        """Report something that breaks no caller: as a note, or under --locked as a failure."""
        result = tool_result(name, topic, place, message, advice)
        if self.mode.locked:
            self.report.results.append(result)
        else:
            self.report.warnings.append(result)
            self.report.notes.append(f"{message}; {advice}")

    def check_scripts(self) -> None:
        """Warn of scripts that `scripts` matches and no tool runs. Note any unused glob."""
        contract, notes = self.report.contract, self.report.notes
        try:
            paths = repository_paths(contract.root)
        except DoctorError as error:
            notes += ["new scripts were not looked for", *error.lines]
            return
        for path in scripts_without_tool(contract, paths)[0]:
            command = f"{doctor_command()} {join_words(['--init', path])}"
            advice = f"add it with `{command}`, or except it with {json_line('!' + path)}"
            self.warn(path, "scripts", ("scripts",), f"no tool runs {path}", advice)
        unused = (glob for glob in contract.globs if not match_globs([glob], paths))
        notes += (f"scripts: {glob} names no file" for glob in unused)

    def lint(self, results: list[Result]) -> None:
        """Probe each tool, and report the findings of those probes and of the cases' `results`."""
        report, workspace = self.report, self.workspace

        def probe(model: Case, documented: list[Mention]) -> list[Finding]:
            prober = Prober(model, workspace)
            prober.probe_all(documented)
            return prober.findings

        found = [result.findings for result in results]
        if workspace.no_sandbox:
            report.notes.append(f"only the cases were linted, since {workspace.no_sandbox}")
        else:
            found += probe_tools(list(map(model_case, report.tools)), workspace, probe)
        report.findings = first_findings(chain(*found), report.contract)


def answer_breaks(results: list[Result], page: Page) -> Iterator[Break]:
    """Yield the breaks in the answers of some cases. One that several show comes once.

    If those cases all call subcommands of the tool's `page`, it hits only callers of these.
    """
    pairs = [(why, result.case) for result in results for why in result.breaks]
    for why, group in group_by(lambda pair: pair[0], pairs).items():
        calls = "; ".join(join_words(case.args) or "no arguments" for _, case in group)
        verbs = ["".join(case.args[:1]) for _, case in group]
        words = [verbs] if page.command_names().keys() >= set(verbs) else []
        yield Break(f"{why} (in: {shorten(calls, 100)})", words)


def guessed_maps(tool: Tool, entry: LockEntry) -> set[str]:
    """Return the paths of the objects that an entry takes for maps, though `json_maps` does not."""
    shapes = [(case, entry.answers.get(case.id, Answer()).shape) for case in tool.cases]
    return {
        path for case, shape in shapes for path in find_maps(shape) if path not in case.json_maps
    }


def sync_lock(report: Report, lock: Lock) -> None:
    """Write the tools that have gained something, and broken nothing, into the lock and the docs.

    A tool whose help was only reworded is left, unless its purpose changed, to keep diffs small.
    So is one whose page has a new source, since a break in that might not have been seen. What
    was written is added to the report.
    """

    def outline(entry: LockEntry) -> object:
        return dump_entry(entry, DESCRIPTIVE_FIELDS - {"findings"}), entry.page.wording.about

    changed = {}
    for name, new in report.entries.items():
        old = lock.get(name, LockEntry())
        if outline(new) != outline(old) and not has_new_source(old.page, new.page):
            changed[name] = new
    report.updated = write_lock(report.contract, changed)
    report.notes += write_docs(report.contract, exact=False)


# ---- Adding a case -------------------------------------------------------------------------------

HAS_OWN_COMMANDS = r"uv|pipx|poetry|pdm|deno|bun|bundle|go|p?npm|yarn"  # `go vet` runs no script
JSON_LINE_START = r"(?m)^[\[{]"
RECORDED_KEYS = {"stdout": "stdout", "stderr": "stderr", "files": "files_after"}  # for --record
DATE_MASK = r"\d{4}-\d\d-\d\d"
NUMBER_MASK = r"[0-9a-f]*\d[0-9a-f]*"  # a number, or a hash


def add_tools(contract: Contract, tools: list[Json]) -> str:
    """Return the contract's text with more tools, each laid out with one case a line."""
    texts = []
    for tool in tools:
        head = json_line({key: tool[key] for key in tool if key != "cases"}).removesuffix("}")
        cases = ",\n  ".join(map(json_line, tool["cases"]))
        texts.append(f'{head}, "cases": [\n  {cases}\n]}}')
    if contract.tools:
        return append_items(contract.text, ("tools",), texts)
    return '{"tools": [\n  ' + ",\n".join(texts).replace("\n", "\n  ") + "\n]}\n"


def add_cases(contract: Contract, name: str, cases: list[Json]) -> str:
    """Return the contract's text with more cases at the end of the tool `name`."""
    place = (*contract.tools_by_name()[name].place, "cases")
    return append_items(contract.text, place, list(map(json_line, cases)))


def draft_case(contract: Contract, name: str, argv: list[str], keys: Json) -> Contract:
    """Return the contract as it would be with the command `argv` as the last case of tool `name`.

    `keys` are the case's other keys, and nothing is written. If the tool is new, its `cmd` is the
    words up to its script. Raise DoctorError if the command is not that of the tool, or if the tool
    has this case already.
    """
    tool, script = contract.tools_by_name().get(name), find_script_index(argv)
    may_be_subcommand = script == 1 and not re.fullmatch(PATH_LIKE, argv[1])
    if may_be_subcommand and re.fullmatch(HAS_OWN_COMMANDS, argv[0]):
        script = 0
    cmd = tool.cmd if tool else argv[: script + 1]
    if list(map(os.path.normpath, argv[: len(cmd)])) != list(map(os.path.normpath, cmd)):
        raise DoctorError(f"the command must start with the cmd of {name}: {join_words(cmd)}")
    cases = [{"args": argv[len(cmd) :], "exit": 0, **keys}]
    if tool:
        text = add_cases(contract, name, cases)
    else:
        text = add_tools(contract, [{"name": name, "cmd": cmd, "cases": cases}])
    draft = parse_contract(contract, text)
    new = draft.tools_by_name()[name].cases[-1]
    if new.id.endswith(")"):  # which `number_repeats` put there
        raise DoctorError(f"the contract already has the case {new.title}")
    return draft


def copy_for_cwd(cases: list[Case]) -> list[str]:
    """Return a `copy` entry for the last case, if its cwd is a folder that another case copies."""
    *others, case = cases
    folder = case.cwd.removeprefix("{tmp}/").split("/")[0] if case.cwd.startswith("{tmp}/") else ""
    for name in chain(case.copy, *(other.copy for other in others)):
        if os.path.basename(os.path.normpath(name)) == folder:
            return [] if name in case.copy else [name]
    return []


def parse_settings(settings: list[str], recorded: list[str]) -> Json:
    """Return the case's keys that --set gives as KEY=JSON.

    Raise DoctorError if one is invalid, or is also among the `recorded` values of --record.
    """
    keys: Json = {}
    for key, _, text in (setting.partition("=") for setting in settings):
        if key in keys:
            raise DoctorError(f"--set {key}: given twice; put it all in one value")
        try:
            keys[key], _ = parse_json(text)
        except (ValueError, RecursionError):
            hint = f"a string is given as {join_words([f'{key}={json_line(text)}'])}"
            raise DoctorError(f"--set {key}: not JSON; {hint}") from None
    allowed = object_with({key: CASE_KEYS[key] for key in CASE_KEYS if key != "args"})
    if errors := list(allowed(keys, ())):
        raise DoctorError(*(f"--set {error}" for error in errors))
    for what in recorded:
        if RECORDED_KEYS[what] in keys:
            raise DoctorError(f"--record {what} does not go with --set {RECORDED_KEYS[what]}")
    return keys


def has_json_among_text(text: str) -> bool:
    """Return whether some lines of a text, which is not JSON as a whole, are a JSON answer."""
    for start in islice(re.finditer(JSON_LINE_START, text), 20):
        with suppress(ValueError, RecursionError):
            value, _ = json.JSONDecoder().raw_decode(text, start.start())
            if value and (isinstance(value, dict) or isinstance(value[0], (dict, str))):
                return True
    return False


def record_run(run: CaseRun, recorded: list[str]) -> Json:
    """Return the keys of a case that expects what a run did. `recorded` holds the --record values.

    Raise CaseError if the run cannot be recorded.
    """
    prints_help = re.search(f"{SIGN_OF_HELP}|usage", run.all_messages())
    if run.case.help_path is not None and not prints_help:
        raise CaseError("it prints no help")
    keys = basic_expectations(run)
    for what in recorded:
        keys[RECORDED_KEYS[what]] = written_files(run) if what == "files" else DERIVE_KEY[what](run)
    if keys.get("files_after") == {}:
        hint = "" if run.case.uses_tmp else "; name that in an argument, or --set 'cwd=\"{tmp}\"'"
        raise CaseError(
            "--record files", "it wrote nothing in {tmp}, outside any .git folder" + hint
        )
    return keys


def unstable_text_notes(first: str, second: str) -> Iterator[str]:
    """Yield a note, with a mask to use, if two runs' stdout differs or holds today's date."""
    advice = 'so the case will fail; give it "mask": '
    if time.strftime("%Y-%m-%d") in first:
        yield f"stdout holds today's date, {advice}{json_line([DATE_MASK])}"
    if first != second:
        pairs = itertools.zip_longest(first.split(), second.split(), fillvalue="")
        before, after = next((pair for pair in pairs if pair[0] != pair[1]), ("", ""))
        is_number = re.sub(NUMBER_MASK, "0", before) == re.sub(NUMBER_MASK, "0", after)
        mask = NUMBER_MASK if is_number else f"a regex for text like {shorten(before, 40)}"
        yield f"stdout differed on a second run, {advice}{json_line([mask])}"


def try_new_case(
    tool: Tool, workspace: Workspace, given: Json, recorded: list[str]
) -> tuple[Json, list[str], list[Finding]]:
    """Run a tool's last case, and return its keys, notes on it, and its findings.

    `given` holds the keys that the user set. Raise DoctorError if the run is not to be recorded.
    """
    case, notes = tool.cases[-1], []
    lacks_sandbox = case.sandbox and workspace.no_sandbox
    if reason := find_unmet_requirement(tool, workspace) or lacks_sandbox:
        raise DoctorError(f"not added: {tool.name} {reason}", code=1)
    with execute(case, workspace, watch_files=True) as run:
        problems = [p for p in judge(run) if p.key != "exit" or "exit" in given]
        is_hindered = case.sandbox and run.process.code and is_machine_at_fault(run)
        if is_hindered and not problems and "exit" not in given:
            hint = f"; to record that all the same, use --set exit={run.process.code}"
            problems = [Problem("it may have failed for something that the sandbox denies", hint)]
        run = run.redacted()
        try:
            keys = {} if problems else record_run(run, recorded) | given
        except CaseError as error:
            problems = [error.problem]
    if problems:
        raise DoctorError(f"not added: {case.title}", *case_result(run, problems).explain(), code=1)
    if run.process.code:
        notes.append(f"it exits {run.process.code}, and says:")
        notes += (f"| {line}" for line in last_lines(run.error_message(), 10))
    if run.any_json() is None and has_json_among_text(run.message("stdout")):
        notes.append("stdout holds JSON among other text, so no caller can parse it as JSON")
    if "stdout" in recorded:
        with execute(case, workspace) as again, suppress(CaseError):
            notes += unstable_text_notes(keys["stdout"], DERIVE_KEY["stdout"](again.redacted()))
    return keys, notes, list(lint_run(run, workspace))


def refuse_secrets(argv: list[str], given: Json) -> None:
    """Raise DoctorError if a command or its --set keys hold a secret of the user's environment.

    A shell puts one there for a word such as "$TOKEN". A path that the user types is no secret.
    """
    env = {name: value for name, value in os.environ.items() if not os.path.isabs(value)}
    text = json_line([argv, given])
    secrets = find_secrets(env, read_source(argv[find_script_index(argv)]))
    for value, name in secrets.items():
        if hide_secrets(text, {value: name}) != text:
            raise DoctorError(
                f"not added: the case would put the value of {name} into the contract",
                f"let the tool read the variable; or if it is no secret, unset {name[1:]} for this",
            )


def add_case(report: Report, name: str, argv: list[str], given: Json, recorded: list[str]) -> Json:
    """Run a command, write what it did into the contract as a case of tool `name`, and return that.

    `given` holds the keys from --set, and `recorded` the values of --record. The report gets the
    new contract, notes and findings. Raise DoctorError if the run cannot be recorded.
    """
    contract = report.contract
    refuse_secrets(argv, given)
    if copy := copy_for_cwd(draft_case(contract, name, argv, given).tools_by_name()[name].cases):
        given = given | {"copy": [*copy, *given.get("copy", ())]}
    tool = draft_case(contract, name, argv, given).tools_by_name()[name]
    with watch_for_writes(contract, report.notes), open_workspace(contract.root) as workspace:
        [(keys, notes, findings)] = parallel_map(
            lambda each: try_new_case(each, workspace, given, recorded), [tool], 1
        )
    report.contract = edit_contract(contract, lambda now: draft_case(now, name, argv, keys).text)
    report.notes += notes
    report.findings = first_findings(findings, report.contract)
    return {"tool": name, "args": tool.cases[-1].args, **keys}


# ---- Starting a contract -------------------------------------------------------------------------

# Folders and file names that say nothing of what a script does, and so make poor names for a tool
GENERIC_FOLDERS = {"scripts", "script", "bin", "tools", "src", "skills", "lib", "bash", "python"}
GENERIC_STEMS = {"main", "run", "cli", "index", "app", "__main__"}
NOT_IN_A_NAME = r"^[._-]+|[^\w.-]"
IMPORTED_PACKAGE = r"(?m)^[ \t]*(?:from|import) (\w*)"  # the a of: from a.b import c
TYPESCRIPT_RUNNERS = {
    "bun": "bun",
    "tsx": "npx tsx",
    "ts-node": "npx ts-node",
    "deno": "deno run -A",
}
MENTIONS_HELP = (
    r"--help|\b(argparse|optparse|docopt|click|typer|commander|yargs|OptionParser|Getopt)\b"
)
IS_EXCEPTED = 'it has a "!" line under `scripts` in the contract; name it to try again'
HELP_CALLS = (("--help",), ("-h",))
MAX_COPIED = 8 << 20  # bytes of a file that is copied into the trial clone; a larger one is linked
INSTALLED_IN_HOME = (".local", ".rustup", ".tool-versions", "Library")  # beside what is on PATH


class Adoption(NamedTuple):
    """What --init makes of one script: the cases that it gets, or why it is left out."""

    path: str
    model: Case  # how to call it
    cases: Sequence[Json] = ()
    findings: Sequence[Finding] = ()
    reason: str = ""
    retry: bool = False  # --init may do better once the reason is removed


def possible_names(path: str) -> list[str]:
    """Return names for a script's tool, shortest first: unpack, docx-unpack, docx-unpack.py."""
    *folders, file = path.split("/")
    stem = os.path.splitext(file)[0]
    if stem == "__main__" and folders:
        stem = folders.pop()
    telling = [folder for folder in folders if folder not in GENERIC_FOLDERS]
    names = [[stem]] if stem not in GENERIC_STEMS or not telling else []
    names += [[folder, stem] for folder in reversed(telling)]
    names += [[*telling, stem], [*telling[-1:], file], [*folders, file]]
    return [re.sub(NOT_IN_A_NAME, "", "-".join(words)) or "script" for words in names]


def choose_names(paths: list[str], taken: set[str]) -> dict[str, str]:
    """Return a tool's name for each script: the shortest that is not `taken` and fits no other.

    Each name that is chosen is added to `taken`.
    """
    options = {path: possible_names(path) for path in paths}
    claims = Counter(name for names in options.values() for name in set(names))
    chosen = {}
    for path, names in options.items():
        numbered = (f"{names[0]}-{n}" for n in itertools.count(2))
        chosen[path] = next(n for n in chain(names, numbered) if claims[n] < 2 and n not in taken)
        taken.add(chosen[path])
    return chosen


def package_folder(root: str, path: str) -> str:
    """Return the nearest folder above a file that has a package.json, or "" for the root."""
    folder = os.path.dirname(path)
    while folder and not os.path.isfile(os.path.join(root, folder, "package.json")):
        folder = os.path.dirname(folder)
    return folder


def typescript_runner(root: str, path: str, documented: list[Mention]) -> str:
    """Return the runner that a TypeScript file's docs, its text or its project names, or ""."""
    if not path.endswith("ts"):
        return ""
    manifests = [read_source(root, top, "package.json") for top in (package_folder(root, path), "")]
    calls = [mention.code for mention in documented]
    for evidence in [*calls, read_source(root, path), *manifests, " ".join(os.listdir(root))]:
        for name, runner in TYPESCRIPT_RUNNERS.items():
            if has_word(evidence, name):
                return runner
    return ""


def choose_runners(root: str, path: str, documented: list[Mention]) -> list[str]:
    """Return what to put before a script's path to run it, the likeliest first. "" is for nothing.

    Python always gets python3. Any other script gets the program on its #! line, or else the usual
    one for its suffix. TypeScript also gets the runner that its project names, since its #! line
    may be meant for the compiled file.
    """
    usual, named = language_of(path)[0], typescript_runner(root, path, documented)
    shebang = re.match(SHEBANG, read_source(root, path))
    if not shebang or usual == PYTHON_PROGRAM:
        return [named or usual]
    return [shebang[1], named] if named and shebang[1] == usual else [shebang[1]]


def ways_to_call(model: Case, path: str, root: str, documented: list[Mention]) -> Iterator[Case]:
    """Yield a case for each runner of a script, and if it imports its own package, one with `-m`.

    A case that uses npx runs in the script's own package, unless the root has that program too.
    """
    for runner in map(str.split, choose_runners(root, path, documented)):
        at_root = os.path.join(root, "node_modules", ".bin", *runner[-1:])
        is_in_package = runner[:1] == ["npx"] and not os.path.exists(at_root)
        cwd = package_folder(root, path) if is_in_package else ""
        script = path.removeprefix(f"{cwd}/")
        script = script if runner and script[0] != "-" else f"./{script}"
        yield model._replace(cmd=[*runner, script], cwd=cwd or ".")
    *folders, stem = path.removesuffix(".py").split("/")
    imported = re.findall(IMPORTED_PACKAGE, read_source(root, path)) if path.endswith(".py") else []
    for index, folder in enumerate(folders):
        if folder in imported or ("" in imported and index == len(folders) - 1):
            module = ".".join([*folders[index:], stem]).removesuffix(".__main__")
            top = "/".join(folders[:index]) or "."
            where: Json = {"env": {"PYTHONPATH": top}} if top == "src" else {"cwd": top}
            yield model._replace(cmd=[PYTHON_PROGRAM, "-m", module], **where)
            return


def location_keys(case: Case) -> Json:
    """Return the tool's keys, `cwd` or `env`, without which a case would not find its script."""
    return non_empty(cwd=case.cwd != "." and case.cwd, env=case.env)


def make_trial_clone(workspace: Workspace) -> Workspace:
    """Return a workspace that is like a fresh clone of the repository in another user's hands.

    It has only the files that git does not ignore, and an empty home. Installed packages and
    programs are linked in, since that user would have them too.
    """
    root, home = workspace.root, os.path.expanduser("~")
    clone, new_home = (os.path.join(workspace.scratch, name) for name in ("clone", "home"))

    def link(names: Iterable[str], source: str, target: str) -> None:
        for name in names:
            if os.path.exists(os.path.join(source, name)):
                with suppress(OSError):  # it is there already
                    os.symlink(os.path.join(source, name), os.path.join(target, name))

    folders = group_by(os.path.dirname, repository_paths(root))
    for folder, paths in folders.items():
        os.makedirs(os.path.join(clone, folder), exist_ok=True)
        for path in paths:
            with suppress(OSError):  # it was deleted, or is a submodule, which is then linked
                if os.lstat(source := os.path.join(root, path)).st_size < MAX_COPIED:
                    shutil.copy2(source, os.path.join(clone, path), follow_symlinks=False)
        link(paths, root, clone)
    for folder in {"", *folders}:
        link([".git", *PACKAGE_FOLDERS], os.path.join(root, folder), os.path.join(clone, folder))
    os.mkdir(new_home)
    on_path = (relative_path(path, home).split("/")[0] for path in os.get_exec_path() if path)
    link({*on_path, *INSTALLED_IN_HOME} - {"..", "."}, home, new_home)
    env = {"HOME": new_home, "XDG_CONFIG_HOME": new_home, "USER": "nobody", "LOGNAME": "nobody"}
    return workspace._replace(root=clone, env=workspace.env | env)


def is_repeatable(trial: Trial, clone: Workspace) -> bool:
    """Return whether a call has the same exit code, JSON shape and page when it runs in `clone`."""

    def outline(each: Trial) -> object:
        facts = basic_expectations(each.run), read_answer(each.run, Answer())[0]
        return facts, dump_page(each.page, DESCRIPTIVE_FIELDS), reported_error(each.run) != ""

    again = try_case(trial.run.case, clone)
    return (
        not again.fatal and outline(again) == outline(trial) and not is_machine_at_fault(again.run)
    )


def why_left_out(prober: Prober) -> tuple[str, bool]:
    """Return why a script got no case, and whether --init may do better once that is put right."""
    trial = next(iter(prober.trials.values()))
    lines = last_lines(trial.run.redacted().all_messages(), 30)
    said = "\n".join([str(trial.fatal), *lines])
    if prober.cases:
        return (
            "it answers otherwise in a fresh clone, with no ignored files and an empty home",
            False,
        )
    if missing := missing_package_message(said):
        return missing, True
    if "ERR_UNKNOWN_FILE_EXTENSION" in said:
        return "it needs a runner for TypeScript, such as tsx, named in a #! line", True
    if trial.run.process.tried_network:
        return "it goes to the network before it shows any usage", False
    if blocked := [line.strip() for line in lines if re.search(MACHINE_ERROR, line)]:
        reason = f"it stops before it shows any usage: {shorten(blocked[-1], 120)}"
        return reason, "install" in said
    if trial.fatal:
        return f"--help fails: {shorten(str(trial.fatal), 150)}", True
    if trial.run.process.code and lines[-1]:
        return f"it shows no usage, but says: {shorten(lines[-1].strip(), 120)}", False
    return "it shows no usage, and no doc shows a call of it that works", False


def adopt_script(
    ways: Iterable[Case],
    path: str,
    documented: list[Mention],
    workspace: Workspace,
    clone: Workspace | None,
) -> Adoption:
    """Probe a script in each of the `ways` to call it until one gives cases. Return the outcome.

    Each case must also hold in `clone`. With no clone, only --help is tried, as --no-sandbox asks.
    """
    for model in ways:
        prober = Prober(model, workspace)
        if clone:
            prober.probe_all(documented)
        elif (trial := prober.try_call("--help")).shows_help and prober.is_recordable(trial):
            prober.keep(trial, "prints its help")
        cases = [
            {"args": list(args), **basic_expectations(prober.trials[args].run)}
            | {"description": description, "sandbox": True}
            for args, description in prober.cases.items()
            if not (model.help_path == () and args in HELP_CALLS)  # which its tool has already
            and (not clone or is_repeatable(prober.trials[args], clone))
        ]
        if cases:
            return Adoption(path, model, cases, prober.findings)
    return Adoption(path, model, (), (), *why_left_out(prober))


def why_not_tried(path: str, cmd: list[str], workspace: Workspace, only_help: bool) -> str:
    """Return why --init cannot try a script with the command `cmd`, or "" if it can.

    `only_help` says that --no-sandbox was given.
    """
    if list(TOOL_KEYS["cmd"](cmd, ())):
        return "a contract cannot hold its name"
    if cmd == [f"./{path}"] and not os.access(os.path.join(workspace.root, path), os.X_OK):
        return "nothing says how to run it"
    if only_help and not re.search(MENTIONS_HELP, read_source(workspace.root, path)):
        return "it mentions neither --help nor a parser library"
    return ""


def scripts_to_probe(contract: Contract, scripts: list[str]) -> dict[str, Case]:
    """Return the scripts that have no tool, or whose tool has only a help case.

    Each comes with a case to model its probes on, which for a new tool has no `place`.
    """
    running = scripts_under_contract(contract)
    names = choose_names(
        [path for path in scripts if path not in running], {*contract.tools_by_name()}
    )
    models = {path: Case(name, [path], (), [], 0, contract.timeout) for path, name in names.items()}
    for tool in contract.tools:
        path = own_script(tool.cases[0], contract.root)
        if path in scripts and all(case.help_path == () for case in tool.cases):
            models[path] = tool.cases[0]
    return models


def adopt_scripts(
    contract: Contract, scripts: list[str], named: list[str], workspace: Workspace, only_help: bool
) -> list[Adoption]:
    """Probe the scripts that have no tool or only a help case, and return what became of each.

    Nothing is written. A script that `scripts` excepts is tried only if it is among the `named`
    paths. `only_help` says that --no-sandbox was given.
    """
    models = scripts_to_probe(contract, scripts)
    paths = {model.tool: path for path, model in models.items()}
    excepted = match_globs(contract.exceptions, models).difference(named)
    clone = None if only_help or workspace.no_sandbox else make_trial_clone(workspace)

    def adopt(model: Case, documented: list[Mention]) -> Adoption:
        path = paths[model.tool]
        ways = [model] if model.place else [*ways_to_call(model, path, contract.root, documented)]
        if not clone and not only_help:
            return Adoption(path, model, reason=f"not tried: {workspace.no_sandbox}", retry=True)
        if path in excepted and not model.place:
            return Adoption(path, model, reason=IS_EXCEPTED, retry=True)
        if reason := why_not_tried(path, ways[0].cmd, workspace, only_help):
            cmd = ways[0].cmd if ways[0].cmd[1:] else ["RUNNER", path]
            return Adoption(path, model._replace(cmd=cmd), reason=reason)
        return adopt_script(ways, path, documented, workspace, clone)

    wanted = [model for model in models.values() if clone or not model.place]
    return [
        each for each in probe_tools(wanted, workspace, adopt) if each.cases or not each.model.place
    ]


def add_adoptions(contract: Contract, adoptions: list[Adoption], folders: list[str]) -> str:
    """Return the contract's text with the new tools and cases, and `scripts` up to date.

    Each of the `folders` that --init was given gets a glob, and each script left out an exception.
    A script that became a tool loses its exception. If there is an AGENTS.md and no `list_in`, that
    is set to name it.
    """
    tools, running, new = contract.tools_by_name(), scripts_under_contract(contract), []
    for path, model, cases, *_ in (each for each in adoptions if each.cases):
        if model.tool not in tools and path not in running:
            new.append(
                {"name": model.tool, "cmd": model.cmd, **location_keys(model), "cases": cases}
            )
        elif model.place and tools[model.tool].cases[-1].help_path == ():
            contract = contract._replace(text=add_cases(contract, model.tool, list(cases)))
    paths = [each.path for each in adoptions]
    unnamed = set(paths) - match_globs(contract.globs, paths)
    globs = [
        escape_glob(folder) if folder in paths else f"{escape_glob(folder)}/**".removeprefix("./")
        for folder in folders
        if paths_within(folder, unnamed)
    ]
    left = {each.path for each in adoptions if not each.cases and is_valid_text(each.path)}
    globs += (
        f"!{escape_glob(path)}" for path in sorted(left - match_globs(contract.exceptions, left))
    )
    text = extend_top_list(add_tools(contract, new), "scripts", globs)
    adopted = {f"!{escape_glob(each.path)}" for each in adoptions if each.cases}
    text = remove_from_top_list(text, "scripts", adopted)
    if "AGENTS.md" in os.listdir(contract.root) and not contract.list_in:
        text = extend_top_list(text, "list_in", ["AGENTS.md"])
    return text


def init_contract(
    report: Report, scripts: list[str], folders: list[str], workspace: Workspace, only_help: bool
) -> list[Adoption]:
    """Probe scripts, write the contract, the lock and AGENTS.md, and return what became of each.

    Nothing is written if there would be no tool, or if nothing could be tried.
    The report gets notes and findings. `folders` are the paths that the user gave, and `only_help`
    says that --no-sandbox was given.
    """
    before = report.contract
    adoptions = adopt_scripts(before, scripts, folders, workspace, only_help)
    added = {each.model.tool for each in adoptions if each.cases}
    if (workspace.no_sandbox and not only_help) or not (added or before.tools):
        return adoptions
    contract = report.contract = edit_contract(
        before, lambda now: add_adoptions(now, adoptions, folders)
    )
    if contract.list_in and not before.list_in:
        report.notes.append("list_in now names AGENTS.md, so a list of the tools is kept there")
    lock = read_lock(contract.lock_path) or {}
    for tool in contract.tools:  # a run that was interrupted may have left some unlocked
        is_unlocked = tool.name not in lock and all(case.sandbox for case in tool.cases)
        if tool.name in added or is_unlocked:
            report.tools += filter_cases([tool], lambda case: case.sandbox)
    Checker(report, workspace, Mode(sync=True, no_sandbox=only_help), lock).run()
    sync_lock(report, lock)
    report.notes += (f"{each.label} fails: {each.explain()[0]}" for each in report.failures())
    report.findings = first_findings(chain(*(each.findings for each in adoptions)), contract)
    return adoptions


# ==== 8. Reports ==================================================================================

GREEN, RED, YELLOW = 32, 31, 33


def paint(text: str, colour: int) -> str:
    """Return the text in a colour, if stdout is a terminal and NO_COLOR is not set."""
    wanted = is_terminal(sys.stdout) and not os.getenv("NO_COLOR")
    return f"\x1b[{colour}m{text}\x1b[0m" if wanted else text


def format_result(result: Result) -> str:
    """Return the line for a case that passed, or the lines for a failure."""
    if not result.problems:
        return f"{paint('ok', GREEN)}   {printable(result.label)}"
    return f"{paint('FAIL', RED)} {printable(result.label)}: " + "\n     ".join(result.explain())


def finding_lines(findings: Iterable[Finding]) -> Iterator[str]:
    """Yield two lines for each finding: what it is, and the command that shows it."""
    for tool, code, message, repeat in findings:
        yield f"lint  {tool} ({code}): {message}"
        yield f"      repeat: {repeat}"


def revision_lines(revision: Revision) -> Iterator[str]:
    """Yield the lines that show one value which --accept replaced, with a diff for a text."""
    case, key, old, new = revision
    parts = [(key, old, new)]
    if key == "files_after":
        names = [name for name in {**old, **new} if old.get(name) != new.get(name)]
        parts = [(f"{{tmp}}/{name}", old.get(name), new.get(name)) for name in names]
    for name, was, now in parts:
        head = f"accepted {case.tool if key == 'cmd' else shorten(case.title, 200)}: {name}"
        if isinstance(was, str) and isinstance(now, str):
            yield f"{head} (-was +now)"
            yield from (f"     {line}" for line in diff_lines(was, now))
        else:
            yield f"{head}: {short_json(was, 300)} -> {short_json(now, 300)}"


def format_report(report: Report, mode: Mode) -> str:
    """Return the end of a run's text: breaks, skips, findings, what was written, and the totals.

    The lines of the cases are not in it, since those are printed as the cases end.
    """
    lines = [format_result(result) for result in report.results if result.topic]
    lines += (f"{paint('skip', YELLOW)} {printable(f'{t.name}: {why}')}" for t, why in report.skips)
    accepted = list(chain.from_iterable(map(revision_lines, report.accepted)))
    updated = [f"{report.contract.lock_path}: {plural(len(report.updated), 'change')}"]
    updated += (f"  {change}" for change in report.updated)
    for section in (
        list(finding_lines(report.findings)),
        accepted,
        updated * (mode.update or bool(report.updated)),
    ):
        lines += map(printable, section and ["", *section])
    for why, callers in report.breaks.items() if mode.update else ():
        lines.append(paint(printable(f"  ! breaks callers of {why}"), RED))
        lines += (printable(f"      called at {caller}") for caller in callers)
    summary = f"doctor: {report.passed()} passed, {len(report.failures())} failed"
    summary += f", {report.skipped()} skipped" if report.skips else ""
    summary += f", {plural(len(report.findings), 'finding')}" if mode.lint else ""
    text = "\n".join([*lines, "", paint(summary, GREEN if report.is_green() else RED)])
    return text.lstrip("\n") if mode.lint else text  # which prints no line for a case that passes


def format_json(document: Json) -> str:
    """Return a document as indented JSON in which GitHub's runner finds no "##[" command."""
    return json.dumps(document, indent=2).replace("##[", "##\\u005b")


def result_document(result: Result) -> Json:
    """Return one entry of `cases` for --json."""
    return {
        "tool": result.case.tool,
        "args": result.case.args,
        "lock": result.topic == "lock",
        "ok": not result.problems,
        "exit": result.code,
        "seconds": round(result.seconds, 3),
        "problems": list(map(str, result.problems)),
        "stderr": result.stderr,
        "repeat": result.repeat,
    }


def skip_fields(report: Report) -> Json:
    """Return the fields of --json that tell what was skipped."""
    tools = [{"name": tool.name, "reason": reason} for tool, reason in report.skips]
    return {"skipped": report.skipped(), "skipped_tools": tools}


def report_document(report: Report) -> Json:
    """Return the document that --json prints for a run."""
    return {
        "ok": report.is_green(),
        "passed": report.passed(),
        "failed": len(report.failures()),
        **skip_fields(report),
        "cases": list(map(result_document, report.results)),
        "notes": report.notes,
        "updated": list(map(str, report.updated)),
        "breaks": list(report.breaks),
        "callers": [{"break": why, "places": at} for why, at in report.breaks.items() if at],
        "findings": [finding._asdict() for finding in report.findings],
        "accepted": [
            {"tool": case.tool, "args": case.args, "key": key, "old": old, "new": new}
            for case, key, old, new in report.accepted
        ],
    }


# ---- Reports for CI ------------------------------------------------------------------------------

# What a GitHub Actions command must escape, in text whose lines are `printable`
IN_A_MESSAGE = str.maketrans({"%": "%25", "\n": "%0A"})
IN_A_PROPERTY = str.maketrans({"%": "%25", ":": "%3A", ",": "%2C"})


def format_junit(report: Report) -> str:
    """Return a report as JUnit XML, with a test suite for each tool."""
    from xml.etree.ElementTree import Element, SubElement, indent, tostring

    skipped = {case.place: reason for tool, reason in report.skips for case in tool.cases}
    results = report.results + [Result(case, []) for tool, _ in report.skips for case in tool.cases]

    def counts(members: list[Result]) -> dict[str, str]:
        return {
            "tests": str(len(members)),
            "failures": str(sum(bool(each.problems) for each in members)),
            "errors": "0",
            "skipped": str(sum(each.case.place in skipped for each in members)),
            "time": f"{sum(each.seconds for each in members):.3f}",
        }

    root = Element("testsuites", counts(results), name="doctor")
    for tool, members in group_by(lambda result: printable(result.case.tool), results).items():
        suite = SubElement(root, "testsuite", counts(members), name=tool)
        names = number_repeats(printable(each.label) for each in members)  # GitLab drops repeats
        for result, name in zip(members, names):
            case = SubElement(
                suite, "testcase", classname=tool, name=name, time=f"{result.seconds:.3f}"
            )
            if result.problems:
                lines = [redact(line, os.environ) for line in result.explain()]
                SubElement(case, "failure", message=lines[0]).text = "\n".join(lines)
            elif result.case.place in skipped:
                SubElement(case, "skipped", message=printable(skipped[result.case.place]))
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, encoding="unicode")}\n'


def github_annotations(report: Report) -> Iterator[str]:
    """Yield GitHub Actions commands that pin each failure, finding and warning to the contract."""
    contract, tools = report.contract, report.contract.tools_by_name()
    findings = [
        tool_result(name, code, tools[name].place, message, f"repeat: {repeat}")
        for name, code, message, repeat in report.findings
    ]
    levels = {"error": report.failures() + findings, "warning": report.warnings}
    starts = {place: start for place, start, _ in json_spans(contract.text)}
    file = relative_path(contract.path, os.getenv("GITHUB_WORKSPACE") or contract.root)
    file = printable(file).translate(IN_A_PROPERTY)
    for level, results in levels.items():
        for result in results:
            line = contract.text.count("\n", 0, starts[result.case.place]) + 1
            title = printable(result.label).translate(IN_A_PROPERTY)
            message = shorten("\n".join(result.explain()), 4000).translate(IN_A_MESSAGE)
            yield f"::{level} file={file},line={line},title={title}::{message}"


def format_job_summary(report: Report, ref: str) -> str:
    """Return Markdown that tells a pull request's reviewer what changed since the commit `ref`."""
    added = [str(change).removeprefix("+ ") for change in report.additions]
    unknown = list(dict.fromkeys(each.case.tool for each in report.failures() if not each.topic))
    unknown += [*(tool.name for tool, _ in report.skips), *report.uncompared]
    sections = {"Breaks": list(report.breaks), "Additions": added, "Not compared": unknown}
    lines = [f"### Tools, against {markdown_code(ref)}"]
    for heading, items in sections.items():
        lines += ["", f"**{heading}: {len(items)}**", ""]
        lines += (f"- {markdown_code(shorten(item, 300))}" for item in items[:200])
    return "\n".join(lines) + "\n"


# ---- The list of tools for an agent --------------------------------------------------------------

MAX_LIST = 12_000  # characters, since clients cut longer output
SPARE_ROOM = 500  # for the lines that say what was left out
# How much is told of a tool. Each level adds to the one before it.
PURPOSE, HOW_TO_RUN, SYNOPSES_AND_CALLS, FLAG_HELP, EVERYTHING = range(5)
HELP_FLAGS = ("--help", "-h --help")
VALUE_NAMES = {"yes": "VALUE", "optional": "[VALUE]"}


def format_flag(key: str, flag: Parameter) -> str:
    """Return a flag with its values, as in "-o|--out DIR" or "--lang go|py"."""
    name = "|".join(flag.choices) or flag.name or VALUE_NAMES.get(flag.value, "")
    if flag.arity.isdigit() and " " not in name:
        name = " ".join([name] * int(flag.arity))
    if flag.arity == "many" and "..." not in name:
        name += "..."
    if flag.value == "optional" and name[:1] != "[":
        name = f"[{name}]"
    return f"{key.replace(' ', '|')} {name}".strip()


def format_synopsis(syntax: Syntax, every_flag: bool = True) -> str:
    """Return a page's arguments, as in "-o|--out DIR [--all] <name>".

    Unless `every_flag` is true, "[FLAGS]" stands for the optional flags.
    """
    words, keys = [], flag_keys_by_name(syntax.flags)
    for group in syntax.required:
        members = dict.fromkeys(keys[name] for name in group.split() if name in keys)
        texts = [format_flag(key, syntax.flags[key]) for key in members]
        words += [f"({' | '.join(texts)})"] if texts[1:] else texts
    required = flag_keys_by_name(syntax.required)
    optional = [
        f"[{format_flag(*item)}]"
        for item in syntax.flags.items()
        if item[0].split()[0] not in required
    ]
    words += optional if every_flag or not optional else ["[FLAGS]"]
    for each in syntax.positionals or ():
        name = "|".join(each.choices) or each.name or "ARG"
        words.append((f"<{name}>" if each.required else f"[{name}]") + "..." * each.many)
    return " ".join(words)


def visible_pages(
    page: Page, path: CommandPath = (), inherited: Container[str] = ()
) -> Iterator[tuple[CommandPath, Page]]:
    """Yield each page that an agent is to see, with its path.

    Hidden subcommands are left out, and so are --help, hidden flags and `inherited` flags.
    """
    flags = page.syntax.flags
    shown = (
        key for key in flags if not (flags[key].hidden or key in HELP_FLAGS or key in inherited)
    )
    yield path, page.changed(flags={key: flags[key] for key in shown})
    for name, below in page.commands.items():
        if name != "help" and (below.origin.case or not below.wording.hidden):
            # A subcommand's help text repeats the global flags, but its parser does not.
            repeats = () if below.origin.source == FROM_PARSER else flags
            yield from visible_pages(below, (*path, name), repeats)


def matching_subcommands(page: Page, text: str) -> Page:
    """Return a page with only the subcommands whose name holds `text`, and their parents."""
    commands = {}
    for name, below in page.commands.items():
        if any(text in each for each in [name, *below.syntax.aliases]):
            commands[name] = below
        elif (narrowed := matching_subcommands(below, text)).commands:
            commands[name] = narrowed
    return page.changed(commands=commands)


def parameter_lines(syntax: Syntax, with_flags: bool) -> Iterator[str]:
    """Yield a line of help for each positional, for each flag if asked, and for exclusive flags."""

    def describe(each: Parameter) -> str:
        is_news = each.default not in ("", "False", "[]") and not has_word(each.help, each.default)
        return f"{each.help} (default: {each.default})".lstrip() if is_news else each.help

    yield from (
        f"{each.name}  {describe(each)}" for each in syntax.positionals or () if describe(each)
    )
    for key, flag in syntax.flags.items() if with_flags else ():
        yield f"{format_flag(key, flag)}  {describe(flag)}".rstrip()
    keys = flag_keys_by_name(syntax.flags)
    for group in sorted(set(syntax.exclusive).difference(syntax.required)):
        if len(names := {keys[name].split()[-1] for name in group.split() if name in keys}) > 1:
            yield f"at most one of: {', '.join(sorted(names))}"


def usage_forms(page: Page, every_flag: bool) -> list[str]:
    """Return the ways to call a page. Unless `every_flag` is true, optional flags may be left out.

    A usage that was written by hand says more than we read from it, so it is shown as it is.
    """
    syntax, usage = page.syntax, list(page.wording.usage)
    if not usage:
        slot = "<COMMAND>" if syntax.needs_command else "[COMMAND]"
        return [f"{format_synopsis(syntax, every_flag)} {slot if page.commands else ''}".strip()]
    shown = set(re.findall(FLAG, " ".join(usage)))
    others = {key: flag for key, flag in syntax.flags.items() if shown.isdisjoint(key.split())}
    return [*usage, format_synopsis(Syntax(others))] if others and every_flag else usage


def page_lines(path: CommandPath, page: Page, level: int) -> Iterator[str]:
    """Yield the lines of the list for one page: its synopsis and, at higher levels, its help."""
    syntax, wording, origin, _ = page
    has_rows = level >= FLAG_HELP and any(f.help or f.default for f in syntax.flags.values())
    forms = usage_forms(page, every_flag=not has_rows)
    name = " ".join([*path[:-1], "|".join([*path[-1:], *syntax.aliases])])
    purpose = wording.about if level >= FLAG_HELP else shorten(wording.about, 60)
    about = purpose and f"  # {purpose}"
    if not path:
        yield from (f"  takes: {form}" for form in forms if form)
    elif origin.source != FROM_USAGE:
        yield f"  {name} {'; '.join(forms)}".rstrip() + about
    elif about:  # its parent has shown its usage
        yield f"  {name}{about}"
    if level >= FLAG_HELP:
        yield from (f"    {line}" for line in parameter_lines(syntax, has_rows))
    if level == EVERYTHING:
        yield from (f"    | {line}" for line in wording.notes.splitlines())


def format_shape(shape: Shape | None) -> str:
    """Return a shape as in "{rows: [{id?: number}], total: null|number}"."""
    if not shape:
        return ""
    keys = {f"{key}?" if inner.optional else key: inner for key, inner in shape.keys.items()}
    keys |= non_empty(**{"*": shape.values})
    fields = ", ".join(f"{key}: {format_shape(inner)}" for key, inner in keys.items())
    forms = {"object": f"{{{fields}}}", "array": f"[{format_shape(shape.items)}]"}
    return "|".join(forms.get(name, name) for name in sorted(shape.types))


def case_inputs(case: Case, usual_cwd: str) -> list[str]:
    """Return the names of what a case is given beside its arguments: "$TOKEN", "stdin", "cwd"."""
    given = [f"no ${name}" if value is None else f"${name}" for name, value in case.env.items()]
    return [*given, *non_empty(stdin=isinstance(case.stdin, str), cwd=case.cwd != usual_cwd)]


def format_call(case: Case, tool: Tool, shape: str, findings: Sequence[str]) -> str:
    """Return the line of the list for one case. `shape` is its JSON's, if that is to be shown."""
    error = " ".join(case.stderr_contains or (case.stderr or "").split()) if case.exit else ""
    verdict = f"exit {case.exit}" if case.exit else "works"
    remark = case.description or shorten(error, 120)
    if findings:
        verdict, remark = "AVOID", f"{findings[0]}: {FINDINGS.get(findings[0], '')}"
    details = {"cwd": f"cwd {case.cwd}", "stdin": f"stdin {short_json(str(case.stdin), 120)}"}
    inputs = case_inputs(case._replace(env=non_empty(**case.env)), tool.usual_cwd)
    given = ", ".join(details.get(name, name) for name in inputs)
    parts = [
        f"  {verdict}: {join_words(case.args) or '(no arguments)'}",
        given and f"(with {given})",
        shape and f"-> {'JSON lines' if case.jsonl else 'JSON'} {shape}",
        remark and f"# {remark}",
    ]
    return " ".join(filter(None, parts))


def call_lines(tool: Tool, entry: LockEntry, every_call: bool) -> Iterator[str]:
    """Yield a line for each case that teaches something new: an exit code, or a shape of JSON.

    With `every_call`, yield one for the other cases too, unless they fail and say nothing of why.
    """
    cases = [case for case in tool.cases if case.help_path is None]
    codes: set[int] = set()  # those that have been shown
    shapes = {""}
    for case in sorted(cases, key=lambda case: (case.exit, bool(case.setup))):
        answer = entry.answers.get(case.id, Answer())
        shape = format_shape(answer.shape) or ", ".join(case.json_keys)
        new_shape = "" if shape in shapes else shape
        explains = not case.exit or case.description or case.stderr or case.stderr_contains
        if new_shape or (explains and (every_call or case.exit not in codes)):
            findings = [code for code in answer.findings if code not in tool.allow]
            line = format_call(case, tool, new_shape, findings)
            yield line if every_call else shorten(line, 600)
            shapes.add(shape)
            codes.update([] if findings else [case.exit])
    if every_call and (unexplained := {case.exit for case in cases} - {0, *codes}):
        yield f"  fails with exit {' or '.join(map(str, sorted(unexplained)))}"


def caution_lines(tool: Tool, page: Page, report: Report) -> Iterator[str]:
    """Yield what an agent should know before it relies on a tool."""
    if not tool.succeeds:
        yield "NOT KNOWN TO WORK: no case of it succeeds"
    yield from (f"not checked: {why}" for other, why in report.skips if other.name == tool.name)
    if "{tmp}" in tool.usual_cwd:
        yield "run it in the folder that it is to work on; its path is given from the root"
    if tool.requires and not report.results:
        yield f"requires: {'; '.join(join_words(step.cmd + step.args) for step in tool.requires)}"
    if any(describe_unguarded(page)):
        yield "partly unguarded: it may take more than is shown, and that may change unnoticed"


def describe_tool(tool: Tool, report: Report, level: int, width: int) -> str:
    """Return a tool's part of --list, with as much detail as `level` says.

    At the lowest level, PURPOSE, it is one line within `width`.
    """
    entry = report.entries.get(tool.name, LockEntry())
    purpose = tool.description or entry.page.wording.about
    title = f"{tool.name}: {purpose}" if purpose else tool.name
    if level == PURPOSE:
        title = shorten(title, width) if width > len(tool.name) + 15 else tool.name
        lines = [title if tool.succeeds else f"{title} (not known to work)"]
    else:
        lines = ["", shorten(title, MAX_FILE if level == EVERYTHING else 300)]
        lines.append(f"  run: {run_line(tool, report.contract.root)}")
        lines += (f"  {line}" for line in caution_lines(tool, entry.page, report))
    pages = dict(visible_pages(entry.page))
    if level == HOW_TO_RUN and (names := [path[0] for path in pages if len(path) == 1]):
        lines.append(f"  subcommands: {join_names(names, 50)}")
    if level >= SYNOPSES_AND_CALLS:
        lines += (line for path, page in pages.items() for line in page_lines(path, page, level))
        lines += dict.fromkeys(call_lines(tool, entry, level == EVERYTHING))
    return redact_contract_env("".join(printable(line) + "\n" for line in lines), tool)


def broken_tools(report: Report) -> dict[str, str]:
    """Return the first failure of each tool that has one, as one line."""
    broken = {}
    for name, (first, *_) in group_by(lambda result: result.case.tool, report.failures()).items():
        # The details of a problem may quote a value from `env`.
        headline = first.problems[0].summary if first.case.env else first.explain()[0]
        broken[name] = redact(f"{first.label}: {headline}", first.case.env)
    return broken


def working_tools(report: Report) -> list[Tool]:
    """Return the chosen tools that have not failed."""
    broken = broken_tools(report)
    return [tool for tool in report.tools if tool.name not in broken]


def closing_lines(report: Report, room: float) -> list[str]:
    """Return the lines about broken and skipped tools, as many as fit in `room` characters.

    If no case was run, as under --no-run, a line says that nothing was checked.
    """
    listed = {tool.name for tool in report.tools}
    lines = [
        f"BROKEN, do not use: {problem}" if name in report.contract.tools_by_name() else problem
        for name, problem in broken_tools(report).items()
    ]
    lines += (
        f"Not available here: {t.name}: {why}" for t, why in report.skips if t.name not in listed
    )
    lines = [printable(shorten(line, 300)) for line in lines]
    kept = sum(total <= room for total in itertools.accumulate(len(line) + 1 for line in lines))
    if kept < len(lines):
        lines[kept:] = [f"And {len(lines) - kept} more that are broken or not available."]
    if report.skips:
        lines.append(f"Cases: {report.skipped()} skipped.")
    if report.results or lines:
        return lines
    return ["Nothing was checked: this is what the contract and the lock say."]


def format_list(report: Report, room: float) -> str:
    """Return the text of --list, within `room` characters.

    Each tool starts at the lowest level. Level by level, those that cost least to raise go first.
    """
    tools, closing = working_tools(report), closing_lines(report, room / 4)
    room -= len("\n".join(closing)) + SPARE_ROOM
    width = int(min(room / max(len(tools), 1) - 1, 120))
    shown = dict.fromkeys((tool.name for tool in tools), "")
    for level in range(EVERYTHING + 1):
        offers = {tool.name: describe_tool(tool, report, level, width) for tool in tools}
        for cost, name in sorted((len(offers[name]) - len(shown[name]), name) for name in shown):
            if cost <= room:
                shown[name], room = offers[name], room - cost
    text = "".join(shown.values())
    if "{tmp}" in text:
        closing.insert(0, "{tmp} stands for a scratch folder; give a path of your own.")
    if cut := [name for name in shown if shown[name] != offers[name]]:
        names = shorten(join_names(cut, 5), 200)
        command = shorten(doctor_command() + contract_option(report.contract), 150)
        closing.append(
            printable(f"Details were left out for {names}. `{command} --list TOOL` shows all.")
        )
    return "\n".join([text, *closing]).strip("\n")


def call_document(case: Case, answer: Answer) -> Json:
    """Return one entry of a tool's `calls` for --list --json."""
    kept = ("args", "cwd", "exit", "description", "json_keys", "jsonl")
    return {
        **{key: getattr(case, key) for key in kept},
        "with": case_inputs(case, "."),
        "shape": format_shape(answer.shape),
        "findings": answer.findings,
    }


def tool_document(tool: Tool, report: Report) -> Any:
    """Return one entry of `tools` for --list --json."""
    page, answers, *_ = report.entries.get(tool.name, LockEntry())
    shown = dict(visible_pages(page))
    names = {path: "|".join([*path[-1:], *below.syntax.aliases]) for path, below in shown.items()}
    titles = {path: " ".join(names[path[: n + 1]] for n in range(len(path))) for path in shown}
    forms = page.wording.usage or (
        [format_synopsis(shown[()].syntax)] if page.origin.source else []
    )
    document = {
        "name": tool.name,
        "description": tool.description or page.wording.about,
        "cmd": tool.cmd,
        "cwd": tool.usual_cwd,
        "run": run_line(tool, report.contract.root),
        "usage": "; ".join(f"{join_words(tool.cmd)} {form}".strip() for form in forms),
        "commands": {titles[path]: format_synopsis(below.syntax) for path, below in shown.items()},
        "calls": [call_document(case, answers.get(case.id, Answer())) for case in tool.cases],
        "succeeds": tool.succeeds,
        "unguarded": list(describe_unguarded(page)),
        "help": dump_page(page),
    }
    return map_strings(lambda text: redact_contract_env(text, tool), document)


def overview_document(report: Report, describe: Callable[[Tool, Report], Json]) -> Json:
    """Return the JSON of --list or --coverage, with what `describe` says of each working tool.

    It also names the broken and the skipped tools, and says whether any case was run.
    """
    return {
        "checked": bool(report.results),
        "tools": [describe(tool, report) for tool in working_tools(report)],
        "broken": [{"name": name, "problem": why} for name, why in broken_tools(report).items()],
        **skip_fields(report),
    }


# ---- What no case covers -------------------------------------------------------------------------

COVERAGE_GAPS = {  # each field of `coverage_document` that can be a gap, with its line of text
    "subcommands": "subcommands with no case: {}",
    "flags": "flags with no case: {}",
    "no_failing_case": "no failing case: every case expects exit 0",
    "no_succeeding_case": "no case succeeds, so it is not known to work",
    "no_output_check": "no case checks its output",
    "guessed_maps": "guessed to be maps, whose keys are not locked: {}",
    "open": "its surface is open: it may accept words that its parser does not declare",
}


def exercised_names(args: list[str], page: Page) -> Iterator[CommandPath]:
    """Yield the path of each subcommand that a call enters, and (*path, key) for each flag."""
    entered: list[tuple[CommandPath, Page]] = [((), page)]
    is_value = False
    for word in takewhile(lambda word: word != "--", args):
        if is_value:
            is_value = False
            continue
        path, current = entered[-1]
        if command := current.command_names().get(word):
            entered.append(((*path, command), current.commands[command]))
            yield (*path, command)
        for path, current in entered:
            keys = flag_keys_by_name(current.syntax.flags)
            for name in takewhile(keys.__contains__, split_bundle(word.split("=")[0], keys)):
                yield (*path, keys[name])
                if current.syntax.flags[keys[name]].value == "yes":
                    is_value = word in keys  # or else the rest of -ofile is its value
                    break


def checks_output(case: Case) -> bool:
    """Return whether a case expects anything of stdout or of the files that are written."""
    given = (case.json_keys, case.jsonl, case.stdout_contains, case.files_after)
    return any(given) or case.json is not UNSET or case.stdout is not None


def coverage_document(tool: Tool, report: Report) -> Json:
    """Return what no case of a tool exercises. To ask for help exercises nothing."""
    entry = report.entries.get(
        tool.name, LockEntry(Page().changed(unguarded="it is not in the lock"))
    )
    cases = [case for case in tool.cases if case.help_path is None]
    used = {
        (),
        *(n for case in cases for n in exercised_names(case.cmd[1:] + case.args, entry.page)),
    }
    entered = {path: page for path, page in entry.page.walk() if path in used}
    commands, flags = [], []
    for path, page in entered.items():
        inherited = (entered[path[:n]].syntax.flags for n in range(len(path)))
        own = set(page.syntax.flags).difference(["-h"], HELP_FLAGS, *inherited)
        flags += [" ".join([*path, key.split()[-1]]) for key in own if (*path, key) not in used]
        names = (name for name in page.commands if name != "help" and (*path, name) not in used)
        commands += [" ".join([*path, name]) for name in names]
    return {
        "name": tool.name,
        "subcommands": commands,
        "flags": sorted(flags),
        "no_failing_case": not any(case.exit for case in tool.cases),
        "no_succeeding_case": not tool.succeeds,
        "no_output_check": not any(map(checks_output, cases)),
        "unguarded": list(describe_unguarded(entry.page)),
        "guessed_maps": sorted(guessed_maps(tool, entry)),
        "open": entry.page.syntax.open,
    }


def coverage_lines(document: Json) -> Iterator[str]:
    """Yield the text of --coverage, from the document that --coverage --json would print."""
    for tool in document["tools"]:
        gaps = [
            line if tool[key] is True else line.format(", ".join(tool[key]))
            for key, line in COVERAGE_GAPS.items()
            if tool[key]
        ]
        gaps = gaps + tool["unguarded"] or ["its cases use all that is locked"]
        yield from [tool["name"], *(f"  {gap}" for gap in gaps), ""]
    if document["excepted"]:
        yield from ["Scripts that are excepted:", *(f"  {p}" for p in document["excepted"]), ""]


# ---- What --init did -----------------------------------------------------------------------------


INLINE_PACKAGES = "# /// script"  # starts a list of packages that `uv run` installs


def next_step(adoption: Adoption, root: str, has_sandbox: bool) -> str:
    """Return the --init or --add command with which to go on with a script that was left out.

    A call of the user's own is offered in the sandbox, since it may be pasted as it stands.
    """
    path, model, *_ = adoption
    source = read_source(root, path)
    words = ["--init", path] if has_sandbox else ["--init", "--no-sandbox", path]
    can_install = INLINE_PACKAGES in source and shutil.which("uv") and "argparse" in source
    if adoption.retry and has_sandbox and can_install:
        words = ["--add", model.tool, "--", "uv", "run", path, "--help"]
    elif not adoption.retry:
        keys = location_keys(model) | non_empty(sandbox=has_sandbox)
        sets = (("--set", f"{key}={json_line(value)}") for key, value in keys.items())
        words = ["--add", model.tool, *chain(*sets), "--", *model.cmd, "ARGUMENTS"]
    return f"{doctor_command()} {join_words(words)}"


def init_document(report: Report, adoptions: list[Adoption], has_sandbox: bool) -> Json:
    """Return the document that --init --json prints."""
    contract = report.contract
    files = [contract.path, contract.lock_path, *contract.list_in]
    return {
        "added": [
            {"name": a.model.tool, "cmd": a.model.cmd, "cases": a.cases}
            for a in adoptions
            if a.cases
        ],
        "left": [
            {"path": a.path, "reason": a.reason, "next": next_step(a, contract.root, has_sandbox)}
            for a in adoptions
            if not a.cases
        ],
        "findings": [finding._asdict() for finding in report.findings],
        "notes": report.notes,
        "commit": files if report.entries else [],
    }


def init_lines(document: Json) -> Iterator[str]:
    """Yield the text of --init, from the document that --init --json would print."""
    added, left, findings = document["added"], document["left"], document["findings"]
    for tool in added:
        yield f"added {tool['name']}: {join_words(tool['cmd'])}"
        for case in tool["cases"]:
            call = shorten(join_words(case["args"]), 100) or "(no arguments)"
            keys = (
                f", with JSON keys {join_names(case['json_keys'], 5)}"
                if "json_keys" in case
                else ""
            )
            yield f"      {call} exits {case['exit']}{keys}"
    for reason, scripts in group_by(lambda script: script["reason"], left).items():
        subject = plural(len(scripts), "script") if scripts[1:] else scripts[0]["path"]
        yield f"left  {subject}: {reason}"
        yield from (f"      next: {script['next']}" for script in scripts)
    yield from finding_lines(Finding(**finding) for finding in findings)
    cases = plural(sum(len(tool["cases"]) for tool in added), "case")
    yield ""
    tools, found = plural(len(added), "tool"), plural(len(findings), "finding")
    yield f"doctor: {tools} added with {cases}, {len(left)} left, {found}"
    if document["commit"]:
        yield f"commit {join_names(document['commit'])}"


# ==== 9. CLI ======================================================================================

HELP_DESCRIPTION = """\
Check that command-line tools still keep their contract.

The contract, tools/contract.json, lists calls and what each must do. The lock beside it records
each tool's flags, subcommands and JSON keys. A run fails if a case does, or if a change since the
lock would break a caller."""
HELP_EPILOG = """\
exit codes:
  0      every case passed
  1      a case failed, a change breaks the lock, nothing passed, or --lint has a finding
  2      called wrong, or the contract or the lock is malformed
  3      there is no contract, or no such path or commit
  128+N  stopped by signal N"""
CHECKING_FLAGS = ("--locked", "--base", "--no-skip", "--junit")
EXCLUDED_FLAGS = {
    "--init": (*CHECKING_FLAGS, "-k"),
    "--add": (*CHECKING_FLAGS, "-k"),
    "--no-run": CHECKING_FLAGS,
    "--update": ("--locked", "--base"),
    "--accept": ("--locked", "--base"),
    "--sync": ("--locked", "--base"),
    "--coverage": ("-k",),
}
NEEDED_FLAGS = {"--set": ("--add",), "--record": ("--add",), "--no-run": ("--list", "--coverage")}
MODE_FLAGS = ("--init", "--add", "--accept", "--update", "--sync", "--lint", "--list", "--coverage")


def make_parser() -> ArgumentParser:
    """Return the parser of the doctor's own command line, with its flags grouped by mode."""
    parser = ArgumentParser(
        usage="%(prog)s [MODE] [TOOL ...] [options]",
        description=HELP_DESCRIPTION,
        epilog=HELP_EPILOG,
        formatter_class=RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )

    def group(title: str, example: str) -> Any:
        return parser.add_argument_group(title, f"example: %(prog)s {example}").add_argument

    def switch(name: str, text: str) -> None:
        add(name, action="store_true", help=text)

    add = group("check the tools (the default)", "--no-skip --base origin/main")
    add("tools", nargs="*", metavar="TOOL", help="only these tools; for --init, paths")
    add("-k", metavar="TEXT", help="only cases, or with --list subcommands, that hold TEXT")
    switch("--locked", "also fail if the lock is behind")
    add("--base", metavar="REF", help="find breaks since this branch left REF, even accepted ones")
    switch("--no-skip", "fail if a tool or a case cannot be run here")
    add("--junit", metavar="FILE", help="also write the results as JUnit XML")

    add = group("write the contract", "--add stock -- python3 scripts/stock.py tea")
    switch("--init", "try the scripts under some paths in the sandbox, and add their cases")
    add("--add", metavar="NAME", help="run the command that follows --, and add it as a case")
    add("--set", action="append", default=[], metavar="KEY=JSON", help="with --add: a case's key")
    add(
        "--record", action="append", default=[], choices=RECORDED_KEYS, help="with --add: expect it"
    )

    add = group("take in a change", "--update stock")
    switch("--sync", "check, and write additions into the lock, but never a break")
    switch("--update", "write all that passing tools show into the lock, breaks too")
    switch("--accept", "rewrite failing cases from what they did, then update the lock")

    add = group("describe the tools", "--list --no-run")
    switch("--list", "print the working tools, for an agent")
    switch("--coverage", "print what no case exercises")
    switch("--no-run", "with --list or --coverage: answer from the lock")
    switch("--lint", "check, and report what would mislead an agent")

    add = group("in any mode", "--json -j 4")
    add("--contract", metavar="PATH", help="use this contract, and run its tools from here")
    switch("--json", "print one JSON document")
    add(
        "-j",
        "--jobs",
        type=int,
        metavar="N",
        help="run N cases at once (default: 1, unless sandboxed)",
    )
    add("--timeout", type=float, default=10, metavar="SECONDS", help="for each case (default: 10)")
    switch("--no-sandbox", "where there is no sandbox, run --help anyway, and nothing else")
    add("--version", action="version", version=f"tool-doctor {VERSION}")
    return parser


def find_usage_errors(options: Namespace) -> Iterator[str]:
    """Yield what is wrong with the options: flags that do not go together, and bad values."""

    def is_given(flag: str) -> bool:
        return getattr(options, flag.lstrip("-").replace("-", "_")) not in (None, False, [])

    for first, second in itertools.combinations(filter(is_given, MODE_FLAGS), 2):
        yield f"{first} does not go with {second}"
    if is_given("--add") and (options.tools or not options.command):
        yield "add a case with: --add NAME -- COMMAND ..."
    for flag in filter(is_given, NEEDED_FLAGS):
        if not any(map(is_given, NEEDED_FLAGS[flag])):
            yield f"{flag} goes with {' or '.join(NEEDED_FLAGS[flag])}"
    for flag in filter(is_given, EXCLUDED_FLAGS):
        yield from (
            f"{flag} does not go with {each}" for each in filter(is_given, EXCLUDED_FLAGS[flag])
        )
    if options.jobs is not None and not 1 <= options.jobs <= 256:
        yield "--jobs must be from 1 to 256"
    if not is_valid_timeout(options.timeout):
        yield f"--timeout must be above 0 and at most {MAX_TIMEOUT}"
    if options.junit and (options.junit.endswith(".json") or os.path.isdir(options.junit)):
        yield "--junit needs the name of an XML file"


def parse_arguments(argv: list[str]) -> Namespace:
    """Return the options on a command line, with the fields of a Mode, or exit with an error."""
    parser = make_parser()
    end = argv.index("--") if "--" in argv else len(argv)
    options = parser.parse_intermixed_args(argv[:end])
    options.command = argv[end + 1 :]
    if options.add is None:
        options.tools += options.command
    for error in find_usage_errors(options):
        parser.error(error)
    options.update |= options.accept
    options.describe = options.list or options.coverage
    options.every_case = options.k is None or options.list
    options.every_tool = options.every_case and not options.tools
    return options


def load_contract(options: Namespace) -> Contract:
    """Return the contract that the options name, or raise DoctorError if it is absent or invalid.

    For --init and --add, one that does not exist yet is returned empty.
    """
    if options.contract is None:
        root = find_root()
        path = os.path.relpath(os.path.join(root, CONTRACT_PATH))
    else:
        root, path = os.getcwd(), options.contract
    contract = Contract(path, root, "", options.timeout)
    if os.path.exists(path):
        return parse_contract(contract, read_text(path))
    if options.add is None and not options.init:
        raise DoctorError(f"no contract at {path}; start one with --init PATH", code=3)
    return contract


def print_output(document: Json, lines: Iterable[str], options: Namespace) -> None:
    """Print `document` if --json was given, or else `lines`."""
    text = format_json(document) if options.json else "\n".join(map(printable, lines)).rstrip()
    print(text, flush=True)


def run_add(report: Report, options: Namespace) -> int:
    """Carry out --add, and return the exit code."""
    if report.contract.root != os.getcwd():
        report.notes.append(f"cases run from {report.contract.root}")
    given = parse_settings(options.set, options.record)
    added = add_case(report, options.add, options.command, given, options.record)
    lines = [
        f"added to {report.contract.path}: {short_json(added, 400)}",
        *finding_lines(report.findings),
    ]
    print_output(added | non_empty(findings=[f._asdict() for f in report.findings]), lines, options)
    return 0


def run_init(report: Report, options: Namespace) -> int:
    """Carry out --init, print what it did, and return the exit code.

    With no path, only name the folders that hold scripts. Raise DoctorError for a path that does
    not exist, is outside the root, or has no scripts.
    """
    root, paths = report.contract.root, repository_paths(report.contract.root)
    folders = [
        relative_path(os.path.realpath(path), os.path.realpath(root)) for path in options.tools
    ]
    scripts = set()
    for given, folder in zip(options.tools or ["."], folders or ["."]):
        if not os.path.exists(given):
            raise DoctorError(f"--init: no such path: {given}", code=3)
        if folder.split("/")[0] == "..":
            raise DoctorError(f"--init: {given} is outside {root}")
        scripts.update(
            [folder] if os.path.isfile(given) else find_entry_points(root, folder, paths)
        )
    if not scripts:
        raise DoctorError(f"--init: no scripts in {', '.join(options.tools) or '.'}", code=3)
    if not folders:
        counts = Counter(
            os.path.relpath(os.path.join(root, path, "..")) for path in sorted(scripts)
        )
        lines = [f"{folder}: {plural(number, 'script')}" for folder, number in counts.items()]
        lines += ["", f"Nothing was run. Choose from these: {doctor_command()} --init PATH ..."]
        print_output(
            {"folders": [{"path": f, "scripts": n} for f, n in counts.items()]}, lines, options
        )
        return 0
    with open_workspace(root, options.jobs) as workspace:
        adoptions = init_contract(report, sorted(scripts), folders, workspace, options.no_sandbox)
        has_sandbox = not workspace.no_sandbox
    if not report.contract.tools:
        report.notes.append("no contract was written, since it would have no tool")
    document = init_document(report, adoptions, has_sandbox)
    print_output(document, init_lines(document), options)
    return 0 if report.contract.tools else 1


def choose_tools(contract: Contract, lock: Lock, options: Namespace) -> list[Tool]:
    """Return the named tools, or all, with the cases that match -k.

    Raise DoctorError for an unknown name, or if no case matches. Under --update, a name that only
    the lock still has is passed over.
    """
    gone = lock.keys() - contract.tools_by_name().keys() if options.update else ()
    names = [name for name in options.tools if name not in gone]
    tools = select_tools(contract, names) if options.tools else list(contract.tools)
    if options.every_case:
        return tools
    if matching := filter_cases(tools, lambda case: options.k in case.title):
        return matching
    raise DoctorError(f"-k: no case's label holds {short_json(options.k)}")


def print_list(report: Report, options: Namespace) -> None:
    """Print --list, as text or as JSON.

    With -k, first narrow the report itself to the subcommands whose name holds that text. Raise
    DoctorError if there are none.
    """
    if options.k is not None:
        entries = report.entries.items()
        report.entries = {
            n: e._replace(page=matching_subcommands(e.page, options.k)) for n, e in entries
        }
        report.tools = [
            tool._replace(
                cases=[c for c in tool.cases if options.k in c.title] or [model_case(tool)]
            )
            for tool in report.tools
            if report.entries.get(tool.name, LockEntry()).page.commands
        ]
        if not report.tools and not report.failures():
            raise DoctorError(f"-k: no subcommand's name holds {short_json(options.k)}")
    if options.json:
        print(format_json(overview_document(report, tool_document)))
    else:
        print(format_list(report, float("inf") if options.tools else MAX_LIST))


def print_report(report: Report, mode: Mode, options: Namespace) -> None:
    """Print a report as text, JSON, a list or coverage, as the options ask.

    Also write the JUnit file, and under GitHub Actions the annotations and the job summary.
    """
    contract = report.contract
    if options.list:
        print_list(report, options)
    elif options.coverage:
        paths = repository_paths(contract.root) if contract.exceptions else []
        document = overview_document(report, coverage_document)
        document["excepted"] = scripts_without_tool(contract, paths)[1]
        print_output(
            document, [*coverage_lines(document), *closing_lines(report, MAX_FILE)], options
        )
    else:
        for line in github_annotations(report) if os.getenv("GITHUB_ACTIONS") == "true" else ():
            print(line, file=sys.stderr if options.json else sys.stdout)
        print(format_json(report_document(report)) if options.json else format_report(report, mode))
    sys.stdout.flush()
    if options.junit is not None:
        write_text(options.junit, format_junit(report))
    if options.base is not None and (summary := os.getenv("GITHUB_STEP_SUMMARY")):
        with open(summary, "a", encoding="utf-8") as file:
            file.write(format_job_summary(report, options.base))


def run_checks(report: Report, options: Namespace) -> int:
    """Carry out any mode but --init and --add: check, write what is asked, and print the report.

    Return the exit code.
    """
    contract, lock = report.contract, read_lock(report.contract.lock_path) or {}
    mode = Mode(*(getattr(options, name) for name in Mode._fields))
    report.tools = choose_tools(contract, lock, options)

    def print_result(result: Result) -> None:
        if not (options.json or mode.describe) and (result.problems or not mode.lint):
            print(format_result(result), flush=True)

    if not options.no_run:
        if not lock and contract.globs and not (mode.update or mode.sync):  # --init made one
            message = "there is no lock, so only the cases are checked; run --update"
            report.notes.append(message)
            report.warnings.append(tool_result(contract.lock_path, "lock", (), message))
        find_stale_docs(contract, {})  # so that damaged markers stop the run before it starts
        base = (
            None if options.base is None else read_base_lock(contract, options.base, report.notes)
        )
        watch = watch_for_writes(contract, report.notes) if mode.update else nullcontext()
        with watch, open_workspace(contract.root, options.jobs) as workspace:
            Checker(report, workspace, mode, lock, base).run(print_result)
    if mode.update:
        removed = lock if mode.every_tool else options.tools
        report.updated = write_lock(report.contract, report.entries, removed)
        report.notes += write_docs(contract)
    elif mode.sync:
        sync_lock(report, lock)
    elif mode.describe:
        report.entries = lock | report.entries
    print_report(report, mode, options)
    is_only_unchecked = mode.describe and working_tools(report) and not report.failures()
    return 0 if report.is_green() or is_only_unchecked else 1


def run_doctor(options: Namespace) -> int:
    """Do what the options ask, print any notes, and return the exit code."""
    if options.junit and os.path.exists(options.junit) and not is_device(options.junit):
        os.truncate(options.junit, 0)  # an old green report must not outlive a run that stops early
    report = Report(load_contract(options), [])
    command = run_init if options.init else run_checks if options.add is None else run_add
    code = command(report, options)
    for note in report.notes:
        print(f"doctor: note: {printable(note)}", file=sys.stderr)
    return code


def prepare_streams() -> None:
    """Make stdout and stderr able to take any text, even if the caller has closed them."""
    for name in ("stdout", "stderr"):
        stream = getattr(sys, name) or io.StringIO()
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
        setattr(sys, name, stream)


def handle_stop_signal(number: int, _frame: object) -> None:
    """Set STOPPING and raise DoctorError. Ignore a second signal, so that clean-up ends."""
    if not STOPPING.is_set():
        STOPPING.set()
        raise DoctorError(f"stopped by {signal.Signals(number).name}", code=128 + number)


def prepare_signals() -> None:
    """Make Ctrl-C and its kin end every running case, unless they are ignored, as by nohup."""
    for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT"):
        number = getattr(signal, name, None)
        if number and signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, handle_stop_signal)
    if hasattr(signal, "SIGCHLD"):  # if it is inherited as ignored, every exit code reads as 0
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    STOPPING.clear()


def main(argv: Sequence[str] | None = None) -> int:
    """Run the doctor with these arguments, or those of the process, and return its exit code."""
    gc.freeze()  # or the collector goes through all that was imported, and again at the exit
    prepare_streams()
    options = parse_arguments(list(sys.argv[1:] if argv is None else argv))
    prepare_signals()
    try:
        return run_doctor(options)
    except DoctorError as error:
        lines, code = error.lines, error.code
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # for the flush at exit
        return 141
    except OSError as error:
        lines, code = (": ".join(filter(None, [error.filename, error.strerror or str(error)])),), 2
    with suppress(OSError):  # after SIGHUP there may be no terminal
        show_progress("")
        print(*(f"doctor: {printable(line)}" for line in lines), sep="\n", file=sys.stderr)
    return code


if __name__ == "__main__":
    sys.exit(main())
