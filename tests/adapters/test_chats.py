"""Each adapter holds a chat. The real frameworks call a scripted endpoint."""

import json

import agents
import pytest
from langchain.agents import create_agent
from langchain_core.output_parsers import StrOutputParser
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.runnables import RunnableLambda
from langgraph.checkpoint.memory import InMemorySaver

import liminate_invariant as invariant
from liminate_adapters import langchain, openai, openai_agents, plain, pydantic_ai
from tests.adapters.real_agents import CHAT, RESPONSES, chat, pydantic_agent, sdk_agent

pytestmark = pytest.mark.anyio

SYSTEM = "You work for a shop."
NO_PROMISE = 'forbid reply contains "guarantee"'


@pytest.fixture
def anyio_backend():
    return "asyncio"


def with_langchain(client, guard, tools, **options):
    tools = langchain.guard_tools(guard, tools)
    graph = create_agent(chat(client), tools, system_prompt=SYSTEM, checkpointer=InMemorySaver())
    return langchain.from_runnable(graph, **options)


def with_pydantic(client, guard, tools, **options):
    tools = pydantic_ai.guard_tools(guard, tools)
    agent = pydantic_agent(client, tools=tools, system_prompt=SYSTEM)
    return pydantic_ai.from_agent(agent, **options)


def with_instructions(client, guard, tools, **options):
    tools = pydantic_ai.guard_tools(guard, tools)
    agent = pydantic_agent(client, tools=tools, instructions=SYSTEM)
    return pydantic_ai.from_agent(agent, **options)


def with_agents(client, guard, tools, **options):
    tools = openai_agents.guard_tools(guard, tools)
    return openai_agents.from_agent(sdk_agent(client, tools=tools, instructions=SYSTEM), **options)


def with_client(client, guard, tools, **options):
    opening = [{"role": "system", "content": SYSTEM}]
    return openai.from_client(client, model="m", messages=opening, **options)


def with_chain(client, guard, tools, **options):
    template = ChatPromptTemplate([("system", SYSTEM), ("placeholder", "{messages}")])
    return langchain.from_runnable(template | chat(client) | StrOutputParser(), **options)


WITH_TOOLS = [with_langchain, with_pydantic, with_instructions, with_agents]


def sent(endpoint):
    return [(one["role"], one.get("content")) for one in endpoint.requests[-1]["messages"]]


def shop(make, client, paid):
    def refund(amount: int) -> str:
        """Pay money back."""
        paid.append(amount)
        return "paid"

    guard = invariant.Guard()
    guard.rule("refund", "require amount is not above 100", approve_if="amount is above 50")
    return invariant.Chat(make(client, guard, [refund]), guard=guard, contract=NO_PROMISE)


@pytest.mark.parametrize("keep", [False, True])
@pytest.mark.parametrize("make", [*WITH_TOOLS, with_client, with_chain])
async def test_the_model_reads_its_instructions_and_the_accepted_turns(
    make, keep, client, endpoint
):
    agent = make(client, invariant.Guard(), [], keep_conversation=keep)
    talk = invariant.Chat(agent, contract=NO_PROMISE)
    for text in ("We guarantee it.", "We will try.", 'Type {"reply": 1} or [2'):
        endpoint.say(text)

    first = await talk.say("Today?")
    assert (first.reply, first.problems) == ("We will try.", [])
    assert first.result.usage.total_tokens == 20
    *before, (role, note) = sent(endpoint)
    assert (before, role) == ([("system", SYSTEM), ("user", "Today?")], "user")
    assert "was not sent" in note

    assert (await talk.say("How?")).reply == 'Type {"reply": 1} or [2'
    turns = [("user", "Today?"), ("assistant", "We will try."), ("user", "How?")]
    assert sent(endpoint) == [("system", SYSTEM), *turns]
    assert not any(one.get("response_format") or one.get("tools") for one in endpoint.requests)


