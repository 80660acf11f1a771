"""Typed output and declining, through each library's real OpenAI client."""

import json
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from typing import Annotated

import agents
import jsonschema
import openai as sdk
import pydantic_ai as pai
import pytest
from langchain.agents import create_agent
from langchain.agents.structured_output import ProviderStrategy, ToolStrategy
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.output_parsers import JsonOutputParser
from langchain_core.runnables import RunnableLambda
from langchain_openai import ChatOpenAI
from pydantic import BaseModel, BeforeValidator, Field, field_validator
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.models.test import TestModel as Model
from pydantic_ai.providers.openai import OpenAIProvider

import liminate_invariant as invariant
from liminate_adapters import langchain, openai, openai_agents, plain, pydantic_ai
from liminate_adapters._asyncio import on_asyncio

pytestmark = pytest.mark.anyio

DIGITS = "1.000000000000000001"


@pytest.fixture
def anyio_backend():
    return "asyncio"


class Line(BaseModel):
    price: Decimal = Field(alias="unitPrice")


class Invoice(BaseModel):
    due: date
    lines: list[Line]


class Lenient(BaseModel):
    amount: int = 0


def chat(client):
    clients = {"root_async_client": client, "async_client": client.chat.completions}
    return ChatOpenAI(model="m", api_key="none", **clients)


def pydantic_agent(client, **options):
    model = OpenAIChatModel("m", provider=OpenAIProvider(openai_client=client))
    return pydantic_ai.from_agent(pai.Agent(model, **options))


def sdk_agent(client, **options):
    model = agents.OpenAIChatCompletionsModel("m", client)
    return openai_agents.from_agent(agents.Agent("a", model=model, **options))


UNTYPED = {
    "client": lambda c, _: openai.from_client(c, model="m"),
    "chat": lambda c, _: langchain.from_runnable(chat(c)),
    "pydantic": lambda c, _: pydantic_agent(c),
    "agents": lambda c, _: sdk_agent(c),
}
TYPED = {
    "parser": lambda c, _: langchain.from_runnable(chat(c) | JsonOutputParser()),
    "structured": lambda c, t: langchain.from_runnable(chat(c).with_structured_output(t)),
    "create_agent": lambda c, t: langchain.from_runnable(
        create_agent(chat(c), response_format=ProviderStrategy(t))
    ),
    "pydantic native": lambda c, t: pydantic_agent(c, output_type=pai.NativeOutput(t)),
    "pydantic tool": lambda c, t: pydantic_agent(c, output_type=t),
    "agents typed": lambda c, t: sdk_agent(c, output_type=t),
}
BUILDERS = UNTYPED | TYPED
BUILDERS["agent's tool"] = lambda c, t: langchain.from_runnable(
    create_agent(chat(c), response_format=ToolStrategy(t))
)
TOOLS = {"pydantic": "final_result", "pydantic tool": "final_result"}


@pytest.fixture
async def client(endpoint):
    client = sdk.AsyncOpenAI(**endpoint.options)
    yield client
    await on_asyncio(client.close)


def answer(endpoint, text, tool=None):
    call = {"id": "1", "type": "function", "function": {"name": tool, "arguments": text}}
    endpoint.say(None, "tool_calls", tool_calls=[call]) if tool else endpoint.say(text)


def invoice(price):
    return f'{{"due": "2025-01-31", "lines": [{{"unitPrice": {price}}}]}}'


@pytest.mark.parametrize("builder", UNTYPED)
async def test_the_schema_is_sent_and_a_wrong_field_is_fed_back(client, endpoint, builder):
    answer(endpoint, invoice('"lots"'), TOOLS.get(builder))
    answer(endpoint, invoice('"2.50"'), TOOLS.get(builder))
    result = await invariant.run(None, BUILDERS[builder](client, None), output=Invoice)
    assert (result.total_cycles, str(result.output.lines[0].price)) == (2, "2.50")
    first = endpoint.requests[0]
    if builder in TOOLS:
        schema = first["tools"][0]["function"]["parameters"]
    else:
        schema = first["response_format"]["json_schema"]["schema"]
    valid = jsonschema.Draft202012Validator(schema).is_valid
    assert valid(json.loads(invoice('"2.50"')))
    assert valid({"declined": "No invoice."})
    assert not valid({"due": "2025-01-31", "lines": [{}]})


@pytest.mark.parametrize("builder", UNTYPED | TYPED)
@pytest.mark.parametrize("price", [DIGITS, f'"{DIGITS}"'])
async def test_every_digit_survives(client, endpoint, builder, price):
    answer(endpoint, invoice(price), TOOLS.get(builder))
    result = await invariant.run(None, BUILDERS[builder](client, Invoice), output=Invoice)
    assert result.output == Invoice(due=date(2025, 1, 31), lines=[Line(unitPrice=DIGITS)])


