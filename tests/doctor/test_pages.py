"""Reading the text of a help page: what is found, and what is admitted to be unread."""

import random

import doctor
import pytest
from helpers import break_messages, dedent

COMMANDS = dedent("""
    Usage: t <command>

    Commands:
      install  Install it
    """)


@pytest.mark.parametrize(
    ("text", "commands", "unread"),
    [
        (COMMANDS + "  inspects Look at it\n", ["install", "inspects"], []),
        (COMMANDS + "  rm - Remove it\n  ls: List them\n", ["install", "rm", "ls"], []),
        (COMMANDS + "       rm  Remove it\n", ["install", "rm"], []),
        ("Commands:\n  db up <n>  Go\n  db down <n> --to X\n             undo some of them", ["db"], ["db down <n> --to X", "undo some of them"]),
        (COMMANDS + "  Sync!    Do it\n", ["install"], ["Sync!"]),
        (COMMANDS + "\nOptions:\n  -v   Talk\n  +x   Trace\n", ["install"], ["+x"]),
        ("Usage: t <command>\n\nAll commands:\n    add, ls, rm\n", ["add", "ls", "rm"], []),
        ("Usage:\n  t list [--json]\n  t put <id>\n  t -V\n", ["list", "put"], []),
        ("usage: t start|stop [options]", ["start", "stop"], []),
        ("usage: t file [-v]", [], []),
        ("# Usage: t <command>\n#\n# Commands:\n#   go  Do it\n\nset -e\n", ["go"], []),
        ("usage: t [-h]\n" + "x" * 3000, [], ["line 2 (over 2000 characters)"]),
        ("usage: t [-h]" + "\n       [--more]" * 3000, [], ["its usage (over 20000 characters)", "its usage, which is missing"]),
        ("Usage: t converts a file into some other format", [], ["usage: converts a file into some other format"]),
        ("Usage: t <a>\n       t <a> <b>", [], ["usage: <a>", "usage: <a> <b>"]),
        ("Usage: t --from a.txt", [], ["usage: --from a.txt"]),
        ("Usage:\n  # List them\n  t list\n\n  # Put one\n  t put <id>", ["list", "put"], []),
        ("Usage: t", [], []),
        ("usage: t [-h]\n" + ("x" * 999 + "\n") * 1100, [], ["all past 1 MiB"]),
    ],
    ids=lambda value: value[-24:] if isinstance(value, str) else "",
)  # fmt: skip
def test_a_row_is_read_or_else_named(text, commands, unread):
    page = doctor.read_help(text, ["t"])
    assert (list(page.commands), list(page.origin.unread)) == (commands, unread)


@pytest.mark.parametrize(
    ("old", "new", "problems"),
    [
        (" put ", " set ", ["subcommand put is no longer in --help"]),
        ("<id>", "<id> <to>", ["put: needed 1 argument, now 2: id to"]),
        ("  t put <id>\n", "", ["subcommand put is no longer in --help"]),
        ("<id>", "<name> [--force]", []),
    ],
)
def test_the_verbs_of_a_usage_are_guarded(old, new, problems):
    text = dedent("""
        Usage:
          t list [--json]
          t put <id>
        """)
    pages = (doctor.read_help(each, ["t"]) for each in (text, text.replace(old, new)))
    assert break_messages(*pages) == problems


@pytest.mark.parametrize(
    ("old", "new", "problems"),
    [
        ("<json|text>", "<json>", ["--as no longer accepts text"]),
        ("<json|text>", "<format>", []),
        ("  -v   Talk", "  -v <bool>  Talk", ["-v now needs a value"]),
        ("  -v   Talk", "  -v was removed", ["-v is no longer in --help"]),
        ("[--all | name]", "<name>", ["needed 0 arguments, now 1: name"]),
    ],
)
def test_a_page_that_was_written_by_hand_is_guarded(old, new, problems):
    text = dedent("""
        Usage: t [--all | name]

        Options:
          --all  Every
          --as <json|text>  How
          -v   Talk
        """)
    pages = (doctor.read_help(each, ["t"]) for each in (text, text.replace(old, new)))
    assert break_messages(*pages) == problems


