"""Compares an answer with the object that pydantic made of it.

pydantic drops keys, fills in defaults and converts values without a word. Each of those can make a
rule pass on something that the agent never said.
"""

from collections.abc import Iterable, Iterator, Mapping
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from numbers import Number
from typing import Any, NamedTuple

import pydantic  # Importing `RootModel` by name would build it, which a plain run never needs.
from pydantic import BaseModel, TypeAdapter, ValidationError

from .._contract import as_number
from .._models.values import as_mapping

Path = tuple[Any, ...]

_NOT_FOUND: Any = object()
_COLLECTIONS = (list, tuple, set, frozenset)


class TypeTraits(NamedTuple):
    """What a comparison must know of the type, and cannot see in the object."""

    aliases: dict[str, list[list[Any]]]
    """For each field's name, the paths in an answer at which its aliases look for a value."""
    literals: list[Any]


class Conversion(NamedTuple):
    """A value that was given as one kind and made into another."""

    path: Path
    given: Any
    wanted: str
    passes_strictly: bool
    """Whether pydantic makes this conversion even in its strict mode."""


class Differences:
    """What differs between one answer and its object. Paths go by the object's field names."""

    def __init__(self, traits: TypeTraits) -> None:
        self._traits = traits
        self.left_out: list[Path] = []
        self.unknown_keys: list[Path] = []
        self.conversions: list[Conversion] = []

    def compare(self, given: Any, made: Any, path: Path = ()) -> None:
        if type(given) is type(made) and type(made) in (str, int, float, bool):
            return
        if isinstance(made, pydantic.RootModel):
            if isinstance(given, pydantic.RootModel):
                given = given.root
            self.compare(given, made.root, (*path, "root"))
            return
        if isinstance(made, _COLLECTIONS):
            self._items(given, made, path)
            return
        fields = as_mapping(made)
        if fields is not None:
            self._record(_stated(given), made, fields, path)
            return
        wanted = _wanted_instead(given, made)
        if wanted is not None:
            passes_strictly = self._passes_strictly(given, made)
            self.conversions.append(Conversion(path, given, wanted, passes_strictly))

    def _passes_strictly(self, given: Any, made: Any) -> bool:
        if isinstance(given, str | datetime) and isinstance(made, date | Decimal):
            return _is_read_unaided(given, made)
        # An enum or a literal takes whatever equals its value, and True equals 1.
        if isinstance(made, Enum):
            return bool(given == made.value)
        literals = [value for value in self._traits.literals if type(value) is type(made)]
        return given in literals

    def _items(self, given: Any, made: Any, path: Path) -> None:
        items = list(made)
        if not items:
            return
        if not isinstance(given, _COLLECTIONS):
            given = [_NOT_FOUND] * len(items)
        if isinstance(made, list | tuple) and len(given) == len(items):
            for index, pair in enumerate(zip(given, items, strict=True)):
                self.compare(*pair, (*path, index))
            return
        # A set or a validator has dropped or moved items, so it is not known which became which.
        # Each given item is compared with a made item of the same type. A field that one item
        # leaves out is then taken to be left out of them all.
        earlier = len(self.left_out)
        kinds = {type(item): item for item in items}
        for index, item in enumerate(given):
            self.compare(item, kinds.get(type(item), items[0]), (*path, index))
        paths_in_item = dict.fromkeys(found[len(path) + 1 :] for found in self.left_out[earlier:])
        del self.left_out[earlier:]
        for rest in paths_in_item:
            self.left_out += [(*path, index, *rest) for index in range(len(items))]

    def _record(
        self, given: Mapping[str, Any] | None, made: Any, fields: Mapping[Any, Any], path: Path
    ) -> None:
        """`given` is None where a validator made the record out of something else."""
        earlier = len(self.left_out)
        extra: Mapping[str, Any] = {}
        if isinstance(made, BaseModel):
            extra = made.model_extra or {}
        used = set()
        for field, value in fields.items():
            if field in extra:
                continue
            name = _key(field)
            key, stated = self._find(given or {}, name)
            if _is_default(made, name, was_found=key is not None or given is None):
                self.left_out.append((*path, name))
                continue
            used.add(key)
            self.compare(stated, value, (*path, name))
        for key, value in (given or {}).items():
            if key not in used and value is not None:
                self.unknown_keys.append((*path, key))
        if len(self.left_out) > earlier:  # A computed field may rest on any of those.
            computed = getattr(type(made), "model_computed_fields", ())
            self.left_out += [(*path, name) for name in computed]

    def _find(self, given: Mapping[str, Any], name: str) -> tuple[str | None, Any]:
        """The key from which a field was read, and the value there."""
        for alias in self._traits.aliases.get(name, ()):
            value: Any = given
            try:
                for part in alias:
                    value = value[part]
            except (LookupError, TypeError):
                continue
            return alias[0], value
        if name in given:
            return name, given[name]
        return None, _NOT_FOUND


