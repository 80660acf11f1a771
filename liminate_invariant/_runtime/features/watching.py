"""Those who watch a run: its trace, its log, and the caller's `on_cycle`."""

from collections.abc import Callable

from ..._agents.calling import USER_ERRORS
from ..._core.messages import Command, Observation, ReportCycle
from ..._models.events import CallDecided, Event
from ..._models.reports import CycleReport, ErrorInfo, handed_out
from ..._models.result import InvariantResult
from ..._support.calls import resolve
from ..._telemetry.logs import RunLog
from ..._telemetry.tracing import RunTrace
from ..driver import Driver, Feature, Perform, Rest


class Tracing(Feature):
    listens = True

    def __init__(self, trace: RunTrace) -> None:
        self._trace = trace

    async def around_run(self, driver: Driver, rest: Rest) -> InvariantResult:
        with self._trace.whole_run():
            return await rest()

    async def around_command(
        self, driver: Driver, command: Command, perform: Perform
    ) -> Observation:
        with self._trace.in_cycle():
            return await perform(command)

    def hear(self, event: Event) -> None:
        self._trace.event(event)


class Logging(Feature):
    listens = True

    def __init__(self, log: RunLog) -> None:
        self._log = log

    def hear(self, event: Event) -> None:
        if not isinstance(event, CallDecided):  # A guard logs its own decisions.
            self._log.event(event)


class Observing(Feature):
    needs_reports = True

    def __init__(self, observer: Callable[[CycleReport], object], log: RunLog) -> None:
        self._observer = observer
        self._log = log

    async def around_command(
        self, driver: Driver, command: Command, perform: Perform
    ) -> Observation:
        if isinstance(command, ReportCycle):
            report = handed_out(driver.conceal(command.report))
            try:
                await resolve(self._observer(report))
            except USER_ERRORS as error:
                self._log.observer_failed(report.cycle, ErrorInfo.of(error))
        return await perform(command)
