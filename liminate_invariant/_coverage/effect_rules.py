"""Compiles a tracker's invariants into a guard's rules: claims, limits and `after`."""

import functools
import json
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any, NamedTuple

from liminate_coverage import Bound, Cardinality, Invariant, Membership
from liminate_coverage import Sequence as Order

from .._guards.arguments import Arguments, BadArgument, amount_of, exact, look_up, shown
from .._guards.declaring import make_rule
from .._guards.ledger import ZERO
from .._guards.limits import Limit, LimitTerms
from .._guards.rules import Decision, ToolRule, after_text, unjudged
from .._models.effect_notes import allows_negative
from .._models.effects import Breach, Call
from .._models.values import snapshot
from .._support.masking import masked
from .._support.strict_json import same
from .._support.text import loose_form
from .fields import counts_items, is_from_rules

DEMANDS = {"<=": "at most", "<": "below", ">=": "at least", ">": "above"}
_TESTS = {"<=": "not above", "<": "below", ">=": "not below", ">": "above"}


def is_floor(invariant: Bound) -> bool:
    """Whether it is a lower bound on a total, which no single call can break."""
    return invariant.scope == "cumulative" and invariant.comparison in (">", ">=")


@dataclass(frozen=True, kw_only=True)
class InvariantLimit(Limit):
    """A limit that is named by its invariant's id. It supports `<`, and negative amounts."""

    invariant: Bound | Cardinality

    def __post_init__(self) -> None:
        """The resolver has checked the invariant, whose bound may be below zero."""

    def __str__(self) -> str:
        return self.invariant.id

    @functools.cached_property
    def _terms(self) -> LimitTerms:
        comparison = self.invariant.comparison
        if self.total is None:
            demand = f"it may be called at most {self.at_most} times ({self})"
        else:
            demand = f"the total must be {DEMANDS[comparison]} {self.at_most} ({self})"
        # Whether a negative amount makes room is for `EffectRule.weigh` to say.
        most = exact(self.at_most) or ZERO
        return LimitTerms(most, demand, must_stay_below=comparison == "<", takes_negative=True)


class NumberTest(NamedTuple):
    """What an invariant asks of one call: that a number compares so with a bound.

    An invariant's field and values may be any text, which a contract could not spell. So the
    contract reads only these two numbers.
    """

    value: Any
    comparison: str
    bound: float
    complaint: str

    def holds(self, today: date) -> bool:
        numbers = {"value": self.value, "bound": self.bound}
        return not _comparing(self.comparison).judge(numbers, {}, today)


@functools.cache
def _comparing(comparison: str) -> ToolRule:
    contract = f"require value is {_TESTS[comparison]} bound"
    return make_rule("effect", contract, None, (), None, None, parameters=("value", "bound"))


def claim_on(invariant: Invariant, arguments: Arguments) -> NumberTest | None:
    """What the invariant demands of one call. None if it is only about several calls together.

    Raises `BadArgument` if the invariant's field is missing or unusable.
    """
    if isinstance(invariant, Bound):
        field = invariant.field
        comparison = invariant.comparison
        bound = invariant.value
        amount = shown(amount_of(arguments, field))
        if invariant.scope == "cumulative":
            return None
        complaint = f"{field} is {amount}, but must be {DEMANDS[comparison]} {bound}"
        return NumberTest(look_up(arguments, field), comparison, bound, complaint)
    if isinstance(invariant, Membership):
        value = _member(arguments, invariant.field, invariant.values)
        matches = sum(same(value, member) for member in invariant.values)
        if invariant.comparison == "IN":
            comparison, must = ">", "must"
        else:
            comparison, must = "<=", "must not"
        listed = json.dumps(invariant.values, ensure_ascii=False)[:300]
        complaint = f"{invariant.field} is {_quoted(value)}, but {must} be one of {listed}"
        return NumberTest(matches, comparison, 0, complaint)
    if isinstance(invariant, Cardinality):
        try:
            count = _length(arguments, invariant.field)
        except BadArgument:
            if counts_items(invariant):
                raise
            return None
        complaint = f"{invariant.field} has {count} items, but may have at most {invariant.value}"
        return NumberTest(count, "<=", invariant.value, complaint)
    return None


