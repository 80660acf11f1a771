"""Joins one run to a tracker: its evidence, and its guarded effects."""

from collections.abc import Container, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext

from .._contract import Rules
from .._core.messages import Effects
from .._core.sampling import ClaimEvaluator
from .._core.state import State
from .._models.events import Event
from .._models.evidence import Findings
from .._models.result import InvariantResult
from .claims import claim_evidence
from .ending import judge_ending
from .evidence import Obligations, guard_witness
from .ledger import Ledger
from .scopes import LEDGERS, setting
from .tracker import CoverageTracker


def without_ledgers() -> AbstractContextManager[None]:
    """For a run with no tracker, which must not spend from a ledger around it."""
    return setting(LEDGERS, None) if LEDGERS.get() else nullcontext()


@contextmanager
def guarding(tracker: CoverageTracker, ledger: Ledger) -> Iterator[None]:
    """The tracker's guarded calls in this block go to the ledger, which then closes."""
    ledgers: Mapping[object, Ledger] | None = {tracker: ledger}
    with setting(LEDGERS, ledgers):
        try:
            yield
        finally:
            ledger.close()


def enter_cycle(ledger: Ledger, run_id: str, cycle: int) -> None:
    ledger.witness = guard_witness(run_id, cycle)
    ledger.retrying = cycle > 1


class CoverageCollector:
    """The core's `Witness`. It needs no tracker, so it can be made from stored data."""

    def __init__(self, obligations: Obligations, guarded: Container[str]) -> None:
        self._obligations = obligations
        self._guarded = guarded

    def of_cycle(self, rules: Rules, state: State, tally: ClaimEvaluator) -> Findings:
        return claim_evidence(self._obligations, self._guarded, rules, state, tally)

    def of_ending(self, state: State) -> Findings:
        witness = guard_witness(state.run_id, state.cycle.number)
        return judge_ending(self._obligations, state.ledger, witness)


class RunCoverage(CoverageCollector):
    def __init__(self, tracker: CoverageTracker, state: State) -> None:
        super().__init__(tracker._obligations, tracker._guarded)
        self._tracker = tracker
        self._state = state
        self._handed = state.history[-1] if state.history else None
        self._ledger = Ledger(tracker._obligations, state.ledger, "", tracker._keep)

    def guarding(self) -> AbstractContextManager[None]:
        return guarding(self._tracker, self._ledger)

    def effects(self) -> Effects | None:
        return self._ledger.drain()

    def hand_over(
        self, result: InvariantResult | None, events: list[Event]
    ) -> InvariantResult | None:
        """Call after each step. A finished run's result, and its last event, get the report."""
        state = self._state
        enter_cycle(self._ledger, state.run_id, state.cycle.number)
        if state.history and (report := state.history[-1]) is not self._handed:
            self._tracker._keep(Findings(report.evidence, report.drift))
            self._handed = report
        if result is None:
            return None
        self._tracker._keep(state.cycle.findings)
        result = result.model_copy(update={"coverage": self._tracker.report()})
        events[-1:] = [event.model_copy(update={"result": result}) for event in events[-1:]]
        return result
