"""From each gap to the test that would close it: a path through the graph, and sample values."""

import json
import math
from collections import deque
from decimal import Decimal
from functools import cache
from itertools import pairwise

from ._errors import printable
from ._report import Obligation
from ._request import Bound, Cardinality, Condition, Invariant, Membership, Mode, Model, Sequence
from ._resolve import report_on
from ._topology import STRONGER, Topology
from ._validate import RequestLike, check_request

Value = str | bool | int | float | None
# Where a walk is, its mode up to B, and which of A and B it has met, in order.
_State = tuple[str, Mode, str]
_Route = tuple[tuple[str, ...], tuple[Mode, ...]]

_ORDERS = {"A_BEFORE_B": "AB", "B_BEFORE_A": "BA", "B_ONLY": "B"}
_SIDES = {"BELOW": -1, "AT": 0, "ABOVE": 1}
_OFFSETS = {"N_MINUS_1": -1, "N": 0, "N_PLUS_1": 1}


class Suggestion(Model):
    """A test for one uncovered obligation.

    `modes` are those of the edges along `path`. `values` holds the field's value in each call,
    the count for a CARDINALITY, and nothing for a SEQUENCE.
    """

    obligation: Obligation
    path: tuple[str, ...]
    modes: tuple[Mode, ...]
    values: tuple[Value, ...]
    refuse: bool
    text: str

    def __str__(self) -> str:
        return self.text


def suggest_tests(request: RequestLike) -> list[Suggestion]:
    """Propose a test for each uncovered obligation.

    Args:
        request: A `CoverageRequest`, or a mapping in wire form that may hold models at any depth.

    Returns:
        One suggestion per gap, in the report's order, with a shortest path and sample values.

    Raises:
        CoverageError: The request is malformed, its parts do not fit together, or a record of
            evidence belongs to no obligation.
    """
    checked = check_request(request)
    report = report_on(checked)
    topology = checked.topology
    invariants = {entry.invariant_id: entry.normalized_invariant for entry in report.invariants}
    routes = cache(lambda a, b: _routes(topology, a, b))
    suggestions = []
    for gap in report.uncovered_obligations:
        invariant = invariants[gap.invariant_id]
        before = invariant.before if isinstance(invariant, Sequence) else None
        route = routes(before, gap.surface)[gap.mode, _ORDERS.get(gap.condition, "B")]
        suggestions.append(_suggestion(invariant, gap, route, topology))
    return suggestions


def _routes(topology: Topology, a: str | None, b: str) -> dict[tuple[Mode, str], _Route]:
    """A shortest route for each mode and order. It ends at B, or at a leaf if there is an A."""
    letters = {a: "A", b: "B"}
    routes: dict[_State, _Route] = {}
    for entrypoint in topology.entrypoints:
        routes[entrypoint, "DIRECT", ""] = (entrypoint,), ()
    queue = deque(routes.items())
    found: dict[tuple[Mode, str], _Route] = {}
    while queue:
        (node, mode, met), (path, modes) = queue.popleft()
        if "B" in met and (a is None or not topology.successors[node]):
            found.setdefault((mode, met), (path, modes))
            continue
        for target, edge_mode in topology.successors[node]:
            next_mode = mode if "B" in met else STRONGER[mode, edge_mode]
            state = target, next_mode, met + letters.get(target, "")
            if state not in routes:
                routes[state] = (*path, target), (*modes, edge_mode)
                queue.append((state, routes[state]))
    return found


def _suggestion(
    invariant: Invariant, gap: Obligation, route: _Route, topology: Topology
) -> Suggestion:
    path, modes = route
    values = _sample_values(invariant, gap.condition)
    refuse = gap.expected_case == "VIOLATES"
    how = ""
    if gap.mode == "RETRY":
        how = " on a retry"
    elif gap.mode == "DELEGATED" and not _shows_delegate(route, gap.surface, topology):
        how = " by delegation"
    outcome = "a refusal" if refuse else "it to be allowed"
    text = f"{' → '.join(path)}{how} {_describe(invariant, gap, values)}: expect {outcome}"
    return Suggestion(
        obligation=gap, path=path, modes=modes, values=values, refuse=refuse, text=printable(text)
    )


def _shows_delegate(route: _Route, surface: str, topology: Topology) -> bool:
    """Whether the node names alone tell the route from a direct one."""
    path, _ = route
    hops = list(pairwise(path[: path.index(surface) + 1]))
    return len(hops) > 1 and any((b, "DIRECT") not in topology.successors[a] for a, b in hops)


def _describe(invariant: Invariant, gap: Obligation, values: tuple[Value, ...]) -> str:
    if isinstance(invariant, Sequence):
        return {
            "A_BEFORE_B": f"with {invariant.before} before {invariant.after}",
            "B_BEFORE_A": f"with {invariant.after} before {invariant.before}",
            "B_ONLY": f"with no {invariant.before}",
        }[gap.condition]
    if isinstance(invariant, Cardinality):
        return f"with a count of {values[0]} for {invariant.field}"
    written = (json.dumps(value, ensure_ascii=False) for value in values)
    return f"with {invariant.field} {', then '.join(written)}"


def _sample_values(invariant: Invariant, condition: Condition) -> tuple[Value, ...]:
    """A value for each call; the count for a CARDINALITY; nothing for a SEQUENCE."""
    match invariant:
        case Bound():
            side = condition.removeprefix("MULTI_ACTION_").removesuffix("_THRESHOLD")
            total = _step_from(invariant.value, _SIDES[side])
            if not condition.startswith("MULTI_ACTION"):
                return (total,)
            half = total // 2 if isinstance(total, int) else total / 2
            return half, total - half
        case Membership():
            if condition == "MEMBER":
                return (invariant.values[0],)
            return (_non_member(invariant),)
        case Cardinality():
            return (invariant.value + _OFFSETS[condition],)
    return ()


def _step_from(value: float, side: int) -> float:
    """One step away in the last digit written: 101 for 100, and 0.26 for 0.25."""
    if isinstance(value, int) or not side:
        return value + side
    written = Decimal(repr(value))
    near = float(written + Decimal(side).scaleb(int(written.as_tuple().exponent)))
    if near == value or math.isinf(near):
        near = math.nextafter(value, side * math.inf)
    if math.isinf(near):  # Past the largest double, only an integer is left.
        return int(value) + side
    return near


def _non_member(invariant: Membership) -> Value:
    """A value outside the set, and if possible of its members' type."""
    values = invariant.values
    numbers = [one for one in values if isinstance(one, int | float) and not isinstance(one, bool)]
    if numbers and len(numbers) == len(values):
        return _step_from(max(numbers), 1)
    if len(values) == 1 and isinstance(values[0], bool):
        return not values[0]
    name = "other"
    number = 1
    while name in values:
        number += 1
        name = f"other-{number}"
    return name
