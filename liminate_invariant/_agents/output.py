"""Makes the `output` type of an answer, and says field by field what stands in the way."""

import copy
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from pydantic import BaseModel, PydanticUserError, TypeAdapter, ValidationError
from pydantic_core import ErrorDetails, PydanticSerializationError, to_json

from .._core.messages import Validated
from .._models.errors import OptionError, path_of
from .._models.kinds import Kind
from .._models.reports import CheckResult, ErrorInfo, Omissions
from .._models.values import (
    as_mapping,
    brief,
    copy_claims,
    normalize_key,
    output_as_json,
    snapshot,
    writable,
)
from .._support.text import clip
from .comparing import Conversion, Differences, Path, traits_of

WRAPPER = "output"
"""The one key of an answer whose type is no object, such as a list."""
_MAX_ERRORS = 20


class OutputType:
    def __init__(self, kind: Any) -> None:
        try:
            self._adapter = TypeAdapter(kind)
            schema = self._adapter.json_schema()
        except (PydanticUserError, TypeError, NameError) as error:
            why = str(error).partition("\n")[0]
            raise OptionError(f"output must be a type that pydantic validates: {why}") from None
        self._traits = traits_of(self._adapter.core_schema)
        self._class = kind if isinstance(kind, type) else ()
        self.claim = f"the answer is a valid {getattr(kind, '__name__', 'output')}"
        definitions = {}
        if "$defs" in schema:
            definitions["$defs"] = schema.pop("$defs")
        if "$ref" in schema:  # A model that refers to itself.
            schema = definitions["$defs"][schema["$ref"].rpartition("/")[2]]
        self._wrapped = schema.get("type") != "object"
        if self._wrapped:
            schema = {"type": "object", "properties": {WRAPPER: schema}, "required": [WRAPPER]}
        self.schema: dict[str, Any] = schema | definitions

    def fields(self) -> set[str] | None:
        """The names that rules can read of it. None if it may have any."""
        schema = self._adapter.json_schema(by_alias=False)
        names: set[str] = set()
        for choice in _choices(schema, schema.get("$defs", {})):
            if choice.get("type") != "object":
                continue
            if _takes_any_key(choice):
                return None
            names.update(choice["properties"])
        names.update(getattr(self._class, "model_computed_fields", {}))
        if self._wrapped:
            names.add(WRAPPER)
        return names

    def never_has(self, name: str, kind: Kind) -> str | None:
        """An optional field in this input that the type lacks. A rule on it would never apply."""
        if not kind.fields:
            return None
        schema = self._adapter.json_schema(by_alias=False)
        definitions = schema.get("$defs", {})
        if self._wrapped and name == WRAPPER:
            lacking = _lacking([schema], definitions, kind, (name,))
        else:
            lacking = _lacking([schema], definitions, Kind.record({name: kind}), ())
        return next(lacking, None)

    def optional(self) -> list[str]:
        """The paths, such as `lines.note`, of the fields that may be absent or None."""
        schema = self._adapter.json_schema(by_alias=False)
        return sorted(set(_optional(schema, schema.get("$defs", {}), (), ())))

    def validate(self, answer: object) -> tuple[Validated, Any]:
        """The verdict for the core, and the object if there is one."""
        beside: list[Path] = []
        if self._wrapped and isinstance(answer, Mapping) and WRAPPER in answer:
            for key, value in answer.items():
                if key != WRAPPER and value is not None:
                    beside.append((str(key),))
            answer = answer[WRAPPER]
        try:
            made = self._make(answer)
            differences = Differences(self._traits)
            differences.compare(answer, made)
            faults = self._loose_conversions(answer, differences.conversions)
            if not faults:
                values = self._values(made)
                output = output_as_json(made)
                omissions = self._omissions(differences, beside)
                return Validated(CheckResult(passed=True), values, output, omissions), made
            result = _invalid(faults)
        except ValidationError as error:
            result = _invalid(error.errors(include_url=False))
        except RecursionError:
            result = CheckResult(passed=False, messages=["The answer is nested too deeply."])
        except Exception as error:  # A validator has a fault of its own.
            result = CheckResult(passed=False, error=ErrorInfo.of(error))
        return Validated(result), None

    def _make(self, answer: object) -> Any:
        # Taken apart, since pydantic trusts an instance, which may have been edited since.
        data = _plain(answer)
        try:
            made = self._adapter.validate_python(data, by_name=True)
        except ValidationError as error:
            try:  # A strict type takes a date as text only from JSON.
                text = to_json(data)
            except PydanticSerializationError:
                raise error from None
            made = self._adapter.validate_json(text, by_name=True)
        # A validator that converts, from dollars to cents say, must not do so twice.
        if isinstance(answer, BaseModel) and type(answer) is self._class:
            return copy.deepcopy(answer)
        return made

    def _loose_conversions(self, answer: object, found: list[Conversion]) -> list[ErrorDetails]:
        """An error for each conversion that pydantic made by itself.

        A conversion by a validator is allowed, since the type's author chose it.
        """
        if not found:
            return []
        try:
            self._adapter.validate_json(to_json(_plain(answer)), strict=True, by_name=True)
            refused = []
        except ValidationError as error:
            refused = [fault["input"] for fault in error.errors(include_url=False)]
        except PydanticSerializationError:
            refused = [conversion.given for conversion in found]
        faults = []
        for path, given, wanted, passes_strictly in found:
            if passes_strictly or given in refused:
                message = f"Input should be {wanted}"
                faults.append(ErrorDetails(type="kind", loc=path, msg=message, input=given))
        return faults

    def _omissions(self, differences: Differences, beside: list[Path]) -> Omissions | None:
        """The fields left out and the unknown keys, as paths into what `_values` returns.

        `beside` has the keys that stand next to the wrapper's key. The result is None if no key is
        unknown, since the defaults can then be trusted.
        """
        left_out = differences.left_out
        unknown = differences.unknown_keys
        if not unknown and not beside:
            return None
        if self._wrapped:
            # A rule may read a field of a union's model as `amount` or as `amount of output`.
            own = [path for path in left_out if type(path[0]) is str]
            left_out = own + [(WRAPPER, *path) for path in left_out]
            unknown = [_from_a_key(path) for path in unknown]
        return Omissions(
            left_out=list(map(_storable, left_out)),
            unknown_keys=list(map(_storable, unknown + beside)),
        )

    def _values(self, made: object) -> dict[str, Any]:
        """What the rules judge: the very object that the caller gets, defaults included."""
        fields = dict(as_mapping(made) or {})
        for name in getattr(type(made), "model_computed_fields", ()):
            fields[name] = getattr(made, name)
        if self._wrapped:
            fields = {WRAPPER: made} | fields
        return copy_claims(fields)


