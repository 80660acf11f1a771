"""Wraps a tool, sync or async, so that each call is admitted before it runs and settled after."""

import functools
import inspect
import threading
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator, Hashable
from concurrent.futures import CancelledError, Future
from contextlib import AsyncContextDecorator, ContextDecorator, nullcontext, suppress
from typing import Any, TypeVar, cast

import anyio
import anyio.lowlevel

from .._models.errors import OptionError
from .._support.calls import is_async
from .._support.workers import SHARED, Workers, result_of
from .arguments import argument_namer
from .calls import GuardAttempt
from .once import KEY

Tool = TypeVar("Tool", bound=Callable[..., Any])


def guarded(tool: Tool, begin: Callable[[dict[str, Any]], GuardAttempt]) -> Tool:
    """`begin` makes the attempt for a call's arguments."""
    name = argument_namer(signature_of(tool))

    @functools.wraps(tool)
    def sync_tool(*args: Any, **kwargs: Any) -> Any:
        return attempt_sync(begin(name(args, kwargs)), tool, args, kwargs)

    @functools.wraps(tool)
    async def async_tool(*args: Any, **kwargs: Any) -> Any:
        return await attempt_async(begin(name(args, kwargs)), lambda: tool(*args, **kwargs))

    if is_async(tool):
        return cast(Tool, async_tool)
    return cast(Tool, sync_tool)


