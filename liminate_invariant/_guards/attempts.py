"""Wraps a tool, sync or async, so that each call is admitted before it runs and settled after."""

import functools
import inspect
import threading
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator, Hashable
from concurrent.futures import CancelledError, Future
from contextlib import AsyncContextDecorator, ContextDecorator, nullcontext
from typing import Any, TypeVar, cast

import anyio
import anyio.to_thread

from .._models.errors import OptionError
from .._support.calls import in_daemon_thread, is_async
from .arguments import argument_namer
from .ledger import SharedTurn
from .turns import Turn

Tool = TypeVar("Tool", bound=Callable[..., Any])


class Attempt(ABC):
    """One call of a guarded tool. A front door says what its steps are."""

    blocking = False
    """Whether `reserve`, `returned` and `raised` wait for I/O."""
    queue: Hashable | None = None
    """Attempts with the same one take turns. One that has none has nothing to look up."""
    turn: SharedTurn | None = None
    """Its turn among processes, from its lookup until it is settled or refused."""
    session: Hashable
    """Attempts with the same one can depend on each other's outcome."""

    def look_up(self, *, alone: bool) -> None:  # noqa: B027
        """Gather what the decision needs. `alone` is false if the call ahead has not ended."""

    async def look_up_async(self, *, alone: bool) -> None:  # noqa: B027
        """The same, without holding up the event loop."""

    def leave(self) -> None:
        turn, self.turn = self.turn, None
        if turn:
            turn.leave()

    @abstractmethod
    def reserve(self) -> None:
        """Decide, and put the call on the ledger or raise `EffectBlocked`."""

    @abstractmethod
    def returned(self, result: Any) -> None: ...

    @abstractmethod
    def raised(self, error: BaseException) -> None: ...


def guarded(tool: Tool, begin: Callable[[dict[str, Any]], Attempt]) -> Tool:
    """`begin` makes the attempt for a call's arguments."""
    name = argument_namer(signature_of(tool))

    @functools.wraps(tool)
    def sync_tool(*args: Any, **kwargs: Any) -> Any:
        attempt = begin(name(args, kwargs))
        if attempt.queue is None:
            catch_up(attempt.session)
            return _call(attempt, tool, args, kwargs)
        with Turn(attempt.queue) as turn:
            try:
                attempt.look_up(alone=_is_alone(attempt) and turn)
                return _call(attempt, tool, args, kwargs)
            finally:
                if _must_leave(attempt):
                    attempt.leave()

    @functools.wraps(tool)
    async def async_tool(*args: Any, **kwargs: Any) -> Any:
        attempt = begin(name(args, kwargs))
        async with Turn(attempt.queue) if attempt.queue else nullcontext(True) as turn:
            try:
                alone = await _step(attempt, _is_alone, attempt)
                await attempt.look_up_async(alone=alone and turn)
                await _step(attempt, attempt.reserve)
                return await _finish(attempt, lambda: tool(*args, **kwargs))
            finally:
                if _must_leave(attempt):
                    await _step_to_the_end(attempt.leave)

    return cast(Tool, async_tool if is_async(tool) else sync_tool)


def signature_of(tool: Callable[..., Any]) -> inspect.Signature:
    lazy = inspect.isgeneratorfunction(tool) or inspect.isasyncgenfunction(tool)
    if lazy or not (inspect.isroutine(tool) or isinstance(tool, functools.partial)):
        raise OptionError(
            "A guard wraps a plain sync or async function, and no generator. "
            "Put it below your framework's own decorator."
        )
    return inspect.signature(tool)


