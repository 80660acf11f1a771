"""Reads one reply of a chat model: its final text, its ending and its usage."""

from langchain_core.messages import AIMessage, BaseMessage

from liminate_invariant import Usage

from ._answers import usage_of
from ._endings import REFUSED, ending_problem, quoting
from ._fields import fields_of

_REASON_KEYS = (
    "finish_reason",
    "finishReason",
    "stop_reason",
    "stopReason",
    "done_reason",
    "status",
)


def text_of(message: BaseMessage, *, commentary: bool = False) -> str:
    """A message's text without its commentary. With `commentary=True`, only that commentary."""
    if isinstance(message.content, str):
        return "" if commentary else message.content
    blocks = [block for block in message.content if _is_commentary(block) == commentary]
    return str(message.model_copy(update={"content": blocks}).text)


def _is_commentary(block: object) -> bool:
    fields = fields_of(block) or {}
    extras = fields_of(fields.get("extras")) or {}
    return "commentary" in (fields.get("phase"), extras.get("phase"))


def spent_on(message: AIMessage) -> Usage:
    """LangChain's own counts have no cost, which stays in what the provider sent."""
    metadata = message.response_metadata
    cost = 0.0
    for reported in (metadata.get("token_usage"), metadata.get("usage"), metadata):
        if isinstance(reported, dict) and not cost:
            cost = usage_of({"total_tokens": 0, **reported}).cost
    return usage_of(message.usage_metadata) + Usage(cost=cost)


def reasons_of(message: AIMessage) -> list[object]:
    metadata = message.response_metadata
    # This comes first, since it says why a reply is merely "incomplete".
    why = (fields_of(metadata.get("incomplete_details")) or {}).get("reason")
    reasons = [why, *map(metadata.get, _REASON_KEYS)]
    # vLLM gives the id of the token that ended a reply as its `stop_reason`.
    return [reason for reason in reasons if type(reason) is not int]


def ending_of(message: AIMessage, *, streamed: bool = False) -> str | None:
    blocks = [block for block in message.content if isinstance(block, dict)]
    for part in (message.additional_kwargs, *blocks):
        if part.get("refusal") or part.get("type") == "refusal":
            return quoting(REFUSED, part.get("refusal") or "")
    metadata = message.response_metadata
    is_blocked = (fields_of(metadata.get("prompt_feedback")) or {}).get("block_reason")
    if is_blocked or metadata.get("normalized_finish_reason") == "refusal":
        return REFUSED
    return ending_problem(*reasons_of(message), streamed=streamed)
