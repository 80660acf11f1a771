"""What a derivation returns or raises."""

from dataclasses import dataclass

from liminate_coverage import Graph
from liminate_invariant import InvariantError


@dataclass(frozen=True, slots=True)
class DerivedGraph:
    """A graph for the resolver, and what must be true of the agent for it to be complete."""

    graph: Graph
    assumptions: tuple[str, ...]


class GraphError(InvariantError, ValueError):
    """An agent whose graph cannot be told. `node` is the part at fault, if one is."""

    def __init__(self, message: str, node: str | None = None) -> None:
        super().__init__(message)
        self.node = node
