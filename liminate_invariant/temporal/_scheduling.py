"""In the workflow: turns the core's commands into activities, and those into observations."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import timedelta
from itertools import count
from typing import Literal

from temporalio import workflow
from temporalio.common import RawValue, RetryPolicy
from temporalio.exceptions import ActivityError, ApplicationError

from .._core.messages import Ask, Called, Consult, GuardNews, Measure, Recall, RunCheck
from .._models.reports import ErrorInfo
from . import _wire
from ._limits import FOR_EVER, MAX_CALLS
from ._payloads import as_json, pack_json, unpack
from ._wire import CommandCall, CommandOutcome, Pace, RemoteCommand

Handle = workflow.ActivityHandle[RawValue]


class Scheduler:
    def __init__(self, pace: Pace) -> None:
        self._pace = pace
        self._numbers = count(1)

    def start(
        self, name: str, label: str, *arguments: RawValue, attempts: int, wait: bool = False
    ) -> Handle:
        """Start an activity. `attempts=0` sets no limit on attempts.

        With `wait`, a call that is cancelled still answers.
        """
        cancellation = workflow.ActivityCancellationType.TRY_CANCEL
        if wait:
            cancellation = workflow.ActivityCancellationType.WAIT_CANCELLATION_COMPLETED
        handle: Handle = workflow.start_activity(
            name,
            args=arguments,
            result_type=RawValue,
            # Replay compares ids, so one probe's recorded sample cannot pass for another's.
            activity_id=f"{next(self._numbers)} {label}"[:200],
            # The activity keeps the user's timeouts itself, and heartbeats reveal a dead worker.
            start_to_close_timeout=FOR_EVER,
            heartbeat_timeout=timedelta(seconds=self._pace.heartbeat_timeout),
            retry_policy=RetryPolicy(maximum_attempts=attempts),
            cancellation_type=cancellation,
        )
        # Otherwise asyncio would log the failure of each call that was abandoned.
        handle.add_done_callback(lambda done: done.cancelled() or done.exception())
        return handle


@dataclass(frozen=True, slots=True)
class _Started:
    call: CommandCall
    size: int


class CommandQueue:
    """The commands that are under way, and those that wait for room beside them."""

    def __init__(
        self, scheduler: Scheduler, attempts: int, max_bytes: int, *, has_store: bool
    ) -> None:
        self._has_store = has_store
        self._scheduler = scheduler
        self._attempts = attempts
        self._max_bytes = max_bytes
        self._waiting: deque[CommandCall] = deque()
        self._open: dict[Handle, _Started] = {}

    @property
    def handles(self) -> list[Handle]:
        return list(self._open)

    def add(self, call: CommandCall) -> None:
        self._waiting.append(call)

    def start_what_fits(self) -> None:
        # Calls that begin together travel in one message, which has a limit too.
        together = sum(started.size for started in self._open.values())
        while self._waiting and len(self._open) < MAX_CALLS:
            data = as_json(self._waiting[0])
            together += len(data)
            if self._open and together > self._max_bytes:
                return
            call = self._waiting.popleft()
            label = _label(call.command)
            raw = pack_json(data, f"The input of '{label}'", self._max_bytes)
            handle = self._scheduler.start(
                _wire.PERFORM, label, raw, attempts=self._attempts, wait=call.step is not None
            )
            self._open[handle] = _Started(call, len(data))

    def finished(self) -> Iterator[CommandOutcome]:
        """In the order in which they began."""
        for handle in self.handles:
            if handle.done():
                yield _outcome(self._open.pop(handle).call, handle, has_store=self._has_store)

    def cancel(self) -> None:
        for handle in self._open:
            handle.cancel()
        self._open.clear()
        self._waiting.clear()

    async def cut_off(self) -> _wire.CallNews | None:
        """Cancel every call, and wait to hear what an agent with guarded tools has done."""
        calls = dict(self._open)
        self.cancel()
        for handle, started in calls.items():
            if started.call.step is not None:
                await workflow.wait([handle])
                if not handle.cancelled() and handle.exception() is None:
                    return unpack(CommandOutcome, handle.result()).news
                return _calls_unheard(started.call, has_store=self._has_store)
        return None


def _label(command: RemoteCommand) -> str:
    match command:
        case Ask():
            return f"ask {command.task.cycle}"
        case Recall():
            return f"recall {command.judged.cycle}"
        case Measure():
            return f"measure {command.probe}"
        case RunCheck():
            return f"check {command.name}"
        case Consult():
            return "consult"


def _outcome(call: CommandCall, handle: Handle, *, has_store: bool) -> CommandOutcome:
    try:
        return unpack(CommandOutcome, handle.result())
    except ActivityError as error:
        if isinstance(error.cause, ApplicationError) and error.cause.non_retryable:
            raise
        # A call that has used up its attempts counts as one that raised.
        message = f"The worker died, stopped or was blocked in every attempt: {error.cause}"
        lost = ErrorInfo(type="WorkerLost", message=message)
        news = _calls_unheard(call, has_store=has_store)
        return CommandOutcome(_wire.failure_of(call.command, lost), news)


def _calls_unheard(call: CommandCall, *, has_store: bool) -> _wire.CallNews | None:
    """Note that the agent may have made calls that were never reported, so that a resume knows."""
    if call.step is None:
        return None
    kept_in: Literal["store", "memory"] = "store" if has_store else "memory"
    later = GuardNews(kept_in, ledger_mark=None, rule_digests={}, ledger_id=None)
    news: list[Called | GuardNews] = []
    if call.guard:
        news.append(later)
    if call.effects:
        news.append(replace(later, slot_name="effects"))
    return _wire.CallNews(news, [])
