"""Makes evidence of a `Guard`'s calls."""

from collections.abc import Callable, Iterator

from liminate_coverage import Invariant

from .._contract import Claim, Rules
from .._guards.guard import Guard
from .._guards.limits import Cap, Limit
from .._guards.rules import ToolRule
from .._guards.state import EndedCall
from .._guards.tools import state_of
from .._models.evidence import Findings
from .._models.result import SkippedRule
from .._support.clock import utc_today
from .bindings import JudgedValues, bindings
from .derive import DerivedGuard
from .evidence import Obligations, Treatment, guard_judge, guard_witness
from .fields import is_from_guard
from .left_out import skipped
from .positions import Position, bound_position, call_position

HIDDEN = "it reads a hidden value"

_Sighting = tuple[Invariant, Position, Treatment]


class GuardEvidence:
    """Hears of each of a guard's calls, live or in an audit, once it has ended."""

    def __init__(
        self,
        obligations: Obligations,
        guard: Guard,
        derived: DerivedGuard,
        keep: Callable[[Findings], None],
        leave_out: Callable[[list[SkippedRule]], None],
    ) -> None:
        self._obligations = obligations
        self._derived = derived
        self._keep = keep
        self._leave_out = leave_out
        rules = state_of(guard).rules
        self.judges = {tool: guard_judge(rule.digest) for tool, rule in rules.items()}

    def __call__(self, ended: EndedCall) -> None:
        made = ended.call
        rule = ended.rule
        if made.outcome == "unknown" or made.tool not in self.judges:
            return
        if made.run_id:
            where = guard_witness(made.run_id, made.cycle)
        elif ended.recorded:
            where = f"audit/call:{made.id}"
        else:
            where = f"session/call:{made.id}"
        witness = f"{self.judges[made.tool]}/{where}"[:200]
        sightings = [*self._of_orders(ended), *self._of_limits(ended)]
        sightings += self._of_claims(ended, rule)
        if rule.approval:
            sightings += self._of_claims(ended, rule.approval)
        findings = Findings()
        for sighting in sightings:
            self._obligations.observe(findings, *sighting, ended.mode, witness)
        self._keep(findings)

    def _own(self, name: str, ended: EndedCall) -> Invariant | None:
        invariant = self._obligations.by_id.get(name)
        if invariant and invariant.effect == ended.call.tool:
            return invariant
        return None

    def _of_orders(self, ended: EndedCall) -> Iterator[_Sighting]:
        for name, text in self._derived.orders.items():
            invariant = self._own(name, ended)
            if invariant is not None:
                in_order = all(breach.rule != text for breach in ended.breaches)
                yield invariant, Position(in_order), _treatment(ended, text, in_order)

    def _of_limits(self, ended: EndedCall) -> Iterator[_Sighting]:
        for name, limit in self._derived.limits.items():
            invariant = self._own(name, ended)
            cap = _cap_under(limit, ended)
            if invariant is None or cap is None or cap.most is None:
                continue
            # To say whether a total is below or above a hidden cap would give the cap away.
            if cap.is_hidden:
                self._leave_out([skipped(f"{invariant.effect}: {limit}", HIDDEN)])
                continue
            before = ended.totals.get(cap.meter)
            if before is None:
                continue
            total = before + cap.amount
            if invariant.operator == "CARDINALITY":
                position = call_position(int(total), int(cap.most))
            else:
                summed = bool(limit.total) and before > 0
                position = bound_position("<=", total, cap.most, summed=summed)
            yield invariant, position, _treatment(ended, str(limit), position.satisfies)

    def _of_claims(self, ended: EndedCall, rule: ToolRule) -> Iterator[_Sighting]:
        """`rule` is the tool's own, or its `approve_if`."""
        call = ended.call
        is_approval = rule is not ended.rule
        broken = {breach.rule for breach in ended.breaches}
        if rule.contract is None or "contract" in broken:
            return
        rules, values, extras = rule.read(call.arguments, ended.facts, utc_today())
        unjudged = {breach.rule for breach in ended.breaches if not breach.judged}
        accepted = call.outcome == "succeeded"
        refusing = [index for index, claim in enumerate(rules.claims) if claim.name in broken]
        # A recording shows that a call was held back, but not that a person approved one.
        is_held = ended.rule.approval_text in broken
        is_held |= ended.recorded and call.outcome == "blocked" and not broken
        may_be_approved = is_approval and not is_held and bool(call.approval or ended.recorded)
        if is_approval:
            refusing = [0] if is_held else []
        judged = JudgedValues(values, extras, accepted, refusing)
        sent = {rules.input_for(key) for key in call.arguments}
        for binding in bindings(rules, self._obligations, is_approval):
            invariant = binding.invariant
            if invariant.effect != call.tool or self._is_on_several_calls(invariant):
                continue
            claims = [rules.claims[index] for index in binding.claims]
            if binding.hidden:
                if is_from_guard(invariant):
                    self._name_hidden(ended, rules, claims, is_approval=is_approval)
                continue
            if any(claim.name in unjudged for claim in claims):
                continue
            if "facts" in broken and not sent.issuperset(binding.inputs):
                continue
            sighting = binding.sight(judged)
            if sighting is None:
                continue
            position, treatment = sighting
            if position.satisfies or not may_be_approved:
                yield invariant, position, treatment

    def _name_hidden(
        self, ended: EndedCall, rules: Rules, claims: list[Claim], *, is_approval: bool
    ) -> None:
        for claim in claims:
            if not rules.hidden.isdisjoint(claim.inputs):
                name = ended.rule.approval_text if is_approval else claim.name
                self._leave_out([skipped(f"{ended.call.tool}: {name}", HIDDEN, claim.line)])

    def _is_on_several_calls(self, invariant: Invariant) -> bool:
        """Whether it bounds a total or a count, whose field may be named like an argument."""
        is_total = invariant.operator == "BOUND" and invariant.scope == "cumulative"
        return is_total or invariant.id in self._derived.limits


def _cap_under(limit: Limit, ended: EndedCall) -> Cap | None:
    for cap in ended.caps:
        if cap.limit == limit:
            return cap
    return None


def _treatment(ended: EndedCall, rule: str, satisfies: bool) -> Treatment:
    """For a limit or an order, which refuses exactly what its invariant does."""
    breaches = [breach for breach in ended.breaches if breach.rule == rule]
    if not all(breach.judged for breach in breaches) or not (satisfies or breaches):
        return Treatment.UNCLEAR
    if ended.call.outcome == "succeeded":
        return Treatment.ACCEPTED
    return Treatment.REFUSED
