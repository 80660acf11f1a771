"""Looks inside a runnable, for the input that it takes, where it may pause and how to call it."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import BaseMessage, SystemMessage, convert_to_messages
from langchain_core.prompts import BasePromptTemplate
from langchain_core.runnables import (
    Runnable,
    RunnableParallel,
    RunnableSequence,
    RunnableWithFallbacks,
)
from langchain_core.runnables.base import RunnableBindingBase
from langchain_core.tools import BaseTool
from langgraph.prebuilt import ToolNode

from liminate_invariant import AgentTask, OptionError, render_messages, render_prompt


def first_step(x: Any) -> Any:
    """The runnable that gets the input, inside any wrappers."""
    if isinstance(x, RunnableBindingBase):
        return first_step(x.bound)
    if isinstance(x, RunnableWithFallbacks):
        return first_step(x.runnable)
    if isinstance(x, RunnableSequence):
        return first_step(x.first)
    if isinstance(x, RunnableParallel) and len(x.steps__) == 1:  # As with `include_raw=True`.
        return first_step(*x.steps__.values())
    return x


def default_input(x: Any, keep: bool, terse: bool) -> Callable[[AgentTask], Any]:
    prompt = partial(render_prompt, terse=terse)

    def as_messages(task: AgentTask) -> list[BaseMessage]:
        return convert_to_messages(render_messages(task, terse=terse))

    def as_text_or_chat(task: AgentTask) -> str | list[BaseMessage]:
        return as_messages(task) if task.is_chat else prompt(task)

    step = first_step(x)
    keys = _keys(step)
    if keys is None:
        as_list = keep or isinstance(step, BaseChatModel)
        return as_messages if as_list else as_text_or_chat
    key = _messages_key(step, keys)
    if key is not None and (key == "messages" or not keep):
        return lambda task: {key: as_messages(task)}
    if keep:
        raise OptionError('keep_conversation needs a runnable that takes messages or "messages".')
    if len(keys) == 1 and isinstance(step, BasePromptTemplate):
        return lambda task: {keys[0]: prompt(task)}
    raise OptionError(
        f"The runnable takes {', '.join(keys) or 'no variable'}, so it is not clear where the "
        "prompt goes. Give to_input=, a function from the task to the runnable's input."
    )


def _keys(step: Any) -> list[str] | None:
    """The keys of the mapping that a template or a graph takes."""
    if isinstance(step, BasePromptTemplate):
        return list(step.input_variables or step.optional_variables)
    builder = getattr(step, "builder", None)
    if (channels := getattr(builder, "schemas", None)) is None:
        return None
    keys = list(channels[step.builder.input_schema])
    return None if keys == ["__root__"] else keys


def _messages_key(step: Any, keys: list[str]) -> str | None:
    if not isinstance(step, BasePromptTemplate):
        return "messages" if "messages" in keys else None
    # A template gives a type only to its placeholders for messages.
    return keys[0] if len(keys) == 1 and keys[0] in step.input_types else None


def with_history(given: Any, history: list[BaseMessage]) -> tuple[Any, list[BaseMessage]]:
    """The input with the history before its messages, and all those messages."""
    if isinstance(given, Mapping) and "messages" in given:
        messages, _ = with_history(given["messages"], history)
        return {**given, "messages": messages}, messages
    if not isinstance(given, str | list):
        raise OptionError(
            "With keep_conversation, to_input must return text, a list of messages or a mapping "
            'with "messages".'
        )
    new = convert_to_messages([given] if isinstance(given, str) else given)
    # The history already opens with the system message.
    messages = [*history, *(m for m in new if not (history and isinstance(m, SystemMessage)))]
    return messages, list(messages)


# Where LangChain's wrappers, sequences, branches and lambdas keep the runnables inside them.
_PARTS = (
    *("bound", "runnable", "runnables", "fallbacks", "steps", "steps__"),
    *("mapper", "branches", "default", "deps"),
)
_BREAKPOINTS = ("interrupt_before", "interrupt_after")


def saving_graph(x: Any) -> Any:
    """The graph that `x` starts with, if its checkpointer can tell whether it is paused."""
    step = first_step(x)
    return None if getattr(step, "checkpointer", None) in (None, False, True) else step


def refuse_unseen_breakpoints(x: Any) -> None:
    """A graph that stops at `interrupt_before` or `interrupt_after` returns as if done."""
    saved = saving_graph(x)
    found = {id(x): x}
    waiting = [x]
    while waiting:
        part = waiting.pop()
        if part is saved:  # Its subgraphs pause it too.
            continue
        if (option := _breakpoint(part)) and (saved is None or first_step(part) is not saved):
            raise OptionError(
                f"A graph that stops at {option} would be judged half run. Remove {option}, or "
                "compile the graph with a checkpointer and make it the runnable's first step."
            )
        new = {id(inner): inner for inner in _inside(part) if id(inner) not in found}
        found |= new
        waiting += new.values()


# The methods that only raise `NotImplementedError`, in a class that has just their sync twins.
_NOT_ASYNC = (
    *("BaseCheckpointSaver.aget_tuple", "SqliteSaver.aget_tuple"),
    *("AgentMiddleware.awrap_model_call", "AgentMiddleware.awrap_tool_call"),
)


def is_sync_only(x: Any) -> bool:
    """Whether `ainvoke` would fail. Trying it first could repeat what a tool has done."""
    found, waiting = {id(x): x}, [x]
    while waiting:
        part = waiting.pop()
        if inspect.ismethod(part) and part.__qualname__ in _NOT_ASYNC:
            return True
        new = {id(inner): inner for inner in _awaited_by(part) if id(inner) not in found}
        found |= new
        waiting += new.values()
    return False


def _awaited_by(x: Any) -> Iterator[Any]:
    """Not what a user's function calls, since that function chooses how."""
    if isinstance(x, Runnable):
        yield getattr(getattr(x, "checkpointer", None), "aget_tuple", None)
        yield from (node.bound for node in getattr(x, "nodes", {}).values())
        yield getattr(x, "afunc", None)
        if isinstance(x, ToolNode):  # It keeps its middleware among its own attributes.
            yield from filter(inspect.isroutine, vars(x).values())
        for name in _PARTS:
            yield from _runnables(getattr(x, name, None) if name != "deps" else None)
    elif inspect.isfunction(x) and x.__module__.startswith("langchain.agents."):
        # `create_agent` keeps its middleware nowhere but in closures.
        yield getattr(x, "__wrapped__", None)
        yield from filter(inspect.isroutine, inspect.getclosurevars(x).nonlocals.values())


