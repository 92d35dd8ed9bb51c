"""What the lock learns from a case's output, and which changes break it."""

import json

import doctor
import pytest
from helpers import relocked, run_of


def breaks(before, after):
    answer, _ = doctor.read_answer(before, doctor.Answer())
    locked = relocked(doctor.LockEntry(answers={"": answer})).answers[""]
    assert doctor.read_answer(before, locked) == (locked, [])
    return doctor.read_answer(after, locked)[1]


@pytest.mark.parametrize(
    ("before", "after", "problems"),
    [
        ({"count": 1}, {"count": "1"}, ["count was a number, now a string"]),
        ({"on": True}, {"on": None}, ["on was a boolean, now null"]),
        ({"flags": [{"enabled": 1}]}, {"flags": [{"on": 1}]}, ["flags[].enabled is gone"]),
        ({"a": {"b": 1, "c": 2}, "d": 1}, {"d": 1}, ["a is gone"]),
        ({"a": {"b": 1, "c": 2}}, {"a": [1]}, ["a was an object, now an array"]),
        ([1], {"a": 1}, ["the JSON was an array, now an object"]),
        ({"a.py": {"n": 1}}, {"b.py": {"m": 1}}, ["*.n is gone"]),
        ({"sha256": "", "name": "", "size": 1}, {"name": "", "size": 1}, ["sha256 is gone"]),
        ({"md5": "", "sha256": ""}, {"md5": ""}, ["sha256 is gone"]),
        ({"start": {"n": 1}, "end": {"n": 1}}, {"start": {"n": 1}}, ["end is gone"]),
        ({"accounts": {"a": 1, "b": 1}}, {"accounts": {"a": 1}}, ["accounts.b is gone"]),
        ({"n": 1}, {"n": 1.5, "more": 1}, []),
        ({"a": None, "b": []}, {"a": "x", "b": [{"c": 1}]}, []),
        ({"rows": [{"id": 1}]}, {"rows": []}, []),
        ([{"a": 1, "note": "x"}, {"a": 2}], [{"a": 3}], []),
        ([{"a": 1}, {"a": None}], [{"a": None}], []),
        ([{"a": "x"}], [{"a": "x"}, {"a": None}], []),
        ({"src/a.py": 1, "Makefile": 2}, {"LICENSE": 3}, []),
        ({"2026-01-01": 1}, {}, []),
        ({"name": "", "ipv4": "", "ipv6": ""}, {"ipv4": "", "ipv6": ""}, ["name is gone"]),
        ({"n": 1, "p50": 1, "p95": 1}, {"p50": 1, "p95": 1}, ["n is gone"]),
        ({"file name": "", "a.b": 1}, {}, ["a.b is gone", "file name is gone"]),
        ({"n": 1, "m": 1, "a.py": 1}, {"n": 1, "b.py": 1}, ["m is gone"]),
    ],
    ids=json.dumps,
)
def test_json_breaks_only_when_its_shape_does(before, after, problems):
    found = breaks(run_of(json.dumps(before)), run_of(json.dumps(after)))
    assert [problem.partition(" (if such")[0] for problem in found] == problems


@pytest.mark.parametrize(
    ("value", "keys", "maps"),
    [
        ({"ann": {"age": 1}, "bo": {"age": 2}}, {}, []),
        ({"a.py": 1, "Makefile": 2}, {}, ["."]),
        (
            {
                "words": dict.fromkeys(
                    ("w" + "x" * (n % 50) + "y" * (n // 50) for n in range(101)), 1
                )
            },
            {},
            ["words"],
        ),
        ({"rows": [{"tags": {"a.py": 1}}]}, {}, ["rows[].tags"]),
        ({"rows": [{"tags": {"a.py": 1}}]}, {"json_maps": ["rows[].tags"]}, []),
    ],
)
def test_a_map_is_guessed_only_on_evidence(value, keys, maps):
    seen = run_of(json.dumps(value), **keys)
    shape = doctor.read_answer(seen, doctor.Answer())[0].shape
    assert [path for path in doctor.find_maps(shape) if path not in seen.case.json_maps] == maps


def test_a_declared_map_guards_its_values_and_a_lost_key_tells_of_it():
    before, renamed, retyped = (json.dumps({"s": s}) for s in [{"a": 1}, {"b": 1}, {"a": ""}])
    assert breaks(run_of(before), run_of(renamed)) == [
        's.a is gone (if such keys are data, put "s" in json_maps)'
    ]
    assert breaks(run_of(before), run_of(renamed, json_maps=["s"])) == []
    declared = (run_of(text, json_maps=["s"]) for text in (before, retyped))
    assert breaks(*declared) == ["s.* was a number, now a string"]


def test_an_update_forgets_what_is_gone_and_keeps_what_cannot_be_seen():
    old, _ = doctor.read_answer(
        run_of('[{"a": 1, "b": [1], "c": 1}, {"a": "", "b": []}]'), doctor.Answer()
    )
    new, _ = doctor.read_answer(run_of('[{"a": 1, "b": []}]'), old, afresh=True)
    assert doctor.format_shape(new.shape) == "[{a: number, b: [number]}]"


@pytest.mark.parametrize(
    ("before", "after", "code", "problems"),
    [
        (["a", ""], ["", "a"], 0, ["its answer moved to stderr"]),
        (["a", ""], ["", ""], 0, ["its answer is gone"]),
        (["", "e"], ["e", ""], 3, ["its error message moved to stdout"]),
        (["", "e"], ["", ""], 3, ["its error message is gone"]),
        (["{}", ""], ["done", ""], 0, ["stdout is no longer JSON"]),
        (["a", "log"], ["b", ""], 0, []),
        (["", "log"], ["", ""], 0, []),
        (["finding", "warning"], ["finding", ""], 1, []),
        (["{}", ""], ["{}\n{}", ""], 0, []),
    ],
)
def test_an_answer_stays_on_its_stream(before, after, code, problems):
    assert breaks(run_of(*before, code=code), run_of(*after, code=code)) == problems


def test_an_update_keeps_a_locked_key_beside_keys_that_are_data():
    old, _ = doctor.read_answer(run_of('{"ok": true}'), doctor.Answer())
    new, _ = doctor.read_answer(run_of('{"ok": true, "a.py": 1, "b.py": 2}'), old, afresh=True)
    assert list(new.shape.keys) == ["ok"]
