"""Commentary, a tool's result and what another turn or run left behind are no answer."""

import operator
from dataclasses import dataclass, field
from typing import Annotated, TypedDict

import agents
import pydantic_ai as pai
import pytest
from langchain.agents import create_agent
from langchain.agents.structured_output import ToolStrategy
from langchain_core.output_parsers import JsonOutputParser, StrOutputParser
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph
from langgraph.types import Command
from pydantic import BaseModel, Field

import liminate_invariant as invariant
from liminate_adapters import langchain, openai_agents, pydantic_ai
from tests.adapters.real_agents import CAP, RESPONSES, chat, pydantic_agent, sdk_agent

pytestmark = pytest.mark.anyio


@pytest.fixture
def anyio_backend():
    return "asyncio"


class Refund(BaseModel):
    amount: float = Field(le=100)


def responding(client, **options):
    return chat(client, use_responses_api=True, **options)


def last_text(state):
    return state["messages"][-1].text


TEXT = RESPONSES | {
    "v1 blocks": lambda c: langchain.from_runnable(responding(c, output_version="v1")),
    "text parser": lambda c: langchain.from_runnable(responding(c) | StrOutputParser()),
    "create_agent": lambda c: langchain.from_runnable(create_agent(responding(c))),
    "from_output": lambda c: langchain.from_runnable(
        create_agent(responding(c)), from_output=last_text
    ),
}
PARSED = {
    "json parser": lambda c: langchain.from_runnable(responding(c) | JsonOutputParser()),
    "pydantic typed": lambda c: pydantic_ai.from_agent(
        pydantic_agent(c, responses=True, output_type=pai.PromptedOutput(Refund), retries=0)
    ),
    "agents typed": lambda c: openai_agents.from_agent(
        sdk_agent(c, responses=True, output_type=Refund)
    ),
}


@pytest.mark.parametrize("builder", TEXT | PARSED)
@pytest.mark.parametrize("final", [{"final_answer": "There is no such order."}, {}])
async def test_commentary_is_no_answer(client, endpoint, builder, final):
    for _ in range(10):
        endpoint.respond(commentary='{"amount": 80}', **final)
    result = await invariant.run(CAP, (TEXT | PARSED)[builder](client), max_cycles=1)
    assert (result.converged, result.values) == (False, {})


@pytest.mark.parametrize("builder", TEXT)
async def test_commentary_does_not_spoil_the_final_answer(client, endpoint, builder):
    endpoint.respond(commentary='{"amount": 500}', final_answer='{"amount": 80}')
    result = await invariant.run(CAP, TEXT[builder](client), max_cycles=1)
    assert (result.converged, result.values) == (True, {"amount": 80})


def lookup() -> str:
    """Finds the order."""
    return '{"amount": 20}'


@pytest.mark.parametrize("from_output", [None, last_text])
async def test_a_lookup_beside_an_invalid_answer(client, endpoint, from_output):
    endpoint.call(Refund='{"amount": 500}', lookup="{}")
    endpoint.call(Refund='{"amount": 80}')
    graph = create_agent(chat(client), [lookup], response_format=ToolStrategy(Refund))
    agent = langchain.from_runnable(graph, from_output=from_output)
    result = await invariant.run(CAP, agent, max_cycles=1)
    assert result.error is None
    assert result.values.get("amount") != 20


@pytest.mark.parametrize("framework", ["langchain", "agents"])
async def test_a_turn_that_ends_on_a_tools_result(client, endpoint, framework):
    if framework == "langchain":
        direct = tool(lookup, return_direct=True)
        agent = langchain.from_runnable(create_agent(chat(client), [direct]))
    else:
        options = {"tools": [agents.function_tool(lookup)]}
        made = sdk_agent(client, tool_use_behavior="stop_on_first_tool", **options)
        agent = openai_agents.from_agent(made)
    endpoint.call(lookup="{}")
    endpoint.say('{"amount": 80}')
    result = await invariant.run(CAP, agent)
    assert (result.total_cycles, result.values) == (2, {"amount": 80})


async def test_a_messages_text_is_read_as_text(client, endpoint):
    endpoint.say("Refunded.")
    agent = langchain.from_runnable(
        create_agent(chat(client)), from_output=lambda state: {"reply": last_text(state)}
    )
    result = await invariant.run('require reply contains "Refunded"', agent)
    assert (result.converged, result.values) == (True, {"reply": "Refunded."})


