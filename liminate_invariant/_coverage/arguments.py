"""Takes an invariant's field out of a tool call's arguments."""

import inspect
from collections.abc import Mapping, Sequence
from decimal import Decimal
from fractions import Fraction
from typing import Any

from .._contract import as_number
from .._models.values import as_mapping, normalize_key, snapshot


class BadField(Exception):
    """Its text says what is wrong with the field."""


def by_name(signature: inspect.Signature, args: Any, kwargs: Any) -> list[tuple[str, Any]]:
    """Every argument with its name, defaults and those in `**kwargs` included."""
    bound = signature.bind_partial(*args, **kwargs)
    bound.apply_defaults()
    pairs: list[tuple[str, Any]] = []
    for name, value in bound.arguments.items():
        spread = signature.parameters[name].kind is inspect.Parameter.VAR_KEYWORD
        pairs += value.items() if spread else [(name, value)]
    return pairs


def _lookup(pairs: list[tuple[Any, Any]], field: str) -> Any:
    found = [value for name, value in pairs if normalize_key(str(name)) == normalize_key(field)]
    if len(found) == 1:
        return found[0]
    part, _, whole = field.partition(" of ")
    if found or not whole:
        raise BadField(f"{field} is {'given twice' if found else 'missing'}")
    record: Mapping[Any, Any] = as_mapping(_lookup(pairs, whole)) or {}
    return _lookup(list(record.items()), part)


def amount(pairs: list[tuple[str, Any]], field: str) -> Fraction:
    given = _lookup(pairs, field)
    number = as_number(snapshot(given))
    if number is None:
        raise BadField(f"{field} must be a plain, finite number")
    # A float is taken by its digits, so that 0.1 and 0.2 make exactly 0.3.
    precise = isinstance(given, Decimal | Fraction) and number != 0
    return Fraction(given) if precise else exact(number)


def exact(number: float) -> Fraction:
    return Fraction(repr(number))


def member(pairs: list[tuple[str, Any]], field: str, members: Sequence[Any]) -> Any:
    value = snapshot(_lookup(pairs, field))
    if isinstance(value, list | dict) or (value is None and None not in members):
        raise BadField(f"{field} must be text, a number or a boolean")
    # Else "500" would slip past a ban on 500, and " cn" past one on "cn".
    if members and not any(isinstance(m, str) == isinstance(value, str) for m in members):
        raise BadField(f"{field} is not of the same kind as the listed values")
    if isinstance(value, str) and value != value.strip() and value not in members:
        raise BadField(f"{field} must not start or end with whitespace")
    return value
