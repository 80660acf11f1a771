"""Turns whatever an agent or a probe returns into plain JSON data.

The core sees nothing else, so a run judges the same whether it is live, resumed or replayed.
"""

import dataclasses
import json
import math
import numbers
import operator
from collections import UserList
from collections.abc import KeysView, Mapping, ValuesView
from datetime import date
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from pathlib import PurePath
from typing import Any
from uuid import UUID

from pydantic import BaseModel
from pydantic_core import SchemaValidator, ValidationError, core_schema, to_jsonable_python

from .._support.masking import MARK
from .._support.numbers import as_data, unquoted
from .._support.text import one_line
from .probe import PENDING

# `{"$unreadable": why}` stands where a value has no JSON form. It is invalid for every kind.
UNREADABLE = "$unreadable"

MAX_DEPTH = 32
MAX_ITEMS = 2_000_000
MAX_CHARACTERS = 32_000_000
MAX_ANSWER_ITEMS = 1_000_000
MAX_ANSWER_CHARACTERS = 16_000_000
ANSWER_LIMIT = f"{MAX_ANSWER_ITEMS:,} items or {MAX_ANSWER_CHARACTERS:,} characters"
_MAX_BITS = 1023
_ATOMS = frozenset((str, int, float, bool, type(None)))
_RECORDS = (dict, Mapping)
_LISTS = (list, tuple, KeysView, ValuesView, UserList)
_TOO_DEEP = f"a value nested more than {MAX_DEPTH} deep"
_TOO_LARGE = f"a value of more than {MAX_ITEMS:,} items or {MAX_CHARACTERS:,} characters"
_OF_A_LARGE_ANSWER = f"part of an answer of more than {ANSWER_LIMIT}"

_MOST_SHORT_VALUES = 10_000
_SHORT_VALUES = SchemaValidator(
    core_schema.dict_schema(
        core_schema.str_schema(strict=True, max_length=500),
        core_schema.union_schema(
            [
                core_schema.str_schema(strict=True, max_length=1_000),
                core_schema.int_schema(strict=True, gt=-(2**63), lt=2**63),
                core_schema.bool_schema(strict=True),
                core_schema.none_schema(),
                core_schema.chain_schema(
                    [
                        core_schema.is_instance_schema(float),
                        core_schema.float_schema(allow_inf_nan=False),
                    ]
                ),
            ],
            mode="left_to_right",
        ),
    )
)
"""Copies a typical answer in one call. Its values must be short, and be their own snapshots."""


class _TooLarge(Exception):
    pass


class _TooDeep(Exception):
    pass


def unreadable(why: str) -> dict[str, str]:
    return {UNREADABLE: why}


def why_unreadable(value: Any) -> str | None:
    """What a marker stands for, or None for an ordinary value."""
    if isinstance(value, dict) and UNREADABLE in value:
        return str(value[UNREADABLE])
    return None


def is_past_limit(value: Any) -> bool:
    """Whether this snapshot stands for a value that was too large or too deep to copy."""
    return why_unreadable(value) in (_TOO_LARGE, _TOO_DEEP)


def is_too_large(value: Any) -> bool:
    """Whether it stands for a value that is past a limit, alone or with the rest of its answer."""
    return is_past_limit(value) or why_unreadable(value) == _OF_A_LARGE_ANSWER


def is_oversized_answer(claims: Mapping[str, Any]) -> bool:
    """`copy_claims` marks every value of such an answer, so the first one tells."""
    return why_unreadable(next(iter(claims.values()), None)) == _OF_A_LARGE_ANSWER


def is_masked(value: Any) -> bool:
    """Whether a mask that the caller gave has made any part of it unreadable."""
    why = why_unreadable(value)
    if why is not None:
        return MARK in why
    if isinstance(value, dict):
        return any(map(is_masked, value.values()))
    return isinstance(value, list) and any(map(is_masked, value))


def normalize_key(key: str) -> str:
    """The form in which two spellings of one name are equal."""
    return key.strip().lower().replace("_", "-").replace(" ", "-")


def letters_of(key: str) -> str:
    """A looser form than `normalize_key`, in which `refundAmount` equals `refund_amount`."""
    return normalize_key(key).replace("-", "")


def writable(text: str) -> str:
    """The text with any lone surrogate spelled out, since UTF-8 cannot hold one."""
    if text.isascii():
        return text
    return text.encode("utf-8", "backslashreplace").decode()


def copy_json(value: Any) -> Any:
    """A deep copy of data that is already plain JSON."""
    if isinstance(value, dict):
        if _ATOMS.issuperset(map(type, value.values())):
            return value.copy()
        record = dict(value)
        for key, part in value.items():
            if type(part) not in _ATOMS:
                record[key] = copy_json(part)
        return record
    if isinstance(value, list):
        items = []
        for item in value:
            if type(item) not in _ATOMS:
                item = copy_json(item)
            items.append(item)
        return items
    return value


def sharing(new: Any, old: Any) -> Any:
    """`new`, made of the very parts of `old` wherever the two are equal. Both are plain JSON."""
    if type(new) is not type(old):
        return new
    if isinstance(new, dict):
        shared = {key: sharing(part, old.get(key)) for key, part in new.items()}
        if list(shared) == list(old) and all(map(operator.is_, shared.values(), old.values())):
            return old
        return shared
    if isinstance(new, list):
        items = [*map(sharing, new, old), *new[len(old) :]]
        if len(new) == len(old) and all(map(operator.is_, items, old)):
            return old
        return items
    return old if new == old else new


