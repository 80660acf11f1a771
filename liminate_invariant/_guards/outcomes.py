"""Tells from a tool's result or exception whether the call is known to have done its work."""

import json
import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from .._support.patterns import lazy_pattern
from .._support.text import words_of_name

_PAUSES = {
    "langgraph": ("GraphInterrupt",),
    "pydantic_ai": ("ApprovalRequired", "ModelRetry"),
}
_ERROR_TEXT = lazy_pattern(
    r"\W*(?:\w*(?:error|exception)\s*(?:[:!(\]-]|\.?$)|error\b|fail(?:ed|ure)\b|traceback \("
    r"|(?:an? )?(?:\w+ )?error (?:has )?occurred|(?:could not|couldn't|unable to|cannot)\b"
    r"|(?:\w+ ){0,2}(?:was )?(?:declined|denied|rejected|failed)\s*(?:[:.!]|$)"
    r"|(?:access|permission) denied\b|(?:unauthori[sz]ed|forbidden)\s*(?:[:.!]|$)"
    r"|(?:invalid|insufficient|no such|not (?:enough|\w+ed))\b"
    # A few words that name the thing, and then what is wrong with it.
    r"|(?:[\w#'\"@-]+(?:\.\w+)* ){0,3}?(?:(?:is|was|are|were) )?"
    r"(?:not (?:found|allowed|permitted|available|enough|eligible|authori[sz]ed)"
    r"|does(?: not|n't) exist|(?:cannot|could not) be)\b"
    r"|tool_use_error>|tool execution was not approved|the tool call was denied)",
    re.IGNORECASE,
)
# These begin as an error does, but say that there was none, or only count errors.
_NO_ERROR_TEXT = lazy_pattern(
    r"\W*(?:(?:no|none|nothing|0) (?:\w+ )?(?:was )?(?:error|failed|declined|denied|rejected)"
    r"|(?:error|failure)[ -](?:free|rate)\b|(?:errors?|failed|failure): 0(?:,|\.?$))",
    re.IGNORECASE,
)
_ERROR_KEYS = frozenset(
    ("error", "errors", "err", "iserror", "exception", "errormessage", "errorcode")
)
_SUCCESS_KEYS = frozenset(("ok", "success", "succeeded", "successful"))
_STATUS_KEYS = frozenset(("status", "statuscode", "httpstatus", "result", "outcome", "type"))
_BAD_STATUSES = frozenset(
    ("error", "failed", "failure", "fail", "declined", "denied", "rejected", "not_found")
)
_ENVELOPES = ("data", "body", "response", "result")
# In `get_refund` or `cancel_refund`, the later word is not what the tool does.
_READS_OR_REVERSES = frozenset(
    ("get", "list", "read", "check", "find", "search", "look", "lookup", "fetch")
) | frozenset(("set", "toggle", "undo", "cancel", "remove", "delete"))
_ATTRIBUTES = ("error", "errors", "is_error", "isError", "ok", "success", "status", "status_code")
_LONGEST_JSON = 100_000


def is_pause(error: BaseException) -> bool:
    """Whether a framework raises this to stop a call for now, and will make the call again."""
    for kind in type(error).__mro__:
        if kind.__name__ == "CallDeferred":
            # Any other deferred call is carried out elsewhere, and can be counted only now.
            return getattr(error, "kind", None) == "question"
        if kind.__name__ in _PAUSES.get(kind.__module__.partition(".")[0], ()):
            return True
    return False


def is_marked_as_error(result: Any) -> bool:
    """Whether LangChain or MCP flags the result as an error, as they do if a tool raised."""
    match type(result).__name__:
        case "list" | "tuple":
            return any(map(is_marked_as_error, result))
        case "ToolMessage":
            return getattr(result, "status", None) == "error"
        case "CallToolResult":
            return any(getattr(result, flag, None) for flag in ("isError", "is_error"))
        case "dict" if "content" in result or "type" in result:
            return result.get("isError") is True
        case "Command":
            return is_marked_as_error(_messages_of(result))
    return False


