"""How a command ends: its exit status, the message for bad input, and a stop by a signal."""

import re
import signal
import sys
from collections.abc import Awaitable, Callable
from types import FrameType
from typing import Any, TypeVar

from .._models.errors import InvariantError, StoreError

PASSED = 0
NOT_PASSED = 1
BAD_INPUT = 2
WAITING = 3
EXIT_STATUS = {
    "converged": PASSED,
    "not converged": NOT_PASSED,
    "not started": BAD_INPUT,
    "pending": WAITING,
}
"""By `RunStatus`."""
_AS_COMMANDS = {
    r"store\.resume\((.+?), agent\)": r"`resume --run-id \1`",
    r"store\.result\((.+?)\),": r"`runs show STORE \1`,",
    "another run_id": "another --run-id",
}
_PASSWORD = (
    r"(?i)(postgres[\w+]*:/+[^:/@\s]*:)(?!PASSWORD@HOST)\S+(?=@)|(\b(?:ssl)?password=)[^&\s]+"
)


class Stopped(BaseException):
    """A signal ended the command."""

    def __init__(self, number: int) -> None:
        super().__init__(number)
        self.number = number


def exit_status(command: Callable[[], Any]) -> int:
    """Run a command that returns its status, and turn what it raises into a message and one."""
    try:
        status = command()
        sys.stdout.flush()
    except Stopped as stop:
        _complain(f"stopped by {signal.Signals(stop.number).name}")
        return 128 + stop.number
    except InvariantError as error:
        text = str(error)
        for call, command in _AS_COMMANDS.items() if isinstance(error, StoreError) else ():
            text = re.sub(call, command, text)
        _complain(f"error: {text}")
        return BAD_INPUT
    except Exception as error:
        # Typer's usage errors have no public base class that all of its releases share.
        if not hasattr(error, "format_message"):
            raise
        context = getattr(error, "ctx", None)
        hint = f"\nhint: see '{context.command_path} --help'" if context else ""
        _complain(f"error: {error.format_message()}{hint}")
        return BAD_INPUT
    return int(status or PASSED)


def _complain(message: str) -> None:
    from .._reports.terminal.console import console_for, plain

    console = console_for(sys.stderr)
    # A store's URL may have been typed where a file belongs, or where nothing does.
    console.print(plain(re.sub(_PASSWORD, r"\1\2***", message), console), soft_wrap=True)


T = TypeVar("T")

_SIGNALS = ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT")


def run_until_stopped(work: Callable[[], Awaitable[T]]) -> T:
    """The work's result. A signal cancels it, which ends its child processes, and is `Stopped`."""
    import asyncio

    import anyio

    numbers = [getattr(signal, name) for name in _SIGNALS if hasattr(signal, name)]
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
