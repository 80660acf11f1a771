"""Adds up the tests' evidence, saves it, and holds it against the threshold."""

import sys
from operator import attrgetter

import pytest

from liminate_coverage import CoverageReport, Evidence

from .._cli.threshold import shortfall
from .._coverage.tracker import CoverageTracker
from .._models.evidence import Drift
from .._support.text import count
from .recording import findings_on
from .settings import Settings
from .summary import inert, render

_JUDGED = (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED, pytest.ExitCode.NO_TESTS_COLLECTED)
_by_witness = attrgetter("witness_id")


class Gate:
    def __init__(self, tracker: CoverageTracker, settings: Settings, earlier: int) -> None:
        # A tracker of its own, so that nothing counts but what a test's report has brought.
        self._total = CoverageTracker(tracker._obligations.graph, tracker._obligations.invariants)
        self._settings = settings
        self._earlier = earlier
        self._evidence: list[Evidence] = []
        self._drift: list[Drift] = []
        self._cut_short = False
        self._verdicts: list[tuple[str, bool]] = []
        """The closing lines, each with whether it is good news."""

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        findings = findings_on(report)
        self._evidence += findings.evidence
        self._drift += findings.drift

    def pytest_keyboard_interrupt(self) -> None:
        # Also called for `pytest.exit`, which may choose an exit status of 0.
        self._cut_short = True

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, error: object) -> None:
        self._cut_short |= error is not None

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        # Sorted, so that which witnesses are kept does not depend on the order of the tests.
        evidence, drift = (
            sorted(self._evidence, key=_by_witness),
            sorted(self._drift, key=_by_witness),
        )
        self._total._store.add(evidence, drift)
        self._save()
        self._judge(finished=session.exitstatus in _JUDGED and not self._cut_short)
        problems = [line for line, good in self._verdicts if not good]
        if problems and session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED
        if problems and session.config.getoption("no_summary", True):
            print("", *problems, sep="\n", file=sys.stderr)

    def pytest_terminal_summary(self, terminalreporter: "pytest.TerminalReporter") -> None:
        terminalreporter.section("invariant coverage")
        for line in [*render(self._total).splitlines(), *self._notes()]:
            terminalreporter.line(line)
        for line, good in self._verdicts:
            terminalreporter.line(line, green=good, red=not good)

    def _save(self) -> None:
        if (save := self._settings.save) is None:
            return
        try:
            self._total.save(save.path)
        except OSError as error:
            self._verdicts.append((inert(f"Cannot write {save.path}: {error.strerror}."), False))
        else:
            self._verdicts.append((inert(f"Saved the resolver request to {save.path}."), True))

    def _judge(self, *, finished: bool) -> None:
        if (threshold := self._settings.fail_under) is None:
            return
        why = _shortfall(self._total.report(), threshold) if finished else "the run was cut short"
        outcome = f"not met: {why}" if why else "met"
        self._verdicts.append((f"The threshold of {threshold:g} is {outcome}.", not why))

    def _notes(self) -> list[str]:
        notes = []
        if self._earlier:
            notes.append(f"Not counted: {count(self._earlier, 'record')} from before this session.")
        if not self._evidence:
            notes.append(
                inert(f"No test gave evidence to the tracker of {self._settings.spec.text}.")
            )
        return notes


def _shortfall(report: CoverageReport, threshold: float) -> str | None:
    # Or deleting the one test that passes would turn a conflict into a gap that is let through.
    failed = sum(bool(obligation.failing_witnesses) for obligation in report.obligations)
    if failed and not report.coverage.conflicting:
        return f"a check failed on {count(failed, 'obligation')}"
    return shortfall(report, threshold)
