"""JUnit XML, for a CI system's test tab."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from xml.etree import ElementTree

from delegatebench.reports import views
from delegatebench.reports.blocks import Case
from delegatebench.results.report import Envelope
from delegatebench.text import printable


def render(report: Envelope) -> str:
    cases = views.cases(report)
    by_suite = defaultdict(list)
    for case in cases:
        by_suite[printable(case.suite)].append(case)
    totals = _totals(f"delegatebench {report.command}", cases)
    del totals["skipped"]  # Jenkins's schema allows it only on a suite.
    root = ElementTree.Element("testsuites", totals)
    for name, members in by_suite.items():
        suite = ElementTree.SubElement(root, "testsuite", _totals(name, members))
        for case in members:
            element = ElementTree.SubElement(suite, "testcase", classname=name, name=printable(case.name))
            message = printable(case.message)
            if case.outcome == "pass":
                ElementTree.SubElement(element, "system-out").text = message
            else:
                ElementTree.SubElement(element, case.outcome, message=message).text = message
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{ElementTree.tostring(root, "us-ascii").decode()}\n'


def _totals(name: str, cases: Sequence[Case]) -> dict[str, str]:
    outcomes = Counter(case.outcome for case in cases)
    counts = {"failures": outcomes["failure"], "errors": outcomes["error"], "skipped": outcomes["skipped"]}
    return {"name": name, "tests": str(len(cases)), **{key: str(value) for key, value in counts.items()}}
