"""Wraps a tool, sync or async, so that each call is admitted before it runs and settled after."""

import functools
import inspect
import threading
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator, Hashable
from concurrent.futures import CancelledError, Future
from contextlib import AsyncContextDecorator, ContextDecorator, nullcontext, suppress
from typing import Any, TypeVar, cast

import anyio
import anyio.to_thread

from .._models.errors import OptionError
from .._support.calls import in_daemon_thread, is_async
from .arguments import argument_namer
from .ledger import SharedTurn
from .once import KEY, Returned
from .outcomes import is_pause
from .turns import Turns

Tool = TypeVar("Tool", bound=Callable[..., Any])


class Attempt(ABC):
    """One call of a guarded tool. A front door says what its steps are."""

    blocking = False
    """Whether `reserve`, `returned` and `raised` wait for I/O."""
    turns: Turns | None = None
    """What it waits for in this process. One that has none has nothing to look up."""
    key: str | None = None
    """Its idempotency key, once it is reserved."""
    promise: Any = None
    """The future or coroutine that the tool returned, if it did."""
    turn: SharedTurn | None = None
    """Its turn among processes, from its lookup until it is settled or refused."""
    session: Hashable
    """Attempts with the same one can depend on each other's outcome."""

    def replayed(self) -> Returned | None:
        """What an earlier call returned, if this one only repeats it. It may raise as `reserve`."""
        return None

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

    @abstractmethod
    def withdraw(self) -> None:
        """Undo `reserve`, for a call that is not made after all."""

    def ended_on(self, error: BaseException) -> None:
        if is_pause(error):
            self.withdraw()
        else:
            self.raised(error)


def guarded(tool: Tool, begin: Callable[[dict[str, Any]], Attempt]) -> Tool:
    """`begin` makes the attempt for a call's arguments."""
    name = argument_namer(signature_of(tool))

    @functools.wraps(tool)
    def sync_tool(*args: Any, **kwargs: Any) -> Any:
        return attempt_sync(begin(name(args, kwargs)), tool, args, kwargs)

    @functools.wraps(tool)
    async def async_tool(*args: Any, **kwargs: Any) -> Any:
        return await attempt_async(begin(name(args, kwargs)), lambda: tool(*args, **kwargs))

    return cast(Tool, async_tool if is_async(tool) else sync_tool)


def attempt_sync(attempt: Attempt, tool: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    if earlier := attempt.replayed():
        return _ready(earlier.result) if earlier.is_awaited else earlier.result
    if attempt.turns is None:
        catch_up(attempt.session)
        return _call(attempt, tool, args, kwargs)
    with attempt.turns as has_turn:
        try:
            attempt.look_up(alone=_is_alone(attempt) and has_turn)
            return _call(attempt, tool, args, kwargs)
        finally:
            if _must_leave(attempt):
                attempt.leave()


async def attempt_async(attempt: Attempt, start: Callable[[], Awaitable[Any]]) -> Any:
    if earlier := attempt.replayed():
        return earlier.result
    async with attempt.turns or nullcontext(True) as has_turn:
        try:
            alone = await _step(attempt, _is_alone, attempt)
            await attempt.look_up_async(alone=alone and has_turn)
            await _step(attempt, attempt.reserve)
            return await _finish(attempt, start)
        finally:
            if _must_leave(attempt):
                await _step_to_the_end(attempt.leave)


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


def _call(attempt: Attempt, tool: Callable[..., Any], args: Any, kwargs: Any) -> Any:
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
    token = KEY.set(attempt.key)
    try:
        result = await start()
    except BaseException as error:
        if attempt.blocking:
            await _step_to_the_end(attempt.ended_on, error)
        else:
            attempt.ended_on(error)
        raise
    finally:
        with suppress(ValueError):  # An abandoned task is closed in another context.
            KEY.reset(token)
    if _is_promise(result) or not attempt.blocking:
        return _conclude(attempt, result)
    return await _step_to_the_end(_conclude, attempt, result)


# A tool may return only a promise of its work. Until that is kept, the call stays unsettled.

_LOCK = threading.RLock()
_PROMISED: dict[Hashable, dict[Attempt, Any]] = {}
"""By session, each such call's future or coroutine."""
_PLAIN = frozenset((type(None), bool, int, float, str, dict, list))
_LAZY = (Generator, AsyncGenerator, map, filter, ContextDecorator, AsyncContextDecorator)


def _is_promise(result: Any) -> bool:
    return isinstance(result, Future) or hasattr(type(result), "__await__")


def _conclude(attempt: Attempt, result: Any) -> Any:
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


async def _awaited(attempt: Attempt, coroutine: Awaitable[Any]) -> Any:
    try:
        return await _finish(attempt, lambda: coroutine)
    finally:
        _forget(attempt, coroutine)


def _promise(attempt: Attempt, promise: Any) -> None:
    if attempt.promise is None:
        attempt.promise = promise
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
    keys = set(attempt.turns.keys) if others and attempt.turns else set()
    return not any(other.turns and keys.intersection(other.turns.keys) for other in others)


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
