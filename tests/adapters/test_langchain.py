from typing import TypedDict

import pytest
from langchain.agents import create_agent
from langchain.agents.structured_output import ToolStrategy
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
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command, interrupt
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
    assert "paused" in response.problem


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
        ('```json\n{"amount": 5}\n```\nNo: {"amount": 500}', "disagree"),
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
