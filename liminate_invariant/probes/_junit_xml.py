"""Reads a JUnit XML report as a stream, keeping only counts and failures."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from xml.parsers import expat

from .._support.text import excerpt
from ._shared import ProbeError

MAX_BYTES = 64_000_000
MAX_TRACE = 600
_MAX_DEPTH = 100
_UNNAMED = "(unnamed)"

_ELEMENTS = {"skipped": "skipped", "failure": "failed", "error": "error"}
# GoogleTest and CTest may state an outcome in an attribute alone.
_STATUSES = {
    **dict.fromkeys(("notrun", "disabled", "skipped", "suppressed"), "skipped"),
    **dict.fromkeys(("fail", "failed", "failure"), "failed"),
    "error": "error",
}
_WORST_LAST = ("passed", "skipped", "failed", "error")


@dataclass(slots=True)
class Case:
    id: str
    outcome: str = "passed"
    message: str = ""
    trace: str = ""

    def worsen(self, outcome: str) -> None:
        self.outcome = max(self.outcome, outcome, key=_WORST_LAST.index)


@dataclass(slots=True)
class Report:
    counts: Counter[str] = field(default_factory=Counter)
    failing: list[Case] = field(default_factory=list)
    declares_failures: bool = False
    """Whether a suite's own totals speak of a failure or an error."""
    interrupted: bool = False
    """Whether a test has neither a name nor an outcome, as the one that pytest was stopped in."""


def read_report(path: Path) -> Report:
    reader = _Reader()
    parser = expat.ParserCreate()
    parser.buffer_text = True
    parser.StartDoctypeDeclHandler = _refuse_doctype
    parser.StartElementHandler = reader.start
    parser.EndElementHandler = reader.end
    parser.CharacterDataHandler = reader.text
    try:
        with path.open("rb") as file:
            data = file.read(min(path.stat().st_size, MAX_BYTES) + 1)
        if len(data) > MAX_BYTES:
            raise ProbeError(f"The test report is larger than {MAX_BYTES:,} bytes.")
        # In one piece: older expat re-reads a long token for each chunk.
        parser.Parse(data.lstrip(b" \t\r\n"), True)
    except (expat.ExpatError, LookupError, ValueError, OSError) as error:
        raise ProbeError(f"The test report cannot be read as XML: {error}.") from None
    return reader.report


def _refuse_doctype(*_: object) -> None:
    # Entities can be declared nowhere else.
    raise ProbeError("The test report has a DOCTYPE, which JUnit XML does not use.")


class _Reader:
    def __init__(self) -> None:
        self.report = Report()
        self.open: list[tuple[str, Case | None]] = []
        """The open elements, each with the test that it belongs to."""

    def start(self, name: str, attributes: dict[str, str]) -> None:
        tag = name.rpartition(":")[2]
        if not self.open and tag not in ("testsuites", "testsuite"):
            raise ProbeError(f"The test report is not JUnit XML: it starts <{excerpt(tag, 80)}>.")
        if len(self.open) >= _MAX_DEPTH:
            raise ProbeError(f"The test report is nested more than {_MAX_DEPTH} deep.")
        case = self.open[-1][1] if self.open else None
        if tag in ("testsuites", "testsuite"):
            totals = (attributes.get(key, "") for key in ("failures", "errors"))
            self.report.declares_failures |= any(total.strip(" 0") for total in totals)
        elif tag == "testcase":
            case = _case(attributes)
        elif case is None and tag in ("failure", "error"):
            case = Case("(outside any test)")
        if case is not None and tag in _ELEMENTS:
            case.worsen(_ELEMENTS[tag])
            if tag != "skipped":
                case.message = case.message or excerpt(attributes.get("message", ""), 300)
        self.open.append((tag, case))

    def text(self, data: str) -> None:
        tag, case = self.open[-1]
        if case is not None and tag in ("failure", "error"):
            case.trace = (case.trace + data)[-MAX_TRACE:]

    def end(self, _: str) -> None:
        case = self.open.pop()[1]
        if case is not None and case is not self.open[-1][1]:
            self.report.counts[case.outcome] += 1
            self.report.interrupted |= (case.id, case.outcome) == (_UNNAMED, "passed")
            if case.outcome in ("failed", "error"):
                self.report.failing.append(case)


def _case(attributes: dict[str, str]) -> Case:
    parts = (attributes.get(key) for key in ("classname", "name"))
    case = Case(excerpt("::".join(filter(None, parts)), 300) or _UNNAMED)
    for key in ("status", "result"):
        case.worsen(_STATUSES.get(attributes.get(key, "").lower(), "passed"))
    return case
