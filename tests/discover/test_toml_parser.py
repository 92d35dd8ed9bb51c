"""The TOML reader, against the standard library's."""

import pytest

from _tool_doctor.discover.toml_parser import loads

DOCUMENT = "\n".join(
    [
        '# c\r\na.b = "x\\t\\u00e9 # y" # c',
        "[t.'u v']",
        'list = [ # c\n  "a", [true], {k = \'c:\\\', "q".r = ""},\n]',
        'long = """\none "" \\\n   two""""',
        "raw = '''\n[not.a.table]\n'''",
        '[[rows]]\nn = "1"\n[rows.inner]\n[[rows]]',
    ]
)


def test_it_agrees_with_tomllib():
    assert loads(DOCUMENT) == pytest.importorskip("tomllib").loads(DOCUMENT)


@pytest.mark.parametrize("text", ["a", "a =", 'a = "x', "[a", "a = [1 2]", "a = 1 b", "a = 1\n[a]"])
def test_a_fault_names_its_line(text):
    with pytest.raises(ValueError, match=r"^line [23]: "):
        loads("\n" + text)


def test_an_escape_is_decoded_or_refused():
    assert loads(r'a = "\x73\u0068\U0000006f\"\\"') == {"a": 'sho"\\'}
    for escape in (r"\x7", r"\q", r"\U00110000"):
        with pytest.raises(ValueError, match="is no escape"):
            loads(f'a = "{escape}"')
