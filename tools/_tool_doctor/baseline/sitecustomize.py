"""Point a Python at the baseline's copy, and note each changed file that it opens even so.

Nothing of ours imports this. It is copied onto the PYTHONPATH of the baseline's gates, where
every Python that they start runs it first. Those may be old, so it keeps to old syntax.
"""

import importlib.machinery
import importlib.util
import json
import os
import sys

TYPE_CHECKING = False  # importing typing would slow every start
if TYPE_CHECKING:
    from collections.abc import Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType

HERE = os.path.dirname(__file__)
with open(os.path.join(HERE, "facts.json")) as file:
    FACTS = json.load(file)
ROOT, COPY, CHANGED = str(FACTS["root"]), str(FACTS["copy"]), set(FACTS["changed"])


def note(line: str) -> None:
    """Append a line to the file that the verifier reads after the run."""
    with open(os.path.join(HERE, "notes"), "a", errors="replace") as notes:
        notes.write(line + "\n")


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
            note(source)


def run_shadowed() -> None:
    """Run the environment's own sitecustomize, which this one hides, if it has one."""
    spec = importlib.machinery.PathFinder.find_spec("sitecustomize")
    if spec and spec.loader:
        spec.loader.exec_module(importlib.util.module_from_spec(spec))


sys.path[:] = [moved(path) for path in sys.path if path != HERE]
sys.meta_path.insert(sys.meta_path.index(importlib.machinery.PathFinder) + 1, Redirect())
if hasattr(sys, "addaudithook"):
    sys.addaudithook(audit)
note("")  # shows that this ran
run_shadowed()
