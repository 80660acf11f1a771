"""What the paths of a graph can show, found without walking them: there can be 2^80."""

from graphlib import CycleError, TopologicalSorter

from ._errors import CoverageError, printable
from ._request import MODES, Condition, Mode
from ._wire import GraphParts

# The mode of a path after one more edge.
STRONGER: dict[tuple[Mode, Mode], Mode] = {
    (a, b): max(a, b, key=MODES.index) for a in MODES for b in MODES
}

_Paths = int
"""A set of paths, as two bits for each node.

One bit says that some path passes the node, and the other that some path avoids it. So `|` joins
two sets, and 0 is the empty set.
"""


class Topology:
    """One pass forwards and one backwards answer for every pair of nodes at once."""

    def __init__(self, graph: GraphParts) -> None:
        self.repeatable = {node.id for node in graph.nodes if node.repeatable}
        self.successors: dict[str, list[tuple[str, Mode]]] = {node.id: [] for node in graph.nodes}
        for source, target, mode in graph.edges:
            self.successors[source].append((target, mode))
        for source, edges in self.successors.items():
            self.successors[source] = sorted(set(edges))
        agents = {node.id for node in graph.nodes if node.type == "agent"}
        targets = {target for _, target, _ in graph.edges}
        self.entrypoints = sorted(graph.entrypoints or agents - targets)
        leaves_first = self._sort()
        self._passes = {name: 1 << (2 * i) for i, name in enumerate(leaves_first)}
        self._avoids = {name: bit << 1 for name, bit in self._passes.items()}
        self._empty_path = sum(self._avoids.values())
        self._earlier = self._look_back(leaves_first[::-1])
        self._later = self._look_ahead(leaves_first)

    def modes(self, node: str) -> set[Mode]:
        """The modes in which paths from the entrypoints reach the node."""
        return {mode for mode in MODES if self._earlier[mode][node]}

    def orders(self, a: str, b: str, mode: Mode) -> dict[Condition, bool]:
        """Whether a complete path shows each order, given that `b` is reached in this mode."""
        earlier = self._earlier[mode][b]
        later = self._later[b]
        # Without cycles, any way to B joins any way on from it, and A is never on both sides.
        return {
            "A_BEFORE_B": bool(earlier & self._passes[a]),
            "B_BEFORE_A": bool(later & self._passes[a]),
            "B_ONLY": bool(earlier & later & self._avoids[a]),
        }

    def _sort(self) -> list[str]:
        targets = {}
        for name, edges in sorted(self.successors.items()):
            targets[name] = [target for target, _ in edges]
        try:
            return list(TopologicalSorter(targets).static_order())
        except CycleError as error:
            cycle = " → ".join(map(printable, reversed(error.args[1])))
            message = (
                f"The graph has a cycle: {cycle}. Remove one of its edges; "
                "a retry is an edge forwards with the mode RETRY."
            )
            raise CoverageError("GRAPH_CYCLE_ERROR", message, "graph.edges") from None

    def _look_back(self, roots_first: list[str]) -> dict[Mode, dict[str, _Paths]]:
        """By mode and node, the paths from an entrypoint to just before the node."""
        earlier = {mode: dict.fromkeys(roots_first, 0) for mode in MODES}
        for name in self.entrypoints:
            earlier["DIRECT"][name] = self._empty_path
        # A path's mode never gets weaker, so the modes can be done in turn.
        for mode in MODES:
            after = {edge_mode: earlier[STRONGER[mode, edge_mode]] for edge_mode in MODES}
            for name in roots_first:
                if earlier[mode][name]:
                    paths = self._through(name, earlier[mode][name])
                    for target, edge_mode in self.successors[name]:
                        after[edge_mode][target] |= paths
        return earlier

    def _look_ahead(self, leaves_first: list[str]) -> dict[str, _Paths]:
        """By node, the paths from just after the node to a leaf."""
        later: dict[str, _Paths] = {}
        starting_at: dict[str, _Paths] = {}
        for name in leaves_first:
            paths = 0
            for target, _ in self.successors[name]:
                paths |= starting_at[target]
            later[name] = paths or self._empty_path
            starting_at[name] = self._through(name, later[name])
        return later

    def _through(self, name: str, paths: _Paths) -> _Paths:
        return (paths | self._passes[name]) & ~self._avoids[name]