@dataclass(frozen=True)
class EffectRule(ToolRule):
    """The rule on an effect. Each of its breaches is named by the invariant's id."""

    invariants: tuple[Invariant, ...] = ()
    allow_negative: bool = False
    enforced_below: ToolRule | None = None
    """The rule of a guard that wraps the same function, and blocks its calls."""

    @functools.cached_property
    def has_checks(self) -> bool:
        """An effect is made once, even if no invariant is about it."""
        return True

    @functools.cached_property
    def takes_turns(self) -> bool:
        """Calls take turns only if one may fail and so free its amount under a limit."""
        return bool(self.limits and self.failed_if) and not self.shadow

    @functools.cached_property
    def texts(self) -> list[str]:
        return [invariant.id for invariant in self.invariants]

    def judge(
        self,
        arguments: Arguments,
        facts: Arguments | None,
        today: date,
        trusted: Collection[str] | None = None,
    ) -> list[Breach]:
        found = []
        for invariant in self.invariants:
            name = invariant.id
            try:
                claim = claim_on(invariant, arguments)
            except BadArgument as error:
                found.append(unjudged(name, f"{error} ({name})."))
                continue
            if claim and not claim.holds(today):
                found.append(Breach(rule=name, message=f"{claim.complaint} ({name})."))
        return found

    def weigh(self, call: Call, arguments: Arguments, facts: Arguments, session: str) -> Decision:
        weighed = super().weigh(call, arguments, facts, session)
        caps = weighed.caps
        # A resumed run counts a call as it was counted when it was made.
        if not allows_negative(call, default=self.allow_negative):
            caps = [cap._replace(amount=max(cap.amount, ZERO)) for cap in caps]
        needs = {}
        for invariant in self.invariants:
            if not isinstance(invariant, Order):
                continue
            for meter, breach in weighed.needs.items():
                if breach.rule == after_text(invariant.before, None):
                    message = f"{breach.message.rstrip('.')} ({invariant.id})."
                    needs[meter] = Breach(rule=invariant.id, message=message)
        # An amount that cannot be read is a breach that `judge` gives already.
        return Decision([], caps, needs)


def rule_for(effect: str, invariants: Iterable[Invariant]) -> EffectRule:
    own = tuple(one for one in invariants if one.effect == effect and not is_from_rules(one))
    limits = []
    after = []
    for invariant in own:
        if isinstance(invariant, Bound):
            if invariant.scope == "cumulative" and not is_floor(invariant):
                limits.append(_limit(invariant, invariant.field))
        elif isinstance(invariant, Cardinality):
            if not counts_items(invariant):
                limits.append(_limit(invariant, None))
        elif isinstance(invariant, Order):
            after.append((invariant.before, None))
    return EffectRule(effect, limits=tuple(limits), after=tuple(after), invariants=own)


def _limit(invariant: Bound | Cardinality, total: str | None) -> Limit:
    most = invariant.value
    return InvariantLimit(at_most=most, scope="session", total=total, invariant=invariant)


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
    if members and not any(isinstance(one, str) == isinstance(value, str) for one in members):
        raise BadArgument(f"{field} is not of the same kind as the listed values")
    if isinstance(value, str) and value != value.strip() and value not in members:
        raise BadArgument(f"{field} must not start or end with whitespace")
    if isinstance(value, str) and value not in members:
        for member in members:
            quoted = json.dumps(member, ensure_ascii=False)
            spelling = member if isinstance(member, str) else quoted
            if loose_form(value) == loose_form(spelling):
                raise BadArgument(f"{field} is {_quoted(value)}, which is spelled {quoted}")
    return value


def _quoted(value: object) -> str:
    return masked(json.dumps(value))[:100]
