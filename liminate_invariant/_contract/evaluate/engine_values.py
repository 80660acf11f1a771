"""Hands values to the engine as data, in the types that it compares rightly."""

from collections import defaultdict
from collections.abc import Callable, Container, Iterator, Mapping
from datetime import date
from functools import partial
from typing import Any

from liminate import SymbolEntry

from ..._models.values import copy_json
from ..._support.numbers import exact, is_long
from ..._support.text import same_form
from ..compile.inference import BOOLEAN_WORDS, Trait, ValueType
from ..operands import Absent, CaselessText, Exact, ShadowingRecord, Time
from .inputs import UnusableValue, as_number, show

SymbolTable = dict[str, Any]

_TYPES = {
    int: "number",
    Exact: "number",
    Time: "number",
    Absent: "number",
    date: "date",
    dict: "record",
    ShadowingRecord: "record",
}
_EMPTY_LISTS = {"text": "strings", "date": "dates", "record": "records"}


def entry(name: str, typ: ValueType, value: Any, descriptor: str | None = None) -> Any:
    """`value` must have been read. The entry shares nothing with it: the engine changes lists."""
    if type(value) is str and typ.shape == "text":
        return SymbolEntry(name, value, "string", None, descriptor)
    if type(value) is int:
        return SymbolEntry(name, value, "number", None, descriptor)
    if type(value) is float:
        return SymbolEntry(name, Exact(value), "number", None, descriptor)
    converted = _convert(typ.root, value)
    schema = None
    if isinstance(converted, list):
        kind = _list_type(typ, converted)
    else:
        kind = _type(converted)
        if kind == "record":
            schema = {field: _type(part) for field, part in converted.items()}
    return SymbolEntry(name, converted, kind, schema, descriptor)


def word_entry(word: str) -> Any:
    return SymbolEntry(word, CaselessText(same_form(word)), "string")


def _type(value: Any) -> str:
    if isinstance(value, str):
        return "string"
    return _TYPES.get(type(value), "unknown")


def _list_type(typ: ValueType, items: list[Any]) -> str:
    """The engine's name for a list's type. It is a list of numbers if nothing says otherwise."""
    if items:
        return f"list_of_{_type(items[0])}s".replace("unknown", "number")
    if typ.root.item:
        return "list_of_" + _EMPTY_LISTS.get(typ.items.shape, "numbers")
    return "list_of_numbers"


def _from_text(typ: ValueType, text: str) -> Any:
    if is_long(text):
        return Exact.of(exact(text))
    if typ.shape in ("date", "time") or (typ.shape == "any" and typ.has(Trait.ORDERED)):
        if _order_of(text) == "date":
            return date.fromisoformat(text)
        return Time.parse(text)
    return text


def _convert(typ: ValueType, value: Any) -> Any:
    if type(value) is int:
        return value
    if type(value) is float:
        return Exact(value)
    if isinstance(value, str):
        return _from_text(typ, value)
    if value is None:
        return Absent()
    if isinstance(value, bool):
        return CaselessText(str(value).lower())
    if typ.shape == "list":
        items = typ.items
        return [_convert(items, item) for item in value]
    if not isinstance(value, dict):
        return copy_json(value)
    record = {}
    for key, part in value.items():
        if key in typ.fields:
            record[key] = _convert(typ.fields[key].root, part)
        else:
            record[key] = copy_json(part)
    for name in typ.optional:
        record.setdefault(name, Absent())
    if not typ.hidden.isdisjoint(record) or " " in "".join(record):
        record = ShadowingRecord(record)
        record.hidden = typ.hidden
    return record


def has_open_kind(typ: ValueType) -> bool:
    """Whether it holds a value whose kind shows only beside those it is compared with."""
    root = typ.root
    if root.shape == "any":
        return root.has(Trait.COMPARED | Trait.MATCHED)
    return any(has_open_kind(part) for part in root.parts())


def leaves(typ: ValueType, value: Any) -> Iterator[tuple[ValueType, Any]]:
    """The plain values that the contract reads in a value that has been read, with their types."""
    if value is None:
        return
    if typ.shape == "list":
        items = typ.items
        for item in value:
            yield from leaves(items, item)
    elif typ.shape == "record":
        for name, field in typ.fields.items():
            yield from leaves(field.root, value.get(name))
    else:
        yield typ, value


def gaps_in(typ: ValueType, value: Any, *path: str | int) -> Iterator[tuple[str | int, ...]]:
    """The paths of what is absent from a value that has been read."""
    if value is None:
        yield path
    elif typ.shape == "list" and typ.has_optional:
        items = typ.items
        for index, item in enumerate(value):
            yield from gaps_in(items, item, *path, index)
    elif typ.shape == "record":
        for name, field in typ.fields.items():
            yield from gaps_in(field.root, value.get(name), *path, name)


def map_leaves(typ: ValueType, value: Any, change: Callable[[ValueType, Any], Any]) -> Any:
    """A copy of the value with each of its `leaves` changed."""
    if value is None:
        return None
    if typ.shape == "list":
        items = typ.items
        return [map_leaves(items, item, change) for item in value]
    if typ.shape == "record":
        record = dict(value)
        for name, field in typ.fields.items():
            if name in value:
                record[name] = map_leaves(field.root, value[name], change)
        return record
    return change(typ, value)


