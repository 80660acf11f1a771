"""Reads a manifest's tables, in which any value may be missing or of the wrong type."""

import tomllib
from typing import Any


def toml(text: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except ValueError:
        return {}


def at(table: Any, path: str) -> Any:
    """The value under keys that are joined by dots, or None."""
    for key in path.split("."):
        if not isinstance(table, dict):
            return None
        table = table.get(key)
    return table


def items(value: Any) -> list[Any]:
    if isinstance(value, list | tuple):
        return list(value)
    return [] if value is None else [value]


def texts(value: Any) -> list[str]:
    return [item for item in items(value) if isinstance(item, str)]


def mapping(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}
