"""A report as JUnit XML."""

from collections import Counter
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from .._support.text import clip, inert, inert_line
from .document import Document


def to_junit(report: Document) -> str:
    outcomes = Counter(case.outcome for case in report.cases)
    totals = {
        "name": f"liminate-invariant {report.kind}",
        "tests": str(outcomes.total()),
        "failures": str(outcomes["failure"]),
        "errors": str(outcomes["error"]),
    }
    root = Element("testsuites", totals)
    suite = SubElement(root, "testsuite", totals, skipped=str(outcomes["skipped"]))
    for case in report.cases:
        names = {"classname": inert_line(case.group), "name": inert_line(case.name)}
        element = SubElement(suite, "testcase", names)
        if case.outcome != "pass":
            message = inert(case.message)
            first_line = clip(message.partition("\n")[0])
            why = SubElement(element, case.outcome, type=inert_line(case.kind), message=first_line)
            why.text = message
    indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{tostring(root, encoding="unicode")}\n'
