"""Makes up the calls that would try an obligation. Nothing here runs any of them."""

import inspect
import math
import re
from collections.abc import Iterator
from decimal import Decimal
from itertools import pairwise
from typing import Any, NamedTuple

from liminate_coverage import Bound, Cardinality, Invariant, Membership, Sequence

from .._contract import bind
from .._guards.guard import Guard
from .._guards.limits import terms_of
from .._guards.rules import ToolRule
from .._guards.tools import state_of
from .._models.values import normalize_key
from .._support.clock import utc_today
from .evidence import condition_of
from .fields import counts_items, is_from_rules
from .positions import Position, bound_position, count_position, member_position
from .values import (
    MADE_UP,
    NoCase,
    Path,
    ValueFinder,
    Values,
    as_plain_number,
    distinct,
    nested,
    path_of,
)

_MAX_CALLS = 200
_MAX_VALUES = 100


class PlannedCall(NamedTuple):
    tool: str
    values: dict[str, Any]
    """The arguments and the facts."""


class Case(NamedTuple):
    steps: list[PlannedCall]
    at: int
    """The step that is to be allowed or refused. Those before it prepare for it."""
    condition: str
    violates: bool
    shape: int = 1
    """Cases with the same one differ only in what the invariant is about."""


class Finders:
    """A `ValueFinder` for each of a guard's tools, which all invariants share."""

    def __init__(self, guard: Guard) -> None:
        self._guard = guard
        self._made: dict[str, ValueFinder] = {}

    def of(self, tool: str) -> ValueFinder:
        if tool not in self._made:
            rule = state_of(self._guard).rules.get(tool)
            rules = None
            if rule and rule.contract:
                rules = bind(rule.contract, (), utc_today())
            self._made[tool] = ValueFinder(rules)
        return self._made[tool]


