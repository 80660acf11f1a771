"""Joins a run to its tracker, which gets the run's evidence and guards its effects."""

from ..._core.messages import Ask, Command, Observation
from ..._core.state import State
from ..._coverage.calls import CallRecorder
from ..._coverage.runs import CoverageCollector
from ..._coverage.tracker import CoverageTracker
from ..._guards.attempts import catch_up_async
from ..._guards.effect import using_ledger, without_ledgers
from ..._models.evidence import Findings
from ..._models.result import InvariantResult
from ..._storage.store import BaseStore, workers_of
from ..driver import Driver, Feature, Perform, Rest


class Covering(Feature):
    def __init__(self, tracker: CoverageTracker, state: State, store: BaseStore | None) -> None:
        self.collector = CoverageCollector(tracker._obligations, tracker._guarded)
        self._tracker, self._store = tracker, store
        self._calls = CallRecorder(tracker._obligations, state.effects, tracker._keep)
        self._handed = state.history[-1] if state.history else None
        """The latest report whose evidence need not be handed to the tracker again."""

    async def around_run(self, driver: Driver, rest: Rest) -> InvariantResult:
        with using_ledger(self._tracker, self._calls.ledger):
            return await rest()

    async def start(self, driver: Driver) -> None:
        if self._store is not None:
            workers = workers_of(self._store)
            await workers.run(self._store._gather, self._tracker, driver.state.contract.digest)
            await workers.run(self._calls.share, self._store, driver.state.run_id)

    async def around_command(
        self, driver: Driver, command: Command, perform: Perform
    ) -> Observation:
        observation = await perform(command)
        if isinstance(command, Ask):
            await catch_up_async(self._calls.ledger)
        return observation

    def before_step(self, driver: Driver) -> None:
        if effects := self._calls.drain():
            driver.tell(effects)

    def after_step(self, driver: Driver) -> None:
        state = driver.state
        self._calls.enter_cycle(state.run_id, state.cycle.number)
        if state.history and (report := state.history[-1]) is not self._handed:
            self._tracker._keep(Findings(report.evidence, report.drift))
            self._handed = report

    def complete(self, driver: Driver, result: InvariantResult) -> InvariantResult:
        self._tracker._keep(driver.state.cycle.findings)
        return result.model_copy(update={"coverage": self._tracker.report()})


class OutsideLedgers(Feature):
    """For a run with no tracker, which must not spend from the ledger of a run around it."""

    async def around_run(self, driver: Driver, rest: Rest) -> InvariantResult:
        with without_ledgers():
            return await rest()
