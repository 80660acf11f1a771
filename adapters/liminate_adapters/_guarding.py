"""What the frameworks share: guarding a tool's function, and noticing one that is not guarded."""

import functools
import inspect
from collections.abc import Callable, Collection, Iterable
from inspect import Parameter
from types import FunctionType, MethodType
from typing import Any, NoReturn

from liminate_invariant import EffectBlocked, Guard, OptionError

from ._checks import wrong_type
from ._code import referred

Function = Callable[..., Any]

# A model that insists on a blocked call would use up its framework's limit, of up to thousands.
MAX_BLOCKED_REPLIES = 10


def block_behind(error: BaseException | None, depth: int = 10) -> EffectBlocked | None:
    """Frameworks wrap a tool's exception in their own, or in a group."""
    if isinstance(error, BaseExceptionGroup):
        blocks = [block_behind(part, depth) for part in error.exceptions]
        return blocks[0] if all(blocks) else None
    if error is None or isinstance(error, EffectBlocked):
        return error
    if depth == 0:
        return None
    return block_behind(error.__cause__, depth - 1)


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
    if partial:
        return
    missing = [name for name in guard.unapplied if name not in names]
    if missing:
        raise OptionError(
            f"The guard has a rule for {', '.join(missing)}, but the tools that it can guard here "
            f"are: {', '.join(names) or 'none'}. If the rest come later, pass partial=True."
        )


def _raise(block: EffectBlocked) -> NoReturn:
    raise block


def _same(result: Any) -> Any:
    return result


def guard_function(
    guard: Guard,
    name: str,
    function: Function,
    *,
    is_async: bool,
    injected: Collection[str] = (),
    fields: Iterable[str] = (),
    on_block: Callable[[EffectBlocked], Any] = _raise,
    on_replay: Callable[[Any], Any] = _same,
) -> Function:
    """The function with its signature, guarded by the rule for `name`.

    The guard sees all arguments but those `injected`. `fields` are the names that a schema gives
    to a function's `**kwargs`. `on_block` makes the result of a blocked call. `on_replay` fits a
    result to this call, if it may be that of an earlier one.
    """
    signature = inspect.signature(function)
    # Guarded twice, a tool would count each call twice.
    guards_itself = guard_of(function) == (guard, name)
    if not guards_itself:
        _attach(guard, name, function, signature, injected, fields)

    def sync_tool(*args: Any, **kwargs: Any) -> Any:
        body = _Body(functools.partial(function, *args, **kwargs))
        try:
            if guards_itself:
                result = function(*args, **kwargs)
            else:
                result = guard.call(name, _judged(signature, injected, args, kwargs), body)
        except EffectBlocked as block:
            return on_block(block)
        return result if body.ran else on_replay(result)

    async def async_tool(*args: Any, **kwargs: Any) -> Any:
        body = _Body(functools.partial(function, *args, **kwargs))
        try:
            if guards_itself:
                result = await function(*args, **kwargs)
            else:
                arguments = _judged(signature, injected, args, kwargs)
                result = await guard.call_async(name, arguments, body)
        except EffectBlocked as block:
            return on_block(block)
        return result if body.ran else on_replay(result)

    wrapper = async_tool if is_async else sync_tool
    tool: Any = functools.wraps(_annotated(function))(wrapper)
    tool.__signature__ = signature
    return marked(tool, guard, name)


class _Body:
    """One call of a tool's function, which the guard does not make if it only repeats another."""

    def __init__(self, call: Callable[[], Any]) -> None:
        self._call = call
        self.ran = False

    def __call__(self) -> Any:
        self.ran = True
        return self._call()


def _attach(
    guard: Guard,
    name: str,
    function: Function,
    signature: inspect.Signature,
    injected: Collection[str],
    fields: Iterable[str],
) -> None:
    parameters: list[str | Parameter] = []
    takes_more = False
    for parameter in signature.parameters.values():
        if parameter.kind is Parameter.VAR_KEYWORD:
            takes_more = True
        elif parameter.name not in injected:
            parameters.append(parameter)
    if takes_more:
        parameters = [*fields, *parameters]
    guard.attach(
        name,
        parameters,
        takes_more=takes_more,
        returns=signature.return_annotation,
        function=function,
    )


def _judged(
    signature: inspect.Signature, injected: Collection[str], args: Any, kwargs: Any
) -> dict[str, Any]:
    """A call's arguments by name, with their defaults."""
    named = signature.bind(*args, **kwargs).arguments
    for parameter in signature.parameters.values():
        if parameter.kind is Parameter.VAR_KEYWORD:
            named = named.pop(parameter.name, {}) | named
        elif parameter.default is not Parameter.empty:
            named.setdefault(parameter.name, parameter.default)
    return {key: value for key, value in named.items() if key not in injected}


def _annotated(function: Function) -> Function:
    """Where a framework finds the type hints of a partial or a callable object."""
    while isinstance(function, functools.partial):
        function = function.func
    if inspect.isroutine(function):
        return function
    return type(function).__call__


def marked(function: Function, guard: Guard, name: str) -> Function:
    """Notes on a function of ours that each of its calls goes through the guard."""
    vars(function)["_guarded_by"] = (guard, name)
    return function


def guard_of(function: Function) -> tuple[Guard, str] | None:
    """The guard that a function's calls go through, and the name that it knows them by."""
    inner = _annotated(function)
    return getattr(inner, "_guarded_by", None) or Guard.of(inner)


def is_guarded(function: Function, name: str) -> bool:
    """Whether a tool's function is guarded by this name, or hands its work to one that is."""
    helpers: list[Any] = referred(function, (FunctionType, MethodType))
    for candidate in (function, *helpers):
        found = guard_of(candidate)
        if found and found[1] == name:
            return True
    return False


def unguarded(name: str, how: str = "") -> OptionError:
    """The error for a tool that has a rule, but that the agent could call without the guard."""
    how = how or "Give the agent what guard_tools() returns, or put @guard.tool on its function."
    return OptionError(
        f"The guard has a rule for {name}, but the agent has a tool of that name that does not go "
        f"through the guard. {how}"
    )


HOSTED = "The provider runs that tool, so it cannot be guarded. Take it away from the agent."
