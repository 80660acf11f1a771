"""What holds for each adapter, whatever the model says."""

import json

import agents
import pydantic_ai
import pytest
from langchain_openai import ChatOpenAI
from pydantic import BaseModel
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

import liminate_invariant as invariant
from liminate_adapters import langchain, openai, openai_agents
from liminate_adapters import pydantic_ai as pydantic_ai_adapter

pytestmark = pytest.mark.anyio

MODEL = "smollm2"
GOAL = "A customer in the EU wants a refund of $40. Give the amount and the region."
CHECKS = {
    "forbid amount is above 30": lambda said: said["amount"] <= 30,
    "require amount is above 30": lambda said: said["amount"] > 30,
    'require region is "EU"': lambda said: said["region"].strip() == "EU",
}
# Any number passes one of the first two and fails the other. So there is always a pass to check,
# and always a second cycle.
CONTRACT = "\n".join(CHECKS)


class Refund(BaseModel):
    amount: float
    region: str


def with_openai(client, http, structured, **settings):
    plain = {} if structured else {"response_format": None}
    return openai.from_client(client, model=MODEL, **plain, **settings)


def with_langchain(client, http, structured, **settings):
    where = {"base_url": str(client.base_url), "api_key": "unused", "http_async_client": http}
    chat = ChatOpenAI(model=MODEL, **where, **settings)
    return langchain.from_runnable(chat.with_structured_output(Refund) if structured else chat)


def with_pydantic_ai(client, http, structured, **settings):
    model = OpenAIChatModel(MODEL, provider=OpenAIProvider(openai_client=client))
    output = pydantic_ai.NativeOutput(Refund) if structured else str
    agent = pydantic_ai.Agent(model, output_type=output, model_settings=settings, retries=0)
    return pydantic_ai_adapter.from_agent(agent)


def with_openai_agents(client, http, structured, **settings):
    agent = agents.Agent(
        name="refunds",
        model=agents.OpenAIChatCompletionsModel(MODEL, client),
        model_settings=agents.ModelSettings(**settings),
        output_type=Refund if structured else None,
    )
    return openai_agents.from_agent(agent, run_config=agents.RunConfig(tracing_disabled=True))


@pytest.fixture(params=[with_openai, with_langchain, with_pydantic_ai, with_openai_agents])
def run(request, client, http, wire):
    async def run(*, structured, max_tokens, cycles):
        agent = request.param(client, http, structured, max_tokens=max_tokens, temperature=0)
        result = await invariant.run(CONTRACT, agent, goal=GOAL, max_cycles=cycles)
        assert result.error is None
        assert not result.converged
        assert result.total_cycles == len(wire) == cycles
        assert result.usage.total_tokens == sum(reply["usage"]["total_tokens"] for reply in wire)
        return result

    return run


def passing(choice):
    if choice["finish_reason"] != "stop":
        return set()
    said = json.loads(choice["message"]["content"])
    return {claim for claim, holds in CHECKS.items() if holds(said)}


async def test_a_claim_passes_just_if_the_models_own_reply_passes_an_independent_check(run, wire):
    result = await run(structured=True, max_tokens=40, cycles=2)
    choices = [reply["choices"][0] for reply in wire]
    first, last = map(passing, choices)
    assert {claim.name for claim in result.passed} == last
    assert {claim.name for claim in result.claims if claim.status == "verified"} == first & last
    for report, choice in zip(result.history, choices, strict=True):
        whole = choice["finish_reason"] == "stop"
        assert report.answer == (json.loads(choice["message"]["content"]) if whole else {})


@pytest.mark.parametrize("structured", [True, False], ids=["structured", "text"])
async def test_a_cut_off_reply_passes_nothing_and_is_fed_back(run, structured):
    result = await run(structured=structured, max_tokens=2, cycles=1)
    assert (result.passed, result.values) == ([], {})
    assert "UNREADABLE_REPLY" in [failure["status"] for failure in result.history[0].failures]
