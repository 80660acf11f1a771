"""Makes a run one turn of a chat."""

from ..._core.messages import Answered, Ask, Command, Observation
from ..._models.effects import Call
from ..._models.events import CallDecided, CallEnded, Event
from ..._models.exchange import REPLY
from ..._models.kinds import Kind
from ..._models.result import InvariantResult
from ..._models.values import copy_json
from ..driver import Driver, Feature, Perform, Rest
from ..spec import TurnSpec


class Chatting(Feature):
    def __init__(self, turn: TurnSpec) -> None:
        self._turn = turn
        self._told: set[str] = set()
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
        update = {"history": copy_json(self._turn.history), "wanted": {REPLY: Kind("text")}}
        observation = await perform(Ask(command.task.model_copy(update=update)))
        if isinstance(observation, Answered):
            self._turn.reply = observation.response.claims.get(REPLY)
        return observation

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
