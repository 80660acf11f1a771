"""Turns a flow into the resolver's graph, and says what that took for granted."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import combinations

from pydantic import ValidationError

from liminate_coverage import Edge, Graph, Node
from liminate_invariant import InvariantError

from .._checks import names, require_known
from ._flow import (
    Flow,
    Transition,
    back_links,
    effects_from,
    followers,
    modes_from,
    order_links,
    sort_effects,
    without_loops,
)


@dataclass(frozen=True, slots=True)
class DerivedGraph:
    """What was derived from an agent.

    Attributes:
        graph: The graph, for the resolver or a `CoverageTracker`.
        assumptions: What must be true of the agent for the graph to be complete.
    """

    graph: Graph
    assumptions: tuple[str, ...]


class GraphError(InvariantError, ValueError):
    """An agent whose graph cannot be told.

    Args:
        message: What is in the way, and how to mend it.
        node: The part at fault, if one is.
    """

    def __init__(self, message: str, node: str | None = None) -> None:
        super().__init__(message)
        self.node = node


_ALWAYS = (
    "Tools with one name are one effect. Every tool is repeatable, since one reply can call it "
    "many times. Guards, approvals and limits on turns are ignored.",
    "A tool or sub-agent that code picks at run time, such as from its arguments, is not seen.",
    "SEQUENCE always requires B_ONLY: nothing is taken to force one effect before another.",
    "SEQUENCE sees each effect once on a path, so it cannot tell a first call from a later one, "
    "and of two effects that can come in either order it sees one order only.",
)


def derive(flow: Flow, order: Iterable[str]) -> DerivedGraph:
    entry = next(iter(flow.calls))
    after = followers(flow)
    preferred = names("order", order)
    require_known("order", preferred, after)
    line = sort_effects(after, preferred)
    back = back_links(flow, entry)
    repeatable = _repeatable(flow, back)
    links = without_loops(flow, entry, back)
    ordered = order_links(line, after, modes_from(entry, links))
    if ordered:
        # A complete path ends at a node without edges, and a run may stop after any effect.
        end = flow.step("end")
        ordered += [(source, end, "DIRECT") for source, _, _ in ordered]
    graph = _graph(list(flow.calls), line, repeatable, links + ordered)
    notes = [*flow.assumptions, *_notes(flow, back, line, after)]
    return DerivedGraph(graph, tuple(dict.fromkeys(notes)))


def _repeatable(flow: Flow, back: set[tuple[str, str]]) -> set[str]:
    successors = flow.successors()
    starts = [head for _, head in back]
    for fork in flow.forks:
        starts += successors[fork]
    callers: Counter[str] = Counter()
    for effects in flow.calls.values():
        callers.update(effects)
    shared = {effect for effect, count in callers.items() if count > 1}
    return flow.repeatable | effects_from(flow, successors, starts) | shared


def _graph(
    steps: list[str], effects: list[str], repeatable: set[str], links: list[Transition]
) -> Graph:
    for effect in effects:
        if effect in steps or not 0 < len(effect) <= 200:
            mend = 'Rename it: 1 to 200 characters, not starting with "agent:".'
            raise GraphError(f"{effect!r} cannot be an effect's id. {mend}", effect)
    nodes = [Node(id=step, type="agent", repeatable=False) for step in steps]
    nodes += [Node(id=name, type="effect", repeatable=name in repeatable) for name in effects]
    edges = []
    for source, target, mode in dict.fromkeys(links):
        edges.append(Edge(source=source, target=target, mode=mode))
    try:
        return Graph(nodes=tuple(nodes), edges=tuple(edges), entrypoints=(steps[0],))
    except ValidationError as error:
        raise GraphError(
            f"The graph has {len(nodes)} nodes and {len(edges)} edges, more than the resolver "
            "takes. Derive a graph for each sub-agent instead."
        ) from error


def _notes(
    flow: Flow, back: set[tuple[str, str]], line: list[str], after: dict[str, set[str]]
) -> list[str]:
    notes = []
    if not line:
        notes.append("No effect was found, so no invariant can be stated on this graph.")
    if back:
        heads = ", ".join(map(repr, sorted({head for _, head in back})))
        notes.append(
            f"Loops return to {heads}. Every effect in or after a loop is also reached by RETRY, "
            "and is repeatable."
        )
    if any(mode == "DELEGATED" for _, _, mode in flow.links):
        notes.append("Every effect that may run after a delegate counts as delegated too.")
    notes += _ALWAYS
    # These effects can also come in an order that the line does not show.
    affected: set[str] = set()
    for earlier, later in combinations(line, 2):
        if earlier in after[later]:
            affected.update((earlier, later))
    if affected:
        shown = ", ".join(repr(effect) for effect in line if effect in affected)
        notes.append(
            f"SEQUENCE sees these only in the order {shown}, though others can happen: do not "
            "trust ORDER_UNREACHABLE for them. Derive again with order=[...] for another order."
        )
    return notes
