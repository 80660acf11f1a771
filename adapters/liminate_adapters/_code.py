"""What a function's code refers to, found without calling it."""

import inspect
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from types import CodeType, FunctionType, MethodType

# Their own functions refer to every tool and mention every keyword.
_FRAMEWORKS = {"agents", "langchain", "langchain_core", "langgraph", "pydantic_ai"}


def referred(function: object, wanted: tuple[type, ...]) -> list[object]:
    """The objects of the wanted types that the function, or a helper in its module, names."""
    found = {id(v): v for _, values in _read(function) for v in values if isinstance(v, wanted)}
    return list(found.values())


def mentions(function: object, word: str) -> bool:
    """Whether the function, or a helper in its module, has this keyword argument or name."""
    return any(
        word in code.co_names or any(isinstance(c, tuple) and word in c for c in code.co_consts)
        for plain, _ in _read(function)
        for code in _codes(plain.__code__)
    )


def members(owner: object, words: Iterable[str]) -> Iterator[object]:
    """The owner's attributes of these names. No property or `__getattr__` is run."""
    for word in words:
        member = inspect.getattr_static(owner, word, None)
        if inspect.isfunction(member) and member is inspect.getattr_static(type(owner), word, None):
            yield MethodType(member, owner)
        elif member is not None:
            yield member


def _read(function: object) -> Iterator[tuple[FunctionType, list[object]]]:
    todo, seen = [function], set()
    for current in todo:
        plain, bound = _unwrap(current)
        if plain is None or plain in seen or _module(plain).partition(".")[0] in _FRAMEWORKS:
            continue
        seen.add(plain)
        values = _values(plain, bound)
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
        return (function, []) if inner is function else _unwrap(inner)
    if isinstance(function, partial):
        plain, bound = _unwrap(function.func)
        return plain, [*bound, *function.args, *function.keywords.values()]
    if isinstance(function, MethodType):
        plain, bound = _unwrap(function.__func__)
        return plain, [*bound, function.__self__]
    call = inspect.getattr_static(type(function), "__call__", None)
    return _unwrap(MethodType(call, function)) if isinstance(call, FunctionType) else (None, [])


def _codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _codes(constant)


def _values(function: FunctionType, bound: list[object]) -> list[object]:
    words = dict.fromkeys(word for code in _codes(function.__code__) for word in code.co_names)
    values = [*bound, *(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]
    values += [function.__globals__[word] for word in words if word in function.__globals__]
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # a variable that has no value yet
            values.append(cell.cell_contents)
    for owner in list(values):
        values += members(owner, words)
    for value in list(values):
        if isinstance(value, dict | list | tuple):
            values += value.values() if isinstance(value, dict) else value
    return values
