"""Carries one run's evidence to a tracker."""

from functools import partial

from .._core.state import State
from .._models.events import Event
from .._models.result import InvariantResult
from .tracker import CoverageTracker
from .witness import observe


class Link:
    def __init__(self, tracker: CoverageTracker, state: State) -> None:
        self._tracker = tracker
        self._state = state
        self._handed = len(state.history)
        self.witness = partial(observe, tracker._obligations, tracker._guarded)

    def hand_over(
        self, result: InvariantResult | None, events: list[Event]
    ) -> InvariantResult | None:
        """Call after each step. A finished run's result, and its last event, get the report."""
        for report in self._state.history[self._handed :]:
            self._tracker._store.add(report.evidence, report.drift)
        self._handed = len(self._state.history)
        if result is None:
            return None
        result = result.model_copy(update={"coverage": self._tracker.report()})
        events[-1:] = [event.model_copy(update={"result": result}) for event in events[-1:]]
        return result
