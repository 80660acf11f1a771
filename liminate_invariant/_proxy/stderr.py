"""Passes on what a server writes to standard error, without the credentials that it may quote."""

import os
import sys
import threading
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import TextIO

import anyio
import anyio.to_thread

_LONGEST_LINE = 1_000_000
"""Bytes. A longer line is left out, since a cut could split a secret, which no mask would find."""
_TO_DRAIN = 1
"""Seconds. A process that the server has left behind may hold the pipe open for ever."""


@asynccontextmanager
async def masked_stderr(mask: Callable[[str], str]) -> AsyncIterator[TextIO]:
    """A pipe to give the server. Its last words are passed on before the block is left."""
    reading, writing = os.pipe()
    relay = threading.Thread(target=_relay, args=(reading, sys.stderr.fileno(), mask), daemon=True)
    relay.start()
    try:
        with open(writing, "w", encoding="utf-8") as pipe:
            yield pipe
    finally:
        with anyio.CancelScope(shield=True):
            await anyio.to_thread.run_sync(relay.join, _TO_DRAIN)


def _relay(source: int, target: int, mask: Callable[[str], str]) -> None:
    with open(source, "rb") as pipe:
        is_too_long = False
        for line in iter(partial(pipe.readline, _LONGEST_LINE), b""):
            if len(line) == _LONGEST_LINE and not line.endswith(b"\n"):
                is_too_long = True
            elif is_too_long:
                _write(target, "The server wrote a line that is too long to pass on.\n")
                is_too_long = False
            else:
                _write(target, mask(line.decode(errors="backslashreplace")))


def _write(target: int, text: str) -> None:
    # `sys.stderr` is not used, since Python aborts if a daemon thread holds its lock at exit.
    left = text.encode()
    with suppress(OSError):  # The server must be able to go on when nobody reads its errors.
        while left:
            left = left[os.write(target, left) :]
