"""Find the commands in a shell script whose failure is not known to fail the script.

Only the shapes that are known to pass a failure on are accepted. With `t` as the command:

    a; t            a && t && b         set -e; t; b         set -o pipefail; t | tee log
    t || exit 1     t || { b; exit 1; } t; code=$?; b; exit $code
    t || t --retry  t & wait $!         if ! t; then exit 1; fi

Inside a block, a subshell or a function, the same must hold for the block or for each call.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import dropwhile, takewhile
from typing import NamedTuple

from _tool_doctor.shell.blocks import CLOSERS, Statement, statements_of
from _tool_doctor.shell.calls import inner_line, unwrap
from _tool_doctor.shell.split import UNKNOWN, Command, split

PIPES = ("|", "|&")
# The splitter gives UNKNOWN for every variable, so each gets a label with its name beforehand.
VARIABLE = r"\$(\w+|[?!]|\{[^}]*\}|\(\([^()]*\)\))"  # $code, $?, ${PIPESTATUS[0]}, $((a + b))
NAME = r"[\w?!]+"  # each of code, ?, PIPESTATUS, 0, a and b in those
LABEL = "\1.*?\2"  # $((a + b)) becomes UNKNOWN, \1, a-b, \2
STATUS = f"{UNKNOWN}\1(\\?|PIPESTATUS-0)\2"  # $?
READS = f"{UNKNOWN}\1[\\w-]*\\b({{}})\\b"  # one of some variables, alone or in a sum
# [[ $? != 0 ]], which is read as [ $? != 0 ], since the splitter drops what [[ holds
SIMPLE_TEST = r"\[(\[ (?:[^][()<>&|]|\[0\])* \])\]"

MAY_HIDE = r"[|;\n!`]|\$\(|(?<![&>])&(?![&>])"  # a; b, but not a && b
ERREXIT = r"(?m)^(?:set|\S*sh|#!.*?) (?:\S+ )*?([-+])(?:[a-z]*e|[a-z]*o errexit)"  # set -eu
PIPEFAIL = r"(?m)^(?:set|\S*sh|#!.*?) (?:\S+ )*?([-+])[a-z]*o pipefail"  # set -euo pipefail
# What takes its verdict from the text that it is piped: tap-spec, diff
JUDGE = (
    r"(\S+/|npx )?(tap-(spec|dot|min|arc|nyan|diff|summary|mocha-reporter)|faucet|tparse"
    r"|gotestfmt|diff|cmp)\b|.* -set-exit-code"
)
# What succeeds whatever becomes of a substitution among its words: echo $(t)
DISCARDS_STATUS = rf"(echo|printf|:|export|local|declare|readonly) |{UNKNOWN}$"
# exit 1, exit ${2:-1}, die "no"
ALWAYS_FAILS = r"(exit|return) ([1-9]\d?|.*-1\x02)$|(false|die|fail\w*|fatal|abort)( |$)"
# exit $?, and [ $? = 5 ], which excuses only pytest's code for no tests
REPEATS_STATUS = rf"(exit|return)( {STATUS})?$|(test|\[) {STATUS} (-eq|==?) [05]\b"
SAVES = r"(?:local )?(\w+)\+?="  # code=$?, failed=1
TESTS_STATUS = rf"(test|\[) {STATUS} ((?P<is_zero>-eq|==?)|-ne|-gt|!=) 0\b"  # [ $? != 0 ]
TESTS = rf"(test|\[) (?!.*(-gt [1-9]|-ge [2-9])).*{READS}|\[\[$"  # [ $code != 0 ]
EXITS_BY = rf"(exit|return) {READS}"  # exit $code
TRAPS_EXIT = r"trap (.*) (EXIT|ERR|0)\b"  # trap cleanup EXIT
FORCES_SUCCESS = r"\bexit 0"
SHEBANG = r"(?m)^#!.*"


class Context(NamedTuple):
    """The shell's settings where some statements run and how a failure there reaches the script."""

    errexit: bool = False
    pipefail: bool = False
    is_tested: bool = False  # its status is, so that `set -e` does nothing in it
    status_counts: bool = True  # a failure of its last statement fails the script
    exit_counts: bool = True  # an `exit` in it fails the script, and does not just end a subshell
    return_counts: bool = False  # a failure of the function that it is in fails the script

    def after(self, text: str) -> Context:
        """Return this context as a command such as `set +e` or `bash -e` leaves it."""
        errexit, pipefail = re.search(ERREXIT, text), re.search(PIPEFAIL, text)
        return self._replace(
            errexit=errexit[1] == "-" if errexit else self.errexit,
            pipefail=pipefail[1] == "-" if pipefail else self.pipefail,
        )


