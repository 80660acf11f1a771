"""Follows the tool calls of one call of a runnable, and lets the model read why one was blocked."""

from typing import Any
from uuid import UUID

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from langgraph.prebuilt.tool_node import ToolInvocationError

from liminate_invariant import ApprovalNeeded, EffectBlocked

from ._guarding import MAX_BLOCKED_REPLIES

_NO_RESULT = "The turn ended before the result of this call was known."


class _ShownBlock(EffectBlocked, ToolInvocationError):
    """The one kind of error that a `ToolNode` gives to the model without being set up to."""


class LastBlock(EffectBlocked):
    """It ends the turn of a model that keeps trying."""


class _ShownWait(ApprovalNeeded, _ShownBlock):
    """`_ShownBlock`, for a call that waits for approval."""


class _LastWait(ApprovalNeeded, LastBlock):
    """`LastBlock`, for a call that waits for approval."""


class ToolCalls:
    def __init__(self) -> None:
        self.errors: list[BaseException] = []
        self.blocked_replies: set[int] = set()
        self._inside: set[UUID] = set()
        self._replies: list[tuple[AIMessage, dict[str | None, ToolMessage]]] = []

    def start(self, run: UUID, parent: UUID | None, *, is_tool: bool = False) -> None:
        if is_tool or parent in self._inside:
            self._inside.add(run)

    def is_inside(self, run: UUID | None) -> bool:
        return run in self._inside

    def note_reply(self, message: AIMessage) -> None:
        if message.tool_calls and not message.invalid_tool_calls:
            self._replies.append((message, {}))

    def note_result(self, result: Any) -> None:
        if isinstance(result, ToolMessage):
            for reply, results in reversed(self._replies):
                if any(call["id"] == result.tool_call_id for call in reply.tool_calls):
                    results[result.tool_call_id] = result
                    return

    def note_error(self, error: BaseException, call_id: str | None) -> None:
        self.errors.append(error)
        if not isinstance(error, EffectBlocked):
            return
        self.note_result(ToolMessage(str(error), tool_call_id=call_id or "", status="error"))
        self.blocked_replies.add(len(self._replies))
        # The error is changed on its way up, since the user's graph must not be, and a tool node
        # may lie inside a function where we could not find it.
        goes_on = len(self.blocked_replies) < MAX_BLOCKED_REPLIES
        if type(error) is EffectBlocked:
            error.__class__ = _ShownBlock if goes_on else LastBlock
        elif type(error) is ApprovalNeeded:
            error.__class__ = _ShownWait if goes_on else _LastWait

    def messages(self) -> list[BaseMessage]:
        """The calls so far, each with a result, since providers refuse one without."""
        found: list[BaseMessage] = []
        if not self._inside:  # No tool has run.
            return found
        for reply, results in self._replies:
            found.append(reply)
            for call in reply.tool_calls:
                result = results.get(call["id"])
                if result is None:
                    result = ToolMessage(_NO_RESULT, tool_call_id=call["id"] or "")
                found.append(result)
        return found