def reports_an_error(result: Any, tool: str) -> bool:
    """Whether the result has one of the common shapes of an error."""
    result = unwrapped(result)
    if result is None or isinstance(result, bool | int | float):
        return result is False
    if isinstance(result, str):
        return _text_reports_an_error(result, tool)
    if isinstance(result, bytes):
        return _text_reports_an_error(result[:_LONGEST_JSON].decode(errors="replace"), tool)
    if isinstance(result, Mapping):
        return any(_is_bad(str(key), value, tool) for key, value in result.items())
    if isinstance(result, tuple | list):
        # A pair is a verdict with its detail, or LangChain's content with its artifact.
        if isinstance(result, tuple) and len(result) == 2:
            first, second = result
            is_a_complaint = isinstance(second, str) and _text_reports_an_error(second, tool)
            is_a_status = isinstance(first, Mapping | str) and _is_bad("status", second, tool)
            return is_a_complaint or is_a_status or reports_an_error(first, tool)
        return len(result) == 1 and reports_an_error(result[0], tool)
    if type(result).__name__ == "CallToolResult":
        data = getattr(result, "structured_content", getattr(result, "structuredContent", None))
        if reports_an_error(data, tool) or reports_an_error(text_of(result), tool):
            return True
    if getattr(result, "returncode", 0):
        return True
    if type(result).__name__ == "ToolMessage" and reports_an_error(result.content, tool):
        return True
    if any(_is_bad(name, getattr(result, name, None), tool) for name in _ATTRIBUTES):
        return True
    fields = getattr(result, "__dict__", {})
    return any(value is False and _is_bad(name, value, tool) for name, value in fields.items())


def text_of(result: Any) -> str | None:
    """The result's text, if it is only text, whether bare or in a framework's wrapping."""
    result = unwrapped(result)
    if isinstance(result, str):
        return result
    if type(result).__name__ in ("ToolMessage", "CallToolResult"):
        return text_of(result.content)
    if isinstance(result, tuple | list) and result:
        return text_of(result[0])
    if isinstance(result, Mapping):
        if result.get("type") == "text":
            return text_of(result.get("text"))
    elif type(result).__name__ == "TextContent":
        return text_of(result.text)
    return None


def unwrapped(result: Any) -> Any:
    """The part of a result that the model reads, without the framework's wrapper around it."""
    match type(result).__name__:
        case "ToolReturn":
            return getattr(result, "return_value", result)
        case "ToolOutputText":
            return getattr(result, "text", result)
        case "Command":
            messages = _messages_of(result)
            if isinstance(messages, list) and messages:
                return messages[-1]
    return result


def _messages_of(command: Any) -> Any:
    """The messages that a LangGraph `Command` adds to the state, if any."""
    update = getattr(command, "update", None)
    if isinstance(update, dict):
        return update.get("messages")
    return None


def _text_reports_an_error(text: str, tool: str) -> bool:
    if text.lstrip()[:1] in ("{", "[") and len(text) <= _LONGEST_JSON:
        try:
            return reports_an_error(json.loads(text), tool)
        except (ValueError, RecursionError):
            pass
    start = text[:200].strip()
    if _ERROR_TEXT.match(start):
        return not _NO_ERROR_TEXT.match(start)
    return text.strip().lower() == "false"


def _is_bad(key: str, value: Any, tool: str) -> bool:
    name = key.lower().replace("_", "").replace("-", "")
    if name in _ERROR_KEYS:
        return not callable(value) and bool(value)
    if name in _SUCCESS_KEYS:
        return value is False
    if value is False:
        return name in _names_for_done(tool)
    if name in _ENVELOPES and isinstance(value, Mapping):
        # A status in there is that of the thing, such as an order, and not of the call.
        for inner, part in value.items():
            is_about_the_call = part is False or inner in ("error", "errors")
            if is_about_the_call and _is_bad(str(inner), part, tool):
                return True
        return False
    if name == "text":
        return isinstance(value, str) and _text_reports_an_error(value, tool)
    if name not in _STATUS_KEYS:
        return False
    if isinstance(value, str):
        return value.lower() in _BAD_STATUSES
    return "status" in name and isinstance(value, int) and 400 <= value < 600


@lru_cache(256)
def _names_for_done(tool: str) -> frozenset[str]:
    """The fields by which a tool would say that it did its work, such as `refunded` for `refund`.

    They are in lower case, with nothing between their words.
    """
    # It is imported here, so that a guard which checks no reply starts without that package.
    from .prose.inflections import past_forms

    words = words_of_name(tool)
    verbs = words
    if words and words[0] in _READS_OR_REVERSES:
        verbs = words[:1]
    names: set[str] = set()
    for verb in verbs:
        for form in past_forms(verb):
            names.update(before + form for before in ("", "is", "was", *words))
            names.update(form + after for after in words)
    return frozenset(names)
