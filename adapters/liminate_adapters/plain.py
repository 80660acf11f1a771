"""Makes an agent of an ordinary function."""

import functools
import inspect
from collections.abc import Awaitable, Callable
from typing import Any

from liminate_invariant import AgentResponse, AgentTask, OptionError, render_messages, render_prompt

from ._answers import Adapter, read
from ._checks import wrong_type
from ._endings import PAUSED
from ._envelopes import refuse_envelopes
from ._fields import fields_of, wants_answer

__all__ = ["from_callable"]

_USUAL = ("goal", "prompt", "failures", "cycle", "previous")
_OFFERED = (*_USUAL, "hint", "idempotency_key", "calls", "messages")


def from_callable(fn: Callable[..., Any], *, terse: bool = False) -> Adapter:
    """Make an agent that calls a function with the arguments that it names.

    To report usage, return an `AgentResponse`. A framework's own object, such as an `AIMessage`,
    ends the run with a `TypeError` that names the adapter to use. A message that was turned into a
    dict, or an object of an unknown library, is read as plain values.

    Args:
        fn: A function, sync or async, that returns a mapping, a dataclass, a pydantic model or
            text. On offer are `goal`, `prompt`, `failures`, `cycle` and `previous`, which
            `**kwargs` gets too. It may also name `hint`, `idempotency_key`, `calls` and
            `messages`, which are those of `render_messages`.
        terse: Whether to use the short form of the prompt, as in `render_prompt`.

    Returns:
        An agent for `run`.

    Raises:
        OptionError: `fn` is no function, or requires an argument that is not on offer.
    """
    if not callable(fn):
        raise wrong_type("from_callable", "a function", fn)
    by_position, by_name = _asked_for(fn)

    def agent(task: AgentTask) -> AgentResponse | Awaitable[AgentResponse]:
        def value(name: str) -> Any:
            if name == "prompt":
                return render_prompt(task, terse=terse)
            if name == "messages":
                return render_messages(task, terse=terse)
            return getattr(task, name)

        args = []
        for parameter in by_position:
            if parameter.name in _OFFERED:
                args.append(value(parameter.name))
            else:
                args.append(parameter.default)
        output = fn(*args, **{name: value(name) for name in by_name})
        if inspect.isawaitable(output):
            return _awaited(output, task)
        return _read(output, task)

    async def async_agent(task: AgentTask) -> AgentResponse:
        return await _awaited(agent(task), task)

    # The loop gives a sync agent a thread.
    chosen: Adapter = async_agent if inspect.iscoroutinefunction(fn) else agent
    chosen.__name__ = getattr(fn, "__name__", type(fn).__name__)
    return chosen


async def _awaited(output: object, task: AgentTask) -> AgentResponse:
    while inspect.isawaitable(output):
        output = await output
    return _read(output, task)


def _read(output: object, task: AgentTask) -> AgentResponse:
    fields = fields_of(output) or {}
    if "__interrupt__" in fields:
        return AgentResponse(problem=PAUSED)
    if wants_answer(task):
        # A graph's state, or LangChain's `include_raw`, whose answer only that adapter can find.
        refuse_envelopes(fields.get("messages"), fields.get("raw"))
    return read(output, task)


def _asked_for(fn: Callable[..., Any]) -> tuple[list[inspect.Parameter], list[str]]:
    try:
        parameters = list(inspect.signature(fn).parameters.values())
    except (TypeError, ValueError):
        raise OptionError(f"{fn!r} has no signature. Wrap it in a function.") from None
    by_position = []
    names: set[str] = set()
    unknown = []
    for parameter in parameters:
        if parameter.kind is parameter.VAR_KEYWORD:
            names.update(_USUAL)
        elif parameter.kind is not parameter.VAR_POSITIONAL:
            names.add(parameter.name)
            if parameter.kind is parameter.POSITIONAL_ONLY:
                by_position.append(parameter)
            if parameter.default is parameter.empty and parameter.name not in _OFFERED:
                unknown.append(parameter.name)
    if unknown:
        raise OptionError(
            f"The function requires {', '.join(unknown)}, but can be given only "
            f"{', '.join(_OFFERED)}. Rename the parameter, or bind it with functools.partial."
        )
    names -= {parameter.name for parameter in by_position} | _bound(fn)
    return by_position, [name for name in _OFFERED if name in names]


def _bound(fn: Callable[..., Any]) -> set[str]:
    """The parameters that a partial has filled, by name or by position."""
    if not isinstance(fn, functools.partial):
        return set()
    return {*fn.keywords, *inspect.signature(fn.func).bind_partial(*fn.args).arguments}
