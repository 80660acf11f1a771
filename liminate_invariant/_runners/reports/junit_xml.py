"""Reads JUnit XML as it is written. `tally.py` then corrects for who wrote it."""

import json
import re
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, get_args
from xml.parsers import expat

from ..._models.probing import OutputTooLarge, ProbeError
from ..._support.text import excerpt
from .traces import last_exception, shortened, summary

MAX_BYTES = 64_000_000
_MAX_DEPTH = 100

CaseOutcome = Literal["passed", "flaky", "skipped", "expected failure", "failed", "error"]
"""From the best to the worst. A flaky test passed, but only when the runner tried it again."""

_RANKS = {outcome: rank for rank, outcome in enumerate(get_args(CaseOutcome))}
_SUITES = ("testsuites", "testsuite")
_FAULTS: dict[str, CaseOutcome] = {
    "failure": "failed",
    "error": "error",
    "rerunFailure": "failed",
    "rerunError": "failed",
    "flakyFailure": "flaky",
    "flakyError": "flaky",
}
# GoogleTest and CTest may state an outcome in an attribute alone.
_STATUSES: dict[str, CaseOutcome] = {
    **dict.fromkeys(("notrun", "disabled", "skipped", "suppressed"), "skipped"),
    **dict.fromkeys(("fail", "failed", "failure"), "failed"),
    "error": "error",
    "flaky": "flaky",
    **dict.fromkeys(("", "run", "completed", "pass", "passed", "success", "ok"), "passed"),
}
# What a test case may have besides, without saying anything of its outcome.
_PLAIN_ATTRIBUTES = frozenset(
    """name classname class id group package file filename filepath line lineno url time duration
    timestamp hostname assertions status result type_param value_param""".split()  # noqa: SIM905
)
_PLAIN_ELEMENTS = ("properties", "property", "system-out", "system-err", "testcase", *_SUITES)
_COLOUR = re.compile(rb"(?:\x1b|&#27;|&#x1[bB];)\[[0-9;]*+m")
_MAYBE_NOT_XML = re.compile(
    rb"[\x00-\x08\x0b\x0c\x0e-\x1f]|\xef\xbf[\xbe\xbf]|&#(?:([0-9]{1,7})|x([0-9a-fA-F]{1,6}));"
)
_NODE_TOTAL = re.compile(r" (pass|fail|cancelled|skipped|todo) ([0-9]{1,9}) ")
_SCRIPT = re.compile(r"\.[cm]?[jt]sx?$")


class NotAReport(ProbeError):
    """The file is XML of another kind."""


@dataclass(slots=True)
class Case:
    """One test."""

    id: str
    """Its file, class and name, as far as the report gives them, joined by `::`."""
    outcome: CaseOutcome = "passed"
    message: str = ""
    trace: str = ""
    file: str = ""
    """Relative to the folder of the run, if it lies there. Empty if the report gives none."""
    classname: str = ""
    name: str = ""
    instant: bool = False
    """Whether its time is given as a bare 0."""
    properties: dict[str, str] = field(default_factory=dict)

    @property
    def failing(self) -> bool:
        return self.outcome in ("failed", "error")

    def worsen(self, outcome: CaseOutcome) -> None:
        self.outcome = max(self.outcome, outcome, key=_RANKS.__getitem__)


@dataclass(slots=True)
class Suite:
    attributes: dict[str, str]
    cases: list[Case] = field(default_factory=list)
    """The cases directly inside the suite, without those of nested suites."""

    def declared(self, total: str) -> int | None:
        text = self.attributes.get(total, "").strip()
        return int(text) if re.fullmatch(r"[0-9]{1,9}", text) else None


@dataclass(slots=True)
class ParsedReport:
    """What one file lists."""

    suites: list[Suite] = field(default_factory=list)
    """The root comes first."""
    wrapped: bool = False
    """Whether the root is `testsuites`."""
    node_totals: dict[str, int] = field(default_factory=dict)
    """Node's runner closes its report with these, as comments."""
    pytest_totals: Counter[str] = field(default_factory=Counter)
    """The counts in the summary line that pytest printed with this report."""
    go: bool = False
    """Whether it gives Go's version, as gotestsum does."""
    interrupted: bool = False
    """Whether a test has neither a name attribute nor an outcome, as where pytest was stopped."""

    @property
    def title(self) -> str:
        return self.suites[0].attributes.get("name", "")


