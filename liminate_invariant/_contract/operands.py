"""Values that make the engine's own operators mean what a contract's author means.

The engine takes numbers, text, dates, lists and dicts, and applies Python's operators to them.
Each class here is one of those types, with an operator that it would otherwise get wrong.
"""

import operator
import re
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from fractions import Fraction
from typing import Any, Self

import re2

from .._support.numbers import digits, exact

# Past these, a contract's arithmetic is an error: it could take any time and memory.
_MAX_BITS = 8_000
_MAX_SIZE_BITS = 1_000

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_TIME = re.compile(
    r"(?P<whole>\d{4}-\d\d-\d\d[T ]\d\d:\d\d(?::\d\d)?)(?:(?<=:\d\d:\d\d)[.,](?P<part>\d{1,30}))?"
    r"(?P<offset>Z|[+-]\d\d(?::?\d\d)?)",
    re.ASCII | re.IGNORECASE,
)


def _ratio(number: Any) -> Any:
    if isinstance(number, Exact):
        return number.ratio
    return exact(number) if isinstance(number, float) else number


def _arithmetic(apply: Callable[[Any, Any], Fraction]) -> Any:
    def method(self: "Exact", other: Any) -> Any:
        if not isinstance(other, (int, float)):
            return NotImplemented
        return Exact.of(apply(self.ratio, _ratio(other)))

    return method


def _comparison(apply: Callable[[Any, Any], bool]) -> Any:
    def method(self: "Exact", other: Any) -> Any:
        if not isinstance(other, (int, float)):
            return NotImplemented
        near, other_near = float(self), float(other)
        # Rounding keeps the order, so only a tie needs the digits.
        return apply(near, other_near) if near != other_near else apply(self.ratio, _ratio(other))

    return method


class Exact(float):
    """A number that is computed and compared as the decimal that it is written as."""

    __slots__ = ("_ratio",)
    _ratio: Fraction

    @classmethod
    def of(cls, ratio: Fraction) -> Self:
        below = ratio.denominator.bit_length()
        if below > _MAX_BITS or ratio.numerator.bit_length() - below > _MAX_SIZE_BITS:
            raise OverflowError("its arithmetic gives a number too large or too long to use.")
        number = cls(ratio)
        number._ratio = ratio
        return number

    @property
    def ratio(self) -> Fraction:
        if not hasattr(self, "_ratio"):
            self._ratio = exact(self)
        return self._ratio

    __add__ = __radd__ = _arithmetic(operator.add)
    __mul__ = __rmul__ = _arithmetic(operator.mul)
    __sub__ = _arithmetic(operator.sub)
    __rsub__ = _arithmetic(lambda own, other: other - own)
    __truediv__ = _arithmetic(operator.truediv)
    __rtruediv__ = _arithmetic(lambda own, other: other / own)
    __eq__ = _comparison(operator.eq)
    __ne__ = _comparison(operator.ne)
    __lt__ = _comparison(operator.lt)
    __le__ = _comparison(operator.le)
    __gt__ = _comparison(operator.gt)
    __ge__ = _comparison(operator.ge)

    def __hash__(self) -> int:
        return hash(self.ratio)

    def __abs__(self) -> "Exact":
        return Exact.of(abs(self.ratio))

    def __int__(self) -> int:
        return int(self.ratio)

    def is_integer(self) -> bool:
        return self.ratio.denominator == 1

    def __repr__(self) -> str:
        return digits(self.ratio)

    def __deepcopy__(self, _: object) -> Self:
        return self


class Time(Exact):
    """A time with an offset, as days since 1970: differences are in days, as between dates."""

    __slots__ = ("_text",)
    _text: str

    @classmethod
    def parse(cls, text: str) -> "Time | None":
        if not (found := _TIME.fullmatch(text)):
            return None
        try:
            whole = datetime.fromisoformat((found["whole"] + found["offset"]).upper())
        except ValueError:
            return None
        # Apart, since `datetime` would drop the digits after the sixth.
        seconds = (whole - _EPOCH) // timedelta(seconds=1) + Fraction(f"0.{found['part'] or 0}")
        time = cls.of(seconds / 86_400)
        time._text = text
        return time

    def isoformat(self) -> str:
        return self._text


class CaselessText(str):
    """An unquoted word that is text. The engine lower-cases it, so it matches in any case."""

    __slots__ = ()

    def __eq__(self, other: object) -> bool:
        if isinstance(other, _Test):
            return other == self
        return isinstance(other, str) and self.casefold() == other.casefold()

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return hash(self.casefold())


class Empty(CaselessText):
    """The word `empty`, which also equals text and lists with nothing in them."""

    __slots__ = ()

    def __eq__(self, other: object) -> bool:
        return (isinstance(other, str | list) and not other) or super().__eq__(other)

    __hash__ = CaselessText.__hash__


class Item(dict[str, Any]):
    """A record with keys that must not stand in for the names that they are spelled like.

    The engine asks `name in item` before it looks among the names. `FIELD of item` does not ask.
    """

    __slots__ = ("hidden",)
    hidden: set[str]

    def __contains__(self, key: object) -> bool:
        if not isinstance(key, str) or " " in key:  # A phrase, or a name that lowering made.
            return False
        return key not in self.hidden and super().__contains__(key)


class _Test:
    """Equal to the values that pass it. Python asks it whichever side of `==` it is on."""

    __slots__ = ()


class Pattern(_Test):
    """Equal to the texts that a regular expression matches whole, in linear time."""

    __slots__ = ("_compiled",)

    def __init__(self, pattern: str, *, dot_all: bool = False) -> None:
        """Raises `ValueError` with RE2's reason."""
        options = re2.Options()
        options.log_errors, options.never_capture, options.dot_nl = False, True, dot_all
        try:
            self._compiled = re2.compile(pattern, options)
        except re2.error as error:
            why = error.args[0]
            raise ValueError(why.decode(errors="replace") if type(why) is bytes else why) from None

    def __eq__(self, other: object) -> bool:
        return self._compiled.fullmatch(other) is not None


class Part(_Test):
    """Equal to the texts that hold a text."""

    __slots__ = ("_text",)

    def __init__(self, text: str) -> None:
        self._text = text

    def __eq__(self, other: Any) -> bool:
        return self._text in other


class Absence(_Test):
    """Equal to an absent value. A `strict` one raises there: no outcome would be safe."""

    __slots__ = ("_strict",)

    def __init__(self, *, strict: bool) -> None:
        self._strict = strict

    def __eq__(self, other: object) -> bool:
        if self._strict and type(other) is Absent:
            raise LookupError("a value is absent")
        return type(other) is Absent


class Absent:
    """Stands for an optional value that is not there. Any use of it but `Absence` raises."""

    __slots__ = ()

    def __eq__(self, other: object) -> bool:
        return (other if isinstance(other, Absence) else Absence(strict=True)) == self

    def __repr__(self) -> str:
        return "absent"