@pytest.mark.parametrize("builder", BUILDERS)
@pytest.mark.parametrize("kind", [Invoice, Lenient])
async def test_a_model_declines_past_any_output_type(client, endpoint, builder, kind):
    tools = {**TOOLS, "agent's tool": kind.__name__}
    for tool in {None, tools.get(builder)}:
        answer(endpoint, '{"declined": "No invoice."}', tool)
        result = await invariant.run(None, BUILDERS[builder](client, kind), output=kind)
        assert (result.error, result.converged, result.declined) == (None, False, "No invoice.")


async def test_a_model_that_was_told_of_a_failure_can_decline(client, endpoint):
    endpoint.say('{"amount": 120}')
    endpoint.say('{"declined": "It is 120."}')
    result = await invariant.run("forbid amount is above 100", UNTYPED["client"](client, None))
    assert result.declined == "It is 120."
    asked = endpoint.requests[1]["response_format"]["json_schema"]
    jsonschema.validate({"declined": "It is 120."}, asked["schema"])


class Cents(BaseModel):
    amount: Decimal

    @field_validator("amount")
    @classmethod
    def _from_dollars(cls, amount):
        return amount * 100


@dataclass
class Plain:
    amount: Decimal


@pytest.mark.parametrize("made", [Cents(amount=DIGITS), Plain(Decimal(DIGITS)), [Decimal(DIGITS)]])
async def test_a_frameworks_object_comes_back_as_it_was(made):
    kind = list[Decimal] if isinstance(made, list) else type(made)
    for agent in (
        plain.from_callable(lambda: made),
        langchain.from_runnable(RunnableLambda(lambda _: made)),
    ):
        assert (await invariant.run(None, agent, output=kind)).output == made


class Tree(BaseModel):
    parts: list["Tree"]


async def test_where_no_schema_can_be_set_the_prompt_has_it():
    text = '{"parts": [{"parts": []}]}'
    validating = pai.Agent(Model(custom_output_text='{"amount": 1}'))
    validating.output_validator(lambda text: text)
    for agent, kind in (
        (langchain.from_runnable(GenericFakeChatModel(messages=iter([text]))), Tree),
        (pydantic_ai.from_agent(pai.Agent(Model(custom_output_text=text))), Tree),
        (pydantic_ai.from_agent(validating), Lenient),
    ):
        assert await invariant.run(None, agent, output=kind)


class Share(BaseModel):
    eth: float


async def test_a_parsers_rounding_passes_no_rule(client, endpoint):
    endpoint.say(f'{{"eth": {DIGITS}}}')
    agent = BUILDERS["parser"](client, None)
    result = await invariant.run("require eth is not above 1", agent, max_cycles=1)
    assert (result.error, result.converged) == (None, False)


async def test_a_float_field_agrees_with_the_digits_that_it_rounds(client, endpoint):
    endpoint.say('{"eth": 0.33333333333333333333}')
    assert await invariant.run("require eth is below 1", BUILDERS["create_agent"](client, Share))


class Tally(BaseModel):
    amount: int
    paid: bool = True
    sure: bool = True
    due: date = date(2025, 1, 31)
    votes: Annotated[int, BeforeValidator(int)] = 1


TALLY = """\
require amount is 1
require paid is true
require votes is 1
require due exists"""
FULL = {"amount": 1, "paid": True, "sure": True, "due": "2025-01-31", "votes": 1}


@pytest.mark.parametrize("builder", TYPED)
@pytest.mark.parametrize("output", [None, Tally])
@pytest.mark.parametrize("loose", [{"amount": True}, {"paid": 1}, {"paid": "yes"}])
async def test_an_agents_own_type_passes_off_no_other_kind(
    client, endpoint, builder, output, loose
):
    answer(endpoint, json.dumps(FULL | loose), TOOLS.get(builder))
    agent = BUILDERS[builder](client, Tally)
    assert not await invariant.run(TALLY, agent, output=output, max_cycles=1)


@pytest.mark.parametrize("harmless", [{"amount": "1"}, {"sure": "yes"}, {"votes": True}])
async def test_an_agents_own_type_may_convert_where_that_is_harmless(client, endpoint, harmless):
    answer(endpoint, json.dumps(FULL | harmless), "final_result")
    assert await invariant.run(TALLY, pydantic_agent(client, output_type=Tally), max_cycles=1)


@pytest.mark.parametrize(("kind", "value"), [(int, "true"), (list[int], "[true]")])
async def test_a_bare_output_type_takes_no_boolean_for_a_number(client, endpoint, kind, value):
    answer(endpoint, f'{{"response": {value}}}', "final_result")
    contract = "require amount is 1" if kind is int else "require sum amounts is 1"
    result = await invariant.run(contract, pydantic_agent(client, output_type=kind), max_cycles=1)
    assert "is true, but it must be a number." in result.history[0].problem