def check_size(size: int) -> None:
    if size > MAX_BYTES:
        raise OutputTooLarge(f"The test report is larger than {MAX_BYTES:,} bytes.")


def read_listing(path: Path, folder: Path) -> ParsedReport:
    """`folder` is where the tests ran."""
    reader = _Reader(folder)
    try:
        with path.open("rb") as file:
            data = file.read(min(path.stat().st_size, MAX_BYTES) + 1)
        check_size(len(data))
        # Control characters are found among bytes, so a wide encoding must go first.
        encoding = json.detect_encoding(data)
        known_encoding = None
        if not encoding.startswith("utf-8"):
            data = data.decode(encoding).encode()
            known_encoding = "utf-8"
        data = _MAYBE_NOT_XML.sub(_spelled, _COLOUR.sub(b"", data))
        parser = expat.ParserCreate(known_encoding)
        parser.buffer_text = True
        parser.StartDoctypeDeclHandler = _refuse_doctype
        parser.StartElementHandler = reader.start
        parser.EndElementHandler = reader.end
        parser.CharacterDataHandler = reader.text
        parser.CommentHandler = reader.comment
        # In one piece: older expat re-reads a long token for each chunk.
        parser.Parse(data.lstrip(b" \t\r\n"), True)
    except (expat.ExpatError, LookupError, ValueError, OSError) as error:
        raise ProbeError(f"The test report cannot be read as XML: {error}.") from None
    return reader.listing


def _spelled(match: re.Match[bytes]) -> bytes:
    """Runners copy a test's text into the report, with characters that XML forbids."""
    if not match.lastindex:
        return match[0].decode().encode("unicode_escape")
    code = int(match[1]) if match[1] else int(match[2], 16)
    forbidden = code < 32 or 0xD800 <= code <= 0xDFFF or code in (0xFFFE, 0xFFFF)
    if forbidden and code not in (9, 10, 13):
        return chr(code).encode("unicode_escape")
    return match[0]


def _refuse_doctype(root: str, *_: object) -> None:
    # Entities can be declared nowhere else.
    kind = ProbeError if root in _SUITES else NotAReport
    raise kind("The test report has a DOCTYPE, which JUnit XML does not use.")


@dataclass(slots=True)
class _OpenCase:
    case: Case
    nameless: bool = False
    todo: bool = False
    text: list[str] = field(default_factory=list)
    unknown: str = ""
    """Something in its entry that we do not know, and that might say that it did not pass."""


