"""Keeps numbers exact in plain JSON data.

A float stands for the shortest decimal that gives it, so 0.1 is a tenth. A number that no float
stands for is a *long number*: its digits as text, with `E0` at the end. No store or library rounds
text, `Decimal` and pydantic read it, and the ending tells it from text that an agent wrote.
"""

import re
from decimal import Decimal
from fractions import Fraction
from typing import Any

MAX_DIGITS = 1_100
"""Enough for `Decimal(x)` of any float."""

_LONG = rf"-?[0-9]{{1,{MAX_DIGITS}}}(?:\.[0-9]|/[1-9])[0-9]{{0,{MAX_DIGITS}}}"
_WHOLE_TEXT = re.compile(f"{_LONG}E0")
_IN_JSON = re.compile(rf'(?<!\\)"({_LONG})E0"')

Number = int | float | str


def is_long(value: object) -> bool:
    return type(value) is str and value.endswith("E0") and bool(_WHOLE_TEXT.fullmatch(value))


def exact(number: Number) -> Fraction:
    """The value that a number in JSON data stands for."""
    if isinstance(number, int):
        return Fraction(number)
    if isinstance(number, str):
        return Fraction(number[:-2])
    return Fraction(Decimal(float.__repr__(number)))


def as_data(number: Decimal | Fraction) -> Number:
    """A finite number as JSON data. Raises `ValueError` if it has too many digits."""
    if isinstance(number, Decimal) and number:
        places = -int(number.as_tuple().exponent)
        if number.adjusted() > 307 or places > MAX_DIGITS:
            raise ValueError("too many digits")
        near = float(number)
        if Decimal(repr(near)) == number:  # The usual case, without fractions.
            return near
    ratio = Fraction(number) if number else Fraction(0)
    if abs(ratio) >= 10**308 or ratio.denominator > 10**MAX_DIGITS:
        raise ValueError("too many digits")
    near = float(ratio)
    if exact(near) == ratio:
        return near
    if ratio.denominator == 1:
        return ratio.numerator
    return f"{digits(ratio)}E0"


def from_digits(text: str) -> Number:
    """A numeral with a point or an exponent, as JSON data. Raises `ValueError`."""
    near = float(text)
    # A float holds any 15 digits, unless an exponent takes it to the end of its range.
    if (len(text) <= 15 and "e" not in text.lower()) or repr(near) == text:
        return near
    try:
        return as_data(Decimal(text))
    except ArithmeticError:
        raise ValueError("too many digits") from None


def digits(ratio: Fraction) -> str:
    """The number in full, as a decimal if it has one, and else as in `1/3`."""
    places = ratio.denominator.bit_length()
    scaled, rest = divmod(abs(ratio.numerator) * 10**places, ratio.denominator)
    if rest:
        return str(ratio)
    text = format(Decimal(scaled), "f").rjust(places + 1, "0")
    sign = "-" if ratio < 0 else ""
    return f"{sign}{text[:-places]}.{text[-places:]}".rstrip("0").rstrip(".")


def in_full(data: Any) -> Any:
    """A copy of JSON data for a user: each long number is a `Decimal` or a `Fraction`."""
    if type(data) is str:
        if not (data.endswith("E0") and is_long(data)):
            return data
        return exact(data) if "/" in data else Decimal(data)
    if type(data) is dict:
        full = data.copy()
        for key, part in data.items():
            if type(part) is not str or part[-2:] == "E0":
                full[key] = in_full(part)
        return full
    if type(data) is list:
        return [in_full(part) for part in data]
    return data


def as_long_numbers(data: Any) -> Any:
    """The JSON data that `in_full` was given."""
    if type(data) is dict:
        return {key: as_long_numbers(part) for key, part in data.items()}
    if type(data) is list:
        return [as_long_numbers(part) for part in data]
    if isinstance(data, Decimal | Fraction):
        return as_data(data)
    return data


def unquoted(json_text: str) -> str:
    """JSON text for a reader, in which each long number is written as a number."""
    if 'E0"' not in json_text:
        return json_text
    return _IN_JSON.sub(r"\1", json_text)