def commands_with_ignored_exit(script: str, settings: str = "") -> Iterator[list[str]]:
    """Yield the words of each command whose failure is not known to fail the script.

    `settings` is what its shell was told beforehand, such as `set -e`. Raise ValueError if the
    script cannot be read.
    """
    if not re.search(MAY_HIDE, script):
        return
    shebang = "".join(re.findall(SHEBANG, script)[:1])
    context = Context().after(settings).after(shebang)
    labelled = re.sub(VARIABLE, with_label, re.sub(SIMPLE_TEST, r"\1", script))
    flow = Flow(statements_of(split(labelled).commands))
    try:
        verdicts = flow.verdicts_in(context)
    except RecursionError:
        raise ValueError("a function calls itself") from None
    for command, is_passed_on in verdicts:
        words = [re.sub(LABEL, "", word) for word in call_in(command)]
        if (inner := inner_line(words)) is not None:
            inner = inner if is_passed_on else f"({inner}\n) || true"
            yield from commands_with_ignored_exit(inner, " ".join(words[:-1]))
        elif not is_passed_on:
            yield words


def with_label(variable: re.Match[str]) -> str:
    """Return a variable's text, followed by a label that holds the names in it."""
    return "{}\1{}\2".format(variable[0], "-".join(re.findall(NAME, variable[0])))


def commands_reading_a_pipe(script: str) -> list[list[str]]:
    """Return the words of each command in a script that reads from a pipe."""
    try:
        commands = split(script).commands if "|" in script else []
    except ValueError:
        return []
    return [call_in(each) for before, each in zip(commands, commands[1:]) if before.then in PIPES]


