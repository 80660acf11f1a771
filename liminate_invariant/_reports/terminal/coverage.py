"""Coverage on a terminal: a matrix per invariant, the gaps, and why a threshold is not met."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import get_args

from rich.console import Console

from liminate_coverage import Condition, CoverageReport, Mode, Obligation, Suggestion

from ..._contract import Rules
from ..._coverage.bindings import bind_invariants
from ..._coverage.left_out import LEFT_OUT, left_out_of, required_in
from ..._coverage.tracker import CoverageTracker
from ..._support.text import count
from ..coverage import LEFT_OUT_TITLE
from .console import TableCell, say, show_section, show_table

_MODES = get_args(Mode)
# From small to large, as people think of them. The report sorts them by name.
_CONDITIONS = get_args(Condition)
_SHOWN_WITNESSES = 3
_SHOWN_GAPS = 3
_BEYOND_RUNS = (
    "No run can cover a violation on an input that a probe measures ({}): "
    "a probe sees it only once it has happened."
)


def show_tracker(console: Console, tracker: CoverageTracker, rules: Rules) -> None:
    """A run's coverage in short: the matrices, the first few gaps, and what it leaves out."""
    drift = [f"{_name(d.invariant_id)} {d.mode}/{d.condition} ({d.reason})" for d in tracker.drift]
    show_section(console, "Seen, although the graph declares it unreachable", drift)
    console.print()
    report, suggestions = tracker.report(), tracker.suggestions()
    measured = _measured(report, rules)

    def beyond_runs(gap: Suggestion) -> bool:
        return gap.refuse and gap.obligation.invariant_id in measured

    gaps = _gaps(console, sorted(suggestions, key=beyond_runs)[:_SHOWN_GAPS])
    if more := len(suggestions) - len(gaps):
        gaps.append(f"and {more} more; `coverage FILE` lists all those of a --coverage-file.")
    if beyond := sum(map(beyond_runs, suggestions)):
        gaps.append(_BEYOND_RUNS.format(count(beyond, "gap")))
    _show(console, report, gaps)


def show_coverage(
    console: Console, report: CoverageReport, suggestions: Sequence[Suggestion]
) -> None:
    closable = [one for one in suggestions if one.obligation.surface != LEFT_OUT]
    _show(console, report, _gaps(console, closable))


def show_exercise(console: Console, failed: int, left: Sequence[tuple[Obligation, str]]) -> None:
    show_section(console, "Not exercised", [f"{_label(one)}: {_name(why)}" for one, why in left])
    if failed:
        say(console, f"FAIL: the rules let {count(failed, 'forbidden case')} through.", "bold red")


def show_derived(console: Console, tracker: CoverageTracker) -> None:
    """The coverage of a guard's rules."""
    console.print()
    show_coverage(console, tracker.report(), tracker.suggestions())


def _measured(report: CoverageReport, rules: Rules) -> set[str]:
    """The invariants whose value probes supply."""
    measured = set()
    for bound in bind_invariants(rules, [one.normalized_invariant for one in report.invariants]):
        inputs = set(bound.inputs)
        if inputs.issubset(rules.supplied) and not inputs.isdisjoint(rules.probes):
            measured.add(bound.invariant.id)
    return measured


def _show(console: Console, report: CoverageReport, gaps: list[str]) -> None:
    for invariant in report.invariants:
        counts = invariant.coverage
        surface = invariant.normalized_invariant.effect
        if surface == LEFT_OUT:
            continue
        covered = f"{counts.covered} of {counts.required} covered"
        state = covered if counts.required else "unreachable"
        say(console, f"{_name(invariant.invariant_id)} on {_name(surface)}: {state}", "bold")
        if counts.required:
            headings = ("Condition", *_MODES)
            show_table(console, headings, _rows(report, invariant.invariant_id))
        console.print()
    say(console, "GAP: never checked. -: cannot happen in this graph.", "dim")
    show_section(console, "Gaps, each with a test that would close it", gaps)
    left_out = [f"{_name(rule.name)} ({rule.reason})" for rule in left_out_of(report)]
    show_section(console, LEFT_OUT_TITLE, left_out)
    show_section(console, "Checks that failed", _failures(report.obligations))
    show_section(console, "Stale evidence, which covers nothing", _stale(report))
    console.print()
    say(console, _summary(report), "bold green" if report.status == "COVERED" else "bold")


