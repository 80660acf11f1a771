"""Replies that end badly, through each library's real OpenAI client."""

import agents
import openai as sdk
import pydantic_ai as pai
import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import ModelRetryMiddleware
from langchain.agents.structured_output import ProviderStrategy
from langchain_core.output_parsers import JsonOutputParser
from langchain_openai import ChatOpenAI
from pydantic import BaseModel
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
from pydantic_ai.providers.openai import OpenAIProvider

import liminate_invariant as invariant
from liminate_adapters import langchain, openai, openai_agents, pydantic_ai
from liminate_adapters._asyncio import on_asyncio

pytestmark = pytest.mark.anyio

CAP = "forbid amount is above 100"


class Refund(BaseModel):
    amount: float


def chat(client, **options):
    clients = {"root_async_client": client, "async_client": client.chat.completions}
    return ChatOpenAI(model="m", api_key="none", **clients, **options)


def pydantic_agent(client, **options):
    model = OpenAIChatModel("m", provider=OpenAIProvider(openai_client=client))
    return pydantic_ai.from_agent(pai.Agent(model, retries=0, **options))


def sdk_agent(client, **options):
    model = agents.OpenAIChatCompletionsModel("m", client)
    return openai_agents.from_agent(agents.Agent("a", model=model, **options))


BUILDERS = {
    "client": lambda c: openai.from_client(c, model="m"),
    "chat": lambda c: langchain.from_runnable(chat(c)),
    "parser": lambda c: langchain.from_runnable(chat(c) | JsonOutputParser()),
    "structured": lambda c: langchain.from_runnable(chat(c).with_structured_output(Refund)),
    "raw": lambda c: langchain.from_runnable(
        chat(c).with_structured_output(Refund, include_raw=True)
    ),
    "create_agent": lambda c: langchain.from_runnable(
        create_agent(chat(c), response_format=ProviderStrategy(Refund))
    ),
    "retrying": lambda c: langchain.from_runnable(
        create_agent(chat(c), middleware=[ModelRetryMiddleware(max_retries=0)])
    ),
    "pydantic-text": pydantic_agent,
    "pydantic-typed": lambda c: pydantic_agent(c, output_type=pai.NativeOutput(Refund)),
    "agents-text": sdk_agent,
    "agents-typed": lambda c: sdk_agent(c, output_type=Refund),
}


@pytest.fixture(params=BUILDERS)
async def agent(request, endpoint):
    client = sdk.AsyncOpenAI(**endpoint.options)
    yield BUILDERS[request.param](client)
    await (client.close() if request.param == "client" else on_asyncio(client.close))


ENDINGS = {
    "cut off": ({"content": '{"amount": 12', "finish_reason": "length"}, "cut off"),
    "cut off empty": ({"content": None, "finish_reason": "length"}, "cut off"),
    "cut off later": ({"content": '{"amount": 5}', "finish_reason": "length"}, "cut off"),
    "refused": ({"content": None, "refusal": "I will not."}, "refusal"),
    "filtered": ({"content": None, "finish_reason": "content_filter"}, "content filter"),
    "filtered later": ({"content": '{"amount": 5}', "finish_reason": "content_filter"}, "filter"),
    "empty": ({"content": ""}, "was empty"),
    "no content": ({"content": None}, "was empty"),
    "error": ({"content": None, "finish_reason": "error"}, "with an error"),
    "error later": ({"content": '{"amount": 5}', "finish_reason": "error"}, "with an error"),
}


# The tests below run each of these agents on trio too.
@pytest.mark.parametrize("anyio_backend", ["asyncio"])
@pytest.mark.parametrize("ending", ENDINGS)
async def test_a_bad_ending_is_fed_back_and_counted(agent, endpoint, ending):
    reply, reason = ENDINGS[ending]
    endpoint.say(**reply)
    endpoint.say('{"amount": 80}')
    result = await invariant.run(CAP, agent)
    assert result.error is None
    assert (result.total_cycles, result.values) == (2, {"amount": 80})
    assert result.usage == invariant.Usage(input_tokens=14, output_tokens=6)
    assert reason in endpoint.requests[1]["messages"][-1]["content"]


async def test_an_unparsable_reply_is_fed_back(agent, endpoint):
    endpoint.say("Eighty, I think.")
    endpoint.say('{"amount": 80}')
    result = await invariant.run(CAP, agent)
    assert result.error is None
    assert (result.total_cycles, result.values) == (2, {"amount": 80})
    assert result.usage.total_tokens == 20


async def test_a_providers_error_ends_the_run(agent, endpoint):
    endpoint.replies.append((401, {"error": {"message": "bad key"}}))
    result = await invariant.run(CAP, agent)
    assert not result.converged
    assert "bad key" in result.error.message


RESPONSES = {
    "langchain": lambda c: langchain.from_runnable(chat(c, use_responses_api=True)),
    "pydantic": lambda c: pydantic_ai.from_agent(
        pai.Agent(OpenAIResponsesModel("m", provider=OpenAIProvider(openai_client=c)))
    ),
    "agents": lambda c: openai_agents.from_agent(
        agents.Agent("a", model=agents.OpenAIResponsesModel("m", c))
    ),
}


@pytest.mark.parametrize("builder", RESPONSES)
@pytest.mark.parametrize(
    ("reason", "told"), [("content_filter", "content filter"), ("max_output_tokens", "cut off")]
)
async def test_why_a_reply_of_the_responses_api_is_incomplete(endpoint, builder, reason, told):
    text = {"type": "output_text", "text": '{"amount": 5}', "annotations": []}
    message = {"type": "message", "id": "m", "role": "assistant", "content": [text]}
    response = {"id": "r", "object": "response", "created_at": 1, "model": "m", "tools": []}
    response |= {"status": "incomplete", "incomplete_details": {"reason": reason}}
    endpoint.replies.append((200, {**response, "output": [{**message, "status": "incomplete"}]}))
    client = sdk.AsyncOpenAI(**endpoint.options)
    task = invariant.AgentTask(contract=CAP, wanted={"amount": "number"})
    answer = await RESPONSES[builder](client)(task)
    await on_asyncio(client.close)
    assert told in answer.problem
