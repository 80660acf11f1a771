"""What every framework's adapter does, each with that framework's own test model."""

import asyncio
import json
import re
import threading
from contextvars import ContextVar
from functools import partial

import agents
import anyio
import pydantic_ai as pai
import pytest
from agents.testing import ModelStep, ScriptedModel, assistant_message, function_call
from langchain.agents import create_agent
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from pydantic_ai.models.function import FunctionModel

import liminate_invariant as invariant
from liminate_adapters import langchain, openai_agents, pydantic_ai

pytestmark = pytest.mark.anyio

CAP = "forbid amount is above 100"
TOOL = object()
who = ContextVar("who", default=None)

# Each builder takes `reply`, from the texts of the conversation so far to text or TOOL.


def with_langchain(reply, tools=(), **options):
    class Model(GenericFakeChatModel):
        def bind_tools(self, *_, **__):
            return self

        def _generate(self, messages, *_, **__):
            said = reply([str(message.text) for message in messages if message.text])
            calls = [{"name": "act", "args": {}, "id": f"c{len(messages)}"}] * (said is TOOL)
            usage = {"input_tokens": 7, "output_tokens": 3, "total_tokens": 10}
            message = AIMessage("" if calls else said, tool_calls=calls, usage_metadata=usage)
            return ChatResult(generations=[ChatGeneration(message=message)])

    return langchain.from_runnable(create_agent(Model(messages=iter(())), tools), **options)


def with_pydantic_ai(reply, tools=(), **options):
    def model(messages, info):
        parts = [part for message in messages for part in message.parts]
        said = reply([str(part.content) for part in parts if hasattr(part, "content")])
        part = pai.ToolCallPart("act", {}) if said is TOOL else pai.TextPart(said)
        return pai.ModelResponse([part], usage=pai.RequestUsage(input_tokens=7, output_tokens=3))

    return pydantic_ai.from_agent(pai.Agent(FunctionModel(model), tools=tools), **options)


def with_openai_agents(reply, tools=(), raising=True, **options):
    def respond(call):
        texts = [item.get("content") or item.get("output") for item in call.input]
        said = reply([t if isinstance(t, str) else t[0]["text"] for t in texts if t])
        key = f"c{len(call.input)}"
        item = (
            function_call("act", {}, call_id=key)
            if said is TOOL
            else assistant_message(said, item_id=key)
        )
        usage = agents.Usage(requests=1, input_tokens=7, output_tokens=3, total_tokens=10)
        return ModelStep(output=[item], usage=usage)

    model = ScriptedModel([ModelStep(responder=respond) for _ in range(60)])
    handling = {"failure_error_function": None} if raising else {}
    tools = [agents.function_tool(tool, **handling) for tool in tools]
    return openai_agents.from_agent(agents.Agent("a", model=model, tools=tools), **options)


@pytest.fixture(params=[with_langchain, with_pydantic_ai, with_openai_agents])
def build(request):
    return request.param


def script(*replies):
    def reply(texts):
        reply.seen.append(texts)
        return replies[len(reply.seen) - 1]

    reply.seen = []
    return reply


async def test_a_wrong_answer_is_fed_back_and_usage_is_summed(build):
    reply = script('{"amount": 120}', "No idea.", 'So: {"amount": 80}')
    result = await invariant.run(CAP, build(reply), goal="Refund.", max_cycles=3)
    assert (result.claims[0].status, result.values) == ("corrected", {"amount": 80})
    assert result.usage == invariant.Usage(input_tokens=21, output_tokens=9)
    assert [len(texts) for texts in reply.seen] == [1, 1, 1]
    assert "Refund." in reply.seen[0][0]
    assert "120" in reply.seen[1][0]
    assert "no JSON object" in reply.seen[2][0]


async def test_a_kept_conversation_holds_tool_results_and_is_counted_once(build):
    def act() -> str:
        """Acts."""
        return "acted"

    reply = script(TOOL, '{"amount": 120}', '{"amount": 80}')
    result = await invariant.run(CAP, build(reply, [act], keep_conversation=True))
    assert result.values == {"amount": 80}
    assert reply.seen[2][:-1] == [reply.seen[0][0], "acted", '{"amount": 120}']
    assert result.usage.total_tokens == 30


def acting_once():
    calls = []

    def act() -> str:
        """Acts."""
        calls.append(1)
        if len(calls) > 1:
            raise invariant.EffectBlocked("Only once.", "act", ("once",))
        return "acted"

    return act


HEARING = [with_langchain, with_pydantic_ai, partial(with_openai_agents, raising=False)]
TASK = invariant.AgentTask(contract=CAP, wanted={"amount": "number"})


