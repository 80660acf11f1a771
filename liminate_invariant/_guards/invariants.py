"""A tracker's rules on an effect, and how a call stands to them. Nothing here does any I/O."""

import contextlib
import json
import operator
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, NamedTuple

from .._models.effects import EffectTotals
from .._models.values import normalize_key, snapshot
from .._support.masking import masked
from .._support.strict_json import same
from .._support.text import loose_form
from .arguments import Arguments, BadArgument, amount_of, look_up, shown
from .ledger import ONE, ZERO, Meter, Totals

_COMPARE = {"<=": operator.le, "<": operator.lt, ">=": operator.ge, ">": operator.gt}
_DEMANDS = {"<=": "at most", "<": "below", ">=": "at least", ">": "above"}


@dataclass(frozen=True, slots=True)
class EffectRule:
    id: str
    effect: str


@dataclass(frozen=True, slots=True)
class BoundRule(EffectRule):
    """An argument, or with `cumulative` its total over all calls, compares so with a number."""

    field: str
    comparison: str
    value: float
    cumulative: bool

    @property
    def is_floor(self) -> bool:
        """Whether it is a lower bound on a total, which no single call can break."""
        return self.cumulative and self.comparison in (">", ">=")

    @property
    def demand(self) -> str:
        return f"must be {_DEMANDS[self.comparison]} {self.value}"


@dataclass(frozen=True, slots=True)
class MembershipRule(EffectRule):
    """An argument is `IN`, or `NOT_IN`, a list of values."""

    field: str
    comparison: str
    values: Sequence[Any]


@dataclass(frozen=True, slots=True)
class CountRule(EffectRule):
    """At most so many calls, and so many items in the list that `field` names."""

    at_most: int
    field: str
    counts_calls: bool
    """False if it is known to be about the list alone, which each call must then give."""


@dataclass(frozen=True, slots=True)
class OrderRule(EffectRule):
    before: str
    """The effect that must have been done first."""


class Position(NamedTuple):
    """Where a value lies with respect to a rule."""

    satisfies: bool
    offset: int = 0
    """For a bound, -1, 0 or 1 for below, at or above it. For a count, how far above it is."""
    summed: bool = False
    """Whether the value is a total of several calls."""


def bound_position(comparison: str, value: Any, limit: Any, *, summed: bool = False) -> Position:
    offset = 0 if value == limit else -1 if value < limit else 1
    return Position(_COMPARE[comparison](value, limit), offset, summed)


def member_position(comparison: str, value: Any, members: Iterable[Any]) -> Position:
    return Position(any(same(value, member) for member in members) == (comparison == "IN"))


def count_position(count: int, at_most: int) -> Position:
    return Position(count <= at_most, count - at_most)


class RuleCheck(NamedTuple):
    rule: EffectRule
    position: Position | None
    """None where the argument could not be read."""
    why: str
    """What is wrong, if the rule is not satisfied."""

    @property
    def satisfied(self) -> bool:
        return self.position is not None and self.position.satisfies


def meter(effect: str, total: str, field: str = "") -> Meter:
    """`total` names a field of `EffectTotals`."""
    return Meter((effect, total, normalize_key(field)))


