"""Only a reply that ended well counts, and a provider's error is not the model's fault."""

import agents
import pytest
from langchain.agents import create_agent
from langchain_core.output_parsers import JsonOutputParser
from pydantic import BaseModel

import liminate_invariant as invariant
from liminate_adapters import langchain, openai_agents, pydantic_ai
from tests.adapters.real_agents import CAP, CHAT, RESPONSES, chat, pydantic_agent, sdk_agent

pytestmark = pytest.mark.anyio

GOOD = '{"amount": 80}'


@pytest.fixture
def anyio_backend():
    return "asyncio"


class Refund(BaseModel):
    amount: float


def by_name(client):
    provider = agents.OpenAIProvider(openai_client=client, use_responses=False)
    config = agents.RunConfig(model_provider=provider)
    return openai_agents.from_agent(agents.Agent("a", model="m"), run_config=config)


EVERY = CHAT | {
    "parser": lambda c: langchain.from_runnable(chat(c) | JsonOutputParser()),
    "structured": lambda c: langchain.from_runnable(chat(c).with_structured_output(Refund)),
    "create_agent": lambda c: langchain.from_runnable(create_agent(chat(c))),
    "agents typed": lambda c: openai_agents.from_agent(sdk_agent(c, output_type=Refund)),
    "agents by name": by_name,
}


def prompt(request):
    return str(request.get("messages") or request["input"])


@pytest.mark.parametrize("builder", EVERY)
@pytest.mark.parametrize(
    "ending",
    ["schema_enforcement_failed", "MALFORMED_FUNCTION_CALL", "content_filter: RECITATION", "new"],
)
async def test_an_ending_that_is_not_known_to_be_good_is_named(client, endpoint, builder, ending):
    endpoint.say('{"amount": 5}', ending)
    endpoint.say(GOOD)
    result = await invariant.run(CAP, EVERY[builder](client))
    assert (result.total_cycles, result.values) == (2, {"amount": 80})
    assert f'"{ending}"' in prompt(endpoint.requests[1])


@pytest.mark.parametrize("builder", EVERY)
@pytest.mark.parametrize("ending", [None, "STOP", "end_turn", "eos"])
async def test_a_good_ending_or_none_counts(client, endpoint, builder, ending):
    endpoint.say(GOOD, ending)
    assert await invariant.run(CAP, EVERY[builder](client), max_cycles=1)


@pytest.mark.parametrize("builder", RESPONSES)
@pytest.mark.parametrize("status", ["cancelled", "in_progress", "queued"])
async def test_a_response_that_is_not_completed(client, endpoint, builder, status):
    endpoint.respond(status, final_answer='{"amount": 5}')
    endpoint.respond(final_answer=GOOD)
    result = await invariant.run(CAP, RESPONSES[builder](client))
    assert (result.total_cycles, result.values) == (2, {"amount": 80})
    assert status in prompt(endpoint.requests[1])


async def test_the_ending_is_seen_after_a_hand_off_and_before_a_guardrail(client, endpoint):
    @agents.output_guardrail
    async def review(context, agent, output):
        await agents.Runner.run(sdk_agent(client), output)
        return agents.GuardrailFunctionOutput(None, tripwire_triggered=False)

    billing = sdk_agent(client, name="billing", output_guardrails=[review])
    endpoint.call(transfer_to_billing="{}")
    endpoint.say(GOOD, "length")
    endpoint.say("It is fine.")
    agent = openai_agents.from_agent(sdk_agent(client, handoffs=[agents.handoff(billing)]))
    answer = await agent(invariant.AgentTask(contract=CAP, wanted={"amount": "number"}))
    assert "cut off" in answer.problem
    assert endpoint.replies == []


async def ignore_events(context, events):
    async for _ in events:
        pass


STREAMING = {
    "chat": lambda c: langchain.from_runnable(chat(c, streaming=True)),
    "create_agent": lambda c: langchain.from_runnable(create_agent(chat(c, streaming=True))),
    "strict": lambda c: langchain.from_runnable(
        chat(c, streaming=True, require_finish_signal=True)
    ),
    "pydantic": lambda c: pydantic_ai.from_agent(
        pydantic_agent(c), event_stream_handler=ignore_events
    ),
}


