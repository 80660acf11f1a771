"""Makes an agent of a function from a prompt to a model's reply."""

from collections.abc import Awaitable, Callable
from typing import Annotated

from .._models.errors import OptionError, did_you_mean
from .._models.exchange import Agent, AgentResponse, AgentTask
from .._models.validation import Function, Name, Wanted, checked
from .._models.values import normalize_key
from .._support.calls import call
from .prompt import render_prompt, render_value_prompt
from .replies import ModelReply, parse_reply, parse_value

_Completion = Annotated[Function, Wanted("a function of the prompt", secret=True)]
_Source = Annotated[Name | None, Wanted("the name of one of the contract's inputs")]


def simple(
    fn: Callable[[str], ModelReply | Awaitable[ModelReply]],
    source: str | None = None,
    *,
    terse: bool = False,
) -> Agent:
    """An agent that gives `fn`, sync or async, a prompt and reads its reply.

    With `source`, the reply may still be a JSON object with that key, and a list or a record must
    be JSON. Quotes, emphasis, a fence around one line and a label such as `Amount:` are removed,
    unless a rule tests the value with `contains` or `matches`. The agent is asked again if the
    reply is a tool call or an error object. It is also asked again if the reply begins or ends with
    a word that the contract compares the value with, and says more. So `It failed!` does not slip
    past `forbid status is "failed"`.

    Args:
        fn: A function from the prompt to the reply, which holds a JSON object of values.
        source: The name of an input, or one that only checks and probes read. The whole reply is
            then that one value.
        terse: Word the feedback for a small model, as in `render_prompt`. It applies to a rule
            that reads one number, text or date from the agent, and cannot be used with `source`.
    """
    checked(_Completion, fn, "The first argument of simple()")
    checked(_Source, source, "source")
    if terse and source is not None:
        raise OptionError("terse= cannot be given with source=: it words a request for an object.")

    async def agent(task: AgentTask) -> AgentResponse:
        prompt, read = exchange(task, source, terse=terse)
        return read(await call(fn, prompt))

    return agent


def exchange(
    task: AgentTask, source: str | None, *, terse: bool = False
) -> tuple[str, Callable[[ModelReply], AgentResponse]]:
    """The prompt for a task, and the function that reads the reply to it."""
    if source is None or task.is_chat:
        return render_prompt(task, terse=terse), lambda reply: parse_reply(reply, task)
    name = _input_named(source, task)
    return render_value_prompt(task, name), lambda reply: parse_value(reply, task, name)


def _input_named(source: str, task: AgentTask) -> str:
    names = {normalize_key(name): name for name in (*task.measured, *task.wanted)}
    if normalize_key(source) in names:
        return names[normalize_key(source)]
    if task.checks and task.output_schema is None:  # A check may read it.
        return source
    hint = did_you_mean(normalize_key(source), names.values())
    if not hint and task.measured and not task.wanted:  # Only a probe can read it.
        return source
    if not hint:
        hint = f" Its inputs are: {', '.join(names.values()) or 'none'}."
    raise OptionError(f"source={source!r} is not an input of the contract.{hint}")
