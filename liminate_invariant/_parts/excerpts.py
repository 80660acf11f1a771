"""Bounded pieces of long text."""

import re

_COLOUR = re.compile(
    r"\x1b\[[0-?]*+[ -/]*+[@-~]"  # Colours and cursor moves.
    r"|\x1b\][^\x07\x1b]*+(?:\x07|\x1b\\)"  # Links and window titles.
    r"|\x1b\(B|\x0f"  # The rest of what `tput sgr0` prints.
)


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
