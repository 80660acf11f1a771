"""Where a value lies with respect to an invariant, which tells the condition that it tries."""

import math
import operator
from collections.abc import Iterable
from typing import Any, NamedTuple

from .._support.strict_json import same

_COMPARE = {"<=": operator.le, "<": operator.lt, ">=": operator.ge, ">": operator.gt}


class Position(NamedTuple):
    satisfies: bool
    offset: int = 0
    """For a bound, -1, 0 or 1 for below, at or above it. For a count, how far above it is."""
    summed: bool = False
    """Whether the value is a total of several calls."""


def bound_position(comparison: str, value: Any, limit: Any, *, summed: bool = False) -> Position:
    offset = 0 if value == limit else -1 if value < limit else 1
    return Position(_COMPARE[comparison](value, limit), offset, summed)


def nearest_beyond(limit: float, offset: int) -> float:
    """The number next to a limit, on the side that `offset` gives. For 0, the limit itself."""
    if offset == 0 or abs(limit) >= 2**52:
        return int(limit) + offset if offset else limit
    return math.nextafter(limit, offset * math.inf)


def member_position(comparison: str, value: Any, members: Iterable[Any]) -> Position:
    return Position(any(same(value, member) for member in members) == (comparison == "IN"))


def count_position(count: int, at_most: int) -> Position:
    return Position(count <= at_most, count - at_most)