class State(TypedDict, total=False):
    question: str
    amount: int
    tries: Annotated[int, operator.add]


def set_in_place(state):
    state["amount"] = 70
    return state


async def after_an_earlier_turn(node, contract=CAP):
    builder = StateGraph(State).add_node("work", node).add_edge(START, "work")
    graph = builder.compile(checkpointer=InMemorySaver())
    config = {"configurable": {"thread_id": "shared"}}
    await graph.aupdate_state(config, {"amount": 80}, as_node="work")
    agent = langchain.from_runnable(graph, to_input=lambda _: {"question": "?"}, config=config)
    return await invariant.run(contract, agent, max_cycles=1)


@pytest.mark.parametrize(
    "node", [lambda s: s, lambda s: {**s, "question": "!"}, lambda s: Command(update=s)]
)
async def test_a_state_that_is_passed_on_holds_no_new_answer(node):
    for contract in CAP, "require tries is below 3":
        result = await after_an_earlier_turn(node, contract)
        assert (result.error, result.converged) == (None, False)


@pytest.mark.parametrize(
    "node", [lambda s: {"amount": 80}, lambda s: {**s, "amount": 70}, set_in_place]
)
async def test_a_value_that_a_node_writes_is_new(node):
    assert await after_an_earlier_turn(node)


async def test_a_second_run_does_not_get_the_session_of_the_first(client, endpoint):
    session = agents.SQLiteSession("shared")
    agent = openai_agents.from_agent(sdk_agent(client), session=session)
    endpoint.say('{"amount": 500}')
    endpoint.say('{"amount": 80}')
    assert await invariant.run(CAP, agent)
    assert "per_task" in (await invariant.run(CAP, agent)).error.message
    assert [len(request["messages"]) for request in endpoint.requests] == [1, 3]
    session.close()


async def test_each_run_has_a_session_of_its_own(client, endpoint):
    sessions = {}

    def per_task(task):
        if task.run_id not in sessions:
            sessions[task.run_id] = agents.SQLiteSession(task.run_id)
        return {"session": sessions[task.run_id]}

    agent = openai_agents.from_agent(sdk_agent(client), per_task=per_task)
    for _ in range(2):
        endpoint.say('{"amount": 500}')
        endpoint.say('{"amount": 80}')
        assert await invariant.run(CAP, agent)
    assert [len(request["messages"]) for request in endpoint.requests] == [1, 3, 1, 3]
    for session in sessions.values():
        session.close()


@dataclass
class Cart:
    database: object = field(default_factory=object)
    items: list = field(default_factory=list)


def shopping(framework, client, **options):
    def add(context: pai.RunContext[Cart]) -> int:
        context.deps.items.append("book")
        return len(context.deps.items)

    def sdk_add(context: agents.RunContextWrapper[Cart]) -> int:
        context.context.items.append("book")
        return len(context.context.items)

    if framework == "deps":
        return pydantic_ai.from_agent(pydantic_agent(client, tools=[add]), **options)
    tools = [agents.function_tool(sdk_add, name_override="add")]
    return openai_agents.from_agent(sdk_agent(client, tools=tools), **options)


@pytest.mark.parametrize("keyword", ["deps", "context"])
async def test_deps_are_shared_only_until_a_run_changes_them(client, endpoint, keyword):
    agent = shopping(keyword, client, **{keyword: Cart()})
    for _ in range(2):
        endpoint.say('{"amount": 80}')
        assert await invariant.run(CAP, agent)

    agent = shopping(keyword, client, **{keyword: Cart()})
    endpoint.call(add="{}")
    endpoint.say('{"amount": 80}')
    assert await invariant.run(CAP, agent)
    assert f"{keyword}=" in (await invariant.run(CAP, agent)).error.message


@pytest.mark.parametrize("keyword", ["deps", "context"])
async def test_each_run_has_deps_of_its_own(client, endpoint, keyword):
    agent = shopping(keyword, client, per_task=lambda task: {keyword: Cart()})
    for _ in range(2):
        endpoint.call(add="{}")
        endpoint.say('{"amount": 80}')
        assert await invariant.run(CAP, agent)
        assert endpoint.requests[-1]["messages"][-1]["content"] == "1"
