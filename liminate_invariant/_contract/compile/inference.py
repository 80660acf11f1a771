"""Works out each value's kind from how the contract uses it, by unification."""

from collections.abc import Iterable
from functools import lru_cache
from types import MappingProxyType
from typing import Any, NamedTuple, TypeVar

from ..._models.kinds import Kind, Shape, kind_named

BOOLEAN_WORDS = ("true", "false")

EMPTY_SET: Any = frozenset()
"""Shared in place of each empty set, to spare the garbage collector a visit to each of them."""
EMPTY_DICT: Any = MappingProxyType({})
"""The same for dicts."""

_T = TypeVar("_T")


class Trait:
    """Something that the contract does with a value, which narrows what the value may be.

    Each is a bit of a plain `int`, since the operators of an `enum.Flag` take many times as long.
    """

    NONE = 0
    COMPARED = 1 << 0
    """A condition compares it, so it must be a plain value or a list of them."""
    MATCHED = 1 << 1
    """`compare` or a pack's verb matches it whole against another."""
    ORDERED = 1 << 2
    """It is a number or a date."""
    NUMERAL = 1 << 3
    """It meets text such as "200", so a whole number may stand for it."""
    BOOLEAN = 1 << 4
    """It meets true or false, so a boolean may stand for it."""
    NON_EMPTY = 1 << 5
    """Empty text would pass by accident: it is searched for, or meets a word such as `blank`."""
    SIZED = 1 << 6
    """It is tested with `is empty`, so it is text or a list."""
    SEARCHED = 1 << 7
    """It is looked for in a list, or matched with another name's value."""
    PATTERNED = 1 << 8
    """`matches` tests it, outer whitespace included."""
    CONTAINING = 1 << 9
    """`contains` looks for a text in it."""


class TypeClash(Exception):
    """One value is used as two kinds."""


class ValueType:
    """A `Kind` that is still being inferred. Values that must be of one kind share a root."""

    __slots__ = (
        "bare",
        "fields",
        "hidden",
        "item",
        "line",
        "optional",
        "parent",
        "shape",
        "texts",
        "traits",
    )

    def __init__(
        self, shape: Shape = "any", line: int | None = None, traits: int = Trait.NONE
    ) -> None:
        self.parent: ValueType | None = None
        self.shape = shape
        self.line = line
        self.traits = traits
        self.item = ValueType() if shape == "list" else None
        self.fields: dict[str, ValueType] = {} if shape == "record" else EMPTY_DICT
        self.texts: set[tuple[str, bool]] = EMPTY_SET
        """The texts that it meets in the contract, and whether each is quoted."""
        self.hidden: set[str] = EMPTY_SET
        """Names that the engine would take from this record's fields, but must not."""
        self.optional: set[str] = EMPTY_SET
        """Fields of this record that may be absent."""
        self.bare: set[str] = EMPTY_SET
        """Fields of this record that a walk reads by their names alone."""

    @classmethod
    def of(cls, kind: Kind) -> "ValueType":
        typ = cls(kind.shape)
        typ.optional = {name.lower() for name, field in kind.fields.items() if field.optional}
        if kind.shape == "list":
            typ.item = cls.of(kind.item)
            typ.optional = set()
        elif kind.shape == "record":
            typ.fields = {name.lower(): cls.of(field) for name, field in kind.fields.items()}
        return typ

    @property
    def root(self) -> "ValueType":
        root = self.parent
        if root is None:
            return self
        if root.parent is None:
            return root
        while root.parent is not None:
            root = root.parent
        typ = self
        while typ.parent is not None:
            typ.parent, typ = root, typ.parent
        return root

    @property
    def items(self) -> "ValueType":
        """The type of a list's items."""
        item = self.root.item
        assert item is not None
        return item.root

    def has(self, trait: int) -> bool:
        return self.root.traits & trait != 0

    def add_optional(self, field: str) -> None:
        self.optional = joined(self.optional, {field})

    def add_hidden(self, name: str) -> None:
        self.hidden = joined(self.hidden, {name})

    def add_bare(self, field: str) -> None:
        self.bare = joined(self.bare, {field})

    @property
    def is_flag(self) -> bool:
        """Whether it meets true or false, and no other text."""
        if not self.has(Trait.BOOLEAN):
            return False
        return all(text.lower() in BOOLEAN_WORDS for text, _ in self.root.texts)

    def describe(self) -> str:
        root = self.root
        if root.shape == "any" and root.has(Trait.SIZED):
            return "text or a list"
        if root.shape == "any" and root.has(Trait.ORDERED):
            return "a number, a date or a time with its offset"
        if root.shape == "any":
            return "a number or text"
        if root.shape == "text":
            return "text"
        return f"a {root.shape}"

    def kind(self, optional: bool = False) -> Kind:
        root = self.root
        if optional:
            return kind_named(f"optional {self.kind()}")
        if root.shape in ("number", "text"):
            return kind_named(root.shape)
        if root.shape == "list":
            return _list_kind(root.items.kind())
        if root.shape == "record":
            fields = []
            for name, field in root.fields.items():
                fields.append((name, field.kind(name in root.optional)))
            return _record_kind(tuple(fields))
        if root.shape == "any" and root.has(Trait.SIZED):
            return kind_named("text")
        if root.shape == "any" and root.has(Trait.ORDERED):
            # Dates are accepted too, but an agent is best asked for the likelier of the two.
            return kind_named("number")
        return kind_named(root.shape)

    def parts(self) -> Iterable["ValueType"]:
        root = self.root
        if root.shape == "list":
            return [root.items]
        return [field.root for field in root.fields.values()]

    @property
    def has_optional(self) -> bool:
        root = self.root
        if root.optional:
            return True
        if root.item is None and not root.fields:
            return False
        return any(part.has_optional for part in root.parts())

    def leaves(self) -> Iterable["ValueType"]:
        """The types of the plain values in it."""
        root = self.root
        if root.shape not in ("list", "record"):
            return [root]
        leaves: list[ValueType] = []
        for part in root.parts():
            leaves += part.leaves()
        return leaves


