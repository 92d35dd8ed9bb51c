"""What the scripts that we run at the start of a gate's Pythons have in common.

`write_sitecustomize` puts this text before each script's own, so a script imports from here only
for a type checker. Those Pythons may be old, so all of it keeps to old syntax.
"""

import importlib.machinery
import importlib.util
import os
import sys
from io import FileIO  # bound now, as a test may replace `open` or the whole file system

HERE = os.path.dirname(__file__)
REPORT = os.path.join(HERE, "report")
FACTS = [""]  # the paths that the script was given


def report_line(line: str) -> None:
    """Append a line to the file that the verifier reads after the run."""
    with FileIO(REPORT, "a") as report:
        report.write(line.encode(errors="replace") + b"\n")


def run_shadowed() -> None:
    """Run the environment's own sitecustomize, which this one hides, if it has one."""
    spec = importlib.machinery.PathFinder.find_spec("sitecustomize")
    if spec and spec.loader:
        module = sys.modules["sitecustomize"] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)


sys.path[:] = [path for path in sys.path if path != HERE]
