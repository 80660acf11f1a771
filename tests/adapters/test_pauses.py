"""A framework's own pause waits for a person, and goes on from where it stopped."""

import contextlib
import json
import operator
import sys
from pathlib import Path
from typing import Annotated, TypedDict

import agents
import anyio
import pydantic_ai as pai
import pytest
from langchain.agents import create_agent
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph
from langgraph.types import interrupt
from pydantic import BaseModel

import liminate_invariant as invariant
from liminate_adapters import langchain, openai_agents, pydantic_ai
from tests.adapters.pausing_agents import SYSTEM, Shop, shop_on_disk
from tests.adapters.real_agents import CAP, chat, pydantic_agent, sdk_agent

pytestmark = pytest.mark.anyio

KINDS = ["middleware", "per_call", "requires_approval", "approval_required", "needs_approval"]
each_kind = pytest.mark.parametrize("kind", KINDS)
PAY = {"tool": "pay", "arguments": {"amount": 80.1}}


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def shop(client):
    return Shop(client, InMemorySaver(), chat(client))


@pytest.fixture
def store(tmp_path):
    with contextlib.closing(invariant.Store(tmp_path / "chats.db")) as opened:
        yield opened


def look_and_pay(endpoint, arguments='{"amount": 80.1}'):
    endpoint.call(look="{}")
    endpoint.call(pay=arguments)


def roles(endpoint):
    return " ".join(message["role"] for message in endpoint.requests[-1]["messages"])


@each_kind
@pytest.mark.parametrize("mask", [[], [r"\d{4,}"]], ids=["plain", "masked"])
@pytest.mark.parametrize("decision", ["approve", "deny"])
async def test_a_chat_goes_on_with_the_decision(kind, decision, mask, shop, store, endpoint):
    talk = invariant.Chat(getattr(shop, kind)(), store=store, on_hold="Wait.", mask=mask)
    look_and_pay(endpoint)
    first = await talk.say("Refund me.")
    (waiting,) = first.waiting
    assert (first.reply, waiting.tool, waiting.arguments) == ("Wait.", "pay", {"calls": [PAY]})
    assert (shop.done, first.result.usage.total_tokens) == (["look"], 20)

    await getattr(talk.guard, decision)(waiting.id, by="ann", note="Ask Bob.")
    endpoint.say("That is settled.")
    turn = await talk.say()
    assert (turn.reply, turn.problems, turn.waiting) == ("That is settled.", [], [])
    assert turn.result.usage.total_tokens == 10
    assert roles(endpoint) == "system user assistant tool assistant tool"
    system, *_, result = endpoint.requests[-1]["messages"]
    assert system["content"] == SYSTEM
    if decision == "approve":
        assert (shop.done, result["content"]) == (["look", "80.1"], "paid")
    else:
        assert (shop.done, "Ask Bob." in result["content"]) == (["look"], True)


@each_kind
async def test_new_words_begin_afresh_and_the_same_stop_is_one_request(kind, shop, endpoint):
    talk = invariant.Chat(getattr(shop, kind)())
    endpoint.call(pay='{"amount": 80}')
    first = await talk.say("Refund me.")
    endpoint.call(pay='{ "amount":80 }')
    assert (await talk.say("Well?")).waiting == first.waiting != []

    await talk.guard.approve(first.waiting[0].id, by="ann")
    endpoint.call(pay='{"amount": 90}')
    assert ((await talk.say("More!")).waiting[0].id != first.waiting[0].id, shop.done) == (True, [])
    endpoint.call(pay='{"amount": 80}')
    endpoint.say("That is settled.")
    turn = await talk.say("As before, then.")
    assert (turn.reply, shop.done) == ("That is settled.", ["80"])
    assert turn.result.usage.total_tokens == 20


@each_kind
@pytest.mark.parametrize("mask", [[], [r"\d{4,}"]], ids=["plain", "masked"])
async def test_one_decision_covers_all_the_calls_of_a_stop(kind, mask, shop, endpoint):
    calls = []
    for name, arguments in (
        ("pay", '{"amount": 1}'),
        ("look", '{"card": "4111"}'),
        ("pay", '{"amount": 2}'),
    ):
        function = {"name": name, "arguments": arguments}
        calls.append({"id": f"call-{len(calls)}", "type": "function", "function": function})
    endpoint.say(None, "tool_calls", tool_calls=calls)
    endpoint.say("That is settled.")
    talk = invariant.Chat(getattr(shop, kind)(), mask=mask)
    (waiting,) = (await talk.say("Refund me.")).waiting
    assert waiting.tool == "pay, pay"
    assert [one["arguments"]["amount"] for one in waiting.arguments["calls"]] == [1, 2]
    await talk.guard.approve(waiting.id, by="ann")
    assert ((await talk.say()).problems, sorted(shop.done)) == ([], ["1", "2", "look"])


