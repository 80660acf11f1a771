"""What the frameworks' `guard_tools` share: checking the list, and guarding one tool's function."""

import functools
import inspect
import keyword
from collections.abc import Callable, Collection, Iterable
from contextvars import ContextVar
from inspect import Parameter
from typing import Any, NoReturn

from liminate_invariant import EffectBlocked, Guard, OptionError

from ._checks import wrong_type

Function = Callable[..., Any]

_BODY: ContextVar[Callable[[], Any]] = ContextVar("invariant_tool_body")
"""The call that a guard is deciding, with the arguments that it does not see."""


def listed(guard: Guard, tools: Iterable[Any]) -> list[Any]:
    if not isinstance(guard, Guard):
        raise wrong_type("guard_tools", "a Guard first", guard)
    # A pydantic model, such as a lone LangChain tool, iterates over its fields.
    if not isinstance(tools, Iterable) or isinstance(tools, str | dict) or hasattr(tools, "name"):
        raise wrong_type("guard_tools", "a list of tools", tools)
    return list(tools)


def check_names(guard: Guard, names: list[str], *, partial: bool) -> None:
    """A misspelt rule would otherwise leave its tool open, in silence."""
    for name in names:
        if names.count(name) > 1:
            raise OptionError(f"Two tools are named {name!r}, and a guard tells tools by name.")
    if not partial and (missing := [name for name in guard.unapplied if name not in names]):
        raise OptionError(
            f"The guard has a rule for {', '.join(missing)}, but the tools that it can guard here "
            f"are: {', '.join(names) or 'none'}. If the rest come later, pass partial=True."
        )


def _raise(block: EffectBlocked) -> NoReturn:
    raise block


def guard_function(
    guard: Guard,
    name: str,
    function: Function,
    *,
    is_async: bool,
    injected: Collection[str] = (),
    fields: Iterable[str] = (),
    on_block: Callable[[EffectBlocked], Any] = _raise,
) -> Function:
    """The function with its signature, guarded by the rule for `name`.

    The guard sees all arguments but those `injected`. `fields` are the names that a schema gives
    to a function's `**kwargs`. `on_block` makes the result of a blocked call.
    """
    signature = inspect.signature(function)
    admit = _stand_in(signature, injected, fields, is_async=is_async)
    if not _is_guarded(guard, name, function):
        admit = guard.tool(name=name)(admit)

    def judged(args: Any, kwargs: Any) -> dict[str, Any]:
        named = signature.bind(*args, **kwargs).arguments
        for parameter in signature.parameters.values():
            if parameter.kind is Parameter.VAR_KEYWORD:
                named = named.pop(parameter.name, {}) | named
        return {key: value for key, value in named.items() if key not in injected}

    def sync_tool(*args: Any, **kwargs: Any) -> Any:
        token = _BODY.set(functools.partial(function, *args, **kwargs))
        try:
            return admit(**judged(args, kwargs))
        except EffectBlocked as block:
            return on_block(block)
        finally:
            _BODY.reset(token)

    async def async_tool(*args: Any, **kwargs: Any) -> Any:
        token = _BODY.set(functools.partial(function, *args, **kwargs))
        try:
            return await admit(**judged(args, kwargs))
        except EffectBlocked as block:
            return on_block(block)
        finally:
            _BODY.reset(token)

    tool: Any = functools.wraps(_annotated(function))(async_tool if is_async else sync_tool)
    tool.__signature__, tool._guarded_by = signature, (guard, name)
    return tool  # type: ignore[no-any-return]


def _annotated(function: Function) -> Function:
    """Where a framework finds the type hints of a partial or a callable object."""
    while isinstance(function, functools.partial):
        function = function.func
    return function if inspect.isroutine(function) else type(function).__call__


def _is_guarded(guard: Guard, name: str, function: Function) -> bool:
    """Guarded twice, a tool would count each call twice."""
    if getattr(function, "_guarded_by", None) == (guard, name):
        return True
    applied = name in guard.tools and name not in guard.unapplied
    return applied and inspect.isroutine(function) and guard.tool(name=name)(function) is function


def _stand_in(
    signature: inspect.Signature,
    injected: Collection[str],
    fields: Iterable[str],
    *,
    is_async: bool,
) -> Function:
    """What the guard wraps: a function of the judged arguments alone."""

    def sync_body(**_: Any) -> Any:
        return _BODY.get()()

    async def async_body(**_: Any) -> Any:
        return await _BODY.get()()

    own = [p for p in signature.parameters.values() if p.name not in injected]
    rest = [p for p in own if p.kind is Parameter.VAR_KEYWORD]
    named = {p.name: p.replace(kind=Parameter.KEYWORD_ONLY) for p in own if p not in rest}
    for field in fields if rest else ():
        if field.isidentifier() and not keyword.iskeyword(field) and field != rest[0].name:
            named.setdefault(field, Parameter(field, Parameter.KEYWORD_ONLY))
    body: Any = async_body if is_async else sync_body
    body.__signature__ = inspect.Signature([*named.values(), *rest])
    return body  # type: ignore[no-any-return]
