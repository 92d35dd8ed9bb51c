"""The output that the manual shows is real. Each page starts in a fresh copy of its project."""

import json
import re
import shutil
from pathlib import Path

import pytest
from helpers import ROOT, parse_contract

pytestmark = pytest.mark.slow

PAGES = ["README.md", "tools/README.md"] + [
    f"tools/docs/{path.name}" for path in sorted(ROOT.glob("tools/docs/*.md"))
]
STEP = r"^\$ (.*)\n((?:(?!\$ ).*\n)*)"  # a command, and the lines under it


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def set_up(work, page):
    shutil.copy(ROOT / "doctor.py", work.path)
    has_other_commands = Path(page).stem in ("docs-check", "receipt", "verifier", "hook")
    if has_other_commands:
        unwanted = shutil.ignore_patterns("fixtures", "contract*", "__pycache__")
        shutil.copytree(ROOT / "tools", work / "tools", ignore=unwanted)
    project = "calc" if has_other_commands else "demo"
    shutil.copytree(ROOT / "tools/fixtures" / project, work.path, dirs_exist_ok=True)
    work.commit()


def output_of(work, command):
    """What a command prints, with the commit that the manual shows in place of this one."""
    printed = work.run("sh", "-c", f"exec 2>&1; {command}").stdout
    return printed.replace(work.run("git", "rev-parse", "HEAD").stdout[:7], "1a2b3c4")


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "console")])
def test_every_console_block_prints_what_it_shows(work, page):
    set_up(work, page)
    for command, shown in re.findall(STEP, "".join(blocks(page, "console")), re.MULTILINE):
        assert output_of(work, command) == shown, command


@pytest.mark.parametrize("page", ["README.md", "tools/docs/contract.md"])
def test_every_contract_that_is_shown_is_valid(page):
    [text] = blocks(page, "json")
    assert len(parse_contract(text).tools) == len(json.loads(text)["tools"])


@pytest.mark.parametrize("page", [*PAGES, "tests/README.md"])
def test_every_link_leads_to_a_file_and_a_heading_in_it(page):
    for path, anchor in re.findall(r"\]\(([^#)]*)#?([^)]*)\)", (ROOT / page).read_text()):
        target = (ROOT / page).parent / path if path else ROOT / page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-").lower() for h in headings]