class Refund(BaseModel):
    amount: float


@each_kind
@pytest.mark.parametrize("keep", [False, True])
@pytest.mark.parametrize("output", [None, Refund])
async def test_a_run_is_pending_and_is_resumed_twice(kind, keep, output, shop, endpoint):
    def agent():
        return getattr(shop, kind)(keep_conversation=keep)

    look_and_pay(endpoint)
    endpoint.call(pay='{"amount": 5}')
    endpoint.say('{"amount": 120}')
    endpoint.say('{"amount": 85}')
    result = await invariant.run(CAP, agent(), output=output)
    for done in (["look"], ["look", "80.1"]):
        assert (result.error, bool(result.pending), shop.done) == (None, True, done)
        stored = invariant.InvariantResult.model_validate_json(result.model_dump_json())
        approval = result.waiting[0].id
        result = await invariant.resume(stored.checkpoint, agent(), approve=approval, output=output)
    assert (result.converged, shop.done) == (True, ["look", "80.1", "5"])
    assert result.usage.total_tokens == 50
    kept = "user " + "assistant tool " * 3 + "assistant "
    assert roles(endpoint) == f"system {kept if keep else ''}user"


@each_kind
async def test_the_memory_of_a_pause_is_no_conversation(kind, shop, endpoint):
    agent = getattr(shop, kind)(keep_conversation=True)
    task = invariant.AgentTask(contract=CAP, wanted={"amount": "number"})
    look_and_pay(endpoint)
    endpoint.say('{"amount": 5}')
    memory = (await agent(task)).memory
    assert (await agent(task.model_copy(update={"memory": memory}))).claims == {"amount": 5}
    assert (roles(endpoint), shop.done) == ("system user", ["look"])


@each_kind
async def test_nobody_is_asked_about_a_reply_that_was_cut_off(kind, shop, endpoint):
    endpoint.call(pay='{"amount": 8}')
    endpoint.replies[0][1]["choices"][0]["finish_reason"] = "length"
    endpoint.say("I cannot.")
    turn = await invariant.Chat(getattr(shop, kind)()).say("Refund me.")
    assert (turn.reply, turn.waiting) == ("I cannot.", [])


@each_kind
async def test_no_tool_runs_with_a_masked_argument(kind, shop, store, endpoint, tmp_path):
    secret = "correct-horse-battery"
    talk = invariant.Chat(getattr(shop, kind)(), store=store)
    look_and_pay(endpoint, json.dumps({"amount": 80, "password": secret}))
    endpoint.say("That is settled.")
    await talk.guard.approve((await talk.say("Refund me.")).waiting[0].id, by="ann")
    turn = await talk.say()
    if kind in ("middleware", "per_call"):  # The graph's checkpointer has the real arguments.
        assert (turn.problems, shop.done) == ([], ["look", f"80{secret}"])
    else:
        assert ("was masked" in turn.problems[0], shop.done) == (True, ["look"])
    assert not any(secret.encode() in file.read_bytes() for file in tmp_path.glob("chats.db*"))


@each_kind
@pytest.mark.parametrize(("decision", "password"), [("approve", ""), ("deny", "4111111111")])
async def test_masked_words_and_calls_do_not_stop_a_resume(
    kind, decision, password, shop, store, endpoint, tmp_path
):
    talk = invariant.Chat(getattr(shop, kind)(), store=store, mask=[r"\d{4,}"])
    endpoint.call(look='{"card": "4111111111"}')
    endpoint.call(pay=json.dumps({"amount": 80, "password": password}))
    for _, completion in endpoint.replies:
        completion["usage"] = {"prompt_tokens": 7000, "completion_tokens": 3, "total_tokens": 7003}
        completion["choices"][0]["message"]["tool_calls"][0]["id"] += "-20240101"
    endpoint.say("That is settled.")
    (waiting,) = (await talk.say("Refund card 4111111111.")).waiting
    await getattr(talk.guard, decision)(waiting.id, by="ann")
    assert (await talk.say()).reply == "That is settled."
    assert shop.done == (["look", "80"] if decision == "approve" else ["look"])
    assert not any(b"4111111111" in file.read_bytes() for file in tmp_path.glob("chats.db*"))


