"""Values that make the engine's own operators mean what a contract's author means.

The engine takes numbers, text, dates, lists and dicts, and applies Python's operators to them.
Each class here is one of those types, with an operator that it would otherwise get wrong.
"""

import operator
import re
from collections.abc import Callable, Container
from datetime import UTC, datetime, timedelta
from fractions import Fraction
from functools import cached_property, partial
from typing import Any, Self

from .._support.numbers import digits, exact
from .._support.regex import compile_re2
from .._support.text import loose_form, plain_form, same_form

# Past these, a contract's arithmetic is an error: it could take any time and memory.
_MAX_BITS = 8_000
_MAX_SIZE_BITS = 1_000

_BRACKETS = re.compile(r"(\\.|\[(?:\\.|[^\]\\])*+\]?)")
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
        if near != other_near:
            return apply(near, other_near)
        return apply(self.ratio, _ratio(other))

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

    __slots__ = ("written",)
    written: str

    @classmethod
    def parse(cls, text: str) -> "Time | None":
        found = _TIME.fullmatch(text)
        if not found:
            return None
        try:
            whole = datetime.fromisoformat((found["whole"] + found["offset"]).upper())
        except ValueError:
            return None
        # The fraction is read apart, since `datetime` would drop the digits after the sixth.
        fraction = Fraction(f"0.{found['part'] or 0}")
        seconds = (whole - _EPOCH) // timedelta(seconds=1) + fraction
        time = cls.of(seconds / 86_400)
        time.written = text
        return time

    def isoformat(self) -> str:
        return self.written


class CaselessText(str):
    """An unquoted word that is text. The engine lower-cases it, so it matches in any case."""

    __slots__ = ()

    def __eq__(self, other: object) -> bool:
        if isinstance(other, Matcher):
            return other == self
        return isinstance(other, str) and self.casefold() == other.casefold()

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return hash(self.casefold())


class Empty(CaselessText):
    """What `is empty` compares with: the text of no characters, and a list of no items."""

    __slots__ = ()

    def __eq__(self, other: object) -> bool:
        if isinstance(other, list):
            return not other
        return super().__eq__(other)

    __hash__ = CaselessText.__hash__


class ShadowingRecord(dict[str, Any]):
    """A record with keys that must not stand in for the names that they are spelled like.

    The engine asks `name in item` before it looks among the names. `FIELD of item` does not ask.
    """

    __slots__ = ("hidden",)
    hidden: set[str]

    def __contains__(self, key: object) -> bool:
        if not isinstance(key, str) or " " in key:  # A phrase, or a name that lowering made.
            return False
        return key not in self.hidden and super().__contains__(key)


class Matcher:
    """Equal to the values that pass it. Python asks it whichever side of `==` it is on."""

    __slots__ = ()


class Text(str, Matcher):
    """A text in its `same_form` that also remembers how it was spelled, and where it came from.

    It replaces a plain `str` where the text may be a near miss, or a pattern needs its spelling.
    """

    given: str
    """As it was supplied."""
    name: str
    """The name of the input that holds it."""
    path: tuple[str | None, ...] = ()
    """The fields that lead to it there."""
    loose: str
    siblings: Container[str] = ()
    """Its fellow members, if it is in a trusted list."""
    _near: Callable[["Text", str], bool]

    @classmethod
    def of(cls, given: str, name: str, near: Callable[["Text", str], bool]) -> Self:
        """`near` says whether it counts as equal to a text that is not the same."""
        text = cls(same_form(given))
        text.given = given
        text.name = name
        text.loose = loose_form(given)
        text._near = near
        return text

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, str):
            return NotImplemented
        if isinstance(other, CaselessText):
            same = self.casefold() == other.casefold()
        else:
            same = str.__eq__(self, other)
        return same or self._near(self, other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = str.__hash__

    def __deepcopy__(self, _: object) -> Self:
        return self


class TextList(list[Any]):
    """A list that may hold a `Text`. If it has the very text that is sought, no other matters."""

    __slots__ = ()

    def __contains__(self, sought: object) -> bool:
        if isinstance(sought, str) and True in map(partial(str.__eq__, sought), self):
            return True
        return super().__contains__(sought)


class Pattern:
    """A regular expression, which takes linear time."""

    def __init__(self, pattern: str) -> None:
        """Raises `ValueError` with RE2's reason."""
        if "\b" in pattern:
            raise ValueError('it holds a backspace. In Python, write the contract as r"..."')
        # Texts are matched in their `same_form`, so the pattern takes that form too. Escapes and
        # character classes are left alone, since that form could change a range.
        pieces = _BRACKETS.split(pattern)
        pieces[::2] = [same_form(piece, keep_outer=True) for piece in pieces[::2]]
        self._source = "".join(pieces)
        self._whole = compile_re2(self._source)

    def covers(self, text: str) -> bool:
        return self._whole.fullmatch(text) is not None

    def occurs_in(self, text: str) -> bool:
        """Anywhere, in any letter case or Unicode form, and with `.` matching a line break too."""
        forms = {text, plain_form(text)}
        for compiled in self._anywhere:
            if any(map(compiled.search, forms)):
                return True
        return False

    @cached_property
    def _anywhere(self) -> list[Any]:
        # The search is made both ignoring and heeding case, since `[^a-z]` finds less without case.
        return [
            compile_re2(self._source, dot_all=True, any_case=True),
            compile_re2(self._source, dot_all=True),
        ]


class Absence(Matcher):
    """Equal to an absent value. A `strict` one raises there: no outcome would be safe."""

    __slots__ = ("_strict",)

    def __init__(self, *, strict: bool) -> None:
        self._strict = strict

    def __eq__(self, other: object) -> bool:
        if self._strict and type(other) is Absent:
            raise LookupError("a value is absent")
        return type(other) is Absent


class SureAbsence(Absence):
    """Equal to a value that is known to be absent. A `strict` one raises at an unknown value."""

    __slots__ = ()

    def __eq__(self, other: object) -> bool:
        if type(other) is not Absent:
            return False
        if self._strict and other.unknown:
            raise LookupError("a value is unknown")
        return not other.unknown


class Absent:
    """Stands for an optional value that is not there. Any use of it but `Absence` raises."""

    __slots__ = ("unknown",)

    def __init__(self) -> None:
        self.unknown = False
        """Whether the agent may have given it under another name."""

    def __eq__(self, other: object) -> bool:
        if isinstance(other, Absence):
            return other == self
        return Absence(strict=True) == self

    def __repr__(self) -> str:
        return "absent"
