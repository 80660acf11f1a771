"""Looks inside a runnable, for the input that it takes, where it may pause and how to call it."""

import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping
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


def first_step(runnable: Any) -> Any:
    """The runnable that gets the input, inside any wrappers."""
    if isinstance(runnable, RunnableBindingBase):
        return first_step(runnable.bound)
    if isinstance(runnable, RunnableWithFallbacks):
        return first_step(runnable.runnable)
    if isinstance(runnable, RunnableSequence):
        return first_step(runnable.first)
    if (
        isinstance(runnable, RunnableParallel) and len(runnable.steps__) == 1
    ):  # As with `include_raw=True`.
        return first_step(*runnable.steps__.values())
    return runnable


def default_input(runnable: Any, keep: bool, terse: bool) -> Callable[[AgentTask], Any]:
    prompt = partial(render_prompt, terse=terse)

    def as_messages(task: AgentTask) -> list[BaseMessage]:
        return convert_to_messages(render_messages(task, terse=terse))

    def as_text_or_chat(task: AgentTask) -> str | list[BaseMessage]:
        if task.is_chat:
            return as_messages(task)
        return prompt(task)

    step = first_step(runnable)
    keys = _keys(step)
    if keys is None:
        if keep or isinstance(step, BaseChatModel):
            return as_messages
        return as_text_or_chat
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
    channels = getattr(builder, "schemas", None)
    if channels is None:
        return None
    keys = list(channels[step.builder.input_schema])
    if keys == ["__root__"]:
        return None
    return keys


def _messages_key(step: Any, keys: list[str]) -> str | None:
    if not isinstance(step, BasePromptTemplate):
        return "messages" if "messages" in keys else None
    # A template gives a type only to its placeholders for messages.
    if len(keys) == 1 and keys[0] in step.input_types:
        return keys[0]
    return None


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
    if isinstance(given, str):
        given = [given]
    new = convert_to_messages(given)
    if history:
        # The history already opens with the system message.
        new = [message for message in new if not isinstance(message, SystemMessage)]
    messages = [*history, *new]
    return messages, list(messages)


# Where LangChain's wrappers, sequences, branches and lambdas keep the runnables inside them.
_PARTS = (
    *("bound", "runnable", "runnables", "fallbacks", "steps", "steps__"),
    *("mapper", "branches", "default", "deps"),
)
_BREAKPOINTS = ("interrupt_before", "interrupt_after")


def saving_graph(runnable: Any) -> Any:
    """The graph that `runnable` starts with, if its checkpointer can tell whether it is paused."""
    step = first_step(runnable)
    if getattr(step, "checkpointer", None) in (None, False, True):
        return None
    return step


def _walk(first: Any, parts_of: Callable[[Any], Iterable[Any]]) -> list[Any]:
    """This object and all that is inside it, each once, in the order in which they are found."""
    found = {id(first): first}
    waiting = [first]
    while waiting:
        for part in parts_of(waiting.pop()):
            if id(part) not in found:
                found[id(part)] = part
                waiting.append(part)
    return list(found.values())


def refuse_unseen_breakpoints(runnable: Any) -> None:
    """A graph that stops at `interrupt_before` or `interrupt_after` returns as if done."""
    saved = saving_graph(runnable)

    def parts_of(part: Any) -> Iterable[Any]:
        if part is saved:  # Its subgraphs pause it too.
            return ()
        return _inside(part)

    for part in _walk(runnable, parts_of):
        option = _breakpoint(part)
        if option and (saved is None or first_step(part) is not saved):
            raise OptionError(
                f"A graph that stops at {option} would be judged half run. Remove {option}, or "
                "compile the graph with a checkpointer and make it the runnable's first step."
            )


# The methods that only raise `NotImplementedError`, in a class that has just their sync twins.
_NOT_ASYNC = (
    *("BaseCheckpointSaver.aget_tuple", "SqliteSaver.aget_tuple"),
    *("AgentMiddleware.awrap_model_call", "AgentMiddleware.awrap_tool_call"),
)


def is_sync_only(runnable: Any) -> bool:
    """Whether `ainvoke` would fail. Trying it first could repeat what a tool has done."""
    for part in _walk(runnable, _awaited_by):
        if inspect.ismethod(part) and part.__qualname__ in _NOT_ASYNC:
            return True
    return False


def _awaited_by(runnable: Any) -> Iterator[Any]:
    """Not what a user's function calls, since that function chooses how."""
    if isinstance(runnable, Runnable):
        yield getattr(getattr(runnable, "checkpointer", None), "aget_tuple", None)
        yield from (node.bound for node in getattr(runnable, "nodes", {}).values())
        yield getattr(runnable, "afunc", None)
        if isinstance(runnable, ToolNode):  # It keeps its middleware among its own attributes.
            yield from filter(inspect.isroutine, vars(runnable).values())
        for name in _PARTS:
            if name != "deps":
                yield from _runnables(getattr(runnable, name, None))
    elif inspect.isfunction(runnable) and runnable.__module__.startswith("langchain.agents."):
        # `create_agent` keeps its middleware nowhere but in closures.
        yield getattr(runnable, "__wrapped__", None)
        yield from filter(inspect.isroutine, inspect.getclosurevars(runnable).nonlocals.values())


def tools_in(runnable: Any) -> list[BaseTool]:
    """The tools in a runnable's tool nodes and steps. Tools that a node's code calls are missed."""
    return [part for part in _walk(runnable, _steps_and_tools) if isinstance(part, BaseTool)]


def _steps_and_tools(runnable: Any) -> Iterator[Any]:
    held = [getattr(runnable, name, None) for name in (*_PARTS, "tools_by_name")]
    nodes = getattr(runnable, "nodes", None)
    if isinstance(nodes, Mapping):
        held += [getattr(node, "bound", None) for node in nodes.values()]
    return _runnables(held)


def _breakpoint(runnable: Any) -> str | None:
    bound = getattr(runnable, "kwargs", None)
    for name in _BREAKPOINTS:
        if getattr(runnable, f"{name}_nodes", None) or (
            isinstance(bound, Mapping) and bound.get(name)
        ):
            return name
    return None


def _inside(runnable: Any) -> Iterator[Any]:
    if hasattr(runnable, "get_subgraphs"):
        yield from (graph for _, graph in runnable.get_subgraphs())
    for name in _PARTS:
        yield from _runnables(getattr(runnable, name, None))


def _runnables(held: object) -> Iterator[Any]:
    if isinstance(held, Runnable):
        yield held
    elif isinstance(held, Mapping):
        yield from _runnables(list(held.values()))
    elif isinstance(held, list | tuple):
        for item in held:
            yield from _runnables(item)
