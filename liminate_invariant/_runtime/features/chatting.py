"""Makes a run one turn of a chat."""

from ..._core.messages import Answered, Ask, Called, Command, Observation
from ..._guards.guard import Guard
from ..._guards.runs import says_of
from ..._models.effects import Call
from ..._models.events import CallDecided, CallEnded, Event
from ..._models.exchange import REPLY, claimless_failure
from ..._models.kinds import Kind
from ..._models.result import InvariantResult
from ..._support.calls import call as call_function
from ..chat.history import new_calls
from ..driver import Driver, Feature, Perform, Rest
from ..spec import TurnSpec

_MOST_FINDINGS = 10
"""The agent reads them all, so a long reply must not flood its prompt."""


class Chatting(Feature):
    def __init__(self, turn: TurnSpec, guard: Guard) -> None:
        self._turn = turn
        self._guard = guard
        self._told = {call.id for call in turn.inherited}
        """The ids of the calls whose end the listener has heard of."""

    async def around_run(self, driver: Driver, rest: Rest) -> InvariantResult:
        try:
            self._turn.result = await rest()
        except BaseException:
            # The calls of a turn that was cancelled still belong in the history.
            self._turn.result = driver.so_far()
            raise
        return self._turn.result

    async def around_command(
        self, driver: Driver, command: Command, perform: Perform
    ) -> Observation:
        if not isinstance(command, Ask):
            return await perform(command)
        update = {
            "history": self._turn.carried.lend(self._turn.history),
            "wanted": {REPLY: Kind("text")},
            "calls": new_calls(command.task.calls, self._turn.inherited),
        }
        observation = await perform(Ask(command.task.model_copy(update=update)))
        if isinstance(observation, Answered):
            self._turn.reply = observation.response.claims.get(REPLY)
            if isinstance(self._turn.reply, str):
                await self._hold_to_the_calls(driver, self._turn.reply)
        return observation

    async def _hold_to_the_calls(self, driver: Driver, reply: str) -> None:
        """A finding fails the cycle. It is no claim, since finding nothing proves nothing."""
        driver.catch_up()
        own = new_calls(driver.state.listed_calls, self._turn.inherited)
        calls = [*self._turn.earlier_calls, *own]
        # Reading a long session's calls would hold up the other chats of this event loop.
        found = await call_function(self._turn.carried.findings, reply, calls, says_of(self._guard))
        failures = []
        for finding in found[:_MOST_FINDINGS]:
            failures.append(claimless_failure("effect", "UNBACKED_REPLY", finding.message))
        if failures:
            driver.tell(Called([], failures))

    def after_news(self, driver: Driver) -> None:
        if self._turn.listener is None:
            return
        for call in driver.state.calls:
            if _has_ended(call) and call.id not in self._told:
                self._told.add(call.id)
                event = CallEnded(run_id=call.run_id, cycle=call.cycle, call=call)
                self._turn.listener(driver.conceal(event).model_copy(deep=True))

    def hear(self, event: Event) -> None:
        if self._turn.listener and isinstance(event, CallDecided):
            self._turn.listener(event)


def _has_ended(call: Call) -> bool:
    return call.outcome != "unknown" or bool(call.reason)
