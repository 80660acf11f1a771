import dataclasses
from functools import partial
from itertools import pairwise
from typing import Literal, TypedDict

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import after_agent
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import tool
from langgraph.func import entrypoint
from langgraph.graph import END, START, StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.types import Command, RetryPolicy, Send

from liminate_adapters.graphs import GraphError, from_langgraph
from liminate_invariant import OptionError

MODEL = GenericFakeChatModel(messages=iter([]))
LOOPED = {"DIRECT", "RETRY"}


class State(TypedDict, total=False):
    x: int


def plain(state):
    return {}


@tool
def refund(amount: int) -> str:
    """Pay back."""
    return "paid"


@tool
def approve() -> str:
    """Approve."""
    return "yes"


def chain(**nodes):
    builder = StateGraph(State)
    for name, node in nodes.items():
        builder.add_node(name, node)
    for a, b in pairwise([START, *nodes]):
        builder.add_edge(a, b)
    return builder


def refused(graph, node, mend, **options):
    with pytest.raises(GraphError) as caught:
        from_langgraph(graph, **options)
    assert caught.value.node == node
    assert repr(node) in str(caught.value)
    assert mend in str(caught.value)


def test_an_agents_tools_are_repeatable_and_retried(ask):
    answer = dataclasses.make_dataclass("Answer", [("x", int)])
    derived = from_langgraph(create_agent(MODEL, [approve, refund], response_format=answer))
    assert ask.modes(derived) == {"approve": LOOPED, "refund": LOOPED}
    assert ask.repeatable(derived) == {"approve", "refund"}
    with pytest.raises(dataclasses.FrozenInstanceError):
        derived.graph = None


def test_middleware_that_jumps(ask):
    @after_agent(can_jump_to=["model"])
    def again(state, runtime):
        return {"jump_to": "model"}

    agent = create_agent(MODEL, [], middleware=[again])
    assert ask.modes(from_langgraph(agent, effects="model")) == {"model": LOOPED}


@pytest.mark.parametrize(
    ("order", "seen", "said"),
    [([], "A_BEFORE_B", "'approve', 'refund'"), (["refund"], "B_BEFORE_A", "'refund', 'approve'")],
)
def test_the_order_that_sequence_sees_is_said_and_can_be_chosen(ask, order, seen, said):
    derived = from_langgraph(create_agent(MODEL, [approve, refund]), order=order)
    assert ask.orders(derived, "approve", "refund") == {
        (mode, condition) for mode in LOOPED for condition in (seen, "B_ONLY")
    }
    assert any(f"only in the order {said}" in note for note in derived.assumptions)


def test_a_straight_line_happens_once_and_in_one_order(ask):
    graph = chain(check=plain, pay=plain).compile()
    derived = from_langgraph(graph, effects=["pay", "check"], order=["pay"])
    assert ask.modes(derived) == {"check": {"DIRECT"}, "pay": {"DIRECT"}}
    assert ask.repeatable(derived) == set()
    assert ask.orders(derived, "check", "pay") == {("DIRECT", "A_BEFORE_B"), ("DIRECT", "B_ONLY")}
    assert not any("only in the order" in note for note in derived.assumptions)
    assert ask.modes(from_langgraph(graph, effects="pay", retried=True)) == {"pay": LOOPED}


def test_parallel_branches_come_in_either_order(ask):
    builder = chain(a=plain).add_node("b", plain).add_node("c", plain)
    graph = builder.add_edge(START, "b").add_edge(["a", "b"], "c").compile()
    for first, second in ("ab", "ba"):
        derived = from_langgraph(graph, effects=["a", "b", "c"], order=first)
        assert ("DIRECT", "A_BEFORE_B") in ask.orders(derived, first, second)
        assert ("DIRECT", "A_BEFORE_B") in ask.orders(derived, first, "c")


def test_a_send_repeats_its_target(ask):
    builder = chain(a=plain).add_node("pay", plain)
    builder.add_conditional_edges("a", lambda state: [Send("pay", {})] * 2, ["pay"])
    assert ask.repeatable(from_langgraph(builder.compile(), effects="pay")) == {"pay"}


def test_retry_policies_and_error_handlers(ask):
    builder = StateGraph(State).add_edge(START, "pay")
    builder.add_node("pay", plain, retry_policy=RetryPolicy(), error_handler=lambda s: refund)
    modes = ask.modes(from_langgraph(builder.compile(), effects="pay"))
    assert modes == {"pay": LOOPED, "refund": LOOPED}


INNER = chain(pay=plain).compile(checkpointer=False)


class Holder:
    def __init__(self):
        self.inner = INNER

    def __call__(self, state):
        return self.work(state)

    def work(self, state):
        return self.inner.invoke(state)