@dataclass(slots=True)
class GuardedCall:
    """One call of an effect."""

    effect: str
    arguments: Arguments
    allow_negative: bool

    def charges(self, rules: Iterable[EffectRule]) -> tuple[Totals, Totals]:
        """What it adds to the ledger at once, and what once it has returned."""
        holds, earns = {meter(self.effect, "calls"): ONE}, {meter(self.effect, "returned"): ONE}
        for rule in rules:
            if isinstance(rule, BoundRule) and rule.cumulative:
                with contextlib.suppress(BadArgument):
                    amount = amount_of(self.arguments, rule.field)
                    holds[meter(self.effect, "sums", rule.field)] = amount
                    holds[meter(self.effect, "gains", rule.field)] = max(amount, ZERO)
                    earns[meter(self.effect, "delivered", rule.field)] = max(amount, ZERO)
        return holds, earns

    def check(self, rule: EffectRule, totals: Totals) -> RuleCheck | None:
        """None where it is too early to tell."""
        try:
            match rule:
                case BoundRule():
                    return self._check_bound(rule, totals)
                case MembershipRule():
                    return self._check_membership(rule)
                case CountRule():
                    return self._check_count(rule, totals)
                case OrderRule(before=before):
                    # A call that raised, or is still running, may not have done its work.
                    done = totals[meter(before, "returned")] > 0
                    return RuleCheck(rule, Position(done), f"{before} must be done first")
                case _:
                    raise TypeError(f"No check is written for a {type(rule).__name__}.")
        except BadArgument as error:
            return RuleCheck(rule, None, str(error))

    def _check_bound(self, rule: BoundRule, totals: Totals) -> RuleCheck | None:
        value, limit = amount_of(self.arguments, rule.field), Fraction(repr(rule.value))
        if not rule.cumulative:
            why = f"{rule.field} is {shown(value)}, but {rule.demand}"
            return RuleCheck(rule, bound_position(rule.comparison, value, limit), why)
        if rule.is_floor:
            return None
        before = totals[meter(self.effect, "sums" if self.allow_negative else "gains", rule.field)]
        total = before + (value if self.allow_negative else max(value, ZERO))
        why = (
            f"{rule.field} {shown(value)} after {shown(before)} so far would make {shown(total)}, "
            f"but the total {rule.demand}"
        )
        summed = totals[meter(self.effect, "calls")] > 0
        return RuleCheck(rule, bound_position(rule.comparison, total, limit, summed=summed), why)

    def _check_count(self, rule: CountRule, totals: Totals) -> RuleCheck:
        try:
            count = _length(self.arguments, rule.field)
        except BadArgument:
            if not rule.counts_calls:
                raise
            count = 0
        why = f"{rule.field} has {count} items, but may have at most {rule.at_most}"
        if rule.counts_calls and count <= rule.at_most:
            count = int(totals[meter(self.effect, "calls")]) + 1
            why = f"it may be called at most {rule.at_most} times"
        return RuleCheck(rule, count_position(count, rule.at_most), why)

    def _check_membership(self, rule: MembershipRule) -> RuleCheck:
        value = _member(self.arguments, rule.field, rule.values)
        must = "must be" if rule.comparison == "IN" else "must not be"
        listed = json.dumps(rule.values, ensure_ascii=False)[:300]
        why = f"{rule.field} is {_quoted(value)}, but {must} one of {listed}"
        return RuleCheck(rule, member_position(rule.comparison, value, rule.values), why)


def check_floor(floor: BoundRule, totals: EffectTotals) -> RuleCheck:
    """Judge a lower bound on a total, once no more calls can come."""
    # A call that raised may not have happened, so its amount counts only if it lowers the total.
    net, gains, delivered = (
        Fraction(by_field.get(normalize_key(floor.field), 0))
        for by_field in (totals.sums, totals.gains, totals.delivered)
    )
    total = delivered + net - gains
    position = bound_position(
        floor.comparison, total, Fraction(repr(floor.value)), summed=totals.calls > 1
    )
    why = f"The total {floor.field} of {floor.effect} is {shown(total)}, but it {floor.demand}"
    return RuleCheck(floor, position, why)


def _length(arguments: Arguments, field: str) -> int:
    items = snapshot(look_up(arguments, field))
    if not isinstance(items, list):
        raise BadArgument(f"{field} must be a list")
    return len(items)


def _member(arguments: Arguments, field: str, members: Sequence[Any]) -> Any:
    value = snapshot(look_up(arguments, field))
    if isinstance(value, list | dict) or (value is None and None not in members):
        raise BadArgument(f"{field} must be text, a number or a boolean")
    # Else "500" would slip past a ban on 500, and " cn" past one on "cn".
    if members and not any(isinstance(m, str) == isinstance(value, str) for m in members):
        raise BadArgument(f"{field} is not of the same kind as the listed values")
    if isinstance(value, str) and value != value.strip() and value not in members:
        raise BadArgument(f"{field} must not start or end with whitespace")
    if isinstance(value, str) and value not in members:
        for member in members:
            exact = json.dumps(member, ensure_ascii=False)
            if loose_form(value) == loose_form(member if isinstance(member, str) else exact):
                raise BadArgument(f"{field} is {_quoted(value)}, which is spelled {exact}")
    return value


def _quoted(value: object) -> str:
    return masked(json.dumps(value))[:100]
