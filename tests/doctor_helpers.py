"""The doctor's records, made in process, for the tables that test its pure parts."""

import json

import doctor


def tool_of(cmd=("t",), **keys):
    tool = {"name": "t", "cmd": list(cmd), "cases": [{"args": [], "exit": 0, **keys}]}
    return doctor.parse_contract("c.json", ".", json.dumps({"tools": [tool]}), 60).tools[0]


def case_of(**keys):
    return tool_of(**keys).cases[0]


def evidence(printed="", errors="", code=0, script="", **keys):
    """A run that never happened, of a case with these keys."""
    case = case_of(**keys)
    run = doctor.Run(code, doctor.Output(printed.encode()), doctor.Output(errors.encode()))
    seen = doctor.Evidence(case, doctor.resolve(case, "/", ""), run, "/")
    seen.source = script
    return seen


def relocked(entry):
    """An entry as it comes back from the lock's file."""
    return doctor.load_entry(json.loads(doctor.lock_text(doctor.dump_entry(entry))))


def contract_of(repo):
    return json.loads((repo / "tools/contract.json").read_bytes())["tools"]
