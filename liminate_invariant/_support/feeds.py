"""Runs work in the background, and hands what it sends to a reader.

A web framework streams a response from an async generator, and drops that generator at a `yield`
when the client leaves. A task group that was open there would corrupt the framework's own cancel
scopes (PEP 789). So the work gets a task of its own, and the reader's task enters no scope.
"""

import asyncio
import contextvars
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from typing import Any, Generic, Self, TypeVar

import anyio
import anyio.lowlevel

T = TypeVar("T")

_TASKS: set[asyncio.Task[None]] = set()
"""asyncio itself keeps only weak references to its tasks."""


class Feed(Generic[T]):
    """Entering starts the work, and leaving cancels it. The reader gets any error that it raises.

    This is a class because Python closes nested generators in no fixed order once they are dropped.
    """

    def __init__(self, work: Callable[[Callable[[T], None]], Awaitable[None]]) -> None:
        self._work = work
        self._items: deque[T] = deque()
        self._error: BaseException | None = None

    async def __aenter__(self) -> AsyncIterator[T]:
        await anyio.lowlevel.checkpoint_if_cancelled()
        self._scope = anyio.CancelScope()
        self._news = anyio.Event()
        self._wanted = anyio.Event()
        self._ended = anyio.Event()
        _spawn(self._run, self._scope)
        return self

    async def __aexit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        self._scope.cancel()
        with anyio.CancelScope(shield=True):
            await self._ended.wait()
        if error is None:
            self._raise_any_error()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> T:
        await anyio.lowlevel.checkpoint()
        while not self._items:
            if self._ended.is_set():
                self._raise_any_error()
                raise StopAsyncIteration
            self._news = anyio.Event()
            self._wanted.set()
            await self._news.wait()
        return self._items.popleft()

    async def caught_up(self) -> None:
        """Lets the work wait until the reader has taken every item, and asks for more."""
        await self._wanted.wait()

    def _send(self, item: T) -> None:
        self._items.append(item)
        if self._wanted.is_set():
            self._wanted = anyio.Event()
        self._news.set()

    async def _run(self) -> None:
        try:
            with self._scope:
                await self._work(self._send)
        except BaseException as error:
            self._error = error
        finally:
            self._ended.set()
            self._news.set()

    def _raise_any_error(self) -> None:
        error, self._error = self._error, None
        if error is not None:
            raise error


def _spawn(work: Callable[[], Coroutine[Any, Any, None]], scope: anyio.CancelScope) -> None:
    if not isinstance(anyio.lowlevel.current_token().native_token, asyncio.AbstractEventLoop):
        import trio

        trio.lowlevel.spawn_system_task(work, context=contextvars.copy_context())
        return

    reader = asyncio.current_task()
    assert reader is not None

    def reader_ended(reader: asyncio.Task[Any]) -> None:
        # A cancelled reader may have dropped a generator that is inside our block. That generator
        # would leave the block only at the next garbage collection, so the work is stopped now.
        if reader.cancelled():
            scope.cancel()

    task = asyncio.create_task(work())
    _TASKS.add(task)
    task.add_done_callback(_TASKS.discard)
    reader.add_done_callback(reader_ended)
    task.add_done_callback(lambda _: reader.remove_done_callback(reader_ended))
