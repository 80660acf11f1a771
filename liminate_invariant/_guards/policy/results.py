"""Turns what a tool returned into the value that a fact or `failed_if` reads."""

import json
from collections.abc import Mapping
from typing import Any, NamedTuple

from ..._models.values import snapshot
from ..outcomes import is_marked_as_error, unwrapped
from ..recordings import parsed

_STRUCTURED = ("structuredContent", "structured_content")
_ERROR_FLAGS = ("isError", "is_error")
_TEXT_BLOCK_KEYS = frozenset(("type", "text", "id", "annotations", "_meta"))
_MCP_KEYS = frozenset(
    ("content", "meta", "_meta", "resultType", "result_type", *_STRUCTURED, *_ERROR_FLAGS)
)


class ParsedResult(NamedTuple):
    value: Any
    """The result as JSON data."""
    text: str | None
    """The result's text, if it came as text."""
    is_error: bool
    """Whether the result is marked as an error."""

    def as_text(self) -> str:
        if self.text is None:
            return json.dumps(self.value, ensure_ascii=False, default=str)
        return self.text


def read_result(result: Any) -> ParsedResult:
    """An MCP result gives its structured content, or else its text. JSON text is parsed."""
    is_error = is_marked_as_error(result)
    result = unwrapped(result)
    if type(result).__name__ == "ToolMessage":
        result = result.content
    if isinstance(result, tuple) and len(result) == 2 and _are_text_blocks(result[0]):
        result = result[0]  # LangChain gives an MCP tool's content with an artifact.
    structured = None
    if _is_mcp_result(result):
        is_error = is_error or any(_field(result, flag) for flag in _ERROR_FLAGS)
        structured = _field(result, *_STRUCTURED)
        text = _text_of(_field(result, "content") or ())
    elif isinstance(result, str):
        return ParsedResult(_from_declared_text(result), result, is_error)
    elif _is_text_block(result):
        text = _text_of([result])
    elif _are_text_blocks(result):
        text = _text_of(result)
    else:
        return ParsedResult(snapshot(result), None, is_error)
    if structured is None:
        return ParsedResult(parsed(text), text, is_error)
    return ParsedResult(_without_wrapper(structured), text, is_error)


def _without_wrapper(structured: Any) -> Any:
    """Servers put `{"result": ...}` round a value that is not an object."""
    if not isinstance(structured, Mapping) or list(structured) != ["result"]:
        return snapshot(structured)
    value = structured["result"]
    if isinstance(value, str):
        return _from_declared_text(value)
    return snapshot(value)


def _from_declared_text(text: str) -> Any:
    """Parse only a JSON object or list. The tool meant to return text, so "123" stays text."""
    if text.lstrip().startswith(("{", "[")):
        return parsed(text)
    return snapshot(text)


def _is_mcp_result(result: Any) -> bool:
    if not isinstance(result, Mapping):
        has_flag = any(hasattr(result, flag) for flag in _ERROR_FLAGS)
        return has_flag and isinstance(getattr(result, "content", None), list)
    content = result.get("content")
    if not isinstance(content, list) or not _MCP_KEYS.issuperset(result):
        return False
    # A record that has only `content` may be a tool's own data.
    return len(result) > 1 or _are_text_blocks(content)


def _are_text_blocks(content: Any) -> bool:
    return isinstance(content, list) and bool(content) and all(map(_is_text_block, content))


def _is_text_block(block: Any) -> bool:
    if isinstance(block, Mapping) and not _TEXT_BLOCK_KEYS.issuperset(block):
        return False
    return _field(block, "type") == "text" and isinstance(_field(block, "text"), str)


def _text_of(blocks: Any) -> str | None:
    texts = [_field(block, "text") for block in blocks if _field(block, "type") == "text"]
    return "\n".join(texts) if texts else None


def _field(record: Any, *spellings: str) -> Any:
    for name in spellings:
        if isinstance(record, Mapping):
            value = record.get(name)
        else:
            value = getattr(record, name, None)
        if value is not None:
            return value
    return None