def _rows(report: CoverageReport, invariant_id: str) -> list[list[TableCell]]:
    cells: dict[str, dict[str, TableCell]] = {}
    for absent in report.unreachable_obligations:
        if absent.invariant_id == invariant_id:
            cells.setdefault(absent.condition, {})[absent.mode] = ("-", "dim")
    for obligation in report.obligations:
        if obligation.invariant_id == invariant_id:
            cells.setdefault(obligation.condition, {})[obligation.mode] = _cell(obligation)
    return [
        [condition, *(cells[condition][mode] for mode in _MODES)]
        for condition in sorted(cells, key=_CONDITIONS.index)
    ]


def _cell(obligation: Obligation) -> TableCell:
    if obligation.status == "COVERED":
        return ("covered", "green")
    if obligation.status == "CONFLICTING":
        return ("CONFLICT", "bold red")
    return ("FAILED", "bold red") if obligation.failing_witnesses else ("GAP", "yellow")


def _gaps(console: Console, suggestions: Iterable[Suggestion]) -> list[str]:
    arrow = " → " if console.encoding.startswith("utf") else " -> "
    return [f"{_label(s.obligation)}: {s.text.replace(' → ', arrow)}" for s in suggestions]


def _failures(obligations: Iterable[Obligation]) -> list[str]:
    lines = []
    for obligation in obligations:
        if obligation.failing_witnesses:
            line = f"{_label(obligation)}: failed in {_some(obligation.failing_witnesses)}"
            if obligation.passing_witnesses:
                line += f"; passed in {_some(obligation.passing_witnesses)}"
            lines.append(line)
    return lines


def _stale(report: CoverageReport) -> list[str]:
    records = Counter(record.invariant_id for record in report.stale_evidence)
    return [
        f"{_name(invariant_id)}: {count(number, 'record')} of another version of it or of its rules"
        for invariant_id, number in records.items()
    ]


def _summary(report: CoverageReport) -> str:
    counts = report.coverage
    if counts.ratio is None:
        return f"{report.status}: no path from an entrypoint reaches a check, so there is no ratio."
    conflicts = f", {count(counts.conflicting, 'conflict')}" if counts.conflicting else ""
    return (
        f"{report.status}: {counts.covered} of {count(counts.required, 'obligation')} covered "
        f"(ratio {counts.ratio}), {count(counts.uncovered, 'gap')}{conflicts}."
    )


def _label(obligation: Obligation) -> str:
    return f"{_name(obligation.invariant_id)} {obligation.mode}/{obligation.condition}"


def _some(witnesses: Sequence[str]) -> str:
    more = len(witnesses) - _SHOWN_WITNESSES
    shown = ", ".join(map(_name, witnesses[:_SHOWN_WITNESSES]))
    return f"{shown} and {more} more" if more > 0 else shown


def _name(text: str) -> str:
    """An id may hold a line break, and must not begin a line that looks like ours."""
    return text.replace("\n", "\\n")


def shortfall(report: CoverageReport, threshold: float) -> str | None:
    """Why the report does not meet the threshold; None if it does."""
    counts = report.coverage
    if counts.ratio is None:
        return "nothing is required, so there is no ratio"
    if counts.conflicting:
        return f"the evidence conflicts on {count(counts.conflicting, 'obligation')}"
    # Or deleting the one test that passes would turn a conflict into a gap that is let through.
    if failed := sum(bool(obligation.failing_witnesses) for obligation in report.obligations):
        return f"a check failed on {count(failed, 'obligation')}"
    ratio, required = counts.ratio, required_in(report)
    if required != counts.required:
        ratio = round(counts.covered / required, 4)
    if ratio >= threshold:
        return None
    left_out = len(left_out_of(report))
    if left_out:
        return f"the ratio is {ratio}, with {count(left_out, 'rule')} left out"
    return f"the ratio is {ratio}"
