"""Reads JSON without letting the last of two conflicting keys win."""

import json
import math
from typing import Any

from liminate_coverage import parse_json

from .masking import masked
from .numbers import from_digits
from .text import excerpt


class BadJSON(ValueError):
    """Its text is the reason, as a clause."""


def loads(text: str) -> Any:
    """A number keeps all its digits, as `numbers` describes."""
    try:
        # Not strict: a raw line break in a string has only one meaning.
        return parse_json(
            text.removeprefix("\ufeff"),
            on_repeat=_agreed,
            parse_float=_number,
            strict=False,
        )
    except BadJSON:
        raise
    except json.JSONDecodeError as error:
        raise BadJSON(f"{error.msg.removesuffix(' at')} {_place(text, error)}") from None
    except RecursionError:
        raise BadJSON("it is nested too deeply") from None
    except ValueError:
        raise BadJSON("it holds a number with too many digits") from None


def _place(text: str, error: json.JSONDecodeError) -> str:
    # An excerpt could hold part of a secret, which no mask would then match.
    if masked(text) != text:
        return f"at line {error.lineno}, column {error.colno}"
    return f"near {text[max(error.pos - 20, 0) : error.pos + 20]!r}"


def _number(text: str) -> Any:
    # What overflows stays infinite, so that it spoils only the value that it is in.
    if math.isinf(float(text)):
        return float(text)
    return from_digits(text)


def _agreed(key: str, earlier: Any, later: Any) -> Any:
    if not same(earlier, later):
        raise BadJSON(f'the key "{excerpt(key, 80)}" is repeated with different values')
    return later


def same(left: Any, right: Any) -> bool:
    """Equality in which `true` is not 1."""
    pending = [(left, right)]
    while pending:
        left, right = pending.pop()
        if isinstance(left, dict) and isinstance(right, dict) and left.keys() == right.keys():
            pending.extend((left[key], right[key]) for key in left)
        elif isinstance(left, list) and isinstance(right, list) and len(left) == len(right):
            pending.extend(zip(left, right, strict=True))
        elif left != right or isinstance(left, bool) != isinstance(right, bool):
            return False
    return True


_JSON_NAMES = {
    dict: "an object",
    list: "a list",
    str: "text",
    bool: "a boolean",
    type(None): "null",
}


def kind_of(value: Any) -> str:
    """A JSON value's kind, in words."""
    return _JSON_NAMES.get(type(value), "a number")
