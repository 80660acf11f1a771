"""A measured session: finds its tracker, adds up the tests' evidence, and judges and saves that."""

import contextlib
import io
import shutil
import sys
from operator import attrgetter
from pathlib import Path

import pytest
from rich.console import Console

from liminate_coverage import CoverageError, Evidence

from .._coverage.evidence import judge_of
from .._coverage.threshold import shortfall
from .._coverage.tracker import CoverageTracker, tracker_state
from .._models.errors import InputError
from .._models.evidence import Drift
from .._reports import terminal
from .._reports.tracker import describe_tracker
from .._settings.files import MAX_BYTES
from .._settings.lookup import load_object
from .._settings.requests import load_request
from .._storage.writing import check_writable
from .._support.files import lock_for
from .._support.text import count, inert, no_ci_commands
from .recording import EvidenceRecorder, findings_on, left_out_on
from .settings import OptionValue, PluginSettings


def start(config: pytest.Config, settings: PluginSettings) -> CoverageTracker:
    spec = settings.spec
    save = settings.save
    measure = settings.measure and not config.getoption("collectonly")
    judge = measure and not hasattr(config, "workerinput")  # An xdist worker only records.
    try:
        inputs = []
        if _is_file(spec):
            tracker, earlier = _from_file(spec)
            inputs.append(spec.path)
        else:
            tracker, earlier = _from_module(spec)
        if judge and save:
            check_writable(save.path, keep=inputs)
    except InputError as error:
        raise pytest.UsageError(inert(str(error))) from None
    if measure:
        config.pluginmanager.register(EvidenceRecorder(tracker), "invariant-cov-recorder")
    if judge:
        gate = CoverageGate(tracker, settings, earlier)
        config.pluginmanager.register(gate, "invariant-cov-gate")
    return tracker


def _is_file(spec: OptionValue) -> bool:
    _, colon, name = spec.text.rpartition(":")
    dotted = all(part.isidentifier() for part in name.split("."))
    return not (colon and dotted) or name.endswith(".json")


def _from_file(spec: OptionValue) -> tuple[CoverageTracker, int]:
    """The tracker, and how many records came with it."""
    try:
        request, orphans = load_request(spec.path, (), MAX_BYTES, drop=True)
    except InputError as error:
        message = f"{spec.name}: {error}"
        if spec.path.suffix != ".json":
            message += "\nhint: name a tracker as MODULE:NAME."
        raise InputError(message) from None
    return CoverageTracker(request.graph, request.invariants), len(request.evidence) + orphans


def _from_module(spec: OptionValue) -> tuple[CoverageTracker, int]:
    if str(spec.folder) not in sys.path:
        sys.path.insert(0, str(spec.folder))
    by_path = spec.text.rpartition(":")[0].endswith(".py")
    target = str(spec.path) if by_path else spec.text
    found = load_object(spec.name, target)
    if not isinstance(found, CoverageTracker):
        kind = type(found).__name__
        raise InputError(f"{spec.name}: {spec.text} is of type {kind}, not a CoverageTracker.")
    return found, len(found.request().evidence)


_JUDGED = (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED, pytest.ExitCode.NO_TESTS_COLLECTED)
_by_witness = attrgetter("witness_id")


def _version_of(path: Path) -> tuple[int, int] | None:
    if not path.is_file():
        return None
    status = path.stat()
    return status.st_ino, status.st_mtime_ns


