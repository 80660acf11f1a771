"""Applies a function to the items of a list that keeps growing, such as a run's history."""

import operator
from collections.abc import Callable, Sequence
from typing import Generic, TypeVar

T = TypeVar("T")
R = TypeVar("R")


def shared_start(old: Sequence[T], new: Sequence[T]) -> int:
    """How many items at the start of two lists are the same objects."""
    same = list(map(operator.is_, old, new))
    if all(same):
        return len(same)
    return same.index(False)


class GrowingMap(Generic[T, R]):
    """As `map`, but an item that had the same place in the last list is not worked on again.

    Items are compared by identity, so they must never be edited.
    """

    def __init__(self, function: Callable[[T], R]) -> None:
        self._function = function
        self._items: list[T] = []
        self._results: list[R] = []

    def __call__(self, items: Sequence[T]) -> list[R]:
        same = shared_start(self._items, items)
        self._results = self._results[:same] + [self._function(item) for item in items[same:]]
        self._items = list(items)
        return list(self._results)
