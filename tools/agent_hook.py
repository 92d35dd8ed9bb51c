#!/usr/bin/env python3
"""Put the checks in a coding agent's loop: read one hook event on stdin, and answer it.

When a conversation starts, it gives the agent the real commands. Before a shell
command, it denies one that is wrong for this repository. When the agent finishes,
it verifies the change, and sends the agent back once if that fails.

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

from _tool_doctor.hook.clients import CLIENTS, COMMAND, START, Client, Event, read_event

# This runs before every shell command, so all else is imported only once it is needed.

MAX_EVENT = 16 << 20  # bytes
# A word without which no command can be a mistake
OF_INTEREST = r"""(?x) \b( p?np[mx] | yarn | bunx? | deno | uv | poetry | pdm | pipenv | hatch
    | g?make | just | task | jest | vitest | mocha | ava | jasmine | py\.?test | unittest | tox
    | nox | rspec | phpunit | go | cargo | manage\.py | scripts?/ | bin/ | node\ --run )"""


def project_root(cwd: str) -> str:
    """The git repository that holds `cwd`; without one, the client's project, or else `cwd`."""
    from _tool_doctor.discover.toolchain import find_root

    root, project = find_root(cwd), os.path.realpath(os.getenv("CLAUDE_PROJECT_DIR") or cwd)
    in_git = os.path.exists(os.path.join(root, ".git"))
    return project if not in_git and cwd.startswith(project + os.sep) else root


def denial(event: Event, client: Client) -> str:
    """Why a command is wrong for this repository; empty unless that is certain."""
    if not re.search(OF_INTEREST, event.command):
        return ""
    from _tool_doctor.cli import plain
    from _tool_doctor.discover.toolchain import Toolchain
    from _tool_doctor.guard.judge import first_mistake, mistake_everywhere

    toolchain = Toolchain(project_root(event.cwd))
    reason = first_mistake(event.command, event.cwd, toolchain)
    for fault in toolchain.above(".")[0].unreadable:
        print(f"agent_hook: {plain(fault)}", file=sys.stderr)
    if not reason or not any(project.gates or project.scripts for project in toolchain.projects()):
        return ""
    return plain(reason) if client.knows_cwd or mistake_everywhere(event.command, toolchain) else ""


def message_for(event: Event, client: Client) -> str:
    if event.moment == COMMAND:
        return denial(event, client)
    from _tool_doctor.hook.finish import finish, start

    root = project_root(event.cwd)
    return start(root, event) if event.moment == START else finish(root, event, client)


def handle_event(name: str) -> int:
    """Silence is the neutral answer. "Allow" would skip the user's own permission prompt."""
    client = CLIENTS[name]
    try:
        event = read_event(name, json.loads(sys.stdin.buffer.read(MAX_EVENT)))
        if event and (message := message_for(event, client)):
            if len(message) > client.limit:
                message = message[: client.limit - 10].rpartition("\n")[0] + "\n[cut]"
            print(json.dumps(client.answers[event.moment](message)), flush=True)
    except (Exception, KeyboardInterrupt) as error:  # a fault here must never block the user
        print(f"agent_hook: ignored this event: {str(error) or type(error)!a}", file=sys.stderr)
    return 0


def configure(name: str, *, install: bool) -> int:
    import shutil

    from _tool_doctor.cli import plain
    from _tool_doctor.discover.toolchain import find_root
    from _tool_doctor.hook.settings import INSTALLED, change_settings, hook_command

    root, client = os.path.realpath(find_root(".")), CLIENTS[name]
    command = hook_command(root, name) if install else None
    diff = change_settings(root, client, command)
    print(*map(plain, diff or [f"{client.settings}: nothing to change"]), sep="\n")
    if command and command.startswith(INSTALLED) and not shutil.which(INSTALLED):
        advice = "install tool-doctor, or copy tools/ into the project and run that copy"
        print(f"agent_hook: warning: {INSTALLED} is not on PATH; {advice}", file=sys.stderr)
    return 0


def main(argv: Sequence[str] | None = None) -> int:
    argv = sys.argv[1:] if argv is None else argv
    if len(argv) == 1 and argv[0] in CLIENTS:
        return handle_event(argv[0])
    import argparse

    from _tool_doctor.cli import run_main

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
    return run_main("agent_hook", lambda: configure(options.client, install=options.install))


if __name__ == "__main__":
    sys.exit(main())
