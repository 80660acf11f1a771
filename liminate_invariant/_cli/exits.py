"""How a command ends: its exit status, and the message for bad input."""

import signal
import sys
from collections.abc import Callable
from typing import Any

from .._models.errors import InvariantError
from .._models.result import InvariantResult
from .terminal import console_for, plain

PASSED = 0
NOT_PASSED = 1
BAD_INPUT = 2
WAITING = 3


class InputError(InvariantError):
    """An argument or a file that cannot be used. Its text is shown without a traceback."""


class Stopped(BaseException):
    """A signal ended the command."""

    def __init__(self, number: int) -> None:
        super().__init__(number)
        self.number = number


def status_of(result: InvariantResult) -> int:
    if result.converged:
        return PASSED
    return WAITING if result.pending and not result.escalated else NOT_PASSED


def exit_status(command: Callable[[], Any]) -> int:
    """Run a command that returns its status, and turn what it raises into a message and one."""
    try:
        status = command()
        sys.stdout.flush()
    except Stopped as stop:
        _complain(f"stopped by {signal.Signals(stop.number).name}")
        return 128 + stop.number
    except InvariantError as error:
        _complain(f"error: {error}")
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
    console = console_for(sys.stderr)
    console.print(plain(message, console), soft_wrap=True)
