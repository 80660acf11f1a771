"""Hands a run's events to the reader of `stream`."""

from collections.abc import Awaitable, Callable

from ..._core.messages import Ask, Command, Observation
from ..._models.events import CycleFinished, Event, RunFinished
from ..._models.reports import handed_out
from ..._models.result import InvariantResult
from ..driver import Driver, Feature, Perform, Rest


class Streaming(Feature):
    """Never blocks the run's sampling, but waits for the reader before each call of the agent."""

    listens = True
    # A store then has each cycle before the run waits for the reader.
    needs_reports = True

    def __init__(
        self, send: Callable[[Event], None], caught_up: Callable[[], Awaitable[None]]
    ) -> None:
        self._send = send
        self._caught_up = caught_up
        self._last: RunFinished | None = None

    async def around_run(self, driver: Driver, rest: Rest) -> InvariantResult:
        result = await rest()
        # A reader stops at the last event, so that event is held back until the run is saved.
        assert self._last is not None
        self._send(self._last)
        return result

    async def around_command(
        self, driver: Driver, command: Command, perform: Perform
    ) -> Observation:
        if isinstance(command, Ask):
            await self._caught_up()
        return await perform(command)

    def hear(self, event: Event) -> None:
        if isinstance(event, RunFinished):
            self._last = event
        elif isinstance(event, CycleFinished):
            self._send(event.model_copy(update={"report": handed_out(event.report)}))
        else:
            # A copy, since events hold parts of the state, which the reader must not edit.
            self._send(event.model_copy(deep=True))
