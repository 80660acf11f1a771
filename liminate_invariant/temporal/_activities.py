"""The three activities: admit a run, perform one of its commands, and save it."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import ExitStack, asynccontextmanager
from dataclasses import replace
from typing import Any

from pydantic_core import from_json
from temporalio import activity
from temporalio.client import WorkflowExecutionStatus
from temporalio.common import RawValue
from temporalio.service import RPCError, RPCStatusCode

from .._core.messages import Answered, Ask, Measured
from .._core.stored import dump
from .._coverage.tracker import tracker_state
from .._guards.runs import RunGuard
from .._guards.sessions import setting
from .._models.errors import OptionError
from .._models.probing import ProbeError
from .._models.reports import ErrorInfo
from .._models.store_errors import StoreError
from .._runtime.declared_files import declared_by
from .._runtime.features.guarding import ask_through_pauses
from .._runtime.features.protecting import complaint, completed, refused
from .._storage.workflow import FIRST_STEP, Workflow, WorkflowRunStore, Writer
from .._support.calls import call
from .._support.masking import MASK
from . import _wire
from ._attempts import Attempts
from ._contracts import request_for
from ._failures import as_failure
from ._guarding import GuardedCalls, Guards, check_keeps_requests, guards_of, with_calls
from ._limits import PayloadTooLarge, check_size, max_bytes_for
from ._payloads import as_json, pack, unpack
from ._preparing import ServedRun, ServedRuns
from ._registry import Registry
from ._wire import Admitted, CommandCall, CommandOutcome, SaveCall, WorkflowSetup

HEARTBEAT_SECONDS = 2.0
"""The most seconds between heartbeats, and so about how long a cancellation takes to arrive."""


class Activities:
    def __init__(self, registry: Registry) -> None:
        self._store = registry.store
        self._runs = ServedRuns(registry)

    def all(self) -> list[Callable[..., Any]]:
        return [self.admit, self.perform, self.save]

    @activity.defn(name=_wire.ADMIT)
    async def admit(self) -> RawValue:
        async with _attempt():
            served = await self._runs.current()
            run = served.prepared
            state = run.state
            check_keeps_requests(run, self._store)
            declared = None
            news = None
            tracker = run.options.get("coverage")
            if tracker:
                declared = tracker_state(tracker).obligations.request([])
            if run.spec.resume is not None:
                cycle = state.cycle.number
                guards = guards_of(run, state.run_id, state.guard, state.effects, self._store)
                calls = GuardedCalls(run, cycle, guards)
                with setting(MASK, served.mask):
                    await calls.catch_up()
                    for guard in guards.values():
                        await guard.look_for_decisions(state.waiting)
                    news = await calls.news()
            files = declared_by(run.spec.probes or {})
            if files:
                snapshot = await call(completed, files, state.files)
                state = replace(state, files=replace(state.files, snapshot=snapshot))
            found = WorkflowSetup(
                request_for(run.rules.contract),
                run.rules.bound_with,
                declared,
                has_store=self._store is not None,
                max_bytes=await max_bytes_for(activity.client(), served.workflow.id),
            )
            admitted = Admitted(from_json(dump(state)), state.history, found, news)
            packed: RawValue = await call(pack, admitted, "The run's state", found.max_bytes)
            return packed

    @activity.defn(name=_wire.PERFORM)
    async def perform(self, raw: RawValue) -> RawValue:
        async with _attempt() as on_error:
            asked = unpack(CommandCall, raw)
            attempts = None
            if asked.step is not None and self._store is None:
                attempts = Attempts(asked.max_bytes)
                on_error.callback(attempts.send_last_heartbeat)
            served = await self._runs.current()
            with ExitStack() as stack:
                stack.enter_context(setting(MASK, served.mask))
                guards = guards_of(
                    served.prepared, asked.run_id, asked.guard, asked.effects, self._store
                )
                # Without a store, nothing would count the calls of a probe or a check.
                if self._store or asked.step is not None:
                    for guard in guards.values():
                        stack.enter_context(guard.in_session())
                if asked.step is None:
                    outcome = CommandOutcome(await _observe(served, asked), None)
                else:
                    outcome = await self._ask_guarded(served, asked, guards, attempts)
            packed: RawValue = await call(_pack_outcome, outcome, asked)
            return packed

    async def _ask_guarded(
        self,
        served: ServedRun,
        asked: CommandCall,
        guards: Guards,
        attempts: Attempts | None,
    ) -> CommandOutcome:
        assert asked.step is not None
        assert isinstance(asked.command, Ask)
        cycle = asked.command.task.cycle
        calls = GuardedCalls(served.prepared, cycle, guards)
        observation = None
        with ExitStack() as stack:
            if self._store:
                writer = Writer(served.workflow, asked.step, activity.info().attempt)
                fence = await WorkflowRunStore(self._store, asked.run_id, writer).fence()
                stack.enter_context(fence.applied())
            await calls.catch_up(attempts)
            for guard in guards.values():
                asked = replace(asked, command=with_calls(asked.command, guard.calls))
            stack.enter_context(calls.asking(attempts))
            try:
                observation = await self._ask(served, asked, guards.get("guard"))
            except asyncio.CancelledError:
                # A workflow that cancels the call still wants to hear what was spent.
                why = activity.cancellation_details()
                if why is None or not why.cancel_requested:
                    raise
        # An agent may guard its tools only when it is called.
        check_keeps_requests(served.prepared, self._store)
        return CommandOutcome(observation, await calls.news())

    async def _ask(
        self, served: ServedRun, asked: CommandCall, guard: RunGuard | None
    ) -> _wire.RemoteObservation:
        """Without a store no guard can keep a pause, so the run's own state does."""
        if guard is None or self._store is None:
            return await _observe(served, asked)
        assert isinstance(asked.command, Ask)
        command = Ask(await guard.informed(asked.command.task))
        observation = await ask_through_pauses(guard, command, served.prepared.performer.perform)
        assert isinstance(observation, _wire.RemoteObservation)
        return observation

    @activity.defn(name=_wire.SAVE)
    async def save(self, raw: RawValue) -> None:
        async with _attempt():
            asked: SaveCall = await call(unpack, SaveCall, raw)
            if self._store is None:
                raise OptionError("The run is kept in a store, and this worker has none.")
            writer = Writer(_workflow(asked), asked.step, activity.info().attempt)
            store = WorkflowRunStore(self._store, asked.run_id, writer, resuming=asked.resuming)
            if asked.resuming and asked.step == FIRST_STEP:
                holder = await store.holder()
                if holder is not None and await _has_ended(holder.workflow):
                    await store.evict(holder)
            result = asked.run.whole() if asked.run else None
            if asked.last or result is None:
                await store.release(result)
            else:
                await store.save(result)


