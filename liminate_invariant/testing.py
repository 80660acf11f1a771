"""Stand-ins and a recorder for testing code that uses the loop."""

from typing import Any, Unpack, get_args

from ._contract import ContractSource
from ._models.errors import OptionError, did_you_mean
from ._models.events import Event, RunFinished
from ._models.exchange import Agent, AgentTask
from ._models.result import InvariantResult
from ._runtime.run import stream
from ._runtime.spec import Options, Probes

__all__ = ["EventRecorder", "ScriptedAgent", "ScriptedProbe"]


class ScriptedAgent:
    """Gives the nth answer in cycle n, and then repeats the last. An exception is raised instead.

    It goes by the task's cycle, so concurrent runs can share it. `tasks` holds what it was asked.

    Args:
        *answers: Mappings, `AgentResponse` objects or exceptions.
    """

    def __init__(self, *answers: Any) -> None:
        self._answers = _script(answers)
        self.tasks: list[AgentTask] = []

    @property
    def calls(self) -> int:
        return len(self.tasks)

    async def __call__(self, task: AgentTask) -> Any:
        self.tasks.append(task)
        return _play(self._answers[min(task.cycle, len(self._answers)) - 1])


class ScriptedProbe:
    """Gives one value per call, and then repeats the last, or with `loop` starts over.

    An exception in the script is raised instead.

    Args:
        *values: What a probe may return, or exceptions.
        loop: Start over after the last value.
    """

    def __init__(self, *values: Any, loop: bool = False) -> None:
        self._values = _script(values)
        self._loop = loop
        self.calls = 0

    async def __call__(self) -> Any:
        size = len(self._values)
        place = self.calls % size if self._loop else min(self.calls, size - 1)
        self.calls += 1
        return _play(self._values[place])


class EventRecorder:
    """Runs the loop and keeps its events, in order, in `events`."""

    def __init__(self) -> None:
        self.events: list[Event] = []

    @property
    def types(self) -> list[str]:
        return [event.type for event in self.events]

    def of_type(self, name: str) -> list[Event]:
        """The events whose `type` is `name`, such as "cycle.started"."""
        known = [kind.model_fields["type"].default for kind in get_args(Event)]
        if name not in known:
            raise OptionError(f"There is no event {name!r}.{did_you_mean(name, known)}")
        return [event for event in self.events if event.type == name]

    async def run(
        self,
        contract: ContractSource,
        agent: Agent,
        goal: str | None = None,
        probes: Probes | None = None,
        **options: Unpack[Options],
    ) -> InvariantResult:
        """`invariant.run`, with the same `contract`, `agent`, `goal`, `probes` and `options`."""
        async with stream(contract, agent, goal, probes, **options) as events:
            async for event in events:
                self.events.append(event)
        assert isinstance(event, RunFinished)
        return event.result


def _script(steps: tuple[Any, ...]) -> tuple[Any, ...]:
    if not steps:
        raise OptionError("A script needs at least one step.")
    return steps


def _play(step: Any) -> Any:
    if issubclass(step if isinstance(step, type) else type(step), BaseException):
        raise step
    return step
