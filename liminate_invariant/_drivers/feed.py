"""Hands a run's events to the caller of `stream`."""

from collections import deque

import anyio

from .._models.events import Event, RunFinished


class EventFeed:
    """Never blocks the run's sampling, but lets it wait for the reader before an agent call."""

    def __init__(self) -> None:
        self._events: deque[Event] = deque()
        self._arrived = anyio.Event()
        self._wanted = anyio.Event()
        self._closed = False

    def put(self, event: Event) -> None:
        # A copy, since events hold parts of the state, which the reader must not be able to edit.
        self._events.append(
            event if isinstance(event, RunFinished) else event.model_copy(deep=True)
        )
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
