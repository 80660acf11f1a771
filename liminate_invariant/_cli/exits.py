"""How a command ends: its exit status, the message for bad input, and a stop by a signal."""

import re
import signal
import sys
from collections.abc import Callable
from typing import Any

from .._models.errors import CheckpointError, InvariantError
from .._models.store_errors import StoreError
from .._support.signals import Stopped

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
    "accept_changes=True": "--accept-changes",
    "domain_packs": "--pack files",
    r"replay\(\)": "`replay`",
    "as Hidden": "with --given-hidden",
}
_PASSWORD = (
    r"(?i)(postgres[\w+]*:/+[^:/@\s]*:)(?!PASSWORD@HOST)\S+(?=@)|(\b(?:ssl)?password=)[^&\s]+"
)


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
        if isinstance(error, StoreError | CheckpointError):
            for pattern, typed in _AS_COMMANDS.items():
                text = re.sub(pattern, typed, text)
        _complain(f"error: {text}")
        return BAD_INPUT
    except Exception as error:
        # Typer's usage errors have no public base class that all of its releases share.
        if not hasattr(error, "format_message"):
            raise
        context = getattr(error, "ctx", None)
        text = error.format_message()
        if context:
            text += f"\nhint: see '{context.command_path} --help'"
        _complain(f"error: {text}")
        return BAD_INPUT
    return int(status or PASSED)


def _complain(message: str) -> None:
    from .._reports.console import console_for, printable

    console = console_for(sys.stderr)
    # A store's URL may have been typed where a file belongs, or where nothing does.
    text = re.sub(_PASSWORD, r"\1\2***", message)
    console.print(printable(text, console), soft_wrap=True)
