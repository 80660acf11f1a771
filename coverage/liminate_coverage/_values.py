"""The building blocks of the models: names, numbers and lists that coerce nothing."""

import math
from collections import abc
from decimal import Decimal
from typing import TYPE_CHECKING, Annotated, TypeVar

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StrictBool,
    StrictFloat,
    StrictInt,
    StrictStr,
)

from ._errors import show

MAX_SAFE_INTEGER = 2**53 - 1


class Model(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


def _number(value: object) -> int | float:
    """One spelling for each number, so that 100 and 100.0 give the same report."""
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise ValueError(f"Use a number, not {show(value)}.")
    try:
        double = float(value)
    except OverflowError:
        double = math.inf
    if not math.isfinite(double):
        raise ValueError(f"Use a finite number, not {show(value)}.")
    if double.is_integer() and abs(double) <= MAX_SAFE_INTEGER:
        return int(double)
    # RFC 8785 knows only doubles. An integer may be one exactly, or be the way one is printed.
    if value != double and value != Decimal(repr(double)):
        raise ValueError(f"A signature would round {show(value)}. Use {double!r}, or a string.")
    return double


def _count(value: object) -> int:
    number = _number(value)
    if not isinstance(number, int) or not 0 <= number < MAX_SAFE_INTEGER:
        raise ValueError(f"Use a whole number from 0 to {MAX_SAFE_INTEGER - 1}, not {show(value)}.")
    return number


def _scalar(value: object) -> object:
    if isinstance(value, int | float) and not isinstance(value, bool):
        return _number(value)
    if not (value is None or isinstance(value, str | bool)):
        raise ValueError(f"Use a string, a number, a boolean or null, not {show(value)}.")
    if isinstance(value, str) and any("\ud800" <= c <= "\udfff" for c in value):
        raise ValueError(f"{show(value)} holds a lone surrogate. Remove it or pair it.")
    return value


Name = Annotated[str, Field(strict=True, min_length=1, max_length=200)]
Signature = Annotated[str, Field(strict=True, pattern="^[0-9a-f]{64}$")]
Number = Annotated[StrictInt | StrictFloat, BeforeValidator(_number)]
Count = Annotated[int, Field(ge=0, le=MAX_SAFE_INTEGER - 1), BeforeValidator(_count)]
Scalar = Annotated[
    StrictStr | StrictBool | StrictInt | StrictFloat | None, BeforeValidator(_scalar)
]

T = TypeVar("T")
if TYPE_CHECKING:
    # Callers may write a list; it is stored as a tuple, so that a model cannot change.
    Items = abc.Sequence[T]
else:
    Items = tuple[T, ...]
