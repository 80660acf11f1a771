"""The kind of value that an input takes."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, Literal, cast

from pydantic_core import core_schema

Shape = Literal["number", "text", "date", "time", "any", "list", "record"]

_OPTIONAL = "optional "
_FLAT = "number|text|date|time|any|record|list(?: of (?:number|text|date|time|record)s)?"
_GRAMMAR = re.compile(rf"(?:{_OPTIONAL})?(?:{_FLAT})")
_FIELD = rf"[^\s:()]+: {_GRAMMAR.pattern}"
_INNERMOST = re.compile(rf"(records?)\({_FIELD}(?:, {_FIELD})*\)(?=$|[,)])")
_SCHEMAS: dict[str, dict[str, Any]] = {
    "number": {"type": "number"},
    "text": {"type": "string"},
    "date": {"type": "string", "format": "date"},
    "time": {"type": "string", "format": "date-time"},
    "any": {"anyOf": [{"type": "number"}, {"type": "string"}]},
}


class Kind(str):
    """A kind, which is also its own plain description.

    The forms are `number`, `text`, `date`, `time`, `any` (a number or text), `list`,
    `list of numbers` (or `texts`, `dates`, `times`), `record(price: number, sku: text)` and
    `list of records(price: number)`. A field may be of any kind, and `optional` before a kind
    says that the value may be absent.
    """

    __slots__ = ()

    def __new__(cls, text: str) -> "Kind":
        flat, nested = text, 1
        while nested and "(" in flat:
            flat, nested = _INNERMOST.subn(r"\1", flat)
        if not _GRAMMAR.fullmatch(flat):
            raise ValueError(
                f"{text!r} is not a kind. Write number, text, date, time, any, list, "
                "list of numbers, record(price: number) or list of records(price: number)."
            )
        return super().__new__(cls, text)

    @classmethod
    def record(cls, fields: Mapping[str, "Kind"]) -> "Kind":
        """The kind of a record that has these `fields`."""
        listed = ", ".join(f"{name}: {kind}" for name, kind in fields.items())
        if not listed:
            return cls("record")
        return cls(f"record({listed})")

    @classmethod
    def list_of(cls, item: "Kind") -> "Kind":
        """The kind of a list whose items are of the kind `item`."""
        if item == "any":
            return cls("list")
        return cls(f"list of {item.shape}s{item.removeprefix(item.shape)}")

    @property
    def optional(self) -> bool:
        """Whether the value may be absent."""
        return self.startswith(_OPTIONAL)

    @property
    def shape(self) -> Shape:
        return cast(Shape, self.removeprefix(_OPTIONAL).partition("(")[0].partition(" ")[0])

    @property
    def item(self) -> "Kind":
        """The kind of a list's items."""
        plural, bracket, fields = self.removeprefix(_OPTIONAL).partition("(")
        if not plural.startswith("list of "):
            return Kind("any")
        return Kind(plural.removeprefix("list of ")[:-1] + bracket + fields)

    @property
    def fields(self) -> dict[str, "Kind"]:
        """The fields that are read of a record, or of each record of a list."""
        _, _, inside = self.partition("(")
        if not inside:
            return {}
        listed: list[str] = []
        depth = 0
        for piece in inside.removesuffix(")").split(", "):
            if depth:  # The comma was inside a field's own brackets.
                listed[-1] += f", {piece}"
            else:
                listed.append(piece)
            depth += piece.count("(") - piece.count(")")
        pairs = (pair.partition(": ") for pair in listed)
        return {name: Kind(kind) for name, _, kind in pairs}

    def json_schema(self) -> dict[str, Any]:
        """A JSON Schema for such a value, in the subset that structured output accepts."""
        if self.optional:
            schema = Kind(self.removeprefix(_OPTIONAL)).json_schema()
            return {"anyOf": [*schema.get("anyOf", [schema]), {"type": "null"}]}
        if self.shape == "list":
            return {"type": "array", "items": self.item.json_schema()}
        if self.shape == "record":
            if self.fields:
                return object_schema(self.fields)
            return {"type": "object"}
        return dict(_SCHEMAS[self])

    @classmethod
    def __get_pydantic_core_schema__(cls, *_: object) -> core_schema.CoreSchema:
        text = core_schema.str_schema()
        named = core_schema.no_info_after_validator_function(kind_named, text)
        known = core_schema.union_schema(
            [core_schema.is_instance_schema(cls), named], mode="left_to_right"
        )
        return core_schema.json_or_python_schema(named, known)


kind_named = lru_cache(maxsize=64)(Kind)
"""`Kind`, for where the same few are made over and over."""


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
    kinds = {}
    for name, part in schema.get("properties", {}).items():
        kinds[name] = Kind(_OF_SCHEMA.get(str(part.get("type")), "any"))
    return kinds
