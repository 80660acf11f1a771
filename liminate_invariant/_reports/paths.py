"""Which edges lie on uncovered paths, found without walking the paths: there can be 2^80."""

from collections import defaultdict
from collections.abc import Iterable
from graphlib import TopologicalSorter
from itertools import pairwise
from typing import Literal, get_args

from liminate_coverage import CoverageReport, Edge, Graph, Mode, Suggestion

Standing = Literal["unused", "covered", "uncovered"]

# Weakest first: a path has the strongest mode among its edges.
_MODES: tuple[Mode, ...] = get_args(Mode)


def roots_first(graph: Graph) -> list[str]:
    sorter: TopologicalSorter[str] = TopologicalSorter({node.id: () for node in graph.nodes})
    for edge in graph.edges:
        sorter.add(edge.target, edge.source)
    return list(sorter.static_order())


def standings(graph: Graph, report: CoverageReport) -> dict[Edge, Standing]:
    """An edge is uncovered if a path over it reaches an effect in a mode with an open check."""
    place = {name: i for i, name in enumerate(roots_first(graph))}
    edges = sorted(dict.fromkeys(graph.edges), key=lambda edge: place[edge.source])
    reached: dict[str, set[Mode]] = defaultdict(set, {n: {"DIRECT"} for n in report.entrypoints})
    for edge in edges:
        reached[edge.target] |= {_after(mode, edge) for mode in reached[edge.source]}

    def leading_to(goals: set[tuple[str, Mode]]) -> set[Edge]:
        found = set()
        for edge in reversed(edges):
            for mode in reached[edge.source]:
                if (edge.target, _after(mode, edge)) in goals:
                    goals.add((edge.source, mode))
                    found.add(edge)
        return found

    used = leading_to({(o.surface, o.mode) for o in report.obligations})
    gaps = leading_to({(o.surface, o.mode) for o in report.obligations if o.status != "COVERED"})
    return {e: "uncovered" if e in gaps else "covered" if e in used else "unused" for e in edges}


def walked_by(tests: Iterable[Suggestion]) -> dict[Edge, Standing]:
    """The edges of suggested tests. For a sequence, they may go on beyond its surface."""
    hops = (hop for test in tests for hop in zip(pairwise(test.path), test.modes, strict=True))
    return {Edge(source=a, target=b, mode=m): "uncovered" for (a, b), m in dict.fromkeys(hops)}


def _after(mode: Mode, edge: Edge) -> Mode:
    return max(mode, edge.mode, key=_MODES.index)
