"""The kind of value that an input takes."""

import re
from collections.abc import Mapping
from typing import Any, Literal, cast

from pydantic_core import core_schema

Shape = Literal["number", "text", "date", "any", "list", "record"]

_SCALAR = "number|text|date|any"
_FLAT = rf"{_SCALAR}|list(?: of (?:number|text|date)s)?"
_FIELD = rf"[^\s:]+: (?:{_FLAT})"
_FIELDS = rf"(?:\((?P<fields>{_FIELD}(?:, {_FIELD})*)\))?"
_GRAMMAR = re.compile(rf"{_FLAT}|(?:record|list of records){_FIELDS}")
_SCHEMAS: dict[str, dict[str, Any]] = {
    "number": {"type": "number"},
    "text": {"type": "string"},
    "date": {"type": "string", "format": "date"},
    "any": {"anyOf": [{"type": "number"}, {"type": "string"}]},
}


class Kind(str):
    """A kind, which is also its own plain description.

    The forms are `number`, `text`, `date`, `any` (one of those three), `list`, `list of numbers`
    (or `texts`, `dates`), `record(price: number, sku: text)` and `list of records(price: number)`.
    """

    __slots__ = ()

    def __new__(cls, text: str) -> "Kind":
        if not _GRAMMAR.fullmatch(text):
            raise ValueError(
                f"{text!r} is not a kind. Write number, text, date, any, list, list of numbers, "
                "record(price: number) or list of records(price: number)."
            )
        return super().__new__(cls, text)

    @classmethod
    def record(cls, fields: Mapping[str, "Kind"]) -> "Kind":
        """The kind of a record that has these `fields`."""
        listed = ", ".join(f"{name}: {kind}" for name, kind in fields.items())
        return cls(f"record({listed})" if listed else "record")

    @classmethod
    def list_of(cls, item: "Kind") -> "Kind":
        """The kind of a list whose items are of the kind `item`."""
        if item == "any":
            return cls("list")
        return cls(f"list of {item.shape}s{item.removeprefix(item.shape)}")

    @property
    def shape(self) -> Shape:
        return cast(Shape, self.partition("(")[0].partition(" ")[0])

    @property
    def item(self) -> "Kind":
        """The kind of a list's items."""
        if not self.startswith("list of "):
            return Kind("any")
        plural, bracket, fields = self.removeprefix("list of ").partition("(")
        return Kind(plural[:-1] + bracket + fields)

    @property
    def fields(self) -> dict[str, "Kind"]:
        """The fields that a record, or each record of a list, must have."""
        listed = self.partition("(")[2][:-1]
        pairs = (pair.rpartition(": ") for pair in listed.split(", ") if pair)
        return {name: Kind(kind) for name, _, kind in pairs}

    def json_schema(self) -> dict[str, Any]:
        """A JSON Schema for such a value, in the subset that structured output accepts."""
        if self.shape == "list":
            return {"type": "array", "items": self.item.json_schema()}
        if self.shape == "record":
            return object_schema(self.fields) if self.fields else {"type": "object"}
        return dict(_SCHEMAS[self])

    @classmethod
    def __get_pydantic_core_schema__(cls, *_: object) -> core_schema.CoreSchema:
        return core_schema.no_info_after_validator_function(cls, core_schema.str_schema())


def object_schema(kinds: Mapping[str, Kind]) -> dict[str, Any]:
    return {
        "type": "object",
        "properties": {name: kind.json_schema() for name, kind in kinds.items()},
        "required": list(kinds),
        "additionalProperties": False,
    }


_OF_SCHEMA = {"number": "number", "integer": "number", "string": "text", "array": "list"}


def kinds_of_schema(schema: Mapping[str, Any]) -> dict[str, Kind]:
    """Each key of an object's JSON Schema, with the nearest kind."""
    return {
        name: Kind(_OF_SCHEMA.get(str(part.get("type")), "any"))
        for name, part in schema.get("properties", {}).items()
    }
