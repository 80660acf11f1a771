"""The rules on an effect, and how a call stands to them. Nothing here changes the ledger."""

import json
import operator
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Context
from fractions import Fraction
from typing import Any, NamedTuple

from .._contract import as_number
from .._models.effects import CallMode, EffectTotals, LedgerState
from .._models.values import as_mapping, normalize_key, snapshot
from .._support.masking import masked
from .._support.numbers import exact
from .._support.strict_json import same
from .._support.text import loose_form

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


@dataclass(slots=True)
class GuardedCall:
    """One call of an effect, with the checks that have been made of it."""

    effect: str
    mode: CallMode
    arguments: list[tuple[str, Any]]
    allow_negative: bool
    checks: list[RuleCheck] = field(default_factory=list)
    amounts: dict[str, Fraction] = field(default_factory=dict)
    """What it adds to each field's sum."""

    @property
    def broken(self) -> list[RuleCheck]:
        return [check for check in self.checks if not check.satisfied]

    def check(self, rule: EffectRule, state: LedgerState) -> None:
        so_far = state.surfaces.get(self.effect, EffectTotals())
        try:
            match rule:
                case BoundRule():
                    self._check_bound(rule, so_far)
                case MembershipRule():
                    self._check_membership(rule)
                case CountRule():
                    self._check_count(rule, so_far)
                case OrderRule(before=before):
                    # A call that raised, or is still running, may not have done its work.
                    done = state.surfaces.get(before, EffectTotals()).returned
                    why = f"{before} must be done first"
                    self.checks.append(RuleCheck(rule, Position(done), why))
                case _:
                    raise TypeError(f"No check is written for a {type(rule).__name__}.")
        except _BadField as error:
            self.checks.append(RuleCheck(rule, None, str(error)))

    def _check_bound(self, rule: BoundRule, so_far: EffectTotals) -> None:
        value, limit, key = (
            _amount(self.arguments, rule.field),
            _exact(rule.value),
            normalize_key(rule.field),
        )
        if not rule.cumulative:
            why = f"{rule.field} is {_show(value)}, but {rule.demand}"
            self.checks.append(RuleCheck(rule, bound_position(rule.comparison, value, limit), why))
            return
        self.amounts[key] = value
        if rule.is_floor:
            return
        before = Fraction((so_far.sums if self.allow_negative else so_far.gains).get(key, 0))
        total = before + (value if self.allow_negative else max(value, Fraction(0)))
        why = (
            f"{rule.field} {_show(value)} after {_show(before)} so far would make {_show(total)}, "
            f"but the total {rule.demand}"
        )
        position = bound_position(rule.comparison, total, limit, summed=so_far.calls > 0)
        self.checks.append(RuleCheck(rule, position, why))

    def _check_count(self, rule: CountRule, so_far: EffectTotals) -> None:
        try:
            count = _length(self.arguments, rule.field)
        except _BadField:
            if not rule.counts_calls:
                raise
            count = 0
        why = f"{rule.field} has {count} items, but may have at most {rule.at_most}"
        if rule.counts_calls and count <= rule.at_most:
            count, why = so_far.calls + 1, f"it may be called at most {rule.at_most} times"
        self.checks.append(RuleCheck(rule, count_position(count, rule.at_most), why))

    def _check_membership(self, rule: MembershipRule) -> None:
        value = _member(self.arguments, rule.field, rule.values)
        must = "must be" if rule.comparison == "IN" else "must not be"
        listed = json.dumps(rule.values, ensure_ascii=False)[:300]
        why = f"{rule.field} is {_shown(value)}, but {must} one of {listed}"
        position = member_position(rule.comparison, value, rule.values)
        self.checks.append(RuleCheck(rule, position, why))


def check_floor(floor: BoundRule, totals: EffectTotals) -> RuleCheck:
    """Judge a lower bound on a total, once no more calls can come."""
    # A call that raised may not have happened, so its amount counts only if it lowers the total.
    net, gains, delivered = (
        Fraction(by_field.get(normalize_key(floor.field), 0))
        for by_field in (totals.sums, totals.gains, totals.delivered)
    )
    total = delivered + net - gains
    position = bound_position(floor.comparison, total, _exact(floor.value), summed=totals.calls > 1)
    why = f"The total {floor.field} of {floor.effect} is {_show(total)}, but it {floor.demand}"
    return RuleCheck(floor, position, why)


def _show(number: Fraction) -> str:
    return str(Context(prec=60).divide(number.numerator, number.denominator))


class _BadField(Exception):
    """Its text says what is wrong with the argument."""


def _lookup(pairs: list[tuple[Any, Any]], field: str) -> Any:
    found = [value for name, value in pairs if normalize_key(str(name)) == normalize_key(field)]
    if len(found) == 1:
        return found[0]
    part, _, whole = field.partition(" of ")
    if found or not whole:
        raise _BadField(f"{field} is {'given twice' if found else 'missing'}")
    record: Mapping[Any, Any] = as_mapping(_lookup(pairs, whole)) or {}
    return _lookup(list(record.items()), part)


def _amount(pairs: list[tuple[str, Any]], field: str) -> Fraction:
    number = as_number(snapshot(_lookup(pairs, field)))
    if number is None:
        raise _BadField(f"{field} must be a plain, finite number")
    return exact(number)


def _length(pairs: list[tuple[str, Any]], field: str) -> int:
    items = snapshot(_lookup(pairs, field))
    if not isinstance(items, list):
        raise _BadField(f"{field} must be a list")
    return len(items)


def _exact(number: float) -> Fraction:
    return Fraction(repr(number))


def _member(pairs: list[tuple[str, Any]], field: str, members: Sequence[Any]) -> Any:
    value = snapshot(_lookup(pairs, field))
    if isinstance(value, list | dict) or (value is None and None not in members):
        raise _BadField(f"{field} must be text, a number or a boolean")
    # Else "500" would slip past a ban on 500, and " cn" past one on "cn".
    if members and not any(isinstance(m, str) == isinstance(value, str) for m in members):
        raise _BadField(f"{field} is not of the same kind as the listed values")
    if isinstance(value, str) and value != value.strip() and value not in members:
        raise _BadField(f"{field} must not start or end with whitespace")
    if isinstance(value, str) and value not in members:
        for member in members:
            spelled = json.dumps(member, ensure_ascii=False)
            if loose_form(value) == loose_form(member if isinstance(member, str) else spelled):
                raise _BadField(f"{field} is {_shown(value)}, which is spelled {spelled}")
    return value


def _shown(value: object) -> str:
    return masked(json.dumps(value))[:100]
