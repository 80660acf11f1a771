"""Writes the rules that coverage leaves out into a resolver request, and reads them back.

Each becomes a membership on an effect that nothing ever gives evidence for. So every resolver
counts it as uncovered, and every stored tracker, report and result names it, in the wire format.
"""

from collections.abc import Iterable, Sequence
from functools import cache

from pydantic import TypeAdapter, ValidationError

from liminate_coverage import (
    CoverageReport,
    CoverageRequest,
    Edge,
    Invariant,
    Membership,
    Node,
    validate,
)

from .._models.result import SkippedRule
from .._models.values import writable
from .fields import short_id

LEFT_OUT = "(left out)"
"""The effect's id."""
MAX_INVARIANTS = 100
_OBLIGATIONS_EACH = 2


@cache
def _rule_lists() -> TypeAdapter[list[SkippedRule]]:
    return TypeAdapter(list[SkippedRule])


def skipped(name: str, reason: str, line: int = 0) -> SkippedRule:
    return SkippedRule(name=writable(name), line=line, reason=reason)


def with_left_out(
    request: CoverageRequest, rules: Sequence[SkippedRule], entrypoint: str
) -> CoverageRequest:
    room = MAX_INVARIANTS - len(request.invariants)
    if not rules or not room:
        return request
    groups = [[rule] for rule in rules[: room - 1]]
    if len(rules) >= room:
        groups.append(list(rules[room - 1 :]))
    invariants = list(request.invariants)
    for group in groups:
        name = short_id(f"left out: {group[0].name}")
        listed = _rule_lists().dump_json(group).decode()
        invariants.append(
            Membership(id=name, effect=LEFT_OUT, field="rules", comparison="IN", values=(listed,))
        )
    nodes = (*request.graph.nodes, Node(id=LEFT_OUT, type="effect", repeatable=False))
    edges = (*request.graph.edges, Edge(source=entrypoint, target=LEFT_OUT, mode="DIRECT"))
    graph = request.graph.model_copy(update={"nodes": nodes, "edges": edges})
    return CoverageRequest(graph=graph, invariants=invariants, evidence=request.evidence)


def without_left_out(request: CoverageRequest) -> CoverageRequest:
    if all(node.id != LEFT_OUT for node in request.graph.nodes):
        return request
    graph = request.graph
    nodes = tuple(node for node in graph.nodes if node.id != LEFT_OUT)
    edges = tuple(edge for edge in graph.edges if LEFT_OUT not in (edge.source, edge.target))
    bare = graph.model_copy(update={"nodes": nodes, "edges": edges})
    invariants = tuple(one for one in request.invariants if one.effect != LEFT_OUT)
    evidence = tuple(record for record in request.evidence if record.surface != LEFT_OUT)
    return validate({"graph": bare, "invariants": invariants, "evidence": evidence})


def rules_left_out(invariants: Iterable[Invariant]) -> list[SkippedRule]:
    rules = []
    for invariant in invariants:
        if invariant.effect != LEFT_OUT:
            continue
        values = invariant.values if isinstance(invariant, Membership) else ()
        try:
            rules += _rule_lists().validate_json("".join(map(str, values)))
        except ValidationError:
            rules.append(skipped(invariant.id, "its reason cannot be read"))
    return rules


def left_out_of(report: CoverageReport) -> list[SkippedRule]:
    return rules_left_out(entry.normalized_invariant for entry in report.invariants)


def required_in(report: CoverageReport) -> int:
    """The number of obligations, with those of the rules that had to share the last invariant."""
    written = sum(entry.normalized_invariant.effect == LEFT_OUT for entry in report.invariants)
    return report.coverage.required + _OBLIGATIONS_EACH * (len(left_out_of(report)) - written)
