"""Joins one run to a tracker: its evidence, and its guarded effects."""

from collections.abc import Container
from contextlib import AbstractContextManager

from .._contract import Rules
from .._core.messages import Effects
from .._core.sampling import ClaimEvaluator
from .._core.state import State
from .._effects.attempts import catch_up_async
from .._effects.effect import using_ledger
from .._effects.ledger import LedgerStore
from .._models.events import Event
from .._models.evidence import Findings
from .._models.result import InvariantResult
from .calls import CallRecorder, closing_findings
from .claims import claim_evidence
from .evidence import Obligations, guard_witness
from .tracker import CoverageTracker


class CoverageCollector:
    """The core's `EvidenceCollector`. It needs no tracker, so it can be made from stored data."""

    def __init__(self, obligations: Obligations, guarded: Container[str]) -> None:
        self._obligations = obligations
        self._guarded = guarded

    def of_cycle(self, rules: Rules, state: State, evaluator: ClaimEvaluator) -> Findings:
        return claim_evidence(self._obligations, self._guarded, rules, state, evaluator)

    def of_ending(self, state: State) -> Findings:
        witness = guard_witness(state.run_id, state.cycle.number)
        return closing_findings(self._obligations, state.ledger, witness)


class RunCoverage(CoverageCollector):
    """For a run in this process: it also holds the ledger, and hands findings to the tracker."""

    def __init__(self, tracker: CoverageTracker, state: State) -> None:
        super().__init__(tracker._obligations, tracker._guarded)
        self._tracker = tracker
        self._state = state
        self._handed = state.history[-1] if state.history else None
        self._calls = CallRecorder(tracker._obligations, state.ledger, tracker._keep)

    def guarding(self) -> AbstractContextManager[None]:
        return using_ledger(self._tracker, self._calls.ledger)

    def share(self, store: LedgerStore) -> None:
        self._calls.share(store, self._state.run_id)

    async def settled(self) -> None:
        await catch_up_async(self._calls.ledger)

    def effects(self) -> Effects | None:
        return self._calls.drain()

    def hand_over(
        self, result: InvariantResult | None, events: list[Event]
    ) -> InvariantResult | None:
        """Call after each step. A finished run's result, and its last event, get the report."""
        state = self._state
        self._calls.enter_cycle(state.run_id, state.cycle.number)
        if state.history and (report := state.history[-1]) is not self._handed:
            self._tracker._keep(Findings(report.evidence, report.drift))
            self._handed = report
        if result is None:
            return None
        self._tracker._keep(state.cycle.findings)
        result = result.model_copy(update={"coverage": self._tracker.report()})
        events[-1:] = [event.model_copy(update={"result": result}) for event in events[-1:]]
        return result
