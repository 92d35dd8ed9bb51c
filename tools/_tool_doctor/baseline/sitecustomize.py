"""Point a Python at the baseline's copy, and note each changed file that it opens even so.

Nothing of ours imports this. It is copied onto the PYTHONPATH of the baseline's gates, where
every Python that they start runs it first. Those may be old, so it keeps to old syntax.
"""

import importlib.machinery
import importlib.util
import os
import sys

TYPE_CHECKING = False  # importing typing would slow every start
if TYPE_CHECKING:
    from collections.abc import Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType

    from _tool_doctor.run.startup import FACTS, report_line

ROOT, COPY, CHANGED = FACTS[0], FACTS[1], set(FACTS[2:])


def moved(path: str) -> str:
    """Return a path in the project as the same place in the copy, unless it is in the venv."""
    real = os.path.realpath(path) + "/"
    ours = real.startswith(ROOT + "/") and not real.startswith(os.path.realpath(sys.prefix) + "/")
    return COPY + real[len(ROOT) : -1] if ours else path


class Redirect:
    """For editable installs that use an import hook, and not a path."""

    def find_spec(
        self, name: str, path: "Sequence[str] | None" = None, target: "ModuleType | None" = None
    ) -> "ModuleSpec | None":
        """Find a module in the copy, if a later import hook would find it in the working tree."""
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            spec = finder.find_spec(name, path, target) if hasattr(finder, "find_spec") else None
            if spec and spec.has_location and spec.origin and moved(spec.origin) != spec.origin:
                return importlib.util.spec_from_file_location(name, moved(spec.origin))
        return None


def audit(event: str, args: "tuple[object, ...]") -> None:
    """Note each changed file of the working tree that Python opens, or whose bytecode it does."""
    if event == "open" and isinstance(args[0], str):
        folder, cached, name = args[0].rpartition("/__pycache__/")
        source = folder + "/" + name.split(".")[0] + ".py" if cached else args[0]
        if source in CHANGED:
            report_line(source)


sys.path[:] = [moved(path) for path in sys.path]
sys.meta_path.insert(sys.meta_path.index(importlib.machinery.PathFinder) + 1, Redirect())
if hasattr(sys, "addaudithook"):
    sys.addaudithook(audit)
report_line("")  # shows that this ran
