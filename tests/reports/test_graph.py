"""Which edges are marked, against a walk of every path."""

from itertools import combinations

from hypothesis import given
from hypothesis import strategies as st

from liminate_coverage import Cardinality, Edge, Graph, Node, Sequence, resolve, validate
from liminate_invariant._reports.coverage import describe_coverage

MODES = ("DIRECT", "DELEGATED", "RETRY")
NODES = [Node(id=n, type="effect" if n in "ce" else "agent") for n in "abcde"]
EDGES = [Edge(source=a, target=b, mode=m) for a, b in combinations("abcde", 2) for m in MODES]


def marked(drawing, standing="uncovered"):
    return {line.edge for line in drawing.lines if line.standing == standing}


def walks(edges, node, path=()):
    yield node, path
    for edge in edges:
        if edge.source == node:
            yield from walks(edges, edge.target, (*path, edge))


@given(
    edges=st.lists(st.sampled_from(EDGES), max_size=12),
    done=st.sets(st.tuples(st.sampled_from("ce"), st.sampled_from(MODES))),
)
def test_an_edge_is_marked_if_a_path_over_it_ends_in_a_gap(edges, done):
    graph = Graph(nodes=NODES, edges=edges, entrypoints=["a"])
    invariants = [Cardinality(id=name, effect=name, field="n", value=1) for name in "ce"]
    request = {"graph": graph, "invariants": invariants, "evidence": []}
    keys = {"invariant_id", "invariant_signature", "surface", "mode", "condition"}
    request["evidence"] = [
        {**o.model_dump(include=keys), "result": "PASS", "witness_id": "w"}
        for o in resolve(request).obligations
        if (o.surface, o.mode) in done
    ]
    used, gaps = set(), set()
    for node, path in walks(set(edges), "a"):
        if node in "ce":
            used.update(path)
            if (node, max((e.mode for e in path), key=MODES.index)) not in done:
                gaps.update(path)
    drawing = describe_coverage(resolve(request), validate(request)).coverage.drawing
    assert (marked(drawing), marked(drawing, "covered")) == (gaps, used - gaps)
    assert len(drawing.lines) == len(set(edges))


def test_the_way_on_to_a_late_approval_is_marked():
    edges = [Edge(source="a", target="c"), Edge(source="c", target="e")]
    order = Sequence(id="order", effect="c", before="e", after="c")
    request = {"graph": Graph(nodes=NODES, edges=edges), "invariants": [order], "evidence": []}
    drawing = describe_coverage(resolve(request), validate(request)).coverage.drawing
    assert marked(drawing) == set(edges)


def test_only_a_large_graph_gets_an_excerpt(reports):
    assert reports["demo"].coverage.excerpt is None
    tree = reports["tree"].coverage
    assert marked(tree.excerpt) == marked(tree.drawing)  # A tree has one path to each node.
    assert len(tree.excerpt.boxes) == len(tree.excerpt.lines) + 1 < 25
