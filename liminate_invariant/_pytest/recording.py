"""Gathers each test's evidence, from its calls and its markers, and puts it on its report."""

import hashlib
import inspect
from collections.abc import Generator, Iterable
from dataclasses import dataclass, field

import pytest
from pydantic import TypeAdapter

from liminate_coverage import Evidence

from .._coverage.evidence import EvidenceStore, ObligationKey, Obligations, judge_of
from .._coverage.tracker import CoverageTracker, tracker_state
from .._models.errors import did_you_mean
from .._models.evidence import Findings
from .._models.result import SkippedRule
from .._support.text import inert

_MAX_WITNESS = 200
# An attribute of a report goes with it from an xdist worker to the controller.
_ATTRIBUTE = "invariant_findings"
_WIRE = TypeAdapter(Findings)
_LEFT_OUT = "invariant_left_out"


def findings_on(report: pytest.TestReport) -> Findings:
    sent = getattr(report, _ATTRIBUTE, None)
    if sent is None:
        return Findings()
    return _WIRE.validate_json(sent)


def left_out_on(report: pytest.TestReport) -> list[SkippedRule]:
    """The rules that coverage leaves out, such as a Python check, that this test first met."""
    return [SkippedRule.model_validate(rule) for rule in getattr(report, _LEFT_OUT, ())]


@dataclass(slots=True)
class _Attempt:
    store: EvidenceStore
    marked: list[ObligationKey] = field(default_factory=list)
    reports: list[pytest.TestReport] = field(default_factory=list)
    """Of the setup, each subtest, the call and the teardown."""
    body_failed: bool = False

    @property
    def passed(self) -> bool:
        ran = any(report.when == "call" for report in self.reports)
        return ran and all(one.passed and not hasattr(one, "wasxfail") for one in self.reports)

    @property
    def skipped(self) -> bool:
        """As a whole, by the last report before the teardown's. An xfailed test is skipped too."""
        return self.reports[-2].skipped and not any(report.failed for report in self.reports)


_ATTEMPT = pytest.StashKey[_Attempt]()
_EARLIER = pytest.StashKey[Findings]()


class EvidenceRecorder:
    def __init__(self, tracker: CoverageTracker) -> None:
        self._tracker = tracker
        self._state = tracker_state(tracker)
        self._obligations = self._state.obligations
        self._own_store = self._state.store
        self._left_out = tracker.skipped

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> Generator[None]:
        attempt = _Attempt(EvidenceStore(self._obligations))
        item.stash[_ATTEMPT] = attempt
        self._state.store = attempt.store
        yield
        # Markers are read last, since a fixture or another plugin may add one.
        try:
            attempt.marked = marked_obligations(item, self._obligations)
        except _BadMarker as error:
            message = inert(f"@pytest.mark.{_MARKER}: {error}")
            raise pytest.fail.Exception(message, pytrace=False) from None

    # This wrapper is the outermost, to see an outcome as xfail and other plugins leave it.
    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        attempt = item.stash.get(_ATTEMPT, None)
        if attempt is None:
            return report
        attempt.reports.append(report)
        if call.when == "call" and report.failed and call.excinfo is not None:
            attempt.body_failed = True
        if call.when == "teardown":
            self._state.store = self._own_store
            del item.stash[_ATTEMPT]
            self._send(item, attempt, report)
        return report

    def pytest_unconfigure(self) -> None:
        self._state.store = self._own_store  # An interrupted test has no teardown report.

    def _send(self, item: pytest.Item, attempt: _Attempt, report: pytest.TestReport) -> None:
        new = [rule for rule in self._tracker.skipped if rule not in self._left_out]
        if new:
            self._left_out += new
            setattr(report, _LEFT_OUT, [rule.model_dump() for rule in new])
        # A plugin that reruns a test may drop the reports of earlier tries, but their FAIL stays.
        findings = item.stash.get(_EARLIER, Findings())
        if not attempt.skipped:
            findings += self._findings(attempt, item.nodeid)
        if findings.evidence or findings.drift:
            setattr(report, _ATTRIBUTE, _WIRE.dump_json(findings).decode())
            failures = [record for record in findings.evidence if record.result == "FAIL"]
            item.stash[_EARLIER] = Findings(failures, findings.drift)

    def _findings(self, attempt: _Attempt, test_id: str) -> Findings:
        witness = _witness(test_id)
        passed = attempt.passed
        evidence = []
        for record in attempt.store.evidence():
            if passed or record.result == "FAIL":
                evidence.append(_credited(record, test_id))
        drift = [one.model_copy(update={"witness_id": witness}) for one in attempt.store.drift()]
        findings = Findings(list(dict.fromkeys(evidence)), drift)
        if passed or attempt.body_failed:
            for key in attempt.marked:
                self._obligations.note(findings, key, passed=passed, witness=witness)
        return findings


def _credited(record: Evidence, test_id: str) -> Evidence:
    """The record with the test as its witness. It still names its text of the rules."""
    judge = judge_of(record.witness_id)
    witness = test_id if judge is None else f"{judge}/{test_id}"
    return record.model_copy(update={"witness_id": _witness(witness)})


def _witness(test_id: str) -> str:
    """The id; or, if that is too long, its start and a digest that keeps it apart from others."""
    encoded = test_id.encode(errors="backslashreplace")
    text = encoded.decode()
    if len(text) <= _MAX_WITNESS:
        return text
    tail = f"...{hashlib.sha256(encoded).hexdigest()[:12]}"
    return text[: _MAX_WITNESS - len(tail)] + tail


_MARKER = "invariant_covers"

_FIELDS = ("invariant", "mode", "condition")
_SIGNATURE = inspect.Signature(
    [inspect.Parameter(name, inspect.Parameter.POSITIONAL_OR_KEYWORD) for name in _FIELDS]
)


class _BadMarker(Exception):
    """Its text says what is wrong with the marker."""


def marked_obligations(item: pytest.Item, obligations: Obligations) -> list[ObligationKey]:
    return [_required(_key(marker), obligations) for marker in item.iter_markers(_MARKER)]


def _key(marker: pytest.Mark) -> ObligationKey:
    try:
        given = _SIGNATURE.bind(*marker.args, **marker.kwargs).args
    except TypeError as error:
        raise _BadMarker(f"it takes {_SIGNATURE}: {error}.") from None
    if not all(isinstance(part, str) for part in given):
        raise _BadMarker(f"it takes three strings, not {given!r}. Use one marker per obligation.")
    return given[0], given[1], given[2]


def _required(key: ObligationKey, obligations: Obligations) -> ObligationKey:
    name, mode, condition = key
    candidates = [*obligations.required, *obligations.unreachable]
    _one_of("invariant", name, obligations.signatures)
    _one_of("mode", mode, (known[1] for known in candidates))
    _one_of("condition", condition, (known[2] for known in candidates if known[0] == name))
    if key not in obligations.required:
        reason = obligations.unreachable[key]
        raise _BadMarker(f"the graph rules out {mode}/{condition} for {name!r} ({reason}).")
    return key


def _one_of(what: str, word: str, choices: Iterable[str]) -> None:
    known = sorted(set(choices))
    if word not in known:
        hint = did_you_mean(word, known) or f" Use one of {', '.join(map(repr, known))}."
        raise _BadMarker(f"there is no {what} {word!r}.{hint}")
