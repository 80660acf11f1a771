"""The connection to the server. If it ends, the next request makes a new one.

The server is told of no capability, so it may not ask for sampling, roots, elicitation or tasks.
"""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any, Self, TypeVar

import anyio
from anyio.abc import TaskGroup, TaskStatus
from mcp import Client, types
from mcp.client.subscriptions import SubscriptionLost, listen
from mcp.server.subscriptions import (
    InMemorySubscriptionBus,
    PromptsListChanged,
    ResourcesListChanged,
    ServerEvent,
    ToolsListChanged,
)
from mcp.shared.dispatcher import ProgressFnT
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError
from pydantic import TypeAdapter, ValidationError

from .._models.errors import InvariantError
from .refusals import log
from .targets import Target

T = TypeVar("T")
Json = dict[str, Any]

_JSON: TypeAdapter[Any] = TypeAdapter(Json)
_Request = types.Request[Json, str]
_TO_START = 120
"""Seconds. A command such as `npx` may have to download the server first."""
_MOST_ROUNDS = 10
_LONGEST_PAUSE = 30
_CHANGES: dict[type, ServerEvent] = {
    types.ToolListChangedNotification: ToolsListChanged(),
    types.PromptListChangedNotification: PromptsListChanged(),
    types.ResourceListChangedNotification: ResourcesListChanged(),
}


class NoResult(InvariantError):
    """The server gave neither a finished result nor an error. The text holds no credential."""


