"""In the workflow: turns the core's commands into activities, and those into observations."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import timedelta
from itertools import count

from temporalio import workflow
from temporalio.common import RawValue, RetryPolicy
from temporalio.exceptions import ActivityError, ApplicationError

from .._contract import Rules
from .._core.messages import AgentFailed, Ask, Consult, Consulted, Measure, Measured
from .._core.state import State
from .._models.proposals import Decision, GateCode
from .._models.reports import ErrorInfo, Sample
from . import _wire
from ._limits import check_size, max_sample_bytes
from ._wire import AgentOutcome, pack, unpack

RemoteCommand = Ask | Measure | Consult
Handle = workflow.ActivityHandle[RawValue]

FOR_EVER = timedelta(days=3650)


@dataclass(frozen=True, slots=True)
class _Scheduled:
    command: RemoteCommand
    size: int


class RunningActivities:
    """The activities that are under way, in the order in which they began."""

    def __init__(self, job: _wire.RunRequest) -> None:
        self._job = job
        self._numbers = count(1)
        self._open: dict[Handle, _Scheduled] = {}

    @property
    def handles(self) -> list[Handle]:
        return list(self._open)

    async def prepare(self) -> _wire.PreparedRun:
        # It has no side effect, so it may outlast more workers than `attempts` allows.
        attempts = max(self._job.attempts, 5)
        job = pack(self._job, "The job")
        return unpack(_wire.PreparedRun, await self._schedule(_wire.ADMIT, "admit", job, attempts))

    def start(self, command: RemoteCommand, rules: Rules, state: State, max_bytes: int) -> None:
        job = self._job
        asked: object
        match command:
            case Ask(task):
                name, label = _wire.ASK, f"ask {task.cycle}"
                timeout = state.policy["agent_timeout"]
                asked = _wire.AgentCall(
                    job.agent,
                    task,
                    timeout,
                    job.coverage,
                    state.ledger,
                    max_bytes,
                    job.guard,
                    state.session,
                )
            case Measure(probe):
                name, label = _wire.MEASURE, f"measure {probe}"
                share = max_sample_bytes(max_bytes, len(state.probes))
                asked = _wire.ProbeCall(job.terms.probes[rules.probes[probe]], command, share)
            case Consult():
                assert job.narratia is not None
                name, label = _wire.CONSULT, "consult"
                asked = _wire.ProposerCall(
                    job.narratia, job.terms, state.run_date, command, max_bytes, state.tools
                )
        raw = pack(asked, f"The input of '{label}'", max_bytes)
        size = len(raw.payload.data)
        # Calls that begin together travel in one message, which has a limit too.
        together = size + sum(call.size for call in self._open.values())
        check_size("The input of the calls under way", together, max_bytes)
        wait = self._is_guarded(command)
        self._open[self._schedule(name, label, raw, job.attempts, wait=wait)] = _Scheduled(
            command, size
        )

    def _is_guarded(self, command: RemoteCommand) -> bool:
        return isinstance(command, Ask) and (self._job.coverage, self._job.guard) != (None, None)

    def _schedule(
        self, name: str, label: str, raw: RawValue, attempts: int, *, wait: bool = False
    ) -> Handle:
        kinds = workflow.ActivityCancellationType
        handle: Handle = workflow.start_activity(
            name,
            raw,
            result_type=RawValue,
            # Replay compares ids, so one probe's recorded sample cannot pass for another's.
            activity_id=f"{next(self._numbers)} {label}"[:200],
            # The activity keeps the user's timeouts itself, and heartbeats reveal a dead worker.
            start_to_close_timeout=FOR_EVER,
            heartbeat_timeout=timedelta(seconds=self._job.heartbeat_timeout),
            retry_policy=RetryPolicy(maximum_attempts=attempts),
            cancellation_type=kinds.WAIT_CANCELLATION_COMPLETED if wait else kinds.TRY_CANCEL,
        )
        # Or asyncio would log the failure of each call that was abandoned.
        handle.add_done_callback(lambda done: done.cancelled() or done.exception())
        return handle

    def finished(self) -> Iterator[AgentOutcome | Measured | Consulted]:
        for handle in [handle for handle in self._open if handle.done()]:
            yield _outcome(self._open.pop(handle).command, handle)

    def cancel(self) -> None:
        for handle in self._open:
            handle.cancel()
        self._open.clear()

    async def cut_off(self) -> AgentOutcome | None:
        """Cancel every call, and wait to hear what an agent with guarded tools has done."""
        calls = dict(self._open)
        self.cancel()
        for handle, call in calls.items():
            if self._is_guarded(call.command):
                await workflow.wait([handle])
                if not handle.cancelled() and handle.exception() is None:
                    return unpack(AgentOutcome, handle.result())
        return None


def _outcome(command: RemoteCommand, handle: Handle) -> AgentOutcome | Measured | Consulted:
    try:
        raw = handle.result()
    except ActivityError as error:
        if isinstance(error.cause, ApplicationError) and error.cause.non_retryable:
            raise
        return _worker_lost(command, error)
    if isinstance(command, Ask):
        return unpack(AgentOutcome, raw)
    return unpack(Measured, raw) if isinstance(command, Measure) else unpack(Consulted, raw)


def _worker_lost(
    command: RemoteCommand, error: ActivityError
) -> AgentOutcome | Measured | Consulted:
    """A call that has used up its attempts counts as one that raised."""
    message = f"The worker died, stopped or was blocked in every attempt: {error.cause}"
    info = ErrorInfo(type="WorkerLost", message=message)
    if isinstance(command, Ask):
        return AgentOutcome(AgentFailed(info))
    if isinstance(command, Measure):
        return Measured(command.probe, Sample(error=info))
    code = GateCode.PROPOSER_ERROR
    return Consulted([Decision(admitted=False, code=code, message=str(info), proposal="")])
