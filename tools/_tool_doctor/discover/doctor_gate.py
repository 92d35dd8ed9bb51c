"""Where a repository has a contract, the doctor is one of its gates."""

from __future__ import annotations

import os
import re
from contextlib import suppress

from _tool_doctor.discover.project import CONTRACT, Gate, make_gate
from _tool_doctor.discover.tree import read_text

CONTRACT_FILE, LOCK_FILE = "tools/contract.json", "tools/contract.lock.json"
DOCTOR_COPIES = ("doctor.py", "tools/doctor.py", "scripts/doctor.py")
INSTALLED_DOCTOR = "tool-doctor"

# The list of tools that the doctor keeps in AGENTS.md, between its two comments
BLOCK = r"(?s)<!-- *tool-doctor: the start\b.*?(<!-- *tool-doctor: the end\b[^>]*>|\Z)"


def contract_gate(root: str) -> Gate | None:
    """Return the gate that runs the doctor, as a copy or as installed, or None with no contract.

    The files that this reads do not become sources of a receipt, since they do not change the
    command.
    """
    if not has_contract(root):
        return None
    copy = next((path for path in DOCTOR_COPIES if is_doctor(os.path.join(root, path))), None)
    return make_gate(CONTRACT, f"python3 {copy}" if copy else INSTALLED_DOCTOR, CONTRACT_FILE, {})


def has_contract(root: str) -> bool:
    """Return whether a repository has our contract, even if damaged, and not another tool's."""
    contract, lock = os.path.join(root, CONTRACT_FILE), os.path.join(root, LOCK_FILE)
    return os.path.isfile(contract) and (os.path.isfile(lock) or file_contains(contract, '"cases"'))


def is_doctor(path: str) -> bool:
    """Return whether a file exists and mentions tool-doctor, as a copy of doctor.py does."""
    return file_contains(path, INSTALLED_DOCTOR)


def file_contains(path: str, words: str) -> bool:
    """Return whether a file can be read and holds a text."""
    with suppress(OSError, ValueError):
        return os.path.isfile(path) and words in read_text(path)
    return False


def without_block(markdown: str) -> str:
    """Return Markdown with the doctor's list of tools blanked out. Line numbers stay the same."""
    return re.sub(BLOCK, lambda block: "\n" * block[0].count("\n"), markdown)
