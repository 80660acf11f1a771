"""Applies a function to the items of a list that keeps growing, such as a run's history."""

from collections.abc import Callable, Sequence
from typing import Generic, TypeVar

T = TypeVar("T")
R = TypeVar("R")


class GrowingMap(Generic[T, R]):
    """As `map`, but an item that had the same place in the last list is not worked on again.

    Items are compared by identity, so they must never be edited.
    """

    def __init__(self, function: Callable[[T], R]) -> None:
        self._function = function
        self._items: list[T] = []
        self._results: list[R] = []

    def __call__(self, items: Sequence[T]) -> list[R]:
        same = 0
        for old, new in zip(self._items, items, strict=False):
            if old is not new:
                break
            same += 1
        self._results = self._results[:same] + [self._function(item) for item in items[same:]]
        self._items = list(items)
        return list(self._results)
