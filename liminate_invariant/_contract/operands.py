"""Values that make the engine's own operators mean what a contract's author means.

The engine takes numbers, text, dates, lists and dicts, and applies Python's operators to them.
Each class here is one of those types, with an operator that it would otherwise get wrong.
"""

import operator
from collections.abc import Callable
from fractions import Fraction
from typing import Any, Self

from .._support.numbers import digits, exact

# Past these, a contract's arithmetic is an error: it could take any time and memory.
_MAX_BITS = 8_000
_MAX_SIZE_BITS = 1_000


def _ratio(number: Any) -> Any:
    if type(number) is Exact:
        return number.ratio
    return exact(number) if isinstance(number, float) else number


def _arithmetic(apply: Callable[[Any, Any], Fraction]) -> Any:
    def method(self: "Exact", other: Any) -> Any:
        if not isinstance(other, int | float):
            return NotImplemented
        return Exact.of(apply(self.ratio, _ratio(other)))

    return method


def _comparison(apply: Callable[[Any, Any], bool]) -> Any:
    def method(self: "Exact", other: Any) -> Any:
        if not isinstance(other, int | float):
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


class CaselessText(str):
    """An unquoted word that is text. The engine lower-cases it, so it matches in any case."""

    __slots__ = ()

    def __eq__(self, other: object) -> bool:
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
        return key not in self.hidden and super().__contains__(key)
