"""Make a virtual environment that has all that this Python has, and takes installs of its own.

Nothing of ours imports this. The project's Python runs it, with the new folder as its argument.
"""

import glob
import os
import sys
import sysconfig
import venv

INHERITED = "zz-inherited.pth"  # sorts last, so that what is installed later comes first


def inherit_packages(target: str) -> None:
    """Make the environment `target` see all the packages of this Python, after its own."""
    [own] = glob.glob(os.path.join(glob.escape(target), "lib", "*", "site-packages"))
    with open(os.path.join(own, INHERITED), "w") as file:
        for path in sys.path:
            if path.endswith(("site-packages", "dist-packages")):
                file.write(f"import site; site.addsitedir({path!a})\n")


def inherit_commands(target: str) -> None:
    """Copy this environment's Python scripts into `target` with a #! line that finds its Python."""
    for path in glob.glob(os.path.join(glob.escape(sysconfig.get_path("scripts")), "*")):
        twin = os.path.join(target, "bin", os.path.basename(path))
        if is_python_script(path) and not os.path.lexists(twin):
            with open(path, "rb") as old, open(twin, "wb") as new:
                new.write(b"#!/usr/bin/env python\n" + old.read().partition(b"\n")[2])
            os.chmod(twin, 0o755)


def is_python_script(path: str) -> bool:
    """Return whether a file's #! line starts Python, directly or through pip's shell wrapper."""
    if not os.path.isfile(path) or not os.access(path, os.R_OK):
        return False
    with open(path, "rb") as file:
        first, second = file.readline(500), file.readline(500)
    return first.startswith(b"#!") and (b"python" in first or second.startswith(b"'''exec"))


if __name__ == "__main__":
    venv.create(sys.argv[1], symlinks=True)
    inherit_packages(sys.argv[1])
    inherit_commands(sys.argv[1])
