"""Hands a run's events to the reader of `stream`."""

from collections import deque

import anyio

from ..._core.messages import Ask, Command, Observation
from ..._models.events import CycleFinished, Event, RunFinished
from ..._models.reports import handed_out
from ..._models.result import InvariantResult
from ..driver import Driver, Feature, Perform, Rest


class EventFeed:
    """Never blocks the run's sampling, but lets it wait for the reader before an agent call."""

    def __init__(self) -> None:
        self._events: deque[Event] = deque()
        self._arrived = anyio.Event()
        self._wanted = anyio.Event()
        self._closed = False
        self._last: RunFinished | None = None

    def put(self, event: Event) -> None:
        if isinstance(event, RunFinished):
            self._last = event
        elif isinstance(event, CycleFinished):
            self._add(event.model_copy(update={"report": handed_out(event.report)}))
        else:
            # A copy, since events hold parts of the state, which the reader must not edit.
            self._add(event.model_copy(deep=True))

    def finish(self) -> None:
        """Hand over the result. A reader that has it leaves, so it waits until the run is saved."""
        assert self._last is not None
        self._add(self._last)

    def _add(self, event: Event) -> None:
        self._events.append(event)
        if self._wanted.is_set():
            self._wanted = anyio.Event()
        self._arrived.set()

    def close(self) -> None:
        self._closed = True
        self._arrived.set()

    async def caught_up(self) -> None:
        """Wait until the reader has seen every event and asks for more."""
        await self._wanted.wait()

    def __aiter__(self) -> "EventFeed":
        return self

    async def __anext__(self) -> Event:
        while not self._events:
            if self._closed:
                raise StopAsyncIteration
            self._arrived = anyio.Event()
            self._wanted.set()
            await self._arrived.wait()
        event = self._events.popleft()
        if isinstance(event, RunFinished):
            self.close()
        return event


class Streaming(Feature):
    listens = True
    # A store then has each cycle before the run waits for the reader.
    needs_reports = True

    def __init__(self, feed: EventFeed) -> None:
        self._feed = feed

    async def around_run(self, driver: Driver, rest: Rest) -> InvariantResult:
        result = await rest()
        self._feed.finish()
        return result

    async def around_command(
        self, driver: Driver, command: Command, perform: Perform
    ) -> Observation:
        if isinstance(command, Ask):
            await self._feed.caught_up()
        return await perform(command)

    def hear(self, event: Event) -> None:
        self._feed.put(event)
