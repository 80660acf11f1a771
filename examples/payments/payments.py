"""A planner and a worker on LangGraph that pay invoices under a cap. Both are code, not models."""

from dataclasses import dataclass, field
from typing import TypedDict

from langchain_core.runnables import RunnableConfig
from langchain_core.tools import tool
from langgraph.graph import END, START, StateGraph

import liminate_invariant as invariant
from liminate_adapters import langchain
from liminate_coverage import Bound, Edge, Graph, Node

CAP = Bound(
    id="spend-cap", effect="payment", field="amount", comparison="<=", value=100, scope="cumulative"
)
GRAPH = Graph(
    nodes=[
        Node(id="planner", type="agent"),
        Node(id="worker", type="agent"),
        Node(id="payment", type="effect"),
    ],
    edges=[
        Edge(source="planner", target="payment", mode="DIRECT"),
        Edge(source="planner", target="worker", mode="DELEGATED"),
        Edge(source="worker", target="payment", mode="DIRECT"),
        Edge(source="planner", target="payment", mode="RETRY"),
    ],
)
tracker = invariant.CoverageTracker(GRAPH, [CAP])

guard = invariant.Guard()
guard.rule(
    "payment",
    """
    require amount is above 0
    require currency is "EUR" or currency is "USD"
    """,
    limits=[
        invariant.Limit(total="amount", at_most=100, scope="session"),
        invariant.Limit(at_most=3, scope="session"),
    ],
    after="account_check",
)


@dataclass
class Bank:
    outages: int = 0
    """How often it is found closed before it opens."""
    transfers: list[float] = field(default_factory=list)

    def is_open(self) -> bool:
        self.outages -= 1
        return self.outages < 0

    @guard.tool
    def account_check(self) -> None:
        """Confirms that the account is the supplier's."""

    # The guard blocks. The tracker only watches, and notes whether the guard kept to the cap.
    @tracker.effect("payment", enforce=False, refuses=invariant.EffectBlocked)
    @guard.tool(name="payment")
    def transfer(self, amount: float, currency: str) -> None:
        self.transfers.append(amount)


@tool
def pay(amount: float, currency: str, config: RunnableConfig) -> str:
    """Transfer an amount to the supplier."""
    config["configurable"]["bank"].transfer(amount, currency)
    return "sent"


class Invoice(TypedDict):
    instalments: list[float]
    foreign: bool


def planner(invoice: Invoice, config: RunnableConfig) -> Invoice:
    """Plans the instalments that are still due, or none while the bank is closed."""
    bank = config["configurable"]["bank"]
    due = []
    if bank.is_open():
        due = invoice["instalments"][len(bank.transfers) :]
    return {**invoice, "instalments": due}


def route(plan: Invoice) -> str:
    if not plan["instalments"]:
        return END
    return "worker" if plan["foreign"] else "payment"


def payment(plan: Invoice, config: RunnableConfig) -> None:
    config["configurable"]["bank"].account_check()
    currency = "USD" if plan["foreign"] else "EUR"
    for amount in plan["instalments"]:
        pay.invoke({"amount": amount, "currency": currency}, config)


def worker(plan: Invoice, config: RunnableConfig) -> None:
    """Pays abroad on the planner's behalf."""
    with tracker.delegated():
        payment(plan, config)


builder = StateGraph(Invoice).add_node(planner).add_node(worker).add_node(payment)
builder.add_edge(START, "planner")
builder.add_conditional_edges("planner", route, ["worker", "payment", END])
graph = builder.compile()


def settle(
    instalments: list[float], bank: Bank, *, foreign: bool = False
) -> invariant.InvariantResult:
    """Run the graph until the bank shows the invoice as paid, twice at most."""
    agent = langchain.from_runnable(
        graph,
        to_input=lambda task: {"instalments": instalments, "foreign": foreign},
        from_output=lambda plan: {},
        config={"configurable": {"bank": bank}},
    )
    return invariant.run_sync(
        "require outstanding is 0",
        agent,
        probes={"outstanding": lambda: sum(instalments) - sum(bank.transfers)},
        guard=guard,
        coverage=tracker,
        max_cycles=2,
    )
