"""Bounded pieces of long text."""

import re

_COLOUR = re.compile(r"\x1b\[[0-9;?]*+[A-Za-z]")


def clip(text: str, limit: int) -> str:
    """The start and the end of a text, since a log may keep its point in either."""
    if len(text) <= limit:
        return text
    head = limit // 2
    return f"{text[:head]} [... cut ...] {text[head - limit :]}"


def tail(text: str, limit: int) -> str:
    return text if len(text) <= limit else f"[... cut ...] {text[-limit:]}"


def uncoloured(text: str) -> str:
    return _COLOUR.sub("", text)