class Flow:
    """Follows a script as its shell would, and notes whether each command's failure counts."""

    def __init__(self, top: list[Statement]) -> None:
        self.top = top
        self.everything = [inner for each in top for inner in each.all_statements()]
        self.functions = {each.defines: each for each in self.everything if each.defines}
        self.verdicts: list[tuple[Command, bool]] = []
        self.calls: dict[tuple[str, Context], Context] = {}  # each followed, and what it leaves
        self.is_overruled = False  # by a trap or an exit that makes the script succeed

    def verdicts_in(self, context: Context) -> list[tuple[Command, bool]]:
        """Follow the script, and return each command with whether its failure surely counts."""
        self.follow(self.top, context)
        for name in self.functions.keys() - {name for name, _ in self.calls}:  # called by another
            self.verdicts += [
                (each.command, False) for each in self.functions[name].all_statements()
            ]
        return self.verdicts

    def follow(self, statements: list[Statement], context: Context) -> Context:
        """Add each of these statements to `verdicts`, at every depth.

        Return the context after them.
        """
        for index, statement in enumerate(statements):
            if statement.defines:
                continue
            rest = statements[index:]
            counts = not self.is_overruled and self.is_passed_on(rest, context)
            self.verdicts.append((statement.command, counts))
            joiner = statements[index - 1].then if index else ""
            inner = context_within(rest, context, counts)
            if joiner in PIPES:  # so it runs in a subshell
                inner = inner._replace(exit_counts=counts)
            after = self.enter(statement, inner)
            if joiner != "||":  # which runs only after a failure
                context = context._replace(errexit=after.errexit, pipefail=after.pipefail)
            if joiner not in ("||", "&&"):
                self.is_overruled |= statements is self.top and statement.text == "exit 0"
            self.is_overruled |= self.traps_failure(statement)
        return context

    def enter(self, statement: Statement, context: Context) -> Context:
        """Follow a statement's body, and any function that it calls.

        Return the context after it.
        """
        name = "".join(call_in(statement.command)[:1])
        is_tested = context.is_tested or UNKNOWN in statement.text  # bash drops -e inside $(...)
        after_body = self.follow(statement.body, context._replace(is_tested=is_tested))
        if function := self.functions.get(name):
            if (name, context) not in self.calls:
                self.calls[name, context] = context  # in case it calls itself
                in_function = context._replace(return_counts=context.status_counts)
                self.calls[name, context] = self.follow(function.body, in_function)
            return self.calls[name, context]
        if name == "set":
            return context.after(statement.text)
        return after_body if statement.text in CLOSERS else context

    def traps_failure(self, statement: Statement) -> bool:
        """Return whether a statement sets a trap that ends the script with `exit 0`."""
        trap = re.match(TRAPS_EXIT, statement.text)
        if not trap:
            return False
        called = self.functions[trap[1]].all_statements() if trap[1] in self.functions else []
        return any(re.search(FORCES_SUCCESS, each.text) for each in [statement, *called])

    def is_passed_on(self, statements: list[Statement], context: Context) -> bool:
        """Return whether the script is known to fail if the first of these statements does."""
        pipeline, chain = joined(statements, *PIPES), joined(statements, "&&", *PIPES)
        operator, later = chain[-1].then, statements[len(chain) :]
        is_negated = "!" in statements[0].prefixes
        if not context.pipefail and not all(re.match(JUDGE, each.text) for each in pipeline[1:]):
            is_asked_for = any("PIPESTATUS" in each.all_statements()[0].text for each in later[:1])
            return is_asked_for and self.uses_status(later, context)
        if is_condition(later):
            return self.ends_in_failure(branch("then" if is_negated else "else", later), context)
        if is_negated:
            return False
        if operator == "&":
            return any(self.is_passed_on(later[n:], context) for n in waits_in(later))
        if operator == "||":
            return self.is_handled(statements[0], later, context)
        if context.errexit and not context.is_tested and chain == pipeline:
            return context.exit_counts
        if operator in ("", ";;") or not later or starts_branch(later[0]):
            return context.status_counts
        return self.uses_status(later, context)

    def is_handled(self, failed: Statement, later: list[Statement], context: Context) -> bool:
        """Return whether the script still fails when `failed ||` is followed by `later`.

        It does if they try the command again, exit with an error, or save the failure for a later
        exit.
        """
        if not failed.body and f"{later[0].text} ".startswith(f"{failed.text} "):
            return self.is_passed_on(later, context)
        last = len(joined(later, "&&")) - 1
        if self.uses_status(later, context) or self.surely_fails(later[last:], context):
            return True
        handler = self.functions.get(later[last].text.partition(" ")[0], later[last])
        return any(self.decides_exit(each, context) for each in handler.all_statements())

    def uses_status(self, statements: list[Statement], context: Context) -> bool:
        """Return whether the first statement passes on the status of the command before it.

        Examples are `exit $?`, and `code=$?` where the script later exits with that variable.
        """
        if re.match(REPEATS_STATUS, statements[0].text) and self.counts(statements, context):
            return True
        first = statements[0].all_statements()[0]
        if statements[0].then in PIPES:
            return False
        if statements[0].text == "fi" and (test := re.match(TESTS_STATUS, first.text)):
            taken = branch("else" if test["is_zero"] else "then", statements[0].body)
            return self.ends_in_failure(taken, context)
        return bool(re.search(STATUS, first.text)) and self.decides_exit(first, context)

    def ends_in_failure(self, statements: list[Statement], context: Context) -> bool:
        """Return whether a branch ends by failing the script, or notes a failure for its exit."""
        if statements and self.surely_fails(statements[-1:], context):
            return True
        return any(self.decides_exit(each, context) for each in statements)

    def decides_exit(self, note: Statement, context: Context) -> bool:
        """Return whether a statement sets a variable that is not reset and decides the exit."""
        saved = re.match(SAVES, note.text)
        if not saved or not context.exit_counts:
            return False
        start = next(n for n, each in enumerate(self.everything) if each is note)
        names, was_tested = saved[1], False  # with any variables that its value is passed to
        for previous, each in zip(self.everything[start:], self.everything[start + 1 :]):
            was_tested |= bool(re.match(TESTS.format(names), each.text))
            fails = was_tested and re.match(ALWAYS_FAILS, each.text)
            if fails or re.match(EXITS_BY.format(names), each.text):
                return each.then not in PIPES
            if other := re.match(SAVES, each.text):
                is_passed = re.search(READS.format(names), each.text)
                if is_passed or re.match(TESTS.format(names), previous.text):
                    names += f"|{other[1]}"
                elif other[1] == saved[1] and previous.then not in ("||", "&&"):
                    return False
        return bool(re.match(TESTS.format(names), self.top[-1].text))

    def surely_fails(self, statements: list[Statement], context: Context) -> bool:
        """Return whether the script fails once it reaches the first of these statements."""
        first = statements[0]
        block = self.functions.get(first.text.partition(" ")[0], first)
        if block.body and block.text in ("}", ""):
            inner = context_within(statements, context, self.is_passed_on(statements, context))
            if block.defines:
                inner = inner._replace(return_counts=inner.status_counts)
            return self.surely_fails(block.body[-1:], inner)
        return bool(re.match(ALWAYS_FAILS, first.text)) and self.counts(statements, context)

    def counts(self, statements: list[Statement], context: Context) -> bool:
        """Return whether the first statement fails the script, as `exit 1` or `false` can."""
        text = statements[0].text
        if statements[0].then in PIPES:
            return False
        if text.startswith("return"):
            return context.return_counts
        if text.startswith(("false", "test", "[")):
            return self.is_passed_on(statements, context)
        return context.exit_counts


