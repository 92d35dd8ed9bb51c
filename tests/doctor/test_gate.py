"""Living with the gate: additions cost nothing, and a break names the callers that it hits."""

import json
import sys
import textwrap

import pytest
from helpers import contract_of, dedent

pytestmark = pytest.mark.slow

LOCK = "tools/contract.lock.json"
PACK = """
    import argparse, os
    from pathlib import Path
    LEVEL = "fast"
    parser = argparse.ArgumentParser(description="Pack a folder.")
    parser.add_argument("--format", default="tar", choices=["tar", "zip", "rar"])
    parser.add_argument("--level", default=LEVEL)
    parser.add_argument("--out", default=Path("dist"))
    parser.add_argument("--retries", default=3)
    parser.add_argument("--who", default=os.getenv("WHO", "ann"), help="as %(default)s")
    parser.add_argument("-q", "--quiet", action="store_true")
    commands = parser.add_subparsers()
    commands.add_parser("scale", usage="scale by half")
    parser.parse_args()
"""


@pytest.fixture
def pack(work):
    work.commit({"scripts/pack.py": PACK, "AGENTS.md": "# Notes\n"}).doctor("--init", "scripts")
    return work.commit()


def test_sync_takes_in_an_addition_and_a_new_purpose(pack):
    pack.edit("scripts/pack.py", '"--quiet"', '"--quiet", "--silent"')
    pack.edit("scripts/pack.py", "Pack a folder", "Pack a tree")
    assert pack.doctor("--locked").returncode == 1
    assert (pack.doctor("--sync").returncode, pack.doctor("--locked").returncode) == (0, 0)
    assert "Pack a tree." in (pack / "AGENTS.md").read_text()


def test_sync_never_takes_in_a_break_nor_an_addition_beside_it(pack):
    pack.edit("scripts/pack.py", '"--quiet"', '"--silent"')
    assert (pack.doctor("--sync").returncode, pack.git("status", "--short")) == (
        1,
        "M scripts/pack.py",
    )


def test_sync_keeps_a_tool_that_left_the_contract_and_writes_nothing_for_a_rewording(pack):
    pack.edit("scripts/pack.py", "as %(default)s", "for whom")
    assert (pack.doctor("--sync").returncode, pack.git("diff", "--", LOCK)) == (0, "")
    assert pack.contract(cmd=["true"]).doctor("--sync").returncode == 1
    assert '"pack"' in (pack / LOCK).read_text()


def test_sync_compares_a_case_whose_inputs_were_edited(repo):
    repo.write({"data": {"a": 1, "b": 2}}).contract(cmd=["cat", "data"]).doctor("--update")
    repo.write({"data": {"a": 1}}).contract(cmd=["cat", "data"], env={"TZ": "UTC"})
    assert "b is gone" in repo.doctor("--sync").stdout


def test_a_lock_that_is_behind_is_a_warning_annotation(pack):
    pack.edit("scripts/pack.py", '"--quiet"', '"--quiet", "--silent"')
    done = pack.doctor("--no-skip", env={"GITHUB_ACTIONS": "true"})
    assert (done.returncode, "::warning file=tools/contract.json,line=2," in done.stdout) == (
        0,
        True,
    )


@pytest.mark.parametrize(
    ("old", "new", "problem"),
    [
        ('default="tar"', 'default="zip"', "the default of --format was tar, now zip"),
        ('"fast"', '"best"', "the default of --level was fast, now best"),
        ('"dist"', '"out"', "the default of --out was dist, now out"),
        ("default=3", "default=5", None),
        ("default=3", 'default="0.0.0.0"', "the default of --retries was 3, now 0.0.0.0"),
        ('default="tar"', 'default=os.getenv("FORMAT", "tar")', None),
        ('folder."', 'folder.", allow_abbrev=False', "it no longer takes a flag that is cut short"),
        ("by half", "by 50% (half)", "scale: it no longer takes --help, which crashes"),
    ],
    ids=[
        "default",
        "constant",
        "path",
        "tuned number",
        "address",
        "now computed",
        "prefixes",
        "help crashes",
    ],
)
def test_a_changed_default_or_setting_is_a_break(pack, old, new, problem):
    pack.edit("scripts/pack.py", old, new)
    report = json.loads(pack.doctor("--json").stdout)
    assert report["breaks"] == ([f"pack: {problem}"] if problem else [])
    assert report["notes"] or problem


