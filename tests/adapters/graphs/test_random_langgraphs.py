"""Random cyclic LangGraphs, against an oracle that walks every path of the plan they come from."""

from graphlib import TopologicalSorter
from itertools import permutations
from typing import NamedTuple, TypedDict

from hypothesis import given, settings
from hypothesis import strategies as st
from langchain_core.tools import StructuredTool
from langgraph.graph import END, START, StateGraph
from langgraph.prebuilt import ToolNode

from liminate_adapters.graphs import from_langgraph

TOOLS = {
    name: StructuredTool.from_function(lambda: "", name=name, description=name) for name in "abcd"
}
RANK = ["DIRECT", "DELEGATED", "RETRY"]


class State(TypedDict, total=False):
    x: int


class Plan(NamedTuple):
    nodes: list  # each a list of tool names, or a Plan
    targets: list
    styles: list


@st.composite
def plans(draw, depth=2):
    size = draw(st.integers(1, 2 + 2 * depth if depth == 2 else 3))
    body = st.lists(st.sampled_from(sorted(TOOLS)), max_size=2, unique=True)
    nodes = [
        draw(plans(depth - 1) if depth and draw(st.integers(0, 3)) == 3 else body)
        for _ in range(size)
    ]
    targets = [draw(st.sets(st.integers(0, size - 1), max_size=2)) for _ in nodes]
    for i in range(1, size):
        targets[draw(st.integers(0, i - 1))].add(i)
    styles = [draw(st.sampled_from(["edge", "branch", "command"])) for _ in nodes]
    return Plan(nodes, targets, styles)


def build(plan):
    builder = StateGraph(State).add_edge(START, "0")
    for i, (node, targets, style) in enumerate(zip(*plan, strict=True)):
        names = [str(target) for target in sorted(targets)]
        body = build(node) if isinstance(node, Plan) else ToolNode([TOOLS[t] for t in node])
        builder.add_node(str(i), body, destinations=tuple(names) if style == "command" else None)
        if style == "branch":
            builder.add_conditional_edges(str(i), lambda state: END, [*names, END])
        for name in names if style == "edge" else ():
            builder.add_edge(str(i), name)
    return builder.compile()


def calls(plan, base=0):
    """(tool, mode) on every walk: RETRY once a node has been visited twice."""
    found, seen = set(), set()
    todo = [(0, frozenset(), base)]
    while todo:
        if (state := todo.pop()) in seen:
            continue
        seen.add(state)
        i, visited, rank = state
        rank = 2 if i in visited else rank
        if isinstance(node := plan.nodes[i], Plan):
            found |= calls(node, max(rank, 1))
        else:
            found |= {(tool, RANK[rank]) for tool in node}
        todo += [(target, visited | {i}, rank) for target in plan.targets[i]]
    return found


def tools_in(node):
    return {tool for tool, _ in calls(node)} if isinstance(node, Plan) else set(node)


def pairs(plan):
    """(a, b) where b can be called after a."""
    found = set()
    for i, node in enumerate(plan.nodes):
        found |= pairs(node) if isinstance(node, Plan) else set(permutations(node, 2))
        later = set(plan.targets[i])
        for _ in plan.nodes:
            later |= {target for j in later for target in plan.targets[j]}
        found |= {(a, b) for a in tools_in(node) for j in later for b in tools_in(plan.nodes[j])}
    return {(a, b) for a, b in found if a != b}


@settings(max_examples=200)
@given(plans().filter(calls))
def test_nothing_reachable_is_lost(ask, plan):
    derived = from_langgraph(build(plan))
    sorter = TopologicalSorter()
    for edge in derived.graph.edges:
        sorter.add(edge.target, edge.source)
    sorter.prepare()  # raises on a cycle

    modes, real = ask.modes(derived), calls(plan)
    found = {(tool, mode) for tool in modes for mode in modes[tool]}
    assert found >= real
    assert set(modes) == ask.repeatable(derived) == {tool for tool, _ in real}
    # Requiring everything would pass the above, so the excess is bounded too.
    assert {c for c in found if c[1] == "DIRECT"} == {c for c in real if c[1] == "DIRECT"}
    if not any(isinstance(node, Plan) for node in plan.nodes):
        assert all(mode != "DELEGATED" for _, mode in found)

    warning = "".join(note for note in derived.assumptions if "only in the order" in note)
    for a, b in pairs(plan):
        orders = ask.orders(derived, a, b)
        assert orders >= {(mode, "B_ONLY") for tool, mode in real if tool == b}
        shown = any(condition == "A_BEFORE_B" for _, condition in orders)
        assert shown or (repr(a) in warning and repr(b) in warning)
