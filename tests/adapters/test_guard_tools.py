"""`guard_tools` in each framework, with a scripted model and with none of our agent adapters."""

import json
from typing import Annotated

import agents
import pydantic_ai as pai
import pytest
from agents.testing import ModelStep, ScriptedModel, assistant_message, function_call
from langchain.agents import create_agent
from langchain.tools import InjectedState, InjectedToolCallId, ToolRuntime, tool
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool, StructuredTool
from langchain_core.utils.function_calling import convert_to_openai_tool
from pydantic import BaseModel, BeforeValidator
from pydantic_ai.models.function import FunctionModel

import liminate_invariant as invariant
from liminate_adapters import langchain, openai_agents, pydantic_ai

pytestmark = pytest.mark.anyio
DONE = '{"status": "done"}'
CAP = "require amount is not above 100"
REASON = "The call of pay was blocked and did not run: amount is 150, but it must be at most 100."
SCHEMA = {"type": "object", "properties": {"amount": {"type": "number"}}}
Euros = Annotated[int, BeforeValidator(lambda cents: cents // 100)]


@pytest.fixture
def anyio_backend():
    return "asyncio"


# Each model calls `pay` once a reply, with the next arguments of `script`, and then answers.


class LangChain:
    module, context, tool = langchain, ToolRuntime, staticmethod(tool)
    schema, adapter = staticmethod(convert_to_openai_tool), staticmethod(langchain.from_runnable)

    @staticmethod
    def agent(tools, script):
        class Model(GenericFakeChatModel):
            def bind_tools(self, *_, **__):
                return self

            def _generate(self, messages, *_, **__):
                n = len(messages) // 2
                calls = [{"name": "pay", "args": a, "id": f"c{n}"} for a in script[n : n + 1]]
                message = AIMessage("" if calls else DONE, tool_calls=calls)
                return ChatResult(generations=[ChatGeneration(message=message)])

        return create_agent(Model(messages=iter(())), tools)

    @staticmethod
    async def results(agent):
        state = await agent.ainvoke({"messages": ["go"]})
        return [message.text for message in state["messages"] if message.type == "tool"]


class PydanticAI:
    module, context, tool = pydantic_ai, pai.RunContext, pai.Tool
    adapter = staticmethod(pydantic_ai.from_agent)

    @staticmethod
    def schema(made):
        return made.tool_def

    @staticmethod
    def agent(tools, script):
        def model(messages, info):
            calls = [pai.ToolCallPart("pay", a) for a in script[len(messages) // 2 :][:1]]
            return pai.ModelResponse(calls or [pai.TextPart(DONE)])

        return pai.Agent(FunctionModel(model), tools=tools)

    @staticmethod
    async def results(agent):
        parts = [part for sent in (await agent.run("go")).all_messages() for part in sent.parts]
        return [part.content for part in parts if part.part_kind == "tool-return"]


class OpenAIAgents:
    module, context = openai_agents, agents.RunContextWrapper
    tool, adapter = staticmethod(agents.function_tool), staticmethod(openai_agents.from_agent)

    @staticmethod
    def schema(made):
        return [made.name, made.description, made.params_json_schema]

    @staticmethod
    def agent(tools, script):
        calls = [[function_call("pay", a, call_id=f"c{n}")] for n, a in enumerate(script)]
        steps = [ModelStep(output=output) for output in (*calls, [assistant_message(DONE)])]
        return agents.Agent("a", model=ScriptedModel(steps), tools=tools)

    @staticmethod
    async def results(agent):
        config = agents.RunConfig(tracing_disabled=True)
        items = (await agents.Runner.run(agent, "go", run_config=config)).to_input_list()
        return [item["output"] for item in items if item.get("type") == "function_call_output"]


@pytest.fixture(params=[LangChain, PydanticAI, OpenAIAgents])
def framework(request):
    return request.param


@pytest.fixture
def guard():
    guard = invariant.Guard()
    guard.rule("pay", CAP)
    return guard


@pytest.fixture(params=["sync", "async"])
def pay(request, framework):
    def pay(runtime: framework.context, amount: "Euros", to: str = "ann") -> str:
        """Pays a supplier."""
        assert isinstance(runtime, framework.context)
        return f"paid {amount} to {to}"

    async def async_pay(runtime: framework.context, amount: "Euros", to: str = "ann") -> str:
        return pay(runtime, amount, to)

    async_pay.__name__, async_pay.__doc__ = pay.__name__, pay.__doc__
    return pay if request.param == "sync" else async_pay


async def converse(framework, guard, tools, *amounts):
    """What the model read, and the calls that the guard let through."""
    agent = framework.agent(tools, [{"amount": amount} for amount in amounts])
    with guard.session("chat"):
        read = await framework.results(agent)
        calls = (await invariant.verify("require count pay-calls is below 9", guard=guard)).calls
    return read, [(call.arguments, call.outcome) for call in calls]


@pytest.mark.parametrize("form", ["function", "tool", "twice", "decorated"])
async def test_the_model_reads_the_reason_in_the_same_turn(framework, guard, pay, form):
    given = guard.tool(pay) if form == "decorated" else pay
    tools = framework.module.guard_tools(
        guard, [given if form == "function" else framework.tool(given)]
    )
    if form == "twice":
        tools = framework.module.guard_tools(guard, tools)
    assert framework.schema(tools[0]) == framework.schema(framework.tool(pay))
    assert await converse(framework, guard, tools, 15000, 10000) == (
        [REASON, "paid 100 to ann"],
        [({"amount": 100, "to": "ann"}, "succeeded")],
    )


async def test_the_original_is_left_alone(framework, guard, pay):
    original = framework.tool(pay)
    framework.module.guard_tools(guard, [original])
    assert await converse(framework, guard, [original], 15000) == (["paid 150 to ann"], [])


async def test_under_our_adapter_a_model_that_keeps_trying_loses_only_its_turn(
    framework, guard, pay
):
    tools = framework.module.guard_tools(guard, [pay])
    agent = framework.adapter(framework.agent(tools, [{"amount": 15000}] * 60))
    result = await invariant.run('require status is "done"', agent, guard=guard, max_cycles=1)
    assert (result.error, result.converged, len(result.calls)) == (None, False, 10)


@pytest.mark.parametrize(
    ("name", "contract", "message"),
    [
        ("pya", CAP, "has a rule for pya, but the tools that it can guard here are: pay"),
        ("pay", "require runtime is 1", "needs runtime, which is no argument of pay"),
    ],
)
def test_a_rule_that_cannot_apply_is_refused(framework, pay, name, contract, message):
    guard = invariant.Guard()
    guard.rule(name, contract)
    with pytest.raises(invariant.OptionError, match=message):
        framework.module.guard_tools(guard, [pay])


def test_tools_may_come_in_several_lists(framework, guard, pay):
    def look() -> str:
        """Looks."""

    framework.module.guard_tools(guard, [look], partial=True)
    assert guard.unapplied == ["pay"]
    framework.module.guard_tools(guard, [pay])
    assert (guard.tools, guard.unapplied) == (["pay", "look"], [])
    with pytest.raises(invariant.OptionError, match="Two tools are named 'pay'"):
        framework.module.guard_tools(guard, [pay, pay])
    with pytest.raises(invariant.OptionError, match="a list of tools"):
        framework.module.guard_tools(guard, framework.tool(pay))


class Subclass(BaseTool):
    name: str = "pay"
    description: str = "Pays."

    def _run(self, amount: int, run_manager=None):
        return "paid"


class AsyncSubclass(Subclass):
    async def _arun(self, amount: int):
        return self._run(amount)


@tool("pay", response_format="content_and_artifact")
def injected(
    amount: int,
    state: Annotated[dict, InjectedState],
    call: Annotated[str, InjectedToolCallId],
    config: RunnableConfig,
):
    """Pays."""
    assert (call, "messages" in state, "configurable" in config) == ("c1", True, True)
    return "paid", None


async def remote(**arguments):
    return "paid"


async def raw(context, text):
    return "paid" if json.loads(text) else "nothing"


class Payer:
    async def __call__(self, amount: int) -> str:
        return "paid"


@pytest.mark.parametrize(
    ("framework", "made"),
    [
        (LangChain, Subclass()),
        (LangChain, AsyncSubclass()),
        (LangChain, injected),
        (LangChain, StructuredTool(name="pay", args_schema=SCHEMA, coroutine=remote)),
        (PydanticAI, pai.Tool.from_schema(remote, "pay", None, SCHEMA)),
        (OpenAIAgents, agents.FunctionTool("pay", "", SCHEMA, raw)),
        (OpenAIAgents, agents.function_tool(Payer(), name_override="pay")),
    ],
)
async def test_other_kinds_of_tool(framework, made, guard):
    tools = framework.module.guard_tools(guard, [made])
    assert framework.schema(tools[0]) == framework.schema(made)
    assert await converse(framework, guard, tools, 150, 100) == (
        [REASON, "paid"],
        [({"amount": 100}, "succeeded")],
    )


def test_a_langchain_tool_called_by_a_loop_of_your_own(guard):
    [pay] = langchain.guard_tools(guard, [Subclass()])
    with guard.session("chat"):
        told = pay.invoke({"type": "tool_call", "name": "pay", "id": "c", "args": {"amount": 150}})
        assert (told.text, told.status, pay.invoke({"amount": 150})) == (REASON, "error", REASON)


class Amount(BaseModel):
    amount: int


def broken(amount: int):
    raise OSError


@pytest.mark.parametrize("kind", ["function", "agent"])
async def test_an_error_that_the_sdk_turns_into_text_is_no_success(guard, kind):
    handled = {"failure_error_function": lambda context, error: "sorry"}
    made = agents.function_tool(broken, name_override="pay", **handled)
    if kind == "agent":
        inner = agents.Agent("inner", model=ScriptedModel([]))
        made = inner.as_tool("pay", "Pays.", parameters=Amount, **handled)
    tools = openai_agents.guard_tools(guard, [made])
    assert await converse(OpenAIAgents, guard, tools, 150, 100) == (
        [REASON, "sorry"],
        [({"amount": 100}, "unknown")],
    )


async def test_an_sdk_tool_with_an_output_type(guard):
    def pay(amount: int):
        return {"amount": amount}

    tools = openai_agents.guard_tools(guard, [agents.function_tool(pay, output_type=Amount)])
    (blocked, paid), _ = await converse(OpenAIAgents, guard, tools, 150, 100)
    assert REASON in blocked
    assert json.loads(paid) == {"amount": 100}