@pytest.mark.parametrize("build", HEARING)
async def test_the_model_reads_why_a_call_was_blocked_in_the_same_turn(build):
    reply = script(TOOL, TOOL, '{"amount": 120}', '{"amount": 80}')
    result = await invariant.run(CAP, build(reply, [acting_once()], keep_conversation=True))
    assert (result.total_cycles, result.usage.total_tokens) == (2, 40)
    assert reply.seen[2][1:] == ["acted", "Only once."]
    assert reply.seen[3][1:-1] == ["acted", "Only once.", '{"amount": 120}']


@pytest.mark.parametrize("build", [*HEARING, with_openai_agents])
async def test_a_model_that_insists_on_a_blocked_call_loses_only_its_turn(build):
    seen = []

    def reply(texts):
        seen.append(texts)
        return '{"amount": 80}' if "A blocked call ended" in texts[-1] else TOOL

    result = await invariant.run(CAP, build(reply, [acting_once()], keep_conversation=True))
    assert (result.error, result.total_cycles, result.values) == (None, 2, {"amount": 80})
    assert result.usage.total_tokens == 10 * len(seen)
    assert seen[-1][1] == "acted"


async def test_calls_before_an_unusable_reply_are_kept(build):
    reply = script(TOOL, '{"amount": 5} {"amount": 6}', '{"amount": 80}')
    assert await invariant.run(CAP, build(reply, [acting_once()], keep_conversation=True))
    assert reply.seen[2][1] == "acted"


async def test_one_adapter_keeps_concurrent_runs_apart(build):
    def reply(texts):
        (ticket,) = set(re.findall(r"ticket (\d+)", " ".join(texts)))
        return json.dumps({"amount": int(ticket) + (1000 if len(texts) == 1 else 0)})

    agent, values = build(reply, keep_conversation=True), {}

    async def one(n):
        result = await invariant.run(CAP, agent, goal=f"ticket {n}")
        values[n] = (result.values.get("amount"), result.usage.total_tokens)

    async with anyio.create_task_group() as group:
        for n in range(8):
            group.start_soon(one, n)
    assert values == {n: (n, 20) for n in range(8)}


@pytest.mark.parametrize("sync", [True, False])
async def test_context_variables_reach_tools(build, sync):
    seen = []

    def act() -> str:
        """Acts."""
        seen.append(who.get())
        return "acted"

    async def async_act() -> str:
        """Acts."""
        await anyio.sleep(0)
        seen.append(who.get())
        return "acted"

    async_act.__name__ = "act"
    token = who.set("this run")
    result = await invariant.run(
        CAP, build(script(TOOL, '{"amount": 1}'), [act if sync else async_act])
    )
    who.reset(token)
    assert result.converged
    assert seen == ["this run"]


async def test_a_tools_exception_is_not_fed_back(build):
    error = KeyError("no such order")

    async def act() -> str:
        """Acts."""
        raise error

    with pytest.raises((KeyError, agents.UserError)) as raised:
        await build(script(TOOL), [act])(invariant.AgentTask(contract=CAP))
    # The OpenAI Agents SDK wraps it.
    assert (raised.value.__cause__ if build is with_openai_agents else raised.value) is error


async def test_cancelling_the_run_cancels_the_tool(build):
    started, stopped = threading.Event(), threading.Event()

    async def act() -> str:
        """Acts."""
        started.set()
        try:
            await asyncio.Event().wait()
        finally:
            stopped.set()

    async with anyio.create_task_group() as group:
        group.start_soon(invariant.run, CAP, build(script(TOOL), [act]))
        assert await anyio.to_thread.run_sync(started.wait, 60)
        group.cancel_scope.cancel()
    assert await anyio.to_thread.run_sync(stopped.wait, 60)


async def test_where_probes_supply_everything_any_text_will_do(build):
    assert await invariant.run(CAP, build(script("Done.")), probes={"amount": lambda: 5})


@pytest.mark.parametrize("terse", [False, True])
async def test_terse_feedback_leaves_out_the_wrong_value(build, terse):
    reply = script('{"amount": 120}', '{"amount": 80}')
    assert await invariant.run(CAP, build(reply, terse=terse))
    assert ("120" in reply.seen[1][0]) is not terse


async def test_two_messages_of_the_agents_sdk_that_disagree():
    said = [assistant_message(f'{{"amount": {n}}}', item_id=str(n)) for n in (500, 5)]
    agent = openai_agents.from_agent(
        agents.Agent("a", model=ScriptedModel([ModelStep(output=said)]))
    )
    assert "disagree" in (await agent(TASK)).problem
