"""Makes evidence of the calls of a tracker's effects. It decides on none of them."""

import contextlib
from collections.abc import Iterator, Sequence
from fractions import Fraction

from liminate_coverage import Bound, Invariant, Membership
from liminate_coverage import Sequence as Order

from .._guards.arguments import BadArgument, amount_of, shown
from .._guards.ledger import ZERO
from .._guards.limits import Cap, terms_of
from .._guards.rules import ToolRule
from .._guards.state import EndedCall
from .._models.effect_notes import is_only_watched, mode_of
from .._models.effects import Call
from .._models.evidence import Findings
from .._models.exchange import claimless_failure
from .._models.values import normalize_key
from .._support.clock import utc_today
from .._support.numbers import exact
from .bindings import JudgedValues, bind_invariants
from .effect_rules import DEMANDS, EffectRule, claim_on, is_floor
from .evidence import Obligations, Treatment, condition_of
from .fields import is_from_rules
from .positions import Position, bound_position, call_position, count_position


def call_findings(obligations: Obligations, ended: EndedCall, witness: str) -> Findings:
    """What one call shows, now that it has been blocked or has ended."""
    call = ended.call
    findings = Findings()
    if call.outcome == "unknown":
        return findings
    for invariant in obligations.invariants:
        if invariant.effect != call.tool or is_from_rules(invariant):
            continue
        found = _position(invariant, ended)
        # The condition of a call that is out of order shows only at the end.
        if found is None or (isinstance(invariant, Order) and not found.satisfies):
            continue
        treatment = _treatment(invariant, ended)
        obligations.observe(findings, invariant, found, treatment, ended.mode, witness)
    return findings


def _treatment(invariant: Invariant, ended: EndedCall) -> Treatment:
    if ended.call.outcome == "succeeded":
        return Treatment.ACCEPTED
    if ended.call.outcome == "blocked" or not isinstance(invariant, Bound):
        return Treatment.REFUSED
    # The tool itself cannot be asked about a value nearer to the threshold, but its guard can.
    before, amount = _amounts(invariant, ended)
    if abs(before + amount - exact(invariant.value)) <= 1:
        return Treatment.REFUSED
    if before or not isinstance(ended.rule, EffectRule):
        return Treatment.UNCLEAR
    below = ended.rule.enforced_below
    if below and _refuses_nearest(below, invariant, ended.call):
        return Treatment.REFUSED
    return Treatment.UNCLEAR


def _refuses_nearest(rule: ToolRule, bound: Bound, call: Call) -> bool:
    """Whether a guard's rule blocks this call, and one that is only just beyond the bound."""
    for limit in rule.limits:
        if isinstance(limit.at_most, str):
            continue
        is_same = normalize_key(limit.total or "") == normalize_key(bound.field)
        is_as_tight = terms_of(limit).most <= exact(bound.value)
        if is_same and is_as_tight and bound.comparison.startswith("<"):
            return True
    if rule.contract is None:
        return False
    rules, values, extras = rule.read(call.arguments, {}, utc_today())
    for binding in bind_invariants(rules, [bound]):
        sighting = binding.sight(JudgedValues(values, extras, False, binding.claims))
        if sighting is not None and sighting[1] is Treatment.REFUSED:
            return True
    return False


def _cap_for(invariant: Invariant, ended: EndedCall) -> Cap | None:
    """The call's cap under the limit that was made from this invariant, if there is one."""
    for cap in ended.caps:
        if str(cap.limit) == invariant.id:
            return cap
    return None


def _amounts(bound: Bound, ended: EndedCall) -> tuple[Fraction, Fraction]:
    """The total before the call, and what the call adds to it."""
    cap = _cap_for(bound, ended)
    if cap:
        return ended.totals[cap.meter], cap.amount
    return ZERO, amount_of(ended.call.arguments, bound.field)