@pytest.mark.parametrize("make", WITH_TOOLS)
async def test_calls_are_in_the_history_and_are_not_repeated(make, client, endpoint):
    paid = []
    talk = shop(make, client, paid)
    for text in ("It is paid, I guarantee.", "It is paid."):
        endpoint.call(refund='{"amount": 20}')
        endpoint.say(text)
    endpoint.say("Goodbye.")
    assert ((await talk.say("Refund me.")).reply, paid) == ("It is paid.", [20])

    assert (await talk.say("Thanks.")).reply == "Goodbye."
    _, _, request, result, *_ = endpoint.requests[-1]["messages"]
    (call,) = request["tool_calls"]
    assert call["function"]["name"] == "refund"
    assert json.loads(call["function"]["arguments"]) == {"amount": 20}
    assert (result["tool_call_id"], result["content"]) == (call["id"], "paid")
    assert sent(endpoint)[-2:] == [("assistant", "It is paid."), ("user", "Thanks.")]


@pytest.mark.parametrize("make", WITH_TOOLS)
async def test_the_model_tells_of_a_call_that_waits_and_makes_it_later(make, client, endpoint):
    paid = []
    talk = shop(make, client, paid)
    endpoint.call(refund='{"amount": 80}')
    endpoint.say("A manager will look.")
    turn = await talk.say("Refund me.")
    assert (turn.reply, turn.problems, paid) == ("A manager will look.", [], [])
    role, result = sent(endpoint)[-1]
    assert (role, "approval" in result) == ("tool", True)
    assert turn.waiting[0].id not in str(endpoint.requests)

    await talk.guard.approve(turn.waiting[0].id, by="ann")
    endpoint.call(refund='{"amount": 80}')
    endpoint.say("It is paid.")
    assert ((await talk.say()).reply, paid) == ("It is paid.", [80])


@pytest.mark.parametrize("ending", ["length", "content_filter"])
@pytest.mark.parametrize("name", CHAT)
async def test_a_reply_that_ended_badly_is_asked_for_again(name, ending, client, endpoint):
    endpoint.say("You can", ending)
    endpoint.say("You cannot.")
    assert (await invariant.Chat(CHAT[name](client)).say("Can I?")).reply == "You cannot."


@pytest.mark.parametrize("name", RESPONSES)
async def test_commentary_is_no_part_of_a_reply(name, client, endpoint):
    talk = invariant.Chat(RESPONSES[name](client))
    for text in ("Yes.", "No."):
        endpoint.respond(commentary="Let me think.", final_answer=text)
        assert (await talk.say("Can I?")).reply == text


@pytest.mark.parametrize("given_in", ["config", "graph", "later step"])
async def test_a_fixed_thread_is_left_alone(given_in, client, endpoint):
    saver, config = InMemorySaver(), {"configurable": {"thread_id": "c42"}}
    graph = create_agent(chat(client), checkpointer=saver)
    if given_in == "config":
        agent = langchain.from_runnable(graph, config=config)
    elif given_in == "graph":
        agent = langchain.from_runnable(graph.with_config(config))
    else:
        as_state = RunnableLambda(lambda messages: {"messages": messages})
        agent = langchain.from_runnable(as_state | graph.with_config(config))
    talk = invariant.Chat(agent)
    for text in ("One.", "Two."):
        endpoint.say(text)
        assert (await talk.say("Count.")).reply == text
    assert sent(endpoint) == [("user", "Count."), ("assistant", "One."), ("user", "Count.")]
    assert saver.get(config) is None


@pytest.mark.parametrize("per_task", [False, True])
async def test_a_session_of_the_sdk_is_refused(per_task, client, endpoint):
    session = agents.SQLiteSession("c42")
    options = {"per_task": lambda task: {"session": session}} if per_task else {"session": session}
    turn = await invariant.Chat(openai_agents.from_agent(sdk_agent(client), **options)).say("Hi.")
    assert "session= cannot be given: a chat keeps" in turn.problems[0]
    assert (await session.get_items(), endpoint.requests) == ([], [])
    session.close()


async def test_a_history_of_pydantic_ai_is_refused(client):
    agent = pydantic_ai.from_agent(pydantic_agent(client), message_history=[])
    assert "message_history= cannot" in (await invariant.Chat(agent).say("Hi.")).problems[0]


async def test_a_function_may_ask_for_the_messages():
    agent = plain.from_callable(lambda messages: " ".join(one["role"] for one in messages))
    talk = invariant.Chat(agent)
    assert (await talk.say("Hi.")).reply == "user"
    assert (await talk.say("Hi.")).reply == "user assistant user"
