#!/usr/bin/env python3
"""Put the checks in a coding agent's loop: read one hook event on stdin, and answer it.

When a conversation starts, it gives the agent the real commands. Before a shell
command, it denies one that is wrong for this repository, or for a tool under contract.
When the agent finishes, it verifies the change, and sends the agent back if that fails.
That runs the repository's code, with no permission prompt.

exit codes:
  0  done; and always, whatever goes wrong, when handling an event
  2  called wrong, or the client's settings cannot be parsed
"""

from __future__ import annotations

import json
import os
import re
import sys
from collections.abc import Sequence
from contextlib import suppress

# This runs before every shell command, so all else is imported only once it is needed.
try:
    from _tool_doctor.hook import clients
    from _tool_doctor.hook.clients import CLIENTS, FINISH, START, Client, Event, Reply
except ModuleNotFoundError as error:
    print(f"agent_hook: {error}; copy all of _tool_doctor/ beside it", file=sys.stderr)
    sys.exit(2 if {"--install", "--uninstall"} & set(sys.argv) else 0)

MAX_EVENT = 16 << 20  # bytes
# A word without which no command can be a mistake, as in "npm test". The catalog could say, but
# loading it would slow every other command. A test keeps the two in agreement.
OF_INTEREST = r"""(?x) \b( p?np[mx] | yarn | bunx? | deno | uv | poetry | pdm | pipenv | hatch
    | g?make | just | task | jest | vitest | mocha | ava | jasmine | py\.?test | unittest | tox
    | nox | rspec | phpunit | go | cargo | manage\.py | scripts?/ | bin/ | node\ --run )"""


def may_call_a_tool(event: Event) -> bool:
    """Return whether a command holds the name of a tool in the nearest contract."""
    folder = event.cwd
    while not os.path.isfile(path := os.path.join(folder, "tools", "contract.json")):
        if folder == os.path.dirname(folder):
            return False
        folder = os.path.dirname(folder)
    try:
        with open(path, "rb") as file:
            names = [os.path.basename(tool["cmd"][-1]) for tool in json.load(file)["tools"]]
    except (OSError, ValueError, LookupError, TypeError):  # the doctor will say what is wrong
        return False
    return any(name.removesuffix(".py") in event.command for name in names)


def reply_to(event: Event, client: Client) -> Reply:
    """Return the hook's reply to a start, a command or a finish."""
    if event.moment == START:
        from _tool_doctor.hook.start import start

        return Reply(start(event, tools=os.path.dirname(os.path.realpath(__file__))))
    if event.moment == FINISH:
        from _tool_doctor.hook.finish import finish

        return finish(event, client)
    if may_call_a_tool(event):
        from _tool_doctor.hook.tool_calls import why_tool_call_denied

        if reason := why_tool_call_denied(event, client):
            return Reply(reason)
    if re.search(OF_INTEREST, event.command):
        from _tool_doctor.hook.denial import why_denied

        return Reply(why_denied(event, client))
    return Reply("")


def handle_event(name: str) -> int:
    """Read a client's event on stdin, print any answer, and return 0 whatever goes wrong.

    Silence is the neutral answer. "Allow" would skip the user's own permission prompt.
    """
    client, event = CLIENTS[name], None
    try:
        event = clients.read_event(name, json.loads(sys.stdin.buffer.read(MAX_EVENT)))
        if event and (answer := clients.answer(client, event, reply_to(event, client))):
            print(json.dumps(answer), flush=True)
    except (Exception, KeyboardInterrupt) as error:  # a fault here must never block the user
        from _tool_doctor.cli import flush_and_report

        reason = ascii(str(error) or type(error))
        if event and event.moment == FINISH and client.tells_user:  # or it would pass for clean
            notice = Reply("", f"{clients.NOT_VERIFIED}: {reason}")
            with suppress(OSError):
                print(json.dumps(clients.answer(client, event, notice)))
        flush_and_report(f"agent_hook: ignored this event: {reason}\n")
    return 0


def main(argv: Sequence[str] | None = None) -> int:
    """Handle an event, or install or uninstall the hook, and return the exit code."""
    argv = sys.argv[1:] if argv is None else argv
    if len(argv) == 1 and argv[0] in CLIENTS:
        return handle_event(argv[0])
    from _tool_doctor.cli import run_main

    return run_main("agent_hook", lambda: run(argv))


def run(argv: Sequence[str]) -> int:
    """Handle one event for the client that the arguments name, and return the exit code.

    With `--install` or `--uninstall`, edit the project's settings for that client instead.
    """
    import argparse

    from _tool_doctor.hook.settings import configure

    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter, allow_abbrev=False
    )
    parser.add_argument("client", choices=list(CLIENTS), help="whose format to use")
    mode = parser.add_mutually_exclusive_group().add_argument
    mode("--install", action="store_true", help="add the hook to the project's settings")
    mode("--uninstall", action="store_true", help="take it out again")
    options = parser.parse_args(argv)
    if not options.install and not options.uninstall:
        return handle_event(options.client)
    return configure(options.client, install=options.install)


if __name__ == "__main__":
    sys.exit(main())
