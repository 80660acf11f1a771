"""Sample values that meet a condition."""

import math
from decimal import Decimal
from itertools import count

from ._request import Bound, Cardinality, Condition, Invariant, Membership

Value = str | bool | int | float | None

_SIDES = {"BELOW": -1, "AT": 0, "ABOVE": 1}
_OFFSETS = {"N_MINUS_1": -1, "N": 0, "N_PLUS_1": 1}


def sample(invariant: Invariant, condition: Condition) -> tuple[Value, ...]:
    """A value for each call; the count for a CARDINALITY; nothing for a SEQUENCE."""
    match invariant:
        case Bound():
            side = condition.removeprefix("MULTI_ACTION_").removesuffix("_THRESHOLD")
            total = _beside(invariant.value, _SIDES[side])
            if not condition.startswith("MULTI_ACTION"):
                return (total,)
            half = total // 2 if isinstance(total, int) else total / 2
            return half, total - half
        case Membership():
            return (invariant.values[0] if condition == "MEMBER" else _outsider(invariant),)
        case Cardinality():
            return (invariant.value + _OFFSETS[condition],)
    return ()


def _beside(value: float, side: int) -> float:
    """One step away in the last digit written: 101 for 100, and 0.26 for 0.25."""
    if isinstance(value, int) or not side:
        return value + side
    written = Decimal(repr(value))
    near = float(written + Decimal(side).scaleb(int(written.as_tuple().exponent)))
    if near == value or math.isinf(near):
        near = math.nextafter(value, side * math.inf)
    # Past the largest double, only an integer is left.
    return int(value) + side if math.isinf(near) else near


def _outsider(invariant: Membership) -> Value:
    """A value outside the set, and if possible of its members' type."""
    values = invariant.values
    numbers = [v for v in values if isinstance(v, int | float) and not isinstance(v, bool)]
    if numbers and len(numbers) == len(values):
        return _beside(max(numbers), 1)
    if len(values) == 1 and isinstance(values[0], bool):
        return not values[0]
    return next(name for n in count(1) if (name := "other" + f"-{n}" * (n > 1)) not in values)
