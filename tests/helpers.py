"""What every test shares: a throwaway repository, and a way to run commands in it."""

import getpass
import json
import os
import re
import shutil
import subprocess
import sys
import textwrap
import time
import zlib
from pathlib import Path

import doctor
import pytest

from _tool_doctor.readers.result import read_result
from _tool_doctor.readers.scan import tidy
from _tool_doctor.run.changes import Change, line_checksums
from _tool_doctor.run.execute import make_executor
from _tool_doctor.run.jobs import take_inventory
from _tool_doctor.verifier.compare import compare
from _tool_doctor.verifier.edits import Edits

ROOT = Path(__file__).resolve().parent.parent
DOCTOR = ROOT / "doctor.py"
PYTHON = os.environ.get("TEST_PYTHON", sys.executable)  # runs the code under test
PATH = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
ENV = {
    **{k: v for k, v in os.environ.items() if not k.startswith(("GITHUB_", "GIT_", "PYTEST_"))},
    "PATH": PATH,
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_AUTHOR_NAME": "test",
    "GIT_AUTHOR_EMAIL": "test@example.invalid",
    "GIT_COMMITTER_NAME": "test",
    "GIT_COMMITTER_EMAIL": "test@example.invalid",
}
ENV.pop("NO_COLOR", None)
RECORDED = ROOT / "tests/recorded"
# As the installed command starts it: from bytecode. Compiling it would double each run.
START_DOCTOR = f"""import sys
sys.argv[0], sys.path[0] = {str(DOCTOR)!r}, {str(ROOT)!r}
import doctor
{{}}
sys.exit(doctor.main())"""
# Landlock grew with the kernel. To ask this kernel for less shows how an older one would do.
OLDER_LANDLOCK = "doctor.landlock_abi = lambda real=doctor.landlock_abi(): min(real, {})"
NO_LANDLOCK = "doctor.SYSCALLS['landlock_create_ruleset'] = (9999, 9999)"  # no kernel has that call
OUTER_SANDBOX = ["/usr/bin/sandbox-exec", "-p", "(version 1) (allow default) (deny network*)"]