@pytest.mark.parametrize(
    ("source", "old", "new", "problem"),
    [
        ("import typer\ndef main(kind: str = 'tar'): pass\ntyper.run(main)", "tar", "zip", "was tar, now zip"),
        ("import click\nclick.Command('t', {}, params=[click.Argument(['a'])])()", "{}", "{'allow_interspersed_args': False}", "flags after an argument"),
        ("import argparse\nargparse.ArgumentParser(fromfile_prefix_chars='@').parse_args()", "'@'", "None", "arguments from @FILE"),
        ("import argparse as a\np = a.ArgumentParser()\np.add_argument('--mode', metavar='{x,y}', default=a.SUPPRESS)\np.parse_args()", "x,y", "x", "no longer takes --mode y"),
    ],
    ids=["typer default", "click setting", "argparse setting", "checked outside argparse"],
)  # fmt: skip
def test_other_parsers_settings_are_guarded_too(repo, source, old, new, problem):
    repo.contract({"args": ["--help"]}, script=source, cmd=[sys.executable, "tools/t.py"])
    repo.doctor("--update")
    repo.edit("tools/t.py", old, new)
    assert problem in repo.doctor().stdout


def test_the_lock_is_the_same_for_another_user_and_the_list_shows_its_defaults(pack):
    pack.edit("tools/contract.json", ', "sandbox": true', "")
    pack.doctor("--update", env={"WHO": "tar"})
    assert pack.git("diff", "--", LOCK) == ""
    said = pack.doctor("--list", "--no-run").stdout
    assert ("--format rar|tar|zip  (default: tar)" in said, "as ...\n" in said) == (True, True)


def test_a_script_that_loses_its_executable_bit_is_a_break(work):
    work.commit({"bin/t": "#!/bin/sh\necho 'Usage: t [-v]'"}).doctor("--init", "bin")
    (work / "bin/t").chmod(0o644)
    assert "bin/t is no longer executable" in work.doctor().stdout


CALLERS = {
    "AGENTS.md": """
        Say --quiet to pack.py in prose.

        ```sh
        python3 scripts/pack.py \\
          -q
        ```
        """,
    "Makefile": """
        a:
        \tpython3 scripts/pack.py --format rar
        b:
        \tpython3 scripts/pack.py --quiet
        """,
    ".github/workflows/ci.yml": "steps:\n  - run: python3 scripts/pack.py --quieter\n",
    "other/pack.py": "",
    "other/README.md": "Run `python3 pack.py --quiet`.",
}


@pytest.mark.parametrize(
    ("old", "new", "places"),
    [
        ('"-q", "--quiet"', '"--hush"', ["AGENTS.md:4", "Makefile:4"]),
        (', "rar"', "", ["Makefile:2"]),
        ('"--level"', '"--level", required=True', [".github/workflows/ci.yml:2", "AGENTS.md:4", "Makefile:2", "Makefile:4"]),
    ],
    ids=["flag", "choice", "no one word"],
)  # fmt: skip
def test_a_break_names_the_callers_that_it_hits(pack, old, new, places):
    pack.commit(CALLERS).edit("scripts/pack.py", old, new)
    assert json.loads(pack.doctor("--json").stdout)["callers"][0]["places"] == places
    for mode in ([], ["--update"]):
        assert f"called at {places[-1]}\n" in pack.doctor(*mode).stdout


