import operator
from decimal import Decimal
from textwrap import dedent
from typing import Annotated, TypedDict

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import (
    ModelFallbackMiddleware,
    ModelRetryMiddleware,
    ToolRetryMiddleware,
    dynamic_prompt,
    wrap_model_call,
    wrap_tool_call,
)
from langchain.agents.structured_output import ProviderStrategy, ToolStrategy
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.language_models import FakeListLLM, GenericFakeChatModel
from langchain_core.messages import AIMessage
from langchain_core.output_parsers import (
    JsonOutputParser,
    PydanticOutputParser,
    PydanticToolsParser,
    StrOutputParser,
)
from langchain_core.prompts import ChatPromptTemplate, MessagesPlaceholder
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.func import entrypoint
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.types import Command, RetryPolicy, interrupt
from pydantic import BaseModel, ValidationError

import liminate_invariant as invariant
from liminate_adapters.langchain import from_runnable

pytestmark = pytest.mark.anyio

CAP = "forbid amount is above 100"
TASK = invariant.AgentTask(contract=CAP, wanted={"amount": "number"})
USAGE = {"input_tokens": 7, "output_tokens": 3, "total_tokens": 10}


class Refund(BaseModel):
    amount: float


class Model(GenericFakeChatModel):
    def bind_tools(self, *_, **__):
        return self


class Inputs(BaseCallbackHandler):
    def __init__(self):
        self.seen = []

    def on_chat_model_start(self, serialized, messages, **_):
        self.seen.append([message.type for message in messages[0]])


def model(*replies):
    messages = [AIMessage(r, usage_metadata=USAGE) if isinstance(r, str) else r for r in replies]
    return Model(messages=iter(messages))


def calling(name, **args):
    return AIMessage("", tool_calls=[{"name": name, "args": args, "id": "1"}], usage_metadata=USAGE)


def graph(*nodes, state=MessagesState, **options):
    builder = StateGraph(state).add_sequence([(f"n{i}", node) for i, node in enumerate(nodes)])
    return builder.add_edge(START, "n0").compile(**options)


SHAPES = {
    "model": lambda m: m,
    "wrapped": lambda m: m.with_retry().with_fallbacks([m]),
    "parser": lambda m: m | PydanticOutputParser(pydantic_object=Refund),
    "text": lambda m: m | StrOutputParser(),
    "placeholder": lambda m: ChatPromptTemplate([MessagesPlaceholder("messages")]) | m,
    "bound agent": lambda m: create_agent(m).with_config(tags=["x"]),
    "checkpointer": lambda m: create_agent(m, checkpointer=InMemorySaver()),
}


@pytest.mark.parametrize("keep", [False, True])
@pytest.mark.parametrize("shape", SHAPES)
async def test_each_shape_of_runnable(shape, keep):
    inputs = Inputs()
    x = SHAPES[shape](model('{"amount": 120}', '{"amount": 80}'))
    agent = from_runnable(x, keep_conversation=keep, config={"callbacks": [inputs]})
    result = await invariant.run(CAP, agent)
    assert (result.values, result.usage.total_tokens) == ({"amount": 80}, 20)
    assert inputs.seen == [["human"], [*["human", "ai"] * keep, "human"]]


async def test_a_template_with_one_variable_gets_the_prompt():
    chain = ChatPromptTemplate.from_template("Q: {question}") | RunnableLambda(
        lambda prompt: {"amount": int(CAP in prompt.to_string())}
    )
    assert (await from_runnable(chain)(TASK)).claims == {"amount": 1}


async def test_a_text_model():
    llm = FakeListLLM(responses=['{"amount": 1}'])
    assert (await from_runnable(llm)(TASK)).claims == {"amount": 1}