class CoverageGate:
    def __init__(self, tracker: CoverageTracker, settings: PluginSettings, earlier: int) -> None:
        request = tracker.request()
        # The total is kept apart, so that nothing counts but what a test's report has brought.
        self._total = CoverageTracker(request.graph, request.invariants)
        self._own_texts = list(tracker_state(tracker).judges.items())
        """Each effect, with the text of the rules that the tracker was made from."""
        self._settings = settings
        self._earlier = earlier
        self._evidence: list[Evidence] = []
        self._drift: list[Drift] = []
        self._doubts: list[str] = []
        self._cut_short = False
        self._file_at_start: tuple[int, int] | None = None
        if settings.save:
            self._file_at_start = _version_of(settings.save.path)
        self._verdicts: list[tuple[str, bool]] = []
        """The closing lines, each with whether it is good news."""

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        findings = findings_on(report)
        self._evidence += findings.evidence
        self._drift += findings.drift
        tracker_state(self._total).leave_out(left_out_on(report))

    def pytest_keyboard_interrupt(self) -> None:
        # Also called for `pytest.exit`, which may choose an exit status of 0.
        self._cut_short = True

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, error: object) -> None:
        if error is not None:
            self._cut_short = True

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        # Sorted, so that which witnesses are kept does not depend on the order of the tests.
        evidence = sorted(self._evidence, key=_by_witness)
        drift = sorted(self._drift, key=_by_witness)
        tested = {(record.surface, judge_of(record.witness_id)) for record in evidence}
        own_texts = {effect: text for effect, text in self._own_texts if (effect, text) in tested}
        tracker_state(self._total).use_judges(own_texts, None)
        self._doubts = tracker_state(self._total).merge(evidence, drift)
        self._save()
        self._judge(finished=session.exitstatus in _JUDGED and not self._cut_short)
        problems = [line for line, good in self._verdicts if not good]
        if problems and session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED
        if problems and session.config.getoption("no_summary", True):
            print("", *problems, sep="\n", file=sys.stderr)

    def pytest_terminal_summary(self, terminalreporter: "pytest.TerminalReporter") -> None:
        terminalreporter.section("invariant coverage")
        for line in [*_render(self._total).splitlines(), *self._notes()]:
            terminalreporter.line(no_ci_commands(line))
        for line, good in self._verdicts:
            terminalreporter.line(line, green=good, red=not good)

    def _save(self) -> None:
        save = self._settings.save
        if save is None:
            return
        try:
            with lock_for(save.path):
                self._with_others(save.path).save(save.path)
        except OSError as error:
            self._verdicts.append((inert(f"Cannot write {save.path}: {error.strerror}."), False))
        else:
            self._verdicts.append((inert(f"Saved the resolver request to {save.path}."), True))

    def _with_others(self, path: Path) -> CoverageTracker:
        """Our evidence, with that of sessions that saved to the file while this one ran."""
        ours = self._total.request()
        if _version_of(path) not in (None, self._file_at_start):
            with contextlib.suppress(CoverageError):  # Then it is no request for this graph.
                theirs = CoverageTracker.load(path).request().evidence
                checked = CoverageTracker(ours.graph, ours.invariants, theirs)
                both = CoverageTracker(ours.graph, ours.invariants, ours.evidence)
                tracker_state(both).merge(checked.request().evidence)
                return both
        return self._total

    def _judge(self, *, finished: bool) -> None:
        threshold = self._settings.fail_under
        if threshold is None:
            return
        why: str | None
        if self._doubts:  # A failing record may be among those that do not count.
            why = "the tests use several texts of the rules"
        elif finished:
            why = shortfall(self._total.report(), threshold)
        else:
            why = "the run was cut short"
        outcome = f"not met: {why}" if why else "met"
        self._verdicts.append((f"The threshold of {threshold:g} is {outcome}.", not why))

    def _notes(self) -> list[str]:
        notes = []
        for doubt in self._doubts:
            notes.append(inert(f"{doubt} None of them counts. Give each text its own tracker."))
        if self._earlier:
            notes.append(f"Not counted: {count(self._earlier, 'record')} from before this session.")
        if not self._evidence:
            spec = self._settings.spec.text
            notes.append(inert(f"No test gave evidence to the tracker of {spec}."))
        return notes


def _render(tracker: CoverageTracker) -> str:
    text = io.StringIO()
    console = Console(
        file=text,
        width=shutil.get_terminal_size().columns,
        force_terminal=False,
        force_jupyter=False,
        color_system=None,
        markup=False,
        emoji=False,
        highlight=False,
    )
    terminal.show(console, describe_tracker(tracker))
    return text.getvalue()