def test_a_call_in_the_front_matter_of_a_doc_is_a_caller(pack):
    doc = """
        ---
        run: scripts/pack.py --quiet
        ---
        scripts/pack.py --quiet is only prose here.
        """
    pack.commit({"commands/pack.md": doc}).edit("scripts/pack.py", '"-q", "--quiet"', '"--hush"')
    report = json.loads(pack.doctor("--json").stdout)
    assert report["callers"][0]["places"] == ["commands/pack.md:2"]


def test_only_lines_that_call_the_tool_are_its_callers(pack):
    calls = """
        # pack.py takes -q
        cp scripts/pack.py -q
        grep -q x && scripts/pack.py
        PACK="$ROOT/scripts/pack.py"
        python3 "$PACK" -q
        """
    mention = "`scripts/pack.py -q`"
    pack.write({"a-plan.md": mention, "CHANGELOG.md": mention, "log.json": mention, "z.sh": calls})
    pack.edit("scripts/pack.py", '"-q", ', "")
    report = json.loads(pack.doctor("--json").stdout)
    assert report["callers"][0]["places"] == ["z.sh:5", "a-plan.md:1"]


def test_a_deleted_script_names_its_callers_and_the_next_step(pack):
    (pack.write({"run.sh": "python3 scripts/pack.py"}) / "scripts/pack.py").unlink()
    expected = "scripts/pack.py is gone\n       called at run.sh:1\n     --accept follows a move"
    assert expected in pack.doctor().stdout


def test_a_default_is_guarded_in_a_script_of_any_size(work):
    padding = "x = (\n" + ("    # " + "x" * 1000 + "\n") * 1100 + ")\n"
    work.write({"scripts/pack.py": textwrap.dedent(PACK) + padding}).doctor("--init", "scripts")
    work.edit("scripts/pack.py", 'default="tar"', 'default="zip"')
    assert "the default of --format was tar, now zip" in work.doctor().stdout


def test_init_does_not_record_a_call_that_sounds_as_if_it_writes(work):
    script = """
        import argparse
        parser = argparse.ArgumentParser()
        parser.add_argument("action", choices=["init", "status"])
        print("nothing to do for", parser.parse_args().action)
        """
    work.commit({"t.py": script, "README.md": "`python3 t.py init` or `python3 t.py status`"})
    [tool] = json.loads(work.doctor("--init", ".", "--json").stdout)["added"]
    assert [case["args"] for case in tool["cases"]][2:] == [["status"]]


def test_a_flag_that_only_a_row_of_calls_shows_is_named_as_unguarded(work):
    page = dedent("""
        Usage: poll [options]

        Modes:
          poll --reply ID   Answer

        Options:
          --wait N   Wait
        """)
    work.commit({"poll.sh": f"echo '{page}'"}).doctor("--init", "poll.sh")
    assert "not understood at poll --reply ID" in work.doctor("--coverage").stdout


def test_at_most_five_callers_are_named(pack):
    pack.write({"calls.sh": "scripts/pack.py -q\n" * 9}).edit("scripts/pack.py", '"-q", ', "")
    assert pack.doctor().stdout.count("called at calls.sh") == 5


@pytest.mark.parametrize("is_committed", [False, True])
def test_accept_follows_a_script_that_moved_and_calls_that_a_break(pack, is_committed):
    pack.git("mv", "scripts", "bin")
    if is_committed:
        pack.commit().commit({"later": ""})
    done = pack.doctor("--accept")
    assert "! breaks callers of pack: scripts/pack.py has moved to bin/pack.py" in done.stdout
    assert contract_of(pack)[0]["cmd"] == ["python3", "bin/pack.py"]
    assert (done.returncode, pack.doctor("--locked").returncode) == (0, 0)


def test_a_move_that_was_followed_by_hand_is_a_break_unless_the_old_path_still_works(pack):
    pack.write({"bin/pack.py": PACK}).edit("tools/contract.json", '"scripts/pack', '"bin/pack')
    assert pack.doctor().returncode == 0
    (pack / "scripts/pack.py").unlink()
    assert "scripts/pack.py has moved to bin/pack.py" in pack.doctor().stdout


