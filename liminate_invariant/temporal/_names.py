"""Finds what a registered name stands for."""

from collections.abc import Mapping
from typing import TypeVar

from .._models.errors import OptionError, did_you_mean

T = TypeVar("T")


def find(kind: str, registered: Mapping[str, T], name: str) -> T:
    if name not in registered:
        hint = did_you_mean(name, registered) or f" It has: {', '.join(registered) or 'none'}."
        raise OptionError(f"The worker has no {kind} named {name!r}.{hint}")
    return registered[name]


def find_each(kind: str, registered: Mapping[str, T], names: Mapping[str, str]) -> dict[str, T]:
    return {own: find(kind, registered, name) for own, name in names.items()}
