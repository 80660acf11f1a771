"""Runs a command's async part so that a signal unwinds it, which ends its child processes."""

import asyncio
import signal
from collections.abc import Awaitable, Callable
from types import FrameType
from typing import TypeVar

import anyio

from .exits import Stopped

T = TypeVar("T")

_NAMES = ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT")


def run_until_stopped(work: Callable[[], Awaitable[T]]) -> T:
    """The work's result. Raises `Stopped` after a signal has cancelled it."""
    numbers = [getattr(signal, name) for name in _NAMES if hasattr(signal, name)]
    # An ignored signal stays ignored: that is how `nohup` works.
    before = {n: old for n in numbers if (old := signal.getsignal(n)) is not signal.SIG_IGN}
    received: list[int] = []

    async def watched() -> T:
        loop = asyncio.get_running_loop()
        scope = anyio.CancelScope()

        def stop(number: int, _: FrameType | None) -> None:
            received.append(number)
            if len(received) > 1 and not scope.cancel_called:
                # The loop has not turned since the first signal: an async function is blocking it.
                raise KeyboardInterrupt
            if not loop.is_closed():
                loop.call_soon_threadsafe(scope.cancel)

        for number in before:
            signal.signal(number, stop)
        with scope:
            return await work()
        raise Stopped(received[0])

    try:
        return anyio.run(watched)
    except BaseException:
        if received:
            raise Stopped(received[0]) from None
        raise
    finally:
        for number, old in before.items():
            signal.signal(number, old)
