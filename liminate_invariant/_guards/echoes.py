"""Takes a call's own arguments out of what its tool returned."""

import copy
import dataclasses
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from enum import Enum
from typing import Any

from pydantic import BaseModel

from .._support.json_data import plain_values
from .arguments import Arguments

_MARK = "_"


def without_echoes(result: Any, arguments: Arguments, *, keep_whole: bool = False) -> Any:
    """A copy with a mark for each text of the arguments, or the result itself if it has none.

    With `keep_whole`, a text stays where it is a value by itself, as the id is in `{"id": "A1"}`.
    """
    return _Echoes(arguments, keep_whole).taken_from(result)


class _Echoes:
    """Each method returns the very value that it was given, if that holds no echo."""

    def __init__(self, arguments: Arguments, keep_whole: bool) -> None:
        given = list(arguments.values())
        self._keep_whole = keep_whole
        self._entries: dict[str, list[Any]] = {}
        """By key, the values in the records among the arguments."""
        for key, part in _entries_in(given):
            self._entries.setdefault(key, []).append(part)
        self._values = _spellings(plain_values(given))
        self._texts = self._values | _spellings(self._entries)
        self._open: set[int] = set()
        """The ids of the values that are being read, since one may hold itself."""
        self._is_in_object = False

    def taken_from(self, value: Any) -> Any:
        if value is None or isinstance(value, int | float | Enum) or id(value) in self._open:
            return value
        if isinstance(value, str):
            return self._text(value, self._texts)
        if isinstance(value, bytes):
            text = value.decode(errors="surrogateescape")
            rest = self._text(text, self._texts)
            if rest is text:
                return value
            return rest.encode(errors="surrogateescape")
        self._open.add(id(value))
        own: Any
        if isinstance(value, Mapping):
            own = self._mapping(value)
        elif isinstance(value, list | tuple | set | frozenset):
            own = self._collection(value)
        else:
            own = self._object(value)
        self._open.remove(id(value))
        return own

    def _text(self, text: str, echoes: set[str]) -> str:
        if self._keep_whole and text in echoes:
            return text
        # The longest comes first, so that a text is not found as only a part of another.
        found = sorted((echo for echo in echoes if echo in text), key=len, reverse=True)
        if not found:
            return text
        any_echo = "|".join(map(re.escape, found))
        return re.sub(rf"(?<!\w)(?:{any_echo})(?!\w)", _MARK, text)

    def _mapping(self, mapping: Mapping[Any, Any]) -> Mapping[Any, Any]:
        own: dict[Any, Any] = {}
        has_changed = False
        for key, part in mapping.items():
            if not self._keep_whole and part in self._entries.get(key, ()):
                has_changed = True
                continue
            # A key that the arguments have too, such as "status", is still the tool's own word.
            own_key = key
            if isinstance(key, str):
                own_key = self._text(key, self._values)
            own[own_key] = self.taken_from(part)
            if own_key is not key or own[own_key] is not part:
                has_changed = True
        if not has_changed:
            return mapping
        if not isinstance(mapping, dict):
            return own
        # A subclass may give its keys as attributes.
        same_type = copy.copy(mapping)
        same_type.clear()
        same_type.update(own)
        return same_type

    def _collection(self, items: Any) -> Any:
        own = [self.taken_from(item) for item in items]
        if all(new is old for new, old in zip(own, items, strict=True)):
            return items
        if hasattr(items, "_make"):  # A named tuple.
            return items._make(own)
        return type(items)(own)

    def _object(self, value: Any) -> Any:
        was_in_object = self._is_in_object
        if isinstance(value, type) or hasattr(value, "__del__"):
            return value  # A copy that is dropped could close what the two share.
        if dataclasses.is_dataclass(value):
            names = [field.name for field in dataclasses.fields(value)]
            fields = {name: getattr(value, name, None) for name in names}
        elif isinstance(value, BaseModel):
            fields = dict(value)
        elif was_in_object:  # An HTTP response has its body, but also leads to its whole client.
            return value
        else:
            fields = getattr(value, "__dict__", {})
            self._is_in_object = True
        own = {name: self.taken_from(part) for name, part in fields.items()}
        self._is_in_object = was_in_object
        changes = {name: part for name, part in own.items() if part is not fields[name]}
        if not changes:
            return value
        if isinstance(value, BaseModel):
            return value.model_copy(update=changes)
        copied = copy.copy(value)
        for name, part in changes.items():
            object.__setattr__(copied, name, part)  # It may be frozen.
        return copied


def _entries_in(data: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(data, dict):
        yield from data.items()
        data = list(data.values())
    if isinstance(data, list):
        for part in data:
            yield from _entries_in(part)


def _spellings(values: Iterable[Any]) -> set[str]:
    """Each text as it is, in either case, and as JSON and Python quote it."""
    spellings: set[str] = set()
    for value in values:
        if isinstance(value, str):
            text = value.strip()
            spellings.update((text, text.lower(), text.upper()))
            for quoted in (json.dumps(text), json.dumps(text, ensure_ascii=False), repr(text)):
                spellings.add(quoted[1:-1])
    return spellings - {""}
