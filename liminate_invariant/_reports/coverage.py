"""Describes a coverage report as a `Document`."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Literal, get_args

import liminate_coverage as resolver
from liminate_coverage import CoverageReport, CoverageRequest, Obligation

from .._coverage.left_out import LEFT_OUT, left_out_of
from .._models.values import written
from .._support.text import clip, count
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

LEFT_OUT_TITLE = "Rules that coverage leaves out, and counts as gaps"

_MODES = get_args(resolver.Mode)
# From small to large, as people think of them. The report sorts them by name.
_CONDITIONS = get_args(resolver.Condition)
_SHOWN_WITNESSES = 3
_LARGE = 25  # Nodes, beyond which one path is hard to follow among the others.
_TONES: dict[str, Tone] = {"covered": "good", "gap": "open", "failed": "bad", "conflict": "bad"}

_Key = tuple[str, str, str]
_Suggestions = dict[_Key, resolver.Suggestion]


def describe_coverage(report: CoverageReport, request: CoverageRequest | None = None) -> Document:
    """`request` lends its graph. What is covered is always as `report` says."""
    suggestions = _suggestions(request)
    part = _part(report, request, suggestions)
    return Document(
        "coverage", part.verdict, (), list(_cases(report, part, suggestions)), coverage=part
    )


def coverage_part(report: CoverageReport, request: CoverageRequest | None) -> CoveragePart:
    return _part(report, request, _suggestions(request))


def _part(
    report: CoverageReport, request: CoverageRequest | None, suggestions: _Suggestions
) -> CoveragePart:
    def notes(*words: str) -> list[Note]:
        found = (o for o in report.obligations if _word(o) in words and o.surface != LEFT_OUT)
        return [Note(_label(o), o.invariant_id, _why(o, suggestions)) for o in found]

    stale = Counter(record.invariant_id for record in report.stale_evidence)
    left_out = [Note("Left out", rule.name, rule.reason) for rule in left_out_of(report)]
    sections = non_empty(
        Section("Checks that failed", notes("failed", "conflict"), "bad"),
        Section(LEFT_OUT_TITLE, left_out, "open", is_whole=True),
        Section("Gaps, each with a test that would close it", notes("gap"), "open"),
        Section(
            "Stale evidence, which covers nothing",
            [Note(count(number, "record"), name) for name, number in stale.items()],
        ),
    )
    whole, gaps = _drawings(request.graph, report, suggestions) if request else (None, None)
    return CoveragePart(
        _verdict(report), _MODES, _matrices(report), sections, whole, gaps, report.limitations
    )


def _drawings(
    graph: resolver.Graph, report: CoverageReport, suggestions: _Suggestions
) -> tuple[Drawing, Drawing | None]:
    walked = walked_by(suggestions[_key(o)] for o in report.obligations if o.status != "COVERED")
    whole = draw(graph, report, edge_coverage(graph, report) | walked)
    met = {name for edge in walked for name in (edge.source, edge.target)}
    if len(graph.nodes) <= _LARGE or not walked or len(walked) == len(whole.lines):
        return whole, None
    part = resolver.Graph(nodes=tuple(n for n in graph.nodes if n.id in met), edges=tuple(walked))
    return whole, draw(part, report, walked)


def _suggestions(request: CoverageRequest | None) -> _Suggestions:
    if request is None:
        return {}
    # With no evidence every obligation is a gap, so each gets its test.
    bare = request.model_copy(update={"evidence": ()})
    return {_key(found.obligation): found for found in resolver.suggest_tests(bare)}


def _verdict(report: CoverageReport) -> Headline:
    if not report.obligations:
        return Headline("open", "Nothing to cover", "No path from an entrypoint reaches a check.")
    words = Counter(map(_word, report.obligations))
    nouns = {"gap": "gap", "failed": "failed check", "conflict": "conflict"}
    parts = [f"{words['covered']:,} of {count(words.total(), 'obligation')} covered"]
    parts += [count(words[word], noun) for word, noun in nouns.items() if words[word]]
    summary = ", ".join(parts) + "."
    if words["conflict"]:
        return Headline("bad", "Conflicting evidence", summary)
    if words["failed"]:
        return Headline("bad", "Checks failed", summary)
    if words["gap"] or report.status != "COVERED":
        return Headline("open", "Gaps found", summary)
    return Headline("good", "Covered", summary)


def _matrices(report: CoverageReport) -> list[Matrix]:
    cells: dict[str, dict[tuple[str, str], Cell]] = defaultdict(dict)
    for absent in report.unreachable_obligations:
        cell = Cell("–", "none", hint=f"Cannot happen: {absent.reason}")
        cells[absent.invariant_id][absent.condition, absent.mode] = cell
    for o in report.obligations:
        cell = Cell(_word(o), _TONES[_word(o)], hint=_witnesses(o))
        cells[o.invariant_id][o.condition, o.mode] = cell
    entries = [one for one in report.invariants if one.normalized_invariant.effect != LEFT_OUT]
    return [_matrix(entry, cells[entry.invariant_id]) for entry in entries]


def _matrix(entry: resolver.InvariantReport, cells: dict[tuple[str, str], Cell]) -> Matrix:
    name, rule = entry.invariant_id, _rule(entry.normalized_invariant)
    tones = Counter(cell.tone for cell in cells.values() if cell.tone != "none")
    if not tones:
        return Matrix(name, rule, Cell("unreachable", "none"), ())
    tone: Tone = "bad" if tones["bad"] else "open" if tones["open"] else "good"
    rows = [
        (condition, [cells.get((condition, mode), Cell("–", "none")) for mode in _MODES])
        for condition in sorted({condition for condition, _ in cells}, key=_CONDITIONS.index)
    ]
    return Matrix(name, rule, Cell(f"{tones['good']} of {tones.total()} covered", tone), rows)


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
    for o in report.obligations:
        if o.surface == LEFT_OUT:
            continue
        if _word(o) == "covered":
            yield JUnitCase(o.invariant_id, _label(o), "pass")
        else:
            yield JUnitCase(o.invariant_id, _label(o), "failure", _word(o), _why(o, suggestions))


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
    if obligation.status == "UNCOVERED":
        return "failed" if obligation.failing_witnesses else "gap"
    return "covered" if obligation.status == "COVERED" else "conflict"


def _why(obligation: Obligation, suggestions: _Suggestions) -> str:
    if _word(obligation) != "gap":
        return _witnesses(obligation)
    if test := suggestions.get(_key(obligation)):
        return test.text
    outcome = "a refusal" if obligation.expected_case == "VIOLATES" else "it to be allowed"
    return f"Reach {obligation.surface} in this case: expect {outcome}"


def _witnesses(obligation: Obligation) -> str:
    sides = ("Failed", obligation.failing_witnesses), ("Passed", obligation.passing_witnesses)
    return " ".join(f"{word} in {_some(names)}." for word, names in sides if names)


def _some(names: Sequence[str]) -> str:
    more = len(names) - _SHOWN_WITNESSES
    shown = ", ".join(names[:_SHOWN_WITNESSES])
    return f"{shown} and {more:,} more" if more > 0 else shown