@pytest.mark.parametrize("builder", STREAMING)
@pytest.mark.parametrize(("endings", "told"), [((), "stopped"), (("length", "length"), "cut off")])
async def test_a_stream_must_end_well(client, endpoint, builder, endings, told):
    endpoint.stream('{"amount": 5}', *endings)
    endpoint.stream(GOOD, "stop", "stop")
    result = await invariant.run(CAP, STREAMING[builder](client))
    assert (result.total_cycles, result.values) == (2, {"amount": 80})
    assert told in prompt(endpoint.requests[1])


def assert_ends_at_once(result, endpoint):
    assert (len(endpoint.requests), result.claims[0].cause) == (1, "agent_error")


@pytest.mark.parametrize("builder", EVERY)
async def test_an_error_with_status_200_ends_the_run(client, endpoint, builder):
    endpoint.replies += [(200, {"error": {"code": 429, "message": "Slow down."}})] * 3
    assert_ends_at_once(await invariant.run(CAP, EVERY[builder](client)), endpoint)


@pytest.mark.parametrize("builder", RESPONSES)
@pytest.mark.parametrize("error", [None, {"code": "server_error", "message": "It broke."}])
@pytest.mark.parametrize("output", [{}, {"final_answer": GOOD}])
async def test_a_failed_response_ends_the_run(client, endpoint, builder, error, output):
    for _ in range(3):
        endpoint.respond("failed", error, **output)
    assert_ends_at_once(await invariant.run(CAP, RESPONSES[builder](client)), endpoint)


@pytest.mark.parametrize("builder", EVERY)
@pytest.mark.parametrize("code", ["json_validate_failed", "tool_use_failed"])
async def test_an_error_about_the_models_output_costs_one_cycle(client, endpoint, builder, code):
    error = {"code": code, "message": "Failed to generate JSON.", "failed_generation": GOOD}
    endpoint.replies.append((400, {"error": error}))
    endpoint.say('{"amount": 70}')
    result = await invariant.run(CAP, EVERY[builder](client))
    assert (result.total_cycles, result.values) == (2, {"amount": 70})
    assert "Failed to generate JSON." in prompt(endpoint.requests[1])


@pytest.mark.parametrize("builder", CHAT)
async def test_a_cost_budget_stops_after_one_call(client, endpoint, builder):
    for amount in range(200, 205):
        endpoint.say(f'{{"amount": {amount}}}')["usage"]["cost"] = 0.3
    result = await invariant.run(CAP, CHAT[builder](client), cost_budget=0.01)
    assert len(endpoint.requests) == 1
    if builder == "pydantic":  # It keeps a cost only from the providers that it knows.
        assert "cost_budget cannot be counted" in result.error.message
    else:
        assert (result.error, result.usage.cost) == (None, 0.3)


async def test_the_cost_that_pydantic_ai_works_out_is_counted(client, endpoint):
    for amount in range(200, 205):
        completion = endpoint.say(f'{{"amount": {amount}}}')
        completion["model"] = "gpt-4o"
        completion["usage"] = {
            "prompt_tokens": 10**5,
            "completion_tokens": 0,
            "total_tokens": 10**5,
        }
    result = await invariant.run(CAP, CHAT["pydantic"](client), cost_budget=0.01)
    assert (len(endpoint.requests), result.error) == (1, None)
    assert result.usage.cost > 0.01


@pytest.mark.parametrize("builder", CHAT)
async def test_cached_tokens_are_counted_once(client, endpoint, builder):
    counts = {"prompt_tokens": 10_000, "completion_tokens": 500, "total_tokens": 10_500}
    endpoint.say(GOOD)["usage"] = {**counts, "prompt_tokens_details": {"cached_tokens": 9000}}
    result = await invariant.run(CAP, CHAT[builder](client))
    assert result.usage == invariant.Usage(input_tokens=10_000, output_tokens=500)