# Making a `Kind` checks its grammar, and a large contract makes the same few many times.
_list_kind = lru_cache(maxsize=64)(Kind.list_of)


@lru_cache(maxsize=64)
def _record_kind(fields: tuple[tuple[str, Kind], ...]) -> Kind:
    return Kind.record(dict(fields))


def unify(first: ValueType, second: ValueType) -> ValueType:
    one, other = first.root, second.root
    if one is other:
        return one
    if not _agree(one, other):
        raise TypeClash(f"{_use_of(one)} and as {_use_of(other)}")
    if one.shape == "any" and other.shape != "any":
        one, other = other, one
    other.parent = one
    one.traits |= other.traits
    one.line = one.line or other.line
    if other.texts:
        one.texts, other.texts = joined(one.texts, other.texts), EMPTY_SET
    if other.item or other.fields or other.hidden or other.bare or other.optional:
        _unify_parts(one, other)
        return one.root
    return one


def _use_of(typ: ValueType) -> str:
    if typ.line:
        return f"{typ.describe()} (line {typ.line})"
    return typ.describe()


def _unify_parts(one: ValueType, other: ValueType) -> None:
    one.hidden, other.hidden = joined(one.hidden, other.hidden), EMPTY_SET
    one.bare, other.bare = joined(one.bare, other.bare), EMPTY_SET
    one.optional, other.optional = joined(one.optional, other.optional), EMPTY_SET
    if one.item and other.item:
        unify(one.item, other.item)
    for name, field in other.fields.items():
        unify(one.fields.setdefault(name, field), field)


def joined(first: set[_T], second: set[_T]) -> set[_T]:
    """The union of two sets, made in place, so the caller must not use either again.

    Either may be a shared `frozenset`, such as `EMPTY_SET`, which is left as it is.
    """
    # The smaller goes into the larger, or a chain of comparisons would copy all at each link.
    if len(first) < len(second):
        first, second = second, first
    if not second:
        return first
    if type(first) is not set:
        first = set(first)
    first |= second
    return first


def _agree(one: ValueType, other: ValueType) -> bool:
    """Whether one value can be of both these types, which are roots."""
    if one.shape != "any":
        one, other = other, one
    if one.shape != "any":
        return one.shape == other.shape
    if one.traits & Trait.SIZED and other.traits & Trait.ORDERED:
        return False
    if other.shape == "any":
        return not (other.traits & Trait.SIZED and one.traits & Trait.ORDERED)
    if one.traits & Trait.SIZED:
        return other.shape in ("text", "list")
    return not one.traits & Trait.ORDERED or other.shape in ("number", "date", "time")


class PendingSum(NamedTuple):
    """A `plus` or `minus`, which works on numbers and on dates and so is settled late."""

    op: str
    left: ValueType
    right: ValueType
    result: ValueType
    line: int

    def settle(self, *, guess: bool) -> bool:
        """Apply what follows from the kinds known so far. With `guess`, prefer numbers."""
        left, right, result = self.left, self.right, self.result
        number = ValueType("number", self.line)
        shapes = tuple(typ.root.shape.replace("time", "date") for typ in (left, right, result))
        match self.op, shapes:
            case (_, (_, "number", _)):
                pairs = [(left, result)]
            case ("plus", ("number", _, _) | (_, "date", _)):
                pairs = [(left, number), (right, result)]
            case ("plus", ("date", _, _)) | (_, (_, _, "date")):
                pairs = [(right, number), (left, result)]
            case ("minus", (_, "date", _) | ("number", _, _) | (_, _, "number")):
                pairs = [(left, right), (result, number)]
            case _ if not guess:
                return False
            case ("minus", _):
                pairs = [(left, right), (result, number)]
            case _:
                pairs = [(left, number), (right, number), (result, number)]
        for pair in pairs:
            unify(*pair)
        return True
