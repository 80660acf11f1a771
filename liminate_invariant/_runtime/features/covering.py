"""Joins a run to its tracker, which gets the run's evidence."""

from ..._core.state import State
from ..._coverage.runs import CoverageCollector
from ..._coverage.tracker import CoverageTracker
from ..._models.evidence import Findings
from ..._models.result import InvariantResult
from ..._storage.store import BaseStore, workers_of
from ..driver import Driver, Feature


class Covering(Feature):
    def __init__(self, tracker: CoverageTracker, state: State, store: BaseStore | None) -> None:
        self.collector = CoverageCollector(tracker._obligations, tracker._guarded)
        self._tracker, self._store = tracker, store
        self._handed = state.history[-1] if state.history else None
        """The latest report whose evidence need not be handed to the tracker again."""

    async def start(self, driver: Driver) -> None:
        if self._store is not None:
            workers = workers_of(self._store)
            await workers.run(self._store._gather, self._tracker, driver.state.contract.digest)

    def after_step(self, driver: Driver) -> None:
        state = driver.state
        if state.history and (report := state.history[-1]) is not self._handed:
            self._tracker._keep(Findings(report.evidence, report.drift))
            self._handed = report

    def complete(self, driver: Driver, result: InvariantResult) -> InvariantResult:
        self._tracker._keep(driver.state.cycle.findings)
        return result.model_copy(update={"coverage": self._tracker.report()})