class Cases:
    """Makes the cases of one invariant.

    Its effect is an answer if `answers` is given, and otherwise one of the guard's tools.
    """

    def __init__(
        self, invariant: Invariant, guard: Guard, tools: Finders, answers: ValueFinder | None
    ) -> None:
        self._invariant = invariant
        self._guard = guard
        self._answers = answers is not None
        self._tools = tools
        self._finder = answers or tools.of(invariant.effect)
        self._path: Path = ()
        if not isinstance(invariant, Sequence):
            self._path = path_of(invariant.field)

    def all(self) -> list[Case]:
        """Under every condition, with the values nearest to the limit first."""
        if is_from_rules(self._invariant):
            raise NoCase("its value is computed by the rules that it was derived from")
        invariant = self._invariant
        match invariant:
            case Bound():
                return list(self._of_bound(invariant))
            case Membership():
                return list(self._of_membership(invariant))
            case Cardinality():
                return list(self._of_count(invariant))
        return list(self._of_order(invariant))

    def _of_bound(self, bound: Bound) -> Iterator[Case]:
        self._check_field()
        if bound.scope == "cumulative" and bound.comparison in (">", ">="):
            raise NoCase("no single call can be refused for a lower bound on a total")
        limit = _decimal(bound.value)
        marks = self._marks()
        points = sorted({limit, *marks})
        totals: set[Decimal] = set()
        for point in points:
            totals.update(point + step for step in (-1, 0, 1))
        if self._annotation() != "int":
            totals |= {limit + Decimal("0.01"), limit - Decimal("0.01")}
            totals |= {(low + high) / 2 for low, high in pairwise(points)}

        def nearness(total: Decimal) -> tuple[bool, Decimal, Decimal]:
            has_other_fraction = total % 1 != limit % 1
            return has_other_fraction, abs(total - limit), total

        most_calls = 1
        if bound.scope == "cumulative" and not self._answers:
            most_calls = _MAX_CALLS
        for total in sorted(totals, key=nearness)[:_MAX_VALUES]:
            # The total is also tried in parts that are small enough to pass any cap on one call.
            counts = {1, 2} | {math.ceil(total / mark) for mark in marks if mark > 0}
            for count in sorted(counts):
                if 1 <= count <= most_calls:
                    position = bound_position(bound.comparison, total, limit, summed=count > 1)
                    yield self._calls(_split(total, count), position)

    def _of_membership(self, listed: Membership) -> Iterator[Case]:
        self._check_field()
        others = self._finder.candidates(self._path, listed.values)
        # The judge may read "1" as 1, so a value of another type would prove nothing.
        kinds = set(map(_kind, listed.values)) - {type(None)}
        alike = [other for other in others if _kind(other) in (kinds or {str})]
        for value in distinct([*listed.values, *alike]):
            yield self._calls([value], member_position(listed.comparison, value, listed.values))

    def _of_count(self, cap: Cardinality) -> Iterator[Case]:
        if cap.value >= _MAX_CALLS:
            raise NoCase(f"it would take more than {_MAX_CALLS} calls or items")
        kind = self._finder.kinds.get(self._path)
        of_list = (kind and kind.shape == "list") or counts_items(cap)
        of_list = of_list or self._annotation() in ("list", "tuple", "set", "sequence")
        for count in range(max(cap.value - 1, 0), cap.value + 2):
            position = count_position(count, cap.value)
            if of_list or (self._answers and not kind):
                for item in self._items()[:_MAX_VALUES]:
                    yield self._calls([[item] * count], position)
            elif self._answers:
                yield self._calls([count], position)
            elif count:
                yield self._case([self._values(cap.effect, {})] * count, position)
            elif cap.value == 1:  # The first call stands for a count of 0 too.
                yield self._case([self._values(cap.effect, {})], position)

    def _items(self) -> list[Any]:
        """Values with which to fill a list."""
        items = []
        for candidate in self._finder.candidates(self._path):
            if isinstance(candidate, list) and candidate:
                items.append(candidate[0])
        return distinct(items) or [MADE_UP]

    def _of_order(self, order: Sequence) -> Iterator[Case]:
        if self._answers:
            raise NoCase("only a guard sees the order of calls")
        values = self._values(order.after, {})
        call = PlannedCall(order.after, nested(values))
        earlier = self._earlier(order.after, values, ())
        if all(step.tool != order.before for step in earlier):
            earlier += self._prepared(order.before, {}, ())
        others = [step for step in earlier if step.tool != order.before]
        late = [step for step in earlier if step.tool == order.before]
        yield Case([*earlier, call], len(earlier), "A_BEFORE_B", violates=False)
        yield Case([*others, call, *late], len(others), "B_BEFORE_A", violates=True)
        yield Case([*others, call], len(others), "B_ONLY", violates=True)

    def _calls(self, fields: list[Any], position: Position) -> Case:
        effect = self._invariant.effect
        by_text = {repr(field): field for field in fields}
        made = {text: self._values(effect, {self._path: field}) for text, field in by_text.items()}
        case = self._case([made[repr(field)] for field in fields], position)
        return case._replace(shape=len(fields))

    def _case(self, calls: list[Values], position: Position) -> Case:
        condition = condition_of(self._invariant, position)
        assert condition is not None
        effect = self._invariant.effect
        steps: list[PlannedCall] = []
        for values in calls:
            if not self._answers:
                earlier = self._earlier(effect, values, ())
                steps += [step for step in earlier if step not in steps]
            steps.append(PlannedCall(effect, nested(values)))
        return Case(steps, len(steps) - 1, condition, not position.satisfies)

    def _earlier(self, tool: str, values: Values, waiting: tuple[str, ...]) -> list[PlannedCall]:
        """The calls that a tool's `after` wants."""
        if tool in waiting:
            raise NoCase(f"{tool} waits for itself")
        wanted: dict[str, Values] = {}
        for before, name in self._rule(tool).after:
            wanted[before] = {}
            if name:
                wanted[before] = {path_of(name): values[path_of(name)]}
        steps: list[PlannedCall] = []
        for before, same in wanted.items():
            prepared = self._prepared(before, same, (*waiting, tool))
            steps += [step for step in prepared if step not in steps]
        return steps

    def _prepared(self, tool: str, fixed: Values, waiting: tuple[str, ...]) -> list[PlannedCall]:
        values = self._values(tool, fixed)
        return [*self._earlier(tool, values, waiting), PlannedCall(tool, nested(values))]

    def _values(self, tool: str, fixed: Values) -> Values:
        """The fixed values, and others on which the contract holds, or would without those."""
        finder = self._finder if self._answers else self._tools.of(tool)
        rule = self._rule(tool)
        found = finder.find(fixed)
        if found is None:
            found = finder.find({})
        if found is None:
            raise NoCase(f"no values were found that the contract of {tool} accepts")
        names = [limit.per for limit in rule.limits]
        names += [name for _, name in rule.after]
        needed: Values = {path_of(name): MADE_UP for name in names if name}
        needed |= {path_of(limit.total): 0 for limit in rule.limits if limit.total}
        return needed | found | fixed

    def _rule(self, tool: str) -> ToolRule:
        return state_of(self._guard).rules.get(tool) or ToolRule(tool)

    def _marks(self) -> set[Decimal]:
        """The numbers that the rules compare the field with."""
        marks = set()
        for constant in self._finder.constants(self._path):
            if type(constant) in (int, float):
                marks.add(_decimal(constant))
        for limit in self._rule(self._invariant.effect).limits:
            if path_of(limit.total or "") == self._path:
                most = terms_of(limit).most
                marks.add(Decimal(most.numerator) / most.denominator)
        return marks

    def _parameters(self) -> dict[Path, inspect.Parameter]:
        signature = state_of(self._guard).signatures.get(self._invariant.effect)
        if signature is None:
            return {}
        return {(normalize_key(one.name),): one for one in signature.parameters.values()}

    def _annotation(self) -> str:
        """The bare name of the field's type, if the tool declares one."""
        parameter = self._parameters().get(self._path)
        if parameter is None:
            return ""
        written = inspect.formatannotation(parameter.annotation)
        names: list[str] = re.findall(r"(\w+)(?![\w.])", written)
        for name in names:
            if name not in ("Annotated", "Optional"):
                return name.lower()
        return ""

    def _check_field(self) -> None:
        effect = self._invariant.effect
        if state_of(self._guard).parameters.get(effect) is None:
            return
        known = {*self._parameters(), *(path[:1] for path in self._finder.kinds)}
        if self._path[:1] not in known:
            raise NoCase(f"{effect} has no argument {self._path[0]}, and reads no such fact")


def _decimal(number: float) -> Decimal:
    return Decimal(repr(number))


def _split(total: Decimal, count: int) -> list[float]:
    """Nearly equal parts, whole if they can be, that add up exactly."""
    if total >= count:
        part, extra = divmod(total, count)
    else:
        part = round(total / count, 6)
        extra = Decimal(0)
    parts = [part] * (count - int(extra)) + [part + 1] * int(extra)
    parts[0] += total - sum(parts)
    return [as_plain_number(part) for part in parts]


def _kind(value: Any) -> type:
    return float if type(value) is int else type(value)
