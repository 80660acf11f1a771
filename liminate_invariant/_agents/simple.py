"""Makes an agent of a function from prompt to reply."""

from collections.abc import Awaitable, Callable

from .._models.errors import OptionError, did_you_mean
from .._models.exchange import Agent, AgentResponse, AgentTask
from .._models.values import fold
from .._support.calls import call
from .prompt import render_prompt, render_value_prompt
from .reply import Reply, parse_reply, parse_value


def simple(
    fn: Callable[[str], Reply | Awaitable[Reply]], source: str | None = None, *, terse: bool = False
) -> Agent:
    """An agent that gives `fn`, sync or async, a prompt and reads its reply.

    The reply is a JSON object of values; with `source`, the whole reply is that name's value.
    `terse` words the feedback for a small model, as in `render_prompt`.
    """
    if not callable(fn):
        raise OptionError(f"simple() needs a function of the prompt, not {type(fn).__name__}.")
    if source is not None and not (isinstance(source, str) and source.strip()):
        raise OptionError(f"source must be the name of one of the contract's inputs: {source!r}.")
    if terse and source is not None:
        raise OptionError("terse= cannot be given with source=: it words a request for an object.")

    async def agent(task: AgentTask) -> AgentResponse:
        if source is None:
            return parse_reply(await call(fn, render_prompt(task, terse=terse)), task)
        name = _input_named(source, task)
        return parse_value(await call(fn, render_value_prompt(task, name)), task, name)

    return agent


def _input_named(source: str, task: AgentTask) -> str:
    names = {fold(name): name for name in (*task.measured, *task.wanted)}
    if fold(source) in names:
        return names[fold(source)]
    hint = did_you_mean(fold(source), names.values())
    raise OptionError(
        f"source={source!r} is not an input of the contract."
        + (hint or f" Its inputs are: {', '.join(names.values()) or 'none'}.")
    )
