"""Reads a compiled LangGraph from its builder: `get_graph()` drops edges that it cannot tell."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from itertools import combinations
from typing import Any

from liminate_invariant import OptionError

from .._checks import names, names_by_key, needs, require_known
from .._code import members, mentions, referred
from ._flow import Flow, reach
from ._graph import DerivedGraph, GraphError, derive

START, END = "__start__", "__end__"


# Where LangChain's wrappers, chains and tools keep what they run.
_INSIDE = (
    "bound runnable fallbacks first middle last steps steps__ mapper branches default "
    "func afunc coroutine invoke ainvoke _run _arun"
)


@dataclass
class NodeContents:
    tools: list[str] = field(default_factory=list)
    graphs: list[Any] = field(default_factory=list)
    retries: bool = False
    jumps: bool = False
    """Its code builds a `Command(goto=...)` for its own graph."""
    leaves: bool = False
    """Its code builds one for the parent graph."""


def from_langgraph(
    graph: object,
    *,
    effects: Iterable[str] = (),
    delegates: Iterable[str] = (),
    routes: Mapping[str, Iterable[str]] | None = None,
    retried: bool = False,
    order: Iterable[str] = (),
) -> DerivedGraph:
    """Derive the graph of a compiled `StateGraph` or a `create_agent` agent.

    Args:
        graph: What `StateGraph.compile()` or `create_agent()` returned.
        effects: The plain nodes that are effects, as `"outer/inner"` within a subgraph.
        delegates: The plain nodes that hand work to another agent, named likewise.
        routes: By node, its targets, where LangGraph cannot tell them.
        retried: Whether the whole graph may be run again, as `invariant.run` does.
        order: Effects in the order that SEQUENCE is to see, where they can come in any.

    Returns:
        The graph, and what it takes for granted.

    Raises:
        GraphError: Part of the graph cannot be told. The message says what to pass.
        OptionError: An argument is of the wrong kind, or names something that is not there.
    """
    with needs("langchain", "from_langgraph"):
        from langgraph.graph.state import CompiledStateGraph
    if not isinstance(graph, CompiledStateGraph):
        raise OptionError(
            f"from_langgraph takes what StateGraph.compile() or create_agent() returns, "
            f"not {type(graph)!r}."
        )
    reader = _GraphReader(
        names("effects", effects), names("delegates", delegates), names_by_key("routes", routes)
    )
    flow = reader.flow
    start = reader.read(graph, "", {}, may_leave=True)
    require_known("effects", reader.effects, reader.paths)
    require_known("delegates", reader.delegates, reader.paths)
    require_known("routes", reader.routes, reader.paths | reader.starts)
    flow.assumptions += [
        "A node goes only where its edges, path maps, destinations and routes= say. "
        "The targets of a conditional edge are alternatives.",
        "A plain node is no effect and no delegate unless it is named as one, or its code names "
        "a tool or a graph. Tools that the model's provider runs or middleware adds at run time "
        "are not seen, nor is a retry inside middleware.",
    ]
    if retried:
        flow.link(start, start)
    else:
        flow.assumptions.append("The graph is run once. If it may be run again, pass retried=True.")
    return derive(flow, order)


class _GraphReader:
    def __init__(
        self, effects: list[str], delegates: list[str], routes: dict[str, list[str]]
    ) -> None:
        self.flow = Flow()
        self.effects = effects
        self.delegates = delegates
        self.routes = routes
        self.paths: set[str] = set()
        self.starts: set[str] = set()

    def read(self, graph: Any, prefix: str, around: dict[int, str], *, may_leave: bool) -> str:
        """Add a graph, and return its first step. `around` has those of the enclosing graphs."""
        builder = graph.builder
        steps = {name: self.flow.step(prefix + name) for name in (START, *builder.nodes)}
        self.starts.add(prefix + START)
        self.paths.update(prefix + name for name in builder.nodes)
        around = {**around, id(graph): steps[START]}
        exits = {START: [steps[START]]}
        for name, spec in builder.nodes.items():
            path = prefix + name
            inside = contents(spec.runnable)
            has_targets = bool(spec.ends) or path in self.routes
            _check_commands(path, prefix, inside, has_targets=has_targets, may_leave=may_leave)
            exits[name] = self._node(steps[name], path, inside, around, has_targets=has_targets)
            if spec.retry_policy or inside.retries:
                self.flow.link(steps[name], steps[name])
        targets = {name: self._connect(builder, name, prefix, steps, exits) for name in steps}
        _check_reached(targets, prefix)
        return steps[START]

    def _node(
        self,
        step: str,
        path: str,
        inside: NodeContents,
        around: dict[int, str],
        *,
        has_targets: bool,
    ) -> list[str]:
        """Add what a node does, and return the steps from which the graph goes on."""
        # The node itself is always one: after a delegate returns, its caller acts directly again.
        exits = [step]
        actor = step
        if path in self.delegates:
            actor = self.flow.step(f"{path} (delegate)")
            self.flow.link(step, actor, "DELEGATED")
            exits.append(actor)
        if path in self.effects:
            self.flow.calls[actor].append(path)
        for tool in inside.tools:
            self.flow.tool(actor, tool)
        count = 0
        for graph in inside.graphs:
            if id(graph) in around:
                self.flow.link(actor, around[id(graph)], "DELEGATED")
            elif hasattr(graph, "builder"):
                start = self.read(graph, f"{path}/", around, may_leave=has_targets)
                self.flow.link(actor, start, "DELEGATED")
                count += 1
                exits.append(self._way_out(path, start))
            else:
                self._accept_opaque(path)
        if count > 1 or (count and inside.tools):
            # Its tools and graphs may run in any order, and again: that is a loop.
            self.flow.links += [(end, step, "DIRECT") for end in exits[1:]]
        return exits

    def _way_out(self, path: str, start: str) -> str:
        """A step after all those added since `start`: any may send a Command to the parent."""
        steps = list(self.flow.calls)
        end = self.flow.step(f"{path}/{END}")
        for step in steps[steps.index(start) + 1 :]:
            self.flow.link(step, end)
        return end

    def _accept_opaque(self, path: str) -> None:
        if path not in self.delegates:
            raise GraphError(
                f"The node {path!r} runs a remote or functional graph, whose edges cannot be "
                f"read. Pass delegates=[{path!r}] to go on without what is inside it.",
                path,
            )
        self.flow.assumptions.append(f"The effects inside {path!r} are not seen.")

    def _connect(
        self,
        builder: Any,
        name: str,
        prefix: str,
        steps: dict[str, str],
        exits: dict[str, list[str]],
    ) -> list[str]:
        """Link a node to its targets, and return them."""
        sure = {target for source, target in builder.edges if source == name}
        sure |= {target for sources, target in builder.waiting_edges if name in sources}
        sure.discard(END)
        maybe = self._chosen(builder, name, prefix + name) - {END}
        targets = sorted(sure | maybe)
        for target in targets:
            for step in exits[name]:
                self.flow.link(step, steps[target])
        # A Send starts its target many times, and so do parallel branches that meet again.
        if maybe or len(sure) > 1:
            self.flow.forks.add(steps[name])
        for one, other in combinations(targets, 2):
            if one in sure or other in sure:
                self.flow.parallel.append((steps[one], steps[other]))
        return targets

    def _chosen(self, builder: Any, name: str, path: str) -> set[str]:
        """The targets that are picked at run time."""
        targets = set(self.routes.get(path, ()))
        require_known(f"routes[{path!r}]", targets, {END, *builder.nodes})
        for branch in builder.branches.get(name, {}).values():
            if branch.ends is None and path not in self.routes:
                raise GraphError(
                    f"The conditional edge from {path!r} does not say where it leads. Give "
                    "add_conditional_edges a path map, or its function a Literal[...] return "
                    f"type, or pass routes={{{path!r}: [...]}}.",
                    path,
                )
            targets.update((branch.ends or {}).values())
        spec = builder.nodes.get(name)
        if spec:
            targets.update(spec.ends or ())
            handler = getattr(spec, "error_handler_node", None)
            if handler:
                targets.add(handler)
        return targets


def _check_commands(
    path: str, prefix: str, inside: NodeContents, *, has_targets: bool, may_leave: bool
) -> None:
    if inside.jumps and not has_targets:
        raise GraphError(
            f"The node {path!r} builds a Command(goto=...) and does not say where it leads. "
            f"Annotate it with -> Command[Literal[...]], or {_mend(path)}.",
            path,
        )
    if inside.leaves and not may_leave:
        parent = prefix.removesuffix("/")
        raise GraphError(
            f"The node {path!r} sends a Command to its parent, and {parent!r} does not say where "
            f"that leads. For {parent!r}, {_mend(parent)}.",
            parent,
        )


def _check_reached(targets: dict[str, list[str]], prefix: str) -> None:
    reached = reach(targets, [START])
    for name in targets:
        if name not in reached:
            raise GraphError(
                f"No known edge leads to the node {prefix + name!r}. Remove it, or for the node "
                f"that jumps to it, {_mend('that node')}.",
                prefix + name,
            )


def _mend(path: str) -> str:
    return f"give add_node destinations=(...), or pass routes={{{path!r}: [...]}}"


def contents(runnable: object) -> NodeContents:
    from langchain_core.runnables import Runnable
    from langchain_core.runnables.retry import RunnableRetry
    from langchain_core.tools import BaseTool
    from langgraph.prebuilt import ToolNode
    from langgraph.pregel.protocol import PregelProtocol

    found = NodeContents()
    todo = [runnable]
    seen = set()
    for part in todo:
        if id(part) in seen:
            continue
        seen.add(id(part))
        if isinstance(part, PregelProtocol):
            found.graphs.append(part)
        elif isinstance(part, ToolNode):
            todo += part.tools_by_name.values()
        elif isinstance(part, dict):
            todo += part.values()
        elif isinstance(part, list | tuple):
            todo += part
        elif isinstance(part, Runnable):
            if isinstance(part, BaseTool):
                found.tools.append(part.name)
            found.retries |= isinstance(part, RunnableRetry)
            todo += members(part, _INSIDE.split())
        elif callable(part):
            todo += referred(part, (Runnable,))
            if mentions(part, "goto"):
                leaves = mentions(part, "PARENT")
                found.leaves |= leaves
                found.jumps |= not leaves
    return found
