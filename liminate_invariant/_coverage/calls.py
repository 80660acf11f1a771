"""Makes evidence of the calls of a tracker's effects. It decides on none of them."""

import contextlib
from collections.abc import Iterator, Sequence
from fractions import Fraction

from liminate_coverage import Bound, Invariant, Membership
from liminate_coverage import Sequence as Order

from .._guards.arguments import BadArgument, amount_of, shown
from .._guards.ledger import ZERO
from .._guards.state import Ended
from .._models.effects import MODE, WATCHED, Call
from .._models.evidence import Findings
from .._models.exchange import claimless_failure
from .._support.numbers import exact
from .effect_rules import DEMANDS, claim_on, is_floor
from .evidence import Obligations, condition_of
from .positions import Position, bound_position, count_position


def call_findings(obligations: Obligations, ended: Ended, witness: str) -> Findings:
    """What one call shows, now that it has been blocked or has ended."""
    call, findings = ended.call, Findings()
    if call.outcome == "unknown":
        return findings
    succeeded = call.outcome == "succeeded"
    for invariant in obligations.invariants:
        if invariant.effect != call.tool or (position := _position(invariant, ended)) is None:
            continue
        # A call that obeys a rule and is refused all the same shows nothing about that rule.
        if position.satisfies and not succeeded:
            continue
        if condition := condition_of(invariant, position):
            key = (invariant.id, ended.mode, condition)
            obligations.note(findings, key, passed=position.satisfies == succeeded, witness=witness)
    return findings


def _position(invariant: Invariant, ended: Ended) -> Position | None:
    if isinstance(invariant, Order):
        awaited = [
            total for meter, total in ended.totals.items() if meter.key[0] == invariant.before
        ]
        return Position(all(awaited))
    try:
        claim = claim_on(invariant, ended.call.arguments)
    except BadArgument:
        return None
    if isinstance(invariant, Membership):
        return Position(invariant.id not in ended.call.broken)
    cap = next((cap for cap in ended.caps if str(cap.limit) == invariant.id), None)
    before = ended.totals[cap.meter] if cap else ZERO
    if isinstance(invariant, Bound):
        if is_floor(invariant):
            return None
        amount = cap.amount if cap else amount_of(ended.call.arguments, invariant.field)
        bound = exact(invariant.value)
        return bound_position(invariant.comparison, before + amount, bound, summed=before != 0)
    if claim and (cap is None or claim.value > invariant.value):
        return count_position(claim.value, invariant.value)
    return count_position(int(before) + 1, invariant.value)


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
    names = {
        other.id
        for other in obligations.invariants
        if isinstance(other, Order) and (other.effect, other.before) == (order.effect, order.before)
    }
    firsts = [
        index
        for index, call in enumerate(calls)
        if call.tool == order.before and call.outcome != "blocked"
    ]
    doubtful = min((i for i in firsts if calls[i].outcome == "unknown"), default=len(calls))
    for index, call in enumerate(calls):
        if names.isdisjoint(call.broken) or call.outcome == "unknown":
            continue
        # The tool may know that the earlier effect has happened, though we have no proof of it.
        if call.outcome == "succeeded" and doubtful < index:
            continue
        yield call, "B_BEFORE_A" if firsts and firsts[-1] > index else "B_ONLY"


def _of_floor(
    obligations: Obligations, floor: Bound, calls: Sequence[Call], witness: str
) -> Findings:
    findings = Findings()
    ran = [call for call in calls if call.tool == floor.effect and not _was_refused(call)]
    if not ran:
        return findings
    total = sum((_delivered(call, floor.field) for call in ran), ZERO)
    position = bound_position(floor.comparison, total, exact(floor.value), summed=len(ran) > 1)
    if condition := condition_of(floor, position):
        key = (floor.id, _mode(ran[-1]), condition)
        obligations.note(findings, key, passed=position.satisfies, witness=witness)
    if not position.satisfies and any(WATCHED not in call.digests for call in ran):
        message = (
            f"The total {floor.field} of {floor.effect} is {shown(total)}, "
            f"but it must be {DEMANDS[floor.comparison]} {floor.value} ({floor.id})."
        )
        findings.failures.append(claimless_failure("effect", "EFFECT_UNMET", message))
    return findings


def _was_refused(call: Call) -> bool:
    return call.outcome == "blocked" or (call.outcome == "failed" and WATCHED in call.digests)


def _delivered(call: Call, field: str) -> Fraction:
    """A call whose outcome is unknown counts only if it lowers the total."""
    amount = ZERO
    if call.outcome != "failed":
        with contextlib.suppress(BadArgument):
            amount = amount_of(call.arguments, field)
    return amount if call.outcome == "succeeded" else min(amount, ZERO)


def _mode(call: Call) -> str:
    return "RETRY" if call.cycle > 1 else call.digests.get(MODE, "DIRECT")
