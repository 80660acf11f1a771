"""What a function's code refers to, found without calling it.

The adapters use this to see which agents a tool or a graph's node hands work to, and whether a tool
calls a guarded function.
"""

import inspect
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from types import CodeType, FunctionType, MethodType

# Their own functions refer to every tool and mention every keyword.
_FRAMEWORKS = {"agents", "langchain", "langchain_core", "langgraph", "pydantic_ai"}


def referred(function: object, wanted: tuple[type, ...]) -> list[object]:
    """The objects of the wanted types that the function, or a helper in its module, names."""
    found = {}
    for _, values in _with_helpers(function):
        for value in values:
            if isinstance(value, wanted):
                found[id(value)] = value
    return list(found.values())


def mentions(function: object, word: str) -> bool:
    """Whether the function, or a helper in its module, has this keyword argument or name."""
    for plain, _ in _with_helpers(function):
        for code in _nested_code(plain.__code__):
            if word in code.co_names:
                return True
            # The names of a call's keyword arguments are compiled to a tuple.
            for constant in code.co_consts:
                if isinstance(constant, tuple) and word in constant:
                    return True
    return False


def members(owner: object, words: Iterable[str]) -> Iterator[object]:
    """The owner's attributes of these names. No property or `__getattr__` is run."""
    for word in words:
        member = inspect.getattr_static(owner, word, None)
        if inspect.isfunction(member) and member is inspect.getattr_static(type(owner), word, None):
            yield MethodType(member, owner)
        elif member is not None:
            yield member


def _with_helpers(function: object) -> Iterator[tuple[FunctionType, list[object]]]:
    """The function and the helpers in its module, each with the values that its code names."""
    todo = [function]
    seen = set()
    for current in todo:  # The list grows as helpers are found.
        plain, bound = _unwrap(current)
        if plain is None or plain in seen or _module(plain).partition(".")[0] in _FRAMEWORKS:
            continue
        seen.add(plain)
        values = _named_values(plain, bound)
        yield plain, values
        for value in values:
            if isinstance(value, FunctionType | MethodType | partial):
                helper, _ = _unwrap(value)
                if helper is not None and _module(helper) == _module(plain):
                    todo.append(value)


def _module(function: FunctionType) -> str:
    return function.__module__ or ""


def _unwrap(function: object) -> tuple[FunctionType | None, list[object]]:
    """The plain function behind a callable, and the arguments that are bound to it already."""
    if isinstance(function, FunctionType):
        inner = inspect.unwrap(function)
        if inner is function:
            return function, []
        return _unwrap(inner)
    if isinstance(function, partial):
        plain, bound = _unwrap(function.func)
        return plain, [*bound, *function.args, *function.keywords.values()]
    if isinstance(function, MethodType):
        plain, bound = _unwrap(function.__func__)
        return plain, [*bound, function.__self__]
    call = inspect.getattr_static(type(function), "__call__", None)
    if isinstance(call, FunctionType):
        return _unwrap(MethodType(call, function))
    return None, []


def _nested_code(code: CodeType) -> Iterator[CodeType]:
    """The code, and that of every function or lambda nested in it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested_code(constant)


def _named_values(function: FunctionType, bound: list[object]) -> list[object]:
    """The function's bound arguments, defaults, closure and the globals that it names.

    Their attributes that the code names are included, and so are the items of containers.
    """
    words: dict[str, None] = {}
    for code in _nested_code(function.__code__):
        words |= dict.fromkeys(code.co_names)
    values = [*bound, *(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]
    values += [function.__globals__[word] for word in words if word in function.__globals__]
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # The variable may have no value yet.
            values.append(cell.cell_contents)
    for owner in list(values):
        values += members(owner, words)
    for value in list(values):
        if isinstance(value, dict):
            values += value.values()
        elif isinstance(value, list | tuple):
            values += value
    return values
