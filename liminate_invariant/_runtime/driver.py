"""Performs the core's commands on anyio."""

import math
import time
from collections import deque
from contextlib import nullcontext
from dataclasses import replace
from typing import TYPE_CHECKING, TypeVar

import anyio
import anyio.lowlevel

from .._agents.calling import USER_ERRORS, ask, measure
from .._core.calls import lists_in
from .._core.machine import Machine
from .._core.messages import (
    Answered,
    Ask,
    Command,
    Consult,
    DeadlinePassed,
    JudgeChanged,
    Measure,
    Observation,
    Proceed,
    Report,
    Resumed,
    RunCheck,
)
from .._coverage.runs import RunCoverage
from .._effects.effect import without_ledgers
from .._effects.runs import RunGuard
from .._effects.sessions import setting
from .._formats.checkpoint import Freezer
from .._models.events import Event, RunFinished
from .._models.exchange import AgentTask
from .._models.reports import CycleReport, ErrorInfo
from .._models.result import InvariantResult
from .._narratia.consulting import consult
from .._storage.store import BaseStore
from .._support.calls import call, resolve, task_group
from .._support.masking import MASK
from .._telemetry.logs import RunLog, is_listening
from .._telemetry.tracing import start_trace
from .judge_files import changed
from .masking import masked_record
from .setup import Setup
from .storing import leased

if TYPE_CHECKING:
    from .._storage.runs import Lease

T = TypeVar("T")

_MANY_CLAIMS = 200
_GRACE = 1.0
"""Seconds that `on_cycle` gets for a cycle that the deadline closed, and a cancelled run's save."""


