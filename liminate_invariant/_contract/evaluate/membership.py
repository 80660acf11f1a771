"""Lets a walk look each of its items up in a list, without going through that list each time."""

import copy
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import date
from functools import cached_property
from typing import Any

from ..._support.text import near_form
from ..compile.phrases import phrase
from ..compile.scope import Step
from ..operands import Exact, Text
from .engine_values import SymbolTable

Charge = Callable[[list[Any]], None]
"""Pays for comparing a value with these items, or raises if the budget does not allow it."""


class IndexedList(list[Any]):
    """A copy of a list for one step, which does not change it.

    The index only narrows a search. Whether two different spellings are equal is still decided by
    comparing them, so a near miss raises the same questions as in any other list.
    """

    def __init__(self, items: list[Any], charge: Charge) -> None:
        super().__init__(items)
        self._items = items
        self._charge = charge
        self._keys = set(map(_key, items))
        self._has_special_texts = any(map(_is_special_text, items))

    def __contains__(self, sought: object) -> bool:
        key = _key(sought)
        if key is None or None in self._keys:
            candidates = self._items
        elif key in self._keys:
            return True
        elif isinstance(sought, str) and (self._has_special_texts or _is_special_text(sought)):
            candidates = self._spelled_like(sought)
        else:
            return False
        self._charge(candidates)
        return sought in candidates

    def _spelled_like(self, text: str) -> list[Any]:
        places: set[int] = set()
        for form in _forms(text):
            places.update(self._places.get(form, ()))
        return [self._items[place] for place in sorted(places)]

    @cached_property
    def _places(self) -> dict[str, list[int]]:
        """Where the texts of each form are. A repeat is left out, since it would compare alike."""
        places: dict[str, list[int]] = defaultdict(list)
        seen: set[Hashable] = set()
        for place, item in enumerate(self._items):
            if not isinstance(item, str):
                continue
            origin: Hashable = type(item)
            if type(item) is Text:
                origin = (item.name, item.path)
            if (_key(item), origin) not in seen:
                seen.add((_key(item), origin))
                for form in _forms(item):
                    places[form].append(place)
        return places

    def __deepcopy__(self, _: object) -> list[Any]:
        """The engine may change its copies, so they have no index."""
        return copy.deepcopy(self._items)


def _key(value: object) -> Hashable:
    """A key that only equal values share. None for a value that must be compared item by item."""
    if isinstance(value, str):
        return str.__str__(value)
    # Numbers go by their digits, since it is easy to give many whose hashes collide.
    if type(value) is int:
        return ("number", str(value))
    if isinstance(value, Exact):
        return ("number", str(value.ratio))
    if type(value) is date:
        return value
    return None


def _is_special_text(value: object) -> bool:
    """Whether it is a text that can be equal to one that is spelled otherwise."""
    return type(value) is not str and isinstance(value, str)


def _forms(text: str) -> set[str]:
    """Two texts that can count as equal share one of these."""
    forms = {text.casefold(), near_form(text)}
    if type(text) is Text:
        forms.add(text.loose)
    return forms


@contextmanager
def indexed_lists(step: Step, table: SymbolTable, charge: Charge) -> Iterator[None]:
    """While the step runs, each list that its walks search has an index."""
    originals: SymbolTable = {}
    for name in step.indexed:
        _, root, fields = phrase(name)
        entry = table[root]
        originals.setdefault(root, entry)
        table[root] = replace(entry, value=_with_index(entry.value, fields, charge))
    try:
        yield
    finally:
        table.update(originals)


def _with_index(value: Any, fields: tuple[str, ...], charge: Charge) -> Any:
    """A copy with an index on its list. The original may be a constant that other threads read."""
    if isinstance(value, dict) and fields and value.get(fields[0]) is not None:
        record = copy.copy(value)
        record[fields[0]] = _with_index(value[fields[0]], fields[1:], charge)
        return record
    if isinstance(value, list) and value:
        return IndexedList(value, charge)
    return value
