"""Lets other tasks run between the steps of a large contract, each of which takes a while."""

import anyio

from ..._core.messages import Command, Observation
from ..driver import Driver, Feature, Perform

MANY_CLAIMS = 200


class Pausing(Feature):
    needs_reports = True

    async def around_command(
        self, driver: Driver, command: Command, perform: Perform
    ) -> Observation:
        # Long enough for timers to fire and their tasks to run, which one checkpoint is not.
        await anyio.sleep(0.001)
        return await perform(command)
