"""Builds the events that the machine gives its driver."""

from typing import Any

from .._contract import Rules
from .._models import events
from .._models.events import Event
from .._models.reports import CycleReport
from .state import State


class EventBuffer:
    """Builds a run's events, if anyone listens, and holds them until the step ends."""

    def __init__(self, state: State, *, listening: bool) -> None:
        self._state = state
        self._listening = listening
        self._events: list[Event] = []

    def take(self) -> list[Event]:
        taken = self._events
        self._events = []
        return taken

    def emit(self, kind: type[Event], **fields: Any) -> None:
        if self._listening:
            state = self._state
            self._events.append(kind(run_id=state.run_id, cycle=state.cycle.number, **fields))

    def run_started(self, *, resumed: bool) -> None:
        if not self._listening:
            return
        state = self._state
        self.emit(
            events.RunStarted,
            contract_digest=state.contract.digest,
            claims=len(state.all_progress),
            probes=list(state.sampling.probes),
            goal=state.goal,
            resumed=resumed,
        )

    def agent_answered(self) -> None:
        if not self._listening:
            return
        cycle = self._state.cycle
        self.emit(
            events.AgentAnswered,
            answer=cycle.answer,
            problem=cycle.problem,
            declined=cycle.declined,
            usage=cycle.usage,
        )

    def cycle_closed(self, rules: Rules, report: CycleReport) -> None:
        if not self._listening:
            return
        by_claim = {failure["claim"]: failure for failure in report.failures}
        first_admitted = len(rules.claims) - len(self._state.handlers)
        claims = []
        for index, claim in enumerate(rules.claims):
            claims.append((claim.name, claim.line, index >= first_admitted))
        for name in self._state.checking.checks:
            claims.append((name, 0, False))
        for (name, line, admitted), progress in zip(claims, self._state.all_progress, strict=True):
            self.emit(
                events.ClaimJudged,
                claim=name,
                line=line,
                state=progress.state,
                passes=progress.passes,
                samples=progress.samples,
                failure=by_claim.get(name),
                admitted=admitted,
            )
        if report.evidence or report.drift:
            self.emit(events.EvidenceRecorded, evidence=report.evidence, drift=report.drift)
        self.emit(events.CycleFinished, report=report)
