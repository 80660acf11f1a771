"""One call of a tool: from a client's request, through the guard, to the server and back."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from mcp import types
from mcp.server.context import ServerRequestContext
from mcp.shared.dispatcher import ProgressFnT
from mcp.shared.exceptions import MCPError

from .._guards.announcing import blocked_text
from .._guards.guard import Guard, guard_of
from .._guards.policy import Policy
from .._models.errors import EffectBlocked
from .._support.text import inert_line, one_line
from .catalogue import Catalogue, ListedTool
from .refusals import Refusal, log
from .sessions import UNNAMED, Sessions
from .upstream import Json, NoResult, Upstream

Context = ServerRequestContext[Any, Any]


class Calls:
    """`options` are those of `Guard`."""

    def __init__(self, upstream: Upstream, policy: Policy, sessions: Sessions, **options: Any):
        self._upstream = upstream
        self._sessions = sessions
        self._guard: Guard = guard_of(policy, call_tool=self._look_up, **options)
        self.catalogue = Catalogue(upstream, policy, self._guard)

    async def answer(
        self, context: Context, params: types.CallToolRequestParams
    ) -> types.CallToolResult:
        """Only the tool's name and arguments are passed on, since nothing else is judged."""
        name = one_line(params.name, 200)
        try:
            entry = await self._find(params.name)
            session, judged, sent = self._admit(entry, context, params)
        except Refusal as refusal:
            log.warning(inert_line(f"A call of {name} was refused: {refusal.reason}"))
            return _error(f"{blocked_text(name)} {refusal}")

        async def run() -> types.CallToolResult:
            # The call may have waited for its turn or its facts.
            if name in self.catalogue.ruled and self._guard.mode == "enforce":
                await self._check_unchanged(params.name)
            return await self._send(params.name, sent, progress_of(context))

        try:
            with self._guard.session(session):
                return await self._guard.call_async(params.name, judged, run)
        except EffectBlocked as blocked:
            return _error(str(blocked))
        except Refusal as refusal:
            return _error(f"{blocked_text(name)} {refusal}")
        except NoResult as error:
            log.warning("The outcome of a call of %s is unknown. %s", inert_line(name), error)
            return _error(f"{error} It is not known whether the call of {name} had its effect.")

    async def _find(self, name: str) -> ListedTool:
        try:
            return await self.catalogue.find(name)
        except NoResult as error:
            raise Refusal(str(error)) from None
        except MCPError as error:
            raise Refusal(f"The server did not list its tools: error {error.code}.") from None

    def _admit(
        self, entry: ListedTool, context: Context, params: types.CallToolRequestParams
    ) -> tuple[str, Json, Json]:
        """The call's session, the arguments to judge, and those to send."""
        name = entry.tool.name
        given = params.arguments or {}
        session = UNNAMED
        judged = sent = given
        with self._enforcing(name):
            why = self.catalogue.why_closed(entry)
            if why:
                raise Refusal(why)
            if params.request_state is not None or params.input_responses:
                raise Refusal("It answers a request for input, and the proxy has made none.")
        with self._enforcing(name):
            if entry.input and name in self.catalogue.ruled:
                judged, sent = entry.input.complete(given)
            elif entry.input:
                entry.input.check(given)
        with self._enforcing(name):
            session = self._sessions.of(context.request, judged, entry.parameters)
        if self._guard.mode == "shadow":
            sent = given
        return session, judged, sent

    @contextmanager
    def _enforcing(self, name: str) -> Iterator[None]:
        try:
            yield
        except Refusal as refusal:
            if self._guard.mode == "enforce":
                raise
            log.warning(inert_line(f"A call of {name} would have been refused: {refusal.reason}"))

    async def _look_up(self, name: str, arguments: Json) -> types.CallToolResult:
        """Call a fact's tool, whether or not clients may."""
        await self._check_unchanged(name)
        return await self._send(name, arguments)

    async def _check_unchanged(self, name: str) -> None:
        if self.catalogue.has_changed(await self._find(name)):
            raise Refusal(f"The schema of {name} has changed since the proxy started.")

    async def _send(
        self, name: str, arguments: Json, progress: ProgressFnT | None = None
    ) -> types.CallToolResult:
        params = {"name": name, "arguments": arguments}
        result = await self._upstream.request("tools/call", params, progress)
        return types.CallToolResult.model_validate(result, by_name=False)


def progress_of(context: Context) -> ProgressFnT | None:
    """Where the server's reports of progress go, if the client has asked for them."""
    if context.meta and context.meta.get("progress_token") is not None:
        return context.session.report_progress
    return None


def _error(text: str) -> types.CallToolResult:
    return types.CallToolResult(content=[types.TextContent(type="text", text=text)], is_error=True)