async def test_another_process_goes_on(client, endpoint, store, tmp_path):
    with shop_on_disk(client, tmp_path) as shop:
        for kind in KINDS:
            talk = invariant.Chat(getattr(shop, kind)(), store=store, session=kind)
            look_and_pay(endpoint)
            await talk.guard.approve((await talk.say("Refund me.")).waiting[0].id, by="ann")
    for kind in KINDS:
        endpoint.say(kind)
    command = [sys.executable, "-m", "tests.adapters.pausing_agents"]
    command += [str(client.base_url), str(tmp_path), *KINDS]
    ended = await anyio.run_process(command, cwd=Path(__file__).parents[2])
    assert ended.stdout.decode().splitlines() == [f"{kind} 80.1" for kind in KINDS]


class State(TypedDict):
    amount: Annotated[int, operator.add]
    heard: Annotated[list, operator.add]
    issues: list


def graph(*nodes, saver=None, side_by_side=False):
    builder, before = StateGraph(State), START
    for number, node in enumerate(nodes):
        builder.add_node(f"n{number}", node).add_edge(before, f"n{number}")
        if not side_by_side:
            before = f"n{number}"
    return builder.compile(checkpointer=saver)


def asking(*questions):
    return lambda _: {"heard": [interrupt(question) for question in questions]}


def adapted(x, **options):
    return langchain.from_runnable(x, to_input=lambda task: {"heard": []}, **options)


@pytest.mark.parametrize(
    ("decision", "note", "heard"),
    [("approve", None, True), ("approve", "Blue.", "Blue."), ("deny", "No way.", False)],
)
async def test_an_interrupt_gets_the_persons_answer(decision, note, heard):
    x = graph(asking("Which?"), saver=InMemorySaver())
    agent, guard = adapted(x, from_output=lambda state: {"got": state["heard"]}), invariant.Guard()
    result = await invariant.run("require count got is 1", agent, guard=guard)
    (waiting,) = result.waiting
    assert (waiting.tool, waiting.arguments) == ("", {"question": "Which?"})
    await getattr(guard, decision)(waiting.id, by="ann", note=note)
    assert (await invariant.resume(result.checkpoint, agent, guard=guard)).values == {
        "got": [heard]
    }


async def approved(result, agent):
    return await invariant.resume(result.checkpoint, agent, approve=result.waiting[0].id)


@pytest.mark.parametrize("thread", [{}, {"configurable": {"thread_id": "t"}}], ids=["own", "fixed"])
@pytest.mark.parametrize("shape", ["bare", "piped", "subgraph"])
@pytest.mark.parametrize("amount", [0, 5])
async def test_a_value_from_before_the_pause_counts(amount, shape, thread):
    drafts = []

    def draft(_):
        drafts.append(amount)
        return {"amount": amount}

    nodes = [draft, asking("Sure?")]
    if shape == "subgraph":
        nodes = [graph(*nodes)]
    x = graph(*nodes, saver=InMemorySaver())
    if shape == "piped":
        x |= lambda state: {"amount": state["amount"], "answer": state["heard"][0]}
    agent = adapted(x, config=thread)
    result = await approved(await invariant.run(CAP, agent), agent)
    assert (result.converged, result.values, drafts) == (True, {"amount": amount}, [amount])


async def test_a_reducers_default_is_no_answer_after_a_pause_either():
    agent = adapted(graph(asking("Sure?"), saver=InMemorySaver()))
    result = await approved(await invariant.run(CAP, agent, max_cycles=1), agent)
    assert (result.converged, result.error, result.waiting) == (False, None, [])


class Review(BaseModel):
    issues: list[str] = []


@pytest.mark.parametrize(
    ("written", "waits"),
    [('{"issues": []}', True), ('{"issues": [], "note": "x"}', True), ('{"found": ["x"]}', False)],
)
async def test_a_pause_does_not_hide_a_key_that_a_type_dropped(written, waits, client, endpoint):
    reviewer = chat(client).with_structured_output(Review)

    async def review(_):
        return {"issues": (await reviewer.ainvoke("Review it.")).issues}

    agent = adapted(graph(review, asking("Sure?"), saver=InMemorySaver()))
    endpoint.say(written)
    result = await invariant.run("require issues is empty", agent, max_cycles=1)
    assert (bool(result.waiting), result.converged, result.error) == (waits, False, None)
    if waits:
        assert (await approved(result, agent)).converged


