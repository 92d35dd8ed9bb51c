"""The schema for editors agrees with the doctor, under a real validator."""

import json
import re

import jsonschema
from helpers import ROOT

SCHEMA = json.loads((ROOT / "tools/contract.schema.json").read_text())
TEXTS = ["", "a", " a", "a\n", "a\tb", "a\0", "a=b", "/a", "C:a", "../a", "a/..", "a*.a", "{tmp}/a"]
VALUES = [None, True, -1, 0, 0.5, 255, 256, 86_401, [], {}, [1], ["x" * 401], {"a": 1}, *TEXTS]
VALUES += [["crash"], [[]], [["a"]], [["a\0"]], {"a": []}, {"a": ["b"]}, {"a": [""]}]
VALUES += [[text] for text in TEXTS] + [{text: v} for text in TEXTS for v in (True, None, text)]


def test_the_schema_is_valid_and_accepts_our_own_contract():
    jsonschema.Draft7Validator.check_schema(SCHEMA)
    jsonschema.validate(json.loads((ROOT / "tools/contract.json").read_text()), SCHEMA)


def test_for_every_key_both_refuse_the_same_values(repo):
    documented = re.findall(
        r"`(\$?\w+)`",
        (ROOT / "tools/docs/contract.md").read_text().split("## Keys")[1].split("\n## ")[0],
    )
    tools = []
    for key in {*SCHEMA["definitions"]["case"]["properties"], *documented}:
        for value in VALUES:
            case = {"args": [], "exit": 0}
            tools.append({"name": f"t{len(tools)}", "cmd": ["x"], "cases": [case], key: value})
            tools.append({"name": f"t{len(tools)}", "cmd": ["x"], "cases": [{**case, key: value}]})
    faults = repo.write({"tools/contract.json": {"tools": tools}}).doctor().stderr
    by_doctor = {int(index) for index in re.findall(r"json: tools\[(\d+)\]", faults)}
    errors = jsonschema.Draft7Validator(SCHEMA).iter_errors({"tools": tools})
    assert [tools[index] for index in by_doctor ^ {error.path[1] for error in errors}] == []
    assert 0 < len(by_doctor) < len(tools)
