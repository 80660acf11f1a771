"""Joins one run to a tracker: its evidence, and its guarded effects."""

from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext

from .._contract import Rules
from .._core.messages import Effects
from .._core.state import State
from .._core.tally import Tally
from .._models.events import Event
from .._models.evidence import Findings
from .._models.result import InvariantResult
from .ending import judge_ending
from .ledger import Ledger
from .scopes import LEDGERS, setting
from .tracker import CoverageTracker
from .witness import guard_witness, observe


def without_ledgers() -> AbstractContextManager[None]:
    """For a run with no tracker, which must not spend from a ledger around it."""
    return setting(LEDGERS, None) if LEDGERS.get() else nullcontext()


class Link:
    def __init__(self, tracker: CoverageTracker, state: State) -> None:
        self._tracker = tracker
        self._state = state
        self._handed = state.history[-1] if state.history else None
        self._ledger = Ledger(tracker._obligations, state.books, "", tracker._keep)

    def of_cycle(self, rules: Rules, state: State, tally: Tally) -> Findings:
        return observe(self._tracker._obligations, self._tracker._guarded, rules, state, tally)

    def of_ending(self, state: State) -> Findings:
        witness = guard_witness(state.run_id, state.cycle.number)
        return judge_ending(self._tracker._obligations, state.books, witness)

    @contextmanager
    def guarding(self) -> Iterator[None]:
        ledgers: Mapping[object, Ledger] | None = {self._tracker: self._ledger}
        with setting(LEDGERS, ledgers):
            try:
                yield
            finally:
                self._ledger.close()

    def effects(self) -> Effects | None:
        return self._ledger.drain()

    def hand_over(
        self, result: InvariantResult | None, events: list[Event]
    ) -> InvariantResult | None:
        """Call after each step. A finished run's result, and its last event, get the report."""
        state = self._state
        self._ledger.witness = guard_witness(state.run_id, state.cycle.number)
        self._ledger.retrying = state.cycle.number > 1
        if state.history and (report := state.history[-1]) is not self._handed:
            self._tracker._keep(Findings(report.evidence, report.drift))
            self._handed = report
        if result is None:
            return None
        self._tracker._keep(state.cycle.findings)
        result = result.model_copy(update={"coverage": self._tracker.report()})
        events[-1:] = [event.model_copy(update={"result": result}) for event in events[-1:]]
        return result
