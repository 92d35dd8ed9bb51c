"""Where another command would settle a gate's doubt, show the line that sets it."""

from __future__ import annotations

from _tool_doctor.discover.sessions import CHOOSES
from _tool_doctor.discover.toolbox import best_session
from _tool_doctor.readers.result import Result
from _tool_doctor.run.jobs import Job
from _tool_doctor.verifier.doubts import Sides
from _tool_doctor.verifier.prompt import how_to_list, list_row

SOME_COMMAND = "COMMAND"


def cure_for(job: Job, result: Result, sides: Sides) -> str:
    """That is so when the fault lies in how the gate runs, and not in what the change did."""
    if job.gate.flaw or (result.doubts and not job.is_doctor):
        return other_row(job, sides)
    return ""


def other_row(job: Job, sides: Sides) -> str:
    return how_to_list(list_row(1, job.name, other_command(job, sides), job.project))


def other_command(job: Job, sides: Sides) -> str:
    """A session that runs the gate, or else the gate's own check without what surrounds it."""
    tree = sides.here.toolchain.tree.at(job.project)
    sessions = ((launcher, best_session(launcher, job.name, tree)) for launcher in CHOOSES)
    commands = [f"{launcher} {CHOOSES[launcher]} {name}" for launcher, name in sessions if name]
    commands += job.bare_checks
    return next((each for each in commands if each != job.gate.command), SOME_COMMAND)
