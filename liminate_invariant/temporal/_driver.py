"""Drives the core from a workflow. Every verdict is the core's."""

import asyncio
import contextlib
from dataclasses import replace
from functools import lru_cache
from itertools import count
from typing import Any, Literal, NoReturn, TypeVar

from temporalio import workflow
from temporalio.common import RawValue
from temporalio.exceptions import ActivityError

from liminate_coverage import CoverageRequest

from .._contract import Rules, bind, with_handlers
from .._core.machine import Machine
from .._core.messages import (
    Ask,
    Command,
    Consulted,
    DeadlinePassed,
    Measure,
    Observation,
    Proceed,
    ReportCycle,
    Resumed,
)
from .._core.state import GuardSlot, Phase, State
from .._coverage.evidence import Obligations
from .._coverage.runs import CoverageCollector
from .._models.result import InvariantResult
from .._runtime.default_masking import without_secrets
from .._runtime.masking import masked_command, masked_record
from .._runtime.trusted import trusted_slot
from .._runtime.value_masking import ValueMasking
from .._storage.checkpoints import restore
from .._support.masking import MASK
from .._telemetry.logs import RunLog, is_listening
from ._contracts import contract_of
from ._interruptions import limit_interruptions, uninterrupted
from ._limits import FOR_EVER, PayloadTooLarge, check_history, max_sample_bytes
from ._payloads import pack, pause_if_large
from ._saving import Saver
from ._scheduling import CommandQueue, Scheduler
from ._secrets import current_secrets
from ._wire import (
    CallNews,
    CommandCall,
    CommandOutcome,
    Continued,
    Progress,
    RunRequest,
    SentResult,
    WorkflowInput,
    WorkflowSetup,
    WorkflowState,
)

T = TypeVar("T")


def _may_settle(result: InvariantResult) -> bool:
    """Whether waiting can help. It cannot if a person must approve edits or a call."""
    needs_a_person = result.needs_review or bool(result.waiting)
    return bool(result.pending) and result.error is None and not needs_a_person


