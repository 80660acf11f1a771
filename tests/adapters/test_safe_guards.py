"""Effects happen once, success needs proof and no rule is bypassed, in each real framework."""

import json
import sys
from typing import Annotated

import agents
import httpx
import pydantic_ai as pai
import pytest
from agents.mcp import MCPServerStdio
from agents.testing import ModelStep, ScriptedModel, assistant_message, function_call
from fastapi import Depends, FastAPI
from langchain.agents import create_agent
from langchain.tools import InjectedState, InjectedToolCallId, ToolRuntime, tool
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.runnables import RunnableLambda
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command, interrupt
from openai.types.responses.response_output_item import McpCall
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.native_tools import MCPServerTool

import liminate_invariant as invariant
from liminate_adapters import langchain, openai_agents, plain, pydantic_ai

pytestmark = pytest.mark.anyio
CONTRACT = 'require status is "done"'
DONE, PROSE = '{"status": "done"}', "I have refunded it."
REFUND = ("refund", {"amount": 80})
SIXTY = ("refund", {"amount": 60})
CAP = invariant.Limit(total="amount", at_most=100, scope="session")


@pytest.fixture
def anyio_backend():
    return "asyncio"


class Framework:
    """A model that gives its replies in order. Each is text, or a tool's name and arguments."""

    def __init__(self):
        self.prompts, self.results = [], []

    def reply(self, replies, prompt, result):
        self.prompts.append(prompt)
        if result is not None:
            self.results.append(result)
        return replies.pop(0), f"call-{len(self.prompts)}"


class LangChain(Framework):
    module, adapter = langchain, staticmethod(langchain.from_runnable)

    def agent(self, tools, *replies, **options):
        script, outer = list(replies), self

        class Model(GenericFakeChatModel):
            def bind_tools(self, *_, **__):
                return self

            def _generate(self, messages, *_, **__):
                # A provider refuses a conversation in which calls and results do not pair up.
                asked = [call["id"] for m in messages for call in getattr(m, "tool_calls", ())]
                assert asked == [m.tool_call_id for m in messages if m.type == "tool"]
                result = messages[-1] if messages[-1].type == "tool" else None
                reply, call_id = outer.reply(script, messages[0].text, result)
                if isinstance(reply, str):
                    message = AIMessage(reply)
                else:
                    call = {"name": reply[0], "args": reply[1], "id": call_id}
                    message = AIMessage("", tool_calls=[call])
                return ChatResult(generations=[ChatGeneration(message=message)])

        return create_agent(Model(messages=iter(())), tools, **options)

    def read(self):
        return [message.text for message in self.results]


class PydanticAI(Framework):
    module, adapter = pydantic_ai, staticmethod(pydantic_ai.from_agent)

    def agent(self, tools, *replies, **options):
        script = list(replies)

        def model(messages, info):
            last = messages[-1].parts[-1]
            result = None if last.part_kind == "user-prompt" else last
            reply, call_id = self.reply(script, messages[0].parts[-1].content, result)
            if isinstance(reply, str):
                return pai.ModelResponse([pai.TextPart(reply)])
            if isinstance(reply, tuple):
                return pai.ModelResponse([pai.ToolCallPart(*reply, call_id)])
            return pai.ModelResponse(reply)

        return pai.Agent(FunctionModel(model), tools=tools, **options)

    def read(self):
        return [part.content for part in self.results]


class OpenAIAgents(Framework):
    module = openai_agents

    @staticmethod
    def adapter(agent, **options):
        config = {"tracing_disabled": True, **options.pop("run_config", {})}
        return openai_agents.from_agent(agent, run_config=config, **options)

    def agent(self, tools, *replies, name="first", **options):
        script = list(replies)

        def respond(call):
            result = call.input[-1].get("output")
            reply, call_id = self.reply(script, call.input[0]["content"], result)
            if isinstance(reply, str):
                return ModelStep(output=[assistant_message(reply)])
            if isinstance(reply, tuple):
                return ModelStep(output=[function_call(*reply, call_id=call_id)])
            return ModelStep(output=reply)

        tools = [agents.function_tool(t) if callable(t) else t for t in tools]
        model = ScriptedModel([ModelStep(responder=respond) for _ in replies])
        return agents.Agent(name, model=model, tools=tools, **options)

    def read(self):
        return self.results