def attempt_sync(attempt: GuardAttempt, tool: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    earlier = attempt.replayed()
    if earlier:
        if earlier.is_awaited:
            return _ready(earlier.result)
        return earlier.result
    if attempt.turns is None or attempt.lookup is None:
        catch_up(attempt.session)
        return _call(attempt, tool, args, kwargs)
    with attempt.turns as has_turn:
        try:
            attempt.lookup.gather(alone=_is_alone(attempt) and has_turn)
            return _call(attempt, tool, args, kwargs)
        finally:
            if _must_leave(attempt):
                attempt.leave()


async def attempt_async(attempt: GuardAttempt, start: Callable[[], Awaitable[Any]]) -> Any:
    earlier = attempt.replayed()
    if earlier:
        return earlier.result
    async with attempt.turns or nullcontext(True) as has_turn:
        try:
            alone = await _is_alone_async(attempt)
            if attempt.lookup:
                await attempt.lookup.gather_async(alone=alone and has_turn)
            await _reserve(attempt)
            return await _finish(attempt, start)
        finally:
            if _must_leave(attempt):
                await _step_to_the_end(attempt, attempt.leave)


async def _ready(result: Any) -> Any:
    return result


def signature_of(tool: Callable[..., Any]) -> inspect.Signature:
    lazy = inspect.isgeneratorfunction(tool) or inspect.isasyncgenfunction(tool)
    if lazy or not (inspect.isroutine(tool) or isinstance(tool, functools.partial)):
        raise OptionError(
            "A guard wraps a plain sync or async function, and no generator. "
            "Put it below your framework's own decorator."
        )
    return inspect.signature(tool)


def returns_text(signature: inspect.Signature | None) -> bool:
    """Whether a tool is declared to return text. The signature is None if it is not known."""
    return signature is not None and signature.return_annotation in (str, "str")


def _call(attempt: GuardAttempt, tool: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    attempt.reserve()
    token = KEY.set(attempt.key)
    try:
        result = tool(*args, **kwargs)
    except BaseException as error:
        attempt.ended_on(error)
        raise
    finally:
        KEY.reset(token)
    return _conclude(attempt, result)


async def _is_alone_async(attempt: GuardAttempt) -> bool:
    if attempt.session not in _PROMISED:
        return True
    if attempt.blocking:
        return await attempt.workers.run(_is_alone, attempt)
    return _is_alone(attempt)


async def _reserve(attempt: GuardAttempt) -> None:
    """A call whose task is cancelled before its tool can begin is not counted."""
    if not attempt.blocking:
        attempt.reserve()
        return
    await anyio.lowlevel.checkpoint_if_cancelled()
    cancellation = anyio.get_cancelled_exc_class()
    # Other calls may be waiting for this one's turn to end, so it skips the queue.
    reserving = attempt.workers.start(attempt.reserve, ahead=attempt.has_shared_turn)

    def undo() -> None:
        if reserving.exception() is None:
            attempt.withdraw()

    try:
        await result_of(reserving)
        await anyio.lowlevel.checkpoint_if_cancelled()
    except cancellation:
        if not reserving.cancel():
            await _step_to_the_end(attempt, undo)
        raise


async def _step_to_the_end(attempt: GuardAttempt, step: Callable[..., Any], *args: Any) -> Any:
    # The step is queued before any `await`, so that asyncio's cancellation cannot skip it.
    future = attempt.workers.start(functools.partial(step, *args), ahead=True)
    with anyio.CancelScope(shield=True):
        return await result_of(future)


def _must_leave(attempt: GuardAttempt) -> bool:
    """Whether to release the call's turn among processes now.

    A call that returned a future or a coroutine keeps its turn until it is settled.
    """
    return attempt.has_shared_turn and attempt not in _PROMISED.get(attempt.session, ())


async def _finish(attempt: GuardAttempt, start: Callable[[], Awaitable[Any]]) -> Any:
    token = KEY.set(attempt.key)
    try:
        result = await start()
    except BaseException as error:
        if attempt.blocking:
            await _step_to_the_end(attempt, attempt.ended_on, error)
        else:
            attempt.ended_on(error)
        raise
    finally:
        with suppress(ValueError):  # An abandoned task is closed in another context.
            KEY.reset(token)
    if _is_promise(result) or not attempt.blocking:
        return _conclude(attempt, result)
    return await _step_to_the_end(attempt, _conclude, attempt, result)


# A tool may return a promise: a future or a coroutine. Its call is unsettled until that has ended.

_LOCK = threading.RLock()
_PROMISED: dict[Hashable, dict[GuardAttempt, Any]] = {}
"""By session, each such call's future or coroutine."""
_PLAIN = frozenset((type(None), bool, int, float, str, dict, list))
_LAZY = (Generator, AsyncGenerator, map, filter, ContextDecorator, AsyncContextDecorator)


def _is_promise(result: Any) -> bool:
    return isinstance(result, Future) or hasattr(type(result), "__await__")


def _conclude(attempt: GuardAttempt, result: Any) -> Any:
    """What the caller gets for the tool's result."""
    if type(result) in _PLAIN:  # The checks below would take a twentieth of a call's time.
        attempt.returned(result)
        return result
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


async def _awaited(attempt: GuardAttempt, coroutine: Awaitable[Any]) -> Any:
    try:
        return await _finish(attempt, lambda: coroutine)
    finally:
        _forget(attempt, coroutine)


def _promise(attempt: GuardAttempt, promise: Any) -> None:
    if attempt.promise is None:
        attempt.promise = promise
    with _LOCK:
        _PROMISED.setdefault(attempt.session, {})[attempt] = promise


def _forget(attempt: GuardAttempt, promise: Any) -> None:
    with _LOCK:
        calls = _PROMISED.get(attempt.session, {})
        if attempt in calls and calls[attempt] is promise:  # Else it gave a further promise.
            del calls[attempt]
            if not calls:
                del _PROMISED[attempt.session]


def _is_alone(attempt: GuardAttempt) -> bool:
    others = catch_up(attempt.session)
    if not others or attempt.turns is None:
        return True
    keys = set(attempt.turns.keys)
    return not any(other.turns and keys.intersection(other.turns.keys) for other in others)


def _catch_up_soon(attempt: GuardAttempt) -> None:
    if attempt.blocking:  # The callback may be on an event loop.
        attempt.workers.start(functools.partial(catch_up, attempt.session), ahead=True)
    else:
        catch_up(attempt.session)


def catch_up(session: Hashable) -> list[GuardAttempt]:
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
                elif promise.exception() is not None:
                    attempt.raised(promise.exception())
                else:
                    _follow(attempt, promise.result())
                _forget(attempt, None)
        return list(_PROMISED.get(session, ()))


async def catch_up_async(session: Hashable, workers: Workers = SHARED) -> None:
    if session in _PROMISED:
        await workers.run(catch_up, session)


def _follow(attempt: GuardAttempt, result: Any) -> None:
    if not inspect.iscoroutine(result):  # Whoever awaits that one does so out of our sight.
        _conclude(attempt, result)
