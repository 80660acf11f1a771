"""Reads what `jest --json` writes, since Jest needs a further package to write JUnit XML."""

import json
from pathlib import Path
from typing import Any

from ..._models.probing import OutputTooLarge, ProbeError
from ..._support.text import uncoloured
from .junit_xml import MAX_BYTES, Case, CaseOutcome, ParsedReport, Suite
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
    if path.stat().st_size > MAX_BYTES:
        raise OutputTooLarge(f"The test report is larger than {MAX_BYTES:,} bytes.")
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
    file = (path.relative_to(folder) if path.is_relative_to(folder) else path).as_posix()
    cases = [
        _case(file, test["fullName"], _outcome(test), "\n".join(test["failureMessages"] or ()))
        for test in results["assertionResults"]
    ]
    if results["status"] == "failed" and not any(case.failing for case in cases):
        cases.append(
            _case(file, "(outside any test)" if cases else file, "error", results["message"])
        )
        cases[0].classname = JEST_UNLOADED_CLASS if len(cases) == 1 else ""
    return cases


def _outcome(test: dict[str, Any]) -> CaseOutcome:
    outcome = _OUTCOMES.get(test["status"], "failed")
    if outcome == "passed" and test.get("failing"):
        return "expected failure"
    return "flaky" if outcome == "passed" and test.get("invocations", 1) > 1 else outcome


def _case(file: str, name: str, outcome: CaseOutcome, why: str) -> Case:
    trace = shortened(uncoloured(why), "")
    return Case(f"{file}::{name}", outcome, trace and summary(trace), trace, file, name=name)
