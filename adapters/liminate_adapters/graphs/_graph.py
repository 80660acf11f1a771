"""Turns a flow into the resolver's graph, and says what that took for granted."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from pydantic import ValidationError

from liminate_coverage import Edge, Graph, Node
from liminate_invariant import InvariantError

from .._checks import names, require_known
from ._flow import (
    Flow,
    Transition,
    back_links,
    followers,
    modes_from,
    order_links,
    reach,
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
    starts = [head for _, head in back] + [s for fork in flow.forks for s in successors[fork]]
    callers = Counter(effect for effects in flow.calls.values() for effect in effects)
    return (
        flow.repeatable
        | {effect for step in reach(successors, starts) for effect in flow.calls[step]}
        | {effect for effect, count in callers.items() if count > 1}
    )


def _graph(
    steps: list[str], effects: list[str], repeatable: set[str], links: list[Transition]
) -> Graph:
    for effect in effects:
        if effect in steps or not 0 < len(effect) <= 200:
            mend = 'Rename it: 1 to 200 characters, not starting with "agent:".'
            raise GraphError(f"{effect!r} cannot be an effect's id. {mend}", effect)
    nodes = [Node(id=step, type="agent", repeatable=False) for step in steps]
    nodes += [Node(id=name, type="effect", repeatable=name in repeatable) for name in effects]
    edges = [Edge(source=a, target=b, mode=mode) for a, b, mode in dict.fromkeys(links)]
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
    lost = [(a, b) for i, a in enumerate(line) for b in line[i + 1 :] if a in after[b]]
    if lost:
        affected = {effect for pair in lost for effect in pair}
        shown = ", ".join(repr(effect) for effect in line if effect in affected)
        notes.append(
            f"SEQUENCE sees these only in the order {shown}, though others can happen: do not "
            "trust ORDER_UNREACHABLE for them. Derive again with order=[...] for another order."
        )
    return notes
