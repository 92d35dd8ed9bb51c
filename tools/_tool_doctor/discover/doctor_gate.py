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
    """Its files are no sources of a receipt: what they say does not change the command."""
    if not has_contract(root):
        return None
    copy = next((path for path in DOCTOR_COPIES if is_doctor(os.path.join(root, path))), None)
    return make_gate(CONTRACT, f"python3 {copy}" if copy else INSTALLED_DOCTOR, CONTRACT_FILE, {})


def has_contract(root: str) -> bool:
    """A damaged contract is still one. Another program's contract.json is not."""
    contract, lock = os.path.join(root, CONTRACT_FILE), os.path.join(root, LOCK_FILE)
    return os.path.isfile(contract) and (os.path.isfile(lock) or says(contract, '"cases"'))


def is_doctor(path: str) -> bool:
    return says(path, INSTALLED_DOCTOR)


def says(path: str, words: str) -> bool:
    with suppress(OSError, ValueError):
        return os.path.isfile(path) and words in read_text(path)
    return False


def without_block(markdown: str) -> str:
    """The block's lines are tools, and never gates. The other lines keep their numbers."""
    return re.sub(BLOCK, lambda block: "\n" * block[0].count("\n"), markdown)
