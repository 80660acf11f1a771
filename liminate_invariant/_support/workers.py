"""A few threads that do the I/O of any number of tasks, on any event loop."""

import atexit
import contextlib
import contextvars
import functools
import os
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, NamedTuple, TypeVar

import anyio
import anyio.lowlevel

from .calls import forget_event_loop, from_any_thread

T = TypeVar("T")

THREADS = 10
_IDLE = 5.0
"""Seconds after which a thread with nothing to do ends."""
_AT_EXIT = 2.0
"""Seconds for which a process that is ending waits for the work that nobody awaits."""

QUEUED_AT: contextvars.ContextVar[float | None] = contextvars.ContextVar(
    "invariant_queued_at", default=None
)
"""In a job, when it was handed over, on `time.monotonic`."""


class _Job(NamedTuple):
    work: Callable[[], Any]
    context: contextvars.Context
    future: Future[Any]
    queued_at: float


class Workers:
    """Its threads start as they are needed. None of them ever waits for an event loop."""

    # Not a `ThreadPoolExecutor`, which is dead in a forked child, has only one queue, and keeps
    # the process from ending while a job hangs.
    def __init__(self) -> None:
        self.reset()
        _ALL.add(self)

    def reset(self) -> None:
        """A forked child has its parent's locks and jobs, and none of its threads."""
        self._lock = threading.RLock()
        self._has_work = threading.Condition(self._lock)
        self._at_rest = threading.Condition(self._lock)
        self._ahead: deque[_Job] = deque()
        self._behind: deque[_Job] = deque()
        self._threads = 0
        self._unfinished = 0

    def start(self, work: Callable[[], T], *, ahead: bool = False) -> Future[T]:
        """Work that others may be waiting for goes `ahead` of the rest."""
        job = _Job(work, contextvars.copy_context(), Future(), time.monotonic())
        if QUEUED_AT.get() is not None:
            # A user's callback has come back from inside a job. If every thread did that and
            # then waited for the queue, none would be left to serve it.
            _start_thread(_do, job)
            return job.future
        with self._lock:
            if self._threads <= self._unfinished and self._threads < THREADS:
                _start_thread(self._serve)
                self._threads += 1
            queue = self._ahead if ahead else self._behind
            queue.append(job)
            self._unfinished += 1
            self._has_work.notify()
        return job.future

    async def run(self, work: Callable[..., T], /, *args: Any, ahead: bool = False) -> T:
        """If the task is cancelled while it waits, the work is still done."""
        await anyio.lowlevel.checkpoint_if_cancelled()
        return await result_of(self.start(functools.partial(work, *args), ahead=ahead))

    def wait(self, seconds: float) -> None:
        with self._lock:
            self._at_rest.wait_for(lambda: not self._unfinished, seconds)

    def _serve(self) -> None:
        while job := self._next():
            _do(job)
            del job  # An idle thread must not keep a run's results alive.
            with self._lock:
                self._unfinished -= 1
                if not self._unfinished:
                    self._at_rest.notify_all()

    def _next(self) -> _Job | None:
        with self._lock:
            if self._has_work.wait_for(lambda: self._ahead or self._behind, _IDLE):
                return (self._ahead or self._behind).popleft()
            self._threads -= 1
            return None


class InPlace(Workers):
    """Does each job at once, in the caller's thread, and so holds up the caller's event loop.

    It suits only a process that is ours, and whose jobs are short and could not overlap anyway.
    """

    def start(self, work: Callable[[], T], *, ahead: bool = False) -> Future[T]:
        job = _Job(work, contextvars.copy_context(), Future(), time.monotonic())
        _do(job)
        return job.future


async def result_of(future: Future[T]) -> T:
    if future.done():
        return future.result()
    done = anyio.Event()
    wake = from_any_thread(done.set)

    def tell(_: object) -> None:
        with contextlib.suppress(RuntimeError):  # The loop may have closed meanwhile.
            wake()

    future.add_done_callback(tell)
    await done.wait()
    return future.result()


def _start_thread(target: Callable[..., None], *args: Any) -> None:
    threading.Thread(target=target, args=args, name="invariant-store", daemon=True).start()


def _do(job: _Job) -> None:
    def work() -> Any:
        forget_event_loop()
        QUEUED_AT.set(job.queued_at)
        return job.work()

    if not job.future.set_running_or_notify_cancel():
        return
    try:
        result = job.context.run(work)
    except BaseException as error:
        job.future.set_exception(error)
    else:
        job.future.set_result(result)


_ALL: "weakref.WeakSet[Workers]" = weakref.WeakSet()

SHARED = Workers()
"""For work that belongs to no store."""


@atexit.register
def _finish() -> None:
    deadline = time.monotonic() + _AT_EXIT
    for workers in list(_ALL):
        workers.wait(deadline - time.monotonic())


def _in_child() -> None:
    for workers in list(_ALL):
        workers.reset()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_in_child)
