"""Have pytest write its results to a file, and note a package that came from another place.

Nothing of ours imports this. It is copied onto a test gate's PYTHONPATH as sitecustomize.py, so
every Python that the gate starts runs it first. It names itself as a plugin only once pytest is
imported: a plugin that was named beforehand would crash a pytest whose PYTHONPATH was reset.
Those Pythons may be old, so it keeps to old syntax. PYTEST_DONT_REWRITE
"""

import atexit
import os
import sys

TYPE_CHECKING = False  # importing typing would slow every start
if TYPE_CHECKING:
    from typing import Any

    from _tool_doctor.run.startup import FACTS, HERE, report_line

NAME = "tool_doctor_report"
LISTS_EVERY_TEST = " -rfEsxXp"  # in PYTEST_ADDOPTS, for a pytest that this does not reach
FALLBACK_FLAGS = " --continue-on-collection-errors"
MAX_DETAIL = 20000  # characters, from the end

ROOT, PROJECT, *SELECTED = FACTS
configs = []  # type: list[Any]
hidden_variables = {}  # type: dict[str, str]


def write(**record: object) -> None:
    """Append a record to the report as a Python literal, since a test may replace `json.dumps`."""
    report_line(ascii(record))


class PytestWatcher:
    """An import hook that finds nothing, but sees pytest arrive."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        """When pytest is imported inside the project, name this module as one of its plugins."""
        if name == "_pytest" and os.getcwd().startswith(ROOT):
            named = os.environ.get("PYTEST_PLUGINS", "").replace("," + NAME, "").replace(NAME, "")
            os.environ["PYTEST_PLUGINS"] = (named + "," + NAME).lstrip(",")
            options = os.environ.get("PYTEST_ADDOPTS", "")
            os.environ["PYTEST_ADDOPTS"] = options.replace(LISTS_EVERY_TEST, "")


# ---- The plugin ----------------------------------------------------------------------------------


def pytest_sessionstart(session: "Any") -> None:
    """Record the start, and keep pytest from cutting reasons short, as it does outside CI."""
    for name, module in list(sys.modules.items()):
        if name.startswith("_pytest.assertion") and hasattr(module, "running_on_ci"):
            vars(module)["running_on_ci"] = lambda: True
    if not hasattr(session.config, "workerinput"):  # a worker of xdist reports to its parent
        configs.append(session.config)
        write(event="start")


def pytest_collection() -> None:
    """Take our additions out of the environment. A pytest that a test starts is not the gate's."""
    ours = {
        "PYTHONPATH": (os.pathsep, HERE),
        "PYTEST_PLUGINS": (",", NAME),
        "PYTEST_ADDOPTS": (" ", FALLBACK_FLAGS.strip()),
        "PATH": (os.pathsep, os.path.join(HERE, "bin")),
    }
    for name, (separator, addition) in ours.items():
        if name in os.environ:
            hidden_variables[name] = os.environ.pop(name)
            rest = [part for part in hidden_variables[name].split(separator) if part != addition]
            if any(rest):
                os.environ[name] = separator.join(rest)


def pytest_collection_modifyitems(config: "Any", items: "list[Any]") -> None:
    """Keep only the tests in the SELECTED files, if any were selected."""
    if SELECTED:
        files = (os.path.join(str(config.rootdir), each.nodeid.split("::")[0]) for each in items)
        items[:] = [item for item, file in zip(items, files) if os.path.normpath(file) in SELECTED]


def pytest_runtest_logreport(report: "Any") -> None:
    """Record a test's result, or a failure of its set-up, of a subtest or of collecting a file."""
    is_subtest = hasattr(report, "context")
    is_result = report.when == "call" or not report.passed
    if configs and (report.failed or (is_result and not is_subtest)):
        subtest = report.head_line[len(report.location[2]) :] if is_subtest else ""
        crash = getattr(report.longrepr, "reprcrash", None)
        write(
            event=str(report.outcome),
            id=configs[-1].cwd_relative_nodeid(report.nodeid) + subtest,
            reason=str(crash.message) if crash else "",
            detail=report.longreprtext[-MAX_DETAIL:] if report.failed else "",
        )


pytest_collectreport = pytest_runtest_logreport


def pytest_keyboard_interrupt(excinfo: "Any") -> None:
    """Record that the session was interrupted."""
    write(event="stopped", reason=excinfo.exconly())


def pytest_sessionfinish(session: "Any", exitstatus: int) -> None:
    """Record the end, and whether it came early. Put our variables back in the environment."""
    os.environ.update(hidden_variables)  # for another session in this process
    if configs:
        if session.shouldfail or exitstatus not in (0, 1, 5):  # passed, failed, no tests
            write(event="stopped", reason=str(session.shouldfail or exitstatus))
        write(event="end")


# ---- Any Python ----------------------------------------------------------------------------------


def note_other_copies() -> None:
    """Record each of the project's modules for which a file outside the project was imported."""
    for folder in (PROJECT, os.path.join(PROJECT, "src")):
        own = {name.split(".")[0] for name in os.listdir(folder)} if os.path.isdir(folder) else ()
        for name, module in list(sys.modules.items()):
            used = getattr(module, "__file__", None) if name.split(".")[0] in own else None
            if isinstance(used, str) and os.path.isfile(used) and os.path.isdir(HERE):
                end = "/__init__.py" if used.endswith("__init__.py") else ".py"
                twin = os.path.join(folder, name.replace(".", "/") + end)
                if os.path.isfile(twin) and not os.path.samefile(used, twin):
                    write(event="copy", id=twin, reason=used)


sys.modules[NAME] = sys.modules[__name__]
sys.meta_path.insert(0, PytestWatcher())
atexit.register(note_other_copies)