@pytest.mark.parametrize(
    "node",
    [
        INNER,
        lambda state: INNER.invoke(state),
        partial(lambda state, graph: graph.invoke(state), graph=INNER),
        RunnableLambda(plain) | INNER,
        Holder(),
        Holder().work,
    ],
    ids=["itself", "function", "partial", "chain", "object", "method"],
)
def test_a_subgraph_is_delegated_and_its_caller_goes_on_directly(ask, node):
    graph = chain(billing=node, mail=plain).compile()
    derived = from_langgraph(graph, effects=["billing/pay", "mail"])
    assert ask.modes(derived) == {"billing/pay": {"DELEGATED"}, "mail": {"DIRECT", "DELEGATED"}}
    assert ("DELEGATED", "A_BEFORE_B") in ask.orders(derived, "billing/pay", "mail")


def test_an_agent_inside_a_tool(ask):
    billing = create_agent(MODEL, [refund])

    @tool
    def ask_billing(text: str) -> str:
        """Ask."""
        return billing.invoke({"messages": [text]})

    modes = ask.modes(from_langgraph(create_agent(MODEL, [ask_billing])))
    assert modes["refund"] == {"DELEGATED", "RETRY"}


def test_a_graph_that_calls_itself(ask):
    graph = chain(pay=plain, again=lambda state: graph.invoke(state)).compile()
    assert ask.modes(from_langgraph(graph, effects="pay")) == {"pay": {*LOOPED, "DELEGATED"}}


def test_a_named_delegate(ask):
    graph = chain(before=plain, vendor=plain).compile()
    derived = from_langgraph(graph, effects=["before", "vendor"], delegates=["vendor"])
    assert ask.modes(derived) == {"before": {"DIRECT"}, "vendor": {"DELEGATED"}}


@pytest.mark.parametrize(
    ("node", "modes"),
    [
        (ToolNode([refund]).with_fallbacks([RunnableLambda(plain)]), {"DIRECT"}),
        (ToolNode([refund]).with_retry(), LOOPED),
        (lambda state: refund.invoke(state), {"DIRECT"}),
    ],
    ids=["fallbacks", "retry", "by hand"],
)
def test_wrapped_tools(ask, node, modes):
    assert ask.modes(from_langgraph(chain(tools=node).compile())) == {"refund": modes}


def test_a_conditional_without_a_path_map(ask):
    graph = chain(pay=plain, check=plain).add_conditional_edges("check", lambda s: "pay").compile()
    refused(graph, "check", "path map")
    derived = from_langgraph(graph, effects="pay", routes={"check": ["pay", END]})
    assert ask.modes(derived) == {"pay": LOOPED}


def test_an_unannotated_command_is_refused_even_if_it_orphans_nothing(ask):
    def silent(state):
        return Command(goto="pay")

    def told(state) -> Command[Literal["pay"]]:
        return Command(goto="pay")

    refused(chain(pay=plain, check=silent).compile(), "check", "Command[Literal")
    refused(chain(pay=plain, check=lambda s: silent(s)).compile(), "check", "destinations=")
    for check, modes in [(told, LOOPED), (lambda state: Command(update={}), {"DIRECT"})]:
        graph = chain(pay=plain, check=check).compile()
        assert ask.modes(from_langgraph(graph, effects="pay")) == {"pay": modes}


def test_a_command_to_the_parent(ask):
    inner = chain(back=lambda state: Command(goto="pay", graph=Command.PARENT)).compile()
    graph = chain(pay=plain, sub=inner).compile()
    refused(graph, "sub", "destinations=")
    derived = from_langgraph(graph, effects="pay", routes={"sub": ["pay"]})
    assert ask.modes(derived) == {"pay": {*LOOPED, "DELEGATED"}}


def test_an_orphan_is_refused():
    inner = chain(a=plain).add_node("lost", plain).compile()
    refused(chain(sub=inner).compile(), "sub/lost", "routes=")


def test_a_functional_graph_needs_the_callers_word():
    @entrypoint()
    def work(state):
        return state

    graph = chain(sub=work).compile()
    refused(graph, "sub", "delegates=")
    notes = from_langgraph(graph, delegates="sub").assumptions
    assert "The effects inside 'sub' are not seen." in notes


@pytest.mark.parametrize(
    "options",
    [
        {"effects": ["pya"]},
        {"effects": [START]},
        {"effects": [plain]},
        {"effects": None},
        {"delegates": ["pya"]},
        {"order": ["pya"]},
        {"routes": {"pya": []}},
        {"routes": {"pay": ["pya"]}},
        {"routes": ["pay"]},
    ],
)
def test_bad_options(options):
    with pytest.raises(OptionError, match=next(iter(options))):
        from_langgraph(chain(pay=plain).compile(), **options)


def test_an_uncompiled_graph():
    with pytest.raises(OptionError, match="compile"):
        from_langgraph(chain(pay=plain))
