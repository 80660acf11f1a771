"""Lets a slow probe say what it is doing, to whoever shows a run's progress."""

from collections.abc import Callable
from contextvars import ContextVar

LISTENER: ContextVar[Callable[[str], None] | None] = ContextVar("progress", default=None)
"""It may be called from any thread."""


def announce(activity: str) -> None:
    """`activity` is a short phrase, such as "running the old versions of 2 test files"."""
    listener = LISTENER.get()
    if listener:
        listener(activity)
