"""What the doctor and the other commands must both have is written twice, and must agree."""

import os

import doctor
import pytest

from _tool_doctor import cli


def test_both_make_the_same_text_safe():
    for text in [*map(chr, range(0x10000)), "::error::x", "  ::x", "a ##[b]", "a::b"]:
        assert cli.printable(text) == doctor.printable(text)


@pytest.mark.parametrize("write_text", [cli.write_text, doctor.write_text])
def test_both_write_through_a_link_and_keep_the_mode_and_the_owner(tmp_path, write_text):
    real, link = tmp_path / "real", tmp_path / "link"
    real.touch(0o640)
    link.symlink_to(real)
    if os.getuid() == 0:
        os.chown(real, 1000, 1000)
    before = real.stat()
    write_text(str(link), "new")
    assert (real.stat().st_mode, real.stat().st_uid) == (before.st_mode, before.st_uid)
    assert (real.read_text(), sorted(tmp_path.iterdir())) == ("new", [link, real])
