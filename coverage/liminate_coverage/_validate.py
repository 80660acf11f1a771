"""Check that the parts of a request fit together."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from ._errors import CoverageError, show
from ._request import CoverageRequest, Evidence, Invariant, Node, Sequence
from ._topology import Topology
from ._wire import GraphParts, Records, read_request

RequestLike = Mapping[str, Any] | CoverageRequest


class CheckedRequest(NamedTuple):
    """A request that has passed every check of shape and graph."""

    graph: GraphParts
    invariants: tuple[Invariant, ...]
    records: Records
    topology: Topology

    def with_evidence(self, records: list[dict[str, Any]]) -> CoverageRequest:
        return CoverageRequest.model_validate(
            {"graph": self.graph.to_graph(), "invariants": self.invariants, "evidence": records}
        )


def validate(request: RequestLike) -> CoverageRequest:
    """Make every check of `resolve`, except that evidence belongs to an obligation.

    Args:
        request: A `CoverageRequest`, or a mapping in wire form that may hold models at any depth.

    Returns:
        The request as a checked model.

    Raises:
        CoverageError: The request is malformed, or its parts do not fit together.
    """
    checked = check_request(request)
    return checked.with_evidence(checked.records.listed)


def check_request(request: RequestLike, record: type[Evidence] = Evidence) -> CheckedRequest:
    graph, invariants, records = read_request(request, record)
    nodes = _index(graph)
    _check_edges(graph, nodes)
    _check_entrypoints(graph, nodes)
    topology = Topology(graph)
    seen = set()
    for i, invariant in enumerate(invariants):
        if invariant.id in seen:
            message = f"Two invariants have the id {show(invariant.id)}. Rename one."
            raise CoverageError("INVALID_INVARIANT", message, f"invariants[{i}].id")
        seen.add(invariant.id)
        _check_invariant(invariant, nodes, f"invariants[{i}]")
    return CheckedRequest(graph, invariants, records, topology)


def _index(graph: GraphParts) -> dict[str, Node]:
    nodes = {}
    for i, node in enumerate(graph.nodes):
        if node.id in nodes:
            message = f"Two nodes have the id {show(node.id)}. Rename or remove one."
            raise CoverageError("AMBIGUOUS_SURFACE", message, f"graph.nodes[{i}].id")
        nodes[node.id] = node
    return nodes


def _check_edges(graph: GraphParts, nodes: dict[str, Node]) -> None:
    for i, (source, target, _) in enumerate(graph.edges):
        if source not in nodes:
            raise _no_node(source, f"graph.edges[{i}].from")
        if target not in nodes:
            raise _no_node(target, f"graph.edges[{i}].to")


def _no_node(name: str, path: str) -> CoverageError:
    message = f"No node has the id {show(name)}. Add the node or mend the edge."
    return CoverageError("INVALID_GRAPH", message, path)


def _check_entrypoints(graph: GraphParts, nodes: dict[str, Node]) -> None:
    seen = set()
    for i, name in enumerate(graph.entrypoints or ()):
        path = f"graph.entrypoints[{i}]"
        if name not in nodes or nodes[name].type != "agent":
            message = f'{show(name)} is no agent. Name a node of type "agent".'
            raise CoverageError("INVALID_GRAPH", message, path)
        if name in seen:
            raise CoverageError("INVALID_GRAPH", f"{show(name)} is listed twice. Keep one.", path)
        seen.add(name)


def _check_invariant(invariant: Invariant, nodes: dict[str, Node], path: str) -> None:
    keys = ["effect"]
    if isinstance(invariant, Sequence):
        keys += ["before", "after"]
    for key in keys:
        name = getattr(invariant, key)
        if name not in nodes or nodes[name].type != "effect":
            message = f'{show(name)} is no effect. Name a node of type "effect" by its exact id.'
            raise CoverageError("UNKNOWN_EFFECT", message, f"{path}.{key}")
    if not isinstance(invariant, Sequence):
        return
    if invariant.before == invariant.after:
        message = 'Name different effects in "before" and "after".'
        raise CoverageError("INVALID_INVARIANT", message, f"{path}.before")
    if invariant.after != invariant.effect:
        message = 'Name the same effect in "after" and "effect".'
        raise CoverageError("INVALID_INVARIANT", message, f"{path}.after")
