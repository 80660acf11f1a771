"""Reads what `jest --json` writes, since Jest needs a further package to write JUnit XML."""

import json
from pathlib import Path
from typing import Any

from ..._models.probing import ProbeError
from ..._support.text import uncoloured
from .junit_xml import Case, CaseOutcome, ParsedReport, Suite, check_size
from .tally import JEST_UNLOADED_CLASS
from .traces import shortened, summary

_OUTCOMES: dict[str, CaseOutcome] = {
    "passed": "passed",
    **dict.fromkeys(("pending", "skipped", "todo", "disabled"), "skipped"),
}


def is_jest_json(start: bytes) -> bool:
    return start.startswith(b"{") and b'"numFailedTests"' in start


def read_jest_json(path: Path, folder: Path) -> ParsedReport:
    """`folder` is where the tests ran."""
    check_size(path.stat().st_size)
    try:
        report = json.loads(path.read_bytes())
        suites = [Suite({}, _cases(file, folder)) for file in report["testResults"]]
        root = Suite({"name": "jest tests", "failures": str(report["numFailedTests"])})
        return ParsedReport(
            [root, *suites], wrapped=True, interrupted=bool(report["wasInterrupted"])
        )
    except (ValueError, LookupError, TypeError) as error:
        raise ProbeError(f"The test report cannot be read as Jest's JSON: {error!r}.") from None


def _cases(results: dict[str, Any], folder: Path) -> list[Case]:
    path = Path(results["name"])
    if path.is_relative_to(folder):
        path = path.relative_to(folder)
    file = path.as_posix()
    cases = []
    for test in results["assertionResults"]:
        why = "\n".join(test["failureMessages"] or ())
        cases.append(_case(file, test["fullName"], _outcome(test), why))
    if results["status"] == "failed" and not any(case.failing for case in cases):
        if cases:
            cases.append(_case(file, "(outside any test)", "error", results["message"]))
        else:
            unloaded = _case(file, file, "error", results["message"])
            unloaded.classname = JEST_UNLOADED_CLASS
            cases.append(unloaded)
    return cases


def _outcome(test: dict[str, Any]) -> CaseOutcome:
    outcome = _OUTCOMES.get(test["status"], "failed")
    if outcome == "passed" and test.get("failing"):
        return "expected failure"
    if outcome == "passed" and test.get("invocations", 1) > 1:
        return "flaky"
    return outcome


def _case(file: str, name: str, outcome: CaseOutcome, why: str) -> Case:
    trace = shortened(uncoloured(why), "")
    return Case(f"{file}::{name}", outcome, trace and summary(trace), trace, file, name=name)
