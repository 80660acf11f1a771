"""Describes a coverage report as a `Document`."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Literal, get_args

import liminate_coverage as resolver
from liminate_coverage import CoverageReport, CoverageRequest, Obligation

from .._coverage.left_out import LEFT_OUT, left_out_of
from .._models.values import written
from .._support.text import clip, count, inert_line
from .document import (
    Cell,
    CoveragePart,
    Document,
    Headline,
    JUnitCase,
    Matrix,
    Note,
    Section,
    Tone,
    non_empty,
)
from .graph import Drawing, draw, edge_coverage, walked_by
from .wording import some_of

_MODES = get_args(resolver.Mode)
# From small to large, as people think of them. The report sorts them by name.
_CONDITIONS = get_args(resolver.Condition)
_SHOWN_WITNESSES = 3
_LARGE = 25  # Nodes, beyond which one path is hard to follow among the others.
_TONES: dict[str, Tone] = {"covered": "good", "gap": "open", "failed": "bad", "conflict": "bad"}

_CANNOT_HAPPEN = "–"

_Key = tuple[str, str, str]
_Suggestions = dict[_Key, resolver.Suggestion]


def describe_coverage(
    report: CoverageReport,
    request: CoverageRequest | None = None,
    *,
    tests: Sequence[resolver.Suggestion] = (),
) -> Document:
    """What is covered is always as `report` says.

    `request` lends its graph, and a test for each gap. Without it, `tests` may give those.
    """
    suggestions = _suggestions(request) or {_key(test.obligation): test for test in tests}
    part = _part(report, request, suggestions)
    cases = list(_cases(report, part, suggestions))
    return Document("coverage", part.verdict, cases=cases, coverage=part)


def coverage_part(
    report: CoverageReport, request: CoverageRequest | None = None, *, gaps: Section | None = None
) -> CoveragePart:
    """`gaps` takes the place of the list of all gaps."""
    return _part(report, request, _suggestions(request), gaps)


def gap_section(notes: Sequence[Note]) -> Section:
    return Section("Gaps, each with a test that would close it", notes, "open")


def full_name(obligation: Obligation) -> str:
    return f"{obligation.invariant_id} {_label(obligation)}"


def _part(
    report: CoverageReport,
    request: CoverageRequest | None,
    suggestions: _Suggestions,
    gaps: Section | None = None,
) -> CoveragePart:
    failed, unchecked = [], []
    for obligation in report.obligations:
        if obligation.surface == LEFT_OUT or obligation.status == "COVERED":
            continue
        note = Note("", full_name(obligation), _why(obligation, suggestions))
        if obligation.failing_witnesses:
            failed.append(note)
        else:
            unchecked.append(note)
    left_out = [Note("", f"{rule.name} ({rule.reason})") for rule in left_out_of(report)]
    left_out_title = "Rules that coverage leaves out, and counts as gaps"
    sections = non_empty(
        Section("Checks that failed", failed, "bad"),
        Section(left_out_title, left_out, "open", is_whole=True),
        gaps or gap_section(unchecked),
        Section("Stale evidence, which covers nothing", _stale(report)),
    )
    whole = excerpt = None
    if request:
        whole, excerpt = _drawings(request.graph, report, suggestions)
    return CoveragePart(
        _verdict(report), _MODES, _matrices(report), sections, whole, excerpt, report.limitations
    )


def _stale(report: CoverageReport) -> list[Note]:
    notes = []
    for name, number in Counter(record.invariant_id for record in report.stale_evidence).items():
        text = f"{count(number, 'record')} of another version of it or of its rules"
        notes.append(Note("", name, text))
    return notes


def _drawings(
    graph: resolver.Graph, report: CoverageReport, suggestions: _Suggestions
) -> tuple[Drawing, Drawing | None]:
    uncovered = [one for one in report.obligations if one.status != "COVERED"]
    walked = walked_by(suggestions[_key(one)] for one in uncovered)
    whole = draw(graph, report, edge_coverage(graph, report) | walked)
    if len(graph.nodes) <= _LARGE or not walked or len(walked) == len(whole.lines):
        return whole, None
    met = {edge.source for edge in walked} | {edge.target for edge in walked}
    nodes = tuple(node for node in graph.nodes if node.id in met)
    return whole, draw(resolver.Graph(nodes=nodes, edges=tuple(walked)), report, walked)


def _suggestions(request: CoverageRequest | None) -> _Suggestions:
    if request is None:
        return {}
    # With no evidence every obligation is a gap, so each gets its test.
    bare = request.model_copy(update={"evidence": ()})
    return {_key(found.obligation): found for found in resolver.suggest_tests(bare)}


def _verdict(report: CoverageReport) -> Headline:
    counts, lead = report.coverage, f"{report.status}:"
    if counts.ratio is None:
        summary = "No path from an entrypoint reaches a check, so there is no ratio."
        return Headline("open", "Nothing to cover", summary, lead)
    summary = f"{counts.covered} of {count(counts.required, 'obligation')} covered"
    summary += f" (ratio {counts.ratio}), {count(counts.uncovered, 'gap')}"
    if counts.conflicting:
        summary += f", {count(counts.conflicting, 'conflict')}"
    summary += "."
    words = set(map(_word, report.obligations))
    if "conflict" in words:
        return Headline("bad", "Conflicting evidence", summary, lead)
    if "failed" in words:
        return Headline("bad", "Checks failed", summary, lead)
    if words != {"covered"} or report.status != "COVERED":
        return Headline("open", "Gaps found", summary, lead)
    return Headline("good", "Covered", summary, lead)


def _matrices(report: CoverageReport) -> list[Matrix]:
    cells: dict[str, dict[tuple[str, str], Cell]] = defaultdict(dict)
    for absent in report.unreachable_obligations:
        cell = Cell(_CANNOT_HAPPEN, "none", hint=f"Cannot happen: {absent.reason}")
        cells[absent.invariant_id][absent.condition, absent.mode] = cell
    for obligation in report.obligations:
        word = _word(obligation)
        cell = Cell(word, _TONES[word], hint=_witnesses(obligation))
        cells[obligation.invariant_id][obligation.condition, obligation.mode] = cell
    entries = [one for one in report.invariants if one.normalized_invariant.effect != LEFT_OUT]
    return [_matrix(entry, cells[entry.invariant_id]) for entry in entries]


def _matrix(entry: resolver.InvariantReport, cells: dict[tuple[str, str], Cell]) -> Matrix:
    invariant = entry.normalized_invariant
    tones = Counter(cell.tone for cell in cells.values() if cell.tone != "none")
    covered = f"{tones['good']} of {tones.total()} covered"
    if not tones:
        state = Cell("unreachable", "none")
    elif tones["bad"]:
        state = Cell(covered, "bad")
    elif tones["open"]:
        state = Cell(covered, "open")
    else:
        state = Cell(covered, "good")
    rows = []
    if tones:
        absent = Cell(_CANNOT_HAPPEN, "none")
        for condition in sorted({condition for condition, _ in cells}, key=_CONDITIONS.index):
            rows.append((condition, [cells.get((condition, mode), absent) for mode in _MODES]))
    return Matrix(entry.invariant_id, invariant.effect, _rule(invariant), state, rows)


def _rule(invariant: resolver.Invariant) -> str:
    match invariant:
        case resolver.Bound():
            total = "total " if invariant.scope == "cumulative" else ""
            what = f"{total}{invariant.field} {invariant.comparison} {invariant.value}"
        case resolver.Membership():
            word = "in" if invariant.comparison == "IN" else "not in"
            what = f"{invariant.field} {word} {clip(written(invariant.values))}"
        case resolver.Cardinality():
            what = f"count of {invariant.field} <= {invariant.value}"
        case resolver.Sequence():
            what = f"only after {invariant.before}"
    return f"{invariant.effect}: {what}"


def _cases(
    report: CoverageReport, part: CoveragePart, suggestions: _Suggestions
) -> Iterator[JUnitCase]:
    name, verdict = "every obligation is covered", part.verdict
    if verdict.tone == "good":
        yield JUnitCase("coverage", name, "pass")
    else:
        yield JUnitCase("coverage", name, "failure", verdict.title.lower(), verdict.summary)
    yield from left_out_cases(report, "failure")
    for obligation in report.obligations:
        if obligation.surface == LEFT_OUT:
            continue
        group, name = obligation.invariant_id, _label(obligation)
        if obligation.status == "COVERED":
            yield JUnitCase(group, name, "pass")
        else:
            why = _why(obligation, suggestions)
            yield JUnitCase(group, name, "failure", _word(obligation), why)


def left_out_cases(
    report: CoverageReport, outcome: Literal["failure", "skipped"]
) -> list[JUnitCase]:
    """They are `skipped` beside a run or an audit, whose verdict coverage never changes."""
    return [
        JUnitCase("coverage", rule.name, outcome, "left out", rule.reason)
        for rule in left_out_of(report)
    ]


def _key(obligation: Obligation) -> _Key:
    return obligation.invariant_id, obligation.mode, obligation.condition


def _label(obligation: Obligation) -> str:
    return f"{obligation.mode}/{obligation.condition}"


def _word(obligation: Obligation) -> str:
    if obligation.status == "COVERED":
        return "covered"
    if obligation.status == "CONFLICTING":
        return "conflict"
    if obligation.failing_witnesses:
        return "failed"
    return "gap"


def _why(obligation: Obligation, suggestions: _Suggestions) -> str:
    if obligation.failing_witnesses:
        return _witnesses(obligation)
    test = suggestions.get(_key(obligation))
    if test:
        return test.text
    outcome = "a refusal" if obligation.expected_case == "VIOLATES" else "it to be allowed"
    return f"Reach {obligation.surface} in this case: expect {outcome}"


def _witnesses(obligation: Obligation) -> str:
    sides = []
    if obligation.failing_witnesses:
        sides.append(f"failed in {some_of(obligation.failing_witnesses, _SHOWN_WITNESSES)}")
    if obligation.passing_witnesses:
        sides.append(f"passed in {some_of(obligation.passing_witnesses, _SHOWN_WITNESSES)}")
    return inert_line("; ".join(sides))
