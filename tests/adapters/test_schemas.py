"""Our schema costs no agent its answer, and a framework's type hides nothing that was written."""

import json
from dataclasses import dataclass, field

import pydantic_ai as pai
import pytest
from langchain.agents import create_agent
from langchain.agents.structured_output import ProviderStrategy, ToolStrategy
from langchain_core.output_parsers import PydanticOutputParser
from pydantic import BaseModel, Field, field_validator
from typing_extensions import TypedDict

import liminate_invariant as invariant
from liminate_adapters import langchain, openai, openai_agents, pydantic_ai
from tests.adapters.real_agents import CAP, CHAT, chat, pydantic_agent, sdk_agent

pytestmark = pytest.mark.anyio

REJECTED = (400, {"error": {"message": "Tools cannot be used with a response format."}})


@pytest.fixture
def anyio_backend():
    return "asyncio"


class Refund(BaseModel):
    amount: float


def has_schema(request):
    return bool(request.get("response_format") or request.get("tools"))


@pytest.mark.parametrize("builder", CHAT)
async def test_a_schema_that_the_server_rejects_is_left_to_the_prompt(client, endpoint, builder):
    endpoint.replies.append(REJECTED)
    endpoint.say('{"amount": 500}')
    endpoint.say('{"amount": 80}')
    result = await invariant.run(CAP, CHAT[builder](client), output=Refund)
    assert (result.total_cycles, result.output) == (2, Refund(amount=80))
    assert list(map(has_schema, endpoint.requests)) == [True, False, False]
    assert '"amount"' in endpoint.requests[1]["messages"][-1]["content"]


@pytest.mark.parametrize("builder", CHAT)
async def test_so_is_one_that_leaves_the_reply_empty(client, endpoint, builder):
    class EmptyUnderASchema(list):
        def pop(self, index):
            endpoint.say("" if has_schema(endpoint.requests[-1]) else '{"amount": 80}')
            return super().pop(index)

    endpoint.replies = EmptyUnderASchema()
    agent = CHAT[builder](client)
    for _ in range(2):
        endpoint.requests.clear()
        result = await invariant.run(CAP, agent, output=Refund)
        assert (result.total_cycles, result.output) == (2, Refund(amount=80))
        assert has_schema(endpoint.requests[0])


@pytest.mark.parametrize("builder", CHAT)
async def test_a_request_that_is_rejected_either_way_is_an_error(client, endpoint, builder):
    endpoint.replies += [REJECTED] * 3
    result = await invariant.run(CAP, CHAT[builder](client), output=Refund)
    assert (len(endpoint.requests), result.claims[0].cause) == (2, "agent_error")


async def test_the_users_own_response_format_is_never_dropped(client, endpoint):
    endpoint.replies += [REJECTED] * 2
    agent = openai.from_client(client, model="m", response_format={"type": "json_object"})
    result = await invariant.run(CAP, agent)
    assert (len(endpoint.requests), result.claims[0].cause) == (1, "agent_error")


COLOURS = '["red", "blue"]'


async def test_a_list_is_read_as_pydantic_ai_alone_reads_it(client, endpoint):
    for key in "response", "output":
        endpoint.call(final_result=json.dumps({key: COLOURS}))
    alone = await pydantic_agent(client, retries=0).run("Colours?", output_type=list[str])
    result = await invariant.run(None, CHAT["pydantic"](client), output=list[str], max_cycles=1)
    assert result.output == alone.output == ["red", "blue"]


async def test_an_agents_own_validator_still_has_its_retries(client, endpoint):
    agent = pydantic_agent(client)

    @agent.output_validator
    def polite(text):
        if "Thanks" not in text:
            raise pai.ModelRetry("Say thanks.")
        return text

    endpoint.say('{"amount": 70}')
    endpoint.say('Thanks. {"amount": 80}')
    result = await invariant.run(CAP, pydantic_ai.from_agent(agent), output=Refund)
    assert (result.total_cycles, result.output) == (1, Refund(amount=80))


class Line(BaseModel):
    qty: int = 1


class Review(BaseModel):
    issues: list[str] = []
    lines: list[Line] = []
    reviewer: str = Field("nobody", alias="reviewedBy")


@dataclass
class PlainReview:
    issues: list[str] = field(default_factory=list)


def structured(client, kind, **options):
    return chat(client).with_structured_output(kind, **options)


def in_state(client, strategy, **options):
    return langchain.from_runnable(create_agent(chat(client), response_format=strategy), **options)


