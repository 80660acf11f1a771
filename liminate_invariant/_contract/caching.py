"""Keeps what was made of the latest contracts, bounded by their number and their size."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any, Generic, TypeVar

MAX_ENTRIES = 64
# What is kept lengthens each pause of the garbage collector, which stalls the event loop.
MAX_CHARACTERS = 100_000
_ALWAYS_KEPT = 2

T = TypeVar("T")


class Recent(Generic[T]):
    """Calls `make` unless it has lately been called with the same arguments."""

    def __init__(self, make: Callable[..., T], text_of: Callable[[Any], str]) -> None:
        """`text_of` gives the contract's text, from the first argument."""
        self._make = make
        self._text_of = text_of
        self._kept: OrderedDict[tuple[Hashable, ...], tuple[T, int]] = OrderedDict()
        self._characters = 0
        self._lock = threading.Lock()

    def __len__(self) -> int:
        return len(self._kept)

    def __call__(self, *arguments: Hashable) -> T:
        with self._lock:
            found = self._kept.get(arguments)
            if found is not None:
                self._kept.move_to_end(arguments)
                return found[0]
        made = self._make(*arguments), len(self._text_of(arguments[0]))
        with self._lock:
            kept = self._kept.setdefault(arguments, made)
            self._characters += made[1] if kept is made else 0
            while len(self) > MAX_ENTRIES or (
                self._characters > MAX_CHARACTERS and len(self) > _ALWAYS_KEPT
            ):
                self._characters -= self._kept.popitem(last=False)[1][1]
        return kept[0]