def lacking(what):
    """An outside tool that is absent is a named skip locally, and a failure in CI."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")


def need(*programs):
    for program in programs:
        if not shutil.which(program, path=PATH):
            lacking(program)


def need_node_modules():
    """The packages that `tests/run` installs from node-packages.txt."""
    need("node")
    path = ROOT / ".venv/node/node_modules"
    return path if path.is_dir() else lacking("the Node packages that tests/run installs")


def eventually(condition, seconds=10):
    deadline = time.monotonic() + seconds
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.02)
    return condition()


def alive(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True)
    return state.stdout.strip()[:1] not in ("", "Z")


def dedent(text):
    """The text of a file that is written as an indented block, from the line after its quotes."""
    return textwrap.dedent(text).removeprefix("\n")


class Repo:
    def __init__(self, path):
        self.path = path

    def __truediv__(self, name):
        return self.path / name

    def write(self, files):
        """Bytes are written as they are, text is dedented, and anything else becomes JSON."""
        for name, content in files.items():
            if not isinstance(content, (str, bytes)):
                content = json.dumps(content)
            if isinstance(content, str):
                content = dedent(content).encode()
            (self / name).parent.mkdir(parents=True, exist_ok=True)
            (self / name).write_bytes(content)
            if content.startswith(b"#!"):
                (self / name).chmod(0o755)
        return self

    def edit(self, name, old, new):
        text = (self / name).read_text()
        assert old in text
        (self / name).write_text(text.replace(old, new))

    def run(self, *argv, cwd=".", env=None, stdin=""):
        """A variable that is None in `env` is unset."""
        variables = {**ENV, **(env or {})}
        return subprocess.run(
            [str(word) for word in argv],
            cwd=self / cwd,
            env={name: value for name, value in variables.items() if value is not None},
            input=stdin,
            capture_output=True,
            encoding="utf-8",
            timeout=300,
        )

    def doctor(self, *argv, sandbox=True, landlock=None, **how):
        """Run the doctor, perhaps as if the machine had no sandbox, or an older Landlock."""
        first_step = OLDER_LANDLOCK.format(landlock) if landlock else "" if sandbox else NO_LANDLOCK
        outer = (
            OUTER_SANDBOX if sys.platform == "darwin" and not sandbox else []
        )  # they cannot nest
        done = self.run(*outer, PYTHON, "-c", START_DOCTOR.format(first_step), *argv, **how)
        assert f'File "{DOCTOR}"' not in done.stderr, done.stderr
        return done

    def tool(self, name, *argv, **how):
        done = self.run(PYTHON, ROOT / f"tools/{name}.py", *argv, **how)
        assert f'File "{ROOT / "tools"}' not in done.stderr, done.stderr
        return done

    def copy_tools(self):
        """The commands, as a user copies them. Their bytecode comes too, to save time."""
        shutil.copytree(
            ROOT / "tools", self / "tools", ignore=shutil.ignore_patterns("contract*", "fixtures")
        )
        return self

    def contract(self, *cases, script="", cmd=(PYTHON, "tools/t.py"), **tool):
        """One tool, `t`. A case has no arguments and expects exit 0, unless it says otherwise."""
        cases = [{"args": [], "exit": 0, **case} for case in cases or [{}]]
        source = "import json, os, signal, subprocess, sys, time\n" + textwrap.dedent(script)
        tools = [{"name": "t", "cmd": list(cmd), "cases": cases, **tool}]
        return self.write({"tools/t.py": source, "tools/contract.json": {"tools": tools}})


# ---- Projects ------------------------------------------------------------------------------------

IGNORED = dedent("""
    __pycache__/
    .*_cache/
    node_modules
    target/
    .venv/
    dist/
    *.local
    """)
PYPROJECT = dedent("""
    [project]
    name = "demo"
    version = "0.1.0"
    [tool.pytest.ini_options]
    pythonpath = ["."]
    """)
CALC = {
    "pyproject.toml": PYPROJECT,
    "calc.py": dedent("""
        def add(a, b):
            return a - b


        def mul(a, b):
            return a * b
        """),
    "tests/test_calc.py": """
        import calc
        import pytest

        def test_add():
            assert calc.add(2, 3) == 5

        def test_mul():
            assert calc.mul(2, 3) == 6
        """,
}
NODE_TEST = "require('node:test')('{}', () => require('assert').equal({}));\n"
GO = {
    "go.mod": "module example.com/calc\ngo 1.20\n",
    "calc.go": dedent("""
        package calc
        func Add(a, b int) int { return a - b }
        func Mul(a, b int) int { return a * b }
        """),
    "calc_test.go": """
        package calc
        import "testing"
        func TestAdd(t *testing.T) { t.Run("small", func(t *testing.T) { if n := Add(2, 3); n != 5 { t.Errorf("got %d", n) } }) }
        func TestMul(t *testing.T) { if n := Mul(2, 3); n != 6 { t.Errorf("got %d", n) } }
        """,
}
RUST = {
    "Cargo.toml": dedent("""
        [package]
        name = "calc"
        version = "0.1.0"
        edition = "2021"
        """),
    "src/lib.rs": """
        pub fn add(a: i32, b: i32) -> i32 { a - b }
        pub fn mul(a: i32, b: i32) -> i32 { a * b }
        #[test] fn adds() { assert_eq!(add(2, 3), 5) }
        """,
    "tests/more.rs": "#[test] fn multiplies() { assert_eq!(calc::mul(2, 3), 6) }",
}
JS_TESTS = """
const assert = require('node:assert'), calc = require('./calc.js');
describe('calc', () => {
  it('adds', () => assert.deepStrictEqual({sum: calc.add(2, 3)}, {sum: 5}));
  describe('more', () => { it('multiplies', () => assert.strictEqual(calc.mul(2, 3), 6)); });
  it.skip('divides', () => {});
});
"""
JS_RUNNERS = {
    "vitest": "vitest run --globals",
    "jest": "jest",
    "mocha": "mocha calc.test.js",
    "node-tap": "node --test --test-reporter=tap",
    "node-spec": "node --test --test-reporter=spec",
}


def js_project(runner):
    """The same project as CALC, GO and RUST: `add` is wrong, and `mul` is right."""
    imports = "const {describe, it} = require('node:test');" if runner.startswith("node") else ""
    return {
        "package.json": package({"test": runner}),
        "calc.js": "exports.add = (a, b) => a - b;\nexports.mul = (a, b) => a * b;\n",
        "calc.test.js": imports + JS_TESTS,
    }


def package(scripts=None, *dependencies, **more):
    """The content of a package.json."""
    return {"scripts": scripts or {}, "devDependencies": dict.fromkeys(dependencies, "*"), **more}


def npm_scripts(**bodies):
    need("npm")
    return {"package.json": {"name": "demo", "scripts": bodies}}


def shell_gate(body):
    """A test gate that costs next to nothing."""
    need("make")
    return {"Makefile": "test:\n\tsh check.sh\n", "check.sh": body}


def edited(files, name, old, new):
    assert old in files[name]
    return {**files, name: files[name].replace(old, new)}


# ---- The verifier --------------------------------------------------------------------------------

EXITS = {"clean": 0, "regressed": 1, "limited": 3, "unverified": 4}


def gate_environment(temporary):
    """Logs and copies stay in the test's folder, and the gates' own pytest starts quickly."""
    return {"TMPDIR": str(temporary), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}


class Work(Repo):
    """A git repository to verify."""

    def git(self, *argv):
        done = self.run("git", *argv)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def commit(self, files=None):
        self.write({".gitignore": IGNORED, **(files or {})})
        self.git("init", "-q", "-b", "main")
        self.git("add", "-A")
        self.git("commit", "-qm", "work")
        return self

    def contents(self):
        return {path: path.read_bytes() for path in self.path.rglob("*") if path.is_file()}

    @property
    def env(self):
        return gate_environment(self.path.parent / "tmp")

    def verify(self, *argv, env=None, **how):
        done = self.tool("verify", *argv, env={**self.env, **(env or {})}, **how)
        assert "Traceback" not in done.stderr, done.stderr
        return done

    def report(self, verdict, *argv, **how):
        done = self.verify("--json", *argv, **how)
        report = json.loads(done.stdout)
        assert (report["verdict"], done.returncode) == (verdict, EXITS[verdict]), report["claim"]
        return report


def ids(report, sort):
    return sorted(failure["id"] for gate in report["gates"] for failure in gate[sort])


# ---- Recorded runs -------------------------------------------------------------------------------


class Recorder:
    """Gives the Result of a project's gate: from a recording of its real output, or live.

    With RECORD=1, every run is live, and its recording is written anew.
    """

    def __init__(self, folder):
        self.folder = folder
        self.projects = 0

    def result(self, name, files, gate="test", live=False):
        self.projects += 1
        project = Repo(self.folder / str(self.projects) / "project").write(files)
        [job] = [job for job in take_inventory(str(project.path)).jobs if job.name == gate]
        recording = RECORDED / f"{name}.txt"
        checksum = f"{zlib.crc32(json.dumps(files).encode()):08x}"
        if live or os.environ.get("RECORD"):
            result, output = self.run(job, project)
            if os.environ.get("RECORD"):
                recording.parent.mkdir(exist_ok=True)
                recording.write_bytes(f"exit {result.exit} for files {checksum}\n{output}".encode())
            return result
        head, _, output = recording.read_bytes().decode().partition("\n")
        _, code, _, _, made_for = head.split()
        assert made_for == checksum, f"{recording} is of other files; run this test with RECORD=1"
        text = tidy(output, ["/project"])
        result = read_result(int(code), text, job.output_sources, job.run_settings)
        return result._replace(lines=line_checksums(str(project.path), result.failures))

    def compare(self, before, after, gate="test", live=False):
        """Each side is a recording's name and its files. The doubts include the later run's own."""
        (_, old), (_, new) = before, after
        changed = sorted(name for name in {*old, *new} if old.get(name) != new.get(name))
        change = Change(changed, old.keys() - new.keys(), [])
        edits = Edits(change, lambda name: new.get(name, ""), lambda name: old.get(name, ""))
        earlier = self.result(*before, gate, live)
        if live and not os.environ.get("RECORD"):  # which must not change how a failure is known
            os.environ.update(CLAUDECODE="1", CI="true", FORCE_COLOR="1", COLUMNS="40")
        result = self.result(*after, gate, live)
        found = compare(earlier, result, edits)
        return found._replace(doubts=result.doubts + found.doubts)

    def run(self, job, project):
        """The result, and the output without this machine's paths."""
        program = job.command.split()[0]
        need(program)
        if (project / "package.json").exists():
            (project / "node_modules").symlink_to(need_node_modules())
        site = make_executor(str(project.path))
        site.env["npm_config_loglevel"] = "error"
        result = site.run(job)
        output = Path(site.log(job)).read_bytes().decode()
        output = re.sub(r"(?<![\w/])[./][\w./-]*/node_modules/", "node_modules/", output)
        places = {
            project.path: "/project",
            self.folder: "/tmp",
            sys.prefix: "/venv",
            sys.base_prefix: "/python",
            Path(shutil.which(program)).resolve().parents[1]: "/toolchain",
            f"pytest-of-{getpass.getuser()}": "pytest-of-user",
        }
        for path, stand_in in places.items():
            output = output.replace(str(path), stand_in)
        return result, output


# ---- The doctor's records, for the tables that test its pure parts --------------------------------


def parse_contract(text, path="c.json"):
    return doctor.parse_contract(doctor.Contract(path, ".", "", 60), text)


def tool_of(cmd=("t",), **keys):
    tool = {"name": "t", "cmd": list(cmd), "cases": [{"args": [], "exit": 0, **keys}]}
    return parse_contract(json.dumps({"tools": [tool]})).tools[0]


def case_of(**keys):
    return tool_of(**keys).cases[0]


def run_of(printed="", errors="", code=0, **keys):
    """A run that never happened, of a case with these keys."""
    case = case_of(**keys)
    run = doctor.CaseRun(case, doctor.build_invocation(case, "/"), "/")
    outputs = (doctor.Output(text.encode()) for text in (printed, errors))
    run.process = doctor.ProcessResult(code, *outputs)
    return run


def relocked(entry):
    """An entry as it comes back from the lock's file."""
    return doctor.load_entry(json.loads(doctor.format_lock(doctor.dump_entry(entry))))


def break_messages(old_page, new_page):
    return [each.message for each in doctor.page_breaks(old_page, new_page)]


def contract_of(repo):
    return json.loads((repo / "tools/contract.json").read_bytes())["tools"]