def tools_in(x: Any) -> list[BaseTool]:
    """The tools in a runnable's tool nodes and steps. Tools that a node's code calls are missed."""
    found, waiting = {id(x): x}, [x]
    while waiting:
        part = waiting.pop()
        held = [getattr(part, name, None) for name in (*_PARTS, "tools_by_name")]
        if isinstance(nodes := getattr(part, "nodes", None), Mapping):
            held += [getattr(node, "bound", None) for node in nodes.values()]
        new = {id(inner): inner for inner in _runnables(held) if id(inner) not in found}
        found |= new
        waiting += new.values()
    return [part for part in found.values() if isinstance(part, BaseTool)]


def _breakpoint(x: Any) -> str | None:
    bound = getattr(x, "kwargs", None)
    for name in _BREAKPOINTS:
        if getattr(x, f"{name}_nodes", None) or (isinstance(bound, Mapping) and bound.get(name)):
            return name
    return None


def _inside(x: Any) -> Iterator[Any]:
    if hasattr(x, "get_subgraphs"):
        yield from (graph for _, graph in x.get_subgraphs())
    for name in _PARTS:
        yield from _runnables(getattr(x, name, None))


def _runnables(held: object) -> Iterator[Any]:
    if isinstance(held, Runnable):
        yield held
    elif isinstance(held, Mapping | list | tuple):
        for item in held.values() if isinstance(held, Mapping) else held:
            yield from _runnables(item)
