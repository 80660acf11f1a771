"""Serves one client on standard input and output."""

import os
import stat
import sys
from collections.abc import AsyncIterator
from typing import Any

import anyio
from mcp.server.lowlevel.server import Server
from mcp.server.stdio import stdio_server


async def serve_stdio(server: Server[Any]) -> None:
    """Returns once the client has closed standard input."""
    # The package reads and writes in threads. That costs a call three changes of thread, and a
    # signal cannot end the read.
    reader: Any = None
    if _is_pipe(0) or (os.name == "posix" and os.isatty(0)):
        reader = _lines(0)
    writer: Any = None
    if _is_pipe(1):
        writer = _Writer(1)
    async with stdio_server(reader, writer) as (messages, answers):
        await server.run(messages, answers, server.create_initialization_options())


def _is_pipe(descriptor: int) -> bool:
    mode = os.fstat(descriptor).st_mode
    return sys.platform != "win32" and (stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode))


async def _lines(descriptor: int) -> AsyncIterator[str]:
    begun: list[bytes] = []
    while True:
        await anyio.wait_readable(descriptor)
        try:
            chunk = os.read(descriptor, 1 << 16)
        except ConnectionError:
            return
        if not chunk:
            return
        *ends, rest = chunk.split(b"\n")
        for end in ends:
            yield b"".join([*begun, end]).decode(errors="replace")
            begun = []
        begun.append(rest)


class _Writer:
    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        os.set_blocking(descriptor, False)

    async def write(self, text: str) -> None:
        left = memoryview(text.encode())
        while left:
            try:
                left = left[os.write(self._descriptor, left) :]
            except BlockingIOError:
                await anyio.wait_writable(self._descriptor)
            except ConnectionError:  # The client has gone, so standard input ends too.
                return

    async def flush(self) -> None:
        """Nothing is held back."""
