"""The line splitter, against a real shell."""

import random
import subprocess

from _tool_doctor.shell.split import split

PIECES = ["a", "b c", "=", "-", "#", " ", "\t", "'", '"', "\\", "\\\n", "''", "\\ ", "'; &|'"]
PIECES += ['"(x)"', '"\\""', '"\\a\\$"', "'$x`'", "\\;", '"a\nb"', "\u00e9"]


def sh(script, *options):
    return subprocess.run(["sh", *options, "-c", script], capture_output=True, text=True)


def test_property_words_are_those_that_a_shell_sees():
    chance, compared = random.Random(5), 0
    for _ in range(400):
        line = (
            "printf '%s\\0' first " + "".join(chance.choices(PIECES, k=chance.randrange(9))) + " z"
        )
        try:
            commands, substitutes = split(line)
        except ValueError:
            assert sh(line, "-n").returncode or "`" in line or "(" in line, line
            continue
        if len(commands) == 1 and not substitutes and "\0" not in "".join(commands[0].words):
            assert commands[0].words[2:] == sh(line).stdout.split("\0")[:-1], line
            compared += 1
    assert compared > 150


def test_property_the_commands_found_are_those_that_a_shell_runs():
    def script(depth):
        name = f"run {chance.randrange(10**6)}"
        forms = ["{0} && {1}", "{0}; {1}", "{0}\n{1}", "( {0} )", "{0} | {1}", "{0} &&\n{1}"]
        forms += [name + ' "$( {0} )"', name + " 'run 0'", name + " # run 0\n{0}"]
        forms += [name + " <<E\nrun 0 '\nE\n{0}"]
        return chance.choice(forms).format(script(depth - 1), script(depth - 1)) if depth else name

    chance = random.Random(6)
    for _ in range(100):
        line = script(3)
        found = [command.words[1] for command in split(line).commands if command.words]
        assert sorted(found) == sorted(sh(f"run() {{ echo $1 >&2; }}\n{line}").stderr.split()), line
