"""Describes a live tracker's coverage: beside a run, after a test session, and when exercised."""

from collections.abc import Sequence
from dataclasses import replace

from liminate_coverage import CoverageReport, Obligation, Suggestion

from .._contract import Rules
from .._coverage.bindings import bind_invariants
from .._coverage.tracker import CoverageTracker
from .._models.result import InvariantResult
from .._support.text import count, one_line
from .coverage import coverage_part, describe_coverage, full_name, gap_section
from .document import CoveragePart, Document, Headline, Note, Section, non_empty
from .run_sections import DRIFT, drift_note

_SHOWN_GAPS = 3
_LONGEST = 600
_BEYOND_RUNS = (
    "No run can cover a violation on an input that a probe measures ({}): "
    "a probe sees it only once it has happened."
)


def describe_tracker(tracker: CoverageTracker) -> Document:
    """The coverage, and each drift with the test that saw it."""
    report = tracker.report()
    drifts = []
    for drift in tracker.drift:
        subject = f"{drift_note(drift).subject} in {drift.witness_id}"
        drifts.append(Note("", one_line(subject, _LONGEST)))
    document = describe_coverage(report, tests=tracker.suggestions())
    assert document.coverage is not None
    return replace(document, coverage=_with_drift(document.coverage, drifts))


def coverage_in_short(
    tracker: CoverageTracker, rules: Rules, result: InvariantResult
) -> CoveragePart:
    """A run's coverage with only the first few gaps, and first those that a run could close."""
    report, tests = tracker.report(), tracker.suggestions()
    measured = _measured(report, rules)

    def is_beyond_runs(test: Suggestion) -> bool:
        return test.refuse and test.obligation.invariant_id in measured

    first = sorted(tests, key=is_beyond_runs)[:_SHOWN_GAPS]
    notes = [Note("", full_name(test.obligation), test.text) for test in first]
    more = len(tests) - len(first)
    if more:
        rest = f"and {more} more; `coverage FILE` lists all those of a --coverage-file."
        notes.append(Note(rest))
    beyond_runs = sum(map(is_beyond_runs, tests))
    if beyond_runs:
        notes.append(Note(_BEYOND_RUNS.format(count(beyond_runs, "gap"))))

    drifts = dict.fromkeys(map(drift_note, tracker.drift))
    for cycle in result.history:
        for drift in cycle.drift:
            drifts.pop(drift_note(drift), None)  # The run's own report has it.
    return _with_drift(coverage_part(report, gaps=gap_section(notes)), list(drifts))


def describe_exercise(failed: int, left_open: Sequence[tuple[Obligation, str]]) -> Document:
    notes = [Note("", full_name(obligation), why) for obligation, why in left_open]
    verdict = Headline("none", "Exercised", "")
    if failed:
        summary = f"the rules let {count(failed, 'forbidden case')} through."
        verdict = Headline("bad", "FAIL", summary)
    return Document("coverage", verdict, sections=non_empty(Section("Not exercised", notes)))


def _with_drift(part: CoveragePart, drifts: list[Note]) -> CoveragePart:
    return replace(part, sections=non_empty(*part.sections, Section(DRIFT, drifts)))


def _measured(report: CoverageReport, rules: Rules) -> set[str]:
    """The invariants whose value probes supply."""
    measured = set()
    for bound in bind_invariants(rules, [one.normalized_invariant for one in report.invariants]):
        inputs = set(bound.inputs)
        if inputs.issubset(rules.supplied) and not inputs.isdisjoint(rules.probes):
            measured.add(bound.invariant.id)
    return measured