class _Reader:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.listing = ParsedReport()
        self.suites: list[Suite] = []
        self.open: list[tuple[str, _OpenCase | None]] = []
        """The open elements, each with the test that it belongs to."""

    def start(self, name: str, attributes: dict[str, str]) -> None:
        tag = name.rpartition(":")[2]
        if not self.open and tag not in _SUITES:
            raise NotAReport(f"The test report is not JUnit XML: it starts <{excerpt(tag, 80)}>.")
        if len(self.open) >= _MAX_DEPTH:
            raise ProbeError(f"The test report is nested more than {_MAX_DEPTH} deep.")
        test = self.open[-1][1] if self.open else None
        if tag in _SUITES:
            self.listing.wrapped |= tag == "testsuites"
            self.suites.append(Suite(attributes))
            self.listing.suites.append(self.suites[-1])
        elif tag == "testcase":
            nameless = attributes.keys().isdisjoint(("name", "classname"))
            test = _OpenCase(self._case(attributes), nameless, unknown=_unknown_in(attributes))
        elif tag == "property":
            self.listing.go |= attributes.get("name") == "go.version"
        elif test is None and tag in ("failure", "error"):
            test = _OpenCase(Case("(outside any test)"))
        if test is not None:
            _note(test, tag, attributes)
            is_known = tag in _FAULTS or tag in _PLAIN_ELEMENTS or tag == "skipped"
            if self.open[-1][0] == "testcase" and not is_known:
                test.unknown = f"the element <{tag}>"
        self.open.append((tag, test))

    def text(self, data: str) -> None:
        tag, test = self.open[-1]
        if test is not None and (tag in _FAULTS or tag == "stackTrace"):
            test.text.append(data)

    def comment(self, text: str) -> None:
        total = _NODE_TOTAL.fullmatch(text)
        if total and len(self.open) == 1:
            self.listing.node_totals[total[1]] = int(total[2])

    def end(self, _: str) -> None:
        tag, test = self.open.pop()
        if tag in _SUITES:
            self.suites.pop()
        if test is None or test is self.open[-1][1]:
            return
        case = test.case
        if test.todo and case.failing:
            case.outcome = "expected failure"
        if test.unknown and case.outcome in ("passed", "flaky"):
            case.outcome = "error"
            case.message = f"Its report has {excerpt(test.unknown, 100)}, which we cannot read."
        if test.text or case.message:
            text = "".join(test.text)
            if case.message == "collection failure":  # That is all that pytest says there.
                case.message = last_exception(text) or case.message
            case.trace = shortened(text, case.classname)
            case.message = summary(shortened(case.message, "").strip() or case.trace)
        self.listing.interrupted |= test.nameless and case.outcome == "passed"
        self.suites[-1].cases.append(case)

    def _case(self, attributes: dict[str, str]) -> Case:
        classname = attributes.get("classname", "").strip()
        name = attributes.get("name", "").strip()
        suite = self.suites[-1].attributes
        title = excerpt(suite.get("name", ""), 300)
        file = attributes.get("file") or excerpt(suite.get("file", ""), 300)
        if not file and _SCRIPT.search(title):
            file = title
        file = self._relative(file)
        groups = [classname]
        has_bare_root = self.listing.wrapped and "tests" not in self.suites[0].attributes
        if classname == "test" and has_bare_root:
            # Node gives every test this class, and nests a suite for each `describe`.
            for outer in self.suites[1:]:
                groups.append(excerpt(outer.attributes.get("name", ""), 300))
        parts = list(dict.fromkeys([file, *groups, self._relative(name) or "(unnamed)"]))
        # Jest repeats a title as the class. A function named like its module is no such repeat.
        if name == classname and attributes.get("name", "").isidentifier():
            parts.append(name)
        key = "::".join(part for part in parts if part)
        case = Case(key, file=file, classname=classname, name=name)
        case.instant = attributes.get("time") == "0"
        for key in ("status", "result"):
            case.worsen(_STATUSES.get(attributes.get(key, "").lower(), "passed"))
        return case

    def _relative(self, path: str) -> str:
        """Make a path relative, so that a test keeps its id in a copy of the project."""
        folder = str(self.folder)
        inside = path.startswith((f"{folder}/", f"{folder}\\"))
        return path[len(folder) + 1 :] if inside else path


def _unknown_in(attributes: dict[str, str]) -> str:
    for key, value in attributes.items():
        if key in ("status", "result") and value.lower() not in _STATUSES:
            return f'{key}="{value}"'
        if key not in _PLAIN_ATTRIBUTES and not key.startswith("xmlns"):
            return f"the attribute {key}"
    return ""


def _note(test: _OpenCase, tag: str, attributes: dict[str, str]) -> None:
    case = test.case
    kind = attributes.get("type")
    if tag == "skipped":
        test.todo |= kind == "todo"
        if kind in ("pytest.xfail", "expected failure"):
            case.worsen("expected failure")
        else:
            case.worsen("skipped")
    elif tag == "property":
        case.properties[attributes.get("name", "")] = attributes.get("value", "")
    elif tag in _FAULTS:
        case.worsen(_FAULTS[tag])
        case.message = case.message or attributes.get("message", "")
        test.text.append("\n")