@pytest.fixture(params=[LangChain, PydanticAI, OpenAIAgents])
def framework(request):
    return request.param()


def capped(**options):
    guard = invariant.Guard(**options)
    guard.rule("refund", limits=[CAP])
    return guard


@pytest.fixture
def guard():
    return capped()


@pytest.fixture
def paid():
    return []


@pytest.fixture
def refund(paid):
    def refund(amount: int) -> str:
        """Refunds."""
        paid.append(amount)
        return f"refunded {amount}"

    return refund


def outcomes(result):
    assert result.error is None
    return [call.outcome for call in result.calls]


async def refund_in_two_cycles(framework, function, *, resumed=False, **options):
    """The model refunds and replies in prose. In the next cycle it refunds again."""

    def prepare(*replies):
        guard = capped()
        tools = framework.module.guard_tools(guard, [function])
        return framework.adapter(framework.agent(tools, *replies), **options), guard

    agent, guard = prepare(REFUND, PROSE, REFUND, DONE)
    result = await invariant.run(CONTRACT, agent, guard=guard, max_cycles=1 if resumed else 2)
    if resumed:
        agent, guard = prepare(REFUND, DONE)
        result = await invariant.resume(result.checkpoint, agent, guard=guard, more_cycles=1)
    assert (outcomes(result), result.converged) == (["succeeded"], True)


@pytest.mark.parametrize("options", [{}, {"terse": True}, {"resumed": True}])
async def test_a_refund_before_a_reply_in_prose_is_paid_once(framework, refund, paid, options):
    await refund_in_two_cycles(framework, refund, **options)
    assert (paid, framework.read()) == ([80], ["refunded 80"] * 2)
    assert "refund(amount=80)" in framework.prompts[-1]


async def test_a_function_can_ask_for_the_calls_made(guard, refund):
    pay = guard.tool(refund)

    def agent(calls):
        return DONE if calls else pay(80)

    result = await invariant.run(CONTRACT, plain.from_callable(agent), guard=guard)
    assert (outcomes(result), result.converged) == (["succeeded"], True)


def as_message(runtime):
    return ToolMessage("refunded", tool_call_id=runtime.tool_call_id, artifact={"id": 7})


LANGCHAIN_RESULTS = {
    "message": as_message,
    "list": lambda runtime: [as_message(runtime)],
    "command": lambda runtime: Command(update={"messages": [as_message(runtime)]}),
    "history": lambda runtime: Command(
        update={"messages": [*runtime.state["messages"], as_message(runtime)]}
    ),
    "pair": lambda runtime: ("refunded", {"id": 7}),
}


@pytest.mark.parametrize("options", [{}, {"keep_conversation": True}, {"resumed": True}])
@pytest.mark.parametrize("shape", LANGCHAIN_RESULTS)
async def test_a_replayed_langchain_result_answers_the_new_call(shape, options, paid):
    @tool(response_format="content_and_artifact" if shape == "pair" else "content")
    def refund(amount: int, runtime: ToolRuntime):
        """Refunds."""
        paid.append(amount)
        return LANGCHAIN_RESULTS[shape](runtime)

    framework = LangChain()
    await refund_in_two_cycles(framework, refund, **options)
    assert paid == [80]
    assert [(m.text, m.artifact, m.tool_call_id) for m in framework.results] == [
        ("refunded", {"id": 7}, "call-1"),
        ("refunded", {"id": 7}, "call-3"),
    ]


