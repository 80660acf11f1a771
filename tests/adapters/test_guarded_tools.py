"""A guarded tool in each framework, with that framework's own test model."""

import json
from typing import Annotated, Literal

import agents
import pydantic_ai as pai
import pytest
from agents.testing import ModelStep, ScriptedModel, assistant_message, function_call
from langchain.agents import create_agent
from langchain.tools import ToolRuntime, tool
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.utils.function_calling import convert_to_openai_tool
from pydantic import Field
from pydantic_ai.models.function import FunctionModel

import liminate_invariant as invariant
from liminate_adapters import langchain, openai_agents, pydantic_ai
from liminate_coverage import Bound, Edge, Graph, Node

CAP = Bound(
    id="cap", effect="payment", field="amount", comparison="<=", value=100, scope="cumulative"
)
GRAPH = Graph(
    nodes=[Node(id="agent", type="agent"), Node(id="payment", type="effect", repeatable=True)],
    edges=[Edge(source="agent", target="payment", mode=mode) for mode in ("DIRECT", "RETRY")],
)
DONE = '{"status": "done"}'
Amount = Annotated[float, Field(gt=0)]

# Each model makes the calls that `plan` gives for a cycle's prompt, all at once, and then answers.


class LangChain:
    @staticmethod
    def schema(function):
        return convert_to_openai_tool(tool(function, parse_docstring=True))

    @staticmethod
    def agent(function, plan):
        class Model(GenericFakeChatModel):
            def bind_tools(self, *_, **__):
                return self

            def _generate(self, messages, *_, **__):
                planned = plan(messages[0].text) if len(messages) == 1 else []
                calls = [{"name": "pay", "args": a, "id": f"c{i}"} for i, a in enumerate(planned)]
                message = AIMessage("" if calls else DONE, tool_calls=calls)
                return ChatResult(generations=[ChatGeneration(message=message)])

        return langchain.from_runnable(create_agent(Model(messages=iter(())), [tool(function)]))

    context = ToolRuntime


class PydanticAI:
    @staticmethod
    def schema(function):
        return vars(pai.Tool(function).tool_def)

    @staticmethod
    def agent(function, plan):
        def model(messages, info):
            planned = plan(messages[0].parts[-1].content) if len(messages) == 1 else []
            calls = [pai.ToolCallPart("pay", arguments) for arguments in planned]
            return pai.ModelResponse(calls or [pai.TextPart(DONE)])

        return pydantic_ai.from_agent(pai.Agent(FunctionModel(model), tools=[function]))

    context = pai.RunContext


class OpenAIAgents:
    options = ()

    @staticmethod
    def schema(function):
        made = agents.function_tool(function)
        return [made.name, made.description, made.params_json_schema]

    @classmethod
    def agent(cls, function, plan):
        def respond(call):
            planned = plan(call.input[0]["content"]) if len(call.input) == 1 else []
            calls = [function_call("pay", a, call_id=f"c{i}") for i, a in enumerate(planned)]
            return ModelStep(output=calls or [assistant_message(DONE)])

        model = ScriptedModel([ModelStep(responder=respond) for _ in range(10)])
        tools = [agents.function_tool(function, **dict(cls.options))]
        return openai_agents.from_agent(agents.Agent("a", model=model, tools=tools))

    context = agents.RunContextWrapper


class OpenAIAgentsRaising(OpenAIAgents):
    options = (("failure_error_function", None),)


@pytest.fixture(params=[LangChain, PydanticAI, OpenAIAgents, OpenAIAgentsRaising])
def framework(request):
    return request.param


@pytest.fixture
def tracker():
    return invariant.CoverageTracker(GRAPH, [CAP])


@pytest.fixture
def moved():
    return []


@pytest.fixture(params=["sync", "async"])
def pay(request, framework, moved):
    # One annotation is text, which a framework must look up in this module and not the guard's.
    def pay(runtime: framework.context, amount: "Amount", to: Literal["a", "b"] = "a") -> str:
        """Pays a supplier.

        Args:
            amount: How much, in euros.
            to: Who gets it.
        """
        assert isinstance(runtime, framework.context)
        moved.append(amount)
        return "paid"

    async def async_pay(
        runtime: framework.context, amount: "Amount", to: Literal["a", "b"] = "a"
    ) -> str:
        return pay(runtime, amount, to)

    async_pay.__name__, async_pay.__doc__ = pay.__name__, pay.__doc__
    return pay if request.param == "sync" else async_pay


def test_the_schema_is_kept(framework, tracker, pay):
    schema = framework.schema(tracker.effect("payment")(pay))
    assert schema == framework.schema(pay)
    text = json.dumps(schema, default=str)
    assert all(part in text for part in ("Pays a supplier.", '"amount"', '["a", "b"]'))
    assert '"runtime"' not in text


@pytest.mark.anyio
async def test_a_blocked_call_is_fed_back_and_the_run_goes_on(framework, tracker, pay, moved):
    prompts = []

    def plan(prompt):
        prompts.append(prompt)
        return [{"amount": 150 if len(prompts) == 1 else 100}]

    agent = framework.agent(tracker.effect("payment")(pay), plan)
    result = await invariant.run('require status is "done"', agent, coverage=tracker)
    assert (result.error, result.converged, moved) == (None, True, [100])
    assert len(prompts) == 2
    assert "would make 150, but the total must be at most 100" in prompts[1]
    assert {(r.mode, r.condition, r.result) for r in tracker.request().evidence} == {
        ("DIRECT", "ABOVE_THRESHOLD", "PASS"),
        ("RETRY", "AT_THRESHOLD", "PASS"),
    }


@pytest.mark.anyio
@pytest.mark.parametrize(("amounts", "total"), [([60], 60), ([10] * 15, 100)])
async def test_the_cap_spans_cycles_and_parallel_calls(
    framework, tracker, pay, moved, amounts, total
):
    agent = framework.agent(
        tracker.effect("payment", repeatable=True)(pay),
        lambda prompt: [{"amount": n} for n in amounts],
    )
    result = await invariant.run('require status is "sent"', agent, coverage=tracker, max_cycles=3)
    assert (result.error, result.converged, len(result.history)) == (None, False, 3)
    assert sum(moved) == total
    assert result.effect_failures[0]["status"] == "EFFECT_BLOCKED"


@pytest.mark.anyio
@pytest.mark.parametrize("anyio_backend", ["asyncio"])
async def test_a_guard_caps_parallel_calls_and_records_only_their_arguments(framework, pay, moved):
    guard = invariant.Guard()
    guarded = guard.tool(limits=[invariant.Limit(total="amount", at_most=100, scope="session")])
    agent = framework.agent(guarded(pay), lambda prompt: [{"amount": 40}] * 3)
    contract = "require each call in pay-calls amount is equal to 40"
    result = await invariant.run(contract, agent, guard=guard, max_cycles=1)
    assert (moved, len(result.passed), result.error) == ([40, 40], 1, None)
    assert sorted(call.outcome for call in result.calls) == ["blocked", "succeeded", "succeeded"]
    assert [call.arguments for call in result.calls] == [{"amount": 40, "to": "a"}] * 3
