"""Reads a call's arguments by the tool's JSON Schema, so that rules judge what the server will."""

import json
import math
import re
from collections.abc import Iterator
from typing import Any

from jsonschema import Draft202012Validator, SchemaError
from jsonschema.exceptions import best_match
from jsonschema.validators import validator_for
from referencing import Registry
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012

from .._models.errors import did_you_mean
from .._support.text import one_line
from .refusals import Refusal

Json = dict[str, Any]

_UNUSABLE = (SchemaError, Unresolvable, re.error, RecursionError)


class InputSchema:
    """Raises `Refusal` if the schema cannot be used. Nothing that it refers to is fetched."""

    def __init__(self, schema: Json) -> None:
        self._schema = schema
        try:
            kind = validator_for(schema, Draft202012Validator)
            # Without formats, since a pattern that only JavaScript can read may never be needed.
            if not kind(kind.META_SCHEMA).is_valid(schema):
                raise SchemaError("It does not fit its metaschema.")
            self._validator = kind(schema, registry=Registry())
            root = DRAFT202012.create_resource(schema)
            self._resolver = Registry().resolver_with_root(root)
            parts = list(self._parts(schema, None, every=True))
        except _UNUSABLE:
            raise Refusal("Its schema is not one that the proxy can read.") from None
        self.names = list(_properties(parts))
        """Its arguments."""

    def check(self, arguments: Json) -> None:
        try:
            error = best_match(self._validator.iter_errors(arguments))
        except _UNUSABLE:
            raise Refusal("Its schema is not one that the proxy can read.") from None
        if error:
            where = ".".join(map(str, error.absolute_path))
            subject = f"Its argument {where} does" if where else "Its arguments do"
            raise Refusal(f"{subject} not fit its schema.", f"{one_line(error.message, 300)}.")

    def complete(self, arguments: Json) -> tuple[Json, Json]:
        """The arguments to judge, and those to send. Each must be one that the schema names.

        Defaults are sent too, since a schema's default does not bind the server. One that is null
        is only judged: to many servers, null means "clear this field", and no value "leave it".
        """
        self.check(arguments)
        self._refuse_json_as_text(arguments)
        try:
            judged = self._filled([self._schema], arguments, "", with_nulls=True)
            if judged == arguments:
                return arguments, arguments
            sent = self._filled([self._schema], arguments, "", with_nulls=False)
            # A schema may allow only one of two arguments, though each has a default.
            if not self._validator.is_valid(sent):
                return judged, arguments
            return judged, sent
        except _UNUSABLE:
            raise Refusal("Its schema is not one that the proxy can read.") from None

    def _refuse_json_as_text(self, arguments: Json) -> None:
        """Some servers parse a text that holds JSON, if the argument may also be such a value."""
        for name, value in arguments.items():
            if not isinstance(value, str):
                continue
            try:
                parsed = json.loads(value)
            except (ValueError, RecursionError):
                continue
            may_be_parsed = parsed is None or isinstance(parsed, list | dict)
            if may_be_parsed and self._validator.is_valid(arguments | {name: parsed}):
                raise Refusal(f"Its argument {name} is JSON written as text. Give the value.")

    def _filled(self, schemas: list[Any], value: Any, path: str, *, with_nulls: bool) -> Any:
        if isinstance(value, float) and not math.isfinite(value):
            raise Refusal(f"Its argument {path.rstrip('.')} is not a finite number.")
        if not isinstance(value, dict | list):
            return value
        parts: list[Json] = []
        for schema in schemas:
            parts += self._parts(schema, value)
        if isinstance(value, list):
            items = []
            for index, item in enumerate(value):
                of_item = _item(parts, index)
                items.append(self._filled(of_item, item, f"{path}{index}.", with_nulls=with_nulls))
            return items
        named = _properties(parts)
        whole = dict(value)
        for name in named:
            if name not in value:
                for default in self._defaults(named[name], path + name):
                    if with_nulls or default is not None:
                        whole[name] = default
        filled = {}
        for name, given in whole.items():
            own = named.get(name)
            if own is None:
                own = _further(parts, name)
                # Inside an argument, a schema may describe a mapping whose keys are free.
                if not path or (named and not own):
                    hint = did_you_mean(name, named)
                    raise Refusal(f"It has no argument {one_line(path + name, 100)}.{hint}")
            filled[name] = self._filled(own, given, f"{path}{name}.", with_nulls=with_nulls)
        return filled

    def _defaults(self, schemas: list[Any], path: str) -> list[Any]:
        """The default of a property, if it has one."""
        found = set()
        for schema in schemas:
            for part in self._parts(schema, None, every=True):
                if "default" in part:
                    found.add(json.dumps(part["default"], sort_keys=True))
        if len(found) > 1:
            raise Refusal(f"Its argument {path} has several defaults, so it must be given.")
        return [json.loads(text) for text in found]

    def _parts(self, schema: Any, value: Any, *, every: bool = False) -> Iterator[Json]:
        """A schema and those that it is made of: the ones that apply to the value, or `every`."""
        if not isinstance(schema, dict):
            return
        yield schema
        inner = list(schema.get("allOf", ()))
        if "$ref" in schema:
            inner.append(self._resolver.lookup(schema["$ref"]).contents)
        for choice in (*schema.get("anyOf", ()), *schema.get("oneOf", ())):
            if every or self._fits(choice, value):
                inner.append(choice)
        if "if" in schema:
            if every or self._fits(schema["if"], value):
                inner.append(schema.get("then"))
            if every or not self._fits(schema["if"], value):
                inner.append(schema.get("else"))
        for part in inner:
            yield from self._parts(part, value, every=every)

    def _fits(self, schema: Any, value: Any) -> bool:
        return bool(self._validator.evolve(schema=schema).is_valid(value))


def _properties(parts: list[Json]) -> dict[str, list[Any]]:
    named: dict[str, list[Any]] = {}
    for part in parts:
        for name, schema in part.get("properties", {}).items():
            named.setdefault(name, []).append(schema)
    return named


def _further(parts: list[Json], name: str) -> list[Any]:
    """The schemas that expressly allow a key that is not among the properties."""
    found = []
    for part in parts:
        patterns = part.get("patternProperties", {})
        found += [schema for pattern, schema in patterns.items() if re.search(pattern, name)]
        if part.get("additionalProperties", False) is not False:
            found.append(part["additionalProperties"])
    return found


def _item(parts: list[Json], index: int) -> list[Any]:
    found = []
    for part in parts:
        first = part.get("prefixItems", [])
        rest = part.get("items")
        if isinstance(rest, list):  # Before 2020, `items` could list the first items.
            first = rest
            rest = part.get("additionalItems")
        if index < len(first):
            found.append(first[index])
        else:
            found.append(rest)
    return found