def test_accept_leaves_the_last_working_call_red(repo):
    repo.contract({"args": ["a"]}, {"args": ["b"]}, cmd=["false"])
    done = repo.doctor("--accept")
    assert [case["exit"] for case in contract_of(repo)[0]["cases"]] == [0, 1]
    assert (done.returncode, "t a stays red: it is the tool's only succeeding" in done.stderr) == (
        1,
        True,
    )


@pytest.mark.parametrize(
    ("line", "warning"),
    [
        ("echo pid $$", "differed on a second run"),
        ("date +%F", "holds today's date"),
        ("echo a", None),
    ],
)
def test_recording_stdout_warns_of_text_that_will_change_and_its_mask_works(repo, line, warning):
    def add(name, *flags):
        return repo.doctor(
            "--add", name, "--record", "stdout", *flags, "--", "sh", "-c", line
        ).stderr

    said = add("first")
    assert (warning in said) if warning else (said == "")
    if warning:
        assert add("second", "--set", "mask=" + said.split('"mask": ')[1]) == ""


def test_list_can_show_only_some_subcommands(repo):
    script = """
        import argparse
        p = argparse.ArgumentParser()
        commands = p.add_subparsers()
        commands.add_parser("list").add_argument("--wide")
        commands.add_parser("remote").add_subparsers().add_parser("add").add_argument("--url")
        p.parse_args()
    """
    said = (
        repo.contract({"args": ["--help"]}, script=script).doctor("--list", "t", "-k", "add").stdout
    )
    assert ("remote add [--url URL]" in said, "--wide" in said) == (True, False)
    assert repo.doctor("--list", "t", "-k", "nothing").returncode == 2


def test_the_blocks_opening_sentence_does_not_make_it_stale(pack):
    assert "--list --no-run`" in (pack / "AGENTS.md").read_text()
    pack.edit("AGENTS.md", "Before you call one, check", "To see how, run")
    assert pack.doctor("--locked").returncode == 0
    pack.edit("AGENTS.md", "Pack a folder", "Pack")
    assert pack.doctor("--locked").returncode == 1


def test_a_tool_that_is_rewritten_with_a_parser_is_still_compared_and_not_synced(repo):
    by_hand = "print('Usage: t [--out DIR]\\n\\nOptions:\\n  --out DIR  where')"
    parser = dedent("""
        import argparse
        p = argparse.ArgumentParser()
        p.add_argument('--out', required={})
        p.parse_args()
        """)
    repo.contract({"args": ["--help"]}, script=by_hand).doctor("--update")
    before = (repo / LOCK).read_text()
    assert (
        "--out is now required" in repo.write({"tools/t.py": parser.format(True)}).doctor().stdout
    )
    done = repo.write({"tools/t.py": parser.format(False)}).doctor("--sync")
    assert (done.returncode, "until --update" in done.stderr) == (0, True)
    assert (repo / LOCK).read_text() == before


VERBS = """
    case "$1" in
      get) echo 'Usage: t get [--all]' ;;
      *) printf 'Usage:\\n  t get\\n  t put <id>\\n\\nExamples:\\n  t get put  Both\\n' ;;
    esac
"""


@pytest.mark.parametrize(
    ("old", "new", "problem"),
    [
        ("get) echo", "get) exit 9; echo", "get: --help can no longer be checked"),
        ("t put <id>", "t set <id>", "subcommand put is no longer in --help"),
    ],
    ids=["its help fails", "only an example has its name"],
)
def test_a_subcommand_of_a_usage_is_guarded(repo, old, new, problem):
    repo.contract({"args": ["--help"]}, cmd=["sh", "t"]).write({"t": VERBS}).doctor("--update")
    repo.edit("t", old, new)
    assert problem in repo.doctor().stdout


def test_a_module_that_becomes_a_package_has_not_moved(repo):
    repo.contract(cmd=["python3", "-m", "kit"]).write({"kit.py": ""}).doctor("--update")
    (repo / "kit.py").unlink()
    assert repo.write({"kit/__main__.py": ""}).doctor("--locked").returncode == 0