@pytest.mark.parametrize(
    ("old", "problems"), [("Usage: t", ["needed 0 arguments, now 1: src"]), ("Does it.", [])]
)
def test_a_page_with_no_flags_is_compared_if_its_usage_was_read(old, problems):
    pages = (doctor.read_help(each, ["t"]) for each in (old, "Usage: t <src>"))
    assert break_messages(*pages) == problems


@pytest.mark.parametrize(
    ("second", "problems"),
    [("--tag <t>", []), ("[--tag <t>]", ["--tag or --user is now required"])],
)
def test_forms_that_are_merged_require_what_they_did(second, problems):
    rows = "\n\nOptions:\n  --user <u>  Who\n  --tag <t>   Which"
    old = doctor.read_help(f"Usage: t --user <u>\n       t {second}{rows}", ["t"])
    new = doctor.read_help(f"Usage: t (--user <u> | --tag <t>){rows}", ["t"])
    assert break_messages(old, new) == problems


def test_the_second_verb_of_a_usage_is_guarded_too():
    text = dedent("""
        Usage:
          t ship new <name>
          t ship move <name>
          t mine set <x>
        """)
    old = doctor.read_help(text, ["t"])
    for verb, parent in (("new", "ship"), ("set", "mine")):
        new = doctor.read_help(text.replace(verb, "other"), ["t"])
        assert break_messages(old, new) == [f"{parent}: subcommand {verb} is no longer in --help"]


@pytest.mark.parametrize(
    ("prose", "purpose"),
    [
        ("Empty every bin,\nexcept the red ones.\nIt is quick.", "Empty every bin, except the red ones."),
        ("t - empty the bins\n\nit is quick.", "t - empty the bins"),
        ("Bin Tool\nEmpties the bins.", "Bin Tool"),
        ("Example: t --all", ""),
    ],
    ids=["wrapped", "title", "title and sentence", "example"],
)  # fmt: skip
def test_a_purpose_is_a_whole_sentence(prose, purpose):
    assert doctor.read_help(f"Usage: t [--all]\n\n{prose}", ["t"]).wording.about == purpose


PIECES = """-a --b-c -DNDEBUG FILE [ ] < > { } ( ) | , = ... : a Aa [-x] [a|b] <c> │ ╭─ ─╮ or * / … `
    [default: [required] (choices: "a", [aliases: --help [no-] usage: Commands: Options: t"""
SPACES = [" ", " ", "  ", ", ", "\t", "\n", "\n  ", "\n        "]
OPENINGS = [
    "",
    "usage: t ",
    COMMANDS,
    "usage: t [-h] {a} ...\n\noptions:\n  -h, --help  show this help message\n  ",
    "Usage: t [OPTIONS]\n\nOptions:\n  --help  x Show this message and exit.\n  ",
    "t <c>\n\nOptions:\n  --help  x [boolean]\n  ",
]


def test_property_any_page_is_read_can_be_locked_and_breaks_nothing_of_its_own():
    """A page that repeats a few pieces is what makes a pattern backtrack: it would never end."""
    chance, pieces = random.Random(5), PIECES.split() + SPACES * 3
    for _ in range(600):
        unit = "".join(chance.choices(pieces, k=chance.choice([2, 3, 4, 40])))
        text = chance.choice(OPENINGS) + unit * (300 // len(unit) + 1) + chance.choice(pieces)
        page = doctor.read_help(text, ["t"])
        stored = doctor.dump_page(page)
        assert list(doctor.object_with(doctor.PAGE_KEYS)(stored, ())) == [], text
        assert break_messages(doctor.load_page(stored), page) == [], text