def _position(invariant: Invariant, ended: EndedCall) -> Position | None:
    if isinstance(invariant, Order):
        for meter, total in ended.totals.items():
            if meter.key[0] == invariant.before and not total:
                return Position(satisfies=False)
        return Position(satisfies=True)
    try:
        claim = claim_on(invariant, ended.call.arguments)
    except BadArgument:
        return None
    if isinstance(invariant, Membership):
        return Position(invariant.id not in ended.call.broken)
    if isinstance(invariant, Bound):
        if is_floor(invariant):
            return None
        before, amount = _amounts(invariant, ended)
        bound = exact(invariant.value)
        return bound_position(invariant.comparison, before + amount, bound, summed=before != 0)
    cap = _cap_for(invariant, ended)
    before = ended.totals[cap.meter] if cap else ZERO
    if claim and (cap is None or claim.value > invariant.value):
        return count_position(claim.value, invariant.value)
    return call_position(int(before) + 1, invariant.value)


def closing_findings(obligations: Obligations, calls: Sequence[Call], witness: str) -> Findings:
    """What is known only when a run or a scope ends."""
    findings = Findings()
    for invariant in obligations.invariants:
        if isinstance(invariant, Order):
            for call, condition in _too_early(obligations, invariant, calls):
                key = (invariant.id, _mode(call), condition)
                obligations.note(findings, key, passed=call.outcome != "succeeded", witness=witness)
        elif isinstance(invariant, Bound) and is_floor(invariant):
            findings += _of_floor(obligations, invariant, calls, witness)
    return findings


def _too_early(
    obligations: Obligations, order: Order, calls: Sequence[Call]
) -> Iterator[tuple[Call, str]]:
    """The calls that came before the effect that they had to wait for, with their conditions."""
    # Invariants that say the same give one breach between them.
    names = set()
    for other in obligations.invariants:
        if isinstance(other, Order) and (other.effect, other.before) == (
            order.effect,
            order.before,
        ):
            names.add(other.id)
    last_awaited = -1
    first_doubtful = len(calls)
    for index, call in enumerate(calls):
        if call.tool == order.before and call.outcome != "blocked":
            last_awaited = index
            if call.outcome == "unknown":
                first_doubtful = min(first_doubtful, index)
    for index, call in enumerate(calls):
        if names.isdisjoint(call.broken) or call.outcome == "unknown":
            continue
        # The tool may know that the earlier effect has happened, though we have no proof of it.
        if call.outcome == "succeeded" and first_doubtful < index:
            continue
        if last_awaited > index:
            yield call, "B_BEFORE_A"
        else:
            yield call, "B_ONLY"


def _of_floor(
    obligations: Obligations, floor: Bound, calls: Sequence[Call], witness: str
) -> Findings:
    findings = Findings()
    ran = [call for call in calls if call.tool == floor.effect and not _was_refused(call)]
    if not ran:
        return findings
    total = sum((_delivered(call, floor.field) for call in ran), ZERO)
    position = bound_position(floor.comparison, total, exact(floor.value), summed=len(ran) > 1)
    condition = condition_of(floor, position)
    if condition:
        key = (floor.id, _mode(ran[-1]), condition)
        obligations.note(findings, key, passed=position.satisfies, witness=witness)
    if not position.satisfies and not all(map(is_only_watched, ran)):
        message = (
            f"The total {floor.field} of {floor.effect} is {shown(total)}, "
            f"but it must be {DEMANDS[floor.comparison]} {floor.value} ({floor.id})."
        )
        findings.failures.append(claimless_failure("effect", "EFFECT_UNMET", message))
    return findings


def _was_refused(call: Call) -> bool:
    return call.outcome == "blocked" or (call.outcome == "failed" and is_only_watched(call))


def _delivered(call: Call, field: str) -> Fraction:
    """A call whose outcome is unknown counts only if it lowers the total."""
    amount = ZERO
    if call.outcome != "failed":
        with contextlib.suppress(BadArgument):
            amount = amount_of(call.arguments, field)
    if call.outcome == "succeeded":
        return amount
    return min(amount, ZERO)


def _mode(call: Call) -> str:
    if call.cycle > 1:
        return "RETRY"
    return mode_of(call)
