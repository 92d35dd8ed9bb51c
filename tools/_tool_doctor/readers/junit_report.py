"""Read JUnit XML, which Maven and Gradle write by default and most runners can."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

from _tool_doctor.readers.failures import LOAD, TEST, Failure, ParsedOutput, make_failure, masked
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
    reports = list(filter(is_suite, reports))
    if sign := first_match(NOT_ALL_RAN, output):
        stopped = f"some tests did not run ({sign.strip('. ')})"
    failures, passes, skipped = [], [], 0
    for case in (case for report in reports for case in report.iterfind(".//{*}testcase")):
        title = re.sub(RUNNING_NUMBER, "", case.get("name", ""))
        name = tidy(".".join(filter(None, (case.get("classname"), title))))
        if problems := problems_in(case):
            failures.append(failure_in(TEST, name, problems, tidy))
        elif case.find("{*}skipped") is not None or case.get("status") in ("notrun", "disabled"):
            skipped += 1
        else:
            passes.append(name)
    for suite in (each for report in reports for each in report.iter() if is_suite(each)):
        if problems := problems_in(suite):  # outside any case, as when its set-up failed
            failures.append(failure_in(LOAD, tidy(suite.get("name", "suite")), problems, tidy))
    runs = 1 if reports or (stopped and not sign) else 0
    return ParsedOutput(runs, failures, len(failures), len(passes), skipped, passes, stopped)


def is_suite(element: Element) -> bool:
    """Return whether an element is a <testsuite> or a <testsuites>."""
    return element.tag.endswith(("testsuite", "testsuites"))


def problems_in(element: Element) -> list[Element]:
    """Return the <failure> and <error> elements that lie directly in a test case or a suite."""
    return element.findall("{*}failure") + element.findall("{*}error")


def failure_in(
    category: str, name: str, problems: list[Element], tidy: Callable[[str], str]
) -> Failure:
    """Return the Failure for a test case or a suite, from its <failure> and <error> elements."""
    text = tidy("\n".join(each.text or "" for each in problems))
    message = tidy("\n".join(each.get("message", "") for each in problems)).strip()
    said = text_before(STACK, text).strip().removeprefix("---")
    reason = said if message in said else f"{message}\n{said}"
    found = make_failure(category, "", name, reason, text.strip() or message)
    return masked(found, POSITION, r"\1")
