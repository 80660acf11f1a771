"""Turns guarded calls into evidence: invariants go to a ledger as rules, and records return."""

from collections.abc import Callable

from liminate_coverage import Bound, Cardinality, Invariant, Membership

from .._core.messages import Effects
from .._guards.attempts import catch_up
from .._guards.effect import EffectLedger, LedgerRecord, closing_records
from .._guards.invariants import BoundRule, CountRule, EffectRule, MembershipRule, OrderRule
from .._guards.ledger import LedgerStore
from .._models.effects import LedgerState
from .._models.evidence import Findings
from .derive import counts_items
from .evidence import Obligations, condition_of, guard_witness

_MAX_FAILURES = 20


class CallRecorder:
    """Owns the ledger of one run or scope, and makes evidence of its records."""

    def __init__(
        self, obligations: Obligations, state: LedgerState, keep: Callable[[Findings], None]
    ) -> None:
        """`keep` is given each call's evidence at once."""
        self.ledger = EffectLedger(_ledger_rules(obligations), state, self._take)
        self.witness_id = ""
        self._obligations = obligations
        self._keep = keep
        self._unread: Findings | None = None

    def enter_cycle(self, run_id: str, cycle: int) -> None:
        self.witness_id = guard_witness(run_id, cycle)
        self.ledger.retrying, self.ledger.cycle = cycle > 1, cycle

    def share(self, store: LedgerStore, run_id: str) -> None:
        """Count the run's calls in a store. It waits for I/O."""
        self.ledger.run_id = run_id
        self.ledger.share(store._ledger(0, run_id))

    def drain(self) -> Effects | None:
        """What has happened since the last time; None if nothing has."""
        if self.ledger.shared is None:
            catch_up(self.ledger)
        with self.ledger.lock:
            unread, self._unread = self._unread, None
            return None if unread is None else Effects(self.ledger.snapshot(), unread)

    def _take(self, record: LedgerRecord) -> None:
        findings, unread = Findings(), self._unread or Findings()
        _note(self._obligations, findings, record, self.witness_id)
        self._keep(findings)
        if record.failure and len(unread.failures) < _MAX_FAILURES:
            findings.failures.append(record.failure)
        self._unread = unread + findings


def closing_findings(obligations: Obligations, state: LedgerState, witness: str) -> Findings:
    """What is known only when a run or a scope ends."""
    findings = Findings()
    for early in state.early:
        if early.invariant_id in obligations.by_id:
            key = (early.invariant_id, early.mode, "B_BEFORE_A" if early.followed else "B_ONLY")
            obligations.note(findings, key, passed=early.refused, witness=witness)
    for record in closing_records(_ledger_rules(obligations), state) if state.surfaces else ():
        _note(obligations, findings, record, witness)
        findings.failures += [record.failure] if record.failure else []
    return findings


def _note(obligations: Obligations, findings: Findings, record: LedgerRecord, witness: str) -> None:
    for rule, position, _ in record.checks:
        if position is not None and (
            condition := condition_of(obligations.by_id[rule.id], position)
        ):
            passed = position.satisfies != record.refused
            obligations.note(
                findings, (rule.id, record.mode, condition), passed=passed, witness=witness
            )


def _ledger_rules(obligations: Obligations) -> list[EffectRule]:
    return [_as_rule(invariant) for invariant in obligations.invariants]


def _as_rule(given: Invariant) -> EffectRule:
    if isinstance(given, Bound):
        cumulative = given.scope == "cumulative"
        return BoundRule(
            given.id, given.effect, given.field, given.comparison, given.value, cumulative
        )
    if isinstance(given, Membership):
        return MembershipRule(given.id, given.effect, given.field, given.comparison, given.values)
    if isinstance(given, Cardinality):
        return CountRule(given.id, given.effect, given.value, given.field, not counts_items(given))
    return OrderRule(given.id, given.effect, given.before)
