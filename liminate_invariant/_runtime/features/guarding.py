"""Puts a run in a guard's session, and tells the core of the agent's calls."""

from ..._core.messages import Ask, Command, Observation
from ..._guards.runs import RunGuard
from ..._models.result import InvariantResult
from ..driver import Driver, Feature, Perform, Rest


class Guarding(Feature):
    def __init__(self, guard: RunGuard) -> None:
        self._guard = guard

    async def around_run(self, driver: Driver, rest: Rest) -> InvariantResult:
        with self._guard.in_session():
            result = await rest()
        self._guard.end()
        return result

    async def start(self, driver: Driver) -> None:
        if driver.resuming:
            await self._guard.workers.run(self._guard.restore, driver.state.cycle.number)
            self.before_step(driver)
            driver.tell(self._guard.news(at_work=False))

    async def around_command(
        self, driver: Driver, command: Command, perform: Perform
    ) -> Observation:
        if not isinstance(command, Ask):
            return await perform(command)
        await self._guard.watch()
        # Mark the state while the agent works. If a run is resumed from a save that has this mark,
        # the calls made after that save are missing from it.
        driver.tell(self._guard.news(at_work=True))
        try:
            with self._guard.asking(command.task.cycle):
                observation = await perform(command)
            await self._guard.settled()
        finally:
            driver.tell(self._guard.news(at_work=False))
        return observation

    def before_step(self, driver: Driver) -> None:
        called, decisions = self._guard.drain()
        if called:
            driver.tell(called)
        driver.publish(decisions)
