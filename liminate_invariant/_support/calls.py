"""Calls users' functions, sync or async, and runs tasks, without blocking the event loop."""

import asyncio
import contextlib
import contextvars
import functools
import inspect
import sys
import threading
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from types import FunctionType
from typing import Any, TypeVar

import anyio
import anyio.lowlevel
from anyio.abc import TaskGroup

T = TypeVar("T")


def is_async(fn: object) -> bool:
    if type(fn) is FunctionType and fn.__code__.co_flags & inspect.CO_COROUTINE:
        return True  # The usual case, for which `inspect` takes ten times as long.
    while isinstance(fn, functools.partial):
        fn = fn.func
    return inspect.iscoroutinefunction(fn) or inspect.iscoroutinefunction(type(fn).__call__)


async def call(fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """The function's result. A sync one runs in a thread, and what it returns may be awaited."""
    if is_async(fn):
        return await resolve(fn(*args, **kwargs))
    return await resolve(in_daemon_thread(functools.partial(fn, *args, **kwargs)))


async def resolve(result: Any) -> Any:
    """What is left when a result has been awaited as often as it can be."""
    try:
        while type(result) is not dict and inspect.isawaitable(result):
            result = await result
    except asyncio.CancelledError as error:
        # Awaiting a future that someone else cancelled raises this too. Let through, it would
        # pass for our own cancellation, and end the run without a result.
        if _task_is_cancelled():
            raise
        raise RuntimeError("something that the function awaited was cancelled") from error
    return result


def _task_is_cancelled() -> bool:
    try:
        task = asyncio.current_task()
    except RuntimeError:  # On trio.
        return False
    return task is not None and task.cancelling() > 0


async def in_daemon_thread(work: Callable[[], Any]) -> Any:
    # anyio's worker threads are limited in number, and one that hangs blocks the process's exit.
    await anyio.lowlevel.checkpoint_if_cancelled()
    done = anyio.Event()
    tell_the_loop = from_any_thread(done.set)
    abandoned = threading.Event()
    results: list[Any] = []
    errors: list[BaseException] = []

    def target() -> None:
        forget_event_loop()
        try:
            results.append(work())
        except StopIteration:  # It cannot travel through a coroutine.
            errors.append(RuntimeError("the function raised StopIteration"))
        except BaseException as error:
            errors.append(error)
        if abandoned.is_set():
            _discard(results)
            return
        with contextlib.suppress(RuntimeError):  # The loop may have closed meanwhile.
            tell_the_loop()

    context = contextvars.copy_context()
    threading.Thread(target=context.run, args=(target,), name="invariant", daemon=True).start()
    try:
        await done.wait()
    except BaseException:
        abandoned.set()
        _discard(results)
        raise
    if errors:
        raise errors.pop()
    return results[0]


def run_in_new_loop(start: Callable[[], Awaitable[T]]) -> T:
    """As `anyio.run`, but without the `repr` of the whole result that Python 3.11 makes last."""
    results: list[T] = []

    async def keep_result() -> None:
        results.append(await start())

    anyio.run(keep_result)
    return results[0]


def from_any_thread(fn: Callable[[], object]) -> Callable[[], object]:
    """A function by which any thread can have this event loop call `fn` soon."""
    # anyio's own way waits for the loop, and refuses to be used from one.
    loop: Any = anyio.lowlevel.current_token().native_token
    soon = getattr(loop, "call_soon_threadsafe", None) or loop.run_sync_soon
    return lambda: soon(fn)


def _discard(results: list[Any]) -> None:
    # A coroutine that is merely dropped prints a warning.
    for result in results:
        if inspect.iscoroutine(result):
            result.close()


def forget_event_loop() -> None:
    # The copied context says that a loop is running, so the function could not start its own.
    sniffio = sys.modules.get("sniffio")
    if sniffio is not None:
        sniffio.current_async_library_cvar.set(None)


@asynccontextmanager
async def task_group(*, wait: bool = False) -> AsyncIterator[TaskGroup]:
    """Raises a lone exception bare. Without `wait`, its tasks are cancelled when the block ends."""
    lone = None
    try:
        async with anyio.create_task_group() as group:
            yield group
            if not wait:
                group.cancel_scope.cancel()
    except BaseExceptionGroup as errors:
        if len(errors.exceptions) > 1:
            raise
        lone = errors.exceptions[0]
    # Outside the handler, so that the group does not become the exception's context.
    if lone is not None:
        raise lone
