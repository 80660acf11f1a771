"""Runs a framework that needs asyncio, whichever event loop the run is on."""

import asyncio
import contextlib
import contextvars
import functools
import os
import sys
import threading
from collections.abc import Awaitable, Callable
from typing import TypeVar

import anyio
import anyio.from_thread
import anyio.lowlevel

T = TypeVar("T")

# How long a cancelled call may take to unwind before it is left behind.
_GRACE_SECONDS = 5
_starting = threading.Lock()


async def on_asyncio(work: Callable[[], Awaitable[T]]) -> T:
    """The result of `work`, which sees the caller's context variables and its cancellation."""
    if _in_asyncio_task():
        return await work()
    await anyio.lowlevel.checkpoint_if_cancelled()
    with _starting:
        loop = _private_loop(os.getpid())
    token = anyio.lowlevel.current_token()
    done = anyio.Event()
    tasks: list[asyncio.Task[T]] = []

    async def main() -> T:
        # The copied context still says that trio is running.
        sniffio = sys.modules.get("sniffio")
        if sniffio is not None:
            sniffio.current_async_library_cvar.set(None)
        return await work()

    def wake(task: asyncio.Task[T]) -> None:
        if not task.cancelled():
            task.exception()  # Otherwise asyncio logs it, if the caller has left.
        # From a thread, since this waits for the caller's loop and ours serves other runs.
        threading.Thread(target=_set, args=(done, token), daemon=True).start()

    def start() -> None:
        tasks.append(loop.create_task(main()))
        tasks[0].add_done_callback(wake, context=contextvars.Context())

    loop.call_soon_threadsafe(start, context=contextvars.copy_context())
    try:
        await done.wait()
    except BaseException:
        loop.call_soon_threadsafe(lambda: tasks[0].cancel())
        with anyio.move_on_after(_GRACE_SECONDS, shield=True):
            await done.wait()
        raise
    if tasks[0].cancelled():
        raise RuntimeError("something that the agent awaited was cancelled")
    return tasks[0].result()


def _set(done: anyio.Event, token: anyio.lowlevel.EventLoopToken) -> None:
    with contextlib.suppress(RuntimeError):  # The caller's loop may have closed meanwhile.
        anyio.from_thread.run_sync(done.set, token=token)


def _in_asyncio_task() -> bool:
    try:
        return asyncio.current_task() is not None
    except RuntimeError:
        return False


@functools.cache
def _private_loop(pid: int) -> asyncio.AbstractEventLoop:
    """One for each process, not each call: a client's pooled connections belong to their loop."""
    loop = asyncio.new_event_loop()

    def serve() -> None:
        while True:
            # A tool's `sys.exit` stops the loop as well as its own task.
            with contextlib.suppress(SystemExit, KeyboardInterrupt):
                loop.run_forever()

    threading.Thread(target=serve, name="invariant-asyncio", daemon=True).start()
    return loop
