import json
import os

import pytest
from helpers import PYTHON, ROOT

SCRIPT = ROOT / "tools/count_lines.py"


def count(repo, path):
    return json.loads(repo.run(PYTHON, SCRIPT, "--json", "--path", path).stdout)


@pytest.mark.parametrize(
    ("data", "lines"),
    [
        (b"", 0),
        (b"a\nb\n", 2),
        (b"a\nb", 2),
        (b"a\r\nb\r\n", 2),
        (b"\xef\xbb\xbf", 0),
        (b"caf\xe9\n", 1),
        ("a\r\n\u010a\r\n".encode("utf-16"), 2),
        (b"x\r\n" * 100_000, 100_000),
    ],
    ids=lambda value: ascii(value)[:20],
)
def test_a_single_file(repo, data, lines):
    assert count(repo.write({"f": data}), "f") == {"files": 1, "lines": lines}


def test_a_folder_leaves_out_binary_files_links_and_pipes(repo):
    repo.write({"d/a": "1\n", "d/e/b": "1\n2\n", "d/image": b"\x89PNG\n\0\n"})
    (repo / "d/loop").symlink_to(".")
    (repo / "d/self").symlink_to("self")
    (repo / "d/twin").symlink_to("a")
    os.mkfifo(repo / "d/pipe")
    assert count(repo, "d") == {"files": 2, "lines": 3}


def test_an_unreadable_file_is_named_and_the_rest_are_counted(repo):
    repo.write({"d/a": "1\n", "d/secret": "1\n"})
    (repo / "d/secret").chmod(0)
    as_a_user = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] * (os.getuid() == 0)
    done = repo.run(*as_a_user, PYTHON, SCRIPT, "--path", "d")
    assert (done.returncode, done.stdout) == (1, "files: 1\nlines: 1\n")
    assert "cannot read 'd/secret'" in done.stderr


def test_called_wrong_is_2_and_not_there_is_3(repo):
    assert repo.run(PYTHON, SCRIPT, "--json").returncode == 2
    assert repo.run(PYTHON, SCRIPT, "--path", "gone").returncode == 3
