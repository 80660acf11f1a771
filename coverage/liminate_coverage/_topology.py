"""What the paths of a graph can show, found without walking them: there can be 2^80."""

from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple

from ._errors import CoverageError, printable
from ._request import MODES, Condition, Graph, Mode

# The mode of a path after one more edge.
STRONGER: dict[tuple[Mode, Mode], Mode] = {
    (a, b): max(a, b, key=MODES.index) for a in MODES for b in MODES
}


class _NodeSets(NamedTuple):
    """The nodes, as bits, that lie on some and on all paths of a set."""

    some: int
    all: int


class Topology:
    """One pass forwards and one backwards answer for every pair of nodes at once."""

    def __init__(self, graph: Graph) -> None:
        self.repeatable = {node.id for node in graph.nodes if node.repeatable}
        self.successors: dict[str, list[tuple[str, Mode]]] = {n.id: [] for n in graph.nodes}
        for source, target, mode in sorted({(e.source, e.target, e.mode) for e in graph.edges}):
            self.successors[source].append((target, mode))
        agents = {node.id for node in graph.nodes if node.type == "agent"}
        self.entrypoints = sorted(graph.entrypoints or agents - {e.target for e in graph.edges})
        leaves_first = self._sort()
        self._bit = {name: 1 << i for i, name in enumerate(leaves_first)}
        self._earlier = self._look_back(leaves_first[::-1])
        self._later = self._look_ahead(leaves_first)

    def modes(self, node: str) -> set[Mode]:
        """The modes in which paths from the entrypoints reach the node."""
        return set(self._earlier[node])

    def orders(self, a: str, b: str, mode: Mode) -> dict[Condition, bool]:
        """Whether a complete path shows each order, given that `b` is reached in this mode."""
        bit, earlier, later = self._bit[a], self._earlier[b][mode], self._later[b]
        # Without cycles, any way to B joins any way on from it, and A is never on both sides.
        return {
            "A_BEFORE_B": bool(earlier.some & bit),
            "B_BEFORE_A": bool(later.some & bit),
            "B_ONLY": not (earlier.all | later.all) & bit,
        }

    def _sort(self) -> list[str]:
        targets = {name: [t for t, _ in edges] for name, edges in sorted(self.successors.items())}
        try:
            return list(TopologicalSorter(targets).static_order())
        except CycleError as error:
            cycle = " → ".join(map(printable, reversed(error.args[1])))
            message = (
                f"The graph has a cycle: {cycle}. Remove one of its edges; "
                "a retry is an edge forwards with the mode RETRY."
            )
            raise CoverageError("GRAPH_CYCLE_ERROR", message, "graph.edges") from None

    def _look_back(self, roots_first: list[str]) -> dict[str, dict[Mode, _NodeSets]]:
        earlier: dict[str, dict[Mode, _NodeSets]] = {name: {} for name in roots_first}
        for name in self.entrypoints:
            earlier[name]["DIRECT"] = _NodeSets(0, 0)
        for name in roots_first:
            for mode, passed in earlier[name].items():
                here = self._through(name, passed)
                for target, edge_mode in self.successors[name]:
                    there = STRONGER[mode, edge_mode]
                    earlier[target][there] = _either(earlier[target].get(there), here)
        return earlier

    def _look_ahead(self, leaves_first: list[str]) -> dict[str, _NodeSets]:
        later: dict[str, _NodeSets] = {}
        for name in leaves_first:
            passed = None
            for target, _ in self.successors[name]:
                passed = _either(passed, self._through(target, later[target]))
            later[name] = passed or _NodeSets(0, 0)
        return later

    def _through(self, name: str, passed: _NodeSets) -> _NodeSets:
        return _NodeSets(passed.some | self._bit[name], passed.all | self._bit[name])


def _either(a: _NodeSets | None, b: _NodeSets) -> _NodeSets:
    return b if a is None else _NodeSets(a.some | b.some, a.all & b.all)
