"""Read the output of Python's unittest, and so of Django's tests."""

from __future__ import annotations

import re

from _tool_doctor.readers.failures import LOAD, TEST, Failure, ParsedOutput, make_failure
from _tool_doctor.readers.scan import first_match, sections, text_before, total

# "Ran 3 tests in 0.001s", then "FAILED (failures=1, skipped=1)"
END = r"(?m)^Ran (\d+) tests? in [\d.]+s\n\n((?:OK|FAILED|NO TESTS RAN).*)"
COUNT = r"(?:\(|, )(?:{})=(\d+)"  # (failures=1
# FAIL: test_add (tests.test_calc.Calc.test_add) (i=1)
HEAD = (
    r"^={70}\n(?:FAIL|ERROR|UNEXPECTED SUCCESS): (?P<method>\S+) \((?P<home>\S+)\)(?P<subtest>.*)"
)
AFTER_FAILURES = r"^-{70}\nRan \d"
OWN_FRAME = r'(?m)^  File "([^/<].*?)"'  # File "tests/test_calc.py", which is inside the project
FRAMES = r"(?ms).*^  File [^\n]*\n(?: [^\n]*\n)*"  # a traceback, up to its final message
CAPTURED = r"^Std(out|err):$"  # under --buffer
NO_TEST = r"_FailedTest|^setUp"  # a module that cannot be imported; setUpClass


def read_unittest(text: str) -> ParsedOutput:
    """Return the failures and the counts in unittest's output."""
    ends = re.findall(END, text)
    failures = [failure_in(head, body) for head, body in sections(HEAD, text, AFTER_FAILURES)]
    ran = sum(int(number) for number, _ in ends)
    outcomes = [outcome for _, outcome in ends]
    skipped = total("skipped|expected failures", outcomes, COUNT)
    # A test counts once however many of its subtests fail, and a failed set-up is no test.
    failed = {each.name.split()[0] for each in failures if ".setUp" not in each.name}
    return ParsedOutput(
        len(ends),
        failures,
        announced=total("failures|errors|unexpected successes", outcomes, COUNT),
        passed=max(0, ran - skipped - len(failed)),
        skipped=skipped,
    )


def failure_in(head: re.Match[str], body: str) -> Failure:
    """Return the Failure for a heading of unittest and its traceback.

    An import or set-up is LOAD.
    """
    method = head["method"]
    home = head["home"].removesuffix(f".{method}")  # Python 3.11 and later repeat the method
    name = f"{home}.{method}{head['subtest']}"
    if "_FailedTest" in name:
        name = method  # which is then the module's name
    frames = re.match(FRAMES, body)
    message = body[frames.end() :] if frames else body
    category = LOAD if re.search(NO_TEST, f"{method} {head['home']}") else TEST
    reason = text_before(CAPTURED, message)
    return make_failure(category, first_match(OWN_FRAME, body), name, reason, body.strip("-\n"))
