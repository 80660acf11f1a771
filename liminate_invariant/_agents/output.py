"""Makes the `output` type of an answer, and says field by field what stands in the way."""

import copy
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from pydantic import BaseModel, PydanticUserError, TypeAdapter, ValidationError
from pydantic_core import ErrorDetails, PydanticSerializationError, to_json

from .._core.messages import Validated
from .._models.errors import OptionError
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
from .comparing import Comparison, Conversion, Path, traits_of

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
        definitions = {"$defs": schema.pop("$defs")} if "$defs" in schema else {}
        if "$ref" in schema:  # A model that refers to itself.
            schema = definitions["$defs"][schema["$ref"].rpartition("/")[2]]
        self._wrapped = schema.get("type") != "object"
        if self._wrapped:
            schema = {"type": "object", "properties": {WRAPPER: schema}, "required": [WRAPPER]}
        self.schema: dict[str, Any] = schema | definitions

    def fields(self) -> set[str] | None:
        """The names that rules can read of it. None if it may have any."""
        schema = self._adapter.json_schema(by_alias=False)
        choices = list(_choices(schema, schema.get("$defs", {})))
        objects = [choice for choice in choices if choice.get("type") == "object"]
        if any(one.get("additionalProperties") or "properties" not in one for one in objects):
            return None
        names = {name for one in objects for name in one["properties"]}
        names |= getattr(self._class, "model_computed_fields", {}).keys()
        return names | {WRAPPER} if self._wrapped else names

    def never_has(self, name: str, kind: Kind) -> str | None:
        """An optional field in this input that the type lacks. A rule on it would never apply."""
        if not kind.fields:
            return None
        schema = self._adapter.json_schema(by_alias=False)
        whole = self._wrapped and name == WRAPPER
        read = kind if whole else Kind.record({name: kind})
        return next(_lacking([schema], schema.get("$defs", {}), read, (name,) * whole), None)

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
            comparison = Comparison(self._traits)
            comparison.compare(answer, made)
            faults = self._loose_conversions(answer, comparison.conversions)
            if not faults:
                values, output = self._values(made), output_as_json(made)
                omissions = self._omissions(comparison, beside)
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
        own = isinstance(answer, BaseModel) and type(answer) is self._class
        return copy.deepcopy(answer) if own else made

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
        return [
            ErrorDetails(type="kind", loc=path, msg=f"Input should be {wanted}", input=given)
            for path, given, wanted, passes_strictly in found
            if passes_strictly or given in refused
        ]

    def _omissions(self, comparison: Comparison, beside: list[Path]) -> Omissions | None:
        """The fields left out and the unknown keys, as paths into what `_values` returns.

        `beside` has the keys that stand next to the wrapper's key. The result is None if no key is
        unknown, since the defaults can then be trusted.
        """
        left_out, unknown = comparison.left_out, comparison.unknown_keys
        if not unknown and not beside:
            return None
        if self._wrapped:
            # A rule may read a field of a union's model as `amount` or as `amount of output`.
            own = [path for path in left_out if type(path[0]) is str]
            left_out = own + [(WRAPPER, *path) for path in left_out]
            unknown = [path if type(path[0]) is str else (WRAPPER, *path) for path in unknown]
        return Omissions(
            left_out=list(map(_storable, left_out)),
            unknown_keys=list(map(_storable, unknown + beside)),
        )

    def _values(self, made: object) -> dict[str, Any]:
        """What the rules judge: the very object that the caller gets, defaults included."""
        fields = dict(as_mapping(made) or {})
        fields |= {
            name: getattr(made, name) for name in getattr(type(made), "model_computed_fields", ())
        }
        return copy_claims({WRAPPER: made} | fields if self._wrapped else fields)


def _plain(value: Any) -> Any:
    if (fields := as_mapping(value)) is not None:
        return {key: _plain(part) for key, part in fields.items()}
    return [_plain(item) for item in value] if isinstance(value, list) else value


def _storable(path: Path) -> list[str | int]:
    return [part if type(part) is int else writable(part) for part in path]


def _invalid(faults: Sequence[ErrorDetails]) -> CheckResult:
    messages = list(dict.fromkeys(map(_sentence, faults[:_MAX_ERRORS])))
    if len(faults) > _MAX_ERRORS:
        messages.append(f"{len(faults) - _MAX_ERRORS:,} more fields are wrong.")
    return CheckResult(passed=False, messages=messages)


def _sentence(fault: ErrorDetails) -> str:
    path = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in fault["loc"])
    what = fault["msg"].removeprefix("Value error, ").removeprefix("Assertion failed, ").rstrip(".")
    whole = fault["type"] == "missing" or isinstance(fault["input"], dict)
    given = "" if whole else f" You gave {brief(snapshot(fault['input']), 80)}."
    return writable(clip(f"{path.removeprefix('.') or 'The answer'}: {what}.{given}", 600))


def _choices(
    schema: Mapping[str, Any], definitions: Mapping[str, Any]
) -> Iterator[Mapping[str, Any]]:
    if "$ref" in schema:
        schema = definitions[schema["$ref"].rpartition("/")[2]]
    parts = schema.get("anyOf") or schema.get("oneOf")
    if not parts:
        yield schema
    for part in parts or ():
        yield from _choices(part, definitions)


def _lacking(
    schemas: list[Any], definitions: Mapping[str, Any], kind: Kind, path: tuple[str, ...]
) -> Iterator[str]:
    choices = [one for schema in schemas for one in _choices(schema, definitions)]
    items = [one["items"] for one in choices if isinstance(one.get("items"), Mapping)]
    choices += [one for schema in items for one in _choices(schema, definitions)]
    objects = [one for one in choices if one.get("type", "object") == "object"]
    if not objects or any(o.get("additionalProperties") or "properties" not in o for o in objects):
        return
    fields = [pair for one in objects for pair in one["properties"].items()]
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
        if isinstance(items := choice.get("items"), Mapping):
            yield from _optional(items, definitions, path or (WRAPPER,), (*outer, id(choice)))
        for name, part in choice.get("properties", {}).items():
            if name not in choice.get("required", ()) and "default" not in part:
                yield ".".join((*path, name))
            yield from _optional(part, definitions, (*path, name), (*outer, id(choice)))