TYPED = {
    "structured": lambda c, t: langchain.from_runnable(structured(c, t)),
    "raw": lambda c, t: langchain.from_runnable(structured(c, t, include_raw=True)),
    "function": lambda c, t: langchain.from_runnable(structured(c, t, method="function_calling")),
    "parser": lambda c, t: langchain.from_runnable(
        chat(c) | PydanticOutputParser(pydantic_object=t)
    ),
    "later step": lambda c, t: langchain.from_runnable(structured(c, t) | (lambda x: dict(x))),
    "provider": lambda c, t: in_state(c, ProviderStrategy(t)),
    "tool": lambda c, t: in_state(c, ToolStrategy(t)),
    "from_output": lambda c, t: in_state(
        c, ToolStrategy(t), from_output=lambda state: state["structured_response"]
    ),
    "pydantic native": lambda c, t: pydantic_ai.from_agent(
        pydantic_agent(c, output_type=pai.NativeOutput(t))
    ),
    "pydantic tool": lambda c, t: pydantic_ai.from_agent(pydantic_agent(c, output_type=t)),
    "agents": lambda c, t: openai_agents.from_agent(sdk_agent(c, output_type=t)),
}


def write(endpoint, builder, kind, answer):
    text = json.dumps(answer)
    if builder == "pydantic tool":
        endpoint.call(final_result=text)
    elif builder in ("function", "tool", "from_output"):
        endpoint.call(**{kind.__name__: text})
    else:
        endpoint.say(text)


NO_ISSUES = "require issues is empty"
FEW = "require each line in lines qty of line is below 5"


@pytest.mark.parametrize("builder", TYPED)
@pytest.mark.parametrize("output", [None, Review])
@pytest.mark.parametrize(
    ("contract", "answer", "passes"),
    [
        (NO_ISSUES, {"findings": ["x"]}, False),
        (NO_ISSUES, {"Issues": ["x"]}, False),
        (FEW, {"lines": [{"quantity": 9}]}, False),
        (NO_ISSUES, {"reviewedBy": "me"}, True),
        (NO_ISSUES, {"issues": [], "note": "Fine."}, True),
        (NO_ISSUES, {"findings": None}, True),
        (FEW, {"lines": [{}]}, True),
    ],
)
async def test_a_default_does_not_stand_beside_a_key_that_the_type_dropped(
    client, endpoint, builder, output, contract, answer, passes
):
    write(endpoint, builder, Review, answer)
    agent = TYPED[builder](client, Review)
    result = await invariant.run(contract, agent, output=output, max_cycles=1)
    assert (result.error, result.converged) == (None, passes)


@pytest.mark.parametrize("builder", ["tool", "pydantic tool", "agents"])
@pytest.mark.parametrize(("answer", "passes"), [({"findings": ["x"]}, False), ({}, True)])
async def test_nor_does_that_of_a_dataclass(client, endpoint, builder, answer, passes):
    write(endpoint, builder, PlainReview, {"response": answer} if builder == "agents" else answer)
    result = await invariant.run(NO_ISSUES, TYPED[builder](client, PlainReview), max_cycles=1)
    assert (result.error, result.converged) == (None, passes)


class Offer(TypedDict, total=False):
    discount: int


@pytest.mark.parametrize("builder", ["tool", "pydantic tool"])
@pytest.mark.parametrize("output", [None, Offer])
@pytest.mark.parametrize(("answer", "passes"), [({"discount_percent": 90}, False), ({}, True)])
async def test_nor_does_an_absence(client, endpoint, builder, output, answer, passes):
    write(endpoint, builder, Offer, answer)
    contract = "when discount exists\n  require discount is below 20"
    agent = TYPED[builder](client, Offer)
    result = await invariant.run(contract, agent, output=output, max_cycles=1)
    assert (result.error, result.converged) == (None, passes)


async def test_an_object_that_is_not_the_answer_supplies_no_value(client, endpoint):
    endpoint.say('{"qty": 2, "amount": 80}')
    agent = langchain.from_runnable(structured(client, Line) | (lambda line: {"count": line.qty}))
    result = await invariant.run(CAP, agent, max_cycles=1)
    assert (result.error, result.converged) == (None, False)


class Cents(BaseModel):
    amount: int
    currency: str = "USD"

    @field_validator("amount")
    @classmethod
    def _from_dollars(cls, amount):
        return amount * 100


@pytest.mark.parametrize("builder", ["structured", "tool", "pydantic tool", "agents"])
@pytest.mark.parametrize("output", [None, Cents])
async def test_a_validator_converts_once_beside_a_dropped_key(client, endpoint, builder, output):
    write(endpoint, builder, Cents, {"amount": 1, "note": "One dollar."})
    result = await invariant.run(CAP, TYPED[builder](client, Cents), output=output, max_cycles=1)
    assert (result.converged, result.values["amount"]) == (True, 100)