def _workflow(asked: SaveCall) -> Workflow:
    # This does not use the prepared run, since a run that cannot be prepared must be released too.
    info = activity.info()
    return Workflow(activity.client().namespace, info.workflow_id or "", asked.first_execution)


async def _has_ended(workflow: Workflow) -> bool:
    client = activity.client()
    if workflow.namespace != client.namespace:
        return False
    try:
        description = await client.get_workflow_handle(workflow.id).describe()
    except RPCError as error:
        if error.status is RPCStatusCode.NOT_FOUND:
            return True
        raise
    if description.status is not WorkflowExecutionStatus.RUNNING:
        return True
    # Another workflow may have taken this id by now. An older server gives no `first_run_id`.
    return description.raw_info.first_run_id not in ("", workflow.first_execution)


async def _observe(served: ServedRun, asked: CommandCall) -> _wire.RemoteObservation:
    refusal = await _refusal(served, asked)
    if refusal:
        return refusal
    observation = await served.prepared.performer.perform(asked.command)
    assert isinstance(observation, _wire.RemoteObservation)
    return await _refusal(served, asked) or observation


async def _refusal(served: ServedRun, asked: CommandCall) -> _wire.RemoteObservation | None:
    """A workflow sees no files, so a probe gives an error while one of its own is changed."""
    if not asked.snapshot:
        return None
    spec = served.prepared.spec
    declared = declared_by(spec.probes or {})
    own = {key: files for key, files in declared.items() if key in asked.snapshot}
    found = await call(refused, own, asked.snapshot)
    if not found:
        return None
    message = " ".join(complaint(one, spec.how_to_accept) for one in found[:20])
    message += " Put it back as it was."
    return _wire.failure_of(asked.command, ErrorInfo.of(ProbeError(message)))


def _pack_outcome(outcome: CommandOutcome, asked: CommandCall) -> RawValue:
    """A value that is too large counts as an error of the function that gave it."""
    observation = outcome.observation
    try:
        # Answers and samples are measured uncompressed, so that the result has room for them.
        if isinstance(observation, Answered):
            check_size("The agent's answer", len(as_json(observation.response)), asked.max_bytes)
        elif isinstance(observation, Measured):
            check_size("The probe's value", len(as_json(observation)), asked.max_bytes)
        return pack(outcome, "The call's outcome", asked.max_bytes)
    except PayloadTooLarge as error:
        failed = _wire.failure_of(asked.command, ErrorInfo.of(error))
        return pack(replace(outcome, observation=failed), "The agent's calls", asked.max_bytes)


@asynccontextmanager
async def _attempt() -> AsyncIterator[ExitStack]:
    """What is pushed on the stack is done only if the attempt fails, after its heartbeats end."""
    with ExitStack() as on_error:
        async with _beating():
            yield on_error
        on_error.pop_all()


@asynccontextmanager
async def _beating() -> AsyncIterator[None]:
    """Sends heartbeats, and tells Temporal which failures are worth another attempt."""
    beating = asyncio.create_task(_send_heartbeats())
    try:
        yield
    except StoreError as error:
        raise as_failure(error, retry=error.code in ("unreachable", "locked")) from None
    except RPCError as error:
        raise as_failure(error, retry=True) from None
    except Exception as error:  # The user's own exceptions are observations by now.
        raise as_failure(error) from error
    finally:
        beating.cancel()
    why = activity.cancellation_details()
    if why is not None and not why.cancel_requested:
        # A function that swallowed a worker's shutdown may have returned half-done work.
        raise asyncio.CancelledError


async def _send_heartbeats() -> None:
    timeout = activity.info().heartbeat_timeout
    pause = HEARTBEAT_SECONDS
    if timeout:
        pause = min(pause, timeout.total_seconds() / 4)
    while True:
        await asyncio.sleep(pause)
        activity.heartbeat()
