"""Hands values to the engine as data, in the types that it compares rightly."""

from collections.abc import Iterator, Mapping
from datetime import date
from typing import Any

from liminate import SymbolEntry

from ..._models.values import copy_json
from ..compile.inference import Trait, ValueType
from .inputs import UnusableValue, as_number, show

SymbolTable = dict[str, Any]

_TYPES = {int: "number", float: "number", str: "string", date: "date", dict: "record"}
_EMPTY_LISTS = {"text": "strings", "date": "dates", "record": "records"}


class CaselessText(str):
    """An unquoted word that is text. The engine lower-cases it, so it matches in any case."""

    __slots__ = ()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, str) and self.casefold() == other.casefold()

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return hash(self.casefold())


def entry(name: str, typ: ValueType, value: Any, descriptor: str | None = None) -> Any:
    """`value` must have been read. The entry shares nothing with it: the engine changes lists."""
    if type(value) is int or type(value) is float:
        return SymbolEntry(name, value, "number", None, descriptor)
    if type(value) is str and typ.root.shape == "text":
        return SymbolEntry(name, value, "string", None, descriptor)
    converted = _convert(typ.root, value)
    schema = None
    if isinstance(converted, list):
        empty = _EMPTY_LISTS.get(typ.items.shape, "numbers") if typ.root.item else "numbers"
        kind = f"list_of_{_type(converted[0]) + 's' if converted else empty}"
        kind = kind.replace("unknown", "number")
    else:
        kind = _type(converted)
        if kind == "record":
            schema = {field: _type(part) for field, part in converted.items()}
    return SymbolEntry(name, converted, kind, schema, descriptor)


def word_entry(word: str) -> Any:
    return SymbolEntry(word, CaselessText(word), "string")


def _type(value: Any) -> str:
    return "string" if isinstance(value, str) else _TYPES.get(type(value), "unknown")


def _convert(typ: ValueType, value: Any) -> Any:
    if isinstance(value, str):
        dated = typ.shape == "date" or (typ.shape == "any" and typ.has(Trait.ORDERED))
        return date.fromisoformat(value) if dated else value
    if isinstance(value, bool):
        return CaselessText("true" if value else "false")
    if typ.shape == "list":
        items = typ.items
        return [_convert(items, item) for item in value]
    if typ.shape == "record":
        return {
            key: _convert(typ.fields[key].root, part) if key in typ.fields else copy_json(part)
            for key, part in value.items()
            if key in typ.fields or key not in typ.hidden
        }
    return copy_json(value)


def has_open_kind(typ: ValueType) -> bool:
    """Whether it holds a value whose kind shows only beside those it is compared with."""
    root = typ.root
    if root.shape == "any":
        return root.has(Trait.COMPARED | Trait.MATCHED)
    return any(has_open_kind(part) for part in root.parts())


def align_kinds(types: Mapping[str, ValueType], values: Mapping[str, Any]) -> dict[str, Any]:
    """The values, with those compared to each other in one kind. Raises `UnusableValue`."""
    leaders: dict[ValueType, tuple[str, Any]] = {}
    for name, typ in types.items():
        for root, leaf in _open_leaves(typ.root, values[name]):
            if not isinstance(leaf, str):
                leaders.setdefault(root, (name, leaf))
    return {name: _align(name, typ.root, values[name], leaders) for name, typ in types.items()}


def _open_leaves(typ: ValueType, value: Any) -> Iterator[tuple[ValueType, Any]]:
    if typ.shape == "list":
        for item in value:
            yield from _open_leaves(typ.items, item)
    elif typ.shape == "record":
        for name, field in typ.fields.items():
            yield from _open_leaves(field.root, value[name])
    elif has_open_kind(typ):
        yield typ, value


def _align(name: str, typ: ValueType, value: Any, leaders: dict[ValueType, tuple[str, Any]]) -> Any:
    if typ.shape == "list":
        return [_align(name, typ.items, item, leaders) for item in value]
    if typ.shape == "record":
        fields = typ.fields.items()
        return value | {key: _align(name, part.root, value[key], leaders) for key, part in fields}
    if typ not in leaders:
        return value
    other, leader = leaders[typ]
    if isinstance(leader, bool):
        aligned = value if str(value).lower() in ("true", "false") else None
    elif isinstance(leader, list | dict):
        aligned = value if type(value) is type(leader) else None
    else:
        aligned = as_number(value)
    if aligned is None:
        raise UnusableValue(
            f"{name} has {show(value)} and {other} has {show(leader)}, which cannot be compared. "
            "They must be of one kind."
        )
    return aligned
