"""Builds a run's events, if anyone listens."""

from typing import Any

from .._contract import Rules
from .._models import events
from .._models.events import Event
from .._models.reports import CycleReport
from .state import State


class Narrator:
    def __init__(self, state: State, *, heard: bool) -> None:
        self._state = state
        self._heard = heard
        self._events: list[Event] = []

    def take(self) -> list[Event]:
        told, self._events = self._events, []
        return told

    def tell(self, kind: type[Event], **fields: Any) -> None:
        if self._heard:
            state = self._state
            self._events.append(kind(run_id=state.run_id, cycle=state.cycle.number, **fields))

    def run_started(self, *, resumed: bool) -> None:
        if not self._heard:
            return
        state = self._state
        self.tell(
            events.RunStarted,
            contract_digest=state.digest,
            claims=len(state.tracks),
            probes=list(state.probes),
            goal=state.goal,
            resumed=resumed,
        )

    def cycle_closed(self, rules: Rules, report: CycleReport) -> None:
        if not self._heard:
            return
        by_claim = {failure["claim"]: failure for failure in report.failures}
        own = len(rules.claims) - len(self._state.handlers)
        for index, (claim, track) in enumerate(zip(rules.claims, self._state.tracks, strict=True)):
            self.tell(
                events.ClaimJudged,
                claim=claim.name,
                line=claim.line,
                state=track.state,
                passes=track.passes,
                samples=track.samples,
                failure=by_claim.get(claim.name),
                admitted=index >= own,
            )
        if report.evidence or report.drift:
            self.tell(events.EvidenceRecorded, evidence=report.evidence, drift=report.drift)
        self.tell(events.CycleFinished, report=report)