def context_within(statements: list[Statement], context: Context, counts: bool) -> Context:
    """Return the context for the body of the first statement.

    `counts` says whether a failure of that whole statement fails the script.
    """
    first = statements[0]
    is_tested = first.then in ("&&", "||") or is_condition(statements[1:])
    counts = counts and not re.match(DISCARDS_STATUS, first.text)
    is_subshell = first.then in (*PIPES, "&") or (first.body and first.text not in CLOSERS)
    return context._replace(
        is_tested=context.is_tested or is_tested,
        status_counts=counts and first.text != "done",  # a loop goes on after a failure
        exit_counts=counts if is_subshell else context.exit_counts,
    )


def waits_in(later: list[Statement]) -> Iterator[int]:
    """Yield the index of each of these statements that waits for the job begun just before them."""
    holders = {"!"}  # the variables that hold its process id
    for index, each in enumerate(later):
        if any(each.text == f"wait {UNKNOWN}\1{name}\2" for name in holders):
            yield index
        if "!" in holders and each.text.endswith("\1!\2") and (saved := re.match(SAVES, each.text)):
            holders.add(saved[1])
        if each.then == "&":
            holders.discard("!")


def joined(statements: list[Statement], *operators: str) -> list[Statement]:
    """Return the first statement, and those that follow it joined by any of the operators."""
    end = next((n for n, each in enumerate(statements) if each.then not in operators), 0)
    return statements[: end + 1]


def is_condition(later: list[Statement]) -> bool:
    """Return whether the statement before these is the condition of an `if` or a loop."""
    return bool(later) and not {"then", "do"}.isdisjoint(later[0].prefixes)


def starts_branch(statement: Statement) -> bool:
    """Return whether a statement comes right after `else` or `elif`."""
    return not {"else", "elif"}.isdisjoint(statement.prefixes)


def branch(keyword: str, statements: list[Statement]) -> list[Statement]:
    """Return the statements of an `if` that stand under its first "then", or under "else"."""
    rest = list(dropwhile(lambda each: keyword not in each.prefixes, statements))
    return rest[:1] + list(takewhile(lambda each: not starts_branch(each), rest[1:]))


def call_in(command: Command) -> list[str]:
    """Return a command's words without its shell keywords, variables and wrappers."""
    return unwrap(command, None, []).words