def whole_numbers(value: Any) -> Any:
    """A copy with 80.0 written as 80, since a model may spell it either way."""
    if isinstance(value, dict):
        return {key: whole_numbers(item) for key, item in value.items()}
    if isinstance(value, list):
        return [whole_numbers(item) for item in value]
    if isinstance(value, float) and value.is_integer():
        return int(value)
    return value


def written(value: Any) -> str:
    return why_unreadable(value) or unquoted(json.dumps(value, ensure_ascii=False, sort_keys=True))


def snapshot(value: object) -> Any:
    """A private, bounded, JSON-safe copy of a value. It never raises."""
    if value is None or type(value) is bool:
        return value
    if _is_plain_number(value):
        return value
    if type(value) is str and value.isascii() and len(value) <= MAX_CHARACTERS:
        return value
    try:
        return _Copier(MAX_ITEMS, MAX_CHARACTERS).whole(value)
    except _TooLarge:
        return unreadable(_TOO_LARGE)


def copy_claims(claims: Mapping[Any, Any]) -> dict[str, Any]:
    """Each value's snapshot. If the answer is too large as a whole, none of them can be read."""
    if len(claims) <= _MOST_SHORT_VALUES and _ATOMS.issuperset(map(type, claims.values())):
        try:
            short: dict[str, Any] = _SHORT_VALUES.validate_python(claims)
            return short
        except ValidationError:
            pass
    copier = _Copier(MAX_ANSWER_ITEMS, MAX_ANSWER_CHARACTERS)
    try:
        return {copier.key(name): copier.whole(value) for name, value in claims.items()}
    except _TooLarge:
        return {writable(str(name)): unreadable(_OF_A_LARGE_ANSWER) for name in claims}


def _is_plain_number(value: object) -> bool:
    if type(value) is float:
        return math.isfinite(value)
    return type(value) is int and value.bit_length() <= _MAX_BITS


class _Copier:
    """Copies values until they exceed its limits together, and then raises `_TooLarge`."""

    def __init__(self, items: int, characters: int) -> None:
        self._items_left = items
        self._characters_left = characters

    def whole(self, value: object) -> Any:
        try:
            return self.copy(value, MAX_DEPTH)
        except _TooLarge:
            raise
        except _TooDeep:
            return unreadable(_TOO_DEEP)
        except Exception as error:  # The value's own methods can raise anything.
            return unreadable(f"a value that raised {type(error).__name__} when read")

    def key(self, key: object) -> Any:
        if type(key) is not str or not key.isascii():
            key = writable(str.__str__(str(key)))
        self._characters_left -= len(key)
        if self._characters_left < 0:
            raise _TooLarge
        return key

    def copy(self, value: Any, depth: int) -> Any:
        self._items_left -= 1
        if self._items_left < 0:
            raise _TooLarge
        if depth < 0:
            raise _TooDeep
        if type(value) is str:
            return self._text(value)
        if type(value) is dict or type(value) is list:
            return self._compound(value, depth - 1)
        if _is_plain_number(value) or value is None or value is True or value is False:
            return value
        if value is PENDING:  # Inside a record, its text would be judged as a value.
            return unreadable("PENDING, which only a probe's whole value can be")
        if isinstance(value, Enum):
            return self.copy(value.value, depth - 1)
        if isinstance(value, str):
            return self._text(str.__str__(value))
        if isinstance(value, int | float | Decimal | numbers.Real):
            return _number(value)
        return self._compound(value, depth - 1)

    def _text(self, text: str) -> Any:
        self._characters_left -= len(text)
        if self._characters_left < 0:
            raise _TooLarge
        if text.isascii() or writable(text) == text:
            return text
        return unreadable("text with a lone surrogate")

    def _compound(self, value: Any, depth: int) -> Any:
        if isinstance(value, _RECORDS):
            return self._mapping(value, depth)
        if isinstance(value, _LISTS):
            return [self.copy(item, depth) for item in value]
        if isinstance(value, set | frozenset):
            return sorted((self.copy(item, depth) for item in value), key=repr)
        if isinstance(value, date):
            return value.isoformat()
        if isinstance(value, PurePath | UUID):
            return self._text(str(value))
        fields = as_mapping(value)
        if fields is not None:
            return self._mapping(fields, depth)
        return unreadable(f"a value of type {type(value).__name__}")

    def _mapping(self, value: Mapping[Any, Any], depth: int) -> dict[str, Any]:
        copied = {self.key(key): self.copy(part, depth) for key, part in value.items()}
        if len(copied) != len(value):
            return unreadable("a record with a repeated key")
        return copied


def output_as_json(output: object) -> Any:
    """A typed output as JSON data from which its type makes it again, every digit included."""
    return to_jsonable_python(output, by_alias=True, round_trip=True, fallback=str)


def as_mapping(value: object) -> Mapping[Any, Any] | None:
    """The fields of a mapping, a dataclass or a pydantic model."""
    if isinstance(value, (dict, Mapping)):
        return value
    if isinstance(value, BaseModel):
        return dict(value)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return None


def _number(value: Any) -> Any:
    if isinstance(value, int | numbers.Integral):
        whole = int(value)
        if whole.bit_length() > _MAX_BITS:
            return unreadable("a number too large to use")
        return whole
    real = float(value)
    if math.isnan(real):
        return unreadable("NaN")
    if math.isinf(real):
        return unreadable("an infinite number")
    if not isinstance(value, Decimal | Fraction):
        return real
    try:
        return as_data(value)
    except ValueError:
        return unreadable("a number with too many digits")


def brief(value: Any, limit: int = 160) -> str:
    """A JSON value on one short line."""
    return one_line(why_unreadable(value) or unquoted(json.dumps(value, ensure_ascii=False)), limit)
