"""Keeps an agent from passing a rule on each item by giving no items.

In the engine's table, an empty list of the agent's is a `NoItems`. Before a walk that demands
something, lowering has the list compared with `ItemsNeeded`, which raises at such a list.
"""

from collections.abc import Iterable, Iterator
from typing import Any


class NoItems(list[Any]):
    """A list that the agent left empty, or an empty one that the contract made from it."""

    __slots__ = ("name",)
    name: str


class EmptyWalk(Exception):
    """Its text is a sentence for the agent."""


class ItemsNeeded:
    """Equal to every value but an empty list of the agent's."""

    __slots__ = ()

    def __eq__(self, other: object) -> bool:
        if isinstance(other, NoItems) and not other:
            raise EmptyWalk(f"The rule is about each item, so {other.name} must have at least one.")
        return True


def mark_empty_lists(value: Any, name: str) -> Any:
    """The agent's value, as the engine has it, with each empty list that a rule can walk marked."""
    if isinstance(value, list) and not value:
        return _no_items(name)
    if isinstance(value, dict):
        for field, part in value.items():
            value[field] = mark_empty_lists(part, f"{field} of {name}")
    return value


def pass_on_marks(read: Iterable[Any], written: Iterable[Any]) -> None:
    """Marks the empty lists that a line made from a marked one.

    `read` and `written` are the entries of the engine's table that the line read and wrote.
    """
    for entry in written:
        if isinstance(entry.value, list) and not entry.value:
            marked = next(_marked(source.value for source in read), None)
            if marked is not None:
                entry.value = _no_items(marked.name)


def _marked(values: Iterable[Any]) -> Iterator[NoItems]:
    for value in values:
        if isinstance(value, NoItems) and not value:
            yield value
        elif isinstance(value, dict):
            yield from _marked(value.values())


def _no_items(name: str) -> NoItems:
    marked = NoItems()
    marked.name = name
    return marked
