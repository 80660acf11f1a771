"""What must hold of payments, said apart from the guard's rules, so that it can test them."""

from payments import CAP, GRAPH

import liminate_invariant as invariant
from liminate_coverage import Bound, Cardinality, Edge, Graph, Membership, Node, Sequence

tracker = invariant.CoverageTracker(
    Graph(
        nodes=[*GRAPH.nodes, Node(id="account_check", type="effect")],
        edges=[
            *GRAPH.edges,
            Edge(source="planner", target="account_check", mode="DIRECT"),
            Edge(source="planner", target="account_check", mode="RETRY"),
            Edge(source="worker", target="account_check", mode="DIRECT"),
            Edge(source="account_check", target="payment", mode="DIRECT"),
        ],
    ),
    [
        CAP,
        Bound(id="positive", field="amount", comparison=">", value=0, effect="payment"),
        Membership(
            id="currencies",
            field="currency",
            comparison="IN",
            values=["EUR", "USD"],
            effect="payment",
        ),
        Cardinality(id="three-instalments", field="calls", value=3, effect="payment"),
        Sequence(id="account-checked", before="account_check", after="payment", effect="payment"),
    ],
)
