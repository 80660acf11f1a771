"""Lets other tasks run between the steps of a large contract, each of which takes a while."""

import time

import anyio

from ..._core.messages import Command, Observation
from ..driver import Driver, Feature, Perform

MANY_CLAIMS = 200
_STRETCH = 0.01
"""Seconds of work after which other tasks get a turn."""


class Yielding(Feature):
    needs_reports = True

    def __init__(self) -> None:
        self._yielded_at = time.monotonic()

    async def around_command(
        self, driver: Driver, command: Command, perform: Perform
    ) -> Observation:
        if time.monotonic() - self._yielded_at > _STRETCH:
            self._yielded_at = time.monotonic()
            # Long enough for timers to fire and their tasks to run, which one checkpoint is not.
            await anyio.sleep(0.001)
        return await perform(command)
