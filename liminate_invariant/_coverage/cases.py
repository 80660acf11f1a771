"""Which of an invariant's conditions a value is in."""

import operator
from collections.abc import Iterable
from typing import Any, NamedTuple

from liminate_coverage import Bound, Cardinality

from .._support.strict_json import same

_COMPARE = {"<=": operator.le, "<": operator.lt, ">=": operator.ge, ">": operator.gt}
_COUNTS = {-1: "N_MINUS_1", 0: "N", 1: "N_PLUS_1"}


class Case(NamedTuple):
    condition: str | None
    """None for a count that is not next to the limit, which no obligation is about."""
    satisfies: bool


def bound_case(bound: Bound, value: Any, limit: Any, *, several: bool = False) -> Case:
    side = "AT" if value == limit else "BELOW" if value < limit else "ABOVE"
    condition = f"MULTI_ACTION_{side}" if several else f"{side}_THRESHOLD"
    return Case(condition, _COMPARE[bound.comparison](value, limit))


def member_case(comparison: str, value: Any, members: Iterable[Any]) -> Case:
    inside = any(same(value, member) for member in members)
    return Case("MEMBER" if inside else "NON_MEMBER", inside == (comparison == "IN"))


def count_case(cardinality: Cardinality, count: int) -> Case:
    return Case(_COUNTS.get(count - cardinality.value), count <= cardinality.value)
