"""Ties a run to its client's connection."""

import json
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from typing import Any

import anyio
import structlog
from fastapi import Response
from starlette.types import Receive, Scope, Send


@asynccontextmanager
async def while_connected(receive: Receive) -> AsyncIterator[None]:
    """Cancels the block when the client leaves. The request's body must have been read."""

    async def watch() -> None:
        while (await receive())["type"] != "http.disconnect":
            pass
        structlog.get_logger("service").info("client.left")
        group.cancel_scope.cancel()

    async with anyio.create_task_group() as group:
        group.start_soon(watch)
        yield
        group.cancel_scope.cancel()


class EventStream(Response):
    """Sends a run's events as server-sent events, for as long as the client listens."""

    def __init__(
        self,
        run: AbstractAsyncContextManager[Any],
        choose: Callable[[Any], AsyncIterator[tuple[str, Any]]],
    ) -> None:
        super().__init__(headers={"Cache-Control": "no-store"}, media_type="text/event-stream")
        del self.headers["Content-Length"]
        self._run = run
        self._choose = choose

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async with while_connected(receive), self._run as events:
            await send({"type": "http.response.start", "status": 200, "headers": self.raw_headers})
            async for name, data in self._choose(events):
                body = f"event: {name}\ndata: {json.dumps(data)}\n\n".encode()
                await send({"type": "http.response.body", "body": body, "more_body": True})
        # After the block, since a server reports a finished response as a disconnect too.
        await send({"type": "http.response.body"})