def align_kinds(
    types: Mapping[str, ValueType], values: Mapping[str, Any], trusted: Container[str]
) -> dict[str, Any]:
    """The values, with those compared to each other in one kind. Raises `UnusableValue`."""
    leaders, calendars = _leaders(types, values, trusted)
    spelled: dict[tuple[str | None, Any], Any] = {}
    respelled: dict[tuple[ValueType, int], tuple[str, str]] | None = None

    def align(name: str, typ: ValueType, leaf: Any) -> Any:
        nonlocal respelled
        if typ not in leaders:
            return leaf
        _, other, leader = leaders[typ]
        if typ.has(Trait.ORDERED):
            if _order_of(leaf) != _order_of(leader):
                raise _mismatch(name, leaf, other, leader)
            return leaf
        # As text, "25 December" would differ from every date, and Z from +00:00.
        calendar, time = _moment(leaf)
        if calendars[typ] and calendars[typ].isdisjoint((None, calendar)):
            raise _mismatch(name, leaf, other, leader)
        if type(leaf) is int and _is_text(leader):
            if respelled is None:
                respelled = _respelled_numbers(types, values)
            other, leader = respelled.get((typ, leaf), (other, leader))
        if calendar:
            leaf = spelled.setdefault((calendar, time), leaf)
        return in_kind_of(name, leaf, other, leader)

    aligned = {}
    for name, typ in types.items():
        aligned[name] = map_leaves(typ.root, values[name], partial(align, name))
    return aligned


def _leaders(
    types: Mapping[str, ValueType], values: Mapping[str, Any], trusted: Container[str]
) -> tuple[dict[ValueType, tuple[int, str, Any]], dict[ValueType, set[str | None]]]:
    """For each open kind, the value that sets it, and what `_moment` calls its trusted values.

    A trusted value sets the kind if there is one. Among equals, text gives way to other kinds.
    """
    leaders: dict[ValueType, tuple[int, str, Any]] = {}
    calendars: dict[ValueType, set[str | None]] = defaultdict(set)
    for name, typ in types.items():
        for root, leaf in leaves(typ.root, values[name]):
            rank = 2 * (name in trusted) + (not _is_text(leaf))
            if has_open_kind(root) and (root not in leaders or rank > leaders[root][0]):
                leaders[root] = rank, name, leaf
            if name in trusted and root in leaders:
                calendars[root].add(_moment(leaf)[0])
    return leaders, calendars


def _respelled_numbers(
    types: Mapping[str, ValueType], values: Mapping[str, Any]
) -> dict[tuple[ValueType, int], tuple[str, str]]:
    """Finds the texts that spell a whole number in an unusual way, such as "007".

    Each key is a type and the number. Its value is the name of the input, and the text.
    """
    found = {}
    for name, typ in types.items():
        for root, leaf in leaves(typ.root, values[name]):
            number = _respelled_number(leaf)
            if number is not None:
                found[root, number] = name, leaf
    return found


def _respelled_number(value: Any) -> int | None:
    """The whole number that a text spells in an unusual way, as "007" and "7.00" spell 7."""
    if not _is_text(value):
        return None
    number = as_number(value)
    if number is None:
        return None
    ratio = exact(number)
    if ratio.denominator != 1 or str(ratio.numerator) == value:
        return None
    return ratio.numerator


def in_kind_of(name: str, value: Any, other: str, leader: Any) -> Any:
    """The value in the kind of the leader, which is `other`'s. Raises `UnusableValue`."""
    if type(value) is int and _respelled_number(leader) == value:
        # "7" differs from "007", but the agent may have got its 7 by converting "007".
        raise UnusableValue(
            f"{name} has the number {show(value)} and {other} has the text {show(leader)}, "
            f"which may or may not be the same. Give {name} as text."
        )
    aligned = None
    if isinstance(leader, bool):
        if str(value).lower() in BOOLEAN_WORDS:
            aligned = value
    elif isinstance(leader, list | dict):
        if type(value) is type(leader):
            aligned = value
    elif not _is_text(leader):
        aligned = as_number(value)
    elif isinstance(value, bool):
        if leader.lower() in BOOLEAN_WORDS:
            aligned = value
    elif type(value) is int:
        if as_number(leader) is not None:
            aligned = str(value)
    elif _is_text(value):  # A decimal is refused, since 3.1 may have been spelled 3.10.
        aligned = value
    if aligned is None:
        raise _mismatch(name, value, other, leader)
    return aligned


def _moment(value: Any) -> tuple[str | None, Any]:
    """Whether it is a date, a time or a time without an offset, and which."""
    if type(value) is str and value[4:5] == "-":
        for calendar, rest in (("time", ""), ("local time", "Z"), ("date", "T00:00Z")):
            time = Time.parse(value + rest)
            if time is not None:
                return calendar, time
    return None, None


def _mismatch(name: str, value: Any, other: str, leader: Any) -> UnusableValue:
    return UnusableValue(
        f"{name} has {show(value)} and {other} has {show(leader)}, which cannot be compared. "
        "They must be of one kind."
    )


def _order_of(value: Any) -> str:
    """What an ordered value that has been read is."""
    if not _is_text(value):
        return "number"
    return "time" if ":" in value else "date"


def _is_text(value: Any) -> bool:
    return isinstance(value, str) and not is_long(value)