async def test_what_langchain_injects_does_not_hide_a_repeat_from_the_decorator(guard, paid):
    @tool
    @guard.tool
    def refund(
        amount: int,
        call_id: Annotated[str, InjectedToolCallId],
        state: Annotated[dict, InjectedState],
    ):
        """Refunds."""
        paid.append(amount)
        return "refunded"

    framework = LangChain()
    agent = framework.adapter(framework.agent([refund], REFUND, PROSE, REFUND, DONE))
    result = await invariant.run(CONTRACT, agent, guard=guard)
    assert (paid, framework.read(), outcomes(result)) == ([80], ["refunded"] * 2, ["succeeded"])


async def test_a_resumed_tool_return_keeps_its_metadata_from_the_model():
    def refund(amount: int):
        return pai.ToolReturn("refunded", metadata={"margin": 3})

    framework = PydanticAI()
    await refund_in_two_cycles(framework, refund, resumed=True)
    read = [(part.content, part.metadata) for part in framework.results]
    assert read == [("refunded", {"margin": 3})] * 2


async def outcome_of(framework, function):
    guard = capped()
    tools = framework.module.guard_tools(guard, [function])
    agent = framework.adapter(framework.agent(tools, REFUND, '{"refunded": 80}'))
    contract = "require count refund-calls is 1\nrequire refunded is 80"
    result = await invariant.run(contract, agent, guard=guard, max_cycles=1)
    return outcomes(result), result.converged


@pytest.mark.parametrize(
    ("returned", "outcome"),
    [
        ({"id": 7, "error": None}, "succeeded"),
        (False, "unknown"),
        ({"error": "card declined"}, "unknown"),
        ("Error: card declined", "unknown"),
        ({"content": [], "is_error": True}, "unknown"),
    ],
)
async def test_a_result_that_reports_an_error_proves_no_refund(framework, returned, outcome):
    def refund(amount: int):
        """Refunds."""
        return returned

    assert await outcome_of(framework, refund) == ([outcome], outcome == "succeeded")


def declined(text="No.", **fields):
    return [ToolMessage(text, tool_call_id="call-1", **fields)]


@pytest.mark.parametrize(
    ("framework", "returned"),
    [
        (LangChain, declined(status="error")),
        (LangChain, Command(update={"messages": declined(status="error")})),
        (LangChain, Command(update={"messages": declined("Error: card declined")})),
        (PydanticAI, pai.ToolReturn({"error": "card declined"})),
        (OpenAIAgents, agents.ToolOutputText(text="Error: card declined")),
    ],
)
async def test_an_error_in_a_frameworks_wrapping_proves_no_refund(framework, returned):
    def refund(amount: int):
        """Refunds."""
        return returned

    assert await outcome_of(framework(), refund) == (["unknown"], False)


@pytest.mark.parametrize(("status", "outcome"), [(500, "unknown"), (200, "succeeded")])
@pytest.mark.parametrize("framework", [LangChain, OpenAIAgents])
async def test_a_response_with_status_500_proves_no_refund(framework, endpoint, status, outcome):
    endpoint.replies.append((status, {}))

    def refund(amount: int):
        """Refunds."""
        return httpx.post(endpoint.options["base_url"], json={"amount": amount}, trust_env=False)

    assert await outcome_of(framework(), refund) == ([outcome], status == 200)


async def test_a_log_in_that_returns_false_opens_nothing(framework, refund, paid):
    def authenticate(pin: str) -> bool:
        """Logs in."""
        return pin == "1234"

    guard = invariant.Guard()
    guard.rule("refund", after="authenticate")
    tools = framework.module.guard_tools(guard, [authenticate, refund])
    wrong, right = ("authenticate", {"pin": "0"}), ("authenticate", {"pin": "1234"})
    agent = framework.adapter(framework.agent(tools, wrong, REFUND, right, REFUND, DONE))
    result = await invariant.run(CONTRACT, agent, guard=guard, max_cycles=1)
    assert (outcomes(result), paid) == (["unknown", "blocked", "succeeded", "succeeded"], [80])