async def test_a_guarded_tool_that_interrupts_is_paid_once(client, endpoint):
    paid = []

    def pay(amount: int) -> str:
        """Pay money back."""
        if interrupt({"pay": amount}):
            paid.append(amount)
        return "paid"

    guard = invariant.Guard()
    guard.rule("pay", CAP)
    x = create_agent(
        chat(client), langchain.guard_tools(guard, [pay]), checkpointer=InMemorySaver()
    )
    config = {"configurable": {"thread_id": "c42"}}
    talk = invariant.Chat(langchain.from_runnable(x, config=config), guard=guard)
    endpoint.call(pay='{"amount": 80}')
    endpoint.say("That is settled.")
    await guard.approve((await talk.say("Refund me.")).waiting[0].id, by="ann")
    turn = await talk.say()
    assert (turn.reply, paid, len(turn.calls)) == ("That is settled.", [80], 1)
    assert [one["role"] for one in await talk.history()] == [
        "user",
        "assistant",
        "tool",
        "assistant",
    ]


async def test_each_question_is_asked_once_and_answered_by_its_own_decision():
    nodes = asking("A?"), asking("B?", "C?"), lambda _: {"amount": 5}
    agent = adapted(graph(*nodes, saver=InMemorySaver(), side_by_side=True))
    first = await invariant.run(CAP, agent)
    asked = [one["arguments"]["question"] for one in first.waiting[0].arguments["calls"]]
    assert asked == ["A?", "B?"]
    second = await approved(first, agent)
    assert second.waiting[0].arguments == {"question": "C?"}
    assert "no longer has this pause" in str((await approved(first, agent)).error)
    assert (await approved(second, agent)).values == {"amount": 5}


async def test_a_pause_that_the_checkpointer_has_lost_is_an_error():
    result = await invariant.run(CAP, adapted(graph(asking("Sure?"), saver=InMemorySaver())))
    for saver, error in ((InMemorySaver(), "no longer has"), (None, "with its checkpointer")):
        resumed = await approved(result, adapted(graph(asking("Sure?"), saver=saver)))
        assert error in str(resumed.error)


async def test_a_graph_without_a_checkpointer_says_what_it_lacks():
    turn = await invariant.Chat(adapted(graph(asking("Sure?")))).say("Hi.")
    assert ("has a checkpointer" in turn.problems[0], turn.waiting) == (True, [])


async def test_the_pause_of_another_adapter_is_refused(shop, endpoint):
    look_and_pay(endpoint)
    result = await approved(await invariant.run(CAP, shop.needs_approval()), shop.middleware())
    assert "Another agent" in str(result.error)


async def test_a_deferred_call_is_no_request_for_approval(client, endpoint):
    def pay() -> str:
        raise pai.CallDeferred

    agent = pydantic_agent(client, tools=[pay], output_type=[str, pai.DeferredToolRequests])
    endpoint.call(pay="{}")
    result = await invariant.run(CAP, pydantic_ai.from_agent(agent), max_cycles=1)
    assert ("cannot be resumed" in result.history[0].problem, result.waiting) == (True, [])


@pytest.mark.parametrize("reached_by", ["handoff", "tool"])
async def test_the_sdk_resumes_an_inner_agent_with_the_context(reached_by, client, endpoint):
    paid = []

    @agents.function_tool(needs_approval=True)
    def pay(wrapper: agents.RunContextWrapper) -> str:
        paid.append(wrapper.context["account"])
        return "paid"

    billing = sdk_agent(client, name="billing", tools=[pay])
    if reached_by == "handoff":
        first = sdk_agent(client, handoffs=[billing])
        endpoint.call(transfer_to_billing="{}")
    else:
        first = sdk_agent(client, tools=[billing.as_tool("bill", "Bills.")])
        endpoint.call(bill='{"input": "Pay."}')
    endpoint.call(pay="{}")
    endpoint.say('{"amount": 5}')
    endpoint.say('{"amount": 5}')
    agent = openai_agents.from_agent(first, context={"account": "account-7"})
    result = await invariant.run(CAP, agent)
    assert "account-7" not in result.model_dump_json()
    result = await approved(result, agent)
    assert (result.error, result.converged, paid) == (None, True, ["account-7"])
    assert result.usage.total_tokens == 10 * len(endpoint.requests)
