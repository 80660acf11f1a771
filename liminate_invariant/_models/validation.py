"""Checks what callers give us. Pydantic does the checking, and `option_error` words its faults.

An option's type says all that is wanted of it, so no function needs to test its arguments by hand.
"""

import functools
import inspect
import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Annotated, Any, ParamSpec, TypeVar

from pydantic import ConfigDict, Field, GetCoreSchemaHandler, TypeAdapter, ValidationError
from pydantic import validate_call as pydantic_validate_call
from pydantic_core import CoreSchema, core_schema

from .._support.text import one_line
from .errors import OptionError, did_you_mean

P = ParamSpec("P")
T = TypeVar("T")

CONFIG = ConfigDict(arbitrary_types_allowed=True, extra="forbid")
_UNKNOWN = ("extra_forbidden", "unexpected_keyword_argument")
_WRONG_CALL = ("missing_argument", "unexpected_positional_argument", "multiple_argument_values")


@dataclass(frozen=True)
class Wanted:
    """In `Annotated`, it words any fault in what stands before it: "NAME must be ...".

    A validator that comes after it can raise a `ValueError` with a sentence of its own.
    """

    phrase: str

    def __get_pydantic_core_schema__(
        self, source: Any, handler: GetCoreSchemaHandler
    ) -> CoreSchema:
        return core_schema.custom_error_schema(
            handler(source), custom_error_type="wanted", custom_error_message=self.phrase
        )


Text = Annotated[str, Field(strict=True), Wanted("text")]
Flag = Annotated[bool, Field(strict=True), Wanted("True or False")]
Count = Annotated[int, Field(strict=True, ge=1), Wanted("a whole number of at least 1")]
Seconds = Annotated[float, Field(strict=True, gt=0), Wanted("a number of seconds above 0")]
Function = Annotated[Callable[..., Any], Wanted("a function")]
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
        return OptionError(f"{name} must be {fault['msg']}, not {_shown(fault['input'])}.")
    return OptionError(f"{name}: {fault['msg']}, not {_shown(fault['input'])}.")


def _shown(value: object) -> str:
    # A mapping or an object may hold a secret, so only its type is named.
    if value is None or isinstance(value, str | int | float):
        return one_line(repr(value), 80)
    return type(value).__name__


@functools.cache
def _adapter(kind: Any) -> TypeAdapter[Any]:
    # A TypedDict or a dataclass takes a configuration only from what holds it, hence the tuple.
    return TypeAdapter(tuple[kind], config=CONFIG)


def checked(kind: Any, value: object, name: str = "") -> Any:
    """The value as one of this type. For a `TypedDict` of options, leave `name` out."""
    try:
        return _adapter(kind).validate_python((value,))[0]
    except ValidationError as error:
        place = error.errors()[0]["loc"]
        known = getattr(kind, "__annotations__", ())
        raise option_error(error, name or str(place[1]), known) from None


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
