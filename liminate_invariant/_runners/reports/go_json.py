"""Reads what `go test -json` prints, since Go needs a further program to write JUnit XML."""

import json
import re
from collections import defaultdict
from pathlib import Path

from ..._models.probing import ProbeError
from .junit_xml import Case, CaseOutcome, ParsedReport, Suite, check_size
from .traces import shortened, summary

_OUTCOMES: dict[str, CaseOutcome] = {"pass": "passed", "skip": "skipped", "fail": "failed"}
_START = re.compile(rb'(?:FAIL\s.*\n)*\{"(?:Time|ImportPath)":')
# Before Go 1.24, this line is all that is said of a package that does not compile.
_UNBUILT = re.compile(r"FAIL\s+(\S+) \[(?:build|setup) failed\]")
# The runner's own lines, whose times would make the same failure read differently each time.
_FRAMING = re.compile(r"^(?:=== [A-Z]+ |\s*--- [A-Z]+: |FAIL\b|ok\s|PASS$).*\n", re.MULTILINE)

_Key = tuple[str, str]
"""A package and a test. The test is empty for the package as a whole."""


def is_go_json(start: bytes) -> bool:
    return bool(_START.match(start))


def read_go_json(path: Path) -> ParsedReport:
    check_size(path.stat().st_size)
    try:
        outcomes, output = _events(path.read_bytes().decode(errors="replace"))
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise ProbeError(f"The test report cannot be read as Go's JSON: {error!r}.") from None
    # A test that has no end took its process with it.
    ends = {key: outcome or "failed" for key, outcome in outcomes.items()}
    explained = {package for (package, test), end in ends.items() if test and end == "failed"}
    cases = []
    for (package, test), end in ends.items():
        if test or (end == "failed" and package not in explained):
            said = "" if end == "passed" else _FRAMING.sub("", "".join(output[package, test]))
            trace = shortened(said, "")
            name = test or "TestMain"
            case = Case(f"{package}::{name}", end, trace=trace, classname=package, name=name)
            if trace:
                case.message = summary(trace)
            cases.append(case)
    unfinished = any(not test and end is None for (_, test), end in outcomes.items())
    return ParsedReport([Suite({}, cases)], go=True, interrupted=unfinished)


def _events(text: str) -> tuple[dict[_Key, CaseOutcome | None], dict[_Key, list[str]]]:
    outcomes: dict[_Key, CaseOutcome | None] = {}
    output: dict[_Key, list[str]] = defaultdict(list)
    for line in filter(str.strip, text.split("\n")):
        unbuilt = _UNBUILT.match(line)
        if unbuilt:
            outcomes[unbuilt[1], ""] = "failed"
            continue
        event = json.loads(line)
        if "ImportPath" in event:
            output["", event["ImportPath"]].append(event.get("Output", ""))
            continue
        key = event["Package"], event.get("Test", "")
        outcomes.setdefault((key[0], ""), None)
        build_output = output.get(("", event.get("FailedBuild", "")), [])
        output[key] += [event.get("Output", ""), *build_output]
        # With `-count`, a later pass must not hide a failure.
        if event["Action"] in ("run", *_OUTCOMES) and outcomes.get(key) != "failed":
            outcomes[key] = _OUTCOMES.get(event["Action"])
    return outcomes, output
