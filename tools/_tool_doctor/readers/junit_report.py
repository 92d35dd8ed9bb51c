"""Read JUnit XML, which Maven and Gradle write by default and most runners can."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

from _tool_doctor.readers.failures import TEST, Failure, ParsedOutput, make_failure, masked
from _tool_doctor.readers.scan import first_match, text_before

if TYPE_CHECKING:
    from xml.etree.ElementTree import Element

MAX_REPORT = 64 << 20  # bytes
SUITE_TAG = rb"<testsuites?\b"
RUNNING_NUMBER = r"^#\d+ "  # which tap-xunit puts before a name
STACK = r"^\s*at:? \S"  # "\tat shop.CartTest.adds(CartTest.java:9)"
POSITION = r"(?<=\w)(\.\w+)(:\d+)+"  # CartTest.php:12
# What Maven and Gradle print where some tests did not run, and so are in no report
NOT_ALL_RAN = r"(?m)\.\. SKIPPED$|forked VM terminated|COMPILATION ERROR|Compilation failed"


def read_junit(paths: Iterable[str], output: str, tidy: Callable[[str], str]) -> ParsedOutput:
    """Return the failures and the passes in the JUnit reports among these XML files, as one run.

    `output` is what the gate printed, which may show that some tests did not run. `tidy` takes this
    machine's paths out of a text.
    """
    from xml.etree import ElementTree  # slow to import, and most gates have no need of it

    reports, stopped = [], ""
    for path in paths:
        with open(path, "rb") as file:
            data = file.read(MAX_REPORT)
        try:
            reports.append(ElementTree.fromstring(data.lstrip(b" \t\r\n")))
        except (ElementTree.ParseError, ValueError, LookupError) as error:  # or an odd encoding
            if re.search(SUITE_TAG, data):
                stopped = f"{tidy(path)} cannot be read ({error})"
    reports = [each for each in reports if each.tag.endswith(("testsuite", "testsuites"))]
    if sign := first_match(NOT_ALL_RAN, output):
        stopped = f"some tests did not run ({sign.strip('. ')})"
    failures, passes, skipped = [], [], 0
    for case in (case for report in reports for case in report.iterfind(".//{*}testcase")):
        title = re.sub(RUNNING_NUMBER, "", case.get("name", ""))
        name = tidy(".".join(filter(None, (case.get("classname"), title))))
        if problems := [*case.iterfind("{*}failure"), *case.iterfind("{*}error")]:
            failures.append(failure_in(name, problems, tidy))
        elif case.find("{*}skipped") is not None or case.get("status") in ("notrun", "disabled"):
            skipped += 1
        else:
            passes.append(name)
    runs = 1 if reports or (stopped and not sign) else 0
    return ParsedOutput(runs, failures, len(failures), len(passes), skipped, passes, stopped)


def failure_in(name: str, problems: list[Element], tidy: Callable[[str], str]) -> Failure:
    """Return the Failure for a test case, from its <failure> and <error> elements."""
    text = tidy("\n".join(each.text or "" for each in problems))
    message = tidy("\n".join(each.get("message", "") for each in problems)).strip()
    said = text_before(STACK, text).strip().removeprefix("---")
    reason = said if message in said else f"{message}\n{said}"
    return masked(make_failure(TEST, "", name, reason, text.strip() or message), POSITION, r"\1")
