"""Hands values to the engine as data, in the types that it compares rightly."""

from collections.abc import Iterator, Mapping
from datetime import date
from typing import Any

from liminate import SymbolEntry

from ..._models.values import copy_json
from ..compile.inference import Form, Trait
from .inputs import Unusable, as_number, show

Table = dict[str, Any]

_TYPES = {int: "number", float: "number", str: "string", date: "date", dict: "record"}
_EMPTY_LISTS = {"text": "strings", "date": "dates", "record": "records"}


class Word(str):
    """An unquoted word that is text. The engine lower-cases it, so it matches in any case."""

    __slots__ = ()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, str) and self.casefold() == other.casefold()

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return hash(self.casefold())


def entry(name: str, form: Form, value: Any, descriptor: str | None = None) -> Any:
    """`value` must have been read. The entry shares nothing with it: the engine changes lists."""
    if type(value) is int or type(value) is float:
        return SymbolEntry(name, value, "number", None, descriptor)
    if type(value) is str and form.root.shape == "text":
        return SymbolEntry(name, value, "string", None, descriptor)
    converted = _convert(form.root, value)
    schema = None
    if isinstance(converted, list):
        empty = _EMPTY_LISTS.get(form.items.shape, "numbers") if form.root.item else "numbers"
        kind = f"list_of_{_type(converted[0]) + 's' if converted else empty}"
        kind = kind.replace("unknown", "number")
    else:
        kind = _type(converted)
        if kind == "record":
            schema = {field: _type(part) for field, part in converted.items()}
    return SymbolEntry(name, converted, kind, schema, descriptor)


def word_entry(word: str) -> Any:
    return SymbolEntry(word, Word(word), "string")


def _type(value: Any) -> str:
    return "string" if isinstance(value, str) else _TYPES.get(type(value), "unknown")


def _convert(form: Form, value: Any) -> Any:
    if isinstance(value, str):
        dated = form.shape == "date" or (form.shape == "any" and form.has(Trait.ORDERED))
        return date.fromisoformat(value) if dated else value
    if isinstance(value, bool):
        return Word("true" if value else "false")
    if form.shape == "list":
        items = form.items
        return [_convert(items, item) for item in value]
    if form.shape == "record":
        return {
            key: _convert(form.fields[key].root, part) if key in form.fields else copy_json(part)
            for key, part in value.items()
            if key in form.fields or key not in form.hidden
        }
    return copy_json(value)


def is_open(form: Form) -> bool:
    """Whether it holds a value whose kind shows only beside those it is compared with."""
    root = form.root
    if root.shape == "any":
        return root.has(Trait.COMPARED | Trait.MATCHED)
    return any(is_open(part) for part in root.parts())


def bring_together(forms: Mapping[str, Form], values: Mapping[str, Any]) -> dict[str, Any]:
    """The values, with those that are compared to each other in one kind. Raises `Unusable`."""
    leaders: dict[Form, tuple[str, Any]] = {}
    for name, form in forms.items():
        for root, leaf in _open_leaves(form.root, values[name]):
            if not isinstance(leaf, str):
                leaders.setdefault(root, (name, leaf))
    return {name: _follow(name, form.root, values[name], leaders) for name, form in forms.items()}


def _open_leaves(form: Form, value: Any) -> Iterator[tuple[Form, Any]]:
    if form.shape == "list":
        for item in value:
            yield from _open_leaves(form.items, item)
    elif form.shape == "record":
        for name, field in form.fields.items():
            yield from _open_leaves(field.root, value[name])
    elif is_open(form):
        yield form, value


def _follow(name: str, form: Form, value: Any, leaders: dict[Form, tuple[str, Any]]) -> Any:
    if form.shape == "list":
        return [_follow(name, form.items, item, leaders) for item in value]
    if form.shape == "record":
        fields = form.fields.items()
        return value | {key: _follow(name, part.root, value[key], leaders) for key, part in fields}
    if form not in leaders:
        return value
    other, leader = leaders[form]
    if isinstance(leader, bool):
        brought = value if str(value).lower() in ("true", "false") else None
    elif isinstance(leader, list | dict):
        brought = value if type(value) is type(leader) else None
    else:
        brought = as_number(value)
    if brought is None:
        raise Unusable(
            f"{name} has {show(value)} and {other} has {show(leader)}, which cannot be compared. "
            "They must be of one kind."
        )
    return brought
