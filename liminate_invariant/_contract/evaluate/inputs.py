"""Brings an answer's or a probe's value to the kind that the contract wants, or says why not."""

import json
import re
import unicodedata
from dataclasses import dataclass
from datetime import date
from itertools import islice
from typing import Any

from ..._models.values import is_masked, is_too_large, normalize_key, why_unreadable
from ..._support.masking import masked
from ..._support.numbers import MAX_DIGITS, Number, as_data, exact, from_digits, is_long, unquoted
from ..._support.strict_json import same
from ..compile.inference import BOOLEAN_WORDS, Trait, ValueType
from ..operands import Absent, Exact, Text, Time

MAX_NUMBER = 1e100

_NUMERAL = re.compile(r"[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?")
_ISO_DATE = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")
_SPECIAL_TEXT_TRAITS = Trait.BOOLEAN | Trait.NON_EMPTY | Trait.PATTERNED
# `json.dumps` with options would build one of these at each call.
_ENCODER = json.JSONEncoder(ensure_ascii=False, default=str)


@dataclass(frozen=True, slots=True)
class Invalid:
    """Stands for a value that cannot be used. Every claim that reads it fails."""

    given: Any
    why: str


class UnusableValue(Exception):
    """Its text is a sentence for the agent."""


class _Unfit(Exception):
    """Its text is what to say after the value's path, which it gathers on its way out."""

    def __init__(self, text: str, *path: str | int) -> None:
        super().__init__(text)
        self.path = path


def read(name: str, typ: ValueType, value: Any) -> Any:
    """The value as it is judged, still as JSON data; or `Invalid`. `typ` must be a root."""
    # Most values are plain texts and numbers, which need no more than this.
    if type(value) is str:
        if typ.shape == "text" and not typ.traits & _SPECIAL_TEXT_TRAITS and "E0" not in value:
            return value.strip()
    elif type(value) in (int, float) and typ.shape == "number" and abs(value) <= MAX_NUMBER:
        return value
    try:
        return _read(typ, value)
    except _Unfit as error:
        return Invalid(value, f"{place(name, *error.path)} {error}.")


def dotted(name: str, *path: str | int) -> str:
    """A path as code writes it, such as `lines[0].note`."""
    text = str(name)
    for part in path:
        if type(part) is int:
            text += f"[{part}]"
        else:
            text += f".{part}"
    return text


def place(name: str, *path: str | int) -> str:
    """A path as code writes it, and for a person the item that it is in."""
    text = dotted(name, *path)
    indexes = [part for part in path if isinstance(part, int)]
    if len(indexes) == 1:
        text += f" (item {indexes[0] + 1})"
    return text


def show(value: Any, limit: int = 160) -> str:
    """A value as it appears in a message."""
    if type(value) is int:
        return masked(str(value))[:limit]
    value = _start_of(value, limit)
    text = why_unreadable(value) or _ENCODER.encode(value)
    if not (text.isprintable() and unicodedata.is_normalized("NFC", text)):
        # Spelled out, or the message would show two different texts that look the same.
        text = json.dumps(value, default=str)
    text = unquoted(text)
    if len(text) > limit:
        return text[: limit - 3] + "..."
    return text


def as_given(value: Any) -> Any:
    """A value from the engine's table, as JSON data again."""
    if type(value) is Absent:
        return None
    if type(value) is Text:
        return value.given
    if isinstance(value, Exact) and not isinstance(value, Time):
        if value.is_integer():
            return int(value)
        return as_data(value.ratio)
    if isinstance(value, list):
        return [as_given(item) for item in value]
    if isinstance(value, dict):
        return {key: as_given(part) for key, part in value.items()}
    if isinstance(value, date | Time):
        return value.isoformat()
    return value


def _start_of(value: Any, limit: int) -> Any:
    """As much of a value as can show in so many characters."""
    if type(value) is Text:
        value = value.given
    if isinstance(value, str):
        if is_long(value):
            return value
        return masked(value)[:limit]
    if isinstance(value, Time | Absent):
        return as_given(value)
    if isinstance(value, Exact):
        if value.ratio.denominator.bit_length() > limit:
            return float(value)
        return as_given(value)
    if isinstance(value, list):
        return [_start_of(item, limit - index) for index, item in enumerate(value[:limit])]
    if isinstance(value, dict) and not why_unreadable(value):
        start = {}
        for index, (key, part) in enumerate(islice(value.items(), limit)):
            start[masked(key)[:limit]] = _start_of(part, limit - index)
        return start
    return value


def describe_wanted(typ: ValueType) -> str:
    root = typ.root
    if root.shape == "date":
        return "a date, as YYYY-MM-DD"
    if root.shape == "time":
        return "a time with its offset, as in 2026-12-31T09:30:00+01:00"
    if root.shape == "number":
        return "a plain number"
    if root.is_flag:
        return "true or false"
    if root.shape in ("list", "record"):
        return f"a {root.kind()}"
    return root.describe()


def as_number(value: Any) -> Number | None:
    """A number or a numeral as JSON data that keeps all its digits; None for anything else."""
    if isinstance(value, str) and not is_long(value):
        text = value.strip()
        if len(text) > 200 or not _NUMERAL.fullmatch(text):
            return None
        try:
            if text.lstrip("+-").isdigit():
                value = int(text)
            else:
                value = from_digits(text)
        except ValueError:
            return None
    if isinstance(value, str):
        # Through the value, so that one number has one spelling.
        ratio = exact(value)
        if abs(ratio) <= MAX_NUMBER and ratio.denominator <= 10**MAX_DIGITS:
            return as_data(ratio)
    elif type(value) in (int, float) and abs(value) <= MAX_NUMBER:
        number: Number = value
        return number
    return None


