"""The server that clients see. It offers only what the proxy judges or passes through."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

import anyio
from mcp import Client, types
from mcp.server.lowlevel.server import NotificationOptions, Server
from mcp.server.subscriptions import (
    ListenHandler,
    PromptsListChanged,
    ResourcesListChanged,
    ServerEvent,
    ToolsListChanged,
)
from mcp.shared.exceptions import MCPError
from mcp.types.version import HANDSHAKE_PROTOCOL_VERSIONS

from .calls import Calls, Context, progress_of
from .upstream import Json, NoResult, Upstream

_Passed = dict[str, tuple[type[types.RequestParams], type[types.Result], set[str]]]
"""By method: the types of its parameters and its result, and the parameters that are passed on."""
_RESOURCES: _Passed = {
    "resources/list": (types.PaginatedRequestParams, types.ListResourcesResult, {"cursor"}),
    "resources/templates/list": (
        types.PaginatedRequestParams,
        types.ListResourceTemplatesResult,
        {"cursor"},
    ),
    "resources/read": (types.ReadResourceRequestParams, types.ReadResourceResult, {"uri"}),
}
_PROMPTS: _Passed = {
    "prompts/list": (types.PaginatedRequestParams, types.ListPromptsResult, {"cursor"}),
    "prompts/get": (types.GetPromptRequestParams, types.GetPromptResult, {"name", "arguments"}),
}


class Front(Server[Any]):
    """It has the server's name and instructions."""

    def __init__(
        self,
        upstream: Upstream,
        client: Client,
        calls: Calls,
        mask: Callable[[str], str],
    ) -> None:
        known = client.server_info or types.Implementation(name="proxy", version="")
        super().__init__(
            known.name,
            version=known.version,
            title=known.title,
            instructions=client.instructions,
            get_tool_input_schema=calls.catalogue.input_schema,
        )
        self._upstream = upstream
        self._catalogue = calls.catalogue
        self._mask = mask
        self._listening = ListenHandler(upstream.changes)
        self._handle("tools/list", types.PaginatedRequestParams, self._list_tools)
        self._handle("tools/call", types.CallToolRequestParams, calls.answer)
        self._handle("subscriptions/listen", types.SubscriptionsListenRequestParams, self._listen)
        self.add_notification_handler(
            "notifications/initialized", types.NotificationParams, self._announce_changes
        )
        passed: _Passed = {}
        if client.server_capabilities.resources:
            passed |= _RESOURCES
        if client.server_capabilities.prompts:
            passed |= _PROMPTS
        for method, (params, result, fields) in passed.items():
            self._handle(method, params, partial(self._pass_on, result, fields))

    def get_capabilities(
        self, notification_options: NotificationOptions | None = None, *more: Any, **named: Any
    ) -> types.ServerCapabilities:
        changes = NotificationOptions(
            prompts_changed=True, resources_changed=True, tools_changed=True
        )
        offered = super().get_capabilities(changes, *more, **named)
        if offered.resources:
            offered.resources.subscribe = False
        return offered

    def _handle(
        self, method: str, params: Any, handler: Callable[[Context, Any], Awaitable[Any]]
    ) -> None:
        async def handle(context: Context, given: Any) -> Any:
            try:
                return await handler(context, given)
            except NoResult as error:
                raise MCPError(types.INTERNAL_ERROR, str(error)) from None
            except MCPError as error:
                # The HTTP client words some of these, and may quote the server's address.
                raise MCPError(error.code, self._mask(error.message), error.data) from None

        self.add_request_handler(method, params, handle)

    async def _list_tools(self, context: Context, params: Any) -> types.ListToolsResult:
        return types.ListToolsResult(tools=await self._catalogue.listed())

    async def _pass_on(
        self, kind: type[types.Result], fields: set[str], context: Context, params: Any
    ) -> types.Result:
        sent: Json = params.model_dump(mode="json", include=fields, exclude_none=True)
        result = await self._upstream.request(context.method, sent, progress_of(context))
        return kind.model_validate(result, by_name=False)

    async def _listen(self, context: Context, params: Any) -> types.SubscriptionsListenResult:
        params.notifications.resource_subscriptions = None
        return await self._listening(context, params)

    async def _announce_changes(self, context: Context, params: Any) -> None:
        """Before 2026-07-28, a client hears of changes for as long as it is connected."""
        if context.protocol_version not in HANDSHAKE_PROTOCOL_VERSIONS:
            return
        announcers: dict[ServerEvent, Callable[[], Awaitable[None]]] = {
            ToolsListChanged(): context.session.send_tool_list_changed,
            PromptsListChanged(): context.session.send_prompt_list_changed,
            ResourcesListChanged(): context.session.send_resource_list_changed,
        }
        pending: set[ServerEvent] = set()
        has_news = anyio.Event()

        def note(change: ServerEvent) -> None:
            pending.add(change)
            has_news.set()

        stop = self._upstream.changes.subscribe(note)
        try:
            while True:
                await has_news.wait()
                has_news = anyio.Event()
                while pending:
                    await announcers[pending.pop()]()
        finally:
            stop()
