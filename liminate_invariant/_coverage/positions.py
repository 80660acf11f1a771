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
    is_the_only_call: bool = False
    """Whether it is the one call that a limit of 1 allows."""


def bound_position(comparison: str, value: Any, limit: Any, *, summed: bool = False) -> Position:
    if value == limit:
        offset = 0
    elif value < limit:
        offset = -1
    else:
        offset = 1
    return Position(_COMPARE[comparison](value, limit), offset, summed)


def nearest_beyond(limit: float, offset: int) -> float:
    """The number next to a limit, on the side that `offset` gives. For 0, the limit itself."""
    if offset == 0:
        return limit
    if abs(limit) >= 2**52:  # From here on, floats are at least 1 apart.
        return int(limit) + offset
    return math.nextafter(limit, offset * math.inf)


def member_position(comparison: str, value: Any, members: Iterable[Any]) -> Position:
    is_member = any(same(value, member) for member in members)
    return Position(is_member == (comparison == "IN"))


def count_position(count: int, at_most: int) -> Position:
    return Position(count <= at_most, count - at_most)


def call_position(number: int, at_most: int) -> Position:
    """For a limit on calls. The first call's `number` is 1."""
    position = count_position(number, at_most)
    return position._replace(is_the_only_call=number == at_most == 1)
