"""Drives the core from a workflow. Every verdict is the core's."""

import asyncio
import contextlib
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import count
from typing import Any, NoReturn, TypeVar

from temporalio import workflow
from temporalio.common import RawValue
from temporalio.exceptions import ActivityError, CancelledError

from .._contract import with_handlers
from .._core.machine import Machine
from .._core.messages import (
    Command,
    Consulted,
    DeadlinePassed,
    Measured,
    Observation,
    Proceed,
    Report,
    Resumed,
    RunCheck,
)
from .._core.state import State
from .._coverage.runs import CoverageCollector
from .._formats.checkpoint import freeze, load_new, restore
from .._models.errors import InvariantError
from .._models.result import InvariantResult
from .._telemetry.logs import RunLog, is_listening
from ._limits import check_history
from ._scheduling import FOR_EVER, RunningActivities
from ._wire import (
    WORKFLOW,
    AgentOutcome,
    Progress,
    WorkflowInput,
    non_retryable,
    obligations_of,
    pack,
    rules_of,
    unpack,
)

T = TypeVar("T")

# After two seconds of work, Temporal interrupts a workflow's task, and retries it for ever.
_MAX_INTERRUPTIONS = 2
_unfinished = Counter[tuple[str, int]]()


# The sandbox would import the engine anew for each run, and refuse the lock that compiling takes.
# What it guards against, the import rules forbid: the core has no I/O, clock or randomness.
@workflow.defn(name=WORKFLOW, sandboxed=False)
class InvariantWorkflow:
    """One run. Use `start` and `worker`; this class is public for Temporal's `Replayer`."""

    def __init__(self) -> None:
        self._driver: _WorkflowDriver | None = None
        self._woken = asyncio.Event()

    @workflow.run
    async def run(self, raw: RawValue) -> RawValue:
        """Drive the run to its end. Temporal calls it.

        Args:
            raw: What `start` sent, or what the run left when it continued as new.

        Returns:
            The `InvariantResult`, as JSON.
        """
        try:
            self._driver = _WorkflowDriver(unpack(WorkflowInput, raw), self._woken)
            return await self._driver.run()
        except ActivityError as error:
            if isinstance(error.cause, CancelledError):
                raise
            raise non_retryable(
                error.cause if isinstance(error.cause, Exception) else error
            ) from error
        except Exception as error:
            # Temporal would retry the task for ever on anything but a failure of its own.
            raise non_retryable(error) from error

    @workflow.signal
    def wake(self) -> None:
        """The signal that `Run.wake` sends."""
        self._woken.set()

    @workflow.query
    def state(self) -> RawValue:
        """The query that `Run.state` makes. It gives a `Progress`, as JSON."""
        return pack(self._driver.progress() if self._driver else Progress(), "The run's state")


