"""Judges one call of an effect against its invariants, given what the books hold."""

import json
from dataclasses import dataclass, field
from decimal import Context
from fractions import Fraction
from typing import Any, NamedTuple

from liminate_coverage import Bound, Cardinality, Invariant, Membership, Mode

from .._models.effects import EffectTotals, LedgerState
from .._models.values import normalize_key
from .arguments import BadField, amount, exact, member
from .cases import Case, bound_case, count_case, member_case

DEMANDS = {"<=": "at most", "<": "below", ">=": "at least", ">": "above"}


class Check(NamedTuple):
    invariant: Invariant
    case: Case | None
    """None where the field could not be read."""
    why: str
    """What is wrong, if the call does not satisfy the invariant."""

    @property
    def satisfied(self) -> bool:
        return self.case is not None and self.case.satisfies


@dataclass(slots=True)
class GuardedCall:
    surface: str
    mode: Mode
    arguments: list[tuple[str, Any]]
    allow_negative: bool
    checks: list[Check] = field(default_factory=list)
    amounts: dict[str, Fraction] = field(default_factory=dict)
    """What it adds to each field's sum."""

    def check(self, invariant: Invariant, books: LedgerState) -> None:
        so_far = books.surfaces.get(self.surface, EffectTotals())
        try:
            if isinstance(invariant, Bound):
                case, why = self._bound(invariant, so_far)
            elif isinstance(invariant, Membership):
                case, why = self._membership(invariant)
            elif isinstance(invariant, Cardinality):
                case = count_case(invariant, so_far.calls + 1)
                why = f"it may be called at most {invariant.value} times"
            else:
                # A call of A that raised, or is still running, may not have done its work.
                done = books.surfaces.get(invariant.before, EffectTotals()).returned
                case = Case("A_BEFORE_B" if done else None, done)
                why = f"{invariant.before} must be done first"
            self.checks.append(Check(invariant, case, why))
        except BadField as error:
            self.checks.append(Check(invariant, None, str(error)))

    def _bound(self, bound: Bound, so_far: EffectTotals) -> tuple[Case, str]:
        value, limit, key = (
            amount(self.arguments, bound.field),
            exact(bound.value),
            normalize_key(bound.field),
        )
        demand = f"must be {DEMANDS[bound.comparison]} {bound.value}"
        if bound.scope == "single":
            return bound_case(bound, value, limit), f"{bound.field} is {show(value)}, but {demand}"
        self.amounts[key] = value
        if is_floor(bound):
            return Case(None, True), ""
        before = Fraction((so_far.sums if self.allow_negative else so_far.gains).get(key, 0))
        total = before + (value if self.allow_negative else max(value, Fraction(0)))
        why = (
            f"{bound.field} {show(value)} after {show(before)} so far would make {show(total)}, "
            f"but the total {demand}"
        )
        return bound_case(bound, total, limit, several=so_far.calls > 0), why

    def _membership(self, rule: Membership) -> tuple[Case, str]:
        value = member(self.arguments, rule.field, rule.values)
        must = "must be" if rule.comparison == "IN" else "must not be"
        listed = json.dumps(rule.values, ensure_ascii=False)[:300]
        why = f"{rule.field} is {json.dumps(value)[:100]}, but {must} one of {listed}"
        return member_case(rule.comparison, value, rule.values), why


def is_floor(invariant: Invariant) -> bool:
    """Whether it is a cumulative lower bound, which no single call can break."""
    return (
        isinstance(invariant, Bound)
        and invariant.scope == "cumulative"
        and invariant.comparison in (">", ">=")
    )


def show(number: Fraction) -> str:
    return str(Context(prec=60).divide(number.numerator, number.denominator))
