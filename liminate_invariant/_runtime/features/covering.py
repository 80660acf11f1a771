"""Joins a run to its tracker, which gets the run's evidence."""

from ..._coverage.runs import CoverageCollector
from ..._coverage.tracker import CoverageTracker, tracker_state
from ..._models.evidence import Findings
from ..._models.result import InvariantResult
from ..._storage.store import backend_of, workers_of
from ..describing import PreparedRun
from ..driver import Driver, Feature


class Covering(Feature):
    def __init__(self, tracker: CoverageTracker, run: PreparedRun) -> None:
        state = run.state
        self._tracked = tracker_state(tracker)
        self.collector = CoverageCollector(self._tracked.obligations, self._tracked.guarded)
        self._tracker = tracker
        self._store = run.options.get("store")
        self._run = run
        self._handed = state.history[-1] if state.history else None
        """The latest report whose evidence need not be handed to the tracker again."""

    async def start(self, driver: Driver) -> None:
        self._meet()
        if self._store is not None:
            workers = workers_of(self._store)
            await workers.run(
                backend_of(self._store).gather, self._tracker, driver.state.contract.digest
            )

    def after_step(self, driver: Driver) -> None:
        if not driver.state.history:
            return
        report = driver.state.history[-1]
        if report is not self._handed:
            self._tracked.keep(Findings(report.evidence, report.drift))
            self._handed = report

    def complete(self, driver: Driver, result: InvariantResult) -> InvariantResult:
        self._meet()  # A run under another contract may have begun meanwhile.
        self._tracked.keep(driver.state.cycle.findings)
        return result.model_copy(update={"coverage": self._tracker.report()})

    def _meet(self) -> None:
        run = self._run
        self._tracked.meet(run.rules, run.state.checking.checks, run.options.get("guard"))
