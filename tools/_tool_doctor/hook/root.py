"""Find the repository that an event is about."""

from __future__ import annotations

import os

from _tool_doctor.discover.toolchain import find_root


def project_root(cwd: str) -> str:
    """Return the git repository that holds `cwd`, or with none the client's project, or `cwd`."""
    root, project = find_root(cwd), os.path.realpath(client_project(cwd))
    in_git = os.path.exists(os.path.join(root, ".git"))
    return project if not in_git and cwd.startswith(project + os.sep) else root


def client_project(default: str) -> str:
    """Return the folder that the client was started in, or `default` if it does not say."""
    return os.getenv("CLAUDE_PROJECT_DIR") or default