class Driver:
    def __init__(self, setup: Setup, feed: "EventFeed | None" = None) -> None:
        self._setup = setup
        self._feed = feed
        self._began: float | None = None
        self._lease: Lease | None = None
        self._large = len(setup.rules.claims) > _MANY_CLAIMS
        run_id, log_values = setup.state.run_id, setup.options.get("log_values", False)
        self._trace = start_trace(run_id, log_values=log_values)
        self._log = RunLog(run_id, log_values=log_values, trace=self._trace)
        tracker = setup.options.get("coverage")
        self._link = RunCoverage(tracker, setup.state) if tracker else None
        guard = setup.options.get("guard")
        self._guard = guard and RunGuard(
            guard, setup.state, log_values=log_values, listening=feed is not None
        )
        self._machine = Machine(
            setup.rules,
            setup.state,
            Freezer(),
            listening=bool(feed or self._trace) or is_listening(),
            collector=self._link,
        )

    async def run(self) -> InvariantResult:
        traced = self._trace.whole_run() if self._trace else nullcontext()
        guarded = self._link.guarding() if self._link else without_ledgers()
        session = self._guard.in_session() if self._guard else nullcontext()
        with traced, guarded, session, setting(MASK, self._setup.mask or MASK.get()):
            store = self._setup.options.get("store")
            result = await (self._run_stored(store) if store else self._run())
        if self._feed:
            self._feed.finish()
        return result

    async def _run_stored(self, store: BaseStore) -> InvariantResult:
        setup, first = self._setup, self._machine.so_far()
        assert first is not None
        if tracker := setup.options.get("coverage"):
            await call(store._gather, tracker, setup.state.digest)
        resuming = isinstance(setup.first, Resumed)
        async with leased(store, self._masked(first), resuming=resuming) as self._lease:
            if self._link:
                await call(self._link.share, store)
            self._lease.result = await self._run()
        return self._lease.result

    async def _run(self) -> InvariantResult:
        if self._guard and isinstance(self._setup.first, Resumed):
            await call(self._guard.restore)
        if (watch := self._setup.watch) and not self._setup.state.watched_tree:
            self._setup.state.watched_tree = await call(watch.begin)
        try:
            if self._setup.save:
                await self._save()
            return self._masked(await self._drive())
        except anyio.get_cancelled_exc_class():
            with anyio.move_on_after(_GRACE, shield=True):
                await self._save(leaving=True)
            raise

    def _masked(self, record: T) -> T:
        if self._setup.change and isinstance(record, InvariantResult):
            record = record.model_copy(update={"change": self._setup.change})
        return record if self._setup.mask is None else masked_record(record, self._setup.mask)

    async def _save(self, *, leaving: bool = False, asking: bool = False) -> None:
        if not (self._setup.save or self._lease) or self._machine.result is not None:
            return
        self._take_calls()
        self._note_time()
        state = self._setup.state
        state.later_calls = self._guard.keeps_calls_in if self._guard and asking else None
        result, state.later_calls = self._machine.so_far(), None
        if result is None:
            return
        result = self._masked(result)
        if self._lease:
            self._lease.result = result
            if not leaving:  # Else it is saved as the lease is let go.
                await call(self._lease.save)
        if self._setup.save:
            await resolve(self._setup.save(result))

    def _note_time(self) -> None:
        if self._began is not None:
            self._setup.state.duration = round(time.monotonic() - self._began, 6)

    async def _drive(self) -> InvariantResult:
        commands, timeout = self._step(self._setup.first), self._setup.state.policy["timeout"]
        # From here, so that a resume which finds nothing to do gives the result that it was given.
        self._began = time.monotonic() - (self._setup.state.duration or 0)
        # A report that nobody reads is skipped, unless other tasks need the pause that it gives.
        unwatched = not self._large and self._setup.options.get("on_cycle") is None
        with nullcontext() if timeout is None else anyio.move_on_after(timeout):
            while commands:
                if type(commands[0]) is Report and unwatched:
                    commands = self._step(Proceed())
                elif len(commands) == 1:
                    commands = self._step(await self._perform(commands[0]))
                else:
                    commands = await self._side_by_side(commands)
        if self._machine.result is None:
            history = self._setup.state.history
            shown = len(history)
            self._step(DeadlinePassed())
            with anyio.move_on_after(_GRACE):
                for report in history[shown:]:
                    await self._show(report)
        assert self._machine.result is not None
        return self._machine.result

    async def _side_by_side(self, commands: list[Command]) -> list[Command]:
        """Perform commands, and those that follow from them, until at most one is left."""
        send, receive = anyio.create_memory_object_stream[Observation](math.inf)

        async def perform(command: Command) -> None:
            send.send_nowait(await self._perform(command))

        under_way = 0
        with send, receive:
            async with task_group() as group:
                while (under_way or len(commands) > 1) and self._machine.result is None:
                    for command in commands:
                        group.start_soon(perform, command)
                    under_way += len(commands) - 1
                    await self._pause()
                    commands = self._step(await receive.receive())
        if under_way and self._machine.result is None:
            # On asyncio, cancelling one task ends its whole group without a word.
            raise RuntimeError("One of the run's tasks was cancelled, but not the run itself.")
        return commands

    def _take_calls(self) -> None:
        if self._link and (effects := self._link.effects()):
            self._machine.step(effects)
        called, decisions = self._guard.drain() if self._guard else (None, [])
        if called:
            self._machine.step(called)
        for decision in decisions:
            if self._feed:
                self._feed.put(self._masked(decision))

    def _step(self, observation: Observation) -> list[Command]:
        self._take_calls()
        state = self._setup.state
        if state.judge_files and state.phase in ("asking", "probing"):
            self._machine.step(JudgeChanged(changed(state.judge_files)))
        self._note_time()
        commands, events = self._machine.step(observation)
        if state.output_claim and (result := self._machine.result) is not None:
            result = self._machine.result = result.model_copy(
                update={"output": self._setup.checker.output}
            )
            events[-1:] = [event.model_copy(update={"result": result}) for event in events[-1:]]
        if self._link:
            self._machine.result = self._link.hand_over(self._machine.result, events)
        for event in self._masked(events):
            if self._trace:
                self._trace.event(event)
            self._log.event(event)
            if self._feed:
                self._feed.put(event)
        return commands

    async def _perform(self, command: Command) -> Observation:
        if self._trace is None:
            return await self._carry_out(command)
        with self._trace.in_cycle():
            return await self._carry_out(command)

    async def _carry_out(self, command: Command) -> Observation:
        observation: Observation
        guard, given = self._guard, self._setup.rules.given
        if guard and type(command) is Ask and lists_in(given, self._setup.state.tools):
            await guard.watch()
        if (self._setup.save or self._lease) and type(command) is not Measure:
            await self._save(asking=type(command) is Ask)
        match command:
            case Ask(task):
                observation = await self._ask(task)
            case RunCheck(name):
                observation = await self._setup.checker.run(name)
            case Measure(probe):
                await anyio.lowlevel.checkpoint()
                observation = await measure(self._setup.probes[probe], command)
            case Consult():
                narratia = self._setup.options.get("narratia")
                assert narratia is not None
                question = replace(command, failures=self._masked(command.failures))
                observation = await consult(narratia, self._setup.rules, question)
            case Report(report):
                await self._pause()
                await self._show(report)
                observation = Proceed()
        await self._look_at_probe_files()
        # A function that swallowed our cancellation may have returned half-done work.
        await anyio.lowlevel.checkpoint_if_cancelled()
        return observation

    async def _look_at_probe_files(self) -> None:
        watch, state = self._setup.watch, self._setup.state
        if watch and state.phase in ("asking", "probing"):
            paths = await call(watch.touched, state.watched_tree)
            self._machine.step(JudgeChanged(paths, of_probes=True))

    async def _ask(self, task: AgentTask) -> Observation:
        if self._setup.mask:
            task = task.model_copy(update={"failures": self._masked(task.failures)})
        if self._feed:
            await self._feed.caught_up()
        # An agent that never awaits must not starve other tasks or outrun a deadline.
        await anyio.lowlevel.checkpoint()
        with self._guard.asking(task.cycle) if self._guard else nullcontext():
            observation = await ask(
                self._setup.agent, task, self._setup.state.policy["agent_timeout"]
            )
        if self._guard:
            await self._guard.settled()
        if self._link:
            await self._link.settled()
        if isinstance(observation, Answered):
            observation = self._setup.checker.validate(observation)
        return observation

    async def _pause(self) -> None:
        if self._large:
            # Long enough for timers to fire and their tasks to run, which one checkpoint is not.
            await anyio.sleep(0.001)

    async def _show(self, report: CycleReport) -> None:
        observer = self._setup.options.get("on_cycle")
        if observer is None:
            return
        try:
            await resolve(observer(self._masked(report).model_copy(deep=True)))
        except USER_ERRORS as error:
            self._log.observer_failed(report.cycle, ErrorInfo.of(error))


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
