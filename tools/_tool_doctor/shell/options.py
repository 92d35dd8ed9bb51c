"""Split the options of a launcher, such as `uv run` or `python`, from the words after them."""

from __future__ import annotations

from _tool_doctor.shell.catalog import program_named
from _tool_doctor.shell.managers import MANAGERS

# These take a value, whichever program they are given to.
FOLDER_OPTIONS = {"-C", "--dir", "--cwd", "--prefix", "--directory", "--project", "--working-dir"}
FILTER_OPTIONS = {"--filter", "-F", "--workspace", "--package"}
COUNT_OPTIONS = {"-j", "-l", "--jobs"}  # a number may follow, or not


def options_with_values(program: str) -> list[str]:
    """Return the options that take a value, as the record of a manager or a program lists them."""
    return (MANAGERS.get(program) or program_named(program)).flags_with_values.split()


def split_options(
    program: str, words: list[str], anywhere: bool = False
) -> tuple[list[tuple[str, str]], list[str]]:
    """Return the options among a program's words, each as typed and with its value, and the rest.

    Options end at "--". Unless `anywhere` is true, they also end at the first other word.
    """
    take_values = {*options_with_values(program), *FOLDER_OPTIONS, *FILTER_OPTIONS}
    options, others, words = [], [], list(words)
    while words and words[0] != "--" and (anywhere or words[0].startswith("-")):
        word = words.pop(0)
        name, _, value = word.partition("=")
        if not word.startswith("-"):
            others.append(word)
            continue
        has_count = name in COUNT_OPTIONS and "".join(words[:1]).isdigit()
        if words and (has_count or (name in take_values and not value)):
            value = words.pop(0)
        options.append((word, value))
    return options, others + words