async def test_hooks_map_a_graphs_own_state():
    class State(TypedDict):
        attempt: int
        cents: int

    x = graph(lambda state: {"cents": 15000 // state["attempt"]}, state=State)
    with pytest.raises(invariant.OptionError, match=r"takes attempt, cents.*to_input"):
        from_runnable(x)
    agent = from_runnable(
        x,
        to_input=lambda task: {"attempt": task.cycle},
        from_output=lambda state: {"amount": state["cents"] / 100},
    )
    assert (await invariant.run(CAP, agent)).values == {"amount": 75}


async def test_a_wanted_name_in_the_state_is_the_answer():
    class State(MessagesState):
        amount: int

    x = graph(lambda state: {"amount": 5, "messages": [AIMessage("Done.")]}, state=State)
    assert (await from_runnable(x)(TASK)).claims == {"amount": 5}


async def test_a_system_message_from_to_input_is_kept_once():
    inputs = Inputs()
    agent = from_runnable(
        model('{"amount": 120}', '{"amount": 80}').with_config(callbacks=[inputs]),
        to_input=lambda task: [("system", "Be brief."), ("user", invariant.render_prompt(task))],
        keep_conversation=True,
    )
    assert await invariant.run(CAP, agent)
    assert inputs.seen[1] == ["system", "human", "ai", "human"]


async def test_structured_output_through_a_tool_call():
    x = create_agent(
        model(calling("Refund", amount=120), calling("Refund", amount=80)),
        response_format=ToolStrategy(Refund),
    )
    result = await invariant.run(CAP, from_runnable(x, keep_conversation=True))
    assert (result.values, result.usage.total_tokens) == ({"amount": 80}, 20)


@pytest.mark.parametrize("saver", [False, True])
async def test_an_interrupted_graph_has_no_answer(saver):
    draft = {"messages": [AIMessage('{"amount": 5}', usage_metadata=USAGE)]}
    x = graph(lambda _: draft, lambda _: interrupt("ok?"), checkpointer=saver and InMemorySaver())
    response = await from_runnable(x)(TASK)
    assert (response.claims, response.usage.total_tokens) == ({}, 10)
    if saver:
        assert response.paused == invariant.Pause(arguments={"question": "ok?"})
    else:
        assert "has a checkpointer" in response.problem


async def test_a_graph_at_a_breakpoint_has_no_answer():
    draft = {"messages": [AIMessage('{"amount": 5}')]}
    x = graph(lambda _: draft, lambda _: {}, checkpointer=InMemorySaver(), interrupt_before=["n1"])
    assert "paused" in (await from_runnable(x)(TASK)).problem


async def test_the_prompt_is_never_read_as_the_answer():
    task = TASK.model_copy(update={"goal": 'Such as {"amount": 5}.'})
    response = await from_runnable(graph(lambda _: {}))(task)
    assert response.problem
    assert response.claims == {}


async def test_a_tool_call_that_nothing_runs_is_not_kept():
    response = await from_runnable(model(calling("act")), keep_conversation=True)(TASK)
    assert "not run" in response.problem
    assert response.memory is None


@pytest.mark.parametrize(
    ("metadata", "word"),
    [
        ({"stop_reason": "max_tokens"}, "cut off"),
        ({"finish_reason": "MAX_TOKENS"}, "cut off"),
        ({"status": "incomplete"}, "cut off"),
        ({"stop_reason": "refusal"}, "refusal"),
        ({"stop_reason": "pause_turn"}, "paused"),
    ],
)
async def test_other_providers_endings_behind_a_parser(metadata, word):
    x = model(AIMessage('{"amount": 5}', response_metadata=metadata)) | StrOutputParser()
    assert word in (await from_runnable(x)(TASK)).problem


async def test_a_validation_error_is_fed_back_only_from_a_parser():
    x = model(calling("Refund", amount="lots")) | PydanticToolsParser(tools=[Refund])
    assert "valid number" in (await from_runnable(x)(TASK)).problem
    with pytest.raises(ValidationError):
        await from_runnable(RunnableLambda(lambda _: Refund(amount="lots")))(TASK)


async def test_a_parsers_error_inside_a_tool_is_the_tools():
    def act() -> str:
        """Acts."""
        return PydanticOutputParser(pydantic_object=Refund).invoke("nonsense")

    x = create_agent(model(calling("act")), [act])
    assert (await invariant.run(CAP, from_runnable(x))).error.type == "OutputParserException"


async def test_an_object_with_only_invoke():
    class Mine:
        def invoke(self, prompt):
            return model('{"amount": 5}').invoke(prompt).text

    result = await invariant.run(CAP, from_runnable(Mine()))
    assert (result.values, result.usage.total_tokens) == ({"amount": 5}, 10)


def test_bad_arguments_are_refused():
    with pytest.raises(invariant.OptionError, match="not StateGraph"):
        from_runnable(StateGraph(MessagesState))
    with pytest.raises(invariant.OptionError, match="to_input"):
        from_runnable(model(), to_input="question")
    with pytest.raises(invariant.OptionError, match="keep_conversation"):
        from_runnable(ChatPromptTemplate.from_template("{q}") | model(), keep_conversation=True)


class Answering(MessagesState):
    amount: int
    structured_response: dict


THREAD = {"configurable": {"thread_id": "shared"}}


def says(text):
    return {"messages": [AIMessage(text)]}


def scripted(*updates, **options):
    left = iter(updates)
    return graph(lambda _: next(left), state=Answering, **options)


def saved(*updates):
    return scripted(*updates, checkpointer=InMemorySaver())


def hidden(x):
    return from_runnable(RunnableLambda(lambda text: x.invoke({"messages": text}, THREAD)))


SHARING = {
    "config": lambda *u: from_runnable(saved(*u), config=THREAD),
    "bound": lambda *u: from_runnable(saved(*u).with_config(THREAD).with_retry()),
    "inside a function": lambda *u: hidden(saved(*u)),
    "subgraph": lambda *u: from_runnable(
        graph(scripted(*u), state=Answering, checkpointer=InMemorySaver()), config=THREAD
    ),
}


@pytest.mark.parametrize("answer", [{"amount": 5}, {"structured_response": {"amount": 5}}], ids=str)
@pytest.mark.parametrize("sharing", SHARING)
async def test_a_shared_thread_is_judged_on_this_call_alone(sharing, answer):
    updates = [answer, says('{"amount": 500}'), says("Done."), {}, answer, Command(update=answer)]
    agent = SHARING[sharing](*updates)
    results = [await invariant.run(CAP, agent, max_cycles=1) for _ in updates]
    assert [result.error for result in results] == [None] * 6
    assert [result.values.get("amount") for result in results] == [5, 500, None, None, 5, 5]
    assert [result.converged for result in results] == [True, False, False, False, True, True]


async def test_a_subgraphs_command_to_its_parent_is_this_calls():
    command = Command(graph=Command.PARENT, update={"amount": 5})
    agent = SHARING["subgraph"](command, command)
    assert [(await agent(TASK)).claims for _ in range(2)] == [{"amount": 5}] * 2


async def test_an_earlier_calls_message_is_no_answer():
    x = saved(says('{"amount": 5}'), {"messages": []})
    agent = from_runnable(x, to_input=lambda _: {"messages": []}, config=THREAD)
    assert [(await agent(TASK)).claims for _ in range(2)] == [{"amount": 5}, {}]


@pytest.mark.parametrize("piped", [False, True])
async def test_a_later_step_gets_no_pass_from_an_earlier_answer(piped):
    def pick(state):
        return {"amount": state["amount"]}

    x = saved({"amount": 5}, says("Done."))
    agent = from_runnable(
        x | pick if piped else x, from_output=None if piped else pick, config=THREAD
    )
    assert (await agent(TASK)).claims == {"amount": 5}
    assert "left over" in (await agent(TASK)).problem


@pytest.mark.parametrize(
    "update",
    [
        {"amount": 5, **says('{"amount": 500}')},
        {"amount": 1, **says('{"amount": true}')},
        {"amount": 5, **says('{"amount": 5} or {"amount": 500}')},
        {"structured_response": {"amount": 5}, **says('{"Amount": 500}')},
        {"structured_response": {"amount": 5}, "amount": 500},
    ],
)
async def test_answers_that_disagree_are_fed_back(update):
    assert "disagree" in (await from_runnable(scripted(update))(TASK)).problem


@pytest.mark.parametrize("text", ['{"amount": "5.0"}', '{"other": 500}', "Paid {it}."])
async def test_a_message_that_does_not_disagree(text):
    x = scripted({"amount": 5, **says(text)})
    assert (await from_runnable(x)(TASK)).claims == {"amount": 5}


async def test_from_output_chooses_between_answers():
    x = scripted({"amount": 5, **says('{"amount": 500}')})
    agent = from_runnable(x, from_output=lambda state: state["amount"])
    assert (await agent(TASK)).claims == {"amount": 5}


async def test_two_output_calls_behind_a_parser():
    calls = [{"name": "Refund", "args": {"amount": n}, "id": str(n)} for n in (5, 500)]
    parser = PydanticToolsParser(tools=[Refund], first_tool_only=True)
    x = model(AIMessage("", tool_calls=calls)) | parser
    assert "disagree" in (await from_runnable(x)(TASK)).problem


PARSERS = {
    "json": JsonOutputParser(),
    "pydantic": PydanticOutputParser(pydantic_object=Refund),
    "text first": StrOutputParser() | JsonOutputParser(),
    "then renamed": JsonOutputParser() | (lambda data: {"total": data["amount"]}),
}


@pytest.mark.parametrize("parser", PARSERS)
@pytest.mark.parametrize(
    ("text", "word"),
    [
        ('{"amount": 15', "cut off"),
        ('```json\n{"amount": 15', "cut off"),
        (
            dedent("""\
                ```json
                {"amount": 5}
                ```
                No: {"amount": 500}"""),
            "disagree",
        ),
        ('{"amount": 500, "amount": 5}', "not valid"),
    ],
)
async def test_what_a_parser_repairs_is_fed_back(parser, text, word):
    name = "total" if parser == "then renamed" else "amount"
    task = invariant.AgentTask(contract="", wanted={name: "number"})
    agent = from_runnable(model(text, '```json\n{"amount": 15}\n```') | PARSERS[parser])
    assert word in (await agent(task)).problem
    assert (await agent(task)).claims == {name: 15}


async def test_a_list_that_a_parser_closes():
    task = invariant.AgentTask(contract="", wanted={"labels": "list"})
    agent = from_runnable(model('["a", "b', '["a"]') | JsonOutputParser())
    assert "cut off" in (await agent(task)).problem
    assert (await agent(task)).claims == {"labels": ["a"]}


@pytest.mark.parametrize("option", ["interrupt_before", "interrupt_after"])
def test_a_breakpoint_that_could_not_be_seen_is_refused(option):
    def two(**options):
        return graph(lambda _: {}, lambda _: {}, **options)

    stopping, first = two(**{option: ["n0"]}), RunnableLambda(lambda text: {"messages": text})
    for x in (
        stopping,
        two(**{option: "*"}),
        two().bind(**{option: ["n0"]}),
        stopping.with_retry(),
        two().with_fallbacks([stopping]),
        graph(graph(stopping)),
        first | stopping,
        first | two(checkpointer=InMemorySaver(), **{option: ["n0"]}),
        RunnableLambda(lambda text: stopping.invoke({"messages": text})),
    ):
        with pytest.raises(invariant.OptionError, match=f"{option} would be judged half run"):
            from_runnable(x)


async def test_a_subgraphs_breakpoint_pauses_a_graph_with_a_checkpointer():
    inner = graph(lambda _: says('{"amount": 5}'), lambda _: {}, interrupt_before=["n1"])
    x = graph(inner, checkpointer=InMemorySaver()).with_retry()
    assert "paused" in (await from_runnable(x)(TASK)).problem


def behind_a_function(x):
    return RunnableLambda(lambda given: x.invoke(given)["amount"])


WRAPPERS = {
    "bare": lambda x: x,
    "piped": lambda x: x | (lambda state: {"amount": state["amount"]}),
    "picked": lambda x: x.pick(["amount"]),
    "one picked": lambda x: x.pick("amount"),
    "retried": lambda x: x.pick(["amount"]).with_retry(),
    "in a function": behind_a_function,
    "subgraph": lambda x: graph(x, state=x.builder.state_schema).pick(["amount"]),
    "two graphs": lambda x: x | graph(lambda _: {}, state=x.builder.state_schema),
}


def wrapped(wrapper, x):
    return from_runnable(WRAPPERS[wrapper](x), to_input=lambda _: {"messages": "Go."})


@pytest.mark.parametrize("wrapper", WRAPPERS)
@pytest.mark.parametrize("draft", [{"amount": 5}, {}], ids=str)
async def test_an_interrupt_is_seen_however_the_graph_is_wrapped(wrapper, draft):
    x = graph(lambda _: draft, lambda _: interrupt("ok?"), state=Answering)
    assert "paused" in (await wrapped(wrapper, x)(TASK)).problem


@pytest.mark.parametrize("resumed", [False, True])
@pytest.mark.parametrize("breakpoint", [False, True])
async def test_a_pause_inside_a_function_counts_unless_it_is_resumed(breakpoint, resumed):
    def answer(_):
        x = graph(
            lambda _: {"amount": 5},
            lambda _: {} if breakpoint else interrupt("ok?"),
            state=Answering,
            checkpointer=InMemorySaver(),
            interrupt_before=["n1"] * breakpoint,
        )
        state = x.invoke({"messages": "Go."}, THREAD)
        if resumed:
            state = x.invoke(None if breakpoint else Command(resume={"messages": []}), THREAD)
        return state["amount"]

    response = await from_runnable(RunnableLambda(answer))(TASK)
    assert response.claims == ({"amount": 5} if resumed else {})


class Summing(MessagesState):
    amount: Annotated[int, operator.add]


@pytest.mark.parametrize("wrapper", WRAPPERS)
@pytest.mark.parametrize("update", [{}, {"amount": 0}], ids=str)
async def test_a_reducers_default_is_no_answer(wrapper, update):
    agent = wrapped(wrapper, graph(lambda _: update, state=Summing))
    result = await invariant.run(CAP, agent, max_cycles=1)
    assert (result.error, result.converged) == (None, bool(update))


@pytest.mark.parametrize("kind", [float, Decimal, str, list, dict])
@pytest.mark.parametrize("saver", [False, True])
async def test_a_default_of_any_type_gives_way_to_the_message(kind, saver):
    class State(MessagesState):
        amount: Annotated[kind, operator.add]

    x = graph(lambda _: says('{"amount": 5}'), state=State, checkpointer=saver and InMemorySaver())
    assert (await from_runnable(x)(TASK)).claims == {"amount": 5}
    assert "missing" in (await from_runnable(x, from_output=lambda s: s["amount"])(TASK)).problem


async def test_a_zero_from_the_functional_api_is_an_answer():
    x = entrypoint()(lambda prompt: entrypoint.final(value={"amount": 0}, save=None))
    assert (await from_runnable(x)(TASK)).claims == {"amount": 0}


SYNC = {
    "model": [wrap_model_call(lambda request, handler: handler(request))],
    "tool": [wrap_tool_call(lambda request, handler: handler(request))],
    "among others": [
        ModelRetryMiddleware(),
        dynamic_prompt(lambda request: "Be brief."),
        wrap_model_call(name="mine")(lambda request, handler: handler(request)),
        ToolRetryMiddleware(),
        wrap_tool_call(name="ours")(lambda request, handler: handler(request)),
    ],
    "saver": [],
}


@pytest.mark.parametrize("part", SYNC)
@pytest.mark.parametrize("wrap", [lambda x: x, lambda x: x.with_retry() | dict, graph])
async def test_an_agent_with_a_part_that_is_only_sync(part, wrap):
    calls = []

    def act() -> str:
        """Acts."""
        calls.append(1)
        return "acted"

    with SqliteSaver.from_conn_string(":memory:") as saver:
        replies = model(calling("act"), '{"amount": 120}', '{"amount": 80}')
        options = {"checkpointer": saver} if part == "saver" else {"middleware": SYNC[part]}
        result = await invariant.run(
            CAP, from_runnable(wrap(create_agent(replies, [act], **options)))
        )
    assert (result.error, result.values, calls) == (None, {"amount": 80}, [1])
    assert result.usage.total_tokens == 30


async def test_a_breakpoint_is_seen_through_a_sync_checkpointer():
    with SqliteSaver.from_conn_string(":memory:") as saver:
        nodes = lambda _: says('{"amount": 5}'), lambda _: {}
        x = graph(*nodes, checkpointer=saver, interrupt_after=["n0"])
        assert "paused" in from_runnable(x)(TASK).problem


@pytest.fixture
def blocked():
    def act() -> str:
        """Acts."""
        act.calls += 1
        raise invariant.EffectBlocked("Not today.", "act", ("never",))

    act.calls = 0
    return act


async def test_a_blocked_node_is_not_retried(blocked):
    builder = StateGraph(MessagesState).add_edge(START, "n")
    builder.add_node("n", lambda _: blocked(), retry_policy=RetryPolicy(initial_interval=0))
    assert "blocked" in (await from_runnable(builder.compile())(TASK)).problem
    assert blocked.calls == 1


async def test_a_blocked_tool_is_not_retried_by_middleware(blocked):
    replies = model(calling("act"), '{"amount": 5}')
    x = create_agent(replies, [blocked], middleware=[ToolRetryMiddleware(initial_delay=0)])
    assert ((await from_runnable(x)(TASK)).claims, blocked.calls) == ({"amount": 5}, 1)


@pytest.mark.parametrize("node", ["ToolNode", "raising", "by hand"])
async def test_a_graphs_blocked_call_is_kept_with_its_reason(blocked, node):
    replies = model(calling("act"), '{"amount": 5}')

    def ask(state):
        return {"messages": [replies.invoke(state["messages"])]}

    tools = {
        "ToolNode": ToolNode([blocked]),
        "raising": ToolNode([blocked], handle_tool_errors=False),
        "by hand": lambda state: tool(blocked).invoke(state["messages"][-1].tool_calls[0]),
    }
    response = await from_runnable(graph(ask, tools[node], ask), keep_conversation=True)(TASK)
    assert response.memory[2]["data"]["content"] == "Not today."
    goes_on = node == "ToolNode"
    assert response.claims == ({"amount": 5} if goes_on else {})
    assert response.usage.total_tokens == (20 if goes_on else 10)


class Down(Model):
    def _generate(self, *_, **__):
        raise ConnectionError('down: {"amount": 5}')


@pytest.mark.parametrize("on_failure", ["continue", str])
@pytest.mark.parametrize("wrap", [lambda x: x, graph, lambda x: x | (lambda _: {"amount": 1})])
async def test_an_outage_that_middleware_words_as_a_reply_is_an_error(on_failure, wrap):
    retry = ModelRetryMiddleware(initial_delay=0, on_failure=on_failure)
    x = wrap(create_agent(Down(messages=iter(())), middleware=[retry]))
    result = await invariant.run(CAP, from_runnable(x))
    assert (result.converged, result.error.type) == (False, "ConnectionError")


async def test_an_outage_that_a_fallback_covers_is_none():
    down = Down(messages=iter(()))
    for x in (
        create_agent(down, middleware=[ModelFallbackMiddleware(model('{"amount": 5}'))]),
        down.with_fallbacks([RunnableLambda(lambda _: {"amount": 5})]),
    ):
        assert (await from_runnable(x)(TASK)).claims == {"amount": 5}


async def test_middlewares_words_for_a_rejected_reply_are_no_answer():
    x = create_agent(
        model('{"amount": "lots"}'),
        response_format=ProviderStrategy(Refund),
        middleware=[ModelRetryMiddleware(max_retries=0)],
    )
    assert "could not be used" in (await from_runnable(x)(TASK)).problem


@pytest.mark.parametrize(("text", "told"), [("", "empty"), ("Five.", "calling the tool")])
async def test_an_agent_that_never_calls_its_output_tool_is_stopped(text, told):
    x = create_agent(model(*[text] * 9), response_format=ToolStrategy(Refund))
    response = await from_runnable(x)(TASK)
    assert told in response.problem
    assert response.usage.total_tokens == 30


async def test_a_graph_declines_through_its_state():
    class State(MessagesState):
        declined: str

    x = graph(lambda _: {"declined": "No order.", **says("Sorry.")}, state=State)
    assert (await invariant.run(CAP, from_runnable(x))).declined == "No order."


class Review(BaseModel):
    issues: list[str] = []


@pytest.mark.parametrize(
    ("first", "last", "passes"),
    [
        ('{"findings": ["a leak"]}', "A summary.", False),
        ('{"issues": []}', "A summary.", True),
        ('{"findings": ["a draft"]}', '{"issues": []}', True),
    ],
)
async def test_a_key_that_a_type_dropped_from_an_earlier_reply_is_seen(first, last, passes):
    reviewer = model(first) | PydanticOutputParser(pydantic_object=Review)
    writer = model(last)

    def review_and_sum_up(prompt):
        review = reviewer.invoke(prompt)
        return {"issues": review.issues, "summary": writer.invoke("Sum it up.").text}

    agent = from_runnable(RunnableLambda(review_and_sum_up))
    result = await invariant.run("require issues is empty", agent, max_cycles=1)
    assert result.converged is passes