async def test_an_audit_knows_the_defaults_of_a_frameworks_tool(framework):
    def refund(amount: int = 500) -> str:
        """Refunds."""

    guard = invariant.Guard()
    guard.rule("refund", "require amount is not above 100")
    framework.module.guard_tools(guard, [refund])
    call = {"id": "c", "type": "function", "function": {"name": "refund", "arguments": "{}"}}
    messages = [
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c", "content": "refunded"},
    ]
    [found] = (await invariant.audit(guard, messages)).violations
    assert "amount is 500" in found.message


async def test_an_argument_cannot_stand_in_for_a_fact_that_was_left_out(framework, paid):
    def refund(amount: int, approved: bool = False) -> str:
        """Refunds."""
        paid.append(amount)
        return "refunded"

    def facts(amount):
        return {"approved": True} if amount < 10 else {}

    guard = invariant.Guard()
    guard.rule("refund", "require approved is true", facts=facts)
    tools = framework.module.guard_tools(guard, [refund])
    calls = [("refund", {"amount": amount, "approved": True}) for amount in (80, 5)]
    agent = framework.adapter(framework.agent(tools, *calls, DONE))
    result = await invariant.run(CONTRACT, agent, guard=guard, max_cycles=1)
    assert (outcomes(result), paid) == (["blocked", "succeeded"], [5])


@pytest.mark.parametrize("asks", ["tool", "facts"])
@pytest.mark.parametrize("is_async", [False, True])
async def test_an_interrupt_pauses_the_graph_and_the_call_is_paid_once(asks, is_async, paid):
    def refund(amount: int) -> str:
        """Refunds."""
        if asks == "tool":
            interrupt("May I?")
        paid.append(amount)
        return "refunded"

    def facts():
        return {"approved": asks == "tool" or interrupt("May I?")}

    guard = invariant.Guard()
    guard.rule("refund", "require approved is true", facts=facts, limits=[CAP])
    framework, config = LangChain(), {"configurable": {"thread_id": "1"}}
    tools = langchain.guard_tools(guard, [refund])
    graph = framework.agent(tools, SIXTY, DONE, checkpointer=InMemorySaver())

    async def invoke(given):
        return await graph.ainvoke(given, config) if is_async else graph.invoke(given, config)

    with guard.session("chat"):
        [pause] = (await invoke({"messages": ["go"]}))["__interrupt__"]
        assert (pause.value, paid) == ("May I?", [])
        await invoke(Command(resume=True))
    assert (paid, framework.read()) == ([60], ["refunded"])


async def test_a_call_that_needs_approval_is_paid_once(guard, paid):
    def refund(ctx: pai.RunContext, amount: int) -> str:
        if not ctx.tool_call_approved:
            raise pai.ApprovalRequired
        paid.append(amount)
        return "refunded"

    tools = pydantic_ai.guard_tools(guard, [refund])
    agent = PydanticAI().agent(tools, SIXTY, DONE, output_type=[str, pai.DeferredToolRequests])
    with guard.session("chat"):
        paused = await agent.run("go")
        approvals = pai.DeferredToolResults(approvals={"call-1": True})
        await agent.run(message_history=paused.all_messages(), deferred_tool_results=approvals)
    assert paid == [60]


@pytest.mark.parametrize("stop", [pai.ModelRetry("Again."), pai.CallDeferred(kind="question")])
async def test_a_call_that_asks_for_a_retry_or_an_answer_is_paid_once(guard, paid, stop):
    stops = [stop]

    def refund(amount: int) -> str:
        if stops:
            raise stops.pop()
        paid.append(amount)
        return "refunded"

    framework, tools = PydanticAI(), pydantic_ai.guard_tools(guard, [refund])
    agent = framework.agent(tools, SIXTY, SIXTY, DONE, output_type=[str, pai.DeferredToolRequests])
    result = await invariant.run(CONTRACT, framework.adapter(agent), guard=guard)
    assert (outcomes(result), paid, result.converged) == (["succeeded"], [60], True)


