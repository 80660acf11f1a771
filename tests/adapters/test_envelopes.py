"""A framework's own message or result is never judged as the answer."""

import agents
import openai
import pydantic_ai as pai
import pytest
from agents.testing import ModelStep, ScriptedModel, assistant_message
from langchain.agents import create_agent
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessageChunk, HumanMessage
from langchain_core.runnables import AddableDict, RunnableLambda
from langgraph.types import Interrupt
from pydantic_ai.models.test import TestModel as Model

import liminate_invariant as invariant
from liminate_adapters import langchain, plain
from liminate_adapters._asyncio import on_asyncio

pytestmark = pytest.mark.anyio

RULE = 'forbid type is "refund"'
REPLY = '{"type": "refund"}'


def chat():
    return GenericFakeChatModel(messages=iter([REPLY]))


async def refused(output, advice, rule=RULE):
    result = await invariant.run(rule, plain.from_callable(lambda: output))
    assert not result.converged
    assert f"liminate_adapters.{advice}" in result.error.message


async def test_langchains():
    state = create_agent(chat()).invoke({"messages": "Go."})
    for output in (
        chat().invoke("Go."),
        AIMessageChunk(REPLY),
        chat().generate([[HumanMessage("Go.")]]).generations[0][0],
        chat().batch(["Go."]),
        state,
        create_agent(chat()).invoke({"messages": "Go."}, version="v2"),
        {"raw": chat().invoke("Go."), "parsed": None, "parsing_error": None},
    ):
        await refused(output, "langchain")
    await refused(
        {"ticket": chat().invoke("Go.")}, "langchain", 'forbid type of ticket is "refund"'
    )


async def test_pydantic_ais():
    result = await on_asyncio(lambda: pai.Agent(Model(custom_output_text=REPLY)).run("Go."))
    for output in (result, result.response, result.response.parts, result.all_messages()):
        await refused(output, "pydantic_ai")


async def test_the_agents_sdks():
    agent = agents.Agent("a", model=ScriptedModel([ModelStep(output=[assistant_message(REPLY)])]))
    result = await on_asyncio(lambda: agents.Runner.run(agent, "Go."))
    for output in (result, result.new_items[0], result.raw_responses[0]):
        await refused(output, "openai_agents")
    await refused(result.new_items[0].raw_item, "openai.")


async def test_the_openai_clients(endpoint):
    endpoint.say(REPLY)
    with openai.OpenAI(**endpoint.options) as client:
        completion = client.chat.completions.create(model="m", messages=[])
    for output in (completion, completion.choices[0], completion.choices[0].message):
        await refused(output, "openai.")


async def test_inside_another_adapter():
    x = RunnableLambda(lambda _: pai.ModelResponse([pai.TextPart(REPLY)]))
    result = await invariant.run('forbid kind is "refund"', langchain.from_runnable(x))
    assert "ModelResponse, not an answer" in result.error.message


async def test_a_paused_graphs_state_is_no_answer():
    agent = plain.from_callable(lambda: {"type": "sale", "__interrupt__": [Interrupt("ok?")]})
    assert "paused" in agent(invariant.AgentTask(contract=RULE, wanted={"type": "text"})).problem


async def test_values_in_a_frameworks_base_class_are_an_answer():
    class Ticket(openai.BaseModel):
        type: str

    for output in (Ticket(type="sale"), AddableDict(type="sale")):
        assert await invariant.run(RULE, plain.from_callable(lambda output=output: output))


async def test_where_probes_supply_everything_a_message_will_do():
    agent = plain.from_callable(lambda prompt: chat().invoke(prompt))
    assert await invariant.run(RULE, agent, probes={"type": lambda: "sale"})