class _WorkflowDriver:
    def __init__(self, begin: WorkflowInput, woken: asyncio.Event) -> None:
        self._job = begin.job
        self._checkpoint = begin.checkpoint
        self._course = begin.course
        self._guarded = set(begin.course.guarded)
        self._woken = woken
        self._calls = RunningActivities(begin.job)
        self._steps = count()
        self._machine: Machine | None = None
        self._waiting = False
        if begin.course.woken:
            woken.set()

    async def run(self) -> RawValue:
        if self._checkpoint is None:
            prepared = await self._calls.prepare()
            self._course = prepared.course
            result = await self._drive(load_new(prepared.state), Proceed())
        else:
            result = await self._drive(restore(self._checkpoint)[1], Resumed())
        while result.pending and result.error is None and await self._wait():
            self._course.deadline = None  # As in `resume`, the timeout starts anew.
            if workflow.info().is_continue_as_new_suggested():
                self._continue_as_new(result.checkpoint)
            result = await self._drive(restore(result.checkpoint)[1], Resumed())
        return pack(result, "The run's result", self._course.max_bytes)

    async def _wait(self) -> bool:
        """Until the ground is worth another look. False if the time for waiting is used up."""
        job, course = self._job, self._course
        pause = min(job.recheck_every, job.max_wait - course.waited)
        if pause <= 0:
            return False
        began, self._waiting = workflow.time(), True
        with contextlib.suppress(TimeoutError):
            await workflow.wait_condition(self._woken.is_set, timeout=_timer_length(pause))
        # Cleared before sampling, so that a signal which comes during it is not lost.
        self._woken.clear()
        course.waited += workflow.time() - began
        self._waiting = False
        return True

    def _continue_as_new(self, checkpoint: str) -> NoReturn:
        self._course.woken, self._course.guarded = self._woken.is_set(), sorted(self._guarded)
        begin = WorkflowInput(self._job, checkpoint, self._course)
        workflow.continue_as_new(pack(begin, "The run's checkpoint", self._course.max_bytes))

    def _load(self, state: State) -> Machine:
        # Only a worker knows which probes have a baseline.
        named = self._job.terms.probes
        named |= {
            n: named[spec.baseline_of] for n, spec in state.probes.items() if spec.baseline_of
        }
        self._rules = uninterrupted(rules_of, self._job.terms, state.run_date, state.tools)
        self._precompile(state.handlers)
        self._log = RunLog(state.run_id, log_values=self._job.log_values)
        witness = None
        if (declared := self._course.declared) is not None:
            witness = CoverageCollector(uninterrupted(obligations_of, declared), self._guarded)
        return Machine(self._rules, state, freeze, listening=is_listening(), collector=witness)

    def _precompile(self, handlers: list[str]) -> None:
        if handlers:
            uninterrupted(with_handlers, self._rules, handlers)

    async def _drive(self, state: State, first: Proceed | Resumed) -> InvariantResult:
        self._machine = machine = self._load(state)
        self._began = workflow.time() - (state.duration or 0)
        clock = self._start_clock(state.policy["timeout"])
        try:
            self._feed(first)
            while machine.result is None:
                check_history()
                waits: list[asyncio.Task[Any]] = [*self._calls.handles, *clock]
                await workflow.wait(waits, return_when=asyncio.FIRST_COMPLETED)
                if self._out_of_time(clock):
                    self._record_effects(await self._calls.cut_off())
                    self._step(DeadlinePassed())
                for outcome in self._calls.finished():
                    self._take(outcome)
                    if machine.result is not None:
                        break
        finally:
            self._calls.cancel()
            for timer in clock:
                timer.cancel()
        return machine.result

    def _start_clock(self, timeout: float | None) -> list[asyncio.Task[None]]:
        if timeout is None:
            return []
        if self._course.deadline is None:
            self._course.deadline = workflow.time() + timeout
        left = self._course.deadline - workflow.time()
        return [asyncio.create_task(workflow.sleep(_timer_length(left)))]

    def _out_of_time(self, clock: list[asyncio.Task[None]]) -> bool:
        # A timer can fire a second late, and a run that continues as new by then never hears it.
        deadline = self._course.deadline
        return deadline is not None and (clock[0].done() or workflow.time() >= deadline)

    def _take(self, outcome: AgentOutcome | Measured | Consulted) -> None:
        assert self._machine is not None
        if isinstance(outcome, Consulted):
            admitted = [decision.handler for decision in outcome.decisions if decision.handler]
            self._precompile([*self._machine.state.handlers, *admitted])
        if isinstance(outcome, AgentOutcome):
            self._record_effects(outcome)
            assert outcome.observation is not None  # Only `cut_off` meets a cancelled call.
            self._feed(outcome.observation)
        else:
            self._feed(outcome)

    def _record_effects(self, outcome: AgentOutcome | None) -> None:
        if outcome is not None:
            self._guarded.update(outcome.guarded)
            if outcome.effects is not None:
                self._step(outcome.effects)
            if outcome.called is not None:
                self._step(outcome.called)

    def _feed(self, observation: Observation) -> None:
        assert self._machine is not None
        for command in self._step(observation):
            assert not isinstance(command, RunCheck)  # `start` refuses checks.
            if not isinstance(command, Report):
                self._calls.start(command, self._rules, self._machine.state, self._course.max_bytes)
            elif workflow.info().is_continue_as_new_suggested():
                self._continue_as_new(command.report.checkpoint)
            else:
                self._feed(Proceed())

    def _step(self, observation: Observation) -> list[Command]:
        assert self._machine is not None
        self._machine.state.duration = round(workflow.time() - self._began, 6)
        with limit_interruptions(next(self._steps)):
            commands, events = self._machine.step(observation)
        for event in () if workflow.unsafe.is_replaying() else events:
            self._log.event(event)
        return commands

    def progress(self) -> Progress:
        if self._machine is None:
            return Progress()
        state = self._machine.state
        return Progress(
            phase="waiting" if self._waiting else state.phase,
            cycle=state.cycle.number,
            claims=state.history[-1].claim_states if state.history else {},
            usage=state.usage,
            probe_calls=state.probe_calls,
        )


def _timer_length(seconds: float) -> float:
    return min(max(seconds, 0.001), FOR_EVER.total_seconds())


def uninterrupted(cached: Callable[..., T], *args: Any) -> T:
    """Call in a thread, which finishes regardless, so that a retried task finds the cache warm."""
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(cached, *args).result()


@contextmanager
def limit_interruptions(step: int) -> Iterator[None]:
    """For work that no cache helps: fail the run once this worker has been interrupted enough."""
    key = (workflow.info().run_id, step)
    # A step that is replayed has succeeded before, and the history holds what followed.
    if _unfinished[key] >= _MAX_INTERRUPTIONS and not workflow.unsafe.is_replaying():
        del _unfinished[key]
        raise InvariantError(
            "Judging the claims keeps taking longer than the two seconds that Temporal gives a "
            "workflow. Use shorter lists, move the heavy check into a probe, or add workers."
        )
    _unfinished[key] += 1
    yield
    del _unfinished[key]
