"""Lets calls take turns, first come first served, across threads and event loops."""

import contextlib
import threading
from collections.abc import Callable, Hashable
from contextvars import ContextVar
from typing import Any

import anyio
import anyio.lowlevel

_LOCK = threading.Lock()
_QUEUES: dict[Hashable, list["Turn"]] = {}
"""It holds nothing for a key that nobody is using."""
_HELD: ContextVar[tuple["Turn", ...]] = ContextVar("invariant_turns", default=())


class Turn:
    """One caller's place in the queue of a key, for `with` or `async with`.

    Entering gives False, without the turn, where waiting for it could never end.
    """

    __slots__ = ("_key", "_thread", "_token", "_wake")

    def __init__(self, key: Hashable) -> None:
        self._key = key
        self._thread = threading.get_ident()
        self._token: Any = None

    def __enter__(self) -> bool:
        ready = None
        with _LOCK:
            if queue := _QUEUES.get(self._key):
                # A call further up this stack is ahead, or a task that waiting here would stop.
                if queue[0] in _HELD.get() or any(t._thread == self._thread for t in queue):
                    return False
                ready = threading.Event()
                self._wake: Callable[[], object] = ready.set
            self._join()
        try:
            return ready is None or ready.wait()
        except BaseException:
            self.__exit__()
            raise

    async def __aenter__(self) -> bool:
        ready = None
        with _LOCK:
            if queue := _QUEUES.get(self._key):
                if queue[0] in _HELD.get():
                    return False
                ready = anyio.Event()
                self._wake = _from_any_thread(ready.set)
            self._join()
        try:
            if ready:
                await ready.wait()
        except BaseException:
            self.__exit__()
            raise
        return True

    def _join(self) -> None:
        _QUEUES.setdefault(self._key, []).append(self)
        self._token = _HELD.set((*_HELD.get(), self))

    def __exit__(self, *_: object) -> None:
        if self._token is None:
            return
        with _LOCK:
            queue = _QUEUES[self._key]
            first = queue[0] is self
            queue.remove(self)
            if not queue:
                del _QUEUES[self._key]
            elif first:
                queue[0]._wake()
        with contextlib.suppress(ValueError):  # An abandoned task is closed in another context.
            _HELD.reset(self._token)

    async def __aexit__(self, *_: object) -> None:
        self.__exit__()


def _from_any_thread(fn: Callable[[], object]) -> Callable[[], object]:
    # anyio's own way waits for the loop, and refuses to be used from one.
    loop: Any = anyio.lowlevel.current_token().native_token
    soon = getattr(loop, "call_soon_threadsafe", None) or loop.run_sync_soon
    return lambda: soon(fn)
