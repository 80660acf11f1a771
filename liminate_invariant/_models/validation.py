"""Checks what callers give us. Pydantic does the checking, and `option_error` words its faults.

An option's type says all that is wanted of it, so no function needs to test its arguments by hand.
"""

import functools
import inspect
import os
import sys
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, fields
from datetime import timedelta
from typing import Annotated, Any, ParamSpec, TypeVar, get_type_hints

from pydantic import (
    AfterValidator,
    ConfigDict,
    Field,
    GetCoreSchemaHandler,
    TypeAdapter,
    ValidationError,
)
from pydantic import validate_call as pydantic_validate_call
from pydantic_core import CoreSchema

from .._support.text import one_line
from .errors import OptionError, did_you_mean
from .wanted import Count as Count
from .wanted import Seconds as Seconds
from .wanted import Wanted as Wanted

P = ParamSpec("P")
T = TypeVar("T")

CONFIG = ConfigDict(arbitrary_types_allowed=True, extra="forbid")
_UNKNOWN = ("extra_forbidden", "unexpected_keyword_argument")
_WRONG_CALL = ("missing_argument", "unexpected_positional_argument", "multiple_argument_values")


@dataclass(frozen=True)
class ReadAs:
    """First in `Annotated`, it gives pydantic another type than the one that type checkers see.

    Pydantic would check an `Iterable` only as it is used, and would make a number of a numeral.
    """

    kind: Any

    def __get_pydantic_core_schema__(
        self, source: Any, handler: GetCoreSchemaHandler
    ) -> CoreSchema:
        return handler.generate_schema(self.kind)


def where(condition: Callable[[Any], object]) -> AfterValidator:
    """In `Annotated`, it refuses a value that fails the condition. Follow it with `Wanted`."""

    def check(value: Any) -> Any:
        if not condition(value):
            raise ValueError("it is not as wanted.")
        return value

    return AfterValidator(check)


def listed(value: object) -> object:
    """For a `BeforeValidator`: the items of any iterable but text. Anything else is as it was."""
    if isinstance(value, Iterable) and not isinstance(value, str | bytes):
        return tuple(value)
    return value


def one_or_more(value: object) -> object:
    """For a `BeforeValidator`: like `listed`, but anything else is a list's only item."""
    items = listed(value)
    return items if isinstance(items, tuple) else (items,)


def in_seconds(span: timedelta | float) -> float:
    if isinstance(span, timedelta):
        return span.total_seconds()
    return float(span)


def _is_duration(span: Any) -> bool:
    if isinstance(span, timedelta):
        span = span.total_seconds()
    return type(span) in (int, float) and 0 < span <= sys.float_info.max


Text = Annotated[str, Field(strict=True), Wanted("text")]
Name = Annotated[Text, where(str.strip), Wanted("a name")]
Flag = Annotated[bool, Field(strict=True), Wanted("True or False")]
Duration = Annotated[
    timedelta | float, ReadAs(Any), where(_is_duration), Wanted("a timedelta or seconds, above 0")
]
Function = Annotated[Callable[..., Any], Wanted("a function", secret=True)]
StrPath = Annotated[Text | os.PathLike[str], Wanted("a path")]


def option_error(error: ValidationError, name: str, known: Iterable[str] = ()) -> OptionError:
    """The first fault as a sentence about the option `name`. `known` are the options there are."""
    fault = error.errors()[0]
    cause = fault.get("ctx", {}).get("error")
    if isinstance(cause, OptionError):
        return cause
    if isinstance(cause, Exception):
        return OptionError(f"{name}: {cause}")
    if fault["type"] in _UNKNOWN:
        return OptionError(f"There is no option {name!r}.{did_you_mean(name, known)}")
    if fault["type"] == "wanted":
        wanted = fault.get("ctx", {})
        given = fault["input"]
        shown = _shown(given, secret=wanted.get("secret", False))
        if wanted.get("collection") and isinstance(given, list | tuple | Mapping):
            shown = f"this {shown}" if given else f"an empty {shown}"
        return OptionError(f"{name} must {fault['msg']}, not {shown}.")
    return OptionError(f"{name}: {fault['msg']}, not {_shown(fault['input'])}.")


def _shown(value: object, *, secret: bool = False) -> str:
    if secret and isinstance(value, str):
        return "str"
    if isinstance(value, int) and abs(value) > sys.float_info.max:
        return "a number of that size"
    # A mapping or an object may hold a secret, so only its type is named.
    if value is None or isinstance(value, str | int | float):
        return one_line(repr(value), 80)
    return type(value).__name__


@functools.cache
def _adapter(kind: Any) -> TypeAdapter[Any]:
    # A TypedDict or a dataclass takes a configuration only from what holds it, hence the tuple.
    return TypeAdapter(tuple[kind], config=CONFIG)


def checked(kind: Any, value: object, name: str = "", *, beside: Iterable[str] = ()) -> Any:
    """The value as one of this type.

    For a `TypedDict` of options, leave `name` out. `beside` are further names that a misspelt one
    may have meant.
    """
    try:
        return _adapter(kind).validate_python((value,))[0]
    except ValidationError as error:
        place = error.errors()[0]["loc"]
        known = [*getattr(kind, "__annotations__", ()), *beside]
        raise option_error(error, name or str(place[1]), known) from None


def check_fields(record: Any) -> None:
    """For a dataclass's `__post_init__`: make each field a value of its annotated type."""
    kind: type = type(record)
    for name, annotation in _annotations(kind).items():
        object.__setattr__(record, name, checked(annotation, getattr(record, name), name))


@functools.cache
def _annotations(kind: type) -> dict[str, Any]:
    # A user's subclass may have annotations that pydantic cannot read.
    ours = next(base for base in kind.__mro__ if base.__module__.startswith("liminate_invariant."))
    hints = get_type_hints(ours, include_extras=True)
    return {field.name: hints[field.name] for field in fields(ours)}


def validated(function: Callable[P, T]) -> Callable[P, T]:
    """Check a sync function's arguments against its annotations, at each call."""
    parameters = list(inspect.signature(function).parameters)

    # It is built on first use, since that takes longer than importing the module does.
    @functools.cache
    def checking() -> Callable[P, T]:
        return pydantic_validate_call(config=CONFIG)(function)

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> T:
        try:
            return checking()(*args, **kwargs)
        except ValidationError as error:
            if error.title != function.__qualname__:
                raise
            fault = error.errors()[0]
            place = fault["loc"][0]
            if fault["type"] in _WRONG_CALL:
                raise TypeError(f"{function.__qualname__}(): {fault['msg']}: {place}") from None
            name = parameters[place] if isinstance(place, int) else place
            raise option_error(error, name, parameters) from None

    return call
