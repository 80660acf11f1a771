"""Lets calls take turns, first come first served, across threads and event loops."""

import contextlib
import threading
from collections.abc import Callable, Hashable, Sequence
from contextvars import ContextVar
from typing import Any

import anyio

from .._support.calls import from_any_thread

_PATIENCE = 30.0
"""Seconds. One tool that hangs must not hold up other sessions for ever."""
_LOCK = threading.Lock()
_QUEUES: dict[Hashable, list["QueuedTurn"]] = {}
"""It holds nothing for a key that nobody is using."""
_HELD: ContextVar[tuple["QueuedTurn", ...]] = ContextVar("invariant_turns", default=())


class QueuedTurn:
    """One caller's place in the queue of a key, for `with` or `async with`.

    Entering gives False, without the turn, where waiting for it could never end.
    """

    __slots__ = ("_ahead", "_is_shared", "_may_wait", "key", "thread", "token", "wake")

    def __init__(self, key: Hashable, *, may_wait: bool = True, is_shared: bool = False) -> None:
        """A key that `is_shared` among sessions is not waited for without end."""
        self.key = key
        self._may_wait = may_wait
        self._is_shared = is_shared
        self.thread = threading.get_ident()
        self.token: Any = None
        self._ahead: QueuedTurn | None = None

    def __enter__(self) -> bool:
        ready = None
        with _LOCK:
            queue = _QUEUES.get(self.key)
            if queue:
                if not self._may_wait:
                    return False
                # A call further up this stack is ahead, or a task that waiting here would stop.
                if queue[0] in _HELD.get() or any(turn.thread == self.thread for turn in queue):
                    return False
                ready = threading.Event()
                self.wake: Callable[[], object] = ready.set
            self._join()
        try:
            while ready and not ready.wait(_PATIENCE):
                if self._gives_up():
                    return False
            return True
        except BaseException:
            self.__exit__()
            raise

    async def __aenter__(self) -> bool:
        ready = None
        with _LOCK:
            queue = _QUEUES.get(self.key)
            if queue:
                if queue[0] in _HELD.get() or not self._may_wait:
                    return False
                ready = anyio.Event()
                self.wake = from_any_thread(ready.set)
            self._join()
        try:
            while ready and not ready.is_set():
                with anyio.move_on_after(_PATIENCE):
                    await ready.wait()
                if not ready.is_set() and self._gives_up():
                    return False
        except BaseException:
            self.__exit__()
            raise
        return True

    def _gives_up(self) -> bool:
        """Leave the queue of a thing if one call has held it all this while."""
        with _LOCK:
            first = self._ahead
            self._ahead = _QUEUES[self.key][0]
        is_stuck = self._is_shared and first is self._ahead and first is not self
        if is_stuck:
            self.__exit__()
        return is_stuck

    def _join(self) -> None:
        _QUEUES.setdefault(self.key, []).append(self)
        self._ahead = _QUEUES[self.key][0]
        self.token = _HELD.set((*_HELD.get(), self))

    def __exit__(self, *_: object) -> None:
        if self.token is None:
            return
        token = self.token
        self.token = None
        self._ahead = None  # It may be this very turn, which only the garbage collector would free.
        with _LOCK:
            queue = _QUEUES[self.key]
            first = queue[0] is self
            queue.remove(self)
            if not queue:
                del _QUEUES[self.key]
            elif first:
                queue[0].wake()
        with contextlib.suppress(ValueError):  # An abandoned task is closed in another context.
            _HELD.reset(token)

    async def __aexit__(self, *_: object) -> None:
        self.__exit__()


class Turns:
    """All of one call's turns: one for its tool in its session, and one for each of its things.

    A thing is an argument's name and value, such as one order's id. Entering gives False if any
    turn was not taken.
    """

    __slots__ = ("_nested", "_turns", "keys")

    def __init__(self, own: Hashable, things: Sequence[Hashable]) -> None:
        held = {turn.key for turn in _HELD.get() if turn.token}
        # A tool that calls another on the same thing has the turn for both.
        self.keys: list[Any] = [own, *(thing for thing in things if thing not in held)]
        self._nested = bool(held)
        self._turns: list[QueuedTurn] = []

    def _next(self, key: Hashable) -> QueuedTurn:
        # Turns are taken in one order. A nested call has broken that order, so it may not wait.
        is_thing = bool(self._turns)
        may_wait = not (self._nested and is_thing)
        turn = QueuedTurn(key, may_wait=may_wait, is_shared=is_thing)
        self._turns.append(turn)
        return turn

    def __enter__(self) -> bool:
        try:
            return all(self._next(key).__enter__() for key in self.keys)
        except BaseException:
            self.__exit__()
            raise

    async def __aenter__(self) -> bool:
        try:
            for key in self.keys:
                if not await self._next(key).__aenter__():
                    return False
        except BaseException:
            self.__exit__()
            raise
        return True

    def __exit__(self, *_: object) -> None:
        while self._turns:
            self._turns.pop().__exit__()

    async def __aexit__(self, *_: object) -> None:
        self.__exit__()