def _plain(value: Any) -> Any:
    fields = as_mapping(value)
    if fields is not None:
        return {key: _plain(part) for key, part in fields.items()}
    if isinstance(value, list):
        return [_plain(item) for item in value]
    return value


def _from_a_key(path: Path) -> Path:
    """A path that begins with an index is one into the list under the wrapper's key."""
    if type(path[0]) is str:
        return path
    return (WRAPPER, *path)


def _storable(path: Path) -> list[str | int]:
    parts: list[str | int] = []
    for part in path:
        if type(part) is int:
            parts.append(part)
        else:
            parts.append(writable(part))
    return parts


def _invalid(faults: Sequence[ErrorDetails]) -> CheckResult:
    messages = list(dict.fromkeys(map(_sentence, faults[:_MAX_ERRORS])))
    if len(faults) > _MAX_ERRORS:
        messages.append(f"{len(faults) - _MAX_ERRORS:,} more fields are wrong.")
    return CheckResult(passed=False, messages=messages)


def _sentence(fault: ErrorDetails) -> str:
    subject = path_of(fault["loc"]) or "The answer"
    what = fault["msg"].removeprefix("Value error, ").removeprefix("Assertion failed, ").rstrip(".")
    sentence = f"{subject}: {what}."
    if fault["type"] != "missing" and not isinstance(fault["input"], dict):
        sentence += f" You gave {brief(snapshot(fault['input']), 80)}."
    return writable(clip(sentence, 600))


def _takes_any_key(schema: Mapping[str, Any]) -> bool:
    return bool(schema.get("additionalProperties")) or "properties" not in schema


def _choices(
    schema: Mapping[str, Any], definitions: Mapping[str, Any]
) -> Iterator[Mapping[str, Any]]:
    if "$ref" in schema:
        schema = definitions[schema["$ref"].rpartition("/")[2]]
    parts = schema.get("anyOf") or schema.get("oneOf")
    if not parts:
        yield schema
        return
    for part in parts:
        yield from _choices(part, definitions)


def _lacking(
    schemas: list[Any], definitions: Mapping[str, Any], kind: Kind, path: tuple[str, ...]
) -> Iterator[str]:
    choices: list[Mapping[str, Any]] = []
    for schema in schemas:
        for choice in _choices(schema, definitions):
            choices.append(choice)
            if isinstance(choice.get("items"), Mapping):
                choices += _choices(choice["items"], definitions)
    objects = [choice for choice in choices if choice.get("type", "object") == "object"]
    if not objects or any(map(_takes_any_key, objects)):
        return
    fields: list[tuple[str, Any]] = []
    for choice in objects:
        fields += choice["properties"].items()
    for name, inner in kind.fields.items():
        parts = [part for key, part in fields if normalize_key(key) == normalize_key(name)]
        if inner.optional and path and not parts:
            yield ".".join((*path, name))
        yield from _lacking(parts, definitions, inner, (*path, name))


def _optional(
    schema: Mapping[str, Any],
    definitions: Mapping[str, Any],
    path: tuple[str, ...],
    outer: tuple[int, ...],
) -> Iterator[str]:
    for choice in _choices(schema, definitions):
        if id(choice) in outer:
            continue
        if path and choice.get("type") == "null":
            yield ".".join(path)
        items = choice.get("items")
        if isinstance(items, Mapping):
            yield from _optional(items, definitions, path or (WRAPPER,), (*outer, id(choice)))
        for name, part in choice.get("properties", {}).items():
            if name not in choice.get("required", ()) and "default" not in part:
                yield ".".join((*path, name))
            yield from _optional(part, definitions, (*path, name), (*outer, id(choice)))
