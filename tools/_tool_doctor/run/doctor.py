"""How the doctor is called, where it is a gate."""

from __future__ import annotations

import os
import shlex
import shutil
import sys

from _tool_doctor.discover.doctor_gate import INSTALLED_DOCTOR, is_doctor

# Where the doctor of this release lies, from this folder: as a script, and once installed
OWN_DOCTOR = ("../../../doctor.py", "../../tool_doctor/doctor.py")


def doctor_line(command: str, *flags: str) -> str:
    """A shell line that prints the doctor's report."""
    return f"{runnable(command)} {shlex.join(['--json', *flags])}"


def runnable(command: str) -> str:
    """Our own doctor stands in for an installed one that is not on PATH."""
    program, space, arguments = command.partition(" ")
    if program != INSTALLED_DOCTOR or shutil.which(program):
        return command
    here = os.path.dirname(os.path.realpath(__file__))
    own = next(filter(is_doctor, (os.path.join(here, path) for path in OWN_DOCTOR)), None)
    return shlex.join([sys.executable, own]) + space + arguments if own else command
