"""The result that we extract from a CLI's JSON output, and helpers that read the JSON."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

Printed = dict[str, Any]
"""One JSON object of a CLI's output."""

UNFINISHED = "Its output ends before its result."


class Spent(NamedTuple):
    input_tokens: float = 0
    output_tokens: float = 0
    cost: float = 0


class Envelope(NamedTuple):
    text: str = ""
    """The model's last message."""
    spent: Spent = Spent()
    session: str | None = None
    error: str | None = None
    """Why the CLI gave up, if it did."""
    limited: bool = False
    """Whether that was a limit on its turns or spending, so that its work may still be good."""
    cumulative: bool = False
    """Whether `spent` includes the session's earlier calls."""
    least_tokens: float = 0
    """How many of its tokens are known to be this call's."""


Reader = Callable[[list[Printed]], Envelope]


# A CLI's next version may change any field, so nothing below takes a type for granted.


def at(value: Any, *path: str) -> Any:
    for key in path:
        if not isinstance(value, dict):
            return None
        value = value.get(key)
    return value


def text_at(value: Any, *path: str) -> str:
    found = at(value, *path)
    return found if isinstance(found, str) else ""


def members(value: Any) -> list[Any]:
    if isinstance(value, dict):
        return list(value.values())
    return value if isinstance(value, list) else []


def is_type(event: Any, *kinds: str) -> bool:
    return text_at(event, "type") in kinds


def last_text(events: list[Printed], *path: str) -> str | None:
    for event in reversed(events):
        text = text_at(event, *path)
        if text:
            return text
    return None


def total(records: Sequence[Any], *keys: str) -> float:
    result: float = 0
    for record in records:
        for key in keys:
            number = at(record, key)
            if isinstance(number, int | float) and 0 < number < 1e15:
                result += number
    return result
