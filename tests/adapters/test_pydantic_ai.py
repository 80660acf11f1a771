import pytest
from pydantic import BaseModel
from pydantic_ai import Agent, DeferredToolRequests, ModelResponse, RunContext, TextPart, Tool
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
    assert "paused" in (await from_agent(agent)(TASK)).problem


async def test_a_whole_object_in_a_cut_off_reply_does_not_count():
    def model(messages, info):
        return ModelResponse([TextPart('{"amount": 5} No, wait')], finish_reason="length")

    assert "cut off" in (await from_agent(Agent(FunctionModel(model)))(TASK)).problem


def test_bad_arguments_are_refused():
    with pytest.raises(invariant.OptionError, match="not str"):
        from_agent("test")
    with pytest.raises(invariant.OptionError, match="user_prompt="):
        from_agent(Agent(Model()), user_prompt="Hello")
