"""Serves Streamable HTTP, at `/mcp`."""

import logging
import socket
from collections.abc import Callable, Sequence
from typing import Any

import uvicorn
from mcp.server.lowlevel.server import Server
from mcp.server.transport_security import TransportSecuritySettings

_LOOPBACK = ("127.0.0.1", "localhost", "[::1]")


async def serve_http(
    server: Server[Any], listener: socket.socket, hosts: Sequence[str], on_ready: Callable[[], None]
) -> None:
    """`hosts` are the names, besides loopback's, by which clients may address the proxy."""
    port = listener.getsockname()[1]
    names = [*_LOOPBACK, *hosts]
    # The proxy serves no page, so a browser has no business here from any other origin.
    security = TransportSecuritySettings(
        allowed_hosts=[*names, *(f"{name}:*" for name in names)],
        allowed_origins=[f"http://{name}:{port}" for name in names],
    )
    # Otherwise the second part of each answer would wait for the first to be acknowledged.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    config = uvicorn.Config(
        server.streamable_http_app(transport_security=security),
        ws="none",
        log_config=None,
        access_log=False,
        timeout_graceful_shutdown=2,
    )
    await _Server(config, on_ready).serve([listener])


class _Server(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, on_ready: Callable[[], None]) -> None:
        super().__init__(config)
        self._on_ready = on_ready

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        self._on_ready()

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        # A stream that a client holds open must be cut, which would be logged as a crash.
        logging.getLogger("uvicorn.error").disabled = True
        await super().shutdown(sockets)
