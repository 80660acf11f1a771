import pytest
from pydantic_ai import Agent, ToolDefinition, ToolOutput
from pydantic_ai.capabilities import NativeTool, Toolset
from pydantic_ai.models.test import TestModel as Model
from pydantic_ai.native_tools import WebSearchTool
from pydantic_ai.toolsets import CombinedToolset, ExternalToolset, FunctionToolset

from liminate_adapters.graphs import GraphError, from_pydantic_ai

LOOPED = {"DIRECT", "RETRY"}


def refund(amount: int) -> str:
    return "paid"


@pytest.mark.anyio
@pytest.mark.parametrize("anyio_backend", ["asyncio"])
async def test_the_effects_are_the_tools_that_the_model_is_offered(ask):
    some = FunctionToolset([refund])
    model = Model(call_tools=[])
    agent = Agent(
        model,
        tools=[refund],
        toolsets=[
            CombinedToolset([some.prefixed("eu"), some.renamed({"pay": "refund"}).prefixed("us")]),
            some.prefixed("big").approval_required(),
            ExternalToolset([ToolDefinition(name="sign")]),
        ],
        capabilities=[Toolset(some.prefixed("extra"))],
    )
    await agent.run("go")
    offered = [tool.name for tool in model.last_model_request_parameters.function_tools]
    assert len(offered) == 6
    assert ask.modes(from_pydantic_ai(agent)) == dict.fromkeys(offered, LOOPED)


def test_native_tools(ask):
    agent = Agent(Model(), capabilities=[NativeTool(WebSearchTool())])
    assert ask.modes(from_pydantic_ai(agent)) == {"web_search": LOOPED}


@pytest.mark.parametrize("as_output", [False, True])
def test_an_agent_that_a_function_calls_is_a_delegate(ask, as_output):
    billing = Agent(Model(), tools=[refund])

    async def hand_over(text: str) -> str:
        return (await billing.run(text)).output

    options = {"output_type": [int, ToolOutput(hand_over)]} if as_output else {"tools": [hand_over]}
    modes = ask.modes(from_pydantic_ai(Agent(Model(), **options)))
    assert modes["refund"] == {"DELEGATED", "RETRY"}
    assert modes["hand_over"] >= LOOPED


def test_a_dynamic_toolset_must_be_named(ask):
    agent = Agent(Model(), name="shop")

    @agent.toolset(id="daily")
    def daily(context):
        return FunctionToolset([refund])

    with pytest.raises(GraphError, match=r"'agent:shop'.*tools=\{'daily'"):
        from_pydantic_ai(agent)
    assert ask.modes(from_pydantic_ai(agent, tools={"daily": ["refund"]})) == {"refund": LOOPED}