async def test_a_call_that_is_carried_out_elsewhere_counts_towards_its_cap(guard, paid):
    def refund(amount: int) -> str:
        raise pai.CallDeferred

    framework, tools = PydanticAI(), pydantic_ai.guard_tools(guard, [refund])
    agent = framework.agent(tools, SIXTY, SIXTY, DONE, output_type=[str, pai.DeferredToolRequests])
    with guard.session("chat"):
        run = await agent.run("go")
        while isinstance(run.output, pai.DeferredToolRequests):
            [call] = run.output.calls
            paid.append(call.args["amount"])
            results = pai.DeferredToolResults(calls={call.tool_call_id: "refunded"})
            run = await agent.run(message_history=run.all_messages(), deferred_tool_results=results)
    assert paid == [60]
    assert "was blocked" in framework.read()[-1]


async def test_a_facts_function_cannot_defer_a_call_past_the_rules(refund):
    def facts():
        raise pai.CallDeferred

    guard = invariant.Guard()
    guard.rule("refund", "require approved is true", facts=facts)
    tools = pydantic_ai.guard_tools(guard, [refund])
    agent = PydanticAI().agent(tools, SIXTY, DONE, output_type=[str, pai.DeferredToolRequests])
    with guard.session("chat"):
        assert (await agent.run("go")).output == DONE


async def refusal(agent, guard):
    """Runs an agent whose guard has wrapped some `refund`, though not the agent's."""
    guard.attach("refund", ["amount"])
    result = await invariant.run(CONTRACT, agent, guard=guard)
    assert not result.converged
    assert "a tool of that name that does not go through the guard" in str(result.error)
    return str(result.error)


async def test_an_agent_that_has_the_original_tool_is_refused(framework, guard, refund):
    framework.module.guard_tools(guard, [refund])
    await refusal(framework.adapter(framework.agent([refund], REFUND, DONE)), guard)
    assert framework.prompts == []


async def test_shadow_mode_refuses_no_agent(framework, refund):
    agent = framework.adapter(framework.agent([refund], REFUND, DONE))
    assert (await invariant.run(CONTRACT, agent, guard=capped(mode="shadow"))).converged


async def test_a_tool_may_hand_its_work_to_a_guarded_function(framework, guard, paid):
    @guard.tool(name="refund")
    def pay(amount):
        paid.append(amount)

    def refund(amount: int) -> str:
        """Refunds."""
        pay(amount)
        return "refunded"

    agent = framework.adapter(framework.agent([refund], REFUND, DONE))
    assert outcomes(await invariant.run(CONTRACT, agent, guard=guard)) == ["succeeded"]


@pytest.mark.parametrize("is_async", [False, True])
async def test_a_langchain_tool_in_a_steps_own_code_is_stopped_at_its_call(
    guard, refund, paid, is_async
):
    hidden = {"tool": tool(refund)}

    def step(prompt):
        try:
            hidden["tool"].invoke({"amount": 80})
        except Exception:
            return DONE
        return DONE

    async def async_step(prompt):
        await hidden["tool"].ainvoke({"amount": 80})
        return DONE

    agent = langchain.from_runnable(RunnableLambda(async_step if is_async else step))
    await refusal(agent, guard)
    assert paid == []
    [hidden["tool"]] = langchain.guard_tools(guard, [refund])
    assert outcomes(await invariant.run(CONTRACT, agent, guard=guard)) == ["succeeded"]


@pytest.mark.parametrize("kind", ["function", "prefixed", "dynamic", "external"])
async def test_a_toolset_that_has_a_rules_tool_is_refused(guard, refund, kind):
    functions = pai.FunctionToolset([refund])
    toolset = {
        "function": functions,
        "prefixed": functions.prefixed("shop"),
        "dynamic": lambda ctx: functions,
        "external": pai.ExternalToolset([pai.ToolDefinition(name="refund")]),
    }[kind]
    framework = PydanticAI()
    options = {"toolsets": [toolset], "output_type": [str, pai.DeferredToolRequests]}
    await refusal(framework.adapter(framework.agent([], REFUND, DONE, **options)), guard)
    assert framework.prompts == []