def _read(typ: ValueType, value: Any) -> Any:
    result: Any = None
    if typ.shape == "text":
        if type(value) is str and not typ.traits & _SPECIAL_TEXT_TRAITS and "E0" not in value:
            return value.strip()
        result = _as_text(typ, value)
    elif typ.shape == "number":
        if (type(value) is int or type(value) is float) and abs(value) <= MAX_NUMBER:
            return value
        result = as_number(value)
    elif typ.shape == "date":
        result = _as_date(value)
    elif typ.shape == "time":
        result = _as_time(value)
    elif typ.shape == "any":
        result = _as_anything(typ, value)
    elif typ.shape == "list" and isinstance(value, list):
        items = typ.items
        result = [_inside(index, items, item) for index, item in enumerate(value)]
    elif typ.shape == "record" and isinstance(value, dict) and not why_unreadable(value):
        result = _as_record(typ, value)
    if result is None:
        raise _Unfit(_why_unfit(typ, value))
    return result


def _why_unfit(typ: ValueType, value: Any) -> str:
    if why_unreadable(value) and is_masked(value):
        return "held a secret and was stored masked, so it is needed again"
    if is_too_large(value):
        return f"is {show(value)}, which is too much to read"
    if type(value) in (int, float) and abs(value) > MAX_NUMBER:
        return f"is {show(value)}, but it must be at most {MAX_NUMBER:g} in size"
    return f"is {show(value)}, but it must be {describe_wanted(typ)}"


def _inside(key: str | int, typ: ValueType, value: Any) -> Any:
    try:
        return _read(typ, value)
    except _Unfit as error:
        error.path = key, *error.path
        raise


def _as_text(typ: ValueType, value: Any) -> Any:
    if isinstance(value, str) and not is_long(value.strip()):
        if not value.strip() and typ.has(Trait.NON_EMPTY):
            raise _Unfit("is empty, but it must hold text")
        if typ.has(Trait.PATTERNED) and not typ.is_flag:
            return value
        if typ.is_flag and not _spells_flag(typ, value.strip()):
            return None
        return value.strip()
    # A boolean or a number is taken only where the contract shows that it expects one. Otherwise an
    # exit status of 1, or False, would pass `forbid build is "red"`.
    if type(value) is bool and typ.has(Trait.BOOLEAN):
        return value
    if type(value) is int and typ.has(Trait.NUMERAL):
        return str(value)
    return None


def _spells_flag(typ: ValueType, text: str) -> bool:
    """Whether the text is true or false, in the letter case in which the contract quotes it.

    Otherwise "yes" would pass `forbid deleted is true`, and "True" the same rule with quotes.
    """
    if text.lower() not in BOOLEAN_WORDS:
        return False
    for written, quoted in typ.texts:
        if quoted and written != text and written.lower() == text.lower():
            return False
    return True


def _as_date(value: Any) -> str | None:
    if not isinstance(value, str) or not _ISO_DATE.fullmatch(value.strip()):
        return None
    try:
        return date.fromisoformat(value.strip()).isoformat()
    except ValueError:
        return None


def _as_time(value: Any) -> str | None:
    if isinstance(value, str) and Time.parse(value.strip()) is not None:
        return value.strip()
    return None


def _as_anything(typ: ValueType, value: Any) -> Any:
    if typ.has(Trait.ORDERED):
        return _as_date(value) or _as_time(value) or as_number(value)
    if typ.has(Trait.SIZED):
        if isinstance(value, list):
            return _whole(value)
        return _as_text(typ, value)
    if isinstance(value, bool):
        return value
    if isinstance(value, str) and not is_long(value):
        return value.strip()
    if not isinstance(value, list | dict):
        return as_number(value)
    if typ.has(Trait.COMPARED) or why_unreadable(value):
        return None
    return _whole(value)


def _whole(value: Any) -> Any:
    # Two markers are equal, though the values that they stand for need not be.
    why = why_unreadable(value)
    if why:
        raise _Unfit(f"holds {why}")
    if isinstance(value, dict):
        return {key: _whole(part) for key, part in value.items()}
    if isinstance(value, list):
        return [_whole(part) for part in value]
    return value


def _as_record(typ: ValueType, value: dict[str, Any]) -> dict[str, Any]:
    spelled = {}
    if not value.keys() <= typ.fields.keys():
        spelled = {normalize_key(name): name for name in typ.fields}
    record: dict[str, Any] = {}
    for key, given in value.items():
        field = key if key in typ.fields else spelled.get(normalize_key(key))
        if field is None:
            if typ.has(Trait.MATCHED):
                given = _whole(given)
            record[key] = given
            continue
        if given is None and field in typ.optional:
            part = None
        else:
            part = _inside(field, typ.fields[field].root, given)
        if record.setdefault(field, part) is not part and not same(record[field], part):
            raise _Unfit("is given twice, with different values", field)
    for field in typ.fields:
        if field not in record and field not in typ.optional:
            raise _Unfit(f"is missing, but it must be {describe_wanted(typ.fields[field])}", field)
    return record