class WorkflowDriver:
    def __init__(
        self,
        request: RunRequest,
        setting: WorkflowSetup,
        course: WorkflowState,
        state: State,
        scheduler: Scheduler,
        woken: asyncio.Event,
        *,
        resuming: bool,
    ) -> None:
        self._request = request
        self._setting = setting
        self._course = course
        self._woken = woken
        self._resuming = resuming
        self._waiting = False
        self._steps = count()
        self._calls = CommandQueue(
            scheduler, request.pace.attempts, setting.max_bytes, has_store=setting.has_store
        )
        self._saver = Saver(scheduler, state.run_id, course, setting.max_bytes, resuming=resuming)
        self._log = RunLog(state.run_id, log_values=request.log_values)
        self._mask = current_secrets().mask_for(request)
        self._rules = uninterrupted(_rules_of, setting)
        self._load(state)

    async def run(self) -> RawValue:
        MASK.set(self._mask)
        try:
            if self._setting.has_store and self._course.steps == 0:
                await self._save(self._machine.so_far())
            first = Resumed() if self._resuming else Proceed()
            result = await self._drive(first)
            while _may_settle(result) and await self._wait(result):
                self._course.deadline = None  # As in `resume`, the timeout starts anew.
                if workflow.info().is_continue_as_new_suggested():
                    await self._continue_as_new(result)
                self._load(restore(result)[1])
                result = await self._drive(Resumed())
            self._calls.cancel()
            await self._save(result, last=True)
            sent = SentResult.of(self._conceal(result))
            await pause_if_large(sent, self._setting.max_bytes)
            return pack(sent, "The run's result", self._setting.max_bytes)
        except asyncio.CancelledError:
            if self._setting.has_store:
                self.hear(await self._calls.cut_off())
                await self._let_go(self._so_far())
            raise
        except Exception:
            # The state may be from the middle of a step, so the last save stands.
            self._calls.cancel()
            await self._let_go(None)
            raise
        finally:
            self._calls.cancel()

    def hear(self, news: CallNews | None) -> None:
        if news is not None:
            self._course.guarded.update(news.guarded)
            for item in news.for_core:
                self._machine.hear(item)

    def progress(self) -> Progress:
        state = self._machine.state
        phase: Phase | Literal["waiting"] = "waiting" if self._waiting else state.phase
        claims = state.history[-1].claim_states if state.history else {}
        return Progress(
            phase=phase,
            cycle=state.cycle.number,
            claims=claims,
            usage=state.agent.usage,
            probe_calls=state.sampling.calls,
        )

    def _load(self, stored: State) -> None:
        """A stored state lacks its hidden values, so it gets those of this worker."""
        hidden = current_secrets().hidden_for(self._request)
        trusted = replace(stored.trusted, secrets=trusted_slot(self._rules, hidden).secrets)
        state = replace(stored, trusted=trusted)
        self._precompile(state.handlers)
        collector = None
        declared = self._setting.declared
        if declared is not None:
            obligations = uninterrupted(_obligations_of, declared.model_dump_json())
            collector = CoverageCollector(obligations, self._course.guarded)
        self._machine = Machine(self._rules, state, listening=is_listening(), collector=collector)
        self._began = workflow.time() - (state.duration or 0)

    def _precompile(self, handlers: list[str]) -> None:
        if handlers:
            uninterrupted(with_handlers, self._rules, handlers)

    async def _drive(self, first: Proceed | Resumed) -> InvariantResult:
        machine = self._machine
        self._began = workflow.time() - (machine.state.duration or 0)
        clock = self._start_clock(machine.state.policy["timeout"])
        try:
            await self._feed(first)
            while machine.result is None:
                check_history()
                self._calls.start_what_fits()
                waits: list[asyncio.Task[Any]] = [*self._calls.handles, *clock]
                await workflow.wait(waits, return_when=asyncio.FIRST_COMPLETED)
                if self._out_of_time(clock):
                    self.hear(await self._calls.cut_off())
                    self._step(DeadlinePassed())
                for outcome in self._calls.finished():
                    await self._take(outcome)
                    if machine.result is not None:
                        break
        finally:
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

    async def _take(self, outcome: CommandOutcome) -> None:
        self.hear(outcome.news)
        observation = outcome.observation
        assert observation is not None  # Only `cut_off` meets a cancelled call.
        if isinstance(observation, Consulted):
            admitted = [decision.handler for decision in observation.decisions if decision.handler]
            self._precompile([*self._machine.state.handlers, *admitted])
        await self._feed(observation)

    async def _feed(self, observation: Observation) -> None:
        for command in self._step(observation):
            if isinstance(command, ReportCycle):
                await self._after_cycle()
            else:
                self._calls.add(self._call_for(command))

    async def _after_cycle(self) -> None:
        continuing = workflow.info().is_continue_as_new_suggested()
        if continuing or self._setting.has_store:
            so_far = self._machine.so_far(self._duration())
            assert so_far is not None
            await self._save(so_far)
            if continuing:
                await self._continue_as_new(so_far)
        await self._feed(Proceed())

    def _call_for(self, command: Command) -> CommandCall:
        state = self._machine.state
        max_bytes = self._setting.max_bytes
        if self._mask:
            command = masked_command(command, self._mask)
        assert not isinstance(command, ReportCycle)
        if isinstance(command, Ask) and (state.guard or self._setting.declared):
            self._course.steps += 1
            step = self._course.steps
            return CommandCall(command, state.run_id, state.guard, state.effects, step, max_bytes)
        snapshot = None
        if isinstance(command, Measure):
            max_bytes = max_sample_bytes(max_bytes, len(state.sampling.probes))
            snapshot = state.files.snapshot_of(command.probe)
        # Only the agent's guarded calls count as the run's, so any other command gets just the
        # session.
        session = GuardSlot(state.guard.session) if state.guard else None
        return CommandCall(command, state.run_id, session, None, None, max_bytes, snapshot)

    def _step(self, observation: Observation) -> list[Command]:
        with limit_interruptions(next(self._steps)):
            commands, events = self._machine.step(observation, self._duration())
        if not workflow.unsafe.is_replaying():
            for event in events:
                self._log.event(self._conceal(event))
        return commands

    def _duration(self) -> float:
        return round(workflow.time() - self._began, 6)

    def _so_far(self) -> InvariantResult | None:
        if self._machine.result is not None:
            return self._machine.result
        return self._machine.so_far(self._duration())

    def _conceal(self, record: T) -> T:
        if self._mask:
            record = masked_record(record, self._mask)
        return without_secrets(record, self._machine.state)

    async def _save(self, result: InvariantResult | None, *, last: bool = False) -> None:
        if self._setting.has_store:
            if result is not None:
                values = ValueMasking(result.contract)
                result = values.conceal(self._conceal(result), self._machine.state)
            await self._saver.save(result, last=last)

    async def _let_go(self, result: InvariantResult | None) -> None:
        """For a run that is cancelled or has failed. Whatever the store says, that is its end."""
        with contextlib.suppress(ActivityError):
            try:
                await self._save(result, last=True)
            except PayloadTooLarge:
                await self._save(None, last=True)

    async def _wait(self, result: InvariantResult) -> bool:
        """Wait until pending probes are to be sampled again. False if `max_wait` is used up."""
        pace = self._request.pace
        course = self._course
        pause = min(pace.recheck_every, pace.max_wait - course.waited)
        if pause <= 0:
            return False
        await self._save(result)
        began = workflow.time()
        self._waiting = True
        with contextlib.suppress(TimeoutError):
            await workflow.wait_condition(self._woken.is_set, timeout=_timer_length(pause))
        # Cleared before sampling, so that a signal which comes during it is not lost.
        self._woken.clear()
        course.waited += workflow.time() - began
        self._waiting = False
        return True

    async def _continue_as_new(self, so_far: InvariantResult) -> NoReturn:
        """The run goes on unmasked, since its claims are judged on the values as they were."""
        continued = Continued(SentResult.of(so_far), self._setting, self._course)
        begin = WorkflowInput(self._request, None, continued)
        await pause_if_large(begin, self._setting.max_bytes)
        self._course.woken = self._woken.is_set()
        workflow.continue_as_new(pack(begin, "The run's checkpoint", self._setting.max_bytes))


def _rules_of(setting: WorkflowSetup) -> Rules:
    return bind(contract_of(setting.contract), *setting.bound_with)


@lru_cache(maxsize=64)
def _obligations_of(declared: str) -> Obligations:
    request = CoverageRequest.model_validate_json(declared)
    return Obligations(request.graph, list(request.invariants))


def _timer_length(seconds: float) -> float:
    return min(max(seconds, 0.001), FOR_EVER.total_seconds())