def _call(attempt: Attempt, tool: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    attempt.reserve()
    try:
        result = tool(*args, **kwargs)
    except BaseException as error:
        attempt.raised(error)
        raise
    return _conclude(attempt, result)


async def _step(attempt: Attempt, step: Callable[..., Any], *args: Any) -> Any:
    return await anyio.to_thread.run_sync(step, *args) if attempt.blocking else step(*args)


async def _step_to_the_end(step: Callable[..., Any], *args: Any) -> Any:
    # In a thread that starts at once, so that not even asyncio's own cancellation skips it.
    with anyio.CancelScope(shield=True):
        return await in_daemon_thread(functools.partial(step, *args))


def _must_leave(attempt: Attempt) -> bool:
    """A call that has only promised its work keeps its turn until it is settled."""
    return attempt.turn is not None and attempt not in _PROMISED.get(attempt.session, ())


async def _finish(attempt: Attempt, start: Callable[[], Awaitable[Any]]) -> Any:
    try:
        result = await start()
    except BaseException as error:
        if attempt.blocking:
            await _step_to_the_end(attempt.raised, error)
        else:
            attempt.raised(error)
        raise
    if _is_promise(result) or not attempt.blocking:
        return _conclude(attempt, result)
    return await _step_to_the_end(_conclude, attempt, result)


# A tool may return only a promise of its work. Until that is kept, the call stays unsettled.

_LOCK = threading.RLock()
_PROMISED: dict[Hashable, dict[Attempt, Any]] = {}
"""By session, each such call's future or coroutine."""
_LAZY = (Generator, AsyncGenerator, map, filter, ContextDecorator, AsyncContextDecorator)


def _is_promise(result: Any) -> bool:
    return isinstance(result, Future) or hasattr(type(result), "__await__")


def _conclude(attempt: Attempt, result: Any) -> Any:
    """What the caller gets for the tool's result."""
    if isinstance(result, _LAZY):
        return result  # Its work is done as it is read, if ever, and out of our sight.
    if isinstance(result, BaseException):
        attempt.raised(result)
    elif not _is_promise(result):
        attempt.returned(result)
    elif inspect.iscoroutine(result):
        _promise(attempt, result)
        return _awaited(attempt, result)
    elif hasattr(result, "add_done_callback"):
        _promise(attempt, result)
        result.add_done_callback(lambda _: _catch_up_soon(attempt))
    return result


async def _awaited(attempt: Attempt, coroutine: Awaitable[Any]) -> Any:
    try:
        return await _finish(attempt, lambda: coroutine)
    finally:
        _forget(attempt, coroutine)


def _promise(attempt: Attempt, promise: Any) -> None:
    with _LOCK:
        _PROMISED.setdefault(attempt.session, {})[attempt] = promise


def _forget(attempt: Attempt, promise: Any) -> None:
    with _LOCK:
        calls = _PROMISED.get(attempt.session, {})
        if attempt in calls and calls[attempt] is promise:  # Else it gave a further promise.
            del calls[attempt]
            if not calls:
                del _PROMISED[attempt.session]


def _is_alone(attempt: Attempt) -> bool:
    others = catch_up(attempt.session)
    return not others or all(other.queue != attempt.queue for other in others)


def _catch_up_soon(attempt: Attempt) -> None:
    if attempt.blocking:  # The callback may be on an event loop.
        threading.Thread(target=catch_up, args=(attempt.session,)).start()
    else:
        catch_up(attempt.session)


def catch_up(session: Hashable) -> list[Attempt]:
    """Settle the session's calls whose futures have ended, and give those still under way.

    Callbacks alone would be late, since a future wakes those who wait for it before it runs them.
    """
    if session not in _PROMISED:
        return []
    with _LOCK:
        for attempt, promise in list(_PROMISED.get(session, {}).items()):
            current = _PROMISED.get(session, {}).get(attempt) is promise
            if current and hasattr(promise, "done") and promise.done():
                _PROMISED[session][attempt] = None  # Listed until it is settled, but only once.
                if promise.cancelled():
                    attempt.raised(CancelledError())
                elif (error := promise.exception()) is not None:
                    attempt.raised(error)
                else:
                    _follow(attempt, promise.result())
                _forget(attempt, None)
        return list(_PROMISED.get(session, ()))


async def catch_up_async(session: Hashable) -> None:
    if session in _PROMISED:
        await in_daemon_thread(functools.partial(catch_up, session))


def _follow(attempt: Attempt, result: Any) -> None:
    if not inspect.iscoroutine(result):  # Whoever awaits that one does so out of our sight.
        _conclude(attempt, result)