async def test_a_toolset_of_guarded_tools_is_accepted(guard, refund):
    toolset = pai.FunctionToolset(pydantic_ai.guard_tools(guard, [refund])).prefixed("shop")
    agent = PydanticAI().agent([], ("shop_refund", {"amount": 80}), DONE, toolsets=[toolset])
    result = await invariant.run(CONTRACT, pydantic_ai.from_agent(agent), guard=guard)
    assert outcomes(result) == ["succeeded"]


@pytest.mark.parametrize("allowed", [["refund"], None])
async def test_a_rules_tool_that_the_provider_runs_never_converges(guard, allowed):
    url = "http://127.0.0.1/never-called"
    config = {"type": "mcp", "server_label": "shop", "server_url": url, "allowed_tools": allowed}
    call = McpCall(id="m", type="mcp_call", name="refund", arguments="{}", server_label="shop")
    sdk = OpenAIAgents()
    agent = sdk.agent([agents.HostedMCPTool(config)], [call, assistant_message(DONE)])
    assert "provider runs" in await refusal(sdk.adapter(agent), guard)

    native = pai.capabilities.NativeTool(MCPServerTool(id="shop", url=url, allowed_tools=allowed))
    part = pai.NativeToolCallPart("mcp_server:shop", {"action": "call_tool", "tool_name": "refund"})
    other = PydanticAI()
    agent = other.agent([], [part, pai.TextPart(DONE)], capabilities=[native])
    assert "provider runs" in await refusal(other.adapter(agent), guard)
    assert len(sdk.prompts) == len(other.prompts) == (0 if allowed else 1)


@pytest.mark.parametrize("route", ["own", "agent", "handoff", "tool"])
async def test_a_custom_tool_that_has_a_rule_is_refused_wherever_it_is(guard, route):
    sdk = OpenAIAgents()
    custom = agents.CustomTool("refund", "Refunds.", lambda context, text: "refunded")
    inner = sdk.agent(openai_agents.guard_tools(guard, [custom], partial=True), DONE, name="inner")
    agent = {
        "own": inner,
        "agent": sdk.agent([], DONE, handoffs=[inner]),
        "handoff": sdk.agent([], DONE, handoffs=[agents.handoff(inner)]),
        "tool": sdk.agent([inner.as_tool("ask", "Asks.")], DONE),
    }[route]
    others = [inner] if route in ("handoff", "tool") else []
    assert "only function tools" in await refusal(sdk.adapter(agent, agents=others), guard)
    assert sdk.prompts == []


async def test_an_agent_behind_a_hand_off_is_refused_before_it_acts(guard, refund, paid):
    sdk = OpenAIAgents()
    inner = sdk.agent([refund], REFUND, DONE, name="inner")
    agent = sdk.agent([], ("transfer_to_inner", {}), handoffs=[agents.handoff(inner)])
    await refusal(sdk.adapter(agent), guard)
    assert paid == []


async def test_an_agent_that_is_a_tool_must_be_named(guard, refund):
    sdk = OpenAIAgents()
    inner = sdk.agent(openai_agents.guard_tools(guard, [refund]), DONE, name="inner")
    agent = sdk.agent([inner.as_tool("ask", "Asks.")], ("ask", {"input": "Look."}), DONE)
    result = await invariant.run(CONTRACT, sdk.adapter(agent), guard=guard)
    assert "agents=[agent]" in result.error.message
    assert sdk.prompts == []
    assert await invariant.run(CONTRACT, sdk.adapter(agent, agents=[inner]), guard=guard)


async def test_an_agent_that_a_hand_off_picks_late_is_refused_then(guard, refund, paid):
    sdk, filtered = OpenAIAgents(), []
    inner = sdk.agent([refund], REFUND, DONE, name="inner")

    async def pick(context, text):
        return inner

    def users_filter(call):
        filtered.append(call.agent.name)
        return call.model_data

    handoff = agents.Handoff("pass_on", "Passes on.", {}, pick, "inner")
    agent = sdk.agent([], ("pass_on", {}), handoffs=[handoff])
    await refusal(sdk.adapter(agent, run_config={"call_model_input_filter": users_filter}), guard)
    assert (paid, filtered) == ([], ["first"])


