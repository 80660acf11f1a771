"""Walks JSON data that has been read already."""

from collections.abc import Iterator
from typing import Any


def plain_values(data: Any) -> Iterator[Any]:
    """The texts and numbers in JSON data."""
    if isinstance(data, dict):
        data = list(data.values())
    if isinstance(data, list):
        for part in data:
            yield from plain_values(part)
    elif data not in (None, "") and not isinstance(data, bool):
        yield data