class Upstream:
    """The server, for any number of requests at once."""

    def __init__(self, target: Target, tasks: TaskGroup) -> None:
        self._target = target
        self._tasks = tasks
        self._connecting = anyio.Lock()
        self._client: Client | None = None
        self._ended = anyio.Event()
        self.changes = InMemorySubscriptionBus()
        """Tells that one of the server's lists has changed."""
        self.doubts = 0
        """Counts the events after which the tools may have changed, such as a broken connection."""

    async def client(self) -> Client:
        if self._client and not self._ended.is_set():
            return self._client
        async with self._connecting:
            if self._client is None or self._ended.is_set():
                self._client, self._ended = await self._connect()
            return self._client

    async def request(self, method: str, params: Json, progress: ProgressFnT | None = None) -> Json:
        """The finished result. An error that the server answers with is an `MCPError`.

        A server may ask for a request to be sent again with a `requestState`. That is done here.
        A client that held the state could send it again, or with other arguments than were judged.
        """
        again: Json = {}
        for number in range(_MOST_ROUNDS):
            request = _Request(method=method, params=params | again)
            result = await self._send(request, progress)
            kind = result.get("resultType", "complete")
            if kind == "complete" and "task" not in result:
                return result
            if kind != "input_required":
                raise NoResult("The server answered with something other than a finished result.")
            if result.get("inputRequests"):
                raise NoResult("The server asked for input, which the proxy does not pass on.")
            again = {"requestState": result.get("requestState")}
            await anyio.sleep(0.05 * number)
        raise NoResult(f"The server had not finished after {_MOST_ROUNDS} requests.")

    async def tools(self) -> list[types.Tool]:
        """Those of all pages."""
        try:
            return await self._all_pages()
        except NoResult:
            # Only a request shows that a server has restarted, and a list is safe to ask for twice.
            return await self._all_pages()

    async def _all_pages(self) -> list[types.Tool]:
        tools: list[types.Tool] = []
        cursors: list[str | None] = [None]
        while True:
            params = types.PaginatedRequestParams(cursor=cursors[-1])
            session = (await self.client()).session
            page = await self._answer(session.list_tools(params=params))
            tools += page.tools
            if page.next_cursor is None:  # An empty cursor is not the end.
                return tools
            if page.next_cursor in cursors:
                raise NoResult("The server's list of tools does not end.")
            cursors.append(page.next_cursor)

    async def _send(self, request: _Request, progress: ProgressFnT | None) -> Json:
        session = (await self.client()).session
        asking = session.send_request(request, _JSON, progress_callback=progress)
        result: Json = await self._answer(asking)
        return result

    async def _answer(self, asking: Awaitable[T]) -> T:
        ended = self._ended
        try:
            return await asking
        except (ConnectionClosedError, SessionNotFoundError) as error:
            self.doubts += 1
            if isinstance(error, SessionNotFoundError):
                ended.set()
            raise NoResult("The connection to the server ended before it answered.") from None
        except ValidationError:
            raise NoResult("The server's answer is not a result that MCP allows.") from None

    async def _connect(self) -> tuple[Client, anyio.Event]:
        try:
            with anyio.fail_after(_TO_START):
                connection: tuple[Client, anyio.Event] = await self._tasks.start(self._hold)
        except Exception as error:
            raise NoResult(f"The server {self._target.name} {_why(error)}.") from None
        return connection

    async def _hold(self, task_status: TaskStatus[tuple[Client, anyio.Event]]) -> None:
        """A connection has a task of its own, so that it outlives the request that needed it."""
        ended = anyio.Event()
        transport = self._transport(ended)
        has_started = False
        try:
            async with (
                Client(transport, message_handler=self._heard, cache=None) as client,
                anyio.create_task_group() as listening,
            ):
                if client.session.discover_result and _announces_changes(client):
                    await listening.start(self._listen, client)
                task_status.started((client, ended))
                has_started = True
                await ended.wait()
                log.warning("The connection to the server ended. The next request makes a new one.")
                listening.cancel_scope.cancel()
        except Exception as error:
            if not has_started:
                raise
            log.warning("The connection to the server failed: %s.", type(error).__name__)
        finally:
            ended.set()

    @asynccontextmanager
    async def _transport(self, ended: anyio.Event) -> AsyncIterator[Any]:
        def end() -> None:
            self.doubts += 1
            ended.set()

        async with self._target.connect() as (messages, requests):
            yield _Watched(messages, end), requests

    async def _listen(self, client: Client, task_status: TaskStatus[None]) -> None:
        """Since 2026-07-28, a server announces changes only on a stream that is held open."""
        # The first list of tools is read only after this, so a change cannot fall in between.
        has_tried = anyio.Event()

        async def keep_listening() -> None:
            pause = 1
            while True:
                with suppress(MCPError, SubscriptionLost):
                    async with listen(
                        client.session,
                        tools_list_changed=True,
                        prompts_list_changed=True,
                        resources_list_changed=True,
                    ) as events:
                        self.doubts += 1
                        has_tried.set()
                        async for _ in events:  # `_heard` gets each of them too.
                            pause = 1
                self.doubts += 1
                has_tried.set()
                await anyio.sleep(pause)
                pause = min(2 * pause, _LONGEST_PAUSE)

        async with anyio.create_task_group() as tasks:
            tasks.start_soon(keep_listening)
            with anyio.move_on_after(5):
                await has_tried.wait()
            task_status.started()

    async def _heard(self, message: object) -> None:
        change = _CHANGES.get(type(message))
        if isinstance(change, ToolsListChanged):
            self.doubts += 1
        if change:
            await self.changes.publish(change)


class _Watched:
    """The server's messages. `Client` does not tell when they end, unless a request is waiting."""

    def __init__(self, messages: Any, on_end: Callable[[], None]) -> None:
        self._messages = messages
        self._on_end = on_end

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Any:
        return await self._messages.__anext__()

    async def receive(self) -> Any:
        return await self._messages.receive()

    async def aclose(self) -> None:
        self._on_end()
        await self._messages.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()


def _announces_changes(client: Client) -> bool:
    offered = client.server_capabilities
    lists = offered.tools, offered.prompts, offered.resources
    return any(one and one.list_changed for one in lists)


def _why(error: BaseException) -> str:
    """An error's own text is not used, since it may quote the URL or a header."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, TimeoutError):
        return f"did not answer within {_TO_START} seconds"
    if isinstance(error, OSError) and error.strerror:
        return f"cannot be started: {error.strerror}"
    if isinstance(error, ConnectionClosedError):
        if error.__cause__:
            return f"cannot be reached: {type(error.__cause__).__name__}"
        return "ended before it answered"
    if isinstance(error, MCPError):
        return f"refused the connection with error {error.code}. Check its address and credentials"
    return f"cannot be used: {type(error).__name__}"
