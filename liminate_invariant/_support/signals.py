"""Runs async work in a process that a signal may stop, and ends its children if it is killed."""

import contextlib
import signal
import subprocess
import sys
from collections.abc import Awaitable, Callable, Iterator
from types import FrameType
from typing import TypeVar

T = TypeVar("T")

_SIGNALS = ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT")


class Stopped(BaseException):
    """A signal ended the command."""

    def __init__(self, number: int) -> None:
        super().__init__(number)
        self.number = number


@contextlib.contextmanager
def end_with_us(target: int, name: str) -> Iterator[None]:
    """If this process dies inside the block, send the signal `name` to `target`.

    `target` is a process id, or a process group's id made negative. SIGKILL cannot be handled, so a
    shell waits on a pipe from us, and sends the signal when that pipe closes.
    """
    watcher = None
    if sys.platform != "win32":
        with contextlib.suppress(OSError):  # Some images have no shell.
            watcher = subprocess.Popen(
                ["/bin/sh", "-c", f"read line; kill -s {name} -- {target}"],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                cwd="/",
                env={},
                start_new_session=True,
            )
    try:
        yield
    finally:
        if watcher:
            with watcher:
                watcher.kill()


def run_until_stopped(work: Callable[[], Awaitable[T]]) -> T:
    """The work's result. A signal cancels it, which ends its child processes, and is `Stopped`."""
    import asyncio

    import anyio

    numbers = [getattr(signal, name) for name in _SIGNALS if hasattr(signal, name)]
    # An ignored signal stays ignored: that is how `nohup` works.
    before = {}
    for number in numbers:
        handler = signal.getsignal(number)
        if handler is not signal.SIG_IGN:
            before[number] = handler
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
