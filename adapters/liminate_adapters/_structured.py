"""What structured output needs: a schema that lets a model decline, and its digits kept whole."""

import contextlib
import copy
import dataclasses
import json
from collections.abc import Iterable, Mapping
from decimal import Decimal
from typing import Any

from pydantic import BaseModel

from liminate_invariant import AgentTask, parse_reply

_DECLINED = {"type": "string", "description": "Only if you give up: why. Then give no other key."}


def or_declined(schema: Mapping[str, Any], task: AgentTask) -> dict[str, Any]:
    """The schema, widened to take `{"declined": "why"}` too.

    Providers take no choice of objects at the top, so each key becomes optional. The loop still
    refuses an answer that lacks one.
    """
    widened = {"title": "answer", **copy.deepcopy(dict(schema))}
    if task.may_decline:
        widened.pop("required", None)
        widened["properties"] = {**widened.get("properties", {}), "declined": dict(_DECLINED)}
    return widened


def decimals_as_text(schema: Any) -> Any:
    """For a tool's arguments, whose numbers a provider's client has made floats before we look."""
    if isinstance(schema, list):
        return list(map(decimals_as_text, schema))
    if not isinstance(schema, dict):
        return schema
    narrowed = {key: decimals_as_text(part) for key, part in schema.items()}
    choices = narrowed.get("anyOf")
    # How pydantic describes a Decimal.
    if isinstance(choices, list) and [c.get("type") for c in choices[:2]] == ["number", "string"]:
        return {"description": "A decimal number.", **narrowed, "anyOf": choices[1:]}
    return narrowed


def declined_in(said: Iterable[str], task: AgentTask) -> str | None:
    """Read from the reply itself, since a framework's output type rejects or drops the key."""
    return next(filter(None, (parse_reply(text, task).declined for text in said)), None)


def with_digits(output: Any, said: Iterable[str]) -> Any:
    """The output, with the digits put back that were lost as its JSON was read through floats."""
    for text in said:
        with contextlib.suppress(ValueError, ArithmeticError, RecursionError):
            start = min(at for at in map(text.find, "{[") if at >= 0)
            output = _restored(output, _EXACT.raw_decode(text, start)[0])
    return output


_EXACT = json.JSONDecoder(parse_float=Decimal, strict=False)


def _restored(value: Any, written: Any) -> Any:
    """`value` itself wherever nothing was lost."""
    if isinstance(written, Decimal):
        rounded = isinstance(value, float | Decimal) and float(value) == float(written)
        return written if rounded and Decimal(str(value)) != written else value
    if isinstance(written, list) and type(value) in (list, tuple) and len(value) == len(written):
        items = type(value)(map(_restored, value, written))
        return value if all(new is old for new, old in zip(items, value, strict=True)) else items
    if not isinstance(written, dict):
        return value
    if isinstance(value, dict):
        changes = _changes(value, written)
        return {**value, **changes} if changes else value
    if isinstance(value, BaseModel) or dataclasses.is_dataclass(value):
        return _restored_object(value, written)
    # Frameworks ask for a list or a number as the one key of an object.
    return _restored(value, *written.values()) if len(written) == 1 else value


def _restored_object(value: Any, written: dict[str, Any]) -> Any:
    fields = getattr(type(value), "model_fields", {})
    by_name = {name: written[f.alias] for name, f in fields.items() if f.alias in written}
    # A field that is typed as a float stays one.
    held = {k: v for k, v in getattr(value, "__dict__", {}).items() if not isinstance(v, float)}
    if changes := _changes(held, written | by_name):
        value = copy.copy(value)
        vars(value).update(changes)
    return value


def _changes(fields: Mapping[str, Any], written: Mapping[str, Any]) -> dict[str, Any]:
    restored = {key: _restored(part, written.get(key)) for key, part in fields.items()}
    return {key: part for key, part in restored.items() if part is not fields[key]}
