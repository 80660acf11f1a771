from textwrap import dedent

import pytest
from pydantic import BaseModel
from pydantic_ai import (
    Agent,
    DeferredToolRequests,
    ModelResponse,
    PromptedOutput,
    RunContext,
    TextPart,
    Tool,
    ToolCallPart,
)
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.models.test import TestModel as Model

import liminate_invariant as invariant
from liminate_adapters.pydantic_ai import from_agent

pytestmark = pytest.mark.anyio

TASK = invariant.AgentTask(contract="forbid amount is above 100", wanted={"amount": "number"})


class Refund(BaseModel):
    amount: float


async def test_structured_output_and_deps():
    seen = []

    def look(context: RunContext[str]) -> bytes:
        seen.append(context.deps)
        return b"\xff"

    agent = Agent(Model(custom_output_args={"amount": 5}), output_type=Refund, tools=[look])
    response = await from_agent(agent, deps="database", keep_conversation=True)(TASK)
    assert (response.claims, seen, agent.name) == ({"amount": 5}, ["database"], None)
    again = await from_agent(agent, keep_conversation=True)(
        TASK.model_copy(update={"memory": response.memory})
    )
    assert len(again.memory) > len(response.memory)


async def test_a_bare_number_is_the_one_wanted_value():
    agent = Agent(Model(custom_output_args=5), output_type=int)
    assert (await from_agent(agent)(TASK)).claims == {"amount": 5}


async def test_output_that_never_validates_is_explained():
    agent = Agent(Model(custom_output_args={"amount": "lots"}), output_type=Refund)
    response = await from_agent(agent)(TASK)
    assert "valid number" in response.problem
    assert response.usage.total_tokens > 0


async def test_waiting_for_approval_is_no_answer():
    tool = Tool(lambda: "paid", name="pay", requires_approval=True)
    agent = Agent(Model(), output_type=[str, DeferredToolRequests], tools=[tool])
    response = await from_agent(agent)(TASK)
    assert (response.claims, response.paused.tool) == ({}, "pay")


async def test_a_whole_object_in_a_cut_off_reply_does_not_count():
    def model(messages, info):
        return ModelResponse([TextPart('{"amount": 5} No, wait')], finish_reason="length")

    assert "cut off" in (await from_agent(Agent(FunctionModel(model)))(TASK)).problem


def test_bad_arguments_are_refused():
    with pytest.raises(invariant.OptionError, match="not str"):
        from_agent("test")
    with pytest.raises(invariant.OptionError, match="user_prompt="):
        from_agent(Agent(Model()), user_prompt="Hello")


def replying(*parts, **options):
    model = FunctionModel(lambda messages, info: ModelResponse(list(parts)))
    return from_agent(Agent(model, **{"output_type": Refund, **options}))


def final(amount):
    return ToolCallPart("final_result", {"amount": amount})


@pytest.mark.parametrize("strategy", ["early", "graceful", "exhaustive"])
async def test_two_final_results(strategy):
    assert "disagree" in (await replying(final(5), final(500), end_strategy=strategy)(TASK)).problem
    assert (await replying(final(5), final(5), end_strategy=strategy)(TASK)).claims == {"amount": 5}


async def test_a_second_final_result_that_is_cut_off():
    broken = ToolCallPart("final_result", '{"amount": 50')
    assert "disagree" in (await replying(final(5), broken)(TASK)).problem


async def test_text_that_disagrees_with_the_final_result():
    assert "disagree" in (await replying(TextPart('{"amount": 500}'), final(5))(TASK)).problem


async def test_another_tools_arguments_are_no_answer():
    tool = Tool(lambda amount: "ok", name="look")
    agent = replying(ToolCallPart("look", {"amount": 500}), final(5), tools=[tool])
    assert (await agent(TASK)).claims == {"amount": 5}


async def test_two_objects_in_prompted_output():
    text = TextPart(
        dedent("""\
            ```json
            {"amount": 5}
            ```
            No: {"amount": 500}""")
    )
    assert "disagree" in (await replying(text, output_type=PromptedOutput(Refund))(TASK)).problem
