"""Puts a run in a guard's session, and tells the core of the agent's calls."""

import contextvars
from collections.abc import Awaitable, Callable
from dataclasses import replace

from ..._core.messages import Answered, Ask, Called, Command, Observation
from ..._guards.run_approvals import resuming
from ..._guards.runs import RunGuard
from ..._models.exchange import NO_USAGE, AgentTask, claimless_failure
from ..._models.result import InvariantResult
from ..._support.calls import from_any_thread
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
            await self._guard.look_for_decisions(driver.state.waiting)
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
                self._pass_on_news(driver)
                observation = await self._ask(driver, command, perform)
            await self._guard.settled()
        finally:
            driver.tell(self._guard.news(at_work=False))
        return observation

    async def _ask(self, driver: Driver, command: Ask, perform: Perform) -> Observation:
        guard = self._guard
        if not guard.keeps_pauses or (driver.ends_process and not guard.is_stored):
            # The run's own state then keeps a pause.
            return await perform(command)
        if driver.resuming or driver.state.is_turn or guard.asks_for_approvals:
            command = Ask(await guard.informed(command.task))
        observation = await ask_through_pauses(guard, command, perform)
        if driver.state.is_turn:
            self._remind_of_approved_calls(driver, command.task)
        return observation

    def _remind_of_approved_calls(self, driver: Driver, task: AgentTask) -> None:
        """A model that is to go on after an approval may only say that the call is under way.

        It is reminded once, since it may have a reason not to make the call.
        """
        if task.goal is not None or task.cycle > 1 or driver.state.policy["max_cycles"] == 1:
            return
        tried = {call.tool for call in self._guard.calls}
        failures = []
        for approval in task.approvals:
            if approval.status == "approved" and approval.tool not in tried:
                message = f"The approved call of {approval.tool} has not been made. Make it now."
                failures.append(claimless_failure("effect", "APPROVED_CALL_NOT_MADE", message))
        if failures:
            driver.tell(Called([], failures))

    def _pass_on_news(self, driver: Driver) -> None:
        """Let a listener hear of each call as it happens, in whichever thread that is."""
        if not self._guard.is_listened_to:
            return
        context = contextvars.copy_context()

        def catch_up() -> None:
            if driver.state.phase == "asking" and not driver.state.ended:
                context.copy().run(driver.catch_up)

        self._guard.on_news(from_any_thread(catch_up))

    def before_step(self, driver: Driver) -> None:
        called, decisions = self._guard.drain()
        if called:
            driver.tell(called)
        driver.publish(decisions)


async def ask_through_pauses(
    guard: RunGuard, command: Ask, perform: Callable[[Ask], Awaitable[Observation]]
) -> Observation:
    """Ask the agent, and resume it from each pause on which a person has decided."""
    spent = NO_USAGE
    while True:
        observation = await perform(command)
        if not isinstance(observation, Answered):
            return observation
        reply = observation.response
        spent += reply.usage
        reply.usage = spent
        if reply.paused is None:
            return observation
        approval = await guard.decision_on(reply.paused, reply.memory)
        if approval.status == "waiting":
            return replace(observation, response=replace(reply, paused=None))
        command = Ask(resuming(command.task, approval, reply.memory))