def _is_default(made: Any, name: str, *, was_found: bool) -> bool:
    if not isinstance(made, BaseModel):
        return not was_found
    if name not in made.model_fields_set:
        return True
    # A validator that fills in a field counts as setting it.
    field = type(made).model_fields.get(name)
    return not was_found and field is not None and not field.is_required()


def _stated(given: Any) -> dict[str, Any] | None:
    """The fields of a record. Of a model, only those that it was given, and not its defaults."""
    fields = as_mapping(given)
    if fields is None:
        return None
    if isinstance(given, BaseModel):
        stated = given.model_fields_set | (given.model_extra or {}).keys()
        return {name: value for name, value in fields.items() if name in stated}
    return {_key(key): value for key, value in fields.items()}


def _key(key: Any) -> str:
    if isinstance(key, Enum):
        return str(key.value)
    return str(key)


def _wanted_instead(given: Any, made: Any) -> str | None:
    """What should have been given, if a contract would not read `given` as a value like `made`."""
    if isinstance(made, Enum):
        made = made.value
    if isinstance(made, bool):
        is_word = isinstance(given, str) and given.strip().lower() not in ("true", "false")
        is_number = isinstance(given, Number) and not isinstance(given, bool)
        if is_word or is_number:
            return "true or false"
        return None
    if isinstance(made, Number | timedelta) and isinstance(given, bool):
        return "a number"
    if isinstance(made, Number) and isinstance(given, str) and as_number(given) is None:
        return "a plain number"
    if isinstance(made, date | time):
        if isinstance(given, Number) or as_number(given) is not None:
            return "a date or time in ISO 8601 form"
        has_clock = isinstance(given, datetime) or (isinstance(given, str) and ":" in given)
        if has_clock and type(made) is date:
            return "a date without a time"
    return None


def _is_read_unaided(given: str | datetime, made: date | Decimal) -> bool:
    """Whether pydantic makes this conversion with no validator, as for a timestamp or "1_000"."""
    kind = next(kind for kind in (datetime, date, Decimal) if isinstance(made, kind))
    try:
        return bool(TypeAdapter(kind).validate_python(given) == made)
    except ValidationError:
        return False


def traits_of(core_schema: Any) -> TypeTraits:
    """Finds a type's aliases and literals.

    Only pydantic's core schema lists them in one way for models, dataclasses and typed dicts.
    """
    traits = TypeTraits({}, [])
    for node in _nodes_in(core_schema, set()):
        fields = {}
        if node.get("type") == "literal":
            traits.literals.extend(node["expected"])
        elif node.get("type") in ("model-fields", "typed-dict"):
            fields = node["fields"]
        elif node.get("type") == "dataclass-field":
            fields = {node["name"]: node}
        for name, field in fields.items():
            alias = field.get("validation_alias")
            if alias:
                traits.aliases.setdefault(name, []).extend(_alias_paths(alias))
    return traits


def _alias_paths(alias: Any) -> list[list[Any]]:
    """pydantic writes an alias as a key, as a path, or as a choice of paths."""
    if isinstance(alias, str):
        return [[alias]]
    if isinstance(alias[0], list):
        return list(alias)
    return [alias]


def _nodes_in(schema: Any, seen: set[int]) -> Iterator[dict[str, Any]]:
    if not isinstance(schema, dict | list | tuple) or id(schema) in seen:
        return
    seen.add(id(schema))
    parts: Iterable[Any] = schema
    if isinstance(schema, dict):
        yield schema
        # A default is the user's data, which may look like a schema.
        if schema.get("type") == "default":
            parts = [schema["schema"]]
        else:
            parts = schema.values()
    for part in parts:
        yield from _nodes_in(part, seen)
