"""Takes a call's own arguments out of the text that its tool returned."""

import re
from typing import Any

from .arguments import plain_values

_MCP_FIELDS = {"CallToolResult": ("content", "structured_content"), "TextContent": ("text",)}


def is_text(result: Any) -> bool:
    return isinstance(result, str) or type(result).__name__ in _MCP_FIELDS


def without_echoes(result: Any, arguments: Any) -> Any:
    """A copy of the result with a mark wherever it has the whole of a text among the arguments."""
    given = {value.strip() for value in plain_values(arguments) if isinstance(value, str)}
    # The longest comes first, so that a text is not found as only a part of another.
    texts = sorted(given - {""}, key=len, reverse=True)
    if not texts:
        return result
    echo = re.compile(rf"(?<!\w)(?:{'|'.join(map(re.escape, texts))})(?!\w)")
    return _replaced(result, echo)


def _replaced(value: Any, echo: re.Pattern[str]) -> Any:
    if isinstance(value, str):
        return echo.sub("_", value)
    if isinstance(value, list):
        return [_replaced(item, echo) for item in value]
    if isinstance(value, dict):
        return {key: _replaced(part, echo) for key, part in value.items()}
    if fields := _MCP_FIELDS.get(type(value).__name__):
        update = {name: _replaced(getattr(value, name, None), echo) for name in fields}
        return value.model_copy(update=update)
    return value
