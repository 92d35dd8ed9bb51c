"""The output shown in the READMEs is real."""

import re
import shutil

import pytest
from helpers import ROOT


@pytest.mark.parametrize("page", ["README.md", "tools/README.md"])
def test_every_console_block_prints_what_it_shows(repo, page):
    shutil.copy(ROOT / "doctor.py", repo.path)
    if page == "README.md":
        shutil.copytree(ROOT / "tools/fixtures/demo/scripts", repo / "scripts")
    else:
        shutil.copytree(ROOT / "tools", repo / "tools")
        (repo / "tools/contract.lock.json").touch()  # with no git, a newer script counts as edited
    blocks = re.findall(r"```console\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    steps = re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", "".join(blocks), re.MULTILINE)
    assert steps
    for command, shown in steps:
        assert repo.run("sh", "-c", f"exec 2>&1; {command}").stdout == shown, command
