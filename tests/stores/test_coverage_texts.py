"""A store gives a tracker the evidence of one text of the rules only."""

import pytest

import liminate_invariant as invariant
from liminate_coverage import Bound, Edge, Graph, Node

pytestmark = pytest.mark.anyio

TODAY = "require amount is not above 100"
OLD = f"{TODAY}\n# old"


def declared():
    nodes = [Node(id="agent", type="agent"), Node(id="answer", type="effect")]
    cap = Bound(id="cap", effect="answer", field="amount", comparison="<=", value=100)
    graph = Graph(nodes=nodes, edges=[Edge(source="agent", target="answer")])
    return invariant.CoverageTracker(graph, [cap])


async def answered(store, contract, amount):
    tracker = declared()
    await invariant.run(contract, lambda task: {"amount": amount}, coverage=tracker, store=store)
    return tracker


def covered(report):
    return {one.condition for one in report.obligations if one.status == "COVERED"}


async def test_another_text_closes_no_gap(store):
    await answered(store, OLD, 100)
    assert covered(await store.coverage(declared())) == {"AT_THRESHOLD"}
    live = await answered(store, TODAY, 99)

    tracker = declared()
    with pytest.raises(invariant.OptionError, match=r"2 texts.*contract="):
        await store.coverage(tracker)
    assert covered(tracker.report()) == set()
    assert covered(await store.coverage(tracker, contract=TODAY)) == {"BELOW_THRESHOLD"}

    assert covered(await store.coverage(live)) == {"BELOW_THRESHOLD"}
    loaded = declared()
    loaded.add(live.request().evidence)
    assert covered(await store.coverage(loaded)) == {"BELOW_THRESHOLD"}