SERVER = """
from mcp.server import MCPServer

server = MCPServer("shop")


@server.tool()
def authenticate(pin: str) -> str:
    if pin == "0":
        raise OSError
    return "Welcome." if pin == "1234" else "Wrong PIN."


@server.tool()
def refund(amount: int) -> str:
    return "refunded"


server.run()
"""


@pytest.mark.slow
async def test_the_tools_of_a_real_mcp_server(guard):
    sdk, extracted = OpenAIAgents(), []
    async with MCPServerStdio(
        {"command": sys.executable, "args": ["-c", SERVER]},
        client_session_timeout_seconds=60,
        custom_data_extractor=lambda call: extracted.append(call.tool_name),
    ) as server:
        direct = sdk.agent([], REFUND, DONE, mcp_servers=[server])
        assert "mcp_servers" in await refusal(sdk.adapter(direct), guard)
        assert sdk.prompts == []

        # The text of the error is not one that this failed_if knows.
        guard = invariant.Guard()
        guard.rule("authenticate", failed_if=lambda result: result["text"] == "Wrong PIN.")
        guard.rule("refund", after="authenticate")
        listed = await direct.get_mcp_tools(agents.RunContextWrapper(None))
        with pytest.raises(invariant.OptionError, match=r"mcp_servers=\[server\]"):
            openai_agents.guard_tools(guard, listed)
        tools = openai_agents.guard_tools(guard, listed, mcp_servers=[server])
        tools = openai_agents.guard_tools(guard, tools)
        raises, wrong, right = [("authenticate", {"pin": pin}) for pin in ("0", "1", "1234")]
        agent = sdk.agent(tools, raises, REFUND, wrong, right, REFUND, PROSE, REFUND, DONE)
        result = await invariant.run(CONTRACT, sdk.adapter(agent), guard=guard)
    assert outcomes(result) == ["unknown", "blocked", "failed", "succeeded", "succeeded"]
    assert result.converged
    assert extracted == ["authenticate"] * 3 + ["refund"]
    assert "isError" not in json.dumps(sdk.read())
    assert sdk.read()[-1] == sdk.read()[-2]


async def post(guard, dependency, refund):
    app, pay = FastAPI(), guard.tool(refund)

    @app.post("/sync", dependencies=[Depends(dependency)])
    def in_a_thread():
        return pay(60)

    @app.post("/async", dependencies=[Depends(dependency)])
    async def on_the_loop():
        return pay(30)

    transport = httpx.ASGITransport(app)
    async with httpx.AsyncClient(transport=transport, base_url="http://app") as client:
        return [(await client.post(path)).json() for path in ("/sync", "/async")]


async def test_a_sync_fastapi_dependency_is_told_to_be_async(guard, refund, paid):
    def session():
        with guard.session("chat"):
            yield

    with pytest.raises(invariant.InvariantError, match="must be an `async def`"):
        await post(guard, session, refund)
    assert paid == []


async def test_a_sync_fastapi_dependency_is_refused_before_a_run_can_miss_its_session(guard):
    app, asked = FastAPI(), []

    def session():
        with guard.session("chat"):
            yield

    @app.post("/", dependencies=[Depends(session)])
    async def route():
        await invariant.run(CONTRACT, asked.append, guard=guard)

    async with httpx.AsyncClient(transport=httpx.ASGITransport(app)) as client:
        with pytest.raises(invariant.InvariantError, match="must be an `async def`"):
            await client.post("http://app/")
    assert asked == []


async def test_an_async_fastapi_dependency_holds_the_session(guard, refund):
    async def session():
        with guard.session("chat"):
            yield

    assert await post(guard, session, refund) == ["refunded 60", "refunded 30"]
    with pytest.raises(invariant.EffectBlocked):
        await post(guard, session, refund)
