"""Drives the core on anyio: performs its commands, and gives it what they lead to.

All else that a run may need, such as a store, a guard or a trace, is a `Feature`. A driver holds
only those that its run uses, and knows none of them by name.
"""

import functools
import math
import time
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import nullcontext
from typing import TypeVar

import anyio
import anyio.lowlevel

from .._core.cycle import EvidenceCollector
from .._core.machine import Machine
from .._core.messages import (
    Command,
    DeadlinePassed,
    News,
    Observation,
    Proceed,
    ReportCycle,
    Resumed,
)
from .._models.events import Event, RunFinished
from .._models.result import InvariantResult
from .._support.calls import task_group
from .default_masking import DefaultMasking
from .describing import PreparedRun

T = TypeVar("T")
Rest = Callable[[], Awaitable[InvariantResult]]
"""The rest of a run: the features inside this one, and then the loop."""
Perform = Callable[[Command], Awaitable[Observation]]

GRACE = 1.0
"""Seconds for reporting a cycle that the deadline closed, and for a cancelled run's last save."""
_NO_DEADLINE = nullcontext()
_TIME_SLICE = 0.001
"""Seconds for which a run may keep the event loop, after it has let other tasks go first."""


class Feature:
    """One thing that a run may use. Each hook does nothing unless it is overridden.

    Features nest in the order in which they are listed, with the first outermost. A feature reads
    `driver.state` and never changes it. What the core must know, it gives to `driver.tell`.
    """

    listens = False
    """Whether it needs events. They are built only if some feature does."""
    needs_reports = False
    """Whether it needs the command `ReportCycle`, which is otherwise skipped."""
    collector: EvidenceCollector | None = None
    """What the core is to find coverage evidence with."""

    async def around_run(self, driver: "Driver", rest: Rest) -> InvariantResult:
        """Hold something for the whole run."""
        return await rest()

    async def start(self, driver: "Driver") -> None:
        """Just before the first step, inside every feature's `around_run`."""

    async def around_command(
        self, driver: "Driver", command: Command, perform: Perform
    ) -> Observation:
        """Do something before or after a command. Several commands may be under way at once."""
        return await perform(command)

    def before_step(self, driver: "Driver") -> None:
        """Tell the core what has happened meanwhile. It is also called before the run is saved."""

    def after_news(self, driver: "Driver") -> None:
        """Catch up with what the features have just told the core."""

    def after_step(self, driver: "Driver") -> None:
        """Catch up with the state."""

    def complete(self, driver: "Driver", result: InvariantResult) -> InvariantResult:
        """Add to the final result what the core does not have."""
        return result

    def conceal(self, record: T) -> T:
        """A result, a report or an event, as it may leave the run."""
        return record

    def hear(self, event: Event) -> None:
        """Take an event, which has been concealed."""


class Driver:
    def __init__(self, prepared: PreparedRun, features: Sequence[Feature]) -> None:
        self.state = prepared.state
        self.resuming = prepared.spec.resume is not None
        self.ends_process = prepared.spec.ends_process
        self._performer = prepared.performer
        self._features = features
        self._default_masking = DefaultMasking()
        self._result: InvariantResult | None = None
        self._began: float | None = None
        self._slice_ends = -math.inf
        listening = False
        reporting = False
        collector = None
        for feature in features:
            reporting |= feature.needs_reports
            listening |= feature.listens
            collector = collector or feature.collector
        self._machine = Machine(
            prepared.rules,
            prepared.state,
            listening=listening,
            reporting=reporting,
            collector=collector,
        )

    def run(self) -> Awaitable[InvariantResult]:
        rest: Rest = self._drive
        for feature in reversed(self._features):
            rest = functools.partial(feature.around_run, self, rest)
        return rest()

    def tell(self, news: News) -> None:
        self._machine.hear(news)

    def catch_up(self) -> None:
        """Have the features tell the core what has happened meanwhile."""
        for feature in self._features:
            feature.before_step(self)
        for feature in self._features:
            feature.after_news(self)

    def publish(self, events: Iterable[Event]) -> None:
        for event in map(self.conceal, events):
            for feature in self._features:
                feature.hear(event)

    def conceal(self, record: T) -> T:
        for feature in self._features:
            record = feature.conceal(record)
        return self._default_masking.conceal(record, self.state)

    def so_far(self) -> InvariantResult | None:
        """The run as it is to be saved. None where the last save is still the best one."""
        if self._result is not None:
            return self._result
        if self._began is not None:
            self.catch_up()
        return self.conceal(self._machine.so_far(self._duration()))

    def _duration(self) -> float | None:
        if self._began is None:
            return None
        # This is quicker than `round(seconds, 6)`.
        microseconds = round((time.monotonic() - self._began) * 1e6)
        return microseconds / 1e6

    async def _drive(self) -> InvariantResult:
        for feature in self._features:
            await feature.start(self)
        first = Resumed() if self.resuming else Proceed()
        commands = self._step(first)
        # From here, so that a resume which finds nothing to do gives the result that it was given.
        self._began = time.monotonic() - (self.state.duration or 0)
        timeout = self.state.policy["timeout"]
        deadline = _NO_DEADLINE if timeout is None else anyio.move_on_after(timeout)
        with deadline:
            while commands:
                if len(commands) > 1:
                    commands = await self._side_by_side(commands)
                else:
                    commands = self._step(await self._perform(commands[0]))
        if self._result is None:
            reported = len(self.state.history)
            self._step(DeadlinePassed())
            with anyio.move_on_after(GRACE):
                for report in self.state.history[reported:]:
                    await self._perform(ReportCycle(report))
        assert self._result is not None
        return self._result

    async def _side_by_side(self, commands: list[Command]) -> list[Command]:
        """Perform commands, and those that follow from them, until at most one is left."""
        send, receive = anyio.create_memory_object_stream[Observation](math.inf)

        async def perform(command: Command) -> None:
            send.send_nowait(await self._perform(command))

        under_way = 0
        with send, receive:
            async with task_group() as group:
                while (under_way or len(commands) > 1) and self._result is None:
                    for command in commands:
                        group.start_soon(perform, command)
                    under_way += len(commands) - 1
                    commands = self._step(await receive.receive())
        if under_way and self._result is None:
            # On asyncio, cancelling one task ends its whole group without a word.
            raise RuntimeError("One of the run's tasks was cancelled, but not the run itself.")
        return commands

    async def _perform(self, command: Command) -> Observation:
        # Functions that never await must not starve other tasks or outrun a deadline.
        if time.monotonic() >= self._slice_ends:
            await anyio.lowlevel.checkpoint()
            self._slice_ends = time.monotonic() + _TIME_SLICE
        perform: Perform = self._performer.perform
        for feature in reversed(self._features):
            perform = functools.partial(feature.around_command, self, perform=perform)
        observation = await perform(command)
        # A function that swallowed our cancellation may have returned half-done work.
        await anyio.lowlevel.checkpoint_if_cancelled()
        return observation

    def _step(self, observation: Observation) -> list[Command]:
        if self._features:
            self.catch_up()
        commands, events = self._machine.step(observation, self._duration())
        for feature in self._features:
            feature.after_step(self)
        result = self._machine.result
        if result is not None:
            for feature in self._features:
                result = feature.complete(self, result)
            self._result = self.conceal(result)
            if events and isinstance(events[-1], RunFinished):
                events[-1] = events[-1].model_copy(update={"result": result})
        if events:
            self.publish(events)
        return commands
