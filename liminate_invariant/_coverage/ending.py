"""Judges what is known only when a run or a scope ends."""

from fractions import Fraction

from liminate_coverage import Bound

from .._models.effects import LedgerState
from .._models.evidence import Findings
from .._models.exchange import claimless_failure
from .._models.values import normalize_key
from .arguments import exact
from .calls import DEMANDS, is_floor, show
from .cases import bound_case
from .evidence import Obligations


def judge_ending(obligations: Obligations, books: LedgerState, witness: str) -> Findings:
    findings = Findings()
    for early in books.early:
        if early.invariant_id in obligations.surfaces:
            key = (early.invariant_id, early.mode, "B_BEFORE_A" if early.followed else "B_ONLY")
            obligations.note(findings, key, passed=early.refused, witness=witness)
    for floor in obligations.invariants if books.surfaces else ():
        if isinstance(floor, Bound) and is_floor(floor):
            _judge_floor(obligations, floor, books, findings, witness)
    return findings


def _judge_floor(
    obligations: Obligations, floor: Bound, books: LedgerState, findings: Findings, witness: str
) -> None:
    surface = books.surfaces.get(floor.effect)
    if surface is None or not surface.calls:
        return
    # A call that raised may not have happened, so its amount counts only if it lowers the total.
    net, gains, delivered = (
        Fraction(totals.get(normalize_key(floor.field), 0))
        for totals in (surface.sums, surface.gains, surface.delivered)
    )
    total = delivered + net - gains
    case = bound_case(floor, total, exact(floor.value), several=surface.calls > 1)
    key = (floor.id, surface.mode, str(case.condition))
    obligations.note(findings, key, passed=case.satisfies, witness=witness)
    if not case.satisfies and surface.enforced:
        message = (
            f"The total {floor.field} of {floor.effect} is {show(total)}, but it must be "
            f"{DEMANDS[floor.comparison]} {floor.value} ({floor.id})."
        )
        findings.failures.append(claimless_failure("effect", "EFFECT_UNMET", message))
